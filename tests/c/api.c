/* The public API, with valid and invalid arguments. */
#include "examples.h"

static float run_single_row(const clmlp_model *model, const float *x)
{
    float y = NAN;
    ASSERT_OK(clmlp_net_run(create_net(model, (clmlp_net_options){0}), x, &y, 1, &err));
    return y;
}

START_TEST(two_layer_example_has_documented_outputs)
{
    ck_assert_float_eq(run_single_row(create_two_layer_model(CLMLP_RELU), (float[]){1, 2}), 1.5F);
    ck_assert_float_eq(run_single_row(create_two_layer_model(CLMLP_IDENTITY), (float[]){1, 2}),
                       0.5F);
}
END_TEST

START_TEST(two_layer_net_computes_xor)
{
    float y[] = {NAN, NAN, NAN, NAN};
    clmlp_net *net =
        create_net(create_xor_model(CLMLP_RELU), (clmlp_net_options){.route = (clmlp_route)_i});
    ASSERT_OK(clmlp_net_run(net, (float[]){0, 0, 0, 1, 1, 0, 1, 1}, y, 4, &err));
    ck_assert(y[0] == 0 && y[1] == 1 && y[2] == 1 && y[3] == 0);
}
END_TEST

/* The expected values come from the mathematical definitions, so this validates the reference. */
START_TEST(reference_activations_match_known_values)
{
    static const double expected[][2] = {[CLMLP_IDENTITY] = {-1, 2},
                                         [CLMLP_RELU] = {0, 2},
                                         [CLMLP_LEAKY_RELU] = {-0.01, 2},
                                         [CLMLP_ELU] = {-0.6321205588, 2},
                                         [CLMLP_SIGMOID] = {0.2689414214, 0.8807970780},
                                         [CLMLP_TANH] = {-0.7615941560, 0.9640275801},
                                         [CLMLP_GELU] = {-0.1586552539, 1.9544997361},
                                         [CLMLP_GELU_TANH] = {-0.1588080094, 1.9545976941},
                                         [CLMLP_SILU] = {-0.2689414214, 1.7615941560},
                                         [CLMLP_SOFTPLUS] = {0.3132616875, 2.1269280110},
                                         [CLMLP_SINE] = {-0.8414709848, 0.9092974268},
                                         [CLMLP_SOFTMAX] = {0.0474258732, 0.9525741268},
                                         [CLMLP_LOG_SOFTMAX] = {-3.0485873516, -0.0485873516}};
    ck_assert_ptr_null(clmlp_activation_name(CLMLP_ARRAY_LENGTH(expected)));
    for (clmlp_activation a = 0; a < CLMLP_ARRAY_LENGTH(expected); a++) {
        clmlp_model *model;
        double y[2];
        ASSERT_OK(clmlp_model_create(2, &model, &err));
        ASSERT_OK(clmlp_model_add_dense(register_model_for_teardown(model), 2,
                                        (float[]){1, 0, 0, 1}, NULL, a, &err));
        ASSERT_OK(clmlp_model_evaluate(model, (const double *[]){(double[]){-1, 2}},
                                       (double *[]){y}, 1, &err));
        ck_assert_double_eq_tol(y[0], expected[a][0], 1e-9);
        ck_assert_double_eq_tol(y[1], expected[a][1], 1e-9);
    }
}
END_TEST

START_TEST(activation_accepts_parameter)
{
    clmlp_model *model = create_two_layer_model(CLMLP_IDENTITY);
    ASSERT_OK(clmlp_model_add_activation(model, CLMLP_LEAKY_RELU, 0.25F, &err));
    ck_assert_float_eq(run_single_row(model, (float[]){-1, -2}), -0.125F);
}
END_TEST

START_TEST(zero_rows_succeed)
{
    clmlp_net *net = create_net(create_two_layer_model(CLMLP_RELU), (clmlp_net_options){0});
    ASSERT_OK(clmlp_net_run(net, NULL, NULL, 0, &err));
    ASSERT_OK(clmlp_net_run_arrays(net, CLMLP_FLOAT32, NULL, NULL, 0, &err));
}
END_TEST

START_TEST(net_outlives_model_and_accepts_unaligned_arrays)
{
    clmlp_model *model;
    ASSERT_OK(
        create_seeded_mlp(LAYER_WIDTHS(19, 21, 17), CLMLP_RELU, CLMLP_IDENTITY, 19, &model, &err));
    clmlp_net *net = create_net(model, (clmlp_net_options){0});
    clmlp_model_destroy(model);

    batch *b = create_random_batch(
        create_random_mlp(LAYER_WIDTHS(19, 21, 17), CLMLP_RELU, CLMLP_IDENTITY), CLMLP_FLOAT32, 70);
    double max_error;
    ASSERT_OK(
        clmlp_net_run(net, (float *)b->inputs[0] + 19, (float *)b->outputs[0] + 17, 69, &err));
    ASSERT_OK(clmlp_net_run(net, b->inputs[0], b->outputs[0], 1, &err));
    ASSERT_OK(measure_max_relative_error(b, &max_error, &err));
    ck_assert_double_le(max_error, FLOAT32_TOLERANCE);
}
END_TEST

