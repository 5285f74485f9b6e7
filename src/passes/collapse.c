/* Merges chains of affine operations: W' = W2 W1 and b' = W2 b1 + b2, rounded once at the end. */
#include "passes/affine.h"
#include "passes/passes.h"
#include "passes/rewrite.h"
#include "passes/rounding_error.h"

#include <float.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

/* A weight may grow to this magnitude. Its products then overflow only for inputs above 1e36. */
#define MAX_MERGED_WEIGHT_MAGNITUDE 0x1p8
/* A merged layer may have this many weights, or as many as it replaces. */
#define MAX_MERGED_WEIGHT_COUNT 0x1p28

typedef enum merge_rejection_reason {
    MERGE_ACCEPTED,
    MERGE_REJECTED_MORE_FLOPS,
    MERGE_REJECTED_LESS_ACCURATE,
    MERGE_REJECTED_TOO_LARGE,
    MERGE_REASON_COUNT
} merge_rejection_reason;

typedef struct affine_chain {
    clmlp_affine map; /* of the chain that ends at this operation */
    bool is_merged;
    const char *name;
    merge_rejection_reason rejection_reason; /* for merging the producer of map.input_op_index */
} affine_chain;

typedef struct collapse_state {
    const clmlp_model *model;
    const clmlp_collapse_options *options;
    double multiply_add_budget;
    uint32_t *use_counts;
    affine_chain *chains;
} collapse_state;

static double count_weights(const clmlp_affine *map)
{
    return (double)map->output_width * (double)clmlp_affine_get_row_length(map);
}

/* Of the nonzero values. The maximum is infinite if there is a NaN. */
typedef struct magnitude_range {
    double min;
    double max;
} magnitude_range;

static magnitude_range compute_magnitude_range(const double *values, size_t count)
{
    magnitude_range range = {INFINITY, 0};
    for (size_t i = 0; i < count; i++) {
        double magnitude = isnan(values[i]) ? INFINITY : fabs(values[i]);
        range.min = magnitude != 0 && magnitude < range.min ? magnitude : range.min;
        range.max = magnitude > range.max ? magnitude : range.max;
    }
    return range;
}

static magnitude_range compute_weight_range(const clmlp_affine *map)
{
    return compute_magnitude_range(map->weights, (size_t)count_weights(map));
}

static bool load_chain_weights(collapse_state *c, size_t index)
{
    const clmlp_op *op = &c->model->ops[index];
    clmlp_affine *map = &c->chains[index].map;
    return map->weights ||
           (clmlp_affine_load_weights(c->model, op, map) &&
            (c->options->allow_lossy || clmlp_estimate_error_variances(c->model, op, map)));
}

/* Returns false if the merged weights or their products overflow or underflow. */
static bool are_merged_weights_in_range(const collapse_state *c, const clmlp_affine *first,
                                        const clmlp_affine *second, const clmlp_affine *composed)
{
    bool is_float32 = c->model->precision == CLMLP_FLOAT32;
    double min_normal = is_float32 ? FLT_MIN : DBL_MIN;
    double min_full_precision_magnitude = min_normal / (is_float32 ? FLT_EPSILON : DBL_EPSILON);
    magnitude_range range = compute_weight_range(composed);
    if (fmax(range.max, compute_magnitude_range(composed->bias, composed->output_width).max) >
            (is_float32 ? FLT_MAX : DBL_MAX) ||
        (range.max != 0 && range.max < min_full_precision_magnitude))
        return false;
    if (c->options->allow_lossy)
        return true;
    magnitude_range first_range = compute_weight_range(first);
    /* Weight decay leaves weights that are negligible before the merge too. */
    bool has_new_denormals = range.min < min_normal &&
                             first_range.min >= min_full_precision_magnitude &&
                             compute_weight_range(second).min >= min_full_precision_magnitude;
    return !has_new_denormals && range.max <= fmax(first_range.max, MAX_MERGED_WEIGHT_MAGNITUDE);
}

static merge_rejection_reason check_merge_cost(collapse_state *c, const clmlp_affine *first,
                                               const clmlp_affine *second)
{
    double separate_weight_count = count_weights(first) + count_weights(second);
    double multiply_add_count = separate_weight_count;
    if (!first->is_diagonal && !second->is_diagonal) {
        double merged_weight_count = (double)first->input_width * (double)second->output_width;
        if (merged_weight_count >= separate_weight_count && c->options->only_cheaper)
            return MERGE_REJECTED_MORE_FLOPS;
        if (merged_weight_count > fmax(separate_weight_count, MAX_MERGED_WEIGHT_COUNT))
            return MERGE_REJECTED_TOO_LARGE;
        multiply_add_count = merged_weight_count * (double)first->output_width;
    }
    if (multiply_add_count > c->multiply_add_budget)
        return MERGE_REJECTED_TOO_LARGE;
    c->multiply_add_budget -= multiply_add_count;
    return MERGE_ACCEPTED;
}

/* Merges the producer's chain into the chain that ends at `index`, or sets its rejection_reason.
 * Returns false when out of memory. */
