/* Decides whether the host or the device runs a batch of host arrays.
 *
 * A batch that the host finishes within a launch's time stays there. So does a larger one, until
 * the host has spent as long on its size class as compiling would take, or the net is prepared.
 * Both are then timed, and the faster keeps that class. */
#ifndef CLMLP_RUNTIME_DISPATCH_H
#define CLMLP_RUNTIME_DISPATCH_H

#include "runtime/net.h"

/* Runs net->batch, whose arrays have been checked. */
clmlp_status clmlp_dispatch_batch(clmlp_net *net, clmlp_error *err);

/* Makes the decisions for a range of row counts, and prepares the host for those that it runs. Sets
 * *device_row_range to the smallest range that holds the others, or to zeros. */
clmlp_status clmlp_prepare_dispatcher(clmlp_net *net, clmlp_row_range row_range,
                                      clmlp_row_range *device_row_range, clmlp_error *err);

/* Returns the most threads on which the host runs row_count rows, or 0 if the device does or may.
 */
size_t clmlp_count_threads_if_on_host(clmlp_net *net, size_t row_count);

#endif
