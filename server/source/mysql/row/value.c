#include "source/mysql/row/value.h"

#include <math.h>

#include "base/input.h"
#include "base/digits.h"
#include "base/utf8.h"
#include "source/mysql/row/decimal.h"
#include "source/mysql/row/jsonb.h"
#include "base/float.h"

enum {
    MAX_SHORT_TEXT = REAL_MAX_TEXT, /* of any number, time or address */
    FLOAT_WIDTH = 12,               /* for ZEROFILL, where the type gives none */
    DOUBLE_WIDTH = 22,
};

/* Each write_ function returns the end of its text, or NULL for bytes that are no such value. */

static inline uint64_t little_endian(struct span stored)
{
    struct cursor c = cursor_over(stored);
    uint64_t n;
    bool read = stored.size == 4   ? cursor_le(&c, 4, &n)
                : stored.size == 8 ? cursor_le(&c, 8, &n)
                                   : cursor_le(&c, stored.size, &n);
    return read ? n : 0;
}

static uint8_t *write_real(uint8_t *to, const struct field *f, struct span stored, bool sql)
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
        return is_narrow ? real_write_java_float(to, narrow) : real_write_java_double(to, wide);
    if (f->has_decimals)
        return real_write_sql_fixed(to, wide, f->decimals);
    return is_narrow ? real_write_sql_float(to, narrow) : real_write_sql_double(to, wide);
}

static uint8_t *write_year(uint8_t *to, const struct field *f, struct span stored, bool sql)
{
    uint32_t n = (uint32_t)little_endian(stored);
    return digits_fixed(to, n ? 1900 + n : 0, sql && f->length == 2 ? 2 : 4);
}

static uint8_t *write_bits(uint8_t *to, struct span stored)
{
    struct cursor c = cursor_over(stored);
    uint64_t n;
    return cursor_be(&c, stored.size, &n) ? number_write(to, n) : NULL;
}

