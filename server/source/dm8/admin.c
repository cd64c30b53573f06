#include "source/dm8/admin.h"

#include <inttypes.h>

#include "base/clock.h"
#include "base/text.h"
#include "base/utf8.h"
#include "source/dm8/datetime.h"
#include "source/dm8/ddl/catalog.h"
#include "source/dm8/ddl/catalog_at.h"
#include "source/dm8/ddl/parser.h"
#include "source/dm8/logminer/logminer.h"
#include "source/dm8/logminer/unarchived.h"
#include "source/dm8/settings.h"
#include "source/dm8/start.h"

enum {
    FIRST_RUN_LSNS = 1000 /* each run is twice as long as the one before */
};

static void describe_move(const char *cursor, const struct dm8_position *to, struct buf *effect)
{
    struct dm8_position from;
    struct error ignored;
    if (!cursor || !dm8_position_parse(&from, cursor, &ignored)) {
        buf_printf(effect, "Delivery will start with the first commit after SCN %" PRIu64 ".",
                   to->scn);
        return;
    }
    if (strcmp(from.magic, to->magic) != 0)
        buf_printf(effect,
                   "The cursor belongs to another database, so it is not known what is skipped or "
                   "repeated. Delivery will start after SCN %" PRIu64 ".",
                   to->scn);
    else if (from.scn == to->scn)
        buf_printf(effect, "The cursor is at SCN %" PRIu64 " already. Nothing will be repeated.",
                   to->scn);
    else
        buf_printf(effect, "The commits after SCN %" PRIu64 ", up to %" PRIu64 ", will be %s.",
                   MIN(from.scn, to->scn), MAX(from.scn, to->scn),
                   from.scn < to->scn ? "skipped" : "repeated");
    dm8_position_free(&from);
}

static bool find_seek_position(struct dm8_session *s, const struct seek *seek,
                               struct dm8_position *p, struct error *err)
{
    if (seek->kind == SEEK_TO_END)
        return dm8_session_end_position(s, p, err) && dm8_start_within_archives(s, p, err);
    if (seek->kind == SEEK_TO_OLDEST)
        return dm8_start_at_oldest(s, p, err);
    if (seek->kind == SEEK_TO_TIME)
        return dm8_start_at_time(s, seek->time_ms, p, err);
    return dm8_start_at_scn(s, seek->number, p, err);
}

bool dm8_admin_locate(const struct source_context *context, const char *cursor,
                      const struct seek *seek, struct buf *position, struct buf *effect,
                      struct error *err)
{
    struct dm8_session s;
    struct dm8_position p;
    bool good = dm8_session_open(&s, context->settings, context->cancel, err) &&
                find_seek_position(&s, seek, &p, err);
    struct dm8_position before;
    if (good && seek->kind != SEEK_TO_END && cursor &&
        dm8_position_parse(&before, cursor, &(struct error){ 0 })) {
        dm8_start_inherit(&p, &before);
        dm8_position_free(&before);
    }
    if (good) {
        dm8_position_format(&p, position);
        describe_move(cursor, &p, effect);
        good = dm8_start_explain(&s, &p, effect, err);
    }
    dm8_session_close(&s);
    return good;
}

bool dm8_preflight_first_start(const struct source_context *context, struct buf *text,
                               struct error *err)
{
    const struct instance_settings *settings = context->settings;
    struct seek seek = { .kind = SEEK_TO_TIME, .time_ms = settings->master.timestamp_ms };
    if (dm8_settings_of(settings)->start_scn > 0) {
        seek = (struct seek){ .kind = SEEK_TO_FORM,
                              .number = (uint64_t)dm8_settings_of(settings)->start_scn };
        buf_printf(text, "the configured SCN %" PRIu64, seek.number);
    } else if (seek.time_ms > 0) {
        buf_printf(text, "the configured time, %s", clock_date(seek.time_ms / 1000).text);
    } else {
        buf_add_text(text, "the end of the redo archive");
        return true;
    }
    struct dm8_session s;
    struct dm8_position p;
    struct buf caveat = { 0 };
    bool found = dm8_session_open(&s, settings, context->cancel, err) &&
                 find_seek_position(&s, &seek, &p, err) && dm8_start_explain(&s, &p, &caveat, err);
    dm8_session_close(&s);
    if (found)
        buf_printf(text, "; the archives reach back to it%s%s", caveat.size > 0 ? ". " : "",
                   buf_text(&caveat));
    buf_free(&caveat);
    return found;
}

/* Parses text, which may be NULL, into *at. Returns true if it is a position in s's database. The
 * caller frees *at either way. */
static bool parse_position(const struct dm8_session *s, const char *text, struct dm8_position *at)
{
    struct error ignored;
    *at = (struct dm8_position){ 0 };
    return text && dm8_position_parse(at, text, &ignored) && strcmp(at->magic, s->magic) == 0;
}

