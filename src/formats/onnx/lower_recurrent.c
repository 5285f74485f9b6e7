/* One time step of an RNN, a GRU or an LSTM. */
#include "formats/onnx/lowering.h"

#include <string.h>

typedef enum cell_kind { RNN, GRU, LSTM } cell_kind;

enum {
    INPUT_X,
    INPUT_WEIGHTS,
    INPUT_RECURRENT_WEIGHTS,
    INPUT_BIASES,
    INPUT_SEQUENCE_LENGTHS,
    INPUT_HIDDEN_STATE,
    INPUT_CELL_STATE,
    INPUT_PEEPHOLES
};

static const struct {
    size_t gate_count;
    size_t activation_count;
    clmlp_function default_activations[3];
} cell_kinds[] = {[RNN] = {1, 1, {FN_TANH}},
                  [GRU] = {3, 2, {FN_SIGMOID, FN_TANH}},
                  [LSTM] = {4, 3, {FN_SIGMOID, FN_TANH, FN_TANH}}};

/* One direction of a node. Its tensors are [batch, width] matrices without batch axes. */
typedef struct cell {
    onnx_importer *importer;
    cell_kind kind;
    size_t direction;
    size_t direction_count;
    size_t hidden_size;
    bool is_batch_first;
    axis batch_axis;
    const symbolic_tensor *x;
    const symbolic_tensor *hidden_state;
    const symbolic_tensor *cell_state;
} cell;

#define MAP(function, ...) SYMBOLIC_MAP(c->importer, FN_##function, __VA_ARGS__)

/* Returns this direction's [row_count, column_count] part of an input, or NULL if it is absent. */
static const symbolic_tensor *get_direction_parameter(const cell *c, size_t input_index,
                                                      size_t row_count, size_t column_count)
{
    onnx_importer *importer = c->importer;
    const symbolic_tensor *t = input_index < INPUT_BIASES
                                   ? clmlp_onnx_get_input(importer, input_index)
                                   : clmlp_onnx_get_optional_input(importer, input_index);
    if (!t)
        return NULL;
    shape dims = {3, {{c->direction_count}, {row_count}, {column_count}}};
    if (clmlp_symbolic_count_elements(clmlp_symbolic_require_constant(importer, t, "weights")) !=
        clmlp_shape_count_elements(&dims))
        ABORT_INVALID(importer, "input %zu has %zu values, expected %zu", input_index + 1,
                      clmlp_symbolic_count_elements(t), clmlp_shape_count_elements(&dims));
    return clmlp_symbolic_drop_axes(importer,
                                    clmlp_symbolic_slice(importer,
                                                         clmlp_symbolic_reshape(importer, t, &dims),
                                                         0, (int64_t)c->direction, 1, 1),
                                    1);
}

static const symbolic_tensor *slice_gates(const cell *c, const symbolic_tensor *t,
                                          size_t axis_index, size_t first_gate, size_t gate_count)
{
    return clmlp_symbolic_slice(c->importer, t, axis_index, (int64_t)(first_gate * c->hidden_size),
                                gate_count * c->hidden_size, 1);
}

/* Applies the input weights or the recurrent weights of some gates, with their biases. */
static const symbolic_tensor *apply_weights(const cell *c, const symbolic_tensor *x,
                                            size_t input_index, size_t first_gate,
                                            size_t gate_count)
{
    size_t total_gate_count = cell_kinds[c->kind].gate_count;
    const symbolic_tensor *weights = get_direction_parameter(
        c, input_index, total_gate_count * c->hidden_size, x->dims.axes[1].size);
    const symbolic_tensor *biases =
        get_direction_parameter(c, INPUT_BIASES, 1, 2 * total_gate_count * c->hidden_size);
    const symbolic_tensor *y = clmlp_onnx_build_matmul(
        c->importer, x,
        clmlp_symbolic_permute(c->importer, slice_gates(c, weights, 0, first_gate, gate_count),
                               (size_t[]){1, 0}));
    size_t first_bias_gate = (input_index - INPUT_WEIGHTS) * total_gate_count + first_gate;
    return biases ? MAP(ADD, y, slice_gates(c, biases, 1, first_bias_gate, gate_count)) : y;
}

static const symbolic_tensor *compute_gate_inputs(const cell *c, size_t gate_count)
{
    const symbolic_tensor *input_projection = apply_weights(c, c->x, INPUT_WEIGHTS, 0, gate_count);
    return MAP(ADD, input_projection,
               apply_weights(c, c->hidden_state, INPUT_RECURRENT_WEIGHTS, 0, gate_count));
}

static const symbolic_tensor *apply_activation(const cell *c, size_t index,
                                               const symbolic_tensor *x)
{
    onnx_importer *importer = c->importer;
    clmlp_function function = cell_kinds[c->kind].default_activations[index];
    const onnx_attribute *names = clmlp_onnx_find_attribute(importer, "activations");
    size_t attribute_item_index = c->direction * cell_kinds[c->kind].activation_count + index;
    if (names) {
        const char *name =
            attribute_item_index < names->n_strings ? names->strings[attribute_item_index] : "";
        function = clmlp_onnx_find_function(name);
        if (function == FN_COUNT || clmlp_functions[function].arity != 1)
            ABORT_UNSUPPORTED(importer, "its activation '%s' is not supported", name);
    }
    return SYMBOLIC_MAP(importer, function, x);
}

