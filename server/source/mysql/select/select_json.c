#include "source/mysql/select/select_json.h"

#include <math.h>
#include <stdlib.h>

#include "base/float.h"
#include "base/input.h"
#include "db/mysql_session.h"
#include "protocol/alloc.h"

enum {
    TYPE_SIZE = 3,               /* the first letters of what JSON_TYPE says */
    MOST_PATH_BYTES = 256 << 10, /* or the query could exceed max_allowed_packet */
    DIGITS_PER_GROUP = 9,
    FRACTION_SIZE = sizeof ".000000" - 1,
};

struct select_json_formatter {
    struct buf *out;
    struct span types;
    struct mysql_ambiguous_paths *ambiguous_paths;
    const struct mysql_server_info *server;
    struct buf path;
    struct buf levels; /* a struct level for each container that is open */
    bool guessed;
};

struct level {
    size_t path_size, index;
    bool object;
};

void mysql_ambiguous_paths_clear(struct mysql_ambiguous_paths *d)
{
    map_clear(&d->numbers, free);
    buf_free(&d->paths);
    d->asked = 0;
}

/* MySQL 5.7 refuses the empty key in a path. But that key comes first in its object, so a second
 * path finds it in the list of all members. A newline stands between the two. */
#define EMPTY_KEY ".*\n$[0]"

static void add_extraction(struct buf *sql, struct span column, struct span path)
{
    const uint8_t *cut = memrchr(path.data, '\n', path.size);
    size_t outer = cut ? (size_t)(cut - path.data) + 1 : 0;
    buf_add_text(sql, "JSON_EXTRACT(");
    if (cut)
        add_extraction(sql, column, (struct span){ path.data, outer - 1 });
    else
        buf_add_span(sql, column);
    buf_add_text(sql, ",_utf8mb4 ");
    mysql_add_bytes(sql, (struct span){ path.data + outer, path.size - outer });
    buf_add_byte(sql, ')');
}

void mysql_ambiguous_paths_add_sql(struct mysql_ambiguous_paths *d, struct span column,
                                   struct buf *sql)
{
    struct span path;
    buf_add_text(sql, "CONCAT(''");
    for (struct input c = input_over(buf_span(&d->paths)); input_counted(&c, 4, &path);) {
        buf_add_text(sql, ",LEFT(IFNULL(JSON_TYPE(");
        add_extraction(sql, column, path);
        buf_printf(sql, "),'---'),%d)", TYPE_SIZE);
    }
    buf_add_byte(sql, ')');
    d->asked = d->numbers.count;
}

/* Whether the value at the path is of that type. If the server has not said, it is `guess`. */
static bool has_type(struct select_json_formatter *s, const char *type, bool guess)
{
    struct mysql_ambiguous_paths *d = s->ambiguous_paths;
    size_t *number = map_get(&d->numbers, buf_span(&s->path));
    if (number && *number < d->asked && (*number + 1) * TYPE_SIZE <= s->types.size)
        return memcmp(s->types.data + *number * TYPE_SIZE, type, TYPE_SIZE) == 0;
    s->guessed = true;
    if (!number && d->paths.size < MOST_PATH_BYTES) {
        number = xmalloc(sizeof *number);
        *number = d->numbers.count;
        map_put(&d->numbers, buf_span(&s->path), number);
        buf_add_le(&d->paths, 4, s->path.size);
        buf_add_span(&d->paths, buf_span(&s->path));
    }
    return guess;
}

struct span mysql_select_json_decimal(struct span printed)
{
    const uint8_t *point = memchr(printed.data, '.', printed.size);
    size_t scale = point ? (size_t)(printed.data + printed.size - point - 1) : 0;
    size_t rest = scale % DIGITS_PER_GROUP;
    if (rest > 0 && memcmp(printed.data + printed.size - rest, "00000000", rest) == 0)
        printed.size -= rest - (scale < DIGITS_PER_GROUP);
    return printed;
}

static bool prints_as(double value, struct span token, const struct mysql_server_info *server)
{
    uint8_t text[FLOAT_MAX_TEXT + 2], *end = double_write_sql(text, value);
    if (server->version >= 80000 && !memchr(text, '.', (size_t)(end - text)))
        end = mempcpy(end, ".0", 2);
    return span_equal((struct span){ text, (size_t)(end - text) }, token);
}

