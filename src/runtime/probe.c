#include "runtime/probe.h"

#include "base/random.h"

#include <math.h>
#include <stdlib.h>

/* Ragged, with more than one block in each direction, and with the functions that have vendors'
 * own instructions. */
enum { ROW_COUNT = 19, INPUT_WIDTH = 20, HIDDEN_WIDTH = 24, OUTPUT_WIDTH = 5 };

#define FLOAT32_TOLERANCE 1e-5
#define FLOAT16_TOLERANCE 2e-2

typedef struct probe {
    clmlp_workspace workspace;
    clmlp_model *model;
    clmlp_pipeline *pipeline;
    clmlp_buffer buffers[2];
    float x[ROW_COUNT * INPUT_WIDTH];
    float y[ROW_COUNT * OUTPUT_WIDTH];
    double expected[ROW_COUNT * OUTPUT_WIDTH];
} probe;

static clmlp_status create_test_case(probe *p, clmlp_error *err)
{
    double x[ROW_COUNT * INPUT_WIDTH];
    uint64_t seed = 1;
    for (size_t i = 0; i < CLMLP_ARRAY_LENGTH(x); i++)
        x[i] = p->x[i] = (float)clmlp_draw_signed_uniform(&seed);
    CLMLP_TRY(clmlp_model_create(INPUT_WIDTH, &p->model, err));
    CLMLP_TRY(clmlp_model_add_random_dense(p->model, HIDDEN_WIDTH, CLMLP_RELU,
                                           CLMLP_INITIALISE_AUTO, 1, err));
    CLMLP_TRY(clmlp_model_add_random_dense(p->model, OUTPUT_WIDTH, CLMLP_TANH,
                                           CLMLP_INITIALISE_AUTO, 1, err));
    return clmlp_model_evaluate(p->model, (const double *[]){x}, (double *[]){p->expected},
                                ROW_COUNT, err);
}

static clmlp_status build_pipeline(probe *p, const clmlp_profile *profile, size_t family_index,
                                   clmlp_error *err)
{
    clmlp_pipeline *pipeline = p->pipeline = calloc(1, sizeof *pipeline);
    if (!pipeline)
        return CLMLP_NO_MEMORY(err, "a probe");
    pipeline->workspace = &p->workspace;
    pipeline->profile = *profile;
    pipeline->profile.is_for_probe_run = true;
    /* The net's tuning and limits may not suit this model. */
    pipeline->profile.caps.max_buffer_bytes = p->workspace.device->caps.max_buffer_bytes;
    clmlp_profile_set_families(&pipeline->profile, profile->families);
    for (size_t i = 0; i < CLMLP_MAX_KERNEL_FAMILIES; i++)
        pipeline->profile.is_disabled[i] = i != family_index;
    CLMLP_TRY(
        clmlp_plan_create(p->model, &pipeline->profile, profile->families[family_index]->route,
                          (clmlp_row_range){ROW_COUNT, ROW_COUNT}, NULL, &pipeline->plan, err));
    return clmlp_pipeline_build(pipeline, NULL, err);
}

static clmlp_status run_pipeline(probe *p, clmlp_error *err)
{
    const clmlp_device *device = p->workspace.device;
    for (size_t i = 0; i < CLMLP_ARRAY_LENGTH(p->y); i++)
        p->y[i] = NAN;
    CLMLP_TRY(
        clmlp_buffer_create(device, BUFFER_COPY_FROM_HOST, sizeof p->x, p->x, &p->buffers[0], err));
    CLMLP_TRY(
        clmlp_buffer_create(device, BUFFER_COPY_FROM_HOST, sizeof p->y, p->y, &p->buffers[1], err));
    const clmlp_buffer_view port_views[] = {
        clmlp_make_packed_view(p->buffers[0].memory, INPUT_WIDTH),
        clmlp_make_packed_view(p->buffers[1].memory, OUTPUT_WIDTH)};
    CLMLP_TRY(clmlp_pipeline_enqueue(p->pipeline, port_views, ROW_COUNT, err));
    return clmlp_buffer_read(p->workspace.queue, p->buffers[1].memory, 0, sizeof p->y, p->y, err);
}

static clmlp_status run_probe(probe *p, const clmlp_profile *profile, size_t family_index,
                              bool *is_faulty, clmlp_error *err)
{
    CLMLP_TRY(create_test_case(p, err));
    CLMLP_TRY(clmlp_queue_create(p->workspace.device, &p->workspace.queue, err));
    clmlp_status status = build_pipeline(p, profile, family_index, err);
    if (status == CLMLP_OK)
        status = run_pipeline(p, err);
    *is_faulty = status != CLMLP_OK && status != CLMLP_ERROR_MEMORY;
    CLMLP_TRY(status);
    double tolerance = profile->allows_float16_matmul ? FLOAT16_TOLERANCE : FLOAT32_TOLERANCE;
    for (size_t i = 0; i < CLMLP_ARRAY_LENGTH(p->y); i++) {
        *is_faulty = !(fabs(p->y[i] - p->expected[i]) <= tolerance);
        if (*is_faulty)
            return CLMLP_FAIL(err, CLMLP_ERROR_OPENCL, "output %zu is %.9g, expected %.9g", i,
                              p->y[i], p->expected[i]);
    }
    return CLMLP_OK;
}

clmlp_status clmlp_probe_family(clmlp_device *device, const clmlp_profile *profile,
                                size_t family_index, bool *is_faulty, clmlp_error *err)
{
    probe p = {{device}};
    *is_faulty = false;
    clmlp_status status = run_probe(&p, profile, family_index, is_faulty, err);
    if (status != CLMLP_OK)
        clmlp_error_add_prefix(err, "the probe of the %s kernels",
                               profile->families[family_index]->name);
    if (p.workspace.queue)
        clmlp_queue_finish(p.workspace.queue, NULL);
    if (p.pipeline)
        clmlp_pipeline_destroy(p.pipeline);
    clmlp_buffer_release(&p.buffers[0]);
    clmlp_buffer_release(&p.buffers[1]);
    clmlp_workspace_destroy(&p.workspace, profile);
    clmlp_queue_release(p.workspace.queue);
    clmlp_model_destroy(p.model);
    return status;
}
