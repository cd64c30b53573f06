/* Most entries pass or fail by their header alone, and go into the ring where they lie. One is
 * parsed and encoded again only if it loses columns, rows that were sent before or its routing
 * field, or if a snapshot watches the rows. */
#include "source/replay_filter.h"

#include <stdlib.h>

#include "base/text.h"
#include "config/oversize.h"
#include "protocol/alloc.h"
#include "protocol/narrow.h"
#include "protocol/view.h"

enum {
    MAX_TABLES = 16384
};

static char yes, no; /* their addresses are the answers in maps */

struct table_verdict {
    bool included;
    bool covered;       /* by a column filter */
    struct map columns; /* if covered: whether each that has been met is delivered */
    struct table_name name;
    size_t schema_size, table_size;
    char text[]; /* what name points to */
};

struct replay_filter {
    const struct source_context *context;
    bool hides_columns;

    uint64_t history_version; /* for which the members down to `skipped` hold */
    struct map tables;        /* SCHEMA NUL TABLE -> struct table_verdict */
    struct table_verdict *last;
    bool listed;        /* the next two are set */
    bool allows_all;    /* SQL text, whichever table it changes */
    struct map skipped; /* SCHEMA NUL TABLE */

    struct buf key, rows, routing;
    const struct record *record; /* for rewrite_rows */
    const struct note_part *part;
};

struct replay_filter *replay_filter_new(const struct source_context *context, bool hides_columns)
{
    struct replay_filter *f = xcalloc(1, sizeof *f);
    f->context = context;
    f->hides_columns = hides_columns;
    return f;
}

static void free_verdict(void *arg)
{
    struct table_verdict *t = arg;
    map_clear(&t->columns, NULL);
    free(t);
}

static void drop_verdicts(struct replay_filter *f)
{
    map_clear(&f->tables, free_verdict);
    map_clear(&f->skipped, NULL);
    f->last = NULL;
    f->listed = false;
}

void replay_filter_free(struct replay_filter *f)
{
    if (!f)
        return;
    drop_verdicts(f);
    buf_free(&f->key);
    buf_free(&f->rows);
    buf_free(&f->routing);
    free(f);
}

bool replay_filter_malformed(struct error *err)
{
    error_fatal(err, "changelog-malformed", "a record of the change log cannot be understood");
    return error_hint(err, "Use the release that wrote it, or go past it with canalctl seek.");
}

bool replay_filter_is_malformed(const struct error *err)
{
    return error_has_code(err, "changelog-malformed");
}

static void drop_outdated_verdicts(struct replay_filter *f)
{
    uint64_t version = history_version(f->context->history);
    if (f->history_version != version || f->tables.count == MAX_TABLES)
        drop_verdicts(f);
    f->history_version = version;
}

/* For the table in f->key. Returns NULL if the filter fails. */
static struct table_verdict *add_verdict(struct replay_filter *f, size_t schema_size,
                                         struct error *err)
{
    struct table_verdict *t = xcalloc(1, sizeof *t + f->key.size + 1);
    memcpy(t->text, f->key.data, f->key.size);
    t->name = (struct table_name){ t->text, t->text + schema_size + 1 };
    t->schema_size = schema_size;
    t->table_size = f->key.size - schema_size - 1;
    if (!filter_table(f->context->filter, t->name, &t->included, err)) {
        free(t);
        return NULL;
    }
    t->covered = t->included && column_filter_covers(f->context->history, t->name);
    map_put(&f->tables, buf_span(&f->key), t);
    return t;
}

/* Returns the verdict, which is also left in f->last, or NULL if the filter fails. */
static struct table_verdict *find_verdict(struct replay_filter *f, struct span schema,
                                          struct span table, struct error *err)
{
    drop_outdated_verdicts(f);
    struct table_verdict *t = f->last;
    if (t && span_equal(table, (struct span){ (const uint8_t *)t->name.table, t->table_size }) &&
        span_equal(schema, (struct span){ (const uint8_t *)t->name.schema, t->schema_size }))
        return t;
    f->key.size = 0;
    buf_add_span(&f->key, schema);
    buf_add_byte(&f->key, 0);
    buf_add_span(&f->key, table);
    t = map_get(&f->tables, buf_span(&f->key));
    return f->last = t ? t : add_verdict(f, schema.size, err);
}

