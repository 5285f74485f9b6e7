/* Derivatives with respect to the inputs. Derivative models are checked against central differences
 * on the host, and then on the device against their float64 reference. */
#include "differences.h"

#include <stdio.h>

static clmlp_model *create_jacobian_model(const clmlp_model *model, const char *output,
                                          const char *input)
{
    clmlp_model *result;
    clmlp_derivative_options options = {sizeof options, input, output, true};
    ASSERT_OK(clmlp_model_jacobian(model, &options, &result, &err));
    return register_model_for_teardown(result);
}

static clmlp_model *create_vjp_model(const clmlp_model *model)
{
    clmlp_model *result;
    ASSERT_OK(clmlp_model_vjp(model, NULL, &result, &err));
    return register_model_for_teardown(result);
}

/* Evaluates `model` on the inputs of `b`. Any additional inputs are random. */
static batch *evaluate_on_same_inputs(const batch *b, const clmlp_model *model)
{
    batch *result = create_random_batch(model, CLMLP_FLOAT64, b->row_count);
    for (size_t i = 0; i < b->info.inputs; i++)
        memcpy(result->inputs[i], b->inputs[i],
               b->row_count * clmlp_model_input(model, i)->width * sizeof(double));
    ASSERT_OK(batch_evaluate_reference(result, result, &err));
    return result;
}

static clmlp_model *create_verified_jacobian(batch *b, size_t output_index, size_t input_index)
{
    const clmlp_port *x = clmlp_model_input(b->model, input_index);
    const clmlp_port *y = clmlp_model_output(b->model, output_index);
    clmlp_model *jacobian = create_jacobian_model(b->model, y->name, x->name);
    const double *actual = evaluate_on_same_inputs(b, jacobian)->outputs[0];
    double *unit_vector = calloc(y->width, sizeof *unit_vector);
    for (size_t j = 0; j < y->width; j++) {
        memset(unit_vector, 0, y->width * sizeof *unit_vector);
        unit_vector[j] = 1;
        for (size_t i = 0; i < x->width; i++)
            ASSERT_NEAR(actual[j * x->width + i],
                        compute_central_difference(b, (double *)b->inputs[input_index] + i,
                                                   output_index, unit_vector),
                        1e-6);
    }
    free(unit_vector);
    return jacobian;
}

static clmlp_model *create_elementwise_model(clmlp_function function, size_t width)
{
    clmlp_builder b = clmlp_builder_create(CLMLP_FLOAT64, &err);
    clmlp_operand operands[] = {add_input(&b, width), clmlp_make_scalar(0.25),
                                clmlp_make_scalar(0.5)};
    bool has_tensor_operands =
        !clmlp_functions[function].attributes[0].name || function == FN_LEAKY_RELU;
    for (size_t k = 1; has_tensor_operands && k < clmlp_functions[function].arity; k++)
        operands[k] = add_input(&b, k == 1 ? width : 1);
    add_output(&b, clmlp_build_map(&b, function, operands));
    return finish_model(&b);
}

START_TEST(every_function_has_two_derivatives)
{
    for (clmlp_function f = 0; f < FN_COUNT; f++) {
        batch *b = create_random_batch(create_elementwise_model(f, 6), CLMLP_FLOAT64, 1);
        /* A cast has the derivative of the identity, unlike its finite differences. */
        if (clmlp_function_is_cast(f)) {
            assert_models_equivalent(
                create_jacobian_model(b->model, NULL, NULL),
                create_jacobian_model(create_elementwise_model(FN_IDENTITY, 6), NULL, NULL), 0);
            continue;
        }
        double *x = b->inputs[0];
        bool has_bounded_domain = f == FN_ASIN || f == FN_ACOS || f == FN_ATANH || f == FN_TAN;
        bool has_positive_domain = f == FN_ACOSH || f == FN_LOG || f == FN_SQRT || f == FN_POW;
        for (size_t i = 0; i < 6; i++)
            x[i] = has_bounded_domain    ? 0.3 * (double)i - 0.8
                   : has_positive_domain ? 1.1 + (double)i
                                         : 1.41 * (double)i - 3.6;
        for (size_t input = 0; input < b->info.inputs; input++) {
            batch *first_derivative =
                evaluate_on_same_inputs(b, create_verified_jacobian(b, 0, input));
            for (size_t second_input_index = 0; second_input_index < b->info.inputs;
                 second_input_index++)
                if (!clmlp_model_input(first_derivative->model, second_input_index)->unused)
                    create_verified_jacobian(first_derivative, 0, second_input_index);
        }
    }
}
END_TEST

