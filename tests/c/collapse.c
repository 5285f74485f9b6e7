#include "examples.h"

static clmlp_model *collapse_model(const clmlp_model *model, clmlp_collapse_options options)
{
    clmlp_model *merged;
    ASSERT_OK(clmlp_model_collapse(model, &options, &merged, &err));
    return register_model_for_teardown(merged);
}

static size_t count_layers_after_collapse(const clmlp_model *model)
{
    clmlp_model *merged = collapse_model(model, (clmlp_collapse_options){0});
    assert_models_equivalent(model, merged, 1e-5);
    return clmlp_model_describe(merged).layers;
}

START_TEST(two_affine_layers_merge_into_one)
{
    clmlp_model *merged =
        collapse_model(create_two_layer_model(CLMLP_IDENTITY), (clmlp_collapse_options){0});
    double weights[2];
    float y;
    ck_assert(merged->layer_count == 1 && merged->op_count == 2);
    ck_assert(clmlp_read_dense_row_and_get_bias(merged, &merged->ops[1], 0, weights) == 0);
    ck_assert(weights[0] == 1.5 && weights[1] == -0.5);
    ASSERT_OK(
        clmlp_net_run(create_net(merged, (clmlp_net_options){0}), (float[]){1, 2}, &y, 1, &err));
    ck_assert_float_eq(y, 0.5F);
    ck_assert_uint_eq(count_layers_after_collapse(create_two_layer_model(CLMLP_RELU)), 2);
    ck_assert(clmlp_model_is_affine(create_two_layer_model(CLMLP_IDENTITY)));
    ck_assert(!clmlp_model_is_affine(create_two_layer_model(CLMLP_RELU)));
}
END_TEST

START_TEST(chains_merge_up_to_each_nonlinearity)
{
    uint64_t seed = 1;
    size_t partially_merged_count = 0;
    for (int trial = 0; trial < 200; trial++) {
        clmlp_builder b = clmlp_builder_create(CLMLP_FLOAT32, &err);
        clmlp_operand x = add_input(&b, 1 + clmlp_draw_integer_below(&seed, 9));
        size_t affine_chain_count = 1;
        for (size_t remaining_count = 1 + clmlp_draw_integer_below(&seed, 8);
             remaining_count-- > 0;) {
            size_t width = 1 + clmlp_draw_integer_below(&seed, 9);
            x = add_random_dense(&b, x, width, &seed);
            if (clmlp_draw_integer_below(&seed, 2))
                x = BUILD_MAP(&b, FN_MUL, x, add_random_parameter(&b, width, 1, 0.5, &seed));
            if (remaining_count && clmlp_draw_integer_below(&seed, 3) == 0) {
                x = clmlp_build_activation(
                    &b, x,
                    (clmlp_activation)(1 + clmlp_draw_integer_below(&seed, CLMLP_LOG_SOFTMAX)),
                    NULL);
                affine_chain_count++;
            }
        }
        add_output(&b, x);
        clmlp_model *model = finish_model(&b);
        clmlp_model *lossy_model =
            collapse_model(model, (clmlp_collapse_options){.allow_lossy = true});
        assert_models_equivalent(model, lossy_model, 1e-5);
        ck_assert_uint_eq(lossy_model->layer_count, affine_chain_count);
        partially_merged_count += count_layers_after_collapse(model) != affine_chain_count;
        ck_assert(clmlp_model_is_affine(model) == (affine_chain_count == 1));
    }
    /* Very narrow random layers are sometimes badly conditioned. */
    ck_assert_uint_lt(partially_merged_count, 20);
}
END_TEST

static size_t count_nonlinear_ops(const clmlp_model *model)
{
    size_t count = 0;
    for (size_t i = 0; i < model->op_count; i++)
        count += model->ops[i].kind == OP_REDUCE ||
                 (model->ops[i].kind == OP_MAP && model->ops[i].function > FN_IDENTITY &&
                  model->ops[i].function <= FN_ERF);
    return count;
}

START_TEST(collapse_preserves_results_and_nonlinearities)
{
    size_t fewer_layers_count = 0;
    for (uint64_t seed = 0; seed < 500; seed++) {
        clmlp_model *model = create_random_graph(seed, 20, 7);
        clmlp_model *merged = collapse_model(model, (clmlp_collapse_options){.only_cheaper = _i});
        assert_models_equivalent(model, merged, FLOAT32_TOLERANCE);
        ck_assert_uint_eq(count_nonlinear_ops(merged), count_nonlinear_ops(model));
        ck_assert(!_i || clmlp_model_describe(merged).flops_per_row <=
                             clmlp_model_describe(model).flops_per_row);
        fewer_layers_count += merged->layer_count < model->layer_count;
    }
    ck_assert_uint_gt(fewer_layers_count, 400);
}
END_TEST

START_TEST(value_with_second_use_is_not_merged)
{
    uint64_t seed = 1;
    clmlp_builder b = clmlp_builder_create(CLMLP_FLOAT32, &err);
    clmlp_operand shared_value = add_random_dense(&b, add_input(&b, 4), 4, &seed);
    clmlp_operand last_layer_output =
        add_random_dense(&b, add_random_dense(&b, shared_value, 4, &seed), 4, &seed);
    add_output(&b, _i ? BUILD_MAP(&b, FN_MUL, last_layer_output, shared_value) : last_layer_output);
    if (!_i)
        add_output(&b, shared_value);
    ck_assert_uint_eq(count_layers_after_collapse(finish_model(&b)), 2);
}
END_TEST

