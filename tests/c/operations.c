/* The float64 reference of each reduction, and the types of values and elements. */
#include "differences.h"
#include "passes/adjoint.h"
#include "passes/passes.h"

static clmlp_model *create_reduction_model(clmlp_reduction reduction, size_t width,
                                           size_t group_count)
{
    clmlp_builder b = clmlp_builder_create(CLMLP_FLOAT64, &err);
    add_output(&b, clmlp_build_reduce(&b, reduction, add_input(&b, width), group_count));
    return finish_model(&b);
}

static const struct {
    clmlp_reduction reduction;
    double expected; /* for (1, 2, 3, 4) */
    double expected_for_negated;
    bool is_affine;
} reduction_cases[] = {
    {REDUCE_SUM, 10, -10, true},
    {REDUCE_MEAN, 2.5, -2.5, true},
    {REDUCE_MAX, 4, -1, false},
    {REDUCE_L2_NORM, 5.477225575051661, 5.477225575051661, false},
    {REDUCE_RMS, 2.7386127875258306, 2.7386127875258306, false},
};

START_TEST(reference_reduces_each_group_of_each_row)
{
    const double x[] = {1, 2, 3, 4, -1, -2, -3, -4, 0, 0, 0, 0, INFINITY, NAN, 1, 2};
    double y[4];
    clmlp_model *model = create_reduction_model(reduction_cases[_i].reduction, 8, 2);
    ASSERT_OK(clmlp_model_evaluate(model, (const double *[]){x}, (double *[]){y}, 2, &err));
    ASSERT_NEAR(y[0], reduction_cases[_i].expected, 1e-15);
    ASSERT_NEAR(y[1], reduction_cases[_i].expected_for_negated, 1e-15);
    ck_assert(y[2] == 0 && isnan(y[3]));
    ck_assert(clmlp_model_is_affine(model) == reduction_cases[_i].is_affine);
}
END_TEST

START_TEST(reference_norms_do_not_overflow_or_underflow)
{
    const double x[] = {3e200, 4e200, 3e-200, 4e-200, -INFINITY, 1};
    const double expected = _i ? 5 * M_SQRT1_2 : 5;
    double y[3];
    clmlp_model *model = create_reduction_model(_i ? REDUCE_RMS : REDUCE_L2_NORM, 2, 1);
    ASSERT_OK(clmlp_model_evaluate(model, (const double *[]){x}, (double *[]){y}, 3, &err));
    ASSERT_NEAR(y[0] / 1e200, expected, 1e-15);
    ASSERT_NEAR(y[1] / 1e-200, expected, 1e-15);
    ck_assert(y[2] == INFINITY);
}
END_TEST

/* clmlp_pass_lower_for_execution rewrites a norm with REDUCE_RMS. */
START_TEST(lowered_norm_matches_original_in_reference)
{
    clmlp_builder b = clmlp_builder_create(CLMLP_FLOAT64, &err);
    add_output(&b, clmlp_build_normalization(&b, add_input(&b, 12), 3, _i, 1e-5));
    clmlp_model *model = finish_model(&b);
    clmlp_model *lowered_model;
    ASSERT_OK(clmlp_pass_lower_for_execution(model, CLMLP_FLOAT64, false, &lowered_model, &err));
    assert_models_equivalent(model, register_model_for_teardown(lowered_model), 1e-14);
}
END_TEST

static clmlp_operand build_concat(clmlp_builder *b, clmlp_operand x, clmlp_operand y)
{
    return clmlp_build_gather(b, (clmlp_operand[]){x, y}, 2, NULL, 2);
}

START_TEST(builder_infers_value_types_and_passes_preserve_them)
{
    clmlp_builder b = clmlp_builder_create(CLMLP_FLOAT32, &err);
    clmlp_operand zero = clmlp_make_scalar(0);
    clmlp_operand x = add_input(&b, 1);
    clmlp_operand mask = BUILD_MAP(&b, FN_LESS, x, zero);
    clmlp_operand index = clmlp_build_argmax(&b, add_input(&b, 4), 1);
    const struct {
        clmlp_operand value;
        clmlp_value_domain expected;
    } cases[] = {
        {x, VALUE_REAL},
        {mask, VALUE_BOOLEAN},
        {index, VALUE_INDEX},
        {BUILD_MAP(&b, FN_LESS_EQUAL, x, zero), VALUE_BOOLEAN},
        {BUILD_MAP(&b, FN_EQUAL, index, index), VALUE_BOOLEAN},
        {BUILD_MAP(&b, FN_IDENTITY, mask), VALUE_BOOLEAN},
        {BUILD_MAP(&b, FN_WHERE, x, mask, mask), VALUE_BOOLEAN},
        {BUILD_MAP(&b, FN_WHERE, mask, index, index), VALUE_INDEX},
        {BUILD_MAP(&b, FN_WHERE, mask, index, mask), VALUE_REAL},
        {BUILD_MAP(&b, FN_WHERE, mask, mask, zero), VALUE_REAL},
        {build_concat(&b, index, index), VALUE_INDEX},
        {build_concat(&b, mask, x), VALUE_REAL},
        {BUILD_MAP(&b, FN_ADD, mask, mask), VALUE_REAL},
        {clmlp_build_reduce(&b, REDUCE_SUM, build_concat(&b, mask, mask), 1), VALUE_REAL},
    };
    for (size_t i = 0; i < CLMLP_ARRAY_LENGTH(cases); i++)
        add_output(&b, cases[i].value);
    clmlp_model *model = finish_model(&b);
    clmlp_model *lowered_model;
    ASSERT_OK(clmlp_pass_lower_for_execution(model, CLMLP_FLOAT32, true, &lowered_model, &err));
    register_model_for_teardown(lowered_model);
    for (size_t i = 0; i < CLMLP_ARRAY_LENGTH(cases); i++) {
        ck_assert_int_eq(model->ops[model->outputs[i].op_index].type, cases[i].expected);
        ck_assert_int_eq(lowered_model->ops[lowered_model->outputs[i].op_index].type,
                         cases[i].expected);
    }
}
END_TEST

