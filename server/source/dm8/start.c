/* A start position need not know which transactions were open at it: logminer/poll.c searches for
 * any START that it lacks. */
#include "source/dm8/start.h"

#include <inttypes.h>

#include "source/dm8/datetime.h"
#include "source/dm8/logminer/logminer.h"

static bool note_if_older(void *arg, const struct odbc_value *row, struct error *err)
{
    (void)err;
    struct dm8_position *p = arg;
    if (row[1].number > 0 && (uint64_t)row[1].number < p->restart)
        dm8_position_add_older(p, (uint64_t)row[0].number);
    return true;
}

/* A transaction that commits after the LSN is read was either listed by V$TRX just before, or began
 * later. A standby is not known to list the transactions of its primary. */
bool dm8_start_prove(struct dm8_session *s, struct dm8_position *p, struct error *err)
{
    struct dm8_scalar mode;
    uint64_t lsn;
    if (!dm8_session_scalar(s, "SELECT MODE$ FROM V$INSTANCE", &mode, err) ||
        !dm8_session_transactions(s, note_if_older, p, err) || !dm8_session_lsn(s, &lsn, err))
        return false;
    p->proof.proved = strcmp(mode.text, "STANDBY") == 0 ? DM8_NEVER_PROVED : lsn + 1;
    return true;
}

void dm8_start_inherit(struct dm8_position *p, const struct dm8_position *cursor)
{
    const struct dm8_proof *known = &cursor->proof;
    bool forwards = dm8_position_next(p) >= dm8_position_next(cursor);
    if (strcmp(p->magic, cursor->magic) != 0 || known->proved == 0 ||
        (!forwards && dm8_position_next(p) < known->proved))
        return;
    p->proof.since =
        forwards && dm8_position_next(cursor) >= known->proved ? cursor->restart : known->since;
    dm8_position_add_older(p, known->older);
}

bool dm8_start_explain(struct dm8_session *s, const struct dm8_position *p, struct buf *text,
                       struct error *err)
{
    struct dm8_archives a = { 0 };
    bool good = dm8_archives_list(&a, s, err);
    uint64_t oldest = dm8_archives_before(&a, p->restart + 1, SIZE_MAX);
    bool proved = p->proof.proved <= dm8_position_next(p) || p->proof.since >= oldest;
    if (good && !(proved && p->proof.older == 0) && !dm8_archives_none_before(&a, oldest))
        buf_printf(text,
                   "%sThe archives before SCN %" PRIu64 " are gone, so the instance will stop if a "
                   "transaction commits that may have begun in them.",
                   text->size > 0 ? " " : "", oldest);
    dm8_archives_free(&a);
    return good;
}

bool dm8_start_at_scn(struct dm8_session *s, uint64_t scn, struct dm8_position *p,
                      struct error *err)
{
    uint64_t lsn, reach;
    if (!dm8_session_lsn(s, &lsn, err))
        return false;
    if (scn == 0 || scn - 1 > lsn) {
        error_fatal(err, "position-invalid",
                    "there is no SCN %" PRIu64 ": the server's redo ends at %" PRIu64, scn, lsn);
        return error_hint(err,
                          "Give an SCN of this database. SELECT CUR_LSN FROM V$RLOG shows one.");
    }
    *p = dm8_position_after(s->magic, scn - 1, scn);
    struct dm8_archives a = { 0 };
    bool good =
        dm8_archives_list(&a, s, err) && (dm8_archives_cover(&a, scn, &reach, err) || reach > 0);
    dm8_archives_free(&a);
    return good && dm8_start_prove(s, p, err);
}

bool dm8_start_at_oldest(struct dm8_session *s, struct dm8_position *p, struct error *err)
{
    struct dm8_archives a = { 0 };
    bool good = dm8_archives_list(&a, s, err) &&
                (a.count > 0 || error_retry(err, "nothing has been archived yet"));
    uint64_t first = good ? dm8_archives_before(&a, dm8_archives_end(&a) + 1, SIZE_MAX) : 0;
    dm8_archives_free(&a);
    return good && dm8_start_at_scn(s, first > 0 ? first : 1, p, err);
}

