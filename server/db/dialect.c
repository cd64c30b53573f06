#include "db/dialect.h"

#include <inttypes.h>
#include <sqlext.h>

#include "base/number.h"
#include "base/utf8.h"
#include "schema/value.h"
#include "source/mysql/ddl/name.h"
#include "source/mysql/select/server_columns.h"

enum db_dialect dialect_of(const char *product)
{
    if (strcmp(product, "PostgreSQL") == 0)
        return DIALECT_POSTGRESQL;
    return strcmp(product, "SQLite") == 0 ? DIALECT_SQLITE : DIALECT_OTHER;
}

enum db_kind dialect_kind(int type)
{
    switch (type) {
    case SQL_CHAR:
    case SQL_WCHAR:
        return DB_KIND_CHAR;
    case SQL_BINARY:
        return DB_KIND_BINARY;
    case SQL_VARBINARY:
    case SQL_LONGVARBINARY:
        return DB_KIND_BYTES;
    case SQL_BIT:
    case SQL_TINYINT:
    case SQL_SMALLINT:
    case SQL_INTEGER:
    case SQL_BIGINT:
    case SQL_DECIMAL:
    case SQL_NUMERIC:
        return DB_KIND_NUMBER;
    case SQL_REAL:
        return DB_KIND_FLOAT;
    case SQL_FLOAT:
    case SQL_DOUBLE:
        return DB_KIND_DOUBLE;
    case SQL_TYPE_DATE:
    case SQL_TYPE_TIMESTAMP:
        return DB_KIND_DATETIME;
    case SQL_TYPE_TIME:
        return DB_KIND_TIME;
    case SQL_GUID:
        return DB_KIND_UUID;
    default:
        return DB_KIND_TEXT;
    }
}

bool dialect_prepare(struct db_conn *s, struct error *err)
{
    struct db_query q = { 0 };
    if (s->dialect == DIALECT_POSTGRESQL)
        buf_add_text(&q.sql, "SET default_transaction_read_only = on; SET TimeZone = 'UTC'; "
                             "SET extra_float_digits = 3; SET IntervalStyle = postgres");
    else if (s->dialect == DIALECT_SQLITE)
        buf_add_text(&q.sql, "PRAGMA query_only = 1");
    bool good = q.sql.size == 0 || s->ops->query(s, &q, NULL, NULL, err);
    buf_free(&q.sql);
    return good;
}

static bool take_type(void *arg, const struct db_value *cells, struct error *err)
{
    static const struct {
        const char *name;
        enum db_kind kind;
    } types[] = {
        { "timestamptz", DB_KIND_INSTANT }, { "json", DB_KIND_JSON },
        { "jsonb", DB_KIND_JSON },          { "bit", DB_KIND_BITS },
        { "varbit", DB_KIND_BITS },         { "bool", DB_KIND_NUMBER },
        { "interval", DB_KIND_TIME },       { "timetz", DB_KIND_TIME },
        { "bytea", DB_KIND_BYTES },         { "bpchar", DB_KIND_CHAR },
        { "uuid", DB_KIND_UUID },
    };
    (void)err;
    struct verify_table *shape = arg;
    for (struct verify_column *c = shape->columns; c < shape->columns + shape->count; c++) {
        if (!span_equal(cells[0].data, span_of(c->name)))
            continue;
        c->not_null = span_equal(cells[2].data, span_of("true"));
        for (size_t i = 0; i < COUNT_OF(types); i++) {
            if (span_equal(cells[1].data, span_of(types[i].name)))
                c->kind = types[i].kind;
        }
    }
    return true;
}

/* For a query of up to three texts, whose parameter is the table's name. */
static bool ask_about_table(struct db_conn *s, const struct verify_table *shape, const char *sql,
                            size_t count, db_visit *visit, void *arg, struct error *err)
{
    static const struct verify_column text = { .kind = DB_KIND_TEXT };
    struct db_query q = { .columns = (const struct verify_column *[]){ &text, &text, &text },
                          .count = count };
    buf_add_text(&q.sql, sql);
    size_t begun = tuple_begin(&q.parameters);
    dialect_add_table(&q.parameters, s, shape);
    tuple_end(&q.parameters, begun, DB_VALUE_TEXT);
    bool good = s->ops->query(s, &q, visit, arg, err);
    buf_free(&q.sql);
    buf_free(&q.parameters);
    return good;
}

