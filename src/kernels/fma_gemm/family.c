/* One large layer and its pointwise operations on a GPU's FMA units. The tile ranges from 4 x 4
 * with the inputs divided among all work-items, to 128 x 128, and several work-groups may share a
 * tile, so that any shape fills the device. */
#include "kernels/common/layer.h"
#include "kernels/fma_gemm/source.h"
#include "plan/cost.h"

#include <math.h>
#include <stdlib.h>

/* The most vectors that a work-item holds for the next block of inputs. */
enum { MAX_PREFETCH_VECTORS = 8, MAX_BLOCK_K = 512, BASE_REGISTER_COUNT = 40 };

/* Longer sums could overflow 32 bits. */
enum { MAX_INTEGER_INPUT_WIDTH = 65536, INPUTS_PER_INTEGER_DOT = 4 };
/* With more rows, other families would expand a large layer's int8 weights. */
enum { MAX_GEMV_ROWS = 16, LARGE_INT8_LAYER_WEIGHTS = 1 << 18 };

#define PARTIAL_SUM_CYCLES 16
#define BARRIER_CYCLES 60
/* The instructions that move one vector of an operand to local memory. */
#define STAGING_INSTRUCTIONS_PER_VECTOR 12

enum {
    COST_SCALE_PERCENT,
    WORK_GROUP_SIZE,
    SCRATCH_BYTES,
    REGISTER_TILE_VECTOR_COUNT,
    ROW_WORK_ITEM_COUNT,
    COLUMN_WORK_ITEM_COUNT,
    UNROLL_COUNT,
    INPUT_PARTITION_COUNT
};

/* A value of 0 leaves the choice among the candidates to the cost model. A work-item accumulates a
 * square of register_tile_vector_count vectors of rows and of columns. unroll_count is for a square
 * of one, and is divided among a larger one's, which would otherwise halve its occupancy. */
static const clmlp_tuning_parameter parameters[] = {
    [COST_SCALE_PERCENT] = COST_SCALE_PERCENT_PARAMETER,
    [WORK_GROUP_SIZE] = {"work_group_size",
                         {{"generic", 64}, {NULL, 256}},
                         {64, 128, 256},
                         PARAMETER_WORK_GROUP_SIZE},
    [SCRATCH_BYTES] = {"scratch_bytes",
                       {{"generic", 16 * CLMLP_KIB}, {NULL, 40 * CLMLP_KIB}},
                       {0},
                       PARAMETER_LOCAL_BYTES},
    [REGISTER_TILE_VECTOR_COUNT] = {"register_tile_vectors", {{"intel", 1}, {NULL, 0}}, {1, 2}},
    [ROW_WORK_ITEM_COUNT] = {"row_work_items", {{NULL, 0}}, {1, 2, 4, 8, 16}},
    [COLUMN_WORK_ITEM_COUNT] = {"column_work_items", {{NULL, 0}}, {1, 2, 4, 8, 16}},
    [UNROLL_COUNT] = {"unroll_count", {{"nvidia", 8}, {"generic", 1}, {NULL, 2}}, {1, 2, 4, 8}},
    [INPUT_PARTITION_COUNT] = SPLIT_K_TUNING_PARAMETER,
};

static bool supports_profile(const clmlp_profile *profile)
{
    return profile->is_gpu;
}

static size_t count_operand_vectors(const clmlp_fma_tile *c)
{
    return c->block_k * ((c->row_work_item_count * c->register_tile_vector_count | 1) +
                         (c->column_work_item_count * c->register_tile_vector_count | 1));
}

static size_t count_local_vectors(const clmlp_fma_tile *c, size_t work_group_size)
{
    size_t partial_sum_vector_count = work_group_size * c->register_tile_vector_count *
                                      c->register_tile_vector_count * c->lane_count;
    return clmlp_max(count_operand_vectors(c), c->split_k > 1 ? partial_sum_vector_count : 0);
}

static size_t count_staged_vectors(const clmlp_fma_tile *c)
{
    return c->block_k * (c->row_work_item_count + c->column_work_item_count) *
           c->register_tile_vector_count;
}

