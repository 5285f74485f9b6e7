/* Long runs of small operations, which would take minutes to compile as straight-line kernels. */
#include "kernels/scratch/match.h"
#include "kernels/step_table/steps.h"
#include "kernels/table/scheduler.h"
#include "model/lookup.h"
#include "plan/cost.h"

#include <stdlib.h>

/* These two keep the offsets within 32 bits. */
enum { MAX_VALUE_WIDTH = 16384, MAX_STAGE_ELEMENTS = 1 << 30 };
/* An upper bound for the padding of one operation's constants, and for its step. */
enum { PADDING_COLUMNS = 16, MAX_ELEMENTS_PER_STEP = 256 };

enum {
    WORK_GROUP_SIZE,
    SCRATCH_BYTES,
    MAX_UNROLLED_LAYERS,
    MAX_UNROLLED_OPS,
    LARGE_LAYER_BYTES,
    ROW_VECTOR_COUNT,
    TILE_WIDTH
};

/* The other families are faster, so they keep the runs that compile in a few seconds. */
static const clmlp_tuning_parameter parameters[] = {
    [WORK_GROUP_SIZE] = {"work_group_size",
                         {{"cpu", 1}, {NULL, 64}},
                         {0},
                         PARAMETER_WORK_GROUP_SIZE},
    [SCRATCH_BYTES] = {"scratch_bytes", SCRATCH_BYTES_DEFAULTS, {0}, PARAMETER_LOCAL_BYTES},
    [MAX_UNROLLED_LAYERS] = {"max_unrolled_layers", {{"cpu", 20}, {NULL, 48}}},
    [MAX_UNROLLED_OPS] = {"max_unrolled_ops", {{"cpu", 256}, {NULL, 512}}},
    [LARGE_LAYER_BYTES] = {"large_layer_bytes", {{NULL, 256 * CLMLP_KIB}}},
    [ROW_VECTOR_COUNT] = {"row_vectors", {{"cpu", 2}, {NULL, 1}}},
    [TILE_WIDTH] = {"tile_width", {{"cpu-avx512", 12}, {"cpu", 6}, {NULL, 8}}},
};

/* One work-item's loop over the steps would exceed a limit on loop iterations. */
static bool supports_profile(const clmlp_profile *profile)
{
    return !profile->caps.max_loop_iterations;
}

/* Returns the end of the run of small operations, and counts its layers. */
static size_t find_small_op_sequence_end(const clmlp_stage_request *request, size_t *layer_count)
{
    const clmlp_model *model = request->model;
    size_t max_element_count =
        clmlp_min(request->profile->caps.max_buffer_bytes / clmlp_get_type_size(model->precision),
                  MAX_STAGE_ELEMENTS);
    size_t element_count = (size_t)STAGE_MAX_BINDINGS * MAX_ELEMENTS_PER_STEP;
    size_t end_op = request->first_op;
    for (; end_op < request->max_end_op; end_op++) {
        const clmlp_op *op = &model->ops[end_op];
        size_t input_width = op->operand_count ? clmlp_op_get_input_width(model, op) : 0;
        element_count +=
            MAX_ELEMENTS_PER_STEP +
            (op->width + PADDING_COLUMNS) *
                (op->kind == OP_DENSE ? input_width + 1 : CLMLP_MAX_ARITY) +
            (clmlp_has_trainable_table(model, op) ? 0 : clmlp_count_table_elements(model, op));
        if (clmlp_max(op->width, input_width) > MAX_VALUE_WIDTH ||
            clmlp_has_large_table(model, op) || element_count > max_element_count ||
            clmlp_op_count_weight_bytes(model, op) > request->tuning[LARGE_LAYER_BYTES])
            break;
        *layer_count += op->kind == OP_DENSE;
    }
    return end_op;
}

