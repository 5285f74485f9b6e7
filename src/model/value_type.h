/* The types of a graph's values. At run time every value is stored in the net's precision; its type
 * says which numbers it can contain. */
#ifndef CLMLP_MODEL_VALUE_TYPE_H
#define CLMLP_MODEL_VALUE_TYPE_H

typedef enum clmlp_value_domain {
    VALUE_REAL,
    VALUE_BOOLEAN, /* 0 or 1 */
    VALUE_INDEX    /* a column index, or -1 */
} clmlp_value_domain;

/* How the builder infers the type of an operation's result. */
typedef enum clmlp_type_rule {
    TYPE_RULE_REAL,
    TYPE_RULE_BOOLEAN,
    TYPE_RULE_INDEX,
    /* The result copies elements of its operands. It has their type if they all have the same one,
     * and is otherwise real. Constants are real, and the condition of FN_WHERE is ignored. */
    TYPE_RULE_COPY,
    TYPE_RULE_FUNCTION /* the rule of op->function applies */
} clmlp_type_rule;

#endif
