/* A dense layer's constants for the matrix units, and which layers they can hold. */
#ifndef CLMLP_KERNELS_MATRIX_WEIGHTS_H
#define CLMLP_KERNELS_MATRIX_WEIGHTS_H

#include "kernels/matrix/units.h"
#include "plan/constants.h"

/* Describes [output block][input block][part][256] weights, then floats: the biases, the outputs'
 * scales and the inputs' scales. Outputs are padded to 16 with copies of the last, and inputs to 32
 * with zeros. No tile size enters the layout, so all of a layer's plans share it.
 *
 * With scaled arithmetic, a weight is the sum of its parts, times both scales, over 2^14. The
 * scales are powers of two that bring each input's and each output's largest weight into [1, 2). In
 * training the inputs' scales are 1, so that cl/train/pack_layers.cl can pack each output on its
 * own. A fused step instead scales each stored row of a matrix that trains, which is an input's if
 * the matrix is input-major. */
clmlp_constant clmlp_make_matrix_constant(const clmlp_profile *profile, size_t op_index);

bool clmlp_is_matrix_constant(const clmlp_constant *constant);

/* The offsets count floats from the start of the stage's buffer. */
typedef struct clmlp_matrix_layout {
    size_t padded_input_width;
    size_t padded_output_width;
    size_t bias_offset;
    size_t output_scale_offset;
    size_t input_scale_offset;
} clmlp_matrix_layout;

clmlp_matrix_layout clmlp_get_matrix_layout(const clmlp_model *model,
                                            const clmlp_constant *constant);

/* Returns the index of a weight's first part in the stage's buffer, as an array of parts. */
size_t clmlp_locate_matrix_weight(const clmlp_constant *constant, const clmlp_matrix_layout *layout,
                                  size_t output, size_t input);

/* Returns for each operation a bool: whether it is a layer that the profile's arithmetic computes
 * to its stated accuracy. The caller frees the array, which is NULL when out of memory. */
void *clmlp_find_matrix_unit_layers(const clmlp_model *model, const clmlp_profile *profile,
                                    const size_t *tuning);

/* Sets *is_accurate if one scale for each stored row keeps the digits of a layer's finite weights.
 * Returns false when out of memory. */
bool clmlp_check_stored_row_scales(const clmlp_model *model, const clmlp_op *op, bool *is_accurate);

#endif
