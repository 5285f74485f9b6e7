#include "train/fused_update.h"

#include "kernels/matrix/weights.h"

#include <stdlib.h>

/* These are as in cl/train/fused_update.cl. */
typedef struct update_task {
    uint32_t first_element, first_entry_index;
} update_task;

typedef enum packing_kind { PACK_COPY, PACK_SCALE, PACK_SCALED_FLOAT16 } packing_kind;
enum { PACKING_KIND_SHIFT = 30 };

typedef struct packing_entry {
    uint32_t destination_index, kind_and_source_index;
} packing_entry;

/* Outside the rows that have scales. */
enum { VECTORS_PER_TASK = 16 };

typedef struct update_planner {
    const clmlp_model *model;
    uint32_t
        *scaled_row_lengths; /* for each dense weight; not 0 if it starts a row that has a scale */
    packing_entry *entries;
    size_t entry_count;
    update_task *tasks;
    size_t task_count;
    bool allocations_succeeded;
} update_planner;

static void add_packing_entry(update_planner *p, packing_kind kind, size_t destination_index,
                              size_t source_index)
{
    packing_entry *entry = CLMLP_APPEND_ZEROED(p->entries, p->entry_count);
    if (entry)
        *entry = (packing_entry){(uint32_t)destination_index,
                                 (uint32_t)kind << PACKING_KIND_SHIFT | (uint32_t)source_index};
    p->allocations_succeeded &= entry != NULL;
}

static uint32_t get_source_index(const packing_entry *entry)
{
    return entry->kind_and_source_index & ((1U << PACKING_KIND_SHIFT) - 1);
}

static void add_copy_entries(update_planner *p, const clmlp_stage *stage)
{
    uint32_t *gather_indices = clmlp_allocate_zeroed(stage->weight_count, sizeof *gather_indices);
    p->allocations_succeeded &=
        gather_indices &&
        clmlp_stage_pack_weights(stage, &(clmlp_pack_target){p->model, gather_indices, true},
                                 NULL) == CLMLP_OK;
    for (size_t i = 0; p->allocations_succeeded && i < stage->weight_count; i++)
        if (gather_indices[i] != UINT32_MAX)
            add_packing_entry(p, PACK_COPY, i, gather_indices[i]);
    free(gather_indices);
}

/* A stored row is an output's weights, or an input's if the matrix is input-major. Its one scale
 * serves both the layer and its transpose in the backward pass. */
static void add_matrix_entries(update_planner *p, const clmlp_constant *constant)
{
    const clmlp_op *op = &p->model->ops[constant->op_index];
    size_t weight_offset = clmlp_get_flat_weight_offset(op, 1, p->model->flat_weight_offsets);
    size_t bias_offset = clmlp_get_flat_weight_offset(op, 2, p->model->flat_weight_offsets);
    size_t input_width = clmlp_op_get_input_width(p->model, op);
    size_t row_length = op->input_major ? op->width : input_width;
    bool has_scales = clmlp_arithmetic_uses_scaling((clmlp_arithmetic)constant->arithmetic);
    clmlp_matrix_layout layout = clmlp_get_matrix_layout(p->model, constant);
    for (size_t output = 0; output < layout.padded_output_width; output++) {
        size_t column = clmlp_min(output, op->width - 1);
        if (bias_offset != SIZE_MAX)
            add_packing_entry(p, PACK_COPY, layout.bias_offset + output,
                              bias_offset +
                                  column % clmlp_get_operand_width(p->model, op->operands[2]));
        for (size_t input = 0; weight_offset != SIZE_MAX && input < input_width; input++) {
            size_t row_offset = weight_offset + (op->input_major ? input : column) * row_length;
            add_packing_entry(p, has_scales ? PACK_SCALED_FLOAT16 : PACK_COPY,
                              clmlp_locate_matrix_weight(constant, &layout, output, input),
                              row_offset + (op->input_major ? column : input));
            if (!has_scales || (op->input_major ? output : input) > 0)
                continue;
            p->scaled_row_lengths[row_offset] = (uint32_t)row_length;
            add_packing_entry(p, PACK_SCALE,
                              op->input_major ? layout.input_scale_offset + input
                                              : layout.output_scale_offset + output,
                              row_offset);
        }
    }
}

static int compare_entries(const void *a, const void *b)
{
    uint32_t x = get_source_index(a);
    uint32_t y = get_source_index(b);
    return (x > y) - (x < y);
}

/* Also adds a task that only marks the end. */
static void add_tasks(update_planner *p, size_t element_count, size_t max_task_length)
{
    size_t entry_index = 0;
    for (size_t start = 0, length;; start += length) {
        while (entry_index < p->entry_count && get_source_index(&p->entries[entry_index]) < start)
            entry_index++;
        update_task *task = CLMLP_APPEND_ZEROED(p->tasks, p->task_count);
        if (task)
            *task = (update_task){(uint32_t)start, (uint32_t)entry_index};
        p->allocations_succeeded &= task != NULL;
        if (!task || start == element_count)
            return;
        length = clmlp_max(p->scaled_row_lengths[start], 1);
        while (!p->scaled_row_lengths[start] && length < max_task_length &&
               start + length < element_count && !p->scaled_row_lengths[start + length])
            length++;
    }
}

