#include "source/mysql/select/key_sql.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>

#include "base/datetime.h"
#include "base/input.h"
#include "base/number.h"
#include "base/text.h"
#include "protocol/alloc.h"
#include "schema/value.h"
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

/* Returns whether all of text is a finite number. */
static bool parse_real(const struct mysql_column_codec *codec, struct span text, double *value)
{
    char *copy = text_copy(text), *end;
    *value = codec->size == sizeof(float) ? strtof(copy, &end) : strtod(copy, &end);
    bool complete = text.size > 0 && end == copy + text.size;
    free(copy);
    return complete && isfinite(*value);
}

/* Appends cell as a literal. A string with a character set introducer takes the collation of the
 * column that it is compared with. */
static void add_literal(struct buf *sql, const struct mysql_select_column *c, struct span cell)
{
    const struct mysql_column_codec *codec = &c->codec;
    double real;
    if (codec->kind == MYSQL_CODEC_TEXT || codec->kind == MYSQL_CODEC_BYTES ||
        codec->kind == MYSQL_CODEC_PADDED_BYTES) {
        buf_printf(sql, "_%s ",
                   codec->kind == MYSQL_CODEC_TEXT ? c->column->type.charset : "binary");
        mysql_add_bytes(sql, cell);
    } else if (codec->kind == MYSQL_CODEC_TEMPORAL || codec->kind == MYSQL_CODEC_UUID ||
               codec->kind == MYSQL_CODEC_INET) {
        buf_printf(sql, is_time_or_address(cell) ? "'%.*s'" : "NULL", (int)cell.size, cell.data);
    } else if (codec->kind == MYSQL_CODEC_REAL && parse_real(codec, cell, &real)) {
        buf_printf(sql, "%.17e", real);
    } else {
        buf_add_span(sql, is_decimal(cell) ? cell : span_of("NULL"));
    }
}

static void add_bound_value(void *key_sql, size_t part, struct span cell)
{
    const struct mysql_key_sql *k = key_sql;
    add_literal(k->keyset.sql, k->plan->key_parts[part], cell);
}

/* See keyset.add_test. The server uses an index on an ENUM only for equality, so a range is written
 * as the list of the label numbers in it. */
static bool add_enum_test(void *key_sql, size_t part, enum keyset_test test, struct span cell)
{
    const struct mysql_key_sql *k = key_sql;
    const struct mysql_column_codec *codec = &k->plan->key_parts[part]->codec;
    struct buf *sql = k->keyset.sql;
    uint64_t n;
    if (codec->kind != MYSQL_CODEC_ENUM || test == KEYSET_EQUAL || !number_parse(cell, &n) ||
        n > codec->labels->count)
        return false;
    size_t first = 0, end = codec->labels->count + 1;
    if (test == KEYSET_GREATER || test == KEYSET_AT_LEAST)
        first = n + (test == KEYSET_GREATER);
    else
        end = n + (test == KEYSET_AT_MOST);
    buf_add_text(sql, first < end ? " IN " : " IS NULL");
    for (size_t i = first; i < end; i++)
        buf_printf(sql, "%s%zu%s", i == first ? "(" : ",", i, i + 1 == end ? ")" : "");
    return true;
}

void mysql_key_sql_init(struct mysql_key_sql *k, const struct mysql_select_plan *plan,
                        const struct mysql_value_format *format, struct buf *sql)
{
    *k = (struct mysql_key_sql){ .keyset = { .dialect = DIALECT_MYSQL,
                                             .sql = sql,
                                             .add_value = add_bound_value,
                                             .add_test = add_enum_test,
                                             .arg = k },
                                 .plan = plan,
                                 .format = format };
    for (size_t i = 0; i < plan->key.count; i++) {
        struct mysql_select_column *c = plan->key_parts[i];
        char *operand = xasprintf("%s%s", buf_text(c->utc.size > 0 ? &c->utc : &c->name),
                                  db_key_needs_expression(&c->column->type) ? "*1e0" : "");
        keyset_add_part(&k->keyset, buf_text(&c->name), operand, plan->key.parts[i].descending);
        free(operand);
    }
}

/* Appends the number that stands for text in an ENUM or SET column. Returns false if text is not a
 * value of c. */
static bool add_label_number(struct buf *cell, const struct mysql_select_column *c,
                             struct span text)
{
    struct type type = { .kind = c->column->type.kind, .labels = c->codec.labels };
    uint64_t number;
    if (!value_label_number(&type, text, &number))
        return false;
    buf_add_number(cell, number);
    return true;
}

/* Appends two UTC literals for text, a TIMESTAMP in zone: one by the zone's offset a day earlier,
 * and one by its offset a day later. When the clocks go back, a local time stands for both. */
