/* Training on the device. The conventions at the top of clmlp.h also apply here. */
#ifndef CLMLP_TRAIN_H
#define CLMLP_TRAIN_H

#include <clmlp/clmlp.h>
#include <float.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct clmlp_trainer clmlp_trainer;

/* Each loss is a mean over rows and columns, as in PyTorch. The cross-entropy losses are computed
 * from logits: the input of the output's final sigmoid, softmax or log-softmax if it has one, and
 * otherwise the output itself. */
typedef enum clmlp_loss {
    CLMLP_LOSS_MSE,
    CLMLP_LOSS_L1,
    CLMLP_LOSS_HUBER,
    CLMLP_LOSS_BINARY_CROSS_ENTROPY, /* targets are in [0, 1] */
    CLMLP_LOSS_CROSS_ENTROPY         /* the target is one class index per row */
} clmlp_loss;

typedef enum clmlp_optimiser { CLMLP_ADAM, CLMLP_ADAMW, CLMLP_SGD } clmlp_optimiser;

/* CLMLP_LINEAR and CLMLP_COSINE decay the learning rate to 0 at total_steps. */
typedef enum clmlp_schedule { CLMLP_CONSTANT, CLMLP_LINEAR, CLMLP_COSINE } clmlp_schedule;

/* A zero field selects its default. This value sets learning_rate, beta1, beta2 or weight_decay to
 * exactly 0 instead. It is invalid for epsilon and huber_delta, which must be positive. */
#define CLMLP_EXPLICIT_ZERO DBL_MIN

/* A term of the loss. Its part of a row of targets is its own targets, and then the row's weight if
 * it has one. */
typedef struct clmlp_loss_term {
    const char *output;
    clmlp_loss loss;
    double weight; /* 1 by default */
    bool has_row_weights;
} clmlp_loss_term;

typedef struct clmlp_trainer_options {
    size_t struct_size;
    clmlp_loss loss;
    double huber_delta; /* 1 by default */
    const char *output; /* the name of the output to train; by default the only real-valued one */

    clmlp_optimiser optimiser;
    double learning_rate; /* 0.001 by default, and for SGD 0.01 */
    double momentum;      /* for SGD */
    double beta1;         /* for Adam and AdamW: 0.9, 0.999 and 1e-8 by default */
    double beta2;
    double epsilon;
    double weight_decay; /* for AdamW, 0.01 by default */
    double clip_norm;    /* a gradient with a larger L2 norm is scaled to this norm */

    clmlp_schedule schedule;
    size_t warmup_steps; /* the number of initial steps over which the learning rate rises */
    size_t total_steps;  /* by default, the step count of the clmlp_trainer_fit call */

    clmlp_precision precision; /* precision, route and profile are as in clmlp_net_options */
    clmlp_route route;
    const char *profile;

    /* If term_count is not 0, the loss is the sum of these terms, and `loss` and `output` are
     * ignored. The terms' outputs, side by side, then count as the trained output. */
    const clmlp_loss_term *terms;
    size_t term_count;

    /* Comma-separated names of parameters, where a final * matches any text. `unfreeze` takes
     * precedence. A name that matches no parameter is an error. */
    const char *freeze;
    const char *unfreeze;

    /* On a GPU, add a table's gradient in a fixed order, which is much slower than atomics. */
    bool reproducible;

    /* CLMLP_COMPUTE_FLOAT16 lets a GPU's matrix units round their operands to 16 bits. The weights
     * and the optimiser stay float32, and gradients are scaled automatically. */
    clmlp_compute_type compute_type;
} clmlp_trainer_options;

/* Creates a trainer with a copy of `model` on `device`. By default it trains the weights and biases
 * of dense layers, the scales and shifts of norms, PReLU slopes, embedding tables and hash grids.
 * Ownership: `device` must outlive the trainer. */
CLMLP_API clmlp_status clmlp_trainer_create(clmlp_device *device, const clmlp_model *model,
                                            const clmlp_trainer_options *options,
                                            clmlp_trainer **out, clmlp_error *err);

/* Accepts NULL. */
CLMLP_API void clmlp_trainer_destroy(clmlp_trainer *trainer);

typedef struct clmlp_trainer_info {
    clmlp_type precision; /* the element type of every array passed to or from the trainer */
    size_t output; /* the index of the model output that is trained, or of the first term's */
    size_t target_width;
    size_t trained; /* the gradient's length: the trainable values, and up to 15 zeros before any
                       table */
    size_t frozen;
    size_t steps;        /* the number of optimiser steps so far */
    size_t output_width; /* of the trained output */
} clmlp_trainer_info;

CLMLP_API clmlp_trainer_info clmlp_trainer_describe(const clmlp_trainer *trainer);

/* Creates a model with the current weights, in float64 if that is the trainer's precision. The
 * caller destroys *out. */
CLMLP_API clmlp_status clmlp_trainer_model(clmlp_trainer *trainer, clmlp_model **out,
                                           clmlp_error *err);

/* A batch in host memory. `rows` must be at least 1. */
typedef struct clmlp_examples {
    clmlp_type type;           /* must equal clmlp_trainer_info.precision */
    const void *const *inputs; /* as in clmlp_net_run_arrays */
    const void *targets;       /* [rows][target_width] */
    size_t rows;
} clmlp_examples;

/* Writes the trained output, computed with the current weights, to `output`. examples->targets is
 * ignored. */
