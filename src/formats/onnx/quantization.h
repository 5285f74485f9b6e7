/* Linear quantisation of symbolic tensors. A quantised value holds its integers as floats. */
#ifndef CLMLP_FORMATS_ONNX_QUANTIZATION_H
#define CLMLP_FORMATS_ONNX_QUANTIZATION_H

#include "formats/onnx/symbolic_tensor.h"

/* real = (integer - zero_point) * scale. Both broadcast to the quantised tensor. */
typedef struct quantization {
    const symbolic_tensor *scale;
    const symbolic_tensor *zero_point;
} quantization;

typedef struct integer_range {
    clmlp_type type;
    double min;
    double max;
} integer_range;

integer_range clmlp_onnx_get_integer_range(onnx_importer *importer, clmlp_type type);

const symbolic_tensor *clmlp_onnx_quantize(onnx_importer *importer, const symbolic_tensor *x,
                                           quantization q, integer_range range);
const symbolic_tensor *clmlp_onnx_dequantize(onnx_importer *importer, const symbolic_tensor *x,
                                             quantization q);

/* x W = ((x_integers W_int8) + sum(x_integers) * offsets) * scales */
typedef struct quantized_matmul {
    const symbolic_tensor *x;
    const symbolic_tensor *weights;
    const symbolic_tensor *offsets; /* NULL if all are 0 */
    const symbolic_tensor *scales;  /* NULL if all are 1 */
} quantized_matmul;

/* Returns false unless the matrix `weights` was dequantised from 8 bits, with one scale for all of
 * each output. */
bool clmlp_onnx_decompose_quantized_matmul(onnx_importer *importer, const symbolic_tensor *x,
                                           const symbolic_tensor *weights, quantized_matmul *out);

#endif
