#include "runtime/index_check.h"

#include "model/lookup.h"
#include "passes/rewrite.h"

#include <math.h>
#include <stdlib.h>

enum { MAX_CHUNK_ELEMENTS = 1 << 14 };

typedef struct checked_column {
    const clmlp_op *lookup_op;
    size_t table_row_count;
    size_t array_index;
    size_t column;
} checked_column;

/* An index that is not a copy of an input's column is computed by a program of its own. */
struct clmlp_index_check {
    const clmlp_model *model;
    checked_column *columns;
    size_t column_count;
    clmlp_host_array *arrays; /* the model's inputs, then the computed indices */
    clmlp_host_array *index_program_arrays;
    size_t chunk_row_count;
    clmlp_host_executor executor;
    clmlp_memory_pool pool;
};

typedef struct computed_indices {
    clmlp_operand *values;
    size_t value_count;
    size_t width;
} computed_indices;

/* Returns false when out of memory. */
static bool add_lookup_columns(clmlp_index_check *check, const clmlp_op *op,
                               computed_indices *computed)
{
    const clmlp_model *model = check->model;
    size_t index_count = clmlp_op_get_input_width(model, op);
    bool has_computed_index = false;
    for (size_t i = 0; i < index_count; i++) {
        size_t column = i;
        size_t source = clmlp_find_column_source_op(model, op->operands[0].index, &column);
        bool is_input = source < model->input_count;
        checked_column *added = CLMLP_APPEND_ZEROED(check->columns, check->column_count);
        if (!added)
            return false;
        *added = (checked_column){op, clmlp_get_lookup_table(model, op).row_count,
                                  is_input ? source : model->input_count,
                                  is_input ? column : computed->width + i};
        has_computed_index |= !is_input;
    }
    if (!has_computed_index)
        return true;
    clmlp_operand *value = CLMLP_APPEND_ZEROED(computed->values, computed->value_count);
    if (value)
        *value = op->operands[0];
    computed->width += index_count;
    return value != NULL;
}

static clmlp_status create_index_model(const clmlp_model *model, const computed_indices *computed,
                                       clmlp_model **out, clmlp_error *err)
{
    clmlp_builder b = {.err = err};
    CLMLP_TRY(clmlp_rewrite_model(model, NULL, NULL, &b.model, err));
    b.model->output_count = 0;
    clmlp_port port = clmlp_make_matrix_port("indices", model->precision, computed->width);
    clmlp_build_output(
        &b, &port,
        clmlp_build_gather(&b, computed->values, computed->value_count, NULL, computed->width));
    return clmlp_build_finish_and_prune(&b, out);
}

static clmlp_status create_program(clmlp_index_check *check, const clmlp_model *index_model,
                                   const clmlp_host_kernel_table *kernels, clmlp_error *err)
{
    size_t input_count = index_model->input_count;
    CLMLP_TRY(clmlp_host_program_create(index_model, kernels, &check->executor.program, err));
    for (size_t i = 0; i <= input_count; i++)
        check->index_program_arrays[i] = clmlp_describe_host_array(index_model, i);
    clmlp_host_array *indices = &check->index_program_arrays[input_count];
    check->chunk_row_count = clmlp_divide_up(MAX_CHUNK_ELEMENTS, indices->width);
    if (!(indices->data =
              clmlp_memory_pool_allocate(&check->pool, check->chunk_row_count, indices->row_bytes)))
        return CLMLP_NO_MEMORY(err, "checking the indices");
    check->arrays[input_count] = *indices;
    CLMLP_TRY(clmlp_host_executor_reserve(&check->executor, check->chunk_row_count, 1, err));
    clmlp_host_executor_warm_up(&check->executor);
    return CLMLP_OK;
}

static bool is_checked_lookup(const clmlp_op *op)
{
    return op->kind == OP_LOOKUP && op->index_check != INDEX_CHECK_NONE;
}

static clmlp_status init_check(clmlp_index_check *check, const clmlp_host_kernel_table *kernels,
                               clmlp_error *err)
{
    const clmlp_model *model = check->model;
    computed_indices computed = {0};
    check->arrays = clmlp_memory_pool_allocate(&check->pool, 2 * (model->input_count + 1),
                                               sizeof *check->arrays);
    bool has_memory = check->arrays != NULL;
    for (size_t i = 0; has_memory && i < model->op_count; i++)
        has_memory = !is_checked_lookup(&model->ops[i]) ||
                     add_lookup_columns(check, &model->ops[i], &computed);
    check->chunk_row_count = clmlp_divide_up(MAX_CHUNK_ELEMENTS, clmlp_max(check->column_count, 1));
    clmlp_model *index_model = NULL;
    clmlp_status status = has_memory ? CLMLP_OK : CLMLP_NO_MEMORY(err, "checking the indices");
    if (has_memory && computed.width) {
        check->index_program_arrays = check->arrays + model->input_count + 1;
        status = create_index_model(model, &computed, &index_model, err);
        if (status == CLMLP_OK)
            status = create_program(check, index_model, kernels, err);
    }
    clmlp_model_destroy(index_model);
    free(computed.values);
    return status;
}

