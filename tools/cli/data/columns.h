/* Selects a file's columns by the --columns option, and by the names that the model has for them.
 */
#ifndef CLI_DATA_COLUMNS_H
#define CLI_DATA_COLUMNS_H

#include "reader.h"

/* Sets r->expected_header_column_name. */
clmlp_status choose_expected_header_column_name(reader *r, clmlp_error *err);
bool contains_expected_header_column_name(const reader *r, const char *const *cells,
                                          size_t cell_count);

/* Sets r->column_names from the cells of a header. */
clmlp_status copy_column_names(reader *r, const char *const *cells, size_t column_count,
                               clmlp_error *err);

/* Sets r->column_indices and r->column_count from r->request.column_list. If the selected columns
 * have the expected names, they are put in the order of those names. */
clmlp_status select_listed_columns(reader *r, size_t column_count, clmlp_error *err);

/* Sets r->column_indices and r->column_count from the expected names, if there are any and the file
 * has a header. The columns before first_data_column hold the row index. */
clmlp_status select_expected_columns(reader *r, size_t first_data_column, size_t column_count,
                                     clmlp_error *err);

/* Writes as many names as fit in list_size bytes into `list`, for an error message. */
void format_column_names(const char *const *names, size_t name_count, char *list, size_t list_size);

#endif