#define LIST_REDUCTION(reduction, name) reduction,
static const clmlp_reduction reductions[] = {CLMLP_FOR_EACH_REDUCTION(LIST_REDUCTION)};

static clmlp_model *create_reduction_model(clmlp_reduction reduction, size_t width,
                                           size_t group_count)
{
    clmlp_builder b = clmlp_builder_create(CLMLP_FLOAT64, &err);
    add_output(&b, clmlp_build_reduce(&b, reduction, add_input(&b, width), group_count));
    return finish_model(&b);
}

START_TEST(every_reduction_has_two_derivatives)
{
    for (size_t group_count = 1; group_count <= 3; group_count++) {
        batch *b = create_random_batch(create_reduction_model(reductions[_i], 6, group_count),
                                       CLMLP_FLOAT64, 1);
        create_verified_jacobian(evaluate_on_same_inputs(b, create_verified_jacobian(b, 0, 0)), 0,
                                 0);
    }
}
END_TEST

START_TEST(norm_reductions_have_zero_gradient_at_zero)
{
    clmlp_model *model = create_reduction_model(_i ? REDUCE_RMS : REDUCE_L2_NORM, 2, 1);
    double gradient[] = {NAN, NAN};
    ASSERT_OK(clmlp_model_evaluate(create_jacobian_model(model, NULL, NULL),
                                   (const double *[]){(double[]){0, 0}}, (double *[]){gradient}, 1,
                                   &err));
    ck_assert(gradient[0] == 0 && gradient[1] == 0);
}
END_TEST

START_TEST(random_graphs_have_jacobians_and_hessians)
{
    for (uint64_t seed = 0; seed < 60; seed++) {
        batch *b = create_random_batch(create_random_graph(seed, 12, 4), CLMLP_FLOAT64, 1);
        for (size_t input = 0; input < 2; input++) {
            const clmlp_model *jacobian = create_verified_jacobian(b, seed % 2, input);
            size_t width = clmlp_model_input(b->model, input)->width;
            if (width * clmlp_model_output(jacobian, 0)->width < 300 &&
                !clmlp_model_input(jacobian, input)->unused)
                create_verified_jacobian(evaluate_on_same_inputs(b, jacobian), 0, input);
        }
    }
}
END_TEST

START_TEST(random_graphs_have_vector_jacobian_products)
{
    for (uint64_t seed = 100; seed < 160; seed++) {
        batch *b = create_random_batch(create_random_graph(seed, 16, 4), CLMLP_FLOAT64, 2);
        const batch *vjp = evaluate_on_same_inputs(b, create_vjp_model(b->model));
        /* The last output is an ARGMAX index, but its port is floating-point. */
        ck_assert(vjp->info.inputs == 2 + 4 && vjp->info.outputs == 4 + 2);
        for (size_t input = 0; input < 2; input++) {
            for (size_t i = 0; i < b->row_count * clmlp_model_input(b->model, input)->width; i++) {
                double expected = 0;
                for (size_t output = 0; output < 3; output++)
                    expected += compute_central_difference(b, (double *)b->inputs[input] + i,
                                                           output, vjp->inputs[2 + output]);
                ASSERT_NEAR(((double *)vjp->outputs[4 + input])[i], expected, 1e-6);
            }
        }
    }
}
END_TEST

START_TEST(derivative_nets_match_reference)
{
    clmlp_model *model = create_random_graph((uint64_t)_i + 4, 6, 4);
    if (_i % 3 == 0)
        model = create_vjp_model(model);
    else if (_i % 3 == 1)
        model = create_jacobian_model(
            create_jacobian_model(
                create_random_mlp(LAYER_WIDTHS(2, 8 + _i, 3), CLMLP_GELU, CLMLP_SOFTMAX), NULL,
                NULL),
            NULL, NULL);
    else
        model = _i % 4 < 2 ? create_vjp_model(create_vjp_model(model))
                           : create_jacobian_model(model, "y0", "x1");
    assert_matches_reference(
        create_net(model,
                   (clmlp_net_options){.route = _i % 2 ? CLMLP_ROUTE_MATVEC : CLMLP_ROUTE_FUSED}),
        model, _i % 2 ? 3 : 35);
}
END_TEST

