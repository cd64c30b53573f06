/* A chunk is read between two watermarks.
 *
 * Low: a commit may be in the archives before a SELECT can see it, and V$TRX lists its transaction
 * until then. So a read waits while V$TRX lists a transaction that has just been delivered.
 *
 * High: with flashback the read is AS OF the reader's own SCN, which is then the high watermark
 * too. Such a read uses the table's current column names, so this holds only if the table has not
 * been altered since it was created, or since a watermark that the reader has passed. Otherwise the
 * high watermark is CUR_LSN after the read. If the server refuses flashback, the read is of the
 * present.
 *
 * Several commits may share an SCN. So the high watermark is passed only when a later SCN has been
 * mined, or when a poll that began after the watermark was set has found nothing more. An idle
 * server may never flush up to CUR_LSN, so it is enough that such a poll has mined all that is
 * flushed.
 *
 * Rows are read on a connection of their own. The watermarks use the reader's connection, which is
 * idle between commits. */
#include "source/dm8/select/table_reader.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/log.h"
#include "db/odbc.h"
#include "protocol/alloc.h"
#include "snapshot/snapshot.h"
#include "source/dm8/ddl/catalog.h"
#include "source/dm8/ddl/catalog_at.h"
#include "source/dm8/ddl/column_filter.h"
#include "source/dm8/ddl/current_names.h"
#include "source/dm8/logminer/unarchived.h"
#include "source/dm8/preflight.h"
#include "source/dm8/select/select.h"
#include "source/dm8/select/select_plan.h"
#include "source/dm8/select/table_list.h"
#include "source/dm8/settings.h"
#include "source/source.h"

enum {
    RECENT_COMMITS = 4096,
    WATERMARK_WAIT_MS = 30000, /* before a wait for either watermark is reported */
    FLASHBACK_RETRY_MS = 10000,
};

struct dm8_table_reader {
    const struct source_context *context;
    struct dm8_session session;

    /* The rest is used only by the table reader of a running stream. */
    const struct dm8_poll *poller;
    const struct dm8_schema *schema;
    uint64_t recent_xids[RECENT_COMMITS]; /* a circular buffer of the delivered commits */
    uint64_t commit_count;
    uint64_t delivered_scn; /* every commit up to here is delivered */

    struct dm8_select_plan *plan;
    /* The table's version in the catalog: at the last high watermark, and at the last one that the
     * reader has passed, which is the version that the history has. */
    uint32_t watermark_version, known_version;
    bool flashback;
    int64_t flashback_from_ms; /* until when flashback is suspended */
    int64_t timeout_seconds;   /* of each call on session */

    uint64_t low_commit_count; /* commit_count at the low watermark */
    uint64_t as_of;            /* the SCN of the read, or 0 for the present */
    /* as_of at the start of a whole read. Unlike as_of, the reader thread may use it meanwhile. */
    uint64_t consistent_scn;
    uint64_t high, high_poll; /* the high watermark, and poller->polls when it was set */
    int64_t high_ms;          /* since when high has had its value */
    bool high_flushed;        /* all up to high was flushed before the next poll begins */
    bool high_passed;
    int64_t report_ms; /* when to report the wait for a watermark, or 0 */
};

static struct table_reader *open_reader(const struct source_context *context)
{
    struct dm8_table_reader *r = xcalloc(1, sizeof *r);
    r->context = context;
    r->timeout_seconds = dm8_settings_of(context->settings)->call_timeout_seconds;
    return (struct table_reader *)r;
}

struct table_reader *dm8_table_reader_new(const struct source_context *context,
                                          const struct dm8_poll *poller,
                                          const struct dm8_schema *schema)
{
    struct dm8_table_reader *r = (struct dm8_table_reader *)open_reader(context);
    r->poller = poller;
    r->schema = schema;
    return (struct table_reader *)r;
}

static void close_reader(struct table_reader *reader)
{
    struct dm8_table_reader *r = (struct dm8_table_reader *)reader;
    if (!r)
        return;
    snapshot_detach_table_reader(r->context->snapshot, reader);
    dm8_select_plan_free(r->plan);
    dm8_session_close(&r->session);
    free(r);
}

static bool ensure_connected(struct dm8_table_reader *r, struct error *err)
{
    const struct source_context *c = r->context;
    if (!r->session.conn && !dm8_session_open(&r->session, c->settings, c->cancel, err)) {
        dm8_session_close(&r->session);
        return false;
    }
    odbc_conn_set_limits(r->session.conn, c->cancel, r->timeout_seconds);
    return true;
}

