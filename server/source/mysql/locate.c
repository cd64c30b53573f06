/* Only the log itself knows where its transactions start and which GTIDs precede an offset, so most
 * positions are found by walking one file from its first event, on a connection of its own. */
#include "source/mysql/locate.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/text.h"
#include "source/mysql/binlog/walk.h"
#include "source/remedy.h"

enum {
    EXECUTED_TRIES = 20,
    EXECUTED_WAIT_MS = 50,
    SHORT_FILE_BYTES = 4 << 20,
};

static bool hint_at_gap(struct session *s, struct error *err)
{
    error_hint(err, "Restore the missing logs, or read from a replica that has them.");
    return remedy_add_seek(err, session_route(s)->settings->name, "--oldest");
}

static void start_position(struct session *s, struct position *out)
{
    const struct route *route = session_route(s);
    position_clear(out);
    snprintf(out->server, sizeof out->server, "%s", session_server(s)->identity);
    out->standby = route->endpoint == &route->settings->standby;
}

static struct gtids *ask_gtids(struct session *s, const char *sql, struct error *err)
{
    char *text = session_value(s, sql, err);
    struct gtids *set = text ? gtids_parse(text, session_server(s)->mariadb) : NULL;
    if (text && !set)
        error_retry(err, "the source gave a malformed GTID set: %s", text);
    free(text);
    return set;
}

static struct gtids *ask_executed(struct session *s, struct error *err)
{
    return ask_gtids(s,
                     session_server(s)->mariadb ? "SELECT @@global.gtid_binlog_pos"
                                                : "SELECT @@global.gtid_executed",
                     err);
}

/* The part of set that the server has not executed. Without gtid_strict_mode the numbers of a
 * MariaDB domain may go back, so the last id of each of its servers counts. */
static struct gtids *ask_lacking(struct session *s, const struct gtids *set, struct error *err)
{
    bool mariadb = session_server(s)->mariadb;
    char *text = session_value(
        s, mariadb ? "SELECT @@global.gtid_binlog_state" : "SELECT @@global.gtid_executed", err);
    if (!text)
        return NULL;
    struct gtids *lacking = gtids_copy(set);
    for (struct span rest = span_of(text), item; text_next_item(&rest, ',', &item);) {
        char *item_text = text_copy(item);
        struct gtids *executed = gtids_parse(item_text, mariadb), *before = lacking;
        if (executed) {
            lacking = gtids_lacking(executed, before);
            gtids_free(before);
        }
        gtids_free(executed);
        free(item_text);
    }
    free(text);
    return lacking;
}

struct gtids *locate_gtids_before(struct session *s, const struct log_place *place,
                                  struct error *err)
{
    struct buf sql = { 0 };
    buf_add_text(&sql, "SELECT BINLOG_GTID_POS(");
    sql_add_string(&sql, place->file);
    buf_printf(&sql, ", %" PRIu64 ")", place->offset);
    struct gtids *set = ask_gtids(s, buf_text(&sql), err);
    buf_free(&sql);
    return set;
}

static struct gtids *ask_purged(struct session *s, struct error *err)
{
    return ask_gtids(s, "SELECT @@global.gtid_purged", err);
}

static enum scan_verdict add_listed(void *set, const struct scan_event *seen, struct error *err)
{
    if (seen->event.header.type != LOG_PREVIOUS_GTIDS)
        return seen->step.member ? SCAN_DONE : SCAN_ON;
    if (gtids_add_listed(set, &seen->event))
        return SCAN_DONE;
    log_malformed(err, "a GTID");
    return SCAN_FAILED;
}

struct gtids *locate_purged(struct session *s, struct error *err)
{
    struct log_place oldest;
    bool follows_removed;
    if (!logs_oldest(s, &oldest, &follows_removed, err))
        return NULL;
    if (session_server(s)->mariadb)
        return locate_gtids_before(s, &oldest, err);
    struct gtids *set = ask_purged(s, err);
    if (set && follows_removed &&
        !scan_events(session_route(s), &(struct dump_start){ .place = &oldest }, add_listed, set,
                     err)) {
        gtids_free(set);
        return NULL;
    }
    return set;
}

