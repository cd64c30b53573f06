/* Events are appended to txn->buffer, and a rollback truncates it. Savepoints are records in the
 * same buffer, so any number of them takes no more memory than the spool allows. Such a record has
 * the type BINLOG_NONE and the savepoint's name as its body, and its header.offset is the former
 * value of txn->savepoint, which links it to the savepoint before. */
#include "source/mysql/transaction.h"

#include <stdlib.h>

#include "base/text.h"
#include "config/oversize.h"
#include "source/mysql/ddl/lexer.h"
#include "source/mysql/ddl/name.h"

void binlog_txn_init(struct binlog_txn *txn, struct spool *spool)
{
    *txn = (struct binlog_txn){ .buffer = txn_buffer_new(spool), .undone = txn_buffer_new(spool) };
}

void binlog_txn_clear(struct binlog_txn *txn)
{
    txn_buffer_free(txn->buffer);
    txn_buffer_free(txn->undone);
    buf_free(&txn->xid);
    buf_free(&txn->largest_table);
    *txn = (struct binlog_txn){ 0 };
}

static bool append_event(struct binlog_txn *txn, const struct binlog_event *event,
                         struct error *err)
{
    struct span head = { (const uint8_t *)&event->header, sizeof event->header };
    return txn_buffer_append(txn->buffer, head, event->body, err);
}

static bool read_event(struct txn_buffer *buffer, uint64_t *offset, struct binlog_event *event,
                       struct error *err)
{
    struct span record;
    if (!txn_buffer_view(buffer, offset, &record, err))
        return false;
    memcpy(&event->header, record.data, sizeof event->header);
    event->body = span_from(record, sizeof event->header);
    return true;
}

bool binlog_txn_next(const struct binlog_txn *txn, uint64_t *offset, struct binlog_event *event,
                     struct error *err)
{
    return read_event(txn->buffer, offset, event, err);
}

bool binlog_txn_next_undone(const struct binlog_txn *txn, uint64_t *offset,
                            struct binlog_event *event, struct error *err)
{
    return read_event(txn->undone, offset, event, err);
}

bool binlog_txn_is_statement(const struct binlog_event *event)
{
    struct span sql;
    return event->header.type == BINLOG_EXECUTE_LOAD ||
           (event->header.type == BINLOG_QUERY &&
            binlog_query_verb(event->body, &sql) == BINLOG_TXN_OTHER);
}

/* Whether the statement keeps its effect after a rollback. DDL on temporary tables does. So does
 * the DROP that MariaDB logs before the ROLLBACK of a failed CREATE OR REPLACE ... SELECT. */
static bool outlives_rollback(const struct binlog_txn *txn, struct span sql)
{
    struct mysql_lexer lexer;
    mysql_lexer_open(&lexer, sql, (struct mysql_syntax){ .version = txn->version });
    bool ddl = mysql_lexer_sees(&lexer, "CREATE TEMPORARY|CREATE OR REPLACE TEMPORARY|DROP");
    mysql_lexer_close(&lexer);
    return ddl;
}

/* Goes through the statements from offset on, which are about to be rolled back. One that outlives
 * the rollback is appended to survivors, as a header, a size (4) and a body. The others go to
 * txn->undone, since they may have changed a table that cannot roll back. */
static bool collect_statements(struct binlog_txn *txn, uint64_t offset, struct buf *survivors,
                               struct error *err)
{
    while (txn->has_statements && offset < txn_buffer_end(txn->buffer)) {
        struct binlog_event event;
        struct span sql;
        if (!binlog_txn_next(txn, &offset, &event, err))
            return false;
        if (!binlog_txn_is_statement(&event))
            continue;
        bool outlives = event.header.type == BINLOG_QUERY &&
                        binlog_query_verb(event.body, &sql) == BINLOG_TXN_OTHER &&
                        outlives_rollback(txn, sql);
        size_t start = survivors->size;
        buf_add(survivors, &event.header, sizeof event.header);
        buf_add_counted(survivors, 4, event.body);
        if (outlives)
            continue;
        struct span head = { survivors->data + start, sizeof event.header };
        struct span body = { head.data + head.size + 4, event.body.size };
        survivors->size = start;
        if (!txn_buffer_append(txn->undone, head, body, err))
            return false;
    }
    return true;
}

