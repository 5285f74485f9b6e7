#include "passes/rounding_error.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

/* Twice the error is four times the variance. */
#define MAX_VARIANCE_RATIO 4
/* A weight that is a sum of unrelated terms stays within 6.3 standard deviations of 0. */
#define MAX_COLUMN_VARIANCE_RATIO 40
/* A batch norm after a ReLU has offsets of about 0.7. */
#define MAX_RELU_OFFSET_RMS 1.5

enum {
    /* About one layer of random weights in 2^10 has a short pair. */
    SHORT_SIGNIFICAND_MARGIN_BITS = 13,
    MAX_QUADRATIC_FORM_WIDTH = 64
};

/* Counts them in the float32 significand of a nonzero `value`. Returns 0 if it needs more bits. */
static int count_trailing_zeros(double value)
{
    float rounded = (float)value;
    uint32_t bits;
    memcpy(&bits, &rounded, sizeof bits);
    int count = 0;
    while (rounded == value && count < FLT_MANT_DIG - 1 && !(bits >> count & 1))
        count++;
    return count;
}

/* Returns true if two consecutive weights have more trailing zeros than any of pair_count random
 * pairs would. `previous` is 0 if there is only one weight. */
static bool have_many_trailing_zero_bits(double previous, double weight, size_t pair_count)
{
    int excess_bits = (previous != 0 ? count_trailing_zeros(previous) : 0) +
                      count_trailing_zeros(weight) - SHORT_SIGNIFICAND_MARGIN_BITS;
    return excess_bits >= 0 && (uint64_t)pair_count >> excess_bits <= 1;
}

static size_t count_nonzeros(const double *values, size_t count)
{
    size_t nonzero_count = 0;
    for (size_t i = 0; i < count; i++)
        nonzero_count += values[i] != 0;
    return nonzero_count;
}

/* On average, a term is rounded in half of the partial sums. */
static double estimate_term_variance(size_t term_count)
{
    return (double)(term_count + 1) / 2;
}

static bool allocate_error_variances(clmlp_affine *map)
{
    map->error_variances = clmlp_allocate_zeroed(
        map->output_width * clmlp_affine_get_row_length(map), sizeof *map->error_variances);
    return map->error_variances != NULL;
}

static bool is_layer_with_relu(const clmlp_model *model, const clmlp_op *op)
{
    return (clmlp_is_map(op, FN_RELU) || clmlp_is_map(op, FN_LEAKY_RELU)) &&
           clmlp_is_op_result(op->operands[0]) &&
           model->ops[op->operands[0].index].kind == OP_DENSE;
}

bool clmlp_estimate_error_variances(const clmlp_model *model, const clmlp_op *op, clmlp_affine *map)
{
    if (!allocate_error_variances(map))
        return false;
    map->has_relu_input = is_layer_with_relu(model, &model->ops[map->input_op_index]);
    /* A quotient is exact for multiples of the divisor, which Floor and comparisons rely on. */
    if (clmlp_is_map(op, FN_DIV))
        return true;
    size_t row_length = clmlp_affine_get_row_length(map);
    size_t nonzero_count = count_nonzeros(map->weights, map->output_width * row_length);
    size_t previous_weight_index = SIZE_MAX;
    for (size_t start = 0; start < map->output_width * row_length; start += row_length) {
        double variance = estimate_term_variance(count_nonzeros(map->weights + start, row_length));
        for (size_t i = start; i < start + row_length; i++) {
            if (map->weights[i] == 0)
                continue;
            bool has_previous = previous_weight_index != SIZE_MAX;
            if (!have_many_trailing_zero_bits(has_previous ? map->weights[previous_weight_index]
                                                           : 0,
                                              map->weights[i], nonzero_count))
                map->error_variances[i] = (float)variance;
            else if (has_previous)
                map->error_variances[previous_weight_index] = 0;
            previous_weight_index = i;
        }
    }
    return true;
}

typedef struct row_summary {
    size_t term_count; /* of nonzero weights and the bias */
    bool has_exact_weights;
} row_summary;

