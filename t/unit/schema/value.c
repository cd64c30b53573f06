/* The plain spellings by which canalctl verify compares values. */
#include "schema/value.h"

#include "t/unit/tap.h"

typedef bool speller(struct buf *out, struct span text);

/* NULL is expected of a text that is no such value. */
static void check(speller *plain, const char *const (*cases)[2], size_t count)
{
    for (size_t i = 0; i < count; i++) {
        struct buf out = { 0 };
        bool good = plain(&out, span_of(cases[i][0]));
        is_text(good || out.size ? buf_text(&out) : NULL, cases[i][1], cases[i][0]);
        buf_free(&out);
    }
}

static const char *const numbers[][2] = {
    { "5.00", "5" },
    { "+005", "5" },
    { "-0.00", "0" },
    { "0e9", "0" },
    { ".50", "0.5" },
    { "100", "100" },
    { "100.", "100" },
    { "-1.25E1", "-12.5" },
    { "12e-4", "0.0012" },
    { "1.0e+20", "100000000000000000000" },
    { " 7 ", "7" },
    { "0.100000000000000000000000000001", "0.100000000000000000000000000001" },
    { "", NULL },
    { "-", NULL },
    { ".", NULL },
    { "1e", NULL },
    { "1e999", NULL },
    { "0x10", NULL },
    { "1 2", NULL },
    { "--1", NULL },
};

static const char *const doubles[][2] = {
    { "1.0E20", "1e20" }, { "3.00000000000000044409e-01", "0.30000000000000004" },
    { "-0", "0" },        { "NaN", NULL },
    { "1e999", NULL },    { "0x1p3", NULL },
    { "1,5", NULL },
};

static const char *const times[][2] = {
    { "6:30", "06:30:00" },
    { "-838:59:58.500", "-838:59:58.5" },
    { "-00:00:00.0", "00:00:00" },
    { "10:20:30+0545", "10:20:30 +05:45" },
    { "10:20:30-03", "10:20:30 -03:00" },
    { "10:61:00", NULL },
    { "10", NULL },
    { "10:20:30 x", NULL },
};

static const char *const documents[][2] = {
    { "{\"b\": 7.0, \"a\": [1e2, 0.50]}", "{\"a\":[100,0.5],\"b\":7}" },
    { "9007199254740993", "9007199254740993" },
    { "2.0", "2" },
    { "\"\\u00e9\"", "\"é\"" },
    { "[18446744073709551615]", "[18446744073709551615]" },
    { "{", NULL },
};

/* From UTC to Berlin's clocks. */
static const char *const moments[][2] = {
    { "2024-02-28 23:00:00.000", "2024-02-29" },
    { "2024-07-01T12:00:00.50Z", "2024-07-01 14:00:00.5" },
    { "2024-03-31 00:59:59", "2024-03-31 01:59:59" },
    { "2024-03-31 01:00:00", "2024-03-31 03:00:00" },
    { "2024-01-01 00:30:00 +08:00", "2023-12-31 17:30:00" },
    { "0000-00-00 00:00:00", "0000-00-00" },
    { "2024-02-30 10:00:00", "2024-02-30 10:00:00" },
    { "2024-01", NULL },
    { "2024-01-01 x", NULL },
};

static const char *const moments_back[][2] = {
    { "2024-03-31 01:59:59", "2024-03-31 00:59:59" },
    { "2024-03-31 03:00:00", "2024-03-31 01:00:00" },
    { "2024-10-27 01:59:59", "2024-10-26 23:59:59" },
    { "2024-10-27 03:00:00", "2024-10-27 02:00:00" },
};

static struct time_zone *berlin;

static bool to_berlin(struct buf *out, struct span text)
{
    return normalize_datetime(out, text, (struct normalize_timezones){ NULL, berlin });
}

static bool from_berlin(struct buf *out, struct span text)
{
    return normalize_datetime(out, text, (struct normalize_timezones){ berlin, NULL });
}

int main(void)
{
    struct error err;
    check(normalize_number, numbers, COUNT_OF(numbers));
    check(normalize_double, doubles, COUNT_OF(doubles));
    check(normalize_time, times, COUNT_OF(times));
    check(normalize_json, documents, COUNT_OF(documents));
    berlin = timezone_open("Europe/Berlin", &err);
    check(to_berlin, moments, COUNT_OF(moments));
    check(from_berlin, moments_back, COUNT_OF(moments_back));
    timezone_free(berlin);
    return done_testing();
}
