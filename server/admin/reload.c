/* A thread polls the configuration directory (struct config_watch) and loads what has changed. It
 * hands a list of struct config_change to the event loop, which starts, restarts and removes
 * instances (apply_change) and reports the results. */
#include "admin/reload.h"

#include <stdlib.h>

#include <event2/event.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/map.h"
#include "base/notify.h"
#include "protocol/alloc.h"

/* A change of the configuration, for the event loop to apply. */
struct config_change {
    enum {
        CONFIG_CHANGE_PUT,
        CONFIG_CHANGE_REMOVE,
        CONFIG_CHANGE_BROKEN,
        CONFIG_CHANGE_SERVER_GOOD
    } kind;
    char *name;                    /* of the instance; NULL for canal.properties */
    struct instance_config config; /* for CONFIG_CHANGE_PUT; may equal the running instance's */
    struct error err;              /* for CONFIG_CHANGE_BROKEN */
    struct buf keys;               /* a comma list of the keys whose new values have been applied */
    struct config_change *next;
};

struct watched_instance {
    uint64_t stamp;     /* config_instance_stamp when the files were last read */
    bool removed;       /* its file has gone, though it is still listed */
    uint64_t pass;      /* the last in which it was listed */
    uint64_t read_pass; /* the last in which it was read */
};

/* Finds what has changed in the configuration directory. One thread at a time may use it, and that
 * thread then owns config. */
struct config_watch {
    struct config *config;
    struct state *state;
    struct map instances; /* name -> struct watched_instance */
    uint64_t pass;
    struct config_change *first, **end;
};

static void config_change_free(struct config_change *c)
{
    instance_config_free(&c->config);
    buf_free(&c->keys);
    free(c->name);
    free(c);
}

static struct config_watch *config_watch_new(struct config *config, struct state *state)
{
    struct config_watch *w = xcalloc(1, sizeof *w);
    *w = (struct config_watch){ .config = config, .state = state };
    return w;
}

static void config_watch_free(struct config_watch *w)
{
    if (w)
        map_clear(&w->instances, free);
    free(w);
}

static struct config_change *add_change(struct config_watch *w, const char *name)
{
    struct config_change *c = xcalloc(1, sizeof *c);
    c->name = xstrdup(name);
    *w->end = c;
    w->end = &c->next;
    return c;
}

/* Reads canal.properties again. Returns false if it is invalid. */
static bool reread_server(struct config_watch *w)
{
    struct config_change *c = add_change(w, NULL);
    struct buf need_restart = { 0 };
    bool good = config_reload(w->config, &c->keys, &need_restart, &c->err);
    c->kind = good && need_restart.size == 0 ? CONFIG_CHANGE_SERVER_GOOD : CONFIG_CHANGE_BROKEN;
    if (good && need_restart.size > 0) {
        error_set(&c->err, "these keys take effect only at a start: %s", buf_text(&need_restart));
        error_hint(&c->err, "Restart canald.");
    }
    buf_free(&need_restart);
    return good;
}

static void poll_instance(struct config_watch *w, const char *name, bool reread_all)
{
    uint64_t stamp = config_instance_stamp(w->config, name);
    struct watched_instance *entry = map_get(&w->instances, span_of(name));
    bool changed = !entry || entry->stamp != stamp;
    if (!entry) {
        entry = xcalloc(1, sizeof *entry);
        map_put(&w->instances, span_of(name), entry);
    }
    entry->pass = w->pass;
    if ((!changed && !reread_all) || entry->read_pass == w->pass)
        return;
    entry->read_pass = w->pass;
    struct config_change *c = add_change(w, name);
    if (stamp == 0 && (entry->stamp != 0 || entry->removed)) {
        c->kind = CONFIG_CHANGE_REMOVE;
        entry->removed = true;
    } else {
        c->kind = instance_config_load(w->config, name, w->state, &c->config, &c->err)
                      ? CONFIG_CHANGE_PUT
                      : CONFIG_CHANGE_BROKEN;
        entry->removed = false;
    }
    entry->stamp = stamp;
}