START_TEST(invalid_layers_are_rejected_and_model_is_unchanged)
{
    clmlp_model *model = create_two_layer_model(CLMLP_RELU);
    const float weights[] = {2};
    ASSERT_FAILS_WITH(clmlp_model_add_dense(model, 0, weights, NULL, CLMLP_RELU, &err),
                      CLMLP_ERROR_LIMIT, "layer3: 0 outputs");
    ASSERT_FAILS_WITH(clmlp_model_add_dense(model, SIZE_MAX, weights, NULL, CLMLP_RELU, &err),
                      CLMLP_ERROR_LIMIT, "layer3");
    ASSERT_FAILS_WITH(clmlp_model_add_dense(model, 1, NULL, NULL, CLMLP_RELU, &err),
                      CLMLP_ERROR_ARGUMENT, "weights are NULL");
    ASSERT_FAILS_WITH(clmlp_model_add_dense(model, 1, weights, weights, (clmlp_activation)99, &err),
                      CLMLP_ERROR_ARGUMENT, "invalid activation 99");
    ck_assert_int_eq(clmlp_model_add_dense(NULL, 1, weights, weights, CLMLP_RELU, NULL),
                     CLMLP_ERROR_ARGUMENT);
    ck_assert_uint_eq(clmlp_model_describe(model).parameters, 6);
    ck_assert_float_eq(run_single_row(model, (float[]){1, 2}), 1.5F);
    ASSERT_FAILS_WITH(clmlp_model_create(0, &model, &err), CLMLP_ERROR_LIMIT, "0 values");
    ck_assert_ptr_null(model);
}
END_TEST

START_TEST(invalid_options_are_rejected)
{
    clmlp_model *model = create_two_layer_model(CLMLP_RELU);
    clmlp_net *net;
    ASSERT_FAILS_WITH(clmlp_net_create(NULL, model, NULL, &net, &err), CLMLP_ERROR_ARGUMENT,
                      "device is NULL");
    ASSERT_FAILS_WITH(clmlp_net_create(get_test_device(), model,
                                       &(clmlp_net_options){.route = (clmlp_route)9}, &net, &err),
                      CLMLP_ERROR_ARGUMENT, "options->route 9");
    ASSERT_FAILS_WITH(clmlp_net_create(get_test_device(), model,
                                       &(clmlp_net_options){.profile = "abacus"}, &net, &err),
                      CLMLP_ERROR_ARGUMENT, "nvidia");
    ASSERT_FAILS_WITH(clmlp_net_create(get_test_device(), model,
                                       &(clmlp_net_options){.struct_size = 4096}, &net, &err),
                      CLMLP_ERROR_ARGUMENT, "4096");
    ck_assert_ptr_null(net);
    clmlp_net_destroy(NULL);
    clmlp_model_destroy(NULL);
    clmlp_device_destroy(NULL);
}
END_TEST

START_TEST(invalid_arrays_are_rejected)
{
    float x[8] = {0};
    clmlp_net *net = create_net(create_two_layer_model(CLMLP_RELU), (clmlp_net_options){0});
    ASSERT_FAILS_WITH(clmlp_net_run(net, NULL, x, 1, &err), CLMLP_ERROR_ARGUMENT,
                      "'input' is NULL");
    ASSERT_FAILS_WITH(clmlp_net_run(net, x, x + 3, 2, &err), CLMLP_ERROR_ARGUMENT, "overlap");
    ASSERT_FAILS_WITH(clmlp_net_run(net, x, x + 4, SIZE_MAX, &err), CLMLP_ERROR_ARGUMENT,
                      "cannot fit");
    ASSERT_FAILS_WITH(clmlp_net_run_arrays(net, CLMLP_FLOAT64, NULL, NULL, 1, &err),
                      CLMLP_ERROR_ARGUMENT, "float32");
    net = create_net(create_random_graph(0, 3, 5), (clmlp_net_options){0});
    ASSERT_FAILS_WITH(clmlp_net_run(net, x, x + 4, 1, &err), CLMLP_ERROR_ARGUMENT, "has 2 and 4");
}
END_TEST

START_TEST(devices_are_listed_and_selected)
{
    clmlp_device_info infos[64];
    size_t device_count;
    const clmlp_device_info *device_info = clmlp_device_describe(get_test_device());
    ASSERT_OK(clmlp_device_list(infos, CLMLP_ARRAY_LENGTH(infos), &device_count, &err));
    ck_assert_uint_lt(device_info->index, device_count);
    ck_assert_str_eq(infos[device_info->index].name, device_info->name);

    clmlp_device *reopened_device;
    ASSERT_OK(clmlp_device_open(device_info->name + 1, &reopened_device, &err));
    ck_assert_str_eq(clmlp_device_describe(reopened_device)->name, device_info->name);
    clmlp_device_destroy(reopened_device);
    ASSERT_FAILS_WITH(clmlp_device_open("abacus", &reopened_device, &err), CLMLP_ERROR_NO_DEVICE,
                      device_info->name);
    ASSERT_FAILS_WITH(clmlp_device_open("999", &reopened_device, &err), CLMLP_ERROR_NO_DEVICE,
                      "'999'");
    setenv("CLMLP_DEVICE", "abacus", 1);
    ASSERT_FAILS_WITH(clmlp_device_open(NULL, &reopened_device, &err), CLMLP_ERROR_NO_DEVICE,
                      "CLMLP_DEVICE");
}
END_TEST

