/* LOOKUP and GRID, which read rows of a table. */
#include "emit/operations.h"
#include "model/grid.h"
#include "model/lookup.h"

/* An index term for a variable that is not a loop's. */
#define MAKE_INDEX_VARIABLE(name) ((clmlp_loop){name})

static size_t add_table_and_zero_result(clmlp_function_writer *w, size_t op_index)
{
    const clmlp_op *op = &w->model->ops[op_index];
    clmlp_assign_local_array(w, op_index, op->width, op_index, op_index);
    size_t offset = clmlp_add_constant_section(w, op_index, op->operands[1],
                                               clmlp_count_table_elements(w->model, op), "table");
    clmlp_loop j = clmlp_begin_loop(w, "j", op->width, 0);
    clmlp_write_line(w, "%s = %s;", FORMAT_ELEMENT(w, op_index, 0, {j, 1}),
                     clmlp_format_real_literal(w, 0).text);
    return offset;
}

void clmlp_emit_lookup(clmlp_function_writer *w, size_t op_index)
{
    const clmlp_op *op = &w->model->ops[op_index];
    const char *qualifier = w->syntax->const_variable_qualifier;
    clmlp_lookup_table table = clmlp_get_lookup_table(w->model, op);
    size_t offset = add_table_and_zero_result(w, op_index);
    clmlp_loop bag = clmlp_begin_loop(w, "bag", table.bag_count, LOOP_HAS_BRACES_EVEN_IF_ELIDED);
    clmlp_loop i = clmlp_begin_loop(w, "i", op->bag_size, LOOP_HAS_BRACES);
    clmlp_snippet arguments = clmlp_format_snippet(
        "%s, %zu",
        FORMAT_ELEMENT(w, op->operands[0].index, 0, {bag, (ptrdiff_t)op->bag_size}, {i, 1}),
        table.row_count);
    clmlp_write_line(w, "%sint row = locate_table_row(%s);", qualifier, arguments.text);
    clmlp_write_line(w, "%s%s zero_or_nan = check_table_index(%s);", qualifier, w->real_type,
                     arguments.text);
    clmlp_loop j = clmlp_begin_loop(w, "j", table.width, 0);
    clmlp_write_line(
        w, "%s += %s + zero_or_nan;",
        FORMAT_ELEMENT(w, op_index, 0, {bag, (ptrdiff_t)table.width}, {j, 1}),
        FORMAT_WEIGHT(w, offset, {MAKE_INDEX_VARIABLE("row"), (ptrdiff_t)table.width}, {j, 1}));
    clmlp_end_loop(w, i);
    clmlp_end_loop(w, bag);
}

enum { LEVEL_RESOLUTION, LEVEL_HASH_MASK, LEVEL_ROW_COUNT, LEVEL_FIELD_COUNT };

/* Every field is at most 2^24, and so is exact in float32. A level's first row may not be. */
static size_t add_level_table_to_weights(clmlp_function_writer *w, size_t op_index,
                                         size_t axis_count)
{
    const clmlp_grid *grid = &w->model->ops[op_index].grid;
    clmlp_grid_level levels[GRID_MAX_LEVELS];
    size_t row_count = clmlp_compute_grid_levels(grid, axis_count, levels);
    bool is_new;
    size_t offset = clmlp_add_weight_section(
        w,
        (clmlp_weight_section){.name_stem = "levels",
                               op_index,
                               .count = (size_t)grid->level_count * LEVEL_FIELD_COUNT},
        &is_new);
    for (size_t i = 0; is_new && i < grid->level_count; i++) {
        size_t end_row = i + 1 < grid->level_count ? levels[i + 1].first_row : row_count;
        size_t level_offset = offset + i * LEVEL_FIELD_COUNT;
        clmlp_set_weight(w, level_offset + LEVEL_RESOLUTION, levels[i].resolution);
        clmlp_set_weight(w, level_offset + LEVEL_HASH_MASK, levels[i].hash_mask);
        clmlp_set_weight(w, level_offset + LEVEL_ROW_COUNT,
                         (double)(end_row - levels[i].first_row));
    }
    return offset;
}

