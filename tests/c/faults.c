/* Error handling and fallbacks for injected OpenCL driver faults. */
#include "spy.h"
#include "support.h"

START_TEST(kernel_work_group_limit_causes_replanning)
{
    clmlp_model *model = create_random_mlp(LAYER_WIDTHS(19, 21, 17), CLMLP_RELU, CLMLP_IDENTITY);
    clmlp_net *net = create_net(model, (clmlp_net_options){.profile = "generic"});
    injected_fault = FAULT_LOW_WORK_GROUP_LIMIT;
    assert_matches_reference(net, model, 100);
    ck_assert_uint_eq(get_pipeline(net, 100)->plan.stages[0].work_group_size, 16);
}
END_TEST

START_TEST(failed_build_reports_log_and_can_be_retried)
{
    clmlp_model *model = create_random_mlp(LAYER_WIDTHS(19, 21, 17), CLMLP_RELU, CLMLP_IDENTITY);
    clmlp_net *net = create_net(model, (clmlp_net_options){0});
    injected_fault = FAULT_INVALID_SOURCE;
    ASSERT_FAILS_WITH(batch_run_on_net(create_random_batch(model, CLMLP_FLOAT32, 1), net, &err),
                      CLMLP_ERROR_OPENCL, "CL_BUILD_PROGRAM_FAILURE");
    ck_assert_ptr_nonnull(strstr(err.message, "no_such_name"));
    injected_fault = FAULT_NONE;
    assert_matches_reference(net, model, 1);
}
END_TEST

static void count_warnings(void *context, clmlp_log_level level, const char *message)
{
    *(size_t *)context += level == CLMLP_LOG_WARNING && strstr(message, "without the gemv kernels");
}

START_TEST(family_that_fails_to_build_is_disabled)
{
    size_t warning_count = 0;
    clmlp_device_options options = {.log = count_warnings, .log_context = &warning_count};
    ASSERT_OK(clmlp_device_configure(get_test_device(), &options, &err));
    clmlp_model *model = create_random_mlp(LAYER_WIDTHS(19, 21, 17), CLMLP_RELU, CLMLP_IDENTITY);
    clmlp_net *net = create_net(model, (clmlp_net_options){.profile = "generic"});
    ck_assert_int_eq(get_stage_info(net, 1, 0).route, CLMLP_ROUTE_MATVEC);
    injected_fault = FAULT_INVALID_FIRST_SOURCE;
    assert_matches_reference(net, model, 1);
    ck_assert_int_eq(get_stage_info(net, 1, 0).route, CLMLP_ROUTE_FUSED);
    ck_assert_uint_eq(warning_count, 1);
}
END_TEST

START_TEST(missing_driver_error_names_package)
{
    clmlp_device *device;
    injected_fault = _i;
    ASSERT_FAILS_WITH(clmlp_device_open("0", &device, &err), CLMLP_ERROR_NO_DEVICE,
                      "pocl-opencl-icd");
}
END_TEST

START_TEST(embedded_profile_requires_int64)
{
    clmlp_device *device;
    cl_command_queue queue = create_test_queue(0);
    injected_fault = FAULT_EMBEDDED_PROFILE;
    ASSERT_FAILS_WITH(clmlp_device_open("0", &device, &err), CLMLP_ERROR_NO_DEVICE,
                      "64-bit integers");
    ASSERT_FAILS_WITH(clmlp_device_adopt(queue, &device, &err), CLMLP_ERROR_NO_DEVICE,
                      "64-bit integers");
    injected_fault = FAULT_EMBEDDED_PROFILE_WITH_INT64;
    ASSERT_OK(clmlp_device_adopt(queue, &device, &err));
    clmlp_device_destroy(device);
    clReleaseCommandQueue(queue);
}
END_TEST

Suite *faults_suite(void)
{
    Suite *suite = suite_create("faults");
    TCase *tests = add_test_case(suite);
    tcase_add_test(tests, kernel_work_group_limit_causes_replanning);
    tcase_add_test(tests, failed_build_reports_log_and_can_be_retried);
    tcase_add_test(tests, family_that_fails_to_build_is_disabled);
    tcase_add_loop_test(tests, missing_driver_error_names_package, FAULT_NO_PLATFORM,
                        FAULT_NO_DEVICE + 1);
    tcase_add_test(tests, embedded_profile_requires_int64);
    return suite;
}
