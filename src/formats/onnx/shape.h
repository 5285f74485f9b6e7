/* The shape of an ONNX tensor, with symbolic row counts.
 *
 * The inputs' batch axes are symbolic dimensions, numbered from 0. An axis has the length `size`
 * times the symbolic dimensions in `symbolic_dim_mask`, which vary more slowly than its `size`
 * elements. Lowering uses only the sizes, and rejects indexing, concatenation or reduction along an
 * axis that has a symbolic dimension. This guarantees that rows are independent. */
#ifndef CLMLP_FORMATS_ONNX_SHAPE_H
#define CLMLP_FORMATS_ONNX_SHAPE_H

#include "formats/onnx/importer.h"

typedef struct axis {
    size_t size;
    unsigned symbolic_dim_mask; /* one bit per symbolic dimension */
} axis;

typedef struct shape {
    size_t rank;
    axis axes[CLMLP_MAX_RANK];
} shape;

/* Returns the product of the sizes of axes [start, end). */
size_t clmlp_shape_multiply_sizes(const shape *dims, size_t start, size_t end);
size_t clmlp_shape_count_elements(const shape *dims);
unsigned clmlp_shape_get_symbolic_dim_mask(const shape *dims);
/* Computes row-major strides, in elements. */
void clmlp_shape_compute_strides(const shape *dims, int64_t *strides);

void clmlp_shape_append_axis(onnx_importer *importer, shape *dims, axis new_axis);
/* Returns the product of the file's declared sizes for the symbolic dimensions in the mask, or 0 if
 * any is dynamic. */
size_t clmlp_shape_get_declared_batch_size(const onnx_importer *importer,
                                           unsigned symbolic_dim_mask);
/* Returns true if the file declares a batch size of 1. It may then drop the batch axis. */
bool clmlp_onnx_is_batch_size_one(const onnx_importer *importer);

/* Aborts the import if an axis in `axis_mask` has a symbolic dimension. `error_verb` is the verb
 * for the error message. */
void clmlp_shape_require_non_batch_axes(onnx_importer *importer, const shape *dims,
                                        unsigned axis_mask, const char *error_verb);
/* Aborts the import unless each symbolic dimension occurs at most once, in increasing order. */
void clmlp_shape_require_batch_axis_order(onnx_importer *importer, const shape *dims);

shape clmlp_shape_broadcast(onnx_importer *importer, const shape *a, const shape *b);
/* Implements ONNX's Reshape. If `inferred_axis` is less than the rank, its size is inferred. */
shape clmlp_shape_reshape(onnx_importer *importer, const shape *source, const shape *target,
                          size_t inferred_axis);

#endif
