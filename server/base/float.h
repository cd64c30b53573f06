/* float.h: FLOAT and DOUBLE, to text. Values are finite. Any thread.
 * Each function returns the end of its text, which has no terminator. */
#pragma once

#include <stdint.h>

enum {
    REAL_MAX_DECIMALS = 30,
    REAL_MAX_TEXT = 352, /* -DBL_MAX with that many decimals */
};

/* As Java prints them: the fewest digits that tell the value from every other of its type. */
uint8_t *real_write_java_float(uint8_t *to, float value);
uint8_t *real_write_java_double(uint8_t *to, double value);

/* As SELECT prints them. A FLOAT keeps six digits. */
uint8_t *real_write_sql_float(uint8_t *to, float value);
uint8_t *real_write_sql_double(uint8_t *to, double value);
/* As SELECT prints a FLOAT(M,D) or a DOUBLE(M,D). */
uint8_t *real_write_sql_fixed(uint8_t *to, double value, unsigned decimals);
