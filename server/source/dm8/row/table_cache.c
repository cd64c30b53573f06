#include "source/dm8/row/table_cache.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/log.h"
#include "protocol/alloc.h"
#include "source/dm8/ddl/catalog.h"
#include "source/dm8/ddl/catalog_at.h"
#include "source/dm8/ddl/column_filter.h"
#include "source/note.h"

static void free_plan(void *arg)
{
    struct dm8_table_plan *plan = arg;
    if (plan->layout)
        entry_layout_free(plan->layout);
    free(plan->hidden);
    free(plan->promoted);
    free(plan);
}

void dm8_table_cache_free(struct dm8_table_cache *cache)
{
    map_clear(&cache->by_id, free_plan);
}

struct entry_column dm8_entry_column(const struct dm8_table *t, size_t i)
{
    const struct column *c = &t->def.columns[i];
    return (struct entry_column){ .name = c->name,
                                  .type = c->type.text,
                                  .index = (unsigned)i,
                                  .key = c->key,
                                  .sql_type = c->type.sql_type,
                                  .sql_type_null = c->type.sql_type,
                                  .sql_type_promoted = JDBC_TIMESTAMP /* of a DATE with a time */ };
}

void dm8_table_plan_set_layout(struct dm8_table_plan *plan, struct history *history)
{
    const struct dm8_table *t = plan->table;
    struct entry_column *columns = xcalloc(t->def.column_count + 1, sizeof *columns);
    for (size_t i = 0; i < t->def.column_count; i++) {
        columns[i] = dm8_entry_column(t, i);
        plan->may_be_inexact |= dm8_may_be_inexact(&t->def.columns[i]) ||
                                (t->def.columns[i].key && dm8_is_virtual(&t->def.columns[i]));
        if (plan->promoted && plan->promoted[i])
            columns[i].sql_type = columns[i].sql_type_null = columns[i].sql_type_promoted;
        if (column_filter_delivers(history, table_name_of(&t->def), columns[i].name))
            continue;
        if (!plan->hidden)
            plan->hidden = xcalloc(t->def.column_count, sizeof *plan->hidden);
        plan->hidden[i] = columns[i].hidden = true;
    }
    plan->layout = entry_layout_new(columns, t->def.column_count);
    free(columns);
}

/* Finds the table by the name in change->text. If there is no such table, adds an unknown one. */
static const struct dm8_table *find_by_text(struct dm8_table_cache *cache,
                                            const struct dm8_change *change)
{
    struct dm8_table *named = dm8_redo_table(change->text);
    if (!named) {
        char *name = xasprintf("OBJ# %" PRIu64, change->object);
        named = dm8_table_new(change->object, "?", name);
        free(name);
    }
    const struct dm8_table *t =
        named->id ? dm8_schema_get(cache->tables, named->id)
                  : dm8_schema_find(cache->tables, named->def.schema, named->def.name);
    if (t) {
        dm8_table_free(named);
        return t;
    }
    if (change->object)
        named->id = change->object;
    dm8_table_set_unknown(named, "neither the catalog nor any DDL has shown it");
    dm8_schema_put(cache->tables, named);
    return named;
}

bool dm8_table_is_unnamed(const struct dm8_table *t)
{
    return strncmp(t->def.name, "OBJ# ", 5) == 0;
}

static bool apply_filter(const struct dm8_table_cache *cache, const struct dm8_table *t,
                         bool *included, struct error *err)
{
    *included = true;
    return dm8_table_is_unnamed(t) ||
           filter_table(cache->filter, table_name_of(&t->def), included, err);
}

static bool should_read_catalog(const struct dm8_table_cache *cache, const struct dm8_table *t)
{
    return t->def.state == TABLE_UNKNOWN && cache->session && t->id > 0 && dm8_has_server_id(t) &&
           dm8_column_filter_trusts_catalog(cache->history, t);
}

