#include "base/thread_pool.h"

#include "base/memory.h"
#include "base/os.h"
#include "base/thread.h"

#include <math.h>
#include <stdatomic.h>
#include <stdlib.h>

/* How long an idle worker polls. Work that follows earlier work within this time is in a loop. */
#define POLL_TIMEOUT_SECONDS 300e-6
/* The least work for each thread, in a loop and outside one. */
#define MIN_TASK_SECONDS_IF_POLLING (CLMLP_MIN_PARALLEL_SECONDS / 2)
#define MIN_TASK_SECONDS_IF_SLEEPING 100e-6

enum { POLLS_PER_YIELD = 512, CACHE_LINE_PAIR_BYTES = 128 };

enum { TASK_NONE, TASK_POSTED, TASK_RUNNING };

typedef struct worker_slot {
    char padding[CACHE_LINE_PAIR_BYTES];
    atomic_int task_state;
    atomic_bool is_polling;
    atomic_bool is_stopping;
    clmlp_task_function *function;
    const void *context;
    size_t task_index;
    clmlp_worker *worker;
} worker_slot;

struct clmlp_thread_pool {
    size_t thread_count;
    atomic_bool is_acquired;
    double last_release_timestamp;
    unsigned long owner_process_id; /* that has the workers; 0 before the first */
    worker_slot slots[];            /* indexed by task; the first is the caller's, and unused */
};

static void pause_processor(void)
{
#if defined(__x86_64__) || defined(__i386__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("yield");
#endif
}

static bool try_run_task(worker_slot *slot)
{
    int expected = TASK_POSTED;
    if (slot->task_state != expected ||
        !atomic_compare_exchange_strong(&slot->task_state, &expected, TASK_RUNNING))
        return false;
    slot->function(slot->context, slot->task_index);
    atomic_store_explicit(&slot->task_state, TASK_NONE, memory_order_release);
    return true;
}

static void poll_for_tasks(void *context)
{
    worker_slot *slot = context;
    double deadline = INFINITY;
    while (!slot->is_stopping) {
        bool has_run_task = false;
        for (size_t i = 0; i < POLLS_PER_YIELD; i++, pause_processor())
            has_run_task |= try_run_task(slot);
        double now = clmlp_get_monotonic_seconds();
        deadline = has_run_task || deadline == INFINITY ? now + POLL_TIMEOUT_SECONDS : deadline;
        if (now > deadline)
            break;
        if (!has_run_task)
            clmlp_yield_processor();
    }
    slot->is_polling = false;
}

clmlp_thread_pool *clmlp_thread_pool_create(size_t thread_count)
{
    clmlp_thread_pool *pool = calloc(1, sizeof *pool + (thread_count + 1) * sizeof *pool->slots);
    if (pool)
        pool->thread_count = thread_count;
    return pool;
}

/* The child of a fork has none of its parent's workers. */
static bool owns_workers(clmlp_thread_pool *pool)
{
    if (!pool->owner_process_id)
        pool->owner_process_id = clmlp_get_process_id();
    return pool->owner_process_id == clmlp_get_process_id();
}

void clmlp_thread_pool_destroy(clmlp_thread_pool *pool)
{
    for (size_t i = 1; pool && i < pool->thread_count && owns_workers(pool); i++) {
        worker_slot *slot = &pool->slots[i];
        slot->is_stopping = true;
        if (slot->worker) {
            clmlp_worker_wait(slot->worker);
            clmlp_worker_destroy(slot->worker);
        }
    }
    free(pool);
}

static size_t clamp_task_count(const clmlp_thread_pool *pool, double max_task_count)
{
    return max_task_count < (double)pool->thread_count ? clmlp_max((size_t)max_task_count, 1)
                                                       : pool->thread_count;
}

size_t clmlp_thread_pool_count_usable_threads(const clmlp_thread_pool *pool, double serial_seconds)
{
    return clamp_task_count(pool, serial_seconds / MIN_TASK_SECONDS_IF_POLLING);
}

static bool ensure_worker_is_polling(clmlp_thread_pool *pool, worker_slot *slot)
{
    if (slot->is_polling)
        return true;
    if (!owns_workers(pool) ||
        (!slot->worker && !(slot->worker = clmlp_worker_create(poll_for_tasks, slot))))
        return false;
    clmlp_worker_wait(slot->worker);
    slot->is_polling = true;
    clmlp_worker_start(slot->worker);
    return true;
}

size_t clmlp_thread_pool_acquire(clmlp_thread_pool *pool, double serial_seconds)
{
    size_t max_count = clmlp_thread_pool_count_usable_threads(pool, serial_seconds);
    if (max_count == 1 || atomic_exchange(&pool->is_acquired, true))
        return 1;
    double now = clmlp_get_monotonic_seconds();
    if (now > pool->last_release_timestamp + POLL_TIMEOUT_SECONDS)
        max_count = clamp_task_count(pool, serial_seconds / MIN_TASK_SECONDS_IF_SLEEPING);
    size_t count = 1;
    while (count < max_count && ensure_worker_is_polling(pool, &pool->slots[count]))
        count++;
    if (count == 1) {
        pool->last_release_timestamp = now + serial_seconds;
        pool->is_acquired = false;
    }
    return count;
}

void clmlp_thread_pool_create_workers(clmlp_thread_pool *pool, double serial_seconds)
{
    double scaled_serial_seconds =
        serial_seconds * MIN_TASK_SECONDS_IF_SLEEPING / MIN_TASK_SECONDS_IF_POLLING;
    if (serial_seconds >= CLMLP_MIN_PARALLEL_SECONDS &&
        clmlp_thread_pool_acquire(pool, scaled_serial_seconds) > 1)
        clmlp_thread_pool_release(pool);
}

void clmlp_thread_pool_release(clmlp_thread_pool *pool)
{
    pool->last_release_timestamp = clmlp_get_monotonic_seconds();
    atomic_store_explicit(&pool->is_acquired, false, memory_order_release);
}

void clmlp_thread_pool_run(clmlp_thread_pool *pool, size_t task_count,
                           clmlp_task_function *function, const void *context)
{
    for (size_t i = 1; i < task_count; i++) {
        worker_slot *slot = &pool->slots[i];
        slot->function = function;
        slot->context = context;
        slot->task_index = i;
        atomic_store_explicit(&slot->task_state, TASK_POSTED, memory_order_release);
    }
    function(context, 0);
    for (size_t i = task_count; i-- > 1;)
        try_run_task(&pool->slots[i]);
    for (size_t i = 1, poll_count = 1; i < task_count; i++)
        for (; pool->slots[i].task_state != TASK_NONE; poll_count++)
            poll_count % POLLS_PER_YIELD ? pause_processor() : clmlp_yield_processor();
}
