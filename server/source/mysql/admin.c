#include "source/mysql/admin.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/clock.h"
#include "source/mysql/catalog/catalog.h"
#include "source/mysql/catalog/unknown_tables.h"
#include "source/mysql/preflight/retention.h"
#include "source/mysql/preflight/unlogged.h"
#include "source/mysql/continuity.h"
#include "source/mysql/binlog/walk.h"
#include "source/mysql/locate.h"

/* The server that the position was read from. */
static struct session *visit(const struct source_context *context, const struct position *at,
                             struct error *err)
{
    const struct instance_settings *settings = context->settings;
    bool standby = at->standby && settings->standby.host;
    return session_open(
        &(struct route){ .settings = settings,
                         .endpoint = standby ? &settings->standby : &settings->master,
                         .stop = context->stop },
        err);
}

/* The bytes of log before the place, or -1 if this log does not have it. */
static int64_t bytes_before(const struct log_place *files, size_t count, const struct position *at,
                            const struct session *s, size_t *index)
{
    uint64_t bytes = 0;
    if (strcmp(at->server, session_server(s)->identity) != 0)
        return -1;
    for (*index = 0; *index < count; bytes += files[(*index)++].offset) {
        if (strcmp(files[*index].file, at->place.file) == 0)
            return (int64_t)(bytes + at->place.offset);
    }
    return -1;
}

static void add_point(struct buf *text, const struct position *at)
{
    buf_printf(text, "%s:%" PRIu64 " (%s)", at->place.file, at->place.offset,
               clock_date(at->time).text);
}

static bool describe_move(struct session *s, const struct position *from, const struct position *to,
                          struct buf *effect, struct error *err)
{
    size_t count, index;
    struct log_place *files = logs_list(s, &count, err);
    if (!files)
        return false;
    int64_t before = bytes_before(files, count, from, s, &index);
    bool in_file;
    if (before >= 0 && !continuity_check(s, from, &in_file, err))
        before = -1; /* the file is only a namesake of the cursor's */
    int64_t after = bytes_before(files, count, to, s, &index);
    free(files);
    if (before >= 0 && before == after) {
        buf_add_text(effect, "The cursor is there already; nothing is skipped or repeated.");
        return true;
    }
    bool back = before > after;
    if (!from->server[0]) {
        buf_add_text(effect, "There is no cursor yet. Changes before ");
    } else {
        buf_add_text(effect, "The changes from ");
        add_point(effect, back ? to : from);
        buf_add_text(effect, " to ");
    }
    add_point(effect, back ? from : to);
    if (before >= 0)
        buf_printf(effect, ", %" PRId64 " bytes of log,", back ? before - after : after - before);
    buf_add_text(effect, back ? " will be delivered again." : " will be skipped for good.");
    if (before < 0 && from->server[0])
        buf_add_text(effect, " The cursor is not in this log, so their extent is unknown, and some "
                             "changes may repeat instead.");
    return true;
}

static bool find_oldest(struct session *s, struct position *to, struct error *err)
{
    struct log_place oldest;
    bool follows_removed;
    return logs_oldest(s, &oldest, &follows_removed, err) && locate_place(s, &oldest, to, err);
}

static bool find(struct session *s, const struct seek *seek, struct position *to, struct error *err)
{
    struct log_place place;
    switch (seek->kind) {
    case SEEK_TO_END:
        return locate_end(s, to, err);
    case SEEK_TO_OLDEST:
        return find_oldest(s, to, err);
    case SEEK_TO_TIME:
        return locate_time(s, NULL, seek->time_ms, to, err);
    case SEEK_TO_GTID:
        return locate_gtids(s, seek->text, to, err);
    case SEEK_TO_OFFSET:
        if (!log_place_set(&place, span_of(seek->text), seek->number))
            return error_set(err, "\"%s\" is not the name of a log file", seek->text);
        return locate_place(s, &place, to, err);
    default:
        error_set(err, "a MySQL or MariaDB source has no SCNs");
        return error_hint(err, "Give a time, a GTID set or a file and offset.");
    }
}

bool inquiry_locate(const struct source_context *context, const char *cursor,
                    const struct seek *seek, struct buf *position, struct buf *effect,
                    struct error *err)
{
    struct position from = { 0 }, to = { 0 };
    if (cursor && !position_parse(&from, cursor, err))
        position_clear(&from); /* a seek is the remedy for that */
    struct session *s = visit(context, &from, err);
    if (!s && context->settings->standby.host)
        s = visit(context, &(struct position){ .standby = !from.standby }, err);
    bool good = s && find(s, seek, &to, err) && describe_move(s, &from, &to, effect, err);
    if (s && !good && locate_found_gap(err))
        error_hint(err, "canalctl seek --oldest goes back as far as the log does.");
    if (good) {
        to.fresh = true;
        buf_add_span(position, position_text(&to));
    }
    session_close(s);
    position_clear(&from);
    position_clear(&to);
    return good;
}

bool inquiry_list_unknown(const struct source_context *context, const char *position,
                          struct map *tables, struct error *err)
{
    struct position at = { 0 }, there = { 0 };
    struct session *s = NULL;
    bool good = position_parse(&at, position, err) && (s = visit(context, &at, err)) &&
                (!at.by_gtid || locate_place(s, &at.place, &there, err)) &&
                forecast_unknown_tables(context, s, at.by_gtid ? &there : &at, tables, err);
    session_close(s);
    position_clear(&at);
    position_clear(&there);
    return good;
}

