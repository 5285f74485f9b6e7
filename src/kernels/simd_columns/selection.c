#include "kernels/simd_columns/selection.h"

#include <math.h>

/* With fewer accumulators, a single row is bound by their latency. */
enum { MIN_SPARSE_OUTPUT_VECTORS = 6, MIN_SPARSE_INPUTS = 16 };

/* Above this, the plan for few rows has not been measured to win. */
enum { SMALL_BATCH_ROW_LIMIT = 64, LARGE_LAYER_ROW_LIMIT = 128 };

/* Vectors in a tile with rows in lanes. */
enum { TILE_ROW_VECTOR_COUNT = 2 };

#define REQUIRED_SPEEDUP 1.05
#define DOMINANT_WEIGHT_FRACTION 0.8
/* The cost of a multiply-add in the plan for few rows, relative to that for many. */
#define SMALL_BATCH_OVERHEAD 1.35
#define LARGE_LAYER_OVERHEAD 1.15

/* 0 times infinity is NaN, which must not be skipped. */
static bool has_finite_weights(const clmlp_model *model, const clmlp_op *op)
{
    const clmlp_tensor *weights = model->parameters[op->operands[1].index].tensor;
    bool is_finite = true;
    if (weights->type == CLMLP_FLOAT32) {
        for (size_t i = 0; i < weights->count; i++)
            is_finite &= isfinite(((const float *)weights->data)[i]) != 0;
        return is_finite;
    }
    for (size_t i = 0; i < weights->count; i++) {
        double weight = clmlp_tensor_get(weights, i);
        is_finite &= isfinite(model->precision == CLMLP_FLOAT32 ? (float)weight : weight) != 0;
    }
    return is_finite;
}

static bool is_sparse_layer_candidate(const clmlp_model *model, const clmlp_op *op,
                                      size_t lane_count)
{
    return op->kind == OP_DENSE && clmlp_is_relu_masked(model, op->operands[0].index) &&
           clmlp_divide_up(op->width, lane_count) >= MIN_SPARSE_OUTPUT_VECTORS &&
           clmlp_op_get_input_width(model, op) >= MIN_SPARSE_INPUTS;
}

static size_t count_lanes(const clmlp_model *model, const clmlp_profile *profile)
{
    return profile->vector_bytes / clmlp_get_type_size(model->precision);
}

/* Returns the work with columns in lanes over that with rows in lanes. is_sparse may be NULL. */
static double estimate_columns_to_rows_cost_ratio(const clmlp_model *model, size_t lane_count,
                                                  size_t sparse_cost_percent, const bool *is_sparse)
{
    double rows_in_lanes_cost = 1;
    double columns_in_lanes_cost = 1;
    for (size_t i = model->input_count; i < model->op_count; i++) {
        const clmlp_op *op = &model->ops[i];
        size_t padded_width = clmlp_round_up(op->width, lane_count);
        double fmas_per_column =
            op->kind == OP_DENSE ? (double)clmlp_op_get_input_width(model, op) : 2;
        rows_in_lanes_cost += fmas_per_column * (double)op->width;
        /* The other operations move elements between lanes, one at a time. */
        if (op->kind != OP_DENSE && op->kind != OP_MAP)
            padded_width *= 2 * lane_count;
        bool skips_zeros =
            is_sparse ? is_sparse[i] : is_sparse_layer_candidate(model, op, lane_count);
        columns_in_lanes_cost += fmas_per_column * (double)padded_width *
                                 (skips_zeros ? (double)sparse_cost_percent / 100 : 1);
    }
    return columns_in_lanes_cost / rows_in_lanes_cost;
}

clmlp_sparsity_analysis *clmlp_analyze_sparsity(const clmlp_model *model,
                                                const clmlp_profile *profile,
                                                size_t sparse_cost_percent)
{
    size_t lane_count = count_lanes(model, profile);
    clmlp_sparsity_analysis *a =
        clmlp_allocate_zeroed(1, sizeof *a + model->op_count * sizeof *a->is_sparse);
    if (!a)
        return NULL;
    for (size_t i = model->input_count; i < model->op_count; i++)
        a->is_sparse[i] = is_sparse_layer_candidate(model, &model->ops[i], lane_count) &&
                          has_finite_weights(model, &model->ops[i]);
    a->prefers_columns_in_lanes =
        estimate_columns_to_rows_cost_ratio(model, lane_count, sparse_cost_percent, a->is_sparse) *
            REQUIRED_SPEEDUP <
        1;
    return a;
}

static bool is_dominated_by_large_layers(const clmlp_model *model,
                                         size_t large_layer_threshold_bytes)
{
    double total_bytes = 0;
    double large_bytes = 0;
    for (size_t i = model->input_count; i < model->op_count; i++) {
        size_t bytes = clmlp_op_count_weight_bytes(model, &model->ops[i]);
        total_bytes += (double)bytes;
        large_bytes += bytes > large_layer_threshold_bytes ? (double)bytes : 0;
    }
    return large_bytes > DOMINANT_WEIGHT_FRACTION * total_bytes;
}

size_t clmlp_choose_simd_columns_row_limit(const clmlp_model *model, const clmlp_profile *profile,
                                           size_t sparse_cost_percent,
                                           size_t large_layer_threshold_bytes,
                                           size_t default_row_limit)
{
    size_t lane_count = count_lanes(model, profile);
    double cost = estimate_columns_to_rows_cost_ratio(model, lane_count, sparse_cost_percent, NULL);
    if (cost * REQUIRED_SPEEDUP < 1)
        return default_row_limit;
    /* With rows in lanes, the last tile on each compute unit is half empty on average. */
    double padding_row_count =
        (double)(lane_count * TILE_ROW_VECTOR_COUNT * profile->caps.compute_unit_count) / 2;
    bool is_large = is_dominated_by_large_layers(model, large_layer_threshold_bytes);
    double overhead = fmax(cost, 1) * (is_large ? LARGE_LAYER_OVERHEAD : SMALL_BATCH_OVERHEAD) - 1;
    return clmlp_max(default_row_limit,
                     clmlp_min((size_t)(padding_row_count / overhead),
                               is_large ? LARGE_LAYER_ROW_LIMIT : SMALL_BATCH_ROW_LIMIT));
}
