/* The parts of a kernel's source that all families share. */
#ifndef CLMLP_KERNELS_COMMON_SOURCE_H
#define CLMLP_KERNELS_COMMON_SOURCE_H

#include "base/text.h"
#include "plan/stage.h"

/* The build embeds each cl/DIRECTORY/NAME.cl as clmlp_cl_DIRECTORY_NAME. */
#define DECLARE_EMBEDDED_SOURCE(name) extern const char clmlp_cl_##name[]

/* Appends to the `source` of a family's writer. */
#define WRITE(w, ...) clmlp_string_append((w)->source, __VA_ARGS__)

typedef struct clmlp_definition {
    const char *name;
    size_t value;
} clmlp_definition;

void clmlp_write_definitions(clmlp_string_builder *source, const clmlp_definition *definitions,
                             size_t count);
#define WRITE_DEFINITIONS(source, ...)                                                             \
    clmlp_write_definitions(source, (clmlp_definition[]){__VA_ARGS__},                             \
                            CLMLP_ARRAY_LENGTH(((clmlp_definition[]){__VA_ARGS__})))

/* Appends cl/common/common.cl with its definitions. */
void clmlp_write_common_source(clmlp_string_builder *source, clmlp_type precision,
                               size_t lane_count, size_t work_group_size);

/* Appends cl/math. */
void clmlp_write_math_source(clmlp_string_builder *source);

/* Opens a kernel of the stage. Its parameters are row_count, rows_per_tile, weights, lookup_tables,
 * global_scratch, random_state, buffer<i> for each binding, and layout<i> for each binding that is
 * a port. */
void clmlp_write_kernel_signature(clmlp_string_builder *source, const char *name,
                                  const clmlp_model *model, const clmlp_stage *stage);

/* Declares layout<i> for the other bindings, as a constant. */
void clmlp_write_temporary_buffer_layouts(clmlp_string_builder *source, const clmlp_model *model,
                                          const clmlp_stage *stage);

/* Appends an expression of type vec for an operand that is a value from outside the fused
 * operations, or a parameter. */
typedef void clmlp_operand_writer(const void *context, size_t op_index, size_t operand_index);

/* Appends `const vec t<i> = ...;` for the MAP operations [first_op, end_op), where i counts from
 * base_op_index. Every family's epilogues and pointwise loops are made of these statements. In an
 * epilogue base_op_index is the dense operation, and t0 is its accumulator. */
void clmlp_write_pointwise_ops(clmlp_string_builder *source, const clmlp_model *model,
                               size_t base_op_index, size_t first_op, size_t end_op,
                               clmlp_operand_writer *write_operand, const void *context);

/* Returns the enumerator of cl/math/reduce.cl for a REDUCE or ARGMAX operation. */
const char *clmlp_get_reduction_name(const clmlp_op *op);

#endif
