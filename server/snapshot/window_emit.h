/* window_emit.h: puts a snapshot's entries into the sink. Reader thread only.
 * Each call returns false if the sink refuses. */
#pragma once

#include "snapshot/chunk.h"
#include "source/emitter.h"

/* Start with a zeroed one that has its sink. */
struct window_emit {
    struct emitter *emitter;
    bool open;     /* its begin has been sent */
    bool replaces; /* the next rows start a table that is sent whole */
    uint64_t rows; /* since window_emit_set_table */
    struct entry model;
    struct buf file, gtid, schema, table, props;
};

void window_emit_free(struct window_emit *s);
/* Says what the next entries are. Copies origin and name. */
void window_emit_set_table(struct window_emit *s, uint64_t snapshot,
                           const struct entry_origin *origin, struct table_name name,
                           uint64_t table_id);

/* Comes before any rows. */
MUST_CHECK bool window_emit_create(struct window_emit *s, struct span sql);
MUST_CHECK bool window_emit_insert(struct window_emit *s, const struct chunk *chunk);
/* Within a transaction of the log: see emitter_insert_ahead. */
MUST_CHECK bool window_emit_insert_ahead(const struct window_emit *s, struct span rows,
                                         size_t count);
/* A DELETE that has only the key's columns. */
MUST_CHECK bool window_emit_delete(struct window_emit *s, const struct table_reader_info *shape,
                                   struct span key);
/* Sends the end, if there has been a begin. */
MUST_CHECK bool window_emit_close(struct window_emit *s);
