/* Seeded random models and inputs, for testing and benchmarking a device. */
#ifndef CLI_RANDOM_MODEL_H
#define CLI_RANDOM_MODEL_H

#include "base/random.h"
#include "batch.h"

/* `widths` starts with the input width and is terminated by 0. The weights are scaled so that
 * activations have a magnitude near 1 in every layer. */
clmlp_status create_seeded_mlp(const size_t *widths, clmlp_activation hidden_activation,
                               clmlp_activation output_activation, uint64_t seed, clmlp_model **out,
                               clmlp_error *err);

/* Fills the inputs with random values, and sets b->row_count to b->capacity. */
void fill_random_rows(batch *b, uint64_t seed);

/* Sets *max_error to the maximum relative error of the outputs of `b` against the float64
 * reference, or to infinity if a guard byte was overwritten. The batch must have been run. */
clmlp_status measure_max_relative_error(const batch *b, double *max_error, clmlp_error *err);

#endif
