/* window_emit.h: makes a snapshot's entries, and gives them to the emitter. Reader thread only.
 *
 * The rows of a chunk are sent as one transaction. A call returns false if the emitter fails. */
#pragma once

#include "snapshot/chunk.h"
#include "source/emitter.h"

/* Start with a zeroed struct, and set emitter. */
struct window_emit {
    struct emitter *emitter;
    bool open;          /* a begin entry has been sent, and no end yet */
    bool replaces;      /* the next entry gets snapshotReplaces: see struct keyless_chunk */
    uint64_t rows;      /* sent since window_emit_set_table */
    struct entry model; /* what all entries share; its texts are in the buffers below */
    struct buf file, gtid, schema, table, props;
};

void window_emit_free(struct window_emit *out);
/* Sets the snapshot id, origin and table of the next entries. Copies origin and name. */
void window_emit_set_table(struct window_emit *out, uint64_t snapshot,
                           const struct entry_origin *origin, struct table_name name,
                           uint64_t table_id);

/* Sends the table's CREATE statement. Call it before any rows. */
MUST_CHECK bool window_emit_create(struct window_emit *out, struct span sql);
MUST_CHECK bool window_emit_insert(struct window_emit *out, const struct chunk *chunk);
/* Sends rows inside one of the source's transactions: see emitter_insert_ahead. */
MUST_CHECK bool window_emit_insert_ahead(const struct window_emit *out, struct span rows,
                                         size_t count);
/* Sends a DELETE that has only the key's columns. */
MUST_CHECK bool window_emit_delete(struct window_emit *out, const struct table_reader_info *info,
                                   struct span key);
/* Sends the end entry, if a begin entry was sent. */
MUST_CHECK bool window_emit_close(struct window_emit *out);
