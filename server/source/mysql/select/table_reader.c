#include "source/mysql/select/table_reader.h"

#include <stdlib.h>

#include <errmsg.h>
#include <mysqld_error.h>

#include "base/utf8.h"
#include "db/mysql.h"
#include "protocol/alloc.h"
#include "snapshot/snapshot.h"
#include "source/mysql/ddl/name.h"
#include "source/mysql/select/key_sql.h"
#include "source/mysql/select/long_query.h"
#include "source/mysql/select/read_view.h"
#include "source/mysql/select/select.h"
#include "source/mysql/settings.h"

/* MySQL's own numbers, which MariaDB's header lacks. */
enum {
    MYSQL_QUERY_TIMEOUT = 3024,
    MYSQL_IDLE_TIMEOUT = 4031,
};

struct mysql_table_reader {
    const struct source_context *context;
    struct mysql_conn_params conn_params;
    struct mysql_session *session;
    struct mysql_long_query long_query;
    bool in_consistent_read;
    bool in_server_zone; /* the session is in the server's time zone, not in UTC */

    /* The rest is used only by the table reader of a running stream. */
    struct mysql_position *at;
    struct mysql_recent_commits *recent_commits;
    struct mysql_value_format format;
    struct mysql_watermark low;
    struct binlog_pos high;
    struct mysql_read_view view;
    struct mysql_select_plan plan;
    char *schema, *table, *where;
};

struct table_reader *mysql_table_reader_new(const struct source_context *context,
                                            const struct mysql_conn_params *conn_params,
                                            const struct mysql_server_info *server,
                                            struct mysql_position *at,
                                            struct mysql_recent_commits *recent_commits)
{
    struct mysql_table_reader *r = xcalloc(1, sizeof *r);
    const char *latin1 = context->settings->connection_charset;
    *r = (struct mysql_table_reader){
        .context = context, .conn_params = *conn_params, .at = at, .recent_commits = recent_commits
    };
    r->format =
        (struct mysql_value_format){ .sql = context->settings->sql_values,
                                     .server = server,
                                     .latin1 = latin1 ? mysql_charset_find_java(latin1) : NULL };
    return (struct table_reader *)r;
}

static struct db_conn *connect_db(const struct source_context *context, int64_t timeout_seconds,
                                  struct error *err)
{
    struct mysql_conn_params conn_params =
        mysql_conn_params_of(context, context->stats->on_standby);
    conn_params.timeout_seconds = timeout_seconds;
    return db_mysql_open(&conn_params, true, err);
}

static struct table_reader *open_reader(const struct source_context *context)
{
    struct mysql_conn_params conn_params =
        mysql_conn_params_of(context, context->stats->on_standby);
    return mysql_table_reader_new(context, &conn_params, NULL, NULL, NULL);
}

static void disconnect(struct mysql_table_reader *r)
{
    mysql_session_close(r->session);
    r->session = NULL;
    r->long_query = (struct mysql_long_query){ 0 };
    r->in_consistent_read = r->in_server_zone = false;
}

/* Call it before returning to a caller that may wait for a consumer: see mysql_session_idle. */
static void set_idle(struct mysql_table_reader *r)
{
    if (!r->in_consistent_read)
        mysql_session_idle(&r->session);
    if (!r->session)
        disconnect(r);
}

static void clear_table(struct mysql_table_reader *r)
{
    mysql_select_plan_clear(&r->plan);
    free(r->schema);
    free(r->table);
    free(r->where);
}

static void close_reader(struct table_reader *reader)
{
    struct mysql_table_reader *r = (struct mysql_table_reader *)reader;
    snapshot_detach_table_reader(r->context->snapshot, reader);
    disconnect(r);
    clear_table(r);
    if (r->format.zone)
        timezone_free(r->format.zone);
    buf_free(&r->low.gtids);
    mysql_read_view_clear(&r->view);
    free(r);
}

static bool is_transient(unsigned code)
{
    static const unsigned transient[] = {
        0,
        ER_OUT_OF_RESOURCES,
        ER_SERVER_SHUTDOWN,
        ER_LOCK_WAIT_TIMEOUT,
        ER_LOCK_DEADLOCK,
        ER_QUERY_INTERRUPTED,
        ER_FILSORT_ABORT,
        ER_TABLE_DEF_CHANGED,
        ER_CONNECTION_KILLED,
        ER_STATEMENT_TIMEOUT,
        ER_USER_LIMIT_REACHED,
        MYSQL_QUERY_TIMEOUT,
        MYSQL_IDLE_TIMEOUT,
    };
    for (size_t i = 0; i < COUNT_OF(transient); i++) {
        if (code == transient[i])
            return true;
    }
    return (code >= CR_MIN_ERROR && code <= CR_MAX_ERROR) ||
           (code >= ER_ABORTING_CONNECTION && code <= ER_NET_WRITE_INTERRUPTED);
}

