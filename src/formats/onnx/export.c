/* Exports a model using standard ONNX operators. Every intermediate value is a [rows, width]
 * matrix. */
#include "formats/onnx/grid.h"
#include "formats/onnx/metadata.h"
#include "formats/onnx/writer.h"
#include "model/compose.h"
#include "model/lookup.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

typedef struct exported_parameter {
    const char *name;
    int64_t dims[2];
    const char *table_name; /* if a LOOKUP reads it */
    size_t table_width;
} exported_parameter;

typedef struct exporter {
    onnx_writer writer;
    const clmlp_model *model;
    onnx_model *model_proto;
    const char **value_names;
    const char **int64_value_names; /* VALUE_INDEX results before the cast to model->precision */
    exported_parameter *parameters;
    const char **port_names;  /* of the inputs, then the outputs */
    size_t batch_input_index; /* the input that determines the outputs' batch axes, or SIZE_MAX */
} exporter;

#define WRITE_INT64_LIST(e, ...)                                                                   \
    clmlp_onnx_write_int64_list(&(e)->writer, (int64_t[]){__VA_ARGS__},                            \
                                CLMLP_ARRAY_LENGTH(((int64_t[]){__VA_ARGS__})))

static const char *write_cast(exporter *e, const char *x, clmlp_type source_type,
                              clmlp_type target_type)
{
    return source_type == target_type
               ? x
               : clmlp_onnx_set_int_attribute(&e->writer, WRITE_NODE(&e->writer, "Cast", x), "to",
                                              clmlp_onnx_encode_type(target_type));
}

static const char *write_scalar(exporter *e, double value)
{
    return clmlp_onnx_write_scalar(&e->writer, e->model->precision, value);
}

/* Writes a shape: the first `leading_count` sizes of `shape_source`, then `trailing_shape`. */
static const char *write_prefixed_shape(exporter *e, const char *shape_source, size_t leading_count,
                                        const char *trailing_shape)
{
    const char *leading_shape = clmlp_onnx_set_int_attribute(
        &e->writer, WRITE_NODE(&e->writer, "Shape", shape_source), "end", (int64_t)leading_count);
    return clmlp_onnx_set_int_attribute(
        &e->writer, WRITE_NODE(&e->writer, "Concat", leading_shape, trailing_shape), "axis", 0);
}

static const char *broadcast_to_rows(exporter *e, const char *x, size_t width)
{
    const char *shape =
        e->batch_input_index == SIZE_MAX
            ? WRITE_INT64_LIST(e, 1, (int64_t)width)
            : write_prefixed_shape(e,
                                   e->value_names[e->model->inputs[e->batch_input_index].op_index],
                                   1, WRITE_INT64_LIST(e, (int64_t)width));
    return WRITE_NODE_GET_OUTPUT(&e->writer, "Expand", x, shape);
}

/* Writes parameter `index` as a matrix, or as a vector if `row_count` is 0. */
static const char *write_parameter(exporter *e, size_t index, size_t row_count)
{
    const clmlp_parameter *source = &e->model->parameters[index];
    exported_parameter *exported = &e->parameters[index];
    const int64_t dims[] = {(int64_t)row_count,
                            (int64_t)(source->tensor->count / (row_count ? row_count : 1))};
    if (!exported->name) {
        const char *stored =
            clmlp_onnx_write_tensor(&e->writer, source->name, source->tensor->type,
                                    source->tensor->data, dims + !row_count, row_count ? 2 : 1);
        *exported = (exported_parameter){
            write_cast(e, stored, source->tensor->type, e->model->precision), {dims[0], dims[1]}};
    }
    if (exported->dims[0] == dims[0])
        return exported->name;
    return WRITE_NODE_GET_OUTPUT(
        &e->writer, "Reshape", exported->name,
        clmlp_onnx_write_int64_list(&e->writer, dims + !row_count, row_count ? 2 : 1));
}

