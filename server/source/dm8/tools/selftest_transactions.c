#include "source/dm8/tools/selftest_trials.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/clock.h"
#include "protocol/alloc.h"
#include "source/dm8/ddl/catalog.h"
#include "source/dm8/ddl/current_names.h"
#include "source/dm8/logminer/refetch.h"
#include "source/dm8/logminer/unarchived.h"

#define IN_CHARACTERS "VARCHAR(9 CHAR)"
#define INSERT "INSERT INTO @ VALUES (1, 1);"

enum {
    SLOW_ARCHIVER_MS = 2000,
    PAUSE_MS = 100,
    SLOW_POLL_MS = 500,
    CANCEL_TIMEOUT_MS = 2000,
};

static bool run_sql(struct dm8_fixture *t, const char *statements, struct error *err)
{
    return dm8_scratch_write(&t->scratch, statements, "", err);
}

/* The selftest's last row with this code, after skipping the last `others` such rows. Its SCN is 0
 * if there is none. */
static struct dm8_row row_from_end(const struct dm8_fixture *t, enum dm8_operation code,
                                   size_t others)
{
    for (size_t i = t->test_rows.count; i-- > 0;) {
        if (t->test_rows.rows[i].code == code && others-- == 0)
            return t->test_rows.rows[i];
    }
    return (struct dm8_row){ 0 };
}

static struct dm8_row last_row(const struct dm8_fixture *t, enum dm8_operation code)
{
    return row_from_end(t, code, 0);
}

static bool time_commit(struct dm8_fixture *t, const char *subject, struct error *err)
{
    struct dm8_scalar buffer_size;
    struct error e;
    char size[24] = "not shown";
    if (dm8_session_scalar(&t->reader, DM8_FIXTURE_FLUSH_BUFFER, &buffer_size, &e) &&
        buffer_size.text[0])
        snprintf(size, sizeof size, "%lld", strtoll(buffer_size.text, NULL, 10));
    if (!dm8_scratch_create(&t->scratch, DM8_FIXTURE_CREATE, "INT", err) ||
        !run_sql(t, INSERT "COMMIT;", err))
        return error_hint(err, "Give --user an account that may create a table in that schema.");
    int64_t start_ms = clock_ms();
    bool arrived = dm8_fixture_await(t, err);
    int64_t ms = clock_ms() - start_ms;
    if (!arrived && t->stalls == 0)
        return false;
    bool buffered = strtoll(size, NULL, 10) > 0;
    dm8_report_result(t->report,
                      !arrived                            ? CHECK_LEVEL_FAILED
                      : buffered || ms > SLOW_ARCHIVER_MS ? CHECK_LEVEL_WARNING
                                                          : CHECK_LEVEL_GOOD,
                      subject, NULL, "it is %s, and a commit %s after %" PRId64 " ms%s", size,
                      arrived ? "was in the archives" : "was still not in the archives", ms,
                      arrived ? "" : "; canald would lag as long, and nothing is mined here");
    if (!arrived)
        dm8_unarchived_explain(&t->reader, err);
    return arrived;
}

bool dm8_selftest_archiving(struct dm8_fixture *t, struct error *err)
{
    const char *subject = "ARCH_FLUSH_BUF_SIZE";
    return dm8_fixture_end(t, dm8_fixture_begin(t, subject, err) && time_commit(t, subject, err),
                           err);
}

/* Each try_* function starts with an empty scratch table. It either reports its result, or
 * fails. */

/* The archives must reach FILE_LSN unaided, so dm8_fixture_await, which may commit, is called only
 * afterwards. */
static bool try_flushed_lsn(struct dm8_fixture *t, const char *subject, struct error *err)
{
    uint64_t flushed;
    if (!run_sql(t, INSERT "COMMIT;", err) || !dm8_flushed_lsn(&t->reader, &flushed, err))
        return false;
    bool reached;
    int64_t end_ms = clock_ms() + SLOW_ARCHIVER_MS;
    do {
        if (!dm8_archives_list(&t->archives, &t->reader, err))
            return false;
        reached = dm8_archives_reached(&t->archives, flushed);
    } while (!reached && clock_ms() < end_ms && cancel_sleep(t->reader.cancel, PAUSE_MS));
    if (!dm8_fixture_observe(t, err))
        return false;
    bool covers = flushed >= last_row(t, DM8_COMMIT).scn;
    dm8_report_result(t->report, covers && reached ? CHECK_LEVEL_GOOD : CHECK_LEVEL_WARNING,
                      subject, NULL,
                      !covers    ? "it stays below a commit, so canald's lag can be too low"
                      : !reached ? "the archives stay below it, so canald's lag can be too high"
                                 : "it covers a commit, and the archives reach it");
    return true;
}

