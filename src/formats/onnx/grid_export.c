/* The function's values have the axes [rows, level, corner, axis]. */
#include "formats/onnx/grid.h"

#include <math.h>

typedef struct grid_writer {
    onnx_writer *w;
    const clmlp_grid *grid;
    size_t axis_count;
    clmlp_type precision;
    clmlp_grid_level levels[GRID_MAX_LEVELS];
    size_t table_row_count;
} grid_writer;

typedef double element_function(const grid_writer *g, size_t level, size_t corner, size_t axis);

enum { VARIES_BY_LEVEL = 1, VARIES_BY_CORNER = 2, VARIES_BY_AXIS = 4 };

/* Writes a constant of shape [level, corner, axis], with size 1 along what it does not depend on.
 */
static const char *write_constant(const grid_writer *g, clmlp_type type, unsigned varying_axis_mask,
                                  element_function *get_element)
{
    size_t level_count = varying_axis_mask & VARIES_BY_LEVEL ? g->grid->level_count : 1;
    size_t corner_count = varying_axis_mask & VARIES_BY_CORNER ? (size_t)1 << g->axis_count : 1;
    size_t axis_count = varying_axis_mask & VARIES_BY_AXIS ? g->axis_count : 1;
    size_t count = level_count * corner_count * axis_count;
    void *data = clmlp_onnx_writer_allocate(g->w, count, clmlp_get_type_size(type));
    for (size_t i = 0; i < count; i++)
        clmlp_element_set(type, data, i,
                          get_element(g, i / axis_count / corner_count,
                                      i / axis_count % corner_count, i % axis_count));
    return clmlp_onnx_write_tensor(
        g->w, "grid", type, data,
        (int64_t[]){(int64_t)level_count, (int64_t)corner_count, (int64_t)axis_count}, 3);
}

#define DEFINE_ELEMENT_FUNCTION(name, expression)                                                  \
    static double name(const grid_writer *g, size_t level, size_t corner, size_t axis)             \
    {                                                                                              \
        (void)g, (void)level, (void)corner, (void)axis;                                            \
        return (double)(expression);                                                               \
    }

static const uint32_t primes[GRID_MAX_AXES] = {1, 2654435761U, 805459861U, 3674653429U};

DEFINE_ELEMENT_FUNCTION(get_resolution, g->levels[level].resolution)
DEFINE_ELEMENT_FUNCTION(get_last_cell, g->levels[level].resolution - 1)
DEFINE_ELEMENT_FUNCTION(get_first_row, g->levels[level].first_row)
DEFINE_ELEMENT_FUNCTION(get_level_row_count,
                        (level + 1 < g->grid->level_count ? g->levels[level + 1].first_row
                                                          : g->table_row_count) -
                            g->levels[level].first_row)
DEFINE_ELEMENT_FUNCTION(is_level_hashed, g->levels[level].hash_mask != 0)
DEFINE_ELEMENT_FUNCTION(get_corner_offset, corner >> axis & 1)
DEFINE_ELEMENT_FUNCTION(get_vertex_index_multiplier,
                        g->levels[level].hash_mask
                            ? primes[axis]
                            : pow(g->levels[level].resolution + 1, (double)axis))

/* A corner's weight along an axis is a cubic in the position within the cell. */
static double get_coefficient(const grid_writer *g, size_t level, size_t corner, size_t axis,
                              size_t power)
{
    static const double interpolants[2][4] = {{0, 1, 0, 0}, {0, 0, 3, -2}};
    size_t order = clmlp_get_derivative_order(g->grid, axis);
    double coefficient =
        power + order < 4 ? interpolants[g->grid->uses_smoothstep][power + order] : 0;
    for (size_t k = 1; k <= order; k++)
        coefficient *= (double)(power + k) * g->levels[level].resolution;
    return corner >> axis & 1 ? coefficient : (power + order == 0) - coefficient;
}

DEFINE_ELEMENT_FUNCTION(get_constant_term, get_coefficient(g, level, corner, axis, 0))
DEFINE_ELEMENT_FUNCTION(get_linear_term, get_coefficient(g, level, corner, axis, 1))
DEFINE_ELEMENT_FUNCTION(get_quadratic_term, get_coefficient(g, level, corner, axis, 2))
DEFINE_ELEMENT_FUNCTION(get_cubic_term, get_coefficient(g, level, corner, axis, 3))

static const char *write_axes(const grid_writer *g, int64_t axis)
{
    return clmlp_onnx_write_int64_list(g->w, &axis, 1);
}

