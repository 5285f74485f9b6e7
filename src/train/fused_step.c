#include "train/fused_step.h"

#include "kernels/common/source.h"

#include <stdlib.h>

DECLARE_EMBEDDED_SOURCE(train_fused_step);

/* Each tile reads the weights twice and rewrites their gradient, so both must stay in a core's
 * cache. */
#define MAX_WEIGHT_BYTES (256 * CLMLP_KIB)
#define MAX_ROW_BYTES (256 * CLMLP_KIB)
/* Scheduling takes quadratic time in the operations. */
enum { MAX_OP_COUNT = 4096, GROUPS_PER_COMPUTE_UNIT = 2 };

/* The sums for one parameter share a layout, so they must agree on its shape. */
static bool uses_weights_with_other_shape(const clmlp_model *model, const clmlp_op *layer,
                                          const clmlp_op *op)
{
    for (size_t k = 0; k < op->operand_count; k++)
        if (op->operands[k].kind == OPERAND_PARAMETER &&
            op->operands[k].index == layer->operands[1].index)
            return op->kind != OP_DENSE || k != 1 ||
                   (op->input_major == layer->input_major
                        ? op->width
                        : clmlp_op_get_input_width(model, op)) != layer->width;
    return false;
}

bool clmlp_can_fuse_step(const clmlp_train_context *context, const clmlp_model *model,
                         clmlp_route route)
{
    size_t element_size = clmlp_get_type_size(context->config.precision);
    if (context->profile.is_gpu || context->profile.caps.max_loop_iterations ||
        (route != CLMLP_ROUTE_AUTO && route != CLMLP_ROUTE_FUSED) || model->op_count > MAX_OP_COUNT)
        return false;
    size_t weight_count = 0;
    size_t column_count = 0;
    for (size_t i = 0; i < model->op_count; i++) {
        const clmlp_op *op = &model->ops[i];
        bool is_first_use = op->kind == OP_DENSE;
        for (size_t k = 0; op->kind == OP_DENSE && k < model->op_count; k++)
            if (uses_weights_with_other_shape(model, op, &model->ops[k]))
                return false;
        for (size_t k = 0; is_first_use && k < i; k++)
            is_first_use = model->ops[k].kind != OP_DENSE ||
                           model->ops[k].operands[1].index != op->operands[1].index;
        weight_count += is_first_use ? model->parameters[op->operands[1].index].tensor->count : 0;
        column_count += op->width;
    }
    return weight_count * element_size <= MAX_WEIGHT_BYTES &&
           column_count * element_size <= MAX_ROW_BYTES;
}

static void write_switch_case(clmlp_string_builder *source, size_t case_id)
{
    bool is_outer_product = case_id >= CASE_OUTER_PRODUCT_SUM;
    if (case_id == CASE_TRANSPOSE)
        clmlp_string_append(source, "transpose_to_row_major(result, input, step.width);\n");
    else if (case_id > CASE_TRANSPOSE)
        clmlp_string_append(
            source,
            "add_outer_products(sums + step.weight_offset, input, "
            "step.input_width, result, step.width, valid_row_count, %zu, %zu, %d);\n",
            is_outer_product ? (case_id - CASE_OUTER_PRODUCT_SUM) / 2 : 1,
            is_outer_product ? 1 + (case_id - CASE_OUTER_PRODUCT_SUM) % 2 : 1, is_outer_product);
    else if (case_id / VARIANTS_PER_STEP_KIND <= STEP_STORE)
        clmlp_string_append(
            source,
            "transfer_tape_rows(result, tape + (size_t)step.arguments[0] * row_capacity + "
            "first_row * step.arguments[1], step.width, step.arguments[1], valid_row_count, %d);\n",
            case_id / VARIANTS_PER_STEP_KIND == STEP_LOAD);
    else
        clmlp_write_step_switch_case(source, case_id);
}

static clmlp_status build_kernel(const clmlp_train_context *context, clmlp_fused_kernel *kernel,
                                 const clmlp_fused_step *step, clmlp_error *err)
{
    clmlp_string_builder source = {0};
    WRITE_DEFINITIONS(&source, {"MAX_GRADIENT_TILE_HEIGHT", MAX_GRADIENT_TILE_HEIGHT});
    clmlp_write_step_table_library(step->model, &step->stage, &source);
    clmlp_string_append(
        &source,
        "%s\nKERNEL void clmlp_run_fused_step(uint row_count, uint step_count, "
        "__global const real *weights, __global const real *flat_weights, __global vec *scratch, "
        "uint scratch_vector_count, __global vec *tape, uint row_capacity, __global vec *sums, "
        "uint sum_vector_count, __global const uint *gather_indices, "
        "__global vec *partial_gradients, uint dense_weight_vector_count, uint accumulates)\n{\n"
        "scratch += GROUP_ID * scratch_vector_count;\n"
        "sums += GROUP_ID * sum_vector_count;\n"
        "for (uint i = 0; i < sum_vector_count; i++)\nsums[i] = ZERO;\n"
        "FOR_EACH_TASK(task, DIVIDE_UP(row_count, TILE_ROWS)) {\n"
        "const size_t first_row = task * TILE_ROWS;\n"
        "const uint valid_row_count = min((uint)TILE_ROWS, row_count - (uint)first_row);\n"
        "#pragma unroll 1\nfor (uint step_index = 0; step_index < step_count; step_index++) {\n"
        "DECLARE_STEP(step, result, input, constants, step_index, scratch, weights, "
        "flat_weights);\n"
        "switch (step.case_id) {\n",
        clmlp_cl_train_fused_step);
    for (size_t case_id = 0; case_id < FUSED_CASE_COUNT; case_id++) {
        if (!kernel->has_case[case_id])
            continue;
        clmlp_string_append(&source, "case %zu: {\n", case_id);
        write_switch_case(&source, case_id);
        clmlp_string_append(&source, "} break;\n");
    }
    clmlp_string_append(&source, "}\n}\n}\ngather_partial_gradient(partial_gradients + GROUP_ID * "
                                 "(dense_weight_vector_count + 1), "
                                 "dense_weight_vector_count, (__global const real *)sums, "
                                 "gather_indices, accumulates);\n}\n");
    return clmlp_build_train_kernel(context, source.data, "clmlp_run_fused_step", 1,
                                    &kernel->kernel, err);
}

