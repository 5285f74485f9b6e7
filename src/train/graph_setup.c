/* Chooses how a training graph runs, and builds it. */
#include "passes/passes.h"
#include "train/matrix_gradient.h"
#include "train/trainer.h"

#include <stdlib.h>

/* A lowered model renumbers its parameters, but shares their tensors. */
clmlp_status clmlp_map_flat_weight_offsets(const clmlp_trainer *t, clmlp_model *model,
                                           clmlp_error *err)
{
    size_t *offsets =
        clmlp_memory_pool_allocate(&model->pool, model->parameter_count, sizeof *offsets);
    model->flat_weight_offsets = offsets;
    for (size_t i = 0; offsets && i < model->parameter_count; i++) {
        offsets[i] = SIZE_MAX;
        for (size_t k = 0; k < t->model->parameter_count; k++)
            if (t->model->parameters[k].tensor == model->parameters[i].tensor)
                offsets[i] = t->parameter_offsets[k];
    }
    return offsets ? CLMLP_OK : CLMLP_NO_MEMORY(err, "the layout of the weights");
}

void clmlp_init_matrix_unit_path_states(clmlp_trainer *t)
{
    const clmlp_profile *profile = &t->context.profile;
    bool is_available =
        profile->matrix_unit != MATRIX_UNIT_NONE && t->context.config.precision == CLMLP_FLOAT32 &&
        !profile->caps.max_loop_iterations &&
        (t->options.route == CLMLP_ROUTE_AUTO || t->options.route == CLMLP_ROUTE_FUSED) &&
        clmlp_choose_matrix_gradient_config(profile).work_group_size;
    for (size_t i = MATRIX_UNIT_PATH_NONE + 1; i < MATRIX_UNIT_PATH_COUNT; i++)
        t->matrix_unit_path_states[i] = is_available ? PATH_UNVERIFIED : PATH_UNAVAILABLE;
}

static clmlp_status select_matrix_unit_path(clmlp_trainer *t, clmlp_matrix_unit_path path,
                                            clmlp_training_graph *graph, clmlp_error *err)
{
    /* An earlier command's failure must not pass for the probe's. */
    if (t->matrix_unit_path_states[path] == PATH_UNVERIFIED)
        CLMLP_TRY(clmlp_trainer_wait_and_merge_status(t, CLMLP_OK, err));
    graph->matrix_unit_path = path;
    if (t->matrix_unit_path_states[path] == PATH_UNVERIFIED)
        CLMLP_TRY(clmlp_probe_matrix_unit_path(t, path, err));
    t->matrix_unit_path_states[path] = PATH_VERIFIED;
    return CLMLP_OK;
}

/* The matrix units' families run only on weights whose packing has been probed. */
static clmlp_status create_net(const clmlp_trainer *t, const clmlp_model *model,
                               clmlp_training_graph *graph, clmlp_error *err)
{
    const clmlp_train_context *context = &t->context;
    clmlp_net_options options = {sizeof options,
                                 t->options.route,
                                 t->options.precision,
                                 .no_collapse = true,
                                 .profile = t->options.profile,
                                 .compute_type = t->options.compute_type};
    CLMLP_TRY(clmlp_net_create_on_queue(context->device, context->queue, model, &options,
                                        &graph->net, err));
    clmlp_profile *profile = &graph->net->profile;
    profile->repacks_weights_on_device = true;
    FOR_EACH_ENABLED_FAMILY (i, profile)
        profile->is_disabled[i] = profile->families[i]->requires_probe
                                      ? graph->matrix_unit_path != MATRIX_UNIT_PATH_TAPE
                                      : context->profile.is_for_probe_run;
    graph->net->workspace.flat_weights = t->weights.memory;
    return clmlp_map_flat_weight_offsets(t, graph->net->model, err);
}

static clmlp_status create_tape(clmlp_trainer *t, const clmlp_model *model,
                                clmlp_training_graph *graph, clmlp_error *err)
{
    graph->model = model;
    const clmlp_matrix_step *step = &graph->matrix_step;
    size_t max_row_count = step->model ? step->max_group_count * step->stage.tile_rows : SIZE_MAX;
    CLMLP_TRY(clmlp_tape_create(&t->context, model, max_row_count, &graph->tape, err));
    for (size_t i = 0; i < graph->table_gradient_count; i++)
        CLMLP_TRY(clmlp_table_gradient_build(&t->context, t->model, t->options.reproducible,
                                             &graph->table_gradients[i], err));
    return CLMLP_OK;
}

