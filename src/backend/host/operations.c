/* The kernels other than the dense layer, and the table of all of them. See tile.h. */
#include "base/random.h"

#include "backend/host/tile.h"

/* A long sum is added in parts, which keeps its rounding error small. */
enum { ELEMENTS_PER_PARTIAL_SUM = 256 * LANES };

enum { MAX_CACHED_TABLE_ELEMENTS = 1 << 15, MAX_PREFETCH_BYTES = 256 };

typedef vec pointwise_function(vec a, vec b, vec c);

INLINE void apply_function(const clmlp_host_step *step, const clmlp_host_tile *tile,
                           pointwise_function *function, const uint arity)
{
    const vector_range range = get_partition_vector_range(step, tile);
    const size_t y_stride = step->result.row_stride;
    size_t row_count = tile->row_count;
    size_t count = range.end - range.first;
    vec *y = locate_operand(tile, &step->result) + range.first;
    const vec *rows[CLMLP_MAX_ARITY];
    size_t strides[CLMLP_MAX_ARITY];
    bool is_contiguous = count == y_stride;
    FOR_EACH_UNROLLED (k, CLMLP_MAX_ARITY) {
        const clmlp_host_operand *operand = &step->operands[k < arity ? k : 0];
        strides[k] = operand->column_stride;
        rows[k] = locate_operand(tile, operand) + range.first * strides[k];
        is_contiguous &= operand->row_stride == count * strides[k];
    }
    count *= is_contiguous ? row_count : 1;
    for (row_count = is_contiguous ? 1 : row_count; row_count; row_count--, y += y_stride) {
        for (size_t i = 0; i < count; i++)
            y[i] =
                function(rows[0][i * strides[0]], rows[1][i * strides[1]], rows[2][i * strides[2]]);
        FOR_EACH_UNROLLED (k, arity)
            rows[k] += step->operands[k].row_stride;
    }
}

