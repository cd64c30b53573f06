#include "source/mysql/first_start.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/log.h"
#include "source/mysql/canal_cursor.h"
#include "source/mysql/locate.h"
#include "source/mysql/settings.h"

enum start_kind {
    START_AT_CANAL_CURSOR,
    START_AT_GTIDS,
    START_AT_OFFSET,
    START_AT_TIME,
    START_AT_END,
};

static enum start_kind choose_start(const struct instance_settings *settings,
                                    const struct endpoint *e,
                                    const struct canal_cursor *canal_cursor)
{
    const struct mysql_start_settings *start = mysql_start_settings_of(settings, e);
    if (canal_cursor && canal_cursor->has_cursor)
        return START_AT_CANAL_CURSOR;
    if (start->gtid &&
        (mysql_settings_of(settings)->gtid_on || (!start->journal_name && !e->timestamp_ms)))
        return START_AT_GTIDS;
    if (start->journal_name && (start->position || !e->timestamp_ms))
        return START_AT_OFFSET;
    return e->timestamp_ms ? START_AT_TIME : START_AT_END;
}

static void describe_canal_cursor(const struct canal_cursor *cursor, struct buf *text)
{
    buf_printf(text, "canal's cursor in %s", cursor->origin);
    if (cursor->journal_name)
        buf_printf(text, ", %s:%" PRId64, cursor->journal_name, cursor->position);
    else if (cursor->gtid)
        buf_printf(text, ", the GTID set \"%s\"", cursor->gtid);
    if (cursor->timestamp_ms)
        buf_printf(text, " (%s)", clock_date(cursor->timestamp_ms / 1000).text);
}

bool mysql_first_start_describe(const struct instance_settings *settings, const struct endpoint *e,
                                const struct canal_cursor *canal_cursor, struct buf *text)
{
    const struct mysql_start_settings *start = mysql_start_settings_of(settings, e);
    enum start_kind kind = choose_start(settings, e, canal_cursor);
    if (kind == START_AT_CANAL_CURSOR) {
        describe_canal_cursor(canal_cursor, text);
        if (start->journal_name || start->gtid || e->timestamp_ms)
            buf_add_text(text, "; ignoring the configured start position");
        return true;
    }
    if (kind == START_AT_GTIDS)
        buf_add_text(text, "the configured GTID set");
    else if (kind == START_AT_OFFSET)
        buf_add_text(text, "the configured file and offset");
    else if (kind == START_AT_TIME)
        buf_printf(text, "the configured time, %s", clock_date(e->timestamp_ms / 1000).text);
    else
        buf_add_text(text, "the end of the binlog");
    if (start->gtid && kind != START_AT_GTIDS)
        buf_add_text(text, "; ignoring the configured GTID set");
    if (start->journal_name && kind == START_AT_GTIDS)
        buf_add_text(text, "; ignoring the configured file");
    if (e->timestamp_ms && kind != START_AT_TIME)
        buf_add_text(text, "; ignoring the configured time");
    return kind != START_AT_END;
}

static bool locate_configured_offset(struct mysql_session *s, struct mysql_position *out,
                                     struct error *err)
{
    const struct mysql_conn_params *conn_params = mysql_session_params(s);
    const struct mysql_start_settings *start =
        mysql_start_settings_of(conn_params->settings, conn_params->endpoint);
    int64_t offset = start->position;
    struct binlog_pos pos = { .offset = offset > 0 ? (uint64_t)offset : BINLOG_FIRST_OFFSET };
    snprintf(pos.file, sizeof pos.file, "%s", start->journal_name);
    if (!mysql_locate_pos(s, &pos, out, err))
        return false;
    if (binlog_pos_compare(&out->pos, &pos) < 0)
        log_warning(conn_params->settings->name,
                    "%s:%" PRIu64
                    " lies inside a transaction; going back to its start, %s:%" PRIu64,
                    pos.file, pos.offset, out->pos.file, out->pos.offset);
    return true;
}

bool mysql_first_start_locate(struct mysql_session *s, const struct canal_cursor *canal_cursor,
                              struct mysql_position *out, struct error *err)
{
    const struct endpoint *e = mysql_session_params(s)->endpoint;
    const struct instance_settings *settings = mysql_session_params(s)->settings;
    const struct mysql_start_settings *start = mysql_start_settings_of(settings, e);
    switch (choose_start(settings, e, canal_cursor)) {
    case START_AT_CANAL_CURSOR:
        return mysql_canal_cursor_locate(s, canal_cursor, out, err);
    case START_AT_GTIDS:
        return mysql_locate_gtids(s, start->gtid, out, err);
    case START_AT_OFFSET:
        return locate_configured_offset(s, out, err);
    case START_AT_TIME:
        return mysql_locate_time(s, start->journal_name, e->timestamp_ms, out, err);
    default:
        return mysql_locate_end(s, out, err);
    }
}

bool mysql_preflight_first_start(const struct source_context *context, struct buf *text,
                                 struct error *err)
{
    const struct instance_settings *settings = context->settings;
    if (!mysql_first_start_describe(settings, &settings->master, context->canal_cursor, text))
        return true;
    struct mysql_conn_params conn_params = mysql_conn_params_of(context, false);
    struct mysql_position at = { 0 };
    struct mysql_session *s = mysql_session_open(&conn_params, err);
    bool found = s && mysql_first_start_locate(s, context->canal_cursor, &at, err);
    if (found)
        buf_printf(text, "; the source has its binlog from there on, from %s:%" PRIu64, at.pos.file,
                   at.pos.offset);
    mysql_session_close(s);
    mysql_position_clear(&at);
    return found;
}
