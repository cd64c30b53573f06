#include "source/mysql/select/select_value.h"

#include <stdlib.h>

#include "base/datetime.h"
#include "base/digits.h"
#include "base/input.h"
#include "base/utf8.h"
#include "source/mysql/row/value.h"

enum {
    TIME_SIZE = sizeof "2000-01-01 00:00:00" - 1,
    FIRST_YEAR = 1900,
};

void mysql_select_value_add_sql(struct buf *sql, const struct mysql_select_column *c)
{
    const struct mysql_column_codec *codec = &c->codec;
    const char *before = "", *after = "";
    if (codec->kind == MYSQL_CODEC_REAL) { /* or a FLOAT would keep six digits */
        after = "*1e0";
    } else if (codec->kind == MYSQL_CODEC_BIT || codec->kind == MYSQL_CODEC_ENUM ||
               codec->kind == MYSQL_CODEC_SET) {
        before = "CAST(";
        after = " AS UNSIGNED)";
    } else if (codec->kind == MYSQL_CODEC_YEAR && codec->length == 2) {
        before = "YEAR(";
        after = ")";
    }
    const struct buf *value = c->utc.size > 0 ? &c->utc : &c->name;
    buf_printf(sql, "%s%.*s%s", before, (int)value->size, value->data, after);
}

bool mysql_select_value_parse_time(struct span text, int64_t *seconds)
{
    struct datetime t;
    return datetime_parse(text, &t) && t.has_time && datetime_to_seconds(&t, seconds);
}

void mysql_select_value_add_time(struct buf *out, struct span text, int64_t seconds)
{
    struct date date = datetime_to_date(seconds);
    uint32_t time = (uint32_t)((seconds % SECONDS_PER_DAY + SECONDS_PER_DAY) % SECONDS_PER_DAY);
    uint8_t *to = buf_reserve(out, TIME_SIZE);
    memcpy(to, "0000-00-00 00:00:00", TIME_SIZE);
    to = digits_fixed(to, date.year, 4);
    to = digits_fixed(to + 1, date.month, 2);
    to = digits_fixed(to + 1, date.day, 2);
    to = digits_fixed(to + 1, time / 3600, 2);
    to = digits_fixed(to + 1, time / 60 % 60, 2);
    digits_fixed(to + 1, time % 60, 2);
    out->size += TIME_SIZE;
    const uint8_t *point = memchr(text.data, '.', text.size);
    if (point)
        buf_add(out, point, (size_t)(text.data + text.size - point));
}

static struct span to_local_time(struct span utc, struct time_zone *zone, struct buf *scratch)
{
    int64_t seconds;
    if (!mysql_select_value_parse_time(utc, &seconds))
        return utc;
    int32_t offset = timezone_offset(zone, (uint32_t)seconds);
    if (offset == 0)
        return utc;
    scratch->size = 0;
    mysql_select_value_add_time(scratch, utc, seconds + offset);
    return buf_span(scratch);
}

static struct span without_zerofill(const struct mysql_column_codec *codec, struct span cell,
                                    const struct mysql_value_format *format)
{
    while (codec->zerofill && !format->sql && cell.size > 1 && cell.data[0] == '0' &&
           cell.data[1] != '.')
        cell = span_from(cell, 1);
    return cell;
}

/* Decodes a value that the binlog would store as the low `size` bytes of bits. */
static bool decode_stored(const struct mysql_column_codec *codec, uint64_t bits, size_t size,
                          const struct mysql_value_context *context)
{
    bits = htole64(bits);
    return mysql_value_decode(codec, (struct span){ (const uint8_t *)&bits, size }, context);
}

static bool decode_real(const struct mysql_column_codec *codec, struct span cell,
                        const struct mysql_value_context *context)
{
    double wide = strtod((const char *)cell.data, NULL);
    float narrow = (float)wide;
    uint64_t bits;
    uint32_t narrow_bits;
    memcpy(&bits, &wide, sizeof bits);
    memcpy(&narrow_bits, &narrow, sizeof narrow_bits);
    return decode_stored(codec, codec->size == sizeof narrow ? narrow_bits : bits, codec->size,
                         context);
}

static bool decode_numbered(const struct mysql_column_codec *codec, struct span cell,
                            const struct mysql_value_context *context)
{
    uint64_t n;
    if (!number_parse(cell, &n))
        return error_set(context->err, "the source gave something other than a number");
    if (codec->kind == MYSQL_CODEC_YEAR)
        return decode_stored(codec, n > FIRST_YEAR ? n - FIRST_YEAR : 0, 1, context);
    return decode_stored(codec, n, sizeof n, context);
}

/* Returns the offset of the first control character in text, or text.size. */
static size_t find_control_byte(struct span text)
{
    size_t size = 0;
    while (size < text.size && text.data[size] >= ' ')
        size++;
    return size;
}

/* MySQL 5.7 leaves U+001F and the newlines of base64 unescaped. */
static struct span escape_document(struct span cell, const struct mysql_server_info *server,
                                   struct buf *scratch)
{
    if (utf8_valid(cell) && (server->version >= 80000 || find_control_byte(cell) == cell.size))
        return cell;
    struct span plain;
    uint64_t control;
    scratch->size = 0;
    for (struct input c = input_over(cell);
         c.left > 0 && input_span(&c, find_control_byte(input_rest(&c)), &plain);) {
        utf8_add_repaired(scratch, plain);
        if (!input_le(&c, 1, &control))
            break;
        if (control == '\n')
            buf_add_text(scratch, "\\n");
        else
            buf_printf(scratch, "\\u%04x", (unsigned)control);
    }
    const char *terminated = buf_text(scratch);
    return (struct span){ (const uint8_t *)terminated, scratch->size };
}

bool mysql_select_value_decode(struct mysql_select_column *c, struct span cell,
                               const struct mysql_value_format *format, struct entry_value *out,
                               struct error *err)
{
    const struct mysql_column_codec *codec = &c->codec;
    const struct mysql_value_context context = { format, &c->scratch, out, err };
    uint64_t n;
    out->state = VALUE_PRESENT;
    out->text = cell;
    switch (codec->kind) {
    case MYSQL_CODEC_INTEGER:
        out->text = without_zerofill(codec, cell, format);
        if (codec->is_unsigned && number_parse(cell, &n) && n >> (codec->size * 8 - 1))
            out->state = VALUE_PROMOTED;
        return true;
    case MYSQL_CODEC_DECIMAL:
        out->text =
            format->sql ? cell : mysql_select_json_decimal(without_zerofill(codec, cell, format));
        return true;
    case MYSQL_CODEC_TEMPORAL:
        if (codec->temporal.kind == MYSQL_TEMPORAL_TIMESTAMP)
            out->text = to_local_time(cell, format->zone, &c->scratch);
        return true;
    case MYSQL_CODEC_REAL:
        return decode_real(codec, cell, &context);
    case MYSQL_CODEC_YEAR:
    case MYSQL_CODEC_ENUM:
    case MYSQL_CODEC_SET:
        return decode_numbered(codec, cell, &context);
    case MYSQL_CODEC_TEXT:
    case MYSQL_CODEC_BYTES:
    case MYSQL_CODEC_PADDED_BYTES:
        return mysql_value_decode(codec, cell, &context);
    case MYSQL_CODEC_JSON:
        out->text = escape_document(cell, format->server, &c->scratch);
        return true;
    default:
        return true;
    }
}
