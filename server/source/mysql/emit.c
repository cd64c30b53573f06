/* emit_events() reads a buffered transaction from its start, and on_event() dispatches:
 *
 *     BEGIN, COMMIT, XID   become the transaction's begin and end entries
 *     table maps, rows     go to row/decoder.c, which calls the emitter
 *     other statements     update the schema history, and become an entry if the filter allows
 *     SQL text, variables  accompany a change, and become entries if sql_text.c allows
 *
 * Before the first entry, missing/search.c looks for changes whose rows the binlog lacks, so that
 * the instance stops before such a transaction and not inside it. */
#include "source/mysql/emit.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/log.h"
#include "base/number.h"
#include "base/utf8.h"
#include "config/oversize.h"
#include "protocol/alloc.h"
#include "source/missing_rows.h"
#include "source/mysql/catalog/column_filter.h"
#include "source/mysql/catalog/override.h"
#include "source/mysql/catalog/temporary_renames.h"
#include "source/mysql/ddl/name.h"
#include "source/mysql/ddl/statement.h"
#include "source/mysql/missing/search.h"
#include "source/mysql/partition_key.h"
#include "source/mysql/sql_text.h"
#include "source/mysql/variable.h"

enum {
    FORMAT_CREATED_OFFSET = 52 /* after the versions of the binlog and of the server */
};

static const struct table_name accounts_table = { "mysql", "user" };

struct mysql_emit {
    const struct source_context *context;
    const struct filter_settings *filter_settings;
    const struct mysql_server_info *server;
    struct mysql_decoder *decoder;
    struct mysql_overrides *overrides;
    struct mysql_missing_search *missing_search;
    struct mysql_sql_text *sql_text;
    struct mysql_temporary_renames *temporary_renames;
    struct binlog_txn_id id;                                   /* from mysql_emit_set_gtid() */
    struct buf props, text, name, file, repaired_xid, routing; /* storage for entries' spans */
    struct entry reused_entry;                                 /* see reuse_entry() */

    /* The transaction being emitted, and what all its entries share. */
    const struct binlog_txn *txn;
    struct entry_origin origin;
    struct span xid;
    bool (*work)(struct mysql_emit *emit, const struct binlog_txn *txn, struct error *err);
    bool returned; /* work has returned, and was not abandoned for lack of memory */
    /* variables_allowed holds for the variables before this offset */
    uint64_t variables_checked_until;
    bool variables_allowed;
};

struct mysql_emit *mysql_emit_new(const struct source_context *context,
                                  const struct mysql_server_info *server,
                                  const struct mysql_conn_params *conn_params,
                                  struct mysql_decoder *decoder)
{
    struct mysql_emit *emit = xcalloc(1, sizeof *emit);
    *emit = (struct mysql_emit){ .context = context,
                                 .filter_settings = &context->settings->filter,
                                 .server = server,
                                 .decoder = decoder,
                                 .overrides = mysql_overrides_new(context, server),
                                 .missing_search =
                                     mysql_missing_search_new(context, server, conn_params),
                                 .sql_text = mysql_sql_text_new(context, server),
                                 .temporary_renames =
                                     mysql_temporary_renames_new(context, server, conn_params) };
    return emit;
}

void mysql_emit_free(struct mysql_emit *emit)
{
    if (!emit)
        return;
    mysql_overrides_free(emit->overrides);
    mysql_missing_search_free(emit->missing_search);
    mysql_sql_text_free(emit->sql_text);
    mysql_temporary_renames_free(emit->temporary_renames);
    buf_free(&emit->routing);
    buf_free(&emit->props);
    buf_free(&emit->text);
    buf_free(&emit->name);
    buf_free(&emit->file);
    buf_free(&emit->repaired_xid);
    free(emit);
}

void mysql_emit_apply_overrides(struct mysql_emit *emit, const struct binlog_pos *pos)
{
    mysql_overrides_apply_due(emit->overrides, pos);
}

