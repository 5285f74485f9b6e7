/* Adds the gradient of a LOOKUP's or a GRID's table from its input and its output's gradient on the tape.
 *
 * Defines  IS_GRID, INPUT_WIDTH, TABLE_WIDTH, USES_ATOMICS, and IS_SMOOTH or BAG_SIZE. Follows common.cl
 *          and math/grid.cl.
 * Split    A task is a grid's level, or for a lookup one index. With atomics, each task of each row has a
 *          work-item. Without, a work-item owns a part of the table and takes the rows in order.
 */
typedef struct table_gradient {
    __global real *values;
    __global uchar *table_dirty_flags;
    uint offset_in_tables; /* the table's offset from the element of table_dirty_flags[0] */
} table_gradient;

INLINE void add_to_table_row(table_gradient t, uint row, const real *output_gradient, uint first_column, uint column_count,
                       real weight)
{
    const size_t first_index = (size_t)row * TABLE_WIDTH + first_column;
    for (uint j = 0; j < column_count; j++) {
        const real increment = weight * output_gradient[j];
#if USES_ATOMICS
        volatile __global uint *address = (volatile __global uint *)(t.values + first_index + j);
        for (uint expected = 0, actual; (actual = atomic_cmpxchg(address, expected, as_uint(as_float(expected) + increment))) != expected;)
            expected = actual;
#else
        t.values[first_index + j] += increment;
#endif
    }
    for (uint j = 0; j < column_count; j++)
        if (j % LANES == 0 || j + 1 == column_count)
            t.table_dirty_flags[(t.offset_in_tables + first_index + j) / LANES] = 1;
}

/* `levels` has the fields of each clmlp_grid_level. Sets the first partition's flag that fused_update.cl describes. */
KERNEL void clmlp_add_table_gradient(__global real *gradient, uint table_offset, __global uchar *table_dirty_flags,
                                     uint dense_weight_vector_count, __global const real *tape, ulong4 input_layout,
                                     ulong4 gradient_layout, uint first_row, uint row_count, real scale,
                                     __global const uint *levels, uint task_count, uint table_row_count,
                                     uint derivative_orders, __global real *partial_gradients)
{
    const table_gradient t = {gradient + table_offset, table_dirty_flags, table_offset - dense_weight_vector_count * LANES};
    const uint start_row = (uint)GLOBAL_ID / task_count, task = REMAINDER_FROM_QUOTIENT((uint)GLOBAL_ID, start_row, task_count);
    const uint end_row = USES_ATOMICS ? min(start_row + 1, row_count) : row_count;
    __global const real *x = tape + input_layout.x + first_row * input_layout.y;
    __global const real *output_gradients = tape + gradient_layout.x + first_row * gradient_layout.y;
    real sum_of_squares = 0;
#if IS_GRID
    /* Fine levels miss the cache more often, so each range of tasks has both kinds. */
    const uint level = task % 2 ? task_count - 1 - task / 2 : task / 2;
    for (uint row = start_row; row < end_row; row += GRID_BLOCK_SIZE) {
        real coordinates[INPUT_WIDTH * GRID_BLOCK_SIZE], weights[GRID_BLOCK_SIZE << INPUT_WIDTH];
        uint row_indices[GRID_BLOCK_SIZE << INPUT_WIDTH];
        FOR_EACH_UNROLLED(axis, INPUT_WIDTH) FOR_EACH_GRID_POINT(point)
            coordinates[axis * GRID_BLOCK_SIZE + point] = x[min(row + point, end_row - 1) * input_layout.y + axis];
        locate_corners(row_indices, weights, coordinates, INPUT_WIDTH, IS_SMOOTH, derivative_orders, levels[3 * level],
                       levels[3 * level + 1], levels[3 * level + 2]);
        real squared_weight_sums[GRID_BLOCK_SIZE] = {0};
        FOR_EACH_UNROLLED(corner, 1 << INPUT_WIDTH) FOR_EACH_GRID_POINT(point)
            squared_weight_sums[point] += weights[corner * GRID_BLOCK_SIZE + point] * weights[corner * GRID_BLOCK_SIZE + point];
#pragma unroll 1
        for (uint point = 0; point < GRID_BLOCK_SIZE && row + point < end_row; point++) {
            real scaled_gradient[TABLE_WIDTH];
            FOR_EACH_UNROLLED(j, TABLE_WIDTH) {
                const real element = output_gradients[(row + point) * gradient_layout.y + level * TABLE_WIDTH + j];
                sum_of_squares += element * element * squared_weight_sums[point];
                scaled_gradient[j] = scale * element;
            }
            FOR_EACH_UNROLLED(corner, 1 << INPUT_WIDTH)
                add_to_table_row(t, row_indices[corner * GRID_BLOCK_SIZE + point], scaled_gradient, 0, TABLE_WIDTH,
                           weights[corner * GRID_BLOCK_SIZE + point]);
        }
    }
#else
    for (uint row = start_row; row < end_row; row++) {
        for (uint i = USES_ATOMICS ? task : 0; i < (USES_ATOMICS ? task + 1 : INPUT_WIDTH); i++) {
            const real value = x[row * input_layout.y + i];
            const long integer = convert_long_sat(value), index = integer < 0 ? integer + table_row_count : integer;
            if ((real)integer != value || index < 0 || index >= table_row_count ||
                (!USES_ATOMICS && index * task_count / table_row_count != task))
                continue;
            for (uint j = 0; j < TABLE_WIDTH; j++) {
                const real element = output_gradients[row * gradient_layout.y + i / BAG_SIZE * TABLE_WIDTH + j];
                add_to_table_row(t, (uint)index, &element, j, 1, scale);
                sum_of_squares += element * element;
            }
        }
    }
#endif
    if (!isfinite(sum_of_squares))
        partial_gradients[dense_weight_vector_count * LANES + 1] = NAN;
}
