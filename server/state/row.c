#include "state/row.h"

#include <stdlib.h>

#include "protocol/alloc.h"

struct state_row state_row_copy(const struct state_row *row)
{
    struct state_row copy = { .name = xstrdup(row->name),
                              .source = xstrdup(row->source),
                              .cursor = xstrdup(row->cursor),
                              .filter = xstrdup(row->filter),
                              .batch_limit = row->batch_limit,
                              .paused = row->paused };
    buf_add_span(&copy.clients, buf_span(&row->clients));
    return copy;
}

void state_row_merge(struct state_row *row, const struct state_row *later)
{
    struct state_row merged = state_row_copy(later);
    if (!later->pending.replaces_records) {
        merged.pending = row->pending;
        row->pending.changes = (struct buf){ 0 };
    }
    merged.pending.dirty = true;
    merged.pending.clients_changed = row->pending.clients_changed || later->pending.clients_changed;
    merged.pending.replaces_records |= later->pending.replaces_records;
    merged.pending.has_seek |= later->pending.has_seek;
    buf_add_span(&merged.pending.changes, buf_span(&later->pending.changes));
    state_row_free(row);
    *row = merged;
}

void state_row_clear_pending(struct state_row *row)
{
    buf_free(&row->pending.changes);
    row->pending = (struct state_row_pending){ 0 };
}

void state_row_free(struct state_row *row)
{
    free(row->name);
    free(row->source);
    free(row->cursor);
    free(row->filter);
    buf_free(&row->clients);
    buf_free(&row->pending.changes);
    *row = (struct state_row){ 0 };
}