static int64_t bytes_after(const struct dm8_archives *a, const struct dm8_position *p)
{
    uint64_t lsn = MAX(p->scn, p->restart);
    return (int64_t)(dm8_archives_offset(a, UINT64_MAX) - dm8_archives_offset(a, lsn));
}

bool dm8_admin_backlog(const struct source_context *context, const char *read, const char *cursor,
                       struct backlog *backlog, struct error *err)
{
    *backlog = backlog_unknown();
    struct dm8_session s;
    struct dm8_archives a = { 0 };
    struct dm8_position reading = { 0 }, acked = { 0 };
    uint64_t flushed;
    bool good = dm8_session_open(&s, context->settings, context->cancel, err) &&
                dm8_flushed_lsn(&s, &flushed, err) && dm8_archives_list(&a, &s, err);
    if (good)
        backlog->unarchived_bytes = dm8_unarchived_bytes(&a, flushed);
    if (backlog->unarchived_bytes > 0)
        dm8_unarchived_explain(&s, &backlog->unarchived);
    if (good && parse_position(&s, read, &reading))
        backlog->unread_bytes = bytes_after(&a, &reading) + backlog->unarchived_bytes;
    if (good && parse_position(&s, cursor, &acked)) {
        backlog->unacked_bytes = bytes_after(&a, &acked) + backlog->unarchived_bytes;
        backlog->margin_bytes = (int64_t)dm8_archives_offset(&a, acked.restart);
        backlog->margin_files = 0;
        for (size_t i = 0; i < a.count; i++)
            backlog->margin_files += a.files[i].last < acked.restart + acked.sealed;
        uint64_t reach;
        struct error gap;
        if (!dm8_archives_cover(&a, acked.restart + acked.sealed, &reach, &gap))
            backlog->restart = gap;
    }
    dm8_position_free(&reading);
    dm8_position_free(&acked);
    dm8_archives_free(&a);
    dm8_session_close(&s);
    return good;
}

struct commit_search {
    const struct dm8_position *after;
    int64_t local_ms; /* the time of the first commit after `after`; 0 until one is found */
};

static bool note_first_commit(void *arg, const struct dm8_row *row, struct error *err)
{
    struct commit_search *search = arg;
    (void)err;
    if (search->local_ms == 0 && dm8_row_commits(row) &&
        !dm8_position_covers(search->after, row->scn, row->xid))
        search->local_ms = dm8_datetime_parse(row->time);
    return true;
}

static bool find_first_commit(struct dm8_session *s, const struct dm8_archives *a,
                              struct commit_search *search, struct error *err)
{
    struct dm8_scn_range range = { .from = dm8_position_next(search->after), .without_dml = true };
    bool good = true;
    uint64_t end = dm8_archives_end(a);
    for (uint64_t lsns = FIRST_RUN_LSNS; good && search->local_ms == 0 && range.from <= end;
         lsns *= 2) {
        range.to = end - range.from > lsns ? range.from + lsns : end;
        good = dm8_logminer_run(s, a, range, note_first_commit, search, err);
        range.from = range.to + 1;
    }
    return good;
}

bool dm8_admin_next_change_time(const struct source_context *context, const char *position,
                                int64_t *time_ms, struct error *err)
{
    struct time_zone *zone = timezone_open(context->settings->timezone, err);
    if (!zone)
        return false;
    struct dm8_session s;
    struct dm8_position at = { 0 };
    struct commit_search search = { .after = &at };
    struct dm8_archives a = { 0 };
    uint64_t flushed;
    bool good = dm8_session_open(&s, context->settings, context->cancel, err) &&
                dm8_position_parse(&at, position, err) && dm8_flushed_lsn(&s, &flushed, err) &&
                dm8_archives_list(&a, &s, err) && find_first_commit(&s, &a, &search, err);
    *time_ms = search.local_ms ? dm8_datetime_to_utc(zone, search.local_ms) : 0;
    if (good && search.local_ms == 0 && flushed >= dm8_position_next(&at) &&
        !dm8_archives_reached(&a, flushed)) {
        *time_ms = clock_wall_ms();
        good = dm8_unarchived_since(&s, &a, zone, time_ms, err);
    }
    dm8_archives_free(&a);
    dm8_position_free(&at);
    dm8_session_close(&s);
    timezone_free(zone);
    return good;
}

static void describe_table(const struct dm8_table *t, struct buf *text)
{
    if (t->def.state == TABLE_KNOWN) {
        dm8_add_definition(text, t);
        buf_printf(text, " -- OBJ# %" PRIu64 "\n", t->id);
        return;
    }
    buf_add_text(text, "-- ");
    dm8_add_table_name(text, t);
    buf_printf(text, " (OBJ# %" PRIu64 ") is %s: %s\n", t->id,
               t->def.state == TABLE_SKIPPED ? "skipped" : "not known",
               t->def.unknown_reason ? t->def.unknown_reason : "");
}

static const struct dm8_table *find_table(const struct dm8_schema *tables, struct table_name name)
{
    uint64_t id = dm8_redo_object(name.table);
    return id ? dm8_schema_get(tables, id) : dm8_schema_find(tables, name.schema, name.table);
}

