/* The geometry and the index rules of a LOOKUP operation. */
#ifndef CLMLP_MODEL_LOOKUP_H
#define CLMLP_MODEL_LOOKUP_H

#include "model/graph.h"

typedef struct clmlp_lookup_table {
    clmlp_tensor *tensor;
    size_t row_count;
    size_t width;
    size_t bag_count; /* a bag is bag_size indices whose rows are summed */
} clmlp_lookup_table;

static inline clmlp_lookup_table clmlp_get_lookup_table(const clmlp_model *model,
                                                        const clmlp_op *op)
{
    clmlp_tensor *tensor = model->parameters[op->operands[1].index].tensor;
    size_t bag_count = clmlp_op_get_input_width(model, op) / op->bag_size;
    size_t width = clmlp_max(op->width / clmlp_max(bag_count, 1), 1);
    return (clmlp_lookup_table){tensor, tensor->count / width, width, bag_count};
}

/* A negative index counts from the end. Returns SIZE_MAX for a NaN, a fraction or an index that is
 * out of range. */
static inline size_t clmlp_resolve_signed_index(double index, size_t row_count)
{
    double limit = (double)(int64_t)row_count;
    if (!(index >= -limit && index < limit) || (double)(int64_t)index != index)
        return SIZE_MAX;
    return (size_t)(int64_t)index + (index < 0 ? row_count : 0);
}

/* Returns the values in the table of a LOOKUP or a GRID, or 0 for another kind. */
static inline size_t clmlp_count_table_elements(const clmlp_model *model, const clmlp_op *op)
{
    return op->kind == OP_LOOKUP || op->kind == OP_GRID
               ? model->parameters[op->operands[1].index].tensor->count
               : 0;
}

/* Kernels read a table that trains from the trainer's flat array, so an update repacks nothing. */
static inline bool clmlp_has_trainable_table(const clmlp_model *model, const clmlp_op *op)
{
    return clmlp_count_table_elements(model, op) &&
           clmlp_get_flat_weight_offset(op, 1, model->flat_weight_offsets) != SIZE_MAX;
}

/* Any other table of this size has a buffer of its own, which all plans share. */
static inline bool clmlp_has_large_table(const clmlp_model *model, const clmlp_op *op)
{
    return clmlp_count_table_elements(model, op) > (size_t)1 << 18 &&
           !clmlp_has_trainable_table(model, op);
}

#endif
