/* Runs each workload at an extreme size and at a tenth of that size. Each test checks its outputs
 * against the reference, and prints its time and peak memory as a Markdown table row. */
#include "base/os.h"
#include "support.h"

#include <stdio.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

static double start_seconds;

static void print_table_row(const char *workload_name, size_t size)
{
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    printf("| %s | %zu | %.1f | %ld |\n", workload_name, size,
           clmlp_get_monotonic_seconds() - start_seconds, usage.ru_maxrss / 1024);
}

/* Disables PoCL's kernel cache, so that the time includes compilation. */
static void start_measurement(void)
{
    setenv("POCL_KERNEL_CACHE", "0", 1);
    start_seconds = clmlp_get_monotonic_seconds();
}

static void run_and_report(const clmlp_model *model, size_t row_count, const char *workload_name,
                           size_t size)
{
    double max_error;
    batch *b = create_random_batch(model, CLMLP_FLOAT32, row_count);
    ASSERT_OK(batch_run_on_net(b, create_net(model, (clmlp_net_options){0}), &err));
    print_table_row(workload_name, size);
    ASSERT_OK(measure_max_relative_error(b, &max_error, &err));
    ck_assert_double_le(max_error, FLOAT32_TOLERANCE);
}

/* With varying layer widths, no two stages share a program. */
START_TEST(deep_net_matches_reference)
{
    static size_t widths[1002];
    size_t layer_count = _i % 2 ? 1000 : 100;
    uint64_t seed = 1;
    for (size_t i = 0; i <= layer_count; i++)
        widths[i] = _i / 2 ? 16 + (size_t)(8 * clmlp_draw_signed_uniform(&seed)) : 16;
    start_measurement();
    run_and_report(create_random_mlp(widths, CLMLP_SIGMOID, CLMLP_IDENTITY), 1000,
                   _i / 2 ? "Layers of varying width" : "Layers of one width", layer_count);
}
END_TEST

START_TEST(wide_input_matches_reference)
{
    size_t width = _i ? 1000000 : 100000;
    start_measurement();
    run_and_report(create_random_mlp(LAYER_WIDTHS(width, 64, 4), CLMLP_RELU, CLMLP_IDENTITY), 100,
                   "Inputs in a row", width);
}
END_TEST

/* A child process writes the file, so that the peak memory excludes creating the model. */
START_TEST(large_weight_file_matches_reference)
{
    char path[] = "/tmp/clmlp-test-XXXXXX";
    size_t width = _i ? 8192 : 2590;
    ck_assert_int_eq(close(mkstemp(path)), 0);
    pid_t child_pid = fork();
    if (child_pid == 0)
        _exit(clmlp_model_save(create_random_mlp(LAYER_WIDTHS(width, width, width, width, width),
                                                 CLMLP_RELU, CLMLP_IDENTITY),
                               path, &err));
    ck_assert_int_eq(waitpid(child_pid, NULL, 0), child_pid);
    start_measurement();
    clmlp_model *model;
    ASSERT_OK(clmlp_model_load(path, NULL, &model, &err));
    remove(path);
    run_and_report(register_model_for_teardown(model), 20, "MiB of weights, from a file",
                   width * width * 16 >> 20);
}
END_TEST

/* The period is not a power of two, so an index that overflows reads a different value. */
enum { PERIOD_ELEMENT_COUNT = 3 << 22 };

/* Returns element_count values that repeat `values` every PERIOD_ELEMENT_COUNT elements. All
 * periods map the same physical memory. */
static const float *map_periodic_array(const float *values, size_t element_count)
{
    int descriptor = memfd_create("rows", 0);
    ck_assert(write(descriptor, values, sizeof(float[PERIOD_ELEMENT_COUNT])) ==
              sizeof(float[PERIOD_ELEMENT_COUNT]));
    float *mapping =
        mmap(NULL, clmlp_round_up(element_count, PERIOD_ELEMENT_COUNT) * sizeof *mapping, PROT_NONE,
             MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    for (size_t offset = 0; offset < element_count; offset += PERIOD_ELEMENT_COUNT)
        ck_assert(mmap(mapping + offset, sizeof(float[PERIOD_ELEMENT_COUNT]), PROT_READ,
                       MAP_SHARED | MAP_FIXED, descriptor, 0) == mapping + offset);
    return mapping;
}

START_TEST(large_arrays_match_reference)
{
    static const struct {
        const char *name;
        size_t width;
        bool is_staged;
    } workloads[] = {{"Elements, in rows of 1", 1},
                     {"Elements, in rows of 16", 16},
                     {"Elements, copied as for a GPU", 16, true}};
    size_t width = workloads[_i / 2].width;
    size_t row_count = (_i % 2 ? 2200000000 : 220000000) / width;
    clmlp_model *model =
        create_random_mlp(LAYER_WIDTHS(width, 4, width), CLMLP_TANH, CLMLP_IDENTITY);
    batch *period_batch = create_random_batch(model, CLMLP_FLOAT32, PERIOD_ELEMENT_COUNT / width);
    const float *x = map_periodic_array(period_batch->inputs[0], row_count * width);
    float *y = clmlp_allocate_zeroed(row_count * width + 1, sizeof *y);
    ck_assert_ptr_nonnull(y);
    start_measurement();
    clmlp_net *net = create_net(model, (clmlp_net_options){0});
    net->profile.uses_staging_buffers |= workloads[_i / 2].is_staged;
    ASSERT_OK(clmlp_net_run(net, x, y, row_count, &err));
    print_table_row(workloads[_i / 2].name, row_count * width);

    double max_error;
    memcpy(period_batch->outputs[0], y, sizeof(float[PERIOD_ELEMENT_COUNT]));
    ASSERT_OK(measure_max_relative_error(period_batch, &max_error, &err));
    ck_assert(max_error <= FLOAT32_TOLERANCE && y[row_count * width] == 0);
    ck_assert(memcmp(y, y + PERIOD_ELEMENT_COUNT,
                     (row_count * width - PERIOD_ELEMENT_COUNT) * sizeof *y) == 0);
    free(y);
}
END_TEST

Suite *sizes_suite(void)
{
    Suite *suite = suite_create("sizes");
    TCase *tests = add_test_case(suite);
    tcase_add_loop_test(tests, deep_net_matches_reference, 0, 4);
    tcase_add_loop_test(tests, wide_input_matches_reference, 0, 2);
    tcase_add_loop_test(tests, large_weight_file_matches_reference, 0, 2);
    tcase_add_loop_test(tests, large_arrays_match_reference, 0, 6);
    return suite;
}
