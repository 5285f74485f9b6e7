/* A model partitioned into stages, with the buffers between them. */
#ifndef CLMLP_PLAN_PLAN_H
#define CLMLP_PLAN_PLAN_H

#include "plan/tuning_parameters.h"

typedef struct clmlp_plan {
    const clmlp_model *model;
    const clmlp_kernel_family *const *families; /* the profile's */
    clmlp_stage *stages;
    size_t stage_count;
    size_t *temporary_widths;
    size_t temporary_count;
    size_t max_chunk_rows; /* that go through the stages at once */
} clmlp_plan;

/* The families' analyses of one model, which its plans share. It starts zeroed. */
typedef struct clmlp_analysis_cache {
    void *analyses[CLMLP_MAX_KERNEL_FAMILIES];
    clmlp_memory_pool pool;
} clmlp_analysis_cache;

void clmlp_analysis_cache_clear(clmlp_analysis_cache *cache);

/* Returns the last_use of a clmlp_stage_request, which the caller frees, or NULL when out of
 * memory. */
size_t *clmlp_find_last_uses(const clmlp_model *model);

/* `model` has been through clmlp_pass_lower_for_execution and outlives the plan. `cache` may be
 * NULL. Destroy the plan even after a failure. */
clmlp_status clmlp_plan_create(const clmlp_model *model, const clmlp_profile *profile,
                               clmlp_route route, clmlp_row_range rows, clmlp_analysis_cache *cache,
                               clmlp_plan *plan, clmlp_error *err);
void clmlp_plan_destroy(clmlp_plan *plan);

static inline const clmlp_kernel_family *clmlp_plan_get_family(const clmlp_plan *plan,
                                                               const clmlp_stage *stage)
{
    return plan->families[stage->family_index];
}

/* Returns the cost model's time for one of the stages of a plan for a GPU. */
double clmlp_plan_estimate_cycles(const clmlp_plan *plan, const clmlp_profile *profile,
                                  const clmlp_stage *stage, size_t row_count);

/* Returns the stage's OpenCL C, which the caller frees, or NULL when out of memory. */
char *clmlp_plan_generate_source(const clmlp_plan *plan, const clmlp_stage *stage);

bool clmlp_plans_have_equal_kernels(const clmlp_plan *a, const clmlp_plan *b);

#endif
