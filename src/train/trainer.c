/* Creates and destroys a trainer, and transfers its weights. */
#include "train/trainer.h"

#include "model/arrays.h"
#include "passes/passes.h"
#include "passes/rewrite.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* Gives each parameter that trains a tensor of its own, from the flat array. */
static clmlp_status assign_flat_weights(const clmlp_trainer *t, const char *flat_weights,
                                        clmlp_model *model, clmlp_error *err)
{
    clmlp_type type = t->context.config.precision;
    for (size_t i = 0; i < model->parameter_count; i++) {
        if (t->parameter_offsets[i] == SIZE_MAX)
            continue;
        clmlp_parameter *parameter = &model->parameters[i];
        clmlp_tensor *tensor = clmlp_tensor_create(type, parameter->tensor->count);
        if (!tensor)
            return CLMLP_NO_MEMORY(err, "the weights");
        memcpy(tensor->data, flat_weights + t->parameter_offsets[i] * clmlp_get_type_size(type),
               tensor->count * clmlp_get_type_size(type));
        clmlp_tensor_release(parameter->tensor);
        parameter->tensor = tensor;
    }
    return CLMLP_OK;
}

static clmlp_status upload_weights(clmlp_trainer *t, clmlp_error *err)
{
    const clmlp_train_context *context = &t->context;
    size_t bytes = context->vector_count * clmlp_get_vector_bytes(context);
    char *flat_weights = clmlp_allocate_zeroed(bytes, 1);
    if (!flat_weights)
        return CLMLP_NO_MEMORY(err, "the weights");
    for (size_t i = 0; i < t->model->parameter_count; i++) {
        const clmlp_tensor *tensor = t->model->parameters[i].tensor;
        for (size_t element = 0; t->parameter_offsets[i] != SIZE_MAX && element < tensor->count;
             element++)
            clmlp_element_set(context->config.precision, flat_weights,
                              t->parameter_offsets[i] + element, clmlp_tensor_get(tensor, element));
    }
    clmlp_status status = assign_flat_weights(t, flat_weights, t->model, err);
    if (status == CLMLP_OK)
        status = clmlp_buffer_create(context->device, BUFFER_COPY_FROM_HOST, bytes, flat_weights,
                                     &t->weights, err);
    free(flat_weights);
    CLMLP_TRY(status);
    CLMLP_TRY(clmlp_buffer_create_zeroed(context->device, bytes, &t->moments[0], err));
    CLMLP_TRY(clmlp_buffer_create_zeroed(
        context->device,
        t->options.optimiser == CLMLP_SGD ? clmlp_get_vector_bytes(context) : bytes, &t->moments[1],
        err));
    return clmlp_buffer_create_zeroed(context->device, bytes + clmlp_get_vector_bytes(context),
                                      &t->gradient, err);
}

static clmlp_status init_trainer(clmlp_trainer *t, clmlp_device *device, const clmlp_model *model,
                                 const clmlp_trainer_options *options, clmlp_error *err)
{
    clmlp_trainer_options *o = &t->options;
    clmlp_type precision;
    CLMLP_TRY(CLMLP_COPY_VERSIONED_OPTIONS(o, profile, options, err));
    CLMLP_TRY(clmlp_resolve_optimiser_options(o, err));
    if (o->route == CLMLP_ROUTE_HOST)
        return CLMLP_FAIL(err, CLMLP_ERROR_UNSUPPORTED,
                          "training needs an OpenCL device, but options->route is CLMLP_ROUTE_HOST "
                          "(--route host)");
    CLMLP_TRY(clmlp_choose_precision(model, o->precision, &precision, err));
    CLMLP_TRY(clmlp_check_compute_type(o->compute_type, precision, err));
    CLMLP_TRY(clmlp_require_device_precision(device, precision, err));
    CLMLP_TRY(clmlp_rewrite_model(model, NULL, NULL, &t->model, err));
    CLMLP_TRY(clmlp_resolve_objective(t->model, o, &t->objective, err));
    CLMLP_TRY(clmlp_assign_parameter_offsets(t, err));
    CLMLP_TRY(clmlp_train_context_create(&t->context, device, o->profile, precision,
                                         t->weight_count, t->dense_weight_count, err));
    t->context.profile.allows_float16_matmul = o->compute_type == CLMLP_COMPUTE_FLOAT16;
    clmlp_init_matrix_unit_path_states(t);
    /* The caller's strings are not kept. */
    o->profile = o->profile ? t->context.profile.name : NULL;
    o->output = o->freeze = o->unfreeze = NULL;
    o->terms = NULL;
    return upload_weights(t, err);
}

clmlp_status clmlp_trainer_create(clmlp_device *device, const clmlp_model *model,
                                  const clmlp_trainer_options *options, clmlp_trainer **out,
                                  clmlp_error *err)
{
    CLMLP_REQUIRE_NON_NULL(out, err);
    *out = NULL;
    CLMLP_REQUIRE_NON_NULL(device, err);
    CLMLP_REQUIRE_NON_NULL(model, err);
    clmlp_trainer *t = calloc(1, sizeof *t);
    if (!t)
        return CLMLP_NO_MEMORY(err, "the trainer");
    clmlp_status status = init_trainer(t, device, model, options, err);
    if (status == CLMLP_OK)
        *out = t;
    else
        clmlp_trainer_destroy(t);
    return status;
}