static row_summary summarise_row(const clmlp_affine *map, size_t row)
{
    size_t row_length = clmlp_affine_get_row_length(map);
    row_summary summary = {map->bias[row] != 0};
    for (size_t i = row * row_length; i < (row + 1) * row_length; i++) {
        summary.term_count += map->weights[i] != 0;
        summary.has_exact_weights |= map->weights[i] != 0 && map->error_variances[i] == 0;
    }
    return summary;
}

/* One row of a merge. Variances are for an input of 1, and are indexed like the merged row. */
typedef struct merged_row {
    const clmlp_affine *first;
    const clmlp_affine *second;
    row_summary *first_map_row_summaries;
    bool has_negligible_input_offsets; /* of `first` */
    size_t row_index;
    size_t length;
    const double *weights;
    double bias;
    bool has_short_significands;
    double term_variance;       /* of the merged row, relative to the square of a term */
    double *unmerged_variances; /* of the roundings that no other input can cancel */
    double *exact_term_squares; /* of the terms that the original operations do not round */
    double *quadratic_form;     /* [length + 1][length + 1], over the inputs and a constant 1 */
} merged_row;

/* What one output of `first` contributes to a merged row. */
typedef struct intermediate_term {
    double weight; /* in `second` */
    double weight_variance;
    const double *row;
    const float *row_variances;
    size_t merged_column_offset; /* of `row`, in the merged row */
    size_t row_length;
    double bias;
    row_summary summary;
} intermediate_term;

static intermediate_term get_intermediate_term(const merged_row *r, size_t column)
{
    size_t weight_index = r->row_index * clmlp_affine_get_row_length(r->second) + column;
    size_t k = r->second->is_diagonal ? r->row_index : column;
    size_t row_length = clmlp_affine_get_row_length(r->first);
    return (intermediate_term){r->second->weights[weight_index],
                               r->second->error_variances[weight_index],
                               r->first->weights + k * row_length,
                               r->first->error_variances + k * row_length,
                               r->first->is_diagonal ? column : 0,
                               row_length,
                               r->first->bias[k],
                               r->first_map_row_summaries[k]};
}

static void compute_row_variances(merged_row *r)
{
    bool is_representable = true;
    r->has_short_significands = true;
    for (size_t i = 0; i <= r->length; i++) {
        double weight = i < r->length ? r->weights[i] : r->bias;
        is_representable &= (float)weight == weight;
        r->has_short_significands =
            r->has_short_significands && count_trailing_zeros(weight) >= FLT_MANT_DIG / 2;
    }
    size_t weight_count = count_nonzeros(r->weights, r->length);
    r->term_variance = estimate_term_variance(weight_count) + !is_representable;

    memset(r->unmerged_variances, 0, r->length * sizeof *r->unmerged_variances);
    memset(r->exact_term_squares, 0, r->length * sizeof *r->exact_term_squares);
    for (size_t column = 0; column < clmlp_affine_get_row_length(r->second); column++) {
        intermediate_term intermediate = get_intermediate_term(r, column);
        /* `second` rounds at the magnitude of an input only if nothing can cancel that input. */
        double added_variance =
            intermediate.summary.term_count == 1 || r->has_negligible_input_offsets
                ? intermediate.weight_variance
                : 0;
        /* If the terms have one sign, a longer sum also has larger partial sums. */
        double length_ratio =
            fmin((double)(intermediate.summary.term_count - (intermediate.bias != 0)) /
                     (double)weight_count,
                 1);
        double *restrict unmerged_variances =
            r->unmerged_variances + intermediate.merged_column_offset;
        for (size_t i = 0; i < intermediate.row_length; i++) {
            double square = (intermediate.weight * intermediate.row[i]) *
                            (intermediate.weight * intermediate.row[i]);
            unmerged_variances[i] +=
                square * (intermediate.row_variances[i] * length_ratio + added_variance);
        }
        for (size_t i = 0; intermediate.summary.has_exact_weights && added_variance == 0 &&
                           i < intermediate.row_length;
             i++)
            if (intermediate.row_variances[i] == 0)
                r->exact_term_squares[intermediate.merged_column_offset + i] +=
                    pow(intermediate.weight * intermediate.row[i], 2);
    }
}

