#ifndef CLMLP_RUNTIME_BACKEND_TIMING_H
#define CLMLP_RUNTIME_BACKEND_TIMING_H

#include "base/error.h"

typedef struct clmlp_backend_seconds {
    double host;
    double device;
} clmlp_backend_seconds;

/* Measures the median time of row_count random rows in host memory. The net has a device. */
clmlp_status clmlp_time_backends(clmlp_net *net, size_t row_count, clmlp_backend_seconds *seconds,
                                 clmlp_error *err);

#endif
