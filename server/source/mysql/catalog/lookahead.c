#include "source/mysql/catalog/lookahead.h"

#include <stdlib.h>

#include "protocol/alloc.h"
#include "source/mysql/ddl/name.h"
#include "source/mysql/ddl/parser.h"

/* One statement's reference to a table or a database. */
struct name_ref {
    uint64_t hash;
    size_t entry; /* the statement's index in the lookahead's range */
    /* By mysql_lookahead_confirm, for the table that has the name before the statement. */
    bool confirmed;
};

void mysql_lookahead_clear(struct mysql_lookahead *l)
{
    mysql_ddl_range_clear(&l->range);
    buf_free(&l->names);
    *l = (struct mysql_lookahead){ 0 };
}

/* name.table is NULL for a database. */
static uint64_t hash_name(const struct mysql_server_info *server, struct table_name name)
{
    struct buf key = { 0 };
    uint64_t hash = map_hash(mysql_name_key(&key, server, name));
    buf_free(&key);
    return hash;
}

struct indexer {
    struct buf *names;
    const struct mysql_server_info *server;
    size_t entry;
};

static void add_ref(void *indexer, struct table_name name)
{
    const struct indexer *x = indexer;
    struct name_ref ref = { hash_name(x->server, name), x->entry, false };
    buf_add(x->names, &ref, sizeof ref);
}

/* Indexes the entries from `first` on, and drops those that lie before `from` or name nothing. */
static void index_entries(struct mysql_lookahead *l, const struct mysql_server_info *server,
                          size_t first, const struct binlog_pos *from)
{
    struct mysql_ddl_range *range = &l->range;
    struct indexer x = { &l->names, server, first };
    for (size_t i = first; i < range->count; i++) {
        struct mysql_ddl_range_entry *e = range->entries[i];
        struct binlog_pos at = mysql_ddl_range_pos(e);
        size_t size = l->names.size;
        if (binlog_pos_compare(&at, from) >= 0)
            mysql_ddl_range_apply(e, server, NULL, add_ref, &x);
        if (l->names.size > size) {
            range->entries[x.entry++] = e;
        } else {
            buf_free(&e->bytes);
            free(e);
        }
    }
    range->count = x.entry;
}

static bool is_half_passed(const struct mysql_ddl_range *range, const struct binlog_pos *from)
{
    if (range->count == 0)
        return false;
    struct binlog_pos middle = mysql_ddl_range_pos(range->entries[range->count / 2]);
    return binlog_pos_compare(&middle, from) < 0;
}

bool mysql_lookahead_read(struct mysql_lookahead *l, struct mysql_session *s,
                          const struct binlog_pos *from, const struct binlog_pos *to,
                          struct error *err)
{
    if (!l->end.file[0] || binlog_pos_compare(&l->end, from) <= 0) {
        mysql_lookahead_clear(l);
        l->end = *from;
    }
    if (binlog_pos_compare(&l->end, to) >= 0)
        return true;
    size_t first = l->range.count;
    if (is_half_passed(&l->range, from))
        first = l->names.size = 0;
    if (!mysql_ddl_range_read(&l->range, s, &l->end, to, err)) {
        mysql_lookahead_clear(l);
        return false;
    }
    index_entries(l, mysql_session_server(s), first, from);
    l->end = *to;
    return true;
}

static struct name_ref *ref_at(const struct mysql_lookahead *l, size_t index)
{
    return (struct name_ref *)(void *)l->names.data + index;
}

static size_t ref_count(const struct mysql_lookahead *l)
{
    return l->names.size / sizeof(struct name_ref);
}

