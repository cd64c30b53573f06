/* The records in the history, with numbers in decimal:
 *
 *     dm8                "1": the format, and the sign that the catalog has been read
 *     table ID           an encoded table
 *     order SCN ID       an override: an encoded table that takes effect at SCN
 *     taken SCN ID       a catalog read: the encoded table that it gave for the commit at SCN */
#include "source/dm8/ddl/schema.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/map.h"
#include "base/text.h"
#include "base/write_batch.h"
#include "protocol/alloc.h"
#include "schema/undo_log.h"

#define FORMAT_KEY "dm8"
#define FORMAT "1"
#define TABLE_PREFIX "table "
#define OVERRIDE_PREFIX HISTORY_OVERRIDES " "
#define CATALOG_READ_PREFIX "taken "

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
    struct dm8_schema_override *overrides; /* earliest first */
    uint64_t version;
    bool damaged;
};

struct dm8_record_key {
    char text[64];
};

static struct span table_key(struct dm8_record_key *key, uint64_t id)
{
    snprintf(key->text, sizeof key->text, TABLE_PREFIX "%" PRIu64, id);
    return span_of(key->text);
}

static struct span override_key(struct dm8_record_key *key, uint64_t scn, uint64_t id)
{
    snprintf(key->text, sizeof key->text, OVERRIDE_PREFIX "%" PRIu64 " %" PRIu64, scn, id);
    return span_of(key->text);
}

static void index_table(struct dm8_schema *tables, struct dm8_table *t)
{
    struct buf key = dm8_name_key(tables->syntax, t->def.schema, t->def.name);
    map_put(&tables->by_id, map_number_key(&t->id), t);
    map_put(&tables->by_name, buf_span(&key), t);
    buf_free(&key);
}

static bool load_table(void *arg, struct span key, struct span value)
{
    (void)key;
    struct dm8_schema *tables = arg;
    struct dm8_table *t = dm8_table_decode(value);
    if (t)
        index_table(tables, t);
    tables->damaged |= !t;
    return t;
}

static bool load_override(void *arg, struct span key, struct span value)
{
    struct dm8_schema *tables = arg;
    char *text = text_copy(key);
    struct dm8_schema_override *o = xmalloc(sizeof *o), **link = &tables->overrides;
    o->scn = strtoull(text + strlen(OVERRIDE_PREFIX), NULL, 10);
    free(text);
    o->table = dm8_table_decode(value);
    while (*link && (*link)->scn < o->scn)
        link = &(*link)->next;
    o->next = *link;
    *link = o;
    tables->damaged |= !o->table;
    return o->table;
}

struct dm8_schema *dm8_schema_new(struct dm8_syntax syntax)
{
    struct dm8_schema *tables = xcalloc(1, sizeof *tables);
    tables->syntax = syntax;
    return tables;
}

bool dm8_schema_stored(const struct history *history)
{
    return history_get(history, span_of(FORMAT_KEY)).data;
}

struct dm8_schema *dm8_schema_load(struct history *history, struct dm8_syntax syntax,
                                   struct error *err)
{
    struct dm8_schema *tables = dm8_schema_new(syntax);
    tables->history = history;
    if (!dm8_schema_stored(history))
        return tables;
    history_each(history, span_of(TABLE_PREFIX), load_table, tables);
    history_each(history, span_of(OVERRIDE_PREFIX), load_override, tables);
    if (!tables->damaged && span_equal(history_get(history, span_of(FORMAT_KEY)), span_of(FORMAT)))
        return tables;
    dm8_schema_free(tables);
    error_fatal(err, "state-damaged", "the stored table definitions cannot be read");
    error_hint(err, "Use the release that stored them, or read them again with canalctl seek "
                    "INSTANCE --scn and the SCN that canalctl status shows.");
    return NULL;
}

void dm8_schema_detach(struct dm8_schema *tables)
{
    tables->history = NULL;
}

static struct dm8_table *pop_override(struct dm8_schema *tables)
{
    struct dm8_schema_override *o = tables->overrides;
    struct dm8_table *t = o->table;
    tables->overrides = o->next;
    free(o);
    return t;
}

static void clear_tables(struct dm8_schema *tables)
{
    while (tables->overrides)
        dm8_table_free(pop_override(tables));
    map_clear(&tables->by_name, NULL);
    map_clear(&tables->by_id, dm8_table_free);
    tables->version++;
}

void dm8_schema_free(struct dm8_schema *tables)
{
    if (tables)
        clear_tables(tables);
    free(tables);
}

void dm8_schema_reset(struct dm8_schema *tables, const char *position)
{
    clear_tables(tables);
    undo_log_leave(tables->history, position);
    history_put(tables->history, span_of(FORMAT_KEY), span_of(FORMAT));
}

struct dm8_syntax dm8_schema_syntax(const struct dm8_schema *tables)
{
    return tables->syntax;
}

uint64_t dm8_schema_version(const struct dm8_schema *tables)
{
    return tables->version;
}

const struct dm8_table *dm8_schema_get(const struct dm8_schema *tables, uint64_t id)
{
    return map_get(&tables->by_id, map_number_key(&id));
}

const struct dm8_table *dm8_schema_find(const struct dm8_schema *tables, const char *schema,
                                        const char *name)
{
    struct buf key = dm8_name_key(tables->syntax, schema, name);
    const struct dm8_table *t = map_get(&tables->by_name, buf_span(&key));
    buf_free(&key);
    return t;
}

