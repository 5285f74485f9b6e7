/* Normalisation layers. */
#include "formats/onnx/lowering.h"
#include "model/compose.h"

static const symbolic_tensor *normalise_trailing_axes(onnx_importer *importer,
                                                      const symbolic_tensor *x, size_t first_axis,
                                                      bool subtract_mean, float default_epsilon)
{
    axis_grouping grouping =
        clmlp_symbolic_group_axes(importer, x, ~0U << first_axis, "normalises over");
    return clmlp_symbolic_ungroup_axes(
        importer, &grouping,
        clmlp_build_normalization(
            &importer->builder, clmlp_symbolic_build_op_result(importer, grouping.permuted),
            grouping.group_count, subtract_mean,
            clmlp_onnx_get_float_attribute(importer, "epsilon", default_epsilon)));
}

static const symbolic_tensor *apply_scale_and_shift(onnx_importer *importer,
                                                    const symbolic_tensor *x,
                                                    const symbolic_tensor *scale,
                                                    const symbolic_tensor *shift)
{
    return shift ? SYMBOLIC_MAP(importer, FN_AFFINE, x, scale, shift)
                 : SYMBOLIC_MAP(importer, FN_MUL, x, scale);
}

/* Returns an input with one element per channel, reshaped to broadcast along axis 1 of x. */
static const symbolic_tensor *get_per_channel_input(onnx_importer *importer,
                                                    const symbolic_tensor *x, size_t input_index)
{
    const symbolic_tensor *t = clmlp_onnx_get_input(importer, input_index);
    shape dims = t->dims;
    while (dims.rank + 1 < x->dims.rank)
        clmlp_shape_append_axis(importer, &dims, (axis){1});
    return clmlp_symbolic_reshape(importer, t, &dims);
}

/* Sets the optional outputs: the mean and the inverse standard deviation. */
static void set_statistics_outputs(onnx_importer *importer, const symbolic_tensor *x,
                                   unsigned axis_mask)
{
    const symbolic_tensor *mean = clmlp_symbolic_reduce(importer, REDUCE_MEAN, x, axis_mask);
    const symbolic_tensor *deviation = SYMBOLIC_MAP(importer, FN_SUB, x, mean);
    const symbolic_tensor *variance = clmlp_symbolic_reduce(
        importer, REDUCE_MEAN, SYMBOLIC_MAP(importer, FN_MUL, deviation, deviation), axis_mask);
    variance = clmlp_symbolic_map_with_scalar(
        importer, FN_ADD, variance, clmlp_onnx_get_float_attribute(importer, "epsilon", 1e-5F));
    clmlp_onnx_set_output(importer, 1, mean);
    clmlp_onnx_set_output(importer, 2,
                          clmlp_symbolic_map_with_scalar(importer, FN_POW, variance, -0.5));
}

static const symbolic_tensor *lower_layer_norm(onnx_importer *importer, int subtract_mean)
{
    const symbolic_tensor *x = clmlp_onnx_get_input(importer, 0);
    size_t first_axis = clmlp_onnx_resolve_axis(
        importer, clmlp_onnx_get_int_attribute(importer, "axis", -1), x->dims.rank);
    importer->builder.composite_op_name = subtract_mean ? "layer_norm" : "rms_norm";
    if (subtract_mean && importer->node->n_outputs > 1)
        set_statistics_outputs(importer, x, ~0U << first_axis);
    return apply_scale_and_shift(
        importer, normalise_trailing_axes(importer, x, first_axis, subtract_mean, 1e-5F),
        clmlp_onnx_get_input(importer, 1), clmlp_onnx_get_optional_input(importer, 2));
}

static const symbolic_tensor *lower_skip_layer_norm(onnx_importer *importer, int subtract_mean)
{
    const symbolic_tensor *x = SYMBOLIC_MAP(importer, FN_ADD, clmlp_onnx_get_input(importer, 0),
                                            clmlp_onnx_get_input(importer, 1));
    const symbolic_tensor *bias = clmlp_onnx_get_optional_input(importer, subtract_mean ? 4 : 3);
    x = bias ? SYMBOLIC_MAP(importer, FN_ADD, x, bias) : x;
    clmlp_onnx_set_output(importer, 3, x);
    importer->builder.composite_op_name = subtract_mean ? "layer_norm" : "rms_norm";
    return apply_scale_and_shift(
        importer,
        normalise_trailing_axes(importer, x, clmlp_onnx_resolve_axis(importer, -1, x->dims.rank),
                                subtract_mean, 1e-12F),
        clmlp_onnx_get_input(importer, 2),
        subtract_mean ? clmlp_onnx_get_optional_input(importer, 3) : NULL);
}

