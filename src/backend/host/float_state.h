/* The kernels round to nearest, trap on nothing and flush denormals, which can take a hundred times
 * as long as other values. The caller's modes and exception flags are restored afterwards. */
#ifndef CLMLP_BACKEND_HOST_FLOAT_STATE_H
#define CLMLP_BACKEND_HOST_FLOAT_STATE_H

#include <stdint.h>

#if defined(__x86_64__)

#include <xmmintrin.h>

typedef unsigned clmlp_float_state;

static inline clmlp_float_state clmlp_save_and_set_float_state(void)
{
    enum { EXCEPTION_FLAGS = 0x3f, DENORMALS_ARE_ZERO = 0x40 };
    unsigned previous = _mm_getcsr();
    _mm_setcsr((previous & EXCEPTION_FLAGS) | _MM_MASK_MASK | _MM_FLUSH_ZERO_ON |
               DENORMALS_ARE_ZERO);
    return previous;
}

static inline void clmlp_restore_float_state(const clmlp_float_state *state)
{
    _mm_setcsr(*state);
}

#elif defined(__aarch64__)

typedef struct clmlp_float_state {
    uint64_t control, status;
} clmlp_float_state;

static inline clmlp_float_state clmlp_save_and_set_float_state(void)
{
    const uint64_t flush_to_zero = 1 << 24;
    clmlp_float_state previous;
    __asm__ volatile("mrs %0, fpcr\n\tmrs %1, fpsr\n\tmsr fpcr, %2"
                     : "=&r"(previous.control), "=&r"(previous.status)
                     : "r"(flush_to_zero)
                     : "memory");
    return previous;
}

static inline void clmlp_restore_float_state(const clmlp_float_state *state)
{
    __asm__ volatile("msr fpcr, %0\n\tmsr fpsr, %1"
                     :
                     : "r"(state->control), "r"(state->status)
                     : "memory");
}

#else

/* Standard C cannot flush denormals. */
#include <fenv.h>

typedef fenv_t clmlp_float_state;

static inline clmlp_float_state clmlp_save_and_set_float_state(void)
{
    fenv_t previous;
    fegetenv(&previous);
    fesetenv(FE_DFL_ENV);
    return previous;
}

static inline void clmlp_restore_float_state(const clmlp_float_state *state)
{
    fesetenv(state);
}

#endif

#endif
