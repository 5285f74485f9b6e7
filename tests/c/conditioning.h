/* Badly conditioned inputs, and the error that a model's own operations have on them in float32. */
#ifndef TESTS_CONDITIONING_H
#define TESTS_CONDITIONING_H

#include "support.h"

typedef enum input_distribution {
    INPUTS_LARGE_OFFSETS,        /* each column varies by 1 around its own offset, of up to 1e6 */
    INPUTS_NEARLY_EQUAL_COLUMNS, /* all columns have the same offset, so their differences cancel */
    INPUTS_NEARLY_EQUAL_INTEGERS, /* the same, rounded to integers */
    INPUTS_WIDE_RANGE,            /* each column has its own scale, from 1e-10 to 1e10 */
    INPUTS_OUTLIER,               /* the first column is 1e6 times the others */
    INPUTS_CANCELLING_OUTLIERS,   /* the same, and the second column is its negation */
    INPUTS_NEAR_OVERFLOW,         /* all columns are within 0.1% of one value, from 1e30 to 1e35 */
    INPUT_DISTRIBUTION_COUNT
} input_distribution;

/* Overwrites the inputs of all b->row_count rows. */
void fill_badly_conditioned_rows(batch *b, input_distribution distribution, uint64_t seed);

/* Compares the outputs of the float32 batch `b` with those of b->model's operations in float32.
 * Returns the maximum ratio of their errors over the output columns, or infinity for an output that
 * is not finite. An error is an RMS over the rows on which those operations do not overflow, and at
 * least that of rounding the result. The ratio varies by about 20% at 100 rows. */
double measure_error_ratio_to_float32_baseline(const batch *b);

/* ONNX leaves the order of a sum and the fusing of its products to the runtime. This takes, for
 * each output, the largest error of the forward and the reverse order, fused and unfused. */
double measure_error_ratio_to_worst_summation_order(const batch *b);

#endif
