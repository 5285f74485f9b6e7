/* An input is the list of layers on one line, then the file. */
#include "fuzz.h"

#include <string.h>

/* Without this, a mutation that changes the header's length would fail the first check. */
static void repair_header_length(uint8_t *file, size_t size)
{
    uint64_t length = 0;
    for (long brace_depth = 0; sizeof length + length < size && (brace_depth || !length); length++)
        brace_depth +=
            (file[sizeof length + length] == '{') - (file[sizeof length + length] == '}');
    if (length)
        memcpy(file, &length, sizeof length);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const uint8_t *end = memchr(data, '\n', size);
    if (!end)
        return 0;
    char *layers = strndup((const char *)data, (size_t)(end - data));
    size -= (size_t)(++end - data);
    uint8_t *file = clmlp_allocate_zeroed(size, 1);
    REQUIRE(layers && file);
    memcpy(file, end, size);
    clmlp_load_options options = {.layers = layers};
    load_and_exercise_model(file, size, &options);
    repair_header_length(file, size);
    if (memcmp(file, end, size) != 0)
        load_and_exercise_model(file, size, &options);
    free(file);
    free(layers);
    return 0;
}
