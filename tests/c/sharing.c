/* Cloned nets, threads and parameter updates. */
#include "backend/opencl/status.h"
#include "spy.h"

#include "examples.h"

#include <pthread.h>
#include <unistd.h>

enum { THREAD_COUNT = 8 };

typedef struct worker {
    pthread_t thread;
    clmlp_device *device;
    const clmlp_net *source_net; /* the net to clone, or NULL to create a new net */
    batch *samples;
    clmlp_status status;
} worker;

static void *create_and_run_net(void *context)
{
    worker *state = context;
    clmlp_net *net;
    state->status = state->source_net
                        ? clmlp_net_clone(state->source_net, &net, NULL)
                        : clmlp_net_create(state->device, state->samples->model, NULL, &net, NULL);
    for (int i = 0; i < 50 && state->status == CLMLP_OK; i++)
        state->status = batch_run_on_net(state->samples, net, NULL);
    clmlp_net_destroy(net);
    return NULL;
}

START_TEST(eight_threads_run_concurrently)
{
    clmlp_model *model = create_random_mlp(LAYER_WIDTHS(19, 21, 17), CLMLP_RELU, CLMLP_IDENTITY);
    clmlp_net *source_net = _i ? create_net(model, (clmlp_net_options){0}) : NULL;
    if (source_net)
        ASSERT_OK(clmlp_net_prepare(source_net, 1, 200, &err));
    worker workers[THREAD_COUNT];
    for (size_t i = 0; i < THREAD_COUNT; i++)
        workers[i] = (worker){.device = get_test_device(),
                              .source_net = source_net,
                              .samples = create_random_batch(model, CLMLP_FLOAT32, 1 + 23 * i)};
    for (size_t i = 0; i < THREAD_COUNT; i++)
        ck_assert_int_eq(pthread_create(&workers[i].thread, NULL, create_and_run_net, &workers[i]),
                         0);
    for (size_t i = 0; i < THREAD_COUNT; i++) {
        double max_error;
        pthread_join(workers[i].thread, NULL);
        ck_assert_int_eq(workers[i].status, CLMLP_OK);
        ASSERT_OK(measure_max_relative_error(workers[i].samples, &max_error, &err));
        ck_assert_double_le(max_error, FLOAT32_TOLERANCE);
    }
}
END_TEST

/* PoCL 3.1 aborts if it reloads a kernel while several launches of it are running. A launch with
 * more work-groups causes a reload, and so does a query for the program binary. */
START_TEST(running_kernel_allows_larger_launch_and_binary_query)
{
    enum { NET_COUNT = 5, ROW_COUNT = 1 << 19, WIDTH = 19 };
    setenv("POCL_MAX_PTHREAD_COUNT", "8", 1);
    ASSERT_OK(clmlp_device_configure(
        get_test_device(), &(clmlp_device_options){.cache_folder = "/dev/null/none"}, &err));
    clmlp_model *model = create_random_mlp(LAYER_WIDTHS(WIDTH, 21, 17), CLMLP_RELU, CLMLP_IDENTITY);
    clmlp_net *nets[NET_COUNT];
    clmlp_buffer buffers[NET_COUNT + 1];
    for (size_t i = 0; i <= NET_COUNT; i++)
        ASSERT_OK(clmlp_buffer_create_zeroed(get_test_device(), sizeof(float[ROW_COUNT][WIDTH]),
                                             &buffers[i], &err));
    for (size_t i = 0; i < NET_COUNT; i++) {
        nets[i] = create_net(
            model, (clmlp_net_options){.route = CLMLP_ROUTE_FUSED, .profile = "cpu-avx2"});
        assert_matches_reference(nets[i], model, 1);
        get_pipeline(nets[i], ROW_COUNT)->stages[0].max_group_count =
            !_i && i + 1 == NET_COUNT ? 2 : 1;
    }
    for (size_t i = 0; i < NET_COUNT; i++) {
        clmlp_buffer_view ports[] = {clmlp_make_packed_view(buffers[NET_COUNT].memory, WIDTH),
                                     clmlp_make_packed_view(buffers[i].memory, WIDTH)};
        ASSERT_OK(clmlp_pipeline_enqueue(get_pipeline(nets[i], ROW_COUNT), ports, ROW_COUNT, &err));
        ck_assert_int_eq(clFlush(clmlp_net_queue(nets[i])), CL_SUCCESS);
        usleep(2000);
    }
    if (_i)
        clmlp_device_save_programs(get_test_device());
    for (size_t i = 0; i < NET_COUNT; i++)
        assert_matches_reference(nets[i], model, 70);
    for (size_t i = 0; i <= NET_COUNT; i++)
        clmlp_buffer_release(&buffers[i]);
}
END_TEST

static float run_example_row(clmlp_net *net)
{
    float y = NAN;
    ASSERT_OK(clmlp_net_run(net, (float[]){1, 2}, &y, 1, &err));
    return y;
}

static clmlp_memory_object *get_weight_memory(clmlp_net *net)
{
    return get_pipeline(net, 1)->stages[0].weights.memory;
}

