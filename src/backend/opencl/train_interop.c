/* The functions of clmlp/opencl.h that take a trainer. */
#include "backend/opencl/queue.h"
#include "backend/opencl/views.h"
#include "train/trainer.h"

#include <stdlib.h>

/* The ports that the application passes for one kind of graph. */
typedef struct view_request {
    clmlp_model model; /* has only ports */
    clmlp_view *views;
    clmlp_buffer_view *buffer_views;
    clmlp_memory_pool pool;
} view_request;

static clmlp_status create_buffer_views(const clmlp_trainer *trainer,
                                        const clmlp_device_examples *examples,
                                        clmlp_graph_kind kind, const clmlp_view *outputs,
                                        view_request *request, clmlp_error *err)
{
    size_t input_count = trainer->model->input_count;
    clmlp_type precision = trainer->context.config.precision;
    request->model = (clmlp_model){precision, .input_count = input_count + (kind != GRAPH_PREDICT),
                                   .output_count = kind == GRAPH_PREDICT ? 1
                                                   : outputs             ? input_count
                                                                         : 0};
    size_t port_count = request->model.input_count + request->model.output_count;
    clmlp_port_binding *ports = request->model.inputs =
        clmlp_memory_pool_allocate(&request->pool, port_count, sizeof *ports);
    request->views = clmlp_memory_pool_allocate(&request->pool, port_count, sizeof *request->views);
    request->buffer_views =
        clmlp_memory_pool_allocate(&request->pool, port_count, sizeof *request->buffer_views);
    if (!ports || !request->views || !request->buffer_views)
        return CLMLP_NO_MEMORY(err, "the views");
    request->model.outputs = ports + request->model.input_count;
    for (size_t i = 0; i < input_count; i++) {
        ports[i] = trainer->model->inputs[i];
        request->views[i] = examples->inputs[i];
    }
    ports[input_count].port = clmlp_make_matrix_port(
        kind == GRAPH_PREDICT ? "output" : "targets", precision,
        kind == GRAPH_GRADIENT ? trainer->objective.target_width : trainer->objective.output_width);
    request->views[input_count] = kind == GRAPH_PREDICT ? *outputs : examples->targets;
    for (size_t i = 0; kind == GRAPH_BACKWARD_TO_INPUTS && i < input_count; i++) {
        request->model.outputs[i].port =
            clmlp_make_matrix_port("input_gradients", precision, ports[i].port.width);
        request->model.outputs[i].port.unused = !outputs[i].buffer;
        request->views[input_count + 1 + i] = outputs[i];
    }
    clmlp_port_views port_views = {trainer->context.device, &request->model, request->views,
                                   request->views + request->model.input_count, examples->rows};
    CLMLP_TRY(clmlp_check_views(&port_views, err));
    for (size_t i = 0; i < port_count; i++)
        request->buffer_views[i] = clmlp_get_port_buffer_view(&port_views, i);
    return CLMLP_OK;
}

static clmlp_status enqueue_graph(clmlp_trainer *trainer, const clmlp_device_examples *examples,
                                  clmlp_graph_kind kind, const clmlp_view *outputs,
                                  bool updates_weights, clmlp_error *err)
{
    CLMLP_REQUIRE_NON_NULL(trainer, err);
    CLMLP_TRY(clmlp_check_trainer_usable(trainer, err));
    CLMLP_REQUIRE_NON_NULL(examples, err);
    CLMLP_REQUIRE_NON_NULL(examples->inputs, err);
    if (examples->rows == 0)
        return CLMLP_FAIL(err, CLMLP_ERROR_ARGUMENT, "the examples have no rows");
    view_request request = {0};
    clmlp_status status = create_buffer_views(trainer, examples, kind, outputs, &request, err);
    if (status == CLMLP_OK) {
        clmlp_batch_source source = {examples->rows, NULL, request.buffer_views};
        const clmlp_buffer_view *output_views =
            outputs ? request.buffer_views + request.model.input_count : NULL;
        status =
            kind == GRAPH_PREDICT ? clmlp_enqueue_prediction(trainer, &source, *output_views, err)
            : updates_weights     ? clmlp_enqueue_training_step(trainer, &source, err)
                              : clmlp_enqueue_gradient(trainer, &source, kind, output_views, err);
        trainer->has_gradient |= status == CLMLP_OK && kind != GRAPH_PREDICT && !updates_weights;
    }
    clmlp_memory_pool_free(&request.pool);
    return clmlp_queue_stop_tracking_commands(trainer->context.queue, status, NULL, err);
}

cl_command_queue clmlp_trainer_queue(const clmlp_trainer *trainer)
{
    return trainer ? trainer->context.queue->handle : NULL;
}

clmlp_status clmlp_trainer_enqueue_gradient(clmlp_trainer *trainer,
                                            const clmlp_device_examples *examples, clmlp_error *err)
{
    return enqueue_graph(trainer, examples, GRAPH_GRADIENT, NULL, false, err);
}

clmlp_status clmlp_trainer_enqueue_backward(clmlp_trainer *trainer,
                                            const clmlp_device_examples *examples,
                                            const clmlp_view *input_gradients, clmlp_error *err)
{
    return enqueue_graph(trainer, examples,
                         input_gradients ? GRAPH_BACKWARD_TO_INPUTS : GRAPH_BACKWARD,
                         input_gradients, false, err);
}

clmlp_status clmlp_trainer_enqueue_predict(clmlp_trainer *trainer,
                                           const clmlp_device_examples *examples, clmlp_view output,
                                           clmlp_error *err)
{
    return enqueue_graph(trainer, examples, GRAPH_PREDICT, &output, false, err);
}

clmlp_status clmlp_trainer_enqueue_apply(clmlp_trainer *trainer, clmlp_error *err)
{
    CLMLP_REQUIRE_NON_NULL(trainer, err);
    return clmlp_queue_stop_tracking_commands(trainer->context.queue,
                                              clmlp_enqueue_weight_update(trainer, err), NULL, err);
}

clmlp_status clmlp_trainer_enqueue_step(clmlp_trainer *trainer,
                                        const clmlp_device_examples *examples, clmlp_error *err)
{
    return enqueue_graph(trainer, examples, GRAPH_GRADIENT, NULL, true, err);
}

clmlp_status clmlp_trainer_read_loss(clmlp_trainer *trainer, double *loss, clmlp_error *err)
{
    CLMLP_REQUIRE_NON_NULL(trainer, err);
    CLMLP_REQUIRE_NON_NULL(loss, err);
    CLMLP_TRY(clmlp_check_trainer_usable(trainer, err));
    bool has_gradient = trainer->has_gradient;
    clmlp_status status = clmlp_wait_and_check_loss(trainer, CLMLP_OK, loss, err);
    trainer->has_gradient &= has_gradient;
    return status;
}
