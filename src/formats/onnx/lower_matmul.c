/* Matrix multiplication. A bias is lowered to an addition, which clmlp_pass_simplify fuses. */
#include "formats/onnx/lowering.h"
#include "formats/onnx/quantization.h"

#include <stdio.h>
#include <string.h>

static axis get_axis_from_end(const symbolic_tensor *t, size_t offset_from_end)
{
    return t->dims.axes[t->dims.rank - offset_from_end];
}

static const symbolic_tensor *swap_last_axes(onnx_importer *importer, const symbolic_tensor *t)
{
    size_t axis_order[CLMLP_MAX_RANK] = {0};
    size_t rank = t->dims.rank;
    if (rank < 2)
        return t;
    for (size_t i = 0; i < rank; i++)
        axis_order[i] = i < rank - 2 ? i : 2 * rank - 3 - i;
    return clmlp_symbolic_permute(importer, t, axis_order);
}

/* Returns "fc1" for the weights "fc1.weight", and otherwise the node's name. */
static const char *derive_layer_name(onnx_importer *importer, const symbolic_tensor *weights)
{
    const char *name = weights->constant->name;
    const char *dot = strrchr(name, '.');
    if (!dot || dot == name || strcmp(dot, ".weight") != 0)
        return clmlp_onnx_get_node_name(importer->node);
    return memcpy(
        clmlp_onnx_allocate(importer, &importer->scratch_pool, (size_t)(dot - name) + 1, 1), name,
        (size_t)(dot - name));
}

/* Computes x[..., in] times weights[in, out]. Each vector in a row gets its own DENSE, and they
 * share the weights. */
static const symbolic_tensor *build_dense_layer(onnx_importer *importer, const symbolic_tensor *x,
                                                const symbolic_tensor *weights)
{
    size_t input_width = get_axis_from_end(weights, 2).size;
    size_t output_width = get_axis_from_end(weights, 1).size;
    size_t vector_count = clmlp_symbolic_count_elements(x) / input_width;
    const symbolic_tensor *matrix =
        clmlp_symbolic_reshape(importer, x, &(shape){2, {{vector_count}, {input_width}}});
    clmlp_onnx_consume_constant_folding_budget(importer,
                                               clmlp_multiply_saturating(vector_count, 64));
    const symbolic_tensor **parts = clmlp_onnx_allocate(
        importer, &importer->scratch_pool, vector_count, sizeof(const symbolic_tensor *));
    const char *name = derive_layer_name(importer, weights);
    for (size_t i = 0; i < vector_count; i++) {
        clmlp_operand vector = clmlp_symbolic_build_op_result(
            importer, clmlp_symbolic_slice(importer, matrix, 0, (int64_t)i, 1, 1));
        clmlp_operand matmul = clmlp_build_dense(&importer->builder, name, vector, output_width,
                                                 clmlp_symbolic_build_parameter(importer, weights),
                                                 !weights->is_transposed, CLMLP_NO_OPERAND);
        parts[i] =
            clmlp_symbolic_wrap_op_result(importer, x->type, &(shape){1, {{output_width}}}, matmul);
    }
    shape dims = x->dims;
    dims.axes[dims.rank - 1].size = output_width;
    if (vector_count > 1)
        clmlp_onnx_consume_constant_folding_budget(importer, clmlp_shape_count_elements(&dims));
    return clmlp_symbolic_gather(importer, parts, vector_count, &dims, NULL);
}

