#include "support.h"

enum { MAX_TRACKED_COUNT = 4096 };

clmlp_error err;

static struct {
    clmlp_device *device;
    clmlp_device *other_devices[MAX_TRACKED_COUNT];
    clmlp_model *models[MAX_TRACKED_COUNT];
    clmlp_net *nets[MAX_TRACKED_COUNT];
    batch batches[MAX_TRACKED_COUNT];
    size_t other_device_count, model_count, net_count, batch_count;
} tracked_resources;

static void destroy_tracked_resources(void)
{
    while (tracked_resources.batch_count)
        batch_destroy(&tracked_resources.batches[--tracked_resources.batch_count]);
    while (tracked_resources.net_count)
        clmlp_net_destroy(tracked_resources.nets[--tracked_resources.net_count]);
    while (tracked_resources.model_count)
        clmlp_model_destroy(tracked_resources.models[--tracked_resources.model_count]);
    while (tracked_resources.other_device_count)
        clmlp_device_destroy(
            tracked_resources.other_devices[--tracked_resources.other_device_count]);
    clmlp_device_destroy(tracked_resources.device);
    tracked_resources.device = NULL;
}

TCase *add_test_case(Suite *suite)
{
    TCase *tests = tcase_create("all");
    tcase_add_checked_fixture(tests, NULL, destroy_tracked_resources);
    tcase_set_timeout(tests, 600);
    suite_add_tcase(suite, tests);
    return tests;
}

clmlp_device *get_test_device(void)
{
    if (!tracked_resources.device)
        ASSERT_OK(clmlp_device_open(NULL, &tracked_resources.device, &err));
    if (tracked_resources.device->mode == DEVICE_MODE_AUTOMATIC) {
        ASSERT_OK(clmlp_device_start_driver(tracked_resources.device, &err));
        tracked_resources.device->mode = DEVICE_MODE_OPENCL;
    }
    clmlp_device_describe(tracked_resources.device);
    return tracked_resources.device;
}

cl_command_queue create_test_queue(cl_command_queue_properties properties)
{
    cl_command_queue queue =
        clCreateCommandQueue(clmlp_device_context(get_test_device()),
                             clmlp_device_id(get_test_device()), properties, NULL);
    ck_assert_ptr_nonnull(queue);
    return queue;
}

clmlp_model *register_model_for_teardown(clmlp_model *model)
{
    ck_assert(model && tracked_resources.model_count < MAX_TRACKED_COUNT);
    return tracked_resources.models[tracked_resources.model_count++] = model;
}

clmlp_model *create_random_mlp(const size_t *widths, clmlp_activation hidden_activation,
                               clmlp_activation output_activation)
{
    clmlp_model *model;
    ASSERT_OK(
        create_seeded_mlp(widths, hidden_activation, output_activation, widths[0], &model, &err));
    return register_model_for_teardown(model);
}

clmlp_device *open_test_device(const char *selector)
{
    ck_assert(tracked_resources.other_device_count < MAX_TRACKED_COUNT);
    ASSERT_OK(clmlp_device_open(
        selector, &tracked_resources.other_devices[tracked_resources.other_device_count], &err));
    return tracked_resources.other_devices[tracked_resources.other_device_count++];
}

clmlp_net *create_net_on_device(clmlp_device *device, const clmlp_model *model,
                                clmlp_net_options options)
{
    ck_assert(tracked_resources.net_count < MAX_TRACKED_COUNT);
    ASSERT_OK(clmlp_net_create(device, model, &options,
                               &tracked_resources.nets[tracked_resources.net_count], &err));
    return tracked_resources.nets[tracked_resources.net_count++];
}

clmlp_net *create_net(const clmlp_model *model, clmlp_net_options options)
{
    options.profile = options.profile ? options.profile : getenv("CLMLP_TEST_PROFILE");
    if (get_test_device()->mode == DEVICE_MODE_HOST)
        options.route = CLMLP_ROUTE_HOST;
    return create_net_on_device(get_test_device(), model, options);
}

clmlp_net *create_fused_or_matvec_net(int route_index, const clmlp_model *model)
{
    return create_net(model, (clmlp_net_options){.route = route_index % 2 ? CLMLP_ROUTE_MATVEC
                                                                          : CLMLP_ROUTE_FUSED});
}

