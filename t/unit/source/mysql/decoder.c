/* Events are made here by hand, for what no server writes on request: damage, and definitions that
 * disagree with the history. The emitter is a stand-in that records the values it is given. */
#include <stdlib.h>

#include "base/input.h"
#include "base/utf8.h"
#include "protocol/alloc.h"
#include "schema/column_filter.h"
#include "source/missing_rows.h"
#include "source/mysql/ddl/table.h"
#include "source/mysql/row/decoder.h"
#include "t/unit/protocol/hex.h"
#include "t/unit/tap.h"

enum {
    INSERT = 23,
    UPDATE = 24,
    INSERT_V2 = 30,
    PARTIAL_UPDATE = 39,
    COMPRESSED_INSERT = 166,
};

static struct instance_settings settings;
static struct source_stats progress;
static struct source_context context = { .settings = &settings, .stats = &progress };
static struct mysql_server_info server = { .version = 80402 };
static struct mysql_decoder *decoder;
static struct error err;
static struct buf delivered;
static size_t width;

bool emitter_row(struct emitter *s, const struct entry_layout *layout,
                 const struct entry_value *before, const struct entry_value *after)
{
    (void)s, (void)layout;
    for (size_t i = 0; i < width; i++) {
        const struct entry_value *value = after ? &after[i] : &before[i];
        if (value->state == VALUE_ABSENT)
            continue;
        buf_add_text(&delivered, delivered.size > 0 ? "|" : "");
        buf_add_span(&delivered, value->state == VALUE_NULL ? span_of("NULL") : value->text);
    }
    return false;
}

bool emitter_rows(struct emitter *s, struct entry *e)
{
    (void)s, (void)e;
    return true;
}

struct buf *emitter_notes(struct emitter *s)
{
    (void)s;
    return NULL;
}

void missing_rows_note_undecoded(const struct source_context *c, struct map *warned,
                                 struct table_name name, bool unnamed, enum entry_event event,
                                 const struct error *why)
{
    (void)c, (void)warned, (void)name, (void)unnamed, (void)event, (void)why;
}

static void restart(struct filter_settings filter, bool sql_values)
{
    mysql_decoder_free(decoder);
    if (context.filter)
        filter_free((struct filter *)context.filter);
    settings = (struct instance_settings){ .name = (char *)"example",
                                           .timezone = (char *)"+00:00",
                                           .sql_values = sql_values,
                                           .filter = filter,
                                           .max_json_depth = 3,
                                           .max_event_bytes = 1 << 20,
                                           .max_inflated_bytes = 1000 };
    settings.filter.max_length = settings.filter.max_steps = 10000;
    context.filter = xcheck(filter_new(&settings.filter, NULL, &err));
    column_filter_configure(context.history, &settings.filter);
    decoder = xcheck(mysql_decoder_new(&context, &server, &err));
}

/* The table d.t gets `count` nullable columns of one type, called a, b and so on. */
static void define(const char *type, const char *charset, size_t count)
{
    struct mysql_table *t = mysql_table_new();
    for (size_t i = 0; i < count; i++) {
        struct column *column =
            mysql_table_add_column(t, (char[]){ (char)('a' + i), '\0' }, type, charset);
        column->nullable = true;
    }
    mysql_table_store(context.history, &server, (struct table_name){ "d", "t" }, t);
    mysql_table_free(t);
    width = count;
}

/* A copy of exactly the right size, so that a sanitizer sees any read beyond it. */
static struct span tight(const struct buf *b)
{
    return (struct span){ memcpy(xmalloc(b->size), buf_span(b).data, b->size), b->size };
}

/* Returns the values, or the error's code. */
static const char *decode(const struct buf *map, unsigned type, const struct buf *rows)
{
    static const struct entry_origin origin = { .file = { (const uint8_t *)"bin.1", 5 } };
    struct span bodies[] = { tight(map), tight(rows) };
    delivered.size = 0;
    bool decoded =
        mysql_decoder_table_map(decoder, bodies[0], &err) &&
        mysql_decoder_rows(decoder, &(struct binlog_event){ { .type = (uint8_t)type }, bodies[1] },
                           &origin, &err);
    free((void *)bodies[0].data);
    free((void *)bodies[1].data);
    return decoded ? buf_text(&delivered) : err.code;
}

static struct buf map, rows;

/* Both are hexadecimal, and start at the column count. */
static const char *feed(const char *description, unsigned type, const char *images)
{
    map.size = rows.size = 0;
    buf_add_span(&map, hex_bytes("070000000000 0100 016400 017400"));
    buf_add_span(&map, hex_bytes(description));
    buf_add_span(&rows, hex_bytes("070000000000 0100"));
    buf_add_span(&rows, hex_bytes(images));
    return decode(&map, type, &rows);
}

