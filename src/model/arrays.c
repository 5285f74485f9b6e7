#include "model/arrays.h"

#include "base/random.h"

static size_t get_max_row_count(const clmlp_port *port)
{
    return SIZE_MAX / 2 / sizeof(double) / clmlp_max(port->width, 1);
}

clmlp_host_array clmlp_describe_host_array(const clmlp_model *model, size_t index)
{
    const clmlp_port *port = clmlp_get_port(model, index);
    return (clmlp_host_array){NULL,
                              port->width,
                              port->width * clmlp_get_type_size(model->precision),
                              get_max_row_count(port),
                              clmlp_port_needs_caller_array(port),
                              index >= model->input_count};
}

double clmlp_draw_random_input_element(const clmlp_port *port, uint64_t *seed)
{
    return clmlp_type_is_float(port->type) ? clmlp_draw_signed_uniform(seed) : 0;
}

clmlp_status clmlp_check_port_array(const clmlp_port *port, const void *array, size_t row_count,
                                    clmlp_error *err)
{
    if (!clmlp_port_needs_caller_array(port))
        return CLMLP_OK;
    if (!array)
        return CLMLP_FAIL(err, CLMLP_ERROR_ARGUMENT, "the array for '%s' is NULL", port->name);
    if (row_count > get_max_row_count(port))
        return CLMLP_FAIL(err, CLMLP_ERROR_ARGUMENT,
                          "%zu rows of %zu values for '%s' cannot fit in memory", row_count,
                          port->width, port->name);
    return CLMLP_OK;
}
