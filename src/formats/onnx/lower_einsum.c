/* Einsum. A product with a constant is a dense layer for each index that both operands keep. */
#include "formats/onnx/lowering.h"

#include <string.h>

/* The axes of an ellipsis have the subscripts from 1 up, counted from the last. */
typedef struct subscripts {
    char text[CLMLP_MAX_RANK + 1];
} subscripts;

enum { SUBSCRIPT_COUNT = 128 };

/* A tensor whose axes are subscripted. Its batch axes are left to `axes` of the equation. */
typedef struct einsum_operand {
    const symbolic_tensor *tensor;
    subscripts subscripts;
} einsum_operand;

typedef struct equation {
    onnx_importer *importer;
    axis axes[SUBSCRIPT_COUNT];
    size_t use_counts[SUBSCRIPT_COUNT];
    size_t ellipsis_rank;
} equation;

static void append_subscript(equation *e, subscripts *s, char subscript)
{
    size_t length = strlen(s->text);
    if (length == CLMLP_MAX_RANK)
        ABORT_IMPORT(e->importer, CLMLP_ERROR_LIMIT, "a tensor's rank exceeds the limit of %d",
                     CLMLP_MAX_RANK);
    s->text[length] = subscript;
}

static bool is_letter(char c)
{
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z');
}

static size_t count_letters(const char *term)
{
    size_t count = 0;
    for (; *term && !strchr(",-", *term); term++)
        count += is_letter(*term);
    return count;
}

/* Parses up to the next comma or arrow. */
static subscripts parse_term(equation *e, const char **cursor, size_t ellipsis_rank)
{
    subscripts s = {""};
    for (const char *c = *cursor; *c && !strchr(",-", *c); *cursor = ++c) {
        if (strncmp(c, "...", 3) == 0) {
            for (c += 2; ellipsis_rank; ellipsis_rank--)
                append_subscript(e, &s, (char)ellipsis_rank);
        } else if (is_letter(*c)) {
            append_subscript(e, &s, *c);
        } else if (*c != ' ') {
            ABORT_INVALID(e->importer, "its equation has an invalid character");
        }
    }
    return s;
}

static einsum_operand parse_operand(equation *e, const char **cursor, const symbolic_tensor *t)
{
    size_t ellipsis_rank = t->dims.rank - clmlp_min(count_letters(*cursor), t->dims.rank);
    einsum_operand operand = {t, parse_term(e, cursor, ellipsis_rank)};
    if (strlen(operand.subscripts.text) != t->dims.rank)
        ABORT_INVALID(e->importer, "its equation has %zu subscripts for an input of rank %zu",
                      strlen(operand.subscripts.text), t->dims.rank);
    if (!clmlp_symbolic_count_elements(t))
        ABORT_UNSUPPORTED(e->importer, "its input is empty");
    e->ellipsis_rank = clmlp_max(e->ellipsis_rank, ellipsis_rank);
    for (size_t i = 0; i < t->dims.rank; i++) {
        size_t subscript = (size_t)operand.subscripts.text[i];
        if (t->dims.axes[i].symbolic_dim_mask &&
            strchr(operand.subscripts.text + i + 1, (int)subscript))
            ABORT_CROSS_ROW_DEPENDENCY(e->importer, "takes a diagonal along");
        shape previous_shape = {1, {e->use_counts[subscript]++ ? e->axes[subscript] : (axis){1}}};
        e->axes[subscript] =
            clmlp_shape_broadcast(e->importer, &previous_shape, &(shape){1, {t->dims.axes[i]}})
                .axes[0];
    }
    return operand;
}

