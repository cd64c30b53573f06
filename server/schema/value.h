/* value.h: the one plain spelling of a number, a time and a JSON document.
 * Each function appends to out, or returns false and appends nothing if text is no such value. */
#pragma once

#include "base/timezone.h"
#include "protocol/buf.h"

/* Exact, with no exponent and no needless zero or sign. */
bool normalize_number(struct buf *out, struct span text);
bool normalize_double(struct buf *out, struct span text);
/* The nearest 32-bit float, with all of its digits or with the six that MySQL prints. */
bool normalize_float(struct buf *out, struct span text, bool six_digits);
/* Infinity, -Infinity or NaN, which the last two refuse. */
bool normalize_non_finite(struct buf *out, struct span text);
/* A time of day or a duration. */
bool normalize_time(struct buf *out, struct span text);
/* Members in order, no blanks, and whole numbers without a fraction. */
bool normalize_json(struct buf *out, struct span text);

/* The clocks are those of a zone, or UTC for NULL. An offset in the text overrides `from`. */
struct normalize_timezones {
    struct time_zone *from, *to;
};

/* A date, and its time unless that is midnight. */
bool normalize_datetime(struct buf *out, struct span text, struct normalize_timezones clocks);
