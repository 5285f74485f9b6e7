/* Draws a model's output over the input plane, as one class map or as one heat map per value. */
#include "plot/plot_data.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum {
    CELLS_PER_AXIS = 150,
    SHADE_COUNT = 8,
    MAX_PANEL_COUNT = 6,
    PANELS_PER_ROW = 2,
    MAX_LEGEND_ENTRY_COUNT = 16
};
#define MAP_SIDE_LENGTH 300.0
#define PANEL_WIDTH (MAP_SIDE_LENGTH + 170)
#define AXIS_MARGIN 44.0
#define NAN_COLOUR 0x999999U

typedef struct output_map {
    canvas *canvas;
    const plot_data *plot_data;
    const clmlp_port *port;
    float *values; /* one row per cell, starting at the top left */
    unsigned colours[CELLS_PER_AXIS * CELLS_PER_AXIS];
    bool is_drawn[CELLS_PER_AXIS * CELLS_PER_AXIS];
} output_map;

/* Writes one SVG path per colour, with one segment per horizontal run of cells. */
static void draw_cells(output_map *map, point top_left)
{
    FILE *file = map->canvas->body_stream;
    memset(map->is_drawn, 0, sizeof map->is_drawn);
    fprintf(file, "<g transform=\"translate(%g %g) scale(%g)\" shape-rendering=\"crispEdges\">\n",
            top_left.x, top_left.y, MAP_SIDE_LENGTH / CELLS_PER_AXIS);
    for (int start_index = 0; start_index < CELLS_PER_AXIS * CELLS_PER_AXIS; start_index++) {
        if (map->is_drawn[start_index])
            continue;
        fprintf(file, "<path stroke=\"#%06x\" d=\"", map->colours[start_index]);
        for (int i = start_index, run_length = 0; i < CELLS_PER_AXIS * CELLS_PER_AXIS;
             i += run_length ? run_length : 1) {
            for (run_length = 0; i % CELLS_PER_AXIS + run_length < CELLS_PER_AXIS &&
                                 map->colours[i + run_length] == map->colours[start_index];
                 run_length++)
                map->is_drawn[i + run_length] = true;
            if (run_length)
                fprintf(file, "M%d %d.5h%d", i % CELLS_PER_AXIS, i / CELLS_PER_AXIS, run_length);
        }
        fputs("\"/>\n", file);
    }
    fputs("</g>\n", file);
}

static void draw_panel(output_map *map, point top_left)
{
    canvas *c = map->canvas;
    bounding_box input_range = map->plot_data->input_range;
    draw_cells(map, top_left);
    plot_data_draw_points(c, map->plot_data, map->plot_data->points, input_range, top_left,
                          MAP_SIDE_LENGTH);
    svg_draw_text(c, top_left.x, top_left.y + MAP_SIDE_LENGTH + 15, TEXT_LEFT, 12, "%.3g",
                  input_range.min.x);
    svg_draw_text(c, top_left.x + MAP_SIDE_LENGTH / 2, top_left.y + MAP_SIDE_LENGTH + 15,
                  TEXT_CENTRED, 12, "x1");
    svg_draw_text(c, top_left.x + MAP_SIDE_LENGTH, top_left.y + MAP_SIDE_LENGTH + 15, TEXT_RIGHT,
                  12, "%.3g", input_range.max.x);
    svg_draw_text(c, top_left.x - 5, top_left.y + MAP_SIDE_LENGTH, TEXT_RIGHT, 12, "%.3g",
                  input_range.min.y);
    svg_draw_text(c, top_left.x - 5, top_left.y + MAP_SIDE_LENGTH / 2, TEXT_RIGHT, 12, "x2");
    svg_draw_text(c, top_left.x - 5, top_left.y + 10, TEXT_RIGHT, 12, "%.3g", input_range.max.y);
    svg_extend_bounds(c, top_left.x + PANEL_WIDTH - AXIS_MARGIN, top_left.y + MAP_SIDE_LENGTH + 15);
}

/* Returns a light shade, so that data points stay visible. It is lightest at an intensity of 0,
 * near a decision boundary. */
