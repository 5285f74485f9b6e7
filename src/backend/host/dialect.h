/* Compiles cl/math/ as C with the compiler's vector types, as cl/common/common.cl does for OpenCL
 * C.
 *
 * Defines  FLOAT64 and VECTOR_BYTES. */
#ifndef CLMLP_BACKEND_HOST_DIALECT_H
#define CLMLP_BACKEND_HOST_DIALECT_H

#include "model/op_kinds.h"

#include <float.h>
#include <math.h>
#include <stdint.h>
#include <string.h>

#define PASTE(a, b) a##b
#define JOIN(a, b) PASTE(a, b)

/* With a sanitizer's checks, the unrolled kernels would take minutes to compile. */
#ifdef IS_SANITIZED
#define INLINE static inline
#define FOR_EACH_UNROLLED(index, count) for (uint index = 0; (index) < (count); (index)++)
#else
#define INLINE static inline __attribute__((always_inline))
#define FOR_EACH_UNROLLED(index, count)                                                            \
    _Pragma("GCC unroll 32") for (uint index = 0; (index) < (count); (index)++)
#endif

#if FLOAT64
#define UINT_OF_REAL_SIZE uint64_t
#define LIBM_NAME(name) name
#define LANES (VECTOR_BYTES / 8)
typedef double real;
#else
#define UINT_OF_REAL_SIZE uint32_t
#define LIBM_NAME(name) name##f
#define LANES (VECTOR_BYTES / 4)
typedef float real;
#endif

typedef unsigned uint;
typedef real vec __attribute__((vector_size(VECTOR_BYTES)));
typedef UINT_OF_REAL_SIZE bit_vec __attribute__((vector_size(VECTOR_BYTES)));
typedef __typeof__((vec){0} < (vec){0}) mask_vec;

enum { REDUCE_ARGMAX = REDUCE_RMS + 1 };

#define IS_NATIVE_CPU 1
#define M_1_PI_F ((float)M_1_PI)
#define M_SQRT2_F ((float)M_SQRT2)

#define CAST(type, scalar) ((type)(scalar))
#define AS_BITS(x) ((bit_vec)(x))
#define AS_VEC(bits) ((vec)(bits))
/* Subtracting 0 keeps the sign of -0. */
#define BROADCAST(scalar) ((real)(scalar) - (vec){0})
#define SIGN_BITS AS_BITS(BROADCAST(-0.0))

INLINE vec SELECT(mask_vec condition, vec if_true, vec if_false)
{
    return (vec)(((mask_vec)if_true & condition) | ((mask_vec)if_false & ~condition));
}

INLINE bool ANY(mask_vec condition)
{
    UINT_OF_REAL_SIZE result = 0;
    for (uint i = 0; i < LANES; i++)
        result |= (UINT_OF_REAL_SIZE)condition[i];
    return result != 0;
}

INLINE vec copy_sign(vec magnitude, vec sign)
{
    return AS_VEC((AS_BITS(magnitude) & ~SIGN_BITS) | (AS_BITS(sign) & SIGN_BITS));
}

/* The C library gives wrong values for a denormal that the processor treats as 0. */
INLINE vec flush_denormals(vec x)
{
    return SELECT(x == 0, AS_VEC(AS_BITS(x) & SIGN_BITS), x);
}

/* The compiler turns some of these loops into one instruction. The others call the C library. */
#define APPLY_TO_LANES(function, x) apply_unary(LIBM_NAME(function), flush_denormals(x))
INLINE vec apply_unary(real (*function)(real), vec x)
{
    for (uint i = 0; i < LANES; i++)
        x[i] = function(x[i]);
    return x;
}

INLINE vec apply_binary(real (*function)(real, real), vec x, vec y)
{
    for (uint i = 0; i < LANES; i++)
        x[i] = function(x[i], y[i]);
    return x;
}

#define fabs(x) AS_VEC(AS_BITS(x) & ~SIGN_BITS)
#define copysign copy_sign
#define fmod(x, y) apply_binary(LIBM_NAME(fmod), flush_denormals(x), flush_denormals(y))
#define pow(x, y) apply_binary(LIBM_NAME(pow), flush_denormals(x), y)
#define acos(x) APPLY_TO_LANES(acos, x)
#define acosh(x) APPLY_TO_LANES(acosh, x)
#define asin(x) APPLY_TO_LANES(asin, x)
#define asinh(x) APPLY_TO_LANES(asinh, x)
#define atan(x) APPLY_TO_LANES(atan, x)
#define atanh(x) APPLY_TO_LANES(atanh, x)
#define ceil(x) APPLY_TO_LANES(ceil, x)
#define cos(x) APPLY_TO_LANES(cos, x)
#define cosh(x) APPLY_TO_LANES(cosh, x)
#define erf(x) APPLY_TO_LANES(erf, x)
#define erfc(x) APPLY_TO_LANES(erfc, x)
#define floor(x) APPLY_TO_LANES(floor, x)
#define log(x) APPLY_TO_LANES(log, x)
#define log1p(x) APPLY_TO_LANES(log1p, x)
#define rint(x) APPLY_TO_LANES(rint, x)
#define sin(x) APPLY_TO_LANES(sin, x)
#define sinh(x) APPLY_TO_LANES(sinh, x)
#define sqrt(x) APPLY_TO_LANES(sqrt, x)

/* In the order of their dependencies. */
#include "cl/math/elementary.cl"

#include "cl/math/functions.cl"

#include "cl/math/grid.cl"

#include "cl/math/reduce.cl"

#endif
