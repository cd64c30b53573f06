/* A txn_buffer's records are a list of extents in the spool's file, followed by a tail in memory.
 * Each record is its size and its bytes, and lies whole in one extent or in the tail. New extents
 * go at the file's end. Dropped ones become holes, and the end moves back when no extent lies after
 * them. */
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
    SPILLED_TAIL_BYTES = 256 * 1024, /* the longest tail of a buffer that has spilled */
    READ_AHEAD_BYTES = 256 * 1024,
    BUFFERS_PER_TRUNCATION = 16, /* see shorten_file */
};

struct spool_extent {
    uint64_t offset; /* in the txn_buffer */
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
    LIST_HEAD(, txn_buffer) buffers;
    LIST_HEAD(, txn_buffer) tails; /* every buffer that has a tail, and some that had one */
    size_t buffer_count;
    size_t truncations; /* since shorten_file last looked for the end */
    int fd;
    uint64_t end;
    struct buf cache; /* what was read from the file last */
    uint64_t cache_at;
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
    buf_free(&s->cache);
    free(s->dir);
    free(s);
}

struct txn_buffer *txn_buffer_new(struct spool *s)
{
    struct txn_buffer *b = xcalloc(1, sizeof *b);
    b->spool = s;
    LIST_INSERT_HEAD(&s->buffers, b, link);
    s->buffer_count++;
    return b;
}

