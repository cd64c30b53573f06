/* Only the binlog itself knows where its transactions start and which GTIDs precede an offset, so
 * most positions are found by walking one file from its first event, on a connection of its own. */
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

static bool hint_gap(struct mysql_session *s, struct error *err)
{
    error_hint(err, "Restore the missing binlog files, or read from a replica that has them.");
    return remedy_add_seek(err, mysql_session_params(s)->settings->name, "--oldest");
}

static void init_position(struct mysql_session *s, struct mysql_position *out)
{
    const struct mysql_conn_params *conn_params = mysql_session_params(s);
    mysql_position_clear(out);
    snprintf(out->server, sizeof out->server, "%s", mysql_session_server(s)->identity);
    out->standby = conn_params->endpoint == &conn_params->settings->standby;
}

static struct mysql_gtids *query_gtids(struct mysql_session *s, const char *sql, struct error *err)
{
    char *text = mysql_session_value(s, sql, err);
    struct mysql_gtids *set =
        text ? mysql_gtids_parse(text, mysql_session_server(s)->mariadb) : NULL;
    if (text && !set)
        error_retry(err, "the source gave a malformed GTID set: %s", text);
    free(text);
    return set;
}

static struct mysql_gtids *query_executed(struct mysql_session *s, struct error *err)
{
    return query_gtids(s,
                       mysql_session_server(s)->mariadb ? "SELECT @@global.gtid_binlog_pos"
                                                        : "SELECT @@global.gtid_executed",
                       err);
}

/* The part of set that the server has not executed. Without gtid_strict_mode the numbers of a
 * MariaDB domain may go back, so the last id of each of its servers counts. */
static struct mysql_gtids *query_lacking(struct mysql_session *s, const struct mysql_gtids *set,
                                         struct error *err)
{
    bool mariadb = mysql_session_server(s)->mariadb;
    char *text = mysql_session_value(
        s, mariadb ? "SELECT @@global.gtid_binlog_state" : "SELECT @@global.gtid_executed", err);
    if (!text)
        return NULL;
    struct mysql_gtids *lacking = mysql_gtids_copy(set);
    for (struct span rest = span_of(text), item; text_next_item(&rest, ',', &item);) {
        char *item_text = text_copy(item);
        struct mysql_gtids *executed = mysql_gtids_parse(item_text, mariadb), *before = lacking;
        if (executed) {
            lacking = mysql_gtids_lacking(executed, before);
            mysql_gtids_free(before);
        }
        mysql_gtids_free(executed);
        free(item_text);
    }
    free(text);
    return lacking;
}

struct mysql_gtids *mysql_locate_gtids_before(struct mysql_session *s, const struct binlog_pos *pos,
                                              struct error *err)
{
    struct buf sql = { 0 };
    buf_add_text(&sql, "SELECT BINLOG_GTID_POS(");
    mysql_add_string(&sql, pos->file);
    buf_printf(&sql, ", %" PRIu64 ")", pos->offset);
    struct mysql_gtids *set = query_gtids(s, buf_text(&sql), err);
    buf_free(&sql);
    return set;
}

static struct mysql_gtids *query_purged(struct mysql_session *s, struct error *err)
{
    return query_gtids(s, "SELECT @@global.gtid_purged", err);
}

static enum binlog_walk_result add_listed(void *set, const struct binlog_walk_event *current,
                                          struct error *err)
{
    if (current->event.header.type != BINLOG_PREVIOUS_GTIDS)
        return current->step.in_txn ? BINLOG_WALK_DONE : BINLOG_WALK_CONTINUE;
    if (mysql_gtids_add_listed(set, &current->event))
        return BINLOG_WALK_DONE;
    binlog_malformed(err, "a GTID");
    return BINLOG_WALK_FAILED;
}

struct mysql_gtids *mysql_locate_purged(struct mysql_session *s, struct error *err)
{
    struct binlog_pos oldest;
    bool follows_removed;
    if (!binlog_oldest_file(s, &oldest, &follows_removed, err))
        return NULL;
    if (mysql_session_server(s)->mariadb)
        return mysql_locate_gtids_before(s, &oldest, err);
    struct mysql_gtids *set = query_purged(s, err);
    if (set && follows_removed &&
        !binlog_walk_events(mysql_session_params(s), &(struct binlog_dump_start){ .pos = &oldest },
                            add_listed, set, err)) {
        mysql_gtids_free(set);
        return NULL;
    }
    return set;
}