static void add_timestamps(struct buf *sql, const struct mysql_select_column *c, struct span text,
                           int64_t local, struct time_zone *zone)
{
    struct buf cell = { 0 };
    for (int64_t side = -1; side <= 1; side += 2) {
        int64_t near = local + side * SECONDS_PER_DAY;
        cell.size = 0;
        mysql_select_value_add_time(&cell, text,
                                    local - timezone_offset(zone, near > 0 ? (uint32_t)near : 0));
        add_literal(sql, c, buf_span(&cell));
        buf_add_text(sql, side < 0 ? "," : "");
    }
    buf_free(&cell);
}

/* Appends, separated by commas, a literal for each value of c that entries give as text. */
static void add_delivered_literals(struct buf *sql, const struct mysql_select_column *c,
                                   const struct mysql_value_format *format, struct span text)
{
    const struct mysql_column_codec *codec = &c->codec;
    const struct type *type = &c->column->type;
    struct buf cell = { 0 };
    int64_t local;
    if (codec->kind == MYSQL_CODEC_TEXT) {
        bool held = codec->charset != mysql_charset_find(type->charset);
        mysql_add_text_for(sql, type, text, held ? codec->charset : NULL);
        if (mysql_charset_may_be_latin1(codec->charset, text)) {
            buf_add_byte(sql, ',');
            mysql_add_text_for(sql, type, text, NULL);
        }
    } else if (codec->kind == MYSQL_CODEC_TEMPORAL &&
               codec->temporal.kind == MYSQL_TEMPORAL_TIMESTAMP &&
               mysql_select_value_parse_time(text, &local)) {
        add_timestamps(sql, c, text, local, format->zone);
    } else if (codec->kind == MYSQL_CODEC_BYTES || codec->kind == MYSQL_CODEC_PADDED_BYTES) {
        value_exact(&cell, type, text, &(struct value_syntax){ 0 });
        add_literal(sql, c, buf_span(&cell));
    } else if (codec->labels && format->sql) {
        add_literal(sql, c, add_label_number(&cell, c, text) ? buf_span(&cell) : span_of(""));
    } else {
        add_literal(sql, c, text);
    }
    buf_free(&cell);
}

static bool add_delivered_test(void *key_sql, size_t part, enum keyset_test test, struct span text)
{
    (void)test;
    const struct mysql_key_sql *k = key_sql;
    buf_add_text(k->keyset.sql, " IN (");
    add_delivered_literals(k->keyset.sql, k->plan->key_parts[part], k->format, text);
    buf_add_byte(k->keyset.sql, ')');
    return true;
}

bool mysql_key_sql_add_keys(const struct mysql_key_sql *k, struct span keys, struct error *err)
{
    struct keyset delivered = k->keyset;
    struct input rest = input_over(keys);
    delivered.add_test = add_delivered_test;
    return keyset_add_keys(&delivered, &rest, SIZE_MAX, err);
}

/* Appends the cell for a value that an operator has given. Returns false if c cannot hold the
 * value. */
static bool add_given_cell(struct buf *cell, const struct mysql_select_column *c, struct span given)
{
    const struct mysql_column_codec *codec = &c->codec;
    if (codec->kind == MYSQL_CODEC_BYTES || codec->kind == MYSQL_CODEC_PADDED_BYTES)
        return hex_parse(cell, given);
    if (codec->labels)
        return add_label_number(cell, c, given);
    buf_add_span(cell, given);
    if (codec->kind == MYSQL_CODEC_REAL)
        return parse_real(codec, given, &(double){ 0 });
    if (codec->kind == MYSQL_CODEC_TEMPORAL || codec->kind == MYSQL_CODEC_UUID ||
        codec->kind == MYSQL_CODEC_INET)
        return is_time_or_address(given);
    return is_decimal(given);
}

bool mysql_key_parse(struct mysql_select_column *c, const struct mysql_value_format *format,
                     struct span given, struct buf *text, struct error *err)
{
    struct buf cell = { 0 };
    struct entry_value value = { .text = given };
    bool good = c->codec.kind == MYSQL_CODEC_TEXT;
    if (!good && add_given_cell(&cell, c, given)) {
        const char *terminated = buf_text(&cell);
        good = mysql_select_value_decode(c, (struct span){ (const uint8_t *)terminated, cell.size },
                                         format, &value, err);
    }
    if (good)
        buf_add_span(text, value.text);
    buf_free(&cell);
    if (good)
        return true;
    return error_set(err, "\"%.*s\" is not a value of the key column `%s`",
                     given.size < 80 ? (int)given.size : 80, given.data, c->column->name);
}
