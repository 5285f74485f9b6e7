#include "kernels/matrix/match.h"

#include "kernels/matrix/weights.h"

#include <stdlib.h>

/* A cache line, in floats. A warp's load of weights then touches no more lines than it must. */
enum { WEIGHT_ALIGNMENT = 32 };

/* For an activation's intermediate results. */
enum { POINTWISE_REGISTER_COUNT = 16 };

/* For an address, a weight and the loads in flight. */
enum { REGISTERS_PER_GRID_CORNER = 8 };

/* Bounds the emulation's loop iterations for one product of blocks, or one pointwise block. */
enum { EMULATED_BLOCK_ITERATIONS = 80 };

typedef struct matcher {
    const clmlp_stage_request *request;
    const clmlp_op *ops;
    clmlp_matrix_config config;
    clmlp_layer_estimator *estimate_layer_cost;
    size_t last_use_ops[STAGE_MAX_OPS]; /* of the stage's values, within max_end_op */
    clmlp_work_group_cost cost;
    size_t block_matmul_count;
} matcher;

bool clmlp_supports_matrix_units(const clmlp_profile *profile)
{
    return profile->matrix_unit != MATRIX_UNIT_NONE;
}

clmlp_matrix_config clmlp_make_matrix_config(const clmlp_profile *profile)
{
    return (clmlp_matrix_config){clmlp_get_matrix_unit(profile->matrix_unit),
                                 clmlp_choose_arithmetic(profile),
                                 profile->matrix_unit != profile->caps.matrix_unit,
                                 profile->repacks_weights_on_device, .input_partition_count = 1};
}

bool clmlp_init_matrix_config(const clmlp_stage_request *request, clmlp_matrix_config *config,
                              clmlp_stage *stage)
{
    *config = clmlp_make_matrix_config(request->profile);
    /* The emulation exists to be run, whatever it costs. */
    if (config->is_emulated)
        stage->priority = PRIORITY_PREFERRED;
    return request->model->precision == CLMLP_FLOAT32 &&
           (request->route == CLMLP_ROUTE_AUTO || request->route == CLMLP_ROUTE_FUSED);
}

double clmlp_estimate_block_matmul_cycles(const clmlp_stage_request *request,
                                          const clmlp_matrix_config *config,
                                          size_t block_matmul_count)
{
    static const double relative_costs[] = {[ARITHMETIC_FLOAT16] = 1,
                                            [ARITHMETIC_SCALED_FLOAT16] = 1,
                                            [ARITHMETIC_SPLIT_FLOAT16] = 3,
                                            [ARITHMETIC_FLOAT32] = 4};
    return (double)(block_matmul_count * config->unit->block_rows * MATRIX_BLOCK_WIDTH *
                    MATRIX_BLOCK_WIDTH) *
           relative_costs[config->arithmetic] /
           (double)request->profile->rates.matrix_fmas_per_cycle;
}

double clmlp_estimate_elementwise_cycles(const clmlp_stage_request *request,
                                         const clmlp_matrix_config *config, size_t block_count,
                                         double instruction_count)
{
    return (double)(block_count * config->unit->block_rows * MATRIX_BLOCK_WIDTH) *
           instruction_count / clmlp_get_fmas_per_cycle(request);
}

static bool supports_op(const matcher *m, size_t op_index)
{
    const clmlp_model *model = m->request->model;
    const clmlp_op *op = &m->ops[op_index];
    size_t first_op = m->request->first_op;
    if (m->config.slice_layout.column_block_count && op_index > first_op)
        return op->kind == OP_MAP && op->width == m->ops[first_op].width;
    switch (op->kind) {
    case OP_DENSE:
        return ((const bool *)m->request->model_analysis)[op_index];
    case OP_MAP:
        return true;
    case OP_REDUCE:
    case OP_ARGMAX:
        return op->width == 1;
    case OP_GATHER:
        return m->config.warps_per_tile == 1 || clmlp_is_broadcast(model, op) ||
               (op->width == 1 && op->operand_count == 1);
    case OP_GRID:
        return m->config.warps_per_tile == 1;
    case OP_INPUT:
    case OP_LOOKUP:
    case OP_RANDOM:
        break;
    }
    return false;
}

static size_t count_value_registers(const matcher *m, size_t value_index)
{
    const clmlp_matrix_config *c = &m->config;
    size_t width = m->ops[value_index].width;
    if (width == 1)
        return c->row_block_count * c->unit->rows_per_lane;
    return clmlp_get_warp_layout(c, width).column_block_count * c->row_block_count *
           clmlp_count_registers_per_block(c);
}

