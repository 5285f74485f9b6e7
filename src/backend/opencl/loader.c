#include "backend/opencl/loader.h"

#include "base/os.h"
#include "base/shared_library.h"

#if defined(_WIN32)
#define LIBRARY_NAME "OpenCL.dll"
#elif defined(__APPLE__)
#define LIBRARY_NAME "/System/Library/Frameworks/OpenCL.framework/OpenCL"
#else
#define LIBRARY_NAME "libOpenCL.so.1"
#endif

struct clmlp_icd clmlp_icd;

/* Returns the name of a function that is missing, or NULL. */
static const char *load_functions(void)
{
#define LOAD_FUNCTION(name)                                                                        \
    if (!(clmlp_icd.name = (__typeof__(name) *)clmlp_load_function(LIBRARY_NAME, #name)))          \
        return #name;
    CLMLP_FOR_EACH_OPENCL_FUNCTION(LOAD_FUNCTION)
    return NULL;
}

clmlp_status clmlp_load_opencl(clmlp_error *err)
{
    static bool is_loaded;
    clmlp_lock_global_mutex();
    const char *missing_name = is_loaded ? NULL : load_functions();
    is_loaded = !missing_name;
    clmlp_unlock_global_mutex();
    if (!missing_name)
        return CLMLP_OK;
    return CLMLP_FAIL(err, CLMLP_ERROR_NO_DEVICE,
                      "no OpenCL driver was found: the ICD loader " LIBRARY_NAME
                      " is missing, or lacks %s. " INSTALL_HINT,
                      missing_name);
}

bool clmlp_is_opencl_linked(void)
{
    return clmlp_is_library_linked(LIBRARY_NAME, "clCreateBuffer");
}
