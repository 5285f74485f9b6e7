/* Checks each registered kernel family in isolation against the float64 reference.
 *
 * docs/testing.md lists the environment variables. The models are small enough for Oclgrind, so
 * lowered planner limits emulate large layers and small devices. */
#include "base/os.h"
#include "kernels/registry.h"
#include "support.h"

#include <stdio.h>

#define MAX_FLOAT32_ERROR 1e-5
#define MAX_FLOAT64_ERROR 1e-12

/* A family skips the cases that it cannot plan, but must run at least MIN_CASE_COUNT. */
enum { MIN_CASE_COUNT = 4, TIMING_SAMPLE_COUNT = 15, TUNING_ATTEMPT_COUNT = 8 };

enum { LARGE_DEVICE_CORE_COUNT = 132 };

/* In descending order, because Oclgrind falsely reports a buffer that replaces a smaller one as
 * uninitialised. */
static const size_t row_counts[] = {131, 33, 32, 2, 1};

/* Returns an odd width of at least min_width, so that the last vector and tile are partial. */
static size_t draw_odd_width(uint64_t *seed, size_t min_width)
{
    return (min_width + clmlp_draw_integer_below(seed, min_width)) | 1;
}

static clmlp_model *create_smallest_mlp(uint64_t *seed)
{
    return create_random_mlp(LAYER_WIDTHS(1, draw_odd_width(seed, 2), 1), CLMLP_TANH,
                             CLMLP_SIGMOID);
}

static clmlp_model *create_aligned_mlp(uint64_t *seed)
{
    return create_random_mlp(LAYER_WIDTHS(16, 32 << clmlp_draw_integer_below(seed, 2), 16),
                             CLMLP_RELU, CLMLP_RELU);
}

static clmlp_model *create_unaligned_mlp(uint64_t *seed)
{
    size_t widths[] = {draw_odd_width(seed, 17), draw_odd_width(seed, 33), 1,
                       draw_odd_width(seed, 9), 0};
    widths[2] = draw_odd_width(seed, 4);
    return create_random_mlp(widths, CLMLP_GELU, CLMLP_SOFTMAX);
}

static clmlp_model *create_wide_mlp(uint64_t *seed)
{
    size_t input_width = draw_odd_width(seed, 35);
    return create_random_mlp(LAYER_WIDTHS(input_width, draw_odd_width(seed, 140), 3), CLMLP_SILU,
                             CLMLP_IDENTITY);
}

/* An accumulator that truncates loses a digit over this many inputs. */
static clmlp_model *create_wide_input_mlp(uint64_t *seed)
{
    return create_random_mlp(LAYER_WIDTHS(4096, draw_odd_width(seed, 8)), CLMLP_IDENTITY,
                             CLMLP_IDENTITY);
}

/* A sum that starts from the bias rounds each of these products at the bias's magnitude. */
static clmlp_model *create_dominant_bias_graph(uint64_t *seed)
{
    enum { INPUT_WIDTH = 72 };
    clmlp_builder b = clmlp_builder_create(CLMLP_FLOAT32, &err);
    clmlp_operand x = add_input(&b, INPUT_WIDTH);
    for (size_t width = 2; width < 30; width += 17) {
        clmlp_operand weights = add_random_parameter(&b, width * INPUT_WIDTH, 0, 1e-5, seed);
        add_output(&b, clmlp_build_dense(&b, NULL, x, width, weights, false,
                                         add_random_parameter(&b, width, 1.5, 0.4, seed)));
    }
    return finish_model(&b);
}

/* The epilogues of this graph have additional operands. On a CPU, the second layer skips zero
 * inputs and overwrites its input. */
static clmlp_model *create_gated_residual_graph(uint64_t *seed)
{
    size_t width = 49 + 2 * clmlp_draw_integer_below(seed, 8);
    clmlp_builder b = clmlp_builder_create(CLMLP_FLOAT32, &err);
    clmlp_operand x = add_input(&b, width);
    clmlp_operand residual = BUILD_MAP(&b, FN_SUB, add_random_dense(&b, x, width, seed), x);
    clmlp_operand gate = BUILD_MAP(&b, FN_RELU, residual);
    clmlp_operand hidden = BUILD_MAP(&b, FN_RELU, add_random_dense(&b, gate, width, seed));
    clmlp_operand dense_output = add_random_dense(&b, hidden, width, seed);
    clmlp_operand gated = BUILD_MAP(&b, FN_MUL, dense_output, BUILD_MAP(&b, FN_MUL, gate, x));
    add_output(&b, BUILD_MAP(&b, FN_MUL, gated, add_random_parameter(&b, width, 0, 0.2, seed)));
    add_output(&b, hidden);
    return finish_model(&b);
}

