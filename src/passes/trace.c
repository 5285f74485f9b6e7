/* A trace is the same graph with more outputs, so it runs on every route and on the reference. */
#include "model/layers.h"
#include "model/port_names.h"
#include "passes/rewrite.h"

#include <stdio.h>
#include <stdlib.h>

static void add_trace_output(clmlp_builder *b, const clmlp_op *layer, const char *suffix,
                             size_t op_index)
{
    char name[256];
    snprintf(name, sizeof name, "%.200s.%s", layer->name, suffix);
    clmlp_port port =
        clmlp_make_matrix_port(name, b->model->precision, b->model->ops[op_index].width);
    clmlp_build_output(b, &port, clmlp_make_op_result_operand(op_index));
}

static void add_trace_outputs(clmlp_builder *b)
{
    clmlp_model *model = b->model;
    size_t *activation_indices =
        clmlp_build_check_allocation(b, clmlp_find_activation_op_indices(model));
    clmlp_port_binding *outputs = model->outputs;
    size_t output_count = model->output_count;
    model->outputs = NULL;
    model->output_count = 0;
    for (size_t i = 0; activation_indices && i < model->op_count; i++) {
        if (model->ops[i].kind == OP_DENSE) {
            add_trace_output(b, &model->ops[i], "z", i);
            add_trace_output(b, &model->ops[i], "h", activation_indices[i]);
        }
    }
    for (size_t i = 0; i < output_count; i++)
        clmlp_build_output(b, &outputs[i].port, clmlp_make_op_result_operand(outputs[i].op_index));
    /* Layers may share a name, and the model may itself be a trace. */
    clmlp_rename_duplicate_ports(b, model->input_count, model->input_count + 2 * model->layer_count,
                                 true);
    free(outputs);
    free(activation_indices);
}

clmlp_status clmlp_model_trace(const clmlp_model *model, clmlp_model **out, clmlp_error *err)
{
    if (out)
        *out = NULL;
    CLMLP_REQUIRE_NON_NULL(model, err);
    CLMLP_REQUIRE_NON_NULL(out, err);
    clmlp_builder b = {.err = err};
    CLMLP_TRY(clmlp_rewrite_model(model, NULL, NULL, &b.model, err));
    add_trace_outputs(&b);
    return clmlp_build_finish(&b, out);
}
