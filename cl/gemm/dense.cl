/* A template for a dense layer that a work-group computes for one tile of rows.
 *
 * Defines  FUNCTION_NAME, INPUT_WIDTH, OUTPUT_WIDTH, COLUMN_BLOCK_COUNT, COLUMN_WARP_COUNT, SPLIT_K,
 *          BLOCKS_PER_CHUNK, PREFETCH_DEPTH, INPUT_COLUMN_BLOCK_COUNT and INPUT_COLUMN_WARP_COUNT, all of which it
 *          undefines, and WARPS_PER_TILE and INPUT_PARTITION_COUNT. Follows operands.cl.
 * Split    A warp computes COLUMN_BLOCK_COUNT blocks of outputs for all rows, over every SPLIT_K-th chunk
 *          of the inputs. The first COLUMN_WARP_COUNT warps add the partial sums in a fixed order, and
 *          hold the result. Each warp keeps PREFETCH_DEPTH chunks of weights in flight.
 *          With several input partitions, a work-group takes STEP_COUNT steps of a streamed input and
 *          leaves the scales and the bias to add_partial_sums, in a second launch.
 * Input    If INPUT_COLUMN_BLOCK_COUNT is not 0, the input is a value in registers, which its warps split
 *          into local memory. Otherwise it is streamed from global memory: through two local buffers
 *          if several warps need each chunk, or else directly.
 * Chunks   A chunk is BLOCKS_PER_CHUNK blocks of inputs with a common scale for each row. The matrix
 *          unit truncates its accumulator, which over 4,096 inputs would cost a decimal digit. So
 *          each chunk's product starts from zero, and is added by a rounded multiply-add.
 */
#define CHUNK_COUNT DIVIDE_UP(INPUT_WIDTH, BLOCKS_PER_CHUNK * 16)
#if INPUT_PARTITION_COUNT > 1
#define STEP_COUNT (DIVIDE_UP(CHUNK_COUNT, INPUT_PARTITION_COUNT * SPLIT_K * PREFETCH_DEPTH) * PREFETCH_DEPTH)
#else
#define STEP_COUNT DIVIDE_UP(CHUNK_COUNT, SPLIT_K)
#endif
#define HAS_PADDED_STEPS                                                                           \
    (INPUT_PARTITION_COUNT * DIVIDE_UP(STEP_COUNT, PREFETCH_DEPTH) * PREFETCH_DEPTH *              \
     SPLIT_K * BLOCKS_PER_CHUNK * 16 > INPUT_WIDTH)
/* Also in the last step, because around a branch compilers keep both the old and the new weights. */
#define LOADS_WEIGHTS_IN_LOOP (STEP_COUNT > PREFETCH_DEPTH)
#define OPERAND_TILE JOIN(FUNCTION_NAME, _operand_tile)
#define MAKE_OPERAND_TILE JOIN(FUNCTION_NAME, _make_operand_tile)
#define STORE_OPERAND_TILE JOIN(FUNCTION_NAME, _store_operand_tile)
#define STORE_INPUT JOIN(FUNCTION_NAME, _store_input)
#define LOAD_OPERAND_TILE JOIN(FUNCTION_NAME, _load_operand_tile)
#define LOAD_CHUNK JOIN(FUNCTION_NAME, _load_chunk)
#define LOAD_CHUNK_WEIGHTS JOIN(FUNCTION_NAME, _load_weights)
#define ACCUMULATE_OPERAND_TILE JOIN(FUNCTION_NAME, _accumulate_operand_tile)
#define OPERAND_TILE_STRIDE (BLOCKS_PER_CHUNK * HI_LO_PART_COUNT * WARP_SIZE + USES_SCALES * BLOCK_ROWS / ACTIVATION_PART_WORDS)

/* One row block of a chunk. */
typedef struct {
    activation_fragment fragments[BLOCKS_PER_CHUNK];
    per_row_scalars inverse_scales;
} OPERAND_TILE;

