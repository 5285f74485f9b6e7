#include "emit/body.h"

#include "emit/operations.h"
#include "model/arrays.h"

static void find_last_uses(clmlp_function_writer *w)
{
    const clmlp_model *model = w->model;
    for (size_t i = 0; i < model->output_count; i++)
        if (clmlp_port_needs_caller_array(&model->outputs[i].port))
            w->values[model->outputs[i].op_index].last_use_op_index = SIZE_MAX;
    for (size_t i = model->op_count; i-- > 0;) {
        for (size_t k = 0; w->values[i].last_use_op_index && k < model->ops[i].operand_count; k++) {
            clmlp_operand operand = model->ops[i].operands[k];
            if (clmlp_is_op_result(operand) && !w->values[operand.index].last_use_op_index)
                w->values[operand.index].last_use_op_index = i;
        }
    }
}

static void bind_inputs(clmlp_function_writer *w)
{
    for (size_t i = 0; i < w->model->input_count; i++) {
        const clmlp_port_binding *input = &w->model->inputs[i];
        if (!clmlp_port_needs_caller_array(&input->port))
            continue;
        clmlp_value_storage *storage = &w->values[input->op_index];
        *storage = (clmlp_value_storage){true, i, input->port.width, storage->last_use_op_index};
    }
}

clmlp_snippet clmlp_describe_emitted_op(const clmlp_model *model, size_t op_index)
{
    const clmlp_op *op = &model->ops[op_index];
    const char *kind = op->kind == OP_MAP      ? clmlp_functions[op->function].name
                       : op->kind == OP_REDUCE ? clmlp_reduction_names[op->reduction]
                                               : clmlp_op_kinds[op->kind].name;
    return clmlp_format_snippet(
        "%s%s, %zu -> %zu", kind, clmlp_quote_name_for_comment(op->name).text,
        op->kind == OP_MAP || op->kind == OP_GATHER ? op->width
                                                    : clmlp_op_get_input_width(model, op),
        op->width);
}

/* Returns the index after the operations that it wrote. */
static size_t write_operations(clmlp_function_writer *w, size_t op_index)
{
    clmlp_op_kind kind = w->model->ops[op_index].kind;
    if (kind != OP_MAP && kind != OP_GATHER && kind != OP_INPUT)
        clmlp_string_append(&w->body, "\n    /* %s */\n",
                            clmlp_describe_emitted_op(w->model, op_index).text);
    switch (kind) {
    case OP_MAP:
        return clmlp_emit_pointwise_loop(w, op_index);
    case OP_DENSE:
        if (w->syntax->targets_cpu_vectoriser && !w->has_separate_weights &&
            clmlp_is_int8_dense_layer(w->model, &w->model->ops[op_index]))
            clmlp_emit_integer_dense(w, op_index);
        else
            clmlp_emit_dense(w, op_index);
        break;
    case OP_REDUCE:
        clmlp_emit_reduction(w, op_index);
        break;
    case OP_ARGMAX:
        clmlp_emit_argmax(w, op_index);
        break;
    case OP_GATHER:
        clmlp_emit_gather(w, op_index);
        break;
    case OP_LOOKUP:
        clmlp_emit_lookup(w, op_index);
        break;
    case OP_GRID:
        clmlp_emit_grid(w, op_index);
        break;
    case OP_INPUT:
    case OP_RANDOM:
        break;
    }
    return op_index + 1;
}

/* The outputs are written last, so that they may overlap the inputs. */
static void write_outputs(clmlp_function_writer *w)
{
    clmlp_string_append(&w->body, "\n");
    for (size_t i = 0; i < w->model->output_count; i++) {
        const clmlp_port_binding *output = &w->model->outputs[i];
        if (!clmlp_port_needs_caller_array(&output->port))
            continue;
        clmlp_loop j = clmlp_begin_loop(w, "j", output->port.width, 0);
        clmlp_write_line(w, "output%zu[%s] = %s;", i, FORMAT_INDEX(0, {j, 1}),
                         FORMAT_ELEMENT(w, output->op_index, 0, {j, 1}));
    }
}

clmlp_status clmlp_write_function_body(clmlp_function_writer *w, clmlp_error *err)
{
    const clmlp_model *model = w->model;
    if (!(w->values = clmlp_allocate_zeroed(model->op_count, sizeof *w->values)))
        return CLMLP_NO_MEMORY(err, "the source");
    find_last_uses(w);
    bind_inputs(w);
    for (size_t i = 0; i < model->op_count; i++)
        if (model->ops[i].kind == OP_RANDOM && w->values[i].last_use_op_index)
            return CLMLP_FAIL(
                err, CLMLP_ERROR_UNSUPPORTED,
                "the model draws random values, and an emitted function has no random state. "
                "Select a deterministic output (--output NAME), or run the model as a net");
    for (size_t i = 0; i < model->op_count && !w->body.is_out_of_memory;)
        i = w->values[i].last_use_op_index ? write_operations(w, i) : i + 1;
    write_outputs(w);
    return w->body.is_out_of_memory ? CLMLP_NO_MEMORY(err, "the source") : CLMLP_OK;
}
