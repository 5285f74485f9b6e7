/* The arithmetic of the matrix-unit families, and the fallback when their probe fails.
 * CLMLP_TEST_PROFILE selects the vendor. The units are emulated unless they are the device's. */
#include "model/grid.h"
#include "spy.h"
#include "support.h"

enum { INPUT_WIDTH = 29, HIDDEN_WIDTH = 24, OUTPUT_WIDTH = 5, ROW_COUNT = 21 };

/* Relative to a row's largest output. */
#define MAX_FLOAT32_ERROR 2e-6
#define MAX_FLOAT16_ERROR 5e-3

static const char *const family_names[] = {"mma", "gemm"};

typedef struct test_data {
    float hidden_weights[HIDDEN_WIDTH][INPUT_WIDTH];
    float output_weights[OUTPUT_WIDTH][HIDDEN_WIDTH];
    float biases[HIDDEN_WIDTH];
    float x[ROW_COUNT][INPUT_WIDTH];
    float y[ROW_COUNT][OUTPUT_WIDTH];
} test_data;

static void fill_uniform(void *values, size_t bytes, uint64_t *seed)
{
    for (size_t i = 0; i < bytes / sizeof(float); i++)
        clmlp_element_set(CLMLP_FLOAT32, values, i, clmlp_draw_signed_uniform(seed));
}

static test_data create_test_data(void)
{
    test_data data;
    uint64_t seed = 1;
    fill_uniform(&data, sizeof data, &seed);
    return data;
}

/* If family_name is not NULL, that family computes every layer that it can. */
static clmlp_net *create_matrix_unit_net(const clmlp_model *model, const char *family_name,
                                         clmlp_compute_type compute_type)
{
    clmlp_net *net = create_net(model, (clmlp_net_options){sizeof(clmlp_net_options),
                                                           .profile = choose_matrix_unit_profile(),
                                                           .compute_type = compute_type});
    set_tuning_parameter(&net->profile, "cost_percent", 1000000);
    for (size_t i = 0; net->profile.families[i]; i++) {
        const clmlp_kernel_family *family = net->profile.families[i];
        net->profile.is_disabled[i] |=
            family->requires_probe && family_name && strcmp(family->name, family_name) != 0;
        for (size_t k = 0; family->requires_probe && k < family->tuning_parameter_count; k++)
            if (family->tuning_parameters[k].kind == PARAMETER_COST_SCALE_PERCENT)
                net->profile.tuning[i][k] = 1;
    }
    return net;
}

static clmlp_net *create_test_net(const test_data *data, const char *family_name,
                                  clmlp_compute_type compute_type)
{
    clmlp_model *model;
    ASSERT_OK(clmlp_model_create(INPUT_WIDTH, &model, &err));
    ASSERT_OK(clmlp_model_add_dense(register_model_for_teardown(model), HIDDEN_WIDTH,
                                    data->hidden_weights[0], data->biases, CLMLP_RELU, &err));
    ASSERT_OK(clmlp_model_add_dense(model, OUTPUT_WIDTH, data->output_weights[0], NULL,
                                    CLMLP_IDENTITY, &err));
    return create_matrix_unit_net(model, family_name, compute_type);
}

static bool is_first_layer_on_matrix_units(clmlp_net *net)
{
    return get_stage_info(net, ROW_COUNT, 0).uses_matrix_units;
}

/* Returns the largest error, or infinity if an output differs in being infinite or NaN. */
static double measure_error(clmlp_net *net, test_data *data)
{
    double x[ROW_COUNT][INPUT_WIDTH];
    double expected[ROW_COUNT][OUTPUT_WIDTH];
    double max_error = 0;
    for (size_t row = 0; row < ROW_COUNT; row++)
        for (size_t k = 0; k < INPUT_WIDTH; k++)
            x[row][k] = data->x[row][k];
    ASSERT_OK(clmlp_net_run(net, data->x[0], data->y[0], ROW_COUNT, &err));
    ASSERT_OK(clmlp_model_evaluate(net->source_model, (const double *[]){x[0]},
                                   (double *[]){expected[0]}, ROW_COUNT, &err));
    for (size_t row = 0; row < ROW_COUNT; row++) {
        double scale = 0;
        for (size_t j = 0; j < OUTPUT_WIDTH; j++)
            scale = fmax(scale, fabs(expected[row][j]));
        for (size_t j = 0; j < OUTPUT_WIDTH; j++) {
            double error = compute_relative_error(data->y[row][j], expected[row][j], 0);
            max_error = fmax(max_error, isfinite(scale) && scale > 0 ? error / scale : error);
        }
    }
    return max_error;
}

