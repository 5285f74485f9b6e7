#ifndef CLMLP_RUNTIME_PROBE_H
#define CLMLP_RUNTIME_PROBE_H

#include "runtime/pipeline.h"

/* Builds a small network with one family alone, runs it on a queue of its own, and compares the
 * result with the float64 reference. *is_faulty is set if the family is what failed. */
clmlp_status clmlp_probe_family(clmlp_device *device, const clmlp_profile *profile,
                                size_t family_index, bool *is_faulty, clmlp_error *err);

#endif
