/* The watermarks between which a chunk is read.
 *
 * Low: a commit may be in the archives before a SELECT can see it, and V$TRX lists it until then.
 * So a read waits while that view lists a transaction that has just been delivered.
 *
 * High: with flashback the read is AS OF the reader's own SCN, which is then the high watermark
 * too. Such a read shows today's names, so that holds only if the table has never been altered, or
 * not since a watermark that the reader has passed. Otherwise the high watermark is CUR_LSN after
 * the read, which is of the present if the server refuses flashback.
 *
 * Several commits may share an SCN. So one is passed only when a later SCN has been mined, or when
 * a poll that began after the watermark has found nothing more. An idle server may never flush up
 * to CUR_LSN, so it is enough that such a poll has mined all that is flushed.
 *
 * Rows come over a connection of their own. The watermarks use the reader's, which is idle between
 * commits. */
#include "source/dm8/select/table_reader.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/log.h"
#include "protocol/alloc.h"
#include "snapshot/snapshot.h"
#include "source/dm8/ddl/catalog.h"
#include "source/dm8/ddl/catalog_at.h"
#include "source/dm8/ddl/column_filter.h"
#include "source/dm8/ddl/current_names.h"
#include "source/dm8/logminer/unarchived.h"
#include "source/dm8/select/connect.h"
#include "source/dm8/select/select_plan.h"
#include "source/dm8/select/table_list.h"
#include "source/dm8/settings.h"
#include "source/source.h"

enum {
    RECENT_COMMITS = 4096,
    PATIENCE_MS = 30000, /* before a wait for either watermark is reported */
    FLASHBACK_REST_MS = 10000,
};

struct dm8_table_reader {
    const struct source_context *context;
    struct dm8_session server;

    /* The rest is a reader's. */
    const struct dm8_poll *poller;
    const struct dm8_schema *tables;
    uint64_t recent[RECENT_COMMITS], commits; /* XIDs, in a circle */
    uint64_t delivered_scn;                   /* every commit up to here is delivered */

    struct dm8_select_plan *plan;
    uint32_t watermark_version,
        known_version; /* the catalog's: at the last watermark, and the history's */
    bool flashback;
    int64_t flashback_from_ms;
    int64_t timeout_seconds; /* of each call on its own connection */

    uint64_t low_commits;
    uint64_t as_of; /* of the read, or 0 */
    uint64_t
        consistent_scn; /* the same for a whole read, where the reader can look at it meanwhile */
    uint64_t high, high_poll;
    int64_t high_ms;   /* since when the watermark has had that value */
    bool high_flushed; /* each commit up to the watermark, before the next poll begins */
    bool high_passed;
    int64_t report_ms; /* when the wait for a watermark has lasted too long, or 0 */
};

static struct table_reader *open_reader(const struct source_context *context)
{
    struct dm8_table_reader *s = xcalloc(1, sizeof *s);
    s->context = context;
    s->timeout_seconds = dm8_settings_of(context->settings)->call_timeout_seconds;
    return (struct table_reader *)s;
}

struct table_reader *dm8_table_reader_new(const struct source_context *context,
                                          const struct dm8_poll *poller,
                                          const struct dm8_schema *tables)
{
    struct dm8_table_reader *s = (struct dm8_table_reader *)open_reader(context);
    s->poller = poller;
    s->tables = tables;
    return (struct table_reader *)s;
}

static void close_reader(struct table_reader *reader)
{
    struct dm8_table_reader *s = (struct dm8_table_reader *)reader;
    if (!s)
        return;
    snapshot_detach_table_reader(s->context->snapshot, reader);
    dm8_select_plan_free(s->plan);
    dm8_session_close(&s->server);
    free(s);
}

static bool connect_server(struct dm8_table_reader *s, struct error *err)
{
    const struct source_context *c = s->context;
    if (!s->server.conn && !dm8_session_open(&s->server, c->settings, c->cancel, err)) {
        dm8_session_close(&s->server);
        return false;
    }
    odbc_conn_set_limits(s->server.conn, c->cancel, s->timeout_seconds);
    return true;
}

