#include "backend/host/cost.h"

#include "backend/host/integer_weights.h"
#include "plan/cost.h"

#define CYCLES_PER_SECOND 3e9
#define INSTRUCTIONS_PER_CYCLE 2

/* The sizes of a core's own cache and of the shared one, and the bytes that a core reads from the
 * shared cache and from memory in a cycle. */
#define CORE_CACHE_BYTES (384 * CLMLP_KIB)
#define SHARED_CACHE_BYTES (16 * CLMLP_MIB)
enum { SHARED_CACHE_BYTES_PER_CYCLE = 20, MEMORY_BYTES_PER_CYCLE = 5 };
/* The same from another core, which may be on another chip. */
#define INTERCORE_BYTES_PER_CYCLE 0.2

/* To combine a vector's lanes, or to move one row of a port. */
enum { ROW_OVERHEAD_INSTRUCTION_COUNT = 16 };

clmlp_host_cost clmlp_estimate_host_cost(const clmlp_model *model,
                                         const clmlp_host_kernel_table *kernels)
{
    size_t lane_count = kernels->vector_bytes / clmlp_get_type_size(model->precision);
    double instruction_count = ROW_OVERHEAD_INSTRUCTION_COUNT;
    double weight_bytes = 0;
    double result_bytes = 0;
    for (size_t i = 0; i < model->op_count; i++) {
        const clmlp_op *op = &model->ops[i];
        double vector_count = (double)clmlp_divide_up(op->width, lane_count);
        double input_width = op->operand_count ? (double)clmlp_op_get_input_width(model, op) : 0;
        bool uses_integers = clmlp_host_uses_integer_kernel(model, op);
        switch (op->kind) {
        case OP_DENSE:
            instruction_count += vector_count * (input_width / (uses_integers ? 2 : 1) + 2);
            weight_bytes += vector_count * input_width *
                            (double)(uses_integers ? lane_count : kernels->vector_bytes);
            result_bytes += vector_count * (double)kernels->vector_bytes;
            break;
        case OP_INPUT:
        case OP_MAP:
            instruction_count += vector_count * clmlp_estimate_instructions_per_element(op);
            break;
        case OP_REDUCE:
        case OP_ARGMAX:
            instruction_count += 4 * input_width / (double)lane_count +
                                 (double)op->width * ROW_OVERHEAD_INSTRUCTION_COUNT;
            break;
        case OP_GATHER:
            instruction_count += (double)op->width;
            break;
        case OP_LOOKUP:
            instruction_count += input_width * ROW_OVERHEAD_INSTRUCTION_COUNT +
                                 3 * vector_count * (double)op->bag_size;
            break;
        case OP_GRID:
            instruction_count += 4 * (double)clmlp_op_count_flops(model, op);
            break;
        case OP_RANDOM:
            instruction_count += (double)op->width * ROW_OVERHEAD_INSTRUCTION_COUNT;
            break;
        }
    }
    double bytes_per_cycle =
        weight_bytes <= SHARED_CACHE_BYTES ? SHARED_CACHE_BYTES_PER_CYCLE : MEMORY_BYTES_PER_CYCLE;
    return (clmlp_host_cost){instruction_count / INSTRUCTIONS_PER_CYCLE / CYCLES_PER_SECOND,
                             weight_bytes / bytes_per_cycle / CYCLES_PER_SECOND,
                             result_bytes / INTERCORE_BYTES_PER_CYCLE / CYCLES_PER_SECOND,
                             weight_bytes <= CORE_CACHE_BYTES};
}
