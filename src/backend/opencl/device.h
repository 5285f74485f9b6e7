#ifndef CLMLP_BACKEND_OPENCL_DEVICE_H
#define CLMLP_BACKEND_OPENCL_DEVICE_H

#include "backend/backend.h"
#include "backend/opencl/programs.h"

#include <stdatomic.h>

typedef struct clmlp_opencl_device {
    clmlp_device base;
    /* Set once the start has been tried, after the members below. */
    atomic_bool is_driver_start_attempted;
    atomic_bool has_exported_cl_handles;
    clmlp_error driver_start_error;
    clmlp_device_properties properties;
    cl_context context;
    cl_command_queue adopted_queue; /* may be NULL */
    clmlp_program_store programs;
} clmlp_opencl_device;

static inline clmlp_opencl_device *clmlp_get_opencl_device(const clmlp_device *device)
{
    return (clmlp_opencl_device *)device;
}

/* Checks that the application's queue is in order, and of this context and device. */
clmlp_status clmlp_device_check_queue(const clmlp_device *device, cl_command_queue queue,
                                      clmlp_error *err);

#endif
