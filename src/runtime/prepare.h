/* Does in advance everything that a run could otherwise have to wait for. */
#ifndef CLMLP_RUNTIME_PREPARE_H
#define CLMLP_RUNTIME_PREPARE_H

#include "runtime/net.h"

/* clmlp_net_prepare for one row count, and for runs on device buffers alone. */
clmlp_status clmlp_net_prepare_for_device_buffers(clmlp_net *net, size_t row_count,
                                                  clmlp_error *err);

/* clmlp_net_clone onto a queue, which may be NULL. */
clmlp_status clmlp_net_clone_on_queue(const clmlp_net *net, clmlp_queue *queue, clmlp_net **out,
                                      clmlp_error *err);

#endif
