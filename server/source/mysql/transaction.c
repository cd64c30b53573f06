#include "source/mysql/transaction.h"

#include <stdlib.h>

#include "config/oversize.h"
#include "protocol/alloc.h"
#include "source/mysql/ddl/lexer.h"
#include "source/mysql/ddl/name.h"

void binlog_txn_init(struct binlog_txn *t, struct spool *spool)
{
    *t = (struct binlog_txn){ .buffer = txn_buffer_new(spool), .undone = txn_buffer_new(spool) };
}

void binlog_txn_clear(struct binlog_txn *t)
{
    txn_buffer_free(t->buffer);
    txn_buffer_free(t->undone);
    buf_free(&t->xid);
    buf_free(&t->largest_table);
    *t = (struct binlog_txn){ 0 };
}

static bool append(struct binlog_txn *t, const struct binlog_event *event, struct error *err)
{
    struct span head = { (const uint8_t *)&event->header, sizeof event->header };
    return txn_buffer_append(t->buffer, head, event->body, err);
}

static bool next_in(struct txn_buffer *buffer, uint64_t *offset, struct binlog_event *event,
                    struct error *err)
{
    struct span record;
    if (!txn_buffer_view(buffer, offset, &record, err))
        return false;
    memcpy(&event->header, record.data, sizeof event->header);
    event->body =
        (struct span){ record.data + sizeof event->header, record.size - sizeof event->header };
    return true;
}

bool binlog_txn_next(const struct binlog_txn *t, uint64_t *offset, struct binlog_event *event,
                     struct error *err)
{
    return next_in(t->buffer, offset, event, err);
}

bool binlog_txn_next_undone(const struct binlog_txn *t, uint64_t *offset,
                            struct binlog_event *event, struct error *err)
{
    return next_in(t->undone, offset, event, err);
}

bool binlog_txn_is_statement(const struct binlog_event *event)
{
    struct span sql;
    return event->header.type == BINLOG_EXECUTE_LOAD ||
           (event->header.type == BINLOG_QUERY &&
            binlog_query_verb(event->body, &sql) == BINLOG_TXN_OTHER);
}

/* No rollback undoes DDL on temporary tables. Nor does one bring back the table that a failed
 * CREATE OR REPLACE ... SELECT has dropped, though MariaDB logs that DROP before a ROLLBACK. */
static bool outlives_rollback(const struct binlog_txn *t, struct span sql)
{
    struct mysql_lexer l;
    mysql_lexer_open(&l, sql, (struct mysql_syntax){ .version = t->version });
    bool ddl = mysql_lexer_sees(&l, "CREATE TEMPORARY|CREATE OR REPLACE TEMPORARY|DROP");
    mysql_lexer_close(&l);
    return ddl;
}

/* Sorts the statements from offset on. For each that outlives a rollback it appends a header, a
 * size (4) and a body to saved. The others may have changed a table that cannot roll back. */
static bool save_statements(struct binlog_txn *t, uint64_t offset, struct buf *saved,
                            struct error *err)
{
    while (t->has_statements && offset < txn_buffer_end(t->buffer)) {
        struct binlog_event event;
        struct span sql;
        if (!binlog_txn_next(t, &offset, &event, err))
            return false;
        if (!binlog_txn_is_statement(&event))
            continue;
        bool outlives = event.header.type == BINLOG_QUERY &&
                        binlog_query_verb(event.body, &sql) == BINLOG_TXN_OTHER &&
                        outlives_rollback(t, sql);
        size_t start = saved->size;
        buf_add(saved, &event.header, sizeof event.header);
        buf_add_counted(saved, 4, event.body);
        if (outlives)
            continue;
        struct span head = { saved->data + start, sizeof event.header };
        struct span body = { head.data + head.size + 4, event.body.size };
        saved->size = start;
        if (!txn_buffer_append(t->undone, head, body, err))
            return false;
    }
    return true;
}

static bool undo(struct binlog_txn *t, uint64_t offset, struct error *err)
{
    struct buf saved = { 0 };
    bool good = save_statements(t, offset, &saved, err);
    txn_buffer_truncate(t->buffer, offset);
    struct input c = input_over(buf_span(&saved));
    struct span head, body;
    while (good && input_span(&c, sizeof(struct binlog_header), &head) &&
           input_counted(&c, 4, &body))
        good = txn_buffer_append(t->buffer, head, body, err);
    buf_free(&saved);
    return good;
}

/* A savepoint is kept among the events, as one of type 0 whose offset leads to the one before. */
static bool add_savepoint(struct binlog_txn *t, struct span name, struct error *err)
{
    struct binlog_event mark;
    uint64_t offset = t->savepoint - 1;
    /* One that is set again with nothing held since, as for each statement, takes no more room. */
    if (t->savepoint != 0 && txn_buffer_end(t->buffer) == t->savepoint_end) {
        if (!binlog_txn_next(t, &offset, &mark, err))
            return false;
        if (span_equal(mark.body, name))
            return true;
    }
    mark = (struct binlog_event){ .header.offset = t->savepoint, .body = name };
    t->savepoint = txn_buffer_end(t->buffer) + 1;
    bool appended = append(t, &mark, err);
    t->savepoint_end = txn_buffer_end(t->buffer);
    return appended;
}

static bool is_decoration(uint8_t c)
{
    return c == '`' || c == '"' || c == ' ';
}

