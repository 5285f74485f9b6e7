#include "passes/rewrite.h"

#include <stdlib.h>

clmlp_operand clmlp_rewriter_map_operand(clmlp_rewriter *r, clmlp_operand operand)
{
    if (operand.kind == OPERAND_OP_RESULT)
        return r->mapped_op_results[operand.index];
    if (operand.kind != OPERAND_PARAMETER)
        return operand;
    const clmlp_parameter *parameter = &r->source_model->parameters[operand.index];
    if (r->mapped_parameters[operand.index].kind == OPERAND_NONE) {
        r->mapped_parameters[operand.index] =
            clmlp_build_parameter(&r->b, parameter->name, clmlp_tensor_retain(parameter->tensor));
        clmlp_build_set_parameter_source(&r->b, r->mapped_parameters[operand.index],
                                         &parameter->source);
    }
    return r->mapped_parameters[operand.index];
}

static clmlp_operand copy_op(clmlp_rewriter *r, size_t index)
{
    clmlp_op op = r->source_model->ops[index];
    for (size_t k = 0; k < op.operand_count; k++)
        op.operands[k] = clmlp_rewriter_map_operand(r, op.operands[k]);
    return clmlp_build_op(&r->b, &op);
}

static void copy_graph(clmlp_rewriter *r, clmlp_rewrite_rule *rule)
{
    const clmlp_model *source = r->source_model;
    for (size_t i = 0; i < source->input_count; i++) {
        clmlp_port port = source->inputs[i].port;
        port.unused = !r->use_counts[source->inputs[i].op_index];
        r->mapped_op_results[source->inputs[i].op_index] = clmlp_build_input(&r->b, &port);
    }
    for (size_t i = 0; i < source->op_count && r->b.status == CLMLP_OK; i++) {
        if (!r->use_counts[i] || source->ops[i].kind == OP_INPUT)
            continue;
        r->b.composite_op_name = source->ops[i].composite_op_name;
        r->mapped_op_results[i] = rule ? rule(r, i) : CLMLP_NO_OPERAND;
        if (r->mapped_op_results[i].kind == OPERAND_NONE)
            r->mapped_op_results[i] = copy_op(r, i);
    }
    for (size_t i = 0; i < source->output_count; i++)
        clmlp_build_output(&r->b, &source->outputs[i].port,
                           r->mapped_op_results[source->outputs[i].op_index]);
    for (size_t i = 0; i < source->note_count; i++)
        clmlp_build_add_note(&r->b, source->notes[i]);
    r->b.model->description = clmlp_build_copy_string(&r->b, source->description);
    for (size_t i = 0; i < source->metadata.count; i++)
        BUILD_APPEND_STRING(&r->b, metadata, source->metadata.items[i]);
    for (size_t i = 0; i < source->data_paths.count; i++)
        BUILD_APPEND_STRING(&r->b, data_paths, source->data_paths.items[i]);
}

clmlp_status clmlp_rewrite_model(const clmlp_model *source, clmlp_rewrite_rule *rule, void *context,
                                 clmlp_model **out, clmlp_error *err)
{
    clmlp_rewriter r = {clmlp_builder_create(source->precision, err), source, context};
    r.use_counts = clmlp_build_check_allocation(&r.b, clmlp_count_op_uses(source));
    r.mapped_op_results = clmlp_build_check_allocation(
        &r.b, clmlp_allocate_zeroed(source->op_count, sizeof *r.mapped_op_results));
    r.mapped_parameters = clmlp_build_check_allocation(
        &r.b, clmlp_allocate_zeroed(source->parameter_count, sizeof *r.mapped_parameters));
    if (r.use_counts && r.mapped_op_results && r.mapped_parameters && r.b.status == CLMLP_OK)
        copy_graph(&r, rule);
    free(r.use_counts);
    free(r.mapped_op_results);
    free(r.mapped_parameters);
    return rule ? clmlp_build_finish_and_prune(&r.b, out) : clmlp_build_finish(&r.b, out);
}

clmlp_status clmlp_build_finish_and_prune(clmlp_builder *b, clmlp_model **out)
{
    CLMLP_TRY(clmlp_build_finish(b, out));
    clmlp_model *unpruned = *out;
    clmlp_status status = clmlp_rewrite_model(unpruned, NULL, NULL, out, b->err);
    clmlp_model_destroy(unpruned);
    return status;
}