static bool try_row_id(struct dm8_fixture *t, const char *subject, struct error *err)
{
    if (!run_sql(t, INSERT "INSERT INTO @ VALUES (2, 2); COMMIT;", err) ||
        !dm8_fixture_observe(t, err))
        return false;
    struct span row_id = last_row(t, DM8_INSERT).row_id;
    if (!dm8_is_row_id(row_id)) {
        dm8_report_result(t->report, CHECK_LEVEL_WARNING, subject, NULL,
                          "not tried, as the redo gives an INSERT no ROW_ID");
        return true;
    }
    char *sql = xasprintf("SELECT ID FROM %s WHERE ROWID = '%.*s'", t->scratch.table,
                          (int)row_id.size, (const char *)row_id.data);
    struct dm8_scalar id;
    struct error e;
    if (!dm8_session_scalar(&t->reader, sql, &id, &e))
        dm8_report_result(t->report, CHECK_LEVEL_WARNING, subject, &e,
                          "the server refuses it, so a partial LOB write can stop canald");
    else if (strcmp(id.text, "2") == 0)
        dm8_report_result(t->report, CHECK_LEVEL_GOOD, subject, NULL, "it finds the logged row");
    else
        dm8_report_result(
            t->report, CHECK_LEVEL_FAILED, subject, NULL,
            "it does not find the logged row, so canald can lose a partial LOB write");
    free(sql);
    return true;
}

static bool try_catalog(struct dm8_fixture *t, const char *subject, struct error *err)
{
    struct map tables = { 0 };
    uint64_t id = t->scratch.ids[0];
    bool good = id != 0 ? run_sql(t, "ALTER TABLE @ ADD W " IN_CHARACTERS ";", err) &&
                              dm8_catalog_read(&t->reader, id, &tables, err)
                        : error_set(err, "SYSOBJECTS does not list the table");
    const struct dm8_table *table = map_get(&tables, (struct span){ (uint8_t *)&id, sizeof id });
    bool whole = table && table->def.column_count >= 3 && table->def.columns[0].key &&
                 !table->def.columns[1].key;
    bool exact = whole && strcmp(table->def.columns[2].type.text, IN_CHARACTERS) == 0;
    if (good)
        dm8_report_result(t->report,
                          exact   ? CHECK_LEVEL_GOOD
                          : whole ? CHECK_LEVEL_WARNING
                                  : CHECK_LEVEL_FAILED,
                          subject, NULL, "the instance's account %s",
                          exact   ? "sees the table with its key, and a length in characters"
                          : whole ? "sees the table with its key, but no length in characters"
                                  : "does not see the table with its key");
    map_clear(&tables, dm8_table_free);
    return good;
}

static bool read_version(struct dm8_fixture *t, int64_t *version, struct error *err)
{
    struct dm8_catalog_entry entry = { 0 };
    bool good = dm8_catalog_entry_read(&entry, &t->reader,
                                       &(struct dm8_table){ .id = t->scratch.ids[0] }, err);
    *version = entry.version;
    buf_free(&entry.names);
    return good;
}

/* The reader assumes that a table whose VERSION equals a row's DATA_OBJV# still has that row's
 * columns. */
static bool try_version(struct dm8_fixture *t, const char *subject, struct error *err)
{
    int64_t listed[2], logged[2];
    if (!read_version(t, &listed[0], err) ||
        !run_sql(t,
                 INSERT "COMMIT; ALTER TABLE @ RENAME COLUMN V TO W;"
                        "INSERT INTO @ VALUES (2, 2); COMMIT;",
                 err) ||
        !read_version(t, &listed[1], err) || !dm8_fixture_observe(t, err))
        return false;
    for (size_t i = 0; i < 2; i++)
        logged[i] = (int64_t)row_from_end(t, DM8_INSERT, 1 - i).revision - 1;
    bool misleads = listed[1] == listed[0] || listed[1] == logged[0];
    bool same = listed[0] == logged[0] && listed[1] == logged[1];
    dm8_report_result(t->report,
                      misleads ? CHECK_LEVEL_FAILED
                      : same   ? CHECK_LEVEL_GOOD
                               : CHECK_LEVEL_WARNING,
                      subject, NULL,
                      "it is %" PRId64 " and then %" PRId64 ", and the catalog's VERSION %" PRId64
                      " and then %" PRId64 "; canald %s",
                      logged[0], logged[1], listed[0], listed[1],
                      misleads ? "can read back the wrong column if two exchange their names"
                      : same   ? "sees from them that a table has been altered"
                               : "mines for later DDL before it reads a value back");
    return true;
}

