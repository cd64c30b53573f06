/* Time zones and date arithmetic are compared with the C library's localtime. */
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#include "source/mysql/row/temporal.h"
#include "t/unit/tap.h"

static const char *timestamp_in(struct time_zone *z, uint32_t utc)
{
    static uint8_t text[MYSQL_TEMPORAL_MAX_TEXT];
    uint32_t stored = htobe32(utc);
    struct mysql_temporal_type shape = { .kind = MYSQL_TEMPORAL_TIMESTAMP };
    *mysql_temporal_write(text, (struct span){ (uint8_t *)&stored, sizeof stored }, shape, z) =
        '\0';
    return (char *)text;
}

static struct tm local(int64_t utc)
{
    struct tm tm;
    return *localtime_r(&(time_t){ utc }, &tm);
}

static bool agrees_at(struct time_zone *z, int64_t utc)
{
    char expected[64];
    struct tm tm = local(utc);
    strftime(expected, sizeof expected, "%F %T", &tm);
    return strcmp(timestamp_in(z, (uint32_t)utc), expected) == 0;
}

/* Steps through all time, and looks at both sides of each change of offset. */
static bool agrees_always(struct time_zone *z)
{
    for (int64_t start = 1, step = 1000003; start + step <= UINT32_MAX; start += step) {
        int64_t early = start, late = start + step;
        while (late - early > 1 && local(early).tm_gmtoff != local(late).tm_gmtoff) {
            int64_t middle = (early + late) / 2;
            *(local(middle).tm_gmtoff == local(early).tm_gmtoff ? &early : &late) = middle;
        }
        if (!agrees_at(z, late) || !agrees_at(z, early))
            return false;
    }
    return true;
}

static void test_zone(const char *tz, const char *setting)
{
    struct error err;
    setenv("TZ", setting ? "Asia/Tokyo" : tz, 1);
    struct time_zone *z = timezone_open(setting, &err);
    setenv("TZ", tz, 1);
    tzset();
    ok(z && agrees_always(z), "%s %s", setting ? "the setting" : "TZ", setting ? setting : tz);
    timezone_free(z);
}

static void test_refused(const char *setting, const char *cause)
{
    struct error err;
    ok(!timezone_open(setting, &err) && strstr(err.cause, cause) &&
           strstr(err.remedy, "canald.timezone"),
       "refused: %s", cause);
}

static void test_cut_files(void)
{
    static uint8_t bytes[8192];
    FILE *whole = fopen("/usr/share/zoneinfo/Europe/Berlin", "rb");
    size_t size = whole ? fread(bytes, 1, sizeof bytes, whole) : 0, refused = 0;
    char path[] = "/tmp/canald-zone-XXXXXX";
    int file = mkstemp(path);
    setenv("TZ", path, 1);
    for (size_t i = 0; i < size; i++) {
        struct error err;
        struct time_zone *z = timezone_open(NULL, &err);
        refused += !z && write(file, &bytes[i], 1) == 1;
        timezone_free(z);
    }
    ok(size > 0 && refused == size, "a file that is cut anywhere is refused");
    unlink(path);
    if (whole)
        fclose(whole);
}

int main(void)
{
    static const char *const names[] = {
        "UTC",           "Asia/Shanghai",     "America/New_York", "Australia/Lord_Howe",
        "Europe/Dublin", "Africa/Casablanca", "America/Nuuk",     "Pacific/Apia",
        "Asia/Gaza",     "America/Sao_Paulo", "Africa/Monrovia",  "America/Santiago",
    };
    static const char *const process_zones[] = {
        "",
        ":Europe/Berlin",
        "/usr/share/zoneinfo/Asia/Kathmandu",
        "CST-8",
        "CET-1CEST,M3.5.0,M10.5.0/3",
        "<+1030>-10:30<+11>-11,M10.1.0,M4.1.0",
        "AAA3BBB,J60/-1,300/25:30",
    };
    for (size_t i = 0; i < COUNT_OF(names); i++)
        test_zone(names[i], names[i]);
    for (size_t i = 0; i < COUNT_OF(process_zones); i++)
        test_zone(process_zones[i], NULL);
    test_zone("AAA-8", "+08:00");
    test_zone("AAA3:30", "-03:30");

    test_refused("Mars/Olympus", "cannot open");
    test_refused("../zoneinfo/UTC", "not the name of a time zone");
    test_refused("+25:00", "not an offset");
    test_refused("zone.tab", "is not a time zone");
    setenv("TZ", "Mars/Olympus", 1);
    test_refused(NULL, "TZ=Mars/Olympus");
    test_cut_files();
    return done_testing();
}
