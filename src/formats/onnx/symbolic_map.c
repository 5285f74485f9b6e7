#include "formats/onnx/symbolic_tensor.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

/* Folds the shape arithmetic that exporters emit, in which some factors are symbolic dimensions. */
static double fold_symbolic_dims(onnx_importer *importer, clmlp_function function, const double *x,
                                 const unsigned *argument_dim_masks, unsigned *result_dim_mask)
{
    if (function == FN_WHERE && !argument_dim_masks[0]) {
        *result_dim_mask = x[0] != 0 ? argument_dim_masks[1] : argument_dim_masks[2];
        return x[0] != 0 ? x[1] : x[2];
    }
    if ((argument_dim_masks[0] | argument_dim_masks[1] | argument_dim_masks[2]) &
        DEPENDS_ON_ROW_INDEX_FLAG) {
        *result_dim_mask = DEPENDS_ON_ROW_INDEX_FLAG;
        return 0;
    }
    *result_dim_mask = argument_dim_masks[0] ^ argument_dim_masks[1];
    if (function == FN_MUL && !(argument_dim_masks[0] & argument_dim_masks[1]))
        return x[0] * x[1];
    if (function == FN_DIV && !(argument_dim_masks[1] & ~argument_dim_masks[0]) &&
        fmod(x[0], x[1]) == 0)
        return x[0] / x[1];
    *result_dim_mask = 0;
    if (function == FN_EQUAL &&
        (argument_dim_masks[0] == argument_dim_masks[1] || x[0] * x[1] <= 0))
        return x[0] == x[1];
    ABORT_CROSS_ROW_DEPENDENCY(importer, "computes with the length of");
}

static const symbolic_tensor *fold_constants(onnx_importer *importer, clmlp_function function,
                                             const symbolic_tensor *const *arguments,
                                             clmlp_type type, const shape *dims)
{
    size_t arity = clmlp_functions[function].arity;
    const symbolic_tensor *broadcast[CLMLP_MAX_ARITY];
    bool is_scalar[CLMLP_MAX_ARITY];
    for (size_t k = 0; k < arity; k++) {
        is_scalar[k] = clmlp_symbolic_count_elements(arguments[k]) == 1;
        broadcast[k] =
            is_scalar[k] ? arguments[k] : clmlp_symbolic_expand(importer, arguments[k], dims);
    }
    symbolic_tensor *result = clmlp_symbolic_create_constant(importer, type, dims);
    for (size_t i = 0, count = clmlp_shape_count_elements(dims); i < count; i++) {
        double x[CLMLP_MAX_ARITY] = {0};
        unsigned argument_dim_masks[CLMLP_MAX_ARITY] = {0};
        unsigned result_dim_mask = 0;
        for (size_t k = 0; k < arity; k++)
            x[k] = clmlp_symbolic_get_element(broadcast[k], is_scalar[k] ? 0 : i,
                                              &argument_dim_masks[k]);
        double y =
            argument_dim_masks[0] | argument_dim_masks[1] | argument_dim_masks[2]
                ? fold_symbolic_dims(importer, function, x, argument_dim_masks, &result_dim_mask)
                : clmlp_evaluate_function(function, x);
        if (!clmlp_type_is_float(type) && !isfinite(y))
            ABORT_INVALID(importer,
                          "constant folding gives an infinite or NaN result for an integer tensor");
        clmlp_symbolic_set_element(importer, result, i, y, result_dim_mask);
    }
    return result;
}

/* `layer` is the DENSE of which `t` may be the bias, or NULL. */
static clmlp_operand convert_to_operand(onnx_importer *importer, const symbolic_tensor *t,
                                        const shape *dims, const clmlp_op *layer)
{
    if (clmlp_symbolic_count_elements(t) != 1)
        t = clmlp_symbolic_expand(importer, t, dims);
    if (!t->constant)
        return clmlp_symbolic_build_op_result(importer, t);
    /* Building the parameter also checks that integers are exactly representable. */
    clmlp_operand parameter = clmlp_symbolic_build_parameter(importer, t);
    if (clmlp_symbolic_count_elements(t) != 1 || importer->builder.status != CLMLP_OK)
        return parameter;
    clmlp_parameter *built_parameter = &importer->builder.model->parameters[parameter.index];
    if (layer && layer->width == 1) {
        char name[256];
        snprintf(name, sizeof name, "%.200s.bias", layer->name);
        built_parameter->name = clmlp_build_copy_string(&importer->builder, name);
        return parameter;
    }
    /* PReLU's slope trains. */
    if (importer->node && strcmp(importer->node->op_type, "PRelu") == 0)
        return parameter;
    /* If it is a bias too, updating the file's tensor would change this scalar. */
    built_parameter->source.name = NULL;
    return clmlp_make_scalar(clmlp_symbolic_get_concrete_element(importer, t, 0));
}

