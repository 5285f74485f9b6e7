#ifndef CLMLP_MODEL_PORT_NAMES_H
#define CLMLP_MODEL_PORT_NAMES_H

#include "model/builder.h"

/* Appends a number, from 2, to the name of each port from `first_port_index` up to `end_port_index`
 * that has the name of an earlier port in that range, or of a port outside it. Ports are indexed as
 * in clmlp_get_port. Inputs are ignored unless `checks_input_names`. */
void clmlp_rename_duplicate_ports(clmlp_builder *b, size_t first_port_index, size_t end_port_index,
                                  bool checks_input_names);

#endif
