#include "plan/plan.h"

#include "plan/cost.h"
#include "plan/partition.h"

#include <stdlib.h>
#include <string.h>

/* Keeps tile indices within 32 bits, and CLBlast's element counts within an int. */
#define MAX_CHUNK_ELEMENTS ((size_t)1 << 28)
/* Shorter chunks would read a large layer's weights too often. */
enum { MIN_CHUNK_ROWS = 512 };

size_t *clmlp_find_last_uses(const clmlp_model *model)
{
    size_t *last_use = clmlp_allocate_zeroed(model->op_count, sizeof *last_use);
    for (size_t i = 0; last_use && i < model->op_count; i++)
        for (size_t k = 0; k < model->ops[i].operand_count; k++)
            if (clmlp_is_op_result(model->ops[i].operands[k]))
                last_use[model->ops[i].operands[k].index] = i;
    for (size_t i = 0; last_use && i < model->output_count; i++)
        if (!model->outputs[i].port.constant)
            last_use[model->outputs[i].op_index] = model->op_count;
    return last_use;
}

typedef struct buffer_allocator {
    clmlp_plan *plan;
    const size_t *last_use;
    size_t *value_buffer_indices; /* SIZE_MAX until assigned */
    size_t *temporary_last_uses;  /* the last operation that reads each temporary */
} buffer_allocator;

static bool allocate_temporary(buffer_allocator *a, const clmlp_stage *stage,
                               const clmlp_binding *binding, size_t last_use, size_t *buffer_index)
{
    clmlp_plan *plan = a->plan;
    size_t i = 0;
    while (i < plan->temporary_count && a->temporary_last_uses[i] >= stage->first_op)
        i++;
    if (i == plan->temporary_count &&
        !CLMLP_APPEND_ZEROED(plan->temporary_widths, plan->temporary_count))
        return false;
    a->temporary_last_uses[i] = last_use;
    plan->temporary_widths[i] = clmlp_max(
        plan->temporary_widths[i], clmlp_stage_count_row_elements(stage, plan->model, binding));
    *buffer_index = plan->model->input_count + plan->model->output_count + i;
    return true;
}

static bool assign_binding(buffer_allocator *a, const clmlp_stage *stage, clmlp_binding *binding)
{
    size_t value_index = binding->value_index;
    /* A prologue's result and partial sums are live during this stage alone. */
    if (!binding->is_written && value_index >= stage->first_op)
        return allocate_temporary(a, stage, binding, stage->first_op, &binding->buffer_index);
    if (a->value_buffer_indices[value_index] == SIZE_MAX &&
        !allocate_temporary(a, stage, binding, a->last_use[value_index],
                            &a->value_buffer_indices[value_index]))
        return false;
    binding->buffer_index = a->value_buffer_indices[value_index];
    return true;
}

static clmlp_status assign_buffers(clmlp_plan *plan, const size_t *last_use, clmlp_error *err)
{
    const clmlp_model *model = plan->model;
    buffer_allocator a = {plan, last_use, clmlp_allocate_zeroed(model->op_count, sizeof(size_t)),
                          clmlp_allocate_zeroed(model->op_count + 1, sizeof(size_t))};
    bool allocations_succeeded = a.value_buffer_indices && a.temporary_last_uses;
    for (size_t i = 0; allocations_succeeded && i < model->op_count; i++)
        a.value_buffer_indices[i] = i < model->input_count ? i : SIZE_MAX;
    for (size_t i = 0; allocations_succeeded && i < model->output_count; i++)
        if (!model->outputs[i].port.constant)
            a.value_buffer_indices[model->outputs[i].op_index] = model->input_count + i;
    for (size_t i = 0; i < plan->stage_count; i++)
        for (size_t k = 0; allocations_succeeded && k < plan->stages[i].binding_count; k++)
            allocations_succeeded =
                assign_binding(&a, &plan->stages[i], &plan->stages[i].bindings[k]);
    free(a.value_buffer_indices);
    free(a.temporary_last_uses);
    return allocations_succeeded ? CLMLP_OK : CLMLP_NO_MEMORY(err, "the plan");
}

