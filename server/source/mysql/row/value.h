/* value.h: converts a column's stored bytes to the text that is delivered. */
#pragma once

#include <endian.h>

#include "base/number.h"
#include "base/utf8.h"
#include "protocol/entry.h"
#include "source/mysql/row/column_codec.h"
#include "source/mysql/row/value_format.h"

struct mysql_value_context {
    const struct mysql_value_format *format;
    struct buf *scratch;
    struct entry_value *out;
    struct error *err;
};

typedef bool mysql_value_decoder(const struct mysql_column_codec *codec, struct span stored,
                                 const struct mysql_value_context *context);
extern mysql_value_decoder *const mysql_value_decoders[];

/* stored has no length prefix and is not compressed. Sets the state and text of context->out. The
 * text is borrowed from stored, codec or context->scratch. */
static inline MUST_CHECK bool mysql_value_decode(const struct mysql_column_codec *codec,
                                                 struct span stored,
                                                 const struct mysql_value_context *context)
{
    context->out->state = VALUE_PRESENT;
    context->scratch->size = 0;
    return mysql_value_decoders[codec->kind](codec, stored, context);
}

enum mysql_codec_shortcut mysql_value_shortcut(const struct mysql_column_codec *codec);

/* The inline fast path of mysql_value_decode(). Sets *text and returns true, or returns false if
 * the value needs that function. */
static ALWAYS_INLINE bool mysql_value_decode_quickly(const struct mysql_column_codec *codec,
                                                     struct span stored, struct buf *scratch,
                                                     struct span *text)
{
    uint64_t n = 0;
    if (codec->shortcut == MYSQL_SHORTCUT_ASCII) {
        *text = stored;
        return utf8_is_ascii(stored);
    }
    if (codec->shortcut == MYSQL_SHORTCUT_NONE || stored.data[stored.size - 1] >= 0x80)
        return false;
    if (codec->shortcut == MYSQL_SHORTCUT_INT)
        memcpy(&n, stored.data, sizeof(uint32_t));
    else
        memcpy(&n, stored.data, sizeof(uint64_t));
    scratch->size = 0;
    uint8_t *start = buf_reserve(scratch, NUMBER_MAX_DIGITS);
    *text = (struct span){ start, (size_t)(number_write(start, le64toh(n)) - start) };
    return true;
}
