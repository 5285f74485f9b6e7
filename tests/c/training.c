/* Gradients with respect to the weights, and training steps. The CLI tests compare the optimisers
 * with PyTorch. */
#include "trainers.h"

START_TEST(random_graphs_have_weight_gradients)
{
    bool is_float64 = _i % 3 == 1;
    SKIP_IF_UNSUPPORTED_FLOAT64(is_float64);
    clmlp_model *model = create_random_graph((uint64_t)_i + 2, 10, 6);
    uint64_t seed = 1;
    clmlp_builder b = {model, &err};
    /* Append a dense layer, so that the output depends on a trainable parameter. */
    model->outputs[0].op_index =
        add_random_dense(&b, clmlp_make_op_result_operand(model->outputs[0].op_index),
                         model->outputs[0].port.width, &seed)
            .index;
    clmlp_trainer *trainer = create_trainer(
        model, (clmlp_trainer_options){.output = "y0",
                                       .precision = is_float64 ? CLMLP_PRECISION_FLOAT64
                                                               : CLMLP_PRECISION_MODEL,
                                       .route = _i % 2 ? CLMLP_ROUTE_MATVEC : CLMLP_ROUTE_FUSED});
    assert_gradient_matches_finite_differences(trainer, 35);
    clmlp_trainer_destroy(trainer);
}
END_TEST

/* The layers are wide enough for zero skipping. The wider model is too large for a fused step. */
START_TEST(tied_weight_gradients_accumulate_across_chunks_after_update)
{
    clmlp_trainer *trainer =
        create_trainer(create_tied_weight_model(19, _i ? 270 : 125, FN_RELU, true),
                       (clmlp_trainer_options){.learning_rate = 0.01, .route = CLMLP_ROUTE_FUSED});
    ck_assert_uint_eq(clmlp_trainer_describe(trainer).frozen, 0);
    /* That step stores too little for the limit below. The matrix_training suite gives it chunks.
     */
    trainer->matrix_unit_path_states[MATRIX_UNIT_PATH_FUSED] = PATH_UNAVAILABLE;
    /* This limits the tape to fewer than 100 rows, so that 131 rows need several chunks. */
    trainer->context.profile.caps.max_buffer_bytes = _i                                ? 400 << 10
                                                     : trainer->context.profile.is_gpu ? 200 << 10
                                                                                       : 24 << 10;
    assert_gradient_matches_finite_differences(trainer, 3);
    ASSERT_OK(clmlp_trainer_apply(trainer, &err));
    assert_gradient_matches_finite_differences(trainer, 131);
    ck_assert_uint_lt(trainer->graphs[GRAPH_BACKWARD].tape.row_capacity, 131);
    clmlp_trainer_destroy(trainer);
}
END_TEST

START_TEST(tables_slopes_and_norm_scales_have_gradients)
{
    clmlp_model *model = create_embedding_model();
    clmlp_trainer *trainer = create_trainer(model, (clmlp_trainer_options){0});
    ck_assert_uint_eq(clmlp_trainer_describe(trainer).frozen, 9);
    assert_gradient_matches_finite_differences(trainer, 35);
    /* The first gradient must not remain in the table's. */
    assert_gradient_matches_finite_differences(trainer, 2);
    clmlp_trainer_destroy(trainer);

    trainer =
        create_trainer(model, (clmlp_trainer_options){.freeze = "s*", .unfreeze = "slope, factor"});
    for (size_t i = 0; i < model->parameter_count; i++)
        ck_assert_int_eq(clmlp_trainer_offset(trainer, i) == SIZE_MAX,
                         strcmp(model->parameters[i].name, "scale") == 0);
    clmlp_trainer_destroy(trainer);
    ASSERT_FAILS_WITH(clmlp_trainer_create(
                          get_test_device(), model,
                          &(clmlp_trainer_options){sizeof(clmlp_trainer_options), .freeze = "slop"},
                          &trainer, &err),
                      CLMLP_ERROR_ARGUMENT, "cannot freeze 'slop'");
}
END_TEST

