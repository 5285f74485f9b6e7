/* Differential tests against the float64 reference. The case number seeds the graph, route,
 * profile, precision, planner limits and row counts. CLMLP_TEST_CASES selects a range of case
 * numbers, such as 0-99. */
#include "conditioning.h"
#include "instruction_sets.h"

#include <stdio.h>

enum { DEFAULT_CASE_COUNT = 6, CASES_PER_TEST = 100, MAX_FLOPS_PER_RUN = 1000000 };

/* One case in MIXED_ROUTE_CASE_INTERVAL combines CLBlast with other families on the automatic
 * route. */
enum {
    MIXED_ROUTE_CASE_INTERVAL = 20,
    FIRST_MIXED_ROUTE_CASE_NUMBER = DEFAULT_CASE_COUNT - 1,
    MIXED_ROUTE_LARGE_LAYER_BYTES = 6000
};

enum {
    CONDITIONING_CASE_INTERVAL = 10,
    FIRST_CONDITIONING_CASE_NUMBER = 2,
    MAX_ERROR_RATIO = 2,
    MAX_MATRIX_UNIT_ERROR_RATIO = 8
};

static size_t case_range_start;
static size_t case_range_end = DEFAULT_CASE_COUNT;

static bool draw_bernoulli_one_in(uint64_t *seed, size_t count)
{
    return clmlp_draw_integer_below(seed, count) == 0;
}

/* Returns a log-uniformly distributed integer from 1 to max_value. */
static size_t draw_log_uniform(uint64_t *seed, double max_value)
{
    return (size_t)pow(max_value + 1, (clmlp_draw_signed_uniform(seed) + 1) / 2);
}

static clmlp_model *create_random_mlp_or_vjp(uint64_t *seed)
{
    static const clmlp_activation smooth_activations[] = {
        CLMLP_TANH, CLMLP_SIGMOID, CLMLP_GELU, CLMLP_GELU_TANH, CLMLP_SILU, CLMLP_SOFTPLUS};
    size_t widths[8] = {0};
    for (size_t i = 2 + clmlp_draw_integer_below(seed, 4); i-- > 0;)
        widths[i] = draw_bernoulli_one_in(seed, 2) ? draw_log_uniform(seed, 300)
                                                   : 1 + clmlp_draw_integer_below(seed, 140);
    /* A VJP uses smooth activations: near a non-differentiable point, rounding error could change
     * the derivative. */
    bool use_vjp = draw_bernoulli_one_in(seed, 6);
    clmlp_activation hidden_activation =
        use_vjp ? smooth_activations[clmlp_draw_integer_below(
                      seed, CLMLP_ARRAY_LENGTH(smooth_activations))]
        : draw_bernoulli_one_in(seed, 2)
            ? CLMLP_RELU
            : (clmlp_activation)clmlp_draw_integer_below(seed, CLMLP_LOG_SOFTMAX + 1);
    clmlp_activation output_activation =
        use_vjp ? hidden_activation
                : (clmlp_activation)clmlp_draw_integer_below(seed, CLMLP_LOG_SOFTMAX + 1);
    clmlp_model *model = create_random_mlp(widths, hidden_activation, output_activation);
    if (use_vjp) {
        ASSERT_OK(clmlp_model_vjp(model, NULL, &model, &err));
        register_model_for_teardown(model);
    }
    return model;
}

static clmlp_model *create_random_model(uint64_t *seed)
{
    if (draw_bernoulli_one_in(seed, 3))
        return create_random_mlp_or_vjp(seed);
    size_t step_count = 1 + draw_log_uniform(seed, 16);
    size_t affine_probability_tenths = 2 + clmlp_draw_integer_below(seed, 6);
    clmlp_model *model = create_random_graph(*seed, step_count, affine_probability_tenths);
    if (draw_bernoulli_one_in(seed, 3))
        append_lookup_and_quantized_outputs(model, true, seed);
    return model;
}

