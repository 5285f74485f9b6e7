/* A GRID is saved as a call of a function of standard operators, which any runtime can inline. The
 * call's attributes let clmlp load it back as one operation. */
#ifndef CLMLP_FORMATS_ONNX_GRID_H
#define CLMLP_FORMATS_ONNX_GRID_H

#include "formats/onnx/writer.h"
#include "model/grid.h"

/* The functions are named GRID_OP_TYPE, with a suffix that makes each unique. */
#define GRID_OP_TYPE "HashGrid"

/* The fields of clmlp_grid, in order, which are also the call's attributes. */
#define FOR_EACH_GRID_FIELD(X)                                                                     \
    X(level_count)                                                                                 \
    X(feature_count)                                                                               \
    X(log2_level_rows) X(min_resolution) X(max_resolution) X(uses_smoothstep) X(derivative_orders)

/* `x` is [rows, axis_count] and `table` is [table rows, feature_count], both of type `precision`.
 */
const char *clmlp_onnx_write_grid(onnx_writer *w, const clmlp_grid *grid, size_t axis_count,
                                  clmlp_type precision, const char *x, const char *table);

#endif
