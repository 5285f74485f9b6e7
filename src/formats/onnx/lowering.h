/* The ONNX operators, in families that each have a lower_*.c file and a table. */
#ifndef CLMLP_FORMATS_ONNX_LOWERING_H
#define CLMLP_FORMATS_ONNX_LOWERING_H

#include "formats/onnx/node.h"
#include "model/lookup.h"

typedef struct onnx_operator {
    const char *name; /* prefixed with "<domain>." outside the default domain */
    /* Returns the current node's first output. */
    const symbolic_tensor *(*lower)(onnx_importer *importer, int variant);
    int variant;
    const char
        *supported_attributes; /* the supported attributes, space-separated; others are rejected */
} onnx_operator;

/* Each ends with a zeroed entry. */
extern const onnx_operator clmlp_onnx_pointwise_operators[];
extern const onnx_operator clmlp_onnx_cast_operators[];
extern const onnx_operator clmlp_onnx_shape_operators[];
extern const onnx_operator clmlp_onnx_indexing_operators[];
extern const onnx_operator clmlp_onnx_matmul_operators[];
extern const onnx_operator clmlp_onnx_reduction_operators[];
extern const onnx_operator clmlp_onnx_norm_operators[];
extern const onnx_operator clmlp_onnx_ml_operators[];
extern const onnx_operator clmlp_onnx_encoder_operators[];
extern const onnx_operator clmlp_onnx_lookup_operators[];
extern const onnx_operator clmlp_onnx_scatter_operators[];
extern const onnx_operator clmlp_onnx_axis_operators[];
extern const onnx_operator clmlp_onnx_einsum_operators[];
extern const onnx_operator clmlp_onnx_quantized_operators[];
extern const onnx_operator clmlp_onnx_recurrent_operators[];
extern const onnx_operator clmlp_onnx_random_operators[];
extern const onnx_operator clmlp_onnx_grid_operators[];

/* Shared between families. */
const symbolic_tensor *clmlp_onnx_lower_pointwise_function(onnx_importer *importer, int function);
/* Returns the function whose onnx_op_type is `name`, or FN_COUNT. */
clmlp_function clmlp_onnx_find_function(const char *name);
const symbolic_tensor *clmlp_onnx_build_not(onnx_importer *importer,
                                            const symbolic_tensor *condition);
const symbolic_tensor *clmlp_onnx_build_cast(onnx_importer *importer, const symbolic_tensor *x,
                                             clmlp_type type);
/* Rounds or wraps each element of the constant x, even if it already has that type. */
const symbolic_tensor *clmlp_onnx_cast_constant(onnx_importer *importer, const symbolic_tensor *x,
                                                clmlp_type type);
const symbolic_tensor *clmlp_onnx_load_float_list_tensor(onnx_importer *importer,
                                                         const char *attribute);
const symbolic_tensor *clmlp_onnx_load_int_list_tensor(onnx_importer *importer,
                                                       const char *attribute);
const symbolic_tensor *clmlp_onnx_build_gather(onnx_importer *importer, const symbolic_tensor *data,
                                               const symbolic_tensor *indices, size_t axis_index);
const symbolic_tensor *clmlp_onnx_build_vector_norm(onnx_importer *importer,
                                                    const symbolic_tensor *x, unsigned axis_mask,
                                                    int64_t p);
/* Returns x unchanged where the norm is 0. */
const symbolic_tensor *clmlp_onnx_divide_by_norm(onnx_importer *importer, const symbolic_tensor *x,
                                                 const symbolic_tensor *norm);
const symbolic_tensor *clmlp_onnx_build_matmul(onnx_importer *importer, const symbolic_tensor *a,
                                               const symbolic_tensor *b);
/* Also accepts vectors, and applies the node's transA, transB and alpha. */
const symbolic_tensor *clmlp_onnx_build_matmul_with_attributes(onnx_importer *importer,
                                                               const symbolic_tensor *a,
                                                               const symbolic_tensor *b);
/* Reads the node's axis as that opset does. */
const symbolic_tensor *clmlp_onnx_build_softmax(onnx_importer *importer, const symbolic_tensor *x,
                                                int64_t opset, bool is_log_softmax);

/* Returns the constant list 0, 1, ..., count - 1. */
const symbolic_tensor *clmlp_onnx_build_range(onnx_importer *importer, clmlp_type type,
                                              size_t count);
/* Returns `result`, with NaN where `source` has one. */
const symbolic_tensor *clmlp_onnx_propagate_nan(onnx_importer *importer,
                                                const symbolic_tensor *source,
                                                const symbolic_tensor *result);
/* Returns, as float32, the one element along the last axis at which `mask` is set. That axis
 * remains. */
const symbolic_tensor *clmlp_onnx_select_by_mask(onnx_importer *importer,
                                                 const symbolic_tensor *mask,
                                                 const symbolic_tensor *values);
/* Gather, with indices that are not constant. */
const symbolic_tensor *clmlp_onnx_gather_dynamically(onnx_importer *importer,
                                                     const symbolic_tensor *data,
                                                     const symbolic_tensor *indices,
                                                     size_t axis_index);
/* These are for GatherElements and ScatterElements. The first checks the shape of `indices` and
 * returns it. The second returns the offset in `data` for each constant index. */
shape clmlp_onnx_check_indices_shape(onnx_importer *importer, const symbolic_tensor *data,
                                     const symbolic_tensor *indices, size_t axis_index);
uint32_t *clmlp_onnx_compute_element_offsets(onnx_importer *importer, const symbolic_tensor *data,
                                             const symbolic_tensor *indices, size_t axis_index);

#endif
