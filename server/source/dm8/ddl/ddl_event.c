#include "source/dm8/ddl/ddl_event.h"

#include <stdlib.h>

#include "base/map.h"
#include "base/number.h"
#include "base/text.h"
#include "base/utf8.h"
#include "protocol/alloc.h"

void dm8_ddl_event_read(struct dm8_ddl_event *event, const struct dm8_change *change,
                        struct dm8_syntax syntax)
{
    *event = (struct dm8_ddl_event){ .scn = change->scn, .object = change->object };
    utf8_add_repaired(&event->sql, change->text);
    dm8_ddl_mask_keys(&event->sql, syntax);
    dm8_ddl_parse(&event->ddl, buf_span(&event->sql), syntax);
    uint64_t id;
    if (change->owner.size > 0 && utf8_valid(change->owner) && !number_parse(change->owner, &id))
        event->owner = text_copy(change->owner);
    /* Nothing gives the schema, so the statement may have altered any table of that name. */
    if (event->ddl.kind == DM8_DDL_ALTER && !event->ddl.next && !event->ddl.schema &&
        !event->owner && !event->object && dm8_ddl_event_alters(event))
        event->ddl.unparsed = event->ddl.incomplete = true;
}

void dm8_ddl_event_free(struct dm8_ddl_event *event)
{
    dm8_ddl_free(&event->ddl);
    buf_free(&event->sql);
    free(event->owner);
}

static bool changes_definition(const struct dm8_ddl *d)
{
    return d->kind == DM8_DDL_DROP ||
           (d->kind != DM8_DDL_CREATE && (d->count > 0 || d->incomplete || d->new_name));
}

bool dm8_ddl_event_alters(const struct dm8_ddl_event *event)
{
    return changes_definition(&event->ddl);
}

/* Finds the table that `name` means in the statement. The name takes precedence over DATA_OBJ#,
 * which may be that of any table that the statement names. */
static const struct dm8_table *find_table(const struct dm8_ddl_event *event,
                                          const struct dm8_schema *tables, struct table_name name)
{
    const struct dm8_table *by_id = dm8_schema_get(tables, event->object);
    if (!name.table ||
        (!name.schema && by_id && dm8_same_name(event->ddl.syntax, by_id->def.name, name.table)))
        return by_id;
    const char *bare_schema = event->ddl.next && by_id ? by_id->def.schema : event->owner,
               *schema = name.schema ? name.schema : bare_schema;
    const struct dm8_table *by_name = schema ? dm8_schema_find(tables, schema, name.table) : NULL;
    return by_name || event->ddl.next || !changes_definition(&event->ddl) ? by_name : by_id;
}

/* The schema that bare names mean in a statement on several tables, or NULL. SEG_OWNER is the
 * schema of DATA_OBJ#, so it is no evidence if DATA_OBJ# may be one of the qualified names. */
static const char *session_schema(const struct dm8_ddl_event *event,
                                  const struct dm8_schema *tables)
{
    const struct dm8_table *by_id = dm8_schema_get(tables, event->object);
    const char *schema = by_id ? by_id->def.schema : event->owner;
    for (const struct dm8_ddl *d = &event->ddl; d && schema; d = d->next) {
        if (d->schema && dm8_same_name(d->syntax, d->schema, schema) &&
            (!by_id || dm8_same_name(d->syntax, d->table, by_id->def.name)))
            return NULL;
    }
    return schema;
}

struct dm8_name_search {
    const struct dm8_ddl *ddl;
    const struct dm8_table *found;
    size_t count;
};

static void count_if_named(void *arg, const struct dm8_table *t)
{
    struct dm8_name_search *search = arg;
    if (dm8_same_name(search->ddl->syntax, t->def.name, search->ddl->table)) {
        search->found = t;
        search->count++;
    }
}

static void qualify_several(struct dm8_ddl_event *event, const struct dm8_schema *tables)
{
    const char *bare_schema = session_schema(event, tables);
    for (struct dm8_ddl *d = &event->ddl; d && !bare_schema; d = d->next) {
        struct dm8_name_search search = { .ddl = d };
        if (!d->schema)
            dm8_schema_each(tables, count_if_named, &search);
        if (search.count == 1)
            bare_schema = search.found->def.schema;
    }
    for (struct dm8_ddl *d = &event->ddl; d; d = d->next) {
        if (!d->schema)
            d->schema = xstrdup(bare_schema);
        const struct dm8_table *t = d->schema ? dm8_schema_find(tables, d->schema, d->table) : NULL;
        if (t) {
            text_replace(&d->schema, t->def.schema);
            text_replace(&d->table, t->def.name);
        }
    }
}