/* Moves out over whole transactions, up to the first one for which is_goal() is true. */
struct locate_walk {
    struct mysql_position *out;
    const struct binlog_pos *pos; /* the goal is pos, else `time`, else the first transaction */
    uint32_t time;
    struct binlog_pos_contents *contents; /* for mysql_locate_event */
    bool track_gtids;
    bool listed; /* the file's opening events have passed */
    struct mysql_gtid gtid;
};

/* The latest time at which the event shows its transaction to have been under way. An event's own
 * time is that at which its statement began. */
static uint64_t latest_time(const struct binlog_event *event)
{
    uint64_t time = event->header.timestamp;
    struct mysql_gtid id;
    if (event->header.type == BINLOG_QUERY)
        return time + binlog_query_seconds(event->body);
    if (binlog_is_gtid(event->header.type) && mysql_gtid_read(event, &id) &&
        id.commit_us / 1000000 > time)
        return id.commit_us / 1000000;
    return time;
}

static bool is_goal(struct locate_walk *w, const struct binlog_walk_event *current)
{
    const struct binlog_header *header = &current->event.header;
    if (!w->pos)
        return latest_time(&current->event) >= w->time;
    if (w->contents && header->offset == w->pos->offset &&
        strcmp(current->dump->pos.file, w->pos->file) == 0) {
        w->contents->event = *header;
        /* All entries of a compressed transaction have one offset, so it may be half done. */
        return current->step.first || !current->step.last || header->in_payload;
    }
    return binlog_pos_compare(&current->dump->pos, w->pos) > 0;
}

static enum binlog_walk_result on_walk_event(void *arg, const struct binlog_walk_event *current,
                                             struct error *err)
{
    struct locate_walk *w = arg;
    struct mysql_position *out = w->out;
    const struct binlog_event *event = &current->event;
    unsigned type = event->header.type;
    if (current->step.in_txn && is_goal(w, current)) {
        /* By GTID the server skips what it need not send, and does not always say so. */
        if (current->step.first) {
            out->pos = current->dump->pos;
            out->pos.offset = event->header.offset;
            out->created = current->dump->created;
        }
        return BINLOG_WALK_DONE;
    }
    if (current->step.first)
        w->gtid.number = 0;
    bool lists = (type == BINLOG_PREVIOUS_GTIDS || type == BINLOG_GTID_LIST) &&
                 !(event->header.flags & BINLOG_FLAG_ARTIFICIAL);
    if (w->track_gtids && ((lists && !mysql_gtids_add_listed(out->gtids, event)) ||
                           (binlog_is_gtid(type) && !mysql_gtid_read(event, &w->gtid)))) {
        binlog_malformed(err, "a GTID");
        return BINLOG_WALK_FAILED;
    }
    w->listed |= lists;
    if ((current->step.in_txn && !current->step.last) || current->dump->created == 0)
        return BINLOG_WALK_CONTINUE;
    if (current->step.last && w->gtid.number != 0)
        mysql_gtids_add(out->gtids, &w->gtid);
    out->pos = current->dump->pos;
    out->created = current->dump->created;
    out->last_event = current->dump->last_event;
    out->last_rows = current->dump->last_rows;
    out->time = event->header.timestamp ? event->header.timestamp : out->time;
    int order = w->pos ? binlog_pos_compare(&out->pos, w->pos) : -1;
    if (w->contents && order <= 0) {
        w->contents->between |= order == 0;
        if (current->step.last)
            w->contents->time_before = event->header.timestamp;
    }
    return w->listed && (order > 0 || (order == 0 && !w->contents)) ? BINLOG_WALK_DONE
                                                                    : BINLOG_WALK_CONTINUE;
}

static bool walk_file(struct mysql_session *s, const char *file, struct locate_walk *w,
                      struct error *err)
{
    const struct mysql_server_info *server = mysql_session_server(s);
    struct binlog_pos start;
    init_position(s, w->out);
    if (!binlog_pos_set(&start, span_of(file), BINLOG_FIRST_OFFSET))
        return error_set(err, "\"%s\" is not the name of a binlog file", file);
    /* MySQL's files do not list the GTIDs that came from a backup. */
    w->track_gtids = server->has_gtids;
    if (w->track_gtids) {
        w->out->gtids = server->mariadb ? mysql_gtids_parse("", true) : query_purged(s, err);
        if (!w->out->gtids)
            return false;
    }
    struct binlog_dump_start from = { .pos = &start, .bounds_only = true };
    return binlog_walk_events(mysql_session_params(s), &from, on_walk_event, w, err);
}

