/* Host memory that a GPU can read and write directly. */
#ifndef CLMLP_RUNTIME_PINNED_ARRAYS_H
#define CLMLP_RUNTIME_PINNED_ARRAYS_H

#include "backend/backend.h"

/* Starts zeroed. */
typedef struct clmlp_pinned_memory {
    clmlp_buffer buffer;
    void *data;
} clmlp_pinned_memory;

/* Release it even after a failure, with the same queue. */
clmlp_status clmlp_pinned_memory_create(const clmlp_device *device, clmlp_queue *queue,
                                        size_t bytes, clmlp_pinned_memory *memory,
                                        clmlp_error *err);
void clmlp_pinned_memory_release(clmlp_queue *queue, clmlp_pinned_memory *memory);

/* Whether all the bytes are in one array from clmlp_pinned_array_create. */
bool clmlp_is_pinned(const clmlp_device *device, const void *data, size_t bytes);

#endif
