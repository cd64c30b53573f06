/* The appender fills the last page of its sequence without the lock, beyond what it has published.
 * A page that follows a checkpoint begins with a copy of it, so that it needs no earlier page. */
#include "store/appender.h"

#include <stdlib.h>

#include "base/clock.h"
#include "protocol/alloc.h"
#include "store/changelog_index.h"

enum {
    RELEASE_EVERY_PAGES = 4,
    POLL_MS = 2, /* for the members' cursors, while the memory is full */
    SLOW_POLL_MS = 20,
    /* An appender that waits for STALL_MS out of STALL_WINDOW_MS has its pages written, so that the
     * slowest member sets nobody's pace. */
    STALL_WINDOW_MS = 250,
    STALL_MS = 200,
};

struct appender {
    struct appender_setup setup;
    struct sequence *sequence;
    struct page *page;
    struct page_offsets at;
    uint64_t next, checkpoint; /* numbers: of the next record, and of the latest checkpoint */
    const char *position;      /* of that checkpoint; it belongs to page */
    int64_t time_ms;           /* of the latest entry */
    size_t lacking_bytes;
    uint64_t pages;
    int64_t window_ms, waited_ms; /* when the stall window began; the waiting since then */
};

static bool is_open(const struct appender *a)
{
    return a->next > a->checkpoint + 1;
}

/* With the lock. */
static void publish(struct appender *a)
{
    struct changelog *log = a->setup.log;
    a->sequence->checkpoint = a->checkpoint;
    a->page->end = a->at;
    a->page->extent.end = a->next;
    a->page->extent.last = a->position;
    a->page->extent.open = is_open(a);
    if (log->waiting_readers > 0)
        pthread_cond_broadcast(&log->appended);
    if (log->writer_idle)
        pthread_cond_signal(&log->work);
    log->writer_idle = false;
}

/* With the lock. Takes over block, which has room for a copy of the checkpoint at position. */
static void begin_page(struct appender *a, struct block *block, struct span position)
{
    struct page *p = xcalloc(1, sizeof *p);
    p->block = block;
    p->extent.start =
        (struct extent_start){ a->next, is_open(a) ? a->checkpoint : a->next,
                               xstrndup((const char *)position.data, position.size), a->time_ms };
    a->page = p;
    a->at = page_start(block);
    a->position = p->extent.start.position;
    if (!is_open(a)) {
        page_add_checkpoint(block, &a->at, position, span_of(""));
        a->checkpoint = a->next++;
    }
    TAILQ_INSERT_TAIL(&a->sequence->pages, &p->extent, link);
    a->sequence->page_bytes += block->capacity;
    publish(a);
}

struct appender *appender_new(const struct appender_setup *setup, struct span position,
                              struct history *h)
{
    struct changelog *log = setup->log;
    struct definitions definitions = { 0 };
    definitions_pack(&definitions, h);
    /* No larger than it must be, since the source may stay idle. */
    struct block *block = xcheck(block_new(PAGE_CHECKPOINT_BYTES + position.size));
    struct appender *a = xmalloc(sizeof *a);
    *a = (struct appender){ .setup = *setup };
    pthread_mutex_lock(&log->lock);
    a->sequence = sequence_add(log, ++log->last_sequence, setup->scope);
    a->sequence->growing = true;
    a->sequence->optional = setup->optional;
    a->sequence->definitions = definitions;
    begin_page(a, block, position);
    pthread_mutex_unlock(&log->lock);
    return a;
}

void appender_free(struct appender *a)
{
    if (!a)
        return;
    struct changelog *log = a->setup.log;
    pthread_mutex_lock(&log->lock);
    a->sequence->growing = a->sequence->stalled = false;
    /* The transaction that was cut short is of no use to anyone. */
    for (struct extent *e = TAILQ_LAST(&a->sequence->pages, extents); e && e->end > a->checkpoint;
         e = TAILQ_PREV(e, extents, link))
        e->open = false;
    pthread_cond_broadcast(&log->appended);
    pthread_cond_signal(&log->work);
    pthread_mutex_unlock(&log->lock);
    free(a);
}

/* With the lock. Frees what can go, and wakes the writer if it has work. size is that of the next
 * record: a small one may follow a large one, since no member can pass that before its checkpoint.
 */
