/* The catalog shows the current foreign keys, which need not be those at the time of the
 * TRUNCATE. So a table also counts as having referred to the truncated one if later DDL may have
 * removed one of its foreign keys. */
#include "source/dm8/ddl/cascade.h"

#include <stdlib.h>

#include "protocol/alloc.h"

/* Each table and its parent, whose index FINDEXID is. ALL_CONSTRAINTS would leave out the tables
 * that the account may not read. */
#define FOREIGN_KEYS                                                                               \
    "SELECT C.TABLEID, I.PID FROM SYS.SYSCONS C, SYS.SYSOBJECTS I "                                \
    "WHERE C.TYPE$ = 'F' AND I.ID = C.FINDEXID"

struct dm8_cascade_node {
    uint64_t id;
    struct dm8_cascade_node **children; /* the tables that refer to this one */
    size_t count;
    bool reached;
    bool children_unknown; /* later DDL may have removed the foreign keys of its children */
    struct dm8_cascade_node *next_reached;
};

struct graph {
    const struct dm8_schema *tables;
    struct map nodes;                 /* by id */
    struct dm8_cascade_node *reached; /* those whose children are yet to be visited */
};

static struct dm8_cascade_node *node_of(struct graph *g, uint64_t id)
{
    struct span key = map_number_key(&id);
    struct dm8_cascade_node *n = map_get(&g->nodes, key);
    if (!n) {
        n = xmalloc(sizeof *n);
        *n = (struct dm8_cascade_node){ .id = id };
        map_put(&g->nodes, key, n);
    }
    return n;
}

static void free_node(void *node)
{
    struct dm8_cascade_node *n = node;
    free((void *)n->children);
    free(n);
}

static void enqueue(struct graph *g, struct dm8_cascade_node *n)
{
    if (n->reached)
        return;
    n->reached = true;
    n->next_reached = g->reached;
    g->reached = n;
}

static void add_foreign_keys(struct graph *g, const struct buf *keys)
{
    uint64_t ids[2];
    for (size_t at = 0; at < keys->size; at += sizeof ids) {
        memcpy(ids, keys->data + at, sizeof ids);
        struct dm8_cascade_node *child = node_of(g, ids[0]), *parent = node_of(g, ids[1]);
        parent->children =
            (void *)xrealloc((void *)parent->children, parent->count + 1, sizeof(void *));
        parent->children[parent->count++] = child;
    }
}

static bool may_remove_key(const struct dm8_ddl *d)
{
    bool may_remove = d->kind == DM8_DDL_DROP || (d->incomplete && d->kind != DM8_DDL_CREATE);
    for (const struct dm8_alter_step *s = d->steps; s < d->steps + d->count; s++)
        may_remove |= s->kind == DM8_DROP_CONSTRAINT || s->kind == DM8_DROP_COLUMN;
    return may_remove;
}

static void add_key_removal(struct graph *g, uint64_t id, bool children_unknown)
{
    struct dm8_cascade_node *n = node_of(g, id);
    n->children_unknown |= children_unknown;
    enqueue(g, n);
}

struct dropped_schema {
    struct graph *graph;
    const struct dm8_ddl *ddl;
};

static void add_if_dropped(void *dropped_schema, const struct dm8_table *t)
{
    const struct dropped_schema *dropped = dropped_schema;
    if (dm8_same_name(dropped->ddl->syntax, t->def.schema, dropped->ddl->schema))
        add_key_removal(dropped->graph, t->id, true);
}

/* A table that has been renamed meanwhile is found by DATA_OBJ# alone. */
static void add_later_part(struct graph *g, const struct dm8_ddl_event *s, const struct dm8_ddl *d)
{
    if (d->kind == DM8_DDL_DROP_SCHEMA)
        dm8_schema_each(g->tables, add_if_dropped, &(struct dropped_schema){ g, d });
    if (!may_remove_key(d))
        return;
    const struct dm8_table *t = dm8_schema_get(g->tables, s->object);
    if (d->schema && d->table && (s->ddl.next || s->object == 0))
        t = dm8_schema_find(g->tables, d->schema, d->table);
    if (t)
        add_key_removal(g, t->id, d->cascades || d->unparsed);
}

static void add_later_ddl(struct graph *g, struct dm8_ddl_range *later, uint64_t scn)
{
    for (size_t i = 0; i < later->count; i++) {
        struct dm8_ddl_event *s = &later->statements[i];
        if (s->scn < scn)
            continue;
        dm8_ddl_event_qualify(s, g->tables);
        for (const struct dm8_ddl *d = &s->ddl; d; d = d->next)
            add_later_part(g, s, d);
    }
}

/* Appends to ids each table that can be reached from the queued ones, except `truncated`.
 * Returns false if the children of one of them are not known. */
static bool collect_reached(struct graph *g, const struct dm8_cascade_node *truncated,
                            struct buf *ids)
{
    while (g->reached) {
        const struct dm8_cascade_node *n = g->reached;
        const struct dm8_table *t = dm8_schema_get(g->tables, n->id);
        g->reached = n->next_reached;
        if (n->children_unknown)
            return false;
        if (t && n != truncated)
            buf_add(ids, &t->id, sizeof t->id);
        for (size_t i = 0; i < n->count; i++)
            enqueue(g, n->children[i]);
    }
    return true;
}

void dm8_cascades_clear(struct dm8_cascades *c)
{
    buf_free(&c->foreign_keys);
    dm8_ddl_range_free(&c->later);
    *c = (struct dm8_cascades){ 0 };
}

static bool add_foreign_key_row(void *keys, const struct odbc_value *row, struct error *err)
{
    (void)err;
    uint64_t ids[] = { (uint64_t)row[0].number, (uint64_t)row[1].number };
    buf_add(keys, ids, sizeof ids);
    return true;
}

/* Fills c for the TRUNCATEs from scn on. Leaves c->until at 0 if the server refuses the query. */
static bool load_cascades(struct dm8_cascades *c, struct dm8_session *s, uint64_t scn,
                          struct error *err)
{
    struct dm8_position at = dm8_position_after(s->magic, scn, scn);
    uint64_t before, after;
    dm8_cascades_clear(c);
    if (!dm8_session_lsn(s, &before, err))
        return false;
    if (!dm8_session_query(s, FOREIGN_KEYS, ODBC_COLUMNS(ODBC_INT64, ODBC_INT64),
                           add_foreign_key_row, &c->foreign_keys, err))
        return dm8_session_refused(s);
    if (!dm8_session_lsn(s, &after, err) || !dm8_ddl_range_read(&c->later, s, &at, after, err))
        return false;
    c->until = MAX(before, scn);
    return true;
}

bool dm8_cascade_find(struct dm8_cascades *c, struct dm8_session *s,
                      const struct dm8_schema *tables, uint64_t id, uint64_t scn, struct buf *ids,
                      bool *found, struct error *err)
{
    if (scn > c->until && !load_cascades(c, s, scn, err))
        return false;
    struct graph g = { .tables = tables };
    struct dm8_cascade_node *truncated = node_of(&g, id);
    enqueue(&g, truncated);
    add_foreign_keys(&g, &c->foreign_keys);
    add_later_ddl(&g, &c->later, scn);
    *found = scn <= c->until && collect_reached(&g, truncated, ids);
    map_clear(&g.nodes, free_node);
    return true;
}
