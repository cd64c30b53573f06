/* Makes the index from the files. A segment that the next one continues exactly is not read beyond
 * its header, so damage inside it is found only by its first reader. */
#include <dirent.h>
#include <errno.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "base/log.h"
#include "base/number.h"
#include "base/text.h"
#include "protocol/alloc.h"
#include "store/changelog.h"
#include "store/changelog_index.h"

#define SUFFIX ".seg"

/* A file's number, or 0 if it is no segment. */
static uint64_t number_in(const char *name)
{
    size_t digits = strspn(name, "0123456789");
    uint64_t number;
    return strcmp(name + digits, SUFFIX) == 0 &&
                   number_parse((struct span){ (const uint8_t *)name, digits }, &number)
               ? number
               : 0;
}

static int is_segment(const struct dirent *entry)
{
    return number_in(entry->d_name) > 0;
}

static void note_damage(const struct changelog *log, struct segment *segment,
                        const struct error *damage)
{
    segment->damage = xstrdup(damage->cause);
    segment->extent.open = true;
    log_warning(log->name, "%s; those changes are read from the source if they are needed",
                damage->cause);
}

static bool scan_page(struct extent *e, char **last, struct block *b, struct page_offsets end)
{
    struct span position = { 0 };
    struct record record;
    bool good = true;
    for (struct page_offsets at = page_start(b);
         at.records > end.records && (good = page_read(b, &at, end, &record)); e->end++) {
        if (record.kind == RECORD_CHECKPOINT)
            position = record.position;
    }
    if (position.data)
        text_replace(last, (const char *)position.data);
    return good;
}

/* Finds where a segment ends by reading it. */
static bool scan(const struct changelog *log, struct segment *segment, struct error *err)
{
    struct extent *e = &segment->extent;
    char *path = changelog_segment_path(log, segment->number), *last = xstrdup(e->start.position);
    struct segment_header header;
    struct segment_reader *r = segment_open(path, &header, NULL, err);
    struct page_offsets end;
    bool ended = false, good = r != NULL;
    for (struct block *b; good && (b = segment_read(r, &end, &ended, err)); block_release(b))
        good = scan_page(e, &last, b, end) || error_set(err, "%s has a malformed record", path);
    segment_set_end(segment, e->end, last, false);
    segment_close_reader(r);
    segment_header_free(&header);
    free(path);
    free(last);
    if (!ended && !err->transient)
        note_damage(log, segment, err);
    return ended || !err->transient;
}

/* After a failed write, the next file begins with the same page again. If a crash has cut that file
 * short, it would hide the end of the one before. */
static void move_past_previous(struct segment *segment)
{
    struct extent *e = &segment->extent;
    const struct extent *previous = TAILQ_PREV(e, extents, link);
    if (!previous || e->end >= previous->end)
        return;
    e->start.first = e->start.checkpoint = previous->end;
    text_replace(&e->start.position, previous->last);
    segment_set_end(segment, previous->end, previous->last, e->open);
}

/* Sets the end of the last segment of s. next is the header of the one that follows, or NULL. */
static bool end_last_segment(const struct changelog *log, const struct sequence *s,
                             const struct segment_header *next, struct error *err)
{
    struct segment *last = segment_of(TAILQ_LAST(&s->segments, extents));
    bool continued = next && next->previous_size > 0;
    if (continued && next->previous_size == last->size) {
        segment_set_end(last, next->start.first, next->start.position,
                        next->start.checkpoint < next->start.first);
        return true;
    }
    if (!scan(log, last, err))
        return false;
    if (continued && !last->damage && last->extent.end < next->start.first) {
        char *path = changelog_segment_path(log, last->number);
        error_set(err, "the end of %s, or the file after it, is missing", path);
        note_damage(log, last, err);
        free(path);
    }
    move_past_previous(last);
    return true;
}

/* Takes over the header's position. */
static struct segment *add_segment(struct changelog *log, struct sequence *s,
                                   struct segment_header *header, const struct stat *file)
{
    struct segment *segment = xmalloc(sizeof *segment);
    *segment = (struct segment){ .extent = { .start = header->start, .end = header->start.first },
                                 .number = log->last_segment,
                                 .size = (uint64_t)file->st_size,
                                 .created_ms = header->created_ms,
                                 .written_ms = (int64_t)file->st_mtime * 1000 + 999 };
    header->start.position = NULL;
    TAILQ_INSERT_TAIL(&s->segments, &segment->extent, link);
    log->bytes += segment->size;
    log->last_sequence = MAX(log->last_sequence, s->id);
    return segment;
}

/* A segment whose header is damaged gets a sequence of its own, without a scope. */
static bool add_file(struct changelog *log, const char *path, struct error *err)
{
    struct segment_header header;
    struct stat file = { 0 };
    struct segment_reader *r = segment_open(path, &header, NULL, err);
    struct sequence *s = r ? sequence_find(log, header.sequence) : NULL;
    bool good = r ? !s || end_last_segment(log, s, &header, err) : !err->transient;
    if (good) {
        stat(path, &file);
        struct segment *segment = add_segment(
            log, s ? s : sequence_add(log, header.sequence, header.scope), &header, &file);
        if (!r)
            note_damage(log, segment, err);
    }
    segment_close_reader(r);
    segment_header_free(&header);
    return good;
}

static bool read_directory(struct changelog *log, struct error *err)
{
    struct dirent **files = NULL;
    int count = scandir(log->dir, &files, is_segment, versionsort);
    bool good = count >= 0 || errno == ENOENT || errno == ENOTDIR ||
                error_retry(err, "cannot list %s: %s", log->dir, strerror(errno));
    for (int n = 0; n < count; n++) {
        char *path = text_path(log->dir, files[n]->d_name);
        log->last_segment = number_in(files[n]->d_name);
        good = good && add_file(log, path, err);
        free(path);
        free(files[n]);
    }
    free(files);
    for (struct sequence *s = TAILQ_FIRST(&log->sequences); good && s; s = TAILQ_NEXT(s, link))
        good = !s->scope || end_last_segment(log, s, NULL, err);
    return good || error_hint(err, "Check that canald's user owns the folder and its files.");
}

/* The index is made aside, so that the event loop does not wait for the lock meanwhile. */
bool changelog_load(struct changelog *log, struct error *err)
{
    pthread_mutex_lock(&log->load_lock);
    struct changelog found = { .name = log->name, .dir = log->dir };
    TAILQ_INIT(&found.sequences);
    if (!log->loaded && read_directory(&found, err)) {
        pthread_mutex_lock(&log->lock);
        TAILQ_CONCAT(&log->sequences, &found.sequences, link);
        log->last_sequence = found.last_sequence;
        log->last_segment = found.last_segment;
        log->bytes = found.bytes;
        pthread_mutex_unlock(&log->lock);
        log->loaded = true;
    }
    changelog_clear(&found);
    bool loaded = log->loaded;
    pthread_mutex_unlock(&log->load_lock);
    return loaded;
}
