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
    ACTIVITY_HIDDEN,  /* as while it runs another account's stored function */
    ACTIVITY_WAITING, /* for a command, or to send a row */
    ACTIVITY_WORKING,
};

static bool on_identity_row(void *query, const struct span *cells, size_t count, struct error *err)
{
    struct mysql_long_query *q = query;
    if (count < 2 || !number_parse(cells[0], &q->id) || !cells[1].data)
        return error_retry(err, "the source gave a malformed list of connections");
    snprintf(q->host, sizeof q->host, "%s", (const char *)cells[1].data);
    return true;
}

static bool on_activity_row(void *activity, const struct span *cells, size_t count,
                            struct error *err)
{
    (void)err;
    bool working = count > 0 && span_equal(cells[0], span_of("1"));
    *(enum activity *)activity = working ? ACTIVITY_WORKING : ACTIVITY_WAITING;
    return true;
}

/* Asks the server, on the session `other`, what q's session is doing. Returns false if it
 * cannot. */
static bool query_activity(const struct mysql_long_query *q, struct mysql_session *other,
                           enum activity *activity)
{
    struct buf sql = { 0 };
    struct error err;
    buf_printf(&sql,
               "SELECT COMMAND <> 'Sleep' AND IFNULL(STATE, '') NOT IN ('Sending to client', "
               "'Writing to net') FROM information_schema.PROCESSLIST WHERE ID = %" PRIu64
               " AND HOST = _utf8 ",
               q->id);
    mysql_add_bytes(&sql, span_of(q->host));
    *activity = ACTIVITY_GONE;
    bool good = mysql_session_query(other, buf_text(&sql), on_activity_row, activity, &err);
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

/* Returns whether to go on waiting for the query. A server that cannot be asked may just be out of
 * connections. If the server is gone, the reader loses its binlog connection too, and cancels the
 * query. */
static bool may_be_working(void *query)
{
    const struct mysql_long_query *q = query;
    struct mysql_conn_params conn_params = *mysql_session_params(q->session);
    enum activity activity;
    conn_params.cancel = q->cancel;
    struct mysql_session *other = mysql_session_open_bare(&conn_params, &(struct error){ 0 });
    bool answered = other && query_activity(q, other, &activity);
    mysql_session_close(other);
    return !answered || activity == ACTIVITY_WORKING || activity == ACTIVITY_HIDDEN;
}

static void abort_session(void *session)
{
    mysql_session_abort(session);
}

bool mysql_long_query_begin(struct mysql_long_query *q, struct mysql_session *s,
                            struct cancel *cancel, struct error *err)
{
    if (q->id == 0 && !mysql_session_query(s,
                                           "SELECT ID, HOST FROM information_schema.PROCESSLIST "
                                           "WHERE ID = CONNECTION_ID()",
                                           on_identity_row, q, err))
        return false;
    q->session = s;
    q->cancel = cancel;
    q->hook = (struct cancel_hook){ .wake = abort_session, .arg = s };
    cancel_add_hook(cancel, &q->hook);
    mysql_session_on_silence(s, may_be_working, q);
    return true;
}

void mysql_long_query_end(struct mysql_long_query *q)
{
    mysql_session_on_silence(q->session, NULL, NULL);
    cancel_remove_hook(q->cancel, &q->hook);
}

/* Runs kill_sql on the session `other`, unless q's id may now belong to another connection. Returns
 * whether q's session is known to be gone. */
static bool kill_query(const struct mysql_long_query *q, struct mysql_session *other,
                       const char *kill_sql)
{
    struct error ignored;
    enum activity activity;
    if (!query_activity(q, other, &activity) || activity == ACTIVITY_HIDDEN)
        return false;
    if (activity == ACTIVITY_GONE)
        return true;
    return mysql_session_query(other, kill_sql, NULL, NULL, &ignored) ||
           mysql_session_errno(other) == ER_NO_SUCH_THREAD;
}

void mysql_long_query_kill(const struct mysql_long_query *q)
{
    struct mysql_conn_params conn_params = *mysql_session_params(q->session);
    struct error err;
    char sql[48];
    conn_params.cancel = NULL;
    conn_params.timeout_seconds = KILL_TIMEOUT_SECONDS;
    snprintf(sql, sizeof sql, "KILL %" PRIu64, q->id);
    struct mysql_session *other = mysql_session_open_bare(&conn_params, &err);
    bool ended = other && kill_query(q, other, sql);
    if (!ended && cancel_requested(q->cancel))
        log_warning(
            conn_params.settings->name,
            "a snapshot's query could not be ended on the source. If SHOW PROCESSLIST there "
            "still has it, run: %s",
            sql);
    mysql_session_close(other);
}
