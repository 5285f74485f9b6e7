#include "emit/library.h"

#include "base/memory.h"
#include "emit/language.h"

#include <stdlib.h>
#include <string.h>

typedef struct text_range {
    const char *start;
    size_t length;
} text_range;

typedef struct library_function {
    text_range definition;
    text_range name;
    bool is_used;
} library_function;

typedef struct function_list {
    library_function *items;
    size_t count;
} function_list;

/* A token is a comment, an identifier or a number, or else one character. */
static text_range read_token(const char *text)
{
    if (strncmp(text, "/*", 2) == 0)
        return (text_range){text, (size_t)(strstr(text + 2, "*/") + 2 - text)};
    return (text_range){text, clmlp_max(strspn(text, IDENTIFIER_CHARACTERS), 1)};
}

static library_function parse_function(const char *start)
{
    const char *name_end = strchr(start, '(');
    const char *name = name_end;
    while (name[-1] != ' ')
        name--;
    const char *end = strchr(start, '{') + 1;
    for (size_t depth = 1; depth; end++)
        depth = depth + (*end == '{') - (*end == '}');
    return (library_function){{start, (size_t)(end - start)}, {name, (size_t)(name_end - name)}};
}

static bool parse_library(const char *library, function_list *list)
{
    while (*(library += strspn(library, " \r\n"))) {
        library_function *function = CLMLP_APPEND_ZEROED(list->items, list->count);
        if (!function)
            return false;
        *function = parse_function(library);
        library += function->definition.length;
    }
    return true;
}

static library_function *find_called_function(const function_list *list, text_range token)
{
    for (size_t i = 0; token.start[token.length] == '(' && i < list->count; i++)
        if (list->items[i].name.length == token.length &&
            memcmp(list->items[i].name.start, token.start, token.length) == 0)
            return &list->items[i];
    return NULL;
}

static void mark_called_functions(const function_list *list, text_range code)
{
    for (text_range token = {code.start}; token.start + token.length < code.start + code.length;) {
        token = read_token(token.start + token.length);
        library_function *function = find_called_function(list, token);
        if (function && !function->is_used) {
            function->is_used = true;
            mark_called_functions(list, function->definition);
        }
    }
}

/* A macro that expands to nothing leaves a space, and indentation is a multiple of four. */
static size_t count_spaces_left_by_macros(const char *text)
{
    return text[-1] == '\n' ? strspn(text, " ") % 4 : text[-1] == '(' ? strspn(text, " ") : 0;
}

static void append_prefixed_code(clmlp_string_builder *out, const function_list *list,
                                 text_range code, const char *prefix, bool is_preprocessed)
{
    for (const char *position = code.start; position < code.start + code.length;) {
        text_range token = read_token(position);
        size_t skipped_length = 0;
        if (find_called_function(list, token)) {
            clmlp_string_append(out, "%s_", prefix);
            skipped_length = strncmp(position, "fn_", strlen("fn_")) == 0 ? strlen("fn_") : 0;
        }
        clmlp_string_append(out, "%.*s", (int)(token.length - skipped_length),
                            position + skipped_length);
        position += token.length;
        position += is_preprocessed ? count_spaces_left_by_macros(position) : 0;
    }
}

void clmlp_link_library_functions(const char *library, const char *body, const char *prefix,
                                  clmlp_string_builder *definitions,
                                  clmlp_string_builder *prefixed_body)
{
    function_list list = {0};
    text_range code = {body, strlen(body)};
    definitions->is_out_of_memory |= !parse_library(library, &list);
    mark_called_functions(&list, code);
    for (size_t i = 0; i < list.count; i++) {
        if (!list.items[i].is_used)
            continue;
        append_prefixed_code(definitions, &list, list.items[i].definition, prefix, true);
        clmlp_string_append(definitions, "\n\n");
    }
    append_prefixed_code(prefixed_body, &list, code, prefix, false);
    free(list.items);
}
