/* Calls in a child process on objects that its parent created. */
#include "spy.h"

#include "examples.h"

#include <clmlp/train.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

enum { WEIGHT_COUNT = 6, TIMEOUT_SECONDS = 20 };

typedef enum call_kind {
    CALL_RUN,
    CALL_PREPARE,
    CALL_CLONE,
    CALL_SET_PARAMETERS,
    CALL_TUNE,
    CALL_ENQUEUE,
    CALL_ADOPT,
    CALL_STEP,
    CALL_BACKWARD,
    CALL_PREDICT,
    CALL_EVALUATE,
    CALL_FIT,
    CALL_APPLY,
    CALL_READ_GRADIENT,
    CALL_WRITE_GRADIENT,
    CALL_GET_MODEL,
    CALL_DESTROY,
    CALL_COUNT
} call_kind;

static const float input[] = {1, 2};
static const void *const inputs[] = {input};
static const clmlp_examples examples = {CLMLP_FLOAT32, inputs, input, 1};

static clmlp_status call_api_function(call_kind call, clmlp_net *net, clmlp_trainer *trainer)
{
    float values[WEIGHT_COUNT] = {0};
    switch (call) {
    case CALL_RUN:
        CLMLP_TRY(clmlp_net_run(net, input, values, 1, &err));
        return values[0] == 1.5F ? CLMLP_OK : CLMLP_ERROR_OPENCL;
    case CALL_PREPARE:
        return clmlp_net_prepare(net, 1, 2, &err);
    case CALL_CLONE:
        return clmlp_net_clone(net, &(clmlp_net *){NULL}, &err);
    case CALL_SET_PARAMETERS:
        return clmlp_net_set_parameters(
            net, &(clmlp_values){"layer2.weight", CLMLP_FLOAT32, values, 2}, 1, &err);
    case CALL_TUNE:
        return clmlp_net_tune(net, 1, &(clmlp_tune_options){.seconds = 1e-9}, NULL, &err);
    case CALL_ENQUEUE: {
        cl_event event;
        CLMLP_TRY(clmlp_net_enqueue(net, NULL, NULL, 0, 0, NULL, &event, &err));
        return clWaitForEvents(1, &event) == CL_SUCCESS ? CLMLP_OK : CLMLP_ERROR_OPENCL;
    }
    case CALL_ADOPT:
        return clmlp_device_adopt(clmlp_net_queue(net), &(clmlp_device *){NULL}, &err);
    case CALL_STEP:
        return clmlp_trainer_step(trainer, &examples, NULL, &err);
    case CALL_BACKWARD:
        return clmlp_trainer_backward(trainer, &examples, &err);
    case CALL_PREDICT:
        return clmlp_trainer_predict(trainer, &examples, values, &err);
    case CALL_EVALUATE:
        return clmlp_trainer_evaluate(trainer, &examples, &(clmlp_score){0}, &err);
    case CALL_FIT:
        return clmlp_trainer_fit(trainer, &examples, NULL, NULL, &err);
    case CALL_APPLY:
        return clmlp_trainer_apply(trainer, &err);
    case CALL_READ_GRADIENT:
        return clmlp_trainer_read_gradient(trainer, values, WEIGHT_COUNT, &err);
    case CALL_WRITE_GRADIENT:
        return clmlp_trainer_write_gradient(trainer, values, WEIGHT_COUNT, &err);
    case CALL_GET_MODEL:
        return clmlp_trainer_model(trainer, &(clmlp_model *){NULL}, &err);
    default:
        clmlp_trainer_destroy(trainer);
        clmlp_net_destroy(net);
        clmlp_device_destroy(get_test_device());
        return CLMLP_OK;
    }
}

START_TEST(each_call_after_fork_succeeds_or_is_rejected)
{
    injected_fault = _i ? FAULT_UNKNOWN_DRIVER : FAULT_NONE;
    clmlp_model *model = create_two_layer_model(CLMLP_RELU);
    clmlp_net *net = create_net(model, (clmlp_net_options){0});
    clmlp_trainer *trainer;
    /* Destroying the staging buffers enqueues commands. */
    net->profile.uses_staging_buffers = true;
    ASSERT_OK(clmlp_net_prepare(net, 1, 1, &err));
    ASSERT_OK(clmlp_trainer_create(get_test_device(), model, NULL, &trainer, &err));
    ASSERT_OK(clmlp_trainer_gradient(trainer, &examples, NULL, &err));
    for (call_kind call = 0; call < CALL_COUNT; call++) {
        pid_t child_pid = fork();
        if (child_pid == 0) {
            signal(SIGALRM, SIG_DFL);
            alarm(TIMEOUT_SECONDS);
            clmlp_status status = call_api_function(call, net, trainer);
            _exit(status != CLMLP_OK &&
                  (status != CLMLP_ERROR_NO_DEVICE || !strstr(err.message, "after a fork")));
        }
        int wait_status = -1;
        waitpid(child_pid, &wait_status, 0);
        ck_assert_msg(wait_status == 0, "call %d: the child's wait status is %d", call,
                      wait_status);
    }
    clmlp_trainer_destroy(trainer);
}
END_TEST

Suite *fork_suite(void)
{
    Suite *suite = suite_create("fork");
    tcase_add_loop_test(add_test_case(suite), each_call_after_fork_succeeds_or_is_rejected, 0, 2);
    return suite;
}
