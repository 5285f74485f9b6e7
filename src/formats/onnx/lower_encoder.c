/* The ai.onnx.ml operators that encode categories, which are numbers or strings. */
#include "formats/onnx/lowering.h"
#include "formats/onnx/vocabulary.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

/* Returns a list that is in one of the attributes PREFIX_int64s, PREFIX_floats or PREFIX_strings,
 * and sets *type. Strings are encoded. */
static const symbolic_tensor *get_list_attribute(onnx_importer *importer, const char *prefix,
                                                 clmlp_type *type)
{
    static const struct {
        const char *suffix;
        clmlp_type type;
    } kinds[] = {{"int64s", CLMLP_INT64}, {"floats", CLMLP_FLOAT32}, {"strings", CLMLP_STRING}};
    for (size_t k = 0; k < CLMLP_ARRAY_LENGTH(kinds); k++) {
        char name[64];
        snprintf(name, sizeof name, "%s_%s", prefix, kinds[k].suffix);
        const onnx_attribute *attribute = clmlp_onnx_find_attribute(importer, name);
        *type = kinds[k].type;
        size_t count = !attribute              ? 0
                       : *type == CLMLP_INT64  ? attribute->n_ints
                       : *type == CLMLP_STRING ? attribute->n_strings
                                               : attribute->n_floats;
        if (count == 0)
            continue;
        symbolic_tensor *list = clmlp_symbolic_create_constant(
            importer, *type == CLMLP_INT64 ? *type : CLMLP_FLOAT32, &(shape){1, {{count}}});
        for (size_t i = 0; i < count; i++)
            clmlp_symbolic_set_element(
                importer, list, i,
                *type == CLMLP_INT64    ? (double)attribute->ints[i]
                : *type == CLMLP_STRING ? clmlp_onnx_encode_string(importer, attribute->strings[i])
                                        : attribute->floats[i],
                0);
        return list;
    }
    ABORT_INVALID(importer, "it has no list of %s", prefix);
}

/* Returns the input as floats that can be compared with keys of key_type. */
static const symbolic_tensor *get_encoded_input(onnx_importer *importer, clmlp_type key_type)
{
    const symbolic_tensor *x = clmlp_onnx_get_input(importer, 0);
    if ((x->type == CLMLP_STRING) != (key_type == CLMLP_STRING))
        ABORT_INVALID(importer, "its input is %s, but its categories are %s",
                      clmlp_type_name(x->type), clmlp_type_name(key_type));
    if (x->type == CLMLP_STRING)
        return clmlp_onnx_encode_strings(importer, x);
    return clmlp_symbolic_change_declared_type(
        importer, key_type == CLMLP_INT64 ? clmlp_onnx_build_cast(importer, x, key_type) : x,
        CLMLP_FLOAT32);
}

/* A table of one row rejects every index but 0. */
static const symbolic_tensor *reject_unknown_categories(onnx_importer *importer,
                                                        const symbolic_tensor *x,
                                                        const symbolic_tensor *one_hot)
{
    const symbolic_tensor *is_known =
        clmlp_symbolic_reduce(importer, REDUCE_MAX, one_hot, 1U << (one_hot->dims.rank - 1));
    const symbolic_tensor *index =
        clmlp_onnx_propagate_nan(importer, x, clmlp_onnx_build_not(importer, is_known));
    symbolic_tensor *table =
        clmlp_symbolic_create_constant(importer, CLMLP_FLOAT32, &(shape){1, {{1}}});
    table->constant->name = clmlp_onnx_get_node_name(importer->node);
    return SYMBOLIC_MAP(
        importer, FN_ADD, one_hot,
        clmlp_symbolic_gather_from_table(importer, table, index, INDEX_CHECK_KNOWN_CATEGORY));
}

