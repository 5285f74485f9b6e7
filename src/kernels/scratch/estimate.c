/* The constants are fitted to timings on an H100. */
#include "kernels/scratch/estimate.h"

#include "plan/cost.h"

#include <math.h>

enum { INSTRUCTIONS_PER_VECTOR_LOAD = 4 };
/* An iteration of a product's inner loop waits for this part of a load's latency. */
#define ROWS_IN_LANES_LATENCY_FRACTION 0.4
#define COLUMNS_IN_LANES_LATENCY_FRACTION 0.35
#define STEP_STALL_CYCLES 100
/* Local memory is read once, and written once, for each element of a pointwise step. */
#define SCRATCH_ACCESS_INSTRUCTIONS 4
/* Values in global scratch cost this many times as much. */
#define GLOBAL_SCRATCH_PENALTY 4

enum { ROWS_IN_LANES_REGISTERS = 112, COLUMNS_IN_LANES_REGISTERS = 40 };

static void add_dense_cost(const clmlp_stage_request *request, const clmlp_stage *stage,
                           const clmlp_kernel_step *step, size_t output_width,
                           clmlp_work_group_cost *cost)
{
    const clmlp_scratch_config *c = clmlp_get_scratch_config(stage);
    const clmlp_scratch_options *o = &c->options;
    const clmlp_gpu_rates *rates = &request->profile->rates;
    double input_width =
        (double)clmlp_op_get_input_width(request->model, &request->model->ops[step->first_op]);
    size_t panel_count = clmlp_divide_up(output_width, step->tile_width);
    double weight_bytes = input_width * (double)(panel_count * step->tile_width *
                                                 clmlp_get_type_size(o->weight_type));
    double latency = clmlp_get_weight_latency_cycles(request);
    /* What local memory leaves of the L1 cache holds the weights of a small model. */
    cost->l2_read_bytes += request->weight_bytes > rates->local_bytes / 4 ? weight_bytes : 0;
    if (o->has_rows_in_lanes) {
        size_t column_work_item_count = o->work_group_size / o->shape.row_work_item_count;
        size_t pass_count = clmlp_divide_up(panel_count, column_work_item_count);
        size_t tile_size = stage->tile_rows * step->tile_width * column_work_item_count;
        /* Each load of a vector takes the time of several multiply-adds. */
        size_t load_count =
            o->work_group_size * (o->shape.row_vector_count + step->tile_width / c->lane_count);
        cost->busy_cycles +=
            input_width *
            (double)(pass_count * (tile_size + INSTRUCTIONS_PER_VECTOR_LOAD * load_count)) /
            clmlp_get_fmas_per_cycle(request);
        cost->stall_cycles +=
            input_width * (double)pass_count * ROWS_IN_LANES_LATENCY_FRACTION * latency;
        return;
    }
    double split_k =
        fmin((double)(o->work_group_size * c->lane_count) / (double)step->tile_width, MAX_SPLIT_K);
    cost->busy_cycles += 2 * weight_bytes / (double)rates->local_bytes_per_cycle;
    cost->stall_cycles +=
        (double)panel_count * (latency + split_k * 8 +
                               input_width / split_k * COLUMNS_IN_LANES_LATENCY_FRACTION * latency);
}

clmlp_work_group_cost clmlp_estimate_scratch_cost(const clmlp_stage_request *request,
                                                  const clmlp_stage *stage)
{
    const clmlp_scratch_config *c = clmlp_get_scratch_config(stage);
    const clmlp_model *model = request->model;
    clmlp_work_group_cost cost = {.register_count = c->options.has_rows_in_lanes
                                                        ? ROWS_IN_LANES_REGISTERS
                                                        : COLUMNS_IN_LANES_REGISTERS};
    for (const clmlp_kernel_step *step = c->steps; step < c->steps + c->step_count; step++) {
        const clmlp_op *op = &model->ops[step->first_op];
        size_t width = c->output_slice_width ? c->output_slice_width : op->width;
        double instruction_count = SCRATCH_ACCESS_INSTRUCTIONS;
        cost.stall_cycles += STEP_STALL_CYCLES;
        if (step->kind == STEP_DENSE || step->kind == STEP_STREAMED_DENSE) {
            add_dense_cost(request, stage, step, width, &cost);
        } else if (step->kind == STEP_MAPS) {
            for (size_t i = step->first_op; i < step->end_op; i++)
                instruction_count += clmlp_estimate_instructions_per_element(&model->ops[i]);
        } else if (step->kind == STEP_REDUCE) {
            width = clmlp_op_get_input_width(model, op);
            cost.stall_cycles +=
                fmin((double)width, c->options.has_rows_in_lanes ? INFINITY : MAX_SPLIT_K) * 16;
        } else {
            cost.stall_cycles += (double)request->profile->rates.cache_latency_cycles;
        }
        /* Every warp passes through a step, even if it has no element. */
        size_t element_count = clmlp_max(width * stage->tile_rows, stage->work_group_size);
        cost.busy_cycles += (double)element_count * instruction_count /
                            clmlp_get_fmas_per_cycle(request) *
                            (c->has_scratch_in_local_memory ? 1 : GLOBAL_SCRATCH_PENALTY);
    }
    return cost;
}
