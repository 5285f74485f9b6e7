/* The public calls that run a net on host arrays. They may take a tenth of a microsecond, so what
 * they check is computed when the net is created. */
#include "runtime/run.h"

#include "runtime/dispatch.h"

static clmlp_status transfer_and_run(clmlp_net *net, clmlp_pipeline *pipeline, const void *context,
                                     clmlp_error *err)
{
    const clmlp_host_batch *batch = context;
    bool is_staged = net->profile.uses_staging_buffers;
    /* OpenCL leaves two buffers over the same host memory undefined. */
    for (size_t i = 0; i < batch->port_count; i++)
        for (size_t k = 0; k < i; k++)
            is_staged |=
                clmlp_host_arrays_overlap(&batch->arrays[i], &batch->arrays[k], batch->row_count);
    return is_staged ? clmlp_run_staged(pipeline, batch, &net->staging, err)
                     : clmlp_run_zero_copy(pipeline, batch, err);
}

clmlp_status clmlp_net_run_on_device(clmlp_net *net, const clmlp_host_batch *batch,
                                     clmlp_error *err)
{
    return clmlp_net_call_with_pipeline(net, batch->row_count, transfer_and_run, batch, err);
}

clmlp_status clmlp_report_array_overlap(const clmlp_model *model, size_t first_port_index,
                                        size_t second_port_index, clmlp_error *err)
{
    return CLMLP_FAIL(err, CLMLP_ERROR_ARGUMENT, "the arrays for '%s' and '%s' overlap",
                      clmlp_get_port(model, first_port_index)->name,
                      clmlp_get_port(model, second_port_index)->name);
}

clmlp_status clmlp_net_run_current_batch(clmlp_net *net, size_t first_row, size_t row_count,
                                         clmlp_error *err)
{
    if (net->index_check)
        CLMLP_TRY(clmlp_index_check_run(net->index_check, net->batch.arrays, first_row, row_count,
                                        net->random_state, err));
    net->batch.row_count = row_count;
    net->host_executor.random_state = net->random_state;
    CLMLP_TRY(clmlp_dispatch_batch(net, err));
    net->random_state.row_index += row_count;
    return CLMLP_OK;
}

static clmlp_status run_batch(clmlp_net *net, size_t row_count, clmlp_error *err)
{
    if (row_count == 0)
        return CLMLP_OK;
    const clmlp_host_array *arrays = net->batch.arrays;
    for (size_t i = 0; i < net->batch.port_count; i++) {
        if (!arrays[i].data || row_count > arrays[i].max_row_count)
            CLMLP_TRY(clmlp_check_port_array(clmlp_get_port(net->model, i), arrays[i].data,
                                             row_count, err));
        for (size_t k = 0; arrays[i].is_output && k < i; k++)
            if (clmlp_host_arrays_overlap(&arrays[i], &arrays[k], row_count))
                return clmlp_report_array_overlap(net->model, k, i, err);
    }
    return clmlp_net_run_current_batch(net, 0, row_count, err);
}

clmlp_status clmlp_net_run_arrays(clmlp_net *net, clmlp_type type, const void *const *inputs,
                                  void *const *outputs, size_t row_count, clmlp_error *err)
{
    CLMLP_REQUIRE_NON_NULL(net, err);
    const clmlp_model *model = net->model;
    if (type != model->precision)
        return CLMLP_FAIL(err, CLMLP_ERROR_ARGUMENT,
                          "the arrays are %s, but the net computes in %s", clmlp_type_name(type),
                          clmlp_type_name(model->precision));
    for (size_t i = 0; row_count && i < net->batch.port_count; i++) {
        clmlp_host_array *array = &net->batch.arrays[i];
        if (array->is_output)
            array->data = outputs && array->is_used ? outputs[i - model->input_count] : NULL;
        else
            array->data = inputs && array->is_used ? (char *)inputs[i] : NULL;
    }
    return run_batch(net, row_count, err);
}

clmlp_status clmlp_net_run(clmlp_net *net, const float *x, float *y, size_t row_count,
                           clmlp_error *err)
{
    CLMLP_REQUIRE_NON_NULL(net, err);
    if (net->model->precision != CLMLP_FLOAT32)
        return CLMLP_FAIL(err, CLMLP_ERROR_ARGUMENT,
                          "the net computes in float64: call clmlp_net_run_arrays, or create it "
                          "with CLMLP_PRECISION_FLOAT32");
    size_t input_count = 0;
    size_t output_count = 0;
    for (size_t i = 0; i < net->batch.port_count; i++) {
        clmlp_host_array *array = &net->batch.arrays[i];
        input_count += array->is_used && !array->is_output;
        output_count += array->is_used && array->is_output;
        array->data = !array->is_used ? NULL : array->is_output ? (char *)y : (char *)x;
    }
    if (input_count != 1 || output_count != 1)
        return CLMLP_FAIL(err, CLMLP_ERROR_ARGUMENT,
                          "clmlp_net_run takes one input and one output, and the model has %zu and "
                          "%zu: call clmlp_net_run_arrays, or choose an output when loading",
                          input_count, output_count);
    return run_batch(net, row_count, err);
}
