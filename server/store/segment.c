#include "store/segment.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include <zlib.h>
#include <zstd.h>

#include "base/crash.h"
#include "base/kvline.h"
#include "protocol/alloc.h"

enum {
    FORMAT = 1,
    FRAME_HEAD_BYTES = 8,
    FRAME_BYTES = 128 * 1024, /* the most in a frame of the stream */
    PAGE_HEAD_BYTES = 8,
    COMPRESSION_LEVEL = 1,
    WINDOW_LOG = 19,
};

struct segment_writer {
    char *path;
    int fd;
    uint64_t size, flushed_size;
    ZSTD_CCtx *zstd;
    ZSTD_outBuffer out; /* over frame, after its head */
    uint8_t frame[FRAME_HEAD_BYTES + FRAME_BYTES];
};

struct segment_reader {
    char *path;
    int fd;
    uint64_t offset;
    ZSTD_DCtx *zstd;
    struct buf frame;
    ZSTD_inBuffer in; /* over frame */
};

void segment_header_free(struct segment_header *h)
{
    free(h->scope);
    free(h->start.position);
    *h = (struct segment_header){ 0 };
}

static uint32_t frame_checksum(const uint8_t *head, struct span bytes)
{
    return (uint32_t)crc32_z(crc32_z(0, head, 4), bytes.data, bytes.size);
}

static bool fail_to_write(const struct segment_writer *w, struct error *err)
{
    return error_retry(err, "cannot write %s: %s", w->path, strerror(errno));
}

/* frame has room for the head, and then size bytes. */
static bool write_frame(struct segment_writer *w, uint8_t *frame, size_t size, struct error *err)
{
    struct span bytes = { frame + FRAME_HEAD_BYTES, size };
    page_put_number(frame, 4, size);
    page_put_number(frame + 4, 4, frame_checksum(frame, bytes));
    for (size += FRAME_HEAD_BYTES; size > 0;) {
        ssize_t written = pwrite(w->fd, frame, size, (off_t)w->size);
        if (written < 0)
            return fail_to_write(w, err);
        frame += written;
        size -= (size_t)written;
        w->size += (uint64_t)written;
    }
    crash_point("segment-frame");
    return true;
}

static bool write_copy(struct segment_writer *w, struct span bytes, struct error *err)
{
    struct buf frame = { 0 };
    buf_add_le(&frame, FRAME_HEAD_BYTES, 0);
    buf_add_span(&frame, bytes);
    bool written = write_frame(w, frame.data, bytes.size, err);
    buf_free(&frame);
    return written;
}

static bool write_header(struct segment_writer *w, const struct segment_header *h,
                         struct error *err)
{
    struct buf line = { 0 };
    kvline_add_number(&line, "canald_changelog", FORMAT);
    kvline_add_number(&line, "sequence", h->sequence);
    kvline_add_number(&line, "first", h->start.first);
    kvline_add_number(&line, "checkpoint", h->start.checkpoint);
    kvline_add_number(&line, "time_ms", (uint64_t)MAX(h->start.time_ms, 0));
    kvline_add_number(&line, "created_ms", (uint64_t)h->created_ms);
    kvline_add_number(&line, "previous_size", h->previous_size);
    kvline_add(&line, "position", span_of(h->start.position));
    kvline_add(&line, "scope", span_of(h->scope));
    bool written = write_copy(w, buf_span(&line), err);
    buf_free(&line);
    return written;
}

struct segment_writer *segment_create(const char *path, const struct segment_header *header,
                                      struct span definitions, struct error *err)
{
    struct segment_writer *w = xcalloc(1, sizeof *w);
    w->path = xstrdup(path);
    w->zstd = xcheck(ZSTD_createCCtx());
    ZSTD_CCtx_setParameter(w->zstd, ZSTD_c_compressionLevel, COMPRESSION_LEVEL);
    ZSTD_CCtx_setParameter(w->zstd, ZSTD_c_windowLog, WINDOW_LOG);
    w->out = (ZSTD_outBuffer){ w->frame + FRAME_HEAD_BYTES, FRAME_BYTES, 0 };
    w->fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (w->fd < 0)
        fail_to_write(w, err);
    else if (write_header(w, header, err) && write_copy(w, definitions, err))
        return w;
    segment_close_writer(w);
    return NULL;
}

