/* Sums over rows of outer(a, b) on the matrix units, which is a weight gradient. Both operands pass
 * through local memory, where they are transposed so that an instruction sums over their rows.
 *
 * Defines  GET_WEIGHT_OUTPUT_INDEX and GET_WEIGHT_INPUT_INDEX. Follows matrix/operands.cl.
 * Parts    A float is split into a high and a low part. They are bfloat16,
 *          because the rows of one sum cannot have scales of their own.
 *          Two parts keep about 17 bits.
 * Layout   A word has one column of ROWS_PER_WORD rows, and a local_matrix is [word row][part][column].
 *          The order of the rows is arbitrary, but the same for both operands.
 */
#define ROWS_PER_WORD (USES_FLOAT32_OPERANDS ? 1 : 2)
#define WORDS_PER_VECTOR (4 / ROWS_PER_WORD)
#define WARP_COUNT (WORK_GROUP_SIZE / WARP_SIZE)

typedef struct {
    __local uint *words;
    uint column_count; /* a multiple of 16 */
} local_matrix;

/* The four words of padding spread a warp's accesses over the banks. */
INLINE __local uint *locate_word(local_matrix matrix, uint word_row, uint part_index, uint column)
{
    return matrix.words + word_row * (HI_LO_PART_COUNT * matrix.column_count + 4) + part_index * matrix.column_count + column;
}

#ifndef HAS_BFLOAT16_PACK
/* Adds half a unit in floating point, because an integer addition could turn NaN into 0. */
INLINE uint pack_bfloat16_pair(float2 values)
{
    const uint2 bits = as_uint2(as_float2(as_uint2(values) & 0xff800000u) * 0x1p-8f + values);
    return bits.x >> 16 | (bits.y & 0xffff0000u);
}
#endif

/* Returns the next part of both values, and subtracts it from them. */
INLINE uint extract_bfloat16_pair(float2 *values)
{
    const uint pair = pack_bfloat16_pair(*values);
    *values -= (float2)(as_float(pair << 16), as_float(pair & 0xffff0000u));
    return pair;
}

/* Rows from row_count on become zeros. */
INLINE void store_outer_product_operand(local_matrix matrix, block x, uint first_row, uint first_column, uint row_count)
{
    FOR_EACH_UNROLLED(i, VECTORS_PER_LANE) x.vectors[i] = first_row + get_vector_row_offset(i) < row_count ? x.vectors[i] : 0.0f;
#if USES_FLOAT32_OPERANDS
    *(__local uint4 *)locate_word(matrix, first_row + ROW_LANE_ID, 0, first_column + get_vector_column_offset(0)) = as_uint4(x.vectors[0]);
#elif ROWS_PER_LANE == 2
    /* Adjacent row lanes are four word rows apart, which is half of the banks. */
    const uint word_row = first_row / 2 + ROW_LANE_ID / 2 + ROW_LANE_ID % 2 * 4;
    const float8 rows = (float8)(x.vectors[0], x.vectors[1]);
    float2 pairs[] = {rows.s04, rows.s15, rows.s26, rows.s37};
    FOR_EACH_UNROLLED(part_index, HI_LO_PART_COUNT) {
        uint words[4];
        FOR_EACH_UNROLLED(e, 4) words[e] = extract_bfloat16_pair(&pairs[e]);
        *(__local uint4 *)locate_word(matrix, word_row, part_index, first_column + get_vector_column_offset(0)) =
            (uint4)(words[0], words[1], words[2], words[3]);
    }
#else
    const uint row = first_row + ROW_LANE_ID;
    FOR_EACH_UNROLLED(i, VECTORS_PER_LANE) FOR_EACH_UNROLLED(pair_index, 2) {
        float2 pair = pair_index ? x.vectors[i].hi : x.vectors[i].lo;
        FOR_EACH_UNROLLED(part_index, HI_LO_PART_COUNT) {
            __local ushort *hi_lo_parts =
                (__local ushort *)locate_word(matrix, row / 2, part_index, first_column + get_vector_column_offset(i) + 2 * pair_index) + row % 2;
            const uint word = extract_bfloat16_pair(&pair);
            hi_lo_parts[0] = (ushort)word;
            hi_lo_parts[2] = (ushort)(word >> 16);
        }
    }
#endif
}

