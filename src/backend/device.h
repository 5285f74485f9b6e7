/* The part of a device that does not depend on its driver. */
#ifndef CLMLP_BACKEND_DEVICE_H
#define CLMLP_BACKEND_DEVICE_H

#include "backend/cache.h"
#include "backend/host/instruction_sets.h"
#include "base/text.h"
#include "base/thread_pool.h"
#include "plan/profile.h"

typedef enum clmlp_device_mode {
    DEVICE_MODE_AUTOMATIC, /* the host, and the best OpenCL device once work needs it */
    DEVICE_MODE_OPENCL,
    DEVICE_MODE_HOST
} clmlp_device_mode;

struct clmlp_device {
    clmlp_device_mode mode;
    const clmlp_instruction_set *instruction_set;
    clmlp_thread_pool *thread_pool;
    /* These three are valid once the driver has been started. Without one, `info` is the host's. */
    clmlp_device_info info;
    clmlp_device_caps caps;
    size_t host_pointer_alignment; /* in bytes; the driver copies a host array that has less */
    void (*log)(void *context, clmlp_log_level level, const char *message);
    void *log_context;
    clmlp_cache cache;
    struct clmlp_pinned_array *pinned_arrays; /* a list; guarded by the global mutex */
    void (*on_destroy)(void);                 /* may be NULL; guarded by the global mutex */
};

/* Initialises a zeroed struct. Destroy it even after a failure. */
clmlp_status clmlp_device_init(clmlp_device *device, clmlp_device_mode mode, clmlp_error *err);
void clmlp_device_free_members(clmlp_device *device);

clmlp_device_info clmlp_describe_host(const clmlp_device *device);

/* Returns the start of a cache key, which names the device and its driver. */
clmlp_string_builder clmlp_device_build_cache_key_prefix(const clmlp_device *device);

CLMLP_PRINTF(3)
void clmlp_log_message(const clmlp_device *device, clmlp_log_level level, const char *format, ...);

#endif