/* A partition is also a table called PARENT_PARTITION, which the schema lacks. If several tables
 * may be the parent, it is that of DATA_OBJ#, or else the one with the longest name. */
static const struct dm8_table *parent_of(const struct dm8_ddl_event *event,
                                         const struct dm8_schema *tables)
{
    const char *schema = event->ddl.schema ? event->ddl.schema : session_schema(event, tables),
               *name = event->ddl.table;
    const struct dm8_table *parent = NULL;
    for (const char *end = name; schema && (end = strchr(end, '_')); end++) {
        char *prefix = xstrndup(name, (size_t)(end - name));
        const struct dm8_table *t = dm8_schema_find(tables, schema, prefix);
        free(prefix);
        if (t && (!parent || parent->id != event->object))
            parent = t;
    }
    return parent;
}

void dm8_ddl_event_qualify(struct dm8_ddl_event *event, const struct dm8_schema *tables)
{
    struct dm8_ddl *d = &event->ddl;
    if (d->next) {
        qualify_several(event, tables);
        return;
    }
    const struct dm8_table *t =
        d->kind == DM8_DDL_CREATE
            ? NULL
            : find_table(event, tables, (struct table_name){ d->schema, d->table });
    if (!t && d->event == EVENT_TRUNCATE) {
        t = parent_of(event, tables);
        if (t)
            d->event = EVENT_ALTER; /* consumers empty the whole table on a TRUNCATE */
    }
    if (t && !dm8_redo_object(t->def.name) && d->kind != DM8_DDL_DROP_SCHEMA) {
        text_replace(&d->schema, t->def.schema);
        text_replace(&d->table, t->def.name);
    } else if (!d->schema && (d->event != EVENT_QUERY || d->unlogged)) {
        d->schema = xstrdup(event->owner);
    }
    if (d->schema && d->new_schema && dm8_same_name(d->syntax, d->schema, d->new_schema))
        text_replace(&d->new_schema, NULL);
}

struct affected_search {
    const struct dm8_ddl_event *statement;
    const struct dm8_table *named_table;
    const char *schema; /* of bare names, or NULL for any */
    struct buf *ids;
};

static void add_if_affected(void *arg, const struct dm8_table *t)
{
    const struct affected_search *search = arg;
    const struct dm8_ddl *d = &search->statement->ddl;
    if (t == search->named_table || t->id == search->statement->object ||
        dm8_ddl_mentions(d, t->def.schema, t->def.name) ||
        ((!search->schema || dm8_same_name(d->syntax, search->schema, t->def.schema)) &&
         dm8_ddl_mentions(d, "", t->def.name)) ||
        (!search->named_table && d->table && !d->schema &&
         dm8_same_name(d->syntax, d->table, t->def.name)))
        buf_add(search->ids, &t->id, sizeof t->id);
}

void dm8_ddl_event_affected(const struct dm8_ddl_event *event, const struct dm8_schema *tables,
                            struct buf *ids)
{
    const struct dm8_ddl *d = &event->ddl;
    if (!d->unparsed)
        return;
    const struct dm8_table *t =
        find_table(event, tables, (struct table_name){ d->schema, d->table });
    /* Only a table that the text names without a schema shows the session's schema. */
    bool shows_schema = t && (d->kind == DM8_DDL_ALTER || dm8_ddl_mentions(d, "", t->def.name));
    dm8_schema_each(
        tables, add_if_affected,
        &(struct affected_search){ event, t, shows_schema ? t->def.schema : NULL, ids });
}

/* Makes each table that an unparsed statement may have changed unknown. `change` is
 * dm8_ddl_apply or dm8_ddl_undo. */
static void set_affected_unknown(const struct dm8_ddl_event *event, struct dm8_schema *tables,
                                 void (*change)(const struct dm8_ddl *d, struct dm8_table *t))
{
    struct buf ids = { 0 };
    dm8_ddl_event_affected(event, tables, &ids);
    for (size_t at = 0; at < ids.size; at += sizeof(uint64_t)) {
        uint64_t id;
        memcpy(&id, ids.data + at, sizeof id);
        struct dm8_table *t = dm8_table_copy(dm8_schema_get(tables, id));
        change(&(struct dm8_ddl){ .incomplete = true, .unparsed = true }, t);
        dm8_schema_put(tables, t);
    }
    buf_free(&ids);
}