static void assert_float32_accuracy(test_data *data, const char *family_name)
{
    clmlp_net *net = create_test_net(data, family_name, CLMLP_COMPUTE_DEFAULT);
    ck_assert_double_le(measure_error(net, data), MAX_FLOAT32_ERROR);
    ck_assert(is_first_layer_on_matrix_units(net));
}

START_TEST(features_and_rows_may_span_20_orders_of_magnitude)
{
    test_data data = create_test_data();
    for (size_t k = 0; k < INPUT_WIDTH; k++)
        for (size_t row = 0; row < ROW_COUNT; row++)
            data.x[row][k] *= powf(10, (float)(k * 8 % 21) - 10);
    assert_float32_accuracy(&data, family_names[_i]);

    /* Now every feature counts equally, as in a trained model. */
    for (size_t k = 0; k < INPUT_WIDTH; k++)
        for (size_t j = 0; j < HIDDEN_WIDTH; j++)
            data.hidden_weights[j][k] /= powf(10, (float)(k * 8 % 21) - 10);
    assert_float32_accuracy(&data, family_names[_i]);

    memset(data.biases, 0, sizeof data.biases);
    for (size_t k = 0; k < INPUT_WIDTH; k++)
        for (size_t row = 0; row < ROW_COUNT; row++)
            data.x[row][k] *= powf(10, 2 * (float)row - 20);
    assert_float32_accuracy(&data, family_names[_i]);
}
END_TEST

START_TEST(zero_and_nonfinite_rows_match_reference_and_leave_other_rows_unchanged)
{
    enum {
        ZERO_ROW = 1,
        NAN_ROW = 3,
        POSITIVE_INFINITY_ROW = 8,
        NEGATIVE_INFINITY_ROW = 9,
        BOTH_INFINITIES_ROW = 20
    };
    test_data data = create_test_data();
    /* With these signs, an infinity reaches the outputs without becoming NaN. */
    for (size_t j = 0; j < HIDDEN_WIDTH; j++) {
        data.hidden_weights[j][2] = fabsf(data.hidden_weights[j][2]);
        data.output_weights[0][j] = fabsf(data.output_weights[0][j]);
        data.output_weights[1][j] = -fabsf(data.output_weights[1][j]);
    }
    assert_float32_accuracy(&data, family_names[_i]);
    const test_data baseline_data = data;
    memset(data.x[ZERO_ROW], 0, sizeof data.x[ZERO_ROW]);
    data.x[NAN_ROW][INPUT_WIDTH - 1] = NAN;
    data.x[POSITIVE_INFINITY_ROW][2] = data.x[BOTH_INFINITIES_ROW][2] = INFINITY;
    data.x[NEGATIVE_INFINITY_ROW][2] = data.x[BOTH_INFINITIES_ROW][20] = -INFINITY;
    assert_float32_accuracy(&data, family_names[_i]);
    ck_assert(data.y[POSITIVE_INFINITY_ROW][0] == INFINITY &&
              data.y[POSITIVE_INFINITY_ROW][1] == -INFINITY);
    ck_assert(data.y[NEGATIVE_INFINITY_ROW][0] == 0 && isnan(data.y[NAN_ROW][0]));
    for (size_t row = 0; row < ROW_COUNT; row++)
        if (row != ZERO_ROW && row != NAN_ROW && row != POSITIVE_INFINITY_ROW &&
            row != NEGATIVE_INFINITY_ROW && row != BOTH_INFINITIES_ROW)
            ck_assert_mem_eq(data.y[row], baseline_data.y[row], sizeof data.y[row]);
}
END_TEST

/* One output has no weight on a huge feature, so a scale for the whole row would lose its digits.
 */
START_TEST(pruned_layer_keeps_float32_accuracy)
{
    test_data data = create_test_data();
    for (size_t row = 0; row < ROW_COUNT; row++)
        data.x[row][0] = 1e12F;
    for (size_t j = 0; j < HIDDEN_WIDTH; j++)
        data.hidden_weights[j][0] = j % 2 ? 0 : -1;
    ck_assert_double_le(measure_error(create_test_net(&data, NULL, CLMLP_COMPUTE_DEFAULT), &data),
                        MAX_FLOAT32_ERROR);
}
END_TEST

START_TEST(difference_of_close_inputs_is_exact)
{
    static const float x[] = {1000199.9375F, 1000200.3125F, 101343.0078125F, 101343.0234375F};
    float y[2];
    clmlp_model *model;
    ASSERT_OK(clmlp_model_create(2, &model, &err));
    ASSERT_OK(clmlp_model_add_dense(register_model_for_teardown(model), 1, (float[]){-1, 1}, NULL,
                                    CLMLP_IDENTITY, &err));
    ASSERT_OK(
        clmlp_net_run(create_matrix_unit_net(model, NULL, CLMLP_COMPUTE_DEFAULT), x, y, 2, &err));
    ck_assert(y[0] == x[1] - x[0] && y[1] == x[3] - x[2]);
}
END_TEST

