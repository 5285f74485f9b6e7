/* What the fused steps of a CPU and of the matrix units share: packed weights and partial
 * gradients, and the tasks of cl/train/fused_update.cl, which turns the second into the first. */
#ifndef CLMLP_TRAIN_FUSED_UPDATE_H
#define CLMLP_TRAIN_FUSED_UPDATE_H

#include "train/kernels.h"

typedef struct clmlp_fused_update {
    clmlp_buffer packed_weights;
    size_t weights_version;
    clmlp_buffer partial_gradients; /* one for each work-group of the step */
    clmlp_buffer tasks;
    clmlp_buffer packing_entries;
    uint32_t task_count;
    uint32_t float16s_per_weight; /* of a weight that has a scale, or 0 */
} clmlp_fused_update;

/* Every layer that uses a trained matrix must give it the same shape. Destroy `update` even after a
 * failure. */
clmlp_status clmlp_fused_update_create(const clmlp_train_context *context, const clmlp_model *model,
                                       const clmlp_stage *stage, size_t max_partition_count,
                                       clmlp_fused_update *update, clmlp_error *err);
void clmlp_fused_update_destroy(clmlp_fused_update *update);

/* Does nothing if the packed weights have that version. */
clmlp_status clmlp_enqueue_step_weight_packing(clmlp_train_context *context,
                                               clmlp_fused_update *update,
                                               const clmlp_buffer *flat_weights,
                                               size_t weights_version, clmlp_error *err);

#endif
