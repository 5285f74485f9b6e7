/* Loads the call of a hash grid's function as one operation. */
#include "formats/onnx/grid.h"
#include "formats/onnx/lowering.h"

static uint32_t read_uint32_attribute(onnx_importer *importer, const char *name)
{
    int64_t value = clmlp_onnx_get_int_attribute(importer, name, -1);
    if (value < 0 || value > UINT32_MAX)
        ABORT_INVALID(importer, "its attribute %s is missing or out of range", name);
    return (uint32_t)value;
}

static const symbolic_tensor *lower_hash_grid(onnx_importer *importer, int variant)
{
    (void)variant;
    const symbolic_tensor *x = clmlp_onnx_get_input(importer, 0);
    const symbolic_tensor *table =
        clmlp_symbolic_require_constant(importer, clmlp_onnx_get_input(importer, 1), "table");
#define READ_FIELD(field) .field = read_uint32_attribute(importer, #field),
    clmlp_grid grid = {FOR_EACH_GRID_FIELD(READ_FIELD)};
    size_t axis_count = clmlp_symbolic_count_elements(x);
    if (x->dims.rank != 2 || !clmlp_type_is_float(x->type) || x->dims.axes[1].size != axis_count ||
        x->dims.axes[1].symbolic_dim_mask)
        ABORT_INVALID(importer,
                      "its input must be a floating-point matrix with a row for each point");
    if (clmlp_check_grid(&grid, axis_count, importer->err) != CLMLP_OK)
        clmlp_onnx_abort_import(importer, importer->err->status = CLMLP_ERROR_FORMAT);
    bool is_valid =
        grid.uses_smoothstep <= 1 && (uint64_t)grid.derivative_orders >> 8 * axis_count == 0;
    for (size_t i = 0; is_valid && i < axis_count; i++)
        is_valid = clmlp_get_derivative_order(&grid, i) <= clmlp_get_max_derivative_order(&grid);
    clmlp_grid_level levels[GRID_MAX_LEVELS];
    if (!is_valid || !clmlp_type_is_float(table->type) || table->is_transposed ||
        clmlp_symbolic_count_elements(table) !=
            clmlp_compute_grid_levels(&grid, axis_count, levels) * grid.feature_count)
        ABORT_INVALID(importer, "its attributes do not match its table");
    shape dims = x->dims;
    dims.axes[1].size = (size_t)grid.level_count * grid.feature_count;
    clmlp_operand coordinates = clmlp_symbolic_build_op_result(importer, x);
    return clmlp_symbolic_wrap_op_result(
        importer, x->type, &dims,
        clmlp_build_grid(&importer->builder, coordinates,
                         clmlp_symbolic_build_parameter(importer, table), &grid));
}

#define STRINGIFY_FIELD(field) #field " "
const onnx_operator clmlp_onnx_grid_operators[] = {
    {CLMLP_ONNX_DOMAIN "." GRID_OP_TYPE, lower_hash_grid, 0, FOR_EACH_GRID_FIELD(STRINGIFY_FIELD)},
    {0},
};
