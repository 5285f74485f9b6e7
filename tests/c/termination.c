/* Calls on an adopted queue whose commands the driver terminates, because a user event before them
 * fails. The injection tests terminate single commands. */
#include "spy.h"

#include "examples.h"

#include <clmlp/train.h>

enum { ROW_COUNT = 100, WEIGHT_COUNT = 6 };

static struct {
    cl_command_queue queue;
    clmlp_device *device;
    clmlp_net *net;
    clmlp_trainer *trainer;
    cl_event user_event; /* fails at the next wait */
    cl_event barrier;    /* PoCL 3.1 aborts if a terminated command's event has no reference */
    float x[ROW_COUNT][2], y[ROW_COUNT];
} fixture;

static void fail_user_event(void)
{
    if (!fixture.user_event)
        return;
    clSetUserEventStatus(fixture.user_event, CL_OUT_OF_RESOURCES);
    clReleaseEvent(fixture.user_event);
    clReleaseEvent(fixture.barrier);
    fixture.user_event = NULL;
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name) */
cl_int clFinish(cl_command_queue queue)
{
    if (queue == fixture.queue)
        fail_user_event();
    return GET_REAL_FUNCTION(clFinish)(queue);
}

cl_int clWaitForEvents(cl_uint count, const cl_event *events)
{
    fail_user_event();
    return GET_REAL_FUNCTION(clWaitForEvents)(count, events);
}
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */

static void block_queue(void)
{
    fixture.user_event = clCreateUserEvent(clmlp_device_context(fixture.device), NULL);
    ck_assert_int_eq(
        clEnqueueBarrierWithWaitList(fixture.queue, 1, &fixture.user_event, &fixture.barrier),
        CL_SUCCESS);
}

/* OpenCL leaves this to the driver. Intel's CPU runtime and rusticl run the later commands
 * normally. */
static bool is_termination_propagated(void)
{
    const clmlp_device_info *info = clmlp_device_describe(fixture.device);
    return strcasestr(info->version, "pocl") && !strstr(info->name, "basic");
}

#define SKIP_UNLESS_TERMINATION_PROPAGATES()                                                       \
    SKIP_UNLESS(is_termination_propagated(), "it needs PoCL's multithreaded device")

#define ASSERT_REPORTS_TERMINATION(call)                                                           \
    do {                                                                                           \
        block_queue();                                                                             \
        ASSERT_FAILS_WITH(call, CLMLP_ERROR_OPENCL, "terminated");                                 \
    } while (0)

static void create_fixture(void)
{
    fixture.queue = create_test_queue(0);
    ASSERT_OK(clmlp_device_adopt(fixture.queue, &fixture.device, &err));
    ASSERT_OK(clmlp_net_create(fixture.device, create_two_layer_model(CLMLP_RELU), NULL,
                               &fixture.net, &err));
    for (size_t row = 0; row < ROW_COUNT; row++)
        memcpy(fixture.x[row], (float[]){1, 2}, sizeof fixture.x[row]);
}

static void destroy_fixture(void)
{
    clmlp_trainer_destroy(fixture.trainer);
    clmlp_net_destroy(fixture.net);
    clmlp_device_destroy(fixture.device);
    clReleaseCommandQueue(fixture.queue);
    memset(&fixture, 0, sizeof fixture);
}

static clmlp_status run_net(void)
{
    memset(fixture.y, 0, sizeof fixture.y);
    return clmlp_net_run(fixture.net, fixture.x[0], fixture.y, ROW_COUNT, &err);
}

static void assert_run_output_equals(float expected)
{
    ASSERT_OK(run_net());
    for (size_t row = 0; row < ROW_COUNT; row++)
        ck_assert_float_eq(fixture.y[row], expected);
}

enum { MODE_ZERO_COPY, MODE_STAGED, MODE_STAGED_CHUNKS, MODE_COUNT };

START_TEST(run_reports_termination_and_recovers)
{
    SKIP_UNLESS_TERMINATION_PROPAGATES();
    fixture.net->profile.uses_staging_buffers = _i != MODE_ZERO_COPY;
    if (_i == MODE_STAGED_CHUNKS)
        fixture.net->profile.max_flops_per_launch = 300;
    assert_run_output_equals(1.5F);
    ASSERT_REPORTS_TERMINATION(run_net());
    assert_run_output_equals(1.5F);
}
END_TEST

START_TEST(prepare_update_and_tune_report_termination)
{
    SKIP_UNLESS_TERMINATION_PROPAGATES();
    clmlp_net *net = fixture.net;
    clmlp_values values = {"layer2.weight", CLMLP_FLOAT32, (float[]){3, 4}, 2};
    assert_run_output_equals(1.5F);
    ASSERT_REPORTS_TERMINATION(clmlp_net_prepare(net, ROW_COUNT, ROW_COUNT, &err));
    assert_run_output_equals(1.5F);
    ASSERT_REPORTS_TERMINATION(clmlp_net_set_parameters(net, &values, 1, &err));
    assert_run_output_equals(6);
    ASSERT_REPORTS_TERMINATION(clmlp_net_tune(net, ROW_COUNT, NULL, NULL, &err));
}
END_TEST

