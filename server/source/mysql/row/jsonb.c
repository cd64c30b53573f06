/* A document is a type byte and a value. Numbers are little-endian. An object or an array is
 *
 *     count | size | key offset, key size (2) ... | type (1), value offset ... | keys | values
 *
 * where an array has no keys, offsets count from the start, and counts and offsets take two bytes
 * or, in the large form, four. A small scalar is stored instead of its offset. */
#include "source/mysql/row/jsonb.h"

#include <inttypes.h>
#include <math.h>

#include "base/digits.h"
#include "base/float.h"
#include "base/input.h"
#include "base/utf8.h"
#include "source/mysql/row/decimal.h"
#include "source/mysql/row/table_map_columns.h"
#include "source/mysql/row/temporal.h"

enum json_type {
    JSON_SMALL_OBJECT,
    JSON_LARGE_OBJECT,
    JSON_SMALL_ARRAY,
    JSON_LARGE_ARRAY,
    JSON_LITERAL,
    JSON_INT16,
    JSON_UINT16,
    JSON_INT32,
    JSON_UINT32,
    JSON_INT64,
    JSON_UINT64,
    JSON_DOUBLE,
    JSON_STRING,
    JSON_OPAQUE = 15, /* a value of an SQL type */
};

struct mysql_jsonb_value mysql_jsonb_root(struct span document)
{
    if (document.size == 0)
        return (struct mysql_jsonb_value){ JSON_LITERAL, { (const uint8_t *)"", 1 } };
    return (struct mysql_jsonb_value){ document.data[0], { document.data + 1, document.size - 1 } };
}

bool mysql_jsonb_is_container(struct mysql_jsonb_value v)
{
    return v.type <= JSON_LARGE_ARRAY;
}

static inline bool read_offset(struct input *c, size_t width, uint64_t *out)
{
    return width == 2 ? input_le(c, 2, out) : input_le(c, 4, out);
}

bool mysql_jsonb_open(struct mysql_jsonb_value v, struct mysql_jsonb_container *out)
{
    struct input c = input_over(v.bytes);
    size_t width = v.type == JSON_LARGE_OBJECT || v.type == JSON_LARGE_ARRAY ? 4 : 2;
    uint64_t count, size;
    if (!read_offset(&c, width, &count) || !read_offset(&c, width, &size) || size > v.bytes.size ||
        count > size)
        return false;
    *out = (struct mysql_jsonb_container){
        v.type <= JSON_LARGE_OBJECT, count, width, { v.bytes.data, size }
    };
    return true;
}

static inline bool read_key(const struct mysql_jsonb_container *c, size_t index, struct span *key)
{
    struct input entry = input_over(c->bytes), text = entry;
    uint64_t offset, size;
    return input_skip(&entry, 2 * c->width + index * (c->width + 2)) &&
           read_offset(&entry, c->width, &offset) && input_le(&entry, 2, &size) &&
           input_skip(&text, offset) && input_span(&text, size, key);
}

bool mysql_jsonb_member(const struct mysql_jsonb_container *c, size_t index, struct span *key,
                        struct mysql_jsonb_value *out)
{
    struct input entry = input_over(c->bytes), value = entry;
    size_t keys = c->object ? c->count * (c->width + 2) : 0;
    uint64_t type, offset;
    if ((c->object && !read_key(c, index, key)) ||
        !input_skip(&entry, 2 * c->width + keys + index * (c->width + 1)) ||
        !input_le(&entry, 1, &type))
        return false;
    out->type = (uint8_t)type;
    if (type >= JSON_LITERAL && type <= (c->width == 2 ? JSON_UINT16 : JSON_UINT32))
        return input_span(&entry, c->width, &out->bytes);
    if (!read_offset(&entry, c->width, &offset) || !input_skip(&value, offset))
        return false;
    out->bytes = input_rest(&value);
    return true;
}

static bool charge_budget(struct mysql_jsonb_writer *w, size_t bytes)
{
    if (bytes > w->budget)
        return false;
    w->budget -= bytes;
    return true;
}

/* Reads a string of bytes after its length, which has seven bits in each byte, lowest first. */
static bool read_sized(struct mysql_jsonb_writer *w, struct input *c, struct span *out)
{
    uint64_t size = 0, byte;
    for (unsigned shift = 0; shift < 35 && input_le(c, 1, &byte); shift += 7) {
        size |= (byte & 0x7F) << shift;
        if (byte < 0x80)
            return input_span(c, size, out) && charge_budget(w, size);
    }
    return false;
}

/* Extends out to end, the result of a formatter that wrote into buf_reserve()'s space. Returns
 * false if end is NULL, which means that the formatter failed. */
static bool commit_text(struct buf *out, const uint8_t *end)
{
    if (end)
        out->size = (size_t)(end - out->data);
    return end != NULL;
}

static void write_escape(struct buf *out, uint8_t c, bool sql)
{
    static const char plain[] = "\"\\\n\r\t\b\f", letters[] = "\"\\nrtbf";
    const char *found = memchr(plain, c, sql ? 7 : 5);
    if (found)
        buf_add(out, (char[]){ '\\', letters[found - plain] }, 2);
    else
        buf_printf(out, "\\u%04x", c);
}