static bool try_merge_producer(collapse_state *c, size_t index)
{
    affine_chain *second = &c->chains[index];
    affine_chain *first = &c->chains[second->map.input_op_index];
    second->rejection_reason = check_merge_cost(c, &first->map, &second->map);
    if (second->rejection_reason != MERGE_ACCEPTED)
        return true;
    clmlp_affine composed = {0};
    bool allocations_succeeded = load_chain_weights(c, second->map.input_op_index) &&
                                 load_chain_weights(c, index) &&
                                 clmlp_affine_compose(&first->map, &second->map, &composed);
    bool is_accepted = allocations_succeeded &&
                       are_merged_weights_in_range(c, &first->map, &second->map, &composed);
    if (is_accepted && !c->options->allow_lossy)
        allocations_succeeded = clmlp_check_merge_accuracy(&first->map, &second->map, &composed,
                                                           &c->multiply_add_budget, &is_accepted);
    if (!is_accepted) {
        clmlp_affine_free(&composed);
        second->rejection_reason = MERGE_REJECTED_LESS_ACCURATE;
        return allocations_succeeded;
    }
    clmlp_affine_free(&first->map);
    clmlp_affine_free(&second->map);
    *second = (affine_chain){composed, true, second->name ? second->name : first->name};
    *first = (affine_chain){0};
    return true;
}

static bool merge_chains(collapse_state *c)
{
    for (size_t i = 0; i < c->model->op_count; i++) {
        const clmlp_op *op = &c->model->ops[i];
        affine_chain *chain = &c->chains[i];
        if (c->use_counts[i])
            *chain = (affine_chain){clmlp_affine_match_op(c->model, op), false, op->name};
        /* A value with another use cannot be eliminated. */
        while (chain->rejection_reason == MERGE_ACCEPTED && chain->map.output_width &&
               c->chains[chain->map.input_op_index].map.output_width &&
               c->use_counts[chain->map.input_op_index] == 1)
            if (!try_merge_producer(c, i))
                return false;
    }
    return true;
}

static clmlp_operand add_parameter(clmlp_builder *b, const char *name, const char *suffix,
                                   const double *values, size_t count)
{
    char parameter_name[256];
    snprintf(parameter_name, sizeof parameter_name, "%.200s.%s", name ? name : "merged", suffix);
    clmlp_tensor *tensor = clmlp_tensor_create(b->model->precision, count);
    for (size_t i = 0; tensor && i < count; i++)
        clmlp_tensor_set(tensor, i, values[i]);
    return clmlp_build_parameter(b, parameter_name, tensor);
}

static clmlp_operand build_merged_chain(clmlp_rewriter *r, size_t index)
{
    const affine_chain *chain = &((collapse_state *)r->context)->chains[index];
    const clmlp_affine *map = &chain->map;
    if (!chain->is_merged)
        return CLMLP_NO_OPERAND;
    clmlp_builder *b = &r->b;
    clmlp_operand x = r->mapped_op_results[map->input_op_index];
    clmlp_operand weights =
        add_parameter(b, chain->name, "weight", map->weights, (size_t)count_weights(map));
    clmlp_operand bias = CLMLP_NO_OPERAND;
    if (compute_magnitude_range(map->bias, map->output_width).max > 0)
        bias = add_parameter(b, chain->name, "bias", map->bias, map->output_width);
    b->composite_op_name = NULL;
    if (map->is_diagonal)
        return BUILD_MAP(b, bias.kind == OPERAND_NONE ? FN_MUL : FN_AFFINE, x, weights, bias);
    return clmlp_build_dense(b, chain->name, x, map->output_width, weights, false, bias);
}

static void add_rejection_notes(const collapse_state *c, clmlp_builder *b)
{
    static const char *const descriptions[MERGE_REASON_COUNT] = {
        [MERGE_REJECTED_MORE_FLOPS] = "add floating-point operations",
        [MERGE_REJECTED_LESS_ACCURATE] = "reduce accuracy",
        [MERGE_REJECTED_TOO_LARGE] = "exceed the size limit"};
    size_t rejection_counts[MERGE_REASON_COUNT] = {0};
    for (size_t i = 0; c->chains && i < c->model->op_count; i++)
        rejection_counts[c->chains[i].rejection_reason]++;
    for (size_t reason = MERGE_REJECTED_MORE_FLOPS; reason < MERGE_REASON_COUNT; reason++) {
        char note[128];
        snprintf(note, sizeof note, "%zu pair%s of affine operations not merged: merging would %s",
                 rejection_counts[reason], rejection_counts[reason] == 1 ? "" : "s",
                 descriptions[reason]);
        if (rejection_counts[reason])
            clmlp_build_add_note(b, note);
    }
}

clmlp_status clmlp_pass_collapse(const clmlp_model *model, const clmlp_collapse_options *options,
                                 double multiply_add_budget, clmlp_model **out, clmlp_error *err)
{
    collapse_state c = {model, options, multiply_add_budget, clmlp_count_op_uses(model),
                        clmlp_allocate_zeroed(model->op_count, sizeof(affine_chain))};
    clmlp_builder b = {.err = err};
    if (c.use_counts && c.chains && merge_chains(&c))
        b.status = clmlp_rewrite_model(model, build_merged_chain, &c, &b.model, err);
    else
        b.status = CLMLP_NO_MEMORY(err, "merging layers");
    add_rejection_notes(&c, &b);
    for (size_t i = 0; c.chains && i < model->op_count; i++)
        clmlp_affine_free(&c.chains[i].map);
    free(c.use_counts);
    free(c.chains);
    return clmlp_build_finish(&b, out);
}

clmlp_status clmlp_model_collapse(const clmlp_model *model, const clmlp_collapse_options *options,
                                  clmlp_model **out, clmlp_error *err)
{
    if (out)
        *out = NULL;
    CLMLP_REQUIRE_NON_NULL(model, err);
    CLMLP_REQUIRE_NON_NULL(out, err);
    clmlp_collapse_options settings;
    CLMLP_TRY(CLMLP_COPY_VERSIONED_OPTIONS(&settings, allow_lossy, options, err));
    return clmlp_pass_collapse(model, &settings, INFINITY, out, err);
}
