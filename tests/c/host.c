/* The host backend. With CLMLP_DEVICE=host, the differential and functions suites check it too. */
#include "instruction_sets.h"

#include <fenv.h>
#include <float.h>
#include <pthread.h>
#include <sys/wait.h>
#include <unistd.h>

static clmlp_device *open_host_device(size_t thread_count)
{
    clmlp_device *device = open_test_device("host");
    clmlp_device_options options = {sizeof options, .host_thread_count = thread_count};
    ASSERT_OK(clmlp_device_configure(device, &options, &err));
    return device;
}

static clmlp_net *create_host_net(const clmlp_model *model, size_t thread_count)
{
    return create_net_on_device(open_host_device(thread_count), model, (clmlp_net_options){0});
}

/* The widths end in each size of a partial group of vectors. */
START_TEST(each_tile_shape_matches_reference)
{
    static const size_t widths[] = {3, 241, 16, 120, 37, 1, 60, 9, 30, 2, 0};
    clmlp_model *model = create_random_mlp(widths, CLMLP_LEAKY_RELU, CLMLP_RELU);
    clmlp_device *device = open_host_device(1);
    for (size_t instruction_set_index = 0;
         try_select_instruction_set(device, instruction_set_index); instruction_set_index++) {
        clmlp_net *net =
            create_net_on_device(device, model,
                                 (clmlp_net_options){.precision = _i ? CLMLP_PRECISION_FLOAT64
                                                                     : CLMLP_PRECISION_FLOAT32});
        for (size_t row_count = 1; row_count <= 13; row_count++)
            assert_matches_reference(net, model, row_count);
    }
}
END_TEST

/* ReLU must wait for the last block of inputs. */
START_TEST(large_reductions_match_reference)
{
    clmlp_model *model =
        _i ? create_random_mlp(LAYER_WIDTHS(2, 100003), CLMLP_IDENTITY, CLMLP_LOG_SOFTMAX)
           : create_random_mlp(LAYER_WIDTHS(9001, 21), CLMLP_IDENTITY, CLMLP_RELU);
    clmlp_net *net = create_host_net(model, 1);
    assert_matches_reference(net, model, 1);
    assert_matches_reference(net, model, 25);
}
END_TEST

START_TEST(result_is_independent_of_row_index_and_thread_count)
{
    enum { INPUT_WIDTH = 300, OUTPUT_WIDTH = 5 };
    static const size_t row_counts[] = {2, 7, 49, 193, 400};
    clmlp_model *model = create_random_mlp(
        LAYER_WIDTHS(INPUT_WIDTH, _i % 2 ? 500 : 50, OUTPUT_WIDTH), CLMLP_GELU, CLMLP_SOFTMAX);
    clmlp_net *net = create_host_net(model, _i / 2 ? 3 : 1);
    batch *expected = create_random_batch(model, CLMLP_FLOAT32, 2);
    ASSERT_OK(batch_run_on_net(expected, create_host_net(model, 1), &err));
    for (size_t i = 0; i < CLMLP_ARRAY_LENGTH(row_counts); i++) {
        batch *b = create_random_batch(model, CLMLP_FLOAT32, row_counts[i]);
        for (size_t row = 0; row < b->row_count; row++)
            memcpy((float *)b->inputs[0] + row * INPUT_WIDTH, expected->inputs[0],
                   INPUT_WIDTH * sizeof(float));
        ASSERT_OK(batch_run_on_net(b, net, &err));
        for (size_t k = 0; k < b->row_count * OUTPUT_WIDTH; k++)
            ck_assert_float_eq(((float *)b->outputs[0])[k],
                               ((float *)expected->outputs[0])[k % OUTPUT_WIDTH]);
    }
}
END_TEST

START_TEST(single_row_is_independent_of_thread_count)
{
    clmlp_model *model = create_random_mlp(LAYER_WIDTHS(2000, 603, 10), CLMLP_TANH, CLMLP_IDENTITY);
    batch *expected = create_random_batch(model, CLMLP_FLOAT32, 1);
    batch *actual = create_random_batch(model, CLMLP_FLOAT32, 1);
    clmlp_net *net = create_host_net(model, 3);
    ASSERT_OK(batch_run_on_net(expected, create_host_net(model, 1), &err));
    for (size_t i = 0; i < 20; i++) {
        ASSERT_OK(batch_run_on_net(actual, net, &err));
        ck_assert_mem_eq(actual->outputs[0], expected->outputs[0], 10 * sizeof(float));
    }
}
END_TEST

