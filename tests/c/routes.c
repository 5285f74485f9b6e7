/* Runs with several stages, several chunks or 16-bit weights. */
#include "support.h"

START_TEST(deep_net_is_partitioned_into_stages)
{
    size_t widths[50] = {0};
    for (size_t i = 0; i < 49; i++)
        widths[i] = 5;
    clmlp_model *model = create_random_mlp(widths, CLMLP_RELU, CLMLP_RELU);
    clmlp_net *net = create_fused_or_matvec_net(_i, model);
    set_tuning_parameter(&net->profile, "max_unrolled_layers", SIZE_MAX);
    ck_assert_uint_eq(count_stages(net, 9), 3);
    assert_matches_reference(net, model, 9);
}
END_TEST

/* On a CPU a tile has 96 rows. The row counts decrease, because Oclgrind falsely reports a buffer
 * that replaces a smaller one as uninitialised. */
START_TEST(matvec_route_runs_several_tiles_of_rows)
{
    static const size_t row_counts[] = {389, 193, 192, 97, 96, 95};
    clmlp_model *model = create_random_mlp(LAYER_WIDTHS(3, 5, 2), CLMLP_TANH, CLMLP_IDENTITY);
    clmlp_net *net = create_net(model, (clmlp_net_options){.route = CLMLP_ROUTE_MATVEC});
    /* With more compute units, the tiles would be shortened to give each of them work. */
    get_test_device()->caps.compute_unit_count = 1;
    for (size_t i = 0; i < CLMLP_ARRAY_LENGTH(row_counts); i++) {
        clmlp_stage_info stage = get_stage_info(net, row_counts[i], 0);
        ck_assert(stage.route == CLMLP_ROUTE_MATVEC && 4 * stage.tile_rows < row_counts[0]);
        assert_matches_reference(net, model, row_counts[i]);
    }
}
END_TEST

/* 16-bit weights are packed in pairs, so the odd input width leaves padding in each panel. */
START_TEST(small_batches_read_16_bit_weights)
{
    clmlp_model *model = create_random_mlp(LAYER_WIDTHS(53, 150), CLMLP_RELU, CLMLP_RELU);
    clmlp_tensor **weights = &model->parameters[0].tensor;
    if (_i) {
        clmlp_tensor *bfloat16_weights = clmlp_tensor_create(CLMLP_BFLOAT16, (*weights)->count);
        for (size_t i = 0; i < bfloat16_weights->count; i++)
            ((uint16_t *)bfloat16_weights->data)[i] =
                ((const uint16_t *)(*weights)->data)[2 * i + 1];
        clmlp_tensor_release(*weights);
        *weights = bfloat16_weights;
    }
    clmlp_net *net =
        create_net(model, (clmlp_net_options){sizeof(clmlp_net_options), CLMLP_ROUTE_MATVEC,
                                              .half_weights = !_i});
    set_tuning_parameter(&net->profile, "sliced_layer_bytes", 8192);
    assert_matches_reference(net, clmlp_net_model(net), 7);
    assert_models_equivalent(model, clmlp_net_model(net), _i ? 0 : 5e-3);
    const clmlp_stage *stage = get_pipeline(net, 7)->plan.stages;
    ck_assert_uint_eq(stage->constants[0].weight_type, _i ? CLMLP_BFLOAT16 : CLMLP_FLOAT16);
    ck_assert_uint_lt(stage->weight_count, (*weights)->count * 3 / 4);
}
END_TEST

START_TEST(rows_wider_than_the_scratch_use_global_memory)
{
    clmlp_model *model = create_random_mlp(LAYER_WIDTHS(2, 1500, 2), CLMLP_SOFTMAX, CLMLP_IDENTITY);
    clmlp_net *net = create_fused_or_matvec_net(_i, model);
    set_tuning_parameter(&net->profile, "scratch_bytes", 5000);
    ck_assert_uint_gt(count_stages(net, 1), 1);
    assert_matches_reference(net, model, 3);
}
END_TEST