static const char *write_corner_weights(const grid_writer *g, const char *cell_fraction)
{
    static element_function *const coefficient_functions[] = {get_constant_term, get_linear_term,
                                                              get_quadratic_term, get_cubic_term};
    const char *sum = NULL;
    for (size_t power = clmlp_get_max_derivative_order(g->grid) + 1; power-- > 0;) {
        const char *term =
            write_constant(g, g->precision, VARIES_BY_LEVEL | VARIES_BY_CORNER | VARIES_BY_AXIS,
                           coefficient_functions[power]);
        sum = sum ? WRITE_NODE_GET_OUTPUT(
                        g->w, "Add", WRITE_NODE_GET_OUTPUT(g->w, "Mul", sum, cell_fraction), term)
                  : term;
    }
    return WRITE_NODE_GET_OUTPUT(g->w, "ReduceProd", sum, write_axes(g, 3));
}

/* The products stay below 2^53, and the modulus makes their high bits irrelevant. */
static const char *write_table_row_indices(const grid_writer *g, const char *cell)
{
    onnx_writer *w = g->w;
    cell = clmlp_onnx_set_int_attribute(w, WRITE_NODE(w, "Cast", cell), "to",
                                        clmlp_onnx_encode_type(CLMLP_INT64));
    const char *vertex = WRITE_NODE_GET_OUTPUT(
        w, "Add", cell,
        write_constant(g, CLMLP_INT64, VARIES_BY_CORNER | VARIES_BY_AXIS, get_corner_offset));
    const char *axis_index_terms =
        WRITE_NODE_GET_OUTPUT(w, "Mul", vertex,
                              write_constant(g, CLMLP_INT64, VARIES_BY_LEVEL | VARIES_BY_AXIS,
                                             get_vertex_index_multiplier));
    const char *sum = NULL;
    const char *hash = NULL;
    for (size_t axis = 0; axis < g->axis_count; axis++) {
        const char *term = clmlp_onnx_set_int_attribute(
            w, WRITE_NODE(w, "Gather", axis_index_terms, write_axes(g, (int64_t)axis)), "axis", 3);
        sum = axis ? WRITE_NODE_GET_OUTPUT(w, "Add", sum, term) : term;
        hash = axis ? WRITE_NODE_GET_OUTPUT(w, "BitwiseXor", hash, term) : term;
    }
    const char *row = WRITE_NODE_GET_OUTPUT(
        w, "Where", write_constant(g, CLMLP_BOOL, VARIES_BY_LEVEL, is_level_hashed), hash, sum);
    row = WRITE_NODE_GET_OUTPUT(
        w, "Mod", row, write_constant(g, CLMLP_INT64, VARIES_BY_LEVEL, get_level_row_count));
    row = WRITE_NODE_GET_OUTPUT(w, "Add", row,
                                write_constant(g, CLMLP_INT64, VARIES_BY_LEVEL, get_first_row));
    return WRITE_NODE_GET_OUTPUT(w, "Squeeze", row, write_axes(g, 3));
}

const char *clmlp_onnx_write_grid(onnx_writer *w, const clmlp_grid *grid, size_t axis_count,
                                  clmlp_type precision, const char *x, const char *table)
{
    grid_writer g = {w, grid, axis_count, precision};
    g.table_row_count = clmlp_compute_grid_levels(grid, axis_count, g.levels);
    onnx_function_start start = clmlp_onnx_start_function(w);
    const char *position = WRITE_NODE_GET_OUTPUT(
        w, "Unsqueeze", x, clmlp_onnx_write_int64_list(w, (int64_t[]){1, 2}, 2));
    position = WRITE_NODE_GET_OUTPUT(
        w, "Mul", position, write_constant(&g, precision, VARIES_BY_LEVEL, get_resolution));
    const char *cell = WRITE_NODE_GET_OUTPUT(w, "Max", WRITE_NODE_GET_OUTPUT(w, "Floor", position),
                                             clmlp_onnx_write_scalar(w, precision, 0));
    cell = WRITE_NODE_GET_OUTPUT(w, "Min", cell,
                                 write_constant(&g, precision, VARIES_BY_LEVEL, get_last_cell));
    const char *weights = write_corner_weights(&g, WRITE_NODE_GET_OUTPUT(w, "Sub", position, cell));
    const char *weighted_features = WRITE_NODE_GET_OUTPUT(
        w, "Mul", WRITE_NODE_GET_OUTPUT(w, "Gather", table, write_table_row_indices(&g, cell)),
        weights);
    WRITE_NODE(w, "Flatten",
               WRITE_NODE_GET_OUTPUT(w, "ReduceSum", weighted_features, write_axes(&g, 2)));

#define STRINGIFY_FIELD(field) #field,
    static const char *const attributes[] = {FOR_EACH_GRID_FIELD(STRINGIFY_FIELD) NULL};
    onnx_node *call = clmlp_onnx_finish_function(w, start, GRID_OP_TYPE,
                                                 (const char *[]){x, table, NULL}, attributes);
#define WRITE_FIELD(field) clmlp_onnx_set_int_attribute(w, call, #field, grid->field);
    FOR_EACH_GRID_FIELD(WRITE_FIELD)
    return call->outputs[0];
}
