#include "source/mysql/select/table_reader.h"

#include <stdlib.h>

#include <errmsg.h>
#include <mysqld_error.h>

#include "base/utf8.h"
#include "db/mysql.h"
#include "protocol/alloc.h"
#include "snapshot/snapshot.h"
#include "source/mysql/catalog/information_schema.h"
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
    bool in_server_zone; /* the session is, rather than in UTC */

    /* A run's. */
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
    struct mysql_table_reader *s = xcalloc(1, sizeof *s);
    const char *latin1 = context->settings->connection_charset;
    *s = (struct mysql_table_reader){
        .context = context, .conn_params = *conn_params, .at = at, .recent_commits = recent_commits
    };
    s->format =
        (struct mysql_value_format){ .sql = context->settings->sql_values,
                                     .server = server,
                                     .latin1 = latin1 ? mysql_charset_find_java(latin1) : NULL };
    return (struct table_reader *)s;
}

/* For the server that the instance reads from. */
static struct mysql_conn_params conn_params_for(const struct source_context *context)
{
    const struct instance_settings *settings = context->settings;
    bool on_standby = context->stats->on_standby && settings->standby.host;
    return (struct mysql_conn_params){ .settings = settings,
                                       .endpoint =
                                           on_standby ? &settings->standby : &settings->master,
                                       .cancel = context->cancel };
}

static struct db_conn *connect_db(const struct source_context *context, int64_t timeout_seconds,
                                  struct error *err)
{
    struct mysql_conn_params conn_params = conn_params_for(context);
    conn_params.timeout_seconds = timeout_seconds;
    return db_mysql_open(&conn_params, true, err);
}

static struct table_reader *open_reader(const struct source_context *context)
{
    struct mysql_conn_params conn_params = conn_params_for(context);
    return mysql_table_reader_new(context, &conn_params, NULL, NULL, NULL);
}

static void disconnect(struct mysql_table_reader *s)
{
    mysql_session_close(s->session);
    s->session = NULL;
    s->long_query = (struct mysql_long_query){ 0 };
    s->in_consistent_read = s->in_server_zone = false;
}

/* Before the caller goes on to something that may wait for a consumer. */
static void mark_idle(struct mysql_table_reader *s)
{
    if (!s->in_consistent_read)
        mysql_session_idle(&s->session);
    if (!s->session)
        disconnect(s);
}

static void forget_table(struct mysql_table_reader *s)
{
    mysql_select_plan_clear(&s->plan);
    free(s->schema);
    free(s->table);
    free(s->where);
}

static void close_reader(struct table_reader *reader)
{
    struct mysql_table_reader *s = (struct mysql_table_reader *)reader;
    snapshot_detach_table_reader(s->context->snapshot, reader);
    disconnect(s);
    forget_table(s);
    if (s->format.zone)
        timezone_free(s->format.zone);
    buf_free(&s->low.gtids);
    mysql_read_view_clear(&s->view);
    free(s);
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

/* Returns good. Otherwise it decides whether another try may help. */
static bool classify(struct mysql_table_reader *s, bool good, struct error *err)
{
    if (good || !s->session)
        return good;
    unsigned code = mysql_session_errno(s->session);
    err->transient = err->transient && is_transient(code);
    if (!err->remedy[0] &&
        (code == ER_TABLEACCESS_DENIED_ERROR || code == ER_COLUMNACCESS_DENIED_ERROR))
        error_hint(err, "On the source, grant SELECT on the table to '%s'.",
                   s->context->settings->username);
    if (code == ER_OUT_OF_SORTMEMORY)
        error_hint(err,
                   "On the source, raise sort_buffer_size above the size of the table's keys.");
    disconnect(s);
    return false;
}

/* Returns good. For a query that has no condition to blame. */
static bool hint_check_table(bool good, struct error *err)
{
    if (!good && !err->transient && !err->remedy[0])
        error_hint(err,
                   "If the source cannot open the table, CHECK TABLE there says why. Request its "
                   "snapshot again once a SELECT can read it.");
    return good;
}

/* A query that waits for DDL must not wait for long, since the stream may wait for it. The server
 * sorts the whole values of a key on a prefix. */
static bool set_up(struct mysql_table_reader *s, struct error *err)
{
    const struct mysql_server_info *server = mysql_session_server(s->session);
    const char *by_version = server->mariadb || server->version < 80000 ? ", query_cache_type = OFF"
                             : server->version >= 80030
                                 ? ", show_gipk_in_create_table_and_information_schema = ON"
                                 : "";
    char *sql =
        xasprintf("SET SESSION character_set_results = NULL, sql_mode = "
                  "'ALLOW_INVALID_DATES', lock_wait_timeout = 1, max_sort_length = 16384, "
                  "sort_buffer_size = CAST(GREATEST(@@sort_buffer_size, 16777216) AS UNSIGNED), "
                  "sql_big_selects = 1%s",
                  by_version);
    s->conn_params =
        *mysql_session_params(s->session); /* for the next connection, after a failure */
    bool good =
        mysql_session_query(s->session,
                            "SET SESSION TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY",
                            NULL, NULL, err) &&
        mysql_session_query(s->session, sql, NULL, NULL, err);
    free(sql);
    /* Aliyun RDS hides a table's row id from a session that has not asked, or may not ask. */
    return good && (server->host != MYSQL_HOST_ALIYUN_RDS ||
                    mysql_session_query(s->session, "SET show_ipk_info = ON", NULL, NULL, err) ||
                    !is_transient(mysql_session_errno(s->session)));
}

static bool connect_once(struct mysql_table_reader *s, struct error *err)
{
    if (s->session)
        return true;
    s->session = mysql_session_open(&s->conn_params, err);
    return s->session && classify(s, set_up(s, err), err);
}

static bool query(struct mysql_table_reader *s, const char *sql, mysql_session_row_fn *row,
                  void *arg, struct error *err)
{
    return connect_once(s, err) &&
           classify(s, mysql_session_query(s->session, sql, row, arg, err), err);
}

struct table_reader_listing {
    const struct mysql_server_info *server;
    void (*visit)(void *arg, const struct listed_table *table);
    void *arg;
    struct buf folded;
};

static bool take_table(void *listing, struct table_name name, uint64_t estimate, struct error *err)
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
    struct mysql_table_reader *s = (struct mysql_table_reader *)reader;
    if (!connect_once(s, err))
        return false;
    struct table_reader_listing l = { .server = mysql_session_server(s->session),
                                      .visit = visit,
                                      .arg = arg };
    bool good = mysql_list_tables(s->session, true, take_table, &l, err);
    buf_free(&l.folded);
    return classify(s, good, err);
}

