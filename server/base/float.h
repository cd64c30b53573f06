/* float.h: FLOAT and DOUBLE, to text. Values are finite. Any thread.
 * Each function returns the end of its text, which has no terminator. */
#pragma once

#include <stdint.h>

enum {
    FLOAT_MAX_DECIMALS = 30,
    FLOAT_MAX_TEXT = 352, /* -DBL_MAX with that many decimals */
};

/* As Java prints them: the fewest digits that tell the value from every other of its type. */
uint8_t *float_write_java(uint8_t *to, float value);
uint8_t *double_write_java(uint8_t *to, double value);

/* As SELECT prints them. A FLOAT keeps six digits. */
uint8_t *float_write_sql(uint8_t *to, float value);
uint8_t *double_write_sql(uint8_t *to, double value);
/* As SELECT prints a FLOAT(M,D) or a DOUBLE(M,D). */
uint8_t *double_write_sql_fixed(uint8_t *to, double value, unsigned decimals);