INLINE OPERAND_TILE MAKE_OPERAND_TILE(const block *x, layer_constants layer, uint chunk, const bool may_have_padding,
                          __local uint *lane_exchange_buffer)
{
    OPERAND_TILE operand;
    block scaled_inputs[BLOCKS_PER_CHUNK];
    per_row_scalars maxima = {{0.0f}};
    FOR_EACH(k, BLOCKS_PER_CHUNK) {
        scaled_inputs[k] = scale_and_mask_input(x[k], layer, INPUT_WIDTH, (chunk * BLOCKS_PER_CHUNK + k) * 16, may_have_padding);
        maxima = update_max_magnitudes(maxima, scaled_inputs[k]);
    }
    const per_row_scalars scales = compute_row_scales(maxima, &operand.inverse_scales, lane_exchange_buffer);
    FOR_EACH(k, BLOCKS_PER_CHUNK) operand.fragments[k] = make_fragment(scaled_inputs[k], scales);
    return operand;
}

INLINE void STORE_OPERAND_TILE(__local activation_operand_bits *address, OPERAND_TILE operand)
{
    __local float *scales = (__local float *)(address + BLOCKS_PER_CHUNK * HI_LO_PART_COUNT * WARP_SIZE);
    FOR_EACH(k, BLOCKS_PER_CHUNK) FOR_EACH_UNROLLED(t, HI_LO_PART_COUNT)
        address[(k * HI_LO_PART_COUNT + t) * WARP_SIZE + LANE_ID] = operand.fragments[k].hi_lo_parts[t];
    FOR_EACH_UNROLLED(lane_row, ROWS_PER_LANE)
        if (USES_SCALES && COLUMN_LANE_ID == 0)
            scales[ROW_LANE_ID * ROWS_PER_LANE + lane_row] = operand.inverse_scales.rows[lane_row];
}

INLINE OPERAND_TILE LOAD_OPERAND_TILE(__local const activation_operand_bits *address)
{
    __local const float *scales = (__local const float *)(address + BLOCKS_PER_CHUNK * HI_LO_PART_COUNT * WARP_SIZE);
    OPERAND_TILE operand;
    FOR_EACH(k, BLOCKS_PER_CHUNK) FOR_EACH_UNROLLED(t, HI_LO_PART_COUNT)
        operand.fragments[k].hi_lo_parts[t] = address[(k * HI_LO_PART_COUNT + t) * WARP_SIZE + LANE_ID];
    FOR_EACH_UNROLLED(lane_row, ROWS_PER_LANE) operand.inverse_scales.rows[lane_row] = USES_SCALES ? scales[ROW_LANE_ID * ROWS_PER_LANE + lane_row] : 1.0f;
    return operand;
}

INLINE void LOAD_CHUNK(block *x, tile_view view, uint chunk, uint row_block)
{
    if (view.is_contiguous) {
        FOR_EACH(k, BLOCKS_PER_CHUNK)
            x[k] = load_block(view, true, INPUT_WIDTH, row_block * BLOCK_ROWS, (chunk * BLOCKS_PER_CHUNK + k) * 16);
    } else {
        FOR_EACH(k, BLOCKS_PER_CHUNK)
            x[k] = load_block(view, false, INPUT_WIDTH, row_block * BLOCK_ROWS, (chunk * BLOCKS_PER_CHUNK + k) * 16);
    }
}

/* Past the last chunk the inputs are zeros, and past the last output nothing is stored, so any
 * finite weights serve. */
INLINE void LOAD_CHUNK_WEIGHTS(weight_fragment (*w)[BLOCKS_PER_CHUNK], layer_constants layer, uint first_output_column, uint chunk)
{
    FOR_EACH(n, COLUMN_BLOCK_COUNT) FOR_EACH(k, BLOCKS_PER_CHUNK)
        w[n][k] = load_weight_fragment(layer, INPUT_WIDTH, min(first_output_column / 16 + n, (OUTPUT_WIDTH - 1u) / 16),
                                       min(chunk, CHUNK_COUNT - 1u) * BLOCKS_PER_CHUNK + k);
}

