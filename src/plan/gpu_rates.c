/* The cost model's hardware parameters for one core. Those for sm_90 are fitted to timings on an
 * H100. The others are from the vendors' specifications. */
#include "base/memory.h"
#include "plan/profile.h"

static const struct {
    const char *key;
    size_t compute_units_per_core;
    clmlp_gpu_rates rates;
} rates_by_profile_key[] = {
#define RATES(fma_rate, matrix_fma_rate, memory_byte_rate, l2_kib_per_core, registers_per_core,    \
              local_kib)                                                                           \
    {                                                                                              \
        .fmas_per_cycle = (fma_rate), .matrix_fmas_per_cycle = (matrix_fma_rate),                  \
        .memory_bytes_per_cycle = (memory_byte_rate), .l2_bytes_per_cycle = 24,                    \
        .local_bytes_per_cycle = 128, .l2_bytes_per_core = (l2_kib_per_core)*CLMLP_KIB,            \
        .register_count = (registers_per_core), .local_bytes = (local_kib)*CLMLP_KIB,              \
        .cache_latency_cycles = 500, .launch_overhead_cycles = 4400                                \
    }
    /* mma.sync reaches about 62% of the H100's matrix rate. */
    {"sm_90", 1, RATES(128, 1270, 13, 192, 65536, 228)},
    {"sm_80", 1, RATES(64, 950, 10, 192, 65536, 164)},
    {"sm_100", 1, RATES(128, 1000, 26, 400, 65536, 228)},
    /* With float32 accumulation, a GeForce's matrix rate is only twice its FMA rate. */
    {"nvidia", 1, RATES(128, 256, 5, 64, 65536, 100)},
    {"amd-wmma", 1, RATES(256, 512, 8, 128, 196608, 128)},
    {"amd-mfma", 1, RATES(128, 512, 9, 72, 131072, 64)},
    {"amd", 1, RATES(128, 0, 6, 96, 131072, 64)},
    {"intel", 16, RATES(128, 1024, 7, 256, 131072, 128)},
    {"gpu", 1, RATES(64, 0, 4, 64, 65536, 32)},
};

clmlp_gpu_rates clmlp_find_gpu_rates(const clmlp_profile *profile)
{
    size_t i = 0;
    while (!clmlp_profile_matches_key(profile, rates_by_profile_key[i].key))
        i++;
    clmlp_gpu_rates rates = rates_by_profile_key[i].rates;
    rates.core_count = clmlp_divide_up(profile->caps.compute_unit_count,
                                       rates_by_profile_key[i].compute_units_per_core);
    return rates;
}
