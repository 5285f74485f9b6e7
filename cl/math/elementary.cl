/* Elementary functions for the activations, all of which propagate NaN. Follows common.cl.
 *
 * The files of this directory are also compiled as C, whose vectors have no conditional operator,
 * logical operators or casts from scalars. They use SELECT, OR and BROADCAST instead. What emit uses
 * is also compiled as GLSL ES, so it has no pointers, hexadecimal floats or implicit conversions, and
 * uses CAST. PRECISE stops a shader compiler from reassociating a value's arithmetic.
 *
 * They are inlined approximations, because a driver's built-in function can cost more than the
 * matrix product before it. In float64 the less common ones are the driver's.
 */

#ifndef IS_EMITTED
#define PRECISE
#define IS_NAN(x) ((x) != (x))
#define OR(a, b) ((a) | (b))
#define SELECT_UNLIKELY(condition, if_true, if_false) (ANY(condition) ? SELECT(condition, if_true, if_false) : (if_false))
#endif

/* clamp() would lose a NaN. */
INLINE vec clamp_preserving_nan(vec x, real low, real high)
{
    x = SELECT(x < low, BROADCAST(low), x);
    return SELECT(x > high, BROADCAST(high), x);
}

#if FLOAT64
#define CONSTANT(literal) BROADCAST(literal)
#define FRACTION_BITS 52u
#define EXPONENT_BIAS 1023.0
#define ROUNDING_BIAS 6755399441055744.0
#define MIN_EXP_ARGUMENT (-708.3)
#define MAX_EXP_ARGUMENT 710.0
#else
#define CONSTANT(literal) BROADCAST(JOIN(literal, F))
#define FRACTION_BITS 23u
#define EXPONENT_BIAS 127.0f
/* Adding 1.5 * 2^FRACTION_BITS rounds to an integer, which is left in the low bits. */
#define ROUNDING_BIAS 12582912.0f
#define MIN_EXP_ARGUMENT (-87.5f)
#define MAX_EXP_ARGUMENT 89.0f
#endif
#define ZERO CONSTANT(0.0)
#define ONE CONSTANT(1.0)
#define TWO CONSTANT(2.0)

/* Rounds to the nearest value of a type with fewer fraction bits than `real`, with ties to even. */
INLINE vec round_to_type(vec x, const uint fraction_bits, real min_normal, real max_finite)
{
    const uint shift = FRACTION_BITS - fraction_bits;
    const UINT_OF_REAL_SIZE half_ulp = CAST(UINT_OF_REAL_SIZE, 1) << (shift - 1u);
    const vec magnitude = fabs(x);
    const vec normal = AS_VEC((AS_BITS(magnitude) + (AS_BITS(magnitude) >> shift & 1u) + (half_ulp - 1u)) >> shift << shift);
    /* The last bit of this bias has the value of the type's smallest denormal. */
    const real denormal_bias = min_normal * CAST(real, 2u * half_ulp);
    PRECISE const vec rounded = SELECT(magnitude < min_normal, (magnitude + denormal_bias) - denormal_bias, normal);
    return SELECT(IS_NAN(x), x, copysign(SELECT(rounded > max_finite, BROADCAST(INFINITY), rounded), x));
}

/* Returns n + bias, where n is the integer nearest to x / ln 2. */
INLINE vec round_exponent(vec x, real bias)
{
    PRECISE const vec rounded = x * CONSTANT(1.4426950408889634) + bias;
    return rounded;
}

/* Returns e^x / 2^n - 1, given the result of round_exponent. */
INLINE vec compute_reduced_expm1(vec x, vec rounded, real bias)
{
    PRECISE const vec n = rounded - bias;
    /* ln 2 in two parts: n times the first is exact. */
    PRECISE vec r = x - n * CONSTANT(0.693145751953125);
    r = r - n * CONSTANT(1.4286068203094173e-06);
#if FLOAT64
    const vec square = r * r;
    vec even = square * (1.0 / 479001600) + 1.0 / 3628800;
    vec odd = square * (1.0 / 6227020800) + 1.0 / 39916800;
    even = ((even * square + 1.0 / 40320) * square + 1.0 / 720) * square + 1.0 / 24;
    odd = ((odd * square + 1.0 / 362880) * square + 1.0 / 5040) * square + 1.0 / 120;
    const vec p = (odd * square + 1.0 / 6) * r + (even * square + 0.5);
#else
    vec p = r * 0.00138825099f + 0.00836658034f;
    p = p * r + 0.0416672018f;
    p = p * r + 0.166665432f;
    p = p * r + 0.499999981f;
#endif
    return p * (r * r) + r;
}

/* Halving the scale keeps it finite at both ends of the range. Results near the denormals become 0. */
INLINE vec compute_exp(vec x)
{
    const real bias = ROUNDING_BIAS + (EXPONENT_BIAS - 1.0f);
    const vec clamped = clamp_preserving_nan(x, MIN_EXP_ARGUMENT, MAX_EXP_ARGUMENT);
    const vec rounded = round_exponent(clamped, bias);
    const vec half_scale = AS_VEC(AS_BITS(rounded) << FRACTION_BITS);
    return (compute_reduced_expm1(clamped, rounded, bias) * TWO + TWO) * half_scale;
}

