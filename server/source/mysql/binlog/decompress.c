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
    struct binlog_header payload_header;
    ZSTD_inBuffer input;
    bool stored;   /* the payload is not compressed after all */
    uint64_t left; /* inflated bytes still to come */
};

struct binlog_decompress *binlog_decompress_new(const struct instance_settings *settings,
                                                binlog_decompress_more_fn *more, void *arg)
{
    struct binlog_decompress *d = xcalloc(1, sizeof *d);
    *d = (struct binlog_decompress){ .settings = settings, .more = more, .arg = arg };
    return d;
}

void binlog_decompress_free(struct binlog_decompress *d)
{
    if (!d)
        return;
    ZSTD_freeDCtx(d->zstd);
    buf_free(&d->event);
    free(d);
}

static bool malformed(struct error *err)
{
    return binlog_malformed(err, "a compressed");
}

bool binlog_decompress_payload(struct binlog_decompress *d, const struct binlog_event *payload,
                               struct error *err)
{
    struct input in = input_over(payload->body);
    uint64_t field = 1, size, method = METHOD_NONE, inflated = 0;
    while (input_packed(&in, &field) && field != FIELD_END) {
        struct span bytes;
        if (!input_packed(&in, &size) || !input_span(&in, size, &bytes))
            return malformed(err);
        struct input value = input_over(bytes);
        if ((field == FIELD_METHOD && !input_packed(&value, &method)) ||
            (field == FIELD_INFLATED_SIZE && !input_packed(&value, &inflated)))
            return malformed(err);
    }
    d->stored = method == METHOD_NONE;
    if (d->stored)
        inflated = in.left + payload->header.left_out;
    if (field != FIELD_END || (!d->stored && method != METHOD_ZSTD) || inflated == 0)
        return malformed(err);
    if (!d->zstd)
        d->zstd = xcheck(ZSTD_createDCtx());
    ZSTD_DCtx_reset(d->zstd, ZSTD_reset_session_only);
    d->left = inflated;
    d->payload_header = payload->header;
    d->input = (ZSTD_inBuffer){ in.at, in.left, 0 };
    return true;
}

bool binlog_decompress_has_more(const struct binlog_decompress *d)
{
    return d->left > 0;
}

static bool inflate_some(struct binlog_decompress *d, ZSTD_outBuffer *output)
{
    ZSTD_inBuffer *input = &d->input;
    if (!d->stored)
        return !ZSTD_isError(ZSTD_decompressStream(d->zstd, output, input));
    size_t size = input->size - input->pos, room = output->size - output->pos;
    size = MIN(size, room);
    memcpy((uint8_t *)output->dst + output->pos, (const uint8_t *)input->src + input->pos, size);
    input->pos += size;
    output->pos += size;
    return true;
}

/* Writes the payload's next bytes to `to`. */
static bool inflate_next(struct binlog_decompress *d, void *to, size_t size, struct error *err)
{
    if (size > d->left)
        return malformed(err);
    for (ZSTD_outBuffer output = { to, size, 0 }; output.pos < size;) {
        size_t before = output.pos + d->input.pos;
        struct span piece = { 0 };
        if (!inflate_some(d, &output))
            return malformed(err);
        if (output.pos + d->input.pos > before)
            continue;
        if (d->input.pos == d->input.size && !d->more(d->arg, &piece, err))
            return false;
        if (piece.size == 0)
            return malformed(err);
        d->input = (ZSTD_inBuffer){ piece.data, piece.size, 0 };
    }
    d->left -= size;
    return true;
}

static bool discard(struct binlog_decompress *d, size_t size, struct error *err)
{
    uint8_t bytes[4 * PREFIX_BYTES];
    for (size_t piece; size > 0; size -= piece) {
        piece = size < sizeof bytes ? size : sizeof bytes;
        if (!inflate_next(d, bytes, piece, err))
            return false;
    }
    return true;
}

bool binlog_decompress_next(struct binlog_decompress *d, struct binlog_event *event,
                            struct error *err)
{
    uint8_t head[BINLOG_HEADER_SIZE] = { 0 };
    uint32_t end;
    if (!inflate_next(d, head, sizeof head, err))
        return false;
    struct input in = input_over((struct span){ head, sizeof head });
    if (!binlog_read_header(&in, &event->header, &end) ||
        event->header.size - sizeof head > d->left)
        return malformed(err);
    size_t size = event->header.size - sizeof head;
    buf_clear(&d->event);
    if (size > PREFIX_BYTES && !(oversize_allows(d->settings, event->header.size, true) &&
                                 buf_try_reserve(&d->event, size))) {
        event->header.left_out = (uint32_t)(size - PREFIX_BYTES);
        size = PREFIX_BYTES;
    }
    if (!inflate_next(d, buf_reserve(&d->event, size), size, err) ||
        (event->header.left_out > 0 && !discard(d, event->header.left_out, err)))
        return false;
    d->event.size = size;
    event->body = buf_span(&d->event);
    event->header.offset = d->payload_header.offset;
    event->header.size = d->payload_header.size;
    event->header.in_payload = true;
    if (d->left == 0 && ZSTD_sizeof_DCtx(d->zstd) > KEPT_ZSTD_BYTES) {
        ZSTD_freeDCtx(d->zstd);
        d->zstd = NULL;
    }
    return true;
}

/* The statement is a byte 0x80 + n, its inflated size in n bytes, and a zlib stream. */
bool binlog_decompress_query(struct binlog_decompress *d, struct binlog_event *event,
                             struct error *err)
{
    struct input in = input_over(event->body);
    struct span head;
    uint64_t marker, size;
    if (!input_span(&in, binlog_query_text_offset(event->body), &head) || head.size == 0 ||
        !input_le(&in, 1, &marker) || (marker & 0xF8) != 0x80 || !input_be(&in, marker & 7, &size))
        return malformed(err);
    buf_clear(&d->event);
    if (!oversize_allows(d->settings, size, true) || !buf_try_reserve(&d->event, head.size + size))
        return oversize_refuse(d->settings, "a statement", size, true, err);
    buf_add_span(&d->event, head);
    uLongf inflated = size;
    if (uncompress(buf_reserve(&d->event, size), &inflated, in.at, in.left) != Z_OK ||
        inflated != size)
        return malformed(err);
    d->event.size += size;
    event->header.type = BINLOG_QUERY;
    event->body = buf_span(&d->event);
    return true;
}
