#include "kernels/table/scheduler.h"

#include "kernels/scratch/match.h"
#include "model/lookup.h"

#include <stdlib.h>
#include <string.h>

_Static_assert((int)FN_COUNT <= (int)MAP_VARIANT_STRIDE, "each function needs a variant");

static size_t count_step_table_elements(const clmlp_model *model, const clmlp_constant *c)
{
    return c->family_data_bytes / clmlp_get_type_size(model->precision);
}

static bool pack_step_table(const clmlp_pack_target *target, const clmlp_constant *c)
{
    if (!target->stores_source_indices)
        memcpy(target->data, c->family_data, c->family_data_bytes);
    return true;
}

static const clmlp_constant_layout step_table_layout = {count_step_table_elements, pack_step_table};

uint32_t clmlp_get_value_scratch_offset(const clmlp_step_table_scheduler *s, size_t value_index)
{
    return (uint32_t)(s->slots[value_index].first_column *
                      clmlp_get_scratch_pitch(&s->table->scratch));
}

uint32_t clmlp_allocate_value_scratch(clmlp_step_table_scheduler *s, size_t value_index,
                                      size_t column_count)
{
    s->slots[value_index] =
        (clmlp_value_scratch_slot){clmlp_allocate_slot(&s->allocator, column_count), column_count};
    return clmlp_get_value_scratch_offset(s, value_index);
}

void clmlp_release_value_scratch(clmlp_step_table_scheduler *s, size_t value_index)
{
    clmlp_value_scratch_slot *slot = &s->slots[value_index];
    if (slot->column_count)
        s->allocations_succeeded &=
            clmlp_free_slot(&s->allocator, slot->first_column, slot->column_count);
    slot->column_count = 0;
}

static uint32_t add_constant(clmlp_step_table_scheduler *s, clmlp_constant constant)
{
    uint32_t offset = (uint32_t)s->stage->weight_count;
    s->allocations_succeeded &= clmlp_stage_add_constant(s->stage, s->model, constant);
    return offset;
}

static bool has_equal_panels(const clmlp_op *a, const clmlp_op *b)
{
    const clmlp_operand *x = &a->operands[2];
    const clmlp_operand *y = &b->operands[2];
    return a->width == b->width && a->input_major == b->input_major &&
           a->operand_count == b->operand_count &&
           (a->operand_count < 3 ||
            (x->kind == y->kind && x->index == y->index && x->scalar == y->scalar));
}

/* Layers that are applied to each item of a set share their panels. */
static uint32_t add_panels(clmlp_step_table_scheduler *s, size_t index, size_t tile_width)
{
    const clmlp_op *op = &s->model->ops[index];
    size_t *last_index =
        &s->shared_panel_constant_indices[2 * op->operands[1].index + op->input_major];
    const clmlp_constant *last = &s->stage->constants[*last_index];
    if (*last_index && has_equal_panels(op, &s->model->ops[last->op_index]))
        return (uint32_t)last->offset;
    *last_index = s->stage->constant_count;
    return add_constant(s, (clmlp_constant){&clmlp_panel_layout, index, 1, 0, op->width,
                                            .tile_width = tile_width, .interleaved_input_count = 1,
                                            .weight_type = s->model->precision});
}

static void encode_map_step(clmlp_step_table_scheduler *s, size_t index,
                            clmlp_step_table_entry *step)
{
    const clmlp_op *op = &s->model->ops[index];
    for (size_t k = 0; k < op->operand_count; k++) {
        clmlp_operand operand = op->operands[k];
        size_t width = clmlp_get_operand_width(s->model, operand);
        step->arguments[2 * k] =
            clmlp_is_op_result(operand)
                ? clmlp_get_value_scratch_offset(s, operand.index)
                : add_constant(s, (clmlp_constant){&clmlp_column_layout, index, k, 0, width});
        step->arguments[2 * k + 1] = width < op->width ? 0
                                     : clmlp_is_op_result(operand)
                                         ? (uint32_t)clmlp_get_scratch_pitch(&s->table->scratch)
                                         : 1;
        step->case_id += clmlp_is_op_result(operand) ? 0 : MAP_VARIANT_STRIDE << k;
    }
}