static clmlp_model *create_normalized_graph(uint64_t *seed)
{
    size_t width = draw_odd_width(seed, 18);
    clmlp_builder b = clmlp_builder_create(CLMLP_FLOAT32, &err);
    clmlp_operand h = add_random_dense(&b, add_input(&b, 5), width, seed);
    clmlp_operand normalized = clmlp_build_normalization(&b, h, 1, true, 1e-5);
    h = BUILD_MAP(&b, FN_ADD, h,
                  add_random_dense(&b, BUILD_MAP(&b, FN_TANH, normalized), width, seed));
    add_output(&b, clmlp_build_softmax(&b, h, 1, true));
    add_output(&b, clmlp_build_argmax(&b, h, 1));
    return finish_model(&b);
}

/* Its derivatives are joined and split by columns. */
static clmlp_model *create_jacobian_graph(uint64_t *seed)
{
    clmlp_model *model =
        create_random_mlp(LAYER_WIDTHS(2, draw_odd_width(seed, 7), 3), CLMLP_TANH, CLMLP_IDENTITY);
    ASSERT_OK(clmlp_model_jacobian(model, NULL, &model, &err));
    return register_model_for_teardown(model);
}

static clmlp_model *create_lookup_and_quantized_graph(uint64_t *seed)
{
    clmlp_builder b = clmlp_builder_create(CLMLP_FLOAT32, &err);
    add_output(&b, BUILD_MAP(&b, FN_NEG, add_input(&b, 6)));
    clmlp_model *model = finish_model(&b);
    append_lookup_and_quantized_outputs(model, true, seed);
    return model;
}

static void force_layer_tiling(clmlp_profile *profile)
{
    set_tuning_parameter(profile, "large_layer_bytes", 8192);
    set_tuning_parameter(profile, "sliced_layer_bytes", 8192);
    set_tuning_parameter(profile, "block_k", 16);
    set_tuning_parameter(profile, "input_partition_count", 2);
}

static void limit_buffer_size(clmlp_profile *profile)
{
    profile->caps.max_buffer_bytes = 18 << 10;
}

static void limit_launch_size(clmlp_profile *profile)
{
    profile->max_flops_per_launch = 1e5;
}

static const struct {
    const char *name;
    clmlp_model *(*create_model)(uint64_t *seed);
    void (*reduce_planner_limits)(clmlp_profile *profile);
    clmlp_precision precision;
    double max_error;             /* 0 selects that of the precision */
    size_t first_row_count_index; /* skips the batches that would be too slow for Oclgrind */
} cases[] = {
    {"smallest", create_smallest_mlp},
    {"tile-aligned", create_aligned_mlp},
    {"ragged", create_unaligned_mlp, limit_launch_size},
    {"4,096 inputs", create_wide_input_mlp, .first_row_count_index = 4},
    {"dominant bias", create_dominant_bias_graph, .max_error = 4e-8},
    {"gated residual", create_gated_residual_graph},
    {"normalized", create_normalized_graph},
    {"Jacobian", create_jacobian_graph},
    {"tiled layers", create_wide_mlp, force_layer_tiling},
    {"small buffers", create_wide_mlp, limit_buffer_size},
    {"float64", create_unaligned_mlp, NULL, CLMLP_PRECISION_FLOAT64},
    {"discrete", create_lookup_and_quantized_graph},
};

static bool profile_supports_family(size_t family_index, const char *profile_name)
{
    clmlp_profile profile;
    ASSERT_OK(clmlp_profile_create(profile_name, &get_test_device()->caps, &profile, &err));
    return !profile.is_disabled[family_index];
}