void dm8_schema_each(const struct dm8_schema *tables,
                     void (*visit)(void *arg, const struct dm8_table *t), void *arg)
{
    for (struct map_walk w = { 0 }; map_next(&tables->by_id, &w);)
        visit(arg, w.value);
}

void dm8_schema_drop(struct dm8_schema *tables, uint64_t id)
{
    struct dm8_table *t = map_remove(&tables->by_id, map_number_key(&id));
    if (!t)
        return;
    struct buf name = dm8_name_key(tables->syntax, t->def.schema, t->def.name);
    map_remove(&tables->by_name, buf_span(&name));
    buf_free(&name);
    dm8_table_free(t);
    tables->version++;
    struct dm8_record_key key;
    if (tables->history)
        history_drop(tables->history, table_key(&key, id));
}

static void store_table(struct dm8_schema *tables, const struct dm8_table *t)
{
    if (!tables->history)
        return;
    struct dm8_record_key key;
    struct buf record = { 0 };
    dm8_table_encode(t, &record);
    history_put(tables->history, table_key(&key, t->id), buf_span(&record));
    buf_free(&record);
}

void dm8_schema_put(struct dm8_schema *tables, struct dm8_table *t)
{
    const struct dm8_table *same_name = dm8_schema_find(tables, t->def.schema, t->def.name);
    if (same_name)
        dm8_schema_drop(tables, same_name->id);
    dm8_schema_drop(tables, t->id);
    index_table(tables, t);
    tables->version++;
    store_table(tables, t);
}

static void inherit_ids(struct dm8_table *t, const struct dm8_schema *former)
{
    const struct dm8_table *old = dm8_schema_get(former, t->id);
    if (!old)
        old = dm8_schema_find(former, t->def.schema, t->def.name);
    if (old)
        dm8_table_inherit_ids(t, old, former->syntax);
}

void dm8_schema_replace(struct dm8_schema *tables, struct dm8_table *t)
{
    inherit_ids(t, tables);
    dm8_schema_put(tables, t);
}

void dm8_schema_inherit_ids(struct dm8_schema *tables, const struct dm8_schema *former)
{
    for (struct map_walk w = { 0 }; map_next(&tables->by_id, &w);) {
        inherit_ids(w.value, former);
        store_table(tables, w.value);
    }
    tables->version++;
}

void dm8_schema_drop_namespace(struct dm8_schema *tables, const char *schema)
{
    for (struct map_walk w = { 0 }; map_next(&tables->by_id, &w);) {
        const struct dm8_table *t = w.value;
        if (dm8_same_name(tables->syntax, t->def.schema, schema))
            dm8_schema_drop(tables, t->id);
    }
}

void dm8_schema_add_override(struct buf *changes, const struct dm8_table *t, uint64_t scn)
{
    struct dm8_record_key key;
    struct buf record = { 0 };
    dm8_table_encode(t, &record);
    write_batch_add(changes, override_key(&key, scn, t->id), buf_span(&record));
    buf_free(&record);
}

void dm8_schema_record_catalog_read(struct dm8_schema *tables, const struct dm8_table *t,
                                    uint64_t scn)
{
    if (!tables->history)
        return;
    struct dm8_record_key key;
    struct buf record = { 0 };
    dm8_table_encode(t, &record);
    snprintf(key.text, sizeof key.text, CATALOG_READ_PREFIX "%" PRIu64 " %" PRIu64, scn, t->id);
    history_put(tables->history, span_of(key.text), buf_span(&record));
    buf_free(&record);
}

static uint64_t catalog_read_scn(struct span key)
{
    struct dm8_record_key copy;
    snprintf(copy.text, sizeof copy.text, "%.*s", (int)key.size, (const char *)key.data);
    return strtoull(copy.text + strlen(CATALOG_READ_PREFIX), NULL, 10);
}

void dm8_schema_replay_catalog_read(struct dm8_schema *tables, struct span key, struct span value,
                                    uint64_t after)
{
    uint64_t scn = history_key_starts(key, CATALOG_READ_PREFIX) ? catalog_read_scn(key) : 0;
    struct dm8_table *t = scn > after ? dm8_table_decode(value) : NULL;
    struct dm8_record_key override;
    if (t && load_override(tables, override_key(&override, scn, t->id), value) && tables->history) {
        history_put(tables->history, span_of(override.text), value);
        history_put(tables->history, key, value);
    }
    dm8_table_free(t);
}

struct old_reads {
    struct history *history;
    uint64_t before;
};

static bool drop_if_old(void *old_reads, struct span key, struct span value)
{
    const struct old_reads *old = old_reads;
    (void)value;
    if (catalog_read_scn(key) < old->before)
        history_drop(old->history, key);
    return true;
}

void dm8_schema_prune_catalog_reads(struct history *history, uint64_t before)
{
    history_each(history, span_of(CATALOG_READ_PREFIX), drop_if_old,
                 &(struct old_reads){ history, before });
}

void dm8_schema_apply_overrides(struct dm8_schema *tables, uint64_t scn)
{
    while (tables->overrides && tables->overrides->scn <= scn) {
        struct dm8_record_key key;
        if (tables->history)
            history_drop(tables->history,
                         override_key(&key, tables->overrides->scn, tables->overrides->table->id));
        dm8_schema_replace(tables, pop_override(tables));
    }
}
