#include "backend/host/executor.h"

#include "backend/host/float_state.h"

#include <string.h>

/* A group of fewer rows leaves the FMA units idle. */
enum { MIN_ROWS_PER_TASK = 3 };

typedef struct host_run {
    const clmlp_host_executor *executor;
    const clmlp_host_array *arrays;
    size_t port_count;
    size_t row_count;
    size_t tile_count;
    size_t max_tile_row_count;
    atomic_size_t *next_tile_index;
    clmlp_thread_pool *thread_pool;
    size_t max_partition_count;
} host_run;

typedef struct layer_task {
    const clmlp_host_step *steps;
    clmlp_host_tile tile;
} layer_task;

clmlp_status clmlp_host_executor_reserve(clmlp_host_executor *executor, size_t row_count,
                                         size_t thread_count, clmlp_error *err)
{
    const clmlp_host_program *p = executor->program;
    /* Each thread has a row for rounding up, and one into which a reduction's last load may extend.
     */
    size_t scratch_row_count =
        clmlp_min(row_count, p->max_rows_per_tile * thread_count) + 2 * thread_count;
    if (scratch_row_count <= executor->scratch_row_count)
        return CLMLP_OK;
    clmlp_memory_pool pool = {0};
    char *scratch = clmlp_allocate_aligned_vectors(
        &pool, clmlp_multiply_saturating(scratch_row_count, p->scratch_vectors_per_row),
        p->vector_bytes);
    if (!scratch)
        return CLMLP_NO_MEMORY(err, "the host's scratch memory");
    clmlp_memory_pool_free(&executor->pool);
    *executor = (clmlp_host_executor){executor->program, scratch, scratch_row_count, pool,
                                      .random_state = executor->random_state};
    return CLMLP_OK;
}

/* A call of memcpy would take longer than a short row's copy. */
static inline void copy_rows(char *destination, size_t destination_stride, const char *source,
                             size_t source_stride, size_t row_bytes, size_t row_count)
{
    if (destination_stride == source_stride) {
        row_bytes *= row_count;
        row_count = 1;
    }
    for (; row_count; row_count--, destination += destination_stride, source += source_stride) {
        if (row_bytes > 32) {
            memcpy(destination, source, row_bytes);
        } else if (row_bytes >= 16) {
            memcpy(destination, source, 16);
            memcpy(destination + row_bytes - 16, source + row_bytes - 16, 16);
        } else {
            size_t middle = row_bytes / 8 * 4;
            memcpy(destination, source, 4);
            memcpy(destination + middle, source + middle, 4);
            memcpy(destination + row_bytes - 4, source + row_bytes - 4, 4);
        }
    }
}

static inline __attribute__((always_inline)) void
copy_port_rows(const host_run *run, const clmlp_host_tile *tile, size_t first_row, bool is_output)
{
    const clmlp_host_program *p = run->executor->program;
    for (size_t i = 0; i < run->port_count; i++) {
        const clmlp_host_array *array = &run->arrays[i];
        if (!array->data || array->is_output != is_output || i == p->zero_copy_port_index)
            continue;
        char *array_rows = array->data + first_row * array->row_bytes;
        char *scratch_rows =
            (char *)tile->scratch + p->port_operands[i].offset * tile->row_count * p->vector_bytes;
        size_t stride = p->port_operands[i].row_stride * p->vector_bytes;
        if (is_output)
            copy_rows(array_rows, array->row_bytes, scratch_rows, stride, array->row_bytes,
                      tile->row_count);
        else
            copy_rows(scratch_rows, stride, array_rows, array->row_bytes, array->row_bytes,
                      tile->row_count);
    }
}

static void run_layer_partition(const void *context, size_t partition_index)
{
    layer_task task = *(const layer_task *)context;
    task.tile.partition_index = partition_index;
    clmlp_float_state state = clmlp_save_and_set_float_state();
    for (size_t i = 0; i < task.steps->fused_step_count; i++)
        task.steps[i].kernel(&task.steps[i], &task.tile);
    clmlp_restore_float_state(&state);
}

/* Returns how many steps it ran, which is 0 unless `step` is a layer that is worth dividing. */
static size_t try_run_partitioned_layer(const host_run *run, const clmlp_host_step *step,
                                        const clmlp_host_tile *tile)
{
    size_t vector_count = step->result.row_stride;
    size_t weight_read_bytes =
        step->input_width * vector_count * run->executor->program->vector_bytes * tile->row_count;
    layer_task task = {step, *tile};
    task.tile.partition_count =
        clmlp_min(clmlp_min(run->max_partition_count, vector_count / HOST_VECTORS_PER_PANEL),
                  weight_read_bytes / run->executor->program->min_partition_bytes + 1);
    if (!step->fused_step_count || task.tile.partition_count < 2)
        return 0;
    clmlp_thread_pool_run(run->thread_pool, task.tile.partition_count, run_layer_partition, &task);
    return step->fused_step_count;
}

