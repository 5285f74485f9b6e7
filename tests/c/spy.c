#include "spy.h"

#include <clmlp/opencl.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { INJECTED_WORK_GROUP_LIMIT = 24 };

fault_kind injected_fault;
struct call_counts call_counts;

/* Each replacement has the length of the text that it replaces. */
static void inject_matrix_unit_source_fault(char *source)
{
    char *weight_address_text = strstr(source, "base + LANE_ID");
    char *local_array_text = strstr(source, "uint16 local_memory[");
    char *row_index_text = strstr(source, "ROWS_PER_WORD + w, t,");
    if (row_index_text && injected_fault == FAULT_INCORRECT_GRADIENT_SOURCE)
        *strchr(row_index_text, 'w') = '0';
    if (weight_address_text && injected_fault == FAULT_INVALID_MATRIX_UNIT_SOURCE)
        *weight_address_text = '@';
    if (weight_address_text && injected_fault == FAULT_INCORRECT_MATRIX_UNIT_SOURCE)
        for (const char *text = "base + WARP_ID"; *text; text++)
            *weight_address_text++ = *text;
    if (local_array_text && injected_fault == FAULT_SMALL_LOCAL_MEMORY &&
        strtoul(strchr(local_array_text, '[') + 1, NULL, 10) * sizeof(cl_uint16) >
            SMALL_LOCAL_MEMORY_BYTES)
        *local_array_text = '@';
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name) */
cl_int clGetKernelWorkGroupInfo(cl_kernel kernel, cl_device_id id, cl_kernel_work_group_info name,
                                size_t size, void *value, size_t *size_out)
{
    cl_int error_code =
        GET_REAL_FUNCTION(clGetKernelWorkGroupInfo)(kernel, id, name, size, value, size_out);
    if (injected_fault == FAULT_LOW_WORK_GROUP_LIMIT && name == CL_KERNEL_WORK_GROUP_SIZE)
        *(size_t *)value = INJECTED_WORK_GROUP_LIMIT;
    return error_code;
}

cl_int clEnqueueNDRangeKernel(cl_command_queue queue, cl_kernel kernel, cl_uint dimension_count,
                              const size_t *global_offset, const size_t *global_size,
                              const size_t *local_size, cl_uint wait_count,
                              const cl_event *wait_list, cl_event *event)
{
    if (injected_fault == FAULT_LOW_WORK_GROUP_LIMIT && local_size[0] > INJECTED_WORK_GROUP_LIMIT)
        return CL_INVALID_WORK_GROUP_SIZE;
    if (injected_fault == FAULT_UNREPORTED_WORK_GROUP_LIMIT &&
        local_size[0] > INJECTED_WORK_GROUP_LIMIT)
        return CL_OUT_OF_RESOURCES;
    if (injected_fault == FAULT_SLOW_LAUNCH)
        usleep(200000);
    call_counts.launch_count++;
    char name[64] = "";
    clGetKernelInfo(kernel, CL_KERNEL_FUNCTION_NAME, sizeof name, name, NULL);
    size_t work_item_count = global_size[0] * (dimension_count == 3 ? global_size[2] : 1);
    if (strcmp(name, "clmlp_compute_weight_gradient") == 0 &&
        work_item_count > call_counts.max_gradient_work_item_count)
        call_counts.max_gradient_work_item_count = work_item_count;
    return GET_REAL_FUNCTION(clEnqueueNDRangeKernel)(queue, kernel, dimension_count, global_offset,
                                                     global_size, local_size, wait_count, wait_list,
                                                     event);
}

static const char *get_injected_device_text(cl_device_info name)
{
    if (injected_fault == FAULT_UNKNOWN_DRIVER && name == CL_DEVICE_VERSION)
        return "OpenCL 1.2 ";
    bool has_int64 = injected_fault == FAULT_EMBEDDED_PROFILE_WITH_INT64;
    bool is_embedded = has_int64 || injected_fault == FAULT_EMBEDDED_PROFILE;
    if (is_embedded && name == CL_DEVICE_PROFILE)
        return "EMBEDDED_PROFILE";
    if (is_embedded && name == CL_DEVICE_EXTENSIONS)
        return has_int64 ? "cl_khr_icd cles_khr_int64" : "cl_khr_icd";
    return NULL;
}

