/* Describes the stages of a run. */
#include "runtime/dispatch.h"

static clmlp_stage_info describe_host_stage(const clmlp_model *model, size_t thread_count)
{
    clmlp_stage stage = {.first_op = model->input_count,
                         .end_op = model->op_count,
                         .route = CLMLP_ROUTE_HOST,
                         .tile_rows = 1,
                         .output_slice_count = thread_count};
    return clmlp_stage_describe(model, &stage);
}

clmlp_status clmlp_net_plan(clmlp_net *net, size_t row_count, clmlp_stage_info *stages,
                            size_t capacity, size_t *stage_count, clmlp_error *err)
{
    CLMLP_REQUIRE_NON_NULL(net, err);
    CLMLP_REQUIRE_NON_NULL(stage_count, err);
    if (capacity)
        CLMLP_REQUIRE_NON_NULL(stages, err);
    size_t thread_count = clmlp_count_threads_if_on_host(net, clmlp_max(row_count, 1));
    if (thread_count) {
        *stage_count = net->model->op_count > net->model->input_count;
        if (capacity && *stage_count)
            stages[0] = describe_host_stage(net->model, thread_count);
        return CLMLP_OK;
    }
    clmlp_pipeline *pipeline;
    CLMLP_TRY(clmlp_net_get_pipeline(net, row_count, &pipeline, err));
    *stage_count = pipeline->plan.stage_count;
    for (size_t i = 0; i < clmlp_min(*stage_count, capacity); i++)
        stages[i] = clmlp_stage_describe(net->model, &pipeline->plan.stages[i]);
    return CLMLP_OK;
}
