#include "model/op_kinds.h"

#define OP_KIND_INFO(kind, name, ...) [kind] = {#name, __VA_ARGS__},
const clmlp_op_kind_info clmlp_op_kinds[] = {CLMLP_FOR_EACH_OP_KIND(OP_KIND_INFO)};

#define REDUCTION_NAME(reduction, name) [reduction] = #name,
const char *const clmlp_reduction_names[] = {CLMLP_FOR_EACH_REDUCTION(REDUCTION_NAME)};
