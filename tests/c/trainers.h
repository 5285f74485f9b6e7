/* Fixtures and assertions for the training suites. */
#ifndef TESTS_TRAINERS_H
#define TESTS_TRAINERS_H

#include "train/trainer.h"

#include "differences.h"

static inline clmlp_trainer *create_trainer(const clmlp_model *model, clmlp_trainer_options options)
{
    clmlp_trainer *trainer;
    options.struct_size = sizeof options;
    options.profile = options.profile ? options.profile : getenv("CLMLP_TEST_PROFILE");
    ASSERT_OK(clmlp_trainer_create(get_test_device(), model, &options, &trainer, &err));
    return trainer;
}

/* The probes have tests of their own, and would double the time of the others. */
static inline clmlp_trainer *create_matrix_unit_trainer(const clmlp_model *model,
                                                        clmlp_matrix_unit_path path,
                                                        clmlp_trainer_options options)
{
    options.profile = choose_matrix_unit_profile();
    clmlp_trainer *trainer = create_trainer(model, options);
    for (size_t i = 0; path != MATRIX_UNIT_PATH_NONE && i < MATRIX_UNIT_PATH_COUNT; i++)
        trainer->matrix_unit_path_states[i] = i == path ? PATH_VERIFIED : PATH_UNAVAILABLE;
    return trainer;
}

#define SKIP_IF_UNSUPPORTED_MATRIX_PATH(path)                                                      \
    SKIP_UNLESS((path) != MATRIX_UNIT_PATH_FUSED ||                                                \
                    strcmp(choose_matrix_unit_profile(), "intel-dpas") != 0,                       \
                "the profile has no fused step")

/* One weight matrix is also used transposed. One bias
 * is also used as a scale factor. */
static inline clmlp_model *create_tied_weight_model(size_t port_width, size_t hidden_width,
                                                    clmlp_function activation,
                                                    bool has_middle_layer)
{
    uint64_t seed = 5;
    clmlp_builder b = clmlp_builder_create(CLMLP_FLOAT32, &err);
    clmlp_operand x = add_input(&b, port_width);
    clmlp_operand matrix = add_random_parameter(&b, port_width * hidden_width, 0, 0.3, &seed);
    clmlp_operand shared_vector = add_random_parameter(&b, port_width, 1, 0.3, &seed);
    x = BUILD_MAP(&b, activation,
                  clmlp_build_dense(&b, "in", x, hidden_width, matrix, false,
                                    add_random_parameter(&b, hidden_width, 0, 0.3, &seed)));
    if (has_middle_layer)
        x = BUILD_MAP(&b, activation, add_random_dense(&b, x, hidden_width, &seed));
    add_output(&b,
               BUILD_MAP(&b, FN_MUL,
                         clmlp_build_dense(&b, "out", x, port_width, matrix, true, shared_vector),
                         shared_vector));
    return finish_model(&b);
}

/* Has an embedding table, a PReLU, a decomposed norm with a scale, and a constant factor. */
static inline clmlp_model *create_embedding_model(void)
{
    uint64_t seed = 3;
    clmlp_builder b = clmlp_builder_create(CLMLP_FLOAT32, &err);
    clmlp_operand x = add_input(&b, 4);
    clmlp_operand indices =
        BUILD_MAP(&b, FN_QUANTIZE, BUILD_MAP(&b, FN_MUL, x, clmlp_make_scalar(2)),
                  clmlp_make_scalar(-3), clmlp_make_scalar(2));
    x = clmlp_build_lookup(&b, "items", indices,
                           add_random_parameter(&b, (size_t)3 * 18, 0, 1, &seed), 18,
                           INDEX_CHECK_IN_RANGE);
    b.model->parameters[0].source.name = "initializer";
    x = add_random_dense(&b, x, 9, &seed);
    clmlp_operand vectors[3];
    for (size_t i = 0; i < 3; i++) {
        vectors[i] = add_random_parameter(&b, 9, 0.7, 0.3, &seed);
        b.model->parameters[vectors[i].index].name =
            (const char *[]){"slope", "scale", "factor"}[i];
        b.model->parameters[vectors[i].index].source.name = "initializer";
    }
    x = BUILD_MAP(&b, FN_LEAKY_RELU, x, vectors[0]);
    x = BUILD_MAP(&b, FN_DIV, x, clmlp_build_reduce(&b, REDUCE_RMS, x, 1));
    x = BUILD_MAP(&b, FN_TANH, BUILD_MAP(&b, FN_MUL, x, vectors[1]));
    add_output(&b, BUILD_MAP(&b, FN_MUL, x, vectors[2]));
    return finish_model(&b);
}

static inline clmlp_model *get_trained_model(clmlp_trainer *trainer)
{
    clmlp_model *model;
    ASSERT_OK(clmlp_trainer_model(trainer, &model, &err));
    return register_model_for_teardown(model);
}

static inline void convert_parameters_to_float64(clmlp_model *model)
{
    for (size_t i = 0; i < model->parameter_count; i++) {
        clmlp_tensor *original_tensor = model->parameters[i].tensor;
        clmlp_tensor *float64_tensor = model->parameters[i].tensor =
            clmlp_tensor_create(CLMLP_FLOAT64, original_tensor->count);
        for (size_t k = 0; k < original_tensor->count; k++)
            clmlp_tensor_set(float64_tensor, k, clmlp_tensor_get(original_tensor, k));
        clmlp_tensor_release(original_tensor);
    }
}

/* Compares the gradient of dot(output_gradient, trained output) with central differences, for a
 * random output_gradient and SAMPLES_PER_PARAMETER elements of each trainable parameter. */
static inline void assert_gradient_matches_finite_differences(clmlp_trainer *trainer,
                                                              size_t row_count)
{
    enum { SAMPLES_PER_PARAMETER = 12 };
    clmlp_trainer_info info = clmlp_trainer_describe(trainer);
    clmlp_model *model = get_trained_model(trainer);
    convert_parameters_to_float64(model);
    size_t output_element_count = row_count * clmlp_model_output(model, info.output)->width;
    batch *device_batch = create_random_batch(model, info.precision, row_count);
    batch *reference_batch = create_random_batch(model, CLMLP_FLOAT64, row_count);
    double *output_gradient = calloc(output_element_count + info.trained, sizeof *output_gradient);
    void *gradient = output_gradient + output_element_count;
    uint64_t seed = row_count;
    for (size_t i = 0; i < output_element_count; i++)
        clmlp_element_set(info.precision, device_batch->outputs[info.output], i,
                          output_gradient[i] = clmlp_draw_signed_uniform(&seed));
    clmlp_examples examples = {info.precision, (const void *const *)device_batch->inputs,
                               device_batch->outputs[info.output], row_count};
    ASSERT_OK(clmlp_trainer_backward(trainer, &examples, &err));
    ASSERT_OK(clmlp_trainer_read_gradient(trainer, gradient, info.trained, &err));
    for (size_t i = 0; i < model->parameter_count; i++) {
        const clmlp_tensor *tensor = model->parameters[i].tensor;
        size_t gradient_offset = clmlp_trainer_offset(trainer, i);
        for (size_t k = 0; gradient_offset != SIZE_MAX && k < SAMPLES_PER_PARAMETER; k++) {
            size_t element_index =
                k == 0 ? tensor->count - 1 : clmlp_draw_integer_below(&seed, tensor->count);
            ASSERT_NEAR(
                clmlp_element_get(info.precision, gradient, gradient_offset + element_index),
                compute_central_difference(reference_batch, (double *)tensor->data + element_index,
                                           info.output, output_gradient),
                2e-4);
        }
    }
    free(output_gradient);
}

#endif
