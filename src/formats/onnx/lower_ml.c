/* The ai.onnx.ml operators in scikit-learn's exported pipelines. */
#include "formats/onnx/lowering.h"

#include <math.h>
#include <string.h>

/* These operators take integers and float64 too, and always return float32. */
static const symbolic_tensor *get_input_as_float(onnx_importer *importer)
{
    symbolic_tensor *x = clmlp_symbolic_copy(importer, clmlp_onnx_get_input(importer, 0));
    if (!clmlp_type_is_float(x->type) && x->type != CLMLP_STRING)
        x->type = CLMLP_FLOAT32;
    return x;
}

static const symbolic_tensor *lower_scaler(onnx_importer *importer, int variant)
{
    (void)variant;
    const symbolic_tensor *x = get_input_as_float(importer);
    const symbolic_tensor *offset = clmlp_onnx_load_float_list_tensor(importer, "offset");
    const symbolic_tensor *scale = clmlp_onnx_load_float_list_tensor(importer, "scale");
    importer->builder.composite_op_name = "scaler";
    x = offset ? SYMBOLIC_MAP(importer, FN_SUB, x, offset) : x;
    return clmlp_onnx_build_cast(importer, scale ? SYMBOLIC_MAP(importer, FN_MUL, x, scale) : x,
                                 CLMLP_FLOAT32);
}

static const symbolic_tensor *lower_normalizer(onnx_importer *importer, int variant)
{
    (void)variant;
    const symbolic_tensor *x = get_input_as_float(importer);
    const char *norm = clmlp_onnx_get_string_attribute(importer, "norm", "MAX");
    unsigned axis_mask = 1U << clmlp_onnx_resolve_axis(importer, -1, x->dims.rank);
    importer->builder.composite_op_name = "normalise";
    bool is_max = strcmp(norm, "MAX") == 0;
    if (!is_max && strcmp(norm, "L1") != 0 && strcmp(norm, "L2") != 0)
        ABORT_INVALID(importer, "invalid norm attribute '%s': expected MAX, L1 or L2", norm);
    const symbolic_tensor *divisor =
        is_max ? clmlp_symbolic_reduce(importer, REDUCE_MAX, x, axis_mask)
               : clmlp_onnx_build_vector_norm(importer, x, axis_mask, norm[1] - '0');
    return clmlp_onnx_build_cast(importer, clmlp_onnx_divide_by_norm(importer, x, divisor),
                                 CLMLP_FLOAT32);
}

static const symbolic_tensor *lower_binarizer(onnx_importer *importer, int variant)
{
    (void)variant;
    const symbolic_tensor *x = clmlp_onnx_get_input(importer, 0);
    const symbolic_tensor *threshold = clmlp_symbolic_create_scalar(
        importer, CLMLP_FLOAT32, clmlp_onnx_get_float_attribute(importer, "threshold", 0));
    symbolic_tensor *is_above =
        clmlp_symbolic_copy(importer, SYMBOLIC_MAP(importer, FN_LESS, threshold, x));
    is_above->type = x->type;
    return is_above;
}

static const symbolic_tensor *lower_imputer(onnx_importer *importer, int variant)
{
    (void)variant;
    const symbolic_tensor *x = clmlp_onnx_get_input(importer, 0);
    const symbolic_tensor *values =
        clmlp_onnx_load_float_list_tensor(importer, "imputed_value_floats");
    double replaced_value = clmlp_onnx_get_float_attribute(importer, "replaced_value_float", 0);
    if (!values) {
        values = clmlp_onnx_load_int_list_tensor(importer, "imputed_value_int64s");
        replaced_value = (double)clmlp_onnx_get_int_attribute(importer, "replaced_value_int64", 0);
    }
    if (!values)
        ABORT_INVALID(importer, "it has no imputed values");
    importer->builder.composite_op_name = "impute";
    const symbolic_tensor *result =
        isnan(replaced_value)
            ? SYMBOLIC_MAP(importer, FN_WHERE, SYMBOLIC_MAP(importer, FN_EQUAL, x, x), x, values)
            : SYMBOLIC_MAP(importer, FN_WHERE,
                           clmlp_symbolic_map_with_scalar(importer, FN_EQUAL, x, replaced_value),
                           values, x);
    return clmlp_symbolic_change_declared_type(importer, result, x->type);
}

