/* The records, beside those of queue.c:
 *
 *     snapshot/ID/anchor        empty; there if names_resolved is set
 *     snapshot/ID/sought        empty; there if after_seek is set
 *     snapshot/ID/error         cause and remedy of the last table to fail, as counted parts
 *     snapshot/ID/table/NAME    see save_table; a table that has made no progress has none
 *     snapshot/ID/key/KEY       one byte: snapshot_reread.deletes */
#include "snapshot/task.h"

#include <stdio.h>
#include <stdlib.h>

#include "protocol/alloc.h"

static struct span key_for(struct snapshot_task *task, const char *suffix, struct span which)
{
    snapshot_queue_key(&task->key, task->id, suffix);
    buf_add_span(&task->key, which);
    return buf_span(&task->key);
}

static void each_record(struct snapshot_task *task, const char *suffix,
                        bool (*visit)(void *arg, struct span key, struct span value))
{
    struct buf prefix = { 0 };
    history_each(task->history, snapshot_queue_key(&prefix, task->id, suffix), visit, task);
    buf_free(&prefix);
}

static struct span after_prefix(struct snapshot_task *task, const char *suffix, struct span key)
{
    size_t size = snapshot_queue_key(&task->key, task->id, suffix).size;
    return span_from(key, size);
}

struct table_name snapshot_table_name(const struct snapshot_table *t)
{
    struct input packed = input_over(buf_span(&t->name));
    struct table_name name;
    return name_list_next_table(&packed, &name) ? name : (struct table_name){ "", "" };
}

bool snapshot_table_begun(const struct snapshot_table *t)
{
    return t && (t->state == SNAPSHOT_TABLE_READING || t->state == SNAPSHOT_TABLE_REREADING);
}

/* Returns the task's table of that requested name, which is added if need be. */
static struct snapshot_table *find_or_add_table(struct snapshot_task *task,
                                                struct span requested_name)
{
    struct snapshot_table *t = map_get(&task->by_requested_name, requested_name);
    if (t)
        return t;
    t = xcalloc(1, sizeof *t);
    buf_add_span(&t->requested_name, requested_name);
    buf_add_span(&t->name, requested_name);
    map_put(&task->by_requested_name, requested_name, t);
    *task->last = t;
    task->last = &t->next;
    return t;
}

static void save_table(struct snapshot_task *task, const struct snapshot_table *t)
{
    struct buf *v = &task->value;
    v->size = 0;
    buf_add_byte(v, (uint8_t)t->state);
    buf_add_byte(v, t->create_sent);
    buf_add_le(v, 8, t->examined);
    buf_add_le(v, 8, t->rows);
    counted_part_add(v, buf_span(&t->name));
    counted_part_add(v, buf_span(&t->other_name));
    counted_part_add(v, buf_span(&t->key_names));
    counted_part_add(v, buf_span(&t->sort_order));
    counted_part_add(v, buf_span(&t->after));
    history_put(task->history, key_for(task, "table/", buf_span(&t->requested_name)), buf_span(v));
}

/* A record that cannot be read leaves its table to be sent from the start. */
static bool load_table(void *task, struct span key, struct span value)
{
    struct snapshot_table *t = find_or_add_table(task, after_prefix(task, "table/", key));
    struct input c = input_over(value);
    uint64_t state, create_sent;
    if (input_le(&c, 1, &state) && state <= SNAPSHOT_TABLE_FAILED &&
        input_le(&c, 1, &create_sent) && input_le(&c, 8, &t->examined) &&
        input_le(&c, 8, &t->rows) && counted_part_copy(&c, &t->name) &&
        counted_part_copy(&c, &t->other_name) && counted_part_copy(&c, &t->key_names) &&
        counted_part_copy(&c, &t->sort_order) && counted_part_copy(&c, &t->after)) {
        t->state = (enum snapshot_table_state)state;
        t->create_sent = create_sent;
    }
    return true;
}

static struct snapshot_reread *find_or_add_reread(struct snapshot_task *task, struct span key)
{
    struct snapshot_reread *r = map_get(&task->rereads, key);
    if (!r) {
        r = xcalloc(1, sizeof *r);
        map_put(&task->rereads, key, r);
    }
    return r;
}

static bool load_reread(void *task, struct span key, struct span value)
{
    find_or_add_reread(task, after_prefix(task, "key/", key))->deletes =
        value.size == 1 && value.data[0];
    return true;
}

