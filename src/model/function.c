#include "model/function.h"

#include "base/element.h"

#include <math.h>

static double compute_identity(double x)
{
    return x;
}

static double compute_relu(double x)
{
    return x < 0 ? 0 : x;
}

static double compute_leaky_relu(double x, double alpha)
{
    return x < 0 ? alpha * x : x;
}

static double compute_elu(double x, double alpha)
{
    return x < 0 ? alpha * expm1(x) : x;
}

static double compute_selu(double x, double alpha, double scale)
{
    return scale * compute_elu(x, alpha);
}

static double compute_celu(double x, double alpha)
{
    return x < 0 ? alpha * expm1(x / alpha) : x;
}

static double compute_sigmoid(double x)
{
    return 1 / (1 + exp(-x));
}

static double compute_gelu(double x)
{
    return x * (0.5 * erfc(-x * M_SQRT1_2));
}

static double compute_gelu_tanh(double x)
{
    return x * compute_sigmoid(M_2_SQRTPI * M_SQRT2 * (x + 0.044715 * x * x * x));
}

static double compute_silu(double x)
{
    return x * compute_sigmoid(x);
}

static double compute_softplus(double x)
{
    return compute_relu(x) + log1p(exp(-fabs(x)));
}

static double compute_mish(double x)
{
    return x * tanh(compute_softplus(x));
}

static double compute_softsign(double x)
{
    return x / (1 + fabs(x));
}

static double compute_min(double a, double b)
{
    return a < b || isnan(a) ? a : b;
}

static double compute_max(double a, double b)
{
    return a > b || isnan(a) ? a : b;
}

static double compute_affine(double x, double scale, double shift)
{
    return x * scale + shift;
}

static double compute_quantize(double x, double low, double high)
{
    x = x < low ? low : x;
    return nearbyint(x > high ? high : x);
}

static double compute_hard_sigmoid(double x, double scale, double shift)
{
    return compute_min(compute_relu(compute_affine(x, scale, shift)), 1);
}

static double compute_hard_swish(double x)
{
    return x * compute_hard_sigmoid(x, 1.0 / 6, 0.5);
}

static double compute_neg(double x)
{
    return -x;
}

static double compute_sign(double x)
{
    return x > 0 ? 1 : x < 0 ? -1 : x;
}

static double compute_round_float32(double x)
{
    return clmlp_round_to_type(CLMLP_FLOAT32, x);
}

static double compute_round_float16(double x)
{
    return clmlp_round_to_type(CLMLP_FLOAT16, x);
}

static double compute_round_bfloat16(double x)
{
    return clmlp_round_to_type(CLMLP_BFLOAT16, x);
}

static double compute_add(double a, double b)
{
    return a + b;
}

static double compute_sub(double a, double b)
{
    return a - b;
}

static double compute_mul(double a, double b)
{
    return a * b;
}

static double compute_div(double a, double b)
{
    return a / b;
}

static double compute_less(double a, double b)
{
    return a < b;
}

static double compute_less_equal(double a, double b)
{
    return a <= b;
}

static double compute_equal(double a, double b)
{
    return a == b;
}

static double compute_where(double condition, double a, double b)
{
    return condition != 0 ? a : b;
}

