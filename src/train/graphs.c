/* Builds the model of each kind of training graph. */
#include "model/lookup.h"
#include "passes/adjoint.h"
#include "passes/rewrite.h"
#include "train/trainer.h"

#include <stdlib.h>

typedef struct graph_builder {
    clmlp_builder b;
    const clmlp_trainer *trainer;
    clmlp_training_graph *graph;
} graph_builder;

static void add_gemm(graph_builder *g, clmlp_weight_gradient_gemm gemm)
{
    clmlp_training_graph *graph = g->graph;
    for (size_t i = 0; i < graph->gemm_count; i++)
        gemm.parameter_use_index += graph->gemms[i].output_offset == gemm.output_offset;
    clmlp_weight_gradient_gemm *added =
        clmlp_build_check_allocation(&g->b, CLMLP_APPEND_ZEROED(graph->gemms, graph->gemm_count));
    if (added)
        *added = gemm;
}

static bool is_trainable(const clmlp_trainer *t, const clmlp_op *op)
{
    for (size_t k = 0; k < op->operand_count; k++)
        if (clmlp_get_flat_weight_offset(op, k, t->parameter_offsets) != SIZE_MAX)
            return op->type == VALUE_REAL;
    return false;
}

static void add_table_gradient(graph_builder *g, clmlp_adjoint *a, size_t op_index)
{
    clmlp_builder *b = &g->b;
    const clmlp_op *op = &g->trainer->model->ops[op_index];
    clmlp_table_gradient table_gradient = {op, clmlp_find_or_add_tape_port(b, op->operands[0]),
                                           .table_offset = (uint32_t)clmlp_get_flat_weight_offset(
                                               op, 1, g->trainer->parameter_offsets)};
    table_gradient.gradient_port_index =
        clmlp_find_or_add_tape_port(b, clmlp_adjoint_get_gradient(a, op_index));
    clmlp_table_gradient *added = clmlp_build_check_allocation(
        b, CLMLP_APPEND_ZEROED(g->graph->table_gradients, g->graph->table_gradient_count));
    if (added)
        *added = table_gradient;
}

static void add_parameter_gemm(graph_builder *g, clmlp_adjoint *a, size_t op_index,
                               size_t operand_index)
{
    clmlp_builder *b = &g->b;
    const clmlp_op *op = &g->trainer->model->ops[op_index];
    clmlp_weight_gradient_gemm gemm = {
        SIZE_MAX, .output_offset = clmlp_get_flat_weight_offset(op, operand_index,
                                                                g->trainer->parameter_offsets)};
    if (gemm.output_offset == SIZE_MAX)
        return;
    clmlp_operand gradient = op->kind == OP_MAP
                                 ? clmlp_adjoint_get_parameter_gradient(a, op_index, operand_index)
                                 : clmlp_adjoint_get_gradient(a, op_index);
    if (!clmlp_is_op_result(gradient))
        return;
    gemm.gradient_port_index = clmlp_find_or_add_tape_port(b, gradient);
    if (op->kind == OP_DENSE && operand_index == 1) {
        gemm.input_port_index = clmlp_find_or_add_tape_port(b, op->operands[0]);
        gemm.input_major = op->input_major;
    }
    add_gemm(g, gemm);
}

static void add_gradients(graph_builder *g, size_t output_value_index, clmlp_operand gradient,
                          clmlp_operand loss, bool has_input_gradients)
{
    clmlp_builder *b = &g->b;
    const clmlp_trainer *t = g->trainer;
    const clmlp_op *ops = t->model->ops;
    clmlp_adjoint a;
    if (clmlp_adjoint_init(b, &a)) {
        for (size_t i = 0; i < t->model->op_count; i++)
            a.requires_gradient[i] =
                i < t->model->input_count ? has_input_gradients : is_trainable(t, &ops[i]);
        clmlp_adjoint_add_gradient(
            &a, output_value_index,
            clmlp_is_op_result(gradient) ? gradient : BUILD_MAP(b, FN_IDENTITY, gradient));
        clmlp_adjoint_backpropagate(&a);
    }
    for (size_t i = 0; has_input_gradients && i < t->model->input_count && b->status == CLMLP_OK;
         i++)
        clmlp_add_tape_output(b, BUILD_MAP(b, FN_IDENTITY, clmlp_adjoint_get_gradient(&a, i)));
    for (size_t i = 0; i < t->model->op_count && b->status == CLMLP_OK; i++)
        if (clmlp_count_table_elements(t->model, &ops[i]) && is_trainable(t, &ops[i]) &&
            clmlp_adjoint_has_gradient(&a, i))
            add_table_gradient(g, &a, i);
    g->graph->non_gemm_output_count = b->model->output_count;
    add_gemm(g, (clmlp_weight_gradient_gemm){SIZE_MAX, clmlp_add_tape_output(b, loss),
                                             .output_offset = t->context.dense_weight_vector_count *
                                                              t->context.config.lane_count});
    for (size_t i = 0; i < t->model->op_count && b->status == CLMLP_OK; i++)
        for (size_t k = 0; (ops[i].kind == OP_DENSE || ops[i].kind == OP_MAP) &&
                           clmlp_adjoint_has_gradient(&a, i) && k < ops[i].operand_count;
             k++)
            add_parameter_gemm(g, &a, i, k);
    clmlp_adjoint_destroy(&a);
}

clmlp_status clmlp_build_training_model(const clmlp_trainer *t, clmlp_graph_kind kind,
                                        clmlp_training_graph *graph, clmlp_model **out,
                                        clmlp_error *err)
{
    graph_builder g = {{.err = err}, t, graph};
    clmlp_builder *b = &g.b;
    CLMLP_TRY(clmlp_rewrite_model(t->model, NULL, NULL, &b->model, err));
    b->model->output_count = 0;
    clmlp_operand output = clmlp_build_trained_output(b, &t->objective, t->model);
    if (kind == GRAPH_PREDICT) {
        clmlp_add_tape_output(b, output);
        graph->non_gemm_output_count = 1;
        return clmlp_build_finish(b, out);
    }
    bool is_backward = kind == GRAPH_BACKWARD || kind == GRAPH_BACKWARD_TO_INPUTS;
    clmlp_port port =
        clmlp_make_matrix_port("targets", b->model->precision,
                               is_backward ? t->objective.output_width : t->objective.target_width);
    clmlp_operand targets = clmlp_build_input(b, &port);
    clmlp_operand loss = is_backward ? BUILD_MAP(b, FN_IDENTITY, clmlp_make_scalar(0))
                                     : clmlp_build_loss(b, &t->objective, targets);
    if (kind == GRAPH_SCORE) {
        clmlp_add_tape_output(b, loss);
        clmlp_add_tape_output(b, clmlp_build_accuracy(b, &t->objective, targets));
        graph->non_gemm_output_count = 2;
    } else {
        add_gradients(&g, is_backward ? output.index : loss.index,
                      is_backward ? targets : clmlp_make_scalar(1), loss,
                      kind == GRAPH_BACKWARD_TO_INPUTS);
    }
    return clmlp_build_finish(b, out);
}