START_TEST(floating_point_state_is_ignored_and_preserved)
{
    clmlp_model *model = create_random_mlp(LAYER_WIDTHS(3, 40, 8), CLMLP_SILU, CLMLP_SINE);
    clmlp_net *net = create_host_net(model, 2);
    batch *batches[2];
    for (size_t i = 0; i < 2; i++) {
        batches[i] = create_random_batch(model, CLMLP_FLOAT32, _i ? 5000 : 2);
        ((float *)batches[i]->inputs[0])[3] = INFINITY;
    }
    ASSERT_OK(batch_run_on_net(batches[0], net, &err));
    fesetround(FE_UPWARD);
    feclearexcept(FE_ALL_EXCEPT);
    feenableexcept(FE_INVALID | FE_OVERFLOW);
    clmlp_status status = batch_run_on_net(batches[1], net, &err);
    int exceptions = fetestexcept(FE_ALL_EXCEPT);
    volatile float min_normal = FLT_MIN;
    volatile float one = 1;
    bool are_fp_modes_preserved = min_normal / 4 > 0 && one + min_normal > 1;
    fesetenv(FE_DFL_ENV);
    ASSERT_OK(status);
    ck_assert(are_fp_modes_preserved && exceptions == 0);
    ck_assert_mem_eq(batches[0]->outputs[0], batches[1]->outputs[0], 8 * sizeof(float));
}
END_TEST

/* Arithmetic on denormals is what takes long, so none may enter or leave a product. */
START_TEST(denormals_are_flushed)
{
    const float weights[] = {0x1p100F, 0, 0, 0x1p-20F};
    const float x[] = {0x1p-140F, 0x1p-120F};
    float y[] = {1, 1};
    clmlp_model *model;
    ASSERT_OK(clmlp_model_create(2, &model, &err));
    ASSERT_OK(clmlp_model_add_dense(register_model_for_teardown(model), 2, weights, NULL,
                                    CLMLP_IDENTITY, &err));
    ASSERT_OK(clmlp_net_run(create_host_net(model, 1), x, y, 1, &err));
    ck_assert(y[0] == 0 && y[1] == 0);
}
END_TEST

static void *run_repeatedly(void *net)
{
    static float x[64][200];
    float y[64][4];
    clmlp_status status = CLMLP_OK;
    for (size_t i = 0; i < 100 && status == CLMLP_OK; i++)
        status = clmlp_net_run(net, x[0], y[0], 1 + i % 64, NULL);
    return status == CLMLP_OK ? net : NULL;
}

START_TEST(clones_share_weights_and_threads)
{
    clmlp_model *model = create_random_mlp(LAYER_WIDTHS(200, 600, 4), CLMLP_TANH, CLMLP_IDENTITY);
    clmlp_net *net = create_host_net(model, 3);
    clmlp_net *clone;
    pthread_t thread;
    void *result;
    ASSERT_OK(clmlp_net_prepare(net, 1, 64, &err));
    ASSERT_OK(clmlp_net_clone(net, &clone, &err));
    ck_assert(net->host_executor.program &&
              clone->host_executor.program == net->host_executor.program);
    ck_assert_int_eq(pthread_create(&thread, NULL, run_repeatedly, clone), 0);
    for (size_t i = 0; i < 20; i++)
        assert_matches_reference(net, model, 1 + 3 * i);
    ck_assert_int_eq(pthread_join(thread, &result), 0);
    ck_assert_ptr_eq(result, clone);
    ASSERT_OK(clmlp_net_set_parameters(
        net, &(clmlp_values){"layer2.bias", CLMLP_FLOAT32, (float[]){1, 2, 3, 4}, 4}, 1, &err));
    assert_matches_reference(net, clmlp_net_model(net), 1);
    assert_matches_reference(clone, model, 1);
    clmlp_net_destroy(clone);
}
END_TEST

