/* A training graph of a small model as one launch on a CPU. Each tile of rows goes forward and
 * backward in cached scratch memory, and is added to its work-group's partial gradient. */
#ifndef CLMLP_TRAIN_FUSED_STEP_H
#define CLMLP_TRAIN_FUSED_STEP_H

#include "kernels/table/cases.h"
#include "train/fused_update.h"
#include "train/weight_gradient.h"

/* The cases after those of the step table. A transposition has `width` vectors for each row, and a
 * sum adds [input_width][width] vectors at weight_offset, from the transposed value at
 * result_offset. */
enum { MAX_GRADIENT_TILE_HEIGHT = 13 };
enum {
    CASE_TRANSPOSE = STEP_CASE_COUNT,
    CASE_COLUMN_SUM,
    CASE_OUTER_PRODUCT_SUM, /* plus 2 * the tile's height, plus 1 if the tile has two vectors */
    FUSED_CASE_COUNT = CASE_OUTER_PRODUCT_SUM + 2 * (MAX_GRADIENT_TILE_HEIGHT + 1)
};

/* A trainer's graphs share one kernel, which has the cases of all that exist. */
typedef struct clmlp_fused_kernel {
    clmlp_kernel *kernel; /* NULL until a launch needs it */
    bool has_case[FUSED_CASE_COUNT];
} clmlp_fused_kernel;

typedef struct clmlp_fused_step {
    clmlp_model *model; /* prepared; its outputs are those that are stored on the tape */
    clmlp_stage stage;
    size_t scratch_vector_count; /* for each work-group, as is the next */
    size_t sum_vector_count;
    size_t max_group_count;
    clmlp_buffer scratch;
    clmlp_buffer sums; /* of the outer products, in their own layouts */
    clmlp_buffer
        gather_indices; /* for each element of the flat array, its index in a work-group's sums */
} clmlp_fused_step;

typedef struct clmlp_fused_request {
    clmlp_train_context *context;
    const clmlp_tape *tape;
    const clmlp_weight_gradient_gemm *gemms;
    size_t gemm_count;
} clmlp_fused_request;

bool clmlp_can_fuse_step(const clmlp_train_context *context, const clmlp_model *model,
                         clmlp_route route);

/* fused_schedule.c: fills the stage and the two sizes, and `gather_indices` for the dense vectors
 * and the loss. The GEMMs' ports may be beyond the model's output_count. Returns false when out of
 * memory.
 */
bool clmlp_schedule_fused_step(const clmlp_fused_request *request, clmlp_fused_step *step,
                               uint32_t *gather_indices);

/* Needs step->model. Destroy the step even after a failure. */
clmlp_status clmlp_fused_step_build(const clmlp_fused_request *request, clmlp_fused_kernel *kernel,
                                    clmlp_fused_step *step, clmlp_error *err);
void clmlp_fused_step_destroy(clmlp_fused_step *step);

/* The first chunk of a batch must have the most rows, and the others accumulate. */
clmlp_status clmlp_fused_step_enqueue(const clmlp_train_context *context,
                                      clmlp_fused_kernel *kernel, const clmlp_fused_step *step,
                                      const clmlp_fused_update *update, const clmlp_tape *tape,
                                      const clmlp_buffer *flat_weights, size_t row_count,
                                      bool accumulates, clmlp_error *err);
size_t clmlp_fused_step_count_groups(const clmlp_fused_step *step, size_t row_count);

#endif