static clmlp_net_options draw_net_options(uint64_t *seed, bool allow_clblast)
{
    clmlp_net_options options = {
        sizeof options, draw_bernoulli_one_in(seed, 2) ? CLMLP_ROUTE_FUSED : CLMLP_ROUTE_MATVEC};
    if (draw_bernoulli_one_in(seed, 6))
        options.route = CLMLP_ROUTE_AUTO;
    if (draw_bernoulli_one_in(seed, 30) && allow_clblast &&
        clmlp_route_is_available(CLMLP_ROUTE_CLBLAST))
        options.route = CLMLP_ROUTE_CLBLAST;
    if (draw_bernoulli_one_in(seed, 5) && clmlp_device_describe(get_test_device())->float64)
        options.precision = CLMLP_PRECISION_FLOAT64;
    options.half_weights = draw_bernoulli_one_in(seed, 8);
    options.no_collapse = draw_bernoulli_one_in(seed, 3);
    size_t profile_count = 0;
    while (clmlp_profile_name(profile_count))
        profile_count++;
    options.profile = clmlp_profile_name(clmlp_draw_integer_below(seed, 2 * profile_count));
    if (getenv("CLMLP_TEST_PROFILE"))
        options.profile = NULL;
    /* llvmpipe takes up to a minute to compile the wide vector types of the CPU profiles. */
    if (options.profile && get_test_device()->caps.max_loop_iterations &&
        strstr(options.profile, "cpu"))
        options.profile = NULL;
    return options;
}

static void reduce_host_limits(clmlp_net *net, uint64_t *seed)
{
    clmlp_device_options options = {sizeof options,
                                    .host_thread_count = 1 + clmlp_draw_integer_below(seed, 3)};
    ASSERT_OK(clmlp_device_configure(net->device, &options, &err));
    ASSERT_OK(clmlp_net_prepare(net, 1, 1, &err));
    clmlp_host_program *program = net->host_executor.program;
    program->cost = (clmlp_host_cost){.seconds_per_row = 1,
                                      .weight_read_seconds = draw_bernoulli_one_in(seed, 2)};
    program->min_partition_bytes = 1;
    if (draw_bernoulli_one_in(seed, 3))
        program->max_rows_per_tile = draw_log_uniform(seed, 20);
}

/* With lower limits, small graphs exercise the code paths of large graphs. */
static void reduce_planner_limits(clmlp_net *net, uint64_t *seed)
{
    clmlp_profile *profile = &net->profile;
    if (net->dispatcher.forced_backend == BACKEND_HOST) {
        reduce_host_limits(net, seed);
        return;
    }
    if (draw_bernoulli_one_in(seed, 5)) {
        set_tuning_parameter(profile, "large_layer_bytes", 2048);
        set_tuning_parameter(profile, "sliced_layer_bytes", 2048);
    }
    if (draw_bernoulli_one_in(seed, 5))
        set_tuning_parameter(profile, "block_k", 16);
    if (draw_bernoulli_one_in(seed, 8))
        set_tuning_parameter(profile, "scratch_bytes", 6000);
    if (draw_bernoulli_one_in(seed, 8))
        set_tuning_parameter(profile, "max_layers", 2);
    if (draw_bernoulli_one_in(seed, 6))
        set_tuning_parameter(profile, "input_partition_count",
                             2U << clmlp_draw_integer_below(seed, 3));
    if (draw_bernoulli_one_in(seed, 8))
        set_tuning_parameter(profile, "max_unrolled_ops", 0);
    if (draw_bernoulli_one_in(seed, 6))
        profile->max_flops_per_launch = 1e5;
    profile->uses_staging_buffers ^= draw_bernoulli_one_in(seed, 6);
    if (clmlp_route_is_available(CLMLP_ROUTE_CLBLAST))
        set_tuning_parameter(profile, "row_threshold", SIZE_MAX);
}

/* Adds an output that passes through a layer above MIXED_ROUTE_LARGE_LAYER_BYTES, and then one
 * below. */
static void append_large_layer(clmlp_model *model, uint64_t *seed)
{
    const size_t widths[] = {17 + clmlp_draw_integer_below(seed, 8),
                             100 + clmlp_draw_integer_below(seed, 40), 3};
    clmlp_builder b = {model, &err};
    clmlp_operand x = clmlp_make_op_result_operand(model->outputs[0].op_index);
    for (size_t i = 0; i < CLMLP_ARRAY_LENGTH(widths); i++)
        x = add_random_dense(&b, BUILD_MAP(&b, FN_TANH, x), widths[i], seed);
    add_output(&b, x);
    ASSERT_OK(b.status);
}

/* The cost model decides unless CLBlast has enough tiles for every core. It
 * would also fuse a layer of this size with the one before. */
