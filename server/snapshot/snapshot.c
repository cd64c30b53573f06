/* A table is read in chunks, each between two watermarks, as in the DBLog paper (Andreakis and
 * Papapanagiotou, 2020). But here a watermark is a position that the source reports, not a row
 * written to it. Everything before the low watermark is visible to the read, and nothing after the
 * high watermark is. So the changes in between bring each row to its state at the high watermark,
 * and the chunk enters the stream there. It can neither overwrite a newer change nor revive a
 * deleted row.
 *
 * Only the reads run on a worker. All else happens on the reader thread, between two transactions,
 * one chunk at a time. This file chooses the task that gets the next chunk, and passes row changes
 * and DDL on to the tasks. window.c reads and sends the chunk, with keyless.c if the table has no
 * key. */
#include "snapshot/snapshot.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/log.h"
#include "protocol/alloc.h"
#include "snapshot/table_selection.h"
#include "snapshot/window.h"

enum {
    /* Beyond this many keys to read again, it takes less memory to read the table again. */
    MAX_REREADS = 50000
};

struct snapshot {
    const struct source_context *context;
    struct snapshot_queue *queue;
    struct snapshot_task *tasks; /* oldest first */
    uint64_t newest_id;          /* of the newest task when the window was opened */
    struct window window;
    struct row_keys change;
};

static void on_altered(void *snapshot, struct table_name name)
{
    snapshot_altered(snapshot, name);
}

static void on_renamed(void *snapshot, struct table_name from, struct table_name to)
{
    struct snapshot *s = snapshot;
    snapshot_altered(s, from);
    snapshot_altered(s, to);
    for (struct snapshot_task *task = s->tasks; task; task = task->next)
        snapshot_task_rename(task, from, to);
}

struct snapshot *snapshot_new(const struct source_context *context,
                              const struct table_reader_ops *ops, struct snapshot_queue *queue,
                              const char *spool_dir)
{
    struct snapshot *s = xcalloc(1, sizeof *s);
    s->context = context;
    s->queue = queue;
    s->window = (struct window){ .context = context,
                                 .ops = ops,
                                 .queue = queue,
                                 .spool_dir = spool_dir,
                                 .emit.emitter = context->emitter };
    emitter_watch_tables(context->emitter, on_altered, on_renamed, s);
    return s;
}

static void free_tasks(struct snapshot *s)
{
    window_trim_memory(&s->window);
    for (struct snapshot_task *task; (task = s->tasks);) {
        s->tasks = task->next;
        snapshot_task_free(task);
    }
}

void snapshot_free(struct snapshot *s)
{
    if (!s)
        return;
    free_tasks(s);
    window_emit_free(&s->window.emit);
    row_keys_free(&s->change);
    free(s);
}

void snapshot_detach_table_reader(struct snapshot *s, const struct table_reader *table_reader)
{
    if (!s || s->window.table_reader != table_reader)
        return;
    free_tasks(s);
    s->window.table_reader = NULL;
}

static bool window_is_for(const struct snapshot *s, const struct snapshot_task *task)
{
    return s->window.state != WINDOW_CLOSED && s->window.task == task;
}

/* Discards the rows that were read for the task's current table and are not yet sent. */
static void discard_unsent(struct snapshot *s, struct snapshot_task *task)
{
    if (s->window.prepared == task->current)
        s->window.prepared = NULL;
    if (window_is_for(s, task))
        window_invalidate(&s->window);
    snapshot_task_drop_rows(task);
}

/* An UPDATE of the key can move a row into the range that has been read already. Such a row is read
 * again by its new key. If that is impossible, the whole table is. */
static void track_key_updates(struct snapshot *s, struct snapshot_task *task, const struct entry *e)
{
    struct view_list rows = view_rows(e);
    for (struct span row; view_next(&rows, &row);) {
        if (row_keys_read(&s->change, e->event, row, buf_span(&task->current->key_names)) &&
            task->rereads.count < MAX_REREADS &&
            !(row_keys_differ(&s->change) && row_keys_are_lossy(&s->change))) {
            snapshot_task_on_key_update(task, &s->change);
            continue;
        }
        log_info(s->context->settings->name,
                 "snapshot %" PRIu64 " starts %s.%s again, since it cannot follow the changes to "
                 "its keys",
                 task->id, snapshot_table_name(task->current).schema,
                 snapshot_table_name(task->current).table);
        discard_unsent(s, task);
        snapshot_task_restart_table(task);
        return;
    }
}

/* Before the read has begun, a change may be logged and yet not be committed. */
static enum read_visibility visibility_for(const struct snapshot *s,
                                           const struct snapshot_task *task)
{
    const struct window *w = &s->window;
    return window_is_for(s, task) && w->state != WINDOW_LOW ? w->ops->visibility(w->table_reader)
                                                            : READ_UNSURE;
}