static void raise_timeout_if_due(struct dm8_table_reader *s)
{
    if (odbc_conn_timed_out(s->server.conn))
        s->timeout_seconds = odbc_conn_longer_timeout(s->server.conn);
}

/* Every error of the connection is transient, but waiting does not cure a refusal. */
static bool failed(struct dm8_table_reader *s, struct error *err)
{
    raise_timeout_if_due(s);
    if (dm8_session_refused(&s->server))
        err->transient = false;
    else
        dm8_session_close(&s->server);
    s->as_of = 0;
    return false;
}

static bool list(struct table_reader *reader,
                 void (*visit)(void *arg, const struct listed_table *table), void *arg,
                 struct error *err)
{
    struct dm8_table_reader *s = (struct dm8_table_reader *)reader;
    return connect_server(s, err) &&
           (dm8_list_tables(&s->server, s->context->filter, visit, arg, err) || failed(s, err));
}

static bool validate(struct table_reader *reader, struct table_name name, const char *where,
                     struct error *err)
{
    struct dm8_table_reader *s = (struct dm8_table_reader *)reader;
    return connect_server(s, err) &&
           (dm8_validate_select(&s->server, name, where, err) || failed(s, err));
}

static void advance_delivered(struct dm8_table_reader *s, uint64_t scn)
{
    if (scn > s->delivered_scn)
        s->delivered_scn = scn;
}

void dm8_table_reader_committed(struct table_reader *reader, const struct dm8_commit *commit)
{
    struct dm8_table_reader *s = (struct dm8_table_reader *)reader;
    s->recent[s->commits++ % RECENT_COMMITS] = commit->xid;
    advance_delivered(s, commit->scn - !commit->ends_scn);
}

static bool high_reached(struct table_reader *reader)
{
    struct dm8_table_reader *s = (struct dm8_table_reader *)reader;
    return s->high_passed || s->delivered_scn >= s->high;
}

void dm8_table_reader_polled(struct table_reader *reader, enum dm8_poll_result result,
                             bool all_archived)
{
    struct dm8_table_reader *s = (struct dm8_table_reader *)reader;
    const struct dm8_poll *m = s->poller;
    advance_delivered(s, m->scanned - (m->scanned > 0));
    s->high_passed |=
        result != DM8_POLL_BEHIND && m->polls > s->high_poll &&
        (dm8_archives_reached(&m->archives, s->high) || (s->high_flushed && all_archived));
    s->high_flushed = clock_ms() - s->high_ms >= DM8_FLUSH_GRACE_MS;
    if (high_reached(reader) || s->report_ms == 0 || clock_ms() < s->report_ms ||
        dm8_archives_reached(&m->archives, s->high))
        return;
    s->report_ms = 0;
    struct error why;
    dm8_unarchived_explain(m->session, &why);
    log_failure(LOG_LEVEL_WARNING, s->context->settings->name, "a snapshot waits for the archives",
                &why);
}

static void set_low_watermark(struct table_reader *reader)
{
    struct dm8_table_reader *s = (struct dm8_table_reader *)reader;
    s->low_commits = s->commits;
    s->as_of = 0;
    s->report_ms = clock_ms() + PATIENCE_MS;
}

struct unseen {
    const struct dm8_table_reader *reader;
    uint64_t xid;
};

static bool find_unseen(void *arg, const struct odbc_value *row, struct error *err)
{
    (void)err;
    struct unseen *u = arg;
    const struct dm8_table_reader *s = u->reader;
    uint64_t n = s->commits > RECENT_COMMITS ? s->commits - RECENT_COMMITS : 0;
    for (; row[1].number > 0 && n < s->low_commits; n++) {
        if (s->recent[n % RECENT_COMMITS] == (uint64_t)row[0].number)
            u->xid = (uint64_t)row[0].number;
    }
    return true;
}

/* The SCN of a read. The latest SCN that has the reader's rows has the youngest undo. */
static uint64_t choose_scn(const struct dm8_table_reader *s)
{
    uint64_t scn = s->poller->at.scn > s->delivered_scn ? s->poller->at.scn : s->delivered_scn;
    return s->flashback && clock_ms() >= s->flashback_from_ms ? scn : 0;
}