/* An id for a table that was created without DATA_OBJ#, whose rows are matched by name. No
 * DATA_OBJ# has the top bit. */
static uint64_t synthetic_id(const struct dm8_ddl_event *event)
{
    return (map_hash(span_of(event->ddl.schema)) * 31 + map_hash(span_of(event->ddl.table))) |
           1ULL << 63;
}

/* A table that is left out here is read from the catalog, by its id, when a row of it comes. */
static void apply_create(const struct dm8_ddl_event *event, struct dm8_schema *tables)
{
    const struct dm8_ddl *d = &event->ddl;
    if (!d->schema || !d->table) {
        dm8_schema_drop(tables, event->object);
        return;
    }
    const struct dm8_table *same_name = dm8_schema_find(tables, d->schema, d->table);
    if (d->optional && same_name && (event->object == 0 || event->object == same_name->id))
        return;
    /* A table that has this id already can only be an operator's override, given ahead of this
     * statement. */
    const struct dm8_table *override = dm8_schema_get(tables, event->object);
    struct dm8_table *t;
    if (d->incomplete && override &&
        (override == same_name || dm8_redo_object(override->def.name))) {
        t = dm8_table_copy(override);
        text_replace(&t->def.schema, d->schema);
        text_replace(&t->def.name, d->table);
    } else {
        t = dm8_table_new(event->object ? event->object : synthetic_id(event), d->schema, d->table);
        dm8_ddl_apply(d, t);
    }
    dm8_schema_put(tables, t);
}

static void apply_part(const struct dm8_ddl_event *event, const struct dm8_ddl *d,
                       struct dm8_schema *tables)
{
    const struct dm8_table *t =
        changes_definition(d)
            ? find_table(event, tables, (struct table_name){ d->schema, d->table })
            : NULL;
    if (d->kind == DM8_DDL_CREATE) {
        apply_create(event, tables);
    } else if (d->kind == DM8_DDL_DROP_SCHEMA && d->schema) {
        dm8_schema_drop_namespace(tables, d->schema);
    } else if (t && d->kind == DM8_DDL_DROP) {
        dm8_schema_drop(tables, t->id);
    } else if (t) {
        struct dm8_table *after = dm8_table_copy(t);
        dm8_ddl_apply(d, after);
        dm8_schema_put(tables, after);
    }
}

void dm8_ddl_event_apply(const struct dm8_ddl_event *event, struct dm8_schema *tables)
{
    set_affected_unknown(event, tables, dm8_ddl_apply);
    for (const struct dm8_ddl *d = &event->ddl; d; d = d->next)
        apply_part(event, d, tables);
}

static void undo_part(const struct dm8_ddl_event *event, const struct dm8_ddl *d,
                      struct dm8_schema *tables)
{
    const char *schema = d->schema ? d->schema : event->owner;
    const struct dm8_table *t =
        find_table(event, tables,
                   d->new_name ? dm8_ddl_new_name(d) : (struct table_name){ d->schema, d->table });
    struct dm8_table *before = NULL;
    if (d->kind == DM8_DDL_DROP) {
        dm8_schema_drop(tables, event->object);
        if (event->object && schema && d->table &&
            !event->ddl.next) { /* else the id may be another's */
            before = dm8_table_new(event->object, schema, d->table);
            dm8_table_set_unknown(before, "it had been dropped by the time the catalog was read");
        }
    } else if (d->kind == DM8_DDL_CREATE && t && d->optional) {
        before = dm8_table_copy(t);
        dm8_table_set_unknown(before, "it may have been created later");
    } else if (d->kind == DM8_DDL_CREATE) {
        dm8_schema_drop(tables, t ? t->id : event->object);
    } else if (t && changes_definition(d)) {
        before = dm8_table_copy(t);
        dm8_ddl_undo(d, before);
    }
    if (before)
        dm8_schema_put(tables, before);
}

void dm8_ddl_event_undo(const struct dm8_ddl_event *event, struct dm8_schema *tables)
{
    for (const struct dm8_ddl *d = NULL; (d = dm8_ddl_previous(&event->ddl, d));)
        undo_part(event, d, tables);
    set_affected_unknown(event, tables, dm8_ddl_undo);
}