static void encode_gather_step(clmlp_step_table_scheduler *s, size_t index,
                               clmlp_step_table_entry *step)
{
    const clmlp_op *op = &s->model->ops[index];
    clmlp_constant gather_constant = {&clmlp_gather_layout, index, .column_count = op->width,
                                      .column_stride = clmlp_get_scratch_pitch(&s->table->scratch)};
    for (size_t k = 0; k < op->operand_count; k++)
        gather_constant.operand_offsets[k] =
            clmlp_get_value_scratch_offset(s, op->operands[k].index);
    step->weight_offset = add_constant(s, gather_constant);
}

static void set_lookup_table_offset(clmlp_step_table_scheduler *s, size_t index,
                                    clmlp_step_table_entry *step)
{
    size_t offset =
        clmlp_get_flat_weight_offset(&s->model->ops[index], 1, s->model->flat_weight_offsets);
    step->reads_flat_weights = offset != SIZE_MAX;
    step->weight_offset = offset != SIZE_MAX
                              ? (uint32_t)offset
                              : add_constant(s, clmlp_make_table_constant(s->model, index));
}

static void encode_grid_step(clmlp_step_table_scheduler *s, size_t index,
                             clmlp_step_table_entry *step)
{
    const clmlp_grid *grid = &s->model->ops[index].grid;
    step->case_id = STEP_GRID * VARIANTS_PER_STEP_KIND +
                    (step->input_width - 1) * GRID_AXIS_VARIANT_STRIDE +
                    (grid->feature_count - 1) * 2 + grid->uses_smoothstep;
    step->arguments[0] = grid->derivative_orders;
    step->arguments[1] = add_constant(s, (clmlp_constant){&clmlp_grid_level_layout, index});
    step->arguments[2] = grid->level_count;
    set_lookup_table_offset(s, index, step);
}

static void encode_lookup_step(clmlp_step_table_scheduler *s, size_t index,
                               clmlp_step_table_entry *step)
{
    const clmlp_op *op = &s->model->ops[index];
    clmlp_lookup_table table = clmlp_get_lookup_table(s->model, op);
    step->input_width = (uint32_t)table.bag_count;
    set_lookup_table_offset(s, index, step);
    step->arguments[0] = (uint32_t)op->bag_size;
    step->arguments[1] = clmlp_get_table_type(s->model, op);
    step->arguments[2] = (uint32_t)table.row_count;
    step->arguments[3] = (uint32_t)table.width;
}

