/* The steps that compute one element at a time, in either layout of the scratch.
 *
 * Defines  Follows rows_in_lanes.cl or columns_in_lanes.cl, for locate_element(), count_computed_rows()
 *          and clear_padding(). With HAS_GRID, it also follows math/grid.cl.
 */

/* These equal the enumerators of src/plan/constants.h. */
enum table_type { TABLE_MODEL_PRECISION, TABLE_FLOAT32, TABLE_FLOAT16, TABLE_INT8, TABLE_UINT8 };

INLINE real load_table_element(__global const real *table, const enum table_type type, size_t index)
{
    return type == TABLE_MODEL_PRECISION      ? table[index]
           : type == TABLE_FLOAT32 ? ((__global const float *)table)[index]
           : type == TABLE_FLOAT16 ? vload_half(index, (__global const half *)table)
           : type == TABLE_INT8    ? ((__global const char *)table)[index]
                                   : ((__global const uchar *)table)[index];
}

/* Each of bag_count runs of bag_size indices gives the sum of their rows of the table, or NaN if
 * an index is invalid. A single work-item converts each index once, and several read adjacent columns. */
INLINE void look_up_rows(SCRATCH_ADDRESS_SPACE vec *y, SCRATCH_ADDRESS_SPACE vec *indices, const uint bag_count,
                         const uint bag_size, __global const real *table, const enum table_type type,
                         const long table_row_count, const uint table_width, uint row_count)
{
    const uint run_length = WORK_GROUP_SIZE == 1 ? table_width : 1;
    const uint runs_per_row = bag_count * table_width / run_length;
    clear_padding(y, bag_count * table_width, row_count);
    FOR_EACH_ACROSS_WORK_GROUP(i, count_computed_rows(row_count) * runs_per_row) {
        const uint row = i / runs_per_row, column = REMAINDER_FROM_QUOTIENT(i, row, runs_per_row) * run_length;
        const uint bag = column / table_width;
        for (uint k = 0; k < bag_size; k++) {
            const real index = *locate_element(indices, row, bag * bag_size + k);
            const long integer = convert_long_sat(index);
            const bool is_valid = (real)integer == index && integer >= -table_row_count && integer < table_row_count;
            const size_t offset = (is_valid ? integer + (integer < 0 ? table_row_count : 0) : 0) * table_width +
                                  REMAINDER_FROM_QUOTIENT(column, bag, table_width);
            for (uint j = 0; j < run_length; j++) {
                SCRATCH_ADDRESS_SPACE real *result = locate_element(y, row, column + j);
                const real element = is_valid ? load_table_element(table, type, offset + j) : NAN;
                *result = k ? *result + element : element;
            }
        }
    }
}

/* These two equal clmlp_derive_seed and clmlp_compute_random_value. */
INLINE ulong derive_seed(ulong seed, ulong stream_index)
{
    FOR_EACH_UNROLLED(round_index, 4) {
        seed = (seed + (round_index == 2 ? stream_index : 1)) * 0xbf58476d1ce4e5b9UL;
        seed ^= seed >> 31;
    }
    return seed;
}

INLINE real compute_random_value(ulong seed, ulong row, ulong counter)
{
    return (real)(uint)(derive_seed(derive_seed(seed, row), counter) >> 40 | 1) * 0x1p-24f;
}

INLINE void draw_random_values(SCRATCH_ADDRESS_SPACE vec *y, const uint width, ulong seed, ulong first_row,
                               const ulong first_rng_counter, uint row_count)
{
    clear_padding(y, width, row_count);
    FOR_EACH_ACROSS_WORK_GROUP(i, count_computed_rows(row_count) * width) {
        const uint row = i / width, column = REMAINDER_FROM_QUOTIENT(i, row, width);
        *locate_element(y, row, column) = compute_random_value(seed, first_row + row, first_rng_counter + column);
    }
}

#if HAS_GRID
/* One level of a GRID. y is the result of all levels. */
INLINE void interpolate_grid_level(SCRATCH_ADDRESS_SPACE vec *y, SCRATCH_ADDRESS_SPACE vec *x, const uint axis_count,
                                   const uint feature_count, const bool is_smooth, uint derivative_orders,
                                   __global const real *table, uint level, uint resolution,
                                   uint first_table_row, uint hash_mask, uint row_count)
{
    FOR_EACH_ACROSS_WORK_GROUP(block, DIVIDE_UP(count_computed_rows(row_count), GRID_BLOCK_SIZE)) {
        const uint row = block * GRID_BLOCK_SIZE, last_row = count_computed_rows(row_count) - 1;
        real coordinates[4 * GRID_BLOCK_SIZE], weights[MAX_GRID_CORNERS * GRID_BLOCK_SIZE];
        uint row_indices[MAX_GRID_CORNERS * GRID_BLOCK_SIZE];
        FOR_EACH_UNROLLED_BOUNDED(axis, axis_count, 4) FOR_EACH_GRID_POINT(point)
            coordinates[axis * GRID_BLOCK_SIZE + point] = *locate_element(x, min(row + point, last_row), axis);
        locate_corners(row_indices, weights, coordinates, axis_count, is_smooth, derivative_orders, resolution, first_table_row, hash_mask);
#pragma unroll 1
        for (uint point = 0; point < GRID_BLOCK_SIZE && row + point <= last_row; point++) {
            real sums[8] = {0};
            FOR_EACH_UNROLLED_BOUNDED(corner, 1u << axis_count, MAX_GRID_CORNERS) FOR_EACH_UNROLLED_BOUNDED(feature, feature_count, 8) {
                const uint i = corner * GRID_BLOCK_SIZE + point;
                sums[feature] += weights[i] * table[(size_t)row_indices[i] * feature_count + feature];
            }
            FOR_EACH_UNROLLED_BOUNDED(feature, feature_count, 8) *locate_element(y, row + point, level * feature_count + feature) = sums[feature];
        }
    }
}

/* `levels` has clmlp_grid_level_layout. */
INLINE void interpolate_grid(SCRATCH_ADDRESS_SPACE vec *y, SCRATCH_ADDRESS_SPACE vec *x, const uint axis_count,
                             const uint feature_count, const bool is_smooth, uint derivative_orders,
                             __global const real *table, __global const real *levels,
                             uint level_count, uint row_count)
{
    clear_padding(y, level_count * feature_count, row_count);
#pragma unroll 1
    for (uint level = 0; level < level_count; level++, levels += 4)
        interpolate_grid_level(y, x, axis_count, feature_count, is_smooth, derivative_orders, table, level,
                               (uint)levels[0], (uint)levels[1] << 16 | (uint)levels[2], (uint)levels[3], row_count);
}
#endif
