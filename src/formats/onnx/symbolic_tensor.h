/* A symbolic tensor is an ONNX tensor during import: a constant, or a value of the graph. These
 * functions accept either; they fold constants and build operations for values. A symbolic tensor
 * is immutable once its elements are set. */
#ifndef CLMLP_FORMATS_ONNX_SYMBOLIC_TENSOR_H
#define CLMLP_FORMATS_ONNX_SYMBOLIC_TENSOR_H

#include "formats/onnx/shape.h"

/* Shared by every view of one tensor, which then becomes one parameter. */
typedef struct constant_storage {
    clmlp_tensor *tensor; /* its element type may be narrower than the symbolic tensor's */
    const char *name;
    clmlp_parameter_source source; /* the first floating-point ONNX tensor that it holds */
    clmlp_operand parameter;
    uint8_t *symbolic_dim_masks; /* for a result of Shape: each element's symbolic factors */
    const struct quantized_constant *quantized_source; /* what it was dequantised from, or NULL */
} constant_storage;

/* In an element's mask, with the value 1: it is the index along the batch axis in the mask's other
 * bits. With another value it is computed from that index, and only its shape can be used. */
#define DEPENDS_ON_ROW_INDEX_FLAG 0x80U

typedef struct symbolic_tensor {
    clmlp_type type;
    shape dims;
    constant_storage *constant;
    bool is_transposed; /* a matrix stored with its axes swapped, so that weights need no copy */
    clmlp_operand op_result;
    const struct symbolic_tensor *label_table; /* a table that the value indexes */
} symbolic_tensor;

/* symbolic_tensor.c: construction and element access. */
symbolic_tensor *clmlp_symbolic_copy(onnx_importer *importer, const symbolic_tensor *original);
symbolic_tensor *clmlp_symbolic_wrap_tensor(onnx_importer *importer, clmlp_type type,
                                            const shape *dims, clmlp_tensor *tensor,
                                            const char *name);
/* Returns a zeroed constant for the caller to fill. */
symbolic_tensor *clmlp_symbolic_create_constant(onnx_importer *importer, clmlp_type type,
                                                const shape *dims);
const symbolic_tensor *clmlp_symbolic_create_scalar(onnx_importer *importer, clmlp_type type,
                                                    double number);
const symbolic_tensor *clmlp_symbolic_wrap_op_result(onnx_importer *importer, clmlp_type type,
                                                     const shape *dims, clmlp_operand value);
size_t clmlp_symbolic_count_elements(const symbolic_tensor *t);
const symbolic_tensor *clmlp_symbolic_require_constant(onnx_importer *importer,
                                                       const symbolic_tensor *t,
                                                       const char *input_description);
/* Requires constant integers, such as sizes and indices. */
const symbolic_tensor *clmlp_symbolic_require_integers(onnx_importer *importer,
                                                       const symbolic_tensor *t,
                                                       const char *input_description);
/* Returns an element of a constant and the mask of its symbolic factors.
 * clmlp_symbolic_get_concrete_element aborts the import if there are any. */
double clmlp_symbolic_get_element(const symbolic_tensor *t, size_t index,
                                  unsigned *symbolic_dim_mask);
double clmlp_symbolic_get_concrete_element(onnx_importer *importer, const symbolic_tensor *t,
                                           size_t index);
void clmlp_symbolic_set_element(onnx_importer *importer, symbolic_tensor *t, size_t index,
                                double number, unsigned symbolic_dim_mask);
/* Returns a constant's tensor in its stored layout, ignoring `is_transposed`. */
clmlp_operand clmlp_symbolic_build_parameter(onnx_importer *importer, const symbolic_tensor *t);
clmlp_operand clmlp_symbolic_build_op_result(onnx_importer *importer, const symbolic_tensor *t);
/* Returns true for a constant whose elements all equal `number`. */
bool clmlp_symbolic_is_filled_with(onnx_importer *importer, const symbolic_tensor *t,
                                   double number);
/* Changes the declared type of numbers without converting them. */
const symbolic_tensor *clmlp_symbolic_change_declared_type(onnx_importer *importer,
                                                           const symbolic_tensor *t,
                                                           clmlp_type type);

