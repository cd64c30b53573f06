#include "source/dm8/missing.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/log.h"
#include "protocol/alloc.h"
#include "schema/shadow.h"
#include "source/dm8/ddl/ddl_event.h"

enum {
    MAX_EMPTY_TABLES = 4096
};

void dm8_missing_clear(struct dm8_missing *m)
{
    if (!missing_rows_is_empty(&m->rows))
        missing_rows_clear(&m->rows);
    if (m->moved.count > 0)
        map_clear(&m->moved, NULL);
}

void dm8_missing_free(struct dm8_missing *m)
{
    dm8_missing_clear(m);
    map_clear(&m->empty, NULL);
    dm8_cascades_clear(&m->cascades);
}

static void note_row(struct dm8_missing *m, const struct dm8_change *change)
{
    if (m->empty.count > 0 && change->object != 0)
        map_remove(&m->empty, map_number_key(&change->object));
    else if (m->empty.count > 0)
        map_clear(&m->empty, NULL);
}

bool dm8_missing_admit(struct dm8_missing *m, const struct dm8_change *change)
{
    note_row(m, change);
    return m->moved.count == 0 || change->code == DM8_UPDATE ||
           !map_get(&m->moved, map_number_key(&change->object));
}

static const struct dm8_table *table_of(const struct dm8_missing *m, const struct dm8_ddl *d)
{
    return d->schema && d->table ? dm8_schema_find(m->tables, d->schema, d->table) : NULL;
}

static bool add_table(struct dm8_missing *m, struct table_name name, enum entry_event event,
                      const char *cause, struct error *err)
{
    return missing_rows_add(&m->rows, m->context, (struct missing_change){ name, .event = event },
                            err, "%s.%s %s", name.schema, name.table, cause);
}

/* ids is an array of the uint64_t ids of known tables. */
static bool add_tables(struct dm8_missing *m, const struct buf *ids, enum entry_event event,
                       const char *cause, struct error *err)
{
    bool good = true;
    for (size_t at = 0; good && at < ids->size; at += sizeof(uint64_t)) {
        uint64_t id;
        memcpy(&id, ids->data + at, sizeof id);
        const struct dm8_table *t = dm8_schema_get(m->tables, id);
        good = add_table(m, table_name_of(&t->def), event, cause, err);
    }
    return good;
}

struct tables_named {
    const struct dm8_ddl *ddl;
    struct buf ids;
};

static void list_if_named(void *tables_named, const struct dm8_table *t)
{
    struct tables_named *n = tables_named;
    if (dm8_same_name(n->ddl->syntax, t->def.name, n->ddl->table))
        buf_add(&n->ids, &t->id, sizeof t->id);
}

static bool add_unlogged(struct dm8_missing *m, const struct dm8_ddl *d, struct error *err)
{
    struct tables_named n = { .ddl = d };
    if (d->table && !d->schema)
        dm8_schema_each(m->tables, list_if_named, &n);
    char *cause = xasprintf("is changed by %s", d->unlogged);
    struct table_name name = { d->schema ? d->schema : "?", d->table ? d->table : "?" };
    bool good;
    if (n.ids.size > 0)
        good = add_tables(m, &n.ids, EVENT_NONE, cause, err);
    else if (d->schema && d->table)
        good = add_table(m, name, EVENT_NONE, cause, err);
    else
        good = missing_rows_add(
            &m->rows, m->context, (struct missing_change){ name, .unnamed = true }, err,
            "%s has changed a table that the redo archive does not name", d->unlogged);
    free(cause);
    buf_free(&n.ids);
    return good;
}

static bool add_cascade(struct dm8_missing *m, const struct dm8_ddl_event *s, struct error *err)
{
    const struct dm8_ddl *d = &s->ddl;
    struct table_name name = { d->schema ? d->schema : "?", d->table };
    const struct dm8_table *t = table_of(m, d);
    uint64_t id = t && dm8_has_server_id(t) ? t->id : s->object;
    struct buf ids = { 0 };
    bool found = false;
    char *cause = xasprintf("is emptied by the TRUNCATE ... CASCADE of %s.%s, if a foreign key led "
                            "from it to that table at the time",
                            name.schema, name.table);
    bool good =
        !m->session || id == 0 ||
        dm8_cascade_find(&m->cascades, m->session, m->tables, id, s->scn, &ids, &found, err);
    if (good && found)
        good = add_tables(m, &ids, EVENT_DELETE, cause, err);
    else if (good)
        good = missing_rows_add(
            &m->rows, m->context,
            (struct missing_change){ name, .unnamed = true, .event = EVENT_DELETE }, err,
            "TRUNCATE ... CASCADE has emptied the tables that referred "
            "to %s.%s, and the catalog does not show which those were",
            name.schema, name.table);
    free(cause);
    buf_free(&ids);
    return good;
}

