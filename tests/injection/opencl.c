#include "inject.h"

#include <clmlp/opencl.h>
#ifdef HAS_CLBLAST
#include <clblast_c.h>
#endif

typedef void(CL_CALLBACK *context_callback)(const char *, const void *, size_t, void *);
typedef void(CL_CALLBACK *program_callback)(cl_program, void *);

/* NOLINTBEGIN(bugprone-*,cert-dcl37-c,cert-dcl51-cpp) */
#define DEFINE_WRAPPER(type, name, parameters)                                                     \
    __typeof__(name) __real_##name, __wrap_##name;                                                 \
    type __wrap_##name parameters

#define WRAP_CREATE(type, name, parameters, arguments, added_reference_count)                      \
    DEFINE_WRAPPER(type, name, parameters)                                                         \
    {                                                                                              \
        *error_code = CL_OUT_OF_HOST_MEMORY;                                                       \
        type object = should_inject_failure(#name) ? NULL : __real_##name arguments;               \
        injection.live_reference_count += object ? added_reference_count : 0;                      \
        return object;                                                                             \
    }

#define WRAP_CALL(name, parameters, arguments, side_effect)                                        \
    DEFINE_WRAPPER(cl_int, name, parameters)                                                       \
    {                                                                                              \
        if (should_inject_failure(#name))                                                          \
            return CL_OUT_OF_HOST_MEMORY;                                                          \
        side_effect;                                                                               \
        return __real_##name arguments;                                                            \
    }

#define WRAP_RETAIN(kind, type)                                                                    \
    WRAP_CALL(clRetain##kind, (type object), (object), injection.live_reference_count++)

/* No failure is injected into a release, because the caller could not recover from it. */
#define WRAP_RELEASE(kind, type)                                                                   \
    DEFINE_WRAPPER(cl_int, clRelease##kind, (type object))                                         \
    {                                                                                              \
        injection.live_reference_count--;                                                          \
        return __real_clRelease##kind(object);                                                     \
    }

/* A real wait fails only when its commands have terminated, so the wrapper waits before failing. */
#define WRAP_WAIT(name, parameters, arguments)                                                     \
    DEFINE_WRAPPER(cl_int, name, parameters)                                                       \
    {                                                                                              \
        cl_int error_code = __real_##name arguments;                                               \
        injection.has_pending_commands = false;                                                    \
        return should_inject_failure(#name) ? CL_OUT_OF_HOST_MEMORY : error_code;                  \
    }

#define EVENT_PARAMETERS cl_uint wait_count, const cl_event *wait_list, cl_event *event

__typeof__(clFinish) __real_clFinish;
__typeof__(clWaitForEvents) __real_clWaitForEvents;
__typeof__(clGetCommandQueueInfo) __real_clGetCommandQueueInfo;
__typeof__(clReleaseEvent) __real_clReleaseEvent;

/* If the next command is to be terminated, replaces its wait list with a user event. The commands
 * before it complete first, and those after it run normally. */
static void begin_command(cl_command_queue queue, cl_uint *wait_count, const cl_event **wait_list,
                          cl_event *user_event)
{
    *user_event = NULL;
    if (!should_inject_failure("a terminated command"))
        return;
    cl_context context;
    __real_clFinish(queue);
    if (*wait_count)
        __real_clWaitForEvents(*wait_count, *wait_list);
    __real_clGetCommandQueueInfo(queue, CL_QUEUE_CONTEXT, sizeof(cl_context), &context, NULL);
    *user_event = clCreateUserEvent(context, NULL);
    *wait_count = 1;
    *wait_list = user_event;
}

static void end_command(cl_event user_event, const cl_event *event)
{
    injection.live_reference_count += event != NULL;
    if (!user_event)
        return;
    clSetUserEventStatus(user_event, CL_OUT_OF_RESOURCES);
    __real_clReleaseEvent(user_event);
}

/* A command that waits for user_event must not block. */
#define IS_BLOCKING (is_blocking && !user_event)

#define WRAP_ENQUEUE(name, parameters, arguments, side_effect)                                     \
    DEFINE_WRAPPER(cl_int, name, parameters)                                                       \
    {                                                                                              \
        cl_event user_event;                                                                       \
        if (should_inject_failure(#name))                                                          \
            return CL_OUT_OF_HOST_MEMORY;                                                          \
        side_effect;                                                                               \
        begin_command(queue, &wait_count, &wait_list, &user_event);                                \
        cl_int error_code = __real_##name arguments;                                               \
        end_command(user_event, event);                                                            \
        return error_code;                                                                         \
    }

#define WRAP_QUERY(name, type)                                                                     \
    WRAP_CALL(name, (type object, cl_uint parameter, size_t size, void *value, size_t *size_out),  \
              (object, parameter, size, value, size_out), )

WRAP_CREATE(cl_mem, clCreateBuffer,
            (cl_context context, cl_mem_flags flags, size_t size, void *host_pointer,
             cl_int *error_code),
            (context, flags, size, host_pointer, error_code), 1)
WRAP_CREATE(cl_command_queue, clCreateCommandQueue,
            (cl_context context, cl_device_id device, cl_command_queue_properties properties,
             cl_int *error_code),
            (context, device, properties, error_code), 1)
WRAP_CREATE(cl_context, clCreateContext,
            (const cl_context_properties *properties, cl_uint device_count,
             const cl_device_id *devices, context_callback callback, void *user_data,
             cl_int *error_code),
            (properties, device_count, devices, callback, user_data, error_code), 1)
WRAP_CREATE(cl_kernel, clCreateKernel,
            (cl_program program, const char *kernel_name, cl_int *error_code),
            (program, kernel_name, error_code), 1)
WRAP_CREATE(cl_program, clCreateProgramWithSource,
            (cl_context context, cl_uint string_count, const char **strings, const size_t *lengths,
             cl_int *error_code),
            (context, string_count, strings, lengths, error_code), 1)
WRAP_CREATE(cl_program, clCreateProgramWithBinary,
            (cl_context context, cl_uint device_count, const cl_device_id *devices,
             const size_t *lengths, const unsigned char **binaries, cl_int *binary_statuses,
             cl_int *error_code),
            (context, device_count, devices, lengths, binaries, binary_statuses, error_code), 1)

DEFINE_WRAPPER(void *, clEnqueueMapBuffer,
               (cl_command_queue queue, cl_mem buffer, cl_bool is_blocking, cl_map_flags flags,
                size_t offset, size_t size, EVENT_PARAMETERS, cl_int *error_code))
{
    cl_event user_event;
    *error_code = CL_OUT_OF_HOST_MEMORY;
    if (should_inject_failure("clEnqueueMapBuffer"))
        return NULL;
    begin_command(queue, &wait_count, &wait_list, &user_event);
    void *mapping = __real_clEnqueueMapBuffer(queue, buffer, IS_BLOCKING, flags, offset, size,
                                              wait_count, wait_list, event, error_code);
    end_command(user_event, event);
    return mapping;
}

#ifdef HAS_CLBLAST
DEFINE_WRAPPER(CLBlastStatusCode, CLBlastSgemmWithTempBuffer,
               (CLBlastLayout layout, CLBlastTranspose a_transpose, CLBlastTranspose b_transpose,
                size_t m, size_t n, size_t k, float alpha, cl_mem a, size_t a_offset,
                size_t a_pitch, cl_mem b, size_t b_offset, size_t b_pitch, float beta, cl_mem c,
                size_t c_offset, size_t c_pitch, cl_command_queue *queue, cl_event *event,
                cl_mem scratch))
{
    injection.live_reference_count += event != NULL;
    return __real_CLBlastSgemmWithTempBuffer(layout, a_transpose, b_transpose, m, n, k, alpha, a,
                                             a_offset, a_pitch, b, b_offset, b_pitch, beta, c,
                                             c_offset, c_pitch, queue, event, scratch);
}
#endif

WRAP_ENQUEUE(clEnqueueBarrierWithWaitList, (cl_command_queue queue, EVENT_PARAMETERS),
             (queue, wait_count, wait_list, event), )
WRAP_ENQUEUE(clEnqueueMarkerWithWaitList, (cl_command_queue queue, EVENT_PARAMETERS),
             (queue, wait_count, wait_list, event), )
WRAP_ENQUEUE(clEnqueueCopyBuffer,
             (cl_command_queue queue, cl_mem source, cl_mem destination, size_t source_offset,
              size_t destination_offset, size_t size, EVENT_PARAMETERS),
             (queue, source, destination, source_offset, destination_offset, size, wait_count,
              wait_list, event), )
WRAP_ENQUEUE(clEnqueueNDRangeKernel,
             (cl_command_queue queue, cl_kernel kernel, cl_uint dimension_count,
              const size_t *global_offset, const size_t *global_size, const size_t *local_size,
              EVENT_PARAMETERS),
             (queue, kernel, dimension_count, global_offset, global_size, local_size, wait_count,
              wait_list, event),
             injection.has_pending_commands = true)
WRAP_ENQUEUE(clEnqueueReadBuffer,
             (cl_command_queue queue, cl_mem buffer, cl_bool is_blocking, size_t offset,
              size_t size, void *host_pointer, EVENT_PARAMETERS),
             (queue, buffer, IS_BLOCKING, offset, size, host_pointer, wait_count, wait_list, event),
             injection.has_pending_commands = !is_blocking)
WRAP_ENQUEUE(clEnqueueWriteBuffer,
             (cl_command_queue queue, cl_mem buffer, cl_bool is_blocking, size_t offset,
              size_t size, const void *host_pointer, EVENT_PARAMETERS),
             (queue, buffer, IS_BLOCKING, offset, size, host_pointer, wait_count, wait_list, event),
             injection.has_pending_commands = !is_blocking)
WRAP_ENQUEUE(clEnqueueReadBufferRect,
             (cl_command_queue queue, cl_mem buffer, cl_bool is_blocking,
              const size_t *buffer_origin, const size_t *host_origin, const size_t *region,
              size_t buffer_row_pitch, size_t buffer_slice_pitch, size_t host_row_pitch,
              size_t host_slice_pitch, void *host_pointer, EVENT_PARAMETERS),
             (queue, buffer, IS_BLOCKING, buffer_origin, host_origin, region, buffer_row_pitch,
              buffer_slice_pitch, host_row_pitch, host_slice_pitch, host_pointer, wait_count,
              wait_list, event),
             injection.has_pending_commands = !is_blocking)
WRAP_ENQUEUE(clEnqueueWriteBufferRect,
             (cl_command_queue queue, cl_mem buffer, cl_bool is_blocking,
              const size_t *buffer_origin, const size_t *host_origin, const size_t *region,
              size_t buffer_row_pitch, size_t buffer_slice_pitch, size_t host_row_pitch,
              size_t host_slice_pitch, const void *host_pointer, EVENT_PARAMETERS),
             (queue, buffer, IS_BLOCKING, buffer_origin, host_origin, region, buffer_row_pitch,
              buffer_slice_pitch, host_row_pitch, host_slice_pitch, host_pointer, wait_count,
              wait_list, event),
             injection.has_pending_commands = !is_blocking)
WRAP_ENQUEUE(clEnqueueUnmapMemObject,
             (cl_command_queue queue, cl_mem buffer, void *mapped_pointer, EVENT_PARAMETERS),
             (queue, buffer, mapped_pointer, wait_count, wait_list, event), )
WRAP_CALL(clBuildProgram,
          (cl_program program, cl_uint device_count, const cl_device_id *devices,
           const char *options, program_callback callback, void *user_data),
          (program, device_count, devices, options, callback, user_data), )
WRAP_CALL(clFlush, (cl_command_queue queue), (queue), )
WRAP_CALL(clSetKernelArg, (cl_kernel kernel, cl_uint index, size_t size, const void *value),
          (kernel, index, size, value), )
WRAP_CALL(clGetPlatformIDs, (cl_uint capacity, cl_platform_id *platforms, cl_uint *platform_count),
          (capacity, platforms, platform_count), )
WRAP_CALL(clGetDeviceIDs,
          (cl_platform_id platform, cl_device_type device_type, cl_uint capacity,
           cl_device_id *devices, cl_uint *device_count),
          (platform, device_type, capacity, devices, device_count), )
WRAP_CALL(clGetKernelWorkGroupInfo,
          (cl_kernel kernel, cl_device_id device, cl_uint parameter, size_t size, void *value,
           size_t *size_out),
          (kernel, device, parameter, size, value, size_out), )

WRAP_QUERY(clGetPlatformInfo, cl_platform_id)
WRAP_QUERY(clGetDeviceInfo, cl_device_id)
WRAP_QUERY(clGetCommandQueueInfo, cl_command_queue)
WRAP_QUERY(clGetEventInfo, cl_event)
WRAP_QUERY(clGetMemObjectInfo, cl_mem)
WRAP_QUERY(clGetProgramInfo, cl_program)

WRAP_WAIT(clFinish, (cl_command_queue queue), (queue))
WRAP_WAIT(clWaitForEvents, (cl_uint event_count, const cl_event *events), (event_count, events))

WRAP_RETAIN(CommandQueue, cl_command_queue)
WRAP_RETAIN(Context, cl_context)
WRAP_RETAIN(MemObject, cl_mem)
WRAP_RETAIN(Program, cl_program)
WRAP_RELEASE(CommandQueue, cl_command_queue)
WRAP_RELEASE(Context, cl_context)
WRAP_RELEASE(MemObject, cl_mem)
WRAP_RELEASE(Program, cl_program)
WRAP_RELEASE(Kernel, cl_kernel)
WRAP_RELEASE(Event, cl_event)
/* NOLINTEND(bugprone-*,cert-dcl37-c,cert-dcl51-cpp) */
