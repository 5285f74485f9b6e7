#include "model/builder.h"

#include <stdlib.h>
#include <string.h>

void *clmlp_build_check_allocation(clmlp_builder *b, void *memory)
{
    if (!memory)
        BUILD_FAIL(b, CLMLP_ERROR_MEMORY, "out of memory for the model");
    return memory;
}

clmlp_builder clmlp_builder_create(clmlp_type precision, clmlp_error *err)
{
    clmlp_builder b = {.err = err};
    b.model = clmlp_build_check_allocation(&b, calloc(1, sizeof *b.model));
    if (b.model)
        b.model->precision = precision;
    return b;
}

clmlp_status clmlp_build_finish(clmlp_builder *b, clmlp_model **out)
{
    if (b->status != CLMLP_OK) {
        clmlp_model_destroy(b->model);
        b->model = NULL;
    }
    *out = b->model;
    return b->status;
}

static void *copy_to_pool(clmlp_builder *b, const void *items, size_t count, size_t item_size)
{
    if (!items)
        return NULL;
    void *copy = clmlp_build_check_allocation(
        b, clmlp_memory_pool_allocate(&b->model->pool, count, item_size));
    return copy ? memcpy(copy, items, count * item_size) : NULL;
}

const char *clmlp_build_copy_string(clmlp_builder *b, const char *text)
{
    return text ? copy_to_pool(b, text, strlen(text) + 1, 1) : NULL;
}

const char *const *clmlp_build_copy_strings(clmlp_builder *b, const char *const *texts,
                                            size_t count)
{
    const char **copies = copy_to_pool(b, texts, count, sizeof *copies);
    for (size_t i = 0; copies && i < count; i++)
        copies[i] = clmlp_build_copy_string(b, copies[i]);
    return copies;
}

static void add_port_binding(clmlp_builder *b, clmlp_port_binding **bindings, size_t *count,
                             const clmlp_port *port, clmlp_operand value)
{
    if (b->status != CLMLP_OK)
        return;
    clmlp_port_binding binding = {*port, value.index};
    binding.port.labels = clmlp_build_copy_strings(b, port->labels, port->label_count);
    binding.port.column_names = clmlp_build_copy_strings(b, port->column_names, port->width);
    binding.port.name = clmlp_build_copy_string(b, port->name);
    binding.port.constant = copy_to_pool(b, port->constant, port->width, sizeof *port->constant);
    clmlp_port_binding *added = clmlp_build_check_allocation(
        b, clmlp_array_append_zeroed(bindings, count, sizeof **bindings));
    if (added)
        *added = binding;
}

clmlp_port clmlp_make_matrix_port(const char *name, clmlp_type type, size_t width)
{
    return (clmlp_port){.name = name,
                        .width = width,
                        .type = type,
                        .rank = 2,
                        .row_axes = 1,
                        .shape = {-1, (int64_t)width}};
}

clmlp_operand clmlp_build_input(clmlp_builder *b, const clmlp_port *port)
{
    clmlp_operand value = clmlp_build_op(b, &(clmlp_op){.kind = OP_INPUT, .width = port->width});
    if (b->status == CLMLP_OK)
        add_port_binding(b, &b->model->inputs, &b->model->input_count, port, value);
    return value;
}

void clmlp_build_output(clmlp_builder *b, const clmlp_port *port, clmlp_operand value)
{
    if (b->status == CLMLP_OK)
        add_port_binding(b, &b->model->outputs, &b->model->output_count, port, value);
}

void clmlp_build_append_string(clmlp_builder *b, const char ***items, size_t *count,
                               const char *text)
{
    if (b->status != CLMLP_OK)
        return;
    const char **added =
        clmlp_build_check_allocation(b, clmlp_array_append_zeroed(items, count, sizeof **items));
    if (added)
        *added = clmlp_build_copy_string(b, text);
}

void clmlp_build_add_note(clmlp_builder *b, const char *note)
{
    if (b->status == CLMLP_OK)
        clmlp_build_append_string(b, &b->model->notes, &b->model->note_count, note);
}

