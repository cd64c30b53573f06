#include "source/mysql/row/value.h"

#include <math.h>

#include "base/digits.h"
#include "base/float.h"
#include "base/input.h"
#include "source/mysql/row/decimal.h"
#include "source/mysql/row/jsonb.h"

enum {
    MAX_SHORT_TEXT = FLOAT_MAX_TEXT, /* of any number, time or address */
    FLOAT_WIDTH = 12,                /* for ZEROFILL, where the type gives none */
    DOUBLE_WIDTH = 22,
};

/* Each write_ function returns the end of its text, or NULL if the stored bytes are invalid. */

static inline uint64_t little_endian(struct span stored)
{
    struct input c = input_over(stored);
    uint64_t n;
    bool read = stored.size == 4   ? input_le(&c, 4, &n)
                : stored.size == 8 ? input_le(&c, 8, &n)
                                   : input_le(&c, stored.size, &n);
    return read ? n : 0;
}

static uint8_t *write_real(uint8_t *to, const struct mysql_column_codec *codec, struct span stored,
                           bool sql)
{
    uint64_t bits = little_endian(stored);
    uint32_t narrow_bits = (uint32_t)bits;
    float narrow;
    double wide;
    memcpy(&narrow, &narrow_bits, sizeof narrow);
    memcpy(&wide, &bits, sizeof wide);
    bool is_narrow = stored.size == sizeof narrow;
    if (is_narrow)
        wide = narrow;
    if (!isfinite(wide))
        return NULL;
    if (!sql)
        return is_narrow ? float_write_java(to, narrow) : double_write_java(to, wide);
    if (codec->has_decimals)
        return double_write_sql_fixed(to, wide, codec->decimals);
    return is_narrow ? float_write_sql(to, narrow) : double_write_sql(to, wide);
}

static uint8_t *write_year(uint8_t *to, const struct mysql_column_codec *codec, struct span stored,
                           bool sql)
{
    uint32_t n = (uint32_t)little_endian(stored);
    return digits_fixed(to, n ? 1900 + n : 0, sql && codec->length == 2 ? 2 : 4);
}

static uint8_t *write_bits(uint8_t *to, struct span stored)
{
    struct input c = input_over(stored);
    uint64_t n;
    return input_be(&c, stored.size, &n) ? number_write(to, n) : NULL;
}

/* The binlog drops the trailing zero bytes of a value of fixed length. Returns false if stored is
 * longer than the column. */
static bool restore_padding(uint8_t *to, const struct mysql_column_codec *codec, struct span stored)
{
    if (stored.size > codec->length)
        return false;
    memset(mempcpy(to, stored.data, stored.size), 0, codec->length - stored.size);
    return true;
}

static uint8_t *write_hex(uint8_t *to, unsigned value, unsigned count)
{
    while (count-- > 0)
        *to++ = (uint8_t) "0123456789abcdef"[value >> 4 * count & 15];
    return to;
}

static uint8_t *write_uuid(uint8_t *to, const uint8_t *bytes)
{
    for (size_t i = 0; i < 16; i++) {
        if (i == 4 || i == 6 || i == 8 || i == 10)
            *to++ = '-';
        to = write_hex(to, bytes[i], 2);
    }
    return to;
}

static uint8_t *write_inet4(uint8_t *to, const uint8_t *bytes)
{
    for (size_t i = 0; i < 4; i++) {
        to = number_write(to, bytes[i]);
        *to++ = '.';
    }
    return to - 1;
}