static void add_switch_cases(clmlp_fused_kernel *kernel, const clmlp_step_table *table)
{
    for (size_t i = 0; i < table->step_count; i++) {
        if (kernel->has_case[table->steps[i].case_id])
            continue;
        kernel->has_case[table->steps[i].case_id] = true;
        clmlp_kernel_release(kernel->kernel);
        kernel->kernel = NULL;
    }
}

clmlp_status clmlp_fused_step_build(const clmlp_fused_request *request, clmlp_fused_kernel *kernel,
                                    clmlp_fused_step *step, clmlp_error *err)
{
    clmlp_train_context *context = request->context;
    size_t gather_index_count =
        (context->dense_weight_vector_count + 1) * context->config.lane_count;
    uint32_t *gather_indices = clmlp_allocate_zeroed(gather_index_count, sizeof *gather_indices);
    clmlp_status status = gather_indices && clmlp_schedule_fused_step(request, step, gather_indices)
                              ? clmlp_buffer_create(context->device, BUFFER_COPY_FROM_HOST,
                                                    gather_index_count * sizeof *gather_indices,
                                                    gather_indices, &step->gather_indices, err)
                              : CLMLP_NO_MEMORY(err, "the training step");
    free(gather_indices);
    CLMLP_TRY(status);
    add_switch_cases(kernel, step->stage.config);
    step->max_group_count = context->profile.caps.compute_unit_count * GROUPS_PER_COMPUTE_UNIT;
    size_t bytes_per_vector = step->max_group_count * clmlp_get_vector_bytes(context);
    CLMLP_TRY(clmlp_buffer_create_zeroed(
        context->device, step->scratch_vector_count * bytes_per_vector, &step->scratch, err));
    return clmlp_buffer_create_zeroed(context->device, step->sum_vector_count * bytes_per_vector,
                                      &step->sums, err);
}

void clmlp_fused_step_destroy(clmlp_fused_step *step)
{
    clmlp_buffer_release(&step->scratch);
    clmlp_buffer_release(&step->sums);
    clmlp_buffer_release(&step->gather_indices);
    clmlp_stage_destroy(&step->stage);
    clmlp_model_destroy(step->model);
}

size_t clmlp_fused_step_count_groups(const clmlp_fused_step *step, size_t row_count)
{
    return clmlp_min(clmlp_divide_up(row_count, step->stage.tile_rows), step->max_group_count);
}

clmlp_status clmlp_fused_step_enqueue(const clmlp_train_context *context,
                                      clmlp_fused_kernel *kernel, const clmlp_fused_step *step,
                                      const clmlp_fused_update *update, const clmlp_tape *tape,
                                      const clmlp_buffer *flat_weights, size_t row_count,
                                      bool accumulates, clmlp_error *err)
{
    if (!kernel->kernel)
        CLMLP_TRY(build_kernel(context, kernel, step, err));
    const clmlp_step_table *table = step->stage.config;
    const struct {
        uint32_t row_count, step_count, scratch_vector_count, row_capacity, sum_vector_count,
            accumulates;
    } scalar_arguments = {(uint32_t)row_count,
                          (uint32_t)table->step_count,
                          (uint32_t)step->scratch_vector_count,
                          (uint32_t)tape->row_capacity,
                          (uint32_t)step->sum_vector_count,
                          accumulates};
    const clmlp_kernel_argument arguments[] = {
        VALUE_ARGUMENT(scalar_arguments.row_count),
        VALUE_ARGUMENT(scalar_arguments.step_count),
        MEMORY_ARGUMENT(update->packed_weights.memory),
        MEMORY_ARGUMENT(flat_weights->memory),
        MEMORY_ARGUMENT(step->scratch.memory),
        VALUE_ARGUMENT(scalar_arguments.scratch_vector_count),
        MEMORY_ARGUMENT(tape->buffer.memory),
        VALUE_ARGUMENT(scalar_arguments.row_capacity),
        MEMORY_ARGUMENT(step->sums.memory),
        VALUE_ARGUMENT(scalar_arguments.sum_vector_count),
        MEMORY_ARGUMENT(step->gather_indices.memory),
        MEMORY_ARGUMENT(update->partial_gradients.memory),
        VALUE_ARGUMENT(context->dense_weight_vector_count),
        VALUE_ARGUMENT(scalar_arguments.accumulates)};
    return clmlp_kernel_enqueue(
        context->device, context->queue, kernel->kernel, arguments, CLMLP_ARRAY_LENGTH(arguments),
        (clmlp_launch_shape){clmlp_fused_step_count_groups(step, row_count), 1}, NULL, err);
}