/* Returns the changes since the last call, in order. With reread_all, canal.properties and each
 * instance are read again even if their files look the same, since a password file may have
 * changed. With `together`, all instances are read if any has changed. Waits for the disk. */
static struct config_change *config_watch_poll(struct config_watch *w, bool reread_all,
                                               bool together)
{
    w->first = NULL;
    w->end = &w->first;
    if (reread_all && w->pass > 0 && !reread_server(w))
        return w->first;
    w->pass++;
    size_t count;
    char **names = config_instance_names(w->config, &count);
    for (size_t i = 0; i < count; i++)
        poll_instance(w, names[i], reread_all);
    for (struct map_walk walk = { 0 }; map_next(&w->instances, &walk);) {
        if (((struct watched_instance *)walk.value)->pass != w->pass) {
            add_change(w, (const char *)walk.key.data)->kind = CONFIG_CHANGE_REMOVE;
            free(map_remove(&w->instances, walk.key));
        }
    }
    for (size_t i = 0; together && w->first && i < count; i++)
        poll_instance(w, names[i], true);
    config_free_names(names, count);
    return w->first;
}

struct reload {
    struct registry *registry;
    struct map problems; /* instance, or "" for the server -> struct error */
    struct event *changes_ready;
    LIST_HEAD(, reload_observer) observers;

    const struct server_settings *settings; /* read by the thread, for the auto scan interval */
    struct config_watch *config_watch;
    pthread_t thread;
    bool has_thread;

    pthread_mutex_t lock;
    pthread_cond_t wake;
    bool requested, quit;
    bool postponed;                /* an edit of an upstream waits for that of a follower */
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
    if (old) {
        consumer_status(instance_consumer(old), &status);
        config_list_changes(instance_settings(old), c->config.settings, &c->keys);
    }
    if (old && c->keys.size == 0 && status.state != READER_STOPPED)
        return RELOAD_UNCHANGED;
    if (!quietly)
        log_info(c->name, old ? "restarting with its settings as they are now" : "added");
    registry_put(r->registry, c->config);
    c->config = (struct instance_config){ 0 };
    return old ? RELOAD_RESTARTED : RELOAD_ADDED;
}

static enum reload_action apply_change(struct reload *r, struct config_change *c, bool quietly)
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

/* Reports c to the observers whose requests are numbered up to answered. */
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

static bool follows(const struct instance_settings *s, const char *upstream)
{
    return s->upstream && strcmp(s->upstream, upstream) == 0;
}

/* A running follower of that upstream whose files are invalid once the changes are applied, or
 * NULL. */
static const char *find_invalid_follower(const struct reload *r, const char *upstream,
                                         const struct config_change *changes)
{
    for (size_t n = 0; n < registry_count(r->registry); n++) {
        const struct instance_settings *s = instance_settings(registry_at(r->registry, n));
        if (!follows(s, upstream))
            continue;
        const struct config_change *c = changes;
        while (c && !(c->name && strcmp(c->name, s->name) == 0))
            c = c->next;
        if (c ? c->kind == CONFIG_CHANGE_BROKEN : map_get(&r->problems, span_of(s->name)) != NULL)
            return s->name;
    }
    return NULL;
}

static bool edits_running(const struct reload *r, const struct config_change *c)
{
    struct instance *old =
        c->kind == CONFIG_CHANGE_PUT ? registry_find(r->registry, c->name) : NULL;
    struct buf keys = { 0 };
    if (old)
        config_list_changes(instance_settings(old), c->config.settings, &keys);
    bool edits = keys.size > 0;
    buf_free(&keys);
    return edits;
}

/* A follower with an invalid file keeps its settings, and those include its upstream's. So the
 * upstream's edit is refused too, also in the other followers. Returns whether any was. */
