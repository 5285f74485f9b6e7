/* Divides the gathering of a stage's weights into square tiles, which need no indices, and single
 * vectors.
 */
#ifndef CLMLP_TRAIN_GATHER_PLAN_H
#define CLMLP_TRAIN_GATHER_PLAN_H

#include "base/memory.h"

/* A square of lane_count vectors, as in cl/train/train.cl. Its rows are source_stride elements
 * apart in the flat array, and the vectors that it fills are destination_stride vectors apart. */
typedef struct clmlp_gather_square_tile {
    uint32_t destination_vector_index, destination_stride, source_offset, source_stride,
        is_transposed;
} clmlp_gather_square_tile;

typedef struct clmlp_gather_plan {
    clmlp_gather_square_tile *square_tiles;
    size_t square_tile_count;
    uint32_t *vector_indices; /* of the other vectors that have a trained weight */
    size_t single_vector_count;
} clmlp_gather_plan;

/* gather_indices has lane_count indices for each of the stage's vectors. Those of the plan's single
 * vectors are moved to its start. The caller frees the plan's arrays, even if this returns false,
 * which it does when out of memory. */
bool clmlp_plan_gather(uint32_t *gather_indices, size_t vector_count, size_t lane_count,
                       bool allows_square_tiles, clmlp_gather_plan *plan);

#endif