/* Sets end_op to the last boundary up to sequence_end_op with few enough bindings. */
static bool choose_end_op(const clmlp_stage_request *request, size_t sequence_end_op,
                          clmlp_stage *stage)
{
    struct {
        bool is_bound;
        uint32_t dying_value_count; /* the stage's values that die here */
    } *values = clmlp_allocate_zeroed(request->model->op_count + 1, sizeof *values);
    size_t binding_count = 0;
    for (size_t i = stage->first_op; values && i < sequence_end_op; i++) {
        const clmlp_op *op = &request->model->ops[i];
        for (const clmlp_operand *x = op->operands; x < op->operands + op->operand_count; x++)
            if (clmlp_is_op_result(*x) && x->index < stage->first_op &&
                !values[x->index].is_bound) {
                values[x->index].is_bound = true;
                binding_count++;
            }
        if (request->last_use[i] > i) {
            values[request->last_use[i]].dying_value_count++;
            binding_count++;
        }
        binding_count -= values[i].dying_value_count;
        stage->end_op = binding_count <= STAGE_MAX_BINDINGS ? i + 1 : stage->end_op;
    }
    free(values);
    return values != NULL;
}

static clmlp_work_group_cost estimate_cost(const clmlp_stage_request *request,
                                           const clmlp_stage *stage)
{
    enum { INSTRUCTIONS_PER_FLOP = 2, REGISTERS_PER_WORK_ITEM = 96 };
    const clmlp_step_table *table = stage->config;
    double flops = (double)clmlp_stage_describe(request->model, stage).flops_per_row;
    return (clmlp_work_group_cost){
        .busy_cycles = INSTRUCTIONS_PER_FLOP * flops * (double)stage->tile_rows /
                       clmlp_get_fmas_per_cycle(request),
        .stall_cycles =
            (double)(table->step_count * request->profile->rates.cache_latency_cycles) + flops,
        .register_count = REGISTERS_PER_WORK_ITEM};
}

static bool plan_longest_stage(const clmlp_stage_request *request, clmlp_stage *stage)
{
    const size_t *tuning = request->tuning;
    const clmlp_profile *profile = request->profile;
    if (request->route != CLMLP_ROUTE_AUTO && request->route != CLMLP_ROUTE_FUSED)
        return true;
    size_t layer_count = 0;
    size_t sequence_end_op = find_small_op_sequence_end(request, &layer_count);
    if (!choose_end_op(request, sequence_end_op, stage))
        return false;
    if (!stage->end_op)
        return true;
    bool is_too_long_to_unroll = layer_count > tuning[MAX_UNROLLED_LAYERS] ||
                                 sequence_end_op - stage->first_op > tuning[MAX_UNROLLED_OPS];
    stage->priority = is_too_long_to_unroll ? PRIORITY_REQUIRED : PRIORITY_LAST_RESORT;

    /* A quarter of a work-group lies along the rows, since the layers are narrow. */
    clmlp_tile_shape shape = {clmlp_divide_up(tuning[WORK_GROUP_SIZE], 4),
                              tuning[ROW_VECTOR_COUNT]};
    if (!clmlp_create_step_table(request, shape, tuning[WORK_GROUP_SIZE], tuning[TILE_WIDTH],
                                 clmlp_count_max_table_steps(stage->end_op - stage->first_op),
                                 stage))
        return false;
    clmlp_scratch_config *c = stage->config;
    if (!clmlp_schedule_table_steps(request, stage))
        return false;
    if (c->has_scratch_in_local_memory &&
        c->scratch_vector_count * profile->vector_bytes > tuning[SCRATCH_BYTES]) {
        c->has_scratch_in_local_memory = false;
        if (!clmlp_schedule_table_steps(request, stage))
            return false;
    }
    size_t scratch_bytes = c->scratch_vector_count * profile->vector_bytes;
    *(c->has_scratch_in_local_memory ? &stage->local_memory_bytes : &stage->global_scratch_bytes) =
        scratch_bytes;
    if (scratch_bytes > clmlp_min(profile->caps.max_buffer_bytes, MAX_STAGE_ELEMENTS))
        stage->end_op = 0;
    else if (profile->is_gpu)
        stage->cost = estimate_cost(request, stage);
    return true;
}

const clmlp_kernel_family clmlp_step_table_family = {
    .name = "step_table",
    .route = CLMLP_ROUTE_FUSED,
    .tuning_parameters = parameters,
    .tuning_parameter_count = CLMLP_ARRAY_LENGTH(parameters),
    .supports_profile = supports_profile,
    .plan_longest_stage = plan_longest_stage,
    .generate_source = clmlp_write_step_table_kernel,
    .ignores_stage_op_limit = true,
};