/* Takes the longest block whose prefetch fits the registers that the accumulators leave. */
static void choose_block_k(const clmlp_stage_request *request, size_t partition_width,
                           clmlp_fma_tile *c)
{
    size_t max_vector_count = request->tuning[WORK_GROUP_SIZE] * MAX_PREFETCH_VECTORS /
                              c->register_tile_vector_count / (c->uses_integer_dot ? 2 : 1);
    for (c->block_k = MAX_BLOCK_K; c->block_k > 2 * c->split_k; c->block_k /= 2)
        if (c->block_k < 2 * partition_width && count_staged_vectors(c) <= max_vector_count &&
            count_operand_vectors(c) * request->profile->vector_bytes <=
                request->tuning[SCRATCH_BYTES])
            break;
}

static clmlp_work_group_cost estimate_group_cost(const clmlp_stage_request *request,
                                                 const clmlp_stage *stage, const clmlp_fma_tile *c)
{
    const clmlp_model *model = request->model;
    const clmlp_gpu_rates *rates = &request->profile->rates;
    double vector_bytes = (double)request->profile->vector_bytes;
    double block_count =
        (double)clmlp_divide_up(c->input_width, c->block_k * stage->input_partition_count);
    double tile_size = (double)(stage->tile_rows * c->column_work_item_count *
                                c->register_tile_vector_count * c->lane_count);
    double staged_vector_count = (double)count_staged_vectors(c);
    double loaded_vector_count =
        (double)(c->block_k * c->row_work_item_count * c->column_work_item_count * 2 *
                 c->register_tile_vector_count);
    double instruction_count = tile_size * (double)c->block_k * (c->uses_integer_dot ? 2 : 1) +
                               loaded_vector_count +
                               STAGING_INSTRUCTIONS_PER_VECTOR * staged_vector_count;
    /* Work-items that share an operand get it by a broadcast. */
    double local_traffic_bytes =
        (loaded_vector_count / (c->split_k > 8 ? 1 : 2) + 3 * staged_vector_count) * vector_bytes;
    double block_cycles = hypot(instruction_count / clmlp_get_fmas_per_cycle(request),
                                local_traffic_bytes / (double)rates->local_bytes_per_cycle);
    double epilogue_instruction_count = 8 + 4 * (double)(c->split_k - 1);
    for (size_t i = stage->first_op + 1; i < stage->end_op; i++)
        epilogue_instruction_count += clmlp_estimate_instructions_per_element(&model->ops[i]);

    double latency = clmlp_get_weight_latency_cycles(request);
    double weight_size_ratio =
        c->uses_integer_dot
            ? 1
            : (double)clmlp_get_type_size((clmlp_type)stage->constants[0].weight_type) /
                  (double)clmlp_get_type_size(model->precision);
    return (clmlp_work_group_cost){
        block_count * block_cycles +
            tile_size * epilogue_instruction_count / clmlp_get_fmas_per_cycle(request),
        2 * latency + block_count * (fmax(latency - block_cycles / 2, 0) + 2 * BARRIER_CYCLES) +
            (c->split_k > 1) * (2 * BARRIER_CYCLES + PARTIAL_SUM_CYCLES * (double)c->split_k),
        block_count * (double)(c->block_k * c->register_tile_vector_count) * vector_bytes *
            ((double)(c->row_work_item_count * (c->uses_integer_dot ? INPUTS_PER_INTEGER_DOT : 1)) +
             (double)c->column_work_item_count * weight_size_ratio),
        BASE_REGISTER_COUNT +
            4 * (c->register_tile_vector_count * c->register_tile_vector_count * c->lane_count +
                 count_staged_vectors(c) / stage->work_group_size)};
}