START_TEST(no_gradient_is_built_for_boolean_or_index_values)
{
    clmlp_builder b = clmlp_builder_create(CLMLP_FLOAT64, &err);
    clmlp_operand x = add_input(&b, 3);
    clmlp_operand discrete =
        _i ? clmlp_build_argmax(&b, x, 1) : BUILD_MAP(&b, FN_LESS, clmlp_make_scalar(0), x);
    clmlp_operand factor = BUILD_MAP(&b, FN_ADD, discrete, clmlp_make_scalar(2));
    clmlp_operand y = BUILD_MAP(&b, FN_MUL, x, factor);
    clmlp_adjoint a;
    ck_assert(clmlp_adjoint_init(&b, &a));
    a.requires_gradient[x.index] = true;
    clmlp_adjoint_add_gradient(&a, y.index,
                               clmlp_adjoint_attach_constant_to_input(&a, clmlp_make_scalar(1)));
    clmlp_adjoint_backpropagate(&a);
    ck_assert(!clmlp_adjoint_has_gradient(&a, discrete.index));
    ck_assert(!clmlp_adjoint_has_gradient(&a, factor.index));
    add_output(&b, clmlp_adjoint_get_gradient(&a, x.index));
    clmlp_adjoint_destroy(&a);

    static const double expected[][3] = {{2, 3, 3}, {3, 3, 3}};
    double gradient[3];
    ASSERT_OK(clmlp_model_evaluate(finish_model(&b), (const double *[]){(double[]){-1, 5, 4}},
                                   (double *[]){gradient}, 1, &err));
    for (size_t i = 0; i < 3; i++)
        ASSERT_NEAR(gradient[i], expected[_i][i], 0);
}
END_TEST

static const struct {
    clmlp_type type;
    double value;
    double expected;
} element_cases[] = {
    {CLMLP_FLOAT32, 0.1, 0.1F},
    {CLMLP_FLOAT64, 0.1, 0.1},
    {CLMLP_FLOAT16, 0.1, 0x1.998p-4},
    {CLMLP_FLOAT16, 65520, INFINITY},
    {CLMLP_BFLOAT16, -0.1, -0x1.9ap-4},
    {CLMLP_BFLOAT16, 0x1.01p0, 1},               /* a tie */
    {CLMLP_BFLOAT16, 0x1.010000001p0, 0x1.02p0}, /* a tie after rounding to float32 */
    {CLMLP_BFLOAT16, 0x1.8p-133, 0x1p-132},
    {CLMLP_BFLOAT16, 0x1.ffp127, INFINITY},
    {CLMLP_BFLOAT16, NAN, NAN},
    {CLMLP_INT8, -3.9, -3},
    {CLMLP_INT8, 200, INT8_MAX},
    {CLMLP_INT8, -200, INT8_MIN},
    {CLMLP_INT16, -32767, -32767},
    {CLMLP_INT32, INFINITY, INT32_MAX},
    {CLMLP_INT64, -0x1p62, -0x1p62},
    {CLMLP_INT64, 0x1p63, 0x1p63},
    {CLMLP_INT64, NAN, -0x1p63},
    {CLMLP_UINT8, 200.5, 200},
    {CLMLP_UINT8, -1, 0},
    {CLMLP_UINT16, 1e9, UINT16_MAX},
    {CLMLP_UINT32, 4e9, 4e9},
    {CLMLP_UINT64, 0x1.8p63, 0x1.8p63},
    {CLMLP_BOOL, 256, 1},
    {CLMLP_BOOL, -0.0, 0},
    {CLMLP_STRING, 1, NAN},
};

START_TEST(element_set_converts_and_writes_only_its_element)
{
    for (size_t i = 0; i < CLMLP_ARRAY_LENGTH(element_cases); i++) {
        clmlp_type type = element_cases[i].type;
        _Alignas(double) uint8_t bytes[3 * sizeof(double)];
        memset(bytes, 0xa5, sizeof bytes);
        clmlp_element_set(type, bytes, 1, element_cases[i].value);
        double actual = clmlp_element_get(type, bytes, 1);
        ck_assert_msg(compute_relative_error(actual, element_cases[i].expected, 0) == 0,
                      "%a as %s is %a", element_cases[i].value, clmlp_type_name(type), actual);
        for (size_t k = 0; k < sizeof bytes; k++)
            ck_assert(bytes[k] == 0xa5 ||
                      (k / clmlp_get_type_size(type) == 1 && type != CLMLP_STRING));
    }
}
END_TEST

Suite *operations_suite(void)
{
    Suite *suite = suite_create("operations");
    TCase *tests = add_test_case(suite);
    tcase_add_loop_test(tests, reference_reduces_each_group_of_each_row, 0,
                        CLMLP_ARRAY_LENGTH(reduction_cases));
    tcase_add_loop_test(tests, reference_norms_do_not_overflow_or_underflow, 0, 2);
    tcase_add_loop_test(tests, lowered_norm_matches_original_in_reference, 0, 2);
    tcase_add_test(tests, builder_infers_value_types_and_passes_preserve_them);
    tcase_add_loop_test(tests, no_gradient_is_built_for_boolean_or_index_values, 0, 2);
    tcase_add_test(tests, element_set_converts_and_writes_only_its_element);
    return suite;
}
