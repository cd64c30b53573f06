/* Digits are packed nine to a big-endian group of four bytes, counted outwards from the point; the
 * outermost group on each side is shorter. The first bit is set in a number that is not negative,
 * and a negative one has all its other bits inverted. */
#include "source/mysql/row/decimal.h"

#include "base/digits.h"
#include "base/input.h"

enum {
    GROUP = 9
};

static const uint8_t group_size[GROUP + 1] = { 0, 1, 1, 2, 2, 3, 3, 4, 4, 4 };

struct digit_groups {
    struct input bytes;
    bool negative, started, damaged;
};

static size_t packed_size(unsigned digits)
{
    return digits / GROUP * 4U + group_size[digits % GROUP];
}

size_t mysql_decimal_size(struct mysql_decimal_type type)
{
    if (type.scale > type.precision || type.precision > MYSQL_DECIMAL_MAX_PRECISION)
        return 0;
    return packed_size(type.precision - type.scale) + packed_size(type.scale);
}

static inline uint32_t next_group(struct digit_groups *g, unsigned digits)
{
    unsigned bits = group_size[digits] * 8U;
    uint64_t value = 0;
    g->damaged |= !input_be(&g->bytes, group_size[digits], &value);
    if (!g->started)
        value ^= (uint64_t)1 << (bits - 1);
    if (g->negative)
        value ^= ((uint64_t)1 << bits) - 1;
    g->started = true;
    g->damaged |= value >= power_of_ten(digits);
    return g->damaged ? 0 : (uint32_t)value;
}

static uint8_t *write_integer_part(uint8_t *start, struct digit_groups *g, unsigned digits)
{
    uint8_t *to = start;
    for (unsigned count; digits > 0; digits -= count) {
        count = digits % GROUP ? digits % GROUP : GROUP;
        uint32_t value = next_group(g, count);
        if (to > start)
            to = digits_fixed(to, value, GROUP);
        else if (value > 0)
            to = number_write(to, value);
    }
    if (to == start)
        *to++ = '0';
    return to;
}

static uint8_t *write_fraction(uint8_t *to, struct digit_groups *g, unsigned scale,
                               bool whole_scale)
{
    *to++ = '.';
    for (unsigned i = 0; i < scale / GROUP; i++)
        to = digits_fixed(to, next_group(g, GROUP), GROUP);
    unsigned rest = scale % GROUP;
    uint32_t value = rest ? next_group(g, rest) : 0;
    if (value == 0 && !whole_scale)
        rest = scale < GROUP;
    return digits_fixed(to, value, rest);
}

uint8_t *mysql_decimal_write(uint8_t *to, struct span packed, struct mysql_decimal_type type,
                             bool whole_scale)
{
    if (packed.size == 0 || packed.size != mysql_decimal_size(type))
        return NULL;
    struct digit_groups g = { .bytes = input_over(packed), .negative = packed.data[0] < 0x80 };
    if (g.negative)
        *to++ = '-';
    to = write_integer_part(to, &g, type.precision - type.scale);
    if (type.scale > 0)
        to = write_fraction(to, &g, type.scale, whole_scale);
    return g.damaged ? NULL : to;
}
