#include "instance/group.h"

#include <stdlib.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/map.h"
#include "base/text.h"
#include "base/worker.h"
#include "instance/lone_consumer.h"
#include "instance/scope.h"
#include "protocol/alloc.h"
#include "snapshot/queue.h"
#include "store/changelog_writer.h"

enum {
    LEAST_MEMORY_BYTES = 1 << 20,
    ELECTION_WAIT_MS = 5000, /* for the followers, whose cursors come with their elections */
    GAP_CHECK_MS = 300,
    STALLED_MS = 1000,
};

struct group_member {
    struct instance *instance;
    uint64_t restarts;            /* its reader_restart_count at the last update */
    uint64_t position_hash;       /* of its reader's position then, if that was on the source */
    uint64_t gap_seen, gap_tried; /* hashes, for fill_gap */
    int64_t next_gap_check_ms;
    bool reading, paused;
};

struct group {
    const struct instance_env *env;
    struct changelog *log;
    struct worker *writer;
    struct shared_reader *shared;

    struct group_member *members;
    size_t member_count;
    struct instance *instance; /* also a member */
    int64_t added_ms;          /* when that was added */
    bool members_changed;

    struct instance *settings_owner; /* of the shared reader; NULL if that has no thread */
    char *shared_filter;             /* its client filter */
    bool filter_due;                 /* the members have changed since that was chosen */
    bool outdated;                   /* that thread has been asked to end, or is to be */
    struct instance_state *preferred;
    struct lone_consumer lone;
};

static char *cursor_of(void *instance_state)
{
    return instance_state_cursor(instance_state);
}

static uint64_t store_cursors(void *state)
{
    return state_request_write(state);
}

/* If the state file cannot be written, deleting segments may be what lets it. */
static bool are_stored(void *state, uint64_t write_seq)
{
    return state_has_stored(state, write_seq) || state_failing(state, &(struct error){ 0 });
}

static struct changelog_settings changelog_settings_of(const struct instance_settings *s)
{
    return (struct changelog_settings){
        .compare = source_ops_of(s)->compare,
        .max_bytes = (uint64_t)s->changelog_bytes,
        .memory_bytes = MAX((uint64_t)s->ring_entries * (uint64_t)s->ring_unit, LEAST_MEMORY_BYTES),
        .keep_ms = s->changelog_keep_hours * 3600 * 1000,
    };
}

struct group *group_new(const struct instance_env *env, const char *name,
                        const struct instance_settings *settings)
{
    struct changelog_setup setup = { .name = name,
                                     .state_dir = env->state_dir,
                                     .sync = env->state_sync,
                                     .scope_covers = scope_covers,
                                     .cursor_of = cursor_of,
                                     .store_cursors = store_cursors,
                                     .are_stored = are_stored,
                                     .arg = env->state };
    struct changelog_settings limits = changelog_settings_of(settings);
    struct group *g = xcalloc(1, sizeof *g);
    g->env = env;
    g->log = changelog_new(&setup, &limits);
    g->shared = shared_reader_new(g->log, state_get_instance(env->state, name));
    return g;
}

void group_free(struct group *g)
{
    shared_reader_free(g->shared);
    changelog_free(g->log);
    free(g->members);
    free(g->shared_filter);
    lone_consumer_clear(&g->lone);
    free(g);
}

static void stop_shared(struct group *g, enum shared_state state, const struct error *failure)
{
    shared_reader_stop(g->shared, state, failure);
    g->outdated = true;
    if (g->settings_owner && shared_reader_ended(g->shared)) {
        instance_unref(g->settings_owner);
        g->settings_owner = NULL;
    }
}

/* Returns whether the writer has ended. */
static bool stop_writer(struct group *g)
{
    if (g->writer)
        cancel_request(worker_cancel_token(g->writer));
    if (g->writer && worker_wait(g->writer, 0)) {
        worker_end(g->writer);
        g->writer = NULL;
    }
    return !g->writer;
}

