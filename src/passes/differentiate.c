/* Builds models that compute a model's derivatives with respect to its inputs. */
#include "model/port_names.h"
#include "passes/adjoint.h"
#include "passes/rewrite.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Each sweep has its own copy of the weights on the device. */
#define MAX_JACOBIAN_WEIGHT_COUNT ((uint64_t)1 << 29)

typedef struct derivative_request {
    const clmlp_model *model;
    clmlp_derivative_options options;
    clmlp_builder b;
} derivative_request;

static clmlp_status check_port_selection(const clmlp_port_binding *bindings, size_t count,
                                         const char *direction, const char *name, clmlp_error *err)
{
    for (size_t i = 0; i < count; i++)
        if (clmlp_port_is_float_and_matches_name(&bindings[i].port, name))
            return CLMLP_OK;
    return CLMLP_FAIL(
        err, name ? CLMLP_ERROR_ARGUMENT : CLMLP_ERROR_UNSUPPORTED,
        "the model has no non-constant floating-point %s%s%s%s, so it has no derivative", direction,
        name ? " '" : "", name ? name : "", name ? "'" : "");
}

static clmlp_status start_request(derivative_request *r, const clmlp_model *model,
                                  const clmlp_derivative_options *options, clmlp_error *err)
{
    *r = (derivative_request){model, .b = {.err = err}};
    CLMLP_TRY(CLMLP_COPY_VERSIONED_OPTIONS(&r->options, no_values, options, err));
    CLMLP_TRY(
        check_port_selection(model->inputs, model->input_count, "input", r->options.input, err));
    CLMLP_TRY(check_port_selection(model->outputs, model->output_count, "output", r->options.output,
                                   err));
    return clmlp_rewrite_model(model, NULL, NULL, &r->b.model, err);
}

static clmlp_status finish_request(derivative_request *r, clmlp_model **out)
{
    clmlp_model *model = r->b.model;
    size_t primal_output_count = r->model->output_count;
    size_t first_derivative_port_index =
        model->input_count + (r->options.no_values ? 0 : primal_output_count);
    if (r->b.status == CLMLP_OK && r->options.no_values) {
        model->output_count -= primal_output_count;
        memmove(model->outputs, model->outputs + primal_output_count,
                model->output_count * sizeof *model->outputs);
    }
    /* The new names are already taken if the model is itself a derivative. */
    clmlp_rename_duplicate_ports(&r->b, first_derivative_port_index,
                                 model->input_count + model->output_count, true);
    clmlp_rename_duplicate_ports(&r->b, r->model->input_count, model->input_count, true);
    return clmlp_build_finish_and_prune(&r->b, out);
}

/* Returns the port for the gradient of `primal_port`, whose name is stored in `name`. */
static clmlp_port make_gradient_port(const clmlp_builder *b, const clmlp_port *primal_port,
                                     char *name, size_t name_capacity)
{
    clmlp_port port = *primal_port;
    snprintf(name, name_capacity, "%.200s.gradient", primal_port->name);
    port.name = name;
    port.type = b->model->precision;
    return port;
}

clmlp_status clmlp_model_vjp(const clmlp_model *model, const clmlp_derivative_options *options,
                             clmlp_model **out, clmlp_error *err)
{
    if (out)
        *out = NULL;
    CLMLP_REQUIRE_NON_NULL(model, err);
    CLMLP_REQUIRE_NON_NULL(out, err);
    derivative_request r;
    clmlp_adjoint a;
    char name[256];
    CLMLP_TRY(start_request(&r, model, options, err));
    if (clmlp_adjoint_init(&r.b, &a)) {
        const clmlp_model *copy = r.b.model;
        for (size_t i = 0; i < model->input_count; i++)
            a.requires_gradient[copy->inputs[i].op_index] =
                clmlp_port_is_float_and_matches_name(&copy->inputs[i].port, r.options.input);
        for (size_t i = 0; i < model->output_count; i++) {
            if (!clmlp_port_is_float_and_matches_name(&copy->outputs[i].port, r.options.output))
                continue;
            clmlp_port port = make_gradient_port(&r.b, &copy->outputs[i].port, name, sizeof name);
            clmlp_adjoint_add_gradient(&a, copy->outputs[i].op_index,
                                       clmlp_build_input(&r.b, &port));
        }
        clmlp_adjoint_backpropagate(&a);
        for (size_t i = 0; i < model->input_count; i++) {
            if (!clmlp_port_is_float_and_matches_name(&copy->inputs[i].port, r.options.input))
                continue;
            clmlp_port port = make_gradient_port(&r.b, &copy->inputs[i].port, name, sizeof name);
            clmlp_build_output(&r.b, &port,
                               clmlp_adjoint_get_gradient(&a, copy->inputs[i].op_index));
        }
    }
    clmlp_adjoint_destroy(&a);
    return finish_request(&r, out);
}

static clmlp_operand build_unit_vector(clmlp_adjoint *a, size_t width, size_t column)
{
    if (width == 1)
        return clmlp_adjoint_attach_constant_to_input(a, clmlp_make_scalar(1));
    clmlp_tensor *tensor = clmlp_tensor_create(a->b->model->precision, width);
    if (tensor)
        clmlp_tensor_set(tensor, column, 1);
    return clmlp_adjoint_attach_constant_to_input(a, clmlp_build_parameter(a->b, "unit", tensor));
}

