/* The table of steps that the kernel loops over.
 *
 * Defines  Follows rows_in_lanes.cl.
 * Cases    They use step, result, input and constants from DECLARE_STEP, and the kernel's scratch,
 *          weights, first_row and random_state.
 */

/* This equals the type of src/kernels/table/cases.h, which describes the arguments. */
typedef struct step_table_entry {
    uint case_id;
    uint result_offset;
    uint width;
    uint input_offset;
    uint input_width;
    uint weight_offset;
    uint reads_flat_weights;
    uint arguments[7];
} step_table_entry;

/* The table is at the start of the weights. */
#define DECLARE_STEP(step, result, input, constants, index, scratch, weights, flat_weights)        \
    const step_table_entry step = ((__global const step_table_entry *)(weights))[index];                       \
    SCRATCH_ADDRESS_SPACE vec *result = (scratch) + step.result_offset;                            \
    SCRATCH_ADDRESS_SPACE vec *input = (scratch) + step.input_offset;                              \
    __global const real *constants = (step.reads_flat_weights ? (flat_weights) : (weights)) + step.weight_offset

#if WORK_GROUP_SIZE == 1
#define FOR_EACH_COLUMN_AND_ROW_VECTOR(column, vector, width)                                               \
    _Pragma("unroll 1") for (size_t column = 0; column < (width); column++) FOR_EACH_UNROLLED(vector, TILE_ROW_VECTOR_COUNT)
#else
#define FOR_EACH_COLUMN_AND_ROW_VECTOR(column, vector, width)                                               \
    for (uint column = LOCAL_ID / TILE_ROW_VECTOR_COUNT, vector = LOCAL_ID % TILE_ROW_VECTOR_COUNT; column < (width);           \
         column += WORK_GROUP_SIZE / TILE_ROW_VECTOR_COUNT)
#endif

/* Returns the offset of a column of a pointwise step's operand k. */
INLINE size_t locate_operand(const step_table_entry *step, const uint k, size_t column)
{
    return step->arguments[2 * k] + column * step->arguments[2 * k + 1];
}
