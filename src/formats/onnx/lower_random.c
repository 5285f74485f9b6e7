/* Samplers, which transform the uniform values of a RANDOM operation. Each row draws its own. */
#include "formats/onnx/lowering.h"

#include <math.h>

static const symbolic_tensor *draw_uniform(onnx_importer *importer, const shape *dims)
{
    return clmlp_symbolic_wrap_op_result(
        importer, CLMLP_FLOAT32, dims,
        clmlp_build_random(&importer->builder, clmlp_shape_count_elements(dims)));
}

static clmlp_type get_result_type(onnx_importer *importer, clmlp_type default_type)
{
    clmlp_type type = default_type;
    const onnx_attribute *attribute = clmlp_onnx_find_attribute(importer, "dtype");
    if ((attribute && !clmlp_onnx_decode_type(attribute->i, &type)) || type == CLMLP_STRING)
        ABORT_UNSUPPORTED(importer, "its dtype is not supported");
    return type;
}

static shape get_result_shape(onnx_importer *importer)
{
    if (importer->node->n_inputs)
        return clmlp_onnx_get_input(importer, 0)->dims;
    shape dims = {0};
    int_list sizes = clmlp_onnx_get_int_list(importer, "shape", NO_INPUT_INDEX);
    for (size_t i = 0; i < sizes.count; i++)
        clmlp_shape_append_axis(importer, &dims, (axis){(size_t)sizes.items[i]});
    return dims;
}

static const symbolic_tensor *
apply_scale_and_shift(onnx_importer *importer, const symbolic_tensor *x, double scale, double shift)
{
    clmlp_type type =
        get_result_type(importer, importer->node->n_inputs ? clmlp_onnx_get_input(importer, 0)->type
                                                           : CLMLP_FLOAT32);
    if (scale != 1 || shift != 0)
        x = SYMBOLIC_MAP(importer, FN_AFFINE, x,
                         clmlp_symbolic_create_scalar(importer, x->type, scale),
                         clmlp_symbolic_create_scalar(importer, x->type, shift));
    return clmlp_onnx_build_cast(importer, x, type);
}

static const symbolic_tensor *lower_random_uniform(onnx_importer *importer, int variant)
{
    (void)variant;
    shape dims = get_result_shape(importer);
    double low = clmlp_onnx_get_float_attribute(importer, "low", 0);
    importer->builder.composite_op_name = "random_uniform";
    return apply_scale_and_shift(importer, draw_uniform(importer, &dims),
                                 clmlp_onnx_get_float_attribute(importer, "high", 1) - low, low);
}

/* The Box-Muller transform. */
static const symbolic_tensor *lower_random_normal(onnx_importer *importer, int variant)
{
    (void)variant;
    shape dims = get_result_shape(importer);
    importer->builder.composite_op_name = "random_normal";
    const symbolic_tensor *logarithm =
        SYMBOLIC_MAP(importer, FN_LOG, draw_uniform(importer, &dims));
    const symbolic_tensor *radius = SYMBOLIC_MAP(
        importer, FN_SQRT, clmlp_symbolic_map_with_scalar(importer, FN_MUL, logarithm, -2));
    const symbolic_tensor *angle =
        clmlp_symbolic_map_with_scalar(importer, FN_MUL, draw_uniform(importer, &dims), M_PI);
    return apply_scale_and_shift(
        importer, SYMBOLIC_MAP(importer, FN_MUL, radius, SYMBOLIC_MAP(importer, FN_COS, angle)),
        clmlp_onnx_get_float_attribute(importer, "scale", 1),
        clmlp_onnx_get_float_attribute(importer, "mean", 0));
}

static const symbolic_tensor *lower_bernoulli(onnx_importer *importer, int variant)
{
    (void)variant;
    const symbolic_tensor *p = clmlp_onnx_get_input(importer, 0);
    importer->builder.composite_op_name = "bernoulli";
    const symbolic_tensor *outcomes =
        SYMBOLIC_MAP(importer, FN_LESS, draw_uniform(importer, &p->dims), p);
    return clmlp_symbolic_change_declared_type(importer,
                                               clmlp_onnx_propagate_nan(importer, p, outcomes),
                                               get_result_type(importer, p->type));
}

/* The largest of the logits plus Gumbel noise has the softmax's distribution. */
static const symbolic_tensor *lower_multinomial(onnx_importer *importer, int variant)
{
    (void)variant;
    const symbolic_tensor *logits = clmlp_onnx_get_input(importer, 0);
    int64_t sample_count = clmlp_onnx_get_int_attribute(importer, "sample_size", 1);
    if (logits->dims.rank != 2 || sample_count < 1)
        ABORT_INVALID(
            importer,
            "it has an input of rank %zu and a sample_size of %lld, expected 2 and at least 1",
            logits->dims.rank, (long long)sample_count);
    clmlp_shape_require_non_batch_axes(importer, &logits->dims, 2, "samples along");
    shape dims = {3, {logits->dims.axes[0], {(size_t)sample_count}, logits->dims.axes[1]}};
    importer->builder.composite_op_name = "multinomial";
    const symbolic_tensor *exponential = SYMBOLIC_MAP(
        importer, FN_NEG, SYMBOLIC_MAP(importer, FN_LOG, draw_uniform(importer, &dims)));
    /* Large logits would round the noise away. */
    logits = SYMBOLIC_MAP(importer, FN_SUB, logits,
                          clmlp_symbolic_reduce(importer, REDUCE_MAX, logits, 2));
    const symbolic_tensor *scores =
        SYMBOLIC_MAP(importer, FN_SUB, clmlp_symbolic_insert_axis(importer, logits, 1),
                     SYMBOLIC_MAP(importer, FN_LOG, exponential));
    dims.rank = 2;
    return clmlp_symbolic_wrap_op_result(importer, get_result_type(importer, CLMLP_INT32), &dims,
                                         clmlp_build_argmax(&importer->builder, scores->op_result,
                                                            clmlp_shape_count_elements(&dims)));
}

/* The net's random state replaces a node's seed. */
const onnx_operator clmlp_onnx_random_operators[] = {
    {"RandomUniform", lower_random_uniform, 0, "dtype high low seed shape"},
    {"RandomUniformLike", lower_random_uniform, 0, "dtype high low seed"},
    {"RandomNormal", lower_random_normal, 0, "dtype mean scale seed shape"},
    {"RandomNormalLike", lower_random_normal, 0, "dtype mean scale seed"},
    {"Bernoulli", lower_bernoulli, 0, "dtype seed"},
    {"Multinomial", lower_multinomial, 0, "dtype sample_size seed"},
    {0},
};
