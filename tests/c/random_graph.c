#include "model/grid.h"
#include "support.h"

#include <stdio.h>

static clmlp_port make_numbered_port(const clmlp_builder *b, char *name, char prefix, size_t index,
                                     size_t width)
{
    snprintf(name, 32, "%c%zu", prefix, index);
    return clmlp_make_matrix_port(name, b->model->precision, width);
}

clmlp_operand add_input(clmlp_builder *b, size_t width)
{
    char name[32];
    clmlp_port port = make_numbered_port(b, name, 'x', b->model->input_count, width);
    return clmlp_build_input(b, &port);
}

void add_output(clmlp_builder *b, clmlp_operand value)
{
    char name[32];
    clmlp_port port = make_numbered_port(b, name, 'y', b->model->output_count,
                                         clmlp_get_operand_width(b->model, value));
    clmlp_build_output(b, &port, value);
}

clmlp_operand add_random_parameter(clmlp_builder *b, size_t count, double mean,
                                   double max_deviation, uint64_t *seed)
{
    clmlp_tensor *tensor = clmlp_tensor_create(b->model->precision, count);
    for (size_t i = 0; tensor && i < count; i++)
        clmlp_tensor_set(tensor, i, mean + max_deviation * clmlp_draw_signed_uniform(seed));
    return clmlp_build_parameter(b, "constant", tensor);
}

clmlp_operand add_random_dense(clmlp_builder *b, clmlp_operand x, size_t width, uint64_t *seed)
{
    size_t input_width = clmlp_get_operand_width(b->model, x);
    clmlp_operand weights =
        add_random_parameter(b, input_width * width, 0, sqrt(3 / (double)input_width), seed);
    clmlp_operand bias = clmlp_draw_integer_below(seed, 4)
                             ? add_random_parameter(b, width, 0, 0.5, seed)
                             : CLMLP_NO_OPERAND;
    return clmlp_build_dense(b, "dense", x, width, weights, clmlp_draw_integer_below(seed, 2),
                             bias);
}

clmlp_operand add_int8_layer(clmlp_builder *b, clmlp_operand x, size_t width,
                             size_t extreme_weight_interval, uint64_t *seed)
{
    clmlp_tensor *weights =
        clmlp_tensor_create(CLMLP_INT8, clmlp_get_operand_width(b->model, x) * width);
    for (size_t i = 0; weights && i < weights->count; i++) {
        double weight = (double)clmlp_draw_integer_below(seed, 129) - 64;
        bool is_large = clmlp_draw_integer_below(seed, extreme_weight_interval) == 0;
        clmlp_tensor_set(weights, i, !is_large ? weight : weight < 0 ? INT8_MIN : INT8_MAX);
    }
    return clmlp_build_dense(b, "int8", x, width, clmlp_build_parameter(b, "int8", weights),
                             clmlp_draw_integer_below(seed, 2), CLMLP_NO_OPERAND);
}

clmlp_model *finish_model(clmlp_builder *b)
{
    clmlp_model *model;
    ASSERT_OK(clmlp_build_finish(b, &model));
    return register_model_for_teardown(model);
}

static size_t draw_width(uint64_t *seed)
{
    static const size_t widths[] = {1, 2, 3, 6, 8, 12, 15, 16, 17, 24, 33, 40};
    return widths[clmlp_draw_integer_below(seed, CLMLP_ARRAY_LENGTH(widths))];
}

static clmlp_operand add_affine_step(clmlp_builder *b, clmlp_operand x, size_t width,
                                     uint64_t *seed)
{
    static const clmlp_function functions[] = {FN_ADD, FN_SUB, FN_MUL, FN_DIV, FN_AFFINE, FN_NEG};
    if (clmlp_draw_integer_below(seed, 2))
        return add_random_dense(b, x, draw_width(seed), seed);
    clmlp_operand first_operand = clmlp_draw_integer_below(seed, 2)
                                      ? add_random_parameter(b, width, 1, 0.4, seed)
                                      : clmlp_make_scalar(0.75);
    clmlp_operand second_operand = add_random_parameter(b, width, 0, 1, seed);
    return BUILD_MAP(b, functions[clmlp_draw_integer_below(seed, CLMLP_ARRAY_LENGTH(functions))], x,
                     first_operand, second_operand);
}

