/* Records become due for writing in four ways:
 *
 *   - a member has left them waiting for WAITING_MS;
 *   - the appender is stalled, or a member is further behind than the memory reaches;
 *   - the settings keep records that have been passed;
 *   - the writer is ending.
 *
 * So nothing is written while every member keeps up. A segment is deleted once the cursors that
 * have passed it are stored: otherwise a crash could leave a cursor before the first segment. */
#include "store/changelog_writer.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <libgen.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/crash.h"
#include "base/log.h"
#include "protocol/alloc.h"
#include "store/changelog_index.h"

enum {
    TICK_MS = 100,
    WAITING_MS = 400, /* a record is on disk within twice this, and a tick */
    RETRY_MS = 250,
    RATE_WINDOW_MS = 60 * 1000,
    PAGES_PER_FLUSH = 16,
    SEGMENTS_IN_BUDGET = 16,
    SEGMENT_PAGE_BYTES = 64 << 20, /* before compression: a reader may have to go through them */
    SEGMENT_MS = 10 * 60 * 1000,   /* so that canald.changelog.keep.hours is not overrun by much */
    COMPACT_BYTES = 256 * 1024,    /* of changes to the definitions */
};

/* The end of a sequence at some time. */
struct sample {
    uint64_t sequence, end;
    char *last;
};

struct changelog_writer {
    struct changelog *log;
    struct segment_writer *file;
    uint64_t sequence, number;   /* of file */
    uint64_t page_bytes;         /* that file has */
    struct page_offsets written; /* of the page that has the file's last record */

    struct buf samples; /* struct sample, for each sequence that had pages at sampled_ms */
    int64_t sampled_ms, retry_ms;
    int64_t rate_since_ms, rate_bytes; /* the growth on disk since that time */
};

/* What the writer needs of a page while the lock is released. */
struct page_copy {
    struct block *block;
    struct page_offsets from, to;
    uint64_t end;
    char *last;
    bool open;
};

static void lock(struct changelog_writer *w)
{
    pthread_mutex_lock(&w->log->lock);
}

static void unlock(struct changelog_writer *w)
{
    pthread_mutex_unlock(&w->log->lock);
}

/* The functions below are called with the lock. Those that wait for the disk release it meanwhile.
 * Only this thread removes segments, and a sequence that has one stays. */

static void close_file(struct changelog_writer *w)
{
    unlock(w);
    segment_close_writer(w->file);
    w->file = NULL;
    lock(w);
}

static void delete_segment(struct changelog_writer *w, struct sequence *s, struct segment *segment)
{
    char *path = changelog_segment_path(w->log, segment->number);
    bool is_open = w->file && w->number == segment->number;
    w->rate_bytes -= (int64_t)segment->size;
    sequence_drop_segment(w->log, s, segment);
    if (is_open)
        close_file(w);
    unlock(w);
    if (unlink(path) != 0 && errno != ENOENT)
        log_warning(w->log->name, "cannot delete %s: %s", path, strerror(errno));
    crash_point("segment-deleted");
    free(path);
    lock(w);
}

/* The records of a damaged segment may have reached to the start of whatever follows it. */
static bool is_passed(const struct changelog *log, const struct sequence *s, struct extent *e)
{
    const struct extent *next = TAILQ_NEXT(e, link) ? TAILQ_NEXT(e, link) : TAILQ_FIRST(&s->pages);
    return changelog_is_passed(log, s, e->last, e->open) &&
           (!segment_of(e)->damage ||
            changelog_is_passed(log, s, next ? next->start.position : NULL, false));
}

static bool is_deletable(struct changelog *log, const struct sequence *s, struct segment *segment,
                         bool needs_room)
{
    bool kept =
        log->settings.keep_ms > 0 && clock_wall_ms() < segment->written_ms + log->settings.keep_ms;
    if (!needs_room && (kept || clock_ms() < segment->kept_until_ms))
        return false;
    if (!is_passed(log, s, &segment->extent)) {
        segment->write_seq = 0;
        return false;
    }
    if (segment->write_seq == 0)
        segment->write_seq = log->setup.store_cursors(log->setup.arg);
    return log->setup.are_stored(log->setup.arg, segment->write_seq);
}

