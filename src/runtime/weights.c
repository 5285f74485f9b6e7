/* Replaces a net's weights. Folding and packing are repeated; the kernels stay. */
#include "model/parameters.h"
#include "passes/rewrite.h"
#include "runtime/net.h"

/* Sets *is_updated unless the new weights need other kernels. */
static clmlp_status update_pipeline(clmlp_net *net, clmlp_pipeline *pipeline, bool *is_updated,
                                    clmlp_error *err)
{
    clmlp_plan plan;
    clmlp_status status = clmlp_plan_create(net->model, &pipeline->profile, net->route,
                                            pipeline->row_range, &net->analysis_cache, &plan, err);
    if (status == CLMLP_OK && clmlp_plans_have_equal_kernels(&pipeline->plan, &plan)) {
        clmlp_plan old_plan = pipeline->plan;
        pipeline->plan = plan;
        plan = old_plan;
        status = clmlp_pipeline_upload_weights(pipeline, net->pipelines, err);
        *is_updated = status == CLMLP_OK;
    }
    clmlp_plan_destroy(&plan);
    return status;
}

/* A pipeline that cannot take the new weights is removed, and built again when it is needed. */
static clmlp_status update_pipelines(clmlp_net *net, clmlp_error *err)
{
    clmlp_status status = CLMLP_OK;
    for (clmlp_pipeline *pipeline = net->pipelines; pipeline; pipeline = pipeline->next)
        clmlp_pipeline_release_weights(pipeline);
    for (clmlp_pipeline *pipeline = net->pipelines, *next; pipeline; pipeline = next) {
        bool is_updated = false;
        next = pipeline->next;
        if (pipeline->stages && status == CLMLP_OK)
            status = update_pipeline(net, pipeline, &is_updated, err);
        if (!is_updated)
            clmlp_net_remove_pipeline(net, pipeline);
    }
    return status;
}

static void swap_models(clmlp_model **a, clmlp_model **b)
{
    clmlp_model *old_a = *a;
    *a = *b;
    *b = old_a;
}

clmlp_status clmlp_net_set_parameters(clmlp_net *net, const clmlp_values *values,
                                      size_t parameter_count, clmlp_error *err)
{
    CLMLP_REQUIRE_NON_NULL(net, err);
    if (parameter_count)
        CLMLP_REQUIRE_NON_NULL(values, err);
    if (net->is_bound_to_device)
        CLMLP_TRY(clmlp_device_check_not_forked(net->device, err));
    clmlp_model *source = NULL;
    clmlp_model *model = NULL;
    clmlp_status status = clmlp_rewrite_model(net->source_model, NULL, NULL, &source, err);
    for (size_t i = 0; status == CLMLP_OK && i < parameter_count; i++)
        status = clmlp_replace_parameter(source, &values[i], net->model->precision, err);
    if (status == CLMLP_OK)
        status = clmlp_net_lower_model(net, source, net->model->precision, &model, err);
    clmlp_index_check *index_check = NULL;
    if (status == CLMLP_OK)
        status =
            clmlp_index_check_create(model, clmlp_net_get_host_kernels(net), &index_check, err);
    if (status == CLMLP_OK) {
        clmlp_index_check_destroy(net->index_check);
        net->index_check = index_check;
        swap_models(&net->source_model, &source);
        swap_models(&net->model, &model);
        clmlp_net_release_host_executor(net);
        clmlp_analysis_cache_clear(&net->analysis_cache);
        status = update_pipelines(net, err);
    }
    clmlp_model_destroy(source);
    clmlp_model_destroy(model);
    CLMLP_TRY(status);
    return clmlp_net_prepare(net, net->prepared_row_range.min, net->prepared_row_range.max, err);
}