bool replay_filter_includes(struct replay_filter *f, struct table_name name, bool *included,
                            struct error *err)
{
    const struct table_verdict *t = find_verdict(f, span_of(name.schema), span_of(name.table), err);
    *included = t && t->included;
    return t;
}

static void list_table(void *filter, const struct column_filter_table *table, bool skipped)
{
    struct replay_filter *f = filter;
    const struct source_context *c = f->context;
    struct error unused;
    bool included;
    if (skipped)
        map_put(&f->skipped, table_name_key(&f->key, table->name), &yes);
    if (f->allows_all && !filter_is_system_schema(c->filter, table->name.schema))
        f->allows_all = filter_table(c->filter, table->name, &included, &unused) && included &&
                        !column_filter_covers(c->history, table->name);
}

static void list_tables(struct replay_filter *f)
{
    const struct source_ops *ops = source_ops_of(f->context->settings);
    drop_outdated_verdicts(f);
    if (f->listed)
        return;
    f->listed = true;
    f->allows_all = ops->each_table;
    if (ops->each_table)
        ops->each_table(f->context->history, list_table, f);
}

bool replay_filter_skips(struct replay_filter *f, struct table_name name)
{
    list_tables(f);
    return map_get(&f->skipped, table_name_key(&f->key, name));
}

/* For the table of f->last. */
static bool delivers_column(void *filter, struct span column)
{
    struct replay_filter *f = filter;
    char *answer = map_get(&f->last->columns, column);
    if (!answer) {
        char *name = text_copy(column);
        answer = column_filter_delivers(f->context->history, f->last->name, name) ? &yes : &no;
        map_put(&f->last->columns, column, answer);
        free(name);
    }
    return answer == &yes;
}

static bool includes_emptied(void *filter, struct span schema, struct span table)
{
    struct error unused; /* a table that the filter fails on has delivered no rows */
    const struct table_verdict *t = find_verdict(filter, schema, table, &unused);
    return t && t->included;
}

static struct span bytes_of(const struct record *record)
{
    return (struct span){ record->data, record->entry.size };
}

/* Parses f->record. e->routing is left unset unless the destination needs it. */
static bool parse_entry(const struct replay_filter *f, struct entry *e)
{
    struct view_list entries = view_entries(bytes_of(f->record));
    struct span entry;
    if (!view_next(&entries, &entry) || !view_entry(entry, e) || e->type != ENTRY_ROWDATA)
        return false;
    if (!emitter_needs_routing(f->context->emitter))
        e->routing = span_of(NULL);
    return true;
}

static struct span span_unless_empty(const struct buf *b)
{
    return b->size > 0 ? buf_span(b) : span_of(NULL);
}

static bool rewrite_rows(void *filter, struct error *err)
{
    struct replay_filter *f = filter;
    struct entry e;
    if (!parse_entry(f, &e) || e.sql.data)
        return replay_filter_malformed(err);
    if (f->hides_columns && f->last->covered) {
        f->rows.size = f->routing.size = 0;
        if (!narrow_rows(&f->rows, &e, delivers_column, f) ||
            !narrow_absent(&f->routing, e.routing, delivers_column, f))
            return replay_filter_malformed(err);
        e.rows = buf_span(&f->rows);
        e.routing = span_unless_empty(&f->routing);
    }
    bool sent = emitter_encoded_rows(f->context->emitter, &e);
    buf_clear(&f->rows);
    return sent;
}