START_TEST(net_merges_only_to_save_flops)
{
    clmlp_model *bottleneck =
        create_random_mlp(LAYER_WIDTHS(1024, 8, 1024), CLMLP_IDENTITY, CLMLP_IDENTITY);
    clmlp_model *expansion =
        create_random_mlp(LAYER_WIDTHS(8, 1024, 8), CLMLP_IDENTITY, CLMLP_IDENTITY);
    ck_assert_uint_eq(get_stage_info(create_net(bottleneck, (clmlp_net_options){0}), 1, 0).layers,
                      2);
    ck_assert_uint_eq(get_stage_info(create_net(expansion, (clmlp_net_options){0}), 1, 0).layers,
                      1);
    ck_assert_uint_eq(
        get_stage_info(create_net(expansion, (clmlp_net_options){.no_collapse = true}), 1, 0)
            .layers,
        2);
    ck_assert_uint_eq(count_layers_after_collapse(bottleneck), 1);
}
END_TEST

static clmlp_model *create_scaler_and_dense_model(double mean, double deviation)
{
    uint64_t seed = 1;
    clmlp_builder b = clmlp_builder_create(CLMLP_FLOAT32, &err);
    clmlp_operand x =
        BUILD_MAP(&b, FN_SUB, add_input(&b, 4), add_random_parameter(&b, 4, mean, 0, &seed));
    x = BUILD_MAP(&b, FN_DIV, x, add_random_parameter(&b, 4, deviation, 0, &seed));
    add_output(&b, add_random_dense(&b, x, 3, &seed));
    return finish_model(&b);
}

static double measure_error_near_mean(const clmlp_model *original, const clmlp_model *collapsed,
                                      float mean)
{
    batch *b = create_random_batch(original, CLMLP_FLOAT32, 8);
    double max_error;
    for (size_t i = 0; i < 4 * b->row_count; i++)
        ((float *)b->inputs[0])[i] = ((float *)b->inputs[0])[i] / 8 + mean;
    ASSERT_OK(batch_run_on_net(b, create_net(collapsed, (clmlp_net_options){0}), &err));
    ASSERT_OK(measure_max_relative_error(b, &max_error, &err));
    return max_error;
}

START_TEST(scaler_is_folded_except_for_its_offset)
{
    clmlp_model *zero_mean_model = create_scaler_and_dense_model(0, 0.1);
    clmlp_model *large_mean_model = create_scaler_and_dense_model(1e6, 0.1);
    ck_assert_uint_eq(collapse_model(zero_mean_model, (clmlp_collapse_options){0})->op_count, 2);
    ck_assert_uint_eq(
        get_stage_info(create_net(large_mean_model, (clmlp_net_options){0}), 1, 0).operations, 2);
    ck_assert_double_le(measure_error_near_mean(large_mean_model, large_mean_model, 1e6F), 1e-6);

    clmlp_model *lossless = collapse_model(large_mean_model, (clmlp_collapse_options){0});
    ck_assert_ptr_nonnull(
        strstr(clmlp_model_note(lossless, 0),
               "1 pair of affine operations not merged: merging would reduce accuracy"));
    ck_assert_double_le(measure_error_near_mean(large_mean_model, lossless, 1e6F), 1e-6);
    clmlp_model *lossy =
        collapse_model(large_mean_model, (clmlp_collapse_options){.allow_lossy = true});
    ck_assert_uint_eq(lossy->op_count, 2);
    ck_assert_double_gt(measure_error_near_mean(large_mean_model, lossy, 1e6F), 1e-2);
}
END_TEST

/* The accuracy checks must not slow down ordinary models. */
START_TEST(batch_norm_before_or_after_relu_is_folded)
{
    enum { WIDTH = 64 };
    uint64_t seed = 1;
    clmlp_builder b = clmlp_builder_create(CLMLP_FLOAT32, &err);
    clmlp_operand x = add_random_dense(&b, add_input(&b, 10), WIDTH, &seed);
    x = _i ? BUILD_MAP(&b, FN_RELU, x) : x;
    x = BUILD_MAP(&b, FN_SUB, x, add_random_parameter(&b, WIDTH, 0.4, 0.4, &seed));
    clmlp_operand scale = add_random_parameter(&b, WIDTH, 1.5, 0.5, &seed);
    x = BUILD_MAP(&b, FN_AFFINE, x, scale, add_random_parameter(&b, WIDTH, 0, 0.2, &seed));
    x = _i ? x : BUILD_MAP(&b, FN_RELU, x);
    add_output(&b, add_random_dense(&b, x, 3, &seed));
    clmlp_net *net = create_net(finish_model(&b), (clmlp_net_options){0});
    ck_assert_uint_eq(get_stage_info(net, 1, 0).operations, 3);
}
END_TEST

Suite *collapse_suite(void)
{
    Suite *suite = suite_create("collapse");
    TCase *tests = add_test_case(suite);
    tcase_add_test(tests, two_affine_layers_merge_into_one);
    tcase_add_test(tests, chains_merge_up_to_each_nonlinearity);
    tcase_add_loop_test(tests, collapse_preserves_results_and_nonlinearities, 0, 2);
    tcase_add_loop_test(tests, value_with_second_use_is_not_merged, 0, 2);
    tcase_add_test(tests, net_merges_only_to_save_flops);
    tcase_add_test(tests, scaler_is_folded_except_for_its_offset);
    tcase_add_loop_test(tests, batch_norm_before_or_after_relu_is_folded, 0, 2);
    return suite;
}
