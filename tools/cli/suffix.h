#ifndef CLI_SUFFIX_H
#define CLI_SUFFIX_H

#include <stdbool.h>
#include <string.h>
#include <strings.h>

static inline bool has_suffix(const char *path, const char *suffix)
{
    size_t length = strlen(path);
    return length >= strlen(suffix) && strcasecmp(path + length - strlen(suffix), suffix) == 0;
}

#endif
