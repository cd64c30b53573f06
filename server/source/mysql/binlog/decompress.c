#include "source/mysql/binlog/decompress.h"

#include <stdlib.h>

#include <zlib.h>
#include <zstd.h>

#include "config/oversize.h"
#include "protocol/alloc.h"
#include "source/mysql/binlog/query.h"

enum {
    FIELD_END = 0,
    FIELD_METHOD = 2,
    FIELD_INFLATED_SIZE = 3,
    METHOD_ZSTD = 0,
    METHOD_NONE = 255,
    KEPT_ZSTD_BYTES = 4 << 20,
    PREFIX_BYTES = 4096,
};

struct binlog_decompress {
    const struct instance_settings *settings;
    binlog_decompress_more_fn *more;
    void *arg;
    struct buf event;
    ZSTD_DCtx *zstd;
    struct binlog_header outer;
    ZSTD_inBuffer input;
    bool stored;   /* the payload is not compressed after all */
    uint64_t left; /* inflated bytes still to come */
};

struct binlog_decompress *binlog_decompress_new(const struct instance_settings *settings,
                                                binlog_decompress_more_fn *more, void *arg)
{
    struct binlog_decompress *u = xcalloc(1, sizeof *u);
    *u = (struct binlog_decompress){ .settings = settings, .more = more, .arg = arg };
    return u;
}

void binlog_decompress_free(struct binlog_decompress *u)
{
    if (!u)
        return;
    ZSTD_freeDCtx(u->zstd);
    buf_free(&u->event);
    free(u);
}

static bool malformed(struct error *err)
{
    return binlog_malformed(err, "a compressed");
}

bool binlog_decompress_payload(struct binlog_decompress *u, const struct binlog_event *payload,
                               struct error *err)
{
    struct input c = input_over(payload->body);
    uint64_t field = 1, size, method = METHOD_NONE, inflated = 0;
    while (input_packed(&c, &field) && field != FIELD_END) {
        struct span bytes;
        if (!input_packed(&c, &size) || !input_span(&c, size, &bytes))
            return malformed(err);
        struct input value = input_over(bytes);
        if ((field == FIELD_METHOD && !input_packed(&value, &method)) ||
            (field == FIELD_INFLATED_SIZE && !input_packed(&value, &inflated)))
            return malformed(err);
    }
    u->stored = method == METHOD_NONE;
    if (u->stored)
        inflated = c.left + payload->header.left_out;
    if (field != FIELD_END || (!u->stored && method != METHOD_ZSTD) || inflated == 0)
        return malformed(err);
    if (!u->zstd)
        u->zstd = xcheck(ZSTD_createDCtx());
    ZSTD_DCtx_reset(u->zstd, ZSTD_reset_session_only);
    u->left = inflated;
    u->outer = payload->header;
    u->input = (ZSTD_inBuffer){ c.at, c.left, 0 };
    return true;
}

bool binlog_decompress_has_more(const struct binlog_decompress *u)
{
    return u->left > 0;
}

static bool inflate_some(struct binlog_decompress *u, ZSTD_outBuffer *output)
{
    ZSTD_inBuffer *input = &u->input;
    if (!u->stored)
        return !ZSTD_isError(ZSTD_decompressStream(u->zstd, output, input));
    size_t size = input->size - input->pos, room = output->size - output->pos;
    size = size < room ? size : room;
    memcpy((uint8_t *)output->dst + output->pos, (const uint8_t *)input->src + input->pos, size);
    input->pos += size;
    output->pos += size;
    return true;
}

/* Writes the payload's next bytes to `to`. */
static bool inflate_next(struct binlog_decompress *u, void *to, size_t size, struct error *err)
{
    if (size > u->left)
        return malformed(err);
    for (ZSTD_outBuffer output = { to, size, 0 }; output.pos < size;) {
        size_t before = output.pos + u->input.pos;
        struct span piece = { 0 };
        if (!inflate_some(u, &output))
            return malformed(err);
        if (output.pos + u->input.pos > before)
            continue;
        if (u->input.pos == u->input.size && !u->more(u->arg, &piece, err))
            return false;
        if (piece.size == 0)
            return malformed(err);
        u->input = (ZSTD_inBuffer){ piece.data, piece.size, 0 };
    }
    u->left -= size;
    return true;
}

static bool discard(struct binlog_decompress *u, size_t size, struct error *err)
{
    uint8_t bytes[4 * PREFIX_BYTES];
    for (size_t piece; size > 0; size -= piece) {
        piece = size < sizeof bytes ? size : sizeof bytes;
        if (!inflate_next(u, bytes, piece, err))
            return false;
    }
    return true;
}

bool binlog_decompress_next(struct binlog_decompress *u, struct binlog_event *event,
                            struct error *err)
{
    uint8_t head[BINLOG_HEADER_SIZE] = { 0 };
    uint32_t end;
    if (!inflate_next(u, head, sizeof head, err))
        return false;
    struct input c = input_over((struct span){ head, sizeof head });
    if (!binlog_read_header(&c, &event->header, &end) || event->header.size - sizeof head > u->left)
        return malformed(err);
    size_t size = event->header.size - sizeof head;
    buf_clear(&u->event);
    if (size > PREFIX_BYTES && !(oversize_allows(u->settings, event->header.size, true) &&
                                 buf_try_reserve(&u->event, size))) {
        event->header.left_out = (uint32_t)(size - PREFIX_BYTES);
        size = PREFIX_BYTES;
    }
    if (!inflate_next(u, buf_reserve(&u->event, size), size, err) ||
        (event->header.left_out > 0 && !discard(u, event->header.left_out, err)))
        return false;
    u->event.size = size;
    event->body = buf_span(&u->event);
    event->header.offset = u->outer.offset;
    event->header.size = u->outer.size;
    event->header.packed = true;
    if (u->left == 0 && ZSTD_sizeof_DCtx(u->zstd) > KEPT_ZSTD_BYTES) {
        ZSTD_freeDCtx(u->zstd);
        u->zstd = NULL;
    }
    return true;
}

/* The statement is a byte 0x80 + n, its inflated size in n bytes, and a zlib stream. */
bool binlog_decompress_query(struct binlog_decompress *u, struct binlog_event *event,
                             struct error *err)
{
    struct input c = input_over(event->body);
    struct span head;
    uint64_t mark, size;
    if (!input_span(&c, binlog_query_text_offset(event->body), &head) || head.size == 0 ||
        !input_le(&c, 1, &mark) || (mark & 0xF8) != 0x80 || !input_be(&c, mark & 7, &size))
        return malformed(err);
    buf_clear(&u->event);
    if (!oversize_allows(u->settings, size, true) || !buf_try_reserve(&u->event, head.size + size))
        return oversize_refuse(u->settings, "a statement", size, true, err);
    buf_add_span(&u->event, head);
    uLongf made = size;
    if (uncompress(buf_reserve(&u->event, size), &made, c.at, c.left) != Z_OK || made != size)
        return malformed(err);
    u->event.size += size;
    event->header.type = BINLOG_QUERY;
    event->body = buf_span(&u->event);
    return true;
}