clmlp_operand clmlp_build_parameter(clmlp_builder *b, const char *name, clmlp_tensor *tensor)
{
    clmlp_parameter *added = NULL;
    if (clmlp_build_check_allocation(b, tensor) && b->status == CLMLP_OK)
        added = clmlp_build_check_allocation(
            b, CLMLP_APPEND_ZEROED(b->model->parameters, b->model->parameter_count));
    if (!added) {
        clmlp_tensor_release(tensor);
        return CLMLP_NO_OPERAND;
    }
    *added = (clmlp_parameter){clmlp_build_copy_string(b, name), tensor};
    return (clmlp_operand){OPERAND_PARAMETER, (uint32_t)(b->model->parameter_count - 1), 0};
}

void clmlp_build_set_parameter_source(clmlp_builder *b, clmlp_operand parameter,
                                      const clmlp_parameter_source *source)
{
    if (b->status != CLMLP_OK)
        return;
    b->model->parameters[parameter.index].source = *source;
    b->model->parameters[parameter.index].source.name = clmlp_build_copy_string(b, source->name);
}

static clmlp_value_domain get_operand_type(const clmlp_model *model, clmlp_operand operand)
{
    return clmlp_is_op_result(operand) ? model->ops[operand.index].type : VALUE_REAL;
}

static clmlp_value_domain infer_copied_type(const clmlp_model *model, const clmlp_op *op)
{
    size_t first_copied_operand = clmlp_is_map(op, FN_WHERE) ? 1 : 0;
    clmlp_value_domain type = get_operand_type(model, op->operands[first_copied_operand]);
    for (size_t k = first_copied_operand + 1; k < op->operand_count; k++)
        if (get_operand_type(model, op->operands[k]) != type)
            return VALUE_REAL;
    return type;
}

static clmlp_value_domain infer_type(const clmlp_model *model, const clmlp_op *op)
{
    switch (clmlp_op_get_type_rule(op)) {
    case TYPE_RULE_BOOLEAN:
        return VALUE_BOOLEAN;
    case TYPE_RULE_INDEX:
        return VALUE_INDEX;
    case TYPE_RULE_COPY:
        return infer_copied_type(model, op);
    case TYPE_RULE_REAL:
    case TYPE_RULE_FUNCTION:
        break;
    }
    return VALUE_REAL;
}

clmlp_operand clmlp_build_op(clmlp_builder *b, const clmlp_op *op)
{
    if (op->width == 0 || op->width > CLMLP_MAX_WIDTH)
        BUILD_FAIL(b, CLMLP_ERROR_LIMIT, "a row width of %zu values is outside the range 1 to %zu",
                   op->width, CLMLP_MAX_WIDTH);
    if (b->status == CLMLP_OK && b->model->op_count == CLMLP_MAX_OPERATIONS)
        BUILD_FAIL(b, CLMLP_ERROR_LIMIT, "the model exceeds the limit of %zu operations",
                   CLMLP_MAX_OPERATIONS);
    if (b->status != CLMLP_OK)
        return CLMLP_NO_OPERAND;
    clmlp_op copy = *op;
    copy.type = infer_type(b->model, op);
    copy.name = clmlp_build_copy_string(b, op->name);
    copy.columns = copy_to_pool(b, op->columns, op->width, sizeof *op->columns);
    if (!copy.composite_op_name)
        copy.composite_op_name = b->composite_op_name;
    clmlp_op *added =
        clmlp_build_check_allocation(b, CLMLP_APPEND_ZEROED(b->model->ops, b->model->op_count));
    if (!added)
        return CLMLP_NO_OPERAND;
    *added = copy;
    b->model->layer_count += copy.kind == OP_DENSE;
    return clmlp_make_op_result_operand(b->model->op_count - 1);
}

clmlp_operand clmlp_build_dense(clmlp_builder *b, const char *name, clmlp_operand x, size_t width,
                                clmlp_operand weights, bool input_major, clmlp_operand bias)
{
    return clmlp_build_op(b, &(clmlp_op){.kind = OP_DENSE,
                                         .width = width,
                                         .operand_count = bias.kind == OPERAND_NONE ? 2 : 3,
                                         .operands = {x, weights, bias},
                                         .name = name,
                                         .input_major = input_major});
}

