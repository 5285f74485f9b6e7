/* The second launch of a fused step, which adds the partial gradients, updates the weights and packs them.
 *
 * Defines  Follows optimiser.cl.
 * Split    A task is a run of the dense weights, and belongs to one work-group. For matrix units with scales,
 *          it is one stored row of a matrix, so that the work-group can find the row's scale.
 * Norm     It is not known before the update. The step therefore makes the element after a partition's
 *          loss NaN if the squares of that partition's gradient are not finite, and otherwise 0.
 */

/* These equal the types of src/train/fused_update.c. A task ends where the next one starts. */
typedef struct {
    uint first_element, first_entry_index;
} update_task;

enum packing_kind { PACK_COPY, PACK_SCALE, PACK_SCALED_FLOAT16 };
#define PACKING_KIND_SHIFT 30

typedef struct {
    uint destination_index, kind_and_source_index;
} packing_entry;

/* The layout of scaled parts is that of src/kernels/matrix/weights.h. float16s_per_weight is 0 without them. */
INLINE void pack_task(__global real *packed_weights, __global const real *weights, __global const update_task *task,
                      __global const packing_entry *entries, uint float16s_per_weight)
{
#if !FLOAT64
    uint biased_exponent = 1;
    for (uint i = task[0].first_element; float16s_per_weight && i < task[1].first_element; i++)
        biased_exponent = max(biased_exponent, as_uint(weights[i]) >> 23 & 255);
#endif
    const uint end_entry_index = task[1].first_entry_index;
    for (uint i = task[0].first_entry_index + LOCAL_ID; i < end_entry_index; i += WORK_GROUP_SIZE) {
        const packing_entry entry = entries[i];
        const uint kind = entry.kind_and_source_index >> PACKING_KIND_SHIFT;
        if (kind == PACK_COPY) {
            packed_weights[entry.destination_index] = weights[entry.kind_and_source_index];
#if !FLOAT64
        } else if (kind == PACK_SCALE) {
            packed_weights[entry.destination_index] = as_float(biased_exponent << 23);
        } else {
            __global half *hi_lo_parts = (__global half *)packed_weights;
            const float weight = weights[entry.kind_and_source_index - (kind << PACKING_KIND_SHIFT)];
            const float scaled = ldexp(weight, 14 + 127 - (int)biased_exponent);
            vstore_half_rte(scaled, entry.destination_index, hi_lo_parts);
            if (float16s_per_weight > 1)
                vstore_half_rte(scaled - vload_half(entry.destination_index, hi_lo_parts), entry.destination_index + 256, hi_lo_parts);
#endif
        }
    }
}

/* For weights that have changed in another way. */
KERNEL void clmlp_pack_step_weights(__global real *packed_weights, __global const real *weights,
                                    __global const update_task *tasks, uint task_count,
                                    __global const packing_entry *entries, uint float16s_per_weight)
{
    PARALLEL_FOR_WORK_GROUPS(task_index, task_count)
        pack_task(packed_weights, weights, tasks + task_index, entries, float16s_per_weight);
}

/* On a GPU, several work-items divide the partitions of each vector. */
#define VECTORS_PER_ITERATION (WORK_GROUP_SIZE < 16 ? WORK_GROUP_SIZE : 16)

INLINE vec sum_partitions(__global const real *first_partition, uint partition_count, size_t stride, const bool is_aligned)
{
    vec sum = 0;
#if WORK_GROUP_SIZE > 1
#pragma unroll 8
#endif
    for (uint i = LOCAL_ID / VECTORS_PER_ITERATION; i < partition_count; i += WORK_GROUP_SIZE / VECTORS_PER_ITERATION)
        sum += is_aligned ? *(__global const vec *)(first_partition + i * stride) : VLOAD(first_partition + i * stride);
    return sum;
}

/* Stores the loss, and 0 or NaN in place of the norm. No weight changes unless both are finite. */
KERNEL void clmlp_reduce_update_and_pack(__global real *weights, __global real *first_moments, __global real *second_moments,
                                         uint vector_count, uint dense_weight_vector_count, __global uchar *table_dirty_flags,
                                         __global vec *gradient, optimiser_settings settings,
                                         __global const real *partial_gradients, uint partition_count, real scale,
                                         __global real *packed_weights, __global const update_task *tasks, uint task_count,
                                         __global const packing_entry *entries, uint float16s_per_weight)
{
    __local vec reduction_buffer[WORK_GROUP_SIZE];
    const optimiser_state state = {weights, first_moments, second_moments};
    const size_t partition_stride = (dense_weight_vector_count + 1) * LANES;
    const vec loss_and_nan_flag = scale * sum_strided_vectors((__global const vec *)partial_gradients + dense_weight_vector_count,
                                                          partition_count, dense_weight_vector_count + 1, reduction_buffer);
    const bool should_update_weights = isfinite(loss_and_nan_flag.s0 + loss_and_nan_flag.s1);
    if (GLOBAL_ID == 0)
        gradient[vector_count] = loss_and_nan_flag;
    PARALLEL_FOR_WORK_GROUPS(task_index, task_count) {
        const uint end_element = tasks[task_index + 1].first_element;
        for (uint start = tasks[task_index].first_element; start < end_element; start += VECTORS_PER_ITERATION * LANES) {
            const uint offset = start + LOCAL_ID % VECTORS_PER_ITERATION * LANES;
            const uint used_partition_count = offset < end_element ? partition_count : 0;
            vec sum = offset % LANES ? sum_partitions(partial_gradients + offset, used_partition_count, partition_stride, false)
                                     : sum_partitions(partial_gradients + offset, used_partition_count, partition_stride, true);
            sum = sum_over_work_group(sum, VECTORS_PER_ITERATION, reduction_buffer);
            if (should_update_weights && LOCAL_ID < VECTORS_PER_ITERATION && offset < end_element)
                update_elements(state, offset, end_element - offset, sum * scale, 1, settings);
        }
#if WORK_GROUP_SIZE > 1
        barrier(CLK_GLOBAL_MEM_FENCE);
#endif
        pack_task(packed_weights, weights, tasks + task_index, entries, float16s_per_weight);
    }
    update_tables(state, vector_count, dense_weight_vector_count, table_dirty_flags, gradient, 1, should_update_weights, settings);
}
