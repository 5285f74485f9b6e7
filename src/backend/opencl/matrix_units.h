#ifndef CLMLP_BACKEND_OPENCL_MATRIX_UNITS_H
#define CLMLP_BACKEND_OPENCL_MATRIX_UNITS_H

#include "backend/opencl/status.h"
#include "plan/profile.h"

enum { VENDOR_AMD = 0x1002, VENDOR_NVIDIA = 0x10de, VENDOR_INTEL = 0x8086 };

/* Sets the fields of `caps` from `architecture` on. A probe later verifies what this finds. */
void clmlp_detect_matrix_unit(cl_device_id id, cl_uint vendor_id, const char *device_name,
                              clmlp_device_caps *caps);

#endif
