/* Quantised operators. Each dequantises its inputs, and a product then finds the integers again. */
#include "formats/onnx/lowering.h"
#include "formats/onnx/quantization.h"

#include <math.h>
#include <string.h>

/* Gives a list, or a tensor of blocks, a shape that broadcasts along one axis of x. */
static const symbolic_tensor *align_with_axis(onnx_importer *importer, const symbolic_tensor *t,
                                              const symbolic_tensor *x, int64_t signed_axis)
{
    int64_t block_size = clmlp_onnx_get_int_attribute(importer, "block_size", 0);
    if (clmlp_symbolic_count_elements(t) == 1 && !clmlp_shape_get_symbolic_dim_mask(&t->dims))
        return clmlp_symbolic_reshape(importer, t, &(shape){0});
    if (t->dims.rank > 1 && block_size <= 0)
        return t;
    size_t axis_index = clmlp_onnx_resolve_axis(importer, signed_axis, x->dims.rank);
    if (block_size > 0) {
        const symbolic_tensor *range =
            clmlp_onnx_build_range(importer, CLMLP_INT64, x->dims.axes[axis_index].size);
        return clmlp_onnx_build_gather(
            importer, t,
            clmlp_symbolic_map_with_scalar(importer, FN_DIV, range, (double)block_size),
            clmlp_onnx_resolve_axis(importer, signed_axis, t->dims.rank));
    }
    while (t->dims.rank < x->dims.rank - axis_index)
        t = clmlp_symbolic_insert_axis(importer, t, 0);
    return t;
}

/* An absent scale is 1, and an absent zero point is 0 of default_type. */
static quantization get_quantization(onnx_importer *importer, const symbolic_tensor *x,
                                     size_t scale_input_index, size_t zero_point_input_index,
                                     int64_t signed_axis, clmlp_type default_type)
{
    const symbolic_tensor *zero_point =
        clmlp_onnx_get_optional_input(importer, zero_point_input_index);
    return (quantization){scale_input_index == NO_INPUT_INDEX
                              ? clmlp_symbolic_create_scalar(importer, CLMLP_FLOAT32, 1)
                              : align_with_axis(importer,
                                                clmlp_onnx_get_input(importer, scale_input_index),
                                                x, signed_axis),
                          zero_point ? align_with_axis(importer, zero_point, x, signed_axis)
                                     : clmlp_symbolic_create_scalar(importer, default_type, 0)};
}

static const symbolic_tensor *dequantize_input_with_parameters(onnx_importer *importer,
                                                               size_t input_index,
                                                               size_t scale_input_index,
                                                               size_t zero_point_input_index,
                                                               int64_t signed_axis)
{
    const symbolic_tensor *x = clmlp_onnx_get_input(importer, input_index);
    return clmlp_onnx_dequantize(importer, x,
                                 get_quantization(importer, x, scale_input_index,
                                                  zero_point_input_index, signed_axis, x->type));
}

/* The scale and the zero point follow the input. */
static const symbolic_tensor *dequantize_input(onnx_importer *importer, size_t input_index,
                                               int64_t signed_axis)
{
    return dequantize_input_with_parameters(importer, input_index, input_index + 1, input_index + 2,
                                            signed_axis);
}

static const symbolic_tensor *quantize_result(onnx_importer *importer, const symbolic_tensor *y,
                                              size_t scale_input_index, int64_t signed_axis,
                                              clmlp_type default_type)
{
    quantization q = get_quantization(importer, y, scale_input_index, scale_input_index + 1,
                                      signed_axis, default_type);
    return clmlp_onnx_quantize(importer, y, q,
                               clmlp_onnx_get_integer_range(importer, q.zero_point->type));
}

static const symbolic_tensor *lower_quantize_linear(onnx_importer *importer, int variant)
{
    (void)variant;
    clmlp_type type = CLMLP_UINT8;
    int64_t type_code = clmlp_onnx_get_int_attribute(importer, "output_dtype", 0);
    if (type_code && !clmlp_onnx_decode_type(type_code, &type))
        ABORT_UNSUPPORTED(importer, "ONNX element type %lld is not supported",
                          (long long)type_code);
    return quantize_result(importer, clmlp_onnx_get_input(importer, 0), 1,
                           clmlp_onnx_get_int_attribute(importer, "axis", 1), type);
}

static const symbolic_tensor *lower_dequantize_linear(onnx_importer *importer, int variant)
{
    (void)variant;
    return dequantize_input(importer, 0, clmlp_onnx_get_int_attribute(importer, "axis", 1));
}

