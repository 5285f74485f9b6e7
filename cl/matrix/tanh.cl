/* Replaces fn_tanh with one that uses a GPU's special-function units, because beside matrix
 * instructions an activation is half of a narrow network's time. Follows functions.cl and a vendor's
 * file. The error is within 3e-7 of the result.
 */
#if IS_MATRIX_UNIT_EMULATED
#define approximate_exp2 exp2
#define approximate_reciprocal(x) (1.0f / (x))
#elif !defined(HAS_APPROXIMATE_EXP2_AND_RECIPROCAL)
#define approximate_exp2 native_exp2
#define approximate_reciprocal native_recip
#endif

/* Near 0 the exponential form would lose its relative accuracy. */
INLINE float approximate_tanh(float x)
{
    const float magnitude = fabs(x), square = x * x;
    const float p = ((square * 0.0164373722f - 0.0526717082f) * square + 0.133207232f) * square - 0.333329469f;
    const float reciprocal = approximate_reciprocal(approximate_exp2(magnitude * (2.0f * M_LOG2E_F)) + 1.0f);
    const float result = select(1.0f - 2.0f * reciprocal, p * square * magnitude + magnitude, magnitude < 0.55f);
    return as_float(as_uint(result) | (as_uint(x) & 0x80000000u));
}

#define fn_tanh(v) APPLY_TO_ELEMENTS(approximate_tanh, v)
