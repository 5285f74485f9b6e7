#include "plan/stage.h"

#include "model/lookup.h"

#include <stdlib.h>
#include <string.h>

bool clmlp_stage_add_binding(clmlp_stage *stage, size_t value_index, bool is_written)
{
    clmlp_binding *binding = CLMLP_APPEND_ZEROED(stage->bindings, stage->binding_count);
    if (binding)
        *binding = (clmlp_binding){value_index, is_written};
    return binding != NULL;
}

bool clmlp_stage_add_constant(clmlp_stage *stage, const clmlp_model *model, clmlp_constant constant)
{
    clmlp_constant *added = CLMLP_APPEND_ZEROED(stage->constants, stage->constant_count);
    if (!added)
        return false;
    *added = constant;
    added->offset = stage->weight_count;
    stage->weight_count +=
        clmlp_round_up(constant.layout->count_elements(model, added), CLMLP_CONSTANT_ALIGNMENT);
    return true;
}

bool clmlp_stage_add_table(clmlp_stage *stage, const clmlp_model *model, size_t op_index)
{
    const clmlp_op *op = &model->ops[op_index];
    if (op->kind == OP_GRID &&
        !clmlp_stage_add_constant(stage, model,
                                  (clmlp_constant){&clmlp_grid_level_layout, op_index}))
        return false;
    if (clmlp_has_large_table(model, op))
        stage->large_lookup_table = clmlp_make_table_constant(model, op_index);
    else if (!clmlp_has_trainable_table(model, op))
        return clmlp_stage_add_constant(stage, model, clmlp_make_table_constant(model, op_index));
    return true;
}

clmlp_table_location clmlp_stage_locate_table(const clmlp_stage *stage, const clmlp_model *model,
                                              size_t op_index)
{
    const clmlp_op *op = &model->ops[op_index];
    if (clmlp_has_large_table(model, op))
        return (clmlp_table_location){"lookup_tables", 0};
    if (clmlp_has_trainable_table(model, op))
        return (clmlp_table_location){
            "lookup_tables", clmlp_get_flat_weight_offset(op, 1, model->flat_weight_offsets)};
    return (clmlp_table_location){"weights", clmlp_stage_find_constant(stage, op_index, 1)->offset};
}

bool clmlp_stage_has_binding(const clmlp_stage *stage, size_t value_index)
{
    for (size_t i = 0; i < stage->binding_count; i++)
        if (stage->bindings[i].value_index == value_index)
            return true;
    return false;
}

bool clmlp_stage_bind_values(clmlp_stage *stage, const clmlp_model *model, const size_t *last_use)
{
    bool allocations_succeeded = true;
    for (size_t i = stage->first_op; i < stage->end_op; i++) {
        const clmlp_op *op = &model->ops[i];
        for (size_t k = 0; k < op->operand_count; k++) {
            size_t value_index = op->operands[k].index;
            if (clmlp_is_op_result(op->operands[k]) && value_index < stage->first_op &&
                !clmlp_stage_has_binding(stage, value_index))
                allocations_succeeded &= clmlp_stage_add_binding(stage, value_index, false);
        }
        if (last_use[i] >= stage->end_op)
            allocations_succeeded &= clmlp_stage_add_binding(stage, i, true);
    }
    return allocations_succeeded;
}

size_t clmlp_stage_find_binding(const clmlp_stage *stage, size_t value_index)
{
    size_t index = stage->binding_count - 1;
    while (stage->bindings[index].value_index != value_index)
        index--;
    return index;
}

const clmlp_constant *clmlp_stage_find_constant(const clmlp_stage *stage, size_t op_index,
                                                size_t operand_index)
{
    const clmlp_constant *constant = stage->constants + stage->constant_count - 1;
    while (constant->op_index != op_index || constant->operand_index != operand_index)
        constant--;
    return constant;
}

size_t clmlp_stage_choose_rows_per_tile(const clmlp_stage *stage, size_t row_count,
                                        size_t compute_unit_count)
{
    if (!stage->has_variable_tile_rows ||
        row_count >= stage->tile_rows * compute_unit_count * compute_unit_count)
        return stage->tile_rows;
    size_t tile_count =
        clmlp_round_up(clmlp_divide_up(row_count, stage->tile_rows),
                       clmlp_divide_up(compute_unit_count, stage->output_slice_count));
    return clmlp_divide_up(row_count, tile_count);
}

clmlp_status clmlp_stage_pack_weights(const clmlp_stage *stage, const clmlp_pack_target *target,
                                      clmlp_error *err)
{
    if (target->stores_source_indices)
        memset(target->data, 0xff, stage->weight_count * sizeof(uint32_t));
    else
        memset(target->data, 0,
               stage->weight_count * clmlp_get_type_size(target->model->precision));
    for (size_t i = 0; i < stage->constant_count; i++)
        if (!stage->constants[i].layout->pack(target, &stage->constants[i]))
            return CLMLP_NO_MEMORY(err, "packing the weights");
    return CLMLP_OK;
}

bool clmlp_stages_have_equal_weights(const clmlp_stage *a, const clmlp_stage *b)
{
    bool is_equal = a->constant_count == b->constant_count;
    for (size_t i = 0; is_equal && i < a->constant_count; i++) {
        const clmlp_constant *x = &a->constants[i];
        const clmlp_constant *y = &b->constants[i];
        is_equal = memcmp(x, y, offsetof(clmlp_constant, family_data)) == 0 &&
                   (!x->family_data_bytes ||
                    memcmp(x->family_data, y->family_data, x->family_data_bytes) == 0);
    }
    return is_equal;
}

clmlp_stage_info clmlp_stage_describe(const clmlp_model *model, const clmlp_stage *stage)
{
    clmlp_stage_info info = {.route = stage->route,
                             .uses_matrix_units = stage->uses_matrix_units,
                             .sparse_layers = stage->sparse_layer_count,
                             .operations = stage->end_op - stage->first_op,
                             .tile_rows = stage->tile_rows,
                             .slices = stage->output_slice_count};
    for (size_t i = stage->first_op; i < stage->end_op; i++) {
        const clmlp_op *op = &model->ops[i];
        info.layers += op->kind == OP_DENSE;
        info.flops_per_row +=
            clmlp_op_count_flops(model, op) * clmlp_stage_count_columns(stage, op) / op->width;
    }
    return info;
}

void clmlp_stage_clear_bindings_and_constants(clmlp_stage *stage)
{
    free(stage->bindings);
    free(stage->constants);
    stage->bindings = NULL;
    stage->constants = NULL;
    stage->large_lookup_table = (clmlp_constant){0};
    stage->binding_count = stage->constant_count = stage->weight_count = 0;
}

void clmlp_stage_destroy(clmlp_stage *stage)
{
    clmlp_stage_clear_bindings_and_constants(stage);
    free(stage->config);
    *stage = (clmlp_stage){0};
}
