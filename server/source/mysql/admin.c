#include "source/mysql/admin.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/clock.h"
#include "source/mysql/binlog/walk.h"
#include "source/mysql/catalog/catalog.h"
#include "source/mysql/catalog/drift.h"
#include "source/mysql/catalog/override.h"
#include "source/mysql/catalog/override_request.h"
#include "source/mysql/catalog/restore.h"
#include "source/mysql/continuity.h"
#include "source/mysql/ddl/name.h"
#include "source/mysql/locate.h"
#include "source/mysql/preflight/retention.h"
#include "source/mysql/preflight/unlogged.h"
#include "source/mysql/row/table_map.h"
#include "source/mysql/settings.h"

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
    struct mysql_conn_params conn_params = mysql_conn_params_of(context, at->standby);
    return mysql_session_open(&conn_params, err);
}

/* The bytes of binlog before `at`, or -1 if this server's binlog does not have that position.
 * *index becomes that of its file in files. */
static int64_t bytes_before(const struct binlog_pos *files, size_t count,
                            const struct mysql_position *at, const struct mysql_session *s,
                            size_t *index)
{
    uint64_t bytes = 0;
    if (!mysql_position_is_from(at, s))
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

static bool find_seek_position(struct mysql_session *s, const struct seek *seek,
                               struct mysql_position *to, struct error *err)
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
    bool good =
        s && find_seek_position(s, seek, &to, err) && describe_move(s, &from, &to, effect, err);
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

static enum position_order compare_with_gtids(const struct mysql_position *at, const char *text)
{
    struct mysql_gtids *set =
        at->gtids ? mysql_gtids_parse(text, mysql_gtids_are_mariadb(at->gtids)) : NULL;
    if (!set)
        return POSITION_INCOMPARABLE;
    enum position_order order = mysql_position_compare_gtids(at->gtids, set);
    mysql_gtids_free(set);
    return order;
}

static enum position_order compare_with_offset(const struct binlog_pos *at, const struct seek *seek)
{
    if (strcmp(at->file, seek->text) == 0 && at->offset == seek->number)
        return POSITION_SAME;
    if (strcmp(at->file, seek->text) == 0)
        return at->offset < seek->number ? POSITION_BEFORE : POSITION_AFTER;
    if (binlog_file_precedes(at->file, seek->text))
        return POSITION_BEFORE;
    return binlog_file_precedes(seek->text, at->file) ? POSITION_AFTER : POSITION_INCOMPARABLE;
}

enum position_order mysql_admin_compare_form(const char *position, const struct seek *seek)
{
    struct mysql_position at = { 0 };
    enum position_order order = POSITION_INCOMPARABLE;
    if (mysql_position_parse(&at, position, &(struct error){ 0 }))
        order = seek->form == &mysql_seek_forms[FORM_GTID] ? compare_with_gtids(&at, seek->text)
                                                           : compare_with_offset(&at.pos, seek);
    mysql_position_clear(&at);
    return order;
}

void mysql_admin_mark_seek(const char *position, struct buf *out)
{
    struct mysql_position at = { 0 };
    bool parsed = mysql_position_parse(&at, position, &(struct error){ 0 });
    at.fresh = true;
    buf_add_span(out, parsed ? mysql_position_text(&at) : span_of(position));
    mysql_position_clear(&at);
}

/* Predicts the tables at which the reader would stop after a seek, because their definitions would
 * be unknown. */
struct unknown_table_search {
    const struct source_context *context;
    const struct mysql_server_info *server;
    struct history *catalog; /* what the reader can get from the catalog when it meets a row */
    struct mysql_drift *drift;
    struct mysql_override *overrides;
    size_t override_count, next_override;
    struct map visited; /* the names in table maps since the last statement */
    struct map *unknown;
    struct buf scratch;
};

static bool is_known(const struct unknown_table_search *search, struct table_name name)
{
    struct mysql_table *t = mysql_table_load(search->context->history, search->server, name);
    bool known = t && t->def.state == TABLE_KNOWN;
    mysql_table_free(t);
    return known;
}

static void apply_due_overrides(struct unknown_table_search *search, const struct binlog_pos *at)
{
    for (; search->next_override < search->override_count; search->next_override++) {
        if (binlog_pos_compare(&search->overrides[search->next_override].pos, at) >= 0)
            break;
        mysql_override_put_definition(search->context->history, search->server,
                                      &search->overrides[search->next_override]);
    }
}

static bool try_catalog(struct unknown_table_search *search, const struct binlog_table_map *map,
                        const struct binlog_header *header, struct error *err)
{
    struct entry_origin row = { .server_id = header->server_id,
                                .time_ms = (int64_t)header->timestamp * 1000 };
    struct mysql_table *t = mysql_table_load(search->catalog, search->server, map->name);
    bool usable;
    bool good = mysql_drift_can_use_catalog(search->drift, map->name, t, map->description, &row,
                                            &usable, err);
    if (good && usable)
        mysql_table_replace(search->context->history, search->server, map->name, t);
    mysql_table_free(t);
    return good;
}

/* Adds the table of a TABLE_MAP to search->unknown if the reader would stop at it. */
static bool on_table_map(struct unknown_table_search *search, const struct binlog_event *event,
                         struct error *err)
{
    struct binlog_table_map map;
    bool included;
    if (!binlog_table_map_read(event->body, &map) || map_get(&search->visited, map.names))
        return true;
    map_put(&search->visited, map.names, search);
    if (!filter_table(search->context->filter, map.name, &included, err))
        return false;
    struct buf key = mysql_name_record_key("", map.name);
    bool lacking =
        included && !is_known(search, map.name) && !map_get(search->unknown, buf_span(&key));
    bool good = !lacking || try_catalog(search, &map, &event->header, err);
    if (lacking && !is_known(search, map.name))
        map_put(search->unknown, buf_span(&key), search->unknown);
    buf_free(&key);
    return good;
}

/* A damaged event is left for the reader to report. */
static enum binlog_walk_result on_event(void *arg, const struct binlog_walk_event *seen,
                                        struct error *err)
{
    struct unknown_table_search *search = arg;
    struct binlog_query query;
    apply_due_overrides(search, &seen->dump->pos);
    if (seen->event.header.type == BINLOG_TABLE_MAP)
        return on_table_map(search, &seen->event, err) ? BINLOG_WALK_CONTINUE : BINLOG_WALK_FAILED;
    if (seen->event.header.type != BINLOG_QUERY || seen->step.verb != BINLOG_TXN_OTHER ||
        !binlog_query_parse(&seen->event, seen->dump->version, &query))
        return BINLOG_WALK_CONTINUE;
    mysql_catalog_apply_query(&query, search->server, &search->scratch, search->context->history);
    mysql_catalog_apply_query(&query, search->server, &search->scratch, search->catalog);
    map_clear(&search->visited, NULL);
    return BINLOG_WALK_CONTINUE;
}

/* source_ops.list_unknown, for a position that has been parsed. It reads the catalog, and the
 * binlog from `at` to its end. */
static bool list_unknown_tables(const struct source_context *context, struct mysql_session *s,
                                const struct mysql_position *at, struct map *tables,
                                struct error *err)
{
    struct binlog_pos end;
    if (!binlog_end(s, &end, err) || !mysql_catalog_read(s, &at->pos, context->history, err))
        return false;
    struct unknown_table_search search = { .context = context,
                                           .server = mysql_session_server(s),
                                           .catalog = history_new(),
                                           .unknown = tables };
    history_copy(context->history, "", search.catalog);
    bool good = mysql_history_restore(context, s, at, &end, err);
    search.drift = mysql_drift_new(&(struct mysql_drift_setup){
        context, mysql_session_params(s), search.server, &at->pos, &at->pos });
    search.overrides = mysql_override_list_load(context->history, &search.override_count);
    good = good && binlog_walk_events(mysql_session_params(s),
                                      &(struct binlog_dump_start){ .pos = &at->pos }, on_event,
                                      &search, err);
    mysql_override_list_free(search.overrides, search.override_count);
    mysql_drift_free(search.drift);
    history_free(search.catalog);
    map_clear(&search.visited, NULL);
    buf_free(&search.scratch);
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
    good = good && list_unknown_tables(context, s, at.by_gtid ? &there : &at, tables, err);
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
    if (mysql_position_is_from(cursor, s))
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
    backlog->room_bytes = MAX(room, 0);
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
    if (good && mysql_position_is_from(&at, s))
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