static const char *write_operand(exporter *e, const clmlp_op *op, size_t operand_index)
{
    clmlp_operand x = op->operands[operand_index];
    if (operand_index >= op->operand_count)
        return NULL;
    if (x.kind == OPERAND_PARAMETER)
        return write_parameter(e, x.index, 0);
    return x.kind == OPERAND_SCALAR ? write_scalar(e, x.scalar) : e->value_names[x.index];
}

/* Writes the nodes of `op`, whose operands are in model->precision. Returns the name of the result,
 * which has the element type that get_result_element_type returns. */
typedef const char *export_rule(exporter *e, const clmlp_op *op);

/* write_inputs has already written every input. */
static const char *export_input(exporter *e, const clmlp_op *op)
{
    return e->value_names[op - e->model->ops];
}

static const char *export_dense(exporter *e, const clmlp_op *op)
{
    const char *weights =
        write_parameter(e, op->operands[1].index,
                        op->input_major ? clmlp_op_get_input_width(e->model, op) : op->width);
    onnx_node *node =
        WRITE_NODE(&e->writer, "Gemm", write_operand(e, op, 0), weights, write_operand(e, op, 2));
    node->name = (char *)clmlp_onnx_make_unique_name(&e->writer, op->name);
    return clmlp_onnx_set_int_attribute(&e->writer, node, "transB", !op->input_major);
}

static const char *write_silu(exporter *e, const char *x)
{
    return WRITE_NODE_GET_OUTPUT(&e->writer, "Mul", x,
                                 WRITE_NODE_GET_OUTPUT(&e->writer, "Sigmoid", x));
}

static const char *write_mish(exporter *e, const char *x)
{
    return WRITE_NODE_GET_OUTPUT(
        &e->writer, "Mul", x,
        WRITE_NODE_GET_OUTPUT(&e->writer, "Tanh",
                              WRITE_NODE_GET_OUTPUT(&e->writer, "Softplus", x)));
}

/* Writes x * (erf + 1) / 2, where `erf` is erf(x / sqrt(2)) or an approximation of it. */
static const char *write_gelu_from_erf(exporter *e, const char *x, const char *erf)
{
    const char *sum = WRITE_NODE_GET_OUTPUT(&e->writer, "Add", erf, write_scalar(e, 1));
    return WRITE_NODE_GET_OUTPUT(
        &e->writer, "Mul", x, WRITE_NODE_GET_OUTPUT(&e->writer, "Mul", sum, write_scalar(e, 0.5)));
}

static const char *write_gelu(exporter *e, const char *x)
{
    const char *scaled = WRITE_NODE_GET_OUTPUT(&e->writer, "Div", x, write_scalar(e, M_SQRT2));
    return write_gelu_from_erf(e, x, WRITE_NODE_GET_OUTPUT(&e->writer, "Erf", scaled));
}

static const char *write_gelu_tanh(exporter *e, const char *x)
{
    onnx_writer *writer = &e->writer;
    const char *cube = WRITE_NODE_GET_OUTPUT(writer, "Pow", x, write_scalar(e, 3));
    const char *sum = WRITE_NODE_GET_OUTPUT(
        writer, "Add", x, WRITE_NODE_GET_OUTPUT(writer, "Mul", cube, write_scalar(e, 0.044715)));
    const char *scaled =
        WRITE_NODE_GET_OUTPUT(writer, "Mul", sum, write_scalar(e, M_2_SQRTPI * M_SQRT1_2));
    return write_gelu_from_erf(e, x, WRITE_NODE_GET_OUTPUT(writer, "Tanh", scaled));
}

/* The activations that opset 17 does not have. clmlp_pass_simplify recognises them on import. */
typedef const char *activation_decomposition(exporter *e, const char *x);
static activation_decomposition *const activation_decompositions[FN_COUNT] = {
    [FN_SILU] = write_silu,
    [FN_MISH] = write_mish,
    [FN_GELU] = write_gelu,
    [FN_GELU_TANH] = write_gelu_tanh,
};

