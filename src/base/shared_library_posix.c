#define _GNU_SOURCE /* NOLINT: for RTLD_DEFAULT */

#include "base/shared_library.h"

#include <dlfcn.h>
#include <stddef.h>

bool clmlp_is_library_linked(const char *file_name, const char *function_name)
{
    void *library = dlopen(file_name, RTLD_LAZY | RTLD_NOLOAD);
    if (library)
        dlclose(library);
    return library || dlsym(RTLD_DEFAULT, function_name);
}

clmlp_generic_function *clmlp_load_function(const char *file_name, const char *function_name)
{
    void *function = dlsym(RTLD_DEFAULT, function_name);
    void *library = function ? NULL : dlopen(file_name, RTLD_LAZY | RTLD_LOCAL);
    return (clmlp_generic_function *)(library ? dlsym(library, function_name) : function);
}
