#include "backend/opencl/device.h"
#include "backend/opencl/queue.h"

/* PoCL compiles a specialised kernel for launches of fewer work-groups than this. */
enum { MAX_THIRD_AXIS_GROUPS = 65535 };

clmlp_status clmlp_kernel_create(clmlp_device *device, const char *source, const char *name,
                                 bool is_for_training, clmlp_kernel **out, bool *is_source_rejected,
                                 clmlp_error *err)
{
    cl_program program;
    clmlp_status status = clmlp_acquire_program(&clmlp_get_opencl_device(device)->programs, source,
                                                is_for_training, &program, is_source_rejected, err);
    if (status == CLMLP_OK) {
        cl_int code;
        *out = (clmlp_kernel *)clmlp_icd.clCreateKernel(program, name, &code);
        status = clmlp_check_cl_status(code, "clCreateKernel", err);
    }
    if (program)
        clmlp_icd.clReleaseProgram(program);
    return status;
}

void clmlp_kernel_release(clmlp_kernel *kernel)
{
    if (kernel)
        clmlp_icd.clReleaseKernel((cl_kernel)kernel);
}

clmlp_status clmlp_kernel_check_limits(const clmlp_device *device, clmlp_kernel *kernel,
                                       size_t work_group_size, size_t max_local_bytes,
                                       clmlp_error *err)
{
    size_t max_work_group_size = 0;
    cl_ulong local_bytes = 0;
    CLMLP_TRY(CL_CALL(err, clGetKernelWorkGroupInfo, (cl_kernel)kernel,
                      clmlp_get_opencl_device(device)->properties.id, CL_KERNEL_WORK_GROUP_SIZE,
                      sizeof max_work_group_size, &max_work_group_size, NULL));
    CLMLP_TRY(CL_CALL(err, clGetKernelWorkGroupInfo, (cl_kernel)kernel,
                      clmlp_get_opencl_device(device)->properties.id, CL_KERNEL_LOCAL_MEM_SIZE,
                      sizeof local_bytes, &local_bytes, NULL));
    if (work_group_size > max_work_group_size)
        return CLMLP_FAIL(err, CLMLP_ERROR_LIMIT,
                          "work-group size %zu exceeds CL_KERNEL_WORK_GROUP_SIZE (%zu)",
                          work_group_size, max_work_group_size);
    if (local_bytes > max_local_bytes)
        return CLMLP_FAIL(err, CLMLP_ERROR_LIMIT,
                          "kernel local memory of %zu bytes exceeds the device's limit (%zu)",
                          (size_t)local_bytes, max_local_bytes);
    return CLMLP_OK;
}

clmlp_status clmlp_kernel_enqueue(const clmlp_device *device, clmlp_queue *queue,
                                  clmlp_kernel *kernel, const clmlp_kernel_argument *arguments,
                                  size_t argument_count, clmlp_launch_shape shape,
                                  bool *exceeds_limits, clmlp_error *err)
{
    for (cl_uint i = 0; i < argument_count; i++)
        CLMLP_TRY(CL_CALL(err, clSetKernelArg, (cl_kernel)kernel, i, arguments[i].size,
                          arguments[i].value));
    bool uses_third_axis =
        clmlp_get_opencl_device(device)->properties.quirks & QUIRK_RELOADS_KERNEL_FOR_LARGER_GRID &&
        shape.group_count < MAX_THIRD_AXIS_GROUPS;
    const size_t local_size[] = {shape.work_group_size, 1, 1};
    const size_t global_size[] = {shape.work_group_size * (uses_third_axis ? 1 : shape.group_count),
                                  1, shape.group_count};
    cl_int code = clmlp_icd.clEnqueueNDRangeKernel(
        queue->handle, (cl_kernel)kernel, uses_third_axis ? 3 : 1, NULL, global_size, local_size, 0,
        NULL, clmlp_queue_get_event_argument(queue));
    if (exceeds_limits)
        *exceeds_limits = code == CL_INVALID_WORK_GROUP_SIZE || code == CL_OUT_OF_RESOURCES;
    return clmlp_queue_track_command(
        queue, clmlp_check_cl_status(code, "clEnqueueNDRangeKernel", err), err);
}
