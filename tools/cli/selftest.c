#include "options.h"
#include "random_model.h"
#include "terminal.h"

#include <math.h>
#include <stdio.h>

#define FLOAT64_TOLERANCE 1e-11
/* LARGE_ROW_COUNT exceeds one tile and leaves a partial tile. SMALL_ROW_COUNT limits the run time
 * on a simulator. */
enum { LARGE_ROW_COUNT = 131, SMALL_ROW_COUNT = 5 };

typedef struct test_runner {
    const options *options;
    clmlp_device *device;
    size_t passed_count;
    size_t failed_count;
} test_runner;

typedef struct test_case {
    const char *name;
    size_t widths[24];
    clmlp_activation hidden_activation;
    clmlp_precision precision;
    bool uses_small_batch;
} test_case;

/* Widths that are not multiples of any vector or tile size. */
#define UNALIGNED_WIDTHS 19, 37, 11

static const test_case shape_cases[] = {
    {"wide", {2, 4200, 2}, CLMLP_RELU, .uses_small_batch = true},
    {"large", {530, 500}, .uses_small_batch = true},
    {"sparse", {5, 100, 100, 2}, CLMLP_RELU},
    {"deep", {9, 9, 9, 9, 9, 9, 9, 9, 9, 9, 9, 9, 9, 9, 9, 9, 9, 9, 9}, CLMLP_TANH},
    {"float64", {UNALIGNED_WIDTHS}, CLMLP_GELU, CLMLP_PRECISION_FLOAT64},
};

/* One input row contains a NaN, which must propagate to the outputs of that row only. */
static clmlp_status measure_max_error(clmlp_net *net, const clmlp_model *model, size_t row_count,
                                      double *max_error, clmlp_error *err)
{
    batch b;
    clmlp_status status = batch_create(model, clmlp_net_precision(net), row_count, &b, err);
    if (status == CLMLP_OK) {
        fill_random_rows(&b, row_count);
        clmlp_element_set(b.type, b.inputs[0], 2 * clmlp_model_input(model, 0)->width + 1, NAN);
        status = batch_run_on_net(&b, net, err);
    }
    if (status == CLMLP_OK)
        status = measure_max_relative_error(&b, max_error, err);
    batch_destroy(&b);
    return status;
}

static void run_test_case(test_runner *runner, clmlp_route route, const test_case *test)
{
    clmlp_net_options net_options = runner->options->net_options;
    net_options.route = route;
    net_options.precision = test->precision;
    net_options.no_collapse = true;
    clmlp_error err;
    clmlp_model *model = NULL;
    clmlp_net *net = NULL;
    double max_error = INFINITY;
    printf("%-8s %-12s ", clmlp_route_name(route), test->name);
    fflush(stdout); /* If the driver crashes, the last line names the test case. */
    clmlp_status status =
        create_seeded_mlp(test->widths, test->hidden_activation, CLMLP_IDENTITY, 1, &model, &err);
    if (status == CLMLP_OK)
        status = clmlp_net_create(runner->device, model, &net_options, &net, &err);
    if (status == CLMLP_OK)
        status = measure_max_error(net, model,
                                   test->uses_small_batch || route == CLMLP_ROUTE_MATVEC
                                       ? SMALL_ROW_COUNT
                                       : LARGE_ROW_COUNT,
                                   &max_error, &err);
    bool passed = status == CLMLP_OK &&
                  max_error <= (test->precision == CLMLP_PRECISION_FLOAT64 ? FLOAT64_TOLERANCE
                                                                           : FLOAT32_TOLERANCE);
    if (status == CLMLP_OK)
        printf("%-6s %.2g\n", passed ? "ok" : "FAILED", max_error);
    else
        printf("FAILED %s\n", err.message);
    *(passed ? &runner->passed_count : &runner->failed_count) += 1;
    clmlp_net_destroy(net);
    clmlp_model_destroy(model);
}

static void run_route_test_cases(test_runner *runner, clmlp_route route)
{
    for (clmlp_activation activation = 0; clmlp_activation_name(activation); activation++)
        run_test_case(
            runner, route,
            &(test_case){clmlp_activation_name(activation), {UNALIGNED_WIDTHS}, activation});
    for (size_t i = 0; i < CLMLP_ARRAY_LENGTH(shape_cases); i++)
        if (shape_cases[i].precision != CLMLP_PRECISION_FLOAT64 ||
            clmlp_device_describe(runner->device)->float64)
            run_test_case(runner, route, &shape_cases[i]);
}

static clmlp_status run_selftest_command(const options *o, clmlp_error *err)
{
    test_runner runner = {o};
    CLMLP_TRY(clmlp_device_open(o->values[OPTION_DEVICE], &runner.device, err));
    const clmlp_device_info *device = clmlp_device_describe(runner.device);
    printf("clmlp %s, profile %s\n", clmlp_version(),
           o->net_options.profile ? o->net_options.profile : device->profile);
    print_device(device, "");
    printf("\n%-8s %-12s %-6s %s\n", "route", "network", "result", "error against float64");
    for (clmlp_route route = CLMLP_ROUTE_FUSED; clmlp_route_name(route); route++) {
        bool is_route_available = route == CLMLP_ROUTE_HOST ||
                                  (device->index != SIZE_MAX && clmlp_route_is_available(route));
        if ((o->net_options.route == CLMLP_ROUTE_AUTO && is_route_available) ||
            o->net_options.route == route)
            run_route_test_cases(&runner, route);
    }
    clmlp_device_destroy(runner.device);
    printf("\n%zu passed, %zu failed\n", runner.passed_count, runner.failed_count);
    if (runner.failed_count)
        return CLMLP_FAIL(
            err, CLMLP_ERROR_OPENCL,
            "the selftest failed in %zu test case%s; include the output above in a bug report",
            runner.failed_count, get_plural_suffix(runner.failed_count));
    return CLMLP_OK;
}

const command selftest_command = {
    .name = "selftest",
    .synopsis = "[OPTION]...",
    .summary = "Check every route and activation on the device against the float64 reference",
    .accepted_option_mask = OPTION_BIT(DEVICE) | OPTION_BIT(ROUTE) | OPTION_BIT(PROFILE),
    .run = run_selftest_command};