static unsigned compute_shade_colour(size_t class_index, double intensity)
{
    double shade_index = fmin(floor(intensity * SHADE_COUNT), SHADE_COUNT - 1);
    return mix_colours(0xffffff, get_palette_colour(class_index),
                       0.1 + 0.5 * shade_index / (SHADE_COUNT - 1));
}

static void draw_legend(const output_map *map, point position, size_t class_count)
{
    const plot_data *s = map->plot_data;
    for (size_t i = 0; i < clmlp_min(class_count, MAX_LEGEND_ENTRY_COUNT); i++) {
        svg_draw_circle(map->canvas, position.x + 5, position.y + 6, 5, get_palette_colour(i),
                        0xffffff);
        if (i < s->class_count)
            svg_draw_text(map->canvas, position.x + 15, position.y + 10, TEXT_LEFT, 15, "%s",
                          s->labels[i]);
        else
            svg_draw_text(map->canvas, position.x + 15, position.y + 10, TEXT_LEFT, 15, "class %zu",
                          i);
        position.y += 17;
        svg_extend_bounds(map->canvas, position.x + 110, position.y);
    }
}

static bool sums_to_one(const float *row, size_t width)
{
    double sum = 0;
    for (size_t k = 0; k < width; k++)
        sum += row[k] >= 0 ? row[k] : INFINITY;
    return fabs(sum - 1) < 1e-3;
}

static void draw_class_map(output_map *map, point top_left)
{
    size_t width = map->port->width;
    for (size_t i = 0; i < (size_t)CELLS_PER_AXIS * CELLS_PER_AXIS; i++) {
        const float *row = map->values + i * width;
        size_t best_class_index = 0;
        double second_best_score = -INFINITY;
        bool is_valid = !isnan(row[0]);
        for (size_t k = 1; k < width; k++) {
            second_best_score = fmax(second_best_score, fminf(row[k], row[best_class_index]));
            best_class_index = row[k] > row[best_class_index] ? k : best_class_index;
            is_valid &= !isnan(row[k]);
        }
        double margin = sums_to_one(row, width)
                            ? row[best_class_index] - second_best_score
                            : tanh((row[best_class_index] - second_best_score) / 2);
        map->colours[i] = is_valid ? compute_shade_colour(best_class_index, margin) : NAN_COLOUR;
    }
    svg_draw_text(map->canvas, top_left.x + MAP_SIDE_LENGTH / 2, top_left.y - 7, TEXT_CENTRED, 44,
                  "largest of %s", map->port->name);
    draw_panel(map, top_left);
    draw_legend(map, (point){top_left.x + MAP_SIDE_LENGTH + 12, top_left.y},
                clmlp_max(width, map->plot_data->class_count));
}

/* Returns a classifier's decision threshold if it is within the range: 0.5 for a probability, or 0.
 * Otherwise returns the centre of the range. */
static double choose_colour_midpoint(const plot_data *s, double min_value, double max_value)
{
    if (min_value < 0.5 && max_value > 0.5 &&
        ((min_value >= 0 && max_value <= 1) || (min_value > -0.5 && s->class_count == 2)))
        return 0.5;
    return min_value < 0 && max_value > 0 ? 0 : min_value / 2 + max_value / 2;
}

