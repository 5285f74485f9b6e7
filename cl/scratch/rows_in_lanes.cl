/* The steps of a stage over a tile of rows, with one row in each vector lane.
 *
 * Defines  ROW_WORK_ITEM_COUNT (work-items along the rows), ROW_VECTOR_COUNT (vectors of rows for each of them),
 *          MAX_TILE_WIDTH (outputs that a work-item accumulates at once), SCRATCH_PITCH and SLICE_COUNT.
 *          Follows reduce.cl, apply_epilogue() and the family's load_weight_row() and
 *          transfer_row_major().
 * Layout   A value is [width][SCRATCH_PITCH] vectors of scratch. SCRATCH_PITCH is odd in local memory, so that
 *          adjacent columns start in different banks.
 * Split    A work-item has ROW_VECTOR_COUNT x tile_width accumulators. A CPU has one work-item.
 * Edges    Rows past the last are computed and not stored. No sub-group size is assumed.
 */
#define TILE_ROW_VECTOR_COUNT (ROW_WORK_ITEM_COUNT * ROW_VECTOR_COUNT)
#define COLUMN_WORK_ITEM_COUNT (WORK_GROUP_SIZE / ROW_WORK_ITEM_COUNT)

/* A pointwise step loops over a value's vectors. These four locate vector `index`; `row` is 0. */
INLINE uint count_value_vectors(uint width)
{
    return width * TILE_ROW_VECTOR_COUNT;
}

INLINE uint get_vector_offset(uint row, uint index)
{
    return index + index / TILE_ROW_VECTOR_COUNT * (SCRATCH_PITCH - TILE_ROW_VECTOR_COUNT);
}

INLINE vec broadcast_column(SCRATCH_ADDRESS_SPACE const vec *value, uint row, uint index)
{
    return value[index % TILE_ROW_VECTOR_COUNT];
}

INLINE vec load_column_constants(__global const real *constants, uint index)
{
    return (vec)constants[index / TILE_ROW_VECTOR_COUNT];
}

/* Transfers the leading vectors of rows that need no scalar accesses, and returns how many. */
INLINE uint transfer_whole_vectors(SCRATCH_ADDRESS_SPACE vec *value, __global real *array,
                                   const uint width, size_t row_stride, size_t column_stride,
                                   uint column_count, uint row_count, const bool is_load)
{
    const uint vector_count = row_count / LANES;
    if (row_stride == 1 && width > 1) {
        FOR_EACH_ACROSS_WORK_GROUP(i, column_count * TILE_ROW_VECTOR_COUNT) {
            const uint column = i / TILE_ROW_VECTOR_COUNT, vector = i % TILE_ROW_VECTOR_COUNT;
            __global real *address = array + column * column_stride + vector * LANES;
            if (vector < vector_count && is_load)
                value[column * SCRATCH_PITCH + vector] = VLOAD(address);
            else if (vector < vector_count)
                VSTORE(value[column * SCRATCH_PITCH + vector], address);
        }
        return vector_count;
    }
    return column_stride == 1 && transfer_row_major(value, array, width, row_stride, column_count,
                                                    vector_count, is_load)
               ? vector_count
               : 0;
}

/* Loads column_count of an array's `width` columns. Adjacent work-items take adjacent columns, so
 * that their global accesses coalesce. */
INLINE void load_value(SCRATCH_ADDRESS_SPACE vec *value, __global const real *array,
                       const uint width, size_t row_stride, size_t column_stride,
                       uint column_count, uint row_count)
{
    const uint first_vector = transfer_whole_vectors(value, (__global real *)array, width,
                                                     row_stride, column_stride, column_count, row_count, true);
    FOR_EACH_ACROSS_WORK_GROUP(i, (TILE_ROW_VECTOR_COUNT - first_vector) * column_count) {
        const uint column = REMAINDER(i, column_count), vector = first_vector + i / column_count;
        real lanes[LANES];
        FOR_EACH_UNROLLED(lane, LANES)
            lanes[lane] = array[min(vector * LANES + lane, row_count - 1) * row_stride + column * column_stride];
        value[column * SCRATCH_PITCH + vector] = VLOAD(lanes);
    }
}

