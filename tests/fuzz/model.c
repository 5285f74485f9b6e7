/* Evaluates, plans and transforms a model that a fuzz target loaded. */
#include "batch.h"
#include "fuzz.h"
#include "passes/passes.h"
#include "random_model.h"
#include "runtime/net.h"

#include <string.h>

/* Larger models are only loaded, because a timeout on a large valid model is not a bug. */
enum { MAX_MODEL_COST = 1 << 15 };

static bool is_within_cost_limit(const clmlp_model *model)
{
    clmlp_model_info info = clmlp_model_describe(model);
    uint64_t cost = info.flops_per_row + info.parameters;
    for (size_t i = 0; i < model->op_count; i++)
        cost += model->ops[i].width + 64;
    for (size_t i = 0; i < model->output_count; i++)
        cost += model->outputs[i].port.width;
    return cost < MAX_MODEL_COST;
}

static void replace_all_names(clmlp_model *model, const char *name)
{
    for (size_t i = 0; i < model->op_count; i++)
        model->ops[i].name = name;
    for (size_t i = 0; i < model->parameter_count; i++)
        model->parameters[i].name = name;
    for (size_t i = 0; i < model->input_count; i++)
        model->inputs[i].port.name = name;
    for (size_t i = 0; i < model->output_count; i++)
        model->outputs[i].port.name = name;
}

void plan_and_generate_kernels(clmlp_model *lowered_model, const clmlp_profile *profile,
                               size_t variant)
{
    clmlp_route route = (clmlp_route)(variant % 4);
    size_t row_count = variant / 4 % 2 ? 1000 : 1;
    clmlp_plan plan;
    replace_all_names(lowered_model, "\033");
    bool has_plan = check_success_or_valid_error(
        clmlp_plan_create(lowered_model, profile, route, (clmlp_row_range){row_count, row_count},
                          NULL, &plan, &last_error));
    for (size_t i = 0; has_plan && i < plan.stage_count; i++) {
        const clmlp_stage *stage = &plan.stages[i];
        void *weights = clmlp_allocate_zeroed(stage->weight_count,
                                              clmlp_get_type_size(lowered_model->precision));
        char *source = clmlp_plan_generate_source(&plan, stage);
        REQUIRE(weights && source && !strchr(source, '\033'));
        REQUIRE(plan.max_chunk_rows && clmlp_stage_choose_rows_per_tile(stage, 1, 2));
        REQUIRE(clmlp_stage_pack_weights(stage, &(clmlp_pack_target){lowered_model, weights},
                                         &last_error) == CLMLP_OK);
        free(weights);
        free(source);
    }
    clmlp_plan_destroy(&plan);
}

static void evaluate_model(const clmlp_model *model)
{
    batch b;
    REQUIRE(batch_create(model, CLMLP_FLOAT64, 1, &b, &last_error) == CLMLP_OK);
    fill_random_rows(&b, 1);
    REQUIRE(batch_evaluate_reference(&b, &b, &last_error) == CLMLP_OK &&
            batch_has_intact_guard_bytes(&b));
    /* The CLI uses these outputs as indices into port->labels. */
    for (size_t i = 0; i < model->output_count; i++) {
        const clmlp_port *port = &model->outputs[i].port;
        for (size_t k = 0; port->labels && k < port->width; k++)
            REQUIRE(batch_get_output(&b, i, 0, k) < (double)port->label_count);
    }
    batch_destroy(&b);
}

static void run_on_host(const clmlp_model *model, size_t row_count)
{
    clmlp_device *device;
    clmlp_net *net;
    batch b = {0};
    REQUIRE(clmlp_device_open("host", &device, &last_error) == CLMLP_OK);
    if (check_success_or_valid_error(clmlp_net_create(device, model, NULL, &net, &last_error))) {
        REQUIRE(batch_create(model, clmlp_net_precision(net), row_count, &b, &last_error) ==
                CLMLP_OK);
        fill_random_rows(&b, 1);
        clmlp_status status = batch_run_on_net(&b, net, &last_error);
        /* Random rows may have invalid indices. */
        REQUIRE(status == CLMLP_OK || (status == CLMLP_ERROR_ARGUMENT && net->index_check));
        REQUIRE(batch_has_intact_guard_bytes(&b));
    }
    batch_destroy(&b);
    clmlp_net_destroy(net);
    clmlp_device_destroy(device);
}

static void lower_and_plan_model(const clmlp_model *model, size_t variant)
{
    clmlp_model *lowered_model;
    if (!check_success_or_valid_error(clmlp_pass_lower_for_execution(model, model->precision, true,
                                                                     &lowered_model, &last_error)))
        return;
    clmlp_profile profile;
    REQUIRE(clmlp_profile_create(variant % 2 ? "nvidia" : "cpu-avx2", NULL, &profile,
                                 &last_error) == CLMLP_OK);
    plan_and_generate_kernels(lowered_model, &profile, variant / 2);
    clmlp_model_destroy(lowered_model);
}

static clmlp_status save_and_reload_model(const clmlp_model *model, clmlp_model **out)
{
    CLMLP_TRY(clmlp_model_save(model, "saved.onnx", &last_error));
    if (clmlp_model_load("saved.onnx", NULL, out, &last_error) != CLMLP_OK)
        fprintf(stderr, "%s\n", last_error.message);
    REQUIRE(*out);
    return CLMLP_OK;
}

static clmlp_status transform_model(const clmlp_model *model, size_t variant, clmlp_model **out)
{
    switch (variant % 4) {
    case 0:
        return clmlp_model_trace(model, out, &last_error);
    case 1:
        return clmlp_model_vjp(model, NULL, out, &last_error);
    case 2:
        return clmlp_model_collapse(model, NULL, out, &last_error);
    default:
        return save_and_reload_model(model, out);
    }
}

void load_and_exercise_model(const uint8_t *data, size_t size, const clmlp_load_options *options)
{
    clmlp_model *model;
    clmlp_model *transformed_model = NULL;
    if (!check_success_or_valid_error(
            clmlp_model_load_memory(data, size, options, &model, &last_error)))
        return;
    clmlp_layer *layers = clmlp_allocate_zeroed(model->layer_count, sizeof *layers);
    REQUIRE(clmlp_model_layers(model, layers, &last_error) == CLMLP_OK);
    free(layers);
    if (is_within_cost_limit(model)) {
        evaluate_model(model);
        lower_and_plan_model(model, size / 4);
        run_on_host(model, 1 + size % 3);
        check_success_or_valid_error(transform_model(model, size, &transformed_model));
    }
    if (transformed_model) {
        evaluate_model(transformed_model);
    }
    clmlp_model_destroy(transformed_model);
    clmlp_model_destroy(model);
}
