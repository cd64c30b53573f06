#include "store/changelog.h"

#include <stdlib.h>

#include "base/clock.h"
#include "protocol/alloc.h"
#include "store/changelog_index.h"

enum {
    KEEP_FOR_REMOVED_MS = 10 * 60 * 1000,
};

struct changelog *changelog_new(const struct changelog_setup *setup,
                                const struct changelog_settings *settings)
{
    struct changelog *log = xcalloc(1, sizeof *log);
    log->setup = *setup;
    log->settings = *settings;
    log->name = xstrdup(setup->name);
    log->dir = xasprintf("%s/changelog/%s", setup->state_dir, setup->name);
    TAILQ_INIT(&log->sequences);
    pthread_mutex_init(&log->load_lock, NULL);
    pthread_mutex_init(&log->lock, NULL);
    clock_cond_init(&log->appended);
    clock_cond_init(&log->work);
    return log;
}

void changelog_free(struct changelog *log)
{
    if (!log)
        return;
    changelog_clear(log);
    changelog_free_members(log->members, log->member_count);
    pthread_cond_destroy(&log->appended);
    pthread_cond_destroy(&log->work);
    pthread_mutex_destroy(&log->lock);
    pthread_mutex_destroy(&log->load_lock);
    free(log->name);
    free(log->dir);
    free(log);
}

void changelog_configure(struct changelog *log, const struct changelog_settings *settings)
{
    pthread_mutex_lock(&log->lock);
    log->settings = *settings;
    pthread_cond_signal(&log->work);
    pthread_mutex_unlock(&log->lock);
}

void changelog_free_members(struct changelog_member *members, size_t count)
{
    for (size_t n = 0; n < count; n++) {
        free(members[n].name);
        free(members[n].wanted);
        free(members[n].cursor);
    }
    free(members);
}

/* A follower's file may be missing for a moment while it is being replaced. */
static void keep_for_removed(struct changelog *log, const struct changelog_member *m)
{
    for (struct sequence *s = TAILQ_FIRST(&log->sequences); s; s = TAILQ_NEXT(s, link)) {
        for (struct extent *e = TAILQ_FIRST(&s->segments); e; e = TAILQ_NEXT(e, link)) {
            if (!changelog_member_has_passed(log, m, s, e->last, e->open))
                segment_of(e)->kept_until_ms = clock_ms() + KEEP_FOR_REMOVED_MS;
        }
    }
}

void changelog_set_members(struct changelog *log, struct changelog_member *members, size_t count)
{
    pthread_mutex_lock(&log->lock);
    for (const struct changelog_member *m = log->members; m < log->members + log->member_count;
         m++) {
        size_t n = 0;
        while (n < count && members[n].arg != m->arg)
            n++;
        if (n == count)
            keep_for_removed(log, m);
    }
    changelog_free_members(log->members, log->member_count);
    log->members = members;
    log->member_count = count;
    log->earliest_cursor = NULL;
    pthread_cond_signal(&log->work);
    pthread_mutex_unlock(&log->lock);
}

struct changelog_member *changelog_members(struct changelog *log, size_t *count)
{
    pthread_mutex_lock(&log->lock);
    *count = log->member_count;
    struct changelog_member *copy = xcalloc(*count + 1, sizeof *copy);
    for (size_t n = 0; n < *count; n++) {
        const struct changelog_member *m = &log->members[n];
        copy[n] = (struct changelog_member){ xstrdup(m->name), xstrdup(m->wanted), m->arg,
                                             m->starts_at_newest, log->setup.cursor_of(m->arg) };
    }
    pthread_mutex_unlock(&log->lock);
    return copy;
}

/* The position after `position` that the sequences lead to in their order, or NULL. */
static const char *reach_once(const struct changelog *log, const char *wanted, const char *position,
                              enum changelog_part part)
{
    const char *furthest = position;
    for (const struct sequence *s = TAILQ_FIRST(&log->sequences); s; s = TAILQ_NEXT(s, link)) {
        const struct extent *e =
            sequence_serves(log, s, wanted) ? sequence_locate(log, s, furthest, part) : NULL;
        const char *last = e ? sequence_reach(s, e, part)->last : NULL;
        if (last && log->settings.compare(last, furthest) == POSITION_AFTER)
            furthest = last;
    }
    return furthest == position ? NULL : furthest;
}

char *changelog_reach(struct changelog *log, const char *wanted, const char *position,
                      enum changelog_part part)
{
    const char *furthest = NULL;
    pthread_mutex_lock(&log->lock);
    while ((position = reach_once(log, wanted, position, part)))
        furthest = position;
    char *copy = xstrdup(furthest);
    pthread_mutex_unlock(&log->lock);
    return copy;
}

static const char *newest_position(const struct changelog *log, const char *wanted)
{
    const struct sequence *s = changelog_growing(log, wanted);
    return s ? TAILQ_LAST(&s->pages, extents)->last : NULL;
}

