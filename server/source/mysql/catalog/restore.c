/* The catalog cannot give back what DDL has destroyed, but the undo log can. For the target, which
 * is the position to be restored:
 *
 *     the instance has read the target   its state of that time is the history
 *     it began reading later             the DDL in between is undone on its first state
 *     it has not read so far             the DDL in between is applied to its last state
 *
 * A state is used only if this server's binlog has the end of its segment, by the tests that a
 * restart makes of the cursor (continuity.h). Positions are compared by file and offset where those
 * are this binlog's, and otherwise, as after a failover, by their GTIDs. */
#include "source/mysql/catalog/restore.h"

#include <stdlib.h>

#include "base/text.h"
#include "schema/column_filter.h"
#include "source/mysql/catalog/catalog.h"
#include "source/mysql/catalog/dependencies.h"
#include "source/mysql/catalog/override.h"
#include "source/mysql/continuity.h"
#include "source/mysql/ddl/database.h"
#include "source/mysql/ddl/name.h"
#include "source/mysql/ddl/redo_stack.h"
#include "source/mysql/ddl/stored_objects.h"
#include "source/mysql/locate.h"
#include "source/mysql/row/table_diff.h"

#define DATABASE_PREFIX "database/"

/* The binlog of the server that is now being read. */
struct restore_binlog {
    struct mysql_session *session;
    const struct mysql_server_info *server;
    struct binlog_pos oldest; /* the first file */
    uint32_t oldest_created;
};

static bool find_oldest_file(struct restore_binlog *binlog, struct mysql_session *s,
                             struct error *err)
{
    size_t count;
    struct binlog_pos *files = binlog_list_files(s, &count, err);
    if (!files)
        return false;
    *binlog = (struct restore_binlog){ .session = s,
                                       .server = mysql_session_server(s),
                                       .oldest = files[0] };
    free(files);
    return true;
}

static bool is_this_servers(const struct restore_binlog *binlog, const struct mysql_position *p)
{
    return p->pos.file[0] && strcmp(p->server, binlog->server->identity) == 0;
}

/* Whether p is to be compared by file and offset, and not by GTIDs. A server that was rebuilt
 * between two failovers keeps its id, and has younger files. */
static bool compares_by_offset(const struct restore_binlog *binlog, const struct mysql_position *p)
{
    return is_this_servers(binlog, p) && (!mysql_position_has_gtids_of(p, binlog->server) ||
                                          (!p->by_gtid && p->created >= binlog->oldest_created));
}

/* Returns a zeroed position if text is NULL or cannot be parsed. */
static struct mysql_position parse_position(const char *text)
{
    struct mysql_position p = { 0 };
    if (text && !mysql_position_parse(&p, text, &(struct error){ 0 }))
        mysql_position_clear(&p);
    return p;
}

struct restore_search {
    struct restore_binlog binlog;
    const struct binlog_pos *pos; /* the target's */
    bool at_end;                  /* pos was the binlog's end when the catalog was read */
    struct history *overrides;    /* they repeat what was read from the catalog after pos */
    bool hides_columns;           /* a field filter is set */
    bool unordered;               /* a step could not be compared with the target */
    bool reset;                   /* this server's binlog is not the one that was read from it */
    bool failed;
    struct error *err;
};

/* Fails the search if `why` is a transient error without a code. A damaged or missing part of the
 * binlog only makes a state useless. Returns false. */
static bool record_failure(struct restore_search *search, const struct error *why)
{
    if (why->transient && !why->code && !search->failed) {
        search->failed = true;
        *search->err = *why;
    }
    return false;
}

/* Whether `at` includes the undo log's step from `from` to `to`. A replica may log independent
 * transactions in another order, so only the step's own GTIDs count. */
static bool has_step(const struct mysql_position *at, const struct mysql_position *from,
                     const struct mysql_position *to, const struct mysql_server_info *server)
{
    struct mysql_gtids *own =
        mysql_position_has_gtids_of(from, server)
            ? mysql_gtids_lacking(mysql_position_read_set(from), mysql_position_read_set(to))
            : NULL;
    bool has = mysql_gtids_contain(
        mysql_position_read_set(at),
        own && mysql_gtids_text(own).size > 0 ? own : mysql_position_read_set(to));
    mysql_gtids_free(own);
    return has;
}

