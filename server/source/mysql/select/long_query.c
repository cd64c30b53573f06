#include "source/mysql/select/long_query.h"

#include <inttypes.h>
#include <stdio.h>

#include <mysqld_error.h>

#include "base/log.h"
#include "base/number.h"

enum {
    KILL_TIMEOUT_SECONDS = 2, /* a shutdown waits for it */
};

enum activity {
    ACTIVITY_GONE,
    ACTIVITY_HIDDEN,  /* as it is while it runs a stored function of another account */
    ACTIVITY_WAITING, /* for a command, or to send a row */
    ACTIVITY_WORKING,
};

static bool take_identity(void *query, const struct span *cells, size_t count, struct error *err)
{
    struct long_query *q = query;
    if (count < 2 || !number_parse(cells[0], &q->id) || !cells[1].data)
        return error_retry(err, "the source gave a malformed list of connections");
    snprintf(q->peer, sizeof q->peer, "%s", (const char *)cells[1].data);
    return true;
}

static bool take_activity(void *activity, const struct span *cells, size_t count, struct error *err)
{
    (void)err;
    bool working = count > 0 && span_equal(cells[0], span_of("1"));
    *(enum activity *)activity = working ? ACTIVITY_WORKING : ACTIVITY_WAITING;
    return true;
}

static bool ask_activity(const struct long_query *q, struct session *other, enum activity *activity)
{
    struct buf sql = { 0 };
    struct error err;
    buf_printf(&sql,
               "SELECT COMMAND <> 'Sleep' AND IFNULL(STATE, '') NOT IN ('Sending to client', "
               "'Writing to net') FROM information_schema.PROCESSLIST WHERE ID = %" PRIu64
               " AND HOST = _utf8 ",
               q->id);
    sql_add_bytes(&sql, span_of(q->peer));
    *activity = ACTIVITY_GONE;
    bool good = session_query(other, buf_text(&sql), take_activity, activity, &err);
    if (good && *activity == ACTIVITY_GONE) {
        sql.size = 0;
        buf_printf(&sql, "%s %" PRIu64,
                   session_server(q->session)->mariadb ? "SHOW EXPLAIN FOR"
                                                       : "EXPLAIN FOR CONNECTION",
                   q->id);
        if (session_query(other, buf_text(&sql), NULL, NULL, &err) ||
            session_errno(other) != ER_NO_SUCH_THREAD)
            *activity = ACTIVITY_HIDDEN;
    }
    buf_free(&sql);
    return good;
}

/* A server that cannot be asked may just be out of connections. If it is gone, the reader loses its
 * log too, and requests the stop. */
static bool may_be_working(void *query)
{
    const struct long_query *q = query;
    struct route route = *session_route(q->session);
    enum activity activity;
    route.stop = q->stop;
    struct session *other = session_open_bare(&route, &(struct error){ 0 });
    bool answered = other && ask_activity(q, other, &activity);
    session_close(other);
    return !answered || activity == ACTIVITY_WORKING || activity == ACTIVITY_HIDDEN;
}

static void sever(void *session)
{
    session_sever(session);
}

bool long_query_begin(struct long_query *q, struct session *s, struct stop *stop, struct error *err)
{
    if (q->id == 0 && !session_query(s,
                                     "SELECT ID, HOST FROM information_schema.PROCESSLIST "
                                     "WHERE ID = CONNECTION_ID()",
                                     take_identity, q, err))
        return false;
    q->session = s;
    q->stop = stop;
    q->hook = (struct stop_hook){ .wake = sever, .arg = s };
    stop_add_hook(stop, &q->hook);
    session_on_silence(s, may_be_working, q);
    return true;
}

void long_query_end(struct long_query *q)
{
    session_on_silence(q->session, NULL, NULL);
    stop_remove_hook(q->stop, &q->hook);
}

void long_query_kill(const struct long_query *q)
{
    struct route route = *session_route(q->session);
    struct error err;
    enum activity activity;
    char sql[48];
    route.stop = NULL;
    route.timeout_seconds = KILL_TIMEOUT_SECONDS;
    snprintf(sql, sizeof sql, "KILL %" PRIu64, q->id);
    struct session *other = session_open_bare(&route, &err);
    bool ended = other && ask_activity(q, other, &activity) &&
                 (activity == ACTIVITY_GONE ||
                  (activity != ACTIVITY_HIDDEN && (session_query(other, sql, NULL, NULL, &err) ||
                                                   session_errno(other) == ER_NO_SUCH_THREAD)));
    if (!ended && stop_requested(q->stop))
        log_warning(
            route.settings->name,
            "a snapshot's query could not be ended on the source. If SHOW PROCESSLIST there "
            "still has it, run: %s",
            sql);
    session_close(other);
}
