/* A training step, and its parts: computing a gradient and applying it. */
#include "train/trainer.h"

#include <math.h>

static clmlp_status enqueue_chunk_gradient(clmlp_trainer *t, clmlp_training_graph *graph,
                                           size_t row_count, double scale,
                                           clmlp_partial_gradients *partials, clmlp_error *err)
{
    for (size_t i = 0; i < graph->table_gradient_count; i++)
        CLMLP_TRY(clmlp_table_gradient_enqueue(&t->context, &graph->table_gradients[i],
                                               &graph->tape, row_count, scale, &t->gradient,
                                               partials->buffer, err));
    if (graph->gradient_plan.launch_count)
        return clmlp_gradient_plan_enqueue(&t->context, &graph->gradient_plan, &graph->tape,
                                           row_count, &partials->partition_count, err);
    if (!partials->partition_count)
        partials->partition_count =
            graph->matrix_unit_path == MATRIX_UNIT_PATH_FUSED
                ? clmlp_matrix_step_count_groups(&graph->matrix_step, row_count)
                : clmlp_fused_step_count_groups(&graph->fused_step, row_count);
    return CLMLP_OK;
}

static double get_gradient_scale(const clmlp_batch_source *source, clmlp_graph_kind kind)
{
    return kind == GRAPH_GRADIENT ? 1 / (double)source->row_count : 1;
}

static clmlp_status enqueue_partial_gradients(clmlp_trainer *t, const clmlp_batch_source *source,
                                              clmlp_graph_kind kind,
                                              const clmlp_buffer_view *input_gradients,
                                              clmlp_partial_gradients *partials, clmlp_error *err)
{
    clmlp_training_graph *graph;
    t->has_gradient = false;
    CLMLP_TRY(clmlp_get_training_graph(t, kind, &graph, err));
    CLMLP_TRY(clmlp_enqueue_table_gradient_reset(&t->context, &t->gradient, false, err));
    *partials = (clmlp_partial_gradients){graph->gradient_plan.launch_count
                                              ? &t->context.partial_gradients
                                              : &graph->fused_update.partial_gradients};
    /* Equal chunks all use one pipeline. */
    size_t chunk_rows = clmlp_divide_up(
        source->row_count, clmlp_divide_up(source->row_count, graph->tape.row_capacity));
    chunk_rows = clmlp_min(clmlp_round_up(chunk_rows, 64), graph->tape.row_capacity);
    for (size_t first_row = 0; first_row < source->row_count; first_row += chunk_rows) {
        size_t row_count = clmlp_min(chunk_rows, source->row_count - first_row);
        CLMLP_TRY(clmlp_training_graph_enqueue(t, graph, source, first_row, row_count,
                                               first_row > 0, err));
        CLMLP_TRY(enqueue_chunk_gradient(t, graph, row_count, get_gradient_scale(source, kind),
                                         partials, err));
        if (input_gradients)
            CLMLP_TRY(clmlp_enqueue_output_copies(t, graph, input_gradients, t->model->input_count,
                                                  first_row, row_count, err));
    }
    return CLMLP_OK;
}

clmlp_status clmlp_enqueue_gradient(clmlp_trainer *t, const clmlp_batch_source *source,
                                    clmlp_graph_kind kind, const clmlp_buffer_view *input_gradients,
                                    clmlp_error *err)
{
    clmlp_partial_gradients partials;
    CLMLP_TRY(enqueue_partial_gradients(t, source, kind, input_gradients, &partials, err));
    return clmlp_enqueue_gradient_reduction(&t->context, partials, get_gradient_scale(source, kind),
                                            &t->gradient, err);
}

static clmlp_status enqueue_gradient_and_update(clmlp_trainer *t, const clmlp_batch_source *source,
                                                clmlp_error *err)
{
    clmlp_training_graph *graph = &t->graphs[GRAPH_GRADIENT];
    double scale = get_gradient_scale(source, GRAPH_GRADIENT);
    clmlp_partial_gradients partials;
    CLMLP_TRY(enqueue_partial_gradients(t, source, GRAPH_GRADIENT, NULL, &partials, err));
    /* Clipping needs the norm of the whole gradient before any weight changes. */
    if (!graph->gradient_plan.launch_count && !t->options.clip_norm)
        return clmlp_optimiser_enqueue_fused(t, &graph->fused_update, partials.partition_count,
                                             scale, err);
    CLMLP_TRY(clmlp_enqueue_gradient_reduction(&t->context, partials, scale, &t->gradient, err));
    return clmlp_optimiser_enqueue(t, err);
}

clmlp_status clmlp_wait_and_check_loss(clmlp_trainer *t, clmlp_status status, double *loss,
                                       clmlp_error *err)
{
    clmlp_train_context *context = &t->context;
    double loss_and_norm[2] = {0};
    if (status == CLMLP_OK)
        status = clmlp_enqueue_gradient_norm(context, &t->gradient, err);
    if (status == CLMLP_OK)
        status = clmlp_buffer_enqueue_read(context->queue, t->gradient.memory, t->weights.bytes,
                                           2 * clmlp_get_type_size(context->config.precision),
                                           loss_and_norm, err);
    CLMLP_TRY(clmlp_trainer_wait_and_merge_status(t, status, err));
    double value = clmlp_element_get(context->config.precision, loss_and_norm, 0);
    if (loss)
        *loss = value;
    t->has_gradient =
        isfinite(value) && isfinite(clmlp_element_get(context->config.precision, loss_and_norm, 1));
    if (t->has_gradient)
        return CLMLP_OK;
    return CLMLP_FAIL(
        err, CLMLP_ERROR_DIVERGED, "at step %zu the %s. %s", t->step_count + 1,
        isfinite(value) ? "gradient is NaN or too large"
        : isnan(value)  ? "loss is NaN"
                        : "loss is infinite",
        t->step_count ? "Lower the learning rate, clip the gradient, or look for NaN in the data"
                      : "Look for NaN or huge values in the data");
}

