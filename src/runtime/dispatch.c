#include "runtime/dispatch.h"

#include "base/os.h"
#include "runtime/backend_timing.h"

#include <fenv.h>

/* No device returns host arrays in much less time than this. */
#define MIN_DEVICE_SECONDS 60e-6

/* The approximate time to start a driver and compile a net. */
#define COMPILATION_SECONDS 2.0
/* The approximate time of clmlp_time_backends. */
#define BENCHMARK_SECONDS 0.2

/* The last size class starts where either limit is reached. */
#define MAX_SIZE_CLASS_SECONDS 25e-3
#define MAX_SIZE_CLASS_BYTES (32 * CLMLP_MIB)

static double estimate_serial_seconds(const clmlp_net *net, size_t row_count)
{
    return clmlp_estimate_host_seconds(&net->dispatcher.host_cost, row_count);
}

static size_t count_usable_threads(const clmlp_net *net, size_t row_count)
{
    return clmlp_thread_pool_count_usable_threads(net->device->thread_pool,
                                                  estimate_serial_seconds(net, row_count));
}

static double estimate_host_seconds(const clmlp_net *net, size_t row_count)
{
    return estimate_serial_seconds(net, row_count) / (double)count_usable_threads(net, row_count);
}

void clmlp_reset_dispatcher(clmlp_net *net)
{
    clmlp_dispatcher *d = &net->dispatcher;
    *d = (clmlp_dispatcher){d->forced_backend,
                            clmlp_estimate_host_cost(net->model, clmlp_net_get_host_kernels(net)),
                            1};
    size_t row_bytes = 0;
    for (size_t i = 0; i < net->batch.port_count; i++)
        row_bytes += net->batch.arrays[i].row_bytes;
    double thread_count = (double)count_usable_threads(net, SIZE_MAX);
    while (d->host_cost.seconds_per_row * (double)d->max_size_class_row_count <
               MAX_SIZE_CLASS_SECONDS * thread_count &&
           2 * d->max_size_class_row_count * row_bytes <= MAX_SIZE_CLASS_BYTES &&
           d->max_size_class_row_count >> (SIZE_CLASS_COUNT - 1) == 0)
        d->max_size_class_row_count *= 2;
}

static struct clmlp_size_class *get_size_class(clmlp_net *net, size_t row_count)
{
    return &net->dispatcher.size_classes[clmlp_ceil_log2(
        clmlp_min(row_count, net->dispatcher.max_size_class_row_count))];
}

static clmlp_backend_choice get_backend(clmlp_net *net, size_t row_count)
{
    if (net->dispatcher.forced_backend)
        return net->dispatcher.forced_backend;
    if (estimate_host_seconds(net, row_count) < MIN_DEVICE_SECONDS ||
        get_size_class(net, row_count)->backend == BACKEND_HOST ||
        clmlp_device_check_not_forked(net->device, NULL) != CLMLP_OK)
        return BACKEND_HOST;
    return get_size_class(net, row_count)->backend;
}

/* The net falls back to the host if the device fails. A lack of memory may be transient. */
static clmlp_status choose_backend(clmlp_net *net, size_t row_count, clmlp_error *err)
{
    size_t timed_row_count = clmlp_min(row_count, net->dispatcher.max_size_class_row_count);
    clmlp_backend_seconds seconds;
    clmlp_error cause;
    clmlp_status status = clmlp_net_ensure_device_started(net, &cause);
    if (status == CLMLP_OK)
        status = clmlp_time_backends(net, timed_row_count, &seconds, &cause);
    if (status == CLMLP_ERROR_MEMORY && net->is_bound_to_device)
        return CLMLP_FAIL(err, status, "%s", cause.message);
    bool is_device_faster = status == CLMLP_OK && seconds.device < seconds.host;
    get_size_class(net, row_count)->backend = is_device_faster ? BACKEND_DEVICE : BACKEND_HOST;
    if (status == CLMLP_OK)
        clmlp_log_message(net->device, CLMLP_LOG_INFO,
                          "%zu rows take %.0f us on the host and %.0f us on the device",
                          timed_row_count, seconds.host * 1e6, seconds.device * 1e6);
    else
        clmlp_log_message(net->device, CLMLP_LOG_WARNING, "running %zu rows on the host: %s",
                          row_count, cause.message);
    return CLMLP_OK;
}

static bool has_built_pipeline(const clmlp_net *net, size_t row_count)
{
    for (const clmlp_pipeline *p = net->pipelines; p; p = p->next)
        if (p->stages && p->row_range.min <= row_count && row_count <= p->row_range.max)
            return true;
    return false;
}

