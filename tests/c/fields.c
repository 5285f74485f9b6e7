/* Input encodings, expressions, and losses of several terms. */
#include "base/os.h"
#include "trainers.h"

#include <unistd.h>

static clmlp_model *create_empty_model(size_t input_width)
{
    clmlp_model *model;
    ASSERT_OK(clmlp_model_create(input_width, &model, &err));
    return register_model_for_teardown(model);
}

static void add_tanh_layers(clmlp_model *model, const size_t *widths)
{
    for (; *widths; widths++)
        ASSERT_OK(clmlp_model_add_random_dense(model, *widths,
                                               widths[1] ? CLMLP_TANH : CLMLP_IDENTITY,
                                               CLMLP_INITIALISE_AUTO, 0, &err));
}

/* The table's values are large enough to matter, and its last levels are hashed. */
static clmlp_model *create_hash_grid_model(size_t axis_count, bool uses_smoothstep)
{
    clmlp_model *model = create_empty_model(axis_count);
    ASSERT_OK(clmlp_model_add_activation(model, CLMLP_SIGMOID, 0, &err));
    clmlp_hash_grid_options options = {sizeof options, 3, 2, 1 + axis_count, 1, 4, uses_smoothstep};
    ASSERT_OK(clmlp_model_add_hash_grid(model, &options, &err));
    clmlp_tensor *table = model->parameters[0].tensor;
    ck_assert(clmlp_model_parameter(model, 0).is_hash_grid);
    for (size_t i = 0; i < table->count; i++)
        clmlp_tensor_set(table, i, clmlp_tensor_get(table, i) * 2000);
    add_tanh_layers(model, LAYER_WIDTHS(12, 1));
    return model;
}

static void add_burgers_residual(clmlp_model *model)
{
    ASSERT_OK(clmlp_model_add_expression(model, "du", "gradient(output, input)", &err));
    ASSERT_OK(clmlp_model_add_expression(
        model, "residual", "du[1] + output * du[0] - 0.01 / pi * gradient(du[0], input)[0]", &err));
}

/* Output k + 1 must be the gradient of output k's first column. */
START_TEST(hash_grid_has_first_and_second_derivatives)
{
    enum { ROW_COUNT = 5 };
    size_t axis_count = 1 + (size_t)_i % 4;
    clmlp_model *model = create_hash_grid_model(axis_count, _i / 4);
    ASSERT_OK(clmlp_model_add_expression(model, "first", "gradient(output, input)", &err));
    ASSERT_OK(clmlp_model_add_expression(model, "second", "gradient(first[0], input)", &err));
    batch *reference_batch = create_random_batch(model, CLMLP_FLOAT64, ROW_COUNT);
    batch *perturbed_batch = create_random_batch(model, CLMLP_FLOAT64, ROW_COUNT);
    ASSERT_OK(batch_evaluate_reference(reference_batch, reference_batch, &err));
    for (size_t k = 0; k < 2; k++) {
        double weights[ROW_COUNT * 4] = {0};
        for (size_t row = 0; row < ROW_COUNT; row++)
            weights[row * (k ? axis_count : 1)] = 1;
        for (size_t i = 0; i < ROW_COUNT * axis_count; i++)
            ASSERT_NEAR(((double *)reference_batch->outputs[k + 1])[i],
                        compute_central_difference(
                            perturbed_batch, (double *)perturbed_batch->inputs[0] + i, k, weights),
                        1e-7);
    }
    assert_matches_reference(
        create_net_on_device(open_test_device("host"), model, (clmlp_net_options){0}), model, 37);
    if (_i == 5)
        assert_matches_reference(create_net(model, (clmlp_net_options){0}), model, 37);
}
END_TEST

