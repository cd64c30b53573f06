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
#include "protocol/alloc.h"
#include "db/odbc_login.h"
#include "db/odbc_driver.h"
#include "base/oversize.h"

enum {
    MAX_LEFT_BEHIND = 8, /* workers, for each instance */
    GOODBYE_MS = 500,    /* how long a disconnect is waited for */
    TIMEOUT_GROWTH = 4,
    LONGEST_RAISED_SECONDS = 3600, /* for which a dead network can go unnoticed */
};

typedef bool driver_call(struct dm8_odbc *o, struct error *err);

struct dm8_link {
    char *instance;
    int64_t timeout_seconds;
    struct stop *stop;
    struct stop_hook hook;
    pthread_t worker;
    bool dead, timed_out;
    int code;
    char doing[280]; /* names the last statement in errors */

    pthread_mutex_t lock;
    pthread_cond_t changed;
    driver_call *call; /* while set, odbc and the outcome are the worker's */
    struct dm8_odbc *odbc;
    bool succeeded;
    struct error failure;
    bool closing, cancelling, finished, left_behind;
    struct dm8_link *next_left_behind;
};

/* Taken after a link's lock. */
static pthread_mutex_t left_behind_lock = PTHREAD_MUTEX_INITIALIZER;
static struct dm8_link *left_behind;

static int count_left_behind(const char *instance)
{
    int count = 0;
    pthread_mutex_lock(&left_behind_lock);
    for (const struct dm8_link *l = left_behind; l; l = l->next_left_behind)
        count += strcmp(l->instance, instance) == 0;
    pthread_mutex_unlock(&left_behind_lock);
    return count;
}

static void leave_behind(struct dm8_link *link)
{
    link->left_behind = true;
    pthread_detach(link->worker);
    pthread_mutex_lock(&left_behind_lock);
    link->next_left_behind = left_behind;
    left_behind = link;
    pthread_mutex_unlock(&left_behind_lock);
}

static void destroy(struct dm8_link *link)
{
    pthread_mutex_lock(&left_behind_lock);
    for (struct dm8_link **l = &left_behind; *l; l = &(*l)->next_left_behind) {
        if (*l == link) {
            *l = link->next_left_behind;
            break;
        }
    }
    pthread_mutex_unlock(&left_behind_lock);
    pthread_cond_destroy(&link->changed);
    pthread_mutex_destroy(&link->lock);
    free(link->instance);
    free(link);
}

static bool make_call(void *arg, struct error *err)
{
    struct dm8_link *link = arg;
    return link->call(link->odbc, err);
}

static void *work(void *arg)
{
    struct dm8_link *link = arg;
    pthread_mutex_lock(&link->lock);
    while (!link->closing) {
        if (!link->call) {
            pthread_cond_wait(&link->changed, &link->lock);
            continue;
        }
        pthread_mutex_unlock(&link->lock);
        link->succeeded = oversize_guard(make_call, link, &link->failure);
        pthread_mutex_lock(&link->lock);
        link->call = NULL;
        pthread_cond_broadcast(&link->changed);
    }
    while (link->cancelling)
        pthread_cond_wait(&link->changed, &link->lock);
    pthread_mutex_unlock(&link->lock);
    dm8_odbc_free(link->odbc);

    pthread_mutex_lock(&link->lock);
    link->finished = true;
    bool last = link->left_behind;
    pthread_cond_broadcast(&link->changed);
    pthread_mutex_unlock(&link->lock);
    if (last)
        destroy(link);
    return NULL;
}

bool dm8_link_call_ended(struct dm8_link *link, int64_t wait_ms)
{
    int64_t deadline = clock_ms() + wait_ms;
    pthread_mutex_lock(&link->lock);
    while (link->call && clock_cond_wait(&link->changed, &link->lock, deadline))
        continue;
    bool ended = !link->call;
    pthread_mutex_unlock(&link->lock);
    return ended;
}

