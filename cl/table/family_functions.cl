/* What rows_in_lanes.cl leaves to the family.
 *
 * Defines  MAX_TILE_WIDTH. Follows scratch.cl.
 */
INLINE void load_weight_row(real *row, __global const real *source, const uint tile_width)
{
    FOR_EACH_UNROLLED_BOUNDED(j, tile_width, MAX_TILE_WIDTH) row[j] = source[j];
}

/* Transfers are a small part of a long stage, and transposing needs a constant width. */
INLINE bool transfer_row_major(SCRATCH_ADDRESS_SPACE vec *value, __global real *array, const uint width,
                               size_t row_stride, uint column_count, uint vector_count, const bool is_load)
{
    return false;
}

INLINE vec apply_epilogue(const uint has_relu, vec sum, SCRATCH_ADDRESS_SPACE const vec *destination)
{
    return has_relu ? fn_relu(sum) : sum;
}
