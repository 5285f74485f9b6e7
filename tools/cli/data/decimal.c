/* Both directions multiply by a 64-bit approximation of a power of ten, and use the C library when
 * the error of the approximation could change the rounding. */
#include "decimal.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

enum {
    MAX_DECIMAL_EXPONENT = 330,
    FRACTION_BITS = 52,
    EXPONENT_BIAS = 1023,
    MAX_BIASED_EXPONENT = 2046
};

/* significand * 2^exponent */
typedef struct binary_float {
    uint64_t significand;
    int exponent;
} binary_float;

/* Returns the upper 64 bits of the 128-bit product. */
static uint64_t multiply_high(uint64_t a, uint64_t b)
{
#ifdef __SIZEOF_INT128__
    return (uint64_t)((__uint128_t)a * b >> 64);
#else
    uint64_t middle = (a >> 32) * (uint32_t)b + ((uint64_t)(uint32_t)a * (uint32_t)b >> 32);
    uint64_t carry = ((uint32_t)middle + (uint32_t)a * (b >> 32)) >> 32;
    return (a >> 32) * (b >> 32) + (middle >> 32) + carry;
#endif
}

static binary_float powers_of_ten[2 * MAX_DECIMAL_EXPONENT + 1];

/* Each step multiplies by 10 and truncates to 120 bits, so the accumulated error is far below the
 * last of the 64 bits that are stored. */
static void compute_powers_of_ten(void)
{
    /* 10^-MAX_DECIMAL_EXPONENT = (high * 2^60 + low) * 2^(exponent - 56), truncated */
    uint64_t high = 0xd953e8624b85dd7;
    uint64_t low = 0x8d71d6dad34a2af;
    int exponent = -1160;
    const uint64_t low_mask = ((uint64_t)1 << 60) - 1;
    for (int i = 0; i <= 2 * MAX_DECIMAL_EXPONENT; i++) {
        powers_of_ten[i] = (binary_float){high << 4 | low >> 56, exponent};
        high = high * 10 + (low * 10 >> 60);
        for (low = low * 10 & low_mask; high > low_mask; high >>= 1, exponent++)
            low = (high & 1) << 59 | low >> 1;
    }
}

/* The significand has its top bit set, and is truncated. */
static binary_float get_power_of_ten(int power)
{
    if (!powers_of_ten[0].significand)
        compute_powers_of_ten();
    return powers_of_ten[MAX_DECIMAL_EXPONENT + power];
}

/* The exact significand is at least the returned one, and exceeds it by less than 3. */
static binary_float multiply_by_power_of_ten(binary_float x, int power)
{
    binary_float factor = get_power_of_ten(power);
    return (binary_float){multiply_high(x.significand, factor.significand),
                          x.exponent + factor.exponent + 64};
}

/* Rounds product / 2^shift to nearest. Returns false if the exact product could be a tie, or on the
 * other side of one. */
static bool try_round_product(uint64_t product, int shift, uint64_t *rounded)
{
    uint64_t half = (uint64_t)1 << (shift - 1);
    *rounded = ((product >> (shift - 1)) + 1) >> 1;
    return half - (product & (2 * half - 1)) >= 3;
}

bool try_convert_decimal_to_double(uint64_t significand, int exponent, double *value)
{
    *value = 0;
    if (significand == 0 || exponent < -MAX_DECIMAL_EXPONENT || exponent > MAX_DECIMAL_EXPONENT)
        return significand == 0;
    int leading_zero_count = __builtin_clzll(significand);
    binary_float product = multiply_by_power_of_ten(
        (binary_float){significand << leading_zero_count, -leading_zero_count}, exponent);
    int shift = 62 - FRACTION_BITS + (int)(product.significand >> 63);
    int biased_exponent = product.exponent + shift + FRACTION_BITS + EXPONENT_BIAS;
    uint64_t bits;
    if (!try_round_product(product.significand, shift, &bits) || biased_exponent < 1 ||
        biased_exponent >= MAX_BIASED_EXPONENT)
        return false;
    /* The implicit leading bit, and any carry from rounding, add to the exponent field. */
    bits += (uint64_t)(biased_exponent - 1) << FRACTION_BITS;
    memcpy(value, &bits, sizeof bits);
    return true;
}