/* Unlike inet_ntop, the server shortens even a single group of zeros. */
static uint8_t *write_inet6(uint8_t *to, const uint8_t *bytes)
{
    unsigned groups[8], gap = 8, gap_size = 0;
    for (unsigned i = 0, run = 0; i < 8; i++) {
        groups[i] = (unsigned)bytes[2 * i] << 8 | bytes[2 * i + 1];
        run = groups[i] ? 0 : run + 1;
        if (run > gap_size) {
            gap_size = run;
            gap = i + 1 - run;
        }
    }
    bool ends_in_inet4 = gap == 0 && (gap_size == 6 || (gap_size == 5 && groups[5] == 0xFFFF));
    for (unsigned i = 0; i < 8; i++) {
        if (i == gap) {
            to = mempcpy(to, "::", i == 0 ? 2 : 1);
            i += gap_size - 1;
        } else if (i == 6 && ends_in_inet4) {
            return write_inet4(to, bytes + 12);
        } else {
            unsigned n = groups[i];
            to = write_hex(to, n, 1U + (n > 0xF) + (n > 0xFF) + (n > 0xFFF));
            if (i < 7)
                *to++ = ':';
        }
    }
    return to;
}

static uint8_t *write_address(uint8_t *to, const struct mysql_column_codec *codec,
                              struct span stored)
{
    uint8_t bytes[16] = { 0 };
    if (!restore_padding(bytes, codec, stored))
        return NULL;
    if (codec->kind == MYSQL_CODEC_UUID)
        return write_uuid(to, bytes);
    return codec->length == 4 ? write_inet4(to, bytes) : write_inet6(to, bytes);
}

static uint8_t *write_short(uint8_t *to, const struct mysql_column_codec *codec, struct span stored,
                            const struct mysql_value_format *format)
{
    switch (codec->kind) {
    case MYSQL_CODEC_DECIMAL:
        return mysql_decimal_write(
            to, stored, (struct mysql_decimal_type){ codec->length, codec->decimals }, format->sql);
    case MYSQL_CODEC_REAL:
        return write_real(to, codec, stored, format->sql);
    case MYSQL_CODEC_TEMPORAL:
        return mysql_temporal_write(to, stored, codec->temporal, format->zone);
    case MYSQL_CODEC_YEAR:
        return write_year(to, codec, stored, format->sql);
    case MYSQL_CODEC_BIT:
        return write_bits(to, stored);
    case MYSQL_CODEC_UUID:
    case MYSQL_CODEC_INET:
        return write_address(to, codec, stored);
    default:
        return number_write(to, little_endian(stored));
    }
}

static size_t fill_with_zeros(uint8_t *text, size_t size, const struct mysql_column_codec *codec)
{
    size_t width = codec->length;
    if (codec->kind == MYSQL_CODEC_DECIMAL)
        width += codec->decimals > 0;
    else if (codec->kind == MYSQL_CODEC_REAL && width == 0)
        width = codec->size == sizeof(float) ? FLOAT_WIDTH : DOUBLE_WIDTH;
    if (size >= width)
        return size;
    memmove(text + width - size, text, size);
    memset(text, '0', width - size);
    return width;
}

static bool fail_malformed(const struct mysql_column_codec *codec, struct error *err)
{
    return error_fatal(err, "value-malformed", "the binlog's bytes are not a value of type %s",
                       codec->type->name);
}

static inline bool finish_short(const struct mysql_column_codec *codec,
                                const struct mysql_value_context *context, uint8_t *start,
                                const uint8_t *end)
{
    size_t size = (size_t)(end - start);
    if (codec->zerofill && context->format->sql)
        size = fill_with_zeros(start, size, codec);
    context->out->text = (struct span){ start, size };
    return true;
}

static bool decode_integer(const struct mysql_column_codec *codec, struct span stored,
                           const struct mysql_value_context *context)
{
    uint8_t *start = buf_reserve(context->scratch, MAX_SHORT_TEXT);
    uint64_t n = little_endian(stored);
    if (n >> (stored.size * 8 - 1)) {
        if (!codec->is_unsigned)
            return finish_short(codec, context, start,
                                digits_signed(start, extend_sign(n, stored.size)));
        context->out->state = VALUE_PROMOTED;
    }
    return finish_short(codec, context, start, number_write(start, n));
}