static bool compress_bytes(struct segment_writer *w, struct span bytes, ZSTD_EndDirective directive,
                           struct error *err)
{
    ZSTD_inBuffer in = { bytes.data, bytes.size, 0 };
    for (bool done = false; !done;) {
        size_t left = ZSTD_compressStream2(w->zstd, &w->out, &in, directive);
        if (ZSTD_isError(left))
            return error_retry(err, "cannot compress %s: %s", w->path, ZSTD_getErrorName(left));
        done = directive == ZSTD_e_flush ? left == 0 : in.pos == in.size;
        if (w->out.pos == w->out.size || (w->out.pos > 0 && directive == ZSTD_e_flush)) {
            if (!write_frame(w, w->frame, w->out.pos, err))
                return false;
            w->out.pos = 0;
        }
    }
    return true;
}

bool segment_add(struct segment_writer *w, const struct block *b, struct page_offsets from,
                 struct page_offsets to, struct error *err)
{
    struct span entries = { b->data + from.entries, to.entries - from.entries };
    struct span records = { b->data + to.records, from.records - to.records };
    uint8_t head[PAGE_HEAD_BYTES];
    page_put_number(page_put_number(head, 4, entries.size), 4, records.size);
    return compress_bytes(w, (struct span){ head, sizeof head }, ZSTD_e_continue, err) &&
           compress_bytes(w, entries, ZSTD_e_continue, err) &&
           compress_bytes(w, records, ZSTD_e_continue, err);
}

bool segment_flush(struct segment_writer *w, bool sync, struct error *err)
{
    if (!compress_bytes(w, span_of(""), ZSTD_e_flush, err))
        return false;
    if (sync && fdatasync(w->fd) != 0)
        return fail_to_write(w, err);
    w->flushed_size = w->size;
    return true;
}

uint64_t segment_size(const struct segment_writer *w)
{
    return w->size;
}

/* If the file cannot be cut, a reader finds its end torn, as after a crash. */
void segment_close_writer(struct segment_writer *w)
{
    if (!w)
        return;
    if (w->fd >= 0) {
        if (w->flushed_size == 0)
            unlink(w->path);
        else if (w->size > w->flushed_size && ftruncate(w->fd, (off_t)w->flushed_size) != 0)
            w->size = w->flushed_size;
        close(w->fd);
    }
    ZSTD_freeCCtx(w->zstd);
    free(w->path);
    free(w);
}

static bool fail_as_damaged(const struct segment_reader *r, const char *why, struct error *err)
{
    return error_set(err, "%s is damaged after byte %" PRIu64 ": %s", r->path, r->offset, why);
}

static bool fail_to_read(const struct segment_reader *r, struct error *err)
{
    bool lost = errno == ENOENT || errno == EIO;
    error_set(err, "cannot read %s: %s", r->path, strerror(errno));
    err->transient = !lost;
    return false;
}

static bool read_bytes(struct segment_reader *r, uint64_t offset, uint8_t *to, size_t size,
                       struct error *err)
{
    while (size > 0) {
        ssize_t got = pread(r->fd, to, size, (off_t)offset);
        if (got <= 0)
            return got < 0 ? fail_to_read(r, err) : fail_as_damaged(r, "it is cut short", err);
        to += got;
        offset += (uint64_t)got;
        size -= (size_t)got;
    }
    return true;
}

/* Replaces the contents of `to` with the next frame's. If `to` is NULL, it skips the frame. Sets
 * *ended, and fails, if there is none. */
static bool read_frame(struct segment_reader *r, struct buf *to, bool *ended, struct error *err)
{
    uint8_t head[FRAME_HEAD_BYTES];
    struct input in = { head, sizeof head };
    struct stat file;
    uint64_t size, checksum;
    *ended = false;
    if (fstat(r->fd, &file) != 0)
        return fail_to_read(r, err);
    *ended = r->offset == (uint64_t)file.st_size;
    if (!read_bytes(r, r->offset, head, sizeof head, err))
        return false;
    if (!input_le(&in, 4, &size) || !input_le(&in, 4, &checksum) ||
        r->offset + sizeof head + size > (uint64_t)file.st_size)
        return fail_as_damaged(r, "it is cut short", err);
    if (to) {
        to->size = 0;
        if (!read_bytes(r, r->offset + sizeof head, buf_reserve(to, size), size, err))
            return false;
        to->size = size;
        if (frame_checksum(head, buf_span(to)) != checksum)
            return fail_as_damaged(r, "a checksum is wrong", err);
    }
    r->offset += sizeof head + size;
    return true;
}