static const symbolic_tensor *lower_feature_vectorizer(onnx_importer *importer, int variant)
{
    (void)variant;
    int_list widths = clmlp_onnx_get_int_list(importer, "inputdimensions", NO_INPUT_INDEX);
    size_t part_count = clmlp_max(importer->node->n_inputs, 1);
    const symbolic_tensor **parts = clmlp_onnx_allocate(
        importer, &importer->scratch_pool, part_count, sizeof(const symbolic_tensor *));
    for (size_t i = 0; i < part_count; i++) {
        const symbolic_tensor *x =
            clmlp_onnx_build_cast(importer, clmlp_onnx_get_input(importer, i), CLMLP_FLOAT32);
        bool has_batch_axis = x->dims.rank > 1;
        clmlp_shape_require_non_batch_axes(importer, &x->dims, ~0U << has_batch_axis, "flattens");
        shape dims = {2,
                      {has_batch_axis ? x->dims.axes[0] : (axis){1},
                       {clmlp_shape_multiply_sizes(&x->dims, has_batch_axis, x->dims.rank)}}};
        if (widths.count != part_count || widths.items[i] != (int64_t)dims.axes[1].size)
            ABORT_UNSUPPORTED(
                importer,
                "its inputdimensions must equal the widths of its inputs, and input %zu has %zu",
                i + 1, dims.axes[1].size);
        parts[i] = clmlp_symbolic_reshape(importer, x, &dims);
    }
    return clmlp_symbolic_concat(importer, parts, part_count, 1);
}

/* The output is the probability matrix instead of a sequence of maps. */
static const symbolic_tensor *lower_zip_map(onnx_importer *importer, int variant)
{
    (void)variant;
    return clmlp_onnx_get_input(importer, 0);
}

static const symbolic_tensor *lower_array_feature_extractor(onnx_importer *importer, int variant)
{
    (void)variant;
    const symbolic_tensor *x = clmlp_onnx_get_input(importer, 0);
    const symbolic_tensor *indices = clmlp_onnx_get_input(importer, 1);
    shape flat = clmlp_shape_reshape(importer, &indices->dims, &(shape){1, {{1}}}, 0);
    const symbolic_tensor *y =
        clmlp_onnx_build_gather(importer, x, clmlp_symbolic_reshape(importer, indices, &flat),
                                clmlp_onnx_resolve_axis(importer, -1, x->dims.rank));
    return y->dims.rank == 1
               ? clmlp_symbolic_reshape(importer, y, &(shape){2, {{1}, y->dims.axes[0]}})
               : y;
}

const onnx_operator clmlp_onnx_ml_operators[] = {
    {"ai.onnx.ml.Scaler", lower_scaler, 0, "offset scale"},
    {"ai.onnx.ml.Normalizer", lower_normalizer, 0, "norm"},
    {"ai.onnx.ml.Binarizer", lower_binarizer, 0, "threshold"},
    {"ai.onnx.ml.Imputer", lower_imputer, 0,
     "imputed_value_floats imputed_value_int64s replaced_value_float replaced_value_int64"},
    {"ai.onnx.ml.FeatureVectorizer", lower_feature_vectorizer, 0, "inputdimensions"},
    {"ai.onnx.ml.ZipMap", lower_zip_map, 0, "classlabels_int64s classlabels_strings"},
    {"ai.onnx.ml.ArrayFeatureExtractor", lower_array_feature_extractor},
    {0},
};
