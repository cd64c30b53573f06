#include "source/dm8/tools/selftest_fixture.h"

#include "base/clock.h"
#include "base/utf8.h"

enum {
    MAX_WAIT_SECONDS = 30,
    FLUSH_AFTER_MS = 1000,
    PAUSE_MS = 20,
    MAX_STALLS = 3,
};

static bool is_foreign(void *arg, const struct dm8_row *row)
{
    const struct dm8_fixture *t = arg;
    return !dm8_test_rows_owns(&t->test_rows, row) &&
           !map_get(&t->bare_commits, map_number_key(&row->xid));
}

static bool emit_commit(void *arg, const struct dm8_commit *commit, struct error *err)
{
    return dm8_emit_txn(((struct dm8_fixture *)arg)->emit, commit, err);
}

bool dm8_fixture_begin(struct dm8_fixture *t, const char *subject, struct error *err)
{
    dm8_report_add(t->report, "trial", json_string(subject));
    t->test_rows.scratch = &t->scratch;
    t->pipeline = dm8_pipeline_new(&t->settings, dm8_copy_apply, &t->copy, err);
    if (!t->pipeline || !dm8_session_lsn(&t->reader, &t->first_scn, err))
        return false;
    const struct source_context *c = dm8_pipeline_context(t->pipeline);
    t->last_scn = t->first_scn;
    t->tables = dm8_schema_new(t->reader.syntax);
    t->poller =
        (struct dm8_poll){ .session = &t->reader,
                           .spool = c->spool,
                           .run_bytes = (uint64_t)t->dm8.window_bytes,
                           .at = dm8_position_after(t->reader.magic, t->first_scn, t->first_scn),
                           .visit = emit_commit,
                           .arg = t };
    t->poller.at.proof.proved = t->first_scn + 1; /* the reader is shown nothing older */
    t->emit = dm8_emit_new(c, t->zone, t->tables, &t->reader, &t->poller.at);
    return true;
}

static void count_rows(struct dm8_fixture *t)
{
    for (size_t i = 0; i < t->test_rows.count; i++) {
        const struct dm8_row *row = &t->test_rows.rows[i];
        if (row->code >= 0 && (size_t)row->code < COUNT_OF(t->codes))
            t->codes[row->code] = true;
        t->fragments += row->continued;
        t->cut_characters += row->continued && !utf8_valid(row->text);
    }
}

bool dm8_fixture_end(struct dm8_fixture *t, bool good, struct error *err)
{
    count_rows(t);
    dm8_test_rows_report(&t->test_rows);
    dm8_test_rows_clear(&t->test_rows);
    dm8_archives_free(&t->archives);
    map_clear(&t->bare_commits, NULL);
    dm8_emit_free(t->emit);
    dm8_schema_free(t->tables);
    dm8_poll_free(&t->poller);
    dm8_pipeline_free(t->pipeline);
    dm8_copy_free(&t->copy);
    t->emit = NULL;
    t->tables = NULL;
    t->pipeline = NULL;
    uint64_t lsn;
    if (!good || !dm8_scratch_clear(&t->scratch, err) || !dm8_session_lsn(&t->reader, &lsn, err))
        return false;
    if (t->stalls >= MAX_STALLS)
        return error_retry(err, "the archives have fallen behind %d times", MAX_STALLS);
    return !*t->interrupted || error_set(err, "interrupted");
}

bool dm8_fixture_fetch(struct dm8_fixture *t, const struct dm8_archives *a, uint64_t from,
                       uint64_t to, struct error *err)
{
    return dm8_logminer_run(&t->reader, a, (struct dm8_scn_range){ .from = from, .to = to }, NULL,
                            NULL, err);
}

/* Redo that no commit follows may stay in the server's buffer. A commit by another session then
 * flushes it. */
bool dm8_fixture_await(struct dm8_fixture *t, struct error *err)
{
    int64_t timeout = t->dm8.call_timeout_seconds, start_ms = clock_ms();
    int64_t seconds = MIN(timeout, MAX_WAIT_SECONDS);
    bool flushed = false;
    if (!dm8_session_lsn(&t->reader, &t->last_scn, err))
        return false;
    while (dm8_archives_list(&t->archives, &t->reader, err)) {
        int64_t waited_ms = clock_ms() - start_ms;
        if (t->archives.count > 0 && dm8_archives_reached(&t->archives, t->last_scn))
            return true;
        if (!flushed && (t->scratch.in_transaction || waited_ms > FLUSH_AFTER_MS)) {
            flushed = true;
            dm8_scratch_flush_log(&t->scratch);
        } else if (waited_ms > 1000 * seconds) {
            t->stalls++;
            return error_retry(err, "after %d s, the archives still lack what was written",
                               (int)seconds);
        } else if (*t->interrupted || !cancel_sleep(t->reader.cancel, PAUSE_MS)) {
            return error_retry(err, "interrupted");
        }
    }
    return false;
}

bool dm8_fixture_observe(struct dm8_fixture *t, struct error *err)
{
    return dm8_fixture_await(t, err) &&
           dm8_test_rows_read(&t->test_rows, &t->archives,
                              (struct dm8_scn_range){ .from = t->first_scn, .to = t->last_scn },
                              err);
}

bool dm8_fixture_mine(struct dm8_fixture *t, struct error *err)
{
    if (!dm8_fixture_observe(t, err))
        return false;
    t->poller.limit = t->last_scn;
    t->reader.skip_row = is_foreign;
    t->reader.skip_row_arg = t;
    bool good = dm8_poll_reach_limit(&t->poller, err);
    t->reader.skip_row = NULL;
    return good;
}
