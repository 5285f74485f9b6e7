/* Shared libraries that are loaded at run time, by shared_library_posix.c and
 * shared_library_windows.c. */
#ifndef CLMLP_BASE_SHARED_LIBRARY_H
#define CLMLP_BASE_SHARED_LIBRARY_H

#include <stdbool.h>

typedef void clmlp_generic_function(void);

/* Whether the process has linked or loaded the library. `function_name` is one of its functions. */
bool clmlp_is_library_linked(const char *file_name, const char *function_name);

/* Returns the application's own function if it has one, which a tool may have interposed. Otherwise
 * it loads the library, for the rest of the process's life. Returns NULL on failure. */
clmlp_generic_function *clmlp_load_function(const char *file_name, const char *function_name);

#endif