bool group_close(struct group *g, bool readers_ended)
{
    stop_shared(g, SHARED_ABSENT, NULL);
    return !g->settings_owner && (readers_ended || !g->writer) && stop_writer(g);
}

void group_add(struct group *g, struct instance *i)
{
    g->members = xrealloc(g->members, g->member_count + 1, sizeof *g->members);
    g->members[g->member_count++] = (struct group_member){ .instance = i };
    g->members_changed = true;
    if (instance_settings(i)->upstream)
        return;
    struct changelog_settings limits = changelog_settings_of(instance_settings(i));
    changelog_configure(g->log, &limits);
    shared_reader_reset_counters(g->shared);
    g->instance = i;
    g->added_ms = clock_ms();
    lone_consumer_clear(&g->lone);
}

void group_prepare(struct group *g, const struct instance_settings *settings)
{
    if (!settings->upstream || shared_reader_state(g->shared) == SHARED_ABSENT)
        stop_shared(g, SHARED_UNDECIDED, NULL);
}

void group_remove(struct group *g, struct instance *i)
{
    struct group_member *m = g->members;
    while (m->instance != i)
        m++;
    *m = g->members[--g->member_count];
    g->members_changed = true;
    if (i != g->instance)
        return;
    g->instance = NULL;
    stop_shared(g, SHARED_UNDECIDED, NULL);
}

static void send_members(struct group *g)
{
    struct changelog_member *members = xcalloc(g->member_count + 1, sizeof *members);
    for (size_t n = 0; n < g->member_count; n++) {
        const struct group_member *m = &g->members[n];
        const struct instance_settings *s = instance_settings(m->instance);
        members[n] = (struct changelog_member){
            .name = xstrdup(s->name),
            .wanted = instance_scope(m->instance),
            .arg = instance_stored_state(m->instance),
            .starts_at_newest = s->upstream && !s->has_start_position && m->reading && !m->paused,
        };
    }
    changelog_set_members(g->log, members, g->member_count);
    g->members_changed = false;
    g->filter_due = true;
}

/* A seek or another filter restarts a reader. A lone one may then do without the shared reader, and
 * a shared reader that fails may have another position to start from. */
static void observe_members(struct group *g)
{
    for (struct group_member *m = g->members; m < g->members + g->member_count; m++) {
        struct reader *reader = instance_reader(m->instance);
        uint64_t restarts = reader ? reader_restart_count(reader) : 0;
        if (restarts != m->restarts && m->instance == g->instance)
            lone_consumer_clear(&g->lone);
        if (restarts != m->restarts && !instance_is_paused(g->instance))
            group_retry(g);
        g->members_changed |= restarts != m->restarts || m->reading != (reader != NULL);
        m->restarts = restarts;
        m->reading = reader != NULL;
        m->paused = instance_is_paused(m->instance);
        if (reader && m->instance != g->instance)
            instance_start(g->instance);
    }
    if (g->members_changed)
        send_members(g);
}

static bool needs_shared_reader(struct group *g)
{
    const struct instance_settings *s = instance_settings(g->instance);
    if (!instance_reader(g->instance))
        return false;
    if (g->member_count > 1 || s->output_needs.discards)
        return true;
    return lone_consumer_needs_shared_reader(&g->lone, g->instance);
}

static bool awaits_elections(const struct group *g)
{
    for (size_t n = 0; clock_ms() - g->added_ms < ELECTION_WAIT_MS && n < g->member_count; n++) {
        if (instance_is_passive(g->members[n].instance))
            return true;
    }
    return false;
}

/* The white list that serves all members, or NULL for the configured one. The caller frees it. */
static char *choose_filter(const struct group *g)
{
    const struct filter_settings *f = &instance_settings(g->instance)->filter;
    const char *configured = f->regex ? f->regex : "";
    const char *own = consumer_filter(instance_consumer(g->instance));
    bool alone = g->member_count == 1;
    if (strcmp(own, configured) == 0 || (!alone && f->ceiling))
        return NULL;
    char *filter = alone ? xstrdup(own) : filter_list_union(f, configured, own);
    if (strcmp(filter, configured) == 0)
        text_replace(&filter, NULL);
    return filter;
}