static const char *write_rounding(exporter *e, const char *x, clmlp_function function)
{
    clmlp_type type = function == FN_ROUND_FLOAT32   ? CLMLP_FLOAT32
                      : function == FN_ROUND_FLOAT16 ? CLMLP_FLOAT16
                                                     : CLMLP_BFLOAT16;
    return write_cast(e, write_cast(e, x, e->model->precision, type), type, e->model->precision);
}

static const char *export_map(exporter *e, const clmlp_op *op)
{
    onnx_writer *writer = &e->writer;
    const clmlp_function_info *info = &clmlp_functions[op->function];
    const char *x = write_operand(e, op, 0);
    clmlp_operand alpha = op->operands[1];
    if (op->function == FN_LEAKY_RELU &&
        (alpha.kind != OPERAND_SCALAR || alpha.scalar != (float)alpha.scalar))
        return WRITE_NODE_GET_OUTPUT(writer, "PRelu", x, write_operand(e, op, 1));
    if (info->attributes[0].name) {
        onnx_node *node = WRITE_NODE(writer, info->onnx_op_type, x);
        for (size_t k = 1; k < info->arity; k++)
            clmlp_onnx_set_float_attribute(writer, node, info->attributes[k - 1].name,
                                           (float)op->operands[k].scalar);
        return node->outputs[0];
    }
    if (op->function == FN_AFFINE) {
        const char *scaled = WRITE_NODE_GET_OUTPUT(writer, "Mul", x, write_operand(e, op, 1));
        return WRITE_NODE_GET_OUTPUT(writer, "Add", scaled, write_operand(e, op, 2));
    }
    if (op->function == FN_FMOD)
        return clmlp_onnx_set_int_attribute(
            writer, WRITE_NODE(writer, "Mod", x, write_operand(e, op, 1)), "fmod", 1);
    if (op->function == FN_QUANTIZE) {
        const char *rounded = WRITE_NODE_GET_OUTPUT(writer, "Round", x);
        const char *bounded_below =
            WRITE_NODE_GET_OUTPUT(writer, "Max", rounded, write_operand(e, op, 1));
        return WRITE_NODE_GET_OUTPUT(writer, "Min", bounded_below, write_operand(e, op, 2));
    }
    if (clmlp_function_is_cast(op->function))
        return write_rounding(e, x, op->function);
    if (activation_decompositions[op->function])
        return activation_decompositions[op->function](e, x);
    if (op->function == FN_WHERE)
        x = write_cast(e, x, e->model->precision, CLMLP_BOOL);
    const char *second = write_operand(e, op, 1);
    return WRITE_NODE_GET_OUTPUT(writer, info->onnx_op_type, x, second, write_operand(e, op, 2));
}

/* Returns the operand of a REDUCE or an ARGMAX, with each group along the last axis. */
static const char *write_grouped_operand(exporter *e, const clmlp_op *op)
{
    const char *x = write_operand(e, op, 0);
    if (op->width == 1)
        return x;
    size_t group_size = clmlp_op_get_input_width(e->model, op) / op->width;
    return WRITE_NODE_GET_OUTPUT(&e->writer, "Reshape", x,
                                 WRITE_INT64_LIST(e, 0, (int64_t)op->width, (int64_t)group_size));
}

/* Makes the result of the reducing `node` a [rows, width] matrix. */
static const char *set_keepdims(exporter *e, const clmlp_op *op, onnx_node *node)
{
    return clmlp_onnx_set_int_attribute(&e->writer, node, "keepdims", op->width == 1);
}

/* For the reductions whose axes are an attribute in opset 17, which is all but ReduceSum. */
static const char *write_reduction(exporter *e, const clmlp_op *op, const char *op_type)
{
    const char *x = write_grouped_operand(e, op);
    onnx_node *node = WRITE_NODE(&e->writer, op_type, x,
                                 e->writer.uses_opset_18 ? WRITE_INT64_LIST(e, -1) : NULL);
    if (!e->writer.uses_opset_18)
        clmlp_onnx_set_axes_attribute(&e->writer, node, -1);
    return set_keepdims(e, op, node);
}

