#include "base/error.h"

#include "base/text.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

void clmlp_error_set(clmlp_error *err, clmlp_status status, const char *format, ...)
{
    if (!err)
        return;
    err->status = status;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(err->message, sizeof err->message, format, arguments);
    va_end(arguments);
    /* Messages quote names from untrusted files and are printed to terminals. */
    clmlp_replace_control_characters(err->message, false);
}

void clmlp_error_append_lines(clmlp_error *err, const char *lines)
{
    if (!err)
        return;
    size_t length = strlen(err->message);
    snprintf(err->message + length, sizeof err->message - length, "\n%s", lines);
    clmlp_replace_control_characters(err->message, true);
}

void clmlp_error_add_prefix(clmlp_error *err, const char *format, ...)
{
    if (!err)
        return;
    char prefix[512];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(prefix, sizeof prefix, format, arguments);
    va_end(arguments);
    clmlp_replace_control_characters(prefix, false);
    clmlp_error cause = *err;
    snprintf(err->message, sizeof err->message, "%s: %s", prefix, cause.message);
}

clmlp_status clmlp_read_options(void *options, size_t size, size_t first_version_size,
                                const void *caller_options, clmlp_error *err)
{
    enum { MAX_STRUCT_SIZE = 1024 };
    memset(options, 0, size);
    if (!caller_options)
        return CLMLP_OK;
    size_t caller_size =
        *(const size_t *)caller_options ? *(const size_t *)caller_options : first_version_size;
    if (caller_size < sizeof(size_t) || caller_size > MAX_STRUCT_SIZE)
        return CLMLP_FAIL(
            err, CLMLP_ERROR_ARGUMENT,
            "invalid options->struct_size %zu: expected 0 or the sizeof of the options struct",
            caller_size);
    for (size_t i = size; i < caller_size; i++)
        if (((const char *)caller_options)[i])
            return CLMLP_FAIL(
                err, CLMLP_ERROR_UNSUPPORTED,
                "options has a non-zero byte at offset %zu, in a field that clmlp %s does not have",
                i, clmlp_version());
    memcpy(options, caller_options, caller_size < size ? caller_size : size);
    return CLMLP_OK;
}
