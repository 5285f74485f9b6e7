/* Packs the trainer's weights for the matrix units, as src/kernels/matrix/weights.c does on the host.
 *
 * Defines  GET_WEIGHT_OUTPUT_INDEX and GET_WEIGHT_INPUT_INDEX. Follows matrix/operands.cl.
 * Split    A work-group packs 16 outputs of one layer, in two passes if they have scales.
 */

/* The offsets are in the flat array, and UINT_MAX for a parameter that is frozen or absent. */
typedef struct {
    uint packed_offset, first_output, input_width, output_width, weight_offset, input_stride, output_stride, bias_offset,
        bias_stride;
} packing_task;

/* `index` is the weight's in its block. */
INLINE float load_flat_weight(__global const float *flat_weights, packing_task task, uint input_block, uint index)
{
    const uint input = input_block * 16 + GET_WEIGHT_INPUT_INDEX(index);
    const uint output = min(task.first_output + GET_WEIGHT_OUTPUT_INDEX(index), task.output_width - 1);
    const float weight = flat_weights[task.weight_offset + min(input, task.input_width - 1) * task.input_stride + output * task.output_stride];
    return input < task.input_width ? weight : 0.0f;
}

KERNEL void clmlp_pack_layers(__global float *packed_weights, __global const float *restrict flat_weights,
                              __global const packing_task *tasks)
{
    __local uint scale_exponents[16]; /* biased, of each output's scale */
    const packing_task task = tasks[GROUP_ID];
    const layer_constants layer = locate_layer_constants(packed_weights + task.packed_offset, task.input_width, task.output_width);
    const uint input_block_count = PAD_INPUT_WIDTH(task.input_width) / 16;
    const uint block_weight_count = task.weight_offset == UINT_MAX ? 0 : 256;
    if (LOCAL_ID < 16)
        scale_exponents[LOCAL_ID] = 1;
    barrier(CLK_LOCAL_MEM_FENCE);
    for (uint index = LOCAL_ID; USES_SCALES && index < block_weight_count; index += WORK_GROUP_SIZE) {
        uint max_bits = 0;
#pragma unroll 4
        for (uint k = 0; k < input_block_count; k++)
            max_bits = max(max_bits, as_uint(load_flat_weight(flat_weights, task, k, index)) & 0x7fffffffu);
        atomic_max(&scale_exponents[GET_WEIGHT_OUTPUT_INDEX(index)], max_bits >> 23);
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    const uint output = task.first_output + LOCAL_ID;
    if (LOCAL_ID < 16 && task.bias_offset != UINT_MAX)
        ((__global float *)layer.biases)[output] = flat_weights[task.bias_offset + min(output, task.output_width - 1) * task.bias_stride];
    if (LOCAL_ID < 16 && USES_SCALES && block_weight_count)
        ((__global float *)layer.output_scales)[output] = as_float(scale_exponents[LOCAL_ID] << 23);

    for (uint index = LOCAL_ID; index < block_weight_count; index += WORK_GROUP_SIZE) {
#pragma unroll 4
        for (uint k = 0; k < input_block_count; k++) {
            const size_t position = (size_t)(task.first_output / 16 * input_block_count + k) * HI_LO_PART_COUNT * 256 + index;
            float weight = load_flat_weight(flat_weights, task, k, index);
#if USES_FLOAT32_OPERANDS
            packed_weights[task.packed_offset + position] = weight;
#else
            weight = ldexp(weight, 14 + 127 - (int)scale_exponents[GET_WEIGHT_OUTPUT_INDEX(index)]);
            FOR_EACH_UNROLLED(t, HI_LO_PART_COUNT) {
                const uint pair = pack_float16_pair((float2)(weight, 0.0f));
                ((__global ushort *)(packed_weights + task.packed_offset))[position + t * 256] = (ushort)pair;
                weight -= unpack_float16_pair(pair).x;
            }
#endif
        }
    }
}