/* Returns good, the result of a query. After a failure it also decides whether err is transient,
 * adds a remedy, and disconnects. */
static bool check_result(struct mysql_table_reader *r, bool good, struct error *err)
{
    if (good || !r->session)
        return good;
    unsigned code = mysql_session_errno(r->session);
    err->transient = err->transient && is_transient(code);
    if (!err->remedy[0] &&
        (code == ER_TABLEACCESS_DENIED_ERROR || code == ER_COLUMNACCESS_DENIED_ERROR))
        error_hint(err, "On the source, grant SELECT on the table to '%s'.",
                   r->context->settings->username);
    if (code == ER_OUT_OF_SORTMEMORY)
        error_hint(err,
                   "On the source, raise sort_buffer_size above the size of the table's keys.");
    disconnect(r);
    return false;
}

/* Returns good, the result of a query without a --where condition. Gives a permanent error a remedy
 * if it has none. */
static bool hint_check_table(bool good, struct error *err)
{
    if (!good && !err->transient && !err->remedy[0])
        error_hint(err,
                   "If the source cannot open the table, CHECK TABLE there says why. Request its "
                   "snapshot again once a SELECT can read it.");
    return good;
}

/* lock_wait_timeout is short because the stream may be waiting for a query that waits for DDL.
 * max_sort_length and sort_buffer_size are large because, for a key on a prefix, the server sorts
 * the whole values. */
static bool configure_session(struct mysql_table_reader *r, struct error *err)
{
    const struct mysql_server_info *server = mysql_session_server(r->session);
    const char *version_settings = "";
    if (server->mariadb || server->version < 80000)
        version_settings = ", query_cache_type = OFF";
    else if (server->version >= 80030)
        version_settings = ", show_gipk_in_create_table_and_information_schema = ON";
    char *sql =
        xasprintf("SET SESSION character_set_results = NULL, sql_mode = "
                  "'ALLOW_INVALID_DATES', lock_wait_timeout = 1, max_sort_length = 16384, "
                  "sort_buffer_size = CAST(GREATEST(@@sort_buffer_size, 16777216) AS UNSIGNED), "
                  "sql_big_selects = 1%s",
                  version_settings);
    r->conn_params = *mysql_session_params(r->session); /* for reconnecting */
    bool good =
        mysql_session_query(r->session,
                            "SET SESSION TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY",
                            NULL, NULL, err) &&
        mysql_session_query(r->session, sql, NULL, NULL, err);
    free(sql);
    if (!good || server->host != MYSQL_HOST_ALIYUN_RDS)
        return good;
    /* Aliyun RDS shows a table's row id only on request. It is no error if it refuses. */
    return mysql_session_query(r->session, "SET show_ipk_info = ON", NULL, NULL, err) ||
           !is_transient(mysql_session_errno(r->session));
}

static bool ensure_connected(struct mysql_table_reader *r, struct error *err)
{
    if (r->session)
        return true;
    r->session = mysql_session_open(&r->conn_params, err);
    return r->session && check_result(r, configure_session(r, err), err);
}

static bool run_query(struct mysql_table_reader *r, const char *sql, mysql_session_row_fn *row,
                      void *arg, struct error *err)
{
    return ensure_connected(r, err) &&
           check_result(r, mysql_session_query(r->session, sql, row, arg, err), err);
}

struct table_reader_listing {
    const struct mysql_server_info *server;
    void (*visit)(void *arg, const struct listed_table *table);
    void *arg;
    struct buf folded;
};

static bool on_table(void *listing, struct table_name name, uint64_t estimate, struct error *err)
{
    (void)err;
    struct table_reader_listing *l = listing;
    name = mysql_name_fold(&l->folded, l->server, name);
    l->visit(l->arg, &(struct listed_table){ .name = name, .estimate = estimate });
    return true;
}

static bool list(struct table_reader *reader,
                 void (*visit)(void *arg, const struct listed_table *table), void *arg,
                 struct error *err)
{
    struct mysql_table_reader *r = (struct mysql_table_reader *)reader;
    if (!ensure_connected(r, err))
        return false;
    struct table_reader_listing l = { .server = mysql_session_server(r->session),
                                      .visit = visit,
                                      .arg = arg };
    bool good = mysql_list_tables(r->session, true, on_table, &l, err);
    buf_free(&l.folded);
    return check_result(r, good, err);
}

