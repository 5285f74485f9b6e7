/* The functions of C's library that GLSL or HLSL lacks, approximates coarsely, or leaves undefined for
 * some arguments. Follows elementary.cl. */

#define HALF_PI 1.57079633f
#define LN_2 0.693147181f
/* Beyond this, x^2 + 1 rounds to x^2, which may overflow. */
#define MAX_HYPERBOLIC_ARGUMENT 1e9f

INLINE float atan(float x)
{
    const float magnitude = fabs(x);
    const float reduced = magnitude > 1.0f ? 1.0f / magnitude : magnitude, square = reduced * reduced;
    float p = square * 0.0028340642f - 0.01600503f;
    p = p * square + 0.042587608f;
    p = p * square - 0.07495446f;
    p = p * square + 0.10636754f;
    p = p * square - 0.14202571f;
    p = p * square + 0.19992484f;
    p = p * square - 0.33333066f;
    p = p * square * reduced + reduced;
    return copysign(magnitude > 1.0f ? HALF_PI - p : p, x);
}

INLINE float asin(float x)
{
    return atan(x / sqrt((1.0f - x) * (1.0f + x)));
}

INLINE float acos(float x)
{
    return 2.0f * atan(sqrt((1.0f - x) / (1.0f + x)));
}

/* e^x overflows before cosh(x) does, so its square root is computed. */
INLINE float cosh(float x)
{
    const float root = compute_exp(0.5f * fabs(x));
    PRECISE const float y = 0.5f * root * root + 0.5f / (root * root);
    return y;
}

INLINE float sinh(float x)
{
    const float expm1_value = compute_expm1(fabs(x));
    return copysign(fabs(x) > 20.0f ? cosh(x) : 0.5f * (expm1_value + expm1_value / (expm1_value + 1.0f)), x);
}

INLINE float asinh(float x)
{
    const float magnitude = fabs(x);
    return copysign(magnitude > MAX_HYPERBOLIC_ARGUMENT ? log(magnitude) + LN_2 : log(magnitude + sqrt(x * x + 1.0f)), x);
}

INLINE float acosh(float x)
{
    return x < 1.0f ? NAN : x > MAX_HYPERBOLIC_ARGUMENT ? log(x) + LN_2 : log(x + sqrt((x - 1.0f) * (x + 1.0f)));
}

INLINE float atanh(float x)
{
    return 0.5f * log((1.0f + x) / (1.0f - x));
}

/* t p(t) is erfc(|x|) e^(x^2), for |x| up to 10, where erfc underflows. */
INLINE float erfc(float x)
{
    const float t = 2.0f / (2.0f + fabs(x));
    float p = t * 0.013534649f - 0.12961406f;
    p = p * t + 0.44281113f;
    p = p * t - 0.6870458f;
    p = p * t + 0.4341519f;
    p = p * t - 0.10452848f;
    p = p * t + 0.22744551f;
    p = p * t + 0.23828822f;
    p = p * t + 0.28289402f;
    p = p * t + 0.2820629f;
    const float tail = t * p * compute_exp(-x * x);
    return x < 0.0f ? 2.0f - tail : tail;
}

INLINE float pow(float x, float exponent)
{
    if (exponent == 0.0f || x == 1.0f)
        return 1.0f;
    const bool is_integer = floor(exponent) == exponent;
    const bool is_odd = is_integer && floor(0.5f * exponent) != 0.5f * exponent;
    if (IS_NAN(x) || IS_NAN(exponent) || (x < 0.0f && x > -INFINITY && !is_integer))
        return NAN;
    const float power_of_zero = exponent > 0.0f ? 0.0f : INFINITY;
    const float magnitude = x == -1.0f ? 1.0f : x == 0.0f ? power_of_zero : exp2(exponent * log2(fabs(x)));
    return is_odd ? copysign(magnitude, x) : magnitude;
}

/* Each iteration subtracts the divisor times a power of two, exactly, and at least halves the rest. */
INLINE float fmod(float x, float divisor)
{
    if (IS_NAN(x) || IS_NAN(divisor) || fabs(x) > FLT_MAX || fabs(divisor) < FLT_MIN)
        return NAN;
    PRECISE float rest = fabs(x);
    while (rest >= fabs(divisor)) {
        const float multiple = AS_VEC((AS_BITS(rest) & 0x7f800000u) | (AS_BITS(divisor) & 0x007fffffu));
        rest -= multiple > rest ? 0.5f * multiple : multiple;
    }
    return copysign(rest, x);
}
