#include "source/mysql/start.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/log.h"
#include "protocol/alloc.h"
#include "source/mysql/canal_cursor.h"
#include "source/mysql/catalog/catalog.h"
#include "source/mysql/catalog/column_filter.h"
#include "source/mysql/catalog/restore.h"
#include "source/mysql/continuity.h"
#include "source/mysql/first_start.h"
#include "source/mysql/locate.h"
#include "source/mysql/preflight.h"
#include "source/mysql/preflight/unlogged.h"
#include "source/mysql/settings.h"
#include "source/mysql/transaction.h"
#include "source/remedy.h"

struct mysql_start {
    const struct source_context *context;
    const struct instance_settings *settings;
    struct mysql_session *session;
    const char *stored; /* as for mysql_start_reading */
    struct mysql_position *at;
    bool resumes;  /* at is where an earlier reader was */
    bool at_end;   /* no position before the binlog's end was asked for */
    char *applied; /* applied and resets go into `at`, once that is found */
    struct mysql_reset_count resets;
};

static bool start_at_end(struct mysql_start *st, struct error *err)
{
    st->at_end = true;
    return mysql_locate_end(st->session, st->at, err);
}

static bool adopt_cursor(struct mysql_start *st)
{
    const struct canal_cursor *cursor = st->context->canal_cursor;
    if (!cursor || st->context->observer || !mysql_canal_cursor_adopt(cursor, st->at))
        return false;
    log_info(st->settings->name, "starting from canald's cursor in %s", cursor->origin);
    return true;
}

static bool start_first(struct mysql_start *st, struct error *err)
{
    const struct canal_cursor *canal_cursor = st->context->canal_cursor;
    if (st->context->observer)
        return start_at_end(st, err);
    struct buf text = { 0 };
    st->at_end = !mysql_first_start_describe(
        st->settings, mysql_session_params(st->session)->endpoint, canal_cursor, &text);
    log_info(st->settings->name, "starting from %s", buf_text(&text));
    buf_free(&text);
    return mysql_first_start_locate(st->session, canal_cursor, st->at, err);
}

static bool can_use_gtids(const struct mysql_start *st)
{
    return mysql_position_has_gtids_of(st->at, mysql_session_server(st->session));
}

/* The GTIDs that the server must have. A transaction that clients have a part of counts as
 * delivered. A MySQL server must also have all of its own, since it would give the numbers of
 * missing ones to other transactions. */
static struct mysql_gtids *required_gtids(const struct mysql_start *st)
{
    const struct mysql_position *at = st->at;
    struct mysql_gtids *required = mysql_gtids_copy(at->needed ? at->needed : at->gtids);
    struct mysql_gtid_origin own;
    struct mysql_gtid begun;
    if (mysql_gtid_parse_origin(mysql_session_server(st->session)->identity, &own))
        mysql_gtids_add_origin(required, at->gtids, &own);
    if (binlog_txn_id_gtid(emitter_unfinished(st->context->emitter), &begun))
        mysql_gtids_add(required, &begun);
    return required;
}

static bool check_gtids(struct mysql_start *st, struct error *err)
{
    struct mysql_gtids *required = required_gtids(st);
    bool good = mysql_locate_executed(st->session, required, err) &&
                mysql_locate_unpurged(st->session, mysql_position_read_set(st->at), err);
    mysql_gtids_free(required);
    return good;
}

/* MariaDB sends nothing after a GTID that it has never had, so this goes back to at->needed and
 * tries again. The transactions in between gave no entry. If that fails too, the first error
 * stands, since the server may still catch up. */
static bool check_gtids_or_go_back(struct mysql_start *st, struct error *err)
{
    struct mysql_position *at = st->at;
    if (check_gtids(st, err))
        return true;
    if (!err->transient || !at->needed || at->followed || !mysql_gtids_are_mariadb(at->gtids))
        return false;
    mysql_gtids_add_all(at->gtids, at->needed);
    return check_gtids(st, &(struct error){ 0 });
}

