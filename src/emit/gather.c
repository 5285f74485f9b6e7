/* GATHER. A regular list of columns becomes a few loops, and any other a table of indices. */
#include "emit/operations.h"

enum { MAX_BLOCK_COUNT = 16 };

typedef struct source_column {
    size_t operand_index;
    ptrdiff_t column;
} source_column;

/* Copies run_count runs of run_length columns from one operand. */
typedef struct column_block {
    source_column first_source;
    size_t run_length;
    ptrdiff_t column_stride;
    size_t run_count;
    ptrdiff_t run_stride;
} column_block;

static source_column locate_source(const clmlp_model *model, const clmlp_op *op, size_t column)
{
    size_t offset = op->columns[column];
    size_t operand_index = 0;
    while (offset >= clmlp_get_operand_width(model, op->operands[operand_index]))
        offset -= clmlp_get_operand_width(model, op->operands[operand_index++]);
    return (source_column){operand_index, (ptrdiff_t)offset};
}

/* Counts the runs of run_length columns from first_result_column that are the first one shifted by
 * multiples of a constant, which is stored in *stride. */
static size_t count_runs(const clmlp_model *model, const clmlp_op *op, size_t first_result_column,
                         size_t run_length, ptrdiff_t *stride)
{
    size_t end = first_result_column + run_length;
    for (; end < op->width; end++) {
        source_column previous = locate_source(model, op, end - run_length);
        source_column current = locate_source(model, op, end);
        if (end == first_result_column + run_length)
            *stride = current.column - previous.column;
        if (current.operand_index != previous.operand_index ||
            current.column != previous.column + *stride)
            break;
    }
    return (end - first_result_column) / run_length;
}

static column_block find_block(const clmlp_model *model, const clmlp_op *op,
                               size_t first_result_column)
{
    column_block block = {locate_source(model, op, first_result_column)};
    block.run_length = count_runs(model, op, first_result_column, 1, &block.column_stride);
    block.run_count =
        count_runs(model, op, first_result_column, block.run_length, &block.run_stride);
    return block;
}

static void write_indexed_copy(clmlp_function_writer *w, size_t op_index, size_t operand_index)
{
    const clmlp_op *op = &w->model->ops[op_index];
    size_t count = 0;
    for (size_t column = 0; column < op->width; column++)
        count += locate_source(w->model, op, column).operand_index == operand_index;
    if (!count)
        return;
    bool stores_destination_indices = count < op->width;
    bool is_new;
    size_t offset = clmlp_add_weight_section(
        w,
        (clmlp_weight_section){.name_stem = "columns",
                               op_index,
                               .count = stores_destination_indices ? 2 * count : count},
        &is_new);
    for (size_t column = 0, position = offset; is_new && column < op->width; column++) {
        source_column source = locate_source(w->model, op, column);
        if (source.operand_index != operand_index)
            continue;
        if (stores_destination_indices)
            clmlp_set_weight(w, position + count, (double)column);
        clmlp_set_weight(w, position++, (double)source.column);
    }
    clmlp_loop j = clmlp_begin_loop(w, "j", count, 0);
    clmlp_snippet cast = clmlp_format_cast(w, "int");
    clmlp_snippet source =
        clmlp_format_snippet("%s(%s)", cast.text, FORMAT_WEIGHT(w, offset, {j, 1}));
    clmlp_snippet destination =
        clmlp_format_snippet("%s(%s)", cast.text, FORMAT_WEIGHT(w, offset + count, {j, 1}));
    clmlp_write_line(w, "%s = %s;",
                     clmlp_format_element(w, op_index,
                                          stores_destination_indices ? destination.text
                                                                     : FORMAT_INDEX(0, {j, 1}))
                         .text,
                     clmlp_format_element(w, op->operands[operand_index].index, source.text).text);
}

void clmlp_emit_gather(clmlp_function_writer *w, size_t op_index)
{
    const clmlp_op *op = &w->model->ops[op_index];
    clmlp_assign_local_array(w, op_index, op->width, op_index, op_index);
    column_block blocks[MAX_BLOCK_COUNT];
    size_t block_count = 0;
    size_t column = 0;
    for (; column < op->width && block_count < MAX_BLOCK_COUNT; block_count++) {
        blocks[block_count] = find_block(w->model, op, column);
        column += blocks[block_count].run_count * blocks[block_count].run_length;
    }
    if (column < op->width) {
        for (size_t k = 0; k < op->operand_count; k++)
            write_indexed_copy(w, op_index, k);
        return;
    }
    column = 0;
    for (const column_block *block = blocks; block < blocks + block_count; block++) {
        clmlp_loop i = clmlp_begin_loop(w, "i", block->run_count, 0);
        clmlp_loop j = clmlp_begin_loop(w, "j", block->run_length, 0);
        clmlp_write_line(
            w, "%s = %s;",
            FORMAT_ELEMENT(w, op_index, column, {i, (ptrdiff_t)block->run_length}, {j, 1}),
            FORMAT_ELEMENT(w, op->operands[block->first_source.operand_index].index,
                           (size_t)block->first_source.column, {i, block->run_stride},
                           {j, block->column_stride}));
        column += block->run_count * block->run_length;
    }
}
