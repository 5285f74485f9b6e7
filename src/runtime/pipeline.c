#include "runtime/pipeline.h"

#include "base/os.h"

#include <stdlib.h>

/* Several work-groups for each compute unit even out their finishing times. */
enum { GROUPS_PER_COMPUTE_UNIT = 8, MAX_GLOBAL_SCRATCH_BYTES = 64 << 20 };

static size_t count_weight_bytes(const clmlp_pipeline *p, const clmlp_stage *stage)
{
    return stage->weight_count * clmlp_get_type_size(p->plan.model->precision);
}

/* Running out of host memory is not the family's failure. */
static clmlp_status request_fallback(clmlp_pipeline *p, size_t stage_index, clmlp_fallback fallback,
                                     clmlp_status status)
{
    if (status != CLMLP_OK && status != CLMLP_ERROR_MEMORY) {
        p->fallback = fallback;
        p->failed_family_index = p->plan.stages[stage_index].family_index;
    }
    return status;
}

/* A prologue that waits may report the termination of earlier commands, which another plan would
 * not repeat. */
static clmlp_status request_prologue_fallback(clmlp_pipeline *p, size_t stage_index,
                                              clmlp_status status)
{
    return clmlp_queue_has_terminated_command(p->workspace->queue)
               ? status
               : request_fallback(p, stage_index, FALLBACK_DISABLE_FAMILY, status);
}

static clmlp_status prefix_error_with_stage(const clmlp_pipeline *p, size_t stage_index,
                                            clmlp_status status, clmlp_error *err)
{
    if (status == CLMLP_OK)
        return CLMLP_OK;
    const clmlp_stage *stage = &p->plan.stages[stage_index];
    const char *layer_name = NULL;
    for (size_t i = stage->first_op; !layer_name && i < stage->end_op; i++)
        layer_name = p->plan.model->ops[i].name;
    clmlp_error_add_prefix(err, "stage %zu of %zu%s%s", stage_index + 1, p->plan.stage_count,
                           layer_name ? ", from layer " : "", layer_name ? layer_name : "");
    return status;
}

static clmlp_status build_kernel(clmlp_pipeline *p, size_t stage_index, const char *name,
                                 clmlp_kernel **kernel, clmlp_error *err)
{
    const clmlp_stage *stage = &p->plan.stages[stage_index];
    clmlp_device *device = p->workspace->device;
    char *source = clmlp_plan_generate_source(&p->plan, stage);
    if (!source)
        return CLMLP_NO_MEMORY(err, "a kernel's source");
    bool is_source_rejected = false;
    clmlp_status status =
        clmlp_kernel_create(device, source, name, p->profile.repacks_weights_on_device, kernel,
                            &is_source_rejected, err);
    free(source);
    CLMLP_TRY(request_fallback(
        p, stage_index, is_source_rejected ? FALLBACK_DISABLE_FAMILY : FALLBACK_NONE, status));
    size_t max_local_bytes =
        clmlp_max(device->caps.local_memory_bytes, p->profile.caps.extended_local_memory_bytes);
    status =
        clmlp_kernel_check_limits(device, *kernel, stage->work_group_size, max_local_bytes, err);
    return request_fallback(p, stage_index,
                            status == CLMLP_ERROR_LIMIT ? FALLBACK_SHRINK_FAMILY : FALLBACK_NONE,
                            status);
}

static clmlp_status build_stage(clmlp_pipeline *p, size_t stage_index, clmlp_error *err)
{
    const clmlp_stage *stage = &p->plan.stages[stage_index];
    clmlp_built_stage *built_stage = &p->stages[stage_index];
    clmlp_device *device = p->workspace->device;
    CLMLP_TRY(build_kernel(p, stage_index, STAGE_KERNEL_NAME, &built_stage->kernel, err));
    if (stage->input_partition_count > 1)
        CLMLP_TRY(build_kernel(p, stage_index, PARTIAL_SUM_KERNEL_NAME,
                               &built_stage->partial_sum_kernel, err));

    built_stage->max_group_count = SIZE_MAX;
    if (!stage->global_scratch_bytes)
        return CLMLP_OK;
    built_stage->max_group_count =
        clmlp_min(device->caps.compute_unit_count * GROUPS_PER_COMPUTE_UNIT,
                  clmlp_divide_up(MAX_GLOBAL_SCRATCH_BYTES, stage->global_scratch_bytes));
    return clmlp_buffer_reserve(device, built_stage->max_group_count * stage->global_scratch_bytes,
                                &p->workspace->global_scratch, err);
}