/* Whether any of eight bytes is a control character, a quote, a backslash, DEL or not ASCII. */
static inline bool has_special_byte(const uint8_t *at)
{
    const uint64_t ones = 0x0101010101010101U;
    uint64_t w;
    memcpy(&w, at, sizeof w);
    return (w | (w + ones) | (w - ones * ' ') | ((w ^ ones * '"') - ones) |
            ((w ^ ones * '\\') - ones)) &
           ones * 0x80;
}

/* Returns the size of the first character of text, or 0 if it is invalid or must be escaped. Unless
 * sql is set, U+007F to U+00A0 are escaped too, as canal does. */
static inline size_t unescaped_size(struct span text, bool sql)
{
    uint32_t c = text.data[0];
    if (c >= 0xE1 && c <= 0xEC && text.size >= 3 && text.data[1] >> 6 == 2 &&
        text.data[2] >> 6 == 2)
        return 3; /* U+1000 to U+CFFF, which has Chinese and Japanese, needs no further check */
    size_t size = c < 0x80 ? 1 : utf8_decode(text, &c);
    return c < ' ' || c == '"' || c == '\\' || (!sql && c >= 0x7F && c <= 0xA0) ? 0 : size;
}

static size_t unescaped_run(struct span text, bool sql)
{
    size_t at = 0;
    while (at + 8 <= text.size && !has_special_byte(text.data + at))
        at += 8;
    for (size_t size = 1; at < text.size && size > 0; at += size)
        size = unescaped_size(span_from(text, at), sql);
    return at;
}

static void write_string(struct mysql_jsonb_writer *w, struct span text)
{
    buf_add_byte(w->out, '"');
    for (struct input c = input_over(text); c.left > 0;) {
        size_t size = unescaped_run(input_rest(&c), w->format->sql);
        uint32_t character;
        if (size > 0) {
            buf_add(w->out, c.at, size);
        } else if ((size = utf8_decode(input_rest(&c), &character)) > 0) {
            write_escape(w->out, (uint8_t)character, w->format->sql);
        } else {
            utf8_add(w->out, 0xFFFD);
            size = 1;
        }
        c = (struct input){ c.at + size, c.left - size };
    }
    buf_add_byte(w->out, '"');
}

static bool write_integer(struct buf *out, enum json_type type, struct input c)
{
    size_t size = type <= JSON_UINT16 ? 2 : type <= JSON_UINT32 ? 4 : 8;
    bool is_signed = type == JSON_INT16 || type == JSON_INT32 || type == JSON_INT64;
    uint64_t n;
    if (!input_le(&c, size, &n))
        return false;
    uint8_t *to = buf_reserve(out, NUMBER_MAX_DIGITS + 1);
    return commit_text(out,
                       is_signed ? digits_signed(to, extend_sign(n, size)) : number_write(to, n));
}

static bool write_double(struct mysql_jsonb_writer *w, struct input c)
{
    uint64_t bits;
    double value;
    if (!input_le(&c, 8, &bits))
        return false;
    memcpy(&value, &bits, sizeof value);
    if (!isfinite(value))
        return false;
    uint8_t *start = buf_reserve(w->out, FLOAT_MAX_TEXT);
    if (!w->format->sql)
        return commit_text(w->out, double_write_java(start, value));
    uint8_t *end = double_write_sql(start, value);
    size_t size = (size_t)(end - start);
    /* Since MySQL 8.0, a double without a fraction is printed with ".0". */
    if (w->format->server->version >= 80000 && !memchr(start, '.', size) &&
        !memchr(start, 'e', size))
        end = mempcpy(end, ".0", 2);
    return commit_text(w->out, end);
}

static bool write_decimal(struct mysql_jsonb_writer *w, struct input c)
{
    uint64_t precision, scale;
    if (!input_le(&c, 1, &precision) || !input_le(&c, 1, &scale))
        return false;
    struct mysql_decimal_type type = { (unsigned)precision, (unsigned)scale };
    uint8_t *to = buf_reserve(w->out, MYSQL_DECIMAL_MAX_TEXT);
    return commit_text(w->out, mysql_decimal_write(to, input_rest(&c), type, w->format->sql));
}

static bool write_temporal(struct mysql_jsonb_writer *w, enum mysql_temporal_kind kind,
                           struct input c)
{
    uint64_t packed;
    if (!input_le(&c, 8, &packed))
        return false;
    /* Canal prints the zero value without a fraction. */
    struct mysql_temporal_type type = {
        .kind = kind, .decimals = packed || w->format->sql ? MYSQL_TEMPORAL_MAX_DECIMALS : 0
    };
    buf_add_byte(w->out, '"');
    uint8_t *to = buf_reserve(w->out, MYSQL_TEMPORAL_MAX_TEXT);
    bool valid = commit_text(w->out, mysql_temporal_write_packed(to, (int64_t)packed, type));
    buf_add_byte(w->out, '"');
    return valid;
}

