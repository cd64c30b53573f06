#include "source/mysql/mysql.h"

#include <inttypes.h>
#include <stdlib.h>
#include <sys/random.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/kvline.h"
#include "protocol/alloc.h"
#include "source/mysql/catalog/column_filter.h"
#include "source/mysql/preflight.h"
#include "source/mysql/preflight/unlogged.h"
#include "source/mysql/first_start.h"
#include "source/mysql/admin.h"
#include "source/mysql/row/charset.h"
#include "source/mysql/start.h"
#include "source/mysql/stream.h"

enum {
    /* A link seldom damages the same place three times over. */
    SAME_FAULT_LIMIT = 3,
    MIN_DETECTING_TIMEOUT = 2,
};

struct source {
    struct source_context context;
    uint32_t replica_id;
    struct prepared prepared;

    bool started, standby;
    struct route watched;   /* to the server that this run has checked, and no other */
    struct session *health; /* runs detecting.sql */
    struct unlogged_watch unlogged;
    int64_t checked_ms;
    int64_t failing_since_ms; /* 0 while the server is well */

    struct error fault; /* the last one that may lie in the log */
    int fault_count;
};

/* The same for each start, so that a new dump evicts the server's thread for a dead one. */
static uint32_t choose_replica_id(const struct source_context *context)
{
    const struct instance_settings *settings = context->settings;
    if (settings->slave_id > 0 && !context->observer)
        return (uint32_t)settings->slave_id;
    char host[256] = "";
    uint64_t salt = 0;
    gethostname(host, sizeof host - 1);
    if (context->observer && getrandom(&salt, sizeof salt, 0) != sizeof salt)
        salt = (uint64_t)clock_wall_ms();
    char *text = xasprintf("%s %s %s %" PRIu64, host, settings->name, settings->meta_path, salt);
    uint64_t hash = map_hash(span_of(text));
    free(text);
    return 0x40000000 | (hash & 0x3FFFFFFF);
}

static struct source *open_source(const struct source_context *context)
{
    struct source *src = xcalloc(1, sizeof *src);
    src->context = *context;
    src->replica_id = choose_replica_id(context);
    charset_prepare();
    return src;
}

static void close_source(struct source *src)
{
    prepared_clear(&src->prepared, &src->context);
    free(src);
}

static struct route current_route(const struct source *src)
{
    const struct instance_settings *settings = src->context.settings;
    return (struct route){ .settings = settings,
                           .endpoint = src->standby ? &settings->standby : &settings->master,
                           .stop = src->context.stop };
}

/* With detecting on, silence for as long as the failures that it allows is a dead link. */
static struct route watched_route(struct route route)
{
    const struct instance_settings *settings = route.settings;
    int64_t seconds = settings->detecting_seconds * (settings->detecting_threshold + 1);
    if (settings->detecting && seconds < settings->timeout_seconds)
        route.timeout_seconds = seconds > MIN_DETECTING_TIMEOUT ? seconds : MIN_DETECTING_TIMEOUT;
    return route;
}

static bool must_fail_over(const struct source *src)
{
    const struct instance_settings *settings = src->context.settings;
    return settings->detecting && settings->detecting_failover && settings->standby.host &&
           src->failing_since_ms != 0 &&
           clock_ms() - src->failing_since_ms >=
               settings->detecting_threshold * settings->detecting_seconds * 1000;
}

static void note_failure(struct source *src, int64_t since_ms)
{
    if (src->failing_since_ms == 0)
        src->failing_since_ms = since_ms;
}

/* detecting.sql is the one statement that may name a table without its database. */
static struct session *open_health(const struct route *route, struct error *err)
{
    struct session *s = session_open_bare(route, err);
    struct buf use = { 0 };
    if (s && route->settings->default_database) {
        buf_add_text(&use, "USE ");
        sql_add_name(&use, route->settings->default_database);
        if (!session_query(s, buf_text(&use), NULL, NULL, err)) {
            session_close(s);
            s = NULL;
        }
    }
    buf_free(&use);
    return s;
}

