/* Checks each pointwise function on the device at ordinary, extreme and special values, and on a
 * sweep of float32 bit patterns. CLMLP_TEST_SWEEP_ROW_COUNT sets the sweep's row count and enables
 * printing of the maximum errors. */
#include "instruction_sets.h"

#include <float.h>
#include <stdio.h>

enum {
    FUNCTIONS_PER_TEST = 17,
    TYPICAL_VALUE_ROW_COUNT = 200,
    ALTERNATING_MAGNITUDE_ROW_COUNT = 32,
    SHUFFLED_SPECIAL_VALUE_ROW_COUNT = 1024,
    DEFAULT_BIT_PATTERN_ROW_COUNT = 256
};

static const float magnitudes[] = {0,    1e-42F, 1e-30F, 1e-6F, 1e-3F,   0.5F,     1,
                                   2.5F, 9,      20,     50,    87,      88.5F,    104,
                                   1e3F, 9e3F,   1e10F,  1e30F, FLT_MAX, INFINITY, NAN};

enum { SPECIAL_VALUE_COUNT = 2 * CLMLP_ARRAY_LENGTH(magnitudes) };

static float get_special_value(size_t i)
{
    return i % 2 ? -magnitudes[i / 2] : magnitudes[i / 2];
}

/* Returns the maximum relative error. The reference is rounded to the batch's type, so that
 * unavoidable float32 overflow is not an error. */
static double assert_function_matches_reference(const batch *b, size_t output_index,
                                                clmlp_function function)
{
    double max_error = 0;
    for (size_t row = 0; row < b->row_count; row++) {
        double x = clmlp_element_get(b->type, b->inputs[0], row);
        double expected = clmlp_evaluate_function(function, (double[]){x, 2, 0.5});
        expected = b->type == CLMLP_FLOAT32 ? (float)expected : expected;
        double actual = batch_get_output(b, output_index, row, 0);
        /* For the indeterminate form 0 * infinity, both the limit and NaN are accepted. */
        if (isinf(x) && (isnan(expected) || (expected == 0 && isnan(actual))))
            continue;
        /* OpenCL allows a device to flush denormals to zero. */
        double expected_if_flushed =
            clmlp_evaluate_function(function, (double[]){copysign(0, x), 2, 0.5});
        double error = compute_relative_error(actual, expected, fabs(expected));
        if (b->type == CLMLP_FLOAT32 && fabs(x) < FLT_MIN)
            error = fmin(error, compute_relative_error(actual, expected_if_flushed,
                                                       fabs(expected_if_flushed)));
        if (!(error <= (b->type == CLMLP_FLOAT32 ? 2e-6 : 4e-15)))
            ck_abort_msg("%s(%.9g) = %.17g, expected %.17g", clmlp_functions[function].name, x,
                         actual, expected);
        max_error = fmax(max_error, error);
    }
    return max_error;
}

static void fill_inputs(batch *b)
{
    size_t row = 0;
    for (; row < TYPICAL_VALUE_ROW_COUNT; row++)
        clmlp_element_set(b->type, b->inputs[0], row,
                          clmlp_element_get(b->type, b->inputs[0], row) * (row % 2 ? 1 : 6));
    for (size_t i = 0; i < SPECIAL_VALUE_COUNT; i++)
        clmlp_element_set(b->type, b->inputs[0], row++, get_special_value(i));
    /* Adjacent rows share a vector, and its lanes must not affect each other. */
    for (size_t i = 0; i < ALTERNATING_MAGNITUDE_ROW_COUNT; i++)
        clmlp_element_set(b->type, b->inputs[0], row++, i % 2 ? 1e-20 : 1e20);
    for (uint32_t i = 0; i < SHUFFLED_SPECIAL_VALUE_ROW_COUNT; i++)
        clmlp_element_set(b->type, b->inputs[0], row++,
                          get_special_value((i * i * 0x9e3779b9U >> 16) % SPECIAL_VALUE_COUNT));
    /* A golden-ratio increment distributes the bit patterns evenly for any row count. */
    for (uint32_t bits = 0; row < b->row_count; bits += 0x9e3779b9U) {
        float x;
        memcpy(&x, &bits, sizeof x);
        clmlp_element_set(b->type, b->inputs[0], row++, x);
    }
}

enum { TESTS_PER_PRECISION = (FN_COUNT + FUNCTIONS_PER_TEST - 1) / FUNCTIONS_PER_TEST };

/* Iterations from TESTS_PER_PRECISION onwards use float64. */
START_TEST(functions_match_reference)
{
    const char *bit_pattern_count_text = getenv("CLMLP_TEST_SWEEP_ROW_COUNT");
    bool is_float64 = _i >= TESTS_PER_PRECISION;
    SKIP_IF_UNSUPPORTED_FLOAT64(is_float64);
    clmlp_function first_function = (clmlp_function)(_i % TESTS_PER_PRECISION * FUNCTIONS_PER_TEST);
    size_t function_count = clmlp_min(FUNCTIONS_PER_TEST, FN_COUNT - first_function);
    clmlp_builder b = clmlp_builder_create(is_float64 ? CLMLP_FLOAT64 : CLMLP_FLOAT32, &err);
    clmlp_operand x = add_input(&b, 1);
    for (clmlp_function f = first_function; f < first_function + function_count; f++)
        add_output(&b, BUILD_MAP(&b, f, x, clmlp_make_scalar(2), clmlp_make_scalar(0.5)));
    clmlp_model *model = finish_model(&b);

    size_t bit_pattern_row_count = bit_pattern_count_text
                                       ? strtoull(bit_pattern_count_text, NULL, 10)
                                       : DEFAULT_BIT_PATTERN_ROW_COUNT;
    batch *samples = create_random_batch(
        model, model->precision,
        TYPICAL_VALUE_ROW_COUNT + SPECIAL_VALUE_COUNT + ALTERNATING_MAGNITUDE_ROW_COUNT +
            SHUFFLED_SPECIAL_VALUE_ROW_COUNT + bit_pattern_row_count);
    fill_inputs(samples);
    for (size_t instruction_set_index = 0;
         try_select_instruction_set(get_test_device(), instruction_set_index);
         instruction_set_index++) {
        ASSERT_OK(batch_run_on_net(samples, create_net(model, (clmlp_net_options){0}), &err));
        for (clmlp_function f = first_function; f < first_function + function_count; f++) {
            double max_error = assert_function_matches_reference(samples, f - first_function, f);
            if (bit_pattern_count_text)
                printf("%s %s %.2g\n", clmlp_type_name(samples->type), clmlp_functions[f].name,
                       max_error);
        }
    }
}
END_TEST

Suite *functions_suite(void)
{
    Suite *suite = suite_create("functions");
    tcase_add_loop_test(add_test_case(suite), functions_match_reference, 0,
                        2 * TESTS_PER_PRECISION);
    return suite;
}
