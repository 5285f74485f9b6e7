#include "backend/host/program.h"

#include "backend/host/integer_weights.h"
#include "base/os.h"
#include "base/slots.h"
#include "model/arrays.h"
#include "plan/constants.h"

#include <stdlib.h>

enum { ALIGNMENT_BYTES = 64 };

/* Bounds the slots of a layer's steps, which cannot be reused among them. */
enum { MAX_FUSED_OPS = 16 };

/* A tile's values should stay in the cache, but weights that do not are read again for each tile.
 */
enum {
    ROWS_PER_TILE_WITH_CACHED_WEIGHTS = 8 * HOST_MAX_ROWS_PER_GROUP,
    ROWS_PER_TILE_WITH_STREAMED_WEIGHTS = 32 * HOST_MAX_ROWS_PER_GROUP,
    MAX_SCRATCH_BYTES = 8 << 20
};

/* A thread's partition of a layer must outweigh the exchange of its results. */
enum { MIN_PARTITION_BYTES = 128 << 10 };

/* Rows that are a multiple of this many bytes apart would compete for a few sets of the cache. */
enum { CONFLICTING_STRIDE_BYTES = 1024 };

typedef struct compiler {
    const clmlp_model *model;
    const clmlp_host_kernel_table *kernels;
    clmlp_host_program *program;
    size_t lane_count;
    uint32_t *remaining_use_counts; /* an output keeps one */
    clmlp_host_operand *value_locations;
    clmlp_slot_allocator slots;
    clmlp_constant *constants;
    size_t constant_count;
    size_t constant_vector_count;
    bool is_out_of_memory;
} compiler;

void *clmlp_allocate_aligned_vectors(clmlp_memory_pool *pool, size_t count, size_t vector_bytes)
{
    size_t padded_count = count + ALIGNMENT_BYTES;
    char *memory =
        padded_count > count ? clmlp_memory_pool_allocate(pool, padded_count, vector_bytes) : NULL;
    if (!memory)
        return NULL;
    clmlp_prefer_huge_pages(memory, count * vector_bytes);
    return memory + (ALIGNMENT_BYTES - (uintptr_t)memory % ALIGNMENT_BYTES);
}

static clmlp_host_operand allocate_scratch_rows(compiler *c, size_t width)
{
    size_t vector_bytes = c->kernels->vector_bytes;
    size_t stride = clmlp_divide_up(width, c->lane_count);
    stride += stride * vector_bytes % CONFLICTING_STRIDE_BYTES ? 0 : ALIGNMENT_BYTES / vector_bytes;
    return (clmlp_host_operand){false, clmlp_allocate_slot(&c->slots, stride), stride, 1};
}

static void allocate_value(compiler *c, size_t value_index)
{
    c->value_locations[value_index] = allocate_scratch_rows(c, c->model->ops[value_index].width);
}

/* Frees the operands that have no later use, unless a result has taken over their slot. */
static void free_dead_operands(compiler *c, size_t first_op, size_t end_op)
{
    for (const clmlp_op *op = &c->model->ops[first_op]; op < &c->model->ops[end_op]; op++) {
        for (size_t k = 0; k < op->operand_count; k++) {
            if (!clmlp_is_op_result(op->operands[k]) ||
                c->remaining_use_counts[op->operands[k].index])
                continue;
            clmlp_host_operand *location = &c->value_locations[op->operands[k].index];
            if (location->row_stride)
                c->is_out_of_memory |=
                    !clmlp_free_slot(&c->slots, location->offset, location->row_stride);
            location->row_stride = 0;
        }
    }
}

static void add_step(compiler *c, clmlp_host_step step)
{
    clmlp_host_step *added = CLMLP_APPEND_ZEROED(c->program->steps, c->program->step_count);
    c->is_out_of_memory |= !added;
    if (added)
        *added = step;
}

/* Returns the constant's offset. */
static size_t add_constant(compiler *c, clmlp_constant constant)
{
    size_t offset = c->constant_vector_count;
    size_t size =
        clmlp_divide_up(constant.layout->count_elements(c->model, &constant), c->lane_count);
    constant.offset = offset * c->lane_count;
    c->constant_vector_count += clmlp_round_up(size, ALIGNMENT_BYTES / c->kernels->vector_bytes);
    clmlp_constant *added = CLMLP_APPEND_ZEROED(c->constants, c->constant_count);
    c->is_out_of_memory |= !added;
    if (added)
        *added = constant;
    return offset;
}

