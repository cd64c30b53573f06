/* The records, beside those of docket.c:
 *
 *     snapshot/ID/anchor        empty
 *     snapshot/ID/sought        empty
 *     snapshot/ID/error         cause and remedy of the last target to fail, as parts
 *     snapshot/ID/table/NAME    see save_target; a target that is as it was ordered has none
 *     snapshot/ID/key/KEY       one byte: whether it deletes */
#include "snapshot/task.h"

#include <stdio.h>
#include <stdlib.h>

#include "protocol/alloc.h"

static struct span key_for(struct snapshot_task *j, const char *what, struct span which)
{
    snapshot_queue_key(&j->key, j->id, what);
    buf_add_span(&j->key, which);
    return buf_span(&j->key);
}

static void each_record(struct snapshot_task *j, const char *what,
                        bool (*visit)(void *arg, struct span key, struct span value))
{
    struct buf prefix = { 0 };
    history_each(j->history, snapshot_queue_key(&prefix, j->id, what), visit, j);
    buf_free(&prefix);
}

static struct span after_prefix(struct snapshot_task *j, const char *what, struct span key)
{
    size_t size = snapshot_queue_key(&j->key, j->id, what).size;
    return (struct span){ key.data + size, key.size - size };
}

struct table_name snapshot_table_name(const struct snapshot_table *t)
{
    struct input packed = input_over(buf_span(&t->name));
    struct table_name name;
    return packed_name_next(&packed, &name) ? name : (struct table_name){ "", "" };
}

bool snapshot_table_begun(const struct snapshot_table *t)
{
    return t && (t->state == SNAPSHOT_TABLE_READING || t->state == SNAPSHOT_TABLE_REREADING);
}

static struct snapshot_table *target_for(struct snapshot_task *j, struct span first_name)
{
    struct snapshot_table *t = map_get(&j->by_first_name, first_name);
    if (t)
        return t;
    t = xcalloc(1, sizeof *t);
    buf_add_span(&t->first_name, first_name);
    buf_add_span(&t->name, first_name);
    map_put(&j->by_first_name, first_name, t);
    *j->last = t;
    j->last = &t->next;
    return t;
}

static void save_target(struct snapshot_task *j, const struct snapshot_table *t)
{
    struct buf *v = &j->value;
    v->size = 0;
    buf_add_byte(v, (uint8_t)t->state);
    buf_add_byte(v, t->defined);
    buf_add_le(v, 8, t->looked);
    buf_add_le(v, 8, t->rows);
    counted_part_add(v, buf_span(&t->name));
    counted_part_add(v, buf_span(&t->other_name));
    counted_part_add(v, buf_span(&t->key_names));
    counted_part_add(v, buf_span(&t->order));
    counted_part_add(v, buf_span(&t->after));
    history_put(j->history, key_for(j, "table/", buf_span(&t->first_name)), buf_span(v));
}

/* A record that cannot be read leaves its table to be sent from the start. */
static bool load_target(void *job, struct span key, struct span value)
{
    struct snapshot_table *t = target_for(job, after_prefix(job, "table/", key));
    struct input c = input_over(value);
    uint64_t state, defined;
    if (input_le(&c, 1, &state) && state <= SNAPSHOT_TABLE_FAILED && input_le(&c, 1, &defined) &&
        input_le(&c, 8, &t->looked) && input_le(&c, 8, &t->rows) &&
        counted_part_copy(&c, &t->name) && counted_part_copy(&c, &t->other_name) &&
        counted_part_copy(&c, &t->key_names) && counted_part_copy(&c, &t->order) &&
        counted_part_copy(&c, &t->after)) {
        t->state = (enum snapshot_table_state)state;
        t->defined = defined;
    }
    return true;
}

static struct snapshot_reread *reread_for(struct snapshot_task *j, struct span key)
{
    struct snapshot_reread *r = map_get(&j->rereads, key);
    if (!r) {
        r = xcalloc(1, sizeof *r);
        map_put(&j->rereads, key, r);
    }
    return r;
}