/* Keeps quantised weights in 8 bits. */
static const symbolic_tensor *build_dense_or_quantized_layer(onnx_importer *importer,
                                                             const symbolic_tensor *x,
                                                             const symbolic_tensor *weights)
{
    quantized_matmul matmul;
    if (!clmlp_onnx_decompose_quantized_matmul(importer, x, weights, &matmul))
        return build_dense_layer(importer, x, weights);
    const symbolic_tensor *y = build_dense_layer(importer, matmul.x, matmul.weights);
    importer->builder.composite_op_name = "dequantise";
    if (matmul.offsets)
        y = SYMBOLIC_MAP(
            importer, FN_AFFINE,
            clmlp_symbolic_reduce(importer, REDUCE_SUM, matmul.x, 1U << (x->dims.rank - 1)),
            matmul.offsets, y);
    y = matmul.scales ? SYMBOLIC_MAP(importer, FN_MUL, y, matmul.scales) : y;
    importer->builder.composite_op_name = NULL;
    return y;
}

/* Returns true if x is not constant and `weights` is a constant matrix, optionally with leading
 * axes of size 1 up to the rank of x. */
static bool is_dense_weight_matrix(const symbolic_tensor *weights, const symbolic_tensor *x)
{
    return weights->constant && !x->constant &&
           !clmlp_shape_get_symbolic_dim_mask(&weights->dims) &&
           weights->dims.rank <= x->dims.rank &&
           clmlp_shape_multiply_sizes(&weights->dims, 0, weights->dims.rank - 2) == 1;
}

const symbolic_tensor *clmlp_onnx_build_matmul(onnx_importer *importer, const symbolic_tensor *a,
                                               const symbolic_tensor *b)
{
    if (get_axis_from_end(a, 1).symbolic_dim_mask || get_axis_from_end(b, 2).symbolic_dim_mask)
        ABORT_CROSS_ROW_DEPENDENCY(importer, "sums over");
    if (get_axis_from_end(a, 1).size != get_axis_from_end(b, 2).size)
        ABORT_INVALID(importer, "the inner dimensions %zu and %zu of its inputs differ",
                      get_axis_from_end(a, 1).size, get_axis_from_end(b, 2).size);
    if (!clmlp_symbolic_count_elements(a) || !clmlp_symbolic_count_elements(b) ||
        !clmlp_type_is_float(a->type))
        ABORT_UNSUPPORTED(importer, "multiplication of empty or integer matrices is not supported");
    if (is_dense_weight_matrix(b, a))
        return build_dense_or_quantized_layer(importer, a, b);
    if (is_dense_weight_matrix(a, b))
        return swap_last_axes(importer,
                              build_dense_or_quantized_layer(importer, swap_last_axes(importer, b),
                                                             swap_last_axes(importer, a)));

    /* The general case: two non-constant matrices, batched weights, or two constants. */
    const symbolic_tensor *products =
        SYMBOLIC_MAP(importer, FN_MUL, clmlp_symbolic_insert_axis(importer, a, 1),
                     clmlp_symbolic_insert_axis(importer, swap_last_axes(importer, b), 2));
    unsigned last_axis_mask = 1U << (products->dims.rank - 1);
    return clmlp_symbolic_drop_axes(
        importer, clmlp_symbolic_reduce(importer, REDUCE_SUM, products, last_axis_mask),
        last_axis_mask);
}

const symbolic_tensor *clmlp_onnx_build_matmul_with_attributes(onnx_importer *importer,
                                                               const symbolic_tensor *a,
                                                               const symbolic_tensor *b)
{
    a = clmlp_onnx_get_int_attribute(importer, "transA", 0) ? swap_last_axes(importer, a) : a;
    b = clmlp_onnx_get_int_attribute(importer, "transB", 0) ? swap_last_axes(importer, b) : b;
    if (clmlp_onnx_get_int_attribute(importer, "transBatchA", 0) ||
        clmlp_onnx_get_int_attribute(importer, "transBatchB", 0))
        ABORT_UNSUPPORTED(importer, "transposed batch axes are not supported");
    if (!a->dims.rank || !b->dims.rank)
        ABORT_INVALID(importer, "an input has rank 0, expected at least 1");
    bool a_is_vector = a->dims.rank == 1;
    bool b_is_vector = b->dims.rank == 1;
    const symbolic_tensor *y = clmlp_onnx_build_matmul(
        importer, a_is_vector ? clmlp_symbolic_insert_axis(importer, a, 1) : a,
        b_is_vector ? clmlp_symbolic_insert_axis(importer, b, 0) : b);
    y = clmlp_symbolic_drop_axes(
        importer, y, ((unsigned)a_is_vector | (unsigned)b_is_vector << 1) << (y->dims.rank - 2));
    double alpha = clmlp_onnx_get_float_attribute(importer, "alpha", 1);
    return alpha == 1 ? y : clmlp_symbolic_map_with_scalar(importer, FN_MUL, y, alpha);
}