/* The event's body has a creation time only in the first file after the server's start, and only if
 * the dump began before that file's first transaction. Replicas detect a restart in the same
 * way. */
void mysql_emit_enter_file(struct mysql_emit *emit, const struct binlog_event *format)
{
    struct input body = input_over(format->body);
    uint64_t created;
    if (input_skip(&body, FORMAT_CREATED_OFFSET) && input_le(&body, 4, &created) && created != 0)
        mysql_statement_end_sessions(emit->context->history);
}

static void add_number_prop(struct buf *props, const char *key, uint64_t value)
{
    uint8_t digits[NUMBER_MAX_DIGITS];
    entry_add_prop(props, key,
                   (struct span){ digits, (size_t)(number_write(digits, value) - digits) });
}

void mysql_emit_set_gtid(struct mysql_emit *emit, const struct binlog_txn *commit,
                         struct span gtids)
{
    emit->id = binlog_txn_id(commit);
    emit->origin.gtid = gtids;
    emit->props.size = emit->text.size = 0;
    if (gtids.data && !emit->server->mariadb && commit->gtid.number != 0) {
        mysql_gtid_add_text(&emit->text, &commit->gtid, false);
        entry_add_prop(&emit->props, "curtGtid", buf_span(&emit->text));
        add_number_prop(&emit->props, "curtGtidSn", commit->gtid.sequence);
        add_number_prop(&emit->props, "curtGtidLct", commit->gtid.last_committed);
    }
    emit->origin.props = buf_span(&emit->props);
}

/* Returns an entry without rows, valid until the next call. One entry is reused, since clearing a
 * whole one would slow small transactions. xa_type is NULL outside XA. */
static inline struct entry *reuse_entry(struct mysql_emit *emit, enum entry_type type,
                                        const char *xa_type)
{
    struct entry *e = &emit->reused_entry;
    e->type = type;
    e->event = EVENT_NONE;
    e->origin = emit->origin;
    e->schema = e->table = span_of("");
    e->sql = span_of(NULL);
    e->xa_type = span_of(xa_type);
    e->xa_xid = xa_type ? emit->xid : span_of(NULL);
    return e;
}

static void emit_begin(struct mysql_emit *emit, uint64_t thread_id)
{
    struct entry *e = reuse_entry(emit, ENTRY_BEGIN, emit->txn->xid.size ? "XA START" : NULL);
    e->thread_id = thread_id;
    emitter_begin(emit->context->emitter, e,
                  (struct span){ (const uint8_t *)&emit->id, sizeof emit->id });
}

static bool emit_end(struct mysql_emit *emit, uint64_t xid, const char *xa_type)
{
    uint8_t digits[NUMBER_MAX_DIGITS + 1] = { '-' };
    bool negative = xid > INT64_MAX; /* canal prints it as a signed number */
    const uint8_t *end = number_write(digits + negative, negative ? -xid : xid);
    struct entry *e = reuse_entry(emit, ENTRY_END, xa_type);
    e->transaction_id = (struct span){ digits, (size_t)(end - digits) };
    return emitter_end(emit->context->emitter, e);
}

/* Returns text, or if that is not valid UTF-8 a repaired copy in scratch. */
static struct span as_utf8(struct span text, struct buf *scratch)
{
    if (utf8_valid(text))
        return text;
    buf_clear(scratch);
    utf8_add_repaired(scratch, text);
    return buf_span(scratch);
}

/* Emits SQL text that accompanies a change, and is neither a statement of its own nor DDL. */
static bool emit_text(struct mysql_emit *emit, struct span sql, struct span table)
{
    struct entry *e = reuse_entry(emit, ENTRY_ROWDATA, NULL);
    e->event = EVENT_QUERY;
    e->table = table;
    e->sql = sql;
    struct note_statement conditions = mysql_sql_text_conditions(emit->sql_text);
    conditions.flags |= STATEMENT_IS_DML;
    note_add_statement(emitter_notes(emit->context->emitter), &conditions);
    return emitter_statement(emit->context->emitter, e);
}

