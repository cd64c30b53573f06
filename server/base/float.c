/* The shortest digits come from Giulietti's Schubfach method. A value is c * 2^q, and any number in
 * the interval halfway to its neighbours reads back as it. Scaled by the right power of ten, that
 * interval holds at least one integer and at most one multiple of ten. The answer is the multiple
 * if there is one, else the nearest integer. */
#include "base/float.h"

#include <float.h>
#include <math.h>
#include <pthread.h>
#include <stdio.h>

#include "base/digits.h"

typedef unsigned __int128 uint128;

enum {
    LEAST_POWER = -292,
    GREATEST_POWER = 324,
    LIMBS = 16, /* hold 5^GREATEST_POWER, and 128 bits of 2^1023 / 5^-LEAST_POWER */
};

/* The leading 128 bits of each power of ten, rounded up. */
static uint128 powers[GREATEST_POWER - LEAST_POWER + 1];
static pthread_once_t powers_made = PTHREAD_ONCE_INIT;

/* n is least significant first, and its two lowest limbs are not its only ones. */
static uint128 leading_bits(const uint64_t *n)
{
    size_t top = LIMBS - 1;
    while (n[top] == 0)
        top--;
    int shift = __builtin_clzll(n[top]);
    return ((uint128)n[top] << 64 | n[top - 1]) << shift | (uint128)n[top - 2] >> (64 - shift);
}

/* Powers of five have the same leading bits as powers of ten. Up to 5^55 they fit exactly. */
static void make_powers(void)
{
    uint64_t up[LIMBS] = { [2] = 1 }, down[LIMBS] = { [LIMBS - 1] = (uint64_t)1 << 63 };
    for (int k = 0; k <= GREATEST_POWER; k++) {
        powers[k - LEAST_POWER] = leading_bits(up) + (k > 55);
        uint128 carry = 0;
        for (size_t i = 0; i < LIMBS; i++, carry >>= 64)
            up[i] = (uint64_t)(carry += (uint128)up[i] * 5);
    }
    for (int k = -1; k >= LEAST_POWER; k--) {
        uint128 rest = 0;
        for (size_t i = LIMBS; i-- > 0; rest %= 5) {
            rest = rest << 64 | down[i];
            down[i] = (uint64_t)(rest / 5);
        }
        powers[k - LEAST_POWER] = leading_bits(down) + 1;
    }
}

/* The integer part of power * n / 2^128, made odd if a fraction was dropped. */
static uint64_t scale(uint128 power, uint64_t n)
{
    uint128 product = (power >> 64) * n + ((uint128)(uint64_t)power * n >> 64);
    return (uint64_t)(product >> 64) | ((uint64_t)product > 1);
}

struct binary {
    uint64_t c;
    int q;
    bool narrow_below; /* the neighbour below is half as far as the one above */
};

static struct binary split(uint64_t fraction, int exponent, int fraction_bits, int bias)
{
    if (exponent == 0)
        return (struct binary){ fraction, 1 - bias - fraction_bits, false };
    return (struct binary){ fraction | (uint64_t)1 << fraction_bits,
                            exponent - bias - fraction_bits, fraction == 0 && exponent > 1 };
}

static struct binary split_double(double value)
{
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    return split(bits << 12 >> 12, bits >> 52 & 0x7FF, 52, 1023);
}

static struct binary split_float(float value)
{
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return split(bits << 9 >> 9, bits >> 23 & 0xFF, 23, 127);
}

/* The value is 0.TEXT * 10^point. Only zero, which is "0" with point 1, ends in a zero. */
struct digits {
    uint8_t text[NUMBER_MAX_DIGITS];
    int count, point;
};

static struct digits digits_of(uint64_t n, int exponent)
{
    struct digits d;
    d.count = (int)(number_write(d.text, n) - d.text);
    d.point = d.count + exponent;
    while (d.count > 1 && d.text[d.count - 1] == '0')
        d.count--;
    return d;
}

static struct digits shortest(struct binary v)
{
    if (v.c == 0)
        return digits_of(0, 0);
    pthread_once(&powers_made, make_powers);
    /* The constants are log10(2), log10(4/3) and log2(10) in fixed point. */
    int k = (v.q * 1262611 - (v.narrow_below ? 524031 : 0)) >> 22;
    int shift = v.q + (-k * 1741647 >> 19) + 1;
    uint128 power = powers[-k - LEAST_POWER];

