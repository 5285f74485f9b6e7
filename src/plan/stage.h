/* A stage is one kernel that computes a run of operations on tiles of rows. Values that outlive it
 * pass through row-major buffers. */
#ifndef CLMLP_PLAN_STAGE_H
#define CLMLP_PLAN_STAGE_H

#include "plan/constants.h"

/* These bound a kernel's code, and keep its arguments within the 1,024 bytes that OpenCL
 * guarantees. */
#define STAGE_MAX_OPS 128
#define STAGE_MAX_BINDINGS 20

/* Every stage kernel has this name. Its arguments are those below, then a buffer for each binding,
 * then a ulong4 (offset, row stride, column stride) for each binding that is a port. */
#define STAGE_KERNEL_NAME "clmlp_stage"
/* A stage with several input partitions first launches this kernel, with the same arguments. */
#define PARTIAL_SUM_KERNEL_NAME "clmlp_compute_partial_sums"
enum {
    ARGUMENT_ROW_COUNT,
    ARGUMENT_ROWS_PER_TILE,
    ARGUMENT_WEIGHTS,
    ARGUMENT_LOOKUP_TABLES, /* the stage's large table, or else the trainer's flat array */
    ARGUMENT_GLOBAL_SCRATCH,
    ARGUMENT_RANDOM_STATE,
    ARGUMENT_FIRST_BINDING
};

/* Where several families match, the planner considers only those of the highest priority. */
typedef enum clmlp_stage_priority {
    PRIORITY_LAST_RESORT,
    PRIORITY_FALLBACK,
    PRIORITY_DEFAULT,
    PRIORITY_PREFERRED,
    PRIORITY_REQUIRED
} clmlp_stage_priority;

/* A value that a kernel reads from a buffer or writes to one. Reading a value of the stage itself
 * binds a temporary that the family fills before the launch. */
typedef struct clmlp_binding {
    size_t value_index;
    bool is_written;
    size_t buffer_index; /* numbered through the inputs, the outputs, then the temporaries */
} clmlp_binding;

/* One work-group's work for one tile on a GPU. See cost.h. */
typedef struct clmlp_work_group_cost {
    double busy_cycles;    /* that it occupies the core's arithmetic units and L1 cache */
    double stall_cycles;   /* that it waits besides, which other work-groups can fill */
    double l2_read_bytes;  /* that it reads through the L2 cache */
    size_t register_count; /* for each work-item */
} clmlp_work_group_cost;

typedef struct clmlp_stage {
    size_t family_index;
    size_t first_op; /* the operations [first_op, end_op) */
    size_t end_op;
    /* If column_count is not 0, the stage computes only these columns of each operation. It is
     * repeated where one buffer cannot hold the weights of all columns. */
    size_t first_output_column;
    size_t column_count;

    clmlp_route route; /* as clmlp_net_plan reports it */
    bool uses_matrix_units;
    clmlp_stage_priority priority;
    clmlp_work_group_cost cost;
    size_t sparse_layer_count;

    /* A work-group computes one tile of rows and one slice of the columns at a time. */
    size_t work_group_size;
    size_t tile_rows;
    size_t output_slice_count;
    /* If above 1, this many work-groups divide each sum of the stage's first operation. Its
     * temporary then has the partial sums as [row][partition][column]. */
    size_t input_partition_count;
    bool has_variable_tile_rows; /* a shorter tile computes no padding rows */
    size_t local_memory_bytes;
    size_t global_scratch_bytes; /* for each work-group; if not 0, a group loops over tiles */
    size_t loop_iteration_count; /* an upper bound for one work-item and one tile */

    clmlp_binding *bindings;
    size_t binding_count;
    clmlp_constant *constants;
    size_t constant_count;
    size_t weight_count;               /* elements of all constants, in the model's precision */
    clmlp_constant large_lookup_table; /* its layout is NULL if there is none */

    void *config; /* the family's own data: one allocation, which is freed with the stage */
} clmlp_stage;

