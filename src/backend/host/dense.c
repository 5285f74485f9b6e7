/* A dense layer, whose lanes hold adjacent outputs. Its operands are x and the panels of
 * clmlp_panel_layout.
 *
 * Defines  REGISTER_COUNT, and what tile.h needs. */
#include "backend/host/tile.h"

/* The inputs are summed in blocks. For several rows, a panel's block stays in the L1 cache. The
 * blocks also keep the rounding error of a long sum small. */
enum { INPUTS_PER_BLOCK = 256, INPUTS_PER_SINGLE_ROW_BLOCK = 4096 };

enum { MAX_ACCUMULATORS = REGISTER_COUNT * 3 / 4, CACHE_LINE_BYTES = 64 };

typedef struct gemm_block {
    const real *x;
    size_t x_stride;
    const vec *weights;
    size_t input_stride; /* of the weights, in vectors */
    size_t panel_stride;
    size_t input_count;
    const vec *biases;
    bool adds_to_y; /* instead of to the biases */
    vec *y;
    size_t y_stride;
    bool applies_relu;
    const char *prefetch_address;
    size_t prefetch_stride; /* in bytes, for each input */
} gemm_block;

INLINE size_t get_vector_offset(const gemm_block *b, uint v)
{
    return v / HOST_VECTORS_PER_PANEL * b->panel_stride + v % HOST_VECTORS_PER_PANEL;
}

INLINE void accumulate_input(const gemm_block *b, vec *accumulators, const real *x,
                             const vec *weights, const uint row_count, const uint vector_count)
{
    FOR_EACH_UNROLLED (r, row_count)
        FOR_EACH_UNROLLED (v, vector_count)
            accumulators[r * vector_count + v] +=
                x[r * b->x_stride] * weights[get_vector_offset(b, v)];
}

/* A single row divides its inputs among several sums. Each has a range of even length, so that
 * adjacent products cancel as they do in one sum. Other rows have one, so that a result does not
 * depend on the row's position in its batch. */
INLINE void multiply_row_group(gemm_block *b, const uint row_count, const uint vector_count)
{
    const size_t accumulator_count = (size_t)row_count * vector_count;
    const uint input_range_count = row_count > 1       ? 1
                                   : vector_count == 1 ? 4
                                                       : MIN_ACCUMULATOR_VECTORS / vector_count;
    const size_t input_stride = vector_count == 1 ? b->input_stride : HOST_VECTORS_PER_PANEL;
    const size_t input_range_length =
        input_range_count == 1 ? b->input_count : b->input_count / input_range_count / 2 * 2;
    const vec *weights = b->weights;
    const real *x = b->x;
    const char *prefetch_address = b->prefetch_address;
    vec accumulators[MAX_ACCUMULATORS];
    FOR_EACH_UNROLLED (i, accumulator_count * input_range_count)
        accumulators[i] = ZERO;
    for (; x < b->x + input_range_length; x++, weights += input_stride) {
        if (row_count > 1) {
            __builtin_prefetch(prefetch_address, 0, 2);
            prefetch_address += b->prefetch_stride;
        }
        FOR_EACH_UNROLLED (s, input_range_count)
            accumulate_input(b, &accumulators[s * accumulator_count], x + s * input_range_length,
                             weights + s * input_range_length * input_stride, row_count,
                             vector_count);
    }
    for (size_t k = input_range_count * input_range_length;
         input_range_count > 1 && k < b->input_count; k++)
        accumulate_input(b, &accumulators[(input_range_count - 1) * accumulator_count], b->x + k,
                         b->weights + k * input_stride, row_count, vector_count);
    FOR_EACH_UNROLLED (i, (input_range_count - 1) * accumulator_count)
        accumulators[i % accumulator_count] += accumulators[accumulator_count + i];

    const gemm_block block_copy = *b;
    FOR_EACH_UNROLLED (r, row_count)
        FOR_EACH_UNROLLED (v, vector_count) {
            vec *y = &block_copy.y[r * block_copy.y_stride + v];
            const vec sum =
                accumulators[r * vector_count + v] +
                (block_copy.adds_to_y ? *y : block_copy.biases[get_vector_offset(&block_copy, v)]);
            *y = block_copy.applies_relu ? fn_relu(sum) : sum;
        }
    b->x += row_count * block_copy.x_stride;
    b->y += row_count * block_copy.y_stride;
    b->prefetch_address = prefetch_address;
}

