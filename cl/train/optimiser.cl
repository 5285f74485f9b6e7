/* The gradient's norm, and the update of the flat weights.
 *
 * Defines  Follows train.cl, which describes the arrays.
 */
typedef struct {
    real learning_rate, decay_factor, l2_coefficient, clip_norm, beta1, one_minus_beta1, beta2,
        one_minus_beta2, epsilon, bias_correction;
} optimiser_settings;

typedef struct {
    __global real *weights, *first_moments, *second_moments;
} optimiser_state;

/* Returns the sum of `count` vectors to every work-item. */
INLINE vec sum_strided_vectors(__global const vec *vectors, uint count, size_t stride, __local vec *reduction_buffer)
{
    vec total = 0;
    for (uint i = LOCAL_ID; i < count; i += WORK_GROUP_SIZE)
        total += vectors[i * stride];
    total = sum_over_work_group(total, 1, reduction_buffer);
    if (LOCAL_ID == 0)
        reduction_buffer[0] = total;
#if WORK_GROUP_SIZE > 1
    barrier(CLK_LOCAL_MEM_FENCE);
#endif
    return reduction_buffer[0];
}

INLINE real compute_gradient_norm(__global const vec *sums_of_squares, uint sum_of_squares_count, __local vec *reduction_buffer)
{
    real lanes[LANES], sum = 0;
    VSTORE(sum_strided_vectors(sums_of_squares, sum_of_squares_count, 1, reduction_buffer), lanes);
    FOR_EACH_UNROLLED(lane, LANES) sum += lanes[lane];
    return sqrt(sum);
}

/* Runs as one work-group. */
KERNEL void clmlp_compute_gradient_norm(__global real *gradient, uint vector_count,
                                        __global const vec *sums_of_squares, uint sum_of_squares_count)
{
    __local vec reduction_buffer[WORK_GROUP_SIZE];
    const real norm = compute_gradient_norm(sums_of_squares, sum_of_squares_count, reduction_buffer);
    if (LOCAL_ID == 0)
        gradient[(size_t)vector_count * LANES + 1] = norm;
}

/* The moments of a neuron that gets no gradient would otherwise decay into slow denormals. */
INLINE vec flush_to_zero(vec x)
{
    return fabs(x) < (vec)0x1p-120f ? (vec)0 : x;
}

INLINE bool is_whole_vector(size_t offset, int element_count)
{
    return offset % LANES == 0 && element_count >= LANES;
}

/* These two access at most element_count elements. */
INLINE vec load_elements(__global const real *array, size_t offset, int element_count)
{
    if (is_whole_vector(offset, element_count))
        return *(__global const vec *)(array + offset);
    real lanes[LANES];
    UNROLL_ON_GPU
    for (int lane = 0; lane < LANES; lane++)
        lanes[lane] = lane < element_count ? array[offset + lane] : 0;
    return VLOAD(lanes);
}

INLINE void store_elements(vec values, __global real *array, size_t offset, int element_count)
{
    if (is_whole_vector(offset, element_count))
        *(__global vec *)(array + offset) = values;
    else
        store_strided_lanes(array + offset, 1, values, element_count, false);
}

/* A one_minus_beta2 of 0 selects SGD. Only the lanes in which update_mask is not 0 change. */
INLINE void update_elements(optimiser_state state, size_t offset, int element_count, vec gradient, vec update_mask,
                            optimiser_settings settings)
{
    const vec weights = load_elements(state.weights, offset, element_count);
    const vec first_moments = load_elements(state.first_moments, offset, element_count);
    const vec g = gradient + weights * settings.l2_coefficient;
    vec update = flush_to_zero(first_moments * settings.beta1 + g * settings.one_minus_beta1);
    store_elements(update_mask != 0 ? update : first_moments, state.first_moments, offset, element_count);
    if (settings.one_minus_beta2 > 0) {
        const vec old_second_moments = load_elements(state.second_moments, offset, element_count);
        const vec second_moments = flush_to_zero(old_second_moments * settings.beta2 + g * g * settings.one_minus_beta2);
        store_elements(update_mask != 0 ? second_moments : old_second_moments, state.second_moments, offset, element_count);
        update /= sqrt(second_moments) * settings.bias_correction + settings.epsilon;
    }
    store_elements(update_mask != 0 ? weights * settings.decay_factor - update * settings.learning_rate : weights,
                   state.weights, offset, element_count);
}

/* If should_update_weights, updates the tables' elements whose gradient is not 0. Clears that gradient in any case,
 * while it is cached. */
INLINE void update_tables(optimiser_state state, uint vector_count, uint dense_weight_vector_count, __global uchar *table_dirty_flags,
                          __global vec *gradient, real clip_factor, bool should_update_weights, optimiser_settings settings)
{
    PARALLEL_FOR(table_vector_index, vector_count - dense_weight_vector_count) {
        const size_t i = dense_weight_vector_count + table_vector_index;
        if (!table_dirty_flags[table_vector_index])
            continue;
        if (should_update_weights)
            update_elements(state, i * LANES, LANES, gradient[i] * clip_factor, gradient[i], settings);
        gradient[i] = 0;
        table_dirty_flags[table_vector_index] = 0;
    }
}

/* No weight changes unless the loss and the gradient are finite. */
KERNEL void clmlp_update_weights(__global real *weights, __global real *first_moments, __global real *second_moments,
                                 uint vector_count, uint dense_weight_vector_count, __global uchar *table_dirty_flags,
                                 __global vec *gradient, optimiser_settings settings,
                                 __global const vec *sums_of_squares, uint sum_of_squares_count)
{
    __local vec reduction_buffer[WORK_GROUP_SIZE];
    const optimiser_state state = {weights, first_moments, second_moments};
    const real norm = compute_gradient_norm(sums_of_squares, sum_of_squares_count, reduction_buffer);
    const bool should_update_weights = isfinite(gradient[vector_count].s0) && isfinite(norm);
    const real clip_factor =
        settings.clip_norm > 0 ? fmin(settings.clip_norm / (norm + (real)1e-6f), (real)1) : 1;
    PARALLEL_FOR(i, should_update_weights ? dense_weight_vector_count : 0)
        update_elements(state, (size_t)i * LANES, LANES, gradient[i] * clip_factor, 1, settings);
    update_tables(state, vector_count, dense_weight_vector_count, table_dirty_flags, gradient, clip_factor, should_update_weights, settings);
}
