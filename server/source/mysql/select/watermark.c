/* A server writes a transaction to its binlog, and sends it to its replicas, before the engine
 * commits it. Under semi-synchronous replication the delay can be seconds. So the reader's position
 * does not tell what a SELECT sees. The server has to be asked, and there are three ways:
 *
 * MariaDB reports the position up to which all is committed. MySQL with GTIDs reports the set of
 * committed transactions. MySQL without them reports only how many commits are in progress. */
#include "source/mysql/select/watermark.h"

#include <inttypes.h>
#include <stdlib.h>
#include <strings.h>

#include "base/map.h"
#include "base/number.h"

enum {
    EVENTS_PER_LISTING = 1000,
};

void mysql_recent_commits_commit_xa(struct mysql_recent_commits *recent, struct span xid)
{
    recent->xids[recent->next_xid++ % MYSQL_WATERMARK_XIDS] = map_hash(xid);
    recent->last_xa = recent->transactions;
}

void mysql_recent_commits_prepare_xa(struct mysql_recent_commits *recent, struct span xid)
{
    uint64_t hash = map_hash(xid);
    for (size_t i = 0; i < MYSQL_WATERMARK_XIDS; i++) {
        if (recent->xids[i] == hash)
            recent->xids[i] = 0;
    }
}

uint64_t mysql_recent_commits_current_xa(const struct mysql_recent_commits *recent)
{
    return recent->last_xa == recent->transactions
               ? recent->xids[(recent->next_xid - 1) % MYSQL_WATERMARK_XIDS]
               : 0;
}

void mysql_watermark_set(struct mysql_watermark *w, const struct mysql_position *at,
                         const struct mysql_recent_commits *recent)
{
    w->pos = at->pos;
    w->transactions = recent->transactions;
    w->gtids.size = 0;
    if (at->gtids && !mysql_gtids_are_mariadb(at->gtids))
        buf_add_span(&w->gtids, mysql_gtids_text(at->gtids));
}

struct watermark_status {
    struct binlog_pos committed;
    uint64_t committing;
    size_t variable_count;
};

static bool on_status_row(void *arg, const struct span *cells, size_t count, struct error *err)
{
    struct watermark_status *s = arg;
    const char *name = count == 2 && cells[0].data ? (const char *)cells[0].data : "";
    (void)err;
    if (strcasecmp(name, "Binlog_snapshot_file") == 0)
        s->variable_count += binlog_pos_set(&s->committed, cells[1], s->committed.offset);
    else if (strcasecmp(name, "Binlog_snapshot_position") == 0)
        s->variable_count += number_parse(cells[1], &s->committed.offset);
    else if (strcasecmp(name, "Ongoing_anonymous_transaction_count") == 0)
        s->variable_count += number_parse(cells[1], &s->committing);
    return true;
}

static bool refuse_server(struct error *err)
{
    error_set(err,
              "the source does not tell which of the transactions in its binlog are committed");
    return error_hint(err, "Set gtid_mode=ON, or use MySQL 5.7 or later.");
}

static bool is_committed(const struct mysql_watermark *w)
{
    return w->committed.file[0] && binlog_pos_compare(&w->committed, &w->pos) >= 0;
}

static bool check_by_snapshot_status(struct mysql_watermark *w, struct mysql_session *s,
                                     bool *visible, struct error *err)
{
    struct watermark_status status = { 0 };
    if (!mysql_session_query(s, "SHOW STATUS LIKE 'Binlog\\_snapshot\\_%'", on_status_row, &status,
                             err))
        return false;
    w->committed = status.committed;
    *visible = binlog_pos_compare(&status.committed, &w->pos) >= 0;
    return status.variable_count == 2 || refuse_server(err);
}

static bool check_by_gtid(struct mysql_watermark *w, struct mysql_session *s, bool *visible,
                          struct error *err)
{
    struct buf sql = { 0 };
    buf_add_text(&sql, "SELECT GTID_SUBSET(");
    mysql_add_string(&sql, buf_text(&w->gtids));
    buf_add_text(&sql, ", @@GLOBAL.gtid_executed)");
    char *answer = mysql_session_value(s, buf_text(&sql), err);
    *visible = answer && strcmp(answer, "1") == 0;
    bool good = answer != NULL;
    free(answer);
    buf_free(&sql);
    return good;
}

/* The cells are gtid_owned, which has a # for each owner, and binlog_order_commits. */
static bool on_gtid_owned_row(void *arg, const struct span *cells, size_t count, struct error *err)
{
    struct watermark_status *s = arg;
    (void)err;
    for (size_t i = 0; count == 2 && i < cells[0].size; i++)
        s->committing += cells[0].data[i] == '#';
    if (count == 2 && s->committing > 0 && !span_equal(cells[1], span_of("1")))
        s->committing = UINT64_MAX;
    return true;
}

/* The third cell is the type. */
bool mysql_watermark_begins_transaction(const struct span *cells)
{
    return span_equal(cells[2], span_of("Gtid")) || span_equal(cells[2], span_of("Anonymous_Gtid"));
}

/* The server does not rotate a binlog file while a commit in it is in progress. */
static bool on_event_row(void *arg, const struct span *cells, size_t count, struct error *err)
{
    struct mysql_watermark *w = arg;
    if (count < 3)
        return error_retry(err, "the source gave a malformed list of events");
    w->events_listed++;
    w->later_transactions += mysql_watermark_begins_transaction(cells);
    if (span_equal(cells[2], span_of("Rotate")))
        w->committed = w->listed_from;
    return true;
}

