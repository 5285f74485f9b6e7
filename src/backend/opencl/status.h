/* Converts OpenCL's error codes. */
#ifndef CLMLP_BACKEND_OPENCL_STATUS_H
#define CLMLP_BACKEND_OPENCL_STATUS_H

#include "backend/opencl/loader.h"

const char *clmlp_get_cl_error_name(cl_int code);

/* Returns CLMLP_OK for CL_SUCCESS, and otherwise an error that names `call` and the code. */
static inline clmlp_status clmlp_check_cl_status(cl_int code, const char *call, clmlp_error *err)
{
    if (code == CL_SUCCESS)
        return CLMLP_OK;
    return CLMLP_FAIL(err, CLMLP_ERROR_OPENCL, "%s: %s (%d)", call, clmlp_get_cl_error_name(code),
                      code);
}

#define CL_CALL(err, function, ...)                                                                \
    clmlp_check_cl_status(clmlp_icd.function(__VA_ARGS__), #function, err)

#endif
