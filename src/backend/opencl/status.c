#include "backend/opencl/status.h"

#include "base/memory.h"

#define ERROR_ENTRY(code)                                                                          \
    {                                                                                              \
        code, #code                                                                                \
    }

const char *clmlp_get_cl_error_name(cl_int code)
{
    static const struct {
        cl_int code;
        const char *name;
    } names[] = {
        ERROR_ENTRY(CL_DEVICE_NOT_FOUND),
        ERROR_ENTRY(CL_DEVICE_NOT_AVAILABLE),
        ERROR_ENTRY(CL_COMPILER_NOT_AVAILABLE),
        ERROR_ENTRY(CL_MEM_OBJECT_ALLOCATION_FAILURE),
        ERROR_ENTRY(CL_OUT_OF_RESOURCES),
        ERROR_ENTRY(CL_OUT_OF_HOST_MEMORY),
        ERROR_ENTRY(CL_MEM_COPY_OVERLAP),
        ERROR_ENTRY(CL_BUILD_PROGRAM_FAILURE),
        ERROR_ENTRY(CL_MAP_FAILURE),
        ERROR_ENTRY(CL_MISALIGNED_SUB_BUFFER_OFFSET),
        ERROR_ENTRY(CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST),
        ERROR_ENTRY(CL_COMPILE_PROGRAM_FAILURE),
        ERROR_ENTRY(CL_LINKER_NOT_AVAILABLE),
        ERROR_ENTRY(CL_LINK_PROGRAM_FAILURE),
        ERROR_ENTRY(CL_INVALID_VALUE),
        ERROR_ENTRY(CL_INVALID_DEVICE_TYPE),
        ERROR_ENTRY(CL_INVALID_PLATFORM),
        ERROR_ENTRY(CL_INVALID_DEVICE),
        ERROR_ENTRY(CL_INVALID_CONTEXT),
        ERROR_ENTRY(CL_INVALID_QUEUE_PROPERTIES),
        ERROR_ENTRY(CL_INVALID_COMMAND_QUEUE),
        ERROR_ENTRY(CL_INVALID_HOST_PTR),
        ERROR_ENTRY(CL_INVALID_MEM_OBJECT),
        ERROR_ENTRY(CL_INVALID_BINARY),
        ERROR_ENTRY(CL_INVALID_BUILD_OPTIONS),
        ERROR_ENTRY(CL_INVALID_PROGRAM),
        ERROR_ENTRY(CL_INVALID_PROGRAM_EXECUTABLE),
        ERROR_ENTRY(CL_INVALID_KERNEL_NAME),
        ERROR_ENTRY(CL_INVALID_KERNEL_DEFINITION),
        ERROR_ENTRY(CL_INVALID_KERNEL),
        ERROR_ENTRY(CL_INVALID_ARG_INDEX),
        ERROR_ENTRY(CL_INVALID_ARG_VALUE),
        ERROR_ENTRY(CL_INVALID_ARG_SIZE),
        ERROR_ENTRY(CL_INVALID_KERNEL_ARGS),
        ERROR_ENTRY(CL_INVALID_WORK_DIMENSION),
        ERROR_ENTRY(CL_INVALID_WORK_GROUP_SIZE),
        ERROR_ENTRY(CL_INVALID_WORK_ITEM_SIZE),
        ERROR_ENTRY(CL_INVALID_GLOBAL_OFFSET),
        ERROR_ENTRY(CL_INVALID_EVENT_WAIT_LIST),
        ERROR_ENTRY(CL_INVALID_EVENT),
        ERROR_ENTRY(CL_INVALID_OPERATION),
        ERROR_ENTRY(CL_INVALID_BUFFER_SIZE),
        ERROR_ENTRY(CL_INVALID_GLOBAL_WORK_SIZE),
        ERROR_ENTRY(CL_INVALID_PROPERTY),
    };
    for (size_t i = 0; i < CLMLP_ARRAY_LENGTH(names); i++)
        if (names[i].code == code)
            return names[i].name;
    return "error";
}
