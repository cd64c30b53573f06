/* The catalog shows a table as it is now, and the reader may be far behind. So where the two
 * differ, the DDL that is logged between them is first applied to the history's table. What still
 * differs then was not logged, and nothing says whether that was before the current row or after
 * it, except in these cases:
 *
 *     the row has an earlier row's table id    the history is right, and the catalog is not read
 *     its TABLE_MAP fits only the history      the history, if the map shows all that matters
 *     its TABLE_MAP fits only the catalog      the catalog, if the map shows all that matters
 *     it is newer than the table's last change the catalog; see mysql_describe_change_time
 *
 * Any other row stops the instance. A table that is gone, or that DDL keeps locked or keeps
 * changing, cannot be compared, and the history's definition is used. */
#include "source/mysql/catalog/drift.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/log.h"
#include "base/write_batch.h"
#include "protocol/alloc.h"
#include "schema/column_filter.h"
#include "source/mysql/catalog/cache.h"
#include "source/mysql/catalog/catalog.h"
#include "source/mysql/catalog/column_filter.h"
#include "source/mysql/catalog/information_schema.h"
#include "source/mysql/catalog/override.h"
#include "source/mysql/catalog/restore.h"
#include "source/mysql/catalog/table_ids.h"
#include "source/mysql/ddl/database.h"
#include "source/mysql/ddl/name.h"
#include "source/mysql/ddl/redo_stack.h"
#include "source/note.h"

enum {
    MAX_READS = 4, /* of the catalog for one comparison, while logged DDL outdates each */
    CLOCK_SLACK_SECONDS = 5,
};

struct mysql_drift {
    struct mysql_drift_setup setup;
    struct mysql_catalog_cache *cache;
    struct mysql_lookahead lookahead;
    struct mysql_table_ids ids;
    struct mysql_override *overrides;
    size_t override_count;
    struct map unreadable;         /* keys of the tables that read_unknown_tables did not get */
    struct binlog_pos oldest_file; /* for mysql_history_prune */
};

struct mysql_drift *mysql_drift_new(const struct mysql_drift_setup *setup)
{
    struct mysql_drift *d = xcalloc(1, sizeof *d);
    d->setup = *setup;
    d->cache = mysql_catalog_cache_new(setup->context, setup->conn_params, setup->server);
    d->ids =
        (struct mysql_table_ids){ .history = setup->context->history, .server = setup->server };
    d->overrides = mysql_override_list_load(setup->context->history, &d->override_count);
    return d;
}

void mysql_drift_free(struct mysql_drift *d)
{
    if (!d)
        return;
    mysql_catalog_cache_free(d->cache);
    mysql_lookahead_clear(&d->lookahead);
    mysql_table_ids_clear(&d->ids);
    mysql_override_list_free(d->overrides, d->override_count);
    map_clear(&d->unreadable, NULL);
    free(d);
}

bool mysql_drift_enter_file(struct mysql_drift *d, const char *file, uint32_t created, bool rotated)
{
    if (rotated) /* so the records of mysql_override_record_reread have been committed */
        mysql_override_drop_rereads(d->setup.context->history);
    mysql_history_prune(d->setup.context, d->setup.conn_params, &d->oldest_file);
    return mysql_table_ids_enter_file(&d->ids, file, created, rotated);
}

void mysql_drift_trim(struct mysql_drift *d)
{
    mysql_catalog_cache_trim(d->cache, d->setup.end);
    if (d->lookahead.range.count > 0 && binlog_pos_compare(&d->lookahead.end, d->setup.end) <= 0)
        mysql_lookahead_clear(&d->lookahead);
}

struct mysql_session *mysql_drift_session(struct mysql_drift *d, struct error *err)
{
    return mysql_catalog_cache_session(d->cache, err);
}

void mysql_drift_idle(struct mysql_drift *d)
{
    mysql_catalog_cache_idle(d->cache);
}

bool mysql_drift_describe(struct mysql_drift *d, struct table_name name, struct mysql_table **table,
                          struct error *err)
{
    struct mysql_catalog_read_span span;
    return mysql_catalog_cache_get(d->cache, name, d->setup.end, table, &span, err);
}

