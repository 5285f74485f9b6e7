#include "plot/svg.h"

#include "base/memory.h"
#include "data/utf8.h"

#include <math.h>
#include <stdarg.h>
#include <stdlib.h>

static void write_xml_escaped_text(FILE *file, const char *text, size_t max_length)
{
    for (size_t length = 0; *text; length++) {
        uint32_t c = utf8_decode_next(&text);
        if (length + 1 >= max_length && *text) {
            fputs("&#x2026;", file);
            return;
        }
        /* Replace control characters and noncharacters, which XML forbids or discourages. */
        if (c < ' ' || (c >= 0x7f && c < 0xa0) || c == 0xfffe || c == 0xffff)
            c = 0xfffd;
        if (c < 0x7f && c != '<' && c != '>' && c != '&')
            fputc((int)c, file);
        else
            fprintf(file, "&#x%x;", (unsigned)c);
    }
}

void svg_draw_text(canvas *c, double x, double y, text_style style, size_t max_length,
                   const char *format, ...)
{
    static const char *const attributes[] = {
        [TEXT_LEFT] = "",
        [TEXT_CENTRED] = " text-anchor=\"middle\"",
        [TEXT_RIGHT] = " text-anchor=\"end\"",
        [TEXT_HEADING] = " font-size=\"15\" font-weight=\"bold\"",
        [TEXT_CENTRED_BOLD] = " text-anchor=\"middle\" font-weight=\"bold\""};
    char text[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    fprintf(c->body_stream, "<text x=\"%.1f\" y=\"%.1f\"%s>", x, y, attributes[style]);
    write_xml_escaped_text(c->body_stream, text, max_length);
    fputs("</text>\n", c->body_stream);
}

void svg_draw_rectangle(canvas *c, double x, double y, double width, double height, unsigned fill)
{
    fprintf(c->body_stream,
            "<rect x=\"%.1f\" y=\"%.1f\" width=\"%.1f\" height=\"%.1f\" fill=\"#%06x\" "
            "shape-rendering=\"crispEdges\"/>\n",
            x, y, width, height, fill);
}

void svg_draw_circle(canvas *c, double x, double y, double radius, unsigned fill, unsigned stroke)
{
    fprintf(c->body_stream,
            "<circle cx=\"%.1f\" cy=\"%.1f\" r=\"%g\" fill=\"#%06x\" stroke=\"#%06x\"/>\n", x, y,
            radius, fill, stroke);
}

void svg_extend_bounds(canvas *c, double x, double y)
{
    c->width = fmax(c->width, x);
    c->height = fmax(c->height, y);
}

void svg_begin_section(canvas *c, const char *heading)
{
    c->height += PAGE_MARGIN + 12;
    svg_draw_text(c, PAGE_MARGIN, c->height, TEXT_HEADING, 64, "%s", heading);
    svg_extend_bounds(c, 560, c->height + 12);
}

unsigned get_palette_colour(size_t index)
{
    static const unsigned colours[] = {0x2166ac, 0xe08214, 0x1b9e77, 0xc51b7d, 0x7b52ab,
                                       0x8c510a, 0x17a5c9, 0x9a9a1f, 0xd62728, 0x555555};
    return colours[index % CLMLP_ARRAY_LENGTH(colours)];
}

unsigned mix_colours(unsigned from_colour, unsigned to_colour, double fraction)
{
    unsigned mixed = 0;
    for (unsigned shift = 0; shift < 24; shift += 8)
        mixed |= (unsigned)lround((from_colour >> shift & 0xff) * (1 - fraction) +
                                  (to_colour >> shift & 0xff) * fraction)
                 << shift;
    return mixed;
}

static void write_document(const canvas *c, const char *body, FILE *file)
{
    double width = c->width + PAGE_MARGIN;
    double height = c->height + PAGE_MARGIN;
    fprintf(
        file,
        "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"%.0f\" height=\"%.0f\" viewBox=\"0 0 "
        "%.0f %.0f\" font-family=\"sans-serif\" font-size=\"12\" fill=\"#%06x\">\n"
        "<rect width=\"100%%\" height=\"100%%\" fill=\"#fff\"/>\n",
        width, height, width, height, FOREGROUND_COLOUR);
    fputs(body, file);
    fputs("</svg>\n", file);
}

/* The body is drawn into memory first, because the opening tag contains the final size. */
clmlp_status svg_write(output_files *files, const char *path, svg_draw_callback *draw,
                       void *context, clmlp_error *err)
{
    char *body = NULL;
    size_t length;
    canvas c = {open_memstream(&body, &length)};
    if (!c.body_stream)
        return CLMLP_NO_MEMORY(err, "the SVG document");
    clmlp_status status = draw(&c, context, err);
    if ((ferror(c.body_stream) | fclose(c.body_stream)) != 0 && status == CLMLP_OK)
        status = CLMLP_NO_MEMORY(err, "the SVG document");
    FILE *stream;
    if (status == CLMLP_OK && (status = output_files_open(files, path, &stream, err)) == CLMLP_OK)
        write_document(&c, body, stream);
    free(body);
    return status;
}
