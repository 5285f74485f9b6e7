#include "kernels/scratch/schedule.h"

enum { MAX_EPILOGUE_OPS = 4 };

typedef struct live_range {
    size_t value_index;
    size_t start; /* in vectors of scratch */
    size_t end;
} live_range;

typedef struct scheduler {
    const clmlp_stage_request *request;
    const clmlp_model *model;
    clmlp_stage *stage;
    clmlp_scratch_config *config;
    live_range live_ranges[MAX_STEPS]; /* sorted by start */
    size_t live_count;
    bool allocations_succeeded;
} scheduler;

static bool has_too_many_bindings(const scheduler *s)
{
    return s->stage->binding_count > STAGE_MAX_BINDINGS;
}

static void add_step(scheduler *s, clmlp_kernel_step step)
{
    s->config->steps[s->config->step_count++] = step;
}

static clmlp_value_allocation *add_allocation(scheduler *s, size_t value_index)
{
    clmlp_value_allocation *allocation = &s->config->allocations[s->config->allocation_count++];
    *allocation = (clmlp_value_allocation){(uint32_t)value_index, NO_SCRATCH_OFFSET};
    return allocation;
}

static size_t add_binding(scheduler *s, size_t value_index, bool is_written)
{
    s->allocations_succeeded &= clmlp_stage_add_binding(s->stage, value_index, is_written);
    return s->stage->binding_count - 1;
}

static void add_constant(scheduler *s, clmlp_constant constant)
{
    constant.first_output_column = s->stage->first_output_column;
    constant.column_count = clmlp_stage_count_columns(s->stage, &s->model->ops[constant.op_index]);
    s->allocations_succeeded &= clmlp_stage_add_constant(s->stage, s->model, constant);
}

/* Takes the first gap that fits. With columns in lanes, the scratch starts with partial sums. */
static void allocate_scratch(scheduler *s, clmlp_value_allocation *allocation, size_t column_count)
{
    clmlp_scratch_config *c = s->config;
    size_t size = c->options.has_rows_in_lanes ? column_count * clmlp_get_scratch_pitch(c)
                                               : clmlp_divide_up(column_count, c->lane_count);
    size_t start = c->options.has_rows_in_lanes ? 0 : c->options.work_group_size;
    size_t index = 0;
    while (index < s->live_count && s->live_ranges[index].start < start + size)
        start = s->live_ranges[index++].end;
    for (size_t i = s->live_count++; i > index; i--)
        s->live_ranges[i] = s->live_ranges[i - 1];
    s->live_ranges[index] = (live_range){allocation->value_index, start, start + size};
    allocation->scratch_offset = (uint32_t)start;
    c->scratch_vector_count = clmlp_max(c->scratch_vector_count, start + size);
}

/* Whether an operation of this stage, from first_op on, reads the value. */
static bool is_read_at_or_after(const scheduler *s, size_t value_index, size_t first_op)
{
    if (value_index == STREAMED_INPUT_VALUE_INDEX)
        return false;
    size_t end_op = clmlp_min(s->stage->end_op, s->request->last_use[value_index] + 1);
    for (size_t i = first_op; i < end_op; i++) {
        const clmlp_op *op = &s->model->ops[i];
        for (size_t k = 0; k < op->operand_count; k++)
            if (clmlp_is_op_result(op->operands[k]) && op->operands[k].index == value_index)
                return true;
    }
    return false;
}

static bool outlives_stage(const scheduler *s, size_t value_index)
{
    return s->request->last_use[value_index] >= s->stage->end_op;
}

static void release_dead_values(scheduler *s, size_t next_op)
{
    size_t live_count = 0;
    for (size_t i = 0; i < s->live_count; i++)
        if (is_read_at_or_after(s, s->live_ranges[i].value_index, next_op))
            s->live_ranges[live_count++] = s->live_ranges[i];
    s->live_count = live_count;
}

static size_t count_scratch_columns(const scheduler *s, size_t value_index)
{
    return s->config->output_slice_width ? s->config->output_slice_width
                                         : s->model->ops[value_index].width;
}