static void raise_timeout_if_due(struct dm8_table_reader *r)
{
    if (odbc_conn_timed_out(r->session.conn))
        r->timeout_seconds = odbc_conn_longer_timeout(r->session.conn);
}

/* Call it after a failed query on r->session. Every ODBC error starts as transient, but one by
 * which the server refuses the query becomes permanent. Any other closes the connection. Returns
 * false. */
static bool handle_failure(struct dm8_table_reader *r, struct error *err)
{
    raise_timeout_if_due(r);
    if (dm8_session_refused(&r->session))
        err->transient = false;
    else
        dm8_session_close(&r->session);
    r->as_of = 0;
    return false;
}

static bool list(struct table_reader *reader,
                 void (*visit)(void *arg, const struct listed_table *table), void *arg,
                 struct error *err)
{
    struct dm8_table_reader *r = (struct dm8_table_reader *)reader;
    if (!ensure_connected(r, err))
        return false;
    return dm8_list_tables(&r->session, r->context->filter, visit, arg, err) ||
           handle_failure(r, err);
}

static bool validate(struct table_reader *reader, struct table_name name, const char *where,
                     struct error *err)
{
    struct dm8_table_reader *r = (struct dm8_table_reader *)reader;
    if (!ensure_connected(r, err))
        return false;
    return dm8_validate_select(&r->session, name, where, err) || handle_failure(r, err);
}

static void advance_delivered(struct dm8_table_reader *r, uint64_t scn)
{
    if (scn > r->delivered_scn)
        r->delivered_scn = scn;
}

void dm8_table_reader_committed(struct table_reader *reader, const struct dm8_commit *commit)
{
    struct dm8_table_reader *r = (struct dm8_table_reader *)reader;
    r->recent_xids[r->commit_count++ % RECENT_COMMITS] = commit->xid;
    advance_delivered(r, commit->scn - !commit->ends_scn);
}

static bool high_reached(struct table_reader *reader)
{
    struct dm8_table_reader *r = (struct dm8_table_reader *)reader;
    return r->high_passed || r->delivered_scn >= r->high;
}

void dm8_table_reader_polled(struct table_reader *reader, enum dm8_poll_result result,
                             bool all_archived)
{
    struct dm8_table_reader *r = (struct dm8_table_reader *)reader;
    const struct dm8_poll *poller = r->poller;
    advance_delivered(r, poller->scanned - (poller->scanned > 0));
    r->high_passed |=
        result != DM8_POLL_BEHIND && poller->polls > r->high_poll &&
        (dm8_archives_reached(&poller->archives, r->high) || (r->high_flushed && all_archived));
    r->high_flushed = clock_ms() - r->high_ms >= DM8_FLUSH_GRACE_MS;
    if (high_reached(reader) || r->report_ms == 0 || clock_ms() < r->report_ms ||
        dm8_archives_reached(&poller->archives, r->high))
        return;
    r->report_ms = 0;
    struct error why;
    dm8_unarchived_explain(poller->session, &why);
    log_failure(LOG_LEVEL_WARNING, r->context->settings->name, "a snapshot waits for the archives",
                &why);
}

static void set_low_watermark(struct table_reader *reader)
{
    struct dm8_table_reader *r = (struct dm8_table_reader *)reader;
    r->low_commit_count = r->commit_count;
    r->as_of = 0;
    r->report_ms = clock_ms() + WATERMARK_WAIT_MS;
}

struct invisible_commit_search {
    const struct dm8_table_reader *reader;
    uint64_t xid;
};

static bool on_transaction_row(void *arg, const struct odbc_value *row, struct error *err)
{
    (void)err;
    struct invisible_commit_search *search = arg;
    const struct dm8_table_reader *r = search->reader;
    uint64_t n = r->commit_count > RECENT_COMMITS ? r->commit_count - RECENT_COMMITS : 0;
    for (; row[1].number > 0 && n < r->low_commit_count; n++) {
        if (r->recent_xids[n % RECENT_COMMITS] == (uint64_t)row[0].number)
            search->xid = (uint64_t)row[0].number;
    }
    return true;
}

/* Returns the SCN for a flashback read, or 0 to read the present. Of the SCNs that show the rows as
 * the reader has them, the latest needs the least undo. */
