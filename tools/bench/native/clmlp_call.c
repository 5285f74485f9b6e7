/* Timed functions for clmlp. They call through pointers, so that any build can be loaded. */
#include <clmlp/clmlp.h>

/* ClmlpCall in latency_backends.py mirrors this struct. */
typedef struct clmlp_call {
    clmlp_status (*run)(clmlp_net *, const float *, float *, size_t, clmlp_error *);
    clmlp_status (*run_arrays)(clmlp_net *, clmlp_type, const void *const *, void *const *, size_t,
                               clmlp_error *);
    clmlp_status (*run_typed)(clmlp_net *, const clmlp_typed_array *, void *const *, size_t,
                              clmlp_error *);
    clmlp_net *net;
    const clmlp_typed_array *inputs;
    const void *x;
    void *y;
    size_t row_count;
    clmlp_error error;
} clmlp_call;

const char *run_clmlp_float32(void *context)
{
    clmlp_call *call = context;
    const clmlp_status status =
        call->run(call->net, call->x, call->y, call->row_count, &call->error);
    return status == CLMLP_OK ? NULL : call->error.message;
}

const char *run_clmlp_typed(void *context)
{
    clmlp_call *call = context;
    const clmlp_status status =
        call->run_typed(call->net, call->inputs, &call->y, call->row_count, &call->error);
    return status == CLMLP_OK ? NULL : call->error.message;
}

const char *run_clmlp_float64(void *context)
{
    clmlp_call *call = context;
    const clmlp_status status = call->run_arrays(call->net, CLMLP_FLOAT64, &call->x, &call->y,
                                                 call->row_count, &call->error);
    return status == CLMLP_OK ? NULL : call->error.message;
}
