/* A model: operations in topological order over values of shape [rows, width]. Rows are
 * independent. Each operation produces one value, which has the operation's index. */
#ifndef CLMLP_MODEL_GRAPH_H
#define CLMLP_MODEL_GRAPH_H

#include "base/error.h"
#include "base/memory.h"
#include "model/function.h"
#include "model/op_kinds.h"
#include "model/tensor.h"

/* Column indices up to this limit are exact in float32, in which ARGMAX returns them. */
#define CLMLP_MAX_WIDTH ((size_t)1 << 24)
#define CLMLP_MAX_OPERATIONS ((size_t)1000000)
#define CLMLP_MAX_OPERANDS 8

typedef enum clmlp_operand_kind {
    OPERAND_NONE,
    OPERAND_OP_RESULT,
    OPERAND_PARAMETER,
    OPERAND_SCALAR
} clmlp_operand_kind;

typedef struct clmlp_operand {
    clmlp_operand_kind kind;
    uint32_t index; /* of the value or the parameter */
    double scalar;
} clmlp_operand;

/* Whether a run on host arrays checks a LOOKUP's indices, and how it reports an invalid one. */
typedef enum clmlp_index_check_kind {
    INDEX_CHECK_NONE,
    INDEX_CHECK_IN_RANGE,
    INDEX_CHECK_KNOWN_CATEGORY /* it is invalid for an unknown category */
} clmlp_index_check_kind;

typedef struct clmlp_grid {
    uint32_t level_count;
    uint32_t feature_count;
    uint32_t log2_level_rows;
    uint32_t min_resolution;
    uint32_t max_resolution;
    uint32_t uses_smoothstep;
    uint32_t derivative_orders; /* a byte for each axis */
} clmlp_grid;

/* A parameter does not train by default if the model has metadata of this prefix and its name. */
#define FROZEN_METADATA_PREFIX "clmlp.frozen."

typedef struct clmlp_op {
    clmlp_op_kind kind;
    clmlp_value_domain type; /* of the result; set by the builder */
    size_t width;
    size_t operand_count;
    clmlp_operand operands[CLMLP_MAX_OPERANDS];
    const char
        *composite_op_name;    /* a string literal such as "softmax", displayed for the operation */
    const char *name;          /* DENSE and LOOKUP */
    bool input_major;          /* DENSE: weights are [in][out] rather than [out][in] */
    clmlp_function function;   /* MAP */
    clmlp_reduction reduction; /* REDUCE */
    const uint32_t *columns;   /* GATHER */
    size_t bag_size;           /* LOOKUP */
    clmlp_index_check_kind index_check; /* LOOKUP */
    clmlp_grid grid;                    /* GRID */
    uint64_t first_rng_counter; /* RANDOM: the counter of column 0; no two columns of a model share
                                   one */
} clmlp_op;

/* The tensor of a model file that a parameter was loaded from. Both have the same element order. */
typedef struct clmlp_parameter_source {
    const char *name; /* NULL if there is no such tensor */
    double scale;     /* parameter = scale * tensor */
    clmlp_type type;
    size_t rank;
    int64_t shape[CLMLP_MAX_RANK];
} clmlp_parameter_source;

typedef struct clmlp_parameter {
    const char *name;
    clmlp_tensor *tensor;
    clmlp_parameter_source source;
} clmlp_parameter;

typedef struct clmlp_port_binding {
    clmlp_port port;
    uint32_t op_index; /* not set for a constant output */
} clmlp_port_binding;

typedef struct clmlp_string_list {
    const char **items;
    size_t count;
} clmlp_string_list;

struct clmlp_model {
    clmlp_type precision;
    clmlp_op *ops;
    size_t op_count;
    clmlp_parameter *parameters;
    size_t parameter_count;
    clmlp_port_binding *inputs;
    size_t input_count;
    clmlp_port_binding *outputs;
    size_t output_count;
    const char **notes;
    size_t note_count;
    size_t layer_count;
    const char *description;      /* the file's doc_string, or NULL */
    clmlp_string_list metadata;   /* the file's keys and values, alternating */
    clmlp_string_list data_paths; /* the external data files that were read */
    clmlp_memory_pool pool;       /* names, labels, constant outputs and column lists */
    /* NULL, except in a lowered training graph. Then it has each parameter's offset in the
     * trainer's flat array, or SIZE_MAX if the parameter is frozen. It is in the pool. */
    const size_t *flat_weight_offsets;
};

