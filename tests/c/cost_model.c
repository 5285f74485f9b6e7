/* Plans for a simulated H100. They need no OpenCL device. */
#include "passes/passes.h"
#include "simulated_gpus.h"
#include "support.h"

enum { MAX_ROW_COUNT = 4096, MIN_WORK_GROUP_COUNT = 60, LARGE_LAYER_WEIGHT_COUNT = 1000000 };

#define H100_CYCLES_PER_MICROSECOND 1755
/* The measured times are compared without that of the host's wait. */
#define HOST_WAIT_MICROSECONDS 9
#define MAX_ESTIMATE_RATIO 2.0

static const clmlp_model *create_lowered_mlp(const size_t *widths, clmlp_activation activation)
{
    clmlp_model *lowered_model;
    ASSERT_OK(clmlp_pass_lower_for_execution(create_random_mlp(widths, activation, CLMLP_IDENTITY),
                                             CLMLP_FLOAT32, true, &lowered_model, &err));
    return register_model_for_teardown(lowered_model);
}

static clmlp_profile create_h100_profile(bool has_matrix_units)
{
    clmlp_profile profile;
    ASSERT_OK(create_simulated_profile("sm_90", &profile, &err));
    if (!has_matrix_units)
        ASSERT_OK(clmlp_profile_create("nvidia", &(clmlp_device_caps[]){profile.caps}[0], &profile,
                                       &err));
    return profile;
}

static double estimate_microseconds(const clmlp_plan *plan, const clmlp_profile *profile,
                                    size_t row_count)
{
    double cycles = 0;
    for (size_t i = 0; i < plan->stage_count; i++)
        cycles += clmlp_plan_estimate_cycles(plan, profile, &plan->stages[i], row_count);
    return cycles / H100_CYCLES_PER_MICROSECOND;
}

static void assert_large_layers_have_min_work_groups(const clmlp_plan *plan, size_t row_count)
{
    for (const clmlp_stage *stage = plan->stages; stage < plan->stages + plan->stage_count;
         stage++) {
        for (size_t i = stage->first_op; i < stage->end_op; i++) {
            const clmlp_op *op = &plan->model->ops[i];
            size_t group_count = clmlp_stage_count_tasks(stage, row_count);
            if (op->kind == OP_DENSE &&
                clmlp_op_get_input_width(plan->model, op) * op->width >= LARGE_LAYER_WEIGHT_COUNT &&
                group_count < MIN_WORK_GROUP_COUNT)
                ck_abort_msg("%zu rows of a layer of width %zu have %zu work-groups", row_count,
                             op->width, group_count);
        }
    }
}

static const size_t fixed_mlp_widths[][6] = {{1024, 4096, 4096, 1000},
                                             {48, 512, 256, 128, 12},
                                             {768, 3072, 768},
                                             {1000, 1000, 1000, 3},
                                             {1500, 700, 1025, 1025},
                                             {32, 64, 64, 64, 4},
                                             {784, 256, 128, 10},
                                             {1000000, 1},
                                             {100000, 10},
                                             {4, 250000}};

/* After the listed nets come seeded layers of one to four million weights, with 2 to 8,192 outputs.
 */
static const clmlp_model *create_fixed_or_random_mlp(size_t index)
{
    if (index < CLMLP_ARRAY_LENGTH(fixed_mlp_widths))
        return create_lowered_mlp(fixed_mlp_widths[index], CLMLP_ELU);
    uint64_t seed = clmlp_derive_seed(index, 0);
    size_t output_width = (size_t)exp2(7 + 6 * clmlp_draw_signed_uniform(&seed));
    size_t weight_count =
        (size_t)(LARGE_LAYER_WEIGHT_COUNT * exp2(1 + clmlp_draw_signed_uniform(&seed)));
    return create_lowered_mlp(
        LAYER_WIDTHS(clmlp_divide_up(weight_count, output_width), output_width), CLMLP_ELU);
}

START_TEST(occupancy_is_high_and_estimate_is_monotonic_in_row_count)
{
    const clmlp_model *model = create_fixed_or_random_mlp(_i / 2);
    clmlp_profile profile = create_h100_profile(_i % 2);
    clmlp_analysis_cache cache = {0};
    double max_microseconds = 0;
    for (size_t row_count = 1; row_count <= MAX_ROW_COUNT;) {
        clmlp_row_range row_range = clmlp_get_plan_row_range(&profile, CLMLP_ROUTE_AUTO, row_count);
        clmlp_plan plan;
        ASSERT_OK(
            clmlp_plan_create(model, &profile, CLMLP_ROUTE_AUTO, row_range, &cache, &plan, &err));
        for (; row_count <= row_range.max; row_count++) {
            double microseconds = estimate_microseconds(&plan, &profile, row_count);
            if (!(microseconds >= 0.9 * max_microseconds))
                ck_abort_msg(
                    "input width %zu, output width %zu: %zu rows take %g us, and fewer take %g us",
                    model->inputs->port.width, model->outputs->port.width, row_count, microseconds,
                    max_microseconds);
            max_microseconds = fmax(max_microseconds, microseconds);
            assert_large_layers_have_min_work_groups(&plan, row_count);
        }
        clmlp_plan_destroy(&plan);
    }
    clmlp_analysis_cache_clear(&cache);
}
END_TEST