START_TEST(options_struct_size_is_backward_and_forward_compatible)
{
    struct {
        clmlp_net_options current_fields;
        size_t future_field;
    } options = {{sizeof options, .profile = "abacus"}};
    clmlp_model *model = create_two_layer_model(CLMLP_RELU);
    clmlp_net *net;
    ASSERT_FAILS_WITH(
        clmlp_net_create(get_test_device(), model, &options.current_fields, &net, &err),
        CLMLP_ERROR_ARGUMENT, "abacus");
    options.future_field = 1;
    ASSERT_FAILS_WITH(
        clmlp_net_create(get_test_device(), model, &options.current_fields, &net, &err),
        CLMLP_ERROR_UNSUPPORTED, "does not have");
    options.current_fields.struct_size = offsetof(clmlp_net_options, profile);
    ASSERT_OK(clmlp_net_create(get_test_device(), model, &options.current_fields, &net, &err));
    clmlp_net_destroy(net);
}
END_TEST

/* The other suites rely on measure_max_relative_error to detect these errors. */
START_TEST(comparison_detects_nan_and_out_of_bounds_writes)
{
    double max_error;
    batch *b = create_random_batch(create_two_layer_model(CLMLP_RELU), CLMLP_FLOAT64, 3);
    ASSERT_OK(measure_max_relative_error(b, &max_error, &err));
    ck_assert(isinf(max_error));
    ASSERT_OK(batch_evaluate_reference(b, b, &err));
    ASSERT_OK(measure_max_relative_error(b, &max_error, &err));
    ck_assert(max_error == 0);
    ((double *)b->outputs[0])[_i ? 3 : -1] = 0;
    ASSERT_OK(measure_max_relative_error(b, &max_error, &err));
    ck_assert(isinf(max_error));
}
END_TEST

START_TEST(float16_conversion_rounds_to_nearest_even)
{
    for (uint16_t bits = 0; bits < 0x7c00; bits++) {
        const uint16_t adjacent_bits[] = {bits, bits + 1};
        double low = clmlp_element_get(CLMLP_FLOAT16, adjacent_bits, 0);
        double high = bits == 0x7bff ? 65536 : clmlp_element_get(CLMLP_FLOAT16, adjacent_bits, 1);
        uint16_t actual[3];
        clmlp_element_set(CLMLP_FLOAT16, actual, 0, -low);
        clmlp_element_set(CLMLP_FLOAT16, actual, 1, (low + high) / 2);
        clmlp_element_set(CLMLP_FLOAT16, actual, 2, low + (high - low) * 0.51);
        if (actual[0] != (bits | 0x8000) || actual[1] != adjacent_bits[bits % 2] ||
            actual[2] != adjacent_bits[1])
            ck_abort_msg("incorrect float16 rounding near %g: bit patterns %x, %x and %x", low,
                         actual[0], actual[1], actual[2]);
    }
}
END_TEST

START_TEST(weights_outside_float16_range_are_rejected)
{
    clmlp_model *model = create_random_mlp(LAYER_WIDTHS(2, 2), CLMLP_RELU, CLMLP_RELU);
    clmlp_net *net;
    clmlp_tensor_set(model->parameters[0].tensor, 3, 1e5);
    clmlp_net_options options = {sizeof options, .half_weights = true};
    ASSERT_FAILS_WITH(clmlp_net_create(get_test_device(), model, &options, &net, &err),
                      CLMLP_ERROR_LIMIT, "100000");
}
END_TEST

Suite *api_suite(void)
{
    Suite *suite = suite_create("api");
    TCase *tests = add_test_case(suite);
    tcase_add_test(tests, two_layer_example_has_documented_outputs);
    tcase_add_loop_test(tests, two_layer_net_computes_xor, CLMLP_ROUTE_AUTO,
                        CLMLP_ROUTE_MATVEC + 1);
    tcase_add_test(tests, reference_activations_match_known_values);
    tcase_add_test(tests, activation_accepts_parameter);
    tcase_add_test(tests, zero_rows_succeed);
    tcase_add_test(tests, net_outlives_model_and_accepts_unaligned_arrays);
    tcase_add_test(tests, invalid_layers_are_rejected_and_model_is_unchanged);
    tcase_add_test(tests, invalid_options_are_rejected);
    tcase_add_test(tests, invalid_arrays_are_rejected);
    tcase_add_test(tests, devices_are_listed_and_selected);
    tcase_add_test(tests, options_struct_size_is_backward_and_forward_compatible);
    tcase_add_loop_test(tests, comparison_detects_nan_and_out_of_bounds_writes, 0, 2);
    tcase_add_test(tests, float16_conversion_rounds_to_nearest_even);
    tcase_add_test(tests, weights_outside_float16_range_are_rejected);
    return suite;
}
