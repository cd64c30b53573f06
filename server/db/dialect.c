#include "db/dialect.h"

#include "base/number.h"
#include "base/utf8.h"
#include "db/mysql_select.h"
#include "schema/value.h"

static const struct column text_column = { .type.kind = TYPE_TEXT };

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

void dialect_add_table(struct buf *sql, const struct db_conn *conn, const struct db_table *table)
{
    if (table->def.schema) {
        add_quoted(sql, conn->quote, span_of(table->def.schema));
        buf_add_byte(sql, '.');
    }
    add_quoted(sql, conn->quote, span_of(table->def.name));
}

/* Without its table, a name in ORDER BY would stand for the expression that reads the column. */
void dialect_add_column(struct buf *sql, const struct db_conn *conn, const struct column *c)
{
    buf_add_text(sql, "t.");
    add_quoted(sql, conn->quote, span_of(c->name));
}

bool dialect_needs_expression(const struct db_conn *conn, const struct column *c)
{
    return conn->dialect == DIALECT_MYSQL && db_key_needs_expression(&c->type);
}

void dialect_add_operand(struct buf *sql, const struct db_conn *conn, const struct column *c)
{
    dialect_add_column(sql, conn, c);
    if (dialect_needs_expression(conn, c))
        buf_add_text(sql, "*1e0");
}

/* The expression that reads a column without loss, with @ in place of the column. */
static const char *select_pattern(enum db_dialect dialect, const struct type *type)
{
    switch (dialect) {
    case DIALECT_MYSQL:
        /* By itself a FLOAT is printed with six digits, and a DOUBLE(M,D) is rounded. */
        if (type_is_float(type))
            return "@ + 0e0";
        return type->kind == TYPE_BITS ? "@ + 0" : "@";
    case DIALECT_POSTGRESQL: /* the driver rewrites all but text and bytes */
        return type->kind == TYPE_TEXT || type->kind == TYPE_BLOB ? "@" : "@::text";
    case DIALECT_SQLITE: /* quote() keeps the type and all digits, but ends a text at a zero byte */
        return "CASE WHEN typeof(@) = 'text' AND instr(@, char(0)) THEN 'T''' || hex(@) || '''' "
               "ELSE quote(@) END";
    default:
        return "@";
    }
}

/* Whether the server would print the column in another time zone than UTC. */
static bool is_local_time(const struct db_query *q, const struct column *c)
{
    return q->in_server_zone && c->type.kind == TYPE_TIMESTAMP;
}

void dialect_add_select_expr(struct db_query *q, const struct db_conn *conn, const struct column *c)
{
    if (is_local_time(q, c)) {
        struct buf name = { 0 };
        dialect_add_column(&name, conn, c);
        mysql_add_utc(&q->sql, buf_text(&name), c->type.scale);
        buf_free(&name);
        return;
    }
    for (const char *at = select_pattern(conn->dialect, &c->type); *at; at++) {
        if (*at == '@')
            dialect_add_column(&q->sql, conn, c);
        else
            buf_add_byte(&q->sql, (uint8_t)*at);
    }
}

static void add_hex(struct buf *sql, const char *before, struct span bytes, const char *after)
{
    buf_printf(sql, "%sX'", before);
    hex_add(sql, bytes);
    buf_printf(sql, "'%s", after);
}

/* If value is a number, appends it unquoted and returns true. */
static bool add_if_number(struct buf *sql, struct db_value value)
{
    if (value.form != DB_VALUE_NUMBER || !value_is_number(value.data))
        return false;
    buf_add_span(sql, value.data);
    return true;
}

/* Sets *number to the stored number of text, which is a label of c as the server prints it or in
 * db_actual_charset. Returns false if c has no such label. */
static bool find_label(const struct db_conn *conn, const struct column *c, struct span text,
                       uint64_t *number)
{
    struct buf scratch = { 0 };
    bool found = value_label_number(&c->type, text, number) ||
                 value_label_number(&c->type, db_actual_text(conn, c, text, &scratch), number);
    buf_free(&scratch);
    return found;
}