/* Marks the later segments that have been passed too, so that one write of the state serves all. */
static void mark_following(struct changelog *log, const struct sequence *s, struct segment *first)
{
    for (struct extent *e = TAILQ_NEXT(&first->extent, link);
         first->write_seq != 0 && e && segment_of(e)->write_seq == 0 && is_passed(log, s, e);
         e = TAILQ_NEXT(e, link))
        segment_of(e)->write_seq = log->setup.store_cursors(log->setup.arg);
}

/* Deletes the oldest segment that can go, and returns whether there was one. */
static bool delete_one(struct changelog_writer *w, bool needs_room)
{
    struct changelog *log = w->log;
    changelog_read_cursors(log);
    for (struct sequence *s = TAILQ_FIRST(&log->sequences); s; s = TAILQ_NEXT(s, link)) {
        struct segment *first = segment_of(TAILQ_FIRST(&s->segments));
        if (first && is_deletable(log, s, first, needs_room)) {
            delete_segment(w, s, first);
            return true;
        }
        if (first)
            mark_following(log, s, first);
    }
    return false;
}

/* Sets log->room, and fails unless that is enough for `bytes` more. */
static bool measure_room(struct changelog_writer *w, uint64_t bytes, struct error *err)
{
    struct changelog *log = w->log;
    struct statvfs disk;
    unlock(w);
    bool known = statvfs(log->setup.state_dir, &disk) == 0;
    lock(w);
    uint64_t budget = log->settings.max_bytes - MIN(log->bytes, log->settings.max_bytes);
    uint64_t spare = UINT64_MAX;
    if (known)
        spare = (disk.f_bavail - MIN(disk.f_bavail, disk.f_blocks / 10)) * disk.f_frsize;
    log->room = MIN(budget, spare);
    if (budget < bytes) {
        error_retry(err, "the change log has reached canald.changelog.bytes, %" PRIu64,
                    log->settings.max_bytes);
        return error_hint(err, "Raise that setting, and run canalctl reload.");
    }
    if (spare < bytes) {
        error_retry(err, "the disk of %s has only a tenth of its space left", log->dir);
        return error_hint(err, "Free some space there.");
    }
    return true;
}

/* Keeping passed records is no reason to hold up new ones, so they go before room runs out. */
static bool make_room(struct changelog_writer *w, uint64_t bytes, struct error *err)
{
    uint64_t reserve = w->log->settings.max_bytes / SEGMENTS_IN_BUDGET * 2;
    while (!measure_room(w, bytes + reserve, err) && delete_one(w, true))
        continue;
    return measure_room(w, bytes, err);
}

static bool sync_directory(const char *path)
{
    int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    bool synced = fd >= 0 && fsync(fd) == 0;
    if (fd >= 0)
        close(fd);
    return synced;
}

/* Without the lock. */
static struct segment_writer *create_file(const struct changelog *log, uint64_t number,
                                          const struct segment_header *header,
                                          struct span definitions, struct error *err)
{
    char *path = changelog_segment_path(log, number), *copy = xstrdup(log->dir);
    const char *parent = dirname(copy);
    mkdir(parent, 0700);
    mkdir(log->dir, 0700);
    struct segment_writer *file = segment_create(path, header, definitions, err);
    if (file && log->setup.sync &&
        !(sync_directory(log->dir) && sync_directory(parent) &&
          sync_directory(log->setup.state_dir))) {
        error_retry(err, "cannot sync %s: %s", log->dir, strerror(errno));
        segment_close_writer(file);
        file = NULL;
    }
    free(copy);
    free(path);
    return file;
}

/* Takes over the header's position. Returns NULL if the sequence is gone. */
static struct segment *add_segment(struct changelog_writer *w, struct segment_header *header)
{
    struct sequence *s = sequence_find(w->log, header->sequence);
    if (!s)
        return NULL;
    struct segment *segment = xmalloc(sizeof *segment);
    *segment = (struct segment){ .extent.start = header->start,
                                 .number = w->number,
                                 .created_ms = header->created_ms };
    segment_set_end(segment, header->start.first, header->start.position, true);
    header->start.position = NULL;
    TAILQ_INSERT_TAIL(&s->segments, &segment->extent, link);
    return segment;
}

