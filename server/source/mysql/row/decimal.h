/* decimal.h: converts MySQL's packed DECIMAL to text. */
#pragma once

#include "protocol/buf.h"

enum {
    MYSQL_DECIMAL_MAX_PRECISION = 81, /* inside JSON; a column has at most 65 */
    MYSQL_DECIMAL_MAX_TEXT = MYSQL_DECIMAL_MAX_PRECISION + 4,
};

struct mysql_decimal_type {
    unsigned precision, scale;
};

/* Returns the size of a packed value in bytes, or 0 if type is invalid. */
size_t mysql_decimal_size(struct mysql_decimal_type type);
/* Writes the text of packed at to, which has room for MYSQL_DECIMAL_MAX_TEXT bytes. Unless
 * whole_scale is set, trailing zeros are dropped as canal drops them. Returns the end of the text,
 * or NULL if packed is not a valid number of type. */
uint8_t *mysql_decimal_write(uint8_t *to, struct span packed, struct mysql_decimal_type type,
                             bool whole_scale);