static clmlp_host_operand consume_operand(compiler *c, clmlp_operand operand)
{
    c->remaining_use_counts[operand.index]--;
    return c->value_locations[operand.index];
}

static clmlp_host_step create_op_step(compiler *c, size_t op_index, clmlp_host_kernel *kernel)
{
    const clmlp_op *op = &c->model->ops[op_index];
    allocate_value(c, op_index);
    return (clmlp_host_step){kernel, op->width, clmlp_op_get_input_width(c->model, op),
                             .result = c->value_locations[op_index],
                             .operands = {consume_operand(c, op->operands[0])}};
}

/* A reduction has already filled its vector. */
static void broadcast_value(compiler *c, size_t value_index)
{
    clmlp_op_kind kind = c->model->ops[value_index].kind;
    if (kind != OP_REDUCE && kind != OP_ARGMAX)
        add_step(
            c, (clmlp_host_step){c->kernels->broadcast, .result = c->value_locations[value_index]});
}

/* The result overwrites an operand that dies here, unless that is layer_input_value_index. */
static void compile_map(compiler *c, size_t op_index, size_t layer_input_value_index)
{
    const clmlp_op *op = &c->model->ops[op_index];
    clmlp_host_step step = {c->kernels->functions[op->function], op->width};
    size_t overwritten_value_index = SIZE_MAX;
    for (size_t k = 0; k < op->operand_count; k++) {
        clmlp_operand operand = op->operands[k];
        bool is_broadcast = clmlp_get_operand_width(c->model, operand) == 1;
        if (!clmlp_is_op_result(operand)) {
            clmlp_constant columns = {&clmlp_column_layout, op_index, k,
                                      .column_count = is_broadcast ? c->lane_count : op->width};
            step.operands[k] =
                (clmlp_host_operand){true, add_constant(c, columns), 0, !is_broadcast};
            continue;
        }
        step.operands[k] = consume_operand(c, operand);
        if (is_broadcast && op->width > 1) {
            broadcast_value(c, operand.index);
            step.operands[k].column_stride = 0;
        } else if (!c->remaining_use_counts[operand.index] &&
                   operand.index != layer_input_value_index) {
            overwritten_value_index = operand.index;
        }
    }
    if (overwritten_value_index == SIZE_MAX) {
        allocate_value(c, op_index);
    } else {
        c->value_locations[op_index] = c->value_locations[overwritten_value_index];
        c->value_locations[overwritten_value_index].row_stride = 0;
    }
    step.result = c->value_locations[op_index];
    add_step(c, step);
}

/* Adds the step that converts the layer's input, and returns the layer's own step. */
static clmlp_host_step create_integer_layer_step(compiler *c, size_t op_index)
{
    clmlp_constant panels = {&clmlp_integer_panel_layout, op_index, 1,
                             .column_count = c->model->ops[op_index].width,
                             .tile_width = HOST_VECTORS_PER_PANEL * c->lane_count};
    clmlp_host_integer_kernel kernel = clmlp_choose_integer_kernel(c->model, c->kernels, &panels);
    clmlp_host_step step = create_op_step(c, op_index, kernel.dense);
    clmlp_host_operand converted_inputs = allocate_scratch_rows(
        c, c->lane_count + clmlp_divide_up(step.input_width, panels.interleaved_input_count));
    add_step(c, (clmlp_host_step){kernel.convert_inputs, step.input_width,
                                  .result = converted_inputs, .operands = {step.operands[0]}});
    step.overflow_row_count = panels.overflow_row_count;
    step.operands[0] = converted_inputs;
    step.operands[1] = (clmlp_host_operand){true, add_constant(c, panels), HOST_VECTORS_PER_PANEL,
                                            HOST_VECTORS_PER_PANEL *
                                                clmlp_count_integer_panel_rows(c->model, &panels)};
    return step;
}

