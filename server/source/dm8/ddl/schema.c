/* The records in the history, with numbers in decimal:
 *
 *     dm8                "1": the format, and the sign that the catalog has been read
 *     table ID           an encoded table
 *     order SCN ID       an encoded table that takes effect at SCN
 *     taken SCN ID       an encoded table that the catalog gave for the commit at SCN */
#include "source/dm8/ddl/schema.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/map.h"
#include "base/write_batch.h"
#include "protocol/alloc.h"
#include "schema/undo_log.h"

#define MARK "dm8"
#define FORMAT "1"
#define TABLE "table "
#define ORDER "order "
#define TAKEN "taken "

struct dm8_schema_override {
    uint64_t scn;
    struct dm8_table *table;
    struct dm8_schema_override *next;
};

struct dm8_schema {
    struct history *history; /* NULL once detached */
    struct dm8_syntax syntax;
    struct map by_id; /* owns the tables */
    struct map by_name;
    struct dm8_schema_override *orders; /* earliest first */
    uint64_t version;
    bool damaged;
};

struct dm8_record_key {
    char text[64];
};

static struct span table_key(struct dm8_record_key *key, uint64_t id)
{
    snprintf(key->text, sizeof key->text, TABLE "%" PRIu64, id);
    return span_of(key->text);
}

static struct span order_key(struct dm8_record_key *key, uint64_t scn, uint64_t id)
{
    snprintf(key->text, sizeof key->text, ORDER "%" PRIu64 " %" PRIu64, scn, id);
    return span_of(key->text);
}

static struct buf name_key(const struct dm8_schema *ts, const char *schema, const char *name)
{
    struct buf key = { 0 };
    buf_add(&key, schema, strlen(schema) + 1);
    buf_add_text(&key, name);
    for (size_t i = 0; ts->syntax.ignores_case && i < key.size; i++)
        key.data[i] = key.data[i] < 0x80 ? (uint8_t)toupper(key.data[i]) : key.data[i];
    return key;
}

static void remember(struct dm8_schema *ts, struct dm8_table *t)
{
    struct buf key = name_key(ts, t->def.schema, t->def.name);
    map_put(&ts->by_id, map_number_key(&t->id), t);
    map_put(&ts->by_name, buf_span(&key), t);
    buf_free(&key);
}

static bool load_table(void *arg, struct span key, struct span value)
{
    (void)key;
    struct dm8_schema *ts = arg;
    struct dm8_table *t = dm8_table_decode(value);
    if (t)
        remember(ts, t);
    ts->damaged |= !t;
    return t;
}

static bool load_order(void *arg, struct span key, struct span value)
{
    struct dm8_schema *ts = arg;
    char *text = xstrndup((const char *)key.data, key.size);
    struct dm8_schema_override *o = xmalloc(sizeof *o), **conn = &ts->orders;
    o->scn = strtoull(text + strlen(ORDER), NULL, 10);
    free(text);
    o->table = dm8_table_decode(value);
    while (*conn && (*conn)->scn < o->scn)
        conn = &(*conn)->next;
    o->next = *conn;
    *conn = o;
    ts->damaged |= !o->table;
    return o->table;
}

struct dm8_schema *dm8_schema_new(struct dm8_syntax syntax)
{
    struct dm8_schema *ts = xcalloc(1, sizeof *ts);
    ts->syntax = syntax;
    return ts;
}

bool dm8_schema_stored(const struct history *history)
{
    return history_get(history, span_of(MARK)).data;
}

struct dm8_schema *dm8_schema_load(struct history *history, struct dm8_syntax syntax,
                                   struct error *err)
{
    struct dm8_schema *ts = dm8_schema_new(syntax);
    ts->history = history;
    if (!dm8_schema_stored(history))
        return ts;
    history_each(history, span_of(TABLE), load_table, ts);
    history_each(history, span_of(ORDER), load_order, ts);
    if (!ts->damaged && span_equal(history_get(history, span_of(MARK)), span_of(FORMAT)))
        return ts;
    dm8_schema_free(ts);
    error_fatal(err, "state-damaged", "the stored table structures cannot be read");
    error_hint(err, "Use the release that stored them, or read them afresh with canalctl seek "
                    "INSTANCE --scn and the SCN that canalctl status shows.");
    return NULL;
}

void dm8_schema_detach(struct dm8_schema *ts)
{
    ts->history = NULL;
}

static struct dm8_table *take_order(struct dm8_schema *ts)
{
    struct dm8_schema_override *o = ts->orders;
    struct dm8_table *t = o->table;
    ts->orders = o->next;
    free(o);
    return t;
}

static void forget_all(struct dm8_schema *ts)
{
    while (ts->orders)
        dm8_table_free(take_order(ts));
    map_clear(&ts->by_name, NULL);
    map_clear(&ts->by_id, dm8_table_free);
    ts->version++;
}

void dm8_schema_free(struct dm8_schema *ts)
{
    if (ts)
        forget_all(ts);
    free(ts);
}

void dm8_schema_reset(struct dm8_schema *ts, const char *position)
{
    forget_all(ts);
    undo_log_leave(ts->history, position);
    history_put(ts->history, span_of(MARK), span_of(FORMAT));
}

struct dm8_syntax dm8_schema_syntax(const struct dm8_schema *ts)
{
    return ts->syntax;
}

uint64_t dm8_schema_version(const struct dm8_schema *ts)
{
    return ts->version;
}

