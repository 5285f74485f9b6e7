#ifndef CLMLP_BACKEND_HOST_INTEGER_WEIGHTS_H
#define CLMLP_BACKEND_HOST_INTEGER_WEIGHTS_H

#include "backend/host/kernels.h"
#include "plan/constants.h"

/* A float32 model's layer with int8 weights. A panel has these parts, in rows of tile_width 32-bit
 * elements:
 *
 *   1 row                  the biases
 *   1 row                  the int32 sum of each column's weights
 *   input_width / 4 rows   the weights, as [input /
 * interleaved_input_count][tile_width][interleaved_input_count] overflow_row_count rows   weights
 * that were moved out of those rows, so that no pair saturates the rest               the int32
 * count of the overflow rows in use, then the row that each is from
 */
extern const clmlp_constant_layout clmlp_integer_panel_layout;

size_t clmlp_count_integer_panel_rows(const clmlp_model *model,
                                      const clmlp_constant *panel_constant);

/* Whether the host computes the operation with integer instructions. */
bool clmlp_host_uses_integer_kernel(const clmlp_model *model, const clmlp_op *op);

/* Sets interleaved_input_count and overflow_row_count for the fastest of the kernels, and returns
 * it. */
clmlp_host_integer_kernel clmlp_choose_integer_kernel(const clmlp_model *model,
                                                      const clmlp_host_kernel_table *kernels,
                                                      clmlp_constant *panel_constant);

#endif