static void load_operands(scheduler *s, size_t first_op, size_t end_op)
{
    for (size_t i = first_op; i < end_op && !has_too_many_bindings(s); i++) {
        const clmlp_op *op = &s->model->ops[i];
        for (size_t k = 0; k < op->operand_count; k++) {
            size_t value_index = op->operands[k].index;
            if (!clmlp_is_op_result(op->operands[k]) || value_index >= s->stage->first_op ||
                clmlp_find_allocation(s->config, value_index))
                continue;
            allocate_scratch(s, add_allocation(s, value_index),
                             count_scratch_columns(s, value_index));
            add_step(s, (clmlp_kernel_step){STEP_LOAD, value_index, value_index + 1,
                                            add_binding(s, value_index, false)});
        }
    }
}

/* Whether it is an instruction or two, on scalars and on values of that width. */
static bool is_epilogue_fusable(const clmlp_model *model, const clmlp_op *op, size_t width)
{
    static const bool is_cheap[FN_COUNT] = {
        [FN_RELU] = true, [FN_LEAKY_RELU] = true, [FN_ADD] = true,   [FN_SUB] = true,
        [FN_MUL] = true,  [FN_AFFINE] = true,     [FN_WHERE] = true, [FN_LESS] = true};
    for (size_t k = 0; k < op->operand_count; k++)
        if (op->operands[k].kind == OPERAND_PARAMETER)
            return false;
    return clmlp_is_pointwise_with_width(model, op, width) && is_cheap[op->function];
}

/* A few cheap operations, such as a ReLU or a residual addition, are applied to a layer's
 * accumulators, which saves a pass over the scratch. Only their last result is stored. */
static size_t find_epilogue_end(const scheduler *s, size_t dense_op_index)
{
    const clmlp_op *ops = s->model->ops;
    size_t max_end_op = clmlp_min(s->stage->end_op, dense_op_index + 1 + MAX_EPILOGUE_OPS);
    size_t end_op = dense_op_index + 1;
    size_t last_use = 0;
    for (size_t i = dense_op_index + 1;
         i < max_end_op && is_epilogue_fusable(s->model, &ops[i], ops[dense_op_index].width); i++) {
        last_use = clmlp_max(last_use, s->request->last_use[i - 1]);
        if (last_use <= i)
            end_op = i + 1;
    }
    return end_op;
}

/* Each schedule_ function returns the first operation that it did not schedule. */
static size_t schedule_dense(scheduler *s, size_t index)
{
    const clmlp_scratch_options *options = &s->config->options;
    const clmlp_op *op = &s->model->ops[index];
    clmlp_kernel_step step = {s->config->output_slice_width ? STEP_STREAMED_DENSE : STEP_DENSE,
                              index, .lanes_per_output = 1};
    options->configure_dense(s->request, s->stage, &step);
    step.end_op = step.kind == STEP_GEMM_EPILOGUE ? index + 1 : find_epilogue_end(s, index);
    load_operands(s, index + 1, step.end_op);

    if (step.kind == STEP_DENSE)
        load_operands(s, index, index + 1);
    else
        step.binding_index = add_binding(s, op->operands[0].index, false);
    if (step.kind == STEP_DENSE && step.may_overwrite_input)
        release_dead_values(s, step.end_op);
    if (step.kind == STEP_GEMM_EPILOGUE)
        step.binding_index = add_binding(s, index, false);
    if (step.kind == STEP_STREAMED_DENSE) {
        step.block_k = clmlp_min(clmlp_op_get_input_width(s->model, op), options->block_k);
        allocate_scratch(s, add_allocation(s, STREAMED_INPUT_VALUE_INDEX), step.block_k);
    }
    add_constant(s, (clmlp_constant){&clmlp_panel_layout, index, 1,
                                     .tile_width = step.tile_width / step.lanes_per_output,
                                     .interleaved_input_count = step.lanes_per_output,
                                     .weight_type = options->weight_type,
                                     .has_trailing_bias = step.kind == STEP_GEMM_EPILOGUE});
    allocate_scratch(s, add_allocation(s, step.end_op - 1),
                     clmlp_round_up(count_scratch_columns(s, index), step.tile_width));
    add_step(s, step);
    return step.end_op;
}

