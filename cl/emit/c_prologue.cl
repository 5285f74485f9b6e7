#include <math.h>
#include <stdint.h>

#if defined(__FAST_MATH__) || defined(_M_FP_FAST)
#error "$name needs IEEE arithmetic: compile it without -ffast-math, -Ofast or /fp:fast"
#endif

/* Vectorise on 64-bit processors, unless $name_PORTABLE is defined. Without these options,
 * GCC vectorises few loops at -O2, and fuses no multiply-add in ISO C. */
#if defined(__GNUC__) && (defined(__x86_64__) || defined(__aarch64__)) && \
    defined(__OPTIMIZE__) && !defined(__OPTIMIZE_SIZE__) && !defined($name_PORTABLE)
#define $name_VECTORISE
#define $name_ALIGNED __attribute__((aligned(64)))
#else
#define $name_ALIGNED
#endif
#if defined($name_VECTORISE) && !defined(__clang__)
#pragma GCC push_options
#pragma GCC optimize("tree-vectorize", "vect-cost-model=dynamic", "peel-loops", \
                     "no-trapping-math", "fp-contract=fast")
#endif
