/* A dense layer. Its weights are panels of [input][column], so that a loop over columns reads
 * adjacent elements. */
#include "emit/operations.h"

#include <stdlib.h>
#include <string.h>

enum {
    /* A GPU thread keeps a panel's sums in registers. On a CPU, a layer is one panel. */
    GPU_PANEL_WIDTH = 16,
    /* On a CPU, the sums are in memory, so each iteration adds the products of several inputs. */
    INPUTS_PER_ITERATION = 8,
    LITERALS_PER_LINE = 4,
    /* Shader compilers are slow on many stores, and recurse through a long expression. */
    LITERALS_PER_STATEMENT = 128,
    MAX_VECTOR_LANES = 16
};

typedef struct dense_layer {
    size_t op_index;
    const clmlp_op *op;
    size_t input_width;
    size_t padded_width;
    size_t panel_width;
    size_t weights_offset;
    size_t biases_offset;
} dense_layer;

/* Pads to the longest vector that adds about a third at most, which a scalar processor pays for. */
static size_t pad_to_vectors(size_t width)
{
    size_t lane_count = MAX_VECTOR_LANES;
    while (clmlp_round_up(width, lane_count) > width + clmlp_max(width / 3, width > 4 ? 6 : 1))
        lane_count /= 2;
    return clmlp_round_up(width, lane_count);
}

static size_t add_weight_panel_section(clmlp_function_writer *w, const dense_layer *layer)
{
    const clmlp_op *op = layer->op;
    clmlp_section_key key = {&w->model->parameters[op->operands[1].index], layer->input_width,
                             layer->padded_width, op->input_major};
    bool is_new;
    size_t offset = clmlp_add_weight_section(
        w,
        (clmlp_weight_section){key, "weights", layer->op_index,
                               .count = layer->input_width * layer->padded_width},
        &is_new);
    double *column_weights =
        is_new ? clmlp_allocate_zeroed(layer->input_width, sizeof *column_weights) : NULL;
    w->body.is_out_of_memory |= is_new && !column_weights;
    for (size_t column = 0; column_weights && column < layer->padded_width; column++) {
        size_t first_output_column = column - column % layer->panel_width;
        size_t width = clmlp_min(layer->panel_width, layer->padded_width - first_output_column);
        size_t column_offset =
            offset + first_output_column * layer->input_width + column - first_output_column;
        clmlp_read_dense_row_and_get_bias(w->model, op, clmlp_min(column, op->width - 1),
                                          column_weights);
        for (size_t i = 0; i < layer->input_width; i++)
            clmlp_set_weight(w, column_offset + i * width, column_weights[i]);
    }
    free(column_weights);
    return offset;
}

/* The columns from first_output_column + panel_loop, where panel_loop advances by `width`. */
typedef struct panel_range {
    size_t first_output_column;
    size_t width;
    clmlp_loop panel_loop;
} panel_range;

static clmlp_snippet format_accumulator(const clmlp_function_writer *w, const dense_layer *layer,
                                        clmlp_loop j)
{
    return w->syntax->targets_cpu_vectoriser
               ? clmlp_format_element(w, layer->op_index, FORMAT_INDEX(0, {j, 1}))
               : clmlp_format_snippet("sums[%s]", FORMAT_INDEX(0, {j, 1}));
}

/* Adds the products of iteration_count groups of group_size inputs, from first_input. */
static void write_accumulation_loop(clmlp_function_writer *w, const dense_layer *layer,
                                    panel_range range, size_t first_input, size_t iteration_count,
                                    size_t group_size)
{
    if (!iteration_count || !group_size)
        return;
    clmlp_loop i = clmlp_begin_strided_loop(w, "i", iteration_count, group_size, LOOP_NO_UNROLL);
    clmlp_loop j = clmlp_begin_loop(w, "j", range.width, LOOP_UNROLLED);
    clmlp_snippet assignment = clmlp_format_snippet("%s += ", format_accumulator(w, layer, j).text);
    for (size_t k = 0; k < group_size; k++) {
        size_t input = first_input + k;
        size_t offset = layer->weights_offset + range.first_output_column * layer->input_width +
                        input * range.width;
        clmlp_write_line(w, "%*s%s * %s%s", (int)strlen(assignment.text), k ? "" : assignment.text,
                         FORMAT_ELEMENT(w, layer->op->operands[0].index, input, {i, 1}),
                         FORMAT_WEIGHT(w, offset, {range.panel_loop, (ptrdiff_t)layer->input_width},
                                       {i, (ptrdiff_t)range.width}, {j, 1}),
                         k + 1 < group_size ? " +" : ";");
    }
}

