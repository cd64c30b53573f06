/* The catalog shows a table as it is now, and the reader may be far behind. So where the two
 * differ, the history's table is first taken through the DDL that is logged between them. What
 * still differs then was not logged, and nothing says whether that was before the row in hand or
 * after it, except:
 *
 *     the row has the id of an earlier one     the history is right, and the catalog is not asked
 *     its TABLE_MAP fits only the history      the same, if it shows every difference that matters
 *     its TABLE_MAP fits only the catalog      the catalog is right, on that condition
 *     it is newer than the table's last change the catalog is right; see mysql_describe_change_time
 *
 * Any other row stops the instance. A table that is gone, or that DDL keeps locked or keeps
 * changing, cannot be compared, and the history stands. */
#include "source/mysql/catalog/drift.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/log.h"
#include "base/write_batch.h"
#include "protocol/alloc.h"
#include "schema/column_filter.h"
#include "snapshot/snapshot.h"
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

enum {
    MOST_READINGS = 4, /* for one comparison, while logged DDL overtakes each of them */
    CLOCK_SLACK_SECONDS = 5,
};

struct mysql_drift {
    struct mysql_drift_setup setup;
    struct mysql_catalog_cache *cache;
    struct mysql_lookahead lookahead;
    struct mysql_table_ids ids;
    struct mysql_override *orders;
    size_t order_count;
    struct map hopeless;           /* keys of the tables that read_unknown_tables could not get */
    struct binlog_pos oldest_file; /* for mysql_history_prune */
};

struct mysql_drift *mysql_drift_new(const struct mysql_drift_setup *setup)
{
    struct mysql_drift *d = xcalloc(1, sizeof *d);
    d->setup = *setup;
    d->cache = mysql_catalog_cache_new(setup->context, setup->conn_params, setup->server);
    d->ids =
        (struct mysql_table_ids){ .history = setup->context->history, .server = setup->server };
    d->orders = mysql_override_list_load(setup->context->history, &d->order_count);
    return d;
}

void mysql_drift_free(struct mysql_drift *d)
{
    if (!d)
        return;
    mysql_catalog_cache_free(d->cache);
    mysql_lookahead_clear(&d->lookahead);
    mysql_table_ids_clear(&d->ids);
    mysql_override_list_free(d->orders, d->order_count);
    map_clear(&d->hopeless, NULL);
    free(d);
}

bool mysql_drift_enter_file(struct mysql_drift *d, const char *file, uint32_t created, bool rotated)
{
    if (rotated) /* so the notes have been committed */
        mysql_override_forget_taken(d->setup.context->history);
    mysql_history_prune(d->setup.context, d->setup.conn_params, &d->oldest_file);
    return mysql_table_ids_enter_file(&d->ids, file, created, rotated);
}

void mysql_drift_trim(struct mysql_drift *d)
{
    mysql_catalog_cache_trim(d->cache, d->setup.end);
    if (d->lookahead.journal.count > 0 && binlog_pos_compare(&d->lookahead.end, d->setup.end) <= 0)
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
    struct mysql_catalog_read_span time;
    return mysql_catalog_cache_get(d->cache, name, d->setup.end, table, &time, err);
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

/* Reads the catalog again for as long as the log shows that the table was changed during the
 * reading, or has another name by now. time is that of the reading in c->catalog. */
static bool follow_logged_ddl(struct mysql_drift *d, struct table_name name,
                              struct mysql_catalog_read_span *time,
                              struct mysql_drift_comparison *c, struct error *err)
{
    struct mysql_projection *p = &c->expected;
    struct buf schema = { 0 }, table = { 0 };
    struct table_name read = name;
    bool good;
    for (int readings = 1; (good = mysql_drift_project(d, name, &time->after, p, err));
         readings++) {
        bool overtaken = p->changed && binlog_pos_compare(&p->last, &time->before) >= 0;
        if (!overtaken && mysql_table_name_equal(d->setup.server, read,
                                                 (struct table_name){ p->schema, p->name }))
            break;
        mysql_table_free(c->catalog);
        c->catalog = NULL;
        if (!p->table || readings == MOST_READINGS)
            break;
        schema.size = table.size = 0;
        buf_add_text(&schema, p->schema);
        buf_add_text(&table, p->name);
        read = (struct table_name){ buf_text(&schema), buf_text(&table) };
        struct binlog_pos since = overtaken      ? time->after
                                  : readings > 1 ? time->before
                                                 : *d->setup.end;
        if (!(good = mysql_catalog_cache_get(d->cache, read, &since, &c->catalog, time, err)))
            break;
    }
    buf_free(&schema);
    buf_free(&table);
    return good;
}

/* The type that DDL ahead gives to a column says nothing of the rows before it. */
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
    struct mysql_catalog_read_span time;
    *c = (struct mysql_drift_comparison){ .known = mysql_table_load(d->setup.context->history,
                                                                    d->setup.server, name) };
    /* The DDL that has been read ahead may drop the table, which then costs no query. */
    if (d->lookahead.journal.count > 0)
        mysql_lookahead_project(&d->lookahead, d->setup.context->history, d->setup.server, name,
                                d->setup.end, &d->lookahead.end, &c->expected);
    if (c->expected.dropped)
        return true;
    if (!mysql_catalog_cache_get(d->cache, name, d->setup.end, &c->catalog, &time, err))
        return false;
    if (is_known(c->known) && c->catalog && !c->expected.changed) {
        mysql_table_diff_find(c->known, NULL, c->catalog, &c->difference);
        if (c->difference.kinds == 0)
            return true;
    }
    c->difference.kinds = 0;
    if (!follow_logged_ddl(d, name, &time, c, err))
        return false;
    if (is_known(c->known) && c->expected.table && c->catalog)
        compare_projection(c);
    return true;
}