/* Moves a position over whole groups, up to the first one that its goal wants. */
struct walk {
    struct position *out;
    const struct log_place *place; /* the goal: a place, a time, or else the first group */
    uint32_t time;
    struct place_contents *contents; /* for locate_event */
    bool track_gtids;
    bool listed; /* the file's opening events have passed */
    struct gtid gtid;
};

/* The latest time at which the event shows its transaction to have been under way. An event's own
 * time is that at which its statement began. */
static uint64_t latest_time(const struct log_event *event)
{
    uint64_t time = event->header.timestamp;
    struct gtid id;
    if (event->header.type == LOG_QUERY)
        return time + query_seconds(event->body);
    if (group_is_gtid(event->header.type) && gtid_read(event, &id) && id.commit_us / 1000000 > time)
        return id.commit_us / 1000000;
    return time;
}

static bool wants_group(struct walk *w, const struct scan_event *seen)
{
    const struct log_header *header = &seen->event.header;
    if (!w->place)
        return latest_time(&seen->event) >= w->time;
    if (w->contents && header->offset == w->place->offset &&
        strcmp(seen->dump->place.file, w->place->file) == 0) {
        w->contents->event = *header;
        /* All entries of a compressed transaction have one offset, so it may be half done. */
        return seen->step.first || !seen->step.last || header->packed;
    }
    return log_place_compare(&seen->dump->place, w->place) > 0;
}

static enum scan_verdict walk_on(void *arg, const struct scan_event *seen, struct error *err)
{
    struct walk *w = arg;
    struct position *out = w->out;
    const struct log_event *event = &seen->event;
    unsigned type = event->header.type;
    if (seen->step.member && wants_group(w, seen)) {
        /* By GTID the server passes over what it need not send, and does not always say so. */
        if (seen->step.first) {
            out->place = seen->dump->place;
            out->place.offset = event->header.offset;
            out->born = seen->dump->born;
        }
        return SCAN_DONE;
    }
    if (seen->step.first)
        w->gtid.number = 0;
    bool lists = (type == LOG_PREVIOUS_GTIDS || type == LOG_GTID_LIST) &&
                 !(event->header.flags & LOG_FLAG_ARTIFICIAL);
    if (w->track_gtids && ((lists && !gtids_add_listed(out->gtids, event)) ||
                           (group_is_gtid(type) && !gtid_read(event, &w->gtid)))) {
        log_malformed(err, "a GTID");
        return SCAN_FAILED;
    }
    w->listed |= lists;
    if ((seen->step.member && !seen->step.last) || seen->dump->born == 0)
        return SCAN_ON;
    if (seen->step.last && w->gtid.number != 0)
        gtids_add(out->gtids, &w->gtid);
    out->place = seen->dump->place;
    out->born = seen->dump->born;
    out->last_event = seen->dump->last_event;
    out->last_rows = seen->dump->last_rows;
    out->time = event->header.timestamp ? event->header.timestamp : out->time;
    int order = w->place ? log_place_compare(&out->place, w->place) : -1;
    if (w->contents && order <= 0) {
        w->contents->between |= order == 0;
        if (seen->step.last)
            w->contents->time_before = event->header.timestamp;
    }
    return w->listed && (order > 0 || (order == 0 && !w->contents)) ? SCAN_DONE : SCAN_ON;
}

