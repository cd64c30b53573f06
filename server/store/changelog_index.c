#include "store/changelog_index.h"

#include <inttypes.h>
#include <stdlib.h>

#include "protocol/alloc.h"

struct sequence *sequence_add(struct changelog *log, uint64_t id, const char *scope)
{
    struct sequence *s = xcalloc(1, sizeof *s);
    s->id = id;
    s->scope = xstrdup(scope);
    TAILQ_INIT(&s->segments);
    TAILQ_INIT(&s->pages);
    TAILQ_INSERT_TAIL(&log->sequences, s, link);
    return s;
}

struct sequence *sequence_find(const struct changelog *log, uint64_t id)
{
    struct sequence *s = TAILQ_LAST(&log->sequences, sequences);
    while (s && s->id != id)
        s = TAILQ_PREV(s, sequences, link);
    return s;
}

bool sequence_serves(const struct changelog *log, const struct sequence *s, const char *wanted)
{
    return s->scope && (!wanted || log->setup.scope_covers(s->scope, wanted));
}

struct sequence *changelog_growing(const struct changelog *log, const char *wanted)
{
    struct sequence *s = TAILQ_LAST(&log->sequences, sequences);
    while (s && !(s->growing && sequence_serves(log, s, wanted)))
        s = TAILQ_PREV(s, sequences, link);
    return s;
}

uint64_t sequence_written(const struct sequence *s)
{
    const struct extent *last = TAILQ_LAST(&s->segments, extents);
    return last ? last->end : 0;
}

/* From the end, where most readers are. */
struct extent *extents_find(const struct extents *list, uint64_t record)
{
    struct extent *e = TAILQ_LAST(list, extents);
    while (e && e->start.first > record)
        e = TAILQ_PREV(e, extents, link);
    return e && record < e->end ? e : NULL;
}

static struct extent *locate_in(const struct changelog *log, const struct extents *list,
                                const char *position)
{
    struct extent *e = TAILQ_LAST(list, extents);
    while (e && !position_is_reached(log->settings.compare(position, e->start.position)))
        e = TAILQ_PREV(e, extents, link);
    return e;
}

uint64_t sequence_search_start(const struct sequence *s, const struct extent *e,
                               enum changelog_part part)
{
    uint64_t checkpoint = e->start.checkpoint;
    const struct extent *first = extents_find(&s->segments, checkpoint);
    bool whole = (part == CHANGELOG_ALL && extents_find(&s->pages, checkpoint)) ||
                 (first && sequence_reach(s, first, part)->end > e->start.first);
    return whole ? checkpoint : e->start.first;
}

/* If e begins inside the transaction that follows position, that must be whole. */
static bool can_begin_in(const struct changelog *log, const struct sequence *s,
                         const struct extent *e, const char *position, enum changelog_part part)
{
    return e && (sequence_search_start(s, e, part) == e->start.checkpoint ||
                 log->settings.compare(position, e->start.position) == POSITION_AFTER);
}

struct extent *sequence_locate(const struct changelog *log, const struct sequence *s,
                               const char *position, enum changelog_part part)
{
    struct extent *e = part == CHANGELOG_ALL ? locate_in(log, &s->pages, position) : NULL;
    if (can_begin_in(log, s, e, position, part))
        return e;
    e = locate_in(log, &s->segments, position);
    return can_begin_in(log, s, e, position, part) ? e : NULL;
}

const struct extent *sequence_reach(const struct sequence *s, const struct extent *e,
                                    enum changelog_part part)
{
    for (const struct extent *next; (next = TAILQ_NEXT(e, link)) && next->start.first <= e->end;)
        e = next;
    bool goes_on = part == CHANGELOG_ALL && extents_find(&s->pages, e->end);
    return goes_on ? TAILQ_LAST(&s->pages, extents) : e;
}

const struct extent *sequence_last_stretch(const struct sequence *s)
{
    const struct extent *first = TAILQ_FIRST(&s->pages);
    for (const struct extent *e = TAILQ_LAST(&s->segments, extents);
         e && (!first || e->end >= first->start.first); e = TAILQ_PREV(e, extents, link))
        first = e;
    return first;
}

