/* Copies go through pinned memory, because transfers from pageable memory are slower and block. */
#include "runtime/parallel_copy.h"
#include "runtime/transfer.h"

#include <stdlib.h>

/* Chunks are smaller than the plan requires, so that transfers have computation to overlap. */
enum { PREFERRED_CHUNK_BYTES = 8 << 20, CHUNK_ROW_MULTIPLE = 4096 };

typedef struct staged_transfer {
    clmlp_pipeline *pipeline;
    const clmlp_host_batch *batch;
    clmlp_staging *staging;
    bool uses_transfer_queues; /* a single chunk stays on one queue, and needs no events between
                                  queues */
    clmlp_copy_pool *copy_pool;
    clmlp_error *err;
} staged_transfer;

static size_t count_row_bytes(const clmlp_host_batch *batch)
{
    size_t bytes = 0;
    for (size_t i = 0; i < batch->port_count; i++)
        bytes += batch->arrays[i].data ? batch->arrays[i].row_bytes : 0;
    return bytes;
}

static void release_slot(clmlp_staging *staging, clmlp_staging_slot *slot, size_t port_count)
{
    clmlp_pinned_memory_release(staging->upload_queue, &slot->pinned_memory);
    for (size_t i = 0; slot->port_buffers && i < port_count; i++)
        clmlp_buffer_release(&slot->port_buffers[i]);
    free(slot->port_buffers);
    *slot = (clmlp_staging_slot){0};
}

static clmlp_status reserve_slot(const staged_transfer *t, clmlp_staging_slot *slot,
                                 size_t row_count)
{
    if (row_count <= slot->row_capacity)
        return CLMLP_OK;
    const clmlp_host_batch *batch = t->batch;
    const clmlp_device *device = t->pipeline->workspace->device;
    release_slot(t->staging, slot, batch->port_count);
    if (!(slot->port_buffers = clmlp_allocate_zeroed(batch->port_count, sizeof(clmlp_buffer))))
        return CLMLP_NO_MEMORY(t->err, "staging buffers");
    for (size_t i = 0; i < batch->port_count; i++)
        if (batch->arrays[i].data)
            CLMLP_TRY(clmlp_buffer_reserve(device, row_count * batch->arrays[i].row_bytes,
                                           &slot->port_buffers[i], t->err));
    CLMLP_TRY(clmlp_pinned_memory_create(device, t->staging->upload_queue,
                                         row_count * count_row_bytes(batch), &slot->pinned_memory,
                                         t->err));
    slot->row_capacity = row_count;
    return CLMLP_OK;
}

typedef enum transfer_phase { PHASE_UPLOAD, PHASE_DOWNLOAD, PHASE_COPY_TO_CALLER } transfer_phase;

/* The pinned memory holds the slot's rows of each array, one array after another. */
static clmlp_status transfer_arrays(const staged_transfer *t, const clmlp_staging_slot *slot,
                                    transfer_phase phase, clmlp_queue *queue)
{
    char *staging_data = slot->pinned_memory.data;
    for (size_t i = 0; i < t->batch->port_count; i++) {
        const clmlp_host_array *array = &t->batch->arrays[i];
        if (!array->data)
            continue;
        size_t bytes = slot->row_count * array->row_bytes;
        char *host_data = array->data + slot->first_row * array->row_bytes;
        clmlp_memory_object *memory = slot->port_buffers[i].memory;
        char *pinned_data = array->is_pinned ? host_data : staging_data;
        if (phase == PHASE_UPLOAD && !array->is_output && !array->is_pinned)
            clmlp_copy_in_parallel(t->copy_pool, pinned_data, host_data, bytes);
        if (phase == PHASE_UPLOAD && !array->is_output)
            CLMLP_TRY(clmlp_buffer_enqueue_write(queue, memory, 0, bytes, pinned_data, t->err));
        else if (phase == PHASE_DOWNLOAD && array->is_output)
            CLMLP_TRY(clmlp_buffer_enqueue_read(queue, memory, 0, bytes, pinned_data, t->err));
        else if (phase == PHASE_COPY_TO_CALLER && array->is_output && !array->is_pinned)
            clmlp_copy_in_parallel(t->copy_pool, host_data, pinned_data, bytes);
        staging_data += bytes;
    }
    return CLMLP_OK;
}

static clmlp_status submit_chunk(const staged_transfer *t, clmlp_staging_slot *slot,
                                 size_t first_row, size_t row_count)
{
    clmlp_queue *compute_queue = t->pipeline->workspace->queue;
    clmlp_queue *upload_queue = t->uses_transfer_queues ? t->staging->upload_queue : compute_queue;
    clmlp_queue *download_queue =
        t->uses_transfer_queues ? t->staging->download_queue : compute_queue;
    slot->first_row = first_row;
    slot->row_count = row_count;
    CLMLP_TRY(transfer_arrays(t, slot, PHASE_UPLOAD, upload_queue));
    CLMLP_TRY(clmlp_queue_add_dependency(compute_queue, upload_queue, t->err));
    for (size_t i = 0; i < t->batch->port_count; i++)
        t->batch->views[i] =
            clmlp_make_packed_view(slot->port_buffers[i].memory, t->batch->arrays[i].width);
    CLMLP_TRY(clmlp_pipeline_enqueue(t->pipeline, t->batch->views, row_count, t->err));
    CLMLP_TRY(clmlp_queue_add_dependency(download_queue, compute_queue, t->err));
    CLMLP_TRY(transfer_arrays(t, slot, PHASE_DOWNLOAD, download_queue));
    return clmlp_queue_record_event(download_queue, &slot->completion_event, t->err);
}

