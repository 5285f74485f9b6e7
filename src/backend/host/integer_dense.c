/* A layer with int8 weights on quantised inputs, as exact 32-bit sums. Each lane of a product holds
 * a group of adjacent inputs: see clmlp_dot_product_kind, and integer_weights.h for the panels.
 *
 * Defines  What tile.h needs. Float64 has no such kernel. */
#include "backend/host/tile.h"

#if !FLOAT64
#ifdef __x86_64__
#include <cpuid.h>
#include <immintrin.h>
#elif defined(__aarch64__)
#include <arm_neon.h>
#endif

typedef int32_t int_vec __attribute__((vector_size(VECTOR_BYTES)));
typedef int16_t short_vec __attribute__((vector_size(VECTOR_BYTES)));
typedef int16_t half_length_int16_vec __attribute__((vector_size(VECTOR_BYTES / 2), may_alias));
typedef int8_t half_length_int8_vec __attribute__((vector_size(VECTOR_BYTES / 2), may_alias));
typedef uint8_t quarter_length_uint8_vec __attribute__((vector_size(VECTOR_BYTES / 4), may_alias));
typedef int32_t packed_input_word __attribute__((may_alias));

#if (VECTOR_BYTES == 64 && defined(__AVX512BW__)) || (VECTOR_BYTES == 32 && defined(__AVX2__))
#define HAS_UINT8_DOT_PRODUCT 1
#else
#define HAS_UINT8_DOT_PRODUCT 0
#endif

/* Four int16 of value 1. */
#define PACKED_INT16_ONES 0x0001000100010001

#define GET_INPUTS_PER_LANE(dot_product_kind) ((dot_product_kind) == DOT_PRODUCT_INT16 ? 2U : 4U)

enum { SINGLE_ROW_PANEL_COUNT = MIN_ACCUMULATOR_VECTORS / HOST_VECTORS_PER_PANEL };

/* The first vector of a row of converted inputs. */
typedef struct __attribute__((may_alias)) row_header {
    int32_t minimum; /* subtracted from each input, to make it unsigned */
    float nan_or_zero;
} row_header;

INLINE int_vec load_weights(const char *weights, const uint inputs_per_lane)
{
    if (inputs_per_lane == 4)
        return *(const int_vec *)weights;
#if HAS_UINT8_DOT_PRODUCT && VECTOR_BYTES == 64
    return (int_vec)_mm512_cvtepi8_epi16(*(const __m256i *)weights);
#elif HAS_UINT8_DOT_PRODUCT
    return (int_vec)_mm256_cvtepi8_epi16(*(const __m128i *)weights);
#else
    return (int_vec) __builtin_convertvector(*(const half_length_int8_vec *)weights, short_vec);
#endif
}

/* The AVX forms are assembly, because VNNI is chosen at run time, and because GCC would otherwise
 * compute the products ahead of the additions and spill the sums. */
INLINE int_vec add_products(int_vec sum, int_vec x, int_vec weights,
                            const clmlp_dot_product_kind dot_product_kind)
{
#if HAS_UINT8_DOT_PRODUCT
    static const uint64_t ones[8] __attribute__((aligned(64))) = {
        PACKED_INT16_ONES, PACKED_INT16_ONES, PACKED_INT16_ONES, PACKED_INT16_ONES,
        PACKED_INT16_ONES, PACKED_INT16_ONES, PACKED_INT16_ONES, PACKED_INT16_ONES};
    int_vec products;
    if (dot_product_kind == DOT_PRODUCT_INT16)
        __asm__("vpmaddwd %3, %2, %1\n\tvpaddd %1, %0, %0"
                : "+v"(sum), "=&v"(products)
                : "v"(x), "v"(weights));
    else if (dot_product_kind == DOT_PRODUCT_UINT8)
        __asm__("vpmaddubsw %3, %2, %1\n\tvpmaddwd %4, %1, %1\n\tvpaddd %1, %0, %0"
                : "+v"(sum), "=&v"(products)
                : "v"(x), "v"(weights), "m"(ones));
    else if (VECTOR_BYTES == 32)
        __asm__("%{vex%} vpdpbusd %2, %1, %0" : "+v"(sum) : "v"(x), "v"(weights));
    else
        __asm__("vpdpbusd %2, %1, %0" : "+v"(sum) : "v"(x), "v"(weights));
    return sum;
#else
    (void)dot_product_kind;
#if defined(__x86_64__) && VECTOR_BYTES == 16
    return sum + (int_vec)_mm_madd_epi16((__m128i)x, (__m128i)weights);
#elif defined(__aarch64__) && VECTOR_BYTES == 16
    const int16x8_t a = (int16x8_t)x, b = (int16x8_t)weights;
    return sum +
           (int_vec)vpaddq_s32(vmull_s16(vget_low_s16(a), vget_low_s16(b)), vmull_high_s16(a, b));
#else
    for (uint i = 0; i < 2 * LANES; i++)
        sum[i / 2] += ((short_vec)x)[i] * ((short_vec)weights)[i];
    return sum;
#endif
#endif
}

