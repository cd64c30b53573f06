#include "store/changelog_reader.h"

#include <stdlib.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/text.h"
#include "protocol/alloc.h"
#include "store/changelog_index.h"

struct changelog_reader {
    struct changelog *log;
    struct read_point point; /* under the lock; point.next follows `next` page by page */
    char *scope, *position;
    uint64_t next; /* the number of the next record */

    /* The page being read. */
    struct block *block;
    struct page_offsets at, end;
    uint64_t at_record; /* the number of the record at `at`; less than next while skipping */

    /* The segment being read, if the page came from one. */
    struct segment_reader *file;
    uint64_t file_number;
    struct buf intact;  /* the latest checkpoint's position in it, as of the last whole page */
    struct span latest; /* the same in the page being read, or without data */
};

struct changelog_reader *changelog_reader_new(const struct changelog_query *q,
                                              const struct sequence *s, uint64_t record)
{
    struct changelog_reader *r = xcalloc(1, sizeof *r);
    r->log = q->log;
    r->point = (struct read_point){ .sequence = s->id, .next = record, .member = q->member };
    r->scope = xstrdup(s->scope);
    r->next = record;
    LIST_INSERT_HEAD(&r->log->readers, &r->point, link);
    return r;
}

static void set_page(struct changelog_reader *r, struct block *block, uint64_t first)
{
    if (r->latest.data && r->file) {
        r->intact.size = 0;
        buf_add_span(&r->intact, r->latest);
    }
    r->latest = (struct span){ 0 };
    block_release(r->block);
    r->block = block;
    r->at = r->end = block ? page_start(block) : (struct page_offsets){ 0 };
    r->at_record = first;
}

static void close_file(struct changelog_reader *r)
{
    segment_close_reader(r->file);
    r->file = NULL;
}

void changelog_close(struct changelog_reader *r)
{
    if (!r)
        return;
    pthread_mutex_lock(&r->log->lock);
    LIST_REMOVE(&r->point, link);
    pthread_mutex_unlock(&r->log->lock);
    block_release(r->block);
    close_file(r);
    buf_free(&r->intact);
    free(r->scope);
    free(r->position);
    free(r);
}

const char *changelog_reader_scope(const struct changelog_reader *r)
{
    return r->scope;
}

const char *changelog_reader_position(const struct changelog_reader *r)
{
    return r->position;
}

/* Ends the segment at the last record that r could read, so that nobody counts on the rest. A
 * segment that has been deleted meanwhile is not damaged. */
static enum changelog_result note_damage(struct changelog_reader *r, const struct error *damage)
{
    struct changelog *log = r->log;
    set_page(r, NULL, r->at_record);
    close_file(r);
    if (damage->transient)
        return CHANGELOG_FAILED;
    pthread_mutex_lock(&log->lock);
    struct sequence *s = sequence_find(log, r->point.sequence);
    struct extent *e = s ? TAILQ_FIRST(&s->segments) : NULL;
    while (e && segment_of(e)->number != r->file_number)
        e = TAILQ_NEXT(e, link);
    bool is_new = e && r->at_record < e->end;
    if (is_new) {
        segment_set_end(segment_of(e), r->at_record, buf_text(&r->intact), true);
        text_replace(&segment_of(e)->damage, damage->cause);
    }
    pthread_mutex_unlock(&log->lock);
    if (is_new)
        log_warning(log->name, "%s; those changes are read from the source if they are needed",
                    damage->cause);
    return CHANGELOG_AT_GAP;
}

static enum changelog_result read_page(struct changelog_reader *r, struct error *err)
{
    char *path = r->file ? NULL : changelog_segment_path(r->log, r->file_number);
    struct segment_header header = { 0 };
    struct page_offsets end;
    bool ended;
    if (path)
        r->file = segment_open(path, &header, NULL, err);
    segment_header_free(&header);
    free(path);
    struct block *block = r->file ? segment_read(r->file, &end, &ended, err) : NULL;
    if (!block)
        return note_damage(r, err);
    set_page(r, block, r->at_record);
    r->end = end;
    return CHANGELOG_RECORD;
}

/* With the lock. Makes the segment the one that read_page reads. */
static void enter_segment(struct changelog_reader *r, const struct segment *segment)
{
    if (r->file && r->file_number == segment->number && r->at_record <= r->next)
        return;
    close_file(r);
    set_page(r, NULL, segment->extent.start.first);
    r->file_number = segment->number;
    r->intact.size = 0;
    buf_add_text(&r->intact, segment->extent.start.position);
}

