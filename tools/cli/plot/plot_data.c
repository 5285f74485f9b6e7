#include "plot/plot_data.h"

#include "base/random.h"
#include "terminal.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

bool has_2d_input(const clmlp_model *model)
{
    size_t width = 0;
    const clmlp_port *port;
    for (size_t i = 0; (port = clmlp_model_input(model, i)); i++)
        width += port->unused ? 0 : port->width;
    return width == 2;
}

static void pad_interval(double *min, double *max)
{
    if (*min > *max)
        *min = *max = 0;
    double padding = *max > *min ? (*max - *min) * 0.07 : fmax(1, fabs(*min));
    *min -= padding;
    *max += padding;
}

bounding_box compute_bounding_box(const point *points, size_t point_count)
{
    bounding_box bounds = {{INFINITY, INFINITY}, {-INFINITY, -INFINITY}};
    for (size_t i = 0; i < point_count; i++) {
        if (isfinite(points[i].x) && isfinite(points[i].y)) {
            bounds.min = (point){fmin(bounds.min.x, points[i].x), fmin(bounds.min.y, points[i].y)};
            bounds.max = (point){fmax(bounds.max.x, points[i].x), fmax(bounds.max.y, points[i].y)};
        }
    }
    pad_interval(&bounds.min.x, &bounds.max.x);
    pad_interval(&bounds.min.y, &bounds.max.y);
    return bounds;
}

static size_t intern_class_label(plot_data *s, const char *label)
{
    size_t i = 0;
    while (i < s->class_count && compare_labels(&s->labels[i], &label) != 0)
        i++;
    if (i == s->class_count && i < MAX_LABEL_COUNT)
        s->labels[s->class_count++] = label;
    return i % MAX_LABEL_COUNT;
}

/* Assigns class indices: first the model's labels in its order, then the file's in sorted order. */
static void assign_class_indices(plot_data *s)
{
    const clmlp_port *port;
    for (size_t i = 0; !s->class_count && (port = clmlp_model_output(s->session->model, i)); i++)
        for (size_t k = 0; k < port->label_count; k++)
            intern_class_label(s, port->labels[k]);
    if (!s->reader || !s->reader->label_count)
        return;
    const char *sorted[MAX_LABEL_COUNT];
    memcpy(sorted, s->reader->labels, s->reader->label_count * sizeof *sorted);
    qsort(sorted, s->reader->label_count, sizeof *sorted, compare_labels);
    for (size_t i = 0; i < s->reader->label_count; i++)
        intern_class_label(s, sorted[i]);
    for (size_t i = 0; i < s->point_count; i++)
        s->class_indices[i] = intern_class_label(s, s->reader->labels[s->class_indices[i]]);
}

/* Returns true if the model has a column name for both coordinates. */
static bool get_coordinate_names(const clmlp_model *model, const char *names[2])
{
    size_t name_count = 0;
    const clmlp_port *port;
    for (size_t i = 0; (port = clmlp_model_input(model, i)); i++)
        for (size_t k = 0; !port->unused && port->column_names && k < port->width; k++)
            names[name_count++] = port->column_names[k];
    return name_count == 2;
}

/* Keeps at most MAX_POINT_COUNT points, by reservoir sampling. */
static clmlp_status read_points(plot_data *s, const char *path, clmlp_error *err)
{
    static const clmlp_port points_port = {"points", 2, .rank = 2, .row_axes = 1, .shape = {-1, 2}};
    const options *o = s->session->options;
    reader_request request = {&points_port, CLMLP_FLOAT64, o->text_format,
                              o->values[OPTION_COLUMNS], .max_label_count = MAX_LABEL_COUNT};
    const char *names[2];
    request.expected_names = get_coordinate_names(s->session->model, names) ? names : NULL;
    request.expected_name_count = CLMLP_ARRAY_LENGTH(names);
    CLMLP_TRY(reader_open(path, &request, &s->reader, err));
    for (uint64_t seen_count = 0, random_state = 1;; seen_count++) {
        double row[3] = {0};
        size_t row_count;
        CLMLP_TRY(reader_read_rows(s->reader, row, 1, &row_count, err));
        if (row_count == 0 && seen_count > MAX_POINT_COUNT)
            print_notice("drawing %s of the %s points", format_count(MAX_POINT_COUNT).text,
                         format_count(seen_count).text);
        if (row_count == 0)
            return CLMLP_OK;
        size_t reservoir_index = seen_count < MAX_POINT_COUNT
                                     ? s->point_count++
                                     : clmlp_draw_integer_below(&random_state, seen_count + 1);
        if (reservoir_index < MAX_POINT_COUNT) {
            s->points[reservoir_index] = (point){row[0], row[1]};
            s->class_indices[reservoir_index] = (size_t)row[2];
        }
    }
}