/* For x up to 88. */
INLINE vec compute_expm1(vec x)
{
    const real bias = ROUNDING_BIAS + EXPONENT_BIAS;
    const vec clamped = SELECT(x < -CONSTANT(40.0), -CONSTANT(40.0), x);
    const vec rounded = round_exponent(clamped, bias);
    const vec scale = AS_VEC(AS_BITS(rounded) << FRACTION_BITS);
    return compute_reduced_expm1(clamped, rounded, bias) * scale + (scale - ONE);
}

#if FLOAT64

#define compute_log1p log1p
#define compute_erf erf
#define compute_sin sin
#define compute_cos cos

INLINE vec compute_tanh(vec x)
{
    const vec expm1_value = compute_expm1(-2.0 * fabs(x));
    return copysign(expm1_value / (expm1_value + 2.0), x);
}

INLINE vec compute_normal_cdf(vec x)
{
    return 0.5 + 0.5 * erf(M_SQRT1_2 * x);
}

#else

/* p / q is tanh(x / 2). Doubling the angle squares the distance from 1, and with it the error, so
 * short polynomials are enough. With IEEE division, fused products or not, the result is 1 at the
 * limit and never more before it. Where division is less exact, the result is clamped. */
INLINE vec compute_tanh(vec x)
{
    const vec clamped = clamp_preserving_nan(x, -7.9609375f, 7.9609375f), square = clamped * clamped;
    const vec p_over_x = (square + 485.3332f) * square + 17929.57f, p = p_over_x * clamped;
    const vec q = (square * 33.10619f + 3958.9017f) * square + 35859.14f;
    const vec sum_of_squares = p * p + q * q;
#if IS_NATIVE_CPU
    return (q + q) * p / sum_of_squares;
#else
    return clamp_preserving_nan((q + q) * (p_over_x * x) / sum_of_squares, -1.0f, 1.0f);
#endif
}

/* For 0 <= u <= 1. */
INLINE vec compute_log1p(vec u)
{
    vec p = u * 0.00523268789f - 0.0295052132f;
    p = p * u + 0.0782259103f;
    p = p * u - 0.136632423f;
    p = p * u + 0.191060051f;
    p = p * u - 0.248429818f;
    p = p * u + 0.333190968f;
    p = p * u - 0.499994931f;
    p = p * u + 0.99999997f;
    return p * u;
}

/* The integral of the normal density from 0 to x. Past the limit it grows until it is clamped. */
INLINE vec integrate_normal_density(vec x)
{
    vec square = x * x;
    square = SELECT(square > 28.125f, BROADCAST(28.125f), square);
    vec p = square * 5.04993345e-06f + 0.000144068897f;
    p = p * square + 0.00446328869f;
    p = p * square + 0.0320401317f;
    p = p * square + 0.39894226f;
    vec q = square * -1.9337878e-09f + 7.49478603e-07f;
    q = q * square + 6.17721016e-05f;
    q = q * square + 0.00172071042f;
    q = q * square + 0.0273516905f;
    q = q * square + 0.246979118f;
    return clamp_preserving_nan(x * p / (q * square + 1.0f), -0.5f, 0.5f);
}

INLINE vec compute_erf(vec x)
{
    return 2.0f * integrate_normal_density(x * M_SQRT2_F);
}

INLINE vec compute_normal_cdf(vec x)
{
    return 0.5f + integrate_normal_density(x);
}

/* For smaller angles, multiples of pi's leading parts are exact. */
#define IS_LARGE_ANGLE(x) (fabs(x) > 8192.0f)

/* sin(x + phase * pi), for a phase of 0 or 1/2. */
INLINE vec compute_sin_cody_waite(vec x, float phase)
{
    PRECISE const vec rounded = (x * M_1_PI_F + phase) + ROUNDING_BIAS;
    PRECISE const vec n = (rounded - ROUNDING_BIAS) - phase;
    PRECISE vec r = x - n * 3.140625f;
    r = r - n * 0.0009675026f;
    r = r - n * 1.5099067e-07f;
    r = r - n * 5.126688e-12f;
    const vec square = r * r;
    vec p = square * 2.60605977e-06f - 0.000198099103f;
    p = p * square + 0.00833307329f;
    p = p * square - 0.1666666f;
    return AS_VEC(AS_BITS(p * (square * r) + r) ^ (AS_BITS(rounded) << 31));
}

/* Chosen lane by lane, so that one row's huge angle does not change another's rounding. */
INLINE vec compute_sin(vec x)
{
    const vec y = compute_sin_cody_waite(x, 0.0f);
    return SELECT_UNLIKELY(IS_LARGE_ANGLE(x), sin(x), y);
}

INLINE vec compute_cos(vec x)
{
    const vec y = compute_sin_cody_waite(x, 0.5f);
    return SELECT_UNLIKELY(IS_LARGE_ANGLE(x), cos(x), y);
}

#endif