static bool load_reread(void *job, struct span key, struct span value)
{
    reread_for(job, after_prefix(job, "key/", key))->deletes = value.size == 1 && value.data[0];
    return true;
}

static void choose_current(struct snapshot_task *j)
{
    j->current = NULL;
    for (struct snapshot_table *t = j->targets; t && !snapshot_table_begun(j->current);
         t = t->next) {
        if (snapshot_table_begun(t) ||
            (!j->current && t->state == SNAPSHOT_TABLE_WAITING && !t->excluded))
            j->current = t;
    }
}

void snapshot_task_list(struct snapshot_task *j)
{
    struct map by_name = { 0 };
    for (struct snapshot_table *t = j->targets; t; t = t->next)
        map_put(&by_name, buf_span(&t->name), t);
    struct listed_table table;
    for (struct input c = input_over(buf_span(&j->order.tables));
         snapshot_request_next_table(&c, &table);) {
        j->value.size = 0;
        packed_name_add(&j->value, table.name);
        struct snapshot_table *t = map_get(&by_name, buf_span(&j->value));
        t = t ? t : target_for(j, buf_span(&j->value));
        t->estimate = j->order.kind == SNAPSHOT_KIND_REPAIR ? 0 : table.estimate;
    }
    map_clear(&by_name, NULL);
    j->listed = true;
    choose_current(j);
}

/* An order without tables is listed anew each time, under the filter that is in force by then. */
struct snapshot_task *snapshot_task_open(struct history *h, uint64_t id, struct span record)
{
    struct snapshot_task *j = xcalloc(1, sizeof *j);
    *j = (struct snapshot_task){ .id = id, .history = h, .last = &j->targets };
    j->whole = !snapshot_request_read(&j->order, record) || j->order.tables.size == 0;
    if (!j->whole) {
        snapshot_task_list(j);
        j->names_resolved = history_get(h, snapshot_queue_key(&j->key, id, "anchor")).data != NULL;
        j->sought = history_get(h, snapshot_queue_key(&j->key, id, "sought")).data != NULL;
    }
    history_put(h, snapshot_queue_key(&j->key, id, "order"), record);
    struct input error = input_over(history_get(h, snapshot_queue_key(&j->key, id, "error")));
    if (!counted_part_text(&error, j->failure.cause, sizeof j->failure.cause) ||
        !counted_part_text(&error, j->failure.remedy, sizeof j->failure.remedy))
        j->failure = (struct error){ 0 };
    each_record(j, "table/", load_target);
    each_record(j, "key/", load_reread);
    choose_current(j);
    return j;
}

void snapshot_task_free(struct snapshot_task *j)
{
    for (struct snapshot_table *t = j->targets, *next; t; t = next) {
        struct buf *const bufs[] = { &t->first_name, &t->name,  &t->other_name,
                                     &t->key_names,  &t->order, &t->after };
        for (size_t i = 0; i < COUNT_OF(bufs); i++)
            buf_free(bufs[i]);
        next = t->next;
        free(t);
    }
    map_clear(&j->by_first_name, NULL);
    map_clear(&j->rereads, free);
    keyless_free(j->keyless);
    snapshot_request_free(&j->order);
    buf_free(&j->key);
    buf_free(&j->value);
    free(j);
}

void snapshot_task_erase(struct snapshot_task *j)
{
    /* The docket stores a wish behind the history's back. */
    history_restore(j->history, snapshot_queue_key(&j->key, j->id, "wish"),
                    (struct span){ &(uint8_t){ (uint8_t)j->desired }, 1 });
    history_drop_all(j->history, snapshot_queue_key(&j->key, j->id, ""));
}

/* A table that the order names is owed until it is sent, whatever the filter is for now. */
static const struct snapshot_table *first_owed(const struct snapshot_task *j)
{
    const struct snapshot_table *t = j->whole ? NULL : j->targets;
    while (t && !t->excluded)
        t = t->next;
    return t;
}