static bool decode_short(const struct mysql_column_codec *codec, struct span stored,
                         const struct mysql_value_context *context)
{
    uint8_t *start = buf_reserve(context->scratch, MAX_SHORT_TEXT);
    uint8_t *end = write_short(start, codec, stored, context->format);
    return end ? finish_short(codec, context, start, end) : fail_malformed(codec, context->err);
}

static bool decode_text(const struct mysql_column_codec *codec, struct span stored,
                        const struct mysql_value_context *context)
{
    context->out->text = context->format->sql
                             ? mysql_charset_decode_sql(codec->charset, stored, context->scratch)
                             : mysql_charset_decode(codec->charset, stored, context->scratch);
    return true;
}

static bool finish_long(const struct mysql_value_context *context)
{
    context->out->text = buf_span(context->scratch);
    return true;
}

static bool decode_padded(const struct mysql_column_codec *codec, struct span stored,
                          const struct mysql_value_context *context)
{
    uint8_t bytes[UINT8_MAX];
    if (!restore_padding(bytes, codec, stored))
        return fail_malformed(codec, context->err);
    utf8_add_binary(context->scratch, (struct span){ bytes, codec->length });
    return finish_long(context);
}

static bool decode_labels(const struct mysql_column_codec *codec, struct span stored,
                          const struct mysql_value_context *context)
{
    if (!context->format->sql)
        return decode_short(codec, stored, context);
    uint64_t n = little_endian(stored);
    size_t count = codec->labels->count;
    if (codec->kind == MYSQL_CODEC_ENUM ? n > count : count < 64 && n >> count)
        return error_fatal(context->err, "table-mismatch",
                           "a value has a label beyond the %zu known", count);
    if (codec->kind == MYSQL_CODEC_ENUM) {
        context->out->text = n > 0 ? labels_get(codec->labels, n - 1) : span_of("");
        return true;
    }
    for (size_t i = 0; n > 0; i++, n >>= 1) {
        if (n & 1) {
            if (context->scratch->size > 0)
                buf_add_byte(context->scratch, ',');
            buf_add_span(context->scratch, labels_get(codec->labels, i));
        }
    }
    return finish_long(context);
}

static bool decode_json(const struct mysql_column_codec *codec, struct span stored,
                        const struct mysql_value_context *context)
{
    (void)codec;
    return mysql_jsonb_write_document(context->scratch, stored, context->format, context->err) &&
           finish_long(context);
}

mysql_value_decoder *const mysql_value_decoders[] = {
    [MYSQL_CODEC_INTEGER] = decode_integer, [MYSQL_CODEC_TEXT] = decode_text,
    [MYSQL_CODEC_BYTES] = decode_text,      [MYSQL_CODEC_PADDED_BYTES] = decode_padded,
    [MYSQL_CODEC_DECIMAL] = decode_short,   [MYSQL_CODEC_REAL] = decode_short,
    [MYSQL_CODEC_TEMPORAL] = decode_short,  [MYSQL_CODEC_YEAR] = decode_short,
    [MYSQL_CODEC_BIT] = decode_short,       [MYSQL_CODEC_ENUM] = decode_labels,
    [MYSQL_CODEC_SET] = decode_labels,      [MYSQL_CODEC_JSON] = decode_json,
    [MYSQL_CODEC_UUID] = decode_short,      [MYSQL_CODEC_INET] = decode_short,
};

enum mysql_codec_shortcut mysql_value_shortcut(const struct mysql_column_codec *codec)
{
    if (codec->kind == MYSQL_CODEC_INTEGER && !codec->zerofill)
        return codec->size == 4   ? MYSQL_SHORTCUT_INT
               : codec->size == 8 ? MYSQL_SHORTCUT_BIGINT
                                  : MYSQL_SHORTCUT_NONE;
    bool text =
        (codec->kind == MYSQL_CODEC_TEXT || codec->kind == MYSQL_CODEC_BYTES) && !codec->compressed;
    return text && mysql_charset_keeps_ascii(codec->charset) ? MYSQL_SHORTCUT_ASCII
                                                             : MYSQL_SHORTCUT_NONE;
}