size_t clmlp_add_step_for_op(clmlp_step_table_scheduler *s, size_t index)
{
    const clmlp_scratch_options *options = &s->table->scratch.options;
    const clmlp_op *op = &s->model->ops[index];
    clmlp_step_table_entry step = {.width = (uint32_t)op->width};
    size_t tile_width = 1;
    if (op->operand_count && clmlp_is_op_result(op->operands[0])) {
        step.input_offset = clmlp_get_value_scratch_offset(s, op->operands[0].index);
        step.input_width = (uint32_t)clmlp_op_get_input_width(s->model, op);
    }
    switch (op->kind) {
    case OP_DENSE:
        tile_width =
            clmlp_choose_tile_width(op->width, 1, options->max_tile_width,
                                    options->work_group_size / options->shape.row_work_item_count);
        step.case_id = (uint32_t)((size_t)STEP_DENSE * VARIANTS_PER_STEP_KIND + tile_width);
        step.weight_offset = add_panels(s, index, tile_width);
        step.arguments[0] = index + 1 < s->stage->end_op && clmlp_is_map(op + 1, FN_RELU) &&
                            s->request->last_use[index] == index + 1;
        index += step.arguments[0];
        break;
    case OP_MAP:
        step.case_id = STEP_MAPS * VARIANTS_PER_STEP_KIND + op->function;
        encode_map_step(s, index, &step);
        break;
    case OP_REDUCE:
    case OP_ARGMAX:
        step.case_id = STEP_REDUCE * VARIANTS_PER_STEP_KIND +
                       (op->kind == OP_ARGMAX ? ARGMAX_VARIANT : op->reduction);
        step.input_width /= step.width;
        break;
    case OP_GATHER:
        step.case_id = STEP_GATHER_COLUMNS * VARIANTS_PER_STEP_KIND;
        encode_gather_step(s, index, &step);
        break;
    case OP_LOOKUP:
        step.case_id = STEP_LOOKUP * VARIANTS_PER_STEP_KIND;
        encode_lookup_step(s, index, &step);
        break;
    case OP_GRID:
        encode_grid_step(s, index, &step);
        break;
    case OP_RANDOM:
        step.case_id = STEP_RANDOM * VARIANTS_PER_STEP_KIND;
        step.arguments[0] = (uint32_t)op->first_rng_counter;
        step.arguments[1] = (uint32_t)(op->first_rng_counter >> 32);
        break;
    case OP_INPUT:
        break;
    }
    step.result_offset =
        clmlp_allocate_value_scratch(s, index, clmlp_round_up(op->width, tile_width));
    s->table->steps[s->table->step_count++] = step;
    return index;
}

bool clmlp_start_step_table_schedule(clmlp_step_table_scheduler *s,
                                     const clmlp_stage_request *request, clmlp_stage *stage,
                                     size_t max_step_count)
{
    const clmlp_model *model = request->model;
    *s = (clmlp_step_table_scheduler){
        request,
        model,
        stage,
        stage->config,
        .slots = clmlp_allocate_zeroed(stage->end_op + 1, sizeof *s->slots),
        .shared_panel_constant_indices =
            clmlp_allocate_zeroed(2 * model->parameter_count + 1, sizeof(size_t))};
    s->allocations_succeeded = s->slots && s->shared_panel_constant_indices;
    s->table->step_count = 0;
    clmlp_stage_clear_bindings_and_constants(stage);
    add_constant(
        s, (clmlp_constant){&step_table_layout, stage->first_op,
                            .family_data_bytes = max_step_count * sizeof(clmlp_step_table_entry),
                            .family_data = s->table->steps});
    return s->allocations_succeeded;
}

bool clmlp_finish_step_table_schedule(clmlp_step_table_scheduler *s)
{
    s->table->scratch.scratch_vector_count =
        s->allocator.total_size * clmlp_get_scratch_pitch(&s->table->scratch);
    clmlp_slot_allocator_destroy(&s->allocator);
    free(s->slots);
    free(s->shared_panel_constant_indices);
    return s->allocations_succeeded;
}

bool clmlp_create_step_table(const clmlp_stage_request *request, clmlp_tile_shape shape,
                             size_t work_group_size, size_t max_tile_width, size_t max_step_count,
                             clmlp_stage *stage)
{
    clmlp_scratch_config *c = stage->config =
        calloc(1, sizeof(clmlp_step_table) + max_step_count * sizeof(clmlp_step_table_entry));
    if (!c)
        return false;
    c->options = (clmlp_scratch_options){
        .work_group_size = work_group_size, .max_tile_width = max_tile_width, .unroll_count = 2};
    clmlp_configure_rows_in_lanes(request, shape, &c->options);
    c->lane_count = request->profile->vector_bytes / clmlp_get_type_size(request->model->precision);
    c->has_scratch_in_local_memory = request->profile->is_gpu;
    stage->work_group_size = work_group_size;
    stage->tile_rows = shape.row_work_item_count * shape.row_vector_count * c->lane_count;
    return true;
}