static const symbolic_tensor *lower_matmul(onnx_importer *importer, int variant)
{
    (void)variant;
    const symbolic_tensor *a = clmlp_onnx_get_input(importer, 0);
    return clmlp_onnx_build_matmul_with_attributes(importer, a, clmlp_onnx_get_input(importer, 1));
}

static const symbolic_tensor *lower_gemm(onnx_importer *importer, int variant)
{
    if (clmlp_onnx_get_input(importer, 0)->dims.rank != 2 ||
        clmlp_onnx_get_input(importer, 1)->dims.rank != 2)
        ABORT_INVALID(importer, "its inputs have rank %zu and %zu, expected 2",
                      clmlp_onnx_get_input(importer, 0)->dims.rank,
                      clmlp_onnx_get_input(importer, 1)->dims.rank);
    const symbolic_tensor *y = lower_matmul(importer, variant);
    const symbolic_tensor *c = clmlp_onnx_get_optional_input(importer, 2);
    double beta = clmlp_onnx_get_float_attribute(importer, "beta", 1);
    if (!c || beta == 0)
        return y;
    const symbolic_tensor *bias =
        beta == 1 ? c : clmlp_symbolic_map_with_scalar(importer, FN_MUL, c, beta);
    if (bias != c && c->constant && !c->is_transposed) {
        bias->constant->source = c->constant->source;
        bias->constant->source.scale *= beta;
    }
    return SYMBOLIC_MAP(importer, FN_ADD, y, bias);
}

static const symbolic_tensor *lower_fused_gemm(onnx_importer *importer, int variant)
{
    const char *name = clmlp_onnx_get_string_attribute(importer, "activation", "Identity");
    clmlp_function function = clmlp_onnx_find_function(name);
    const symbolic_tensor *arguments[CLMLP_MAX_ARITY] = {lower_gemm(importer, variant)};
    if (function == FN_COUNT ||
        (clmlp_functions[function].arity > 1 && !clmlp_functions[function].attributes[0].name))
        ABORT_UNSUPPORTED(importer, "its activation %s is not supported", name);
    const clmlp_function_info *info = &clmlp_functions[function];
    for (size_t k = 1; k < info->arity; k++) {
        char attribute[64];
        snprintf(attribute, sizeof attribute, "activation_%s", info->attributes[k - 1].name);
        arguments[k] = clmlp_symbolic_create_scalar(
            importer, arguments[0]->type,
            clmlp_onnx_get_float_attribute(importer, attribute,
                                           info->attributes[k - 1].default_value));
    }
    return clmlp_symbolic_map(importer, function, arguments);
}

static bool are_all_equal(int_list list, int64_t value)
{
    for (size_t i = 0; i < list.count; i++)
        if (list.items[i] != value)
            return false;
    return true;
}

