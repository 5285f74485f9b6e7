#include "kernels/registry.h"

#include "plan/tuning_parameters.h"

/* The build defines KERNEL_FAMILIES as FAMILY(name) for each family. */
#define FAMILY(name) extern const clmlp_kernel_family clmlp_##name##_family;
KERNEL_FAMILIES
#undef FAMILY

#define FAMILY(name) &clmlp_##name##_family,
const clmlp_kernel_family *const clmlp_kernel_families[] = {KERNEL_FAMILIES NULL};
_Static_assert(CLMLP_ARRAY_LENGTH(clmlp_kernel_families) <= CLMLP_MAX_KERNEL_FAMILIES,
               "too many families");

clmlp_status clmlp_profile_create(const char *name, const clmlp_device_caps *caps,
                                  clmlp_profile *profile, clmlp_error *err)
{
    CLMLP_TRY(clmlp_profile_init(name, caps, profile, err));
    clmlp_profile_set_families(profile, clmlp_kernel_families);
    return CLMLP_OK;
}

const char *clmlp_route_name(clmlp_route route)
{
    static const char *const names[] = {[CLMLP_ROUTE_AUTO] = "auto",
                                        [CLMLP_ROUTE_FUSED] = "fused",
                                        [CLMLP_ROUTE_MATVEC] = "matvec",
                                        [CLMLP_ROUTE_CLBLAST] = "clblast",
                                        [CLMLP_ROUTE_HOST] = "host"};
    return (size_t)route < CLMLP_ARRAY_LENGTH(names) ? names[route] : NULL;
}

clmlp_status clmlp_check_route(clmlp_route route, clmlp_error *err)
{
    if (!clmlp_route_name(route))
        return CLMLP_FAIL(err, CLMLP_ERROR_ARGUMENT,
                          "invalid options->route %d: expected a clmlp_route", (int)route);
    if (route == CLMLP_ROUTE_AUTO || route == CLMLP_ROUTE_HOST)
        return CLMLP_OK;
    for (const clmlp_kernel_family *const *family = clmlp_kernel_families; *family; family++)
        if ((*family)->route == route)
            return (*family)->load_library ? (*family)->load_library(err) : CLMLP_OK;
    return CLMLP_FAIL(err, CLMLP_ERROR_UNSUPPORTED, "clmlp was built without CLBlast");
}

bool clmlp_route_is_available(clmlp_route route)
{
    return clmlp_check_route(route, NULL) == CLMLP_OK;
}