static bool emit_rows_query(struct mysql_emit *emit, const struct binlog_event *event)
{
    struct binlog_query query = { .sql = mysql_sql_text_of(event),
                                  .database = span_of(""),
                                  .version = emit->txn->version };
    struct mysql_statement_input in = { as_utf8(query.sql, &emit->text), &query, emit->server,
                                        !emit->filter_settings->druid_ddl };
    struct mysql_statement s;
    mysql_statement_read(&in, NULL, &s);
    bool sent = emit_text(emit, in.sql, span_of(s.table_count > 0 ? s.tables[0].table : NULL));
    mysql_statement_free(&s);
    return sent;
}

static bool emit_variable(struct mysql_emit *emit, const struct binlog_event *event,
                          struct error *err)
{
    buf_clear(&emit->text);
    if (!mysql_variable_add_text(&emit->text, event, emit->server))
        return binlog_malformed(err, "a variable");
    return emit_text(emit, buf_span(&emit->text), span_of(""));
}

static struct note_part part_of(const struct mysql_ddl_table_ref *ref)
{
    return (struct note_part){
        .name = { ref->schema ? ref->schema : "", ref->table ? ref->table : "" },
        .old_name = { ref->old_schema ? ref->old_schema : "", ref->old_table },
    };
}

/* Sets *included to whether the filter includes any table that the DDL names. */
static bool includes_any_table(const struct filter *filter, const struct mysql_statement *s,
                               bool *included, struct error *err)
{
    *included = false;
    for (size_t i = 0; i < s->table_count && !*included; i++) {
        struct note_part p = part_of(&s->tables[i]);
        bool good = p.old_name.table ? filter_rename(filter, p.old_name, p.name, included, err)
                                     : filter_table(filter, p.name, included, err);
        if (!good)
            return false;
    }
    return true;
}

/* Sets *included to whether the filter and the filter.query.* settings let the statement pass. */
static bool is_included(const struct mysql_emit *emit, const struct mysql_statement *s,
                        bool *included, struct error *err)
{
    const struct filter *filter = emit->context->filter;
    const struct filter_settings *drop = emit->filter_settings;
    *included = false;
    if (drop->query_ddl)
        return true;
    if (s->kind == MYSQL_STATEMENT_TABLE)
        return includes_any_table(filter, s, included, err);
    *included = (s->kind == MYSQL_STATEMENT_OTHER && !drop->query_dcl) ||
                (s->kind == MYSQL_STATEMENT_CHANGE && !drop->query_dml);
    if (*included && s->on_accounts)
        return filter_table(filter, accounts_table, included, err);
    return true;
}

/* Adds to conditions, which allows_text() has set, what is_included() goes by, and notes them. */
static void note_statement(struct buf *notes, const struct mysql_statement *s,
                           struct note_statement conditions)
{
    struct buf parts = { 0 };
    conditions.flags |= STATEMENT_IS_DDL;
    if (s->kind == MYSQL_STATEMENT_TABLE) {
        for (size_t i = 0; i < s->table_count; i++) {
            struct note_part part = part_of(&s->tables[i]);
            note_add_part(&parts, &part);
        }
    } else {
        conditions.flags |= s->kind == MYSQL_STATEMENT_CHANGE ? STATEMENT_IS_DML : STATEMENT_IS_DCL;
        if (s->on_accounts)
            note_add_part(&parts, &(struct note_part){ .name = accounts_table });
    }
    conditions.parts = buf_span(&parts);
    note_add_statement(notes, &conditions);
    buf_free(&parts);
}

