#include "kernels/matrix/units.h"

#include "kernels/common/source.h"

DECLARE_EMBEDDED_SOURCE(matrix_nvidia_mma);
DECLARE_EMBEDDED_SOURCE(matrix_amd_wmma);
DECLARE_EMBEDDED_SOURCE(matrix_amd_mfma);
DECLARE_EMBEDDED_SOURCE(matrix_intel_dpas);

/* [lane 4 lane_group + t][instruction][4 inputs]. An instruction's outputs 2t and 2t + 1 reach lane
 * t. */
static size_t get_mma_weight_index(size_t output, size_t input)
{
    size_t lane_group = output / 4 * 2 + output % 2;
    return ((lane_group * 4 + input / 4) * 2 + output / 2 % 2) * 4 + input % 4;
}

/* [lane][16 inputs]. The instruction's output 2e + h is element e of half h of the wave. */
static size_t get_wmma_weight_index(size_t output, size_t input)
{
    return (output % 8 * 2 + output / 8) * 16 + input;
}

/* [lane 16h + output][4 inputs]. */
static size_t get_mfma_weight_index(size_t output, size_t input)
{
    return (input / 4 * 16 + output) * 4 + input % 4;
}

/* [lane][output][2 inputs]. */
static size_t get_dpas_weight_index(size_t output, size_t input)
{
    return (input / 2 * 16 + output) * 2 + input % 2;
}

static const clmlp_matrix_unit units[] = {
    [MATRIX_UNIT_NVIDIA_MMA] = {clmlp_cl_matrix_nvidia_mma, "", ARITHMETIC_SPLIT_FLOAT16,
                                .uses_ptx = true, .warp_size = 32, .block_rows = 16,
                                .rows_per_lane = 2, .vectors_per_lane_row = 1, .row_lane_stride = 4,
                                .column_lane_stride = 1, .weight_part_word_count = 4,
                                .max_registers_per_value = 128, .unrolled_code_register_limit = 192,
                                .narrow_layer_register_limit = 192,
                                .wide_layer_register_limit = 256,
                                .training_step_register_limit = 192,
                                .get_weight_index = get_mma_weight_index},
    [MATRIX_UNIT_AMD_WMMA] = {clmlp_cl_matrix_amd_wmma, "", ARITHMETIC_SPLIT_FLOAT16,
                              .warp_size = 32, .block_rows = 16, .rows_per_lane = 1,
                              .vectors_per_lane_row = 2, .row_lane_stride = 1,
                              .column_lane_stride = 16, .weight_part_word_count = 8,
                              .max_registers_per_value = 96, .unrolled_code_register_limit = 184,
                              .narrow_layer_register_limit = 176, .wide_layer_register_limit = 176,
                              .training_step_register_limit = 168,
                              .get_weight_index = get_wmma_weight_index},
    [MATRIX_UNIT_AMD_MFMA] = {clmlp_cl_matrix_amd_mfma, "", ARITHMETIC_FLOAT32, .warp_size = 64,
                              .block_rows = 16, .rows_per_lane = 1, .vectors_per_lane_row = 1,
                              .row_lane_stride = 1, .column_lane_stride = 16,
                              .weight_part_word_count = 2, .max_registers_per_value = 128,
                              .unrolled_code_register_limit = 200,
                              .narrow_layer_register_limit = 200, .wide_layer_register_limit = 200,
                              .training_step_register_limit = 200,
                              .get_weight_index = get_mfma_weight_index},
    /* Four threads for each execution unit double a thread's registers, to 256. */
    [MATRIX_UNIT_INTEL_DPAS] =
        {clmlp_cl_matrix_intel_dpas,
         "__attribute__((intel_reqd_sub_group_size(8), annotate(\"num-thread-per-eu 4\")))",
         ARITHMETIC_SPLIT_FLOAT16, .warp_size = 8, .block_rows = 8, .rows_per_lane = 1,
         .vectors_per_lane_row = 4, .row_lane_stride = 1, .column_lane_stride = 8,
         .weight_part_word_count = 16, .max_registers_per_value = 64,
         .unrolled_code_register_limit = 200, .narrow_layer_register_limit = 192,
         .wide_layer_register_limit = 192, .get_weight_index = get_dpas_weight_index},
};

const clmlp_matrix_unit *clmlp_get_matrix_unit(clmlp_matrix_unit_kind kind)
{
    return &units[kind];
}

clmlp_arithmetic clmlp_choose_arithmetic(const clmlp_profile *profile)
{
    if (!profile->allows_float16_matmul)
        return units[profile->matrix_unit].default_arithmetic;
    /* Gradients are often below the range of float16. */
    return profile->repacks_weights_on_device ? ARITHMETIC_SCALED_FLOAT16 : ARITHMETIC_FLOAT16;
}
