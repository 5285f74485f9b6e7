#include <clmlp/clmlp.h>

const char *clmlp_version(void)
{
    return CLMLP_VERSION;
}
