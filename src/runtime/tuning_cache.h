/* The result of tuning for a device and a shape of model, stored in the program cache. */
#ifndef CLMLP_RUNTIME_TUNING_CACHE_H
#define CLMLP_RUNTIME_TUNING_CACHE_H

#include "backend/device.h"
#include "model/graph.h"

/* Leaves the profile as it is where nothing has been stored. */
void clmlp_load_cached_tuning(const clmlp_device *device, const clmlp_model *model,
                              clmlp_profile *profile);
clmlp_status clmlp_store_tuning_in_cache(const clmlp_device *device, const clmlp_model *model,
                                         const clmlp_profile *profile, clmlp_error *err);

#endif