START_TEST(large_batch_runs_in_chunks)
{
    clmlp_model *model = create_random_mlp(LAYER_WIDTHS(3, 5, 2), CLMLP_TANH, CLMLP_IDENTITY);
    clmlp_net *net = create_fused_or_matvec_net(0, model);
    net->profile.uses_staging_buffers |= _i;
    net->profile.max_flops_per_launch = 5000;
    assert_matches_reference(net, model, 700);
    ck_assert_uint_le(get_pipeline(net, 700)->plan.max_chunk_rows, 100);
    assert_matches_reference(net, model, 5);
}
END_TEST

START_TEST(float64_requires_device_support)
{
    clmlp_model *model = create_random_mlp(LAYER_WIDTHS(3, 5, 2), CLMLP_TANH, CLMLP_IDENTITY);
    clmlp_net_options options = {.precision = CLMLP_PRECISION_FLOAT64};
    clmlp_net *net;
    get_test_device()->info.float64 = false;
    ASSERT_FAILS_WITH(clmlp_net_create(get_test_device(), model, &options, &net, &err),
                      CLMLP_ERROR_UNSUPPORTED, "--precision float32");
}
END_TEST

/* In separate partial sums, the first two products would absorb all the others. */
START_TEST(adjacent_products_cancel_in_a_split_reduction)
{
    enum { INPUT_WIDTH = 302 };
    static const char *const family_names[] = {"gemv", "fma_gemm", "simd_columns"};
    /* Oclgrind's check for uninitialised values crashes on that family's kernel. */
    SKIP_UNLESS(_i < 2 || strstr(get_test_device()->info.profile, "cpu"),
                "the device is not a CPU");
    float weights[INPUT_WIDTH];
    float x[INPUT_WIDTH];
    float y;
    for (size_t i = 0; i < INPUT_WIDTH; i++) {
        weights[i] = 1;
        x[i] = i == 0 ? 0x1p40F : i == 1 ? -0x1p40F : 1;
    }
    clmlp_model *model;
    ASSERT_OK(clmlp_model_create(INPUT_WIDTH, &model, &err));
    ASSERT_OK(clmlp_model_add_dense(register_model_for_teardown(model), 1, weights, NULL,
                                    CLMLP_IDENTITY, &err));
    clmlp_net *net =
        create_net(model, (clmlp_net_options){.profile = _i < 2 ? "generic" : "cpu-128"});
    enable_only_kernel_family(&net->profile, family_names[_i]);
    ASSERT_OK(clmlp_net_run(net, x, &y, 1, &err));
    ck_assert_float_eq(y, INPUT_WIDTH - 2);
}
END_TEST

START_TEST(split_k_fma_gemm_matches_reference)
{
    clmlp_model *model = create_random_mlp(LAYER_WIDTHS(203, 6), CLMLP_TANH, CLMLP_TANH);
    assert_split_k_layer_matches_reference(
        create_net(model, (clmlp_net_options){.profile = "generic"}), "fma_gemm");
}
END_TEST

Suite *routes_suite(void)
{
    Suite *suite = suite_create("routes");
    TCase *tests = add_test_case(suite);
    tcase_add_loop_test(tests, deep_net_is_partitioned_into_stages, 0, 2);
    tcase_add_test(tests, matvec_route_runs_several_tiles_of_rows);
    tcase_add_loop_test(tests, small_batches_read_16_bit_weights, 0, 2);
    tcase_add_loop_test(tests, rows_wider_than_the_scratch_use_global_memory, 0, 2);
    tcase_add_loop_test(tests, large_batch_runs_in_chunks, 0, 2);
    tcase_add_loop_test(tests, adjacent_products_cancel_in_a_split_reduction, 0, 3);
    tcase_add_test(tests, split_k_fma_gemm_matches_reference);
    tcase_add_test(tests, float64_requires_device_support);
    return suite;
}