static bool emit_statement(struct mysql_emit *emit, const struct mysql_statement_input *in,
                           const struct mysql_statement *s, struct note_statement conditions)
{
    struct buf *notes = emitter_notes(emit->context->emitter);
    if (notes)
        note_statement(notes, s, conditions);
    struct entry e = {
        .type = ENTRY_ROWDATA, .event = s->event, .origin = emit->origin, .sql = in->sql
    };
    e.is_ddl = s->kind == MYSQL_STATEMENT_CHANGE ? FLAG_FALSE : FLAG_TRUE;
    if (s->table_count > 0) {
        e.schema = span_of(s->tables[0].schema);
        e.table = span_of(s->tables[0].table);
    }
    if (in->query->database.size > 0)
        e.ddl_schema = in->query->database;
    if (emit->routing.size > 0)
        e.routing = buf_span(&emit->routing);
    return emitter_statement(emit->context->emitter, &e);
}

/* Tells the snapshots which tables the statement has renamed or altered. */
static void notify_snapshots(const struct mysql_emit *emit, const struct mysql_statement *s)
{
    struct emitter *em = emit->context->emitter;
    struct buf scratch[2] = { 0 };
    if (s->table_count == 0 && (s->lacks_rows || s->error))
        emitter_note_altered(em, (struct table_name){ 0 });
    for (size_t i = 0; i < s->table_count; i++) {
        const struct mysql_ddl_table_ref *ref = &s->tables[i];
        struct table_name name = mysql_name_fold(&scratch[0], emit->server,
                                                 (struct table_name){ ref->schema, ref->table });
        if (ref->old_table && ref->table)
            emitter_note_renamed(
                em,
                mysql_name_fold(&scratch[1], emit->server,
                                (struct table_name){ ref->old_schema, ref->old_table }),
                name);
        else
            emitter_note_altered(em, name);
    }
    for (size_t i = 0; i < COUNT_OF(scratch); i++)
        buf_free(&scratch[i]);
}

/* Fills query and in. in then points to query, into event, and into emit's buffers. */
static bool parse_statement(struct mysql_emit *emit, const struct binlog_event *event,
                            struct binlog_query *query, struct mysql_statement_input *in,
                            struct error *err)
{
    if (!binlog_query_parse(event, emit->txn->version, query))
        return binlog_malformed(err, "a statement");
    query->database = as_utf8(query->database, &emit->name);
    *in = mysql_statement_input_of(query, emit->server, &emit->text);
    in->by_keyword = !emit->filter_settings->druid_ddl;
    return true;
}

/* Sets *allowed to false if the statement stands for rows whose values must not be delivered.
 * Inside a transaction, a statement that is not understood is assumed to stand for rows. For such a
 * statement, sets *conditions. */
static bool allows_text(struct mysql_emit *emit, const struct mysql_statement_input *in,
                        bool *allowed, struct note_statement *conditions, struct error *err)
{
    struct mysql_statement s;
    mysql_statement_read(in, NULL, &s);
    bool stands_for_rows = s.lacks_rows || (s.unrecognised && emit->txn->begun);
    mysql_statement_free(&s);
    *allowed = true;
    if (!stands_for_rows)
        return true;
    if (!mysql_sql_text_allows_statement(emit->sql_text, in, false, allowed, err))
        return false;
    *conditions = mysql_sql_text_conditions(emit->sql_text);
    return true;
}

/* Applies the statement to the history, and describes it in s. in_stream is false if consumers get
 * nothing of its transaction. Returns false if the statement changes a partition key so that the
 * instance must stop; s is filled even then. */
static bool apply_statement(struct mysql_emit *emit, const struct mysql_statement_input *in,
                            bool in_stream, struct mysql_statement *s, struct error *err)
{
    if (!in_stream || !partition_key_in_use(emit->context)) {
        mysql_statement_read(in, emit->context->history, s);
        return true;
    }
    return mysql_partition_key_apply(emit->context, emit->txn, in, s, err);
}

/* Handles DDL, and any other statement that does not control the transaction. The history gets the
 * statement whether or not it is delivered. */
