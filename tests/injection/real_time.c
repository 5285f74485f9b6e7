/* A prepared run on the calling thread makes no allocation, lock or system call. */
#include "inject.h"
#include "support.h"

#include <linux/seccomp.h>
#include <pthread.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

enum { EXIT_NO_SECCOMP = 2 };

static _Atomic size_t lock_count;

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
__typeof__(pthread_mutex_lock) __real_pthread_mutex_lock, __wrap_pthread_mutex_lock;

int __wrap_pthread_mutex_lock(pthread_mutex_t *mutex)
{
    lock_count++;
    return __real_pthread_mutex_lock(mutex);
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

/* Runs each row count in a child process, which any system call but exit kills. */
static bool is_run_real_time_safe(clmlp_net *net, batch *b)
{
    pid_t child_pid = fork();
    if (child_pid == 0) {
        if (prctl(PR_SET_SECCOMP, SECCOMP_MODE_STRICT) != 0)
            _exit(EXIT_NO_SECCOMP);
        injection = (struct injection){.is_enabled = true};
        lock_count = 0;
        bool is_successful = true;
        for (b->row_count = 1; b->row_count <= b->capacity; b->row_count++)
            is_successful &= batch_run_on_net(b, net, &err) == CLMLP_OK;
        syscall(SYS_exit, !is_successful || injection.failed_function_name || lock_count);
    }
    int status;
    ck_assert_int_eq(waitpid(child_pid, &status, 0), child_pid);
    ck_assert_msg(!WIFEXITED(status) || WEXITSTATUS(status) != EXIT_NO_SECCOMP,
                  "the kernel has no seccomp");
    return status == 0;
}

START_TEST(prepared_host_device_runs_in_real_time)
{
    clmlp_model *model =
        _i ? create_random_graph((uint64_t)_i, 12, 4)
           : create_random_mlp(LAYER_WIDTHS(48, 512, 256, 12), CLMLP_ELU, CLMLP_LOG_SOFTMAX);
    clmlp_net *net = create_net_on_device(open_test_device("host"), model, (clmlp_net_options){0});
    batch *b = create_random_batch(model, CLMLP_FLOAT32, 60);
    ck_assert(!is_run_real_time_safe(net, b));
    ASSERT_OK(clmlp_net_prepare(net, 1, _i % 2 ? SIZE_MAX : b->capacity, &err));
    ck_assert(is_run_real_time_safe(net, b));
}
END_TEST

START_TEST(small_batch_on_automatic_device_runs_in_real_time)
{
    unsetenv("CLMLP_DEVICE");
    clmlp_model *model = create_random_mlp(LAYER_WIDTHS(32, 64, 64, 4), CLMLP_TANH, CLMLP_SOFTMAX);
    clmlp_net *net = create_net_on_device(open_test_device(NULL), model, (clmlp_net_options){0});
    batch *b = create_random_batch(model, CLMLP_FLOAT32, 8);
    ASSERT_OK(clmlp_net_prepare(net, 1, b->capacity, &err));
    ck_assert(is_run_real_time_safe(net, b));
    ASSERT_OK(clmlp_net_set_parameters(
        net, &(clmlp_values){"layer3.bias", CLMLP_FLOAT32, b->inputs[0], 4}, 1, &err));
    ck_assert(is_run_real_time_safe(net, b));
}
END_TEST

Suite *real_time_suite(void)
{
    Suite *suite = suite_create("real_time");
    TCase *tests = add_test_case(suite);
    tcase_add_loop_test(tests, prepared_host_device_runs_in_real_time, 0, 4);
    tcase_add_test(tests, small_batch_on_automatic_device_runs_in_real_time);
    return suite;
}