static const char *export_reduce_sum(exporter *e, const clmlp_op *op)
{
    const char *x = write_grouped_operand(e, op);
    return set_keepdims(e, op, WRITE_NODE(&e->writer, "ReduceSum", x, WRITE_INT64_LIST(e, -1)));
}

static const char *export_reduce_mean(exporter *e, const clmlp_op *op)
{
    return write_reduction(e, op, "ReduceMean");
}

static const char *export_reduce_maximum(exporter *e, const clmlp_op *op)
{
    return write_reduction(e, op, "ReduceMax");
}

static const char *export_reduce_l2_norm(exporter *e, const clmlp_op *op)
{
    return write_reduction(e, op, "ReduceL2");
}

static const char *export_reduce_rms(exporter *e, const clmlp_op *op)
{
    double group_size = (double)clmlp_op_get_input_width(e->model, op) / (double)op->width;
    const char *norm = export_reduce_l2_norm(e, op);
    return WRITE_NODE_GET_OUTPUT(&e->writer, "Div", norm, write_scalar(e, sqrt(group_size)));
}

#define REDUCTION_EXPORT_RULE(reduction, name) [reduction] = export_reduce_##name,
static export_rule *const reduction_export_rules[] = {
    CLMLP_FOR_EACH_REDUCTION(REDUCTION_EXPORT_RULE)};

static const char *export_reduce(exporter *e, const clmlp_op *op)
{
    return reduction_export_rules[op->reduction](e, op);
}

static const char *export_argmax(exporter *e, const clmlp_op *op)
{
    onnx_node *node = WRITE_NODE(&e->writer, "ArgMax", write_grouped_operand(e, op));
    clmlp_onnx_set_int_attribute(&e->writer, node, "axis", op->width > 1 ? 2 : 1);
    return set_keepdims(e, op, node);
}

static const char *export_columns(exporter *e, const clmlp_op *op)
{
    const char *parts[CLMLP_MAX_OPERANDS + 1] = {0};
    size_t total_width = 0;
    for (size_t k = 0; k < op->operand_count; k++) {
        parts[k] = write_operand(e, op, k);
        total_width += clmlp_get_operand_width(e->model, op->operands[k]);
    }
    const char *concatenated =
        parts[1] ? clmlp_onnx_set_int_attribute(
                       &e->writer, clmlp_onnx_write_node(&e->writer, "Concat", parts), "axis", 1)
                 : parts[0];
    if (total_width == op->width && clmlp_is_identity_permutation(op->columns, op->width))
        return concatenated;
    const char *columns = clmlp_onnx_write_tensor(&e->writer, "columns", CLMLP_INT32, op->columns,
                                                  (int64_t[]){(int64_t)op->width}, 1);
    return clmlp_onnx_set_int_attribute(
        &e->writer, WRITE_NODE(&e->writer, "Gather", concatenated, columns), "axis", 1);
}

/* The rows are cast, instead of the whole table. */
static const char *export_lookup(exporter *e, const clmlp_op *op)
{
    onnx_writer *writer = &e->writer;
    clmlp_lookup_table table = clmlp_get_lookup_table(e->model, op);
    exported_parameter *exported = &e->parameters[op->operands[1].index];
    if (exported->table_width != table.width) {
        exported->table_width = table.width;
        exported->table_name = clmlp_onnx_write_tensor(
            writer, e->model->parameters[op->operands[1].index].name, table.tensor->type,
            table.tensor->data, (int64_t[]){(int64_t)table.row_count, (int64_t)table.width}, 2);
    }
    const char *indices = write_cast(e, write_operand(e, op, 0), e->model->precision, CLMLP_INT64);
    if (op->bag_size > 1)
        indices = WRITE_NODE_GET_OUTPUT(
            writer, "Reshape", indices,
            WRITE_INT64_LIST(e, 0, (int64_t)table.bag_count, (int64_t)op->bag_size));
    const char *rows =
        write_cast(e, WRITE_NODE_GET_OUTPUT(writer, "Gather", exported->table_name, indices),
                   table.tensor->type, e->model->precision);
    if (op->bag_size > 1)
        rows = WRITE_NODE_GET_OUTPUT(writer, "ReduceSum", rows, WRITE_INT64_LIST(e, 2));
    return WRITE_NODE_GET_OUTPUT(writer, "Flatten", rows);
}

