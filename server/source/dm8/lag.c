#include "source/dm8/lag.h"

#include "base/clock.h"
#include "source/dm8/datetime.h"
#include "source/dm8/logminer/logminer.h"
#include "source/dm8/logminer/unarchived.h"

enum {
    FIRST_RUN_LSNS = 1000 /* each run is twice as long as the one before */
};

struct commit_search {
    const struct dm8_position *after;
    int64_t moment; /* 0 until one is found */
};

static bool take_first_commit(void *arg, const struct dm8_row *row, struct error *err)
{
    struct commit_search *search = arg;
    (void)err;
    if (search->moment == 0 && (row->code == DM8_COMMIT || row->code == DM8_XA_COMMIT) &&
        !dm8_position_covers(search->after, row->scn, row->xid))
        search->moment = dm8_datetime_parse(row->time);
    return true;
}

static bool find_commit(struct dm8_session *s, const struct dm8_archives *a,
                        struct commit_search *search, struct error *err)
{
    struct dm8_scn_range range = { .from = dm8_position_next(search->after), .without_dml = true };
    bool good = true;
    uint64_t end = dm8_archives_end(a);
    for (uint64_t lsns = FIRST_RUN_LSNS; good && search->moment == 0 && range.from <= end;
         lsns *= 2) {
        range.to = end - range.from > lsns ? range.from + lsns : end;
        good = dm8_logminer_run(s, a, range, take_first_commit, search, err);
        range.from = range.to + 1;
    }
    return good;
}

bool dm8_next_change_time(const struct source_context *context, const char *position,
                          int64_t *time_ms, struct error *err)
{
    struct time_zone *zone = timezone_open(context->settings->timezone, err);
    if (!zone)
        return false;
    struct dm8_session s;
    struct dm8_position at = { 0 };
    struct commit_search search = { .after = &at };
    struct dm8_archives a = { 0 };
    uint64_t flushed;
    bool good = dm8_session_open(&s, context->settings, context->cancel, err) &&
                dm8_position_parse(&at, position, err) && dm8_flushed_lsn(&s, &flushed, err) &&
                dm8_archives_list(&a, &s, err) && find_commit(&s, &a, &search, err);
    *time_ms = search.moment ? dm8_datetime_to_utc(zone, search.moment) : 0;
    if (good && search.moment == 0 && flushed >= dm8_position_next(&at) &&
        !dm8_archives_reached(&a, flushed)) {
        *time_ms = clock_wall_ms();
        good = dm8_unarchived_since(&s, &a, zone, time_ms, err);
    }
    dm8_archives_free(&a);
    dm8_position_free(&at);
    dm8_session_close(&s);
    timezone_free(zone);
    return good;
}
