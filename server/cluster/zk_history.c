#include "cluster/zk_history.h"

#include <inttypes.h>
#include <stdlib.h>

#include <zstd.h>

#include "base/crash.h"
#include "base/write_batch.h"
#include "protocol/alloc.h"
#include "schema/history.h"

enum {
    NODE_BYTES = 256 * 1024, /* before compression */
    SPARE_NODES = 256,
    SPARE_BYTES = 1024 * 1024,
    DELETES_PER_BATCH = ZK_MAX_STEPS / 2,
};

static bool decompress(const struct zk_node *node, struct buf *changes)
{
    size_t size = ZSTD_decompress(buf_reserve(changes, NODE_BYTES), NODE_BYTES, node->data.data,
                                  node->data.size);
    bool good = !ZSTD_isError(size) && size > 0;
    changes->size += good ? size : 0;
    return good;
}

static bool read_node(const struct zk_history *zh, uint64_t number, struct buf *changes,
                      struct error *err)
{
    struct zk_node node = { 0 };
    char *path = xasprintf("%s/%" PRIu64, zh->path, number);
    bool good = zk_read(zh->fence->zk, path, &node, err) &&
                (decompress(&node, changes) || error_set(err, "%s in ZooKeeper is %s", path,
                                                         node.exists ? "damaged" : "missing"));
    free(path);
    buf_free(&node.data);
    return good;
}

/* Leaves in changes the beginning of a record that goes on in the next node. */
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

static bool merge(const struct zk_history *zh, struct span later, struct buf *records,
                  struct error *err)
{
    struct history *h = history_new();
    struct buf changes = { 0 };
    bool good = true;
    for (uint64_t n = zh->range.first; good && n < zh->range.end; n++) {
        good = read_node(zh, n, &changes, err);
        if (good)
            apply_whole_records(h, &changes);
    }
    if (good && changes.size > 0)
        good = error_set(err, "the history under %s in ZooKeeper ends inside a record", zh->path);
    if (good) {
        history_apply(h, later);
        history_each(h, span_of(""), add_record, records);
    }
    buf_free(&changes);
    history_free(h);
    return good;
}

bool zk_history_read(const struct zk_history *zh, struct buf *records, struct error *err)
{
    return merge(zh, span_of(""), records, err);
}

static bool write_nodes(struct zk_history *zh, struct span bytes, struct error *err)
{
    ZSTD_CCtx *compressor = xcheck(ZSTD_createCCtx());
    ZSTD_CCtx_setParameter(compressor, ZSTD_c_checksumFlag, 1);
    size_t room = ZSTD_compressBound(NODE_BYTES);
    uint8_t *compressed = xmalloc(room);
    bool good = true;
    for (size_t at = 0; good && at < bytes.size; at += NODE_BYTES) {
        size_t left = bytes.size - at;
        size_t size =
            ZSTD_compress2(compressor, compressed, room, bytes.data + at, MIN(left, NODE_BYTES));
        if (ZSTD_isError(size)) /* with that much room, only if memory runs out */
            xcheck(NULL);
        struct zk_batch b = { 0 };
        zk_add(&b, ZK_CREATE, ZK_ANY, (struct span){ compressed, size }, "%s/%" PRIu64, zh->path,
               zh->range.end++);
        good = zk_commit_fenced(zh->fence, &b, err);
        crash_point("piece-written");
    }
    zh->bytes += bytes.size;
    free(compressed);
    ZSTD_freeCCtx(compressor);
    return good;
}

bool zk_history_replace(struct zk_history *zh, struct span records, struct error *err)
{
    zh->range.first = zh->range.end;
    zh->bytes = 0;
    bool good = write_nodes(zh, records, err);
    zh->base_nodes = zh->range.end - zh->range.first;
    zh->base_bytes = zh->bytes;
    return good;
}

bool zk_history_append(struct zk_history *zh, struct span changes, struct error *err)
{
    if (changes.size == 0)
        return true;
    if (zh->range.end - zh->range.first < 2 * zh->base_nodes + SPARE_NODES &&
        zh->bytes < 2 * zh->base_bytes + SPARE_BYTES)
        return write_nodes(zh, changes, err);
    struct buf records = { 0 };
    bool good =
        merge(zh, changes, &records, err) && zk_history_replace(zh, buf_span(&records), err);
    buf_free(&records);
    return good;
}

bool zk_history_prune(const struct zk_history *zh, struct error *err)
{
    struct buf numbers = { 0 };
    struct zk_batch b = { 0 };
    bool good = zk_numbers(zh->fence->zk, zh->path, &numbers, err);
    for (size_t at = 0; good && at < numbers.size; at += sizeof(uint64_t)) {
        uint64_t n;
        memcpy(&n, numbers.data + at, sizeof n);
        if (n < zh->range.first || n >= zh->range.end)
            zk_add(&b, ZK_DELETE, ZK_ANY, span_of(NULL), "%s/%" PRIu64, zh->path, n);
        if (b.count == DELETES_PER_BATCH || (b.count > 0 && at + sizeof n == numbers.size))
            good = zk_commit_fenced(zh->fence, &b, err);
    }
    buf_free(&numbers);
    return good;
}
