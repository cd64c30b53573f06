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

struct list {
    struct instance **at;
    size_t count;
};

struct fleet {
    struct instance_home home;
    struct list running; /* sorted by name */
    struct list retired; /* until their readers have ended */
    struct event *stored, *tidy;
    uint64_t activity; /* at the last tidying */
    bool untrimmed;
    struct subscribers subscribers;
    struct traffic strays;
};

bool fleet_plan(const struct config *config, const char *name, struct state *state,
                struct instance_plan *out, struct error *err)
{
    *out = (struct instance_plan){ .settings = config_load_instance(config, name, err) };
    if (!out->settings)
        return false;
    if (takeover_read(out->settings->meta_path, &out->takeover, err))
        return true;
    struct ledger_facts facts = ledger_read(state_ledger(state, name));
    bool unneeded = facts.cursor != NULL;
    ledger_facts_free(&facts);
    if (!unneeded)
        fleet_plan_free(out);
    return unneeded;
}

void fleet_plan_free(struct instance_plan *plan)
{
    config_free_instance(plan->settings);
    takeover_free(plan->takeover);
    *plan = (struct instance_plan){ 0 };
}

static void insert(struct list *list, size_t index, struct instance *i)
{
    list->at = xrealloc(list->at, list->count + 1, sizeof(struct instance *));
    memmove(&list->at[index + 1], &list->at[index],
            (list->count++ - index) * sizeof(struct instance *));
    list->at[index] = i;
}

static struct instance *extract(struct list *list, size_t index)
{
    struct instance *i = list->at[index];
    memmove(&list->at[index], &list->at[index + 1],
            (--list->count - index) * sizeof(struct instance *));
    return i;
}

static void bury(struct fleet *f)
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
    struct fleet *f = arg;
    (void)fd;
    (void)what;
    uint64_t activity = f->retired.count + 1;
    bury(f);
    for (size_t n = 0; n < f->running.count; n++) {
        struct ring *ring = instance_ring(f->running.at[n]);
        ring_trim(ring);
        struct reader *reader = instance_reader(f->running.at[n]);
        activity += ring_level(ring).written + (reader && reader_progress(reader)->streaming);
    }
    if (activity != f->activity || f->untrimmed)
        malloc_trim(0);
    f->untrimmed = activity != f->activity;
    f->activity = activity;
}

static void nudge_all(evutil_socket_t fd, short what, void *arg)
{
    struct fleet *f = arg;
    (void)fd;
    (void)what;
    for (size_t n = 0; n < f->running.count; n++)
        instance_nudge(f->running.at[n]);
}

static void on_stored(void *arg)
{
    event_active(arg, 0, 0);
}

struct fleet *fleet_new(const struct instance_home *home)
{
    struct fleet *f = xcalloc(1, sizeof *f);
    f->home = *home;
    f->stored = xcheck(event_new(home->loop, -1, 0, nudge_all, f));
    f->tidy = xcheck(event_new(home->loop, -1, EV_PERSIST, tidy, f));
    event_add(f->tidy, &(struct timeval){ .tv_sec = TIDY_SECONDS });
    state_watch(home->state, on_stored, f->stored);
    return f;
}

static void retire(struct fleet *f, size_t index)
{
    struct instance *i = extract(&f->running, index);
    instance_retire(i);
    insert(&f->retired, f->retired.count, i);
}

bool fleet_close(struct fleet *f, int64_t patience_ms)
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

void fleet_free(struct fleet *f)
{
    if (!f)
        return;
    state_watch(f->home.state, NULL, NULL);
    event_free(f->stored);
    event_free(f->tidy);
    free(f->running.at);
    free(f->retired.at);
    free(f);
}

/* Where the name is, or would go. */
static size_t search(const struct fleet *f, const char *name, bool *found)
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

void fleet_put(struct fleet *f, struct instance_plan plan)
{
    bool found;
    size_t index = search(f, plan.settings->name, &found);
    if (found) {
        retire(f, index);
        malloc_trim(0); /* the new reader may not allocate from the heap that had the old ring */
    }
    insert(&f->running, index, instance_new(&f->home, plan));
}

void fleet_renew(struct fleet *f, const char *name)
{
    bool found;
    size_t index = search(f, name, &found);
    if (!found)
        return;
    struct instance *old = f->running.at[index];
    retire(f, index);
    insert(&f->running, index, instance_successor(old));
}

void fleet_remove(struct fleet *f, const char *name)
{
    bool found;
    size_t index = search(f, name, &found);
    if (found)
        retire(f, index);
    if (found && f->home.seats)
        f->home.seats->leave(f->home.seats, name);
}

struct instance *fleet_find(const struct fleet *f, const char *name)
{
    bool found;
    size_t index = search(f, name, &found);
    return found ? f->running.at[index] : NULL;
}

size_t fleet_count(const struct fleet *f)
{
    return f->running.count;
}

struct instance *fleet_at(const struct fleet *f, size_t index)
{
    return f->running.at[index];
}

bool fleet_settled(const struct fleet *f)
{
    for (size_t n = 0; n < f->running.count; n++) {
        if (!instance_settled(f->running.at[n]))
            return false;
    }
    return true;
}

struct subscribers *fleet_subscribers(struct fleet *f)
{
    return &f->subscribers;
}

struct traffic *fleet_stray_traffic(struct fleet *f)
{
    return &f->strays;
}
