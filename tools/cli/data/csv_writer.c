#include "base/text.h"
#include "decimal.h"
#include "writer.h"

#include <math.h>
#include <string.h>
#include <unistd.h>

/* Spreadsheets evaluate text that starts with =, +, -, @, tab or CR as a formula, even in quotes,
 * so such text is prefixed with an apostrophe. */
static void write_quoted_cell(FILE *file, const char *text, const char *suffix)
{
    fputs(*text && strchr("=+-@\t\r", text[strspn(text, " ")]) ? "\"'" : "\"", file);
    for (size_t control_length; *text; text += control_length ? control_length : 1) {
        if (*text == '"')
            fputc('"', file);
        control_length = clmlp_get_control_character_length(text);
        bool is_preserved = !control_length || (strchr("\t\r\n", *text) && !isatty(fileno(file)));
        fputc(is_preserved ? *text : '?', file);
    }
    fprintf(file, "%s\"", suffix);
}

/* Quotes the cell only if it is empty or contains special characters. */
static void write_cell(FILE *file, const char *text, const char *suffix)
{
    bool is_safe_unquoted = *text && !strchr("=+-@ ", *text);
    for (const char *c = text; is_safe_unquoted && *c; c++)
        is_safe_unquoted = !clmlp_get_control_character_length(c) && !strchr("\",;", *c);
    if (is_safe_unquoted)
        fprintf(file, "%s%s", text, suffix);
    else
        write_quoted_cell(file, text, suffix);
}

void csv_write_header(FILE *file, const batch *b)
{
    for (size_t i = 0; i < b->info.outputs; i++) {
        const clmlp_port *port = clmlp_model_output(b->model, i);
        for (size_t column = 0; column < port->width; column++) {
            char suffix[32] = "";
            if (port->width > 1)
                snprintf(suffix, sizeof suffix, "_%zu", column);
            fputs(i || column ? "," : "", file);
            write_cell(file, port->name, suffix);
        }
    }
    fputc('\n', file);
}

static void write_label(FILE *file, const clmlp_port *port, double index)
{
    if (!(index >= 0))
        fputs("\"\"", file);
    else if (port->type == CLMLP_STRING)
        write_cell(file, port->labels[(size_t)index], "");
    else
        fputs(port->labels[(size_t)index], file);
}

/* A call of stdio for each number would take longer than formatting it. */
typedef struct output_buffer {
    FILE *file;
    size_t length;
    char text[1 << 16];
} output_buffer;

static void flush_buffer(output_buffer *out)
{
    fwrite(out->text, 1, out->length, out->file);
    out->length = 0;
}

/* Leaves space for a number after `separator`. */
static void append_separator(output_buffer *out, char separator)
{
    if (out->length + MAX_FORMATTED_DOUBLE_BYTES >= sizeof out->text)
        flush_buffer(out);
    out->text[out->length++] = separator;
}

void csv_write_rows(FILE *file, const batch *b, size_t row_count)
{
    output_buffer out = {file};
    for (size_t row = 0; row < row_count; row++) {
        for (size_t i = 0; i < b->info.outputs; i++) {
            const clmlp_port *port = clmlp_model_output(b->model, i);
            /* 9 digits round-trip a float32, and 17 a float64. */
            int precision = b->type == CLMLP_FLOAT32 && clmlp_type_is_float(port->type) ? 9 : 17;
            for (size_t column = 0; column < port->width; column++) {
                if (i || column)
                    append_separator(&out, ',');
                double value = batch_get_output(b, i, row, column);
                if (port->labels) {
                    flush_buffer(&out);
                    write_label(file, port, value);
                } else {
                    out.length += format_double(value, precision, out.text + out.length);
                }
            }
        }
        append_separator(&out, '\n');
    }
    flush_buffer(&out);
}