/* MariaDB finds a GTID by its number, and so misses it where a domain's numbers have gone back. So
 * its binlog is read by GTID only while at->gtids is not exactly the set before at->pos: see
 * prefer_offset(). */
static bool should_dump_by_gtid(const struct mysql_start *st)
{
    return mysql_settings_of(st->settings)->gtid_on && can_use_gtids(st) &&
           !mysql_session_server(st->session)->mariadb;
}

static bool prefer_offset(struct mysql_start *st, struct error *err)
{
    struct mysql_position *at = st->at;
    struct mysql_gtids *before = mysql_locate_gtids_before(st->session, &at->pos, err);
    if (!before)
        return false;
    at->by_gtid = !span_equal(mysql_gtids_text(before), mysql_gtids_text(at->gtids));
    mysql_gtids_free(before);
    return true;
}

/* The initial schema load needs a file and offset, so this finds those of at->gtids. */
static bool locate_by_gtids(struct mysql_start *st, struct error *err)
{
    char *set = xstrdup((const char *)mysql_gtids_text(st->at->gtids).data);
    bool found = mysql_locate_gtids(st->session, set, st->at, err);
    free(set);
    st->at->fresh = true;
    return found;
}

static bool resume_on_same_server(struct mysql_start *st, struct error *err)
{
    struct mysql_position *at = st->at;
    bool in_file;
    if (!mysql_continuity_check(st->session, at, &in_file, err))
        return false;
    if (in_file && !at->gtids && mysql_session_server(st->session)->has_gtids) {
        struct binlog_pos pos = at->pos;
        bool fresh = at->fresh;
        if (!mysql_locate_pos(st->session, &pos, at, err))
            return false;
        at->fresh = fresh;
        return true; /* by file still: what follows may have been logged without GTIDs */
    }
    at->by_gtid |= !in_file || should_dump_by_gtid(st);
    if (at->by_gtid && !can_use_gtids(st)) {
        error_retry(err, "the cursor is a GTID set, but the source's gtid_mode is not ON");
        error_hint(err, "Set gtid_mode=ON on the source.");
        return remedy_add_seek(err, st->settings->name, "--end");
    }
    if (at->by_gtid && in_file && mysql_session_server(st->session)->mariadb &&
        !prefer_offset(st, err))
        return false;
    if (!at->by_gtid)
        return true;
    if (!check_gtids(st, err))
        return false;
    return in_file || !at->fresh || locate_by_gtids(st, err);
}

static bool resume_on_other_server(struct mysql_start *st, struct error *err)
{
    struct mysql_position *at = st->at;
    const char *identity = mysql_session_server(st->session)->identity;
    bool standby = mysql_session_params(st->session)->endpoint == &st->settings->standby;
    if (can_use_gtids(st)) {
        if (!check_gtids_or_go_back(st, err))
            return false;
        log_warning(st->settings->name, "the source is now server %s, not %s; going on by GTID",
                    identity, at->server);
        if (at->fresh)
            return locate_by_gtids(st, err);
        snprintf(at->server, sizeof at->server, "%s", identity);
        at->pos = (struct binlog_pos){ 0 };
        at->last_event.offset = at->prepared.size = 0;
        at->by_gtid = true;
        return true;
    }
    if (st->settings->standby.host && standby != at->standby) {
        const struct mysql_position former = { .time = at->time, .last_rows = at->last_rows };
        bool found = mysql_continuity_locate_by_time(
            st->session, &former, "the cursor is the other server's, and there are no GTIDs", at,
            err);
        at->fresh = true;
        return found;
    }
    return mysql_continuity_refuse_server(st->session, at, err);
}

/* The history is that of at->pos, so it needs the DDL of everything logged after that, also of
 * transactions in at->gtids: see mysql_position.followed. */
static bool set_followed(struct mysql_start *st, struct error *err)
{
    struct mysql_position there = { 0 };
    bool found = mysql_locate_pos(st->session, &st->at->pos, &there, err);
    if (found && there.gtids) {
        mysql_gtids_free(st->at->followed);
        mysql_position_follow(st->at, there.gtids);
        there.gtids = NULL;
    }
    mysql_position_clear(&there);
    return found;
}

