/* The functions of clmlp/opencl.h that take a net. This file and train_interop.c are above the
 * runtime, unlike the rest of the backend. */
#include "backend/opencl/queue.h"
#include "backend/opencl/views.h"
#include "runtime/prepare.h"

typedef struct enqueue_request {
    clmlp_port_views views;
    bool uses_events;
} enqueue_request;

static clmlp_status enqueue_views(clmlp_net *net, clmlp_pipeline *pipeline, const void *context,
                                  clmlp_error *err)
{
    const enqueue_request *request = context;
    for (size_t i = 0; i < net->batch.port_count; i++)
        net->batch.views[i] = clmlp_get_port_buffer_view(&request->views, i);
    net->queue->omits_events = !request->uses_events;
    clmlp_status status =
        clmlp_pipeline_enqueue(pipeline, net->batch.views, request->views.row_count, err);
    net->queue->omits_events = false;
    return status;
}

clmlp_status clmlp_net_enqueue(clmlp_net *net, const clmlp_view *inputs, const clmlp_view *outputs,
                               size_t row_count, cl_uint wait_count, const cl_event *wait_list,
                               cl_event *event, clmlp_error *err)
{
    if (event)
        *event = NULL;
    CLMLP_REQUIRE_NON_NULL(net, err);
    CLMLP_TRY(clmlp_net_ensure_device_started(net, err));
    CLMLP_TRY(clmlp_device_check_not_forked(net->device, err));
    const enqueue_request request = {{net->device, net->model, inputs, outputs, row_count},
                                     event || wait_count};
    if (row_count) {
        CLMLP_TRY(clmlp_check_views(&request.views, err));
        /* Before the barrier, whose events the caller may complete only after this returns. */
        CLMLP_TRY(clmlp_net_prepare_for_device_buffers(net, row_count, err));
    }
    clmlp_status status =
        wait_count ? clmlp_queue_enqueue_barrier(net->queue, wait_count, wait_list, err) : CLMLP_OK;
    if (status == CLMLP_OK && row_count)
        status = clmlp_net_call_with_pipeline(net, row_count, enqueue_views, &request, err);
    net->random_state.row_index += status == CLMLP_OK ? row_count : 0;
    return clmlp_queue_stop_tracking_commands(net->queue, status, event, err);
}

cl_command_queue clmlp_net_queue(const clmlp_net *net)
{
    if (!net || !clmlp_device_context(net->device))
        return NULL;
    clmlp_net_ensure_queue((clmlp_net *)net, NULL);
    return net->queue ? net->queue->handle : NULL;
}

clmlp_status clmlp_net_clone_on(const clmlp_net *net, cl_command_queue queue, clmlp_net **out,
                                clmlp_error *err)
{
    CLMLP_REQUIRE_NON_NULL(out, err);
    *out = NULL;
    CLMLP_REQUIRE_NON_NULL(net, err);
    clmlp_queue *wrapper = NULL;
    if (queue) {
        CLMLP_TRY(clmlp_device_check_queue(net->device, queue, err));
        CLMLP_TRY(clmlp_queue_wrap(queue, &wrapper, err));
    }
    clmlp_status status = clmlp_net_clone_on_queue(net, wrapper, out, err);
    clmlp_queue_release(wrapper);
    return status;
}