const struct dm8_table *dm8_schema_get(const struct dm8_schema *ts, uint64_t id)
{
    return map_get(&ts->by_id, map_number_key(&id));
}

const struct dm8_table *dm8_schema_find(const struct dm8_schema *ts, const char *schema,
                                        const char *name)
{
    struct buf key = name_key(ts, schema, name);
    const struct dm8_table *t = map_get(&ts->by_name, buf_span(&key));
    buf_free(&key);
    return t;
}

void dm8_schema_each(const struct dm8_schema *ts,
                     void (*visit)(void *arg, const struct dm8_table *t), void *arg)
{
    for (struct map_walk w = { 0 }; map_next(&ts->by_id, &w);)
        visit(arg, w.value);
}

void dm8_schema_drop(struct dm8_schema *ts, uint64_t id)
{
    struct dm8_table *t = map_remove(&ts->by_id, map_number_key(&id));
    if (!t)
        return;
    struct buf name = name_key(ts, t->def.schema, t->def.name);
    map_remove(&ts->by_name, buf_span(&name));
    buf_free(&name);
    dm8_table_free(t);
    ts->version++;
    struct dm8_record_key key;
    if (ts->history)
        history_drop(ts->history, table_key(&key, id));
}

static void store(struct dm8_schema *ts, const struct dm8_table *t)
{
    if (!ts->history)
        return;
    struct dm8_record_key key;
    struct buf record = { 0 };
    dm8_table_encode(t, &record);
    history_put(ts->history, table_key(&key, t->id), buf_span(&record));
    buf_free(&record);
}

void dm8_schema_put(struct dm8_schema *ts, struct dm8_table *t)
{
    const struct dm8_table *namesake = dm8_schema_find(ts, t->def.schema, t->def.name);
    if (namesake)
        dm8_schema_drop(ts, namesake->id);
    dm8_schema_drop(ts, t->id);
    remember(ts, t);
    ts->version++;
    store(ts, t);
}

static void inherit_ids(struct dm8_table *t, const struct dm8_schema *former)
{
    const struct dm8_table *old = dm8_schema_get(former, t->id);
    if (!old)
        old = dm8_schema_find(former, t->def.schema, t->def.name);
    if (old)
        dm8_table_inherit_ids(t, old, former->syntax);
}

void dm8_schema_replace(struct dm8_schema *ts, struct dm8_table *t)
{
    inherit_ids(t, ts);
    dm8_schema_put(ts, t);
}

void dm8_schema_inherit_ids(struct dm8_schema *ts, const struct dm8_schema *former)
{
    for (struct map_walk w = { 0 }; map_next(&ts->by_id, &w);) {
        inherit_ids(w.value, former);
        store(ts, w.value);
    }
    ts->version++;
}

void dm8_schema_drop_namespace(struct dm8_schema *ts, const char *schema)
{
    for (struct map_walk w = { 0 }; map_next(&ts->by_id, &w);) {
        const struct dm8_table *t = w.value;
        if (dm8_same_name(ts->syntax, t->def.schema, schema))
            dm8_schema_drop(ts, t->id);
    }
}

void dm8_schema_add_override(struct buf *changes, const struct dm8_table *t, uint64_t scn)
{
    struct dm8_record_key key;
    struct buf record = { 0 };
    dm8_table_encode(t, &record);
    write_batch_add(changes, order_key(&key, scn, t->id), buf_span(&record));
    buf_free(&record);
}

void dm8_schema_note_taken(struct dm8_schema *ts, const struct dm8_table *t, uint64_t scn)
{
    if (!ts->history)
        return;
    struct dm8_record_key key;
    struct buf record = { 0 };
    dm8_table_encode(t, &record);
    snprintf(key.text, sizeof key.text, TAKEN "%" PRIu64 " %" PRIu64, scn, t->id);
    history_put(ts->history, span_of(key.text), buf_span(&record));
    buf_free(&record);
}

static uint64_t scn_of_note(struct span key)
{
    struct dm8_record_key copy;
    snprintf(copy.text, sizeof copy.text, "%.*s", (int)key.size, (const char *)key.data);
    return strtoull(copy.text + strlen(TAKEN), NULL, 10);
}

void dm8_schema_repeat_taken(struct dm8_schema *ts, struct span key, struct span value,
                             uint64_t after)
{
    uint64_t scn = history_key_starts(key, TAKEN) ? scn_of_note(key) : 0;
    struct dm8_table *t = scn > after ? dm8_table_decode(value) : NULL;
    struct dm8_record_key order;
    if (t && load_order(ts, order_key(&order, scn, t->id), value) && ts->history) {
        history_put(ts->history, span_of(order.text), value);
        history_put(ts->history, key, value);
    }
    dm8_table_free(t);
}

struct old_notes {
    struct history *history;
    uint64_t before;
};

static bool drop_if_old(void *old_notes, struct span key, struct span value)
{
    const struct old_notes *old = old_notes;
    (void)value;
    if (scn_of_note(key) < old->before)
        history_drop(old->history, key);
    return true;
}

void dm8_schema_forget_taken(struct history *history, uint64_t before)
{
    history_each(history, span_of(TAKEN), drop_if_old, &(struct old_notes){ history, before });
}

void dm8_schema_apply_overrides(struct dm8_schema *ts, uint64_t scn)
{
    while (ts->orders && ts->orders->scn <= scn) {
        struct dm8_record_key key;
        if (ts->history)
            history_drop(ts->history, order_key(&key, ts->orders->scn, ts->orders->table->id));
        dm8_schema_replace(ts, take_order(ts));
    }
}
