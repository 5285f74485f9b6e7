/* The pointwise functions. Each has an entry here, and `fn_<name>` in cl/math/functions.cl. */
#ifndef CLMLP_MODEL_FUNCTION_H
#define CLMLP_MODEL_FUNCTION_H

#include "model/value_type.h"

#include <stdbool.h>
#include <stddef.h>

#define CLMLP_MAX_ARITY 3

/* X(enumerator, name, arity) */
#define CLMLP_FOR_EACH_FUNCTION(X)                                                                 \
    X(FN_IDENTITY, identity, 1)                                                                    \
    X(FN_RELU, relu, 1)                                                                            \
    X(FN_LEAKY_RELU, leaky_relu, 2)                                                                \
    X(FN_ELU, elu, 2)                                                                              \
    X(FN_SELU, selu, 3)                                                                            \
    X(FN_CELU, celu, 2)                                                                            \
    X(FN_SIGMOID, sigmoid, 1)                                                                      \
    X(FN_TANH, tanh, 1)                                                                            \
    X(FN_GELU, gelu, 1)                                                                            \
    X(FN_GELU_TANH, gelu_tanh, 1)                                                                  \
    X(FN_SILU, silu, 1)                                                                            \
    X(FN_MISH, mish, 1)                                                                            \
    X(FN_SOFTPLUS, softplus, 1)                                                                    \
    X(FN_SOFTSIGN, softsign, 1)                                                                    \
    X(FN_HARD_SIGMOID, hard_sigmoid, 3)                                                            \
    X(FN_HARD_SWISH, hard_swish, 1)                                                                \
    X(FN_SIN, sin, 1)                                                                              \
    X(FN_COS, cos, 1)                                                                              \
    X(FN_TAN, tan, 1)                                                                              \
    X(FN_ASIN, asin, 1)                                                                            \
    X(FN_ACOS, acos, 1)                                                                            \
    X(FN_ATAN, atan, 1)                                                                            \
    X(FN_SINH, sinh, 1)                                                                            \
    X(FN_COSH, cosh, 1)                                                                            \
    X(FN_ASINH, asinh, 1)                                                                          \
    X(FN_ACOSH, acosh, 1)                                                                          \
    X(FN_ATANH, atanh, 1)                                                                          \
    X(FN_EXP, exp, 1)                                                                              \
    X(FN_LOG, log, 1)                                                                              \
    X(FN_SQRT, sqrt, 1)                                                                            \
    X(FN_ERF, erf, 1)                                                                              \
    X(FN_ERFC, erfc, 1)                                                                            \
    X(FN_ABS, abs, 1)                                                                              \
    X(FN_NEG, neg, 1)                                                                              \
    X(FN_SIGN, sign, 1)                                                                            \
    X(FN_FLOOR, floor, 1)                                                                          \
    X(FN_CEIL, ceil, 1)                                                                            \
    X(FN_ROUND, round, 1)                                                                          \
    X(FN_ROUND_FLOAT32, round_float32, 1)                                                          \
    X(FN_ROUND_FLOAT16, round_float16, 1)                                                          \
    X(FN_ROUND_BFLOAT16, round_bfloat16, 1)                                                        \
    X(FN_ADD, add, 2)                                                                              \
    X(FN_SUB, sub, 2)                                                                              \
    X(FN_MUL, mul, 2)                                                                              \
    X(FN_DIV, div, 2)                                                                              \
    X(FN_FMOD, fmod, 2)                                                                            \
    X(FN_POW, pow, 2)                                                                              \
    X(FN_MIN, min, 2)                                                                              \
    X(FN_MAX, max, 2)                                                                              \
    X(FN_AFFINE, affine, 3)                                                                        \
    /* Rounds x and clamps it to two integers, within +-255 and at most 255 apart. */              \
    X(FN_QUANTIZE, quantize, 3)                                                                    \
    X(FN_LESS, less, 2)                                                                            \
    X(FN_LESS_EQUAL, less_equal, 2)                                                                \
    X(FN_EQUAL, equal, 2)                                                                          \
    X(FN_WHERE, where, 3)

#define CLMLP_ENUMERATOR(enumerator, ...) enumerator,
typedef enum clmlp_function { CLMLP_FOR_EACH_FUNCTION(CLMLP_ENUMERATOR) FN_COUNT } clmlp_function;
#undef CLMLP_ENUMERATOR

typedef struct clmlp_function_info {
    const char *name;
    size_t arity;
    /* The float64 reference. `arity` selects the member. */
    union {
        double (*unary)(double);
        double (*binary)(double, double);
        double (*ternary)(double, double, double);
    } reference;
    /* The equivalent ONNX operator, or NULL, and the attributes that hold the arguments after the
     * first. */
    const char *onnx_op_type;
    struct {
        const char *name;
        float default_value;
    } attributes[CLMLP_MAX_ARITY - 1];
    clmlp_type_rule result_type_rule; /* TYPE_RULE_REAL by default */
} clmlp_function_info;

extern const clmlp_function_info clmlp_functions[FN_COUNT];

double clmlp_evaluate_function(clmlp_function function, const double *arguments);

/* Returns true if `function` rounds to the nearest value of a floating-point type. */
static inline bool clmlp_function_is_cast(clmlp_function function)
{
    return function >= FN_ROUND_FLOAT32 && function <= FN_ROUND_BFLOAT16;
}

#endif
