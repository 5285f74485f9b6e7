/* Exporters decompose one activation in many ways, so it is recognised numerically instead of by
 * pattern: a short expression of one variable is compared with each candidate at sample points. */
#include "passes/passes.h"
#include "passes/rewrite.h"

#include <math.h>
#include <stdio.h>

enum { MAX_EXPRESSION_OPS = 16 };

/* Operations in reverse topological order, and the values that they read from outside. */
typedef struct expression {
    size_t op_indices[MAX_EXPRESSION_OPS];
    size_t op_count;
    size_t free_variables[MAX_EXPRESSION_OPS * CLMLP_MAX_ARITY];
    size_t free_variable_count;
} expression;

/* With comparisons, an expression could differ from a candidate between the sample points. */
static bool is_smooth_op(const clmlp_model *model, const clmlp_op *op)
{
    static const bool uses_smoothstep[FN_COUNT] = {
        [FN_ADD] = true,     [FN_SUB] = true,      [FN_MUL] = true,         [FN_DIV] = true,
        [FN_POW] = true,     [FN_NEG] = true,      [FN_ERF] = true,         [FN_TANH] = true,
        [FN_SIGMOID] = true, [FN_SOFTPLUS] = true, [FN_EXP] = true,         [FN_LOG] = true,
        [FN_ABS] = true,     [FN_ERFC] = true,     [FN_HARD_SIGMOID] = true};
    for (size_t k = 0; k < op->operand_count; k++)
        if (op->operands[k].kind != OPERAND_SCALAR &&
            !(clmlp_is_op_result(op->operands[k]) &&
              model->ops[op->operands[k].index].width == op->width))
            return false;
    return op->kind == OP_MAP && uses_smoothstep[op->function];
}

static size_t find_index(const size_t *list, size_t count, size_t item)
{
    size_t i = 0;
    while (i < count && list[i] != item)
        i++;
    return i;
}

/* Adds the operation that produces the last free variable. Returns false if it cannot be added. */
static bool expand_expression(const clmlp_model *model, expression *e)
{
    size_t max_index = 0;
    for (size_t i = 1; i < e->free_variable_count; i++)
        if (e->free_variables[i] > e->free_variables[max_index])
            max_index = i;
    const clmlp_op *op = &model->ops[e->free_variables[max_index]];
    if (!e->free_variable_count || e->op_count == MAX_EXPRESSION_OPS || !is_smooth_op(model, op))
        return false;
    e->op_indices[e->op_count++] = e->free_variables[max_index];
    e->free_variables[max_index] = e->free_variables[--e->free_variable_count];
    for (size_t k = 0; k < op->operand_count; k++)
        if (clmlp_is_op_result(op->operands[k]) &&
            find_index(e->free_variables, e->free_variable_count, op->operands[k].index) ==
                e->free_variable_count)
            e->free_variables[e->free_variable_count++] = op->operands[k].index;
    return true;
}

static double evaluate_expression(const clmlp_model *model, const expression *e, double x)
{
    double results[MAX_EXPRESSION_OPS + 1] = {0};
    results[e->op_count] = x;
    for (size_t i = e->op_count; i-- > 0;) {
        const clmlp_op *op = &model->ops[e->op_indices[i]];
        double arguments[CLMLP_MAX_ARITY] = {0};
        for (size_t k = 0; k < op->operand_count; k++)
            arguments[k] =
                clmlp_is_op_result(op->operands[k])
                    ? results[find_index(e->op_indices, e->op_count, op->operands[k].index)]
                    : op->operands[k].scalar;
        results[i] = clmlp_evaluate_function(op->function, arguments);
    }
    return results[0];
}

