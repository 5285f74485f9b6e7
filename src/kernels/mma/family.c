/* A narrow network on the matrix units. Each warp takes its own rows through every operation in
 * registers, and a layer's accumulators become the next layer's operands. */
#include "kernels/mma/family.h"

#include "kernels/matrix/weights.h"

DECLARE_EMBEDDED_SOURCE(mma_columns);
DECLARE_EMBEDDED_SOURCE(mma_dense);

/* More row blocks save no time, and the code for them overflows the instruction cache. */
enum { MAX_ROW_BLOCKS = 2 };

enum { MAX_WEIGHT_REGISTERS = 64 };

/* The part of the L1 cache's time that does not overlap the arithmetic. */
#define EXPOSED_LOAD_FRACTION 0.4
/* A warp waits for each block of weights, which it loads a few ahead: longer in a core's first
 * work-groups, which fill the L1 cache. */
#define L1_STALL_CYCLES 15
#define L2_STALL_CYCLES 75

enum { COST_SCALE_PERCENT, WARP_COUNT, MAX_LAYERS, ROW_BLOCK_COUNT };

/* A row_block_count of 0 leaves the choice to the cost model. */
static const clmlp_tuning_parameter parameters[] = {
    [COST_SCALE_PERCENT] = COST_SCALE_PERCENT_PARAMETER,
    [WARP_COUNT] = {"warp_count", {{"intel", 8}, {NULL, 4}}, {2, 4, 8}},
    [MAX_LAYERS] = {"max_layers", {{NULL, 16}}},
    [ROW_BLOCK_COUNT] = {"row_block_count", {{NULL, 0}}, {1, 2}},
};

clmlp_layer_cost clmlp_estimate_mma_layer_cost(const clmlp_stage_request *request,
                                               const clmlp_matrix_config *config,
                                               size_t dense_op_index)
{
    const clmlp_matrix_config *c = config;
    const clmlp_op *op = &request->model->ops[dense_op_index];
    const clmlp_gpu_rates *rates = &request->profile->rates;
    size_t input_block_count =
        clmlp_divide_up(clmlp_op_get_input_width(request->model, op), MATRIX_BLOCK_WIDTH);
    size_t output_block_count = clmlp_divide_up(op->width, MATRIX_BLOCK_WIDTH);
    size_t row_block_count = c->warp_count * c->row_block_count;
    size_t operand_element_bytes = clmlp_get_operand_element_bytes(c->arithmetic);
    size_t weight_block_count = input_block_count * output_block_count;
    double weight_bytes = (double)(weight_block_count * MATRIX_BLOCK_WIDTH * MATRIX_BLOCK_WIDTH *
                                   operand_element_bytes);

    clmlp_layer_cost cost = {.block_matmul_count = weight_block_count * row_block_count};
    cost.work_group.busy_cycles =
        clmlp_estimate_block_matmul_cycles(request, c, cost.block_matmul_count) +
        clmlp_estimate_elementwise_cycles(request, c, input_block_count * row_block_count,
                                          clmlp_estimate_instructions_per_input(c)) +
        clmlp_estimate_elementwise_cycles(request, c, output_block_count * row_block_count,
                                          clmlp_estimate_instructions_per_output(c)) +
        EXPOSED_LOAD_FRACTION * weight_bytes * (double)c->warp_count /
            (double)rates->local_bytes_per_cycle;
    /* The L1 cache is about as large as the local memory, with which it shares its storage. */
    bool fits_l1_cache =
        request->weight_bytes / sizeof(float) * operand_element_bytes <= rates->local_bytes;
    cost.work_group.l2_read_bytes = fits_l1_cache ? 0 : weight_bytes;
    size_t groups_per_core = clmlp_divide_up(
        request->row_count, row_block_count * c->unit->block_rows * rates->core_count);
    cost.work_group.stall_cycles =
        (double)weight_block_count * L1_STALL_CYCLES +
        (double)(rates->cache_latency_cycles + weight_block_count * L2_STALL_CYCLES) /
            (double)(fits_l1_cache ? groups_per_core : 1);

    size_t block_register_count = clmlp_count_registers_per_block(c) * c->row_block_count;
    size_t fragment_register_count =
        block_register_count * input_block_count * operand_element_bytes / sizeof(float);
    cost.work_group.register_count =
        clmlp_max(block_register_count * input_block_count,
                  fragment_register_count + block_register_count * output_block_count) +
        clmlp_min(clmlp_min(input_block_count + 1, 4) * clmlp_count_registers_per_weight_block(c),
                  MAX_WEIGHT_REGISTERS);
    return cost;
}

static bool plan_longest_stage(const clmlp_stage_request *request, clmlp_stage *stage)
{
    const size_t *tuning = request->tuning;
    clmlp_matrix_config config;
    if (!clmlp_init_matrix_config(request, &config, stage))
        return true;
    config.warp_count = tuning[WARP_COUNT];
    config.warps_per_tile = 1;
    for (config.row_block_count = 1; config.row_block_count <= MAX_ROW_BLOCKS;
         config.row_block_count++)
        if ((!tuning[ROW_BLOCK_COUNT] || tuning[ROW_BLOCK_COUNT] == config.row_block_count) &&
            !clmlp_try_matrix_config(request, config, tuning[MAX_LAYERS],
                                     clmlp_estimate_mma_layer_cost, stage))
            return false;
    return true;
}

static void write_dense_function(const clmlp_matrix_writer *w, size_t dense_op_index)
{
    const clmlp_op *op = &w->model->ops[dense_op_index];
    bool is_trainable =
        clmlp_get_flat_weight_offset(op, 1, w->model->flat_weight_offsets) != SIZE_MAX;
    WRITE(w, "#define HAS_ONLY_INPUT_SCALES %d\n%s",
          w->scales_trainable_weight_rows && is_trainable && op->input_major, clmlp_cl_mma_dense);
}

static void write_dense_arguments(const clmlp_matrix_writer *w, size_t dense_op_index)
{
    WRITE(w, "%s, weights + %zu, lane_exchange_buffer",
          clmlp_format_value_name(w, w->model->ops[dense_op_index].operands[0].index).text,
          clmlp_stage_find_constant(w->stage, dense_op_index, 1)->offset);
}

clmlp_matrix_writer clmlp_make_mma_writer(const clmlp_model *model, const clmlp_stage *stage,
                                          clmlp_string_builder *source)
{
    return (clmlp_matrix_writer){
        source, model, stage, clmlp_cl_mma_columns, write_dense_function, write_dense_arguments};
}

static void generate_source(const clmlp_model *model, const clmlp_stage *stage,
                            clmlp_string_builder *source)
{
    const clmlp_matrix_writer writer = clmlp_make_mma_writer(model, stage, source);
    clmlp_write_matrix_kernel(&writer);
}

const clmlp_kernel_family clmlp_mma_family = {
    .name = "mma",
    .route = CLMLP_ROUTE_FUSED,
    .tuning_parameters = parameters,
    .tuning_parameter_count = CLMLP_ARRAY_LENGTH(parameters),
    .supports_profile = clmlp_supports_matrix_units,
    .plan_longest_stage = plan_longest_stage,
    .generate_source = generate_source,
    .requires_probe = true,
    .analyze_model = clmlp_find_matrix_unit_layers,
};
