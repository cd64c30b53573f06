#include "convert.h"

#include <errno.h>
#include <iconv.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "types.h"

size_t convert_fixed_size(SQLSMALLINT c_type)
{
    switch (c_type) {
    case SQL_C_BIT:
    case SQL_C_TINYINT:
    case SQL_C_STINYINT:
        return 1;
    case SQL_C_SHORT:
    case SQL_C_SSHORT:
        return 2;
    case SQL_C_LONG:
    case SQL_C_SLONG:
    case SQL_C_ULONG:
        return 4;
    case SQL_C_SBIGINT:
    case SQL_C_UBIGINT:
    case SQL_C_DOUBLE:
        return 8;
    case SQL_C_TYPE_TIMESTAMP:
        return sizeof(SQL_TIMESTAMP_STRUCT);
    default:
        return 0;
    }
}

static struct value recode(struct session *s, struct value text, const char *from, const char *to)
{
    iconv_t converter = iconv_open(to, from);
    if ((intptr_t)converter == -1) {
        fail(s, DM_OTHER, "iconv lacks GB18030");
        return text;
    }
    size_t left = text.size, room = 2 * text.size;
    char *in = pool_copy(&s->pool, text.bytes, text.size), *out = pool_alloc(&s->pool, room);
    text.bytes = out;
    while (iconv(converter, &in, &left, &out, &room) == (size_t)-1 && room) {
        *out++ = '?';
        in++, left--, room--;
    }
    iconv_close(converter);
    text.size = (size_t)(out - text.bytes);
    return text;
}

static SQLRETURN refuse(struct session *s, const char *state, const char *why)
{
    if (!failed(s)) {
        fail(s, DM_BAD_VALUE, "%s", why);
        memcpy(s->diagnostic.state, state, sizeof s->diagnostic.state);
    }
    return SQL_ERROR;
}

void convert_warn_truncated(struct session *s)
{
    s->diagnostic = (struct diagnostic){ 101, "01004", "[DM8 stand-in] the data is truncated" };
}

static void indicate(const struct client *client, const struct binding *to, SQLLEN length)
{
    if (to->indicator && client->narrow_indicators)
        memcpy(to->indicator, &(int32_t){ (int32_t)length }, sizeof(int32_t));
    else if (to->indicator)
        *to->indicator = length;
}

static SQLRETURN put_integer(struct session *s, struct value value, void *data, size_t size)
{
    if (value.type != SQLITE_INTEGER) {
        char *end, *text = pool_copy(&s->pool, value.bytes, value.size);
        errno = 0;
        value.number = strtoll(text, &end, 10);
        if (errno || end == text || *end)
            return refuse(s, "22018", "the value is not an integer");
    }
    int64_t most = INT64_MAX >> (64 - 8 * size);
    if (value.number > most || value.number < -most - 1)
        return refuse(s, "22003", "the number is out of range");
    if (size == 8)
        *(int64_t *)data = value.number;
    else if (size == 4)
        *(int32_t *)data = (int32_t)value.number;
    else if (size == 2)
        *(int16_t *)data = (int16_t)value.number;
    else
        *(int8_t *)data = (int8_t)value.number;
    return SQL_SUCCESS;
}

static SQLRETURN put_timestamp(struct session *s, struct value value, SQL_TIMESTAMP_STRUCT *data)
{
    unsigned fields[7] = { 0 };
    size_t count = 0, scale = 1000000000;
    for (size_t i = 0; i < value.size && count < 7; i++) {
        unsigned digit = (unsigned)(value.bytes[i] - '0');
        if (digit > 9)
            count++;
        else if (count < 6)
            fields[count] = fields[count] * 10 + digit;
        else
            fields[6] += digit * (unsigned)(scale /= 10);
    }
    if (count < 2 || !fields[1])
        return refuse(s, "22007", "the value is not a timestamp");
    *data = (SQL_TIMESTAMP_STRUCT){ (SQLSMALLINT)fields[0],
                                    (SQLUSMALLINT)fields[1],
                                    (SQLUSMALLINT)fields[2],
                                    (SQLUSMALLINT)fields[3],
                                    (SQLUSMALLINT)fields[4],
                                    (SQLUSMALLINT)fields[5],
                                    fields[6] };
    return SQL_SUCCESS;
}

