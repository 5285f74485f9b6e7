#include "kernels/scratch/match.h"

#include "kernels/common/layer.h"
#include "kernels/scratch/estimate.h"
#include "kernels/scratch/loop_count.h"
#include "kernels/scratch/schedule.h"

#include <stdlib.h>

static size_t get_element_size(const clmlp_stage_request *request)
{
    return clmlp_get_type_size(request->model->precision);
}

static bool start_stage(const clmlp_stage_request *request, const clmlp_scratch_options *options,
                        clmlp_stage *stage)
{
    if (!stage->config && !(stage->config = malloc(sizeof(clmlp_scratch_config))))
        return false;
    clmlp_scratch_config *c = clmlp_get_scratch_config(stage);
    c->options = *options;
    c->options.shape.row_work_item_count =
        clmlp_min(options->shape.row_work_item_count, options->work_group_size);
    c->lane_count = request->profile->vector_bytes / get_element_size(request);
    c->has_scratch_in_local_memory = request->profile->is_gpu;
    c->output_slice_width = 0;
    stage->end_op = stage->first_output_column = stage->column_count = 0;
    stage->output_slice_count = 1;
    stage->work_group_size = options->work_group_size;
    stage->tile_rows =
        options->has_rows_in_lanes
            ? c->options.shape.row_work_item_count * options->shape.row_vector_count * c->lane_count
            : options->max_tile_rows;
    stage->has_variable_tile_rows = !options->has_rows_in_lanes && stage->tile_rows > 1;
    return true;
}

/* Searches for the largest end_op, up to max_end_op, that keeps to the limits. */
static bool extend_stage_to_limits(const clmlp_stage_request *request, clmlp_stage *stage,
                                   size_t max_end_op, size_t max_scratch_bytes)
{
    const clmlp_scratch_config *c = clmlp_get_scratch_config(stage);
    size_t valid_end_op = stage->first_op;
    size_t invalid_end_op = max_end_op + 1;
    for (stage->end_op = max_end_op;; stage->end_op = (valid_end_op + invalid_end_op) / 2) {
        if (!clmlp_schedule_stage(request, stage))
            return false;
        stage->loop_iteration_count = clmlp_estimate_loop_iterations(request->model, stage);
        bool fits = clmlp_stage_is_within_limits(request, stage) &&
                    c->scratch_vector_count * request->profile->vector_bytes <= max_scratch_bytes;
        *(fits || stage->end_op == stage->first_op ? &valid_end_op : &invalid_end_op) =
            stage->end_op;
        if (stage->end_op == valid_end_op && invalid_end_op == valid_end_op + 1)
            break;
    }
    stage->end_op = valid_end_op > stage->first_op ? valid_end_op : 0;
    return true;
}

static bool finish_stage(const clmlp_stage_request *request, clmlp_stage *stage, size_t max_end_op,
                         bool allows_global_scratch)
{
    clmlp_scratch_config *c = clmlp_get_scratch_config(stage);
    size_t vector_bytes = request->profile->vector_bytes;
    if (!extend_stage_to_limits(request, stage, max_end_op, c->options.scratch_bytes))
        return false;
    if (!stage->end_op && allows_global_scratch) {
        c->has_scratch_in_local_memory = false;
        if (!extend_stage_to_limits(request, stage, max_end_op, SIZE_MAX))
            return false;
    }
    /* A tile with columns in lanes has as many rows as the scratch holds. */
    while (stage->has_variable_tile_rows && stage->tile_rows > 1 &&
           clmlp_count_scratch_vectors(stage) * vector_bytes > c->options.scratch_bytes)
        stage->tile_rows /= 2;
    stage->has_variable_tile_rows &= stage->tile_rows > 1;
    size_t scratch_bytes = clmlp_count_scratch_vectors(stage) * vector_bytes;
    stage->local_memory_bytes = c->has_scratch_in_local_memory ? scratch_bytes : 0;
    stage->global_scratch_bytes = c->has_scratch_in_local_memory ? 0 : scratch_bytes;
    stage->sparse_layer_count = 0;
    for (size_t i = 0; i < c->step_count; i++)
        stage->sparse_layer_count += c->steps[i].is_sparse;
    if (request->profile->is_gpu && stage->end_op)
        stage->cost = clmlp_estimate_scratch_cost(request, stage);
    return true;
}

/* Returns how far a fused stage could reach if memory were unlimited. */
static size_t find_fusion_end(const clmlp_stage_request *request,
                              const clmlp_scratch_options *options)
{
    size_t end_op = request->first_op;
    for (size_t layer_count = 0; end_op < request->max_end_op; end_op++) {
        const clmlp_op *op = &request->model->ops[end_op];
        if (op->kind != OP_DENSE)
            continue;
        size_t bytes = clmlp_op_count_weight_bytes(request->model, op);
        /* On that route every layer starts a stage. */
        bool starts_stage = request->route == CLMLP_ROUTE_CLBLAST && end_op > request->first_op;
        if (starts_stage || bytes > options->max_fused_layer_bytes ||
            ++layer_count > options->max_layer_count)
            break;
    }
    return end_op;
}

