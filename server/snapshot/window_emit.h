/* window_emit.h: puts a snapshot's entries into the sink. Reader thread only.
 * Each call returns false if the sink refuses. */
#pragma once

#include "snapshot/chunk.h"
#include "source/emitter.h"

/* Start with a zeroed one that has its sink. */
struct sender {
    struct sink *sink;
    bool open;     /* its begin has been sent */
    bool replaces; /* the next rows start a table that is sent whole */
    uint64_t rows; /* since sender_address */
    struct entry model;
    struct buf file, gtid, schema, table, props;
};

void sender_free(struct sender *s);
/* Says what the next entries are. Copies origin and name. */
void sender_address(struct sender *s, uint64_t snapshot, const struct entry_origin *origin,
                    struct table_name name, uint64_t table_id);

/* Comes before any rows. */
MUST_CHECK bool sender_define(struct sender *s, struct span sql);
MUST_CHECK bool sender_insert(struct sender *s, const struct chunk *chunk);
/* Within a transaction of the log: see sink_insert_ahead. */
MUST_CHECK bool sender_insert_ahead(const struct sender *s, struct span rows, size_t count);
/* A DELETE that has only the key's columns. */
MUST_CHECK bool sender_delete(struct sender *s, const struct scan_shape *shape, struct span key);
/* Sends the end, if there has been a begin. */
MUST_CHECK bool sender_close(struct sender *s);
