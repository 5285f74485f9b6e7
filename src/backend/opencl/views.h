/* Validates the application's views of a model's ports. */
#ifndef CLMLP_BACKEND_OPENCL_VIEWS_H
#define CLMLP_BACKEND_OPENCL_VIEWS_H

#include "backend/opencl/device.h"
#include "model/graph.h"

#include <clmlp/opencl.h>

typedef struct clmlp_port_views {
    const clmlp_device *device;
    const clmlp_model *model;
    const clmlp_view *inputs;
    const clmlp_view *outputs;
    size_t row_count;
} clmlp_port_views;

clmlp_status clmlp_check_views(const clmlp_port_views *port_views, clmlp_error *err);

/* `index` is as in clmlp_get_port. The memory is NULL for a port that has no array. */
clmlp_buffer_view clmlp_get_port_buffer_view(const clmlp_port_views *port_views, size_t index);

#endif
