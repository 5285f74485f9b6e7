#include "train/loss.h"

#include "model/compose.h"

#include <math.h>
#include <stdlib.h>

static clmlp_status find_output(const clmlp_model *model, const char *name, size_t *output_index,
                                clmlp_error *err)
{
    size_t match_count = 0;
    for (size_t i = 0; i < model->output_count; i++) {
        if (clmlp_port_is_float_and_matches_name(&model->outputs[i].port, name)) {
            *output_index = i;
            match_count++;
        }
    }
    if (match_count == 1)
        return CLMLP_OK;
    if (name)
        return CLMLP_FAIL(err, CLMLP_ERROR_ARGUMENT, "'%s' is not an output of real numbers", name);
    return CLMLP_FAIL(err, CLMLP_ERROR_ARGUMENT,
                      "the model has %zu outputs of real numbers. Name the one to train (--output)",
                      match_count);
}

static size_t skip_identities_and_casts(const clmlp_model *model, size_t value_index)
{
    while (model->ops[value_index].kind == OP_MAP &&
           (model->ops[value_index].function == FN_IDENTITY ||
            clmlp_function_is_cast(model->ops[value_index].function)) &&
           clmlp_is_op_result(model->ops[value_index].operands[0]))
        value_index = model->ops[value_index].operands[0].index;
    return value_index;
}

/* Returns the p of (1 - p, p), which is how scikit-learn gives two classes, or SIZE_MAX. */
static size_t find_binary_probability_value(const clmlp_model *model, const clmlp_op *op)
{
    if (op->kind != OP_GATHER || op->width != 2 || op->operand_count != 2 ||
        !clmlp_is_identity_permutation(op->columns, 2))
        return SIZE_MAX;
    const clmlp_op *complement = &model->ops[op->operands[0].index];
    bool is_pair = complement->width == 1 && clmlp_is_map(complement, FN_SUB) &&
                   clmlp_is_scalar_equal_to(complement->operands[0], 1) &&
                   clmlp_is_op_result(complement->operands[1]) &&
                   complement->operands[1].index == op->operands[1].index;
    return is_pair ? op->operands[1].index : SIZE_MAX;
}

/* Whether a sigmoid or a softmax lies between the last layers and the value. */
static clmlp_status depends_on_sigmoid_or_softmax(const clmlp_model *model, size_t value_index,
                                                  bool *result, clmlp_error *err)
{
    bool *follows_sigmoid_or_softmax =
        clmlp_allocate_zeroed(value_index + 1, sizeof *follows_sigmoid_or_softmax);
    if (!follows_sigmoid_or_softmax)
        return CLMLP_NO_MEMORY(err, "the loss");
    for (size_t i = 0; i <= value_index; i++) {
        const clmlp_op *op = &model->ops[i];
        follows_sigmoid_or_softmax[i] =
            clmlp_is_map(op, FN_SIGMOID) || clmlp_is_part_of_softmax(op);
        for (size_t k = 0; op->kind != OP_DENSE && k < op->operand_count; k++)
            follows_sigmoid_or_softmax[i] |= clmlp_is_op_result(op->operands[k]) &&
                                             follows_sigmoid_or_softmax[op->operands[k].index];
    }
    *result = follows_sigmoid_or_softmax[value_index];
    free(follows_sigmoid_or_softmax);
    return CLMLP_OK;
}

