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
    struct docket *docket;
    struct job *jobs;   /* oldest first */
    uint64_t newest_id; /* when the window was opened */
    struct window window;
    struct delta delta;
};

struct snapshot *snapshot_new(const struct source_context *context, const struct scan_ops *ops,
                              struct docket *docket, const char *spool_dir)
{
    struct snapshot *s = xcalloc(1, sizeof *s);
    s->context = context;
    s->docket = docket;
    s->window = (struct window){ .context = context,
                                 .ops = ops,
                                 .docket = docket,
                                 .spool_dir = spool_dir,
                                 .sender.sink = context->sink };
    return s;
}

static void forget_jobs(struct snapshot *s)
{
    window_rest(&s->window);
    for (struct job *j; (j = s->jobs);) {
        s->jobs = j->next;
        job_free(j);
    }
}

void snapshot_free(struct snapshot *s)
{
    if (!s)
        return;
    forget_jobs(s);
    sender_free(&s->window.sender);
    delta_free(&s->delta);
    free(s);
}

void snapshot_forget_scanner(struct snapshot *s, const struct scanner *scanner)
{
    if (!s || s->window.scanner != scanner)
        return;
    forget_jobs(s);
    s->window.scanner = NULL;
}

static bool window_is_for(const struct snapshot *s, const struct job *j)
{
    return s->window.stage != WINDOW_CLOSED && s->window.job == j;
}

static void spoil(struct snapshot *s, struct job *j)
{
    if (s->window.prepared == j->current)
        s->window.prepared = NULL;
    if (window_is_for(s, j))
        window_spoil(&s->window);
    job_drop_rows(j);
}

static void follow_keys(struct snapshot *s, struct job *j, const struct entry *e)
{
    struct view_list rows = view_rows(e);
    for (struct span row; view_next(&rows, &row);) {
        if (delta_read(&s->delta, e->event, row, buf_span(&j->current->key_names)) &&
            j->rereads.count < MOST_REREADS &&
            !(delta_moves_key(&s->delta) && delta_key_is_lossy(&s->delta))) {
            job_follow(j, &s->delta);
            continue;
        }
        log_info(s->context->settings->name,
                 "snapshot %" PRIu64 " starts %s.%s again, since it cannot follow the changes to "
                 "its keys",
                 j->id, target_name(j->current).schema, target_name(j->current).table);
        spoil(s, j);
        job_restart(j);
        return;
    }
}

/* A change that comes before the read may be in the log, and yet not be committed. */
static enum scan_visibility visibility_for(const struct snapshot *s, const struct job *j)
{
    const struct window *w = &s->window;
    return window_is_for(s, j) && w->stage != WINDOW_LOW ? w->ops->visibility(w->scanner)
                                                         : SCAN_UNSURE;
}

static void see_keyless_rows(struct snapshot *s, struct job *j, const struct entry *e)
{
    struct span rows;
    size_t count = keyless_see_rows(j->keyless, e, visibility_for(s, j), &rows);
    if (count == 0)
        return;
    sender_address(&s->window.sender, j->id, &e->origin, target_name(j->current), e->table_id);
    if (!sender_insert_ahead(&s->window.sender, rows, count)) {
        spoil(s, j);
        return;
    }
    j->current->rows += count;
    j->current->looked += count;
    docket_count(s->docket, (struct docket_totals){ .rows = count });
}