/* undo_log_search.reached */
static bool has_reached(void *arg, const char *at_text, const char *from_text, const char *to_text)
{
    struct restore_search *search = arg;
    const struct restore_binlog *binlog = &search->binlog;
    struct mysql_position at = parse_position(at_text), from = parse_position(from_text),
                          to = parse_position(to_text);
    bool by_gtid = mysql_position_has_gtids_of(&at, binlog->server) &&
                   mysql_position_has_gtids_of(&to, binlog->server) &&
                   !(compares_by_offset(binlog, &at) && compares_by_offset(binlog, &to));
    bool by_offset = !by_gtid && is_this_servers(binlog, &at) && is_this_servers(binlog, &to);
    bool result = by_gtid ? has_step(&at, &from, &to, binlog->server)
                          : by_offset && binlog_pos_compare(&at.pos, &to.pos) >= 0;
    search->unordered |= from_text && !by_gtid && !by_offset;
    mysql_position_clear(&at);
    mysql_position_clear(&from);
    mysql_position_clear(&to);
    return result;
}

/* Sets *pos to just before the first transaction that p lacks, and returns whether the binlog has
 * p's GTIDs. Any binlog has an empty set, so that counts only if p is this server's. */
static bool find_gtids(const struct restore_binlog *binlog, const struct mysql_position *p,
                       struct binlog_pos *pos)
{
    if (!mysql_position_has_gtids_of(p, binlog->server))
        return false;
    char *set = text_copy(mysql_gtids_text(mysql_position_read_set(p)));
    struct mysql_position found = { 0 };
    bool good = (set[0] || is_this_servers(binlog, p)) &&
                mysql_locate_gtids(binlog->session, set, &found, &(struct error){ 0 });
    *pos = found.pos;
    mysql_position_clear(&found);
    free(set);
    return good;
}

/* undo_log_search.in_log */
static bool is_in_binlog(void *arg, const char *text)
{
    struct restore_search *search = arg;
    struct mysql_position p = parse_position(text);
    struct error why;
    struct binlog_pos pos;
    bool has = false, in_file;
    if (!is_this_servers(&search->binlog, &p)) {
        has = find_gtids(&search->binlog, &p, &pos);
    } else if (mysql_continuity_check(search->binlog.session, &p, &in_file, &why)) {
        has = true;
    } else {
        search->reset |=
            error_has_code(&why, "source-changed") || error_has_code(&why, "position-missing");
        record_failure(search, &why);
    }
    mysql_position_clear(&p);
    return has;
}

/* Sets *pos to the file and offset before which the binlog has exactly what precedes the position
 * `text`. Returns whether there is such a point. */
static bool find_binlog_pos(const struct restore_binlog *binlog, const char *text,
                            struct binlog_pos *pos)
{
    struct mysql_position p = parse_position(text), there = { 0 };
    *pos = p.pos;
    bool found = compares_by_offset(binlog, &p);
    if (!found && find_gtids(binlog, &p, pos) &&
        mysql_locate_pos(binlog->session, pos, &there, &(struct error){ 0 }))
        found = there.gtids && mysql_gtids_contain(there.gtids, mysql_position_read_set(&p));
    mysql_position_clear(&p);
    mysql_position_clear(&there);
    return found;
}

/* undo_log_search.visit */
static bool collect_reread(void *arg, struct span key, struct span value)
{
    struct restore_search *search = arg;
    mysql_override_repeat_reread(search->overrides, key, value, search->binlog.server->identity,
                                 search->pos);
    return true;
}

/* For the callbacks that improve the history `to` with what `from` has. */
struct restore_merge {
    const struct mysql_server_info *server;
    struct history *from, *to;
    bool lost; /* for has_losses */
};

static enum table_state state_in_result(const struct restore_merge *m, struct table_name name)
{
    struct mysql_table *t = mysql_table_load(m->to, m->server, name);
    enum table_state state = t ? t->def.state : TABLE_UNKNOWN;
    mysql_table_free(t);
    return state;
}

static bool unskip_table(void *merge, struct table_name name)
{
    const struct restore_merge *m = merge;
    if (state_in_result(m, name) == TABLE_SKIPPED)
        mysql_table_store_unknown(m->to, m->server, name, TABLE_UNKNOWN,
                                  "its rows were skipped when they were first read");
    return true;
}

