/* The gradient with respect to the weights. For each layer, it is the sum over the tape's rows of
 * outer(layer input, output gradient). tape.h defines the tape. */
#ifndef CLMLP_TRAIN_WEIGHT_GRADIENT_H
#define CLMLP_TRAIN_WEIGHT_GRADIENT_H

#include "train/tape.h"

typedef struct clmlp_weight_gradient_gemm {
    size_t input_port_index; /* SIZE_MAX for a bias or the loss, which are sums over the rows */
    size_t gradient_port_index;
    bool input_major;           /* the weights are [input][output] */
    size_t output_offset;       /* in the flattened gradient */
    size_t parameter_use_index; /* the GEMMs of a shared parameter run in successive launches */
} clmlp_weight_gradient_gemm;

/* A range of the GEMM table. It takes several kernel launches if it exceeds the profile's FLOP
 * limit. */
typedef struct clmlp_gradient_launch {
    uint32_t first_gemm_index;
    uint32_t gemm_count;
    size_t task_count;        /* a task is one output tile */
    size_t max_tile_elements; /* of one task */
} clmlp_gradient_launch;

typedef struct clmlp_gradient_plan {
    clmlp_buffer gemm_table;
    clmlp_gradient_launch *launches;
    size_t launch_count;
    size_t max_partition_count;
    size_t matrix_unit_work_group_size; /* 0 on the FMA units */
} clmlp_gradient_plan;

/* The caller must destroy `plan` even if this fails. */
clmlp_status clmlp_gradient_plan_create(clmlp_train_context *context, const clmlp_tape *tape,
                                        const clmlp_weight_gradient_gemm *gemms, size_t gemm_count,
                                        bool uses_matrix_units, clmlp_gradient_plan *plan,
                                        clmlp_error *err);
void clmlp_gradient_plan_destroy(clmlp_gradient_plan *plan);

/* Accumulates the gradients of the tape's first row_count rows, in partitions of the rows. Pass
 * *partition_count = 0 for a batch's first chunk, which must have the most rows; it becomes the
 * number of partitions. */
clmlp_status clmlp_gradient_plan_enqueue(clmlp_train_context *context,
                                         const clmlp_gradient_plan *plan, const clmlp_tape *tape,
                                         size_t row_count, size_t *partition_count,
                                         clmlp_error *err);

#endif
