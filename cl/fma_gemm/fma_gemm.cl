/* One tile of a dense layer on the FMA units, with both operands staged in local memory.
 *
 * Defines  INPUT_WIDTH, OUTPUT_WIDTH (of this stage), BLOCK_K, ROW_WORK_ITEM_COUNT x COLUMN_WORK_ITEM_COUNT x SPLIT_K
 *          work-items, ROW_VECTOR_COUNT x COLUMN_VECTOR_COUNT for each of them, SLICE_COUNT and
 *          INPUT_PARTITION_COUNT. Follows compensated_sum.cl and panels.cl.
 *          With USES_INTEGER_DOT it also follows integer_dot.cl,
 *          and an input here is a group of four.
 * Layout   The weights have clmlp_panel_layout, in panels of one vector. The local tiles are
 *          [BLOCK_K][pitch] vectors, with odd pitches so that adjacent inputs are in different banks.
 * Split    A work-item accumulates every SPLIT_K-th pair of inputs, so that a pair's products cancel as
 *          in one sum. The partial sums are then added in a fixed order,
 *          with the tile's results distributed over all work-items. Where there are too few tiles
 *          to fill the device, work-groups also divide the blocks of inputs into partitions. They
 *          store [row][partition][output] partial sums, which a second launch adds in order.
 * Edges    Rows and columns past the last repeat it. Inputs past the last are zeros.
 */
#define TILE_ROWS (ROW_WORK_ITEM_COUNT * ROW_VECTOR_COUNT * LANES)
#define TILE_COLUMN_VECTOR_COUNT (COLUMN_WORK_ITEM_COUNT * COLUMN_VECTOR_COUNT)
#define ROWS_PER_WORK_ITEM (ROW_VECTOR_COUNT * LANES)
#define INPUT_PITCH (ROW_WORK_ITEM_COUNT * ROW_VECTOR_COUNT | 1)
#define WEIGHT_PITCH (TILE_COLUMN_VECTOR_COUNT | 1)
#define INPUT_LOAD_COUNT DIVIDE_UP(TILE_ROWS * BLOCK_K, WORK_GROUP_SIZE)
#define WEIGHT_LOAD_COUNT DIVIDE_UP(TILE_COLUMN_VECTOR_COUNT * BLOCK_K, WORK_GROUP_SIZE)
#define PANEL_COUNT DIVIDE_UP(OUTPUT_WIDTH, LANES)
#define K_BLOCK_COUNT DIVIDE_UP(INPUT_WIDTH, BLOCK_K)
/* The vectors of results that a work-item holds at the end. */
#define RESULT_VECTOR_COUNT DIVIDE_UP(ROWS_PER_WORK_ITEM * COLUMN_VECTOR_COUNT, SPLIT_K)

#if USES_INTEGER_DOT
#define BIAS_VECTOR_COUNT 4
#define VECTORS_PER_PANEL (4 * (1 + DIVIDE_UP(INPUT_WIDTH, 4)))
typedef int4 sum_vector;
#define MULTIPLY_ACCUMULATE add_dot_products
#else
#define BIAS_VECTOR_COUNT 1
#define VECTORS_PER_PANEL COUNT_PANEL_ROWS(INPUT_WIDTH)
typedef vec sum_vector;
#define MULTIPLY_ACCUMULATE(sums, x, weights) ((weights) * (x) + (sums))
#endif

INLINE __global const vec *get_panel(__global const real *weights, uint panel)
{
    return (__global const vec *)weights + (size_t)min(panel, PANEL_COUNT - 1u) * VECTORS_PER_PANEL;
}

INLINE vec load_bias(__global const real *weights, uint column)
{
    __global const vec *panel = get_panel(weights, column / LANES);
#if USES_INTEGER_DOT
    return (vec)(panel[0].x, panel[1].x, panel[2].x, panel[3].x);
#else
    return *panel;
#endif
}