static const symbolic_tensor *lower_one_hot_encoder(onnx_importer *importer, int variant)
{
    (void)variant;
    clmlp_type type;
    const symbolic_tensor *categories = get_list_attribute(importer, "cats", &type);
    const symbolic_tensor *x =
        clmlp_symbolic_insert_axis(importer, get_encoded_input(importer, type), 0);
    importer->builder.composite_op_name = "one_hot";
    const symbolic_tensor *one_hot = clmlp_symbolic_change_declared_type(
        importer, SYMBOLIC_MAP(importer, FN_EQUAL, x, categories), CLMLP_FLOAT32);
    if (!clmlp_onnx_get_int_attribute(importer, "zeros", 1))
        return reject_unknown_categories(importer, x, one_hot);
    return type == CLMLP_STRING ? one_hot : clmlp_onnx_propagate_nan(importer, x, one_hot);
}

typedef struct table_entry {
    double key;
    double value;
    size_t original_index;
} table_entry;

/* The last of equal keys comes last, and NaN after all numbers. */
static int compare_entries(const void *a, const void *b)
{
    const table_entry *x = a;
    const table_entry *y = b;
    if (isnan(x->key) != isnan(y->key))
        return isnan(x->key) ? 1 : -1;
    if (x->key < y->key || x->key > y->key)
        return x->key < y->key ? -1 : 1;
    return x->original_index < y->original_index ? -1 : 1;
}

typedef struct label_map {
    const symbolic_tensor *keys;
    const symbolic_tensor *values;
    double default_value;
} label_map;

/* A string's index is a row of the table. The last row is the default, which -1 selects. */
static const symbolic_tensor *map_strings(onnx_importer *importer, const label_map *map,
                                          const symbolic_tensor *x)
{
    size_t row_count = clmlp_symbolic_count_elements(clmlp_onnx_get_vocabulary(importer)) + 1;
    symbolic_tensor *table =
        clmlp_symbolic_create_constant(importer, map->values->type, &(shape){1, {{row_count}}});
    for (size_t i = 0; i < row_count; i++)
        clmlp_symbolic_set_element(importer, table, i, map->default_value, 0);
    for (size_t i = 0; i < clmlp_symbolic_count_elements(map->keys); i++)
        clmlp_symbolic_set_element(
            importer, table, (size_t)clmlp_symbolic_get_concrete_element(importer, map->keys, i),
            clmlp_symbolic_get_concrete_element(importer, map->values, i), 0);
    return clmlp_symbolic_gather_from_table(importer, table, x, INDEX_CHECK_IN_RANGE);
}

/* Returns the position of the last key that is at most x, or 0. The keys are sorted. */
static const symbolic_tensor *
binary_search_keys(onnx_importer *importer, const symbolic_tensor *keys, const symbolic_tensor *x)
{
    const symbolic_tensor *key_index = clmlp_symbolic_expand(
        importer, clmlp_symbolic_create_scalar(importer, CLMLP_FLOAT32, 0), &x->dims);
    for (size_t count = clmlp_symbolic_count_elements(keys); count > 1; count -= count / 2) {
        size_t half_count = count / 2;
        const symbolic_tensor *middle =
            clmlp_symbolic_map_with_scalar(importer, FN_ADD, key_index, (double)half_count);
        const symbolic_tensor *is_in_upper_half = SYMBOLIC_MAP(
            importer, FN_LESS_EQUAL,
            clmlp_symbolic_gather_from_table(importer, keys, middle, INDEX_CHECK_NONE), x);
        key_index = SYMBOLIC_MAP(importer, FN_WHERE, is_in_upper_half, middle, key_index);
    }
    return key_index;
}

/* A NaN takes the value of a NaN key. Without one it takes the default, or stays a missing integer.
 */
