#define _GNU_SOURCE /* NOLINT: for sched_getaffinity */

#include "base/thread.h"

#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

typedef enum worker_state { WORKER_IDLE, WORKER_BUSY, WORKER_EXITING } worker_state;

struct clmlp_worker {
    void (*function)(void *context);
    void *context;
    pthread_mutex_t mutex;
    pthread_cond_t state_changed;
    worker_state state;
    pthread_t thread;
};

static void set_state(clmlp_worker *worker, worker_state state)
{
    pthread_mutex_lock(&worker->mutex);
    worker->state = state;
    pthread_cond_broadcast(&worker->state_changed);
    pthread_mutex_unlock(&worker->mutex);
}

/* Returns the next state. */
static worker_state wait_while_state(clmlp_worker *worker, worker_state state)
{
    pthread_mutex_lock(&worker->mutex);
    while (worker->state == state)
        pthread_cond_wait(&worker->state_changed, &worker->mutex);
    state = worker->state;
    pthread_mutex_unlock(&worker->mutex);
    return state;
}

/* The creating thread may be bound to one processor, or have a real-time priority. */
static void reset_scheduling(void)
{
    pthread_setschedparam(pthread_self(), SCHED_OTHER, &(struct sched_param){0});
#ifdef __linux__
    cpu_set_t processors;
    if (sched_getaffinity(getpid(), sizeof processors, &processors) == 0)
        sched_setaffinity(0, sizeof processors, &processors);
#endif
}

static void *run_worker(void *argument)
{
    clmlp_worker *worker = argument;
    reset_scheduling();
    while (wait_while_state(worker, WORKER_IDLE) == WORKER_BUSY) {
        worker->function(worker->context);
        set_state(worker, WORKER_IDLE);
    }
    return NULL;
}

clmlp_worker *clmlp_worker_create(void (*function)(void *context), void *context)
{
    clmlp_worker *worker = malloc(sizeof *worker);
    if (!worker)
        return NULL;
    *worker =
        (clmlp_worker){function, context, PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER};
    /* The thread inherits this mask, so the application's signals go to its own threads. */
    sigset_t blocked_signals;
    sigset_t previous_signals;
    sigfillset(&blocked_signals);
    sigdelset(&blocked_signals, SIGSEGV);
    sigdelset(&blocked_signals, SIGBUS);
    pthread_sigmask(SIG_SETMASK, &blocked_signals, &previous_signals);
    int code = pthread_create(&worker->thread, NULL, run_worker, worker);
    pthread_sigmask(SIG_SETMASK, &previous_signals, NULL);
    if (code == 0)
        return worker;
    free(worker);
    return NULL;
}

void clmlp_worker_start(clmlp_worker *worker)
{
    set_state(worker, WORKER_BUSY);
}

void clmlp_worker_wait(clmlp_worker *worker)
{
    wait_while_state(worker, WORKER_BUSY);
}

void clmlp_worker_destroy(clmlp_worker *worker)
{
    set_state(worker, WORKER_EXITING);
    pthread_join(worker->thread, NULL);
    pthread_cond_destroy(&worker->state_changed);
    pthread_mutex_destroy(&worker->mutex);
    free(worker);
}

size_t clmlp_count_processors(void)
{
#ifdef __linux__
    cpu_set_t processors;
    if (sched_getaffinity(getpid(), sizeof processors, &processors) == 0)
        return (size_t)CPU_COUNT(&processors);
#endif
    long count = sysconf(_SC_NPROCESSORS_ONLN);
    return count > 0 ? (size_t)count : 1;
}

void clmlp_yield_processor(void)
{
    sched_yield();
}
