#include "source/mysql/admin.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/clock.h"
#include "source/mysql/binlog/walk.h"
#include "source/mysql/catalog/override_request.h"
#include "source/mysql/catalog/unknown_tables.h"
#include "source/mysql/continuity.h"
#include "source/mysql/locate.h"
#include "source/mysql/preflight/retention.h"
#include "source/mysql/preflight/unlogged.h"

enum {
    FORM_GTID,
    FORM_OFFSET,
};

const struct seek_form mysql_seek_forms[] = {
    [FORM_GTID] = { "gtid", "SET", .text_member = "gtid", .plural = "GTIDs" },
    [FORM_OFFSET] = { "offset", "FILE:OFFSET", .text_member = "file", .number_member = "offset",
                      .example = "bin.000007:4711", .plural = "binlog offsets" },
    { 0 },
};

/* Connects to the server that `at` was read from. */
static struct mysql_session *connect_to_server_of(const struct source_context *context,
                                                  const struct mysql_position *at,
                                                  struct error *err)
{
    const struct instance_settings *settings = context->settings;
    bool standby = at->standby && settings->standby.host;
    return mysql_session_open(
        &(struct mysql_conn_params){ .settings = settings,
                                     .endpoint = standby ? &settings->standby : &settings->master,
                                     .cancel = context->cancel },
        err);
}

/* The bytes of binlog before `at`, or -1 if this server's binlog does not have that position.
 * *index becomes that of its file in files. */
static int64_t bytes_before(const struct binlog_pos *files, size_t count,
                            const struct mysql_position *at, const struct mysql_session *s,
                            size_t *index)
{
    uint64_t bytes = 0;
    if (strcmp(at->server, mysql_session_server(s)->identity) != 0)
        return -1;
    for (*index = 0; *index < count; bytes += files[(*index)++].offset) {
        if (strcmp(files[*index].file, at->pos.file) == 0)
            return (int64_t)(bytes + at->pos.offset);
    }
    return -1;
}

static void add_position(struct buf *text, const struct mysql_position *at)
{
    buf_printf(text, "%s:%" PRIu64 " (%s)", at->pos.file, at->pos.offset,
               clock_date(at->time).text);
}

static bool describe_move(struct mysql_session *s, const struct mysql_position *from,
                          const struct mysql_position *to, struct buf *effect, struct error *err)
{
    size_t count, index;
    struct binlog_pos *files = binlog_list_files(s, &count, err);
    if (!files)
        return false;
    int64_t before = bytes_before(files, count, from, s, &index);
    bool in_file;
    if (before >= 0 && !mysql_continuity_check(s, from, &in_file, err))
        before = -1; /* the file only has the same name as the cursor's */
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
        add_position(effect, back ? to : from);
        buf_add_text(effect, " to ");
    }
    add_position(effect, back ? from : to);
    if (before >= 0)
        buf_printf(effect, ", %" PRId64 " bytes of binlog,",
                   back ? before - after : after - before);
    buf_add_text(effect, back ? " will be delivered again." : " will be skipped for good.");
    if (before < 0 && from->server[0])
        buf_add_text(effect,
                     " The cursor is not in this binlog, so their extent is unknown, and some "
                     "changes may repeat instead.");
    return true;
}

static bool find_oldest(struct mysql_session *s, struct mysql_position *to, struct error *err)
{
    struct binlog_pos oldest;
    bool follows_removed;
    return binlog_oldest_file(s, &oldest, &follows_removed, err) &&
           mysql_locate_pos(s, &oldest, to, err);
}

static bool find_target(struct mysql_session *s, const struct seek *seek, struct mysql_position *to,
                        struct error *err)
{
    if (seek->kind == SEEK_TO_END)
        return mysql_locate_end(s, to, err);
    if (seek->kind == SEEK_TO_OLDEST)
        return find_oldest(s, to, err);
    if (seek->kind == SEEK_TO_TIME)
        return mysql_locate_time(s, NULL, seek->time_ms, to, err);
    if (seek->form == &mysql_seek_forms[FORM_GTID])
        return mysql_locate_gtids(s, seek->text, to, err);
    struct binlog_pos pos;
    if (!binlog_pos_set(&pos, span_of(seek->text), seek->number))
        return error_set(err, "\"%s\" is not the name of a binlog file", seek->text);
    return mysql_locate_pos(s, &pos, to, err);
}