/* ONNX takes the range of the whole batch. Each row's own range keeps the rows independent. */
static quantization build_dynamic_quantization(onnx_importer *importer, const symbolic_tensor *x)
{
    unsigned axis_mask = 0;
    for (size_t i = 0; i < x->dims.rank; i++)
        axis_mask |= x->dims.axes[i].symbolic_dim_mask ? 0 : 1U << i;
    importer->builder.composite_op_name = "quantise";
    const symbolic_tensor *max =
        SYMBOLIC_MAP(importer, FN_RELU, clmlp_symbolic_reduce(importer, REDUCE_MAX, x, axis_mask));
    const symbolic_tensor *negated_min = SYMBOLIC_MAP(
        importer, FN_RELU,
        clmlp_symbolic_reduce(importer, REDUCE_MAX, SYMBOLIC_MAP(importer, FN_NEG, x), axis_mask));
    const symbolic_tensor *scale = clmlp_symbolic_map_with_scalar(
        importer, FN_DIV, SYMBOLIC_MAP(importer, FN_ADD, max, negated_min), UINT8_MAX);
    scale = SYMBOLIC_MAP(importer, FN_WHERE, clmlp_onnx_build_not(importer, scale),
                         clmlp_symbolic_create_scalar(importer, scale->type, 1), scale);
    quantization zero_point_quantization = {scale,
                                            clmlp_symbolic_create_scalar(importer, CLMLP_UINT8, 0)};
    return (quantization){scale,
                          clmlp_onnx_quantize(importer, negated_min, zero_point_quantization,
                                              clmlp_onnx_get_integer_range(importer, CLMLP_UINT8))};
}

static const symbolic_tensor *lower_dynamic_quantize_linear(onnx_importer *importer, int variant)
{
    (void)variant;
    const symbolic_tensor *x = clmlp_onnx_get_input(importer, 0);
    quantization q = build_dynamic_quantization(importer, x);
    clmlp_onnx_set_output(importer, 1, q.scale);
    clmlp_onnx_set_output(importer, 2, q.zero_point);
    return clmlp_onnx_quantize(importer, x, q, clmlp_onnx_get_integer_range(importer, CLMLP_UINT8));
}

static const symbolic_tensor *lower_matmul_integer(onnx_importer *importer, int variant)
{
    (void)variant;
    const symbolic_tensor *a = dequantize_input_with_parameters(importer, 0, NO_INPUT_INDEX, 2, -2);
    return clmlp_symbolic_change_declared_type(
        importer,
        clmlp_onnx_build_matmul_with_attributes(
            importer, a, dequantize_input_with_parameters(importer, 1, NO_INPUT_INDEX, 3, -1)),
        CLMLP_INT32);
}

static const symbolic_tensor *add_optional_bias(onnx_importer *importer, const symbolic_tensor *y,
                                                size_t bias_input_index)
{
    const symbolic_tensor *bias = clmlp_onnx_get_optional_input(importer, bias_input_index);
    return bias ? SYMBOLIC_MAP(importer, FN_ADD, y, bias) : y;
}

static const symbolic_tensor *lower_matmul_integer_to_float(onnx_importer *importer, int variant)
{
    (void)variant;
    const symbolic_tensor *a = dequantize_input_with_parameters(importer, 0, NO_INPUT_INDEX, 4, -2);
    const symbolic_tensor *y = clmlp_onnx_build_matmul_with_attributes(
        importer, a, dequantize_input_with_parameters(importer, 1, 3, 5, -1));
    return add_optional_bias(
        importer, SYMBOLIC_MAP(importer, FN_MUL, y, clmlp_onnx_get_input(importer, 2)), 6);
}

static const symbolic_tensor *lower_dynamic_quantize_matmul(onnx_importer *importer, int variant)
{
    (void)variant;
    const symbolic_tensor *a = clmlp_onnx_get_input(importer, 0);
    quantization q = build_dynamic_quantization(importer, a);
    a = clmlp_onnx_quantize(importer, a, q, clmlp_onnx_get_integer_range(importer, CLMLP_UINT8));
    importer->builder.composite_op_name = NULL;
    a = clmlp_onnx_dequantize(
        importer, a,
        (quantization){clmlp_symbolic_create_scalar(importer, CLMLP_FLOAT32, 1), q.zero_point});
    const symbolic_tensor *y =
        clmlp_onnx_build_matmul_with_attributes(importer, a, dequantize_input(importer, 1, -1));
    return add_optional_bias(importer, SYMBOLIC_MAP(importer, FN_MUL, y, q.scale), 4);
}

static const symbolic_tensor *lower_qlinear_matmul(onnx_importer *importer, int variant)
{
    (void)variant;
    const symbolic_tensor *a = dequantize_input(importer, 0, -2);
    return quantize_result(
        importer,
        clmlp_onnx_build_matmul_with_attributes(importer, a, dequantize_input(importer, 3, -1)), 6,
        -2, CLMLP_UINT8);
}

