/* The input plane of a model with two input values: its range, data points and classes. */
#ifndef CLI_PLOT_PLOT_DATA_H
#define CLI_PLOT_PLOT_DATA_H

#include "batch.h"
#include "plot/svg.h"
#include "session.h"

#define MAX_POINT_COUNT 2000

#define MAX_LABEL_COUNT 256

typedef struct point {
    double x, y;
} point;

typedef struct bounding_box {
    point min, max;
} bounding_box;

typedef struct plot_data {
    session *session;
    bounding_box input_range;
    reader *reader; /* reads the points, and owns their labels */
    point points[MAX_POINT_COUNT];
    size_t class_indices[MAX_POINT_COUNT];
    size_t point_count;
    const char *labels[MAX_LABEL_COUNT]; /* indexed by class */
    size_t class_count;
} plot_data;

bool has_2d_input(const clmlp_model *model);

/* Reads --points and --range. Requires s->session->net. */
clmlp_status plot_data_load(plot_data *s, clmlp_error *err);
void plot_data_destroy(plot_data *s);

/* Runs the traced net on `points`, and returns output output_index in *values, with one row per
 * point. The caller frees *values. */
clmlp_status plot_data_compute_output(const plot_data *s, const point *points, size_t point_count,
                                      size_t output_index, float **values, clmlp_error *err);

/* Returns the bounding box of the finite points, with padding. It is never empty. */
bounding_box compute_bounding_box(const point *points, size_t point_count);

/* Maps `p` from `bounds` to the canvas square given by top_left and side_length. */
point map_to_pixels(point p, bounding_box bounds, point top_left, double side_length);

/* Draws the data points at `positions`, omitting those outside `bounds`. */
void plot_data_draw_points(canvas *c, const plot_data *s, const point *positions,
                           bounding_box bounds, point top_left, double side_length);

void draw_network_diagram(canvas *c, const session *s);
clmlp_status draw_output_maps(canvas *c, const plot_data *s, clmlp_error *err);
clmlp_status draw_transformed_grids(canvas *c, const plot_data *s, clmlp_error *err);

#endif