/* Replaces h with the earlier state. What that lacks is left to drift.h, which knows when the
 * catalog may be used. */
static void prefer_earlier_state(const struct restore_search *search, struct history *earlier,
                                 struct history *h)
{
    struct restore_merge m = { .server = search->binlog.server, .to = earlier };
    mysql_table_each(earlier, m.server, NULL, unskip_table, &m);
    history_reset(h);
    history_copy(earlier, "", h);
}

static bool add_from_earlier_state(void *merge, struct table_name name)
{
    const struct restore_merge *m = merge;
    struct mysql_table *t = mysql_table_load(m->from, m->server, name);
    if (t->def.state == TABLE_KNOWN && state_in_result(m, name) != TABLE_KNOWN)
        mysql_table_store(m->to, m->server, name, t);
    mysql_table_free(t);
    return true;
}

static bool drop_if_not_yet_created(void *merge, struct table_name name)
{
    const struct restore_merge *m = merge;
    if (state_in_result(m, name) != TABLE_KNOWN &&
        mysql_database_is_listed(m->from, m->server, name.schema) &&
        !mysql_table_exists(m->from, m->server, name))
        mysql_table_drop(m->to, m->server, name);
    return true;
}

/* Whether undoing DDL has lost the database, or its character set. */
static bool is_lost_database(const struct restore_merge *m, struct span key)
{
    char *charset = NULL;
    mysql_database_load(m->to, m->server, (const char *)key.data + strlen(DATABASE_PREFIX),
                        &charset);
    bool lost = !charset;
    free(charset);
    return lost;
}

static bool restore_database(void *merge, struct span key, struct span value)
{
    const struct restore_merge *m = merge;
    (void)value;
    struct span earlier = history_get(m->from, key);
    if (earlier.data && is_lost_database(m, key))
        history_put(m->to, key, earlier);
    return true;
}

static bool find_lost_database(void *merge, struct span key, struct span value)
{
    struct restore_merge *m = merge;
    (void)value;
    m->lost |= is_lost_database(m, key);
    return !m->lost;
}

static bool find_lost_table(void *merge, struct table_name name)
{
    struct restore_merge *m = merge;
    m->lost |= state_in_result(m, name) != TABLE_KNOWN;
    return !m->lost;
}

/* Whether h, as the catalog gave it, lacks the definition of any table or database. */
static bool has_losses(struct history *h, const struct mysql_server_info *server)
{
    struct restore_merge m = { .server = server, .to = h };
    history_each(h, span_of(DATABASE_PREFIX), find_lost_database, &m);
    mysql_table_each(h, server, NULL, find_lost_table, &m);
    return m.lost;
}

static bool inherit_table_ids(void *merge, struct table_name name)
{
    const struct restore_merge *m = merge;
    struct mysql_table *then = mysql_table_load(m->from, m->server, name);
    struct mysql_table *now = then ? mysql_table_load(m->to, m->server, name) : NULL;
    if (now) {
        table_inherit_ids(&now->def, &then->def, mysql_name_equal);
        mysql_table_store(m->to, m->server, name, now);
    }
    mysql_table_free(then);
    mysql_table_free(now);
    return true;
}

/* The catalog numbers a table's columns by position. Gives those in h the ids that their names have
 * in the state `from`. */
static void inherit_ids(const struct mysql_server_info *server, struct history *from,
                        struct history *h)
{
    mysql_table_each(h, server, NULL, inherit_table_ids,
                     &(struct restore_merge){ server, from, h, false });
    mysql_redo_stack_invalidate_ids(h);
}

/* Keeps the catalog's definitions in h, and fills its gaps from the earlier state. */
static void fill_from_earlier_state(const struct restore_search *search, struct history *earlier,
                                    struct history *h)
{
    struct restore_merge m = { search->binlog.server, earlier, h, false };
    inherit_ids(m.server, earlier, h);
    mysql_table_each(earlier, m.server, NULL, add_from_earlier_state, &m);
    mysql_table_each(h, m.server, NULL, drop_if_not_yet_created, &m);
    history_each(h, span_of(DATABASE_PREFIX), restore_database, &m);
}

