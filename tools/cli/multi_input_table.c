#include "multi_input_table.h"

#include <string.h>

/* Returns NULL when out of memory. */
static const char *get_column_name(const clmlp_port *port, size_t column, clmlp_memory_pool *pool)
{
    if (port->column_names)
        return port->column_names[column];
    if (port->width == 1)
        return port->name;
    size_t capacity = strlen(port->name) + sizeof "_16777216";
    char *name = clmlp_memory_pool_allocate(pool, capacity, 1);
    if (name)
        snprintf(name, capacity, "%s_%zu", port->name, column);
    return name;
}

clmlp_status multi_input_table_create(const batch *b, multi_input_table *input_table,
                                      reader_request *request, clmlp_error *err)
{
    const clmlp_port *port;
    size_t width = 0;
    bool requires_exact_integers = false;
    for (size_t i = 0; (port = clmlp_model_input(b->model, i)); i++) {
        width += port->unused ? 0 : port->width;
        requires_exact_integers |= port->requires_exact_integers;
    }
    input_table->port = (clmlp_port){"all inputs",
                                     width,
                                     b->type,
                                     2,
                                     1,
                                     {-1, (int64_t)width},
                                     .requires_exact_integers = requires_exact_integers};
    input_table->rows = clmlp_memory_pool_allocate(&input_table->pool, b->capacity * width,
                                                   clmlp_get_type_size(b->type));
    const char **names = clmlp_memory_pool_allocate(&input_table->pool, width, sizeof *names);
    const clmlp_port **ports =
        clmlp_memory_pool_allocate(&input_table->pool, width, sizeof(const clmlp_port *));
    bool is_allocated = input_table->rows && names && ports;
    for (size_t i = 0, offset = 0; is_allocated && (port = clmlp_model_input(b->model, i)); i++) {
        for (size_t column = 0; !port->unused && column < port->width; column++, offset++) {
            ports[offset] = port;
            names[offset] = get_column_name(port, column, &input_table->pool);
            is_allocated &= names[offset] != NULL;
        }
    }
    request->port = &input_table->port;
    request->ports_by_column = ports;
    request->expected_names = names;
    request->expected_name_count = width;
    return is_allocated ? CLMLP_OK : CLMLP_NO_MEMORY(err, "the input columns");
}

void multi_input_table_split_rows(const multi_input_table *input_table, batch *b)
{
    size_t element_size = clmlp_get_type_size(b->type);
    const char *columns = input_table->rows;
    const clmlp_port *port;
    for (size_t i = 0; (port = clmlp_model_input(b->model, i)); i++) {
        size_t row_bytes = port->unused ? 0 : port->width * element_size;
        for (size_t row = 0; row < b->row_count; row++)
            memcpy((char *)b->inputs[i] + row * row_bytes,
                   columns + row * input_table->port.width * element_size, row_bytes);
        columns += row_bytes;
    }
}