static void write_base64(struct mysql_jsonb_writer *w, unsigned type, struct span bytes)
{
    static const char alphabet[] =
        "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    enum {
        BYTES_PER_LINE = 57
    };
    buf_printf(w->out, "\"base64:type%u:", type);
    for (size_t at = 0; at < bytes.size; at += 3) {
        size_t count = bytes.size - at < 3 ? bytes.size - at : 3;
        uint32_t group = 0;
        for (size_t i = 0; i < count; i++)
            group |= (uint32_t)bytes.data[at + i] << (16 - 8 * i);
        if (at > 0 && at % BYTES_PER_LINE == 0)
            buf_add_text(w->out, "\\n");
        for (size_t i = 0; i < 4; i++)
            buf_add_byte(w->out,
                         (uint8_t)(i <= count ? alphabet[group >> (18 - 6 * i) & 63] : '='));
    }
    buf_add_byte(w->out, '"');
}

static bool write_opaque(struct mysql_jsonb_writer *w, struct input c)
{
    uint64_t type;
    struct span bytes;
    if (!input_le(&c, 1, &type) || !read_sized(w, &c, &bytes))
        return false;
    switch (type) {
    case BINLOG_TYPE_DECIMAL:
        return write_decimal(w, input_over(bytes));
    case BINLOG_TYPE_DATE:
        return write_temporal(w, MYSQL_TEMPORAL_DATE, input_over(bytes));
    case BINLOG_TYPE_OLD_TIME:
        return write_temporal(w, MYSQL_TEMPORAL_TIME, input_over(bytes));
    case BINLOG_TYPE_OLD_DATETIME:
    case BINLOG_TYPE_OLD_TIMESTAMP:
        return write_temporal(w, MYSQL_TEMPORAL_DATETIME, input_over(bytes));
    default:
        write_base64(w, (unsigned)type, bytes);
        return true;
    }
}

bool mysql_jsonb_write_lead(struct mysql_jsonb_writer *w, bool first, const struct span *key)
{
    if (!charge_budget(w, 1 + (key ? key->size : 0)))
        return false;
    if (!first)
        buf_add(w->out, ", ", 2);
    if (key) {
        write_string(w, *key);
        buf_add(w->out, ": ", 2);
    }
    return true;
}

bool mysql_jsonb_descend(struct mysql_jsonb_writer *w)
{
    w->too_deep = ++w->depth > w->format->max_json_depth;
    return !w->too_deep;
}

static bool write_container(struct mysql_jsonb_writer *w, struct mysql_jsonb_value v)
{
    struct mysql_jsonb_container c;
    if (!mysql_jsonb_open(v, &c) || !mysql_jsonb_descend(w))
        return false;
    buf_add_byte(w->out, c.object ? '{' : '[');
    for (size_t i = 0; i < c.count; i++) {
        struct span key;
        struct mysql_jsonb_value member;
        if (!mysql_jsonb_member(&c, i, &key, &member) ||
            !mysql_jsonb_write_lead(w, i == 0, c.object ? &key : NULL) ||
            !mysql_jsonb_write_value(w, member))
            return false;
    }
    buf_add_byte(w->out, c.object ? '}' : ']');
    w->depth--;
    return true;
}

bool mysql_jsonb_write_value(struct mysql_jsonb_writer *w, struct mysql_jsonb_value v)
{
    static const char *const literals[] = { "null", "true", "false" };
    struct input c = input_over(v.bytes);
    struct span text;
    uint64_t literal;
    switch (v.type) {
    case JSON_SMALL_OBJECT ... JSON_LARGE_ARRAY:
        return write_container(w, v);
    case JSON_LITERAL:
        if (!input_le(&c, 1, &literal) || literal >= COUNT_OF(literals))
            return false;
        buf_add_text(w->out, literals[literal]);
        return true;
    case JSON_INT16 ... JSON_UINT64:
        return write_integer(w->out, v.type, c);
    case JSON_DOUBLE:
        return write_double(w, c);
    case JSON_STRING:
        if (!read_sized(w, &c, &text))
            return false;
        write_string(w, text);
        return true;
    case JSON_OPAQUE:
        return write_opaque(w, c);
    default:
        return false;
    }
}

bool mysql_jsonb_failure(const struct mysql_jsonb_writer *w, struct error *err)
{
    if (!w->too_deep)
        return error_fatal(err, "value-malformed", "a JSON value is damaged");
    error_fatal(err, "limit-exceeded", "a JSON value is nested more than %" PRIu64 " deep",
                w->format->max_json_depth);
    return error_hint(err, "Raise canald.limit.json.depth.");
}

bool mysql_jsonb_write_document(struct buf *out, struct span document,
                                const struct mysql_value_format *format, struct error *err)
{
    struct mysql_jsonb_writer w = { .out = out, .format = format, .budget = document.size };
    if (document.size == 0 && !format->sql)
        return true;
    return mysql_jsonb_write_value(&w, mysql_jsonb_root(document)) || mysql_jsonb_failure(&w, err);
}
