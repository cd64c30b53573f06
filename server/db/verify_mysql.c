#include <stdlib.h>

#include <errmsg.h>
#include <mysqld_error.h>

#include "base/number.h"
#include "db/db.h"
#include "protocol/alloc.h"
#include "source/mysql/catalog/information_schema.h"
#include "source/mysql/select/server_columns.h"
#include "source/mysql/select/uuid_key.h"

enum {
    MYSQL_CONVERSION_FAILED = 3988
};

struct verify_mysql_conn {
    struct db_conn conn;
    struct mysql_session *session;
    bool needs_all_columns;
    bool in_server_zone; /* the session is, rather than in UTC */
};

static const struct {
    const char *types; /* each between blanks */
    enum db_kind kind;
} kinds[] = {
    { " tinyint smallint mediumint int bigint decimal year bit ", DB_KIND_NUMBER },
    { " float ", DB_KIND_FLOAT },
    { " double ", DB_KIND_DOUBLE },
    { " char ", DB_KIND_CHAR },
    { " varchar tinytext text mediumtext longtext inet4 inet6 ", DB_KIND_TEXT },
    { " binary ", DB_KIND_BINARY },
    { " date datetime ", DB_KIND_DATETIME },
    { " timestamp ", DB_KIND_INSTANT },
    { " time ", DB_KIND_TIME },
    { " enum ", DB_KIND_ENUM },
    { " set ", DB_KIND_SET },
    { " json ", DB_KIND_JSON },
    { " uuid ", DB_KIND_UUID },
};

static struct mysql_session *session_of(struct db_conn *s)
{
    return ((struct verify_mysql_conn *)s)->session;
}

static const char *text_of(struct span cell)
{
    return (const char *)cell.data;
}

static uint64_t number_of(struct span cell)
{
    uint64_t number;
    return number_parse(cell, &number) ? number : 0;
}

/* Says in err and s what kind of failure the last query's was. Returns false. */
static bool classify_failure(struct db_conn *s, struct error *err)
{
    unsigned code = mysql_session_errno(session_of(s));
    if (code == 0) /* the visitor has failed */
        return false;
    err->transient = (code >= CR_MIN_ERROR && code <= CR_MAX_ERROR) || code == ER_SERVER_SHUTDOWN ||
                     code == ER_CONNECTION_KILLED;
    s->type_error = code == ER_WRONG_VALUE || code == ER_TRUNCATED_WRONG_VALUE ||
                    code == ER_INVALID_CHARACTER_STRING || code == MYSQL_CONVERSION_FAILED;
    if (code == ER_TABLEACCESS_DENIED_ERROR || code == ER_COLUMNACCESS_DENIED_ERROR)
        error_hint(err, "Grant the account SELECT on the table.");
    return false;
}

static bool ask(struct db_conn *s, const char *sql, mysql_session_row_fn *row, void *arg,
                struct error *err)
{
    s->type_error = false;
    return mysql_session_query(session_of(s), sql, row, arg, err) || classify_failure(s, err);
}

struct verify_mysql_fetch {
    const struct db_query *query;
    struct db_value *cells;
    db_visit *visit;
    void *arg;
};

static bool relay_row(void *arg, const struct span *cells, size_t count, struct error *err)
{
    struct verify_mysql_fetch *r = arg;
    if (count != r->query->count)
        return error_set(err, "the server sent %zu columns for %zu", count, r->query->count);
    for (size_t i = 0; i < count; i++)
        r->cells[i] = (struct db_value){ cells[i].data ? db_kind_form(r->query->columns[i]->kind)
                                                       : DB_VALUE_NULL,
                                         cells[i] };
    return r->visit(r->arg, r->cells, err);
}