static const symbolic_tensor *clip_and_apply_activation(const cell *c, size_t activation_index,
                                                        const symbolic_tensor *x)
{
    double limit = clmlp_onnx_get_float_attribute(c->importer, "clip", 0);
    if (limit > 0)
        x = clmlp_symbolic_map_with_scalar(
            c->importer, FN_MIN, clmlp_symbolic_map_with_scalar(c->importer, FN_MAX, x, -limit),
            limit);
    return apply_activation(c, activation_index, x);
}

static void build_gru_step(cell *c)
{
    enum { UPDATE_GATE, RESET_GATE, HIDDEN_GATE };
    const symbolic_tensor *h = c->hidden_state;
    const symbolic_tensor *gates = clip_and_apply_activation(c, 0, compute_gate_inputs(c, 2));
    const symbolic_tensor *update = slice_gates(c, gates, 1, UPDATE_GATE, 1);
    const symbolic_tensor *reset = slice_gates(c, gates, 1, RESET_GATE, 1);
    const symbolic_tensor *recurrent_projection =
        clmlp_onnx_get_int_attribute(c->importer, "linear_before_reset", 0)
            ? MAP(MUL, reset, apply_weights(c, h, INPUT_RECURRENT_WEIGHTS, HIDDEN_GATE, 1))
            : apply_weights(c, MAP(MUL, reset, h), INPUT_RECURRENT_WEIGHTS, HIDDEN_GATE, 1);
    const symbolic_tensor *candidate = clip_and_apply_activation(
        c, 1,
        MAP(ADD, apply_weights(c, c->x, INPUT_WEIGHTS, HIDDEN_GATE, 1), recurrent_projection));
    const symbolic_tensor *complement =
        MAP(SUB, clmlp_symbolic_create_scalar(c->importer, h->type, 1), update);
    c->hidden_state = MAP(AFFINE, complement, candidate, MAP(MUL, update, h));
}

static const symbolic_tensor *compute_lstm_gate(const cell *c, const symbolic_tensor *gate_inputs,
                                                size_t gate_index)
{
    const symbolic_tensor *peepholes =
        get_direction_parameter(c, INPUT_PEEPHOLES, 1, 3 * c->hidden_size);
    const symbolic_tensor *x = slice_gates(c, gate_inputs, 1, gate_index, 1);
    return clip_and_apply_activation(
        c, 0,
        peepholes ? MAP(AFFINE, c->cell_state, slice_gates(c, peepholes, 1, gate_index, 1), x) : x);
}

static void build_lstm_step(cell *c)
{
    enum { INPUT_GATE, OUTPUT_GATE, FORGET_GATE, CELL_GATE };
    if (clmlp_onnx_get_int_attribute(c->importer, "input_forget", 0))
        ABORT_UNSUPPORTED(c->importer, "input_forget is not supported");
    const symbolic_tensor *gate_inputs = compute_gate_inputs(c, 4);
    const symbolic_tensor *retained_cell_state =
        MAP(MUL, compute_lstm_gate(c, gate_inputs, FORGET_GATE), c->cell_state);
    const symbolic_tensor *candidate =
        clip_and_apply_activation(c, 1, slice_gates(c, gate_inputs, 1, CELL_GATE, 1));
    c->cell_state =
        MAP(AFFINE, compute_lstm_gate(c, gate_inputs, INPUT_GATE), candidate, retained_cell_state);
    const symbolic_tensor *output_gate = compute_lstm_gate(c, gate_inputs, OUTPUT_GATE);
    c->hidden_state = MAP(MUL, output_gate, apply_activation(c, 2, c->cell_state));
}

static const symbolic_tensor *get_initial_state(const cell *c, size_t input_index)
{
    onnx_importer *importer = c->importer;
    shape dims = {2, {{c->batch_axis.size}, {c->hidden_size}}};
    const symbolic_tensor *state = clmlp_onnx_get_optional_input(importer, input_index);
    if (!state)
        return clmlp_symbolic_expand(importer,
                                     clmlp_symbolic_create_scalar(importer, c->x->type, 0), &dims);
    const axis *axes = state->dims.axes;
    if (state->dims.rank != 3 || axes[c->is_batch_first].size != c->direction_count ||
        axes[2].size != c->hidden_size)
        ABORT_INVALID(importer, "its initial state does not have %zu directions of %zu values",
                      c->direction_count, c->hidden_size);
    clmlp_shape_broadcast(importer, &(shape){1, {c->batch_axis}},
                          &(shape){1, {axes[!c->is_batch_first]}});
    if (!clmlp_onnx_is_batch_size_one(importer))
        clmlp_shape_require_non_batch_axes(importer, &state->dims, 4U | 1U << c->is_batch_first,
                                           "takes its state along");
    shape state_dims = {3, {{axes[0].size}, {axes[1].size}, {c->hidden_size}}};
    state = clmlp_symbolic_slice(importer, clmlp_symbolic_reshape(importer, state, &state_dims),
                                 c->is_batch_first, (int64_t)c->direction, 1, 1);
    return clmlp_symbolic_expand(
        importer, clmlp_symbolic_drop_axes(importer, state, 1U << c->is_batch_first), &dims);
}

