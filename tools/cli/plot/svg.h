/* An SVG canvas that grows downwards, and the colours common to all plots. */
#ifndef CLI_PLOT_SVG_H
#define CLI_PLOT_SVG_H

#include "output_files.h"

#include <stdio.h>

#define PAGE_MARGIN 24.0
#define SECONDARY_COLOUR 0x667085U
#define FOREGROUND_COLOUR 0x1d2939U

typedef struct canvas {
    FILE *body_stream;
    double width;
    double height; /* of the contents drawn so far */
} canvas;

typedef enum text_style {
    TEXT_LEFT,
    TEXT_CENTRED,
    TEXT_RIGHT,
    TEXT_HEADING,
    TEXT_CENTRED_BOLD
} text_style;

/* Escapes XML markup in the text, and truncates it to max_length characters with an ellipsis. */
CLMLP_PRINTF(6)
void svg_draw_text(canvas *c, double x, double y, text_style style, size_t max_length,
                   const char *format, ...);

void svg_draw_rectangle(canvas *c, double x, double y, double width, double height, unsigned fill);
void svg_draw_circle(canvas *c, double x, double y, double radius, unsigned fill, unsigned stroke);

/* Draws a heading below the current contents, and extends the canvas to include it. */
void svg_begin_section(canvas *c, const char *heading);
void svg_extend_bounds(canvas *c, double x, double y);

unsigned get_palette_colour(size_t index);
unsigned mix_colours(unsigned from_colour, unsigned to_colour, double fraction);

typedef clmlp_status svg_draw_callback(canvas *c, void *context, clmlp_error *err);
/* Adds `path` to `files`, and writes the document to it. */
clmlp_status svg_write(output_files *files, const char *path, svg_draw_callback *draw,
                       void *context, clmlp_error *err);

#endif
