/* Selects the functions that a network calls from a translation of cl/emit/library.cl. */
#ifndef CLMLP_EMIT_LIBRARY_H
#define CLMLP_EMIT_LIBRARY_H

#include "base/text.h"

/* Appends the functions of `library` that `body` needs to `definitions`, and `body` to
 * `prefixed_body`. In both, the functions' names start with "<prefix>_", so that they can share a
 * program with any other code. */
void clmlp_link_library_functions(const char *library, const char *body, const char *prefix,
                                  clmlp_string_builder *definitions,
                                  clmlp_string_builder *prefixed_body);

#endif
