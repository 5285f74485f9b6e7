/* Program binaries on disk. An entry holds its whole key and a checksum, because drivers crash on
 * a binary that is corrupt or from another driver. */
#ifndef CLMLP_BACKEND_CACHE_H
#define CLMLP_BACKEND_CACHE_H

#include "base/error.h"

typedef struct clmlp_cache {
    char *directory; /* NULL when there is no cache; the owner frees it */
    uint64_t max_bytes;
} clmlp_cache;

void clmlp_cache_configure(clmlp_cache *cache, const clmlp_device_options *options);

/* The caller frees *binary, which is NULL when there is no such entry, and after a failure. */
clmlp_status clmlp_cache_read(const clmlp_cache *cache, const char *key, unsigned char **binary,
                              size_t *size, clmlp_error *err);
clmlp_status clmlp_cache_write(const clmlp_cache *cache, const char *key,
                               const unsigned char *binary, size_t size, clmlp_error *err);

#endif
