/* While the position's file is there, its time of birth and its last event before the position tell
 * it from a namesake. Once it is gone, a purge must have left its traces: the purged GTIDs include
 * the position's, and the server has run no RESET statement. The second is needed where there are
 * no GTIDs, or where the new log has been purged in its turn. */
#include "source/mysql/continuity.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/log.h"
#include "source/mysql/preflight/checker.h"
#include "source/mysql/binlog/walk.h"
#include "source/mysql/locate.h"
#include "source/remedy.h"

enum {
    BOOT_TIME_SLACK = 2, /* seconds: it is the difference of two readings */
    READINGS_APART_MS = 1000,
    READING_TRIES = 3,
};

static bool refuse_other_log(struct session *s, const struct log_place *place, const char *evidence,
                             struct error *err)
{
    error_stop(err, "source-changed",
               "the cursor %s:%" PRIu64 " belongs to another log: %s. The log was reset, restored "
               "or cut short, or this is another server with the same id",
               place->file, place->offset, evidence);
    error_hint(err, "Point the instance at the right server.");
    return remedy_add_seek(err, session_route(s)->settings->name, "--oldest");
}

bool continuity_refuse_server(struct session *s, const struct position *at, struct error *err)
{
    error_stop(err, "source-changed",
               "the cursor %s:%" PRIu64 " belongs to server %s, but this is server %s, and there "
               "are no GTIDs to go on by",
               at->place.file, at->place.offset, at->server, session_server(s)->identity);
    error_hint(err, "Point the instance at the former server.");
    return remedy_add_seek(err, session_route(s)->settings->name, "--time '%s'",
                           clock_date(at->time).text);
}

static bool read_resets(struct session *s, struct reset_count *out, struct error *err)
{
    struct map status = { 0 };
    char *now = checker_read_status(s, &status, err)
                    ? session_value(s, "SELECT UNIX_TIMESTAMP()", err)
                    : NULL;
    bool good = now != NULL;
    if (good) {
        uint64_t uptime = strtoull(checker_variable(&status, "Uptime", "0"), NULL, 10);
        out->booted = (uint32_t)(strtoull(now, NULL, 10) - uptime);
        out->count = strtoull(checker_variable(&status, "Com_reset", "0"), NULL, 10);
    }
    free(now);
    map_clear(&status, free);
    return good;
}

/* A delay between the two readings would look like a later start of the server. */
bool continuity_count_resets(struct session *s, struct reset_count *out, struct error *err)
{
    for (int tries = 0; tries < READING_TRIES; tries++) {
        int64_t begun_ms = clock_ms();
        if (!read_resets(s, out, err))
            return false;
        if (clock_ms() - begun_ms <= READINGS_APART_MS)
            break;
    }
    return true;
}

static bool check_resets(struct session *s, const struct position *at, struct error *err)
{
    struct reset_count now;
    if (!at->resets.booted)
        return true;
    if (!continuity_count_resets(s, &now, err))
        return false;
    bool restarted = llabs((int64_t)now.booted - at->resets.booted) > BOOT_TIME_SLACK;
    if (now.count <= (restarted ? 0 : at->resets.count))
        return true;
    error_stop(err, "source-changed",
               "the file of the cursor %s:%" PRIu64 " is gone, and the server has run a RESET "
               "statement since: if the log was reset, its GTIDs name other transactions now",
               at->place.file, at->place.offset);
    return remedy_add_seek(err, session_route(s)->settings->name, "--oldest");
}

bool continuity_check_purge(struct session *s, const struct log_place *place, struct gtids *gtids,
                            struct error *err)
{
    struct error gap = *err;
    struct gtids *purged = locate_purged(s, err);
    if (!purged)
        return false;
    /* MariaDB's ids may have the same numbers, and differ in their server. */
    bool same = span_equal(gtids_text(purged), gtids_text(gtids));
    bool more = gtids_contain(purged, gtids) && !gtids_contain(gtids, purged);
    gtids_free(purged);
    if (same)
        return true;
    if (!more)
        return refuse_other_log(s, place, "its file is gone, yet its GTIDs have not been purged",
                                err);
    *err = gap;
    return false;
}

static enum scan_verdict take_event(void *event, const struct scan_event *seen, struct error *err)
{
    (void)err;
    *(struct last_event *)event = seen->dump->last_event;
    return seen->dump->last_event.offset != 0 ? SCAN_DONE : SCAN_ON;
}

static bool check_file(struct session *s, const struct position *at, struct error *err)
{
    uint32_t born = 0;
    struct last_event event = { 0 };
    if (!locate_birth(s, at->place.file, &born, err))
        return false;
    if (born != at->born)
        return refuse_other_log(s, &at->place, "its file was begun at another time", err);
    if (at->last_event.offset == 0)
        return true;
    struct log_place start = at->place;
    start.offset = at->last_event.offset;
    bool read = scan_events(session_route(s), &(struct dump_start){ .place = &start }, take_event,
                            &event, err);
    if (read ? event.offset == start.offset && event.checksum == at->last_event.checksum
             : !err->code)
        return read;
    refuse_other_log(s, &at->place, "the event before it is not the one that was read", err);
    err->transient = !read; /* the link may have done the damage: see dump_next */
    return false;
}

