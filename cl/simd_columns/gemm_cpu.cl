/* A single work-item's matrix product for a tile of rows. A block of weights stays in the L1 cache
 * while all rows of the tile use it.
 *
 * Defines  MAX_TILE_WIDTH (outputs that are accumulated at once), ACCUMULATOR_COUNT (vectors that
 *          fit the registers), SLICE_COUNT, WEIGHT_BLOCK_BYTES and NONZERO_MASK_BITS (the most inputs in a sparse
 *          layer's block). Follows columns_in_lanes.cl and apply_epilogue().
 * Sparse   After a ReLU about half of the inputs are exactly 0. A sparse layer has finite weights,
 *          so it may skip those terms, one row at a time. Other layers take as many rows at once as
 *          the registers hold.
 * Wide     Memory is read in long runs, so skipping saves reads only if a panel is that wide. Such
 *          a panel is a multiple of MAX_TILE_WIDTH, and is computed in strips.
 */
#define MAX_REGISTER_TILE_ROWS 8
#define MAX_TILE_VECTOR_COUNT (MAX_TILE_WIDTH / LANES)
#define WIDE_PANEL_BLOCK_K 16
#define INPUT_PREFETCH_ROWS 12

typedef VECTOR_NAME(uint) lane_bits;

/* Returns a bit for each of up to 32 elements, set unless the element is 0. */
INLINE uint compute_nonzero_mask(SCRATCH_ADDRESS_SPACE const real *x, int count)
{
    const uint lane_bit_masks[] = {1,   2,   4,    8,    16,   32,   64,    128,
                           256, 512, 1024, 2048, 4096, 8192, 16384, 32768};
    lane_bits bits = 0;
#pragma unroll
    for (int j = 0; j < 32 / LANES; j++)
        if (j * LANES < count)
            bits |= VECTOR_NAME(convert_uint)(((SCRATCH_ADDRESS_SPACE const vec *)x)[j] != ZERO) &
                    (VLOAD(lane_bit_masks) << j * LANES);
#if LANES == 16
    bits.lo |= bits.hi;
#endif
#if LANES >= 8
    bits.s0123 |= bits.s4567;
#endif
#if LANES >= 4
    bits.s01 |= bits.s23;
#endif
    return bits.s0 | bits.s1;
}

#define FOR_EACH_ACCUMULATOR(row, row_count, vector, vector_count)                                 \
    FOR_EACH_UNROLLED_BOUNDED(row, row_count, MAX_REGISTER_TILE_ROWS)                                       \
    FOR_EACH_UNROLLED_BOUNDED(vector, vector_count, MAX_TILE_VECTOR_COUNT)

/* Adds one input's products. The shorter side of the tile is the one that is kept in registers, or
 * the accumulators would spill. */
INLINE void accumulate_outer_product(vec (*accumulators)[MAX_TILE_VECTOR_COUNT],
                                     SCRATCH_ADDRESS_SPACE const real *x, size_t row_stride,
                                     __global const weight_vector *w, const uint row_count,
                                     const uint vector_count)
{
    if (row_count < vector_count) {
        FOR_EACH_UNROLLED_BOUNDED(j, vector_count, MAX_TILE_VECTOR_COUNT) FOR_EACH_UNROLLED_BOUNDED(r, row_count, MAX_REGISTER_TILE_ROWS)
            accumulators[r][j] = LOAD_WEIGHTS(w + j) * x[r * row_stride] + accumulators[r][j];
    } else {
        FOR_EACH_ACCUMULATOR(r, row_count, j, vector_count)
            accumulators[r][j] = LOAD_WEIGHTS(w + j) * x[r * row_stride] + accumulators[r][j];
    }
}

/* Adds block_k inputs' products to y, and in the last block `bias`. y is first_vector vectors
 * into a row of output_vector_count. Unless the layer is sparse, each input also prefetches up to two
 * cache lines of the next prefetch_stride bytes. */