bool dm8_start_within_archives(struct dm8_session *s, struct dm8_position *p, struct error *err)
{
    struct dm8_archives a = { 0 };
    struct error gap;
    uint64_t reach;
    bool good = dm8_archives_list(&a, s, err);
    uint64_t earliest = dm8_archives_before(&a, p->scn + 1, SIZE_MAX);
    bool gone = earliest > p->restart && !dm8_archives_cover(&a, p->restart, &reach, &gap);
    dm8_archives_free(&a);
    if (gone)
        p->restart = earliest;
    if (!good || !dm8_start_prove(s, p, err))
        return false;
    if (!gone && p->proof.proved != DM8_NEVER_PROVED) { /* restart itself is from V$TRX */
        p->proof.proved = p->scn + 1;
        p->proof.since = p->restart;
    }
    return true;
}

struct dm8_time_search {
    int64_t local_ms;
    bool saw_earlier;
    uint64_t found; /* the SCN of the first commit that is not earlier */
};

static bool compare_commit_time(void *arg, const struct dm8_row *row, struct error *err)
{
    (void)err;
    struct dm8_time_search *search = arg;
    if (search->found || !dm8_row_commits(row))
        return true;
    if (dm8_datetime_parse(row->time) >= search->local_ms)
        search->found = row->scn;
    else
        search->saw_earlier = true;
    return true;
}

static bool search_file(struct dm8_session *s, const struct dm8_archives *a, size_t i,
                        struct dm8_time_search *search, struct error *err)
{
    search->found = 0;
    search->saw_earlier = false;
    return dm8_logminer_run(s, a,
                            (struct dm8_scn_range){ a->files[i].first, a->files[i].last, true },
                            compare_commit_time, search, err);
}

static bool purged_error(const struct dm8_archive *oldest, struct error *err)
{
    error_fatal(err, "position-purged", "the archives do not reach back to that time");
    return error_hint(err,
                      "Put the older archive files back, or start at SCN %" PRIu64
                      ", the oldest that there is.",
                      oldest->first);
}

/* A file's CREATE_TIME only says where to look first. The times of the commits decide. */
static bool search_files(struct dm8_session *s, const struct dm8_archives *a,
                         struct dm8_time_search *search, struct error *err)
{
    size_t i = a->count - 1;
    while (i > 0 && a->files[i].created > search->local_ms)
        i--;
    for (;; i--) {
        if (!search_file(s, a, i, search, err))
            return false;
        if (search->saw_earlier || i == 0)
            break;
    }
    if (!search->saw_earlier && a->files[0].previous > 0 && a->files[0].created > search->local_ms)
        return purged_error(&a->files[0], err);
    uint64_t reach;
    struct error gap;
    bool gapless = dm8_archives_cover(a, a->files[i].first, &reach, &gap);
    while (!search->found && ++i < a->count) {
        if (!gapless && a->files[i].last > reach) {
            *err = gap;
            return false;
        }
        if (!search_file(s, a, i, search, err))
            return false;
    }
    return true;
}

bool dm8_start_at_time(struct dm8_session *s, int64_t time_ms, struct dm8_position *p,
                       struct error *err)
{
    struct time_zone *zone = timezone_open(s->settings->timezone, err);
    if (!zone)
        return false;
    struct dm8_time_search search = { .local_ms = dm8_datetime_from_utc(zone, time_ms) };
    timezone_free(zone);
    struct dm8_archives a = { 0 };
    bool good = dm8_archives_list(&a, s, err) &&
                (a.count > 0 || error_retry(err, "nothing has been archived yet")) &&
                search_files(s, &a, &search, err);
    uint64_t scn = search.found ? search.found : dm8_archives_end(&a) + 1;
    *p = dm8_position_after(s->magic, scn - 1, scn);
    dm8_archives_free(&a);
    return good && dm8_start_prove(s, p, err);
}