static subscripts parse_result(equation *e, const char *cursor)
{
    subscripts s = {""};
    if (strncmp(cursor, "->", 2) == 0) {
        cursor += 2;
        s = parse_term(e, &cursor, e->ellipsis_rank);
    } else {
        for (size_t i = e->ellipsis_rank; i > 0; i--)
            append_subscript(e, &s, (char)i);
        for (size_t i = 'A'; i < SUBSCRIPT_COUNT; i++)
            if (e->use_counts[i] == 1)
                append_subscript(e, &s, (char)i);
    }
    for (const char *c = s.text; *c || *cursor; c++)
        if (*cursor || !e->use_counts[(size_t)*c] || strchr(c + 1, *c))
            ABORT_INVALID(e->importer, "its equation does not match its inputs");
    for (size_t i = 1; i < SUBSCRIPT_COUNT; i++)
        if (e->axes[i].symbolic_dim_mask && !strchr(s.text, (int)i) &&
            !clmlp_onnx_is_batch_size_one(e->importer))
            ABORT_CROSS_ROW_DEPENDENCY(e->importer, "sums over");
    return s;
}

static shape get_shape(const equation *e, subscripts s)
{
    shape dims = {strlen(s.text)};
    for (size_t i = 0; i < dims.rank; i++)
        dims.axes[i].size = e->axes[(size_t)s.text[i]].size;
    return dims;
}

/* Permutes, broadcasts or takes a diagonal, so that the axes have the subscripts `target`. */
static const symbolic_tensor *permute_to_subscripts(const equation *e, einsum_operand x,
                                                    subscripts target)
{
    int64_t source_strides[CLMLP_MAX_RANK];
    int64_t strides[CLMLP_MAX_RANK] = {0};
    shape dims = get_shape(e, target);
    clmlp_shape_compute_strides(&x.tensor->dims, source_strides);
    for (size_t i = 0; i < x.tensor->dims.rank; i++)
        if (x.tensor->dims.axes[i].size > 1)
            strides[strchr(target.text, x.subscripts.text[i]) - target.text] += source_strides[i];
    return clmlp_symbolic_gather_strided(e->importer, x.tensor, &dims, 0, strides);
}

/* Appends the subscripts of `source` whose presence in `other` and in `retained_subscripts` is as
 * given. Returns the product of their sizes. */
static size_t append_matching_subscripts(equation *e, subscripts *s, subscripts source,
                                         subscripts other, bool is_in_other,
                                         const char *retained_subscripts, bool is_retained)
{
    size_t size = 1;
    for (const char *c = source.text; *c; c++) {
        if (!strchr(s->text, *c) && !strchr(other.text, *c) == !is_in_other &&
            !strchr(retained_subscripts, *c) == !is_retained) {
            append_subscript(e, s, *c);
            size = clmlp_multiply_saturating(size, e->axes[(size_t)*c].size);
        }
    }
    return size;
}

/* Sums over the subscripts that neither `other` nor `retained_subscripts` has. */
static einsum_operand sum_unused_axes(equation *e, einsum_operand x, subscripts other,
                                      const char *retained_subscripts)
{
    subscripts remaining = {""};
    append_matching_subscripts(e, &remaining, x.subscripts, other, true, retained_subscripts, true);
    append_matching_subscripts(e, &remaining, x.subscripts, other, true, retained_subscripts,
                               false);
    append_matching_subscripts(e, &remaining, x.subscripts, other, false, retained_subscripts,
                               true);
    subscripts all_subscripts = remaining;
    append_matching_subscripts(e, &all_subscripts, x.subscripts, other, false, retained_subscripts,
                               false);
    if (strlen(all_subscripts.text) == strlen(remaining.text))
        return x;
    shape dims = get_shape(e, remaining);
    const symbolic_tensor *sums = clmlp_symbolic_reduce(
        e->importer, REDUCE_SUM, permute_to_subscripts(e, x, all_subscripts), ~0U << dims.rank);
    return (einsum_operand){clmlp_symbolic_reshape(e->importer, sums, &dims), remaining};
}

