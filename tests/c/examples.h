/* The two example networks of the manual. */
#ifndef TESTS_EXAMPLES_H
#define TESTS_EXAMPLES_H

#include "support.h"

/* For x = (1, 2), the output is 1.5 with CLMLP_RELU and 0.5 with CLMLP_IDENTITY. */
static inline clmlp_model *create_two_layer_model(clmlp_activation activation)
{
    clmlp_model *model;
    ASSERT_OK(clmlp_model_create(2, &model, &err));
    ASSERT_OK(
        clmlp_model_add_dense(model, 2, (float[]){1, -1, 0.5F, 0.5F}, NULL, activation, &err));
    ASSERT_OK(clmlp_model_add_dense(model, 1, (float[]){1, 1}, NULL, CLMLP_IDENTITY, &err));
    return register_model_for_teardown(model);
}

static inline clmlp_model *create_xor_model(clmlp_activation activation)
{
    clmlp_model *model;
    ASSERT_OK(clmlp_model_create(2, &model, &err));
    ASSERT_OK(
        clmlp_model_add_dense(model, 2, (float[]){1, 1, 1, 1}, (float[]){0, -1}, activation, &err));
    ASSERT_OK(clmlp_model_add_dense(model, 1, (float[]){1, -2}, NULL, CLMLP_IDENTITY, &err));
    return register_model_for_teardown(model);
}

#endif