static clmlp_status find_logits(const clmlp_model *model, clmlp_objective_term *objective_term,
                                clmlp_error *err)
{
    bool is_binary = objective_term->loss == CLMLP_LOSS_BINARY_CROSS_ENTROPY;
    const clmlp_op *op =
        &model->ops[skip_identities_and_casts(model, objective_term->loss_input_value_index)];
    size_t probability_value_index = find_binary_probability_value(model, op);
    if (probability_value_index != SIZE_MAX)
        op = &model->ops[skip_identities_and_casts(model, probability_value_index)];
    size_t logits_value_index = is_binary || probability_value_index != SIZE_MAX
                                    ? SIZE_MAX
                                    : clmlp_find_softmax_input_op(model, op);
    if ((is_binary || probability_value_index != SIZE_MAX) && clmlp_is_map(op, FN_SIGMOID))
        logits_value_index = op->operands[0].index;
    bool follows_sigmoid_or_softmax = false;
    if (logits_value_index == SIZE_MAX)
        CLMLP_TRY(depends_on_sigmoid_or_softmax(model, objective_term->loss_input_value_index,
                                                &follows_sigmoid_or_softmax, err));
    if (follows_sigmoid_or_softmax)
        return CLMLP_FAIL(
            err, CLMLP_ERROR_ARGUMENT,
            "%scross-entropy needs an output that is logits or ends in a %s, and '%s' is neither",
            is_binary ? "binary " : "", is_binary ? "sigmoid" : "softmax",
            model->outputs[objective_term->output_index].port.name);
    objective_term->has_implicit_first_class =
        !is_binary && probability_value_index != SIZE_MAX && logits_value_index != SIZE_MAX;
    objective_term->loss_input_value_index = logits_value_index == SIZE_MAX
                                                 ? objective_term->loss_input_value_index
                                                 : logits_value_index;
    objective_term->target_width =
        is_binary ? model->ops[objective_term->loss_input_value_index].width : 1;
    objective_term->class_count = is_binary
                                      ? 0
                                      : model->ops[objective_term->loss_input_value_index].width +
                                            objective_term->has_implicit_first_class;
    if (objective_term->class_count == 1)
        return CLMLP_FAIL(err, CLMLP_ERROR_ARGUMENT,
                          "an output of one column takes the binary cross-entropy");
    return CLMLP_OK;
}

static clmlp_status resolve_term(const clmlp_model *model, const clmlp_loss_term *term,
                                 clmlp_objective_term *objective_term, clmlp_error *err)
{
    if ((unsigned)term->loss > CLMLP_LOSS_CROSS_ENTROPY)
        return CLMLP_FAIL(err, CLMLP_ERROR_ARGUMENT,
                          "invalid options->loss %d: expected a clmlp_loss", (int)term->loss);
    if (!(term->weight >= 0 && isfinite(term->weight)))
        return CLMLP_FAIL(err, CLMLP_ERROR_ARGUMENT,
                          "a loss term's weight is %g, but must be finite and at least 0",
                          term->weight);
    objective_term->loss = term->loss;
    objective_term->weight = term->weight == CLMLP_EXPLICIT_ZERO ? 0
                             : term->weight                      ? term->weight
                                                                 : 1;
    objective_term->has_row_weights = term->has_row_weights;
    CLMLP_TRY(find_output(model, term->output, &objective_term->output_index, err));
    objective_term->loss_input_value_index = model->outputs[objective_term->output_index].op_index;
    objective_term->target_width = model->ops[objective_term->loss_input_value_index].width;
    return objective_term->loss >= CLMLP_LOSS_BINARY_CROSS_ENTROPY
               ? find_logits(model, objective_term, err)
               : CLMLP_OK;
}

clmlp_status clmlp_resolve_objective(const clmlp_model *model, const clmlp_trainer_options *options,
                                     clmlp_objective *objective, clmlp_error *err)
{
    const clmlp_loss_term *terms =
        options->term_count ? options->terms : &(clmlp_loss_term){options->output, options->loss};
    CLMLP_REQUIRE_NON_NULL(terms, err);
    size_t term_count = options->term_count ? options->term_count : 1;
    *objective = (clmlp_objective){.term_count = term_count};
    if (!(objective->terms =
              clmlp_allocate_zeroed(objective->term_count, sizeof *objective->terms)))
        return CLMLP_NO_MEMORY(err, "the loss");
    for (size_t i = 0; i < term_count; i++) {
        clmlp_objective_term *objective_term = &objective->terms[i];
        objective_term->huber_delta = options->huber_delta;
        objective_term->first_target_column = objective->target_width;
        CLMLP_TRY(resolve_term(model, &terms[i], objective_term, err));
        objective->target_width += objective_term->target_width + objective_term->has_row_weights;
        objective->output_width += model->outputs[objective_term->output_index].port.width;
    }
    return CLMLP_OK;
}

