#include "source/mysql/emit.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/log.h"
#include "base/number.h"
#include "base/utf8.h"
#include "config/oversize.h"
#include "protocol/alloc.h"
#include "snapshot/snapshot.h"
#include "source/missing_rows.h"
#include "source/mysql/catalog/catalog.h"
#include "source/mysql/catalog/column_filter.h"
#include "source/mysql/catalog/temporary_renames.h"
#include "source/mysql/ddl/emptied_tables.h"
#include "source/mysql/ddl/name.h"
#include "source/mysql/ddl/statement.h"
#include "source/mysql/missing/search.h"
#include "source/mysql/partition_key.h"
#include "source/mysql/sql_text.h"
#include "source/mysql/variable.h"

enum {
    FORMAT_CREATED_AT = 52 /* behind the versions of the log and of the server */
};

struct mysql_emit {
    const struct source_context *context;
    const struct filter_settings *switches;
    const struct mysql_server_info *server;
    struct mysql_decoder *decoder;
    struct mysql_overrides *agenda;
    struct mysql_missing_search *missing_search;
    struct mysql_sql_text *sql_text;
    struct mysql_temporary_renames *temporary_renames;
    struct binlog_txn_id id;
    struct buf props, text, name, file, repaired_xid, routing;
    struct entry plain; /* see plain_entry */

    /* The transaction in hand, and what all its entries share. */
    const struct binlog_txn *transaction;
    struct entry_origin origin;
    struct span xid;
    bool (*work)(struct mysql_emit *c, const struct binlog_txn *t, struct error *err);
    bool returned;         /* from work */
    uint64_t judged_until; /* the variables before this offset have the verdict below */
    bool variables_allowed;
};

struct mysql_emit *mysql_emit_new(const struct source_context *context,
                                  const struct mysql_server_info *server,
                                  const struct mysql_conn_params *conn_params,
                                  struct mysql_decoder *decoder)
{
    struct mysql_emit *c = xcalloc(1, sizeof *c);
    *c = (struct mysql_emit){ .context = context,
                              .switches = &context->settings->filter,
                              .server = server,
                              .decoder = decoder,
                              .agenda = mysql_overrides_new(context, server),
                              .missing_search =
                                  mysql_missing_search_new(context, server, conn_params),
                              .sql_text = mysql_sql_text_new(context, server),
                              .temporary_renames =
                                  mysql_temporary_renames_new(context, server, conn_params) };
    return c;
}

void mysql_emit_free(struct mysql_emit *c)
{
    if (!c)
        return;
    mysql_overrides_free(c->agenda);
    mysql_missing_search_free(c->missing_search);
    mysql_sql_text_free(c->sql_text);
    mysql_temporary_renames_free(c->temporary_renames);
    buf_free(&c->routing);
    buf_free(&c->props);
    buf_free(&c->text);
    buf_free(&c->name);
    buf_free(&c->file);
    buf_free(&c->repaired_xid);
    free(c);
}

void mysql_emit_apply_overrides(struct mysql_emit *c, const struct binlog_pos *at)
{
    mysql_overrides_apply_due(c->agenda, at);
}

/* The event has a time of creation only in the first file after the server's start, and only if the
 * dump has begun before that file's first transaction. Replicas go by the same sign. */
void mysql_emit_enter_file(struct mysql_emit *c, const struct binlog_event *format)
{
    struct input body = input_over(format->body);
    uint64_t created;
    if (input_skip(&body, FORMAT_CREATED_AT) && input_le(&body, 4, &created) && created != 0)
        mysql_statement_end_sessions(c->context->history);
}

static void add_number_prop(struct buf *props, const char *key, uint64_t value)
{
    uint8_t digits[NUMBER_MAX_DIGITS];
    entry_add_prop(props, key,
                   (struct span){ digits, (size_t)(number_write(digits, value) - digits) });
}

void mysql_emit_set_gtid(struct mysql_emit *c, const struct binlog_txn *commit, struct span gtids)
{
    c->id = binlog_txn_id(commit);
    c->origin.gtid = gtids;
    c->props.size = c->text.size = 0;
    if (gtids.data && !c->server->mariadb && commit->gtid.number != 0) {
        mysql_gtid_add_text(&c->text, &commit->gtid, false);
        entry_add_prop(&c->props, "curtGtid", buf_span(&c->text));
        add_number_prop(&c->props, "curtGtidSn", commit->gtid.sequence);
        add_number_prop(&c->props, "curtGtidLct", commit->gtid.last_committed);
    }
    c->origin.props = buf_span(&c->props);
}