/* Collects a slot's results, or after a failure only releases its event. */
static clmlp_status collect_chunk_results(const staged_transfer *t, clmlp_staging_slot *slot,
                                          clmlp_status status)
{
    if (!slot->completion_event)
        return status;
    if (status == CLMLP_OK)
        status = clmlp_event_wait(slot->completion_event, t->err);
    clmlp_event_release(slot->completion_event);
    slot->completion_event = NULL;
    return status == CLMLP_OK ? transfer_arrays(t, slot, PHASE_COPY_TO_CALLER, NULL) : status;
}

size_t clmlp_choose_staging_chunk_row_count(const clmlp_pipeline *pipeline,
                                            const clmlp_host_batch *batch)
{
    size_t row_bytes = clmlp_max(count_row_bytes(batch), 1);
    size_t row_count =
        clmlp_round_up(clmlp_divide_up(PREFERRED_CHUNK_BYTES, row_bytes), CHUNK_ROW_MULTIPLE);
    row_count =
        clmlp_min(row_count, clmlp_divide_up(pipeline->profile.row_chunk_budget_bytes, row_bytes));
    return clmlp_min(row_count, pipeline->plan.max_chunk_rows);
}

clmlp_status clmlp_staging_reserve(clmlp_pipeline *pipeline, const clmlp_host_batch *batch,
                                   clmlp_staging *staging, clmlp_error *err)
{
    if (!staging->upload_queue)
        CLMLP_TRY(clmlp_queue_create(pipeline->workspace->device, &staging->upload_queue, err));
    if (!staging->download_queue)
        CLMLP_TRY(clmlp_queue_create(pipeline->workspace->device, &staging->download_queue, err));

    size_t chunk_row_count = clmlp_choose_staging_chunk_row_count(pipeline, batch);
    for (size_t i = 0; i < STAGING_SLOT_COUNT && i * chunk_row_count < batch->row_count; i++)
        CLMLP_TRY(reserve_slot(&(staged_transfer){pipeline, batch, staging, .err = err},
                               &staging->slots[i], clmlp_min(chunk_row_count, batch->row_count)));
    return CLMLP_OK;
}

/* Returns the bytes of the other arrays. */
static size_t mark_pinned_arrays(const clmlp_device *device, const clmlp_host_batch *batch)
{
    size_t pageable_bytes = 0;
    for (clmlp_host_array *array = batch->arrays; array < batch->arrays + batch->port_count;
         array++) {
        size_t bytes = batch->row_count * array->row_bytes;
        array->is_pinned = array->data && clmlp_is_pinned(device, array->data, bytes);
        pageable_bytes += array->data && !array->is_pinned ? bytes : 0;
    }
    return pageable_bytes;
}

clmlp_status clmlp_run_staged(clmlp_pipeline *pipeline, const clmlp_host_batch *batch,
                              clmlp_staging *staging, clmlp_error *err)
{
    CLMLP_TRY(clmlp_staging_reserve(pipeline, batch, staging, err));
    size_t chunk_row_count = clmlp_choose_staging_chunk_row_count(pipeline, batch);
    /* Its threads last for one run, so an idle net has none. */
    clmlp_copy_pool copy_pool = {0};
    clmlp_copy_pool_init(&copy_pool, mark_pinned_arrays(pipeline->workspace->device, batch));
    staged_transfer t = {pipeline,   batch, staging, batch->row_count > chunk_row_count,
                         &copy_pool, err};
    clmlp_status status = CLMLP_OK;
    size_t chunk_index = 0;
    for (size_t row = 0; row < batch->row_count && status == CLMLP_OK; row += chunk_row_count) {
        clmlp_staging_slot *slot = &staging->slots[chunk_index++ % STAGING_SLOT_COUNT];
        status = collect_chunk_results(&t, slot, status);
        if (status == CLMLP_OK)
            status =
                submit_chunk(&t, slot, row, clmlp_min(chunk_row_count, batch->row_count - row));
    }
    for (size_t i = 0; i < STAGING_SLOT_COUNT; i++)
        status =
            collect_chunk_results(&t, &staging->slots[chunk_index++ % STAGING_SLOT_COUNT], status);
    clmlp_copy_pool_destroy(&copy_pool);
    if (status != CLMLP_OK) {
        clmlp_queue_finish(staging->upload_queue, NULL);
        clmlp_queue_finish(pipeline->workspace->queue, NULL);
        clmlp_queue_finish(staging->download_queue, NULL);
    }
    return status;
}

void clmlp_staging_destroy(clmlp_staging *staging, size_t port_count)
{
    for (size_t i = 0; i < STAGING_SLOT_COUNT; i++)
        release_slot(staging, &staging->slots[i], port_count);
    clmlp_queue_release(staging->upload_queue);
    clmlp_queue_release(staging->download_queue);
}