enum { CASE_WIDTH = 4 };

static clmlp_operand build_divide_by_norm(clmlp_builder *b, clmlp_operand x, clmlp_operand norm)
{
    return BUILD_MAP(b, FN_DIV, x, BUILD_MAP(b, FN_MAX, norm, clmlp_make_scalar(0.125)));
}

/* Each expected value is PyTorch's gradient of the sum of the case's outputs. */
START_TEST(gradients_at_singular_points_match_pytorch)
{
    static const struct {
        float x[CASE_WIDTH];
        double expected[CASE_WIDTH];
    } cases[] = {
        {{0, 0, 0, 0}, {0, 0, 0, 0}},                /* norm */
        {{0, 0, 0, 0}, {8, 8, 8, 8}},                /* normalised */
        {{2, -1, 2, 1}, {0.5, 0, 0.5, 0}},           /* reduce max */
        {{0, 1, -1, 0}, {0.5, 1, -1, 0.5}},          /* maximum(x, abs(x)) */
        {{-1, 1, 0, 2}, {1, 1, 1, 0}},               /* clamp to [-1, 1] */
        {{0, -0.0F, 1e-30F, -1}, {0, 0, 1, 0}},      /* relu */
        {{0, -1, 1, 0}, {0.25, 0.25, 1, 0.25}},      /* leaky_relu */
        {{0, -1e30F, 1e30F, -200}, {0.25, 0, 1, 0}}, /* elu */
        {{50, -50, 1e30F, -1e30F}, {0, 0, 0, 0}},    /* tanh */
        {{200, -200, 1e30F, -1e30F}, {0, 0, 0, 0}},  /* sigmoid */
        {{200, -200, 1e30F, -1e30F}, {1, 0, 1, 0}},  /* gelu, and the four after it */
    };
    static const clmlp_function functions[] = {FN_RELU,    FN_LEAKY_RELU, FN_ELU,       FN_TANH,
                                               FN_SIGMOID, FN_GELU,       FN_GELU_TANH, FN_SILU,
                                               FN_MISH,    FN_SOFTPLUS};
    enum { CASE_COUNT = 5 + CLMLP_ARRAY_LENGTH(functions) };
    clmlp_builder b = clmlp_builder_create(CLMLP_FLOAT32, &err);
    clmlp_operand input = add_input(&b, (size_t)CASE_COUNT * CASE_WIDTH);
    clmlp_operand results[CASE_COUNT];
    for (uint32_t i = 0, offset = 0; i < CASE_COUNT; i++, offset += CASE_WIDTH) {
        clmlp_operand x = clmlp_build_gather(
            &b, &input, 1, (uint32_t[]){offset, offset + 1, offset + 2, offset + 3}, CASE_WIDTH);
        clmlp_operand norm = BUILD_MAP(
            &b, FN_SQRT, clmlp_build_reduce(&b, REDUCE_SUM, BUILD_MAP(&b, FN_MUL, x, x), 1));
        results[i] = i == 0   ? norm
                     : i == 1 ? build_divide_by_norm(&b, x, norm)
                     : i == 2 ? clmlp_build_reduce(&b, REDUCE_MAX, x, 1)
                     : i == 3 ? BUILD_MAP(&b, FN_MAX, x, BUILD_MAP(&b, FN_ABS, x))
                     : i == 4
                         ? BUILD_MAP(&b, FN_MIN, BUILD_MAP(&b, FN_MAX, x, clmlp_make_scalar(-1)),
                                     clmlp_make_scalar(1))
                         : BUILD_MAP(&b, functions[i - 5], x, clmlp_make_scalar(0.25));
    }
    clmlp_operand concatenated = clmlp_build_gather(&b, results, CASE_COUNT, NULL,
                                                    (size_t)(CASE_COUNT - 2) * CASE_WIDTH + 2);
    add_output(&b, clmlp_build_reduce(&b, REDUCE_SUM, concatenated, 1));
    clmlp_model *gradient = create_jacobian_model(finish_model(&b), NULL, NULL);

    batch *single_row_batch = create_random_batch(gradient, CLMLP_FLOAT32, 1);
    for (size_t i = 0; i < CASE_COUNT; i++)
        memcpy((float *)single_row_batch->inputs[0] + i * CASE_WIDTH,
               cases[clmlp_min(i, CLMLP_ARRAY_LENGTH(cases) - 1)].x, sizeof cases->x);
    ASSERT_OK(
        batch_run_on_net(single_row_batch, create_net(gradient, (clmlp_net_options){0}), &err));
    for (size_t i = 0; i < (size_t)CASE_COUNT * CASE_WIDTH; i++)
        ASSERT_NEAR(batch_get_output(single_row_batch, 0, 0, i),
                    cases[clmlp_min(i / CASE_WIDTH, CLMLP_ARRAY_LENGTH(cases) - 1)]
                        .expected[i % CASE_WIDTH],
                    1e-6);

    batch *hessian =
        create_random_batch(create_jacobian_model(gradient, NULL, NULL), CLMLP_FLOAT64, 1);
    ASSERT_OK(batch_evaluate_reference(single_row_batch, hessian, &err));
    for (size_t i = 0; i < clmlp_model_output(hessian->model, 0)->width; i++)
        ck_assert(isfinite(batch_get_output(hessian, 0, 0, i)));
}
END_TEST

