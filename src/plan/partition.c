/* Finds the cheapest sequence of stages, as a shortest path over the boundaries between operations.
 * A CPU has no cost model, so there the first family of the highest priority takes each stage. */
#include "plan/partition.h"

#include "model/lookup.h"
#include "plan/cost.h"
#include "plan/tuning_parameters.h"

#include <stdlib.h>

/* The best path that ends at a boundary. */
typedef struct path_node {
    clmlp_stage last_stage; /* zeros if there is no path */
    double cycles;
} path_node;

typedef struct partitioner {
    const clmlp_stage_request *request;
    void *const *family_analyses;
    path_node *nodes; /* indexed by end_op */
    clmlp_stage *stages;
    size_t stage_count;
} partitioner;

/* Destroy the stage even after a failure. */
static bool plan_longest_stage(const partitioner *p, size_t family_index, size_t first_op,
                               size_t max_end_op, size_t first_output_column, clmlp_stage *stage)
{
    clmlp_stage_request request = *p->request;
    request.tuning = request.profile->tuning[family_index];
    request.model_analysis = p->family_analyses[family_index];
    request.first_op = first_op;
    request.max_end_op = max_end_op;
    request.first_output_column = first_output_column;
    *stage = clmlp_stage_make_empty_candidate(
        &(clmlp_stage){.family_index = family_index,
                       .first_op = first_op,
                       .route = request.profile->families[family_index]->route,
                       .priority = PRIORITY_DEFAULT});
    return request.profile->families[family_index]->plan_longest_stage(&request, stage);
}

static double estimate_scaled_stage_cost(const clmlp_stage_request *request,
                                         const clmlp_stage *stage)
{
    size_t width = request->model->ops[stage->first_op].width;
    double repeat_count = stage->column_count ? (double)width / (double)stage->column_count : 1;
    return clmlp_estimate_stage_cost(request, stage) * repeat_count *
           clmlp_get_cost_factor(request->profile, stage->family_index);
}

/* Takes over the stage. */
static void relax_path(partitioner *p, clmlp_stage *stage)
{
    path_node *node = &p->nodes[stage->end_op];
    double cycles =
        p->nodes[stage->first_op].cycles + estimate_scaled_stage_cost(p->request, stage);
    if (!node->last_stage.end_op || cycles < node->cycles) {
        clmlp_stage_destroy(&node->last_stage);
        *node = (path_node){*stage, cycles};
        *stage = (clmlp_stage){0};
    }
}

/* Returns the index of the first layer after first_op, or max_end_op. */
static size_t find_next_layer(const clmlp_model *model, size_t first_op, size_t max_end_op)
{
    size_t index = first_op + 1;
    while (index < max_end_op && model->ops[index].kind != OP_DENSE)
        index++;
    return index;
}

/* A stage has one buffer for the tables that are not among its constants. */
static size_t find_max_end_op(const clmlp_model *model, size_t first_op)
{
    size_t end_op = first_op;
    const clmlp_op *previous_table_op = NULL;
    for (; end_op < clmlp_min(first_op + STAGE_MAX_OPS, model->op_count); end_op++) {
        const clmlp_op *op = &model->ops[end_op];
        bool has_trained_table = clmlp_has_trainable_table(model, op);
        if (!has_trained_table && !clmlp_has_large_table(model, op))
            continue;
        if (previous_table_op &&
            (has_trained_table ? !clmlp_has_trainable_table(model, previous_table_op)
                               : op->kind != previous_table_op->kind ||
                                     op->operands[1].index != previous_table_op->operands[1].index))
            break;
        previous_table_op = op;
    }
    return end_op;
}

/* On a GPU each family offers its longest stage, and one that stops before the next layer. */
static bool expand_path_node(partitioner *p, size_t first_op, bool *has_stage)
{
    const clmlp_profile *profile = p->request->profile;
    size_t op_count = p->request->model->op_count;
    size_t max_end_op = find_max_end_op(p->request->model, first_op);
    size_t next_dense_op_index = find_next_layer(p->request->model, first_op, max_end_op);
    clmlp_stage candidates[2 * CLMLP_MAX_KERNEL_FAMILIES];
    size_t count = 0;
    bool allocations_succeeded = true;
    FOR_EACH_ENABLED_FAMILY (family_index, profile) {
        bool ignores_op_limit = profile->families[family_index]->ignores_stage_op_limit;
        allocations_succeeded &=
            plan_longest_stage(p, family_index, first_op, ignores_op_limit ? op_count : max_end_op,
                               0, &candidates[count++]);
        if (profile->is_gpu && !ignores_op_limit && next_dense_op_index < max_end_op)
            allocations_succeeded &= plan_longest_stage(
                p, family_index, first_op, next_dense_op_index, 0, &candidates[count++]);
    }
    clmlp_stage_priority priority = PRIORITY_LAST_RESORT;
    for (size_t i = 0; i < count; i++)
        if (candidates[i].end_op && candidates[i].priority > priority)
            priority = candidates[i].priority;
    *has_stage = false;
    for (size_t i = 0; i < count; i++) {
        if (allocations_succeeded && candidates[i].end_op && candidates[i].priority == priority &&
            (profile->is_gpu || !*has_stage)) {
            *has_stage = true;
            relax_path(p, &candidates[i]);
        }
        clmlp_stage_destroy(&candidates[i]);
    }
    return allocations_succeeded;
}