/* Each call reuses one entry, since clearing a whole one would slow small transactions. xa_type is
 * NULL outside XA. */
static inline struct entry *plain_entry(struct mysql_emit *c, enum entry_type type,
                                        const char *xa_type)
{
    struct entry *e = &c->plain;
    e->type = type;
    e->event = EVENT_NONE;
    e->origin = c->origin;
    e->schema = e->table = span_of("");
    e->sql = span_of(NULL);
    e->xa_type = span_of(xa_type);
    e->xa_xid = xa_type ? c->xid : span_of(NULL);
    return e;
}

static bool send_begin(struct mysql_emit *c, uint64_t thread_id)
{
    struct entry *e = plain_entry(c, ENTRY_BEGIN, c->transaction->xid.size ? "XA START" : NULL);
    e->thread_id = thread_id;
    emitter_begin(c->context->emitter, e, (struct span){ (const uint8_t *)&c->id, sizeof c->id });
    return true;
}

static bool send_end(struct mysql_emit *c, uint64_t xid, const char *xa_type)
{
    uint8_t digits[NUMBER_MAX_DIGITS + 1] = { '-' };
    bool negative = xid > INT64_MAX; /* canal prints it as a signed number */
    const uint8_t *end = number_write(digits + negative, negative ? -xid : xid);
    struct entry *e = plain_entry(c, ENTRY_END, xa_type);
    e->transaction_id = (struct span){ digits, (size_t)(end - digits) };
    return emitter_end(c->context->emitter, e);
}

static struct span as_utf8(struct span text, struct buf *scratch)
{
    if (utf8_valid(text))
        return text;
    buf_clear(scratch);
    utf8_add_repaired(scratch, text);
    return buf_span(scratch);
}

/* Text that accompanies a change: it is neither a statement of its own nor DDL. */
static bool send_text(struct mysql_emit *c, struct span sql, struct span table)
{
    struct entry *e = plain_entry(c, ENTRY_ROWDATA, NULL);
    e->event = EVENT_QUERY;
    e->table = table;
    e->sql = sql;
    return emitter_statement(c->context->emitter, e);
}

static bool send_rows_query(struct mysql_emit *c, const struct binlog_event *event)
{
    struct binlog_query query = { .sql = mysql_sql_text_of(event),
                                  .database = span_of(""),
                                  .version = c->transaction->version };
    struct mysql_statement_input in = { as_utf8(query.sql, &c->text), &query, c->server,
                                        !c->switches->druid_ddl };
    struct mysql_statement s;
    mysql_statement_read(&in, NULL, &s);
    bool sent = send_text(c, in.sql, span_of(s.target_count > 0 ? s.targets[0].table : NULL));
    mysql_statement_free(&s);
    return sent;
}

static bool send_variable(struct mysql_emit *c, const struct binlog_event *event, struct error *err)
{
    buf_clear(&c->text);
    if (!mysql_variable_add_text(&c->text, event, c->server))
        return binlog_malformed(err, "a variable");
    return send_text(c, buf_span(&c->text), span_of(""));
}

static bool is_wanted(const struct mysql_emit *c, const struct mysql_statement *s, bool *wanted,
                      struct error *err)
{
    const struct filter_settings *off = c->switches;
    *wanted = !off->query_ddl && ((s->kind == MYSQL_STATEMENT_OTHER && !off->query_dcl) ||
                                  (s->kind == MYSQL_STATEMENT_CHANGE && !off->query_dml));
    if (*wanted && s->on_accounts)
        return filter_table(c->context->filter, (struct table_name){ "mysql", "user" }, wanted,
                            err);
    for (size_t i = 0;
         s->kind == MYSQL_STATEMENT_TABLE && !off->query_ddl && !*wanted && i < s->target_count;
         i++) {
        const struct mysql_ddl_table_ref *t = &s->targets[i];
        struct table_name name = { t->schema ? t->schema : "", t->table ? t->table : "" };
        struct table_name old = { t->old_schema ? t->old_schema : "", t->old_table };
        if (!(old.table ? filter_rename(c->context->filter, old, name, wanted, err)
                        : filter_table(c->context->filter, name, wanted, err)))
            return false;
    }
    return true;
}