INLINE void store_value(SCRATCH_ADDRESS_SPACE vec *value, __global real *array,
                        const uint width, size_t row_stride, size_t column_stride,
                        uint column_count, uint row_count)
{
    const uint first_vector = transfer_whole_vectors(value, array, width, row_stride, column_stride,
                                                     column_count, row_count, false);
    FOR_EACH_ACROSS_WORK_GROUP(i, (DIVIDE_UP(row_count, LANES) - first_vector) * column_count) {
        const uint column = REMAINDER(i, column_count), vector = first_vector + i / column_count;
        real lanes[LANES];
        VSTORE(value[column * SCRATCH_PITCH + vector], lanes);
        FOR_EACH_UNROLLED(lane, LANES)
            if (vector * LANES + lane < row_count)
                array[(vector * LANES + lane) * row_stride + column * column_stride] = lanes[lane];
    }
}

#define FOR_EACH_TILE_ELEMENT(column, vector, tile_width)                                          \
    FOR_EACH_UNROLLED_BOUNDED(column, tile_width, MAX_TILE_WIDTH) FOR_EACH_UNROLLED(vector, ROW_VECTOR_COUNT)

/* y = x * w + bias, over block_k of the layer's inputs from first_input on. A later block adds to
 * y, and the last one adds the bias and applies the epilogue. The weights have clmlp_panel_layout, and y has room for
 * whole panels. If there is one pass over the panels, y may overlap x. */
INLINE void compute_dense(SCRATCH_ADDRESS_SPACE vec *y, uint output_width,
                          SCRATCH_ADDRESS_SPACE const vec *x, uint first_input, uint block_k,
                          __global const real *weights, const uint input_width,
                          const uint tile_width, const uint epilogue_id)
{
    const uint panel_count = DIVIDE_UP(output_width, tile_width);
#pragma unroll 1
    for (uint first_panel = 0; first_panel < panel_count; first_panel += COLUMN_WORK_ITEM_COUNT) {
        const uint panel = first_panel + LOCAL_ID / ROW_WORK_ITEM_COUNT;
        const bool is_active = panel < panel_count;
        const uint column = (is_active ? panel : 0) * tile_width;
        __global const real *biases = weights + (size_t)column * (input_width + 1);
        SCRATCH_ADDRESS_SPACE vec *output = y + column * SCRATCH_PITCH + LOCAL_ID % ROW_WORK_ITEM_COUNT;
        SCRATCH_ADDRESS_SPACE const vec *input = x + LOCAL_ID % ROW_WORK_ITEM_COUNT;
        real weight_row[MAX_TILE_WIDTH];
        vec accumulators[MAX_TILE_WIDTH][ROW_VECTOR_COUNT];

        if (first_input == 0) {
            FOR_EACH_TILE_ELEMENT(j, r, tile_width) accumulators[j][r] = ZERO;
        } else {
            FOR_EACH_TILE_ELEMENT(j, r, tile_width) accumulators[j][r] = output[j * SCRATCH_PITCH + r * ROW_WORK_ITEM_COUNT];
        }
        __global const real *w = biases + (size_t)(1 + first_input) * tile_width;
#pragma unroll UNROLL_COUNT
        for (uint k = is_active ? 0 : block_k; k < block_k; k++, w += tile_width, input += SCRATCH_PITCH) {
#if WORK_GROUP_SIZE == 1 && SLICE_COUNT > 1
            /* The next panel of a large layer is not yet in a CPU's caches. */
            PREFETCH_LINE(w + (size_t)(input_width + 1) * tile_width);
#endif
            load_weight_row(weight_row, w, tile_width);
            FOR_EACH_TILE_ELEMENT(j, r, tile_width)
                accumulators[j][r] = input[r * ROW_WORK_ITEM_COUNT] * weight_row[j] + accumulators[j][r];
        }
        if (first_input + block_k == input_width) {
            load_weight_row(weight_row, biases, tile_width);
            FOR_EACH_TILE_ELEMENT(j, r, tile_width)
                accumulators[j][r] = apply_epilogue(
                    epilogue_id, accumulators[j][r] + weight_row[j],
                    y + CLAMP_PADDED_INDEX(column + j, output_width, tile_width) * SCRATCH_PITCH +
                        r * ROW_WORK_ITEM_COUNT + LOCAL_ID % ROW_WORK_ITEM_COUNT);
        }
        SCRATCH_BARRIER();
        if (is_active)
            FOR_EACH_TILE_ELEMENT(j, r, tile_width) output[j * SCRATCH_PITCH + r * ROW_WORK_ITEM_COUNT] = accumulators[j][r];
    }
}