static inline __attribute__((always_inline)) void run_tile(const host_run *run, void *scratch,
                                                           size_t first_row, size_t row_count)
{
    const clmlp_host_program *p = run->executor->program;
    clmlp_host_tile tile = {
        p->constants,
        scratch,
        row_count,
        0,
        1,
        scratch,
        run->executor->reverses_weight_panel_order,
        {run->executor->random_state.seed, run->executor->random_state.row_index + first_row}};
    /* A warm-up has no arrays, and reads the scratch memory instead. */
    if (p->zero_copy_port_index < run->port_count)
        tile.zero_copy_input = run->arrays[p->zero_copy_port_index].data +
                               first_row * run->arrays[p->zero_copy_port_index].row_bytes;
    copy_port_rows(run, &tile, first_row, false);
    for (size_t i = 0; i < p->step_count;) {
        const clmlp_host_step *step = &p->steps[i];
        size_t executed_step_count =
            run->max_partition_count > 1 ? try_run_partitioned_layer(run, step, &tile) : 0;
        if (!executed_step_count)
            step->kernel(step, &tile);
        i += executed_step_count ? executed_step_count : 1;
    }
    copy_port_rows(run, &tile, first_row, true);
}

/* The tiles differ by at most one row. A task starts with its own, and then takes any that remain.
 */
static void run_tiles(const void *context, size_t task_index)
{
    const host_run *run = context;
    const clmlp_host_program *p = run->executor->program;
    char *scratch = run->executor->scratch + task_index * (run->max_tile_row_count + 1) *
                                                 p->scratch_vectors_per_row * p->vector_bytes;
    size_t min_tile_row_count = run->row_count / run->tile_count;
    size_t remainder_row_count = run->row_count % run->tile_count;
    clmlp_float_state state = clmlp_save_and_set_float_state();
    for (size_t i = task_index; i < run->tile_count; i = (*run->next_tile_index)++)
        run_tile(run, scratch, i * min_tile_row_count + clmlp_min(i, remainder_row_count),
                 min_tile_row_count + (i < remainder_row_count));
    clmlp_restore_float_state(&state);
}

/* Threads that divide the rows each read all the weights. With one task, they divide each layer's
 * outputs instead, and exchange the results. */
static size_t count_row_tasks(const clmlp_host_cost *cost, size_t row_count, size_t thread_count)
{
    if (!cost->weights_fit_core_cache && (double)row_count * cost->intercore_transfer_seconds <
                                             cost->weight_read_seconds * (double)thread_count / 2)
        return 1;
    return clmlp_max(clmlp_min(thread_count, row_count / MIN_ROWS_PER_TASK), 1);
}

void clmlp_host_executor_run(clmlp_host_executor *executor, const clmlp_host_array *arrays,
                             size_t port_count, size_t row_count, clmlp_thread_pool *thread_pool,
                             size_t thread_count)
{
    const clmlp_host_program *p = executor->program;
    host_run run = {executor,
                    arrays,
                    port_count,
                    row_count,
                    .thread_pool = thread_pool,
                    .max_partition_count = 1};
    executor->reverses_weight_panel_order =
        !executor->reverses_weight_panel_order && !p->cost.weights_fit_core_cache;
    if (thread_count == 1 && (row_count == 1 || row_count <= p->max_rows_per_tile)) {
        clmlp_float_state state = clmlp_save_and_set_float_state();
        /* The constant removes the loops over rows. */
        if (row_count == 1)
            run_tile(&run, executor->scratch, 0, 1);
        else
            run_tile(&run, executor->scratch, 0, row_count);
        clmlp_restore_float_state(&state);
        return;
    }
    size_t task_count = count_row_tasks(&p->cost, row_count, thread_count);
    atomic_size_t next_tile_index = task_count;
    run.next_tile_index = &next_tile_index;
    run.max_partition_count = task_count == 1 ? thread_count : 1;
    run.tile_count = clmlp_min(
        clmlp_round_up(clmlp_divide_up(row_count, p->max_rows_per_tile), task_count), row_count);
    run.max_tile_row_count = clmlp_divide_up(row_count, run.tile_count);
    clmlp_thread_pool_run(thread_pool, task_count, run_tiles, &run);
}

void clmlp_host_executor_warm_up(clmlp_host_executor *executor)
{
    const clmlp_host_program *p = executor->program;
    memset(executor->scratch, 0,
           executor->scratch_row_count * p->scratch_vectors_per_row * p->vector_bytes);
    clmlp_host_executor_run(executor, NULL, 0, 1, NULL, 1);
}

void clmlp_host_executor_destroy(clmlp_host_executor *executor)
{
    clmlp_host_program_release(executor->program);
    clmlp_memory_pool_free(&executor->pool);
    *executor = (clmlp_host_executor){0};
}
