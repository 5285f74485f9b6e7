/* Parses delimited text into records of cells, using libcsv for quoting. Blank lines are skipped.
 */
#ifndef CLI_DATA_RECORD_PARSER_H
#define CLI_DATA_RECORD_PARSER_H

#include "line_source.h"

#include <csv.h>

typedef struct record_parser {
    line_source line_source;
    struct csv_parser csv;
    bool is_csv_initialised;
    char delimiter;
    bool has_partial_cell; /* libcsv may hold the start of a cell */
    bool is_record_complete;
    bool is_out_of_memory;
    char *text; /* the NUL-terminated cells, concatenated and padded (see byte_scan.h) */
    size_t text_length, text_capacity;
    size_t *cell_offsets;
    size_t cell_capacity;

    /* The current record. cell_count is 0 at the end of the input. */
    size_t cell_count;
    size_t cell_count_without_trailing_empty; /* excludes trailing empty cells */
    uint64_t line_number;
} record_parser;

/* Restarts parsing at the first line. */
void record_parser_restart(record_parser *parser, char delimiter, bool reads_first_lines_only);
clmlp_status record_parser_read_next(record_parser *parser, clmlp_error *err);
void record_parser_close(record_parser *parser);

/* Returns a cell without its quotes and surrounding whitespace, or "" if column >= cell_count. */
static inline const char *record_parser_get_cell(const record_parser *parser, size_t column)
{
    return column < parser->cell_count ? parser->text + parser->cell_offsets[column] : "";
}

#endif
