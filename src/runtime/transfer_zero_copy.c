#include "runtime/transfer.h"

/* Below this, a copy costs less than the launch that avoids it. */
enum { MIN_BYTES_TO_ALIGN = 1 << 17 };

/* Returns how far before first_row an aligned buffer would start, or 0 if that is outside the
 * array. */
static size_t count_misalignment_bytes(size_t alignment, const clmlp_host_array *array,
                                       size_t first_row)
{
    size_t offset = first_row * array->row_bytes;
    size_t bytes = (uintptr_t)(array->data + offset) % alignment;
    return bytes <= offset && bytes % (array->row_bytes / array->width) == 0 ? bytes : 0;
}

/* Returns how many rows run as a chunk of their own, so that all later buffers can be aligned. */
static size_t count_peeled_rows(size_t alignment, const clmlp_host_batch *batch)
{
    size_t row_count = 0;
    for (size_t i = 0; i < batch->port_count; i++) {
        const clmlp_host_array *array = &batch->arrays[i];
        if ((uintptr_t)array->data % alignment &&
            batch->row_count * array->row_bytes >= MIN_BYTES_TO_ALIGN)
            row_count = clmlp_max(row_count, clmlp_divide_up(alignment, array->row_bytes));
    }
    return row_count;
}

static clmlp_status enqueue_chunk(clmlp_pipeline *pipeline, const clmlp_host_batch *batch,
                                  size_t first_row, size_t row_count, clmlp_error *err)
{
    const clmlp_device *device = pipeline->workspace->device;
    size_t element_size = clmlp_get_type_size(pipeline->plan.model->precision);
    for (size_t i = 0; i < batch->port_count; i++) {
        const clmlp_host_array *array = &batch->arrays[i];
        if (!array->data)
            continue;
        size_t misalignment_bytes =
            count_misalignment_bytes(device->host_pointer_alignment, array, first_row);
        clmlp_buffer wrapper;
        CLMLP_TRY(clmlp_buffer_create(
            device, array->is_output ? BUFFER_ZERO_COPY_OUTPUT : BUFFER_ZERO_COPY_INPUT,
            misalignment_bytes + row_count * array->row_bytes,
            array->data + first_row * array->row_bytes - misalignment_bytes, &wrapper, err));
        batch->views[i] = clmlp_make_packed_view(wrapper.memory, array->width);
        batch->views[i].layout.offset = misalignment_bytes / element_size;
    }
    CLMLP_TRY(clmlp_pipeline_enqueue(pipeline, batch->views, row_count, err));
    /* Reading a buffer into its own host memory is allowed, and copies only if the driver did. */
    for (size_t i = 0; i < batch->port_count; i++) {
        const clmlp_host_array *array = &batch->arrays[i];
        if (array->data && array->is_output)
            CLMLP_TRY(clmlp_buffer_enqueue_read(pipeline->workspace->queue, batch->views[i].memory,
                                                batch->views[i].layout.offset * element_size,
                                                row_count * array->row_bytes,
                                                array->data + first_row * array->row_bytes, err));
    }
    return CLMLP_OK;
}

clmlp_status clmlp_run_zero_copy(clmlp_pipeline *pipeline, const clmlp_host_batch *batch,
                                 clmlp_error *err)
{
    size_t peeled_row_count =
        count_peeled_rows(pipeline->workspace->device->host_pointer_alignment, batch);
    for (size_t first_row = 0, row_count; first_row < batch->row_count; first_row += row_count) {
        row_count = clmlp_min((first_row < peeled_row_count ? peeled_row_count : batch->row_count) -
                                  first_row,
                              pipeline->plan.max_chunk_rows);
        for (size_t i = 0; i < batch->port_count; i++)
            batch->views[i].memory = NULL;
        clmlp_status status = enqueue_chunk(pipeline, batch, first_row, row_count, err);
        status = clmlp_queue_finish_and_merge_status(pipeline->workspace->queue, status, err);
        for (size_t i = 0; i < batch->port_count; i++)
            clmlp_buffer_release(&(clmlp_buffer){batch->views[i].memory});
        CLMLP_TRY(status);
    }
    return CLMLP_OK;
}