static enum binlog_walk_result note_created(void *arg, const struct binlog_walk_event *current,
                                            struct error *err)
{
    (void)err;
    *(uint32_t *)arg = current->dump->created;
    return current->event.header.type == BINLOG_FORMAT ? BINLOG_WALK_DONE : BINLOG_WALK_CONTINUE;
}

bool mysql_locate_created(struct mysql_session *s, const char *file, uint32_t *created,
                          struct error *err)
{
    struct binlog_pos start = { .offset = BINLOG_FIRST_OFFSET };
    snprintf(start.file, sizeof start.file, "%s", file);
    return binlog_walk_events(mysql_session_params(s), &(struct binlog_dump_start){ .pos = &start },
                              note_created, created, err);
}

bool mysql_locate_listed(struct mysql_session *s, const struct binlog_pos *pos, struct error *err)
{
    size_t count, i = 0;
    struct binlog_pos *files = binlog_list_files(s, &count, err);
    if (!files)
        return false;
    while (i < count && strcmp(files[i].file, pos->file) != 0 &&
           !binlog_file_precedes(pos->file, files[i].file))
        i++;
    bool gone = i < count && binlog_file_precedes(pos->file, files[i].file);
    bool listed = i < count && !gone && pos->offset <= files[i].offset;
    if (gone && i == 0) {
        error_fatal(err, "position-purged",
                    "the binlog from %s:%" PRIu64 " up to the start of %s has been purged",
                    pos->file, pos->offset, files[0].file);
        hint_gap(s, err);
    } else if (gone) {
        error_fatal(err, "position-missing",
                    "the binlog from %s:%" PRIu64 " up to the start of %s has been removed",
                    pos->file, pos->offset, files[i].file);
        binlog_hint_missing_files(s, files[i].file, binlog_file_number(files[i].file), err);
    } else if (!listed) {
        const struct binlog_pos *end = &files[i < count ? i : count - 1];
        error_fatal(err, "position-missing",
                    "the source's binlog has no position %s:%" PRIu64 "; %s ends at %" PRIu64,
                    pos->file, pos->offset, end->file, end->offset);
        error_hint(err, "If the start position is wrong, correct it.");
        remedy_add_seek(err, mysql_session_params(s)->settings->name, "--end");
    }
    free(files);
    return listed;
}

bool mysql_locate_event(struct mysql_session *s, const struct binlog_pos *pos,
                        struct mysql_position *out, struct binlog_pos_contents *contents,
                        struct error *err)
{
    struct locate_walk w = { .out = out, .pos = pos, .contents = contents };
    *contents = (struct binlog_pos_contents){ .between = pos->offset == BINLOG_FIRST_OFFSET };
    return mysql_locate_listed(s, pos, err) && walk_file(s, pos->file, &w, err);
}

bool mysql_locate_pos(struct mysql_session *s, const struct binlog_pos *pos,
                      struct mysql_position *out, struct error *err)
{
    struct locate_walk w = { .out = out, .pos = pos };
    return mysql_locate_listed(s, pos, err) && walk_file(s, pos->file, &w, err);
}

/* Sets out->gtids to the executed GTIDs. They belong to the end, out->pos, only if nothing was
 * being committed meanwhile. If something was, out->gtids is left NULL. */
static bool try_quiet_end(struct mysql_session *s, struct mysql_position *out, struct error *err)
{
    struct binlog_pos again;
    char *owned = mysql_session_value(
        s, mysql_session_server(s)->mariadb ? "SELECT ''" : "SELECT @@global.gtid_owned", err);
    if (!owned)
        return false;
    bool committing = owned[0] != '\0';
    free(owned);
    out->gtids = query_executed(s, err);
    if (!out->gtids || !binlog_end(s, &again, err))
        return false;
    if (committing || binlog_pos_compare(&again, &out->pos) != 0) {
        mysql_gtids_free(out->gtids);
        out->gtids = NULL;
    }
    return true;
}

/* Finds the last event and the last rows before the end, at the cost of reading its file. A damaged
 * file is no reason to refuse its end. */
