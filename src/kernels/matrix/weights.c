#include "kernels/matrix/weights.h"

#include "base/float16.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { BLOCK_SIZE = MATRIX_BLOCK_WIDTH * MATRIX_BLOCK_WIDTH, INPUT_WIDTH_ALIGNMENT = 32 };

#define FLOAT16_MAX 65504.0F
#define FLOAT16_TRUE_MIN 0x1p-24F
#define WEIGHT_SCALE 0x1p14F

/* Split operands have an absolute error of 2^-39 of the largest product in their row. That is
 * negligible for every output that has a part in that product, but not for one whose weight on it
 * is tiny or 0, as in a pruned or block-diagonal layer. So the scaled weights may be below
 * NEGLIGIBLE_WEIGHT only as often as by chance, and below SMALL_WEIGHT in few of an input's. */
#define NEGLIGIBLE_WEIGHT 0x1p-24F
#define SMALL_WEIGHT 0x1p-17F
enum { MIN_WEIGHTS_PER_NEGLIGIBLE_WEIGHT = 1 << 14, MIN_WEIGHTS_PER_SMALL_WEIGHT = 8 };

enum {
    EXACT_WEIGHT_SIGNIFICANT_BITS = 10,
    FLOAT16_SIGNIFICANT_BITS = 11,
    MIN_ROUNDED_WEIGHT_COUNT = 1024
};

/* A layer's weights in float32. Axis 0 is the slower one in memory. */
typedef struct weight_matrix {
    const clmlp_tensor *tensor;
    size_t sizes[2];
    size_t input_axis;
    float *scales[2]; /* 0 for an input or an output whose weights are all 0 */
    bool is_finite;
    float max_magnitude;
} weight_matrix;

static float get_weight(const weight_matrix *w, const size_t indices[2])
{
    size_t index = indices[0] * w->sizes[1] + indices[1];
    return w->tensor->type == CLMLP_FLOAT32 ? ((const float *)w->tensor->data)[index]
                                            : (float)clmlp_tensor_get(w->tensor, index);
}

#define FOR_EACH_WEIGHT(indices, w)                                                                \
    for (size_t indices[2] = {0}; (indices)[0] < (w)->sizes[0]; (indices)[0]++)                    \
        for ((indices)[1] = 0; (indices)[1] < (w)->sizes[1]; (indices)[1]++)

static float divide_by_scale(float weight, float scale)
{
    return scale ? weight / scale : 0;
}

static void round_down_to_powers_of_two(float *values, size_t count)
{
    for (size_t i = 0; i < count; i++)
        values[i] = values[i] ? fmaxf(ldexpf(1, ilogbf(values[i])), FLT_MIN) : 0;
}

static weight_matrix make_weight_matrix(const clmlp_model *model, const clmlp_op *op)
{
    weight_matrix w = {model->parameters[op->operands[1].index].tensor,
                       .input_axis = !op->input_major, .is_finite = true};
    w.sizes[w.input_axis] = clmlp_op_get_input_width(model, op);
    w.sizes[!w.input_axis] = op->width;
    return w;
}

/* The caller frees scales[0]. Returns false when out of memory. */
static bool equilibrate_weights(weight_matrix *w, bool is_for_training)
{
    size_t input_axis = w->input_axis;
    if (!(w->scales[0] = clmlp_allocate_zeroed(w->sizes[0] + w->sizes[1], sizeof(float))))
        return false;
    w->scales[1] = w->scales[0] + w->sizes[0];
    float *input_scales = w->scales[input_axis];
    float *output_scales = w->scales[!input_axis];

    FOR_EACH_WEIGHT (i, w) {
        float magnitude = fabsf(get_weight(w, i));
        float *maximum = &input_scales[i[input_axis]];
        w->is_finite &= magnitude <= FLT_MAX;
        *maximum = magnitude > *maximum ? magnitude : *maximum;
    }
    if (!w->is_finite)
        return true;
    for (size_t k = 0; k < w->sizes[input_axis]; k++) {
        w->max_magnitude = fmaxf(w->max_magnitude, input_scales[k]);
        input_scales[k] = is_for_training ? 1 : input_scales[k];
    }
    round_down_to_powers_of_two(input_scales, w->sizes[input_axis]);
    FOR_EACH_WEIGHT (i, w) {
        float magnitude = fabsf(divide_by_scale(get_weight(w, i), input_scales[i[input_axis]]));
        float *maximum = &output_scales[i[!input_axis]];
        *maximum = magnitude > *maximum ? magnitude : *maximum;
    }
    round_down_to_powers_of_two(output_scales, w->sizes[!input_axis]);
    return true;
}

