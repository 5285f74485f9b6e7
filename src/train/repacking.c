#include "train/repacking.h"

#include "kernels/matrix/match.h"
#include "kernels/matrix/source.h"
#include "kernels/matrix/weights.h"
#include "train/gather_plan.h"

#include <stdlib.h>

DECLARE_EMBEDDED_SOURCE(train_pack_layers);

/* As in cl/train/pack_layers.cl. */
typedef struct packing_task {
    uint32_t packed_offset, first_output, input_width, output_width, weight_offset, input_stride,
        output_stride, bias_offset, bias_stride;
} packing_task;

/* One work-item for each weight of a block, where the device allows. */
static clmlp_matrix_config choose_packing_config(const clmlp_profile *profile)
{
    clmlp_matrix_config config = clmlp_make_matrix_config(profile);
    config.row_block_count = 1;
    config.warp_count = clmlp_min((size_t)MATRIX_BLOCK_WIDTH * MATRIX_BLOCK_WIDTH,
                                  profile->caps.max_work_group_size) /
                        config.unit->warp_size;
    return config;
}

char *clmlp_generate_packing_source(const clmlp_profile *profile)
{
    clmlp_string_builder source = {0};
    const clmlp_matrix_config config = choose_packing_config(profile);
    clmlp_write_matrix_library(&source, &config);
    clmlp_string_append(&source, "%s", clmlp_cl_train_pack_layers);
    return source.data;
}

static size_t get_packing_group_size(const clmlp_profile *profile)
{
    const clmlp_matrix_config config = choose_packing_config(profile);
    return clmlp_get_matrix_work_group_size(&config);
}

/* Returns false when out of memory. */
static bool append_packing_tasks(const clmlp_model *model, const clmlp_constant *constant,
                                 packing_task **tasks, clmlp_repacking *repacking)
{
    const clmlp_op *op = &model->ops[constant->op_index];
    uint32_t input_width = (uint32_t)clmlp_op_get_input_width(model, op);
    packing_task task = {
        .packed_offset = (uint32_t)constant->offset,
        .input_width = input_width,
        .output_width = (uint32_t)op->width,
        .weight_offset = (uint32_t)clmlp_get_flat_weight_offset(op, 1, model->flat_weight_offsets),
        .input_stride = op->input_major ? (uint32_t)op->width : 1,
        .output_stride = op->input_major ? 1 : input_width,
        .bias_offset = (uint32_t)clmlp_get_flat_weight_offset(op, 2, model->flat_weight_offsets),
        .bias_stride =
            op->operand_count > 2 && clmlp_get_operand_width(model, op->operands[2]) > 1};
    bool is_frozen = task.weight_offset == UINT32_MAX && task.bias_offset == UINT32_MAX;
    for (; !is_frozen && task.first_output < op->width; task.first_output += MATRIX_BLOCK_WIDTH) {
        packing_task *added = CLMLP_APPEND_ZEROED(*tasks, repacking->packing_task_count);
        if (!added)
            return false;
        *added = task;
    }
    return true;
}

static clmlp_status upload_packing_tasks(clmlp_train_context *context, const clmlp_model *model,
                                         const clmlp_stage *stage, clmlp_repacking *repacking,
                                         clmlp_error *err)
{
    packing_task *tasks = NULL;
    bool allocations_succeeded = true;
    for (size_t i = 0; allocations_succeeded && i < stage->constant_count; i++)
        if (clmlp_is_matrix_constant(&stage->constants[i]))
            allocations_succeeded =
                append_packing_tasks(model, &stage->constants[i], &tasks, repacking);
    clmlp_status status =
        allocations_succeeded ? CLMLP_OK : CLMLP_NO_MEMORY(err, "the layout of the weights");
    if (status == CLMLP_OK && tasks)
        status = clmlp_buffer_create(context->device, BUFFER_COPY_FROM_HOST,
                                     repacking->packing_task_count * sizeof *tasks, tasks,
                                     &repacking->packing_tasks, err);
    free(tasks);
    CLMLP_TRY(status);
    if (!repacking->packing_task_count || context->packing_kernel)
        return CLMLP_OK;
    return clmlp_build_train_kernel(context, clmlp_generate_packing_source(&context->profile),
                                    "clmlp_pack_layers", get_packing_group_size(&context->profile),
                                    &context->packing_kernel, err);
}

