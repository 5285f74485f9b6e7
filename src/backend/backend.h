/* The interface between the runtime and a driver: devices, queues, buffers and kernels. The handles
 * are opaque, so nothing above this directory depends on OpenCL. */
#ifndef CLMLP_BACKEND_BACKEND_H
#define CLMLP_BACKEND_BACKEND_H

#include "backend/device.h"

typedef struct clmlp_queue clmlp_queue; /* in order */
typedef struct clmlp_event clmlp_event;
typedef struct clmlp_memory_object clmlp_memory_object;
typedef struct clmlp_kernel clmlp_kernel;

/* Every release function accepts NULL. */

/* ---- Devices ---- */

/* Opens the OpenCL device, unless that has been tried. Everything below but these first four
 * functions needs it to have succeeded. Any thread may call it. */
clmlp_status clmlp_device_start_driver(clmlp_device *device, clmlp_error *err);

/* Whether the application could create buffers for the device. */
bool clmlp_device_may_have_external_buffers(const clmlp_device *device);

/* Rejects a child of the process that started the driver, in which work would never complete.
 * Objects that use the device are not destroyed there, because another thread may have held one of
 * the driver's locks at the fork. */
clmlp_status clmlp_device_check_not_forked(const clmlp_device *device, clmlp_error *err);

/* Writes the programs that are not yet in the disk cache. */
void clmlp_device_save_programs(clmlp_device *device);

/* ---- Queues ----
 *
 * A queue is used by one thread at a time. Each function that waits fails if the driver has
 * terminated any command that it waits for, and no later wait reports that command again. */

clmlp_status clmlp_queue_create(const clmlp_device *device, clmlp_queue **out, clmlp_error *err);
/* Returns a reference to `preferred`, or if that is NULL to the device's adopted queue, or else a
 * new queue. */
clmlp_status clmlp_queue_acquire(const clmlp_device *device, clmlp_queue *preferred,
                                 clmlp_queue **out, clmlp_error *err);
void clmlp_queue_release(clmlp_queue *queue);

clmlp_status clmlp_queue_finish(clmlp_queue *queue, clmlp_error *err);
/* Whether the queue's latest wait reported a terminated command. */
bool clmlp_queue_has_terminated_command(const clmlp_queue *queue);

/* Waits whatever `status` is, and returns the first failure. */
static inline clmlp_status
clmlp_queue_finish_and_merge_status(clmlp_queue *queue, clmlp_status status, clmlp_error *err)
{
    clmlp_status finish_status = clmlp_queue_finish(queue, status == CLMLP_OK ? err : NULL);
    return status == CLMLP_OK ? finish_status : status;
}

/* Submits the queue's commands. *out completes with them, and reports their outcome in place of the
 * queue. Release it before the queue, even after a failure. */
clmlp_status clmlp_queue_record_event(clmlp_queue *queue, clmlp_event **out, clmlp_error *err);
/* Makes the later commands of `queue` wait for the current commands of `dependency`, whose outcome
 * `queue` then reports. */
clmlp_status clmlp_queue_add_dependency(clmlp_queue *queue, clmlp_queue *dependency,
                                        clmlp_error *err);
clmlp_status clmlp_event_wait(clmlp_event *event, clmlp_error *err);
void clmlp_event_release(clmlp_event *event);

/* ---- Buffers ---- */

typedef struct clmlp_buffer {
    clmlp_memory_object *memory;
    size_t bytes;
} clmlp_buffer;

typedef enum clmlp_buffer_kind {
    BUFFER_UNINITIALIZED,
    BUFFER_COPY_FROM_HOST,   /* starts as a copy of host_data */
    BUFFER_ZERO_COPY_INPUT,  /* uses host_data as its storage, which kernels only read */
    BUFFER_ZERO_COPY_OUTPUT, /* the same, but kernels also write it */
    BUFFER_PINNED            /* host memory for fast transfers, to be mapped */
} clmlp_buffer_kind;

clmlp_status clmlp_buffer_create(const clmlp_device *device, clmlp_buffer_kind kind, size_t bytes,
                                 void *host_data, clmlp_buffer *buffer, clmlp_error *err);
clmlp_status clmlp_buffer_create_zeroed(const clmlp_device *device, size_t bytes,
                                        clmlp_buffer *buffer, clmlp_error *err);
/* Grows the buffer to at least `bytes`, without keeping its contents. */
clmlp_status clmlp_buffer_reserve(const clmlp_device *device, size_t bytes, clmlp_buffer *buffer,
                                  clmlp_error *err);
