#include "kernels/matrix/source.h"

#include <stdio.h>

DECLARE_EMBEDDED_SOURCE(math_grid);
DECLARE_EMBEDDED_SOURCE(matrix_block);
DECLARE_EMBEDDED_SOURCE(matrix_emulation);
DECLARE_EMBEDDED_SOURCE(matrix_float16);
DECLARE_EMBEDDED_SOURCE(matrix_grid);
DECLARE_EMBEDDED_SOURCE(matrix_memory);
DECLARE_EMBEDDED_SOURCE(matrix_operands);
DECLARE_EMBEDDED_SOURCE(matrix_reduction);
DECLARE_EMBEDDED_SOURCE(matrix_tanh);

static clmlp_warp_layout get_warp_layout(const clmlp_matrix_writer *w, size_t value_index)
{
    return clmlp_get_warp_layout(clmlp_get_matrix_config(w->stage),
                                 w->model->ops[value_index].width);
}

/* Names count from the stage's start, so that equal stages have equal source. */
clmlp_source_expression clmlp_format_value_name(const clmlp_matrix_writer *w, size_t value_index)
{
    clmlp_source_expression name;
    if (value_index < w->stage->first_op)
        snprintf(name.text, sizeof name.text, "input%zu",
                 clmlp_stage_find_binding(w->stage, value_index));
    else
        snprintf(name.text, sizeof name.text, "value%zu", value_index - w->stage->first_op);
    return name;
}

clmlp_source_expression clmlp_format_warp_first_column(const clmlp_matrix_writer *w, size_t width)
{
    const clmlp_matrix_config *c = clmlp_get_matrix_config(w->stage);
    clmlp_warp_layout layout = clmlp_get_warp_layout(c, width);
    clmlp_source_expression column = {"0"};
    if (width > 1 && c->warps_per_tile > 1)
        snprintf(column.text, sizeof column.text, "(slice * %zu + REMAINDER(WARP_ID, %zu)) * %zu",
                 layout.column_warp_count, layout.column_warp_count,
                 layout.column_block_count * MATRIX_BLOCK_WIDTH);
    return column;
}

static void declare_value(const clmlp_matrix_writer *w, size_t value_index)
{
    WRITE(w, "block %s[%zu][ROW_BLOCK_COUNT];\n", clmlp_format_value_name(w, value_index).text,
          get_warp_layout(w, value_index).column_block_count);
}

static void write_value_load_or_store(const clmlp_matrix_writer *w, const char *macro,
                                      size_t value_index)
{
    size_t width = w->model->ops[value_index].width;
    WRITE(w, "%s(%s, %zu, view%zu, %zu, %s)\n", macro, clmlp_format_value_name(w, value_index).text,
          get_warp_layout(w, value_index).column_block_count,
          clmlp_stage_find_binding(w->stage, value_index), width,
          clmlp_format_warp_first_column(w, width).text);
}

void clmlp_write_value_load(const clmlp_matrix_writer *w, size_t value_index)
{
    declare_value(w, value_index);
    write_value_load_or_store(w, "LOAD_VALUE", value_index);
}

static bool reads_value(const clmlp_op *op, size_t operand_count, size_t value_index)
{
    for (size_t k = 0; k < operand_count; k++)
        if (clmlp_is_op_result(op->operands[k]) && op->operands[k].index == value_index)
            return true;
    return false;
}

/* An earlier stage's value is loaded for each step that reads it, which frees its registers. */
static void load_inputs(const clmlp_matrix_writer *w, size_t first_op, size_t end_op)
{
    for (size_t i = 0; i < w->stage->binding_count; i++) {
        size_t value_index = w->stage->bindings[i].value_index;
        bool is_read = false;
        for (size_t k = first_op; value_index < w->stage->first_op && k < end_op; k++)
            is_read |= reads_value(&w->model->ops[k], w->model->ops[k].operand_count, value_index);
        if (is_read)
            clmlp_write_value_load(w, value_index);
    }
}

static void write_map_operand(const void *context, size_t index, size_t k)
{
    const clmlp_matrix_writer *w = context;
    const clmlp_op *op = &w->model->ops[index];
    size_t value_index = op->operands[k].index;
    if (op->operands[k].kind == OPERAND_PARAMETER)
        WRITE(w, "load_column_constants(weights + %zu, %zu, %s + n * 16, i)",
              clmlp_stage_find_constant(w->stage, index, k)->offset, op->width,
              clmlp_format_warp_first_column(w, op->width).text);
    else
        WRITE(w, "%s[%s][m].vectors[i]", clmlp_format_value_name(w, value_index).text,
              w->model->ops[value_index].width == 1 ? "0" : "n");
}

