#include "backend/opencl/properties.h"

#include "backend/opencl/extensions.h"
#include "backend/opencl/matrix_units.h"
#include "base/memory.h"
#include "base/os.h"

#include <stdlib.h>
#include <string.h>

/* Leaves a margin below the limit of QUIRK_LIMITS_TOTAL_LOOP_ITERATIONS. */
enum { MAX_LOOP_ITERATIONS = 60000 };

/* A query that fails leaves zeros. */
#define QUERY_OPTIONAL(properties, name, field)                                                    \
    clmlp_icd.clGetDeviceInfo((properties)->id, name, sizeof(field), &(field), NULL)
#define QUERY_REQUIRED(properties, name, field)                                                    \
    ((properties)->info.usable &= QUERY_OPTIONAL(properties, name, field) == CL_SUCCESS)

static _Atomic unsigned long first_querying_process_id; /* to have queried a device */

static bool supports_opencl_1_2(const char *version)
{
    char *end;
    long major = strtol(version + strcspn(version, "0123456789"), &end, 10);
    return major > 1 || (major == 1 && *end == '.' && strtol(end + 1, NULL, 10) >= 2);
}

/* Every kernel uses ulong, which is optional in the embedded profile. */
static bool supports_int64(clmlp_device_properties *p)
{
    char profile[32] = "";
    QUERY_REQUIRED(p, CL_DEVICE_PROFILE, profile);
    return !strstr(profile, "EMBEDDED_PROFILE") || clmlp_has_extension(p->id, "cles_khr_int64");
}

static const char *select_default_profile(const clmlp_device_properties *p)
{
    static const char *const matrix_profiles[] = {[MATRIX_UNIT_NVIDIA_MMA] = "nvidia-mma",
                                                  [MATRIX_UNIT_AMD_WMMA] = "amd-wmma",
                                                  [MATRIX_UNIT_AMD_MFMA] = "amd-mfma",
                                                  [MATRIX_UNIT_INTEL_DPAS] = "intel-dpas"};
    if (p->info.kind == CLMLP_DEVICE_CPU && !(p->quirks & QUIRK_RUNS_WORK_ITEMS_IN_SIMD_LANES)) {
        if (p->float_lane_count >= 16)
            return p->quirks & QUIRK_SPILLS_WIDE_TILES ? "cpu-avx512-intel" : "cpu-avx512";
        return p->float_lane_count >= 8 ? "cpu-avx2" : "cpu-128";
    }
    if (p->caps.matrix_unit != MATRIX_UNIT_NONE)
        return matrix_profiles[p->caps.matrix_unit];
    switch (p->info.kind == CLMLP_DEVICE_GPU ? p->vendor_id : 0) {
    case VENDOR_NVIDIA:
        return "nvidia";
    case VENDOR_AMD:
        return "amd";
    case VENDOR_INTEL:
        return "intel";
    default:
        return "generic";
    }
}

static void query_identity(clmlp_device_properties *p)
{
    clmlp_device_info *info = &p->info;
    cl_device_type type = 0;
    cl_device_fp_config float64_config = 0;
    cl_bool is_available = CL_FALSE;
    cl_bool has_compiler = CL_FALSE;
    clmlp_icd.clGetPlatformInfo(p->platform, CL_PLATFORM_NAME, sizeof info->platform,
                                info->platform, NULL);
    QUERY_REQUIRED(p, CL_DEVICE_NAME, info->name);
    QUERY_REQUIRED(p, CL_DEVICE_VERSION, info->version);
    QUERY_REQUIRED(p, CL_DRIVER_VERSION, info->driver);
    QUERY_REQUIRED(p, CL_DEVICE_TYPE, type);
    QUERY_OPTIONAL(p, CL_DEVICE_DOUBLE_FP_CONFIG, float64_config);
    QUERY_REQUIRED(p, CL_DEVICE_AVAILABLE, is_available);
    QUERY_REQUIRED(p, CL_DEVICE_COMPILER_AVAILABLE, has_compiler);
    QUERY_REQUIRED(p, CL_DEVICE_VENDOR_ID, p->vendor_id);
    QUERY_REQUIRED(p, CL_DEVICE_NATIVE_VECTOR_WIDTH_FLOAT, p->float_lane_count);
    QUERY_OPTIONAL(p, CL_DEVICE_HOST_UNIFIED_MEMORY, p->has_unified_memory);
    /* A simulator may claim to be every kind. */
    info->kind = type & CL_DEVICE_TYPE_GPU   ? CLMLP_DEVICE_GPU
                 : type & CL_DEVICE_TYPE_CPU ? CLMLP_DEVICE_CPU
                                             : CLMLP_DEVICE_OTHER;
    info->float64 = float64_config != 0;
    bool has_int64 = supports_int64(p);
    info->usable &= is_available && has_compiler && has_int64 && supports_opencl_1_2(info->version);
}

