/* While the position's file exists, its creation time and its last event before the position tell
 * it from another file of that name. Once it is gone, a purge must have left its traces: the purged
 * GTIDs include the position's, and the server has run no RESET statement. The second is needed
 * where there are no GTIDs, or where the new binlog has been purged as well. */
#include "source/mysql/continuity.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/log.h"
#include "source/mysql/binlog/walk.h"
#include "source/mysql/locate.h"
#include "source/mysql/preflight/checker.h"
#include "source/mysql/settings.h"
#include "source/remedy.h"

enum {
    BOOT_TIME_SLACK = 2, /* seconds: it is the difference of two readings */
    READINGS_APART_MS = 1000,
    READING_TRIES = 3,
};

static bool refuse_other_binlog(struct mysql_session *s, const struct binlog_pos *pos,
                                const char *evidence, struct error *err)
{
    error_fatal(err, "source-changed",
                "the cursor %s:%" PRIu64
                " belongs to another binlog: %s. The binlog was reset, restored "
                "or cut short, or this is another server with the same id",
                pos->file, pos->offset, evidence);
    error_hint(err, "Point the instance at the right server.");
    return remedy_add_seek(err, mysql_session_params(s)->settings->name, "--oldest");
}

bool mysql_continuity_refuse_server(struct mysql_session *s, const struct mysql_position *at,
                                    struct error *err)
{
    error_fatal(err, "source-changed",
                "the cursor %s:%" PRIu64 " belongs to server %s, but this is server %s, and there "
                "are no GTIDs to go on by",
                at->pos.file, at->pos.offset, at->server, mysql_session_server(s)->identity);
    error_hint(err, "Point the instance at the former server.");
    return remedy_add_seek(err, mysql_session_params(s)->settings->name, "--time '%s'",
                           clock_date(at->time).text);
}

static bool read_resets(struct mysql_session *s, struct mysql_reset_count *out, struct error *err)
{
    struct map status = { 0 };
    char *now = mysql_checker_read_status(s, &status, err)
                    ? mysql_session_value(s, "SELECT UNIX_TIMESTAMP()", err)
                    : NULL;
    bool good = now != NULL;
    if (good) {
        uint64_t uptime = strtoull(mysql_checker_variable(&status, "Uptime", "0"), NULL, 10);
        out->booted = (uint32_t)(strtoull(now, NULL, 10) - uptime);
        out->count = strtoull(mysql_checker_variable(&status, "Com_reset", "0"), NULL, 10);
    }
    free(now);
    map_clear(&status, free);
    return good;
}

/* A delay between the two readings would look like a later start of the server. */
bool mysql_continuity_count_resets(struct mysql_session *s, struct mysql_reset_count *out,
                                   struct error *err)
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

static bool check_resets(struct mysql_session *s, const struct mysql_position *at,
                         struct error *err)
{
    struct mysql_reset_count now;
    if (!at->resets.booted)
        return true;
    if (!mysql_continuity_count_resets(s, &now, err))
        return false;
    bool restarted = llabs((int64_t)now.booted - at->resets.booted) > BOOT_TIME_SLACK;
    if (now.count <= (restarted ? 0 : at->resets.count))
        return true;
    error_fatal(err, "source-changed",
                "the file of the cursor %s:%" PRIu64 " is gone, and the server has run a RESET "
                "statement since: if the binlog was reset, its GTIDs name other transactions now",
                at->pos.file, at->pos.offset);
    return remedy_add_seek(err, mysql_session_params(s)->settings->name, "--oldest");
}