static bool matches_function(const clmlp_model *model, const expression *e,
                             clmlp_function candidate)
{
    static const double sample_points[] = {0.9, 1e-4, 0.013, 0.37, 1.6,   2.3, 2.9,  3.4, 4.7,
                                           7,   13,   40,    600,  1e-20, 1e5, 1e20, 1e38};
    /* Allows only for the rounding of the expression's constants. */
    double tolerance = model->precision == CLMLP_FLOAT64 ? 1e-15 : 2e-7;
    for (size_t i = 0; i < 2 * CLMLP_ARRAY_LENGTH(sample_points); i++) {
        double x = i % 2 ? -sample_points[i / 2] : sample_points[i / 2];
        double expected = clmlp_evaluate_function(candidate, &x);
        double actual = evaluate_expression(model, e, x);
        /* A quotient of exponentials is NaN once they overflow. */
        bool has_overflowed = isnan(actual) && isinf(exp(fabs(x)));
        if (!has_overflowed &&
            !(fabs(actual - expected) <= tolerance * fmin(fabs(x), 1 + fabs(expected))))
            return false;
    }
    return true;
}

static clmlp_operand recognise_activation(clmlp_rewriter *r, size_t index)
{
    static const clmlp_function candidates[] = {FN_GELU, FN_GELU_TANH,  FN_SILU,
                                                FN_MISH, FN_HARD_SWISH, FN_SOFTSIGN};
    expression e = {.free_variables = {index}, .free_variable_count = 1};
    while (expand_expression(r->source_model, &e))
        for (size_t i = 0; e.free_variable_count == 1 && i < CLMLP_ARRAY_LENGTH(candidates); i++)
            if (matches_function(r->source_model, &e, candidates[i]))
                return BUILD_MAP(&r->b, candidates[i], r->mapped_op_results[e.free_variables[0]]);
    return CLMLP_NO_OPERAND;
}

static clmlp_operand simplify_power(clmlp_builder *b, clmlp_operand x, clmlp_operand exponent)
{
    if (clmlp_is_scalar_equal_to(exponent, 2))
        return BUILD_MAP(b, FN_MUL, x, x);
    if (clmlp_is_scalar_equal_to(exponent, 3))
        return BUILD_MAP(b, FN_MUL, BUILD_MAP(b, FN_MUL, x, x), x);
    if (clmlp_is_scalar_equal_to(exponent, 0.5))
        return BUILD_MAP(b, FN_SQRT, x);
    if (clmlp_is_scalar_equal_to(exponent, -0.5))
        return BUILD_MAP(b, FN_DIV, clmlp_make_scalar(1), BUILD_MAP(b, FN_SQRT, x));
    return CLMLP_NO_OPERAND;
}

static bool is_same_op_result(clmlp_operand a, clmlp_operand b)
{
    return clmlp_is_op_result(a) && clmlp_is_op_result(b) && a.index == b.index;
}

/* where(x > 20, x, softplus(x)): the guard against overflow changes nothing in float32. */
static bool is_guarded_softplus(const clmlp_model *model, const clmlp_op *op)
{
    if (!clmlp_is_op_result(op->operands[0]) || !clmlp_is_op_result(op->operands[2]))
        return false;
    const clmlp_op *guard = &model->ops[op->operands[0].index];
    const clmlp_op *softplus = &model->ops[op->operands[2].index];
    return model->precision == CLMLP_FLOAT32 && clmlp_is_map(guard, FN_LESS) &&
           guard->operands[0].kind == OPERAND_SCALAR && guard->operands[0].scalar >= 20 &&
           is_same_op_result(guard->operands[1], op->operands[1]) &&
           clmlp_is_map(softplus, FN_SOFTPLUS) &&
           is_same_op_result(softplus->operands[0], op->operands[1]);
}

static bool is_redundant_cast(const clmlp_model *model, const clmlp_op *op)
{
    return (op->function == FN_ROUND_FLOAT32 && model->precision == CLMLP_FLOAT32) ||
           (clmlp_function_is_cast(op->function) &&
            clmlp_is_map(&model->ops[op->operands[0].index], op->function));
}