static const symbolic_tensor *lower_qgemm(onnx_importer *importer, int variant)
{
    (void)variant;
    const symbolic_tensor *a = dequantize_input(importer, 0, 0);
    const symbolic_tensor *y = clmlp_onnx_build_matmul_with_attributes(
        importer, a,
        dequantize_input(importer, 3, !clmlp_onnx_get_int_attribute(importer, "transB", 0)));
    const symbolic_tensor *bias = clmlp_onnx_get_optional_input(importer, 6);
    if (bias) {
        const symbolic_tensor *scale = SYMBOLIC_MAP(
            importer, FN_MUL, clmlp_onnx_get_input(importer, 1), clmlp_onnx_get_input(importer, 4));
        scale = clmlp_symbolic_map_with_scalar(
            importer, FN_MUL, scale, clmlp_onnx_get_float_attribute(importer, "alpha", 1));
        y = SYMBOLIC_MAP(
            importer, FN_ADD, y,
            SYMBOLIC_MAP(importer, FN_MUL, scale,
                         clmlp_symbolic_change_declared_type(importer, bias, CLMLP_FLOAT32)));
    }
    return clmlp_onnx_get_optional_input(importer, 7)
               ? quantize_result(importer, y, 7, 0, CLMLP_UINT8)
               : y;
}

static const symbolic_tensor *lower_qlinear_function(onnx_importer *importer, int function)
{
    bool is_binary = function == FN_ADD || function == FN_MUL;
    const symbolic_tensor *x = dequantize_input(importer, 0, 0);
    const symbolic_tensor *second_operand =
        is_binary
            ? dequantize_input(importer, 3, 0)
            : clmlp_symbolic_create_scalar(
                  importer, x->type, clmlp_onnx_get_float_attribute(importer, "alpha", 0.01F));
    return quantize_result(importer,
                           SYMBOLIC_MAP(importer, (clmlp_function)function, x, second_operand),
                           is_binary ? 6 : 3, 0, clmlp_onnx_get_input(importer, 0)->type);
}

static const symbolic_tensor *lower_qlinear_softmax(onnx_importer *importer, int variant)
{
    (void)variant;
    const symbolic_tensor *y = clmlp_onnx_build_softmax(
        importer, dequantize_input(importer, 0, 0),
        clmlp_onnx_get_int_attribute(importer, "opset", importer->opset), false);
    return quantize_result(importer, y, 3, 0, clmlp_onnx_get_input(importer, 0)->type);
}

static const symbolic_tensor *lower_qlinear_concat(onnx_importer *importer, int variant)
{
    (void)variant;
    size_t rank = clmlp_onnx_get_input(importer, 2)->dims.rank;
    size_t part_count = importer->node->n_inputs / 3;
    const symbolic_tensor **parts = clmlp_onnx_allocate(
        importer, &importer->scratch_pool, part_count, sizeof(const symbolic_tensor *));
    for (size_t i = 0; i < part_count; i++)
        parts[i] = dequantize_input(importer, 2 + 3 * i, 0);
    size_t axis_index =
        clmlp_onnx_resolve_axis(importer, clmlp_onnx_get_int_attribute(importer, "axis", 1), rank);
    return quantize_result(importer, clmlp_symbolic_concat(importer, parts, part_count, axis_index),
                           0, 0, CLMLP_UINT8);
}

static const symbolic_tensor *lower_bipolar_quant(onnx_importer *importer, int variant)
{
    (void)variant;
    const symbolic_tensor *x = clmlp_onnx_get_input(importer, 0);
    const symbolic_tensor *scale = clmlp_onnx_get_input(importer, 1);
    importer->builder.composite_op_name = "quantise";
    return clmlp_onnx_propagate_nan(
        importer, x,
        SYMBOLIC_MAP(importer, FN_WHERE, clmlp_symbolic_map_with_scalar(importer, FN_LESS, x, 0),
                     SYMBOLIC_MAP(importer, FN_NEG, scale), scale));
}