static SQLRETURN put_fixed(struct session *s, struct value value, const struct binding *to)
{
    if (value.type == SQLITE_BLOB)
        return refuse(s, "07006", "bytes cannot be read as that type");
    if (to->c_type == SQL_C_TYPE_TIMESTAMP)
        return put_timestamp(s, value, to->data);
    if (to->c_type != SQL_C_DOUBLE)
        return put_integer(s, value, to->data, convert_fixed_size(to->c_type));
    *(double *)to->data = value.type == SQLITE_INTEGER
                              ? (double)value.number
                              : strtod(pool_copy(&s->pool, value.bytes, value.size), NULL);
    return SQL_SUCCESS;
}

static struct value as_text(struct session *s, const struct client *client, struct value value,
                            char room[40])
{
    if (value.type == SQLITE_INTEGER)
        return value_text(sqlite3_snprintf(40, room, "%lld", value.number));
    if (value.type == SQLITE_TEXT)
        return client->gb18030 ? recode(s, value, "UTF-8", "GB18030") : value;
    char *hex = value.size <= 20 ? room : pool_alloc(&s->pool, 2 * value.size);
    for (size_t i = 0; i < 2 * value.size; i++)
        hex[i] = "0123456789ABCDEF"[(value.bytes[i / 2] >> (i % 2 ? 0 : 4)) & 15];
    return (struct value){ .type = SQLITE_TEXT, .bytes = hex, .size = 2 * value.size };
}

SQLRETURN convert_out(struct session *s, const struct client *client, struct value value,
                      const struct binding *to, SQLLEN *offset)
{
    SQLLEN given = *offset;
    *offset = CONVERT_DONE;
    if (value.type == SQLITE_NULL) {
        indicate(client, to, SQL_NULL_DATA);
        return to->indicator ? SQL_SUCCESS : refuse(s, "22002", "NULL needs an indicator");
    }
    if (convert_fixed_size(to->c_type)) {
        indicate(client, to, (SQLLEN)convert_fixed_size(to->c_type));
        return put_fixed(s, value, to);
    }
    bool text = to->c_type == SQL_C_CHAR;
    if (!text && (to->c_type != SQL_C_BINARY || value.type == SQLITE_INTEGER))
        return refuse(s, "HYC00", "that conversion is not known to work on DM8");
    char room[40];
    if (text || value.type == SQLITE_TEXT)
        value = as_text(s, client, value, room);
    SQLLEN left = (SQLLEN)value.size - given, space = to->capacity - text;
    SQLLEN size = left < space ? left : space;
    indicate(client, to, left);
    if (size > 0)
        memcpy(to->data, value.bytes + given, (size_t)size);
    if (text && size >= 0)
        ((char *)to->data)[size] = '\0';
    if (size == left)
        return SQL_SUCCESS;
    *offset = given + (size > 0 ? size : 0);
    return SQL_SUCCESS_WITH_INFO;
}

static struct value get_fixed(struct session *s, const struct binding *from)
{
    const SQL_TIMESTAMP_STRUCT *t = from->data;
    if (from->c_type == SQL_C_TYPE_TIMESTAMP)
        return value_text(
            trim_fraction(format(s, "%04d-%02d-%02d %02d:%02d:%02d.%09u", t->year, t->month, t->day,
                                 t->hour, t->minute, t->second, t->fraction)));
    if (from->c_type == SQL_C_DOUBLE) {
        char *text = pool_alloc(&s->pool, 32);
        snprintf(text, 32, "%.17g", *(double *)from->data);
        return value_text(text);
    }
    size_t size = convert_fixed_size(from->c_type);
    int64_t number = size == 8   ? *(int64_t *)from->data
                     : size == 4 ? *(int32_t *)from->data
                     : size == 2 ? *(int16_t *)from->data
                                 : *(int8_t *)from->data;
    struct value value = value_text(format(s, "%lld", number));
    value.type = SQLITE_INTEGER;
    value.number = number;
    return value;
}

struct value convert_in(struct session *s, const struct client *client, const struct binding *from)
{
    SQLLEN length = from->indicator ? *from->indicator : SQL_NTS;
    if (length == SQL_NULL_DATA)
        return value_text(NULL);
    if (convert_fixed_size(from->c_type))
        return get_fixed(s, from);
    bool text = from->c_type == SQL_C_CHAR;
    if (text && length == SQL_NTS)
        length = (SQLLEN)strlen(from->data);
    if (length < 0 || (!text && from->c_type != SQL_C_BINARY)) {
        refuse(s, "07002", "a parameter is not bound, or not in a way known to work on DM8");
        return value_text(NULL);
    }
    struct value value = { text ? SQLITE_TEXT : SQLITE_BLOB, 0,
                           pool_copy(&s->pool, from->data, (size_t)length), (size_t)length };
    return text && client->gb18030 ? recode(s, value, "GB18030", "UTF-8") : value;
}