/* Gets more records to read. Memory comes first. */
static NEVER_INLINE enum changelog_result refill(struct changelog_reader *r, struct error *err)
{
    struct changelog *log = r->log;
    enum changelog_result result = CHANGELOG_AT_GAP;
    pthread_mutex_lock(&log->lock);
    r->point.next = r->next;
    struct sequence *s = sequence_find(log, r->point.sequence);
    struct page *page = s ? page_of(extents_find(&s->pages, r->next)) : NULL;
    struct segment *segment = s && !page ? segment_of(extents_find(&s->segments, r->next)) : NULL;
    if (page) {
        close_file(r);
        if (page->block != r->block)
            set_page(r, block_hold(page->block), page->extent.start.first);
        r->end = page->end;
        result = CHANGELOG_RECORD;
    } else if (segment) {
        enter_segment(r, segment);
    } else if (s && s->growing && TAILQ_LAST(&s->pages, extents)->end == r->next) {
        result = CHANGELOG_AT_NEWEST;
    }
    pthread_mutex_unlock(&log->lock);
    if (result == CHANGELOG_AT_NEWEST && r->block && r->block->capacity > BLOCK_BYTES)
        set_page(r, NULL, r->next);
    return segment ? read_page(r, err) : result;
}

enum changelog_result changelog_read(struct changelog_reader *r, struct record *out,
                                     struct error *err)
{
    for (;;) {
        if (r->at.records <= r->end.records) {
            enum changelog_result result = refill(r, err);
            if (result != CHANGELOG_RECORD)
                return result;
            continue;
        }
        if (!page_read(r->block, &r->at, r->end, out)) {
            error_set(err, "a segment in %s has a malformed record", r->log->dir);
            return note_damage(r, err);
        }
        if (out->kind == RECORD_CHECKPOINT)
            r->latest = out->position;
        if (r->at_record++ == r->next) {
            r->next++;
            return CHANGELOG_RECORD;
        }
    }
}

static void wake_readers(void *changelog)
{
    struct changelog *log = changelog;
    pthread_mutex_lock(&log->lock);
    pthread_cond_broadcast(&log->appended);
    pthread_mutex_unlock(&log->lock);
}

void changelog_wait(struct changelog_reader *r, int64_t ms, struct cancel *cancel)
{
    struct changelog *log = r->log;
    struct cancel_hook hook = { .wake = wake_readers, .arg = log };
    cancel_add_hook(cancel, &hook);
    pthread_mutex_lock(&log->lock);
    const struct sequence *s = sequence_find(log, r->point.sequence);
    if (s && s->growing && TAILQ_LAST(&s->pages, extents)->end == r->next &&
        !cancel_requested(cancel)) {
        log->waiting_readers++;
        clock_cond_wait(&log->appended, &log->lock, clock_ms() + ms);
        log->waiting_readers--;
    }
    pthread_mutex_unlock(&log->lock);
    cancel_remove_hook(cancel, &hook);
}

/* Makes r stand after the checkpoint with that number, which it has read. */
static void go_back(struct changelog_reader *r, uint64_t checkpoint)
{
    if (r->next == checkpoint + 1)
        return;
    close_file(r);
    set_page(r, NULL, 0);
    r->next = checkpoint + 1;
    pthread_mutex_lock(&r->log->lock);
    r->point.next = r->next;
    pthread_mutex_unlock(&r->log->lock);
}

/* Reads up to the last checkpoint at or before position. No change lies between that and position,
 * since each transaction has a checkpoint. */
static bool advance_to(struct changelog_reader *r, const char *position,
                       enum position_order (*compare)(const char *a, const char *b))
{
    struct record record;
    struct error err;
    struct buf found = { 0 };
    uint64_t checkpoint = 0;
    enum position_order order = POSITION_BEFORE;
    while (order == POSITION_BEFORE && changelog_read(r, &record, &err) == CHANGELOG_RECORD) {
        if (record.kind != RECORD_CHECKPOINT)
            continue;
        order = compare((const char *)record.position.data, position);
        if (order == POSITION_BEFORE || order == POSITION_SAME) {
            checkpoint = r->next - 1;
            found.size = 0;
            buf_add_span(&found, record.position);
        }
    }
    bool good = position_is_reached(order) && found.size > 0;
    r->position = buf_to_string(&found);
    if (good)
        go_back(r, checkpoint);
    return good;
}

