/* Checks that heap usage does not grow over many runs, nets and devices. */
#include "support.h"

#include <malloc.h>
#include <stdio.h>

/* Includes the OpenCL driver's allocations. */
static double get_heap_kilobytes(void)
{
    struct mallinfo2 heap = mallinfo2();
    return (double)(heap.uordblks + heap.hblkhd) / 1024;
}

static clmlp_model *model;
static batch *samples;

static void run_batch(clmlp_net *net, size_t iteration)
{
    samples->row_count = 1 + iteration % samples->capacity;
    if (batch_run_on_net(samples, net, &err) != CLMLP_OK)
        ck_abort_msg("%s", err.message);
}

static void create_run_and_destroy_net(clmlp_net *unused_net, size_t iteration)
{
    (void)unused_net;
    clmlp_net *net;
    ASSERT_OK(clmlp_net_create(get_test_device(), model, NULL, &net, &err));
    run_batch(net, iteration);
    clmlp_net_destroy(net);
}

/* temporary_net is not run, because each new device would compile its kernels again. */
static void open_and_close_device(clmlp_net *net, size_t iteration)
{
    clmlp_device *temporary_device;
    clmlp_net *temporary_net;
    ASSERT_OK(clmlp_device_open("0", &temporary_device, &err));
    ASSERT_OK(clmlp_net_create(temporary_device, model, NULL, &temporary_net, &err));
    clmlp_net_destroy(temporary_net);
    clmlp_device_destroy(temporary_device);
    run_batch(net, iteration);
}

static const struct {
    const char *name;
    void (*run_iteration)(clmlp_net *net, size_t iteration);
    size_t iteration_count;
} workloads[] = {{"runs", run_batch, 100000},
                 {"nets", create_run_and_destroy_net, 1000},
                 {"devices", open_and_close_device, 1000}};

START_TEST(heap_usage_does_not_grow)
{
    model = create_random_mlp(LAYER_WIDTHS(3, 5, 2), CLMLP_TANH, CLMLP_IDENTITY);
    samples = create_random_batch(model, CLMLP_FLOAT32, 97);
    clmlp_net *net = create_net(model, (clmlp_net_options){0});
    size_t iteration_count = workloads[_i].iteration_count;
    double baseline_kilobytes = 0;
    for (size_t iteration = 0; iteration < iteration_count + iteration_count / 10; iteration++) {
        baseline_kilobytes =
            iteration == iteration_count / 10 ? get_heap_kilobytes() : baseline_kilobytes;
        workloads[_i].run_iteration(net, iteration);
    }
    double growth_kilobytes = get_heap_kilobytes() - baseline_kilobytes;
    double max_error;
    ASSERT_OK(measure_max_relative_error(samples, &max_error, &err));
    printf("%zu %s: the heap grew by %.1f KiB\n", iteration_count, workloads[_i].name,
           growth_kilobytes);
    ck_assert(max_error <= FLOAT32_TOLERANCE && growth_kilobytes < 24);
}
END_TEST

Suite *endurance_suite(void)
{
    Suite *suite = suite_create("endurance");
    tcase_add_loop_test(add_test_case(suite), heap_usage_does_not_grow, 0,
                        CLMLP_ARRAY_LENGTH(workloads));
    return suite;
}
