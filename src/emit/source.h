#ifndef CLMLP_EMIT_SOURCE_H
#define CLMLP_EMIT_SOURCE_H

#include "emit/writer.h"

/* Appends a complete file around the body of `w`: its comment, weights, functions and signature. */
void clmlp_write_emitted_source(clmlp_string_builder *source, const clmlp_function_writer *w);

#endif
