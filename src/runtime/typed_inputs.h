#ifndef CLMLP_RUNTIME_TYPED_INPUTS_H
#define CLMLP_RUNTIME_TYPED_INPUTS_H

#include "runtime/net.h"

/* Allocates what clmlp_net_run_typed needs for row_count rows. */
clmlp_status clmlp_net_reserve_typed_inputs(clmlp_net *net, size_t row_count, clmlp_error *err);

#endif
