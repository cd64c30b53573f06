#include "source/mysql/mysql.h"

#include <inttypes.h>
#include <stdlib.h>
#include <sys/random.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/kvline.h"
#include "base/log.h"
#include "db/mysql_charset.h"
#include "protocol/alloc.h"
#include "source/mysql/admin.h"
#include "source/mysql/canal_cursor.h"
#include "source/mysql/catalog/column_filter.h"
#include "source/mysql/catalog/override.h"
#include "source/mysql/first_start.h"
#include "source/mysql/preflight.h"
#include "source/mysql/preflight/unlogged.h"
#include "source/mysql/settings.h"
#include "source/mysql/start.h"
#include "source/mysql/stream.h"

enum {
    /* The network seldom damages an event at the same position three times in a row. */
    SAME_ERROR_LIMIT = 3,
    MIN_DETECTING_TIMEOUT = 2, /* seconds */
};

struct mysql_source_state {
    struct source_context context;
    uint32_t replica_id;
    struct mysql_xa xa;

    struct buf position; /* where the last run ended */
    bool started, standby;
    /* for the server that this run has checked, and no other */
    struct mysql_conn_params stream_params;
    struct mysql_session *health; /* runs detecting.sql */
    struct mysql_unlogged_watch unlogged;
    int64_t checked_ms;
    int64_t failing_since_ms; /* 0 while the server is healthy */

    struct error last_error; /* the last error that may mean a damaged binlog */
    int error_count;         /* how often in a row last_error has come */
};

/* The id is the same at each start, so that a new dump makes the server end the thread of a dead
 * one. An observer gets a random id, and a shared reader one of its own, so that neither evicts
 * the instance's dump. */
static uint32_t choose_replica_id(const struct source_context *context)
{
    const struct instance_settings *settings = context->settings;
    const struct mysql_settings *mysql = mysql_settings_of(settings);
    if (mysql->slave_id > 0 && !context->observer && !context->shared)
        return (uint32_t)mysql->slave_id;
    char host[256] = "";
    uint64_t salt = context->shared;
    gethostname(host, sizeof host - 1);
    if (context->observer && getrandom(&salt, sizeof salt, 0) != sizeof salt)
        salt = (uint64_t)clock_wall_ms();
    char *text = xasprintf("%s %s %s %" PRIu64, host, settings->name, settings->meta_path, salt);
    uint64_t hash = map_hash(span_of(text));
    free(text);
    return 0x40000000 | (hash & 0x3FFFFFFF);
}

static void *open_source(const struct source_context *context)
{
    struct mysql_source_state *src = xcalloc(1, sizeof *src);
    src->context = *context;
    src->replica_id = choose_replica_id(context);
    mysql_charset_prepare();
    return src;
}

static void close_source(void *source)
{
    struct mysql_source_state *src = source;
    mysql_xa_clear(&src->xa, &src->context);
    buf_free(&src->position);
    free(src);
}

/* With canal.instance.detecting.enable, a connection counts as dead once it has been silent for as
 * long as the allowed number of failed probes would take. */
static struct mysql_conn_params with_detecting_timeout(struct mysql_conn_params conn_params)
{
    const struct instance_settings *settings = conn_params.settings;
    const struct mysql_settings *mysql = mysql_settings_of(settings);
    int64_t seconds = mysql->detecting_seconds * (mysql->detecting_threshold + 1);
    if (mysql->detecting && seconds < settings->timeout_seconds)
        conn_params.timeout_seconds = MAX(seconds, MIN_DETECTING_TIMEOUT);
    return conn_params;
}

static bool must_fail_over(const struct mysql_source_state *src)
{
    const struct instance_settings *settings = src->context.settings;
    const struct mysql_settings *mysql = mysql_settings_of(settings);
    return mysql->detecting && mysql->detecting_failover && settings->standby.host &&
           src->failing_since_ms != 0 &&
           clock_ms() - src->failing_since_ms >=
               mysql->detecting_threshold * mysql->detecting_seconds * 1000;
}

