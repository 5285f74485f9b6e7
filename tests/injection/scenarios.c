/* Repeats each scenario once for each of its allocations and OpenCL calls, with that call failing,
 * and once for each of its commands, with that command terminated. Every repetition must return the
 * expected results or an error with a message, and must not leak. */
#include "backend/opencl/status.h"
#include "base/os.h"
#include "inject.h"
#include "support.h"

#include <clmlp/train.h>
#include <jansson.h>
#include <stdio.h>
#include <unistd.h>

enum { ROW_COUNT = 100, MAX_VALUE_COUNT = 4096 };

/* The objects that a scenario creates, and its results. run_scenario destroys the objects. */
typedef struct scenario_resources {
    clmlp_device *device;
    clmlp_model *models[4];
    clmlp_net *nets[2];
    clmlp_trainer *trainer;
    cl_command_queue queue;
    clmlp_buffer buffer;
    cl_event events[2];
    double results[MAX_VALUE_COUNT];
    bool returned_with_pending_commands;
} scenario_resources;

static char test_directory[] = "/tmp/clmlp-test-XXXXXX";
static char saved_model_path[sizeof test_directory + sizeof "/model.onnx"];
static double float64_values[MAX_VALUE_COUNT];
static float float32_values[MAX_VALUE_COUNT];

static clmlp_status evaluate_model(const clmlp_model *model, double *results)
{
    enum { MAX_PORT_COUNT = 16 };
    const double *inputs[MAX_PORT_COUNT];
    double *outputs[MAX_PORT_COUNT];
    for (size_t i = 0; i < MAX_PORT_COUNT; i++) {
        inputs[i] = float64_values;
        outputs[i] = results;
        results += clmlp_model_output(model, i) ? clmlp_model_output(model, i)->width : 0;
    }
    return clmlp_model_evaluate(model, inputs, outputs, 1, &err);
}

static const struct {
    const char *path;
    const char *layers;
} model_files[] = {
    {"relu-dynamo-defaults/model.onnx"},
    {"sklearn-string-labels-zipmap/model.onnx"},
    {"layernorm-decomposed-legacy13/model.onnx"},
    {"geglu-chunk-legacy13/model.onnx"},
    {"image-view-legacy11/model.onnx"},
    {"safetensors-f16-fc-names/model.safetensors", "fc1:leaky_relu:0.2,fc2:none"},
};

static clmlp_status load_and_save_model(scenario_resources *resources, size_t variant)
{
    clmlp_load_options options = {sizeof options, .layers = model_files[variant].layers};
    CLMLP_TRY(clmlp_model_load(model_files[variant].path, &options, &resources->models[0], &err));
    CLMLP_TRY(clmlp_model_save(resources->models[0], saved_model_path, &err));
    injection.is_enabled = false;
    CLMLP_TRY(clmlp_model_load(saved_model_path, NULL, &resources->models[1], &err));
    return evaluate_model(resources->models[1], resources->results);
}

static clmlp_status create_model(scenario_resources *resources, clmlp_activation output_activation)
{
    clmlp_model **model = resources->models;
    CLMLP_TRY(clmlp_model_create(3, model, &err));
    CLMLP_TRY(clmlp_model_add_affine(*model, float32_values, float32_values, &err));
    CLMLP_TRY(clmlp_model_add_random_dense(*model, 5, CLMLP_TANH, CLMLP_INITIALISE_AUTO, 1, &err));
    return clmlp_model_add_random_dense(*model, 2, output_activation, CLMLP_INITIALISE_AUTO, 1,
                                        &err);
}

static clmlp_status transform_model(scenario_resources *resources, size_t variant)
{
    clmlp_model **models = resources->models;
    CLMLP_TRY(create_model(resources, CLMLP_SOFTMAX));
    if (variant == 0) {
        CLMLP_TRY(clmlp_model_add_labels(models[0], (const char *[]){"no", "yes"}, 2, &err));
        CLMLP_TRY(clmlp_model_collapse(models[0], NULL, &models[1], &err));
        CLMLP_TRY(clmlp_model_trace(models[1], &models[2], &err));
        return evaluate_model(models[2], resources->results);
    }
    if (variant == 1) {
        CLMLP_TRY(clmlp_model_jacobian(models[0], NULL, &models[1], &err));
        CLMLP_TRY(clmlp_model_jacobian(models[1], NULL, &models[2], &err));
        CLMLP_TRY(clmlp_model_vjp(models[1], NULL, &models[3], &err));
        return evaluate_model(models[2], resources->results);
    }
    clmlp_emitted *emitted;
    CLMLP_TRY(clmlp_model_emit(models[0], NULL, &emitted, &err));
    resources->results[0] = (double)strlen(emitted->source);
    clmlp_emitted_destroy(emitted);
    return CLMLP_OK;
}