bool mysql_drift_project(struct mysql_drift *d, struct table_name name, const struct binlog_pos *to,
                         struct mysql_projection *p, struct error *err)
{
    const struct mysql_drift_setup *setup = &d->setup;
    struct mysql_session *s = mysql_catalog_cache_session(d->cache, err);
    mysql_projection_clear(p);
    struct binlog_pos end;
    if (!s || (!to && !binlog_end(s, &end, err)))
        return false;
    to = to ? to : &end;
    if (!mysql_lookahead_read(&d->lookahead, s, setup->end, to, err))
        return false;
    mysql_lookahead_project(&d->lookahead, setup->context->history, setup->server, name, setup->end,
                            to, p);
    return true;
}

static bool is_known(const struct mysql_table *t)
{
    return t && t->def.state == TABLE_KNOWN;
}

/* Sets c->expected, and reads c->catalog again for as long as the binlog shows that the table was
 * changed during the read, or has another name by now. *span is that of the read in c->catalog. */
static bool project_and_reread(struct mysql_drift *d, struct table_name name,
                               struct mysql_catalog_read_span *span,
                               struct mysql_drift_comparison *c, struct error *err)
{
    struct mysql_projection *p = &c->expected;
    struct buf schema = { 0 }, table = { 0 };
    struct table_name read_name = name;
    bool good = true;
    for (int reads = 1; good; reads++) {
        good = mysql_drift_project(d, name, &span->after, p, err);
        if (!good)
            break;
        bool outdated = p->changed && binlog_pos_compare(&p->last, &span->before) >= 0;
        if (!outdated && mysql_table_name_equal(d->setup.server, read_name,
                                                (struct table_name){ p->schema, p->name }))
            break;
        mysql_table_free(c->catalog);
        c->catalog = NULL;
        if (!p->table || reads == MAX_READS)
            break;
        schema.size = table.size = 0;
        buf_add_text(&schema, p->schema);
        buf_add_text(&table, p->name);
        read_name = (struct table_name){ buf_text(&schema), buf_text(&table) };
        struct binlog_pos since = *d->setup.end;
        if (outdated)
            since = span->after;
        else if (reads > 1)
            since = span->before;
        good = mysql_catalog_cache_get(d->cache, read_name, &since, &c->catalog, span, err);
    }
    buf_free(&schema);
    buf_free(&table);
    return good;
}

/* Sets c->difference. The type that DDL ahead gives to a column says nothing of the rows before
 * that DDL, so it counts only for c->differs_later. */
static void compare_projection(struct mysql_drift_comparison *c)
{
    const struct mysql_table *expected = c->expected.table;
    bool *redefined = xcalloc(expected->def.column_count + 1, sizeof *redefined);
    for (size_t i = 0; i < expected->def.column_count; i++)
        redefined[i] = true;
    for (size_t i = 0; i < c->known->def.column_count; i++) {
        const char *name = c->expected.column_names[i];
        const struct column *column = name ? mysql_table_column(expected, name) : NULL;
        if (column && mysql_table_diff_same_type(&c->known->def.columns[i], column))
            redefined[column - expected->def.columns] = false;
    }
    struct mysql_table_diff whole;
    mysql_table_diff_find(expected, NULL, c->catalog, &whole);
    mysql_table_diff_find(expected, redefined, c->catalog, &c->difference);
    c->differs_later = whole.kinds != c->difference.kinds;
    free(redefined);
}

