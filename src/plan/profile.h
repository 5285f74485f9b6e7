/* Everything that the planner knows about a device. It is plain data, so plans can be made and
 * tested for devices that are not present. */
#ifndef CLMLP_PLAN_PROFILE_H
#define CLMLP_PLAN_PROFILE_H

#include "base/error.h"

#define CLMLP_KIB ((size_t)1 << 10)
#define CLMLP_MIB ((size_t)1 << 20)

enum { CLMLP_MAX_KERNEL_FAMILIES = 16, CLMLP_MAX_TUNING_PARAMETERS = 12 };

typedef enum clmlp_matrix_unit_kind {
    MATRIX_UNIT_NONE,
    MATRIX_UNIT_NVIDIA_MMA,
    MATRIX_UNIT_AMD_WMMA,
    MATRIX_UNIT_AMD_MFMA,
    MATRIX_UNIT_INTEL_DPAS
} clmlp_matrix_unit_kind;

/* What the driver reports. */
typedef struct clmlp_device_caps {
    size_t compute_unit_count;
    size_t max_work_group_size;
    size_t local_memory_bytes;
    size_t max_buffer_bytes;
    uint64_t memory_bytes;
    size_t max_loop_iterations; /* over all the loops of one work-item; 0 is unlimited */
    char architecture[16];      /* such as "sm_90", or empty */
    clmlp_matrix_unit_kind matrix_unit;
    /* What a static array may take beyond the reported limit, once a probe has shown it; or 0. */
    size_t extended_local_memory_bytes;
} clmlp_device_caps;

/* The cost model's hardware parameters for one core. Rates are for one cycle. */
typedef struct clmlp_gpu_rates {
    size_t core_count;
    size_t fmas_per_cycle;
    size_t matrix_fmas_per_cycle;  /* multiply-adds of float16 operands */
    size_t memory_bytes_per_cycle; /* bytes, as are the next two */
    size_t l2_bytes_per_cycle;     /* from the L2 cache, when all cores read it */
    size_t local_bytes_per_cycle;  /* from local memory or the L1 cache */
    size_t l2_bytes_per_core;      /* its part of the L2 cache */
    size_t register_count;
    size_t local_bytes;
    size_t cache_latency_cycles;
    size_t launch_overhead_cycles;
} clmlp_gpu_rates;

typedef struct clmlp_profile {
    /* These and the device's architecture are the keys of the tuning tables. */
    const char *name;
    const char *vendor; /* may be NULL */
    bool is_gpu;        /* kernels use work-groups and local memory; the key is "gpu" or "cpu" */

    size_t vector_bytes;
    bool uses_staging_buffers; /* they are copied through pinned memory instead of used in place */
    size_t row_chunk_budget_bytes; /* of temporaries and staging buffers for one chunk of rows */
    double max_flops_per_launch;   /* bounds a float32 launch, because of display watchdogs */
    clmlp_matrix_unit_kind matrix_unit; /* emulated unless it is the device's */
    clmlp_device_caps caps;
    clmlp_gpu_rates rates;

    bool allows_float16_matmul;
    bool repacks_weights_on_device; /* in training; see train/repacking.h */
    bool is_for_probe_run;          /* stages should use all the local memory that any may */

    /* The kernel families in order of precedence, ending in NULL. The arrays that follow have the
     * same indices. */
    const struct clmlp_kernel_family *const *families;
    bool is_disabled[CLMLP_MAX_KERNEL_FAMILIES];
    size_t tuning[CLMLP_MAX_KERNEL_FAMILIES][CLMLP_MAX_TUNING_PARAMETERS];
} clmlp_profile;

/* An entry of a tuning table. `key` is an architecture, a profile's name or vendor, "cpu" or "gpu".
 */
typedef struct clmlp_tuning_entry {
    const char *key;
    size_t value;
} clmlp_tuning_entry;

/* Fills everything except the families and their tuning. If `caps` is NULL, the device has one
 * compute unit and no limit of its own. */
clmlp_status clmlp_profile_init(const char *name, const clmlp_device_caps *caps,
                                clmlp_profile *profile, clmlp_error *err);

/* For a GPU's profile, which needs its keys and caps. */
clmlp_gpu_rates clmlp_find_gpu_rates(const clmlp_profile *profile);

/* Returns the most arithmetic that one launch may have. */
double clmlp_get_max_flops_per_launch(const clmlp_profile *profile, clmlp_type precision);

bool clmlp_profile_matches_key(const clmlp_profile *profile, const char *key);

/* Returns the value of the first entry that matches, or else that of the entry with a NULL key
 * that ends the table. */
size_t clmlp_profile_look_up_tuning_value(const clmlp_profile *profile,
                                          const clmlp_tuning_entry *table);

#endif
