/* Pointwise operators. The onnx_op_type of a clmlp_functions entry needs no entry here. */
#include "formats/onnx/lowering.h"
#include "formats/onnx/vocabulary.h"

#include <math.h>
#include <string.h>

clmlp_function clmlp_onnx_find_function(const char *name)
{
    clmlp_function function = 0;
    while (function < FN_COUNT && (!clmlp_functions[function].onnx_op_type ||
                                   strcmp(clmlp_functions[function].onnx_op_type, name) != 0))
        function++;
    return function;
}

const symbolic_tensor *clmlp_onnx_lower_pointwise_function(onnx_importer *importer, int function)
{
    const clmlp_function_info *info = &clmlp_functions[function];
    const symbolic_tensor *arguments[CLMLP_MAX_ARITY] = {clmlp_onnx_get_input(importer, 0)};
    for (size_t k = 1; k < info->arity; k++) {
        const char *name = info->attributes[k - 1].name;
        arguments[k] = name ? clmlp_symbolic_create_scalar(
                                  importer, arguments[0]->type,
                                  clmlp_onnx_get_float_attribute(
                                      importer, name, info->attributes[k - 1].default_value))
                            : clmlp_onnx_get_input(importer, k);
    }
    const symbolic_tensor *result =
        clmlp_symbolic_map(importer, (clmlp_function)function, arguments);
    /* Integer constants are folded in int64. */
    bool may_overflow = result->constant && !clmlp_type_is_float(result->type) &&
                        result->type != CLMLP_INT64 && result->type != CLMLP_BOOL;
    return may_overflow ? clmlp_onnx_cast_constant(importer, result, result->type) : result;
}

/* Two unknown strings have the same index, so one side of a comparison must be constant. */
static const symbolic_tensor *lower_equal_or_where(onnx_importer *importer, int function)
{
    size_t first_value_input_index = function == FN_WHERE;
    const symbolic_tensor *a = clmlp_onnx_get_input(importer, first_value_input_index);
    const symbolic_tensor *b = clmlp_onnx_get_input(importer, first_value_input_index + 1);
    /* Two unknown strings have the same index, so they cannot be compared. */
    if (a->type != CLMLP_STRING || b->type != CLMLP_STRING || (a->constant && b->constant) ||
        (function == FN_EQUAL && !a->constant && !b->constant))
        return clmlp_onnx_lower_pointwise_function(importer, function);
    a = clmlp_onnx_encode_strings(importer, a);
    b = clmlp_onnx_encode_strings(importer, b);
    if (function == FN_EQUAL)
        return SYMBOLIC_MAP(importer, FN_EQUAL, a, b);
    symbolic_tensor *result = clmlp_symbolic_copy(
        importer, SYMBOLIC_MAP(importer, FN_WHERE, clmlp_onnx_get_input(importer, 0), a, b));
    result->type = CLMLP_STRING;
    return result;
}

/* Without fmod, a remainder has the sign of the divisor. */
static const symbolic_tensor *lower_mod(onnx_importer *importer, int variant)
{
    (void)variant;
    const symbolic_tensor *divisor = clmlp_onnx_get_input(importer, 1);
    const symbolic_tensor *remainder =
        SYMBOLIC_MAP(importer, FN_FMOD, clmlp_onnx_get_input(importer, 0), divisor);
    if (clmlp_onnx_get_int_attribute(importer, "fmod", 0))
        return remainder;
    clmlp_type type = remainder->type;
    clmlp_type real_type = remainder->constant ? CLMLP_FLOAT64 : CLMLP_FLOAT32;
    remainder = clmlp_symbolic_change_declared_type(importer, remainder, real_type);
    divisor = clmlp_symbolic_change_declared_type(importer, divisor, real_type);
    const symbolic_tensor *has_opposite_sign = clmlp_symbolic_map_with_scalar(
        importer, FN_LESS,
        SYMBOLIC_MAP(importer, FN_MUL, remainder, SYMBOLIC_MAP(importer, FN_SIGN, divisor)), 0);
    return clmlp_symbolic_change_declared_type(
        importer,
        SYMBOLIC_MAP(importer, FN_WHERE, has_opposite_sign,
                     SYMBOLIC_MAP(importer, FN_ADD, remainder, divisor), remainder),
        type);
}