static uint64_t choose_scn(const struct dm8_table_reader *r)
{
    uint64_t scn = MAX(r->poller->at.scn, r->delivered_scn);
    return r->flashback && clock_ms() >= r->flashback_from_ms ? scn : 0;
}

static bool low_visible(struct table_reader *reader, bool *visible, struct error *err)
{
    struct dm8_table_reader *r = (struct dm8_table_reader *)reader;
    struct invisible_commit_search search = { .reader = r };
    if (!dm8_session_transactions(r->poller->session, on_transaction_row, &search, err))
        return false;
    *visible = search.xid == 0;
    r->as_of = *visible ? choose_scn(r) : 0;
    if (*visible || clock_ms() < r->report_ms)
        return true;
    return error_retry(
        err, "V$TRX still lists transaction %" PRIu64 ", whose commit is in the redo archive",
        search.xid);
}

/* Sets *unaltered to whether the catalog has the table as the history has it. DDL on the table
 * leads to another prepare. */
static bool check_unaltered(struct dm8_table_reader *r, bool *unaltered, struct error *err)
{
    const struct dm8_table *t = dm8_select_plan_table(r->plan);
    struct dm8_catalog_entry now = { 0 };
    bool good = dm8_catalog_entry_read(&now, r->poller->session, t, err);
    *unaltered =
        now.id == t->id && now.version == r->known_version && dm8_catalog_entry_has_names(&now, t);
    r->watermark_version = now.version;
    buf_free(&now.names);
    return good;
}

static bool set_high_watermark(struct table_reader *reader, struct error *err)
{
    struct dm8_table_reader *r = (struct dm8_table_reader *)reader;

    bool exact = false;
    if (high_reached(reader))
        r->known_version = r->watermark_version;
    uint64_t previous = r->high;
    r->high = r->as_of;
    r->high_poll = r->poller->polls;
    r->high_passed = r->high_flushed = false;
    r->report_ms = clock_ms() + WATERMARK_WAIT_MS;
    if (r->as_of > 0 && !check_unaltered(r, &exact, err))
        return false;
    if (!exact && !dm8_session_lsn(r->poller->session, &r->high, err))
        return false;
    if (r->high != previous)
        r->high_ms = clock_ms();
    return true;
}