clmlp_status clmlp_buffer_retain(const clmlp_buffer *buffer, clmlp_buffer *out, clmlp_error *err);
/* Leaves a zeroed struct, and accepts one. */
void clmlp_buffer_release(clmlp_buffer *buffer);

/* False for a buffer over a host array that lacks the alignment of the widest vector type. */
bool clmlp_memory_is_vector_aligned(clmlp_memory_object *memory);

/* Waits, and maps the whole buffer. With discards_contents it may only be written. */
clmlp_status clmlp_buffer_map(clmlp_queue *queue, const clmlp_buffer *buffer,
                              bool discards_contents, void **out, clmlp_error *err);
clmlp_status clmlp_buffer_unmap(clmlp_queue *queue, const clmlp_buffer *buffer, void *mapping,
                                clmlp_error *err);

/* Offsets and sizes are in bytes. Only the first of these waits. */
clmlp_status clmlp_buffer_read(clmlp_queue *queue, clmlp_memory_object *memory, size_t offset,
                               size_t bytes, void *data, clmlp_error *err);
clmlp_status clmlp_buffer_enqueue_read(clmlp_queue *queue, clmlp_memory_object *memory,
                                       size_t offset, size_t bytes, void *data, clmlp_error *err);
clmlp_status clmlp_buffer_enqueue_write(clmlp_queue *queue, clmlp_memory_object *memory,
                                        size_t offset, size_t bytes, const void *data,
                                        clmlp_error *err);
clmlp_status clmlp_buffer_enqueue_copy(clmlp_queue *queue, const clmlp_buffer *source,
                                       const clmlp_buffer *destination, clmlp_error *err);

/* Rows that are `pitch` bytes apart in a buffer, and packed on the host. */
typedef struct clmlp_buffer_region {
    clmlp_memory_object *memory;
    size_t offset;
    size_t pitch;
    size_t row_bytes;
    size_t row_count;
} clmlp_buffer_region;

clmlp_status clmlp_buffer_enqueue_transfer_rows(clmlp_queue *queue, clmlp_buffer_region region,
                                                void *data, bool is_write, clmlp_error *err);

/* Rows in a buffer, counted in elements. A kernel takes `layout` as a ulong4. */
typedef struct clmlp_buffer_view {
    clmlp_memory_object *memory;
    struct {
        uint64_t offset, row_stride, column_stride, padding;
    } layout;
} clmlp_buffer_view;

static inline clmlp_buffer_view clmlp_make_packed_view(clmlp_memory_object *memory, size_t width)
{
    return (clmlp_buffer_view){memory, {0, width, 1}};
}

/* ---- Kernels ---- */

/* Takes the program from memory, the disk cache or the compiler. Unless it is NULL,
 * *is_source_rejected is set if the compiler rejects the source. A driver that must compile a
 * program again to give its binary is not asked for one that is_for_training, which would double a
 * fit's start-up time. */
clmlp_status clmlp_kernel_create(clmlp_device *device, const char *source, const char *name,
                                 bool is_for_training, clmlp_kernel **out, bool *is_source_rejected,
                                 clmlp_error *err);
void clmlp_kernel_release(clmlp_kernel *kernel);

/* Returns CLMLP_ERROR_LIMIT if the built kernel needs more resources than the device has. */
clmlp_status clmlp_kernel_check_limits(const clmlp_device *device, clmlp_kernel *kernel,
                                       size_t work_group_size, size_t max_local_bytes,
                                       clmlp_error *err);

typedef struct clmlp_kernel_argument {
    size_t size;
    const void *value;
} clmlp_kernel_argument;

#define VALUE_ARGUMENT(value) ((clmlp_kernel_argument){sizeof(value), &(value)})
#define MEMORY_ARGUMENT(memory) ((clmlp_kernel_argument){sizeof(clmlp_memory_object *), &(memory)})

typedef struct clmlp_launch_shape {
    size_t group_count;
    size_t work_group_size;
} clmlp_launch_shape;

/* Work-groups find their index by GROUP_ID, in cl/common/common.cl. Unless it is NULL,
 * *exceeds_limits is set if the launch fails for lack of resources. */
clmlp_status clmlp_kernel_enqueue(const clmlp_device *device, clmlp_queue *queue,
                                  clmlp_kernel *kernel, const clmlp_kernel_argument *arguments,
                                  size_t argument_count, clmlp_launch_shape shape,
                                  bool *exceeds_limits, clmlp_error *err);

#endif
