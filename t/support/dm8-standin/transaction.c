#include "transaction.h"

#include <string.h>

void write_end(struct session *s)
{
    archive_finish(s);
    db_end(s);
}

static void append(struct session *s, struct record *record, const char *text)
{
    record->xid = s->transaction->xid;
    int64_t number = record->code == OP_COMMIT ? setting(s, "SESSION_NUMBER") : -1;
    record->session = (int32_t)(number >= 0 ? number : s->id % INT32_MAX);
    record->sequence = ++s->transaction->sequence;
    archive_append(s, record, text);
}

void transaction_log_bare_commit(struct session *s, int64_t xid)
{
    struct record commit = { .code = OP_COMMIT,
                             .xid = xid ? xid : setting_next(s, "XID"),
                             .sequence = INT32_MAX };
    archive_append(s, &commit, "");
}

void transaction_start_unlogged(struct session *s)
{
    s->transaction->xid = setting_next(s, "XID");
    db_run(s, "INSERT INTO trx VALUES (%lld, %lld, %lld)", s->transaction->xid, s->id,
           setting(s, "LSN"));
}

void transaction_start(struct session *s)
{
    if (s->transaction->xid)
        return;
    int64_t every = setting(s, "BARE_COMMITS");
    if (every && setting(s, "XID") % (every + 1) == every)
        transaction_log_bare_commit(s, 0);
    s->transaction->xid = setting_next(s, "XID");
    struct record start = { .code = OP_START };
    append(s, &start, "");
    db_run(s, "INSERT INTO trx VALUES (%lld, %lld, %lld)", start.xid, s->id, start.lsn);
}

void transaction_log(struct session *s, struct record *record, const char *text)
{
    transaction_start(s);
    append(s, record, text);
}

void transaction_touch(struct session *s, int64_t table)
{
    transaction_start(s);
    db_run(s, "INSERT OR IGNORE INTO touched VALUES (%lld, %lld)", s->transaction->xid, table);
}

void transaction_forget(struct session *s)
{
    pool_clear(&s->transaction->pool);
    *s->transaction = (struct transaction){ 0 };
}

static struct rows touched(struct session *s, int64_t xid)
{
    return db_rows(s, "SELECT object FROM touched WHERE xid = %lld", xid);
}

static void release(struct session *s, int64_t xid)
{
    db_run(s, "DELETE FROM touched WHERE xid = %lld; DELETE FROM trx WHERE xid = %lld", xid, xid);
}

void transaction_detach(struct session *s)
{
    release(s, s->transaction->xid);
    transaction_forget(s);
}

static void restore_rows(struct session *s, int64_t xid, int32_t sequence)
{
    struct rows tables = touched(s, xid);
    for (size_t i = 0; i < tables.count; i++)
        db_run(s,
               "DELETE FROM t%s WHERE made_by = %lld AND made_at > %d;"
               "UPDATE t%s SET gone_by = 0 WHERE gone_by = %lld AND gone_at > %d",
               tables.cells[i].bytes, xid, sequence, tables.cells[i].bytes, xid, sequence);
}

void transaction_log_commit(struct session *s, enum operation code)
{
    struct record commit = { .code = (int32_t)code };
    if (!s->transaction->xid || s->transaction->commit_lsn)
        return;
    append(s, &commit, "");
    s->transaction->commit_lsn = commit.lsn;
}

static void settle_rows(struct session *s, const char *table, int64_t xid, int64_t lsn)
{
    if (setting(s, "ENABLE_FLASHBACK"))
        db_run(s,
               "UPDATE t%s SET made_by = -2, gone_by = 0, gone_lsn = %lld"
               " WHERE gone_by = %lld AND +made_by = 0",
               table, lsn, xid);
    db_run(s,
           "DELETE FROM t%s WHERE gone_by = %lld;"
           "UPDATE t%s SET made_by = 0, made_lsn = %lld WHERE made_by = %lld",
           table, xid, table, lsn, xid);
}

void transaction_commit(struct session *s, enum operation code)
{
    int64_t xid = s->transaction->xid;
    if (xid) {
        transaction_log_commit(s, code);
        struct rows tables = touched(s, xid);
        for (size_t i = 0; i < tables.count; i++)
            settle_rows(s, tables.cells[i].bytes, xid, s->transaction->commit_lsn);
        release(s, xid);
    }
    transaction_forget(s);
}

void transaction_abort(struct session *s, int64_t xid, bool logged)
{
    if (!db_number(s, "SELECT 1 FROM trx WHERE xid = %lld", xid))
        return;
    restore_rows(s, xid, 0);
    struct record end = {
        .code = OP_ROLLBACK, .xid = xid, .sequence = INT32_MAX, .undo_after = -1
    };
    if (logged)
        archive_append(s, &end, "");
    release(s, xid);
}

void transaction_rollback(struct session *s)
{
    transaction_abort(s, s->transaction->xid, true);
    transaction_forget(s);
}

void transaction_undo_after(struct session *s, int32_t sequence)
{
    if (s->transaction->sequence == sequence)
        return;
    restore_rows(s, s->transaction->xid, sequence);
    append(s, &(struct record){ .code = OP_ROLLBACK, .undo_after = sequence }, "");
}

void transaction_savepoint(struct session *s, const char *name)
{
    struct transaction *t = s->transaction;
    struct savepoint *point = pool_alloc(&t->pool, sizeof *point);
    *point =
        (struct savepoint){ pool_copy(&t->pool, name, strlen(name)), t->sequence, t->savepoints };
    t->savepoints = point;
}

void transaction_rollback_to(struct session *s, const char *name)
{
    struct savepoint *point = s->transaction->savepoints;
    while (point && strcmp(point->name, name) != 0)
        point = point->earlier;
    if (!point) {
        fail(s, DM_OTHER, "no savepoint [%s]", name);
        return;
    }
    s->transaction->savepoints = point;
    transaction_undo_after(s, point->sequence);
}
