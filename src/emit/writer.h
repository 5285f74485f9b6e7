/* Writes the statements of an emitted function, and assigns its arrays and weights. */
#ifndef CLMLP_EMIT_WRITER_H
#define CLMLP_EMIT_WRITER_H

#include "base/text.h"
#include "emit/language.h"
#include "model/graph.h"

/* Text that is returned by value, so that it can be an argument of a format. */
typedef struct clmlp_snippet {
    char text[512];
} clmlp_snippet;

/* A variable of a loop. If the loop has a single iteration, it is not written and `name` is NULL.
 */
typedef struct clmlp_loop {
    const char *name;
    bool has_braces;
} clmlp_loop;

/* The term `stride * loop` of an index. */
typedef struct clmlp_index_term {
    clmlp_loop loop;
    ptrdiff_t stride;
} clmlp_index_term;

typedef struct clmlp_value_storage {
    bool is_input;
    size_t array_index;       /* among the inputs, or among the local arrays */
    size_t padded_width;      /* the padding repeats the last column */
    size_t last_use_op_index; /* the index of an operation, SIZE_MAX for an output, or 0 if it is
                                 dead */
} clmlp_value_storage;

typedef struct clmlp_local_array {
    size_t length;
    size_t last_value_index; /* the last one that was assigned to it */
} clmlp_local_array;

/* Operations share a section of the weights if they have equal keys with a parameter. */
typedef struct clmlp_section_key {
    const clmlp_parameter *parameter;
    size_t input_width; /* of a layer */
    size_t padded_width;
    bool input_major;
    bool is_int8; /* in the source; the writer holds every weight in the model's precision */
} clmlp_section_key;

typedef struct clmlp_weight_section {
    clmlp_section_key key;
    const char *name_stem; /* a literal that is part of an identifier */
    size_t op_index;
    size_t offset;
    size_t count;
} clmlp_weight_section;

typedef struct clmlp_function_writer {
    const clmlp_model *model;
    const clmlp_syntax *syntax;
    const char *real_type;
    const char *name;
    bool has_separate_weights;
    bool unrolls_all_loops;

    clmlp_string_builder body; /* its `is_out_of_memory` covers every allocation of the writer */
    size_t indent_depth;
    size_t unbraced_loop_count;
    const char **loop_variables; /* if the syntax shares them */
    size_t loop_variable_count;

    clmlp_value_storage *values;
    clmlp_local_array *arrays;
    size_t array_count;
    size_t max_temporary_bytes; /* of the other arrays, which one operation declares */

    clmlp_weight_section *sections;
    size_t section_count;
    void *weights;
    size_t weight_count;
    size_t weight_capacity;
    size_t literal_weight_count; /* those in statements instead of sections */
} clmlp_function_writer;

void clmlp_function_writer_destroy(clmlp_function_writer *w);

/* ---- Text ---- */

CLMLP_PRINTF(1) clmlp_snippet clmlp_format_snippet(const char *format, ...);
/* Returns the shortest literal that gives `value` in the model's precision, in any locale. */
clmlp_snippet clmlp_format_real_literal(const clmlp_function_writer *w, double value);
/* Returns what precedes an expression in parentheses to convert it to `type`. */
clmlp_snippet clmlp_format_cast(const clmlp_function_writer *w, const char *type);
/* Returns ` "name"` for a comment, or nothing if `name` is NULL or could be more than text. */
clmlp_snippet clmlp_quote_name_for_comment(const char *name);

enum { MAX_INDEX_TERMS = 3 };

/* Returns the sum of `offset` and MAX_INDEX_TERMS terms. */
clmlp_snippet clmlp_format_index(size_t offset, const clmlp_index_term *terms);
#define FORMAT_INDEX(offset, ...)                                                                  \
    clmlp_format_index(offset, (const clmlp_index_term[MAX_INDEX_TERMS]){__VA_ARGS__}).text

clmlp_snippet clmlp_format_element(const clmlp_function_writer *w, size_t value, const char *index);
#define FORMAT_ELEMENT(w, value, ...) clmlp_format_element(w, value, FORMAT_INDEX(__VA_ARGS__)).text

clmlp_snippet clmlp_format_separate_weights_name(const clmlp_function_writer *w);
/* Returns the name of a section's array, if the weights are in the source. */
clmlp_snippet clmlp_format_section_name(const clmlp_function_writer *w, size_t section_index);
/* The terms must stay within the section that contains `offset`. */
clmlp_snippet clmlp_format_weight(const clmlp_function_writer *w, size_t offset,
                                  const clmlp_index_term *terms);
#define FORMAT_WEIGHT(w, offset, ...)                                                              \
    clmlp_format_weight(w, offset, (const clmlp_index_term[MAX_INDEX_TERMS]){__VA_ARGS__}).text

/* ---- Statements ---- */

/* Indents the line by the open braces and loops. */
CLMLP_PRINTF(2) void clmlp_write_line(clmlp_function_writer *w, const char *format, ...);

enum {
    LOOP_HAS_BRACES = 1, /* otherwise the body is the next line, or another loop without braces */
    LOOP_UNROLLED = 2,
    LOOP_NO_UNROLL = 4,                /* if it reads a shader's weights buffer */
    LOOP_HAS_BRACES_EVEN_IF_ELIDED = 8 /* with braces, even for a single iteration */
};

/* Starts a loop from 0 to count * stride. */
clmlp_loop clmlp_begin_strided_loop(clmlp_function_writer *w, const char *name, size_t count,
                                    size_t stride, unsigned flags);
clmlp_loop clmlp_begin_loop(clmlp_function_writer *w, const char *name, size_t count,
                            unsigned flags);
void clmlp_end_loop(clmlp_function_writer *w, clmlp_loop loop);

/* ---- Storage ---- */

/* Gives `value` a local array whose previous value is last used before operation first_op. If
 * end_op is above first_op, the operations up to it are pointwise, and may overwrite an operand. */
void clmlp_assign_local_array(clmlp_function_writer *w, size_t value, size_t padded_width,
                              size_t first_op, size_t end_op);

/* Returns the offset of the section with section.key, or else appends `section`, which is zeroed.
 * Sets *is_new if the caller must fill it. */
size_t clmlp_add_weight_section(clmlp_function_writer *w, clmlp_weight_section section,
                                bool *is_new);
void clmlp_set_weight(clmlp_function_writer *w, size_t offset, double value);
/* Returns the offset of a copy of a constant operand, padded to `count` with its last element. */
size_t clmlp_add_constant_section(clmlp_function_writer *w, size_t op_index, clmlp_operand operand,
                                  size_t count, const char *name_stem);

#endif