bool mysql_continuity_check_purge(struct mysql_session *s, const struct binlog_pos *pos,
                                  struct mysql_gtids *gtids, struct error *err)
{
    struct error gap = *err;
    struct mysql_gtids *purged = mysql_locate_purged(s, err);
    if (!purged)
        return false;
    /* MariaDB's ids may have the same numbers, and differ in their server. */
    bool same = span_equal(mysql_gtids_text(purged), mysql_gtids_text(gtids));
    bool more = mysql_gtids_contain(purged, gtids) && !mysql_gtids_contain(gtids, purged);
    mysql_gtids_free(purged);
    if (same)
        return true;
    if (!more)
        return refuse_other_binlog(s, pos, "its file is gone, yet its GTIDs have not been purged",
                                   err);
    *err = gap;
    return false;
}

static enum binlog_walk_result note_last_event(void *event, const struct binlog_walk_event *current,
                                               struct error *err)
{
    (void)err;
    *(struct binlog_last_event *)event = current->dump->last_event;
    return current->dump->last_event.offset != 0 ? BINLOG_WALK_DONE : BINLOG_WALK_CONTINUE;
}

static bool check_file(struct mysql_session *s, const struct mysql_position *at, struct error *err)
{
    uint32_t created = 0;
    struct binlog_last_event event = { 0 };
    if (!mysql_locate_created(s, at->pos.file, &created, err))
        return false;
    if (created != at->created)
        return refuse_other_binlog(s, &at->pos, "its file was begun at another time", err);
    if (at->last_event.offset == 0)
        return true;
    struct binlog_pos start = at->pos;
    start.offset = at->last_event.offset;
    bool read =
        binlog_walk_events(mysql_session_params(s), &(struct binlog_dump_start){ .pos = &start },
                           note_last_event, &event, err);
    if (read && event.offset == start.offset && event.checksum == at->last_event.checksum)
        return true;
    if (!read && !err->code)
        return false;
    refuse_other_binlog(s, &at->pos, "the event before it is not the one that was read", err);
    err->transient = !read; /* the network may have damaged it: see binlog_dump_next() */
    return false;
}

bool mysql_continuity_check(struct mysql_session *s, const struct mysql_position *at, bool *in_file,
                            struct error *err)
{
    *in_file = false;
    if (!at->pos.file[0])
        return true;
    if (mysql_locate_listed(s, &at->pos, err)) {
        *in_file = check_file(s, at, err);
        return *in_file;
    }
    if (!mysql_locate_found_gap(err))
        return false;
    struct error gap = *err;
    bool nothing_lost = mysql_position_has_gtids_of(at, mysql_session_server(s)) &&
                        mysql_continuity_check_purge(s, &at->pos, mysql_position_read_set(at), err);
    if ((!nothing_lost && !mysql_locate_found_gap(err)) || !check_resets(s, at, err))
        return false;
    *err = gap;
    return nothing_lost;
}

/* Checks the position of a stream if the server has run a RESET statement. A purge is no error
 * here: the dump has the file that follows. */
static bool check_if_reset(struct mysql_session *s, struct mysql_position *at, struct error *err)
{
    struct mysql_reset_count now;
    bool in_file;
    if (!mysql_continuity_count_resets(s, &now, err))
        return false;
    if (now.count != at->resets.count && !mysql_continuity_check(s, at, &in_file, err) &&
        !mysql_locate_found_gap(err))
        return false;
    at->resets.count = now.count;
    at->fixed_size = 0;
    return true;
}

bool mysql_continuity_check_next_file(const struct mysql_conn_params *conn_params,
                                      struct mysql_position *at,
                                      const struct binlog_dump_state *dump, struct error *err)
{
    if (dump->created == at->created && strcmp(dump->pos.file, at->pos.file) == 0)
        return true;
    struct error why;
    struct mysql_session *s = mysql_session_open(conn_params, &why);
    bool good = s && check_if_reset(s, at, &why);
    mysql_session_close(s);
    if (!good)
        *err = why;
    return good;
}

bool mysql_continuity_check_idle(const struct mysql_conn_params *conn_params,
                                 struct mysql_position *at, struct error *err)
{
    struct error why;
    struct mysql_session *s = mysql_session_open(conn_params, &why);
    bool fatal = s && !check_if_reset(s, at, &why) && !why.transient;
    mysql_session_close(s);
    if (fatal)
        *err = why;
    return !fatal;
}