#define DEFINE_SIGNATURE(enumerator, name, arity)                                                  \
    static const char enumerator##_NAME[] = #name;                                                 \
    enum { enumerator##_ARITY = (arity) };
CLMLP_FOR_EACH_FUNCTION(DEFINE_SIGNATURE)
#define FUNCTION(enumerator, ...)                                                                  \
    [enumerator] = {enumerator##_NAME, enumerator##_ARITY, __VA_ARGS__}

const clmlp_function_info clmlp_functions[FN_COUNT] = {
    FUNCTION(FN_IDENTITY, {.unary = compute_identity}, "Identity",
             .result_type_rule = TYPE_RULE_COPY),
    FUNCTION(FN_RELU, {.unary = compute_relu}, "Relu"),
    FUNCTION(FN_LEAKY_RELU, {.binary = compute_leaky_relu}, "LeakyRelu", {{"alpha", 0.01F}}),
    FUNCTION(FN_ELU, {.binary = compute_elu}, "Elu", {{"alpha", 1}}),
    FUNCTION(FN_SELU, {.ternary = compute_selu}, "Selu",
             {{"alpha", 1.67326324F}, {"gamma", 1.05070099F}}),
    FUNCTION(FN_CELU, {.binary = compute_celu}, "Celu", {{"alpha", 1}}),
    FUNCTION(FN_SIGMOID, {.unary = compute_sigmoid}, "Sigmoid"),
    FUNCTION(FN_TANH, {.unary = tanh}, "Tanh"),
    FUNCTION(FN_GELU, {.unary = compute_gelu}),
    FUNCTION(FN_GELU_TANH, {.unary = compute_gelu_tanh}),
    FUNCTION(FN_SILU, {.unary = compute_silu}),
    FUNCTION(FN_MISH, {.unary = compute_mish}, "Mish"),
    FUNCTION(FN_SOFTPLUS, {.unary = compute_softplus}, "Softplus"),
    FUNCTION(FN_SOFTSIGN, {.unary = compute_softsign}, "Softsign"),
    FUNCTION(FN_HARD_SIGMOID, {.ternary = compute_hard_sigmoid}, "HardSigmoid",
             {{"alpha", 0.2F}, {"beta", 0.5F}}),
    FUNCTION(FN_HARD_SWISH, {.unary = compute_hard_swish}, "HardSwish"),
    FUNCTION(FN_SIN, {.unary = sin}, "Sin"),
    FUNCTION(FN_COS, {.unary = cos}, "Cos"),
    FUNCTION(FN_TAN, {.unary = tan}, "Tan"),
    FUNCTION(FN_ASIN, {.unary = asin}, "Asin"),
    FUNCTION(FN_ACOS, {.unary = acos}, "Acos"),
    FUNCTION(FN_ATAN, {.unary = atan}, "Atan"),
    FUNCTION(FN_SINH, {.unary = sinh}, "Sinh"),
    FUNCTION(FN_COSH, {.unary = cosh}, "Cosh"),
    FUNCTION(FN_ASINH, {.unary = asinh}, "Asinh"),
    FUNCTION(FN_ACOSH, {.unary = acosh}, "Acosh"),
    FUNCTION(FN_ATANH, {.unary = atanh}, "Atanh"),
    FUNCTION(FN_EXP, {.unary = exp}, "Exp"),
    FUNCTION(FN_LOG, {.unary = log}, "Log"),
    FUNCTION(FN_SQRT, {.unary = sqrt}, "Sqrt"),
    FUNCTION(FN_ERF, {.unary = erf}, "Erf"),
    FUNCTION(FN_ERFC, {.unary = erfc}, "Erfc"),
    FUNCTION(FN_ABS, {.unary = fabs}, "Abs"),
    FUNCTION(FN_NEG, {.unary = compute_neg}, "Neg"),
    FUNCTION(FN_SIGN, {.unary = compute_sign}, "Sign"),
    FUNCTION(FN_FLOOR, {.unary = floor}, "Floor"),
    FUNCTION(FN_CEIL, {.unary = ceil}, "Ceil"),
    FUNCTION(FN_ROUND, {.unary = nearbyint}, "Round"),
    FUNCTION(FN_ROUND_FLOAT32, {.unary = compute_round_float32}),
    FUNCTION(FN_ROUND_FLOAT16, {.unary = compute_round_float16}),
    FUNCTION(FN_ROUND_BFLOAT16, {.unary = compute_round_bfloat16}),
    FUNCTION(FN_ADD, {.binary = compute_add}, "Add"),
    FUNCTION(FN_SUB, {.binary = compute_sub}, "Sub"),
    FUNCTION(FN_MUL, {.binary = compute_mul}, "Mul"),
    FUNCTION(FN_DIV, {.binary = compute_div}, "Div"),
    FUNCTION(FN_FMOD, {.binary = fmod}),
    FUNCTION(FN_POW, {.binary = pow}, "Pow"),
    FUNCTION(FN_MIN, {.binary = compute_min}, "Min"),
    FUNCTION(FN_MAX, {.binary = compute_max}, "Max"),
    FUNCTION(FN_AFFINE, {.ternary = compute_affine}),
    FUNCTION(FN_QUANTIZE, {.ternary = compute_quantize}),
    FUNCTION(FN_LESS, {.binary = compute_less}, "Less", .result_type_rule = TYPE_RULE_BOOLEAN),
    FUNCTION(FN_LESS_EQUAL, {.binary = compute_less_equal}, "LessOrEqual",
             .result_type_rule = TYPE_RULE_BOOLEAN),
    FUNCTION(FN_EQUAL, {.binary = compute_equal}, "Equal", .result_type_rule = TYPE_RULE_BOOLEAN),
    FUNCTION(FN_WHERE, {.ternary = compute_where}, "Where", .result_type_rule = TYPE_RULE_COPY),
};

double clmlp_evaluate_function(clmlp_function function, const double *arguments)
{
    const clmlp_function_info *info = &clmlp_functions[function];
    if (info->arity == 1)
        return info->reference.unary(arguments[0]);
    if (info->arity == 2)
        return info->reference.binary(arguments[0], arguments[1]);
    return info->reference.ternary(arguments[0], arguments[1], arguments[2]);
}
