/* A table is read in chunks, each between two marks in the log, as in the DBLog paper (Andreakis
 * and Papapanagiotou, 2020). But the marks are positions that the source reports, not rows written
 * to it. All that lies before the low mark is visible to the read, and nothing after the high mark
 * is. So the changes in between bring each row to its state at the high mark, and that is where in
 * the stream the chunk goes. It can neither overwrite a newer change nor revive a deleted row.
 *
 * All but the reads happens on the reader's thread, between two transactions, one chunk at a time.
 * This file chooses whose turn it is and hands on what the log says; window.c and outcome.c do the
 * rest, with keyless.c for a table without a key. */
#include "snapshot/snapshot.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/log.h"
#include "protocol/alloc.h"
#include "snapshot/window_finish.h"

enum {
    /* Beyond this many keys to read again, it takes less memory to read the table again. */
    MOST_REREADS = 50000
};

struct snapshot {
    const struct source_context *context;
    struct snapshot_queue *docket;
    struct snapshot_task *jobs; /* oldest first */
    uint64_t newest_id;         /* when the window was opened */
    struct window window;
    struct row_keys delta;
};

struct snapshot *snapshot_new(const struct source_context *context,
                              const struct table_reader_ops *ops, struct snapshot_queue *docket,
                              const char *spool_dir)
{
    struct snapshot *s = xcalloc(1, sizeof *s);
    s->context = context;
    s->docket = docket;
    s->window = (struct window){ .context = context,
                                 .ops = ops,
                                 .docket = docket,
                                 .spool_dir = spool_dir,
                                 .sender.emitter = context->emitter };
    return s;
}

static void forget_jobs(struct snapshot *s)
{
    window_trim_memory(&s->window);
    for (struct snapshot_task *j; (j = s->jobs);) {
        s->jobs = j->next;
        snapshot_task_free(j);
    }
}

void snapshot_free(struct snapshot *s)
{
    if (!s)
        return;
    forget_jobs(s);
    window_emit_free(&s->window.sender);
    row_keys_free(&s->delta);
    free(s);
}

void snapshot_forget_table_reader(struct snapshot *s, const struct table_reader *scanner)
{
    if (!s || s->window.scanner != scanner)
        return;
    forget_jobs(s);
    s->window.scanner = NULL;
}

static bool window_is_for(const struct snapshot *s, const struct snapshot_task *j)
{
    return s->window.stage != WINDOW_CLOSED && s->window.job == j;
}

static void spoil(struct snapshot *s, struct snapshot_task *j)
{
    if (s->window.prepared == j->current)
        s->window.prepared = NULL;
    if (window_is_for(s, j))
        window_invalidate(&s->window);
    snapshot_task_drop_rows(j);
}

static void follow_keys(struct snapshot *s, struct snapshot_task *j, const struct entry *e)
{
    struct view_list rows = view_rows(e);
    for (struct span row; view_next(&rows, &row);) {
        if (row_keys_read(&s->delta, e->event, row, buf_span(&j->current->key_names)) &&
            j->rereads.count < MOST_REREADS &&
            !(row_keys_differ(&s->delta) && row_keys_are_lossy(&s->delta))) {
            snapshot_task_follow(j, &s->delta);
            continue;
        }
        log_info(s->context->settings->name,
                 "snapshot %" PRIu64 " starts %s.%s again, since it cannot follow the changes to "
                 "its keys",
                 j->id, snapshot_table_name(j->current).schema,
                 snapshot_table_name(j->current).table);
        spoil(s, j);
        snapshot_task_restart(j);
        return;
    }
}

/* A change that comes before the read may be in the log, and yet not be committed. */
static enum read_visibility visibility_for(const struct snapshot *s, const struct snapshot_task *j)
{
    const struct window *w = &s->window;
    return window_is_for(s, j) && w->stage != WINDOW_LOW ? w->ops->visibility(w->scanner)
                                                         : READ_UNSURE;
}

static void see_keyless_rows(struct snapshot *s, struct snapshot_task *j, const struct entry *e)
{
    struct span rows;
    size_t count = keyless_see_rows(j->keyless, e, visibility_for(s, j), &rows);
    if (count == 0)
        return;
    window_emit_set_table(&s->window.sender, j->id, &e->origin, snapshot_table_name(j->current),
                          e->table_id);
    if (!window_emit_insert_ahead(&s->window.sender, rows, count)) {
        spoil(s, j);
        return;
    }
    j->current->rows += count;
    j->current->looked += count;
    snapshot_queue_count(s->docket, (struct snapshot_totals){ .rows = count });
}