bool snapshot_task_has_ended(const struct snapshot_task *j)
{
    return j->listed && !j->current && !first_owed(j);
}

void snapshot_task_describe(const struct snapshot_task *j, struct snapshot_progress *out)
{
    *out = (struct snapshot_progress){ .last_error =
                                           j->last_error.cause[0] ? j->last_error : j->failure };
    const struct snapshot_table *owed = j->current ? NULL : first_owed(j);
    if (owed) {
        error_retry(&out->last_error, "the filter in force leaves out %s.%s",
                    snapshot_table_name(owed).schema, snapshot_table_name(owed).table);
        error_hint(&out->last_error, "The table is sent once the filter passes it again. To do "
                                     "without it, cancel the snapshot.");
    }
    for (const struct snapshot_table *t = j->targets; t; t = t->next) {
        if (t->excluded && j->whole)
            continue;
        out->begun |= t->state != SNAPSHOT_TABLE_WAITING;
        out->tables++;
        out->tables_done += t->state == SNAPSHOT_TABLE_DONE;
        out->tables_failed += t->state == SNAPSHOT_TABLE_FAILED;
        out->rows += t->rows;
        out->looked += t->looked;
        out->estimate +=
            t->state <= SNAPSHOT_TABLE_READING && t->estimate > t->looked ? t->estimate : t->looked;
    }
    const struct snapshot_table *shown = j->targets && !j->targets->next ? j->targets : j->current;
    if (shown)
        snprintf(out->table, sizeof out->table, "%s.%s", snapshot_table_name(shown).schema,
                 snapshot_table_name(shown).table);
}

void snapshot_task_resolve_names(struct snapshot_task *j)
{
    if (j->names_resolved || !j->listed)
        return;
    j->names_resolved = true;
    history_put(j->history, snapshot_queue_key(&j->key, j->id, "anchor"), span_of(""));
}

static bool is_name(const struct buf *packed, struct table_name name)
{
    struct input c = input_over(buf_span(packed));
    struct table_name own;
    return packed_name_next(&c, &own) && strcmp(own.table, name.table) == 0 &&
           strcmp(own.schema, name.schema) == 0;
}

/* After a restart, an initial snapshot's listing is ahead of the reader. A name in it may have been
 * taken for that of a stored target, when another table had been given it by then. */
static void add_successor(struct snapshot_task *j, struct table_name name)
{
    bool mistaken = false;
    for (const struct snapshot_table *t = j->targets; t; t = t->next) {
        if (is_name(&t->name, name) && t->state <= SNAPSHOT_TABLE_REREADING)
            return;
        mistaken |= is_name(&t->first_name, name) || is_name(&t->name, name) ||
                    is_name(&t->other_name, name);
    }
    if (!mistaken)
        return;
    j->value.size = 0;
    packed_name_add(&j->value, name);
    size_t size = j->value.size;
    while (map_get(&j->by_first_name, buf_span(&j->value)))
        buf_add_byte(&j->value, '+');
    struct snapshot_table *t = target_for(j, buf_span(&j->value));
    t->name.size = size;
    save_target(j, t);
}

/* A target follows its table, and remembers the old name: a tool that rebuilds a table gives that
 * to the copy. But a reader that is behind may meet renames from before the order. Until it is
 * anchored, the name in the order therefore stays the first choice. */
void snapshot_task_rename(struct snapshot_task *j, struct table_name from, struct table_name to)
{
    for (struct snapshot_table *t = j->targets; t; t = t->next) {
        if (t->state > SNAPSHOT_TABLE_REREADING)
            continue;
        if (is_name(&t->name, from) && (j->names_resolved || t->looked > 0)) {
            if (t->other_name.size == 0)
                buf_add_span(&t->other_name, buf_span(&t->name));
            t->name.size = 0;
            packed_name_add(&t->name, to);
            save_target(j, t);
        } else if (is_name(&t->name, from) || is_name(&t->other_name, from)) {
            t->other_name.size = 0;
            packed_name_add(&t->other_name, to);
            save_target(j, t);
        } else if (is_name(&t->name, to) && snapshot_table_begun(t)) {
            snapshot_task_restart(j);
        }
    }
    if (j->whole && !j->names_resolved)
        add_successor(j, to);
}