clmlp_status clmlp_index_check_create(const clmlp_model *model,
                                      const clmlp_host_kernel_table *kernels,
                                      clmlp_index_check **out, clmlp_error *err)
{
    size_t first_lookup_index = 0;
    *out = NULL;
    while (first_lookup_index < model->op_count &&
           !is_checked_lookup(&model->ops[first_lookup_index]))
        first_lookup_index++;
    if (first_lookup_index == model->op_count)
        return CLMLP_OK;
    clmlp_index_check *check = calloc(1, sizeof *check);
    if (!check)
        return CLMLP_NO_MEMORY(err, "checking the indices");
    check->model = model;
    clmlp_status status = init_check(check, kernels, err);
    if (status == CLMLP_OK)
        *out = check;
    else
        clmlp_index_check_destroy(check);
    return status;
}

static clmlp_status report_invalid_index(const checked_column *c, size_t row, double index,
                                         clmlp_error *err)
{
    const char *name = c->lookup_op->name ? c->lookup_op->name : "a table";
    if (c->lookup_op->index_check == INDEX_CHECK_KNOWN_CATEGORY)
        return CLMLP_FAIL(err, CLMLP_ERROR_ARGUMENT,
                          "the row with index %zu has a value that is not a category of '%s'", row,
                          name);
    return CLMLP_FAIL(
        err, CLMLP_ERROR_ARGUMENT,
        "the row with index %zu looks up %.17g in '%s', expected an integer from -%zu to %zu", row,
        index, name, c->table_row_count, c->table_row_count - 1);
}

/* Returns how many leading indices are integers from 0 to table_row_count - 1. */
static size_t count_leading_valid_indices(const float *indices, size_t stride, size_t count,
                                          size_t table_row_count)
{
    float limit = (float)clmlp_min(table_row_count, CLMLP_MAX_WIDTH);
    size_t i = 0;
    while (i < count && isgreaterequal(*indices, 0) && *indices < limit &&
           (float)(int32_t)*indices == *indices) {
        i++;
        indices += stride;
    }
    return i;
}

static clmlp_status check_chunk(const clmlp_index_check *check, size_t first_row, size_t row_count,
                                clmlp_error *err)
{
    bool is_float32 = check->model->precision == CLMLP_FLOAT32;
    for (const checked_column *c = check->columns; c < check->columns + check->column_count; c++) {
        const clmlp_host_array *array = &check->arrays[c->array_index];
        size_t first_unchecked_row =
            is_float32 ? count_leading_valid_indices((const float *)array->data + c->column,
                                                     array->width, row_count, c->table_row_count)
                       : 0;
        for (size_t row = first_unchecked_row; row < row_count; row++) {
            size_t i = row * array->width + c->column;
            double index =
                is_float32 ? ((const float *)array->data)[i] : ((const double *)array->data)[i];
            if (!isnan(index) && clmlp_resolve_signed_index(index, c->table_row_count) == SIZE_MAX)
                return report_invalid_index(c, first_row + row, index, err);
        }
    }
    return CLMLP_OK;
}

clmlp_status clmlp_index_check_run(clmlp_index_check *check, const clmlp_host_array *inputs,
                                   size_t first_row, size_t row_count,
                                   clmlp_random_state random_state, clmlp_error *err)
{
    size_t input_count = check->model->input_count;
    for (size_t row = 0; row < row_count; row += check->chunk_row_count) {
        size_t chunk_row_count = clmlp_min(check->chunk_row_count, row_count - row);
        for (size_t i = 0; i < input_count; i++) {
            check->arrays[i].width = inputs[i].width;
            check->arrays[i].data =
                inputs[i].data ? inputs[i].data + row * inputs[i].row_bytes : NULL;
            if (check->index_program_arrays && check->index_program_arrays[i].is_used)
                check->index_program_arrays[i].data = check->arrays[i].data;
        }
        check->executor.random_state =
            (clmlp_random_state){random_state.seed, random_state.row_index + row};
        if (check->index_program_arrays)
            clmlp_host_executor_run(&check->executor, check->index_program_arrays, input_count + 1,
                                    chunk_row_count, NULL, 1);
        CLMLP_TRY(check_chunk(check, first_row + row, chunk_row_count, err));
    }
    return CLMLP_OK;
}

void clmlp_index_check_destroy(clmlp_index_check *check)
{
    if (!check)
        return;
    clmlp_host_executor_destroy(&check->executor);
    clmlp_memory_pool_free(&check->pool);
    free(check->columns);
    free(check);
}
