#ifndef CLI_DATA_UTF8_H
#define CLI_DATA_UTF8_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Returns the code point at *text, and advances *text. An invalid byte decodes to U+FFFD. */
uint32_t utf8_decode_next(const char **text);

bool is_valid_utf8(const char *text);

/* Like strcasecmp, for the letters of every script. */
int utf8_compare_ignoring_case(const char *a, const char *b);

/* `text` must hold 2 * strlen(latin1_text) + 1 bytes. */
void convert_latin1_to_utf8(const char *latin1_text, char *text);

/* `text` must hold 4 * character_count + 1 bytes. Conversion stops at an invalid code point. */
void convert_ucs4_to_utf8(const char *characters, size_t character_count, char *text);

#endif
