#include "cluster/zk_history.h"

#include <inttypes.h>
#include <stdlib.h>

#include <zstd.h>

#include "base/crash.h"
#include "base/write_batch.h"
#include "protocol/alloc.h"
#include "schema/history.h"

enum {
    PIECE_BYTES = 256 * 1024, /* before compression */
    SPARE_PIECES = 256,
    SPARE_BYTES = 1024 * 1024,
    SWEEP_STEPS = ZK_MAX_STEPS / 2,
};

static bool unpack(const struct zk_node *node, struct buf *changes)
{
    size_t size = ZSTD_decompress(buf_reserve(changes, PIECE_BYTES), PIECE_BYTES, node->data.data,
                                  node->data.size);
    bool good = !ZSTD_isError(size) && size > 0;
    changes->size += good ? size : 0;
    return good;
}

static bool read_piece(const struct zk_history *p, uint64_t number, struct buf *changes,
                       struct error *err)
{
    struct zk_node node = { 0 };
    char *path = xasprintf("%s/%" PRIu64, p->path, number);
    bool good = zk_read(p->fence->zk, path, &node, err) &&
                (unpack(&node, changes) || error_set(err, "%s in ZooKeeper is %s", path,
                                                     node.exists ? "damaged" : "missing"));
    free(path);
    buf_free(&node.data);
    return good;
}

/* Leaves in changes the beginning of a record that goes on in the next piece. */
static void apply_whole_records(struct history *h, struct buf *changes)
{
    struct input rest = input_over(buf_span(changes));
    struct span key, value;
    for (struct input c = rest; write_batch_next(&c, &key, &value);)
        rest = c;
    history_apply(h, (struct span){ changes->data, changes->size - rest.left });
    memmove(changes->data, rest.at, rest.left);
    changes->size = rest.left;
}

static bool add_record(void *records, struct span key, struct span value)
{
    write_batch_add(records, key, value);
    return true;
}

static bool merge(const struct zk_history *p, struct span later, struct buf *records,
                  struct error *err)
{
    struct history *h = history_new();
    struct buf changes = { 0 };
    bool good = true;
    for (uint64_t n = p->range.first; good && n < p->range.end; n++) {
        good = read_piece(p, n, &changes, err);
        if (good)
            apply_whole_records(h, &changes);
    }
    if (good && changes.size > 0)
        good = error_set(err, "the history under %s in ZooKeeper ends inside a record", p->path);
    if (good) {
        history_apply(h, later);
        history_each(h, span_of(""), add_record, records);
    }
    buf_free(&changes);
    history_free(h);
    return good;
}

bool zk_history_read(const struct zk_history *p, struct buf *records, struct error *err)
{
    return merge(p, span_of(""), records, err);
}

static bool write_pieces(struct zk_history *p, struct span bytes, struct error *err)
{
    ZSTD_CCtx *packer = xcheck(ZSTD_createCCtx());
    ZSTD_CCtx_setParameter(packer, ZSTD_c_checksumFlag, 1);
    size_t room = ZSTD_compressBound(PIECE_BYTES);
    uint8_t *packed = xmalloc(room);
    bool good = true;
    for (size_t at = 0; good && at < bytes.size; at += PIECE_BYTES) {
        size_t left = bytes.size - at;
        size_t size = ZSTD_compress2(packer, packed, room, bytes.data + at,
                                     left < PIECE_BYTES ? left : PIECE_BYTES);
        if (ZSTD_isError(size)) /* with that much room, only for want of memory */
            xcheck(NULL);
        struct zk_batch b = { 0 };
        zk_add(&b, ZK_CREATE, ZK_ANY, (struct span){ packed, size }, "%s/%" PRIu64, p->path,
               p->range.end++);
        good = zk_commit_fenced(p->fence, &b, err);
        crash_point("piece-written");
    }
    p->bytes += bytes.size;
    free(packed);
    ZSTD_freeCCtx(packer);
    return good;
}

bool zk_history_replace(struct zk_history *p, struct span records, struct error *err)
{
    p->range.first = p->range.end;
    p->bytes = 0;
    bool good = write_pieces(p, records, err);
    p->base_pieces = p->range.end - p->range.first;
    p->base_bytes = p->bytes;
    return good;
}

bool zk_history_append(struct zk_history *p, struct span changes, struct error *err)
{
    if (changes.size == 0)
        return true;
    if (p->range.end - p->range.first < 2 * p->base_pieces + SPARE_PIECES &&
        p->bytes < 2 * p->base_bytes + SPARE_BYTES)
        return write_pieces(p, changes, err);
    struct buf records = { 0 };
    bool good = merge(p, changes, &records, err) && zk_history_replace(p, buf_span(&records), err);
    buf_free(&records);
    return good;
}

bool zk_history_prune(const struct zk_history *p, struct error *err)
{
    struct buf numbers = { 0 };
    struct zk_batch b = { 0 };
    bool good = zk_numbers(p->fence->zk, p->path, &numbers, err);
    for (size_t at = 0; good && at < numbers.size; at += sizeof(uint64_t)) {
        uint64_t n;
        memcpy(&n, numbers.data + at, sizeof n);
        if (n < p->range.first || n >= p->range.end)
            zk_add(&b, ZK_DELETE, ZK_ANY, span_of(NULL), "%s/%" PRIu64, p->path, n);
        if (b.count == SWEEP_STEPS || (b.count > 0 && at + sizeof n == numbers.size))
            good = zk_commit_fenced(p->fence, &b, err);
    }
    buf_free(&numbers);
    return good;
}
