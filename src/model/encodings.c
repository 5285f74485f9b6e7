/* The public functions that append an input encoding or a SIREN to a sequential model. */
#include "base/random.h"
#include "model/grid.h"
#include "model/sequential.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#define MAX_INITIAL_GRID_MAGNITUDE 1e-4

/* Names are distinct, because the operation count only grows. */
static clmlp_operand add_parameter(clmlp_builder *b, const char *kind, const char *suffix,
                                   clmlp_tensor *tensor, bool is_frozen)
{
    char name[64];
    snprintf(name, sizeof name, "%s%zu.%s", kind, b->model->op_count, suffix);
    clmlp_operand parameter = clmlp_build_parameter(b, name, tensor);
    if (is_frozen) {
        char key[96];
        snprintf(key, sizeof key, FROZEN_METADATA_PREFIX "%s", name);
        BUILD_APPEND_STRING(b, metadata, key);
        BUILD_APPEND_STRING(b, metadata, "1");
    }
    return parameter;
}

static uint32_t get_nonzero_or_default(size_t value, size_t default_value)
{
    return (uint32_t)clmlp_min(value ? value : default_value, UINT32_MAX);
}

clmlp_status clmlp_model_add_hash_grid(clmlp_model *model, const clmlp_hash_grid_options *options,
                                       clmlp_error *err)
{
    CLMLP_TRY(clmlp_check_can_append_layer(model, err));
    clmlp_hash_grid_options settings;
    CLMLP_TRY(CLMLP_COPY_VERSIONED_OPTIONS(&settings, seed, options, err));
    size_t axis_count = model->outputs[0].port.width;
    uint32_t max_resolution =
        get_nonzero_or_default(settings.max_resolution, clmlp_max(settings.min_resolution, 512));
    clmlp_grid grid = {
        get_nonzero_or_default(settings.level_count, 16),
        get_nonzero_or_default(settings.feature_count, 2),
        get_nonzero_or_default(settings.log2_level_rows, 19),
        get_nonzero_or_default(settings.min_resolution, clmlp_min(max_resolution, 16)),
        max_resolution,
        settings.smoothstep};
    CLMLP_TRY(clmlp_check_grid(&grid, axis_count, err));
    clmlp_grid_level levels[GRID_MAX_LEVELS];
    clmlp_tensor *table = clmlp_tensor_create(
        CLMLP_FLOAT32, clmlp_compute_grid_levels(&grid, axis_count, levels) * grid.feature_count);
    uint64_t seed = clmlp_derive_seed(settings.seed, ~(uint64_t)model->op_count);
    for (size_t i = 0; table && i < table->count; i++)
        ((float *)table->data)[i] =
            (float)(MAX_INITIAL_GRID_MAGNITUDE * clmlp_draw_signed_uniform(&seed));

    const clmlp_model snapshot = *model;
    clmlp_builder b = {model, err};
    clmlp_operand parameter = add_parameter(&b, "grid", "table", table, false);
    clmlp_operand x = clmlp_make_op_result_operand(model->outputs[0].op_index);
    /* Unlike a minimum and a maximum, these keep the whole derivative on the boundary. */
    x = BUILD_MAP(&b, FN_WHERE, BUILD_MAP(&b, FN_LESS, x, clmlp_make_scalar(0)),
                  clmlp_make_scalar(0), x);
    x = BUILD_MAP(&b, FN_WHERE, BUILD_MAP(&b, FN_LESS, clmlp_make_scalar(1), x),
                  clmlp_make_scalar(1), x);
    return clmlp_commit_output_or_roll_back(&b, &snapshot,
                                            clmlp_build_grid(&b, x, parameter, &grid));
}

/* A sum of 12 uniform values is close to normal, and is the same on every machine. */
static double draw_normal(uint64_t *seed)
{
    double sum = 0;
    for (int i = 0; i < 12; i++)
        sum += clmlp_draw_signed_uniform(seed);
    return sum / 2;
}

