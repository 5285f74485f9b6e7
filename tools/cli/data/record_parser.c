#include "record_parser.h"

#include "byte_scan.h"
#include "terminal.h"

#include <stdlib.h>
#include <string.h>

/* MAX_RECORD_BYTES is enough for the widest row that a model may have. */
enum { MAX_RECORD_BYTES = 1 << 29, MAX_CELL_BYTES = 1 << 20 };

static void *reserve_capacity(record_parser *parser, void *items, size_t *capacity,
                              size_t required_count, size_t item_size)
{
    if (required_count <= *capacity)
        return items;
    void *resized = realloc(items, 2 * required_count * item_size);
    parser->is_out_of_memory |= !resized;
    *capacity = resized ? 2 * required_count : *capacity;
    return resized ? resized : items;
}

static bool is_blank(char c)
{
    return c == ' ' || c == '\t';
}

static void add_cell(void *data, size_t length, void *context)
{
    record_parser *parser = context;
    parser->has_partial_cell = false;
    const char *cell = length ? data : "";
    for (; length && is_blank(*cell); length--)
        cell++;
    while (length && is_blank(cell[length - 1]))
        length--;
    if (length == 0 && parser->delimiter == ' ')
        return;
    parser->text = reserve_capacity(parser, parser->text, &parser->text_capacity,
                                    parser->text_length + length + WORD_BYTES, 1);
    parser->cell_offsets = reserve_capacity(parser, parser->cell_offsets, &parser->cell_capacity,
                                            parser->cell_count + 1, sizeof *parser->cell_offsets);
    if (parser->is_out_of_memory)
        return;
    parser->cell_offsets[parser->cell_count++] = parser->text_length;
    memcpy(parser->text + parser->text_length, cell, length);
    memset(parser->text + parser->text_length + length, 0, WORD_BYTES);
    parser->text_length += length + 1;
    parser->cell_count_without_trailing_empty =
        length ? parser->cell_count : parser->cell_count_without_trailing_empty;
}

static void end_record(int terminator, void *context)
{
    (void)terminator;
    record_parser *parser = context;
    parser->is_record_complete = parser->cell_count > 0;
    /* A record of tabs alone has no character that sets its line number. */
    if (parser->is_record_complete && !parser->line_number)
        parser->line_number = parser->line_source.line_number;
}

void record_parser_restart(record_parser *parser, char delimiter, bool reads_first_lines_only)
{
    if (parser->is_csv_initialised)
        csv_free(&parser->csv);
    parser->is_csv_initialised = csv_init(&parser->csv, 0) == 0;
    parser->delimiter = delimiter;
    parser->has_partial_cell = false;
    csv_set_delim(&parser->csv, (unsigned char)delimiter);
    csv_set_blk_size(&parser->csv, 1 << 16);
    line_source_rewind(&parser->line_source, reads_first_lines_only);
}

static bool is_delimiter(char c, char delimiter)
{
    return c == delimiter || (c == '\t' && delimiter == ' ');
}

/* Flags the first byte that is `delimiter` or at most `max_byte`. */
static uint64_t get_special_byte_mask(uint64_t word, char delimiter, char max_byte)
{
    return get_bytes_below_mask(word, max_byte + 1) |
           get_bytes_below_mask(word ^ broadcast_byte(delimiter), 1);
}

/* A fast path that adds the cells at the start of `chunk` until one is incomplete, or has a quote,
 * a control character or an inner space. Returns the rest of `chunk`.
 * parser->text must have the capacity for `chunk` and its padding. */
static const char *add_unquoted_cells(record_parser *parser, const char *chunk)
{
    /* Local copies stay in registers, whereas any store of a char could modify *parser. */
    char delimiter = parser->delimiter;
    char *text = parser->text;
    size_t text_length = parser->text_length;
    size_t cell_count = parser->cell_count;
    char separator = delimiter;
    while (!is_line_terminator(separator) && cell_count < parser->cell_capacity) {
        while (*chunk == ' ' || (*chunk == '\t' && delimiter != '\t'))
            chunk++;
        size_t length = 0;
        for (uint64_t byte_mask = 0; !byte_mask; length += find_first_nonzero_byte(byte_mask)) {
            uint64_t word = load_word(chunk + length);
            memcpy(text + text_length + length, &word, sizeof word);
            byte_mask = get_special_byte_mask(word, delimiter, '"');
        }
        const char *end = chunk + length;
        while (*end == ' ' && delimiter != ' ')
            end++;
        separator = *end;
        memset(text + text_length + length, 0, WORD_BYTES);
        if (!(is_delimiter(separator, delimiter) || is_line_terminator(separator)) ||
            end - chunk >= MAX_CELL_BYTES)
            break;
        chunk = end + 1;
        /* Blank lines and trailing whitespace have no cells. */
        if (!length && is_line_terminator(separator) && (!cell_count || delimiter == ' '))
            break;
        parser->cell_offsets[cell_count++] = text_length;
        text_length += length + 1;
        if (length)
            parser->cell_count_without_trailing_empty = cell_count;
    }
    parser->text_length = text_length;
    parser->cell_count = cell_count;
    return chunk;
}

