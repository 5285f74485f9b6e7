/* The two functions that rows_in_lanes.cl leaves to the family, for a work-group on a GPU.
 *
 * Defines  MAX_TILE_WIDTH. Follows scratch.cl.
 */

/* tile_width is a multiple of LANES. */
INLINE void load_weight_row(real *row, __global const real *source, const uint tile_width)
{
    FOR_EACH_UNROLLED_BOUNDED(j, tile_width / LANES, MAX_TILE_WIDTH / LANES)
        VSTORE(((__global const vec *)source)[j], row + j * LANES);
}

/* Scalar accesses coalesce across the work-group, so transposing in registers would gain nothing. */
INLINE bool transfer_row_major(SCRATCH_ADDRESS_SPACE vec *value, __global real *array,
                               const uint width, size_t row_stride, uint column_count,
                               uint vector_count, const bool is_load)
{
    return false;
}
