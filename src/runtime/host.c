/* A net's use of the host backend. Its weights are packed on first use. */
#include "runtime/net.h"

const clmlp_host_kernel_table *clmlp_net_get_host_kernels(const clmlp_net *net)
{
    const clmlp_instruction_set *set = net->device->instruction_set;
    return net->model->precision == CLMLP_FLOAT64 ? set->float64_kernels : set->float32_kernels;
}

/* Also returns the estimated time on one thread. */
static clmlp_status reserve_host_executor(clmlp_net *net, size_t row_count, double *seconds,
                                          clmlp_error *err)
{
    if (!net->host_executor.program)
        CLMLP_TRY(clmlp_host_program_create(net->model, clmlp_net_get_host_kernels(net),
                                            &net->host_executor.program, err));
    *seconds = clmlp_estimate_host_seconds(&net->host_executor.program->cost, row_count);
    return clmlp_host_executor_reserve(
        &net->host_executor, row_count,
        clmlp_thread_pool_count_usable_threads(net->device->thread_pool, *seconds), err);
}

clmlp_status clmlp_net_run_on_host(clmlp_net *net, const clmlp_host_batch *batch, clmlp_error *err)
{
    clmlp_thread_pool *pool = net->device->thread_pool;
    double seconds;
    CLMLP_TRY(reserve_host_executor(net, batch->row_count, &seconds, err));
    size_t thread_count = clmlp_thread_pool_acquire(pool, seconds);
    clmlp_host_executor_run(&net->host_executor, batch->arrays, batch->port_count, batch->row_count,
                            pool, thread_count);
    if (thread_count > 1)
        clmlp_thread_pool_release(pool);
    return CLMLP_OK;
}

clmlp_status clmlp_net_warm_up_host(clmlp_net *net, size_t max_row_count, clmlp_error *err)
{
    double seconds;
    CLMLP_TRY(reserve_host_executor(net, max_row_count, &seconds, err));
    clmlp_host_executor_warm_up(&net->host_executor);
    clmlp_thread_pool_create_workers(net->device->thread_pool, seconds);
    return CLMLP_OK;
}

void clmlp_net_release_host_executor(clmlp_net *net)
{
    clmlp_host_executor_destroy(&net->host_executor);
    net->dispatcher.max_fast_path_row_count = 0;
}
