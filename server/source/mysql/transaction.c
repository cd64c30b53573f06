#include "source/mysql/transaction.h"

#include <stdlib.h>

#include "protocol/alloc.h"
#include "source/mysql/ddl/lexer.h"
#include "source/mysql/ddl/name.h"
#include "base/oversize.h"

void transaction_init(struct transaction *t, struct spool *spool)
{
    *t = (struct transaction){ .hold = hold_new(spool), .undone = hold_new(spool) };
}

void transaction_clear(struct transaction *t)
{
    hold_free(t->hold);
    hold_free(t->undone);
    buf_free(&t->xid);
    buf_free(&t->largest_table);
    *t = (struct transaction){ 0 };
}

static bool append(struct transaction *t, const struct log_event *event, struct error *err)
{
    struct span head = { (const uint8_t *)&event->header, sizeof event->header };
    return hold_append(t->hold, head, event->body, err);
}

static bool next_in(struct hold *hold, uint64_t *offset, struct log_event *event, struct error *err)
{
    struct span record;
    if (!hold_view(hold, offset, &record, err))
        return false;
    memcpy(&event->header, record.data, sizeof event->header);
    event->body =
        (struct span){ record.data + sizeof event->header, record.size - sizeof event->header };
    return true;
}

bool transaction_next(const struct transaction *t, uint64_t *offset, struct log_event *event,
                      struct error *err)
{
    return next_in(t->hold, offset, event, err);
}

bool transaction_next_undone(const struct transaction *t, uint64_t *offset, struct log_event *event,
                             struct error *err)
{
    return next_in(t->undone, offset, event, err);
}

bool transaction_is_statement(const struct log_event *event)
{
    struct span sql;
    return event->header.type == LOG_EXECUTE_LOAD ||
           (event->header.type == LOG_QUERY && query_verb(event->body, &sql) == VERB_OTHER);
}

/* No rollback undoes DDL on temporary tables. Nor does one bring back the table that a failed
 * CREATE OR REPLACE ... SELECT has dropped, though MariaDB logs that DROP before a ROLLBACK. */
static bool outlives_rollback(const struct transaction *t, struct span sql)
{
    struct lexer l;
    lexer_open(&l, sql, (struct dialect){ .version = t->version });
    bool ddl = lexer_sees(&l, "CREATE TEMPORARY|CREATE OR REPLACE TEMPORARY|DROP");
    lexer_close(&l);
    return ddl;
}

/* Sorts the statements from offset on. For each that outlives a rollback it appends a header, a
 * size (4) and a body to saved. The others may have changed a table that cannot roll back. */
static bool save_statements(struct transaction *t, uint64_t offset, struct buf *saved,
                            struct error *err)
{
    while (t->has_statements && offset < hold_end(t->hold)) {
        struct log_event event;
        struct span sql;
        if (!transaction_next(t, &offset, &event, err))
            return false;
        if (!transaction_is_statement(&event))
            continue;
        bool outlives = event.header.type == LOG_QUERY &&
                        query_verb(event.body, &sql) == VERB_OTHER && outlives_rollback(t, sql);
        size_t start = saved->size;
        buf_add(saved, &event.header, sizeof event.header);
        buf_add_counted(saved, 4, event.body);
        if (outlives)
            continue;
        struct span head = { saved->data + start, sizeof event.header };
        struct span body = { head.data + head.size + 4, event.body.size };
        saved->size = start;
        if (!hold_append(t->undone, head, body, err))
            return false;
    }
    return true;
}

static bool undo(struct transaction *t, uint64_t offset, struct error *err)
{
    struct buf saved = { 0 };
    bool good = save_statements(t, offset, &saved, err);
    hold_truncate(t->hold, offset);
    struct cursor c = cursor_over(buf_span(&saved));
    struct span head, body;
    while (good && cursor_span(&c, sizeof(struct log_header), &head) &&
           cursor_counted(&c, 4, &body))
        good = hold_append(t->hold, head, body, err);
    buf_free(&saved);
    return good;
}

/* A savepoint is kept among the events, as one of type 0 whose offset leads to the one before. */
static bool add_savepoint(struct transaction *t, struct span name, struct error *err)
{
    struct log_event mark;
    uint64_t offset = t->savepoint - 1;
    /* One that is set again with nothing held since, as for each statement, takes no more room. */
    if (t->savepoint != 0 && hold_end(t->hold) == t->savepoint_end) {
        if (!transaction_next(t, &offset, &mark, err))
            return false;
        if (span_equal(mark.body, name))
            return true;
    }
    mark = (struct log_event){ .header.offset = t->savepoint, .body = name };
    t->savepoint = hold_end(t->hold) + 1;
    bool appended = append(t, &mark, err);
    t->savepoint_end = hold_end(t->hold);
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
    bool same = name_equal(first, second);
    free(first);
    free(second);
    return same;
}