static clmlp_operand add_column_gather(clmlp_builder *b, clmlp_operand x,
                                       clmlp_operand second_value, uint64_t *seed)
{
    uint32_t columns[64];
    size_t width = draw_width(seed);
    for (size_t i = 0; i < width; i++)
        columns[i] = (uint32_t)clmlp_draw_integer_below(
            seed,
            clmlp_get_operand_width(b->model, x) + clmlp_get_operand_width(b->model, second_value));
    return clmlp_build_gather(b, (clmlp_operand[]){x, second_value}, 2, columns, width);
}

static clmlp_operand add_non_affine_or_gather_step(clmlp_builder *b, clmlp_operand x,
                                                   clmlp_operand second_value, size_t width,
                                                   uint64_t *seed)
{
    static const clmlp_function binary_functions[] = {FN_ADD, FN_SUB, FN_MUL, FN_MIN, FN_MAX};
    size_t group_count = width % 4 == 0 && width > 8 && clmlp_draw_integer_below(seed, 2) ? 4 : 1;
    switch (clmlp_draw_integer_below(seed, 7)) {
    case 0:
        return add_column_gather(b, x, second_value, seed);
    case 1:
        return clmlp_build_normalization(b, x, group_count, clmlp_draw_integer_below(seed, 2), 0.1);
    case 2:
        second_value = clmlp_build_reduce(b, (clmlp_reduction)clmlp_draw_integer_below(seed, 3), x,
                                          group_count);
        return BUILD_MAP(
            b, FN_MUL, x,
            clmlp_build_broadcast_groups(b, BUILD_MAP(b, FN_TANH, second_value), width));
    case 3:
    case 4:
        if (clmlp_get_operand_width(b->model, second_value) != width &&
            clmlp_get_operand_width(b->model, second_value) != 1)
            second_value = add_random_dense(b, second_value, width, seed);
        return BUILD_MAP(
            b,
            binary_functions[clmlp_draw_integer_below(seed, CLMLP_ARRAY_LENGTH(binary_functions))],
            x, BUILD_MAP(b, FN_SOFTSIGN, second_value));
    default:
        return clmlp_build_activation(
            b, x, (clmlp_activation)(1 + clmlp_draw_integer_below(seed, CLMLP_LOG_SOFTMAX)), NULL);
    }
}

clmlp_model *create_random_graph(uint64_t seed, size_t step_count, size_t affine_probability_tenths)
{
    clmlp_operand values[128];
    ck_assert_uint_lt(step_count + 2, CLMLP_ARRAY_LENGTH(values));
    seed = seed * 7919 + 1;
    clmlp_builder b = clmlp_builder_create(CLMLP_FLOAT32, &err);
    size_t value_count = 0;
    values[value_count++] = add_input(&b, draw_width(&seed));
    values[value_count++] = add_input(&b, draw_width(&seed));
    for (; value_count < step_count + 2; value_count++) {
        clmlp_operand x = values[value_count - 1];
        size_t width = clmlp_get_operand_width(b.model, x);
        values[value_count] =
            clmlp_draw_integer_below(&seed, 10) < affine_probability_tenths
                ? add_affine_step(&b, x, width, &seed)
                : add_non_affine_or_gather_step(
                      &b, x, values[clmlp_draw_integer_below(&seed, value_count)], width, &seed);
    }
    add_output(&b, values[value_count - 1]);
    add_output(&b, values[clmlp_draw_integer_below(&seed, value_count)]);
    add_output(&b, BUILD_MAP(&b, FN_TANH, values[0]));
    add_output(&b, clmlp_build_argmax(&b, values[1], 1));
    return finish_model(&b);
}

static clmlp_operand add_quantization(clmlp_builder *b, clmlp_operand x, double scale, double low,
                                      double high)
{
    return BUILD_MAP(b, FN_QUANTIZE, BUILD_MAP(b, FN_MUL, x, clmlp_make_scalar(scale)),
                     clmlp_make_scalar(low), clmlp_make_scalar(high));
}

