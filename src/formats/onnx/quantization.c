#include "formats/onnx/quantization.h"

#include <math.h>

/* A constant scale or zero point, of which element i of the quantised tensor has i / stride %
 * count. */
typedef struct broadcast_constant {
    const symbolic_tensor *tensor;
    size_t stride;
    size_t count;
} broadcast_constant;

struct quantized_constant {
    const symbolic_tensor *integers;
    broadcast_constant scale;
    broadcast_constant zero_point;
};

integer_range clmlp_onnx_get_integer_range(onnx_importer *importer, clmlp_type type)
{
    if (clmlp_type_is_float(type) || type >= CLMLP_BOOL || clmlp_get_type_size(type) > 2)
        ABORT_UNSUPPORTED(importer, "quantisation to %s is not supported", clmlp_type_name(type));
    return (integer_range){type, clmlp_round_to_type(type, -INFINITY),
                           clmlp_round_to_type(type, INFINITY)};
}

static broadcast_constant describe_broadcast(onnx_importer *importer, const symbolic_tensor *t,
                                             const shape *dims)
{
    shape broadcast = clmlp_shape_broadcast(importer, dims, &t->dims);
    size_t count = clmlp_symbolic_count_elements(t);
    if (clmlp_shape_count_elements(&broadcast) != clmlp_shape_count_elements(dims) || count == 0)
        ABORT_INVALID(importer, "its scale or zero point does not broadcast to its input");
    for (size_t i = 1; count > 1 && i <= t->dims.rank; i++)
        if (t->dims.axes[t->dims.rank - i].size == count)
            return (broadcast_constant){
                t, clmlp_shape_multiply_sizes(&broadcast, broadcast.rank - i + 1, broadcast.rank),
                count};
    if (count == 1)
        return (broadcast_constant){t, SIZE_MAX, 1};
    return (broadcast_constant){clmlp_symbolic_expand(importer, t, &broadcast), 1,
                                clmlp_shape_count_elements(dims)};
}

static double get_broadcast_element(onnx_importer *importer, const broadcast_constant *c,
                                    size_t index)
{
    return clmlp_symbolic_get_concrete_element(importer, c->tensor, index / c->stride % c->count);
}

/* Folding each operator in turn would copy a large layer's weights several times. A NULL `range`
 * dequantises. */
static const symbolic_tensor *quantize_or_dequantize_constant(onnx_importer *importer,
                                                              const symbolic_tensor *x,
                                                              quantization q,
                                                              const integer_range *range)
{
    struct quantized_constant *quantized_source =
        clmlp_onnx_allocate(importer, &importer->persistent_pool, 1, sizeof *quantized_source);
    *quantized_source =
        (struct quantized_constant){clmlp_symbolic_reshape(importer, x, &x->dims),
                                    describe_broadcast(importer, q.scale, &x->dims),
                                    describe_broadcast(importer, q.zero_point, &x->dims)};
    size_t count = clmlp_symbolic_count_elements(x);
    clmlp_type type = range ? range->type : q.scale->type;
    clmlp_tensor *tensor = clmlp_onnx_create_tensor(importer, type, count);
    const clmlp_tensor *source = quantized_source->integers->constant->tensor;
    if (x->constant->symbolic_dim_masks)
        ABORT_CROSS_ROW_DEPENDENCY(importer, "computes with the length of");
    size_t run_length = clmlp_min(
        clmlp_min(quantized_source->scale.stride, quantized_source->zero_point.stride), count);
    for (size_t start = 0; start < count; start += run_length) {
        double scale = get_broadcast_element(importer, &quantized_source->scale, start);
        double zero_point = get_broadcast_element(importer, &quantized_source->zero_point, start);
        for (size_t i = start; i < start + run_length; i++) {
            double element = clmlp_tensor_get(source, i);
            clmlp_tensor_set(
                tensor, i,
                range ? fmin(fmax(nearbyint(clmlp_round_to_type(x->type, element / scale)) +
                                      zero_point,
                                  range->min),
                             range->max)
                      : (element - zero_point) * scale);
        }
    }
    symbolic_tensor *result =
        clmlp_symbolic_wrap_tensor(importer, type, &x->dims, tensor, x->constant->name);
    result->constant->quantized_source =
        !range && (source->type == CLMLP_INT8 || source->type == CLMLP_UINT8) ? quantized_source
                                                                              : NULL;
    return result;
}