static void draw_heat_map(output_map *map, size_t column, point top_left)
{
    size_t width = map->port->width;
    double min_value = NAN;
    double max_value = NAN;
    for (size_t i = 0; i < (size_t)CELLS_PER_AXIS * CELLS_PER_AXIS; i++) {
        double value = map->values[i * width + column];
        min_value = isfinite(value) ? fmin(min_value, value) : min_value;
        max_value = isfinite(value) ? fmax(max_value, value) : max_value;
    }
    double midpoint = choose_colour_midpoint(map->plot_data, min_value, max_value);
    for (size_t i = 0; i < (size_t)CELLS_PER_AXIS * CELLS_PER_AXIS; i++) {
        double value = map->values[i * width + column];
        double intensity =
            value == midpoint
                ? 0
                : (value - midpoint) / ((value > midpoint ? max_value : min_value) - midpoint);
        map->colours[i] =
            isfinite(value) ? compute_shade_colour(value > midpoint, intensity) : NAN_COLOUR;
    }
    char index_suffix[32] = "";
    if (width > 1)
        snprintf(index_suffix, sizeof index_suffix, "[%zu]", column);
    svg_draw_text(map->canvas, top_left.x + MAP_SIDE_LENGTH / 2, top_left.y - 7, TEXT_CENTRED, 44,
                  "%s%s", map->port->name, index_suffix);
    draw_panel(map, top_left);

    const double swatch_height = 8;
    double x = top_left.x + MAP_SIDE_LENGTH + 12;
    for (int i = 0; i < 2 * SHADE_COUNT; i++)
        svg_draw_rectangle(
            map->canvas, x, top_left.y + i * swatch_height, 12, swatch_height,
            compute_shade_colour(i < SHADE_COUNT, fabs(i + 0.5 - SHADE_COUNT) / SHADE_COUNT));
    svg_draw_text(map->canvas, x + 17, top_left.y + 9, TEXT_LEFT, 12, "%.3g", max_value);
    svg_draw_text(map->canvas, x + 17, top_left.y + SHADE_COUNT * swatch_height + 4, TEXT_LEFT, 12,
                  "%.3g", midpoint);
    svg_draw_text(map->canvas, x + 17, top_left.y + 2 * SHADE_COUNT * swatch_height, TEXT_LEFT, 12,
                  "%.3g", min_value);
    if (column == 0 && map->plot_data->reader && map->plot_data->reader->label_count)
        draw_legend(map, (point){x, top_left.y + 2 * SHADE_COUNT * swatch_height + 16},
                    map->plot_data->class_count);
}

static bool is_classifier(const output_map *map)
{
    const session *s = map->plot_data->session;
    bool ends_with_softmax =
        s->info.layers && strstr(s->layers[s->info.layers - 1].activation, "softmax");
    return map->port->width > 1 && (ends_with_softmax || map->plot_data->class_count > 1);
}

/* Returns the index of the first non-constant floating-point output, or 0 if there is none. */
static size_t choose_output_index(const session *s)
{
    for (size_t i = 0; i < s->info.outputs; i++) {
        const clmlp_port *port = clmlp_model_output(s->model, i);
        if (!port->constant && !port->labels && clmlp_type_is_float(port->type))
            return i;
    }
    return 0;
}

static void draw_panels(output_map *map)
{
    svg_begin_section(map->canvas, "Output over the plane");
    point top_left = {PAGE_MARGIN + AXIS_MARGIN, map->canvas->height + 16};
    if (is_classifier(map)) {
        draw_class_map(map, top_left);
        return;
    }
    for (size_t i = 0; i < clmlp_min(map->port->width, MAX_PANEL_COUNT); i++) {
        size_t row = i / PANELS_PER_ROW;
        draw_heat_map(map, i,
                      (point){top_left.x + (double)(i % PANELS_PER_ROW) * PANEL_WIDTH,
                              top_left.y + (double)row * (MAP_SIDE_LENGTH + 48)});
    }
}

clmlp_status draw_output_maps(canvas *c, const plot_data *s, clmlp_error *err)
{
    static point centres[CELLS_PER_AXIS * CELLS_PER_AXIS];
    static output_map map;
    bounding_box input_range = s->input_range;
    for (int row = 0; row < CELLS_PER_AXIS; row++)
        for (int column = 0; column < CELLS_PER_AXIS; column++)
            centres[row * CELLS_PER_AXIS + column] =
                (point){input_range.min.x + (input_range.max.x - input_range.min.x) *
                                                (column + 0.5) / CELLS_PER_AXIS,
                        input_range.max.y -
                            (input_range.max.y - input_range.min.y) * (row + 0.5) / CELLS_PER_AXIS};
    size_t output_index = choose_output_index(s->session);
    map.canvas = c;
    map.plot_data = s;
    map.port = clmlp_model_output(s->session->model, output_index);
    clmlp_status status =
        plot_data_compute_output(s, centres, CLMLP_ARRAY_LENGTH(centres),
                                 2 * s->session->info.layers + output_index, &map.values, err);
    if (status == CLMLP_OK)
        draw_panels(&map);
    free(map.values);
    return status;
}