/* Replaces *t with the catalog's definition as of cache->at, if the catalog has the table. */
static bool read_from_catalog(struct dm8_table_cache *cache, const struct dm8_table **t,
                              struct error *err)
{
    struct dm8_table *loaded;
    if (!dm8_catalog_table_at(cache->session, cache->at, (*t)->id, &loaded, err))
        return false;
    if (!loaded)
        return true;
    if (loaded->def.state == TABLE_KNOWN)
        log_info(cache->session->settings->name,
                 "read the definition of %s.%s from the catalog, as %s", loaded->def.schema,
                 loaded->def.name,
                 (*t)->def.unknown_reason ? (*t)->def.unknown_reason : "it was not known");
    if (dm8_column_filter_may_be_renamed(*t))
        note_add_name(emitter_notes(cache->emitter), NOTE_REDEFINED, table_name_of(&(*t)->def),
                      NULL);
    dm8_schema_replace(cache->tables, loaded);
    if (loaded->def.state == TABLE_KNOWN)
        dm8_schema_record_catalog_read(cache->tables, loaded, cache->at->scn);
    *t = loaded;
    return true;
}

static void drop_stale(struct dm8_table_cache *cache)
{
    if (cache->version != dm8_schema_version(cache->tables))
        dm8_table_cache_free(cache);
    cache->version = dm8_schema_version(cache->tables);
}

/* Replaces *t with the result of dm8_catalog_complete(). *t has no plan yet. The plans of other
 * tables are kept, because a caller that reads ahead may be in the middle of one of their rows. */
static bool complete_from_catalog(struct dm8_table_cache *cache, const struct dm8_table **t,
                                  struct error *err)
{
    struct dm8_table *completed;
    if (!dm8_catalog_complete(cache->session, *t, &completed, err))
        return false;
    if (completed) {
        dm8_schema_put(cache->tables, completed);
        cache->version = dm8_schema_version(cache->tables);
        *t = completed;
    }
    return true;
}

static struct span key_of(const struct dm8_table *t)
{
    return (struct span){ (const uint8_t *)&t->id, sizeof t->id };
}

bool dm8_table_cache_is_stable(const struct dm8_table_cache *cache, const struct dm8_table *t)
{
    return map_get(&cache->by_id, key_of(t)) || !cache->session ||
           !dm8_catalog_may_add(cache->session, t);
}

const struct dm8_table_plan *dm8_table_cache_find(struct dm8_table_cache *cache,
                                                  const struct dm8_change *change,
                                                  struct error *err)
{
    const struct dm8_table *t =
        change->object ? dm8_schema_get(cache->tables, change->object) : NULL;
    if (!t)
        t = find_by_text(cache, change);
    drop_stale(cache);
    struct dm8_table_plan *plan = map_get(&cache->by_id, key_of(t));
    if (plan)
        return plan;

    bool included;
    if (!apply_filter(cache, t, &included, err))
        return NULL;
    if (included && should_read_catalog(cache, t)) {
        /* The catalog may give the table another name, so the filter is applied again. */
        if (!read_from_catalog(cache, &t, err) || !apply_filter(cache, t, &included, err))
            return NULL;
    }
    drop_stale(cache);
    if (included && cache->session && !complete_from_catalog(cache, &t, err))
        return NULL;
    if (included && !dm8_column_filter_validate(cache->history, t, err))
        return NULL;
    if (included)
        dm8_column_filter_note(emitter_notes(cache->emitter), t);
    plan = xmalloc(sizeof *plan);
    *plan = (struct dm8_table_plan){ .table = t, .included = included };
    if (included && t->def.state == TABLE_KNOWN)
        dm8_table_plan_set_layout(plan, cache->history);
    map_put(&cache->by_id, key_of(t), plan);
    return plan;
}

void dm8_table_cache_promote(struct dm8_table_cache *cache, const struct dm8_table_plan *plan,
                             const struct dm8_redo *redo)
{
    struct dm8_table_plan *cached = map_get(&cache->by_id, key_of(plan->table));
    if (!cached->promoted)
        cached->promoted = xcalloc(cached->table->def.column_count, sizeof *cached->promoted);
    for (size_t i = 0; i < cached->table->def.column_count; i++) {
        if (cached->promoted[i] || !((redo->before && redo->before[i].state == VALUE_PROMOTED) ||
                                     (redo->after && redo->after[i].state == VALUE_PROMOTED)))
            continue;
        cached->promoted[i] = true;
        entry_layout_free(cached->layout);
        dm8_table_plan_set_layout(cached, cache->history);
    }
}
