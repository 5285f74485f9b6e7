/* Matches the cells of a text file with the strings that a model knows. */
#ifndef CLI_DATA_STRING_CELLS_H
#define CLI_DATA_STRING_CELLS_H

#include "reader.h"

/* What string_table_find_index returns if several strings differ only in their surrounding spaces.
 */
enum { AMBIGUOUS_STRING_INDEX = -2 };

typedef struct trimmed_string {
    const char *text;
    ptrdiff_t index;
} trimmed_string;

/* The model's strings without surrounding spaces, which cells never have. They are sorted. */
typedef struct string_table {
    trimmed_string *strings;
    size_t count;
} string_table;

/* The table is in the reader's pool, and is empty if the row has no strings. */
clmlp_status string_table_create(reader *r, string_table *table, clmlp_error *err);

/* Returns the index of a UTF-8 cell among the port's labels, or -1, or AMBIGUOUS_STRING_INDEX. */
ptrdiff_t string_table_find_index(const string_table *table, const char *cell);

#endif
