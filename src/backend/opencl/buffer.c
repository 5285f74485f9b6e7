#include "backend/opencl/device.h"
#include "backend/opencl/queue.h"

#include <stdlib.h>

clmlp_status clmlp_buffer_create(const clmlp_device *device, clmlp_buffer_kind kind, size_t bytes,
                                 void *host_data, clmlp_buffer *buffer, clmlp_error *err)
{
    static const cl_mem_flags flags[] = {
        [BUFFER_UNINITIALIZED] = CL_MEM_READ_WRITE,
        [BUFFER_COPY_FROM_HOST] = CL_MEM_READ_WRITE | CL_MEM_COPY_HOST_PTR,
        [BUFFER_ZERO_COPY_INPUT] = CL_MEM_READ_ONLY | CL_MEM_USE_HOST_PTR,
        [BUFFER_ZERO_COPY_OUTPUT] = CL_MEM_READ_WRITE | CL_MEM_USE_HOST_PTR,
        [BUFFER_PINNED] = CL_MEM_READ_WRITE | CL_MEM_ALLOC_HOST_PTR};
    cl_int code;
    cl_mem memory = clmlp_icd.clCreateBuffer(clmlp_get_opencl_device(device)->context, flags[kind],
                                             bytes, host_data, &code);
    *buffer = (clmlp_buffer){(clmlp_memory_object *)memory, memory ? bytes : 0};
    if (code == CL_SUCCESS)
        return CLMLP_OK;
    return CLMLP_FAIL(err, CLMLP_ERROR_OPENCL, "clCreateBuffer of %zu bytes: %s (%d)", bytes,
                      clmlp_get_cl_error_name(code), code);
}

clmlp_status clmlp_buffer_create_zeroed(const clmlp_device *device, size_t bytes,
                                        clmlp_buffer *buffer, clmlp_error *err)
{
    void *zeros = calloc(bytes, 1);
    clmlp_status status =
        zeros ? clmlp_buffer_create(device, BUFFER_COPY_FROM_HOST, bytes, zeros, buffer, err)
              : CLMLP_NO_MEMORY(err, "a buffer's zeros");
    free(zeros);
    return status;
}

clmlp_status clmlp_buffer_reserve(const clmlp_device *device, size_t bytes, clmlp_buffer *buffer,
                                  clmlp_error *err)
{
    if (bytes <= buffer->bytes)
        return CLMLP_OK;
    clmlp_buffer_release(buffer);
    return clmlp_buffer_create(device, BUFFER_UNINITIALIZED, bytes, NULL, buffer, err);
}

clmlp_status clmlp_buffer_retain(const clmlp_buffer *buffer, clmlp_buffer *out, clmlp_error *err)
{
    CLMLP_TRY(CL_CALL(err, clRetainMemObject, (cl_mem)buffer->memory));
    *out = *buffer;
    return CLMLP_OK;
}

void clmlp_buffer_release(clmlp_buffer *buffer)
{
    if (buffer->memory)
        clmlp_icd.clReleaseMemObject((cl_mem)buffer->memory);
    *buffer = (clmlp_buffer){0};
}

bool clmlp_memory_is_vector_aligned(clmlp_memory_object *memory)
{
    void *host_data;
    return clmlp_icd.clGetMemObjectInfo((cl_mem)memory, CL_MEM_HOST_PTR, sizeof host_data,
                                        &host_data, NULL) == CL_SUCCESS &&
           (uintptr_t)host_data % sizeof(cl_double16) == 0;
}

clmlp_status clmlp_buffer_map(clmlp_queue *queue, const clmlp_buffer *buffer,
                              bool discards_contents, void **out, clmlp_error *err)
{
    cl_int code;
    *out = NULL;
    cl_map_flags flags =
        discards_contents ? CL_MAP_WRITE_INVALIDATE_REGION : CL_MAP_READ | CL_MAP_WRITE;
    void *mapping = clmlp_icd.clEnqueueMapBuffer(queue->handle, (cl_mem)buffer->memory, CL_FALSE,
                                                 flags, 0, buffer->bytes, 0, NULL,
                                                 clmlp_queue_get_event_argument(queue), &code);
    CLMLP_TRY(clmlp_check_cl_status(code, "clEnqueueMapBuffer", err));
    clmlp_status status = clmlp_queue_finish_and_merge_status(
        queue, clmlp_queue_track_command(queue, CLMLP_OK, err), err);
    if (status == CLMLP_OK)
        *out = mapping;
    else
        clmlp_buffer_unmap(queue, buffer, mapping, NULL);
    return status;
}

clmlp_status clmlp_buffer_unmap(clmlp_queue *queue, const clmlp_buffer *buffer, void *mapping,
                                clmlp_error *err)
{
    return ENQUEUE_COMMAND(err, clEnqueueUnmapMemObject, queue, (cl_mem)buffer->memory, mapping, 0,
                           NULL);
}

clmlp_status clmlp_buffer_read(clmlp_queue *queue, clmlp_memory_object *memory, size_t offset,
                               size_t bytes, void *data, clmlp_error *err)
{
    return clmlp_queue_finish_and_merge_status(
        queue, clmlp_buffer_enqueue_read(queue, memory, offset, bytes, data, err), err);
}

clmlp_status clmlp_buffer_enqueue_read(clmlp_queue *queue, clmlp_memory_object *memory,
                                       size_t offset, size_t bytes, void *data, clmlp_error *err)
{
    return ENQUEUE_COMMAND(err, clEnqueueReadBuffer, queue, (cl_mem)memory, CL_FALSE, offset, bytes,
                           data, 0, NULL);
}

clmlp_status clmlp_buffer_enqueue_write(clmlp_queue *queue, clmlp_memory_object *memory,
                                        size_t offset, size_t bytes, const void *data,
                                        clmlp_error *err)
{
    return ENQUEUE_COMMAND(err, clEnqueueWriteBuffer, queue, (cl_mem)memory, CL_FALSE, offset,
                           bytes, data, 0, NULL);
}

clmlp_status clmlp_buffer_enqueue_copy(clmlp_queue *queue, const clmlp_buffer *source,
                                       const clmlp_buffer *destination, clmlp_error *err)
{
    return ENQUEUE_COMMAND(err, clEnqueueCopyBuffer, queue, (cl_mem)source->memory,
                           (cl_mem)destination->memory, 0, 0, source->bytes, 0, NULL);
}

clmlp_status clmlp_buffer_enqueue_transfer_rows(clmlp_queue *queue, clmlp_buffer_region region,
                                                void *data, bool is_write, clmlp_error *err)
{
    const size_t buffer_origin[] = {region.offset, 0, 0};
    const size_t host_origin[] = {0, 0, 0};
    const size_t size[] = {region.row_bytes, region.row_count, 1};
    if (is_write)
        return ENQUEUE_COMMAND(err, clEnqueueWriteBufferRect, queue, (cl_mem)region.memory,
                               CL_FALSE, buffer_origin, host_origin, size, region.pitch, 0,
                               region.row_bytes, 0, data, 0, NULL);
    return ENQUEUE_COMMAND(err, clEnqueueReadBufferRect, queue, (cl_mem)region.memory, CL_FALSE,
                           buffer_origin, host_origin, size, region.pitch, 0, region.row_bytes, 0,
                           data, 0, NULL);
}