static void run_shared(struct group *g)
{
    if (g->settings_owner && !g->outdated && !g->filter_due)
        return;
    char *filter = choose_filter(g);
    g->filter_due = false;
    if (filter && g->shared_filter ? strcmp(filter, g->shared_filter) != 0
                                   : filter != g->shared_filter)
        g->outdated = true;
    free(g->shared_filter);
    g->shared_filter = filter;
    if (g->outdated)
        stop_shared(g, SHARED_STARTING, NULL);
    if (g->settings_owner)
        return;
    g->settings_owner = g->instance;
    instance_ref(g->settings_owner);
    g->outdated = false;
    shared_reader_start(g->shared,
                        &(struct shared_reader_setup){ instance_settings(g->instance), filter,
                                                       g->env->state_dir, g->preferred });
    g->preferred = NULL;
}

/* Until some member has a cursor, the instance's own reader is making its first start. Its failure
 * is then the followers' too. */
static bool first_start_fails(const struct group *g, struct reader_status *status)
{
    struct reader *reader = instance_reader(g->instance);
    if (reader_feed_stats(reader)->replaying)
        return false;
    reader_status(reader, status);
    bool fails = status->state == READER_RETRYING || status->state == READER_STOPPED;
    for (size_t n = 0; fails && n < g->member_count; n++) {
        char *cursor = instance_state_cursor(instance_stored_state(g->members[n].instance));
        fails = !cursor;
        free(cursor);
    }
    return fails;
}

static void update_shared(struct group *g)
{
    struct reader_status own;
    if (!needs_shared_reader(g))
        stop_shared(g, SHARED_ABSENT, NULL);
    else if (instance_is_paused(g->instance))
        stop_shared(g, SHARED_PAUSED, NULL);
    else if (awaits_elections(g))
        stop_shared(g, SHARED_UNDECIDED, NULL);
    else if (first_start_fails(g, &own))
        stop_shared(g, SHARED_RETRYING, &own.failure);
    else
        run_shared(g);
}

static bool has_running_snapshot(struct reader *reader)
{
    struct snapshot_queue *queue = reader_snapshot_queue(reader);
    size_t count = 0;
    struct snapshot_report *reports = queue ? snapshot_queue_reports(queue, &count) : NULL;
    bool found = false;
    for (size_t n = 0; n < count; n++)
        found |= !reports[n].progress.ended && reports[n].desired != SNAPSHOT_DESIRED_PAUSE;
    free(reports);
    return found;
}

/* A reader on the source looks at the change log when it commits. One that waits for an idle source
 * or for its ring does not, so it is woken. So is any once the instance is paused. */
static void wake_reader_on_source(struct group *g, struct group_member *m)
{
    struct reader *reader = instance_reader(m->instance);
    const struct feed_stats *feed = reader ? reader_feed_stats(reader) : NULL;
    enum shared_state state = shared_reader_state(g->shared);
    uint64_t before = m->position_hash;
    m->position_hash = 0;
    if (!feed || !feed->on_source)
        return;
    if (state == SHARED_PAUSED)
        reader_wake(reader);
    if (state != SHARED_RUNNING || clock_ms() < feed->may_return_ms)
        return;
    struct buf position = { 0 };
    instance_read_position(m->instance, &position);
    m->position_hash = map_hash(buf_span(&position));
    if (m->position_hash == before && !has_running_snapshot(reader)) {
        char *scope = instance_scope(m->instance);
        if (changelog_has(g->log, scope, buf_text(&position))) {
            reader_wake(reader);
            m->position_hash = 0;
        }
        free(scope);
    }
    buf_free(&position);
}

/* Where the change log ends for m, if that is short of the shared reader; otherwise NULL. The
 * caller frees it. */
