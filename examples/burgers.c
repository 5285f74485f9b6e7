/* Usage: burgers [STEP_COUNT]
 *
 * Solves Burgers' equation with a physics-informed network, and compares it with the exact
 * solution. For t in [0, 1]:
 *
 *     u_t + u u_x = 0.01 / pi u_xx,  u(x, 0) = -sin(pi x),  u(-1, t) = u(1, t) = 0
 */
#include "example.h"

#include <math.h>

#define PI 3.14159265358979323846
#define VISCOSITY (0.01 / PI)
enum {
    BATCH_ROW_COUNT = 512,
    BOUNDARY_ROW_COUNT = 96,
    GRID_POINT_COUNT = 256,
    TIME_STEP_COUNT = 100
};

/* The targets of the two loss terms. Only the boundary's rows have a weight for the second. */
typedef struct loss_targets {
    float residual, u, u_weight;
} loss_targets;

static clmlp_model *create_model(void)
{
    clmlp_model *model;
    check_status(clmlp_model_create(2, &model, &err));
    for (int i = 0; i < 5; i++)
        check_status(clmlp_model_add_random_dense(model, i < 4 ? 24 : 1,
                                                  i < 4 ? CLMLP_TANH : CLMLP_IDENTITY,
                                                  CLMLP_INITIALISE_AUTO, 0, &err));
    check_status(clmlp_model_add_expression(model, "du", "gradient(output, input)", &err));
    check_status(clmlp_model_add_expression(
        model, "residual", "du[1] + output * du[0] - 0.01 / pi * gradient(du[0], input)[0]", &err));
    return model;
}

static double draw_uniform(void)
{
    static uint64_t state;
    state = state * 6364136223846793005U + 1442695040888963407U;
    return (double)(state >> 11) * 0x1p-53;
}

/* A quarter of the rows lie near x = 0, where a shock forms. */
static void generate_batch(float points[][2], loss_targets *batch_targets)
{
    for (int i = 0; i < BATCH_ROW_COUNT; i++) {
        double x = 2 * draw_uniform() - 1;
        double t = draw_uniform();
        if (i >= BOUNDARY_ROW_COUNT)
            x *= i % 4 ? 1 : 0.05;
        else if (i % 3)
            t = 0;
        else
            x = copysign(1, x);
        points[i][0] = (float)x;
        points[i][1] = (float)t;
        batch_targets[i] =
            (loss_targets){0, (float)-sin(PI * x), i < BOUNDARY_ROW_COUNT ? 1.0F : 0.0F};
    }
}

/* The Cole-Hopf transformation gives a ratio of two integrals over a Gaussian. */
static double compute_exact_solution(double x, double t)
{
    double numerator = 0;
    double denominator = 0;
    for (int i = -200; i <= 200; i++) {
        double z = i * 0.05;
        double angle = PI * (x - z * sqrt(4 * VISCOSITY * t));
        double weight = exp(-cos(angle) / (2 * PI * VISCOSITY) - z * z);
        numerator -= sin(angle) * weight;
        denominator += weight;
    }
    return numerator / denominator;
}

static double compute_relative_error(clmlp_trainer *trainer)
{
    double squared_error = 0;
    double squared_norm = 0;
    for (int time_index = 0; time_index < TIME_STEP_COUNT; time_index++) {
        float points[GRID_POINT_COUNT][2];
        float residual_and_u[GRID_POINT_COUNT][2];
        for (int i = 0; i < GRID_POINT_COUNT; i++) {
            points[i][0] = 2 * (float)i / (GRID_POINT_COUNT - 1) - 1;
            points[i][1] = (float)time_index / (TIME_STEP_COUNT - 1);
        }
        clmlp_examples examples = {CLMLP_FLOAT32, (const void *[]){points}, NULL, GRID_POINT_COUNT};
        check_status(clmlp_trainer_predict(trainer, &examples, residual_and_u, &err));
        for (int i = 0; i < GRID_POINT_COUNT; i++) {
            double exact = compute_exact_solution(points[i][0], points[i][1]);
            squared_error += pow(residual_and_u[i][1] - exact, 2);
            squared_norm += exact * exact;
        }
    }
    return sqrt(squared_error / squared_norm);
}

int main(int argc, char **argv)
{
    size_t step_count = argc > 1 ? strtoul(argv[1], NULL, 10) : 40000;
    const clmlp_loss_term terms[] = {{"residual"},
                                     {"output", .weight = 50, .has_row_weights = true}};
    clmlp_trainer_options options = {
        sizeof options,           .learning_rate = 0.005,    .beta1 = 0.99,  .beta2 = 0.99,
        .schedule = CLMLP_COSINE, .total_steps = step_count, .terms = terms, .term_count = 2};
    clmlp_device *device;
    clmlp_trainer *trainer;
    clmlp_model *model = create_model();
    check_status(clmlp_device_open(NULL, &device, &err));
    check_status(clmlp_trainer_create(device, model, &options, &trainer, &err));

    for (size_t step = 1; step <= step_count; step++) {
        float points[BATCH_ROW_COUNT][2];
        loss_targets batch_targets[BATCH_ROW_COUNT];
        generate_batch(points, batch_targets);
        clmlp_examples batch = {CLMLP_FLOAT32, (const void *[]){points}, batch_targets,
                                BATCH_ROW_COUNT};
        double loss;
        check_status(clmlp_trainer_step(trainer, &batch, &loss, &err));
        if (step % 5000 == 0)
            printf("Step %zu: loss %.3g\n", step, loss);
    }
    printf("Relative L2 error: %.2g\n", compute_relative_error(trainer));

    clmlp_trainer_destroy(trainer);
    clmlp_model_destroy(model);
    clmlp_device_destroy(device);
    return 0;
}
