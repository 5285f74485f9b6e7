/* Training on the matrix units, in a fused step and over a tape. CLMLP_TEST_PROFILE selects the
 * vendor. The units are emulated unless they are the device's. */
#include "spy.h"
#include "trainers.h"

#include <stdio.h>

/* Of the gradient, in norm. */
#define MAX_FLOAT32_ERROR 2e-5
#define MAX_FLOAT16_ERROR 1e-2

static const double *get_port_values(const batch *b, size_t port_index)
{
    size_t input_count = b->model->input_count;
    return port_index < input_count ? b->inputs[port_index] : b->outputs[port_index - input_count];
}

static void accumulate_expected_gradient(const batch *b, const clmlp_weight_gradient_gemm *gemm,
                                         double *gradient)
{
    bool has_input = gemm->input_port_index != SIZE_MAX;
    size_t input_width = has_input ? clmlp_get_port(b->model, gemm->input_port_index)->width : 1;
    size_t width = clmlp_get_port(b->model, gemm->gradient_port_index)->width;
    for (size_t row = 0; row < b->row_count; row++)
        for (size_t i = 0; i < input_width; i++)
            for (size_t j = 0; j < width; j++)
                gradient[gemm->output_offset +
                         (gemm->input_major ? i * width + j : j * input_width + i)] +=
                    (has_input ? get_port_values(b, gemm->input_port_index)[row * input_width + i]
                               : 1) *
                    get_port_values(b, gemm->gradient_port_index)[row * width + j] /
                    (double)b->row_count;
}

/* Computes the gradient on random rows, and returns its relative error in norm against the float64
 * reference of the training graph. The targets are multiplied by target_scale. */
static double measure_gradient_error(clmlp_trainer *trainer, size_t row_count, double target_scale)
{
    clmlp_trainer updated_trainer = *trainer;
    clmlp_training_graph graph = {0};
    clmlp_model *model;
    updated_trainer.model = get_trained_model(trainer);
    ASSERT_OK(clmlp_build_training_model(&updated_trainer, GRAPH_GRADIENT, &graph, &model, &err));
    batch *float32_batch =
        create_random_batch(register_model_for_teardown(model), CLMLP_FLOAT32, row_count);
    batch *reference = create_random_batch(model, CLMLP_FLOAT64, row_count);
    float *targets = float32_batch->inputs[model->input_count - 1];
    for (size_t i = 0; i < row_count * trainer->objective.target_width; i++)
        targets[i] *= (float)target_scale;
    ASSERT_OK(batch_evaluate_reference(float32_batch, reference, &err));
    for (size_t i = 0; i < model->input_count; i++)
        for (size_t k = 0; k < row_count * model->inputs[i].port.width; k++)
            ((double *)reference->inputs[i])[k] = ((float *)float32_batch->inputs[i])[k];
    size_t loss_offset = graph.gemms->output_offset;
    double *expected = calloc(loss_offset + 1, sizeof *expected);
    float *actual = calloc(trainer->weight_count, sizeof *actual);
    for (size_t i = 0; i < graph.gemm_count; i++)
        accumulate_expected_gradient(reference, &graph.gemms[i], expected);

    double loss;
    clmlp_examples examples = {CLMLP_FLOAT32, (const void *const *)float32_batch->inputs, targets,
                               row_count};
    ASSERT_OK(clmlp_trainer_gradient(trainer, &examples, &loss, &err));
    ASSERT_OK(clmlp_trainer_read_gradient(trainer, actual, trainer->weight_count, &err));
    ASSERT_NEAR(loss / expected[loss_offset], 1, trainer->options.compute_type ? 2e-3 : 1e-6);
    double error_norm = 0;
    double expected_norm = 0;
    for (size_t i = 0; i < trainer->dense_weight_count; i++) {
        error_norm = hypot(error_norm, actual[i] - expected[i]);
        expected_norm = hypot(expected_norm, expected[i]);
    }
    free(expected);
    free(actual);
    clmlp_training_graph_destroy(&graph);
    if (getenv("CLMLP_TEST_VERBOSE"))
        printf("%s: error %.2g\n", tcase_name(), error_norm / expected_norm);
    return error_norm / expected_norm;
}

#define ASSERT_MATRIX_PATH(trainer, path)                                                          \
    ck_assert_int_eq((trainer)->graphs[GRAPH_GRADIENT].matrix_unit_path, path)

/* The update is large enough to change the scales of the packed weights. */
START_TEST(gradient_is_accurate_across_tiles_chunks_and_updates)
{
    SKIP_IF_UNSUPPORTED_MATRIX_PATH(_i);
    clmlp_trainer *trainer =
        create_matrix_unit_trainer(create_tied_weight_model(13, 20, FN_TANH, false), _i,
                                   (clmlp_trainer_options){.learning_rate = 0.3});
    trainer->context.profile.rates.core_count = 1;
    trainer->context.profile.row_chunk_budget_bytes = 16 << 10;
    ck_assert_double_le(measure_gradient_error(trainer, 3, 1), MAX_FLOAT32_ERROR);
    ASSERT_MATRIX_PATH(trainer, _i);
    ASSERT_OK(clmlp_trainer_apply(trainer, &err));
    size_t row_count = trainer->graphs[GRAPH_GRADIENT].tape.row_capacity + 45;
    ck_assert_double_le(measure_gradient_error(trainer, row_count, 1), MAX_FLOAT32_ERROR);
    clmlp_trainer_destroy(trainer);
}
END_TEST

