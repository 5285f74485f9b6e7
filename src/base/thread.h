/* Worker threads, which thread_posix.c and thread_windows.c implement. */
#ifndef CLMLP_BASE_THREAD_H
#define CLMLP_BASE_THREAD_H

#include <stddef.h>

/* A thread that calls one function each time it is started. */
typedef struct clmlp_worker clmlp_worker;

/* Returns NULL if the system has no resources for another thread. */
clmlp_worker *clmlp_worker_create(void (*function)(void *context), void *context);
void clmlp_worker_start(clmlp_worker *worker);
/* Returns when the call that was started has. */
void clmlp_worker_wait(clmlp_worker *worker);
/* The worker must not be running a call. */
void clmlp_worker_destroy(clmlp_worker *worker);

/* Returns how many processors the process may run on. */
size_t clmlp_count_processors(void);
void clmlp_yield_processor(void);

#endif
