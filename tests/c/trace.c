#include "examples.h"

START_TEST(trace_outputs_preactivations_and_activations)
{
    clmlp_model *traced;
    ASSERT_OK(clmlp_model_trace(create_two_layer_model(CLMLP_RELU), &traced, &err));
    float z1[2];
    float h1[2];
    float z2;
    float h2;
    float y;
    ASSERT_OK(clmlp_net_run_arrays(
        create_net(register_model_for_teardown(traced), (clmlp_net_options){0}), CLMLP_FLOAT32,
        (const void *[]){(float[]){1, 2}}, (void *[]){z1, h1, &z2, &h2, &y}, 1, &err));
    ck_assert(z1[0] == -1 && z1[1] == 1.5F);
    ck_assert(h1[0] == 0 && h1[1] == 1.5F);
    ck_assert(z2 == 1.5F && h2 == 1.5F && y == 1.5F);
    ck_assert_str_eq(clmlp_model_output(traced, 1)->name, "layer1.h");
}
END_TEST

/* A net of the untraced model would merge these two layers. */
START_TEST(traced_affine_layers_are_not_merged)
{
    clmlp_model *traced;
    ASSERT_OK(clmlp_model_trace(create_two_layer_model(CLMLP_IDENTITY), &traced, &err));
    clmlp_net *net = create_net(register_model_for_teardown(traced), (clmlp_net_options){0});
    ck_assert_uint_eq(get_stage_info(net, 1, 0).layers, 2);
    assert_matches_reference(net, traced, 1);
}
END_TEST

START_TEST(graphs_are_traced_on_the_device)
{
    clmlp_model *model = create_random_graph((uint64_t)_i, 16, 6);
    clmlp_model *traced;
    ASSERT_OK(clmlp_model_trace(model, &traced, &err));
    clmlp_model_info info = clmlp_model_describe(register_model_for_teardown(traced));
    ck_assert_uint_gt(info.layers, 1);
    ck_assert_uint_eq(info.outputs, 2 * info.layers + clmlp_model_describe(model).outputs);
    assert_matches_reference(create_net(traced, (clmlp_net_options){0}), traced, _i ? 40 : 2);
}
END_TEST

START_TEST(layers_show_branches_and_joins)
{
    uint64_t seed = 1;
    clmlp_builder b = clmlp_builder_create(CLMLP_FLOAT32, &err);
    clmlp_operand x = BUILD_MAP(&b, FN_DIV, add_input(&b, 3), clmlp_make_scalar(2));
    clmlp_operand shared_hidden = BUILD_MAP(&b, FN_RELU, add_random_dense(&b, x, 4, &seed));
    clmlp_operand residual_block =
        BUILD_MAP(&b, FN_ADD, add_random_dense(&b, shared_hidden, 4, &seed), shared_hidden);
    add_output(&b,
               clmlp_build_softmax(&b, add_random_dense(&b, residual_block, 2, &seed), 1, false));
    add_output(&b, add_random_dense(&b, shared_hidden, 1, &seed));
    clmlp_layer layers[4];
    ASSERT_OK(clmlp_model_layers(finish_model(&b), layers, &err));
    ck_assert_str_eq(layers[0].before, "div");
    ck_assert_str_eq(layers[0].activation, "relu");
    ck_assert_str_eq(layers[2].activation, "softmax");
    ck_assert(layers[0].reads.count == 1 && layers[0].reads.sources[0] == 0 &&
              !layers[0].joins.count);
    ck_assert(layers[1].joins.count == 1 && layers[1].joins.sources[0] == 1);
    ck_assert(layers[2].reads.count == 1 && layers[2].reads.sources[0] == 2);
    ck_assert(layers[3].reads.count == 1 && layers[3].reads.sources[0] == 1);
    ck_assert(!layers[0].is_output && !layers[1].is_output && layers[2].is_output &&
              layers[3].is_output);
}
END_TEST

Suite *trace_suite(void)
{
    Suite *suite = suite_create("trace");
    TCase *tests = add_test_case(suite);
    tcase_add_test(tests, trace_outputs_preactivations_and_activations);
    tcase_add_test(tests, traced_affine_layers_are_not_merged);
    tcase_add_loop_test(tests, graphs_are_traced_on_the_device, 0, 2);
    tcase_add_test(tests, layers_show_branches_and_joins);
    return suite;
}
