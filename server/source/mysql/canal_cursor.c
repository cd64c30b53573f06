/* Canal's cursor has the server id and the time of the event at its offset. One that lies between
 * two transactions is an operator's or canald's. It has the id of the server that was read, if any,
 * and a time no earlier than that of the transaction before it. */
#include "source/mysql/canal_cursor.h"

#include "base/number.h"
#include "source/mysql/continuity.h"
#include "source/mysql/locate.h"
#include "source/remedy.h"

/* The cursor without the file, time and GTIDs that are as canald wrote them, which leaves what an
 * operator has changed. Sets *written to canald's position, if the cursor has one. */
static struct canal_cursor without_own_members(const struct canal_cursor *cursor,
                                               struct mysql_position *written)
{
    struct canal_cursor rest = *cursor;
    struct error ignored;
    if (!cursor->whole_position || !mysql_position_parse(written, cursor->whole_position, &ignored))
        return rest;
    if (span_equal(span_of(written->pos.file), span_of(cursor->journal_name)) &&
        (int64_t)written->pos.offset == cursor->position)
        rest.journal_name = NULL;
    if ((int64_t)written->time * 1000 == cursor->timestamp_ms)
        rest.timestamp_ms = 0;
    if (written->gtids && span_equal(mysql_gtids_text(written->gtids), span_of(cursor->gtid)))
        rest.gtid = NULL;
    return rest;
}

bool mysql_canal_cursor_adopt(const struct canal_cursor *cursor, struct mysql_position *out)
{
    struct canal_cursor rest = without_own_members(cursor, out);
    bool unedited =
        cursor->whole_position && !rest.journal_name && !rest.gtid && rest.timestamp_ms == 0;
    if (!unedited)
        mysql_position_clear(out);
    out->fresh = unedited;
    return unedited;
}

static bool refuse(struct mysql_session *s, const struct canal_cursor *cursor, const char *why,
                   struct error *err)
{
    error_fatal(err, "source-changed", "the cursor in %s does not belong to this server's binlog%s",
                cursor->origin, why);
    error_hint(err, "Point canal.instance.master.address at the server that canal read.");
    return remedy_add_seek(err, mysql_session_params(s)->settings->name, "--end");
}

static bool names_server(struct mysql_session *s, const struct canal_cursor *cursor)
{
    return cursor->server_id == (int64_t)mysql_session_server(s)->id;
}

static bool names_address(struct mysql_session *s, const struct canal_cursor *cursor)
{
    const struct endpoint *e = mysql_session_params(s)->endpoint;
    return cursor->host && strcmp(cursor->host, e->host) == 0 && cursor->port == e->port;
}

/* Whether the cursor's GTIDs may stand in for pos, which the binlog lacks for the reason in err. On
 * MariaDB canal can store the name of an older file than the offset belongs to, so there the lack
 * of pos proves nothing. */
static bool may_use_gtids(struct mysql_session *s, const struct canal_cursor *cursor,
                          const struct binlog_pos *pos, struct error *err)
{
    if (err->transient || !cursor->gtid)
        return false;
    bool same_server = cursor->server_id != 0 ? names_server(s, cursor) : names_address(s, cursor);
    if (mysql_session_server(s)->mariadb || !same_server)
        return true;
    struct mysql_gtids *set = mysql_gtids_parse(cursor->gtid, false);
    bool usable =
        !set || (mysql_locate_found_gap(err) && mysql_continuity_check_purge(s, pos, set, err));
    mysql_gtids_free(set);
    return usable;
}

static bool server_fits(struct mysql_session *s, const struct canal_cursor *cursor,
                        const struct binlog_pos_contents *there)
{
    return (there->event.size > 0 &&
            (cursor->server_id == 0 || cursor->server_id == there->event.server_id)) ||
           (there->between && (cursor->server_id == 0 || names_server(s, cursor)));
}

