/* Copies memory on several threads, because one thread has a fraction of a GPU link's bandwidth. */
#ifndef CLMLP_RUNTIME_PARALLEL_COPY_H
#define CLMLP_RUNTIME_PARALLEL_COPY_H

#include "base/thread.h"

enum { MAX_COPY_WORKERS = 7 };

typedef struct clmlp_copy_task {
    char *destination;
    const char *source;
    size_t bytes;
} clmlp_copy_task;

/* Starts zeroed, and must not move. */
typedef struct clmlp_copy_pool {
    clmlp_worker *workers[MAX_COPY_WORKERS];
    clmlp_copy_task tasks[MAX_COPY_WORKERS];
    size_t worker_count;
} clmlp_copy_pool;

/* Creates as many workers as are useful, and available, for copies of total_bytes in all. */
void clmlp_copy_pool_init(clmlp_copy_pool *pool, size_t total_bytes);
/* Like memcpy. The calling thread copies a part too. */
void clmlp_copy_in_parallel(clmlp_copy_pool *pool, void *destination, const void *source,
                            size_t bytes);
void clmlp_copy_pool_destroy(clmlp_copy_pool *pool);

#endif