/* The second layer has several tiles, and the first one's bias trains alone. */
START_TEST(wide_layers_use_matrix_units_for_all_gemms)
{
    clmlp_model *model = create_random_mlp(LAYER_WIDTHS(3, 140, 136), CLMLP_RELU, CLMLP_IDENTITY);
    clmlp_trainer *trainer = create_matrix_unit_trainer(
        model, MATRIX_UNIT_PATH_TAPE, (clmlp_trainer_options){.freeze = model->parameters[0].name});
    for (size_t step = 0; step < 2; step++) {
        ck_assert_double_le(measure_gradient_error(trainer, 5, 1), MAX_FLOAT32_ERROR);
        ASSERT_OK(clmlp_trainer_apply(trainer, &err));
    }
    ASSERT_MATRIX_PATH(trainer, MATRIX_UNIT_PATH_TAPE);
    clmlp_net *net = trainer->graphs[GRAPH_GRADIENT].net;
    for (size_t i = 0; !get_test_device()->caps.matrix_unit && i < count_stages(net, 5); i++)
        ck_assert(get_stage_info(net, 5, i).uses_matrix_units || !get_stage_info(net, 5, i).layers);
    clmlp_trainer_destroy(trainer);
}
END_TEST

/* The loss's weight puts every gradient far below the range of float16, and the targets far above.
 */
START_TEST(float16_gradients_are_scaled_automatically)
{
    SKIP_IF_UNSUPPORTED_MATRIX_PATH(_i);
    clmlp_model *model = create_random_mlp(LAYER_WIDTHS(9, 20, 3), CLMLP_TANH, CLMLP_IDENTITY);
    clmlp_trainer *trainer = create_matrix_unit_trainer(
        model, _i,
        (clmlp_trainer_options){.terms = &(clmlp_loss_term){.weight = 1e-10},
                                .term_count = 1,
                                .compute_type = CLMLP_COMPUTE_FLOAT16});
    for (size_t step = 0; step < 2; step++) {
        double error = measure_gradient_error(trainer, 21, step ? 1e17 : 1);
        ck_assert_msg(error > MAX_FLOAT32_ERROR && error < MAX_FLOAT16_ERROR, "error %g", error);
        ASSERT_OK(clmlp_trainer_apply(trainer, &err));
    }
    ASSERT_MATRIX_PATH(trainer, _i);
    clmlp_trainer_destroy(trainer);
}
END_TEST

/* A scale for each input would leave the second output a few bits. */
START_TEST(input_major_outputs_of_different_scales_have_no_fused_step)
{
    SKIP_IF_UNSUPPORTED_MATRIX_PATH(MATRIX_UNIT_PATH_FUSED);
    uint64_t seed = 1;
    clmlp_builder b = clmlp_builder_create(CLMLP_FLOAT32, &err);
    clmlp_operand x = add_input(&b, 5);
    clmlp_operand weights = add_random_parameter(&b, 10, 1, 0.5, &seed);
    clmlp_tensor *tensor = b.model->parameters[weights.index].tensor;
    for (size_t i = 1; i < tensor->count; i += 2)
        clmlp_tensor_set(tensor, i, clmlp_tensor_get(tensor, i) * (_i ? 1e-10 : 1));
    add_output(&b, clmlp_build_dense(&b, "layer", x, 2, weights, true, CLMLP_NO_OPERAND));
    clmlp_trainer *trainer = create_matrix_unit_trainer(finish_model(&b), MATRIX_UNIT_PATH_FUSED,
                                                        (clmlp_trainer_options){0});
    clmlp_training_graph *graph = &trainer->graphs[GRAPH_GRADIENT];
    clmlp_model *model;
    ASSERT_OK(clmlp_build_training_model(trainer, GRAPH_GRADIENT, graph, &model, &err));
    ASSERT_OK(
        clmlp_plan_graph_matrix_step(trainer, register_model_for_teardown(model), graph, &err));
    bool has_scales = strcmp(choose_matrix_unit_profile(), "amd-mfma") != 0;
    ck_assert_int_eq(graph->matrix_step.model == NULL, _i && has_scales);
    clmlp_trainer_destroy(trainer);
}
END_TEST