/* Counts the stage's earlier values that are still needed after the operation. */
static size_t count_live_registers(const matcher *m, size_t op_index)
{
    size_t count = BASE_REGISTER_COUNT;
    for (size_t i = m->request->first_op; i < op_index; i++)
        if (m->last_use_ops[i - m->request->first_op] > op_index)
            count += count_value_registers(m, i);
    return count;
}

/* A result replaces the operands that die, element by element. */
static clmlp_layer_cost estimate_non_dense_op_cost(const matcher *m, size_t op_index)
{
    const clmlp_matrix_config *c = &m->config;
    const clmlp_op *op = &m->ops[op_index];
    size_t first_op = m->request->first_op;
    size_t freed_register_count = 0;
    for (size_t k = 0; k < op->operand_count; k++) {
        size_t value_index = op->operands[k].index;
        if (clmlp_is_op_result(op->operands[k]) &&
            (value_index < first_op || m->last_use_ops[value_index - first_op] == op_index))
            freed_register_count += count_value_registers(m, value_index);
    }
    size_t result_register_count = count_value_registers(m, op_index);
    size_t width = op->kind == OP_REDUCE || op->kind == OP_ARGMAX
                       ? clmlp_op_get_input_width(m->request->model, op)
                       : op->width;
    size_t block_count =
        clmlp_get_warp_layout(c, width).column_block_count * c->row_block_count * c->warp_count;
    clmlp_layer_cost cost = {.block_matmul_count = block_count};
    cost.work_group.busy_cycles = clmlp_estimate_elementwise_cycles(
        m->request, c, block_count, clmlp_estimate_instructions_per_element(op));
    cost.work_group.register_count =
        POINTWISE_REGISTER_COUNT + (op->kind == OP_MAP
                                        ? clmlp_max(freed_register_count, result_register_count)
                                        : freed_register_count + result_register_count);
    if (op->kind == OP_GRID)
        cost.work_group.register_count += REGISTERS_PER_GRID_CORNER
                                          << clmlp_op_get_input_width(m->request->model, op);
    return cost;
}

static size_t count_lane_exchange_bytes(const clmlp_matrix_config *c)
{
    return c->is_emulated ? c->warp_count * LANE_EXCHANGE_BUFFER_WORDS * sizeof(uint32_t) : 0;
}

size_t clmlp_get_local_memory_limit(const clmlp_profile *profile, const clmlp_matrix_config *config)
{
    enum { RESERVED_BYTES = 256 };
    const clmlp_device_caps *caps = &profile->caps;
    size_t limit = clmlp_max(caps->local_memory_bytes, caps->extended_local_memory_bytes);
    limit = clmlp_min(limit, profile->rates.local_bytes);
    return limit - clmlp_min(limit, RESERVED_BYTES + count_lane_exchange_bytes(config));
}

/* Adds the operation's cost, or returns false if it does not fit. */
static bool add_op(matcher *m, size_t op_index)
{
    clmlp_matrix_config *c = &m->config;
    clmlp_layer_cost cost = m->ops[op_index].kind == OP_DENSE
                                ? m->estimate_layer_cost(m->request, c, op_index)
                                : estimate_non_dense_op_cost(m, op_index);
    size_t register_count = cost.work_group.register_count + count_live_registers(m, op_index);
    /* Several warps combine a reduction through local memory. */
    size_t tile_bytes = clmlp_max(cost.local_bytes, c->warps_per_tile * c->row_block_count *
                                                        c->unit->block_rows * sizeof(float));
    if (count_value_registers(m, op_index) > c->unit->max_registers_per_value ||
        register_count > clmlp_get_register_limit(m->request->model, c, &m->ops[op_index]) ||
        tile_bytes > clmlp_get_local_memory_limit(m->request->profile, c))
        return false;
    c->local_tile_bytes = c->warps_per_tile > 1 ? clmlp_max(c->local_tile_bytes, tile_bytes) : 0;
    m->cost.register_count = clmlp_max(m->cost.register_count, register_count);
    m->cost.busy_cycles += cost.work_group.busy_cycles;
    m->cost.stall_cycles += cost.work_group.stall_cycles;
    m->cost.l2_read_bytes += cost.work_group.l2_read_bytes;
    m->block_matmul_count += cost.block_matmul_count;
    return true;
}

static void find_last_uses(matcher *m, size_t max_end_op)
{
    size_t first_op = m->request->first_op;
    for (size_t i = first_op; i < max_end_op; i++) {
        size_t last_use = m->request->last_use[i];
        m->last_use_ops[i - first_op] = last_use < max_end_op ? clmlp_max(last_use, i) : i;
        for (size_t k = 0; k < m->ops[i].operand_count; k++)
            if (clmlp_is_op_result(m->ops[i].operands[k]) &&
                m->ops[i].operands[k].index >= first_op)
                m->last_use_ops[m->ops[i].operands[k].index - first_op] =
                    clmlp_max(m->last_use_ops[m->ops[i].operands[k].index - first_op], i);
    }
}

