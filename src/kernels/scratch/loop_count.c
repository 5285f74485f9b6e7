#include "kernels/scratch/loop_count.h"

static size_t count_strided_iterations(const clmlp_scratch_options *o, size_t column_count)
{
    size_t vector_count =
        o->has_rows_in_lanes ? o->shape.row_work_item_count * o->shape.row_vector_count : 1;
    return clmlp_divide_up(column_count * vector_count, o->work_group_size) + 1;
}

static size_t count_dense_iterations(const clmlp_scratch_config *c, const clmlp_kernel_step *step,
                                     size_t input_width, size_t output_width)
{
    const clmlp_scratch_options *o = &c->options;
    size_t block_k = step->block_k ? step->block_k : input_width;
    size_t panel_count = clmlp_divide_up(output_width, step->tile_width);
    size_t count = step->block_k ? count_strided_iterations(o, block_k) + 1 : 0;
    if (o->has_rows_in_lanes) {
        count += clmlp_divide_up(panel_count, o->work_group_size / o->shape.row_work_item_count) *
                 (block_k + 1);
    } else {
        size_t split_k = clmlp_min(
            clmlp_max(o->work_group_size * c->lane_count / step->tile_width, 1), MAX_SPLIT_K);
        count += panel_count * (block_k / split_k + split_k + 2);
    }
    return clmlp_multiply_saturating(clmlp_divide_up(input_width, block_k), count);
}

static size_t count_reduce_iterations(const clmlp_scratch_config *c, const clmlp_op *op,
                                      size_t group_width)
{
    const clmlp_scratch_options *o = &c->options;
    /* One work-item may sum the squares a second time. */
    bool may_rescale =
        op->kind == OP_REDUCE && (op->reduction == REDUCE_L2_NORM || op->reduction == REDUCE_RMS);
    size_t second_pass_iterations = may_rescale ? group_width : 0;
    if (o->has_rows_in_lanes || op->width > 1 || op->kind == OP_ARGMAX)
        return (count_strided_iterations(o, op->width) - 1) *
                   (group_width + second_pass_iterations) +
               1;
    return second_pass_iterations +
           group_width / c->lane_count / clmlp_min(o->work_group_size, MAX_SPLIT_K) +
           (size_t)3 * MAX_SPLIT_K;
}

size_t clmlp_estimate_loop_iterations(const clmlp_model *model, const clmlp_stage *stage)
{
    const clmlp_scratch_config *c = clmlp_get_scratch_config(stage);
    size_t count = 1;
    for (size_t i = 0; i < c->step_count; i++) {
        const clmlp_kernel_step *step = &c->steps[i];
        const clmlp_op *op = &model->ops[step->first_op];
        size_t column_count = c->output_slice_width ? c->output_slice_width : op->width;
        if (step->kind == STEP_GEMM_EPILOGUE)
            count += 2 * count_strided_iterations(&c->options, column_count);
        else if (step->tile_width)
            count +=
                count_dense_iterations(c, step, clmlp_op_get_input_width(model, op), column_count);
        else if (step->kind == STEP_REDUCE)
            count +=
                count_reduce_iterations(c, op, clmlp_op_get_input_width(model, op) / op->width);
        else if (step->kind == STEP_GRID)
            count +=
                op->grid.level_count * count_strided_iterations(&c->options, stage->tile_rows) * 64;
        else if (step->kind == STEP_LOOKUP || step->kind == STEP_RANDOM)
            count += count_strided_iterations(&c->options, column_count * c->lane_count) *
                     (2 * op->bag_size + 2);
        else
            count += count_strided_iterations(&c->options, column_count);
    }
    return c->options.has_rows_in_lanes ? count : count * stage->tile_rows;
}
