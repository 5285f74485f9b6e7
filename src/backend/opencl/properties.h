/* What the driver says about one device. */
#ifndef CLMLP_BACKEND_OPENCL_PROPERTIES_H
#define CLMLP_BACKEND_OPENCL_PROPERTIES_H

#include "backend/opencl/quirks.h"
#include "backend/opencl/status.h"
#include "plan/profile.h"

typedef struct clmlp_device_properties {
    clmlp_device_info info;
    clmlp_device_caps caps;
    cl_platform_id platform;
    cl_device_id id;
    unsigned quirks;
    cl_uint vendor_id;
    cl_uint float_lane_count;
    cl_bool has_unified_memory;
    size_t host_pointer_alignment;
    unsigned long owner_process_id; /* that may use the device; 0 if the driver survives a fork */
} clmlp_device_properties;

/* Leaves info.index at 0. A query that fails makes the device unusable. */
clmlp_device_properties clmlp_query_device(cl_platform_id platform, cl_device_id id);

clmlp_status clmlp_check_not_forked(const clmlp_device_properties *properties, clmlp_error *err);

#endif