static clmlp_operand add_embedding(clmlp_builder *b, clmlp_operand indices, size_t bag_size,
                                   uint64_t *seed)
{
    static const clmlp_type types[] = {CLMLP_FLOAT32, CLMLP_FLOAT32, CLMLP_FLOAT16, CLMLP_INT8,
                                       CLMLP_UINT8};
    size_t width = draw_width(seed);
    clmlp_tensor *table = clmlp_tensor_create(
        types[clmlp_draw_integer_below(seed, CLMLP_ARRAY_LENGTH(types))], 9 * width);
    for (size_t i = 0; table && i < table->count; i++)
        clmlp_tensor_set(table, i,
                         clmlp_round_to_type(table->type, 2 * clmlp_draw_signed_uniform(seed)));
    return clmlp_build_op(
        b, &(clmlp_op){.kind = OP_LOOKUP,
                       .width = clmlp_get_operand_width(b->model, indices) / bag_size * width,
                       .operand_count = 2,
                       .operands = {indices, clmlp_build_parameter(b, "table", table)},
                       .bag_size = bag_size,
                       .index_check = INDEX_CHECK_IN_RANGE});
}

/* The finer levels hash their vertices. */
static clmlp_operand add_hash_grid(clmlp_builder *b, clmlp_operand x, uint64_t *seed)
{
    size_t axis_count =
        1 + clmlp_draw_integer_below(
                seed, clmlp_min(clmlp_get_operand_width(b->model, x), GRID_MAX_AXES));
    clmlp_grid grid = {3, 1 + (uint32_t)clmlp_draw_integer_below(seed, 3), 2 + (uint32_t)axis_count,
                       1, 4};
    grid.uses_smoothstep = clmlp_draw_integer_below(seed, 2);
    clmlp_grid_level levels[3];
    size_t value_count = clmlp_compute_grid_levels(&grid, axis_count, levels) * grid.feature_count;
    x = BUILD_MAP(b, FN_SIGMOID, clmlp_build_column_slice(b, x, 0, axis_count));
    return clmlp_build_grid(b, x, add_random_parameter(b, value_count, 0, 0.25, seed), &grid);
}

void append_lookup_and_quantized_outputs(clmlp_model *model, bool has_random_values, uint64_t *seed)
{
    clmlp_builder b = {model, &err};
    clmlp_operand x = clmlp_make_op_result_operand(model->inputs[0].op_index);
    size_t width = clmlp_get_operand_width(model, x);
    clmlp_operand indices = add_quantization(&b, x, 4, -7, 8);
    add_output(&b,
               add_embedding(&b, indices,
                             width % 3 ? clmlp_draw_integer_below(seed, 2) ? width : 1 : 3, seed));

    clmlp_tensor *categories = clmlp_tensor_create(CLMLP_FLOAT32, draw_width(seed));
    for (size_t i = 0; categories && i < categories->count; i++)
        clmlp_tensor_set(categories, i, (double)clmlp_draw_integer_below(seed, 12) - 5);
    clmlp_operand index = clmlp_build_gather(&b, &indices, 1, (uint32_t[]){0}, 1);
    clmlp_operand parts[3] = {
        BUILD_MAP(&b, FN_EQUAL, index, clmlp_build_parameter(&b, "categories", categories))};
    parts[1] = has_random_values ? clmlp_build_random(&b, draw_width(seed)) : x;
    parts[2] = add_embedding(&b, index, 1, seed);
    size_t concatenated_width = 0;
    for (size_t i = 0; i < CLMLP_ARRAY_LENGTH(parts); i++)
        concatenated_width += clmlp_get_operand_width(model, parts[i]);
    clmlp_operand concatenated =
        clmlp_build_gather(&b, parts, CLMLP_ARRAY_LENGTH(parts), NULL, concatenated_width);
    add_output(&b, add_random_dense(&b, concatenated, draw_width(seed), seed));

    double low = -(double)clmlp_draw_integer_below(seed, 256);
    size_t layer_width = draw_width(seed);
    clmlp_operand int8_layer_output =
        add_int8_layer(&b, add_quantization(&b, x, 128, low, low + 255), layer_width,
                       (size_t)1 << clmlp_draw_integer_below(seed, 8), seed);
    add_output(&b, BUILD_MAP(&b, FN_MUL, int8_layer_output, clmlp_make_scalar(0x1p-14)));
    add_output(&b, BUILD_MAP(&b, FN_FMOD, x, clmlp_make_scalar(0.75)));
    add_output(&b, BUILD_MAP(&b, FN_ERFC, x));
    add_output(&b, add_hash_grid(&b, x, seed));
    ASSERT_OK(b.status);
}

int get_random_graph_count(int default_count)
{
    const char *count_text = getenv("CLMLP_TEST_GRAPHS");
    return count_text ? (int)strtol(count_text, NULL, 10) : default_count;
}
