/* Finds the position of a seek's target in the change log. */
#include <stdlib.h>

#include "base/text.h"
#include "protocol/alloc.h"
#include "store/changelog_index.h"
#include "store/changelog_reader.h"

static bool begins_before(const struct changelog_target *t, const struct extent *e)
{
    if (t->compare)
        return t->compare(t->arg, e->start.position) == POSITION_BEFORE;
    return e->start.time_ms > 0 && e->start.time_ms < t->time_ms;
}

static const struct extent *last_before(const struct changelog_target *t,
                                        const struct extents *list)
{
    const struct extent *e = TAILQ_LAST(list, extents);
    while (e && !begins_before(t, e))
        e = TAILQ_PREV(e, extents, link);
    return e;
}

/* How a record compares with the target, or POSITION_INCOMPARABLE if it says nothing of that. */
static enum position_order compare_record(const struct changelog_target *t, const struct record *r)
{
    if (t->compare && r->kind == RECORD_CHECKPOINT)
        return t->compare(t->arg, (const char *)r->position.data);
    if (!t->compare && r->kind == RECORD_ENTRY)
        return r->entry.time_ms < t->time_ms ? POSITION_BEFORE : POSITION_AFTER;
    return POSITION_INCOMPARABLE;
}

/* Returns the last checkpoint before the first record that is after the target, or NULL if r's
 * records end first. If that checkpoint is gone, it returns the next, and clears *exact. A record
 * before the target sets *exact. */
static char *find_target(struct changelog_reader *r, const struct changelog_target *t, bool *exact)
{
    struct record record;
    struct error err;
    struct buf checkpoint = { 0 };
    bool reached = false;
    while (!(reached && checkpoint.size > 0)) {
        if (changelog_read(r, &record, &err) != CHANGELOG_RECORD) {
            buf_free(&checkpoint);
            return NULL;
        }
        enum position_order order = reached ? POSITION_INCOMPARABLE : compare_record(t, &record);
        reached |= position_is_reached(order);
        if (order == POSITION_AFTER)
            *exact &= checkpoint.size > 0;
        else if (order != POSITION_INCOMPARABLE)
            *exact = true;
        if (record.kind == RECORD_CHECKPOINT && (order != POSITION_AFTER || checkpoint.size == 0)) {
            checkpoint.size = 0;
            buf_add_span(&checkpoint, record.position);
        }
    }
    return buf_to_string(&checkpoint);
}

/* With the lock. A reader in s before the target, or else at the start of its last stretch. */
static struct changelog_reader *open_before(const struct changelog_query *q,
                                            const struct sequence *s,
                                            const struct changelog_target *t, bool *exact)
{
    const struct extent *e = last_before(t, &s->pages);
    if (!e)
        e = last_before(t, &s->segments);
    *exact = e != NULL;
    if (e)
        return changelog_reader_new(q, s, sequence_search_start(s, e, CHANGELOG_ALL));
    e = sequence_last_stretch(s);
    return e ? changelog_reader_new(q, s, e->start.first) : NULL;
}

/* Searches the newest sequence below *below, and sets *below to it, or to 0 if there is none. */
static char *search_next(const struct changelog_query *q, const struct changelog_target *t,
                         uint64_t *below, bool *exact)
{
    pthread_mutex_lock(&q->log->lock);
    const struct sequence *s = TAILQ_LAST(&q->log->sequences, sequences);
    while (s && (s->id >= *below || !sequence_serves(q->log, s, q->wanted)))
        s = TAILQ_PREV(s, sequences, link);
    *below = s ? s->id : 0;
    struct changelog_reader *r = s ? open_before(q, s, t, exact) : NULL;
    pthread_mutex_unlock(&q->log->lock);
    char *position = r ? find_target(r, t, exact) : NULL;
    changelog_close(r);
    return position;
}

/* Whether `from` lies before `to`, and the records go on that far. */
static bool leads_to(const struct changelog_query *q, const char *from, const char *to)
{
    char *reach = changelog_reach(q->log, q->wanted, from, CHANGELOG_ALL);
    pthread_mutex_lock(&q->log->lock);
    bool leads = reach && q->log->settings.compare(from, to) == POSITION_BEFORE &&
                 position_is_reached(q->log->settings.compare(reach, to));
    pthread_mutex_unlock(&q->log->lock);
    free(reach);
    return leads;
}

char *changelog_locate(const struct changelog_query *q, const struct changelog_target *target,
                       bool *exact)
{
    char *found = NULL;
    *exact = false;
    for (uint64_t below = UINT64_MAX; below > 0 && !*exact;) {
        char *position = search_next(q, target, &below, exact);
        *exact &= position != NULL;
        if (position && (*exact || !found || leads_to(q, position, found)))
            text_replace(&found, position);
        free(position);
    }
    return found;
}