static bool copy_triggers(void *merge, struct table_name name)
{
    const struct restore_merge *m = merge;
    struct buf triggers = mysql_triggers_load(m->from, name);
    if (triggers.size > 0)
        mysql_triggers_copy(m->from, m->to, name);
    buf_free(&triggers);
    return true;
}

/* Whether a column may have been renamed between then and now. One that is renamed while a new one
 * gets its name looks like an addition in front of it. */
static bool may_have_renamed(const struct mysql_table *then, const struct mysql_table *now)
{
    struct mysql_table_diff d;
    mysql_table_diff_find(then, NULL, now, &d);
    size_t last = then->def.column_count - 1;
    return (d.kinds & MYSQL_DIFFERS_IN_NAMES) ||
           ((d.kinds & MYSQL_DIFFERS_BY_ADDITION) && then->def.column_count > 0 &&
            mysql_table_column(now, then->def.columns[last].name) != &now->def.columns[last]);
}

/* Makes a table unknown if a hidden column of it may have been renamed. One that has lost a name
 * that the field filter lists is left to that filter's own validation, which reports the name. */
static bool set_unknown_if_renamed(void *merge, struct table_name name)
{
    const struct restore_merge *m = merge;
    struct mysql_table *then = mysql_table_load(m->from, m->server, name);
    struct mysql_table *now = mysql_table_load(m->to, m->server, name);
    if (then && then->def.state == TABLE_KNOWN && now->def.state == TABLE_KNOWN &&
        may_have_renamed(then, now) && column_filter_covers(m->from, name) &&
        mysql_column_filter_validate(m->from, name, now, &(struct error){ 0 }))
        mysql_table_store_unknown(m->to, m->server, name, TABLE_UNKNOWN,
                                  "DDL that cannot be read may have renamed a hidden column");
    mysql_table_free(then);
    mysql_table_free(now);
    return true;
}

static bool is_usable(const struct restore_search *search, const struct undo_log_match *match)
{
    return !search->reset && !search->unordered && match->kind != UNDO_MATCH_NONE;
}

/* For a seek to whose target no earlier state was moved, so that h keeps the catalog's tables.
 * Their column ids come from the last state that was read before the target. After a seek back,
 * that is not the state that this seek left, which may lack ids that have been given since. */
static void keep_catalog_tables(const struct restore_search *search,
                                const struct undo_log_match *match, struct history *h)
{
    struct restore_merge m = { search->binlog.server, history_new(), h, false };
    bool forwards = is_usable(search, match) && match->kind == UNDO_MATCH_EARLIER;
    if (!forwards || search->hides_columns)
        undo_log_copy_saved_state(h, m.from);
    inherit_ids(m.server, forwards ? match->history : m.from, h);
    if (search->hides_columns) {
        history_copy(h, COLUMN_FILTER_PREFIX, m.from);
        mysql_table_each(h, m.server, NULL, set_unknown_if_renamed, &m);
    }
    history_free(m.from);
}

/* Moves match->history to the target, and returns whether that was possible. */
static bool move_to_target(struct restore_search *search, const struct undo_log_match *match)
{
    struct mysql_session *s = search->binlog.session;
    struct binlog_pos pos;
    struct error why;
    if (match->kind == UNDO_MATCH_EXACT)
        return true;
    if (!find_binlog_pos(&search->binlog, match->position, &pos))
        return false;
    bool good;
    if (binlog_pos_compare(&pos, search->pos) <= 0) {
        good = mysql_catalog_redo(s, &pos, search->pos, match->history, &why);
    } else {
        mysql_dependencies_reset_search(match->history);
        good = mysql_catalog_undo(s, search->pos, &pos, match->history, &why);
    }
    return good || record_failure(search, &why);
}

/* Returns whether the match's earlier state was used for h. That state is preferred, since the
 * catalog may show DDL that was not logged, and drift.h can notice such DDL only against the
 * earlier state. At the binlog's end no row is older than such DDL, so the catalog is kept, unless
 * that DDL may have renamed a hidden column. */
