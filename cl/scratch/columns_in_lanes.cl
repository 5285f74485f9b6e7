/* The steps of a stage with adjacent columns in a vector's lanes. The family adds compute_dense().
 *
 * Defines  TILE_ROWS, SCRATCH_PITCH (vectors from one row of the tile to the next) and MAX_SPLIT_K (the
 *          most work-items that share one sum). Follows reduce.cl and panels.cl.
 * Layout   A value is its columns in order, padded to whole vectors. The padding is always written,
 *          and never reaches a result. partial_sums has WORK_GROUP_SIZE vectors.
 */
#define FOR_EACH_TILE_ROW(row, row_count)                                                          \
    _Pragma("unroll 1") for (uint row = 0; row < (TILE_ROWS > 1 ? (row_count) : 1); row++)

#define AS_SCALAR_POINTER(value) ((SCRATCH_ADDRESS_SPACE real *)(value))
#define PAD_TO_VECTORS(width) (DIVIDE_UP(width, LANES) * LANES)

/* A pointwise step loops over the vectors of each row. These four locate vector `index`. */
INLINE uint count_value_vectors(uint width)
{
    return DIVIDE_UP(width, LANES);
}

INLINE uint get_vector_offset(uint row, uint index)
{
    return row * SCRATCH_PITCH + index;
}

INLINE vec broadcast_column(SCRATCH_ADDRESS_SPACE const vec *value, uint row, uint index)
{
    return (vec)(AS_SCALAR_POINTER(value + row * SCRATCH_PITCH)[0]);
}

INLINE vec load_column_constants(__global const real *constants, uint index)
{
    return ((__global const vec *)constants)[index];
}

/* Loads column_count of an array's `width` columns. */
INLINE void load_value(SCRATCH_ADDRESS_SPACE vec *value, __global const real *array, const uint width,
                       size_t row_stride, size_t column_stride, uint column_count, uint row_count)
{
    const uint vector_count = WORK_GROUP_SIZE == 1 && column_stride == 1 ? column_count / LANES : 0;
    FOR_EACH_TILE_ROW(row, row_count) {
        for (uint i = 0; i < vector_count; i++)
            value[i] = VLOAD(array + i * LANES);
        for (uint i = vector_count * LANES + LOCAL_ID; i < PAD_TO_VECTORS(column_count); i += WORK_GROUP_SIZE)
            AS_SCALAR_POINTER(value)[i] = i < column_count ? array[i * column_stride] : 0;
        value += SCRATCH_PITCH;
        array += row_stride;
    }
}

INLINE void store_value(SCRATCH_ADDRESS_SPACE vec *value, __global real *array, const uint width,
                        size_t row_stride, size_t column_stride, uint column_count, uint row_count)
{
    const uint vector_count = WORK_GROUP_SIZE == 1 && column_stride == 1 ? column_count / LANES : 0;
    FOR_EACH_TILE_ROW(row, row_count) {
        for (uint i = 0; i < vector_count; i++)
            VSTORE(value[i], array + i * LANES);
#pragma unroll 4
        for (uint i = vector_count * LANES + LOCAL_ID; i < column_count; i += WORK_GROUP_SIZE)
            array[i * column_stride] = AS_SCALAR_POINTER(value)[i];
        value += SCRATCH_PITCH;
        array += row_stride;
    }
}

/* Reduces the whole vectors of a long row to one vector, in partial_sums[0]. */
INLINE void reduce_vectors(SCRATCH_ADDRESS_SPACE const vec *x, const uint vector_count,
                           const enum reduction kind, SCRATCH_ADDRESS_SPACE vec *partial_sums)
{
    const uint split_count = vector_count < MAX_SPLIT_K ? vector_count : MAX_SPLIT_K;
    if (LOCAL_ID < split_count) {
        vec total = get_reduction_term(kind, x[LOCAL_ID]);
        for (uint k = LOCAL_ID + split_count; k < vector_count; k += split_count)
            total = combine_terms(kind, total, get_reduction_term(kind, x[k]));
        partial_sums[LOCAL_ID] = total;
    }
    SCRATCH_BARRIER();
    if (LOCAL_ID == 0) {
        vec total = partial_sums[0];
        for (uint split_k_index = 1; split_k_index < split_count; split_k_index++)
            total = combine_terms(kind, total, partial_sums[split_k_index]);
        partial_sums[0] = total;
    }
    SCRATCH_BARRIER();
}

