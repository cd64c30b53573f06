/* A zone is a list of past changes and a yearly rule for the time after them, as in a TZif file
 * (RFC 8536). A TIMESTAMP spans only 136 years, so the rule is unrolled into the list at once. */
#include "base/timezone.h"

#include <ctype.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/datetime.h"
#include "base/digits.h"
#include "base/input.h"
#include "base/text.h"
#include "protocol/alloc.h"

enum {
    FIRST_YEAR = 1969,
    LAST_YEAR = 2106,
    HOUR = 3600,
    MAX_OFFSET = 26 * HOUR,
    MAX_FILE_SIZE = 1 << 16,
};

struct period {
    int64_t start;
    int32_t offset;
};

struct time_zone {
    struct period *periods; /* in order; the first starts at INT64_MIN */
    size_t count;
    size_t recent; /* the one that answered last, and most likely will again */
};

static void add_period(struct time_zone *z, int64_t start, int32_t offset)
{
    if (z->count > 0 && start <= z->periods[z->count - 1].start) {
        if (start == z->periods[z->count - 1].start)
            z->periods[z->count - 1].offset = offset;
        return;
    }
    z->periods = xrealloc(z->periods, z->count + 1, sizeof *z->periods);
    z->periods[z->count++] = (struct period){ start, offset };
}

/* POSIX rules, such as CET-1CEST,M3.5.0,M10.5.0/3. Each take_ function consumes what it names. */

static bool take_number(const char **at, unsigned least, unsigned most, unsigned *out)
{
    const char *start = *at;
    for (*out = 0; isdigit((unsigned char)**at) && *out <= most; ++*at)
        *out = *out * 10 + (unsigned)(**at - '0');
    return *at > start && *out >= least && *out <= most;
}

static bool take_time(const char **at, unsigned most_hours, int32_t *out)
{
    int sign = !text_accept(at, '+') && text_accept(at, '-') ? -1 : 1;
    unsigned hours, minutes = 0, seconds = 0;
    if (!take_number(at, 0, most_hours, &hours) ||
        (text_accept(at, ':') && !take_number(at, 0, 59, &minutes)) ||
        (text_accept(at, ':') && !take_number(at, 0, 59, &seconds)))
        return false;
    *out = sign * (int32_t)(hours * HOUR + minutes * 60 + seconds);
    return true;
}

static bool take_abbreviation(const char **at)
{
    const char *start = *at;
    if (text_accept(at, '<')) {
        *at += strcspn(*at, ">");
        return text_accept(at, '>');
    }
    while (isalpha((unsigned char)**at))
        ++*at;
    return *at - start >= 3;
}

/* Mm.w.d, Jn or n: a day of the given year, in days since 1970. */
static bool take_day(const char **at, unsigned year, int64_t *day)
{
    unsigned month, week, weekday, n;
    if (text_accept(at, 'J')) { /* never counts February 29 */
        bool valid = take_number(at, 1, 365, &n);
        *day = datetime_to_days(n < 60 ? (struct date){ year, 1, n }
                                       : (struct date){ year, 3, n - 59 });
        return valid;
    }
    if (!text_accept(at, 'M')) {
        bool valid = take_number(at, 0, 365, &n);
        *day = datetime_to_days((struct date){ year, 1, n + 1 });
        return valid;
    }
    if (!take_number(at, 1, 12, &month) || !text_accept(at, '.') || !take_number(at, 1, 5, &week) ||
        !text_accept(at, '.') || !take_number(at, 0, 6, &weekday))
        return false;
    int64_t first = datetime_to_days((struct date){ year, month, 1 });
    int64_t ahead = ((weekday - first - 4) % 7 + 7) % 7; /* day 0 was a Thursday */
    *day = first + ahead + 7 * (int64_t)(week - 1);
    if (*day >= datetime_to_days((struct date){ year, month + 1, 1 }))
        *day -= 7;
    return true;
}

/* The time of a change in the given year, on a clock that runs `offset` ahead of UTC. */
static bool take_change(const char **at, unsigned year, int32_t offset, int64_t *utc)
{
    int64_t day;
    int32_t time = 2 * HOUR;
    if (!text_accept(at, ',') || !take_day(at, year, &day) ||
        (text_accept(at, '/') && !take_time(at, 167, &time)))
        return false;
    *utc = day * SECONDS_PER_DAY + time - offset;
    return true;
}

static bool add_seasons(struct time_zone *z, const char *changes, int32_t winter, int32_t summer)
{
    for (unsigned year = FIRST_YEAR; year <= LAST_YEAR; year++) {
        const char *at = changes;
        int64_t begin, end;
        if (!take_change(&at, year, winter, &begin) || !take_change(&at, year, summer, &end) || *at)
            return false;
        if (end < begin)
            add_period(z, end, winter);
        add_period(z, begin, summer);
        add_period(z, end, winter);
    }
    return true;
}

/* A rule counts its offsets westwards. */
static bool add_rule(struct time_zone *z, const char *at)
{
    int32_t winter, summer;
    if (!take_abbreviation(&at) || !take_time(&at, 24, &winter))
        return false;
    if (z->count <= 1)
        add_period(z, INT64_MIN, -winter);
    if (!*at)
        return true;
    summer = winter - HOUR;
    if (!take_abbreviation(&at) || (*at && *at != ',' && !take_time(&at, 24, &summer)))
        return false;
    return add_seasons(z, *at ? at : ",M3.2.0,M11.1.0", -winter, -summer);
}

/* TZif files. */

struct tzif_block {
    struct span times, kinds_used, kinds;
    bool leap_seconds;
};

