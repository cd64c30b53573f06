/* row.h: an instance's stored state. The same form is kept in memory, written to the state file and
 * copied to ZooKeeper. */
#pragma once

#include "protocol/buf.h"

/* It owns its texts and buffers. A zeroed one is empty. */
struct state_row {
    char *name;          /* of the instance */
    char *source;        /* the kind of source that the cursor belongs to */
    char *cursor;        /* NULL until the first start */
    char *filter;        /* the subscribers'; NULL if canal.instance.filter.regex applies */
    int64_t batch_limit; /* every batch id that has been used is below this */
    bool paused;
    struct buf clients; /* the subscribers' ids, as int16_t */

    /* What has yet to be written. The records themselves (schema/history.h) are not in a row. */
    struct state_row_pending {
        bool dirty; /* anything has changed */
        bool clients_changed;
        bool replaces_records; /* the stored records are dropped before changes are applied */
        bool has_seek;         /* changes has a seek: an empty key, with the cursor before it */
        struct buf changes;    /* to the records (base/write_batch.h) */
    } pending;
};

/* The copy has nothing pending. */
struct state_row state_row_copy(const struct state_row *row);
/* Makes row what one write needs to have the effect of writing row and then later. */
void state_row_merge(struct state_row *row, const struct state_row *later);
void state_row_clear_pending(struct state_row *row);
/* Leaves row empty. */
void state_row_free(struct state_row *row);

static inline size_t state_row_subscriber_count(const struct state_row *row)
{
    return row->clients.size / sizeof(int16_t);
}
