/* Runs a training graph on a chunk of rows, with the current weights. */
#include "model/arrays.h"
#include "runtime/run.h"
#include "train/repacking.h"
#include "train/trainer.h"

typedef struct chunk_context {
    clmlp_trainer *trainer;
    const clmlp_buffer_view *ports;
    size_t row_count;
} chunk_context;

static clmlp_status repack_weights(const chunk_context *c, clmlp_pipeline *pipeline,
                                   clmlp_error *err)
{
    clmlp_trainer *t = c->trainer;
    for (size_t i = 0; i < pipeline->plan.stage_count; i++) {
        const clmlp_stage *stage = &pipeline->plan.stages[i];
        clmlp_built_stage *built = &pipeline->stages[i];
        CLMLP_TRY(clmlp_repacking_build(&t->context, pipeline->plan.model, stage, &built->repacking,
                                        err));
        CLMLP_TRY(clmlp_repacking_enqueue(&t->context, &built->repacking, &built->weights,
                                          &t->weights, err));
    }
    pipeline->weights_version = t->weights_version;
    return CLMLP_OK;
}

static clmlp_status enqueue_chunk(clmlp_net *net, clmlp_pipeline *pipeline, const void *context,
                                  clmlp_error *err)
{
    (void)net;
    const chunk_context *c = context;
    if (pipeline->weights_version != c->trainer->weights_version)
        CLMLP_TRY(repack_weights(c, pipeline, err));
    return clmlp_pipeline_enqueue(pipeline, c->ports, c->row_count, err);
}

static clmlp_host_array get_example_array(const clmlp_trainer *t, const clmlp_training_graph *graph,
                                          const clmlp_examples *examples, size_t input_index)
{
    const void *data = input_index == t->model->input_count ? examples->targets
                       : clmlp_port_needs_caller_array(&t->model->inputs[input_index].port)
                           ? examples->inputs[input_index]
                           : NULL;
    return (clmlp_host_array){.data = (char *)data,
                              .row_bytes = graph->model->inputs[input_index].port.width *
                                           clmlp_get_type_size(examples->type)};
}

/* OpenCL leaves two buffers over the same host memory undefined, as for an autoencoder's targets.
 */
static clmlp_status enqueue_host_copy(clmlp_trainer *t, const clmlp_training_graph *graph,
                                      const clmlp_examples *examples, size_t input_index,
                                      size_t first_row, size_t row_count, clmlp_error *err)
{
    clmlp_host_array array = get_example_array(t, graph, examples, input_index);
    bool allows_zero_copy = true;
    for (size_t k = 0; k < input_index; k++) {
        clmlp_host_array earlier_array = get_example_array(t, graph, examples, k);
        allows_zero_copy &= !clmlp_host_arrays_overlap(&array, &earlier_array, examples->rows);
    }
    return clmlp_tape_enqueue_host_transfer(&t->context, &graph->tape, input_index, array.data,
                                            first_row, row_count, allows_zero_copy, err);
}

static clmlp_status enqueue_input_copies(clmlp_trainer *t, const clmlp_training_graph *graph,
                                         const clmlp_batch_source *source, size_t first_row,
                                         size_t row_count, clmlp_error *err)
{
    for (size_t i = 0; i < graph->model->input_count; i++) {
        bool is_target = i == t->model->input_count;
        if (!is_target && !clmlp_port_needs_caller_array(&t->model->inputs[i].port))
            continue;
        if (source->examples)
            CLMLP_TRY(enqueue_host_copy(t, graph, source->examples, i, first_row, row_count, err));
        else
            CLMLP_TRY(clmlp_enqueue_row_copy(&t->context, graph->tape.port_views[i],
                                             source->views[i], source->row_indices,
                                             source->first_source_index + first_row, row_count,
                                             graph->model->inputs[i].port.width, err));
    }
    return CLMLP_OK;
}

static clmlp_status enqueue_matrix_step(clmlp_trainer *t, clmlp_training_graph *graph,
                                        const clmlp_batch_source *source, size_t first_row,
                                        size_t row_count, bool accumulates, clmlp_error *err)
{
    clmlp_matrix_step *step = &graph->matrix_step;
    /* The encoder and the tables' gradients read from the tape. */
    bool reads_source_in_place = !source->examples && !source->row_indices && !graph->net;
    for (size_t i = 0; i < graph->table_gradient_count; i++)
        reads_source_in_place &=
            clmlp_min(graph->table_gradients[i].input_port_index,
                      graph->table_gradients[i].gradient_port_index) >= graph->model->input_count;
    if (!reads_source_in_place)
        CLMLP_TRY(enqueue_input_copies(t, graph, source, first_row, row_count, err));
    if (graph->net)
        CLMLP_TRY(clmlp_net_call_with_pipeline(
            graph->net, row_count, enqueue_chunk,
            &(chunk_context){t, graph->encoder_port_views, row_count}, err));
    clmlp_buffer_view views[STAGE_MAX_BINDINGS];
    for (size_t i = 0; i < step->stage.binding_count; i++) {
        size_t port_index = step->stage.bindings[i].buffer_index;
        views[i] = graph->tape.port_views[port_index];
        if (reads_source_in_place && port_index < graph->model->input_count &&
            source->views[port_index].memory) {
            views[i] = source->views[port_index];
            views[i].layout.offset +=
                (source->first_source_index + first_row) * views[i].layout.row_stride;
        }
    }
    return clmlp_matrix_step_enqueue(&t->context, step, &graph->fused_update, &t->weights, views,
                                     row_count, accumulates, err);
}

clmlp_status clmlp_training_graph_enqueue(clmlp_trainer *t, clmlp_training_graph *graph,
                                          const clmlp_batch_source *source, size_t first_row,
                                          size_t row_count, bool accumulates, clmlp_error *err)
{
    CLMLP_TRY(clmlp_enqueue_step_weight_packing(&t->context, &graph->fused_update, &t->weights,
                                                t->weights_version, err));
    if (graph->matrix_unit_path == MATRIX_UNIT_PATH_FUSED)
        return enqueue_matrix_step(t, graph, source, first_row, row_count, accumulates, err);
    CLMLP_TRY(enqueue_input_copies(t, graph, source, first_row, row_count, err));
    if (!graph->net)
        return clmlp_fused_step_enqueue(&t->context, &t->fused_kernel, &graph->fused_step,
                                        &graph->fused_update, &graph->tape, &t->weights, row_count,
                                        accumulates, err);
    return clmlp_net_call_with_pipeline(graph->net, row_count, enqueue_chunk,
                                        &(chunk_context){t, graph->tape.port_views, row_count},
                                        err);
}

clmlp_status clmlp_enqueue_output_copies(clmlp_trainer *t, const clmlp_training_graph *graph,
                                         const clmlp_buffer_view *outputs, size_t output_count,
                                         size_t first_row, size_t row_count, clmlp_error *err)
{
    const clmlp_model *model = graph->model;
    for (size_t i = 0; i < output_count; i++) {
        clmlp_buffer_view output = outputs[i];
        output.layout.offset += first_row * output.layout.row_stride;
        if (output.memory)
            CLMLP_TRY(clmlp_enqueue_row_copy(&t->context, output,
                                             graph->tape.port_views[model->input_count + i], NULL,
                                             0, row_count, model->outputs[i].port.width, err));
    }
    return CLMLP_OK;
}