static bool walk_file(struct session *s, const char *file, struct walk *w, struct error *err)
{
    const struct server *server = session_server(s);
    struct log_place start;
    start_position(s, w->out);
    if (!log_place_set(&start, span_of(file), LOG_FIRST_OFFSET))
        return error_set(err, "\"%s\" is not the name of a log file", file);
    /* MySQL's files do not list the GTIDs that came from a backup. */
    w->track_gtids = server->has_gtids;
    if (w->track_gtids) {
        w->out->gtids = server->mariadb ? gtids_parse("", true) : ask_purged(s, err);
        if (!w->out->gtids)
            return false;
    }
    struct dump_start from = { .place = &start, .bounds_only = true };
    return scan_events(session_route(s), &from, walk_on, w, err);
}

static enum scan_verdict take_birth(void *arg, const struct scan_event *seen, struct error *err)
{
    (void)err;
    *(uint32_t *)arg = seen->dump->born;
    return seen->event.header.type == LOG_FORMAT ? SCAN_DONE : SCAN_ON;
}

bool locate_birth(struct session *s, const char *file, uint32_t *born, struct error *err)
{
    struct log_place start = { .offset = LOG_FIRST_OFFSET };
    snprintf(start.file, sizeof start.file, "%s", file);
    return scan_events(session_route(s), &(struct dump_start){ .place = &start }, take_birth, born,
                       err);
}

bool locate_listed(struct session *s, const struct log_place *place, struct error *err)
{
    size_t count, i = 0;
    struct log_place *files = logs_list(s, &count, err);
    if (!files)
        return false;
    while (i < count && strcmp(files[i].file, place->file) != 0 &&
           !logs_precedes(place->file, files[i].file))
        i++;
    bool gone = i < count && logs_precedes(place->file, files[i].file);
    bool listed = i < count && !gone && place->offset <= files[i].offset;
    if (gone && i == 0) {
        error_stop(err, "position-purged",
                   "the log from %s:%" PRIu64 " up to the start of %s has been purged", place->file,
                   place->offset, files[0].file);
        hint_at_gap(s, err);
    } else if (gone) {
        error_stop(err, "position-missing",
                   "the log from %s:%" PRIu64 " up to the start of %s has been removed",
                   place->file, place->offset, files[i].file);
        logs_hint_at_missing(s, files[i].file, logs_file_number(files[i].file), err);
    } else if (!listed) {
        const struct log_place *end = &files[i < count ? i : count - 1];
        error_stop(err, "position-missing",
                   "the source's log has no place %s:%" PRIu64 "; %s ends at %" PRIu64, place->file,
                   place->offset, end->file, end->offset);
        error_hint(err, "If the start position is wrong, correct it.");
        remedy_add_seek(err, session_route(s)->settings->name, "--end");
    }
    free(files);
    return listed;
}

bool locate_event(struct session *s, const struct log_place *place, struct position *out,
                  struct place_contents *contents, struct error *err)
{
    struct walk w = { .out = out, .place = place, .contents = contents };
    *contents = (struct place_contents){ .between = place->offset == LOG_FIRST_OFFSET };
    return locate_listed(s, place, err) && walk_file(s, place->file, &w, err);
}

bool locate_place(struct session *s, const struct log_place *place, struct position *out,
                  struct error *err)
{
    struct walk w = { .out = out, .place = place };
    return locate_listed(s, place, err) && walk_file(s, place->file, &w, err);
}

/* The GTIDs that SQL reports belong to the end if nothing was being committed meanwhile.
 * Leaves out->gtids NULL if something was. */
static bool try_quiet_end(struct session *s, struct position *out, struct error *err)
{
    struct log_place again;
    char *owned = session_value(
        s, session_server(s)->mariadb ? "SELECT ''" : "SELECT @@global.gtid_owned", err);
    bool good = owned && (out->gtids = ask_executed(s, err)) && logs_end(s, &again, err);
    if (good && (owned[0] || log_place_compare(&again, &out->place) != 0)) {
        gtids_free(out->gtids);
        out->gtids = NULL;
    }
    free(owned);
    return good;
}

/* Finds the last event and the last rows before the end, at the cost of reading its file. A damaged
 * file is no reason to refuse its end. */
