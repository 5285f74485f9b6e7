/* Draws a grid over the input plane, and the data points, as transformed by each layer. */
#include "plot/projection.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum {
    LINES_PER_AXIS = 13,
    POINTS_PER_LINE = 49,
    GRID_POINT_COUNT = 2 * LINES_PER_AXIS * POINTS_PER_LINE,
    PANELS_PER_ROW = 5,
    MAX_PANEL_COUNT = 25
};
#define PANEL_SIZE 160.0
#define PANEL_GAP 14.0

typedef struct layer_grids {
    canvas *canvas;
    const plot_data *plot_data;
    size_t point_count;
    /* The grid points, line by line, followed by the data points. */
    point input_points[GRID_POINT_COUNT + MAX_POINT_COUNT];
    point projected_points[GRID_POINT_COUNT + MAX_POINT_COUNT];
    double top_y;
    size_t panel_count;
} layer_grids;

static void generate_input_points(layer_grids *grids)
{
    bounding_box bounds = grids->plot_data->input_range;
    for (int i = 0; i < GRID_POINT_COUNT; i++) {
        int line_index = i / POINTS_PER_LINE;
        double line_fraction = (double)(line_index % LINES_PER_AXIS) / (LINES_PER_AXIS - 1);
        double point_fraction = (double)(i % POINTS_PER_LINE) / (POINTS_PER_LINE - 1);
        grids->input_points[i] = (point){
            bounds.min.x + (bounds.max.x - bounds.min.x) *
                               (line_index < LINES_PER_AXIS ? line_fraction : point_fraction),
            bounds.min.y + (bounds.max.y - bounds.min.y) *
                               (line_index < LINES_PER_AXIS ? point_fraction : line_fraction)};
    }
    memcpy(grids->input_points + GRID_POINT_COUNT, grids->plot_data->points,
           grids->plot_data->point_count * sizeof(point));
    grids->point_count = GRID_POINT_COUNT + grids->plot_data->point_count;
}

static void draw_grid(const layer_grids *grids, bounding_box bounds, point top_left)
{
    FILE *file = grids->canvas->body_stream;
    fputs("<path fill=\"none\" stroke=\"#98a2b3\" stroke-width=\".6\" d=\"", file);
    bool previous_is_finite = false;
    for (size_t i = 0; i < GRID_POINT_COUNT; i++) {
        point p = map_to_pixels(grids->projected_points[i], bounds, top_left, PANEL_SIZE);
        bool is_finite = isfinite(p.x) && isfinite(p.y);
        if (is_finite)
            fprintf(file, "%c%.1f %.1f", previous_is_finite && i % POINTS_PER_LINE ? ' ' : 'M', p.x,
                    p.y);
        previous_is_finite = is_finite;
    }
    fputs("\"/>\n", file);
}

static void draw_panel(layer_grids *grids, const char *title, const char *caption)
{
    size_t row = grids->panel_count / PANELS_PER_ROW;
    point top_left = {PAGE_MARGIN + (double)(grids->panel_count++ % PANELS_PER_ROW) *
                                        (PANEL_SIZE + PANEL_GAP),
                      grids->top_y + (double)row * (PANEL_SIZE + 48)};
    bounding_box bounds = compute_bounding_box(grids->projected_points, grids->point_count);
    svg_draw_text(grids->canvas, top_left.x + PANEL_SIZE / 2, top_left.y - 7, TEXT_CENTRED_BOLD, 22,
                  "%s", title);
    svg_draw_rectangle(grids->canvas, top_left.x, top_left.y, PANEL_SIZE, PANEL_SIZE, 0xf4f6f8);
    draw_grid(grids, bounds, top_left);
    plot_data_draw_points(grids->canvas, grids->plot_data,
                          grids->projected_points + GRID_POINT_COUNT, bounds, top_left, PANEL_SIZE);
    svg_draw_text(grids->canvas, top_left.x + PANEL_SIZE / 2, top_left.y + PANEL_SIZE + 14,
                  TEXT_CENTRED, 32, "%s", caption);
    svg_extend_bounds(grids->canvas, top_left.x + PANEL_SIZE, top_left.y + PANEL_SIZE + 14);
}

static bool compute_projected_points(layer_grids *grids, const float *values, size_t width)
{
    const plot_data *s = grids->plot_data;
    bool has_labels = s->point_count > 2 && s->reader->label_count > 1;
    if (width > 2)
        return project_rows_to_2d(values, grids->point_count, width,
                                  has_labels ? s->point_count : grids->point_count,
                                  has_labels ? s->class_indices : NULL, grids->projected_points);
    /* A layer of width 1 is plotted against x2, so that the points do not overlap. */
    for (size_t i = 0; i < grids->point_count; i++)
        grids->projected_points[i] =
            (point){values[i * width], width == 2 ? values[i * 2 + 1] : grids->input_points[i].y};
    return true;
}

static clmlp_status draw_layer(layer_grids *grids, size_t layer_index, clmlp_error *err)
{
    const session *s = grids->plot_data->session;
    const char *activation = s->layers[layer_index].activation;
    size_t width = clmlp_model_output(s->layer_output_model, 2 * layer_index + 1)->width;
    float *values;
    clmlp_status status =
        plot_data_compute_output(grids->plot_data, grids->input_points, grids->point_count,
                                 2 * layer_index + 1, &values, err);
    if (status == CLMLP_OK && !compute_projected_points(grids, values, width))
        status = CLMLP_NO_MEMORY(err, "a projection");
    free(values);
    CLMLP_TRY(status);
    char title[128];
    char caption[64];
    snprintf(title, sizeof title, "h%zu%s%s", layer_index + 1, *activation ? ": " : "", activation);
    snprintf(caption, sizeof caption, "%zu value%s", width,
             width > 2    ? "s, projected"
             : width == 2 ? "s"
                          : ", against x2");
    draw_panel(grids, title, caption);
    return CLMLP_OK;
}

clmlp_status draw_transformed_grids(canvas *c, const plot_data *s, clmlp_error *err)
{
    static layer_grids grids;
    svg_begin_section(c, "The plane after each layer");
    grids.canvas = c;
    grids.plot_data = s;
    grids.top_y = c->height + 16;
    generate_input_points(&grids);
    memcpy(grids.projected_points, grids.input_points, sizeof grids.projected_points);
    draw_panel(&grids, "x", "the input");
    /* For a deep network, draw evenly spaced layers, including the last. */
    size_t layer_count = s->session->info.layers;
    size_t drawn_layer_count = clmlp_min(layer_count, MAX_PANEL_COUNT - 1);
    for (size_t i = 1; i <= drawn_layer_count; i++)
        CLMLP_TRY(draw_layer(&grids, i * layer_count / drawn_layer_count - 1, err));
    return CLMLP_OK;
}