/* A row count that is too small for a second thread is also too small for the device. */
static void update_fast_path_limit(clmlp_net *net, size_t row_count)
{
    if (estimate_serial_seconds(net, row_count) < CLMLP_MIN_PARALLEL_SECONDS)
        net->dispatcher.max_fast_path_row_count =
            clmlp_max(net->dispatcher.max_fast_path_row_count, row_count);
}

static clmlp_status run_with_undecided_backend(clmlp_net *net, clmlp_error *err)
{
    size_t row_count = net->batch.row_count;
    struct clmlp_size_class *size_class = get_size_class(net, row_count);
    if (size_class->accumulated_host_seconds + estimate_host_seconds(net, row_count) >
        (has_built_pipeline(net, row_count) ? BENCHMARK_SECONDS : COMPILATION_SECONDS))
        CLMLP_TRY(choose_backend(net, row_count, err));
    if (size_class->backend == BACKEND_DEVICE)
        return clmlp_net_run_on_device(net, &net->batch, err);
    double start_seconds = clmlp_get_monotonic_seconds();
    CLMLP_TRY(clmlp_net_run_on_host(net, &net->batch, err));
    size_class->accumulated_host_seconds += clmlp_get_monotonic_seconds() - start_seconds;
    return CLMLP_OK;
}

static clmlp_status select_backend_and_run(clmlp_net *net, clmlp_error *err)
{
    const clmlp_host_batch *batch = &net->batch;
    switch (get_backend(net, batch->row_count)) {
    case BACKEND_UNDECIDED:
        return run_with_undecided_backend(net, err);
    case BACKEND_DEVICE:
        return clmlp_net_run_on_device(net, &net->batch, err);
    case BACKEND_HOST:
        break;
    }
    CLMLP_TRY(clmlp_net_run_on_host(net, batch, err));
    update_fast_path_limit(net, batch->row_count);
    return CLMLP_OK;
}

clmlp_status clmlp_dispatch_batch(clmlp_net *net, clmlp_error *err)
{
    const clmlp_host_batch *batch = &net->batch;
    if (batch->row_count <= net->dispatcher.max_fast_path_row_count) {
        clmlp_host_executor_run(&net->host_executor, batch->arrays, batch->port_count,
                                batch->row_count, NULL, 1);
        return CLMLP_OK;
    }
    /* The estimates would raise the caller's exception flags. */
    fenv_t environment;
    feholdexcept(&environment);
    clmlp_status status = select_backend_and_run(net, err);
    fesetenv(&environment);
    return status;
}

clmlp_status clmlp_prepare_dispatcher(clmlp_net *net, clmlp_row_range row_range,
                                      clmlp_row_range *device_row_range, clmlp_error *err)
{
    size_t max_host_row_count = 0;
    *device_row_range = (clmlp_row_range){0};
    for (size_t class_max_row_count = row_range.max, class_min_row_count;
         class_max_row_count >= row_range.min; class_max_row_count = class_min_row_count - 1) {
        size_t size_class_row_count =
            (size_t)1 << clmlp_ceil_log2(
                clmlp_min(class_max_row_count, net->dispatcher.max_size_class_row_count));
        class_min_row_count = clmlp_max(size_class_row_count / 2 + 1, row_range.min);
        if (get_backend(net, class_max_row_count) == BACKEND_UNDECIDED)
            CLMLP_TRY(choose_backend(net, class_max_row_count, err));
        /* The decision must outlast a change of the thread count. */
        if (!get_size_class(net, class_max_row_count)->backend)
            get_size_class(net, class_max_row_count)->backend =
                get_backend(net, class_max_row_count);
        if (get_backend(net, class_max_row_count) == BACKEND_DEVICE)
            *device_row_range = clmlp_merge_row_ranges(
                *device_row_range, (clmlp_row_range){class_min_row_count, class_max_row_count});
        if (get_backend(net, class_min_row_count) == BACKEND_HOST)
            max_host_row_count = clmlp_max(max_host_row_count, class_max_row_count);
    }
    return max_host_row_count ? clmlp_net_warm_up_host(net, max_host_row_count, err) : CLMLP_OK;
}

size_t clmlp_count_threads_if_on_host(clmlp_net *net, size_t row_count)
{
    clmlp_backend_choice backend = get_backend(net, row_count);
    if (backend == BACKEND_UNDECIDED && clmlp_net_ensure_device_started(net, NULL) != CLMLP_OK)
        backend = BACKEND_HOST;
    return backend == BACKEND_HOST ? count_usable_threads(net, row_count) : 0;
}