/* A NaN may be lost. */
INLINE vec find_minimum(vec a, vec b)
{
#if HAS_UINT8_DOT_PRODUCT && VECTOR_BYTES == 32
    return _mm256_min_ps(a, b);
#else
    return SELECT(a < b, a, b);
#endif
}

INLINE void store_bytes(quarter_length_uint8_vec *destination, int_vec integers)
{
#if HAS_UINT8_DOT_PRODUCT && VECTOR_BYTES == 32
    __m128i words = _mm_packus_epi32(_mm256_castsi256_si128((__m256i)integers),
                                     _mm256_extracti128_si256((__m256i)integers, 1));
    _mm_storel_epi64((__m128i *)destination, _mm_packus_epi16(words, words));
#else
    *destination = __builtin_convertvector(integers, quarter_length_uint8_vec);
#endif
}

INLINE void convert_rows_to_integers(const clmlp_host_step *step, const clmlp_host_tile *tile,
                                     const uint inputs_per_lane)
{
    const size_t last_vector_index = (step->width - 1) / LANES;
    const size_t tail_count = step->width - last_vector_index * LANES;
    vec lane_indices;
    FOR_EACH_UNROLLED (i, LANES)
        lane_indices[i] = (real)i;
    const mask_vec is_valid_lane = lane_indices < (real)tail_count;
    const vec *x = locate_operand(tile, &step->operands[0]);
    vec *y = locate_operand(tile, &step->result);
    for (size_t row = 0; row < tile->row_count; row++) {
        vec minimum = SELECT(is_valid_lane, x[last_vector_index], BROADCAST(x[0][0]));
        mask_vec is_nan = ~(minimum <= INFINITY);
        for (size_t i = 0; inputs_per_lane == 4 && i < last_vector_index; i++)
            minimum = find_minimum(minimum, x[i]);
        real offset = 0;
        for (uint i = 0; inputs_per_lane == 4 && i < LANES; i++)
            offset = !i || minimum[i] < offset ? minimum[i] : offset;
        for (size_t i = 0; i <= last_vector_index; i++) {
            int_vec integers = __builtin_convertvector(x[i] - offset, int_vec);
            if (i < last_vector_index)
                is_nan |= ~(x[i] <= INFINITY);
            if (inputs_per_lane == 4)
                store_bytes((quarter_length_uint8_vec *)(y + 1) + i, integers);
            else
                ((half_length_int16_vec *)(y + 1))[i] =
                    __builtin_convertvector(integers, half_length_int16_vec);
        }
        *(row_header *)y = ANY(is_nan) ? (row_header){0, NAN} : (row_header){(int32_t)offset, 0};
        x += step->operands[0].row_stride;
        y += step->result.row_stride;
    }
}

typedef struct gemm_block {
    const vec *x;
    size_t x_stride;
    const vec *panel;
    size_t panel_stride;
    size_t input_group_count; /* of inputs */
    size_t overflow_row_count;
    vec *y;
    size_t y_stride;
    size_t vector_count; /* that remain in a row of y */
    const char *prefetch_address;
    size_t prefetch_stride;
} gemm_block;

