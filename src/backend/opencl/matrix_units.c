#include "backend/opencl/matrix_units.h"

#include "backend/opencl/extensions.h"
#include "base/memory.h"

#include <stdio.h>
#include <string.h>

/* From cl_nv_device_attribute_query and cl_intel_required_subgroup_size. */
enum {
    COMPUTE_CAPABILITY_MAJOR_NV = 0x4000,
    COMPUTE_CAPABILITY_MINOR_NV = 0x4001,
    SUB_GROUP_SIZES_INTEL = 0x4108
};

/* The driver reports 48 KiB of local memory, but on the H100 it accepts a static array of up to
 * what CUDA allows a block. */
static void detect_nvidia_matrix_unit(cl_device_id id, clmlp_device_caps *caps)
{
    cl_uint major = 0;
    cl_uint minor = 0;
    clmlp_icd.clGetDeviceInfo(id, COMPUTE_CAPABILITY_MAJOR_NV, sizeof major, &major, NULL);
    clmlp_icd.clGetDeviceInfo(id, COMPUTE_CAPABILITY_MINOR_NV, sizeof minor, &minor, NULL);
    if (major < 8)
        return;
    snprintf(caps->architecture, sizeof caps->architecture, "sm_%u%u", major, minor);
    caps->matrix_unit = MATRIX_UNIT_NVIDIA_MMA;
    caps->extended_local_memory_bytes = (major == 9 || major == 10  ? 200
                                         : major == 8 && minor == 0 ? 160
                                                                    : 96) *
                                        CLMLP_KIB;
}

/* AMD's drivers name a device by its target. RDNA 4, which is gfx12, has another layout. */
static void detect_amd_matrix_unit(const char *device_name, clmlp_device_caps *caps)
{
    static const struct {
        const char *prefix;
        clmlp_matrix_unit_kind kind;
    } targets[] = {{"gfx11", MATRIX_UNIT_AMD_WMMA},
                   {"gfx908", MATRIX_UNIT_AMD_MFMA},
                   {"gfx90a", MATRIX_UNIT_AMD_MFMA},
                   {"gfx94", MATRIX_UNIT_AMD_MFMA},
                   {"gfx95", MATRIX_UNIT_AMD_MFMA}};
    for (size_t i = 0; i < CLMLP_ARRAY_LENGTH(targets); i++)
        if (strncmp(device_name, targets[i].prefix, strlen(targets[i].prefix)) == 0)
            caps->matrix_unit = targets[i].kind;
}

/* The instruction needs the device's smallest sub-group size, which from Xe2 on is 16. */
static void detect_intel_matrix_unit(cl_device_id id, clmlp_device_caps *caps)
{
    size_t sub_group_sizes[8] = {0};
    clmlp_icd.clGetDeviceInfo(id, SUB_GROUP_SIZES_INTEL, sizeof sub_group_sizes, sub_group_sizes,
                              NULL);
    bool has_extension = clmlp_has_extension(id, "cl_intel_subgroup_matrix_multiply_accumulate");
    for (size_t i = 0; has_extension && i < CLMLP_ARRAY_LENGTH(sub_group_sizes); i++)
        if (sub_group_sizes[i] == 8)
            caps->matrix_unit = MATRIX_UNIT_INTEL_DPAS;
}

void clmlp_detect_matrix_unit(cl_device_id id, cl_uint vendor_id, const char *device_name,
                              clmlp_device_caps *caps)
{
    if (vendor_id == VENDOR_NVIDIA)
        detect_nvidia_matrix_unit(id, caps);
    else if (vendor_id == VENDOR_AMD)
        detect_amd_matrix_unit(device_name, caps);
    else if (vendor_id == VENDOR_INTEL)
        detect_intel_matrix_unit(id, caps);
}
