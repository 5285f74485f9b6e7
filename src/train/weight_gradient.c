#include "train/weight_gradient.h"

#include "train/matrix_gradient.h"

#include <math.h>
#include <stdlib.h>

/* With fewer rows in a partition, storing its sums would take as long as computing them. A CPU
 * takes more, because its prefetcher needs long runs. */
enum { GPU_PARTITION_ROWS = 128, CPU_PARTITION_ROWS = 256 };

/* On the matrix units, rows are partitioned only until each core has this many tasks. */
enum { MATRIX_TASKS_PER_CORE = 4, MATRIX_CHUNK_ROWS = 32 };

/* The cost of an operand whose zeros are skipped, relative to a dense one. */
#define SPARSE_COST_FACTOR 0.65
/* The same for sums that are not stored contiguously. */
#define STRIDED_STORE_COST_FACTOR 1.5

/* These two are as in cl/train/gemm_table.cl. */
typedef struct gemm_operand {
    uint32_t tape_offset, width, row_stride, output_stride;
} gemm_operand;

typedef struct gemm_entry {
    uint32_t first_task;
    gemm_operand a, b;
    uint32_t output_offset, is_sparse;
} gemm_entry;

static gemm_operand make_operand(const clmlp_tape *tape, size_t port_index)
{
    if (port_index == SIZE_MAX)
        return (gemm_operand){.width = 1};
    const clmlp_buffer_view *view = &tape->port_views[port_index];
    return (gemm_operand){(uint32_t)(view->layout.offset / tape->row_capacity),
                          (uint32_t)clmlp_get_port(tape->model, port_index)->width,
                          (uint32_t)view->layout.row_stride, 1};
}

static size_t get_tile_width(const clmlp_train_config *config, const gemm_entry *entry)
{
    return (entry->is_sparse ? TRAIN_SPARSE_TILE_VECTOR_COUNT : config->tile_vector_count) *
           config->lane_count;
}

static size_t get_tile_height(const clmlp_train_config *config, const gemm_entry *entry)
{
    return entry->is_sparse ? TRAIN_SPARSE_TILE_HEIGHT : config->tile_height;
}

static size_t count_tasks(const clmlp_train_config *config, const gemm_entry *entry)
{
    return clmlp_divide_up(entry->a.width, get_tile_height(config, entry)) *
           clmlp_divide_up(entry->b.width, get_tile_width(config, entry));
}

/* In multiply-adds for a row. */
static double estimate_cost(const clmlp_train_config *config, const gemm_entry *entry)
{
    double height = entry->is_sparse ? entry->a.width * SPARSE_COST_FACTOR
                                     : (double)clmlp_round_up(entry->a.width, config->tile_height);
    return height * (double)clmlp_round_up(entry->b.width, get_tile_width(config, entry)) *
           (entry->b.output_stride == 1 ? 1 : STRIDED_STORE_COST_FACTOR);
}

static bool is_relu_masked_port(const clmlp_tape *tape, size_t port_index)
{
    const clmlp_model *model = tape->model;
    return port_index >= model->input_count &&
           clmlp_is_relu_masked(model, model->outputs[port_index - model->input_count].op_index);
}

/* Either operand may go in the lanes. */
static gemm_entry choose_gemm_entry(const clmlp_train_config *config, const clmlp_tape *tape,
                                    const clmlp_weight_gradient_gemm *gemm)
{
    const size_t ports[] = {gemm->input_port_index, gemm->gradient_port_index};
    gemm_operand operands[] = {make_operand(tape, ports[0]), make_operand(tape, ports[1])};
    operands[!gemm->input_major].output_stride = operands[gemm->input_major].width;
    gemm_entry best = {0, operands[0], operands[1], (uint32_t)gemm->output_offset};
    for (uint32_t i = 1; gemm->input_port_index != SIZE_MAX && i < 4; i++) {
        gemm_entry candidate = {0, operands[i % 2], operands[1 - i % 2], best.output_offset, i / 2};
        bool is_valid = !candidate.is_sparse ||
                        (config->work_group_size == 1 && is_relu_masked_port(tape, ports[i % 2]));
        if (is_valid && estimate_cost(config, &candidate) < estimate_cost(config, &best))
            best = candidate;
    }
    return best;
}