clmlp_operand clmlp_build_map(clmlp_builder *b, clmlp_function function,
                              const clmlp_operand operands[CLMLP_MAX_ARITY])
{
    clmlp_op op = {.kind = OP_MAP, .function = function};
    op.operand_count = clmlp_functions[function].arity;
    for (size_t i = 0; i < op.operand_count && b->status == CLMLP_OK; i++) {
        op.operands[i] = operands[i];
        op.width = clmlp_max(op.width, clmlp_get_operand_width(b->model, operands[i]));
    }
    return clmlp_build_op(b, &op);
}

clmlp_operand clmlp_build_reduce(clmlp_builder *b, clmlp_reduction reduction, clmlp_operand x,
                                 size_t group_count)
{
    return clmlp_build_op(b, &(clmlp_op){.kind = OP_REDUCE,
                                         .width = group_count,
                                         .operand_count = 1,
                                         .operands = {x},
                                         .reduction = reduction});
}

clmlp_operand clmlp_build_argmax(clmlp_builder *b, clmlp_operand x, size_t group_count)
{
    return clmlp_build_op(
        b,
        &(clmlp_op){.kind = OP_ARGMAX, .width = group_count, .operand_count = 1, .operands = {x}});
}

clmlp_operand clmlp_build_lookup(clmlp_builder *b, const char *name, clmlp_operand indices,
                                 clmlp_operand table, size_t table_width,
                                 clmlp_index_check_kind index_check)
{
    if (b->status != CLMLP_OK)
        return CLMLP_NO_OPERAND;
    return clmlp_build_op(b,
                          &(clmlp_op){.kind = OP_LOOKUP,
                                      .width = clmlp_multiply_saturating(
                                          clmlp_get_operand_width(b->model, indices), table_width),
                                      .operand_count = 2,
                                      .operands = {indices, table},
                                      .name = name,
                                      .bag_size = 1,
                                      .index_check = index_check});
}

clmlp_operand clmlp_build_random(clmlp_builder *b, size_t width)
{
    if (b->status != CLMLP_OK)
        return CLMLP_NO_OPERAND;
    return clmlp_build_op(b,
                          &(clmlp_op){.kind = OP_RANDOM,
                                      .width = width,
                                      .first_rng_counter = b->random_op_count++ * CLMLP_MAX_WIDTH});
}

static size_t sum_operand_widths(const clmlp_model *model, const clmlp_operand *values,
                                 size_t count)
{
    size_t total = 0;
    for (size_t i = 0; i < count; i++)
        total += clmlp_get_operand_width(model, values[i]);
    return total;
}

clmlp_operand clmlp_build_gather(clmlp_builder *b, const clmlp_operand *values, size_t value_count,
                                 const uint32_t *columns, size_t width)
{
    if (b->status != CLMLP_OK)
        return CLMLP_NO_OPERAND;
    if (value_count == 1 && width == sum_operand_widths(b->model, values, 1) &&
        clmlp_is_identity_permutation(columns, width))
        return values[0];

    /* More than CLMLP_MAX_OPERANDS values are first concatenated in chunks. */
    clmlp_op op = {.kind = OP_GATHER, .width = width, .columns = columns};
    size_t chunk_size = clmlp_divide_up(value_count, CLMLP_MAX_OPERANDS);
    for (size_t i = 0; i < value_count; i += chunk_size) {
        size_t count = clmlp_min(chunk_size, value_count - i);
        op.operands[op.operand_count++] = clmlp_build_gather(
            b, values + i, count, NULL, sum_operand_widths(b->model, values + i, count));
    }
    uint32_t *identity_columns = NULL;
    if (!columns && width <= CLMLP_MAX_WIDTH) {
        op.columns = identity_columns =
            clmlp_build_check_allocation(b, clmlp_allocate_zeroed(width, sizeof *identity_columns));
        for (size_t i = 0; identity_columns && i < width; i++)
            identity_columns[i] = (uint32_t)i;
    }
    clmlp_operand result = clmlp_build_op(b, &op);
    free(identity_columns);
    return result;
}