/* The most vectors for each row. */
#define GET_MAX_VECTORS_PER_ROW(row_count) ((row_count)*4 <= MAX_ACCUMULATORS ? 4 : 2)

#define DEFINE_ROW_GROUP_KERNEL(row_count)                                                         \
    static __attribute__((noinline)) void multiply_##row_count##_rows(                             \
        gemm_block *b, size_t vector_count, size_t group_count)                                    \
    {                                                                                              \
        for (; group_count; group_count--) {                                                       \
            if (vector_count == GET_MAX_VECTORS_PER_ROW(row_count))                                \
                multiply_row_group(b, row_count, GET_MAX_VECTORS_PER_ROW(row_count));              \
            else if (GET_MAX_VECTORS_PER_ROW(row_count) > 2 && vector_count == 2)                  \
                multiply_row_group(b, row_count, 2);                                               \
            else                                                                                   \
                multiply_row_group(b, row_count, 1);                                               \
        }                                                                                          \
    }

DEFINE_ROW_GROUP_KERNEL(2)
DEFINE_ROW_GROUP_KERNEL(3)
DEFINE_ROW_GROUP_KERNEL(4)
DEFINE_ROW_GROUP_KERNEL(5)
DEFINE_ROW_GROUP_KERNEL(6)

static void (*const row_group_kernels[HOST_MAX_ROWS_PER_GROUP + 1])(gemm_block *, size_t,
                                                                    size_t) = {
    [2] = multiply_2_rows, multiply_3_rows, multiply_4_rows, multiply_5_rows, multiply_6_rows};

/* Returns the block of up to max_input_count inputs from first_input, for the outputs from
 * first_vector. */
INLINE gemm_block locate_block(const clmlp_host_step *step, const clmlp_host_tile *tile,
                               size_t first_vector, size_t first_input, size_t max_input_count)
{
    const clmlp_host_operand *weights = &step->operands[1];
    const vec *panel = (const vec *)tile->constants + weights->offset +
                       first_vector / HOST_VECTORS_PER_PANEL * weights->column_stride;
    size_t remaining_count = step->input_width - first_input;
    const real *x = step->reads_zero_copy_input
                        ? tile->zero_copy_input
                        : (const real *)locate_operand(tile, &step->operands[0]);
    return (gemm_block){.x = x + first_input,
                        .x_stride = step->reads_zero_copy_input
                                        ? step->input_width
                                        : step->operands[0].row_stride * LANES,
                        .weights = panel + (1 + first_input) * weights->row_stride,
                        .input_stride = weights->row_stride,
                        .panel_stride = weights->column_stride,
                        .input_count = clmlp_min(remaining_count, max_input_count),
                        .biases = panel,
                        .adds_to_y = first_input > 0,
                        .y = locate_operand(tile, &step->result) + first_vector,
                        .y_stride = step->result.row_stride,
                        .applies_relu = step->applies_relu && remaining_count <= max_input_count};
}

INLINE void multiply_single_row(const clmlp_host_step *step, const clmlp_host_tile *tile,
                                size_t first_vector, const uint vector_count)
{
    for (size_t k = 0; k < step->input_width; k += INPUTS_PER_SINGLE_ROW_BLOCK) {
        gemm_block b = locate_block(step, tile, first_vector, k, INPUTS_PER_SINGLE_ROW_BLOCK);
        multiply_row_group(&b, 1, vector_count);
    }
}