static bool on_statement(struct mysql_emit *emit, const struct binlog_event *event, bool deliver,
                         struct error *err)
{
    struct history *history = emit->context->history;
    struct binlog_query query;
    struct mysql_statement_input in;
    struct buf truncate = { 0 };
    if (!parse_statement(emit, event, &query, &in, err))
        return false;
    if (mysql_statement_empties_memory_table(&in, history, &truncate))
        in.sql = buf_span(&truncate);
    bool in_stream = deliver; /* deliver may yet become false for this statement alone */
    struct note_statement conditions = { 0 };
    bool good = !deliver || allows_text(emit, &in, &deliver, &conditions, err);
    emit->routing.size = 0;
    if (deliver && emitter_needs_routing(emit->context->emitter))
        mysql_statement_list_emptied(&in, history, emit->context->filter, &emit->routing);

    struct mysql_statement s;
    mysql_column_filter_apply_ddl(emit->context, &in);
    good &= apply_statement(emit, &in, in_stream && good, &s, err);
    notify_snapshots(emit, &s);
    if (s.error)
        log_warning(emit->context->settings->name, "at %s:%" PRIu64 ": %s", emit->txn->start.file,
                    emit->origin.offset, s.error);
    if (good && deliver)
        good = is_included(emit, &s, &deliver, err);
    if (good && deliver)
        good = emit_statement(emit, &in, &s, conditions);
    mysql_statement_free(&s);
    buf_free(&truncate);

    /* An override may be due between two statements of one transaction. */
    struct binlog_pos next = emit->txn->start;
    next.offset = event->header.offset + (event->header.in_payload ? 0 : event->header.size);
    mysql_overrides_apply_due(emit->overrides, &next);
    return good;
}

static bool on_query(struct mysql_emit *emit, const struct binlog_event *event, struct error *err)
{
    struct span argument;
    struct input body = input_over(event->body);
    uint64_t thread_id;
    switch (binlog_query_verb(event->body, &argument)) {
    case BINLOG_TXN_BEGIN:
    case BINLOG_TXN_XA_START:
        if (!input_le(&body, 4, &thread_id))
            return false;
        emit_begin(emit, thread_id);
        return true;
    case BINLOG_TXN_COMMIT:
        return emit_end(emit, 0, NULL);
    case BINLOG_TXN_XA_END:
        return emit_end(emit, 0, "XA END");
    case BINLOG_TXN_XA_COMMIT: {
        struct entry *e = reuse_entry(emit, ENTRY_ROWDATA, "XA COMMIT");
        size_t offset = binlog_query_text_offset(event->body);
        e->event = EVENT_XACOMMIT;
        e->sql = as_utf8((struct span){ body.at + offset, body.left - offset }, &emit->text);
        note_add_statement(emitter_notes(emit->context->emitter), &(struct note_statement){ 0 });
        return emitter_statement(emit->context->emitter, e);
    }
    default:
        return on_statement(emit, event, true, err);
    }
}

/* The server flags the events that a reader may skip without understanding them. */
static bool on_unknown_event(const struct binlog_event *event, struct error *err)
{
    if (event->header.flags & BINLOG_FLAG_IGNORABLE)
        return true;
    error_fatal(err, "event-unknown", "an event has the unknown type %u", event->header.type);
    return error_hint(err, "Upgrade canald, or turn off the source's feature that writes it.");
}