/* Adjacent work-items load adjacent inputs. The values stay in registers during a block's products. */
INLINE void load_operands(real *inputs, vec *panel_rows, __global const real *x, size_t row_stride,
                          size_t column_stride, uint row_count, __global const real *weights, uint first_panel,
                          uint first_input, uint *nan_mask)
{
    FOR_EACH_UNROLLED(j, INPUT_LOAD_COUNT) {
        const uint i = j * WORK_GROUP_SIZE + LOCAL_ID, k = CLAMP_PADDED_INDEX(first_input + i % BLOCK_K, INPUT_WIDTH, BLOCK_K);
        __global const real *row = x + min(i / BLOCK_K, row_count - 1) * row_stride;
#if USES_INTEGER_DOT
        inputs[j] = load_input_group(row + 4 * k * column_stride, column_stride, nan_mask, j);
#else
        inputs[j] = row[k * column_stride];
#endif
    }
    FOR_EACH_UNROLLED(j, WEIGHT_LOAD_COUNT) {
        const uint i = j * WORK_GROUP_SIZE + LOCAL_ID, k = CLAMP_PADDED_INDEX(first_input + i % BLOCK_K, INPUT_WIDTH, BLOCK_K);
        panel_rows[j] = LOAD_WEIGHTS((__global const weight_vector *)(get_panel(weights, first_panel + i / BLOCK_K) + BIAS_VECTOR_COUNT) + k);
    }
}

INLINE void store_operands(__local vec *input_tile, __local vec *weight_tile, const real *inputs,
                           const vec *panel_rows, uint first_input)
{
    FOR_EACH_UNROLLED(j, INPUT_LOAD_COUNT) {
        const uint i = j * WORK_GROUP_SIZE + LOCAL_ID, k = i % BLOCK_K;
        const bool is_valid = INPUT_WIDTH % BLOCK_K == 0 || first_input + k < INPUT_WIDTH;
        if (i < TILE_ROWS * BLOCK_K)
            ((__local real *)(input_tile + k * INPUT_PITCH))[i / BLOCK_K] = is_valid ? inputs[j] : 0;
    }
    FOR_EACH_UNROLLED(j, WEIGHT_LOAD_COUNT) {
        const uint i = j * WORK_GROUP_SIZE + LOCAL_ID, k = i % BLOCK_K;
        const bool is_valid = INPUT_WIDTH % BLOCK_K == 0 || first_input + k < INPUT_WIDTH;
        if (i < TILE_COLUMN_VECTOR_COUNT * BLOCK_K)
            weight_tile[k * WEIGHT_PITCH + i / BLOCK_K] = is_valid ? panel_rows[j] : ZERO;
    }
}

/* These locate a work-item's result within the tile. A row of TILE_ROWS or more is no result. */
INLINE uint get_result_row(uint result_index)
{
    const uint accumulator_row = result_index / COLUMN_VECTOR_COUNT;
    return SPLIT_K > 1 ? (result_index * WORK_GROUP_SIZE + LOCAL_ID) / TILE_COLUMN_VECTOR_COUNT
                       : (accumulator_row / LANES * ROW_WORK_ITEM_COUNT + LOCAL_ID / COLUMN_WORK_ITEM_COUNT) * LANES + accumulator_row % LANES;
}

INLINE uint get_result_column_vector(uint result_index)
{
    return SPLIT_K > 1 ? LOCAL_ID % TILE_COLUMN_VECTOR_COUNT : result_index % COLUMN_VECTOR_COUNT * COLUMN_WORK_ITEM_COUNT + LOCAL_ID % COLUMN_WORK_ITEM_COUNT;
}

typedef struct {
    uint first_row, first_panel;
} tile_position;

INLINE tile_position get_tile_position(uint task)
{
    const uint row_tile = task / SLICE_COUNT;
    return (tile_position){row_tile * TILE_ROWS, REMAINDER_FROM_QUOTIENT(task, row_tile, SLICE_COUNT) * TILE_COLUMN_VECTOR_COUNT};
}

/* Sets the row and the column of a work-item's result, and returns false if it is outside the output. */
INLINE bool locate_result(tile_position position, uint result_index, uint row_count, uint *row, uint *column)
{
    *row = position.first_row + get_result_row(result_index);
    *column = (position.first_panel + get_result_column_vector(result_index)) * LANES;
    return get_result_row(result_index) < TILE_ROWS && *row < row_count && *column < OUTPUT_WIDTH;
}

