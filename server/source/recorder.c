#include "source/recorder.h"

#include "base/write_batch.h"
#include "schema/history.h"

void recorder_clear(struct recorder *r)
{
    buf_free(&r->notes);
    buf_free(&r->committed_notes);
    buf_free(&r->changes);
    *r = (struct recorder){ 0 };
}

void recorder_commit_notes(struct recorder *r)
{
    if (r->notes.size == 0)
        return;
    buf_add_span(&r->committed_notes, buf_span(&r->notes));
    buf_clear(&r->notes);
}

void recorder_commit_changes(struct recorder *r, struct span changes)
{
    struct span key, value;
    for (struct input in = input_over(changes); write_batch_next(&in, &key, &value);) {
        if (history_key_is_definition(key))
            write_batch_add(&r->changes, key, value);
    }
}

bool recorder_flush(struct recorder *r, struct span position)
{
    if (r->committed_notes.size > 0) {
        if (!appender_add_note(r->appender, buf_span(&r->committed_notes)))
            return false;
        buf_clear(&r->committed_notes);
    }
    if (!r->checkpoint_due)
        return true;
    if (!appender_add_checkpoint(r->appender, position, buf_span(&r->changes)))
        return false;
    r->checkpoint_due = false;
    if (r->changes.size > 0)
        buf_clear(&r->changes);
    return true;
}