/* These three return false when out of memory. clmlp_stage_add_constant sets the offset. */
bool clmlp_stage_add_binding(clmlp_stage *stage, size_t value_index, bool is_written);
bool clmlp_stage_add_constant(clmlp_stage *stage, const clmlp_model *model,
                              clmlp_constant constant);

/* Adds what a LOOKUP or a GRID reads. Returns false when out of memory. */
bool clmlp_stage_add_table(clmlp_stage *stage, const clmlp_model *model, size_t op_index);

typedef struct clmlp_table_location {
    const char *buffer_name; /* of the kernel's parameter */
    size_t offset;
} clmlp_table_location;

clmlp_table_location clmlp_stage_locate_table(const clmlp_stage *stage, const clmlp_model *model,
                                              size_t op_index);

/* Returns the elements of the model's precision in large_lookup_table, or 0. */
static inline size_t clmlp_stage_count_large_table_elements(const clmlp_stage *stage,
                                                            const clmlp_model *model)
{
    const clmlp_constant *table = &stage->large_lookup_table;
    return table->layout ? table->layout->count_elements(model, table) : 0;
}

/* Binds each earlier value that the stage reads, and each of its values that outlives it. */
bool clmlp_stage_bind_values(clmlp_stage *stage, const clmlp_model *model, const size_t *last_use);

bool clmlp_stage_has_binding(const clmlp_stage *stage, size_t value_index);

/* Each returns the last one that matches, which must exist. */
size_t clmlp_stage_find_binding(const clmlp_stage *stage, size_t value_index);
const clmlp_constant *clmlp_stage_find_constant(const clmlp_stage *stage, size_t op_index,
                                                size_t operand_index);

/* Whether the binding is a caller's array, whose strides are known only at the launch. */
static inline bool clmlp_binding_is_port(const clmlp_model *model, const clmlp_binding *binding)
{
    return binding->buffer_index < model->input_count + model->output_count;
}

/* Returns how many of the operation's columns the stage computes. */
static inline size_t clmlp_stage_count_columns(const clmlp_stage *stage, const clmlp_op *op)
{
    return stage->column_count ? stage->column_count : op->width;
}

/* Returns the elements that a binding's buffer holds for each row. */
static inline size_t clmlp_stage_count_row_elements(const clmlp_stage *stage,
                                                    const clmlp_model *model,
                                                    const clmlp_binding *binding)
{
    bool has_partial_sums = !binding->is_written && binding->value_index >= stage->first_op;
    return model->ops[binding->value_index].width *
           (has_partial_sums ? stage->input_partition_count : 1);
}

/* Returns the tasks of the launch that computes the products. */
static inline size_t clmlp_stage_count_tasks(const clmlp_stage *stage, size_t row_count)
{
    return clmlp_divide_up(row_count, stage->tile_rows) * stage->output_slice_count *
           stage->input_partition_count;
}

/* Returns a stage with no match, from which a family can try another configuration. */
static inline clmlp_stage clmlp_stage_make_empty_candidate(const clmlp_stage *stage)
{
    return (clmlp_stage){.family_index = stage->family_index,
                         .first_op = stage->first_op,
                         .route = stage->route,
                         .priority = stage->priority,
                         .output_slice_count = 1,
                         .input_partition_count = 1};
}

/* Returns the tile height that gives every compute unit work. */
size_t clmlp_stage_choose_rows_per_tile(const clmlp_stage *stage, size_t row_count,
                                        size_t compute_unit_count);

/* Fills weight_count elements of the target. */
clmlp_status clmlp_stage_pack_weights(const clmlp_stage *stage, const clmlp_pack_target *target,
                                      clmlp_error *err);
bool clmlp_stages_have_equal_weights(const clmlp_stage *a, const clmlp_stage *b);

clmlp_stage_info clmlp_stage_describe(const clmlp_model *model, const clmlp_stage *stage);

/* Removes the bindings and the constants. */
void clmlp_stage_clear_bindings_and_constants(clmlp_stage *stage);
/* Leaves a zeroed struct, and accepts one. */
void clmlp_stage_destroy(clmlp_stage *stage);

#endif