static bool low_visible(struct table_reader *reader, bool *visible, struct error *err)
{
    struct dm8_table_reader *s = (struct dm8_table_reader *)reader;
    struct unseen u = { .reader = s };
    if (!dm8_session_transactions(s->poller->session, find_unseen, &u, err))
        return false;
    *visible = u.xid == 0;
    s->as_of = *visible ? choose_scn(s) : 0;
    return *visible || clock_ms() < s->report_ms ||
           error_retry(err, "V$TRX still lists transaction %" PRIu64 ", whose commit is in the log",
                       u.xid);
}

/* Whether the catalog has the table as the history has it. DDL on it brings another prepare. */
static bool is_unaltered(struct dm8_table_reader *s, bool *unaltered, struct error *err)
{
    const struct dm8_table *t = dm8_select_plan_table(s->plan);
    struct dm8_catalog_entry now = { 0 };
    bool good = dm8_catalog_entry_read(&now, s->poller->session, t, err);
    *unaltered =
        now.id == t->id && now.version == s->known_version && dm8_catalog_entry_has_names(&now, t);
    s->watermark_version = now.version;
    buf_free(&now.names);
    return good;
}

static bool set_high_watermark(struct table_reader *reader, struct error *err)
{
    struct dm8_table_reader *s = (struct dm8_table_reader *)reader;
    struct dm8_session *server = s->poller->session;
    bool exact = false;
    if (high_reached(reader))
        s->known_version = s->watermark_version;
    uint64_t former = s->high;
    s->high = s->as_of;
    s->high_poll = s->poller->polls;
    s->high_passed = s->high_flushed = false;
    s->report_ms = clock_ms() + PATIENCE_MS;
    if (s->as_of > 0 && !is_unaltered(s, &exact, err))
        return false;
    if (!exact && !dm8_session_lsn(server, &s->high, err))
        return false;
    if (s->high != former)
        s->high_ms = clock_ms();
    return true;
}

/* Returns a copy of the table with its definition at the reader's position. */
static struct dm8_table *definition_of(struct dm8_table_reader *s, const struct dm8_table *known,
                                       struct error *err)
{
    struct dm8_table *t = NULL;
    if (!dm8_catalog_complete(&s->server, known, &t, err)) {
        failed(s, err);
        return NULL;
    }
    if (known->def.state == TABLE_KNOWN)
        return t ? t : dm8_table_copy(known);
    if (known->def.state == TABLE_UNKNOWN && dm8_has_server_id(known) &&
        dm8_column_filter_trusts_catalog(s->context->history, known) &&
        !dm8_catalog_table_at(&s->server, &s->poller->at, known->id, &t, err)) {
        failed(s, err);
        return NULL;
    }
    if (t && t->def.state == TABLE_KNOWN)
        return t;
    const char *unknown_reason = t ? t->def.unknown_reason : known->def.unknown_reason;
    error_set(err, "the table's definition is not known: %s",
              unknown_reason ? unknown_reason : "no reason is stored");
    error_hint(err,
               "Run canalctl schema with --reread or --define, and request the snapshot again.");
    dm8_table_free(t);
    return NULL;
}

static bool prepare(struct table_reader *reader, struct table_name name, const char *where,
                    struct table_reader_info *info, struct error *err)
{
    struct dm8_table_reader *s = (struct dm8_table_reader *)reader;
    const struct dm8_table *known = dm8_schema_find(s->tables, name.schema, name.table);
    struct dm8_scalar flashback;
    dm8_select_plan_free(s->plan);
    s->plan = NULL;
    s->watermark_version = s->known_version = 0;
    s->as_of = 0;
    *info = (struct table_reader_info){ .missing = !known };
    if (!known)
        return true;
    if (!connect_server(s, err))
        return false;
    if (!dm8_session_parameter(&s->server, "ENABLE_FLASHBACK", &flashback, err))
        return failed(s, err);
    s->flashback = strcmp(flashback.text, "1") == 0;
    struct dm8_table *t = definition_of(s, known, err);
    if (!t)
        return false;
    s->plan = dm8_select_plan_new(&s->server, t, s->context->history, where, info, err);
    return s->plan || failed(s, err);
}

/* After a failure: whether to read the present instead. The undo may be too old, the table of a
 * kind that has none, or the server a standby. */