/* One warp streams its inputs directly, and several share them through local memory. */
START_TEST(split_k_gemm_matches_reference)
{
    clmlp_model *model = create_random_mlp(LAYER_WIDTHS(139, _i ? 20 : 1), CLMLP_TANH, CLMLP_TANH);
    clmlp_net *net = create_matrix_unit_net(model, "gemm", CLMLP_COMPUTE_DEFAULT);
    set_tuning_parameter(&net->profile, "column_warp_count", 1 + (size_t)_i);
    assert_split_k_layer_matches_reference(net, "gemm");
}
END_TEST

START_TEST(float16_mode_rounds_operands)
{
    test_data data = create_test_data();
    double error =
        measure_error(create_test_net(&data, family_names[_i], CLMLP_COMPUTE_FLOAT16), &data);
    ck_assert_msg(error > 10 * MAX_FLOAT32_ERROR && error < MAX_FLOAT16_ERROR, "error %g", error);
}
END_TEST

START_TEST(invalid_compute_type_is_rejected)
{
    clmlp_model *model = create_random_mlp(LAYER_WIDTHS(2, 3), CLMLP_RELU, CLMLP_RELU);
    clmlp_net_options options = {sizeof options, .compute_type = CLMLP_COMPUTE_FLOAT16 + 1};
    clmlp_net *net;
    ASSERT_FAILS_WITH(clmlp_net_create(get_test_device(), model, &options, &net, &err),
                      CLMLP_ERROR_ARGUMENT, "compute_type");
}
END_TEST

static void count_probe_warnings(void *context, clmlp_log_level level, const char *message)
{
    *(size_t *)context += level == CLMLP_LOG_WARNING && strstr(message, "the probe of the");
}

/* A cached program would bypass the injected fault. */
static void inject_fault(fault_kind fault, size_t *warning_count)
{
    clmlp_device_options options = {.log = count_probe_warnings, .no_cache = true};
    options.log_context = warning_count;
    ASSERT_OK(clmlp_device_configure(get_test_device(), &options, &err));
    injected_fault = fault;
}

START_TEST(failed_probe_falls_back_to_fma_kernels)
{
    size_t warning_count = 0;
    test_data data = create_test_data();
    inject_fault(_i, &warning_count);
    clmlp_net *net = create_test_net(&data, NULL, CLMLP_COMPUTE_DEFAULT);
    net->profile.caps.extended_local_memory_bytes = 0;
    ck_assert(is_first_layer_on_matrix_units(net));
    double error = measure_error(net, &data);
    injected_fault = FAULT_NONE;
    ck_assert_double_le(error, MAX_FLOAT32_ERROR);
    ck_assert(!is_first_layer_on_matrix_units(net));
    ck_assert_uint_eq(warning_count, CLMLP_ARRAY_LENGTH(family_names));
}
END_TEST

START_TEST(rejected_extended_local_memory_keeps_the_family)
{
    size_t warning_count = 0;
    test_data data = create_test_data();
    inject_fault(FAULT_SMALL_LOCAL_MEMORY, &warning_count);
    clmlp_net *net = create_test_net(&data, "gemm", CLMLP_COMPUTE_DEFAULT);
    net->profile.caps.local_memory_bytes = SMALL_LOCAL_MEMORY_BYTES;
    net->profile.caps.extended_local_memory_bytes = 2 * (size_t)SMALL_LOCAL_MEMORY_BYTES;
    double error = measure_error(net, &data);
    injected_fault = FAULT_NONE;
    ck_assert_double_le(error, MAX_FLOAT32_ERROR);
    ck_assert(is_first_layer_on_matrix_units(net));
    ck_assert_uint_eq(warning_count, 1);
}
END_TEST