INLINE void accumulate_input_group(const gemm_block *b, int_vec *accumulators,
                                   const packed_input_word *x, const char *weights,
                                   const uint row_count, const uint vector_count,
                                   const clmlp_dot_product_kind dot_product_kind)
{
    const uint inputs_per_lane = GET_INPUTS_PER_LANE(dot_product_kind);
    FOR_EACH_UNROLLED (r, row_count)
        FOR_EACH_UNROLLED (v, vector_count)
            accumulators[r * vector_count + v] = add_products(
                accumulators[r * vector_count + v], (int_vec){0} + x[r * b->x_stride * LANES],
                load_weights(weights + v / HOST_VECTORS_PER_PANEL * b->panel_stride * sizeof(vec) +
                                 (size_t)(v % HOST_VECTORS_PER_PANEL) * LANES * inputs_per_lane,
                             inputs_per_lane),
                dot_product_kind);
}

INLINE void multiply_block(gemm_block *b, const uint row_count, const uint panel_count,
                           const clmlp_dot_product_kind dot_product_kind)
{
    const uint vector_count = panel_count * HOST_VECTORS_PER_PANEL;
    const uint inputs_per_lane = GET_INPUTS_PER_LANE(dot_product_kind);
    const size_t group_bytes = (size_t)HOST_VECTORS_PER_PANEL * LANES * inputs_per_lane;
    const gemm_block block_copy = *b;
    const packed_input_word *inputs = (const packed_input_word *)(block_copy.x + 1);
    const char *weights = (const char *)(block_copy.panel + (size_t)INTEGER_PANEL_HEADER_ROWS *
                                                                HOST_VECTORS_PER_PANEL);
    const char *prefetch_address = block_copy.prefetch_address;
    int_vec accumulators[HOST_MAX_ROWS_PER_GROUP * HOST_VECTORS_PER_PANEL];
    FOR_EACH_UNROLLED (i, row_count * vector_count)
        accumulators[i] = (int_vec){0};
    for (const packed_input_word *x = inputs; x < inputs + block_copy.input_group_count;
         x++, weights += group_bytes) {
        if (row_count > 1) {
            __builtin_prefetch(prefetch_address, 0, 2);
            prefetch_address += block_copy.prefetch_stride;
        }
        accumulate_input_group(&block_copy, accumulators, x, weights, row_count, vector_count,
                               dot_product_kind);
    }
    FOR_EACH_UNROLLED (p, panel_count) {
        const char *overflow_rows = weights + p * block_copy.panel_stride * sizeof(vec);
        const int32_t *overflow_row_indices =
            (const int32_t *)(overflow_rows + block_copy.overflow_row_count * group_bytes);
        for (int32_t i = 1; dot_product_kind == DOT_PRODUCT_UINT8 && i <= overflow_row_indices[0];
             i++, overflow_rows += group_bytes)
            accumulate_input_group(&block_copy, accumulators + (size_t)p * HOST_VECTORS_PER_PANEL,
                                   inputs + overflow_row_indices[i], overflow_rows, row_count,
                                   HOST_VECTORS_PER_PANEL, dot_product_kind);
    }
    FOR_EACH_UNROLLED (r, row_count) {
        const row_header header = *(const row_header *)(block_copy.x + r * block_copy.x_stride);
        FOR_EACH_UNROLLED (v, vector_count) {
            const vec *bias = block_copy.panel +
                              v / HOST_VECTORS_PER_PANEL * block_copy.panel_stride +
                              v % HOST_VECTORS_PER_PANEL;
            int_vec sum = accumulators[r * vector_count + v];
            if (inputs_per_lane == 4)
                sum += header.minimum * (int_vec)bias[HOST_VECTORS_PER_PANEL];
            if (v + 1 < vector_count || v < block_copy.vector_count)
                block_copy.y[r * block_copy.y_stride + v] =
                    __builtin_convertvector(sum, vec) + *bias + header.nan_or_zero;
        }
    }
    b->x += row_count * block_copy.x_stride;
    b->y += row_count * block_copy.y_stride;
    b->prefetch_address = prefetch_address;
}

