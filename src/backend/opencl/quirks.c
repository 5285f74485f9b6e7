#include "backend/opencl/quirks.h"

#include "base/memory.h"

#include <string.h>

#define POCL_QUIRKS                                                                                \
    (QUIRK_HANGS_IF_FORKED_AFTER_INIT | QUIRK_ACCEPTS_UNALIGNED_ARRAYS | QUIRK_COMPILES_AT_LAUNCH)

/* An entry applies if each of its substrings is found. */
static const struct {
    const char *name, *platform, *version;
    unsigned quirks;
    unsigned cpu_quirks;
} drivers[] = {
    {"", "", "PoCL", POCL_QUIRKS, QUIRK_RELOADS_KERNEL_FOR_LARGER_GRID},
    {"", "", "pocl", POCL_QUIRKS, QUIRK_RELOADS_KERNEL_FOR_LARGER_GRID},
    /* Seen with PoCL 7.1. */
    {"", "", "PoCL HSTR: cpu", 0, QUIRK_MISCOMPILES_MATRIX_EMULATION},
    {"llvmpipe", "", "",
     QUIRK_HANGS_IF_FORKED_AFTER_INIT | QUIRK_RUNS_WORK_ITEMS_IN_SIMD_LANES |
         QUIRK_LIMITS_TOTAL_LOOP_ITERATIONS},
    {"Oclgrind", "", "", QUIRK_LACKS_ALIAS_SCOPES | QUIRK_IS_FORK_SAFE},
    {"", "Intel", "", 0,
     QUIRK_SPILLS_WIDE_TILES | QUIRK_MISCOMPILES_MATRIX_EMULATION | QUIRK_IS_FORK_SAFE},
};

unsigned clmlp_find_quirks(const clmlp_device_info *info)
{
    unsigned quirks = 0;
    for (size_t i = 0; i < CLMLP_ARRAY_LENGTH(drivers); i++)
        if (strstr(info->name, drivers[i].name) && strstr(info->platform, drivers[i].platform) &&
            strstr(info->version, drivers[i].version))
            quirks |=
                drivers[i].quirks | (info->kind == CLMLP_DEVICE_CPU ? drivers[i].cpu_quirks : 0);
    return quirks;
}
