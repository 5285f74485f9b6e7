/* Finds the pipeline for a row count, and plans again after a kernel family fails. */
#include "runtime/net.h"
#include "runtime/probe.h"

#include <stdlib.h>
#include <string.h>

clmlp_status clmlp_net_add_pipeline(clmlp_net *net, const clmlp_profile *profile,
                                    clmlp_row_range row_range, clmlp_pipeline **out,
                                    clmlp_error *err)
{
    clmlp_pipeline *pipeline = malloc(sizeof *pipeline);
    if (!pipeline)
        return CLMLP_NO_MEMORY(err, "the plan");
    *pipeline = (clmlp_pipeline){net->pipelines, &net->workspace, row_range, *profile};
    clmlp_status status = clmlp_plan_create(net->model, profile, net->route, row_range,
                                            &net->analysis_cache, &pipeline->plan, err);
    if (status == CLMLP_OK)
        *out = net->pipelines = pipeline;
    else
        clmlp_pipeline_destroy(pipeline);
    return status;
}

void clmlp_net_remove_pipeline(clmlp_net *net, clmlp_pipeline *pipeline)
{
    clmlp_pipeline **link = &net->pipelines;
    while (*link != pipeline)
        link = &(*link)->next;
    *link = pipeline->next;
    clmlp_pipeline_destroy(pipeline);
}

clmlp_status clmlp_net_get_pipeline(clmlp_net *net, size_t row_count, clmlp_pipeline **out,
                                    clmlp_error *err)
{
    CLMLP_TRY(clmlp_net_ensure_device_started(net, err));
    row_count = clmlp_max(row_count, 1);
    for (*out = net->pipelines; *out; *out = (*out)->next)
        if ((*out)->row_range.min <= row_count && row_count <= (*out)->row_range.max)
            return CLMLP_OK;
    /* After a fallback the profile's ranges may be wider than those of existing pipelines. */
    clmlp_row_range row_range = clmlp_get_plan_row_range(&net->profile, net->route, row_count);
    for (const clmlp_pipeline *other = net->pipelines; other; other = other->next) {
        if (other->row_range.max < row_count)
            row_range.min = clmlp_max(row_range.min, other->row_range.max + 1);
        else
            row_range.max = clmlp_min(row_range.max, other->row_range.min - 1);
    }
    return clmlp_net_add_pipeline(net, &net->profile, row_range, out, err);
}

/* A caller who forced a route is told when its last family fails. */
static bool has_family_for_route(const clmlp_net *net)
{
    FOR_EACH_ENABLED_FAMILY (i, &net->profile)
        if (net->route == CLMLP_ROUTE_AUTO || net->route == net->profile.families[i]->route)
            return true;
    return false;
}

/* A probe takes all of it if its family has any local memory. */
static bool uses_extended_local_memory(const clmlp_pipeline *pipeline)
{
    const clmlp_kernel_family *family = pipeline->profile.families[pipeline->failed_family_index];
    bool has_local_memory = false;
    for (size_t i = 0; i < pipeline->plan.stage_count; i++)
        has_local_memory |=
            pipeline->plan.stages[i].family_index == pipeline->failed_family_index &&
            pipeline->plan.stages[i].local_memory_bytes;
    return pipeline->profile.caps.extended_local_memory_bytes && family->requires_probe &&
           has_local_memory;
}

/* Changes the net's profile to avoid the pipeline's failure. Returns false if that is impossible.
 */
static bool apply_fallback(clmlp_net *net, const clmlp_pipeline *pipeline, const char *cause)
{
    size_t family_index = pipeline->failed_family_index;
    if (pipeline->fallback == FALLBACK_NONE)
        return false;
    if (uses_extended_local_memory(pipeline)) {
        net->profile.caps.extended_local_memory_bytes = 0;
        clmlp_log_message(net->device, CLMLP_LOG_WARNING,
                          "planning again within the reported local memory size: %s", cause);
        return true;
    }
    bool is_shrunk = pipeline->fallback == FALLBACK_SHRINK_FAMILY &&
                     clmlp_profile_halve_work_group_resources(&net->profile, family_index);
    net->profile.is_disabled[family_index] |= !is_shrunk;
    if (!has_family_for_route(net))
        return false;
    clmlp_log_message(net->device, CLMLP_LOG_WARNING, "planning again %s %s kernels: %s",
                      is_shrunk ? "with smaller" : "without the",
                      net->profile.families[family_index]->name, cause);
    return true;
}

