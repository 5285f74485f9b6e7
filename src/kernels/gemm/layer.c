#include "kernels/gemm/layer.h"

#include <math.h>

/* A core has this many warp schedulers, each with a matrix unit. */
enum { SCHEDULER_COUNT = 4 };

/* The part of local memory's time that does not overlap the arithmetic. */
#define EXPOSED_LOAD_FRACTION 0.2
/* The same for the multiply-adds that accumulate the chunks. */
#define EXPOSED_ACCUMULATION_FRACTION 0.3
#define BARRIER_CYCLES 60

static bool is_input_streamed(const clmlp_layer_tiling *tiling)
{
    return tiling->input_layout.column_block_count == 0;
}

static size_t count_k_loop_steps(const clmlp_layer_tiling *tiling)
{
    return clmlp_divide_up(tiling->chunk_count, tiling->split_k);
}

/* The steps are rounded up to a multiple of the prefetch_depth, with zeros that only a stream
 * supplies.
 */
static bool has_excess_padding(const clmlp_layer_tiling *tiling)
{
    return clmlp_round_up(count_k_loop_steps(tiling), tiling->prefetch_depth) -
               count_k_loop_steps(tiling) >
           (is_input_streamed(tiling) ? count_k_loop_steps(tiling) / 8 : 0);
}

static size_t count_prefetched_input_tiles(const clmlp_matrix_config *c,
                                           const clmlp_layer_tiling *tiling)
{
    return tiling->prefetch_depth * tiling->split_k * c->row_block_count;
}

static size_t count_registers(const clmlp_matrix_config *c, const clmlp_layer_tiling *tiling)
{
    size_t block_register_count = clmlp_count_registers_per_block(c);
    size_t column_block_count = tiling->output_layout.column_block_count;
    size_t weight_register_count = tiling->prefetch_depth * column_block_count *
                                   tiling->blocks_per_chunk *
                                   clmlp_count_registers_per_weight_block(c);
    size_t chunk_sum_block_count =
        clmlp_arithmetic_uses_scaling(c->arithmetic) ? column_block_count : 0;
    size_t loop_block_count =
        column_block_count * c->row_block_count + chunk_sum_block_count + tiling->blocks_per_chunk;
    if (is_input_streamed(tiling)) {
        size_t operand_tile_count =
            tiling->output_layout.column_warp_count == 1
                ? tiling->prefetch_depth * c->row_block_count
                : clmlp_divide_up(count_prefetched_input_tiles(c, tiling), c->warps_per_tile);
        return weight_register_count +
               (loop_block_count + operand_tile_count * tiling->blocks_per_chunk) *
                   block_register_count;
    }
    size_t input_block_count =
        tiling->input_layout.column_block_count * c->row_block_count + tiling->blocks_per_chunk;
    /* The compiler overlaps the sums of two row blocks. */
    return weight_register_count +
           clmlp_max(loop_block_count + chunk_sum_block_count, input_block_count) *
               block_register_count;
}

clmlp_layer_tiling clmlp_choose_layer_tiling(const clmlp_model *model, const clmlp_matrix_config *c,
                                             size_t first_op, size_t dense_op_index)
{
    const clmlp_op *op = &model->ops[dense_op_index];
    size_t input_width = clmlp_op_get_input_width(model, op);
    clmlp_layer_tiling tiling = {.output_layout = clmlp_get_warp_layout(c, op->width),
                                 .blocks_per_chunk = 2};
    if (op->operands[0].index >= first_op)
        tiling.input_layout = clmlp_get_warp_layout(c, input_width);
    /* A chunk's weights should take at most an eighth of the registers. */
    if (tiling.input_layout.column_block_count % 2 || input_width <= MATRIX_BLOCK_WIDTH ||
        2 * tiling.output_layout.column_block_count * clmlp_count_registers_per_weight_block(c) >
            c->unit->wide_layer_register_limit / 8)
        tiling.blocks_per_chunk = 1;
    tiling.chunk_count = clmlp_divide_up(
        input_width, c->input_partition_count * tiling.blocks_per_chunk * MATRIX_BLOCK_WIDTH);
    tiling.split_k = 1;
    while (2 * tiling.split_k * tiling.output_layout.column_warp_count <= c->warps_per_tile &&
           (is_input_streamed(&tiling) ? 2 * tiling.split_k <= tiling.chunk_count
                                       : tiling.chunk_count % (2 * tiling.split_k) == 0))
        tiling.split_k *= 2;
    tiling.prefetch_depth = clmlp_max(clmlp_min(c->prefetch_depth, count_k_loop_steps(&tiling)), 1);
    /* With Intel's large blocks, the compiler leaves that form's prefetch arrays on the stack. */
    if (is_input_streamed(&tiling) && tiling.output_layout.column_warp_count == 1 &&
        c->unit->vectors_per_lane_row > 2)
        tiling.prefetch_depth = 1;
    while (tiling.prefetch_depth > 1 &&
           (has_excess_padding(&tiling) || count_registers(c, &tiling) + BASE_REGISTER_COUNT >
                                               clmlp_get_register_limit(model, c, op)))
        tiling.prefetch_depth--;
    tiling.register_count = count_registers(c, &tiling);
    return tiling;
}

