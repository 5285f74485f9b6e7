/* IEEE 754 binary16. The conversions are inline, because packing applies them to every weight. */
#ifndef CLMLP_BASE_FLOAT16_H
#define CLMLP_BASE_FLOAT16_H

#include <math.h>
#include <stdint.h>
#include <string.h>

static inline float clmlp_reinterpret_as_float(uint32_t bits)
{
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

static inline float clmlp_convert_from_float16(uint32_t half)
{
    uint32_t magnitude = half & 0x7fffU;
    float value;
    if (magnitude < 0x400)
        value = (float)magnitude * 0x1p-24F;
    else /* Rebiases the exponent from 15 to 127. An all-ones exponent stays all ones. */
        value = clmlp_reinterpret_as_float((magnitude << 13) +
                                           ((magnitude < 0x7c00 ? 112U : 224U) << 23));
    return copysignf(value, clmlp_reinterpret_as_float(half << 16 & 0x80000000U));
}

/* Rounds to nearest, with ties to even. */
static inline uint16_t clmlp_convert_to_float16(double value)
{
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    unsigned sign = (unsigned)(bits >> 48) & 0x8000U;
    if (!(fabs(value) < 65520))
        return (uint16_t)(sign | (isnan(value) ? 0x7e00U : 0x7c00U));
    int exponent = (int)(bits >> 52 & 0x7ff) - 1023;
    exponent = exponent < -14 ? -14 : exponent;
    /* Adding 2^52 leaves the rounded significand in the low bits. 2048 carries into the exponent.
     */
    double rounded =
        fabs(value) * clmlp_reinterpret_as_float((uint32_t)(137 - exponent) << 23) + 0x1p52;
    memcpy(&bits, &rounded, sizeof bits);
    return (uint16_t)(sign | (((unsigned)(exponent + 14) << 10) + (unsigned)(bits & 0xfff)));
}

#endif
