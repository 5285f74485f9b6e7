/* Detects the delimiter, header and number format of a text file from its first lines, by the rules
 * in docs/command.md. */
#ifndef CLI_DATA_TABLE_LAYOUT_H
#define CLI_DATA_TABLE_LAYOUT_H

#include "number.h"
#include "record_parser.h"
#include "string_cells.h"

typedef struct table_layout {
    char delimiter;
    char decimal_mark;            /* 0 until a cell determines it */
    bool has_thousands_separator; /* thousands separators are known to be in use */
    size_t column_count;
    size_t leading_empty_cell_count; /* number of leading columns that are empty */
    uint64_t preamble_line_count;    /* number of lines before the data */
    uint64_t first_data_line_number; /* 1-based, or 0 if the first records hold no data */
} table_layout;

/* Also sets r->column_names if there is a header. */
clmlp_status detect_table_layout(reader *r, record_parser *parser, const string_table *strings,
                                 table_layout *out, clmlp_error *err);

bool is_comment(const table_layout *l, const char *first_cell, bool matches_table_width);

static inline bool matches_table_column_count(const table_layout *l, size_t cell_count,
                                              size_t cell_count_without_trailing_empty)
{
    return cell_count >= l->column_count && cell_count_without_trailing_empty <= l->column_count;
}

#endif
