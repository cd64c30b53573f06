#include "snapshot/window_finish.h"

#include <inttypes.h>

#include "base/clock.h"
#include "base/crash.h"
#include "base/log.h"

static bool send_deletes(struct window *w)
{
    struct span key;
    for (struct cursor c = cursor_over(w->request.keys); window_next_key(w, &c, &key);) {
        const struct reread *r = map_get(&w->job->rereads, key);
        if (!r || !r->asked)
            continue;
        bool deletes = r->deletes && chunk_lacks(w->chunk, key);
        if (deletes && !sender_delete(&w->sender, &w->shape, key))
            return false;
        /* The log may have just brought a row whose key the consumer holds equal to this one. */
        if (deletes && w->changed)
            job_reread(w->job, key, false);
        else
            job_settle(w->job, key);
    }
    return true;
}

static bool send_chunk(struct window *w)
{
    struct target *t = w->job->current;
    if (!send_deletes(w) || !sender_insert(&w->sender, w->chunk))
        return false;
    if (w->mends)
        return true;
    t->looked += w->result.looked;
    t->after.size = 0;
    buf_add_span(&t->after, buf_span(&w->result.next));
    if (w->result.finished)
        t->state = TARGET_MENDING;
    return true;
}

static bool send_spooled(struct window *w)
{
    struct target *t = w->job->current;
    struct keyless_chunk next;
    chunk_begin(w->chunk, &(struct chunk_rules){
                              .max_bytes = (size_t)w->context->settings->snapshot.chunk_bytes });
    w->failed =
        !keyless_next_chunk(w->job->keyless, w->chunk, window_rate_rows(w), &next, &w->failure);
    if (w->failed)
        return true;
    t->looked += chunk_count(w->chunk);
    if (next.finished)
        t->state = TARGET_MENDING;
    if (window_rate(w) > 0)
        w->due_ms = clock_ms() + (int64_t)(chunk_count(w->chunk) * 1000 / window_rate(w));
    w->sender.replaces = next.replaces;
    return sender_insert(&w->sender, w->chunk);
}

static bool send(struct window *w)
{
    struct target *t = w->job->current;
    struct entry_origin origin = { 0 };
    w->ops->origin(w->scanner, &origin);
    sender_address(&w->sender, w->job->id, &origin, target_name(t), w->shape.table_id);
    if ((w->definition.size > 0 && !sender_define(&w->sender, buf_span(&w->definition))) ||
        !(window_is_keyless(w) ? send_spooled(w) : send_chunk(w)) || !sender_close(&w->sender))
        return false;
    crash_point("snapshot-chunk");
    t->defined = true;
    t->rows += w->sender.rows;
    docket_count(w->docket, (struct docket_totals){ .rows = w->sender.rows, .chunks = 1 });
    if (t->state == TARGET_MENDING && w->job->rereads.count == 0)
        job_end_target(w->job, TARGET_DONE);
    else
        job_save(w->job);
    return true;
}

static void fail_target(struct window *w)
{
    struct job *j = w->job;
    struct table_name name = target_name(j->current);
    j->failure = w->failure;
    error_prefix(&j->failure, "snapshot %" PRIu64 " of %s.%s failed", j->id, name.schema,
                 name.table);
    log_failure(LOG_LEVEL_ERROR, w->context->settings->name, NULL, &j->failure);
    docket_count(w->docket, (struct docket_totals){ .failures = 1 });
    job_fail_target(j);
}

static void miss_target(struct window *w)
{
    struct job *j = w->job;
    struct target *t = j->current;
    if (t->other_name.size > 0) {
        buf_free(&t->name);
        t->name = t->other_name;
        t->other_name = (struct buf){ 0 };
        job_restart(j);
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
                j->id, target_name(t).schema, target_name(t).table,
                w->unwanted ? "the filter in force leaves out" : "is gone");
    if (w->unwanted)
        job_exclude_target(j);
    else
        job_end_target(j, TARGET_DONE);
}

/* The source rests for as long as the last read took. */
static void await_recount(struct window *w)
{
    w->job->retry_ms = clock_ms() + w->read_ms;
    error_retry(&w->job->trouble, "the table has no key and changed just as its read began, so "
                                  "the changed rows are counted again");
    error_hint(&w->job->trouble, "If that goes on, equal rows are written without a pause: hold "
                                 "those writes back for a moment, or add a primary key.");
}

/* Returns false if the sink refuses. */
static bool conclude(struct window *w)
{
    struct job *j = w->job;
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
        job_drop_rows(j);
        return true;
    }
    if (w->failed)
        fail_target(w);
    j->backoff_ms = 0;
    j->trouble = (struct error){ 0 };
    return true;
}

bool outcome_settle(struct window *w)
{
    if (!w->spoiled && !conclude(w))
        return false;
    if (w->failed || w->prepared != w->job->current)
        w->prepared = NULL;
    window_close(w);
    return true;
}
