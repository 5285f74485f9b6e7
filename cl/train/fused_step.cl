/* The steps with which a fused training step adds a tile's part of the gradient, on a CPU.
 *
 * Defines  MAX_GRADIENT_TILE_HEIGHT. Follows table/steps.cl.
 * Layout   A parameter's sums are [a's columns][b's vectors], for the sum over rows of
 *          outer(a, b). Both sizes are padded to whole tiles, which read past the edges of a and b.
 */

/* Converts a value to [row][vector_count] vectors. */
INLINE void transpose_to_row_major(__global vec *rows, __global const vec *value, uint vector_count)
{
#pragma unroll 1
    for (uint i = 0; i < vector_count * ROW_VECTOR_COUNT; i++) {
        const size_t vector = i / ROW_VECTOR_COUNT, row_vector = i % ROW_VECTOR_COUNT;
        vec block[LANES];
        FOR_EACH_UNROLLED(j, LANES) block[j] = value[(vector * LANES + j) * SCRATCH_PITCH + row_vector];
        transpose_block(block, LANES, false);
        FOR_EACH_UNROLLED(j, LANES) rows[(row_vector * LANES + j) * vector_count + vector] = block[j];
    }
}

/* `b` has been transposed. Unless is_outer_product, a is a column of ones. */
INLINE void add_outer_products(__global vec *restrict sums, __global const vec *a, uint height, __global const vec *b,
                               size_t vector_count, uint row_count, const uint tile_height, const uint tile_vector_count,
                               const bool is_outer_product)
{
#pragma unroll 1
    for (size_t i = 0; i < height; i += tile_height) {
#pragma unroll 1
        for (size_t j = 0; j < vector_count; j += tile_vector_count) {
            __global const real *a_row = (__global const real *)(a + i * SCRATCH_PITCH);
            __global const vec *b_row = b + j;
            vec tile[MAX_GRADIENT_TILE_HEIGHT][2];
            FOR_EACH_UNROLLED_BOUNDED(r, tile_height, MAX_GRADIENT_TILE_HEIGHT) FOR_EACH_UNROLLED_BOUNDED(v, tile_vector_count, 2) tile[r][v] = ZERO;
#pragma unroll 1
            for (uint row = 0; row < row_count; row++, a_row++, b_row += vector_count)
                FOR_EACH_UNROLLED_BOUNDED(r, tile_height, MAX_GRADIENT_TILE_HEIGHT) FOR_EACH_UNROLLED_BOUNDED(v, tile_vector_count, 2)
                    tile[r][v] = b_row[v] * (is_outer_product ? a_row[r * SCRATCH_PITCH * LANES] : 1) + tile[r][v];
            FOR_EACH_UNROLLED_BOUNDED(r, tile_height, MAX_GRADIENT_TILE_HEIGHT) FOR_EACH_UNROLLED_BOUNDED(v, tile_vector_count, 2)
                sums[(i + r) * vector_count + j + v] += tile[r][v];
        }
    }
}

/* Puts a work-group's sums into the order of the flat array, and sets the flag that fused_update.cl describes. */
INLINE void gather_partial_gradient(__global vec *partial_gradient, uint dense_weight_vector_count, __global const real *sums,
                                    __global const uint *gather_indices, bool accumulates)
{
    vec sums_of_squares = ZERO;
#pragma unroll 1
    for (size_t i = 0; i <= dense_weight_vector_count; i++) {
        real lanes[LANES];
        FOR_EACH_UNROLLED(lane, LANES) lanes[lane] = sums[gather_indices[i * LANES + lane]];
        partial_gradient[i] = VLOAD(lanes) + (accumulates ? partial_gradient[i] : ZERO);
        sums_of_squares += i < dense_weight_vector_count ? partial_gradient[i] * partial_gradient[i] : ZERO;
    }
    if (!all(sums_of_squares < (real)INFINITY))
        ((__global real *)(partial_gradient + dense_weight_vector_count))[1] = NAN;
}

/* The tape's rows are padded to whole vectors, so square blocks cover any width. */
INLINE void transfer_tape_rows(__global vec *value, __global vec *rows, uint width, size_t vectors_per_row, uint row_count,
                               const bool is_load)
{
#pragma unroll 1
    for (uint i = 0; i < DIVIDE_UP(width, LANES) * ROW_VECTOR_COUNT; i++) {
        const size_t vector = i / ROW_VECTOR_COUNT, row_vector = i % ROW_VECTOR_COUNT;
        __global vec *columns = value + vector * LANES * SCRATCH_PITCH + row_vector;
        vec block[LANES];
        FOR_EACH_UNROLLED(j, LANES)
            block[j] = is_load ? rows[min((uint)row_vector * LANES + j, row_count - 1) * vectors_per_row + vector] : columns[j * SCRATCH_PITCH];
        transpose_block(block, LANES, false);
        FOR_EACH_UNROLLED(j, LANES) {
            if (is_load)
                columns[j * SCRATCH_PITCH] = block[j];
            else if (row_vector * LANES + j < row_count)
                rows[(row_vector * LANES + j) * vectors_per_row + vector] = block[j];
        }
    }
}