/* No buffer may be empty, so another one stands in for an empty array. */
static clmlp_status upload_array(const clmlp_train_context *context, void *data, size_t bytes,
                                 clmlp_buffer *buffer, clmlp_error *err)
{
    return bytes ? clmlp_buffer_create(context->device, BUFFER_COPY_FROM_HOST, bytes, data, buffer,
                                       err)
                 : clmlp_buffer_retain(&context->sums_of_squares, buffer, err);
}

static clmlp_status upload_gather_plan(const clmlp_train_context *context, uint32_t *indices,
                                       size_t index_count, clmlp_repacking *repacking,
                                       clmlp_error *err)
{
    size_t lane_count = context->config.lane_count;
    clmlp_gather_plan plan;
    clmlp_status status = clmlp_plan_gather(indices, index_count / lane_count, lane_count,
                                            !context->profile.is_gpu, &plan)
                              ? upload_array(context, plan.square_tiles,
                                             plan.square_tile_count * sizeof *plan.square_tiles,
                                             &repacking->square_tiles, err)
                              : CLMLP_NO_MEMORY(err, "the layout of the weights");
    if (status == CLMLP_OK)
        status = upload_array(context, plan.vector_indices,
                              plan.single_vector_count * sizeof *plan.vector_indices,
                              &repacking->vector_indices, err);
    if (status == CLMLP_OK)
        status =
            upload_array(context, indices, plan.single_vector_count * lane_count * sizeof *indices,
                         &repacking->gather_indices, err);
    repacking->square_tile_count = (uint32_t)plan.square_tile_count;
    repacking->single_vector_count = (uint32_t)plan.single_vector_count;
    free(plan.square_tiles);
    free(plan.vector_indices);
    return status;
}

clmlp_status clmlp_repacking_build(clmlp_train_context *context, const clmlp_model *model,
                                   const clmlp_stage *stage, clmlp_repacking *repacking,
                                   clmlp_error *err)
{
    if (repacking->is_built)
        return CLMLP_OK;
    uint32_t *indices = clmlp_allocate_zeroed(stage->weight_count, sizeof *indices);
    clmlp_status status =
        indices ? clmlp_stage_pack_weights(stage, &(clmlp_pack_target){model, indices, true}, err)
                : CLMLP_NO_MEMORY(err, "the layout of the weights");
    if (status == CLMLP_OK)
        status = upload_gather_plan(context, indices, stage->weight_count, repacking, err);
    free(indices);
    if (status == CLMLP_OK)
        status = upload_packing_tasks(context, model, stage, repacking, err);
    if (status != CLMLP_OK)
        clmlp_repacking_destroy(repacking);
    repacking->is_built = status == CLMLP_OK;
    return status;
}

clmlp_status clmlp_repacking_enqueue(clmlp_train_context *context, const clmlp_repacking *repacking,
                                     const clmlp_buffer *packed_weights,
                                     const clmlp_buffer *flat_weights, clmlp_error *err)
{
    if (repacking->square_tile_count || repacking->single_vector_count)
        CLMLP_TRY(ENQUEUE_TRAIN_KERNEL(
            context, TRAIN_REPACK_WEIGHTS,
            repacking->square_tile_count + repacking->single_vector_count, err,
            MEMORY_ARGUMENT(packed_weights->memory), MEMORY_ARGUMENT(flat_weights->memory),
            MEMORY_ARGUMENT(repacking->square_tiles.memory),
            VALUE_ARGUMENT(repacking->square_tile_count),
            MEMORY_ARGUMENT(repacking->vector_indices.memory),
            MEMORY_ARGUMENT(repacking->gather_indices.memory),
            VALUE_ARGUMENT(repacking->single_vector_count)));
    if (!repacking->packing_task_count)
        return CLMLP_OK;
    const clmlp_kernel_argument arguments[] = {MEMORY_ARGUMENT(packed_weights->memory),
                                               MEMORY_ARGUMENT(flat_weights->memory),
                                               MEMORY_ARGUMENT(repacking->packing_tasks.memory)};
    return clmlp_kernel_enqueue(context->device, context->queue, context->packing_kernel, arguments,
                                CLMLP_ARRAY_LENGTH(arguments),
                                (clmlp_launch_shape){repacking->packing_task_count,
                                                     get_packing_group_size(&context->profile)},
                                NULL, err);
}