INLINE void reduce_row(SCRATCH_ADDRESS_SPACE vec *y, const uint group_count,
                       SCRATCH_ADDRESS_SPACE const vec *x, const uint group_width,
                       const enum reduction kind, SCRATCH_ADDRESS_SPACE vec *partial_sums)
{
    const uint vector_count = group_count == 1 && kind != REDUCE_ARGMAX ? group_width / LANES : 0;
    if (vector_count)
        reduce_vectors(x, vector_count, kind, partial_sums);
    FOR_EACH_ACROSS_WORK_GROUP(i, PAD_TO_VECTORS(group_count)) {
        vec result = ZERO;
        if (i < group_count) {
            /* Without volatile, a compiler widens the loads into an adjacent value that is being written. */
            SCRATCH_ADDRESS_SPACE const volatile real *input = AS_SCALAR_POINTER(x) + i * group_width;
            vec total = vector_count ? (vec)(AS_SCALAR_POINTER(partial_sums)[0]) : get_reduction_term(kind, input[0]);
            vec max_index = ZERO;
            for (uint lane = 1; vector_count && lane < LANES; lane++)
                total = combine_terms(kind, total, AS_SCALAR_POINTER(partial_sums)[lane]);
            for (uint k = vector_count ? vector_count * LANES : 1; k < group_width; k++)
                accumulate_element(kind, &total, &max_index, input[k], k);
            const vec scale = get_rescaling_factor(total);
            if (IS_SUM_OF_SQUARES(kind) && scale.s0 != 1) {
                total = ZERO;
#pragma unroll 1
                for (uint k = 0; k < group_width; k++)
                    total = total + get_reduction_term(kind, input[k] * scale);
            }
            result = finish_reduction(kind, total, max_index, group_width, scale);
        }
        AS_SCALAR_POINTER(y)[i] = result.s0;
    }
}

/* Reduces each of group_count runs of group_width columns. */
INLINE void reduce_groups(SCRATCH_ADDRESS_SPACE vec *y, const uint group_count,
                          SCRATCH_ADDRESS_SPACE const vec *x, const uint group_width,
                          const enum reduction kind, SCRATCH_ADDRESS_SPACE vec *partial_sums,
                          uint row_count)
{
    FOR_EACH_TILE_ROW(row, row_count)
        reduce_row(y + row * SCRATCH_PITCH, group_count, x + row * SCRATCH_PITCH, group_width, kind, partial_sums);
}

/* source_offsets has each column's offset in a row of the scratch, in elements. */
INLINE void gather_columns(SCRATCH_ADDRESS_SPACE vec *y, const uint width,
                           SCRATCH_ADDRESS_SPACE const vec *scratch,
                           __global const uint *source_offsets, uint row_count)
{
    FOR_EACH_TILE_ROW(row, row_count)
        FOR_EACH_ACROSS_WORK_GROUP(i, PAD_TO_VECTORS(width))
            AS_SCALAR_POINTER(y + row * SCRATCH_PITCH)[i] = i < width ? AS_SCALAR_POINTER(scratch + row * SCRATCH_PITCH)[source_offsets[i]] : 0;
}

/* These three are for elements.cl. */
INLINE SCRATCH_ADDRESS_SPACE real *locate_element(SCRATCH_ADDRESS_SPACE vec *value, uint row, uint column)
{
    return AS_SCALAR_POINTER(value + row * SCRATCH_PITCH) + column;
}

INLINE uint count_computed_rows(uint row_count)
{
    return TILE_ROWS > 1 ? row_count : 1;
}

INLINE void clear_padding(SCRATCH_ADDRESS_SPACE vec *value, const uint width, uint row_count)
{
    FOR_EACH_TILE_ROW(row, row_count)
        for (uint column = width + LOCAL_ID; column < PAD_TO_VECTORS(width); column += WORK_GROUP_SIZE)
            *locate_element(value, row, column) = 0;
}
