/* Scales the datasets in float64, before they are rounded to the trainer's precision. */
#include "job.h"

#include "terminal.h"

#include <float.h>
#include <math.h>

/* At this many standard deviations from 0, adjacent float32 values are up to 1/1024 of one apart.
 */
#define MAX_MEAN_TO_STDDEV_RATIO 8192.0

static double *allocate_two_doubles_per_column(training_job *j, size_t width)
{
    return clmlp_memory_pool_allocate(&j->pool, 2 * width, sizeof(double));
}

static bool is_mean_large(double mean, double standard_deviation)
{
    return standard_deviation > 0 && fabs(mean) > MAX_MEAN_TO_STDDEV_RATIO * standard_deviation;
}

static void report_large_mean(const training_job *j, const dataset *d, size_t column, double mean,
                              bool is_model_float32)
{
    const char *name = dataset_get_column_name(d, column);
    const size_t *indices = d->reader->column_indices;
    char description[96];
    snprintf(description, sizeof description, "column %zu%s%.40s%s",
             (indices ? indices[column] : column) + 1, name ? " ('" : "", name ? name : "",
             name ? "')" : "");
    double float32_ulp = ldexp(FLT_EPSILON, ilogb(mean));
    if (is_model_float32)
        print_notice("%s: the model is float32, which rounds %s to multiples of %g. A new model "
                     "with the default options would not",
                     d->reader->name, description, float32_ulp);
    else
        printf("The model's %s is float64, because float32 would round %s to multiples of %g\n",
               d == &j->features ? "input" : "output", sanitise_for_terminal(description).text,
               float32_ulp);
}

/* Maps a coordinate's range to [0, 1] for an encoding, and to [-1, 1] for a SIREN. */
static void compute_range_scaling(const training_job *j, size_t column, double *shift,
                                  double *scale)
{
    double min = INFINITY;
    double max = -INFINITY;
    for (size_t row = 0; row < j->features.row_count; row++) {
        min = fmin(min, dataset_get_value(&j->features, row, column));
        max = fmax(max, dataset_get_value(&j->features, row, column));
    }
    bool is_centred = j->architecture.encoding == ENCODING_NONE;
    *scale = (max - min) / (is_centred ? 2 : 1);
    *shift = is_centred ? min + *scale : min;
}

/* Fills `scaling` unless it is NULL, and reports the first column that float32 cannot resolve. */
static clmlp_status compute_column_scaling(training_job *j, dataset *d, column_scaling *scaling,
                                           clmlp_error *err)
{
    /* Inputs that the file holds as float32 lose nothing, but predictions lie between the targets.
     */
    bool may_lose_precision = d->type == CLMLP_FLOAT64 || d == &j->targets;
    if (!scaling && (!may_lose_precision || d->reader->request.type == CLMLP_FLOAT64))
        return CLMLP_OK;
    double *means = allocate_two_doubles_per_column(j, d->width);
    float *float32_statistics =
        clmlp_memory_pool_allocate(&j->pool, 2 * d->width, sizeof *float32_statistics);
    if (!means || !float32_statistics)
        return CLMLP_NO_MEMORY(err, "the column statistics");
    double *deviations = means + d->width;
    dataset_compute_statistics(d, means, deviations);
    bool uses_float64_shifts = scaling && j->trainer_options.precision != CLMLP_PRECISION_FLOAT32;
    size_t large_mean_count = 0;
    for (size_t i = 0; i < d->width; i++) {
        bool has_large_mean = may_lose_precision && is_mean_large(means[i], deviations[i]);
        if (has_large_mean && !large_mean_count++)
            report_large_mean(j, d, i, means[i], !uses_float64_shifts);
        double float64_shift = has_large_mean && uses_float64_shifts ? means[i] : 0;
        if (d == &j->features && is_neural_field(&j->architecture))
            compute_range_scaling(j, i, &means[i], &deviations[i]);
        float32_statistics[i] = (float)(means[i] - float64_shift);
        float32_statistics[d->width + i] = deviations[i] >= FLT_MIN ? (float)deviations[i] : 1;
        means[i] = float64_shift;
    }
    if (scaling)
        *scaling = (column_scaling){uses_float64_shifts && large_mean_count ? means : NULL,
                                    float32_statistics, float32_statistics + d->width};
    if (scaling && scaling->float64_shifts)
        dataset_rescale(d, scaling->float64_shifts, NULL);
    return CLMLP_OK;
}