static const symbolic_tensor *stack_directions(const cell *c,
                                               const symbolic_tensor *const states[2])
{
    const symbolic_tensor *parts[2];
    shape dims = {3, {[2] = {c->hidden_size}}};
    dims.axes[c->is_batch_first] = (axis){1};
    dims.axes[!c->is_batch_first] = c->batch_axis;
    for (size_t i = 0; i < c->direction_count; i++)
        parts[i] = clmlp_symbolic_reshape(c->importer, states[i], &dims);
    return clmlp_symbolic_concat(c->importer, parts, c->direction_count, c->is_batch_first);
}

static void require_one_step(onnx_importer *importer, axis time_axis)
{
    const symbolic_tensor *lengths =
        clmlp_onnx_get_optional_input(importer, INPUT_SEQUENCE_LENGTHS);
    bool is_one_step = time_axis.size * clmlp_shape_get_declared_batch_size(
                                            importer, time_axis.symbolic_dim_mask) ==
                           1 &&
                       (!lengths || lengths->constant);
    for (size_t i = 0; is_one_step && lengths && i < clmlp_symbolic_count_elements(lengths); i++)
        is_one_step = clmlp_symbolic_get_concrete_element(importer, lengths, i) == 1;
    if (!is_one_step)
        ABORT_UNSUPPORTED(importer,
                          "it is recurrent over a sequence, and clmlp runs one time step. Export "
                          "one step, with the state as an input and an output");
}

static const symbolic_tensor *lower_cell(onnx_importer *importer, int kind)
{
    const symbolic_tensor *x = clmlp_onnx_get_input(importer, INPUT_X);
    const symbolic_tensor *recurrent_weights =
        clmlp_onnx_get_input(importer, INPUT_RECURRENT_WEIGHTS);
    if (x->dims.rank != 3 || recurrent_weights->dims.rank != 3 ||
        !clmlp_symbolic_count_elements(recurrent_weights))
        ABORT_INVALID(importer, "its input and its weights must have rank 3");
    bool is_bidirectional =
        strcmp(clmlp_onnx_get_string_attribute(importer, "direction", ""), "bidirectional") == 0;
    cell c = {importer,
              (cell_kind)kind,
              0,
              1 + is_bidirectional,
              recurrent_weights->dims.axes[2].size,
              clmlp_onnx_get_int_attribute(importer, "layout", 0) != 0};
    axis time_axis = x->dims.axes[c.is_batch_first];
    require_one_step(importer, time_axis);
    clmlp_shape_require_non_batch_axes(importer, &x->dims, 4, "sums over");
    axis batch_axis = c.batch_axis = x->dims.axes[!c.is_batch_first];
    c.batch_axis.symbolic_dim_mask |= time_axis.symbolic_dim_mask;
    c.x = clmlp_symbolic_reshape(importer, x, &(shape){2, {{batch_axis.size}, x->dims.axes[2]}});
    const symbolic_tensor *hidden_states[2];
    const symbolic_tensor *cell_states[2];
    for (; c.direction < c.direction_count; c.direction++) {
        c.hidden_state = get_initial_state(&c, INPUT_HIDDEN_STATE);
        c.cell_state = get_initial_state(&c, INPUT_CELL_STATE);
        if (kind == RNN)
            c.hidden_state = clip_and_apply_activation(&c, 0, compute_gate_inputs(&c, 1));
        else
            (kind == GRU ? build_gru_step : build_lstm_step)(&c);
        hidden_states[c.direction] = c.hidden_state;
        cell_states[c.direction] = c.cell_state;
    }
    const symbolic_tensor *hidden_state = stack_directions(&c, hidden_states);
    clmlp_onnx_set_output(importer, 1, hidden_state);
    if (kind == LSTM)
        clmlp_onnx_set_output(importer, 2, stack_directions(&c, cell_states));
    axis direction_axis = {c.direction_count};
    shape dims = c.is_batch_first
                     ? (shape){4, {batch_axis, time_axis, direction_axis, {c.hidden_size}}}
                     : (shape){4, {time_axis, direction_axis, batch_axis, {c.hidden_size}}};
    return clmlp_symbolic_reshape(importer, hidden_state, &dims);
}

#define CELL_ATTRIBUTES "activations clip direction hidden_size layout"

const onnx_operator clmlp_onnx_recurrent_operators[] = {
    {"RNN", lower_cell, RNN, CELL_ATTRIBUTES},
    {"GRU", lower_cell, GRU, CELL_ATTRIBUTES " linear_before_reset"},
    {"LSTM", lower_cell, LSTM, CELL_ATTRIBUTES " input_forget"},
    {0},
};