clmlp_status clmlp_model_add_fourier_features(clmlp_model *model, size_t frequency_count,
                                              double scale, uint64_t seed, clmlp_error *err)
{
    CLMLP_TRY(clmlp_check_can_append_layer(model, err));
    if (frequency_count == 0 || frequency_count > CLMLP_MAX_WIDTH / 2 ||
        !(scale > 0 && isfinite(scale)))
        return CLMLP_FAIL(err, CLMLP_ERROR_ARGUMENT,
                          "Fourier features need a frequency_count from 1 to %zu and a positive "
                          "scale, not %zu and %g",
                          CLMLP_MAX_WIDTH / 2, frequency_count, scale);
    clmlp_tensor *matrix =
        clmlp_tensor_create(CLMLP_FLOAT32, frequency_count * model->outputs[0].port.width);
    seed = clmlp_derive_seed(seed, ~(uint64_t)model->op_count);
    for (size_t i = 0; matrix && i < matrix->count; i++)
        clmlp_tensor_set(matrix, i, 2 * M_PI * scale * draw_normal(&seed));
    const clmlp_model snapshot = *model;
    clmlp_builder b = {model, err};
    clmlp_operand phases = clmlp_build_dense(
        &b, "fourier", clmlp_make_op_result_operand(model->outputs[0].op_index), frequency_count,
        add_parameter(&b, "fourier", "weight", matrix, true), false, CLMLP_NO_OPERAND);
    clmlp_operand parts[2] = {BUILD_MAP(&b, FN_SIN, phases)};
    parts[1] = BUILD_MAP(&b, FN_COS, phases);
    return clmlp_commit_output_or_roll_back(
        &b, &snapshot, clmlp_build_gather(&b, parts, 2, NULL, 2 * frequency_count));
}

enum { MAX_HARMONIC_DEGREE_COUNT = 4, MONOMIAL_COUNT = 20 };

/* Each monomial is a product of three of 1, x, y and z, which are 0 to 3. */
static const char monomials[MONOMIAL_COUNT][4] = {"000", "001", "002", "003", "011", "012", "013",
                                                  "022", "023", "033", "111", "112", "113", "122",
                                                  "123", "133", "222", "223", "233", "333"};

/* The real harmonics on the unit sphere with the Condon-Shortley phase, ordered by l and then m.
 * Each is sqrt(squared_norm / pi) times a sum of monomials. */
static const struct {
    double squared_norm;
    struct {
        int coefficient;
        size_t monomial_index;
    } terms[2];
} harmonics[] = {
    {1. / 4, {{1, 0}}},
    {3. / 4, {{-1, 2}}},
    {3. / 4, {{1, 3}}},
    {3. / 4, {{-1, 1}}},
    {15. / 4, {{1, 5}}},
    {15. / 4, {{-1, 8}}},
    {5. / 16, {{3, 9}, {-1, 0}}},
    {15. / 4, {{-1, 6}}},
    {15. / 16, {{1, 4}, {-1, 7}}},
    {35. / 32, {{-3, 11}, {1, 16}}},
    {105. / 4, {{1, 14}}},
    {21. / 32, {{1, 2}, {-5, 18}}},
    {7. / 16, {{5, 19}, {-3, 3}}},
    {21. / 32, {{1, 1}, {-5, 15}}},
    {105. / 16, {{1, 12}, {-1, 17}}},
    {35. / 32, {{3, 13}, {-1, 10}}},
};

