#include "source/mysql/select/select_json.h"

#include <math.h>
#include <stdlib.h>

#include "base/float.h"
#include "base/input.h"
#include "db/mysql_session.h"
#include "protocol/alloc.h"

enum {
    TYPE_NAME_SIZE = 3,         /* the first letters of what JSON_TYPE says */
    MAX_PATH_BYTES = 256 << 10, /* or the query could exceed max_allowed_packet */
    DIGITS_PER_GROUP = 9,
    FRACTION_SIZE = sizeof ".000000" - 1,
};

struct select_json_formatter {
    struct buf *out;
    struct span types;
    struct mysql_ambiguous_paths *ambiguous_paths;
    const struct mysql_server_info *server;
    struct buf path;
    struct buf levels; /* a struct json_level for each container that is open */
    bool guessed;
};

struct json_level {
    size_t path_size, index;
    bool object;
};

void mysql_ambiguous_paths_clear(struct mysql_ambiguous_paths *paths)
{
    map_clear(&paths->indexes, free);
    buf_free(&paths->list);
    paths->selected_count = 0;
}

/* MySQL 5.7 refuses the empty key in a path. But that key comes first in its object, so one path
 * lists the object's members, and a second takes the first of them. A newline separates the two
 * paths. */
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
    mysql_add_bytes(sql, span_from(path, outer));
    buf_add_byte(sql, ')');
}

void mysql_ambiguous_paths_add_sql(struct mysql_ambiguous_paths *paths, struct span column,
                                   struct buf *sql)
{
    struct span path;
    buf_add_text(sql, "CONCAT(''");
    for (struct input c = input_over(buf_span(&paths->list)); input_counted(&c, 4, &path);) {
        buf_add_text(sql, ",LEFT(IFNULL(JSON_TYPE(");
        add_extraction(sql, column, path);
        buf_printf(sql, "),'---'),%d)", TYPE_NAME_SIZE);
    }
    buf_add_byte(sql, ')');
    paths->selected_count = paths->indexes.count;
}

/* Whether the value at f->path has the JSON_TYPE that starts with type. If the SELECT did not ask
 * for that path, notes the path and returns guess. */
static bool has_type(struct select_json_formatter *f, const char *type, bool guess)
{
    struct mysql_ambiguous_paths *paths = f->ambiguous_paths;
    size_t *index = map_get(&paths->indexes, buf_span(&f->path));
    if (index && *index < paths->selected_count && (*index + 1) * TYPE_NAME_SIZE <= f->types.size)
        return memcmp(f->types.data + *index * TYPE_NAME_SIZE, type, TYPE_NAME_SIZE) == 0;
    f->guessed = true;
    if (!index && paths->list.size < MAX_PATH_BYTES) {
        index = xmalloc(sizeof *index);
        *index = paths->indexes.count;
        map_put(&paths->indexes, buf_span(&f->path), index);
        buf_add_le(&paths->list, 4, f->path.size);
        buf_add_span(&paths->list, buf_span(&f->path));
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

/* Whether the server prints the DOUBLE value as token. */
static bool prints_as(double value, struct span token, const struct mysql_server_info *server)
{
    uint8_t text[FLOAT_MAX_TEXT + 2], *end = double_write_sql(text, value);
    if (server->version >= 80000 && !memchr(text, '.', (size_t)(end - text)))
        end = mempcpy(end, ".0", 2);
    return span_equal((struct span){ text, (size_t)(end - text) }, token);
}

static void format_number(struct select_json_formatter *f, struct span token)
{
    bool exponent = memchr(token.data, 'e', token.size),
         point = memchr(token.data, '.', token.size);
    struct span exact = mysql_select_json_decimal(token);
    double value = exponent || point || f->server->version < 80000
                       ? strtod((const char *)token.data, NULL)
                       : NAN;
    if (!isfinite(value)) {
        buf_add_span(f->out, token);
        return;
    }
    uint8_t text[FLOAT_MAX_TEXT];
    struct span real = { text, (size_t)(double_write_java(text, value) - text) };
    bool is_real = exponent || (!span_equal(real, exact) && prints_as(value, token, f->server) &&
                                has_type(f, "DOU", point));
    buf_add_span(f->out, is_real ? real : exact);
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

static void format_string_or_time(struct select_json_formatter *f, struct span token)
{
    if ((span_equal(token, span_of("\"00:00:00.000000\"")) ||
         span_equal(token, span_of("\"0000-00-00 00:00:00.000000\""))) &&
        !has_type(f, "STR", false)) {
        buf_add(f->out, token.data, token.size - FRACTION_SIZE - 1);
        buf_add_byte(f->out, '"');
    } else {
        format_string(f->out, token);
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
    return MIN(size, rest.size);
}

static struct json_level *innermost(const struct select_json_formatter *f)
{
    return f->levels.size > 0 ? (struct json_level *)(f->levels.data + f->levels.size) - 1 : NULL;
}

/* Updates f->path for the token that starts with c, if that opens, continues or closes a
 * container. */
static void update_path(struct select_json_formatter *f, uint8_t c)
{
    if (c == '{' || c == '[')
        buf_add(&f->levels, &(struct json_level){ f->path.size, 0, c == '{' },
                sizeof(struct json_level));
    struct json_level *level = innermost(f);
    if (!level || !strchr("{[,]}", c))
        return;
    f->path.size = level->path_size;
    if (c == '}' || c == ']')
        f->levels.size -= sizeof *level;
    else if (!level->object)
        buf_printf(&f->path, "[%zu]", level->index++);
}

bool mysql_select_json_format(struct buf *out, struct span printed, struct span types,
                              struct mysql_ambiguous_paths *paths,
                              const struct mysql_server_info *server)
{
    struct select_json_formatter f = {
        .out = out, .types = types, .ambiguous_paths = paths, .server = server
    };
    struct span token;
    buf_add_byte(&f.path, '$');
    for (struct input c = input_over(printed);
         c.left > 0 && input_span(&c, token_size(input_rest(&c)), &token);) {
        uint8_t first = token.data[0];
        if (first == '"' && c.left > 0 && c.at[0] == ':') {
            bool empty = token.size == 2;
            buf_add_text(&f.path, empty ? EMPTY_KEY : ".");
            buf_add(&f.path, token.data, empty ? 0 : token.size);
            format_string(out, token);
        } else if (first == '"') {
            format_string_or_time(&f, token);
        } else if (first == '-' || (first >= '0' && first <= '9')) {
            format_number(&f, token);
        } else {
            buf_add_span(out, token);
            update_path(&f, first);
        }
    }
    buf_free(&f.path);
    buf_free(&f.levels);
    return !f.guessed;
}
