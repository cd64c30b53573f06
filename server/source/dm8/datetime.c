#include "source/dm8/datetime.h"

#include "base/input.h"
#include "base/number.h"

static bool field(struct input *c, size_t width, uint64_t most, int64_t *out)
{
    struct span digits;
    uint64_t value;
    if (!input_span(c, width, &digits) || !number_parse(digits, &value) || value > most)
        return false;
    *out = (int64_t)value;
    return c->left == 0 || input_skip(c, 1);
}

/* With years that start in March, a leap day is the last of its year. */
static int64_t days_since_1970(int64_t year, int64_t month, int64_t day)
{
    year -= month <= 2;
    int64_t in_year = (153 * ((month + 9) % 12) + 2) / 5 + day - 1;
    return year * 365 + year / 4 - year / 100 + year / 400 + in_year - 719468;
}

int64_t dm8_datetime_parse(struct span text)
{
    struct input c = input_over(text);
    int64_t year, month, day, hour, minute, second;
    if (!field(&c, 4, 9999, &year) || !field(&c, 2, 12, &month) || !field(&c, 2, 31, &day) ||
        !field(&c, 2, 23, &hour) || !field(&c, 2, 59, &minute) || !field(&c, 2, 60, &second) ||
        year < 1970)
        return 0;
    int64_t ms =
        (((days_since_1970(year, month, day) * 24 + hour) * 60 + minute) * 60 + second) * 1000;
    uint64_t digit;
    for (int64_t unit = 100; unit > 0 && input_le(&c, 1, &digit) && digit - '0' <= 9; unit /= 10)
        ms += (int64_t)(digit - '0') * unit;
    return ms;
}

static int64_t offset_ms(struct time_zone *zone, int64_t utc_ms)
{
    int64_t seconds = utc_ms < 0 ? 0 : utc_ms / 1000;
    return timezone_offset(zone, seconds > UINT32_MAX ? UINT32_MAX : (uint32_t)seconds) *
           (int64_t)1000;
}

int64_t dm8_datetime_to_utc(struct time_zone *zone, int64_t moment)
{
    return moment == 0 ? 0 : moment - offset_ms(zone, moment - offset_ms(zone, moment));
}

int64_t dm8_datetime_from_utc(struct time_zone *zone, int64_t utc_ms)
{
    return utc_ms + offset_ms(zone, utc_ms);
}
