#include "model/port_names.h"

#include <jansson.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* `suffixes_by_name` maps each name to the last number that was appended to it. Returns false if it
 * already contains `name`. */
static bool insert_name(clmlp_builder *b, json_t *suffixes_by_name, const char *name)
{
    if (json_object_get(suffixes_by_name, name))
        return false;
    if (json_object_set_new_nocheck(suffixes_by_name, name, json_integer(1)) != 0)
        clmlp_build_check_allocation(b, NULL);
    return true;
}

static void append_unique_number(clmlp_builder *b, json_t *suffixes_by_name, clmlp_port *port)
{
    size_t capacity = strlen(port->name) + sizeof "9223372036854775807";
    char *name =
        clmlp_build_check_allocation(b, clmlp_memory_pool_allocate(&b->model->pool, capacity, 1));
    if (!name)
        return;
    json_t *number = json_object_get(suffixes_by_name, port->name);
    do {
        json_integer_set(number, json_integer_value(number) + 1);
        snprintf(name, capacity, "%s%lld", port->name, (long long)json_integer_value(number));
    } while (!insert_name(b, suffixes_by_name, name));
    port->name = name;
}

void clmlp_rename_duplicate_ports(clmlp_builder *b, size_t first_port_index, size_t end_port_index,
                                  bool checks_input_names)
{
    if (b->status != CLMLP_OK)
        return;
    const clmlp_model *model = b->model;
    size_t port_count = model->input_count + model->output_count;
    json_t *suffixes_by_name = clmlp_build_check_allocation(b, json_object());
    bool *is_duplicate =
        clmlp_build_check_allocation(b, clmlp_allocate_zeroed(port_count, sizeof *is_duplicate));
    if (suffixes_by_name && is_duplicate) {
        for (size_t i = checks_input_names ? 0 : model->input_count; i < port_count; i++)
            if (i < first_port_index || i >= end_port_index)
                insert_name(b, suffixes_by_name, clmlp_get_port(model, i)->name);
        for (size_t i = first_port_index; i < end_port_index; i++)
            is_duplicate[i] = !insert_name(b, suffixes_by_name, clmlp_get_port(model, i)->name);
        for (size_t i = first_port_index; i < end_port_index && b->status == CLMLP_OK; i++)
            if (is_duplicate[i])
                append_unique_number(b, suffixes_by_name, (clmlp_port *)clmlp_get_port(model, i));
    }
    free(is_duplicate);
    json_decref(suffixes_by_name);
}