/* Returns the device's profile if it supports the family, and otherwise the last supporting
 * profile, which has the lowest requirements. Returns NULL if the family is to be skipped. */
static const char *choose_profile(size_t family_index)
{
    const char *selected_family = getenv("CLMLP_TEST_FAMILY");
    const char *name = getenv("CLMLP_TEST_PROFILE");
    if (selected_family && strcmp(selected_family, clmlp_kernel_families[family_index]->name) != 0)
        return NULL;
    const char *excluded_family = getenv("CLMLP_TEST_EXCLUDED_FAMILY");
    if (excluded_family && strcmp(excluded_family, clmlp_kernel_families[family_index]->name) == 0)
        return NULL;
    if (name)
        return profile_supports_family(family_index, name) ? name : NULL;
    if (profile_supports_family(family_index, get_test_device()->info.profile))
        return get_test_device()->info.profile;
    for (size_t i = 0; clmlp_profile_name(i); i++)
        name = profile_supports_family(family_index, clmlp_profile_name(i)) ? clmlp_profile_name(i)
                                                                            : name;
    ck_assert_msg(name, "no profile supports %s", clmlp_kernel_families[family_index]->name);
    return name;
}

/* Gives each parameter, with a probability of 3 in 4, one of the values that tuning would try. */
static void draw_random_tuning_parameters(clmlp_profile *profile, size_t family_index,
                                          uint64_t *seed)
{
    for (size_t k = 0; k < clmlp_kernel_families[family_index]->tuning_parameter_count; k++) {
        size_t candidates[CLMLP_MAX_TUNING_CANDIDATES];
        size_t count =
            clmlp_get_tuning_candidates(profile, family_index, k, row_counts[0], candidates);
        if (count && clmlp_draw_integer_below(seed, 4))
            clmlp_set_tuning_parameter(profile, family_index, k,
                                       candidates[clmlp_draw_integer_below(seed, count)]);
    }
}

/* One plan serves all the row counts, which saves compilations. Returns false if there is none. */
static bool try_add_pipeline(clmlp_net *net, size_t family_index, bool has_random_tuning,
                             uint64_t *seed)
{
    for (size_t i = 0; i < (has_random_tuning ? TUNING_ATTEMPT_COUNT : 1); i++) {
        clmlp_profile profile = net->profile;
        clmlp_pipeline *pipeline;
        if (has_random_tuning)
            draw_random_tuning_parameters(&profile, family_index, seed);
        if (profile.is_gpu && clmlp_draw_integer_below(seed, 2))
            profile.rates.core_count = LARGE_DEVICE_CORE_COUNT;
        clmlp_status status = clmlp_net_add_pipeline(
            net, &profile, (clmlp_row_range){1, row_counts[0]}, &pipeline, &err);
        if (status != CLMLP_ERROR_LIMIT) {
            ASSERT_OK(status);
            return true;
        }
    }
    return false;
}

/* If row_count is 33, one row has a NaN and one an infinity, which must not affect other rows. */
static double measure_error(clmlp_net *net, size_t row_count)
{
    batch *b = create_random_batch(net->source_model, clmlp_net_precision(net), row_count);
    size_t width = clmlp_model_input(b->model, 0)->width;
    double error;
    if (row_count == 33) {
        clmlp_element_set(b->type, b->inputs[0], 5 * width - 1, NAN);
        clmlp_element_set(b->type, b->inputs[0], 19 * width, INFINITY);
    }
    ASSERT_OK(batch_run_on_net(b, net, &err));
    ASSERT_OK(measure_max_relative_error(b, &error, &err));
    return error;
}

static void print_timing(clmlp_net *net, const char *family_name, const char *case_name,
                         size_t row_count)
{
    batch *b = create_random_batch(net->source_model, clmlp_net_precision(net), row_count);
    double seconds[TIMING_SAMPLE_COUNT];
    for (size_t i = 0; i < TIMING_SAMPLE_COUNT; i++) {
        double start = clmlp_get_monotonic_seconds();
        ASSERT_OK(batch_run_on_net(b, net, &err));
        seconds[i] = clmlp_get_monotonic_seconds() - start;
    }
    clmlp_sort_doubles(seconds, TIMING_SAMPLE_COUNT);
    printf("%-13s %-15s %s, %zu rows: median %.1f us, quartiles %.1f and %.1f\n", family_name,
           case_name, net->profile.name, row_count, seconds[TIMING_SAMPLE_COUNT / 2] * 1e6,
           seconds[TIMING_SAMPLE_COUNT / 4] * 1e6, seconds[3 * TIMING_SAMPLE_COUNT / 4] * 1e6);
}