static bool take_block(struct input *c, size_t time_size, struct tzif_block *b)
{
    enum {
        UT_FLAGS,
        STANDARD_FLAGS,
        LEAPS,
        TIMES,
        KINDS,
        CHARACTERS,
        COUNTS
    };
    uint64_t n[COUNTS];
    struct span magic;
    if (!input_span(c, 4, &magic) || !span_equal(magic, span_of("TZif")) || !input_skip(c, 16))
        return false;
    for (size_t i = 0; i < COUNTS; i++) {
        if (!input_be(c, 4, &n[i]))
            return false;
    }
    b->leap_seconds = n[LEAPS] > 0;
    return input_span(c, n[TIMES] * time_size, &b->times) &&
           input_span(c, n[TIMES], &b->kinds_used) && input_span(c, n[KINDS] * 6, &b->kinds) &&
           input_skip(c,
                      n[CHARACTERS] + n[LEAPS] * (time_size + 4) + n[STANDARD_FLAGS] + n[UT_FLAGS]);
}

static bool add_kind(struct time_zone *z, int64_t start, const struct tzif_block *b, size_t kind)
{
    struct input kinds = input_over(b->kinds);
    uint64_t offset;
    if (!input_skip(&kinds, kind * 6) || !input_be(&kinds, 4, &offset) ||
        llabs(extend_sign(offset, 4)) > MAX_OFFSET)
        return false;
    add_period(z, start, (int32_t)extend_sign(offset, 4));
    return true;
}

/* The block with 32-bit times is followed by one with 64-bit times, then by the rule on a line. */
static bool add_tzif(struct time_zone *z, struct span file)
{
    struct input c = input_over(file);
    struct tzif_block b;
    if (!take_block(&c, 4, &b) || !take_block(&c, 8, &b) || b.leap_seconds ||
        !add_kind(z, INT64_MIN, &b, 0))
        return false;
    struct input times = input_over(b.times);
    for (size_t i = 0; i < b.kinds_used.size; i++) {
        uint64_t start;
        if (!input_be(&times, 8, &start) || !add_kind(z, (int64_t)start, &b, b.kinds_used.data[i]))
            return false;
    }
    if (c.left < 2 || c.at[0] != '\n' || c.at[c.left - 1] != '\n')
        return false;
    char *rule = xstrndup((const char *)c.at + 1, c.left - 2);
    bool added = !*rule || add_rule(z, rule);
    free(rule);
    return added;
}

/* The error is transient if it does not tell whether the file is there. */
static bool refuse_file(const char *path, int cause, struct error *err)
{
    error_set(err, "cannot open %s: %s", path, strerror(cause));
    err->transient = cause == EMFILE || cause == ENFILE || cause == ENOMEM || cause == EIO;
    return false;
}

static bool add_file(struct time_zone *z, const char *name, struct error *err)
{
    const char *dir = getenv("TZDIR");
    char *path = *name == '/' ? xstrdup(name)
                              : xasprintf("%s/%s", dir && *dir ? dir : "/usr/share/zoneinfo", name);
    FILE *file = fopen(path, "rbe");
    bool added = file || refuse_file(path, errno, err);
    if (file) {
        uint8_t *bytes = xmalloc(MAX_FILE_SIZE);
        added = add_tzif(z, (struct span){ bytes, fread(bytes, 1, MAX_FILE_SIZE, file) }) ||
                error_set(err, "%s is not a time zone, or is one that counts leap seconds", path);
        free(bytes);
        fclose(file);
    }
    free(path);
    return added;
}

/* As the C library finds it, but that a TZ which makes no sense is an error and not UTC. */
static bool add_process_zone(struct time_zone *z, struct error *err)
{
    const char *tz = getenv("TZ");
    const char *name = tz ? tz + (*tz == ':') : "/etc/localtime";
    if (*name && add_file(z, name, err))
        return true;
    if (z->count > 0 || (*name && err->transient))
        return false;
    if (!tz || !*name || strcmp(name, "UTC") == 0 || strcmp(name, "GMT") == 0)
        name = "UTC0";
    return add_rule(z, name) || error_prefix(err, "TZ=%s", name);
}

static bool add_named_zone(struct time_zone *z, const char *name, struct error *err)
{
    const char *at = name;
    int32_t offset;
    if (strcasecmp(name, "UTC") == 0)
        return add_rule(z, "UTC0");
    if (*name != '+' && *name != '-') {
        if (*name == '/' || strstr(name, ".."))
            return error_set(err, "\"%s\" is not the name of a time zone", name);
        return add_file(z, name, err);
    }
    if (!take_time(&at, 18, &offset) || *at)
        return error_set(err, "\"%s\" is not an offset from UTC", name);
    add_period(z, INT64_MIN, offset);
    return true;
}

struct time_zone *timezone_open(const char *name, struct error *err)
{
    struct time_zone *z = xcalloc(1, sizeof *z);
    if (name ? add_named_zone(z, name, err) : add_process_zone(z, err))
        return z;
    if (err->transient)
        error_hint(err, "Raise the limit on open files, or check the disk.");
    else
        error_hint(err, "Set canald.timezone to an offset such as +08:00, or to a name such as "
                        "Asia/Shanghai. Names need the package tzdata.");
    timezone_free(z);
    return NULL;
}

void timezone_free(struct time_zone *z)
{
    if (z)
        free(z->periods);
    free(z);
}

int32_t timezone_offset(struct time_zone *z, uint32_t utc)
{
    size_t at = z->recent;
    if (utc < z->periods[at].start || (at + 1 < z->count && utc >= z->periods[at + 1].start)) {
        at = 0;
        for (size_t beyond = z->count; beyond - at > 1;) {
            size_t middle = (at + beyond) / 2;
            if (z->periods[middle].start <= utc)
                at = middle;
            else
                beyond = middle;
        }
        z->recent = at;
    }
    return z->periods[at].offset;
}
