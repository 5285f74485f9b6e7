/* Estimates a model's time on one core of the host, to within a factor of about two. */
#ifndef CLMLP_BACKEND_HOST_COST_H
#define CLMLP_BACKEND_HOST_COST_H

#include "backend/host/kernels.h"
#include "model/graph.h"

typedef struct clmlp_host_cost {
    double seconds_per_row;
    double weight_read_seconds;        /* to read the weights once, which overlaps the arithmetic */
    double intercore_transfer_seconds; /* for one row's results, between threads that divide each
                                          layer */
    bool weights_fit_core_cache;       /* they stay in a core's own cache */
} clmlp_host_cost;

clmlp_host_cost clmlp_estimate_host_cost(const clmlp_model *model,
                                         const clmlp_host_kernel_table *kernels);

static inline double clmlp_estimate_host_seconds(const clmlp_host_cost *cost, size_t row_count)
{
    double seconds = cost->seconds_per_row * (double)row_count;
    return seconds > cost->weight_read_seconds ? seconds : cost->weight_read_seconds;
}

#endif