static bool make_room(struct appender *a, size_t size)
{
    struct changelog *log = a->setup.log;
    struct sequence *s = a->sequence;
    uint64_t limit = log->settings.memory_bytes;
    changelog_release_pages(log);
    uint64_t backlog = sequence_backlog(log, s);
    if (backlog > limit / BACKLOG_WRITE_SHARE)
        pthread_cond_signal(&log->work);
    s->stalled &= s->page_bytes > limit / 2;
    if (TAILQ_FIRST(&s->pages) == &a->page->extent)
        return true;
    uint64_t used = s->page_bytes;
    if (size < BLOCK_BYTES && a->page->block->capacity > BLOCK_BYTES)
        used -= a->page->block->capacity;
    if (s->optional)
        return used <= limit + limit / 2;
    return used <= limit && backlog <= limit / BACKLOG_WAIT_SHARE;
}

static void note_wait(struct appender *a, int64_t began_ms)
{
    int64_t now_ms = clock_ms();
    if (began_ms - a->window_ms > STALL_WINDOW_MS) {
        a->window_ms = began_ms;
        a->waited_ms = 0;
    }
    a->waited_ms += now_ms - began_ms;
    a->sequence->stalled |= a->waited_ms >= STALL_MS;
}

/* With the lock, which it releases meanwhile. Returns false if cancelled. */
static bool await_room(struct appender *a, size_t size)
{
    struct changelog *log = a->setup.log;
    struct sequence *s = a->sequence;
    bool going = true;
    if (++a->pages % RELEASE_EVERY_PAGES != 0 && s->page_bytes <= log->settings.memory_bytes / 2)
        return true;
    log->waiting_appenders++;
    while (going && !make_room(a, size)) {
        int64_t began_ms = clock_ms();
        int64_t poll_ms = s->stalled && !changelog_can_write(log) ? SLOW_POLL_MS : POLL_MS;
        pthread_mutex_unlock(&log->lock);
        going = cancel_sleep(a->setup.cancel, poll_ms);
        pthread_mutex_lock(&log->lock);
        note_wait(a, began_ms);
    }
    log->waiting_appenders--;
    return going;
}

static NEVER_INLINE bool add_page(struct appender *a, size_t size)
{
    struct changelog *log = a->setup.log;
    struct span position = span_of(a->position);
    pthread_mutex_lock(&log->lock);
    publish(a);
    bool room = await_room(a, size);
    pthread_mutex_unlock(&log->lock);
    if (!is_open(a))
        size += PAGE_CHECKPOINT_BYTES + position.size;
    struct block *block = room ? block_new(block_capacity_for(size)) : NULL;
    a->lacking_bytes = room && !block ? size : 0;
    if (!block)
        return false;
    pthread_mutex_lock(&log->lock);
    bool was_large = a->page->block->capacity > BLOCK_BYTES;
    begin_page(a, block, position);
    if (was_large)
        changelog_release_pages(log);
    pthread_mutex_unlock(&log->lock);
    return true;
}

static inline bool provide(struct appender *a, size_t size)
{
    return size <= page_room(a->at) || add_page(a, size);
}

uint8_t *appender_reserve(struct appender *a, size_t size, size_t note_size, struct block **block)
{
    if (!provide(a, size + PAGE_ENTRY_BYTES + note_size))
        return NULL;
    *block = a->page->block;
    return a->page->block->data + a->at.entries;
}

void appender_add_entry(struct appender *a, const struct ring_entry *entry, struct span note)
{
    page_add_entry(a->page->block, &a->at, entry, note);
    a->time_ms = entry->time_ms;
    a->next++;
}

bool appender_add_note(struct appender *a, struct span note)
{
    if (!provide(a, PAGE_NOTE_BYTES + note.size))
        return false;
    page_add_note(a->page->block, &a->at, note);
    a->next++;
    return true;
}

bool appender_add_checkpoint(struct appender *a, struct span position, struct span changes)
{
    struct changelog *log = a->setup.log;
    if (!provide(a, PAGE_CHECKPOINT_BYTES + position.size + changes.size))
        return false;
    a->position = page_add_checkpoint(a->page->block, &a->at, position, changes);
    a->checkpoint = a->next++;
    pthread_mutex_lock(&log->lock);
    if (changes.size > 0)
        definitions_add(&a->sequence->definitions, a->checkpoint, changes);
    publish(a);
    pthread_mutex_unlock(&log->lock);
    return true;
}

size_t appender_lacking_bytes(const struct appender *a)
{
    return a->lacking_bytes;
}
