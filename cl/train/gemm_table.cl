/* The table of sums that a weight-gradient kernel computes from the tape. Follows common.cl.
 *
 * Split    Each partition of the rows has its own copy of the gradient. A launch computes launch_task_count
 *          tasks from first_task_index on, where indices run through the tasks of each partition.
 */

/* A value on the tape, which starts at element tape_offset * row_capacity. */
typedef struct {
    uint tape_offset, width, row_stride, output_stride;
} gemm_operand;

/* The sum over rows of a[i] * b[j] goes to output_offset + i * a.output_stride + j * b.output_stride.
 * If a.row_stride is 0, a is 1. The entry after the last has only a first_task. */
typedef struct {
    uint first_task;
    gemm_operand a, b;
    uint output_offset, is_sparse;
} gemm_entry;

/* The parameters of each weight-gradient kernel. */
#define WEIGHT_GRADIENT_PARAMETERS                                                                     \
    __global real *partial_gradients, uint dense_weight_vector_count, __global const real *tape, uint row_capacity, \
        __global const gemm_entry *entries, uint first_entry_index, uint entry_count, uint row_count,        \
        uint rows_per_partition, uint accumulates, uint first_task_index, uint launch_task_count

typedef struct {
    gemm_entry gemm;
    uint partition, tile_index;
} gemm_task;

INLINE gemm_task find_gemm_task(__global const gemm_entry *entries, uint entry_count, uint index)
{
    const uint task_count = entries[entry_count].first_task, partition = index / task_count;
    const uint task = REMAINDER_FROM_QUOTIENT(index, partition, task_count);
    uint low = 0;
    for (uint high = entry_count; high - low > 1;) {
        const uint middle = (low + high) / 2;
        if (entries[middle].first_task <= task)
            low = middle;
        else
            high = middle;
    }
    const gemm_task result = {entries[low], partition, task - entries[low].first_task};
    return result;
}

INLINE __global const real *locate_tape_row(__global const real *tape, uint row_capacity, gemm_operand operand, size_t row)
{
    return tape + (size_t)operand.tape_offset * row_capacity + row * operand.row_stride;
}

INLINE __global real *locate_gradient(__global real *partial_gradients, uint dense_weight_vector_count, gemm_task task, uint i, uint j)
{
    return partial_gradients + (size_t)task.partition * (dense_weight_vector_count + 1) * LANES + task.gemm.output_offset +
           i * task.gemm.a.output_stride + j * task.gemm.b.output_stride;
}