/* Begins a file with the page e of s, neither of which is valid afterwards. */
static bool begin_file(struct changelog_writer *w, const struct sequence *s, const struct extent *e,
                       struct error *err)
{
    struct segment *previous = segment_of(TAILQ_LAST(&s->segments, extents));
    struct segment_header header = { s->id, xstrdup(s->scope), e->start, clock_wall_ms(), 0 };
    header.start.position = xstrdup(e->start.position);
    if (previous && !previous->damage && previous->extent.end == e->start.first)
        header.previous_size = previous->size;
    struct definitions definitions = definitions_copy(&s->definitions, e->start.first);
    close_file(w);
    w->sequence = header.sequence;
    w->number = ++w->log->last_segment;
    w->page_bytes = 0;
    unlock(w);
    definitions_compact(&definitions);
    w->file = create_file(w->log, w->number, &header, buf_span(&definitions.packed), err);
    definitions_free(&definitions);
    lock(w);
    bool created = w->file != NULL;
    if (created && !add_segment(w, &header))
        close_file(w);
    segment_header_free(&header);
    return created;
}

/* The segment that the open file is, if the page e can go on in it. */
static struct segment *continued_segment(const struct changelog_writer *w, const struct sequence *s,
                                         const struct extent *e)
{
    struct segment *last = segment_of(TAILQ_LAST(&s->segments, extents));
    if (!w->file || !last || last->number != w->number || last->damage ||
        last->extent.end < e->start.first)
        return NULL;
    bool complete = w->page_bytes >= SEGMENT_PAGE_BYTES ||
                    last->size >= w->log->settings.max_bytes / SEGMENTS_IN_BUDGET ||
                    clock_wall_ms() - last->created_ms > SEGMENT_MS;
    bool at_page_start = last->extent.end == e->start.first && w->page_bytes > 0;
    return complete && at_page_start ? NULL : last;
}

/* The first page of s that has due records which are not written, or NULL. */
static struct extent *first_unwritten(const struct sequence *s)
{
    uint64_t written = sequence_written(s);
    struct extent *e = TAILQ_FIRST(&s->pages);
    while (e && e->end <= written)
        e = TAILQ_NEXT(e, link);
    return e && MAX(written, e->start.first) < s->due ? e : NULL;
}

static size_t copy_size(const struct page_copy *c)
{
    return c->to.entries - c->from.entries + c->from.records - c->to.records;
}

/* Holds e and the due pages after it, as many as one flush takes. Their size before compression
 * stays within `room`, but for the first. */
static size_t copy_pages(const struct changelog_writer *w, const struct sequence *s,
                         struct extent *e, struct page_copy copies[PAGES_PER_FLUSH])
{
    uint64_t room = MIN(w->log->room, w->log->settings.max_bytes / SEGMENTS_IN_BUDGET), bytes = 0;
    size_t count = 0;
    for (; e && count < PAGES_PER_FLUSH && e->start.first < s->due; e = TAILQ_NEXT(e, link)) {
        struct page *p = page_of(e);
        bool begun = sequence_written(s) > e->start.first;
        copies[count] = (struct page_copy){ .from = begun ? w->written : page_start(p->block),
                                            .to = p->end,
                                            .end = e->end,
                                            .open = e->open };
        bytes += copy_size(&copies[count]);
        if (count > 0 && bytes > room)
            break;
        copies[count].block = block_hold(p->block);
        copies[count++].last = xstrdup(e->last);
    }
    return count;
}

static bool write_pages(struct changelog_writer *w, struct sequence *s, struct segment *segment,
                        struct extent *first, struct error *err)
{
    struct changelog *log = w->log;
    struct page_copy copies[PAGES_PER_FLUSH];
    size_t count = copy_pages(w, s, first, copies);
    const struct page_copy *last = &copies[count - 1];
    bool good = true;
    unlock(w);
    for (const struct page_copy *c = copies; good && c <= last; c++) {
        good = segment_add(w->file, c->block, c->from, c->to, err);
        w->page_bytes += copy_size(c);
    }
    good = good && segment_flush(w->file, log->setup.sync, err);
    lock(w);
    if (good && !segment->damage) {
        w->written = last->to;
        segment->written_ms = clock_wall_ms();
        segment_set_end(segment, last->end, last->last, last->open);
    }
    if (good) {
        log->bytes += segment_size(w->file) - segment->size;
        w->rate_bytes += (int64_t)(segment_size(w->file) - segment->size);
        segment->size = segment_size(w->file);
    }
    for (struct page_copy *c = copies; c <= last; c++) {
        block_release(c->block);
        free(c->last);
    }
    if (!good && segment->size == 0)
        sequence_drop_segment(log, s, segment);
    if (!good)
        close_file(w);
    return good;
}