static clmlp_status finish_step(clmlp_trainer *t, clmlp_status status)
{
    t->step_count += status == CLMLP_OK;
    t->has_gradient = false;
    return status;
}

clmlp_status clmlp_run_training_step(clmlp_trainer *t, const clmlp_batch_source *source,
                                     double *loss, clmlp_error *err)
{
    return finish_step(
        t, clmlp_wait_and_check_loss(t, enqueue_gradient_and_update(t, source, err), loss, err));
}

clmlp_status clmlp_enqueue_training_step(clmlp_trainer *t, const clmlp_batch_source *source,
                                         clmlp_error *err)
{
    return finish_step(t, enqueue_gradient_and_update(t, source, err));
}

clmlp_status clmlp_trainer_step(clmlp_trainer *trainer, const clmlp_examples *examples,
                                double *loss, clmlp_error *err)
{
    CLMLP_TRY(clmlp_check_examples(trainer, examples, GRAPH_GRADIENT, err));
    return clmlp_run_training_step(trainer, &(clmlp_batch_source){examples->rows, examples}, loss,
                                   err);
}

clmlp_status clmlp_trainer_gradient(clmlp_trainer *trainer, const clmlp_examples *examples,
                                    double *loss, clmlp_error *err)
{
    CLMLP_TRY(clmlp_check_examples(trainer, examples, GRAPH_GRADIENT, err));
    return clmlp_wait_and_check_loss(
        trainer,
        clmlp_enqueue_gradient(trainer, &(clmlp_batch_source){examples->rows, examples},
                               GRAPH_GRADIENT, NULL, err),
        loss, err);
}

clmlp_status clmlp_trainer_backward(clmlp_trainer *trainer, const clmlp_examples *examples,
                                    clmlp_error *err)
{
    CLMLP_TRY(clmlp_check_examples(trainer, examples, GRAPH_BACKWARD, err));
    return clmlp_wait_and_check_loss(
        trainer,
        clmlp_enqueue_gradient(trainer, &(clmlp_batch_source){examples->rows, examples},
                               GRAPH_BACKWARD, NULL, err),
        NULL, err);
}

static clmlp_status check_has_gradient(const clmlp_trainer *t, clmlp_error *err)
{
    if (t && t->has_gradient)
        return clmlp_check_trainer_usable(t, err);
    return CLMLP_FAIL(err, CLMLP_ERROR_ARGUMENT,
                      "the trainer has no gradient. Call clmlp_trainer_gradient first");
}

clmlp_status clmlp_enqueue_weight_update(clmlp_trainer *t, clmlp_error *err)
{
    CLMLP_TRY(check_has_gradient(t, err));
    return finish_step(t, clmlp_optimiser_enqueue(t, err));
}

clmlp_status clmlp_trainer_apply(clmlp_trainer *trainer, clmlp_error *err)
{
    CLMLP_TRY(check_has_gradient(trainer, err));
    return finish_step(trainer, clmlp_trainer_wait_and_merge_status(
                                    trainer, clmlp_optimiser_enqueue(trainer, err), err));
}

static clmlp_status check_gradient_array(const clmlp_trainer *trainer, const void *values,
                                         size_t value_count, clmlp_error *err)
{
    CLMLP_REQUIRE_NON_NULL(trainer, err);
    CLMLP_REQUIRE_NON_NULL(values, err);
    CLMLP_TRY(clmlp_check_trainer_usable(trainer, err));
    if (value_count != trainer->weight_count)
        return CLMLP_FAIL(err, CLMLP_ERROR_ARGUMENT, "the gradient has %zu values, not %zu",
                          trainer->weight_count, value_count);
    return CLMLP_OK;
}

clmlp_status clmlp_trainer_read_gradient(clmlp_trainer *trainer, void *values, size_t value_count,
                                         clmlp_error *err)
{
    CLMLP_TRY(check_gradient_array(trainer, values, value_count, err));
    CLMLP_TRY(check_has_gradient(trainer, err));
    const clmlp_train_context *context = &trainer->context;
    return clmlp_buffer_read(context->queue, trainer->gradient.memory, 0,
                             value_count * clmlp_get_type_size(context->config.precision), values,
                             err);
}

static clmlp_status enqueue_gradient_write(clmlp_trainer *t, const void *values, clmlp_error *err)
{
    static const double zero_loss = 0;
    clmlp_train_context *context = &t->context;
    size_t element_size = clmlp_get_type_size(context->config.precision);
    t->has_gradient = false;
    CLMLP_TRY(clmlp_buffer_enqueue_write(context->queue, t->gradient.memory, 0,
                                         t->weight_count * element_size, values, err));
    CLMLP_TRY(clmlp_buffer_enqueue_write(context->queue, t->gradient.memory, t->weights.bytes,
                                         element_size, &zero_loss, err));
    CLMLP_TRY(clmlp_enqueue_table_gradient_reset(context, &t->gradient, true, err));
    return clmlp_enqueue_gradient_reduction(context, (clmlp_partial_gradients){0}, 1, &t->gradient,
                                            err);
}

clmlp_status clmlp_trainer_write_gradient(clmlp_trainer *trainer, const void *values,
                                          size_t value_count, clmlp_error *err)
{
    CLMLP_TRY(check_gradient_array(trainer, values, value_count, err));
    return clmlp_wait_and_check_loss(trainer, enqueue_gradient_write(trainer, values, err), NULL,
                                     err);
}