/* Loads BLOCK_ROWS columns of the 16 rows of a step. */
INLINE activation_fragment load_left_operand(local_matrix matrix, uint k_step, uint first_column)
{
    activation_fragment result;
    FOR_EACH_UNROLLED(part_index, HI_LO_PART_COUNT) {
        uint words[ACTIVATION_PART_WORDS];
        FOR_EACH_UNROLLED(i, VECTORS_PER_LANE) FOR_EACH_UNROLLED(w, WORDS_PER_VECTOR)
            words[(i % VECTORS_PER_LANE_ROW * WORDS_PER_VECTOR + w) * ROWS_PER_LANE + i / VECTORS_PER_LANE_ROW] =
                *locate_word(matrix, k_step * (16 / ROWS_PER_WORD) + get_vector_column_offset(i) / ROWS_PER_WORD + w, part_index,
                             first_column + get_vector_row_offset(i));
        result.hi_lo_parts[part_index] = JOIN(vload, ACTIVATION_PART_WORDS)(0, words);
    }
    return result;
}

/* Loads 16 columns of them. */
INLINE weight_fragment load_right_operand(local_matrix matrix, uint k_step, uint first_column)
{
    const uint lane_index = LANE_ID % LANES_PER_WEIGHT_BLOCK * WEIGHT_PART_WORDS * ROWS_PER_WORD;
    matrix.words = locate_word(matrix, k_step * (16 / ROWS_PER_WORD) + GET_WEIGHT_INPUT_INDEX(lane_index) / ROWS_PER_WORD, 0,
                               first_column + GET_WEIGHT_OUTPUT_INDEX(lane_index));
    weight_fragment result;
    FOR_EACH_UNROLLED(part_index, HI_LO_PART_COUNT) {
        uint words[WEIGHT_PART_WORDS];
        FOR_EACH_UNROLLED(w, WEIGHT_PART_WORDS)
            words[w] = *locate_word(matrix, GET_WEIGHT_INPUT_INDEX(w * ROWS_PER_WORD) / ROWS_PER_WORD, part_index, GET_WEIGHT_OUTPUT_INDEX(w * ROWS_PER_WORD));
        result.hi_lo_parts[part_index] = JOIN(vload, WEIGHT_PART_WORDS)(0, words);
    }
    return result;
}

INLINE block accumulate_outer_products(activation_fragment a, weight_fragment b, block sum, __local uint *lane_exchange_buffer)
{
    return multiply_accumulate(a.hi_lo_parts[0], b.hi_lo_parts[0], accumulate_low_part_products(a, b, sum, OPERAND_BFLOAT16, lane_exchange_buffer),
                               OPERAND_BFLOAT16, lane_exchange_buffer);
}

INLINE block add_blocks(block x, block y)
{
    FOR_EACH_UNROLLED(i, VECTORS_PER_LANE) x.vectors[i] += y.vectors[i];
    return x;
}

/* Loads the elements that store_block would store, and gives zeros for the others, which other warps
 * may be writing. */
INLINE block load_gradient_block(tile_view view, const bool is_contiguous, const uint width, uint first_row, uint first_column,
                                 bool accumulates)
{
    block result = fill_block(0.0f);
    FOR_EACH_UNROLLED(i, VECTORS_PER_LANE) {
        const uint row = first_row + get_vector_row_offset(i), column = first_column + get_vector_column_offset(i);
        __global const float *address = view.data + row * view.row_stride + column * view.column_stride;
        if (!accumulates || row >= view.row_count || column >= width)
            continue;
        if (is_contiguous && width % 4 == 0)
            result.vectors[i] = *(__global const float4 *)address;
        else
            result.vectors[i] = (float4)(address[0], column + 1 < width ? address[view.column_stride] : 0.0f,
                                         column + 2 < width ? address[2 * view.column_stride] : 0.0f,
                                         column + 3 < width ? address[3 * view.column_stride] : 0.0f);
    }
    return result;
}
