/* What the runtime passes to a family's prologue. */
#ifndef CLMLP_KERNELS_COMMON_LAUNCH_H
#define CLMLP_KERNELS_COMMON_LAUNCH_H

#include "backend/backend.h"
#include "plan/family.h"

/* The device memory of a net that grows with its model. */
typedef struct clmlp_memory_usage {
    uint64_t weight_bytes;          /* of every layout */
    uint64_t prologue_buffer_bytes; /* a prologue adds the buffers that it keeps */
} clmlp_memory_usage;

typedef struct clmlp_stage_launch {
    clmlp_device *device;
    clmlp_queue *queue;
    const clmlp_model *model;
    const clmlp_stage *stage;
    clmlp_memory_object *weights;
    const clmlp_buffer_view *views; /* of each binding */
    void **family_state;            /* shared by the family's stages in a net; NULL at first */
    uint64_t *stage_state;          /* 0 at first */
    clmlp_memory_usage *memory_usage;
} clmlp_stage_launch;

#endif
