#include "plan/constants.h"

#include "model/grid.h"
#include "model/lookup.h"

#include <string.h>

/* Adjacent output columns that are packed together, so that the transposition stays in cache. */
enum { TRANSPOSE_BLOCK_COLUMNS = 16 };

/* A strided run of elements. */
typedef struct strided_layout {
    size_t offset;
    size_t stride;
} strided_layout;

static void copy_elements(clmlp_tensor *destination, strided_layout destination_layout,
                          const clmlp_tensor *source, strided_layout source_layout, size_t count)
{
    if (destination->type == CLMLP_FLOAT32 && source->type == CLMLP_FLOAT32) {
        for (size_t i = 0; i < count; i++)
            ((float *)
                 destination->data)[destination_layout.offset + i * destination_layout.stride] =
                ((const float *)source->data)[source_layout.offset + i * source_layout.stride];
    } else if (destination->type == source->type && clmlp_get_type_size(source->type) == 2) {
        for (size_t i = 0; i < count; i++)
            ((uint16_t *)
                 destination->data)[destination_layout.offset + i * destination_layout.stride] =
                ((const uint16_t *)source->data)[source_layout.offset + i * source_layout.stride];
    } else if (destination->type == source->type && clmlp_get_type_size(source->type) == 1) {
        for (size_t i = 0; i < count; i++)
            ((uint8_t *)
                 destination->data)[destination_layout.offset + i * destination_layout.stride] =
                ((const uint8_t *)source->data)[source_layout.offset + i * source_layout.stride];
    } else {
        for (size_t i = 0; i < count; i++)
            clmlp_tensor_set(
                destination, destination_layout.offset + i * destination_layout.stride,
                clmlp_tensor_get(source, source_layout.offset + i * source_layout.stride));
    }
}

/* `base_offset` is in elements of the model's precision, and `destination_layout` in elements of
 * `type` after it. */
static void pack_parameter(const clmlp_pack_target *target, size_t base_offset, clmlp_type type,
                           strided_layout destination_layout, clmlp_operand parameter,
                           strided_layout source_layout, size_t count)
{
    const clmlp_model *model = target->model;
    if (!target->stores_source_indices) {
        char *data = (char *)target->data + base_offset * clmlp_get_type_size(model->precision);
        copy_elements(&(clmlp_tensor){.type = type, .data = data}, destination_layout,
                      model->parameters[parameter.index].tensor, source_layout, count);
        return;
    }
    size_t parameter_offset = model->flat_weight_offsets[parameter.index];
    for (size_t i = 0; parameter_offset != SIZE_MAX && i < count; i++)
        ((uint32_t *)target
             ->data)[base_offset + destination_layout.offset + i * destination_layout.stride] =
            (uint32_t)(parameter_offset + source_layout.offset + i * source_layout.stride);
}

/* The operand may also be a scalar, or a parameter of one value. */
static void pack_column_values(const clmlp_pack_target *target, strided_layout destination_layout,
                               clmlp_operand operand, size_t first_output_column, size_t count)
{
    const clmlp_model *model = target->model;
    if (target->stores_source_indices && operand.kind == OPERAND_PARAMETER)
        pack_parameter(target, 0, model->precision, destination_layout, operand,
                       clmlp_get_operand_width(model, operand) > 1
                           ? (strided_layout){first_output_column, 1}
                           : (strided_layout){0, 0},
                       count);
    for (size_t i = 0; !target->stores_source_indices && i < count; i++)
        clmlp_element_set(model->precision, target->data,
                          destination_layout.offset + i * destination_layout.stride,
                          clmlp_get_constant_element(model, operand, first_output_column + i));
}

size_t clmlp_count_panel_rows(size_t input_width, size_t interleaved_input_count,
                              clmlp_type weight_type)
{
    return 1 + clmlp_divide_up(input_width / interleaved_input_count,
                               clmlp_divide_up(sizeof(float), clmlp_get_type_size(weight_type)));
}

static size_t count_panel_elements(const clmlp_model *model, const clmlp_constant *c)
{
    size_t input_width = clmlp_op_get_input_width(model, &model->ops[c->op_index]);
    return clmlp_multiply_saturating(clmlp_round_up(c->column_count, c->tile_width) *
                                         c->interleaved_input_count,
                                     clmlp_count_panel_rows(input_width, c->interleaved_input_count,
                                                            (clmlp_type)c->weight_type));
}

static bool pack_panels(const clmlp_pack_target *target, const clmlp_constant *c)
{
    const clmlp_op *op = &target->model->ops[c->op_index];
    size_t input_width = clmlp_op_get_input_width(target->model, op);
    size_t input_stride = op->input_major ? op->width : 1;
    size_t output_stride = op->input_major ? 1 : input_width;
    size_t lane_count = c->interleaved_input_count;
    size_t row_size = c->tile_width * lane_count;
    size_t panel_size =
        row_size * clmlp_count_panel_rows(input_width, lane_count, (clmlp_type)c->weight_type);
    size_t bias_offset = c->has_trailing_bias ? panel_size - row_size : 0;
    size_t weight_offset = c->has_trailing_bias ? 0 : row_size;

    for (size_t j = 0, count; j < c->column_count; j += count) {
        size_t panel_offset = c->offset + j / c->tile_width * panel_size;
        size_t row_offset = j % c->tile_width * lane_count;
        size_t column = c->first_output_column + j;
        count = clmlp_min(clmlp_min(TRANSPOSE_BLOCK_COLUMNS, c->tile_width - j % c->tile_width),
                          c->column_count - j);
        if (op->operand_count > 2)
            pack_column_values(
                target, (strided_layout){panel_offset + bias_offset + row_offset, lane_count},
                op->operands[2], column, count);
        for (size_t k = 0; k < input_width; k += lane_count, row_offset += row_size)
            for (size_t lane = 0; lane < lane_count; lane++)
                pack_parameter(target, panel_offset + weight_offset, (clmlp_type)c->weight_type,
                               (strided_layout){row_offset + lane, lane_count}, op->operands[1],
                               (strided_layout){column * output_stride + (k + lane) * input_stride,
                                                output_stride},
                               count);
    }
    return true;
}