/* Wraps a call that receives host arrays, which no queued command may access after it returns. */
static clmlp_status record_pending_commands(scenario_resources *resources, clmlp_status status)
{
    resources->returned_with_pending_commands |= injection.has_pending_commands;
    return status;
}

static clmlp_status run_net(scenario_resources *resources, clmlp_net *net)
{
    static float y[ROW_COUNT][2];
    injection.has_pending_commands = false;
    CLMLP_TRY(record_pending_commands(resources,
                                      clmlp_net_run(net, float32_values, y[0], ROW_COUNT, &err)));
    for (size_t i = 0; i < ROW_COUNT; i++)
        resources->results[i] += y[i][1];
    return CLMLP_OK;
}

static clmlp_status open_device_and_run(scenario_resources *resources, size_t use_cache)
{
    CLMLP_TRY(create_model(resources, CLMLP_IDENTITY));
    CLMLP_TRY(clmlp_device_open("0", &resources->device, &err));
    if (use_cache)
        CLMLP_TRY(clmlp_device_configure(
            resources->device, &(clmlp_device_options){.cache_folder = test_directory}, &err));
    CLMLP_TRY(
        clmlp_net_create(resources->device, resources->models[0], NULL, resources->nets, &err));
    return run_net(resources, resources->nets[0]);
}

/* A job that seems long starts the driver and times both backends. */
static clmlp_status dispatch_and_clone(scenario_resources *resources, size_t is_large_workload)
{
    CLMLP_TRY(create_model(resources, CLMLP_SOFTMAX));
    CLMLP_TRY(clmlp_device_open(is_large_workload ? NULL : "host", &resources->device, &err));
    CLMLP_TRY(
        clmlp_net_create(resources->device, resources->models[0], NULL, resources->nets, &err));
    if (is_large_workload) {
        resources->nets[0]->dispatcher.host_cost.seconds_per_row = 100;
        return run_net(resources, resources->nets[0]);
    }
    CLMLP_TRY(clmlp_net_prepare(resources->nets[0], 1, ROW_COUNT, &err));
    CLMLP_TRY(clmlp_net_clone(resources->nets[0], &resources->nets[1], &err));
    return run_net(resources, resources->nets[1]);
}

static clmlp_status adopt_queue_and_enqueue(scenario_resources *resources, size_t variant)
{
    (void)variant;
    float y[ROW_COUNT][2];
    CLMLP_TRY(create_model(resources, CLMLP_IDENTITY));
    cl_int error_code;
    resources->queue = clCreateCommandQueue(clmlp_device_context(get_test_device()),
                                            clmlp_device_id(get_test_device()), 0, &error_code);
    CLMLP_TRY(clmlp_check_cl_status(error_code, "clCreateCommandQueue", &err));
    CLMLP_TRY(clmlp_buffer_create(get_test_device(), BUFFER_COPY_FROM_HOST, sizeof float32_values,
                                  float32_values, &resources->buffer, &err));
    CLMLP_TRY(clmlp_device_adopt(resources->queue, &resources->device, &err));
    CLMLP_TRY(
        clmlp_net_create(resources->device, resources->models[0], NULL, resources->nets, &err));
    clmlp_view views[] = {{(cl_mem)resources->buffer.memory, sizeof y},
                          {(cl_mem)resources->buffer.memory}};
    CLMLP_TRY(clmlp_net_enqueue(resources->nets[0], &views[0], &views[1], ROW_COUNT, 0, NULL,
                                &resources->events[0], &err));
    CLMLP_TRY(clmlp_net_enqueue(resources->nets[0], &views[0], &views[1], ROW_COUNT, 1,
                                resources->events, &resources->events[1], &err));
    CLMLP_TRY(CL_CALL(&err, clWaitForEvents, 2, resources->events));
    injection.is_enabled = false;
    CLMLP_TRY(CL_CALL(&err, clEnqueueReadBuffer, resources->queue, (cl_mem)resources->buffer.memory,
                      CL_TRUE, 0, sizeof y, y, 0, NULL, NULL));
    for (size_t i = 0; i < ROW_COUNT; i++)
        resources->results[i] = y[i][1];
    return CLMLP_OK;
}

