/* The syntax in which the emitted languages differ. cl/emit/dialect.cl has that of the functions.
 */
#ifndef CLMLP_EMIT_LANGUAGE_H
#define CLMLP_EMIT_LANGUAGE_H

#include "base/error.h"

#define IDENTIFIER_CHARACTERS "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_"

enum { MAX_NAME_LENGTH = 64 };

/* In its templates, $name, $parameters and $arguments stand for those of the function. */
typedef struct clmlp_syntax {
    const char *language_name;
    const char *float32_library_source;
    const char *float64_library_source; /* NULL if the language lacks float64 functions */
    const char *reserved_names;         /* separated by spaces */

    const char *prologue;
    const char *float64_prologue;
    const char *signature_prefix; /* up to the parameters */
    const char *epilogue;
    const char *input_qualifier;
    const char *output_qualifier;

    const char *weight_array_qualifier; /* of the weights in the source */
    const char *array_initialiser_delimiters[2];
    size_t max_embedded_weight_bytes;
    /* True if a layer's weights in the source are literals in its statements, because compilers may
     * copy a whole constant array for each access with a variable index. */
    bool inlines_weights_as_literals;
    /* Separate weights are either a parameter or a global buffer. */
    const char *weights_parameter_name;
    const char *weights_parameter_qualifier;
    const char *weights_buffer_template; /* it also defines $name_ROLLED */

    const char *const_variable_qualifier; /* of a variable that is assigned once */
    const char *uint_type;
    bool has_constructor_casts; /* int(x) instead of (int)(x) */
    const char *boolean_literals[2];
    const char *infinity_expression;
    const char *nan_expression;
    const char *unroll_hint;
    /* True if a variable that a `for` declares outlives the loop, so each is declared only once. */
    bool has_function_scope_loop_variables;
    /* True if loops are shaped for a CPU compiler's vectoriser, instead of for one GPU thread. */
    bool targets_cpu_vectoriser;
} clmlp_syntax;

/* Fails if `language` is invalid, lacks `precision`, or cannot have a function called `name`. */
clmlp_status clmlp_find_syntax(clmlp_language language, clmlp_type precision, const char *name,
                               const clmlp_syntax **out, clmlp_error *err);

#endif
