#include "passes/fold_categories.h"

#include "model/lookup.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* Fewer columns are multiplied faster than they are looked up. */
enum { MIN_FOLDED_COLUMNS = 6 };
/* A table may always be this large, or as large as MAX_TABLE_GROWTH times the weights it replaces.
 */
enum { MAX_CACHED_TABLE_ELEMENTS = 1 << 16, MAX_TABLE_GROWTH = 4 };
/* Categories are integers that stay exact in float32 when they are subtracted. */
enum { MAX_CATEGORY = 1 << 22 };

typedef struct column_source {
    size_t op_index;
    size_t column;
} column_source;

/* Adjacent inputs of the layer that are all the columns of one value. */
typedef struct input_range {
    clmlp_rewriter *r;
    const clmlp_op *layer;
    size_t first_input_column;
    const clmlp_op *source_op;
} input_range;

static double get_weight(const input_range *range, size_t column, size_t output)
{
    const clmlp_model *model = range->r->source_model;
    const clmlp_op *layer = range->layer;
    size_t input = range->first_input_column + column;
    return clmlp_tensor_get(model->parameters[layer->operands[1].index].tensor,
                            layer->input_major
                                ? input * layer->width + output
                                : output * clmlp_op_get_input_width(model, layer) + input);
}

/* Returns a zeroed table, or NULL if the range is better left in the layer. */
static clmlp_tensor *create_table(const input_range *range, size_t row_count)
{
    size_t width = range->layer->width;
    if (row_count * width > MAX_CACHED_TABLE_ELEMENTS &&
        row_count > MAX_TABLE_GROWTH * range->source_op->width)
        return NULL;
    for (size_t i = 0; i < range->source_op->width * width; i++)
        if (!isfinite(get_weight(range, i / width, i % width)))
            return NULL;
    clmlp_builder *b = &range->r->b;
    clmlp_tensor *table = clmlp_build_check_allocation(
        b, clmlp_tensor_create(b->model->precision, row_count * width));
    if (table)
        memset(table->data, 0, table->count * clmlp_get_type_size(table->type));
    return table;
}

static clmlp_operand build_precomputed_product_lookup(const input_range *range, clmlp_operand index,
                                                      clmlp_tensor *table, const char *name,
                                                      clmlp_index_check_kind index_check)
{
    clmlp_builder *b = &range->r->b;
    return clmlp_build_lookup(b, name, index, clmlp_build_parameter(b, name, table),
                              range->layer->width, index_check);
}

static clmlp_operand fold_embedding(const input_range *range)
{
    const clmlp_op *op = range->source_op;
    clmlp_lookup_table embedding = clmlp_get_lookup_table(range->r->source_model, op);
    clmlp_tensor *table = clmlp_op_get_input_width(range->r->source_model, op) == 1
                              ? create_table(range, embedding.row_count)
                              : NULL;
    if (!table)
        return CLMLP_NO_OPERAND;
    for (size_t i = 0, width = range->layer->width; i < table->count; i++) {
        double sum = 0;
        for (size_t k = 0; k < op->width; k++)
            sum += clmlp_tensor_get(embedding.tensor, i / width * op->width + k) *
                   get_weight(range, k, i % width);
        clmlp_tensor_set(table, i, sum);
    }
    return build_precomputed_product_lookup(range,
                                            range->r->mapped_op_results[op->operands[0].index],
                                            table, op->name, op->index_check);
}

static bool is_single_column(const clmlp_model *model, clmlp_operand operand)
{
    return clmlp_is_op_result(operand) && model->ops[operand.index].width == 1;
}

/* Returns the operation that compares one column with a list of categories, or NULL. It may be
 * within WHERE(comparison, 1, 0), and within WHERE(x == x, one_hot, x), which passes on a NaN. */
static const clmlp_op *match_one_hot(const clmlp_model *model, const clmlp_op *op,
                                     clmlp_operand *nan_source)
{
    const clmlp_operand *x = op->operands;
    if (clmlp_is_map(op, FN_WHERE) && is_single_column(model, x[0]) && clmlp_is_op_result(x[1]) &&
        is_single_column(model, x[2])) {
        const clmlp_op *condition = &model->ops[x[0].index];
        for (size_t k = 0; k < 2; k++)
            if (!clmlp_is_map(condition, FN_EQUAL) || !clmlp_is_op_result(condition->operands[k]) ||
                condition->operands[k].index != x[2].index)
                return NULL;
        *nan_source = x[2];
        x = (op = &model->ops[x[1].index])->operands;
    }
    if (clmlp_is_map(op, FN_WHERE) && clmlp_is_op_result(x[0]) &&
        clmlp_is_scalar_equal_to(x[1], 1) && clmlp_is_scalar_equal_to(x[2], 0))
        x = (op = &model->ops[x[0].index])->operands;
    return clmlp_is_map(op, FN_EQUAL) && is_single_column(model, x[0]) &&
                   x[1].kind == OPERAND_PARAMETER
               ? op
               : NULL;
}