/* MySQL 8 logs DDL before it commits it, and information_schema does not wait for that. So a
 * difference counts only if it is read after a wait for the last logged change, as SHOW CREATE
 * TABLE makes it. */
bool mysql_drift_compare(struct mysql_drift *d, struct table_name name,
                         struct mysql_drift_comparison *c, struct error *err)
{
    const struct mysql_projection *p = &c->expected;
    bool logs_first = !d->setup.server->mariadb && d->setup.server->version >= 80000;
    struct binlog_pos awaited = { 0 };
    for (int readings = 1; compare_once(d, name, c, err); readings++) {
        if (!logs_first || c->difference.kinds == 0 || !p->changed ||
            (readings > 1 && binlog_pos_compare(&p->last, &awaited) == 0))
            return true;
        enum mysql_presence presence;
        struct mysql_session *s = mysql_catalog_cache_session(d->cache, err);
        if (!s ||
            !mysql_describe_presence(s, (struct table_name){ p->schema, p->name }, &presence, err))
            return false;
        if (presence == MYSQL_PRESENCE_BUSY || readings == MOST_READINGS) {
            mysql_table_free(c->catalog);
            c->catalog = NULL;
            c->difference.kinds = 0;
            return true;
        }
        awaited = p->last;
        mysql_catalog_cache_forget(d->cache);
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

/* Negative, zero or positive as the order holds from before, at or after the transaction in hand.
 */
static int compare_order(const struct mysql_drift *d, const struct mysql_override *order)
{
    if (strcmp(order->identity, d->setup.server->identity) != 0 || !d->setup.start->file[0])
        return -1;
    return binlog_pos_compare(&order->pos, d->setup.start);
}

bool mysql_drift_has_override(const struct mysql_drift *d, struct table_name name)
{
    for (const struct mysql_override *o = d->orders; o != d->orders + d->order_count; o++) {
        bool logged = !o->end.file[0] || binlog_pos_compare(d->setup.end, &o->end) <= 0;
        if (compare_order(d, o) >= 0 && logged &&
            mysql_table_name_equal(d->setup.server, name,
                                   (struct table_name){ o->schema, o->table }))
            return true;
    }
    return false;
}

/* An order is the operator's word for the rows at which it was given, if those were logged by then.
 * The rows before any order were delivered once already, while the catalog may still have agreed.
 * But those of a table that is not known were not wanted then. */
static bool is_settled_by_order(const struct mysql_drift *d, struct table_name name)
{
    for (const struct mysql_override *o = d->orders; o != d->orders + d->order_count; o++) {
        if (strcmp(o->action, MYSQL_OVERRIDE_REPEAT) != 0 && compare_order(d, o) > 0)
            return true;
    }
    struct mysql_table *t = mysql_drift_has_override(d, name)
                                ? mysql_table_load(d->setup.context->history, d->setup.server, name)
                                : NULL;
    bool known = is_known(t);
    mysql_table_free(t);
    return known;
}

/* Whether the history may lack a table only because the account was not yet allowed to see it. */
static bool was_out_of_sight(const struct mysql_drift *d, struct table_name name)
{
    const struct history *h = d->setup.context->history;
    return !mysql_database_is_recorded(h, d->setup.server, name.schema) &&
           mysql_describe_was_partial(h, d->setup.server);
}

bool mysql_drift_has_new_grants(const struct mysql_drift *d, struct table_name name,
                                const struct mysql_drift_comparison *c)
{
    return c->difference.kinds == MYSQL_DIFFERS_BY_ADDITION && was_out_of_sight(d, name) &&
           mysql_describe_had_column_grants(d->setup.context->history);
}

/* A table that logged DDL or the account's grants left unknown is read as the first reading would
 * have read it. One whose creation, or whose database's, was not logged may have been altered in
 * the same way since. */
static bool needs_no_proof(const struct mysql_drift *d, struct table_name name,
                           const struct mysql_table *known)
{
    return was_out_of_sight(d, name) ||
           (known &&
            mysql_database_is_listed(d->setup.context->history, d->setup.server, name.schema));
}

/* Column filters go by name, and the log does not say which name became which. */
static bool may_escape_filter(const struct mysql_drift *d, struct table_name name,
                              const struct mysql_table *known, unsigned differences)
{
    const struct source_context *context = d->setup.context;
    if (!column_filter_is_set(&context->settings->filter))
        return false;
    if (is_known(known))
        return differences & MYSQL_DIFFERS_IN_NAMES;
    return !was_out_of_sight(d, name) || (known && column_filter_covers(context->history, name));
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

/* difference is NULL for a table that was not known. */
static bool take_catalog(struct mysql_drift *d, struct table_name name, const struct mysql_table *t,
                         const char *difference, struct error *err)
{
    const struct source_context *context = d->setup.context;
    const struct binlog_pos *at = d->setup.start;
    bool listed = mysql_table_exists(context->history, d->setup.server, name);
    if (!listed && !inherit_column_filter(d, name, t, err))
        return false;
    log_warning(context->settings->name,
                "at %s:%" PRIu64 ": taking the structure of %s.%s from the source's catalog: %s",
                at->file, at->offset, name.schema, name.table,
                difference                  ? difference
                : listed                    ? "it was not known"
                : was_out_of_sight(d, name) ? "the account had not seen it before"
                                            : "its creation was not logged");
    mysql_table_replace(context->history, d->setup.server, name, t);
    mysql_redo_stack_note_new_ids(context->history);
    mysql_override_note_taken(context->history, d->setup.server, name, at);
    snapshot_altered(context->snapshot, name);
    return true;
}

/* Whether the table is unknown, and a reading of the catalog for the reader's place may be used. */
static bool may_take_unknown(const struct mysql_drift *d, struct table_name name)
{
    struct mysql_table *t = mysql_table_load(d->setup.context->history, d->setup.server, name);
    bool may = (!t || t->def.state == TABLE_UNKNOWN) && needs_no_proof(d, name, t) &&
               !may_escape_filter(d, name, t, 0);
    mysql_table_free(t);
    return may;
}

static bool is_hopeless(struct mysql_drift *d, struct table_name name, bool from_now_on)
{
    struct buf key = { 0 };
    mysql_name_add_table_key(&key, d->setup.server, name);
    bool hopeless = from_now_on ? map_put(&d->hopeless, buf_span(&key), d)
                                : map_get(&d->hopeless, buf_span(&key));
    buf_free(&key);
    return hopeless;
}

struct drift_reading {
    struct mysql_drift *drift;
    struct history *tables;
    bool good;
    struct error *err;
};

static bool take_if_unknown(void *reading, struct table_name name)
{
    struct drift_reading *r = reading;
    struct mysql_drift *d = r->drift;
    bool wanted;
    r->good = filter_table(d->setup.context->filter, name, &wanted, r->err);
    struct mysql_table *t = r->good && wanted && may_take_unknown(d, name)
                                ? mysql_table_load(r->tables, d->setup.server, name)
                                : NULL;
    if (is_known(t))
        r->good = take_catalog(d, name, t, NULL, r->err);
    else if (t)
        is_hopeless(d, name, true);
    mysql_table_free(t);
    return r->good;
}

/* For an unknown table that DDL ahead of the reader changes. The whole catalog is read and that DDL
 * undone, since the table may have any name by now. One reading serves all such tables. */
static bool read_unknown_tables(struct mysql_drift *d, struct table_name name, struct error *err)
{
    if (!may_take_unknown(d, name) || is_hopeless(d, name, false))
        return true;
    struct mysql_session *s = mysql_catalog_cache_session(d->cache, err);
    struct drift_reading r = { d, history_new(), false, err };
    r.good = s && mysql_catalog_read(s, d->setup.end, r.tables, err);
    map_clear(&d->hopeless, NULL);
    if (r.good)
        mysql_table_each(r.tables, d->setup.server, NULL, take_if_unknown, &r);
    if (r.good && may_take_unknown(d, name))
        is_hopeless(d, name, true);
    history_free(r.tables);
    return r.good;
}

/* The time of a replicated event is that of another server, and a session may set any time. */
static bool ask_if_newer(struct mysql_drift *d, struct table_name name,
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

bool mysql_drift_would_take(struct mysql_drift *d, struct table_name name,
                            const struct mysql_table *catalog, struct span description,
                            const struct entry_origin *row, bool *taken, struct error *err)
{
    const struct mysql_server_info *server = d->setup.server;
    struct mysql_table *t = mysql_table_load(d->setup.context->history, server, name);
    bool may = is_known(catalog) && mysql_table_diff_fits(catalog, description, server) &&
               !may_escape_filter(d, name, t, 0);
    *taken = may && (mysql_table_diff_shown(description, server) == MYSQL_SHOWN_BY_FULL ||
                     needs_no_proof(d, name, t));
    mysql_table_free(t);
    return !may || *taken || ask_if_newer(d, name, row, taken, err);
}

static bool refuse(const struct mysql_drift *d, struct table_name name,
                   const struct mysql_drift_comparison *c, bool fits_history, struct error *err)
{
    error_fatal(err, "table-mismatch", "DDL that was not logged has changed it (%s)%s",
                c->difference.text,
                fits_history ? ", and the log does not show whether before this row or after" : "");
    return mysql_row_codec_hint(d->setup.context, name, err);
}

static bool judge(struct mysql_drift *d, const struct mysql_cached_table *t,
                  const struct entry_origin *row, const struct mysql_drift_comparison *c,
                  struct error *err)
{
    const struct mysql_server_info *server = d->setup.server;
    const struct mysql_table_diff *difference = &c->difference;
    bool known = is_known(c->known);
    if (!known && c->expected.changed)
        return read_unknown_tables(d, t->name, err);
    if (!c->catalog || (known && difference->kinds == 0))
        return true;
    bool taken;
    if (!known) /* if it stays so, the decoder says that */
        return mysql_drift_would_take(d, t->name, c->catalog, t->description, row, &taken, err) &&
               (!taken || take_catalog(d, t->name, c->catalog, NULL, err));
    unsigned shown = mysql_table_diff_shown(t->description, server);
    bool fits_history = mysql_table_diff_fits(c->known, t->description, server);
    if (!fits_history && mysql_drift_has_new_grants(d, t->name, c)) {
        if (!c->expected.changed && mysql_table_diff_fits(c->catalog, t->description, server))
            return take_catalog(d, t->name, c->catalog, difference->text, err);
        mysql_table_store_unknown(d->setup.context->history, server, t->name, TABLE_UNKNOWN,
                                  "the account could see only some of its columns");
        return read_unknown_tables(d, t->name, err);
    }
    bool fits_catalog =
        !c->expected.changed && mysql_table_diff_fits(c->catalog, t->description, server);
    if (fits_catalog && !may_escape_filter(d, t->name, c->known, difference->kinds)) {
        bool proved = difference->kinds == MYSQL_DIFFERS_IN_TYPE_TEXT ||
                      (!fits_history && mysql_table_diff_is_confirmed(difference, shown));
        if (!proved && !ask_if_newer(d, t->name, row, &proved, err))
            return false;
        if (proved)
            return take_catalog(d, t->name, c->catalog, difference->text, err);
    }
    if (fits_history && !fits_catalog && mysql_table_diff_lies_ahead(difference, shown))
        return true;
    return refuse(d, t->name, c, fits_history, err);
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
    if (mysql_table_ids_agree(&d->ids, t->name, id) ||
        mysql_lookahead_is_confirmed(&d->lookahead, d->setup.server, t->name, d->setup.end))
        return true;
    struct mysql_drift_comparison c = { 0 };
    bool good = is_settled_by_order(d, t->name) || is_skipped(d, t->name) ||
                (mysql_drift_compare(d, t->name, &c, err) && judge(d, t, row, &c, err));
    if (good)
        mysql_table_ids_note(&d->ids, t->name, id, mysql_catalog_cache_is_busy(d->cache));
    if (good && c.expected.changed && is_known(c.known) && c.difference.kinds == 0 &&
        !c.differs_later)
        mysql_lookahead_confirm(&d->lookahead, &c.expected);
    mysql_drift_comparison_clear(&c);
    return good;
}