/* Returns the first stage that ends after `op`, or stage_count. */
static size_t find_stage_of_op(const clmlp_plan *plan, size_t op)
{
    size_t low = 0;
    for (size_t high = plan->stage_count; low < high;) {
        size_t middle = (low + high) / 2;
        if (plan->stages[middle].end_op <= op)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static const clmlp_buffer *find_equal_weights(const clmlp_stage *stage,
                                              const clmlp_pipeline *existing_pipelines)
{
    size_t op = stage->constants[0].op_index;
    for (const clmlp_pipeline *existing_pipeline = existing_pipelines; existing_pipeline;
         existing_pipeline = existing_pipeline->next)
        for (size_t i = find_stage_of_op(&existing_pipeline->plan, op);
             existing_pipeline->stages && i < existing_pipeline->plan.stage_count &&
             existing_pipeline->plan.stages[i].first_op <= op;
             i++)
            if (existing_pipeline->stages[i].weights.memory &&
                clmlp_stages_have_equal_weights(stage, &existing_pipeline->plan.stages[i]))
                return &existing_pipeline->stages[i].weights;
    return NULL;
}

/* In every plan, the table is bound to the stage of the first operation that reads it. */
static const clmlp_buffer *find_large_table(const clmlp_stage *stage,
                                            const clmlp_pipeline *existing_pipelines)
{
    for (const clmlp_pipeline *p = existing_pipelines; p; p = p->next) {
        size_t i = find_stage_of_op(&p->plan, stage->large_lookup_table.op_index);
        if (p->stages && i < p->plan.stage_count && p->stages[i].large_lookup_table.memory)
            return &p->stages[i].large_lookup_table;
    }
    return NULL;
}

/* Counts the weights that are in none of `existing_pipelines`. */
static uint64_t count_unshared_weight_bytes(const clmlp_pipeline *p,
                                            const clmlp_pipeline *existing_pipelines)
{
    uint64_t bytes = 0;
    for (size_t i = 0; i < p->plan.stage_count; i++) {
        const clmlp_stage *stage = &p->plan.stages[i];
        if (stage->weight_count && !find_equal_weights(stage, existing_pipelines))
            bytes += count_weight_bytes(p, stage);
        if (stage->large_lookup_table.layout &&
            stage->large_lookup_table.op_index >= stage->first_op &&
            !find_large_table(stage, existing_pipelines))
            bytes += clmlp_stage_count_large_table_elements(stage, p->plan.model) *
                     clmlp_get_type_size(p->plan.model->precision);
    }
    return bytes;
}

uint64_t clmlp_pipeline_count_required_bytes(const clmlp_pipeline *pipeline,
                                             const clmlp_pipeline *existing_pipelines)
{
    uint64_t bytes = pipeline->workspace->memory_usage.prologue_buffer_bytes +
                     count_unshared_weight_bytes(pipeline, existing_pipelines);
    for (const clmlp_pipeline *existing_pipeline = existing_pipelines; existing_pipeline;
         existing_pipeline = existing_pipeline->next)
        if (existing_pipeline != pipeline && existing_pipeline->stages)
            bytes += count_unshared_weight_bytes(existing_pipeline, existing_pipeline->next);
    return bytes;
}

/* Packing into a mapping saves a CPU driver a second copy. */
static clmlp_status upload_or_share_constants(clmlp_pipeline *p, const clmlp_stage *stage,
                                              const clmlp_buffer *equal_weights,
                                              clmlp_buffer *weights, clmlp_error *err)
{
    if (equal_weights)
        return clmlp_buffer_retain(equal_weights, weights, err);
    clmlp_pack_target target = {p->plan.model};
    CLMLP_TRY(
        clmlp_buffer_reserve(p->workspace->device, count_weight_bytes(p, stage), weights, err));
    CLMLP_TRY(clmlp_buffer_map(p->workspace->queue, weights, true, &target.data, err));
    if (!p->profile.uses_staging_buffers)
        clmlp_prefer_huge_pages(target.data, weights->bytes);
    clmlp_status status = clmlp_stage_pack_weights(stage, &target, err);
    clmlp_status unmap_status = clmlp_buffer_unmap(p->workspace->queue, weights, target.data,
                                                   status == CLMLP_OK ? err : NULL);
    /* Other pipelines and clones share the buffer, so its upload must be known to be complete. */
    return clmlp_queue_finish_and_merge_status(p->workspace->queue,
                                               status == CLMLP_OK ? unmap_status : status, err);
}

static clmlp_status upload_stage_weights(clmlp_pipeline *p, size_t stage_index,
                                         const clmlp_pipeline *existing_pipelines, clmlp_error *err)
{
    clmlp_stage *stage = &p->plan.stages[stage_index];
    clmlp_built_stage *built = &p->stages[stage_index];
    if (stage->weight_count)
        CLMLP_TRY(upload_or_share_constants(p, stage, find_equal_weights(stage, existing_pipelines),
                                            &built->weights, err));
    if (!stage->large_lookup_table.layout)
        return CLMLP_OK;
    const clmlp_stage table_stage = {
        .constants = &stage->large_lookup_table,
        .constant_count = 1,
        .weight_count = clmlp_stage_count_large_table_elements(stage, p->plan.model)};
    return upload_or_share_constants(p, &table_stage, find_large_table(stage, existing_pipelines),
                                     &built->large_lookup_table, err);
}

clmlp_status clmlp_pipeline_upload_weights(clmlp_pipeline *pipeline,
                                           const clmlp_pipeline *existing_pipelines,
                                           clmlp_error *err)
{
    for (size_t i = 0; i < pipeline->plan.stage_count; i++)
        CLMLP_TRY(prefix_error_with_stage(
            pipeline, i, upload_stage_weights(pipeline, i, existing_pipelines, err), err));
    return CLMLP_OK;
}

void clmlp_pipeline_release_weights(clmlp_pipeline *pipeline)
{
    for (size_t i = 0; pipeline->stages && i < pipeline->plan.stage_count; i++) {
        clmlp_buffer_release(&pipeline->stages[i].weights);
        clmlp_buffer_release(&pipeline->stages[i].large_lookup_table);
    }
}

clmlp_status clmlp_pipeline_build(clmlp_pipeline *pipeline,
                                  const clmlp_pipeline *existing_pipelines, clmlp_error *err)
{
    const clmlp_plan *plan = &pipeline->plan;
    if (!(pipeline->stages = clmlp_allocate_zeroed(plan->stage_count, sizeof *pipeline->stages)))
        return CLMLP_NO_MEMORY(err, "the net's stages");

    /* Drivers may accept buffers that they cannot back, and fail only when they are used. */
    uint64_t bytes = clmlp_pipeline_count_required_bytes(pipeline, existing_pipelines);
    const clmlp_device_info *device = &pipeline->workspace->device->info;
    if (bytes > device->memory_bytes)
        return CLMLP_FAIL(err, CLMLP_ERROR_LIMIT,
                          "the weights take %zu MiB in the layouts for all prepared row counts, "
                          "and %s has %zu MiB",
                          (size_t)(bytes >> 20), device->name,
                          (size_t)(device->memory_bytes >> 20));
    clmlp_memory_usage *usage = &pipeline->workspace->memory_usage;
    usage->weight_bytes = bytes - usage->prologue_buffer_bytes;

    for (size_t i = 0; i < plan->stage_count; i++)
        CLMLP_TRY(prefix_error_with_stage(pipeline, i, build_stage(pipeline, i, err), err));
    return clmlp_pipeline_upload_weights(pipeline, existing_pipelines, err);
}

/* Fills `views`, which the result points to, for a chunk that starts at first_row of the ports. */
static clmlp_stage_launch bind_stage(clmlp_pipeline *p, size_t stage_index,
                                     const clmlp_buffer_view *port_views, size_t first_row,
                                     clmlp_buffer_view views[STAGE_MAX_BINDINGS])
{
    const clmlp_model *model = p->plan.model;
    const clmlp_stage *stage = &p->plan.stages[stage_index];
    clmlp_workspace *workspace = p->workspace;
    size_t port_count = model->input_count + model->output_count;
    for (size_t i = 0; i < stage->binding_count; i++) {
        const clmlp_binding *binding = &stage->bindings[i];
        if (binding->buffer_index < port_count) {
            views[i] = port_views[binding->buffer_index];
            views[i].layout.offset += first_row * views[i].layout.row_stride;
        } else {
            views[i] = clmlp_make_packed_view(
                workspace->temporary_buffers[binding->buffer_index - port_count].memory,
                model->ops[binding->value_index].width);
        }
    }
    return (clmlp_stage_launch){workspace->device,
                                workspace->queue,
                                model,
                                stage,
                                p->stages[stage_index].weights.memory,
                                views,
                                &workspace->kernel_family_states[stage->family_index],
                                &p->stages[stage_index].prologue_state,
                                &workspace->memory_usage};
}

static clmlp_status enqueue_stage(clmlp_pipeline *p, size_t stage_index,
                                  const clmlp_buffer_view *port_views, size_t first_row,
                                  size_t row_count, clmlp_error *err)
{
    const clmlp_stage *stage = &p->plan.stages[stage_index];
    const clmlp_kernel_family *family = clmlp_plan_get_family(&p->plan, stage);
    clmlp_buffer_view views[STAGE_MAX_BINDINGS];
    clmlp_stage_launch launch = bind_stage(p, stage_index, port_views, first_row, views);
    if (family->enqueue_prologue)
        CLMLP_TRY(request_prologue_fallback(p, stage_index,
                                            family->enqueue_prologue(&launch, row_count, err)));

    uint32_t row_count_argument = (uint32_t)row_count;
    uint32_t rows_per_tile = (uint32_t)clmlp_stage_choose_rows_per_tile(
        stage, row_count, launch.device->caps.compute_unit_count);
    clmlp_kernel_argument arguments[ARGUMENT_FIRST_BINDING + 2 * STAGE_MAX_BINDINGS];
    arguments[ARGUMENT_ROW_COUNT] = VALUE_ARGUMENT(row_count_argument);
    arguments[ARGUMENT_ROWS_PER_TILE] = VALUE_ARGUMENT(rows_per_tile);
    arguments[ARGUMENT_WEIGHTS] = MEMORY_ARGUMENT(launch.weights);
    clmlp_memory_object *tables = stage->large_lookup_table.layout
                                      ? p->stages[stage_index].large_lookup_table.memory
                                      : p->workspace->flat_weights;
    arguments[ARGUMENT_LOOKUP_TABLES] = MEMORY_ARGUMENT(tables);
    arguments[ARGUMENT_GLOBAL_SCRATCH] = MEMORY_ARGUMENT(p->workspace->global_scratch.memory);
    arguments[ARGUMENT_RANDOM_STATE] = VALUE_ARGUMENT(p->workspace->random_state);
    size_t argument_count = ARGUMENT_FIRST_BINDING + stage->binding_count;
    for (size_t i = 0; i < stage->binding_count; i++) {
        arguments[ARGUMENT_FIRST_BINDING + i] = MEMORY_ARGUMENT(views[i].memory);
        if (clmlp_binding_is_port(p->plan.model, &stage->bindings[i]))
            arguments[argument_count++] = VALUE_ARGUMENT(views[i].layout);
    }
    size_t task_count = clmlp_divide_up(row_count, rows_per_tile) * stage->output_slice_count;
    clmlp_launch_shape shape = {clmlp_min(task_count, p->stages[stage_index].max_group_count),
                                stage->work_group_size};
    bool exceeds_limits = false;
    clmlp_status status = CLMLP_OK;
    if (stage->input_partition_count > 1)
        status = clmlp_kernel_enqueue(
            launch.device, launch.queue, p->stages[stage_index].partial_sum_kernel, arguments,
            argument_count,
            (clmlp_launch_shape){task_count * stage->input_partition_count, stage->work_group_size},
            &exceeds_limits, err);
    if (status == CLMLP_OK)
        status = clmlp_kernel_enqueue(launch.device, launch.queue, p->stages[stage_index].kernel,
                                      arguments, argument_count, shape, &exceeds_limits, err);
    return request_fallback(p, stage_index, exceeds_limits ? FALLBACK_SHRINK_FAMILY : FALLBACK_NONE,
                            status);
}

clmlp_status clmlp_pipeline_enqueue(clmlp_pipeline *pipeline, const clmlp_buffer_view *port_views,
                                    size_t row_count, clmlp_error *err)
{
    const clmlp_plan *plan = &pipeline->plan;
    for (size_t first_row = 0; first_row < row_count; first_row += plan->max_chunk_rows) {
        size_t chunk_row_count = clmlp_min(plan->max_chunk_rows, row_count - first_row);
        CLMLP_TRY(
            clmlp_workspace_reserve_temporaries(pipeline->workspace, plan, chunk_row_count, err));
        for (size_t i = 0; i < plan->stage_count; i++)
            CLMLP_TRY(prefix_error_with_stage(
                pipeline, i,
                enqueue_stage(pipeline, i, port_views, first_row, chunk_row_count, err), err));
        pipeline->workspace->random_state.row_index += chunk_row_count;
    }
    return CLMLP_OK;
}

clmlp_status clmlp_pipeline_warm_up(clmlp_pipeline *pipeline, const clmlp_buffer_view *port_views,
                                    clmlp_row_range chunk_row_range, size_t row_count,
                                    clmlp_error *err)
{
    CLMLP_TRY(clmlp_workspace_reserve_temporaries(pipeline->workspace, &pipeline->plan,
                                                  chunk_row_range.max, err));
    /* Some drivers finish compiling at the first launch. */
    CLMLP_TRY(clmlp_pipeline_enqueue(pipeline, port_views, row_count, err));
    for (size_t i = 0; i < pipeline->plan.stage_count; i++) {
        const clmlp_kernel_family *family =
            clmlp_plan_get_family(&pipeline->plan, &pipeline->plan.stages[i]);
        if (!family->prepare_prologue)
            continue;
        clmlp_buffer_view views[STAGE_MAX_BINDINGS];
        clmlp_stage_launch launch = bind_stage(pipeline, i, port_views, 0, views);
        clmlp_status status =
            family->prepare_prologue(&launch, chunk_row_range.min, chunk_row_range.max, err);
        CLMLP_TRY(prefix_error_with_stage(pipeline, i,
                                          request_prologue_fallback(pipeline, i, status), err));
    }
    CLMLP_TRY(clmlp_queue_finish(pipeline->workspace->queue, err));
    pipeline->warmed_up_chunk_row_range = chunk_row_range;
    return CLMLP_OK;
}

void clmlp_pipeline_destroy(clmlp_pipeline *pipeline)
{
    clmlp_pipeline_release_weights(pipeline);
    for (size_t i = 0; pipeline->stages && i < pipeline->plan.stage_count; i++) {
        clmlp_kernel_release(pipeline->stages[i].kernel);
        clmlp_kernel_release(pipeline->stages[i].partial_sum_kernel);
        clmlp_repacking_destroy(&pipeline->stages[i].repacking);
    }
    clmlp_plan_destroy(&pipeline->plan);
    free(pipeline->stages);
    free(pipeline);
}