static struct span bare_name(struct span name)
{
    for (int i = 0; i < 2 && name.size > 0 && is_decoration(name.data[0]); i++) {
        size_t closing = name.data[0] != ' ' && name.size > 1;
        name = (struct span){ name.data + 1, name.size - 1 - closing };
    }
    return name;
}

static bool same_savepoint(struct span a, struct span b)
{
    a = bare_name(a);
    b = bare_name(b);
    char *first = xstrndup((const char *)a.data, a.size);
    char *second = xstrndup((const char *)b.data, b.size);
    bool same = mysql_name_equal(first, second);
    free(first);
    free(second);
    return same;
}

static bool roll_back_to(struct binlog_txn *t, struct span name, struct error *err)
{
    struct binlog_event mark;
    for (; t->savepoint != 0; t->savepoint = mark.header.offset) {
        uint64_t offset = t->savepoint - 1;
        if (!binlog_txn_next(t, &offset, &mark, err))
            return false;
        t->savepoint_end = offset;
        if (same_savepoint(mark.body, name))
            return undo(t, offset, err);
    }
    return error_fatal(err, "savepoint-unknown",
                       "ROLLBACK TO%.*s names no savepoint of its transaction", (int)name.size,
                       name.data);
}

struct rollback {
    struct binlog_txn *transaction;
    const struct binlog_boundary_step *step;
};

static bool roll_back(void *arg, struct error *err)
{
    const struct rollback *r = arg;
    if (r->step->verb == BINLOG_TXN_ROLLBACK_TO)
        return roll_back_to(r->transaction, r->step->argument, err);
    return undo(r->transaction, 0, err);
}

static bool add_query(struct binlog_txn *t, const struct binlog_walk_event *seen, struct error *err)
{
    enum binlog_txn_verb verb = seen->step.verb;
    if (verb == BINLOG_TXN_SAVEPOINT)
        return add_savepoint(t, seen->step.argument, err);
    if (verb == BINLOG_TXN_ROLLBACK_TO ||
        verb == BINLOG_TXN_ROLLBACK) /* these read held events again */
        return oversize_guard(roll_back, &(struct rollback){ t, &seen->step }, err) ||
               binlog_txn_name_largest(t, err);
    t->has_statements |= verb == BINLOG_TXN_OTHER;
    if (verb >= BINLOG_TXN_XA_START) {
        t->xid.size = 0;
        buf_add_span(&t->xid, seen->step.argument);
    }
    if (verb == BINLOG_TXN_XA_COMMIT || verb == BINLOG_TXN_XA_ROLLBACK)
        t->status =
            verb == BINLOG_TXN_XA_COMMIT ? BINLOG_STATUS_XA_COMMIT : BINLOG_STATUS_XA_ROLLBACK;
    return append(t, &seen->event, err);
}

static void restart(struct binlog_txn *t, const struct binlog_walk_event *seen)
{
    txn_buffer_truncate(t->buffer, 0);
    /* Copying the whole place, which is mostly unused bytes, would slow small transactions. */
    const char *file = seen->dump->pos.file;
    memcpy(t->start.file, file, strlen(file) + 1);
    t->start.offset = seen->event.header.offset;
    t->version = seen->dump->version;
    t->gtid.number = t->xid.size = t->savepoint = t->largest_bytes = t->map_count = 0;
    t->status = BINLOG_STATUS_COMMITTED;
    if (t->has_statements)
        txn_buffer_truncate(t->undone, 0);
    t->has_statements = t->begun = t->changes_old_rows = false;
}

bool binlog_txn_add(struct binlog_txn *t, const struct binlog_walk_event *seen, struct error *err)
{
    const struct binlog_event *event = &seen->event;
    unsigned type = event->header.type;
    if (seen->step.first)
        restart(t, seen);
    t->begun |= seen->step.begins;
    if (binlog_is_gtid(type)) {
        if (!mysql_gtid_read(event, &t->gtid))
            return binlog_malformed(err, "a GTID");
        return !seen->step.begins || append(t, event, err);
    }
    if (type == BINLOG_QUERY)
        return add_query(t, seen, err);
    if (type == BINLOG_XA_PREPARE) {
        bool one_phase = event->body.size > 0 && event->body.data[0] != 0;
        t->status = one_phase ? BINLOG_STATUS_COMMITTED : BINLOG_STATUS_PREPARED;
        return true;
    }
    if (type == BINLOG_BEGIN_LOAD || type == BINLOG_APPEND_BLOCK)
        return true; /* the file of a LOAD DATA */
    t->has_statements |= type == BINLOG_EXECUTE_LOAD;
    t->changes_old_rows |=
        binlog_is_rows(type) && type != BINLOG_WRITE_ROWS && type != BINLOG_WRITE_ROWS_V1;
    t->map_count += type == BINLOG_TABLE_MAP;
    return append(t, event, err);
}

bool binlog_txn_name_largest(const struct binlog_txn *t, struct error *err)
{
    if (t->largest_bytes == 0 || !oversize_is_no_memory(err))
        return false;
    struct span schema = span_of((const char *)t->largest_table.data);
    struct span table = { schema.data + schema.size + 1, t->largest_table.size - schema.size - 1 };
    return oversize_name_table(schema, table, err);
}

struct binlog_txn_id binlog_txn_id(const struct binlog_txn *t)
{
    if (t->gtid.number == 0)
        return (struct binlog_txn_id){ .offset = t->start.offset };
    return (struct binlog_txn_id){ t->gtid.origin, t->gtid.server_id, t->gtid.number, 0 };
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
