/* Lists the devices of every platform, and chooses one by a selector. */
#ifndef CLMLP_BACKEND_OPENCL_DISCOVER_H
#define CLMLP_BACKEND_OPENCL_DISCOVER_H

#include "backend/opencl/properties.h"

bool clmlp_is_host_selector(const char *selector);

/* An empty selector chooses the best device. */
clmlp_status clmlp_find_device(const char *selector, clmlp_device_properties *out,
                               clmlp_error *err);

/* Describes a device that the application chose, which may be a sub-device. */
clmlp_status clmlp_query_device_by_id(cl_device_id id, clmlp_device_properties *out,
                                      clmlp_error *err);

#endif
