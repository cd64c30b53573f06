#include "admin/reload.h"

#include <stdlib.h>

#include <event2/event.h>

#include "admin/config_watch.h"
#include "base/clock.h"
#include "base/log.h"
#include "base/map.h"
#include "base/notify.h"
#include "protocol/alloc.h"

struct reload {
    struct registry *registry;
    struct map problems; /* instance, or "" for the server -> struct error */
    struct event *found;
    LIST_HEAD(, reload_observer) observers;

    const struct server_settings *settings; /* the thread's, for the interval */
    struct config_watch *config_watch;
    pthread_t thread;
    bool threaded;

    pthread_mutex_t lock;
    pthread_cond_t wake;
    bool requested, quit;
    uint64_t requests;             /* so far */
    struct config_change *changes; /* the thread waits until the loop has taken them */
    uint64_t answered;             /* the last request before they were read; 0 for auto scan */
};

static void set_problem(struct reload *r, const char *name, const struct error *err)
{
    struct span key = span_of(name ? name : "");
    free(map_remove(&r->problems, key));
    if (err)
        map_put(&r->problems, key, memcpy(xmalloc(sizeof *err), err, sizeof *err));
}

static enum reload_action put_instance(struct reload *r, struct config_change *c, bool quietly)
{
    struct instance *old = registry_find(r->registry, c->name);
    struct reader_status status = { 0 };
    if (old)
        consumer_status(instance_consumer(old), &status);
    if (old)
        config_list_changes(instance_settings(old), c->plan.settings, &c->keys);
    if (old && c->keys.size == 0 && status.state != READER_STOPPED)
        return RELOAD_UNCHANGED;
    if (!quietly)
        log_info(c->name, old ? "restarting with its settings as they are now" : "added");
    registry_put(r->registry, c->plan);
    c->plan = (struct instance_config){ 0 };
    return old ? RELOAD_RESTARTED : RELOAD_ADDED;
}

static enum reload_action apply(struct reload *r, struct config_change *c, bool quietly)
{
    bool running = c->name && registry_find(r->registry, c->name);
    set_problem(r, c->name, c->kind == CONFIG_CHANGE_BROKEN ? &c->err : NULL);
    if (c->kind == CONFIG_CHANGE_PUT)
        return put_instance(r, c, quietly);
    if (c->kind == CONFIG_CHANGE_BROKEN) {
        log_failure(LOG_LEVEL_ERROR, c->name,
                    running || !c->name ? "an edit is not in force" : "not started", &c->err);
        return RELOAD_REFUSED;
    }
    if (c->kind == CONFIG_CHANGE_REMOVE && running) {
        log_info(c->name, "removed; its cursor is kept");
        registry_remove(r->registry, c->name);
        return RELOAD_REMOVED;
    }
    return c->keys.size > 0 ? RELOAD_CHANGED : RELOAD_UNCHANGED;
}

/* Tells the observers of the requests up to `answered`. */
static void report_result(const struct reload *r, uint64_t answered, struct config_change *c,
                          enum reload_action action)
{
    struct reload_result result = { c->name, action, buf_text(&c->keys),
                                    action == RELOAD_REFUSED ? &c->err : NULL };
    if (c->kind == CONFIG_CHANGE_REMOVE && action == RELOAD_UNCHANGED) /* it was gone already */
        return;
    for (struct reload_observer *o = LIST_FIRST(&r->observers); o; o = LIST_NEXT(o, link)) {
        if (o->request <= answered)
            o->result(o->arg, &result);
    }
}

static void report_done(struct reload *r, uint64_t answered)
{
    log_info(NULL, "reloaded the configuration");
    notify_send("READY=1");
    for (struct reload_observer *o = LIST_FIRST(&r->observers), *next; o; o = next) {
        next = LIST_NEXT(o, link);
        if (o->request <= answered) {
            reload_detach(o);
            o->done(o->arg);
        }
    }
}

static void free_changes(struct config_change *c)
{
    for (struct config_change *next; c; c = next) {
        next = c->next;
        config_change_free(c);
    }
}