/* The zero point is added last, so that a dequantisation can skip it. */
const symbolic_tensor *clmlp_onnx_quantize(onnx_importer *importer, const symbolic_tensor *x,
                                           quantization q, integer_range range)
{
    if (x->constant && q.scale->constant && q.zero_point->constant)
        return quantize_or_dequantize_constant(importer, x, q, &range);
    const char *composite_op_name = importer->builder.composite_op_name;
    importer->builder.composite_op_name = "quantise";
    const symbolic_tensor *zero_point =
        clmlp_symbolic_change_declared_type(importer, q.zero_point, CLMLP_FLOAT32);
    const symbolic_tensor *low =
        SYMBOLIC_MAP(importer, FN_SUB,
                     clmlp_symbolic_create_scalar(importer, CLMLP_FLOAT32, range.min), zero_point);
    const symbolic_tensor *high =
        clmlp_symbolic_map_with_scalar(importer, FN_ADD, low, range.max - range.min);
    const symbolic_tensor *y =
        SYMBOLIC_MAP(importer, FN_DIV,
                     clmlp_type_is_float(x->type)
                         ? x
                         : clmlp_symbolic_change_declared_type(importer, x, CLMLP_FLOAT32),
                     q.scale);
    if (clmlp_get_type_size(range.type) == 1 && q.zero_point->type == range.type)
        y = SYMBOLIC_MAP(importer, FN_QUANTIZE, y, low, high);
    else
        y = SYMBOLIC_MAP(importer, FN_MIN,
                         SYMBOLIC_MAP(importer, FN_MAX, SYMBOLIC_MAP(importer, FN_ROUND, y), low),
                         high);
    if (!clmlp_symbolic_is_filled_with(importer, zero_point, 0))
        y = SYMBOLIC_MAP(importer, FN_ADD, y, zero_point);
    importer->builder.composite_op_name = composite_op_name;
    return clmlp_symbolic_change_declared_type(importer, y, range.type);
}

static const symbolic_tensor *subtract_zero_point(onnx_importer *importer, const symbolic_tensor *x,
                                                  const symbolic_tensor *zero_point)
{
    if (clmlp_symbolic_is_filled_with(importer, zero_point, 0))
        return x;
    const clmlp_op *op = x->constant ? NULL : &importer->builder.model->ops[x->op_result.index];
    if (op && clmlp_is_map(op, FN_ADD) && clmlp_is_op_result(op->operands[0]) &&
        clmlp_op_get_input_width(importer->builder.model, op) == op->width &&
        clmlp_symbolic_count_elements(zero_point) == 1) {
        clmlp_operand addend = op->operands[1];
        if (zero_point->constant
                ? clmlp_is_scalar_equal_to(
                      addend, clmlp_symbolic_get_concrete_element(importer, zero_point, 0))
                : clmlp_is_op_result(addend) && addend.index == zero_point->op_result.index)
            return clmlp_symbolic_wrap_op_result(importer, x->type, &x->dims, op->operands[0]);
    }
    return SYMBOLIC_MAP(importer, FN_SUB, x,
                        clmlp_symbolic_change_declared_type(importer, zero_point, x->type));
}

