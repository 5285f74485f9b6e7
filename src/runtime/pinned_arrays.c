#include "runtime/pinned_arrays.h"

#include "base/memory.h"
#include "base/os.h"

#include <stdlib.h>

struct clmlp_pinned_array {
    struct clmlp_pinned_array *next;
    char *data;
    size_t bytes;
    /* A CPU reads any memory directly, so its arrays are on the heap. */
    void *heap_block;
    clmlp_queue *queue;
    clmlp_pinned_memory memory;
};

clmlp_status clmlp_pinned_memory_create(const clmlp_device *device, clmlp_queue *queue,
                                        size_t bytes, clmlp_pinned_memory *memory, clmlp_error *err)
{
    CLMLP_TRY(clmlp_buffer_create(device, BUFFER_PINNED, bytes, NULL, &memory->buffer, err));
    return clmlp_buffer_map(queue, &memory->buffer, false, &memory->data, err);
}

void clmlp_pinned_memory_release(clmlp_queue *queue, clmlp_pinned_memory *memory)
{
    if (memory->data) {
        clmlp_buffer_unmap(queue, &memory->buffer, memory->data, NULL);
        clmlp_queue_finish(queue, NULL);
    }
    clmlp_buffer_release(&memory->buffer);
    memory->data = NULL;
}

static clmlp_status allocate_array(clmlp_device *device, struct clmlp_pinned_array *array,
                                   clmlp_error *err)
{
    if (clmlp_device_describe(device)->kind == CLMLP_DEVICE_CPU) {
        size_t alignment = clmlp_max(device->host_pointer_alignment, 64);
        if (array->bytes > SIZE_MAX - alignment ||
            !(array->heap_block = malloc(array->bytes + alignment)))
            return CLMLP_NO_MEMORY(err, "a pinned array");
        array->data =
            (char *)array->heap_block + alignment - (uintptr_t)array->heap_block % alignment;
        return CLMLP_OK;
    }
    if (array->bytes > device->caps.max_buffer_bytes)
        return CLMLP_FAIL(
            err, CLMLP_ERROR_LIMIT,
            "a pinned array of %zu bytes exceeds the device's maximum buffer size of %zu bytes",
            array->bytes, device->caps.max_buffer_bytes);
    CLMLP_TRY(clmlp_device_check_not_forked(device, err));
    CLMLP_TRY(clmlp_queue_create(device, &array->queue, err));
    CLMLP_TRY(clmlp_pinned_memory_create(device, array->queue, array->bytes, &array->memory, err));
    array->data = array->memory.data;
    return CLMLP_OK;
}

static void free_array(struct clmlp_pinned_array *array)
{
    clmlp_pinned_memory_release(array->queue, &array->memory);
    clmlp_queue_release(array->queue);
    free(array->heap_block);
    free(array);
}

clmlp_status clmlp_pinned_array_create(clmlp_device *device, size_t bytes, void **out,
                                       clmlp_error *err)
{
    CLMLP_REQUIRE_NON_NULL(out, err);
    *out = NULL;
    CLMLP_REQUIRE_NON_NULL(device, err);
    struct clmlp_pinned_array *array = calloc(1, sizeof *array);
    if (!array)
        return CLMLP_NO_MEMORY(err, "a pinned array");
    array->bytes = clmlp_max(bytes, 1);
    clmlp_status status = allocate_array(device, array, err);
    if (status != CLMLP_OK) {
        free_array(array);
        return status;
    }
    *out = array->data;
    clmlp_lock_global_mutex();
    array->next = device->pinned_arrays;
    device->pinned_arrays = array;
    clmlp_unlock_global_mutex();
    return CLMLP_OK;
}

void clmlp_pinned_array_destroy(clmlp_device *device, void *data)
{
    if (!device || clmlp_device_check_not_forked(device, NULL) != CLMLP_OK)
        return;
    clmlp_lock_global_mutex();
    struct clmlp_pinned_array **link = &device->pinned_arrays;
    while (*link && (*link)->data != data)
        link = &(*link)->next;
    struct clmlp_pinned_array *array = *link;
    if (array)
        *link = array->next;
    clmlp_unlock_global_mutex();
    if (array)
        free_array(array);
}

bool clmlp_is_pinned(const clmlp_device *device, const void *data, size_t bytes)
{
    bool is_pinned = false;
    clmlp_lock_global_mutex();
    for (const struct clmlp_pinned_array *array = device->pinned_arrays; array && !is_pinned;
         array = array->next)
        is_pinned = bytes <= array->bytes &&
                    (uintptr_t)data - (uintptr_t)array->data <= array->bytes - bytes;
    clmlp_unlock_global_mutex();
    return is_pinned;
}