bool continuity_check(struct session *s, const struct position *at, bool *in_file,
                      struct error *err)
{
    *in_file = false;
    if (!at->place.file[0])
        return true;
    if (locate_listed(s, &at->place, err))
        return *in_file = check_file(s, at, err);
    if (!locate_found_gap(err))
        return false;
    struct error gap = *err;
    bool whole = position_has_gtids_of(at, session_server(s)) &&
                 continuity_check_purge(s, &at->place, position_read_set(at), err);
    if ((!whole && !locate_found_gap(err)) || !check_resets(s, at, err))
        return false;
    *err = gap;
    return whole;
}

/* For the position of a stream. A purge is no fault here: the dump has the file that follows. */
static bool check_if_reset(struct session *s, struct position *at, struct error *err)
{
    struct reset_count now;
    bool in_file;
    if (!continuity_count_resets(s, &now, err) ||
        (now.count != at->resets.count && !continuity_check(s, at, &in_file, err) &&
         !locate_found_gap(err)))
        return false;
    at->resets.count = now.count;
    at->fixed = 0;
    return true;
}

bool continuity_check_next_file(const struct route *route, struct position *at,
                                const struct dump_state *dump, struct error *err)
{
    if (dump->born == at->born && strcmp(dump->place.file, at->place.file) == 0)
        return true;
    struct error why;
    struct session *s = session_open(route, &why);
    bool good = s && check_if_reset(s, at, &why);
    session_close(s);
    if (!good)
        *err = why;
    return good;
}

bool continuity_check_idle(const struct route *route, struct position *at, struct error *err)
{
    struct error why;
    struct session *s = session_open(route, &why);
    bool stops = s && !check_if_reset(s, at, &why) && !why.transient;
    session_close(s);
    if (stops)
        *err = why;
    return !stops;
}

bool continuity_check_prepared(struct session *s, const struct position *at, struct error *err)
{
    uint64_t number = position_oldest_prepared(at);
    if (number == 0)
        return true;
    size_t count;
    struct log_place *files = logs_list(s, &count, err);
    if (!files)
        return false;
    bool kept = logs_file_number(files[0].file) <= number;
    free(files);
    if (kept)
        return true;
    error_stop(err, "xa-missing",
               "an XA transaction that is undecided at the cursor was prepared in log file number "
               "%" PRIu64 ", which has been purged",
               number);
    return error_hint(err, "Find it with XA RECOVER on the source, commit it or roll it back, and "
                           "let the consumers acknowledge that before canald is restarted.");
}

struct rows_search {
    struct last_rows sought;
    bool found;
};

static enum scan_verdict find_rows(void *arg, const struct scan_event *seen, struct error *err)
{
    struct rows_search *search = arg;
    const struct last_rows *rows = &seen->dump->last_rows;
    (void)err;
    search->found =
        rows->time == search->sought.time && rows->server_id == search->sought.server_id;
    return search->found ? SCAN_DONE : SCAN_ON;
}

/* A replica that was made from a backup has nothing older in its log, though it purged nothing. */
static bool check_reach(struct session *s, const struct position *former,
                        const struct position *start, struct error *err)
{
    if (start->born <= former->time)
        return true;
    const struct endpoint *e = session_route(s)->endpoint;
    error_stop(err, "position-missing",
               "the log of %s:%" PRId64 " begins at %s, after the cursor's time %s", e->host,
               e->port, clock_date(start->born).text, clock_date(former->time).text);
    error_hint(err, "Read from the former server.");
    return remedy_add_seek(err, session_route(s)->settings->name, "--oldest");
}

/* A replica logs in its primary's order, so all that is unread follows the last rows that were. */
static bool check_by_time(struct session *s, const struct position *former,
                          const struct position *start, struct error *err)
{
    if (former->last_rows.time == 0)
        return check_reach(s, former, start, err);
    struct rows_search search = { .sought = former->last_rows };
    if (!scan_events(session_route(s), &(struct dump_start){ .place = &start->place }, find_rows,
                     &search, err))
        return false;
    if (search.found)
        return true;
    const struct endpoint *e = session_route(s)->endpoint;
    error_retry(err,
                "%s:%" PRId64 " lacks transactions that were delivered: its log has no rows that "
                "server %" PRIu32 " changed at %s",
                e->host, e->port, search.sought.server_id, clock_date(search.sought.time).text);
    error_hint(
        err,
        "Let it catch up. If its clock is behind, raise canal.instance.fallbackIntervalInSeconds.");
    return remedy_add_seek(err, session_route(s)->settings->name, "--end");
}

bool continuity_locate_by_time(struct session *s, const struct position *former, const char *why,
                               struct position *out, struct error *err)
{
    const struct instance_settings *settings = session_route(s)->settings;
    int64_t time = former->last_rows.time ? former->last_rows.time : former->time;
    if (!locate_time(s, NULL, (time - settings->fallback_seconds) * 1000, out, err) ||
        !check_by_time(s, former, out, err))
        return false;
    log_warning(settings->name,
                "%s; searching by time from %" PRId64 " seconds before it, so changes may repeat",
                why, settings->fallback_seconds);
    return true;
}
