#include "source/dm8/row/table_cache.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/log.h"
#include "protocol/alloc.h"
#include "source/dm8/ddl/catalog.h"
#include "source/dm8/ddl/column_filter.h"
#include "source/dm8/ddl/catalog_at.h"

enum {
    SQL_TYPE_TIMESTAMP = 93 /* of a DATE that holds a time */
};

static void free_target(void *arg)
{
    struct dm8_target *t = arg;
    if (t->layout)
        entry_layout_free(t->layout);
    free(t->hidden);
    free(t->promoted);
    free(t);
}

void dm8_targets_free(struct dm8_targets *ts)
{
    map_clear(&ts->by_id, free_target);
}

struct entry_column dm8_target_column(const struct dm8_table *t, size_t i)
{
    const struct dm8_column *c = &t->columns[i];
    return (struct entry_column){ .name = c->name,
                                  .type = c->type,
                                  .index = (unsigned)i,
                                  .key = c->key,
                                  .sql_type = c->sql_type,
                                  .sql_type_null = c->sql_type,
                                  .sql_type_promoted = SQL_TYPE_TIMESTAMP };
}

void dm8_target_lay_out(struct dm8_target *target, struct history *history)
{
    const struct dm8_table *t = target->table;
    struct entry_column *columns = xcalloc(t->count + 1, sizeof *columns);
    for (size_t i = 0; i < t->count; i++) {
        columns[i] = dm8_target_column(t, i);
        target->may_be_inexact |=
            dm8_may_be_inexact(&t->columns[i]) || (t->columns[i].key && t->columns[i].is_virtual);
        if (target->promoted && target->promoted[i])
            columns[i].sql_type = columns[i].sql_type_null = columns[i].sql_type_promoted;
        if (column_filter_delivers(history, (struct table_name){ t->schema, t->name },
                                   columns[i].name))
            continue;
        if (!target->hidden)
            target->hidden = xcalloc(t->count, sizeof *target->hidden);
        target->hidden[i] = columns[i].hidden = true;
    }
    target->layout = entry_layout_new(columns, t->count);
    free(columns);
}

/* Finds the table by what the statement itself says, or makes a note of a stranger. */
static const struct dm8_table *identify(struct dm8_targets *ts, const struct dm8_change *change)
{
    struct dm8_table *said = dm8_redo_target(change->text);
    if (!said) {
        char *name = xasprintf("OBJ# %" PRIu64, change->object);
        said = dm8_table_new(change->object, "?", name);
        free(name);
    }
    const struct dm8_table *t = said->id ? dm8_tables_get(ts->tables, said->id)
                                         : dm8_tables_find(ts->tables, said->schema, said->name);
    if (t) {
        dm8_table_free(said);
        return t;
    }
    if (change->object)
        said->id = change->object;
    dm8_table_doubt(said, "neither the catalog nor any DDL has shown it");
    dm8_tables_put(ts->tables, said);
    return said;
}

static bool is_wanted(const struct dm8_targets *ts, const struct dm8_table *t, bool *wanted,
                      struct error *err)
{
    *wanted = true;
    return strncmp(t->name, "OBJ# ", 5) == 0 ||
           filter_table(ts->filter, (struct table_name){ t->schema, t->name }, wanted, err);
}

static bool is_to_be_asked(const struct dm8_targets *ts, const struct dm8_table *t)
{
    return t->state == DM8_UNKNOWN && ts->server && t->id > 0 && dm8_has_server_id(t) &&
           dm8_column_filter_trusts_catalog(ts->history, t);
}

/* Replaces *t with what the server can tell of it. */
static bool ask(struct dm8_targets *ts, const struct dm8_table **t, struct error *err)
{
    struct dm8_table *past;
    if (!dm8_past_table(ts->server, ts->at, (*t)->id, &past, err))
        return false;
    if (!past)
        return true;
    if (past->state == DM8_KNOWN)
        log_info(ts->server->settings->name, "read the structure of %s.%s from the catalog, as %s",
                 past->schema, past->name, (*t)->doubt ? (*t)->doubt : "it was not known");
    dm8_tables_put(ts->tables, past);
    if (past->state == DM8_KNOWN)
        dm8_tables_note_taken(ts->tables, past, ts->at->scn);
    *t = past;
    return true;
}

static void drop_stale(struct dm8_targets *ts)
{
    if (ts->version != dm8_tables_version(ts->tables))
        dm8_targets_free(ts);
    ts->version = dm8_tables_version(ts->tables);
}

/* *t has no target yet. Those of other tables stay, since a look ahead may be in the middle of a
 * row of theirs. */
static bool complete(struct dm8_targets *ts, const struct dm8_table **t, struct error *err)
{
    struct dm8_table *completed;
    if (!dm8_catalog_complete(ts->server, *t, &completed, err))
        return false;
    if (completed) {
        dm8_tables_put(ts->tables, completed);
        ts->version = dm8_tables_version(ts->tables);
        *t = completed;
    }
    return true;
}

static struct span key_of(const struct dm8_table *t)
{
    return (struct span){ (const uint8_t *)&t->id, sizeof t->id };
}

bool dm8_targets_is_settled(const struct dm8_targets *ts, const struct dm8_table *t)
{
    return map_get(&ts->by_id, key_of(t)) || !ts->server || !dm8_catalog_may_add(ts->server, t);
}

const struct dm8_target *dm8_targets_find(struct dm8_targets *ts, const struct dm8_change *change,
                                          struct error *err)
{
    const struct dm8_table *t = change->object ? dm8_tables_get(ts->tables, change->object) : NULL;
    if (!t)
        t = identify(ts, change);
    drop_stale(ts);
    struct dm8_target *target = map_get(&ts->by_id, key_of(t));
    if (target)
        return target;

    bool wanted;
    if (!is_wanted(ts, t, &wanted, err))
        return NULL;
    if (wanted && is_to_be_asked(ts, t) && (!ask(ts, &t, err) || !is_wanted(ts, t, &wanted, err)))
        return NULL;
    drop_stale(ts);
    if (wanted && ts->server && !complete(ts, &t, err))
        return NULL;
    if (wanted && !dm8_column_filter_check(ts->history, t, err))
        return NULL;
    target = xmalloc(sizeof *target);
    *target = (struct dm8_target){ .table = t, .wanted = wanted };
    if (wanted && t->state == DM8_KNOWN)
        dm8_target_lay_out(target, ts->history);
    map_put(&ts->by_id, key_of(t), target);
    return target;
}

void dm8_targets_promote(struct dm8_targets *ts, const struct dm8_target *target,
                         const struct dm8_redo *redo)
{
    struct dm8_target *own = map_get(&ts->by_id, key_of(target->table));
    if (!own->promoted)
        own->promoted = xcalloc(own->table->count, sizeof *own->promoted);
    for (size_t i = 0; i < own->table->count; i++) {
        if (own->promoted[i] || !((redo->before && redo->before[i].state == VALUE_PROMOTED) ||
                                  (redo->after && redo->after[i].state == VALUE_PROMOTED)))
            continue;
        own->promoted[i] = true;
        entry_layout_free(own->layout);
        dm8_target_lay_out(own, ts->history);
    }
}
