/* decimal.h: the servers' packed DECIMAL, to text. */
#pragma once

#include "protocol/buf.h"

enum {
    MYSQL_DECIMAL_MAX_PRECISION = 81, /* inside JSON; a column has at most 65 */
    MYSQL_DECIMAL_MAX_TEXT = MYSQL_DECIMAL_MAX_PRECISION + 4,
};

struct mysql_decimal_type {
    unsigned precision, scale;
};

/* The size of a packed value, or 0 if there is no such type. */
size_t mysql_decimal_size(struct mysql_decimal_type shape);
/* Unless whole_scale is set, zeros at the end are dropped as canal drops them.
 * Returns the end of the text, or NULL if packed is not such a number. */
uint8_t *mysql_decimal_write(uint8_t *to, struct span packed, struct mysql_decimal_type shape,
                             bool whole_scale);
