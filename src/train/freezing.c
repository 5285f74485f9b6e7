/* Chooses the parameters that train, and their positions in the flat array. */
#include "base/text.h"
#include "train/trainer.h"

#include <stdlib.h>
#include <string.h>

/* How the trained outputs use a parameter. */
enum { HAS_DENSE_GRADIENT = 1, HAS_TABLE_GRADIENT = 2, FROZEN_BY_DEFAULT = 4, NOT_TRAINABLE = 8 };

/* Keeps tables out of the vectors of other parameters, on any device. */
enum { TABLE_ALIGNMENT = 16 };

/* Whether x comes from the sum of squares of a norm, through the few operations that follow it. */
static bool is_norm_factor(const clmlp_model *model, clmlp_operand x, size_t max_depth)
{
    if (!clmlp_is_op_result(x) || !max_depth)
        return false;
    const clmlp_op *op = &model->ops[x.index];
    if (op->kind == OP_REDUCE)
        return op->reduction == REDUCE_L2_NORM || op->reduction == REDUCE_RMS ||
               clmlp_match_sum_of_squares(model, x);
    if (op->kind != OP_MAP && op->kind != OP_GATHER)
        return false;
    size_t value_count = 0;
    for (size_t k = 0; k < op->operand_count; k++) {
        value_count += clmlp_is_op_result(op->operands[k]);
        x = clmlp_is_op_result(op->operands[k]) ? op->operands[k] : x;
    }
    return value_count == 1 && is_norm_factor(model, x, max_depth - 1);
}

/* Whether `op` scales or shifts the result of a norm, which an exporter may have decomposed. */
static bool follows_norm(const clmlp_model *model, const clmlp_op *op)
{
    enum { MAX_FACTOR_DEPTH = 6 };
    if (!clmlp_is_map(op, FN_MUL) && !clmlp_is_map(op, FN_ADD) && !clmlp_is_map(op, FN_AFFINE))
        return false;
    clmlp_operand x = op->operands[!clmlp_is_op_result(op->operands[0])];
    const clmlp_op *source = clmlp_is_op_result(x) ? &model->ops[x.index] : NULL;
    if (!source || !(clmlp_is_map(source, FN_MUL) || clmlp_is_map(source, FN_DIV)))
        return false;
    return is_norm_factor(model, source->operands[0], MAX_FACTOR_DEPTH) ||
           is_norm_factor(model, source->operands[1], MAX_FACTOR_DEPTH) ||
           (op->function == FN_ADD && follows_norm(model, source));
}

static unsigned classify_use(const clmlp_model *model, const clmlp_op *op, size_t k)
{
    const clmlp_parameter *parameter = &model->parameters[op->operands[k].index];
    if (!clmlp_type_is_float(parameter->tensor->type))
        return NOT_TRAINABLE;
    if (op->kind == OP_GRID || op->kind == OP_LOOKUP)
        return HAS_TABLE_GRADIENT |
               (op->kind == OP_GRID ||
                        (op->index_check == INDEX_CHECK_IN_RANGE && parameter->source.name)
                    ? 0
                    : FROZEN_BY_DEFAULT);
    if (op->kind == OP_DENSE)
        return clmlp_type_is_float(model->parameters[op->operands[1].index].tensor->type) &&
                       (k == 1 || parameter->tensor->count == op->width)
                   ? HAS_DENSE_GRADIENT
                   : NOT_TRAINABLE;
    /* A constant that the importer derived could not be written back to its file. */
    if (parameter->tensor->is_unchanged_from_onnx && !parameter->source.name)
        return NOT_TRAINABLE;
    /* A derivative model uses these parameters in further operations. */
    return HAS_DENSE_GRADIENT |
           (parameter->source.name &&
                    ((clmlp_is_map(op, FN_LEAKY_RELU) && k == 1) || follows_norm(model, op))
                ? 0
                : FROZEN_BY_DEFAULT);
}

static bool has_frozen_metadata(const clmlp_model *model, const char *name)
{
    size_t prefix_length = strlen(FROZEN_METADATA_PREFIX);
    for (size_t i = 0; name && i < model->metadata.count; i += 2)
        if (strncmp(model->metadata.items[i], FROZEN_METADATA_PREFIX, prefix_length) == 0 &&
            strcmp(model->metadata.items[i] + prefix_length, name) == 0)
            return true;
    return false;
}