/* Returns the index of the first reference at `from` or later. */
static size_t first_ref(const struct mysql_lookahead *l, const struct binlog_pos *from)
{
    size_t low = 0, high = ref_count(l);
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        struct binlog_pos at = mysql_ddl_range_pos(l->range.entries[ref_at(l, middle)->entry]);
        if (binlog_pos_compare(&at, from) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* Makes a projection. The statements are applied to `history`, which holds nothing but the table
 * and its database. */
struct projector {
    const struct history *source;
    struct history *history;
    const struct mysql_server_info *server;
    struct mysql_projection *p;
    uint64_t table_hash, database_hash;
};

static struct table_name current_name(const struct mysql_projection *p)
{
    return (struct table_name){ p->schema, p->name };
}

static void set_name(struct projector *pr, struct table_name name)
{
    free(pr->p->schema);
    free(pr->p->name);
    pr->p->schema = xstrdup(name.schema);
    pr->p->name = xstrdup(name.table);
    pr->table_hash = hash_name(pr->server, name);
    uint64_t database_hash = hash_name(pr->server, (struct table_name){ .schema = name.schema });
    char *charset = NULL;
    if (database_hash != pr->database_hash &&
        mysql_database_load(pr->source, pr->server, name.schema, &charset))
        mysql_database_store(pr->history, pr->server, name.schema, charset);
    free(charset);
    pr->database_hash = database_hash;
}

static void project_renames(struct projector *pr, const struct mysql_statement *s)
{
    for (const struct mysql_ddl_table_ref *t = s->tables; t < s->tables + s->table_count; t++) {
        struct table_name old = { t->old_schema, t->old_table };
        if (old.schema && old.table && t->schema && t->table &&
            hash_name(pr->server, old) == pr->table_hash)
            set_name(pr, (struct table_name){ t->schema, t->table });
    }
}

/* Returns a column's name after an ALTER TABLE, or NULL if the column is dropped. */
static const char *name_after(const struct mysql_ddl *parsed, const char *name)
{
    for (const struct mysql_clause *c = parsed->clauses; c < parsed->clauses + parsed->clause_count;
         c++) {
        bool renames =
            c->kind == MYSQL_CLAUSE_CHANGE_COLUMN || c->kind == MYSQL_CLAUSE_RENAME_COLUMN;
        if ((renames || c->kind == MYSQL_CLAUSE_DROP_COLUMN) && mysql_name_equal(c->name, name))
            return renames ? c->new_name : NULL;
    }
    return name;
}

/* Updates the projection's column_names. Returns whether the statement replaces the table with
 * another. */
static bool project_columns(struct projector *pr, const struct mysql_statement_input *in)
{
    struct mysql_ddl parsed;
    mysql_ddl_parse(&parsed, in);
    bool about_table = parsed.table_count > 0 && parsed.tables[0].schema &&
                       parsed.tables[0].table &&
                       hash_name(pr->server, parsed.tables[0]) == pr->table_hash;
    for (size_t i = 0; about_table && parsed.verb == MYSQL_DDL_ALTER && i < pr->p->column_count;
         i++) {
        char *former = pr->p->column_names[i];
        pr->p->column_names[i] = former ? xstrdup(name_after(&parsed, former)) : NULL;
        free(former);
    }
    bool replaces =
        about_table && parsed.verb == MYSQL_DDL_CREATE && parsed.replaces && !parsed.temporary;
    mysql_ddl_free(&parsed);
    return replaces;
}

static void project_statement(struct projector *pr, const struct mysql_ddl_range_entry *e,
                              bool names_table)
{
    struct mysql_projection *p = pr->p;
    struct mysql_statement_input in = mysql_ddl_range_input(e, pr->server);
    struct mysql_statement s;
    bool replaced = project_columns(pr, &in);
    mysql_statement_read(&in, pr->history, &s);
    project_renames(pr, &s);
    bool emptied = s.event == EVENT_TRUNCATE;
    mysql_statement_free(&s);
    struct mysql_table *t =
        replaced ? NULL : mysql_table_load(pr->history, pr->server, current_name(p));
    if (t && (!names_table || emptied)) {
        mysql_table_free(t);
        return;
    }
    mysql_table_free(p->table);
    p->table = t;
    p->dropped = !t;
    /* A thread-specific statement may have been about a temporary table of the same name. */
    if (t && (t->def.state != TABLE_KNOWN || e->query.thread_specific)) {
        mysql_table_free(t);
        p->table = NULL;
    }
    p->changed = true;
    p->last = mysql_ddl_range_pos(e);
}

void mysql_lookahead_project(const struct mysql_lookahead *l, const struct history *h,
                             const struct mysql_server_info *server, struct table_name name,
                             const struct binlog_pos *from, const struct binlog_pos *to,
                             struct mysql_projection *p)
{
    *p = (struct mysql_projection){ .table = mysql_table_load(h, server, name) };
    struct projector pr = { .source = h, .history = history_new(), .server = server, .p = p };
    set_name(&pr, name);
    if (p->table) {
        mysql_table_store(pr.history, server, name, p->table);
        p->column_names = xcalloc(p->table->def.column_count + 1, sizeof *p->column_names);
        for (; p->column_count < p->table->def.column_count; p->column_count++)
            p->column_names[p->column_count] = xstrdup(p->table->def.columns[p->column_count].name);
    }
    size_t applied = SIZE_MAX, end = first_ref(l, to);
    for (size_t i = first_ref(l, from); i < end && (p->table || !p->changed); i++) {
        const struct name_ref *ref = ref_at(l, i);
        if (ref->entry == applied || (ref->hash != pr.table_hash && ref->hash != pr.database_hash))
            continue;
        buf_add(&p->applied_refs, &i, sizeof i);
        applied = ref->entry;
        project_statement(&pr, l->range.entries[applied], ref->hash == pr.table_hash);
    }
    history_free(pr.history);
}

void mysql_lookahead_confirm(struct mysql_lookahead *l, const struct mysql_projection *p)
{
    const size_t *indexes = (const void *)p->applied_refs.data;
    for (size_t i = 0; i < p->applied_refs.size / sizeof *indexes; i++)
        ref_at(l, indexes[i])->confirmed = true;
}

bool mysql_lookahead_is_confirmed(const struct mysql_lookahead *l,
                                  const struct mysql_server_info *server, struct table_name name,
                                  const struct binlog_pos *at)
{
    uint64_t hash = hash_name(server, name);
    for (size_t i = first_ref(l, at); i < ref_count(l); i++) {
        if (ref_at(l, i)->hash == hash)
            return ref_at(l, i)->confirmed;
    }
    return false;
}

void mysql_projection_clear(struct mysql_projection *p)
{
    mysql_table_free(p->table);
    free(p->schema);
    free(p->name);
    for (size_t i = 0; i < p->column_count; i++)
        free(p->column_names[i]);
    free(p->column_names);
    buf_free(&p->applied_refs);
    *p = (struct mysql_projection){ 0 };
}
