/* A stage that runs a table of steps. */
#ifndef CLMLP_KERNELS_STEP_TABLE_STEPS_H
#define CLMLP_KERNELS_STEP_TABLE_STEPS_H

#include "kernels/table/cases.h"

/* Returns the steps that a stage of op_count operations can have. */
static inline size_t clmlp_count_max_table_steps(size_t op_count)
{
    return op_count + STAGE_MAX_BINDINGS;
}

/* Replaces the steps, the bindings and the constants of a stage whose scratch options are set. The
 * table is the first constant. Returns false when out of memory. */
bool clmlp_schedule_table_steps(const clmlp_stage_request *request, clmlp_stage *stage);

void clmlp_write_step_table_kernel(const clmlp_model *model, const clmlp_stage *stage,
                                   clmlp_string_builder *source);

#endif
