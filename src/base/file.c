/* The platform-independent functions of os.h. */
#include "base/error.h"
#include "base/os.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

clmlp_status clmlp_file_read(FILE *file, uint64_t offset, void *data, size_t size, clmlp_error *err)
{
    if (!clmlp_file_seek(file, offset) || fread(data, 1, size, file) != size)
        return CLMLP_FAIL(err, CLMLP_ERROR_IO, "cannot read %zu bytes: %s", size,
                          feof(file) ? "unexpected end of file" : strerror(errno));
    return CLMLP_OK;
}

void clmlp_atomic_file_close(clmlp_atomic_file *file)
{
    if (file->stream)
        fclose(file->stream);
    if (file->temporary_path)
        clmlp_file_remove(file->temporary_path);
    free(file->temporary_path);
    free(file->path);
    *file = (clmlp_atomic_file){0};
}

bool clmlp_path_is_inside(const char *path, const char *directory)
{
    char *resolved_path = clmlp_path_resolve(path);
    char *resolved_directory = clmlp_path_resolve(directory);
    /* A root directory's path already ends in a separator. */
    size_t length = resolved_directory
                        ? strlen(resolved_directory) - !*clmlp_path_get_basename(resolved_directory)
                        : 0;
    bool is_inside = resolved_path && resolved_directory &&
                     strncmp(resolved_path, resolved_directory, length) == 0 &&
                     resolved_path[length] == CLMLP_PATH_SEPARATOR;
    free(resolved_path);
    free(resolved_directory);
    return is_inside;
}
