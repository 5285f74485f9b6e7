#include "base/element.h"

#include "base/float16.h"
#include "base/memory.h"

#include <float.h>
#include <math.h>
#include <string.h>

static const struct {
    const char *name;
    size_t size;
} types[] = {
    [CLMLP_FLOAT32] = {"float32", 4}, [CLMLP_FLOAT64] = {"float64", 8},
    [CLMLP_FLOAT16] = {"float16", 2}, [CLMLP_BFLOAT16] = {"bfloat16", 2},
    [CLMLP_INT8] = {"int8", 1},       [CLMLP_INT16] = {"int16", 2},
    [CLMLP_INT32] = {"int32", 4},     [CLMLP_INT64] = {"int64", 8},
    [CLMLP_UINT8] = {"uint8", 1},     [CLMLP_UINT16] = {"uint16", 2},
    [CLMLP_UINT32] = {"uint32", 4},   [CLMLP_UINT64] = {"uint64", 8},
    [CLMLP_BOOL] = {"bool", 1},       [CLMLP_STRING] = {"string", sizeof(char *)},
};

const char *clmlp_type_name(clmlp_type type)
{
    return (size_t)type < CLMLP_ARRAY_LENGTH(types) ? types[type].name : "unknown";
}

size_t clmlp_get_type_size(clmlp_type type)
{
    return types[type].size;
}

bool clmlp_type_is_float(clmlp_type type)
{
    return type <= CLMLP_BFLOAT16;
}

double clmlp_element_get(clmlp_type type, const void *data, size_t index)
{
    switch (type) {
    case CLMLP_FLOAT32:
        return ((const float *)data)[index];
    case CLMLP_FLOAT64:
        return ((const double *)data)[index];
    case CLMLP_FLOAT16:
        return clmlp_convert_from_float16(((const uint16_t *)data)[index]);
    case CLMLP_BFLOAT16:
        return clmlp_reinterpret_as_float((uint32_t)((const uint16_t *)data)[index] << 16);
    case CLMLP_INT8:
        return ((const int8_t *)data)[index];
    case CLMLP_INT16:
        return ((const int16_t *)data)[index];
    case CLMLP_INT32:
        return ((const int32_t *)data)[index];
    case CLMLP_INT64:
        return (double)((const int64_t *)data)[index];
    case CLMLP_UINT8:
        return ((const uint8_t *)data)[index];
    case CLMLP_UINT16:
        return ((const uint16_t *)data)[index];
    case CLMLP_UINT32:
        return ((const uint32_t *)data)[index];
    case CLMLP_UINT64:
        return (double)((const uint64_t *)data)[index];
    case CLMLP_BOOL:
        return ((const uint8_t *)data)[index] != 0;
    case CLMLP_STRING:
        break;
    }
    return NAN;
}

/* Rounding to float32 first would round twice. */
static uint16_t convert_double_to_bfloat16(double value)
{
    if (isfinite(value) && value != 0) {
        int last_bit_exponent = (fabs(value) < FLT_MIN ? FLT_MIN_EXP - 1 : ilogb(value)) - 7;
        value = ldexp(rint(ldexp(value, -last_bit_exponent)), last_bit_exponent);
    }
    float rounded = (float)value;
    uint32_t bits;
    memcpy(&bits, &rounded, sizeof bits);
    return (uint16_t)(bits >> 16);
}

bool clmlp_type_is_signed_integer(clmlp_type type)
{
    return type >= CLMLP_INT8 && type <= CLMLP_INT64;
}

/* Returns the two's complement bits of the result. */
static uint64_t convert_double_to_integer(clmlp_type type, double value)
{
    bool is_signed = clmlp_type_is_signed_integer(type);
    uint64_t maximum = UINT64_MAX >> (64 - 8 * types[type].size + is_signed);
    if (value >= (double)maximum)
        return maximum;
    if (value >= 0)
        return (uint64_t)value;
    if (!is_signed)
        return 0;
    return value > -(double)maximum - 1 ? (uint64_t)(int64_t)value : ~maximum;
}

void clmlp_element_set(clmlp_type type, void *data, size_t index, double value)
{
    if (type == CLMLP_FLOAT32) {
        ((float *)data)[index] = (float)value;
    } else if (type == CLMLP_FLOAT64) {
        ((double *)data)[index] = value;
    } else if (type == CLMLP_FLOAT16) {
        ((uint16_t *)data)[index] = clmlp_convert_to_float16(value);
    } else if (type == CLMLP_BFLOAT16) {
        ((uint16_t *)data)[index] = convert_double_to_bfloat16(value);
    } else if (type == CLMLP_BOOL) {
        ((uint8_t *)data)[index] = value != 0;
    } else if (type != CLMLP_STRING) {
        uint64_t bits = convert_double_to_integer(type, value);
        memcpy((char *)data + index * types[type].size, &bits, types[type].size);
    }
}

double clmlp_round_to_type(clmlp_type type, double value)
{
    union {
        double float64;
        float float32;
        uint16_t bits16;
        uint32_t bits32;
        uint64_t bits64;
    } element = {0};
    clmlp_element_set(type, &element, 0, value);
    return clmlp_element_get(type, &element, 0);
}