const clmlp_constant_layout clmlp_panel_layout = {count_panel_elements, pack_panels};

static size_t count_columns(const clmlp_model *model, const clmlp_constant *c)
{
    (void)model;
    return c->column_count;
}

static bool pack_columns(const clmlp_pack_target *target, const clmlp_constant *c)
{
    pack_column_values(target, (strided_layout){c->offset, 1},
                       target->model->ops[c->op_index].operands[c->operand_index],
                       c->first_output_column, c->column_count);
    return true;
}

const clmlp_constant_layout clmlp_column_layout = {count_columns, pack_columns};

static bool pack_gather_sources(const clmlp_pack_target *target, const clmlp_constant *c)
{
    const clmlp_model *model = target->model;
    const clmlp_op *op = &model->ops[c->op_index];
    char *data = (char *)target->data + c->offset * clmlp_get_type_size(model->precision);
    for (size_t i = 0; !target->stores_source_indices && i < op->width; i++) {
        size_t column = op->columns[i];
        size_t k = 0;
        while (column >= clmlp_get_operand_width(model, op->operands[k]))
            column -= clmlp_get_operand_width(model, op->operands[k++]);
        uint32_t source = (uint32_t)(c->operand_offsets[k] + column * c->column_stride);
        memcpy(data + i * sizeof source, &source, sizeof source);
    }
    return true;
}

const clmlp_constant_layout clmlp_gather_layout = {count_columns, pack_gather_sources};

static size_t count_level_elements(const clmlp_model *model, const clmlp_constant *c)
{
    return (size_t)4 * model->ops[c->op_index].grid.level_count;
}

static bool pack_grid_levels(const clmlp_pack_target *target, const clmlp_constant *c)
{
    const clmlp_op *op = &target->model->ops[c->op_index];
    clmlp_grid_level levels[GRID_MAX_LEVELS];
    clmlp_compute_grid_levels(&op->grid, clmlp_op_get_input_width(target->model, op), levels);
    for (size_t i = 0; !target->stores_source_indices && i < count_level_elements(target->model, c);
         i++) {
        const clmlp_grid_level *l = &levels[i / 4];
        const uint32_t fields[] = {l->resolution, l->first_row >> 16, l->first_row & 0xffff,
                                   l->hash_mask};
        clmlp_element_set(target->model->precision, target->data, c->offset + i, fields[i % 4]);
    }
    return true;
}

const clmlp_constant_layout clmlp_grid_level_layout = {count_level_elements, pack_grid_levels};

static const clmlp_type table_element_types[] = {[TABLE_FLOAT32] = CLMLP_FLOAT32,
                                                 [TABLE_FLOAT16] = CLMLP_FLOAT16,
                                                 [TABLE_INT8] = CLMLP_INT8,
                                                 [TABLE_UINT8] = CLMLP_UINT8};

clmlp_table_type clmlp_get_table_type(const clmlp_model *model, const clmlp_op *op)
{
    clmlp_table_type type = op->kind == OP_GRID ? TABLE_MODEL_PRECISION : TABLE_UINT8;
    while (type != TABLE_MODEL_PRECISION &&
           table_element_types[type] != clmlp_get_lookup_table(model, op).tensor->type)
        type--;
    return type;
}

static size_t count_table_elements(const clmlp_model *model, const clmlp_constant *c)
{
    return clmlp_divide_up(clmlp_count_table_elements(model, &model->ops[c->op_index]) *
                               clmlp_get_type_size((clmlp_type)c->weight_type),
                           clmlp_get_type_size(model->precision));
}

static bool pack_table(const clmlp_pack_target *target, const clmlp_constant *c)
{
    const clmlp_op *op = &target->model->ops[c->op_index];
    pack_parameter(target, c->offset, (clmlp_type)c->weight_type, (strided_layout){0, 1},
                   op->operands[1], (strided_layout){0, 1},
                   clmlp_count_table_elements(target->model, op));
    return true;
}

const clmlp_constant_layout clmlp_table_layout = {count_table_elements, pack_table};

clmlp_constant clmlp_make_table_constant(const clmlp_model *model, size_t index)
{
    const clmlp_op *op = &model->ops[index];
    clmlp_table_type type = clmlp_get_table_type(model, op);
    for (size_t i = 0; clmlp_has_large_table(model, op) && i < index; i++)
        if (model->ops[i].kind == op->kind &&
            model->ops[i].operands[1].index == op->operands[1].index)
            index = i;
    return (clmlp_constant){&clmlp_table_layout, index, 1,
                            .weight_type = type == TABLE_MODEL_PRECISION
                                               ? model->precision
                                               : table_element_types[type]};
}