static clmlp_status parse_range(const char *text, bounding_box *input_range, clmlp_error *err)
{
    double *limits[] = {&input_range->min.x, &input_range->max.x, &input_range->min.y,
                        &input_range->max.y};
    const char *cursor = text;
    for (size_t i = 0; i < CLMLP_ARRAY_LENGTH(limits); i++) {
        char *end;
        *limits[i] = strtod(cursor, &end);
        if (end == cursor || *end != (i < 3 ? ',' : '\0') || !isfinite((float)*limits[i]) ||
            (i % 2 && *limits[i] <= *limits[i - 1]))
            return CLMLP_FAIL(err, CLMLP_ERROR_ARGUMENT,
                              "--range must be X0,X1,Y0,Y1, with X0 < X1 and Y0 < Y1, not '%s'",
                              text);
        cursor = end + 1;
    }
    return CLMLP_OK;
}

clmlp_status plot_data_load(plot_data *s, clmlp_error *err)
{
    const options *o = s->session->options;
    if (o->values[OPTION_POINTS])
        CLMLP_TRY(read_points(s, o->values[OPTION_POINTS], err));
    assign_class_indices(s);
    s->input_range = s->point_count ? compute_bounding_box(s->points, s->point_count)
                                    : (bounding_box){{-2, -2}, {2, 2}};
    return o->values[OPTION_RANGE] ? parse_range(o->values[OPTION_RANGE], &s->input_range, err)
                                   : CLMLP_OK;
}

void plot_data_destroy(plot_data *s)
{
    reader_close(s->reader);
}

static void set_input_row(batch *b, size_t row, point p)
{
    for (size_t i = 0, coordinate_index = 0; i < b->info.inputs; i++) {
        const clmlp_port *port = clmlp_model_input(b->model, i);
        for (size_t k = 0; !port->unused && k < port->width; k++)
            clmlp_element_set(b->type, b->inputs[i], row * port->width + k,
                              coordinate_index++ ? p.y : p.x);
    }
}

clmlp_status plot_data_compute_output(const plot_data *s, const point *points, size_t point_count,
                                      size_t output_index, float **values, clmlp_error *err)
{
    const clmlp_model *model = s->session->layer_output_model;
    size_t width = clmlp_model_output(model, output_index)->width;
    if (!(*values = clmlp_allocate_zeroed(point_count * width, sizeof **values)))
        return CLMLP_NO_MEMORY(err, "the values to plot");
    batch b;
    clmlp_status status = batch_create(model, clmlp_net_precision(s->session->net),
                                       clmlp_min(point_count, get_batch_capacity(model)), &b, err);
    for (size_t row_offset = 0; status == CLMLP_OK && row_offset < point_count;
         row_offset += b.row_count) {
        b.row_count = clmlp_min(b.capacity, point_count - row_offset);
        for (size_t row = 0; row < b.row_count; row++)
            set_input_row(&b, row, points[row_offset + row]);
        status = batch_run_on_net(&b, s->session->net, err);
        for (size_t i = 0; i < b.row_count * width; i++)
            (*values)[row_offset * width + i] =
                (float)batch_get_output(&b, output_index, i / width, i % width);
    }
    batch_destroy(&b);
    return status;
}

point map_to_pixels(point p, bounding_box bounds, point top_left, double side_length)
{
    return (point){top_left.x + side_length * (p.x - bounds.min.x) / (bounds.max.x - bounds.min.x),
                   top_left.y + side_length * (bounds.max.y - p.y) / (bounds.max.y - bounds.min.y)};
}

void plot_data_draw_points(canvas *c, const plot_data *s, const point *positions,
                           bounding_box bounds, point top_left, double side_length)
{
    double radius = s->point_count > 500 ? 2 : s->point_count > 30 ? 2.75 : 5;
    for (size_t i = 0; i < s->point_count; i++) {
        point p = map_to_pixels(positions[i], bounds, top_left, side_length);
        if (p.x >= top_left.x && p.x <= top_left.x + side_length && p.y >= top_left.y &&
            p.y <= top_left.y + side_length)
            svg_draw_circle(c, p.x, p.y, radius,
                            s->reader->label_count ? get_palette_colour(s->class_indices[i])
                                                   : FOREGROUND_COLOUR,
                            0xffffff);
    }
}