/* The rows form groups of nearly equal height, which between them prefetch the next panel. */
INLINE void compute_layer(const clmlp_host_step *step, const clmlp_host_tile *tile,
                          const clmlp_dot_product_kind dot_product_kind)
{
    const uint inputs_per_lane = GET_INPUTS_PER_LANE(dot_product_kind);
    const vector_range range = get_partition_vector_range(step, tile);
    const size_t row_group_count = clmlp_divide_up(tile->row_count, HOST_MAX_ROWS_PER_GROUP);
    const size_t min_row_count = tile->row_count / row_group_count;
    const size_t remainder_row_count = tile->row_count % row_group_count;
    const size_t prefetch_stride =
        clmlp_divide_up((size_t)HOST_VECTORS_PER_PANEL * LANES * inputs_per_lane, row_group_count);
    const size_t panel_stride = step->operands[1].column_stride;
    for (size_t v = range.first; v < range.end; v += HOST_VECTORS_PER_PANEL) {
        const vec *panel = (const vec *)tile->constants + step->operands[1].offset +
                           v / HOST_VECTORS_PER_PANEL * panel_stride;
        gemm_block b = {locate_operand(tile, &step->operands[0]),
                        step->operands[0].row_stride,
                        panel,
                        panel_stride,
                        clmlp_divide_up(step->input_width, inputs_per_lane),
                        step->overflow_row_count,
                        locate_operand(tile, &step->result) + v,
                        step->result.row_stride,
                        range.end - v,
                        (const char *)(panel + panel_stride),
                        prefetch_stride};
        if (tile->row_count == 1 && range.end - v >= MIN_ACCUMULATOR_VECTORS) {
            multiply_block(&b, 1, SINGLE_ROW_PANEL_COUNT, dot_product_kind);
            v += MIN_ACCUMULATOR_VECTORS - HOST_VECTORS_PER_PANEL;
            continue;
        }
        for (size_t i = 0; i < row_group_count; i++) {
            const size_t row_count = min_row_count + (i < remainder_row_count);
            FOR_EACH_UNROLLED (r, HOST_MAX_ROWS_PER_GROUP)
                if (row_count == r + 1)
                    multiply_block(&b, r + 1, 1, dot_product_kind);
        }
    }
}

#define DEFINE_KERNEL(name, function, variant)                                                     \
    static void name(const clmlp_host_step *step, const clmlp_host_tile *tile)                     \
    {                                                                                              \
        function(step, tile, variant);                                                             \
    }

DEFINE_KERNEL(convert_to_int16, convert_rows_to_integers, 2)
DEFINE_KERNEL(multiply_int16, compute_layer, DOT_PRODUCT_INT16)
#if HAS_UINT8_DOT_PRODUCT
DEFINE_KERNEL(convert_to_uint8, convert_rows_to_integers, 4)
DEFINE_KERNEL(multiply_uint8, compute_layer, DOT_PRODUCT_UINT8)
DEFINE_KERNEL(multiply_with_vnni, compute_layer, DOT_PRODUCT_VNNI)

static bool has_vnni(void)
{
    unsigned eax = 0, ebx = 0, ecx = 0, edx = 0;
    __get_cpuid_count(7, VECTOR_BYTES == 32, &eax, &ebx, &ecx, &edx);
    return VECTOR_BYTES == 32 ? eax & bit_AVXVNNI : ecx & bit_AVX512VNNI;
}
#endif
#endif

clmlp_host_integer_kernel INTEGER_KERNEL_GETTER_NAME(clmlp_dot_product_kind dot_product_kind)
{
    clmlp_host_integer_kernel kernels[DOT_PRODUCT_VNNI + 1] = {{0}};
#if !FLOAT64
    kernels[DOT_PRODUCT_INT16] = (clmlp_host_integer_kernel){convert_to_int16, multiply_int16};
#if HAS_UINT8_DOT_PRODUCT
    kernels[DOT_PRODUCT_UINT8] = (clmlp_host_integer_kernel){convert_to_uint8, multiply_uint8};
    if (dot_product_kind == DOT_PRODUCT_VNNI && has_vnni())
        kernels[DOT_PRODUCT_VNNI] =
            (clmlp_host_integer_kernel){convert_to_uint8, multiply_with_vnni};
#endif
#endif
    return kernels[dot_product_kind];
}