static void note_failure(struct mysql_source_state *src, int64_t since_ms)
{
    if (src->failing_since_ms == 0)
        src->failing_since_ms = since_ms;
}

/* detecting.sql is the one statement that may name a table without its database. */
static struct mysql_session *open_health(const struct mysql_conn_params *conn_params,
                                         struct error *err)
{
    struct mysql_session *s = mysql_session_open_bare(conn_params, err);
    struct buf use = { 0 };
    const char *database = mysql_settings_of(conn_params->settings)->default_database;
    if (s && database) {
        buf_add_text(&use, "USE ");
        mysql_add_name(&use, database);
        if (!mysql_session_query(s, buf_text(&use), NULL, NULL, err)) {
            mysql_session_close(s);
            s = NULL;
        }
    }
    buf_free(&use);
    return s;
}

/* The stream's tick. Returns false to end the stream, for a fatal error or a failover. */
static bool check_health(void *arg, struct error *err)
{
    struct mysql_source_state *src = arg;
    const struct instance_settings *settings = src->context.settings;
    const struct mysql_settings *mysql = mysql_settings_of(settings);
    if (!mysql_unlogged_watch_poll(&src->unlogged, err))
        return false;
    int64_t now = clock_ms();
    if (now - src->checked_ms < mysql->detecting_seconds * 1000)
        return true;
    src->checked_ms = now;
    bool probes = mysql->detecting && mysql->detecting_sql && !src->context.observer;
    if (probes && !src->health)
        src->health = open_health(&src->stream_params, err);
    bool healthy = !probes;
    if (probes && src->health)
        healthy = mysql_session_query(src->health, mysql->detecting_sql, NULL, NULL, err);
    if (healthy) {
        src->failing_since_ms = 0;
        mysql_session_idle(&src->health);
        return true;
    }
    mysql_session_close(src->health);
    src->health = NULL;
    note_failure(src, now);
    if (must_fail_over(src))
        return error_prefix(err, "canal.instance.detecting.sql keeps failing");
    if (!cancel_requested(src->context.cancel))
        log_failure(LOG_LEVEL_WARNING, settings->name, "canal.instance.detecting.sql failed", err);
    return true;
}

/* Reads the current server from position until an error or cancellation. */
static void read_server(struct mysql_source_state *src, const char *position, struct error *err)
{
    struct mysql_conn_params conn_params = mysql_conn_params_of(&src->context, src->standby);
    struct mysql_position at = { 0 };
    struct mysql_session *session = mysql_session_open(&conn_params, err);
    if (session && mysql_preflight_source(session, &src->context, err) &&
        mysql_start_reading(&src->context, session, position, &at, err) &&
        mysql_unlogged_watch_init(&src->unlogged, &src->context, session, &src->stream_params, &at,
                                  err)) {
        conn_params = *mysql_session_params(session);
        src->stream_params = with_detecting_timeout(conn_params);
        struct mysql_server_info server = mysql_session_end(session);
        struct mysql_recent_commits recent_commits = { 0 };
        struct table_reader *table_reader =
            mysql_table_reader_new(&src->context, &conn_params, &server, &at, &recent_commits);
        struct mysql_stream_setup setup = {
            .context = &src->context,
            .conn_params = &src->stream_params,
            .server = &server,
            .xa = &src->xa,
            .replica_id = src->replica_id,
            .tick = check_health,
            .arg = src,
            .table_reader = table_reader,
            .recent_commits = &recent_commits,
        };
        session = NULL;
        while (mysql_stream_run(&setup, &at, err))
            continue;
        mysql_table_reader_ops.close(table_reader);
        mysql_server_clear(&server);
    }
    mysql_session_close(session);
    mysql_session_close(src->health);
    src->health = NULL;
    mysql_position_clear(&at);
}

