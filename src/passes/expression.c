/* Parses an expression of a model's ports into operations, by recursive descent. */
#include "base/os.h"
#include "model/compose.h"
#include "model/sequential.h"
#include "passes/adjoint.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_NESTING_DEPTH = 64 };

typedef struct parser {
    clmlp_builder b;
    const char *text;
    const char *position;
    size_t depth;
    clmlp_operand result;
} parser;

#define PARSE_FAIL(p, format, ...)                                                                 \
    (BUILD_FAIL(&(p)->b, CLMLP_ERROR_ARGUMENT, "at character %zu of the expression: " format,      \
                (size_t)((p)->position - (p)->text) + 1, __VA_ARGS__),                             \
     CLMLP_NO_OPERAND)

static clmlp_operand parse_sum(parser *p);
static clmlp_operand parse_signed_power(parser *p);

static bool accept_character(parser *p, char c)
{
    p->position += strspn(p->position, " \t\r\n");
    bool is_match = p->b.status == CLMLP_OK && *p->position == c;
    p->position += is_match && c;
    return is_match;
}

static void expect_character(parser *p, char c)
{
    if (!accept_character(p, c))
        (void)PARSE_FAIL(p, "expected '%c'", c);
}

static size_t get_width(const parser *p, clmlp_operand x)
{
    return p->b.status == CLMLP_OK ? clmlp_get_operand_width(p->b.model, x) : 1;
}

static clmlp_operand convert_to_op_result(parser *p, clmlp_operand x)
{
    return clmlp_is_op_result(x) ? x : BUILD_MAP(&p->b, FN_IDENTITY, x);
}

static clmlp_operand apply_function(parser *p, clmlp_function function,
                                    const clmlp_operand operands[CLMLP_MAX_ARITY])
{
    double scalars[CLMLP_MAX_ARITY] = {0};
    bool is_constant = true;
    size_t width = 1;
    for (size_t k = 0; k < clmlp_functions[function].arity; k++) {
        size_t operand_width = get_width(p, operands[k]);
        if (width > 1 && operand_width > 1 && operand_width != width)
            return PARSE_FAIL(p, "the operands have %zu and %zu columns", width, operand_width);
        width = clmlp_max(width, operand_width);
        is_constant &= operands[k].kind == OPERAND_SCALAR;
        scalars[k] = operands[k].scalar;
    }
    return is_constant ? clmlp_make_scalar(clmlp_evaluate_function(function, scalars))
                       : clmlp_build_map(&p->b, function, operands);
}
#define APPLY(p, function, ...)                                                                    \
    apply_function(p, function, (clmlp_operand[CLMLP_MAX_ARITY]){__VA_ARGS__})

static clmlp_operand build_gradient(parser *p, clmlp_operand y, clmlp_operand x)
{
    if (get_width(p, y) != 1)
        return PARSE_FAIL(p, "gradient() needs one column to differentiate, not %zu",
                          get_width(p, y));
    if (!clmlp_is_op_result(x) || !clmlp_is_op_result(y) ||
        p->b.model->ops[x.index].kind != OP_INPUT)
        return PARSE_FAIL(p, "%s needs a computed value and a whole input", "gradient()");
    clmlp_adjoint a;
    clmlp_operand gradient = CLMLP_NO_OPERAND;
    if (clmlp_adjoint_init(&p->b, &a)) {
        a.requires_gradient[x.index] = true;
        /* Products with a plain constant would be folded when a saved model is loaded. */
        clmlp_adjoint_add_gradient(
            &a, y.index, clmlp_adjoint_attach_constant_to_input(&a, clmlp_make_scalar(1)));
        clmlp_adjoint_backpropagate(&a);
        gradient = clmlp_adjoint_get_gradient(&a, x.index);
    }
    clmlp_adjoint_destroy(&a);
    return gradient;
}

static bool is_name_equal(const char *name, size_t length, const char *expected)
{
    return strlen(expected) == length && memcmp(name, expected, length) == 0;
}

static clmlp_operand parse_call(parser *p, const char *name, size_t length)
{
    clmlp_operand arguments[CLMLP_MAX_ARITY] = {0};
    size_t count = 0;
    do
        arguments[count++] = parse_sum(p);
    while (count < CLMLP_MAX_ARITY && accept_character(p, ','));
    expect_character(p, ')');
    if (p->b.status != CLMLP_OK)
        return CLMLP_NO_OPERAND;
    if (count == 2 && is_name_equal(name, length, "gradient"))
        return build_gradient(p, arguments[0], arguments[1]);
    if (count == 1 && (is_name_equal(name, length, "sum") || is_name_equal(name, length, "mean")))
        return clmlp_build_reduce(&p->b, *name == 's' ? REDUCE_SUM : REDUCE_MEAN,
                                  convert_to_op_result(p, arguments[0]), 1);
    for (clmlp_function f = 0; f < FN_COUNT; f++)
        if (f != FN_QUANTIZE && clmlp_functions[f].arity == count &&
            is_name_equal(name, length, clmlp_functions[f].name))
            return apply_function(p, f, arguments);
    return PARSE_FAIL(p, "no function '%.*s' takes %zu arguments", (int)length, name, count);
}

static clmlp_operand find_port(parser *p, const char *name, size_t length)
{
    const clmlp_model *model = p->b.model;
    for (size_t i = 0; i < model->input_count + model->output_count; i++) {
        const clmlp_port_binding *binding = clmlp_get_port_binding(model, i);
        if (is_name_equal(name, length, binding->port.name) && !binding->port.constant &&
            !binding->port.labels)
            return clmlp_make_op_result_operand(binding->op_index);
    }
    if (is_name_equal(name, length, "pi"))
        return clmlp_make_scalar(M_PI);
    return PARSE_FAIL(p, "the model has no numeric input or output '%.*s'", (int)length, name);
}