/* Returns true if the original operations round each input as much as the merged row does. The bias
 * needs no check, because the terms and the result bound its magnitude. */
static bool is_error_bounded_per_column(const merged_row *r)
{
    double excess_variance_ratio_sum = 0;
    for (size_t i = 0; i < r->length; i++) {
        if (r->weights[i] == 0)
            continue;
        double scale = r->term_variance / r->unmerged_variances[i];
        double ratio = r->weights[i] * r->weights[i] * scale;
        if (!(ratio <= MAX_COLUMN_VARIANCE_RATIO &&
              r->exact_term_squares[i] * scale <= MAX_VARIANCE_RATIO))
            return false;
        excess_variance_ratio_sum += ratio - MAX_VARIANCE_RATIO;
    }
    return excess_variance_ratio_sum <= 0;
}

/* Returns true if the merged row repeats the arithmetic of a row of `first`, except for its sign
 * and an exact bias. */
static bool repeats_original_row(const merged_row *r)
{
    size_t bias_term_count = r->second->bias[r->row_index] != 0;
    bool is_repeated = false;
    for (size_t column = 0; column < clmlp_affine_get_row_length(r->second); column++) {
        intermediate_term intermediate = get_intermediate_term(r, column);
        bias_term_count += intermediate.weight != 0 && intermediate.bias != 0;
        for (int sign = -1;
             sign <= 1 && fabs(intermediate.weight) >= 1 && intermediate.row_length == r->length;
             sign += 2) {
            size_t i = 0;
            while (i < r->length && r->weights[i] == sign * intermediate.row[i])
                i++;
            is_repeated |= i == r->length;
        }
    }
    return is_repeated && bias_term_count <= 1 && (float)r->bias == r->bias;
}

/* Adds the square of the linear form with coefficients `v` to the lower triangle of `matrix`. */
static void add_outer_product(double *matrix, const double *v, size_t size)
{
    for (size_t i = 0; i < size; i++)
        for (size_t k = 0; v[i] != 0 && k <= i; k++)
            matrix[i * size + k] += v[i] * v[k];
}

/* Performs Gaussian elimination in place, on the lower triangle. */
static bool is_positive_semidefinite(double *matrix, size_t size)
{
    for (size_t p = 0; p < size; p++) {
        double pivot = matrix[p * size + p];
        if (!(pivot >= 0 && pivot < INFINITY))
            return false;
        for (size_t i = p + 1; i < size; i++)
            for (size_t k = p + 1; matrix[i * size + p] != 0 && k <= i; k++)
                matrix[i * size + k] -= matrix[i * size + p] / pivot * matrix[k * size + p];
    }
    return true;
}

/* The original operations also round each intermediate value and the partial sums of `second`, in
 * which inputs can cancel. Both variances are quadratic forms in the inputs, so the bound holds for
 * every input if their difference is positive semidefinite. */
static bool is_error_bounded_by_quadratic_form(const merged_row *r)
{
    size_t size = r->length + 1;
    double *form = memset(r->quadratic_form, 0, size * size * sizeof *form);
    double partial_sum[MAX_QUADRATIC_FORM_WIDTH + 1] = {0};
    bool is_sum_rounded = false;
    for (size_t column = 0; column < clmlp_affine_get_row_length(r->second); column++) {
        intermediate_term intermediate = get_intermediate_term(r, column);
        double term[MAX_QUADRATIC_FORM_WIDTH + 1] = {0};
        for (size_t i = 0; i < intermediate.row_length; i++)
            term[intermediate.merged_column_offset + i] = intermediate.weight * intermediate.row[i];
        term[r->length] = intermediate.weight * intermediate.bias;
        for (size_t i = 0; i < size; i++)
            partial_sum[i] += term[i];
        if (is_sum_rounded && intermediate.weight != 0)
            add_outer_product(form, partial_sum, size);
        /* For inputs that make a sum of short terms exact, a short merged row is exact too. */
        if (intermediate.weight_variance > 0 ||
            (intermediate.weight != 0 && r->has_short_significands &&
             intermediate.summary.term_count > 1)) {
            add_outer_product(form, term, size);
            is_sum_rounded = true;
        }
    }
    partial_sum[r->length] += r->second->bias[r->row_index];
    if (is_sum_rounded && r->second->bias[r->row_index] != 0)
        add_outer_product(form, partial_sum, size);
    for (size_t i = 0; i < r->length; i++)
        form[i * size + i] += r->unmerged_variances[i] -
                              r->weights[i] * r->weights[i] * r->term_variance / MAX_VARIANCE_RATIO;
    /* Unlike a term, the bias is not a rounded product. */
    form[size * size - 1] -= r->bias * r->bias * (r->term_variance - 1) / MAX_VARIANCE_RATIO;
    return is_positive_semidefinite(form, size);
}