/* Cuts the last events at each length and changes each byte. Returns the number of results that
 * were neither an error with a code nor valid text. */
static int damage(unsigned type)
{
    static const uint8_t masks[] = { 0x01, 0x02, 0x04, 0x10, 0x40, 0x80, 0xFC, 0xFF };
    int faults = 0;
    for (struct buf *b = &map; b; b = b == &map ? &rows : NULL) {
        size_t size = b->size;
        for (size_t at = 0; at < size; at++) {
            for (size_t i = 0; i <= COUNT_OF(masks); i++) {
                uint8_t kept = b->data[at];
                b->data[at] ^= i < COUNT_OF(masks) ? masks[i] : 0;
                b->size = i < COUNT_OF(masks) ? size : at;
                faults += !decode(&map, type, &rows) || !utf8_valid(buf_span(&delivered));
                b->data[at] = kept;
            }
        }
        b->size = size;
    }
    return faults;
}

static const struct sample {
    const char *type, *charset;
    const char *logged; /* the type, then the size of its metadata and that */
    const char *stored, *text;
} samples[] = {
    { "mediumint", NULL, "09 00", "000080", "-8388608" },
    { "bigint unsigned", NULL, "08 00", "ffffffffffffffff", "18446744073709551615" },
    { "int(5) unsigned zerofill", NULL, "03 00", "2a000000", "00042" },
    { "decimal(14,4)", NULL, "f6 02 0e04", "7ef204c72dfb2d", "-1234567890.1234" },
    { "decimal(2,0)", NULL, "f6 02 0200", "e4", "value-malformed" },
    { "double(7,3)", NULL, "05 01 08", "000000000000f83f", "1.500" },
    { "float", NULL, "04 01 04", "0000c07f", "value-malformed" },
    { "bit(9)", NULL, "10 02 0101", "0101", "257" },
    { "year", NULL, "0d 00", "00", "0000" },
    { "date", NULL, "0a 00", "61d00f", "2024-03-01" },
    { "date", NULL, "0a 00", "e1d10f", "value-malformed" },
    { "time(2)", NULL, "13 01 02", "7fffffde", "-00:00:00.34" },
    { "time", NULL, "0b 00", "d2b5f0", "-100:20:30" },
    { "datetime", NULL, "0c 00", "587bf48f68120000", "2024-03-01 06:30:00" },
    { "datetime(6)", NULL, "12 01 06", "8000000000000000", "0000-00-00 00:00:00.000000" },
    { "timestamp(3)", NULL, "11 01 03", "ffffffff09c4", "2106-02-07 06:28:15.250" },
    { "timestamp(3) /* mariadb-5.3 */", NULL, "07 00", "0000000100fa", "1970-01-01 00:00:01.250" },
    { "char(255)", "utf8mb4", "fe 02 cefc", "0400 e99baaff", "雪\uFFFD" },
    { "varchar(9)", "gb18030", "0f 02 2400", "07 d1a9 9439b038 81", "雪🌊?" },
    { "tinytext", "utf16", "fc 01 01", "07 d83cdf0a d83c 00", "🌊??" },
    { "tinytext", "ujis", "fc 01 01", "06 8fb0a1 8eb1 8f", "丂ｱ?" },
    { "binary(2)", NULL, "fe 02 fe02", "03 010203", "value-malformed" },
    { "inet6", NULL, "fe 02 fe10", "02 2001", "2001::" },
    { "enum('a','b''\\\\')", "latin1", "fe 02 f701", "02", "b'\\" },
    { "enum('a','b')", "latin1", "fe 02 f701", "03", "table-mismatch" },
    { "set('a','b')", "latin1", "fe 02 f801", "04", "table-mismatch" },
    { "blob /*M!100301 COMPRESSED*/", NULL, "8c 01 02", "0700 8906 4b4c040200", "value-malformed" },
    { "blob /*M!100301 COMPRESSED*/", NULL, "8c 01 02", "0900 8902 010200fdff6162", "ab" },
    { "blob /*M!100301 COMPRESSED*/", NULL, "8c 01 02", "0800 8a03e9 4b4c040200",
      "limit-exceeded" },
    { "json", NULL, "f5 01 04", "00000000", "null" },
    { "json", NULL, "f5 01 04",
      "19000000 00 0100 1800 0b000100 020c00 6b 0200 0c00 05ffff 0c0a00 0100",
      "{\"k\": [-1, \"\\u0000\"]}" },
    { "json", NULL, "f5 01 04", "07000000 0ff604 0302 8700", "7.00" },
    { "json", NULL, "f5 01 04", "0b000000 0f0b08 0000000040060000", "\"100:00:00.000000\"" },
    { "json", NULL, "f5 01 04", "08000000 02 0100 0700 020000", "limit-exceeded" },
    { "json", NULL, "f5 01 04",
      "1a000000 02 0300 1900 0c0d00 0c0d00 0c0d00 0b 6f7665726c617070696e67", "value-malformed" },
    { "quaternion", NULL, "03 00", "00000000", "type-unsupported" },
    { "int", NULL, "63 00", "00000000", "type-unsupported" },
    { "tinytext", "klingon", "fc 01 01", "00", "type-unsupported" },
};

