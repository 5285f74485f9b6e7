/* Sizes that reach the planner's default limits. These tests are too slow for Oclgrind. */
#include "support.h"

/* Goes by the requested name, so that it is independent of the profile's contents. */
static bool is_cpu_profile_requested(void)
{
    const char *name = getenv("CLMLP_TEST_PROFILE");
    return strstr(name ? name : get_test_device()->info.profile, "cpu-") != NULL;
}

START_TEST(wide_layers_match_reference)
{
    clmlp_model *model =
        create_random_mlp(LAYER_WIDTHS(1031, 1100, 10), CLMLP_RELU, CLMLP_IDENTITY);
    clmlp_net *net = create_net(model, (clmlp_net_options){0});
    /* On a GPU, the cost model may prefer a GEMM even for one row. */
    if (is_cpu_profile_requested())
        ck_assert_int_eq(get_stage_info(net, 1, 0).route, CLMLP_ROUTE_MATVEC);
    ck_assert_int_eq(get_stage_info(net, 140, 0).route, CLMLP_ROUTE_FUSED);
    assert_matches_reference(net, model, 1);
    assert_matches_reference(net, model, 70);
    assert_matches_reference(net, model, 140);
}
END_TEST

/* llvmpipe silently terminates a kernel's loops after 65,535 iterations. */
START_TEST(very_wide_rows_match_reference)
{
    clmlp_model *model =
        _i / 2 ? create_random_mlp(LAYER_WIDTHS(2, 100003), CLMLP_IDENTITY, CLMLP_LOG_SOFTMAX)
               : create_random_mlp(LAYER_WIDTHS(100003, 3), CLMLP_IDENTITY, CLMLP_IDENTITY);
    assert_matches_reference(create_net(model, (clmlp_net_options){0}), model, _i % 2 ? 40 : 1);
}
END_TEST

static clmlp_model *create_relu_mlp(void)
{
    return create_random_mlp(LAYER_WIDTHS(21, 100, 130, 96, 2), CLMLP_RELU, CLMLP_SOFTMAX);
}

START_TEST(cpus_skip_zeros_after_relu)
{
    static const size_t row_counts[] = {1, 7, 31, 32, 33, 97, 1000};
    clmlp_model *model = create_relu_mlp();
    bool is_float64 = _i;
    SKIP_IF_UNSUPPORTED_FLOAT64(is_float64);
    clmlp_net *net =
        create_net(model, (clmlp_net_options){.precision = is_float64 ? CLMLP_PRECISION_FLOAT64
                                                                      : CLMLP_PRECISION_MODEL});
    ck_assert_uint_eq(get_stage_info(net, 1000, 0).sparse_layers,
                      is_cpu_profile_requested() ? 2 : 0);
    for (size_t i = 0; i < CLMLP_ARRAY_LENGTH(row_counts); i++)
        assert_matches_reference(net, model, row_counts[i]);
}
END_TEST

START_TEST(tiled_layers_skip_zeros)
{
    clmlp_model *model =
        create_random_mlp(LAYER_WIDTHS(5, 700, 810, 3), CLMLP_RELU, CLMLP_IDENTITY);
    clmlp_net *net =
        create_net(model, (clmlp_net_options){sizeof(clmlp_net_options),
                                              _i ? CLMLP_ROUTE_MATVEC : CLMLP_ROUTE_FUSED,
                                              .half_weights = _i});
    set_tuning_parameter(&net->profile, "sparse_panel_bytes", 512);
    clmlp_stage_info large_layer_stage = get_stage_info(net, 1, 1);
    ck_assert(large_layer_stage.slices > 1 &&
              large_layer_stage.sparse_layers == is_cpu_profile_requested());
    assert_matches_reference(net, clmlp_net_model(net), 101);
}
END_TEST

START_TEST(zero_skipping_propagates_nan)
{
    clmlp_model *model = create_relu_mlp();
    if (_i)
        clmlp_tensor_set(model->parameters[4].tensor, 7, INFINITY);
    batch *b = create_random_batch(model, CLMLP_FLOAT32, 40);
    double max_error;
    ((float *)b->inputs[0])[21 * 5 + 1] = NAN;
    ASSERT_OK(batch_run_on_net(b, create_net(model, (clmlp_net_options){0}), &err));
    ck_assert(isnan(batch_get_output(b, 0, 5, 0)));
    ASSERT_OK(measure_max_relative_error(b, &max_error, &err));
    ck_assert_double_le(max_error, FLOAT32_TOLERANCE);
}
END_TEST