static __attribute__((noinline)) void compute_single_row(const clmlp_host_step *step,
                                                         const clmlp_host_tile *tile)
{
    vector_range range = get_partition_vector_range(step, tile);
    size_t count = range.end - range.first;
    size_t group_count = count / MIN_ACCUMULATOR_VECTORS;
    for (size_t i = 0; i < group_count; i++) {
        size_t group = tile->reverses_weight_panel_order ? group_count - 1 - i : i;
        multiply_single_row(step, tile, range.first + group * MIN_ACCUMULATOR_VECTORS,
                            MIN_ACCUMULATOR_VECTORS);
    }
    if (count & 4)
        multiply_single_row(step, tile, range.end - count % 8, 4);
    if (count & 2)
        multiply_single_row(step, tile, range.end - count % 4, 2);
    if (count & 1)
        multiply_single_row(step, tile, range.end - 1, 1);
}

/* The rows form groups of nearly equal height, which between them prefetch the next block. */
static __attribute__((noinline)) void compute_rows(const clmlp_host_step *step,
                                                   const clmlp_host_tile *tile)
{
    vector_range range = get_partition_vector_range(step, tile);
    uint group_count = (uint)clmlp_divide_up(tile->row_count, HOST_MAX_ROWS_PER_GROUP);
    uint min_group_row_count = (uint)tile->row_count / group_count;
    uint remainder_row_count = (uint)tile->row_count % group_count;
    size_t max_vector_count =
        GET_MAX_VECTORS_PER_ROW(min_group_row_count + (remainder_row_count > 0));
    size_t prefetch_stride = clmlp_min(
        (HOST_VECTORS_PER_PANEL * sizeof(vec) + group_count - 1) / group_count, CACHE_LINE_BYTES);
    for (size_t k = 0; k < step->input_width; k += INPUTS_PER_BLOCK) {
        for (size_t v = range.first, count = max_vector_count; v < range.end; v += count) {
            while (count > range.end - v)
                count /= 2;
            gemm_block b = locate_block(step, tile, v, k, INPUTS_PER_BLOCK);
            b.prefetch_address =
                (const char *)(b.weights + count / HOST_VECTORS_PER_PANEL * b.panel_stride);
            b.prefetch_stride = prefetch_stride;
            if (remainder_row_count)
                row_group_kernels[min_group_row_count + 1](&b, count, remainder_row_count);
            row_group_kernels[min_group_row_count](&b, count, group_count - remainder_row_count);
        }
    }
}

/* A layer of one block spends more time on addresses than on products, unless they are constants.
 */
#define DEFINE_SINGLE_BLOCK_KERNEL(vector_count)                                                   \
    static __attribute__((noinline)) void compute_##vector_count##_vectors(                        \
        const clmlp_host_step *step, const clmlp_host_tile *tile)                                  \
    {                                                                                              \
        gemm_block b = locate_block(step, tile, 0, 0, SIZE_MAX);                                   \
        b.input_stride = (vector_count) == 1 ? 1 : HOST_VECTORS_PER_PANEL;                         \
        multiply_row_group(&b, 1, vector_count);                                                   \
    }

DEFINE_SINGLE_BLOCK_KERNEL(1)
DEFINE_SINGLE_BLOCK_KERNEL(2)
DEFINE_SINGLE_BLOCK_KERNEL(4)
DEFINE_SINGLE_BLOCK_KERNEL(8)

void DENSE_KERNEL_NAME(const clmlp_host_step *step, const clmlp_host_tile *tile)
{
    bool is_single_block = tile->row_count == 1 && tile->partition_count == 1 &&
                           step->input_width <= INPUTS_PER_SINGLE_ROW_BLOCK;
    size_t vector_count = is_single_block ? (step->width + LANES - 1) / LANES : 0;
    if (vector_count == 1)
        compute_1_vectors(step, tile);
    else if (vector_count == 2)
        compute_2_vectors(step, tile);
    else if (vector_count == 4)
        compute_4_vectors(step, tile);
    else if (vector_count == 8)
        compute_8_vectors(step, tile);
    else if (tile->row_count == 1)
        compute_single_row(step, tile);
    else
        compute_rows(step, tile);
}
