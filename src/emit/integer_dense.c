/* A layer with int8 weights on quantised inputs, for a CPU. Its weights are [column][input] bytes,
 * and each sum has the form that compilers vectorise as a dot product of 16-bit integers. */
#include "emit/operations.h"

#include <stdlib.h>

enum { COLUMNS_PER_ITERATION = 4, ROW_ALIGNMENT = 32, MAX_UNPADDED_INPUT_WIDTH = 96 };

typedef struct integer_layer {
    size_t op_index;
    size_t padded_input_width;
    size_t weights_offset;
    size_t biases_offset;
} integer_layer;

static size_t add_weight_rows(clmlp_function_writer *w, const integer_layer *layer)
{
    const clmlp_op *op = &w->model->ops[layer->op_index];
    size_t input_width = clmlp_op_get_input_width(w->model, op);
    clmlp_section_key key = {&w->model->parameters[op->operands[1].index], input_width,
                             layer->padded_input_width, op->input_major, .is_int8 = true};
    bool is_new;
    size_t offset = clmlp_add_weight_section(
        w,
        (clmlp_weight_section){key, "weights", layer->op_index,
                               .count = op->width * layer->padded_input_width},
        &is_new);
    double *row = is_new ? clmlp_allocate_zeroed(input_width, sizeof *row) : NULL;
    w->body.is_out_of_memory |= is_new && !row;
    for (size_t column = 0; row && column < op->width; column++) {
        clmlp_read_dense_row_and_get_bias(w->model, op, column, row);
        for (size_t i = 0; i < input_width; i++)
            clmlp_set_weight(w, offset + column * layer->padded_input_width + i, row[i]);
    }
    free(row);
    return offset;
}

/* An integer cannot hold NaN, so every output adds nan_or_zero. */
static void write_input_conversion(clmlp_function_writer *w, const integer_layer *layer)
{
    const clmlp_op *op = &w->model->ops[layer->op_index];
    clmlp_write_line(w, "int16_t integers[%zu] = {0};", layer->padded_input_width);
    clmlp_write_line(w, "int has_nan = 0;");
    clmlp_loop i = clmlp_begin_loop(w, "i", clmlp_op_get_input_width(w->model, op),
                                    LOOP_HAS_BRACES_EVEN_IF_ELIDED);
    clmlp_write_line(w, "const %s x = %s;", w->real_type,
                     FORMAT_ELEMENT(w, op->operands[0].index, 0, {i, 1}));
    clmlp_write_line(w, "has_nan |= x != x;");
    clmlp_write_line(w, "integers[%s] = (int16_t)(x == x ? x : 0);", FORMAT_INDEX(0, {i, 1}));
    clmlp_end_loop(w, i);
    clmlp_write_line(w, "const %s nan_or_zero = has_nan ? NAN : 0;", w->real_type);
}

static void write_columns(clmlp_function_writer *w, const integer_layer *layer, size_t first_column,
                          size_t iteration_count, size_t column_count)
{
    if (!iteration_count || !column_count)
        return;
    clmlp_loop j = clmlp_begin_strided_loop(w, "j", iteration_count, column_count,
                                            LOOP_HAS_BRACES_EVEN_IF_ELIDED);
    for (size_t k = 0; k < column_count; k++)
        clmlp_write_line(w, "int32_t sum%zu = 0;", k);
    clmlp_loop i = clmlp_begin_loop(w, "i", layer->padded_input_width, LOOP_HAS_BRACES);
    for (size_t k = 0; k < column_count; k++)
        clmlp_write_line(
            w, "sum%zu += (int32_t)integers[%s] * %s;", k, FORMAT_INDEX(0, {i, 1}),
            FORMAT_WEIGHT(w, layer->weights_offset + (first_column + k) * layer->padded_input_width,
                          {j, (ptrdiff_t)layer->padded_input_width}, {i, 1}));
    clmlp_end_loop(w, i);
    bool has_bias = w->model->ops[layer->op_index].operand_count > 2;
    for (size_t k = 0; k < column_count; k++)
        clmlp_write_line(
            w, "%s = (%s)sum%zu + nan_or_zero%s%s;",
            FORMAT_ELEMENT(w, layer->op_index, first_column + k, {j, 1}), w->real_type, k,
            has_bias ? " + " : "",
            has_bias ? FORMAT_WEIGHT(w, layer->biases_offset + first_column + k, {j, 1}) : "");
    clmlp_end_loop(w, j);
}

void clmlp_emit_integer_dense(clmlp_function_writer *w, size_t op_index)
{
    const clmlp_op *op = &w->model->ops[op_index];
    size_t input_width = clmlp_op_get_input_width(w->model, op);
    /* A microcontroller pays for the padding, so a short row has none. */
    integer_layer layer = {
        op_index,
        clmlp_round_up(input_width, input_width > MAX_UNPADDED_INPUT_WIDTH ? ROW_ALIGNMENT : 1)};
    if (op->operand_count > 2)
        layer.biases_offset =
            clmlp_add_constant_section(w, op_index, op->operands[2], op->width, "biases");
    layer.weights_offset = add_weight_rows(w, &layer);
    clmlp_assign_local_array(w, op_index, op->width, op_index, op_index);
    w->max_temporary_bytes =
        clmlp_max(w->max_temporary_bytes, layer.padded_input_width * sizeof(int16_t));
    size_t remainder = op->width % COLUMNS_PER_ITERATION;
    clmlp_write_line(w, "{");
    write_input_conversion(w, &layer);
    write_columns(w, &layer, 0, op->width / COLUMNS_PER_ITERATION, COLUMNS_PER_ITERATION);
    write_columns(w, &layer, op->width - remainder, 1, remainder);
    clmlp_write_line(w, "}");
}