static void see_rows(void *arg, const struct entry *e)
{
    struct snapshot *s = arg;
    for (struct job *j = s->jobs; j; j = j->next) {
        if (!target_begun(j->current))
            continue;
        struct table_name name = target_name(j->current);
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
    for (struct job *j = s ? s->jobs : NULL; j; j = j->next) {
        if (!j->current)
            continue;
        struct table_name own = target_name(j->current);
        if (!name.schema || (strcmp(name.schema, own.schema) == 0 &&
                             (!name.table || strcmp(name.table, own.table) == 0)))
            spoil(s, j);
    }
}

void snapshot_renamed(struct snapshot *s, struct table_name from, struct table_name to)
{
    snapshot_altered(s, from);
    snapshot_altered(s, to);
    for (struct job *j = s ? s->jobs : NULL; j; j = j->next)
        job_rename(j, from, to);
}

static void report(struct snapshot *s, const struct job *j, bool ended)
{
    struct docket_progress p;
    job_describe(j, &p);
    p.ended = ended;
    docket_report(s->docket, j->id, &p);
    if (ended && (j->order.kind != ORDER_REPAIR || j->wish == WISH_CANCEL))
        log_info(s->context->settings->name,
                 "snapshot %" PRIu64 " %s: %" PRIu64 " rows, %" PRIu64 " of %" PRIu64 " tables",
                 j->id, j->wish == WISH_CANCEL ? "is cancelled" : "has ended", p.rows,
                 p.tables_done, p.tables);
}

static void take_order(void *arg, uint64_t id, struct span record, enum docket_wish wish)
{
    struct snapshot *s = arg;
    struct job **link = &s->jobs;
    while (*link && (*link)->id != id)
        link = &(*link)->next;
    if (!*link)
        *link = job_open(s->context->history, id, record);
    (*link)->wish = wish;
}

static void take_news(struct snapshot *s)
{
    docket_take(s->docket, take_order, s);
    sink_watch(s->context->sink, s->jobs ? see_rows : NULL, s);
    if (s->window.stage != WINDOW_CLOSED && s->window.job->wish != WISH_RUN)
        window_close(&s->window);
    for (struct job *j = s->jobs; j; j = j->next) {
        if (j->wish != WISH_RUN)
            job_drop_rows(j);
    }
}

void snapshot_restart(struct snapshot *s)
{
    forget_jobs(s);
    take_news(s);
    history_drop(s->context->history, span_of(HISTORY_FIRST_START));
    for (struct job *j = s->jobs; j; j = j->next) {
        job_start_over(j);
        report(s, j, false);
    }
}

bool snapshot_rewind(struct snapshot *s)
{
    forget_jobs(s);
    take_news(s);
    for (const struct job *j = s->jobs; j; j = j->next) {
        if (j->targets)
            report(s, j, false);
    }
    return sender_close(&s->window.sender);
}

bool snapshot_busy(struct snapshot *s)
{
    for (const struct job *j = s ? s->jobs : NULL; j; j = j->next) {
        if (j->wish == WISH_CANCEL ||
            (j->wish == WISH_RUN && (!j->listed || j->current || job_has_ended(j))))
            return true;
    }
    return s && docket_has_news(s->docket);
}

static void keep_if_failed(struct snapshot *s, struct job *j)
{
    struct docket_progress p;
    job_describe(j, &p);
    if (p.tables_failed == 0 || j->wish == WISH_CANCEL)
        return;
    j->value.size = 0;
    docket_write_failed(s->docket, j->id, &p, &j->value);
    history_put(j->history, docket_key(&j->key, j->id, "failed"), buf_span(&j->value));
}

/* Returns whether there were any. */
static bool remove_ended(struct snapshot *s, bool *refused)
{
    bool removed = false;
    for (struct job **link = &s->jobs, *j; !*refused && (j = *link);) {
        if (j->wish != WISH_CANCEL && !job_has_ended(j)) {
            link = &j->next;
            continue;
        }
        spoil(s, j);
        job_erase(j);
        keep_if_failed(s, j);
        *refused = !sink_recommit(s->context->sink);
        if (!*refused)
            report(s, j, true);
        *link = j->next;
        job_free(j);
        removed = true;
    }
    return removed;
}

/* Repairs come first: they are short, and somebody waits for them. */
static struct job *choose_job(const struct snapshot *s, int64_t now_ms)
{
    struct job *chosen = NULL;
    for (struct job *j = s->jobs; j; j = j->next) {
        if (j->wish != WISH_RUN || j->retry_ms > now_ms || (j->listed && !j->current))
            continue;
        if (j->order.kind == ORDER_REPAIR)
            return j;
        chosen = chosen ? chosen : j;
    }
    return chosen;
}

static void list_tables(struct snapshot *s, struct job *j)
{
    struct error warning, err;
    j->order.tables.size = 0;
    if (!order_choose(&j->order, s->window.ops, s->window.scanner, s->context->filter, NULL, 0,
                      false, &warning, &err)) {
        window_delay(&s->window, j, &err);
        return;
    }
    if (warning.cause[0])
        log_failure(LOG_LEVEL_WARNING, s->context->settings->name, NULL, &warning);
    job_list(j);
}

static void open_window(struct snapshot *s, struct job *job)
{
    if (!job->listed)
        list_tables(s, job);
    for (const struct job *j = s->jobs; j; j = j->next)
        s->newest_id = j->id;
    if (job->listed && job->current)
        window_open(&s->window, job);
    report(s, job, false);
}

/* Returns false if the sink refuses. */
static bool close_window(struct snapshot *s)
{
    for (struct job *j = s->jobs; j && j->id <= s->newest_id; j = j->next)
        job_anchor(j);
    if (!outcome_settle(&s->window) || !sink_recommit(s->context->sink))
        return false;
    report(s, s->window.job, false);
    return true;
}

static bool at_high_mark(const struct window *w)
{
    return w->stage == WINDOW_HIGH && w->ops->high_reached(w->scanner);
}

static enum snapshot_pace advance(struct snapshot *s)
{
    struct window *w = &s->window;
    /* Consumers have a part of a transaction that lies ahead of the reader. */
    if (sink_unfinished(s->context->sink).size > 0)
        return SNAPSHOT_WAITING;
    if (at_high_mark(w) && !close_window(s))
        return SNAPSHOT_REFUSED;
    int64_t now_ms = clock_ms();
    if (w->stage == WINDOW_HIGH || now_ms < w->due_ms)
        return SNAPSHOT_WAITING;
    struct job *job = w->stage == WINDOW_CLOSED ? choose_job(s, now_ms) : NULL;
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

enum snapshot_pace snapshot_step(struct snapshot *s, struct scanner *scanner)
{
    if (!snapshot_busy(s))
        return SNAPSHOT_IDLE;
    if (s->window.stage == WINDOW_CLOSED) /* otherwise the worker may be reading it */
        s->window.scanner = scanner;
    if (docket_has_news(s->docket))
        take_news(s);
    enum snapshot_pace pace = advance(s);
    bool refused = pace == SNAPSHOT_REFUSED;
    if (remove_ended(s, &refused) && !s->jobs)
        sink_watch(s->context->sink, NULL, NULL);
    if (refused || (history_pending(s->context->history) && !sink_recommit(s->context->sink)))
        return SNAPSHOT_REFUSED;
    if (snapshot_busy(s))
        return pace;
    s->window.ops->release(scanner, true);
    window_rest(&s->window);
    return SNAPSHOT_IDLE;
}