static bool check_health(void *arg, struct error *err)
{
    struct source *src = arg;
    const struct instance_settings *settings = src->context.settings;
    if (!unlogged_watch_poll(&src->unlogged, err))
        return false;
    int64_t now = clock_ms();
    if (now - src->checked_ms < settings->detecting_seconds * 1000)
        return true;
    src->checked_ms = now;
    bool asks = settings->detecting && settings->detecting_sql && !src->context.observer;
    if (asks && !src->health)
        src->health = open_health(&src->watched, err);
    if (!asks ||
        (src->health && session_query(src->health, settings->detecting_sql, NULL, NULL, err))) {
        src->failing_since_ms = 0;
        session_idle(&src->health);
        return true;
    }
    session_close(src->health);
    src->health = NULL;
    note_failure(src, now);
    if (must_fail_over(src))
        return error_prefix(err, "canal.instance.detecting.sql keeps failing");
    if (!stop_requested(src->context.stop))
        log_failure(LOG_LEVEL_WARNING, settings->name, "canal.instance.detecting.sql failed", err);
    return true;
}

static void read_server(struct source *src, const char *position, struct error *err)
{
    struct route route = current_route(src);
    struct position at = { 0 };
    struct session *session = session_open(&route, err);
    if (session && mysql_check_source(session, &src->context, err) &&
        start_reading(&src->context, session, position, &at, err) &&
        unlogged_watch_init(&src->unlogged, &src->context, session, &src->watched, &at, err)) {
        route = *session_route(session);
        src->watched = watched_route(route);
        struct server server = session_end(session);
        struct passage passage = { 0 };
        struct scanner *scanner = scanner_new(&src->context, &route, &server, &at, &passage);
        struct stream_setup setup = { &src->context,   &src->watched, &server, &src->prepared,
                                      src->replica_id, check_health,  src,     scanner,
                                      &passage };
        session = NULL;
        while (stream_run(&setup, &at, err))
            continue;
        mysql_scan.close(scanner);
        server_clear(&server);
    }
    session_close(session);
    session_close(src->health);
    src->health = NULL;
    position_clear(&at);
}

static void judge_fault(struct source *src, struct error *err)
{
    if (!err->transient || !err->code)
        return;
    src->fault_count = strcmp(err->cause, src->fault.cause) == 0 ? src->fault_count + 1 : 1;
    src->fault = *err;
    err->transient = src->fault_count < SAME_FAULT_LIMIT;
}

static void run(struct source *src, const char *position, struct error *err)
{
    const struct instance_settings *settings = src->context.settings;
    struct progress *progress = src->context.progress;
    uint64_t standby = 0;
    const struct takeover *takeover = src->context.takeover;
    const char *cursor = !position && takeover ? takeover->whole_position : position;
    if (!src->started && cursor && settings->standby.host)
        src->standby = words_get_number(cursor, "standby", &standby) && standby;
    src->started = true;
    if (must_fail_over(src)) {
        src->standby = !src->standby;
        src->failing_since_ms = 0;
        const struct endpoint *to = current_route(src).endpoint;
        log_warning(settings->name, "failing over to %s:%" PRId64, to->host, to->port);
    }
    progress->on_standby = src->standby;

    int64_t began_ms = clock_ms();
    read_server(src, position, err);
    if (stop_requested(src->context.stop))
        return;
    judge_fault(src, err);
    note_failure(src, progress->streaming ? clock_ms() : began_ms);
}

static int64_t time_of_position(const char *position)
{
    struct position at = { 0 };
    struct error unused;
    int64_t time_ms = position_parse(&at, position, &unused) ? (int64_t)at.time * 1000 : 0;
    position_clear(&at);
    return time_ms;
}

const struct source_ops mysql_source = {
    .name = "mysql",
    .open = open_source,
    .run = run,
    .close = close_source,
    .position_time = time_of_position,
    .check = mysql_check,
    .check_first_start = first_start_check,
    .locate = inquiry_locate,
    .list_unknown = inquiry_list_unknown,
    .survey = inquiry_survey,
    .next_change_time = inquiry_next_change_time,
    .schema = inquiry_schema,
    .update_column_filter = mysql_column_filter_update,
    .scan = &mysql_scan,
};
