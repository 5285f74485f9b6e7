/* A microbenchmark for the float32 FMA throughput of one core. Compile with -march=native. */
#include <stddef.h>

#if defined(__AVX512F__)
#define LANE_COUNT 16
#elif defined(__AVX__)
#define LANE_COUNT 8
#else
#define LANE_COUNT 4
#endif

/* The number of independent dependency chains. It covers the FMA latency on two ports. */
enum { CHAIN_COUNT = 12 };

typedef float float_vector __attribute__((vector_size(LANE_COUNT * sizeof(float))));

/* Returns the number of floating-point operations that it executed. */
size_t run_multiply_adds(size_t iteration_count)
{
    /* The volatile accesses prevent constant folding and dead-code elimination. */
    volatile float_vector operand = (float_vector){0} + 0.5F;
    const float_vector factor = operand;
    float_vector accumulators[CHAIN_COUNT];
    for (int j = 0; j < CHAIN_COUNT; j++)
        accumulators[j] = operand;
    for (size_t i = 0; i < iteration_count; i++)
        for (int j = 0; j < CHAIN_COUNT; j++)
            accumulators[j] = accumulators[j] * factor + factor;
    for (int j = 0; j < CHAIN_COUNT; j++)
        operand += accumulators[j];
    return iteration_count * 2 * LANE_COUNT * CHAIN_COUNT;
}
