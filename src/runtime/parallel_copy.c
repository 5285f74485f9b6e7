#include "runtime/parallel_copy.h"

#include "base/memory.h"

#include <string.h>

/* The least that repays creating a thread, and waking one. */
enum { MIN_BYTES_PER_WORKER = 2 << 20, MIN_BYTES_PER_TASK = 256 << 10, PAGE_BYTES = 4096 };

static void run_copy_task(void *context)
{
    const clmlp_copy_task *task = context;
    memcpy(task->destination, task->source, task->bytes);
}

void clmlp_copy_pool_init(clmlp_copy_pool *pool, size_t total_bytes)
{
    size_t thread_count = clmlp_min(total_bytes / MIN_BYTES_PER_WORKER, MAX_COPY_WORKERS + 1);
    if (thread_count > 1)
        thread_count = clmlp_min(thread_count, clmlp_count_processors());
    for (size_t i = 0; i + 1 < thread_count; i++) {
        if (!(pool->workers[i] = clmlp_worker_create(run_copy_task, &pool->tasks[i])))
            return;
        pool->worker_count++;
    }
}

void clmlp_copy_in_parallel(clmlp_copy_pool *pool, void *destination, const void *source,
                            size_t bytes)
{
    size_t task_count = clmlp_max(clmlp_min(bytes / MIN_BYTES_PER_TASK, pool->worker_count + 1), 1);
    size_t task_bytes = bytes / task_count / PAGE_BYTES * PAGE_BYTES;
    clmlp_copy_task remaining_task = {destination, source, bytes};
    for (size_t i = 0; i + 1 < task_count; i++) {
        pool->tasks[i] =
            (clmlp_copy_task){remaining_task.destination, remaining_task.source, task_bytes};
        clmlp_worker_start(pool->workers[i]);
        remaining_task = (clmlp_copy_task){remaining_task.destination + task_bytes,
                                           remaining_task.source + task_bytes,
                                           remaining_task.bytes - task_bytes};
    }
    run_copy_task(&remaining_task);
    for (size_t i = 0; i + 1 < task_count; i++)
        clmlp_worker_wait(pool->workers[i]);
}

void clmlp_copy_pool_destroy(clmlp_copy_pool *pool)
{
    while (pool->worker_count)
        clmlp_worker_destroy(pool->workers[--pool->worker_count]);
}
