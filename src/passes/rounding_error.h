/* Predicts whether a rewrite of affine operations increases their rounding error.
 *
 * Each rounding of a value v is modelled as an independent error with a variance proportional to
 * v^2. Arithmetic on short weights, such as 1, -2 or 1000, is assumed to be exact, because it is
 * for some inputs: x - y is exact near y, whereas 0.7 x - 0.7 y has the rounding error of x. */
#ifndef CLMLP_PASSES_ROUNDING_ERROR_H
#define CLMLP_PASSES_ROUNDING_ERROR_H

#include "passes/affine.h"

/* Sets error_variances and has_relu_input for the loaded map of `op`. Returns false when out of
 * memory. */
bool clmlp_estimate_error_variances(const clmlp_model *model, const clmlp_op *op,
                                    clmlp_affine *map);

/* Sets *is_accurate if `composed` has less than twice the error of the operations that `first` and
 * `second` stand for, and then sets composed->error_variances. Subtracts any multiply-adds beyond
 * those of the composition from *multiply_add_budget. Returns false when out of memory. */
bool clmlp_check_merge_accuracy(const clmlp_affine *first, const clmlp_affine *second,
                                clmlp_affine *composed, double *multiply_add_budget,
                                bool *is_accurate);

#endif