static bool parse_header(struct segment_reader *r, struct segment_header *h, struct error *err)
{
    const char *line = buf_text(&r->frame);
    uint64_t format = 0, time_ms = 0, created_ms = 0;
    if (!kvline_get_number(line, "canald_changelog", &format) || format != FORMAT)
        return error_set(err, "%s has format %" PRIu64 ", and this canald knows format %d", r->path,
                         format, FORMAT);
    h->scope = kvline_get(line, "scope");
    h->start.position = kvline_get(line, "position");
    bool whole = h->scope && h->start.position &&
                 kvline_get_number(line, "sequence", &h->sequence) &&
                 kvline_get_number(line, "first", &h->start.first) &&
                 kvline_get_number(line, "checkpoint", &h->start.checkpoint) &&
                 kvline_get_number(line, "time_ms", &time_ms) &&
                 kvline_get_number(line, "created_ms", &created_ms) &&
                 kvline_get_number(line, "previous_size", &h->previous_size);
    h->start.time_ms = (int64_t)time_ms;
    h->created_ms = (int64_t)created_ms;
    return whole || fail_as_damaged(r, "its header is incomplete", err);
}

struct segment_reader *segment_open(const char *path, struct segment_header *header,
                                    struct buf *definitions, struct error *err)
{
    struct segment_reader *r = xcalloc(1, sizeof *r);
    bool ended;
    *header = (struct segment_header){ 0 };
    r->path = xstrdup(path);
    r->fd = open(path, O_RDONLY | O_CLOEXEC);
    if (r->fd < 0)
        fail_to_read(r, err);
    else if (read_frame(r, &r->frame, &ended, err) && parse_header(r, header, err) &&
             read_frame(r, definitions, &ended, err))
        return r;
    segment_header_free(header);
    segment_close_reader(r);
    return NULL;
}

/* Sets *ended, and fails, if the file ends before the first of the bytes. */
static bool decompress_bytes(struct segment_reader *r, void *to, size_t size, bool *ended,
                             struct error *err)
{
    ZSTD_outBuffer out = { to, size, 0 };
    if (!r->zstd)
        r->zstd = xcheck(ZSTD_createDCtx());
    while (out.pos < size) {
        size_t before = out.pos, result = ZSTD_decompressStream(r->zstd, &out, &r->in);
        if (ZSTD_isError(result))
            return fail_as_damaged(r, ZSTD_getErrorName(result), err);
        if (out.pos > before || r->in.pos < r->in.size)
            continue;
        if (!read_frame(r, &r->frame, ended, err)) {
            *ended &= out.pos == 0;
            return false;
        }
        r->in = (ZSTD_inBuffer){ r->frame.data, r->frame.size, 0 };
    }
    return true;
}

struct block *segment_read(struct segment_reader *r, struct page_offsets *end, bool *ended,
                           struct error *err)
{
    uint8_t head[PAGE_HEAD_BYTES];
    struct input in = { head, sizeof head };
    uint64_t entries, records;
    bool cut;
    *ended = false;
    if (!decompress_bytes(r, head, sizeof head, ended, err) || !input_le(&in, 4, &entries) ||
        !input_le(&in, 4, &records))
        return NULL;
    size_t size = entries + records;
    struct block *b = block_new(size > BLOCK_BYTES / 2 ? MAX(size, BLOCK_BYTES) : size);
    if (!b) {
        error_retry(err, "cannot allocate %zu bytes for a page of %s", size, r->path);
        return NULL;
    }
    *end = (struct page_offsets){ entries, b->capacity - records };
    if (decompress_bytes(r, b->data, entries, &cut, err) &&
        decompress_bytes(r, b->data + end->records, records, &cut, err))
        return b;
    block_release(b);
    return NULL;
}

void segment_close_reader(struct segment_reader *r)
{
    if (!r)
        return;
    if (r->fd >= 0)
        close(r->fd);
    ZSTD_freeDCtx(r->zstd);
    buf_free(&r->frame);
    free(r->path);
    free(r);
}
