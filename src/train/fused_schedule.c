/* Orders the steps of a fused training graph. Each sum over rows runs as soon as its operands
 * exist. */
#include "kernels/scratch/match.h"
#include "kernels/table/scheduler.h"
#include "plan/tuning_parameters.h"
#include "train/fused_step.h"

#include <stdlib.h>

enum { BATCH_VECTORS_PER_TILE = 2 };

/* The sum over rows of outer(a, b), whose element [i][j] is at a_stride * i + b_stride * j. */
typedef struct outer_product_sum {
    size_t a_value_index; /* SIZE_MAX for a column of ones */
    size_t b_value_index;
    size_t a_stride;
    size_t b_stride;
    size_t preceding_op_index; /* it follows this operation */
    size_t sum_offset;         /* in vectors */
} outer_product_sum;

typedef struct fused_scheduler {
    clmlp_step_table_scheduler table_scheduler;
    const clmlp_fused_request *request;
    size_t lane_count;
    size_t max_tile_width; /* of a tile of two vectors */
    size_t *last_use;
    outer_product_sum *sums;
    size_t transposed_value_index; /* in the scheduler's extra slot, or SIZE_MAX */
} fused_scheduler;

/* One vector, or whole pairs. */
static size_t count_vectors_per_row(const fused_scheduler *f, size_t width)
{
    return width <= f->lane_count ? 1 : clmlp_round_up(clmlp_divide_up(width, f->lane_count), 2);
}

static size_t choose_tile_height(const fused_scheduler *f, const clmlp_model *model,
                                 size_t a_value_index)
{
    return a_value_index == SIZE_MAX
               ? 1
               : clmlp_choose_tile_width(model->ops[a_value_index].width, 1, f->max_tile_width, 1);
}

static size_t count_padded_columns(const fused_scheduler *f, const clmlp_model *model,
                                   size_t a_value_index)
{
    return a_value_index == SIZE_MAX ? 1
                                     : clmlp_round_up(model->ops[a_value_index].width,
                                                      choose_tile_height(f, model, a_value_index));
}

/* The gradient goes in the lanes, where a bias needs it too, unless it would leave most of them
 * empty. Sums for one parameter choose alike, because their operands may be exchanged. */
static outer_product_sum make_outer_product_sum(const fused_scheduler *f, const clmlp_model *model,
                                                size_t index)
{
    const clmlp_weight_gradient_gemm *gemms = f->request->gemms;
    size_t input_value_index = clmlp_get_port_value_index(model, gemms[index].input_port_index);
    size_t gradient_value_index =
        clmlp_get_port_value_index(model, gemms[index].gradient_port_index);
    if (input_value_index == SIZE_MAX)
        return (outer_product_sum){input_value_index, gradient_value_index, 0, 1,
                                   gradient_value_index};
    size_t input_width = model->ops[input_value_index].width;
    size_t output_width = model->ops[gradient_value_index].width;
    outer_product_sum sum = {input_value_index, gradient_value_index,
                             gemms[index].input_major ? output_width : 1,
                             gemms[index].input_major ? 1 : input_width,
                             clmlp_max(input_value_index, gradient_value_index)};
    bool are_operands_swapped = 3 * count_padded_columns(f, model, gradient_value_index) *
                                    count_vectors_per_row(f, input_width) <
                                2 * count_padded_columns(f, model, input_value_index) *
                                    count_vectors_per_row(f, output_width);
    for (size_t i = 0; i < index; i++)
        if (gemms[i].output_offset == gemms[index].output_offset)
            are_operands_swapped = f->sums[i].a_stride != sum.a_stride ||
                                   f->sums[i].a_value_index == SIZE_MAX ||
                                   model->ops[f->sums[i].a_value_index].width != input_width;
    return are_operands_swapped
               ? (outer_product_sum){gradient_value_index, input_value_index, sum.b_stride,
                                     sum.a_stride, sum.preceding_op_index}
               : sum;
}