static void add_last_events(struct mysql_session *s, struct mysql_position *end)
{
    struct mysql_position walked = { 0 };
    struct error ignored;
    if (mysql_locate_pos(s, &end->pos, &walked, &ignored) &&
        binlog_pos_compare(&walked.pos, &end->pos) == 0) {
        end->last_event = walked.last_event;
        end->last_rows = walked.last_rows;
    }
    mysql_position_clear(&walked);
}

bool mysql_locate_last_rows(struct mysql_session *s, struct mysql_position *at, struct error *err)
{
    if (at->last_rows.time != 0)
        return true;
    size_t count;
    struct binlog_pos *files = binlog_list_files(s, &count, err);
    struct mysql_position walked = { 0 };
    bool read = files != NULL;
    while (read && at->last_rows.time == 0 && count > 0) {
        struct locate_walk w = { .out = &walked, .pos = &files[--count] };
        if (binlog_file_precedes(w.pos->file, at->pos.file))
            read = walk_file(s, w.pos->file, &w, err);
        if (read)
            at->last_rows = walked.last_rows;
    }
    mysql_position_clear(&walked);
    free(files);
    return read || err->code; /* an error with a code is a damaged file, not a bad connection */
}

bool mysql_locate_end(struct mysql_session *s, struct mysql_position *out, struct error *err)
{
    init_position(s, out);
    bool has_gtids = mysql_session_server(s)->has_gtids;
    if (!binlog_end(s, &out->pos, err) || (has_gtids && !try_quiet_end(s, out, err)))
        return false;
    struct binlog_pos end = out->pos;
    if (has_gtids && !out->gtids)
        return mysql_locate_pos(s, &end, out, err);
    bool may_fail_over_by_time = !has_gtids && mysql_session_params(s)->settings->standby.host;
    if (end.offset <= SHORT_FILE_BYTES || may_fail_over_by_time)
        add_last_events(s, out);
    char *now = mysql_session_value(s, "SELECT UNIX_TIMESTAMP()", err);
    out->time = now ? (uint32_t)strtoul(now, NULL, 10) : 0;
    free(now);
    return out->time != 0 && mysql_locate_created(s, end.file, &out->created, err);
}

/* The newest file that was begun before that second, or else the oldest. */
static bool find_file(struct mysql_session *s, const struct binlog_pos *files, size_t count,
                      uint32_t time, size_t *found, uint32_t *created, struct error *err)
{
    size_t low = 0, high = count - 1;
    while (low < high) {
        size_t middle = high - (high - low) / 2;
        if (!mysql_locate_created(s, files[middle].file, created, err))
            return false;
        if (*created < time)
            low = middle;
        else
            high = middle - 1;
    }
    *found = low;
    return mysql_locate_created(s, files[low].file, created, err);
}

bool mysql_locate_time(struct mysql_session *s, const char *file, int64_t time_ms,
                       struct mysql_position *out, struct error *err)
{
    int64_t seconds = time_ms < 0 ? 0 : time_ms / 1000;
    struct locate_walk w = { .out = out,
                             .time = seconds < UINT32_MAX ? (uint32_t)seconds : UINT32_MAX };
    if (file) {
        struct binlog_pos start = { .offset = BINLOG_FIRST_OFFSET };
        snprintf(start.file, sizeof start.file, "%s", file);
        return mysql_locate_listed(s, &start, err) && walk_file(s, file, &w, err);
    }
    size_t count, found;
    uint32_t created = 0;
    struct binlog_pos *files = binlog_list_files(s, &count, err);
    bool good = files && find_file(s, files, count, w.time, &found, &created, err);
    if (good && created > w.time && !binlog_file_is_first(files[found].file)) {
        error_fatal(err, "position-purged",
                    "the binlog from %s has been purged: the oldest file, %s, begins at %s",
                    clock_date(w.time).text, files[found].file, clock_date(created).text);
        good = hint_gap(s, err);
    }
    good = good && walk_file(s, files[found].file, &w, err);
    free(files);
    return good;
}

