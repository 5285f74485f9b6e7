/* Builds a new model for the dataset, from its architecture options. */
#include "job.h"

#include "data/number.h"

#include <math.h>

enum {
    FOURIER_FREQUENCY_COUNT = 128,
    DEFAULT_FOURIER_SCALE = 10,
    DEFAULT_SPHERICAL_HARMONICS_DEGREE_COUNT = 4
};

/* The mean is subtracted before scaling, because the opposite order loses precision when the mean
 * is large. */
static clmlp_status standardise_inputs(training_job *j, clmlp_error *err)
{
    float *shifts = j->input_scaling.shifts;
    float *scales = j->input_scaling.scales;
    for (size_t i = 0; i < j->features.width; i++) {
        shifts[i] = -shifts[i];
        scales[i] = 1 / scales[i];
    }
    CLMLP_TRY(clmlp_model_add_affine(j->session.model, NULL, shifts, err));
    return clmlp_model_add_affine(j->session.model, scales, NULL, err);
}

static clmlp_status add_encoding(training_job *j, clmlp_error *err)
{
    clmlp_model *model = j->session.model;
    double parameter = j->architecture.encoding_parameter;
    uint64_t seed = j->fit_options.seed;
    switch (j->architecture.encoding) {
    case ENCODING_HASH_GRID:
        /* By default, the finest level has a cell for each row of a regular grid. */
        if (isnan(parameter))
            parameter = fmin(
                round(pow((double)j->features.row_count, 1 / (double)j->features.width)), 1 << 20);
        return clmlp_model_add_hash_grid(
            model,
            &(clmlp_hash_grid_options){sizeof(clmlp_hash_grid_options),
                                       .max_resolution = (size_t)parameter, .seed = seed},
            err);
    case ENCODING_FOURIER:
        return clmlp_model_add_fourier_features(
            model, FOURIER_FREQUENCY_COUNT, isnan(parameter) ? DEFAULT_FOURIER_SCALE : parameter,
            seed, err);
    case ENCODING_SPHERICAL_HARMONICS:
        return clmlp_model_add_spherical_harmonics(
            model, isnan(parameter) ? DEFAULT_SPHERICAL_HARMONICS_DEGREE_COUNT : (size_t)parameter,
            err);
    case ENCODING_NONE:
        break;
    }
    return CLMLP_OK;
}

static clmlp_status add_layers(training_job *j, const size_t *widths,
                               clmlp_activation output_activation, clmlp_error *err)
{
    const architecture *a = &j->architecture;
    clmlp_model *model = j->session.model;
    uint64_t seed = j->fit_options.seed;
    if (is_siren(a)) {
        CLMLP_TRY(clmlp_model_add_siren(model, widths, a->hidden_layer_count + 1,
                                        (float)a->activation_parameter, seed, err));
        return clmlp_model_add_activation(model, output_activation, 0, err);
    }
    bool has_parameter = !isnan(a->activation_parameter);
    for (size_t i = 0; i < a->hidden_layer_count; i++) {
        CLMLP_TRY(clmlp_model_add_random_dense(
            model, widths[i], has_parameter ? CLMLP_IDENTITY : a->activation,
            has_parameter ? CLMLP_INITIALISE_HE : CLMLP_INITIALISE_AUTO, seed, err));
        if (has_parameter)
            CLMLP_TRY(clmlp_model_add_activation(model, a->activation,
                                                 (float)a->activation_parameter, err));
    }
    return clmlp_model_add_random_dense(model, widths[a->hidden_layer_count], output_activation,
                                        CLMLP_INITIALISE_AUTO, seed, err);
}

clmlp_status create_initial_model(training_job *j, clmlp_error *err)
{
    size_t hidden_layer_count = j->architecture.hidden_layer_count;
    size_t *widths = clmlp_memory_pool_allocate(&j->pool, hidden_layer_count + 1, sizeof *widths);
    if (!widths)
        return CLMLP_NO_MEMORY(err, "the layers' widths");
    const char *list = j->session.options->values[OPTION_HIDDEN];
    for (size_t i = 0; i < hidden_layer_count; i++)
        widths[i] = parse_next_layer_width(&list);
    bool uses_softmax = j->trainer_options.loss == CLMLP_LOSS_CROSS_ENTROPY;
    widths[hidden_layer_count] = uses_softmax ? j->class_count : j->targets.width;

    CLMLP_TRY(clmlp_model_create(j->features.width, &j->session.model, err));
    if (j->input_scaling.shifts)
        CLMLP_TRY(standardise_inputs(j, err));
    CLMLP_TRY(add_encoding(j, err));
    return add_layers(j, widths,
                      uses_softmax           ? CLMLP_SOFTMAX
                      : is_classification(j) ? CLMLP_SIGMOID
                                             : CLMLP_IDENTITY,
                      err);
}

/* The default header of pandas holds positions, not names. */
static clmlp_status store_column_names(training_job *j, const dataset *d, clmlp_model *model,
                                       const clmlp_port *port, clmlp_error *err)
{
    if (!port || !d->reader->column_names || d->reader->column_count != port->width)
        return CLMLP_OK;
    const char **names = clmlp_memory_pool_allocate(&j->pool, port->width, sizeof *names);
    if (!names)
        return CLMLP_NO_MEMORY(err, "the column names");
    number_summary numbers = {0};
    for (size_t i = 0; i < port->width; i++)
        add_cell_to_summary(names[i] = dataset_get_column_name(d, i), &numbers);
    return numbers.equal_to_own_index_count == port->width
               ? CLMLP_OK
               : clmlp_model_set_column_names(model, port->name, names, port->width, err);
}

clmlp_status add_postprocessing_and_column_names(training_job *j, clmlp_model *model,
                                                 clmlp_error *err)
{
    CLMLP_TRY(j->class_labels ? clmlp_model_add_labels(model, j->class_labels, j->class_count, err)
                              : clmlp_model_add_affine(model, j->target_scaling.scales,
                                                       j->target_scaling.shifts, err));
    CLMLP_TRY(store_column_names(j, &j->features, model, clmlp_model_input(model, 0), err));
    return store_column_names(j, &j->targets, model, find_target_port(j, model), err);
}