/* The table has a row for each integer from the least category to the greatest, and then zeros. */
static clmlp_operand fold_one_hot(const input_range *range)
{
    const clmlp_model *model = range->r->source_model;
    clmlp_operand nan_source = CLMLP_NO_OPERAND;
    const clmlp_op *comparison = match_one_hot(model, range->source_op, &nan_source);
    if (!comparison)
        return CLMLP_NO_OPERAND;
    double min_category = INFINITY;
    double max_category = -INFINITY;
    for (size_t k = 0; k < comparison->width; k++) {
        double category = clmlp_get_constant_element(model, comparison->operands[1], k);
        if (!(fabs(category) <= MAX_CATEGORY) || category != rint(category))
            return CLMLP_NO_OPERAND;
        min_category = fmin(min_category, category);
        max_category = fmax(max_category, category);
    }
    clmlp_tensor *table = create_table(range, (size_t)(max_category - min_category) + 2);
    if (!table)
        return CLMLP_NO_OPERAND;
    for (size_t k = 0, width = range->layer->width; k < comparison->width; k++) {
        size_t row =
            (size_t)(clmlp_get_constant_element(model, comparison->operands[1], k) - min_category);
        for (size_t j = 0; j < width; j++)
            clmlp_tensor_set(table, row * width + j,
                             clmlp_tensor_get(table, row * width + j) + get_weight(range, k, j));
    }
    clmlp_builder *b = &range->r->b;
    clmlp_operand x = range->r->mapped_op_results[comparison->operands[0].index];
    clmlp_operand nearest = BUILD_MAP(
        b, FN_MIN, BUILD_MAP(b, FN_MAX, BUILD_MAP(b, FN_ROUND, x), clmlp_make_scalar(min_category)),
        clmlp_make_scalar(max_category));
    clmlp_operand index =
        BUILD_MAP(b, FN_WHERE, BUILD_MAP(b, FN_EQUAL, nearest, x),
                  BUILD_MAP(b, FN_SUB, x, clmlp_make_scalar(min_category)), clmlp_make_scalar(-1));
    if (clmlp_is_op_result(nan_source)) {
        x = range->r->mapped_op_results[nan_source.index];
        index = BUILD_MAP(b, FN_WHERE, BUILD_MAP(b, FN_EQUAL, x, x), index, x);
    }
    return build_precomputed_product_lookup(range, index, table, range->layer->name,
                                            INDEX_CHECK_NONE);
}

/* An encoder that rejects unknown categories adds one column, which is 0 or NaN, to all of its own.
 */
static clmlp_operand fold_input_range(input_range range)
{
    const clmlp_model *model = range.r->source_model;
    const clmlp_operand *x = range.source_op->operands;
    if (range.source_op->kind == OP_LOOKUP)
        return fold_embedding(&range);
    if (!clmlp_is_map(range.source_op, FN_ADD) || !clmlp_is_op_result(x[0]) ||
        !is_single_column(model, x[1]) || model->ops[x[1].index].kind != OP_LOOKUP ||
        model->ops[x[1].index].index_check != INDEX_CHECK_KNOWN_CATEGORY)
        return fold_one_hot(&range);
    range.source_op = &model->ops[x[0].index];
    clmlp_operand products = fold_one_hot(&range);
    return clmlp_is_op_result(products)
               ? BUILD_MAP(&range.r->b, FN_ADD, products, range.r->mapped_op_results[x[1].index])
               : products;
}

static size_t count_consecutive_source_columns(const column_source *sources, size_t count)
{
    size_t length = 0;
    while (length < count && sources[length].op_index == sources->op_index &&
           sources[length].column == length)
        length++;
    return length;
}

