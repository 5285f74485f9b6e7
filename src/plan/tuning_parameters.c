#include "plan/tuning_parameters.h"

/* Drivers reserve a little local memory for themselves. */
enum { RESERVED_LOCAL_BYTES = 256 };

/* A GPU has a plan for each power of two of rows, until every core has many tiles. While a core has
 * about one tile of a layer, there is also a plan halfway. */
enum {
    MIN_PLAN_ROWS = 4,
    MAX_PLAN_ROWS_PER_CORE = 512,
    MIN_MIDPOINT_PLAN_ROWS = 48,
    MAX_MIDPOINT_PLAN_ROWS_PER_CORE = 32
};

static clmlp_tuning_parameter_kind get_parameter_kind(const clmlp_profile *profile,
                                                      size_t family_index, size_t parameter_index)
{
    return profile->families[family_index]->tuning_parameters[parameter_index].kind;
}

static size_t clamp_value(const clmlp_profile *profile, clmlp_tuning_parameter_kind kind,
                          size_t value)
{
    size_t local_bytes = profile->caps.local_memory_bytes;
    while (kind == PARAMETER_WORK_GROUP_SIZE && value > 1 &&
           value > profile->caps.max_work_group_size)
        value /= 2;
    if (kind == PARAMETER_LOCAL_BYTES && profile->is_gpu)
        return clmlp_min(value, local_bytes - clmlp_min(local_bytes, RESERVED_LOCAL_BYTES));
    return value;
}

void clmlp_set_tuning_parameter(clmlp_profile *profile, size_t family_index, size_t parameter_index,
                                size_t value)
{
    profile->tuning[family_index][parameter_index] =
        clamp_value(profile, get_parameter_kind(profile, family_index, parameter_index), value);
}

void clmlp_profile_set_families(clmlp_profile *profile, const clmlp_kernel_family *const *families)
{
    profile->families = families;
    for (size_t i = 0; families[i]; i++) {
        profile->is_disabled[i] = !families[i]->supports_profile(profile);
        for (size_t k = 0; k < families[i]->tuning_parameter_count; k++)
            clmlp_set_tuning_parameter(profile, i, k,
                                       clmlp_profile_look_up_tuning_value(
                                           profile, families[i]->tuning_parameters[k].defaults));
    }
}

void clmlp_profile_adapt_to_model(clmlp_profile *profile, const clmlp_model *model)
{
    FOR_EACH_ENABLED_FAMILY (i, profile)
        if (profile->families[i]->adapt_tuning)
            profile->families[i]->adapt_tuning(model, profile, profile->tuning[i]);
}

size_t clmlp_get_tuning_candidates(const clmlp_profile *profile, size_t family_index,
                                   size_t parameter_index, size_t row_count,
                                   size_t candidates[CLMLP_MAX_TUNING_CANDIDATES])
{
    const clmlp_tuning_parameter *p =
        &profile->families[family_index]->tuning_parameters[parameter_index];
    size_t current = profile->tuning[family_index][parameter_index];
    /* A threshold moves just past row_count, so that other batch sizes keep their plan. Its only
     * listed candidate, if any, is the largest value worth trying. */
    if (p->kind == PARAMETER_ROW_THRESHOLD) {
        candidates[0] = row_count <= current ? row_count - 1 : row_count;
        return !p->candidates[0] || row_count <= p->candidates[0];
    }
    size_t count = 0;
    for (const size_t *candidate = p->candidates; *candidate; candidate++)
        if (*candidate != current && *candidate == clamp_value(profile, p->kind, *candidate))
            candidates[count++] = *candidate;
    return count;
}

bool clmlp_is_tuning_candidate(const clmlp_profile *profile, size_t family_index,
                               size_t parameter_index, size_t value)
{
    size_t candidates[CLMLP_MAX_TUNING_CANDIDATES];
    bool is_candidate =
        get_parameter_kind(profile, family_index, parameter_index) == PARAMETER_ROW_THRESHOLD ||
        value == profile->tuning[family_index][parameter_index];
    for (size_t i =
             clmlp_get_tuning_candidates(profile, family_index, parameter_index, 1, candidates);
         i-- > 0;)
        is_candidate |= value == candidates[i];
    return is_candidate;
}

bool clmlp_profile_halve_work_group_resources(clmlp_profile *profile, size_t family_index)
{
    size_t *tuning = profile->tuning[family_index];
    size_t count = profile->families[family_index]->tuning_parameter_count;
    bool can_shrink = false;
    for (size_t k = 0; k < count; k++)
        can_shrink |= get_parameter_kind(profile, family_index, k) == PARAMETER_WORK_GROUP_SIZE &&
                      tuning[k] > 1;
    for (size_t k = 0; can_shrink && k < count; k++)
        if (get_parameter_kind(profile, family_index, k) >= PARAMETER_WORK_GROUP_SIZE)
            tuning[k] /= 2;
    return can_shrink;
}

double clmlp_get_cost_factor(const clmlp_profile *profile, size_t family_index)
{
    for (size_t k = 0; k < profile->families[family_index]->tuning_parameter_count; k++)
        if (get_parameter_kind(profile, family_index, k) == PARAMETER_COST_SCALE_PERCENT)
            return (double)profile->tuning[family_index][k] / 100;
    return 1;
}

static void split_range(clmlp_row_range *range, size_t threshold, size_t row_count)
{
    if (threshold < row_count)
        range->min = clmlp_max(range->min, threshold + 1);
    else
        range->max = clmlp_min(range->max, threshold);
}

clmlp_row_range clmlp_get_plan_row_range(const clmlp_profile *profile, clmlp_route route,
                                         size_t row_count)
{
    clmlp_row_range range = {1, SIZE_MAX};
    for (size_t threshold = MIN_PLAN_ROWS;
         threshold <= profile->rates.core_count * MAX_PLAN_ROWS_PER_CORE; threshold *= 2)
        split_range(&range, threshold, row_count);
    for (size_t threshold = MIN_MIDPOINT_PLAN_ROWS;
         threshold <= profile->rates.core_count * MAX_MIDPOINT_PLAN_ROWS_PER_CORE; threshold *= 2)
        split_range(&range, threshold, row_count);
    FOR_EACH_ENABLED_FAMILY (i, profile)
        for (size_t k = 0; k < profile->families[i]->tuning_parameter_count; k++)
            if (route == CLMLP_ROUTE_AUTO &&
                get_parameter_kind(profile, i, k) == PARAMETER_ROW_THRESHOLD)
                split_range(&range, profile->tuning[i][k], row_count);
    return range;
}