const symbolic_tensor *clmlp_onnx_dequantize(onnx_importer *importer, const symbolic_tensor *x,
                                             quantization q)
{
    if (x->type == CLMLP_STRING || !clmlp_type_is_float(q.scale->type))
        ABORT_INVALID(importer, "it needs numbers and a floating-point scale");
    if (x->constant && q.scale->constant && q.zero_point->constant)
        return quantize_or_dequantize_constant(importer, x, q, NULL);
    const char *composite_op_name = importer->builder.composite_op_name;
    importer->builder.composite_op_name = "dequantise";
    x = subtract_zero_point(
        importer, clmlp_symbolic_change_declared_type(importer, x, q.scale->type), q.zero_point);
    x = clmlp_symbolic_is_filled_with(importer, q.scale, 1)
            ? x
            : SYMBOLIC_MAP(importer, FN_MUL, x, q.scale);
    importer->builder.composite_op_name = composite_op_name;
    return x;
}

static const symbolic_tensor *convert_to_int8(onnx_importer *importer,
                                              const symbolic_tensor *integers)
{
    const clmlp_tensor *source = integers->constant->tensor;
    if (source->type == CLMLP_INT8)
        return integers;
    clmlp_tensor *tensor = clmlp_onnx_create_tensor(importer, CLMLP_INT8, source->count);
    for (size_t i = 0; i < source->count; i++)
        ((int8_t *)tensor->data)[i] = (int8_t)(((const uint8_t *)source->data)[i] + INT8_MIN);
    return clmlp_symbolic_wrap_tensor(importer, CLMLP_INT8, &integers->dims, tensor,
                                      integers->constant->name);
}

bool clmlp_onnx_decompose_quantized_matmul(onnx_importer *importer, const symbolic_tensor *x,
                                           const symbolic_tensor *weights, quantized_matmul *out)
{
    const struct quantized_constant *quantized_source = weights->constant->quantized_source;
    size_t output_width = weights->dims.axes[weights->dims.rank - 1].size;
    size_t output_stride = weights->is_transposed ? weights->dims.axes[0].size : 1;
    if (!quantized_source ||
        (quantized_source->scale.count > 1 && (quantized_source->scale.count != output_width ||
                                               quantized_source->scale.stride != output_stride)) ||
        (quantized_source->zero_point.count > 1 &&
         (quantized_source->zero_point.count != output_width ||
          quantized_source->zero_point.stride != output_stride)))
        return false;
    double x_scale = 1;
    const clmlp_op *op = &importer->builder.model->ops[x->op_result.index];
    if (clmlp_is_map(op, FN_MUL) && op->operands[1].kind == OPERAND_SCALAR &&
        clmlp_is_op_result(op->operands[0]) &&
        clmlp_is_map(&importer->builder.model->ops[op->operands[0].index], FN_QUANTIZE)) {
        x_scale = op->operands[1].scalar;
        x = clmlp_symbolic_wrap_op_result(importer, x->type, &x->dims, op->operands[0]);
    }
    symbolic_tensor *integers = clmlp_symbolic_copy(importer, weights);
    integers->constant = convert_to_int8(importer, quantized_source->integers)->constant;
    shape dims = {
        1,
        {{quantized_source->scale.count > 1 || quantized_source->zero_point.count > 1 ? output_width
                                                                                      : 1}}};
    symbolic_tensor *scales = clmlp_symbolic_create_constant(importer, x->type, &dims);
    symbolic_tensor *offsets = clmlp_symbolic_create_constant(importer, x->type, &dims);
    double int8_conversion_shift =
        quantized_source->integers->constant->tensor->type == CLMLP_UINT8 ? -INT8_MIN : 0;
    for (size_t i = 0; i < dims.axes[0].size; i++) {
        clmlp_symbolic_set_element(
            importer, scales, i,
            x_scale * get_broadcast_element(importer, &quantized_source->scale, i * output_stride),
            0);
        clmlp_symbolic_set_element(
            importer, offsets, i,
            int8_conversion_shift -
                get_broadcast_element(importer, &quantized_source->zero_point, i * output_stride),
            0);
    }
    *out = (quantized_matmul){x, integers,
                              clmlp_symbolic_is_filled_with(importer, offsets, 0) ? NULL : offsets,
                              clmlp_symbolic_is_filled_with(importer, scales, 1) ? NULL : scales};
    return true;
}