static void add_last_events(struct session *s, struct position *end)
{
    struct position walked = { 0 };
    struct error ignored;
    if (locate_place(s, &end->place, &walked, &ignored) &&
        log_place_compare(&walked.place, &end->place) == 0) {
        end->last_event = walked.last_event;
        end->last_rows = walked.last_rows;
    }
    position_clear(&walked);
}

bool locate_last_rows(struct session *s, struct position *at, struct error *err)
{
    if (at->last_rows.time != 0)
        return true;
    size_t count;
    struct log_place *files = logs_list(s, &count, err);
    struct position walked = { 0 };
    bool read = files != NULL;
    while (read && at->last_rows.time == 0 && count > 0) {
        struct walk w = { .out = &walked, .place = &files[--count] };
        if (logs_precedes(w.place->file, at->place.file))
            read = walk_file(s, w.place->file, &w, err);
        if (read)
            at->last_rows = walked.last_rows;
    }
    position_clear(&walked);
    free(files);
    return read || err->code; /* an error with a code is the file's, and not the link's */
}

bool locate_end(struct session *s, struct position *out, struct error *err)
{
    start_position(s, out);
    bool has_gtids = session_server(s)->has_gtids;
    if (!logs_end(s, &out->place, err) || (has_gtids && !try_quiet_end(s, out, err)))
        return false;
    struct log_place end = out->place;
    if (has_gtids && !out->gtids)
        return locate_place(s, &end, out, err);
    bool may_fail_over_by_time = !has_gtids && session_route(s)->settings->standby.host;
    if (end.offset <= SHORT_FILE_BYTES || may_fail_over_by_time)
        add_last_events(s, out);
    char *now = session_value(s, "SELECT UNIX_TIMESTAMP()", err);
    out->time = now ? (uint32_t)strtoul(now, NULL, 10) : 0;
    free(now);
    return out->time != 0 && locate_birth(s, end.file, &out->born, err);
}

/* The newest file that was begun before that second, or else the oldest. */
static bool find_file(struct session *s, const struct log_place *files, size_t count, uint32_t time,
                      size_t *found, uint32_t *born, struct error *err)
{
    size_t low = 0, high = count - 1;
    while (low < high) {
        size_t middle = high - (high - low) / 2;
        if (!locate_birth(s, files[middle].file, born, err))
            return false;
        if (*born < time)
            low = middle;
        else
            high = middle - 1;
    }
    *found = low;
    return locate_birth(s, files[low].file, born, err);
}

bool locate_time(struct session *s, const char *file, int64_t time_ms, struct position *out,
                 struct error *err)
{
    int64_t seconds = time_ms < 0 ? 0 : time_ms / 1000;
    struct walk w = { .out = out, .time = seconds < UINT32_MAX ? (uint32_t)seconds : UINT32_MAX };
    if (file) {
        struct log_place start = { .offset = LOG_FIRST_OFFSET };
        snprintf(start.file, sizeof start.file, "%s", file);
        return locate_listed(s, &start, err) && walk_file(s, file, &w, err);
    }
    size_t count, found;
    uint32_t born = 0;
    struct log_place *files = logs_list(s, &count, err);
    bool good = files && find_file(s, files, count, w.time, &found, &born, err);
    if (good && born > w.time && !logs_is_first(files[found].file)) {
        error_stop(err, "position-purged",
                   "the log from %s has been purged: the oldest file, %s, begins at %s",
                   clock_date(w.time).text, files[found].file, clock_date(born).text);
        good = hint_at_gap(s, err);
    }
    good = good && walk_file(s, files[found].file, &w, err);
    free(files);
    return good;
}

