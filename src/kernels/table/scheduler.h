/* Turns operations into steps of a table. The caller adds the steps that load and store values. */
#ifndef CLMLP_KERNELS_TABLE_SCHEDULER_H
#define CLMLP_KERNELS_TABLE_SCHEDULER_H

#include "base/slots.h"
#include "kernels/table/cases.h"

typedef struct clmlp_value_scratch_slot {
    size_t first_column;
    size_t column_count; /* 0 if the value is not in scratch */
} clmlp_value_scratch_slot;

typedef struct clmlp_step_table_scheduler {
    const clmlp_stage_request *request;
    const clmlp_model *model;
    clmlp_stage *stage;
    clmlp_step_table *table;
    clmlp_slot_allocator allocator;
    clmlp_value_scratch_slot *slots; /* for each value, and one at end_op for the caller's use */
    size_t *shared_panel_constant_indices; /* for each parameter, and each of its two orders */
    bool allocations_succeeded;
} clmlp_step_table_scheduler;

/* Allocates the stage's config. These three return false when out of memory. */
bool clmlp_create_step_table(const clmlp_stage_request *request, clmlp_tile_shape shape,
                             size_t work_group_size, size_t max_tile_width, size_t max_step_count,
                             clmlp_stage *stage);
/* Replaces the stage's steps, bindings and constants. Finish the schedule even after a failure. */
bool clmlp_start_step_table_schedule(clmlp_step_table_scheduler *s,
                                     const clmlp_stage_request *request, clmlp_stage *stage,
                                     size_t max_step_count);
bool clmlp_finish_step_table_schedule(clmlp_step_table_scheduler *s);

/* The first two return the value's offset in scratch. */
uint32_t clmlp_allocate_value_scratch(clmlp_step_table_scheduler *s, size_t value_index,
                                      size_t column_count);
uint32_t clmlp_get_value_scratch_offset(const clmlp_step_table_scheduler *s, size_t value_index);
void clmlp_release_value_scratch(clmlp_step_table_scheduler *s, size_t value_index);

/* Returns the step's value, which is that of the next operation if the step includes a ReLU. */
size_t clmlp_add_step_for_op(clmlp_step_table_scheduler *s, size_t index);

#endif