static size_t count_local_bytes(const clmlp_matrix_config *c, const clmlp_layer_tiling *tiling)
{
    size_t block_size = c->unit->block_rows * MATRIX_BLOCK_WIDTH;
    size_t operand_tile_bytes =
        tiling->blocks_per_chunk * block_size * clmlp_get_operand_element_bytes(c->arithmetic) +
        c->unit->block_rows * sizeof(float);
    size_t operand_tile_count = tiling->chunk_count * c->row_block_count;
    if (is_input_streamed(tiling) && tiling->output_layout.column_warp_count == 1)
        operand_tile_count = 0;
    else if (is_input_streamed(tiling))
        operand_tile_count = count_prefetched_input_tiles(c, tiling) *
                             (count_k_loop_steps(tiling) > tiling->prefetch_depth ? 2 : 1);
    size_t partial_sum_block_count = (tiling->split_k - 1) *
                                     tiling->output_layout.column_warp_count *
                                     tiling->output_layout.column_block_count * c->row_block_count;
    return clmlp_max(operand_tile_count * operand_tile_bytes,
                     partial_sum_block_count * block_size * sizeof(float));
}

clmlp_layer_cost clmlp_estimate_gemm_layer_cost(const clmlp_stage_request *request,
                                                const clmlp_matrix_config *config,
                                                size_t dense_op_index)
{
    const clmlp_gpu_rates *rates = &request->profile->rates;
    clmlp_layer_tiling tiling =
        clmlp_choose_layer_tiling(request->model, config, request->first_op, dense_op_index);
    size_t step_count = clmlp_round_up(count_k_loop_steps(&tiling), tiling.prefetch_depth);
    size_t input_block_count = step_count * tiling.split_k * tiling.blocks_per_chunk;
    size_t output_block_count =
        tiling.output_layout.column_block_count * tiling.output_layout.column_warp_count;
    size_t row_block_count = config->row_block_count;
    size_t operand_element_bytes = clmlp_get_operand_element_bytes(config->arithmetic);
    size_t input_element_count =
        input_block_count * row_block_count * config->unit->block_rows * MATRIX_BLOCK_WIDTH;
    double weight_bytes = (double)(input_block_count * output_block_count * MATRIX_BLOCK_WIDTH *
                                   MATRIX_BLOCK_WIDTH * operand_element_bytes);
    clmlp_layer_cost cost = {{.register_count = tiling.register_count},
                             count_local_bytes(config, &tiling),
                             input_block_count * output_block_count * row_block_count};

    double load_cycles = (weight_bytes + (double)(input_element_count * operand_element_bytes *
                                                  (tiling.output_layout.column_warp_count + 1))) /
                         (double)rates->local_bytes_per_cycle;
    double accumulation_instruction_count =
        clmlp_arithmetic_uses_scaling(config->arithmetic)
            ? EXPOSED_ACCUMULATION_FRACTION / (double)tiling.blocks_per_chunk
            : 0;
    double matmul_cycles =
        clmlp_estimate_block_matmul_cycles(request, config, cost.block_matmul_count) +
        clmlp_estimate_elementwise_cycles(request, config, cost.block_matmul_count,
                                          accumulation_instruction_count);
    double loop_cycles =
        fmax(matmul_cycles, load_cycles) + EXPOSED_LOAD_FRACTION * fmin(matmul_cycles, load_cycles);
    cost.work_group.busy_cycles =
        loop_cycles +
        clmlp_estimate_elementwise_cycles(request, config, input_block_count * row_block_count,
                                          clmlp_estimate_instructions_per_input(config) +
                                              2 * is_input_streamed(&tiling)) +
        clmlp_estimate_elementwise_cycles(
            request, config,
            tiling.output_layout.column_block_count * config->warps_per_tile * row_block_count,
            clmlp_estimate_instructions_per_output(config) + (tiling.split_k > 1) * 4);

    /* While a warp computes one chunk, the loads of the others that are in flight complete. */
    double latency = clmlp_get_weight_latency_cycles(request);
    double step_cycles = cost.work_group.busy_cycles / (double)step_count;
    double active_warp_count = (double)(tiling.output_layout.column_warp_count * tiling.split_k);
    double stall_cycles_per_step =
        fmax((latency + step_cycles) / (double)tiling.prefetch_depth - step_cycles, 0) +
        (is_input_streamed(&tiling) ? BARRIER_CYCLES / (double)tiling.prefetch_depth : 0);
    cost.work_group.stall_cycles =
        latency + (double)step_count * stall_cycles_per_step +
        matmul_cycles * fmax(SCHEDULER_COUNT / active_warp_count - 1, 0) +
        (double)(tiling.split_k - 1) * BARRIER_CYCLES;
    cost.work_group.l2_read_bytes =
        weight_bytes +
        (is_input_streamed(&tiling) ? (double)input_element_count * sizeof(float) : 0);
    return cost;
}