/* Only the cursor's time tells this binlog from a later one with the same names and offsets. */
static bool check_time(struct mysql_session *s, const struct canal_cursor *cursor,
                       const struct binlog_pos_contents *there, struct mysql_position *at,
                       struct error *err)
{
    uint32_t time = (uint32_t)(cursor->timestamp_ms / 1000);
    if (time == 0 || there->event.in_payload || time == there->event.timestamp)
        return true;
    bool first_in_file = there->between && there->time_before == 0;
    if (first_in_file && !mysql_locate_last_rows(s, at, err))
        return false;
    return (there->between && time >= (first_in_file ? at->last_rows.time : there->time_before)) ||
           refuse(s, cursor, ": the event at its offset has another time", err);
}

/* Whether the cursor's GTID set agrees with `before`, the set before its offset. The cursor lies
 * between two transactions, and its set may include the later one. This matters since the files of
 * two servers often have the same names, and the same first offsets. */
static bool gtids_fit(const struct canal_cursor *cursor, const struct binlog_pos_contents *there,
                      const struct mysql_gtids *before)
{
    struct mysql_gtids *set = before && cursor->gtid
                                  ? mysql_gtids_parse(cursor->gtid, mysql_gtids_are_mariadb(before))
                                  : NULL;
    bool may_include_next =
        cursor->timestamp_ms == 0 || cursor->timestamp_ms / 1000 == there->event.timestamp;
    bool fit = !set || (mysql_gtids_contain(set, before) &&
                        (may_include_next || mysql_gtids_contain(before, set)));
    mysql_gtids_free(set);
    return fit;
}

/* File and offset come before the GTID set, which canal may have stored with a transaction that
 * it had only begun to deliver. */
static bool locate(struct mysql_session *s, const struct canal_cursor *cursor,
                   struct mysql_position *out, struct error *err)
{
    struct binlog_pos pos;
    struct binlog_pos_contents there = { 0 };
    const struct mysql_position former = { .time = (uint32_t)(cursor->timestamp_ms / 1000) };
    bool searched = false;
    if (cursor->journal_name && cursor->position > 0 &&
        binlog_pos_set(&pos, span_of(cursor->journal_name), (uint64_t)cursor->position)) {
        searched = mysql_locate_event(s, &pos, out, &there, err);
        if (!searched && !may_use_gtids(s, cursor, &pos, err))
            return false;
    } else if (!cursor->gtid && cursor->timestamp_ms > 0) {
        return mysql_continuity_locate_by_time(s, &former, "canal's cursor has only a time", out,
                                               err);
    }
    if (searched && server_fits(s, cursor, &there)) {
        if (!check_time(s, cursor, &there, out, err))
            return false;
        if (!there.between || gtids_fit(cursor, &there, out->gtids))
            return true;
    }
    if (cursor->gtid)
        return mysql_locate_gtids(s, cursor->gtid, out, err);
    /* On MariaDB canal can store the name of an older file than the offset belongs to. */
    if (cursor->timestamp_ms > 0 && names_server(s, cursor))
        return mysql_continuity_locate_by_time(
            s, &former, "canal's cursor names no event of this binlog", out, err);
    return refuse(s, cursor, "", err);
}

bool mysql_canal_cursor_locate(struct mysql_session *s, const struct canal_cursor *cursor,
                               struct mysql_position *out, struct error *err)
{
    struct canal_cursor edited = without_own_members(cursor, out);
    return locate(s, &edited, out, err);
}

bool mysql_canal_cursor_from_position(const char *position, struct canal_position *out)
{
    struct mysql_position p = { 0 };
    bool good = mysql_position_parse(&p, position, &(struct error){ 0 });
    if (good) {
        uint64_t server_id;
        buf_add_text(&out->journal_name, p.pos.file);
        out->offset = p.pos.offset;
        if (p.gtids)
            buf_add_span(&out->gtid, mysql_gtids_text(p.gtids));
        out->timestamp_ms = (int64_t)p.time * 1000;
        if (number_parse(span_of(p.server), &server_id))
            out->server_id = (int64_t)server_id;
        out->standby = p.standby;
    }
    mysql_position_clear(&p);
    return good;
}
