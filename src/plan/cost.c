#include "plan/cost.h"

#include <math.h>

/* One core alone can read this many times its part of the L2 cache's bandwidth. */
#define SINGLE_CORE_L2_BANDWIDTH_FACTOR 2.5

/* A layer of this many weights should occupy nearly half of the cores, whatever the row count. */
enum { LARGE_LAYER_WEIGHT_COUNT = 1000000 };
#define MIN_OCCUPIED_FRACTION 0.45
#define LOW_OCCUPANCY_PENALTY 4

/* A plan that is the best for its most rows is not slower there than the next plan is for more. Its
 * time for the fewest rows only breaks ties. */
#define MIN_ROW_COUNT_COST_FACTOR 0.05

enum { MAX_RESIDENT_WORK_ITEMS = 2048, MAX_RESIDENT_GROUPS = 16, MAX_OUTSTANDING_LOADS = 8 };

static bool are_weights_cached(const clmlp_stage_request *request)
{
    const clmlp_gpu_rates *rates = &request->profile->rates;
    return request->weight_bytes <= rates->l2_bytes_per_core * rates->core_count;
}

double clmlp_get_weight_latency_cycles(const clmlp_stage_request *request)
{
    return (double)request->profile->rates.cache_latency_cycles *
           (are_weights_cached(request) ? 1 : 2);
}

double clmlp_get_fmas_per_cycle(const clmlp_stage_request *request)
{
    /* GPUs have between 1/2 and 1/64 of the float32 rate in float64. */
    return (double)request->profile->rates.fmas_per_cycle /
           (request->model->precision == CLMLP_FLOAT64 ? 8 : 1);
}

double clmlp_estimate_instructions_per_element(const clmlp_op *op)
{
    static const bool is_cheap[FN_COUNT] = {
        [FN_IDENTITY] = true, [FN_RELU] = true,       [FN_LEAKY_RELU] = true, [FN_ABS] = true,
        [FN_NEG] = true,      [FN_ADD] = true,        [FN_SUB] = true,        [FN_MUL] = true,
        [FN_MIN] = true,      [FN_MAX] = true,        [FN_AFFINE] = true,     [FN_LESS] = true,
        [FN_EQUAL] = true,    [FN_LESS_EQUAL] = true, [FN_WHERE] = true};
    return op->kind != OP_MAP ? 4 : is_cheap[op->function] ? 1.5 : 18;
}

static size_t count_resident_groups(const clmlp_gpu_rates *rates, const clmlp_stage *stage,
                                    size_t register_count)
{
    size_t count = clmlp_min(MAX_RESIDENT_WORK_ITEMS / stage->work_group_size, MAX_RESIDENT_GROUPS);
    count = clmlp_min(count, rates->register_count / (register_count * stage->work_group_size));
    count = clmlp_min(count, rates->local_bytes / clmlp_max(stage->local_memory_bytes, 1));
    return clmlp_max(count, 1);
}

/* Returns the bytes that must come from, or go to, the device's memory. */
static double count_memory_traffic_bytes(const clmlp_stage_request *request,
                                         const clmlp_stage *stage, size_t row_count)
{
    double element_count = are_weights_cached(request) ? 0 : (double)stage->weight_count;
    for (size_t i = 0; i < stage->binding_count; i++)
        element_count += (double)row_count * (double)clmlp_stage_count_row_elements(
                                                 stage, request->model, &stage->bindings[i]);
    return element_count * (double)clmlp_get_type_size(request->model->precision);
}