static char *find_gap(const struct group *g, const struct group_member *m)
{
    const struct source_ops *source = source_ops_of(instance_settings(g->instance));
    char *scope = instance_scope(m->instance), *newest = changelog_newest(g->log, scope);
    char *cursor = instance_state_cursor(instance_stored_state(m->instance));
    char *end = cursor ? changelog_reach(g->log, scope, cursor, CHANGELOG_ALL) : NULL;
    if (!end)
        end = xstrdup(cursor);
    if (!end || !newest || source->compare(end, newest) != POSITION_BEFORE)
        text_replace(&end, NULL);
    free(cursor);
    free(newest);
    free(scope);
    return end;
}

/* After a seek back, a start position or a full disk, only the source has some of a member's
 * changes. If its consumer leaves them waiting, the shared reader goes back for them, once for each
 * gap. */
static void fill_gap(struct group *g, struct group_member *m)
{
    if (clock_ms() < m->next_gap_check_ms)
        return;
    m->next_gap_check_ms = clock_ms() + GAP_CHECK_MS;
    struct ring_stats ring = ring_stats(instance_ring(m->instance));
    bool waiting = m->paused || (ring.held_entries > 0 && ring.still_ms >= STALLED_MS);
    if (!waiting || !m->reading || shared_reader_state(g->shared) != SHARED_RUNNING ||
        instance_settings(g->instance)->changelog_bytes == 0 || changelog_is_full(g->log)) {
        m->gap_seen = 0;
        return;
    }
    char *gap = find_gap(g, m);
    uint64_t hash = gap ? map_hash(span_of(gap)) + m->paused + 2 * m->restarts : 0;
    free(gap);
    if (hash != 0 && hash == m->gap_seen && hash != m->gap_tried) {
        m->gap_tried = hash;
        stop_shared(g, SHARED_STARTING, NULL);
    }
    m->gap_seen = hash;
}

static void run_writer(struct group *g)
{
    struct error err;
    if (g->writer && (!cancel_requested(worker_cancel_token(g->writer)) || !stop_writer(g)))
        return;
    g->writer = worker_start(changelog_writer_run, g->log, NULL, &err);
    if (!g->writer)
        log_failure(LOG_LEVEL_WARNING, instance_settings(g->instance)->name,
                    "the change log is not written", &err);
}

/* Without an active instance the cursors are out of date, so the segments are left alone. */
bool group_update(struct group *g)
{
    if (!g->instance || instance_is_passive(g->instance))
        return !group_close(g, true);
    observe_members(g);
    update_shared(g);
    if (!awaits_elections(g))
        run_writer(g);
    for (size_t n = 0; n < g->member_count; n++) {
        wake_reader_on_source(g, &g->members[n]);
        fill_gap(g, &g->members[n]);
    }
    return g->settings_owner || !g->writer || shared_reader_state(g->shared) != SHARED_ABSENT ||
           instance_is_replaying(g->instance) ||
           ring_stats(instance_ring(g->instance)).held_entries > 0;
}

void group_retry(struct group *g)
{
    enum shared_state state = shared_reader_state(g->shared);
    if (state == SHARED_STOPPED || state == SHARED_RETRYING || state == SHARED_PAUSED)
        stop_shared(g, SHARED_UNDECIDED, NULL);
}

void group_adopt_history(struct group *g, struct instance *i)
{
    if (!g->settings_owner)
        return;
    g->preferred = instance_stored_state(i);
    stop_shared(g, SHARED_STARTING, NULL);
}

struct shared_reader *group_shared_reader(const struct group *g)
{
    return g->shared;
}

struct changelog *group_open_changelog(const char *state_dir,
                                       const struct instance_settings *settings)
{
    struct changelog_setup setup = { .name =
                                         settings->upstream ? settings->upstream : settings->name,
                                     .state_dir = state_dir,
                                     .scope_covers = scope_covers };
    struct changelog_settings limits = changelog_settings_of(settings);
    return changelog_new(&setup, &limits);
}