/* The column blocks are unrolled here, for the reason that REPEAT_FOR_ROW_BLOCKS gives. */
static void write_maps(const clmlp_matrix_writer *w, size_t first_op, size_t end_op)
{
    size_t block_count = get_warp_layout(w, first_op).column_block_count;
    bool is_emulated = clmlp_get_matrix_config(w->stage)->is_emulated;
    for (size_t n = 0; n < (is_emulated ? 1 : block_count); n++) {
        if (is_emulated)
            WRITE(w, "FOR_EACH(n, %zu) {\n", block_count);
        else
            WRITE(w, "{ const uint n = %zu;\n", n);
        WRITE(w, "REPEAT_FOR_ROW_BLOCKS(FOR_EACH(i, VECTORS_PER_LANE) {\n");
        clmlp_write_pointwise_ops(w->source, w->model, first_op, first_op, end_op,
                                  write_map_operand, w);
        for (size_t i = first_op; i < end_op; i++)
            WRITE(w, "%s[n][m].vectors[i] = t%zu;\n", clmlp_format_value_name(w, i).text,
                  i - first_op);
        WRITE(w, "}) }\n");
    }
}

/* Taking one column, or giving every warp a layer's single output, is also a reduction. */
static bool is_reduction(const clmlp_matrix_writer *w, size_t index)
{
    const clmlp_op *op = &w->model->ops[index];
    if (op->kind == OP_DENSE)
        return op->width == 1 && clmlp_get_matrix_config(w->stage)->warps_per_tile > 1;
    return op->kind != OP_MAP && op->width == 1 && op->operand_count == 1;
}

static size_t get_reduction_input(const clmlp_matrix_writer *w, size_t index)
{
    const clmlp_op *op = &w->model->ops[index];
    return op->kind == OP_DENSE ? index : op->operands[0].index;
}

static void write_reduction(const clmlp_matrix_writer *w, size_t index)
{
    const clmlp_op *op = &w->model->ops[index];
    size_t input = get_reduction_input(w, index);
    size_t width = w->model->ops[input].width;
    bool is_copy = op->kind == OP_DENSE || op->kind == OP_GATHER;
    size_t begin_column = op->kind == OP_GATHER ? op->columns[0] : 0;
    WRITE(w,
          "reduce%zu(%s[0], %s, %s, %zu, %zu, %s, (__local float *)local_operands, "
          "lane_exchange_buffer);\n",
          index - w->stage->first_op, clmlp_format_value_name(w, index).text,
          clmlp_format_value_name(w, input).text,
          is_copy ? "REDUCE_MAX" : clmlp_get_reduction_name(op), begin_column,
          is_copy ? begin_column + 1 : width, clmlp_format_warp_first_column(w, width).text);
}

/* Writes a loop for each run of columns that are evenly spaced in one operand. */
static void write_column_copies(const clmlp_matrix_writer *w, size_t index)
{
    const clmlp_op *op = &w->model->ops[index];
    clmlp_source_expression result = clmlp_format_value_name(w, index);
    WRITE(w, "FOR_EACH_BLOCK(n, %zu, m) %s[n][m] = fill_block(0.0f);\n",
          get_warp_layout(w, index).column_block_count, result.text);
    /* A value of width 1 fills its block. */
    size_t column_count = op->width == 1 ? MATRIX_BLOCK_WIDTH : op->width;
    for (size_t j = 0, count; j < column_count; j += count) {
        size_t first_source_column = op->columns[clmlp_min(j, op->width - 1)];
        size_t column = first_source_column;
        size_t k = 0;
        while (column >= clmlp_get_operand_width(w->model, op->operands[k]))
            column -= clmlp_get_operand_width(w->model, op->operands[k++]);
        size_t operand_width = clmlp_get_operand_width(w->model, op->operands[k]);
        size_t stride = j + 1 < op->width && op->columns[j + 1] == first_source_column + 1;
        for (count = 1; j + count < column_count && column + count * stride < operand_width;
             count++)
            if (op->columns[clmlp_min(j + count, op->width - 1)] !=
                first_source_column + count * stride)
                break;
        WRITE(w,
              "FOR_EACH(j, %zu) copy_column(%s[(%zu + j) / 16], (%zu + j) %% 16, "
              "%s[(%zu + j * %zu) / 16], (%zu + j * %zu) %% 16, lane_exchange_buffer);\n",
              count, result.text, j, j, clmlp_format_value_name(w, op->operands[k].index).text,
              column, stride, column, stride);
    }
}