static bool fill_gemm_table(const clmlp_train_config *config, const clmlp_tape *tape,
                            const clmlp_weight_gradient_gemm *gemms, size_t gemm_count,
                            gemm_entry *gemm_table, clmlp_gradient_plan *plan)
{
    for (size_t index = 0, remaining_count = gemm_count; remaining_count; index++) {
        clmlp_gradient_launch *launch = CLMLP_APPEND_ZEROED(plan->launches, plan->launch_count);
        if (!launch)
            return false;
        launch->first_gemm_index = (uint32_t)index;
        for (size_t i = 0; i < gemm_count; i++) {
            if (gemms[i].parameter_use_index != plan->launch_count - 1)
                continue;
            gemm_entry *entry = &gemm_table[index++];
            *entry = choose_gemm_entry(config, tape, &gemms[i]);
            entry->first_task = (uint32_t)launch->task_count;
            launch->task_count += count_tasks(config, entry);
            launch->max_tile_elements =
                clmlp_max(launch->max_tile_elements,
                          get_tile_height(config, entry) * get_tile_width(config, entry));
            launch->gemm_count++;
            remaining_count--;
        }
        gemm_table[index].first_task = (uint32_t)launch->task_count;
    }
    return true;
}

static clmlp_status reserve_partial_gradients(clmlp_train_context *context, const clmlp_tape *tape,
                                              clmlp_gradient_plan *plan, clmlp_error *err)
{
    const clmlp_profile *profile = &context->profile;
    size_t gradient_bytes =
        (context->dense_weight_vector_count + 1) * clmlp_get_vector_bytes(context);
    size_t budget_bytes =
        profile->is_gpu ? profile->row_chunk_budget_bytes : tape->buffer.bytes / 4;
    size_t min_rows = profile->is_gpu ? GPU_PARTITION_ROWS : CPU_PARTITION_ROWS;
    size_t partition_count =
        clmlp_min(tape->row_capacity / min_rows, budget_bytes / gradient_bytes);
    if (plan->matrix_unit_work_group_size)
        partition_count = clmlp_min(
            partition_count, clmlp_divide_up(MATRIX_TASKS_PER_CORE * profile->rates.core_count,
                                             plan->launches->task_count));
    plan->max_partition_count = clmlp_max(partition_count, 1);
    if (context->partial_gradients.bytes >= plan->max_partition_count * gradient_bytes)
        return CLMLP_OK;
    clmlp_buffer larger_buffer;
    CLMLP_TRY(clmlp_buffer_create_zeroed(
        context->device, plan->max_partition_count * gradient_bytes, &larger_buffer, err));
    clmlp_buffer_release(&context->partial_gradients);
    context->partial_gradients = larger_buffer;
    return CLMLP_OK;
}

clmlp_status clmlp_gradient_plan_create(clmlp_train_context *context, const clmlp_tape *tape,
                                        const clmlp_weight_gradient_gemm *gemms, size_t gemm_count,
                                        bool uses_matrix_units, clmlp_gradient_plan *plan,
                                        clmlp_error *err)
{
    const clmlp_train_config config = uses_matrix_units
                                          ? clmlp_choose_matrix_gradient_config(&context->profile)
                                          : context->config;
    *plan = (clmlp_gradient_plan){.matrix_unit_work_group_size =
                                      uses_matrix_units ? config.work_group_size : 0};
    if (uses_matrix_units && !context->matrix_gradient_kernel)
        CLMLP_TRY(clmlp_build_train_kernel(context,
                                           clmlp_generate_matrix_gradient_source(&context->profile),
                                           "clmlp_compute_matrix_gradient", config.work_group_size,
                                           &context->matrix_gradient_kernel, err));
    gemm_entry *gemm_table = clmlp_allocate_zeroed(2 * gemm_count, sizeof *gemm_table);
    clmlp_status status =
        gemm_table && fill_gemm_table(&config, tape, gemms, gemm_count, gemm_table, plan)
            ? clmlp_buffer_create(context->device, BUFFER_COPY_FROM_HOST,
                                  2 * gemm_count * sizeof *gemm_table, gemm_table,
                                  &plan->gemm_table, err)
            : CLMLP_NO_MEMORY(err, "training");
    free(gemm_table);
    CLMLP_TRY(status);
    return reserve_partial_gradients(context, tape, plan, err);
}