static bool query(struct db_conn *s, struct db_query *q, db_visit *visit, void *arg,
                  struct error *err)
{
    struct verify_mysql_conn *m = (struct verify_mysql_conn *)s;
    if (m->in_server_zone != q->in_server_zone &&
        !ask(s, q->in_server_zone ? "SET time_zone = DEFAULT" : "SET time_zone = '+00:00'", NULL,
             NULL, err))
        return false;
    m->in_server_zone = q->in_server_zone;
    struct verify_mysql_fetch r = { q, xcalloc(q->count, sizeof *r.cells), visit, arg };
    bool good = ask(s, buf_text(&q->sql), relay_row, &r, err);
    free(r.cells);
    return good;
}

/* What is not listed is bytes: VARBINARY, the BLOBs, geometry and vectors. */
static enum db_kind kind_of(const char *type)
{
    char *word = xasprintf(" %s ", type);
    size_t i = 0;
    while (i < COUNT_OF(kinds) && !strstr(kinds[i].types, word))
        i++;
    free(word);
    return i < COUNT_OF(kinds) ? kinds[i].kind : DB_KIND_BYTES;
}

static uint8_t unescaped(char letter)
{
    return letter == 'n' ? '\n' : letter == 'r' ? '\r' : (uint8_t)letter;
}

/* From a type such as enum('a','it''s'). */
static void read_labels(struct verify_column *c, const char *type)
{
    for (const char *at = type; (at = strchr(at, '\''));) {
        struct buf label = { 0 };
        for (at++; *at && (*at != '\'' || at[1] == '\''); at++) {
            bool escape = (*at == '\\' || *at == '\'') && at[1];
            buf_add_byte(&label, escape ? unescaped(*++at) : (uint8_t)*at);
        }
        at += *at != '\0';
        c->labels = xrealloc(c->labels, c->label_count + 1, sizeof *c->labels);
        c->labels[c->label_count++] = xstrdup(buf_text(&label));
        buf_free(&label);
    }
}

/* A column that cannot bound a range, or find each of its values, is taken to allow NULL, which
 * keeps it from being a key. A FLOAT(M,D) can hold a value beyond its range, which equals nothing.
 * A SET's 64th member is compared as a sign. The catalog has ? for a label's 4-byte characters.
 * MariaDB sorts a CHAR with its padding, even under a collation that compares it without. */
static bool is_sortable(const struct verify_column *c, const char *type)
{
    static const char *const prefixes[] = { "year(2)",    "float(",  "geom", "point",
                                            "linestring", "polygon", "multi" };
    if ((c->kind == DB_KIND_SET && c->label_count == 64) || strchr(type, '?') ||
        (c->collation && strstr(c->collation, "nopad") && strncmp(type, "char(", 5) == 0))
        return false;
    for (size_t i = 0; i < COUNT_OF(prefixes); i++) {
        if (strncmp(type, prefixes[i], strlen(prefixes[i])) == 0)
            return false;
    }
    return true;
}

static bool take_column(void *shape, const struct span *cells, size_t count, struct error *err)
{
    if (count != 8 || !cells[0].data || !cells[1].data || !cells[2].data)
        return error_set(err, "the server gave a malformed list of columns");
    struct verify_column *c =
        verify_table_add_column(shape, text_of(cells[0]), kind_of(text_of(cells[1])));
    if (db_kind_has_labels(c->kind)) {
        read_labels(c, text_of(cells[2]));
    } else if (cells[3].data && cells[4].data) {
        c->charset = xstrdup(text_of(cells[3]));
        c->collation = xstrdup(text_of(cells[4]));
    }
    c->is_latin1 = cells[3].data && span_equal(cells[3], span_of("latin1"));
    c->has_time = strcmp(text_of(cells[1]), "date") != 0;
    c->is_bit = strcmp(text_of(cells[1]), "bit") == 0;
    c->not_null = span_equal(cells[5], span_of("NO")) && is_sortable(c, text_of(cells[2]));
    c->size = (unsigned)number_of(cells[6]);
    c->scale = (unsigned)number_of(cells[7]);
    return true;
}

/* The indexes come one after another, the primary key first. */
struct verify_mysql_key_search {
    struct verify_table *shape;
    char *index;
    bool usable;
};