static void test_samples(void)
{
    restart((struct filter_settings){ 0 }, true);
    int faults = 0;
    for (const struct sample *s = samples; s < samples + COUNT_OF(samples); s++) {
        char *description = xasprintf("01 %s 01", s->logged);
        char *images = xasprintf("01 01 00 %s", s->stored);
        define(s->type, s->charset, 1);
        is_text(feed(description, INSERT, images), s->text, s->type);
        faults += damage(INSERT);
        free(description);
        free(images);
    }
    is_number(faults, 0, "whatever the damage, the outcome is valid text or an error");
}

static void test_mismatches(void)
{
    static const struct {
        const char *type, *charset, *description, *cause;
    } cases[] = {
        { "int", NULL, "02 0303 00 03", "known with 1 columns, but the binlog has 2" },
        { "int", NULL, "01 08 00 01", "another type" },
        { "int", NULL, "01 03 00 00", "NOT NULL" },
        { "int", NULL, "01 03 00 01 0101 80", "has it unsigned" },
        { "int unsigned", NULL, "01 03 00 01 0101 00", "has it signed" },
        { "int", NULL, "01 03 00 01 0402 017a", "calls it `z`" },
        { "varchar(9)", "utf8mb4", "01 0f 02 1b00 01", "length 27" },
        { "text", "utf8mb4", "01 fc 01 03 01", "length 3" },
        { "text", "utf8mb4", "01 fc 01 02 01 0201 1c", "character set gbk" },
        { "text", "utf8mb4", "01 fc 01 02 01 0203 2d 00 1c", "character set gbk" },
        { "blob", NULL, "01 fc 01 02 01 0301 2d", "character set utf8mb4" },
        { "decimal(9,2)", NULL, "01 f6 02 0903 01", "decimals 3" },
        { "time(2)", NULL, "01 13 01 01 01", "decimals 1" },
        { "bit(3)", NULL, "01 10 02 0400 01", "length 4" },
        { "vector(3)", NULL, "01 f2 01 04 01 0d01 04", "another type" },
        { "enum('x')", "gbk", "01 fe 02 f701 01 0605 02 0178 0179", "2 labels" },
        { "set('x')", "gbk", "01 fe 02 f801 01 0503 01 0179", "'y' as its label 1" },
    };
    int faults = 0;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        define(cases[i].type, cases[i].charset, 1);
        ok(strcmp(feed(cases[i].description, INSERT, "01 01 01"), "table-mismatch") == 0 &&
               strstr(err.cause, "table d.t: ") && strstr(err.cause, cases[i].cause) &&
               strstr(err.remedy, "canalctl schema example d.t --reread"),
           "%s is told from the log's: %s", cases[i].type, cases[i].cause);
        faults += damage(INSERT);
    }
    is_number(faults, 0, "damaged optional metadata does no harm");
}

static const char *feed_pair(void)
{
    return feed("02 0101 00 03", INSERT, "02 03 00 ff02");
}

static void test_history(void)
{
    struct table_name name = { "d", "t" };
    restart((struct filter_settings){ 0 }, false);
    define("tinyint", NULL, 2);
    is_text(feed_pair(), "-1|2", "a table is decoded by its history");
    define("tinyint unsigned", NULL, 2);
    is_text(feed_pair(), "255|2", "and anew after a change that leaves its TABLE_MAP the same");
    mysql_table_store_unknown(context.history, &server, name, TABLE_UNKNOWN, "of a test");
    ok(mysql_decoder_table_map(decoder, buf_span(&map), &err), "an unknown table may be mapped");
    ok(strcmp(feed_pair(), "table-unknown") == 0 && strstr(err.cause, "of a test"),
       "but its rows stop the instance, with the reason");
    mysql_table_store_unknown(context.history, &server, name, TABLE_SKIPPED, "of a test");
    feed_pair();
    ok(!*feed_pair() && progress.skips == 2, "each skipped event is counted");
    mysql_table_drop(context.history, &server, name);
    is_text(feed_pair(), "table-unknown", "a missing table is unknown");

    restart((struct filter_settings){ .black_regex = (char *)"d\\.t" }, false);
    is_text(feed_pair(), "", "unless the table is filtered out");
    restart((struct filter_settings){ .dml_insert = true }, false);
    ok(!*feed_pair() && progress.skips == 2, "or the change is");
    restart((struct filter_settings){ .table_error = true }, false);
    ok(!*feed_pair() && progress.skips == 3, "filter.table.error allows a skip");

    restart((struct filter_settings){ .black_field = (char *)"d.t:a" }, false);
    define("float", NULL, 2);
    is_text(feed("02 0404 02 0404 03", INSERT, "02 03 00 0000c07f 0000c03f"), "1.5",
            "a filtered column is not decoded");
}