void clmlp_gradient_plan_destroy(clmlp_gradient_plan *plan)
{
    clmlp_buffer_release(&plan->gemm_table);
    free(plan->launches);
}

static size_t get_max_tasks_per_launch(const clmlp_train_context *context,
                                       const clmlp_gradient_launch *launch, size_t task_rows)
{
    double task_flops = 2 * (double)launch->max_tile_elements * (double)task_rows;
    double task_count =
        clmlp_get_max_flops_per_launch(&context->profile, context->config.precision) / task_flops;
    return (size_t)fmin(fmax(task_count, 1), UINT32_MAX);
}

/* A GPU divides a short batch too. A later chunk takes no more partitions than the first. */
static size_t choose_rows_per_partition(const clmlp_train_context *context,
                                        const clmlp_gradient_plan *plan, const clmlp_tape *tape,
                                        size_t row_count, size_t first_chunk_partition_count)
{
    if (!context->profile.is_gpu)
        return clmlp_divide_up(tape->row_capacity, plan->max_partition_count);
    size_t partition_count =
        first_chunk_partition_count ? first_chunk_partition_count : plan->max_partition_count;
    return clmlp_max(clmlp_round_up(clmlp_divide_up(row_count, partition_count), MATRIX_CHUNK_ROWS),
                     GPU_PARTITION_ROWS);
}

static clmlp_status enqueue_tasks(clmlp_train_context *context, const clmlp_gradient_plan *plan,
                                  size_t task_count, const clmlp_kernel_argument *arguments,
                                  size_t argument_count, clmlp_error *err)
{
    if (!plan->matrix_unit_work_group_size)
        return clmlp_enqueue_train_kernel(context, TRAIN_WEIGHT_GRADIENT, task_count, arguments,
                                          argument_count, err);
    return clmlp_kernel_enqueue(
        context->device, context->queue, context->matrix_gradient_kernel, arguments, argument_count,
        (clmlp_launch_shape){task_count, plan->matrix_unit_work_group_size}, NULL, err);
}

clmlp_status clmlp_gradient_plan_enqueue(clmlp_train_context *context,
                                         const clmlp_gradient_plan *plan, const clmlp_tape *tape,
                                         size_t row_count, size_t *partition_count,
                                         clmlp_error *err)
{
    uint32_t row_count_argument = (uint32_t)row_count;
    uint32_t row_capacity = (uint32_t)tape->row_capacity;
    uint32_t rows_per_partition =
        (uint32_t)choose_rows_per_partition(context, plan, tape, row_count, *partition_count);
    size_t used_partition_count = clmlp_divide_up(row_count, rows_per_partition);
    for (size_t i = 0; i < plan->launch_count; i++) {
        const clmlp_gradient_launch *launch = &plan->launches[i];
        uint32_t accumulates = *partition_count || i;
        size_t task_count = launch->task_count * used_partition_count;
        size_t max_launch_task_count =
            get_max_tasks_per_launch(context, launch, clmlp_min(rows_per_partition, row_count));
        for (uint32_t first_task_index = 0, launch_task_count; first_task_index < task_count;
             first_task_index += launch_task_count) {
            launch_task_count =
                (uint32_t)clmlp_min(max_launch_task_count, task_count - first_task_index);
            const clmlp_kernel_argument arguments[] = {
                MEMORY_ARGUMENT(context->partial_gradients.memory),
                VALUE_ARGUMENT(context->dense_weight_vector_count),
                MEMORY_ARGUMENT(tape->buffer.memory),
                VALUE_ARGUMENT(row_capacity),
                MEMORY_ARGUMENT(plan->gemm_table.memory),
                VALUE_ARGUMENT(launch->first_gemm_index),
                VALUE_ARGUMENT(launch->gemm_count),
                VALUE_ARGUMENT(row_count_argument),
                VALUE_ARGUMENT(rows_per_partition),
                VALUE_ARGUMENT(accumulates),
                VALUE_ARGUMENT(first_task_index),
                VALUE_ARGUMENT(launch_task_count)};
            CLMLP_TRY(enqueue_tasks(context, plan, launch_task_count, arguments,
                                    CLMLP_ARRAY_LENGTH(arguments), err));
        }
    }
    *partition_count = clmlp_max(*partition_count, used_partition_count);
    return CLMLP_OK;
}
