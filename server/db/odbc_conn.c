/* Neither a timeout nor SQLCancel is known to end a read on a dead network. So each connection has
 * a worker thread that makes all of its calls, while the user waits on a condition. A user that
 * gives up has the statement cancelled, on a third thread since that may hang too, and leaves the
 * worker behind. Should the call ever return, the worker disconnects. Whichever of the two leaves
 * last frees the link. */
#include "db/odbc_conn.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/oversize.h"
#include "db/odbc_driver.h"
#include "db/odbc_login.h"
#include "protocol/alloc.h"

enum {
    MAX_LEFT_BEHIND = 8, /* workers, for each instance */
    GOODBYE_MS = 500,    /* how long a disconnect is waited for */
    TIMEOUT_GROWTH = 4,
    LONGEST_RAISED_SECONDS = 3600, /* for which a dead network can go unnoticed */
};

typedef bool driver_call(struct odbc_driver *o, struct error *err);

struct odbc_conn {
    char *instance;
    int64_t timeout_seconds;
    struct cancel *cancel;
    struct cancel_hook hook;
    pthread_t worker;
    bool dead, timed_out;
    int code;
    char doing[280]; /* names the last statement in errors */

    pthread_mutex_t lock;
    pthread_cond_t changed;
    driver_call *call; /* while set, odbc and the outcome are the worker's */
    struct odbc_driver *odbc;
    bool succeeded;
    struct error failure;
    bool closing, cancelling, finished, left_behind;
    struct odbc_conn *next_left_behind;
};

/* Taken after a link's lock. */
static pthread_mutex_t left_behind_lock = PTHREAD_MUTEX_INITIALIZER;
static struct odbc_conn *left_behind;

static int count_left_behind(const char *instance)
{
    int count = 0;
    pthread_mutex_lock(&left_behind_lock);
    for (const struct odbc_conn *l = left_behind; l; l = l->next_left_behind)
        count += strcmp(l->instance, instance) == 0;
    pthread_mutex_unlock(&left_behind_lock);
    return count;
}

static void leave_behind(struct odbc_conn *conn)
{
    conn->left_behind = true;
    pthread_detach(conn->worker);
    pthread_mutex_lock(&left_behind_lock);
    conn->next_left_behind = left_behind;
    left_behind = conn;
    pthread_mutex_unlock(&left_behind_lock);
}

static void destroy(struct odbc_conn *conn)
{
    pthread_mutex_lock(&left_behind_lock);
    for (struct odbc_conn **l = &left_behind; *l; l = &(*l)->next_left_behind) {
        if (*l == conn) {
            *l = conn->next_left_behind;
            break;
        }
    }
    pthread_mutex_unlock(&left_behind_lock);
    pthread_cond_destroy(&conn->changed);
    pthread_mutex_destroy(&conn->lock);
    free(conn->instance);
    free(conn);
}

static bool make_call(void *arg, struct error *err)
{
    struct odbc_conn *conn = arg;
    return conn->call(conn->odbc, err);
}

static void *work(void *arg)
{
    struct odbc_conn *conn = arg;
    pthread_mutex_lock(&conn->lock);
    while (!conn->closing) {
        if (!conn->call) {
            pthread_cond_wait(&conn->changed, &conn->lock);
            continue;
        }
        pthread_mutex_unlock(&conn->lock);
        conn->succeeded = oversize_guard(make_call, conn, &conn->failure);
        pthread_mutex_lock(&conn->lock);
        conn->call = NULL;
        pthread_cond_broadcast(&conn->changed);
    }
    while (conn->cancelling)
        pthread_cond_wait(&conn->changed, &conn->lock);
    pthread_mutex_unlock(&conn->lock);
    odbc_driver_free(conn->odbc);

    pthread_mutex_lock(&conn->lock);
    conn->finished = true;
    bool last = conn->left_behind;
    pthread_cond_broadcast(&conn->changed);
    pthread_mutex_unlock(&conn->lock);
    if (last)
        destroy(conn);
    return NULL;
}

bool odbc_conn_call_ended(struct odbc_conn *conn, int64_t wait_ms)
{
    int64_t deadline = clock_ms() + wait_ms;
    pthread_mutex_lock(&conn->lock);
    while (conn->call && clock_cond_wait(&conn->changed, &conn->lock, deadline))
        continue;
    bool ended = !conn->call;
    pthread_mutex_unlock(&conn->lock);
    return ended;
}