START_TEST(saved_hash_grid_loads_as_one_operation)
{
    char path[] = "/tmp/clmlp-grid-XXXXXX.onnx";
    ck_assert_int_eq(close(mkstemps(path, 5)), 0);
    clmlp_model *model = create_hash_grid_model(3, _i);
    clmlp_model *loaded;
    ASSERT_OK(clmlp_model_add_expression(model, "normal", "gradient(output, input)", &err));
    ASSERT_OK(clmlp_model_save(model, path, &err));
    ASSERT_OK(clmlp_model_load(path, NULL, &loaded, &err));
    clmlp_file_remove(path);
    assert_models_equivalent(model, register_model_for_teardown(loaded), 1e-7);
    size_t grid_count = 0;
    for (size_t i = 0; i < loaded->op_count; i++)
        grid_count += loaded->ops[i].kind == OP_GRID;
    ck_assert_uint_eq(grid_count, 4);
    /* A derivative that had its own copy of a layer's weights would not follow them in training. */
    size_t layer_count = 0;
    for (const clmlp_op *op = loaded->ops; op < loaded->ops + loaded->op_count; op++)
        layer_count +=
            op->kind == OP_DENSE && loaded->parameters[op->operands[1].index].source.name;
    ck_assert_uint_eq(layer_count, 4);
}
END_TEST

/* The residual has the table and each layer in a value and in two orders of derivative. */
START_TEST(pde_residual_of_hash_grid_has_weight_gradients)
{
    clmlp_model *model = create_hash_grid_model(2, true);
    add_burgers_residual(model);
    clmlp_trainer *trainer =
        create_trainer(model, (clmlp_trainer_options){.output = "residual", .reproducible = _i});
    assert_gradient_matches_finite_differences(trainer, 35);
    clmlp_trainer_destroy(trainer);
}
END_TEST

/* tests/models/make_field_steps.py describes the files. */
START_TEST(ten_steps_match_pytorch)
{
    enum { STEP_COUNT = 10, ROW_COUNT = 37, TARGET_WIDTH = 3 };
    bool has_grid = _i;
    size_t input_width = has_grid ? 3 : 2;
    clmlp_model *model = create_empty_model(input_width);
    clmlp_hash_grid_options grid = {sizeof grid, 4, 2, 8, 3, 40};
    if (has_grid)
        ASSERT_OK(clmlp_model_add_hash_grid(model, &grid, &err));
    add_tanh_layers(model, has_grid ? LAYER_WIDTHS(12, 3) : LAYER_WIDTHS(12, 9, 1));
    if (!has_grid)
        add_burgers_residual(model);
    const clmlp_loss_term terms[] = {{"residual"},
                                     {"output", .weight = 10, .has_row_weights = true}};
    clmlp_trainer *trainer =
        create_trainer(model, (clmlp_trainer_options){.learning_rate = 0.01,
                                                      .epsilon = 1e-15,
                                                      .terms = terms,
                                                      .term_count = has_grid ? 0 : 2});

    static float values[8192];
    FILE *file = fopen(has_grid ? EXPORTED_MODEL_DIRECTORY "/../steps/hash_grid.bin"
                                : EXPORTED_MODEL_DIRECTORY "/../steps/burgers.bin",
                       "rb");
    ck_assert_ptr_nonnull(file);
    size_t value_count = fread(values, sizeof *values, CLMLP_ARRAY_LENGTH(values), file);
    fclose(file);
    const float *targets = values + input_width * STEP_COUNT * ROW_COUNT;
    for (size_t step = 0; step < STEP_COUNT; step++, targets += (size_t)ROW_COUNT * TARGET_WIDTH) {
        clmlp_examples examples = {CLMLP_FLOAT32,
                                   (const void *[]){values + step * ROW_COUNT * input_width},
                                   targets, ROW_COUNT};
        ASSERT_OK(clmlp_trainer_step(trainer, &examples, NULL, &err));
    }
    const float *expected = targets;
    model = get_trained_model(trainer);
    for (size_t i = 0; i < model->parameter_count; i++)
        for (size_t k = 0; k < model->parameters[i].tensor->count; k++)
            ASSERT_NEAR(clmlp_tensor_get(model->parameters[i].tensor, k), *expected++, 2e-5);
    ck_assert_ptr_eq(expected, values + value_count);
    clmlp_trainer_destroy(trainer);
}
END_TEST