static uint64_t read_environment_integer(const char *name, uint64_t default_value)
{
    const char *text = getenv(name);
    return text ? strtoull(text, NULL, 10) : default_value;
}

/* Tuning 0 is the default one. Returns false if the family cannot plan the case. */
static bool run_case(size_t family_index, const char *profile_name, size_t case_index,
                     size_t tuning_index)
{
    const char *family_name = clmlp_kernel_families[family_index]->name;
    bool is_float64 = cases[case_index].precision == CLMLP_PRECISION_FLOAT64;
    if (is_float64 && !get_test_device()->info.float64) {
        printf("%s: the device has no float64, so that case does not run\n", family_name);
        return false;
    }
    uint64_t seed = clmlp_derive_seed(read_environment_integer("CLMLP_TEST_SEED", 0),
                                      tuning_index * CLMLP_ARRAY_LENGTH(cases) + case_index);
    clmlp_net *net =
        create_net(cases[case_index].create_model(&seed),
                   (clmlp_net_options){.route = clmlp_kernel_families[family_index]->route,
                                       .precision = cases[case_index].precision,
                                       .profile = profile_name});
    enable_only_kernel_family(&net->profile, family_name);
    if (cases[case_index].reduce_planner_limits)
        cases[case_index].reduce_planner_limits(&net->profile);
    if (!try_add_pipeline(net, family_index, tuning_index > 0, &seed))
        return false;
    double max_error = is_float64 ? MAX_FLOAT64_ERROR : MAX_FLOAT32_ERROR;
    size_t run_count = 0;
    max_error = cases[case_index].max_error ? cases[case_index].max_error : max_error;
    for (size_t i = cases[case_index].first_row_count_index; i < CLMLP_ARRAY_LENGTH(row_counts);
         i++) {
        if (!cases[case_index].first_row_count_index &&
            row_counts[i] != read_environment_integer("CLMLP_TEST_ROWS", row_counts[i]))
            continue;
        run_count++;
        double error = measure_error(net, row_counts[i]);
        ck_assert_msg(error <= max_error, "%s on %s, case '%s', tuning %zu, %zu rows: error %g",
                      family_name, profile_name, cases[case_index].name, tuning_index,
                      row_counts[i], error);
    }
    ck_assert_msg(run_count, "CLMLP_TEST_ROWS is not one of the suite's row counts");
    if (tuning_index == 0 && read_environment_integer("CLMLP_TEST_TIMING", 0))
        print_timing(net, family_name, cases[case_index].name,
                     read_environment_integer("CLMLP_TEST_TIMING", 0));
    return true;
}

static void run_cases(size_t family_index, const char *profile_name)
{
    size_t planned_case_count = 0;
    for (size_t i = 0; i < CLMLP_ARRAY_LENGTH(cases); i++) {
        planned_case_count += run_case(family_index, profile_name, i, 0);
        for (size_t tuning_index = 1;
             tuning_index <= read_environment_integer("CLMLP_TEST_TUNINGS", 0); tuning_index++)
            run_case(family_index, profile_name, i, tuning_index);
    }
    ck_assert_msg(planned_case_count >= MIN_CASE_COUNT, "%s on %s ran only %zu cases",
                  clmlp_kernel_families[family_index]->name, profile_name, planned_case_count);
}

START_TEST(kernel_family_matches_float64_reference)
{
    const char *profile_name = choose_profile((size_t)_i);
    if (profile_name)
        run_cases((size_t)_i, profile_name);
}
END_TEST

Suite *families_suite(void)
{
    int family_count = 0;
    while (clmlp_kernel_families[family_count])
        family_count++;
    Suite *suite = suite_create("families");
    tcase_add_loop_test(add_test_case(suite), kernel_family_matches_float64_reference, 0,
                        family_count);
    return suite;
}