enum { MODE_ZERO_COPY, MODE_STAGED, MODE_CLBLAST };

static clmlp_status run_clone_and_update_net(scenario_resources *resources, size_t mode)
{
    clmlp_net_options options = {sizeof options, .profile = mode == MODE_STAGED ? "generic" : NULL,
                                 .half_weights = mode == MODE_STAGED};
    if (mode == MODE_CLBLAST && clmlp_route_is_available(CLMLP_ROUTE_CLBLAST))
        options.route = CLMLP_ROUTE_CLBLAST;
    CLMLP_TRY(create_model(resources, CLMLP_IDENTITY));
    CLMLP_TRY(
        clmlp_net_create(get_test_device(), resources->models[0], &options, resources->nets, &err));
    /* Forces two chunks, so that the transfers use separate queues. */
    if (mode == MODE_STAGED)
        resources->nets[0]->profile.max_flops_per_launch = 4000;
    CLMLP_TRY(run_net(resources, resources->nets[0]));
    if (mode == MODE_CLBLAST)
        return CLMLP_OK;
    CLMLP_TRY(clmlp_net_prepare(resources->nets[0], ROW_COUNT, ROW_COUNT, &err));
    CLMLP_TRY(clmlp_net_clone(resources->nets[0], &resources->nets[1], &err));
    CLMLP_TRY(clmlp_net_set_parameters(
        resources->nets[1], &(clmlp_values){"layer2.bias", CLMLP_FLOAT32, float32_values, 2}, 1,
        &err));
    return run_net(resources, resources->nets[1]);
}

static clmlp_status train_model(scenario_resources *resources, size_t variant)
{
    (void)variant;
    clmlp_examples examples = {CLMLP_FLOAT32, (const void *[]){float32_values}, float32_values, 4};
    clmlp_fit_options options = {sizeof options, .epochs = 1, .validation = 0.25};
    CLMLP_TRY(create_model(resources, CLMLP_IDENTITY));
    CLMLP_TRY(clmlp_trainer_create(get_test_device(), resources->models[0], NULL,
                                   &resources->trainer, &err));
    CLMLP_TRY(record_pending_commands(
        resources, clmlp_trainer_gradient(resources->trainer, &examples, NULL, &err)));
    CLMLP_TRY(record_pending_commands(
        resources,
        clmlp_trainer_write_gradient(resources->trainer, float32_values,
                                     clmlp_trainer_describe(resources->trainer).trained, &err)));
    CLMLP_TRY(clmlp_trainer_apply(resources->trainer, &err));
    CLMLP_TRY(record_pending_commands(
        resources, clmlp_trainer_fit(resources->trainer, &examples, &options, NULL, &err)));
    CLMLP_TRY(clmlp_trainer_model(resources->trainer, &resources->models[1], &err));
    return evaluate_model(resources->models[1], resources->results);
}

static clmlp_status train_neural_field(scenario_resources *resources, size_t variant)
{
    (void)variant;
    clmlp_model **models = resources->models;
    clmlp_hash_grid_options grid = {sizeof grid, 2, 1, 2, 1, 4};
    clmlp_trainer_options options = {sizeof options, .output = "slope"};
    clmlp_examples examples = {CLMLP_FLOAT32, (const void *[]){float32_values}, float32_values, 4};
    CLMLP_TRY(clmlp_model_create(1, models, &err));
    CLMLP_TRY(clmlp_model_add_hash_grid(*models, &grid, &err));
    CLMLP_TRY(clmlp_model_add_siren(*models, (size_t[]){1}, 1, 30, 0, &err));
    CLMLP_TRY(clmlp_model_add_expression(*models, "slope", "gradient(output, input)", &err));
    CLMLP_TRY(
        clmlp_trainer_create(get_test_device(), *models, &options, &resources->trainer, &err));
    CLMLP_TRY(record_pending_commands(
        resources, clmlp_trainer_step(resources->trainer, &examples, NULL, &err)));
    CLMLP_TRY(clmlp_trainer_save_checkpoint(resources->trainer, saved_model_path, &err));
    CLMLP_TRY(record_pending_commands(
        resources, clmlp_trainer_load_checkpoint(resources->trainer, saved_model_path, &err)));
    CLMLP_TRY(clmlp_trainer_model(resources->trainer, &models[1], &err));
    CLMLP_TRY(clmlp_model_save(models[1], saved_model_path, &err));
    return evaluate_model(models[1], resources->results);
}