static void see_rows(void *arg, const struct entry *e)
{
    struct snapshot *s = arg;
    for (struct snapshot_task *j = s->jobs; j; j = j->next) {
        if (!snapshot_table_begun(j->current))
            continue;
        struct table_name name = snapshot_table_name(j->current);
        if (!span_equal(e->table, span_of(name.table)) ||
            !span_equal(e->schema, span_of(name.schema)))
            continue;
        if (e->event == EVENT_UPDATE && j->current->key_names.size > 0)
            follow_keys(s, j, e);
        if (j->keyless)
            see_keyless_rows(s, j, e);
        if (window_is_for(s, j))
            window_see_rows(&s->window, e);
    }
}

void snapshot_altered(struct snapshot *s, struct table_name name)
{
    for (struct snapshot_task *j = s ? s->jobs : NULL; j; j = j->next) {
        if (!j->current)
            continue;
        struct table_name own = snapshot_table_name(j->current);
        if (!name.schema || (strcmp(name.schema, own.schema) == 0 &&
                             (!name.table || strcmp(name.table, own.table) == 0)))
            spoil(s, j);
    }
}

void snapshot_renamed(struct snapshot *s, struct table_name from, struct table_name to)
{
    snapshot_altered(s, from);
    snapshot_altered(s, to);
    for (struct snapshot_task *j = s ? s->jobs : NULL; j; j = j->next)
        snapshot_task_rename(j, from, to);
}

static void report(struct snapshot *s, const struct snapshot_task *j, bool ended)
{
    struct snapshot_progress p;
    snapshot_task_describe(j, &p);
    p.ended = ended;
    snapshot_queue_report(s->docket, j->id, &p);
    if (ended && (j->order.kind != SNAPSHOT_KIND_REPAIR || j->desired == SNAPSHOT_DESIRED_CANCEL))
        log_info(s->context->settings->name,
                 "snapshot %" PRIu64 " %s: %" PRIu64 " rows, %" PRIu64 " of %" PRIu64 " tables",
                 j->id, j->desired == SNAPSHOT_DESIRED_CANCEL ? "is cancelled" : "has ended",
                 p.rows, p.tables_done, p.tables);
}

static void take_order(void *arg, uint64_t id, struct span record,
                       enum snapshot_desired_state desired)
{
    struct snapshot *s = arg;
    struct snapshot_task **link = &s->jobs;
    while (*link && (*link)->id != id)
        link = &(*link)->next;
    if (!*link)
        *link = snapshot_task_open(s->context->history, id, record);
    (*link)->desired = desired;
}

static void take_news(struct snapshot *s)
{
    snapshot_queue_take(s->docket, take_order, s);
    emitter_watch(s->context->emitter, s->jobs ? see_rows : NULL, s);
    if (s->window.stage != WINDOW_CLOSED && s->window.job->desired != SNAPSHOT_DESIRED_RUN)
        window_close(&s->window);
    for (struct snapshot_task *j = s->jobs; j; j = j->next) {
        if (j->desired != SNAPSHOT_DESIRED_RUN)
            snapshot_task_drop_rows(j);
    }
}

void snapshot_restart(struct snapshot *s)
{
    forget_jobs(s);
    take_news(s);
    history_drop(s->context->history, span_of(HISTORY_FIRST_START));
    for (struct snapshot_task *j = s->jobs; j; j = j->next) {
        snapshot_task_start_over(j);
        report(s, j, false);
    }
}

bool snapshot_rewind(struct snapshot *s)
{
    forget_jobs(s);
    take_news(s);
    for (const struct snapshot_task *j = s->jobs; j; j = j->next) {
        if (j->targets)
            report(s, j, false);
    }
    return window_emit_close(&s->window.sender);
}

bool snapshot_busy(struct snapshot *s)
{
    for (const struct snapshot_task *j = s ? s->jobs : NULL; j; j = j->next) {
        if (j->desired == SNAPSHOT_DESIRED_CANCEL ||
            (j->desired == SNAPSHOT_DESIRED_RUN &&
             (!j->listed || j->current || snapshot_task_has_ended(j))))
            return true;
    }
    return s && snapshot_queue_has_changes(s->docket);
}

static void keep_if_failed(struct snapshot *s, struct snapshot_task *j)
{
    struct snapshot_progress p;
    snapshot_task_describe(j, &p);
    if (p.tables_failed == 0 || j->desired == SNAPSHOT_DESIRED_CANCEL)
        return;
    j->value.size = 0;
    snapshot_queue_write_failed(s->docket, j->id, &p, &j->value);
    history_put(j->history, snapshot_queue_key(&j->key, j->id, "failed"), buf_span(&j->value));
}