static void write_panels(clmlp_function_writer *w, const dense_layer *layer,
                         size_t first_output_column, size_t panel_count, size_t width)
{
    if (!panel_count || !width)
        return;
    bool has_register_accumulators = !w->syntax->targets_cpu_vectoriser;
    panel_range range = {
        first_output_column, width,
        clmlp_begin_strided_loop(w, "panel", panel_count, width,
                                 has_register_accumulators ? LOOP_HAS_BRACES_EVEN_IF_ELIDED : 0)};
    if (has_register_accumulators)
        clmlp_write_line(w, "%s sums[%zu];", w->real_type, width);
    clmlp_loop j = clmlp_begin_loop(w, "j", width, LOOP_UNROLLED);
    clmlp_write_line(w, "%s = %s;", format_accumulator(w, layer, j).text,
                     layer->op->operand_count > 2
                         ? FORMAT_WEIGHT(w, layer->biases_offset + first_output_column,
                                         {range.panel_loop, 1}, {j, 1})
                         : clmlp_format_real_literal(w, 0).text);
    size_t group_size = has_register_accumulators ? 1 : INPUTS_PER_ITERATION;
    size_t remainder = layer->input_width % group_size;
    write_accumulation_loop(w, layer, range, 0, layer->input_width / group_size, group_size);
    write_accumulation_loop(w, layer, range, layer->input_width - remainder, 1, remainder);
    if (has_register_accumulators) {
        j = clmlp_begin_loop(w, "j", width, LOOP_UNROLLED);
        clmlp_write_line(
            w, "%s = %s;",
            FORMAT_ELEMENT(w, layer->op_index, first_output_column, {range.panel_loop, 1}, {j, 1}),
            format_accumulator(w, layer, j).text);
    }
    clmlp_end_loop(w, range.panel_loop);
}

/* `column_weights` is scratch memory. */
static void write_literal_sum(clmlp_function_writer *w, size_t op_index, size_t column,
                              double *column_weights)
{
    const clmlp_op *op = &w->model->ops[op_index];
    size_t input_width = clmlp_op_get_input_width(w->model, op);
    clmlp_snippet y = clmlp_format_element(w, op_index, FORMAT_INDEX(column, {{0}}));
    clmlp_snippet bias = clmlp_format_real_literal(
        w, clmlp_read_dense_row_and_get_bias(w->model, op, column, column_weights));
    for (size_t i = 0; i < input_width;) {
        if (i % LITERALS_PER_STATEMENT == 0)
            clmlp_write_line(w, "%s = %s", y.text, i ? y.text : bias.text);
        clmlp_snippet terms = {""};
        for (size_t end = clmlp_min(i + LITERALS_PER_LINE, input_width); i < end; i++)
            terms = clmlp_format_snippet("%s + %s * %s", terms.text,
                                         FORMAT_ELEMENT(w, op->operands[0].index, i, {{0}}),
                                         clmlp_format_real_literal(w, column_weights[i]).text);
        clmlp_write_line(w, "   %s%s", terms.text,
                         i == input_width || i % LITERALS_PER_STATEMENT == 0 ? ";" : "");
    }
}

static void write_literal_layer(clmlp_function_writer *w, size_t op_index)
{
    const clmlp_op *op = &w->model->ops[op_index];
    size_t input_width = clmlp_op_get_input_width(w->model, op);
    clmlp_assign_local_array(w, op_index, op->width, op_index, op_index);
    w->literal_weight_count += (input_width + 1) * op->width;
    /* The model will be rejected. */
    if (w->literal_weight_count * sizeof(float) >= w->syntax->max_embedded_weight_bytes)
        return;
    double *column_weights = clmlp_allocate_zeroed(input_width, sizeof *column_weights);
    w->body.is_out_of_memory |= !column_weights;
    for (size_t column = 0; column_weights && column < op->width; column++)
        write_literal_sum(w, op_index, column, column_weights);
    free(column_weights);
}

void clmlp_emit_dense(clmlp_function_writer *w, size_t op_index)
{
    if (w->syntax->inlines_weights_as_literals && !w->has_separate_weights) {
        write_literal_layer(w, op_index);
        return;
    }
    const clmlp_op *op = &w->model->ops[op_index];
    size_t width = w->syntax->targets_cpu_vectoriser ? pad_to_vectors(op->width) : op->width;
    dense_layer layer = {op_index, op, clmlp_op_get_input_width(w->model, op), width,
                         w->syntax->targets_cpu_vectoriser ? width : GPU_PANEL_WIDTH};
    if (op->operand_count > 2)
        layer.biases_offset =
            clmlp_add_constant_section(w, op_index, op->operands[2], width, "biases");
    layer.weights_offset = add_weight_panel_section(w, &layer);
    clmlp_assign_local_array(w, op_index, width, op_index, op_index);
    size_t remainder = width % layer.panel_width;
    write_panels(w, &layer, 0, width / layer.panel_width, layer.panel_width);
    write_panels(w, &layer, width - remainder, 1, remainder);
}