/* The first vector of the sums stays 0, for the padding of the flat array. */
static size_t assign_sum_offsets(fused_scheduler *f, const clmlp_model *model,
                                 uint32_t *gather_indices)
{
    size_t vector_count = 1;
    for (size_t i = 0; i < f->request->gemm_count; i++) {
        const clmlp_weight_gradient_gemm *gemm = &f->request->gemms[i];
        outer_product_sum *sum = &f->sums[i];
        *sum = make_outer_product_sum(f, model, i);
        sum->sum_offset = gather_indices[gemm->output_offset] / f->lane_count;
        if (gemm->parameter_use_index)
            continue;
        size_t vectors_per_row = count_vectors_per_row(f, model->ops[sum->b_value_index].width);
        sum->sum_offset = vector_count;
        vector_count += count_padded_columns(f, model, sum->a_value_index) * vectors_per_row;
        for (size_t row = 0;
             row < (sum->a_value_index == SIZE_MAX ? 1 : model->ops[sum->a_value_index].width);
             row++)
            for (size_t j = 0; j < model->ops[sum->b_value_index].width; j++)
                gather_indices[gemm->output_offset + row * sum->a_stride + j * sum->b_stride] =
                    (uint32_t)((sum->sum_offset + row * vectors_per_row) * f->lane_count + j);
    }
    return vector_count;
}

/* Values that are summed or stored are read after their own operation, which keeps a ReLU apart. */
static void find_last_uses(fused_scheduler *f, const clmlp_model *model)
{
    for (size_t i = 0; i < model->op_count; i++)
        for (size_t k = 0; k < model->ops[i].operand_count; k++)
            if (clmlp_is_op_result(model->ops[i].operands[k]))
                f->last_use[model->ops[i].operands[k].index] = i;
    for (size_t i = 0; i < model->output_count; i++)
        f->last_use[model->outputs[i].op_index] = model->op_count;
    for (size_t i = 0; i < 2 * f->request->gemm_count; i++) {
        const outer_product_sum *sum = &f->sums[i / 2];
        size_t value_index = i % 2 ? sum->a_value_index : sum->b_value_index;
        if (value_index != SIZE_MAX)
            f->last_use[value_index] = clmlp_max(
                f->last_use[value_index], clmlp_max(sum->preceding_op_index, value_index + 2));
    }
}

static void add_step(fused_scheduler *f, clmlp_step_table_entry step)
{
    f->table_scheduler.table->steps[f->table_scheduler.table->step_count++] = step;
}

/* The arguments are the port's offset for each row of the tape's capacity, and its stride, in
 * vectors. */
static void add_tape_step(fused_scheduler *f, clmlp_kernel_step_kind kind, size_t port_index)
{
    const clmlp_tape *tape = f->request->tape;
    size_t value_index = clmlp_get_port_value_index(f->table_scheduler.model, port_index);
    add_step(f, (clmlp_step_table_entry){
                    kind * VARIANTS_PER_STEP_KIND,
                    clmlp_get_value_scratch_offset(&f->table_scheduler, value_index),
                    (uint32_t)f->table_scheduler.model->ops[value_index].width,
                    .arguments = {(uint32_t)(tape->port_views[port_index].layout.offset /
                                             tape->row_capacity / f->lane_count),
                                  (uint32_t)(tape->port_views[port_index].layout.row_stride /
                                             f->lane_count)}});
}

static void add_sum_steps(fused_scheduler *f, const outer_product_sum *sum)
{
    clmlp_step_table_scheduler *s = &f->table_scheduler;
    size_t transposed_slot_index = s->stage->end_op;
    uint32_t vector_count =
        (uint32_t)count_vectors_per_row(f, s->model->ops[sum->b_value_index].width);
    if (f->transposed_value_index != sum->b_value_index) {
        clmlp_release_value_scratch(s, transposed_slot_index);
        add_step(f, (clmlp_step_table_entry){
                        CASE_TRANSPOSE,
                        clmlp_allocate_value_scratch(s, transposed_slot_index,
                                                     vector_count * f->lane_count),
                        vector_count, clmlp_get_value_scratch_offset(s, sum->b_value_index)});
        f->transposed_value_index = sum->b_value_index;
    }
    bool is_outer_product = sum->a_value_index != SIZE_MAX;
    uint32_t variant =
        2 * (uint32_t)choose_tile_height(f, s->model, sum->a_value_index) + (vector_count > 1);
    add_step(f, (clmlp_step_table_entry){
                    is_outer_product ? CASE_OUTER_PRODUCT_SUM + variant : CASE_COLUMN_SUM,
                    clmlp_get_value_scratch_offset(s, transposed_slot_index), vector_count,
                    is_outer_product ? clmlp_get_value_scratch_offset(s, sum->a_value_index) : 0,
                    is_outer_product ? (uint32_t)s->model->ops[sum->a_value_index].width : 1,
                    (uint32_t)sum->sum_offset});
}