static clmlp_host_step create_float_layer_step(compiler *c, size_t op_index)
{
    const clmlp_model *model = c->model;
    const clmlp_op *op = &model->ops[op_index];
    clmlp_host_step step = create_op_step(c, op_index, c->kernels->dense);
    size_t vectors_per_panel = op->width > c->lane_count ? HOST_VECTORS_PER_PANEL : 1;
    size_t offset = add_constant(
        c, (clmlp_constant){&clmlp_panel_layout, op_index, 1, .column_count = op->width,
                            .tile_width = vectors_per_panel * c->lane_count,
                            .interleaved_input_count = 1, .weight_type = model->precision});
    step.operands[1] = (clmlp_host_operand){true, offset, vectors_per_panel,
                                            vectors_per_panel * (1 + step.input_width)};
    size_t zero_copy_port_index = c->program->zero_copy_port_index;
    step.reads_zero_copy_input =
        zero_copy_port_index != SIZE_MAX &&
        model->inputs[zero_copy_port_index].op_index == op->operands[0].index;
    return step;
}

/* Also compiles the functions that follow the layer, and returns their end. */
static size_t compile_layer(compiler *c, size_t op_index)
{
    const clmlp_model *model = c->model;
    const clmlp_op *op = &model->ops[op_index];
    bool uses_integers = clmlp_host_uses_integer_kernel(model, op);
    clmlp_host_step step = uses_integers ? create_integer_layer_step(c, op_index)
                                         : create_float_layer_step(c, op_index);
    size_t first_step = c->program->step_count;
    size_t end_op = op_index + 1;
    step.applies_relu = !uses_integers && end_op < model->op_count &&
                        clmlp_is_map(&op[1], FN_RELU) && clmlp_is_op_result(op[1].operands[0]) &&
                        op[1].operands[0].index == op_index && op[1].width == op->width &&
                        c->remaining_use_counts[op_index] == 1 && c->remaining_use_counts[end_op];
    if (step.applies_relu)
        c->value_locations[end_op++] = step.result;
    add_step(c, step);
    for (; end_op < clmlp_min(model->op_count, op_index + MAX_FUSED_OPS) &&
           c->remaining_use_counts[end_op] &&
           clmlp_is_pointwise_with_width(model, &model->ops[end_op], op->width);
         end_op++)
        compile_map(c, end_op, op->operands[0].index);
    if (uses_integers)
        c->is_out_of_memory |=
            !clmlp_free_slot(&c->slots, step.operands[0].offset, step.operands[0].row_stride);
    if (!c->is_out_of_memory)
        c->program->steps[first_step].fused_step_count = c->program->step_count - first_step;
    return end_op;
}

/* Adds a step for each operand. */
static void compile_gather(compiler *c, size_t op_index)
{
    const clmlp_op *op = &c->model->ops[op_index];
    allocate_value(c, op_index);
    for (size_t k = 0, operand_column_offset = 0; k < op->operand_count; k++) {
        size_t operand_width = clmlp_get_operand_width(c->model, op->operands[k]);
        clmlp_column_run *column_runs = NULL;
        size_t column_run_count = 0;
        for (uint32_t i = 0; i < op->width && !c->is_out_of_memory; i++) {
            size_t source = op->columns[i] - operand_column_offset;
            if (source >= operand_width)
                continue;
            bool extends_run = i && source && op->columns[i - 1] + 1 == op->columns[i];
            clmlp_column_run *run = extends_run
                                        ? &column_runs[column_run_count - 1]
                                        : CLMLP_APPEND_ZEROED(column_runs, column_run_count);
            c->is_out_of_memory = !run;
            if (run && !run->count++)
                *run = (clmlp_column_run){(uint32_t)source, i, 1};
        }
        c->is_out_of_memory |=
            column_runs && !clmlp_memory_pool_adopt(&c->program->pool, column_runs);
        add_step(
            c, (clmlp_host_step){c->kernels->copy_columns, .result = c->value_locations[op_index],
                                 .operands = {consume_operand(c, op->operands[k])},
                                 .column_runs = column_runs, .column_run_count = column_run_count});
        operand_column_offset += operand_width;
    }
}

static void add_step_and_retain_table(compiler *c, clmlp_host_step step)
{
    size_t step_count = c->program->step_count;
    add_step(c, step);
    if (c->program->step_count > step_count)
        clmlp_tensor_retain(step.table.tensor);
}