static void on_found(evutil_socket_t fd, short what, void *arg)
{
    struct reload *r = arg;
    (void)fd;
    (void)what;
    pthread_mutex_lock(&r->lock);
    struct config_change *changes = r->changes;
    uint64_t answered = r->answered;
    r->changes = NULL;
    pthread_cond_signal(&r->wake);
    pthread_mutex_unlock(&r->lock);
    for (struct config_change *c = changes; c; c = c->next)
        report_result(r, answered, c, apply(r, c, false));
    free_changes(changes);
    if (answered > 0)
        report_done(r, answered);
}

/* Returns false when it is time to end. Called with the lock. */
static bool await_turn(struct reload *r)
{
    int64_t due_ms = clock_ms() + r->settings->auto_scan_seconds * 1000;
    while (!r->quit && (r->changes || !r->requested)) {
        if (r->changes || !r->settings->auto_scan)
            pthread_cond_wait(&r->wake, &r->lock);
        else if (!clock_cond_wait(&r->wake, &r->lock, due_ms))
            break;
    }
    return !r->quit;
}

static void *scan_until_quit(void *arg)
{
    struct reload *r = arg;
    pthread_mutex_lock(&r->lock);
    while (await_turn(r)) {
        uint64_t answered = r->requested ? r->requests : 0;
        r->requested = false;
        pthread_mutex_unlock(&r->lock);
        struct config_change *changes = config_watch_poll(r->config_watch, answered > 0);
        pthread_mutex_lock(&r->lock);
        r->changes = changes;
        r->answered = answered;
        if (changes)
            event_active(r->found, 0, 0);
    }
    pthread_mutex_unlock(&r->lock);
    return NULL;
}

/* No instance starts unless all can, so that a wrong file leaves no cursor behind. */
static bool start_instances(struct reload *r)
{
    struct config_change *changes = config_watch_poll(r->config_watch, true);
    bool good = true;
    for (struct config_change *c = changes; c; c = c->next) {
        if (c->kind == CONFIG_CHANGE_BROKEN)
            log_failure(LOG_LEVEL_ERROR, NULL, NULL, &c->err);
        good &= c->kind != CONFIG_CHANGE_BROKEN;
    }
    for (struct config_change *c = changes; good && c; c = c->next)
        apply(r, c, true);
    free_changes(changes);
    return good;
}

struct reload *reload_start(struct config *config, const struct instance_env *env,
                            struct registry *registry)
{
    struct reload *r = xcalloc(1, sizeof *r);
    r->registry = registry;
    r->found = xcheck(event_new(env->loop, -1, 0, on_found, r));
    r->settings = config_server(config);
    r->config_watch = config_watch_new(config, env->state);
    pthread_mutex_init(&r->lock, NULL);
    clock_cond_init(&r->wake);
    if (start_instances(r)) {
        int failure = pthread_create(&r->thread, NULL, scan_until_quit, r);
        r->threaded = failure == 0;
        if (r->threaded)
            return r;
        log_error(NULL, "cannot start a thread: %s", strerror(failure));
    }
    reload_free(r);
    return NULL;
}

void reload_free(struct reload *r)
{
    if (!r)
        return;
    pthread_mutex_lock(&r->lock);
    r->quit = true;
    pthread_cond_signal(&r->wake);
    pthread_mutex_unlock(&r->lock);
    if (r->threaded)
        pthread_join(r->thread, NULL);
    free_changes(r->changes);
    config_watch_free(r->config_watch);
    event_free(r->found);
    map_clear(&r->problems, free);
    pthread_cond_destroy(&r->wake);
    pthread_mutex_destroy(&r->lock);
    free(r);
}

void reload_request(struct reload *r, struct reload_observer *observer)
{
    notify_send("RELOADING=1\nMONOTONIC_USEC=%lld", (long long)clock_ms() * 1000 + 999);
    pthread_mutex_lock(&r->lock);
    r->requested = true;
    uint64_t request = ++r->requests;
    pthread_cond_signal(&r->wake);
    pthread_mutex_unlock(&r->lock);
    if (observer) {
        observer->request = request;
        LIST_INSERT_HEAD(&r->observers, observer, link);
    }
}

void reload_detach(struct reload_observer *observer)
{
    LIST_REMOVE(observer, link);
}

void reload_problems(const struct reload *r,
                     void (*visit)(void *arg, const char *instance, const struct error *err),
                     void *arg)
{
    for (struct map_walk w = { 0 }; map_next(&r->problems, &w);)
        visit(arg, w.key.size > 0 ? (const char *)w.key.data : NULL, w.value);
}
