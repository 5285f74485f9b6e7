#include "base/text.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

void clmlp_string_append(clmlp_string_builder *builder, const char *format, ...)
{
    if (builder->is_out_of_memory)
        return;
    va_list arguments;
    va_start(arguments, format);
    size_t required_capacity = builder->length + (size_t)vsnprintf(NULL, 0, format, arguments) + 1;
    va_end(arguments);
    if (required_capacity > builder->capacity) {
        char *resized = realloc(builder->data, 2 * required_capacity);
        if (!resized) {
            free(builder->data);
            *builder = (clmlp_string_builder){.is_out_of_memory = true};
            return;
        }
        builder->data = resized;
        builder->capacity = 2 * required_capacity;
    }
    va_start(arguments, format);
    vsnprintf(builder->data + builder->length, required_capacity - builder->length, format,
              arguments);
    va_end(arguments);
    builder->length = required_capacity - 1;
}

void clmlp_append_list_item(char *list, size_t capacity, const char *format, ...)
{
    size_t length = strlen(list);
    if (length)
        length += (size_t)snprintf(list + length, capacity - length, ", ");
    if (length < capacity) {
        va_list arguments;
        va_start(arguments, format);
        length += (size_t)vsnprintf(list + length, capacity - length, format, arguments);
        va_end(arguments);
    }
    if (length >= capacity)
        memcpy(list + capacity - sizeof "...", "...", sizeof "...");
}

char *clmlp_trim_spaces(char *text)
{
    for (size_t length = strlen(text); length && text[length - 1] == ' ';)
        text[--length] = '\0';
    return text + strspn(text, " ");
}

size_t clmlp_get_control_character_length(const char *text)
{
    const unsigned char *c = (const unsigned char *)text;
    if (c[0] == 0xc2 && c[1] >= 0x80 && c[1] < 0xa0)
        return 2;
    return (*c && *c < ' ') || *c == 0x7f;
}

void clmlp_replace_control_characters(char *text, bool keep_newlines)
{
    for (; *text; text++)
        if (*text != '\n' || !keep_newlines)
            memset(text, '?', clmlp_get_control_character_length(text));
}

int clmlp_compare_strings(const void *a, const void *b)
{
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

ptrdiff_t clmlp_find_sorted_string(const char *const *strings, size_t count, const char *text)
{
    const char *const *match =
        count ? bsearch(&text, strings, count, sizeof text, clmlp_compare_strings) : NULL;
    return match ? match - strings : -1;
}