/* 511 and 512 rows share a pipeline, but CLBlast is verified for each. A fallback would hide the
 * termination from a trainer, whose earlier commands it does not repeat. */
START_TEST(termination_while_verifying_clblast_causes_no_fallback)
{
    SKIP_UNLESS_TERMINATION_PROPAGATES();
    SKIP_UNLESS(clmlp_route_is_available(CLMLP_ROUTE_CLBLAST), "the library has no CLBlast");
    clmlp_model *model = create_random_mlp(LAYER_WIDTHS(45, 70), CLMLP_RELU, CLMLP_RELU);
    clmlp_net_destroy(fixture.net);
    ASSERT_OK(clmlp_net_create(fixture.device, model, &(clmlp_net_options){.profile = "generic"},
                               &fixture.net, &err));
    set_tuning_parameter(&fixture.net->profile, "large_layer_bytes", 8192);
    fixture.net->profile.rates.core_count = 1;
    assert_matches_reference(fixture.net, model, 511);
    ASSERT_REPORTS_TERMINATION(clmlp_net_prepare(fixture.net, 512, 512, &err));
    ck_assert_int_eq(get_stage_info(fixture.net, 512, 0).route, CLMLP_ROUTE_CLBLAST);
}
END_TEST

START_TEST(enqueue_reports_terminated_wait_list)
{
    SKIP_UNLESS_TERMINATION_PROPAGATES();
    clmlp_buffer buffer;
    ASSERT_OK(clmlp_buffer_create_zeroed(fixture.device, sizeof(float[3]), &buffer, &err));
    clmlp_view views[] = {{(cl_mem)buffer.memory}, {(cl_mem)buffer.memory, 2}};
    cl_event completion_event;
    cl_event user_event = clCreateUserEvent(clmlp_device_context(fixture.device), NULL);
    ASSERT_OK(clmlp_net_enqueue(fixture.net, &views[0], &views[1], 1, 1, &user_event,
                                &completion_event, &err));
    clSetUserEventStatus(user_event, CL_OUT_OF_RESOURCES);
    ck_assert_int_eq(clWaitForEvents(1, &completion_event),
                     CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST);
    clReleaseEvent(completion_event);
    ASSERT_FAILS_WITH(
        clmlp_net_enqueue(fixture.net, NULL, NULL, 0, 1, &user_event, &completion_event, &err),
        CLMLP_ERROR_OPENCL, "event 0 of the wait list");
    ck_assert_ptr_null(completion_event);
    clReleaseEvent(user_event);
    clmlp_buffer_release(&buffer);
    assert_run_output_equals(1.5F);
}
END_TEST

START_TEST(trainer_reports_termination)
{
    SKIP_UNLESS_TERMINATION_PROPAGATES();
    float gradient[WEIGHT_COUNT];
    float targets[ROW_COUNT] = {0};
    double loss;
    clmlp_model *model;
    clmlp_examples examples = {CLMLP_FLOAT32, (const void *[]){fixture.x}, targets, ROW_COUNT};
    ASSERT_OK(clmlp_trainer_create(fixture.device, create_two_layer_model(CLMLP_RELU), NULL,
                                   &fixture.trainer, &err));
    clmlp_trainer *trainer = fixture.trainer;
    ASSERT_OK(clmlp_trainer_step(trainer, &examples, NULL, &err));

    /* The terminated commands include the repacking of the new weights. */
    ASSERT_REPORTS_TERMINATION(clmlp_trainer_gradient(trainer, &examples, NULL, &err));
    ASSERT_OK(clmlp_trainer_gradient(trainer, &examples, &loss, &err));
    ASSERT_OK(clmlp_trainer_predict(trainer, &examples, fixture.y, &err));
    ck_assert(loss < 2.249 && fabs(loss - fixture.y[0] * fixture.y[0]) < 1e-4);

    ASSERT_REPORTS_TERMINATION(clmlp_trainer_predict(trainer, &examples, fixture.y, &err));
    ASSERT_REPORTS_TERMINATION(clmlp_trainer_read_gradient(trainer, gradient, WEIGHT_COUNT, &err));
    ASSERT_REPORTS_TERMINATION(clmlp_trainer_model(trainer, &model, &err));
    ASSERT_REPORTS_TERMINATION(_i ? clmlp_trainer_apply(trainer, &err)
                                  : clmlp_trainer_step(trainer, &examples, NULL, &err));
    ASSERT_FAILS_WITH(clmlp_trainer_model(trainer, &model, &err), CLMLP_ERROR_OPENCL,
                      "weights are undefined");
}
END_TEST

Suite *termination_suite(void)
{
    Suite *suite = suite_create("termination");
    TCase *tests = add_test_case(suite);
    tcase_add_checked_fixture(tests, create_fixture, destroy_fixture);
    tcase_add_loop_test(tests, run_reports_termination_and_recovers, 0, MODE_COUNT);
    tcase_add_test(tests, prepare_update_and_tune_report_termination);
    tcase_add_test(tests, termination_while_verifying_clblast_causes_no_fallback);
    tcase_add_test(tests, enqueue_reports_terminated_wait_list);
    tcase_add_loop_test(tests, trainer_reports_termination, 0, 2);
    return suite;
}
