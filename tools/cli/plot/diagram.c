/* Draws the network as columns of neurons: the inputs, then the layers in execution order. */
#include "plot/plot_data.h"
#include "terminal.h"

#include <math.h>
#include <string.h>

enum { MAX_DRAWN_NEURON_COUNT = 8, MAX_LABEL_LENGTH = 17, MAX_ACTIVATION_LINE_COUNT = 6 };
#define COLUMN_SPACING 128.0
#define NEURON_SPACING 22.0
#define NEURON_RADIUS 7.0
#define LINE_HEIGHT 15.0

typedef struct diagram {
    canvas *canvas;
    const session *session;
    double centre_y; /* vertical centre of the neuron columns */
    double bottom_y;
} diagram;

static size_t get_neuron_count(const session *s, size_t column)
{
    return column < s->info.inputs ? clmlp_model_input(s->model, column)->width
                                   : s->layers[column - s->info.inputs].outputs;
}

static size_t get_drawn_neuron_count(const session *s, size_t column)
{
    return clmlp_min(get_neuron_count(s, column), MAX_DRAWN_NEURON_COUNT);
}

/* In a column with more than MAX_DRAWN_NEURON_COUNT neurons, the middle one is drawn as an
 * ellipsis. */
static bool is_drawn_as_ellipsis(const session *s, size_t column, size_t neuron_index)
{
    return get_neuron_count(s, column) > MAX_DRAWN_NEURON_COUNT &&
           neuron_index == MAX_DRAWN_NEURON_COUNT / 2;
}

static point get_neuron_position(const diagram *d, size_t column, size_t neuron_index)
{
    double offset =
        (double)neuron_index - (double)(get_drawn_neuron_count(d->session, column) - 1) / 2;
    return (point){PAGE_MARGIN + COLUMN_SPACING * ((double)column + 0.5),
                   d->centre_y + offset * NEURON_SPACING};
}

static void draw_weights(const diagram *d, size_t column)
{
    const session *s = d->session;
    fputs("<path stroke=\"#98a2b3\" stroke-width=\".6\" d=\"", d->canvas->body_stream);
    for (size_t source_index = 0; source_index < get_drawn_neuron_count(s, column - 1);
         source_index++) {
        for (size_t target_index = 0; !is_drawn_as_ellipsis(s, column - 1, source_index) &&
                                      target_index < get_drawn_neuron_count(s, column);
             target_index++) {
            point a = get_neuron_position(d, column - 1, source_index);
            point b = get_neuron_position(d, column, target_index);
            if (!is_drawn_as_ellipsis(s, column, target_index))
                fprintf(d->canvas->body_stream, "M%.0f %.0fL%.0f %.0f", a.x, a.y, b.x, b.y);
        }
    }
    fputs("\"/>\n", d->canvas->body_stream);
}

static void draw_skip_connection(const diagram *d, size_t source_column, size_t target_column,
                                 double top_y, bool is_dashed)
{
    point a = get_neuron_position(d, source_column, 0);
    point b = get_neuron_position(d, target_column, 0);
    double control_y =
        top_y - fmin(8 * (double)(target_column - source_column), 36) - (is_dashed ? 0 : 6);
    a.y -= NEURON_RADIUS + 3;
    b.y -= NEURON_RADIUS + 3;
    fprintf(d->canvas->body_stream,
            "<path fill=\"none\" stroke=\"#%06x\"%s d=\"M%.0f %.0fV%.0fC%.0f %.0f %.0f %.0f %.0f "
            "%.0fV%.0f\"/>\n"
            "<path fill=\"#%06x\" d=\"M%.0f %.0fl-4 -7h8z\"/>\n",
            SECONDARY_COLOUR, is_dashed ? " stroke-dasharray=\"4 3\"" : "", a.x + 3, a.y, top_y,
            a.x + 3, control_y, b.x - 3, control_y, b.x - 3, top_y, b.y, SECONDARY_COLOUR, b.x - 3,
            b.y + 2);
}

/* Returns true if the layer has any skip connections. If top_y is 0, nothing is drawn. */
static bool draw_layer_connections(const diagram *d, size_t layer_index, double top_y)
{
    const clmlp_layer *layer = &d->session->layers[layer_index];
    size_t column = d->session->info.inputs + layer_index;
    bool has_skip_connections = layer->joins.count > 0;
    for (size_t i = 0; i < layer->reads.count; i++) {
        bool is_adjacent = layer->reads.sources[i] + 1 == column;
        has_skip_connections |= !is_adjacent;
        if (top_y > 0 && is_adjacent)
            draw_weights(d, column);
        else if (top_y > 0)
            draw_skip_connection(d, layer->reads.sources[i], column, top_y, false);
    }
    for (size_t i = 0; top_y > 0 && i < layer->joins.count; i++)
        draw_skip_connection(d, layer->joins.sources[i], column, top_y, true);
    return has_skip_connections;
}