/* One column is gathered thousands of times, and thousands of columns once each. */
START_TEST(repeated_column_gradient_has_linear_cost)
{
    enum { WIDTH = 5000 };
    static uint32_t columns[2 * WIDTH];
    for (uint32_t i = 0; i < WIDTH; i++)
        columns[(size_t)2 * i] = i;
    clmlp_builder b = clmlp_builder_create(CLMLP_FLOAT32, &err);
    clmlp_operand x = add_input(&b, WIDTH);
    add_output(&b, clmlp_build_reduce(
                       &b, REDUCE_SUM,
                       clmlp_build_gather(&b, &x, 1, columns, CLMLP_ARRAY_LENGTH(columns)), 1));
    batch *single_row_batch =
        create_random_batch(create_jacobian_model(finish_model(&b), NULL, NULL), CLMLP_FLOAT64, 1);
    ck_assert_uint_lt(single_row_batch->info.flops_per_row, (size_t)100 * WIDTH);
    ASSERT_OK(batch_evaluate_reference(single_row_batch, single_row_batch, &err));
    for (size_t i = 0; i < WIDTH; i++)
        ASSERT_NEAR(batch_get_output(single_row_batch, 0, 0, i), i ? 1 : WIDTH + 1, 0);
}
END_TEST

START_TEST(derivative_models_serialize_and_have_expected_ports)
{
    clmlp_model *model = create_vjp_model(
        create_vjp_model(create_random_mlp(LAYER_WIDTHS(3, 7, 4), CLMLP_SILU, CLMLP_SOFTMAX)));
    ck_assert_str_eq(clmlp_model_input(model, 1)->name, "output.gradient");
    ck_assert_str_eq(clmlp_model_input(model, 2)->name, "output.gradient2");
    char path[] = "/tmp/clmlp-test-XXXXXX";
    clmlp_model *loaded;
    ck_assert_int_eq(fclose(fdopen(mkstemp(path), "w")), 0);
    ASSERT_OK(clmlp_model_save(model, path, &err));
    ASSERT_OK(clmlp_model_load(path, NULL, &loaded, &err));
    remove(path);
    assert_models_equivalent(model, register_model_for_teardown(loaded), 1e-6);

    /* A constant Jacobian still has a used input. */
    model = create_jacobian_model(
        create_random_mlp(LAYER_WIDTHS(3, 2), CLMLP_IDENTITY, CLMLP_IDENTITY), NULL, NULL);
    const clmlp_port *port = clmlp_model_output(model, 0);
    ck_assert(!clmlp_model_input(model, 0)->unused && port->rank == 3 && port->shape[1] == 2 &&
              port->shape[2] == 3);
}
END_TEST