static clmlp_operand build_class_logits(clmlp_builder *b,
                                        const clmlp_objective_term *objective_term)
{
    clmlp_operand z = clmlp_make_op_result_operand(objective_term->loss_input_value_index);
    if (!objective_term->has_implicit_first_class)
        return z;
    return clmlp_build_gather(
        b, (clmlp_operand[]){BUILD_MAP(b, FN_IDENTITY, clmlp_make_scalar(0)), z}, 2, NULL, 2);
}

static clmlp_operand build_cross_entropy(clmlp_builder *b,
                                         const clmlp_objective_term *objective_term,
                                         clmlp_operand target)
{
    clmlp_tensor *class_indices =
        clmlp_tensor_create(b->model->precision, objective_term->class_count);
    for (size_t i = 0; class_indices && i < objective_term->class_count; i++)
        clmlp_tensor_set(class_indices, i, (double)i);
    clmlp_operand log_probabilities =
        clmlp_build_softmax(b, build_class_logits(b, objective_term), 1, true);
    clmlp_operand is_target_class =
        BUILD_MAP(b, FN_EQUAL, target, clmlp_build_parameter(b, "classes", class_indices));
    clmlp_operand target_log_probability =
        BUILD_MAP(b, FN_WHERE, is_target_class, log_probabilities, clmlp_make_scalar(0));
    return BUILD_MAP(b, FN_NEG, clmlp_build_reduce(b, REDUCE_SUM, target_log_probability, 1));
}

static clmlp_operand build_column_losses(clmlp_builder *b,
                                         const clmlp_objective_term *objective_term,
                                         clmlp_operand target)
{
    clmlp_operand y = clmlp_make_op_result_operand(objective_term->loss_input_value_index);
    if (objective_term->loss == CLMLP_LOSS_BINARY_CROSS_ENTROPY) {
        clmlp_operand softplus = BUILD_MAP(b, FN_SOFTPLUS, y);
        return BUILD_MAP(b, FN_SUB, softplus, BUILD_MAP(b, FN_MUL, y, target));
    }
    clmlp_operand error = BUILD_MAP(b, FN_SUB, y, target);
    if (objective_term->loss == CLMLP_LOSS_MSE)
        return BUILD_MAP(b, FN_MUL, error, error);
    clmlp_operand magnitude = BUILD_MAP(b, FN_ABS, error);
    if (objective_term->loss == CLMLP_LOSS_L1)
        return magnitude;
    clmlp_operand clamped =
        BUILD_MAP(b, FN_MIN, magnitude, clmlp_make_scalar(objective_term->huber_delta));
    return BUILD_MAP(b, FN_MUL, clamped,
                     BUILD_MAP(b, FN_AFFINE, clamped, clmlp_make_scalar(-0.5), magnitude));
}

static clmlp_operand build_row_mean(clmlp_builder *b, clmlp_operand x)
{
    return clmlp_get_operand_width(b->model, x) == 1 ? x : clmlp_build_reduce(b, REDUCE_MEAN, x, 1);
}

static clmlp_operand build_term_loss(clmlp_builder *b, const clmlp_objective_term *objective_term,
                                     clmlp_operand targets)
{
    clmlp_operand target = clmlp_build_column_slice(b, targets, objective_term->first_target_column,
                                                    objective_term->target_width);
    clmlp_operand loss = objective_term->class_count
                             ? build_cross_entropy(b, objective_term, target)
                             : build_row_mean(b, build_column_losses(b, objective_term, target));
    if (objective_term->has_row_weights)
        loss = BUILD_MAP(
            b, FN_MUL, loss,
            clmlp_build_column_slice(
                b, targets, objective_term->first_target_column + objective_term->target_width, 1));
    return objective_term->weight == 1
               ? loss
               : BUILD_MAP(b, FN_MUL, loss, clmlp_make_scalar(objective_term->weight));
}