static float get_scaled_weight(const weight_matrix *w, const size_t indices[2])
{
    size_t input_axis = w->input_axis;
    return divide_by_scale(
        divide_by_scale(get_weight(w, indices), w->scales[input_axis][indices[input_axis]]),
        w->scales[!input_axis][indices[!input_axis]]);
}

/* Returns false when out of memory. */
static bool check_dynamic_range(const weight_matrix *w, bool *is_in_range)
{
    size_t input_axis = w->input_axis;
    size_t *small_weight_counts =
        clmlp_allocate_zeroed(w->sizes[input_axis], sizeof *small_weight_counts);
    size_t negligible_count = 0;
    if (!small_weight_counts)
        return false;
    FOR_EACH_WEIGHT (i, w) {
        float magnitude = fabsf(get_scaled_weight(w, i));
        if (magnitude >= SMALL_WEIGHT || !w->scales[input_axis][i[input_axis]])
            continue;
        /* An output's scale is also 0 if all of its scaled weights underflow. */
        if (w->scales[!input_axis][i[!input_axis]] || get_weight(w, i)) {
            small_weight_counts[i[input_axis]]++;
            negligible_count += magnitude < NEGLIGIBLE_WEIGHT;
        }
    }
    *is_in_range = negligible_count <= w->tensor->count / MIN_WEIGHTS_PER_NEGLIGIBLE_WEIGHT;
    for (size_t k = 0; k < w->sizes[input_axis]; k++)
        *is_in_range &=
            small_weight_counts[k] <= w->sizes[!input_axis] / MIN_WEIGHTS_PER_SMALL_WEIGHT;
    free(small_weight_counts);
    return true;
}

static bool fits_significant_bits(float weight, int bit_count)
{
    uint32_t bits;
    memcpy(&bits, &weight, sizeof bits);
    return (bits & ((1U << (FLT_MANT_DIG - bit_count)) - 1)) == 0;
}

/* A large layer whose weights all fit 16-bit types was rounded to one, and is short by chance. */
static bool is_rounded_to_16_bits(const weight_matrix *w)
{
    if (w->tensor->count < MIN_ROUNDED_WEIGHT_COUNT)
        return false;
    FOR_EACH_WEIGHT (i, w)
        if (!fits_significant_bits(get_weight(w, i), FLOAT16_SIGNIFICANT_BITS))
            return false;
    return true;
}

/* In float32, a sum that starts with weights such as (1, -1) is exact for close inputs. Splitting
 * those inputs would round them first. */
static bool has_exact_float32_partial_sum(const weight_matrix *w)
{
    size_t input_axis = w->input_axis;
    int bit_count = clmlp_get_type_size(w->tensor->type) == 2 ? 1 : EXACT_WEIGHT_SIGNIFICANT_BITS;
    for (size_t i[2] = {0}; i[!input_axis] < w->sizes[!input_axis]; i[!input_axis]++) {
        size_t term_count = 0;
        size_t exact_weight_count = 0;
        for (i[input_axis] = 0; i[input_axis] < w->sizes[input_axis] && term_count < 2;
             i[input_axis]++) {
            float weight = get_weight(w, i);
            term_count += weight != 0;
            exact_weight_count += weight != 0 && fits_significant_bits(weight, bit_count);
        }
        if (term_count && exact_weight_count == term_count)
            return !is_rounded_to_16_bits(w);
    }
    return false;
}