bool changelog_has(struct changelog *log, const char *wanted, const char *position)
{
    pthread_mutex_lock(&log->lock);
    const char *newest = newest_position(log, wanted);
    bool has = (newest && log->settings.compare(newest, position) == POSITION_SAME) ||
               reach_once(log, wanted, position, CHANGELOG_ALL);
    pthread_mutex_unlock(&log->lock);
    return has;
}

char *changelog_newest(struct changelog *log, const char *wanted)
{
    pthread_mutex_lock(&log->lock);
    char *copy = xstrdup(newest_position(log, wanted));
    pthread_mutex_unlock(&log->lock);
    return copy;
}

static void find_gap_end(const struct changelog *log, const struct extents *list,
                         const char *position, const char **end)
{
    for (const struct extent *e = TAILQ_FIRST(list); e; e = TAILQ_NEXT(e, link)) {
        if (log->settings.compare(e->start.position, position) != POSITION_AFTER)
            continue;
        if (!*end || log->settings.compare(e->start.position, *end) == POSITION_BEFORE)
            *end = e->start.position;
        return;
    }
}

struct changelog_gap changelog_find_gap(struct changelog *log, const char *wanted,
                                        const char *position)
{
    struct changelog_gap gap = { 0 };
    const char *end = NULL;
    pthread_mutex_lock(&log->lock);
    for (const struct sequence *s = TAILQ_FIRST(&log->sequences); s; s = TAILQ_NEXT(s, link)) {
        if (sequence_serves(log, s, wanted)) {
            find_gap_end(log, &s->segments, position, &end);
            find_gap_end(log, &s->pages, position, &end);
        }
        for (struct extent *e = TAILQ_FIRST(&s->segments); e; e = TAILQ_NEXT(e, link)) {
            if (segment_of(e)->damage &&
                (!e->last || position_is_reached(log->settings.compare(position, e->last))))
                error_set(&gap.damage, "%s", segment_of(e)->damage);
        }
    }
    gap.end = xstrdup(end);
    pthread_mutex_unlock(&log->lock);
    return gap;
}

/* The member with the earliest cursor among those that have not passed e. */
static const char *find_slowest(const struct changelog *log, const struct sequence *s,
                                const struct extent *e)
{
    const struct changelog_member *slowest = NULL;
    for (const struct changelog_member *m = log->members; m < log->members + log->member_count;
         m++) {
        if (!changelog_member_has_passed(log, m, s, e->last, e->open) &&
            (!slowest || log->settings.compare(m->cursor, slowest->cursor) == POSITION_BEFORE))
            slowest = m;
    }
    return slowest ? slowest->name : NULL;
}

static void describe_sequence(struct changelog *log, const struct sequence *s,
                              struct changelog_status *out)
{
    const struct extent *last = TAILQ_LAST(&s->segments, extents);
    const struct extent *newest = log->failure.cause[0] ? TAILQ_LAST(&s->pages, extents) : NULL;
    if (!out->held_by && (newest || last))
        out->held_by = xstrdup(find_slowest(log, s, newest ? newest : last));
    for (struct extent *e = TAILQ_FIRST(&s->segments); e; e = TAILQ_NEXT(e, link)) {
        if (e->start.position &&
            (out->oldest_ms == 0 || segment_of(e)->created_ms < out->oldest_ms))
            out->oldest_ms = segment_of(e)->created_ms;
        out->segments++;
    }
    if (last && last->last &&
        (!out->written || log->settings.compare(last->last, out->written) != POSITION_BEFORE)) {
        free(out->written);
        out->written = xstrdup(last->last);
    }
}

bool changelog_is_full(struct changelog *log)
{
    pthread_mutex_lock(&log->lock);
    bool full = log->failure.cause[0] != '\0';
    pthread_mutex_unlock(&log->lock);
    return full;
}

void changelog_status(struct changelog *log, struct changelog_status *out)
{
    pthread_mutex_lock(&log->lock);
    *out = (struct changelog_status){ .bytes = log->bytes,
                                      .max_bytes = log->settings.max_bytes,
                                      .full = log->failure.cause[0] != '\0',
                                      .failure = log->failure,
                                      .time_left_ms = -1 };
    out->waiting = !changelog_can_write(log) && log->waiting_appenders > 0;
    if (!TAILQ_EMPTY(&log->sequences))
        changelog_read_cursors(log);
    for (const struct sequence *s = TAILQ_FIRST(&log->sequences); s; s = TAILQ_NEXT(s, link))
        describe_sequence(log, s, out);
    if (out->full)
        out->time_left_ms = 0;
    else if (out->held_by && log->bytes_per_ms > 0)
        out->time_left_ms = (int64_t)MIN((double)log->room / log->bytes_per_ms, 1e15);
    pthread_mutex_unlock(&log->lock);
}

void changelog_status_free(struct changelog_status *status)
{
    free(status->held_by);
    free(status->written);
}