/* Makes the checks of a restart from the cursor, and sets survey->restart if one is a stop. */
static bool foresee_restart(const struct source_context *context, struct session *s,
                            const struct position *cursor, bool *in_file, struct survey *survey,
                            struct error *err)
{
    bool good = true;
    if (strcmp(cursor->server, session_server(s)->identity) == 0)
        good = continuity_check(s, cursor, in_file, err) &&
               continuity_check_prepared(s, cursor, err) &&
               unlogged_check_replica(s, context, cursor, err);
    else if (position_has_gtids_of(cursor, session_server(s)))
        good = locate_unpurged(s, position_read_set(cursor), err);
    if (!good && err->code)
        survey->restart = *err;
    return good || err->code;
}

/* files are the cursor's and the later ones. A file's time runs from when the next one is begun. */
static bool measure_retention(struct session *s, const struct log_place *files, size_t count,
                              struct survey *survey, struct error *err)
{
    struct retention r;
    int64_t now = clock_wall_ms() / 1000;
    uint32_t closed = (uint32_t)now;
    if (!retention_read(s, &r, err) ||
        (r.seconds > 0 && count > 1 && !locate_birth(s, files[1].file, &closed, err)))
        return false;
    if (r.seconds >= 0)
        survey->margin_seconds = closed + r.seconds > now ? closed + r.seconds - now : 0;
    survey->retention_unknown = r.seconds == RETENTION_UNKNOWN;
    if (r.max_bytes == 0)
        return true;
    int64_t room = r.max_bytes;
    for (size_t i = 0; i < count; i++)
        room -= (int64_t)files[i].offset;
    survey->room_bytes = room > 0 ? room : 0;
    if (room <= 0)
        survey->margin_seconds = 0;
    return true;
}

/* cursor is NULL unless its place is in this log. */
static bool measure(struct session *s, const struct position *read, const struct position *cursor,
                    struct survey *survey, struct error *err)
{
    size_t count, index;
    struct log_place *files = logs_list(s, &count, err);
    if (!files)
        return false;
    int64_t total = 0;
    for (size_t i = 0; i < count; i++)
        total += (int64_t)files[i].offset;
    int64_t before = bytes_before(files, count, read, s, &index);
    if (before >= 0)
        survey->unread_bytes = total > before ? total - before : 0;
    before = cursor ? bytes_before(files, count, cursor, s, &index) : -1;
    bool good = true;
    if (before >= 0) {
        survey->unacked_bytes = total > before ? total - before : 0;
        survey->margin_bytes = before;
        survey->margin_files = (int64_t)index;
        good = measure_retention(s, files + index, count - index, survey, err);
    }
    free(files);
    return good;
}

bool inquiry_survey(const struct source_context *context, const char *read, const char *cursor,
                    struct survey *survey, struct error *err)
{
    struct position read_at = { 0 }, cursor_at = { 0 };
    struct session *s = NULL;
    bool in_file = false;
    *survey = survey_unknown();
    bool good = (!read || position_parse(&read_at, read, err)) &&
                (!cursor || position_parse(&cursor_at, cursor, err)) &&
                (s = visit(context, read ? &read_at : &cursor_at, err)) &&
                foresee_restart(context, s, &cursor_at, &in_file, survey, err) &&
                measure(s, &read_at, in_file ? &cursor_at : NULL, survey, err);
    session_close(s);
    position_clear(&read_at);
    position_clear(&cursor_at);
    return good;
}

static enum scan_verdict take_first_time(void *time_ms, const struct scan_event *seen,
                                         struct error *err)
{
    (void)err;
    if (!seen->step.member)
        return SCAN_ON;
    *(int64_t *)time_ms = (int64_t)seen->event.header.timestamp * 1000;
    return SCAN_DONE;
}

bool inquiry_next_change_time(const struct source_context *context, const char *position,
                              int64_t *time_ms, struct error *err)
{
    struct position at = { 0 };
    struct session *s = NULL;
    bool in_file = false;
    *time_ms = 0;
    bool good = position_parse(&at, position, err) && (s = visit(context, &at, err));
    /* This connection may have reached another server than the survey's did. */
    if (good && strcmp(at.server, session_server(s)->identity) == 0)
        good = continuity_check(s, &at, &in_file, err);
    if (good && !in_file)
        good = error_retry(err, "the source's log does not have the position");
    good = good && scan_events(session_route(s), &(struct dump_start){ .place = &at.place },
                               take_first_time, time_ms, err);
    session_close(s);
    position_clear(&at);
    return good;
}

bool inquiry_schema(const struct source_context *context, const char *position,
                    const struct schema_request *request, struct buf *text, struct buf *changes,
                    struct error *err)
{
    struct position at = { 0 };
    struct session *s = NULL;
    bool good = position_parse(&at, position, err);
    if (good && at.fresh) {
        error_set(err, "the source's tables have not been read since the last seek");
        good = error_hint(err, "Let the instance start first.");
    }
    good = good && (s = visit(context, &at, err)) &&
           catalog_order(context, s, at.server, &at.place, request, text, changes, err);
    session_close(s);
    position_clear(&at);
    return good;
}