/* A kernel of size 1 is a dense layer on the channels of each position. */
static const symbolic_tensor *build_pointwise_conv(onnx_importer *importer,
                                                   const symbolic_tensor *x,
                                                   const symbolic_tensor *weights,
                                                   const symbolic_tensor *bias)
{
    size_t rank = x->dims.rank;
    size_t channels_last[CLMLP_MAX_RANK] = {0};
    size_t channels_first[CLMLP_MAX_RANK] = {0};
    for (size_t i = 1; i < rank; i++) {
        channels_last[i] = i + 1 < rank ? i + 1 : 1;
        channels_first[channels_last[i]] = i;
    }
    const symbolic_tensor *matrix = clmlp_symbolic_reshape(
        importer, weights, &(shape){2, {weights->dims.axes[0], weights->dims.axes[1]}});
    const symbolic_tensor *y =
        clmlp_onnx_build_matmul(importer, clmlp_symbolic_permute(importer, x, channels_last),
                                swap_last_axes(importer, matrix));
    return clmlp_symbolic_permute(importer, bias ? SYMBOLIC_MAP(importer, FN_ADD, y, bias) : y,
                                  channels_first);
}

/* A kernel that covers its whole input is a dense layer. */
static const symbolic_tensor *lower_conv(onnx_importer *importer, int variant)
{
    (void)variant;
    const symbolic_tensor *x = clmlp_onnx_get_input(importer, 0);
    const symbolic_tensor *weights = clmlp_onnx_get_input(importer, 1);
    const symbolic_tensor *bias = clmlp_onnx_get_optional_input(importer, 2);
    size_t rank = x->dims.rank;
    const char *padding = clmlp_onnx_get_string_attribute(importer, "auto_pad", "NOTSET");
    bool has_default_conv_attributes =
        rank > 2 && weights->dims.rank == rank &&
        clmlp_onnx_get_int_attribute(importer, "group", 1) == 1 &&
        are_all_equal(clmlp_onnx_get_int_list(importer, "pads", NO_INPUT_INDEX), 0) &&
        are_all_equal(clmlp_onnx_get_int_list(importer, "dilations", NO_INPUT_INDEX), 1);
    bool kernel_covers_input =
        has_default_conv_attributes &&
        (strncmp(padding, "SAME", 4) != 0 || clmlp_shape_multiply_sizes(&x->dims, 2, rank) == 1);
    for (size_t i = 1; kernel_covers_input && i < rank; i++)
        kernel_covers_input = !x->dims.axes[i].symbolic_dim_mask &&
                              x->dims.axes[i].size == weights->dims.axes[i].size;
    if (!kernel_covers_input && has_default_conv_attributes &&
        clmlp_shape_multiply_sizes(&weights->dims, 2, rank) == 1 &&
        are_all_equal(clmlp_onnx_get_int_list(importer, "strides", NO_INPUT_INDEX), 1))
        return build_pointwise_conv(importer, x, weights, bias);
    if (!kernel_covers_input)
        ABORT_UNSUPPORTED(
            importer, "convolutions are not supported, except as a dense layer whose kernel "
                      "has size 1 or covers its whole input, without groups, padding or strides");

    axis input_axis = {clmlp_shape_multiply_sizes(&x->dims, 1, rank)};
    const symbolic_tensor *matrix =
        clmlp_symbolic_reshape(importer, weights, &(shape){2, {weights->dims.axes[0], input_axis}});
    const symbolic_tensor *y = clmlp_onnx_build_matmul(
        importer, clmlp_symbolic_reshape(importer, x, &(shape){2, {x->dims.axes[0], input_axis}}),
        swap_last_axes(importer, matrix));
    y = bias ? SYMBOLIC_MAP(importer, FN_ADD, y, bias) : y;
    while (y->dims.rank < rank)
        y = clmlp_symbolic_insert_axis(importer, y, 0);
    return y;
}

const onnx_operator clmlp_onnx_matmul_operators[] = {
    {"MatMul", lower_matmul},
    {"Gemm", lower_gemm, 0, "alpha beta transA transB"},
    {"Conv", lower_conv, 0, "auto_pad dilations group kernel_shape pads strides"},
    {"com.microsoft.FusedMatMul", lower_matmul, 0, "alpha transA transB transBatchA transBatchB"},
    {"com.microsoft.FusedGemm", lower_fused_gemm, 0,
     "alpha beta transA transB activation activation_alpha activation_beta activation_gamma"},
    {0},
};