void *clmlp_find_matrix_unit_layers(const clmlp_model *model, const clmlp_profile *profile,
                                    const size_t *tuning)
{
    (void)tuning;
    clmlp_arithmetic arithmetic = clmlp_choose_arithmetic(profile);
    bool *is_supported = clmlp_allocate_zeroed(model->op_count, sizeof *is_supported);
    bool allocations_succeeded = is_supported != NULL;
    for (size_t i = 0;
         allocations_succeeded && model->precision == CLMLP_FLOAT32 && i < model->op_count; i++) {
        if (model->ops[i].kind != OP_DENSE)
            continue;
        weight_matrix w = make_weight_matrix(model, &model->ops[i]);
        allocations_succeeded = equilibrate_weights(&w, profile->repacks_weights_on_device);
        is_supported[i] =
            w.is_finite && (arithmetic != ARITHMETIC_FLOAT16 || w.max_magnitude <= FLOAT16_MAX);
        if (allocations_succeeded && is_supported[i] && arithmetic == ARITHMETIC_SPLIT_FLOAT16) {
            allocations_succeeded = check_dynamic_range(&w, &is_supported[i]);
            is_supported[i] &= !has_exact_float32_partial_sum(&w);
        }
        free(w.scales[0]);
    }
    if (allocations_succeeded)
        return is_supported;
    free(is_supported);
    return NULL;
}

bool clmlp_check_stored_row_scales(const clmlp_model *model, const clmlp_op *op, bool *is_accurate)
{
    weight_matrix w = make_weight_matrix(model, op);
    w.input_axis = 1;
    bool allocations_succeeded =
        equilibrate_weights(&w, true) && check_dynamic_range(&w, is_accurate);
    free(w.scales[0]);
    return allocations_succeeded;
}

clmlp_matrix_layout clmlp_get_matrix_layout(const clmlp_model *model,
                                            const clmlp_constant *constant)
{
    const clmlp_op *op = &model->ops[constant->op_index];
    size_t input_width = clmlp_round_up(clmlp_op_get_input_width(model, op), INPUT_WIDTH_ALIGNMENT);
    size_t output_width = clmlp_round_up(op->width, MATRIX_BLOCK_WIDTH);
    size_t bias_offset =
        constant->offset +
        input_width * output_width *
            clmlp_get_operand_element_bytes((clmlp_arithmetic)constant->arithmetic) / sizeof(float);
    return (clmlp_matrix_layout){input_width, output_width, bias_offset, bias_offset + output_width,
                                 bias_offset + 2 * output_width};
}

size_t clmlp_locate_matrix_weight(const clmlp_constant *constant, const clmlp_matrix_layout *layout,
                                  size_t output, size_t input)
{
    clmlp_arithmetic arithmetic = (clmlp_arithmetic)constant->arithmetic;
    const clmlp_matrix_unit *unit =
        clmlp_get_matrix_unit((clmlp_matrix_unit_kind)constant->matrix_unit);
    size_t block_index =
        output / MATRIX_BLOCK_WIDTH * (layout->padded_input_width / MATRIX_BLOCK_WIDTH) +
        input / MATRIX_BLOCK_WIDTH;
    return constant->offset * (arithmetic == ARITHMETIC_FLOAT32 ? 1 : 2) +
           block_index * BLOCK_SIZE * clmlp_count_hi_lo_parts(arithmetic) +
           unit->get_weight_index(output % MATRIX_BLOCK_WIDTH, input % MATRIX_BLOCK_WIDTH);
}

static size_t count_elements(const clmlp_model *model, const clmlp_constant *c)
{
    clmlp_matrix_layout layout = clmlp_get_matrix_layout(model, c);
    return layout.input_scale_offset + layout.padded_input_width - c->offset;
}