INLINE void ACCUMULATE_OPERAND_TILE(block (*y)[ROW_BLOCK_COUNT], const uint m, OPERAND_TILE operand,
                              weight_fragment (*w)[BLOCKS_PER_CHUNK], __local uint *lane_exchange_buffer)
{
    block sums[COLUMN_BLOCK_COUNT];
    FOR_EACH(n, COLUMN_BLOCK_COUNT) sums[n] = USES_SCALES ? fill_block(0.0f) : y[n][m];
    FOR_EACH(k, BLOCKS_PER_CHUNK) FOR_EACH(n, COLUMN_BLOCK_COUNT)
        sums[n] = accumulate_low_part_products(operand.fragments[k], w[n][k], sums[n], OPERAND_FLOAT16, lane_exchange_buffer);
    FOR_EACH(k, BLOCKS_PER_CHUNK) FOR_EACH(n, COLUMN_BLOCK_COUNT)
        sums[n] = multiply_accumulate(operand.fragments[k].hi_lo_parts[0], w[n][k].hi_lo_parts[0], sums[n], OPERAND_FLOAT16, lane_exchange_buffer);
    FOR_EACH(n, COLUMN_BLOCK_COUNT) FOR_EACH_UNROLLED(i, VECTORS_PER_LANE)
        y[n][m].vectors[i] = USES_SCALES ? sums[n].vectors[i] * operand.inverse_scales.rows[i / VECTORS_PER_LANE_ROW] + y[n][m].vectors[i]
                                      : sums[n].vectors[i];
    SCHEDULING_BARRIER();
}

#if INPUT_COLUMN_BLOCK_COUNT
INLINE void STORE_INPUT(__local activation_operand_bits *local_operands, block (*x)[ROW_BLOCK_COUNT], const uint m, layer_constants layer,
                        __local uint *lane_exchange_buffer)
{
    FOR_EACH(j, INPUT_COLUMN_BLOCK_COUNT / BLOCKS_PER_CHUNK) {
        const uint chunk = WARP_ID * (INPUT_COLUMN_BLOCK_COUNT / BLOCKS_PER_CHUNK) + j;
        block blocks[BLOCKS_PER_CHUNK];
        FOR_EACH(k, BLOCKS_PER_CHUNK) blocks[k] = x[j * BLOCKS_PER_CHUNK + k][m];
        const OPERAND_TILE operand = MAKE_OPERAND_TILE(blocks, layer, chunk, INPUT_WIDTH % (BLOCKS_PER_CHUNK * 16), lane_exchange_buffer);
        if (chunk < CHUNK_COUNT)
            STORE_OPERAND_TILE(local_operands + (chunk * ROW_BLOCK_COUNT + m) * OPERAND_TILE_STRIDE, operand);
    }
}

INLINE void FUNCTION_NAME(block (*y)[ROW_BLOCK_COUNT], block (*x)[ROW_BLOCK_COUNT], __global const float *constants,
                          uint first_output_column, __local activation_operand_bits *local_operands, __local uint *lane_exchange_buffer)
#else
INLINE void FUNCTION_NAME(block (*y)[ROW_BLOCK_COUNT], tile_view x, __global const float *constants,
                          uint first_output_column, __local activation_operand_bits *local_operands, __local uint *lane_exchange_buffer)
