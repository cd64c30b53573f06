/* A hold's records are a list of extents in the spool's file, followed by a tail in memory.
 * Each record is its size and its bytes, and lies whole in one extent or in the tail.
 * New extents go at the file's end. Dropped ones become holes, and the end comes back down
 * when nothing lies behind it. */
#include "source/spool.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/queue.h>
#include <unistd.h>

#include "protocol/alloc.h"
#include "protocol/wire.h"

enum {
    SPILLED_TAIL_BYTES = 256 * 1024, /* a hold that is on disk already keeps no more than this */
    WINDOW_BYTES = 256 * 1024,
    HOLDS_PER_CUT = 16, /* see shorten_file */
};

struct spool_extent {
    uint64_t offset; /* in the hold */
    uint64_t at;     /* in the file */
    uint64_t size;
};

struct txn_buffer {
    struct spool *spool;
    LIST_ENTRY(txn_buffer) link, tail_link;
    bool in_tails;
    struct spool_extent *extents;
    size_t extent_count;
    uint64_t spilled; /* the offset of the tail */
    struct buf tail;
};

struct spool {
    char *dir;
    uint64_t memory_limit, disk_limit;
    uint64_t memory, disk;
    LIST_HEAD(, txn_buffer) holds;
    LIST_HEAD(, txn_buffer) tails; /* every hold that has a tail, and some that had one */
    size_t hold_count, cuts;
    int fd;
    uint64_t end;
    struct buf window; /* what was read from the file last */
    uint64_t window_at;
};

struct spool *spool_new(const char *dir, uint64_t memory_bytes, uint64_t max_bytes)
{
    struct spool *s = xcalloc(1, sizeof *s);
    *s = (struct spool){
        .dir = xstrdup(dir), .memory_limit = memory_bytes, .disk_limit = max_bytes, .fd = -1
    };
    return s;
}

void spool_free(struct spool *s)
{
    if (!s)
        return;
    if (s->fd >= 0)
        close(s->fd);
    buf_free(&s->window);
    free(s->dir);
    free(s);
}

struct txn_buffer *txn_buffer_new(struct spool *s)
{
    struct txn_buffer *h = xcalloc(1, sizeof *h);
    h->spool = s;
    LIST_INSERT_HEAD(&s->holds, h, link);
    s->hold_count++;
    return h;
}

void txn_buffer_free(struct txn_buffer *h)
{
    if (!h)
        return;
    txn_buffer_truncate(h, 0);
    LIST_REMOVE(h, link);
    h->spool->hold_count--;
    if (h->in_tails)
        LIST_REMOVE(h, tail_link);
    buf_free(&h->tail);
    free(h->extents);
    free(h);
}

static bool fail(const struct spool *s, const char *action, struct error *err)
{
    error_retry(err, "cannot %s the spool in %s: %s", action, s->dir, strerror(errno));
    return error_hint(err, "Make room on that disk, or move canald.state.dir.");
}

static bool open_file(struct spool *s)
{
    char *path = xasprintf("%s/spool-XXXXXX", s->dir);
    s->fd = mkostemp(path, O_CLOEXEC);
    if (s->fd >= 0)
        unlink(path);
    free(path);
    return s->fd >= 0;
}

static bool write_at(int fd, struct span bytes, uint64_t *at)
{
    for (size_t done = 0; done < bytes.size;) {
        ssize_t n = pwrite(fd, bytes.data + done, bytes.size - done, (off_t)*at);
        if (n < 0 && errno != EINTR)
            return false;
        done += n > 0 ? (size_t)n : 0;
        *at += n > 0 ? (size_t)n : 0;
    }
    return true;
}

/* Moves the tail to the file, followed by the parts of one more record. */
static bool spill(struct txn_buffer *h, const struct span *parts, size_t count, struct error *err)
{
    struct spool *s = h->spool;
    uint64_t size = h->tail.size, at = s->end;
    for (size_t i = 0; i < count; i++)
        size += parts[i].size;
    if (s->disk + size > s->disk_limit) {
        error_fatal(err, "limit-exceeded",
                    "held transactions take more than %" PRIu64 " bytes on disk", s->disk_limit);
        return error_hint(err, "Raise canald.limit.spool.bytes.");
    }
    bool written = (s->fd >= 0 || open_file(s)) && write_at(s->fd, buf_span(&h->tail), &at);
    for (size_t i = 0; written && i < count; i++)
        written = write_at(s->fd, parts[i], &at);
    if (!written)
        return fail(s, "write", err);

    struct spool_extent *last = h->extent_count ? &h->extents[h->extent_count - 1] : NULL;
    if (last && last->at + last->size == s->end) {
        last->size += size;
    } else {
        h->extents = xrealloc(h->extents, h->extent_count + 1, sizeof *h->extents);
        h->extents[h->extent_count++] = (struct spool_extent){ h->spilled, s->end, size };
    }
    h->spilled += size;
    s->disk += size;
    s->end = at;
    s->memory -= h->tail.size;
    buf_free(&h->tail); /* room that is kept would escape the budget, once for each hold */
    return true;
}

static bool spill_others(struct txn_buffer *keep, struct error *err)
{
    for (struct txn_buffer *h = LIST_FIRST(&keep->spool->tails), *next; h; h = next) {
        next = LIST_NEXT(h, tail_link);
        if (h == keep)
            continue;
        if (h->tail.size > 0 && !spill(h, NULL, 0, err))
            return false;
        LIST_REMOVE(h, tail_link);
        h->in_tails = false;
    }
    return true;
}

