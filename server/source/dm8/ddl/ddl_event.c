#include "source/dm8/ddl/ddl_event.h"

#include <stdlib.h>

#include "base/map.h"
#include "base/number.h"
#include "base/utf8.h"
#include "protocol/alloc.h"

void dm8_ddl_event_read(struct dm8_ddl_event *s, const struct dm8_change *change,
                        struct dm8_syntax syntax)
{
    *s = (struct dm8_ddl_event){ .scn = change->scn, .object = change->object };
    utf8_add_repaired(&s->sql, change->text);
    dm8_ddl_mask_keys(&s->sql, syntax);
    dm8_ddl_parse(&s->ddl, buf_span(&s->sql), syntax);
    uint64_t id;
    if (change->owner.size > 0 && utf8_valid(change->owner) && !number_parse(change->owner, &id))
        s->owner = xstrndup((const char *)change->owner.data, change->owner.size);
    /* Nothing tells the schema, so it may be any table of that name. */
    if (s->ddl.kind == DM8_DDL_ALTER && !s->ddl.next && !s->ddl.schema && !s->owner && !s->object &&
        dm8_ddl_event_alters(s))
        s->ddl.unread = s->ddl.unparsed = true;
}

void dm8_ddl_event_free(struct dm8_ddl_event *s)
{
    dm8_ddl_free(&s->ddl);
    buf_free(&s->sql);
    free(s->owner);
}

static bool reshapes(const struct dm8_ddl *d)
{
    return d->kind == DM8_DDL_DROP ||
           (d->kind != DM8_DDL_CREATE && (d->count > 0 || d->unparsed || d->new_name));
}

bool dm8_ddl_event_alters(const struct dm8_ddl_event *s)
{
    return reshapes(&s->ddl);
}

/* The text goes before DATA_OBJ#, which may be that of any table that the statement names. */
static const struct dm8_table *subject(const struct dm8_ddl_event *s, const struct dm8_schema *ts,
                                       struct table_name name)
{
    const struct dm8_table *by_id = dm8_schema_get(ts, s->object);
    if (!name.table ||
        (!name.schema && by_id && dm8_same_name(s->ddl.syntax, by_id->def.name, name.table)))
        return by_id;
    const char *session = s->ddl.next && by_id ? by_id->def.schema : s->owner,
               *schema = name.schema ? name.schema : session;
    const struct dm8_table *by_name = schema ? dm8_schema_find(ts, schema, name.table) : NULL;
    return by_name || s->ddl.next || !reshapes(&s->ddl) ? by_name : by_id;
}

/* The schema that bare names mean in a statement on several tables, or NULL. SEG_OWNER is that of
 * DATA_OBJ#, so it tells nothing if a name with a schema may be meant by that. */