START_TEST(widest_row_matches_reference_or_exceeds_loop_limit)
{
    clmlp_model *model = create_random_mlp(LAYER_WIDTHS(3000017, 1), CLMLP_IDENTITY, CLMLP_TANH);
    clmlp_net *net = create_net(model, (clmlp_net_options){0});
    if (strstr(get_test_device()->info.name, "llvmpipe"))
        ASSERT_FAILS_WITH(clmlp_net_prepare(net, 1, 1, &err), CLMLP_ERROR_LIMIT,
                          "limit on loop iterations");
    else
        assert_matches_reference(net, model, 1);
}
END_TEST

START_TEST(increasing_batch_sizes_match_reference)
{
    clmlp_model *model = create_random_mlp(LAYER_WIDTHS(3, 5, 2), CLMLP_TANH, CLMLP_IDENTITY);
    clmlp_net *net = create_net(model, (clmlp_net_options){0});
    for (size_t row_count = 17; row_count < 2000000; row_count *= 10)
        assert_matches_reference(net, model, row_count + 1);
}
END_TEST

START_TEST(results_are_independent_of_array_alignment)
{
    enum { ROW_COUNT = 20000, OFFSET_COUNT = 5 };
    clmlp_model *model = create_random_mlp(LAYER_WIDTHS(3, 5, 2), CLMLP_TANH, CLMLP_IDENTITY);
    clmlp_net *net = create_net(model, (clmlp_net_options){0});
    batch *expected = create_random_batch(model, CLMLP_FLOAT32, ROW_COUNT + OFFSET_COUNT);
    ASSERT_OK(batch_run_on_net(expected, net, &err));
    get_test_device()->host_pointer_alignment = 128;
    for (size_t row_offset = 0; row_offset < OFFSET_COUNT; row_offset++) {
        batch *actual = create_random_batch(model, CLMLP_FLOAT32, ROW_COUNT + OFFSET_COUNT);
        float *y = (float *)actual->outputs[0] + 2 * row_offset;
        ASSERT_OK(
            clmlp_net_run(net, (float *)expected->inputs[0] + 3 * row_offset, y, ROW_COUNT, &err));
        ck_assert_mem_eq(y, (float *)expected->outputs[0] + 2 * row_offset,
                         sizeof(float[ROW_COUNT][2]));
        ck_assert(isnan(y[(size_t)2 * ROW_COUNT]) && (!row_offset || isnan(y[-1])) &&
                  batch_has_intact_guard_bytes(actual));
    }
}
END_TEST

/* Reinforcement learning policies compute log(1 - y * y), so y must not exceed 1. This tests every
 * float32 value near saturation. */
START_TEST(tanh_saturates_at_exactly_1)
{
    enum { ROW_COUNT = 3 << 20 };
    clmlp_builder b = clmlp_builder_create(CLMLP_FLOAT32, &err);
    add_output(&b, BUILD_MAP(&b, FN_TANH, add_input(&b, 1)));
    clmlp_model *model = finish_model(&b);
    batch *samples = create_random_batch(model, CLMLP_FLOAT32, ROW_COUNT);
    float *x = samples->inputs[0];
    for (size_t i = 0; i < ROW_COUNT; i++)
        x[i] = i ? nextafterf(x[i - 1], INFINITY) : 7;
    ASSERT_OK(batch_run_on_net(samples, create_net(model, (clmlp_net_options){0}), &err));
    for (size_t i = 0; i < ROW_COUNT; i++) {
        double y = batch_get_output(samples, 0, i, 0);
        if (!(y <= 1 && y >= (x[i] < 8 ? 0.999998 : 1)))
            ck_abort_msg("tanh(%.9g) = %.9g, outside the expected range", x[i], y);
    }
}
END_TEST

Suite *scale_suite(void)
{
    Suite *suite = suite_create("scale");
    TCase *tests = add_test_case(suite);
    tcase_add_test(tests, wide_layers_match_reference);
    tcase_add_loop_test(tests, very_wide_rows_match_reference, 0, 4);
    tcase_add_loop_test(tests, cpus_skip_zeros_after_relu, 0, 2);
    tcase_add_loop_test(tests, tiled_layers_skip_zeros, 0, 2);
    tcase_add_loop_test(tests, zero_skipping_propagates_nan, 0, 2);
    tcase_add_test(tests, widest_row_matches_reference_or_exceeds_loop_limit);
    tcase_add_test(tests, increasing_batch_sizes_match_reference);
    tcase_add_test(tests, results_are_independent_of_array_alignment);
    tcase_add_test(tests, tanh_saturates_at_exactly_1);
    return suite;
}
