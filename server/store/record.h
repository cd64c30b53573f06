/* record.h: the items of the change log. They come in the order in which the source gave them. */
#pragma once

#include "store/ring.h"

/* The values are stored. */
enum record_kind {
    RECORD_ENTRY = 1,
    RECORD_NOTE = 2,       /* a fact that no entry has: see source/note.h */
    RECORD_CHECKPOINT = 3, /* everything before it lies before its position */
};

/* The change log does not interpret notes. What a record points to is valid until the next one is
 * read. */
struct record {
    enum record_kind kind;
    struct span note; /* of RECORD_NOTE, and of an entry, where it may be empty */

    struct ring_entry entry;
    const uint8_t *data; /* entry.size bytes, as entry_write wrote them */
    struct block *block; /* in which data lies, for ring_share */

    struct span position;
    struct span changes; /* to the table definitions (base/write_batch.h) */
};