static void format_number(struct select_json_formatter *s, struct span token)
{
    bool exponent = memchr(token.data, 'e', token.size),
         point = memchr(token.data, '.', token.size);
    struct span exact = mysql_select_json_decimal(token);
    double value = exponent || point || s->server->version < 80000
                       ? strtod((const char *)token.data, NULL)
                       : NAN;
    if (!isfinite(value)) {
        buf_add_span(s->out, token);
        return;
    }
    uint8_t text[FLOAT_MAX_TEXT];
    struct span real = { text, (size_t)(double_write_java(text, value) - text) };
    bool is_real = exponent || (!span_equal(real, exact) && prints_as(value, token, s->server) &&
                                has_type(s, "DOU", point));
    buf_add_span(s->out, is_real ? real : exact);
}

/* Canal has no short escape for \b and \f, and escapes U+007F to U+00A0. */
static void format_string(struct buf *out, struct span token)
{
    size_t copied = 0;
    for (size_t at = 0; at + 1 < token.size; at++) {
        uint8_t c = token.data[at], next = token.data[at + 1];
        if (c != '\\' && c != 0x7F && (c != 0xC2 || next > 0xA0))
            continue;
        if (c == '\\' && next != 'b' && next != 'f') {
            at++;
            continue;
        }
        buf_add(out, token.data + copied, at - copied);
        buf_printf(out, "\\u%04x", c == 0x7F ? c : c == 0xC2 ? next : next == 'b' ? '\b' : '\f');
        at += c != 0x7F;
        copied = at + 1;
    }
    buf_add(out, token.data + copied, token.size - copied);
}

static void format_text_value(struct select_json_formatter *s, struct span token)
{
    if ((span_equal(token, span_of("\"00:00:00.000000\"")) ||
         span_equal(token, span_of("\"0000-00-00 00:00:00.000000\""))) &&
        !has_type(s, "STR", false)) {
        buf_add(s->out, token.data, token.size - FRACTION_SIZE - 1);
        buf_add_byte(s->out, '"');
    } else {
        format_string(s->out, token);
    }
}

static size_t token_size(struct span rest)
{
    size_t size = 1;
    if (rest.data[0] == '"') {
        while (size < rest.size && rest.data[size] != '"')
            size += rest.data[size] == '\\' ? 2 : 1;
        size++;
    } else if (!strchr("{}[],: ", rest.data[0])) {
        while (size < rest.size && !strchr(",]}", rest.data[size]))
            size++;
    }
    return size < rest.size ? size : rest.size;
}

static struct level *innermost(const struct select_json_formatter *s)
{
    return s->levels.size > 0 ? (struct level *)(s->levels.data + s->levels.size) - 1 : NULL;
}

/* Keeps the path up with the punctuation. */
static void walk(struct select_json_formatter *s, uint8_t c)
{
    if (c == '{' || c == '[')
        buf_add(&s->levels, &(struct level){ s->path.size, 0, c == '{' }, sizeof(struct level));
    struct level *level = innermost(s);
    if (!level || !strchr("{[,]}", c))
        return;
    s->path.size = level->path_size;
    if (c == '}' || c == ']')
        s->levels.size -= sizeof *level;
    else if (!level->object)
        buf_printf(&s->path, "[%zu]", level->index++);
}

/* The printed text is followed by a zero byte, at which strtod stops. */
bool mysql_select_json_format(struct buf *out, struct span printed, struct span types,
                              struct mysql_ambiguous_paths *d,
                              const struct mysql_server_info *server)
{
    struct select_json_formatter s = {
        .out = out, .types = types, .ambiguous_paths = d, .server = server
    };
    struct span token;
    buf_add_byte(&s.path, '$');
    for (struct input c = input_over(printed);
         c.left > 0 && input_span(&c, token_size(input_rest(&c)), &token);) {
        uint8_t first = token.data[0];
        if (first == '"' && c.left > 0 && c.at[0] == ':') {
            bool empty = token.size == 2;
            buf_add_text(&s.path, empty ? EMPTY_KEY : ".");
            buf_add(&s.path, token.data, empty ? 0 : token.size);
            format_string(out, token);
        } else if (first == '"') {
            format_text_value(&s, token);
        } else if (first == '-' || (first >= '0' && first <= '9')) {
            format_number(&s, token);
        } else {
            buf_add_span(out, token);
            walk(&s, first);
        }
    }
    buf_free(&s.path);
    buf_free(&s.levels);
    return !s.guessed;
}