bool clmlp_match_fused_stage(const clmlp_stage_request *request,
                             const clmlp_scratch_options *options, bool allows_global_scratch,
                             clmlp_stage *stage)
{
    return start_stage(request, options, stage) &&
           finish_stage(request, stage, find_fusion_end(request, options), allows_global_scratch);
}

bool clmlp_match_sliced_stage(const clmlp_stage_request *request,
                              const clmlp_scratch_options *options, size_t output_slice_width,
                              size_t min_panel_count, clmlp_stage *stage)
{
    const clmlp_model *model = request->model;
    const clmlp_op *op = &model->ops[request->first_op];
    if (!start_stage(request, options, stage))
        return false;
    clmlp_scratch_config *c = clmlp_get_scratch_config(stage);
    clmlp_kernel_step step = {STEP_STREAMED_DENSE, request->first_op};
    options->configure_dense(request, stage, &step);
    size_t tile_width = step.tile_width;
    size_t panel_count = clmlp_max(output_slice_width / tile_width, min_panel_count);
    size_t output_slice_count = clmlp_divide_up(op->width, tile_width * panel_count);

    size_t max_column_count = clmlp_get_max_columns_per_buffer(request, tile_width);
    if (max_column_count == 0)
        return true;
    c->output_slice_width =
        clmlp_min(clmlp_round_up(clmlp_divide_up(op->width, output_slice_count), tile_width),
                  max_column_count);
    stage->first_output_column = request->first_output_column;
    stage->column_count = clmlp_min(op->width - request->first_output_column, max_column_count);
    stage->output_slice_count = clmlp_divide_up(stage->column_count, c->output_slice_width);

    return finish_stage(request, stage, clmlp_find_epilogue_end_op(request), true);
}

/* Padding is wasted work, each pass has an overhead, and a few accumulators cannot hide the latency
 * of a multiply-add. */
size_t clmlp_estimate_tile_cost(size_t output_width, size_t tile_width, size_t granularity,
                                size_t parallel_panel_count)
{
    size_t pass_count =
        clmlp_divide_up(clmlp_divide_up(output_width, tile_width), parallel_panel_count);
    size_t stall_cost = (pass_count - 1) * (tile_width < 4 * granularity ? 2 * granularity : 0);
    return pass_count * (2 * tile_width + granularity) + stall_cost;
}

size_t clmlp_choose_tile_width(size_t output_width, size_t granularity, size_t max_tile_width,
                               size_t parallel_panel_count)
{
    size_t best_width = granularity;
    size_t best_cost = SIZE_MAX;
    for (size_t width = granularity; width <= max_tile_width; width += granularity) {
        size_t cost =
            clmlp_estimate_tile_cost(output_width, width, granularity, parallel_panel_count);
        if (cost <= best_cost) {
            best_width = width;
            best_cost = cost;
        }
    }
    return best_width;
}

static void configure_dense_with_rows_in_lanes(const clmlp_stage_request *request,
                                               const clmlp_stage *stage, clmlp_kernel_step *step)
{
    const clmlp_scratch_config *c = clmlp_get_scratch_config(stage);
    size_t output_width = request->model->ops[step->first_op].width;
    size_t column_work_item_count =
        c->options.work_group_size / c->options.shape.row_work_item_count;
    /* A GPU loads weights in vectors. */
    step->tile_width =
        clmlp_choose_tile_width(output_width, request->profile->is_gpu ? c->lane_count : 1,
                                c->options.max_tile_width, column_work_item_count);
    /* In a single pass, all of x is read before any of y is written. */
    step->may_overwrite_input = output_width <= step->tile_width * column_work_item_count;
}

void clmlp_configure_rows_in_lanes(const clmlp_stage_request *request, clmlp_tile_shape shape,
                                   clmlp_scratch_options *options)
{
    options->has_rows_in_lanes = true;
    options->shape = shape;
    options->weight_type = request->model->precision;
    options->configure_dense = configure_dense_with_rows_in_lanes;
}

bool clmlp_match_columns_in_lanes_stage(const clmlp_stage_request *request,
                                        const clmlp_scratch_options *options,
                                        const clmlp_scratch_options *sliced_options,
                                        size_t output_slice_width, clmlp_stage *stage)
{
    bool is_dense = request->model->ops[request->first_op].kind == OP_DENSE;
    if (!request->first_output_column &&
        !clmlp_match_fused_stage(request, options, !is_dense, stage))
        return false;
    return stage->end_op || !is_dense ||
           clmlp_match_sliced_stage(request, sliced_options, output_slice_width, 1, stage);
}
