#include "train/kernels.h"

#include "kernels/common/source.h"
#include "runtime/net.h"

#include <stdlib.h>
#include <string.h>

DECLARE_EMBEDDED_SOURCE(common_transpose);
DECLARE_EMBEDDED_SOURCE(train_fused_update);
DECLARE_EMBEDDED_SOURCE(train_gemm_table);
DECLARE_EMBEDDED_SOURCE(train_optimiser);
DECLARE_EMBEDDED_SOURCE(train_shuffle);
DECLARE_EMBEDDED_SOURCE(train_train);

/* No driver limits the loop iterations of a work-item to as few as MAX_ITERATIONS_PER_WORK_ITEM. */
enum { MAX_WORK_GROUP_SIZE = 64, GROUPS_PER_COMPUTE_UNIT = 8, MAX_ITERATIONS_PER_WORK_ITEM = 1024 };

enum { MIN_PARTITIONS_PER_SPLIT = 4, MIN_VECTORS_PER_GROUP = 4 };

clmlp_train_config clmlp_choose_train_config(const clmlp_profile *profile, clmlp_type precision)
{
    static const clmlp_tuning_entry cpu_tile_heights[] = {{"cpu-avx512", 13}, {NULL, 6}};
    size_t lane_count = profile->vector_bytes / clmlp_get_type_size(precision);
    if (!profile->is_gpu)
        return (clmlp_train_config){precision, lane_count, 1,
                                    clmlp_profile_look_up_tuning_value(profile, cpu_tile_heights),
                                    2};
    size_t work_group_size = MAX_WORK_GROUP_SIZE;
    while (work_group_size > 1 && work_group_size > profile->caps.max_work_group_size)
        work_group_size /= 2;
    return (clmlp_train_config){precision, lane_count, work_group_size, 2 * lane_count, 1};
}

char *clmlp_generate_train_source(const clmlp_train_config *config)
{
    clmlp_string_builder source = {0};
    WRITE_DEFINITIONS(&source, {"TILE_HEIGHT", config->tile_height},
                      {"TILE_VECTOR_COUNT", config->tile_vector_count},
                      {"SPARSE_TILE_HEIGHT", TRAIN_SPARSE_TILE_HEIGHT},
                      {"SPARSE_TILE_VECTOR_COUNT", TRAIN_SPARSE_TILE_VECTOR_COUNT});
    clmlp_write_common_source(&source, config->precision, config->lane_count,
                              config->work_group_size);
    clmlp_string_append(&source, "%s%s%s%s%s%s", clmlp_cl_common_transpose,
                        clmlp_cl_train_gemm_table, clmlp_cl_train_shuffle, clmlp_cl_train_train,
                        clmlp_cl_train_optimiser, clmlp_cl_train_fused_update);
    return source.data;
}

static size_t count_groups(const clmlp_train_context *context, clmlp_train_kernel_id kernel,
                           size_t iteration_count)
{
    size_t work_group_size = context->config.work_group_size;
    size_t group_count = clmlp_divide_up(iteration_count, work_group_size);
    if (work_group_size > 1 && kernel == TRAIN_WEIGHT_GRADIENT)
        return group_count;
    size_t max_group_count = context->profile.caps.compute_unit_count * GROUPS_PER_COMPUTE_UNIT;
    if (work_group_size > 1)
        max_group_count = clmlp_max(max_group_count, group_count / MAX_ITERATIONS_PER_WORK_ITEM);
    return clmlp_min(group_count, max_group_count);
}

/* On a GPU, this many work-items divide the partitions of one vector of the gradient. */
static uint32_t count_reduction_splits(const clmlp_train_context *context, size_t partition_count)
{
    size_t split_count = 1;
    while (split_count * MIN_PARTITIONS_PER_SPLIT < partition_count &&
           split_count * MIN_VECTORS_PER_GROUP < context->config.work_group_size)
        split_count *= 2;
    return (uint32_t)split_count;
}