static void schedule_ops(fused_scheduler *f)
{
    clmlp_step_table_scheduler *s = &f->table_scheduler;
    const clmlp_model *model = s->model;
    for (size_t i = 0; i < model->op_count && s->allocations_succeeded; i++) {
        if (i < model->input_count) {
            clmlp_allocate_value_scratch(s, i, clmlp_round_up(model->ops[i].width, f->lane_count));
            /* An input that no operation reads may still be an operand of a sum. */
            if (f->last_use[i] > i)
                add_tape_step(f, STEP_LOAD, i);
        } else {
            i = clmlp_add_step_for_op(s, i);
        }
        for (size_t k = 0; k < model->output_count; k++)
            if (model->outputs[k].op_index == i)
                add_tape_step(f, STEP_STORE, model->input_count + k);
        for (size_t k = 0; k < f->request->gemm_count; k++)
            if (f->sums[k].preceding_op_index == i)
                add_sum_steps(f, &f->sums[k]);
        for (size_t value_index = 0; value_index <= i; value_index++)
            if (f->last_use[value_index] <= i)
                clmlp_release_value_scratch(s, value_index);
    }
}

bool clmlp_schedule_fused_step(const clmlp_fused_request *request, clmlp_fused_step *step,
                               uint32_t *gather_indices)
{
    static const clmlp_tuning_entry tile_widths[] = {{"cpu-avx512", MAX_GRADIENT_TILE_HEIGHT},
                                                     {NULL, 6}};
    const clmlp_model *model = step->model;
    const clmlp_profile *profile = &request->context->profile;
    fused_scheduler f = {.request = request,
                         .lane_count = request->context->config.lane_count,
                         .max_tile_width = clmlp_profile_look_up_tuning_value(profile, tile_widths),
                         .last_use = clmlp_allocate_zeroed(model->op_count, sizeof(size_t)),
                         .sums =
                             clmlp_allocate_zeroed(request->gemm_count, sizeof(outer_product_sum)),
                         .transposed_value_index = SIZE_MAX};
    clmlp_stage_request stage_request = {model, profile, .last_use = f.last_use};
    size_t max_step_count = model->op_count + model->output_count + 2 * request->gemm_count;
    step->stage = (clmlp_stage){.end_op = model->op_count, .output_slice_count = 1};
    bool allocations_succeeded =
        f.last_use && f.sums &&
        clmlp_create_step_table(&stage_request, (clmlp_tile_shape){1, BATCH_VECTORS_PER_TILE}, 1,
                                f.max_tile_width, max_step_count, &step->stage);
    if (allocations_succeeded) {
        step->sum_vector_count = assign_sum_offsets(&f, model, gather_indices);
        find_last_uses(&f, model);
        clmlp_start_step_table_schedule(&f.table_scheduler, &stage_request, &step->stage,
                                        max_step_count);
        schedule_ops(&f);
        allocations_succeeded = clmlp_finish_step_table_schedule(&f.table_scheduler);
        /* The sums read past the last value. The size is an argument, so that graphs share a
         * source. */
        step->scratch_vector_count = f.table_scheduler.table->scratch.scratch_vector_count +
                                     2 * (size_t)CLMLP_CONSTANT_ALIGNMENT * BATCH_VECTORS_PER_TILE;
        f.table_scheduler.table->scratch.scratch_vector_count = 0;
    }
    free(f.last_use);
    free(f.sums);
    return allocations_succeeded;
}