/* Returns a copy of the table with its definition at the reader's position. */
static struct dm8_table *copy_definition(struct dm8_table_reader *r, const struct dm8_table *known,
                                         struct error *err)
{
    struct dm8_table *t = NULL;
    if (!dm8_catalog_complete(&r->session, known, &t, err)) {
        handle_failure(r, err);
        return NULL;
    }
    if (known->def.state == TABLE_KNOWN)
        return t ? t : dm8_table_copy(known);
    if (known->def.state == TABLE_UNKNOWN && dm8_has_server_id(known) &&
        dm8_column_filter_trusts_catalog(r->context->history, known) &&
        !dm8_catalog_table_at(&r->session, &r->poller->at, known->id, &t, err)) {
        handle_failure(r, err);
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
    struct dm8_table_reader *r = (struct dm8_table_reader *)reader;
    const struct dm8_table *known = dm8_schema_find(r->schema, name.schema, name.table);
    struct dm8_scalar flashback;
    dm8_select_plan_free(r->plan);
    r->plan = NULL;
    r->watermark_version = r->known_version = 0;
    r->as_of = 0;
    *info = (struct table_reader_info){ .missing = !known };
    if (!known)
        return true;
    if (!ensure_connected(r, err))
        return false;
    if (!dm8_session_parameter(&r->session, "ENABLE_FLASHBACK", &flashback, err))
        return handle_failure(r, err);
    r->flashback = strcmp(flashback.text, "1") == 0;
    struct dm8_table *t = copy_definition(r, known, err);
    if (!t)
        return false;
    r->plan = dm8_select_plan_new(&r->session, t, r->context->history, where, info, err);
    return r->plan || handle_failure(r, err);
}

/* After a failed read: if the server has refused a flashback query, turns flashback off for a while
 * and returns true. The undo may be too old, the table may be of a kind that has none, or the
 * server may be a standby database. */
static bool suspend_flashback(struct dm8_table_reader *r)
{
    if (r->as_of == 0 || odbc_conn_code(r->session.conn) == 0)
        return false;
    r->flashback_from_ms = clock_ms() + FLASHBACK_RETRY_MS;
    r->as_of = 0;
    return true;
}

static bool select_rows(struct dm8_table_reader *r, const struct table_reader_request *request,
                        struct chunk *chunk, struct table_reader_result *result, struct error *err)
{
    if (dm8_select_plan_read(r->plan, &r->session, r->as_of, request, chunk, result, err))
        return true;
    if (!suspend_flashback(r) || request->whole)
        return false;
    chunk_clear(chunk);
    return dm8_select_plan_read(r->plan, &r->session, 0, request, chunk, result, err);
}

static bool read_rows(struct table_reader *reader, const struct table_reader_request *request,
                      struct chunk *chunk, struct table_reader_result *result, struct error *err)
{
    struct dm8_table_reader *r = (struct dm8_table_reader *)reader;
    const struct source_context *c = r->context;
    if (!ensure_connected(r, err))
        return false;
    odbc_conn_set_limits(r->session.conn, request->cancel, r->timeout_seconds);
    bool good = select_rows(r, request, chunk, result, err);
    odbc_conn_set_limits(r->session.conn, c->cancel, r->timeout_seconds);
    raise_timeout_if_due(r);
    if (!good && request->whole && r->as_of != r->consistent_scn)
        return false; /* the next try reads the present */
    if (!good)
        return handle_failure(r, err);
    if (request->whole && !result->finished) /* the server keeps the rest of the result */
        dm8_session_close(&r->session);
    return true;
}

static bool begin_consistent_read(struct table_reader *reader, struct error *err)
{
    struct dm8_table_reader *r = (struct dm8_table_reader *)reader;
    (void)err;
    r->consistent_scn = r->as_of;
    return true;
}

/* Without flashback, a read shows the point in time at which the server starts the statement. */
static enum read_visibility visibility(struct table_reader *reader)
{
    struct dm8_table_reader *r = (struct dm8_table_reader *)reader;
    return r->consistent_scn > 0 && r->delivered_scn >= r->consistent_scn ? READ_UNSEEN
                                                                          : READ_UNSURE;
}

static void release(struct table_reader *reader, bool idle)
{
    struct dm8_table_reader *r = (struct dm8_table_reader *)reader;
    if (idle)
        r->timeout_seconds = dm8_settings_of(r->context->settings)->call_timeout_seconds;
    if (r->session.conn && (idle || !odbc_conn_alive(r->session.conn)))
        dm8_session_close(&r->session);
}

static bool parse_key(struct table_reader *reader, size_t column, struct span given,
                      struct buf *text, struct error *err)
{
    struct dm8_table_reader *r = (struct dm8_table_reader *)reader;
    return dm8_select_plan_parse_key(r->plan, column, given, text, err);
}

static bool create_statement(struct table_reader *reader, struct buf *sql, struct error *err)
{
    struct dm8_table_reader *r = (struct dm8_table_reader *)reader;
    (void)err;
    dm8_add_definition(sql, dm8_select_plan_table(r->plan));
    return true;
}

static void origin(struct table_reader *reader, struct entry_origin *origin)
{
    struct dm8_table_reader *r = (struct dm8_table_reader *)reader;
    origin->file = span_of(DM8_LOGFILE_NAME);
    origin->offset = r->poller->at.scn;
    origin->server_id = dm8_position_server_id(&r->poller->at);
}

/* What follows implements table_reader_ops.connect: a struct db_conn for canalctl verify. It reads
 * table definitions as the reader does, with dm8_catalog_read. */

struct dm8_db_table {
    const struct dm8_table *table;
    bool listed; /* the table is neither a partition nor the server's own */
    uint64_t estimate;
};

struct dm8_db {
    struct db_odbc db;
    struct dm8_session session;
    struct map tables;  /* see dm8_catalog_read */
    struct map by_name; /* table_name_key -> struct dm8_db_table */
    struct buf key;
};

/* Returns the type of the text that SELECT gives for a column of this type. The session's time zone
 * is not known to be UTC, a FLOAT(24) is printed as any other FLOAT, and JSON is printed as it was
 * stored. */
static enum type_kind selected_kind(const struct type *type)
{
    if (type->kind == TYPE_TIMESTAMP)
        return TYPE_DATETIME;
    if (type->sql_type == JDBC_FLOAT)
        return TYPE_DOUBLE;
    return type->kind == TYPE_JSON ? TYPE_TEXT : type->kind;
}

static bool describe(struct db_conn *conn, struct db_table *table, struct error *err)
{
    struct dm8_db *d = (struct dm8_db *)conn;
    const struct dm8_db_table *found =
        map_get(&d->by_name, table_name_key(&d->key, table_name_of(&table->def)));
    if (found->table->def.state != TABLE_KNOWN)
        return error_set(err, "%s", found->table->def.unknown_reason);
    struct dm8_table *t = dm8_table_copy(found->table);
    for (struct column *c = t->def.columns; c < t->def.columns + t->def.column_count; c++) {
        c->type.kind = selected_kind(&c->type);
        c->nullable = true;
    }
    bool good = dm8_choose_key(&d->session, t, &(struct db_key_needs){ 0 }, &table->key, err);
    if (!good)
        err->transient = !dm8_session_alive(&d->session);
    /* table keeps its own schema and name, since the caller may hold pointers to them. */
    struct table described = t->def;
    described.schema = table->def.schema;
    described.name = table->def.name;
    t->def = (struct table){ .schema = t->def.schema, .name = t->def.name };
    table->def = described;
    table->estimate = found->estimate;
    dm8_table_free(t);
    return good;
}

static bool list_db_tables(struct db_conn *conn, db_visit_name *visit, void *arg, struct error *err)
{
    for (struct map_walk w = { 0 }; map_next(&((struct dm8_db *)conn)->by_name, &w);) {
        const struct dm8_db_table *t = w.value;
        struct table_name name = table_name_of(&t->table->def);
        if (t->listed && !visit(arg, name, err))
            return false;
    }
    return true;
}

static void close_conn(struct db_conn *conn)
{
    struct dm8_db *d = (struct dm8_db *)conn;
    dm8_session_close(&d->session);
    cancel_free(d->db.cancel);
    map_clear(&d->by_name, free);
    map_clear(&d->tables, dm8_table_free);
    buf_free(&d->key);
    free(d);
}

static void on_listed_table(void *db, const struct listed_table *listed)
{
    struct dm8_db *d = db;
    struct dm8_db_table *t = map_get(&d->by_name, table_name_key(&d->key, listed->name));
    if (t) {
        t->listed = !listed->system;
        t->estimate = listed->estimate;
    }
}

/* The catalog also has partitions and the server's own tables, which dm8_list_tables tells apart.
 */
static bool read_catalog(struct dm8_db *d, const struct filter *filter, struct error *err)
{
    if (!dm8_catalog_read(&d->session, 0, &d->tables, err))
        return false;
    for (struct map_walk w = { 0 }; map_next(&d->tables, &w);) {
        struct dm8_db_table *t = xcalloc(1, sizeof *t);
        t->table = w.value;
        free(map_put(&d->by_name, table_name_key(&d->key, table_name_of(&t->table->def)), t));
    }
    return dm8_list_tables(&d->session, filter, on_listed_table, d, err);
}

static struct db_conn *connect_db(const struct source_context *context, int64_t timeout_seconds,
                                  struct error *err)
{
    static const struct db_ops ops = {
        .query = db_odbc_query, .describe = describe, .list = list_db_tables, .close = close_conn
    };
    struct dm8_db *d = xcalloc(1, sizeof *d);
    d->db.conn = (struct db_conn){ .ops = &ops, .dialect = DIALECT_DM8, .quote = '"' };
    d->db.cancel = cancel_new();
    if (dm8_session_open(&d->session, context->settings, d->db.cancel, err)) {
        d->db.odbc = d->session.conn;
        odbc_conn_set_limits(d->db.odbc, d->db.cancel, timeout_seconds);
        odbc_conn_set_timeout_setting(d->db.odbc, "--timeout");
        if (dm8_preflight_encoding(&d->session, err) && read_catalog(d, context->filter, err))
            return &d->db.conn;
    }
    close_conn(&d->db.conn);
    return NULL;
}

const struct table_reader_ops dm8_table_reader_ops = {
    .connect = connect_db,
    .open = open_reader,
    .close = close_reader,
    .list = list,
    .validate = validate,
    .set_low_watermark = set_low_watermark,
    .low_visible = low_visible,
    .set_high_watermark = set_high_watermark,
    .high_reached = high_reached,
    .prepare = prepare,
    .read = read_rows,
    .parse_key = parse_key,
    .begin_consistent_read = begin_consistent_read,
    .visibility = visibility,
    .release = release,
    .create_statement = create_statement,
    .origin = origin,
};
