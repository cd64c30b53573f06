#include "instance/registry.h"

#include <malloc.h>
#include <stdlib.h>
#include <unistd.h>

#include <event2/event.h>

#include "base/clock.h"
#include "base/map.h"
#include "protocol/alloc.h"

enum {
    TRIM_SECONDS = 5,
    GROUP_UPDATE_MS = 100,
    IDLE_GROUP_UPDATE_MS = 500,
};

struct instance_list {
    struct instance **at;
    size_t count;
};

struct registry {
    struct instance_env env;
    struct instance_list running; /* sorted by name */
    struct instance_list retired; /* until their readers have ended */
    struct map groups;            /* the name of an instance -> struct group; none is removed */
    struct event *stored, *trim_timer, *group_timer;
    uint64_t activity; /* a sum that changes with any work, as trim_memory last saw it */
    bool untrimmed;    /* the last interval had activity, so the next one trims again */
    struct request_stats unmatched_requests;
};

bool instance_config_load(const struct config *config, const char *name, struct state *state,
                          struct instance_config *out, struct error *err)
{
    *out = (struct instance_config){ .settings = config_load_instance(config, name, err) };
    if (!out->settings)
        return false;
    if (canal_cursor_read(out->settings->meta_path, &out->canal_cursor, err))
        return true;
    struct state_row stored = instance_state_read(state_get_instance(state, name));
    bool unneeded = stored.cursor != NULL;
    state_row_free(&stored);
    if (!unneeded)
        instance_config_free(out);
    return unneeded;
}

void instance_config_free(struct instance_config *config)
{
    config_free_instance(config->settings);
    canal_cursor_free(config->canal_cursor);
    *config = (struct instance_config){ 0 };
}

static void insert(struct instance_list *list, size_t index, struct instance *i)
{
    list->at = xrealloc(list->at, list->count + 1, sizeof(struct instance *));
    memmove(&list->at[index + 1], &list->at[index],
            (list->count++ - index) * sizeof(struct instance *));
    list->at[index] = i;
}

static struct instance *extract(struct instance_list *list, size_t index)
{
    struct instance *i = list->at[index];
    memmove(&list->at[index], &list->at[index + 1],
            (--list->count - index) * sizeof(struct instance *));
    return i;
}

static void reap(struct registry *r)
{
    for (size_t n = r->retired.count; n-- > 0;) {
        if (instance_ended(r->retired.at[n]))
            instance_free(extract(&r->retired, n));
    }
}

/* Memory that a burst needed goes back to the system. The allocator keeps what is freed in
 * the midst of its heaps, and a ring frees memory only at the first ring_trim after its last use.
 */
static void trim_memory(evutil_socket_t fd, short what, void *arg)
{
    struct registry *r = arg;
    (void)fd;
    (void)what;
    uint64_t activity = r->retired.count + 1;
    reap(r);
    for (size_t n = 0; n < r->running.count; n++) {
        struct ring *ring = instance_ring(r->running.at[n]);
        ring_trim(ring);
        struct reader *reader = instance_reader(r->running.at[n]);
        activity += ring_bounds(ring).written + (reader && reader_source_stats(reader)->streaming);
    }
    block_trim_spares();
    if (activity != r->activity || r->untrimmed)
        malloc_trim(0);
    r->untrimmed = activity != r->activity;
    r->activity = activity;
}

static void wake_consumers(evutil_socket_t fd, short what, void *arg)
{
    struct registry *r = arg;
    (void)fd;
    (void)what;
    for (size_t n = 0; n < r->running.count; n++)
        consumer_wake(instance_consumer(r->running.at[n]));
}

static void update_groups(evutil_socket_t fd, short what, void *arg)
{
    struct registry *r = arg;
    (void)fd;
    (void)what;
    bool busy = false;
    for (struct map_walk w = { 0 }; map_next(&r->groups, &w);)
        busy |= group_update(w.value);
    clock_set_timer(r->group_timer, busy ? GROUP_UPDATE_MS : IDLE_GROUP_UPDATE_MS);
}

static void on_stored(void *arg)
{
    event_active(arg, 0, 0);
}

struct registry *registry_new(const struct instance_env *env)
{
    struct registry *r = xcalloc(1, sizeof *r);
    r->env = *env;
    r->stored = xcheck(event_new(env->loop, -1, 0, wake_consumers, r));
    r->trim_timer = xcheck(event_new(env->loop, -1, EV_PERSIST, trim_memory, r));
    event_add(r->trim_timer, &(struct timeval){ .tv_sec = TRIM_SECONDS });
    r->group_timer = xcheck(evtimer_new(env->loop, update_groups, r));
    state_watch(env->state, on_stored, r->stored);
    return r;
}

