/* The register layout that the matrix-unit families share. A warp is the lanes that execute one
 * matrix instruction together.
 *
 * Defines  WARP_SIZE, BLOCK_ROWS, ROWS_PER_LANE, VECTORS_PER_LANE_ROW, ROW_LANE_STRIDE, COLUMN_LANE_STRIDE,
 *          ACTIVATION_PART_WORDS and WEIGHT_PART_WORDS (32-bit words of one operand in a lane), ROW_BLOCK_COUNT,
 *          HI_LO_PART_COUNT, USES_SCALES, USES_FLOAT32_OPERANDS, IS_FOR_TRAINING and IS_MATRIX_UNIT_EMULATED. Follows
 *          common.cl, with four float lanes.
 * Block    BLOCK_ROWS rows x 16 columns, spread over a warp. A lane holds VECTORS_PER_LANE_ROW adjacent
 *          vectors of each of ROWS_PER_LANE rows. The host permutes the weights so that this one layout
 *          is an instruction's operand, its accumulator, and a 16-byte memory access.
 * Parts    An operand is one float16 part, one float32 part or, if USES_SPLIT_FLOAT16, two float16 parts:
 *          the scaled value after rounding, then the rounding error. Training also has bfloat16 parts.
 */
#define VECTORS_PER_LANE (ROWS_PER_LANE * VECTORS_PER_LANE_ROW)
#define ROW_LANE_COUNT (BLOCK_ROWS / ROWS_PER_LANE)
#define COLUMN_LANE_COUNT (4 / VECTORS_PER_LANE_ROW)
#define USES_SPLIT_FLOAT16 (HI_LO_PART_COUNT == 2)

#define LANE_ID (LOCAL_ID % WARP_SIZE)
/* The remainder gives the compiler the range, so that it removes the conditions that every warp meets. */
#define WARP_ID (LOCAL_ID % WORK_GROUP_SIZE / WARP_SIZE)
#define ROW_LANE_ID (LANE_ID / ROW_LANE_STRIDE % ROW_LANE_COUNT)
#define COLUMN_LANE_ID (LANE_ID / COLUMN_LANE_STRIDE % COLUMN_LANE_COUNT)

/* See QUIRK_LACKS_ALIAS_SCOPES, in src/backend/opencl/quirks.h. */
#ifdef LACKS_ALIAS_SCOPES
#undef INLINE
#define INLINE static __attribute__((noinline))
#endif

/* Arrays stay in registers only if every loop over them is unrolled. The emulation has barriers in
 * those loops, which CPU drivers would take minutes to compile if they were. */
#if IS_MATRIX_UNIT_EMULATED
#define FOR_EACH(index, count) _Pragma("unroll 1") for (uint index = 0; index < (count); index++)
#else
#define FOR_EACH FOR_EACH_UNROLLED
#endif

#define APPLY_TO_ELEMENTS(function, v) ((float4)(function((v).x), function((v).y), function((v).z), function((v).w)))

/* Intel's compiler unrolls a loop with a long body too late to keep its arrays in registers. So this
 * repeats `statement` in the source, for each row block m. */
#if IS_MATRIX_UNIT_EMULATED
#define REPEAT_FOR_ROW_BLOCKS(statement) FOR_EACH(m, ROW_BLOCK_COUNT) { statement; }
#else
#define REPEAT_FOR_ROW_BLOCKS(statement) JOIN(REPEAT_, ROW_BLOCK_COUNT)(statement)
#define REPEAT_1(statement) { const uint m = 0; statement; }
#define REPEAT_2(statement) REPEAT_1(statement) { const uint m = 1; statement; }
#define REPEAT_3(statement) REPEAT_2(statement) { const uint m = 2; statement; }
#define REPEAT_4(statement) REPEAT_3(statement) { const uint m = 3; statement; }
#define REPEAT_6(statement) REPEAT_4(statement) { const uint m = 4; statement; } { const uint m = 5; statement; }
#endif

typedef struct {
    float4 vectors[VECTORS_PER_LANE]; /* [ROWS_PER_LANE][VECTORS_PER_LANE_ROW] */
} block;

/* One number for each of a lane's rows of a block. */
typedef struct {
    float rows[ROWS_PER_LANE];
} per_row_scalars;

/* Of a 16-bit part. An instruction's bfloat16 form exists only if IS_FOR_TRAINING, so that a compiler
 * that lacks it still builds the other kernels. */
enum operand_element_type { OPERAND_FLOAT16, OPERAND_BFLOAT16 };

typedef JOIN(uint, ACTIVATION_PART_WORDS) activation_operand_bits;
typedef JOIN(uint, WEIGHT_PART_WORDS) weight_operand_bits;

typedef struct {
    activation_operand_bits hi_lo_parts[HI_LO_PART_COUNT];
} activation_fragment;

typedef struct {
    weight_operand_bits hi_lo_parts[HI_LO_PART_COUNT];
} weight_fragment;

/* Returns the row, within its block, of a lane's vector. */
INLINE uint get_vector_row_offset(uint vector)
{
    return vector / VECTORS_PER_LANE_ROW * ROW_LANE_COUNT + ROW_LANE_ID;
}

/* Returns the first column, within its block, of a lane's vector. */
INLINE uint get_vector_column_offset(uint vector)
{
    return (COLUMN_LANE_ID * VECTORS_PER_LANE_ROW + vector % VECTORS_PER_LANE_ROW) * 4;
}

INLINE block fill_block(float value)
{
    block result;
    FOR_EACH_UNROLLED(i, VECTORS_PER_LANE) result.vectors[i] = value;
    return result;
}

#if !IS_MATRIX_UNIT_EMULATED
/* Only the emulation exchanges values through local memory. */
#define DECLARE_LANE_EXCHANGE_BUFFER(name) __local uint *const name = 0
#endif