/* A table that has begun comes first, and otherwise the first that waits and is not excluded. */
static void choose_current(struct snapshot_task *task)
{
    task->current = NULL;
    for (struct snapshot_table *t = task->tables; t && !snapshot_table_begun(task->current);
         t = t->next) {
        if (snapshot_table_begun(t) ||
            (!task->current && t->state == SNAPSHOT_TABLE_WAITING && !t->excluded))
            task->current = t;
    }
}

void snapshot_task_list(struct snapshot_task *task)
{
    struct map by_name = { 0 };
    for (struct snapshot_table *t = task->tables; t; t = t->next)
        map_put(&by_name, buf_span(&t->name), t);
    struct listed_table table;
    for (struct input c = input_over(buf_span(&task->request.tables));
         snapshot_request_next_table(&c, &table);) {
        task->value.size = 0;
        name_list_add_table(&task->value, table.name);
        struct snapshot_table *t = map_get(&by_name, buf_span(&task->value));
        t = t ? t : find_or_add_table(task, buf_span(&task->value));
        t->estimate = task->request.kind == SNAPSHOT_KIND_REPAIR ? 0 : table.estimate;
    }
    map_clear(&by_name, NULL);
    task->listed = true;
    choose_current(task);
}

/* A request without tables is listed anew each time, under the filter that is in force by then. */
struct snapshot_task *snapshot_task_open(struct history *h, uint64_t id, struct span record)
{
    struct snapshot_task *task = xcalloc(1, sizeof *task);
    *task = (struct snapshot_task){ .id = id, .history = h, .last = &task->tables };
    task->all_tables =
        !snapshot_request_read(&task->request, record) || task->request.tables.size == 0;
    if (!task->all_tables) {
        snapshot_task_list(task);
        task->names_resolved =
            history_get(h, snapshot_queue_key(&task->key, id, "anchor")).data != NULL;
        task->after_seek =
            history_get(h, snapshot_queue_key(&task->key, id, "sought")).data != NULL;
    }
    history_put(h, snapshot_queue_key(&task->key, id, "order"), record);
    struct input error = input_over(history_get(h, snapshot_queue_key(&task->key, id, "error")));
    if (!counted_part_text(&error, task->failure.cause, sizeof task->failure.cause) ||
        !counted_part_text(&error, task->failure.remedy, sizeof task->failure.remedy))
        task->failure = (struct error){ 0 };
    each_record(task, "table/", load_table);
    each_record(task, "key/", load_reread);
    choose_current(task);
    return task;
}

void snapshot_task_free(struct snapshot_task *task)
{
    for (struct snapshot_table *t = task->tables, *next; t; t = next) {
        struct buf *const bufs[] = { &t->requested_name, &t->name,       &t->other_name,
                                     &t->key_names,      &t->sort_order, &t->after };
        for (size_t i = 0; i < COUNT_OF(bufs); i++)
            buf_free(bufs[i]);
        next = t->next;
        free(t);
    }
    map_clear(&task->by_requested_name, NULL);
    map_clear(&task->rereads, free);
    keyless_free(task->keyless);
    snapshot_request_free(&task->request);
    buf_free(&task->key);
    buf_free(&task->value);
    free(task);
}

void snapshot_task_erase(struct snapshot_task *task)
{
    /* Pause and cancel are written straight to the state file, so the history in memory lacks that
     * record. Add it first, or history_drop_all would not delete it. */
    history_restore(task->history, snapshot_queue_key(&task->key, task->id, "wish"),
                    (struct span){ &(uint8_t){ (uint8_t)task->desired }, 1 });
    history_drop_all(task->history, snapshot_queue_key(&task->key, task->id, ""));
}

/* A table that the request names is still to be sent while the filter excludes it. Returns the
 * first such table, or NULL. */
static const struct snapshot_table *first_excluded(const struct snapshot_task *task)
{
    const struct snapshot_table *t = task->all_tables ? NULL : task->tables;
    while (t && !t->excluded)
        t = t->next;
    return t;
}

bool snapshot_task_has_ended(const struct snapshot_task *task)
{
    return task->listed && !task->current && !first_excluded(task);
}

