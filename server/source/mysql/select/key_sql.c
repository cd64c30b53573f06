#include "source/mysql/select/key_sql.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>

#include "base/datetime.h"
#include "base/input.h"
#include "base/number.h"
#include "base/utf8.h"
#include "protocol/alloc.h"
#include "source/mysql/select/select_value.h"

static bool consists_of(struct span text, const char *allowed)
{
    for (size_t i = 0; i < text.size; i++) {
        if (text.data[i] == 0 || !strchr(allowed, text.data[i]))
            return false;
    }
    return text.size > 0;
}

static bool is_decimal(struct span text)
{
    size_t sign = text.size > 0 && text.data[0] == '-';
    struct span digits = { text.data + sign, text.size - sign };
    return consists_of(digits, "0123456789.") && isdigit(digits.data[0]) &&
           memchr(digits.data, '.', digits.size) == memrchr(digits.data, '.', digits.size);
}

static bool is_time_or_address(struct span text)
{
    return consists_of(text, "0123456789abcdef-:. ");
}

static bool read_real(const struct mysql_column_codec *f, struct span text, double *value)
{
    char *copy = xstrndup((const char *)text.data, text.size), *end;
    *value = f->size == sizeof(float) ? strtof(copy, &end) : strtod(copy, &end);
    bool whole = text.size > 0 && end == copy + text.size;
    free(copy);
    return whole && isfinite(*value);
}

/* A literal with an introducer takes the collation of the column that it is compared with. */
static void add_cell(struct buf *sql, const struct mysql_select_column *c, struct span cell)
{
    const struct mysql_column_codec *f = &c->field;
    double real;
    if (f->kind == MYSQL_CODEC_TEXT || f->kind == MYSQL_CODEC_BYTES ||
        f->kind == MYSQL_CODEC_PADDED_BYTES) {
        buf_printf(sql, "_%s ", f->kind == MYSQL_CODEC_TEXT ? c->column->type.charset : "binary");
        mysql_add_bytes(sql, cell);
    } else if (f->kind == MYSQL_CODEC_TEMPORAL || f->kind == MYSQL_CODEC_UUID ||
               f->kind == MYSQL_CODEC_INET) {
        buf_printf(sql, is_time_or_address(cell) ? "'%.*s'" : "NULL", (int)cell.size, cell.data);
    } else if (f->kind == MYSQL_CODEC_REAL && read_real(f, cell, &real)) {
        buf_printf(sql, "%.17e", real);
    } else {
        buf_add_span(sql, is_decimal(cell) ? cell : span_of("NULL"));
    }
}

/* The server makes a range of an ENUM only for equality. */
static void add_beyond(struct buf *sql, const struct mysql_select_column *c, struct span cell,
                       bool greater)
{
    uint64_t n;
    buf_add_span(sql, buf_span(&c->operand));
    if (c->field.kind != MYSQL_CODEC_ENUM || !number_parse(cell, &n) ||
        n > c->field.labels->count) {
        buf_add_text(sql, greater ? " > " : " < ");
        add_cell(sql, c, cell);
        return;
    }
    size_t first = greater ? n + 1 : 0, end = greater ? c->field.labels->count + 1 : n;
    buf_add_text(sql, first < end ? " IN " : " IS NULL");
    for (size_t i = first; i < end; i++)
        buf_printf(sql, "%s%zu%s", i == first ? "(" : ",", i, i + 1 == end ? ")" : "");
}

/* Row constructors would be shorter, but no server makes a range of them. */
static void add_bound(struct buf *sql, const struct mysql_select_plan *o, struct span cells,
                      bool after)
{
    struct input parts = input_over(cells);
    struct buf equal = { 0 };
    struct span cell;
    buf_add_byte(sql, '(');
    for (size_t i = 0; i < o->key_count && input_counted(&parts, 4, &cell); i++) {
        const struct mysql_select_column *c = o->key[i].column;
        buf_add_text(sql, i > 0 ? " OR " : "");
        buf_add_span(sql, buf_span(&equal));
        add_beyond(sql, c, cell, after != o->key[i].descending);
        buf_printf(&equal, "%.*s = ", (int)c->operand.size, c->operand.data);
        add_cell(&equal, c, cell);
        buf_add_text(&equal, " AND ");
    }
    if (!after)
        buf_printf(sql, " OR %sTRUE", buf_text(&equal));
    buf_add_byte(sql, ')');
    buf_free(&equal);
}

void mysql_key_sql_add_after(struct buf *sql, const struct mysql_select_plan *o, struct span cells)
{
    add_bound(sql, o, cells, true);
}

void mysql_key_sql_add_up_to(struct buf *sql, const struct mysql_select_plan *o, struct span cells)
{
    add_bound(sql, o, cells, false);
}

static uint64_t label_number(const struct labels *labels, struct span label)
{
    for (size_t i = 0; i < labels->count; i++) {
        if (span_equal(labels_get(labels, i), label))
            return i + 1;
    }
    return 0;
}

/* Appends the cell of an ENUM or a SET. */
static bool add_labels(struct buf *cell, const struct mysql_column_codec *f, struct span text)
{
    uint64_t n = f->kind == MYSQL_CODEC_ENUM ? label_number(f->labels, text) : 0;
    bool known = f->kind == MYSQL_CODEC_SET || n > 0 || text.size == 0;
    for (size_t at = 0; known && f->kind == MYSQL_CODEC_SET && at < text.size;) {
        const uint8_t *comma = memchr(text.data + at, ',', text.size - at);
        size_t size = comma ? (size_t)(comma - text.data) - at : text.size - at;
        uint64_t member = label_number(f->labels, (struct span){ text.data + at, size });
        known = member > 0 && member <= 64;
        n |= known ? (uint64_t)1 << (member - 1) : 0;
        at += size + 1;
    }
    if (known)
        buf_add_number(cell, n);
    return known;
}

