/* The table of operation kinds and the table of reductions.
 *
 * Each layer generates its rule table from these lists by token pasting, so an entry does not
 * compile until it has all three rules:
 *
 *   model/reference.c      evaluate_<name>        evaluate_reduce_<name>
 *   passes/adjoint.c       differentiate_<name>   differentiate_reduce_<name>
 *   formats/onnx/export.c  export_<name>          export_reduce_<name>
 *
 * Code that treats each kind differently elsewhere uses a switch without a default. */
#ifndef CLMLP_MODEL_OP_KINDS_H
#define CLMLP_MODEL_OP_KINDS_H

#include "model/value_type.h"

/* How an operation's floating-point operations are counted, for one row. */
typedef enum clmlp_flop_rule {
    FLOPS_NONE,
    FLOPS_PER_OUTPUT,      /* one per result column */
    FLOPS_PER_INPUT,       /* one per column of the first operand */
    FLOPS_PER_GRID_CORNER, /* a multiplication and an addition per result column and corner of a
                              cell */
    FLOPS_MATMUL           /* a multiplication and an addition per weight */
} clmlp_flop_rule;

/* X(enumerator, name, type rule, flop rule) */
#define CLMLP_FOR_EACH_OP_KIND(X)                                                                  \
    X(OP_INPUT, input, TYPE_RULE_REAL, FLOPS_NONE)                                                 \
    /* Operands: x, weights and an optional bias. */                                               \
    X(OP_DENSE, dense, TYPE_RULE_REAL, FLOPS_MATMUL)                                               \
    /* A pointwise function. An operand of width 1 is broadcast to every column. */                \
    X(OP_MAP, map, TYPE_RULE_FUNCTION, FLOPS_PER_OUTPUT)                                           \
    /* Reduces each of `width` groups of adjacent columns to one column. */                        \
    X(OP_REDUCE, reduce, TYPE_RULE_REAL, FLOPS_PER_INPUT)                                          \
    /* Gathers columns from the concatenation of its operands. */                                  \
    X(OP_GATHER, columns, TYPE_RULE_COPY, FLOPS_NONE)                                              \
    /* The index of each group's first maximum, or -1 if the group contains a NaN. */              \
    X(OP_ARGMAX, argmax, TYPE_RULE_INDEX, FLOPS_PER_INPUT)                                         \
    /* Operands: indices and a table. Each bag of indices gives the sum of its rows of the */      \
    /* table, or NaN if an index is invalid. See model/lookup.h. */                                \
    X(OP_LOOKUP, lookup, TYPE_RULE_REAL, FLOPS_PER_OUTPUT)                                         \
    /* Operands: coordinates and a table. A hash grid or a derivative of it. See model/grid.h. */  \
    X(OP_GRID, grid, TYPE_RULE_REAL, FLOPS_PER_GRID_CORNER)                                        \
    /* No operands. Uniform values between 0 and 1, which differ for each row and column. */       \
    X(OP_RANDOM, random, TYPE_RULE_REAL, FLOPS_PER_OUTPUT)

/* X(enumerator, name) */
#define CLMLP_FOR_EACH_REDUCTION(X)                                                                \
    X(REDUCE_SUM, sum)                                                                             \
    X(REDUCE_MEAN, mean)                                                                           \
    X(REDUCE_MAX, maximum)                                                                         \
    /* The square root of the sum, or the mean, of squares. clmlp_pass_lower_for_execution creates \
     * these. */                                                                                   \
    X(REDUCE_L2_NORM, l2_norm)                                                                     \
    X(REDUCE_RMS, rms)

#define CLMLP_ENUMERATOR(enumerator, ...) enumerator,
typedef enum clmlp_op_kind { CLMLP_FOR_EACH_OP_KIND(CLMLP_ENUMERATOR) } clmlp_op_kind;
typedef enum clmlp_reduction { CLMLP_FOR_EACH_REDUCTION(CLMLP_ENUMERATOR) } clmlp_reduction;
#undef CLMLP_ENUMERATOR

typedef struct clmlp_op_kind_info {
    const char *name;
    clmlp_type_rule result_type_rule;
    clmlp_flop_rule flop_rule;
} clmlp_op_kind_info;

/* Indexed by clmlp_op_kind. */
extern const clmlp_op_kind_info clmlp_op_kinds[];
/* Indexed by clmlp_reduction. */
extern const char *const clmlp_reduction_names[];

#endif