/* Rounds a normal |value| to digits * 10^(exponent + 1 - precision), with `precision` digits. */
static bool try_round_to_digits(double value, int precision, uint64_t *digits, int *exponent)
{
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    int top_bit_exponent = (int)(bits << 1 >> (FRACTION_BITS + 1)) - EXPONENT_BIAS;
    binary_float x = {bits << (63 - FRACTION_BITS) | (uint64_t)1 << 63, top_bit_exponent - 63};
    /* 78913 / 2^18 approximates log10(2). The estimate is exact or 1 too low. */
    *exponent = (top_bit_exponent * 78913 + (MAX_DECIMAL_EXPONENT << 18)) / (1 << 18) -
                MAX_DECIMAL_EXPONENT;
    binary_float next_power = get_power_of_ten(*exponent + 1);
    *exponent += (x.exponent == next_power.exponent) & (x.significand > next_power.significand);
    binary_float product = multiply_by_power_of_ten(x, precision - 1 - *exponent);
    if (!try_round_product(product.significand, -product.exponent, digits))
        return false;
    if (*digits == (precision == 9 ? 1000000000 : 100000000000000000)) {
        *digits /= 10;
        ++*exponent;
    }
    return true;
}

/* Splits `value` into 2, 4 and then 8 lanes of one word. The multiplications and shifts divide each
 * lane by 100 and by 10. */
static void write_eight_digits(uint32_t value, char *text)
{
    uint64_t lanes = value / 10000 | (uint64_t)(value % 10000) << 32;
    uint64_t quotients = lanes * 5243 >> 19 & 0x0000007f0000007f;
    lanes = quotients | (lanes - quotients * 100) << 16;
    quotients = lanes * 103 >> 10 & 0x000f000f000f000f;
    lanes = quotients | (lanes - quotients * 10) << 8 | 0x3030303030303030;
    memcpy(text, &lanes, sizeof lanes);
}

static char *write_exponent(int exponent, char *text)
{
    int magnitude = exponent < 0 ? -exponent : exponent;
    *text++ = 'e';
    *text++ = exponent < 0 ? '-' : '+';
    if (magnitude >= 100)
        *text++ = (char)('0' + magnitude / 100);
    *text++ = (char)('0' + magnitude / 10 % 10);
    *text++ = (char)('0' + magnitude % 10);
    return text;
}

size_t format_double(double value, int precision, char *text)
{
    if (isnan(value))
        return (size_t)(stpcpy(text, "nan") - text);
    uint64_t digits = 0;
    int exponent = 0;
    if (value != 0 &&
        (!isnormal(value) || !try_round_to_digits(value, precision, &digits, &exponent)))
        return (size_t)snprintf(text, MAX_FORMATTED_DOUBLE_BYTES, "%.*g", precision, value);
    *text = '-';
    char *start = text + (signbit(value) != 0);
    bool is_scientific = exponent < -4 || exponent >= precision;
    int point_index = is_scientific || exponent < 0 ? 1 : exponent + 1;
    int leading_zero_count = is_scientific || exponent >= 0 ? 0 : -exponent;

    /* The digits are written one byte to the right, and those before the point are moved back. */
    memset(start, '0', 8);
    char *first_digit = start + 1 + leading_zero_count;
    char *end = first_digit + precision;
    for (char *group = end; group > first_digit + 1; digits /= 100000000)
        write_eight_digits((uint32_t)(digits % 100000000), group -= 8);
    *first_digit = (char)('0' + digits);
    for (int i = 0; i < point_index; i++)
        start[i] = start[i + 1];
    start[point_index] = '.';
    while (end[-1] == '0')
        end--;
    end -= end[-1] == '.';
    return (size_t)((is_scientific ? write_exponent(exponent, end) : end) - text);
}
