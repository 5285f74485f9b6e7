/* Addresses a step's operands within a tile.
 *
 * Defines  VARIANT, the suffix of this compilation's external names, and what dialect.h needs. */
#ifndef CLMLP_BACKEND_HOST_TILE_H
#define CLMLP_BACKEND_HOST_TILE_H

#include "backend/host/kernels.h"
#include "base/memory.h"

#include "backend/host/dialect.h"

#define DENSE_KERNEL_NAME JOIN(clmlp_compute_dense_, VARIANT)
clmlp_host_kernel DENSE_KERNEL_NAME;
#define INTEGER_KERNEL_GETTER_NAME JOIN(clmlp_get_integer_kernel_, VARIANT)
clmlp_host_integer_kernel INTEGER_KERNEL_GETTER_NAME(clmlp_dot_product_kind dot_product_kind);

/* This many independent sums keep two FMA units busy. */
enum { MIN_ACCUMULATOR_VECTORS = 8 };

typedef struct vector_range {
    size_t first;
    size_t end;
} vector_range;

INLINE vec *locate_operand(const clmlp_host_tile *tile, const clmlp_host_operand *operand)
{
    return operand->is_constant ? (vec *)tile->constants + operand->offset
                                : (vec *)tile->scratch + operand->offset * tile->row_count;
}

/* Returns the vectors of each row that belong to the tile's partition, which has whole panels. A
 * single row's partition has whole groups of accumulators, because its order of summation depends
 * on the group.
 */
INLINE vector_range get_partition_vector_range(const clmlp_host_step *step,
                                               const clmlp_host_tile *tile)
{
    size_t count = clmlp_divide_up(step->width, LANES);
    if (tile->partition_count == 1)
        return (vector_range){0, count};
    size_t vectors_per_group =
        tile->row_count == 1 ? MIN_ACCUMULATOR_VECTORS : HOST_VECTORS_PER_PANEL;
    size_t group_count = clmlp_divide_up(count, vectors_per_group);
    size_t first = group_count * tile->partition_index / tile->partition_count * vectors_per_group;
    size_t end =
        group_count * (tile->partition_index + 1) / tile->partition_count * vectors_per_group;
    return (vector_range){first, clmlp_min(end, count)};
}

#endif