static const struct {
    clmlp_status (*execute)(scenario_resources *resources, size_t variant);
    size_t variant;
} scenarios[] = {
    {train_model},
    {train_neural_field},
    {open_device_and_run, false},
    {open_device_and_run, true},
    {dispatch_and_clone, false},
    {dispatch_and_clone, true},
    {adopt_queue_and_enqueue},
    {run_clone_and_update_net, MODE_ZERO_COPY},
    {run_clone_and_update_net, MODE_STAGED},
    {run_clone_and_update_net, MODE_CLBLAST},
    {transform_model, 0},
    {transform_model, 1},
    {transform_model, 2},
    {load_and_save_model, 0},
    {load_and_save_model, 1},
    {load_and_save_model, 2},
    {load_and_save_model, 3},
    {load_and_save_model, 4},
    {load_and_save_model, 5},
};

static clmlp_status run_scenario(size_t scenario_index, scenario_resources *resources,
                                 bool injects_failure, size_t calls_until_failure)
{
    memset(resources, 0, sizeof *resources);
    err = (clmlp_error){0};
    injection = (struct injection){injects_failure, calls_until_failure};
    clmlp_status status =
        scenarios[scenario_index].execute(resources, scenarios[scenario_index].variant);
    clmlp_trainer_destroy(resources->trainer);
    for (size_t i = 0; i < CLMLP_ARRAY_LENGTH(resources->nets); i++)
        clmlp_net_destroy(resources->nets[i]);
    for (size_t i = 0; i < CLMLP_ARRAY_LENGTH(resources->models); i++)
        clmlp_model_destroy(resources->models[i]);
    clmlp_device_destroy(resources->device);
    for (size_t i = 0; i < CLMLP_ARRAY_LENGTH(resources->events) && resources->events[i]; i++)
        clReleaseEvent(resources->events[i]);
    clmlp_buffer_release(&resources->buffer);
    if (resources->queue)
        clReleaseCommandQueue(resources->queue);
    injection.is_enabled = false;
    return status;
}

static void remove_non_temporary_file(const clmlp_directory_entry *file, void *context)
{
    (void)context;
    ck_assert_ptr_null(strstr(file->path, ".tmp"));
    clmlp_file_remove(file->path);
}

START_TEST(failure_of_any_call_is_handled_without_leaks)
{
    static scenario_resources expected;
    static scenario_resources actual;
    uint64_t seed = 1;
    for (size_t i = 0; i < MAX_VALUE_COUNT; i++)
        float32_values[i] = (float)(float64_values[i] = clmlp_draw_signed_uniform(&seed));
    ck_assert(mkdtemp(test_directory));
    snprintf(saved_model_path, sizeof saved_model_path, "%s/model.onnx", test_directory);
    json_set_alloc_funcs(malloc, free);
    ASSERT_OK(run_scenario(_i, &expected, false, 0));

    size_t call_count = 0;
    do {
        clmlp_status status = run_scenario(_i, &actual, true, call_count++);
        bool results_match = true;
        for (size_t i = 0; i < MAX_VALUE_COUNT; i++)
            results_match &= fabs(actual.results[i] - expected.results[i]) <= 1e-5;
        bool is_valid_outcome = status == CLMLP_OK
                                    ? results_match
                                    : injection.failed_function_name && err.status == status &&
                                          *err.message && status != CLMLP_ERROR_ARGUMENT &&
                                          status != CLMLP_ERROR_FORMAT;
        if (!is_valid_outcome || injection.live_allocation_count ||
            injection.live_reference_count || actual.returned_with_pending_commands)
            ck_abort_msg(
                "failure injected at call %zu (%s): status %d, message \"%s\"; "
                "leaked %zu allocations and %ld OpenCL references%s",
                call_count,
                injection.failed_function_name ? injection.failed_function_name : "none", status,
                err.message, injection.live_allocation_count, injection.live_reference_count,
                actual.returned_with_pending_commands ? "; returned with a busy queue" : "");
    } while (injection.failed_function_name);
    ck_assert_uint_gt(call_count, 50);
    printf("scenario %d: injected a failure into each of %zu calls\n", _i, call_count - 1);

    clmlp_list_directory(test_directory, remove_non_temporary_file, NULL);
    ck_assert_int_eq(rmdir(test_directory), 0);
}
END_TEST

Suite *injection_suite(void)
{
    Suite *suite = suite_create("injection");
    tcase_add_loop_test(add_test_case(suite), failure_of_any_call_is_handled_without_leaks, 0,
                        CLMLP_ARRAY_LENGTH(scenarios));
    return suite;
}
