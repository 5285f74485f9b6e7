/* Compiler-specific attributes. */
#ifndef CLMLP_BASE_COMPILER_H
#define CLMLP_BASE_COMPILER_H

/* Has the compiler check a printf format, which is parameter `format_index`, counted from 1. */
#if defined(__MINGW32__) && !defined(__clang__)
#define CLMLP_PRINTF(format_index)                                                                 \
    __attribute__((format(gnu_printf, format_index, (format_index) + 1)))
#elif defined(__GNUC__)
#define CLMLP_PRINTF(format_index) __attribute__((format(printf, format_index, (format_index) + 1)))
#else
#define CLMLP_PRINTF(format_index)
#endif

#endif
