/* What a net remembers of the decisions that dispatch.h describes. */
#ifndef CLMLP_RUNTIME_DISPATCH_STATE_H
#define CLMLP_RUNTIME_DISPATCH_STATE_H

#include "backend/host/cost.h"

typedef enum clmlp_backend_choice {
    BACKEND_UNDECIDED,
    BACKEND_HOST,
    BACKEND_DEVICE
} clmlp_backend_choice;

/* Class i has the row counts above 2^(i - 1), up to 2^i. */
enum { SIZE_CLASS_COUNT = 24 };

typedef struct clmlp_dispatcher {
    clmlp_backend_choice forced_backend; /* BACKEND_UNDECIDED if the caller left the choice open */
    clmlp_host_cost host_cost;
    size_t max_size_class_row_count; /* more rows than this count as this many */
    struct clmlp_size_class {
        clmlp_backend_choice backend;
        double accumulated_host_seconds;
    } size_classes[SIZE_CLASS_COUNT];
    /* Runs of up to this many rows need no decision and no allocation. */
    size_t max_fast_path_row_count;
} clmlp_dispatcher;

#endif
