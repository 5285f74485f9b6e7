/* Predictions and scores with the current weights. */
#include "train/trainer.h"

#include <stdlib.h>

/* Fills a host array for each of the graph's outputs, or else one view. */
static clmlp_status enqueue_graph(clmlp_trainer *t, clmlp_graph_kind kind,
                                  const clmlp_batch_source *source, void *const *host_outputs,
                                  const clmlp_buffer_view *view, clmlp_error *err)
{
    clmlp_training_graph *graph;
    CLMLP_TRY(clmlp_get_training_graph(t, kind, &graph, err));
    for (size_t first_row = 0; first_row < source->row_count;
         first_row += graph->tape.row_capacity) {
        size_t row_count = clmlp_min(graph->tape.row_capacity, source->row_count - first_row);
        CLMLP_TRY(clmlp_training_graph_enqueue(t, graph, source, first_row, row_count, false, err));
        CLMLP_TRY(
            clmlp_enqueue_output_copies(t, graph, view, view != NULL, first_row, row_count, err));
        for (size_t i = 0; host_outputs && i < (kind == GRAPH_SCORE ? 2 : 1); i++)
            CLMLP_TRY(clmlp_tape_enqueue_host_transfer(
                &t->context, &graph->tape, graph->model->input_count + i, host_outputs[i],
                first_row, row_count, false, err));
    }
    return CLMLP_OK;
}

clmlp_status clmlp_enqueue_prediction(clmlp_trainer *t, const clmlp_batch_source *source,
                                      clmlp_buffer_view output, clmlp_error *err)
{
    return enqueue_graph(t, GRAPH_PREDICT, source, NULL, &output, err);
}

clmlp_status clmlp_trainer_predict(clmlp_trainer *trainer, const clmlp_examples *examples,
                                   void *output, clmlp_error *err)
{
    CLMLP_TRY(clmlp_check_examples(trainer, examples, GRAPH_PREDICT, err));
    CLMLP_REQUIRE_NON_NULL(output, err);
    return clmlp_trainer_wait_and_merge_status(
        trainer,
        enqueue_graph(trainer, GRAPH_PREDICT, &(clmlp_batch_source){examples->rows, examples},
                      &output, NULL, err),
        err);
}

static double compute_mean(clmlp_type type, const void *values, size_t count)
{
    double sum = 0;
    for (size_t i = 0; i < count; i++)
        sum += clmlp_element_get(type, values, i);
    return sum / (double)count;
}

clmlp_status clmlp_compute_score(clmlp_trainer *t, const clmlp_batch_source *source,
                                 clmlp_score *score, clmlp_error *err)
{
    clmlp_type type = t->context.config.precision;
    size_t row_count = source->row_count;
    char *values = clmlp_allocate_zeroed(row_count, 2 * clmlp_get_type_size(type));
    if (!values)
        return CLMLP_NO_MEMORY(err, "the rows' losses");
    void *outputs[] = {values, values + row_count * clmlp_get_type_size(type)};
    clmlp_status status = clmlp_trainer_wait_and_merge_status(
        t, enqueue_graph(t, GRAPH_SCORE, source, outputs, NULL, err), err);
    if (status == CLMLP_OK)
        *score = (clmlp_score){compute_mean(type, outputs[0], row_count),
                               compute_mean(type, outputs[1], row_count)};
    free(values);
    return status;
}

clmlp_status clmlp_trainer_evaluate(clmlp_trainer *trainer, const clmlp_examples *examples,
                                    clmlp_score *score, clmlp_error *err)
{
    CLMLP_TRY(clmlp_check_examples(trainer, examples, GRAPH_SCORE, err));
    CLMLP_REQUIRE_NON_NULL(score, err);
    return clmlp_compute_score(trainer, &(clmlp_batch_source){examples->rows, examples}, score,
                               err);
}