static void compile_grid(compiler *c, size_t op_index)
{
    const clmlp_op *op = &c->model->ops[op_index];
    clmlp_host_step step = create_op_step(c, op_index, c->kernels->grid);
    clmlp_grid_level *levels =
        clmlp_memory_pool_allocate(&c->program->pool, op->grid.level_count, sizeof *levels);
    c->is_out_of_memory |= !levels;
    if (levels)
        clmlp_compute_grid_levels(&op->grid, step.input_width, levels);
    step.table.tensor = c->model->parameters[op->operands[1].index].tensor;
    step.grid = op->grid;
    step.grid_levels = levels;
    add_step_and_retain_table(c, step);
}

/* Whether the next operation adds this one to a value, and is the last use of both. */
static bool is_added_in_place(const compiler *c, size_t op_index)
{
    const clmlp_op *sum = &c->model->ops[op_index + 1];
    return op_index + 1 < c->model->op_count && c->remaining_use_counts[op_index + 1] &&
           clmlp_is_map(sum, FN_ADD) && clmlp_is_pointwise_with_width(c->model, sum, sum->width) &&
           clmlp_is_op_result(sum->operands[0]) && clmlp_is_op_result(sum->operands[1]) &&
           sum->operands[1].index == op_index && c->remaining_use_counts[op_index] == 1 &&
           c->remaining_use_counts[sum->operands[0].index] == 1;
}

/* The step reads the model's own table. Returns the next operation to compile. */
static size_t compile_lookup(compiler *c, size_t op_index)
{
    const clmlp_op *op = &c->model->ops[op_index];
    clmlp_host_step step = {c->kernels->lookup, op->width, clmlp_op_get_input_width(c->model, op),
                            .adds_to_result = is_added_in_place(c, op_index)};
    if (step.adds_to_result) {
        c->value_locations[op_index + 1] = consume_operand(c, op[1].operands[0]);
        c->value_locations[op[1].operands[0].index].row_stride = 0;
    } else {
        allocate_value(c, op_index);
    }
    step.result = c->value_locations[op_index + step.adds_to_result];
    step.operands[0] = consume_operand(c, op->operands[0]);
    step.table = clmlp_get_lookup_table(c->model, &c->model->ops[op_index]);
    add_step_and_retain_table(c, step);
    return op_index + 1 + step.adds_to_result;
}

/* Returns the next operation to compile. */
static size_t compile_op(compiler *c, size_t op_index)
{
    const clmlp_op *op = &c->model->ops[op_index];
    switch (op->kind) {
    case OP_DENSE:
        return compile_layer(c, op_index);
    case OP_INPUT:
        break;
    case OP_MAP:
        compile_map(c, op_index, SIZE_MAX);
        break;
    case OP_REDUCE:
        add_step(c, create_op_step(c, op_index, c->kernels->reductions[op->reduction]));
        break;
    case OP_ARGMAX:
        add_step(c, create_op_step(c, op_index, c->kernels->argmax));
        break;
    case OP_GATHER:
        compile_gather(c, op_index);
        break;
    case OP_LOOKUP:
        return compile_lookup(c, op_index);
    case OP_GRID:
        compile_grid(c, op_index);
        break;
    case OP_RANDOM:
        allocate_value(c, op_index);
        add_step(c, (clmlp_host_step){c->kernels->random, op->width,
                                      .result = c->value_locations[op_index],
                                      .first_rng_counter = op->first_rng_counter});
        break;
    }
    return op_index + 1;
}

/* A layer loads single elements, so an input that only layers read needs no padding. */
static size_t find_zero_copy_port(const compiler *c)
{
    const clmlp_model *model = c->model;
    size_t port = 0;
    for (size_t i = 1; i < model->input_count; i++)
        port = model->inputs[i].port.width > model->inputs[port].port.width ? i : port;
    if (!model->input_count || !clmlp_port_needs_caller_array(&model->inputs[port].port))
        return SIZE_MAX;
    size_t value_index = model->inputs[port].op_index;
    size_t layer_count = 0;
    for (size_t i = 0; i < model->op_count; i++)
        layer_count += model->ops[i].kind == OP_DENSE &&
                       model->ops[i].operands[0].index == value_index && c->remaining_use_counts[i];
    size_t row_bytes = model->ops[value_index].width * clmlp_get_type_size(model->precision);
    return layer_count == c->remaining_use_counts[value_index] &&
                   row_bytes % CONFLICTING_STRIDE_BYTES
               ? port
               : SIZE_MAX;
}