void clmlp_trainer_destroy(clmlp_trainer *trainer)
{
    if (!trainer || (trainer->context.queue &&
                     clmlp_device_check_not_forked(trainer->context.device, NULL) != CLMLP_OK))
        return;
    for (size_t i = 0; i < GRAPH_KIND_COUNT; i++)
        clmlp_training_graph_destroy(&trainer->graphs[i]);
    clmlp_kernel_release(trainer->fused_kernel.kernel);
    clmlp_buffer_release(&trainer->weights);
    clmlp_buffer_release(&trainer->gradient);
    clmlp_buffer_release(&trainer->moments[0]);
    clmlp_buffer_release(&trainer->moments[1]);
    clmlp_train_context_destroy(&trainer->context);
    clmlp_model_destroy(trainer->model);
    free(trainer->objective.terms);
    free(trainer->parameter_offsets);
    free(trainer);
}

clmlp_trainer_info clmlp_trainer_describe(const clmlp_trainer *trainer)
{
    if (!trainer)
        return (clmlp_trainer_info){0};
    size_t frozen_weight_count = 0;
    for (size_t i = 0; i < trainer->model->parameter_count; i++)
        frozen_weight_count += trainer->parameter_offsets[i] == SIZE_MAX
                                   ? trainer->model->parameters[i].tensor->count
                                   : 0;
    return (clmlp_trainer_info){.precision = trainer->context.config.precision,
                                .output = trainer->objective.terms->output_index,
                                .target_width = trainer->objective.target_width,
                                .trained = trainer->weight_count,
                                .frozen = frozen_weight_count,
                                .steps = trainer->step_count,
                                .output_width = trainer->objective.output_width};
}

size_t clmlp_trainer_offset(const clmlp_trainer *trainer, size_t index)
{
    return trainer && index < trainer->model->parameter_count ? trainer->parameter_offsets[index]
                                                              : SIZE_MAX;
}

clmlp_status clmlp_check_trainer_usable(const clmlp_trainer *trainer, clmlp_error *err)
{
    if (trainer->has_undefined_weights)
        return CLMLP_FAIL(err, CLMLP_ERROR_OPENCL,
                          "the trainer's weights are undefined, because the driver failed during "
                          "their update. Create a new trainer");
    return clmlp_device_check_not_forked(trainer->context.device, err);
}

void clmlp_trainer_begin_weight_update(clmlp_trainer *t)
{
    t->weights_version++;
    t->is_updating_weights = true;
}

clmlp_status clmlp_trainer_wait_and_merge_status(clmlp_trainer *t, clmlp_status status,
                                                 clmlp_error *err)
{
    clmlp_status wait_status =
        clmlp_queue_finish(t->context.queue, status == CLMLP_OK ? err : NULL);
    t->has_undefined_weights |= t->is_updating_weights && wait_status != CLMLP_OK;
    t->is_updating_weights = false;
    status = status == CLMLP_OK ? wait_status : status;
    /* A repacking may have been terminated, so every pipeline repeats it. */
    t->weights_version += status != CLMLP_OK;
    t->context.is_table_gradient_clear &= status == CLMLP_OK;
    return status;
}

static clmlp_status download_weights(const clmlp_trainer *t, char *flat_weights, clmlp_model *model,
                                     clmlp_error *err)
{
    CLMLP_TRY(clmlp_buffer_read(t->context.queue, t->weights.memory, 0, t->weights.bytes,
                                flat_weights, err));
    for (size_t i = 0; t->step_count && i < t->weight_count; i++)
        if (!isfinite(clmlp_element_get(t->context.config.precision, flat_weights, i)))
            return CLMLP_FAIL(err, CLMLP_ERROR_DIVERGED,
                              "after step %zu, a weight is not finite. Lower the learning rate",
                              t->step_count);
    return assign_flat_weights(t, flat_weights, model, err);
}

clmlp_status clmlp_trainer_model(clmlp_trainer *trainer, clmlp_model **out, clmlp_error *err)
{
    CLMLP_REQUIRE_NON_NULL(out, err);
    *out = NULL;
    CLMLP_REQUIRE_NON_NULL(trainer, err);
    CLMLP_TRY(clmlp_check_trainer_usable(trainer, err));
    clmlp_builder b = {.err = err};
    CLMLP_TRY(clmlp_rewrite_model(trainer->model, NULL, NULL, &b.model, err));
    char *flat_weights = clmlp_build_check_allocation(&b, malloc(trainer->weights.bytes));
    if (trainer->context.config.precision == CLMLP_FLOAT64)
        b.model->precision = CLMLP_FLOAT64;
    if (flat_weights)
        b.status = download_weights(trainer, flat_weights, b.model, err);
    free(flat_weights);
    return clmlp_build_finish(&b, out);
}

clmlp_status clmlp_check_examples(const clmlp_trainer *trainer, const clmlp_examples *examples,
                                  clmlp_graph_kind kind, clmlp_error *err)
{
    CLMLP_REQUIRE_NON_NULL(trainer, err);
    CLMLP_TRY(clmlp_check_trainer_usable(trainer, err));
    CLMLP_REQUIRE_NON_NULL(examples, err);
    CLMLP_REQUIRE_NON_NULL(examples->inputs, err);
    if (kind != GRAPH_PREDICT)
        CLMLP_REQUIRE_NON_NULL(examples->targets, err);
    if (examples->type != trainer->context.config.precision)
        return CLMLP_FAIL(
            err, CLMLP_ERROR_ARGUMENT, "the examples are %s, but the trainer computes in %s",
            clmlp_type_name(examples->type), clmlp_type_name(trainer->context.config.precision));
    if (examples->rows == 0)
        return CLMLP_FAIL(err, CLMLP_ERROR_ARGUMENT, "the examples have no rows");
    for (size_t i = 0; i < trainer->model->input_count; i++)
        CLMLP_TRY(clmlp_check_port_array(&trainer->model->inputs[i].port, examples->inputs[i],
                                         examples->rows, err));
    return kind == GRAPH_SCORE || kind == GRAPH_GRADIENT
               ? clmlp_check_targets(&trainer->objective, examples, err)
               : CLMLP_OK;
}
