#include "backend/host/instruction_sets.h"

#include "base/memory.h"
#include "base/text.h"

#include <stdlib.h>
#include <string.h>

/* The build defines INSTRUCTION_SETS as INSTRUCTION_SET(name) for each, from the slowest. */
#define INSTRUCTION_SET(name)                                                                      \
    extern const clmlp_host_kernel_table clmlp_host_kernels_##name##_float32,                      \
        clmlp_host_kernels_##name##_float64;
INSTRUCTION_SETS
#undef INSTRUCTION_SET

#define INSTRUCTION_SET(name)                                                                      \
    {#name, &clmlp_host_kernels_##name##_float32, &clmlp_host_kernels_##name##_float64},
static const clmlp_instruction_set instruction_sets[] = {INSTRUCTION_SETS};

static size_t count_supported_sets(void)
{
#ifdef __x86_64__
    __builtin_cpu_init();
    bool has_avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
    bool has_avx512 = has_avx2 && __builtin_cpu_supports("avx512f") &&
                      __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512bw");
    return 1 + (size_t)has_avx2 + (size_t)has_avx512;
#else
    return CLMLP_ARRAY_LENGTH(instruction_sets);
#endif
}

const clmlp_instruction_set *clmlp_get_instruction_set(size_t index)
{
    return index < count_supported_sets() ? &instruction_sets[index] : NULL;
}

clmlp_status clmlp_choose_instruction_set(const clmlp_instruction_set **out, clmlp_error *err)
{
    const char *name = getenv("CLMLP_HOST_ISA");
    char names[64] = "";
    for (size_t i = count_supported_sets(); i-- > 0;) {
        *out = &instruction_sets[i];
        if (!name || !*name || strcmp(name, (*out)->name) == 0)
            return CLMLP_OK;
        clmlp_append_list_item(names, sizeof names, "%s", (*out)->name);
    }
    return CLMLP_FAIL(err, CLMLP_ERROR_NO_DEVICE,
                      "CLMLP_HOST_ISA is '%s', but this processor supports %s", name, names);
}
