/* The public functions that build a sequential model one layer at a time. */
#include "model/sequential.h"

#include "base/random.h"
#include "model/compose.h"
#include "model/port_names.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

clmlp_status clmlp_model_create(size_t inputs, clmlp_model **out, clmlp_error *err)
{
    CLMLP_REQUIRE_NON_NULL(out, err);
    clmlp_builder b = clmlp_builder_create(CLMLP_FLOAT32, err);
    clmlp_port port = clmlp_make_matrix_port("input", CLMLP_FLOAT32, inputs);
    clmlp_operand x = clmlp_build_input(&b, &port);
    port.name = "output";
    clmlp_build_output(&b, &port, x);
    return clmlp_build_finish(&b, out);
}

clmlp_status clmlp_check_can_append_layer(const clmlp_model *model, clmlp_error *err)
{
    if (!model)
        return CLMLP_FAIL(err, CLMLP_ERROR_ARGUMENT, "cannot add a layer: model is NULL");
    if (model->output_count != 1)
        return CLMLP_FAIL(err, CLMLP_ERROR_ARGUMENT,
                          "cannot add a layer: the model has %zu outputs, expected 1",
                          model->output_count);
    if (!clmlp_port_has_float_values(&model->outputs[0].port))
        return CLMLP_FAIL(
            err, CLMLP_ERROR_ARGUMENT,
            "cannot add a layer: output '%s' is a constant, a label or not floating-point",
            model->outputs[0].port.name);
    return CLMLP_OK;
}

clmlp_status clmlp_roll_back_model(clmlp_builder *b, const clmlp_model *snapshot)
{
    clmlp_model *model = b->model;
    while (model->parameter_count > snapshot->parameter_count)
        clmlp_tensor_release(model->parameters[--model->parameter_count].tensor);
    model->op_count = snapshot->op_count;
    model->layer_count = snapshot->layer_count;
    model->output_count = snapshot->output_count;
    model->metadata.count = snapshot->metadata.count;
    return b->status;
}

clmlp_status clmlp_commit_output_or_roll_back(clmlp_builder *b, const clmlp_model *snapshot,
                                              clmlp_operand value)
{
    clmlp_model *model = b->model;
    if (b->status != CLMLP_OK)
        return clmlp_roll_back_model(b, snapshot);
    clmlp_port *port = &model->outputs[0].port;
    size_t width = clmlp_get_operand_width(model, value);
    if (width != port->width) {
        port->width = width;
        port->rank = port->row_axes + 1;
        port->shape[port->row_axes] = (int64_t)width;
    }
    if (value.index != model->outputs[0].op_index)
        port->column_names = NULL;
    model->outputs[0].op_index = value.index;
    return CLMLP_OK;
}

static clmlp_operand copy_parameter(clmlp_builder *b, const char *layer_name, const char *suffix,
                                    const float *values, size_t count)
{
    char name[64];
    snprintf(name, sizeof name, "%s.%s", layer_name, suffix);
    clmlp_tensor *tensor = clmlp_tensor_create(CLMLP_FLOAT32, count);
    if (tensor)
        memcpy(tensor->data, values, count * sizeof *values);
    return clmlp_build_parameter(b, name, tensor);
}

static clmlp_status check_output_width(const clmlp_model *model, size_t output_width,
                                       clmlp_error *err)
{
    if (output_width == 0 || output_width > CLMLP_MAX_WIDTH)
        return CLMLP_FAIL(err, CLMLP_ERROR_LIMIT,
                          "layer%zu: %zu outputs is outside the range 1 to %zu",
                          model->layer_count + 1, output_width, CLMLP_MAX_WIDTH);
    return CLMLP_OK;
}