#endif
{
    const layer_constants layer = locate_layer_constants(constants, INPUT_WIDTH, OUTPUT_WIDTH);
    const uint split_k_index = WARP_ID / COLUMN_WARP_COUNT % SPLIT_K;
    const uint first_chunk = REMAINDER((uint)GROUP_ID, INPUT_PARTITION_COUNT) * STEP_COUNT * SPLIT_K;
    /* The emulation's barriers need every warp. */
    const bool is_active = IS_MATRIX_UNIT_EMULATED || WARP_ID < COLUMN_WARP_COUNT * SPLIT_K;
    weight_fragment w[PREFETCH_DEPTH][COLUMN_BLOCK_COUNT][BLOCKS_PER_CHUNK];
    FOR_EACH(j, PREFETCH_DEPTH) LOAD_CHUNK_WEIGHTS(w[j], layer, first_output_column, first_chunk + j * SPLIT_K + split_k_index);
    FOR_EACH_BLOCK(n, COLUMN_BLOCK_COUNT, m) y[n][m] = fill_block(0.0f);

#if INPUT_COLUMN_BLOCK_COUNT
    /* CHUNK_COUNT is a multiple of SPLIT_K * PREFETCH_DEPTH. */
    barrier(CLK_LOCAL_MEM_FENCE);
    if (IS_MATRIX_UNIT_EMULATED || WARP_ID < INPUT_COLUMN_WARP_COUNT) {
        REPEAT_FOR_ROW_BLOCKS(STORE_INPUT(local_operands, x, m, layer, lane_exchange_buffer))
    }
    barrier(CLK_LOCAL_MEM_FENCE);
#pragma unroll 1
    for (uint step = 0; is_active && step < STEP_COUNT; step += PREFETCH_DEPTH) {
        FOR_EACH(j, PREFETCH_DEPTH) {
            const uint chunk = (step + j) * SPLIT_K + split_k_index;
            REPEAT_FOR_ROW_BLOCKS(
                ACCUMULATE_OPERAND_TILE(y, m, LOAD_OPERAND_TILE(local_operands + (chunk * ROW_BLOCK_COUNT + m) * OPERAND_TILE_STRIDE), w[j], lane_exchange_buffer))
            if (LOADS_WEIGHTS_IN_LOOP)
                LOAD_CHUNK_WEIGHTS(w[j], layer, first_output_column, chunk + PREFETCH_DEPTH * SPLIT_K);
        }
    }
#elif COLUMN_WARP_COUNT == 1
    block inputs[PREFETCH_DEPTH][ROW_BLOCK_COUNT][BLOCKS_PER_CHUNK];
    FOR_EACH_BLOCK(j, PREFETCH_DEPTH, m) LOAD_CHUNK(inputs[j][m], x, first_chunk + j * SPLIT_K + split_k_index, m);
#pragma unroll 1
    for (uint step = 0; is_active && step < STEP_COUNT; step += PREFETCH_DEPTH) {
        const bool has_next = step + PREFETCH_DEPTH < STEP_COUNT;
        FOR_EACH(j, PREFETCH_DEPTH) {
            const uint chunk = first_chunk + (step + j) * SPLIT_K + split_k_index;
            REPEAT_FOR_ROW_BLOCKS({
                const OPERAND_TILE operand = MAKE_OPERAND_TILE(inputs[j][m], layer, chunk, HAS_PADDED_STEPS, lane_exchange_buffer);
                if (has_next)
                    LOAD_CHUNK(inputs[j][m], x, chunk + PREFETCH_DEPTH * SPLIT_K, m);
                ACCUMULATE_OPERAND_TILE(y, m, operand, w[j], lane_exchange_buffer);
            })
            if (LOADS_WEIGHTS_IN_LOOP)
                LOAD_CHUNK_WEIGHTS(w[j], layer, first_output_column, chunk + PREFETCH_DEPTH * SPLIT_K);
        }
    }
#else
    enum {
        OPERAND_TILES_PER_BUFFER = PREFETCH_DEPTH * SPLIT_K * ROW_BLOCK_COUNT,
        OPERAND_TILES_PER_WARP = DIVIDE_UP(OPERAND_TILES_PER_BUFFER, WARPS_PER_TILE)
    };
    block inputs[OPERAND_TILES_PER_WARP][BLOCKS_PER_CHUNK];
    FOR_EACH(i, OPERAND_TILES_PER_WARP) {
        const uint index = i * WARPS_PER_TILE + WARP_ID;
        LOAD_CHUNK(inputs[i], x, first_chunk + index / ROW_BLOCK_COUNT, REMAINDER(index, ROW_BLOCK_COUNT));
    }
    barrier(CLK_LOCAL_MEM_FENCE);
#pragma unroll 1
    for (uint step = 0; step < STEP_COUNT; step += PREFETCH_DEPTH) {
        const bool has_next = step + PREFETCH_DEPTH < STEP_COUNT;
        __local activation_operand_bits *buffer = local_operands + (step / PREFETCH_DEPTH & 1) * OPERAND_TILES_PER_BUFFER * OPERAND_TILE_STRIDE;
        FOR_EACH(i, OPERAND_TILES_PER_WARP) {
            const uint index = i * WARPS_PER_TILE + WARP_ID, chunk = first_chunk + step * SPLIT_K + index / ROW_BLOCK_COUNT;
            const bool has_operand = OPERAND_TILES_PER_BUFFER % WARPS_PER_TILE == 0 || index < OPERAND_TILES_PER_BUFFER;
            if (IS_MATRIX_UNIT_EMULATED || has_operand) {
                const OPERAND_TILE operand = MAKE_OPERAND_TILE(inputs[i], layer, chunk, HAS_PADDED_STEPS, lane_exchange_buffer);
                if (has_operand)
                    STORE_OPERAND_TILE(buffer + index * OPERAND_TILE_STRIDE, operand);
                if (has_next)
                    LOAD_CHUNK(inputs[i], x, chunk + PREFETCH_DEPTH * SPLIT_K, REMAINDER(index, ROW_BLOCK_COUNT));
            }
        }
        barrier(CLK_LOCAL_MEM_FENCE);
        FOR_EACH(j, PREFETCH_DEPTH) if (is_active) {
            REPEAT_FOR_ROW_BLOCKS(ACCUMULATE_OPERAND_TILE(
                y, m, LOAD_OPERAND_TILE(buffer + ((j * SPLIT_K + split_k_index) * ROW_BLOCK_COUNT + m) * OPERAND_TILE_STRIDE), w[j], lane_exchange_buffer))
            if (LOADS_WEIGHTS_IN_LOOP)
                LOAD_CHUNK_WEIGHTS(w[j], layer, first_output_column, first_chunk + (step + j + PREFETCH_DEPTH) * SPLIT_K + split_k_index);
        }
    }
#endif

#if SPLIT_K > 1
    enum { SPLIT_STRIDE = COLUMN_WARP_COUNT * WARP_SIZE, VECTOR_STRIDE = (SPLIT_K - 1) * SPLIT_STRIDE };
    __local float4 *partial_sums = (__local float4 *)local_operands + LOCAL_ID;
    barrier(CLK_LOCAL_MEM_FENCE);
    if (WARP_ID >= COLUMN_WARP_COUNT && WARP_ID < COLUMN_WARP_COUNT * SPLIT_K)
        FOR_EACH_BLOCK(n, COLUMN_BLOCK_COUNT, m) FOR_EACH_UNROLLED(i, VECTORS_PER_LANE)
            (partial_sums - SPLIT_STRIDE)[((n * ROW_BLOCK_COUNT + m) * VECTORS_PER_LANE + i) * VECTOR_STRIDE] = y[n][m].vectors[i];
    barrier(CLK_LOCAL_MEM_FENCE);
#pragma unroll 1
    for (uint s = 0; WARP_ID < COLUMN_WARP_COUNT && s < SPLIT_K - 1; s++)
        FOR_EACH_BLOCK(n, COLUMN_BLOCK_COUNT, m) FOR_EACH_UNROLLED(i, VECTORS_PER_LANE)
            y[n][m].vectors[i] += partial_sums[((n * ROW_BLOCK_COUNT + m) * VECTORS_PER_LANE + i) * VECTOR_STRIDE + s * SPLIT_STRIDE];
#endif
#if INPUT_PARTITION_COUNT > 1
}

