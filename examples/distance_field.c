/* Learns the signed distance to a rippled torus with a hash grid. The application's kernel writes
 * each batch to a device buffer, and the host waits only to print the loss.
 * Usage: distance-field [STEP_COUNT] */
#include "example.h"

#include <math.h>

enum { BATCH_ROW_COUNT = 4096, FLOATS_PER_SAMPLE = 6, DISTANCE_OFFSET = 3, PREDICTION_OFFSET = 4 };

/* Each sample has a position in the unit cube, its distance, the prediction and a random state. */
static const char *source =
    "typedef struct { float x, y, z, distance, prediction; uint state; } sample;\n"
    "__kernel void seed_samples(__global sample *samples) {\n"
    "    samples[get_global_id(0)].state = get_global_id(0) * 2654435761u;\n"
    "}\n"
    "float draw_uniform(__global uint *state) {\n"
    "    uint bits = *state = *state * 747796405u + 2891336453u;\n"
    "    bits = (bits >> ((bits >> 28) + 4) ^ bits) * 277803737u;\n"
    "    return (bits >> 8) * 0x1p-24f;\n"
    "}\n"
    "__kernel void generate_samples(__global sample *samples) {\n"
    "    __global sample *s = samples + get_global_id(0);\n"
    "    s->x = draw_uniform(&s->state);\n"
    "    s->y = draw_uniform(&s->state);\n"
    "    s->z = draw_uniform(&s->state);\n"
    "    float radius = hypot(s->x - 0.5f, s->y - 0.5f);\n"
    "    s->distance = hypot(radius - 0.3f, s->z - 0.5f) - 0.1f + 0.01f * sin(40 * s->x);\n"
    "}\n";

static clmlp_trainer *create_trainer(clmlp_device *device, size_t step_count)
{
    clmlp_model *model;
    clmlp_hash_grid_options grid = {sizeof grid, .level_count = 8, .log2_level_rows = 15,
                                    .min_resolution = 4, .max_resolution = 48};
    check_status(clmlp_model_create(3, &model, &err));
    check_status(clmlp_model_add_hash_grid(model, &grid, &err));
    check_status(
        clmlp_model_add_random_dense(model, 32, CLMLP_RELU, CLMLP_INITIALISE_AUTO, 0, &err));
    check_status(
        clmlp_model_add_random_dense(model, 1, CLMLP_IDENTITY, CLMLP_INITIALISE_AUTO, 0, &err));

    clmlp_trainer *trainer;
    clmlp_trainer_options options = {
        sizeof options,   .learning_rate = 0.01,    .beta2 = 0.99,
        .epsilon = 1e-15, .schedule = CLMLP_COSINE, .total_steps = step_count};
    check_status(clmlp_trainer_create(device, model, &options, &trainer, &err));
    clmlp_model_destroy(model);
    return trainer;
}

int main(int argc, char **argv)
{
    size_t step_count = argc > 1 ? strtoul(argv[1], NULL, 10) : 500;
    application app = create_application(&source, 1);
    cl_mem samples = create_float_buffer(&app, (size_t)BATCH_ROW_COUNT * FLOATS_PER_SAMPLE);
    clmlp_device *device;
    check_status(clmlp_device_adopt(app.queue, &device, &err));
    clmlp_trainer *trainer = create_trainer(device, step_count);

    const clmlp_view positions = {samples, .stride = FLOATS_PER_SAMPLE};
    const clmlp_view distances = {samples, DISTANCE_OFFSET, FLOATS_PER_SAMPLE};
    const clmlp_view predictions = {samples, PREDICTION_OFFSET, FLOATS_PER_SAMPLE};
    const clmlp_device_examples batch = {&positions, distances, BATCH_ROW_COUNT};
    enqueue_kernel(&app, "seed_samples", samples, BATCH_ROW_COUNT);
    for (size_t step = 1; step <= step_count; step++) {
        enqueue_kernel(&app, "generate_samples", samples, BATCH_ROW_COUNT);
        check_status(clmlp_trainer_enqueue_step(trainer, &batch, &err));
        if (step % 100 == 0) {
            double loss;
            check_status(clmlp_trainer_read_loss(trainer, &loss, &err));
            printf("Step %zu: loss %.3g\n", step, loss);
        }
    }

    /* Inference uses the trainer's weights where they are. */
    static float results[BATCH_ROW_COUNT][FLOATS_PER_SAMPLE];
    enqueue_kernel(&app, "generate_samples", samples, BATCH_ROW_COUNT);
    check_status(clmlp_trainer_enqueue_predict(trainer, &batch, predictions, &err));
    check_cl_status(clEnqueueReadBuffer(app.queue, samples, CL_TRUE, 0, sizeof results, results, 0,
                                        NULL, NULL));
    double error_sum = 0;
    for (size_t i = 0; i < BATCH_ROW_COUNT; i++)
        error_sum += fabsf(results[i][PREDICTION_OFFSET] - results[i][DISTANCE_OFFSET]);
    printf("Mean absolute error at new points: %.2g\n", error_sum / BATCH_ROW_COUNT);

    clmlp_trainer_destroy(trainer);
    clmlp_device_destroy(device);
    clReleaseMemObject(samples);
    destroy_application(&app);
    return 0;
}
