#include "train/matrix_step.h"

#include <stdlib.h>

clmlp_status clmlp_matrix_step_build(const clmlp_train_context *context, clmlp_matrix_step *step,
                                     clmlp_error *err)
{
    return clmlp_build_train_kernel(context, clmlp_generate_matrix_step_source(step),
                                    "clmlp_run_matrix_step", step->stage.work_group_size,
                                    &step->kernel, err);
}

void clmlp_matrix_step_destroy(clmlp_matrix_step *step)
{
    clmlp_kernel_release(step->kernel);
    clmlp_stage_destroy(&step->stage);
    clmlp_model_destroy(step->model);
    free(step->outer_products);
    *step = (clmlp_matrix_step){0};
}

clmlp_status clmlp_matrix_step_enqueue(const clmlp_train_context *context,
                                       const clmlp_matrix_step *step,
                                       const clmlp_fused_update *update,
                                       const clmlp_buffer *flat_weights,
                                       const clmlp_buffer_view *views, size_t row_count,
                                       bool accumulates, clmlp_error *err)
{
    enum { FIXED_ARGUMENT_COUNT = 5 };
    uint32_t row_count_argument = (uint32_t)row_count;
    uint32_t accumulates_argument = accumulates;
    clmlp_kernel_argument arguments[FIXED_ARGUMENT_COUNT + 2 * STAGE_MAX_BINDINGS] = {
        VALUE_ARGUMENT(row_count_argument), VALUE_ARGUMENT(accumulates_argument),
        MEMORY_ARGUMENT(update->packed_weights.memory), MEMORY_ARGUMENT(flat_weights->memory),
        MEMORY_ARGUMENT(update->partial_gradients.memory)};
    size_t argument_count = FIXED_ARGUMENT_COUNT;
    for (size_t i = 0; i < step->stage.binding_count; i++) {
        arguments[argument_count++] = MEMORY_ARGUMENT(views[i].memory);
        arguments[argument_count++] = VALUE_ARGUMENT(views[i].layout);
    }
    return clmlp_kernel_enqueue(
        context->device, context->queue, step->kernel, arguments, argument_count,
        (clmlp_launch_shape){clmlp_matrix_step_count_groups(step, row_count),
                             step->stage.work_group_size},
        NULL, err);
}
