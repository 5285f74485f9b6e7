#include "base/text.h"
#include "fuzz.h"

clmlp_error last_error;

bool check_success_or_valid_error(clmlp_status status)
{
    if (status == CLMLP_OK)
        return true;
    REQUIRE(last_error.status == status && *last_error.message);
    for (const char *cursor = last_error.message; *cursor; cursor++)
        REQUIRE(!clmlp_get_control_character_length(cursor));
    *last_error.message = '\0';
    return false;
}

const char *write_file(const char *path, const uint8_t *data, size_t size)
{
    FILE *file = fopen(path, "wb");
    REQUIRE(file && fwrite(data, 1, size, file) == size && fclose(file) == 0);
    return path;
}
