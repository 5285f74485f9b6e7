/* Planner tests for every profile. They need no OpenCL device. */
#include "kernels/registry.h"
#include "kernels/scratch/config.h"
#include "passes/passes.h"
#include "support.h"

static clmlp_profile create_profile(int profile_index, const clmlp_device_caps *caps)
{
    clmlp_profile profile;
    ASSERT_OK(
        clmlp_profile_create(clmlp_profile_name((size_t)profile_index), caps, &profile, &err));
    return profile;
}

static clmlp_plan create_plan(const clmlp_model *model, const clmlp_profile *profile,
                              size_t row_count)
{
    clmlp_model *lowered_model;
    clmlp_plan plan;
    ASSERT_OK(clmlp_pass_lower_for_execution(model, CLMLP_FLOAT32, true, &lowered_model, &err));
    ASSERT_OK(clmlp_plan_create(register_model_for_teardown(lowered_model), profile,
                                CLMLP_ROUTE_AUTO, (clmlp_row_range){row_count, row_count}, NULL,
                                &plan, &err));
    return plan;
}

static void assert_plan_within_limits(const clmlp_model *model, const clmlp_profile *profile,
                                      size_t row_count)
{
    clmlp_plan plan = create_plan(model, profile, row_count);
    size_t next_op_index = plan.model->input_count;
    for (size_t i = 0; i < plan.stage_count; i++) {
        const clmlp_stage *stage = &plan.stages[i];
        ck_assert(stage->first_op == next_op_index || stage->first_output_column > 0);
        next_op_index = stage->end_op;
        ck_assert_uint_le(stage->local_memory_bytes, profile->caps.local_memory_bytes);
        ck_assert_uint_le(stage->work_group_size, profile->caps.max_work_group_size);
        ck_assert_uint_le(stage->binding_count, STAGE_MAX_BINDINGS);
        ck_assert_uint_le(stage->weight_count * sizeof(float), profile->caps.max_buffer_bytes);
        uint64_t flops = clmlp_stage_describe(plan.model, stage).flops_per_row;
        ck_assert_double_le((double)(flops * plan.max_chunk_rows), profile->max_flops_per_launch);
    }
    ck_assert_uint_eq(next_op_index, plan.model->op_count);
    clmlp_plan_destroy(&plan);
}

START_TEST(plans_satisfy_device_limits)
{
    clmlp_model *models[14] = {
        create_random_mlp(LAYER_WIDTHS(784, 256, 128, 10), CLMLP_RELU, CLMLP_SOFTMAX),
        create_random_mlp(LAYER_WIDTHS(30000, 9, 30000), CLMLP_GELU, CLMLP_SOFTMAX)};
    for (size_t i = 2; i < CLMLP_ARRAY_LENGTH(models); i++)
        models[i] = create_random_graph(i, 60, 4);
    for (size_t work_group_size = 256; work_group_size; work_group_size /= 4) {
        clmlp_profile profile =
            create_profile(_i, &(clmlp_device_caps){8, work_group_size, 256 * work_group_size,
                                                    SIZE_MAX, UINT64_MAX});
        for (size_t i = 0; i < CLMLP_ARRAY_LENGTH(models); i++) {
            assert_plan_within_limits(models[i], &profile, 1);
            assert_plan_within_limits(models[i], &profile, 100000);
        }
    }
}
END_TEST

START_TEST(narrow_net_is_fused_and_large_layer_is_tiled_or_uses_clblast)
{
    clmlp_profile profile = create_profile(_i, NULL);
    clmlp_plan plan =
        create_plan(create_random_mlp(LAYER_WIDTHS(16, 48, 48, 4), CLMLP_RELU, CLMLP_SOFTMAX),
                    &profile, 100000);
    ck_assert(plan.stage_count == 1 && plan.stages[0].tile_rows > 1);
    clmlp_plan_destroy(&plan);
    plan = create_plan(create_random_mlp(LAYER_WIDTHS(1024, 1024, 4), CLMLP_RELU, CLMLP_IDENTITY),
                       &profile, 4096);
    if (profile.matrix_unit != MATRIX_UNIT_NONE)
        ck_assert(plan.stages[0].uses_matrix_units);
    else if (profile.is_gpu && clmlp_route_is_available(CLMLP_ROUTE_CLBLAST))
        ck_assert_int_eq(plan.stages[0].route, CLMLP_ROUTE_CLBLAST);
    else
        ck_assert_uint_gt(plan.stages[0].output_slice_count, 1);
    clmlp_plan_destroy(&plan);
}
END_TEST

START_TEST(residual_and_relu_are_fused_into_the_epilogue)
{
    uint64_t seed = 1;
    clmlp_profile profile;
    clmlp_builder b = clmlp_builder_create(CLMLP_FLOAT32, &err);
    clmlp_operand x = add_input(&b, 20);
    add_output(
        &b, BUILD_MAP(&b, FN_RELU, BUILD_MAP(&b, FN_ADD, add_random_dense(&b, x, 20, &seed), x)));
    ASSERT_OK(clmlp_profile_create("cpu-avx2", NULL, &profile, &err));
    clmlp_plan plan = create_plan(finish_model(&b), &profile, _i ? 1000 : 1);
    const clmlp_scratch_config *config = clmlp_get_scratch_config(plan.stages);
    for (size_t i = 0; i < config->step_count; i++)
        ck_assert_int_ne(config->steps[i].kind, STEP_MAPS);
    clmlp_plan_destroy(&plan);
}
END_TEST

START_TEST(weights_exceeding_max_buffer_size_are_split)
{
    clmlp_profile profile = create_profile(_i, NULL);
    profile.caps.max_buffer_bytes = 72 << 10;
    clmlp_plan plan =
        create_plan(create_random_mlp(LAYER_WIDTHS(70, 300), CLMLP_RELU, CLMLP_RELU), &profile, 35);
    size_t column_count = 0;
    for (size_t i = 0; i < plan.stage_count; i++) {
        ck_assert_uint_eq(plan.stages[i].first_output_column, column_count);
        column_count += plan.stages[i].column_count;
    }
    ck_assert(plan.stage_count > 1 && column_count == 300);
    clmlp_plan_destroy(&plan);
}
END_TEST

Suite *plan_suite(void)
{
    int profile_count = 0;
    while (clmlp_profile_name((size_t)profile_count))
        profile_count++;
    Suite *suite = suite_create("plan");
    TCase *tests = add_test_case(suite);
    tcase_add_loop_test(tests, plans_satisfy_device_limits, 0, profile_count);
    tcase_add_loop_test(tests, narrow_net_is_fused_and_large_layer_is_tiled_or_uses_clblast, 0,
                        profile_count);
    tcase_add_loop_test(tests, residual_and_relu_are_fused_into_the_epilogue, 0, 2);
    tcase_add_loop_test(tests, weights_exceeding_max_buffer_size_are_split, 0, profile_count);
    return suite;
}