clmlp_status clmlp_model_add_dense(clmlp_model *model, size_t outputs, const float *weights,
                                   const float *bias, clmlp_activation activation, clmlp_error *err)
{
    CLMLP_TRY(clmlp_check_can_append_layer(model, err));
    char name[32];
    snprintf(name, sizeof name, "layer%zu", model->layer_count + 1);
    if (!weights)
        return CLMLP_FAIL(err, CLMLP_ERROR_ARGUMENT, "%s: weights are NULL", name);
    CLMLP_TRY(check_output_width(model, outputs, err));

    const clmlp_model snapshot = *model;
    clmlp_builder b = {.model = model, .err = err};
    size_t weight_count = clmlp_multiply_saturating(outputs, model->outputs[0].port.width);
    clmlp_operand weight_operand = copy_parameter(&b, name, "weight", weights, weight_count);
    clmlp_operand bias_operand =
        bias ? copy_parameter(&b, name, "bias", bias, outputs) : CLMLP_NO_OPERAND;
    clmlp_operand x = clmlp_make_op_result_operand(model->outputs[0].op_index);
    x = clmlp_build_dense(&b, name, x, outputs, weight_operand, false, bias_operand);
    x = clmlp_build_activation(&b, x, activation, NULL);
    if (b.status != CLMLP_OK)
        clmlp_error_add_prefix(err, "%s", name);
    return clmlp_commit_output_or_roll_back(&b, &snapshot, x);
}

clmlp_status clmlp_model_add_activation(clmlp_model *model, clmlp_activation activation,
                                        float parameter, clmlp_error *err)
{
    CLMLP_TRY(clmlp_check_can_append_layer(model, err));
    const clmlp_model snapshot = *model;
    clmlp_builder b = {.model = model, .err = err};
    clmlp_operand x = clmlp_make_op_result_operand(model->outputs[0].op_index);
    return clmlp_commit_output_or_roll_back(&b, &snapshot,
                                            clmlp_build_activation(&b, x, activation, &parameter));
}

static bool prefers_he_initialiser(clmlp_activation activation)
{
    return activation != CLMLP_IDENTITY && activation != CLMLP_SIGMOID &&
           activation != CLMLP_TANH && activation != CLMLP_SOFTMAX &&
           activation != CLMLP_LOG_SOFTMAX;
}

clmlp_status clmlp_model_add_random_dense(clmlp_model *model, size_t outputs,
                                          clmlp_activation activation,
                                          clmlp_initialiser initialiser, uint64_t seed,
                                          clmlp_error *err)
{
    CLMLP_TRY(clmlp_check_can_append_layer(model, err));
    CLMLP_TRY(check_output_width(model, outputs, err));
    if ((unsigned)initialiser > CLMLP_INITIALISE_GLOROT)
        return CLMLP_FAIL(err, CLMLP_ERROR_ARGUMENT,
                          "invalid initialiser %d: expected CLMLP_INITIALISE_AUTO, "
                          "CLMLP_INITIALISE_HE or CLMLP_INITIALISE_GLOROT",
                          (int)initialiser);
    size_t input_width = model->outputs[0].port.width;
    float *values =
        clmlp_allocate_zeroed(clmlp_multiply_saturating(input_width + 1, outputs), sizeof *values);
    if (!values)
        return CLMLP_NO_MEMORY(err, "a layer's weights");
    bool use_he_initialiser = initialiser == CLMLP_INITIALISE_AUTO
                                  ? prefers_he_initialiser(activation)
                                  : initialiser == CLMLP_INITIALISE_HE;
    double bound = sqrt(6 / (double)(use_he_initialiser ? input_width : input_width + outputs));
    seed = clmlp_derive_seed(seed, model->layer_count);
    for (size_t i = 0; i < input_width * outputs; i++)
        values[outputs + i] = (float)(bound * clmlp_draw_signed_uniform(&seed));
    clmlp_status status =
        clmlp_model_add_dense(model, outputs, values + outputs, values, activation, err);
    free(values);
    return status;
}

clmlp_status clmlp_model_add_affine(clmlp_model *model, const float *scale, const float *shift,
                                    clmlp_error *err)
{
    CLMLP_TRY(clmlp_check_can_append_layer(model, err));
    const clmlp_model snapshot = *model;
    clmlp_builder b = {.model = model, .err = err};
    clmlp_operand x = clmlp_make_op_result_operand(model->outputs[0].op_index);
    size_t width = model->outputs[0].port.width;
    char name[32];
    snprintf(name, sizeof name, "affine%zu", model->op_count);
    if (scale)
        x = BUILD_MAP(&b, FN_MUL, x, copy_parameter(&b, name, "scale", scale, width));
    if (shift)
        x = BUILD_MAP(&b, FN_ADD, x, copy_parameter(&b, name, "shift", shift, width));
    return clmlp_commit_output_or_roll_back(&b, &snapshot, x);
}

