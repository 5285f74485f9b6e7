/* Where a driver departs from the specification, or from what other drivers do. */
#ifndef CLMLP_BACKEND_OPENCL_QUIRKS_H
#define CLMLP_BACKEND_OPENCL_QUIRKS_H

#include <clmlp/clmlp.h>

typedef enum clmlp_quirk {
    /* Work never completes in a child of the process that started the driver's threads. */
    QUIRK_HANGS_IF_FORKED_AFTER_INIT = 1 << 0,
    /* It uses a host array of any alignment in place. */
    QUIRK_ACCEPTS_UNALIGNED_ARRAYS = 1 << 1,
    /* A program's binary is complete only after a launch, and takes half a second to produce. */
    QUIRK_COMPILES_AT_LAUNCH = 1 << 2,
    /* PoCL 3.1 miscounts the users of a kernel that it has loaded twice, and aborts when several
     * queues are running it. It loads a kernel again for each wider launch, but leaves the third
     * axis out of the width. It also does so to produce a binary, which is harmless unless the
     * kernel states its work-group size. */
    QUIRK_RELOADS_KERNEL_FOR_LARGER_GRID = 1 << 3,
    /* It is a CPU driver that runs work-items in SIMD lanes, as a GPU does. */
    QUIRK_RUNS_WORK_ITEMS_IN_SIMD_LANES = 1 << 4,
    /* It silently ends a work-item's loops after 65,535 iterations in total. */
    QUIRK_LIMITS_TOTAL_LOOP_ITERATIONS = 1 << 5,
    /* It spills a register tile that is sized for AVX-512. */
    QUIRK_SPILLS_WIDE_TILES = 1 << 6,
    /* It cannot run the intrinsic that LLVM leaves when it inlines a function that returns a
       struct. */
    QUIRK_LACKS_ALIAS_SCOPES = 1 << 7,
    /* Its optimiser can lose a private value across the many barriers of an emulated matrix kernel.
     */
    QUIRK_MISCOMPILES_MATRIX_EMULATION = 1 << 8,
    /* A child process can use the context that its parent created. */
    QUIRK_IS_FORK_SAFE = 1 << 9
} clmlp_quirk;

/* Returns a set of clmlp_quirk. */
unsigned clmlp_find_quirks(const clmlp_device_info *info);

#endif