bool mysql_admin_locate(const struct source_context *context, const char *cursor,
                        const struct seek *seek, struct buf *position, struct buf *effect,
                        struct error *err)
{
    struct mysql_position from = { 0 }, to = { 0 };
    if (cursor && !mysql_position_parse(&from, cursor, err))
        mysql_position_clear(&from); /* a seek is the remedy for that */
    struct mysql_session *s = connect_to_server_of(context, &from, err);
    if (!s && context->settings->standby.host)
        s = connect_to_server_of(context, &(struct mysql_position){ .standby = !from.standby },
                                 err);
    bool good = s && find_target(s, seek, &to, err) && describe_move(s, &from, &to, effect, err);
    if (s && !good && mysql_locate_found_gap(err))
        error_hint(err, "canalctl seek --oldest goes back as far as the binlog does.");
    if (good) {
        to.fresh = true;
        buf_add_span(position, mysql_position_text(&to));
    }
    mysql_session_close(s);
    mysql_position_clear(&from);
    mysql_position_clear(&to);
    return good;
}

bool mysql_admin_list_unknown(const struct source_context *context, const char *position,
                              struct map *tables, struct error *err)
{
    struct mysql_position at = { 0 }, there = { 0 };
    struct mysql_session *s = NULL;
    if (mysql_position_parse(&at, position, err))
        s = connect_to_server_of(context, &at, err);
    bool good = s != NULL;
    if (good && at.by_gtid)
        good = mysql_locate_pos(s, &at.pos, &there, err);
    good = good && mysql_list_unknown_tables(context, s, at.by_gtid ? &there : &at, tables, err);
    mysql_session_close(s);
    mysql_position_clear(&at);
    mysql_position_clear(&there);
    return good;
}

/* Makes the checks of a restart from cursor. A fatal error goes to backlog->restart. Returns false
 * only if the checks could not be made. */
static bool check_restart(const struct source_context *context, struct mysql_session *s,
                          const struct mysql_position *cursor, bool *in_file,
                          struct backlog *backlog, struct error *err)
{
    bool good = true;
    if (strcmp(cursor->server, mysql_session_server(s)->identity) == 0)
        good = mysql_continuity_check(s, cursor, in_file, err) &&
               mysql_continuity_check_prepared(s, cursor, err) &&
               mysql_unlogged_check_replica(s, context, cursor, err);
    else if (mysql_position_has_gtids_of(cursor, mysql_session_server(s)))
        good = mysql_locate_unpurged(s, mysql_position_read_set(cursor), err);
    if (!good && err->code)
        backlog->restart = *err;
    return good || err->code;
}

/* files are the cursor's and the later ones. A file's retention runs from the creation of the
 * next. */
static bool measure_retention(struct mysql_session *s, const struct binlog_pos *files, size_t count,
                              struct backlog *backlog, struct error *err)
{
    struct mysql_retention r;
    int64_t now = clock_wall_ms() / 1000;
    uint32_t closed = (uint32_t)now;
    if (!mysql_retention_read(s, &r, err) ||
        (r.seconds > 0 && count > 1 && !mysql_locate_created(s, files[1].file, &closed, err)))
        return false;
    if (r.seconds >= 0)
        backlog->margin_seconds = closed + r.seconds > now ? closed + r.seconds - now : 0;
    backlog->retention_unknown = r.seconds == MYSQL_RETENTION_UNKNOWN;
    if (r.max_bytes == 0)
        return true;
    int64_t room = r.max_bytes;
    for (size_t i = 0; i < count; i++)
        room -= (int64_t)files[i].offset;
    backlog->room_bytes = room > 0 ? room : 0;
    if (room <= 0)
        backlog->margin_seconds = 0;
    return true;
}