static const char *export_grid(exporter *e, const clmlp_op *op)
{
    size_t index = op->operands[1].index;
    const char *table = write_parameter(
        e, index, e->model->parameters[index].tensor->count / op->grid.feature_count);
    return clmlp_onnx_write_grid(&e->writer, &op->grid, clmlp_op_get_input_width(e->model, op),
                                 e->model->precision, write_operand(e, op, 0), table);
}

/* Other runtimes may draw 0, whose logarithm the samplers would take. */
static const char *export_random(exporter *e, const clmlp_op *op)
{
    const char *zeros = broadcast_to_rows(e, write_scalar(e, 0), op->width);
    const char *values = WRITE_NODE_GET_OUTPUT(&e->writer, "RandomUniformLike", zeros);
    return WRITE_NODE_GET_OUTPUT(&e->writer, "Max", values, write_scalar(e, 0x1p-24));
}

#define OP_EXPORT_RULE(kind, name, ...) [kind] = export_##name,
static export_rule *const op_export_rules[] = {CLMLP_FOR_EACH_OP_KIND(OP_EXPORT_RULE)};

/* ONNX operators produce booleans as bool and indices as int64. A copy of an operand has already
 * been cast. */
static clmlp_type get_result_element_type(const exporter *e, const clmlp_op *op)
{
    if (clmlp_op_get_type_rule(op) == TYPE_RULE_COPY)
        return e->model->precision;
    switch (op->type) {
    case VALUE_BOOLEAN:
        return CLMLP_BOOL;
    case VALUE_INDEX:
        return CLMLP_INT64;
    case VALUE_REAL:
        break;
    }
    return e->model->precision;
}

/* Returns true if every operand is a constant, so that the ONNX result has no batch axis. */
static bool is_constant_op(const clmlp_op *op)
{
    for (size_t k = 0; k < op->operand_count; k++)
        if (clmlp_is_op_result(op->operands[k]))
            return false;
    return op->kind != OP_INPUT && op->kind != OP_RANDOM;
}

/* A softmax is written as one node, so that it is still displayed as a softmax after import, and
 * other runtimes can use their fused kernel. */
static const char *write_op(exporter *e, size_t index)
{
    const clmlp_op *op = &e->model->ops[index];
    size_t logits_index = clmlp_find_softmax_input_op(e->model, op);
    if (logits_index != SIZE_MAX)
        return WRITE_NODE_GET_OUTPUT(&e->writer, op->function == FN_MUL ? "Softmax" : "LogSoftmax",
                                     e->value_names[logits_index]);
    const char *result = op_export_rules[op->kind](e, op);
    clmlp_type element_type = get_result_element_type(e, op);
    if (element_type == CLMLP_INT64)
        e->int64_value_names[index] = result;
    result = write_cast(e, result, element_type, e->model->precision);
    return is_constant_op(op) ? broadcast_to_rows(e, result, op->width) : result;
}

static void write_ops(exporter *e)
{
    const clmlp_model *model = e->model;
    bool *is_needed = clmlp_onnx_writer_allocate(&e->writer, model->op_count, sizeof *is_needed);
    for (size_t i = 0; i < model->output_count; i++)
        if (!model->outputs[i].port.constant)
            is_needed[model->outputs[i].op_index] = true;
    for (size_t i = model->op_count; i-- > 0;) {
        const clmlp_op *op = &model->ops[i];
        size_t logits_index = clmlp_find_softmax_input_op(model, op);
        if (logits_index != SIZE_MAX)
            is_needed[logits_index] |= is_needed[i];
        for (size_t k = 0; logits_index == SIZE_MAX && k < op->operand_count; k++)
            if (clmlp_is_op_result(op->operands[k]))
                is_needed[op->operands[k].index] |= is_needed[i];
    }
    for (size_t i = 0; i < model->op_count; i++)
        if (is_needed[i])
            e->value_names[i] = write_op(e, i);
}