/* Four Gauss-Legendre nodes in z and eight angles integrate products of degree 3 exactly. */
START_TEST(spherical_harmonics_are_orthonormal)
{
    enum { HARMONIC_COUNT = 16, ANGLE_COUNT = 8 };
    clmlp_model *model = create_empty_model(3);
    ASSERT_OK(clmlp_model_add_spherical_harmonics(model, 4, &err));
    double inner_products[HARMONIC_COUNT][HARMONIC_COUNT] = {0};
    for (int i = 0; i < 4 * ANGLE_COUNT; i++) {
        double sign = i & 1 ? 1 : -1;
        double z = (i & 2 ? 1 : -1) * sqrt((3 - 2 * sign * sqrt(1.2)) / 7);
        double angle = 2 * M_PI * (i >> 2) / ANGLE_COUNT;
        double direction[] = {sqrt(1 - z * z) * cos(angle), sqrt(1 - z * z) * sin(angle), z};
        double y[HARMONIC_COUNT];
        ASSERT_OK(
            clmlp_model_evaluate(model, (const double *[]){direction}, (double *[]){y}, 1, &err));
        for (int k = 0; k < HARMONIC_COUNT * HARMONIC_COUNT; k++)
            inner_products[k / HARMONIC_COUNT][k % HARMONIC_COUNT] +=
                y[k / HARMONIC_COUNT] * y[k % HARMONIC_COUNT] * (18 + sign * sqrt(30)) / 36 * 2 *
                M_PI / ANGLE_COUNT;
    }
    for (int k = 0; k < HARMONIC_COUNT * HARMONIC_COUNT; k++)
        ASSERT_NEAR(inner_products[k / HARMONIC_COUNT][k % HARMONIC_COUNT],
                    k / HARMONIC_COUNT == k % HARMONIC_COUNT, 1e-6);
}
END_TEST

START_TEST(expressions_follow_precedence_and_report_errors)
{
    static const char *const invalid_cases[][2] = {{"", "character 1"},
                                                   {"input +", "expected a number"},
                                                   {"inptu", "'inptu'"},
                                                   {"input[3]", "outside the 3"},
                                                   {"input[0:2] * input", "2 and 3"},
                                                   {"sin(1, 2)", "takes 2"},
                                                   {"(input", "expected ')'"},
                                                   {"input 2", "an operator"},
                                                   {"gradient(input, input)", "one column"}};
    clmlp_model *model = create_empty_model(3);
    size_t op_count = model->op_count;
    for (size_t i = 0; i < CLMLP_ARRAY_LENGTH(invalid_cases); i++)
        ASSERT_FAILS_WITH(clmlp_model_add_expression(model, "y", invalid_cases[i][0], &err),
                          CLMLP_ERROR_ARGUMENT, invalid_cases[i][1]);
    ck_assert(model->op_count == op_count && model->output_count == 1);
    ASSERT_OK(clmlp_model_add_expression(
        model, "y", "-input[0]^2 - 2^3^2 / 4 / 2 - max(1, sum('input'[1:3])) * .5e1", &err));
    double output[3];
    double y;
    ASSERT_OK(clmlp_model_evaluate(model, (const double *[]){(double[]){3, 4, 5}},
                                   (double *[]){output, &y}, 1, &err));
    ck_assert_double_eq(y, -9 - 64 - 45);
}
END_TEST

Suite *fields_suite(void)
{
    Suite *suite = suite_create("fields");
    TCase *tests = add_test_case(suite);
    tcase_add_loop_test(tests, hash_grid_has_first_and_second_derivatives, 0, 8);
    tcase_add_loop_test(tests, saved_hash_grid_loads_as_one_operation, 0, 2);
    tcase_add_loop_test(tests, pde_residual_of_hash_grid_has_weight_gradients, 0, 2);
    tcase_add_loop_test(tests, ten_steps_match_pytorch, 0, 2);
    tcase_add_test(tests, spherical_harmonics_are_orthonormal);
    tcase_add_test(tests, expressions_follow_precedence_and_report_errors);
    return suite;
}