    /* In quarters. Ties read back as the even neighbour, so only that one owns its bounds. */
    uint64_t lower = scale(power, (4 * v.c - 2 + v.narrow_below) << shift) + v.c % 2;
    uint64_t exact = scale(power, 4 * v.c << shift);
    uint64_t upper = scale(power, (4 * v.c + 2) << shift) - v.c % 2;

    uint64_t n = exact / 4, tens = n / 10;
    bool below = lower <= 40 * tens, above = 40 * tens + 40 <= upper;
    if (n >= 10 && below != above)
        return digits_of(tens + above, k + 1);
    below = lower <= 4 * n;
    above = 4 * n + 4 <= upper;
    if (below == above)
        above = exact > 4 * n + 2 || (exact == 4 * n + 2 && n % 2);
    return digits_of(n + above, k);
}

/* Rounds exactly and slowly. */
static struct digits rounded(double value, int count)
{
    char text[32];
    snprintf(text, sizeof text, "%.*e", count - 1, fabs(value));
    const char *at = text;
    uint64_t n = 0;
    for (; *at != 'e'; at++)
        n = *at >= '0' ? n * 10 + (uint64_t)(*at - '0') : n;
    uint64_t exponent = 0;
    if (n == 0 || !number_parse(span_of(at + 2), &exponent))
        return digits_of(0, 0);
    return digits_of(n, (at[1] == '-' ? -(int)exponent : (int)exponent) - count + 1);
}

static uint8_t *write_sign(uint8_t *to, double value)
{
    *to = '-';
    return to + (signbit(value) != 0);
}

/* The digits in places from to until, where 0 is the first of d and the others are zeros. */
static uint8_t *write_places(uint8_t *to, const struct digits *d, int from, int until)
{
    for (int i = from; i < until; i++)
        *to++ = i >= 0 && i < d->count ? d->text[i] : '0';
    return to;
}

static uint8_t *write_plain(uint8_t *to, const struct digits *d, int point, int least_decimals)
{
    int end = d->count > point + least_decimals ? d->count : point + least_decimals;
    to = point > 0 ? write_places(to, d, 0, point) : write_places(to, d, -1, 0);
    if (end > point)
        *to++ = '.';
    return write_places(to, d, point, end);
}

static uint8_t *write_scientific(uint8_t *to, const struct digits *d, int least_decimals, char e)
{
    to = write_plain(to, d, 1, least_decimals);
    *to++ = (uint8_t)e;
    return digits_signed(to, d->point - 1);
}

static uint8_t *write_java(uint8_t *to, double value, struct binary v)
{
    /* Java shows two digits anyway, so it picks the nearest two. That matters only where
     * neighbours lie as far apart as among the very smallest values. */
    struct digits d = shortest(v);
    if (d.count == 1 && v.c > 0 && v.c < 1000)
        d = rounded(value, 2);
    to = write_sign(to, value);
    if (d.point > -3 && d.point <= 7)
        return write_plain(to, &d, d.point, 1);
    return write_scientific(to, &d, 1, 'E');
}

uint8_t *float_write_java(uint8_t *to, float value)
{
    return write_java(to, value, split_float(value));
}

uint8_t *double_write_java(uint8_t *to, double value)
{
    return write_java(to, value, split_double(value));
}

static uint8_t *write_sql(uint8_t *to, double value, const struct digits *d)
{
    to = write_sign(to, value);
    if (d->point > -DBL_DIG && (d->point <= DBL_DIG || d->count > d->point))
        return write_plain(to, d, d->point, 0);
    return write_scientific(to, d, 0, 'e');
}

uint8_t *float_write_sql(uint8_t *to, float value)
{
    struct digits d = shortest(split_float(value));
    if (d.count > FLT_DIG || fabsf(value) < FLT_MIN)
        d = rounded(value, FLT_DIG);
    return write_sql(to, value, &d);
}

uint8_t *double_write_sql(uint8_t *to, double value)
{
    struct digits d = shortest(split_double(value));
    return write_sql(to, value, &d);
}

uint8_t *double_write_sql_fixed(uint8_t *to, double value, unsigned decimals)
{
    struct digits d = shortest(split_double(value));
    if (d.count - d.point > (int)decimals)
        return to + snprintf((char *)to, FLOAT_MAX_TEXT, "%.*f", (int)decimals, value);
    return write_plain(write_sign(to, value), &d, d.point, (int)decimals);
}
