/* Scatter-add, the transpose of a column gather. */
#ifndef CLMLP_PASSES_SCATTER_H
#define CLMLP_PASSES_SCATTER_H

#include "model/builder.h"

/* Column j of the result is the sum of x's columns i for which target_columns[i] == target_offset +
 * j. Returns CLMLP_NO_OPERAND if no target is in range. */
clmlp_operand clmlp_build_scatter(clmlp_builder *b, clmlp_operand x, const uint32_t *target_columns,
                                  size_t target_offset, size_t width);

#endif