static void prefer_clblast_for_large_layers(clmlp_profile *profile)
{
    set_tuning_parameter(profile, "row_threshold", 0);
    set_tuning_parameter(profile, "max_layers", 1);
    set_tuning_parameter(profile, "max_unrolled_ops", SIZE_MAX);
    set_tuning_parameter(profile, "large_layer_bytes", MIXED_ROUTE_LARGE_LAYER_BYTES);
    for (size_t i = 0; profile->families[i]; i++)
        for (size_t k = 0; profile->families[i]->route == CLMLP_ROUTE_CLBLAST &&
                           k < profile->families[i]->tuning_parameter_count;
             k++)
            if (profile->families[i]->tuning_parameters[k].kind == PARAMETER_COST_SCALE_PERCENT)
                clmlp_set_tuning_parameter(profile, i, k, 1);
}

static const char *get_profile_name(const clmlp_net *net)
{
    return net->is_bound_to_device ? net->profile.name : net->device->instruction_set->name;
}

static bool has_mixed_routes(clmlp_net *net, size_t row_count)
{
    const clmlp_plan *plan = &get_pipeline(net, row_count)->plan;
    size_t clblast_stage_count = 0;
    for (size_t i = 0; i < plan->stage_count; i++)
        clblast_stage_count += plan->stages[i].route == CLMLP_ROUTE_CLBLAST;
    return clblast_stage_count > 0 && clblast_stage_count < plan->stage_count;
}

/* Returns the maximum relative error, or NaN if the run failed, in which case `err` is set. */
static double measure_error(clmlp_net *net, size_t row_count, uint64_t *seed)
{
    batch *b = create_random_batch(clmlp_net_model(net), clmlp_net_precision(net), row_count);
    fill_random_rows(b, *seed);
    if (draw_bernoulli_one_in(seed, 4))
        clmlp_element_set(
            b->type, b->inputs[0],
            clmlp_draw_integer_below(seed, row_count * clmlp_model_input(b->model, 0)->width), NAN);
    double max_error;
    if (batch_run_on_net(b, net, &err) != CLMLP_OK)
        return NAN;
    ASSERT_OK(measure_max_relative_error(b, &max_error, &err));
    return max_error;
}

/* Compares a layer's error on badly conditioned inputs with that of the file's own operations. The
 * limits are for the worst of up to 280 estimates, whose order of summation may differ. */
static bool run_conditioning_case(size_t case_number)
{
    enum { ROW_COUNT = 200 };
    uint64_t seed = clmlp_derive_seed(case_number, 0);
    size_t input_width = 1 + draw_log_uniform(&seed, 200);
    clmlp_model *model = create_random_mlp(LAYER_WIDTHS(input_width, draw_log_uniform(&seed, 40)),
                                           CLMLP_IDENTITY, CLMLP_IDENTITY);
    clmlp_net_options options = draw_net_options(&seed, false);
    options.precision = CLMLP_PRECISION_FLOAT32;
    clmlp_net *net = create_net(model, options);
    reduce_planner_limits(net, &seed);
    batch *b = create_random_batch(clmlp_net_model(net), CLMLP_FLOAT32, ROW_COUNT);
    for (input_distribution distribution = 0; distribution < INPUT_DISTRIBUTION_COUNT;
         distribution++) {
        fill_badly_conditioned_rows(b, distribution, seed);
        ASSERT_OK(batch_run_on_net(b, net, &err));
        double ratio = measure_error_ratio_to_worst_summation_order(b);
        double max_ratio = get_stage_info(net, ROW_COUNT, 0).uses_matrix_units
                               ? MAX_MATRIX_UNIT_ERROR_RATIO
                               : MAX_ERROR_RATIO;
        if (!(ratio <= max_ratio)) {
            printf("case %zu failed: input width %zu, distribution %d, route %s, profile %s, error "
                   "ratio %g\n",
                   case_number, input_width, distribution,
                   clmlp_route_name(get_stage_info(net, ROW_COUNT, 0).route), get_profile_name(net),
                   ratio);
            return false;
        }
    }
    return true;
}

