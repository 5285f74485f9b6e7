#include "npy_header.h"
#include "utf8.h"
#include "writer.h"

#include <math.h>
#include <stdlib.h>

static npy_header make_output_header(const batch *b, const clmlp_port *port)
{
    npy_header header = {CLMLP_INT64, .string_length = 1};
    if (clmlp_type_is_float(port->type))
        header.type = b->type;
    else if (port->type == CLMLP_BOOL || port->type == CLMLP_STRING)
        header.type = port->type;
    for (size_t i = 0; header.type == CLMLP_STRING && i < port->label_count; i++) {
        size_t length = 0;
        for (const char *c = port->labels[i]; *c; utf8_decode_next(&c))
            length++;
        header.string_length = clmlp_max(header.string_length, length);
    }
    return header;
}

void npy_write_output_header(FILE *file, const batch *b, size_t output_index,
                             const array_shape *batch_shape)
{
    const clmlp_port *port = clmlp_model_output(b->model, output_index);
    npy_header header = make_output_header(b, port);
    array_shape *shape = &header.shape;
    if (!port->constant)
        *shape = *batch_shape;
    for (; shape->rank > MAX_ARRAY_RANK - CLMLP_MAX_RANK; shape->rank--)
        shape->sizes[shape->rank - 2] *= shape->sizes[shape->rank - 1];
    for (size_t i = port->row_axes; i < port->rank; i++)
        shape->sizes[shape->rank++] = (uint64_t)port->shape[i];
    npy_header_write(file, &header);
}

/* A row without a label is written as an empty string, or as INT64_MIN, which is NumPy's conversion
 * of NaN. */
static void write_value(FILE *file, const npy_header *header, const clmlp_port *port, double value)
{
    const char *label = !port->labels ? NULL : value >= 0 ? port->labels[(size_t)value] : "";
    if (label && header->type != CLMLP_STRING)
        value = *label ? strtod(label, NULL) : NAN;
    if (label && header->type == CLMLP_STRING) {
        for (size_t i = 0; i < header->string_length; i++) {
            uint32_t character = *label ? utf8_decode_next(&label) : 0;
            fwrite(&character, sizeof character, 1, file);
        }
    } else if (header->type == CLMLP_BOOL) {
        fputc(value > 0, file);
    } else {
        int64_t element;
        if (label && *label && header->type == CLMLP_INT64)
            element = strtoll(label, NULL, 10);
        else
            clmlp_element_set(header->type, &element, 0, value);
        fwrite(&element, clmlp_get_type_size(header->type), 1, file);
    }
}

void npy_write_rows(FILE *file, const batch *b, size_t output_index, size_t row_count)
{
    const clmlp_port *port = clmlp_model_output(b->model, output_index);
    npy_header header = make_output_header(b, port);
    if (header.type == b->type && !port->labels && !port->constant) {
        fwrite(b->outputs[output_index], clmlp_get_type_size(b->type), row_count * port->width,
               file);
        return;
    }
    for (size_t i = 0; i < row_count * port->width; i++)
        write_value(file, &header, port,
                    batch_get_output(b, output_index, i / port->width, i % port->width));
}