static bool hides(struct table_reader *reader, struct table_name name, bool *hidden,
                  struct error *err)
{
    struct mysql_table_reader *r = (struct mysql_table_reader *)reader;
    *hidden = false;
    return ensure_connected(r, err) &&
           check_result(r, mysql_hides_table(r->session, name, hidden, err), err);
}

static bool validate(struct table_reader *reader, struct table_name name, const char *where,
                     struct error *err)
{
    struct mysql_table_reader *r = (struct mysql_table_reader *)reader;
    struct buf sql = { 0 };
    buf_add_text(&sql,
                 r->context->settings->filter.field || r->context->settings->filter.black_field
                     ? "SELECT 1 FROM "
                     : "SELECT * FROM ");
    mysql_describe_add_name(&sql, name);
    buf_printf(&sql, " WHERE (%s) LIMIT 0", where ? where : "TRUE");
    bool good = run_query(r, buf_text(&sql), NULL, NULL, err);
    buf_free(&sql);
    return where ? good : hint_check_table(good, err);
}

static void set_low_watermark(struct table_reader *reader)
{
    struct mysql_table_reader *r = (struct mysql_table_reader *)reader;
    mysql_watermark_set(&r->low, r->at, r->recent_commits);
}

static bool low_visible(struct table_reader *reader, bool *visible, struct error *err)
{
    struct mysql_table_reader *r = (struct mysql_table_reader *)reader;
    bool good =
        ensure_connected(r, err) &&
        check_result(
            r, mysql_watermark_visible(&r->low, r->recent_commits, r->session, visible, err), err);
    if (good && !*visible)
        set_idle(r);
    return good;
}

/* A transaction is in the binlog before it is visible, so the binlog's end is after all that a read
 * has seen. */
static bool set_high_watermark(struct table_reader *reader, struct error *err)
{
    struct mysql_table_reader *r = (struct mysql_table_reader *)reader;
    bool good =
        ensure_connected(r, err) && check_result(r, binlog_end(r->session, &r->high, err), err);
    set_idle(r);
    return good;
}

static bool high_reached(struct table_reader *reader)
{
    struct mysql_table_reader *r = (struct mysql_table_reader *)reader;
    return binlog_pos_compare(&r->at->pos, &r->high) >= 0;
}

static bool prepare(struct table_reader *reader, struct table_name name, const char *where,
                    struct table_reader_info *info, struct error *err)
{
    struct mysql_table_reader *r = (struct mysql_table_reader *)reader;
    clear_table(r);
    r->schema = xstrdup(name.schema);
    r->table = xstrdup(name.table);
    r->where = xstrdup(where);
    if (!r->format.zone)
        r->format.zone = timezone_open(r->context->settings->timezone, err);
    if (!r->format.zone || !ensure_connected(r, err))
        return false;
    bool good =
        mysql_select_plan_init(&r->plan, r->session, r->context, &r->format, name, info, err);
    return hint_check_table(check_result(r, good, err), err);
}

/* Sets the session's limit on the time of a statement. A whole read lifts the limit, or a long one
 * would be cut short and started again for ever. */
static bool set_time_limit(struct mysql_table_reader *r, const char *value, struct error *err)
{
    const struct mysql_server_info *server = mysql_session_server(r->session);
    if (!server->mariadb && server->version < 50708)
        return true;
    char *sql = xasprintf("SET SESSION %s = %s",
                          server->mariadb ? "max_statement_time" : "max_execution_time", value);
    bool good = run_query(r, sql, NULL, NULL, err);
    free(sql);
    return good;
}

static bool set_time_zone(struct mysql_table_reader *r, struct error *err)
{
    if (r->in_server_zone == r->plan.in_server_zone)
        return true;
    r->in_server_zone = r->plan.in_server_zone;
    return run_query(r, mysql_time_zone_sql(r->in_server_zone), NULL, NULL, err);
}

/* Under completion_type=CHAIN a bare ROLLBACK would leave all later reads with one view. */
static void release(struct table_reader *reader, bool idle)
{
    struct mysql_table_reader *r = (struct mysql_table_reader *)reader;
    static const char end[] = "ROLLBACK AND NO CHAIN NO RELEASE";
    struct error err;
    if (idle || (r->in_consistent_read && !mysql_session_query(r->session, end, NULL, NULL, &err)))
        disconnect(r);
    r->in_consistent_read = false;
}

/* Runs select as a long query: see long_query.h. Sets select->aborted if the connection has been
 * cut. */