static bool compare_once(struct mysql_drift *d, struct table_name name,
                         struct mysql_drift_comparison *c, struct error *err)
{
    struct mysql_catalog_read_span span;
    *c = (struct mysql_drift_comparison){ .known = mysql_table_load(d->setup.context->history,
                                                                    d->setup.server, name) };
    /* The DDL that has been read ahead may drop the table, which then costs no query. */
    if (d->lookahead.range.count > 0)
        mysql_lookahead_project(&d->lookahead, d->setup.context->history, d->setup.server, name,
                                d->setup.end, &d->lookahead.end, &c->expected);
    if (c->expected.dropped)
        return true;
    if (!mysql_catalog_cache_get(d->cache, name, d->setup.end, &c->catalog, &span, err))
        return false;
    if (is_known(c->known) && c->catalog && !c->expected.changed) {
        mysql_table_diff_find(c->known, NULL, c->catalog, &c->difference);
        if (c->difference.kinds == 0)
            return true;
    }
    c->difference.kinds = 0;
    if (!project_and_reread(d, name, &span, c, err))
        return false;
    if (is_known(c->known) && c->expected.table && c->catalog)
        compare_projection(c);
    return true;
}

/* MySQL 8 logs DDL before it commits it, and information_schema does not wait for the commit. So a
 * difference counts only if it is read after a wait for the last logged change. The SHOW CREATE
 * TABLE of mysql_describe_presence does that waiting. */
bool mysql_drift_compare(struct mysql_drift *d, struct table_name name,
                         struct mysql_drift_comparison *c, struct error *err)
{
    const struct mysql_projection *p = &c->expected;
    bool logs_first = !d->setup.server->mariadb && d->setup.server->version >= 80000;
    struct binlog_pos awaited = { 0 };
    for (int reads = 1; compare_once(d, name, c, err); reads++) {
        if (!logs_first || c->difference.kinds == 0 || !p->changed ||
            (reads > 1 && binlog_pos_compare(&p->last, &awaited) == 0))
            return true;
        enum mysql_presence presence;
        struct mysql_session *s = mysql_catalog_cache_session(d->cache, err);
        if (!s ||
            !mysql_describe_presence(s, (struct table_name){ p->schema, p->name }, &presence, err))
            return false;
        if (presence == MYSQL_PRESENCE_BUSY || reads == MAX_READS) {
            mysql_table_free(c->catalog);
            c->catalog = NULL;
            c->difference.kinds = 0;
            return true;
        }
        awaited = p->last;
        mysql_catalog_cache_clear(d->cache);
        mysql_drift_comparison_clear(c);
    }
    return false;
}

void mysql_drift_comparison_clear(struct mysql_drift_comparison *c)
{
    mysql_table_free(c->known);
    mysql_table_free(c->catalog);
    mysql_projection_clear(&c->expected);
}

/* Returns a negative number, zero or a positive one as the override applies from before, at or
 * after the current transaction. */
static int compare_override(const struct mysql_drift *d, const struct mysql_override *override)
{
    if (strcmp(override->identity, d->setup.server->identity) != 0 || !d->setup.start->file[0])
        return -1;
    return binlog_pos_compare(&override->pos, d->setup.start);
}

bool mysql_drift_has_override(const struct mysql_drift *d, struct table_name name)
{
    for (const struct mysql_override *o = d->overrides; o != d->overrides + d->override_count;
         o++) {
        bool logged = !o->end.file[0] || binlog_pos_compare(d->setup.end, &o->end) <= 0;
        if (compare_override(d, o) >= 0 && logged &&
            mysql_table_name_equal(d->setup.server, name,
                                   (struct table_name){ o->schema, o->table }))
            return true;
    }
    return false;
}

/* Whether an override makes it needless to compare the table. An override decides for the rows at
 * its position, if those were logged when it was made. The rows before any override were delivered
 * once already, while the catalog may still have agreed. That does not hold for an unknown table,
 * whose rows the filter then excluded. */
static bool is_covered_by_override(const struct mysql_drift *d, struct table_name name)
{
    for (const struct mysql_override *o = d->overrides; o != d->overrides + d->override_count;
         o++) {
        if (strcmp(o->action, MYSQL_OVERRIDE_REPEAT) != 0 && compare_override(d, o) > 0)
            return true;
    }
    if (!mysql_drift_has_override(d, name))
        return false;
    struct mysql_table *t = mysql_table_load(d->setup.context->history, d->setup.server, name);
    bool known = is_known(t);
    mysql_table_free(t);
    return known;
}