static clmlp_status set_up_cpu_step(clmlp_trainer *t, const clmlp_model *model,
                                    clmlp_training_graph *graph, clmlp_error *err)
{
    clmlp_fused_step *step = &graph->fused_step;
    clmlp_model *lowered_model;
    CLMLP_TRY(clmlp_pass_lower_for_execution(model, t->context.config.precision, false,
                                             &lowered_model, err));
    clmlp_status status = clmlp_pass_merge_pointwise(lowered_model, &step->model, err);
    clmlp_model_destroy(lowered_model);
    CLMLP_TRY(status);
    step->model->output_count = graph->non_gemm_output_count;
    CLMLP_TRY(clmlp_map_flat_weight_offsets(t, step->model, err));
    CLMLP_TRY(create_tape(t, step->model, graph, err));
    CLMLP_TRY(clmlp_fused_step_build(
        &(clmlp_fused_request){&t->context, &graph->tape, graph->gemms, graph->gemm_count},
        &t->fused_kernel, step, err));
    return clmlp_fused_update_create(&t->context, step->model, &step->stage, step->max_group_count,
                                     &graph->fused_update, err);
}

/* The encoder computes those of the tape's outputs that precede the step's operations. */
static clmlp_status create_input_encoding_net(const clmlp_trainer *t, clmlp_training_graph *graph,
                                              clmlp_error *err)
{
    const clmlp_model *model = graph->model;
    clmlp_model encoder = *model;
    encoder.output_count = 0;
    encoder.outputs = clmlp_allocate_zeroed(model->output_count, sizeof *encoder.outputs);
    graph->encoder_port_views = clmlp_allocate_zeroed(model->input_count + model->output_count,
                                                      sizeof *graph->encoder_port_views);
    clmlp_status status =
        encoder.outputs && graph->encoder_port_views ? CLMLP_OK : CLMLP_NO_MEMORY(err, "training");
    for (size_t i = 0; status == CLMLP_OK && i < model->input_count; i++)
        graph->encoder_port_views[i] = graph->tape.port_views[i];
    for (size_t i = 0; status == CLMLP_OK && i < model->output_count; i++) {
        if (model->outputs[i].op_index >= graph->matrix_step.stage.first_op)
            continue;
        graph->encoder_port_views[model->input_count + encoder.output_count] =
            graph->tape.port_views[model->input_count + i];
        encoder.outputs[encoder.output_count++] = model->outputs[i];
    }
    if (status == CLMLP_OK && encoder.output_count)
        status = create_net(t, &encoder, graph, err);
    free(encoder.outputs);
    return status;
}

clmlp_status clmlp_plan_graph_matrix_step(const clmlp_trainer *t, const clmlp_model *model,
                                          clmlp_training_graph *graph, clmlp_error *err)
{
    clmlp_matrix_step *step = &graph->matrix_step;
    CLMLP_TRY(clmlp_pass_lower_for_execution(model, CLMLP_FLOAT32, false, &step->model, err));
    CLMLP_TRY(clmlp_map_flat_weight_offsets(t, step->model, err));
    return clmlp_matrix_step_plan(&t->context.profile, graph->non_gemm_output_count, graph->gemms,
                                  graph->gemm_count, step, err);
}

static clmlp_status set_up_matrix_step(clmlp_trainer *t, clmlp_training_graph *graph,
                                       clmlp_error *err)
{
    clmlp_matrix_step *step = &graph->matrix_step;
    CLMLP_TRY(select_matrix_unit_path(t, MATRIX_UNIT_PATH_FUSED, graph, err));
    CLMLP_TRY(create_tape(t, step->model, graph, err));
    CLMLP_TRY(create_input_encoding_net(t, graph, err));
    CLMLP_TRY(clmlp_matrix_step_build(&t->context, step, err));
    return clmlp_fused_update_create(&t->context, step->model, &step->stage, step->max_group_count,
                                     &graph->fused_update, err);
}