/* Two commits of one session, and one of another between them. */
static bool try_sessions(struct dm8_fixture *t, const char *subject, struct error *err)
{
    struct dm8_session other = { 0 };
    char *sql = xasprintf("INSERT INTO %s VALUES (2, 2)", t->scratch.table);
    bool good = run_sql(t, INSERT "COMMIT;", err) &&
                dm8_session_connect(&other, t->scratch.writer.settings, t->reader.cancel, err) &&
                dm8_session_execute(&other, sql, err);
    t->scratch.changes += good;
    good = good && run_sql(t, "INSERT INTO @ VALUES (3, 3); COMMIT;", err);
    dm8_session_close(&other);
    free(sql);
    if (!good || !dm8_fixture_observe(t, err))
        return false;
    struct dm8_row first = row_from_end(t, DM8_COMMIT, 2), between = row_from_end(t, DM8_COMMIT, 1),
                   last = last_row(t, DM8_COMMIT);
    if (t->test_rows.shared)
        dm8_report_result(t->report, CHECK_LEVEL_WARNING, subject, NULL,
                          "not tried, as another session changed the scratch table");
    else if (first.session != 0 && first.session == between.session)
        dm8_report_result(t->report, CHECK_LEVEL_FAILED, subject, NULL,
                          "two sessions share it, so after a start in the past canald can take "
                          "an older transaction for empty");
    else if (first.session == 0 || first.session != last.session)
        dm8_report_result(t->report, CHECK_LEVEL_WARNING, subject, NULL,
                          "a COMMIT lacks it or has its own, so after a start in the past an "
                          "empty one can stop canald");
    else
        dm8_report_result(t->report, CHECK_LEVEL_GOOD, subject, NULL,
                          "it tells the COMMITs of two sessions apart");
    return true;
}

/* Visits V$TRX, for a map from an XID to its START_LSN. */
static bool add_open_txn(void *open, const struct odbc_value *row, struct error *err)
{
    (void)err;
    int64_t *start = xmalloc(sizeof *start);
    *start = row[1].number;
    free(map_put(open, dm8_cell_key(&row[0]), start));
    return true;
}

/* A wrong START_LSN costs a search, and an XID that is not listed lets the cursor pass it. */
static bool try_open_transaction(struct dm8_fixture *t, const char *subject, struct error *err)
{
    struct map open = { 0 };
    bool good = run_sql(t, INSERT, err) &&
                dm8_session_transactions(&t->reader, add_open_txn, &open, err) &&
                run_sql(t, "COMMIT;", err) && dm8_fixture_observe(t, err);
    struct dm8_row start = last_row(t, DM8_START);
    const int64_t *listed =
        map_get(&open, (struct span){ (uint8_t *)&start.xid, sizeof start.xid });
    if (good && listed)
        dm8_report_result(t->report,
                          *listed > 0 && (uint64_t)*listed <= start.scn ? CHECK_LEVEL_GOOD
                                                                        : CHECK_LEVEL_WARNING,
                          subject, NULL, "it is %" PRId64 ", and the START row is at SCN %" PRIu64,
                          *listed, start.scn);
    else if (good)
        dm8_report_result(t->report, CHECK_LEVEL_WARNING, subject, NULL,
                          "V$TRX does not list the open transaction under its XID");
    map_clear(&open, free);
    return good;
}

/* Lets the reader see the trial's bare commits, and returns their number. Those of other sessions
 * count too, except the XIDs in `older`, whose START may lie before the trial. */
static size_t show_bare_commits(struct dm8_fixture *t, const struct map *older)
{
    for (struct map_walk w = { 0 }; map_next(&t->test_rows.transactions, &w);) {
        uint64_t xid;
        memcpy(&xid, w.key.data, sizeof xid);
        if (dm8_test_rows_only_commit(&t->test_rows, xid) && !map_get(older, w.key))
            map_put(&t->bare_commits, w.key, t);
    }
    return t->bare_commits.count;
}