static bool hides(struct table_reader *reader, struct table_name name, bool *hidden,
                  struct error *err)
{
    struct mysql_table_reader *s = (struct mysql_table_reader *)reader;
    *hidden = false;
    return connect_once(s, err) &&
           classify(s, mysql_hides_table(s->session, name, hidden, err), err);
}

static bool validate(struct table_reader *reader, struct table_name name, const char *where,
                     struct error *err)
{
    struct mysql_table_reader *s = (struct mysql_table_reader *)reader;
    struct buf sql = { 0 };
    buf_add_text(&sql,
                 s->context->settings->filter.field || s->context->settings->filter.black_field
                     ? "SELECT 1 FROM "
                     : "SELECT * FROM ");
    mysql_describe_add_name(&sql, name);
    buf_printf(&sql, " WHERE (%s) LIMIT 0", where ? where : "TRUE");
    bool good = query(s, buf_text(&sql), NULL, NULL, err);
    buf_free(&sql);
    return where ? good : hint_check_table(good, err);
}

static void set_low_watermark(struct table_reader *reader)
{
    struct mysql_table_reader *s = (struct mysql_table_reader *)reader;
    mysql_watermark_set(&s->low, s->at, s->recent_commits);
}

static bool low_visible(struct table_reader *reader, bool *visible, struct error *err)
{
    struct mysql_table_reader *s = (struct mysql_table_reader *)reader;
    bool good =
        connect_once(s, err) &&
        classify(s, mysql_watermark_visible(&s->low, s->recent_commits, s->session, visible, err),
                 err);
    if (good && !*visible)
        mark_idle(s);
    return good;
}

/* A transaction is in the binlog before it is visible. */
static bool set_high_watermark(struct table_reader *reader, struct error *err)
{
    struct mysql_table_reader *s = (struct mysql_table_reader *)reader;
    bool good = connect_once(s, err) && classify(s, binlog_end(s->session, &s->high, err), err);
    mark_idle(s);
    return good;
}

static bool high_reached(struct table_reader *reader)
{
    struct mysql_table_reader *s = (struct mysql_table_reader *)reader;
    return binlog_pos_compare(&s->at->pos, &s->high) >= 0;
}

static bool prepare(struct table_reader *reader, struct table_name name, const char *where,
                    struct table_reader_info *info, struct error *err)
{
    struct mysql_table_reader *s = (struct mysql_table_reader *)reader;
    forget_table(s);
    s->schema = xstrdup(name.schema);
    s->table = xstrdup(name.table);
    s->where = xstrdup(where);
    if (!s->format.zone)
        s->format.zone = timezone_open(s->context->settings->timezone, err);
    if (!s->format.zone || !connect_once(s, err))
        return false;
    bool good =
        mysql_select_plan_read(&s->plan, s->session, s->context, &s->format, name, info, err);
    return hint_check_table(classify(s, good, err), err);
}

/* A whole read may be long, and would start again for ever if cut short. */
static bool set_time_limit(struct mysql_table_reader *s, const char *value, struct error *err)
{
    const struct mysql_server_info *server = mysql_session_server(s->session);
    if (!server->mariadb && server->version < 50708)
        return true;
    char *sql = xasprintf("SET SESSION %s = %s",
                          server->mariadb ? "max_statement_time" : "max_execution_time", value);
    bool good = query(s, sql, NULL, NULL, err);
    free(sql);
    return good;
}