/* Whether the history may lack a table only because the account was not yet allowed to see it. */
static bool may_have_been_denied(const struct mysql_drift *d, struct table_name name)
{
    const struct history *h = d->setup.context->history;
    return !mysql_database_is_recorded(h, d->setup.server, name.schema) &&
           mysql_describe_was_partial(h, d->setup.server);
}

bool mysql_drift_has_new_grants(const struct mysql_drift *d, struct table_name name,
                                const struct mysql_drift_comparison *c)
{
    return c->difference.kinds == MYSQL_DIFFERS_BY_ADDITION && may_have_been_denied(d, name) &&
           mysql_describe_had_column_grants(d->setup.context->history);
}

/* Whether the catalog's definition of an unknown table may be used without proof. known is the
 * table's record in the history, or NULL. A table that logged DDL or the account's grants left
 * unknown is read as the initial schema load would have read it. One whose creation, or whose
 * database's, was not logged may have been altered in the same way since. */
static bool needs_no_proof(const struct mysql_drift *d, struct table_name name,
                           const struct mysql_table *known)
{
    return may_have_been_denied(d, name) ||
           (known &&
            mysql_database_is_listed(d->setup.context->history, d->setup.server, name.schema));
}

/* Whether the catalog's definition might expose a hidden column. Field filters go by name, and the
 * binlog does not show which name became which. */
static bool may_expose_column(const struct mysql_drift *d, struct table_name name,
                              const struct mysql_table *known, unsigned differences)
{
    const struct source_context *context = d->setup.context;
    if (!column_filter_is_set(&context->settings->filter))
        return false;
    if (is_known(known))
        return differences & MYSQL_DIFFERS_IN_NAMES;
    return !may_have_been_denied(d, name) ||
           (known && column_filter_covers(context->history, name));
}

/* A table that is new to the history may be one with a field filter, under another name. */
static bool inherit_column_filter(struct mysql_drift *d, struct table_name name,
                                  const struct mysql_table *t, struct error *err)
{
    const struct source_context *context = d->setup.context;
    struct mysql_session *s = mysql_catalog_cache_session(d->cache, err);
    struct buf changes = { 0 };
    struct span key, value;
    bool good = s && mysql_column_filter_inherit(context, s, name, t, &changes, err);
    for (struct input c = input_over(buf_span(&changes)); write_batch_next(&c, &key, &value);)
        history_put(context->history, key, value);
    buf_free(&changes);
    return good;
}

/* Replaces the history's table with t, the catalog's. difference says how they differ, and is NULL
 * for a table that was unknown. */
static bool use_catalog(struct mysql_drift *d, struct table_name name, const struct mysql_table *t,
                        const char *difference, struct error *err)
{
    const struct source_context *context = d->setup.context;
    const struct binlog_pos *at = d->setup.start;
    bool listed = mysql_table_exists(context->history, d->setup.server, name);
    if (!listed && !inherit_column_filter(d, name, t, err))
        return false;
    const char *reason = "its creation was not logged";
    if (difference)
        reason = difference;
    else if (listed)
        reason = "it was not known";
    else if (may_have_been_denied(d, name))
        reason = "the account had not seen it before";
    log_warning(context->settings->name,
                "at %s:%" PRIu64 ": taking the definition of %s.%s from the source's catalog: %s",
                at->file, at->offset, name.schema, name.table, reason);
    mysql_table_replace(context->history, d->setup.server, name, t);
    mysql_redo_stack_invalidate_ids(context->history);
    mysql_override_record_reread(context->history, d->setup.server, name, at);
    note_add_name(emitter_notes(context->emitter), listed ? NOTE_REDEFINED : NOTE_DISCOVERED, name,
                  NULL);
    emitter_note_altered(context->emitter, name);
    return true;
}

/* Whether the table is unknown, and mysql_catalog_read may supply its definition. */
static bool may_load_unknown(const struct mysql_drift *d, struct table_name name)
{
    struct mysql_table *t = mysql_table_load(d->setup.context->history, d->setup.server, name);
    bool eligible = (!t || t->def.state == TABLE_UNKNOWN) && needs_no_proof(d, name, t) &&
                    !may_expose_column(d, name, t, 0);
    mysql_table_free(t);
    return eligible;
}