static void on_keyless_rows(struct snapshot *s, struct snapshot_task *task, const struct entry *e)
{
    struct span rows;
    size_t count = keyless_on_rows(task->keyless, e, visibility_for(s, task), &rows);
    if (count == 0)
        return;
    window_emit_set_table(&s->window.emit, task->id, &e->origin, snapshot_table_name(task->current),
                          e->table_id);
    if (!window_emit_insert_ahead(&s->window.emit, rows, count)) {
        discard_unsent(s, task);
        return;
    }
    task->current->rows += count;
    task->current->examined += count;
    snapshot_queue_add_totals(s->queue, (struct snapshot_totals){ .rows = count });
}

/* The emitter's callback for each entry of changed rows. */
static void on_rows(void *arg, const struct entry *e)
{
    struct snapshot *s = arg;
    for (struct snapshot_task *task = s->tasks; task; task = task->next) {
        if (!snapshot_table_begun(task->current))
            continue;
        struct table_name name = snapshot_table_name(task->current);
        if (!span_equal(e->table, span_of(name.table)) ||
            !span_equal(e->schema, span_of(name.schema)))
            continue;
        if (e->event == EVENT_UPDATE && task->current->key_names.size > 0)
            track_key_updates(s, task, e);
        if (task->keyless)
            on_keyless_rows(s, task, e);
        if (window_is_for(s, task))
            window_on_rows(&s->window, e);
    }
}

void snapshot_altered(struct snapshot *s, struct table_name name)
{
    for (struct snapshot_task *task = s ? s->tasks : NULL; task; task = task->next) {
        if (!task->current)
            continue;
        struct table_name own = snapshot_table_name(task->current);
        if (!name.schema || (strcmp(name.schema, own.schema) == 0 &&
                             (!name.table || strcmp(name.table, own.table) == 0)))
            discard_unsent(s, task);
    }
}

static void report_progress(struct snapshot *s, const struct snapshot_task *task, bool ended)
{
    struct snapshot_progress p;
    snapshot_task_describe(task, &p);
    p.ended = ended;
    snapshot_queue_set_progress(s->queue, task->id, &p);
    if (ended &&
        (task->request.kind != SNAPSHOT_KIND_REPAIR || task->desired == SNAPSHOT_DESIRED_CANCEL))
        log_info(s->context->settings->name,
                 "snapshot %" PRIu64 " %s: %" PRIu64 " rows, %" PRIu64 " of %" PRIu64 " tables",
                 task->id, task->desired == SNAPSHOT_DESIRED_CANCEL ? "is cancelled" : "has ended",
                 p.rows, p.tables_done, p.tables);
}

static void on_request(void *arg, uint64_t id, struct span record,
                       enum snapshot_desired_state desired)
{
    struct snapshot *s = arg;
    struct snapshot_task **link = &s->tasks;
    while (*link && (*link)->id != id)
        link = &(*link)->next;
    if (!*link)
        *link = snapshot_task_open(s->context->history, id, record);
    (*link)->desired = desired;
}

/* Opens a task for each new request, and applies pause, resume and cancel. */
static void sync_with_queue(struct snapshot *s)
{
    snapshot_queue_sync(s->queue, on_request, s);
    emitter_watch(s->context->emitter, s->tasks ? on_rows : NULL, s);
    if (s->window.state != WINDOW_CLOSED && s->window.task->desired != SNAPSHOT_DESIRED_RUN)
        window_close(&s->window);
    for (struct snapshot_task *task = s->tasks; task; task = task->next) {
        if (task->desired != SNAPSHOT_DESIRED_RUN)
            snapshot_task_drop_rows(task);
    }
}

void snapshot_restart(struct snapshot *s)
{
    free_tasks(s);
    sync_with_queue(s);
    history_drop(s->context->history, span_of(HISTORY_FIRST_START));
    for (struct snapshot_task *task = s->tasks; task; task = task->next) {
        snapshot_task_restart_all(task);
        report_progress(s, task, false);
    }
}

bool snapshot_rewind(struct snapshot *s)
{
    free_tasks(s);
    sync_with_queue(s);
    for (const struct snapshot_task *task = s->tasks; task; task = task->next) {
        if (task->tables)
            report_progress(s, task, false);
    }
    return window_emit_close(&s->window.emit);
}

bool snapshot_busy(struct snapshot *s)
{
    for (const struct snapshot_task *task = s ? s->tasks : NULL; task; task = task->next) {
        if (task->desired == SNAPSHOT_DESIRED_CANCEL ||
            (task->desired == SNAPSHOT_DESIRED_RUN &&
             (!task->listed || task->current || snapshot_task_has_ended(task))))
            return true;
    }
    return s && snapshot_queue_has_changes(s->queue);
}

static void store_if_failed(struct snapshot *s, struct snapshot_task *task)
{
    struct snapshot_progress p;
    snapshot_task_describe(task, &p);
    if (p.tables_failed == 0 || task->desired == SNAPSHOT_DESIRED_CANCEL)
        return;
    task->value.size = 0;
    snapshot_queue_write_failed(s->queue, task->id, &p, &task->value);
    history_put(task->history, snapshot_queue_key(&task->key, task->id, "failed"),
                buf_span(&task->value));
}