bool dialect_refine_postgresql(struct db_conn *s, struct verify_table *shape, struct error *err)
{
    return ask_about_table(s, shape,
                           "SELECT a.attname, b.typname, a.attnotnull::text FROM pg_attribute a "
                           "JOIN pg_type d ON d.oid = a.atttypid "
                           "JOIN pg_type b ON b.oid = COALESCE(NULLIF(d.typbasetype, 0), d.oid) "
                           "WHERE a.attrelid = to_regclass(?) AND a.attnum > 0",
                           3, take_type, shape, err);
}

static bool take_identity(void *identity, const struct db_value *cells, struct error *err)
{
    (void)err;
    buf_add_span(identity, cells[0].data);
    return true;
}

bool dialect_add_identity(struct buf *identity, struct db_conn *s, const struct verify_table *shape,
                          struct error *err)
{
    if (s->dialect == DIALECT_POSTGRESQL)
        return ask_about_table(s, shape, "SELECT to_regclass(?)::oid::text", 1, take_identity,
                               identity, err);
    bool sqlite = s->dialect == DIALECT_SQLITE;
    struct buf name = { 0 };
    buf_add_text(&name, sqlite && !shape->schema ? "\"main\"." : "");
    dialect_add_table(&name, s, shape);
    struct mysql_server_info rules = { .lower_case_table_names = sqlite || s->ignores_case };
    mysql_name_add_folded(identity, &rules, buf_text(&name));
    buf_free(&name);
    return true;
}

bool dialect_is_same_server(struct db_conn *const conns[ROLES])
{
    static const struct verify_column text = { .kind = DB_KIND_TEXT };
    if (conns[SOURCE]->dialect == DIALECT_DM8)
        return conns[TARGET]->dialect == DIALECT_OTHER;
    struct db_query q = { .columns = (const struct verify_column *[]){ &text }, .count = 1 };
    struct buf places[ROLES] = { 0 };
    struct error ignored; /* a server that only resembles MySQL may lack these */
    bool same = conns[TARGET]->dialect == DIALECT_MYSQL;
    buf_add_text(&q.sql, "SELECT CONCAT_WS(':', @@hostname, @@port, @@server_id, @@datadir)");
    for (enum verify_role role = SOURCE; same && role < ROLES; role++)
        same = conns[role]->ops->query(conns[role], &q, take_identity, &places[role], &ignored);
    same = same && span_equal(buf_span(&places[SOURCE]), buf_span(&places[TARGET]));
    buf_free(&q.sql);
    buf_free(&places[SOURCE]);
    buf_free(&places[TARGET]);
    return same;
}

static void add_quoted(struct buf *sql, char quote, struct span text)
{
    buf_add_byte(sql, (uint8_t)quote);
    for (size_t i = 0; i < text.size; i++) {
        if (text.data[i] == (uint8_t)quote)
            buf_add_byte(sql, text.data[i]);
        buf_add_byte(sql, text.data[i]);
    }
    buf_add_byte(sql, (uint8_t)quote);
}

void dialect_add_table(struct buf *sql, const struct db_conn *s, const struct verify_table *shape)
{
    if (shape->schema) {
        add_quoted(sql, s->quote, span_of(shape->schema));
        buf_add_byte(sql, '.');
    }
    add_quoted(sql, s->quote, span_of(shape->name));
}

/* Without its table, a name in ORDER BY would stand for the column's reading. */
void dialect_add_column(struct buf *sql, const struct db_conn *s, const struct verify_column *c)
{
    buf_add_text(sql, "t.");
    add_quoted(sql, s->quote, span_of(c->name));
}

/* @ stands for the column. */
static const char *reading(const struct db_conn *s, const struct verify_column *c)
{
    switch (s->dialect) {
    case DIALECT_MYSQL: /* by itself a FLOAT has six digits, and a DOUBLE(M,D) is rounded */
        return c->is_bit                                               ? "@ + 0"
               : c->kind == DB_KIND_FLOAT || c->kind == DB_KIND_DOUBLE ? "@ + 0e0"
                                                                       : "@";
    case DIALECT_POSTGRESQL: /* the driver rewrites all but text and bytes */
        return c->kind == DB_KIND_TEXT || c->kind == DB_KIND_BYTES ? "@" : "@::text";
    case DIALECT_SQLITE: /* quote() keeps the type and all digits, but ends a text at a zero byte */
        return "CASE WHEN typeof(@) = 'text' AND instr(@, char(0)) THEN 'T''' || hex(@) || '''' "
               "ELSE quote(@) END";
    default:
        return "@";
    }
}