static bool no_such_table(struct table_name name, struct error *err)
{
    error_set(err, "no table %s.%s is known", name.schema, name.table);
    return error_hint(err, "Write it as the catalog does, which is mostly in capitals, or by its "
                           "id, as in 'APP.OBJ# 1001'.");
}

static bool define_table(struct dm8_table *t, const char *sql, struct dm8_syntax syntax,
                         struct error *err)
{
    struct dm8_ddl d;
    dm8_ddl_parse(&d, span_of(sql), syntax);
    bool good = d.kind == DM8_DDL_CREATE && d.table && utf8_valid(span_of(sql));
    if (good && dm8_redo_object(t->def.name)) {
        text_replace(&t->def.schema, d.schema ? d.schema : t->def.schema);
        text_replace(&t->def.name, d.table);
    }
    if (good)
        dm8_ddl_apply(&d, t);
    dm8_ddl_free(&d);
    if (good && t->def.state == TABLE_KNOWN && t->def.column_count > 0)
        return true;
    error_set(err, "the definition is not a CREATE TABLE that lists its columns and their types");
    return error_hint(err, "Write it like CREATE TABLE APP.T (ID INT PRIMARY KEY, C VARCHAR(30)).");
}

static bool reread_table(struct dm8_session *s, const struct dm8_position *at, struct dm8_table **t,
                         struct error *err)
{
    struct dm8_table *past;
    if (!dm8_session_validate_position(s, at, err) ||
        !dm8_catalog_table_at(s, at, (*t)->id, &past, err))
        return false;
    if (past && past->def.state == TABLE_KNOWN) {
        dm8_table_free(*t);
        *t = past;
        return true;
    }
    error_set(err, "the catalog does not give the definition of %s.%s at SCN %" PRIu64 ": %s",
              (*t)->def.schema, (*t)->def.name, at->scn,
              past ? past->def.unknown_reason : "it shows no such table for that time");
    dm8_table_free(past);
    return error_hint(err, "Give its CREATE TABLE of that time with --define, or use --skip.");
}

/* Sets *t to the definition that request asks for. known is the table's definition at the position
 * `at`, or NULL. The caller frees *t, also after a failure. */
static bool make_override(struct dm8_session *s, const struct dm8_position *at,
                          const struct dm8_table *known, const struct schema_override *request,
                          struct dm8_table **t, struct error *err)
{
    struct table_name name = known ? table_name_of(&known->def) : request->name;
    uint64_t id = known ? known->id : dm8_redo_object(name.table);
    if (id == 0 && !dm8_catalog_find(s, name.schema, name.table, &id, err))
        return false;
    if (id == 0 || !utf8_valid(span_of(name.schema)))
        return no_such_table(name, err);
    *t = dm8_table_new(id, name.schema, name.table);
    if (request->action == SCHEMA_DEFINE)
        return define_table(*t, request->sql, s->syntax, err);
    if (request->action == SCHEMA_REREAD)
        return reread_table(s, at, t, err);
    dm8_table_set_unknown(*t, "an operator has asked for its rows to be skipped");
    (*t)->def.state = TABLE_SKIPPED;
    return true;
}

static bool run_schema_request(struct dm8_session *s, const struct dm8_position *at,
                               struct dm8_schema *tables, const struct schema_override *request,
                               struct buf *text, struct buf *changes, struct error *err)
{
    dm8_schema_detach(tables);
    dm8_schema_apply_overrides(tables, dm8_position_next(at));
    const struct dm8_table *known = find_table(tables, request->name);
    if (request->action == SCHEMA_SHOW) {
        if (known)
            describe_table(known, text);
        return known || no_such_table(request->name, err);
    }
    struct dm8_table *t = NULL;
    bool good = make_override(s, at, known, request, &t, err);
    if (good && t) {
        describe_table(t, text);
        dm8_schema_add_override(changes, t, dm8_position_next(at));
    }
    dm8_table_free(t);
    return good;
}

bool dm8_admin_override_schema(const struct source_context *context, const char *position,
                               const struct schema_override *request, struct buf *text,
                               struct buf *changes, struct error *err)
{
    if (!position || !dm8_schema_stored(context->history)) {
        error_set(err, "the instance has not read its catalog yet");
        return error_hint(err, "Let it start first. canalctl status says why it has not.");
    }
    struct dm8_session s = { 0 };
    struct dm8_position at;
    struct dm8_schema *tables = NULL;
    bool good = dm8_position_parse(&at, position, err) &&
                (request->action == SCHEMA_SHOW ||
                 dm8_session_open(&s, context->settings, context->cancel, err));
    if (good)
        tables = dm8_schema_load(context->history, s.syntax, err);
    good = tables && run_schema_request(&s, &at, tables, request, text, changes, err);
    dm8_schema_free(tables);
    dm8_position_free(&at);
    dm8_session_close(&s);
    return good;
}