static bool send_statement(struct mysql_emit *c, const struct mysql_statement_input *in,
                           const struct mysql_statement *s)
{
    struct entry e = {
        .type = ENTRY_ROWDATA, .event = s->event, .origin = c->origin, .sql = in->sql
    };
    e.is_ddl = s->kind == MYSQL_STATEMENT_CHANGE ? FLAG_FALSE : FLAG_TRUE;
    if (s->target_count > 0) {
        e.schema = span_of(s->targets[0].schema);
        e.table = span_of(s->targets[0].table);
    }
    if (in->query->database.size > 0)
        e.ddl_schema = in->query->database;
    if (c->routing.size > 0)
        e.routing = buf_span(&c->routing);
    return emitter_statement(c->context->emitter, &e);
}

static void tell_snapshots(const struct mysql_emit *c, const struct mysql_statement *s)
{
    struct snapshot *snapshot = c->context->snapshot;
    struct buf room[2] = { 0 };
    if (s->target_count == 0 && (s->lacks_rows || s->error))
        snapshot_altered(snapshot, (struct table_name){ 0 });
    for (size_t i = 0; i < s->target_count; i++) {
        const struct mysql_ddl_table_ref *t = &s->targets[i];
        struct table_name name =
            mysql_name_fold(&room[0], c->server, (struct table_name){ t->schema, t->table });
        if (t->old_table && t->table)
            snapshot_renamed(snapshot,
                             mysql_name_fold(&room[1], c->server,
                                             (struct table_name){ t->old_schema, t->old_table }),
                             name);
        else
            snapshot_altered(snapshot, name);
    }
    for (size_t i = 0; i < COUNT_OF(room); i++)
        buf_free(&room[i]);
}

/* in points to query, into the event and into c. */
static bool parse_statement(struct mysql_emit *c, const struct binlog_event *event,
                            struct binlog_query *query, struct mysql_statement_input *in,
                            struct error *err)
{
    if (!binlog_query_parse(event, query))
        return binlog_malformed(err, "a statement");
    query->version = c->transaction->version;
    query->database = as_utf8(query->database, &c->name);
    *in = (struct mysql_statement_input){ mysql_statement_text(query, c->server, &c->text), query,
                                          c->server, !c->switches->druid_ddl };
    return true;
}

/* Text that is not understood inside a transaction stands for rows too. */
static bool allows_text(struct mysql_emit *c, const struct mysql_statement_input *in, bool *allowed,
                        struct error *err)
{
    struct mysql_statement s;
    mysql_statement_read(in, NULL, &s);
    bool stands_for_rows = s.lacks_rows || (s.unrecognised && c->transaction->begun);
    mysql_statement_free(&s);
    *allowed = true;
    return !stands_for_rows ||
           mysql_sql_text_allows_statement(c->sql_text, in, false, allowed, err);
}

/* As mysql_statement_read does. s is filled even if the instance has to stop before the statement.
 */
static bool apply_statement(struct mysql_emit *c, const struct mysql_statement_input *in,
                            bool published, struct mysql_statement *s, struct error *err)
{
    if (!published || !partition_key_in_use(c->context)) {
        mysql_statement_read(in, c->context->history, s);
        return true;
    }
    return mysql_partition_key_apply(c->context, c->transaction, in, s, err);
}

static bool read_statement(struct mysql_emit *c, const struct binlog_event *event, bool deliver,
                           struct error *err)
{
    struct history *history = c->context->history;
    struct binlog_query query;
    struct mysql_statement_input in;
    struct buf truncate = { 0 };
    if (!parse_statement(c, event, &query, &in, err))
        return false;
    if (mysql_statement_empties_memory_table(&in, history, &truncate))
        in.sql = buf_span(&truncate);
    bool published = deliver, good = !deliver || allows_text(c, &in, &deliver, err);
    c->routing.size = 0;
    if (deliver && emitter_wants_routing(c->context->emitter))
        mysql_list_emptied(&in, history, c->context->filter, &c->routing);

    struct mysql_statement s;
    mysql_column_filter_follow(&in, history);
    good &= apply_statement(c, &in, published && good, &s, err);
    tell_snapshots(c, &s);
    if (s.error)
        log_warning(c->context->settings->name, "at %s:%" PRIu64 ": %s", c->transaction->start.file,
                    c->origin.offset, s.error);
    good = good && (!deliver || is_wanted(c, &s, &deliver, err)) &&
           (!deliver || send_statement(c, &in, &s));
    mysql_statement_free(&s);
    buf_free(&truncate);

    struct binlog_pos next = c->transaction->start;
    next.offset = event->header.offset + (event->header.packed ? 0 : event->header.size);
    mysql_overrides_apply_due(c->agenda, &next);
    return good;
}