static bool take_key_part(void *arg, const struct span *cells, size_t count, struct error *err)
{
    struct verify_mysql_key_search *k = arg;
    if (count != 2 || !cells[0].data)
        return error_set(err, "the server gave a malformed list of indexes");
    if (!k->index || strcmp(k->index, text_of(cells[0])) != 0) {
        if (k->usable)
            return true;
        free(k->index);
        k->index = xstrdup(text_of(cells[0]));
        k->usable = true;
        k->shape->key_count = 0;
    }
    const struct verify_column *c =
        cells[1].data ? verify_table_find_column(k->shape, text_of(cells[1])) : NULL;
    k->usable &= c && c->not_null;
    if (k->usable)
        verify_table_add_key(k->shape, c);
    return true;
}

static bool take_estimate(void *shape, const struct span *cells, size_t count, struct error *err)
{
    (void)err;
    ((struct verify_table *)shape)->estimate = count == 1 ? number_of(cells[0]) : 0;
    return true;
}

static bool ask_catalog(struct db_conn *s, const struct verify_table *shape, const char *select,
                        const char *rest, mysql_session_row_fn *row, void *arg, struct error *err)
{
    struct buf sql = { 0 };
    buf_printf(&sql, "SELECT %s WHERE TABLE_SCHEMA = ", select);
    mysql_add_string(&sql, shape->schema);
    buf_add_text(&sql, " AND TABLE_NAME = ");
    mysql_add_string(&sql, shape->name);
    buf_add_text(&sql, rest);
    bool good = ask(s, buf_text(&sql), row, arg, err);
    buf_free(&sql);
    return good;
}

/* The catalog passes over what is missing or forbidden, and a SELECT says which it is. */
static bool try_table(struct db_conn *s, const struct verify_table *shape, struct error *err)
{
    struct buf sql = { 0 };
    buf_add_text(&sql, "SELECT 1 FROM ");
    mysql_add_name(&sql, shape->schema);
    buf_add_byte(&sql, '.');
    mysql_add_name(&sql, shape->name);
    buf_add_text(&sql, " LIMIT 0");
    bool good = ask(s, buf_text(&sql), NULL, NULL, err);
    buf_free(&sql);
    return good;
}

/* A target may be a server that only resembles MySQL, and cannot answer. */
static bool check_columns(struct db_conn *s, struct verify_table *shape, struct error *err)
{
    struct mysql_server_columns columns;
    struct table_name name = { shape->schema, shape->name };
    if (!mysql_server_columns_read(&columns, session_of(s), name, NULL, err)) {
        classify_failure(s, err);
        return !err->transient;
    }
    shape->in_server_zone = columns.depends_on_zone;
    for (struct verify_column *c = shape->columns; c < shape->columns + shape->count; c++)
        c->is_local = shape->in_server_zone && c->kind == DB_KIND_INSTANT;
    if (!columns.hides_unknown || !((struct verify_mysql_conn *)s)->needs_all_columns)
        return true;
    error_set(err, "the account has the SELECT privilege on only some of the table's columns");
    return error_hint(err, "Grant the account SELECT on the table.");
}

static bool describe(struct db_conn *s, struct verify_table *shape, struct error *err)
{
    struct verify_mysql_key_search key = { .shape = shape };
    bool good =
        try_table(s, shape, err) &&
        ask_catalog(s, shape,
                    "COLUMN_NAME, DATA_TYPE, COLUMN_TYPE, CHARACTER_SET_NAME, COLLATION_NAME, "
                    "IS_NULLABLE, CHARACTER_OCTET_LENGTH, COALESCE(NUMERIC_SCALE, "
                    "DATETIME_PRECISION) FROM information_schema.COLUMNS",
                    " ORDER BY ORDINAL_POSITION", take_column, shape, err) &&
        check_columns(s, shape, err) &&
        ask_catalog(
            s, shape, "INDEX_NAME, COLUMN_NAME FROM information_schema.STATISTICS",
            " AND NON_UNIQUE = 0 ORDER BY INDEX_NAME <> 'PRIMARY', INDEX_NAME, SEQ_IN_INDEX",
            take_key_part, &key, err) &&
        ask_catalog(s, shape, "TABLE_ROWS FROM information_schema.TABLES", "", take_estimate, shape,
                    err);
    for (size_t i = 0; good && key.usable && i < shape->key_count; i++) {
        const struct verify_column *c = &shape->columns[shape->key[i]];
        good = c->kind != DB_KIND_UUID ||
               mysql_uuid_key_test(session_of(s), shape->schema, shape->name, c->name, &key.usable,
                                   err) ||
               classify_failure(s, err);
    }
    if (!key.usable)
        shape->key_count = 0;
    free(key.index);
    return good;
}

