/* The timed functions of emitted_c.py, which call through a pointer with one row. */
#include <clmlp/clmlp.h>

typedef struct row_call {
    union {
        void (*emitted)(const void *const *, void *const *);
        clmlp_status (*run_arrays)(clmlp_net *, clmlp_type, const void *const *, void *const *,
                                   size_t, clmlp_error *);
    } function;
    clmlp_net *net;
    const void *const *inputs;
    void *const *outputs;
    clmlp_type type;
} row_call;

const char *run_emitted_function(void *context)
{
    const row_call *call = context;
    call->function.emitted(call->inputs, call->outputs);
    return NULL;
}

const char *run_net(void *context)
{
    static clmlp_error error;
    const row_call *call = context;
    const clmlp_status status =
        call->function.run_arrays(call->net, call->type, call->inputs, call->outputs, 1, &error);
    return status == CLMLP_OK ? NULL : error.message;
}
