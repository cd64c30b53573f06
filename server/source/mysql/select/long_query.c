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
    struct mysql_long_query *q = query;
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

static bool ask_activity(const struct mysql_long_query *q, struct mysql_session *other,
                         enum activity *activity)
{
    struct buf sql = { 0 };
    struct error err;
    buf_printf(&sql,
               "SELECT COMMAND <> 'Sleep' AND IFNULL(STATE, '') NOT IN ('Sending to client', "
               "'Writing to net') FROM information_schema.PROCESSLIST WHERE ID = %" PRIu64
               " AND HOST = _utf8 ",
               q->id);
    mysql_add_bytes(&sql, span_of(q->peer));
    *activity = ACTIVITY_GONE;
    bool good = mysql_session_query(other, buf_text(&sql), take_activity, activity, &err);
    if (good && *activity == ACTIVITY_GONE) {
        sql.size = 0;
        buf_printf(&sql, "%s %" PRIu64,
                   mysql_session_server(q->session)->mariadb ? "SHOW EXPLAIN FOR"
                                                             : "EXPLAIN FOR CONNECTION",
                   q->id);
        if (mysql_session_query(other, buf_text(&sql), NULL, NULL, &err) ||
            mysql_session_errno(other) != ER_NO_SUCH_THREAD)
            *activity = ACTIVITY_HIDDEN;
    }
    buf_free(&sql);
    return good;
}

/* A server that cannot be asked may just be out of connections. If it is gone, the reader loses its
 * log too, and cancels. */
static bool may_be_working(void *query)
{
    const struct mysql_long_query *q = query;
    struct mysql_conn_params conn_params = *mysql_session_params(q->session);
    enum activity activity;
    conn_params.cancel = q->cancel;
    struct mysql_session *other = mysql_session_open_bare(&conn_params, &(struct error){ 0 });
    bool answered = other && ask_activity(q, other, &activity);
    mysql_session_close(other);
    return !answered || activity == ACTIVITY_WORKING || activity == ACTIVITY_HIDDEN;
}

static void sever(void *session)
{
    mysql_session_abort(session);
}

bool mysql_long_query_begin(struct mysql_long_query *q, struct mysql_session *s,
                            struct cancel *cancel, struct error *err)
{
    if (q->id == 0 && !mysql_session_query(s,
                                           "SELECT ID, HOST FROM information_schema.PROCESSLIST "
                                           "WHERE ID = CONNECTION_ID()",
                                           take_identity, q, err))
        return false;
    q->session = s;
    q->cancel = cancel;
    q->hook = (struct cancel_hook){ .wake = sever, .arg = s };
    cancel_add_hook(cancel, &q->hook);
    mysql_session_on_silence(s, may_be_working, q);
    return true;
}

void mysql_long_query_end(struct mysql_long_query *q)
{
    mysql_session_on_silence(q->session, NULL, NULL);
    cancel_remove_hook(q->cancel, &q->hook);
}

void mysql_long_query_kill(const struct mysql_long_query *q)
{
    struct mysql_conn_params conn_params = *mysql_session_params(q->session);
    struct error err;
    enum activity activity;
    char sql[48];
    conn_params.cancel = NULL;
    conn_params.timeout_seconds = KILL_TIMEOUT_SECONDS;
    snprintf(sql, sizeof sql, "KILL %" PRIu64, q->id);
    struct mysql_session *other = mysql_session_open_bare(&conn_params, &err);
    bool ended =
        other && ask_activity(q, other, &activity) &&
        (activity == ACTIVITY_GONE ||
         (activity != ACTIVITY_HIDDEN && (mysql_session_query(other, sql, NULL, NULL, &err) ||
                                          mysql_session_errno(other) == ER_NO_SUCH_THREAD)));
    if (!ended && cancel_requested(q->cancel))
        log_warning(
            conn_params.settings->name,
            "a snapshot's query could not be ended on the source. If SHOW PROCESSLIST there "
            "still has it, run: %s",
            sql);
    mysql_session_close(other);
}
