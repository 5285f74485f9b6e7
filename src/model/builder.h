/* Appends to a graph. The first error is recorded and later calls do nothing, so a sequence of
 * calls needs one status check. Names, column lists and ports are copied. */
#ifndef CLMLP_MODEL_BUILDER_H
#define CLMLP_MODEL_BUILDER_H

#include "model/graph.h"

typedef struct clmlp_builder {
    clmlp_model *model;
    clmlp_error *err;
    clmlp_status status;
    const char *composite_op_name; /* assigned to each new operation */
    uint64_t random_op_count;
} clmlp_builder;

#define CLMLP_NO_OPERAND ((clmlp_operand){OPERAND_NONE, 0, 0})

/* Records an error unless one is already recorded. */
#define BUILD_FAIL(b, ...)                                                                         \
    ((b)->status == CLMLP_OK ? (void)((b)->status = CLMLP_FAIL((b)->err, __VA_ARGS__)) : (void)0)

/* clmlp_build_finish transfers the model to *out, or destroys it if an error was recorded. */
clmlp_builder clmlp_builder_create(clmlp_type precision, clmlp_error *err);
clmlp_status clmlp_build_finish(clmlp_builder *b, clmlp_model **out);

/* Returns `memory`. Records CLMLP_ERROR_MEMORY if it is NULL. */
void *clmlp_build_check_allocation(clmlp_builder *b, void *memory);

/* These return a copy that the model owns, or NULL if the argument is NULL. */
const char *clmlp_build_copy_string(clmlp_builder *b, const char *text);
const char *const *clmlp_build_copy_strings(clmlp_builder *b, const char *const *texts,
                                            size_t count);
/* Appends a copy of `text` to one of the model's lists. */
void clmlp_build_append_string(clmlp_builder *b, const char ***items, size_t *count,
                               const char *text);
#define BUILD_APPEND_STRING(b, list, text)                                                         \
    clmlp_build_append_string(b, &(b)->model->list.items, &(b)->model->list.count, text)

/* Returns the port of a [rows, width] array. */
clmlp_port clmlp_make_matrix_port(const char *name, clmlp_type type, size_t width);

clmlp_operand clmlp_build_input(clmlp_builder *b, const clmlp_port *port);
void clmlp_build_output(clmlp_builder *b, const clmlp_port *port, clmlp_operand value);
void clmlp_build_add_note(clmlp_builder *b, const char *note);

/* Takes ownership of one reference to `tensor`. A NULL `tensor` records CLMLP_ERROR_MEMORY. */
clmlp_operand clmlp_build_parameter(clmlp_builder *b, const char *name, clmlp_tensor *tensor);

void clmlp_build_set_parameter_source(clmlp_builder *b, clmlp_operand parameter,
                                      const clmlp_parameter_source *source);

/* Ignores op->type and infers it. */
clmlp_operand clmlp_build_op(clmlp_builder *b, const clmlp_op *op);
clmlp_operand clmlp_build_dense(clmlp_builder *b, const char *name, clmlp_operand x, size_t width,
                                clmlp_operand weights, bool input_major, clmlp_operand bias);
clmlp_operand clmlp_build_map(clmlp_builder *b, clmlp_function function,
                              const clmlp_operand operands[CLMLP_MAX_ARITY]);
#define BUILD_MAP(b, function, ...)                                                                \
    clmlp_build_map(b, function, (clmlp_operand[CLMLP_MAX_ARITY]){__VA_ARGS__})
clmlp_operand clmlp_build_reduce(clmlp_builder *b, clmlp_reduction reduction, clmlp_operand x,
                                 size_t group_count);
clmlp_operand clmlp_build_argmax(clmlp_builder *b, clmlp_operand x, size_t group_count);
/* Returns table_width columns for each index. */
clmlp_operand clmlp_build_lookup(clmlp_builder *b, const char *name, clmlp_operand indices,
                                 clmlp_operand table, size_t table_width,
                                 clmlp_index_check_kind index_check);
clmlp_operand clmlp_build_random(clmlp_builder *b, size_t width);
/* Gathers `columns` from the concatenation of `values`. If `columns` is NULL, the result is the
 * concatenation itself. */
clmlp_operand clmlp_build_gather(clmlp_builder *b, const clmlp_operand *values, size_t value_count,
                                 const uint32_t *columns, size_t width);

#endif