void sequence_drop_page(struct sequence *s, struct page *p)
{
    TAILQ_REMOVE(&s->pages, &p->extent, link);
    s->page_bytes -= p->block->capacity;
    block_release(p->block);
    free(p->extent.start.position);
    free(p);
}

void sequence_drop_segment(struct changelog *log, struct sequence *s, struct segment *segment)
{
    TAILQ_REMOVE(&s->segments, &segment->extent, link);
    log->bytes -= segment->size;
    free(segment->extent.start.position);
    free((char *)segment->extent.last);
    free(segment->damage);
    free(segment);
}

static void drop_sequence(struct changelog *log, struct sequence *s)
{
    for (struct extent *e = TAILQ_FIRST(&s->pages), *next; e; e = next) {
        next = TAILQ_NEXT(e, link);
        sequence_drop_page(s, page_of(e));
    }
    for (struct extent *e = TAILQ_FIRST(&s->segments), *next; e; e = next) {
        next = TAILQ_NEXT(e, link);
        sequence_drop_segment(log, s, segment_of(e));
    }
    TAILQ_REMOVE(&log->sequences, s, link);
    definitions_free(&s->definitions);
    free(s->scope);
    free(s);
}

void changelog_clear(struct changelog *log)
{
    for (struct sequence *s = TAILQ_FIRST(&log->sequences), *next; s; s = next) {
        next = TAILQ_NEXT(s, link);
        drop_sequence(log, s);
    }
}

void segment_set_end(struct segment *segment, uint64_t end, const char *last, bool open)
{
    char *copy = xstrdup(last);
    free((char *)segment->extent.last);
    segment->extent.last = copy;
    segment->extent.end = end;
    segment->extent.open = open;
    segment->write_seq = 0;
}

char *changelog_segment_path(const struct changelog *log, uint64_t number)
{
    return xasprintf("%s/%012" PRIu64 ".seg", log->dir, number);
}

static const char *find_earliest_cursor(const struct changelog *log)
{
    const char *earliest = NULL;
    for (struct changelog_member *m = log->members; m < log->members + log->member_count; m++) {
        if (!m->cursor)
            continue;
        enum position_order order =
            earliest ? log->settings.compare(m->cursor, earliest) : POSITION_BEFORE;
        if (order == POSITION_INCOMPARABLE)
            return NULL;
        if (order == POSITION_BEFORE)
            earliest = m->cursor;
    }
    return earliest;
}

void changelog_read_cursors(struct changelog *log)
{
    for (struct changelog_member *m = log->members; m < log->members + log->member_count; m++) {
        free(m->cursor);
        m->cursor = log->setup.cursor_of(m->arg);
    }
    log->earliest_cursor = find_earliest_cursor(log);
}

static bool is_past(enum position_order order, bool open)
{
    return order == POSITION_AFTER || (order == POSITION_SAME && !open);
}

/* A cursor of another log, as after a reset of the source, has passed the sequences before the one
 * that it is in. An end that damage has hidden is passed only by a cursor that has made a step in a
 * later sequence, since a sequence is also begun by a source that is about to fail. */
bool changelog_member_has_passed(const struct changelog *log, const struct changelog_member *m,
                                 const struct sequence *s, const char *last, bool open)
{
    if (!m->cursor)
        return true;
    enum position_order order =
        last ? log->settings.compare(m->cursor, last) : POSITION_INCOMPARABLE;
    if (order != POSITION_INCOMPARABLE)
        return is_past(order, open);
    while ((s = TAILQ_NEXT(s, link))) {
        const struct extent *first =
            TAILQ_FIRST(TAILQ_EMPTY(&s->segments) ? &s->pages : &s->segments);
        if (first && first->start.position)
            order = log->settings.compare(m->cursor, first->start.position);
        if (order == POSITION_AFTER || (order == POSITION_SAME && last))
            return true;
    }
    return false;
}

