/* Neither a timeout nor SQLCancel is known to end a read on a dead network. So each connection has
 * a worker thread that makes all of its driver calls, while the caller waits on a condition. A
 * caller that stops waiting has the statement cancelled, on a third thread since that may hang too.
 * If the worker is still busy when the connection is closed, it becomes an orphan, and disconnects
 * should its call ever return. Whichever of the two threads finishes last frees the connection. */
#include "db/odbc_conn.h"

#include <signal.h>
#include <sql.h>
#include <sqlext.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

#include "base/clock.h"
#include "config/oversize.h"
#include "db/odbc_driver.h"
#include "protocol/alloc.h"

enum {
    MAX_ORPHANS = 8,          /* for each owner */
    DISCONNECT_WAIT_MS = 500, /* how long a disconnect is waited for */
    TIMEOUT_GROWTH = 4,
    MAX_RAISED_TIMEOUT_SECONDS = 3600, /* a dead network can go unnoticed for this long */
};

typedef bool driver_call(struct odbc_driver *o, struct error *err);

struct odbc_conn {
    char *owner;
    int64_t timeout_seconds;
    const char *timeout_setting;
    struct cancel *cancel;
    struct cancel_hook hook;
    pthread_t worker;
    bool dead, timed_out;
    int code;
    char statement_name[280]; /* names the last statement in errors */

    pthread_mutex_t lock;
    pthread_cond_t changed;
    driver_call *call; /* while set, the worker owns driver, succeeded and failure */
    struct odbc_driver *driver;
    bool succeeded;
    struct error failure;
    bool closing, cancelling, finished, orphaned;
    struct odbc_conn *next_orphan;
};

/* Guards the list of orphans. Take a connection's lock first. */
static pthread_mutex_t orphans_lock = PTHREAD_MUTEX_INITIALIZER;
static struct odbc_conn *orphans;

static int count_orphans(const char *owner)
{
    int count = 0;
    pthread_mutex_lock(&orphans_lock);
    for (const struct odbc_conn *l = orphans; l; l = l->next_orphan)
        count += strcmp(l->owner, owner) == 0;
    pthread_mutex_unlock(&orphans_lock);
    return count;
}

static void orphan_worker(struct odbc_conn *conn)
{
    conn->orphaned = true;
    pthread_detach(conn->worker);
    pthread_mutex_lock(&orphans_lock);
    conn->next_orphan = orphans;
    orphans = conn;
    pthread_mutex_unlock(&orphans_lock);
}

static void destroy(struct odbc_conn *conn)
{
    pthread_mutex_lock(&orphans_lock);
    for (struct odbc_conn **l = &orphans; *l; l = &(*l)->next_orphan) {
        if (*l == conn) {
            *l = conn->next_orphan;
            break;
        }
    }
    pthread_mutex_unlock(&orphans_lock);
    pthread_cond_destroy(&conn->changed);
    pthread_mutex_destroy(&conn->lock);
    free(conn->owner);
    free(conn);
}

static bool make_call(void *arg, struct error *err)
{
    struct odbc_conn *conn = arg;
    return conn->call(conn->driver, err);
}

static void *run_worker(void *arg)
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
    odbc_driver_free(conn->driver);

    pthread_mutex_lock(&conn->lock);
    conn->finished = true;
    bool last = conn->orphaned;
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

/* odbc_driver_cancel refuses a call that began less than ODBC_CANCEL_AFTER_MS ago. An abandoned
 * driver begins no further call, so one more try after that time is enough. */
