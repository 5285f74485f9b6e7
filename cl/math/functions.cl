/* The pointwise functions of src/model/function.c. They use selects where max() would lose a NaN.
 * Follows elementary.cl. */

#define DEFINE_ALIAS(name, function) INLINE vec name(vec x) { return function(x); }

DEFINE_ALIAS(fn_sin, compute_sin)
DEFINE_ALIAS(fn_cos, compute_cos)
DEFINE_ALIAS(fn_exp, compute_exp)
DEFINE_ALIAS(fn_erf, compute_erf)
DEFINE_ALIAS(fn_erfc, erfc)
DEFINE_ALIAS(fn_abs, fabs)
DEFINE_ALIAS(fn_round, rint)
DEFINE_ALIAS(fn_asin, asin)
DEFINE_ALIAS(fn_acos, acos)
DEFINE_ALIAS(fn_atan, atan)
DEFINE_ALIAS(fn_sinh, sinh)
DEFINE_ALIAS(fn_cosh, cosh)
DEFINE_ALIAS(fn_asinh, asinh)
DEFINE_ALIAS(fn_acosh, acosh)
DEFINE_ALIAS(fn_atanh, atanh)
DEFINE_ALIAS(fn_log, log)
DEFINE_ALIAS(fn_sqrt, sqrt)
DEFINE_ALIAS(fn_floor, floor)
DEFINE_ALIAS(fn_ceil, ceil)

INLINE vec fn_identity(vec x)
{
    return x;
}

INLINE vec fn_relu(vec x)
{
    return SELECT(x < ZERO, ZERO, x);
}

INLINE vec fn_leaky_relu(vec x, vec slope)
{
    return SELECT(x < ZERO, slope * x, x);
}

INLINE vec fn_elu(vec x, vec alpha)
{
    return SELECT(x < ZERO, alpha * compute_expm1(x), x);
}

INLINE vec fn_selu(vec x, vec alpha, vec scale)
{
    return scale * fn_elu(x, alpha);
}

INLINE vec fn_celu(vec x, vec alpha)
{
    const vec x_over_alpha = x / alpha;
    return SELECT(x < ZERO, alpha * SELECT(x_over_alpha > ONE, compute_exp(x_over_alpha) - ONE, compute_expm1(x_over_alpha)), x);
}

INLINE vec fn_sigmoid(vec x)
{
    return ONE / (ONE + compute_exp(-x));
}

INLINE vec fn_tanh(vec x)
{
    return compute_tanh(x);
}

INLINE vec fn_gelu(vec x)
{
    return x * compute_normal_cdf(x);
}

/* (1 + tanh(u)) / 2 is sigmoid(2 u), with u = sqrt(2 / pi) (x + 0.044715 x^3). */
INLINE vec fn_gelu_tanh(vec x)
{
    return x / (ONE + compute_exp(x * (x * x * CONSTANT(-0.0713548162726002) -
                                       CONSTANT(1.5957691216057307))));
}

INLINE vec fn_silu(vec x)
{
    return x / (ONE + compute_exp(-x));
}

INLINE vec fn_softplus(vec x)
{
    return fn_relu(x) + compute_log1p(compute_exp(-fabs(x)));
}

/* tanh(log(u)) is (u^2 - 1) / (u^2 + 1), with u = 1 + e^x. */
INLINE vec fn_mish(vec x)
{
    const vec exp_x = compute_exp(SELECT(x > CONSTANT(20.0), CONSTANT(20.0), x));
    const vec numerator = exp_x * (exp_x + TWO);
    return x * (numerator / (numerator + TWO));
}

INLINE vec fn_softsign(vec x)
{
    return x / (ONE + fabs(x));
}

INLINE vec fn_affine(vec x, vec scale, vec shift)
{
    return x * scale + shift;
}

INLINE vec fn_hard_sigmoid(vec x, vec scale, vec shift)
{
    return clamp_preserving_nan(fn_affine(x, scale, shift), 0.0f, 1.0f);
}

INLINE vec fn_hard_swish(vec x)
{
    return x * fn_hard_sigmoid(x, CONSTANT(0.16666666666666667), CONSTANT(0.5));
}

/* PoCL 3.1's tan() is wrong for a tiny angle when another lane has a huge one. */
INLINE vec fn_tan(vec x)
{
    return compute_sin(x) / compute_cos(x);
}

/* For eight doubles, PoCL 3.1's pow() and fmod() let a huge value corrupt another lane. */
#if FLOAT64 && LANES == 8 && defined(__OPENCL_VERSION__)
#define CALL_ON_HALVES(function, a, b) (vec)(function(a.lo, b.lo), function(a.hi, b.hi))
#else
#define CALL_ON_HALVES(function, a, b) function(a, b)
#endif

INLINE vec fn_pow(vec x, vec exponent)
{
    return CALL_ON_HALVES(pow, x, exponent);
}

INLINE vec fn_fmod(vec x, vec divisor)
{
    return CALL_ON_HALVES(fmod, x, divisor);
}

INLINE vec fn_neg(vec x)
{
    return -x;
}

INLINE vec fn_sign(vec x)
{
    return SELECT(x > ZERO, ONE, SELECT(x < ZERO, -ONE, x));
}

INLINE vec fn_round_float32(vec x)
{
#if FLOAT64
    return round_to_type(x, 23u, FLT_MIN, FLT_MAX);
#else
    return x;
#endif
}

INLINE vec fn_round_float16(vec x)
{
    return round_to_type(x, 10u, 6.103515625e-05f, 65504.0f);
}

INLINE vec fn_round_bfloat16(vec x)
{
    return round_to_type(x, 7u, FLT_MIN, 3.3895314e+38f);
}

INLINE vec fn_add(vec a, vec b)
{
    return a + b;
}

INLINE vec fn_sub(vec a, vec b)
{
    return a - b;
}

INLINE vec fn_mul(vec a, vec b)
{
    return a * b;
}

INLINE vec fn_div(vec a, vec b)
{
    return a / b;
}

INLINE vec fn_min(vec a, vec b)
{
    return SELECT(OR(a < b, IS_NAN(a)), a, b);
}

INLINE vec fn_max(vec a, vec b)
{
    return SELECT(OR(a > b, IS_NAN(a)), a, b);
}

/* Adding the bias leaves no bits for a fraction. SSE2 has no instruction for rint(). */
INLINE vec fn_quantize(vec x, vec low, vec high)
{
    x = SELECT(x < low, low, x);
    PRECISE const vec rounded = SELECT(x > high, high, x) + ROUNDING_BIAS - ROUNDING_BIAS;
    return rounded;
}

INLINE vec fn_less(vec a, vec b)
{
    return SELECT(a < b, ONE, ZERO);
}

INLINE vec fn_less_equal(vec a, vec b)
{
    return SELECT(a <= b, ONE, ZERO);
}

INLINE vec fn_equal(vec a, vec b)
{
    return SELECT(a == b, ONE, ZERO);
}

INLINE vec fn_where(vec condition, vec a, vec b)
{
    return SELECT(condition != ZERO, a, b);
}