INLINE void accumulate_block(SCRATCH_ADDRESS_SPACE vec *y, SCRATCH_ADDRESS_SPACE const real *x,
                             size_t row_stride, size_t column_stride, uint block_k,
                             __global const weight_vector *w, const uint panel_vector_count,
                             __global const vec *bias, const uint vector_count, const uint row_count,
                             bool is_first_block, bool is_last_block, const uint epilogue_id, uint first_vector,
                             uint output_vector_count, const bool is_sparse, ulong nonzero_mask,
                             __global const char *prefetch_address, uint prefetch_stride)
{
    vec accumulators[MAX_REGISTER_TILE_ROWS][MAX_TILE_VECTOR_COUNT];
    if (is_first_block) {
        FOR_EACH_ACCUMULATOR(r, row_count, j, vector_count) accumulators[r][j] = ZERO;
    } else {
        FOR_EACH_ACCUMULATOR(r, row_count, j, vector_count) accumulators[r][j] = y[r * SCRATCH_PITCH + j];
    }
    if (is_sparse) {
        for (; nonzero_mask; nonzero_mask &= nonzero_mask - 1) {
            const size_t k = popcount(~nonzero_mask & (nonzero_mask - 1));
            accumulate_outer_product(accumulators, x + k * column_stride, row_stride,
                                     w + k * panel_vector_count, row_count, vector_count);
#pragma unroll
            for (uint i = 0; panel_vector_count > MAX_TILE_VECTOR_COUNT && i < vector_count * sizeof *w; i += CACHE_LINE_BYTES)
                PREFETCH_LINE((__global const char *)(w + k * panel_vector_count + vector_count) + i);
        }
    } else {
#pragma unroll 1
        for (size_t k = 0; k < block_k; k++, prefetch_address += prefetch_stride) {
            accumulate_outer_product(accumulators, x + k * column_stride, row_stride,
                                     w + k * panel_vector_count, row_count, vector_count);
            if (SLICE_COUNT > 1 && row_count > 1) {
                PREFETCH_LINE(prefetch_address);
                PREFETCH_LINE(prefetch_address + prefetch_stride / 2);
            }
        }
    }
    if (is_last_block)
        FOR_EACH_ACCUMULATOR(r, row_count, j, vector_count)
            accumulators[r][j] = apply_epilogue(
                epilogue_id, accumulators[r][j] + bias[j],
                y - first_vector + r * SCRATCH_PITCH + CLAMP_PADDED_INDEX(first_vector + j, output_vector_count, panel_vector_count));
    FOR_EACH_ACCUMULATOR(r, row_count, j, vector_count) y[r * SCRATCH_PITCH + j] = accumulators[r][j];
}

/* Adds the products of step_count rows of a panel, which is 1 or 2. With 2, a lane takes adjacent
 * inputs, so that their products cancel as in one sum. */
INLINE void accumulate_narrow_inputs(vec *accumulators, SCRATCH_ADDRESS_SPACE const real *x, __global const real *w,
                                     const uint lanes_per_output, const uint step_count, const uint row_count)
{
    FOR_EACH_UNROLLED_BOUNDED(step, step_count, 2) {
        real weights[LANES], inputs[LANES];
        FOR_EACH_UNROLLED(lane, LANES) {
            const uint k = lane % lanes_per_output * step_count + step;
            weights[lane] = w[k / lanes_per_output * LANES + lane / lanes_per_output * lanes_per_output + k % lanes_per_output];
        }
        FOR_EACH_UNROLLED_BOUNDED(r, row_count, MAX_REGISTER_TILE_ROWS) {
            FOR_EACH_UNROLLED(lane, LANES) inputs[lane] = x[r * SCRATCH_PITCH * LANES + lane % lanes_per_output * step_count + step];
            accumulators[r] = VLOAD(weights) * VLOAD(inputs) + accumulators[r];
        }
    }
}

INLINE void compute_narrow_rows(SCRATCH_ADDRESS_SPACE vec *y, SCRATCH_ADDRESS_SPACE const vec *x,
                                __global const vec *panel, const uint input_width,
                                const uint lanes_per_output, const uint row_count, const uint epilogue_id)
{
    vec accumulators[MAX_REGISTER_TILE_ROWS], bias = *panel;
    FOR_EACH_UNROLLED_BOUNDED(r, row_count, MAX_REGISTER_TILE_ROWS) accumulators[r] = ZERO;
    size_t k = 0;
#pragma unroll 1
    for (; k + 2 <= input_width / lanes_per_output; k += 2)
        accumulate_narrow_inputs(accumulators, AS_SCALAR_POINTER(x) + k * lanes_per_output,
                                 (__global const real *)(panel + 1 + k), lanes_per_output, 2, row_count);
    if (input_width / lanes_per_output % 2)
        accumulate_narrow_inputs(accumulators, AS_SCALAR_POINTER(x) + k * lanes_per_output,
                                 (__global const real *)(panel + 1 + k), lanes_per_output, 1, row_count);
#pragma unroll
    for (uint lane_count = lanes_per_output; lane_count > 1; lane_count /= 2) {
        bias = (vec)(bias.even + bias.odd, ZERO.lo);
        FOR_EACH_UNROLLED_BOUNDED(r, row_count, MAX_REGISTER_TILE_ROWS)
            accumulators[r] = (vec)(accumulators[r].even + accumulators[r].odd, ZERO.lo);
    }
    FOR_EACH_UNROLLED_BOUNDED(r, row_count, MAX_REGISTER_TILE_ROWS)
        y[r * SCRATCH_PITCH] = apply_epilogue(epilogue_id, accumulators[r] + bias, y + r * SCRATCH_PITCH);
}

