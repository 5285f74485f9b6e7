#include "train/gather_plan.h"

#include <stdlib.h>
#include <string.h>

/* The vectors in a row of the widest panel that a large batch has. */
enum { MAX_DESTINATION_STRIDE = 16 };

static bool matches_square_tile(const uint32_t *indices, size_t lane_count,
                                clmlp_gather_square_tile square_tile)
{
    for (size_t i = 0; i < lane_count; i++)
        for (size_t lane = 0; lane < lane_count; lane++)
            if (indices[i * square_tile.destination_stride * lane_count + lane] !=
                square_tile.source_offset + (square_tile.is_transposed
                                                 ? lane * square_tile.source_stride + i
                                                 : i * square_tile.source_stride + lane))
                return false;
    return true;
}

/* Returns a destination_stride of 0 if no tile starts at that vector. */
static clmlp_gather_square_tile find_square_tile(const uint32_t *gather_indices,
                                                 size_t vector_count, size_t lane_count,
                                                 size_t vector_index)
{
    const uint32_t *indices = gather_indices + vector_index * lane_count;
    for (uint32_t stride = 1; stride <= MAX_DESTINATION_STRIDE &&
                              vector_index + (lane_count - 1) * stride < vector_count;
         stride++) {
        bool is_transposed = indices[1] != indices[0] + 1;
        uint32_t next_row_offset = indices[is_transposed ? 1 : stride * lane_count];
        clmlp_gather_square_tile square_tile = {(uint32_t)vector_index, stride, indices[0],
                                                next_row_offset - indices[0], is_transposed};
        if (next_row_offset > indices[0] && matches_square_tile(indices, lane_count, square_tile))
            return square_tile;
    }
    return (clmlp_gather_square_tile){0};
}

static int compare_source_offsets(const void *a, const void *b)
{
    uint32_t x = ((const clmlp_gather_square_tile *)a)->source_offset;
    uint32_t y = ((const clmlp_gather_square_tile *)b)->source_offset;
    return (x > y) - (x < y);
}

bool clmlp_plan_gather(uint32_t *gather_indices, size_t vector_count, size_t lane_count,
                       bool allows_square_tiles, clmlp_gather_plan *plan)
{
    size_t vector_bytes = lane_count * sizeof *gather_indices;
    *plan = (clmlp_gather_plan){0};
    for (size_t i = 0; i < vector_count; i++) {
        uint32_t *indices = gather_indices + i * lane_count;
        size_t lane = 0;
        while (lane < lane_count && indices[lane] == UINT32_MAX)
            lane++;
        if (lane == lane_count)
            continue;
        clmlp_gather_square_tile square_tile =
            allows_square_tiles ? find_square_tile(gather_indices, vector_count, lane_count, i)
                                : (clmlp_gather_square_tile){0};
        if (square_tile.destination_stride) {
            if (!CLMLP_APPEND_ZEROED(plan->square_tiles, plan->square_tile_count))
                return false;
            plan->square_tiles[plan->square_tile_count - 1] = square_tile;
            for (size_t k = 0; k < lane_count; k++)
                memset(indices + k * square_tile.destination_stride * lane_count, 0xff,
                       vector_bytes);
        } else {
            if (!CLMLP_APPEND_ZEROED(plan->vector_indices, plan->single_vector_count))
                return false;
            plan->vector_indices[plan->single_vector_count - 1] = (uint32_t)i;
            memmove(gather_indices + (plan->single_vector_count - 1) * lane_count, indices,
                    vector_bytes);
        }
    }
    /* A core then reads, in order, the weights that it has just updated. */
    if (plan->square_tiles)
        qsort(plan->square_tiles, plan->square_tile_count, sizeof *plan->square_tiles,
              compare_source_offsets);
    return true;
}