static bool read_query(struct mysql_emit *c, const struct binlog_event *event, struct error *err)
{
    struct span argument;
    struct input body = input_over(event->body);
    uint64_t thread_id;
    switch (binlog_query_verb(event->body, &argument)) {
    case BINLOG_TXN_BEGIN:
    case BINLOG_TXN_XA_START:
        return input_le(&body, 4, &thread_id) && send_begin(c, thread_id);
    case BINLOG_TXN_COMMIT:
        return send_end(c, 0, NULL);
    case BINLOG_TXN_XA_END:
        return send_end(c, 0, "XA END");
    case BINLOG_TXN_XA_COMMIT: {
        struct entry *e = plain_entry(c, ENTRY_ROWDATA, "XA COMMIT");
        size_t offset = binlog_query_text_offset(event->body);
        e->event = EVENT_XACOMMIT;
        e->sql = as_utf8((struct span){ body.at + offset, body.left - offset }, &c->text);
        return emitter_statement(c->context->emitter, e);
    }
    default:
        return read_statement(c, event, true, err);
    }
}

static bool refuse(const struct binlog_event *event, struct error *err)
{
    if (event->header.type == BINLOG_INCIDENT) {
        return error_fatal(err, "source-incident",
                           "the source reports that changes are missing from its log");
    }
    error_fatal(err, "event-unknown", "an event has the unknown type %u", event->header.type);
    return error_hint(err, "Upgrade canald, or turn off the source's feature that writes it.");
}

static bool read_event(struct mysql_emit *c, const struct binlog_event *event, struct error *err)
{
    unsigned type = event->header.type;
    struct input body = input_over(event->body);
    uint64_t xid;
    if (binlog_is_rows(type))
        return mysql_decoder_rows(c->decoder, event, &c->origin, err);
    switch (type) {
    case BINLOG_TABLE_MAP:
        mysql_missing_search_note_map(c->missing_search, event->body);
        return mysql_decoder_table_map(c->decoder, event->body, err);
    case BINLOG_QUERY:
        return read_query(c, event, err);
    case BINLOG_MARIADB_GTID:
        return send_begin(c, 0);
    case BINLOG_XID:
        return input_le(&body, 8, &xid) ? send_end(c, xid, NULL)
                                        : binlog_malformed(err, "a commit");
    case BINLOG_ROWS_QUERY:
        return send_rows_query(c, event);
    case BINLOG_ANNOTATE_ROWS:
        return send_text(c, as_utf8(event->body, &c->text), span_of(""));
    case BINLOG_INTVAR:
    case BINLOG_RAND:
    case BINLOG_USER_VAR:
        return send_variable(c, event, err);
    case BINLOG_EXECUTE_LOAD:
        return read_statement(c, event, true, err);
    case 0:
    case BINLOG_DELETE_FILE:
    case BINLOG_IGNORABLE:
    case BINLOG_TRANSACTION_CONTEXT:
    case BINLOG_VIEW_CHANGE:
        return true;
    default:
        return (type != BINLOG_INCIDENT && event->header.flags & BINLOG_FLAG_IGNORABLE) ||
               refuse(event, err);
    }
}

/* Variables go with the statement that follows them, at offset or later. */
static bool allows_variable(struct mysql_emit *c, uint64_t offset, bool *allowed, struct error *err)
{
    const struct binlog_txn *t = c->transaction;
    struct binlog_event event = { 0 };
    struct binlog_query query;
    struct mysql_statement_input in;
    if (offset >= c->judged_until) {
        while (offset < txn_buffer_end(t->buffer) && !binlog_txn_is_statement(&event)) {
            if (!binlog_txn_next(t, &offset, &event, err))
                return false;
        }
        c->judged_until = offset;
        c->variables_allowed = false;
        if (binlog_txn_is_statement(&event) &&
            !(parse_statement(c, &event, &query, &in, err) &&
              mysql_sql_text_allows_statement(c->sql_text, &in, true, &c->variables_allowed, err)))
            return false;
    }
    *allowed = c->variables_allowed;
    return true;
}

