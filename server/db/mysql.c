#include "db/mysql.h"

#include <stdlib.h>

#include <errmsg.h>
#include <mysqld_error.h>

#include "db/mysql_select.h"
#include "protocol/alloc.h"

enum {
    MYSQL_CONVERSION_FAILED = 3988
};

struct db_mysql {
    struct db_conn conn;
    struct mysql_session *session;
    bool is_source, needs_all_columns;
    bool in_server_zone; /* the session is in the server's time zone, not in UTC */
};

static struct db_mysql *mysql_of(struct db_conn *conn)
{
    return (struct db_mysql *)conn;
}

/* After a failed query, sets err->transient and db->conn.type_error. Returns false. */
static bool classify_failure(struct db_mysql *db, struct error *err)
{
    unsigned code = mysql_session_errno(db->session);
    if (code == 0) /* the visitor has failed */
        return false;
    err->transient = (code >= CR_MIN_ERROR && code <= CR_MAX_ERROR) || code == ER_SERVER_SHUTDOWN ||
                     code == ER_CONNECTION_KILLED;
    db->conn.type_error = code == ER_WRONG_VALUE || code == ER_TRUNCATED_WRONG_VALUE ||
                          code == ER_INVALID_CHARACTER_STRING || code == MYSQL_CONVERSION_FAILED;
    if (code == ER_TABLEACCESS_DENIED_ERROR || code == ER_COLUMNACCESS_DENIED_ERROR)
        error_hint(err, "Grant the account SELECT on the table.");
    return false;
}

static bool execute(struct db_mysql *db, const char *sql, struct error *err)
{
    return mysql_session_query(db->session, sql, NULL, NULL, err) || classify_failure(db, err);
}

struct db_mysql_fetch {
    size_t count;
    enum db_value_form *forms; /* of each column */
    struct db_value *row;
    db_visit_row *visit;
    void *arg;
};

static bool relay_row(void *fetch, const struct span *cells, size_t count, struct error *err)
{
    struct db_mysql_fetch *f = fetch;
    if (count != f->count)
        return error_set(err, "the server sent %zu columns for %zu", count, f->count);
    for (size_t i = 0; i < count; i++)
        f->row[i] = (struct db_value){ cells[i].data ? f->forms[i] : DB_VALUE_NULL, cells[i] };
    return f->visit(f->arg, f->row, err);
}

static bool query(struct db_conn *conn, struct db_query *q, db_visit_row *visit, void *arg,
                  struct error *err)
{
    struct db_mysql *db = mysql_of(conn);
    conn->type_error = false;
    if (db->in_server_zone != q->in_server_zone &&
        !execute(db, mysql_time_zone_sql(q->in_server_zone), err))
        return false;
    db->in_server_zone = q->in_server_zone;
    struct db_mysql_fetch f = { .count = q->column_count,
                                .forms = xcalloc(q->column_count + 1, sizeof *f.forms),
                                .row = xcalloc(q->column_count + 1, sizeof *f.row),
                                .visit = visit,
                                .arg = arg };
    for (size_t i = 0; i < f.count; i++)
        f.forms[i] = db_value_form(&q->columns[i]->type);
    bool good =
        mysql_session_query(db->session, buf_text(&q->sql), visit ? relay_row : NULL, &f, err);
    free(f.forms);
    free(f.row);
    return good || classify_failure(db, err);
}

/* information_schema omits both a missing table and a forbidden one. The error of a SELECT says
 * which of the two applies. */
static bool probe_table(struct db_mysql *db, struct table_name name, struct error *err)
{
    struct buf sql = { 0 };
    buf_add_text(&sql, "SELECT 1 FROM ");
    mysql_describe_add_name(&sql, name);
    buf_add_text(&sql, " LIMIT 0");
    bool good = execute(db, buf_text(&sql), err);
    buf_free(&sql);
    return good;
}

/* Sets table->in_server_zone, and refuses a table with hidden columns if db needs them all. A
 * server that only resembles MySQL may reject the query, which is no failure. */
static bool check_columns(struct db_mysql *db, struct table_name name, struct db_table *table,
                          struct error *err)
{
    struct mysql_column_check check;
    if (!mysql_check_columns(db->session, name, NULL, &check, err)) {
        classify_failure(db, err);
        return !err->transient;
    }
    table->in_server_zone = check.depends_on_zone;
    if (!check.hides_unknown || !db->needs_all_columns)
        return true;
    error_set(err, "the account has the SELECT privilege on only some of the table's columns");
    return error_hint(err, "Grant the account SELECT on the table.");
}