static bool is_unreadable(const struct mysql_drift *d, struct table_name name)
{
    struct buf key = { 0 };
    bool unreadable = map_get(&d->unreadable, mysql_name_key(&key, d->setup.server, name));
    buf_free(&key);
    return unreadable;
}

static void set_unreadable(struct mysql_drift *d, struct table_name name)
{
    struct buf key = { 0 };
    map_put(&d->unreadable, mysql_name_key(&key, d->setup.server, name), d);
    buf_free(&key);
}

struct unknown_table_load {
    struct mysql_drift *drift;
    struct history *tables;
    bool good;
    struct error *err;
};

static bool use_catalog_if_unknown(void *load, struct table_name name)
{
    struct unknown_table_load *r = load;
    struct mysql_drift *d = r->drift;
    bool included;
    r->good = filter_table(d->setup.context->filter, name, &included, r->err);
    if (!r->good || !included || !may_load_unknown(d, name))
        return r->good;
    struct mysql_table *t = mysql_table_load(r->tables, d->setup.server, name);
    if (is_known(t))
        r->good = use_catalog(d, name, t, NULL, r->err);
    else if (t)
        set_unreadable(d, name);
    mysql_table_free(t);
    return r->good;
}

/* For an unknown table that DDL ahead of the reader changes. The whole catalog is read and that DDL
 * undone, since the table may have any name by now. One read serves all such tables. */
static bool read_unknown_tables(struct mysql_drift *d, struct table_name name, struct error *err)
{
    if (!may_load_unknown(d, name) || is_unreadable(d, name))
        return true;
    struct mysql_session *s = mysql_catalog_cache_session(d->cache, err);
    struct unknown_table_load r = { d, history_new(), false, err };
    r.good = s && mysql_catalog_read(s, d->setup.end, r.tables, err);
    map_clear(&d->unreadable, NULL);
    if (r.good)
        mysql_table_each(r.tables, d->setup.server, NULL, use_catalog_if_unknown, &r);
    if (r.good && may_load_unknown(d, name))
        set_unreadable(d, name);
    history_free(r.tables);
    return r.good;
}

/* Sets *newer to whether the row is certainly newer than the table's last change. The time of a
 * replicated event is that of another server, and a session may set any time. */
static bool query_row_is_newer(struct mysql_drift *d, struct table_name name,
                               const struct entry_origin *row, bool *newer, struct error *err)
{
    struct mysql_session *s = mysql_catalog_cache_session(d->cache, err);
    struct mysql_change_time changed;
    if (!s || !mysql_describe_change_time(s, name, &changed, err))
        return false;
    int64_t began = row->time_ms / 1000;
    *newer = changed.exact && row->server_id == d->setup.server->id && began <= changed.now &&
             began >= changed.seconds + CLOCK_SLACK_SECONDS;
    return true;
}

bool mysql_drift_can_use_catalog(struct mysql_drift *d, struct table_name name,
                                 const struct mysql_table *catalog, struct span description,
                                 const struct entry_origin *row, bool *usable, struct error *err)
{
    const struct mysql_server_info *server = d->setup.server;
    struct mysql_table *t = mysql_table_load(d->setup.context->history, server, name);
    bool eligible = is_known(catalog) && mysql_table_diff_fits(catalog, description, server) &&
                    !may_expose_column(d, name, t, 0);
    *usable = eligible && (mysql_table_diff_shown(description, server) == MYSQL_SHOWN_BY_FULL ||
                           needs_no_proof(d, name, t));
    mysql_table_free(t);
    if (!eligible || *usable)
        return true;
    return query_row_is_newer(d, name, row, usable, err);
}