/* Builds the gradient of each column of output_op_index with respect to input_op_index, with one
 * reverse sweep per column. */
static void build_jacobian_rows(clmlp_builder *b, size_t input_op_index, size_t output_op_index,
                                clmlp_operand *gradients)
{
    clmlp_adjoint a;
    if (clmlp_adjoint_init(b, &a)) {
        size_t width = b->model->ops[output_op_index].width;
        a.requires_gradient[input_op_index] = true;
        for (size_t column = 0; column < width && b->status == CLMLP_OK; column++) {
            clmlp_adjoint_clear_gradients(&a);
            clmlp_adjoint_add_gradient(&a, output_op_index, build_unit_vector(&a, width, column));
            clmlp_adjoint_backpropagate(&a);
            gradients[column] = clmlp_adjoint_get_gradient(&a, input_op_index);
        }
    }
    clmlp_adjoint_destroy(&a);
}

/* Differentiates the VJP with respect to its seed, which takes one sweep per input column instead
 * of one per output column. The VJP is linear in the seed, so the seed's value is irrelevant. */
static void build_jacobian_columns(clmlp_builder *b, size_t input_op_index, size_t output_op_index,
                                   clmlp_operand *gradients)
{
    clmlp_adjoint a;
    if (clmlp_adjoint_init(b, &a)) {
        clmlp_operand seed = build_unit_vector(&a, b->model->ops[output_op_index].width, 0);
        a.requires_gradient[input_op_index] = true;
        clmlp_adjoint_add_gradient(&a, output_op_index, seed);
        clmlp_adjoint_backpropagate(&a);
        clmlp_operand gradient = clmlp_adjoint_get_gradient(&a, input_op_index);
        build_jacobian_rows(b, seed.index, gradient.index, gradients);
    }
    clmlp_adjoint_destroy(&a);
}

static clmlp_operand build_jacobian(clmlp_builder *b, size_t input_op_index, size_t output_op_index)
{
    size_t input_width = b->model->ops[input_op_index].width;
    size_t output_width = b->model->ops[output_op_index].width;
    size_t sweep_count = clmlp_min(input_width, output_width);
    bool is_built_by_columns = input_width < output_width;
    clmlp_operand *gradients =
        clmlp_build_check_allocation(b, clmlp_allocate_zeroed(sweep_count, sizeof *gradients));
    uint32_t *columns = clmlp_build_check_allocation(
        b, clmlp_allocate_zeroed(input_width * output_width, sizeof *columns));
    clmlp_operand jacobian = CLMLP_NO_OPERAND;
    if (gradients && columns) {
        (is_built_by_columns ? build_jacobian_columns
                             : build_jacobian_rows)(b, input_op_index, output_op_index, gradients);
        for (size_t i = 0; i < input_width * output_width; i++)
            columns[i] =
                (uint32_t)(is_built_by_columns ? i % input_width * output_width + i / input_width
                                               : i);
        jacobian =
            clmlp_build_gather(b, gradients, sweep_count, columns, input_width * output_width);
    }
    free(gradients);
    free(columns);
    return jacobian;
}

static void add_jacobian(derivative_request *r, clmlp_port_binding input, clmlp_port_binding output)
{
    char name[256];
    snprintf(name, sizeof name, "d(%.120s)/d(%.120s)", output.port.name, input.port.name);
    clmlp_port port = {name, clmlp_multiply_saturating(output.port.width, input.port.width),
                       r->model->precision};
    uint64_t weight_count =
        clmlp_min(input.port.width, output.port.width) * clmlp_model_describe(r->model).parameters;
    if (port.width > CLMLP_MAX_WIDTH || weight_count > MAX_JACOBIAN_WEIGHT_COUNT)
        BUILD_FAIL(
            &r->b, CLMLP_ERROR_LIMIT,
            "a Jacobian of %zu by %zu exceeds the limit of 2^24 elements per row, or of 2^29 for "
            "its smaller dimension times the parameter count. Use vector-Jacobian products",
            output.port.width, input.port.width);
    if (r->b.status != CLMLP_OK)
        return;
    port.row_axes = clmlp_min(clmlp_max(output.port.row_axes, 1), CLMLP_MAX_RANK - 2);
    while (port.rank < port.row_axes)
        port.shape[port.rank++] = -1;
    port.shape[port.rank++] = (int64_t)output.port.width;
    port.shape[port.rank++] = (int64_t)input.port.width;
    clmlp_build_output(&r->b, &port, build_jacobian(&r->b, input.op_index, output.op_index));
}

clmlp_status clmlp_model_jacobian(const clmlp_model *model, const clmlp_derivative_options *options,
                                  clmlp_model **out, clmlp_error *err)
{
    if (out)
        *out = NULL;
    CLMLP_REQUIRE_NON_NULL(model, err);
    CLMLP_REQUIRE_NON_NULL(out, err);
    derivative_request r;
    CLMLP_TRY(start_request(&r, model, options, err));
    const clmlp_model *copy = r.b.model;
    for (size_t i = 0; i < model->output_count; i++)
        for (size_t k = 0; k < model->input_count; k++)
            if (clmlp_port_is_float_and_matches_name(&copy->outputs[i].port, r.options.output) &&
                clmlp_port_is_float_and_matches_name(&copy->inputs[k].port, r.options.input))
                add_jacobian(&r, copy->inputs[k], copy->outputs[i]);
    return finish_request(&r, out);
}