static bool use_match(struct restore_search *search, const struct undo_log_match *match,
                      struct history *h)
{
    const struct mysql_server_info *server = search->binlog.server;
    if (!is_usable(search, match))
        return false;
    bool forwards = match->kind == UNDO_MATCH_EARLIER;
    bool keep_catalog = forwards && search->at_end && !search->hides_columns;
    bool needed = !keep_catalog || has_losses(h, server);
    bool moved = needed && move_to_target(search, match);
    if (moved && keep_catalog) {
        fill_from_earlier_state(search, match->history, h);
    } else if (moved) {
        if (forwards) /* nothing else finds a trigger whose creation was not logged */
            mysql_table_each(h, server, NULL, copy_triggers,
                             &(struct restore_merge){ server, h, match->history, false });
        prefer_earlier_state(search, match->history, h);
    }
    history_copy(search->overrides, "", h);
    return moved;
}

bool mysql_history_restore(const struct source_context *context, struct mysql_session *s,
                           const struct mysql_position *at, const struct binlog_pos *end,
                           struct error *err)
{
    if (!undo_log_has_saved_state(context->history))
        return true;
    struct restore_search search = { .hides_columns =
                                         column_filter_is_set(&context->settings->filter),
                                     .at_end = binlog_pos_compare(&at->pos, end) >= 0,
                                     .pos = &at->pos,
                                     .overrides = history_new(),
                                     .err = err };
    struct mysql_position target = { .pos = at->pos, .created = at->created };
    struct undo_log_match match = { 0 };
    /* The history is that of the file and offset, whatever later transactions a GTID set holds. */
    memcpy(target.server, at->server, sizeof target.server);
    target.gtids = mysql_position_read_set(at);
    mysql_position_text(&target);
    target.gtids = NULL;
    struct undo_log_search callbacks = { buf_text(&target.text), is_in_binlog, has_reached,
                                         collect_reread, &search };
    bool good =
        find_oldest_file(&search.binlog, s, err) &&
        mysql_locate_created(s, search.binlog.oldest.file, &search.binlog.oldest_created, err) &&
        undo_log_find(context->history, context->undo_log, &callbacks, &match, err);
    if (good && !search.failed) {
        if (!use_match(&search, &match, context->history))
            keep_catalog_tables(&search, &match, context->history);
        if (search.reset)
            undo_log_forget(context->history);
    }
    undo_log_match_clear(&match);
    mysql_position_clear(&target);
    history_free(search.overrides);
    return good && !search.failed;
}

struct purge {
    struct restore_binlog binlog;
    struct mysql_gtids *purged; /* NULL if the server has no GTIDs */
    struct mysql_position end;  /* found when it is first needed */
};

/* Whether the position `text` has been purged. One that belongs to another server's binlog counts
 * as purged when this binlog has nothing as old. */
static bool is_purged(void *purge, const char *text)
{
    struct purge *g = purge;
    const struct restore_binlog *binlog = &g->binlog;
    struct mysql_position p = parse_position(text);
    bool purged = p.time < binlog->oldest_created;
    if (compares_by_offset(binlog, &p)) {
        purged = binlog_file_precedes(p.pos.file, binlog->oldest.file);
    } else if (mysql_position_has_gtids_of(&p, binlog->server)) {
        if (mysql_gtids_contain(g->purged, mysql_position_read_set(&p))) {
            purged = true;
        } else if (purged) {
            bool has_end =
                g->end.gtids || mysql_locate_end(binlog->session, &g->end, &(struct error){ 0 });
            purged = has_end && g->end.gtids && !mysql_gtids_contain(g->end.gtids, p.gtids);
        }
    }
    mysql_position_clear(&p);
    return purged;
}

void mysql_history_prune(const struct source_context *context,
                         const struct mysql_conn_params *conn_params, struct binlog_pos *oldest)
{
    if (!context->undo_log.load || !undo_log_has_steps(context->history))
        return;
    struct error err;
    struct purge g = { 0 };
    struct mysql_session *s = mysql_session_open(conn_params, &err);
    bool due = s && find_oldest_file(&g.binlog, s, &err) &&
               strcmp(g.binlog.oldest.file, oldest->file) != 0 &&
               mysql_locate_created(s, g.binlog.oldest.file, &g.binlog.oldest_created, &err);
    if (due && g.binlog.server->has_gtids) {
        g.purged = mysql_locate_purged(s, &err);
        due = g.purged != NULL;
    }
    if (due && undo_log_prune(context->history, context->undo_log, is_purged, &g, &err))
        *oldest = g.binlog.oldest;
    mysql_gtids_free(g.purged);
    mysql_position_clear(&g.end);
    mysql_session_close(s);
}