static bool select_without_timeout(struct mysql_table_reader *r, struct mysql_select *select,
                                   struct error *err)
{
    if (!mysql_long_query_begin(&r->long_query, r->session, select->request->cancel, err))
        return false;
    bool good = mysql_select_rows(select, err);
    mysql_long_query_end(&r->long_query);
    select->aborted |= cancel_requested(select->request->cancel);
    if (select->aborted || (!good && mysql_session_errno(r->session) >= CR_MIN_ERROR &&
                            mysql_session_errno(r->session) <= CR_MAX_ERROR))
        mysql_long_query_kill(&r->long_query);
    return good;
}

static bool read_rows(struct table_reader *reader, const struct table_reader_request *request,
                      struct chunk *chunk, struct table_reader_result *result, struct error *err)
{
    struct mysql_table_reader *r = (struct mysql_table_reader *)reader;
    if (request->whole && !r->in_consistent_read)
        return error_retry(err, "the connection was lost during a consistent read");
    if (!ensure_connected(r, err) || !set_time_zone(r, err))
        return false;
    if (request->whole && !set_time_limit(r, "0", err))
        return false;
    struct mysql_select select = { .session = r->session,
                                   .plan = &r->plan,
                                   .format = &r->format,
                                   .where = r->where,
                                   .request = request,
                                   .chunk = chunk,
                                   .result = result };
    bool good =
        request->cancel ? select_without_timeout(r, &select, err) : mysql_select_rows(&select, err);
    good = check_result(r, good, err);
    release(reader, select.aborted);
    if (request->whole && r->session && !set_time_limit(r, "DEFAULT", &(struct error){ 0 }))
        disconnect(r);
    set_idle(r);
    return r->where ? good : hint_check_table(good, err);
}

static bool parse_key(struct table_reader *reader, size_t column, struct span given,
                      struct buf *text, struct error *err)
{
    struct mysql_table_reader *r = (struct mysql_table_reader *)reader;
    return mysql_key_parse(r->plan.key_parts[column], &r->format, given, text, err);
}

static bool begin_consistent_read(struct table_reader *reader, struct error *err)
{
    struct mysql_table_reader *r = (struct mysql_table_reader *)reader;
    struct table_name name = { r->schema, r->table };
    bool seen_xa = r->recent_commits->last_xa > 0;
    r->in_consistent_read =
        ensure_connected(r, err) && mysql_session_allow_long_read(r->session, err) &&
        check_result(r, mysql_read_view_open(&r->view, r->session, name, seen_xa, err), err);
    set_idle(r);
    return r->in_consistent_read;
}

static enum read_visibility visibility(struct table_reader *reader)
{
    struct mysql_table_reader *r = (struct mysql_table_reader *)reader;
    return mysql_read_view_shows(&r->view, &r->at->pos,
                                 mysql_recent_commits_current_xa(r->recent_commits));
}

static bool on_create_table_row(void *sql, const struct span *cells, size_t count,
                                struct error *err)
{
    if (count < 2)
        return error_retry(err, "the source gave no CREATE statement");
    utf8_add_repaired(sql, cells[1]);
    return true;
}

static bool create_statement(struct table_reader *reader, struct buf *sql, struct error *err)
{
    struct mysql_table_reader *r = (struct mysql_table_reader *)reader;
    char *show = xasprintf("SHOW CREATE TABLE %s", buf_text(&r->plan.name));
    bool good = run_query(r, show, on_create_table_row, sql, err);
    free(show);
    set_idle(r);
    return good;
}

static void origin(struct table_reader *reader, struct entry_origin *origin)
{
    struct mysql_table_reader *r = (struct mysql_table_reader *)reader;
    origin->file = span_of(r->at->pos.file);
    origin->offset = r->at->pos.offset;
    origin->server_id = r->format.server->id;
    if (r->at->gtids && mysql_settings_of(r->context->settings)->gtid_on)
        origin->gtid = mysql_gtids_text(r->at->gtids);
}

const struct table_reader_ops mysql_table_reader_ops = {
    .connect = connect_db,
    .open = open_reader,
    .close = close_reader,
    .list = list,
    .hides = hides,
    .validate = validate,
    .set_low_watermark = set_low_watermark,
    .low_visible = low_visible,
    .set_high_watermark = set_high_watermark,
    .high_reached = high_reached,
    .prepare = prepare,
    .read = read_rows,
    .parse_key = parse_key,
    .begin_consistent_read = begin_consistent_read,
    .visibility = visibility,
    .release = release,
    .create_statement = create_statement,
    .origin = origin,
};