void txn_buffer_free(struct txn_buffer *b)
{
    if (!b)
        return;
    txn_buffer_truncate(b, 0);
    LIST_REMOVE(b, link);
    b->spool->buffer_count--;
    if (b->in_tails)
        LIST_REMOVE(b, tail_link);
    buf_free(&b->tail);
    free(b->extents);
    free(b);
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
static bool spill(struct txn_buffer *b, const struct span *parts, size_t count, struct error *err)
{
    struct spool *s = b->spool;
    uint64_t size = b->tail.size, at = s->end;
    for (size_t i = 0; i < count; i++)
        size += parts[i].size;
    if (s->disk + size > s->disk_limit) {
        error_fatal(err, "limit-exceeded",
                    "spooled transactions take more than %" PRIu64 " bytes on disk", s->disk_limit);
        return error_hint(err, "Raise canald.limit.spool.bytes.");
    }
    bool written = (s->fd >= 0 || open_file(s)) && write_at(s->fd, buf_span(&b->tail), &at);
    for (size_t i = 0; written && i < count; i++)
        written = write_at(s->fd, parts[i], &at);
    if (!written)
        return fail(s, "write", err);

    struct spool_extent *last = b->extent_count ? &b->extents[b->extent_count - 1] : NULL;
    if (last && last->at + last->size == s->end) {
        last->size += size;
    } else {
        b->extents = xrealloc(b->extents, b->extent_count + 1, sizeof *b->extents);
        b->extents[b->extent_count++] = (struct spool_extent){ b->spilled, s->end, size };
    }
    b->spilled += size;
    s->disk += size;
    s->end = at;
    s->memory -= b->tail.size;
    buf_free(&b->tail); /* spare capacity would escape the budget, once for each buffer */
    return true;
}

static bool spill_others(struct txn_buffer *keep, struct error *err)
{
    for (struct txn_buffer *b = LIST_FIRST(&keep->spool->tails), *next; b; b = next) {
        next = LIST_NEXT(b, tail_link);
        if (b == keep)
            continue;
        if (b->tail.size > 0 && !spill(b, NULL, 0, err))
            return false;
        LIST_REMOVE(b, tail_link);
        b->in_tails = false;
    }
    return true;
}

bool txn_buffer_append(struct txn_buffer *b, struct span head, struct span tail, struct error *err)
{
    struct spool *s = b->spool;
    uint64_t size = head.size + tail.size, total = sizeof size + size;
    bool over_budget = s->memory + total > s->memory_limit;
    if (over_budget || (b->spilled > 0 && b->tail.size + total > SPILLED_TAIL_BYTES) ||
        (total >= b->tail.capacity - b->tail.size && !buf_try_reserve(&b->tail, total))) {
        const struct span parts[] = { { (uint8_t *)&size, sizeof size }, head, tail };
        bool others_use_most = s->memory - b->tail.size > s->memory_limit / 2;
        if (over_budget && others_use_most && !spill_others(b, err))
            return false;
        return spill(b, parts, COUNT_OF(parts), err);
    }
    if (!b->in_tails)
        LIST_INSERT_HEAD(&s->tails, b, tail_link);
    b->in_tails = true;
    uint8_t *to = b->tail.data + b->tail.size;
    memcpy(to, &size, sizeof size);
    wire_put_bytes(wire_put_bytes(to + sizeof size, head), tail);
    b->tail.size += total;
    s->memory += total;
    return true;
}

uint64_t txn_buffer_end(const struct txn_buffer *b)
{
    return b->spilled + b->tail.size;
}

/* Finds the end of the file anew, and closes the file if it is empty. That only saves space, so
 * nothing here is an error. It visits every buffer, so the more there are, the less often it is
 * done. */
static void shorten_file(struct spool *s)
{
    buf_free(&s->cache);
    if (s->disk > 0 && ++s->truncations < s->buffer_count / BUFFERS_PER_TRUNCATION)
        return;
    s->end = s->truncations = 0;
    for (struct txn_buffer *b = LIST_FIRST(&s->buffers); b && s->disk > 0; b = LIST_NEXT(b, link)) {
        for (size_t i = 0; i < b->extent_count; i++) {
            uint64_t end = b->extents[i].at + b->extents[i].size;
            s->end = MAX(end, s->end);
        }
    }
    if (s->end == 0) {
        close(s->fd);
        s->fd = -1;
    }
}

void txn_buffer_truncate(struct txn_buffer *b, uint64_t offset)
{
    struct spool *s = b->spool;
    size_t kept = offset > b->spilled ? offset - b->spilled : 0;
    s->memory -= b->tail.size - kept;
    b->tail.size = kept;
    if (kept == 0)
        buf_clear(&b->tail);
    if (offset >= b->spilled)
        return;
    while (b->spilled > offset) {
        struct spool_extent *last = &b->extents[b->extent_count - 1];
        uint64_t cut = last->offset >= offset ? last->size : b->spilled - offset;
        last->size -= cut;
        b->spilled -= cut;
        s->disk -= cut;
        fallocate(s->fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, (off_t)(last->at + last->size),
                  (off_t)cut);
        b->extent_count -= last->size == 0;
    }
    shorten_file(s);
}

void txn_buffer_shrink(struct txn_buffer *b)
{
    buf_shrink(&b->tail);
}

static const struct spool_extent *extent_of(const struct txn_buffer *b, uint64_t offset)
{
    size_t low = 0, high = b->extent_count - 1;
    while (low < high) {
        size_t middle = high - (high - low) / 2;
        if (b->extents[middle].offset <= offset)
            low = middle;
        else
            high = middle - 1;
    }
    return &b->extents[low];
}

/* Returns size bytes from the file offset `at`, or NULL with errno set. Reads ahead up to limit. */
static const uint8_t *read_at(struct spool *s, uint64_t at, uint64_t size, uint64_t limit)
{
    if (at >= s->cache_at && at + size <= s->cache_at + s->cache.size)
        return s->cache.data + (at - s->cache_at);
    errno = EIO;
    if (size > limit - at)
        return NULL;
    if (size <= READ_AHEAD_BYTES)
        size = limit - at < READ_AHEAD_BYTES ? limit - at : READ_AHEAD_BYTES;
    buf_clear(&s->cache);
    s->cache_at = at;
    for (uint8_t *to = buf_reserve(&s->cache, size); s->cache.size < size;) {
        size_t done = s->cache.size;
        ssize_t n = pread(s->fd, to + done, size - done, (off_t)(at + done));
        if (n == 0 || (n < 0 && errno != EINTR))
            return NULL;
        s->cache.size += n > 0 ? (size_t)n : 0;
    }
    return s->cache.data;
}

/* Inlined, it would make txn_buffer_view save registers for each record in memory too. */
static NEVER_INLINE bool view_spilled(struct txn_buffer *b, uint64_t *offset, struct span *record,
                                      struct error *err)
{
    const struct spool_extent *extent = extent_of(b, *offset);
    uint64_t size, at = extent->at + (*offset - extent->offset), limit = extent->at + extent->size;
    const uint8_t *bytes = read_at(b->spool, at, sizeof size, limit);
    if (!bytes)
        return fail(b->spool, "read", err);
    memcpy(&size, bytes, sizeof size);
    if (!(bytes = read_at(b->spool, at + sizeof size, size, limit)))
        return fail(b->spool, "read", err);
    *record = (struct span){ bytes, size };
    *offset += sizeof size + size;
    return true;
}

bool txn_buffer_view(struct txn_buffer *b, uint64_t *offset, struct span *record, struct error *err)
{
    if (*offset < b->spilled)
        return view_spilled(b, offset, record, err);
    uint64_t size;
    const uint8_t *bytes = b->tail.data + (*offset - b->spilled);
    memcpy(&size, bytes, sizeof size);
    *record = (struct span){ bytes + sizeof size, size };
    *offset += sizeof size + size;
    return true;
}

bool txn_buffer_read(struct txn_buffer *b, uint64_t *offset, struct buf *record, struct error *err)
{
    struct span bytes = { 0 };
    if (!txn_buffer_view(b, offset, &bytes, err))
        return false;
    buf_clear(record);
    buf_add_span(record, bytes);
    return true;
}
