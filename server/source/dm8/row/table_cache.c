#include "source/dm8/row/table_cache.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/log.h"
#include "protocol/alloc.h"
#include "source/dm8/ddl/catalog.h"
#include "source/dm8/ddl/catalog_at.h"
#include "source/dm8/ddl/column_filter.h"

static void free_target(void *arg)
{
    struct dm8_table_plan *t = arg;
    if (t->layout)
        entry_layout_free(t->layout);
    free(t->hidden);
    free(t->promoted);
    free(t);
}

void dm8_table_cache_free(struct dm8_table_cache *ts)
{
    map_clear(&ts->by_id, free_target);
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
        if (column_filter_delivers(history, (struct table_name){ t->def.schema, t->def.name },
                                   columns[i].name))
            continue;
        if (!plan->hidden)
            plan->hidden = xcalloc(t->def.column_count, sizeof *plan->hidden);
        plan->hidden[i] = columns[i].hidden = true;
    }
    plan->layout = entry_layout_new(columns, t->def.column_count);
    free(columns);
}

/* Finds the table by what the statement itself says, or makes a note of a stranger. */
static const struct dm8_table *identify(struct dm8_table_cache *ts, const struct dm8_change *change)
{
    struct dm8_table *said = dm8_redo_table(change->text);
    if (!said) {
        char *name = xasprintf("OBJ# %" PRIu64, change->object);
        said = dm8_table_new(change->object, "?", name);
        free(name);
    }
    const struct dm8_table *t = said->id
                                    ? dm8_schema_get(ts->tables, said->id)
                                    : dm8_schema_find(ts->tables, said->def.schema, said->def.name);
    if (t) {
        dm8_table_free(said);
        return t;
    }
    if (change->object)
        said->id = change->object;
    dm8_table_set_unknown(said, "neither the catalog nor any DDL has shown it");
    dm8_schema_put(ts->tables, said);
    return said;
}

static bool is_wanted(const struct dm8_table_cache *ts, const struct dm8_table *t, bool *wanted,
                      struct error *err)
{
    *wanted = true;
    return strncmp(t->def.name, "OBJ# ", 5) == 0 ||
           filter_table(ts->filter, (struct table_name){ t->def.schema, t->def.name }, wanted, err);
}

static bool is_to_be_asked(const struct dm8_table_cache *ts, const struct dm8_table *t)
{
    return t->def.state == TABLE_UNKNOWN && ts->server && t->id > 0 && dm8_has_server_id(t) &&
           dm8_column_filter_trusts_catalog(ts->history, t);
}

/* Replaces *t with what the server can tell of it. */
static bool ask(struct dm8_table_cache *ts, const struct dm8_table **t, struct error *err)
{
    struct dm8_table *past;
    if (!dm8_catalog_table_at(ts->server, ts->at, (*t)->id, &past, err))
        return false;
    if (!past)
        return true;
    if (past->def.state == TABLE_KNOWN)
        log_info(ts->server->settings->name, "read the structure of %s.%s from the catalog, as %s",
                 past->def.schema, past->def.name,
                 (*t)->def.unknown_reason ? (*t)->def.unknown_reason : "it was not known");
    dm8_schema_replace(ts->tables, past);
    if (past->def.state == TABLE_KNOWN)
        dm8_schema_note_taken(ts->tables, past, ts->at->scn);
    *t = past;
    return true;
}

static void drop_stale(struct dm8_table_cache *ts)
{
    if (ts->version != dm8_schema_version(ts->tables))
        dm8_table_cache_free(ts);
    ts->version = dm8_schema_version(ts->tables);
}

/* *t has no target yet. Those of other tables stay, since a look ahead may be in the middle of a
 * row of theirs. */
static bool complete(struct dm8_table_cache *ts, const struct dm8_table **t, struct error *err)
{
    struct dm8_table *completed;
    if (!dm8_catalog_complete(ts->server, *t, &completed, err))
        return false;
    if (completed) {
        dm8_schema_put(ts->tables, completed);
        ts->version = dm8_schema_version(ts->tables);
        *t = completed;
    }
    return true;
}

static struct span key_of(const struct dm8_table *t)
{
    return (struct span){ (const uint8_t *)&t->id, sizeof t->id };
}

bool dm8_table_cache_is_stable(const struct dm8_table_cache *ts, const struct dm8_table *t)
{
    return map_get(&ts->by_id, key_of(t)) || !ts->server || !dm8_catalog_may_add(ts->server, t);
}

const struct dm8_table_plan *
dm8_table_cache_find(struct dm8_table_cache *ts, const struct dm8_change *change, struct error *err)
{
    const struct dm8_table *t = change->object ? dm8_schema_get(ts->tables, change->object) : NULL;
    if (!t)
        t = identify(ts, change);
    drop_stale(ts);
    struct dm8_table_plan *plan = map_get(&ts->by_id, key_of(t));
    if (plan)
        return plan;

    bool wanted;
    if (!is_wanted(ts, t, &wanted, err))
        return NULL;
    if (wanted && is_to_be_asked(ts, t) && (!ask(ts, &t, err) || !is_wanted(ts, t, &wanted, err)))
        return NULL;
    drop_stale(ts);
    if (wanted && ts->server && !complete(ts, &t, err))
        return NULL;
    if (wanted && !dm8_column_filter_validate(ts->history, t, err))
        return NULL;
    plan = xmalloc(sizeof *plan);
    *plan = (struct dm8_table_plan){ .table = t, .wanted = wanted };
    if (wanted && t->def.state == TABLE_KNOWN)
        dm8_table_plan_set_layout(plan, ts->history);
    map_put(&ts->by_id, key_of(t), plan);
    return plan;
}

void dm8_table_cache_promote(struct dm8_table_cache *ts, const struct dm8_table_plan *plan,
                             const struct dm8_redo *redo)
{
    struct dm8_table_plan *own = map_get(&ts->by_id, key_of(plan->table));
    if (!own->promoted)
        own->promoted = xcalloc(own->table->def.column_count, sizeof *own->promoted);
    for (size_t i = 0; i < own->table->def.column_count; i++) {
        if (own->promoted[i] || !((redo->before && redo->before[i].state == VALUE_PROMOTED) ||
                                  (redo->after && redo->after[i].state == VALUE_PROMOTED)))
            continue;
        own->promoted[i] = true;
        entry_layout_free(own->layout);
        dm8_table_plan_set_layout(own, ts->history);
    }
}
