/* The vendors' matrix units. cl/matrix/block.cl explains the layout that these fields describe. */
#ifndef CLMLP_KERNELS_MATRIX_UNITS_H
#define CLMLP_KERNELS_MATRIX_UNITS_H

#include "plan/profile.h"

enum { MATRIX_BLOCK_WIDTH = 16 };

typedef enum clmlp_arithmetic {
    ARITHMETIC_FLOAT16,
    ARITHMETIC_SCALED_FLOAT16, /* the same, with rows and weights scaled into its range */
    ARITHMETIC_SPLIT_FLOAT16,  /* float32 accuracy from three such products */
    ARITHMETIC_FLOAT32
} clmlp_arithmetic;

typedef struct clmlp_matrix_unit {
    const char *source;
    const char *kernel_attributes;
    clmlp_arithmetic default_arithmetic;
    bool uses_ptx; /* or else the half type */

    size_t warp_size;
    size_t block_rows;
    size_t rows_per_lane;
    size_t vectors_per_lane_row;
    size_t row_lane_stride;
    size_t column_lane_stride;
    size_t weight_part_word_count; /* in a lane, for float16 */

    /* Limits on the planner's estimate of a lane's registers. A compiler needs more in a loop,
     * which it pipelines. */
    size_t max_registers_per_value; /* for one value */
    size_t unrolled_code_register_limit;
    size_t narrow_layer_register_limit;
    size_t wide_layer_register_limit;    /* a larger tile may gain more than a few spills cost */
    size_t training_step_register_limit; /* 0 if the compiler spills any fused step */

    /* Returns where a weight is among the 256 of a block. It permutes the arguments' bits. */
    size_t (*get_weight_index)(size_t output, size_t input);
} clmlp_matrix_unit;

/* `kind` is not MATRIX_UNIT_NONE. */
const clmlp_matrix_unit *clmlp_get_matrix_unit(clmlp_matrix_unit_kind kind);

clmlp_arithmetic clmlp_choose_arithmetic(const clmlp_profile *profile);

static inline size_t clmlp_count_hi_lo_parts(clmlp_arithmetic arithmetic)
{
    return arithmetic == ARITHMETIC_SPLIT_FLOAT16 ? 2 : 1;
}

static inline bool clmlp_arithmetic_uses_scaling(clmlp_arithmetic arithmetic)
{
    return arithmetic == ARITHMETIC_SCALED_FLOAT16 || arithmetic == ARITHMETIC_SPLIT_FLOAT16;
}

/* Returns the bytes of all parts of one operand element. */
static inline size_t clmlp_get_operand_element_bytes(clmlp_arithmetic arithmetic)
{
    return arithmetic == ARITHMETIC_FLOAT32 ? 4 : 2 * clmlp_count_hi_lo_parts(arithmetic);
}

#endif
