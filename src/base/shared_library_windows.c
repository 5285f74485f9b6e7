#include "base/shared_library.h"

#include <windows.h>

bool clmlp_is_library_linked(const char *file_name, const char *function_name)
{
    (void)function_name;
    return GetModuleHandleA(file_name) != NULL;
}

clmlp_generic_function *clmlp_load_function(const char *file_name, const char *function_name)
{
    HMODULE library = LoadLibraryA(file_name);
    return library ? (clmlp_generic_function *)GetProcAddress(library, function_name) : NULL;
}