/* The log drops the zero bytes at the end of a value of fixed length. */
static bool restore_padding(uint8_t *to, const struct field *f, struct span stored)
{
    if (stored.size > f->length)
        return false;
    memset(mempcpy(to, stored.data, stored.size), 0, f->length - stored.size);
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

static uint8_t *write_address(uint8_t *to, const struct field *f, struct span stored)
{
    uint8_t bytes[16] = { 0 };
    if (!restore_padding(bytes, f, stored))
        return NULL;
    if (f->kind == FIELD_UUID)
        return write_uuid(to, bytes);
    return f->length == 4 ? write_inet4(to, bytes) : write_inet6(to, bytes);
}

static uint8_t *write_short(uint8_t *to, const struct field *f, struct span stored,
                            const struct style *style)
{
    switch (f->kind) {
    case FIELD_DECIMAL:
        return decimal_write(to, stored, (struct decimal_shape){ f->length, f->decimals },
                             style->sql);
    case FIELD_REAL:
        return write_real(to, f, stored, style->sql);
    case FIELD_TEMPORAL:
        return temporal_write(to, stored, f->temporal, style->zone);
    case FIELD_YEAR:
        return write_year(to, f, stored, style->sql);
    case FIELD_BIT:
        return write_bits(to, stored);
    case FIELD_UUID:
    case FIELD_INET:
        return write_address(to, f, stored);
    default:
        return number_write(to, little_endian(stored));
    }
}

static size_t fill_with_zeros(uint8_t *text, size_t size, const struct field *f)
{
    size_t width = f->length;
    if (f->kind == FIELD_DECIMAL)
        width += f->decimals > 0;
    else if (f->kind == FIELD_REAL && width == 0)
        width = f->size == sizeof(float) ? FLOAT_WIDTH : DOUBLE_WIDTH;
    if (size >= width)
        return size;
    memmove(text + width - size, text, size);
    memset(text, '0', width - size);
    return width;
}

static bool not_a_value(const struct field *f, struct error *err)
{
    return error_stop(err, "value-malformed", "the logged bytes are not a value of type %s",
                      f->type->name);
}

static inline bool finish_short(const struct field *f, const struct value_job *job, uint8_t *start,
                                const uint8_t *end)
{
    size_t size = (size_t)(end - start);
    if (f->zerofill && job->style->sql)
        size = fill_with_zeros(start, size, f);
    job->out->text = (struct span){ start, size };
    return true;
}

static bool decode_integer(const struct field *f, struct span stored, const struct value_job *job)
{
    uint8_t *start = buf_reserve(job->scratch, MAX_SHORT_TEXT);
    uint64_t n = little_endian(stored);
    if (n >> (stored.size * 8 - 1)) {
        if (!f->is_unsigned)
            return finish_short(f, job, start, digits_signed(start, extend_sign(n, stored.size)));
        job->out->state = VALUE_PROMOTED;
    }
    return finish_short(f, job, start, number_write(start, n));
}

static bool decode_short(const struct field *f, struct span stored, const struct value_job *job)
{
    uint8_t *start = buf_reserve(job->scratch, MAX_SHORT_TEXT);
    uint8_t *end = write_short(start, f, stored, job->style);
    return end ? finish_short(f, job, start, end) : not_a_value(f, job->err);
}

static bool decode_text(const struct field *f, struct span stored, const struct value_job *job)
{
    job->out->text = job->style->sql ? charset_decode_sql(f->charset, stored, job->scratch)
                                     : charset_decode(f->charset, stored, job->scratch);
    return true;
}

static bool finish_long(const struct value_job *job)
{
    job->out->text = buf_span(job->scratch);
    return true;
}

static bool decode_padded(const struct field *f, struct span stored, const struct value_job *job)
{
    uint8_t bytes[UINT8_MAX];
    if (!restore_padding(bytes, f, stored))
        return not_a_value(f, job->err);
    utf8_add_binary(job->scratch, (struct span){ bytes, f->length });
    return finish_long(job);
}

static bool decode_labels(const struct field *f, struct span stored, const struct value_job *job)
{
    if (!job->style->sql)
        return decode_short(f, stored, job);
    uint64_t n = little_endian(stored);
    size_t count = f->labels->count;
    if (f->kind == FIELD_ENUM ? n > count : count < 64 && n >> count)
        return error_stop(job->err, "table-mismatch", "a value has a label beyond the %zu known",
                          count);
    if (f->kind == FIELD_ENUM) {
        job->out->text = n > 0 ? labels_get(f->labels, n - 1) : span_of("");
        return true;
    }
    for (size_t i = 0; n > 0; i++, n >>= 1) {
        if (n & 1) {
            if (job->scratch->size > 0)
                buf_add_byte(job->scratch, ',');
            buf_add_span(job->scratch, labels_get(f->labels, i));
        }
    }
    return finish_long(job);
}

static bool decode_json(const struct field *f, struct span stored, const struct value_job *job)
{
    (void)f;
    return json_write_document(job->scratch, stored, job->style, job->err) && finish_long(job);
}

value_decoder *const value_decoders[] = {
    [FIELD_INTEGER] = decode_integer, [FIELD_TEXT] = decode_text,
    [FIELD_BYTES] = decode_text,      [FIELD_PADDED_BYTES] = decode_padded,
    [FIELD_DECIMAL] = decode_short,   [FIELD_REAL] = decode_short,
    [FIELD_TEMPORAL] = decode_short,  [FIELD_YEAR] = decode_short,
    [FIELD_BIT] = decode_short,       [FIELD_ENUM] = decode_labels,
    [FIELD_SET] = decode_labels,      [FIELD_JSON] = decode_json,
    [FIELD_UUID] = decode_short,      [FIELD_INET] = decode_short,
};

enum field_shortcut value_shortcut(const struct field *f)
{
    if (f->kind == FIELD_INTEGER && !f->zerofill)
        return f->size == 4 ? SHORTCUT_INT : f->size == 8 ? SHORTCUT_BIGINT : SHORTCUT_NONE;
    bool text = (f->kind == FIELD_TEXT || f->kind == FIELD_BYTES) && !f->compressed;
    return text && charset_keeps_ascii(f->charset) ? SHORTCUT_ASCII : SHORTCUT_NONE;
}
