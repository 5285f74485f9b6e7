/* Takes the caller's host arrays through a pipeline, one chunk of rows at a time. Whatever the
 * outcome, nothing accesses those arrays once a call has returned. */
#ifndef CLMLP_RUNTIME_TRANSFER_H
#define CLMLP_RUNTIME_TRANSFER_H

#include "model/arrays.h"
#include "runtime/pinned_arrays.h"
#include "runtime/pipeline.h"

typedef struct clmlp_host_batch {
    clmlp_host_array *arrays; /* for each input, then each output */
    size_t port_count;
    size_t row_count;
    clmlp_buffer_view *views; /* scratch for one chunk */
} clmlp_host_batch;

/* For a device that reads host memory as its own. */
clmlp_status clmlp_run_zero_copy(clmlp_pipeline *pipeline, const clmlp_host_batch *batch,
                                 clmlp_error *err);

/* One chunk is uploaded, one computed and one downloaded at the same time. */
#define STAGING_SLOT_COUNT 3

typedef struct clmlp_staging_slot {
    size_t row_capacity;
    clmlp_buffer *port_buffers;
    clmlp_pinned_memory pinned_memory;
    size_t first_row; /* of the chunk in flight */
    size_t row_count;
    clmlp_event *completion_event;
} clmlp_staging_slot;

/* Starts zeroed, and grows with use. */
typedef struct clmlp_staging {
    clmlp_queue *upload_queue;
    clmlp_queue *download_queue;
    clmlp_staging_slot slots[STAGING_SLOT_COUNT];
} clmlp_staging;

clmlp_status clmlp_run_staged(clmlp_pipeline *pipeline, const clmlp_host_batch *batch,
                              clmlp_staging *staging, clmlp_error *err);
size_t clmlp_choose_staging_chunk_row_count(const clmlp_pipeline *pipeline,
                                            const clmlp_host_batch *batch);
/* Allocates all that a run of this batch would. Of its arrays, only which are NULL matters. */
clmlp_status clmlp_staging_reserve(clmlp_pipeline *pipeline, const clmlp_host_batch *batch,
                                   clmlp_staging *staging, clmlp_error *err);
void clmlp_staging_destroy(clmlp_staging *staging, size_t port_count);

#endif
