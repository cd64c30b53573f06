/* number.h: decimal integers and hexadecimal bytes, to and from text. */
#pragma once

#include "protocol/buf.h"

enum {
    NUMBER_MAX_DIGITS = 20
};

/* Writes digits and no terminator, and returns their end. It may use NUMBER_MAX_DIGITS bytes. */
uint8_t *number_write(uint8_t *to, uint64_t value);

static inline void buf_add_number(struct buf *b, uint64_t value)
{
    uint8_t *at = buf_reserve(b, NUMBER_MAX_DIGITS);
    b->size += (size_t)(number_write(at, value) - at);
}

/* Digits alone: no sign, no blanks, no overflow. */
MUST_CHECK bool number_parse(struct span text, uint64_t *out);
/* Returns 0 where number_parse fails. */
uint64_t number_or_zero(struct span text);

/* Appends two hexadecimal digits for each byte, in upper case. */
void hex_add(struct buf *out, struct span bytes);
/* Appends a byte for each two hexadecimal digits. Returns false, having appended nothing, if hex
 * has anything else. */
MUST_CHECK bool hex_parse(struct buf *out, struct span hex);
