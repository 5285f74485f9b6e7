/* Formatting, notices and the progress bar for terminal output. */
#ifndef CLI_TERMINAL_H
#define CLI_TERMINAL_H

#include "base/error.h"
#include "base/os.h"

/* A string returned by value. Its text is valid until the end of the calling expression. */
typedef struct display_string {
    char text[256];
} display_string;

/* Returns a copy of an untrusted name, with control characters replaced. */
display_string sanitise_for_terminal(const char *name);
/* Formats `count` with commas as thousands separators. */
display_string format_count(uint64_t count);

static inline const char *get_plural_suffix(uint64_t count)
{
    return count == 1 ? "" : "s";
}

/* Prints one line to standard error. */
CLMLP_PRINTF(1) void print_notice(const char *format, ...);

void print_device(const clmlp_device_info *device, const char *name_suffix);

/* Draws a progress bar if standard error is a terminal. A negative fraction means that the total is
 * unknown. */
CLMLP_PRINTF(2) void progress_show(double fraction, const char *format, ...);
void progress_clear(void);

#endif
