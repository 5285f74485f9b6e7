/* Threads that share tasks of tens of microseconds. Waking a thread takes as long, so a worker
 * polls for a while after each task, and the caller runs any task that its worker has not started.
 */
#ifndef CLMLP_BASE_THREAD_POOL_H
#define CLMLP_BASE_THREAD_POOL_H

#include <stddef.h>

/* Shorter work stays on the calling thread. */
#define CLMLP_MIN_PARALLEL_SECONDS 16e-6

typedef struct clmlp_thread_pool clmlp_thread_pool;
typedef void clmlp_task_function(const void *context, size_t task_index);

/* thread_count includes the caller. Workers are created on first use. Returns NULL when out of
 * memory. */
clmlp_thread_pool *clmlp_thread_pool_create(size_t thread_count);
/* Accepts NULL. */
void clmlp_thread_pool_destroy(clmlp_thread_pool *pool);

/* Returns the most threads that work of serial_seconds can use, including the caller. */
size_t clmlp_thread_pool_count_usable_threads(const clmlp_thread_pool *pool, double serial_seconds);

/* Creates those threads in advance, unless the pool is in use. */
void clmlp_thread_pool_create_workers(clmlp_thread_pool *pool, double serial_seconds);

/* Returns how many tasks that work should have now. If that is above 1, the caller has the pool
 * until it releases it. The call never waits for another user. */
size_t clmlp_thread_pool_acquire(clmlp_thread_pool *pool, double serial_seconds);
void clmlp_thread_pool_release(clmlp_thread_pool *pool);

/* Returns when `function` has completed for each task. task_count is at most the acquired count. */
void clmlp_thread_pool_run(clmlp_thread_pool *pool, size_t task_count,
                           clmlp_task_function *function, const void *context);

#endif
