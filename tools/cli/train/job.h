/* The state and functions common to the source files of the train command. */
#ifndef CLI_TRAIN_JOB_H
#define CLI_TRAIN_JOB_H

#include "dataset.h"
#include "output_files.h"

#include <clmlp/train.h>
#include <math.h>

typedef struct epoch_record {
    double loss;
    double validation_loss;
} epoch_record;

/* How the columns of a dataset are standardised for a new model. */
typedef struct column_scaling {
    double *float64_shifts; /* subtracted first, in float64; NULL unless a column needs it */
    float *shifts;          /* subtracted next; NULL if there is no standardisation */
    float *scales;          /* the divisors */
} column_scaling;

typedef enum input_encoding {
    ENCODING_NONE,
    ENCODING_HASH_GRID,
    ENCODING_FOURIER,
    ENCODING_SPHERICAL_HARMONICS
} input_encoding;

/* A parameter is NaN unless its option gives one. */
typedef struct architecture {
    size_t hidden_layer_count;
    clmlp_activation activation;
    double activation_parameter;
    input_encoding encoding;
    double encoding_parameter;
} architecture;

typedef struct training_job {
    session session;
    architecture architecture;
    clmlp_trainer_options trainer_options;
    clmlp_fit_options fit_options;
    clmlp_trainer *trainer;
    dataset features;
    dataset targets;
    const char **class_labels; /* NULL unless the targets are labels */
    size_t class_count;
    column_scaling input_scaling;
    column_scaling target_scaling;
    bool has_scaled_targets;
    clmlp_examples examples;
    double initial_loss; /* of the --from model, on every row */
    epoch_record *epoch_history;
    size_t recorded_epoch_count;
    size_t first_recorded_epoch; /* of the history, which a checkpoint does not store */
    double last_print_time_seconds;
    clmlp_memory_pool pool;
} training_job;

static inline bool is_classification(const training_job *j)
{
    return j->trainer_options.loss >= CLMLP_LOSS_BINARY_CROSS_ENTROPY;
}

static inline bool is_siren(const architecture *a)
{
    return a->activation == CLMLP_SINE && !isnan(a->activation_parameter);
}

static inline bool is_neural_field(const architecture *a)
{
    return a->encoding != ENCODING_NONE || is_siren(a);
}

static inline bool is_computed_float_output(const clmlp_port *port)
{
    return clmlp_type_is_float(port->type) && !port->labels && !port->constant;
}

/* targets.c: replaces the labels in j->targets with class indices. The classes are those of the
 * loaded model, or for a new model the distinct labels in j->targets. */
clmlp_status encode_targets(training_job *j, clmlp_error *err);
/* Returns the first output that has labels, or NULL. */
const clmlp_port *find_label_output(const clmlp_model *model);
/* Returns the index of the output that is trained, or SIZE_MAX. */
size_t find_trained_output_index(const training_job *j, const clmlp_model *model);
/* Returns the output that corresponds to the columns of Y, or NULL. */
const clmlp_port *find_target_port(const training_job *j, const clmlp_model *model);

/* scaling.c: standardises the datasets of a new model, or scales the targets as the layers of a
 * loaded one produce them. Then converts both to the trainer's precision. */
clmlp_status scale_datasets(training_job *j, clmlp_error *err);
/* Creates j->trainer for `model`, without the scaling of a loaded model's output. */
clmlp_status create_trainer(training_job *j, const clmlp_model *model, clmlp_error *err);

/* architecture_options.c */
clmlp_status parse_architecture_options(const options *o, architecture *a, clmlp_error *err);
/* Returns the next width, and advances *list past it and its comma. Returns 0 if the text is not a
 * valid width. */
size_t parse_next_layer_width(const char **list);

/* architecture.c: builds a new model for training. add_postprocessing_and_column_names() then adds
 * the class labels or reverses the standardisation of the targets, and stores the column names. */
clmlp_status create_initial_model(training_job *j, clmlp_error *err);
clmlp_status add_postprocessing_and_column_names(training_job *j, clmlp_model *model,
                                                 clmlp_error *err);

/* save.c */
clmlp_status check_output_files_writable(const training_job *j, clmlp_error *err);
/* Writes the --from model with the trainer's weights to a temporary file, and removes it. */
clmlp_status check_weights_can_be_saved(const training_job *j, clmlp_error *err);
clmlp_status save_results(training_job *j, const clmlp_fit_progress *final_progress,
                          clmlp_error *err);

/* progress.c */
void install_interrupt_handler(void);
bool was_interrupted(void);
bool report_progress(void *context, const clmlp_fit_progress *progress);
void print_dataset_summary(const training_job *j);
void print_score(clmlp_score score);

/* loss_curve.c */
clmlp_status write_loss_curve(training_job *j, output_files *files, const char *path,
                              clmlp_error *err);

#endif