/* Removes the tasks that have ended or are cancelled, and returns whether there were any. Sets
 * *refused if the emitter fails. */
static bool remove_ended(struct snapshot *s, bool *refused)
{
    bool removed = false;
    for (struct snapshot_task **link = &s->tasks, *task; !*refused && (task = *link);) {
        if (task->desired != SNAPSHOT_DESIRED_CANCEL && !snapshot_task_has_ended(task)) {
            link = &task->next;
            continue;
        }
        discard_unsent(s, task);
        snapshot_task_erase(task);
        store_if_failed(s, task);
        *refused = !emitter_recommit(s->context->emitter);
        if (!*refused || !history_pending(task->history)) /* the commit has taken effect */
            report_progress(s, task, true);
        *link = task->next;
        snapshot_task_free(task);
        removed = true;
    }
    return removed;
}

/* Repairs come first: they are short, and canalctl verify waits for them. */
static struct snapshot_task *choose_task(const struct snapshot *s, int64_t now_ms)
{
    struct snapshot_task *chosen = NULL;
    for (struct snapshot_task *task = s->tasks; task; task = task->next) {
        if (task->desired != SNAPSHOT_DESIRED_RUN || task->retry_ms > now_ms ||
            (task->listed && !task->current))
            continue;
        if (task->request.kind == SNAPSHOT_KIND_REPAIR)
            return task;
        chosen = chosen ? chosen : task;
    }
    return chosen;
}

static void list_tables(struct snapshot *s, struct snapshot_task *task)
{
    struct error warning, err;
    task->request.tables.size = 0;
    if (!table_selection_add(&task->request, s->window.ops, s->window.table_reader,
                             s->context->filter, NULL, 0, false, &warning, &err)) {
        window_delay(&s->window, task, &err);
        return;
    }
    if (warning.cause[0])
        log_failure(LOG_LEVEL_WARNING, s->context->settings->name, NULL, &warning);
    snapshot_task_list(task);
}

static void open_window(struct snapshot *s, struct snapshot_task *task)
{
    if (!task->listed)
        list_tables(s, task);
    for (const struct snapshot_task *other = s->tasks; other; other = other->next)
        s->newest_id = other->id;
    if (task->listed && task->current)
        window_open(&s->window, task);
    report_progress(s, task, false);
}

/* Returns false if the emitter fails. */
static bool close_window(struct snapshot *s)
{
    for (struct snapshot_task *task = s->tasks; task && task->id <= s->newest_id; task = task->next)
        snapshot_task_resolve_names(task);
    if (!window_finish(&s->window) || !emitter_recommit(s->context->emitter))
        return false;
    report_progress(s, s->window.task, false);
    return true;
}

static bool at_high_watermark(const struct window *w)
{
    return w->state == WINDOW_HIGH && w->ops->high_reached(w->table_reader);
}

static enum snapshot_status advance(struct snapshot *s)
{
    struct window *w = &s->window;
    /* An earlier run sent part of a transaction. No chunk may come before the rest of it. */
    if (emitter_unfinished(s->context->emitter).size > 0)
        return SNAPSHOT_WAITING;
    if (at_high_watermark(w) && !close_window(s))
        return SNAPSHOT_REFUSED;
    int64_t now_ms = clock_ms();
    if (w->state == WINDOW_HIGH || now_ms < w->due_ms)
        return SNAPSHOT_WAITING;
    struct snapshot_task *task = w->state == WINDOW_CLOSED ? choose_task(s, now_ms) : NULL;
    if (task)
        open_window(s, task);
    if (w->state == WINDOW_LOW || w->state == WINDOW_READING) {
        window_read(w);
        if (w->state == WINDOW_CLOSED)
            report_progress(s, w->task, false);
    }
    if (!at_high_watermark(w))
        return SNAPSHOT_WAITING;
    return close_window(s) ? SNAPSHOT_AGAIN : SNAPSHOT_REFUSED;
}

enum snapshot_status snapshot_step(struct snapshot *s, struct table_reader *table_reader)
{
    if (!snapshot_busy(s))
        return SNAPSHOT_IDLE;
    if (s->window.state == WINDOW_CLOSED) /* otherwise the worker may be using table_reader */
        s->window.table_reader = table_reader;
    if (snapshot_queue_has_changes(s->queue))
        sync_with_queue(s);
    enum snapshot_status status = advance(s);
    bool refused = status == SNAPSHOT_REFUSED;
    if (remove_ended(s, &refused) && !s->tasks)
        emitter_watch(s->context->emitter, NULL, NULL);
    if (refused)
        return SNAPSHOT_REFUSED;
    if (history_pending(s->context->history) && !emitter_recommit(s->context->emitter))
        return SNAPSHOT_REFUSED;
    if (snapshot_busy(s))
        return status;
    s->window.ops->release(table_reader, true);
    window_trim_memory(&s->window);
    return SNAPSHOT_IDLE;
}