void snapshot_task_describe(const struct snapshot_task *task, struct snapshot_progress *out)
{
    *out = (struct snapshot_progress){ .last_error = task->last_error.cause[0] ? task->last_error
                                                                               : task->failure };
    const struct snapshot_table *excluded = task->current ? NULL : first_excluded(task);
    if (excluded) {
        error_retry(&out->last_error, "the filter in force leaves out %s.%s",
                    snapshot_table_name(excluded).schema, snapshot_table_name(excluded).table);
        error_hint(&out->last_error, "The table is sent once the filter passes it again. To do "
                                     "without it, cancel the snapshot.");
    }
    for (const struct snapshot_table *t = task->tables; t; t = t->next) {
        if (t->excluded && task->all_tables)
            continue;
        out->begun |= t->state != SNAPSHOT_TABLE_WAITING;
        out->tables++;
        out->tables_done += t->state == SNAPSHOT_TABLE_DONE;
        out->tables_failed += t->state == SNAPSHOT_TABLE_FAILED;
        out->rows += t->rows;
        out->examined += t->examined;
        out->estimate += t->state <= SNAPSHOT_TABLE_READING && t->estimate > t->examined
                             ? t->estimate
                             : t->examined;
    }
    const struct snapshot_table *shown =
        task->tables && !task->tables->next ? task->tables : task->current;
    if (shown)
        snprintf(out->table, sizeof out->table, "%s.%s", snapshot_table_name(shown).schema,
                 snapshot_table_name(shown).table);
}

void snapshot_task_resolve_names(struct snapshot_task *task)
{
    if (task->names_resolved || !task->listed)
        return;
    task->names_resolved = true;
    history_put(task->history, snapshot_queue_key(&task->key, task->id, "anchor"), span_of(""));
}

static bool is_name(const struct buf *packed, struct table_name name)
{
    struct input c = input_over(buf_span(packed));
    struct table_name own;
    return name_list_next_table(&c, &own) && table_name_equal(own, name);
}

/* After a restart, an initial snapshot lists the tables as they are now, which is ahead of the
 * reader. A listed name may have been matched with a stored table, although a rename had given it
 * to another by then. Now that the reader meets that rename, this adds the other table. */
static void add_successor(struct snapshot_task *task, struct table_name name)
{
    bool confused = false;
    for (const struct snapshot_table *t = task->tables; t; t = t->next) {
        if (is_name(&t->name, name) && t->state <= SNAPSHOT_TABLE_REREADING)
            return;
        confused |= is_name(&t->requested_name, name) || is_name(&t->name, name) ||
                    is_name(&t->other_name, name);
    }
    if (!confused)
        return;
    task->value.size = 0;
    name_list_add_table(&task->value, name);
    size_t size = task->value.size;
    while (map_get(&task->by_requested_name, buf_span(&task->value)))
        buf_add_byte(&task->value, '+');
    struct snapshot_table *t = find_or_add_table(task, buf_span(&task->value));
    t->name.size = size;
    save_table(task, t);
}

/* A snapshot_table follows a rename, and keeps the old name in other_name: a tool that rebuilds a
 * table gives that name to the copy. But a reader that is behind may meet renames from before the
 * request. Until names_resolved is set, the requested name therefore stays the first choice. */
void snapshot_task_rename(struct snapshot_task *task, struct table_name from, struct table_name to)
{
    for (struct snapshot_table *t = task->tables; t; t = t->next) {
        if (t->state > SNAPSHOT_TABLE_REREADING)
            continue;
        if (is_name(&t->name, from) && (task->names_resolved || t->examined > 0)) {
            if (t->other_name.size == 0)
                buf_add_span(&t->other_name, buf_span(&t->name));
            t->name.size = 0;
            name_list_add_table(&t->name, to);
            save_table(task, t);
        } else if (is_name(&t->name, from) || is_name(&t->other_name, from)) {
            t->other_name.size = 0;
            name_list_add_table(&t->other_name, to);
            save_table(task, t);
        } else if (is_name(&t->name, to) && snapshot_table_begun(t)) {
            snapshot_task_restart_table(task);
        }
    }
    if (task->all_tables && !task->names_resolved)
        add_successor(task, to);
}

void snapshot_task_save_table(struct snapshot_task *task)
{
    save_table(task, task->current);
}

void snapshot_task_drop_rows(struct snapshot_task *task)
{
    keyless_free(task->keyless);
    task->keyless = NULL;
}

/* Drops all that belongs to the reading of the current table, and stores the table in that
 * state. */
static void reset_table(struct snapshot_task *task, enum snapshot_table_state state)
{
    struct snapshot_table *t = task->current;
    for (struct map_walk w = { 0 }; map_next(&task->rereads, &w);)
        history_drop(task->history, key_for(task, "key/", w.key));
    map_clear(&task->rereads, free);
    snapshot_task_drop_rows(task);
    buf_free(&t->key_names);
    buf_free(&t->sort_order);
    buf_free(&t->after);
    t->state = state;
    save_table(task, t);
}

void snapshot_task_restart_table(struct snapshot_task *task)
{
    task->current->examined = 0;
    reset_table(task, SNAPSHOT_TABLE_WAITING);
}