static struct sequence *first_due(const struct changelog *log)
{
    struct sequence *s = TAILQ_FIRST(&log->sequences);
    while (s && !first_unwritten(s))
        s = TAILQ_NEXT(s, link);
    return s;
}

/* Does one step of writing. Any step may find that what was due has been released meanwhile. */
static bool write_some(struct changelog_writer *w, struct error *err)
{
    struct sequence *s = first_due(w->log);
    const struct page *p = page_of(first_unwritten(s));
    if (!make_room(w, MIN(p->block->capacity, w->log->settings.max_bytes / 2), err))
        return false;
    if (!(s = first_due(w->log)))
        return true;
    struct extent *e = first_unwritten(s);
    struct segment *segment = continued_segment(w, s, e);
    if (!segment) {
        if (!begin_file(w, s, e, err))
            return error_hint(err, "Check that disk, and that canald's user owns the folder.");
        s = w->file ? sequence_find(w->log, w->sequence) : NULL;
        segment = s ? segment_of(TAILQ_LAST(&s->segments, extents)) : NULL;
        e = s ? extents_find(&s->pages, segment->extent.start.first) : NULL;
    }
    if (segment && !e)
        delete_segment(w, s, segment);
    return !e || write_pages(w, s, segment, e, err) ||
           error_hint(err, "Check that disk's health and free space.");
}

static void set_failure(struct changelog *log, const struct error *err)
{
    bool was_failing = log->failure.cause[0];
    log->failure = *err;
    if (err->cause[0] && !was_failing)
        log_failure(LOG_LEVEL_WARNING, log->name, "changes wait in memory and at the source", err);
}

static void write_due(struct changelog_writer *w)
{
    struct changelog *log = w->log;
    struct error err = { 0 };
    bool good = true;
    if (log->settings.max_bytes > 0 && first_due(log) && clock_ms() < w->retry_ms)
        return;
    while (good && log->settings.max_bytes > 0 && first_due(log)) {
        if ((good = write_some(w, &err)))
            log->failure.cause[0] = '\0';
        changelog_release_pages(log);
    }
    set_failure(log, good ? &(struct error){ 0 } : &err);
    w->retry_ms = good ? 0 : clock_ms() + RETRY_MS;
}

static void clear_samples(struct changelog_writer *w)
{
    struct sample *samples = (struct sample *)(void *)w->samples.data;
    for (size_t n = 0; n < w->samples.size / sizeof *samples; n++)
        free(samples[n].last);
    w->samples.size = 0;
}

static void take_samples(struct changelog_writer *w)
{
    clear_samples(w);
    w->sampled_ms = clock_ms();
    for (struct sequence *s = TAILQ_FIRST(&w->log->sequences); s; s = TAILQ_NEXT(s, link)) {
        const struct extent *e = TAILQ_LAST(&s->pages, extents);
        if (e)
            buf_add(&w->samples, &(struct sample){ s->id, e->end, xstrdup(e->last) },
                    sizeof(struct sample));
    }
}

/* A sequence whose records are not all passed by now becomes due to its present end. One that has
 * only its first checkpoint has nothing to keep. */
static void mark_waiting(struct changelog_writer *w, bool all)
{
    const struct sample *samples = (const struct sample *)(const void *)w->samples.data;
    for (size_t n = 0; n < w->samples.size / sizeof *samples; n++) {
        struct sequence *s = sequence_find(w->log, samples[n].sequence);
        const struct extent *e = s ? TAILQ_LAST(&s->pages, extents) : NULL;
        if (e && samples[n].end > 1 &&
            (all || !changelog_is_passed(w->log, s, samples[n].last, false)))
            s->due = e->end;
        else if (e)
            s->due = 0;
    }
    take_samples(w);
}

