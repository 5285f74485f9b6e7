/* A training graph of a narrow model as one launch on the matrix units. A warp takes its rows
 * forward and backward in registers, as the mma family does, and its work-group adds their weight
 * gradient. Lookups, random values and large frozen grids before the first layer are left to an
 * ordinary net, the encoder. */
#ifndef CLMLP_TRAIN_MATRIX_STEP_H
#define CLMLP_TRAIN_MATRIX_STEP_H

#include "train/fused_update.h"
#include "train/weight_gradient.h"

/* A GEMM's operands as values of the step's model. */
typedef struct clmlp_outer_product {
    size_t input_value_index; /* SIZE_MAX for a sum over the rows */
    size_t gradient_value_index;
    bool input_major;
    size_t output_offset;
} clmlp_outer_product;

typedef struct clmlp_matrix_step {
    clmlp_model *model; /* prepared; its outputs are the stored ones, and the encoder's */
    clmlp_stage stage;  /* the operations after the encoder's */
    clmlp_outer_product *outer_products; /* the first is the loss */
    size_t outer_product_count;
    size_t max_group_count; /* of a launch, each with one tile of rows */

    clmlp_kernel *kernel;
} clmlp_matrix_step;

/* matrix_step_plan.c: needs step->model with its flat_weight_offsets. Fills the fields before
 * `kernel`, or leaves `step` zeroed if the model does not fit the registers and the local memory.
 * The model's outputs from non_gemm_output_count on are only operands of the GEMMs. Destroy the
 * step even after a failure. */
clmlp_status clmlp_matrix_step_plan(const clmlp_profile *profile, size_t non_gemm_output_count,
                                    const clmlp_weight_gradient_gemm *gemms, size_t gemm_count,
                                    clmlp_matrix_step *step, clmlp_error *err);

/* matrix_step_source.c: the caller frees the result, which is NULL when out of memory. */
char *clmlp_generate_matrix_step_source(const clmlp_matrix_step *step);

/* matrix_step.c */
clmlp_status clmlp_matrix_step_build(const clmlp_train_context *context, clmlp_matrix_step *step,
                                     clmlp_error *err);
void clmlp_matrix_step_destroy(clmlp_matrix_step *step);

/* `views` has one for each binding. The first chunk of a batch must have the most rows, and the
 * others accumulate. */
clmlp_status clmlp_matrix_step_enqueue(const clmlp_train_context *context,
                                       const clmlp_matrix_step *step,
                                       const clmlp_fused_update *update,
                                       const clmlp_buffer *flat_weights,
                                       const clmlp_buffer_view *views, size_t row_count,
                                       bool accumulates, clmlp_error *err);

static inline size_t clmlp_matrix_step_count_groups(const clmlp_matrix_step *step, size_t row_count)
{
    return clmlp_divide_up(row_count, step->stage.tile_rows);
}

#endif