/* cursor is NULL unless its file is in this server's binlog. */
static bool measure(struct mysql_session *s, const struct mysql_position *read,
                    const struct mysql_position *cursor, struct backlog *backlog, struct error *err)
{
    size_t count, index;
    struct binlog_pos *files = binlog_list_files(s, &count, err);
    if (!files)
        return false;
    int64_t total = 0;
    for (size_t i = 0; i < count; i++)
        total += (int64_t)files[i].offset;
    int64_t before = bytes_before(files, count, read, s, &index);
    if (before >= 0)
        backlog->unread_bytes = total > before ? total - before : 0;
    before = cursor ? bytes_before(files, count, cursor, s, &index) : -1;
    bool good = true;
    if (before >= 0) {
        backlog->unacked_bytes = total > before ? total - before : 0;
        backlog->margin_bytes = before;
        backlog->margin_files = (int64_t)index;
        good = measure_retention(s, files + index, count - index, backlog, err);
    }
    free(files);
    return good;
}

bool mysql_admin_backlog(const struct source_context *context, const char *read, const char *cursor,
                         struct backlog *backlog, struct error *err)
{
    struct mysql_position read_at = { 0 }, cursor_at = { 0 };
    struct mysql_session *s = NULL;
    bool in_file = false;
    *backlog = backlog_unknown();
    if ((!read || mysql_position_parse(&read_at, read, err)) &&
        (!cursor || mysql_position_parse(&cursor_at, cursor, err)))
        s = connect_to_server_of(context, read ? &read_at : &cursor_at, err);
    bool good = s && check_restart(context, s, &cursor_at, &in_file, backlog, err) &&
                measure(s, &read_at, in_file ? &cursor_at : NULL, backlog, err);
    mysql_session_close(s);
    mysql_position_clear(&read_at);
    mysql_position_clear(&cursor_at);
    return good;
}

static enum binlog_walk_result
note_first_time(void *time_ms, const struct binlog_walk_event *current, struct error *err)
{
    (void)err;
    if (!current->step.in_txn)
        return BINLOG_WALK_CONTINUE;
    *(int64_t *)time_ms = (int64_t)current->event.header.timestamp * 1000;
    return BINLOG_WALK_DONE;
}

bool mysql_admin_next_change_time(const struct source_context *context, const char *position,
                                  int64_t *time_ms, struct error *err)
{
    struct mysql_position at = { 0 };
    struct mysql_session *s = NULL;
    bool in_file = false;
    *time_ms = 0;
    if (mysql_position_parse(&at, position, err))
        s = connect_to_server_of(context, &at, err);
    bool good = s != NULL;
    /* This connection may have reached another server than mysql_admin_backlog() did. */
    if (good && strcmp(at.server, mysql_session_server(s)->identity) == 0)
        good = mysql_continuity_check(s, &at, &in_file, err);
    if (good && !in_file)
        good = error_retry(err, "the source's binlog does not have the position");
    good = good && binlog_walk_events(mysql_session_params(s),
                                      &(struct binlog_dump_start){ .pos = &at.pos },
                                      note_first_time, time_ms, err);
    mysql_session_close(s);
    mysql_position_clear(&at);
    return good;
}

bool mysql_admin_override_schema(const struct source_context *context, const char *position,
                                 const struct schema_override *request, struct buf *text,
                                 struct buf *changes, struct error *err)
{
    struct mysql_position at = { 0 };
    struct mysql_session *s = NULL;
    bool good = mysql_position_parse(&at, position, err);
    if (good && at.fresh) {
        error_set(err, "the source's tables have not been read since the last seek");
        good = error_hint(err, "Let the instance start first.");
    }
    if (good)
        s = connect_to_server_of(context, &at, err);
    good = s && mysql_override_schema(context, s, at.server, &at.pos, request, text, changes, err);
    mysql_session_close(s);
    mysql_position_clear(&at);
    return good;
}
