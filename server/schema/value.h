/* value.h: from a column's type and the text of a value to the exact value.
 *
 * An exact value is a text too, and is the same for all ways in which databases write that value:
 * 5.00, +5 and 0.5e1 are all 5. So two values of one domain are equal if their exact values are the
 * same bytes. */
#pragma once

#include "base/timezone.h"
#include "schema/type.h"

/* The set that a type's values come from, with the form of an exact value. */
enum value_domain {
    DOMAIN_TEXT,     /* the text itself */
    DOMAIN_BYTES,    /* the bytes, for a text that has one code point for each, as entries do */
    DOMAIN_NUMBER,   /* all the digits, with no exponent and no needless zero or sign */
    DOMAIN_FLOAT,    /* the shortest digits of the nearest 32-bit float */
    DOMAIN_DOUBLE,   /* the shortest digits of the nearest double */
    DOMAIN_DATETIME, /* YYYY-MM-DD, and " HH:MM:SS" with any fraction unless that is midnight */
    DOMAIN_INSTANT,  /* the same, for a point in time and not a wall clock */
    DOMAIN_TIME,     /* a time of day or a duration: [-]HH:MM:SS, with any fraction and offset */
    DOMAIN_ENUM,     /* the label */
    DOMAIN_SET,      /* the labels in the type's order, between commas */
    DOMAIN_JSON,     /* members in order, no blanks, and numbers as in DOMAIN_NUMBER */
    DOMAIN_UUID,     /* in lower case */
};

enum value_domain value_domain(const struct type *type);
/* Whether the type's domain is that of numbers, floats or doubles. */
bool value_is_numeric(const struct type *type);

/* What a text of digits means for an ENUM or a SET. */
enum value_label_digits {
    DIGITS_ARE_LABEL,
    DIGITS_ARE_LABEL_ELSE_NUMBER, /* the number that MySQL stores, if no label is those digits */
    DIGITS_ARE_NUMBER_ELSE_LABEL,
};

/* How a text is to be read. A zeroed one suits the output of SELECT in UTC. */
struct value_syntax {
    /* A date and time is moved from one zone to the other. NULL is UTC, and an offset in the text
     * overrides from_zone. */
    struct time_zone *from_zone, *to_zone;
    enum value_label_digits label_digits;
    bool base_two;         /* a number is written in bits */
    bool six_digit_floats; /* a DOMAIN_FLOAT is rounded to the digits that MySQL prints */
};

/* Appends the exact value. Returns false, having appended nothing, if text is no value of the
 * type's domain. Its range and its precision are not checked. */
bool value_exact(struct buf *out, const struct type *type, struct span text,
                 const struct value_syntax *syntax);
/* If text is an infinity or a NaN, which value_exact refuses, appends Infinity, -Infinity or NaN
 * and returns true. */
bool value_non_finite(struct buf *out, struct span text);

/* Whether text is a decimal number, with or without an exponent. */
bool value_is_number(struct span text);
/* Sets *number to what MySQL stores for the label of an ENUM or the labels of a SET. Returns false
 * if the type lacks one of them. */
MUST_CHECK bool value_label_number(const struct type *type, struct span text, uint64_t *number);