/* The driver begins no further call, so one that is too young to cancel is old enough soon. */
static void *cancel(void *arg)
{
    struct dm8_link *link = arg;
    if (!dm8_odbc_cancel(link->odbc) && !dm8_link_call_ended(link, DM8_CANCEL_AFTER_MS + 1))
        dm8_odbc_cancel(link->odbc);
    pthread_mutex_lock(&link->lock);
    link->cancelling = false;
    pthread_cond_broadcast(&link->changed);
    pthread_mutex_unlock(&link->lock);
    return NULL;
}

static void wake(void *arg)
{
    struct dm8_link *link = arg;
    pthread_mutex_lock(&link->lock);
    pthread_cond_broadcast(&link->changed);
    pthread_mutex_unlock(&link->lock);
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
static void abandon_call(struct dm8_link *link)
{
    pthread_t canceller;
    dm8_odbc_abandon(link->odbc);
    link->cancelling = start_thread(&canceller, cancel, link) == 0;
    if (link->cancelling)
        pthread_detach(canceller);
}

static bool perform(struct dm8_link *link, driver_call *call, struct error *err)
{
    int64_t deadline = clock_ms() + link->timeout_seconds * 1000;
    pthread_mutex_lock(&link->lock);
    link->call = call;
    pthread_cond_broadcast(&link->changed);
    while (link->call && !stop_requested(link->stop) &&
           clock_cond_wait(&link->changed, &link->lock, deadline))
        continue;
    link->timed_out = link->call && !stop_requested(link->stop);
    link->dead = link->call || stop_requested(link->stop);
    if (link->call)
        abandon_call(link);
    pthread_mutex_unlock(&link->lock);

    link->code = link->dead ? 0 : dm8_odbc_code(link->odbc);
    if (!link->dead) {
        if (!link->succeeded)
            *err = link->failure;
        return link->succeeded;
    }
    if (!link->timed_out)
        return error_retry(err, "interrupted");
    error_retry(err, "the ODBC driver has not answered in %lld s and is taken to hang",
                (long long)link->timeout_seconds);
    return error_hint(err, "If the server is only slow, raise canald.dm8.call.timeout.seconds.");
}

struct dm8_link *dm8_link_open(const struct instance_settings *settings, struct stop *stop,
                               struct error *err)
{
    if (!dm8_login_check(settings, err))
        return NULL;
    if (count_left_behind(settings->name) >= MAX_LEFT_BEHIND) {
        error_retry(err, "%d earlier calls of the ODBC driver still hang", MAX_LEFT_BEHIND);
        error_hint(err, "End this account's sessions on the server, or restart canald.");
        return NULL;
    }
    struct dm8_link *link = xmalloc(sizeof *link);
    *link = (struct dm8_link){ .instance = xstrdup(settings->name),
                               .timeout_seconds = settings->dm8.call_timeout_seconds,
                               .stop = stop,
                               .hook = { .wake = wake, .arg = link },
                               .odbc = dm8_odbc_new(settings) };
    pthread_mutex_init(&link->lock, NULL);
    clock_cond_init(&link->changed);
    int failure = start_thread(&link->worker, work, link);
    if (failure) {
        dm8_odbc_free(link->odbc);
        destroy(link);
        error_retry(err, "cannot start a thread: %s", strerror(failure));
        return NULL;
    }
    stop_add_hook(stop, &link->hook);
    if (perform(link, dm8_odbc_connect, err))
        return link;
    dm8_link_close(link);
    return NULL;
}

void dm8_link_close(struct dm8_link *link)
{
    if (!link)
        return;
    stop_remove_hook(link->stop, &link->hook);
    int64_t deadline = clock_ms() + GOODBYE_MS;
    pthread_mutex_lock(&link->lock);
    link->closing = true;
    pthread_cond_broadcast(&link->changed);
    while (!link->finished && clock_cond_wait(&link->changed, &link->lock, deadline))
        continue;
    bool last = link->finished;
    if (!last)
        leave_behind(link);
    pthread_mutex_unlock(&link->lock);
    if (last) {
        pthread_join(link->worker, NULL);
        destroy(link);
    }
}

void dm8_link_set_limits(struct dm8_link *link, struct stop *stop, int64_t timeout_seconds)
{
    stop_remove_hook(link->stop, &link->hook);
    link->stop = stop;
    link->timeout_seconds = timeout_seconds;
    stop_add_hook(stop, &link->hook);
}

bool dm8_link_end_autocommit(struct dm8_link *link, struct error *err)
{
    return perform(link, dm8_odbc_end_autocommit, err);
}

bool dm8_link_versions(struct dm8_link *link, struct dm8_versions *versions, struct error *err)
{
    if (link->dead)
        return error_retry(err, "the connection has been given up");
    if (!perform(link, dm8_odbc_read_versions, err))
        return false;
    *versions = *dm8_odbc_versions(link->odbc);
    return true;
}

static bool failed(const struct dm8_link *link, struct error *err)
{
    return error_prefix(err, "%s", link->doing);
}

bool dm8_link_execute(struct dm8_link *link, const struct dm8_query *query, struct error *err)
{
    const char *from = strstr(query->sql, " FROM ");
    if (from)
        snprintf(link->doing, sizeof link->doing, "reading %.*s", (int)strcspn(from + 6, " "),
                 from + 6);
    else
        snprintf(link->doing, sizeof link->doing, "%.120s", query->sql);
    if (link->dead)
        return error_retry(err, "%s: the connection has been given up", link->doing);
    dm8_odbc_stage(link->odbc, query);
    return perform(link, dm8_odbc_execute, err) || failed(link, err);
}

struct batch {
    struct dm8_odbc *odbc;
    dm8_visit_cells *visit;
    void *arg;
};

static bool visit_batch(void *arg, struct error *err)
{
    const struct batch *b = arg;
    for (size_t row = 0, count = dm8_odbc_count(b->odbc); row < count; row++) {
        if (!b->visit(b->arg, dm8_odbc_row(b->odbc, row), err))
            return false;
    }
    return true;
}

bool dm8_link_rows(struct dm8_link *link, dm8_visit_cells *visit, void *arg, struct error *err)
{
    while (dm8_odbc_count(link->odbc) > 0) {
        if (!oversize_guard(visit_batch, &(struct batch){ link->odbc, visit, arg }, err))
            return false;
        if (!perform(link, dm8_odbc_fetch, err))
            return failed(link, err);
    }
    return true;
}

bool dm8_link_query(struct dm8_link *link, const struct dm8_query *query, dm8_visit_cells *visit,
                    void *arg, struct error *err)
{
    return dm8_link_execute(link, query, err) && dm8_link_rows(link, visit, arg, err);
}

bool dm8_link_value(struct dm8_link *link, const struct dm8_query *query, size_t limit,
                    struct buf *value, bool *found, struct error *err)
{
    struct dm8_query limited = *query;
    limited.limit = limit;
    buf_clear(value);
    if (!dm8_link_execute(link, &limited, err))
        return false;
    const struct dm8_cell *cell = dm8_odbc_count(link->odbc) ? dm8_odbc_row(link->odbc, 0) : NULL;
    *found = cell && !cell->null && !cell->too_long;
    if (*found)
        buf_add_span(value, cell->text);
    return true;
}

int dm8_link_code(const struct dm8_link *link)
{
    return link->code;
}

const char *dm8_link_state(const struct dm8_link *link)
{
    return link->dead ? "" : dm8_odbc_state(link->odbc);
}

bool dm8_link_timed_out(const struct dm8_link *link)
{
    return link && link->timed_out;
}

int64_t dm8_link_longer_timeout(const struct dm8_link *link)
{
    int64_t seconds = link->timeout_seconds;
    if (seconds * TIMEOUT_GROWTH < LONGEST_RAISED_SECONDS)
        return seconds * TIMEOUT_GROWTH;
    return seconds > LONGEST_RAISED_SECONDS ? seconds : LONGEST_RAISED_SECONDS;
}

bool dm8_link_alive(const struct dm8_link *link)
{
    return !link->dead;
}
