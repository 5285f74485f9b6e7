#include "string_cells.h"

#include "base/text.h"

#include <stdlib.h>
#include <string.h>

static int compare_trimmed_strings(const void *a, const void *b)
{
    return strcmp(((const trimmed_string *)a)->text, ((const trimmed_string *)b)->text);
}

/* All of a model's inputs of strings have the same labels. */
clmlp_status string_table_create(reader *r, string_table *table, clmlp_error *err)
{
    *table = (string_table){0};
    if (!reader_has_string_columns(r))
        return CLMLP_OK;
    const clmlp_port *port = reader_get_column_port(r, 0);
    for (size_t i = 1; port->type != CLMLP_STRING; i++)
        port = reader_get_column_port(r, i);
    trimmed_string *strings =
        clmlp_memory_pool_allocate(&r->pool, port->label_count + 1, sizeof *strings);
    if (!strings)
        return CLMLP_NO_MEMORY(err, "the model's strings");
    for (size_t i = 0; i < port->label_count; i++) {
        char *copy = clmlp_memory_pool_copy_string(&r->pool, port->labels[i]);
        if (!copy)
            return CLMLP_NO_MEMORY(err, "the model's strings");
        strings[i] = (trimmed_string){clmlp_trim_spaces(copy), (ptrdiff_t)i};
    }
    qsort(strings, port->label_count, sizeof *strings, compare_trimmed_strings);
    for (size_t i = 1; i < port->label_count; i++)
        if (compare_trimmed_strings(&strings[i - 1], &strings[i]) == 0)
            strings[i - 1].index = strings[i].index = AMBIGUOUS_STRING_INDEX;
    *table = (string_table){strings, port->label_count};
    return CLMLP_OK;
}

ptrdiff_t string_table_find_index(const string_table *table, const char *cell)
{
    const trimmed_string *match =
        table->count ? bsearch(&(trimmed_string){cell}, table->strings, table->count, sizeof *match,
                               compare_trimmed_strings)
                     : NULL;
    return match ? match->index : -1;
}