#define CALL_1(function) ((void)b, (void)c, function(a))
#define CALL_2(function) ((void)c, function(a, b))
#define CALL_3(function) function(a, b, c)
#define DEFINE_FUNCTION(enumerator, name, arity)                                                   \
    INLINE vec call_##name(vec a, vec b, vec c)                                                    \
    {                                                                                              \
        return CALL_##arity(fn_##name);                                                            \
    }                                                                                              \
    static void apply_##name(const clmlp_host_step *step, const clmlp_host_tile *tile)             \
    {                                                                                              \
        apply_function(step, tile, call_##name, arity);                                            \
    }
CLMLP_FOR_EACH_FUNCTION(DEFINE_FUNCTION)

INLINE vec load_unaligned(const real *x)
{
    vec result;
    memcpy(&result, x, sizeof result);
    return result;
}

/* Returns, in every lane, the combination of the terms of scale * x. Scratch memory is padded, so
 * that the last load may extend past x. */
INLINE vec reduce_elements(const uint kind, const real *x, size_t count, vec scale)
{
    static const real indices[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    const vec identity = kind == REDUCE_MAX || kind == REDUCE_ARGMAX ? BROADCAST(-INFINITY) : -ZERO;
    const size_t tail_offset = (count - 1) / LANES * LANES;
    vec total = SELECT(load_unaligned(indices) < (real)(int)(count - tail_offset),
                       get_reduction_term(kind, scale * load_unaligned(x + tail_offset)), identity);
    for (size_t first = 0; first < tail_offset; first += ELEMENTS_PER_PARTIAL_SUM) {
        const size_t end = clmlp_min(tail_offset, first + ELEMENTS_PER_PARTIAL_SUM);
        vec partial_total = identity;
        size_t i = first;
        /* A maximum does not depend on the order, so a tree hides its latency. */
        for (; (kind == REDUCE_MAX || kind == REDUCE_ARGMAX) && i + 4 * (size_t)LANES <= end;
             i += 4 * (size_t)LANES) {
            vec terms[4];
            FOR_EACH_UNROLLED (k, 4)
                terms[k] = load_unaligned(x + i + (size_t)k * LANES);
            partial_total = fn_max(partial_total,
                                   fn_max(fn_max(terms[0], terms[1]), fn_max(terms[2], terms[3])));
        }
        for (; i < end; i += LANES)
            partial_total = combine_terms(kind, partial_total,
                                          get_reduction_term(kind, scale * load_unaligned(x + i)));
        total = combine_terms(kind, total, partial_total);
    }
    FOR_EACH_UNROLLED (level, __builtin_ctz(LANES) + 0U) {
        vec exchanged;
        FOR_EACH_UNROLLED (i, LANES)
            exchanged[i] = total[i ^ 1U << level];
        total = combine_terms(kind, total, exchanged);
    }
    return total;
}

INLINE real reduce_group(const uint kind, const real *x, size_t count)
{
    vec total = reduce_elements(kind, x, count, ONE);
    const vec scale = IS_SUM_OF_SQUARES(kind) ? get_rescaling_factor(total) : ONE;
    if (scale[0] != 1)
        total = reduce_elements(kind, x, count, scale);
    uint max_index = 0;
    while (kind == REDUCE_ARGMAX && x[max_index] < total[0])
        max_index++;
    return finish_reduction(kind, total, BROADCAST(max_index), (uint)count, scale)[0];
}

INLINE void reduce_groups(const clmlp_host_step *step, const clmlp_host_tile *tile, const uint kind)
{
    const size_t group_size = step->input_width / step->width;
    const vec *x = locate_operand(tile, &step->operands[0]);
    vec *y = locate_operand(tile, &step->result);
    for (size_t row = 0; row < tile->row_count; row++) {
        for (size_t i = 0; i < step->width; i++) {
            real result = reduce_group(kind, (const real *)x + i * group_size, group_size);
            if (step->width == 1)
                *y = BROADCAST(result);
            else
                ((real *)y)[i] = result;
        }
        x += step->operands[0].row_stride;
        y += step->result.row_stride;
    }
}

#define DEFINE_REDUCTION(kind, name)                                                               \
    static void reduce_##name(const clmlp_host_step *step, const clmlp_host_tile *tile)            \
    {                                                                                              \
        reduce_groups(step, tile, kind);                                                           \
    }
CLMLP_FOR_EACH_REDUCTION(DEFINE_REDUCTION)
DEFINE_REDUCTION(REDUCE_ARGMAX, argmax)

/* A call of memcpy would take longer than a short run's copy. */
static void copy_columns(const clmlp_host_step *step, const clmlp_host_tile *tile)
{
    const size_t x_stride = step->operands[0].row_stride * LANES;
    const size_t y_stride = step->result.row_stride * LANES;
    const size_t row_count = tile->row_count;
    for (size_t i = 0; i < step->column_run_count; i++) {
        const clmlp_column_run run = step->column_runs[i];
        const real *x = (const real *)locate_operand(tile, &step->operands[0]) + run.source_offset;
        real *y = (real *)locate_operand(tile, &step->result) + run.destination_offset;
        for (size_t j = 0; run.count < LANES && j < run.count; j++)
            for (size_t row = 0; row < row_count; row++)
                y[row * y_stride + j] = x[row * x_stride + j];
        for (size_t row = 0; run.count >= LANES && row < row_count;
             row++, x += x_stride, y += y_stride)
            for (size_t j = 0; j < run.count; j += LANES) {
                size_t offset = clmlp_min(j, run.count - LANES);
                memcpy(y + offset, x + offset, sizeof(vec));
            }
    }
}

static void broadcast_column(const clmlp_host_step *step, const clmlp_host_tile *tile)
{
    vec *y = locate_operand(tile, &step->result);
    for (size_t row = 0; row < tile->row_count; row++)
        y[row] = BROADCAST(y[row][0]);
}

/* Returns the elements of a table's row, or NULL for an invalid index. */
INLINE const char *locate_table_row(const clmlp_lookup_table *table, const char *data,
                                    size_t row_bytes, real index)
{
    size_t row = clmlp_resolve_signed_index(index, table->row_count);
    return row == SIZE_MAX ? NULL : data + row * row_bytes;
}

/* A row of `real` that is shorter than a vector is copied by element. In a longer one, the last
 * vector overlaps the one before, so it is computed first. */
INLINE void add_table_row(real *y, const char *source, size_t width, clmlp_type type,
                          const bool is_first)
{
    if (source && type == (FLOAT64 ? CLMLP_FLOAT64 : CLMLP_FLOAT32)) {
        const real *x = (const real *)source;
        for (size_t j = 0; width < LANES && j < width; j++)
            y[j] = is_first ? x[j] : y[j] + x[j];
        if (width < LANES)
            return;
        const size_t last_vector_offset = width - LANES;
        const vec last_sum = is_first ? load_unaligned(x + last_vector_offset)
                                      : load_unaligned(y + last_vector_offset) +
                                            load_unaligned(x + last_vector_offset);
        for (size_t j = 0; j < last_vector_offset; j += LANES) {
            const vec sum =
                is_first ? load_unaligned(x + j) : load_unaligned(y + j) + load_unaligned(x + j);
            memcpy(y + j, &sum, sizeof sum);
        }
        memcpy(y + last_vector_offset, &last_sum, sizeof last_sum);
        return;
    }
    for (size_t j = 0; j < width; j++) {
        real element = source ? (real)clmlp_element_get(type, source, j) : NAN;
        y[j] = is_first ? element : y[j] + element;
    }
}

/* Each index column is done for all rows. Those of a large table are rarely in the cache. */
static void look_up_rows(const clmlp_host_step *step, const clmlp_host_tile *tile)
{
    const clmlp_lookup_table table = step->table;
    const clmlp_type type = table.tensor->type;
    const char *data = table.tensor->data;
    const size_t row_bytes = table.width * clmlp_get_type_size(type);
    const size_t group_size = step->input_width / table.bag_count;
    const size_t row_count = tile->row_count;
    const size_t y_stride = step->result.row_stride * LANES;
    const size_t index_stride = step->operands[0].row_stride * LANES;
    const real *indices = (const real *)locate_operand(tile, &step->operands[0]);
    real *y = (real *)locate_operand(tile, &step->result);
    for (size_t column = 0; column < step->input_width; column++, indices++) {
        const size_t index_in_bag = column % group_size;
        for (size_t row = 0; table.tensor->count > MAX_CACHED_TABLE_ELEMENTS && row < row_count;
             row++) {
            const char *source =
                locate_table_row(&table, data, row_bytes, indices[row * index_stride]);
            for (size_t offset = 0; source && offset < clmlp_min(row_bytes, MAX_PREFETCH_BYTES);
                 offset += 64)
                __builtin_prefetch(source + offset);
            __builtin_prefetch(source ? source + row_bytes - 1 : data);
        }
        for (size_t row = 0; row < row_count; row++) {
            const char *source =
                locate_table_row(&table, data, row_bytes, indices[row * index_stride]);
            if (index_in_bag || step->adds_to_result)
                add_table_row(y + row * y_stride, source, table.width, type, false);
            else
                add_table_row(y + row * y_stride, source, table.width, type, true);
        }
        y += index_in_bag + 1 == group_size ? table.width : 0;
    }
}

/* Each level is done for all rows, so that its part of the table stays in the cache. */
INLINE void interpolate_levels(const clmlp_host_step *step, const clmlp_host_tile *tile,
                               const uint axis_count, const uint feature_count)
{
    const clmlp_grid grid = step->grid;
    const clmlp_tensor *table = step->table.tensor;
    for (size_t i = 0; i < grid.level_count; i++) {
        const clmlp_grid_level level = step->grid_levels[i];
        const vec *x = locate_operand(tile, &step->operands[0]);
        real *y = (real *)locate_operand(tile, &step->result) + i * feature_count;
        for (size_t row = 0; row < tile->row_count;
             row++, x += step->operands[0].row_stride, y += step->result.row_stride * LANES) {
            uint row_indices[MAX_GRID_CORNERS];
            real weights[MAX_GRID_CORNERS];
            locate_corners(row_indices, weights, (const real *)x, axis_count, grid.uses_smoothstep,
                           grid.derivative_orders, level.resolution, level.first_row,
                           level.hash_mask);
            for (uint j = 0; j < feature_count; j++) {
                real sum = 0;
                for (uint corner = 0; corner < 1U << axis_count; corner++) {
                    size_t index = (size_t)row_indices[corner] * feature_count + j;
                    sum += weights[corner] * (table->type == CLMLP_FLOAT32
                                                  ? ((const float *)table->data)[index]
                                                  : (real)clmlp_tensor_get(table, index));
                }
                y[j] = sum;
            }
        }
    }
}

static void interpolate_grid(const clmlp_host_step *step, const clmlp_host_tile *tile)
{
    if (step->input_width == 2 && step->grid.feature_count == 2)
        interpolate_levels(step, tile, 2, 2);
    else if (step->input_width == 3 && step->grid.feature_count == 2)
        interpolate_levels(step, tile, 3, 2);
    else
        interpolate_levels(step, tile, (uint)clmlp_min(step->input_width, GRID_MAX_AXES),
                           step->grid.feature_count);
}

static void draw_random_values(const clmlp_host_step *step, const clmlp_host_tile *tile)
{
    vec *y = locate_operand(tile, &step->result);
    for (size_t row = 0; row < tile->row_count; row++, y += step->result.row_stride) {
        uint64_t row_seed =
            clmlp_derive_seed(tile->random_state.seed, tile->random_state.row_index + row);
        for (size_t column = 0; column < step->width; column++)
            ((real *)y)[column] =
                (real)clmlp_compute_random_value(row_seed, step->first_rng_counter + column);
    }
}

#define REDUCTION_ENTRY(kind, name) [kind] = reduce_##name,
#define FUNCTION_ENTRY(enumerator, name, arity) [enumerator] = apply_##name,
const clmlp_host_kernel_table JOIN(clmlp_host_kernels_,
                                   VARIANT) = {VECTOR_BYTES,
                                               DENSE_KERNEL_NAME,
                                               INTEGER_KERNEL_GETTER_NAME,
                                               copy_columns,
                                               broadcast_column,
                                               reduce_argmax,
                                               look_up_rows,
                                               interpolate_grid,
                                               draw_random_values,
                                               {CLMLP_FOR_EACH_REDUCTION(REDUCTION_ENTRY)},
                                               {CLMLP_FOR_EACH_FUNCTION(FUNCTION_ENTRY)}};
