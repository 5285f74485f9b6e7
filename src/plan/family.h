/* The interface between the planner and a kernel family. The planner knows no kernel. */
#ifndef CLMLP_PLAN_FAMILY_H
#define CLMLP_PLAN_FAMILY_H

#include "base/text.h"
#include "plan/profile.h"
#include "plan/stage.h"

enum { CLMLP_MAX_TUNING_CANDIDATES = 8 };

typedef enum clmlp_tuning_parameter_kind {
    PARAMETER_UNCONSTRAINED,
    /* Batches of up to this many rows are planned separately from larger ones. */
    PARAMETER_ROW_THRESHOLD,
    /* Scales the family's estimated cost, so that tuning can overrule the cost model. */
    PARAMETER_COST_SCALE_PERCENT,
    /* These two are clamped to the device's limits, and halved if a built kernel does not fit. */
    PARAMETER_WORK_GROUP_SIZE,
    PARAMETER_LOCAL_BYTES
} clmlp_tuning_parameter_kind;

typedef struct clmlp_tuning_parameter {
    const char *name;
    clmlp_tuning_entry defaults[6];
    size_t candidates[CLMLP_MAX_TUNING_CANDIDATES]; /* for clmlp_net_tune; 0 ends the list */
    clmlp_tuning_parameter_kind kind;
} clmlp_tuning_parameter;

#define COST_SCALE_PERCENT_PARAMETER                                                               \
    {                                                                                              \
        "cost_percent", {{NULL, 100}}, {20, 500}, PARAMETER_COST_SCALE_PERCENT                     \
    }

/* Points `choice` at a parameter's value, or at each of its candidates if the value is 0. */
/* NOLINTBEGIN(bugprone-macro-parentheses): `choice` is a declarator. */
#define FOR_EACH_TUNING_CANDIDATE(choice, parameters, tuning, index)                               \
    for (const size_t *choice = (tuning)[index] ? &(tuning)[index]                                 \
                                                : (parameters)[index].candidates;                  \
         (choice) && *(choice); (choice) = (tuning)[index] ? NULL : (choice) + 1)
/* NOLINTEND(bugprone-macro-parentheses) */

/* What a family is asked to match. */
typedef struct clmlp_stage_request {
    const clmlp_model *model;
    const clmlp_profile *profile;
    clmlp_route route;
    size_t min_row_count;   /* of the batches that the plan is for */
    size_t row_count;       /* the largest, or a typical one if there is no limit */
    size_t weight_bytes;    /* of the whole model */
    const size_t *last_use; /* for each value, its last consumer; op_count for an output */

    const size_t *tuning;       /* the values of the family's parameters */
    const void *model_analysis; /* from the family's analyze_model, or NULL */

    size_t first_op;
    size_t max_end_op;
    size_t first_output_column; /* not 0 only when a stage with a column_count is repeated */
} clmlp_stage_request;

struct clmlp_stage_launch; /* see kernels/common/launch.h */

/* The members from requires_probe on are optional. */
typedef struct clmlp_kernel_family {
    const char *name;
    clmlp_route route;
    const clmlp_tuning_parameter *tuning_parameters;
    size_t tuning_parameter_count;

    bool (*supports_profile)(const clmlp_profile *profile);

    /* Fills the longest stage that the family supports from first_op, or leaves end_op at 0. The
     * caller initialises the stage and destroys it. On a GPU it needs its cost. Returns
     * false when out of memory. */
    bool (*plan_longest_stage)(const clmlp_stage_request *request, clmlp_stage *stage);

    /* Appends OpenCL C that has sizes and scalars but no names or weights, so that stages of one
     * shape share a program. */
    void (*generate_source)(const clmlp_model *model, const clmlp_stage *stage,
                            clmlp_string_builder *source);

    /* Before its first use, a small model must run correctly on this family alone. */
    bool requires_probe;

    /* The kernel's code does not grow with a stage, so STAGE_MAX_OPS does not apply. */
    bool ignores_stage_op_limit;

    /* Loads a library that the family needs. */
    clmlp_status (*load_library)(clmlp_error *err);

    /* Adjusts the default tuning to a model. */
    void (*adapt_tuning)(const clmlp_model *model, const clmlp_profile *profile, size_t *tuning);

    /* Runs once for a model's weights, and once in all for families that share the function.
     * Returns one allocation, or NULL when out of memory. */
    void *(*analyze_model)(const clmlp_model *model, const clmlp_profile *profile,
                           const size_t *tuning);

    /* Enqueues work that must precede the stage's kernel. */
    clmlp_status (*enqueue_prologue)(const struct clmlp_stage_launch *launch, size_t row_count,
                                     clmlp_error *err);
    /* Returns the time of that work on a GPU. */
    double (*estimate_prologue_cycles)(const clmlp_stage_request *request, const clmlp_stage *stage,
                                       size_t row_count);
    /* Compiles, allocates and verifies what the prologue needs for a range of row counts. */
    clmlp_status (*prepare_prologue)(const struct clmlp_stage_launch *launch, size_t min_row_count,
                                     size_t max_row_count, clmlp_error *err);
    /* Frees what the prologue left in the launch's family_state, which is not NULL. */
    void (*destroy_state)(void *state);
} clmlp_kernel_family;

/* Whether a stage keeps to the limits that every family shares. */
static inline bool clmlp_stage_is_within_limits(const clmlp_stage_request *request,
                                                const clmlp_stage *stage)
{
    const clmlp_device_caps *caps = &request->profile->caps;
    size_t element_size = clmlp_get_type_size(request->model->precision);
    size_t element_count = clmlp_max(stage->weight_count,
                                     clmlp_stage_count_large_table_elements(stage, request->model));
    return stage->binding_count <= STAGE_MAX_BINDINGS &&
           (!caps->max_loop_iterations ||
            stage->loop_iteration_count <= caps->max_loop_iterations) &&
           clmlp_multiply_saturating(element_count, element_size) <= caps->max_buffer_bytes;
}

#endif
