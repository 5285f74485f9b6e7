#ifndef CLMLP_MODEL_ARRAYS_H
#define CLMLP_MODEL_ARRAYS_H

#include "model/graph.h"

/* Returns true if inference reads or writes a caller's array for `port`. */
static inline bool clmlp_port_needs_caller_array(const clmlp_port *port)
{
    return !port->unused && !port->constant;
}

/* A caller's row-major array for one port. */
typedef struct clmlp_host_array {
    char *data; /* NULL unless is_used */
    size_t width;
    size_t row_bytes;
    size_t max_row_count; /* that clmlp_check_port_array accepts */
    bool is_used;
    bool is_output;
    bool is_pinned; /* set by clmlp_run_staged */
} clmlp_host_array;

/* Leaves `data` NULL. `index` counts the inputs first, then the outputs. */
clmlp_host_array clmlp_describe_host_array(const clmlp_model *model, size_t index);

/* Returns an element for a run that is only timed: 0 for an index, which every table has, and
 * otherwise a random value. */
double clmlp_draw_random_input_element(const clmlp_port *port, uint64_t *seed);

/* If `port` needs an array, checks that `array` is not NULL and that its size does not overflow. */
clmlp_status clmlp_check_port_array(const clmlp_port *port, const void *array, size_t row_count,
                                    clmlp_error *err);

#endif