/* With CLMLP_IDENTITY the layers are collapsed, so the update must repeat the collapse pass. */
START_TEST(clone_shares_weights_until_replaced_without_recompiling)
{
    clmlp_model *model = create_two_layer_model(_i ? CLMLP_RELU : CLMLP_IDENTITY);
    clmlp_net *net = create_net(model, (clmlp_net_options){0});
    clmlp_net *clone;
    ASSERT_OK(clmlp_net_prepare(net, 1, 1, &err));
    size_t program_count = call_counts.source_program_count + call_counts.binary_program_count;
    clmlp_kernel *kernel = get_pipeline(net, 1)->stages[0].kernel;
    ASSERT_OK(clmlp_net_clone(net, &clone, &err));
    ck_assert_ptr_eq(get_weight_memory(clone), get_weight_memory(net));

    ASSERT_OK(clmlp_net_set_parameters(
        net, &(clmlp_values){"layer2.weight", CLMLP_FLOAT64, (double[]){3, 4}, 2}, 1, &err));
    ck_assert_float_eq(run_example_row(net), _i ? 6 : 3);
    ck_assert_float_eq(run_example_row(clone), _i ? 1.5F : 0.5F);
    ck_assert_ptr_eq(get_pipeline(net, 1)->stages[0].kernel, kernel);
    ck_assert_uint_eq(call_counts.source_program_count + call_counts.binary_program_count,
                      program_count);
    clmlp_net_destroy(clone);

    float read_values[2];
    clmlp_values values = {"layer2.weight", CLMLP_FLOAT32, read_values, 2};
    ASSERT_OK(clmlp_model_read_parameter(clmlp_net_model(net), &values, &err));
    ck_assert(read_values[0] == 3 && read_values[1] == 4);
    ASSERT_OK(clmlp_model_read_parameter(model, &values, &err));
    ck_assert(read_values[0] == 1 && read_values[1] == 1);
}
END_TEST

/* On this profile, one row and many rows need different layouts of the weights. */
START_TEST(memory_budget_counts_every_layout_of_the_weights)
{
    clmlp_model *model = create_random_mlp(LAYER_WIDTHS(60, 64), CLMLP_RELU, CLMLP_RELU);
    clmlp_net *net = create_net(model, (clmlp_net_options){.profile = "cpu-avx2"});
    get_test_device()->info.memory_bytes = sizeof(float[60][64]) * 3 / 2;
    assert_matches_reference(net, model, 1);
    assert_matches_reference(net, model, 1000);
    ck_assert_ptr_null(get_pipeline(net, 1)->stages);
    ASSERT_FAILS_WITH(clmlp_net_prepare(net, 1, 1000, &err), CLMLP_ERROR_LIMIT, "layouts");
    get_test_device()->info.memory_bytes *= 2;
    ASSERT_OK(clmlp_net_prepare(net, 1, 1000, &err));
}
END_TEST

START_TEST(infinite_weight_disables_zero_skipping)
{
    static float weights[100 * 100];
    clmlp_net *net =
        create_net(create_random_mlp(LAYER_WIDTHS(19, 100, 100, 2), CLMLP_RELU, CLMLP_IDENTITY),
                   (clmlp_net_options){0});
    clmlp_values values = {"layer2.weight", CLMLP_FLOAT32, weights, CLMLP_ARRAY_LENGTH(weights)};
    assert_matches_reference(net, clmlp_net_model(net), 5);
    ASSERT_OK(clmlp_model_read_parameter(clmlp_net_model(net), &values, &err));
    weights[7] = INFINITY;
    ASSERT_OK(clmlp_net_set_parameters(net, &values, 1, &err));
    assert_matches_reference(net, clmlp_net_model(net), 5);
}
END_TEST

START_TEST(invalid_parameter_update_leaves_net_unchanged)
{
    clmlp_net *net = create_net(create_two_layer_model(CLMLP_RELU), (clmlp_net_options){0});
    clmlp_parameter_info first_parameter = clmlp_model_parameter(clmlp_net_model(net), 0);
    ck_assert(strcmp(first_parameter.name, "layer1.weight") == 0 && first_parameter.count == 4 &&
              first_parameter.inputs == 2 && !first_parameter.input_major);
    ck_assert_ptr_null(clmlp_model_parameter(clmlp_net_model(net), 2).name);
    float zeros[4] = {0};
    clmlp_values values[] = {{"layer1.weight", CLMLP_FLOAT32, zeros, 4},
                             {"layer2.weight", CLMLP_FLOAT32, zeros, 3}};
    ASSERT_FAILS_WITH(clmlp_net_set_parameters(net, values, 2, &err), CLMLP_ERROR_ARGUMENT,
                      "has 2 values, not 3");
    values[1].name = "head";
    ASSERT_FAILS_WITH(clmlp_net_set_parameters(net, values, 2, &err), CLMLP_ERROR_ARGUMENT,
                      "layer1.weight, layer2.weight");
    ck_assert_float_eq(run_example_row(net), 1.5F);
}
END_TEST

Suite *sharing_suite(void)
{
    Suite *suite = suite_create("sharing");
    TCase *tests = add_test_case(suite);
    tcase_add_loop_test(tests, eight_threads_run_concurrently, 0, 2);
    tcase_add_loop_test(tests, running_kernel_allows_larger_launch_and_binary_query, 0, 2);
    tcase_add_loop_test(tests, clone_shares_weights_until_replaced_without_recompiling, 0, 2);
    tcase_add_test(tests, memory_budget_counts_every_layout_of_the_weights);
    tcase_add_test(tests, infinite_weight_disables_zero_skipping);
    tcase_add_test(tests, invalid_parameter_update_leaves_net_unchanged);
    return suite;
}
