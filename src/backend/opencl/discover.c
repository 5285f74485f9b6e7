#include "backend/opencl/discover.h"

#include "base/memory.h"
#include "base/os.h"
#include "base/text.h"

#include <stdlib.h>
#include <string.h>

enum { MAX_PLATFORMS = 32, MAX_DEVICES = 64, PLATFORM_NOT_FOUND = -1001 };

#define UNUSABLE_REASONS                                                                           \
    "unavailable, older than OpenCL 1.2, or without a compiler or 64-bit integers"

typedef struct device_list {
    clmlp_device_properties *devices;
    size_t count;
} device_list;

static clmlp_status list_devices_unlocked(device_list *list, clmlp_error *err)
{
    cl_platform_id platforms[MAX_PLATFORMS];
    cl_uint platform_count = 0;
    cl_int code = clmlp_icd.clGetPlatformIDs(MAX_PLATFORMS, platforms, &platform_count);
    if (code == PLATFORM_NOT_FOUND || (code == CL_SUCCESS && platform_count == 0))
        return CLMLP_FAIL(err, CLMLP_ERROR_NO_DEVICE, "no OpenCL driver was found. " INSTALL_HINT);
    CLMLP_TRY(clmlp_check_cl_status(code, "clGetPlatformIDs", err));

    for (size_t p = 0; p < clmlp_min(platform_count, MAX_PLATFORMS); p++) {
        cl_device_id ids[MAX_DEVICES];
        cl_uint count = 0;
        /* One broken or empty platform must not hide the others. */
        if (clmlp_icd.clGetDeviceIDs(platforms[p], CL_DEVICE_TYPE_ALL, MAX_DEVICES, ids, &count) !=
            CL_SUCCESS)
            continue;
        for (size_t d = 0; d < clmlp_min(count, MAX_DEVICES); d++) {
            clmlp_device_properties *properties = CLMLP_APPEND_ZEROED(list->devices, list->count);
            if (!properties)
                return CLMLP_NO_MEMORY(err, "the list of devices");
            *properties = clmlp_query_device(platforms[p], ids[d]);
            properties->info.index = list->count - 1;
        }
    }
    if (list->count)
        return CLMLP_OK;
    return CLMLP_FAIL(err, CLMLP_ERROR_NO_DEVICE,
                      "none of the %u OpenCL drivers has a device. " INSTALL_HINT
                      ". PoCL lists none when it cannot write its cache: set POCL_CACHE_DIR to a "
                      "writable directory",
                      platform_count);
}

/* Drivers initialise on their first query, which is not thread-safe in all of them. */
static clmlp_status list_devices(device_list *list, clmlp_error *err)
{
    CLMLP_TRY(clmlp_load_opencl(err));
    clmlp_lock_global_mutex();
    clmlp_status status = list_devices_unlocked(list, err);
    clmlp_unlock_global_mutex();
    return status;
}

clmlp_status clmlp_device_list(clmlp_device_info *devices, size_t capacity, size_t *device_count,
                               clmlp_error *err)
{
    CLMLP_REQUIRE_NON_NULL(device_count, err);
    if (capacity)
        CLMLP_REQUIRE_NON_NULL(devices, err);
    device_list list = {0};
    clmlp_status status = list_devices(&list, err);
    *device_count = status == CLMLP_OK ? list.count : 0;
    for (size_t i = 0; i < clmlp_min(*device_count, capacity); i++)
        devices[i] = list.devices[i].info;
    free(list.devices);
    return status;
}

/* ASCII alone, because in a Turkish locale "nvidia" is not the lower case of "NVIDIA". */
static int to_ascii_lower(char c)
{
    return c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : c;
}

static bool contains_ignoring_case(const char *text, const char *substring)
{
    for (size_t matched_length = 0; text[matched_length];) {
        if (to_ascii_lower(text[matched_length]) != to_ascii_lower(substring[matched_length])) {
            text++;
            matched_length = 0;
        } else if (!substring[++matched_length]) {
            return true;
        }
    }
    return false;
}

