/* A worker is a work item of the process's thread pool. */
#include "base/thread.h"

#include <stdlib.h>
#include <windows.h>

struct clmlp_worker {
    void (*function)(void *context);
    void *context;
    PTP_WORK work;
};

static void CALLBACK run_worker(PTP_CALLBACK_INSTANCE instance, void *argument, PTP_WORK work)
{
    const clmlp_worker *worker = argument;
    (void)instance;
    (void)work;
    worker->function(worker->context);
}

clmlp_worker *clmlp_worker_create(void (*function)(void *context), void *context)
{
    clmlp_worker *worker = malloc(sizeof *worker);
    if (!worker)
        return NULL;
    *worker = (clmlp_worker){function, context, CreateThreadpoolWork(run_worker, worker, NULL)};
    if (worker->work)
        return worker;
    free(worker);
    return NULL;
}

void clmlp_worker_start(clmlp_worker *worker)
{
    SubmitThreadpoolWork(worker->work);
}

void clmlp_worker_wait(clmlp_worker *worker)
{
    WaitForThreadpoolWorkCallbacks(worker->work, FALSE);
}

void clmlp_worker_destroy(clmlp_worker *worker)
{
    CloseThreadpoolWork(worker->work);
    free(worker);
}

size_t clmlp_count_processors(void)
{
    SYSTEM_INFO info;
    GetSystemInfo(&info);
    return info.dwNumberOfProcessors;
}

void clmlp_yield_processor(void)
{
    SwitchToThread();
}