static bool is_matrix(const clmlp_port *port)
{
    return port->rank == 2 && port->row_axes == 1;
}

/* Returns the offsets of port `index` among the inputs or the outputs, or NULL. */
static const double *get_additive_offsets(const exporter *e, bool is_output, size_t index)
{
    const clmlp_save_options *options = &e->writer.destination->options;
    return index ? NULL : is_output ? options->output_offsets : options->input_offsets;
}

static const char *write_additive_offset_node(exporter *e, const char *op_type, const char *x,
                                              const clmlp_port *port, const double *offsets)
{
    return WRITE_NODE_GET_OUTPUT(&e->writer, op_type, x,
                                 clmlp_onnx_write_tensor(&e->writer, "offsets", CLMLP_FLOAT64,
                                                         offsets, port->shape + port->row_axes,
                                                         port->rank - port->row_axes));
}

static void write_inputs(exporter *e)
{
    const clmlp_model *model = e->model;
    bool has_batched_output = false;
    for (size_t i = 0; i < model->output_count; i++)
        has_batched_output |= model->outputs[i].port.row_axes > 0;
    for (size_t i = model->input_count; i-- > 0;)
        if (model->inputs[i].port.row_axes &&
            (!model->inputs[i].port.unused ||
             (has_batched_output && e->batch_input_index == SIZE_MAX)))
            e->batch_input_index = i;
    for (size_t i = 0; i < model->input_count; i++) {
        clmlp_port port = model->inputs[i].port;
        const double *offsets = get_additive_offsets(e, false, i);
        port.type = offsets ? CLMLP_FLOAT64 : port.type;
        clmlp_onnx_write_port(&e->writer, &port, e->port_names[i], false);
        if (port.unused && i != e->batch_input_index)
            continue;
        const char *x = offsets
                            ? write_additive_offset_node(e, "Sub", e->port_names[i], &port, offsets)
                            : e->port_names[i];
        x = port.type == CLMLP_STRING
                ? write_cast(e, clmlp_onnx_write_string_encoder(&e->writer, x, &port), CLMLP_INT64,
                             model->precision)
                : write_cast(e, x, port.type, model->precision);
        e->value_names[model->inputs[i].op_index] =
            is_matrix(&port) ? x
                             : WRITE_NODE_GET_OUTPUT(&e->writer, "Reshape", x,
                                                     WRITE_INT64_LIST(e, -1, (int64_t)port.width));
    }
    for (size_t i = 0; i < model->input_count && e->batch_input_index != SIZE_MAX; i++) {
        const clmlp_port_binding *input = &model->inputs[i];
        if (!input->port.row_axes && !input->port.unused)
            e->value_names[input->op_index] =
                broadcast_to_rows(e, e->value_names[input->op_index], input->port.width);
    }
}

static const char *write_labels(exporter *e, const clmlp_port_binding *output)
{
    const clmlp_port *port = &output->port;
    clmlp_type type = port->type == CLMLP_STRING ? CLMLP_STRING : CLMLP_INT64;
    int64_t *numbers = clmlp_onnx_writer_allocate(&e->writer, port->label_count, sizeof *numbers);
    for (size_t i = 0; i < port->label_count; i++)
        numbers[i] = strtoll(port->labels[i], NULL, 10);
    const char *table = clmlp_onnx_write_tensor(
        &e->writer, "labels", type, type == CLMLP_STRING ? (const void *)port->labels : numbers,
        (int64_t[]){(int64_t)port->label_count}, 1);
    const char *indices =
        e->int64_value_names[output->op_index]
            ? e->int64_value_names[output->op_index]
            : write_cast(e, e->value_names[output->op_index], e->model->precision, CLMLP_INT64);
    return write_cast(e, WRITE_NODE_GET_OUTPUT(&e->writer, "Gather", table, indices), type,
                      port->type);
}