/* For a statement that is not understood. Its text is not quoted, since it may contain anything. */
static bool add_unparsed(struct dm8_missing *m, const struct dm8_ddl_event *s, struct error *err)
{
    struct buf ids = { 0 };
    dm8_ddl_event_affected(s, m->tables, &ids);
    if (ids.size == 0 && s->ddl.any_table && s->object == 0)
        return missing_rows_add(&m->rows, m->context,
                                (struct missing_change){ { "?", "?" }, .unnamed = true }, err,
                                "a statement that is not understood may have changed a "
                                "table that the redo archive does not name");
    if (ids.size == 0)
        log_warning(m->context->settings->name,
                    "skipping a statement at SCN %" PRIu64
                    " that is not understood, and that names no known table",
                    s->scn);
    bool good = add_tables(m, &ids, EVENT_NONE,
                           "may be changed by a statement that is not understood", err);
    buf_free(&ids);
    return good;
}

/* The name that the table `name` has after all parts of the statement d, which may rename it
 * several times, as a swap does. */
static struct table_name final_name(const struct dm8_ddl *d, struct table_name name)
{
    for (; d; d = d->next) {
        if (d->new_name && d->schema && dm8_same_name(d->syntax, d->schema, name.schema) &&
            dm8_same_name(d->syntax, d->table, name.table))
            name = dm8_ddl_new_name(d);
    }
    return name;
}

static bool add_rename(struct dm8_missing *m, const struct dm8_ddl *statement,
                       const struct dm8_table *t, struct error *err)
{
    struct table_name from = table_name_of(&t->def), to = final_name(statement, from);
    if (map_get(&m->empty, map_number_key(&t->id)) ||
        shadow_role_of(from.table, to.table) == SHADOW_SUCCESSOR)
        return true;
    return missing_rows_add(&m->rows, m->context,
                            (struct missing_change){ to, .unless_included = from }, err,
                            "%s.%s results from a RENAME of the excluded table %s.%s, whose rows "
                            "the filter has dropped",
                            to.schema, to.table, from.schema, from.table);
}

/* Updates m->empty. An empty table can be renamed into the filter without rows going missing. */
static bool note_empty(struct dm8_missing *m, const struct dm8_ddl_event *s, struct error *err)
{
    const struct dm8_ddl *d = &s->ddl;
    const struct dm8_table *t = table_of(m, d);
    bool created = d->kind == DM8_DDL_CREATE && !d->from_query && !t && d->schema, excluded;
    if (d->unlogged || d->unparsed || m->empty.count == MAX_EMPTY_TABLES)
        map_clear(&m->empty, NULL);
    if (d->unlogged || !(created || (t && d->event == EVENT_TRUNCATE)))
        return true;
    if (!missing_rows_may_exclude(m->context, (struct table_name){ d->schema, d->table }, &excluded,
                                  err))
        return false;
    if (excluded)
        map_put(&m->empty, map_number_key(t ? &t->id : &s->object), m);
    return true;
}

static bool add_statement(struct dm8_missing *m, const struct dm8_ddl_event *s, struct error *err)
{
    for (const struct dm8_ddl *d = &s->ddl; d; d = d->next) {
        const struct dm8_table *t = table_of(m, d);
        if (t && d->moves_rows)
            map_put(&m->moved, map_number_key(&t->id), m);
        if (d->unlogged && !add_unlogged(m, d, err))
            return false;
        if (t && d->new_name && !add_rename(m, &s->ddl, t, err))
            return false;
    }
    if (s->ddl.unparsed && !add_unparsed(m, s, err))
        return false;
    if (dm8_ddl_truncates_others(&s->ddl) && !m->context->settings->filter.dml_delete &&
        !add_cascade(m, s, err))
        return false;
    return note_empty(m, s, err);
}

bool dm8_missing_add(struct dm8_missing *m, const struct dm8_commit *commit,
                     const struct dm8_change *change, struct error *err)
{
    if (change->code != DM8_DDL) {
        note_row(m, change);
        return true;
    }
    struct dm8_ddl_event s;
    dm8_ddl_event_read(&s, change, dm8_schema_syntax(m->tables));
    dm8_ddl_event_qualify(&s, m->tables);
    /* DM8 may log the rows that a new HASH partition takes from the others, as for a SPLIT. */
    if (s.ddl.adds_hash_partition && commit->has_rows) {
        s.ddl.unlogged = "ADD PARTITION";
        s.ddl.moves_rows = true;
    }
    bool good = m->context->settings->filter.rows || add_statement(m, &s, err);
    dm8_ddl_event_free(&s);
    return good;
}

bool dm8_missing_enforce(struct dm8_missing *m, const struct dm8_commit *commit, struct error *err)
{
    if (missing_rows_is_empty(&m->rows))
        return true;
    /* The id differs from that of the partition key check in emit.c, so that an operator must
     * allow each of the two separately. */
    char *where = xasprintf("SCN %" PRIu64 ", XID %016" PRIX64, commit->scn, commit->xid),
         *id = xasprintf("rows of %s", where);
    bool good = missing_rows_enforce(&m->rows, m->context, span_of(id), where, err);
    free(where);
    free(id);
    return good;
}