/* For a layer whose outputs fill half a vector or less. Each output has lanes_per_output lanes,
 * which take as many inputs at once and are added at the end. */
INLINE void compute_narrow_dense(SCRATCH_ADDRESS_SPACE vec *y, SCRATCH_ADDRESS_SPACE const vec *x,
                                 __global const real *weights, const uint input_width,
                                 const uint lanes_per_output, const uint epilogue_id, uint row_count)
{
    uint r = 0;
#pragma unroll 1
    for (; r + MAX_REGISTER_TILE_ROWS <= row_count; r += MAX_REGISTER_TILE_ROWS)
        compute_narrow_rows(y + r * SCRATCH_PITCH, x + r * SCRATCH_PITCH, (__global const vec *)weights, input_width,
                            lanes_per_output, MAX_REGISTER_TILE_ROWS, epilogue_id);
#pragma unroll 1
    for (; r < row_count; r++)
        compute_narrow_rows(y + r * SCRATCH_PITCH, x + r * SCRATCH_PITCH, (__global const vec *)weights, input_width,
                            lanes_per_output, 1, epilogue_id);
}

INLINE void prefetch_rows(__global const real *array, size_t row_stride, uint row_count, uint width)
{
    for (uint r = 0; r < row_count; r++)
        for (uint i = 0; i < width; i += CACHE_LINE_BYTES / sizeof(real))
            PREFETCH_LINE(array + r * row_stride + i);
}

/* The array that a layer's result is stored to. Its cache lines are prefetched during the product.
 * If no step comes between, the product stores each tile itself, which overlaps the next tile. */
typedef struct {
    __global real *data;
    size_t row_stride, column_stride; /* 0 if there is no such array */
    bool is_stored_by_dense;
} output_array;

INLINE void store_output_tile(output_array output, SCRATCH_ADDRESS_SPACE vec *y, uint output_width,
                              uint column, const uint column_count, uint row, const uint row_count)
{
    if (output.is_stored_by_dense && column < output_width)
        store_value(y + row * SCRATCH_PITCH + column / LANES,
                    output.data + row * output.row_stride + column * output.column_stride, output_width,
                    output.row_stride, output.column_stride,
                    output_width % column_count ? min(column_count, output_width - column) : column_count,
                    row_count);
}

/* If input_is_external, x points to a global input buffer instead of scratch memory, and its rows
 * are prefetched. That requires is_sparse == false. */