static const symbolic_tensor *lower_identity(onnx_importer *importer, int variant)
{
    (void)variant;
    return clmlp_onnx_get_input(importer, 0);
}

static const symbolic_tensor *lower_dropout(onnx_importer *importer, int variant)
{
    const symbolic_tensor *training_mode = clmlp_onnx_get_optional_input(importer, 2);
    if (training_mode && (clmlp_symbolic_count_elements(clmlp_symbolic_require_constant(
                              importer, training_mode, "training_mode")) != 1 ||
                          clmlp_symbolic_get_concrete_element(importer, training_mode, 0) != 0))
        ABORT_UNSUPPORTED(importer,
                          "it is random in training mode. Export the model in evaluation mode");
    return lower_identity(importer, variant);
}

static const symbolic_tensor *lower_variadic(onnx_importer *importer, int function)
{
    const symbolic_tensor *result = clmlp_onnx_get_input(importer, 0);
    for (size_t i = 1; i < importer->node->n_inputs; i++)
        result = SYMBOLIC_MAP(importer, (clmlp_function)function, result,
                              clmlp_onnx_get_input(importer, i));
    return result;
}

static const symbolic_tensor *lower_mean(onnx_importer *importer, int function)
{
    return clmlp_symbolic_map_with_scalar(importer, FN_DIV, lower_variadic(importer, function),
                                          (double)importer->node->n_inputs);
}

static const symbolic_tensor *lower_with_swapped_inputs(onnx_importer *importer, int function)
{
    return SYMBOLIC_MAP(importer, (clmlp_function)function, clmlp_onnx_get_input(importer, 1),
                        clmlp_onnx_get_input(importer, 0));
}

const symbolic_tensor *clmlp_onnx_build_not(onnx_importer *importer,
                                            const symbolic_tensor *condition)
{
    return clmlp_symbolic_map_with_scalar(importer, FN_EQUAL, condition, 0);
}

typedef enum composite_operator {
    RECIPROCAL,
    PRELU,
    THRESHOLDED_RELU,
    SWISH,
    QUICK_GELU,
    NOT,
    XOR,
    IS_NAN,
    IS_INF
} composite_operator;

static const symbolic_tensor *build_is_infinite(onnx_importer *importer, const symbolic_tensor *x)
{
    const symbolic_tensor *is_positive = clmlp_symbolic_map_with_scalar(
        importer, FN_EQUAL, x,
        clmlp_onnx_get_int_attribute(importer, "detect_positive", 1) ? INFINITY : NAN);
    const symbolic_tensor *is_negative = clmlp_symbolic_map_with_scalar(
        importer, FN_EQUAL, x,
        clmlp_onnx_get_int_attribute(importer, "detect_negative", 1) ? -INFINITY : NAN);
    return SYMBOLIC_MAP(importer, FN_MAX, is_positive, is_negative);
}

static const symbolic_tensor *lower_composite(onnx_importer *importer, int variant)
{
    const symbolic_tensor *x = clmlp_onnx_get_input(importer, 0);
    switch ((composite_operator)variant) {
    case RECIPROCAL:
        return SYMBOLIC_MAP(importer, FN_DIV, clmlp_symbolic_create_scalar(importer, x->type, 1),
                            x);
    case PRELU:
        return SYMBOLIC_MAP(importer, FN_LEAKY_RELU, x, clmlp_onnx_get_input(importer, 1));
    case THRESHOLDED_RELU:
        return SYMBOLIC_MAP(
            importer, FN_WHERE,
            clmlp_symbolic_map_with_scalar(importer, FN_LESS_EQUAL, x,
                                           clmlp_onnx_get_float_attribute(importer, "alpha", 1)),
            clmlp_symbolic_create_scalar(importer, x->type, 0), x);
    case SWISH:
    case QUICK_GELU:
        return SYMBOLIC_MAP(
            importer, FN_MUL, x,
            SYMBOLIC_MAP(importer, FN_SIGMOID,
                         clmlp_symbolic_map_with_scalar(
                             importer, FN_MUL, x,
                             clmlp_onnx_get_float_attribute(importer, "alpha",
                                                            variant == SWISH ? 1 : 1.702F))));
    case NOT:
        return clmlp_onnx_build_not(importer, x);
    case XOR:
        return clmlp_onnx_build_not(
            importer, SYMBOLIC_MAP(importer, FN_EQUAL, x, clmlp_onnx_get_input(importer, 1)));
    case IS_NAN:
        return clmlp_onnx_build_not(importer, SYMBOLIC_MAP(importer, FN_EQUAL, x, x));
    case IS_INF:
        break;
    }
    return build_is_infinite(importer, x);
}