bool changelog_is_passed(const struct changelog *log, const struct sequence *s, const char *last,
                         bool open)
{
    enum position_order order = last && log->earliest_cursor
                                    ? log->settings.compare(log->earliest_cursor, last)
                                    : POSITION_INCOMPARABLE;
    if (order != POSITION_INCOMPARABLE)
        return is_past(order, open);
    for (size_t n = 0; n < log->member_count; n++) {
        if (!changelog_member_has_passed(log, &log->members[n], s, last, open))
            return false;
    }
    return true;
}

bool changelog_can_write(const struct changelog *log)
{
    return log->settings.max_bytes > 0 && !log->failure.cause[0];
}

uint64_t sequence_backlog(const struct changelog *log, const struct sequence *s)
{
    const struct extent *last = TAILQ_LAST(&s->pages, extents);
    struct extent *first = TAILQ_FIRST(&s->pages);
    uint64_t bytes = 0, written = sequence_written(s);
    if (first == last || !changelog_can_write(log) ||
        !(s->stalled || log->settings.keep_ms > 0 ||
          !changelog_is_passed(log, s, first->start.position, false)))
        return 0;
    for (struct extent *e = TAILQ_PREV(last, extents, link); e && e->end > written;
         e = TAILQ_PREV(e, extents, link))
        bytes += page_of(e)->block->capacity;
    return bytes;
}

static bool is_being_read(const struct changelog *log, const struct sequence *s,
                          const struct extent *e)
{
    for (const struct read_point *p = LIST_FIRST(&log->readers); p; p = LIST_NEXT(p, link)) {
        if (p->sequence == s->id && p->next >= e->start.first && p->next < e->end)
            return true;
    }
    return false;
}

/* For when nothing can be written. A member that has read e has its entries in its ring: to wait
 * for its cursor would be to wait for good, if e's transaction is larger than the memory. With the
 * change log turned off, a member that does not read it will get its changes from the source. */
static bool waits_for(const struct changelog *log, const struct changelog_member *m,
                      const struct sequence *s, const struct extent *e)
{
    for (const struct read_point *p = LIST_FIRST(&log->readers); p; p = LIST_NEXT(p, link)) {
        if (p->member == m->arg && p->sequence == s->id)
            return p->next < e->end;
    }
    return log->settings.max_bytes > 0 && !changelog_member_has_passed(log, m, s, e->last, e->open);
}

static bool may_release(const struct changelog *log, const struct sequence *s,
                        const struct extent *e)
{
    uint64_t limit = log->settings.memory_bytes;
    bool written = e->end <= sequence_written(s), crowded = s->page_bytes > limit / 2;
    if (!s->growing && e->end == 1) /* it has only its first checkpoint */
        return true;
    if (!written && log->settings.keep_ms > 0 && changelog_can_write(log))
        return false;
    if (written || changelog_is_passed(log, s, e->last, e->open))
        return crowded || !is_being_read(log, s, e);
    if (s->optional && s->growing)
        return s->page_bytes > limit + limit / 2;
    if (changelog_can_write(log))
        return false;
    if (!s->growing) /* the newest stays, for a member that is about to read it */
        return !is_being_read(log, s, e) && s->id + 1 < log->last_sequence;
    for (size_t n = 0; crowded && n < log->member_count; n++)
        crowded = !waits_for(log, &log->members[n], s, e);
    return crowded;
}

static void release_pages(struct changelog *log, struct sequence *s)
{
    for (struct extent *e = TAILQ_FIRST(&s->pages), *next; e; e = next) {
        next = TAILQ_NEXT(e, link);
        if ((s->growing && !next) || !may_release(log, s, e))
            return;
        sequence_drop_page(s, page_of(e));
    }
    definitions_free(&s->definitions);
}

void changelog_release_pages(struct changelog *log)
{
    changelog_read_cursors(log);
    for (struct sequence *s = TAILQ_FIRST(&log->sequences), *next; s; s = next) {
        next = TAILQ_NEXT(s, link);
        release_pages(log, s);
        if (TAILQ_EMPTY(&s->pages) && TAILQ_EMPTY(&s->segments))
            drop_sequence(log, s);
    }
}