static const float xor_inputs[] = {0, 0, 0, 1, 1, 0, 1, 1};
static const float xor_targets[] = {0, 1, 1, 0};

static clmlp_examples get_xor_examples(const void **x, size_t first_row, size_t row_count)
{
    *x = xor_inputs + 2 * first_row;
    return (clmlp_examples){CLMLP_FLOAT32, x, xor_targets + first_row, row_count};
}

static clmlp_trainer *create_xor_trainer(void)
{
    clmlp_model *model;
    ASSERT_OK(clmlp_model_create(2, &model, &err));
    ASSERT_OK(clmlp_model_add_random_dense(register_model_for_teardown(model), 8, CLMLP_TANH,
                                           CLMLP_INITIALISE_AUTO, 1, &err));
    ASSERT_OK(
        clmlp_model_add_random_dense(model, 1, CLMLP_SIGMOID, CLMLP_INITIALISE_AUTO, 1, &err));
    return create_trainer(model, (clmlp_trainer_options){.loss = CLMLP_LOSS_BINARY_CROSS_ENTROPY,
                                                         .learning_rate = 0.1});
}

START_TEST(averaged_half_batch_gradients_match_full_batch_step)
{
    enum { PARAMETER_COUNT = 2 * 8 + 8 + 8 + 1 };
    const void *x;
    clmlp_trainer *full_batch_trainer = create_xor_trainer();
    clmlp_trainer *half_batch_trainer = create_xor_trainer();
    for (size_t step = 0; step < 40; step++) {
        float gradients[2][PARAMETER_COUNT];
        for (size_t half_index = 0; half_index < 2; half_index++) {
            clmlp_examples examples = get_xor_examples(&x, 2 * half_index, 2);
            ASSERT_OK(clmlp_trainer_gradient(half_batch_trainer, &examples, NULL, &err));
            ASSERT_OK(clmlp_trainer_read_gradient(half_batch_trainer, gradients[half_index],
                                                  PARAMETER_COUNT, &err));
        }
        for (size_t i = 0; i < PARAMETER_COUNT; i++)
            gradients[0][i] = (gradients[0][i] + gradients[1][i]) / 2;
        ASSERT_OK(
            clmlp_trainer_write_gradient(half_batch_trainer, gradients[0], PARAMETER_COUNT, &err));
        ASSERT_OK(clmlp_trainer_apply(half_batch_trainer, &err));
        clmlp_examples examples = get_xor_examples(&x, 0, 4);
        ASSERT_OK(clmlp_trainer_step(full_batch_trainer, &examples, NULL, &err));
    }
    ASSERT_FAILS_WITH(clmlp_trainer_apply(half_batch_trainer, &err), CLMLP_ERROR_ARGUMENT,
                      "no gradient");
    assert_models_equivalent(get_trained_model(full_batch_trainer),
                             get_trained_model(half_batch_trainer), 1e-3);
    float y[4];
    clmlp_examples examples = get_xor_examples(&x, 0, 4);
    ASSERT_OK(clmlp_trainer_predict(full_batch_trainer, &examples, y, &err));
    for (size_t i = 0; i < 4; i++)
        ASSERT_NEAR(y[i], xor_targets[i], 0.1);
    clmlp_trainer_destroy(full_batch_trainer);
    clmlp_trainer_destroy(half_batch_trainer);
}
END_TEST

