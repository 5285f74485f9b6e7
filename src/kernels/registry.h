/* The kernel families, which src/kernels/meson.build lists. */
#ifndef CLMLP_KERNELS_REGISTRY_H
#define CLMLP_KERNELS_REGISTRY_H

#include "plan/family.h"

/* In order of precedence, ending in NULL. */
extern const clmlp_kernel_family *const clmlp_kernel_families[];

/* clmlp_profile_init, with every family at its default tuning. */
clmlp_status clmlp_profile_create(const char *name, const clmlp_device_caps *caps,
                                  clmlp_profile *profile, clmlp_error *err);

/* Fails if the route is invalid, or needs a library that is missing. */
clmlp_status clmlp_check_route(clmlp_route route, clmlp_error *err);

#endif