static einsum_operand multiply_operands(equation *e, einsum_operand a, einsum_operand b,
                                        const char *retained_subscripts)
{
    if (a.tensor->constant && !b.tensor->constant)
        return multiply_operands(e, b, a, retained_subscripts);
    onnx_importer *importer = e->importer;
    a = sum_unused_axes(e, a, b.subscripts, retained_subscripts);
    b = sum_unused_axes(e, b, a.subscripts, retained_subscripts);
    subscripts left = {""};
    size_t batch_count = append_matching_subscripts(e, &left, a.subscripts, b.subscripts, true,
                                                    retained_subscripts, true);
    subscripts right = left;
    size_t row_count = append_matching_subscripts(e, &left, a.subscripts, b.subscripts, false,
                                                  retained_subscripts, true);
    subscripts result = left;
    size_t contracted_size = append_matching_subscripts(e, &left, a.subscripts, b.subscripts, true,
                                                        retained_subscripts, false);
    append_matching_subscripts(e, &right, a.subscripts, b.subscripts, true, retained_subscripts,
                               false);
    size_t column_count = append_matching_subscripts(e, &right, b.subscripts, a.subscripts, false,
                                                     retained_subscripts, true);
    append_matching_subscripts(e, &result, b.subscripts, a.subscripts, false, retained_subscripts,
                               true);

    const symbolic_tensor *x =
        clmlp_symbolic_reshape(importer, permute_to_subscripts(e, a, left),
                               &(shape){3, {{batch_count}, {row_count}, {contracted_size}}});
    const symbolic_tensor *w =
        clmlp_symbolic_reshape(importer, permute_to_subscripts(e, b, right),
                               &(shape){3, {{batch_count}, {contracted_size}, {column_count}}});
    size_t part_count = w->constant && contracted_size > 1 && column_count > 1 ? batch_count : 1;
    size_t part_size = batch_count / part_count;
    const symbolic_tensor **parts = clmlp_onnx_allocate(
        importer, &importer->scratch_pool, part_count, sizeof(const symbolic_tensor *));
    for (size_t i = 0; i < part_count; i++)
        parts[i] = clmlp_onnx_build_matmul(
            importer, clmlp_symbolic_slice(importer, x, 0, (int64_t)i, part_size, 1),
            clmlp_symbolic_slice(importer, w, 0, (int64_t)i, part_size, 1));
    shape dims = get_shape(e, result);
    return (einsum_operand){clmlp_symbolic_gather(importer, parts, part_count, &dims, NULL),
                            result};
}

static const symbolic_tensor *lower_einsum(onnx_importer *importer, int variant)
{
    (void)variant;
    equation e = {importer};
    const char *cursor = clmlp_onnx_get_string_attribute(importer, "equation", "");
    size_t operand_count = clmlp_max(importer->node->n_inputs, 1);
    einsum_operand *operands =
        clmlp_onnx_allocate(importer, &importer->scratch_pool, operand_count, sizeof *operands);
    for (size_t i = 0; i < operand_count; i++) {
        if (i && *cursor++ != ',')
            ABORT_INVALID(importer, "its equation has fewer terms than its %zu inputs",
                          operand_count);
        operands[i] = parse_operand(&e, &cursor, clmlp_onnx_get_input(importer, i));
    }
    subscripts result = parse_result(&e, cursor);
    einsum_operand product = operands[0];
    for (size_t i = 1; i < operand_count; i++) {
        char retained_subscripts[SUBSCRIPT_COUNT] = "";
        for (size_t subscript = 1, length = 0; subscript < SUBSCRIPT_COUNT; subscript++) {
            bool is_retained = strchr(result.text, (int)subscript);
            for (size_t k = i + 1; k < operand_count && !is_retained && e.use_counts[subscript];
                 k++)
                is_retained = strchr(operands[k].subscripts.text, (int)subscript);
            if (is_retained)
                retained_subscripts[length++] = (char)subscript;
        }
        product = multiply_operands(&e, product, operands[i], retained_subscripts);
    }
    product = sum_unused_axes(&e, product, (subscripts){""}, result.text);
    shape dims = get_shape(&e, result);
    for (size_t i = 0; i < dims.rank; i++)
        dims.axes[i] = e.axes[(size_t)result.text[i]];
    clmlp_shape_require_batch_axis_order(importer, &dims);
    return clmlp_symbolic_reshape(importer, permute_to_subscripts(&e, product, result), &dims);
}

const onnx_operator clmlp_onnx_einsum_operators[] = {
    {"Einsum", lower_einsum, 0, "equation"},
    {0},
};