clmlp_operand clmlp_build_loss(clmlp_builder *b, const clmlp_objective *objective,
                               clmlp_operand target)
{
    clmlp_operand loss = build_term_loss(b, objective->terms, target);
    for (size_t i = 1; i < objective->term_count; i++)
        loss = BUILD_MAP(b, FN_ADD, loss, build_term_loss(b, &objective->terms[i], target));
    return loss;
}

/* It is that of the first cross-entropy term. */
clmlp_operand clmlp_build_accuracy(clmlp_builder *b, const clmlp_objective *objective,
                                   clmlp_operand target)
{
    const clmlp_objective_term *objective_term = objective->terms;
    while (objective_term->loss < CLMLP_LOSS_BINARY_CROSS_ENTROPY)
        if (++objective_term == objective->terms + objective->term_count)
            return BUILD_MAP(b, FN_IDENTITY, clmlp_make_scalar(NAN));
    target = clmlp_build_column_slice(b, target, objective_term->first_target_column,
                                      objective_term->target_width);
    if (objective_term->class_count)
        return BUILD_MAP(b, FN_EQUAL,
                         clmlp_build_argmax(b, build_class_logits(b, objective_term), 1), target);
    clmlp_operand prediction =
        BUILD_MAP(b, FN_LESS, clmlp_make_scalar(0),
                  clmlp_make_op_result_operand(objective_term->loss_input_value_index));
    return build_row_mean(b, BUILD_MAP(b, FN_EQUAL, prediction,
                                       BUILD_MAP(b, FN_LESS, clmlp_make_scalar(0.5), target)));
}

clmlp_operand clmlp_build_trained_output(clmlp_builder *b, const clmlp_objective *objective,
                                         const clmlp_model *model)
{
    clmlp_operand *values = clmlp_build_check_allocation(
        b, clmlp_allocate_zeroed(objective->term_count, sizeof *values));
    for (size_t i = 0; values && i < objective->term_count; i++)
        values[i] =
            clmlp_make_op_result_operand(model->outputs[objective->terms[i].output_index].op_index);
    clmlp_operand output =
        clmlp_build_gather(b, values, objective->term_count, NULL, objective->output_width);
    free(values);
    return output;
}

static clmlp_status check_term_targets(const clmlp_objective_term *objective_term,
                                       const clmlp_examples *examples, size_t row_width,
                                       clmlp_error *err)
{
    size_t max_target = objective_term->class_count ? objective_term->class_count - 1 : 1;
    for (size_t row = 0; row < examples->rows; row++) {
        for (size_t i = 0; i < objective_term->target_width; i++) {
            double target =
                clmlp_element_get(examples->type, examples->targets,
                                  row * row_width + objective_term->first_target_column + i);
            if (!(target >= 0 && target <= (double)max_target) ||
                (objective_term->class_count && target != floor(target)))
                return CLMLP_FAIL(err, CLMLP_ERROR_ARGUMENT,
                                  "the target of row %zu is %g, not a %snumber from 0 to %zu",
                                  row + 1, target, objective_term->class_count ? "whole " : "",
                                  max_target);
        }
    }
    return CLMLP_OK;
}

clmlp_status clmlp_check_targets(const clmlp_objective *objective, const clmlp_examples *examples,
                                 clmlp_error *err)
{
    for (size_t i = 0; i < objective->term_count; i++)
        if (objective->terms[i].loss >= CLMLP_LOSS_BINARY_CROSS_ENTROPY)
            CLMLP_TRY(
                check_term_targets(&objective->terms[i], examples, objective->target_width, err));
    return CLMLP_OK;
}