START_TEST(child_of_fork_runs_without_the_workers)
{
    clmlp_model *model =
        create_random_mlp(LAYER_WIDTHS(20, 200, 200, 4), CLMLP_TANH, CLMLP_IDENTITY);
    clmlp_net *net = create_host_net(model, 2);
    batch *b = create_random_batch(model, CLMLP_FLOAT32, 500);
    assert_matches_reference(net, model, b->row_count);
    usleep(_i ? 20000 : 0); /* The worker stops polling. */
    pid_t child_pid = fork();
    if (child_pid == 0) {
        double error = NAN;
        alarm(20);
        if (batch_run_on_net(b, net, &err) == CLMLP_OK)
            measure_max_relative_error(b, &error, &err);
        clmlp_device *device = net->device;
        clmlp_net_destroy(net);
        clmlp_device_destroy(device);
        _exit(!(error <= FLOAT32_TOLERANCE));
    }
    int status;
    ck_assert(waitpid(child_pid, &status, 0) == child_pid && status == 0);
}
END_TEST

START_TEST(error_names_invalid_environment_variable)
{
    static const char *const names[] = {"CLMLP_HOST_ISA", "CLMLP_HOST_THREADS"};
    clmlp_device *device;
    setenv(names[_i], "-1", 1);
    ASSERT_FAILS_WITH(clmlp_device_open("host", &device, &err),
                      _i ? CLMLP_ERROR_ARGUMENT : CLMLP_ERROR_NO_DEVICE, names[_i]);
    unsetenv(names[_i]);
}
END_TEST

/* Small weights need no overflow rows, a few large ones need some, and many need int16 products. */
START_TEST(int8_layer_is_exact_with_extreme_inputs)
{
    static const size_t extreme_weight_intervals[] = {SIZE_MAX, 20, 1};
    static const size_t row_counts[] = {1, 2, 5, 13};
    uint64_t seed = 1;
    clmlp_builder b = clmlp_builder_create(CLMLP_FLOAT32, &err);
    clmlp_operand x = BUILD_MAP(&b, FN_MUL, add_input(&b, 403), clmlp_make_scalar(0x1p12));
    add_output(&b,
               add_int8_layer(
                   &b, BUILD_MAP(&b, FN_QUANTIZE, x, clmlp_make_scalar(-7), clmlp_make_scalar(248)),
                   149, extreme_weight_intervals[_i], &seed));
    clmlp_model *model = finish_model(&b);
    clmlp_device *device = open_test_device("host");
    for (size_t instruction_set_index = 0;
         try_select_instruction_set(device, instruction_set_index); instruction_set_index++) {
        clmlp_net *net = create_net_on_device(device, model, (clmlp_net_options){0});
        for (size_t i = 0; i < CLMLP_ARRAY_LENGTH(row_counts); i++) {
            batch *samples = create_random_batch(model, CLMLP_FLOAT32, row_counts[i]);
            double max_error;
            ((float *)samples->inputs[0])[403 * row_counts[i] - 1] = i == 2 ? NAN : 0;
            ASSERT_OK(batch_run_on_net(samples, net, &err));
            ASSERT_OK(measure_max_relative_error(samples, &max_error, &err));
            ck_assert_double_eq(max_error, 0);
        }
    }
}
END_TEST

Suite *host_suite(void)
{
    Suite *suite = suite_create("host");
    TCase *tests = add_test_case(suite);
    tcase_add_loop_test(tests, each_tile_shape_matches_reference, 0, 2);
    tcase_add_loop_test(tests, large_reductions_match_reference, 0, 2);
    tcase_add_loop_test(tests, result_is_independent_of_row_index_and_thread_count, 0, 4);
    tcase_add_loop_test(tests, floating_point_state_is_ignored_and_preserved, 0, 2);
    tcase_add_test(tests, single_row_is_independent_of_thread_count);
    tcase_add_test(tests, denormals_are_flushed);
    tcase_add_test(tests, clones_share_weights_and_threads);
    tcase_add_loop_test(tests, child_of_fork_runs_without_the_workers, 0, 2);
    tcase_add_loop_test(tests, error_names_invalid_environment_variable, 0, 2);
    tcase_add_loop_test(tests, int8_layer_is_exact_with_extreme_inputs, 0, 3);
    return suite;
}
