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

static struct span key_for(struct job *j, const char *what, struct span which)
{
    docket_key(&j->key, j->id, what);
    buf_add_span(&j->key, which);
    return buf_span(&j->key);
}

static void each_record(struct job *j, const char *what,
                        bool (*visit)(void *arg, struct span key, struct span value))
{
    struct buf prefix = { 0 };
    history_each(j->history, docket_key(&prefix, j->id, what), visit, j);
    buf_free(&prefix);
}

static struct span after_prefix(struct job *j, const char *what, struct span key)
{
    size_t size = docket_key(&j->key, j->id, what).size;
    return (struct span){ key.data + size, key.size - size };
}

struct table_name target_name(const struct target *t)
{
    struct cursor packed = cursor_over(buf_span(&t->name));
    struct table_name name;
    return packed_name_next(&packed, &name) ? name : (struct table_name){ "", "" };
}

bool target_begun(const struct target *t)
{
    return t && (t->state == TARGET_SCANNING || t->state == TARGET_MENDING);
}

static struct target *target_for(struct job *j, struct span first_name)
{
    struct target *t = map_get(&j->by_first_name, first_name);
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

static void save_target(struct job *j, const struct target *t)
{
    struct buf *v = &j->value;
    v->size = 0;
    buf_add_byte(v, (uint8_t)t->state);
    buf_add_byte(v, t->defined);
    buf_add_le(v, 8, t->looked);
    buf_add_le(v, 8, t->rows);
    part_add(v, buf_span(&t->name));
    part_add(v, buf_span(&t->other_name));
    part_add(v, buf_span(&t->key_names));
    part_add(v, buf_span(&t->order));
    part_add(v, buf_span(&t->after));
    history_put(j->history, key_for(j, "table/", buf_span(&t->first_name)), buf_span(v));
}

/* A record that cannot be read leaves its table to be sent from the start. */
static bool load_target(void *job, struct span key, struct span value)
{
    struct target *t = target_for(job, after_prefix(job, "table/", key));
    struct cursor c = cursor_over(value);
    uint64_t state, defined;
    if (cursor_le(&c, 1, &state) && state <= TARGET_FAILED && cursor_le(&c, 1, &defined) &&
        cursor_le(&c, 8, &t->looked) && cursor_le(&c, 8, &t->rows) && part_copy(&c, &t->name) &&
        part_copy(&c, &t->other_name) && part_copy(&c, &t->key_names) && part_copy(&c, &t->order) &&
        part_copy(&c, &t->after)) {
        t->state = (enum target_state)state;
        t->defined = defined;
    }
    return true;
}

static struct reread *reread_for(struct job *j, struct span key)
{
    struct reread *r = map_get(&j->rereads, key);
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

static void choose_current(struct job *j)
{
    j->current = NULL;
    for (struct target *t = j->targets; t && !target_begun(j->current); t = t->next) {
        if (target_begun(t) || (!j->current && t->state == TARGET_WAITING && !t->excluded))
            j->current = t;
    }
}

void job_list(struct job *j)
{
    struct map by_name = { 0 };
    for (struct target *t = j->targets; t; t = t->next)
        map_put(&by_name, buf_span(&t->name), t);
    struct scan_listed table;
    for (struct cursor c = cursor_over(buf_span(&j->order.tables)); order_next_table(&c, &table);) {
        j->value.size = 0;
        packed_name_add(&j->value, table.name);
        struct target *t = map_get(&by_name, buf_span(&j->value));
        t = t ? t : target_for(j, buf_span(&j->value));
        t->estimate = j->order.kind == ORDER_REPAIR ? 0 : table.estimate;
    }
    map_clear(&by_name, NULL);
    j->listed = true;
    choose_current(j);
}

/* An order without tables is listed anew each time, under the filter that is in force by then. */
struct job *job_open(struct history *h, uint64_t id, struct span record)
{
    struct job *j = xcalloc(1, sizeof *j);
    *j = (struct job){ .id = id, .history = h, .last = &j->targets };
    j->whole = !order_read(&j->order, record) || j->order.tables.size == 0;
    if (!j->whole) {
        job_list(j);
        j->anchored = history_get(h, docket_key(&j->key, id, "anchor")).data != NULL;
        j->sought = history_get(h, docket_key(&j->key, id, "sought")).data != NULL;
    }
    history_put(h, docket_key(&j->key, id, "order"), record);
    struct cursor error = cursor_over(history_get(h, docket_key(&j->key, id, "error")));
    if (!part_text(&error, j->failure.cause, sizeof j->failure.cause) ||
        !part_text(&error, j->failure.remedy, sizeof j->failure.remedy))
        j->failure = (struct error){ 0 };
    each_record(j, "table/", load_target);
    each_record(j, "key/", load_reread);
    choose_current(j);
    return j;
}

void job_free(struct job *j)
{
    for (struct target *t = j->targets, *next; t; t = next) {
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
    order_free(&j->order);
    buf_free(&j->key);
    buf_free(&j->value);
    free(j);
}

void job_erase(struct job *j)
{
    /* The docket stores a wish behind the history's back. */
    history_restore(j->history, docket_key(&j->key, j->id, "wish"),
                    (struct span){ &(uint8_t){ (uint8_t)j->wish }, 1 });
    history_drop_all(j->history, docket_key(&j->key, j->id, ""));
}

/* A table that the order names is owed until it is sent, whatever the filter is for now. */
static const struct target *first_owed(const struct job *j)
{
    const struct target *t = j->whole ? NULL : j->targets;
    while (t && !t->excluded)
        t = t->next;
    return t;
}

bool job_has_ended(const struct job *j)
{
    return j->listed && !j->current && !first_owed(j);
}

void job_describe(const struct job *j, struct docket_progress *out)
{
    *out = (struct docket_progress){ .trouble = j->trouble.cause[0] ? j->trouble : j->failure };
    const struct target *owed = j->current ? NULL : first_owed(j);
    if (owed) {
        error_retry(&out->trouble, "the filter in force leaves out %s.%s", target_name(owed).schema,
                    target_name(owed).table);
        error_hint(&out->trouble, "The table is sent once the filter passes it again. To do "
                                  "without it, cancel the snapshot.");
    }
    for (const struct target *t = j->targets; t; t = t->next) {
        if (t->excluded && j->whole)
            continue;
        out->begun |= t->state != TARGET_WAITING;
        out->tables++;
        out->tables_done += t->state == TARGET_DONE;
        out->tables_failed += t->state == TARGET_FAILED;
        out->rows += t->rows;
        out->looked += t->looked;
        out->estimate +=
            t->state <= TARGET_SCANNING && t->estimate > t->looked ? t->estimate : t->looked;
    }
    const struct target *shown = j->targets && !j->targets->next ? j->targets : j->current;
    if (shown)
        snprintf(out->table, sizeof out->table, "%s.%s", target_name(shown).schema,
                 target_name(shown).table);
}

void job_anchor(struct job *j)
{
    if (j->anchored || !j->listed)
        return;
    j->anchored = true;
    history_put(j->history, docket_key(&j->key, j->id, "anchor"), span_of(""));
}

static bool is_name(const struct buf *packed, struct table_name name)
{
    struct cursor c = cursor_over(buf_span(packed));
    struct table_name own;
    return packed_name_next(&c, &own) && strcmp(own.table, name.table) == 0 &&
           strcmp(own.schema, name.schema) == 0;
}

/* After a restart, an initial snapshot's listing is ahead of the reader. A name in it may have been
 * taken for that of a stored target, when another table had been given it by then. */
static void add_successor(struct job *j, struct table_name name)
{
    bool mistaken = false;
    for (const struct target *t = j->targets; t; t = t->next) {
        if (is_name(&t->name, name) && t->state <= TARGET_MENDING)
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
    struct target *t = target_for(j, buf_span(&j->value));
    t->name.size = size;
    save_target(j, t);
}

/* A target follows its table, and remembers the old name: a tool that rebuilds a table gives that
 * to the copy. But a reader that is behind may meet renames from before the order. Until it is
 * anchored, the name in the order therefore stays the first choice. */
void job_rename(struct job *j, struct table_name from, struct table_name to)
{
    for (struct target *t = j->targets; t; t = t->next) {
        if (t->state > TARGET_MENDING)
            continue;
        if (is_name(&t->name, from) && (j->anchored || t->looked > 0)) {
            if (t->other_name.size == 0)
                buf_add_span(&t->other_name, buf_span(&t->name));
            t->name.size = 0;
            packed_name_add(&t->name, to);
            save_target(j, t);
        } else if (is_name(&t->name, from) || is_name(&t->other_name, from)) {
            t->other_name.size = 0;
            packed_name_add(&t->other_name, to);
            save_target(j, t);
        } else if (is_name(&t->name, to) && target_begun(t)) {
            job_restart(j);
        }
    }
    if (j->whole && !j->anchored)
        add_successor(j, to);
}

void job_save(struct job *j)
{
    save_target(j, j->current);
}

void job_drop_rows(struct job *j)
{
    keyless_free(j->keyless);
    j->keyless = NULL;
}

static void leave_target(struct job *j, enum target_state state)
{
    struct target *t = j->current;
    for (struct map_walk w = { 0 }; map_next(&j->rereads, &w);)
        history_drop(j->history, key_for(j, "key/", w.key));
    map_clear(&j->rereads, free);
    job_drop_rows(j);
    buf_free(&t->key_names);
    buf_free(&t->order);
    buf_free(&t->after);
    t->state = state;
    save_target(j, t);
}

void job_restart(struct job *j)
{
    j->current->looked = 0;
    leave_target(j, TARGET_WAITING);
}

void job_end_target(struct job *j, enum target_state state)
{
    leave_target(j, state);
    choose_current(j);
}

void job_fail_target(struct job *j)
{
    j->value.size = 0;
    part_add(&j->value, span_of(j->failure.cause));
    part_add(&j->value, span_of(j->failure.remedy));
    history_put(j->history, docket_key(&j->key, j->id, "error"), buf_span(&j->value));
    job_end_target(j, TARGET_FAILED);
}

/* The consumers miss its changes meanwhile, so the rows that were sent are of no use. */
void job_exclude_target(struct job *j)
{
    j->current->excluded = true;
    j->current->looked = j->current->rows = 0;
    job_end_target(j, TARGET_WAITING);
}

void job_start_over(struct job *j)
{
    for (j->current = j->targets; j->current; j->current = j->current->next) {
        if (j->current->state == TARGET_WAITING)
            continue;
        j->current->rows = 0;
        j->current->defined = false;
        job_restart(j);
    }
    choose_current(j);
    j->anchored = false;
    j->sought = !j->whole;
    if (j->sought)
        history_put(j->history, docket_key(&j->key, j->id, "sought"), span_of(""));
    j->failure = (struct error){ 0 };
    history_drop(j->history, docket_key(&j->key, j->id, "anchor"));
    history_drop(j->history, docket_key(&j->key, j->id, "error"));
}

void job_reread(struct job *j, struct span key, bool deletes)
{
    *reread_for(j, key) = (struct reread){ .deletes = deletes };
    history_put(j->history, key_for(j, "key/", key), (struct span){ &(uint8_t){ deletes }, 1 });
}

void job_settle(struct job *j, struct span key)
{
    history_drop(j->history, key_for(j, "key/", key));
    free(map_remove(&j->rereads, key));
}

/* Once the scan is over, the consumers have every row but those that are to be read again. */
void job_follow(struct job *j, const struct delta *delta)
{
    if (delta_moves_key(delta) &&
        (j->current->state == TARGET_SCANNING || map_get(&j->rereads, buf_span(&delta->before))))
        job_reread(j, buf_span(&delta->after), false);
}