/* Reduces each of group_count runs of group_width columns. The last two arguments are unused. */
INLINE void reduce_groups(SCRATCH_ADDRESS_SPACE vec *y, const uint group_count,
                          SCRATCH_ADDRESS_SPACE const vec *x, const uint group_width,
                          const enum reduction kind, SCRATCH_ADDRESS_SPACE vec *partial_sums,
                          uint row_count)
{
    /* A single work-item interleaves its vectors of rows, which hides the latency of an addition. */
    enum { INTERLEAVED_VECTOR_COUNT = WORK_GROUP_SIZE == 1 ? TILE_ROW_VECTOR_COUNT : 1 };
    FOR_EACH_ACROSS_WORK_GROUP(task, group_count * TILE_ROW_VECTOR_COUNT / INTERLEAVED_VECTOR_COUNT) {
        const uint i = task * INTERLEAVED_VECTOR_COUNT;
        SCRATCH_ADDRESS_SPACE const vec *input =
            x + i / TILE_ROW_VECTOR_COUNT * group_width * SCRATCH_PITCH + i % TILE_ROW_VECTOR_COUNT;
        vec totals[INTERLEAVED_VECTOR_COUNT], argmax_indices[INTERLEAVED_VECTOR_COUNT];
        FOR_EACH_UNROLLED(r, INTERLEAVED_VECTOR_COUNT) {
            totals[r] = get_reduction_term(kind, input[r]);
            argmax_indices[r] = ZERO;
        }
        for (uint k = 1; k < group_width; k++)
            FOR_EACH_UNROLLED(r, INTERLEAVED_VECTOR_COUNT) accumulate_element(kind, &totals[r], &argmax_indices[r], input[k * SCRATCH_PITCH + r], k);
        FOR_EACH_UNROLLED(r, INTERLEAVED_VECTOR_COUNT) {
            const vec scale = get_rescaling_factor(totals[r]);
            if (IS_SUM_OF_SQUARES(kind) && ANY(scale != ONE)) {
                totals[r] = ZERO;
#pragma unroll 1
                for (uint k = 0; k < group_width; k++)
                    totals[r] = totals[r] + get_reduction_term(kind, input[k * SCRATCH_PITCH + r] * scale);
            }
            y[get_vector_offset(0, i + r)] = finish_reduction(kind, totals[r], argmax_indices[r], group_width, scale);
        }
    }
}

/* source_offsets has each column's offset in the scratch, in vectors. */
INLINE void gather_columns(SCRATCH_ADDRESS_SPACE vec *y, const uint width,
                           SCRATCH_ADDRESS_SPACE const vec *scratch,
                           __global const uint *source_offsets, uint row_count)
{
    FOR_EACH_ACROSS_WORK_GROUP(i, width * TILE_ROW_VECTOR_COUNT)
        y[get_vector_offset(0, i)] = scratch[source_offsets[i / TILE_ROW_VECTOR_COUNT] + i % TILE_ROW_VECTOR_COUNT];
}

/* These three are for elements.cl. */
INLINE SCRATCH_ADDRESS_SPACE real *locate_element(SCRATCH_ADDRESS_SPACE vec *value, uint row, uint column)
{
    return (SCRATCH_ADDRESS_SPACE real *)(value + column * SCRATCH_PITCH) + row;
}

INLINE uint count_computed_rows(uint row_count)
{
    return TILE_ROW_VECTOR_COUNT * LANES;
}

INLINE void clear_padding(SCRATCH_ADDRESS_SPACE vec *value, const uint width, uint row_count) {}