/* `index` is the weight's in the first part of its block. */
static void store_weight(void *data, size_t index, clmlp_arithmetic arithmetic,
                         const weight_matrix *w, const size_t indices[2])
{
    if (!clmlp_arithmetic_uses_scaling(arithmetic)) {
        clmlp_element_set(arithmetic == ARITHMETIC_FLOAT16 ? CLMLP_FLOAT16 : CLMLP_FLOAT32, data,
                          index, get_weight(w, indices));
        return;
    }
    /* The first part keeps the sign of any weight, for its product with an infinity. */
    float weight = get_scaled_weight(w, indices) * WEIGHT_SCALE;
    bool underflows = fabsf(weight) < FLOAT16_TRUE_MIN && get_weight(w, indices);
    uint16_t *hi_lo_parts = (uint16_t *)data + index;
    hi_lo_parts[0] = clmlp_convert_to_float16(
        underflows ? copysignf(FLOAT16_TRUE_MIN, get_weight(w, indices)) : weight);
    if (arithmetic == ARITHMETIC_SPLIT_FLOAT16)
        hi_lo_parts[BLOCK_SIZE] =
            clmlp_convert_to_float16(weight - clmlp_convert_from_float16(hi_lo_parts[0]));
}

static bool pack_layer(const clmlp_pack_target *target, const clmlp_constant *c)
{
    const clmlp_op *op = &target->model->ops[c->op_index];
    const clmlp_matrix_unit *unit = clmlp_get_matrix_unit((clmlp_matrix_unit_kind)c->matrix_unit);
    clmlp_arithmetic arithmetic = (clmlp_arithmetic)c->arithmetic;
    clmlp_matrix_layout layout = clmlp_get_matrix_layout(target->model, c);
    /* These weights are not copies of a parameter's, so they have no gather indices. */
    if (target->stores_source_indices)
        return true;
    float *data = target->data;
    weight_matrix w = make_weight_matrix(target->model, op);
    if (!equilibrate_weights(&w, c->is_for_training))
        return false;
    size_t input_axis = w.input_axis;
    size_t indices_within_block[BLOCK_SIZE];
    for (size_t i = 0; i < BLOCK_SIZE; i++)
        indices_within_block[i] =
            unit->get_weight_index(i / MATRIX_BLOCK_WIDTH, i % MATRIX_BLOCK_WIDTH);

    for (size_t j = 0; j < layout.padded_output_width; j += MATRIX_BLOCK_WIDTH) {
        for (size_t k = 0; k < layout.padded_input_width; k += MATRIX_BLOCK_WIDTH) {
            size_t offset = clmlp_locate_matrix_weight(c, &layout, j, k);
            for (size_t i = 0; i < BLOCK_SIZE; i++) {
                size_t input = k + i % MATRIX_BLOCK_WIDTH;
                size_t output = clmlp_min(j + i / MATRIX_BLOCK_WIDTH, op->width - 1);
                const size_t indices[] = {input_axis ? output : input, input_axis ? input : output};
                if (input < w.sizes[input_axis])
                    store_weight(data, offset + indices_within_block[i], arithmetic, &w, indices);
            }
        }
    }
    for (size_t j = 0; j < layout.padded_output_width; j++) {
        size_t column = clmlp_min(j, op->width - 1);
        if (op->operand_count > 2)
            data[layout.bias_offset + j] =
                (float)clmlp_get_constant_element(target->model, op->operands[2], column);
        data[layout.output_scale_offset + j] = w.scales[!input_axis][column];
    }
    memcpy(data + layout.input_scale_offset, w.scales[input_axis],
           w.sizes[input_axis] * sizeof(float));
    free(w.scales[0]);
    return true;
}

static const clmlp_constant_layout matrix_weight_layout = {count_elements, pack_layer};

bool clmlp_is_matrix_constant(const clmlp_constant *constant)
{
    return constant->layout == &matrix_weight_layout;
}

clmlp_constant clmlp_make_matrix_constant(const clmlp_profile *profile, size_t op_index)
{
    return (clmlp_constant){&matrix_weight_layout,
                            op_index,
                            1,
                            .matrix_unit = profile->matrix_unit,
                            .arithmetic = clmlp_choose_arithmetic(profile),
                            .is_for_training = profile->repacks_weights_on_device};
}