static size_t count_reduction_iterations(const clmlp_train_context *context, size_t split_count)
{
    return clmlp_max(context->vector_count - context->dense_weight_vector_count,
                     (context->dense_weight_vector_count + 1) * split_count);
}

/* Returns CLMLP_ERROR_LIMIT if a kernel does not fit the device. A failure leaves `context`
 * unchanged. */
static clmlp_status build_kernels(clmlp_train_context *context, clmlp_train_config config,
                                  clmlp_error *err)
{
    static const char *const names[] = {[TRAIN_WEIGHT_GRADIENT] = "clmlp_compute_weight_gradient",
                                        [TRAIN_REDUCE_GRADIENTS] = "clmlp_reduce_partial_gradients",
                                        [TRAIN_GRADIENT_NORM] = "clmlp_compute_gradient_norm",
                                        [TRAIN_UPDATE_WEIGHTS] = "clmlp_update_weights",
                                        [TRAIN_REDUCE_UPDATE_AND_PACK] =
                                            "clmlp_reduce_update_and_pack",
                                        [TRAIN_PACK_FUSED_STEP_WEIGHTS] = "clmlp_pack_step_weights",
                                        [TRAIN_REPACK_WEIGHTS] = "clmlp_repack_weights",
                                        [TRAIN_RESET_TABLE_GRADIENT] = "clmlp_reset_table_gradient",
                                        [TRAIN_COPY_ROWS] = "clmlp_copy_rows",
                                        [TRAIN_SHUFFLE_ROWS] = "clmlp_shuffle_rows"};
    clmlp_kernel *kernels[TRAIN_KERNEL_COUNT] = {0};
    char *source = clmlp_generate_train_source(&config);
    clmlp_status status = source ? CLMLP_OK : CLMLP_NO_MEMORY(err, "a kernel's source");
    for (size_t i = 0; status == CLMLP_OK && i < TRAIN_KERNEL_COUNT; i++) {
        status =
            clmlp_kernel_create(context->device, source, names[i], true, &kernels[i], NULL, err);
        if (status == CLMLP_OK)
            status = clmlp_kernel_check_limits(context->device, kernels[i], config.work_group_size,
                                               context->device->caps.local_memory_bytes, err);
    }
    free(source);
    for (size_t i = 0; i < TRAIN_KERNEL_COUNT; i++)
        clmlp_kernel_release(status == CLMLP_OK ? context->kernels[i] : kernels[i]);
    CLMLP_TRY(status);
    memcpy(context->kernels, kernels, sizeof kernels);
    context->config = config;
    return CLMLP_OK;
}

/* Halves the work-groups until the kernels fit. *cause describes the limit that they exceeded. */
static clmlp_status shrink_work_groups(clmlp_train_context *context, clmlp_error *cause)
{
    clmlp_status status = cause->status;
    for (clmlp_train_config config = context->config; config.work_group_size > 1;) {
        config.work_group_size /= 2;
        clmlp_log_message(context->device, CLMLP_LOG_WARNING,
                          "training with work-groups of %zu: %s", config.work_group_size,
                          cause->message);
        if ((status = build_kernels(context, config, cause)) != CLMLP_ERROR_LIMIT)
            break;
    }
    return status;
}

clmlp_status clmlp_build_train_kernel(const clmlp_train_context *context, char *source,
                                      const char *name, size_t work_group_size, clmlp_kernel **out,
                                      clmlp_error *err)
{
    const clmlp_device_caps *caps = &context->profile.caps;
    clmlp_kernel *kernel = NULL;
    clmlp_status status =
        source ? clmlp_kernel_create(context->device, source, name, true, &kernel, NULL, err)
               : CLMLP_NO_MEMORY(err, "a kernel's source");
    free(source);
    if (status == CLMLP_OK)
        status = clmlp_kernel_check_limits(
            context->device, kernel, work_group_size,
            clmlp_max(caps->local_memory_bytes, caps->extended_local_memory_bytes), err);
    if (status == CLMLP_OK)
        *out = kernel;
    else
        clmlp_kernel_release(kernel);
    return status;
}

