/* Microbenchmarks for launch latency, FMA throughput and memory read bandwidth.
 *
 * Defines  LANE_COUNT is the vector width. A work-item runs ITERATION_COUNT iterations over
 *          STREAM_COUNT independent streams, which are FMA dependency chains or memory regions.
 * Stores   `data` holds positive values, so the final stores never execute. They only prevent
 *          dead-code elimination.
 */
#define CONCATENATE(a, b) a##b
#define EXPAND_AND_CONCATENATE(a, b) CONCATENATE(a, b)
typedef EXPAND_AND_CONCATENATE(float, LANE_COUNT) float_vector;

__kernel void do_nothing(__global float_vector *data)
{
}

__kernel void multiply_add(__global float_vector *data)
{
    const float_vector factor = data[STREAM_COUNT];
    float_vector accumulators[STREAM_COUNT];
#pragma unroll
    for (int j = 0; j < STREAM_COUNT; j++)
        accumulators[j] = data[j];
    for (int iteration = 0; iteration < ITERATION_COUNT; iteration++)
#pragma unroll
        for (int j = 0; j < STREAM_COUNT; j++)
            accumulators[j] = accumulators[j] * factor + factor;
#pragma unroll
    for (int j = 1; j < STREAM_COUNT; j++)
        accumulators[0] += accumulators[j];
    if (any(accumulators[0] < 0))
        data[0] = accumulators[0];
}

/* A work-group interleaves reads from STREAM_COUNT contiguous regions, which gives more
 * memory-level parallelism than one sequential stream. */
__kernel void read_memory(__global float_vector *data)
{
    const size_t stream_length = ITERATION_COUNT * get_local_size(0);
    __global const float_vector *group_data = data + get_group_id(0) * STREAM_COUNT * stream_length;
    float_vector sum = 0;
    for (size_t i = get_local_id(0); i < stream_length; i += get_local_size(0)) {
        float_vector partial_sum = group_data[i];
#pragma unroll
        for (int j = 1; j < STREAM_COUNT; j++)
            partial_sum += group_data[j * stream_length + i];
        sum += partial_sum;
    }
    if (any(sum < 0))
        data[0] = sum;
}