static clmlp_status set_up_unfused_step(clmlp_trainer *t, const clmlp_model *model,
                                        clmlp_training_graph *graph, clmlp_error *err)
{
    if (t->matrix_unit_path_states[MATRIX_UNIT_PATH_TAPE] != PATH_UNAVAILABLE)
        CLMLP_TRY(select_matrix_unit_path(t, MATRIX_UNIT_PATH_TAPE, graph, err));
    CLMLP_TRY(create_net(t, model, graph, err));
    CLMLP_TRY(create_tape(t, graph->net->model, graph, err));
    if (!graph->gemm_count)
        return CLMLP_OK;
    return clmlp_gradient_plan_create(&t->context, &graph->tape, graph->gemms, graph->gemm_count,
                                      graph->matrix_unit_path == MATRIX_UNIT_PATH_TAPE,
                                      &graph->gradient_plan, err);
}

static clmlp_status set_up_graph(clmlp_trainer *t, const clmlp_model *model,
                                 clmlp_training_graph *graph, clmlp_error *err)
{
    if (clmlp_can_fuse_step(&t->context, t->model, t->options.route))
        return set_up_cpu_step(t, model, graph, err);
    if (graph->gemm_count && t->matrix_unit_path_states[MATRIX_UNIT_PATH_FUSED] != PATH_UNAVAILABLE)
        CLMLP_TRY(clmlp_plan_graph_matrix_step(t, model, graph, err));
    return graph->matrix_step.model ? set_up_matrix_step(t, graph, err)
                                    : set_up_unfused_step(t, model, graph, err);
}

/* Returns false if another attempt would fail alike. */
static bool apply_fallback(clmlp_trainer *t, clmlp_matrix_unit_path path, const clmlp_error *cause)
{
    clmlp_profile *profile = &t->context.profile;
    if (path == MATRIX_UNIT_PATH_NONE || cause->status == CLMLP_ERROR_MEMORY ||
        profile->is_for_probe_run)
        return false;
    const char *fallback_description =
        path == MATRIX_UNIT_PATH_FUSED ? "without the fused step" : "without the matrix units";
    if (path == MATRIX_UNIT_PATH_FUSED && profile->caps.extended_local_memory_bytes) {
        profile->caps.extended_local_memory_bytes = 0;
        fallback_description = "within the reported local memory size";
    } else {
        t->matrix_unit_path_states[path] = PATH_UNAVAILABLE;
    }
    clmlp_log_message(t->context.device, CLMLP_LOG_WARNING, "training %s: %s", fallback_description,
                      cause->message);
    return true;
}

clmlp_status clmlp_get_training_graph(clmlp_trainer *t, clmlp_graph_kind kind,
                                      clmlp_training_graph **out, clmlp_error *err)
{
    clmlp_training_graph *graph = *out = &t->graphs[kind];
    while (!graph->model) {
        clmlp_error cause;
        clmlp_model *model = NULL;
        clmlp_status status = clmlp_build_training_model(t, kind, graph, &model, &cause);
        if (status == CLMLP_OK)
            status = set_up_graph(t, model, graph, &cause);
        clmlp_model_destroy(model);
        if (status == CLMLP_OK)
            break;
        clmlp_matrix_unit_path path = graph->matrix_unit_path;
        clmlp_training_graph_destroy(graph);
        if (!apply_fallback(t, path, &cause))
            return clmlp_forward_error(status, &cause, err);
    }
    return CLMLP_OK;
}

void clmlp_training_graph_destroy(clmlp_training_graph *graph)
{
    clmlp_net_destroy(graph->net);
    clmlp_fused_step_destroy(&graph->fused_step);
    clmlp_matrix_step_destroy(&graph->matrix_step);
    clmlp_fused_update_destroy(&graph->fused_update);
    clmlp_gradient_plan_destroy(&graph->gradient_plan);
    for (size_t i = 0; i < graph->table_gradient_count; i++)
        clmlp_table_gradient_destroy(&graph->table_gradients[i]);
    clmlp_tape_destroy(&graph->tape);
    free(graph->table_gradients);
    free(graph->encoder_port_views);
    free(graph->gemms);
    *graph = (clmlp_training_graph){0};
}