bool txn_buffer_append(struct txn_buffer *h, struct span head, struct span tail, struct error *err)
{
    struct spool *s = h->spool;
    uint64_t size = head.size + tail.size, total = sizeof size + size;
    bool over_budget = s->memory + total > s->memory_limit;
    if (over_budget || (h->spilled > 0 && h->tail.size + total > SPILLED_TAIL_BYTES) ||
        (total >= h->tail.capacity - h->tail.size && !buf_try_reserve(&h->tail, total))) {
        const struct span parts[] = { { (uint8_t *)&size, sizeof size }, head, tail };
        bool others_crowd = over_budget && s->memory - h->tail.size > s->memory_limit / 2;
        return (!others_crowd || spill_others(h, err)) && spill(h, parts, COUNT_OF(parts), err);
    }
    if (!h->in_tails)
        LIST_INSERT_HEAD(&s->tails, h, tail_link);
    h->in_tails = true;
    uint8_t *to = h->tail.data + h->tail.size;
    memcpy(to, &size, sizeof size);
    wire_put_bytes(wire_put_bytes(to + sizeof size, head), tail);
    h->tail.size += total;
    s->memory += total;
    return true;
}

uint64_t txn_buffer_end(const struct txn_buffer *h)
{
    return h->spilled + h->tail.size;
}

/* Giving space back is a courtesy, so a failure to do so is not an error. Finding the end takes a
 * look at every hold, which is done the more seldom the more there are. */
static void shorten_file(struct spool *s)
{
    buf_free(&s->window);
    if (s->disk > 0 && ++s->cuts < s->hold_count / HOLDS_PER_CUT)
        return;
    s->end = s->cuts = 0;
    for (struct txn_buffer *h = LIST_FIRST(&s->holds); h && s->disk > 0; h = LIST_NEXT(h, link)) {
        for (size_t i = 0; i < h->extent_count; i++) {
            uint64_t end = h->extents[i].at + h->extents[i].size;
            s->end = end > s->end ? end : s->end;
        }
    }
    if (s->end == 0) {
        close(s->fd);
        s->fd = -1;
    }
}

void txn_buffer_truncate(struct txn_buffer *h, uint64_t offset)
{
    struct spool *s = h->spool;
    size_t kept = offset > h->spilled ? offset - h->spilled : 0;
    s->memory -= h->tail.size - kept;
    h->tail.size = kept;
    if (kept == 0)
        buf_clear(&h->tail);
    if (offset >= h->spilled)
        return;
    while (h->spilled > offset) {
        struct spool_extent *last = &h->extents[h->extent_count - 1];
        uint64_t cut = last->offset >= offset ? last->size : h->spilled - offset;
        last->size -= cut;
        h->spilled -= cut;
        s->disk -= cut;
        fallocate(s->fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, (off_t)(last->at + last->size),
                  (off_t)cut);
        h->extent_count -= last->size == 0;
    }
    shorten_file(s);
}

void txn_buffer_shrink(struct txn_buffer *h)
{
    buf_shrink(&h->tail);
}

static const struct spool_extent *extent_of(const struct txn_buffer *h, uint64_t offset)
{
    size_t low = 0, high = h->extent_count - 1;
    while (low < high) {
        size_t middle = high - (high - low) / 2;
        if (h->extents[middle].offset <= offset)
            low = middle;
        else
            high = middle - 1;
    }
    return &h->extents[low];
}

/* Returns size bytes from at, reading ahead as far as limit allows. */
static const uint8_t *read_at(struct spool *s, uint64_t at, uint64_t size, uint64_t limit)
{
    if (at >= s->window_at && at + size <= s->window_at + s->window.size)
        return s->window.data + (at - s->window_at);
    errno = EIO;
    if (size > limit - at)
        return NULL;
    size = size > WINDOW_BYTES ? size : limit - at < WINDOW_BYTES ? limit - at : WINDOW_BYTES;
    buf_clear(&s->window);
    s->window_at = at;
    for (uint8_t *to = buf_reserve(&s->window, size); s->window.size < size;) {
        size_t done = s->window.size;
        ssize_t n = pread(s->fd, to + done, size - done, (off_t)(at + done));
        if (n == 0 || (n < 0 && errno != EINTR))
            return NULL;
        s->window.size += n > 0 ? (size_t)n : 0;
    }
    return s->window.data;
}

/* Inlined, it would make txn_buffer_view save registers for each record in memory too. */
static NEVER_INLINE bool view_spilled(struct txn_buffer *h, uint64_t *offset, struct span *record,
                                      struct error *err)
{
    const struct spool_extent *extent = extent_of(h, *offset);
    uint64_t size, at = extent->at + (*offset - extent->offset), limit = extent->at + extent->size;
    const uint8_t *bytes = read_at(h->spool, at, sizeof size, limit);
    if (!bytes)
        return fail(h->spool, "read", err);
    memcpy(&size, bytes, sizeof size);
    if (!(bytes = read_at(h->spool, at + sizeof size, size, limit)))
        return fail(h->spool, "read", err);
    *record = (struct span){ bytes, size };
    *offset += sizeof size + size;
    return true;
}

bool txn_buffer_view(struct txn_buffer *h, uint64_t *offset, struct span *record, struct error *err)
{
    if (*offset < h->spilled)
        return view_spilled(h, offset, record, err);
    uint64_t size;
    const uint8_t *bytes = h->tail.data + (*offset - h->spilled);
    memcpy(&size, bytes, sizeof size);
    *record = (struct span){ bytes + sizeof size, size };
    *offset += sizeof size + size;
    return true;
}

bool txn_buffer_read(struct txn_buffer *h, uint64_t *offset, struct buf *record, struct error *err)
{
    struct span bytes = { 0 };
    if (!txn_buffer_view(h, offset, &bytes, err))
        return false;
    buf_clear(record);
    buf_add_span(record, bytes);
    return true;
}
