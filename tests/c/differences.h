/* Derivatives by central differences of the float64 reference. */
#ifndef TESTS_DIFFERENCES_H
#define TESTS_DIFFERENCES_H

#include "support.h"

/* Returns the derivative of dot(weights, output) with respect to *variable. Perturbs and restores
 * *variable. The batch must be float64, and its outputs are overwritten. */
static inline double compute_central_difference(batch *b, double *variable, size_t output_index,
                                                const double *weights)
{
    const double original = *variable;
    const double step_size = 1e-6;
    double dot_products[2] = {0};
    for (size_t side = 0; side < 2; side++) {
        *variable = side ? original + step_size : original - step_size;
        ASSERT_OK(batch_evaluate_reference(b, b, &err));
        for (size_t i = 0; i < b->row_count * clmlp_model_output(b->model, output_index)->width;
             i++)
            dot_products[side] += weights[i] * ((const double *)b->outputs[output_index])[i];
    }
    *variable = original;
    return (dot_products[1] - dot_products[0]) / (2 * step_size);
}

/* Allows an error of tolerance * (1 + |expected|). Fails if either value is NaN. */
#define ASSERT_NEAR(actual, expected, tolerance)                                                   \
    do {                                                                                           \
        const double actual_and_expected[] = {actual, expected};                                   \
        if (!(fabs(actual_and_expected[0] - actual_and_expected[1]) <=                             \
              (tolerance) * (1 + fabs(actual_and_expected[1]))))                                   \
            ck_abort_msg("actual %.9g, expected %.9g", actual_and_expected[0],                     \
                         actual_and_expected[1]);                                                  \
    } while (0)

#endif