static void compile_model(compiler *c)
{
    const clmlp_model *model = c->model;
    c->program->zero_copy_port_index = find_zero_copy_port(c);
    clmlp_host_operand *port_operands = c->program->port_operands;
    for (size_t i = 0; i < model->input_count; i++) {
        allocate_value(c, model->inputs[i].op_index);
        port_operands[i] = c->value_locations[model->inputs[i].op_index];
    }
    /* No slot is reused within a layer's steps, because threads may be at different ones. */
    for (size_t i = 0, end_op; i < model->op_count && !c->is_out_of_memory; i = end_op) {
        end_op = c->remaining_use_counts[i] ? compile_op(c, i) : i + 1;
        free_dead_operands(c, i, end_op);
    }
    for (size_t i = 0; i < model->output_count; i++)
        if (clmlp_port_needs_caller_array(&model->outputs[i].port))
            port_operands[model->input_count + i] = c->value_locations[model->outputs[i].op_index];
}

static bool compile_and_pack_program(compiler *c)
{
    const clmlp_model *model = c->model;
    clmlp_host_program *p = c->program;
    p->cost = clmlp_estimate_host_cost(model, c->kernels);
    p->vector_bytes = c->kernels->vector_bytes;
    p->port_operands = clmlp_memory_pool_allocate(
        &p->pool, model->input_count + model->output_count, sizeof *p->port_operands);
    if (!p->port_operands || !c->remaining_use_counts || !c->value_locations)
        return false;
    compile_model(c);
    p->min_partition_bytes = MIN_PARTITION_BYTES;
    p->scratch_vectors_per_row = clmlp_max(c->slots.total_size, 1);
    p->max_rows_per_tile =
        clmlp_min(p->cost.weights_fit_core_cache ? ROWS_PER_TILE_WITH_CACHED_WEIGHTS
                                                 : ROWS_PER_TILE_WITH_STREAMED_WEIGHTS,
                  clmlp_divide_up(MAX_SCRATCH_BYTES / p->vector_bytes, p->scratch_vectors_per_row));
    if (c->is_out_of_memory || !(p->constants = clmlp_allocate_aligned_vectors(
                                     &p->pool, c->constant_vector_count, p->vector_bytes)))
        return false;
    for (size_t i = 0; i < c->constant_count; i++)
        if (!c->constants[i].layout->pack(&(clmlp_pack_target){model, p->constants},
                                          &c->constants[i]))
            return false;
    return true;
}

clmlp_status clmlp_host_program_create(const clmlp_model *model,
                                       const clmlp_host_kernel_table *kernels,
                                       clmlp_host_program **out, clmlp_error *err)
{
    compiler c = {model,
                  kernels,
                  clmlp_host_program_retain(calloc(1, sizeof *c.program)),
                  kernels->vector_bytes / clmlp_get_type_size(model->precision),
                  clmlp_count_op_uses(model),
                  clmlp_allocate_zeroed(model->op_count, sizeof *c.value_locations)};
    bool is_complete = c.program && compile_and_pack_program(&c);
    free(c.remaining_use_counts);
    free(c.value_locations);
    free(c.constants);
    clmlp_slot_allocator_destroy(&c.slots);
    *out = is_complete ? c.program : NULL;
    if (is_complete)
        return CLMLP_OK;
    clmlp_host_program_release(c.program);
    return CLMLP_NO_MEMORY(err, "the host's copy of the weights");
}

clmlp_host_program *clmlp_host_program_retain(clmlp_host_program *program)
{
    if (program)
        program->reference_count++;
    return program;
}

void clmlp_host_program_release(clmlp_host_program *program)
{
    if (!program || --program->reference_count)
        return;
    clmlp_memory_pool_free(&program->pool);
    for (size_t i = 0; i < program->step_count; i++)
        clmlp_tensor_release(program->steps[i].table.tensor);
    free(program->steps);
    free(program);
}