/* Makes err fatal if it has come too often in a row: see binlog_dump_next(). */
static void escalate_repeated_error(struct mysql_source_state *src, struct error *err)
{
    if (!err->transient || !err->code)
        return;
    src->error_count = strcmp(err->cause, src->last_error.cause) == 0 ? src->error_count + 1 : 1;
    src->last_error = *err;
    err->transient = src->error_count < SAME_ERROR_LIMIT;
}

/* Between two runs the change log may have been replayed, past XA statements or a failover. */
static void forget_if_moved(struct mysql_source_state *src)
{
    if (span_equal(buf_span(&src->position), emitter_position(src->context.emitter)))
        return;
    mysql_xa_clear(&src->xa, &src->context);
    src->started = false;
    src->failing_since_ms = 0;
}

static void run_source(void *source, const char *position, struct error *err)
{
    struct mysql_source_state *src = source;
    const struct instance_settings *settings = src->context.settings;
    struct source_stats *progress = src->context.stats;
    uint64_t standby = 0;
    const struct canal_cursor *canal_cursor = src->context.canal_cursor;
    const char *cursor = !position && canal_cursor ? canal_cursor->whole_position : position;
    forget_if_moved(src);
    if (!src->started && cursor && settings->standby.host)
        src->standby = kvline_get_number(cursor, "standby", &standby) && standby;
    src->started = true;
    if (must_fail_over(src)) {
        src->standby = !src->standby;
        src->failing_since_ms = 0;
        const struct endpoint *to = mysql_conn_params_of(&src->context, src->standby).endpoint;
        log_warning(settings->name, "failing over to %s:%" PRId64, to->host, to->port);
    }
    progress->on_standby = src->standby;

    int64_t began_ms = clock_ms();
    read_server(src, position, err);
    src->position.size = 0;
    buf_add_span(&src->position, emitter_position(src->context.emitter));
    bool stopped = emitter_was_stopped(src->context.emitter);
    if (stopped)
        error_retry(err, "interrupted");
    if (stopped || cancel_requested(src->context.cancel))
        return;
    escalate_repeated_error(src, err);
    note_failure(src, progress->streaming ? clock_ms() : began_ms);
}

static int64_t position_time(const char *position)
{
    struct mysql_position at = { 0 };
    struct error unused;
    int64_t time_ms = mysql_position_parse(&at, position, &unused) ? (int64_t)at.time * 1000 : 0;
    mysql_position_clear(&at);
    return time_ms;
}

const struct source_ops mysql_source = {
    .config = {
        .kind = CONFIG_SOURCE,
        .name = "mysql",
        .keys = mysql_keys,
        .size = sizeof(struct mysql_settings),
        .validate_instance = mysql_settings_validate,
        .validate_unused = mysql_settings_validate_unused,
    },
    .title = "MySQL or MariaDB",
    .backslash_escapes = true,
    .reads_canal_cursors = true,
    .seek_forms = mysql_seek_forms,
    .open = open_source,
    .run = run_source,
    .close = close_source,
    .compare = mysql_position_compare,
    .shorten_position = mysql_position_shorten,
    .position_time = position_time,
    .to_canal_position = mysql_canal_cursor_from_position,
    .compare_form = mysql_admin_compare_form,
    .mark_seek = mysql_admin_mark_seek,
    .each_table = mysql_column_filter_each_table,
    .apply_overrides = mysql_overrides_apply_at,
    .preflight = mysql_preflight,
    .preflight_first_start = mysql_preflight_first_start,
    .locate = mysql_admin_locate,
    .list_unknown = mysql_admin_list_unknown,
    .backlog = mysql_admin_backlog,
    .next_change_time = mysql_admin_next_change_time,
    .override_schema = mysql_admin_override_schema,
    .update_column_filter = mysql_column_filter_update,
    .table_reader = &mysql_table_reader_ops,
};