/* Builds the layer on the inputs that remain. sources[i] is that of its input input_indices[i]. */
static clmlp_operand build_remaining_layer(clmlp_rewriter *r, const clmlp_op *layer,
                                           const column_source *sources,
                                           const size_t *input_indices, size_t count)
{
    clmlp_builder *b = &r->b;
    clmlp_tensor *weights = clmlp_tensor_create(b->model->precision, count * layer->width);
    clmlp_operand parameter = clmlp_build_parameter(b, layer->name, weights);
    clmlp_operand *values =
        clmlp_build_check_allocation(b, clmlp_allocate_zeroed(count, sizeof *values));
    uint32_t *columns =
        clmlp_build_check_allocation(b, clmlp_allocate_zeroed(count, sizeof *columns));
    /* For each value, the end of its columns in the concatenation, or 0. */
    size_t *end_columns = clmlp_build_check_allocation(
        b, clmlp_allocate_zeroed(r->source_model->op_count, sizeof *end_columns));
    size_t value_count = 0;
    for (size_t i = 0, offset = 0; b->status == CLMLP_OK && i < count; i++) {
        size_t width = r->source_model->ops[sources[i].op_index].width;
        if (!end_columns[sources[i].op_index]) {
            end_columns[sources[i].op_index] = offset += width;
            values[value_count++] = r->mapped_op_results[sources[i].op_index];
        }
        columns[i] = (uint32_t)(end_columns[sources[i].op_index] - width + sources[i].column);
        for (size_t j = 0; j < layer->width; j++)
            clmlp_tensor_set(weights, i * layer->width + j,
                             get_weight(&(input_range){r, layer}, input_indices[i], j));
    }
    clmlp_operand x = clmlp_build_gather(b, values, value_count, columns, count);
    free(values);
    free(columns);
    free(end_columns);
    return clmlp_build_dense(b, layer->name, x, layer->width, parameter, true,
                             layer->operand_count > 2
                                 ? clmlp_rewriter_map_operand(r, layer->operands[2])
                                 : CLMLP_NO_OPERAND);
}

static clmlp_operand fold_inputs(clmlp_rewriter *r, const clmlp_op *layer, column_source *sources,
                                 size_t *input_indices)
{
    clmlp_builder *b = &r->b;
    size_t input_width = clmlp_op_get_input_width(r->source_model, layer);
    for (size_t i = 0; i < input_width; i++) {
        sources[i].column = i;
        sources[i].op_index = clmlp_find_column_source_op(r->source_model, layer->operands[0].index,
                                                          &sources[i].column);
    }
    clmlp_operand sum = CLMLP_NO_OPERAND;
    size_t remaining_count = 0;
    for (size_t i = 0; i < input_width;) {
        const clmlp_op *source = &r->source_model->ops[sources[i].op_index];
        bool covers_all_source_columns =
            source->width >= MIN_FOLDED_COLUMNS &&
            count_consecutive_source_columns(sources + i, input_width - i) == source->width;
        clmlp_operand products = covers_all_source_columns
                                     ? fold_input_range((input_range){r, layer, i, source})
                                     : CLMLP_NO_OPERAND;
        if (clmlp_is_op_result(products)) {
            sum = clmlp_is_op_result(sum) ? BUILD_MAP(b, FN_ADD, sum, products) : products;
            i += source->width;
        } else {
            sources[remaining_count] = sources[i];
            input_indices[remaining_count++] = i++;
        }
    }
    if (!clmlp_is_op_result(sum) || (!remaining_count && layer->operand_count < 3))
        return sum;
    return BUILD_MAP(b, FN_ADD,
                     remaining_count
                         ? build_remaining_layer(r, layer, sources, input_indices, remaining_count)
                         : clmlp_rewriter_map_operand(r, layer->operands[2]),
                     sum);
}

clmlp_operand clmlp_fold_categorical_inputs(clmlp_rewriter *r, size_t index)
{
    const clmlp_op *layer = &r->source_model->ops[index];
    if (layer->kind != OP_DENSE || clmlp_is_int8_dense_layer(r->source_model, layer))
        return CLMLP_NO_OPERAND;
    size_t input_width = clmlp_op_get_input_width(r->source_model, layer);
    column_source *sources =
        clmlp_build_check_allocation(&r->b, clmlp_allocate_zeroed(input_width, sizeof *sources));
    size_t *input_indices = clmlp_build_check_allocation(
        &r->b, clmlp_allocate_zeroed(input_width, sizeof *input_indices));
    clmlp_operand result =
        sources && input_indices ? fold_inputs(r, layer, sources, input_indices) : CLMLP_NO_OPERAND;
    free(sources);
    free(input_indices);
    return result;
}