static bool equals_ignoring_case(const char *selector, const char *word)
{
    return strlen(selector) == strlen(word) && contains_ignoring_case(selector, word);
}

bool clmlp_is_host_selector(const char *selector)
{
    return equals_ignoring_case(selector, "host");
}

static bool matches_selector(const clmlp_device_info *info, const char *selector)
{
    if (!*selector)
        return true;
    if (selector[strspn(selector, "0123456789")] == '\0')
        return strtoull(selector, NULL, 10) == info->index;
    if (equals_ignoring_case(selector, "gpu"))
        return info->kind == CLMLP_DEVICE_GPU;
    if (equals_ignoring_case(selector, "cpu"))
        return info->kind == CLMLP_DEVICE_CPU;
    return contains_ignoring_case(info->name, selector) ||
           contains_ignoring_case(info->platform, selector) ||
           (equals_ignoring_case(selector, "pocl") &&
            contains_ignoring_case(info->version, selector));
}

/* Discrete GPUs, integrated GPUs, CPUs, then the rest; within each, the most arithmetic units. */
static uint64_t compute_device_priority(const clmlp_device_properties *properties)
{
    uint64_t device_type_priority = properties->info.kind == CLMLP_DEVICE_GPU
                                        ? (properties->has_unified_memory ? 2 : 3)
                                    : properties->info.kind == CLMLP_DEVICE_CPU ? 1
                                                                                : 0;
    uint64_t lane_count =
        properties->info.kind == CLMLP_DEVICE_CPU ? properties->float_lane_count : 1;
    return (device_type_priority << 32) + properties->info.compute_units * lane_count;
}

static clmlp_status choose_device(const device_list *list, const char *selector,
                                  clmlp_device_properties *out, clmlp_error *err)
{
    const clmlp_device_properties *best = NULL;
    char names[1024] = "";
    for (size_t i = 0; i < list->count; i++) {
        const clmlp_device_properties *properties = &list->devices[i];
        if (properties->info.usable && matches_selector(&properties->info, selector) &&
            (!best || compute_device_priority(properties) > compute_device_priority(best)))
            best = properties;
        clmlp_append_list_item(names, sizeof names, "%zu: %s (%s%s)", i, properties->info.name,
                               properties->info.platform,
                               properties->info.usable ? "" : "; " UNUSABLE_REASONS);
    }
    if (best) {
        *out = *best;
        return CLMLP_OK;
    }
    if (*selector)
        return CLMLP_FAIL(err, CLMLP_ERROR_NO_DEVICE,
                          "no usable device matches '%s'. The devices are %s", selector, names);
    return CLMLP_FAIL(err, CLMLP_ERROR_NO_DEVICE, "no device is usable: %s. " INSTALL_HINT, names);
}

clmlp_status clmlp_find_device(const char *selector, clmlp_device_properties *out, clmlp_error *err)
{
    device_list list = {0};
    clmlp_status status = list_devices(&list, err);
    if (status == CLMLP_OK)
        status = choose_device(&list, selector, out, err);
    free(list.devices);
    return status;
}

clmlp_status clmlp_query_device_by_id(cl_device_id id, clmlp_device_properties *out,
                                      clmlp_error *err)
{
    cl_platform_id platform;
    CLMLP_TRY(CL_CALL(err, clGetDeviceInfo, id, CL_DEVICE_PLATFORM, sizeof(cl_platform_id),
                      &platform, NULL));
    *out = clmlp_query_device(platform, id);
    device_list list = {0};
    list_devices(&list, NULL);
    out->info.index = SIZE_MAX;
    for (size_t i = 0; i < list.count; i++)
        out->info.index = list.devices[i].id == id ? i : out->info.index;
    free(list.devices);
    if (out->info.usable)
        return CLMLP_OK;
    return CLMLP_FAIL(err, CLMLP_ERROR_NO_DEVICE, "%s is " UNUSABLE_REASONS, out->info.name);
}
