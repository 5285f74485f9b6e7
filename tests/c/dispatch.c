/* Where an automatic device runs a batch, and when it starts its driver. */
#include "backend/opencl/device.h"
#include "spy.h"
#include "support.h"

#include <clmlp/train.h>
#include <sys/wait.h>
#include <unistd.h>

enum { LARGE_ROW_COUNT = 4096 };

static clmlp_net *create_auto_dispatch_net(size_t thread_count)
{
    unsetenv("CLMLP_DEVICE");
    clmlp_device *device = open_test_device(NULL);
    clmlp_device_options options = {sizeof options, .host_thread_count = thread_count};
    ASSERT_OK(clmlp_device_configure(device, &options, &err));
    return create_net_on_device(
        device, create_random_mlp(LAYER_WIDTHS(4, 32, 32, 2), CLMLP_TANH, CLMLP_IDENTITY),
        (clmlp_net_options){0});
}

static void assert_run_matches_reference(clmlp_net *net, size_t row_count)
{
    assert_matches_reference(net, clmlp_net_model(net), row_count);
}

static bool is_driver_started(const clmlp_net *net)
{
    return clmlp_get_opencl_device(net->device)->is_driver_start_attempted;
}

static struct clmlp_size_class *get_large_size_class(clmlp_net *net)
{
    return &net->dispatcher.size_classes[clmlp_ceil_log2(LARGE_ROW_COUNT)];
}

START_TEST(small_workload_does_not_start_the_driver)
{
    clmlp_net *net = create_auto_dispatch_net(2);
    assert_run_matches_reference(net, 1);
    assert_run_matches_reference(net, LARGE_ROW_COUNT);
    ck_assert_int_eq(get_stage_info(net, 1, 0).route, CLMLP_ROUTE_HOST);
    ck_assert(!is_driver_started(net));
    ck_assert_double_gt(get_large_size_class(net)->accumulated_host_seconds, 0);
}
END_TEST

static clmlp_host_kernel *original_first_step_kernel;

static void run_first_kernel_slowly(const clmlp_host_step *step, const clmlp_host_tile *tile)
{
    usleep(20 * (unsigned)tile->row_count);
    original_first_step_kernel(step, tile);
}

static void slow_down_host(clmlp_net *net)
{
    assert_run_matches_reference(net, 1);
    original_first_step_kernel = net->host_executor.program->steps[0].kernel;
    net->host_executor.program->steps[0].kernel = run_first_kernel_slowly;
}

START_TEST(large_workload_moves_to_the_faster_backend)
{
    bool is_device_faster = _i;
    clmlp_net *net = create_auto_dispatch_net(1);
    if (is_device_faster)
        slow_down_host(net);
    else
        injected_fault = FAULT_SLOW_LAUNCH;
    get_large_size_class(net)->accumulated_host_seconds = 100;
    assert_run_matches_reference(net, LARGE_ROW_COUNT);
    ck_assert_int_eq(get_stage_info(net, LARGE_ROW_COUNT, 0).route == CLMLP_ROUTE_HOST,
                     !is_device_faster);
    size_t launch_count = call_counts.launch_count;
    ck_assert_uint_gt(launch_count, 0);
    assert_run_matches_reference(net, 1);
    ck_assert_uint_eq(call_counts.launch_count, launch_count);
    assert_run_matches_reference(net, LARGE_ROW_COUNT - 1);
    ck_assert_int_eq(call_counts.launch_count > launch_count, is_device_faster);
}
END_TEST

START_TEST(prepare_selects_backend_of_every_size_class)
{
    clmlp_net *net = create_auto_dispatch_net(1);
    slow_down_host(net);
    ASSERT_OK(clmlp_net_prepare(net, 1, LARGE_ROW_COUNT, &err));
    ck_assert_int_eq(get_large_size_class(net)->backend, BACKEND_DEVICE);
    size_t program_count = call_counts.source_program_count;
    for (size_t i = 0; i < SIZE_CLASS_COUNT; i++)
        net->dispatcher.size_classes[i].accumulated_host_seconds = 100;
    clmlp_dispatcher expected = net->dispatcher;
    for (size_t row_count = LARGE_ROW_COUNT; row_count; row_count = row_count * 2 / 3)
        assert_run_matches_reference(net, row_count);
    for (size_t i = 0; i < SIZE_CLASS_COUNT; i++)
        ck_assert_int_eq(net->dispatcher.size_classes[i].backend, expected.size_classes[i].backend);
    ck_assert_uint_eq(call_counts.source_program_count, program_count);
}
END_TEST

START_TEST(unusable_device_falls_back_to_the_host)
{
    static const fault_kind faults[] = {FAULT_NO_PLATFORM, FAULT_NO_DEVICE, FAULT_INVALID_SOURCE};
    injected_fault = faults[_i];
    clmlp_net *net = create_auto_dispatch_net(2);
    get_large_size_class(net)->accumulated_host_seconds = 100;
    assert_run_matches_reference(net, LARGE_ROW_COUNT);
    ck_assert_int_eq(get_large_size_class(net)->backend, BACKEND_HOST);
}
END_TEST

