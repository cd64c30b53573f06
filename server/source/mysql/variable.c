#include "source/mysql/variable.h"

#include <inttypes.h>
#include <math.h>

#include "base/utf8.h"
#include "source/mysql/row/charset.h"
#include "source/mysql/row/decimal.h"
#include "base/float.h"

enum {
    LAST_INSERT_ID = 1,
    VALUE_STRING = 0,
    VALUE_REAL = 1,
    VALUE_INTEGER = 2,
    VALUE_DECIMAL = 4,
    VALUE_IS_UNSIGNED = 1,
};

static void add_string(struct buf *sql, struct span value, const char *set)
{
    const struct charset *charset = set && strcmp(set, "binary") != 0 ? charset_find(set) : NULL;
    struct buf scratch = { 0 };
    buf_add_byte(sql, '\'');
    if (charset)
        buf_add_span(sql, charset_decode(charset, value, &scratch));
    else
        utf8_add_binary(sql, value);
    buf_add_byte(sql, '\'');
    buf_free(&scratch);
}

static bool add_number(struct buf *sql, uint64_t type, struct span value, bool is_unsigned)
{
    struct cursor c = cursor_over(value);
    uint64_t bits, precision, scale;
    uint8_t *to = buf_reserve(sql, REAL_MAX_TEXT), *end = NULL;
    if (type == VALUE_INTEGER && cursor_le(&c, 8, &bits)) {
        buf_printf(sql, is_unsigned ? "%" PRIu64 : "%" PRId64, bits);
        return true;
    }
    if (type == VALUE_REAL && cursor_le(&c, 8, &bits)) {
        double real;
        memcpy(&real, &bits, sizeof real);
        end = isfinite(real) ? real_write_java_double(to, real) : NULL;
    } else if (type == VALUE_DECIMAL && cursor_le(&c, 1, &precision) && cursor_le(&c, 1, &scale)) {
        struct decimal_shape shape = { (unsigned)precision, (unsigned)scale };
        if (decimal_size(shape) > 0 && cursor_span(&c, decimal_size(shape), &value))
            end = decimal_write(to, value, shape, false);
    }
    sql->size += end ? (size_t)(end - to) : 0;
    return end != NULL;
}

static bool add_user_variable(struct buf *sql, struct cursor *c, const struct server *server)
{
    struct span name, value;
    uint64_t null, type, collation;
    if (!cursor_counted(c, 4, &name) || !cursor_le(c, 1, &null))
        return false;
    buf_add_text(sql, "SET @");
    utf8_add_repaired(sql, name);
    buf_add_text(sql, null ? " := NULL" : " := ");
    if (null)
        return true;
    if (!cursor_le(c, 1, &type) || !cursor_le(c, 4, &collation) || !cursor_counted(c, 4, &value))
        return false;
    if (type != VALUE_STRING)
        return add_number(sql, type, value, c->left > 0 && c->at[0] & VALUE_IS_UNSIGNED);
    add_string(sql, value, server_charset(server, collation));
    return true;
}

bool variable_add_text(struct buf *sql, const struct log_event *event, const struct server *server)
{
    struct cursor c = cursor_over(event->body);
    uint64_t first, second;
    if (event->header.type == LOG_USER_VAR)
        return add_user_variable(sql, &c, server);
    bool rand = event->header.type == LOG_RAND;
    if (!cursor_le(&c, rand ? 8 : 1, &first) || !cursor_le(&c, 8, &second))
        return false;
    if (rand)
        buf_printf(sql, "SET SESSION rand_seed1 = %" PRIu64 " , rand_seed2 = %" PRIu64, first,
                   second);
    else
        buf_printf(sql, "SET %sINSERT_ID = %" PRIu64, first == LAST_INSERT_ID ? "LAST_" : "",
                   second);
    return true;
}
