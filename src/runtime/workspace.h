/* The device memory that a net's pipelines share. They use one queue, so they never run
 * concurrently. */
#ifndef CLMLP_RUNTIME_WORKSPACE_H
#define CLMLP_RUNTIME_WORKSPACE_H

#include "kernels/common/launch.h"
#include "plan/plan.h"

/* The fields after `queue` are zero-initialised. Buffers are enlarged on demand. */
typedef struct clmlp_workspace {
    clmlp_device *device;
    clmlp_queue *queue;
    clmlp_buffer *temporary_buffers;
    size_t temporary_count;
    clmlp_buffer global_scratch;
    clmlp_memory_object *flat_weights; /* a trainer's, or NULL */
    void *kernel_family_states[CLMLP_MAX_KERNEL_FAMILIES];
    clmlp_memory_usage memory_usage;
    clmlp_random_state random_state; /* advances with each chunk */
} clmlp_workspace;

clmlp_status clmlp_workspace_reserve_temporaries(clmlp_workspace *workspace, const clmlp_plan *plan,
                                                 size_t row_count, clmlp_error *err);

/* Does not release the queue. */
void clmlp_workspace_destroy(clmlp_workspace *workspace, const clmlp_profile *profile);

#endif
