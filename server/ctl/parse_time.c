#include "ctl/parse_time.h"

#include <strings.h>
#include <time.h>

#include "base/clock.h"
#include "base/datetime.h"
#include "base/number.h"
#include "protocol/alloc.h"

enum {
    MILLISECOND_DIGITS = 13, /* seconds given by mistake have ten */
};

/* wall is a local time, counted in seconds as if it were UTC. The zone's offset at that time is
 * either that of the day before or that of the day after. Returns false unless these give exactly
 * one result. */
static bool local_to_utc(time_t wall, time_t *utc)
{
    int found = 0;
    for (time_t near = wall - SECONDS_PER_DAY; near <= wall + SECONDS_PER_DAY;
         near += 2L * SECONDS_PER_DAY) {
        struct tm then;
        time_t candidate = wall - localtime_r(&near, &then)->tm_gmtoff;
        if (candidate + localtime_r(&candidate, &then)->tm_gmtoff == wall &&
            (found == 0 || candidate != *utc)) {
            *utc = candidate;
            found++;
        }
    }
    return found == 1;
}

static bool fail_malformed(const char *text, struct error *err)
{
    error_set(err, "\"%s\" is not a time", text);
    return error_hint(err,
                      "Write it like 2026-03-01, '2026-03-01 09:30:00', "
                      "2026-03-01T09:30:00+08:00 or '2 hours ago', or as milliseconds since 1970.");
}

/* Advances *text past a unit such as "hour" or "hours". Returns the seconds in that unit, or 0 if
 * the word is no unit. */
static int64_t parse_unit(const char **text)
{
    static const struct {
        const char *name;
        int seconds;
    } units[] = { { "second", 1 },
                  { "sec", 1 },
                  { "minute", 60 },
                  { "min", 60 },
                  { "hour", 3600 },
                  { "day", SECONDS_PER_DAY },
                  { "week", 7 * SECONDS_PER_DAY } };
    const char *word = *text + strspn(*text, " ");
    size_t size = strcspn(word, " ");
    *text = word + size + strspn(word + size, " ");
    size -= size > 0 && (word[size - 1] == 's' || word[size - 1] == 'S');
    for (size_t i = 0; i < COUNT_OF(units); i++) {
        if (size == strlen(units[i].name) && strncasecmp(word, units[i].name, size) == 0)
            return units[i].seconds;
    }
    return 0;
}

/* Reads "2 hours ago" or "1 day 12 hours ago", back to 1970 at most. */
static bool parse_ago(const char *text, int64_t *ms)
{
    *ms = clock_wall_ms();
    do {
        struct span digits = { (const uint8_t *)text, strspn(text, "0123456789") };
        uint64_t count;
        text += digits.size;
        int64_t unit_ms = parse_unit(&text) * 1000;
        if (!number_parse(digits, &count) || unit_ms == 0 || count > (uint64_t)(*ms / unit_ms))
            return false;
        *ms -= (int64_t)count * unit_ms;
    } while (strcasecmp(text, "ago") != 0);
    return true;
}

bool parse_time(const char *text, int64_t *ms, struct error *err)
{
    uint64_t number;
    if (strlen(text) == MILLISECOND_DIGITS && number_parse(span_of(text), &number)) {
        *ms = (int64_t)number;
        return true;
    }
    if (parse_ago(text, ms))
        return true;
    struct span rest = span_of(text);
    bool in_utc = rest.size > 4 && strcmp(text + rest.size - 4, " UTC") == 0;
    if (in_utc)
        rest.size -= 4;
    struct datetime t;
    int64_t wall;
    if (strchr(text, '.') || !datetime_parse(rest, &t) || !datetime_to_seconds(&t, &wall) ||
        wall < SECONDS_PER_DAY || (in_utc && t.time.has_offset))
        return fail_malformed(text, err);
    time_t utc = wall - t.time.offset;
    tzset();
    if (!in_utc && !t.time.has_offset && !local_to_utc(wall, &utc)) {
        error_set(err, "the clocks were changed at \"%s\", so it is not one point in time", text);
        return error_hint(err, "Add its offset from UTC, such as +01:00.");
    }
    *ms = (int64_t)utc * 1000;
    return true;
}