/* Rolls back the events from offset on, but for the statements that outlive a rollback. */
static bool discard_from(struct binlog_txn *txn, uint64_t offset, struct error *err)
{
    struct buf survivors = { 0 };
    bool good = collect_statements(txn, offset, &survivors, err);
    txn_buffer_truncate(txn->buffer, offset);
    struct input input = input_over(buf_span(&survivors));
    struct span head, body;
    while (good && input_span(&input, sizeof(struct binlog_header), &head) &&
           input_counted(&input, 4, &body))
        good = txn_buffer_append(txn->buffer, head, body, err);
    buf_free(&survivors);
    return good;
}

static bool add_savepoint(struct binlog_txn *txn, struct span name, struct error *err)
{
    struct binlog_event savepoint;
    uint64_t offset = txn->savepoint - 1;
    /* Some programs set the same savepoint before each statement. If nothing has been buffered
     * since the last time, the record is reused. */
    if (txn->savepoint != 0 && txn_buffer_end(txn->buffer) == txn->savepoint_end) {
        if (!binlog_txn_next(txn, &offset, &savepoint, err))
            return false;
        if (span_equal(savepoint.body, name))
            return true;
    }
    savepoint = (struct binlog_event){ .header.offset = txn->savepoint, .body = name };
    txn->savepoint = txn_buffer_end(txn->buffer) + 1;
    bool appended = append_event(txn, &savepoint, err);
    txn->savepoint_end = txn_buffer_end(txn->buffer);
    return appended;
}

static bool is_quote_or_blank(uint8_t input)
{
    return input == '`' || input == '"' || input == ' ';
}

/* Strips the leading blank and the quotes from a savepoint's name. */
static struct span unquote(struct span name)
{
    for (int i = 0; i < 2 && name.size > 0 && is_quote_or_blank(name.data[0]); i++) {
        size_t closing = name.data[0] != ' ' && name.size > 1;
        name = (struct span){ name.data + 1, name.size - 1 - closing };
    }
    return name;
}

static bool same_savepoint(struct span a, struct span b)
{
    a = unquote(a);
    b = unquote(b);
    char *first = text_copy(a);
    char *second = text_copy(b);
    bool same = mysql_name_equal(first, second);
    free(first);
    free(second);
    return same;
}

/* The latest savepoint of that name counts. It stays set, and later ones are dropped. */
static bool rollback_to_savepoint(struct binlog_txn *txn, struct span name, struct error *err)
{
    struct binlog_event savepoint;
    for (; txn->savepoint != 0; txn->savepoint = savepoint.header.offset) {
        uint64_t offset = txn->savepoint - 1;
        if (!binlog_txn_next(txn, &offset, &savepoint, err))
            return false;
        txn->savepoint_end = offset;
        if (same_savepoint(savepoint.body, name))
            return discard_from(txn, offset, err);
    }
    return error_fatal(err, "savepoint-unknown",
                       "ROLLBACK TO%.*s names no savepoint of its transaction", (int)name.size,
                       name.data);
}

/* The argument of run_rollback(). */
struct rollback {
    struct binlog_txn *txn;
    const struct binlog_boundary_step *step;
};

static bool run_rollback(void *arg, struct error *err)
{
    const struct rollback *r = arg;
    if (r->step->verb == BINLOG_TXN_ROLLBACK_TO)
        return rollback_to_savepoint(r->txn, r->step->argument, err);
    return discard_from(r->txn, 0, err);
}

/* A rollback reads buffered events again, and a huge one may not fit in memory. */
static bool rollback(struct binlog_txn *txn, const struct binlog_boundary_step *step,
                     struct error *err)
{
    if (oversize_guard(run_rollback, &(struct rollback){ txn, step }, err))
        return true;
    return binlog_txn_add_table_to_error(txn, err);
}