INLINE void add_partial_sums(block (*y)[ROW_BLOCK_COUNT], tile_view partial_sums, __global const float *constants,
                             uint first_output_column)
{
    const layer_constants layer = locate_layer_constants(constants, INPUT_WIDTH, OUTPUT_WIDTH);
    FOR_EACH_BLOCK(n, COLUMN_BLOCK_COUNT, m) y[n][m] = fill_block(0.0f);
#pragma unroll 2
    for (uint partition = 0; WARP_ID < COLUMN_WARP_COUNT && partition < INPUT_PARTITION_COUNT; partition++) {
        FOR_EACH_BLOCK(n, COLUMN_BLOCK_COUNT, m) {
            const block sums = load_block(partial_sums, true, OUTPUT_WIDTH, m * BLOCK_ROWS, first_output_column + n * 16);
            FOR_EACH_UNROLLED(i, VECTORS_PER_LANE) y[n][m].vectors[i] += sums.vectors[i];
        }
        partial_sums.data += OUTPUT_WIDTH;
    }
#endif
    FOR_EACH_BLOCK(n, COLUMN_BLOCK_COUNT, m) y[n][m] = apply_scale_and_bias(y[n][m], layer, OUTPUT_WIDTH, first_output_column + n * 16);
}

#undef CHUNK_COUNT
#undef STEP_COUNT
#undef HAS_PADDED_STEPS
#undef LOADS_WEIGHTS_IN_LOOP
#undef OPERAND_TILE
#undef MAKE_OPERAND_TILE
#undef STORE_OPERAND_TILE
#undef STORE_INPUT
#undef LOAD_OPERAND_TILE
#undef LOAD_CHUNK
#undef LOAD_CHUNK_WEIGHTS
#undef ACCUMULATE_OPERAND_TILE
#undef OPERAND_TILE_STRIDE
#undef FUNCTION_NAME
#undef INPUT_WIDTH
#undef OUTPUT_WIDTH
#undef COLUMN_BLOCK_COUNT
#undef COLUMN_WARP_COUNT
#undef SPLIT_K
#undef BLOCKS_PER_CHUNK
#undef PREFETCH_DEPTH
#undef INPUT_COLUMN_BLOCK_COUNT
#undef INPUT_COLUMN_WARP_COUNT