static clmlp_operand parse_atom(parser *p)
{
    if (accept_character(p, '(')) {
        clmlp_operand x = parse_sum(p);
        expect_character(p, ')');
        return x;
    }
    if (accept_character(p, '\'')) {
        const char *name = p->position;
        size_t length = strcspn(name, "'");
        p->position += length;
        expect_character(p, '\'');
        return find_port(p, name, length);
    }
    const char *start = p->position;
    char *number_end;
    double number = strtod(start, &number_end);
    if ((isdigit((unsigned char)*start) || *start == '.') && number_end > start) {
        p->position = number_end;
        return clmlp_make_scalar(number);
    }
    while (isalnum((unsigned char)*p->position) || *p->position == '_' || *p->position == '.')
        p->position++;
    size_t length = (size_t)(p->position - start);
    if (!length)
        return PARSE_FAIL(p, "expected %s", "a number, a name or '('");
    return accept_character(p, '(') ? parse_call(p, start, length) : find_port(p, start, length);
}

static size_t parse_index(parser *p)
{
    char *end;
    size_t index = strtoull(p->position, &end, 10);
    if (end == p->position)
        (void)PARSE_FAIL(p, "expected %s", "a column index");
    p->position = end;
    return index;
}

/* x[i] is a column, and x[i:j] the columns from i up to j. */
static clmlp_operand parse_indexed_atom(parser *p)
{
    clmlp_operand x = parse_atom(p);
    if (!accept_character(p, '['))
        return x;
    size_t first = parse_index(p);
    size_t end = accept_character(p, ':') ? parse_index(p) : first + 1;
    expect_character(p, ']');
    if (first >= end || end > get_width(p, x))
        return PARSE_FAIL(p, "the index is outside the %zu columns", get_width(p, x));
    return clmlp_build_column_slice(&p->b, convert_to_op_result(p, x), first, end - first);
}

static clmlp_operand parse_power(parser *p)
{
    clmlp_operand base = parse_indexed_atom(p);
    if (!accept_character(p, '^'))
        return base;
    clmlp_operand exponent = parse_signed_power(p);
    return clmlp_is_scalar_equal_to(exponent, 2) ? APPLY(p, FN_MUL, base, base)
                                                 : APPLY(p, FN_POW, base, exponent);
}

/* Every recursion passes through here. */
static clmlp_operand parse_signed_power(parser *p)
{
    if (p->depth == MAX_NESTING_DEPTH)
        return PARSE_FAIL(p, "it is nested more than %d deep", MAX_NESTING_DEPTH);
    p->depth++;
    clmlp_operand x =
        accept_character(p, '-') ? APPLY(p, FN_NEG, parse_signed_power(p)) : parse_power(p);
    p->depth--;
    return x;
}

static clmlp_operand parse_product(parser *p)
{
    clmlp_operand x = parse_signed_power(p);
    for (bool is_product; (is_product = accept_character(p, '*')) || accept_character(p, '/');)
        x = APPLY(p, is_product ? FN_MUL : FN_DIV, x, parse_signed_power(p));
    return x;
}

static clmlp_operand parse_sum(parser *p)
{
    clmlp_operand x = parse_product(p);
    for (bool is_sum; (is_sum = accept_character(p, '+')) || accept_character(p, '-');)
        x = APPLY(p, is_sum ? FN_ADD : FN_SUB, x, parse_product(p));
    return x;
}

static void parse_expression(void *context)
{
    parser *p = context;
    p->result = convert_to_op_result(p, parse_sum(p));
    if (!accept_character(p, '\0'))
        (void)PARSE_FAIL(p, "expected %s", "an operator");
}

/* An input that only the expression reads now needs an array. */
static void mark_used_inputs(clmlp_builder *b)
{
    uint32_t *use_counts = clmlp_build_check_allocation(b, clmlp_count_op_uses(b->model));
    for (size_t i = 0; use_counts && i < b->model->input_count; i++)
        b->model->inputs[i].port.unused &= !use_counts[b->model->inputs[i].op_index];
    free(use_counts);
}

clmlp_status clmlp_model_add_expression(clmlp_model *model, const char *name,
                                        const char *expression, clmlp_error *err)
{
    CLMLP_REQUIRE_NON_NULL(model, err);
    CLMLP_REQUIRE_NON_NULL(name, err);
    CLMLP_REQUIRE_NON_NULL(expression, err);
    for (size_t i = 0; i < model->input_count + model->output_count; i++)
        if (!*name || strcmp(clmlp_get_port(model, i)->name, name) == 0)
            return CLMLP_FAIL(err, CLMLP_ERROR_ARGUMENT,
                              "the name '%s' is empty or belongs to another port", name);
    const clmlp_model snapshot = *model;
    parser p = {{model, err}, expression, expression};
    if (!clmlp_call_in_c_locale(parse_expression, &p))
        return CLMLP_NO_MEMORY(err, "the expression");
    clmlp_port port = clmlp_make_matrix_port(name, model->precision, get_width(&p, p.result));
    clmlp_build_output(&p.b, &port, p.result);
    if (p.b.status == CLMLP_OK)
        mark_used_inputs(&p.b);
    return p.b.status == CLMLP_OK ? CLMLP_OK : clmlp_roll_back_model(&p.b, &snapshot);
}