bool replay_filter_rows(struct replay_filter *f, const struct record *record, struct error *err)
{
    struct emitter *em = f->context->emitter;
    struct view_head head;
    if (!view_head(bytes_of(record), &head))
        return replay_filter_malformed(err);
    if (filter_drops_rows(&f->context->settings->filter, head.event))
        return true;
    const struct table_verdict *t = find_verdict(f, head.schema, head.table, err);
    if (!t || !t->included)
        return t;
    if (!(f->hides_columns && t->covered) && (!head.routing.data || emitter_needs_routing(em)) &&
        emitter_can_share_rows(em))
        return emitter_share_rows(em, record, head.schema, head.table);
    f->record = record;
    return oversize_guard(rewrite_rows, f, err);
}

/* Sets *part to the first of parts that the filter includes, and *found to whether there is one. */
static bool find_included_part(struct replay_filter *f, struct span parts, struct note_part *part,
                               bool *found, struct error *err)
{
    *found = false;
    for (struct input in = input_over(parts); !*found && note_next_part(&in, part);) {
        bool renames = part->old_name.table, good = true;
        if (!part->name.schema || !part->name.table || (renames && !part->old_name.schema))
            *found = true;
        else if (renames)
            good = filter_rename(f->context->filter, part->old_name, part->name, found, err);
        else
            good = replay_filter_includes(f, part->name, found, err);
        if (!good)
            return false;
    }
    return true;
}

/* Sets *allowed to whether the destination may see the values in s. */
static bool allows_values(struct replay_filter *f, const struct note_statement *s, bool *allowed,
                          struct error *err)
{
    *allowed =
        !(s->flags & STATEMENT_CHANGES_UNKNOWN) || !column_filter_active(f->context->history);
    if (*allowed && (s->flags & STATEMENT_CHANGES_ANY)) {
        list_tables(f);
        *allowed = f->allows_all;
    }
    struct table_name name;
    for (struct input in = input_over(s->changed); *allowed && name_list_next_table(&in, &name);) {
        if (!replay_filter_includes(f, name, allowed, err))
            return false;
        *allowed = *allowed && !f->last->covered;
    }
    return true;
}

static bool is_switched_off(const struct filter_settings *drop, unsigned flags)
{
    return (drop->query_ddl && (flags & STATEMENT_IS_DDL)) ||
           (drop->query_dml && (flags & STATEMENT_IS_DML)) ||
           (drop->query_dcl && (flags & STATEMENT_IS_DCL));
}

static bool rewrite_statement(void *filter, struct error *err)
{
    struct replay_filter *f = filter;
    const struct note_part *part = f->part;
    struct entry e;
    f->routing.size = 0;
    if (!parse_entry(f, &e) || !e.sql.data ||
        !narrow_emptied(&f->routing, e.routing, includes_emptied, f))
        return replay_filter_malformed(err);
    e.routing = span_unless_empty(&f->routing);
    if (part) {
        e.event = part->event;
        e.schema = span_of(part->name.schema ? part->name.schema : "");
        e.table = span_of(part->name.table ? part->name.table : "");
        e.ddl_schema = span_of(part->old_name.table ? part->old_name.schema : part->name.schema);
    }
    return emitter_statement(f->context->emitter, &e);
}

bool replay_filter_statement(struct replay_filter *f, const struct record *record,
                             const struct note_statement *s, struct error *err)
{
    struct note_part part;
    struct view_head head;
    bool passes = !is_switched_off(&f->context->settings->filter, s->flags);
    if (passes && !allows_values(f, s, &passes, err))
        return false;
    if (passes && s->parts.size > 0 && !find_included_part(f, s->parts, &part, &passes, err))
        return false;
    if (!passes)
        return true;
    if (!view_head(bytes_of(record), &head))
        return replay_filter_malformed(err);
    bool named_by_part = s->parts.size > 0 && (s->flags & STATEMENT_NAMED_BY_PART);
    if (!named_by_part && !head.routing.data)
        return emitter_share_statement(f->context->emitter, record);
    f->record = record;
    f->part = named_by_part ? &part : NULL;
    bool sent = oversize_guard(rewrite_statement, f, err);
    f->part = NULL;
    return sent;
}