static double draw_operation_list(const diagram *d, double x, double y, const char *prefix,
                                  const char *list)
{
    for (size_t line = 0; *list && line <= MAX_ACTIVATION_LINE_COUNT; line++) {
        int length = (int)strcspn(list, ",");
        y += LINE_HEIGHT;
        if (line < MAX_ACTIVATION_LINE_COUNT)
            svg_draw_text(d->canvas, x, y, TEXT_CENTRED, 24, "%s%.*s", prefix, length, list);
        else
            svg_draw_text(d->canvas, x, y, TEXT_CENTRED, 24, "...");
        list += length;
        list += strspn(list, ", ");
    }
    return y;
}

static void draw_neurons(const diagram *d, size_t column, unsigned colour)
{
    const session *s = d->session;
    for (size_t neuron_index = 0; neuron_index < get_drawn_neuron_count(s, column);
         neuron_index++) {
        point p = get_neuron_position(d, column, neuron_index);
        if (!is_drawn_as_ellipsis(s, column, neuron_index))
            svg_draw_circle(d->canvas, p.x, p.y, NEURON_RADIUS, mix_colours(0xffffff, colour, 0.3),
                            colour);
        for (int i = -1; is_drawn_as_ellipsis(s, column, neuron_index) && i <= 1; i++)
            svg_draw_circle(d->canvas, p.x, p.y + 5 * i, 1, FOREGROUND_COLOUR, FOREGROUND_COLOUR);
    }
}

static void draw_column(const diagram *d, size_t column)
{
    const session *s = d->session;
    bool is_input = column < s->info.inputs;
    const clmlp_layer *layer = is_input ? NULL : &s->layers[column - s->info.inputs];
    draw_neurons(d, column, get_palette_colour(is_input ? 2 : layer->is_output));
    double x = get_neuron_position(d, column, 0).x;
    double y = d->bottom_y + LINE_HEIGHT;
    svg_draw_text(d->canvas, x, y, TEXT_CENTRED_BOLD, 24, "%s%s",
                  format_count(get_neuron_count(s, column)).text,
                  is_input           ? " in"
                  : layer->is_output ? " out"
                                     : "");
    y = is_input ? y : draw_operation_list(d, x, y, "before: ", layer->before);
    svg_draw_text(d->canvas, x, y += LINE_HEIGHT, TEXT_CENTRED, MAX_LABEL_LENGTH, "%s",
                  is_input ? clmlp_model_input(s->model, column)->name : layer->name);
    y = is_input ? y : draw_operation_list(d, x, y, "", layer->activation);
    svg_extend_bounds(d->canvas, x + COLUMN_SPACING / 2, y);
}

void draw_network_diagram(canvas *c, const session *s)
{
    size_t column_count = s->info.inputs + s->info.layers;
    size_t max_drawn_neuron_count = 1;
    for (size_t column = 0; column < column_count; column++)
        max_drawn_neuron_count =
            clmlp_max(max_drawn_neuron_count, get_drawn_neuron_count(s, column));
    diagram d = {c, s};
    bool has_skip_connections = false;
    for (size_t i = 0; i < s->info.layers; i++)
        has_skip_connections |= draw_layer_connections(&d, i, 0);

    svg_draw_text(c, PAGE_MARGIN, c->height += 6, TEXT_LEFT, 100,
                  "%zu layer%s, %s parameters, %s FLOPs per row", s->info.layers,
                  get_plural_suffix(s->info.layers), format_count(s->info.parameters).text,
                  format_count(s->info.flops_per_row).text);
    if (has_skip_connections)
        svg_draw_text(c, PAGE_MARGIN, c->height += LINE_HEIGHT, TEXT_LEFT, 100,
                      "A solid arc feeds a layer's weights. A dashed one joins its result.");
    double top_y = c->height + (has_skip_connections ? 44 : 12);
    d.bottom_y = top_y + (double)max_drawn_neuron_count * NEURON_SPACING;
    d.centre_y = (top_y + d.bottom_y) / 2;
    for (size_t i = 0; i < s->info.layers; i++)
        draw_layer_connections(&d, i, top_y);
    for (size_t column = 0; column < column_count; column++)
        draw_column(&d, column);
}