START_TEST(calls_that_require_opencl_report_why_it_is_unavailable)
{
    injected_fault = FAULT_NO_PLATFORM;
    clmlp_net *net = create_auto_dispatch_net(1);
    const clmlp_model *model = clmlp_net_model(net);
    clmlp_device *device = _i ? open_test_device("host") : net->device;
    const char *cause = _i ? "'host'" : "pocl-opencl-icd";
    net = create_net_on_device(device, model, (clmlp_net_options){0});
    ASSERT_OK(clmlp_net_prepare(net, 1, LARGE_ROW_COUNT, &err));
    ck_assert_str_eq(clmlp_device_describe(device)->name, "host");
    ck_assert(!clmlp_device_context(device) && !clmlp_device_id(device) && !clmlp_net_queue(net));
    ASSERT_FAILS_WITH(clmlp_trainer_create(device, model, NULL, &(clmlp_trainer *){NULL}, &err),
                      CLMLP_ERROR_NO_DEVICE, cause);
    ASSERT_FAILS_WITH(clmlp_net_tune(net, 1, NULL, NULL, &err), CLMLP_ERROR_NO_DEVICE, cause);
    ASSERT_FAILS_WITH(clmlp_net_enqueue(net, NULL, NULL, 0, 0, NULL, NULL, &err),
                      CLMLP_ERROR_NO_DEVICE, cause);
    ASSERT_FAILS_WITH(clmlp_net_create(device, model,
                                       &(clmlp_net_options){.route = CLMLP_ROUTE_FUSED},
                                       &(clmlp_net *){NULL}, &err),
                      CLMLP_ERROR_NO_DEVICE, cause);
    void *array;
    ASSERT_OK(clmlp_pinned_array_create(device, 100, &array, &err));
    clmlp_pinned_array_destroy(device, array);
    assert_run_matches_reference(net, LARGE_ROW_COUNT);
}
END_TEST

/* The application asks for the context only after it has prepared the net. */
START_TEST(device_buffers_run_on_the_device_without_compiling)
{
    clmlp_net *net = create_auto_dispatch_net(1);
    ASSERT_OK(clmlp_net_prepare(net, 1, 1, &err));
    size_t program_count = call_counts.source_program_count;
    size_t launch_count = call_counts.launch_count;
    float values[] = {1, 2, 3, 4, NAN, NAN};
    float expected[2];
    ASSERT_OK(clmlp_net_run(net, values, expected, 1, &err));
    ck_assert_uint_eq(call_counts.launch_count, launch_count);
    cl_mem buffer = clCreateBuffer(clmlp_device_context(net->device), CL_MEM_COPY_HOST_PTR,
                                   sizeof values, values, NULL);
    ASSERT_OK(clmlp_net_enqueue(net, &(clmlp_view){buffer}, &(clmlp_view){buffer, 4}, 1, 0, NULL,
                                NULL, &err));
    ck_assert_int_eq(clEnqueueReadBuffer(clmlp_net_queue(net), buffer, CL_TRUE, 0, sizeof values,
                                         values, 0, NULL, NULL),
                     CL_SUCCESS);
    clReleaseMemObject(buffer);
    ck_assert_uint_gt(call_counts.launch_count, launch_count);
    ck_assert_uint_eq(call_counts.source_program_count, program_count);
    ck_assert_float_eq_tol(values[5], expected[1], 1e-5F);
}
END_TEST

START_TEST(choice_of_device_or_route_forces_the_backend)
{
    clmlp_net *net = create_auto_dispatch_net(1);
    const clmlp_model *model = clmlp_net_model(net);
    clmlp_device *device = open_test_device("0");
    clmlp_net *host_net =
        create_net_on_device(device, model, (clmlp_net_options){.route = CLMLP_ROUTE_HOST});
    assert_run_matches_reference(host_net, LARGE_ROW_COUNT);
    ASSERT_OK(clmlp_net_enqueue(host_net, NULL, NULL, 0, 0, NULL, NULL, &err));
    ck_assert_uint_eq(call_counts.launch_count, 0);
    assert_run_matches_reference(create_net_on_device(device, model, (clmlp_net_options){0}), 1);
    ck_assert_uint_gt(call_counts.launch_count, 0);
    net = create_net_on_device(net->device, model, (clmlp_net_options){.profile = "generic"});
    ck_assert_int_ne(get_stage_info(net, 1, 0).route, CLMLP_ROUTE_HOST);
}
END_TEST

START_TEST(child_of_fork_uses_the_host)
{
    clmlp_net *net = create_auto_dispatch_net(1);
    slow_down_host(net);
    ASSERT_OK(clmlp_net_prepare(net, LARGE_ROW_COUNT, LARGE_ROW_COUNT, &err));
    ck_assert_int_eq(get_large_size_class(net)->backend, BACKEND_DEVICE);
    batch *b = create_random_batch(clmlp_net_model(net), CLMLP_FLOAT32, LARGE_ROW_COUNT);
    pid_t child_pid = fork();
    if (child_pid == 0) {
        alarm(60);
        _exit(batch_run_on_net(b, net, &err) != CLMLP_OK || isnan(batch_get_output(b, 0, 0, 0)));
    }
    int status;
    ck_assert(waitpid(child_pid, &status, 0) == child_pid && status == 0);
}
END_TEST

Suite *dispatch_suite(void)
{
    Suite *suite = suite_create("dispatch");
    TCase *tests = add_test_case(suite);
    tcase_add_test(tests, small_workload_does_not_start_the_driver);
    tcase_add_loop_test(tests, large_workload_moves_to_the_faster_backend, 0, 2);
    tcase_add_test(tests, prepare_selects_backend_of_every_size_class);
    tcase_add_loop_test(tests, unusable_device_falls_back_to_the_host, 0, 3);
    tcase_add_loop_test(tests, calls_that_require_opencl_report_why_it_is_unavailable, 0, 2);
    tcase_add_test(tests, device_buffers_run_on_the_device_without_compiling);
    tcase_add_test(tests, choice_of_device_or_route_forces_the_backend);
    tcase_add_test(tests, child_of_fork_uses_the_host);
    return suite;
}