static size_t find_stage_end(matcher *m, size_t max_end_op, size_t max_layer_count)
{
    size_t end_op = m->request->first_op;
    find_last_uses(m, max_end_op);
    for (size_t layer_count = 0; end_op < max_end_op; end_op++) {
        layer_count += m->ops[end_op].kind == OP_DENSE;
        if (layer_count > max_layer_count || !supports_op(m, end_op) || !add_op(m, end_op))
            break;
    }
    return end_op;
}

static bool add_constants(const clmlp_stage_request *request, clmlp_stage *stage)
{
    const clmlp_model *model = request->model;
    bool allocations_succeeded = true;
    for (size_t i = stage->first_op; i < stage->end_op; i++) {
        const clmlp_op *op = &model->ops[i];
        if (op->kind == OP_DENSE) {
            stage->weight_count = clmlp_round_up(stage->weight_count, WEIGHT_ALIGNMENT);
            allocations_succeeded &= clmlp_stage_add_constant(
                stage, model, clmlp_make_matrix_constant(request->profile, i));
        }
        if (op->kind == OP_GRID)
            allocations_succeeded &= clmlp_stage_add_table(stage, model, i);
        /* A value of width 1 fills its block. */
        clmlp_constant columns = {&clmlp_column_layout, i,
                                  .column_count = op->width == 1 ? MATRIX_BLOCK_WIDTH : op->width};
        for (; op->kind == OP_MAP && columns.operand_index < op->operand_count;
             columns.operand_index++)
            if (op->operands[columns.operand_index].kind == OPERAND_PARAMETER)
                allocations_succeeded &= clmlp_stage_add_constant(stage, model, columns);
    }
    return allocations_succeeded;
}

static bool fill_stage(matcher *m, clmlp_stage *stage)
{
    const clmlp_stage_request *request = m->request;
    clmlp_matrix_config *c = &m->config;
    size_t output_slice_width =
        c->slice_layout.column_block_count * c->slice_layout.column_warp_count * MATRIX_BLOCK_WIDTH;
    if (request->profile->is_for_probe_run && c->local_tile_bytes &&
        request->profile->caps.extended_local_memory_bytes)
        c->probe_local_padding_bytes =
            (clmlp_get_local_memory_limit(request->profile, c) - c->local_tile_bytes) / 64 * 64;
    stage->uses_matrix_units = true;
    stage->work_group_size = clmlp_get_matrix_work_group_size(c);
    stage->tile_rows = c->warp_count / c->warps_per_tile * c->row_block_count * c->unit->block_rows;
    stage->output_slice_count =
        output_slice_width ? clmlp_divide_up(m->ops[stage->first_op].width, output_slice_width) : 1;
    stage->local_memory_bytes =
        c->local_tile_bytes + c->probe_local_padding_bytes + count_lane_exchange_bytes(c);
    stage->loop_iteration_count =
        1 + m->block_matmul_count / c->warp_count * EMULATED_BLOCK_ITERATIONS;
    stage->input_partition_count = c->input_partition_count;
    clmlp_matrix_config *config = stage->config = malloc(sizeof *config);
    if (!config ||
        (c->input_partition_count > 1 && !clmlp_stage_add_binding(stage, stage->first_op, false)) ||
        !clmlp_stage_bind_values(stage, request->model, request->last_use) ||
        !add_constants(request, stage))
        return false;
    *config = *c;
    m->cost.stall_cycles += 2 * (double)request->profile->rates.cache_latency_cycles;
    stage->cost = m->cost;
    return true;
}

bool clmlp_try_matrix_config(const clmlp_stage_request *request, clmlp_matrix_config config,
                             size_t max_layer_count, clmlp_layer_estimator *estimate_layer_cost,
                             clmlp_stage *best)
{
    if (clmlp_get_matrix_work_group_size(&config) > request->profile->caps.max_work_group_size)
        return true;
    for (size_t max_end_op = request->max_end_op;;) {
        matcher m = {request, request->model->ops, config, estimate_layer_cost};
        clmlp_stage stage = clmlp_stage_make_empty_candidate(best);
        stage.end_op = find_stage_end(&m, max_end_op, max_layer_count);
        if (stage.end_op == stage.first_op || stage.end_op < best->end_op)
            return true;
        bool allocations_succeeded = fill_stage(&m, &stage);
        if (allocations_succeeded && clmlp_stage_is_within_limits(request, &stage)) {
            clmlp_update_best_stage(request, best, &stage);
            return true;
        }
        max_end_op = stage.end_op - 1;
        clmlp_stage_destroy(&stage);
        if (!allocations_succeeded)
            return false;
    }
}
