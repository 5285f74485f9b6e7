/* Consecutive MAP operations of one width share a loop. Only values that outlive it have arrays. */
#include "emit/operations.h"

#include <string.h>

enum { MIN_VECTOR_WIDTH = 4 };

typedef struct pointwise_loop {
    size_t first_op;
    size_t end_op; /* follows a live operation */
    size_t padded_width;
    clmlp_loop column_loop;
} pointwise_loop;

/* A compiler does not vectorise a loop that may call the C library, so such a loop has a second
 * version for small angles. */
static bool has_small_angle_loop(const clmlp_function_writer *w, const clmlp_op *op)
{
    return w->syntax->targets_cpu_vectoriser && w->model->precision == CLMLP_FLOAT32 &&
           op->width >= MIN_VECTOR_WIDTH && (clmlp_is_map(op, FN_SIN) || clmlp_is_map(op, FN_COS));
}

static bool is_per_column(const clmlp_function_writer *w, clmlp_operand operand)
{
    return clmlp_get_operand_width(w->model, operand) > 1;
}

static pointwise_loop find_pointwise_loop(const clmlp_function_writer *w, size_t first_op)
{
    const clmlp_op *ops = w->model->ops;
    pointwise_loop loop = {first_op, first_op, SIZE_MAX};
    for (size_t i = first_op; i < w->model->op_count; i++) {
        if (!w->values[i].last_use_op_index)
            continue;
        if (i > first_op &&
            (ops[i].kind != OP_MAP || ops[i].width != ops[first_op].width ||
             has_small_angle_loop(w, &ops[i]) || has_small_angle_loop(w, &ops[first_op])))
            break;
        loop.end_op = i + 1;
        for (size_t k = 0; k < ops[i].operand_count; k++) {
            clmlp_operand operand = ops[i].operands[k];
            if (clmlp_is_op_result(operand) && operand.index < first_op &&
                is_per_column(w, operand))
                loop.padded_width =
                    clmlp_min(loop.padded_width, w->values[operand.index].padded_width);
        }
    }
    loop.padded_width = loop.padded_width == SIZE_MAX ? ops[first_op].width : loop.padded_width;
    return loop;
}

static clmlp_snippet format_operand(clmlp_function_writer *w, const pointwise_loop *loop,
                                    size_t op_index, clmlp_operand operand)
{
    if (clmlp_is_op_result(operand) && operand.index >= loop->first_op)
        return clmlp_format_snippet("v%zu", (size_t)operand.index);
    if (clmlp_is_op_result(operand))
        return clmlp_format_element(
            w, operand.index, FORMAT_INDEX(0, {loop->column_loop, is_per_column(w, operand)}));
    if (!is_per_column(w, operand))
        return clmlp_format_real_literal(w, clmlp_get_constant_element(w->model, operand, 0));
    size_t offset =
        clmlp_add_constant_section(w, op_index, operand, loop->padded_width, "constants");
    return clmlp_format_snippet("%s", FORMAT_WEIGHT(w, offset, {loop->column_loop, 1}));
}

static clmlp_snippet format_function(clmlp_function_writer *w, const pointwise_loop *loop,
                                     size_t op_index)
{
    static const char operators[FN_COUNT] = {
        [FN_ADD] = '+', [FN_SUB] = '-', [FN_MUL] = '*', [FN_DIV] = '/'};
    const clmlp_op *op = &w->model->ops[op_index];
    const clmlp_function_info *function = &clmlp_functions[op->function];
    clmlp_snippet arguments[CLMLP_MAX_ARITY] = {0};
    for (size_t k = 0; k < function->arity; k++)
        arguments[k] = format_operand(w, loop, op_index, op->operands[k]);
    const char *a = arguments[0].text;
    const char *b = arguments[1].text;
    const char *c = arguments[2].text;
    if (op->function == FN_IDENTITY)
        return arguments[0];
    if (operators[op->function])
        return clmlp_format_snippet("%s %c %s", a, operators[op->function], b);
    /* This is ONNX's test for NaN, which a shader compiler may assume to be true. */
    if (op->function == FN_EQUAL && strcmp(a, b) == 0)
        return clmlp_format_snippet("is_nan(%s) ? %s : %s", a, clmlp_format_real_literal(w, 0).text,
                                    clmlp_format_real_literal(w, 1).text);
    return clmlp_format_snippet("fn_%s(%s%s%s%s%s)", function->name, a, *b ? ", " : "", b,
                                *c ? ", " : "", c);
}

/* Every store follows every load, because a result may have the array of an operand. */
static void write_loop(clmlp_function_writer *w, pointwise_loop *loop)
{
    size_t last_op = loop->end_op - 1;
    loop->column_loop = clmlp_begin_loop(w, "j", loop->padded_width,
                                         last_op > loop->first_op ? LOOP_HAS_BRACES : 0);
    for (size_t i = loop->first_op; i < last_op; i++)
        if (w->values[i].last_use_op_index)
            clmlp_write_line(w, "%s%s v%zu = %s;", w->syntax->const_variable_qualifier,
                             w->real_type, i, format_function(w, loop, i).text);
    clmlp_write_line(w, "%s = %s;", FORMAT_ELEMENT(w, last_op, 0, {loop->column_loop, 1}),
                     format_function(w, loop, last_op).text);
    for (size_t i = loop->first_op; i < last_op; i++)
        if (w->values[i].last_use_op_index >= loop->end_op)
            clmlp_write_line(w, "%s = v%zu;", FORMAT_ELEMENT(w, i, 0, {loop->column_loop, 1}), i);
    clmlp_end_loop(w, loop->column_loop);
}

static void write_sinusoid_loops(clmlp_function_writer *w, pointwise_loop *loop)
{
    size_t op_index = loop->first_op;
    const clmlp_op *op = &w->model->ops[op_index];
    clmlp_write_line(w, "int has_large_angle%zu = 0;", op_index);
    loop->column_loop = clmlp_begin_loop(w, "j", loop->padded_width, 0);
    clmlp_snippet angle = format_operand(w, loop, op_index, op->operands[0]);
    clmlp_write_line(w, "has_large_angle%zu |= is_large_angle(%s);", op_index, angle.text);
    clmlp_write_line(w, "if (has_large_angle%zu) {", op_index);
    write_loop(w, loop);
    clmlp_write_line(w, "} else {");
    clmlp_begin_loop(w, "j", loop->padded_width, 0);
    clmlp_write_line(w, "%s = compute_sin_cody_waite(%s, %s);",
                     FORMAT_ELEMENT(w, op_index, 0, {loop->column_loop, 1}), angle.text,
                     op->function == FN_SIN ? "0.0f" : "0.5f");
    clmlp_write_line(w, "}");
}

size_t clmlp_emit_pointwise_loop(clmlp_function_writer *w, size_t op_index)
{
    pointwise_loop loop = find_pointwise_loop(w, op_index);
    for (size_t i = op_index; i < loop.end_op; i++)
        if (w->values[i].last_use_op_index >= loop.end_op)
            clmlp_assign_local_array(w, i, loop.padded_width, op_index, loop.end_op);
    if (has_small_angle_loop(w, &w->model->ops[op_index]))
        write_sinusoid_loops(w, &loop);
    else
        write_loop(w, &loop);
    return loop.end_op;
}
