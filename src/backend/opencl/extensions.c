#include "backend/opencl/extensions.h"

#include "backend/opencl/loader.h"
#include "base/memory.h"

#include <stdlib.h>
#include <string.h>

bool clmlp_has_extension(cl_device_id id, const char *name)
{
    size_t length = 0;
    clmlp_icd.clGetDeviceInfo(id, CL_DEVICE_EXTENSIONS, 0, NULL, &length);
    char *extensions = clmlp_allocate_zeroed(length + 1, 1);
    if (extensions)
        clmlp_icd.clGetDeviceInfo(id, CL_DEVICE_EXTENSIONS, length, extensions, NULL);
    bool has_extension = extensions && strstr(extensions, name);
    free(extensions);
    return has_extension;
}