/* If the row is accurate, also writes its error_variances. */
static bool check_row_accuracy(merged_row *r, double *multiply_add_budget, float *error_variances)
{
    compute_row_variances(r);
    double min_variance = 0;
    if (!is_error_bounded_per_column(r) && !repeats_original_row(r)) {
        double multiply_add_count = pow((double)r->length + 1, 2) *
                                    (double)(clmlp_affine_get_row_length(r->second) + r->length);
        if (r->length > MAX_QUADRATIC_FORM_WIDTH || multiply_add_count > *multiply_add_budget)
            return false;
        *multiply_add_budget -= multiply_add_count;
        if (!is_error_bounded_by_quadratic_form(r))
            return false;
        min_variance = r->has_short_significands ? 0 : r->term_variance / MAX_VARIANCE_RATIO;
    }
    for (size_t i = 0; i < r->length; i++)
        if (r->weights[i] != 0)
            error_variances[i] = (float)fmin(
                fmax(r->unmerged_variances[i] / (r->weights[i] * r->weights[i]), min_variance),
                FLT_MAX);
    return true;
}

/* The units of a ReLU layer are never all at their means, so the small offsets of a batch norm
 * after it cannot cancel them all. */
static bool has_negligible_offsets(const clmlp_affine *first, const clmlp_affine *second)
{
    double sum = 0;
    for (size_t k = 0; k < first->output_width; k++)
        sum += pow(first->bias[k] * (second->is_diagonal ? second->weights[k] : 1), 2);
    return first->has_relu_input && first->is_diagonal &&
           sqrt(sum / (double)first->output_width) <= MAX_RELU_OFFSET_RMS;
}

bool clmlp_check_merge_accuracy(const clmlp_affine *first, const clmlp_affine *second,
                                clmlp_affine *composed, double *multiply_add_budget,
                                bool *is_accurate)
{
    size_t length = clmlp_affine_get_row_length(composed);
    size_t form_size = clmlp_min(length, MAX_QUADRATIC_FORM_WIDTH) + 1;
    merged_row r = {first,
                    second,
                    clmlp_allocate_zeroed(first->output_width, sizeof *r.first_map_row_summaries),
                    has_negligible_offsets(first, second),
                    .length = length,
                    .unmerged_variances = clmlp_allocate_zeroed(length, sizeof(double)),
                    .exact_term_squares = clmlp_allocate_zeroed(length, sizeof(double)),
                    .quadratic_form = clmlp_allocate_zeroed(form_size * form_size, sizeof(double))};
    bool allocated = r.first_map_row_summaries && r.unmerged_variances && r.exact_term_squares &&
                     r.quadratic_form && allocate_error_variances(composed);
    composed->has_relu_input = first->has_relu_input;
    for (size_t k = 0; allocated && k < first->output_width; k++)
        r.first_map_row_summaries[k] = summarise_row(first, k);
    for (*is_accurate = allocated; *is_accurate && r.row_index < composed->output_width;
         r.row_index++) {
        r.weights = composed->weights + r.row_index * length;
        r.bias = composed->bias[r.row_index];
        *is_accurate = check_row_accuracy(&r, multiply_add_budget,
                                          composed->error_variances + r.row_index * length);
    }
    free(r.first_map_row_summaries);
    free(r.unmerged_variances);
    free(r.exact_term_squares);
    free(r.quadratic_form);
    return allocated;
}
