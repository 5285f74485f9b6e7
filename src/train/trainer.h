/* The weights are one flat array on the device. Each kind of training graph runs as a fused step
 * or as an ordinary net, into whose stages they are repacked, and whose ports are on a tape. */
#ifndef CLMLP_TRAIN_TRAINER_H
#define CLMLP_TRAIN_TRAINER_H

#include "runtime/net.h"
#include "train/fused_step.h"
#include "train/loss.h"
#include "train/matrix_step.h"
#include "train/table_gradient.h"

typedef enum clmlp_graph_kind {
    GRAPH_PREDICT,            /* computes the output */
    GRAPH_SCORE,              /* the loss and the accuracy */
    GRAPH_GRADIENT,           /* the loss, and the input and the gradient of each layer */
    GRAPH_BACKWARD,           /* the same without a loss, for the caller's gradient */
    GRAPH_BACKWARD_TO_INPUTS, /* the same, whose first outputs are the gradients of the inputs */
    GRAPH_KIND_COUNT
} clmlp_graph_kind;

/* How a graph uses the matrix units. */
typedef enum clmlp_matrix_unit_path {
    MATRIX_UNIT_PATH_NONE,
    MATRIX_UNIT_PATH_FUSED, /* see matrix_step.h */
    MATRIX_UNIT_PATH_TAPE,  /* in a net, and for the GEMMs over its tape */
    MATRIX_UNIT_PATH_COUNT
} clmlp_matrix_unit_path;

typedef enum clmlp_matrix_unit_path_state {
    PATH_UNAVAILABLE,
    PATH_UNVERIFIED,
    PATH_VERIFIED
} clmlp_matrix_unit_path_state;

typedef struct clmlp_training_graph {
    const clmlp_model
        *model; /* NULL until it is needed; its last input is the targets, if it takes them */
    clmlp_matrix_unit_path matrix_unit_path;
    clmlp_net *net; /* with a fused step, NULL or its encoder */
    clmlp_buffer_view *encoder_port_views;
    clmlp_fused_step fused_step; /* on a CPU */
    clmlp_matrix_step matrix_step;
    clmlp_fused_update fused_update; /* for either of those two */
    size_t non_gemm_output_count;    /* the later outputs are only operands of the GEMMs */
    clmlp_table_gradient *table_gradients;
    size_t table_gradient_count;
    clmlp_weight_gradient_gemm *gemms;
    size_t gemm_count;
    clmlp_tape tape;
    clmlp_gradient_plan gradient_plan;
} clmlp_training_graph;

struct clmlp_trainer {
    clmlp_train_context context;
    clmlp_trainer_options options;
    clmlp_model *model; /* with the initial weights */
    clmlp_objective objective;
    size_t *parameter_offsets; /* in the flat array; SIZE_MAX if frozen */
    size_t weight_count;       /* in the flat array */
    size_t dense_weight_count; /* those before the tables */
    clmlp_buffer weights;
    clmlp_buffer gradient;
    clmlp_buffer moments[2];
    bool has_gradient;
    size_t step_count;
    size_t weights_version;     /* counts changes to the weights */
    bool is_updating_weights;   /* a command that writes them has not been waited for */
    bool has_undefined_weights; /* such a wait has failed */
    clmlp_training_graph graphs[GRAPH_KIND_COUNT];
    clmlp_fused_kernel fused_kernel;
    clmlp_matrix_unit_path_state matrix_unit_path_states[MATRIX_UNIT_PATH_COUNT];
};

/* A batch in host arrays or in device buffers. */
typedef struct clmlp_batch_source {
    size_t row_count;
    const clmlp_examples *examples; /* NULL for device buffers */
    const clmlp_buffer_view *views; /* of each input, then of the targets */
    clmlp_memory_object
        *row_indices;          /* NULL, or the uint32_t rows of the views that form the batch */
    size_t first_source_index; /* of the batch in row_indices */
} clmlp_batch_source;

/* freezing.c: chooses the parameters that train, and sets the two counts of weights. */
clmlp_status clmlp_assign_parameter_offsets(clmlp_trainer *t, clmlp_error *err);

/* trainer.c */
/* Waits whatever `status` is, and returns the first failure. */
clmlp_status clmlp_trainer_wait_and_merge_status(clmlp_trainer *t, clmlp_status status,
                                                 clmlp_error *err);