bool locate_executed(struct session *s, const struct gtids *set, struct error *err)
{
    /* MySQL sends a transaction a moment before it counts it as executed. */
    for (int tries = 0; tries < EXECUTED_TRIES; tries++) {
        struct gtids *lacking = ask_lacking(s, set, err);
        if (!lacking)
            return false;
        bool complete = gtids_text(lacking).size == 0;
        const struct endpoint *at = session_route(s)->endpoint;
        if (!complete)
            error_retry(err, "%s:%" PRId64 " lacks transactions that were delivered: %s", at->host,
                        at->port, gtids_text(lacking).data);
        gtids_free(lacking);
        if (complete)
            return true;
        if (!stop_sleep(session_route(s)->stop, EXECUTED_WAIT_MS))
            break;
    }
    error_hint(
        err,
        "Let it catch up with its replica updates logged, or read from a server that has them.");
    return remedy_add_seek(err, session_route(s)->settings->name, "--end");
}

static enum scan_verdict take_gtid(void *gtid, const struct scan_event *seen, struct error *err)
{
    if (!group_is_gtid(seen->event.header.type))
        return SCAN_ON;
    if (gtid_read(&seen->event, gtid))
        return SCAN_DONE;
    log_malformed(err, "a GTID");
    return SCAN_FAILED;
}

/* The log of a MariaDB replica that was made from a backup, or was reset, does not list the GTIDs
 * before it. A jump in the numbers is harmless only if the log has the GTID before the jump. */
static bool check_no_jump(struct session *s, struct gtids *set, struct error *err)
{
    struct dump_start start = { .gtids = set };
    struct gtid next = { 0 };
    if (!scan_events(session_route(s), &start, take_gtid, &next, err))
        return false;
    struct gtid before = next, ignored;
    before.number--;
    if (next.number <= 1 || gtids_has(set, &before))
        return true;
    start.strict = true;
    if (scan_events(session_route(s), &start, take_gtid, &ignored, err))
        return true;
    if (!error_has_code(err, "dump-refused"))
        return false;
    error_stop(err, "position-missing",
               "the source's log does not have the GTIDs \"%s\", and goes on with number %" PRIu64
               " of domain %" PRIu32,
               gtids_text(set).data, next.number, next.origin.domain);
    return hint_at_gap(s, err);
}

bool locate_unpurged(struct session *s, struct gtids *set, struct error *err)
{
    struct gtids *purged = locate_purged(s, err);
    if (!purged)
        return false;
    struct gtids *gap = gtids_lacking(set, purged);
    bool whole = gtids_text(gap).size == 0;
    if (!whole) {
        error_stop(err, "position-purged", "the transactions %s%s have been purged from the log",
                   gtids_are_mariadb(gap) ? "after the position, up to " : "",
                   gtids_text(gap).data);
        hint_at_gap(s, err);
    }
    gtids_free(gap);
    gtids_free(purged);
    return whole && (!session_server(s)->mariadb || check_no_jump(s, set, err));
}

bool locate_gtids(struct session *s, const char *text, struct position *out, struct error *err)
{
    const struct server *server = session_server(s);
    start_position(s, out);
    out->by_gtid = true;
    out->gtids = gtids_parse(text, server->mariadb);
    if (!out->gtids) {
        error_stop(err, "gtid-invalid", "\"%s\" is not a GTID set of %s", text,
                   server->mariadb ? "MariaDB" : "MySQL");
        return error_hint(err, "Write it as SELECT @@%s prints it.",
                          server->mariadb ? "gtid_binlog_pos" : "gtid_executed");
    }
    if (!server->has_gtids) {
        error_retry(err, "a GTID position is asked for, but the source's gtid_mode is not ON");
        return error_hint(err, "Set gtid_mode=ON on the source, or start by file or by time.");
    }
    struct walk w = { .out = out };
    return locate_executed(s, out->gtids, err) && locate_unpurged(s, out->gtids, err) &&
           scan_events(session_route(s),
                       &(struct dump_start){ .gtids = out->gtids, .bounds_only = true }, walk_on,
                       &w, err);
}