struct verify_mysql_listing {
    db_visit_name *visit;
    void *arg;
};

static bool take_name(void *arg, const struct span *cells, size_t count, struct error *err)
{
    const struct verify_mysql_listing *l = arg;
    if (count != 2 || !cells[0].data || !cells[1].data)
        return error_set(err, "the server gave a malformed list of tables");
    return l->visit(l->arg, (struct table_name){ text_of(cells[0]), text_of(cells[1]) }, err);
}

static bool list(struct db_conn *s, db_visit_name *visit, void *arg, struct error *err)
{
    return ask(s,
               "SELECT TABLE_SCHEMA, TABLE_NAME FROM information_schema.TABLES WHERE TABLE_TYPE IN "
               "('BASE TABLE', 'SYSTEM VERSIONED') AND " MYSQL_IS_STORED_SCHEMA("TABLE_SCHEMA"),
               take_name, &(struct verify_mysql_listing){ visit, arg }, err);
}

static bool hides(struct db_conn *s, struct table_name name, bool *hidden, struct error *err)
{
    enum mysql_presence presence = MYSQL_PRESENCE_FOUND;
    name.table = name.table ? name.table : "canald_no_such_table";
    bool good =
        mysql_describe_presence(session_of(s), name, &presence, err) || classify_failure(s, err);
    *hidden = presence == MYSQL_PRESENCE_DENIED;
    return good;
}

/* MySQL may hide a generated key, and sorts the whole values of a key on a prefix. */
static bool set_up_source(struct db_conn *s, struct error *err)
{
    const struct mysql_server_info *server = mysql_session_server(session_of(s));
    return ask(s, "SET sort_buffer_size = CAST(GREATEST(@@sort_buffer_size, 16777216) AS UNSIGNED)",
               NULL, NULL, err) &&
           (server->mariadb || server->version < 80030 ||
            ask(s, "SET show_gipk_in_create_table_and_information_schema = ON", NULL, NULL, err));
}

static void end(struct db_conn *s)
{
    mysql_session_close(session_of(s));
    free(s->schema);
    free(s);
}

struct db_conn *db_open_mysql(const struct instance_settings *settings,
                              const struct endpoint *endpoint, int64_t timeout_seconds,
                              struct error *err)
{
    static const struct db_ops ops = { query, describe, list, end, hides };
    struct mysql_session *session = mysql_session_open(
        &(struct mysql_conn_params){
            .settings = settings, .endpoint = endpoint, .timeout_seconds = timeout_seconds },
        err);
    if (!session)
        return NULL;
    struct verify_mysql_conn *m = xmalloc(sizeof *m);
    *m = (struct verify_mysql_conn){ { .ops = &ops, .dialect = DIALECT_MYSQL, .quote = '`' },
                                     .session = session };
    m->conn.ignores_case = mysql_session_server(session)->lower_case_table_names != 0;
    bool is_source = settings->name != NULL;
    m->needs_all_columns = is_source && !settings->filter.field && !settings->filter.black_field;
    /* One side is idle for as long as the other takes over a table. A key may be any stored date.
     */
    if (ask(&m->conn, "SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED, READ ONLY", NULL,
            NULL, err) &&
        ask(&m->conn, "SET wait_timeout = 86400, sql_mode = 'ALLOW_INVALID_DATES'", NULL, NULL,
            err) &&
        (!is_source || set_up_source(&m->conn, err)))
        return &m->conn;
    end(&m->conn);
    return NULL;
}
