#ifndef CLMLP_KERNELS_SCRATCH_SCHEDULE_H
#define CLMLP_KERNELS_SCRATCH_SCHEDULE_H

#include "kernels/scratch/config.h"

/* Given a stage's operations and options, computes its steps, scratch offsets, bindings and
 * constants, replacing any that it had. It stops early once there are too many bindings. Returns
 * false when out of memory. */
bool clmlp_schedule_stage(const clmlp_stage_request *request, clmlp_stage *stage);

#endif