static bool forgo_flashback(struct dm8_table_reader *s)
{
    if (s->as_of == 0 || odbc_conn_code(s->server.conn) == 0)
        return false;
    s->flashback_from_ms = clock_ms() + FLASHBACK_REST_MS;
    s->as_of = 0;
    return true;
}

static bool select_rows(struct dm8_table_reader *s, const struct table_reader_request *request,
                        struct chunk *chunk, struct table_reader_result *result, struct error *err)
{
    if (dm8_select_plan_read(s->plan, &s->server, s->as_of, request, chunk, result, err))
        return true;
    if (!forgo_flashback(s) || request->whole)
        return false;
    chunk_clear(chunk);
    return dm8_select_plan_read(s->plan, &s->server, 0, request, chunk, result, err);
}

static bool read_chunk(struct table_reader *reader, const struct table_reader_request *request,
                       struct chunk *chunk, struct table_reader_result *result, struct error *err)
{
    struct dm8_table_reader *s = (struct dm8_table_reader *)reader;
    const struct source_context *c = s->context;
    if (!connect_server(s, err))
        return false;
    odbc_conn_set_limits(s->server.conn, request->cancel, s->timeout_seconds);
    bool good = select_rows(s, request, chunk, result, err);
    odbc_conn_set_limits(s->server.conn, c->cancel, s->timeout_seconds);
    raise_timeout_if_due(s);
    if (!good && request->whole && s->as_of != s->consistent_scn)
        return false; /* the next try reads the present */
    if (!good)
        return failed(s, err);
    if (request->whole && !result->finished) /* the server keeps the rest of the result */
        dm8_session_close(&s->server);
    return true;
}

static bool begin_consistent_read(struct table_reader *reader, struct error *err)
{
    struct dm8_table_reader *s = (struct dm8_table_reader *)reader;
    (void)err;
    s->consistent_scn = s->as_of;
    return true;
}

/* Without flashback, a read shows the point in time at which the server starts the statement. */
static enum read_visibility visibility(struct table_reader *reader)
{
    struct dm8_table_reader *s = (struct dm8_table_reader *)reader;
    return s->consistent_scn > 0 && s->delivered_scn >= s->consistent_scn ? READ_UNSEEN
                                                                          : READ_UNSURE;
}

static void release(struct table_reader *reader, bool idle)
{
    struct dm8_table_reader *s = (struct dm8_table_reader *)reader;
    if (idle)
        s->timeout_seconds = dm8_settings_of(s->context->settings)->call_timeout_seconds;
    if (s->server.conn && (idle || !odbc_conn_alive(s->server.conn)))
        dm8_session_close(&s->server);
}

static bool parse_key(struct table_reader *reader, size_t column, struct span given,
                      struct buf *text, struct error *err)
{
    struct dm8_table_reader *s = (struct dm8_table_reader *)reader;
    return dm8_select_plan_parse_key(s->plan, column, given, text, err);
}

static bool create_statement(struct table_reader *reader, struct buf *sql, struct error *err)
{
    struct dm8_table_reader *s = (struct dm8_table_reader *)reader;
    (void)err;
    dm8_add_definition(sql, dm8_select_plan_table(s->plan));
    return true;
}

static void origin(struct table_reader *reader, struct entry_origin *origin)
{
    struct dm8_table_reader *s = (struct dm8_table_reader *)reader;
    origin->file = span_of(DM8_LOGFILE_NAME);
    origin->offset = s->poller->at.scn;
    origin->server_id = dm8_position_server_id(&s->poller->at);
}

const struct table_reader_ops dm8_table_reader_ops = {
    .connect = dm8_connect_db,
    .open = open_reader,
    .close = close_reader,
    .list = list,
    .validate = validate,
    .set_low_watermark = set_low_watermark,
    .low_visible = low_visible,
    .set_high_watermark = set_high_watermark,
    .high_reached = high_reached,
    .prepare = prepare,
    .read = read_chunk,
    .parse_key = parse_key,
    .begin_consistent_read = begin_consistent_read,
    .visibility = visibility,
    .release = release,
    .create_statement = create_statement,
    .origin = origin,
};