START_TEST(fused_step_follows_an_embedding)
{
    SKIP_IF_UNSUPPORTED_MATRIX_PATH(MATRIX_UNIT_PATH_FUSED);
    clmlp_trainer *trainer =
        create_matrix_unit_trainer(create_embedding_model(), MATRIX_UNIT_PATH_FUSED,
                                   (clmlp_trainer_options){.learning_rate = 0.1});
    for (size_t step = 0; step < 2; step++) {
        assert_gradient_matches_finite_differences(trainer, 19);
        ASSERT_OK(clmlp_trainer_apply(trainer, &err));
    }
    ck_assert_int_eq(trainer->graphs[GRAPH_BACKWARD].matrix_unit_path, MATRIX_UNIT_PATH_FUSED);
    clmlp_trainer_destroy(trainer);
}
END_TEST

START_TEST(fused_step_includes_a_grid_and_rejects_nan)
{
    SKIP_IF_UNSUPPORTED_MATRIX_PATH(MATRIX_UNIT_PATH_FUSED);
    clmlp_model *model;
    ASSERT_OK(clmlp_model_create(2, &model, &err));
    clmlp_hash_grid_options grid = {sizeof grid, 3, 2, 3, 1, 4};
    ASSERT_OK(
        clmlp_model_add_activation(register_model_for_teardown(model), CLMLP_SIGMOID, 0, &err));
    ASSERT_OK(clmlp_model_add_hash_grid(model, &grid, &err));
    ASSERT_OK(clmlp_model_add_random_dense(model, 3, CLMLP_TANH, CLMLP_INITIALISE_AUTO, 0, &err));
    clmlp_trainer *trainer = create_matrix_unit_trainer(
        model, MATRIX_UNIT_PATH_FUSED, (clmlp_trainer_options){.learning_rate = 0.3});
    for (size_t step = 0; step < 2; step++) {
        assert_gradient_matches_finite_differences(trainer, 19);
        ASSERT_OK(clmlp_trainer_apply(trainer, &err));
    }
    ck_assert_int_eq(trainer->graphs[GRAPH_BACKWARD].matrix_unit_path, MATRIX_UNIT_PATH_FUSED);
    ck_assert_ptr_null(trainer->graphs[GRAPH_BACKWARD].net);
    clmlp_examples examples = {CLMLP_FLOAT32, (const void *[]){(float[]){0, 0}},
                               (float[]){0, nanf("0x3fffff"), 0}, 1};
    ASSERT_FAILS_WITH(clmlp_trainer_backward(trainer, &examples, &err), CLMLP_ERROR_DIVERGED,
                      "NaN");
    clmlp_trainer_destroy(trainer);
}
END_TEST

static void count_warnings(void *context, clmlp_log_level level, const char *message)
{
    *(size_t *)context += level == CLMLP_LOG_WARNING && strstr(message, "training without");
}

START_TEST(probe_accepts_the_fused_step_or_falls_back)
{
    SKIP_IF_UNSUPPORTED_MATRIX_PATH(MATRIX_UNIT_PATH_FUSED);
    size_t warning_count = 0;
    clmlp_device_options options = {.log = count_warnings, .no_cache = true};
    options.log_context = &warning_count;
    ASSERT_OK(clmlp_device_configure(get_test_device(), &options, &err));
    clmlp_trainer *trainer =
        create_matrix_unit_trainer(create_random_mlp(LAYER_WIDTHS(3, 4), CLMLP_TANH, CLMLP_TANH),
                                   MATRIX_UNIT_PATH_NONE, (clmlp_trainer_options){0});
    injected_fault = _i ? FAULT_INCORRECT_GRADIENT_SOURCE : FAULT_NONE;
    double error = measure_gradient_error(trainer, 7, 1);
    injected_fault = FAULT_NONE;
    ck_assert_double_le(error, MAX_FLOAT32_ERROR);
    ASSERT_MATRIX_PATH(trainer, _i ? MATRIX_UNIT_PATH_NONE : MATRIX_UNIT_PATH_FUSED);
    ck_assert_uint_eq(warning_count, _i ? 2 : 0);
    clmlp_trainer_destroy(trainer);
}
END_TEST

Suite *matrix_training_suite(void)
{
    Suite *suite = suite_create("matrix_training");
    TCase *tests = add_test_case(suite);
    tcase_add_loop_test(tests, gradient_is_accurate_across_tiles_chunks_and_updates,
                        MATRIX_UNIT_PATH_FUSED, MATRIX_UNIT_PATH_COUNT);
    tcase_add_loop_test(tests, input_major_outputs_of_different_scales_have_no_fused_step, 0, 2);
    tcase_add_test(tests, fused_step_includes_a_grid_and_rejects_nan);
    tests = add_test_case(suite);
    tcase_set_tags(tests, "slow");
    tcase_add_test(tests, wide_layers_use_matrix_units_for_all_gemms);
    tcase_add_loop_test(tests, float16_gradients_are_scaled_automatically, MATRIX_UNIT_PATH_FUSED,
                        MATRIX_UNIT_PATH_COUNT);
    tcase_add_test(tests, fused_step_follows_an_embedding);
    tests = add_test_case(suite);
    tcase_set_tags(tests, "faults slow");
    tcase_add_loop_test(tests, probe_accepts_the_fused_step_or_falls_back, 0, 2);
    return suite;
}