/* Call before enqueueing a command that writes the weights. */
void clmlp_trainer_begin_weight_update(clmlp_trainer *t);
/* Fails if the trainer has undefined weights, or is in a child process that cannot use its device.
 */
clmlp_status clmlp_check_trainer_usable(const clmlp_trainer *trainer, clmlp_error *err);
clmlp_status clmlp_check_examples(const clmlp_trainer *trainer, const clmlp_examples *examples,
                                  clmlp_graph_kind kind, clmlp_error *err);

/* graphs.c: also adds the graph's GEMMs. */
clmlp_status clmlp_build_training_model(const clmlp_trainer *t, clmlp_graph_kind kind,
                                        clmlp_training_graph *graph, clmlp_model **out,
                                        clmlp_error *err);

/* graph_setup.c */
/* Sets flat_weight_offsets in a lowered form of the trainer's model. */
clmlp_status clmlp_map_flat_weight_offsets(const clmlp_trainer *t, clmlp_model *model,
                                           clmlp_error *err);
/* As clmlp_matrix_step_plan, for a model from clmlp_build_training_model. */
clmlp_status clmlp_plan_graph_matrix_step(const clmlp_trainer *t, const clmlp_model *model,
                                          clmlp_training_graph *graph, clmlp_error *err);
void clmlp_init_matrix_unit_path_states(clmlp_trainer *t);
clmlp_status clmlp_get_training_graph(clmlp_trainer *t, clmlp_graph_kind kind,
                                      clmlp_training_graph **out, clmlp_error *err);
void clmlp_training_graph_destroy(clmlp_training_graph *graph);

/* matrix_probe.c */
clmlp_status clmlp_probe_matrix_unit_path(const clmlp_trainer *t, clmlp_matrix_unit_path path,
                                          clmlp_error *err);

/* execute.c: these only enqueue, so the caller waits for the queue whatever the outcome. */
clmlp_status clmlp_training_graph_enqueue(clmlp_trainer *t, clmlp_training_graph *graph,
                                          const clmlp_batch_source *source, size_t first_row,
                                          size_t row_count, bool accumulates, clmlp_error *err);
/* Copies the chunk's first output_count outputs to those of `outputs` that have memory. */
clmlp_status clmlp_enqueue_output_copies(clmlp_trainer *t, const clmlp_training_graph *graph,
                                         const clmlp_buffer_view *outputs, size_t output_count,
                                         size_t first_row, size_t row_count, clmlp_error *err);

/* step.c: input_gradients is for GRAPH_BACKWARD_TO_INPUTS. The first three only enqueue. */
clmlp_status clmlp_enqueue_gradient(clmlp_trainer *t, const clmlp_batch_source *source,
                                    clmlp_graph_kind kind, const clmlp_buffer_view *input_gradients,
                                    clmlp_error *err);
clmlp_status clmlp_enqueue_weight_update(clmlp_trainer *t, clmlp_error *err);
clmlp_status clmlp_enqueue_training_step(clmlp_trainer *t, const clmlp_batch_source *source,
                                         clmlp_error *err);
/* Waits whatever `status` is, and checks the loss and the gradient's norm. */
clmlp_status clmlp_wait_and_check_loss(clmlp_trainer *t, clmlp_status status, double *loss,
                                       clmlp_error *err);
clmlp_status clmlp_run_training_step(clmlp_trainer *t, const clmlp_batch_source *source,
                                     double *loss, clmlp_error *err);

/* evaluate.c: the first only enqueues. */
clmlp_status clmlp_enqueue_prediction(clmlp_trainer *t, const clmlp_batch_source *source,
                                      clmlp_buffer_view output, clmlp_error *err);
clmlp_status clmlp_compute_score(clmlp_trainer *t, const clmlp_batch_source *source,
                                 clmlp_score *score, clmlp_error *err);

/* optimiser.c */
clmlp_status clmlp_resolve_optimiser_options(clmlp_trainer_options *options, clmlp_error *err);
clmlp_status clmlp_optimiser_enqueue(clmlp_trainer *t, clmlp_error *err);
/* Applies `scale` times the sum of the step's partial gradients, without clipping. */
clmlp_status clmlp_optimiser_enqueue_fused(clmlp_trainer *t, clmlp_fused_update *update,
                                           size_t partition_count, double scale, clmlp_error *err);

#endif
