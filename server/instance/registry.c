#include "instance/registry.h"

#include <malloc.h>
#include <stdlib.h>
#include <unistd.h>

#include <event2/event.h>

#include "base/clock.h"
#include "protocol/alloc.h"

enum {
    TIDY_SECONDS = 5
};

struct instance_list {
    struct instance **at;
    size_t count;
};

struct registry {
    struct instance_env env;
    struct instance_list running; /* sorted by name */
    struct instance_list retired; /* until their readers have ended */
    struct event *stored, *tidy;
    uint64_t activity; /* at the last tidying */
    bool untrimmed;
    struct subscribers subscribers;
    struct request_stats strays;
};

bool instance_config_load(const struct config *config, const char *name, struct state *state,
                          struct instance_config *out, struct error *err)
{
    *out = (struct instance_config){ .settings = config_load_instance(config, name, err) };
    if (!out->settings)
        return false;
    if (canal_cursor_read(out->settings->meta_path, &out->canal_cursor, err))
        return true;
    struct state_summary facts = instance_state_read(state_get_instance(state, name));
    bool unneeded = facts.cursor != NULL;
    state_summary_free(&facts);
    if (!unneeded)
        instance_config_free(out);
    return unneeded;
}

void instance_config_free(struct instance_config *plan)
{
    config_free_instance(plan->settings);
    canal_cursor_free(plan->canal_cursor);
    *plan = (struct instance_config){ 0 };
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

static void bury(struct registry *f)
{
    for (size_t n = f->retired.count; n-- > 0;) {
        if (instance_ended(f->retired.at[n]))
            instance_free(extract(&f->retired, n));
    }
}

/* Memory that a burst needed goes back to the system. The allocator keeps what is freed in
 * the midst of its heaps, and a ring frees memory only at the tidying after its last use. */
static void tidy(evutil_socket_t fd, short what, void *arg)
{
    struct registry *f = arg;
    (void)fd;
    (void)what;
    uint64_t activity = f->retired.count + 1;
    bury(f);
    for (size_t n = 0; n < f->running.count; n++) {
        struct ring *ring = instance_ring(f->running.at[n]);
        ring_trim(ring);
        struct reader *reader = instance_reader(f->running.at[n]);
        activity += ring_bounds(ring).written + (reader && reader_source_stats(reader)->streaming);
    }
    if (activity != f->activity || f->untrimmed)
        malloc_trim(0);
    f->untrimmed = activity != f->activity;
    f->activity = activity;
}

static void nudge_all(evutil_socket_t fd, short what, void *arg)
{
    struct registry *f = arg;
    (void)fd;
    (void)what;
    for (size_t n = 0; n < f->running.count; n++)
        instance_wake(f->running.at[n]);
}

static void on_stored(void *arg)
{
    event_active(arg, 0, 0);
}

struct registry *registry_new(const struct instance_env *env)
{
    struct registry *f = xcalloc(1, sizeof *f);
    f->env = *env;
    f->stored = xcheck(event_new(env->loop, -1, 0, nudge_all, f));
    f->tidy = xcheck(event_new(env->loop, -1, EV_PERSIST, tidy, f));
    event_add(f->tidy, &(struct timeval){ .tv_sec = TIDY_SECONDS });
    state_watch(env->state, on_stored, f->stored);
    return f;
}

static void retire(struct registry *f, size_t index)
{
    struct instance *i = extract(&f->running, index);
    instance_retire(i);
    insert(&f->retired, f->retired.count, i);
}

bool registry_close(struct registry *f, int64_t patience_ms)
{
    while (f->running.count > 0)
        retire(f, f->running.count - 1);
    for (int64_t deadline = clock_ms() + patience_ms; bury(f), f->retired.count > 0;) {
        if (clock_ms() > deadline)
            return false;
        usleep(1000);
    }
    return true;
}

void registry_free(struct registry *f)
{
    if (!f)
        return;
    state_watch(f->env.state, NULL, NULL);
    event_free(f->stored);
    event_free(f->tidy);
    free(f->running.at);
    free(f->retired.at);
    free(f);
}

/* Where the name is, or would go. */
static size_t search(const struct registry *f, const char *name, bool *found)
{
    size_t low = 0, high = f->running.count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        int order = strcmp(instance_settings(f->running.at[middle])->name, name);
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

void registry_put(struct registry *f, struct instance_config plan)
{
    bool found;
    size_t index = search(f, plan.settings->name, &found);
    if (found) {
        retire(f, index);
        malloc_trim(0); /* the new reader may not allocate from the heap that had the old ring */
    }
    insert(&f->running, index, instance_new(&f->env, plan));
}

void registry_renew(struct registry *f, const char *name)
{
    bool found;
    size_t index = search(f, name, &found);
    if (!found)
        return;
    struct instance *old = f->running.at[index];
    retire(f, index);
    insert(&f->running, index, instance_successor(old));
}

void registry_remove(struct registry *f, const char *name)
{
    bool found;
    size_t index = search(f, name, &found);
    if (found)
        retire(f, index);
    if (found && f->env.election_ops)
        f->env.election_ops->leave(f->env.election_ops, name);
}

struct instance *registry_find(const struct registry *f, const char *name)
{
    bool found;
    size_t index = search(f, name, &found);
    return found ? f->running.at[index] : NULL;
}

size_t registry_count(const struct registry *f)
{
    return f->running.count;
}

struct instance *registry_at(const struct registry *f, size_t index)
{
    return f->running.at[index];
}

bool registry_ready(const struct registry *f)
{
    for (size_t n = 0; n < f->running.count; n++) {
        if (!instance_ready(f->running.at[n]))
            return false;
    }
    return true;
}

struct subscribers *registry_subscribers(struct registry *f)
{
    return &f->subscribers;
}

struct request_stats *registry_unmatched_requests(struct registry *f)
{
    return &f->strays;
}
