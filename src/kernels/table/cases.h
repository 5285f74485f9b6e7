/* Steps as data in the weight buffer, for a kernel that has a case for each distinct kind of step.
 * Its compile time then does not depend on the number of operations. */
#ifndef CLMLP_KERNELS_TABLE_CASES_H
#define CLMLP_KERNELS_TABLE_CASES_H

#include "kernels/scratch/config.h"

/* A case is a clmlp_kernel_step_kind and a variant: a tile width, a reduction, a grid's shape, or a
 * function plus MAP_VARIANT_STRIDE times the bit mask of its constant operands. */
enum { MAP_VARIANT_STRIDE = 64, GRID_AXIS_VARIANT_STRIDE = 16 };
enum {
    VARIANTS_PER_STEP_KIND = MAP_VARIANT_STRIDE << CLMLP_MAX_ARITY,
    STEP_CASE_COUNT = (STEP_RANDOM + 1) * VARIANTS_PER_STEP_KIND
};
enum { ARGMAX_VARIANT = VARIANTS_PER_STEP_KIND - 1 };

/* Scratch offsets are in vectors. The arguments are:
 *
 *   STEP_LOAD, STEP_STORE   the binding
 *   STEP_DENSE              1 if a ReLU follows
 *   STEP_MAPS               the offset and the column stride of each operand
 *   STEP_LOOKUP             the bag size, and the table's type, row count and width
 *   STEP_GRID               the derivative's orders, and the offset and the count of the levels
 *   STEP_RANDOM             the low and the high half of the first counter */
typedef struct clmlp_step_table_entry {
    uint32_t case_id;
    uint32_t result_offset;
    uint32_t width;
    uint32_t input_offset;
    uint32_t input_width;
    uint32_t weight_offset;
    uint32_t reads_flat_weights;                 /* weight_offset is in a trainer's flat array */
    uint32_t arguments[2 * CLMLP_MAX_ARITY + 1]; /* the last pads the step to whole doubles */
} clmlp_step_table_entry;

typedef struct clmlp_step_table {
    clmlp_scratch_config scratch; /* has no steps of its own */
    size_t step_count;
    clmlp_step_table_entry steps[];
} clmlp_step_table;

/* Appends the definitions and functions that the cases need. */
void clmlp_write_step_table_library(const clmlp_model *model, const clmlp_stage *stage,
                                    clmlp_string_builder *source);

/* Appends the statements of a case that is neither a load nor a store. cl/table/steps.cl lists
 * the variables that they use. */
void clmlp_write_step_switch_case(clmlp_string_builder *source, size_t case_id);

#endif
