/* The timing loop of the latency suite. */
#include <stddef.h>
#include <stdint.h>
#include <time.h>

/* Returns NULL, or an error message. */
typedef const char *timed_function(void *context);

static int64_t get_nanoseconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (int64_t)now.tv_sec * 1000000000 + now.tv_nsec;
}

/* Times intervals of `calls_per_interval` calls, until `time_limit_ns` have elapsed or `durations`
 * is full. *interval_count is the capacity of `durations` on entry, and the number of intervals on
 * return. Each duration includes one clock read. Returns the first error message of `function`. */
const char *time_intervals(timed_function *function, void *context, size_t calls_per_interval,
                           int64_t time_limit_ns, int64_t *durations, size_t *interval_count)
{
    const size_t capacity = *interval_count;
    int64_t start_time = get_nanoseconds();
    const int64_t deadline = start_time + time_limit_ns;
    size_t count = 0;
    do {
        for (size_t i = 0; i < calls_per_interval; i++) {
            const char *message = function(context);
            if (message)
                return message;
        }
        const int64_t end_time = get_nanoseconds();
        durations[count++] = end_time - start_time;
        start_time = end_time;
    } while (start_time < deadline && count < capacity);
    *interval_count = count;
    return NULL;
}
