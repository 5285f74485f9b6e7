/* On x86-64, choose the instruction set at run time, unless the build has chosen one.
 * On Windows, GCC misaligns vectors on the stack. */
#if defined($name_VECTORISE) && defined(__x86_64__) && __STDC_HOSTED__ && \
    !defined(__AVX2__) && !defined(_WIN32)
#define $name_DISPATCH
__attribute__((flatten, target("avx512f,avx512bw,avx512dq,avx512vl,fma")))
static void $name_evaluate_avx512($parameters)
{
    $name_evaluate($arguments);
}

__attribute__((flatten, target("avx2,fma")))
static void $name_evaluate_avx2($parameters)
{
    $name_evaluate($arguments);
}
#endif

void $name($parameters);
void $name($parameters)
{
#ifdef $name_DISPATCH
    if (__builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") &&
        __builtin_cpu_supports("avx512vl"))
        $name_evaluate_avx512($arguments);
    else if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
        $name_evaluate_avx2($arguments);
    else
#endif
        $name_evaluate($arguments);
}

#if defined($name_VECTORISE) && !defined(__clang__)
#pragma GCC pop_options
#endif