static void test_framing(void)
{
    restart((struct filter_settings){ 0 }, false);
    define("tinyint", NULL, 1);
    const char *tiny = "01 01 00 01";
    is_text(feed(tiny, INSERT_V2, "0500 010300 01 01 0005 01"), "5|NULL", "extra data is passed");
    is_number(damage(INSERT_V2), 0, "and may be damaged");
    is_text(feed(tiny, INSERT, "01 01 0005 00"), "event-malformed", "a cut row is an error");
    is_text(feed(tiny, UPDATE, "01 00 00 05"), "event-malformed", "so is data without columns");
    is_text(feed(tiny, INSERT, "02 03 000505"), "event-malformed", "and a wrong width");
    ok(feed(tiny, INSERT, "01 01 0005") &&
           !mysql_decoder_rows(
               decoder, &(struct binlog_event){ { .type = INSERT }, buf_span(&rows) }, NULL, &err),
       "an id is forgotten when its statement ends");
    is_text(feed(tiny, COMPRESSED_INSERT, "01 01 8102 7801 010200fdff0005 00070006"), "5",
            "a compressed event is inflated");
    is_number(damage(COMPRESSED_INSERT), 0, "and may be damaged");

    width = 2;
    is_text(feed("02 0108 00 01 0415 0161 12 5f647264735f696d706c696369745f69645f", INSERT,
                 "02 03 00 05 0900000000000000"),
            "5|9", "a cloud server's row id is taken by its logged name");
    is_text(feed("02 0108 00 01", INSERT, "02 03 01 0900000000000000"), "table-mismatch",
            "and is not guessed");
}

static void test_partial_json(void)
{
    static const struct {
        const char *changes, *text;
    } cases[] = {
        { "0c000000 00 06242e6b5b305d 03 050700", "{\"k\": [7, true]}" },
        { "0b000000 02 09242e6b5b6c6173745d", "{\"k\": [-1]}" },
        { "0b000000 01 06242e225c7422 02 0400", "{\"\\t\": null, \"k\": [-1, true]}" },
        { "05000000 02 03242e7a", "value-malformed" },
    };
    define("json", NULL, 1);
    int faults = 0;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        char *images = xasprintf("0200 01 01 01 00 17000000 00 0100 1600 0b000100 020c00 6b "
                                 "0200 0a00 05ffff 040100  01 01 00 %s",
                                 cases[i].changes);
        is_text(feed("01 f5 01 04 01", PARTIAL_UPDATE, images), cases[i].text, "a partial update");
        faults += damage(PARTIAL_UPDATE);
        free(images);
    }
    is_number(faults, 0, "damaged partial updates do no harm");
}

/* Each map differs in an optional field of no meaning, and together they outgrow the cache. */
static void test_many_tables(void)
{
    enum {
        PADDING = 20000
    };
    define("tinyint", NULL, 2);
    feed_pair();
    buf_add_span(&map, hex_bytes("63 fc"));
    buf_add_le(&map, 2, PADDING);
    memset(buf_reserve(&map, PADDING), 0, PADDING);
    map.size += PADDING;
    int right = 0;
    for (uint32_t i = 0; i < 3000; i++) {
        memcpy(map.data + map.size - sizeof i, &(uint32_t){ i % 1000 }, sizeof i);
        right += strcmp(decode(&map, INSERT, &rows), "-1|2") == 0;
    }
    is_number(right, 3000, "tables that were evicted are planned again");
}

int main(void)
{
    context.history = history_new();
    mysql_server_add_collation(&server, 28, "gbk");
    mysql_server_add_collation(&server, 45, "utf8mb4");
    test_samples();
    test_mismatches();
    test_history();
    test_framing();
    test_partial_json();
    test_many_tables();
    return done_testing();
}
