/* The values that a profile holds for each kernel family's tuning parameters. */
#ifndef CLMLP_PLAN_TUNING_PARAMETERS_H
#define CLMLP_PLAN_TUNING_PARAMETERS_H

#include "plan/family.h"

/* Loops over the families of a profile that are not disabled. */
#define FOR_EACH_ENABLED_FAMILY(index, profile)                                                    \
    for (size_t index = 0; (profile)->families[index]; (index)++)                                  \
        if (!(profile)->is_disabled[index])

/* Disables the families that do not support the profile, and gives the others their defaults. */
void clmlp_profile_set_families(clmlp_profile *profile, const clmlp_kernel_family *const *families);

void clmlp_profile_adapt_to_model(clmlp_profile *profile, const clmlp_model *model);

/* Sets a parameter, clamped to the device's limits. */
void clmlp_set_tuning_parameter(clmlp_profile *profile, size_t family_index, size_t parameter_index,
                                size_t value);

/* Fills the values to try for batches of row_count rows, and returns how many there are. */
size_t clmlp_get_tuning_candidates(const clmlp_profile *profile, size_t family_index,
                                   size_t parameter_index, size_t row_count,
                                   size_t candidates[CLMLP_MAX_TUNING_CANDIDATES]);

/* Whether tuning could have changed the parameter to `value`. */
bool clmlp_is_tuning_candidate(const clmlp_profile *profile, size_t family_index,
                               size_t parameter_index, size_t value);

/* Halves the family's work-group size and local memory. Returns false, and changes nothing, if the
 * work-group size cannot be reduced. */
bool clmlp_profile_halve_work_group_resources(clmlp_profile *profile, size_t family_index);

/* Returns the family's PARAMETER_COST_SCALE_PERCENT as a factor, or 1 if it has none. */
double clmlp_get_cost_factor(const clmlp_profile *profile, size_t family_index);

typedef struct clmlp_row_range {
    size_t min;
    size_t max;
} clmlp_row_range;

/* Returns the smallest range that holds both. `a` may be zeros, which is empty. */
static inline clmlp_row_range clmlp_merge_row_ranges(clmlp_row_range a, clmlp_row_range b)
{
    return a.max ? (clmlp_row_range){clmlp_min(a.min, b.min), clmlp_max(a.max, b.max)} : b;
}

/* Returns the row counts that get the same plan as row_count. */
clmlp_row_range clmlp_get_plan_row_range(const clmlp_profile *profile, clmlp_route route,
                                         size_t row_count);

#endif