static const symbolic_tensor *lower_instance_norm(onnx_importer *importer, int variant)
{
    (void)variant;
    const symbolic_tensor *x = clmlp_onnx_get_input(importer, 0);
    importer->builder.composite_op_name = "instance_norm";
    return apply_scale_and_shift(
        importer,
        normalise_trailing_axes(importer, x, clmlp_onnx_resolve_axis(importer, 2, x->dims.rank),
                                true, 1e-5F),
        get_per_channel_input(importer, x, 1), get_per_channel_input(importer, x, 2));
}

/* The mean is subtracted before scaling, to avoid cancellation when it is large. */
static const symbolic_tensor *lower_batch_norm(onnx_importer *importer, int variant)
{
    (void)variant;
    const symbolic_tensor *x = clmlp_onnx_get_input(importer, 0);
    if (clmlp_onnx_get_int_attribute(importer, "training_mode", 0) ||
        (importer->opset < 14 && importer->node->n_outputs > 1))
        ABORT_UNSUPPORTED(importer,
                          "in training mode it averages over the batch axis, which mixes rows. "
                          "Export the model in evaluation mode");
    importer->builder.composite_op_name = "batch_norm";
    const symbolic_tensor *variance =
        clmlp_symbolic_map_with_scalar(importer, FN_ADD, get_per_channel_input(importer, x, 4),
                                       clmlp_onnx_get_float_attribute(importer, "epsilon", 1e-5F));
    const symbolic_tensor *scale =
        SYMBOLIC_MAP(importer, FN_DIV, get_per_channel_input(importer, x, 1),
                     SYMBOLIC_MAP(importer, FN_SQRT, variance));
    return apply_scale_and_shift(
        importer, SYMBOLIC_MAP(importer, FN_SUB, x, get_per_channel_input(importer, x, 3)), scale,
        get_per_channel_input(importer, x, 2));
}

const symbolic_tensor *clmlp_onnx_divide_by_norm(onnx_importer *importer, const symbolic_tensor *x,
                                                 const symbolic_tensor *norm)
{
    return SYMBOLIC_MAP(importer, FN_DIV, x,
                        SYMBOLIC_MAP(importer, FN_WHERE, norm, norm,
                                     clmlp_symbolic_create_scalar(importer, x->type, 1)));
}

static const symbolic_tensor *lower_lp_norm(onnx_importer *importer, int variant)
{
    (void)variant;
    const symbolic_tensor *x = clmlp_onnx_get_input(importer, 0);
    unsigned axis_mask =
        1U << clmlp_onnx_resolve_axis(importer, clmlp_onnx_get_int_attribute(importer, "axis", -1),
                                      x->dims.rank);
    importer->builder.composite_op_name = "normalise";
    return clmlp_onnx_divide_by_norm(
        importer, x,
        clmlp_onnx_build_vector_norm(importer, x, axis_mask,
                                     clmlp_onnx_get_int_attribute(importer, "p", 2)));
}

const onnx_operator clmlp_onnx_norm_operators[] = {
    {"BatchNormalization", lower_batch_norm, 0, "epsilon momentum spatial training_mode"},
    {"LayerNormalization", lower_layer_norm, true, "axis epsilon stash_type"},
    {"RMSNormalization", lower_layer_norm, false, "axis epsilon stash_type"},
    {"SimplifiedLayerNormalization", lower_layer_norm, false, "axis epsilon stash_type"},
    {"InstanceNormalization", lower_instance_norm, 0, "epsilon"},
    {"LpNormalization", lower_lp_norm, 0, "axis p"},
    {"com.microsoft.SkipLayerNormalization", lower_skip_layer_norm, true, "epsilon stash_type"},
    {"com.microsoft.SkipSimplifiedLayerNormalization", lower_skip_layer_norm, false,
     "epsilon stash_type"},
    {0},
};