static const symbolic_tensor *map_numbers(onnx_importer *importer, const label_map *map,
                                          const symbolic_tensor *x)
{
    size_t count = clmlp_symbolic_count_elements(map->keys);
    table_entry *entries =
        clmlp_onnx_allocate(importer, &importer->scratch_pool, count, sizeof *entries);
    for (size_t i = 0; i < count; i++)
        entries[i] =
            (table_entry){clmlp_symbolic_get_concrete_element(importer, map->keys, i),
                          clmlp_symbolic_get_concrete_element(importer, map->values, i), i};
    qsort(entries, count, sizeof *entries, compare_entries);
    symbolic_tensor *keys =
        clmlp_symbolic_create_constant(importer, map->keys->type, &map->keys->dims);
    symbolic_tensor *values =
        clmlp_symbolic_create_constant(importer, map->values->type, &map->keys->dims);
    for (size_t i = 0; i < count; i++) {
        clmlp_symbolic_set_element(importer, keys, i, entries[i].key, 0);
        clmlp_symbolic_set_element(importer, values, i, entries[i].value, 0);
    }
    const symbolic_tensor *key_index = binary_search_keys(importer, keys, x);
    const symbolic_tensor *is_found = SYMBOLIC_MAP(
        importer, FN_EQUAL,
        clmlp_symbolic_gather_from_table(importer, keys, key_index, INDEX_CHECK_NONE), x);
    const symbolic_tensor *result = SYMBOLIC_MAP(
        importer, FN_WHERE, is_found,
        clmlp_symbolic_gather_from_table(importer, values, key_index, INDEX_CHECK_NONE),
        clmlp_symbolic_create_scalar(importer, values->type, map->default_value));
    if (isnan(entries[count - 1].key))
        return SYMBOLIC_MAP(
            importer, FN_WHERE, SYMBOLIC_MAP(importer, FN_EQUAL, x, x), result,
            clmlp_symbolic_create_scalar(importer, values->type, entries[count - 1].value));
    return keys->type == CLMLP_INT64 ? clmlp_onnx_propagate_nan(importer, x, result) : result;
}

static const symbolic_tensor *lower_label_encoder(onnx_importer *importer, int variant)
{
    (void)variant;
    clmlp_type key_type;
    clmlp_type value_type;
    label_map map = {get_list_attribute(importer, "keys", &key_type)};
    map.values = get_list_attribute(importer, "values", &value_type);
    if (clmlp_symbolic_count_elements(map.keys) != clmlp_symbolic_count_elements(map.values))
        ABORT_INVALID(importer, "it has %zu keys for %zu values",
                      clmlp_symbolic_count_elements(map.keys),
                      clmlp_symbolic_count_elements(map.values));
    map.default_value =
        value_type == CLMLP_INT64
            ? (double)clmlp_onnx_get_int_attribute(importer, "default_int64", -1)
        : value_type == CLMLP_STRING
            ? clmlp_onnx_encode_string(
                  importer, clmlp_onnx_get_string_attribute(importer, "default_string", "_Unused"))
            : clmlp_onnx_get_float_attribute(importer, "default_float", -0.0F);
    const symbolic_tensor *x = get_encoded_input(importer, key_type);
    importer->builder.composite_op_name = "label_encoder";
    symbolic_tensor *result = clmlp_symbolic_copy(
        importer, (key_type == CLMLP_STRING ? map_strings : map_numbers)(importer, &map, x));
    if (result->constant && value_type == CLMLP_STRING)
        return clmlp_onnx_build_gather(
            importer, importer->vocabulary,
            clmlp_symbolic_change_declared_type(importer, result, CLMLP_INT64), 0);
    result->type = value_type;
    result->label_table = value_type == CLMLP_STRING ? importer->vocabulary : NULL;
    return result;
}

const onnx_operator clmlp_onnx_encoder_operators[] = {
    {"ai.onnx.ml.OneHotEncoder", lower_one_hot_encoder, 0, "cats_int64s cats_strings zeros"},
    {"ai.onnx.ml.LabelEncoder", lower_label_encoder, 0,
     "keys_int64s keys_floats keys_strings values_int64s values_floats values_strings "
     "default_int64 default_float default_string"},
    {0},
};