INLINE uint get_partition_first_input(uint partition)
{
    return partition * K_BLOCK_COUNT / INPUT_PARTITION_COUNT * BLOCK_K;
}

#if USES_INTEGER_DOT
/* Leaves a word for each row in `flags`, which is not 0 if any work-item loaded a NaN from the row. */
INLINE void broadcast_nan_row_flags(__local uint *flags, uint nan_mask)
{
    for (uint row = LOCAL_ID; row < TILE_ROWS; row += WORK_GROUP_SIZE)
        flags[row] = 0;
    barrier(CLK_LOCAL_MEM_FENCE);
    for (uint row, j = 0; nan_mask; j++, nan_mask >>= 1)
        if (nan_mask & 1 && (row = (j * WORK_GROUP_SIZE + LOCAL_ID) / BLOCK_K) < TILE_ROWS)
            atomic_or(flags + row, 1);
    barrier(CLK_LOCAL_MEM_FENCE);
}
#endif

/* Sums the products of one partition of the inputs. `tile` has room for the operands, and for the
 * work-items' partial sums. */
INLINE void compute_tile(vec *results, __global const real *x, ulong4 layout, uint row_count,
                         __global const real *weights, tile_position position, uint partition, __local vec *tile)
{
    const size_t row_stride = layout.y, column_stride = layout.z;
    const uint first_panel = position.first_panel, end_input = get_partition_first_input(partition + 1);
    x += layout.x + position.first_row * row_stride;
    row_count -= position.first_row;
    const uint column_work_item = LOCAL_ID % COLUMN_WORK_ITEM_COUNT, row_work_item = LOCAL_ID / COLUMN_WORK_ITEM_COUNT % ROW_WORK_ITEM_COUNT;
    const uint split_k_index = LOCAL_ID / (COLUMN_WORK_ITEM_COUNT * ROW_WORK_ITEM_COUNT);
    __local vec *weight_tile = tile + BLOCK_K * INPUT_PITCH;
    vec accumulators[ROWS_PER_WORK_ITEM][COLUMN_VECTOR_COUNT], panel_rows[WEIGHT_LOAD_COUNT];
    sum_vector sums[ROWS_PER_WORK_ITEM][COLUMN_VECTOR_COUNT], weight_sums[COLUMN_VECTOR_COUNT];
    real inputs[INPUT_LOAD_COUNT];
    uint nan_mask = 0;
    FOR_EACH_UNROLLED(r, ROWS_PER_WORK_ITEM) FOR_EACH_UNROLLED(j, COLUMN_VECTOR_COUNT) sums[r][j] = weight_sums[j] = 0;
    load_operands(inputs, panel_rows, x, row_stride, column_stride, row_count, weights, first_panel,
                  get_partition_first_input(partition), &nan_mask);
#pragma unroll 1
    for (uint first_input = get_partition_first_input(partition); first_input < end_input; first_input += BLOCK_K) {
        store_operands(tile, weight_tile, inputs, panel_rows, first_input);
        barrier(CLK_LOCAL_MEM_FENCE);
        if (first_input + BLOCK_K < end_input)
            load_operands(inputs, panel_rows, x, row_stride, column_stride, row_count, weights, first_panel,
                          first_input + BLOCK_K, &nan_mask);
#pragma unroll UNROLL_COUNT
        for (uint step = 0; step < BLOCK_K / SPLIT_K; step++) {
            const uint k = SPLIT_K > 1 ? (step / 2 * SPLIT_K + split_k_index) * 2 + step % 2 : step;
            real input_column[ROWS_PER_WORK_ITEM];
            FOR_EACH_UNROLLED(r, ROW_VECTOR_COUNT) VSTORE(tile[k * INPUT_PITCH + r * ROW_WORK_ITEM_COUNT + row_work_item], input_column + r * LANES);
            FOR_EACH_UNROLLED(j, COLUMN_VECTOR_COUNT) {
                const vec w = weight_tile[k * WEIGHT_PITCH + j * COLUMN_WORK_ITEM_COUNT + column_work_item];
                FOR_EACH_UNROLLED(r, ROWS_PER_WORK_ITEM) sums[r][j] = MULTIPLY_ACCUMULATE(sums[r][j], input_column[r], w);
#if USES_INTEGER_DOT
                if (INPUT_INT8_OFFSET)
                    weight_sums[j] = add_dot_products(weight_sums[j], as_float(0x01010101), w);
#endif
            }
        }
        barrier(CLK_LOCAL_MEM_FENCE);
    }

#if USES_INTEGER_DOT
    broadcast_nan_row_flags((__local uint *)tile, nan_mask);
    FOR_EACH_UNROLLED(r, ROWS_PER_WORK_ITEM) FOR_EACH_UNROLLED(j, COLUMN_VECTOR_COUNT)
        accumulators[r][j] = ((__local uint *)tile)[(r / LANES * ROW_WORK_ITEM_COUNT + row_work_item) * LANES + r % LANES]
                                 ? (vec)NAN
                                 : convert_float4(sums[r][j] + INPUT_INT8_OFFSET * weight_sums[j]);
    barrier(CLK_LOCAL_MEM_FENCE);
#else
    FOR_EACH_UNROLLED(r, ROWS_PER_WORK_ITEM) FOR_EACH_UNROLLED(j, COLUMN_VECTOR_COUNT) accumulators[r][j] = sums[r][j];
#endif

#if SPLIT_K > 1
    FOR_EACH_UNROLLED(r, ROWS_PER_WORK_ITEM) FOR_EACH_UNROLLED(j, COLUMN_VECTOR_COUNT)
        tile[(split_k_index * TILE_ROWS + (r / LANES * ROW_WORK_ITEM_COUNT + row_work_item) * LANES + r % LANES) * TILE_COLUMN_VECTOR_COUNT +
             j * COLUMN_WORK_ITEM_COUNT + column_work_item] = accumulators[r][j];
    barrier(CLK_LOCAL_MEM_FENCE);
    FOR_EACH_UNROLLED(i, RESULT_VECTOR_COUNT) {
        compensated_sum total = {ZERO, ZERO};
#pragma unroll 2
        for (uint k = 0; get_result_row(i) < TILE_ROWS && k < SPLIT_K; k++)
            total = add_compensated(total, tile[k * TILE_ROWS * TILE_COLUMN_VECTOR_COUNT + i * WORK_GROUP_SIZE + LOCAL_ID]);
        results[i] = round_compensated_sum(total);
    }
#else
    FOR_EACH_UNROLLED(i, RESULT_VECTOR_COUNT) results[i] = accumulators[i / COLUMN_VECTOR_COUNT][i % COLUMN_VECTOR_COUNT];
#endif
}