/* A derivative graph has several outputs and reuses its layers' inputs. */
START_TEST(narrow_net_and_its_derivatives_are_one_mma_launch)
{
    clmlp_model *model =
        create_random_mlp(LAYER_WIDTHS(3, 32, 32, 32, 1), CLMLP_TANH, CLMLP_IDENTITY);
    clmlp_profile profile = create_h100_profile(true);
    clmlp_plan plan;
    if (_i)
        ASSERT_OK((_i == 1 ? clmlp_model_vjp : clmlp_model_jacobian)(model, NULL, &model, &err));
    ASSERT_OK(clmlp_pass_lower_for_execution(_i ? register_model_for_teardown(model) : model,
                                             CLMLP_FLOAT32, true, &model, &err));
    ASSERT_OK(clmlp_plan_create(register_model_for_teardown(model), &profile, CLMLP_ROUTE_AUTO,
                                (clmlp_row_range){1 << 20, 1 << 20}, NULL, &plan, &err));
    ck_assert_uint_eq(plan.stage_count, 1);
    ck_assert_str_eq(clmlp_plan_get_family(&plan, plan.stages)->name, "mma");
    clmlp_plan_destroy(&plan);
}
END_TEST

/* Medians on an H100 80GB with driver 580, from kernels of these families. */
static const struct {
    size_t widths[7];
    clmlp_activation activation;
    size_t row_count;
    const char *family; /* the only one that may compute a layer */
    double microseconds;
} measurements[] = {
    {{8, 16, 16, 1}, CLMLP_TANH, 1 << 20, "local_tile", 70.9},
    {{16, 32, 32, 32, 3}, CLMLP_RELU, 1 << 20, "local_tile", 200.1},
    {{3, 50, 50, 50, 50, 1}, CLMLP_TANH, 1 << 20, "local_tile", 736.3},
    {{32, 64, 64, 64, 4}, CLMLP_RELU, 1 << 20, "local_tile", 652.2},
    {{64, 128, 128, 128, 16}, CLMLP_RELU, 1 << 20, "local_tile", 2496.1},
    {{63, 256, 256, 256, 256, 4}, CLMLP_RELU, 1 << 18, "local_tile", 2748.1},
    {{32, 64, 64, 64, 4}, CLMLP_RELU, 1024, "local_tile", 40.5 - HOST_WAIT_MICROSECONDS},
    {{32, 64, 64, 64, 4}, CLMLP_RELU, 16, "gemv", 15.2 - HOST_WAIT_MICROSECONDS},
    {{48, 512, 256, 128, 12}, CLMLP_ELU, 16, "gemv", 26.2 - HOST_WAIT_MICROSECONDS},
    {{1024, 4096, 4096, 1000}, CLMLP_RELU, 1, "gemv", 119.6 - HOST_WAIT_MICROSECONDS},
    {{1024, 4096, 4096, 1000}, CLMLP_RELU, 16, "gemv", 171.9 - HOST_WAIT_MICROSECONDS},
    {{1024, 4096, 4096, 1000}, CLMLP_RELU, 256, "clblast", 773.7 - HOST_WAIT_MICROSECONDS},
    {{1024, 4096, 4096, 1000}, CLMLP_RELU, 1024, "clblast", 1810.9 - HOST_WAIT_MICROSECONDS},
    {{1024, 4096, 4096, 1000}, CLMLP_RELU, 4096, "clblast", 8368.0},
    {{768, 3072, 768}, CLMLP_GELU, 8192, "clblast", 3291.3},
    {{784, 256, 128, 10}, CLMLP_RELU, 1 << 16, "clblast", 3233.7},
    {{48, 512, 256, 128, 12}, CLMLP_ELU, 256, "clblast", 93.7 - HOST_WAIT_MICROSECONDS},
};

START_TEST(estimate_is_near_the_measured_time)
{
    const clmlp_model *model =
        create_lowered_mlp(measurements[_i].widths, measurements[_i].activation);
    clmlp_profile profile = create_h100_profile(false);
    clmlp_route route = CLMLP_ROUTE_AUTO;
    enable_only_kernel_family(&profile, measurements[_i].family);
    FOR_EACH_ENABLED_FAMILY (i, &profile)
        route = profile.families[i]->route;
    /* The library may have been built without CLBlast. */
    if (route == CLMLP_ROUTE_AUTO && !clmlp_route_is_available(CLMLP_ROUTE_CLBLAST))
        return;
    size_t row_count = measurements[_i].row_count;
    clmlp_plan plan;
    ASSERT_OK(clmlp_plan_create(model, &profile, route, (clmlp_row_range){row_count, row_count},
                                NULL, &plan, &err));
    double ratio =
        estimate_microseconds(&plan, &profile, row_count) / measurements[_i].microseconds;
    ck_assert_msg(ratio >= 1 / MAX_ESTIMATE_RATIO && ratio <= MAX_ESTIMATE_RATIO,
                  "the estimate is %g times the measured time", ratio);
    clmlp_plan_destroy(&plan);
}
END_TEST

Suite *cost_model_suite(void)
{
    Suite *suite = suite_create("cost_model");
    TCase *tests = add_test_case(suite);
    tcase_add_loop_test(tests, occupancy_is_high_and_estimate_is_monotonic_in_row_count, 0,
                        2 * (CLMLP_ARRAY_LENGTH(fixed_mlp_widths) + get_random_graph_count(10)));
    tcase_add_loop_test(tests, narrow_net_and_its_derivatives_are_one_mma_launch, 0, 3);
    tcase_add_loop_test(tests, estimate_is_near_the_measured_time, 0,
                        CLMLP_ARRAY_LENGTH(measurements));
    return suite;
}
