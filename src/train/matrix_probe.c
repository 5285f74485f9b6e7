/* Before a trainer first uses the matrix units in one way, a small model must get the right
 * gradient from them in that way. */
#include "base/random.h"
#include "train/trainer.h"

#include <math.h>

/* Ragged, with more than one block in each direction. */
enum { ROW_COUNT = 19, INPUT_WIDTH = 20, HIDDEN_WIDTH = 24, OUTPUT_WIDTH = 5 };
enum { WEIGHT_COUNT = (INPUT_WIDTH + 1) * HIDDEN_WIDTH + (HIDDEN_WIDTH + 1) * OUTPUT_WIDTH };

#define FLOAT32_TOLERANCE 1e-4
#define FLOAT16_TOLERANCE 2e-2
#define DIFFERENCE_STEP 0x1p-10

typedef struct probe {
    clmlp_model *model;
    clmlp_trainer *trainer;
    float x[ROW_COUNT * INPUT_WIDTH];
    float output_gradient[ROW_COUNT * OUTPUT_WIDTH];
    float gradient[WEIGHT_COUNT];
} probe;

static clmlp_status compute_gradient(probe *p, const clmlp_trainer *t, clmlp_matrix_unit_path path,
                                     clmlp_error *err)
{
    uint64_t seed = 1;
    for (size_t i = 0; i < CLMLP_ARRAY_LENGTH(p->x); i++)
        p->x[i] = (float)clmlp_draw_signed_uniform(&seed);
    for (size_t i = 0; i < CLMLP_ARRAY_LENGTH(p->output_gradient); i++)
        p->output_gradient[i] = (float)clmlp_draw_signed_uniform(&seed);
    CLMLP_TRY(clmlp_model_create(INPUT_WIDTH, &p->model, err));
    for (size_t i = 0; i < 2; i++)
        CLMLP_TRY(clmlp_model_add_random_dense(p->model, i ? OUTPUT_WIDTH : HIDDEN_WIDTH,
                                               CLMLP_TANH, CLMLP_INITIALISE_AUTO, 1, err));
    const clmlp_trainer_options options = {sizeof options, .profile = t->options.profile,
                                           .compute_type = t->options.compute_type};
    CLMLP_TRY(clmlp_trainer_create(t->context.device, p->model, &options, &p->trainer, err));
    clmlp_profile *profile = &p->trainer->context.profile;
    profile->is_for_probe_run = true;
    profile->caps.extended_local_memory_bytes = t->context.profile.caps.extended_local_memory_bytes;
    for (size_t i = 0; i < MATRIX_UNIT_PATH_COUNT; i++)
        p->trainer->matrix_unit_path_states[i] = i == path ? PATH_VERIFIED : PATH_UNAVAILABLE;
    /* The device then packs the weights too. */
    p->trainer->weights_version++;
    const clmlp_examples examples = {CLMLP_FLOAT32, (const void *[]){p->x}, p->output_gradient,
                                     ROW_COUNT};
    CLMLP_TRY(clmlp_trainer_backward(p->trainer, &examples, err));
    if (p->trainer->graphs[GRAPH_BACKWARD].matrix_unit_path != path)
        return CLMLP_FAIL(err, CLMLP_ERROR_LIMIT, "the model does not fit the device");
    return clmlp_trainer_read_gradient(p->trainer, p->gradient, WEIGHT_COUNT, err);
}

/* By a central difference in float64. */
static clmlp_status compute_expected_derivative(const probe *p, clmlp_tensor *tensor, size_t index,
                                                double *derivative, clmlp_error *err)
{
    double x[ROW_COUNT * INPUT_WIDTH];
    double y[ROW_COUNT * OUTPUT_WIDTH];
    double original = clmlp_tensor_get(tensor, index);
    double output_difference = 0;
    double weight_difference = 0;
    for (size_t i = 0; i < CLMLP_ARRAY_LENGTH(x); i++)
        x[i] = p->x[i];
    for (int sign = -1; sign <= 1; sign += 2) {
        clmlp_tensor_set(tensor, index, original + sign * DIFFERENCE_STEP);
        weight_difference += sign * clmlp_tensor_get(tensor, index);
        CLMLP_TRY(
            clmlp_model_evaluate(p->model, (const double *[]){x}, (double *[]){y}, ROW_COUNT, err));
        for (size_t i = 0; i < CLMLP_ARRAY_LENGTH(y); i++)
            output_difference += sign * y[i] * p->output_gradient[i];
    }
    clmlp_tensor_set(tensor, index, original);
    *derivative = output_difference / weight_difference;
    return CLMLP_OK;
}

static clmlp_status check_gradient(const probe *p, double tolerance, clmlp_error *err)
{
    /* It has no factor in common with a block's sizes, so every lane is sampled. */
    enum { SAMPLE_STRIDE = 3 };
    for (size_t i = 0; i < p->model->parameter_count; i++) {
        clmlp_tensor *tensor = p->model->parameters[i].tensor;
        const float *gradient = p->gradient + clmlp_trainer_offset(p->trainer, i);
        for (size_t k = 0; k < tensor->count; k += SAMPLE_STRIDE) {
            double expected;
            CLMLP_TRY(compute_expected_derivative(p, tensor, k, &expected, err));
            if (!(fabs(gradient[k] - expected) <= tolerance * (1 + fabs(expected))))
                return CLMLP_FAIL(
                    err, CLMLP_ERROR_OPENCL,
                    "element %zu of the gradient of parameter %zu is %.9g, expected %.9g", k, i,
                    gradient[k], expected);
        }
    }
    return CLMLP_OK;
}

clmlp_status clmlp_probe_matrix_unit_path(const clmlp_trainer *t, clmlp_matrix_unit_path path,
                                          clmlp_error *err)
{
    probe p = {0};
    clmlp_status status = compute_gradient(&p, t, path, err);
    if (status == CLMLP_OK)
        status = check_gradient(
            &p, t->context.profile.allows_float16_matmul ? FLOAT16_TOLERANCE : FLOAT32_TOLERANCE,
            err);
    if (status != CLMLP_OK)
        clmlp_error_add_prefix(err, "the probe");
    clmlp_trainer_destroy(p.trainer);
    clmlp_model_destroy(p.model);
    return status;
}