static integer_range get_quant_range(onnx_importer *importer)
{
    const symbolic_tensor *bit_width =
        clmlp_symbolic_require_constant(importer, clmlp_onnx_get_input(importer, 3), "bit width");
    double bit_count = clmlp_symbolic_count_elements(bit_width) == 1
                           ? clmlp_symbolic_get_concrete_element(importer, bit_width, 0)
                           : 0;
    bool is_signed = clmlp_onnx_get_int_attribute(importer, "signed", 1);
    double excluded_level_count = clmlp_onnx_get_int_attribute(importer, "narrow", 0) != 0;
    if (!(bit_count >= 1 + is_signed && bit_count <= 32) || rint(bit_count) != bit_count)
        ABORT_UNSUPPORTED(importer, "it needs one bit width from %d to 32", 1 + is_signed);
    clmlp_type type = bit_count > 8 ? CLMLP_INT64 : is_signed ? CLMLP_INT8 : CLMLP_UINT8;
    double level_count = exp2(bit_count);
    return is_signed
               ? (integer_range){type, excluded_level_count - level_count / 2, level_count / 2 - 1}
               : (integer_range){type, 0, level_count - 1 - excluded_level_count};
}

/* QONNX quantises and dequantises in one node, and rounds after adding the zero point. */
static const symbolic_tensor *lower_quant(onnx_importer *importer, int variant)
{
    (void)variant;
    const symbolic_tensor *x = clmlp_onnx_get_input(importer, 0);
    quantization q = {clmlp_onnx_get_input(importer, 1), clmlp_onnx_get_input(importer, 2)};
    integer_range range = get_quant_range(importer);
    const char *mode = clmlp_onnx_get_string_attribute(importer, "rounding_mode", "ROUND");
    clmlp_function rounding = strcmp(mode, "FLOOR") == 0  ? FN_FLOOR
                              : strcmp(mode, "CEIL") == 0 ? FN_CEIL
                                                          : FN_ROUND;
    if (rounding == FN_ROUND && strcmp(mode, "ROUND") != 0 && strcmp(mode, "HALF_EVEN") != 0)
        ABORT_UNSUPPORTED(importer, "the rounding mode '%s' is not supported", mode);
    if (rounding == FN_ROUND && clmlp_symbolic_is_filled_with(importer, q.zero_point, 0)) {
        q.zero_point = clmlp_symbolic_create_scalar(importer, range.type, 0);
        return clmlp_onnx_dequantize(importer, clmlp_onnx_quantize(importer, x, q, range), q);
    }
    importer->builder.composite_op_name = "quantise";
    x = SYMBOLIC_MAP(importer, FN_ADD, SYMBOLIC_MAP(importer, FN_DIV, x, q.scale), q.zero_point);
    x = clmlp_symbolic_map_with_scalar(
        importer, FN_MIN, clmlp_symbolic_map_with_scalar(importer, FN_MAX, x, range.min),
        range.max);
    return clmlp_onnx_dequantize(importer, SYMBOLIC_MAP(importer, rounding, x), q);
}

#define QONNX_OPERATORS(domain)                                                                    \
    {domain ".Quant", lower_quant, 0, "signed narrow rounding_mode"},                              \
        {domain ".IntQuant", lower_quant, 0, "signed narrow rounding_mode"},                       \
    {                                                                                              \
        domain ".BipolarQuant", lower_bipolar_quant                                                \
    }

const onnx_operator clmlp_onnx_quantized_operators[] = {
    {"QuantizeLinear", lower_quantize_linear, 0, "axis block_size output_dtype saturate"},
    {"DequantizeLinear", lower_dequantize_linear, 0, "axis block_size"},
    {"DynamicQuantizeLinear", lower_dynamic_quantize_linear},
    {"MatMulInteger", lower_matmul_integer},
    {"QLinearMatMul", lower_qlinear_matmul},
    {"com.microsoft.QuantizeLinear", lower_quantize_linear, 0, "axis"},
    {"com.microsoft.DequantizeLinear", lower_dequantize_linear, 0, "axis"},
    {"com.microsoft.MatMulIntegerToFloat", lower_matmul_integer_to_float},
    {"com.microsoft.DynamicQuantizeMatMul", lower_dynamic_quantize_matmul},
    {"com.microsoft.QGemm", lower_qgemm, 0, "alpha transA transB"},
    {"com.microsoft.QLinearAdd", lower_qlinear_function, FN_ADD},
    {"com.microsoft.QLinearMul", lower_qlinear_function, FN_MUL},
    {"com.microsoft.QLinearSigmoid", lower_qlinear_function, FN_SIGMOID},
    {"com.microsoft.QLinearLeakyRelu", lower_qlinear_function, FN_LEAKY_RELU, "alpha"},
    {"com.microsoft.QLinearSoftmax", lower_qlinear_softmax, 0, "axis opset"},
    {"com.microsoft.QLinearConcat", lower_qlinear_concat, 0, "axis"},
    QONNX_OPERATORS("qonnx.custom_op.general"),
    QONNX_OPERATORS("finn.custom_op.general"),
    QONNX_OPERATORS("onnx.brevitas"),
    {0},
};