static void query_caps(clmlp_device_properties *p)
{
    clmlp_device_info *info = &p->info;
    size_t max_work_group_size = 0;
    size_t max_item_sizes[8] = {0};
    cl_ulong local_memory_bytes = 0;
    cl_ulong max_buffer_bytes = 0;
    cl_uint alignment_bits = 0;
    QUERY_REQUIRED(p, CL_DEVICE_MAX_COMPUTE_UNITS, info->compute_units);
    QUERY_REQUIRED(p, CL_DEVICE_GLOBAL_MEM_SIZE, info->memory_bytes);
    QUERY_REQUIRED(p, CL_DEVICE_MAX_WORK_GROUP_SIZE, max_work_group_size);
    QUERY_REQUIRED(p, CL_DEVICE_MAX_WORK_ITEM_SIZES, max_item_sizes);
    QUERY_REQUIRED(p, CL_DEVICE_LOCAL_MEM_SIZE, local_memory_bytes);
    QUERY_REQUIRED(p, CL_DEVICE_MAX_MEM_ALLOC_SIZE, max_buffer_bytes);
    QUERY_REQUIRED(p, CL_DEVICE_MEM_BASE_ADDR_ALIGN, alignment_bits);
    info->usable &= info->compute_units > 0;
    p->host_pointer_alignment =
        p->quirks & QUIRK_ACCEPTS_UNALIGNED_ARRAYS ? 1 : clmlp_max(alignment_bits / 8, 1);
    p->caps = (clmlp_device_caps){
        .compute_unit_count = info->compute_units,
        .max_work_group_size = clmlp_min(max_work_group_size, max_item_sizes[0]),
        .local_memory_bytes = (size_t)local_memory_bytes,
        /* A buffer over a host array may start this much before it. */
        .max_buffer_bytes = (size_t)max_buffer_bytes - p->host_pointer_alignment,
        .memory_bytes = info->memory_bytes,
        .max_loop_iterations =
            p->quirks & QUIRK_LIMITS_TOTAL_LOOP_ITERATIONS ? MAX_LOOP_ITERATIONS : 0};
}

clmlp_device_properties clmlp_query_device(cl_platform_id platform, cl_device_id id)
{
    clmlp_device_properties p = {{.usable = true}, .platform = platform, .id = id};
    query_identity(&p);
    p.quirks = clmlp_find_quirks(&p.info);
    query_caps(&p);
    if (p.info.kind == CLMLP_DEVICE_GPU)
        clmlp_detect_matrix_unit(id, p.vendor_id, p.info.name, &p.caps);
    p.info.profile = select_default_profile(&p);
    if (!first_querying_process_id)
        first_querying_process_id = clmlp_get_process_id();
    if (!(p.quirks & QUIRK_IS_FORK_SAFE))
        p.owner_process_id = p.quirks & QUIRK_HANGS_IF_FORKED_AFTER_INIT ? first_querying_process_id
                                                                         : clmlp_get_process_id();
    return p;
}

clmlp_status clmlp_check_not_forked(const clmlp_device_properties *properties, clmlp_error *err)
{
    if (!properties->owner_process_id || properties->owner_process_id == clmlp_get_process_id())
        return CLMLP_OK;
    return CLMLP_FAIL(err, CLMLP_ERROR_NO_DEVICE,
                      "%s does not work after a fork. Fork before listing or opening devices, or "
                      "start the child as a new program",
                      properties->info.platform);
}
