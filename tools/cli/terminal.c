#include "terminal.h"

#include "base/text.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

display_string sanitise_for_terminal(const char *name)
{
    display_string result;
    snprintf(result.text, sizeof result.text, "%s", name);
    clmlp_replace_control_characters(result.text, false);
    return result;
}

display_string format_count(uint64_t count)
{
    display_string result;
    if (count < 1000)
        snprintf(result.text, sizeof result.text, "%" PRIu64, count);
    else
        snprintf(result.text, sizeof result.text, "%s,%03" PRIu64, format_count(count / 1000).text,
                 count % 1000);
    return result;
}

void print_notice(const char *format, ...)
{
    char line[2048];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    clmlp_replace_control_characters(line, false);
    progress_clear();
    fprintf(stderr, "clmlp: %s\n", line);
}

void print_device(const clmlp_device_info *device, const char *name_suffix)
{
    static const char *const kind_names[] = {
        [CLMLP_DEVICE_GPU] = "GPU", [CLMLP_DEVICE_CPU] = "CPU", [CLMLP_DEVICE_OTHER] = "other"};
    if (device->index == SIZE_MAX) {
        printf("host: %s, with no driver%s\n", device->version, name_suffix);
        return;
    }
    printf("%zu: %s%s\n", device->index, device->name, name_suffix);
    printf("   %s, %u compute unit%s, %s MiB, %s\n", kind_names[device->kind],
           device->compute_units, get_plural_suffix(device->compute_units),
           format_count(device->memory_bytes >> 20).text,
           device->float64 ? "float64" : "no float64");
    printf("   %s, driver %s, %s\n", device->platform, device->driver, device->version);
    if (!device->usable)
        puts("   Not usable: unavailable, without a compiler or 64-bit integers, or older than "
             "OpenCL 1.2");
}

static double last_draw_time_seconds; /* 0 while no progress bar is displayed */

void progress_show(double fraction, const char *format, ...)
{
    enum { BAR_WIDTH = 30 };
    if (!isatty(STDERR_FILENO) || clmlp_get_monotonic_seconds() < last_draw_time_seconds + 0.1)
        return;
    last_draw_time_seconds = clmlp_get_monotonic_seconds();
    fputc('\r', stderr);
    if (fraction >= 0) {
        char bar[BAR_WIDTH + 1] = "";
        for (int i = 0; i < BAR_WIDTH; i++)
            bar[i] = i < fraction * BAR_WIDTH ? '#' : '.';
        fprintf(stderr, "[%s] %3.0f%%  ", bar, 100 * fraction);
    }
    va_list arguments;
    va_start(arguments, format);
    vfprintf(stderr, format, arguments);
    va_end(arguments);
    fputs("\033[K", stderr);
}

void progress_clear(void)
{
    if (last_draw_time_seconds > 0)
        fputs("\r\033[K", stderr);
    last_draw_time_seconds = 0;
}