static bool on_event(struct mysql_emit *emit, const struct binlog_event *event, struct error *err)
{
    unsigned type = event->header.type;
    struct input body = input_over(event->body);
    uint64_t xid;
    if (binlog_is_rows(type))
        return mysql_decoder_rows(emit->decoder, event, &emit->origin, err);
    switch (type) {
    case BINLOG_TABLE_MAP:
        mysql_missing_search_on_table_map(emit->missing_search, event->body);
        return mysql_decoder_table_map(emit->decoder, event->body, err);
    case BINLOG_QUERY:
        return on_query(emit, event, err);
    case BINLOG_MARIADB_GTID:
        emit_begin(emit, 0);
        return true;
    case BINLOG_XID:
        if (!input_le(&body, 8, &xid))
            return binlog_malformed(err, "a commit");
        return emit_end(emit, xid, NULL);
    case BINLOG_ROWS_QUERY:
        return emit_rows_query(emit, event);
    case BINLOG_ANNOTATE_ROWS:
        return emit_text(emit, as_utf8(event->body, &emit->text), span_of(""));
    case BINLOG_INTVAR:
    case BINLOG_RAND:
    case BINLOG_USER_VAR:
        return emit_variable(emit, event, err);
    case BINLOG_EXECUTE_LOAD:
        return on_statement(emit, event, true, err);
    case BINLOG_INCIDENT:
        return error_fatal(err, "source-incident",
                           "the source reports that changes are missing from its binlog");
    case BINLOG_NONE:
    case BINLOG_DELETE_FILE:
    case BINLOG_IGNORABLE:
    case BINLOG_TRANSACTION_CONTEXT:
    case BINLOG_VIEW_CHANGE:
        return true;
    default:
        return on_unknown_event(event, err);
    }
}

/* Sets *allowed for a variable's event that ends at offset. A variable is delivered if the next
 * statement is, so this looks ahead, once for all the variables of that statement. */
static bool allows_variable(struct mysql_emit *emit, uint64_t offset, bool *allowed,
                            struct error *err)
{
    if (offset < emit->variables_checked_until) {
        *allowed = emit->variables_allowed;
        return true;
    }
    struct binlog_event event = { 0 };
    while (offset < txn_buffer_end(emit->txn->buffer) && !binlog_txn_is_statement(&event)) {
        if (!binlog_txn_next(emit->txn, &offset, &event, err))
            return false;
    }
    *allowed = false;
    if (binlog_txn_is_statement(&event)) {
        struct binlog_query query;
        struct mysql_statement_input in;
        if (!parse_statement(emit, &event, &query, &in, err) ||
            !mysql_sql_text_allows_statement(emit->sql_text, &in, true, allowed, err))
            return false;
    }
    emit->variables_checked_until = offset;
    emit->variables_allowed = *allowed;
    return true;
}

/* Reads the event at *offset, as binlog_txn_next() does. SQL text or a variable that must be
 * withheld gets the type BINLOG_NONE. */
static bool next_event(struct mysql_emit *emit, uint64_t *offset, struct binlog_event *event,
                       struct error *err)
{
    const struct binlog_txn *txn = emit->txn;
    uint64_t start = *offset;
    if (!binlog_txn_next(txn, offset, event, err))
        return false;
    unsigned type = event->header.type;
    bool variable = type == BINLOG_INTVAR || type == BINLOG_RAND || type == BINLOG_USER_VAR;
    if (!variable && type != BINLOG_ROWS_QUERY && type != BINLOG_ANNOTATE_ROWS)
        return true;
    bool allowed = !emit->filter_settings->query_dml;
    if (allowed && variable) {
        /* Looking ahead invalidates event, so it is read again. */
        if (!allows_variable(emit, *offset, &allowed, err) ||
            !binlog_txn_next(txn, &start, event, err))
            return false;
    } else if (allowed && !mysql_sql_text_allows_annotation(emit->sql_text, txn, start, *offset,
                                                            event, &allowed, err)) {
        return false;
    }
    if (allowed && event->header.left_out > 0) {
        log_info(emit->context->settings->name,
                 "the SQL text ahead of the rows at %s:%" PRIu64
                 " is too large to be kept, so the rows are delivered without it",
                 txn->start.file, event->header.offset);
        allowed = false;
    }
    if (!allowed)
        event->header.type = BINLOG_NONE;
    return true;
}