static bool fail_mismatch(const struct mysql_drift *d, struct table_name name,
                          const struct mysql_drift_comparison *c, bool fits_history,
                          struct error *err)
{
    error_fatal(
        err, "table-mismatch", "DDL that was not logged has changed it (%s)%s", c->difference.text,
        fits_history ? ", and the binlog does not show whether before this row or after" : "");
    return mysql_row_codec_hint(d->setup.context, name, err);
}

/* If the table stays unknown, the decoder reports that. */
static bool resolve_unknown(struct mysql_drift *d, const struct mysql_cached_table *t,
                            const struct entry_origin *row, const struct mysql_drift_comparison *c,
                            struct error *err)
{
    if (c->expected.changed)
        return read_unknown_tables(d, t->name, err);
    if (!c->catalog)
        return true;
    bool usable;
    if (!mysql_drift_can_use_catalog(d, t->name, c->catalog, t->description, row, &usable, err))
        return false;
    return !usable || use_catalog(d, t->name, c->catalog, NULL, err);
}

/* Chooses between the history and the catalog for the row, by the rules at the top of this file. */
static bool resolve_difference(struct mysql_drift *d, const struct mysql_cached_table *t,
                               const struct entry_origin *row,
                               const struct mysql_drift_comparison *c, struct error *err)
{
    const struct mysql_server_info *server = d->setup.server;
    const struct mysql_table_diff *difference = &c->difference;
    if (!is_known(c->known))
        return resolve_unknown(d, t, row, c, err);
    if (!c->catalog || difference->kinds == 0)
        return true;
    unsigned shown = mysql_table_diff_shown(t->description, server);
    bool fits_history = mysql_table_diff_fits(c->known, t->description, server);
    if (!fits_history && mysql_drift_has_new_grants(d, t->name, c)) {
        if (!c->expected.changed && mysql_table_diff_fits(c->catalog, t->description, server))
            return use_catalog(d, t->name, c->catalog, difference->text, err);
        mysql_table_store_unknown(d->setup.context->history, server, t->name, TABLE_UNKNOWN,
                                  "the account could see only some of its columns");
        return read_unknown_tables(d, t->name, err);
    }
    bool fits_catalog =
        !c->expected.changed && mysql_table_diff_fits(c->catalog, t->description, server);
    if (fits_catalog && !may_expose_column(d, t->name, c->known, difference->kinds)) {
        bool proved = difference->kinds == MYSQL_DIFFERS_IN_TYPE_TEXT ||
                      (!fits_history && mysql_table_diff_is_confirmed(difference, shown));
        if (!proved && !query_row_is_newer(d, t->name, row, &proved, err))
            return false;
        if (proved)
            return use_catalog(d, t->name, c->catalog, difference->text, err);
    }
    if (fits_history && !fits_catalog && mysql_table_diff_follows_row(difference, shown))
        return true;
    return fail_mismatch(d, t->name, c, fits_history, err);
}

static bool is_skipped(const struct mysql_drift *d, struct table_name name)
{
    struct mysql_table *t = mysql_table_load(d->setup.context->history, d->setup.server, name);
    bool skipped = t && t->def.state == TABLE_SKIPPED;
    mysql_table_free(t);
    return skipped;
}

bool mysql_drift_check_table(struct mysql_drift *d, const struct mysql_cached_table *t, uint64_t id,
                             const struct entry_origin *row, struct error *err)
{
    if (mysql_table_ids_match(&d->ids, t->name, id) ||
        mysql_lookahead_is_confirmed(&d->lookahead, d->setup.server, t->name, d->setup.end))
        return true;
    struct mysql_drift_comparison c = { 0 };
    bool good = true;
    if (!is_covered_by_override(d, t->name) && !is_skipped(d, t->name))
        good = mysql_drift_compare(d, t->name, &c, err) && resolve_difference(d, t, row, &c, err);
    if (good)
        mysql_table_ids_record(&d->ids, t->name, id, mysql_catalog_cache_is_busy(d->cache));
    if (good && c.expected.changed && is_known(c.known) && c.difference.kinds == 0 &&
        !c.differs_later)
        mysql_lookahead_confirm(&d->lookahead, &c.expected);
    mysql_drift_comparison_clear(&c);
    return good;
}