static const char *session_schema(const struct dm8_ddl_event *s, const struct dm8_schema *ts)
{
    const struct dm8_table *by_id = dm8_schema_get(ts, s->object);
    const char *schema = by_id ? by_id->def.schema : s->owner;
    for (const struct dm8_ddl *d = &s->ddl; d && schema; d = d->next) {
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

static void count_if_named(void *search, const struct dm8_table *t)
{
    struct dm8_name_search *s = search;
    if (dm8_same_name(s->ddl->syntax, t->def.name, s->ddl->table)) {
        s->found = t;
        s->count++;
    }
}

static void qualify_several(struct dm8_ddl_event *s, const struct dm8_schema *ts)
{
    const char *session = session_schema(s, ts);
    for (struct dm8_ddl *d = &s->ddl; d && !session; d = d->next) {
        struct dm8_name_search search = { .ddl = d };
        if (!d->schema)
            dm8_schema_each(ts, count_if_named, &search);
        if (search.count == 1)
            session = search.found->def.schema;
    }
    for (struct dm8_ddl *d = &s->ddl; d; d = d->next) {
        if (!d->schema)
            d->schema = xstrdup(session);
        const struct dm8_table *t = d->schema ? dm8_schema_find(ts, d->schema, d->table) : NULL;
        if (t) {
            dm8_replace_string(&d->schema, t->def.schema);
            dm8_replace_string(&d->table, t->def.name);
        }
    }
}

/* A partition is also a table called PARENT_PARTITION, which ts does not have. If several tables
 * may be the parent, it is that of DATA_OBJ#, or else the one with the longest name. */
static const struct dm8_table *parent_of(const struct dm8_ddl_event *s, const struct dm8_schema *ts)
{
    const char *schema = s->ddl.schema ? s->ddl.schema : session_schema(s, ts),
               *name = s->ddl.table;
    const struct dm8_table *parent = NULL;
    for (const char *end = name; schema && (end = strchr(end, '_')); end++) {
        char *prefix = xstrndup(name, (size_t)(end - name));
        const struct dm8_table *t = dm8_schema_find(ts, schema, prefix);
        free(prefix);
        if (t && (!parent || parent->id != s->object))
            parent = t;
    }
    return parent;
}

void dm8_ddl_event_qualify(struct dm8_ddl_event *s, const struct dm8_schema *ts)
{
    struct dm8_ddl *d = &s->ddl;
    if (d->next) {
        qualify_several(s, ts);
        return;
    }
    const struct dm8_table *t = d->kind == DM8_DDL_CREATE
                                    ? NULL
                                    : subject(s, ts, (struct table_name){ d->schema, d->table });
    if (!t && d->event == EVENT_TRUNCATE) {
        t = parent_of(s, ts);
        if (t)
            d->event = EVENT_ALTER; /* consumers empty the whole table on a TRUNCATE */
    }
    if (t && !dm8_redo_object(t->def.name) && d->kind != DM8_DDL_DROP_SCHEMA) {
        dm8_replace_string(&d->schema, t->def.schema);
        dm8_replace_string(&d->table, t->def.name);
    } else if (!d->schema && (d->event != EVENT_QUERY || d->unlogged)) {
        d->schema = xstrdup(s->owner);
    }
    if (d->schema && d->new_schema && dm8_same_name(d->syntax, d->schema, d->new_schema))
        dm8_replace_string(&d->new_schema, NULL);
}

struct suspects {
    const struct dm8_ddl_event *statement;
    const struct dm8_table *subject;
    const char *schema; /* of bare names, or NULL for any */
    struct buf *ids;
};

static void add_if_suspect(void *suspects, const struct dm8_table *t)
{
    const struct suspects *u = suspects;
    const struct dm8_ddl *d = &u->statement->ddl;
    if (t == u->subject || t->id == u->statement->object ||
        dm8_ddl_mentions(d, t->def.schema, t->def.name) ||
        ((!u->schema || dm8_same_name(d->syntax, u->schema, t->def.schema)) &&
         dm8_ddl_mentions(d, "", t->def.name)) ||
        (!u->subject && d->table && !d->schema && dm8_same_name(d->syntax, d->table, t->def.name)))
        buf_add(u->ids, &t->id, sizeof t->id);
}

void dm8_ddl_event_affected(const struct dm8_ddl_event *s, const struct dm8_schema *ts,
                            struct buf *ids)
{
    const struct dm8_ddl *d = &s->ddl;
    if (!d->unread)
        return;
    const struct dm8_table *t = subject(s, ts, (struct table_name){ d->schema, d->table });
    /* Only a table that the text has without a schema tells the session's. */
    bool tells = t && (d->kind == DM8_DDL_ALTER || dm8_ddl_mentions(d, "", t->def.name));
    dm8_schema_each(ts, add_if_suspect,
                    &(struct suspects){ s, t, tells ? t->def.schema : NULL, ids });
}

/* Applies or undoes, for each suspect, a statement of which nothing is known. */
static void doubt_suspects(const struct dm8_ddl_event *s, struct dm8_schema *ts,
                           void (*change)(const struct dm8_ddl *d, struct dm8_table *t))
{
    struct buf ids = { 0 };
    dm8_ddl_event_affected(s, ts, &ids);
    for (size_t at = 0; at < ids.size; at += sizeof(uint64_t)) {
        uint64_t id;
        memcpy(&id, ids.data + at, sizeof id);
        struct dm8_table *t = dm8_table_copy(dm8_schema_get(ts, id));
        change(&(struct dm8_ddl){ .unparsed = true, .unread = true }, t);
        dm8_schema_put(ts, t);
    }
    buf_free(&ids);
}

/* For a table that its rows can only mean by name. No DATA_OBJ# has the top bit. */
static uint64_t invented_id(const struct dm8_ddl_event *s)
{
    return (map_hash(span_of(s->ddl.schema)) * 31 + map_hash(span_of(s->ddl.table))) | 1ULL << 63;
}

/* A table that is left out here is asked for by its id, when a row of it comes. */
static void create(const struct dm8_ddl_event *s, struct dm8_schema *ts)
{
    const struct dm8_ddl *d = &s->ddl;
    if (!d->schema || !d->table) {
        dm8_schema_drop(ts, s->object);
        return;
    }
    const struct dm8_table *namesake = dm8_schema_find(ts, d->schema, d->table);
    if (d->optional && namesake && (s->object == 0 || s->object == namesake->id))
        return;
    /* What is there already can only be an operator's order, given ahead of this statement. */
    const struct dm8_table *ordered = dm8_schema_get(ts, s->object);
    struct dm8_table *t;
    if (d->unparsed && ordered && (ordered == namesake || dm8_redo_object(ordered->def.name))) {
        t = dm8_table_copy(ordered);
        dm8_replace_string(&t->def.schema, d->schema);
        dm8_replace_string(&t->def.name, d->table);
    } else {
        t = dm8_table_new(s->object ? s->object : invented_id(s), d->schema, d->table);
        dm8_ddl_apply(d, t);
    }
    dm8_schema_put(ts, t);
}

static void apply_part(const struct dm8_ddl_event *s, const struct dm8_ddl *d,
                       struct dm8_schema *ts)
{
    const struct dm8_table *t =
        reshapes(d) ? subject(s, ts, (struct table_name){ d->schema, d->table }) : NULL;
    if (d->kind == DM8_DDL_CREATE) {
        create(s, ts);
    } else if (d->kind == DM8_DDL_DROP_SCHEMA && d->schema) {
        dm8_schema_drop_namespace(ts, d->schema);
    } else if (t && d->kind == DM8_DDL_DROP) {
        dm8_schema_drop(ts, t->id);
    } else if (t) {
        struct dm8_table *after = dm8_table_copy(t);
        dm8_ddl_apply(d, after);
        dm8_schema_put(ts, after);
    }
}

void dm8_ddl_event_apply(const struct dm8_ddl_event *s, struct dm8_schema *ts)
{
    doubt_suspects(s, ts, dm8_ddl_apply);
    for (const struct dm8_ddl *d = &s->ddl; d; d = d->next)
        apply_part(s, d, ts);
}

static void undo_part(const struct dm8_ddl_event *s, const struct dm8_ddl *d, struct dm8_schema *ts)
{
    const char *schema = d->schema ? d->schema : s->owner;
    const struct dm8_table *t = subject(
        s, ts, d->new_name ? dm8_ddl_new_name(d) : (struct table_name){ d->schema, d->table });
    struct dm8_table *before = NULL;
    if (d->kind == DM8_DDL_DROP) {
        dm8_schema_drop(ts, s->object);
        if (s->object && schema && d->table && !s->ddl.next) { /* else the id may be another's */
            before = dm8_table_new(s->object, schema, d->table);
            dm8_table_set_unknown(before, "it had been dropped by the time the catalog was read");
        }
    } else if (d->kind == DM8_DDL_CREATE && t && d->optional) {
        before = dm8_table_copy(t);
        dm8_table_set_unknown(before, "it may have been created later");
    } else if (d->kind == DM8_DDL_CREATE) {
        dm8_schema_drop(ts, t ? t->id : s->object);
    } else if (t && reshapes(d)) {
        before = dm8_table_copy(t);
        dm8_ddl_undo(d, before);
    }
    if (before)
        dm8_schema_put(ts, before);
}

void dm8_ddl_event_undo(const struct dm8_ddl_event *s, struct dm8_schema *ts)
{
    for (const struct dm8_ddl *d = NULL; (d = dm8_ddl_before(&s->ddl, d));)
        undo_part(s, d, ts);
    doubt_suspects(s, ts, dm8_ddl_undo);
}
