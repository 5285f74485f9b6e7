#include "train/table_gradient.h"

#include "kernels/common/source.h"
#include "model/grid.h"
#include "model/lookup.h"

#include <stdlib.h>

DECLARE_EMBEDDED_SOURCE(math_grid);
DECLARE_EMBEDDED_SOURCE(train_table_gradient);

/* Bounds a launch in which one work-item adds them all, because of display watchdogs. */
enum { MAX_SEQUENTIAL_GPU_ADDITIONS = 1 << 15 };

static size_t get_work_group_size(const clmlp_train_context *context,
                                  const clmlp_table_gradient *table_gradient)
{
    return table_gradient->uses_atomics ? clmlp_min(context->profile.caps.max_work_group_size, 32)
                                        : 1;
}

char *clmlp_generate_table_gradient_source(const clmlp_train_context *context,
                                           const clmlp_table_gradient *table_gradient,
                                           size_t input_width, size_t table_width)
{
    const clmlp_op *op = table_gradient->op;
    clmlp_string_builder source = {0};
    WRITE_DEFINITIONS(&source, {"IS_GRID", op->kind == OP_GRID}, {"INPUT_WIDTH", input_width},
                      {"TABLE_WIDTH", table_width}, {"USES_ATOMICS", table_gradient->uses_atomics},
                      {"IS_SMOOTH", op->grid.uses_smoothstep}, {"BAG_SIZE", op->bag_size});
    clmlp_write_common_source(&source, context->config.precision, context->config.lane_count,
                              get_work_group_size(context, table_gradient));
    clmlp_string_append(&source, "%s%s", clmlp_cl_math_grid, clmlp_cl_train_table_gradient);
    return source.data;
}

clmlp_status clmlp_table_gradient_build(const clmlp_train_context *context,
                                        const clmlp_model *model, bool is_reproducible,
                                        clmlp_table_gradient *table_gradient, clmlp_error *err)
{
    const clmlp_op *op = table_gradient->op;
    size_t input_width = clmlp_op_get_input_width(model, op);
    size_t table_width = op->grid.feature_count;
    clmlp_grid_level levels[GRID_MAX_LEVELS] = {0};
    /* 64-bit atomics are an extension. */
    table_gradient->uses_atomics =
        context->profile.is_gpu && !is_reproducible && context->config.precision == CLMLP_FLOAT32;
    if (op->kind == OP_GRID) {
        clmlp_compute_grid_levels(&op->grid, input_width, levels);
        table_gradient->task_count = op->grid.level_count;
    } else {
        table_width = clmlp_get_lookup_table(model, op).width;
        table_gradient->task_count =
            (uint32_t)(table_gradient->uses_atomics ? input_width
                                                    : context->profile.caps.compute_unit_count);
        table_gradient->table_row_count = (uint32_t)clmlp_get_lookup_table(model, op).row_count;
    }
    CLMLP_TRY(clmlp_buffer_create(context->device, BUFFER_COPY_FROM_HOST, sizeof levels, levels,
                                  &table_gradient->levels, err));
    char *source =
        clmlp_generate_table_gradient_source(context, table_gradient, input_width, table_width);
    return clmlp_build_train_kernel(context, source, "clmlp_add_table_gradient",
                                    get_work_group_size(context, table_gradient),
                                    &table_gradient->kernel, err);
}

void clmlp_table_gradient_destroy(clmlp_table_gradient *table_gradient)
{
    clmlp_kernel_release(table_gradient->kernel);
    clmlp_buffer_release(&table_gradient->levels);
}

clmlp_status clmlp_table_gradient_enqueue(const clmlp_train_context *context,
                                          const clmlp_table_gradient *table_gradient,
                                          const clmlp_tape *tape, size_t row_count, double scale,
                                          const clmlp_buffer *gradient,
                                          const clmlp_buffer *partial_gradients, clmlp_error *err)
{
    const clmlp_op *op = table_gradient->op;
    size_t work_group_size = get_work_group_size(context, table_gradient);
    size_t additions_per_row =
        2 * (op->kind == OP_GRID ? (size_t)(op->grid.feature_count + 2) << GRID_MAX_AXES
                                 : op->width * op->bag_size);
    size_t max_row_count = context->profile.is_gpu && !table_gradient->uses_atomics
                               ? clmlp_divide_up(MAX_SEQUENTIAL_GPU_ADDITIONS, additions_per_row)
                               : clmlp_divide_up(INT32_MAX, table_gradient->task_count);
    double scale_argument;
    clmlp_element_set(context->config.precision, &scale_argument, 0, scale);
    for (uint32_t first_row = 0, launch_row_count; first_row < row_count;
         first_row += launch_row_count) {
        launch_row_count = (uint32_t)clmlp_min(max_row_count, row_count - first_row);
        const clmlp_kernel_argument arguments[] = {
            MEMORY_ARGUMENT(gradient->memory),
            VALUE_ARGUMENT(table_gradient->table_offset),
            MEMORY_ARGUMENT(context->table_dirty_flags.memory),
            VALUE_ARGUMENT(context->dense_weight_vector_count),
            MEMORY_ARGUMENT(tape->buffer.memory),
            VALUE_ARGUMENT(tape->port_views[table_gradient->input_port_index].layout),
            VALUE_ARGUMENT(tape->port_views[table_gradient->gradient_port_index].layout),
            VALUE_ARGUMENT(first_row),
            VALUE_ARGUMENT(launch_row_count),
            {clmlp_get_type_size(context->config.precision), &scale_argument},
            MEMORY_ARGUMENT(table_gradient->levels.memory),
            VALUE_ARGUMENT(table_gradient->task_count),
            VALUE_ARGUMENT(table_gradient->table_row_count),
            VALUE_ARGUMENT(op->grid.derivative_orders),
            MEMORY_ARGUMENT(partial_gradients->memory)};
        size_t work_item_count = (size_t)table_gradient->task_count *
                                 (table_gradient->uses_atomics ? launch_row_count : 1);
        CLMLP_TRY(clmlp_kernel_enqueue(
            context->device, context->queue, table_gradient->kernel, arguments,
            CLMLP_ARRAY_LENGTH(arguments),
            (clmlp_launch_shape){clmlp_divide_up(work_item_count, work_group_size),
                                 work_group_size},
            NULL, err));
    }
    return CLMLP_OK;
}
