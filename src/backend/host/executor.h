/* Runs a program on the caller's arrays, in tiles of rows. */
#ifndef CLMLP_BACKEND_HOST_EXECUTOR_H
#define CLMLP_BACKEND_HOST_EXECUTOR_H

#include "backend/host/program.h"
#include "base/thread_pool.h"
#include "model/arrays.h"

/* Starts zeroed, and then takes over a reference to a program. */
typedef struct clmlp_host_executor {
    clmlp_host_program *program;
    char *scratch;
    size_t scratch_row_count; /* over all threads */
    clmlp_memory_pool pool;
    /* Alternates, so that each run starts a layer with the weights that are still in the cache. */
    bool reverses_weight_panel_order;
    clmlp_random_state random_state; /* of the next run, which does not advance it */
} clmlp_host_executor;

/* Allocates what a run of up to row_count rows on up to thread_count threads needs. */
clmlp_status clmlp_host_executor_reserve(clmlp_host_executor *executor, size_t row_count,
                                         size_t thread_count, clmlp_error *err);

/* Maps the scratch memory, and has the dynamic linker bind the functions that the kernels call. */
void clmlp_host_executor_warm_up(clmlp_host_executor *executor);

/* `arrays` has port_count entries. If thread_count is 1, this makes no allocation, lock or system
 * call. Otherwise the caller has acquired that many threads from thread_pool. */
void clmlp_host_executor_run(clmlp_host_executor *executor, const clmlp_host_array *arrays,
                             size_t port_count, size_t row_count, clmlp_thread_pool *thread_pool,
                             size_t thread_count);

/* Leaves a zeroed struct, and accepts one. */
void clmlp_host_executor_destroy(clmlp_host_executor *executor);

#endif
