#include "passes/derivatives.h"

#include <math.h>

static clmlp_operand build_or_fold_map(clmlp_builder *b, clmlp_function function,
                                       const clmlp_operand *operands)
{
    double scalars[CLMLP_MAX_ARITY] = {0};
    for (size_t k = 0; k < clmlp_functions[function].arity; k++) {
        if (operands[k].kind != OPERAND_SCALAR)
            return clmlp_build_map(b, function, operands);
        scalars[k] = operands[k].scalar;
    }
    return clmlp_make_scalar(clmlp_evaluate_function(function, scalars));
}

#define MAP(name, ...)                                                                             \
    build_or_fold_map(b, FN_##name, (clmlp_operand[CLMLP_MAX_ARITY]){__VA_ARGS__})
#define SCALAR clmlp_make_scalar

static clmlp_operand build_square(clmlp_builder *b, clmlp_operand x)
{
    return MAP(MUL, x, x);
}

static clmlp_operand build_one_minus(clmlp_builder *b, clmlp_operand x)
{
    return MAP(SUB, SCALAR(1), x);
}

static clmlp_operand build_gaussian(clmlp_builder *b, clmlp_operand x, double exponent_scale,
                                    double amplitude)
{
    return MAP(MUL, MAP(EXP, MAP(MUL, build_square(b, x), SCALAR(-exponent_scale))),
               SCALAR(amplitude));
}

static clmlp_operand build_gelu_derivative(clmlp_builder *b, clmlp_operand x)
{
    clmlp_operand normal_cdf =
        MAP(AFFINE, MAP(ERF, MAP(MUL, x, SCALAR(M_SQRT1_2))), SCALAR(0.5), SCALAR(0.5));
    return MAP(AFFINE, x, build_gaussian(b, x, 0.5, M_2_SQRTPI * M_SQRT1_2 / 2), normal_cdf);
}

/* Clamps x to where the derivative is already constant, so that the cube cannot overflow. */
static clmlp_operand build_gelu_tanh_derivative(clmlp_builder *b, clmlp_operand x)
{
    const double linear_coefficient = M_2_SQRTPI * M_SQRT2;
    const double cubic_coefficient = 0.044715 * linear_coefficient;
    x = MAP(MIN, MAP(MAX, x, SCALAR(-20)), SCALAR(20));
    clmlp_operand squared = build_square(b, x);
    clmlp_operand gate = MAP(
        SIGMOID,
        MAP(MUL, x, MAP(AFFINE, squared, SCALAR(cubic_coefficient), SCALAR(linear_coefficient))));
    clmlp_operand x_times_logit_derivative = MAP(
        MUL, x, MAP(AFFINE, squared, SCALAR(3 * cubic_coefficient), SCALAR(linear_coefficient)));
    return MAP(AFFINE, MAP(MUL, gate, build_one_minus(b, gate)), x_times_logit_derivative, gate);
}

static clmlp_operand build_silu_derivative(clmlp_builder *b, clmlp_operand x, clmlp_operand y)
{
    clmlp_operand gate = MAP(SIGMOID, x);
    return MAP(AFFINE, y, build_one_minus(b, gate), gate);
}

static clmlp_operand build_mish_derivative(clmlp_builder *b, clmlp_operand x)
{
    clmlp_operand gate = MAP(TANH, MAP(SOFTPLUS, x));
    return MAP(AFFINE, MAP(SILU, x), build_one_minus(b, build_square(b, gate)), gate);
}

/* At a tie, two values each get half of the gradient, as in torch.maximum. A value tied with a
 * constant gets all of it, as in torch.clamp. */
static clmlp_derivative build_min_max_derivative(clmlp_builder *b, bool is_max,
                                                 clmlp_operand operand, clmlp_operand other_operand)
{
    clmlp_operand mask =
        is_max ? MAP(LESS_EQUAL, other_operand, operand) : MAP(LESS_EQUAL, operand, other_operand);
    return (clmlp_derivative){
        clmlp_is_op_result(other_operand)
            ? MAP(AFFINE, MAP(EQUAL, operand, other_operand), SCALAR(-0.5), SCALAR(1))
            : SCALAR(1),
        mask};
}

#define SCALE_BY(factor) ((clmlp_derivative){factor, SCALAR(1)})
#define MASK_BY(mask) ((clmlp_derivative){SCALAR(1), mask})

clmlp_derivative clmlp_build_derivative(clmlp_builder *b, size_t op_index, size_t operand_index)
{
    /* A copy, because building may reallocate model->ops. */
    const clmlp_op op = b->model->ops[op_index];
    const clmlp_operand x = op.operands[0];
    const clmlp_operand second_operand = op.operands[1];
    const clmlp_operand third_operand = op.operands[2];
    const clmlp_operand y = clmlp_make_op_result_operand(op_index);
    switch (op.function) {
    case FN_IDENTITY:
    case FN_ROUND_FLOAT32: /* as in PyTorch, the gradient passes through a cast */
    case FN_ROUND_FLOAT16:
    case FN_ROUND_BFLOAT16:
    case FN_ADD:
        return SCALE_BY(SCALAR(1));
    case FN_RELU:
        return MASK_BY(y);
    case FN_LEAKY_RELU:
        return SCALE_BY(operand_index
                            ? MAP(SUB, x, MAP(RELU, x))
                            : MAP(WHERE, MAP(LESS, SCALAR(0), x), SCALAR(1), second_operand));
    case FN_ELU:
        return SCALE_BY(
            MAP(WHERE, MAP(LESS, SCALAR(0), x), SCALAR(1), MAP(ADD, y, second_operand)));
    case FN_SELU:
        return SCALE_BY(MAP(WHERE, MAP(LESS, SCALAR(0), x), third_operand,
                            MAP(ADD, y, MAP(MUL, second_operand, third_operand))));
    case FN_CELU:
        return SCALE_BY(MAP(WHERE, MAP(LESS, SCALAR(0), x), SCALAR(1),
                            MAP(AFFINE, y, MAP(DIV, SCALAR(1), second_operand), SCALAR(1))));
    case FN_SIGMOID:
        return SCALE_BY(MAP(MUL, y, build_one_minus(b, y)));
    case FN_TANH:
        return SCALE_BY(build_one_minus(b, build_square(b, y)));
    case FN_GELU:
        return SCALE_BY(build_gelu_derivative(b, x));
    case FN_GELU_TANH:
        return SCALE_BY(build_gelu_tanh_derivative(b, x));
    case FN_SILU:
        return SCALE_BY(build_silu_derivative(b, x, y));
    case FN_MISH:
        return SCALE_BY(build_mish_derivative(b, x));
    case FN_SOFTPLUS:
        return SCALE_BY(MAP(SIGMOID, x));
    case FN_SOFTSIGN:
        return SCALE_BY(build_square(b, MAP(DIV, SCALAR(1), MAP(ADD, MAP(ABS, x), SCALAR(1)))));
    case FN_HARD_SIGMOID:
        return (clmlp_derivative){second_operand, MAP(MUL, y, MAP(LESS, y, SCALAR(1)))};
    case FN_HARD_SWISH:
        return (clmlp_derivative){MAP(WHERE, MAP(LESS, x, SCALAR(3)),
                                      MAP(AFFINE, x, SCALAR(1.0 / 3), SCALAR(0.5)), SCALAR(1)),
                                  MAP(LESS, SCALAR(-3), x)};
    case FN_SIN:
        return SCALE_BY(MAP(COS, x));
    case FN_COS:
        return SCALE_BY(MAP(NEG, MAP(SIN, x)));
    case FN_TAN:
        return SCALE_BY(MAP(AFFINE, y, y, SCALAR(1)));
    case FN_ASIN:
    case FN_ACOS:
        return SCALE_BY(MAP(DIV, SCALAR(op.function == FN_ASIN ? 1 : -1),
                            MAP(SQRT, build_one_minus(b, build_square(b, x)))));
    case FN_ATAN:
        return SCALE_BY(MAP(DIV, SCALAR(1), MAP(AFFINE, x, x, SCALAR(1))));
    case FN_SINH:
        return SCALE_BY(MAP(COSH, x));
    case FN_COSH:
        return SCALE_BY(MAP(SINH, x));
    case FN_ASINH:
    case FN_ACOSH:
        return SCALE_BY(
            MAP(DIV, SCALAR(1),
                MAP(SQRT, MAP(AFFINE, x, x, SCALAR(op.function == FN_ASINH ? 1 : -1)))));
    case FN_ATANH:
        return SCALE_BY(MAP(DIV, SCALAR(1), build_one_minus(b, build_square(b, x))));
    case FN_EXP:
        return SCALE_BY(y);
    case FN_LOG:
        return SCALE_BY(MAP(DIV, SCALAR(1), x));
    case FN_SQRT:
        /* A norm's derivative at 0 is 0. Dividing by infinity keeps higher derivatives finite. */
        return SCALE_BY(
            MAP(DIV, SCALAR(0.5),
                clmlp_match_sum_of_squares(b->model, x) ? MAP(WHERE, y, y, SCALAR(INFINITY)) : y));
    case FN_ERF:
        return SCALE_BY(build_gaussian(b, x, 1, M_2_SQRTPI));
    case FN_ERFC:
        return SCALE_BY(build_gaussian(b, x, 1, -M_2_SQRTPI));
    case FN_FMOD:
        return SCALE_BY(operand_index ? MAP(ROUND, MAP(DIV, MAP(SUB, y, x), second_operand))
                                      : SCALAR(1));
    case FN_ABS:
        return SCALE_BY(MAP(SIGN, x));
    case FN_NEG:
        return SCALE_BY(SCALAR(-1));
    case FN_SUB:
        return SCALE_BY(SCALAR(operand_index ? -1 : 1));
    case FN_MUL:
    case FN_AFFINE:
        return SCALE_BY(operand_index == 2 ? SCALAR(1) : op.operands[!operand_index]);
    case FN_DIV:
        return SCALE_BY(operand_index ? MAP(NEG, MAP(DIV, y, second_operand))
                                      : MAP(DIV, SCALAR(1), second_operand));
    case FN_POW:
        if (operand_index)
            return SCALE_BY(MAP(MUL, y, MAP(LOG, MAP(WHERE, x, x, SCALAR(1)))));
        return (clmlp_derivative){
            MAP(MUL, second_operand, MAP(POW, x, MAP(SUB, second_operand, SCALAR(1)))),
            second_operand};
    case FN_MIN:
    case FN_MAX:
        return build_min_max_derivative(b, op.function == FN_MAX, op.operands[operand_index],
                                        op.operands[!operand_index]);
    case FN_WHERE:
        return MASK_BY(operand_index == 0   ? SCALAR(0)
                       : operand_index == 1 ? x
                                            : MAP(EQUAL, x, SCALAR(0)));
    case FN_SIGN:
    case FN_FLOOR:
    case FN_CEIL:
    case FN_ROUND:
    case FN_QUANTIZE:
    case FN_LESS:
    case FN_LESS_EQUAL:
    case FN_EQUAL:
    case FN_COUNT:
        break;
    }
    return MASK_BY(SCALAR(0));
}
