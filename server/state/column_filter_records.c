#include "state/column_filter_records.h"

#include "base/write_batch.h"
#include "schema/column_filter.h"

static bool add_record(void *records, struct span key, struct span value)
{
    write_batch_add(records, key, value);
    return true;
}

bool column_filter_records_export(struct instance_state *in, struct buf *records, struct error *err)
{
    struct history *h = history_new();
    struct state_row row = { 0 };
    bool good = instance_state_load(in, INSTANCE_STATE_HISTORY, h, &row, err);
    history_each(h, span_of(COLUMN_FILTER_PREFIX), add_record, records);
    if (row.cursor)
        column_filter_add_cursor(records, row.cursor);
    state_row_free(&row);
    history_free(h);
    return good;
}

bool column_filter_records_load(struct instance_state *in, struct history *h, struct error *err)
{
    struct buf records = { 0 };
    bool good = column_filter_records_export(in, &records, err);
    if (good)
        history_apply(h, buf_span(&records));
    buf_free(&records);
    return good;
}