/* Returns true if the case passes. Updates max_errors[0] for float32, or [1] for float64. */
static bool run_case(size_t case_number, double max_errors[2])
{
    uint64_t seed = clmlp_derive_seed(case_number, 0);
    clmlp_model *model = create_random_model(&seed);
    /* PoCL takes 15 seconds to compile CLBlast, which has its own suite, so the default cases
     * exclude its route. */
    clmlp_net_options options = draw_net_options(&seed, getenv("CLMLP_TEST_CASES"));
    bool expects_mixed_routes =
        case_number % MIXED_ROUTE_CASE_INTERVAL == FIRST_MIXED_ROUTE_CASE_NUMBER &&
        get_test_device()->mode != DEVICE_MODE_HOST &&
        clmlp_route_is_available(CLMLP_ROUTE_CLBLAST);
    if (expects_mixed_routes) {
        /* Matrix units take precedence over CLBlast. */
        static const char *const profiles[] = {"nvidia", "amd", "intel", "generic"};
        append_large_layer(model, &seed);
        options.profile = profiles[clmlp_draw_integer_below(&seed, CLMLP_ARRAY_LENGTH(profiles))];
        options.route = CLMLP_ROUTE_AUTO;
    }
    clmlp_net *net = create_net(model, options);
    reduce_planner_limits(net, &seed);
    if (expects_mixed_routes)
        prefer_clblast_for_large_layers(&net->profile);
    bool is_float64 = clmlp_net_precision(net) == CLMLP_FLOAT64;

    /* row_count never increases, because Oclgrind falsely reports a buffer that replaces a smaller
     * one as uninitialised. */
    size_t max_row_count = MAX_FLOPS_PER_RUN / (clmlp_model_describe(model).flops_per_row + 2000);
    size_t row_count = draw_log_uniform(
        &seed, (double)clmlp_min(max_row_count, options.route == CLMLP_ROUTE_MATVEC ? 40 : 600));
    for (int run_index = 0; run_index < 2;
         run_index++, row_count = 1 + clmlp_draw_integer_below(&seed, row_count)) {
        *err.message = '\0';
        double error = measure_error(net, row_count, &seed);
        ck_assert_msg(!expects_mixed_routes || has_mixed_routes(net, row_count),
                      "case %zu: the plan does not mix CLBlast with other families", case_number);
        if (!(error <= (is_float64 ? 1e-12 : FLOAT32_TOLERANCE))) {
            printf("case %zu failed: row_count %zu, route %s, profile %s, error %g. %s\n",
                   case_number, row_count, clmlp_route_name(options.route), get_profile_name(net),
                   error, err.message);
            return false;
        }
        max_errors[is_float64] = fmax(max_errors[is_float64], error);
    }
    return true;
}

START_TEST(random_cases_match_reference)
{
    size_t first_case_number = case_range_start + (size_t)_i * CASES_PER_TEST;
    size_t end_case_number = clmlp_min(first_case_number + CASES_PER_TEST, case_range_end);
    size_t failure_count = 0;
    double max_errors[2] = {0};
    for (size_t case_number = first_case_number; case_number < end_case_number; case_number++) {
        bool has_passed = true;
        for (size_t instruction_set_index = 0;
             try_select_instruction_set(get_test_device(), instruction_set_index);
             instruction_set_index++)
            has_passed &= case_number % CONDITIONING_CASE_INTERVAL == FIRST_CONDITIONING_CASE_NUMBER
                              ? run_conditioning_case(case_number)
                              : run_case(case_number, max_errors);
        failure_count += !has_passed;
    }
    /* tools/drivers/differential.sh parses fields 5, 9 and 13 of this line. */
    printf("cases %zu to %zu: %zu passed, max errors %.2g in float32 and %.2g in float64\n",
           first_case_number, end_case_number - 1,
           end_case_number - first_case_number - failure_count, max_errors[0], max_errors[1]);
    ck_assert_uint_eq(failure_count, 0);
}
END_TEST

Suite *differential_suite(void)
{
    char *range = getenv("CLMLP_TEST_CASES");
    if (range) {
        case_range_start = strtoull(range, &range, 10);
        case_range_end = 1 + (*range ? strtoull(range + 1, NULL, 10) : case_range_start);
    }
    Suite *suite = suite_create("differential");
    tcase_add_loop_test(add_test_case(suite), random_cases_match_reference, 0,
                        (int)clmlp_divide_up(case_range_end - case_range_start, CASES_PER_TEST));
    return suite;
}
