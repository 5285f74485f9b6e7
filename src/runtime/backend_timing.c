#include "runtime/backend_timing.h"

#include "base/os.h"
#include "runtime/net.h"

enum { MIN_SAMPLE_COUNT = 3, MAX_SAMPLE_COUNT = 15 };
#define SAMPLING_SECONDS 0.02

typedef clmlp_status batch_runner(clmlp_net *net, const clmlp_host_batch *batch, clmlp_error *err);

/* Some kernels skip zeros, so zeros would understate their time. */
static clmlp_status create_random_arrays(const clmlp_net *net, clmlp_host_batch *batch,
                                         clmlp_memory_pool *pool, clmlp_error *err)
{
    uint64_t seed = 1;
    if (!(batch->arrays =
              clmlp_memory_pool_allocate(pool, batch->port_count, sizeof *batch->arrays)))
        return CLMLP_NO_MEMORY(err, "timing the net");
    for (size_t i = 0; i < batch->port_count; i++) {
        clmlp_host_array *array = &batch->arrays[i];
        *array = net->batch.arrays[i];
        array->data = array->is_used
                          ? clmlp_memory_pool_allocate(pool, batch->row_count, array->row_bytes)
                          : NULL;
        if (array->is_used && !array->data)
            return CLMLP_NO_MEMORY(err, "timing the net");
        for (size_t k = 0; array->data && !array->is_output && k < batch->row_count * array->width;
             k++)
            clmlp_element_set(
                net->model->precision, array->data, k,
                clmlp_draw_random_input_element(clmlp_get_port(net->model, i), &seed));
    }
    return CLMLP_OK;
}

static clmlp_status time_runs(clmlp_net *net, const clmlp_host_batch *batch,
                              batch_runner *run_batch, double *median_seconds, clmlp_error *err)
{
    double seconds[MAX_SAMPLE_COUNT];
    size_t count = 0;
    CLMLP_TRY(run_batch(net, batch, err));
    for (double total = 0;
         count < MIN_SAMPLE_COUNT || (count < MAX_SAMPLE_COUNT && total < SAMPLING_SECONDS);
         count++) {
        double start_seconds = clmlp_get_monotonic_seconds();
        CLMLP_TRY(run_batch(net, batch, err));
        total += seconds[count] = clmlp_get_monotonic_seconds() - start_seconds;
    }
    clmlp_sort_doubles(seconds, count);
    *median_seconds = seconds[count / 2];
    return CLMLP_OK;
}

clmlp_status clmlp_time_backends(clmlp_net *net, size_t row_count, clmlp_backend_seconds *seconds,
                                 clmlp_error *err)
{
    clmlp_memory_pool pool = {0};
    clmlp_host_batch batch = net->batch;
    batch.row_count = row_count;
    clmlp_status status = create_random_arrays(net, &batch, &pool, err);
    if (status == CLMLP_OK)
        status = time_runs(net, &batch, clmlp_net_run_on_device, &seconds->device, err);
    if (status == CLMLP_OK)
        status = time_runs(net, &batch, clmlp_net_run_on_host, &seconds->host, err);
    clmlp_memory_pool_free(&pool);
    return status;
}
