#include "source/dm8/datetime.h"

#include "base/datetime.h"

int64_t dm8_datetime_parse(struct span text)
{
    struct datetime t;
    int64_t seconds;
    if (!datetime_parse(text, &t) || !t.has_time || !datetime_to_seconds(&t, &seconds) ||
        seconds < 0)
        return 0;
    int64_t ms = seconds * 1000;
    for (size_t i = 0, unit = 100; i < t.time.fraction.size && unit > 0; i++, unit /= 10)
        ms += (t.time.fraction.data[i] - '0') * (int64_t)unit;
    return ms;
}

static int64_t offset_ms(struct time_zone *zone, int64_t utc_ms)
{
    int64_t seconds = utc_ms < 0 ? 0 : utc_ms / 1000;
    return timezone_offset(zone, seconds > UINT32_MAX ? UINT32_MAX : (uint32_t)seconds) *
           (int64_t)1000;
}

int64_t dm8_datetime_to_utc(struct time_zone *zone, int64_t local_ms)
{
    return local_ms == 0 ? 0 : local_ms - offset_ms(zone, local_ms - offset_ms(zone, local_ms));
}

int64_t dm8_datetime_from_utc(struct time_zone *zone, int64_t utc_ms)
{
    return utc_ms + offset_ms(zone, utc_ms);
}