static void write_dense_call(const clmlp_matrix_writer *w, size_t index)
{
    WRITE(w, "dense%zu(%s, ", index - w->stage->first_op, clmlp_format_value_name(w, index).text);
    w->write_dense_arguments(w, index);
    WRITE(w, ");\n");
}

static void write_grid_function(const clmlp_matrix_writer *w, size_t index)
{
    const clmlp_op *op = &w->model->ops[index];
    size_t offset = clmlp_stage_locate_table(w->stage, w->model, index).offset;
    size_t features_per_load = 4;
    while ((op->grid.feature_count | offset) % features_per_load)
        features_per_load /= 2;
    WRITE(w, "#define FUNCTION_NAME grid%zu\n", index - w->stage->first_op);
    WRITE_DEFINITIONS(
        w->source, {"AXIS_COUNT", clmlp_op_get_input_width(w->model, op)},
        {"LEVEL_COUNT", op->grid.level_count}, {"FEATURE_COUNT", op->grid.feature_count},
        {"IS_SMOOTH", op->grid.uses_smoothstep}, {"DERIVATIVE_ORDERS", op->grid.derivative_orders},
        {"FEATURES_PER_LOAD", features_per_load});
    WRITE(w, "%s", clmlp_cl_matrix_grid);
}

static void write_grid_call(const clmlp_matrix_writer *w, size_t index)
{
    clmlp_table_location table = clmlp_stage_locate_table(w->stage, w->model, index);
    WRITE(w, "grid%zu(%s, %s, %s + %zu, weights + %zu, lane_exchange_buffer);\n",
          index - w->stage->first_op, clmlp_format_value_name(w, index).text,
          clmlp_format_value_name(w, w->model->ops[index].operands[0].index).text,
          table.buffer_name, table.offset, clmlp_stage_find_constant(w->stage, index, 0)->offset);
}

static void write_single_op(const clmlp_matrix_writer *w, size_t index)
{
    const clmlp_op *op = &w->model->ops[index];
    if (op->kind == OP_DENSE && w->stage->input_partition_count > 1)
        WRITE(w, "add_partial_sums(value0, view0, weights + %zu, %s);\n",
              clmlp_stage_find_constant(w->stage, index, 1)->offset,
              clmlp_format_warp_first_column(w, op->width).text);
    else if (op->kind == OP_DENSE)
        write_dense_call(w, index);
    if (is_reduction(w, index))
        write_reduction(w, index);
    else if (clmlp_is_broadcast(w->model, op))
        WRITE(w, "FOR_EACH_BLOCK(n, %zu, m) %s[n][m] = %s[0][m];\n",
              get_warp_layout(w, index).column_block_count, clmlp_format_value_name(w, index).text,
              clmlp_format_value_name(w, op->operands[0].index).text);
    else if (op->kind == OP_GATHER)
        write_column_copies(w, index);
    else if (op->kind == OP_GRID)
        write_grid_call(w, index);
}

static void store_results(const clmlp_matrix_writer *w, size_t first_op, size_t end_op)
{
    for (size_t i = 0; i < w->stage->binding_count; i++) {
        size_t value_index = w->stage->bindings[i].value_index;
        if (!w->stage->bindings[i].is_written || value_index < first_op || value_index >= end_op)
            continue;
        if (clmlp_get_matrix_config(w->stage)->warps_per_tile > 1)
            WRITE(w, "if (WARP_ID < %zu) {\n", get_warp_layout(w, value_index).column_warp_count);
        else
            WRITE(w, "if (first_row < row_count) {\n");
        write_value_load_or_store(w, "STORE_VALUE", value_index);
        WRITE(w, "}\n");
    }
}

size_t clmlp_write_next_matrix_op_group(const clmlp_matrix_writer *w, size_t first_op)
{
    const clmlp_op *ops = w->model->ops;
    size_t end_op = first_op + 1;
    while (ops[first_op].kind == OP_MAP && end_op < w->stage->end_op &&
           ops[end_op].kind == OP_MAP && ops[end_op].width == ops[first_op].width)
        end_op++;
    for (size_t i = first_op; i < end_op; i++)
        declare_value(w, i);
    WRITE(w, "{\n");
    if (ops[first_op].kind != OP_DENSE || !w->streams_inputs)
        load_inputs(w, first_op, end_op);
    if (ops[first_op].kind == OP_MAP)
        write_maps(w, first_op, end_op);
    else
        write_single_op(w, first_op);
    WRITE(w, "}\n");
    store_results(w, first_op, end_op);
    return end_op;
}

