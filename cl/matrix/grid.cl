/* A template for a GRID whose coordinates and result stay in one warp's registers. Each lane
 * interpolates the columns that it holds.
 *
 * Defines  FUNCTION_NAME, AXIS_COUNT, LEVEL_COUNT, FEATURE_COUNT, IS_SMOOTH, DERIVATIVE_ORDERS and
 *          FEATURES_PER_LOAD, which it undefines. The last is 1, 2 or 4, and divides FEATURE_COUNT and the
 *          table's offset. Follows operands.cl and math/grid.cl.
 * Levels   They have clmlp_grid_level_layout.
 */
#if FEATURES_PER_LOAD == 1
#define FEATURE_VECTOR float
#define CONCATENATE_FEATURES(v) (float4)((v)[0], (v)[1], (v)[2], (v)[3])
#elif FEATURES_PER_LOAD == 2
#define FEATURE_VECTOR float2
#define CONCATENATE_FEATURES(v) (float4)((v)[0], (v)[1])
#else
#define FEATURE_VECTOR float4
#define CONCATENATE_FEATURES(v) (v)[0]
#endif

INLINE void FUNCTION_NAME(block (*y)[ROW_BLOCK_COUNT], block (*x)[ROW_BLOCK_COUNT], __global const float *table,
                          __global const float *levels, __local uint *lane_exchange_buffer)
{
    enum { WIDTH = LEVEL_COUNT * FEATURE_COUNT, CORNER_COUNT = 1 << AXIS_COUNT };
    FOR_EACH(m, ROW_BLOCK_COUNT) FOR_EACH(lane_row, ROWS_PER_LANE) {
        const float4 coordinate_vector = x[0][m].vectors[lane_row * VECTORS_PER_LANE_ROW];
        float point[] = {coordinate_vector.x, coordinate_vector.y, coordinate_vector.z, coordinate_vector.w};
        /* Only the first lane of a row holds its coordinates. */
        FOR_EACH(axis, AXIS_COUNT) FOR_EACH(lane_bit, COLUMN_LANE_COUNT / 2) {
            const float received = shuffle_xor(point[axis], COLUMN_LANE_STRIDE << lane_bit, lane_exchange_buffer);
            point[axis] = COLUMN_LANE_ID >> lane_bit & 1 ? received : point[axis];
        }
        FOR_EACH(n, DIVIDE_UP(WIDTH, 16)) FOR_EACH(i, VECTORS_PER_LANE_ROW) {
            FEATURE_VECTOR features[4 / FEATURES_PER_LOAD];
            SCHEDULING_BARRIER();
            FOR_EACH(k, 4 / FEATURES_PER_LOAD) {
                const uint column = min(n * 16 + get_vector_column_offset(i) + k * FEATURES_PER_LOAD, (uint)(WIDTH - FEATURES_PER_LOAD));
                const uint4 level = convert_uint4(((__global const float4 *)levels)[column / FEATURE_COUNT]);
                uint row_indices[CORNER_COUNT];
                float corner_weights[CORNER_COUNT];
                locate_corners(row_indices, corner_weights, point, AXIS_COUNT, IS_SMOOTH, DERIVATIVE_ORDERS, level.x,
                               level.y << 16 | level.z, level.w);
                features[k] = 0.0f;
                FOR_EACH(corner, CORNER_COUNT)
                    features[k] += corner_weights[corner] * *(__global const FEATURE_VECTOR *)(
                        table + (size_t)row_indices[corner] * FEATURE_COUNT + REMAINDER(column, FEATURE_COUNT));
            }
            /* Intel's compiler may unroll over n and i too late, and would put y on the stack if they indexed it. */
            FOR_EACH(index, DIVIDE_UP(WIDTH, 16) * VECTORS_PER_LANE_ROW) if (index == n * VECTORS_PER_LANE_ROW + i)
                y[index / VECTORS_PER_LANE_ROW][m].vectors[lane_row * VECTORS_PER_LANE_ROW + index % VECTORS_PER_LANE_ROW] =
                    CONCATENATE_FEATURES(features);
        }
    }
}

#undef FEATURE_VECTOR
#undef CONCATENATE_FEATURES
#undef FUNCTION_NAME
#undef AXIS_COUNT
#undef LEVEL_COUNT
#undef FEATURE_COUNT
#undef IS_SMOOTH
#undef DERIVATIVE_ORDERS
#undef FEATURES_PER_LOAD