/* The driver begins no further call, so one that is too young to cancel is old enough soon. */
static void *cancel_call(void *arg)
{
    struct odbc_conn *conn = arg;
    if (!odbc_driver_cancel(conn->odbc) && !odbc_conn_call_ended(conn, ODBC_CANCEL_AFTER_MS + 1))
        odbc_driver_cancel(conn->odbc);
    pthread_mutex_lock(&conn->lock);
    conn->cancelling = false;
    pthread_cond_broadcast(&conn->changed);
    pthread_mutex_unlock(&conn->lock);
    return NULL;
}

static void wake(void *arg)
{
    struct odbc_conn *conn = arg;
    pthread_mutex_lock(&conn->lock);
    pthread_cond_broadcast(&conn->changed);
    pthread_mutex_unlock(&conn->lock);
}

/* Signals are for the program's own threads, so these are born with all of them blocked. */
static int start_thread(pthread_t *thread, void *(*run)(void *arg), void *arg)
{
    sigset_t all, former;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &former);
    int failure = pthread_create(thread, NULL, run, arg);
    pthread_sigmask(SIG_SETMASK, &former, NULL);
    if (!failure)
        pthread_setname_np(*thread, "odbc");
    return failure;
}

/* Under the link's lock. */
static void abandon_call(struct odbc_conn *conn)
{
    pthread_t canceller;
    odbc_driver_abandon(conn->odbc);
    conn->cancelling = start_thread(&canceller, cancel_call, conn) == 0;
    if (conn->cancelling)
        pthread_detach(canceller);
}

static bool perform(struct odbc_conn *conn, driver_call *call, struct error *err)
{
    int64_t deadline = clock_ms() + conn->timeout_seconds * 1000;
    pthread_mutex_lock(&conn->lock);
    conn->call = call;
    pthread_cond_broadcast(&conn->changed);
    while (conn->call && !cancel_requested(conn->cancel) &&
           clock_cond_wait(&conn->changed, &conn->lock, deadline))
        continue;
    conn->timed_out = conn->call && !cancel_requested(conn->cancel);
    conn->dead = conn->call || cancel_requested(conn->cancel);
    if (conn->call)
        abandon_call(conn);
    pthread_mutex_unlock(&conn->lock);

    conn->code = conn->dead ? 0 : odbc_driver_code(conn->odbc);
    if (!conn->dead) {
        if (!conn->succeeded)
            *err = conn->failure;
        return conn->succeeded;
    }
    if (!conn->timed_out)
        return error_retry(err, "interrupted");
    error_retry(err, "the ODBC driver has not answered in %lld s and is taken to hang",
                (long long)conn->timeout_seconds);
    return error_hint(err, "If the server is only slow, raise canald.dm8.call.timeout.seconds.");
}

struct odbc_conn *odbc_conn_open(const struct instance_settings *settings, struct cancel *cancel,
                                 struct error *err)
{
    if (!odbc_login_validate(settings, err))
        return NULL;
    if (count_left_behind(settings->name) >= MAX_LEFT_BEHIND) {
        error_retry(err, "%d earlier calls of the ODBC driver still hang", MAX_LEFT_BEHIND);
        error_hint(err, "End this account's sessions on the server, or restart canald.");
        return NULL;
    }
    struct odbc_conn *conn = xmalloc(sizeof *conn);
    *conn = (struct odbc_conn){ .instance = xstrdup(settings->name),
                                .timeout_seconds = settings->dm8.call_timeout_seconds,
                                .cancel = cancel,
                                .hook = { .wake = wake, .arg = conn },
                                .odbc = odbc_driver_new(settings) };
    pthread_mutex_init(&conn->lock, NULL);
    clock_cond_init(&conn->changed);
    int failure = start_thread(&conn->worker, work, conn);
    if (failure) {
        odbc_driver_free(conn->odbc);
        destroy(conn);
        error_retry(err, "cannot start a thread: %s", strerror(failure));
        return NULL;
    }
    cancel_add_hook(cancel, &conn->hook);
    if (perform(conn, odbc_driver_connect, err))
        return conn;
    odbc_conn_close(conn);
    return NULL;
}

void odbc_conn_close(struct odbc_conn *conn)
{
    if (!conn)
        return;
    cancel_remove_hook(conn->cancel, &conn->hook);
    int64_t deadline = clock_ms() + GOODBYE_MS;
    pthread_mutex_lock(&conn->lock);
    conn->closing = true;
    pthread_cond_broadcast(&conn->changed);
    while (!conn->finished && clock_cond_wait(&conn->changed, &conn->lock, deadline))
        continue;
    bool last = conn->finished;
    if (!last)
        leave_behind(conn);
    pthread_mutex_unlock(&conn->lock);
    if (last) {
        pthread_join(conn->worker, NULL);
        destroy(conn);
    }
}

