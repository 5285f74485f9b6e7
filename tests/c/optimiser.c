/* The optimiser's settings: defaults and explicit zeros. */
#include "differences.h"

#include <clmlp/train.h>

enum { STEP_COUNT = 3 };

static const float initial_weight = 2;
static const float gradients[STEP_COUNT] = {0.5F, -3, 0.25F};

typedef struct adamw_settings {
    double learning_rate;
    double beta1;
    double beta2;
    double weight_decay;
} adamw_settings;

/* PyTorch's definition. */
static double compute_expected_weight(adamw_settings s)
{
    double weight = initial_weight;
    double first_moment = 0;
    double second_moment = 0;
    for (int step = 1; step <= STEP_COUNT; step++) {
        double gradient = gradients[step - 1];
        first_moment = s.beta1 * first_moment + (1 - s.beta1) * gradient;
        second_moment = s.beta2 * second_moment + (1 - s.beta2) * gradient * gradient;
        weight = weight * (1 - s.learning_rate * s.weight_decay) -
                 s.learning_rate * first_moment / (1 - pow(s.beta1, step)) /
                     (sqrt(second_moment / (1 - pow(s.beta2, step))) + 1e-8);
    }
    return weight;
}

static clmlp_model *create_single_weight_model(void)
{
    clmlp_model *model;
    ASSERT_OK(clmlp_model_create(1, &model, &err));
    ASSERT_OK(clmlp_model_add_dense(model, 1, &initial_weight, NULL, CLMLP_IDENTITY, &err));
    return register_model_for_teardown(model);
}

static double train_single_weight(adamw_settings s)
{
    clmlp_trainer_options options = {
        sizeof options,   .optimiser = CLMLP_ADAMW, .learning_rate = s.learning_rate,
        .beta1 = s.beta1, .beta2 = s.beta2,         .weight_decay = s.weight_decay};
    clmlp_trainer *trainer;
    clmlp_model *model = create_single_weight_model();
    ASSERT_OK(clmlp_trainer_create(get_test_device(), model, &options, &trainer, &err));
    for (size_t i = 0; i < STEP_COUNT; i++) {
        ASSERT_OK(clmlp_trainer_write_gradient(trainer, &gradients[i], 1, &err));
        ASSERT_OK(clmlp_trainer_apply(trainer, &err));
    }
    ASSERT_OK(clmlp_trainer_model(trainer, &model, &err));
    clmlp_trainer_destroy(trainer);
    return clmlp_tensor_get(register_model_for_teardown(model)->parameters[0].tensor, 0);
}

START_TEST(zero_selects_the_default_and_explicit_zero_selects_zero)
{
    static const struct {
        adamw_settings options;
        adamw_settings expected;
    } cases[] = {
        {{0, 0, 0, 0}, {0.001, 0.9, 0.999, 0.01}},
        {{CLMLP_EXPLICIT_ZERO, 0, 0, 0}, {0, 0.9, 0.999, 0.01}},
        {{0.1, CLMLP_EXPLICIT_ZERO, 0, 0}, {0.1, 0, 0.999, 0.01}},
        {{0.1, 0, CLMLP_EXPLICIT_ZERO, 0}, {0.1, 0.9, 0, 0.01}},
        {{0.1, 0, 0, CLMLP_EXPLICIT_ZERO}, {0.1, 0.9, 0.999, 0}},
    };
    for (size_t i = 0; i < CLMLP_ARRAY_LENGTH(cases); i++)
        ASSERT_NEAR(train_single_weight(cases[i].options),
                    compute_expected_weight(cases[i].expected), 1e-6);
}
END_TEST

START_TEST(explicit_zero_is_rejected_for_positive_settings)
{
    clmlp_trainer *trainer;
    clmlp_trainer_options options = {sizeof options};
    *(_i ? &options.epsilon : &options.huber_delta) = CLMLP_EXPLICIT_ZERO;
    ASSERT_FAILS_WITH(clmlp_trainer_create(get_test_device(), create_single_weight_model(),
                                           &options, &trainer, &err),
                      CLMLP_ERROR_ARGUMENT, _i ? "epsilon" : "huber_delta");
}
END_TEST

Suite *optimiser_suite(void)
{
    Suite *suite = suite_create("optimiser");
    TCase *tests = add_test_case(suite);
    tcase_add_test(tests, zero_selects_the_default_and_explicit_zero_selects_zero);
    tcase_add_loop_test(tests, explicit_zero_is_rejected_for_positive_settings, 0, 2);
    return suite;
}
