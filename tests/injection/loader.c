/* The library finds OpenCL's functions at run time. This gives it the wrappers instead, to which
 * the linker redirects the names in this file. */
#include "backend/opencl/loader.h"
#include "base/shared_library.h"

#include <string.h>
#ifdef HAS_CLBLAST
#include <clblast_c.h>
#endif

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
__typeof__(clmlp_load_function) __real_clmlp_load_function, __wrap_clmlp_load_function;

clmlp_generic_function *__wrap_clmlp_load_function(const char *file_name, const char *function_name)
{
#define RETURN_IF_NAMED(name)                                                                      \
    if (strcmp(function_name, #name) == 0)                                                         \
        return (clmlp_generic_function *)(name);
    CLMLP_FOR_EACH_OPENCL_FUNCTION(RETURN_IF_NAMED)
#ifdef HAS_CLBLAST
    RETURN_IF_NAMED(CLBlastSgemmWithTempBuffer)
#endif
    return __real_clmlp_load_function(file_name, function_name);
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