static bool set_time_zone(struct mysql_table_reader *s, struct error *err)
{
    if (s->in_server_zone == s->plan.in_server_zone)
        return true;
    s->in_server_zone = s->plan.in_server_zone;
    return query(s, mysql_time_zone_sql(s->in_server_zone), NULL, NULL, err);
}

/* Under completion_type=CHAIN a bare ROLLBACK would leave all later reads with one view. */
static void release(struct table_reader *reader, bool idle)
{
    struct mysql_table_reader *s = (struct mysql_table_reader *)reader;
    static const char end[] = "ROLLBACK AND NO CHAIN NO RELEASE";
    struct error err;
    if (idle || (s->in_consistent_read && !mysql_session_query(s->session, end, NULL, NULL, &err)))
        disconnect(s);
    s->in_consistent_read = false;
}

/* Sets f->severed if the connection is of no more use. */
static bool select_without_timeout(struct mysql_table_reader *s, struct mysql_select *f,
                                   struct error *err)
{
    if (!mysql_long_query_begin(&s->long_query, s->session, f->request->cancel, err))
        return false;
    bool good = mysql_select_rows(f, err);
    mysql_long_query_end(&s->long_query);
    f->aborted |= cancel_requested(f->request->cancel);
    if (f->aborted || (!good && mysql_session_errno(s->session) >= CR_MIN_ERROR &&
                       mysql_session_errno(s->session) <= CR_MAX_ERROR))
        mysql_long_query_kill(&s->long_query);
    return good;
}

static bool read_rows(struct table_reader *reader, const struct table_reader_request *request,
                      struct chunk *chunk, struct table_reader_result *result, struct error *err)
{
    struct mysql_table_reader *s = (struct mysql_table_reader *)reader;
    if (request->whole && !s->in_consistent_read)
        return error_retry(err, "the connection was lost during a consistent read");
    if (!connect_once(s, err) || !set_time_zone(s, err) ||
        (request->whole && !set_time_limit(s, "0", err)))
        return false;
    struct mysql_select f = { s->session, &s->plan, &s->format, s->where,
                              request,    chunk,    result,     false };
    bool good = classify(
        s, request->cancel ? select_without_timeout(s, &f, err) : mysql_select_rows(&f, err), err);
    release(reader, f.aborted);
    if (request->whole && s->session && !set_time_limit(s, "DEFAULT", &(struct error){ 0 }))
        disconnect(s);
    mark_idle(s);
    return s->where ? good : hint_check_table(good, err);
}

static bool parse_key(struct table_reader *reader, size_t column, struct span given,
                      struct buf *text, struct error *err)
{
    struct mysql_table_reader *s = (struct mysql_table_reader *)reader;
    return mysql_key_parse(s->plan.key_parts[column], &s->format, given, text, err);
}

static bool begin_consistent_read(struct table_reader *reader, struct error *err)
{
    struct mysql_table_reader *s = (struct mysql_table_reader *)reader;
    struct table_name name = { s->schema, s->table };
    bool met_xa = s->recent_commits->last_xa > 0;
    s->in_consistent_read =
        connect_once(s, err) && mysql_session_allow_long_read(s->session, err) &&
        classify(s, mysql_read_view_open(&s->view, s->session, name, met_xa, err), err);
    mark_idle(s);
    return s->in_consistent_read;
}

static enum read_visibility visibility(struct table_reader *reader)
{
    struct mysql_table_reader *s = (struct mysql_table_reader *)reader;
    return mysql_read_view_shows(&s->view, &s->at->pos,
                                 mysql_recent_commits_current_xa(s->recent_commits));
}

static bool take_definition(void *sql, const struct span *cells, size_t count, struct error *err)
{
    if (count < 2)
        return error_retry(err, "the source gave no CREATE statement");
    utf8_add_repaired(sql, cells[1]);
    return true;
}

static bool create_statement(struct table_reader *reader, struct buf *sql, struct error *err)
{
    struct mysql_table_reader *s = (struct mysql_table_reader *)reader;
    char *show = xasprintf("SHOW CREATE TABLE %s", buf_text(&s->plan.name));
    bool good = query(s, show, take_definition, sql, err);
    free(show);
    mark_idle(s);
    return good;
}

static void origin(struct table_reader *reader, struct entry_origin *origin)
{
    struct mysql_table_reader *s = (struct mysql_table_reader *)reader;
    origin->file = span_of(s->at->pos.file);
    origin->offset = s->at->pos.offset;
    origin->server_id = s->format.server->id;
    if (s->at->gtids && mysql_settings_of(s->context->settings)->gtid_on)
        origin->gtid = mysql_gtids_text(s->at->gtids);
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