/* Reads the event at *offset. Text that accompanies a change comes as type 0 if it is withheld. */
static bool next_event(struct mysql_emit *c, uint64_t *offset, struct binlog_event *event,
                       struct error *err)
{
    const struct binlog_txn *t = c->transaction;
    uint64_t start = *offset;
    if (!binlog_txn_next(t, offset, event, err))
        return false;
    unsigned type = event->header.type;
    bool variable = type == BINLOG_INTVAR || type == BINLOG_RAND || type == BINLOG_USER_VAR;
    if (!variable && type != BINLOG_ROWS_QUERY && type != BINLOG_ANNOTATE_ROWS)
        return true;
    bool allowed = !c->switches->query_dml;
    if (allowed && !(variable ? allows_variable(c, *offset, &allowed, err) &&
                                    binlog_txn_next(t, &start, event, err)
                              : mysql_sql_text_allows_annotation(c->sql_text, t, start, *offset,
                                                                 event, &allowed, err)))
        return false;
    if (allowed && event->header.left_out > 0) {
        log_info(c->context->settings->name,
                 "the SQL text ahead of the rows at %s:%" PRIu64
                 " is too large to be kept, so the rows are delivered without it",
                 t->start.file, event->header.offset);
        allowed = false;
    }
    if (!allowed)
        event->header.type = 0;
    return true;
}

static bool deliver_transaction(struct mysql_emit *c, const struct binlog_txn *t, struct error *err)
{
    if (!mysql_missing_search_run(c->missing_search, t, err))
        return false;
    c->origin.file = as_utf8(span_of(t->start.file), &c->file);
    c->origin.offset = t->start.offset;
    c->xid = as_utf8(buf_span(&t->xid), &c->repaired_xid);
    c->judged_until = 0;
    for (uint64_t offset = 0, end = txn_buffer_end(t->buffer); offset < end;) {
        struct binlog_event event;
        if (!next_event(c, &offset, &event, err))
            return false;
        c->origin.offset = event.header.offset;
        c->origin.length = event.header.size;
        c->origin.server_id = event.header.server_id;
        c->origin.time_ms = (int64_t)event.header.timestamp * 1000;
        if (read_event(c, &event, err))
            continue;
        if (c->context->missing_rows && missing_rows_stopped(c->context->missing_rows))
            return false; /* err has the position */
        return error_prefix(err, "at %s:%" PRIu64, t->start.file, event.header.offset);
    }
    return true;
}

static bool follow_transaction(struct mysql_emit *c, const struct binlog_txn *t, struct error *err)
{
    for (uint64_t offset = 0, end = txn_buffer_end(t->buffer); offset < end;) {
        struct binlog_event event;
        struct span argument;
        if (!binlog_txn_next(t, &offset, &event, err))
            return false;
        c->origin.offset = event.header.offset;
        if (event.header.type == BINLOG_QUERY &&
            binlog_query_verb(event.body, &argument) == BINLOG_TXN_OTHER &&
            !read_statement(c, &event, false, err))
            return error_prefix(err, "at %s:%" PRIu64, t->start.file, event.header.offset);
    }
    return true;
}

static bool do_work(void *courier, struct error *err)
{
    struct mysql_emit *c = courier;
    bool good = mysql_temporary_renames_exclude(c->temporary_renames, c->transaction, err) &&
                c->work(c, c->transaction, err);
    mysql_temporary_renames_clear(c->temporary_renames);
    c->returned = true;
    return good;
}

static bool guard_work(struct mysql_emit *c, const struct binlog_txn *t, struct error *err)
{
    c->transaction = t;
    c->returned = false;
    bool good = oversize_guard(do_work, c, err);
    if (c->returned)
        return good;
    if (!mysql_decoder_name_abandoned(c->decoder, err))
        binlog_txn_name_largest(t, err);
    return error_prefix(err, "at %s:%" PRIu64, t->start.file, t->start.offset);
}

bool mysql_emit_txn(struct mysql_emit *c, const struct binlog_txn *t, struct error *err)
{
    c->work = deliver_transaction;
    return guard_work(c, t, err);
}

bool mysql_apply_ddl(struct mysql_emit *c, const struct binlog_txn *t, struct error *err)
{
    c->work = follow_transaction;
    return guard_work(c, t, err);
}

void mysql_emit_name_table(struct mysql_emit *c, const struct binlog_event *event,
                           struct error *err)
{
    struct binlog_query query;
    struct mysql_statement s;
    if (event->header.type != BINLOG_QUERY || event->header.left_out == 0 ||
        !binlog_query_parse(event, &query))
        return;
    query.version = c->server->version;
    query.database = as_utf8(query.database, &c->name);
    struct mysql_statement_input in = { mysql_statement_text(&query, c->server, &c->text), &query,
                                        c->server, false };
    mysql_statement_read(&in, NULL, &s);
    if (s.target_count > 0 && s.targets[0].schema && s.targets[0].table)
        error_prefix(err, "table %s.%s", s.targets[0].schema, s.targets[0].table);
    mysql_statement_free(&s);
}
