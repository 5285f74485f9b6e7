#include "backend/device.h"

#include "base/thread.h"

#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

enum { MAX_HOST_THREAD_COUNT = 1024 };

void clmlp_log_message(const clmlp_device *device, clmlp_log_level level, const char *format, ...)
{
    if (!device->log)
        return;
    char message[2048];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    device->log(device->log_context, level, message);
}

clmlp_string_builder clmlp_device_build_cache_key_prefix(const clmlp_device *device)
{
    const clmlp_device_info *info = &device->info;
    clmlp_string_builder key = {0};
    clmlp_string_append(&key, "%s\n%s\n%s\n%s\n", info->platform, info->name, info->version,
                        info->driver);
    return key;
}

static clmlp_status choose_thread_count(const clmlp_device *device, size_t *count, clmlp_error *err)
{
    const char *text = getenv("CLMLP_HOST_THREADS");
    if (!*count && text && *text) {
        char *end;
        *count = strtoul(text, &end, 10);
        if (*end || *count < 1 || *count > MAX_HOST_THREAD_COUNT)
            return CLMLP_FAIL(err, CLMLP_ERROR_ARGUMENT,
                              "CLMLP_HOST_THREADS is '%s': expected an integer from 1 to %d", text,
                              MAX_HOST_THREAD_COUNT);
    }
    if (!*count)
        *count = device->mode == DEVICE_MODE_HOST ? 1 : clmlp_count_processors();
    *count = *count < MAX_HOST_THREAD_COUNT ? *count : MAX_HOST_THREAD_COUNT;
    return CLMLP_OK;
}

clmlp_status clmlp_device_configure(clmlp_device *device, const clmlp_device_options *options,
                                    clmlp_error *err)
{
    CLMLP_REQUIRE_NON_NULL(device, err);
    clmlp_device_options settings;
    CLMLP_TRY(CLMLP_COPY_VERSIONED_OPTIONS(&settings, cache_bytes, options, err));
    CLMLP_TRY(choose_thread_count(device, &settings.host_thread_count, err));
    clmlp_thread_pool *thread_pool = clmlp_thread_pool_create(settings.host_thread_count);
    if (!thread_pool)
        return CLMLP_NO_MEMORY(err, "the host's threads");
    clmlp_thread_pool_destroy(device->thread_pool);
    device->thread_pool = thread_pool;
    device->log = settings.log;
    device->log_context = settings.log_context;
    clmlp_cache_configure(&device->cache, &settings);
    return CLMLP_OK;
}

clmlp_status clmlp_device_init(clmlp_device *device, clmlp_device_mode mode, clmlp_error *err)
{
    device->mode = mode;
    CLMLP_TRY(clmlp_choose_instruction_set(&device->instruction_set, err));
    return clmlp_device_configure(device, NULL, err);
}

void clmlp_device_free_members(clmlp_device *device)
{
    clmlp_thread_pool_destroy(device->thread_pool);
    free(device->cache.directory);
}

clmlp_device_info clmlp_describe_host(const clmlp_device *device)
{
    clmlp_device_info info = {SIZE_MAX,
                              "host",
                              "clmlp",
                              .profile = device->instruction_set->name,
                              .kind = CLMLP_DEVICE_CPU,
                              .compute_units = (unsigned)clmlp_thread_pool_count_usable_threads(
                                  device->thread_pool, INFINITY),
                              .float64 = true,
                              .usable = true};
    snprintf(info.version, sizeof info.version, "%s", device->instruction_set->name);
    snprintf(info.driver, sizeof info.driver, "%s", clmlp_version());
    return info;
}