clmlp_status clmlp_model_add_spherical_harmonics(clmlp_model *model, size_t degree_count,
                                                 clmlp_error *err)
{
    CLMLP_TRY(clmlp_check_can_append_layer(model, err));
    if (model->outputs[0].port.width != 3 || degree_count == 0 ||
        degree_count > MAX_HARMONIC_DEGREE_COUNT)
        return CLMLP_FAIL(
            err, CLMLP_ERROR_ARGUMENT,
            "spherical harmonics need 3 columns and a degree_count from 1 to %d, not %zu and %zu",
            MAX_HARMONIC_DEGREE_COUNT, model->outputs[0].port.width, degree_count);
    size_t width = degree_count * degree_count;
    clmlp_tensor *matrix = clmlp_tensor_create(CLMLP_FLOAT32, width * MONOMIAL_COUNT);
    for (size_t i = 0; matrix && i < width; i++)
        for (size_t k = 0; k < 2 && harmonics[i].terms[k].coefficient; k++)
            clmlp_tensor_set(matrix, i * MONOMIAL_COUNT + harmonics[i].terms[k].monomial_index,
                             harmonics[i].terms[k].coefficient *
                                 sqrt(harmonics[i].squared_norm / M_PI));
    const clmlp_model snapshot = *model;
    clmlp_builder b = {model, err, .composite_op_name = "harmonics"};
    clmlp_operand factors[] = {BUILD_MAP(&b, FN_IDENTITY, clmlp_make_scalar(1)),
                               clmlp_make_op_result_operand(model->outputs[0].op_index)};
    clmlp_operand product = CLMLP_NO_OPERAND;
    for (size_t k = 0; k < 3; k++) {
        uint32_t columns[MONOMIAL_COUNT];
        for (size_t i = 0; i < MONOMIAL_COUNT; i++)
            columns[i] = (uint32_t)(monomials[i][k] - '0');
        clmlp_operand factor = clmlp_build_gather(&b, factors, 2, columns, MONOMIAL_COUNT);
        product = k ? BUILD_MAP(&b, FN_MUL, product, factor) : factor;
    }
    clmlp_operand weights = add_parameter(&b, "harmonics", "weight", matrix, true);
    b.composite_op_name = NULL;
    return clmlp_commit_output_or_roll_back(
        &b, &snapshot,
        clmlp_build_dense(&b, "harmonics", product, width, weights, false, CLMLP_NO_OPERAND));
}

static clmlp_status add_siren_layer(clmlp_model *model, size_t width, double weight_bound,
                                    uint64_t seed, clmlp_error *err)
{
    size_t input_width = model->outputs[0].port.width;
    float *values = clmlp_allocate_zeroed(
        clmlp_multiply_saturating(input_width + 1, clmlp_min(width, CLMLP_MAX_WIDTH)),
        sizeof *values);
    if (!values)
        return CLMLP_NO_MEMORY(err, "a layer's weights");
    seed = clmlp_derive_seed(seed, model->layer_count);
    for (size_t i = 0; width <= CLMLP_MAX_WIDTH && i < (input_width + 1) * width; i++)
        values[i] = (float)((i < width ? 1 / sqrt((double)input_width) : weight_bound) *
                            clmlp_draw_signed_uniform(&seed));
    clmlp_status status = clmlp_model_add_dense(
        model, width, values + clmlp_min(width, CLMLP_MAX_WIDTH), values, CLMLP_IDENTITY, err);
    free(values);
    return status;
}

clmlp_status clmlp_model_add_siren(clmlp_model *model, const size_t *widths, size_t layer_count,
                                   float frequency, uint64_t seed, clmlp_error *err)
{
    CLMLP_TRY(clmlp_check_can_append_layer(model, err));
    CLMLP_REQUIRE_NON_NULL(widths, err);
    if (!(frequency > 0 && isfinite(frequency)))
        return CLMLP_FAIL(err, CLMLP_ERROR_ARGUMENT,
                          "a SIREN's frequency is %g, expected a positive number", frequency);
    const clmlp_model snapshot = *model;
    const clmlp_port_binding output = model->outputs[0];
    clmlp_builder b = {model, err};
    for (size_t i = 0; i < layer_count && b.status == CLMLP_OK; i++) {
        double input_width = (double)model->outputs[0].port.width;
        b.status = add_siren_layer(
            model, widths[i], i ? sqrt(6 / input_width) / frequency : 1 / input_width, seed, err);
        if (b.status == CLMLP_OK && i + 1 < layer_count)
            b.status = clmlp_model_add_activation(model, CLMLP_SINE, frequency, err);
    }
    if (b.status == CLMLP_OK)
        return CLMLP_OK;
    model->outputs[0] = output;
    return clmlp_roll_back_model(&b, &snapshot);
}