/* Defines a macro that takes a weight's index in its block, and returns its output or its input. */
static void write_weight_index_macro(clmlp_string_builder *source, const clmlp_matrix_unit *unit,
                                     bool is_output)
{
    clmlp_string_append(source, "#define GET_WEIGHT_%s_INDEX(index) (0",
                        is_output ? "OUTPUT" : "INPUT");
    for (size_t bit = 1; bit < MATRIX_BLOCK_WIDTH; bit *= 2)
        clmlp_string_append(source, " + (index) / %zu %% 2 * %zu",
                            unit->get_weight_index(is_output ? bit : 0, is_output ? 0 : bit), bit);
    clmlp_string_append(source, ")\n");
}

void clmlp_write_matrix_library(clmlp_string_builder *source, const clmlp_matrix_config *config)
{
    const clmlp_matrix_config *c = config;
    const clmlp_matrix_unit *u = c->unit;
    size_t hi_lo_part_count = clmlp_count_hi_lo_parts(c->arithmetic);
    size_t fragment_word_count = clmlp_count_registers_per_block(c) *
                                 clmlp_get_operand_element_bytes(c->arithmetic) / sizeof(float);
    WRITE_DEFINITIONS(
        source, {"WARP_SIZE", u->warp_size}, {"BLOCK_ROWS", u->block_rows},
        {"ROWS_PER_LANE", u->rows_per_lane}, {"VECTORS_PER_LANE_ROW", u->vectors_per_lane_row},
        {"ROW_LANE_STRIDE", u->row_lane_stride}, {"COLUMN_LANE_STRIDE", u->column_lane_stride},
        {"ACTIVATION_PART_WORDS", fragment_word_count / hi_lo_part_count},
        {"WEIGHT_PART_WORDS", clmlp_count_registers_per_weight_block(c) / hi_lo_part_count},
        {"ROW_BLOCK_COUNT", c->row_block_count}, {"WARPS_PER_TILE", c->warps_per_tile},
        {"HI_LO_PART_COUNT", hi_lo_part_count},
        {"USES_SCALES", clmlp_arithmetic_uses_scaling(c->arithmetic)},
        {"USES_FLOAT32_OPERANDS", c->arithmetic == ARITHMETIC_FLOAT32},
        {"IS_FOR_TRAINING", c->is_for_training}, {"IS_MATRIX_UNIT_EMULATED", c->is_emulated},
        {"INPUT_PARTITION_COUNT", c->input_partition_count},
        {"LANE_EXCHANGE_BUFFER_WORDS", LANE_EXCHANGE_BUFFER_WORDS});
    clmlp_string_append(source, "#define MATRIX_KERNEL_ATTRIBUTES %s\n",
                        c->is_emulated ? "EMULATION_ATTRIBUTES" : u->kernel_attributes);
    write_weight_index_macro(source, u, true);
    write_weight_index_macro(source, u, false);
    clmlp_write_common_source(source, CLMLP_FLOAT32, 4, clmlp_get_matrix_work_group_size(c));
    clmlp_write_math_source(source);
    const char *conversions = c->is_emulated ? clmlp_cl_matrix_emulation
                              : u->uses_ptx  ? ""
                                             : clmlp_cl_matrix_float16;
    clmlp_string_append(source, "%s%s%s%s%s%s", clmlp_cl_matrix_block, conversions, u->source,
                        clmlp_cl_matrix_tanh, clmlp_cl_matrix_memory, clmlp_cl_matrix_operands);
}

void clmlp_write_matrix_functions(const clmlp_matrix_writer *w)
{
    clmlp_write_matrix_library(w->source, clmlp_get_matrix_config(w->stage));
    WRITE(w, "%s", w->family_source);
    bool has_grid_library = false;
    for (size_t i = w->stage->first_op; i < w->stage->end_op; i++) {
        const clmlp_op *op = &w->model->ops[i];
        if (op->kind == OP_DENSE) {
            WRITE(w, "#define FUNCTION_NAME dense%zu\n", i - w->stage->first_op);
            WRITE_DEFINITIONS(w->source, {"INPUT_WIDTH", clmlp_op_get_input_width(w->model, op)},
                              {"OUTPUT_WIDTH", op->width});
            w->write_dense_function(w, i);
        }
        if (op->kind == OP_GRID) {
            WRITE(w, "%s", has_grid_library ? "" : clmlp_cl_math_grid);
            has_grid_library = true;
            write_grid_function(w, i);
        }
        if (is_reduction(w, i)) {
            clmlp_warp_layout layout = get_warp_layout(w, get_reduction_input(w, i));
            WRITE(w, "#define FUNCTION_NAME reduce%zu\n", i - w->stage->first_op);
            WRITE_DEFINITIONS(w->source, {"COLUMN_BLOCK_COUNT", layout.column_block_count},
                              {"COLUMN_WARP_COUNT", layout.column_warp_count});
            WRITE(w, "%s", clmlp_cl_matrix_reduction);
        }
    }
}