/* Defines `row` and `weight` for the loop's corner. */
static void write_corner_row_and_weight(clmlp_function_writer *w, const clmlp_grid *grid,
                                        size_t axis_count)
{
    clmlp_write_line(w, "%s vertex = 0u;", w->syntax->uint_type);
    clmlp_write_line(w, "%s weight = %s;", w->real_type, clmlp_format_real_literal(w, 1).text);
    for (size_t axis = axis_count; axis-- > 0;) {
        clmlp_write_line(w,
                         "vertex = add_grid_axis(vertex, %zuu, cell%zu + (corner >> %zu & 1), "
                         "cell_count, hash_mask);",
                         axis, axis, axis);
        clmlp_write_line(
            w, "weight *= (corner >> %zu & 1) != 0 ? upper%zu : %s - upper%zu;", axis, axis,
            clmlp_format_real_literal(w, clmlp_get_derivative_order(grid, axis) == 0).text, axis);
    }
    clmlp_write_line(w, "%sint row = first_row + %s(vertex);", w->syntax->const_variable_qualifier,
                     clmlp_format_cast(w, "int").text);
}

void clmlp_emit_grid(clmlp_function_writer *w, size_t op_index)
{
    const clmlp_op *op = &w->model->ops[op_index];
    const clmlp_grid *grid = &op->grid;
    const char *qualifier = w->syntax->const_variable_qualifier;
    size_t axis_count = clmlp_op_get_input_width(w->model, op);
    size_t levels_offset = add_level_table_to_weights(w, op_index, axis_count);
    size_t table_offset = add_table_and_zero_result(w, op_index);
    clmlp_write_line(w, "{");
    clmlp_write_line(w, "int first_row = 0;");
    clmlp_loop level =
        clmlp_begin_loop(w, "level", grid->level_count, LOOP_HAS_BRACES | LOOP_NO_UNROLL);
    clmlp_index_term level_term = {level, LEVEL_FIELD_COUNT};
    clmlp_write_line(w, "%s%s cell_count = %s;", qualifier, w->real_type,
                     FORMAT_WEIGHT(w, levels_offset + LEVEL_RESOLUTION, level_term));
    clmlp_write_line(w, "%s%s hash_mask = %s(%s);", qualifier, w->syntax->uint_type,
                     clmlp_format_cast(w, w->syntax->uint_type).text,
                     FORMAT_WEIGHT(w, levels_offset + LEVEL_HASH_MASK, level_term));
    for (size_t axis = 0; axis < axis_count; axis++) {
        clmlp_snippet x =
            clmlp_format_element(w, op->operands[0].index, clmlp_format_snippet("%zu", axis).text);
        clmlp_write_line(w, "%sint cell%zu = locate_cell(%s, cell_count);", qualifier, axis,
                         x.text);
        clmlp_write_line(w,
                         "%s%s upper%zu = compute_upper_weight(%s, cell_count, cell%zu, %s, %zuu);",
                         qualifier, w->real_type, axis, x.text, axis,
                         w->syntax->boolean_literals[grid->uses_smoothstep != 0],
                         (size_t)clmlp_get_derivative_order(grid, axis));
    }
    clmlp_loop corner =
        clmlp_begin_loop(w, "corner", (size_t)1 << axis_count, LOOP_HAS_BRACES | LOOP_UNROLLED);
    write_corner_row_and_weight(w, grid, axis_count);
    clmlp_loop j = clmlp_begin_loop(w, "j", grid->feature_count, LOOP_UNROLLED);
    clmlp_write_line(
        w, "%s += weight * %s;",
        FORMAT_ELEMENT(w, op_index, 0, {level, grid->feature_count}, {j, 1}),
        FORMAT_WEIGHT(w, table_offset, {MAKE_INDEX_VARIABLE("row"), grid->feature_count}, {j, 1}));
    clmlp_end_loop(w, corner);
    clmlp_write_line(w, "first_row += %s(%s);", clmlp_format_cast(w, "int").text,
                     FORMAT_WEIGHT(w, levels_offset + LEVEL_ROW_COUNT, level_term));
    clmlp_end_loop(w, level);
    clmlp_write_line(w, "}");
}
