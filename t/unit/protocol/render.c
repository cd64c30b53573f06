#include "protocol/render.h"

#include <time.h>

#include "base/utf8.h"

#include "entry_sample.h"
#include "t/unit/tap.h"

static struct buf out;

static const char *render(const struct sample *s, unsigned options)
{
    buf_clear(&out);
    bool read = render_entry(&out, sample_entry(s), options);
    sample_release();
    return read ? buf_text(&out) : NULL;
}

static struct entry entry_of(enum entry_type type, enum entry_event event)
{
    return (struct entry){ .type = type,
                           .event = event,
                           .origin = { span_of("bin.000007"), 4711, .time_ms = 1700000000000 } };
}

#define ORIGIN "  2023-11-14 22:13:20  bin.000007:4711"

static void test_rows(void)
{
    struct entry_value before[] = { { span_of("1"), VALUE_PRESENT, false },
                                    { .state = VALUE_NULL } };
    struct entry_value after[] = { before[0], { span_of("NULL"), VALUE_PRESENT, true } };
    struct sample s = {
        .entry = entry_of(ENTRY_ROWDATA, EVENT_UPDATE),
        .column_count = 2,
        .columns = { { .name = "id", .type = "int" },
                     { .name = "a b", .type = "text", .index = 1 } },
        .rows = { { before, after } },
    };
    s.entry.schema = span_of("shop");
    s.entry.table = span_of("t");
    s.entry.row_count = 1;
    is_text(render(&s, 0),
            "UPDATE shop.t" ORIGIN "\n- id=1 \"a b\"=NULL\n+ id=1 \"a b\"=\"NULL\"\n",
            "an update shows both images, and NULL is not a text");
    is_text(render(&s, RENDER_COLOUR),
            "\033[1mUPDATE shop.t\033[0m\033[2m" ORIGIN "\033[0m\n"
            "\033[31m- id=1 \033[1m\"a b\"=NULL\033[22m\033[0m\n"
            "\033[32m+ id=1 \033[1m\"a b\"=\"NULL\"\033[22m\033[0m\n",
            "colour sets off what changed");

    s.entry.event = EVENT_INSERT;
    s.rows[0].before = NULL;
    after[0].text = span_of("雪");
    after[1].text = span_of("\"\\\n\033[2J");
    is_text(render(&s, 0), "INSERT shop.t" ORIGIN "\n+ id=雪 \"a b\"=\"\\\"\\\\\\n\\x1b[2J\"\n",
            "an insert shows one image, escaped");
}

static void test_others(void)
{
    struct sample s = { .entry = entry_of(ENTRY_ROWDATA, EVENT_QUERY) };
    s.entry.sql = span_of("DO 1 /*\n+ id=2\r*/");
    is_text(render(&s, 0), "QUERY" ORIGIN "\n    DO 1 /*\n    + id=2\\r*/\n",
            "no line of a statement can pass for a row");
    s.entry = entry_of(ENTRY_END, EVENT_NONE);
    is_text(render(&s, 0), "", "a commit is left out");
    is_text(render(&s, RENDER_TRANSACTIONS), "COMMIT" ORIGIN "\n", "unless it is asked for");
}

static bool is_unsafe(uint32_t c)
{
    return c < ' ' || (c >= 0x7f && c <= 0x9f) || c == 0x61c || c == 0x200e || c == 0x200f ||
           (c >= 0x2028 && c <= 0x202e) || (c >= 0x2066 && c <= 0x2069) ||
           (c >= 0xd800 && c <= 0xdfff) || c > 0x10ffff;
}

static void test_every_character(void)
{
    int wrong = 0;
    struct buf text = { 0 };
    for (uint32_t c = 0; c <= 0x110000; c++) {
        text.size = out.size = 0;
        utf8_add(&text, c);
        render_escaped(&out, buf_span(&text));
        wrong += span_equal(buf_span(&out), buf_span(&text)) == is_unsafe(c);
    }
    buf_free(&text);
    is_number(wrong, 0, "just the characters that steer a terminal are escaped");
}

static bool is_safe_text(struct span text)
{
    for (size_t at = 0, size; at < text.size; at += size) {
        uint32_t c;
        size = utf8_decode((struct span){ text.data + at, text.size - at }, &c);
        if (size == 0 || (c != '\n' && is_unsafe(c)))
            return false;
    }
    return true;
}

static void test_damaged_entries(void)
{
    int wrong = 0, read = 0;
    for (int i = 0; i < 1500; i++) {
        struct sample s = sample_new();
        struct span entry = sample_entry(&s);
        for (size_t at = sample_below(400); at < entry.size; at += 1 + sample_below(4000))
            ((uint8_t *)entry.data)[at] = (uint8_t)sample_bits();
        buf_clear(&out);
        bool whole = render_entry(&out, entry, RENDER_TRANSACTIONS);
        read += whole;
        wrong += whole ? !is_safe_text(buf_span(&out)) : out.size > 0;
        sample_release();
    }
    ok(read > 0 && wrong == 0, "a damaged entry gives safe text or none");
}

int main(void)
{
    setenv("TZ", "UTC", true);
    tzset();
    test_rows();
    test_others();
    test_every_character();
    test_damaged_entries();
    buf_free(&out);
    return done_testing();
}