/* Slices are the faster axis, so that a tile's rows are read from memory once. */
static void write_tile_position(const clmlp_matrix_writer *w, size_t work_groups_per_task)
{
    const clmlp_matrix_config *c = clmlp_get_matrix_config(w->stage);
    WRITE(w, "DECLARE_LANE_EXCHANGE_BUFFER(lane_exchange_buffer);\n");
    if (c->warps_per_tile == 1) {
        WRITE(w,
              "__local activation_operand_bits *const local_operands = 0;\n"
              "const uint first_row = (uint)GROUP_ID * %zu + WARP_ID * ROW_BLOCK_COUNT * "
              "BLOCK_ROWS;\n"
              "if (!IS_MATRIX_UNIT_EMULATED && first_row >= row_count)\nreturn;\n",
              w->stage->tile_rows);
        return;
    }
    WRITE(
        w,
        "__local uint16 local_memory[%zu];\n"
        "__local activation_operand_bits *const local_operands = (__local activation_operand_bits "
        "*)(local_memory + %zu);\n",
        clmlp_divide_up(c->probe_local_padding_bytes + c->local_tile_bytes, 64),
        c->probe_local_padding_bytes / 64);
    WRITE(w,
          "const uint task = (uint)GROUP_ID / %zu, tile_index = task / %zu, first_row = tile_index "
          "* %zu;\n"
          "const uint slice = REMAINDER_FROM_QUOTIENT(task, tile_index, %zu);\n",
          work_groups_per_task, w->stage->output_slice_count, w->stage->tile_rows,
          w->stage->output_slice_count);
}

void clmlp_write_tile_views(const clmlp_matrix_writer *w)
{
    for (size_t i = 0; i < w->stage->binding_count; i++)
        WRITE(w,
              "const tile_view view%zu = make_tile_view(buffer%zu, layout%zu, %zu, first_row, "
              "row_count);\n",
              i, i, i, w->model->ops[w->stage->bindings[i].value_index].width);
}

static void write_kernel_header(const clmlp_matrix_writer *w, const char *name,
                                size_t work_groups_per_task)
{
    WRITE(w, "MATRIX_KERNEL_ATTRIBUTES");
    clmlp_write_kernel_signature(w->source, name, w->model, w->stage);
    write_tile_position(w, work_groups_per_task);
    clmlp_write_temporary_buffer_layouts(w->source, w->model, w->stage);
    clmlp_write_tile_views(w);
}

/* The partial sums are the first binding. */
static void write_partial_sum_kernel(const clmlp_matrix_writer *w)
{
    size_t dense_op_index = w->stage->first_op;
    size_t width = w->model->ops[dense_op_index].width;
    clmlp_warp_layout layout = get_warp_layout(w, dense_op_index);
    write_kernel_header(w, PARTIAL_SUM_KERNEL_NAME, w->stage->input_partition_count);
    declare_value(w, dense_op_index);
    write_dense_call(w, dense_op_index);
    WRITE(w,
          "tile_view partial_sums = view0;\n"
          "partial_sums.data += REMAINDER_FROM_QUOTIENT((uint)GROUP_ID, task, "
          "INPUT_PARTITION_COUNT) * %zu;\n"
          "if (WARP_ID < %zu) {\nSTORE_VALUE(value0, %zu, partial_sums, %zu, %s)\n}\n}\n",
          width, layout.column_warp_count, layout.column_block_count, width,
          clmlp_format_warp_first_column(w, width).text);
}

void clmlp_write_matrix_kernel(const clmlp_matrix_writer *w)
{
    clmlp_write_matrix_functions(w);
    if (w->stage->input_partition_count > 1)
        write_partial_sum_kernel(w);
    write_kernel_header(w, STAGE_KERNEL_NAME, 1);
    for (size_t i = w->stage->first_op; i < w->stage->end_op;)
        i = clmlp_write_next_matrix_op_group(w, i);
    WRITE(w, "}\n");
}
