/* The quick ways to write numbers, tell ASCII and read rows, against the plain ones. */
#include <inttypes.h>
#include <stdlib.h>

#include "protocol/alloc.h"
#include "source/mysql/row/image.h"
#include "source/mysql/row/value.h"
#include "t/unit/tap.h"

static uint64_t random_bits(void)
{
    static uint64_t state = 1;
    state = state * 6364136223846793005U + 1442695040888963407U;
    return state ^ state >> 29;
}

static bool writes(uint64_t value)
{
    char expected[NUMBER_MAX_DIGITS + 1];
    uint8_t got[NUMBER_MAX_DIGITS];
    snprintf(expected, sizeof expected, "%" PRIu64, value);
    return span_equal((struct span){ got, (size_t)(number_write(got, value) - got) },
                      span_of(expected));
}

static void test_numbers(void)
{
    bool same = writes(UINT64_MAX);
    for (uint64_t n = 0; n < 10000; n++)
        same &= writes(n) && writes(n * 10001);
    for (uint64_t power = 10, digits = 2; digits <= NUMBER_MAX_DIGITS; digits++, power *= 10)
        same &= writes(power - 1) && writes(power);
    for (unsigned i = 0; i < 200000; i++)
        same &= writes(random_bits() >> i % 64);
    ok(same, "numbers are written as printf writes them");
}

static void test_ascii(void)
{
    bool right = true;
    uint8_t bytes[80];
    for (size_t size = 0; size < sizeof bytes; size++) {
        for (size_t high = 0; high <= size; high++) {
            for (size_t i = 0; i < sizeof bytes; i++)
                bytes[i] = (uint8_t)((random_bits() & 0x7F) | (i == high ? 0x80 : 0));
            right &= utf8_is_ascii((struct span){ bytes, size }) == (high == size);
        }
    }
    ok(right, "a high byte is found at any place of any length, and none beyond it");
}

static void test_shortcut(struct mysql_column_codec f, const char *name)
{
    struct buf quick_room = { 0 }, plain_room = { 0 };
    size_t taken = 0, same = 0;
    f.shortcut = mysql_value_shortcut(&f);
    for (unsigned i = 0; i < 20000; i++) {
        uint64_t words[] = { random_bits() >> i % 64, random_bits() & 0x7F7F7F7F7F7F7F7F };
        words[0] &= i % 3 ? UINT64_MAX : 0x7F7F7F7F7F7F7F7F;
        uint8_t bytes[sizeof words];
        memcpy(bytes, words, sizeof bytes);
        struct span stored = { bytes, f.counted ? i % 17 : f.size }, text;
        struct entry_value plain;
        struct mysql_value_context job = { &(struct mysql_value_format){ .sql = i % 2 },
                                           &plain_room, &plain, &(struct error){ 0 } };
        if (!mysql_value_decode_quickly(&f, stored, &quick_room, &text))
            continue;
        taken++;
        same += mysql_value_decode(&f, stored, &job) && plain.state == VALUE_PRESENT &&
                span_equal(plain.text, text);
    }
    ok(same == taken && (taken > 0) == (f.shortcut != MYSQL_SHORTCUT_NONE),
       "%s: %zu shortcuts agree", name, taken);
    buf_free(&quick_room);
    buf_free(&plain_room);
}

static bool same_values(const struct binlog_image *a, const struct binlog_image *b, size_t count)
{
    bool same = true;
    for (size_t i = 0; i < count; i++) {
        const struct entry_value *x = &a->values[i], *y = &b->values[i];
        same &= x->state == y->state && x->updated == y->updated &&
                (x->state < VALUE_PRESENT || span_equal(x->text, y->text));
    }
    return same;
}

/* Reads the bytes as an update's two images, the first in the quick way or in the general one. */
static bool read_update(struct binlog_image *images, struct binlog_image_reader *r, bool quickly)
{
    struct error err;
    for (size_t i = 0; i < 2; i++)
        binlog_image_begin(&images[i], r->codec, span_of("\xFF\xFF"));
    if (!images[0].plain)
        abort();
    images[0].plain = quickly;
    return binlog_image_read(&images[0], r, NULL, &err) &&
           binlog_image_read(&images[1], r, &images[0], &err);
}

static void test_rows(void)
{
    const struct mysql_column_codec kinds[] = {
        { .size = 4 },
        { .size = 8, .is_unsigned = true },
        { .size = 1 },
        { .kind = MYSQL_CODEC_TEXT,
          .size = 1,
          .counted = true,
          .charset = mysql_charset_find("utf8mb4") },
        { .kind = MYSQL_CODEC_BYTES,
          .size = 1,
          .counted = true,
          .charset = mysql_charset_find("binary") },
    };
    const size_t count = 2 * COUNT_OF(kinds);
    struct mysql_row_codec *codec = xcalloc(1, sizeof *codec + count * sizeof *codec->columns);
    for (; codec->count < count; codec->count++) {
        struct mysql_column_codec *f = &codec->columns[codec->count];
        *f = kinds[codec->count % COUNT_OF(kinds)];
        f->delivered = true;
        f->shortcut = mysql_value_shortcut(f);
    }
    struct binlog_image quick[2] = { 0 }, plain[2] = { 0 };
    size_t whole = 0, cut = 0, different = 0;
    for (unsigned i = 0; i < 20000; i++) {
        uint8_t bytes[128];
        for (size_t k = 0; k < sizeof bytes; k++)
            bytes[k] = (uint8_t)(random_bits() >> 32) & (random_bits() % 8 ? 0x03 : 0xFF);
        struct binlog_image_reader a = {
            codec, &(struct mysql_value_format){ .sql = i % 2 }, { bytes, i % 129 }, true, false
        };
        struct binlog_image_reader b = a;
        bool read = read_update(quick, &a, true);
        ++*(read ? &whole : &cut);
        different += read != read_update(plain, &b, false) ||
                     (read && (a.rows.left != b.rows.left || !same_values(quick, plain, count) ||
                               !same_values(quick + 1, plain + 1, count)));
    }
    ok(different == 0 && whole > 0 && cut > 0, "both ways agree on %zu whole rows and %zu cut ones",
       whole, cut);
    for (size_t i = 0; i < 2; i++) {
        binlog_image_free(&quick[i]);
        binlog_image_free(&plain[i]);
    }
    free(codec);
}

int main(void)
{
    static const char *const charsets[] = { "utf8mb4", "latin1", "gbk",   "sjis",
                                            "swe7",    "utf16",  "binary" };
    test_numbers();
    test_ascii();
    test_rows();
    test_shortcut((struct mysql_column_codec){ .size = 4 }, "INT");
    test_shortcut((struct mysql_column_codec){ .size = 4, .is_unsigned = true }, "INT UNSIGNED");
    test_shortcut((struct mysql_column_codec){ .size = 8 }, "BIGINT");
    test_shortcut((struct mysql_column_codec){ .size = 8, .is_unsigned = true }, "BIGINT UNSIGNED");
    test_shortcut((struct mysql_column_codec){ .size = 4, .zerofill = true, .length = 9 },
                  "INT ZEROFILL");
    for (size_t i = 0; i < COUNT_OF(charsets); i++) {
        const struct mysql_charset *cs = mysql_charset_find(charsets[i]);
        test_shortcut(
            (struct mysql_column_codec){ .kind = MYSQL_CODEC_TEXT, .counted = true, .charset = cs },
            charsets[i]);
    }
    return done_testing();
}
