#include "state/history_copy.h"

#include "base/write_batch.h"
#include "schema/column_filter.h"

static bool drop_if_lasting(void *history, struct span key, struct span value)
{
    (void)value;
    if (history_key_lasts(key))
        history_restore(history, key, (struct span){ 0 });
    return true;
}

struct history *history_copy_at_cursor(struct instance_state *in, struct state_row *row)
{
    struct history *h = history_new();
    struct error ignored; /* the daemon reports a failing disk */
    if (!instance_state_load(in, INSTANCE_STATE_HISTORY, h, row, &ignored)) {
        history_free(h);
        return NULL;
    }
    history_each(h, span_of(""), drop_if_lasting, h);
    return h;
}

static bool add_record(void *records, struct span key, struct span value)
{
    write_batch_add(records, key, value);
    return true;
}

bool history_copy_export_filters(struct instance_state *in, struct buf *records, struct error *err)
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

bool history_copy_load_filters(struct instance_state *in, struct history *h, struct error *err)
{
    struct buf records = { 0 };
    bool good = history_copy_export_filters(in, &records, err);
    if (good)
        history_apply(h, buf_span(&records));
    buf_free(&records);
    return good;
}