/* If disguised, the column holds the text's bytes in the field's character set, not in its own. */
static void add_text(struct buf *sql, const struct mysql_select_column *c, struct span text,
                     bool disguised)
{
    buf_add_text(sql, disguised ? "CONVERT(CAST(CONVERT(_utf8mb4 " : "CONVERT(_utf8mb4 ");
    mysql_add_bytes(sql, text);
    if (disguised)
        buf_printf(sql, " USING %s) AS BINARY)", mysql_charset_name(c->field.charset));
    buf_printf(sql, " USING %s)", c->column->type.charset);
    if (c->collation) {
        buf_add_text(sql, " COLLATE ");
        mysql_add_name(sql, c->collation);
    }
}

/* Near a change of the clocks, a local time may stand for either of two moments. */
static void add_moments(struct buf *sql, const struct mysql_select_column *c, struct span text,
                        int64_t local, struct time_zone *zone)
{
    struct buf cell = { 0 };
    for (int64_t side = -1; side <= 1; side += 2) {
        int64_t near = local + side * SECONDS_PER_DAY;
        cell.size = 0;
        mysql_select_value_add_time(&cell, text,
                                    local - timezone_offset(zone, near > 0 ? (uint32_t)near : 0));
        add_cell(sql, c, buf_span(&cell));
        buf_add_text(sql, side < 0 ? "," : "");
    }
    buf_free(&cell);
}

/* Appends the literals that a delivered text may have come from, between commas. */
static void add_delivered(struct buf *sql, const struct mysql_select_column *c,
                          const struct mysql_value_format *format, struct span text)
{
    const struct mysql_column_codec *f = &c->field;
    struct buf cell = { 0 };
    int64_t local;
    if (f->kind == MYSQL_CODEC_TEXT) {
        add_text(sql, c, text, f->charset != mysql_charset_find(c->column->type.charset));
        if (mysql_charset_may_be_latin1(f->charset, text)) {
            buf_add_byte(sql, ',');
            add_text(sql, c, text, false);
        }
    } else if (f->kind == MYSQL_CODEC_TEMPORAL && f->temporal.kind == MYSQL_TEMPORAL_TIMESTAMP &&
               mysql_select_value_read_time(text, &local)) {
        add_moments(sql, c, text, local, format->zone);
    } else if (f->kind == MYSQL_CODEC_BYTES || f->kind == MYSQL_CODEC_PADDED_BYTES) {
        uint32_t byte;
        for (size_t size; text.size > 0 && (size = utf8_decode(text, &byte)) > 0;) {
            buf_add_byte(&cell, (uint8_t)byte);
            text = (struct span){ text.data + size, text.size - size };
        }
        add_cell(sql, c, buf_span(&cell));
    } else if (f->labels && format->sql) {
        add_cell(sql, c, add_labels(&cell, f, text) ? buf_span(&cell) : span_of(""));
    } else {
        add_cell(sql, c, text);
    }
    buf_free(&cell);
}

void mysql_key_sql_add_keys(struct buf *sql, const struct mysql_select_plan *o,
                            const struct mysql_value_format *format, struct span keys)
{
    struct input parts = input_over(keys);
    struct span text;
    for (size_t n = 0; input_counted(&parts, 4, &text); n++) {
        const struct mysql_select_column *c = o->key[n % o->key_count].column;
        buf_printf(sql, "%s%.*s IN (",
                   n == 0             ? "("
                   : n % o->key_count ? " AND "
                                      : " OR ",
                   (int)c->operand.size, c->operand.data);
        add_delivered(sql, c, format, text);
        buf_add_byte(sql, ')');
    }
    buf_add_byte(sql, ')');
}

static bool add_unhexed(struct buf *cell, struct span hex)
{
    if (hex.size % 2 || (hex.size > 0 && !consists_of(hex, "0123456789abcdefABCDEF")))
        return false;
    for (const char *at = (const char *)hex.data; hex.size > 0; hex.size -= 2, at += 2)
        buf_add_byte(cell, (uint8_t)strtoul((char[]){ at[0], at[1], '\0' }, NULL, 16));
    return true;
}

static bool add_given(struct buf *cell, const struct mysql_column_codec *f, struct span given)
{
    if (f->kind == MYSQL_CODEC_BYTES || f->kind == MYSQL_CODEC_PADDED_BYTES)
        return add_unhexed(cell, given);
    if (f->labels)
        return add_labels(cell, f, given);
    buf_add_span(cell, given);
    if (f->kind == MYSQL_CODEC_REAL)
        return read_real(f, given, &(double){ 0 });
    if (f->kind == MYSQL_CODEC_TEMPORAL || f->kind == MYSQL_CODEC_UUID ||
        f->kind == MYSQL_CODEC_INET)
        return is_time_or_address(given);
    return is_decimal(given);
}

bool mysql_key_parse(struct mysql_select_column *c, const struct mysql_value_format *format,
                     struct span given, struct buf *text, struct error *err)
{
    struct buf cell = { 0 };
    struct entry_value value = { .text = given };
    bool good = c->field.kind == MYSQL_CODEC_TEXT;
    if (!good && add_given(&cell, &c->field, given)) {
        const char *terminated = buf_text(&cell);
        good = mysql_select_value_decode(c, (struct span){ (const uint8_t *)terminated, cell.size },
                                         format, &value, err);
    }
    if (good)
        buf_add_span(text, value.text);
    buf_free(&cell);
    return good || error_set(err, "\"%.*s\" is not a value of the key column `%s`",
                             given.size < 80 ? (int)given.size : 80, given.data, c->column->name);
}