bool mysql_continuity_check_prepared(struct mysql_session *s, const struct mysql_position *at,
                                     struct error *err)
{
    uint64_t number = mysql_position_oldest_prepared(at);
    if (number == 0)
        return true;
    size_t count;
    struct binlog_pos *files = binlog_list_files(s, &count, err);
    if (!files)
        return false;
    bool kept = binlog_file_number(files[0].file) <= number;
    free(files);
    if (kept)
        return true;
    error_fatal(
        err, "xa-missing",
        "an XA transaction that is undecided at the cursor was prepared in binlog file number "
        "%" PRIu64 ", which has been purged",
        number);
    return error_hint(err, "Find it with XA RECOVER on the source, commit it or roll it back, and "
                           "let the consumers acknowledge that before canald is restarted.");
}

struct rows_search {
    struct binlog_last_rows sought;
    bool found;
};

static enum binlog_walk_result find_rows(void *arg, const struct binlog_walk_event *current,
                                         struct error *err)
{
    struct rows_search *search = arg;
    const struct binlog_last_rows *rows = &current->dump->last_rows;
    (void)err;
    search->found =
        rows->time == search->sought.time && rows->server_id == search->sought.server_id;
    return search->found ? BINLOG_WALK_DONE : BINLOG_WALK_CONTINUE;
}

/* A replica that was made from a backup has nothing older in its binlog, though it purged
 * nothing. */
static bool check_reaches_back(struct mysql_session *s, const struct mysql_position *former,
                               const struct mysql_position *start, struct error *err)
{
    if (start->created <= former->time)
        return true;
    const struct endpoint *e = mysql_session_params(s)->endpoint;
    error_fatal(err, "position-missing",
                "the binlog of %s:%" PRId64 " begins at %s, after the cursor's time %s", e->host,
                e->port, clock_date(start->created).text, clock_date(former->time).text);
    error_hint(err, "Read from the former server.");
    return remedy_add_seek(err, mysql_session_params(s)->settings->name, "--oldest");
}

/* A replica logs in its primary's order, so everything unread follows the last rows that were
 * read. */
static bool check_by_time(struct mysql_session *s, const struct mysql_position *former,
                          const struct mysql_position *start, struct error *err)
{
    if (former->last_rows.time == 0)
        return check_reaches_back(s, former, start, err);
    struct rows_search search = { .sought = former->last_rows };
    if (!binlog_walk_events(mysql_session_params(s),
                            &(struct binlog_dump_start){ .pos = &start->pos }, find_rows, &search,
                            err))
        return false;
    if (search.found)
        return true;
    const struct endpoint *e = mysql_session_params(s)->endpoint;
    error_retry(err,
                "%s:%" PRId64
                " lacks transactions that were delivered: its binlog has no rows that "
                "server %" PRIu32 " changed at %s",
                e->host, e->port, search.sought.server_id, clock_date(search.sought.time).text);
    error_hint(
        err,
        "Let it catch up. If its clock is behind, raise canal.instance.fallbackIntervalInSeconds.");
    return remedy_add_seek(err, mysql_session_params(s)->settings->name, "--end");
}

bool mysql_continuity_locate_by_time(struct mysql_session *s, const struct mysql_position *former,
                                     const char *why, struct mysql_position *out, struct error *err)
{
    const struct instance_settings *settings = mysql_session_params(s)->settings;
    int64_t time = former->last_rows.time ? former->last_rows.time : former->time;
    if (!mysql_locate_time(s, NULL, (time - mysql_settings_of(settings)->fallback_seconds) * 1000,
                           out, err) ||
        !check_by_time(s, former, out, err))
        return false;
    log_warning(settings->name,
                "%s; searching by time from %" PRId64 " seconds before it, so changes may repeat",
                why, mysql_settings_of(settings)->fallback_seconds);
    return true;
}