static bool is_canonical_integer(const char *text)
{
    char canonical[32];
    snprintf(canonical, sizeof canonical, "%" PRId64, (int64_t)strtoll(text, NULL, 10));
    return strcmp(canonical, text) == 0;
}

clmlp_status clmlp_model_add_labels(clmlp_model *model, const char *const *labels, size_t count,
                                    clmlp_error *err)
{
    CLMLP_TRY(clmlp_check_can_append_layer(model, err));
    size_t width = model->outputs[0].port.width;
    CLMLP_REQUIRE_NON_NULL(labels, err);
    if (count != clmlp_max(width, 2))
        return CLMLP_FAIL(err, CLMLP_ERROR_ARGUMENT,
                          "count is %zu, but an output of width %zu requires %zu labels", count,
                          width, clmlp_max(width, 2));
    clmlp_port port = {"label", 1, CLMLP_INT64, 1, 1, {-1}, .labels = labels, .label_count = count};
    for (size_t i = 0; i < count; i++) {
        if (!labels[i])
            return CLMLP_FAIL(err, CLMLP_ERROR_ARGUMENT, "labels[%zu] is NULL", i);
        port.type = is_canonical_integer(labels[i]) ? port.type : CLMLP_STRING;
    }
    const clmlp_model snapshot = *model;
    clmlp_builder b = {.model = model, .err = err};
    clmlp_operand scores = clmlp_make_op_result_operand(model->outputs[0].op_index);
    if (width == 1)
        scores = clmlp_build_gather(
            &b, (clmlp_operand[]){BUILD_MAP(&b, FN_SUB, clmlp_make_scalar(1), scores), scores}, 2,
            NULL, 2);
    clmlp_build_output(&b, &port, clmlp_build_argmax(&b, scores, 1));
    const char *output_name = model->outputs[0].port.name;
    model->outputs[0].port.name = "probability";
    clmlp_rename_duplicate_ports(&b, model->input_count, model->input_count + 2, true);
    if (b.status != CLMLP_OK) {
        model->output_count = 1;
        model->outputs[0].port.name = output_name;
        return clmlp_commit_output_or_roll_back(&b, &snapshot, scores);
    }
    clmlp_port_binding probability = model->outputs[0];
    model->outputs[0] = model->outputs[1];
    model->outputs[1] = probability;
    return CLMLP_OK;
}

clmlp_status clmlp_model_set_column_names(clmlp_model *model, const char *port_name,
                                          const char *const *names, size_t name_count,
                                          clmlp_error *err)
{
    CLMLP_REQUIRE_NON_NULL(model, err);
    CLMLP_REQUIRE_NON_NULL(port_name, err);
    CLMLP_REQUIRE_NON_NULL(names, err);
    clmlp_port *port = NULL;
    for (size_t i = 0; !port && i < model->input_count + model->output_count; i++)
        if (strcmp(clmlp_get_port(model, i)->name, port_name) == 0)
            port = (clmlp_port *)clmlp_get_port(model, i);
    if (!port)
        return CLMLP_FAIL(err, CLMLP_ERROR_ARGUMENT, "the model has no input or output '%s'",
                          port_name);
    if (name_count != port->width)
        return CLMLP_FAIL(err, CLMLP_ERROR_ARGUMENT, "name_count is %zu, but '%s' has width %zu",
                          name_count, port_name, port->width);
    for (size_t i = 0; i < name_count; i++)
        if (!names[i] || strchr(names[i], '\n'))
            return CLMLP_FAIL(err, CLMLP_ERROR_ARGUMENT,
                              "names[%zu] is NULL or contains a line feed", i);
    clmlp_builder b = {.model = model, .err = err};
    const char *const *copies = clmlp_build_copy_strings(&b, names, name_count);
    if (b.status == CLMLP_OK)
        port->column_names = copies;
    return b.status;
}
