/* The ICD loader's functions. It is loaded at run time, so that a program starts without it. */
#ifndef CLMLP_BACKEND_OPENCL_LOADER_H
#define CLMLP_BACKEND_OPENCL_LOADER_H

#include "base/error.h"

#include <clmlp/opencl.h>

#define CLMLP_FOR_EACH_OPENCL_FUNCTION(X)                                                          \
    X(clBuildProgram)                                                                              \
    X(clCreateBuffer)                                                                              \
    X(clCreateCommandQueue)                                                                        \
    X(clCreateContext)                                                                             \
    X(clCreateKernel)                                                                              \
    X(clCreateProgramWithBinary)                                                                   \
    X(clCreateProgramWithSource)                                                                   \
    X(clEnqueueBarrierWithWaitList)                                                                \
    X(clEnqueueCopyBuffer)                                                                         \
    X(clEnqueueMapBuffer)                                                                          \
    X(clEnqueueMarkerWithWaitList)                                                                 \
    X(clEnqueueNDRangeKernel)                                                                      \
    X(clEnqueueReadBuffer)                                                                         \
    X(clEnqueueReadBufferRect)                                                                     \
    X(clEnqueueUnmapMemObject)                                                                     \
    X(clEnqueueWriteBuffer)                                                                        \
    X(clEnqueueWriteBufferRect)                                                                    \
    X(clFinish)                                                                                    \
    X(clFlush)                                                                                     \
    X(clGetCommandQueueInfo)                                                                       \
    X(clGetDeviceIDs)                                                                              \
    X(clGetDeviceInfo)                                                                             \
    X(clGetEventInfo)                                                                              \
    X(clGetKernelWorkGroupInfo)                                                                    \
    X(clGetMemObjectInfo)                                                                          \
    X(clGetPlatformIDs)                                                                            \
    X(clGetPlatformInfo)                                                                           \
    X(clGetProgramBuildInfo)                                                                       \
    X(clGetProgramInfo)                                                                            \
    X(clReleaseCommandQueue)                                                                       \
    X(clReleaseContext)                                                                            \
    X(clReleaseEvent)                                                                              \
    X(clReleaseKernel)                                                                             \
    X(clReleaseMemObject)                                                                          \
    X(clReleaseProgram)                                                                            \
    X(clRetainCommandQueue)                                                                        \
    X(clRetainContext)                                                                             \
    X(clRetainMemObject)                                                                           \
    X(clRetainProgram)                                                                             \
    X(clSetKernelArg)                                                                              \
    X(clWaitForEvents)

/* Valid once clmlp_load_opencl has succeeded, as it has wherever an OpenCL object exists. */
extern struct clmlp_icd {
#define DECLARE_MEMBER(name) __typeof__(name) *name; /* NOLINT(bugprone-macro-parentheses) */
    CLMLP_FOR_EACH_OPENCL_FUNCTION(DECLARE_MEMBER)
#undef DECLARE_MEMBER
} clmlp_icd;

#define INSTALL_HINT                                                                               \
    "Install your GPU vendor's OpenCL driver, or PoCL to run on the CPU (Debian and Ubuntu: apt "  \
    "install pocl-opencl-icd)"

clmlp_status clmlp_load_opencl(clmlp_error *err);

/* False only if the application cannot call OpenCL itself. */
bool clmlp_is_opencl_linked(void);

#endif