START_TEST(failed_step_leaves_trainer_unchanged)
{
    const void *x;
    clmlp_trainer *trainers[] = {create_xor_trainer(), create_xor_trainer()};
    clmlp_examples examples = get_xor_examples(&x, 0, 1);
    clmlp_examples invalid_examples = {CLMLP_FLOAT32, (const void *[]){(float[]){NAN, 0}},
                                       xor_targets, 1};
    ASSERT_OK(clmlp_trainer_step(trainers[0], &examples, NULL, &err));
    ASSERT_FAILS_WITH(clmlp_trainer_step(trainers[0], &invalid_examples, NULL, &err),
                      CLMLP_ERROR_DIVERGED, "at step 2 the loss is NaN");
    invalid_examples.targets = (float[]){2};
    ASSERT_FAILS_WITH(clmlp_trainer_step(trainers[0], &invalid_examples, NULL, &err),
                      CLMLP_ERROR_ARGUMENT, "row 1 is 2");
    for (size_t i = 0; i < 3; i++)
        ASSERT_OK(clmlp_trainer_step(trainers[i > 0], &examples, NULL, &err));
    assert_models_equivalent(get_trained_model(trainers[0]), get_trained_model(trainers[1]), 0);
    clmlp_trainer_destroy(trainers[0]);
    clmlp_trainer_destroy(trainers[1]);
}
END_TEST

START_TEST(initialisers_have_expected_variance)
{
    enum { INPUT_WIDTH = 300, OUTPUT_WIDTH = 100 };
    for (size_t is_he_initialiser = 0; is_he_initialiser < 2; is_he_initialiser++) {
        clmlp_model *model;
        ASSERT_OK(clmlp_model_create(INPUT_WIDTH, &model, &err));
        ASSERT_OK(clmlp_model_add_random_dense(register_model_for_teardown(model), OUTPUT_WIDTH,
                                               is_he_initialiser ? CLMLP_RELU : CLMLP_TANH,
                                               CLMLP_INITIALISE_AUTO, is_he_initialiser, &err));
        const clmlp_tensor *weights = model->parameters[0].tensor;
        double sum_of_squares = 0;
        for (size_t i = 0; i < weights->count; i++)
            sum_of_squares += pow(clmlp_tensor_get(weights, i), 2);
        ASSERT_NEAR(sum_of_squares / (double)weights->count *
                        (is_he_initialiser ? INPUT_WIDTH : INPUT_WIDTH + OUTPUT_WIDTH),
                    2, 0.02);
    }
}
END_TEST

START_TEST(invalid_trainer_options_are_rejected)
{
    clmlp_trainer *trainer;
    clmlp_model *model = create_random_mlp(LAYER_WIDTHS(2, 3), CLMLP_SIGMOID, CLMLP_SIGMOID);
    clmlp_trainer_options options = {.loss = CLMLP_LOSS_CROSS_ENTROPY};
    ASSERT_FAILS_WITH(clmlp_trainer_create(get_test_device(), model, &options, &trainer, &err),
                      CLMLP_ERROR_ARGUMENT, "ends in a softmax");
    options = (clmlp_trainer_options){.learning_rate = NAN};
    ASSERT_FAILS_WITH(clmlp_trainer_create(get_test_device(), model, &options, &trainer, &err),
                      CLMLP_ERROR_ARGUMENT, "learning_rate");
    ASSERT_FAILS_WITH(
        clmlp_trainer_create(get_test_device(), create_random_graph(1, 3, 5), NULL, &trainer, &err),
        CLMLP_ERROR_ARGUMENT, "4 outputs");
    ck_assert_ptr_null(trainer);
}
END_TEST

Suite *training_suite(void)
{
    Suite *suite = suite_create("training");
    TCase *tests = add_test_case(suite);
    tcase_add_loop_test(tests, random_graphs_have_weight_gradients, 0, get_random_graph_count(2));
    tcase_add_loop_test(tests, tied_weight_gradients_accumulate_across_chunks_after_update, 0, 2);
    tcase_add_test(tests, tables_slopes_and_norm_scales_have_gradients);
    tcase_add_test(tests, averaged_half_batch_gradients_match_full_batch_step);
    tcase_add_test(tests, failed_step_leaves_trainer_unchanged);
    tcase_add_test(tests, initialisers_have_expected_variance);
    tcase_add_test(tests, invalid_trainer_options_are_rejected);
    return suite;
}