/* Labels sort by their numbers, and text by its column's collation. */
static void add_mysql_value(struct db_query *q, const struct db_conn *conn, const struct column *c,
                            struct db_value value)
{
    struct buf *sql = &q->sql;
    uint64_t number;
    if (type_has_labels(&c->type) && find_label(conn, c, value.data, &number)) {
        buf_add_number(sql, number);
    } else if (is_local_time(q, c) && utf8_valid(value.data)) {
        /* The zero date cannot be converted. */
        add_hex(sql, "IFNULL(CONVERT_TZ(_utf8mb4 ", value.data, ", '+00:00', @@time_zone), ");
        add_hex(sql, "_utf8mb4 ", value.data, ")");
    } else if (value.form == DB_VALUE_BYTES || !utf8_valid(value.data)) {
        add_hex(sql, "_binary ", value.data, "");
    } else if (db_is_collated(c)) {
        bool actual = value.form == DB_VALUE_ACTUAL_TEXT;
        mysql_add_text_for(sql, &c->type, value.data, actual ? db_actual_charset(conn, c) : NULL);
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

void dialect_add_value(struct db_query *q, const struct db_conn *conn, const struct column *c,
                       struct db_value value)
{
    if (conn->dialect == DIALECT_MYSQL) {
        add_mysql_value(q, conn, c, value);
    } else if (conn->dialect == DIALECT_SQLITE) { /* its driver would bind a number as text */
        add_sqlite_value(&q->sql, value);
    } else {
        if (c->type.kind == TYPE_CHAR && conn->dialect != DIALECT_POSTGRESQL)
            value.form = DB_VALUE_CHAR;
        buf_add_byte(&q->sql, '?');
        tuple_add(&q->parameters, value);
    }
}

bool dialect_query_table(struct db_conn *conn, const struct db_table *table, const char *sql,
                         size_t count, db_visit_row *visit, void *arg, struct error *err)
{
    const struct column *texts[] = { &text_column, &text_column, &text_column };
    struct db_query q = { .columns = texts, .column_count = count };
    buf_add_text(&q.sql, sql);
    size_t data_start = tuple_begin(&q.parameters);
    dialect_add_table(&q.parameters, conn, table);
    tuple_end(&q.parameters, data_start, DB_VALUE_TEXT);
    return db_run(conn, &q, visit, arg, err);
}

static bool append_text(void *text, const struct db_value *row, struct error *err)
{
    (void)err;
    buf_add_span(text, row[0].data);
    return true;
}

bool dialect_add_identity(struct buf *identity, struct db_conn *conn, const struct db_table *table,
                          struct error *err)
{
    if (conn->dialect == DIALECT_POSTGRESQL)
        return dialect_query_table(conn, table, "SELECT to_regclass(?)::oid::text", 1, append_text,
                                   identity, err);
    bool sqlite = conn->dialect == DIALECT_SQLITE;
    struct buf name = { 0 };
    buf_add_text(&name, sqlite && !table->def.schema ? "\"main\"." : "");
    dialect_add_table(&name, conn, table);
    if (sqlite || conn->ignores_case)
        utf8_add_lower(identity, buf_text(&name));
    else
        buf_add_span(identity, buf_span(&name));
    buf_free(&name);
    return true;
}

/* Returns false if the server cannot tell, as one that only resembles MySQL or DM8 may not. */
static bool identify_server(struct db_conn *conn, const char *sql, struct buf *identity)
{
    struct db_query q = { .columns = (const struct column *[]){ &text_column }, .column_count = 1 };
    struct error ignored;
    buf_add_text(&q.sql, sql);
    return db_run(conn, &q, append_text, identity, &ignored) && identity->size > 0;
}

bool dialect_is_same_server(struct db_conn *source, struct db_conn *target)
{
    const char *sql;
    if (source->dialect == DIALECT_MYSQL && target->dialect == DIALECT_MYSQL)
        sql = "SELECT CONCAT_WS(':', @@hostname, @@port, @@server_id, @@datadir)";
    else if (source->dialect == DIALECT_DM8 && target->dialect == DIALECT_OTHER)
        sql = "SELECT DB_MAGIC FROM V$RLOG";
    else
        return false;
    struct buf first = { 0 }, second = { 0 };
    bool same = identify_server(source, sql, &first) && identify_server(target, sql, &second) &&
                span_equal(buf_span(&first), buf_span(&second));
    buf_free(&first);
    buf_free(&second);
    return same;
}