static struct group *group_for(struct registry *r, const struct instance_settings *s)
{
    const char *name = s->upstream ? s->upstream : s->name;
    struct group *g = map_get(&r->groups, span_of(name));
    if (!g) {
        g = group_new(&r->env, name, s);
        map_put(&r->groups, span_of(name), g);
    }
    return g;
}

struct group *registry_group(struct registry *r, const struct instance *i)
{
    return group_for(r, instance_settings(i));
}

/* The groups act only once the event loop runs again, and so after all the changes of a reload. */
static void add(struct registry *r, size_t index, struct instance *i)
{
    insert(&r->running, index, i);
    group_add(registry_group(r, i), i);
    event_active(r->group_timer, 0, 0);
}

static void retire(struct registry *r, size_t index)
{
    struct instance *i = extract(&r->running, index);
    group_remove(registry_group(r, i), i);
    instance_retire(i);
    insert(&r->retired, r->retired.count, i);
}

/* Returns whether all threads have ended. */
static bool close_groups(struct registry *r)
{
    bool closed = true;
    reap(r);
    for (struct map_walk w = { 0 }; map_next(&r->groups, &w);)
        closed &= group_close(w.value, r->retired.count == 0);
    return closed;
}

bool registry_close(struct registry *r, int64_t timeout_ms)
{
    while (r->running.count > 0)
        retire(r, r->running.count - 1);
    for (int64_t deadline = clock_ms() + timeout_ms; !close_groups(r) || r->retired.count > 0;) {
        if (clock_ms() > deadline)
            return false;
        usleep(1000);
    }
    return true;
}

static void free_group(void *group)
{
    group_free(group);
}

void registry_free(struct registry *r)
{
    if (!r)
        return;
    state_watch(r->env.state, NULL, NULL);
    event_free(r->stored);
    event_free(r->trim_timer);
    event_free(r->group_timer);
    map_clear(&r->groups, free_group);
    free(r->running.at);
    free(r->retired.at);
    free(r);
}

/* The index in `running` where name is, or would go. */
static size_t search(const struct registry *r, const char *name, bool *found)
{
    size_t low = 0, high = r->running.count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        int order = strcmp(instance_settings(r->running.at[middle])->name, name);
        if ((*found = order == 0))
            return middle;
        if (order < 0)
            low = middle + 1;
        else
            high = middle;
    }
    *found = false;
    return low;
}

void registry_put(struct registry *r, struct instance_config config)
{
    bool found;
    size_t index = search(r, config.settings->name, &found);
    if (found) {
        retire(r, index);
        malloc_trim(0); /* the new reader may not allocate from the heap that had the old ring */
    }
    struct group *g = group_for(r, config.settings);
    group_prepare(g, config.settings);
    add(r, index, instance_new(&r->env, config, group_shared_reader(g)));
}

void registry_renew(struct registry *r, const char *name)
{
    bool found;
    size_t index = search(r, name, &found);
    if (!found)
        return;
    struct instance *old = r->running.at[index];
    retire(r, index);
    group_prepare(registry_group(r, old), instance_settings(old));
    add(r, index, instance_successor(old));
}

void registry_remove(struct registry *r, const char *name)
{
    bool found;
    size_t index = search(r, name, &found);
    if (found)
        retire(r, index);
    if (found && r->env.election_ops)
        r->env.election_ops->leave(r->env.election_ops, name);
}

struct instance *registry_find(const struct registry *r, const char *name)
{
    bool found;
    size_t index = search(r, name, &found);
    return found ? r->running.at[index] : NULL;
}

struct consumer *registry_find_consumer(const struct registry *r, const char *name)
{
    struct instance *i = registry_find(r, name);
    return i ? instance_consumer(i) : NULL;
}

size_t registry_count(const struct registry *r)
{
    return r->running.count;
}

struct instance *registry_at(const struct registry *r, size_t index)
{
    return r->running.at[index];
}

bool registry_ready(const struct registry *r)
{
    for (size_t n = 0; n < r->running.count; n++) {
        if (!consumer_ready(instance_consumer(r->running.at[n])))
            return false;
    }
    return true;
}

void registry_abandon(struct registry *r, const void *owner)
{
    for (size_t n = 0; n < r->running.count; n++)
        consumer_abandon(instance_consumer(r->running.at[n]), owner);
}

struct request_stats *registry_unmatched_requests(struct registry *r)
{
    return &r->unmatched_requests;
}