cl_int clGetDeviceInfo(cl_device_id id, cl_device_info name, size_t size, void *value,
                       size_t *size_out)
{
    const char *text = get_injected_device_text(name);
    if (!text)
        return GET_REAL_FUNCTION(clGetDeviceInfo)(id, name, size, value, size_out);
    if (value && size <= strlen(text))
        return CL_INVALID_VALUE;
    if (value)
        memcpy(value, text, strlen(text) + 1);
    if (size_out)
        *size_out = strlen(text) + 1;
    return CL_SUCCESS;
}

cl_program clCreateProgramWithSource(cl_context context, cl_uint count, const char **strings,
                                     const size_t *lengths, cl_int *error_code)
{
    bool is_invalid =
        injected_fault == FAULT_INVALID_SOURCE ||
        (injected_fault == FAULT_INVALID_FIRST_SOURCE && !call_counts.source_program_count);
    call_counts.source_program_count++;
    /* The library's sources are on the heap. */
    if (injected_fault)
        inject_matrix_unit_source_fault((char *)strings[count - 1]);
    const char *invalid_source = "__kernel void f(void) { no_such_name = 1; }";
    return GET_REAL_FUNCTION(clCreateProgramWithSource)(
        context, count, is_invalid ? &invalid_source : strings, lengths, error_code);
}

/* No GPU uses PoCL's optimiser, so CI saves its time on every kernel that is not for a CPU. */
cl_int clBuildProgram(cl_program program, cl_uint device_count, const cl_device_id *devices,
                      const char *options, void(CL_CALLBACK *notify)(cl_program, void *),
                      void *context)
{
    char extended_options[1024];
    size_t size = 0;
    clGetProgramInfo(program, CL_PROGRAM_SOURCE, 0, NULL, &size);
    char *source = calloc(size + 1, 1);
    clGetProgramInfo(program, CL_PROGRAM_SOURCE, size, source, NULL);
    bool is_cpu_kernel = strstr(source, "#define WORK_GROUP_SIZE 1\n");
    free(source);
    snprintf(extended_options, sizeof extended_options, "%s%s", options ? options : "",
             getenv("CLMLP_TEST_UNOPTIMISED_GPU_KERNELS") && !is_cpu_kernel ? " -cl-opt-disable"
                                                                            : "");
    return GET_REAL_FUNCTION(clBuildProgram)(program, device_count, devices, extended_options,
                                             notify, context);
}

cl_int clGetPlatformIDs(cl_uint capacity, cl_platform_id *platforms, cl_uint *count)
{
    return injected_fault == FAULT_NO_PLATFORM
               ? -1001
               : GET_REAL_FUNCTION(clGetPlatformIDs)(capacity, platforms, count);
}

cl_int clGetDeviceIDs(cl_platform_id platform, cl_device_type type, cl_uint capacity,
                      cl_device_id *ids, cl_uint *count)
{
    return injected_fault == FAULT_NO_DEVICE
               ? CL_DEVICE_NOT_FOUND
               : GET_REAL_FUNCTION(clGetDeviceIDs)(platform, type, capacity, ids, count);
}

cl_program clCreateProgramWithBinary(cl_context context, cl_uint count, const cl_device_id *ids,
                                     const size_t *lengths, const unsigned char **binaries,
                                     cl_int *statuses, cl_int *error_code)
{
    call_counts.binary_program_count++;
    return GET_REAL_FUNCTION(clCreateProgramWithBinary)(context, count, ids, lengths, binaries,
                                                        statuses, error_code);
}

cl_mem clCreateBuffer(cl_context context, cl_mem_flags flags, size_t size, void *host_pointer,
                      cl_int *error_code)
{
    call_counts.buffer_count += !(flags & CL_MEM_USE_HOST_PTR);
    return GET_REAL_FUNCTION(clCreateBuffer)(context, flags, size, host_pointer, error_code);
}
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