static clmlp_status classify_parameters(const clmlp_trainer *t, unsigned *use_flags,
                                        clmlp_error *err)
{
    const clmlp_model *model = t->model;
    clmlp_model trained_model = *model;
    trained_model.output_count = t->objective.term_count;
    trained_model.outputs = clmlp_allocate_zeroed(t->objective.term_count, sizeof *model->outputs);
    for (size_t i = 0; trained_model.outputs && i < t->objective.term_count; i++)
        trained_model.outputs[i] = model->outputs[t->objective.terms[i].output_index];
    uint32_t *use_counts = trained_model.outputs ? clmlp_count_op_uses(&trained_model) : NULL;
    free(trained_model.outputs);
    if (!use_counts)
        return CLMLP_NO_MEMORY(err, "the trainer");
    bool is_random = false;
    for (size_t i = 0; i < model->op_count; i++) {
        const clmlp_op *op = &model->ops[i];
        is_random |= use_counts[i] && op->kind == OP_RANDOM;
        for (size_t k = 0; use_counts[i] && k < op->operand_count; k++) {
            if (op->operands[k].kind != OPERAND_PARAMETER)
                continue;
            unsigned use = classify_use(model, op, k);
            unsigned *combined_use_flags = &use_flags[op->operands[k].index];
            /* The first use decides the default. */
            *combined_use_flags |= *combined_use_flags ? use & ~(unsigned)FROZEN_BY_DEFAULT : use;
        }
    }
    free(use_counts);
    for (size_t i = 0; i < model->parameter_count; i++) {
        if (!use_flags[i] ||
            ((use_flags[i] & HAS_DENSE_GRADIENT) && (use_flags[i] & HAS_TABLE_GRADIENT)))
            use_flags[i] |= NOT_TRAINABLE;
        use_flags[i] |=
            has_frozen_metadata(model, model->parameters[i].name) ? FROZEN_BY_DEFAULT : 0;
    }
    if (is_random)
        return CLMLP_FAIL(err, CLMLP_ERROR_UNSUPPORTED,
                          "output '%s' is random. Select a deterministic output to train",
                          model->outputs[t->objective.terms->output_index].port.name);
    return CLMLP_OK;
}

static bool matches_pattern(const char *name, const char *pattern, size_t length)
{
    bool is_prefix = length && pattern[length - 1] == '*';
    return name && strncmp(name, pattern, length - is_prefix) == 0 && (is_prefix || !name[length]);
}

static clmlp_status apply_freeze_patterns(const clmlp_model *model, const char *pattern_list,
                                          bool should_freeze, unsigned *use_flags, clmlp_error *err)
{
    while (pattern_list && *(pattern_list += strspn(pattern_list, ", "))) {
        size_t length = strcspn(pattern_list, ",");
        while (pattern_list[length - 1] == ' ')
            length--;
        char names[512] = "";
        size_t match_count = 0;
        for (size_t i = 0; i < model->parameter_count; i++) {
            const char *name = model->parameters[i].name;
            if (!should_freeze && (use_flags[i] & NOT_TRAINABLE))
                continue;
            if (name)
                clmlp_append_list_item(names, sizeof names, "%s", name);
            if (!matches_pattern(name, pattern_list, length))
                continue;
            use_flags[i] = should_freeze ? use_flags[i] | FROZEN_BY_DEFAULT
                                         : use_flags[i] & ~(unsigned)FROZEN_BY_DEFAULT;
            match_count++;
        }
        if (!match_count)
            return CLMLP_FAIL(err, CLMLP_ERROR_ARGUMENT,
                              "cannot %s '%.*s'. The parameters%s are %s",
                              should_freeze ? "freeze" : "unfreeze", (int)length, pattern_list,
                              should_freeze ? "" : " that can train", names);
        pattern_list += length;
    }
    return CLMLP_OK;
}

static void assign_offsets_for_use(clmlp_trainer *t, const unsigned *use_flags, unsigned kind)
{
    for (size_t i = 0; i < t->model->parameter_count; i++) {
        if (use_flags[i] != kind)
            continue;
        if (kind == HAS_TABLE_GRADIENT && t->weight_count == t->dense_weight_count)
            t->weight_count = t->dense_weight_count =
                clmlp_round_up(t->weight_count, TABLE_ALIGNMENT);
        t->parameter_offsets[i] = t->weight_count;
        t->weight_count += t->model->parameters[i].tensor->count;
    }
}

static clmlp_status choose_parameters(clmlp_trainer *t, unsigned *use_flags, clmlp_error *err)
{
    CLMLP_TRY(classify_parameters(t, use_flags, err));
    CLMLP_TRY(apply_freeze_patterns(t->model, t->options.freeze, true, use_flags, err));
    CLMLP_TRY(apply_freeze_patterns(t->model, t->options.unfreeze, false, use_flags, err));
    memset(t->parameter_offsets, 0xff, t->model->parameter_count * sizeof *t->parameter_offsets);
    assign_offsets_for_use(t, use_flags, HAS_DENSE_GRADIENT);
    t->dense_weight_count = t->weight_count;
    assign_offsets_for_use(t, use_flags, HAS_TABLE_GRADIENT);
    if (t->weight_count == 0)
        return CLMLP_FAIL(err, CLMLP_ERROR_UNSUPPORTED,
                          "the output has no dense layer to train. Quantised layers are always "
                          "frozen, and others if they are named");
    return CLMLP_OK;
}

clmlp_status clmlp_assign_parameter_offsets(clmlp_trainer *t, clmlp_error *err)
{
    unsigned *use_flags = clmlp_allocate_zeroed(t->model->parameter_count, sizeof *use_flags);
    t->parameter_offsets =
        clmlp_allocate_zeroed(t->model->parameter_count, sizeof *t->parameter_offsets);
    clmlp_status status = use_flags && t->parameter_offsets ? choose_parameters(t, use_flags, err)
                                                            : CLMLP_NO_MEMORY(err, "the trainer");
    free(use_flags);
    return status;
}
