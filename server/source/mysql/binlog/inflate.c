/*   header (1) | size when inflated (1 to 4, big-endian) | stream
 *
 * A header of zero is followed by the plain bytes alone. */
#include "source/mysql/binlog/inflate.h"

#include <inttypes.h>
#include <libdeflate.h>

#include "base/input.h"
#include "protocol/alloc.h"

enum {
    HEADER_METHOD = 0xF0,
    METHOD_ZLIB = 0x80,
    HEADER_BARE = 0x08, /* the stream has no zlib wrapper */
    HEADER_SIZE_WIDTH = 0x07,
    BEST_RATIO = 1032, /* of any deflate stream */
};

static bool damaged(struct error *err)
{
    return error_fatal(err, "value-malformed", "compressed data is damaged");
}

uint64_t binlog_inflate_size(struct span compressed)
{
    struct input in = input_over(compressed);
    uint64_t header, size;
    bool read = input_le(&in, 1, &header) && input_be(&in, header & HEADER_SIZE_WIDTH, &size);
    return read && size / BEST_RATIO <= in.left ? size : 0;
}

bool binlog_inflate_packed(struct span compressed, uint64_t max_bytes, struct buf *scratch,
                           struct span *plain, struct error *err)
{
    struct input in = input_over(compressed);
    uint64_t header, size;
    if (!input_le(&in, 1, &header) || header == 0) {
        *plain = input_rest(&in);
        return true;
    }
    if ((header & HEADER_METHOD) != METHOD_ZLIB ||
        !input_be(&in, header & HEADER_SIZE_WIDTH, &size) || size / BEST_RATIO > in.left)
        return damaged(err);
    if (size > max_bytes) {
        error_fatal(err, "limit-exceeded", "compressed data would take %" PRIu64 " bytes", size);
        return error_hint(err, "Raise canald.limit.inflated.bytes, which is %" PRIu64 ".",
                          max_bytes);
    }
    scratch->size = 0;
    uint8_t *to = buf_reserve(scratch, size);
    struct libdeflate_decompressor *d = xcheck(libdeflate_alloc_decompressor());
    enum libdeflate_result result =
        header & HEADER_BARE ? libdeflate_deflate_decompress(d, in.at, in.left, to, size, NULL)
                             : libdeflate_zlib_decompress(d, in.at, in.left, to, size, NULL);
    libdeflate_free_decompressor(d);
    *plain = (struct span){ to, size };
    return result == LIBDEFLATE_SUCCESS || damaged(err);
}