CLMLP_API clmlp_status clmlp_trainer_predict(clmlp_trainer *trainer, const clmlp_examples *examples,
                                             void *output, clmlp_error *err);

typedef struct clmlp_score {
    double loss;
    double accuracy; /* in [0, 1] for the cross-entropy losses, otherwise NaN */
} clmlp_score;

CLMLP_API clmlp_status clmlp_trainer_evaluate(clmlp_trainer *trainer,
                                              const clmlp_examples *examples, clmlp_score *score,
                                              clmlp_error *err);

/* ---- Training steps ----
 *
 * If the loss or the gradient is not finite, a step returns CLMLP_ERROR_DIVERGED and leaves the
 * weights and the optimiser state unchanged. Training is deterministic: the same calls on the same
 * device give the same weights. The exception is a table on a GPU; see `reproducible`. */

/* Equivalent to clmlp_trainer_gradient followed by clmlp_trainer_apply, except for rounding on a
 * GPU. `loss` may be NULL. */
CLMLP_API clmlp_status clmlp_trainer_step(clmlp_trainer *trainer, const clmlp_examples *examples,
                                          double *loss, clmlp_error *err);

/* Computes the gradient of the loss with respect to the trainable parameters, and stores it on the
 * device. Unless `loss` is NULL, *loss receives the loss. */
CLMLP_API clmlp_status clmlp_trainer_gradient(clmlp_trainer *trainer,
                                              const clmlp_examples *examples, double *loss,
                                              clmlp_error *err);

/* Like clmlp_trainer_gradient, for a custom loss. examples->targets holds the gradient of that loss
 * with respect to the output, as [rows][output_width]. The rows' gradients are summed. */
CLMLP_API clmlp_status clmlp_trainer_backward(clmlp_trainer *trainer,
                                              const clmlp_examples *examples, clmlp_error *err);

/* These copy the stored gradient to or from `values`, for example for an all-reduce. `value_count`
 * must equal clmlp_trainer_info.trained. */
CLMLP_API clmlp_status clmlp_trainer_read_gradient(clmlp_trainer *trainer, void *values,
                                                   size_t value_count, clmlp_error *err);
CLMLP_API clmlp_status clmlp_trainer_write_gradient(clmlp_trainer *trainer, const void *values,
                                                    size_t value_count, clmlp_error *err);

/* Returns the offset, in elements, of parameter `index` in the gradient, or SIZE_MAX if it is
 * frozen. `index` is as in clmlp_model_parameter on the trainer's model. */
CLMLP_API size_t clmlp_trainer_offset(const clmlp_trainer *trainer, size_t index);

/* Clips the stored gradient and applies one optimiser step, which consumes the gradient. */
CLMLP_API clmlp_status clmlp_trainer_apply(clmlp_trainer *trainer, clmlp_error *err);

/* A checkpoint has the trainable weights, the optimiser's state and the step count. Saving replaces
 * `path` atomically. Loading needs a trainer with the same operations, frozen parameters, optimiser
 * and precision. */
CLMLP_API clmlp_status clmlp_trainer_save_checkpoint(clmlp_trainer *trainer, const char *path,
                                                     clmlp_error *err);
CLMLP_API clmlp_status clmlp_trainer_load_checkpoint(clmlp_trainer *trainer, const char *path,
                                                     clmlp_error *err);

/* ---- The training loop ---- */

typedef struct clmlp_fit_progress {
    size_t epoch;           /* the current epoch, from 1 */
    size_t step;            /* the current step within the epoch, from 1 */
    size_t steps;           /* the number of steps per epoch */
    double loss;            /* the mean training loss of the epoch so far */
    clmlp_score validation; /* NaN, except at an epoch's last step with a validation set */
    size_t best_epoch;      /* the epoch with the minimum validation loss, or 0 */
} clmlp_fit_progress;

typedef struct clmlp_fit_options {
    size_t struct_size;
    size_t epochs;     /* 10 by default */
    size_t batch_rows; /* 128 by default */
    uint64_t seed;     /* seeds the validation split and the shuffling */
    bool in_order;     /* do not shuffle, and use the last rows as the validation set */
    double validation; /* the fraction of the rows that forms the validation set */
    size_t patience;   /* stop after this many epochs without a lower validation loss */
    /* Called with progress_context after each step. Returning false stops training without an
     * error. */
    bool (*progress)(void *context, const clmlp_fit_progress *progress);
    void *progress_context;
    /* With a validation set, treat the initial weights as epoch 0, so that the trainer ends with
     * them if no epoch lowers the validation loss. */
    bool validate_initial_weights;
    /* A checkpoint that is written every few seconds, and when the fit stops. If it exists, the fit
     * continues from it to the result that it would have had without the interruption. The examples
     * and all options must then be the same. */
    const char *checkpoint_path;
} clmlp_fit_options;

/* Trains on `examples` for options->epochs epochs. With a validation set, the trainer ends with the
 * weights that had the minimum validation loss, even if training stops early or diverges. Unless
 * `final_progress` is NULL, it receives the last progress, with the validation score of those
 * weights. */
CLMLP_API clmlp_status clmlp_trainer_fit(clmlp_trainer *trainer, const clmlp_examples *examples,
                                         const clmlp_fit_options *options,
                                         clmlp_fit_progress *final_progress, clmlp_error *err);

#ifdef __cplusplus
}
#endif

#endif
