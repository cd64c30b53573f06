#include "snapshot/window_finish.h"

#include <inttypes.h>

#include "base/clock.h"
#include "base/crash.h"
#include "base/log.h"

static bool send_deletes(struct window *w)
{
    struct span key;
    for (struct input c = input_over(w->request.keys); window_next_key(w, &c, &key);) {
        const struct snapshot_reread *r = map_get(&w->job->rereads, key);
        if (!r || !r->asked)
            continue;
        bool deletes = r->deletes && chunk_lacks(w->chunk, key);
        if (deletes && !window_emit_delete(&w->sender, &w->shape, key))
            return false;
        /* The log may have just brought a row whose key the consumer holds equal to this one. */
        if (deletes && w->changed)
            snapshot_task_reread(w->job, key, false);
        else
            snapshot_task_finish_reread(w->job, key);
    }
    return true;
}

static bool send_chunk(struct window *w)
{
    struct snapshot_table *t = w->job->current;
    if (!send_deletes(w) || !window_emit_insert(&w->sender, w->chunk))
        return false;
    if (w->by_keys)
        return true;
    t->looked += w->result.looked;
    t->after.size = 0;
    buf_add_span(&t->after, buf_span(&w->result.next));
    if (w->result.finished)
        t->state = SNAPSHOT_TABLE_REREADING;
    return true;
}

static bool send_spooled(struct window *w)
{
    struct snapshot_table *t = w->job->current;
    struct keyless_chunk next;
    chunk_begin(w->chunk, &(struct chunk_rules){
                              .max_bytes = (size_t)w->context->settings->snapshot.chunk_bytes });
    w->failed =
        !keyless_next_chunk(w->job->keyless, w->chunk, window_rate_rows(w), &next, &w->failure);
    if (w->failed)
        return true;
    t->looked += chunk_count(w->chunk);
    if (next.finished)
        t->state = SNAPSHOT_TABLE_REREADING;
    if (window_rate(w) > 0)
        w->due_ms = clock_ms() + (int64_t)(chunk_count(w->chunk) * 1000 / window_rate(w));
    w->sender.replaces = next.replaces;
    return window_emit_insert(&w->sender, w->chunk);
}

static bool send(struct window *w)
{
    struct snapshot_table *t = w->job->current;
    struct entry_origin origin = { 0 };
    w->ops->origin(w->scanner, &origin);
    window_emit_set_table(&w->sender, w->job->id, &origin, snapshot_table_name(t),
                          w->shape.table_id);
    if ((w->definition.size > 0 && !window_emit_create(&w->sender, buf_span(&w->definition))) ||
        !(window_is_keyless(w) ? send_spooled(w) : send_chunk(w)) || !window_emit_close(&w->sender))
        return false;
    crash_point("snapshot-chunk");
    t->defined = true;
    t->rows += w->sender.rows;
    snapshot_queue_count(w->docket,
                         (struct snapshot_totals){ .rows = w->sender.rows, .chunks = 1 });
    if (t->state == SNAPSHOT_TABLE_REREADING && w->job->rereads.count == 0)
        snapshot_task_end_table(w->job, SNAPSHOT_TABLE_DONE);
    else
        snapshot_task_save(w->job);
    return true;
}

static void fail_target(struct window *w)
{
    struct snapshot_task *j = w->job;
    struct table_name name = snapshot_table_name(j->current);
    j->failure = w->failure;
    error_prefix(&j->failure, "snapshot %" PRIu64 " of %s.%s failed", j->id, name.schema,
                 name.table);
    log_failure(LOG_LEVEL_ERROR, w->context->settings->name, NULL, &j->failure);
    snapshot_queue_count(w->docket, (struct snapshot_totals){ .failures = 1 });
    snapshot_task_fail_table(j);
}

static void miss_target(struct window *w)
{
    struct snapshot_task *j = w->job;
    struct snapshot_table *t = j->current;
    if (t->other_name.size > 0) {
        buf_free(&t->name);
        t->name = t->other_name;
        t->other_name = (struct buf){ 0 };
        snapshot_task_restart(j);
        return;
    }
    if (j->sought && !w->unwanted) {
        error_set(&w->failure, "the table is gone, and may have been renamed in the part of the "
                               "log that was skipped");
        error_hint(&w->failure, "If it was, order a snapshot under its new name.");
        fail_target(w);
        return;
    }
    log_warning(w->context->settings->name, "snapshot %" PRIu64 " passes over %s.%s, which %s",
                j->id, snapshot_table_name(t).schema, snapshot_table_name(t).table,
                w->unwanted ? "the filter in force leaves out" : "is gone");
    if (w->unwanted)
        snapshot_task_exclude_table(j);
    else
        snapshot_task_end_table(j, SNAPSHOT_TABLE_DONE);
}

/* The source rests for as long as the last read took. */
static void await_recount(struct window *w)
{
    w->job->retry_ms = clock_ms() + w->read_ms;
    error_retry(&w->job->last_error, "the table has no key and changed just as its read began, so "
                                     "the changed rows are counted again");
    error_hint(&w->job->last_error, "If that goes on, equal rows are written without a pause: hold "
                                    "those writes back for a moment, or add a primary key.");
}

/* Returns false if the sink refuses. */
static bool conclude(struct window *w)
{
    struct snapshot_task *j = w->job;
    if (!w->failed && j->keyless && keyless_is_reading(j->keyless)) {
        w->failed = !keyless_end_read(j->keyless, &w->failure);
        if (!w->failed && !keyless_is_exact(j->keyless)) {
            await_recount(w);
            return true;
        }
    }
    if (!w->failed && w->shape.missing)
        miss_target(w);
    else if (!w->failed && !send(w))
        return false;
    if (w->failed && w->failure.transient) {
        window_delay(w, j, &w->failure);
        if (j->keyless)
            j->retry_ms += w->read_ms;
        snapshot_task_drop_rows(j);
        return true;
    }
    if (w->failed)
        fail_target(w);
    j->backoff_ms = 0;
    j->last_error = (struct error){ 0 };
    return true;
}

bool window_finish(struct window *w)
{
    if (!w->invalid && !conclude(w))
        return false;
    if (w->failed || w->prepared != w->job->current)
        w->prepared = NULL;
    window_close(w);
    return true;
}