/* Everything that does not depend on the tile. */
static bool fill_stage(const clmlp_stage_request *request, size_t end_op, const clmlp_fma_tile *c,
                       clmlp_stage *stage)
{
    const clmlp_model *model = request->model;
    clmlp_constant constant = {&clmlp_panel_layout,
                               stage->first_op,
                               1,
                               stage->first_output_column,
                               stage->column_count,
                               .tile_width = c->lane_count,
                               .interleaved_input_count =
                                   c->uses_integer_dot ? INPUTS_PER_INTEGER_DOT : 1,
                               .weight_type = clmlp_get_stored_weight_type(request)};
    clmlp_stage_clear_bindings_and_constants(stage);
    stage->end_op = end_op;
    bool allocations_succeeded = clmlp_stage_bind_values(stage, model, request->last_use) &&
                                 clmlp_stage_add_constant(stage, model, constant);
    for (size_t i = stage->first_op + 1; i < end_op; i++) {
        constant = (clmlp_constant){&clmlp_column_layout, i, 0, stage->first_output_column,
                                    stage->column_count};
        for (; constant.operand_index < model->ops[i].operand_count; constant.operand_index++)
            if (model->ops[i].operands[constant.operand_index].kind == OPERAND_PARAMETER)
                allocations_succeeded &= clmlp_stage_add_constant(stage, model, constant);
    }
    return allocations_succeeded;
}

/* Returns false if the tile does not fit. */
static bool apply_tile(const clmlp_stage_request *request, clmlp_fma_tile tile,
                       size_t max_partition_count, clmlp_stage *stage)
{
    clmlp_fma_tile *c = stage->config;
    *c = tile;
    size_t input_width = c->input_width;
    c->split_k = stage->work_group_size / (c->row_work_item_count * c->column_work_item_count);
    if (c->split_k == 0 || 2 * c->split_k > MAX_BLOCK_K)
        return false;
    choose_block_k(request, clmlp_divide_up(input_width, max_partition_count), c);
    stage->input_partition_count =
        clmlp_min(max_partition_count, clmlp_divide_up(input_width, c->block_k));
    stage->tile_rows = c->row_work_item_count * c->register_tile_vector_count * c->lane_count;
    stage->output_slice_count =
        clmlp_divide_up(stage->column_count,
                        c->column_work_item_count * c->register_tile_vector_count * c->lane_count);
    stage->local_memory_bytes =
        count_local_vectors(c, stage->work_group_size) * request->profile->vector_bytes;
    stage->loop_iteration_count =
        clmlp_divide_up(input_width, c->block_k) * (c->block_k / c->split_k + 1) + 256;
    stage->cost = estimate_group_cost(request, stage, c);
    return stage->local_memory_bytes <= request->tuning[SCRATCH_BYTES] &&
           clmlp_stage_is_within_limits(request, stage);
}

typedef struct tile_choice {
    clmlp_fma_tile tile;
    size_t max_partition_count;
    double cost;
} tile_choice;

static void try_partition_counts(const clmlp_stage_request *request, clmlp_fma_tile tile,
                                 clmlp_stage *stage, tile_choice *best)
{
    FOR_EACH_TUNING_CANDIDATE (partition_count, parameters, request->tuning,
                               INPUT_PARTITION_COUNT) {
        if (!apply_tile(request, tile, *partition_count, stage))
            return;
        const clmlp_fma_tile *c = stage->config;
        bool is_accurate =
            c->uses_integer_dot || c->split_k == 1 || c->split_k >= MIN_INTERLEAVED_SPLIT_K;
        /* Only a tuning that leaves no other tile gets an inaccurate one. */
        double cost = clmlp_estimate_stage_cost(request, stage) * (is_accurate ? 1 : 1e6);
        if (cost < best->cost)
            *best = (tile_choice){tile, *partition_count, cost};
        if (clmlp_occupies_all_cores(request,
                                     clmlp_stage_count_tasks(stage, request->min_row_count)))
            return;
    }
}