/* symbolic_layout.c: reshaping and gathering. */
const symbolic_tensor *clmlp_symbolic_reshape(onnx_importer *importer, const symbolic_tensor *t,
                                              const shape *dims);
/* Gathers from the concatenation of the flattened `parts`. NULL `indices` selects every element. */
const symbolic_tensor *clmlp_symbolic_gather(onnx_importer *importer,
                                             const symbolic_tensor *const *parts, size_t part_count,
                                             const shape *dims, const uint32_t *indices);
uint32_t *clmlp_symbolic_allocate_indices(onnx_importer *importer, size_t count);
const symbolic_tensor *clmlp_symbolic_gather_strided(onnx_importer *importer,
                                                     const symbolic_tensor *t, const shape *dims,
                                                     int64_t offset, const int64_t *strides);
const symbolic_tensor *clmlp_symbolic_expand(onnx_importer *importer, const symbolic_tensor *t,
                                             const shape *dims);
const symbolic_tensor *clmlp_symbolic_permute(onnx_importer *importer, const symbolic_tensor *t,
                                              const size_t *axis_order);
const symbolic_tensor *clmlp_symbolic_slice(onnx_importer *importer, const symbolic_tensor *t,
                                            size_t axis_index, int64_t start, size_t count,
                                            int64_t step);
const symbolic_tensor *clmlp_symbolic_concat(onnx_importer *importer,
                                             const symbolic_tensor *const *parts, size_t part_count,
                                             size_t axis_index);
/* Inserts an axis of size 1 before the last `offset_from_end` axes. */
const symbolic_tensor *clmlp_symbolic_insert_axis(onnx_importer *importer, const symbolic_tensor *t,
                                                  size_t offset_from_end);
/* Indexes the first axis of the constant `table`. The result has the axes of `indices`, then the
 * table's others. */
const symbolic_tensor *clmlp_symbolic_gather_from_table(onnx_importer *importer,
                                                        const symbolic_tensor *table,
                                                        const symbolic_tensor *indices,
                                                        clmlp_index_check_kind index_check);

/* symbolic_map.c: pointwise functions with broadcasting. A comparison has the type bool. */
const symbolic_tensor *clmlp_symbolic_map(onnx_importer *importer, clmlp_function function,
                                          const symbolic_tensor *const arguments[CLMLP_MAX_ARITY]);
#define SYMBOLIC_MAP(importer, function, ...)                                                      \
    clmlp_symbolic_map(importer, function, (const symbolic_tensor *[CLMLP_MAX_ARITY]){__VA_ARGS__})
/* Call before an operation whose integer results may exceed 2^24. Returns the limit up to which
 * they are then exact. */
double clmlp_symbolic_promote_precision_for_integers(onnx_importer *importer);
/* Returns function(x, number). */
const symbolic_tensor *clmlp_symbolic_map_with_scalar(onnx_importer *importer,
                                                      clmlp_function function,
                                                      const symbolic_tensor *x, double number);

/* symbolic_reduce.c: grouping and reducing the axes in `axis_mask`. */
typedef struct axis_grouping {
    const symbolic_tensor *permuted; /* with the grouped axes last */
    size_t group_count;
    size_t axis_order[CLMLP_MAX_RANK];
    shape reduced_shape; /* with the grouped axes set to size 1 */
} axis_grouping;

axis_grouping clmlp_symbolic_group_axes(onnx_importer *importer, const symbolic_tensor *t,
                                        unsigned axis_mask, const char *error_verb);
/* Applies the inverse permutation to `result`, which has the shape of grouping->permuted. */
const symbolic_tensor *clmlp_symbolic_ungroup_axes(onnx_importer *importer,
                                                   const axis_grouping *grouping,
                                                   clmlp_operand result);
const symbolic_tensor *clmlp_symbolic_reduce(onnx_importer *importer, clmlp_reduction reduction,
                                             const symbolic_tensor *t, unsigned axis_mask);
const symbolic_tensor *clmlp_symbolic_drop_axes(onnx_importer *importer, const symbolic_tensor *t,
                                                unsigned axis_mask);

#endif