static void plan_update(update_planner *p, const clmlp_train_context *context,
                        const clmlp_stage *stage, clmlp_fused_update *update)
{
    size_t element_count = context->dense_weight_vector_count * context->config.lane_count;
    p->scaled_row_lengths = clmlp_allocate_zeroed(element_count, sizeof *p->scaled_row_lengths);
    p->allocations_succeeded = p->scaled_row_lengths != NULL;
    add_copy_entries(p, stage);
    for (size_t i = 0; p->allocations_succeeded && i < stage->constant_count; i++) {
        if (!clmlp_is_matrix_constant(&stage->constants[i]))
            continue;
        add_matrix_entries(p, &stage->constants[i]);
        clmlp_arithmetic arithmetic = (clmlp_arithmetic)stage->constants[i].arithmetic;
        if (clmlp_arithmetic_uses_scaling(arithmetic))
            update->float16s_per_weight = (uint32_t)clmlp_count_hi_lo_parts(arithmetic);
    }
    /* No task has this entry, which keeps the buffer from being empty. */
    add_packing_entry(p, PACK_COPY, 0, element_count);
    if (!p->allocations_succeeded)
        return;
    qsort(p->entries, p->entry_count, sizeof *p->entries, compare_entries);
    add_tasks(p, element_count, VECTORS_PER_TASK * context->config.lane_count);
    update->task_count = (uint32_t)p->task_count - 1;
}

static clmlp_status upload_tasks(const clmlp_train_context *context, const update_planner *p,
                                 clmlp_fused_update *update, clmlp_error *err)
{
    if (!p->allocations_succeeded)
        return CLMLP_NO_MEMORY(err, "the layout of the weights");
    CLMLP_TRY(clmlp_buffer_create(context->device, BUFFER_COPY_FROM_HOST,
                                  p->task_count * sizeof *p->tasks, p->tasks, &update->tasks, err));
    return clmlp_buffer_create(context->device, BUFFER_COPY_FROM_HOST,
                               p->entry_count * sizeof *p->entries, p->entries,
                               &update->packing_entries, err);
}

static clmlp_status upload_packed_weights(const clmlp_train_context *context,
                                          const clmlp_model *model, const clmlp_stage *stage,
                                          clmlp_buffer *weights, clmlp_error *err)
{
    size_t bytes = stage->weight_count * clmlp_get_type_size(context->config.precision);
    void *values = clmlp_allocate_zeroed(bytes, 1);
    clmlp_status status =
        values ? clmlp_stage_pack_weights(stage, &(clmlp_pack_target){model, values}, err)
               : CLMLP_NO_MEMORY(err, "the weights");
    if (status == CLMLP_OK)
        status = clmlp_buffer_create(context->device, BUFFER_COPY_FROM_HOST, bytes, values, weights,
                                     err);
    free(values);
    return status;
}

clmlp_status clmlp_fused_update_create(const clmlp_train_context *context, const clmlp_model *model,
                                       const clmlp_stage *stage, size_t max_partition_count,
                                       clmlp_fused_update *update, clmlp_error *err)
{
    update_planner planner = {model};
    plan_update(&planner, context, stage, update);
    clmlp_status status = upload_tasks(context, &planner, update, err);
    free(planner.scaled_row_lengths);
    free(planner.entries);
    free(planner.tasks);
    CLMLP_TRY(status);
    /* The host packs no scales for stored rows, so the device must pack once more. */
    update->weights_version = update->float16s_per_weight ? SIZE_MAX : 0;
    CLMLP_TRY(upload_packed_weights(context, model, stage, &update->packed_weights, err));
    return clmlp_buffer_create_zeroed(context->device,
                                      max_partition_count *
                                          (context->dense_weight_vector_count + 1) *
                                          clmlp_get_vector_bytes(context),
                                      &update->partial_gradients, err);
}

void clmlp_fused_update_destroy(clmlp_fused_update *update)
{
    clmlp_buffer_release(&update->packed_weights);
    clmlp_buffer_release(&update->partial_gradients);
    clmlp_buffer_release(&update->tasks);
    clmlp_buffer_release(&update->packing_entries);
    *update = (clmlp_fused_update){0};
}

clmlp_status clmlp_enqueue_step_weight_packing(clmlp_train_context *context,
                                               clmlp_fused_update *update,
                                               const clmlp_buffer *flat_weights,
                                               size_t weights_version, clmlp_error *err)
{
    if (update->weights_version != weights_version && update->task_count)
        CLMLP_TRY(ENQUEUE_TRAIN_KERNEL(
            context, TRAIN_PACK_FUSED_STEP_WEIGHTS,
            update->task_count * context->config.work_group_size, err,
            MEMORY_ARGUMENT(update->packed_weights.memory), MEMORY_ARGUMENT(flat_weights->memory),
            MEMORY_ARGUMENT(update->tasks.memory), VALUE_ARGUMENT(update->task_count),
            MEMORY_ARGUMENT(update->packing_entries.memory),
            VALUE_ARGUMENT(update->float16s_per_weight)));
    update->weights_version = weights_version;
    return CLMLP_OK;
}
