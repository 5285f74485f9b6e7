/* Moves columns between values that one warp holds. Follows operands.cl. */

/* Copies one column of ROW_BLOCK_COUNT blocks. Both columns are constants below 16. */
INLINE void copy_column(block *destination, const uint destination_column, const block *source,
                        const uint source_column, __local uint *lane_exchange_buffer)
{
    const uint destination_lane = destination_column / 4 / VECTORS_PER_LANE_ROW;
    const uint lane_mask = (destination_lane ^ source_column / 4 / VECTORS_PER_LANE_ROW) * COLUMN_LANE_STRIDE;
    FOR_EACH(m, ROW_BLOCK_COUNT) FOR_EACH(lane_row, ROWS_PER_LANE) {
        const float4 vector = source[m].vectors[lane_row * VECTORS_PER_LANE_ROW + source_column / 4 % VECTORS_PER_LANE_ROW];
        const float elements[] = {vector.x, vector.y, vector.z, vector.w};
        float element = elements[source_column % 4];
        if (IS_MATRIX_UNIT_EMULATED || lane_mask)
            element = shuffle_xor(element, lane_mask, lane_exchange_buffer);
        float4 *target = &destination[m].vectors[lane_row * VECTORS_PER_LANE_ROW + destination_column / 4 % VECTORS_PER_LANE_ROW];
        const float4 updated = (uint4)(0, 1, 2, 3) == destination_column % 4 ? element : *target;
        *target = COLUMN_LANE_ID == destination_lane ? updated : *target;
    }
}