/* Returns SIZE_MAX unless the operand is a parameter that trains. `offsets` is as
 * flat_weight_offsets. */
static inline size_t clmlp_get_flat_weight_offset(const clmlp_op *op, size_t operand_index,
                                                  const size_t *offsets)
{
    bool is_parameter =
        operand_index < op->operand_count && op->operands[operand_index].kind == OPERAND_PARAMETER;
    return offsets && is_parameter ? offsets[op->operands[operand_index].index] : SIZE_MAX;
}

static inline clmlp_operand clmlp_make_op_result_operand(size_t index)
{
    return (clmlp_operand){OPERAND_OP_RESULT, (uint32_t)index, 0};
}

static inline clmlp_operand clmlp_make_scalar(double scalar)
{
    return (clmlp_operand){OPERAND_SCALAR, 0, scalar};
}

static inline bool clmlp_is_op_result(clmlp_operand operand)
{
    return operand.kind == OPERAND_OP_RESULT;
}

static inline bool clmlp_is_scalar_equal_to(clmlp_operand operand, double scalar)
{
    return operand.kind == OPERAND_SCALAR && operand.scalar == scalar;
}

/* Returns true if `port` has an array of floating-point numbers that are not labels. */
static inline bool clmlp_port_has_float_values(const clmlp_port *port)
{
    return clmlp_type_is_float(port->type) && !port->unused && !port->constant && !port->labels;
}

/* Returns true if clmlp_port_has_float_values(port), and `name` is the port's name or NULL. */
bool clmlp_port_is_float_and_matches_name(const clmlp_port *port, const char *name);

static inline bool clmlp_is_map(const clmlp_op *op, clmlp_function function)
{
    return op->kind == OP_MAP && op->function == function;
}

size_t clmlp_get_operand_width(const clmlp_model *model, clmlp_operand operand);
/* Returns the width of the first operand. */
size_t clmlp_op_get_input_width(const clmlp_model *model, const clmlp_op *op);
/* Returns the size of a dense layer's weights in the model's precision, or 0 for another kind. */
size_t clmlp_op_count_weight_bytes(const clmlp_model *model, const clmlp_op *op);
uint64_t clmlp_op_count_flops(const clmlp_model *model, const clmlp_op *op);
/* Returns the rule of op's kind or of its function; never TYPE_RULE_FUNCTION. */
clmlp_type_rule clmlp_op_get_type_rule(const clmlp_op *op);

/* Returns true if `op` is a MAP, and its result and all its value operands have `width` columns. */
bool clmlp_is_pointwise_with_width(const clmlp_model *model, const clmlp_op *op, size_t width);

/* Returns true if `op` is a DENSE with int8 weights on the result of FN_QUANTIZE with one range for
 * a row, so that it can be computed in integers. */
bool clmlp_is_int8_dense_layer(const clmlp_model *model, const clmlp_op *op);

/* Returns true if operation `op_index` is a ReLU's output, or a gradient masked by a ReLU's output.
 */
bool clmlp_is_relu_masked(const clmlp_model *model, size_t op_index);

/* Returns the REDUCE that produces x if x is a sum or a mean of squares, and otherwise NULL. */
const clmlp_op *clmlp_match_sum_of_squares(const clmlp_model *model, clmlp_operand x);

/* Follows copies back to the operation that computes a column, and updates *column to match. */
size_t clmlp_find_column_source_op(const clmlp_model *model, size_t op_index, size_t *column);

/* Returns true if `columns` is NULL or columns[i] == i for every i. */
bool clmlp_is_identity_permutation(const uint32_t *columns, size_t width);
/* `index` counts the inputs first, then the outputs. */
const clmlp_port_binding *clmlp_get_port_binding(const clmlp_model *model, size_t index);
const clmlp_port *clmlp_get_port(const clmlp_model *model, size_t index);

/* Returns a parameter or scalar operand's element for `column`, with broadcasting. */
double clmlp_get_constant_element(const clmlp_model *model, clmlp_operand operand, size_t column);
/* Reads the weights of output `output_index` of a DENSE into `row`, and returns its bias. */
double clmlp_read_dense_row_and_get_bias(const clmlp_model *model, const clmlp_op *op,
                                         size_t output_index, double *row);

/* Returns each value's number of uses by outputs and by live operations, or NULL when out of
 * memory. The caller frees the array. */
uint32_t *clmlp_count_op_uses(const clmlp_model *model);

#endif
