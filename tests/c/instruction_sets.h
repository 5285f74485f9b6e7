#ifndef TESTS_INSTRUCTION_SETS_H
#define TESTS_INSTRUCTION_SETS_H

#include "support.h"

/* Gives the device's later nets one of the instruction sets, or returns false past the last. An
 * OpenCL device has only index 0. The last of the host's has AVX-512's tiles on any processor. */
static inline bool try_select_instruction_set(clmlp_device *device, size_t index)
{
    extern const clmlp_host_kernel_table clmlp_host_kernels_emulated_avx512_float32;
    extern const clmlp_host_kernel_table clmlp_host_kernels_emulated_avx512_float64;
    static const clmlp_instruction_set emulated_avx512 = {
        "emulated-avx512", &clmlp_host_kernels_emulated_avx512_float32,
        &clmlp_host_kernels_emulated_avx512_float64};
    if (device->mode != DEVICE_MODE_HOST || getenv("CLMLP_HOST_ISA"))
        return index == 0;
    if (index && !clmlp_get_instruction_set(index - 1))
        return false;
    device->instruction_set =
        clmlp_get_instruction_set(index) ? clmlp_get_instruction_set(index) : &emulated_avx512;
    return true;
}

#endif
