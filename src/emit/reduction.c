/* REDUCE and ARGMAX, which combine each group of adjacent columns. */
#include "emit/operations.h"

/* A CPU overlaps the additions of independent terms, so each iteration has a tree of several. */
enum { TERMS_PER_ITERATION = 8 };

typedef struct reduction {
    size_t input_value_index;
    size_t group_size;
    clmlp_loop group_loop;
    bool is_maximum;
    const char *square_prefix; /* precedes each element that is squared, or is NULL */
} reduction;

static reduction begin_group_loop(clmlp_function_writer *w, size_t op_index)
{
    const clmlp_op *op = &w->model->ops[op_index];
    clmlp_assign_local_array(w, op_index, op->width, op_index, op_index);
    return (reduction){op->operands[0].index, clmlp_op_get_input_width(w->model, op) / op->width,
                       clmlp_begin_loop(w, "group", op->width, LOOP_HAS_BRACES_EVEN_IF_ELIDED)};
}

static clmlp_snippet format_group_element(const clmlp_function_writer *w, const reduction *r,
                                          size_t offset, clmlp_loop i)
{
    return clmlp_format_element(
        w, r->input_value_index,
        FORMAT_INDEX(offset, {r->group_loop, (ptrdiff_t)r->group_size}, {i, 1}));
}

/* Returns the combination of `count` terms from `offset`. */
static clmlp_snippet format_terms(const clmlp_function_writer *w, const reduction *r, size_t offset,
                                  size_t count, clmlp_loop i)
{
    if (count == 1) {
        clmlp_snippet x = format_group_element(w, r, offset, i);
        return r->square_prefix ? clmlp_format_snippet("square(%s%s)", r->square_prefix, x.text)
                                : x;
    }
    clmlp_snippet a = format_terms(w, r, offset, count / 2, i);
    clmlp_snippet b = format_terms(w, r, offset + count / 2, count - count / 2, i);
    return r->is_maximum ? clmlp_format_snippet("fn_max(%s, %s)", a.text, b.text)
                         : clmlp_format_snippet("(%s + %s)", a.text, b.text);
}

static void write_reduction_loop(clmlp_function_writer *w, const reduction *r, const char *type,
                                 size_t terms_per_iteration)
{
    size_t initial_term_count = (r->group_size - 1) % terms_per_iteration + 1;
    clmlp_write_line(w, "%s%stotal = %s;", type, *type ? " " : "",
                     format_terms(w, r, 0, initial_term_count, (clmlp_loop){0}).text);
    if (initial_term_count == r->group_size)
        return;
    clmlp_loop i = clmlp_begin_strided_loop(
        w, "i", (r->group_size - initial_term_count) / terms_per_iteration, terms_per_iteration, 0);
    clmlp_snippet terms = format_terms(w, r, initial_term_count, terms_per_iteration, i);
    if (r->is_maximum)
        clmlp_write_line(w, "total = fn_max(total, %s);", terms.text);
    else
        clmlp_write_line(w, "total += %s;", terms.text);
}

void clmlp_emit_reduction(clmlp_function_writer *w, size_t op_index)
{
    clmlp_reduction kind = w->model->ops[op_index].reduction;
    bool is_norm = kind == REDUCE_L2_NORM || kind == REDUCE_RMS;
    reduction r = begin_group_loop(w, op_index);
    r.is_maximum = kind == REDUCE_MAX;
    r.square_prefix = is_norm ? "" : NULL;
    write_reduction_loop(w, &r, w->real_type,
                         w->syntax->targets_cpu_vectoriser ? TERMS_PER_ITERATION : 1);
    if (is_norm) {
        clmlp_write_line(w, "%s%s scale = get_rescaling_factor(total);",
                         w->syntax->const_variable_qualifier, w->real_type);
        clmlp_write_line(w, "if (scale != %s) {", clmlp_format_real_literal(w, 1).text);
        r.square_prefix = "scale * ";
        write_reduction_loop(w, &r, "", 1);
        clmlp_write_line(w, "}");
    }
    clmlp_snippet result = {"total"};
    if (kind == REDUCE_MEAN || kind == REDUCE_RMS)
        result = clmlp_format_snippet("total / %s",
                                      clmlp_format_real_literal(w, (double)r.group_size).text);
    if (is_norm)
        result = clmlp_format_snippet("fn_sqrt(%s) / scale", result.text);
    clmlp_write_line(w, "%s = %s;", FORMAT_ELEMENT(w, op_index, 0, {r.group_loop, 1}), result.text);
    clmlp_end_loop(w, r.group_loop);
}

void clmlp_emit_argmax(clmlp_function_writer *w, size_t op_index)
{
    reduction r = begin_group_loop(w, op_index);
    clmlp_write_line(w, "%s maximum = %s;", w->real_type,
                     format_group_element(w, &r, 0, (clmlp_loop){0}).text);
    clmlp_write_line(w, "int max_index = 0;");
    if (r.group_size > 1) {
        clmlp_loop i = clmlp_begin_loop(w, "i", r.group_size - 1, LOOP_HAS_BRACES);
        clmlp_snippet x = format_group_element(w, &r, 1, i);
        clmlp_write_line(w, "max_index = %s > maximum ? %s : max_index;", x.text,
                         FORMAT_INDEX(1, {i, 1}));
        clmlp_write_line(w, "maximum = fn_max(maximum, %s);", x.text);
        clmlp_end_loop(w, i);
    }
    clmlp_write_line(w, "%s = %s(is_nan(maximum) ? -1 : max_index);",
                     FORMAT_ELEMENT(w, op_index, 0, {r.group_loop, 1}),
                     clmlp_format_cast(w, w->real_type).text);
    clmlp_end_loop(w, r.group_loop);
}