static const symbolic_tensor *lower_gelu(onnx_importer *importer, int function)
{
    const char *approximate = clmlp_onnx_get_string_attribute(importer, "approximate", "none");
    if (strcmp(approximate, "tanh") == 0)
        function = FN_GELU_TANH;
    else if (strcmp(approximate, "none") != 0)
        ABORT_UNSUPPORTED(importer, "the approximation '%s' is not supported", approximate);
    const symbolic_tensor *bias = clmlp_onnx_get_optional_input(importer, 1);
    return SYMBOLIC_MAP(
        importer, (clmlp_function)function,
        bias ? SYMBOLIC_MAP(importer, FN_ADD, clmlp_onnx_get_input(importer, 0), bias)
             : clmlp_onnx_get_input(importer, 0));
}

static const symbolic_tensor *lower_clip(onnx_importer *importer, int variant)
{
    (void)variant;
    const symbolic_tensor *x = clmlp_onnx_get_input(importer, 0);
    for (size_t is_upper = 0; is_upper < 2; is_upper++) {
        const char *name = is_upper ? "max" : "min";
        const symbolic_tensor *bound =
            clmlp_onnx_find_attribute(importer, name)
                ? clmlp_symbolic_create_scalar(importer, x->type,
                                               clmlp_onnx_get_float_attribute(importer, name, 0))
                : clmlp_onnx_get_optional_input(importer, is_upper + 1);
        if (bound)
            x = SYMBOLIC_MAP(importer, is_upper ? FN_MIN : FN_MAX, x, bound);
    }
    return x;
}

const onnx_operator clmlp_onnx_pointwise_operators[] = {
    {"Identity", lower_identity},
    {"Dropout", lower_dropout, 0, "ratio seed"},
    {"Clip", lower_clip, 0, "min max"},
    {"Equal", lower_equal_or_where, FN_EQUAL},
    {"Where", lower_equal_or_where, FN_WHERE},
    {"Mod", lower_mod, 0, "fmod"},
    {"Sum", lower_variadic, FN_ADD},
    {"Mean", lower_mean, FN_ADD},
    {"Min", lower_variadic, FN_MIN},
    {"Max", lower_variadic, FN_MAX},
    {"And", lower_variadic, FN_MIN},
    {"Or", lower_variadic, FN_MAX},
    {"Greater", lower_with_swapped_inputs, FN_LESS},
    {"GreaterOrEqual", lower_with_swapped_inputs, FN_LESS_EQUAL},
    {"Reciprocal", lower_composite, RECIPROCAL},
    {"PRelu", lower_composite, PRELU},
    {"ThresholdedRelu", lower_composite, THRESHOLDED_RELU, "alpha"},
    {"Swish", lower_composite, SWISH, "alpha"},
    {"Not", lower_composite, NOT},
    {"Xor", lower_composite, XOR},
    {"IsNaN", lower_composite, IS_NAN},
    {"IsInf", lower_composite, IS_INF, "detect_positive detect_negative"},
    {"Gelu", lower_gelu, FN_GELU, "approximate"},
    {"com.microsoft.Gelu", lower_gelu, FN_GELU},
    {"com.microsoft.BiasGelu", lower_gelu, FN_GELU},
    {"com.microsoft.FastGelu", lower_gelu, FN_GELU_TANH},
    {"com.microsoft.QuickGelu", lower_composite, QUICK_GELU, "alpha"},
    {0},
};
