#include "source/dm8/tools/selftest_fixture.h"

#include "base/clock.h"
#include "base/utf8.h"

enum {
    PATIENCE_SECONDS = 30,
    FLUSH_AFTER_MS = 1000,
    PAUSE_MS = 20,
    MAX_STALLS = 3,
};

static bool is_foreign(void *arg, const struct dm8_row *row)
{
    const struct dm8_trial *t = arg;
    return !dm8_excerpt_owns(&t->excerpt, row) &&
           !map_get(&t->bare_commits, (struct span){ (const uint8_t *)&row->xid, sizeof row->xid });
}

static bool publish(void *arg, const struct dm8_commit *commit, struct error *err)
{
    return dm8_publish(((struct dm8_trial *)arg)->publisher, commit, err);
}

bool dm8_trial_begin(struct dm8_trial *t, const char *subject, struct error *err)
{
    dm8_report_add(t->report, "trial", json_string(subject));
    t->excerpt.scratch = &t->scratch;
    t->outlet = dm8_outlet_new(&t->settings, dm8_mirror_take, &t->mirror, err);
    if (!t->outlet || !dm8_server_lsn(&t->reader, &t->first_scn, err))
        return false;
    const struct source_context *c = dm8_outlet_context(t->outlet);
    t->last_scn = t->first_scn;
    t->tables = dm8_tables_new(t->reader.dialect);
    t->miner =
        (struct dm8_miner){ .server = &t->reader,
                            .spool = c->spool,
                            .window_bytes = (uint64_t)t->settings.dm8.window_bytes,
                            .at = dm8_position_after(t->reader.magic, t->first_scn, t->first_scn),
                            .visit = publish,
                            .arg = t };
    t->miner.at.proof.proved = t->first_scn + 1; /* the reader is shown nothing older */
    t->publisher = dm8_publisher_new(c, t->zone, t->tables, &t->reader, &t->miner.at);
    return true;
}

static void count_rows(struct dm8_trial *t)
{
    for (size_t i = 0; i < t->excerpt.count; i++) {
        const struct dm8_row *row = &t->excerpt.rows[i];
        if (row->code >= 0 && (size_t)row->code < COUNT_OF(t->codes))
            t->codes[row->code] = true;
        t->fragments += row->continued;
        t->cut_characters += row->continued && !utf8_valid(row->text);
    }
}

bool dm8_trial_end(struct dm8_trial *t, bool good, struct error *err)
{
    count_rows(t);
    dm8_excerpt_report(&t->excerpt);
    dm8_excerpt_clear(&t->excerpt);
    dm8_archives_free(&t->archives);
    map_clear(&t->bare_commits, NULL);
    dm8_publisher_free(t->publisher);
    dm8_tables_free(t->tables);
    dm8_miner_free(&t->miner);
    dm8_outlet_free(t->outlet);
    dm8_mirror_free(&t->mirror);
    t->publisher = NULL;
    t->tables = NULL;
    t->outlet = NULL;
    uint64_t lsn;
    if (!good || !dm8_scratch_clear(&t->scratch, err) || !dm8_server_lsn(&t->reader, &lsn, err))
        return false;
    if (t->stalls >= MAX_STALLS)
        return error_retry(err, "the archives have fallen behind %d times", MAX_STALLS);
    return !*t->interrupted || error_set(err, "interrupted");
}

static bool ignore_row(void *arg, const struct dm8_row *row, struct error *err)
{
    (void)arg, (void)row, (void)err;
    return true;
}

bool dm8_trial_fetch(struct dm8_trial *t, const struct dm8_archives *a, uint64_t from, uint64_t to,
                     struct error *err)
{
    return dm8_mine(&t->reader, a, (struct dm8_range){ .from = from, .to = to }, ignore_row, NULL,
                    err);
}

/* Log that no commit follows may stay in the server's buffer, and then another session commits. */
bool dm8_trial_await(struct dm8_trial *t, struct error *err)
{
    int64_t timeout = t->settings.dm8.call_timeout_seconds, start_ms = clock_ms();
    int64_t seconds = timeout < PATIENCE_SECONDS ? timeout : PATIENCE_SECONDS;
    bool flushed = false;
    if (!dm8_server_lsn(&t->reader, &t->last_scn, err))
        return false;
    while (dm8_archives_list(&t->archives, &t->reader, err)) {
        int64_t waited_ms = clock_ms() - start_ms;
        if (t->archives.count > 0 && dm8_archives_passed(&t->archives, t->last_scn))
            return true;
        if (!flushed && (t->scratch.in_transaction || waited_ms > FLUSH_AFTER_MS)) {
            flushed = true;
            dm8_scratch_flush_log(&t->scratch);
        } else if (waited_ms > 1000 * seconds) {
            t->stalls++;
            return error_retry(err, "after %d s, the archives still lack what was written",
                               (int)seconds);
        } else if (*t->interrupted || !stop_sleep(t->reader.stop, PAUSE_MS)) {
            return error_retry(err, "interrupted");
        }
    }
    return false;
}

bool dm8_trial_observe(struct dm8_trial *t, struct error *err)
{
    return dm8_trial_await(t, err) &&
           dm8_excerpt_read(&t->excerpt, &t->archives,
                            (struct dm8_range){ .from = t->first_scn, .to = t->last_scn }, err);
}

bool dm8_trial_mine(struct dm8_trial *t, struct error *err)
{
    if (!dm8_trial_observe(t, err))
        return false;
    t->miner.limit = t->last_scn;
    t->reader.hides = is_foreign;
    t->reader.hides_arg = t;
    bool good = dm8_miner_reach_limit(&t->miner, err);
    t->reader.hides = NULL;
    dm8_outlet_drain(t->outlet);
    return good;
}
