#include "base/number.h"

#include <ctype.h>

#include <endian.h>

enum {
    GROUP = 100000000 /* eight digits */
};

#define ZEROS UINT64_C(0x3030303030303030)

/* The eight digits of value, one in each byte and the first in the lowest. Each step halves every
 * lane at once, dividing by a multiplication and a shift. */
static inline uint64_t spread_digits(uint32_t value)
{
    uint64_t fours = value / 10000 | (uint64_t)(value % 10000) << 32;
    uint64_t hundreds = fours * 10486 >> 20 & 0x0000007F0000007F;
    uint64_t twos = hundreds | (fours - hundreds * 100) << 16;
    uint64_t tens = twos * 103 >> 10 & 0x000F000F000F000F;
    return tens | (twos - tens * 10) << 8;
}

static inline uint8_t *write_group(uint8_t *to, uint32_t value, bool first)
{
    uint64_t digits = spread_digits(value);
    unsigned zeros = first ? (unsigned)__builtin_ctzll(digits | UINT64_C(1) << 56) / 8 : 0;
    digits = htole64((digits | ZEROS) >> 8 * zeros);
    memcpy(to, &digits, sizeof digits);
    return to + sizeof digits - zeros;
}

uint8_t *number_write(uint8_t *to, uint64_t value)
{
    if (value < GROUP)
        return write_group(to, (uint32_t)value, true);
    uint64_t high = value / GROUP;
    if (high >= GROUP)
        to = write_group(to, (uint32_t)(high / GROUP), true);
    to = write_group(to, (uint32_t)(high % GROUP), high < GROUP);
    return write_group(to, (uint32_t)(value % GROUP), false);
}

bool number_parse(struct span text, uint64_t *out)
{
    uint64_t value = 0;
    for (size_t i = 0; i < text.size; i++) {
        unsigned digit = (unsigned)text.data[i] - '0';
        if (digit > 9 || __builtin_mul_overflow(value, 10, &value) ||
            __builtin_add_overflow(value, digit, &value))
            return false;
    }
    *out = value;
    return text.size > 0;
}

uint64_t number_or_zero(struct span text)
{
    uint64_t number;
    return number_parse(text, &number) ? number : 0;
}

void hex_add(struct buf *out, struct span bytes)
{
    for (size_t i = 0; i < bytes.size; i++) {
        buf_add_byte(out, (uint8_t) "0123456789ABCDEF"[bytes.data[i] >> 4]);
        buf_add_byte(out, (uint8_t) "0123456789ABCDEF"[bytes.data[i] & 15]);
    }
}

static unsigned hex_digit(uint8_t digit)
{
    return (unsigned)(isdigit(digit) ? digit - '0' : toupper(digit) - 'A' + 10);
}

bool hex_parse(struct buf *out, struct span hex)
{
    if (hex.size % 2 != 0)
        return false;
    for (size_t i = 0; i < hex.size; i++) {
        if (!isxdigit(hex.data[i]))
            return false;
    }
    for (size_t i = 0; i < hex.size; i += 2)
        buf_add_byte(out, (uint8_t)(hex_digit(hex.data[i]) << 4 | hex_digit(hex.data[i + 1])));
    return true;
}
