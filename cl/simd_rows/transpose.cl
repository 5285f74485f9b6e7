/* The two functions that rows_in_lanes.cl leaves to the family, for a single work-item on a CPU.
 *
 * Defines  MAX_TILE_WIDTH, TILE_ROWS and SCRATCH_PITCH. Follows scratch.cl and common/transpose.cl.
 */

/* The multiplications then broadcast each weight directly from memory. */
INLINE void load_weight_row(real *row, __global const real *source, const uint tile_width)
{
    FOR_EACH_UNROLLED_BOUNDED(j, tile_width, MAX_TILE_WIDTH) row[j] = source[j];
}

/* Transfers LANES rows in square blocks, the last of which overlaps the previous one. Rows narrower
 * than a vector are one contiguous block. */
INLINE void transfer_transposed_blocks(SCRATCH_ADDRESS_SPACE vec *value, __global real *array,
                            const uint width, size_t row_stride, uint column_count, const bool is_load)
{
    const uint block_width = width < LANES ? width : LANES;
    const size_t stride = width < LANES ? LANES : row_stride;
#pragma unroll 1
    for (uint next_column = 0; next_column < column_count; next_column += block_width) {
        const size_t column = min(next_column, column_count - block_width);
        vec block[LANES];
        FOR_EACH_UNROLLED_BOUNDED(j, block_width, LANES)
            block[j] = is_load ? VLOAD(array + j * stride + column) : value[(column + j) * SCRATCH_PITCH];
        /* The next tile's cache lines then arrive while this tile is computed. */
        FOR_EACH_UNROLLED(j, LANES)
            if (width >= LANES)
                PREFETCH_LINE(array + TILE_ROWS * row_stride + j * stride + column);
        transpose_block(block, block_width, is_load);
        FOR_EACH_UNROLLED_BOUNDED(j, block_width, LANES) {
            if (is_load)
                value[(column + j) * SCRATCH_PITCH] = block[j];
            else
                VSTORE(block[j], array + j * stride + column);
        }
    }
}

/* Transfers vector_count whole vectors of rows of a row-major array, if it can. */
INLINE bool transfer_row_major(SCRATCH_ADDRESS_SPACE vec *value, __global real *array,
                               const uint width, size_t row_stride, uint column_count,
                               uint vector_count, const bool is_load)
{
    if (column_count < LANES && (column_count != width || row_stride != width))
        return false;
#pragma unroll 1
    for (uint i = 0; i < vector_count; i++)
        transfer_transposed_blocks(value + i, array + i * LANES * row_stride, width, row_stride, column_count,
                        is_load);
    return true;
}
