#ifndef CLMLP_BACKEND_OPENCL_EXTENSIONS_H
#define CLMLP_BACKEND_OPENCL_EXTENSIONS_H

#include <clmlp/opencl.h>

/* Returns false if the query fails. */
bool clmlp_has_extension(cl_device_id id, const char *name);

#endif