static clmlp_status report_unsupported_op(const clmlp_stage_request *request, size_t index,
                                          clmlp_error *err)
{
    const clmlp_op *op = &request->model->ops[index];
    const clmlp_device_caps *caps = &request->profile->caps;
    return CLMLP_FAIL(err, CLMLP_ERROR_LIMIT,
                      "%s, with input width %zu and output width %zu, exceeds the device's maximum "
                      "buffer size of %zu bytes%s",
                      op->name ? op->name : "an operation",
                      clmlp_op_get_input_width(request->model, op), op->width,
                      caps->max_buffer_bytes,
                      caps->max_loop_iterations ? " or its limit on loop iterations" : "");
}

static clmlp_status find_shortest_path(partitioner *p, clmlp_error *err)
{
    const clmlp_model *model = p->request->model;
    size_t unsupported_op_index = 0;
    for (size_t i = model->input_count; i < model->op_count; i++) {
        bool has_stage = true;
        bool is_reached = i == model->input_count || p->nodes[i].last_stage.end_op;
        if (is_reached && !expand_path_node(p, i, &has_stage))
            return CLMLP_NO_MEMORY(err, "the plan");
        unsupported_op_index = has_stage ? unsupported_op_index : i;
    }
    if (model->op_count == model->input_count || p->nodes[model->op_count].last_stage.end_op)
        return CLMLP_OK;
    return report_unsupported_op(p->request, unsupported_op_index, err);
}

/* Repeats the last stage for the columns whose weights its buffer could not hold. */
static bool add_remaining_columns(partitioner *p)
{
    for (;;) {
        clmlp_stage last = p->stages[p->stage_count - 1];
        size_t next_column = last.first_output_column + last.column_count;
        if (!last.column_count || next_column == p->request->model->ops[last.first_op].width)
            return true;
        clmlp_stage *stage = CLMLP_APPEND_ZEROED(p->stages, p->stage_count);
        if (!stage || !plan_longest_stage(p, last.family_index, last.first_op, last.end_op,
                                          next_column, stage))
            return false;
    }
}

static bool collect_stages(partitioner *p)
{
    const clmlp_model *model = p->request->model;
    /* Leaves only the nodes of the path. */
    for (size_t i = model->op_count, next_on_path = i; i > model->input_count; i--) {
        if (i == next_on_path)
            next_on_path = p->nodes[i].last_stage.first_op;
        else
            clmlp_stage_destroy(&p->nodes[i].last_stage);
    }
    for (size_t i = 0; i <= model->op_count; i++) {
        if (!p->nodes[i].last_stage.end_op)
            continue;
        clmlp_stage *stage = CLMLP_APPEND_ZEROED(p->stages, p->stage_count);
        if (!stage)
            return false;
        *stage = p->nodes[i].last_stage;
        p->nodes[i].last_stage = (clmlp_stage){0};
        if (!add_remaining_columns(p))
            return false;
    }
    return true;
}

clmlp_status clmlp_partition_graph(const clmlp_stage_request *request, void *const *family_analyses,
                                   clmlp_stage **stages, size_t *stage_count, clmlp_error *err)
{
    size_t node_count = request->model->op_count + 1;
    partitioner p = {request, family_analyses, clmlp_allocate_zeroed(node_count, sizeof *p.nodes)};
    if (!p.nodes)
        return CLMLP_NO_MEMORY(err, "the plan");
    clmlp_status status = find_shortest_path(&p, err);
    if (status == CLMLP_OK && !collect_stages(&p))
        status = CLMLP_NO_MEMORY(err, "the plan");
    for (size_t i = 0; i < node_count; i++)
        clmlp_stage_destroy(&p.nodes[i].last_stage);
    free(p.nodes);
    *stages = p.stages;
    *stage_count = p.stage_count;
    return status;
}