INLINE void compute_strided_dense(SCRATCH_ADDRESS_SPACE vec *y, uint output_width,
                                  SCRATCH_ADDRESS_SPACE const real *x, size_t row_stride,
                                  size_t column_stride, const bool input_is_external, uint first_input,
                                  uint input_count, __global const real *weights, const uint input_width,
                                  const uint tile_width, const uint epilogue_id, const bool is_sparse,
                                  uint row_count, output_array output)
{
    const uint panel_vector_count = tile_width / LANES;
    const bool is_wide_panel = tile_width > MAX_TILE_WIDTH;
    /* Half a panel at a time lets three rows share each weight that is loaded. */
    const bool uses_half_panels = !is_sparse && 3 * panel_vector_count > ACCUMULATOR_COUNT && panel_vector_count % 2 == 0;
    const uint strip_vector_count = is_wide_panel ? MAX_TILE_VECTOR_COUNT : uses_half_panels ? panel_vector_count / 2 : panel_vector_count;
    const uint max_row_count = ACCUMULATOR_COUNT / strip_vector_count < MAX_REGISTER_TILE_ROWS
                              ? ACCUMULATOR_COUNT / strip_vector_count
                              : MAX_REGISTER_TILE_ROWS;
    const uint register_tile_row_count = is_sparse || max_row_count < 2 || TILE_ROWS < max_row_count ? 1 : max_row_count;
    const uint l1_cache_block_k = WEIGHT_BLOCK_BYTES / (tile_width * sizeof(real)) / 32 * 32;
    const bool is_block_k_mask_width = is_sparse && (l1_cache_block_k > NONZERO_MASK_BITS || input_width <= NONZERO_MASK_BITS);
    const uint max_block_k =
        is_wide_panel ? WIDE_PANEL_BLOCK_K : is_block_k_mask_width ? NONZERO_MASK_BITS : l1_cache_block_k < 32 ? 32 : l1_cache_block_k;
    /* Each register tile prefetches a part of a large layer's next block. */
    const uint tiled_row_count = row_count - REMAINDER(row_count, register_tile_row_count);
    const uint prefetch_stride =
        DIVIDE_UP(strip_vector_count * (uint)sizeof(weight_vector) * register_tile_row_count, max(tiled_row_count, 1u));
    const uint prefetch_bytes = SLICE_COUNT > 1 && !is_wide_panel && row_count > 1 ? max_block_k * prefetch_stride : 0;
#pragma unroll 1
    for (uint panel = 0; panel < DIVIDE_UP(output_width, tile_width); panel++) {
        __global const vec *bias =
            (__global const vec *)weights + (size_t)panel * COUNT_PANEL_ROWS(input_width) * panel_vector_count;
#pragma unroll 1
        for (uint k = 0; k < input_count; k += max_block_k) {
            const uint block_k = input_count > max_block_k && input_count % max_block_k == 0
                                     ? max_block_k
                                     : min(max_block_k, input_count - k);
            const bool is_last_block = first_input + k + block_k == input_width;
            __global const weight_vector *w = (__global const weight_vector *)(bias + panel_vector_count) +
                                              (size_t)(first_input + k) * panel_vector_count;
            __global const char *prefetch_address = (__global const char *)(w + block_k * panel_vector_count);
            SCRATCH_ADDRESS_SPACE const real *input = x + k * column_stride;

            /* Computed in advance, so that a row's loop does not wait for its trip count. */
            ulong nonzero_masks[TILE_ROWS];
            if (is_sparse)
                FOR_EACH_TILE_ROW(r, row_count)
                    nonzero_masks[r] = upsample(compute_nonzero_mask(input + r * row_stride + 32, block_k - 32),
                                                compute_nonzero_mask(input + r * row_stride, block_k)) &
                                       ~0UL >> (64 - block_k);
            SCRATCH_ADDRESS_SPACE vec *panel_output = y + panel * panel_vector_count;
            const bool is_first_block = first_input + k == 0;
#pragma unroll 1
            for (uint strip_offset = 0; strip_offset < panel_vector_count; strip_offset += strip_vector_count) {
                const uint column = panel * tile_width + strip_offset * LANES;
#pragma unroll 1
                for (uint r = 0; r < tiled_row_count; r += register_tile_row_count, prefetch_address += prefetch_bytes) {
                    if (prefetch_bytes && (register_tile_row_count == 1 || !HAS_PREFETCH_LINE))
                        PREFETCH_RANGE(prefetch_address, prefetch_bytes);
                    if (input_is_external && panel == 0 && strip_offset == 0 && column_stride == 1)
                        prefetch_rows(input + (r + INPUT_PREFETCH_ROWS) * row_stride, row_stride,
                                      register_tile_row_count, block_k);
                    if (output.column_stride == 1 && is_first_block)
                        prefetch_rows(output.data + (r + 2 * register_tile_row_count) * output.row_stride + column,
                                      output.row_stride, register_tile_row_count, strip_vector_count * LANES);
                    accumulate_block(panel_output + r * SCRATCH_PITCH + strip_offset, input + r * row_stride, row_stride,
                                     column_stride, block_k, w + strip_offset, panel_vector_count, bias + strip_offset,
                                     strip_vector_count, register_tile_row_count, is_first_block, is_last_block, epilogue_id,
                                     column / LANES, DIVIDE_UP(output_width, LANES), is_sparse,
                                     is_sparse ? nonzero_masks[r] : 0, prefetch_address, prefetch_stride);
                    if (is_last_block)
                        store_output_tile(output, y, output_width, column, strip_vector_count * LANES, r,
                                          register_tile_row_count);
                }
            }
#pragma unroll 1
            for (uint r = tiled_row_count; register_tile_row_count > 1 && r < row_count; r++)
                accumulate_block(panel_output + r * SCRATCH_PITCH, input + r * row_stride, row_stride, column_stride,
                                 block_k, w, panel_vector_count, bias, panel_vector_count, 1, is_first_block, is_last_block,
                                 epilogue_id, panel * panel_vector_count, DIVIDE_UP(output_width, LANES), false, 0,
                                 prefetch_address, 0);
            if (is_last_block && register_tile_row_count > 1 && tiled_row_count < row_count)
                store_output_tile(output, y, output_width, panel * tile_width, tile_width, tiled_row_count,
                                  row_count - tiled_row_count);
        }
    }
}

/* The leading arguments are as in rows_in_lanes.cl, except that y may overlap x only in a sparse
 * layer of one block and one strip. */
INLINE void compute_dense(SCRATCH_ADDRESS_SPACE vec *y, uint output_width,
                          SCRATCH_ADDRESS_SPACE const vec *x, uint first_input, uint block_k,
                          __global const real *weights, const uint input_width, const uint tile_width,
                          const uint epilogue_id, const bool is_sparse, uint row_count, output_array output)
{
    compute_strided_dense(y, output_width, AS_SCALAR_POINTER(x), SCRATCH_PITCH * LANES, 1, false, first_input, block_k,
                          weights, input_width, tile_width, epilogue_id, is_sparse, row_count, output);
}
