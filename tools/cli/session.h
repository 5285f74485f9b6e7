/* The model, device and net that a subcommand works with. */
#ifndef CLI_SESSION_H
#define CLI_SESSION_H

#include "options.h"

typedef struct session {
    const options *options;
    const char *model_path; /* NULL unless `model` was loaded */
    clmlp_model *model;
    clmlp_model_info info;
    clmlp_layer *layers;
    clmlp_model *layer_output_model;
    clmlp_device *device;
    clmlp_net *net;
} session;

/* Loads the model named by the first operand, calls `callback`, and destroys the session. */
clmlp_status session_run_command(const options *o,
                                 clmlp_status (*callback)(session *s, clmlp_error *err),
                                 clmlp_error *err);

clmlp_status session_load_model(session *s, const char *path, clmlp_error *err);
clmlp_status session_open_device(session *s, clmlp_error *err);
void session_destroy(session *s);

/* These open the device and create s->net, from s->model and s->layer_output_model respectively. */
clmlp_status session_create_net(session *s, clmlp_error *err);
clmlp_status session_create_traced_net(session *s, clmlp_error *err);

/* Prints the model's notes from start_index onwards. They describe what the importer or a pass
 * omitted. */
void print_model_notes(const clmlp_model *model, size_t start_index);

/* Returns "host", or the name of the device that runs row_count rows of the net. */
const char *session_get_backend_name(session *s, size_t row_count);

#endif
