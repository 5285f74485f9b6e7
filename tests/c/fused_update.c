/* The launch that reduces, updates and packs. Each test runs on the device's own profile (_i = 0)
 * and on the matrix units (_i = 1). */
#include "spy.h"
#include "trainers.h"

enum { ROW_COUNT = 150 };

static clmlp_trainer *create_fused_trainer(const clmlp_model *model, bool uses_matrix_units,
                                           clmlp_trainer_options options)
{
    return uses_matrix_units ? create_matrix_unit_trainer(model, MATRIX_UNIT_PATH_FUSED, options)
                             : create_trainer(model, options);
}

/* The updates are large enough to change the scales of the packed weights. */
START_TEST(step_equals_separate_gradient_and_update)
{
    SKIP_IF_UNSUPPORTED_MATRIX_PATH(_i ? MATRIX_UNIT_PATH_FUSED : MATRIX_UNIT_PATH_NONE);
    clmlp_model *model = create_tied_weight_model(13, 20, FN_TANH, false);
    const clmlp_trainer_options options = {
        .optimiser = CLMLP_SGD, .learning_rate = 2, .momentum = 0.5, .weight_decay = 0.2};
    clmlp_trainer *trainer = create_fused_trainer(model, _i, options);
    clmlp_trainer *reference_trainer = create_fused_trainer(model, _i, options);
    batch *rows = create_random_batch(model, CLMLP_FLOAT32, ROW_COUNT);
    clmlp_examples examples = {CLMLP_FLOAT32, (const void *const *)rows->inputs, rows->inputs[0],
                               ROW_COUNT};
    for (size_t step = 0; step < 3; step++) {
        double loss;
        double expected_loss;
        ASSERT_OK(clmlp_trainer_gradient(reference_trainer, &examples, &expected_loss, &err));
        ASSERT_OK(clmlp_trainer_apply(reference_trainer, &err));
        call_counts.launch_count = 0;
        ASSERT_OK(clmlp_trainer_step(trainer, &examples, &loss, &err));
        ASSERT_NEAR(loss, expected_loss, 1e-6);
        if (step > 0 && !trainer->graphs[GRAPH_GRADIENT].net)
            ck_assert_uint_eq(call_counts.launch_count, 2);
    }
    ck_assert(!trainer->graphs[GRAPH_GRADIENT].net || (!_i && trainer->context.profile.is_gpu));
    assert_models_equivalent(get_trained_model(trainer), get_trained_model(reference_trainer),
                             1e-5);
    clmlp_trainer_destroy(trainer);
    clmlp_trainer_destroy(reference_trainer);
}
END_TEST

/* The output is sqrt(|grid(x)|) + sqrt(|(x - 0.5) W|), whose derivative is not finite where either
 * term is 0. The grid is 0 only at x = (0, 0), and the layer at x = (0.5, 0.5). */
static clmlp_model *create_singular_model(void)
{
    const clmlp_grid grid = {1, 1, 4, 1, 1};
    uint64_t seed = 1;
    clmlp_builder b = clmlp_builder_create(CLMLP_FLOAT32, &err);
    clmlp_operand x = add_input(&b, 2);
    clmlp_operand table = add_random_parameter(&b, 4, 2, 1, &seed);
    clmlp_operand weights = add_random_parameter(&b, 2, 0.7, 0.2, &seed);
    b.model->parameters[table.index].source.name = "initializer";
    clmlp_tensor_set(b.model->parameters[table.index].tensor, 0, 0);
    clmlp_operand terms[] = {clmlp_build_grid(&b, x, table, &grid),
                             clmlp_build_dense(&b, "layer",
                                               BUILD_MAP(&b, FN_SUB, x, clmlp_make_scalar(0.5)), 1,
                                               weights, false, CLMLP_NO_OPERAND)};
    for (size_t i = 0; i < 2; i++)
        terms[i] = BUILD_MAP(&b, FN_SQRT, BUILD_MAP(&b, FN_ABS, terms[i]));
    add_output(&b, BUILD_MAP(&b, FN_ADD, terms[0], terms[1]));
    return finish_model(&b);
}

START_TEST(non_finite_gradient_of_a_finite_loss_changes_no_weight)
{
    SKIP_IF_UNSUPPORTED_MATRIX_PATH(_i ? MATRIX_UNIT_PATH_FUSED : MATRIX_UNIT_PATH_NONE);
    static const float points[][2] = {{0, 0}, {0.5F, 0.5F}, {0.25F, 0.125F}};
    static const float target = 5;
    clmlp_model *model = create_singular_model();
    clmlp_trainer *trainer = create_fused_trainer(model, _i, (clmlp_trainer_options){0});
    clmlp_trainer *reference_trainer = create_fused_trainer(model, _i, (clmlp_trainer_options){0});
    ck_assert_uint_eq(clmlp_trainer_describe(trainer).frozen, 0);
    const void *x;
    clmlp_examples examples = {CLMLP_FLOAT32, &x, &target, 1};
    for (size_t i = 0; i < 2; i++) {
        x = points[i];
        ASSERT_FAILS_WITH(clmlp_trainer_step(trainer, &examples, NULL, &err), CLMLP_ERROR_DIVERGED,
                          "gradient is NaN");
    }
    x = points[2];
    ASSERT_OK(clmlp_trainer_step(trainer, &examples, NULL, &err));
    ASSERT_OK(clmlp_trainer_step(reference_trainer, &examples, NULL, &err));
    assert_models_equivalent(get_trained_model(trainer), get_trained_model(reference_trainer), 0);
    ck_assert(!_i || !trainer->graphs[GRAPH_GRADIENT].net);
    clmlp_trainer_destroy(trainer);
    clmlp_trainer_destroy(reference_trainer);
}
END_TEST

Suite *fused_update_suite(void)
{
    Suite *suite = suite_create("fused_update");
    TCase *tests = add_test_case(suite);
    tcase_add_loop_test(tests, step_equals_separate_gradient_and_update, 0, 2);
    tcase_add_loop_test(tests, non_finite_gradient_of_a_finite_loss_changes_no_weight, 0, 2);
    return suite;
}
