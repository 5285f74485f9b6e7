/* What the drivers of some GPUs report, so that plans can be made for them anywhere. */
#ifndef TOOLS_KERNELS_SIMULATED_GPUS_H
#define TOOLS_KERNELS_SIMULATED_GPUS_H

#include "kernels/registry.h"

#include <stdio.h>
#include <string.h>

static inline clmlp_status create_simulated_profile(const char *architecture,
                                                    clmlp_profile *profile, clmlp_error *err)
{
    static const struct {
        const char *architecture;
        const char *profile;
        size_t compute_unit_count;
        size_t max_work_group_size;
        size_t local_memory_kib;
        clmlp_matrix_unit_kind matrix_unit;
        size_t extended_local_memory_kib;
    } gpus[] = {
        {"sm_90", "nvidia-mma", 132, 1024, 48, MATRIX_UNIT_NVIDIA_MMA, 200}, /* H100 */
        {"sm_80", "nvidia-mma", 108, 1024, 48, MATRIX_UNIT_NVIDIA_MMA, 160}, /* A100 */
        {"gfx1100", "amd-wmma", 48, 256, 64, MATRIX_UNIT_AMD_WMMA},          /* RX 7900 XTX */
        {"gfx90a", "amd-mfma", 104, 256, 64, MATRIX_UNIT_AMD_MFMA},          /* MI210 */
        {"gfx1030", "amd", 40, 256, 64},                                     /* RX 6900 XT */
        {"dg2", "intel-dpas", 512, 1024, 64, MATRIX_UNIT_INTEL_DPAS},        /* Arc A770 */
        {"tgllp", "intel", 96, 512, 64},                                     /* Iris Xe */
    };
    for (size_t i = 0; i < CLMLP_ARRAY_LENGTH(gpus); i++) {
        clmlp_device_caps caps = {gpus[i].compute_unit_count,
                                  gpus[i].max_work_group_size,
                                  gpus[i].local_memory_kib * CLMLP_KIB,
                                  SIZE_MAX,
                                  UINT64_MAX,
                                  .matrix_unit = gpus[i].matrix_unit,
                                  .extended_local_memory_bytes =
                                      gpus[i].extended_local_memory_kib * CLMLP_KIB};
        if (strcmp(gpus[i].architecture, architecture) == 0) {
            snprintf(caps.architecture, sizeof caps.architecture, "%s", architecture);
            return clmlp_profile_create(gpus[i].profile, &caps, profile, err);
        }
    }
    return CLMLP_FAIL(err, CLMLP_ERROR_ARGUMENT, "no simulated GPU is named '%s'", architecture);
}

#endif