static bool choose_tile(const clmlp_stage_request *request, clmlp_stage *stage)
{
    const size_t *tuning = request->tuning;
    tile_choice best = {.cost = INFINITY};
    clmlp_fma_tile c = *(const clmlp_fma_tile *)stage->config;
    FOR_EACH_TUNING_CANDIDATE (register_tile_vector_count, parameters, tuning,
                               REGISTER_TILE_VECTOR_COUNT) {
        FOR_EACH_TUNING_CANDIDATE (row_work_item_count, parameters, tuning, ROW_WORK_ITEM_COUNT) {
            FOR_EACH_TUNING_CANDIDATE (column_work_item_count, parameters, tuning,
                                       COLUMN_WORK_ITEM_COUNT) {
                c.register_tile_vector_count = *register_tile_vector_count;
                c.row_work_item_count = *row_work_item_count;
                c.column_work_item_count = *column_work_item_count;
                try_partition_counts(request, c, stage, &best);
            }
        }
    }
    return best.max_partition_count &&
           apply_tile(request, best.tile, best.max_partition_count, stage);
}

/* The inputs need a constant range, from which the kernel shifts them into int8. */
static bool can_use_integer_dot(const clmlp_stage_request *request, const clmlp_op *op)
{
    const clmlp_model *model = request->model;
    size_t input_width = clmlp_op_get_input_width(model, op);
    return request->profile->matrix_unit != MATRIX_UNIT_NONE && model->precision == CLMLP_FLOAT32 &&
           clmlp_is_int8_dense_layer(model, op) &&
           model->ops[op->operands[0].index].operands[1].kind == OPERAND_SCALAR &&
           input_width % INPUTS_PER_INTEGER_DOT == 0 && input_width <= MAX_INTEGER_INPUT_WIDTH;
}

static bool plan_longest_stage(const clmlp_stage_request *request, clmlp_stage *stage)
{
    const clmlp_model *model = request->model;
    const clmlp_op *op = &model->ops[request->first_op];
    if (op->kind != OP_DENSE || request->route == CLMLP_ROUTE_MATVEC)
        return true;
    size_t element_size = clmlp_get_type_size(model->precision);
    size_t max_column_count = clmlp_get_max_columns_per_buffer(request, CLMLP_CONSTANT_ALIGNMENT);
    if (max_column_count == 0)
        return true;
    stage->first_output_column = request->first_output_column;
    stage->column_count = clmlp_min(op->width - request->first_output_column, max_column_count);
    stage->work_group_size = request->tuning[WORK_GROUP_SIZE];
    clmlp_fma_tile *config = stage->config = malloc(sizeof *config);
    if (!config)
        return false;
    *config = (clmlp_fma_tile){request->profile->vector_bytes / element_size,
                               .unroll_count = request->tuning[UNROLL_COUNT]};
    const clmlp_profile *profile = request->profile;
    size_t input_width = clmlp_op_get_input_width(model, op);
    config->uses_integer_dot = can_use_integer_dot(request, op);
    config->input_width = input_width / (config->uses_integer_dot ? INPUTS_PER_INTEGER_DOT : 1);
    if (profile->matrix_unit == profile->caps.matrix_unit)
        config->dot_instruction = profile->matrix_unit;
    if (clmlp_get_stored_weight_type(request) == CLMLP_INT8 && request->row_count > MAX_GEMV_ROWS &&
        input_width * op->width >= LARGE_INT8_LAYER_WEIGHTS && !profile->allows_float16_matmul &&
        request->route != CLMLP_ROUTE_CLBLAST)
        stage->priority = PRIORITY_REQUIRED;
    size_t end_op = clmlp_find_epilogue_end_op(request);
    do {
        if (!fill_stage(request, end_op--, config, stage))
            return false;
    } while (stage->binding_count >= STAGE_MAX_BINDINGS);
    if (!choose_tile(request, stage))
        stage->end_op = 0;
    return !stage->end_op || stage->input_partition_count == 1 ||
           clmlp_stage_add_binding(stage, stage->first_op, false);
}

const clmlp_kernel_family clmlp_fma_gemm_family = {
    .name = "fma_gemm",
    .route = CLMLP_ROUTE_FUSED,
    .tuning_parameters = parameters,
    .tuning_parameter_count = CLMLP_ARRAY_LENGTH(parameters),
    .supports_profile = supports_profile,
    .plan_longest_stage = plan_longest_stage,
    .generate_source = clmlp_generate_fma_gemm_source,
};
