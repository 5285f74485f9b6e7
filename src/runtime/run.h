#ifndef CLMLP_RUNTIME_RUN_H
#define CLMLP_RUNTIME_RUN_H

#include "runtime/net.h"

static inline bool clmlp_host_arrays_overlap(const clmlp_host_array *a, const clmlp_host_array *b,
                                             size_t row_count)
{
    return a->data && b->data &&
           (uintptr_t)a->data < (uintptr_t)b->data + row_count * b->row_bytes &&
           (uintptr_t)b->data < (uintptr_t)a->data + row_count * a->row_bytes;
}

/* The indices count the inputs first, then the outputs. */
clmlp_status clmlp_report_array_overlap(const clmlp_model *model, size_t first_port_index,
                                        size_t second_port_index, clmlp_error *err);

/* Checks the indices in net->batch, runs it and advances the random state. Its arrays start at
 * first_row of the caller's. */
clmlp_status clmlp_net_run_current_batch(clmlp_net *net, size_t first_row, size_t row_count,
                                         clmlp_error *err);

#endif