static bool try_bare_commits(struct dm8_fixture *t, const char *subject, struct error *err)
{
    enum {
        ROWS = 8
    };
    struct map older = { 0 };
    bool good = dm8_session_transactions(&t->reader, add_open_txn, &older, err);
    for (int id = 1; good && id <= ROWS; id++)
        good = dm8_scratch_write(&t->scratch,
                                 "SELECT ID FROM @; COMMIT; SAVEPOINT S; COMMIT;"
                                 "INSERT INTO @ VALUES (?, 1); COMMIT;",
                                 (char[]){ (char)('0' + id), 0 }, err);
    if (good && (good = dm8_fixture_observe(t, err))) {
        struct error e;
        size_t count = show_bare_commits(t, &older);
        bool mined = dm8_fixture_mine(t, &e), whole = mined && t->copy.rows.count >= ROWS;
        dm8_report_result(
            t->report, whole ? CHECK_LEVEL_GOOD : CHECK_LEVEL_FAILED, subject, mined ? NULL : &e,
            "the redo has %s with neither START nor rows; canald %s", count > 0 ? "some" : "none",
            whole ? "delivers the commits around them" : "does not get past");
    }
    map_clear(&older, free);
    return good;
}

struct dm8_xid_counts {
    uint64_t xid;
    size_t of_xid, others;
    bool started;
};

static bool count_row(void *arg, const struct dm8_row *row, struct error *err)
{
    (void)err;
    struct dm8_xid_counts *counts = arg;
    ++*(row->xid == counts->xid ? &counts->of_xid : &counts->others);
    counts->started |= row->xid == counts->xid && row->code == DM8_START;
    return true;
}

static bool try_mining_by_xid(struct dm8_fixture *t, const char *subject, struct error *err)
{
    if (!run_sql(t, INSERT "COMMIT;", err) || !dm8_fixture_observe(t, err))
        return false;
    struct dm8_row commit = last_row(t, DM8_COMMIT);
    struct dm8_partial_txn partial = { .xid = commit.xid,
                                       .start = t->first_scn,
                                       .last = commit.scn };
    struct dm8_refetch run = { .partials = &partial, .count = 1, .to = t->last_scn };
    struct dm8_xid_counts all = { .xid = commit.xid }, by_xid = all, by_scn = all;
    for (size_t i = 0; i < t->test_rows.count; i++)
        count_row(&all, &t->test_rows.rows[i], err);
    struct error e;
    bool accepted = dm8_refetch(&t->reader, &t->archives, &run, count_row, &by_xid, &e);
    if (accepted && all.of_xid > 0 && by_xid.of_xid == all.of_xid) {
        dm8_report_result(t->report, CHECK_LEVEL_GOOD, subject, NULL,
                          "the server gives that transaction's rows, and %zu others",
                          by_xid.others);
        return true;
    }
    run.by_scn = true;
    if (!dm8_refetch(&t->reader, &t->archives, &run, count_row, &by_scn, err))
        return false;
    /* The reader notices a refusal, or a START that does not come, and nothing else. */
    bool copes = all.of_xid > 0 && by_scn.of_xid == all.of_xid && (!accepted || !by_xid.started);
    dm8_report_result(t->report, copes ? CHECK_LEVEL_WARNING : CHECK_LEVEL_FAILED, subject,
                      accepted ? NULL : &e, "the server %s; canald %s",
                      accepted ? "leaves rows out" : "refuses it",
                      copes ? "mines by SCN instead, which fetches more" : "can lose rows");
    return true;
}

static bool try_flashback_query(struct dm8_fixture *t, const char *subject, struct error *err)
{
    if (!run_sql(t, INSERT "COMMIT;", err) || !dm8_fixture_observe(t, err))
        return false;
    struct error e;
    struct dm8_scalar id;
    struct dm8_session *writer = &t->scratch.writer;
    char *sql = xasprintf("SELECT ID FROM %s AS OF SCN %" PRIu64, t->scratch.table,
                          last_row(t, DM8_COMMIT).scn);
    if (dm8_session_scalar(writer, sql, &id, &e))
        dm8_report_result(t->report, id.text[0] ? CHECK_LEVEL_GOOD : CHECK_LEVEL_WARNING, subject,
                          NULL, "AS OF SCN %s it", id.text[0] ? "includes" : "does not include");
    else
        dm8_report_result(t->report, CHECK_LEVEL_WARNING, subject, &e, "not tried, as %s",
                          odbc_conn_code(writer->conn) == -9803 ? "it needs ENABLE_FLASHBACK=1"
                                                                : "the server refuses AS OF SCN");
    free(sql);
    return true;
}

