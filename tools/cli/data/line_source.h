/* Reads a text file as UTF-8, in chunks that end at a line terminator or at the end of the buffer.
 * The head (the first lines) stays buffered so that it can be parsed more than once. */
#ifndef CLI_DATA_LINE_SOURCE_H
#define CLI_DATA_LINE_SOURCE_H

#include "reader.h"

#include <iconv.h>

typedef struct line_source {
    reader *reader;
    char *buffer; /* padded (see byte_scan.h), with no NUL before the end */
    size_t capacity;
    size_t length;
    size_t offset;
    size_t bom_length;                    /* length of the byte-order mark, or 0 */
    bool reads_first_lines_only;          /* stop after the last complete line of the head */
    bool reached_eof;                     /* the buffer holds the remainder of the file */
    uint64_t line_number;                 /* 1-based line number of the current chunk */
    char previous_byte;                   /* the byte before the next chunk */
    uint64_t carriage_return_line_number; /* the line that the latest run of CR bytes started on */

    bool is_utf16; /* the input is converted to UTF-8 */
    iconv_t converter;
    char *utf16_buffer;
    size_t utf16_length;
} line_source;

/* Buffers the head. Call line_source_close() even if this fails. */
clmlp_status line_source_open(reader *r, line_source *s, clmlp_error *err);
/* Returns true if the head contains `byte`. */
bool line_source_contains(const line_source *s, char byte);
/* Returns to the first line. Valid only until a chunk beyond the head has been read. */
void line_source_rewind(line_source *s, bool reads_first_lines_only);
/* *length is 0 at the end of the input. */
clmlp_status line_source_read_chunk(line_source *s, const char **chunk, size_t *length,
                                    clmlp_error *err);
void line_source_close(line_source *s);

static inline bool is_line_terminator(char c)
{
    return c == '\n' || c == '\r';
}

#endif
