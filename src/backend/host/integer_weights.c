#include "backend/host/integer_weights.h"

#include <stdlib.h>

/* Longer sums could overflow 32 bits. */
enum { MAX_INPUT_WIDTH = 65536 };

/* Two products of uint8 inputs fit int16 if their weights add up to at most this magnitude. */
enum { MAX_WEIGHT_PAIR_SUM = INT16_MAX / UINT8_MAX };
/* With more overflow rows, products of int16 are faster. */
enum { MAX_OVERFLOW_ROW_PERCENT = 30 };

enum { BYTES_PER_LANE = 4, MAX_ROW_BYTES = 128 };

bool clmlp_host_uses_integer_kernel(const clmlp_model *model, const clmlp_op *op)
{
    return model->precision == CLMLP_FLOAT32 && clmlp_is_int8_dense_layer(model, op) &&
           clmlp_op_get_input_width(model, op) <= MAX_INPUT_WIDTH;
}

static size_t count_weight_rows(const clmlp_model *model, const clmlp_constant *panel_constant)
{
    return clmlp_divide_up(clmlp_op_get_input_width(model, &model->ops[panel_constant->op_index]),
                           BYTES_PER_LANE);
}

size_t clmlp_count_integer_panel_rows(const clmlp_model *model,
                                      const clmlp_constant *panel_constant)
{
    return INTEGER_PANEL_HEADER_ROWS + count_weight_rows(model, panel_constant) +
           panel_constant->overflow_row_count +
           clmlp_divide_up(1 + panel_constant->overflow_row_count, panel_constant->tile_width);
}

static size_t count_panel_elements(const clmlp_model *model, const clmlp_constant *panel_constant)
{
    return clmlp_round_up(panel_constant->column_count, panel_constant->tile_width) *
           clmlp_count_integer_panel_rows(model, panel_constant);
}

/* Fills a zeroed row of the panel that starts at first_output_column. */
static void read_weight_row(const clmlp_model *model, const clmlp_constant *panel_constant,
                            size_t first_output_column, size_t row_index, int8_t *row)
{
    const clmlp_op *op = &model->ops[panel_constant->op_index];
    const int8_t *weights = model->parameters[op->operands[1].index].tensor->data;
    size_t input_width = clmlp_op_get_input_width(model, op);
    size_t input_stride = op->input_major ? op->width : 1;
    size_t output_stride = op->input_major ? 1 : input_width;
    size_t inputs_per_lane = panel_constant->interleaved_input_count;
    size_t column_count = clmlp_min(panel_constant->tile_width, op->width - first_output_column);
    for (size_t k = 0; k < clmlp_min(BYTES_PER_LANE, input_width - row_index * BYTES_PER_LANE);
         k++) {
        const int8_t *source = weights + (row_index * BYTES_PER_LANE + k) * input_stride +
                               first_output_column * output_stride;
        int8_t *destination =
            row + (k < inputs_per_lane
                       ? k
                       : inputs_per_lane * panel_constant->tile_width + k - inputs_per_lane);
        for (size_t j = 0; j < column_count; j++)
            destination[j * inputs_per_lane] = source[j * output_stride];
    }
}

static bool may_saturate_int16(const int8_t *row, size_t byte_count)
{
    bool result = false;
    for (size_t i = 0; i < byte_count; i += 2)
        result |= abs(row[i] + row[i + 1]) > MAX_WEIGHT_PAIR_SUM;
    return result;
}

static bool pack_panels(const clmlp_pack_target *target, const clmlp_constant *panel_constant)
{
    const clmlp_model *model = target->model;
    const clmlp_op *op = &model->ops[panel_constant->op_index];
    size_t row_count = count_weight_rows(model, panel_constant);
    size_t row_bytes = panel_constant->tile_width * BYTES_PER_LANE;
    for (size_t first_output_column = 0; first_output_column < op->width;
         first_output_column += panel_constant->tile_width) {
        float *biases = (float *)target->data + panel_constant->offset +
                        first_output_column * clmlp_count_integer_panel_rows(model, panel_constant);
        int32_t *column_weight_sums = (int32_t *)(biases + panel_constant->tile_width);
        int8_t *row = (int8_t *)(column_weight_sums + panel_constant->tile_width);
        int8_t *overflow_row = row + row_count * row_bytes;
        int32_t *overflow_row_indices =
            column_weight_sums +
            (1 + row_count + panel_constant->overflow_row_count) * panel_constant->tile_width;
        for (size_t j = first_output_column;
             op->operand_count > 2 &&
             j < clmlp_min(first_output_column + panel_constant->tile_width, op->width);
             j++)
            biases[j - first_output_column] =
                (float)clmlp_get_constant_element(model, op->operands[2], j);
        for (size_t i = 0; i < row_count; i++, row += row_bytes) {
            read_weight_row(model, panel_constant, first_output_column, i, row);
            for (size_t k = 0;
                 panel_constant->interleaved_input_count == BYTES_PER_LANE && k < row_bytes; k++)
                column_weight_sums[k / BYTES_PER_LANE] += row[k];
            if (!panel_constant->overflow_row_count || !may_saturate_int16(row, row_bytes))
                continue;
            for (size_t k = 0; k < row_bytes; k += 2) {
                overflow_row[k] = row[k];
                row[k] = 0;
            }
            overflow_row_indices[++overflow_row_indices[0]] = (int32_t)i;
            overflow_row += row_bytes;
        }
    }
    return true;
}

const clmlp_constant_layout clmlp_integer_panel_layout = {count_panel_elements, pack_panels};

/* Returns the most that one panel needs. */
static size_t count_overflow_rows(const clmlp_model *model, const clmlp_constant *panel_constant)
{
    size_t max_count = 0;
    for (size_t first_output_column = 0; first_output_column < panel_constant->column_count;
         first_output_column += panel_constant->tile_width) {
        size_t count = 0;
        for (size_t i = 0; i < count_weight_rows(model, panel_constant); i++) {
            int8_t row[MAX_ROW_BYTES] = {0};
            read_weight_row(model, panel_constant, first_output_column, i, row);
            count += may_saturate_int16(row, panel_constant->tile_width * BYTES_PER_LANE);
        }
        max_count = clmlp_max(max_count, count);
    }
    return max_count;
}

clmlp_host_integer_kernel clmlp_choose_integer_kernel(const clmlp_model *model,
                                                      const clmlp_host_kernel_table *kernels,
                                                      clmlp_constant *panel_constant)
{
    clmlp_host_integer_kernel kernel = kernels->get_integer_kernel(DOT_PRODUCT_VNNI);
    panel_constant->interleaved_input_count = BYTES_PER_LANE;
    if (kernel.dense)
        return kernel;
    kernel = kernels->get_integer_kernel(DOT_PRODUCT_UINT8);
    panel_constant->overflow_row_count =
        kernel.dense ? count_overflow_rows(model, panel_constant) : 0;
    if (kernel.dense && 100 * panel_constant->overflow_row_count <=
                            MAX_OVERFLOW_ROW_PERCENT * count_weight_rows(model, panel_constant))
        return kernel;
    panel_constant->interleaved_input_count = 2;
    panel_constant->overflow_row_count = 0;
    return kernels->get_integer_kernel(DOT_PRODUCT_INT16);
}