/* Returns the DENSE without a bias that produces `t`, or NULL. */
static const clmlp_op *find_layer_without_bias(const onnx_importer *importer,
                                               const symbolic_tensor *t)
{
    const clmlp_op *op = t->constant ? NULL : &importer->builder.model->ops[t->op_result.index];
    return op && op->kind == OP_DENSE && op->operand_count == 2 ? op : NULL;
}

static bool is_comparison(clmlp_function function)
{
    return clmlp_functions[function].result_type_rule == TYPE_RULE_BOOLEAN;
}

double clmlp_symbolic_promote_precision_for_integers(onnx_importer *importer)
{
    clmlp_model *model = importer->builder.model;
    if (importer->has_int32_or_wider_input)
        model->precision = CLMLP_FLOAT64;
    return model->precision == CLMLP_FLOAT64 ? 0x1p53 : 0x1p24;
}

/* Values are stored as floats. Returns the magnitude from which an integer result would be rounded
 * or would wrap, and must become NaN. An index plus a constant offset needs no limit: if it is
 * rounded, it is outside any table that float32 indexes. */
static double check_and_get_integer_limit(onnx_importer *importer, clmlp_function function,
                                          const symbolic_tensor *const *arguments, clmlp_type type)
{
    if (function == FN_WHERE || function == FN_MIN || function == FN_MAX || function == FN_RELU ||
        is_comparison(function))
        return INFINITY;
    bool is_sum = function == FN_ADD || function == FN_SUB;
    if ((type != CLMLP_INT32 && type != CLMLP_INT64) ||
        !(is_sum || function == FN_MUL || function == FN_DIV || function == FN_FMOD ||
          function == FN_NEG || function == FN_ABS))
        ABORT_UNSUPPORTED(importer, "%s of non-constant %s tensors is not supported",
                          clmlp_functions[function].name, clmlp_type_name(type));
    if (clmlp_functions[function].arity == 1 ||
        (is_sum && (arguments[0]->constant || arguments[1]->constant)))
        return INFINITY;
    double limit = fmin(clmlp_symbolic_promote_precision_for_integers(importer),
                        type == CLMLP_INT32 ? 0x1p31 : INFINITY);
    return is_sum || function == FN_MUL ? limit : INFINITY;
}

const symbolic_tensor *clmlp_symbolic_map(onnx_importer *importer, clmlp_function function,
                                          const symbolic_tensor *const arguments[CLMLP_MAX_ARITY])
{
    size_t arity = clmlp_functions[function].arity;
    clmlp_type type = is_comparison(function) ? CLMLP_BOOL : arguments[function == FN_WHERE]->type;
    shape dims = arguments[0]->dims;
    bool is_constant = true;
    for (size_t k = 0; k < arity; k++) {
        if (!arguments[k])
            ABORT_INVALID(importer, "a required input is missing");
        dims = clmlp_shape_broadcast(importer, &dims, &arguments[k]->dims);
        is_constant &= arguments[k]->constant != NULL;
        if (arguments[k]->type == CLMLP_STRING)
            ABORT_UNSUPPORTED(importer, "it needs numbers, not strings");
    }
    if (is_constant)
        return fold_constants(importer, function, arguments, type, &dims);
    if (clmlp_shape_count_elements(&dims) == 0)
        return clmlp_symbolic_create_constant(importer, type, &dims);

    double integer_limit = clmlp_type_is_float(type)
                               ? INFINITY
                               : check_and_get_integer_limit(importer, function, arguments, type);
    clmlp_operand operands[CLMLP_MAX_ARITY] = {0};
    for (size_t k = 0; k < arity; k++)
        operands[k] = convert_to_operand(
            importer, arguments[k], &dims,
            function == FN_ADD ? find_layer_without_bias(importer, arguments[!k]) : NULL);
    clmlp_builder *builder = &importer->builder;
    if (function == FN_DIV && !clmlp_type_is_float(type))
        operands[0] =
            BUILD_MAP(builder, FN_SUB, operands[0], clmlp_build_map(builder, FN_FMOD, operands));
    clmlp_operand result = clmlp_build_map(builder, function, operands);
    if (integer_limit < INFINITY)
        result = BUILD_MAP(builder, FN_WHERE,
                           BUILD_MAP(builder, FN_LESS, BUILD_MAP(builder, FN_ABS, result),
                                     clmlp_make_scalar(integer_limit)),
                           result, clmlp_make_scalar(NAN));
    return clmlp_symbolic_wrap_op_result(importer, type, &dims, result);
}

const symbolic_tensor *clmlp_symbolic_map_with_scalar(onnx_importer *importer,
                                                      clmlp_function function,
                                                      const symbolic_tensor *x, double number)
{
    return SYMBOLIC_MAP(importer, function, x,
                        clmlp_symbolic_create_scalar(importer, x->type, number));
}