/* A reader shortly before position, in the newest sequence below `below` that goes on from it. */
static struct changelog_reader *open_near(const struct changelog_query *q, const char *position,
                                          uint64_t below)
{
    struct changelog *log = q->log;
    struct sequence *best = NULL;
    uint64_t record = 0;
    for (struct sequence *s = TAILQ_FIRST(&log->sequences); s; s = TAILQ_NEXT(s, link)) {
        if (s->id >= below || (best && s->id < best->id) || !sequence_serves(log, s, q->wanted))
            continue;
        const struct extent *e = sequence_locate(log, s, position, CHANGELOG_ALL);
        const struct extent *last = e ? sequence_reach(s, e, CHANGELOG_ALL) : NULL;
        enum position_order order =
            last ? log->settings.compare(last->last, position) : POSITION_INCOMPARABLE;
        bool may_grow = last && s->growing && last->end == TAILQ_LAST(&s->pages, extents)->end;
        if (order == POSITION_AFTER || (order == POSITION_SAME && (may_grow || q->or_end))) {
            best = s;
            record = sequence_search_start(s, e, CHANGELOG_ALL);
        }
    }
    return best ? changelog_reader_new(q, best, record) : NULL;
}

struct changelog_reader *changelog_open_at(const struct changelog_query *q, const char *position)
{
    for (uint64_t below = UINT64_MAX;;) {
        pthread_mutex_lock(&q->log->lock);
        struct changelog_reader *r = open_near(q, position, below);
        enum position_order (*compare)(const char *, const char *) = q->log->settings.compare;
        pthread_mutex_unlock(&q->log->lock);
        if (!r || advance_to(r, position, compare))
            return r;
        below = r->point.sequence;
        changelog_close(r);
    }
}

struct changelog_reader *changelog_open_newest(const struct changelog_query *q)
{
    struct changelog_reader *r = NULL;
    pthread_mutex_lock(&q->log->lock);
    const struct sequence *s = changelog_growing(q->log, q->wanted);
    if (s) {
        r = changelog_reader_new(q, s, s->checkpoint + 1);
        r->position = xstrdup(TAILQ_LAST(&s->pages, extents)->last);
    }
    pthread_mutex_unlock(&q->log->lock);
    return r;
}

/* Adds the changes from where `from` stands to where `to` does. */
static bool add_changes(struct changelog_reader *from, const struct changelog_reader *to,
                        struct definitions *d)
{
    struct record record;
    struct error err;
    while (from->next < to->next) {
        if (changelog_read(from, &record, &err) != CHANGELOG_RECORD)
            return false;
        if (record.kind == RECORD_CHECKPOINT && record.changes.size > 0)
            definitions_add(d, from->next - 1, record.changes);
    }
    return true;
}

static bool read_definitions(const struct changelog *log, uint64_t number, struct definitions *d)
{
    char *path = changelog_segment_path(log, number);
    struct segment_header header;
    struct error err;
    struct segment_reader *file = segment_open(path, &header, &d->packed, &err);
    if (!file)
        log_warning(log->name, "%s", err.cause);
    segment_close_reader(file);
    segment_header_free(&header);
    free(path);
    return file != NULL;
}

bool changelog_reader_definitions(const struct changelog_reader *r, struct history *h)
{
    struct changelog *log = r->log;
    struct definitions d = { 0 };
    struct changelog_reader *from = NULL;
    uint64_t number = 0;
    pthread_mutex_lock(&log->lock);
    const struct sequence *s = sequence_find(log, r->point.sequence);
    struct extent *e = s ? extents_find(&s->segments, r->next - 1) : NULL;
    if (s && !TAILQ_EMPTY(&s->pages) && s->definitions.base <= r->next) {
        d = definitions_copy(&s->definitions, r->next);
    } else if (e) {
        from = changelog_reader_new(&(struct changelog_query){ .log = log }, s, e->start.first);
        number = segment_of(e)->number;
    }
    pthread_mutex_unlock(&log->lock);
    bool good = !from || (read_definitions(log, number, &d) && add_changes(from, r, &d));
    good = good && definitions_unpack(&d, h);
    changelog_close(from);
    definitions_free(&d);
    return good;
}
