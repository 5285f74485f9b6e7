#include "passes/scatter.h"

#include <stdlib.h>

/* The columns of x that remain to be summed, sorted into one segment per target column. */
typedef struct segment_list {
    clmlp_operand x;
    uint32_t *columns;
    size_t *lengths; /* of each segment */
    size_t segment_count;
} segment_list;

/* Gathers the segments, each padded with zeros to a multiple of `group_size` columns and to at
 * least `min_group_count` groups. */
static clmlp_operand pad_segments(clmlp_builder *b, const segment_list *segments, size_t group_size,
                                  size_t min_group_count)
{
    size_t padded_width = 0;
    for (size_t j = 0; j < segments->segment_count; j++)
        padded_width +=
            clmlp_max(clmlp_divide_up(segments->lengths[j], group_size), min_group_count) *
            group_size;
    uint32_t *padded_columns = clmlp_build_check_allocation(
        b, clmlp_allocate_zeroed(padded_width, sizeof *padded_columns));
    if (!padded_columns)
        return CLMLP_NO_OPERAND;
    const uint32_t zero_column = (uint32_t)clmlp_get_operand_width(b->model, segments->x);
    size_t consumed_count = 0;
    for (size_t j = 0, output_column = 0; j < segments->segment_count; j++)
        for (size_t k = 0;
             k < clmlp_max(clmlp_divide_up(segments->lengths[j], group_size), min_group_count) *
                     group_size;
             k++)
            padded_columns[output_column++] =
                k < segments->lengths[j] ? segments->columns[consumed_count++] : zero_column;
    clmlp_operand sources[] = {segments->x, consumed_count < padded_width
                                                ? BUILD_MAP(b, FN_IDENTITY, clmlp_make_scalar(0))
                                                : segments->x};
    clmlp_operand result = clmlp_build_gather(b, sources, 1 + (consumed_count < padded_width),
                                              padded_columns, padded_width);
    free(padded_columns);
    return result;
}

/* One round of a segmented sum. Padding every segment to the maximum length could take quadratic
 * memory, so several rounds may be needed. Returns false if no segment has two elements. */
static bool reduce_segments(clmlp_builder *b, segment_list *segments)
{
    size_t element_count = 0;
    size_t nonempty_count = 0;
    size_t max_length = 0;
    for (size_t j = 0; j < segments->segment_count; j++) {
        element_count += segments->lengths[j];
        nonempty_count += segments->lengths[j] > 0;
        max_length = clmlp_max(max_length, segments->lengths[j]);
    }
    if (max_length < 2)
        return false;
    size_t group_size = clmlp_min(max_length, clmlp_divide_up(2 * element_count, nonempty_count));
    clmlp_operand padded = pad_segments(b, segments, group_size, 0);
    size_t sum_count = 0;
    for (size_t j = 0; j < segments->segment_count; j++)
        sum_count += segments->lengths[j] = clmlp_divide_up(segments->lengths[j], group_size);
    for (size_t i = 0; i < sum_count; i++)
        segments->columns[i] = (uint32_t)i;
    segments->x = clmlp_build_reduce(b, REDUCE_SUM, padded, sum_count);
    return b->status == CLMLP_OK;
}

/* A counting sort by target column. Returns the total length of the segments. */
static size_t sort_into_segments(segment_list *segments, const uint32_t *target_columns,
                                 size_t column_count, size_t target_offset, size_t *write_offsets)
{
    size_t element_count = 0;
    for (size_t i = 0; i < column_count; i++)
        if (target_columns[i] - target_offset < segments->segment_count)
            segments->lengths[target_columns[i] - target_offset]++;
    for (size_t j = 0; j < segments->segment_count; element_count += segments->lengths[j++])
        write_offsets[j] = element_count;
    for (size_t i = 0; i < column_count; i++)
        if (target_columns[i] - target_offset < segments->segment_count)
            segments->columns[write_offsets[target_columns[i] - target_offset]++] = (uint32_t)i;
    return element_count;
}

clmlp_operand clmlp_build_scatter(clmlp_builder *b, clmlp_operand x, const uint32_t *target_columns,
                                  size_t target_offset, size_t width)
{
    size_t column_count = clmlp_get_operand_width(b->model, x);
    segment_list segments = {
        x, clmlp_build_check_allocation(b, clmlp_allocate_zeroed(column_count, sizeof(uint32_t))),
        clmlp_build_check_allocation(b, clmlp_allocate_zeroed(2 * width, sizeof(size_t))), width};
    clmlp_operand result = CLMLP_NO_OPERAND;
    if (segments.columns && segments.lengths &&
        sort_into_segments(&segments, target_columns, column_count, target_offset,
                           segments.lengths + width)) {
        while (reduce_segments(b, &segments))
            continue;
        result = pad_segments(b, &segments, 1, 1);
    }
    free(segments.columns);
    free(segments.lengths);
    return result;
}
