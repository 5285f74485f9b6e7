/* The kernels of cl/train that suit any model, built for a device. */
#ifndef CLMLP_TRAIN_KERNELS_H
#define CLMLP_TRAIN_KERNELS_H

#include "backend/backend.h"
#include "base/element.h"
#include "base/memory.h"
#include "plan/stage.h"

typedef enum clmlp_train_kernel_id {
    TRAIN_WEIGHT_GRADIENT,
    TRAIN_REDUCE_GRADIENTS,
    TRAIN_GRADIENT_NORM,
    TRAIN_UPDATE_WEIGHTS,
    TRAIN_REDUCE_UPDATE_AND_PACK,
    TRAIN_PACK_FUSED_STEP_WEIGHTS,
    TRAIN_REPACK_WEIGHTS,
    TRAIN_RESET_TABLE_GRADIENT,
    TRAIN_COPY_ROWS,
    TRAIN_SHUFFLE_ROWS,
    TRAIN_KERNEL_COUNT
} clmlp_train_kernel_id;

enum { TRAIN_SPARSE_TILE_HEIGHT = 32, TRAIN_SPARSE_TILE_VECTOR_COUNT = 8 };

typedef struct clmlp_train_config {
    clmlp_type precision;
    size_t lane_count;
    size_t work_group_size;
    size_t tile_height; /* of a work-item's accumulators */
    size_t tile_vector_count;
} clmlp_train_config;

typedef struct clmlp_train_context {
    clmlp_device *device;
    clmlp_queue *queue;
    clmlp_profile profile;
    clmlp_train_config config;
    clmlp_kernel *kernels[TRAIN_KERNEL_COUNT];
    clmlp_kernel *packing_kernel; /* these two are for the matrix units, and built when needed */
    clmlp_kernel *matrix_gradient_kernel;
    uint32_t vector_count;              /* in the flat array */
    uint32_t dense_weight_vector_count; /* those before the tables */
    clmlp_buffer table_dirty_flags;     /* a byte for each vector of the tables */
    clmlp_buffer partial_gradients;     /* one for each partition of the rows */
    clmlp_buffer sums_of_squares;  /* of the gradient, one for each work-group that reduced it */
    uint32_t sum_of_squares_count; /* 0 after a fused update, which stores its own flag */
    bool is_table_gradient_clear;  /* once the enqueued commands have completed */
} clmlp_train_context;

clmlp_train_config clmlp_choose_train_config(const clmlp_profile *profile, clmlp_type precision);
/* The caller frees the result, which is NULL when out of memory. */
char *clmlp_generate_train_source(const clmlp_train_config *config);

/* For a flat array of weight_count elements, of which dense_weight_count precede the tables.
 * Destroy the kernels even after a failure. */
clmlp_status clmlp_train_context_create(clmlp_train_context *context, clmlp_device *device,
                                        const char *profile_name, clmlp_type precision,
                                        size_t weight_count, size_t dense_weight_count,
                                        clmlp_error *err);
void clmlp_train_context_destroy(clmlp_train_context *context);

static inline size_t clmlp_get_vector_bytes(const clmlp_train_context *context)
{
    return context->config.lane_count * clmlp_get_type_size(context->config.precision);
}

/* Builds one more kernel, and frees `source`, which is NULL when out of memory. */
clmlp_status clmlp_build_train_kernel(const clmlp_train_context *context, char *source,
                                      const char *name, size_t work_group_size, clmlp_kernel **out,
                                      clmlp_error *err);

/* Distributes iteration_count iterations of the kernel's outer loop over its work-items. If the
 * launch lacks resources, the kernels are rebuilt with smaller work-groups. */
clmlp_status clmlp_enqueue_train_kernel(clmlp_train_context *context, clmlp_train_kernel_id kernel,
                                        size_t iteration_count,
                                        const clmlp_kernel_argument *arguments,
                                        size_t argument_count, clmlp_error *err);
#define ENQUEUE_TRAIN_KERNEL(context, kernel, iteration_count, err, ...)                           \
    clmlp_enqueue_train_kernel(context, kernel, iteration_count,                                   \
                               (clmlp_kernel_argument[]){__VA_ARGS__},                             \
                               CLMLP_ARRAY_LENGTH(((clmlp_kernel_argument[]){__VA_ARGS__})), err)

typedef struct clmlp_partial_gradients {
    const clmlp_buffer *buffer;
    size_t partition_count;
} clmlp_partial_gradients;

/* gradient = scale * the sum of the partial gradients, followed by the loss. Without partitions, it
 * only computes the sums of squares. */
clmlp_status clmlp_enqueue_gradient_reduction(clmlp_train_context *context,
                                              clmlp_partial_gradients partials, double scale,
                                              const clmlp_buffer *gradient, clmlp_error *err);

/* Stores the gradient's norm after the loss, for the host to read. */
clmlp_status clmlp_enqueue_gradient_norm(clmlp_train_context *context, const clmlp_buffer *gradient,
                                         clmlp_error *err);

/* Clears the tables' gradient, or with marks_all_dirty makes the next update consider all of it. */
clmlp_status clmlp_enqueue_table_gradient_reset(clmlp_train_context *context,
                                                const clmlp_buffer *gradient, bool marks_all_dirty,
                                                clmlp_error *err);

/* Copies the source's rows from first_source_index on, or those at these positions of row_indices
 * if it is not NULL. */
clmlp_status clmlp_enqueue_row_copy(clmlp_train_context *context, clmlp_buffer_view destination,
                                    clmlp_buffer_view source, clmlp_memory_object *row_indices,
                                    size_t first_source_index, size_t row_count, size_t width,
                                    clmlp_error *err);

#endif
