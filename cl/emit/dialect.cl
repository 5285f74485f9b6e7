/* The dialect of cl/math/ for scalars, in each language that emit writes. The macros are expanded
 * when clmlp is built, and users read the result, so they have only the parentheses that it needs.
 *
 * Defines  FLOAT64, and one of IS_OPENCL, IS_C, IS_CUDA, IS_GLSL and IS_HLSL.
 */
#define IS_EMITTED 1
#define IS_SHADER (IS_GLSL || IS_HLSL)
#define IS_NATIVE_CPU IS_C
#define LANES 1

#define PASTE(a, b) a##b
#define JOIN(a, b) PASTE(a, b)
/* Gives CONSTANT the same suffix as the other literals. */
#define F f

#if FLOAT64
#define real double
#define SCALAR_NAME(name) name
#else
#define real float
#define SCALAR_NAME(name) name##f
#endif
#define vec real

#define SELECT(condition, if_true, if_false) (condition ? if_true : if_false)
#define SELECT_UNLIKELY SELECT
#define BROADCAST(scalar) scalar
#define OR(a, b) a || b

#define FLT_MIN 1.17549435e-38f
#define FLT_MAX 3.40282346e+38f
#define DBL_MAX 1.7976931348623157e+308
#define M_1_PI_F 0.318309886f
#define M_SQRT2_F 1.41421356f
#define M_SQRT1_2 0.70710678118654752

#if IS_OPENCL

#define INLINE static inline
#if FLOAT64
#define UINT_OF_REAL_SIZE ulong
#else
#define UINT_OF_REAL_SIZE uint
#endif
#define AS_VEC JOIN(as_, real)
#define AS_BITS JOIN(as_, UINT_OF_REAL_SIZE)

#elif IS_C

#define INLINE static inline
#define bool int
#define uint uint32_t
#if FLOAT64
#define UINT_OF_REAL_SIZE uint64_t
#else
#define UINT_OF_REAL_SIZE uint32_t
#endif
#define AS_VEC from_bits
#define AS_BITS to_bits

INLINE real from_bits(UINT_OF_REAL_SIZE bits)
{
    union { UINT_OF_REAL_SIZE bits; real value; } both = {bits};
    return both.value;
}

INLINE UINT_OF_REAL_SIZE to_bits(real value)
{
    union { real value; UINT_OF_REAL_SIZE bits; } both = {value};
    return both.bits;
}

#elif IS_CUDA

/* NVRTC has no headers, and so no <stdint.h> or INFINITY. */
#define INLINE static __device__ inline
#define uint unsigned
#define INFINITY (1.0f / 0.0f)
#define NAN (0.0f / 0.0f)
#if FLOAT64
#define UINT_OF_REAL_SIZE unsigned long long
#define AS_VEC(bits) __longlong_as_double((long long)(bits))
#define AS_BITS(x) (unsigned long long)__double_as_longlong(x)
#else
#define UINT_OF_REAL_SIZE unsigned
#define AS_VEC __uint_as_float
#define AS_BITS __float_as_uint
#endif

#elif IS_GLSL

/* GLSL ES needs a constant initialiser for a const variable. */
#define const
#define AS_VEC uintBitsToFloat
#define AS_BITS floatBitsToUint
#define rint roundEven

#else

#define AS_VEC asfloat
#define AS_BITS asuint
#define rint round

#endif

#if IS_SHADER

#define INLINE
#define UINT_OF_REAL_SIZE uint
#define CAST(type, scalar) type(scalar)
#define PRECISE precise
#define INFINITY AS_VEC(0x7f800000u)
#define NAN AS_VEC(0x7fc00000u)
/* A shader compiler may assume that x != x is false. */
#define IS_NAN(x) (AS_BITS(x) & 0x7fffffffu) > 0x7f800000u
#define fabs abs

#else

#define CAST(type, scalar) (type)(scalar)
#define PRECISE
#define IS_NAN(x) x != x

#endif

#if IS_C || IS_CUDA
#define acos SCALAR_NAME(acos)
#define acosh SCALAR_NAME(acosh)
#define asin SCALAR_NAME(asin)
#define asinh SCALAR_NAME(asinh)
#define atan SCALAR_NAME(atan)
#define atanh SCALAR_NAME(atanh)
#define ceil SCALAR_NAME(ceil)
#define copysign SCALAR_NAME(copysign)
#define cos SCALAR_NAME(cos)
#define cosh SCALAR_NAME(cosh)
#define erfc SCALAR_NAME(erfc)
#define fabs SCALAR_NAME(fabs)
#define floor SCALAR_NAME(floor)
#define fmod SCALAR_NAME(fmod)
#define log SCALAR_NAME(log)
#define pow SCALAR_NAME(pow)
#define rint SCALAR_NAME(rint)
#define sin SCALAR_NAME(sin)
#define sinh SCALAR_NAME(sinh)
#define sqrt SCALAR_NAME(sqrt)
#elif IS_SHADER
/* These are in shader_math.cl. */
#define acos compute_acos
#define acosh compute_acosh
#define asin compute_asin
#define asinh compute_asinh
#define atan compute_atan
#define atanh compute_atanh
#define copysign copy_sign
#define cosh compute_cosh
#define erfc compute_erfc
#define fmod compute_fmod
#define pow compute_pow
#define sinh compute_sinh
#endif