void odbc_conn_set_limits(struct odbc_conn *conn, struct cancel *cancel, int64_t timeout_seconds)
{
    cancel_remove_hook(conn->cancel, &conn->hook);
    conn->cancel = cancel;
    conn->timeout_seconds = timeout_seconds;
    cancel_add_hook(cancel, &conn->hook);
}

bool odbc_conn_end_autocommit(struct odbc_conn *conn, struct error *err)
{
    return perform(conn, odbc_driver_end_autocommit, err);
}

bool odbc_conn_versions(struct odbc_conn *conn, struct odbc_versions *versions, struct error *err)
{
    if (conn->dead)
        return error_retry(err, "the connection has been given up");
    if (!perform(conn, odbc_driver_read_versions, err))
        return false;
    *versions = *odbc_driver_versions(conn->odbc);
    return true;
}

static bool failed(const struct odbc_conn *conn, struct error *err)
{
    return error_prefix(err, "%s", conn->doing);
}

bool odbc_conn_execute(struct odbc_conn *conn, const struct odbc_query *query, struct error *err)
{
    const char *from = strstr(query->sql, " FROM ");
    if (from)
        snprintf(conn->doing, sizeof conn->doing, "reading %.*s", (int)strcspn(from + 6, " "),
                 from + 6);
    else
        snprintf(conn->doing, sizeof conn->doing, "%.120s", query->sql);
    if (conn->dead)
        return error_retry(err, "%s: the connection has been given up", conn->doing);
    odbc_driver_stage(conn->odbc, query);
    return perform(conn, odbc_driver_execute, err) || failed(conn, err);
}

struct odbc_fetch_batch {
    struct odbc_driver *odbc;
    odbc_visit_row *visit;
    void *arg;
};

static bool visit_batch(void *arg, struct error *err)
{
    const struct odbc_fetch_batch *b = arg;
    for (size_t row = 0, count = odbc_driver_count(b->odbc); row < count; row++) {
        if (!b->visit(b->arg, odbc_driver_row(b->odbc, row), err))
            return false;
    }
    return true;
}

bool odbc_conn_rows(struct odbc_conn *conn, odbc_visit_row *visit, void *arg, struct error *err)
{
    while (odbc_driver_count(conn->odbc) > 0) {
        if (!oversize_guard(visit_batch, &(struct odbc_fetch_batch){ conn->odbc, visit, arg }, err))
            return false;
        if (!perform(conn, odbc_driver_fetch, err))
            return failed(conn, err);
    }
    return true;
}

bool odbc_conn_query(struct odbc_conn *conn, const struct odbc_query *query, odbc_visit_row *visit,
                     void *arg, struct error *err)
{
    return odbc_conn_execute(conn, query, err) && odbc_conn_rows(conn, visit, arg, err);
}

bool odbc_conn_value(struct odbc_conn *conn, const struct odbc_query *query, size_t limit,
                     struct buf *value, bool *found, struct error *err)
{
    struct odbc_query limited = *query;
    limited.limit = limit;
    buf_clear(value);
    if (!odbc_conn_execute(conn, &limited, err))
        return false;
    const struct odbc_value *cell =
        odbc_driver_count(conn->odbc) ? odbc_driver_row(conn->odbc, 0) : NULL;
    *found = cell && !cell->null && !cell->too_long;
    if (*found)
        buf_add_span(value, cell->text);
    return true;
}

int odbc_conn_code(const struct odbc_conn *conn)
{
    return conn->code;
}

const char *odbc_conn_state(const struct odbc_conn *conn)
{
    return conn->dead ? "" : odbc_driver_state(conn->odbc);
}

bool odbc_conn_timed_out(const struct odbc_conn *conn)
{
    return conn && conn->timed_out;
}

int64_t odbc_conn_longer_timeout(const struct odbc_conn *conn)
{
    int64_t seconds = conn->timeout_seconds;
    if (seconds * TIMEOUT_GROWTH < LONGEST_RAISED_SECONDS)
        return seconds * TIMEOUT_GROWTH;
    return seconds > LONGEST_RAISED_SECONDS ? seconds : LONGEST_RAISED_SECONDS;
}

bool odbc_conn_alive(const struct odbc_conn *conn)
{
    return !conn->dead;
}
