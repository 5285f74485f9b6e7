/* A template that reduces a range of each row's columns. The result fills every column of a block,
 * in every warp of the tile.
 *
 * Defines  FUNCTION_NAME, COLUMN_BLOCK_COUNT and COLUMN_WARP_COUNT, which it undefines, and WARPS_PER_TILE.
 *          Follows reduce.cl and operands.cl.
 * Local    With several warps, `partials` has COLUMN_WARP_COUNT floats for each row of the tile.
 */
INLINE void FUNCTION_NAME(block *y, block (*x)[ROW_BLOCK_COUNT], const enum reduction kind,
                          const uint begin_column, const uint end_column, uint warp_first_column,
                          __local float *partials, __local uint *lane_exchange_buffer)
{
    const float identity = kind == REDUCE_MAX || kind == REDUCE_ARGMAX ? -INFINITY : 0.0f;
    /* A second pass sums rescaled squares, or finds the least index of the maximum. */
    const uint pass_count = IS_SUM_OF_SQUARES(kind) || kind == REDUCE_ARGMAX ? 2 : 1;
    float totals[2][ROW_BLOCK_COUNT][ROWS_PER_LANE];
    FOR_EACH_UNROLLED_BOUNDED(pass, pass_count, 2) {
        FOR_EACH(m, ROW_BLOCK_COUNT) FOR_EACH(lane_row, ROWS_PER_LANE) {
            const vec first_pass_total = pass ? totals[0][m][lane_row] : 0.0f;
            vec total = identity;
            FOR_EACH(n, COLUMN_BLOCK_COUNT) FOR_EACH_UNROLLED(v, VECTORS_PER_LANE_ROW) {
                const uint4 columns = (uint4)(0, 1, 2, 3) + (warp_first_column + n * 16 + get_vector_column_offset(v));
                vec term = x[n][m].vectors[lane_row * VECTORS_PER_LANE_ROW + v];
                if (pass && kind == REDUCE_ARGMAX)
                    term = term == first_pass_total ? -convert_float4(columns) : identity;
                else
                    term = get_reduction_term(kind, pass ? term * get_rescaling_factor(first_pass_total) : term);
                total = combine_terms(kind, total, columns - begin_column < end_column - begin_column ? term : identity);
            }
            total = combine_terms(kind, total, total.yxwz);
            total = combine_terms(kind, total, total.zwxy);
            FOR_EACH(step, COLUMN_LANE_COUNT / 2)
                total = combine_terms(kind, total, shuffle_xor(total.x, COLUMN_LANE_STRIDE << step, lane_exchange_buffer));
            totals[pass][m][lane_row] = total.x;
        }
#if WARPS_PER_TILE > 1
        __local float *row_partials = partials + ROW_LANE_ID * COLUMN_WARP_COUNT;
        barrier(CLK_LOCAL_MEM_FENCE);
        FOR_EACH(m, ROW_BLOCK_COUNT) FOR_EACH(lane_row, ROWS_PER_LANE)
            if (WARP_ID < COLUMN_WARP_COUNT && COLUMN_LANE_ID == 0)
                row_partials[(m * ROWS_PER_LANE + lane_row) * ROW_LANE_COUNT * COLUMN_WARP_COUNT + WARP_ID] = totals[pass][m][lane_row];
        barrier(CLK_LOCAL_MEM_FENCE);
        FOR_EACH(m, ROW_BLOCK_COUNT) FOR_EACH(lane_row, ROWS_PER_LANE) {
            vec total = identity;
            FOR_EACH(warp, COLUMN_WARP_COUNT)
                total = combine_terms(kind, total, row_partials[(m * ROWS_PER_LANE + lane_row) * ROW_LANE_COUNT * COLUMN_WARP_COUNT + warp]);
            totals[pass][m][lane_row] = total.x;
        }
#endif
    }
    FOR_EACH(m, ROW_BLOCK_COUNT) FOR_EACH_UNROLLED(i, VECTORS_PER_LANE) {
        const vec first_pass_total = totals[0][m][i / VECTORS_PER_LANE_ROW], last_pass_total = totals[pass_count - 1][m][i / VECTORS_PER_LANE_ROW];
        y[m].vectors[i] = finish_reduction(kind, kind == REDUCE_ARGMAX ? first_pass_total : last_pass_total, fabs(last_pass_total),
                                           end_column - begin_column, get_rescaling_factor(first_pass_total));
    }
}

#undef FUNCTION_NAME
#undef COLUMN_BLOCK_COUNT
#undef COLUMN_WARP_COUNT