/* Returns whether there were any. */
static bool remove_ended(struct snapshot *s, bool *refused)
{
    bool removed = false;
    for (struct snapshot_task **link = &s->jobs, *j; !*refused && (j = *link);) {
        if (j->desired != SNAPSHOT_DESIRED_CANCEL && !snapshot_task_has_ended(j)) {
            link = &j->next;
            continue;
        }
        spoil(s, j);
        snapshot_task_erase(j);
        keep_if_failed(s, j);
        *refused = !emitter_recommit(s->context->emitter);
        if (!*refused)
            report(s, j, true);
        *link = j->next;
        snapshot_task_free(j);
        removed = true;
    }
    return removed;
}

/* Repairs come first: they are short, and somebody waits for them. */
static struct snapshot_task *choose_job(const struct snapshot *s, int64_t now_ms)
{
    struct snapshot_task *chosen = NULL;
    for (struct snapshot_task *j = s->jobs; j; j = j->next) {
        if (j->desired != SNAPSHOT_DESIRED_RUN || j->retry_ms > now_ms ||
            (j->listed && !j->current))
            continue;
        if (j->order.kind == SNAPSHOT_KIND_REPAIR)
            return j;
        chosen = chosen ? chosen : j;
    }
    return chosen;
}

static void list_tables(struct snapshot *s, struct snapshot_task *j)
{
    struct error warning, err;
    j->order.tables.size = 0;
    if (!snapshot_request_choose(&j->order, s->window.ops, s->window.scanner, s->context->filter,
                                 NULL, 0, false, &warning, &err)) {
        window_delay(&s->window, j, &err);
        return;
    }
    if (warning.cause[0])
        log_failure(LOG_LEVEL_WARNING, s->context->settings->name, NULL, &warning);
    snapshot_task_list(j);
}

static void open_window(struct snapshot *s, struct snapshot_task *job)
{
    if (!job->listed)
        list_tables(s, job);
    for (const struct snapshot_task *j = s->jobs; j; j = j->next)
        s->newest_id = j->id;
    if (job->listed && job->current)
        window_open(&s->window, job);
    report(s, job, false);
}

/* Returns false if the sink refuses. */
static bool close_window(struct snapshot *s)
{
    for (struct snapshot_task *j = s->jobs; j && j->id <= s->newest_id; j = j->next)
        snapshot_task_resolve_names(j);
    if (!window_finish(&s->window) || !emitter_recommit(s->context->emitter))
        return false;
    report(s, s->window.job, false);
    return true;
}

static bool at_high_mark(const struct window *w)
{
    return w->stage == WINDOW_HIGH && w->ops->high_reached(w->scanner);
}

static enum snapshot_status advance(struct snapshot *s)
{
    struct window *w = &s->window;
    /* Consumers have a part of a transaction that lies ahead of the reader. */
    if (emitter_unfinished(s->context->emitter).size > 0)
        return SNAPSHOT_WAITING;
    if (at_high_mark(w) && !close_window(s))
        return SNAPSHOT_REFUSED;
    int64_t now_ms = clock_ms();
    if (w->stage == WINDOW_HIGH || now_ms < w->due_ms)
        return SNAPSHOT_WAITING;
    struct snapshot_task *job = w->stage == WINDOW_CLOSED ? choose_job(s, now_ms) : NULL;
    if (job)
        open_window(s, job);
    if (w->stage == WINDOW_LOW || w->stage == WINDOW_READING) {
        window_read(w);
        if (w->stage == WINDOW_CLOSED)
            report(s, w->job, false);
    }
    if (!at_high_mark(w))
        return SNAPSHOT_WAITING;
    return close_window(s) ? SNAPSHOT_AGAIN : SNAPSHOT_REFUSED;
}

enum snapshot_status snapshot_step(struct snapshot *s, struct table_reader *scanner)
{
    if (!snapshot_busy(s))
        return SNAPSHOT_IDLE;
    if (s->window.stage == WINDOW_CLOSED) /* otherwise the worker may be reading it */
        s->window.scanner = scanner;
    if (snapshot_queue_has_changes(s->docket))
        take_news(s);
    enum snapshot_status pace = advance(s);
    bool refused = pace == SNAPSHOT_REFUSED;
    if (remove_ended(s, &refused) && !s->jobs)
        emitter_watch(s->context->emitter, NULL, NULL);
    if (refused || (history_pending(s->context->history) && !emitter_recommit(s->context->emitter)))
        return SNAPSHOT_REFUSED;
    if (snapshot_busy(s))
        return pace;
    s->window.ops->release(scanner, true);
    window_trim_memory(&s->window);
    return SNAPSHOT_IDLE;
}