/* Returns the next delimiter or control character in `chunk`, skipping each delimiter before a
 * quote so that consecutive quoted cells take one call of libcsv. */
static const char *find_separator(const char *chunk, char delimiter)
{
    for (;;) {
        uint64_t byte_mask = get_special_byte_mask(load_word(chunk), delimiter, '\r');
        chunk += find_first_nonzero_byte(byte_mask);
        if (byte_mask && (*chunk != delimiter || chunk[1] != '"'))
            return chunk;
        chunk += byte_mask != 0;
    }
}

static void pass_to_libcsv(record_parser *parser, const char *text, size_t length)
{
    parser->has_partial_cell = true;
    parser->is_out_of_memory |=
        csv_parse(&parser->csv, text, length, add_cell, end_record, parser) != length;
}

/* Parses at least one byte with libcsv, and returns the rest of `chunk`. */
static const char *add_cells_with_libcsv(record_parser *parser, const char *chunk)
{
    const char *separator = find_separator(chunk, parser->delimiter);
    pass_to_libcsv(parser, chunk, (size_t)(separator - chunk));
    /* The separator is passed alone, so that has_partial_cell is false only if it ends a cell.
     * libcsv supports only one delimiter, so a tab in whitespace-delimited text is passed as a
     * space. */
    const char *libcsv_separator =
        is_delimiter(*separator, parser->delimiter) ? &parser->delimiter : separator;
    size_t length = *libcsv_separator != '\0';
    pass_to_libcsv(parser, libcsv_separator, length);
    return separator + length;
}

static bool parse_chunk(record_parser *parser, const char *chunk, size_t length)
{
    const char *end = chunk + length;
    while (chunk < end) {
        parser->text =
            reserve_capacity(parser, parser->text, &parser->text_capacity,
                             parser->text_length + (size_t)(end - chunk) + WORD_BYTES, 1);
        if (parser->is_out_of_memory)
            return false;
        const char *unparsed_text =
            parser->has_partial_cell ? chunk : add_unquoted_cells(parser, chunk);
        if (unparsed_text == chunk) {
            chunk = add_cells_with_libcsv(parser, chunk);
            continue;
        }
        chunk = unparsed_text;
        if (is_line_terminator(unparsed_text[-1]))
            end_record(unparsed_text[-1], parser);
        /* libcsv has not seen these cells. A separator without callbacks updates its state. */
        const char *separator =
            parser->cell_count && !parser->is_record_complete ? &parser->delimiter : "\n";
        parser->is_out_of_memory |= csv_parse(&parser->csv, separator, 1, NULL, NULL, NULL) != 1;
    }
    return !parser->is_out_of_memory;
}

static clmlp_status report_unclosed_quote(record_parser *parser, clmlp_error *err)
{
    parser->cell_count = 0;
    if (parser->line_source.reads_first_lines_only)
        return CLMLP_OK;
    return FORMAT_ERROR(err,
                        "line %s: a quote is never closed, or a cell exceeds the limit of 1 MiB",
                        format_count(parser->line_number).text);
}

clmlp_status record_parser_read_next(record_parser *parser, clmlp_error *err)
{
    parser->cell_count = parser->cell_count_without_trailing_empty = parser->text_length = 0;
    parser->is_record_complete = false;
    parser->line_number = 0;
    while (!parser->is_record_complete) {
        const char *chunk;
        size_t length;
        CLMLP_TRY(line_source_read_chunk(&parser->line_source, &chunk, &length, err));
        if (length == 0) {
            csv_set_opts(&parser->csv, CSV_STRICT | CSV_STRICT_FINI);
            return csv_fini(&parser->csv, add_cell, end_record, parser) == 0
                       ? CLMLP_OK
                       : report_unclosed_quote(parser, err);
        }
        for (size_t i = 0; !parser->line_number && i < length; i++)
            if (!is_blank(chunk[i]) && !is_line_terminator(chunk[i]))
                parser->line_number = parser->line_source.line_number;
        if (!parse_chunk(parser, chunk, length))
            return CLMLP_NO_MEMORY(err, "a row");
        if (csv_get_buffer_size(&parser->csv) > MAX_CELL_BYTES)
            return report_unclosed_quote(parser, err);
        if (parser->text_length + parser->cell_count * sizeof *parser->cell_offsets >
            MAX_RECORD_BYTES)
            return CLMLP_FAIL(err, CLMLP_ERROR_LIMIT,
                              "line %s exceeds the limit of %d MiB per record",
                              format_count(parser->line_number).text, MAX_RECORD_BYTES >> 20);
    }
    return CLMLP_OK;
}

void record_parser_close(record_parser *parser)
{
    if (parser->is_csv_initialised)
        csv_free(&parser->csv);
    line_source_close(&parser->line_source);
    free(parser->text);
    free(parser->cell_offsets);
}