/* Returns the scales of the trained output followed by its shifts, in *scales. */
static clmlp_status remove_output_scaling(training_job *j, const clmlp_model *model,
                                          double **scales, clmlp_model **out, clmlp_error *err)
{
    size_t output_index = find_trained_output_index(j, model);
    const clmlp_port *port = clmlp_model_output(model, output_index);
    /* The trainer reports an output that is unsuitable or has another width than Y. */
    if (!j->session.model_path || is_classification(j) || !port ||
        !is_computed_float_output(port) || port->width != j->targets.width)
        return CLMLP_OK;
    if (!(*scales = allocate_two_doubles_per_column(j, port->width)))
        return CLMLP_NO_MEMORY(err, "the output's scaling");
    return clmlp_model_remove_output_scaling(model, output_index, *scales, *scales + port->width,
                                             out, err);
}

/* A loaded model was trained on the targets before its final scaling. In the units of Y, the loss
 * would have another scale, and the learning rate that trained the model could make it diverge. */
static clmlp_status scale_targets(training_job *j, clmlp_error *err)
{
    dataset *y = &j->targets;
    const column_scaling *scaling = &j->target_scaling;
    double *scales = NULL;
    clmlp_model *unscaled_model = NULL;
    CLMLP_TRY(remove_output_scaling(j, j->session.model, &scales, &unscaled_model, err));
    clmlp_model_destroy(unscaled_model);
    if (scaling->shifts && !(scales = allocate_two_doubles_per_column(j, y->width)))
        return CLMLP_NO_MEMORY(err, "the column statistics");
    for (size_t i = 0; scales && i < y->width; i++) {
        if (scaling->shifts) {
            scales[i] = scaling->scales[i];
            scales[y->width + i] = scaling->shifts[i];
        }
        j->has_scaled_targets |= scaling->shifts || scales[i] != 1;
    }
    if (scales)
        dataset_rescale(y, scales + y->width, scales);
    return CLMLP_OK;
}

clmlp_status scale_datasets(training_job *j, clmlp_error *err)
{
    bool should_standardise =
        !j->session.model_path && !j->session.options->values[OPTION_NO_STANDARDISE];
    bool should_scale_inputs =
        should_standardise && j->architecture.encoding != ENCODING_SPHERICAL_HARMONICS;
    CLMLP_TRY(compute_column_scaling(j, &j->features,
                                     should_scale_inputs ? &j->input_scaling : NULL, err));
    if (!is_classification(j)) {
        CLMLP_TRY(compute_column_scaling(j, &j->targets,
                                         should_standardise ? &j->target_scaling : NULL, err));
        CLMLP_TRY(scale_targets(j, err));
    }
    dataset_convert_to_requested_type(&j->features);
    dataset_convert_to_requested_type(&j->targets);
    return CLMLP_OK;
}

clmlp_status create_trainer(training_job *j, const clmlp_model *model, clmlp_error *err)
{
    double *scales;
    clmlp_model *unscaled_model = NULL;
    /* A grid's entries get rare and tiny gradients. These are the values of Müller et al. */
    for (size_t i = 0; clmlp_model_parameter(model, i).name; i++) {
        if (clmlp_model_parameter(model, i).is_hash_grid) {
            j->trainer_options.beta2 = 0.99;
            j->trainer_options.epsilon = 1e-15;
        }
    }
    CLMLP_TRY(remove_output_scaling(j, model, &scales, &unscaled_model, err));
    clmlp_trainer_destroy(j->trainer);
    clmlp_status status =
        clmlp_trainer_create(j->session.device, unscaled_model ? unscaled_model : model,
                             &j->trainer_options, &j->trainer, err);
    clmlp_model_destroy(unscaled_model);
    return status;
}