clmlp_status clmlp_train_context_create(clmlp_train_context *context, clmlp_device *device,
                                        const char *profile_name, clmlp_type precision,
                                        size_t weight_count, size_t dense_weight_count,
                                        clmlp_error *err)
{
    *context = (clmlp_train_context){device};
    CLMLP_TRY(clmlp_create_device_profile(device, profile_name, &context->profile, err));
    context->profile.repacks_weights_on_device = true;
    context->config = clmlp_choose_train_config(&context->profile, precision);
    size_t max_weight_count =
        clmlp_min(device->caps.max_buffer_bytes / clmlp_get_type_size(precision), INT32_MAX) -
        2 * context->config.lane_count;
    if (weight_count > max_weight_count)
        return CLMLP_FAIL(err, CLMLP_ERROR_LIMIT,
                          "%zu weights are more than the %zu that %s can train", weight_count,
                          max_weight_count, device->info.name);
    context->vector_count = (uint32_t)clmlp_divide_up(weight_count, context->config.lane_count);
    context->dense_weight_vector_count =
        (uint32_t)clmlp_divide_up(dense_weight_count, context->config.lane_count);
    CLMLP_TRY(clmlp_queue_acquire(device, NULL, &context->queue, err));
    clmlp_error cause;
    clmlp_status status = build_kernels(context, context->config, &cause);
    CLMLP_TRY(clmlp_forward_error(
        status == CLMLP_ERROR_LIMIT ? shrink_work_groups(context, &cause) : status, &cause, err));
    CLMLP_TRY(clmlp_buffer_create_zeroed(
        device,
        clmlp_round_up(context->vector_count - context->dense_weight_vector_count + 1,
                       sizeof(double)),
        &context->table_dirty_flags, err));
    /* This bounds count_groups for any work-group size and split count. */
    size_t max_group_count = context->profile.caps.compute_unit_count * GROUPS_PER_COMPUTE_UNIT +
                             context->vector_count / MAX_ITERATIONS_PER_WORK_ITEM + 1;
    return clmlp_buffer_create_zeroed(device, max_group_count * clmlp_get_vector_bytes(context),
                                      &context->sums_of_squares, err);
}

void clmlp_train_context_destroy(clmlp_train_context *context)
{
    for (size_t i = 0; i < TRAIN_KERNEL_COUNT; i++)
        clmlp_kernel_release(context->kernels[i]);
    clmlp_kernel_release(context->packing_kernel);
    clmlp_kernel_release(context->matrix_gradient_kernel);
    clmlp_buffer_release(&context->partial_gradients);
    clmlp_buffer_release(&context->table_dirty_flags);
    clmlp_buffer_release(&context->sums_of_squares);
    clmlp_queue_release(context->queue);
}

clmlp_status clmlp_enqueue_train_kernel(clmlp_train_context *context, clmlp_train_kernel_id kernel,
                                        size_t iteration_count,
                                        const clmlp_kernel_argument *arguments,
                                        size_t argument_count, clmlp_error *err)
{
    for (;;) {
        clmlp_launch_shape shape = {count_groups(context, kernel, iteration_count),
                                    context->config.work_group_size};
        bool exceeds_limits = false;
        clmlp_error cause;
        clmlp_status status =
            clmlp_kernel_enqueue(context->device, context->queue, context->kernels[kernel],
                                 arguments, argument_count, shape, &exceeds_limits, &cause);
        if (!exceeds_limits)
            return clmlp_forward_error(status, &cause, err);
        CLMLP_TRY(clmlp_forward_error(shrink_work_groups(context, &cause), &cause, err));
    }
}