/* Adjacent MAP operations of one width share a loop. */
static size_t schedule_maps(scheduler *s, size_t first_op)
{
    const clmlp_op *ops = s->model->ops;
    size_t width = ops[first_op].width;
    size_t end_op = first_op + 1;
    while (end_op < s->stage->end_op && ops[end_op].kind == OP_MAP && ops[end_op].width == width)
        end_op++;
    load_operands(s, first_op, end_op);

    /* A result may overwrite a dead operand of its width, element for element. */
    size_t dead_value_indices[MAX_STEPS];
    size_t dead_count = 0;
    size_t reused_count = 0;
    for (size_t i = 0; i < s->live_count; i++)
        if (ops[s->live_ranges[i].value_index].width == width &&
            !is_read_at_or_after(s, s->live_ranges[i].value_index, end_op))
            dead_value_indices[dead_count++] = s->live_ranges[i].value_index;
    for (size_t i = first_op; i < end_op; i++) {
        clmlp_value_allocation *allocation = add_allocation(s, i);
        for (size_t k = 0; k < ops[i].operand_count; k++)
            if (ops[i].operands[k].kind == OPERAND_PARAMETER)
                add_constant(s, (clmlp_constant){&clmlp_column_layout, i, k});
        if (!outlives_stage(s, i) && !is_read_at_or_after(s, i, end_op))
            continue;
        if (reused_count == dead_count) {
            allocate_scratch(s, allocation, count_scratch_columns(s, i));
            continue;
        }
        live_range *range = s->live_ranges;
        while (range->value_index != dead_value_indices[reused_count])
            range++;
        reused_count++;
        range->value_index = i;
        allocation->scratch_offset = (uint32_t)range->start;
    }
    add_step(s, (clmlp_kernel_step){STEP_MAPS, first_op, end_op});
    return end_op;
}

static size_t schedule_single_op(scheduler *s, size_t index, clmlp_kernel_step_kind kind)
{
    load_operands(s, index, index + 1);
    allocate_scratch(s, add_allocation(s, index), s->model->ops[index].width);
    add_step(s, (clmlp_kernel_step){kind, index, index + 1});
    return index + 1;
}

static size_t schedule_gather(scheduler *s, size_t index)
{
    const clmlp_scratch_config *c = s->config;
    const clmlp_op *op = &s->model->ops[index];
    bool has_rows_in_lanes = c->options.has_rows_in_lanes;
    clmlp_constant gather_constant = {&clmlp_gather_layout, index,
                                      .column_stride =
                                          has_rows_in_lanes ? clmlp_get_scratch_pitch(c) : 1};
    schedule_single_op(s, index, STEP_GATHER_COLUMNS);
    for (size_t k = 0; k < op->operand_count && !has_too_many_bindings(s); k++)
        gather_constant.operand_offsets[k] =
            clmlp_find_allocation(c, op->operands[k].index)->scratch_offset *
            (has_rows_in_lanes ? 1 : c->lane_count);
    add_constant(s, gather_constant);
    return index + 1;
}

static size_t schedule_next_step(scheduler *s, size_t index)
{
    switch (s->model->ops[index].kind) {
    case OP_DENSE:
        return schedule_dense(s, index);
    case OP_MAP:
        return schedule_maps(s, index);
    case OP_REDUCE:
    case OP_ARGMAX:
        return schedule_single_op(s, index, STEP_REDUCE);
    case OP_GATHER:
        return schedule_gather(s, index);
    case OP_LOOKUP:
    case OP_GRID:
        s->allocations_succeeded &= clmlp_stage_add_table(s->stage, s->model, index);
        return schedule_single_op(s, index,
                                  s->model->ops[index].kind == OP_GRID ? STEP_GRID : STEP_LOOKUP);
    case OP_RANDOM:
        return schedule_single_op(s, index, STEP_RANDOM);
    case OP_INPUT:
        break;
    }
    return index + 1;
}

bool clmlp_schedule_stage(const clmlp_stage_request *request, clmlp_stage *stage)
{
    scheduler s = {request, request->model, stage, stage->config, .allocations_succeeded = true};
    clmlp_stage_clear_bindings_and_constants(stage);
    s.config->scratch_vector_count = s.config->step_count = s.config->allocation_count = 0;

    for (size_t i = stage->first_op;
         i < stage->end_op && s.allocations_succeeded && !has_too_many_bindings(&s);) {
        size_t end_op = schedule_next_step(&s, i);
        for (; i < end_op; i++)
            if (outlives_stage(&s, i) && !has_too_many_bindings(&s))
                add_step(&s, (clmlp_kernel_step){STEP_STORE, i, i + 1, add_binding(&s, i, true)});
        release_dead_values(&s, end_op);
    }
    return s.allocations_succeeded;
}