/* These access one vector of a row, whose columns are column_stride apart. */
INLINE vec load_vector(__global const real *row, size_t column_stride, uint column)
{
    real lanes[LANES];
    FOR_EACH_UNROLLED(lane, LANES) lanes[lane] = row[CLAMP_PADDED_INDEX(column + lane, OUTPUT_WIDTH, LANES) * column_stride];
    return VLOAD(lanes);
}

INLINE void store_vector(vec value, __global real *row, size_t column_stride, uint column)
{
    real lanes[LANES];
    VSTORE(value, lanes);
    FOR_EACH_UNROLLED(lane, LANES)
        if (OUTPUT_WIDTH % LANES == 0 || column + lane < OUTPUT_WIDTH)
            row[(column + lane) * column_stride] = lanes[lane];
}

INLINE void store_partial_sums(const vec *results, __global real *partial_sums, uint row_count,
                               tile_position position, uint partition)
{
    uint row, column;
    FOR_EACH_UNROLLED(i, RESULT_VECTOR_COUNT)
        if (locate_result(position, i, row_count, &row, &column))
            store_vector(results[i], partial_sums + (row * INPUT_PARTITION_COUNT + partition) * OUTPUT_WIDTH, 1, column);
}

INLINE vec add_partial_sums(__global const real *partial_sums, uint row, uint column)
{
    vec sum = ZERO;
#pragma unroll 8
    for (uint partition = 0; partition < INPUT_PARTITION_COUNT; partition++)
        sum += load_vector(partial_sums + (row * INPUT_PARTITION_COUNT + partition) * OUTPUT_WIDTH, 1, column);
    return sum;
}