static bool add_query(struct binlog_txn *txn, const struct binlog_walk_event *current,
                      struct error *err)
{
    enum binlog_txn_verb verb = current->step.verb;
    if (verb == BINLOG_TXN_SAVEPOINT)
        return add_savepoint(txn, current->step.argument, err);
    if (verb == BINLOG_TXN_ROLLBACK_TO || verb == BINLOG_TXN_ROLLBACK)
        return rollback(txn, &current->step, err);
    txn->has_statements |= verb == BINLOG_TXN_OTHER;
    if (verb >= BINLOG_TXN_XA_START) { /* any XA statement */
        txn->xid.size = 0;
        buf_add_span(&txn->xid, current->step.argument);
    }
    if (verb == BINLOG_TXN_XA_COMMIT)
        txn->status = BINLOG_STATUS_XA_COMMIT;
    else if (verb == BINLOG_TXN_XA_ROLLBACK)
        txn->status = BINLOG_STATUS_XA_ROLLBACK;
    return append_event(txn, &current->event, err);
}

static void begin_txn(struct binlog_txn *txn, const struct binlog_walk_event *current)
{
    txn_buffer_truncate(txn->buffer, 0);
    /* Copying the whole binlog_pos, mostly unused bytes, would slow small transactions. */
    const char *file = current->dump->pos.file;
    memcpy(txn->start.file, file, strlen(file) + 1);
    txn->start.offset = current->event.header.offset;
    txn->version = current->dump->version;
    txn->gtid.number = txn->xid.size = txn->savepoint = txn->largest_bytes = txn->map_count = 0;
    txn->status = BINLOG_STATUS_COMMITTED;
    if (txn->has_statements)
        txn_buffer_truncate(txn->undone, 0);
    txn->has_statements = txn->begun = txn->changes_old_rows = false;
}

bool binlog_txn_add(struct binlog_txn *txn, const struct binlog_walk_event *current,
                    struct error *err)
{
    const struct binlog_event *event = &current->event;
    unsigned type = event->header.type;
    if (current->step.first)
        begin_txn(txn, current);
    txn->begun |= current->step.begins;
    if (binlog_is_gtid(type)) {
        if (!mysql_gtid_read(event, &txn->gtid))
            return binlog_malformed(err, "a GTID");
        /* MariaDB's GTID event is kept if it stands for BEGIN. */
        return !current->step.begins || append_event(txn, event, err);
    }
    if (type == BINLOG_QUERY)
        return add_query(txn, current, err);
    if (type == BINLOG_XA_PREPARE) {
        bool one_phase = event->body.size > 0 && event->body.data[0] != 0;
        txn->status = one_phase ? BINLOG_STATUS_COMMITTED : BINLOG_STATUS_PREPARED;
        return true;
    }
    if (type == BINLOG_BEGIN_LOAD || type == BINLOG_APPEND_BLOCK)
        return true; /* the file of a LOAD DATA, which is not delivered */
    txn->has_statements |= type == BINLOG_EXECUTE_LOAD;
    txn->changes_old_rows |=
        binlog_is_rows(type) && type != BINLOG_WRITE_ROWS && type != BINLOG_WRITE_ROWS_V1;
    txn->map_count += type == BINLOG_TABLE_MAP;
    return append_event(txn, event, err);
}

bool binlog_txn_add_table_to_error(const struct binlog_txn *txn, struct error *err)
{
    if (txn->largest_bytes == 0 || !oversize_is_no_memory(err))
        return false;
    struct span schema = span_of((const char *)txn->largest_table.data);
    struct span table = { schema.data + schema.size + 1,
                          txn->largest_table.size - schema.size - 1 };
    return oversize_name_table(schema, table, err);
}

struct binlog_txn_id binlog_txn_id(const struct binlog_txn *txn)
{
    if (txn->gtid.number == 0)
        return (struct binlog_txn_id){ .offset = txn->start.offset };
    return (struct binlog_txn_id){ txn->gtid.origin, txn->gtid.server_id, txn->gtid.number, 0 };
}

bool binlog_txn_id_gtid(struct span bytes, struct mysql_gtid *gtid)
{
    struct binlog_txn_id id;
    if (bytes.size != sizeof id)
        return false;
    memcpy(&id, bytes.data, sizeof id);
    *gtid = (struct mysql_gtid){ .origin = id.origin,
                                 .server_id = (uint32_t)id.server_id,
                                 .number = id.number };
    return id.number != 0;
}