static bool roll_back_to(struct transaction *t, struct span name, struct error *err)
{
    struct log_event mark;
    for (; t->savepoint != 0; t->savepoint = mark.header.offset) {
        uint64_t offset = t->savepoint - 1;
        if (!transaction_next(t, &offset, &mark, err))
            return false;
        t->savepoint_end = offset;
        if (same_savepoint(mark.body, name))
            return undo(t, offset, err);
    }
    return error_stop(err, "savepoint-unknown",
                      "ROLLBACK TO%.*s names no savepoint of its transaction", (int)name.size,
                      name.data);
}

struct rollback {
    struct transaction *transaction;
    const struct group_step *step;
};

static bool roll_back(void *arg, struct error *err)
{
    const struct rollback *r = arg;
    if (r->step->verb == VERB_ROLLBACK_TO)
        return roll_back_to(r->transaction, r->step->argument, err);
    return undo(r->transaction, 0, err);
}

static bool add_query(struct transaction *t, const struct scan_event *seen, struct error *err)
{
    enum query_verb verb = seen->step.verb;
    if (verb == VERB_SAVEPOINT)
        return add_savepoint(t, seen->step.argument, err);
    if (verb == VERB_ROLLBACK_TO || verb == VERB_ROLLBACK) /* these read held events again */
        return oversize_guard(roll_back, &(struct rollback){ t, &seen->step }, err) ||
               transaction_name_largest(t, err);
    t->has_statements |= verb == VERB_OTHER;
    if (verb >= VERB_XA_START) {
        t->xid.size = 0;
        buf_add_span(&t->xid, seen->step.argument);
    }
    if (verb == VERB_XA_COMMIT || verb == VERB_XA_ROLLBACK)
        t->outcome = verb == VERB_XA_COMMIT ? OUTCOME_XA_COMMIT : OUTCOME_XA_ROLLBACK;
    return append(t, &seen->event, err);
}

static void restart(struct transaction *t, const struct scan_event *seen)
{
    hold_truncate(t->hold, 0);
    /* Copying the whole place, which is mostly unused bytes, would slow small transactions. */
    const char *file = seen->dump->place.file;
    memcpy(t->start.file, file, strlen(file) + 1);
    t->start.offset = seen->event.header.offset;
    t->version = seen->dump->version;
    t->gtid.number = t->xid.size = t->savepoint = t->largest_bytes = t->map_count = 0;
    t->outcome = OUTCOME_COMMITTED;
    if (t->has_statements)
        hold_truncate(t->undone, 0);
    t->has_statements = t->begun = t->changes_old_rows = false;
}

bool transaction_add(struct transaction *t, const struct scan_event *seen, struct error *err)
{
    const struct log_event *event = &seen->event;
    unsigned type = event->header.type;
    if (seen->step.first)
        restart(t, seen);
    t->begun |= seen->step.begins;
    if (group_is_gtid(type)) {
        if (!gtid_read(event, &t->gtid))
            return log_malformed(err, "a GTID");
        return !seen->step.begins || append(t, event, err);
    }
    if (type == LOG_QUERY)
        return add_query(t, seen, err);
    if (type == LOG_XA_PREPARE) {
        bool one_phase = event->body.size > 0 && event->body.data[0] != 0;
        t->outcome = one_phase ? OUTCOME_COMMITTED : OUTCOME_PREPARED;
        return true;
    }
    if (type == LOG_BEGIN_LOAD || type == LOG_APPEND_BLOCK)
        return true; /* the file of a LOAD DATA */
    t->has_statements |= type == LOG_EXECUTE_LOAD;
    t->changes_old_rows |= log_is_rows(type) && type != LOG_WRITE_ROWS && type != LOG_WRITE_ROWS_V1;
    t->map_count += type == LOG_TABLE_MAP;
    return append(t, event, err);
}

bool transaction_name_largest(const struct transaction *t, struct error *err)
{
    if (t->largest_bytes == 0 || !oversize_is_no_memory(err))
        return false;
    struct span schema = span_of((const char *)t->largest_table.data);
    struct span table = { schema.data + schema.size + 1, t->largest_table.size - schema.size - 1 };
    return oversize_name_table(schema, table, err);
}

struct transaction_id transaction_id(const struct transaction *t)
{
    if (t->gtid.number == 0)
        return (struct transaction_id){ .offset = t->start.offset };
    return (struct transaction_id){ t->gtid.origin, t->gtid.server_id, t->gtid.number, 0 };
}

bool transaction_id_gtid(struct span bytes, struct gtid *gtid)
{
    struct transaction_id id;
    if (bytes.size != sizeof id)
        return false;
    memcpy(&id, bytes.data, sizeof id);
    *gtid = (struct gtid){ .origin = id.origin,
                           .server_id = (uint32_t)id.server_id,
                           .number = id.number };
    return id.number != 0;
}
