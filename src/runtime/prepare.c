#include "runtime/prepare.h"

#include "runtime/dispatch.h"
#include "runtime/typed_inputs.h"

typedef struct prepare_request {
    clmlp_row_range row_range;
    bool includes_host_arrays;
} prepare_request;

static clmlp_status warm_up_on_zeros(clmlp_net *net, clmlp_pipeline *pipeline,
                                     clmlp_row_range chunk_row_range, size_t row_count,
                                     clmlp_error *err)
{
    const clmlp_host_batch *batch = &net->batch;
    clmlp_status status = CLMLP_OK;
    for (size_t i = 0; i < batch->port_count; i++) {
        size_t bytes = row_count * batch->arrays[i].row_bytes;
        clmlp_buffer buffer = {0};
        if (status == CLMLP_OK && batch->arrays[i].data)
            status = clmlp_buffer_create_zeroed(net->device, bytes, &buffer, err);
        batch->views[i] = clmlp_make_packed_view(buffer.memory, batch->arrays[i].width);
    }
    if (status == CLMLP_OK)
        status = clmlp_pipeline_warm_up(pipeline, batch->views, chunk_row_range, row_count, err);
    for (size_t i = 0; i < batch->port_count; i++)
        clmlp_buffer_release(&(clmlp_buffer){batch->views[i].memory});
    return status;
}

static clmlp_status prepare_pipeline(clmlp_net *net, clmlp_pipeline *pipeline, const void *context,
                                     clmlp_error *err)
{
    const prepare_request *request = context;
    const clmlp_plan *plan = &pipeline->plan;
    /* Any address marks the ports that have arrays. */
    for (size_t i = 0; i < net->batch.port_count; i++)
        net->batch.arrays[i].data = net->batch.arrays[i].is_used ? (char *)net : NULL;
    net->batch.row_count = request->row_range.max;
    size_t max_unchunked_row_count = plan->max_chunk_rows;
    if (request->includes_host_arrays && net->profile.uses_staging_buffers) {
        CLMLP_TRY(clmlp_staging_reserve(pipeline, &net->batch, &net->staging, err));
        max_unchunked_row_count = clmlp_choose_staging_chunk_row_count(pipeline, &net->batch);
    }
    /* Only a prologue depends on the minimum, and the last of several chunks may have any size. */
    bool has_prologue = false;
    for (size_t i = 0; i < plan->stage_count; i++)
        has_prologue |= clmlp_plan_get_family(plan, &plan->stages[i])->prepare_prologue != NULL;
    clmlp_row_range chunk_row_range = {
        has_prologue && request->row_range.max <= max_unchunked_row_count
            ? clmlp_max(request->row_range.min, pipeline->row_range.min)
            : 1,
        clmlp_min(request->row_range.max, plan->max_chunk_rows)};
    clmlp_row_range warmed_up_row_range = pipeline->warmed_up_chunk_row_range;
    if (warmed_up_row_range.max && warmed_up_row_range.min <= chunk_row_range.min &&
        chunk_row_range.max <= warmed_up_row_range.max)
        return CLMLP_OK;
    chunk_row_range = clmlp_merge_row_ranges(warmed_up_row_range, chunk_row_range);
    /* A CPU driver may compile a kernel again for a large launch. */
    return warm_up_on_zeros(
        net, pipeline, chunk_row_range,
        has_prologue || net->device->info.kind != CLMLP_DEVICE_GPU ? chunk_row_range.max : 1, err);
}

/* From the most rows down, so that shared buffers are allocated once. */
static clmlp_status prepare_row_range(clmlp_net *net, prepare_request request, clmlp_error *err)
{
    while (request.row_range.max >= request.row_range.min) {
        clmlp_pipeline *pipeline;
        CLMLP_TRY(clmlp_net_call_with_pipeline(net, request.row_range.max, prepare_pipeline,
                                               &request, err));
        CLMLP_TRY(clmlp_net_get_pipeline(net, request.row_range.max, &pipeline, err));
        request.row_range.max = pipeline->row_range.min - 1;
    }
    return CLMLP_OK;
}

clmlp_status clmlp_net_prepare_for_device_buffers(clmlp_net *net, size_t row_count,
                                                  clmlp_error *err)
{
    return prepare_row_range(net, (prepare_request){{row_count, row_count}}, err);
}

/* Device buffers need kernels even for the row counts that host arrays do not. */
static bool may_run_on_device_buffers(clmlp_net *net)
{
    return !net->dispatcher.forced_backend && clmlp_device_may_have_external_buffers(net->device) &&
           clmlp_net_ensure_device_started(net, NULL) == CLMLP_OK;
}

clmlp_status clmlp_net_prepare(clmlp_net *net, size_t min_row_count, size_t max_row_count,
                               clmlp_error *err)
{
    CLMLP_REQUIRE_NON_NULL(net, err);
    if (min_row_count > max_row_count)
        return CLMLP_FAIL(err, CLMLP_ERROR_ARGUMENT,
                          "min_row_count is %zu, above max_row_count of %zu", min_row_count,
                          max_row_count);
    if (max_row_count == 0)
        return CLMLP_OK;
    clmlp_row_range row_range = {clmlp_max(min_row_count, 1), max_row_count};
    clmlp_row_range device_row_range;
    /* First, so that the dispatcher does not take a failure for a reason to use the host. */
    if (may_run_on_device_buffers(net))
        CLMLP_TRY(prepare_row_range(net, (prepare_request){row_range, false}, err));
    CLMLP_TRY(clmlp_prepare_dispatcher(net, row_range, &device_row_range, err));
    if (device_row_range.max)
        CLMLP_TRY(prepare_row_range(net, (prepare_request){device_row_range, true}, err));
    for (size_t i = 0; i < net->model->input_count; i++)
        if (!clmlp_type_is_float(net->model->inputs[i].port.type))
            CLMLP_TRY(clmlp_net_reserve_typed_inputs(net, max_row_count, err));
    clmlp_device_save_programs(net->device);
    net->prepared_row_range = clmlp_merge_row_ranges(net->prepared_row_range, row_range);
    return CLMLP_OK;
}

static clmlp_status clone_pipelines(clmlp_net *clone, const clmlp_net *net, clmlp_error *err)
{
    for (const clmlp_pipeline *source = net->pipelines; source; source = source->next) {
        clmlp_pipeline *pipeline;
        if (!source->stages)
            continue;
        CLMLP_TRY(
            clmlp_net_add_pipeline(clone, &source->profile, source->row_range, &pipeline, err));
        CLMLP_TRY(clmlp_pipeline_build(pipeline, source, err));
    }
    return clmlp_net_prepare(clone, net->prepared_row_range.min, net->prepared_row_range.max, err);
}

clmlp_status clmlp_net_clone_on_queue(const clmlp_net *net, clmlp_queue *queue, clmlp_net **out,
                                      clmlp_error *err)
{
    CLMLP_TRY(clmlp_net_copy_without_pipelines(net, queue, out, err));
    clmlp_status status = clone_pipelines(*out, net, err);
    if (status != CLMLP_OK) {
        clmlp_net_destroy(*out);
        *out = NULL;
    }
    return status;
}

clmlp_status clmlp_net_clone(const clmlp_net *net, clmlp_net **out, clmlp_error *err)
{
    CLMLP_REQUIRE_NON_NULL(out, err);
    *out = NULL;
    CLMLP_REQUIRE_NON_NULL(net, err);
    return clmlp_net_clone_on_queue(net, NULL, out, err);
}
