#include "ctl/parse_time.h"

#include <strings.h>
#include <time.h>

#include "base/clock.h"
#include "base/number.h"
#include "protocol/alloc.h"

enum {
    MILLISECOND_DIGITS = 13, /* seconds given by mistake have ten */
    DAY_SECONDS = 24 * 3600,
};

static bool same_reading(const struct tm *a, const struct tm *b)
{
    return a->tm_year == b->tm_year && a->tm_mon == b->tm_mon && a->tm_mday == b->tm_mday &&
           a->tm_hour == b->tm_hour && a->tm_min == b->tm_min && a->tm_sec == b->tm_sec;
}

/* Returns what follows the date and any time of day, or NULL. */
static const char *take_reading(const char *text, struct tm *reading)
{
    text = strptime(text, "%Y-%m-%d", reading);
    if (!text || !*text || strcmp(text, " UTC") == 0)
        return text;
    if (*text != ' ' && *text != 'T')
        return NULL;
    text = strptime(text + 1, "%H:%M", reading);
    return text && *text == ':' ? strptime(text, ":%S", reading) : text;
}

/* wall is the reading taken as UTC. The zone's offset is that of the day before or the day after.
 */
static bool from_local(time_t wall, time_t *utc)
{
    int found = 0;
    for (time_t near = wall - DAY_SECONDS; near <= wall + DAY_SECONDS; near += 2L * DAY_SECONDS) {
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

static bool malformed(const char *text, struct error *err)
{
    error_set(err, "\"%s\" is not a time", text);
    return error_hint(err,
                      "Write it like 2026-03-01, '2026-03-01 09:30:00', "
                      "2026-03-01T09:30:00+08:00 or '2 hours ago', or as milliseconds since 1970.");
}

/* Takes a word with or without an "s" at its end. Returns the seconds in that unit, or 0. */
static int64_t take_unit(const char **text)
{
    static const struct {
        const char *name;
        int seconds;
    } units[] = {
        { "second", 1 },  { "sec", 1 },           { "minute", 60 },           { "min", 60 },
        { "hour", 3600 }, { "day", DAY_SECONDS }, { "week", 7 * DAY_SECONDS }
    };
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
        int64_t unit_ms = take_unit(&text) * 1000;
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
    struct tm reading = { 0 }, zone = { 0 };
    const char *rest = take_reading(text, &reading);
    const char *end =
        rest && *rest ? strptime(rest, strcmp(rest, " UTC") ? "%z" : " UTC", &zone) : rest;
    struct tm normal = reading;
    time_t wall = timegm(&normal), utc = wall - zone.tm_gmtoff;
    if (!end || *end || !same_reading(&normal, &reading) || wall < DAY_SECONDS)
        return malformed(text, err);
    tzset();
    if (!*rest && !from_local(wall, &utc)) {
        error_set(err, "the clocks were changed at \"%s\", so it is not one moment", text);
        return error_hint(err, "Add its offset from UTC, such as +01:00.");
    }
    *ms = (int64_t)utc * 1000;
    return true;
}
