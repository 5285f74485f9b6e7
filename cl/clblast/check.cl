/* The kernels that accompany a GEMM y = x w by CLBlast, some versions of which return wrong values
 * with a success status. Follows common.cl.
 *
 * Layout   x is [row_count][input_width], w is [input_width][weight_row_stride] and y is
 *          [row_count][output_width].
 */

INLINE uint hash_index(uint x)
{
    x = (x ^ (x >> 16)) * 0x9e3779b1u;
    x = (x ^ (x >> 15)) * 0x85ebca77u;
    return x ^ (x >> 13);
}

/* Each work-item recomputes one element. One in eight is in the last row, and as many are in the
 * last column. */
KERNEL void clmlp_check_gemm(__global const real *x, __global const real *w,
                             __global const real *y, uint row_count, uint input_width,
                             uint output_width, uint weight_row_stride, __global int *mismatches)
{
    const uint id = GLOBAL_ID;
    const size_t row = id % 8 == 0 ? row_count - 1 : hash_index(2 * id) % row_count;
    const size_t column = id % 8 == 1 ? output_width - 1 : hash_index(2 * id + 1) % output_width;
    real expected = 0, absolute_sum = 0;
    for (size_t k = 0; k < input_width; k++) {
        const real term = x[row * input_width + k] * w[k * weight_row_stride + column];
        expected += term;
        absolute_sum += fabs(term);
    }
    mismatches[id] = !(fabs(y[row * output_width + column] - expected) <= absolute_sum * 1e-5f);
}

/* Packs rows from an application's layout: an offset, a row stride and a column stride. */
KERNEL void clmlp_pack_rows(__global const real *source, ulong4 layout, __global real *x, uint input_width)
{
    const uint groups_per_row = DIVIDE_UP(input_width, WORK_GROUP_SIZE), row = (uint)GROUP_ID / groups_per_row;
    const size_t column =
        REMAINDER_FROM_QUOTIENT((uint)GROUP_ID, row, groups_per_row) * WORK_GROUP_SIZE + LOCAL_ID;
    if (column < input_width)
        x[(size_t)row * input_width + column] = source[layout.x + row * layout.y + column * layout.z];
}
