#include "plan/profile.h"

#include "base/memory.h"
#include "base/text.h"

#include <math.h>
#include <string.h>

#define MAX_BUFFER_BYTES (1024 * CLMLP_MIB)

/* A launch may take this many cycles at the FMA units' peak rate. */
#define MAX_CYCLES_PER_LAUNCH 2e7

#define CPU(bytes)                                                                                 \
    .vector_bytes = (bytes), .row_chunk_budget_bytes = 16 * CLMLP_MIB, .max_flops_per_launch = 1e12

/* `flops` keeps a launch near a tenth of a second on the vendor's slowest GPUs, and is raised for a
 * device with more cores. */
#define GPU(flops)                                                                                 \
    .is_gpu = true, .vector_bytes = 16, .uses_staging_buffers = true,                              \
    .row_chunk_budget_bytes = 256 * CLMLP_MIB, .max_flops_per_launch = (flops)

static const clmlp_profile profiles[] = {
    {"cpu-avx512", CPU(64)},
    {"cpu-avx512-intel", CPU(64)},
    {"cpu-avx2", CPU(32)},
    {"cpu-128", CPU(16)},
    {"nvidia", GPU(5e10)},
    {"amd", GPU(2e10)},
    {"intel", GPU(1e10)},
    {"generic", GPU(2e9)},
    {"nvidia-mma", "nvidia", GPU(5e10), .matrix_unit = MATRIX_UNIT_NVIDIA_MMA},
    {"amd-wmma", "amd", GPU(2e10), .matrix_unit = MATRIX_UNIT_AMD_WMMA},
    {"amd-mfma", "amd", GPU(2e10), .matrix_unit = MATRIX_UNIT_AMD_MFMA},
    {"intel-dpas", "intel", GPU(1e10), .matrix_unit = MATRIX_UNIT_INTEL_DPAS},
};

const char *clmlp_profile_name(size_t index)
{
    return index < CLMLP_ARRAY_LENGTH(profiles) ? profiles[index].name : NULL;
}

clmlp_status clmlp_profile_init(const char *name, const clmlp_device_caps *caps,
                                clmlp_profile *profile, clmlp_error *err)
{
    static const clmlp_device_caps unlimited = {1, SIZE_MAX, SIZE_MAX, SIZE_MAX, UINT64_MAX};
    char names[256] = "";
    for (size_t i = 0; i < CLMLP_ARRAY_LENGTH(profiles); i++) {
        clmlp_append_list_item(names, sizeof names, "%s", profiles[i].name);
        if (strcmp(profiles[i].name, name) != 0)
            continue;
        *profile = profiles[i];
        profile->caps = caps ? *caps : unlimited;
        profile->caps.max_buffer_bytes =
            clmlp_min(profile->caps.max_buffer_bytes, MAX_BUFFER_BYTES);
        profile->row_chunk_budget_bytes =
            clmlp_min(profile->row_chunk_budget_bytes, (size_t)(profile->caps.memory_bytes / 64));
        if (profile->is_gpu) {
            clmlp_gpu_rates rates = profile->rates = clmlp_find_gpu_rates(profile);
            profile->max_flops_per_launch =
                fmax(profile->max_flops_per_launch,
                     2 * MAX_CYCLES_PER_LAUNCH * (double)(rates.core_count * rates.fmas_per_cycle));
        }
        return CLMLP_OK;
    }
    return CLMLP_FAIL(err, CLMLP_ERROR_ARGUMENT, "invalid profile '%s': expected one of %s", name,
                      names);
}

double clmlp_get_max_flops_per_launch(const clmlp_profile *profile, clmlp_type precision)
{
    /* The GPUs that drive displays have as little as 1/64 of the float32 rate in float64. */
    return profile->max_flops_per_launch / (profile->is_gpu && precision == CLMLP_FLOAT64 ? 64 : 1);
}

bool clmlp_profile_matches_key(const clmlp_profile *profile, const char *key)
{
    return strcmp(key, profile->caps.architecture) == 0 || strcmp(key, profile->name) == 0 ||
           (profile->vendor && strcmp(key, profile->vendor) == 0) ||
           strcmp(key, profile->is_gpu ? "gpu" : "cpu") == 0;
}

size_t clmlp_profile_look_up_tuning_value(const clmlp_profile *profile,
                                          const clmlp_tuning_entry *table)
{
    while (table->key && !clmlp_profile_matches_key(profile, table->key))
        table++;
    return table->value;
}