static bool postpone_upstream_edits(const struct reload *r, struct config_change *changes)
{
    bool any = false;
    for (const struct config_change *u = changes; u; u = u->next) {
        const char *follower =
            edits_running(r, u) ? find_invalid_follower(r, u->name, changes) : NULL;
        for (struct config_change *c = changes; follower && c; c = c->next) {
            if (c != u && !(c->kind == CONFIG_CHANGE_PUT && follows(c->config.settings, u->name)))
                continue;
            any = true;
            c->kind = CONFIG_CHANGE_BROKEN;
            error_set(&c->err, "the edit of %s cannot be applied to its follower %s", u->name,
                      follower);
            error_hint(&c->err,
                       "Correct the error that is reported for %s, or remove that follower.",
                       follower);
        }
    }
    return any;
}

/* Such a follower's file has been refused, which would leave it running on its former settings. */
static void remove_followers_of_removed(struct reload *r)
{
    for (size_t n = registry_count(r->registry); n-- > 0;) {
        const struct instance_settings *s = instance_settings(registry_at(r->registry, n));
        if (s->upstream && !registry_find(r->registry, s->upstream)) {
            char *name = xstrdup(s->name);
            log_info(name, "removed with its upstream; its cursor is kept");
            registry_remove(r->registry, name);
            free(name);
        }
    }
}

static void on_changes_ready(evutil_socket_t fd, short what, void *arg)
{
    struct reload *r = arg;
    (void)fd;
    (void)what;
    pthread_mutex_lock(&r->lock);
    struct config_change *changes = r->changes;
    uint64_t answered = r->answered;
    r->postponed = postpone_upstream_edits(r, changes);
    r->changes = NULL;
    pthread_cond_signal(&r->wake);
    pthread_mutex_unlock(&r->lock);
    for (struct config_change *c = changes; c; c = c->next)
        report_result(r, answered, c, apply_change(r, c, false));
    free_changes(changes);
    remove_followers_of_removed(r);
    if (answered > 0)
        report_done(r, answered);
}

/* Waits for a request or the auto scan interval. Returns false if the thread is to quit. The caller
 * holds r->lock. */
static bool wait_for_next_poll(struct reload *r)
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

static void *poll_until_quit(void *arg)
{
    struct reload *r = arg;
    pthread_mutex_lock(&r->lock);
    while (wait_for_next_poll(r)) {
        uint64_t answered = r->requested ? r->requests : 0;
        bool together = r->postponed;
        r->requested = false;
        pthread_mutex_unlock(&r->lock);
        struct config_change *changes = config_watch_poll(r->config_watch, answered > 0, together);
        pthread_mutex_lock(&r->lock);
        r->changes = changes;
        r->answered = answered;
        if (changes)
            event_active(r->changes_ready, 0, 0);
    }
    pthread_mutex_unlock(&r->lock);
    return NULL;
}

/* No instance starts unless all can, so that a wrong file leaves no cursor behind. */
static bool start_instances(struct reload *r)
{
    struct config_change *changes = config_watch_poll(r->config_watch, true, false);
    bool good = true;
    for (struct config_change *c = changes; c; c = c->next) {
        if (c->kind == CONFIG_CHANGE_BROKEN)
            log_failure(LOG_LEVEL_ERROR, NULL, NULL, &c->err);
        good &= c->kind != CONFIG_CHANGE_BROKEN;
    }
    for (struct config_change *c = changes; good && c; c = c->next)
        apply_change(r, c, true);
    free_changes(changes);
    return good;
}

struct reload *reload_start(struct config *config, const struct instance_env *env,
                            struct registry *registry)
{
    struct reload *r = xcalloc(1, sizeof *r);
    r->registry = registry;
    r->changes_ready = xcheck(event_new(env->loop, -1, 0, on_changes_ready, r));
    r->settings = config_server(config);
    r->config_watch = config_watch_new(config, env->state);
    pthread_mutex_init(&r->lock, NULL);
    clock_cond_init(&r->wake);
    if (start_instances(r)) {
        int failure = pthread_create(&r->thread, NULL, poll_until_quit, r);
        r->has_thread = failure == 0;
        if (r->has_thread)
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
    if (r->has_thread)
        pthread_join(r->thread, NULL);
    free_changes(r->changes);
    config_watch_free(r->config_watch);
    event_free(r->changes_ready);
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