void snapshot_task_end_table(struct snapshot_task *task, enum snapshot_table_state state)
{
    reset_table(task, state);
    choose_current(task);
}

void snapshot_task_fail_table(struct snapshot_task *task)
{
    task->value.size = 0;
    counted_part_add(&task->value, span_of(task->failure.cause));
    counted_part_add(&task->value, span_of(task->failure.remedy));
    history_put(task->history, snapshot_queue_key(&task->key, task->id, "error"),
                buf_span(&task->value));
    snapshot_task_end_table(task, SNAPSHOT_TABLE_FAILED);
}

/* Consumers miss the table's changes while it is excluded, so the rows already sent do not
 * count. */
void snapshot_task_exclude_table(struct snapshot_task *task)
{
    task->current->excluded = true;
    task->current->examined = task->current->rows = 0;
    snapshot_task_end_table(task, SNAPSHOT_TABLE_WAITING);
}

void snapshot_task_restart_all(struct snapshot_task *task)
{
    for (task->current = task->tables; task->current; task->current = task->current->next) {
        if (task->current->state == SNAPSHOT_TABLE_WAITING)
            continue;
        task->current->rows = 0;
        task->current->create_sent = false;
        snapshot_task_restart_table(task);
    }
    choose_current(task);
    task->names_resolved = false;
    task->after_seek = !task->all_tables;
    if (task->after_seek)
        history_put(task->history, snapshot_queue_key(&task->key, task->id, "sought"), span_of(""));
    task->failure = (struct error){ 0 };
    history_drop(task->history, snapshot_queue_key(&task->key, task->id, "anchor"));
    history_drop(task->history, snapshot_queue_key(&task->key, task->id, "error"));
}

void snapshot_task_reread(struct snapshot_task *task, struct span key, bool deletes)
{
    *find_or_add_reread(task, key) = (struct snapshot_reread){ .deletes = deletes };
    history_put(task->history, key_for(task, "key/", key),
                (struct span){ &(uint8_t){ deletes }, 1 });
}

void snapshot_task_finish_reread(struct snapshot_task *task, struct span key)
{
    history_drop(task->history, key_for(task, "key/", key));
    free(map_remove(&task->rereads, key));
}

/* Once the table has been read to its end, consumers have every row but those in rereads. */
void snapshot_task_on_key_update(struct snapshot_task *task, const struct row_keys *change)
{
    if (row_keys_differ(change) && (task->current->state == SNAPSHOT_TABLE_READING ||
                                    map_get(&task->rereads, buf_span(&change->before))))
        snapshot_task_reread(task, buf_span(&change->after), false);
}

/* Sets ranks[i] to the rank, counted from 1, of the table's key column i among
 * request->columns. */
static bool match_key_columns(const struct snapshot_request *request,
                              const struct table_reader_info *info, size_t *ranks,
                              struct error *err)
{
    size_t given = 0, found = 0;
    struct span name;
    for (struct input c = input_over(buf_span(&request->columns)); counted_part_next(&c, &name);
         given++) {
        for (size_t i = 0; i < info->key.count; i++) {
            if (ranks[i] == 0 && span_equal(name, span_of(info->key.parts[i].column->name))) {
                ranks[i] = given + 1;
                found++;
            }
        }
    }
    if (found > 0 && found == given && found == info->key.count)
        return true;
    error_set(err, "the columns given are not the key by which the table is read");
    return error_hint(err, "Send the whole table with canalctl snapshot.");
}

static bool next_values(struct input *c, struct span *values, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (!counted_part_next(c, &values[i]))
            return false;
    }
    return true;
}

bool snapshot_task_begin_repair(struct snapshot_task *task, const struct table_reader_ops *ops,
                                struct table_reader *table_reader,
                                const struct table_reader_info *info, struct error *err)
{
    size_t count = info->key.count, *ranks = xcalloc(count + 1, sizeof *ranks);
    struct span *values = xcalloc(count + 1, sizeof *values);
    struct buf key = { 0 }, text = { 0 };
    bool good = match_key_columns(&task->request, info, ranks, err);
    for (struct input c = input_over(buf_span(&task->request.values));
         good && next_values(&c, values, count);) {
        key.size = 0;
        for (size_t i = 0; good && i < count; i++) {
            text.size = 0;
            good = ops->parse_key(table_reader, i, values[ranks[i] - 1], &text, err);
            counted_part_add(&key, buf_span(&text));
        }
        if (good)
            snapshot_task_reread(task, buf_span(&key), true);
    }
    buf_free(&text);
    buf_free(&key);
    free(values);
    free(ranks);
    return good;
}