/* Fuses a constant addend into a DENSE that has no bias and no other use. */
static clmlp_operand fuse_bias(clmlp_rewriter *r, const clmlp_op *add)
{
    size_t variable_operand_index = !clmlp_is_op_result(add->operands[0]);
    clmlp_operand matmul = add->operands[variable_operand_index];
    clmlp_operand bias = add->operands[!variable_operand_index];
    if (!clmlp_is_op_result(matmul) || clmlp_is_op_result(bias) || r->use_counts[matmul.index] != 1)
        return CLMLP_NO_OPERAND;
    clmlp_op dense = r->b.model->ops[r->mapped_op_results[matmul.index].index];
    if (dense.kind != OP_DENSE || dense.operand_count != 2 ||
        clmlp_get_operand_width(r->source_model, bias) != dense.width)
        return CLMLP_NO_OPERAND;
    if (bias.kind == OPERAND_SCALAR) {
        char name[256];
        snprintf(name, sizeof name, "%.200s.bias", dense.name);
        clmlp_tensor *tensor = clmlp_tensor_create(r->source_model->precision, 1);
        if (tensor)
            clmlp_tensor_set(tensor, 0, bias.scalar);
        dense.operands[2] = clmlp_build_parameter(&r->b, name, tensor);
    } else {
        dense.operands[2] = clmlp_rewriter_map_operand(r, bias);
    }
    dense.operand_count = 3;
    return clmlp_build_op(&r->b, &dense);
}

/* Recognises min(max(round(x), low), high), as which a quantisation is imported and saved. */
static clmlp_operand recognise_quantization(clmlp_rewriter *r, const clmlp_op *minimum)
{
    const clmlp_op *maximum = &r->source_model->ops[minimum->operands[0].index];
    if (!clmlp_is_map(maximum, FN_MAX) || !clmlp_is_op_result(maximum->operands[0]))
        return CLMLP_NO_OPERAND;
    const clmlp_op *rounding = &r->source_model->ops[maximum->operands[0].index];
    clmlp_operand low = maximum->operands[1];
    clmlp_operand high = minimum->operands[1];
    if (!clmlp_is_map(rounding, FN_ROUND) || !clmlp_is_op_result(rounding->operands[0]) ||
        low.kind != OPERAND_SCALAR || high.kind != OPERAND_SCALAR ||
        rint(low.scalar) != low.scalar || rint(high.scalar) != high.scalar ||
        !(low.scalar >= -UINT8_MAX && high.scalar <= UINT8_MAX && low.scalar <= high.scalar &&
          high.scalar - low.scalar <= UINT8_MAX))
        return CLMLP_NO_OPERAND;
    return BUILD_MAP(&r->b, FN_QUANTIZE, r->mapped_op_results[rounding->operands[0].index], low,
                     high);
}

static clmlp_operand simplify_op(clmlp_rewriter *r, size_t index)
{
    const clmlp_op *op = &r->source_model->ops[index];
    if (clmlp_is_map(op, FN_MUL) || clmlp_is_map(op, FN_DIV))
        return recognise_activation(r, index);
    if (clmlp_is_map(op, FN_ADD))
        return fuse_bias(r, op);
    if (op->kind != OP_MAP || !clmlp_is_op_result(op->operands[0]))
        return CLMLP_NO_OPERAND;
    clmlp_operand x = r->mapped_op_results[op->operands[0].index];
    if (is_redundant_cast(r->source_model, op))
        return x;
    if (op->function == FN_MIN)
        return recognise_quantization(r, op);
    if (op->function == FN_POW)
        return simplify_power(&r->b, x, op->operands[1]);
    if (op->function == FN_MAX && clmlp_is_scalar_equal_to(op->operands[1], 0))
        return BUILD_MAP(&r->b, FN_RELU, x);
    if (op->function == FN_WHERE && is_guarded_softplus(r->source_model, op))
        return r->mapped_op_results[op->operands[2].index];
    return CLMLP_NO_OPERAND;
}

clmlp_status clmlp_pass_simplify(const clmlp_model *model, clmlp_model **out, clmlp_error *err)
{
    return clmlp_rewrite_model(model, simplify_op, NULL, out, err);
}
