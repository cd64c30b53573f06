#include "source/mysql/variable.h"

#include <inttypes.h>
#include <math.h>

#include "base/float.h"
#include "base/utf8.h"
#include "db/mysql_charset.h"
#include "source/mysql/row/decimal.h"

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
    const struct mysql_charset *charset =
        set && strcmp(set, "binary") != 0 ? mysql_charset_find(set) : NULL;
    struct buf scratch = { 0 };
    buf_add_byte(sql, '\'');
    if (charset)
        buf_add_span(sql, mysql_charset_decode(charset, value, &scratch));
    else
        utf8_add_binary(sql, value);
    buf_add_byte(sql, '\'');
    buf_free(&scratch);
}

static bool add_number(struct buf *sql, uint64_t type, struct span value, bool is_unsigned)
{
    struct input input = input_over(value);
    uint64_t bits, precision, scale;
    uint8_t *to = buf_reserve(sql, FLOAT_MAX_TEXT), *end = NULL;
    if (type == VALUE_INTEGER && input_le(&input, 8, &bits)) {
        buf_printf(sql, is_unsigned ? "%" PRIu64 : "%" PRId64, bits);
        return true;
    }
    if (type == VALUE_REAL && input_le(&input, 8, &bits)) {
        double real;
        memcpy(&real, &bits, sizeof real);
        end = isfinite(real) ? double_write_java(to, real) : NULL;
    } else if (type == VALUE_DECIMAL && input_le(&input, 1, &precision) &&
               input_le(&input, 1, &scale)) {
        struct mysql_decimal_type decimal = { (unsigned)precision, (unsigned)scale };
        if (mysql_decimal_size(decimal) > 0 &&
            input_span(&input, mysql_decimal_size(decimal), &value))
            end = mysql_decimal_write(to, value, decimal, false);
    }
    sql->size += end ? (size_t)(end - to) : 0;
    return end != NULL;
}

static bool add_user_variable(struct buf *sql, struct input *input,
                              const struct mysql_server_info *server)
{
    struct span name, value;
    uint64_t null, type, collation;
    if (!input_counted(input, 4, &name) || !input_le(input, 1, &null))
        return false;
    buf_add_text(sql, "SET @");
    utf8_add_repaired(sql, name);
    buf_add_text(sql, null ? " := NULL" : " := ");
    if (null)
        return true;
    if (!input_le(input, 1, &type) || !input_le(input, 4, &collation) ||
        !input_counted(input, 4, &value))
        return false;
    if (type != VALUE_STRING)
        return add_number(sql, type, value, input->left > 0 && input->at[0] & VALUE_IS_UNSIGNED);
    add_string(sql, value, mysql_server_charset(server, collation));
    return true;
}

bool mysql_variable_add_text(struct buf *sql, const struct binlog_event *event,
                             const struct mysql_server_info *server)
{
    struct input input = input_over(event->body);
    uint64_t first, second;
    if (event->header.type == BINLOG_USER_VAR)
        return add_user_variable(sql, &input, server);
    bool rand = event->header.type == BINLOG_RAND;
    if (!input_le(&input, rand ? 8 : 1, &first) || !input_le(&input, 8, &second))
        return false;
    if (rand)
        buf_printf(sql, "SET SESSION rand_seed1 = %" PRIu64 " , rand_seed2 = %" PRIu64, first,
                   second);
    else
        buf_printf(sql, "SET %sINSERT_ID = %" PRIu64, first == LAST_INSERT_ID ? "LAST_" : "",
                   second);
    return true;
}