static const char *write_computed_output(exporter *e, const clmlp_port_binding *output)
{
    const clmlp_port *port = &output->port;
    const char *y;
    if (port->labels)
        y = write_labels(e, output);
    else if (e->int64_value_names[output->op_index])
        y = write_cast(e, e->int64_value_names[output->op_index], CLMLP_INT64, port->type);
    else
        y = write_cast(e, e->value_names[output->op_index], e->model->precision, port->type);
    if (is_matrix(port))
        return y;
    if (port->row_axes < 2)
        return WRITE_NODE_GET_OUTPUT(
            &e->writer, "Reshape", y,
            clmlp_onnx_write_int64_list(&e->writer, port->shape, port->rank));
    const char *trailing_shape = clmlp_onnx_write_int64_list(
        &e->writer, port->shape + port->row_axes, port->rank - port->row_axes);
    return WRITE_NODE_GET_OUTPUT(&e->writer, "Reshape", y,
                                 write_prefixed_shape(e, e->port_names[e->batch_input_index],
                                                      port->row_axes, trailing_shape));
}

static void write_output(exporter *e, size_t index)
{
    const char *name = e->port_names[e->model->input_count + index];
    const double *offsets = get_additive_offsets(e, true, index);
    clmlp_port_binding output = e->model->outputs[index];
    clmlp_port *port = &output.port;
    port->type = offsets ? CLMLP_FLOAT64 : port->type;
    const char *y =
        port->constant
            ? write_cast(e,
                         clmlp_onnx_write_tensor(&e->writer, "constant", CLMLP_FLOAT64,
                                                 port->constant, port->shape, port->rank),
                         CLMLP_FLOAT64, port->type)
            : write_computed_output(e, &output);
    y = offsets ? write_additive_offset_node(e, "Add", y, port, offsets) : y;
    WRITE_NODE(&e->writer, "Identity", y)->outputs[0] = (char *)name;
    clmlp_onnx_write_port(&e->writer, port, name, true);
}

static bool assemble_graph(exporter *e)
{
    const clmlp_model *model = e->model;
    if (!e->writer.used_names)
        return false;
    if (setjmp(e->writer.abort_target) != 0)
        return false;
    e->value_names =
        clmlp_onnx_writer_allocate(&e->writer, model->op_count, sizeof *e->value_names);
    e->int64_value_names =
        clmlp_onnx_writer_allocate(&e->writer, model->op_count, sizeof *e->int64_value_names);
    e->parameters =
        clmlp_onnx_writer_allocate(&e->writer, model->parameter_count, sizeof *e->parameters);
    e->port_names = clmlp_onnx_writer_allocate(&e->writer, model->input_count + model->output_count,
                                               sizeof *e->port_names);
    for (size_t i = 0; i < model->input_count + model->output_count; i++)
        e->port_names[i] = clmlp_onnx_make_unique_name(&e->writer, clmlp_get_port(model, i)->name);
    /* For BitwiseXor. */
    for (size_t i = 0; i < model->op_count; i++)
        e->writer.uses_opset_18 |= model->ops[i].kind == OP_GRID;
    write_inputs(e);
    write_ops(e);
    for (size_t i = 0; i < model->output_count; i++)
        write_output(e, i);
    e->model_proto = clmlp_onnx_create_model(&e->writer);
    clmlp_onnx_export_metadata(&e->writer, model, e->port_names, e->model_proto);
    clmlp_onnx_externalise_tensors(&e->writer, e->model_proto);
    return true;
}

clmlp_status clmlp_onnx_export_model(const clmlp_model *model, const onnx_destination *destination,
                                     clmlp_error *err)
{
    exporter e = {.writer = {destination, CLMLP_ONNX__GRAPH__INIT, json_object()},
                  .model = model,
                  .batch_input_index = SIZE_MAX};
    clmlp_status status = assemble_graph(&e) ? clmlp_onnx_write_file(&e.writer, e.model_proto, err)
                                             : CLMLP_NO_MEMORY(err, "the ONNX graph");
    clmlp_onnx_writer_destroy(&e.writer);
    return status;
}