static void reinterpret_labels(const struct db_conn *conn, struct column *c)
{
    if (!c->type.labels || !db_actual_charset(conn, c))
        return;
    struct labels *actual = labels_new();
    struct buf scratch = { 0 };
    for (size_t i = 0; i < c->type.labels->count; i++)
        labels_add(actual, db_actual_text(conn, c, labels_get(c->type.labels, i), &scratch));
    labels_free(c->type.labels);
    c->type.labels = actual;
    buf_free(&scratch);
}

/* Whether the labels of c are known exactly. A query gives a label as text, which is looked up
 * among those of information_schema, where each 4-byte character is a question mark. */
static bool has_exact_labels(void *arg, const struct column *c)
{
    (void)arg;
    return !strchr(c->type.text, '?');
}

static bool describe(struct db_conn *conn, struct db_table *table, struct error *err)
{
    struct db_mysql *db = mysql_of(conn);
    struct table *t = &table->def;
    struct table_name name = { t->schema, t->name };
    if (!probe_table(db, name, err))
        return false;
    if (!mysql_describe_columns(db->session, name, t, err))
        return classify_failure(db, err);
    for (struct column *c = t->columns; c < t->columns + t->column_count; c++) {
        if (c->type.kind == TYPE_UNKNOWN)
            c->type.kind = TYPE_BLOB;
        reinterpret_labels(conn, c);
    }
    if (!check_columns(db, name, table, err))
        return false;
    if (!db->is_source)
        return true;
    struct db_key_needs needs = { .accepts = has_exact_labels };
    if (!mysql_choose_key(db->session, name, t, &needs, &table->key, err) ||
        !mysql_describe_estimate(db->session, name, &table->estimate, err))
        return classify_failure(db, err);
    return true;
}

struct db_mysql_listing {
    db_visit_name *visit;
    void *arg;
};

static bool relay_name(void *listing, struct table_name name, uint64_t estimate, struct error *err)
{
    (void)estimate;
    const struct db_mysql_listing *l = listing;
    return l->visit(l->arg, name, err);
}

static bool list(struct db_conn *conn, db_visit_name *visit, void *arg, struct error *err)
{
    struct db_mysql *db = mysql_of(conn);
    struct db_mysql_listing l = { visit, arg };
    return mysql_list_tables(db->session, false, relay_name, &l, err) || classify_failure(db, err);
}

static bool hides(struct db_conn *conn, struct table_name name, bool *hidden, struct error *err)
{
    struct db_mysql *db = mysql_of(conn);
    return mysql_hides_table(db->session, name, hidden, err) || classify_failure(db, err);
}

static void close_conn(struct db_conn *conn)
{
    mysql_session_close(mysql_of(conn)->session);
    free(conn->schema);
    free(conn);
}

/* The connection may be idle for as long as the other side takes to read a table, hence
 * wait_timeout. A key may be any date that was ever stored, hence sql_mode. To sort by a key on
 * a prefix, the server sorts whole values, hence sort_buffer_size. MySQL 8.0.30 and later may
 * hide a generated primary key. */
static bool set_up(struct db_mysql *db, struct error *err)
{
    const struct mysql_server_info *server = mysql_session_server(db->session);
    if (!execute(db, "SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED, READ ONLY", err) ||
        !execute(db, "SET wait_timeout = 86400, sql_mode = 'ALLOW_INVALID_DATES'", err))
        return false;
    if (!db->is_source)
        return true;
    if (!execute(db,
                 "SET sort_buffer_size = CAST(GREATEST(@@sort_buffer_size, 16777216) AS UNSIGNED)",
                 err))
        return false;
    return server->mariadb || server->version < 80030 ||
           execute(db, "SET show_gipk_in_create_table_and_information_schema = ON", err);
}

struct db_conn *db_mysql_open(const struct mysql_conn_params *params, bool is_source,
                              struct error *err)
{
    static const struct db_ops ops = {
        .query = query, .describe = describe, .list = list, .hides = hides, .close = close_conn
    };
    struct mysql_session *session = mysql_session_open(params, err);
    if (!session)
        return NULL;
    const struct instance_settings *settings = params->settings;
    struct db_mysql *db = xmalloc(sizeof *db);
    *db = (struct db_mysql){
        .conn = { .ops = &ops,
                  .dialect = DIALECT_MYSQL,
                  .quote = '`',
                  .ignores_case = mysql_session_server(session)->lower_case_table_names != 0 },
        .session = session,
        .is_source = is_source,
        .needs_all_columns = is_source && !settings->filter.field && !settings->filter.black_field,
    };
    if (set_up(db, err))
        return &db->conn;
    close_conn(&db->conn);
    return NULL;
}