static size_t choose_max_chunk_rows(const clmlp_plan *plan, const clmlp_profile *profile)
{
    const clmlp_model *model = plan->model;
    size_t element_size = clmlp_get_type_size(model->precision);
    size_t chunk_element_budget = profile->row_chunk_budget_bytes / element_size;
    size_t temporary_elements_per_row = 1; /* elements of each row */
    for (size_t i = 0; i < plan->temporary_count; i++)
        temporary_elements_per_row += plan->temporary_widths[i];
    size_t row_count =
        clmlp_max(chunk_element_budget / temporary_elements_per_row,
                  clmlp_min(MIN_CHUNK_ROWS, 8 * chunk_element_budget / temporary_elements_per_row));
    size_t max_elements =
        clmlp_min(profile->caps.max_buffer_bytes / element_size, MAX_CHUNK_ELEMENTS);
    size_t tile_rows = 1;
    for (size_t i = 0; i < plan->stage_count; i++) {
        const clmlp_stage *stage = &plan->stages[i];
        double flops = (double)clmlp_max(clmlp_stage_describe(model, stage).flops_per_row, 1);
        tile_rows = clmlp_max(tile_rows, stage->tile_rows);
        row_count = clmlp_min(
            row_count, (size_t)(clmlp_get_max_flops_per_launch(profile, model->precision) / flops));
        /* One work-group may then loop over all the tiles. */
        if (profile->caps.max_loop_iterations && stage->global_scratch_bytes)
            row_count = clmlp_min(row_count, profile->caps.max_loop_iterations /
                                                 stage->loop_iteration_count /
                                                 stage->output_slice_count * stage->tile_rows);
        for (size_t k = 0; k < stage->binding_count; k++)
            row_count = clmlp_min(row_count, max_elements / clmlp_stage_count_row_elements(
                                                                stage, model, &stage->bindings[k]));
    }
    return row_count > tile_rows ? row_count / tile_rows * tile_rows : clmlp_max(row_count, 1);
}

void clmlp_analysis_cache_clear(clmlp_analysis_cache *cache)
{
    clmlp_memory_pool_free(&cache->pool);
    *cache = (clmlp_analysis_cache){0};
}

static bool fill_analysis_cache(const clmlp_model *model, const clmlp_profile *profile,
                                clmlp_analysis_cache *cache)
{
    FOR_EACH_ENABLED_FAMILY (i, profile) {
        const clmlp_kernel_family *family = profile->families[i];
        for (size_t k = 0; k < i && !cache->analyses[i]; k++)
            if (profile->families[k]->analyze_model == family->analyze_model)
                cache->analyses[i] = cache->analyses[k];
        if (family->analyze_model && !cache->analyses[i] &&
            !(cache->analyses[i] = clmlp_memory_pool_adopt(
                  &cache->pool, family->analyze_model(model, profile, profile->tuning[i]))))
            return false;
    }
    return true;
}

static size_t count_weight_bytes(const clmlp_model *model)
{
    return (size_t)clmlp_model_describe(model).parameters * clmlp_get_type_size(model->precision);
}

clmlp_status clmlp_plan_create(const clmlp_model *model, const clmlp_profile *profile,
                               clmlp_route route, clmlp_row_range rows, clmlp_analysis_cache *cache,
                               clmlp_plan *plan, clmlp_error *err)
{
    *plan = (clmlp_plan){model, profile->families};
    clmlp_analysis_cache private_cache = {0};
    cache = cache ? cache : &private_cache;
    size_t *last_use = clmlp_find_last_uses(model);
    size_t row_count = rows.max == SIZE_MAX ? clmlp_multiply_saturating(rows.min, 4) : rows.max;
    clmlp_stage_request request = {
        model, profile, route, rows.min, row_count, count_weight_bytes(model), last_use};
    clmlp_status status = last_use && fill_analysis_cache(model, profile, cache)
                              ? clmlp_partition_graph(&request, cache->analyses, &plan->stages,
                                                      &plan->stage_count, err)
                              : CLMLP_NO_MEMORY(err, "the plan");
    if (status == CLMLP_OK)
        status = assign_buffers(plan, last_use, err);
    if (status == CLMLP_OK)
        plan->max_chunk_rows = choose_max_chunk_rows(plan, profile);
    free(last_use);
    clmlp_analysis_cache_clear(&private_cache);
    return status;
}

void clmlp_plan_destroy(clmlp_plan *plan)
{
    for (size_t i = 0; i < plan->stage_count; i++)
        clmlp_stage_destroy(&plan->stages[i]);
    free(plan->stages);
    free(plan->temporary_widths);
    *plan = (clmlp_plan){0};
}

double clmlp_plan_estimate_cycles(const clmlp_plan *plan, const clmlp_profile *profile,
                                  const clmlp_stage *stage, size_t row_count)
{
    clmlp_stage_request request = {plan->model, profile,
                                   .weight_bytes = count_weight_bytes(plan->model)};
    return clmlp_estimate_stage_cycles(&request, stage, row_count);
}

char *clmlp_plan_generate_source(const clmlp_plan *plan, const clmlp_stage *stage)
{
    clmlp_string_builder source = {0};
    clmlp_plan_get_family(plan, stage)->generate_source(plan->model, stage, &source);
    return source.data;
}

bool clmlp_plans_have_equal_kernels(const clmlp_plan *a, const clmlp_plan *b)
{
    bool is_equal = a->stage_count == b->stage_count && a->temporary_count == b->temporary_count;
    for (size_t i = 0; is_equal && i < a->stage_count; i++) {
        char *sources[] = {clmlp_plan_generate_source(a, &a->stages[i]),
                           clmlp_plan_generate_source(b, &b->stages[i])};
        is_equal = sources[0] && sources[1] && strcmp(sources[0], sources[1]) == 0 &&
                   a->stages[i].weight_count == b->stages[i].weight_count;
        free(sources[0]);
        free(sources[1]);
    }
    return is_equal;
}