static double estimate_launch_cycles(const clmlp_stage_request *request, const clmlp_stage *stage,
                                     size_t row_count)
{
    clmlp_work_group_cost cost = stage->cost;
    const clmlp_gpu_rates *rates = &request->profile->rates;
    double core_count = (double)rates->core_count;
    double group_count = (double)clmlp_stage_count_tasks(stage, row_count);
    double groups_per_core = ceil(group_count / core_count);
    double resident_group_count =
        fmin((double)count_resident_groups(rates, stage, cost.register_count), groups_per_core);
    double wave_count = groups_per_core / resident_group_count;

    double core_cycles = fmax(groups_per_core * cost.busy_cycles +
                                  wave_count * cost.stall_cycles / resident_group_count,
                              ceil(wave_count) * (cost.busy_cycles + cost.stall_cycles));
    double cache_cycles =
        fmax(group_count / core_count, groups_per_core / SINGLE_CORE_L2_BANDWIDTH_FACTOR) *
        cost.l2_read_bytes / (double)rates->l2_bytes_per_cycle;
    double memory_cycles = count_memory_traffic_bytes(request, stage, row_count) / core_count /
                           (double)rates->memory_bytes_per_cycle;
    /* The three overlap, but imperfectly when they are about equal. */
    return (double)rates->launch_overhead_cycles +
           cbrt(pow(core_cycles, 3) + pow(cache_cycles, 3) + pow(memory_cycles, 3));
}

/* The launch that adds the partial sums of several input partitions mostly waits for its loads. */
static double estimate_partial_sum_cycles(const clmlp_stage_request *request,
                                          const clmlp_stage *stage, size_t row_count)
{
    if (stage->input_partition_count == 1)
        return 0;
    const clmlp_gpu_rates *rates = &request->profile->rates;
    size_t row_bytes = clmlp_stage_count_columns(stage, &request->model->ops[stage->first_op]) *
                       clmlp_get_type_size(request->model->precision);
    size_t vectors_per_work_item = clmlp_divide_up(
        stage->tile_rows * row_bytes,
        stage->output_slice_count * stage->work_group_size * request->profile->vector_bytes);
    size_t load_stall_count = clmlp_divide_up(vectors_per_work_item * stage->input_partition_count,
                                              MAX_OUTSTANDING_LOADS);
    return (double)(rates->launch_overhead_cycles +
                    (1 + load_stall_count) * rates->cache_latency_cycles) +
           (double)row_count * (double)(stage->input_partition_count * row_bytes) /
               (double)(rates->core_count * rates->l2_bytes_per_cycle);
}

double clmlp_estimate_stage_cycles(const clmlp_stage_request *request, const clmlp_stage *stage,
                                   size_t row_count)
{
    const clmlp_kernel_family *family = request->profile->families[stage->family_index];
    return estimate_launch_cycles(request, stage, row_count) +
           estimate_partial_sum_cycles(request, stage, row_count) +
           (family->estimate_prologue_cycles
                ? family->estimate_prologue_cycles(request, stage, row_count)
                : 0);
}

double clmlp_estimate_stage_cost(const clmlp_stage_request *request, const clmlp_stage *stage)
{
    if (!request->profile->is_gpu)
        return 0;
    bool has_large_layer = false;
    for (size_t i = stage->first_op; i < stage->end_op; i++) {
        const clmlp_op *op = &request->model->ops[i];
        has_large_layer |=
            op->kind == OP_DENSE &&
            clmlp_op_get_input_width(request->model, op) * op->width >= LARGE_LAYER_WEIGHT_COUNT;
    }
    double min_group_count = MIN_OCCUPIED_FRACTION * (double)request->profile->rates.core_count;
    bool has_low_occupancy =
        has_large_layer &&
        (double)clmlp_stage_count_tasks(stage, request->min_row_count) < min_group_count;
    double cycles = clmlp_estimate_stage_cycles(request, stage, request->row_count) +
                    MIN_ROW_COUNT_COST_FACTOR *
                        clmlp_estimate_stage_cycles(request, stage, request->min_row_count);
    return has_low_occupancy ? LOW_OCCUPANCY_PENALTY * cycles : cycles;
}

void clmlp_update_best_stage(const clmlp_stage_request *request, clmlp_stage *best,
                             clmlp_stage *candidate)
{
    if (candidate->end_op > best->end_op ||
        (candidate->end_op && candidate->end_op == best->end_op &&
         clmlp_estimate_stage_cost(request, candidate) <
             clmlp_estimate_stage_cost(request, best))) {
        clmlp_stage previous_best = *best;
        *best = *candidate;
        *candidate = previous_best;
    }
    clmlp_stage_destroy(candidate);
}