void snapshot_task_save(struct snapshot_task *j)
{
    save_target(j, j->current);
}

void snapshot_task_drop_rows(struct snapshot_task *j)
{
    keyless_free(j->keyless);
    j->keyless = NULL;
}

static void leave_target(struct snapshot_task *j, enum snapshot_table_state state)
{
    struct snapshot_table *t = j->current;
    for (struct map_walk w = { 0 }; map_next(&j->rereads, &w);)
        history_drop(j->history, key_for(j, "key/", w.key));
    map_clear(&j->rereads, free);
    snapshot_task_drop_rows(j);
    buf_free(&t->key_names);
    buf_free(&t->order);
    buf_free(&t->after);
    t->state = state;
    save_target(j, t);
}

void snapshot_task_restart(struct snapshot_task *j)
{
    j->current->looked = 0;
    leave_target(j, SNAPSHOT_TABLE_WAITING);
}

void snapshot_task_end_table(struct snapshot_task *j, enum snapshot_table_state state)
{
    leave_target(j, state);
    choose_current(j);
}

void snapshot_task_fail_table(struct snapshot_task *j)
{
    j->value.size = 0;
    counted_part_add(&j->value, span_of(j->failure.cause));
    counted_part_add(&j->value, span_of(j->failure.remedy));
    history_put(j->history, snapshot_queue_key(&j->key, j->id, "error"), buf_span(&j->value));
    snapshot_task_end_table(j, SNAPSHOT_TABLE_FAILED);
}

/* The consumers miss its changes meanwhile, so the rows that were sent are of no use. */
void snapshot_task_exclude_table(struct snapshot_task *j)
{
    j->current->excluded = true;
    j->current->looked = j->current->rows = 0;
    snapshot_task_end_table(j, SNAPSHOT_TABLE_WAITING);
}

void snapshot_task_start_over(struct snapshot_task *j)
{
    for (j->current = j->targets; j->current; j->current = j->current->next) {
        if (j->current->state == SNAPSHOT_TABLE_WAITING)
            continue;
        j->current->rows = 0;
        j->current->defined = false;
        snapshot_task_restart(j);
    }
    choose_current(j);
    j->names_resolved = false;
    j->sought = !j->whole;
    if (j->sought)
        history_put(j->history, snapshot_queue_key(&j->key, j->id, "sought"), span_of(""));
    j->failure = (struct error){ 0 };
    history_drop(j->history, snapshot_queue_key(&j->key, j->id, "anchor"));
    history_drop(j->history, snapshot_queue_key(&j->key, j->id, "error"));
}

void snapshot_task_reread(struct snapshot_task *j, struct span key, bool deletes)
{
    *reread_for(j, key) = (struct snapshot_reread){ .deletes = deletes };
    history_put(j->history, key_for(j, "key/", key), (struct span){ &(uint8_t){ deletes }, 1 });
}

void snapshot_task_finish_reread(struct snapshot_task *j, struct span key)
{
    history_drop(j->history, key_for(j, "key/", key));
    free(map_remove(&j->rereads, key));
}

/* Once the scan is over, the consumers have every row but those that are to be read again. */
void snapshot_task_follow(struct snapshot_task *j, const struct row_keys *delta)
{
    if (row_keys_differ(delta) && (j->current->state == SNAPSHOT_TABLE_READING ||
                                   map_get(&j->rereads, buf_span(&delta->before))))
        snapshot_task_reread(j, buf_span(&delta->after), false);
}