static void assert_distinct_port_names(const clmlp_model *model)
{
    for (size_t i = 0; i < model->input_count + model->output_count; i++)
        for (size_t k = 0; k < i; k++)
            ck_assert_str_ne(clmlp_get_port(model, i)->name, clmlp_get_port(model, k)->name);
}

/* The layers share a name, and the outputs' names differ only where a derived name truncates them.
 */
static clmlp_model *create_model_with_similar_names(void)
{
    uint64_t seed = 1;
    clmlp_builder b = clmlp_builder_create(CLMLP_FLOAT32, &err);
    clmlp_operand x = add_input(&b, 2);
    for (int i = 0; i < 2; i++) {
        char name[300];
        snprintf(name, sizeof name, "%0250d", i);
        clmlp_port port = clmlp_make_matrix_port(name, CLMLP_FLOAT32, 1);
        clmlp_build_output(&b, &port, BUILD_MAP(&b, FN_TANH, add_random_dense(&b, x, 1, &seed)));
    }
    return finish_model(&b);
}

START_TEST(composed_transforms_keep_port_names_unique_and_unchanged)
{
    enum { JACOBIAN, VJP, TRACE, TRANSFORM_COUNT };
    for (int transform_pair_index = 0; transform_pair_index < TRANSFORM_COUNT * TRANSFORM_COUNT;
         transform_pair_index++) {
        clmlp_model *model = _i ? create_model_with_similar_names()
                                : create_random_mlp(LAYER_WIDTHS(2, 2), CLMLP_TANH, CLMLP_TANH);
        for (int step = 0; step < 2; step++) {
            int transform = step ? transform_pair_index % TRANSFORM_COUNT
                                 : transform_pair_index / TRANSFORM_COUNT;
            clmlp_model *result;
            ASSERT_OK(transform == JACOBIAN ? clmlp_model_jacobian(model, NULL, &result, &err)
                      : transform == VJP    ? clmlp_model_vjp(model, NULL, &result, &err)
                                            : clmlp_model_trace(model, &result, &err));
            assert_distinct_port_names(register_model_for_teardown(result));
            size_t offset = transform == TRACE ? 2 * model->layer_count : 0;
            for (size_t i = 0; i < model->output_count; i++)
                ck_assert_str_eq(result->outputs[offset + i].port.name,
                                 model->outputs[i].port.name);
            for (size_t i = 0; i < model->input_count; i++)
                ck_assert_str_eq(result->inputs[i].port.name, model->inputs[i].port.name);
            model = result;
        }
    }
}
END_TEST

START_TEST(invalid_requests_are_rejected)
{
    clmlp_model *out;
    clmlp_model *model = create_random_mlp(LAYER_WIDTHS(1000, 1000), CLMLP_TANH, CLMLP_TANH);
    ASSERT_FAILS_WITH(clmlp_model_jacobian(model, NULL, &out, &err), CLMLP_ERROR_LIMIT,
                      "1000 by 1000");
    ASSERT_FAILS_WITH(clmlp_model_vjp(model, &(clmlp_derivative_options){.input = "z"}, &out, &err),
                      CLMLP_ERROR_ARGUMENT, "'z'");
    ck_assert_ptr_null(out);
}
END_TEST

Suite *derivatives_suite(void)
{
    Suite *suite = suite_create("derivatives");
    TCase *tests = add_test_case(suite);
    tcase_add_test(tests, every_function_has_two_derivatives);
    tcase_add_loop_test(tests, every_reduction_has_two_derivatives, 0,
                        CLMLP_ARRAY_LENGTH(reductions));
    tcase_add_loop_test(tests, norm_reductions_have_zero_gradient_at_zero, 0, 2);
    tcase_add_test(tests, random_graphs_have_jacobians_and_hessians);
    tcase_add_test(tests, random_graphs_have_vector_jacobian_products);
    tcase_add_loop_test(tests, derivative_nets_match_reference, 0, get_random_graph_count(2));
    tcase_add_test(tests, gradients_at_singular_points_match_pytorch);
    tcase_add_test(tests, repeated_column_gradient_has_linear_cost);
    tcase_add_test(tests, derivative_models_serialize_and_have_expected_ports);
    tcase_add_loop_test(tests, composed_transforms_keep_port_names_unique_and_unchanged, 0, 2);
    tcase_add_test(tests, invalid_requests_are_rejected);
    return suite;
}
