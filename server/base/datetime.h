/* datetime.h: Gregorian dates and times of day, from text and to and from days since 1970.
 * The conversions count in 400-year eras of years that start in March, so leap days come last. */
#pragma once

#include "protocol/buf.h"

enum {
    SECONDS_PER_DAY = 86400,
    DAYS_PER_ERA = 146097,
    DAYS_BEFORE_1970 = 719468, /* from 0000-03-01 */
};

struct date {
    unsigned year, month, day;
};

/* The year is at least 1. A month of 13 is the next January. */
static inline int64_t datetime_to_days(struct date d)
{
    int64_t year = d.year - (d.month <= 2);
    unsigned month = d.month > 2 ? d.month - 3 : d.month + 9;
    return year * 365 + year / 4 - year / 100 + year / 400 + (153 * month + 2) / 5 + d.day - 1 -
           DAYS_BEFORE_1970;
}

/* The date of a time, in seconds since 1970, that is not before the year 1. */
static inline struct date datetime_to_date(int64_t seconds)
{
    uint64_t shifted = (uint64_t)(seconds + (int64_t)DAYS_BEFORE_1970 * SECONDS_PER_DAY);
    unsigned days = (unsigned)(shifted / SECONDS_PER_DAY), in_era = days % DAYS_PER_ERA;
    unsigned year = (in_era - in_era / 1460 + in_era / 36524 - in_era / 146096) / 365;
    unsigned in_year = in_era - (365 * year + year / 4 - year / 100);
    unsigned month = (5 * in_year + 2) / 153;
    return (struct date){ days / DAYS_PER_ERA * 400 + year + (month >= 10),
                          month < 10 ? month + 3 : month - 9, in_year - (153 * month + 2) / 5 + 1 };
}

struct time_of_day {
    unsigned hour, minute, second; /* hour may exceed 23, as in MySQL's TIME */
    struct span fraction;          /* digits in the parsed text, without trailing zeros */
    bool has_offset;
    int offset; /* seconds ahead of UTC */
};

struct datetime {
    struct date date;
    bool has_time;
    struct time_of_day time;
};

/* Parses H:M[:S][.FRACTION], and then Z, an offset such as +08:00, +0800 or +08, or nothing. */
MUST_CHECK bool datetime_parse_time(struct span text, struct time_of_day *out);
/* Parses Y-M-D, which may be followed by a blank or a T and such a time. The date need not exist.
 */
MUST_CHECK bool datetime_parse(struct span text, struct datetime *out);
/* Sets *seconds to the seconds since 1970, as if t were in UTC: its offset is not applied. Returns
 * false unless t exists and is in the years 2 to 9999. */
MUST_CHECK bool datetime_to_seconds(const struct datetime *t, int64_t *seconds);