/* Adds to the position what a later connect compares the server with. */
static void add_evidence(struct mysql_start *st)
{
    struct mysql_position *at = st->at;
    free(at->applied);
    at->applied = st->applied ? xstrdup(st->applied) : NULL;
    at->resets = st->resets;
    at->standby = mysql_session_params(st->session)->endpoint == &st->settings->standby;
    at->fixed_size = 0;
}

/* The initial schema load, for a position that has no history yet. It may move st->at. */
static bool load_schema(struct mysql_start *st, struct error *err)
{
    struct history *history = st->context->history;
    struct mysql_position *at = st->at;
    struct binlog_pos pos = at->pos, end = pos;
    if (!st->at_end && !binlog_end(st->session, &end, err))
        return false;
    undo_log_leave(history, st->stored);
    if (!(st->at_end ? mysql_catalog_read_at_end(st->session, &pos, history, err)
                     : mysql_catalog_read(st->session, &pos, history, err)))
        return false;
    if (binlog_pos_compare(&pos, &at->pos) != 0 && !mysql_locate_pos(st->session, &pos, at, err))
        return false;
    if (at->by_gtid && !set_followed(st, err))
        return false;
    if (!mysql_history_restore(st->context, st->session, at, &end, err))
        return false;
    if (!at->gtids && st->settings->standby.host && !mysql_locate_last_rows(st->session, at, err))
        return false;
    at->by_gtid |= should_dump_by_gtid(st);
    at->fresh = false;
    if (at->gtids && !st->stored && !st->context->canal_cursor)
        at->needed = mysql_gtids_parse("", mysql_gtids_are_mariadb(at->gtids));
    add_evidence(st);
    return mysql_column_filter_move(st->context, st->session, st->stored, at, err) &&
           emitter_start(st->context->emitter, mysql_position_text(at));
}

static bool find_position(struct mysql_start *st, struct error *err)
{
    if (!st->resumes) {
        bool found = start_first(st, err);
        st->at->fresh = true;
        return found;
    }
    return mysql_position_is_from(st->at, st->session) ? resume_on_same_server(st, err)
                                                       : resume_on_other_server(st, err);
}

/* err says why no position was found. Returns true if that is a purge which the settings allow to
 * skip, and st->at is now the binlog's end. */
static bool skip_purged(struct mysql_start *st, struct error *err)
{
    struct error gap = *err;
    if (!mysql_locate_found_gap(err) || !st->settings->auto_reset || !start_at_end(st, err))
        return false;
    log_warning(
        st->settings->name,
        "%s; skipping to the end of the binlog, because canal.auto.reset.latest.pos.mode is set",
        gap.cause);
    st->context->stats->skips++;
    st->at->fresh = true;
    return true;
}

static bool prepare_position(struct mysql_start *st, struct error *err)
{
    if (st->stored && !mysql_position_parse(st->at, st->stored, err))
        return false;
    if (!mysql_continuity_count_resets(st->session, &st->resets, err) ||
        !mysql_unlogged_check(st->session, st->context, st->at, &st->applied, err))
        return false;
    if (!find_position(st, err) && !skip_purged(st, err))
        return false;
    if (st->at->fresh && !load_schema(st, err))
        return false;
    add_evidence(st);
    return true;
}

bool mysql_start_reading(const struct source_context *context, struct mysql_session *s,
                         const char *stored, struct mysql_position *at, struct error *err)
{
    struct mysql_start st = {
        .context = context, .settings = context->settings, .session = s, .stored = stored, .at = at
    };
    context->stats->connected = true;
    st.resumes = stored || adopt_cursor(&st);
    bool prepared = prepare_position(&st, err);
    free(st.applied);
    if (!prepared)
        return false;
    if (!context->settings->output_needs.discards || context->shared)
        mysql_preflight_filter(context);
    return mysql_column_filter_start(context, s, at, err) && source_commit_column_filter(context);
}