void dialect_add_select_expr(struct buf *sql, const struct db_conn *s,
                             const struct verify_column *c)
{
    if (c->is_local) {
        struct buf column = { 0 };
        dialect_add_column(&column, s, c);
        mysql_server_columns_add_utc(sql, buf_text(&column), c->scale);
        buf_free(&column);
        return;
    }
    for (const char *at = reading(s, c); *at; at++) {
        if (*at == '@')
            dialect_add_column(sql, s, c);
        else
            buf_add_byte(sql, (uint8_t)*at);
    }
}

static void add_hex(struct buf *sql, const char *before, struct span bytes, const char *after)
{
    buf_printf(sql, "%sX'", before);
    hex_add(sql, bytes);
    buf_printf(sql, "'%s", after);
}

static bool add_if_number(struct buf *sql, struct db_value value)
{
    size_t start = sql->size;
    if (value.form != DB_VALUE_NUMBER || !normalize_number(sql, value.data))
        return false;
    sql->size = start;
    buf_add_span(sql, value.data);
    return true;
}

/* value is a label as the server prints it, or as the column really holds it. */
static bool find_label(const struct verify_column *c, struct span value, uint64_t *number)
{
    struct buf scratch = { 0 };
    bool found = verify_column_label_number(c, value, number) ||
                 verify_column_label_number(c, verify_column_text(c, value, &scratch), number);
    buf_free(&scratch);
    return found;
}

/* Labels sort by their numbers, and text by its column's collation. */
static void add_mysql_value(struct buf *sql, const struct verify_column *c, struct db_value value)
{
    uint64_t number;
    if (db_kind_has_labels(c->kind) && find_label(c, value.data, &number)) {
        buf_add_number(sql, number);
    } else if (c->is_local && utf8_valid(value.data)) { /* the zero date cannot be converted */
        add_hex(sql, "IFNULL(CONVERT_TZ(_utf8mb4 ", value.data, ", '+00:00', @@time_zone), ");
        add_hex(sql, "_utf8mb4 ", value.data, ")");
    } else if (value.form == DB_VALUE_BYTES || !utf8_valid(value.data)) {
        add_hex(sql, "_binary ", value.data, "");
    } else if (c->charset) {
        bool held = value.form == DB_VALUE_HELD_TEXT;
        add_hex(sql, held ? "CONVERT(CAST(CONVERT(_utf8mb4 " : "CONVERT(_utf8mb4 ", value.data,
                " USING ");
        if (held)
            buf_printf(sql, "%s) AS BINARY) USING ", mysql_charset_name(c->held));
        add_quoted(sql, '`', span_of(c->charset));
        buf_add_text(sql, ") COLLATE ");
        add_quoted(sql, '`', span_of(c->collation));
    } else if (!add_if_number(sql, value)) {
        add_hex(sql, "_utf8mb4 ", value.data, "");
    }
}

static void add_sqlite_value(struct buf *sql, struct db_value value)
{
    if (value.form == DB_VALUE_BYTES)
        add_hex(sql, "", value.data, "");
    else if (memchr(value.data.data, 0, value.data.size))
        add_hex(sql, "CAST(", value.data, " AS TEXT)");
    else if (!add_if_number(sql, value))
        add_quoted(sql, '\'', value.data);
}

void dialect_add_value(struct db_query *q, const struct db_conn *s, const struct verify_column *c,
                       struct db_value value)
{
    if (s->dialect == DIALECT_MYSQL) {
        add_mysql_value(&q->sql, c, value);
    } else if (s->dialect == DIALECT_SQLITE) { /* its driver would bind a number as text */
        add_sqlite_value(&q->sql, value);
    } else {
        buf_add_byte(&q->sql, '?');
        tuple_add(&q->parameters, value);
    }
}

bool dialect_add_nth(struct db_query *q, const struct db_conn *s, uint64_t n)
{
    if (s->dialect == DIALECT_DM8)
        buf_printf(&q->sql, " FETCH FIRST %" PRIu64 " ROWS ONLY", n);
    if (s->dialect == DIALECT_DM8 || s->dialect == DIALECT_OTHER) {
        q->limit = n;
        return false;
    }
    buf_printf(&q->sql, " LIMIT 1 OFFSET %" PRIu64, n - 1);
    return true;
}