clmlp_status clmlp_enqueue_gradient_reduction(clmlp_train_context *context,
                                              clmlp_partial_gradients partials, double scale,
                                              const clmlp_buffer *gradient, clmlp_error *err)
{
    uint32_t partition_count = (uint32_t)partials.partition_count;
    uint32_t split_count = count_reduction_splits(context, partition_count);
    size_t iteration_count = count_reduction_iterations(context, split_count);
    /* Some drivers reject a NULL buffer. */
    clmlp_memory_object *partial_memory =
        partition_count ? partials.buffer->memory : context->table_dirty_flags.memory;
    double scale_argument;
    clmlp_element_set(context->config.precision, &scale_argument, 0, scale);
    CLMLP_TRY(ENQUEUE_TRAIN_KERNEL(
        context, TRAIN_REDUCE_GRADIENTS, iteration_count, err, MEMORY_ARGUMENT(gradient->memory),
        VALUE_ARGUMENT(context->vector_count), VALUE_ARGUMENT(context->dense_weight_vector_count),
        MEMORY_ARGUMENT(partial_memory), VALUE_ARGUMENT(partition_count),
        VALUE_ARGUMENT(split_count), MEMORY_ARGUMENT(context->table_dirty_flags.memory),
        {clmlp_get_type_size(context->config.precision), &scale_argument},
        MEMORY_ARGUMENT(context->sums_of_squares.memory)));
    context->sum_of_squares_count =
        (uint32_t)count_groups(context, TRAIN_REDUCE_GRADIENTS, iteration_count);
    return CLMLP_OK;
}

clmlp_status clmlp_enqueue_gradient_norm(clmlp_train_context *context, const clmlp_buffer *gradient,
                                         clmlp_error *err)
{
    if (!context->sum_of_squares_count)
        return CLMLP_OK;
    return ENQUEUE_TRAIN_KERNEL(
        context, TRAIN_GRADIENT_NORM, 1, err, MEMORY_ARGUMENT(gradient->memory),
        VALUE_ARGUMENT(context->vector_count), MEMORY_ARGUMENT(context->sums_of_squares.memory),
        VALUE_ARGUMENT(context->sum_of_squares_count));
}

clmlp_status clmlp_enqueue_table_gradient_reset(clmlp_train_context *context,
                                                const clmlp_buffer *gradient, bool marks_all_dirty,
                                                clmlp_error *err)
{
    uint32_t marks_all_dirty_argument = marks_all_dirty;
    bool is_redundant = context->is_table_gradient_clear && !marks_all_dirty;
    context->is_table_gradient_clear = false;
    if (is_redundant || context->vector_count == context->dense_weight_vector_count)
        return CLMLP_OK;
    return ENQUEUE_TRAIN_KERNEL(context, TRAIN_RESET_TABLE_GRADIENT,
                                context->vector_count - context->dense_weight_vector_count, err,
                                MEMORY_ARGUMENT(gradient->memory),
                                VALUE_ARGUMENT(context->vector_count),
                                VALUE_ARGUMENT(context->dense_weight_vector_count),
                                MEMORY_ARGUMENT(context->table_dirty_flags.memory),
                                VALUE_ARGUMENT(marks_all_dirty_argument));
}

clmlp_status clmlp_enqueue_row_copy(clmlp_train_context *context, clmlp_buffer_view destination,
                                    clmlp_buffer_view source, clmlp_memory_object *row_indices,
                                    size_t first_source_index, size_t row_count, size_t width,
                                    clmlp_error *err)
{
    uint32_t has_row_indices = row_indices != NULL;
    uint64_t first_index_argument = first_source_index;
    uint32_t sizes[] = {(uint32_t)row_count, (uint32_t)width};
    row_indices = row_indices ? row_indices : context->table_dirty_flags.memory;
    return ENQUEUE_TRAIN_KERNEL(
        context, TRAIN_COPY_ROWS, row_count * (context->config.work_group_size > 1 ? width : 1),
        err, MEMORY_ARGUMENT(destination.memory), VALUE_ARGUMENT(destination.layout),
        MEMORY_ARGUMENT(source.memory), VALUE_ARGUMENT(source.layout), MEMORY_ARGUMENT(row_indices),
        VALUE_ARGUMENT(has_row_indices), VALUE_ARGUMENT(first_index_argument),
        VALUE_ARGUMENT(sizes[0]), VALUE_ARGUMENT(sizes[1]));
}