static void *cancel_call(void *arg)
{
    struct odbc_conn *conn = arg;
    if (!odbc_driver_cancel(conn->driver) && !odbc_conn_call_ended(conn, ODBC_CANCEL_AFTER_MS + 1))
        odbc_driver_cancel(conn->driver);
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

/* Signals are for the program's own threads, so these start with all of them blocked. */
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

/* Call with conn->lock locked. */
static void abandon_call(struct odbc_conn *conn)
{
    pthread_t canceller;
    odbc_driver_abandon(conn->driver);
    conn->cancelling = start_thread(&canceller, cancel_call, conn) == 0;
    if (conn->cancelling)
        pthread_detach(canceller);
}

static bool hint_timeout(const struct odbc_conn *conn, struct error *err)
{
    return error_hint(err, "If the server is only slow, raise %s.", conn->timeout_setting);
}

/* The error for a call on a dead connection, whose caller may have ignored the failure that
 * ended it. Returns false. */
static bool refuse_call(const struct odbc_conn *conn, struct error *err)
{
    error_retry(err, "the connection has been given up");
    return conn->timed_out && hint_timeout(conn, err);
}

static bool call_on_worker(struct odbc_conn *conn, driver_call *call, struct error *err)
{
    if (conn->dead)
        return refuse_call(conn, err);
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

    conn->code = conn->dead ? 0 : odbc_driver_code(conn->driver);
    if (!conn->dead) {
        if (!conn->succeeded)
            *err = conn->failure;
        return conn->succeeded;
    }
    if (!conn->timed_out)
        return error_retry(err, "interrupted");
    error_retry(err, "the ODBC driver has not answered in %lld s and is taken to hang",
                (long long)conn->timeout_seconds);
    return hint_timeout(conn, err);
}

struct odbc_conn *odbc_conn_open(const struct odbc_conn_params *params, struct cancel *cancel,
                                 struct error *err)
{
    if (count_orphans(params->owner) >= MAX_ORPHANS) {
        error_retry(err, "%d earlier calls of the ODBC driver still hang", MAX_ORPHANS);
        error_hint(err, "End this account's sessions on the server, or restart canald.");
        return NULL;
    }
    struct odbc_conn *conn = xmalloc(sizeof *conn);
    *conn = (struct odbc_conn){ .owner = xstrdup(params->owner),
                                .timeout_seconds = params->timeout_seconds,
                                .timeout_setting = params->timeout_setting,
                                .cancel = cancel,
                                .hook = { .wake = wake, .arg = conn },
                                .driver = odbc_driver_new(params->login, params->user,
                                                          params->password) };
    pthread_mutex_init(&conn->lock, NULL);
    clock_cond_init(&conn->changed);
    int failure = start_thread(&conn->worker, run_worker, conn);
    if (failure) {
        odbc_driver_free(conn->driver);
        destroy(conn);
        error_retry(err, "cannot start a thread: %s", strerror(failure));
        return NULL;
    }
    cancel_add_hook(cancel, &conn->hook);
    if (call_on_worker(conn, odbc_driver_connect, err))
        return conn;
    odbc_conn_close(conn);
    return NULL;
}

void odbc_conn_close(struct odbc_conn *conn)
{
    if (!conn)
        return;
    cancel_remove_hook(conn->cancel, &conn->hook);
    int64_t deadline = clock_ms() + DISCONNECT_WAIT_MS;
    pthread_mutex_lock(&conn->lock);
    conn->closing = true;
    pthread_cond_broadcast(&conn->changed);
    while (!conn->finished && clock_cond_wait(&conn->changed, &conn->lock, deadline))
        continue;
    bool last = conn->finished;
    if (!last)
        orphan_worker(conn);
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

void odbc_conn_set_timeout_setting(struct odbc_conn *conn, const char *timeout_setting)
{
    conn->timeout_setting = timeout_setting;
}

bool odbc_conn_end_autocommit(struct odbc_conn *conn, struct error *err)
{
    return call_on_worker(conn, odbc_driver_end_autocommit, err);
}

bool odbc_conn_hint_read_only(struct odbc_conn *conn, struct error *err)
{
    return call_on_worker(conn, odbc_driver_hint_read_only, err);
}

bool odbc_conn_info(struct odbc_conn *conn, struct odbc_info *info, struct error *err)
{
    if (!call_on_worker(conn, odbc_driver_read_info, err))
        return false;
    *info = *odbc_driver_info(conn->driver);
    return true;
}

static bool prefix_statement(const struct odbc_conn *conn, struct error *err)
{
    return error_prefix(err, "%s", conn->statement_name);
}

bool odbc_conn_execute(struct odbc_conn *conn, const struct odbc_query *query, struct error *err)
{
    const char *from = strstr(query->sql, " FROM ");
    if (from)
        snprintf(conn->statement_name, sizeof conn->statement_name, "reading %.*s",
                 (int)strcspn(from + 6, " "), from + 6);
    else
        snprintf(conn->statement_name, sizeof conn->statement_name, "%.120s", query->sql);
    if (!conn->dead) /* or the worker may still be using the last statement */
        odbc_driver_set_query(conn->driver, query);
    return call_on_worker(conn, odbc_driver_execute, err) || prefix_statement(conn, err);
}

struct odbc_fetch_batch {
    struct odbc_driver *driver;
    odbc_visit_row *visit;
    void *arg;
};

static bool visit_batch(void *arg, struct error *err)
{
    const struct odbc_fetch_batch *b = arg;
    for (size_t row = 0, count = odbc_driver_count(b->driver); row < count; row++) {
        if (!b->visit(b->arg, odbc_driver_row(b->driver, row), err))
            return false;
    }
    return true;
}

bool odbc_conn_rows(struct odbc_conn *conn, odbc_visit_row *visit, void *arg, struct error *err)
{
    while (odbc_driver_count(conn->driver) > 0) {
        if (!oversize_guard(visit_batch, &(struct odbc_fetch_batch){ conn->driver, visit, arg },
                            err))
            return false;
        if (!call_on_worker(conn, odbc_driver_fetch, err))
            return prefix_statement(conn, err);
    }
    return true;
}

bool odbc_conn_query(struct odbc_conn *conn, const struct odbc_query *query, odbc_visit_row *visit,
                     void *arg, struct error *err)
{
    return odbc_conn_execute(conn, query, err) && odbc_conn_rows(conn, visit, arg, err);
}

bool odbc_conn_value(struct odbc_conn *conn, const struct odbc_query *query, size_t lob_limit,
                     struct buf *value, bool *found, struct error *err)
{
    struct odbc_query limited = *query;
    limited.lob_limit = lob_limit;
    buf_clear(value);
    if (!odbc_conn_execute(conn, &limited, err))
        return false;
    const struct odbc_value *cell =
        odbc_driver_count(conn->driver) ? odbc_driver_row(conn->driver, 0) : NULL;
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
    return conn->dead ? "" : odbc_driver_state(conn->driver);
}

bool odbc_conn_timed_out(const struct odbc_conn *conn)
{
    return conn && conn->timed_out;
}

int64_t odbc_conn_longer_timeout(const struct odbc_conn *conn)
{
    int64_t seconds = conn->timeout_seconds;
    if (seconds * TIMEOUT_GROWTH < MAX_RAISED_TIMEOUT_SECONDS)
        return seconds * TIMEOUT_GROWTH;
    return MAX(seconds, MAX_RAISED_TIMEOUT_SECONDS);
}

bool odbc_conn_alive(const struct odbc_conn *conn)
{
    return !conn->dead;
}

bool odbc_conn_lost(struct odbc_conn *conn)
{
    struct error ignored;
    return strncmp(odbc_conn_state(conn), "08", 2) == 0 ||
           !call_on_worker(conn, odbc_driver_check_connected, &ignored);
}

char *odbc_find_driver(const char *dsn)
{
    SQLHANDLE environment;
    char name[256], driver[1024], *found = NULL;
    SQLSMALLINT size;
    if (!SQL_SUCCEEDED(SQLAllocHandle(SQL_HANDLE_ENV, NULL, &environment)))
        return NULL;
    SQLSetEnvAttr(environment, SQL_ATTR_ODBC_VERSION, (SQLPOINTER)SQL_OV_ODBC3, 0);
    while (!found &&
           SQL_SUCCEEDED(SQLDataSources(environment, SQL_FETCH_NEXT, (SQLCHAR *)name, sizeof name,
                                        &size, (SQLCHAR *)driver, sizeof driver, &size))) {
        if (strcasecmp(name, dsn) == 0)
            found = xstrdup(driver);
    }
    SQLFreeHandle(SQL_HANDLE_ENV, environment);
    return found;
}

/* unixODBC hands the string on unchanged, but also looks through it for keys of its own. It does
 * end a value that starts with a brace at the closing one, and takes what follows for a key. */
bool odbc_fits_unquoted(const char *value)
{
    static const char *const manager_keys[] = { "DRIVER=", "DSN=", "SAVEFILE=", "ATTR=" };
    for (size_t i = 0; value && *value == '{' && i < COUNT_OF(manager_keys); i++) {
        if (strcasestr(value, manager_keys[i]))
            return false;
    }
    return !value || !strchr(value, ';');
}