batch *create_random_batch(const clmlp_model *model, clmlp_type type, size_t row_count)
{
    ck_assert(tracked_resources.batch_count < MAX_TRACKED_COUNT);
    batch *b = &tracked_resources.batches[tracked_resources.batch_count++];
    ASSERT_OK(batch_create(model, type, row_count, b, &err));
    fill_random_rows(b, row_count);
    return b;
}

void assert_matches_reference(clmlp_net *net, const clmlp_model *model, size_t row_count)
{
    double max_error;
    batch *b = create_random_batch(model, clmlp_net_precision(net), row_count);
    ASSERT_OK(batch_run_on_net(b, net, &err));
    ASSERT_OK(measure_max_relative_error(b, &max_error, &err));
    ck_assert_msg(max_error <= (b->type == CLMLP_FLOAT64 ? 1e-12 : FLOAT32_TOLERANCE),
                  "row_count %zu: max_error %g exceeds the tolerance", row_count, max_error);
}

void assert_models_equivalent(const clmlp_model *a, const clmlp_model *b, double tolerance)
{
    double max_error;
    batch *samples = create_random_batch(a, CLMLP_FLOAT64, 16);
    ASSERT_OK(batch_evaluate_reference(samples, samples, &err));
    ck_assert_uint_eq(clmlp_model_describe(b).outputs, samples->info.outputs);
    samples->model = b;
    ASSERT_OK(measure_max_relative_error(samples, &max_error, &err));
    ck_assert_msg(max_error <= tolerance, "max_error %g between the models exceeds tolerance %g",
                  max_error, tolerance);
}

size_t count_stages(clmlp_net *net, size_t row_count)
{
    size_t stage_count;
    ASSERT_OK(clmlp_net_plan(net, row_count, NULL, 0, &stage_count, &err));
    return stage_count;
}

clmlp_stage_info get_stage_info(clmlp_net *net, size_t row_count, size_t stage_index)
{
    clmlp_stage_info stages[64];
    size_t stage_count;
    ASSERT_OK(
        clmlp_net_plan(net, row_count, stages, CLMLP_ARRAY_LENGTH(stages), &stage_count, &err));
    ck_assert(stage_index < stage_count && stage_index < CLMLP_ARRAY_LENGTH(stages));
    return stages[stage_index];
}

clmlp_pipeline *get_pipeline(clmlp_net *net, size_t row_count)
{
    clmlp_pipeline *pipeline;
    ASSERT_OK(clmlp_net_get_pipeline(net, row_count, &pipeline, &err));
    return pipeline;
}

void set_tuning_parameter(clmlp_profile *profile, const char *name, size_t value)
{
    size_t match_count = 0;
    for (size_t i = 0; profile->families[i]; i++) {
        for (size_t k = 0; k < profile->families[i]->tuning_parameter_count; k++) {
            if (strcmp(profile->families[i]->tuning_parameters[k].name, name) != 0)
                continue;
            clmlp_set_tuning_parameter(profile, i, k, value);
            match_count++;
        }
    }
    ck_assert_msg(match_count, "no kernel family has the tuning parameter '%s'", name);
}

void enable_only_kernel_family(clmlp_profile *profile, const char *name)
{
    for (size_t i = 0; profile->families[i]; i++)
        profile->is_disabled[i] = strcmp(profile->families[i]->name, name) != 0;
}

void assert_split_k_layer_matches_reference(clmlp_net *net, const char *family_name)
{
    enum { PARTITION_COUNT = 4, ROW_COUNT = 19 };
    enable_only_kernel_family(&net->profile, family_name);
    set_tuning_parameter(&net->profile, "input_partition_count", PARTITION_COUNT);
    assert_matches_reference(net, net->source_model, ROW_COUNT);
    ck_assert_uint_eq(get_pipeline(net, ROW_COUNT)->plan.stages->input_partition_count,
                      PARTITION_COUNT);
}

const char *choose_matrix_unit_profile(void)
{
    if (getenv("CLMLP_TEST_PROFILE"))
        return getenv("CLMLP_TEST_PROFILE");
    return get_test_device()->caps.matrix_unit ? get_test_device()->info.profile : "nvidia-mma";
}
