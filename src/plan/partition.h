#ifndef CLMLP_PLAN_PARTITION_H
#define CLMLP_PLAN_PARTITION_H

#include "plan/family.h"

/* Covers the model's operations with stages. `request` needs the fields up to last_use, and
 * `family_analyses` has each family's. The caller destroys the stages even after a failure. */
clmlp_status clmlp_partition_graph(const clmlp_stage_request *request, void *const *family_analyses,
                                   clmlp_stage **stages, size_t *stage_count, clmlp_error *err);

#endif