/* The tile and the partitions differ with the layer's shape. */
START_TEST(int8_layer_uses_exact_dot_products)
{
    static const size_t shapes[][2] = {{36, 70}, {1036, 5}};
    uint64_t seed = 1;
    clmlp_builder b = clmlp_builder_create(CLMLP_FLOAT32, &err);
    clmlp_operand x = BUILD_MAP(&b, FN_MUL, add_input(&b, shapes[_i][0]), clmlp_make_scalar(128));
    x = BUILD_MAP(&b, FN_QUANTIZE, x, clmlp_make_scalar(_i ? -128 : -7),
                  clmlp_make_scalar(_i ? 127 : 248));
    add_output(&b, add_int8_layer(&b, x, shapes[_i][1], 3, &seed));
    b.model->ops[b.model->op_count - 1].operands[2] =
        add_random_parameter(&b, shapes[_i][1], 0, 1000, &seed);
    b.model->ops[b.model->op_count - 1].operand_count = 3;
    clmlp_model *model = finish_model(&b);
    clmlp_net *net =
        create_net(model, (clmlp_net_options){.route = CLMLP_ROUTE_FUSED,
                                              .profile = choose_matrix_unit_profile()});
    enable_only_kernel_family(&net->profile, "fma_gemm");
    for (size_t i = 0; net->profile.families[i]; i++)
        net->profile.is_disabled[i] &= strcmp(net->profile.families[i]->name, "gemv") != 0;
    batch *samples = create_random_batch(model, CLMLP_FLOAT32, 37);
    ((float *)samples->inputs[0])[6 * shapes[_i][0] - 1] = NAN;
    double max_error;
    ASSERT_OK(batch_run_on_net(samples, net, &err));
    ASSERT_OK(measure_max_relative_error(samples, &max_error, &err));
    ck_assert_double_le(max_error, 6e-8);
    const clmlp_plan *plan = &get_pipeline(net, 37)->plan;
    ck_assert_uint_eq(plan->stages[plan->stage_count - 1].constants[0].interleaved_input_count, 4);
}
END_TEST

/* The grids cover each number of axes, each size of load, a single column, and a large table. */
START_TEST(grids_share_a_stage_with_their_layer)
{
    static const clmlp_grid grids[] = {
        {1, 1, 4, 5, 5}, {6, 3, 6, 2, 20, true}, {3, 2, 18, 4, 64}, {1, 8, 6, 3, 3}};
    uint64_t seed = 1;
    clmlp_builder b = clmlp_builder_create(CLMLP_FLOAT32, &err);
    clmlp_operand x = BUILD_MAP(&b, FN_ABS, add_input(&b, GRID_MAX_AXES));
    clmlp_operand sum = clmlp_make_scalar(0);
    for (size_t i = 0; i < CLMLP_ARRAY_LENGTH(grids); i++) {
        clmlp_grid_level levels[GRID_MAX_LEVELS];
        size_t count = clmlp_compute_grid_levels(&grids[i], i + 1, levels) * grids[i].feature_count;
        clmlp_operand point = clmlp_build_gather(&b, &x, 1, (uint32_t[]){3, 1, 0, 2}, i + 1);
        clmlp_operand features =
            clmlp_build_grid(&b, point, add_random_parameter(&b, count, 0, 1, &seed), &grids[i]);
        sum = BUILD_MAP(&b, FN_ADD, i ? add_random_dense(&b, features, 3, &seed) : features, sum);
    }
    add_output(&b, sum);
    clmlp_model *model = finish_model(&b);
    clmlp_net *net = create_matrix_unit_net(model, "mma", CLMLP_COMPUTE_DEFAULT);
    enable_only_kernel_family(&net->profile, "mma");
    assert_matches_reference(net, model, ROW_COUNT);
    /* The last grid may exceed the first stage's registers. */
    ck_assert_uint_le(count_stages(net, ROW_COUNT), 2);
    ck_assert_uint_ge(get_stage_info(net, ROW_COUNT, 0).layers, 2);
}
END_TEST

Suite *matrix_units_suite(void)
{
    Suite *suite = suite_create("matrix_units");
    TCase *tests = add_test_case(suite);
    tcase_add_test(tests, grids_share_a_stage_with_their_layer);
    const int family_count = CLMLP_ARRAY_LENGTH(family_names);
    tcase_add_loop_test(tests, int8_layer_uses_exact_dot_products, 0, 2);
    tcase_add_loop_test(tests, features_and_rows_may_span_20_orders_of_magnitude, 0, family_count);
    tcase_add_loop_test(tests,
                        zero_and_nonfinite_rows_match_reference_and_leave_other_rows_unchanged, 0,
                        family_count);
    tcase_add_test(tests, difference_of_close_inputs_is_exact);
    tcase_add_loop_test(tests, split_k_gemm_matches_reference, 0, 2);
    tcase_add_test(tests, pruned_layer_keeps_float32_accuracy);
    tcase_add_loop_test(tests, float16_mode_rounds_operands, 0, family_count);
    tcase_add_test(tests, invalid_compute_type_is_rejected);
    /* Oclgrind reports a failed build as an error. */
    tests = add_test_case(suite);
    tcase_set_tags(tests, "faults");
    tcase_add_loop_test(tests, failed_probe_falls_back_to_fma_kernels,
                        FAULT_INVALID_MATRIX_UNIT_SOURCE, FAULT_INCORRECT_MATRIX_UNIT_SOURCE + 1);
    tcase_add_test(tests, rejected_extended_local_memory_keeps_the_family);
    return suite;
}