static bool emit_events(struct mysql_emit *emit, const struct binlog_txn *txn, struct error *err)
{
    if (!mysql_missing_search_run(emit->missing_search, txn, err))
        return false;
    emit->origin.file = as_utf8(span_of(txn->start.file), &emit->file);
    emit->origin.offset = txn->start.offset;
    emit->xid = as_utf8(buf_span(&txn->xid), &emit->repaired_xid);
    emit->variables_checked_until = 0;
    for (uint64_t offset = 0, end = txn_buffer_end(txn->buffer); offset < end;) {
        struct binlog_event event;
        if (!next_event(emit, &offset, &event, err))
            return false;
        emit->origin.offset = event.header.offset;
        emit->origin.length = event.header.size;
        emit->origin.server_id = event.header.server_id;
        emit->origin.time_ms = (int64_t)event.header.timestamp * 1000;
        if (on_event(emit, &event, err))
            continue;
        if (emit->context->missing_rows && missing_rows_stopped(emit->context->missing_rows))
            return false; /* err has the position */
        return error_prefix(err, "at %s:%" PRIu64, txn->start.file, event.header.offset);
    }
    return true;
}

static bool apply_ddl_events(struct mysql_emit *emit, const struct binlog_txn *txn,
                             struct error *err)
{
    for (uint64_t offset = 0, end = txn_buffer_end(txn->buffer); offset < end;) {
        struct binlog_event event;
        struct span argument;
        if (!binlog_txn_next(txn, &offset, &event, err))
            return false;
        emit->origin.offset = event.header.offset;
        if (event.header.type == BINLOG_QUERY &&
            binlog_query_verb(event.body, &argument) == BINLOG_TXN_OTHER &&
            !on_statement(emit, &event, false, err))
            return error_prefix(err, "at %s:%" PRIu64, txn->start.file, event.header.offset);
    }
    return true;
}

static bool run_work(void *arg, struct error *err)
{
    struct mysql_emit *emit = arg;
    bool good = mysql_temporary_renames_exclude(emit->temporary_renames, emit->txn, err) &&
                emit->work(emit, emit->txn, err);
    mysql_temporary_renames_clear(emit->temporary_renames);
    emit->returned = true;
    return good;
}

/* Runs emit->work on txn. If memory runs out, oversize_guard() abandons the work, and err gets the
 * table and the position. */
static bool run_guarded(struct mysql_emit *emit, const struct binlog_txn *txn, struct error *err)
{
    emit->txn = txn;
    emit->returned = false;
    bool good = oversize_guard(run_work, emit, err);
    if (emit->returned)
        return good;
    if (!mysql_decoder_add_aborted_table(emit->decoder, err))
        binlog_txn_add_table_to_error(txn, err);
    return error_prefix(err, "at %s:%" PRIu64, txn->start.file, txn->start.offset);
}

bool mysql_emit_txn(struct mysql_emit *emit, const struct binlog_txn *txn, struct error *err)
{
    emit->work = emit_events;
    return run_guarded(emit, txn, err);
}

bool mysql_apply_ddl(struct mysql_emit *emit, const struct binlog_txn *txn, struct error *err)
{
    emit->work = apply_ddl_events;
    return run_guarded(emit, txn, err);
}

void mysql_emit_add_table_to_error(struct mysql_emit *emit, const struct binlog_event *event,
                                   struct error *err)
{
    struct binlog_query query;
    struct mysql_statement s;
    if (event->header.type != BINLOG_QUERY || event->header.left_out == 0 ||
        !binlog_query_parse(event, emit->server->version, &query))
        return;
    query.database = as_utf8(query.database, &emit->name);
    struct mysql_statement_input in = mysql_statement_input_of(&query, emit->server, &emit->text);
    mysql_statement_read(&in, NULL, &s);
    if (s.table_count > 0 && s.tables[0].schema && s.tables[0].table)
        error_prefix(err, "table %s.%s", s.tables[0].schema, s.tables[0].table);
    mysql_statement_free(&s);
}