static clmlp_status probe_families(clmlp_net *net, clmlp_pipeline *pipeline, clmlp_error *err)
{
    for (size_t i = 0; i < pipeline->plan.stage_count; i++) {
        size_t family_index = pipeline->plan.stages[i].family_index;
        if (!net->profile.families[family_index]->requires_probe ||
            net->has_family_passed_probe[family_index])
            continue;
        bool is_faulty;
        clmlp_status status =
            clmlp_probe_family(net->device, &pipeline->profile, family_index, &is_faulty, err);
        pipeline->fallback = is_faulty ? FALLBACK_DISABLE_FAMILY : FALLBACK_NONE;
        pipeline->failed_family_index = family_index;
        CLMLP_TRY(status);
        net->has_family_passed_probe[family_index] = true;
    }
    return CLMLP_OK;
}

/* Frees other layouts of the weights until those of `pipeline` fit. Prepared pipelines stay. */
static void evict_pipelines(clmlp_net *net, const clmlp_pipeline *pipeline)
{
    for (clmlp_pipeline *other = net->pipelines, *next; other; other = next) {
        next = other->next;
        if (other->stages && !other->warmed_up_chunk_row_range.max &&
            clmlp_pipeline_count_required_bytes(pipeline, net->pipelines) >
                net->device->info.memory_bytes)
            clmlp_net_remove_pipeline(net, other);
    }
}

static clmlp_status build_and_run_callback(clmlp_net *net, clmlp_pipeline *pipeline,
                                           clmlp_pipeline_callback *callback, const void *context,
                                           clmlp_error *err)
{
    if (!pipeline->stages) {
        CLMLP_TRY(probe_families(net, pipeline, err));
        evict_pipelines(net, pipeline);
        CLMLP_TRY(clmlp_pipeline_build(pipeline, net->pipelines, err));
    }
    net->workspace.random_state = net->random_state;
    return pipeline->plan.stage_count ? callback(net, pipeline, context, err) : CLMLP_OK;
}

/* Their plans may use the family that failed. */
static void remove_unbuilt_pipelines(clmlp_net *net)
{
    for (clmlp_pipeline *pipeline = net->pipelines, *next; pipeline; pipeline = next) {
        next = pipeline->next;
        if (!pipeline->stages)
            clmlp_net_remove_pipeline(net, pipeline);
    }
}

clmlp_status clmlp_net_call_with_pipeline(clmlp_net *net, size_t row_count,
                                          clmlp_pipeline_callback *callback, const void *context,
                                          clmlp_error *err)
{
    clmlp_pipeline *pipeline;
    clmlp_error cause;
    CLMLP_TRY(clmlp_device_check_not_forked(net->device, err));
    CLMLP_TRY(clmlp_net_get_pipeline(net, row_count, &pipeline, err));
    if (build_and_run_callback(net, pipeline, callback, context, &cause) == CLMLP_OK)
        return CLMLP_OK;

    const clmlp_profile original_profile = net->profile;
    for (;;) {
        bool can_retry = apply_fallback(net, pipeline, cause.message);
        clmlp_net_remove_pipeline(net, pipeline);
        remove_unbuilt_pipelines(net);
        /* The planner's message about a limit names the layer, so it replaces a kernel's. */
        clmlp_error *plan_error = cause.status == CLMLP_ERROR_LIMIT ? &cause : NULL;
        if (!can_retry || clmlp_net_get_pipeline(net, row_count, &pipeline, plan_error) != CLMLP_OK)
            break;
        if (build_and_run_callback(net, pipeline, callback, context, &cause) == CLMLP_OK)
            return CLMLP_OK;
    }
    /* The cause may be transient, so a later call starts again with every family. A probe may have
     * passed only with the changed profile. */
    net->profile = original_profile;
    memset(net->has_family_passed_probe, 0, sizeof net->has_family_passed_probe);
    return clmlp_forward_error(cause.status, &cause, err);
}
