/* value.h: a column's stored bytes, to the text that is delivered. */
#pragma once

#include <endian.h>

#include "base/number.h"
#include "base/utf8.h"
#include "protocol/entry.h"
#include "source/mysql/row/column_codec.h"
#include "source/mysql/row/value_format.h"

struct value_job {
    const struct style *style;
    struct buf *scratch;
    struct entry_value *out;
    struct error *err;
};

typedef bool value_decoder(const struct field *f, struct span stored, const struct value_job *job);
extern value_decoder *const value_decoders[];

/* stored has no count before it and is not compressed. Sets out's state and text, which is borrowed
 * from stored, f or scratch. */
static inline MUST_CHECK bool value_decode(const struct field *f, struct span stored,
                                           const struct value_job *job)
{
    job->out->state = VALUE_PRESENT;
    job->scratch->size = 0;
    return value_decoders[f->kind](f, stored, job);
}

enum field_shortcut value_shortcut(const struct field *f);

/* Gives the text that value_decode would, or returns false to leave the value to it. */
static ALWAYS_INLINE bool value_decode_quickly(const struct field *f, struct span stored,
                                               struct buf *scratch, struct span *text)
{
    uint64_t n = 0;
    if (f->shortcut == SHORTCUT_ASCII) {
        *text = stored;
        return utf8_is_ascii(stored);
    }
    if (f->shortcut == SHORTCUT_NONE || stored.data[stored.size - 1] >= 0x80)
        return false;
    if (f->shortcut == SHORTCUT_INT)
        memcpy(&n, stored.data, sizeof(uint32_t));
    else
        memcpy(&n, stored.data, sizeof(uint64_t));
    scratch->size = 0;
    uint8_t *start = buf_reserve(scratch, NUMBER_MAX_DIGITS);
    *text = (struct span){ start, (size_t)(number_write(start, le64toh(n)) - start) };
    return true;
}