/* All but the page that is being filled become due. */
static void mark_backlog(const struct changelog *log, struct sequence *s)
{
    const struct extent *last = s->growing ? TAILQ_LAST(&s->pages, extents) : NULL;
    uint64_t tolerated = s->stalled ? 0 : log->settings.memory_bytes / BACKLOG_WRITE_SHARE;
    if (last && sequence_backlog(log, s) > tolerated)
        s->due = MAX(s->due, last->start.first);
}

static void compact_definitions(struct changelog_writer *w)
{
    struct sequence *s = changelog_growing(w->log, NULL);
    if (!s || s->definitions.changes.size < COMPACT_BYTES)
        return;
    uint64_t id = s->id, record = TAILQ_FIRST(&s->pages)->start.first;
    if (record == s->definitions.base)
        return;
    struct definitions copy = definitions_copy(&s->definitions, record);
    unlock(w);
    definitions_compact(&copy);
    lock(w);
    if ((s = sequence_find(w->log, id)) && !TAILQ_EMPTY(&s->pages))
        definitions_rebase(&s->definitions, &copy, record);
    definitions_free(&copy);
}

/* The older half of the window fades out. */
static void update_rate(struct changelog_writer *w)
{
    int64_t now_ms = clock_ms();
    if (w->log->bytes == 0) {
        w->rate_since_ms = now_ms;
        w->rate_bytes = 0;
    } else if (now_ms - w->rate_since_ms > RATE_WINDOW_MS) {
        w->rate_since_ms = now_ms - RATE_WINDOW_MS / 2;
        w->rate_bytes /= 2;
    }
    w->log->bytes_per_ms = (double)w->rate_bytes / (double)MAX(now_ms - w->rate_since_ms, 1000);
}

static void run_pass(struct changelog_writer *w, bool ending)
{
    struct changelog *log = w->log;
    changelog_release_pages(log);
    if (ending)
        take_samples(w);
    if (ending || clock_ms() - w->sampled_ms >= WAITING_MS)
        mark_waiting(w, log->settings.keep_ms > 0);
    for (struct sequence *s = TAILQ_FIRST(&log->sequences); s; s = TAILQ_NEXT(s, link))
        mark_backlog(log, s);
    update_rate(w);
    while (delete_one(w, false))
        continue;
    write_due(w);
    compact_definitions(w);
}

/* Whether nothing can change before the next record comes. */
static bool is_idle(const struct changelog *log)
{
    for (const struct sequence *s = TAILQ_FIRST(&log->sequences); s; s = TAILQ_NEXT(s, link)) {
        const struct extent *e = TAILQ_FIRST(&s->pages);
        if (!s->growing || !TAILQ_EMPTY(&s->segments) || TAILQ_NEXT(e, link) ||
            (log->settings.keep_ms > 0 && e->end > 1) ||
            !changelog_is_passed(log, s, e->last, false))
            return false;
    }
    return !log->failure.cause[0];
}

static void wake_writer(void *changelog)
{
    struct changelog *log = changelog;
    pthread_mutex_lock(&log->lock);
    pthread_cond_signal(&log->work);
    pthread_mutex_unlock(&log->lock);
}

static void await_work(struct changelog_writer *w, struct cancel *cancel)
{
    struct changelog *log = w->log;
    if (is_idle(log) && !cancel_requested(cancel)) {
        log->writer_idle = true;
        pthread_cond_wait(&log->work, &log->lock);
        log->writer_idle = false;
        take_samples(w);
    }
    if (!cancel_requested(cancel))
        clock_cond_wait(&log->work, &log->lock, clock_ms() + TICK_MS);
}

void changelog_writer_run(void *changelog, struct cancel *cancel)
{
    struct changelog_writer w = { .log = changelog, .rate_since_ms = clock_ms() };
    struct cancel_hook hook = { .wake = wake_writer, .arg = changelog };
    struct error err; /* the readers report it */
    while (!changelog_load(w.log, &err)) {
        if (!cancel_sleep(cancel, RETRY_MS))
            return;
    }
    cancel_add_hook(cancel, &hook);
    lock(&w);
    for (; !cancel_requested(cancel); await_work(&w, cancel))
        run_pass(&w, false);
    w.retry_ms = 0;
    run_pass(&w, true);
    close_file(&w);
    w.log->failure.cause[0] = '\0';
    unlock(&w);
    cancel_remove_hook(cancel, &hook);
    clear_samples(&w);
    buf_free(&w.samples);
}