bool mysql_locate_executed(struct mysql_session *s, const struct mysql_gtids *set,
                           struct error *err)
{
    /* MySQL sends a transaction shortly before it counts it as executed. */
    for (int tries = 0; tries < EXECUTED_TRIES; tries++) {
        struct mysql_gtids *lacking = query_lacking(s, set, err);
        if (!lacking)
            return false;
        bool complete = mysql_gtids_text(lacking).size == 0;
        const struct endpoint *at = mysql_session_params(s)->endpoint;
        if (!complete)
            error_retry(err, "%s:%" PRId64 " lacks transactions that were delivered: %s", at->host,
                        at->port, mysql_gtids_text(lacking).data);
        mysql_gtids_free(lacking);
        if (complete)
            return true;
        if (!cancel_sleep(mysql_session_params(s)->cancel, EXECUTED_WAIT_MS))
            break;
    }
    error_hint(
        err,
        "Let it catch up with its replica updates logged, or read from a server that has them.");
    return remedy_add_seek(err, mysql_session_params(s)->settings->name, "--end");
}

static enum binlog_walk_result read_first_gtid(void *gtid, const struct binlog_walk_event *current,
                                               struct error *err)
{
    if (!binlog_is_gtid(current->event.header.type))
        return BINLOG_WALK_CONTINUE;
    if (mysql_gtid_read(&current->event, gtid))
        return BINLOG_WALK_DONE;
    binlog_malformed(err, "a GTID");
    return BINLOG_WALK_FAILED;
}

/* The binlog of a MariaDB replica that was made from a backup, or was reset, does not list the
 * GTIDs before it. A jump in the numbers is harmless only if the binlog has the GTID before the
 * jump. */
static bool check_no_jump(struct mysql_session *s, struct mysql_gtids *set, struct error *err)
{
    struct binlog_dump_start start = { .gtids = set };
    struct mysql_gtid next = { 0 };
    if (!binlog_walk_events(mysql_session_params(s), &start, read_first_gtid, &next, err))
        return false;
    struct mysql_gtid before = next, ignored;
    before.number--;
    if (next.number <= 1 || mysql_gtids_has(set, &before))
        return true;
    start.strict = true;
    if (binlog_walk_events(mysql_session_params(s), &start, read_first_gtid, &ignored, err))
        return true;
    if (!error_has_code(err, "dump-refused"))
        return false;
    error_fatal(
        err, "position-missing",
        "the source's binlog does not have the GTIDs \"%s\", and goes on with number %" PRIu64
        " of domain %" PRIu32,
        mysql_gtids_text(set).data, next.number, next.origin.domain);
    return hint_gap(s, err);
}

bool mysql_locate_unpurged(struct mysql_session *s, struct mysql_gtids *set, struct error *err)
{
    struct mysql_gtids *purged = mysql_locate_purged(s, err);
    if (!purged)
        return false;
    struct mysql_gtids *gap = mysql_gtids_lacking(set, purged);
    bool whole = mysql_gtids_text(gap).size == 0;
    if (!whole) {
        error_fatal(err, "position-purged",
                    "the transactions %s%s have been purged from the binlog",
                    mysql_gtids_are_mariadb(gap) ? "after the position, up to " : "",
                    mysql_gtids_text(gap).data);
        hint_gap(s, err);
    }
    mysql_gtids_free(gap);
    mysql_gtids_free(purged);
    return whole && (!mysql_session_server(s)->mariadb || check_no_jump(s, set, err));
}

bool mysql_locate_gtids(struct mysql_session *s, const char *text, struct mysql_position *out,
                        struct error *err)
{
    const struct mysql_server_info *server = mysql_session_server(s);
    init_position(s, out);
    out->by_gtid = true;
    out->gtids = mysql_gtids_parse(text, server->mariadb);
    if (!out->gtids) {
        error_fatal(err, "gtid-invalid", "\"%s\" is not a GTID set of %s", text,
                    server->mariadb ? "MariaDB" : "MySQL");
        return error_hint(err, "Write it as SELECT @@%s prints it.",
                          server->mariadb ? "gtid_binlog_pos" : "gtid_executed");
    }
    if (!server->has_gtids) {
        error_retry(err, "a GTID position is asked for, but the source's gtid_mode is not ON");
        return error_hint(err, "Set gtid_mode=ON on the source, or start by file or by time.");
    }
    struct locate_walk w = { .out = out };
    return mysql_locate_executed(s, out->gtids, err) && mysql_locate_unpurged(s, out->gtids, err) &&
           binlog_walk_events(
               mysql_session_params(s),
               &(struct binlog_dump_start){ .gtids = out->gtids, .bounds_only = true },
               on_walk_event, &w, err);
}