/* Counts the transactions after w->listed_from, a few events at each call. That is needed if the
 * reader does not advance, and the source always has some commit in progress. w->listed_from is the
 * binlog's end, so that one answer serves a whole backlog. */
static bool count_later_transactions(struct mysql_watermark *w, struct mysql_session *s,
                                     struct error *err)
{
    if (!w->listed_from.file[0] || binlog_pos_compare(&w->listed_from, &w->pos) < 0) {
        w->events_listed = w->later_transactions = 0;
        return binlog_end(s, &w->listed_from, err);
    }
    struct buf sql = { 0 };
    buf_add_text(&sql, "SHOW BINLOG EVENTS IN ");
    mysql_add_string(&sql, w->listed_from.file);
    buf_printf(&sql, " FROM %" PRIu64 " LIMIT %" PRIu64 ", %d", w->listed_from.offset,
               w->events_listed, EVENTS_PER_LISTING);
    bool good = mysql_session_query(s, buf_text(&sql), on_event_row, w, err);
    buf_free(&sql);
    return good;
}

/* A transaction owns its GTID, even an anonymous one, from before it is logged until it is
 * committed, and with binlog_order_commits transactions commit in the binlog's order. So if the
 * last transaction before w were still committing, so would be all that have been logged since. w
 * is therefore visible if no more are committing than have been logged since. Without
 * binlog_order_commits, w is visible only if none is committing. */
static bool check_by_count(struct mysql_watermark *w, const struct mysql_recent_commits *recent,
                           struct mysql_session *s, bool *visible, struct error *err)
{
    struct watermark_status status = { 0 };
    if (!mysql_session_query(s,
                             "SHOW GLOBAL STATUS LIKE 'Ongoing\\_anonymous\\_transaction\\_count'",
                             on_status_row, &status, err) ||
        !mysql_session_query(s, "SELECT @@GLOBAL.gtid_owned, @@GLOBAL.binlog_order_commits",
                             on_gtid_owned_row, &status, err))
        return false;
    if (status.variable_count != 1)
        return refuse_server(err);
    if (w->listed_from.file[0] && status.committing <= w->later_transactions)
        w->committed = w->listed_from;
    *visible = is_committed(w) || status.committing <= recent->transactions - w->transactions;
    if (*visible || recent->transactions > w->transactions)
        return true;
    return count_later_transactions(w, s, err);
}

static bool check_commits(struct mysql_watermark *w, const struct mysql_recent_commits *recent,
                          struct mysql_session *s, bool *visible, struct error *err)
{
    const struct mysql_server_info *server = mysql_session_server(s);
    if (server->mariadb)
        return check_by_snapshot_status(w, s, visible, err);
    if (server->has_gtids && w->gtids.size > 0)
        return check_by_gtid(w, s, visible, err);
    return check_by_count(w, recent, s, visible, err);
}

/* The cells are the format, the sizes of the two halves, and their bytes. */
bool mysql_watermark_hash_xid(const struct span *cells, size_t count, uint64_t *hash,
                              struct error *err)
{
    struct buf xid = { 0 };
    uint64_t half;
    if (count < 4 || !cells[0].data || !number_parse(cells[1], &half) || half > cells[3].size)
        return error_retry(err, "the source gave a malformed list of XA transactions");
    buf_add_byte(&xid, ' ');
    mysql_add_bytes(&xid, (struct span){ cells[3].data, half });
    buf_add_byte(&xid, ',');
    mysql_add_bytes(&xid, span_from(cells[3], half));
    buf_printf(&xid, ",%s", (const char *)cells[0].data);
    *hash = map_hash(buf_span(&xid));
    buf_free(&xid);
    return true;
}

struct xa_recover_check {
    const struct mysql_recent_commits *recent_commits;
    bool *visible;
};

static bool on_xa_recover_row(void *arg, const struct span *cells, size_t count, struct error *err)
{
    struct xa_recover_check *r = arg;
    uint64_t hash = 0;
    if (!mysql_watermark_hash_xid(cells, count, &hash, err))
        return false;
    for (size_t i = 0; i < MYSQL_WATERMARK_XIDS; i++)
        *r->visible &= r->recent_commits->xids[i] != hash;
    return true;
}

/* MariaDB and MySQL 5.7 count an XA COMMIT as done once it is logged, before the engine commits it.
 * Clears *visible if XA RECOVER still lists one of recent->xids. */
static bool check_xa_commits(struct mysql_recent_commits *recent, struct mysql_session *s,
                             bool *visible, struct error *err)
{
    struct xa_recover_check r = { .recent_commits = recent, .visible = visible };
    bool good = mysql_session_query(s, "XA RECOVER", on_xa_recover_row, &r, err);
    if (good && *visible)
        *recent = (struct mysql_recent_commits){ .transactions = recent->transactions,
                                                 .last_xa = recent->last_xa };
    return good;
}

bool mysql_watermark_xa_commits_late(const struct mysql_server_info *server)
{
    return server->mariadb || server->version < 80000;
}

bool mysql_watermark_visible(struct mysql_watermark *w, struct mysql_recent_commits *recent,
                             struct mysql_session *s, bool *visible, struct error *err)
{
    const struct mysql_server_info *server = mysql_session_server(s);
    *visible = is_committed(w);
    if (!*visible && !check_commits(w, recent, s, visible, err))
        return false;
    bool late_xa = recent->next_xid > 0 && mysql_watermark_xa_commits_late(server);
    if (!*visible || !late_xa)
        return true;
    return check_xa_commits(recent, s, visible, err);
}