static bool try_purged_range(struct dm8_fixture *t, const char *subject, struct error *err)
{
    if (!dm8_fixture_await(t, err))
        return false;
    uint64_t first = t->archives.files[0].first;
    struct error e;
    if (first <= 1)
        dm8_report_result(t->report, CHECK_LEVEL_WARNING, subject, NULL,
                          "not tried, as nothing precedes the archives");
    else if (dm8_fixture_fetch(t, &t->archives, 1, first, &e))
        dm8_report_result(t->report, CHECK_LEVEL_GOOD, subject, NULL,
                          "the server mines what is left in silence, as assumed");
    else
        dm8_report_result(t->report, CHECK_LEVEL_GOOD, subject, &e, "the server refuses it");
    return true;
}

static bool try_poll_cost(struct dm8_fixture *t, const char *subject, struct error *err)
{
    const struct dm8_archives *a = &t->archives;
    if (!dm8_fixture_await(t, err))
        return false;
    uint64_t end = dm8_archives_end(a);
    int64_t start_ms = clock_ms();
    if (!dm8_fixture_fetch(t, a, end, end, err))
        return false;
    int64_t ms = clock_ms() - start_ms;
    uint64_t bytes =
        dm8_archives_offset(a, end) - dm8_archives_offset(a, a->files[a->count - 1].first);
    dm8_report_result(
        t->report, ms < SLOW_POLL_MS ? CHECK_LEVEL_GOOD : CHECK_LEVEL_WARNING, subject, NULL,
        "%" PRId64 " ms at the end of an active file of about %" PRIu64 " KiB", ms, bytes >> 10);
    return true;
}

/* A statement that waits for a row's lock costs the server nothing, and ends with the trial. */
static bool try_cancel(struct dm8_fixture *t, const char *subject, struct error *err)
{
    struct dm8_session other = { 0 };
    bool good = run_sql(t, INSERT "COMMIT; UPDATE @ SET V = 2;", err) &&
                dm8_session_connect(&other, t->scratch.writer.settings, t->reader.cancel, err) &&
                odbc_conn_end_autocommit(other.conn, err);
    if (good) {
        struct error e;
        char *sql = xasprintf("UPDATE %s SET V = V + 1", t->scratch.table);
        odbc_conn_set_limits(other.conn, t->reader.cancel, 1);
        bool ran = dm8_session_execute(&other, sql, &e);
        if (ran || !odbc_conn_timed_out(other.conn))
            dm8_report_result(t->report, CHECK_LEVEL_WARNING, subject, ran ? NULL : &e,
                              "not tried, as an UPDATE of a locked row does not wait");
        else if (odbc_conn_call_ended(other.conn, CANCEL_TIMEOUT_MS))
            dm8_report_result(t->report, CHECK_LEVEL_GOOD, subject, NULL,
                              "it ends a statement that waits, so a timeout frees the server");
        else
            dm8_report_result(t->report, CHECK_LEVEL_WARNING, subject, NULL,
                              "it does not end a statement that waits; canald leaves such a call "
                              "behind, and connects again");
        free(sql);
        good = run_sql(t, "ROLLBACK;", err); /* so that the other connection can end */
    }
    dm8_session_close(&other);
    return good;
}

static const struct {
    const char *subject;
    bool (*run)(struct dm8_fixture *t, const char *subject, struct error *err);
} trials[] = {
    { "V$RLOG.FILE_LSN", try_flushed_lsn },
    { "catalog", try_catalog },
    { "DATA_OBJV#", try_version },
    { "SELECT by ROWID", try_row_id },
    { "V$TRX.START_LSN", try_open_transaction },
    { "COMMITs without START", try_bare_commits },
    { "SESSION#", try_sessions },
    { "mining by XID", try_mining_by_xid },
    { "a commit at a snapshot's LSN", try_flashback_query },
    { "a purged range", try_purged_range },
    { "poll cost", try_poll_cost },
    { "SQLCancel", try_cancel },
};

bool dm8_selftest_transactions(struct dm8_fixture *t, struct error *err)
{
    bool good = true;
    for (size_t i = 0; good && i < COUNT_OF(trials); i++) {
        struct error e;
        good = dm8_fixture_begin(t, trials[i].subject, err);
        if (good && !(dm8_scratch_create(&t->scratch, DM8_FIXTURE_CREATE, "INT", &e) &&
                      trials[i].run(t, trials[i].subject, &e)))
            dm8_report_result(t->report, CHECK_LEVEL_FAILED, trials[i].subject, &e,
                              "the trial cannot be completed");
        good = dm8_fixture_end(t, good, err);
    }
    return good;
}
