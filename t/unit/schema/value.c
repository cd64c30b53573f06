/* From a column's type and the text of a value to the exact value. */
#include "schema/value.h"

#include "t/unit/tap.h"

/* NULL is expected of a text that is no such value. */
static void check(struct type type, struct value_syntax syntax, const char *const (*cases)[2],
                  size_t count)
{
    for (size_t i = 0; i < count; i++) {
        struct buf out = { 0 };
        bool good = value_exact(&out, &type, span_of(cases[i][0]), &syntax);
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
static const char *const to_berlin[][2] = {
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

static const char *const from_berlin[][2] = {
    { "2024-03-31 01:59:59", "2024-03-31 00:59:59" },
    { "2024-03-31 03:00:00", "2024-03-31 01:00:00" },
    { "2024-10-27 01:59:59", "2024-10-26 23:59:59" },
    { "2024-10-27 03:00:00", "2024-10-27 02:00:00" },
};

static const char *const floats[][2] = { { "0.10000000149011612", "0.1" }, { "1e39", NULL } };
static const char *const bits[][2] = { { "0101", "5" }, { "2", NULL } };
static const char *const booleans[][2] = { { "TRUE", "1" }, { "false", "0" }, { "yes", NULL } };
static const char *const bytes[][2] = { { "aÿ", "a\xFF" }, { "a中", NULL } };

/* The labels are b, a and 1. */
static const char *const members[][2] = { { "a,b", "b,a" }, { "1", "1" }, { "3", NULL } };
static const char *const labels_first[][2] = { { "1", "1" }, { "2", "a" }, { "4", NULL } };
static const char *const numbers_first[][2] = { { "1", "b" }, { "a", "a" }, { "c", NULL } };

#define CHECK(type, syntax, cases) check(type, syntax, cases, COUNT_OF(cases))

static struct type of_kind(enum type_kind kind)
{
    return (struct type){ .kind = kind };
}

static void check_labels(void)
{
    struct type type = { .kind = TYPE_SET, .labels = labels_new() };
    labels_add(type.labels, span_of("b"));
    labels_add(type.labels, span_of("a"));
    labels_add(type.labels, span_of("1"));
    struct value_syntax syntax = { 0 };
    CHECK(type, syntax, members);
    type.kind = TYPE_ENUM;
    syntax.label_digits = DIGITS_ARE_LABEL_ELSE_NUMBER;
    CHECK(type, syntax, labels_first);
    syntax.label_digits = DIGITS_ARE_NUMBER_ELSE_LABEL;
    CHECK(type, syntax, numbers_first);
    type_clear(&type);
}

int main(void)
{
    const struct value_syntax plain = { 0 };
    CHECK(of_kind(TYPE_DECIMAL), plain, numbers);
    CHECK(of_kind(TYPE_DOUBLE), plain, doubles);
    CHECK(of_kind(TYPE_FLOAT), plain, floats);
    CHECK(of_kind(TYPE_BITS), (struct value_syntax){ .base_two = true }, bits);
    CHECK(of_kind(TYPE_BOOLEAN), plain, booleans);
    CHECK(of_kind(TYPE_BLOB), plain, bytes);
    CHECK(of_kind(TYPE_TIME), plain, times);
    CHECK(of_kind(TYPE_JSON), plain, documents);
    check_labels();

    struct error err;
    struct time_zone *berlin = timezone_open("Europe/Berlin", &err);
    CHECK(of_kind(TYPE_TIMESTAMP), (struct value_syntax){ .to_zone = berlin }, to_berlin);
    CHECK(of_kind(TYPE_DATETIME), (struct value_syntax){ .from_zone = berlin }, from_berlin);
    timezone_free(berlin);
    return done_testing();
}
