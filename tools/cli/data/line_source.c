#include "line_source.h"

#include "byte_scan.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

/* The head is extended until it has enough lines for detect_table_layout(). */
enum { READ_BLOCK_BYTES = 1 << 17, MIN_HEAD_LINE_COUNT = 32, MAX_HEAD_BYTES = 64 << 20 };

static clmlp_status read_utf16(line_source *s, clmlp_error *err)
{
    /* Two bytes of UTF-16 decode to at most three of UTF-8, so the result fits in READ_BLOCK_BYTES.
     */
    size_t requested_size = READ_BLOCK_BYTES / 2 - s->utf16_length;
    size_t byte_count;
    CLMLP_TRY(reader_read_bytes(s->reader, s->utf16_buffer + s->utf16_length, requested_size,
                                &byte_count, err));
    s->utf16_length += byte_count;
    s->reached_eof = byte_count < requested_size;
    char *source = s->utf16_buffer;
    char *destination = s->buffer + s->length;
    size_t free_size = READ_BLOCK_BYTES;
    if (iconv(s->converter, &source, &s->utf16_length, &destination, &free_size) == (size_t)-1 &&
        (errno != EINVAL || s->reached_eof))
        return FORMAT_ERROR(err, "the file contains invalid UTF-16");
    memmove(s->utf16_buffer, source, s->utf16_length);
    s->length += READ_BLOCK_BYTES - free_size;
    return CLMLP_OK;
}

static clmlp_status fill_buffer(line_source *s, clmlp_error *err)
{
    if (s->length + READ_BLOCK_BYTES + WORD_BYTES > s->capacity) {
        char *resized =
            realloc(s->buffer, s->capacity = 2 * s->length + READ_BLOCK_BYTES + WORD_BYTES);
        if (!resized)
            return CLMLP_NO_MEMORY(err, "the text buffer");
        s->buffer = resized;
    }

    if (s->is_utf16) {
        CLMLP_TRY(read_utf16(s, err));
    } else {
        size_t byte_count;
        CLMLP_TRY(reader_read_bytes(s->reader, s->buffer + s->length, READ_BLOCK_BYTES, &byte_count,
                                    err));
        s->length += byte_count;
        s->reached_eof = byte_count < READ_BLOCK_BYTES;
    }
    memset(s->buffer + s->length, 0, WORD_BYTES);
    if (memchr(s->buffer, '\0', s->length))
        return FORMAT_ERROR(err, "the file is neither .npy nor text: it contains NUL bytes");
    return CLMLP_OK;
}

static clmlp_status detect_encoding(reader *r, line_source *s, clmlp_error *err)
{
    s->is_utf16 =
        memcmp(r->signature, "\xff\xfe", 2) == 0 || memcmp(r->signature, "\xfe\xff", 2) == 0;
    char *buffer = malloc(READ_BLOCK_BYTES);
    *(s->is_utf16 ? &s->utf16_buffer : &s->buffer) = buffer;
    *(s->is_utf16 ? &s->utf16_length : &s->length) = r->signature_length;
    if (s->is_utf16)
        s->converter = iconv_open("UTF-8", "UTF-16");
    if (!buffer || (intptr_t)s->converter == -1) {
        s->is_utf16 = false;
        return CLMLP_NO_MEMORY(err, "the text buffer");
    }
    memcpy(buffer, r->signature, r->signature_length);
    s->bom_length = memcmp(r->signature, "\xef\xbb\xbf", 3) == 0 ? 3 : 0;
    return CLMLP_OK;
}

clmlp_status line_source_open(reader *r, line_source *s, clmlp_error *err)
{
    *s = (line_source){r};
    CLMLP_TRY(detect_encoding(r, s, err));
    for (size_t line_count = 0, scan_offset = 0;
         !s->reached_eof && line_count < MIN_HEAD_LINE_COUNT && s->length < MAX_HEAD_BYTES;) {
        CLMLP_TRY(fill_buffer(s, err));
        for (; scan_offset < s->length; scan_offset++)
            line_count += is_line_terminator(s->buffer[scan_offset]);
    }
    return CLMLP_OK;
}

bool line_source_contains(const line_source *s, char byte)
{
    return memchr(s->buffer, byte, s->length) != NULL;
}

void line_source_rewind(line_source *s, bool reads_first_lines_only)
{
    s->offset = s->bom_length;
    s->reads_first_lines_only = reads_first_lines_only;
    s->line_number = 0;
    s->previous_byte = '\n';
}

clmlp_status line_source_read_chunk(line_source *s, const char **chunk, size_t *length,
                                    clmlp_error *err)
{
    while (s->offset == s->length && !s->reached_eof && !s->reads_first_lines_only) {
        s->offset = s->length = 0;
        CLMLP_TRY(fill_buffer(s, err));
    }
    const char *start = *chunk = s->buffer + s->offset;
    size_t byte_count = strcspn(start, "\r\n");
    byte_count += start[byte_count] != '\0';
    *length = byte_count;
    if (byte_count == 0 || (s->reads_first_lines_only && !s->reached_eof &&
                            !is_line_terminator(start[byte_count - 1]))) {
        *length = 0;
        return CLMLP_OK;
    }
    /* CR CR LF, which a text-mode stream on Windows makes of CR LF, ends one line. */
    if (s->previous_byte == '\r' && *start == '\n')
        s->line_number = s->carriage_return_line_number;
    else
        s->line_number += is_line_terminator(s->previous_byte);
    if (s->previous_byte != '\r' || *start != '\r')
        s->carriage_return_line_number = s->line_number;
    s->previous_byte = start[byte_count - 1];
    s->offset += byte_count;
    return CLMLP_OK;
}

void line_source_close(line_source *s)
{
    if (s->is_utf16)
        iconv_close(s->converter);
    free(s->buffer);
    free(s->utf16_buffer);
}
