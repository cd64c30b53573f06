/* A server writes a transaction to its log, and sends it to its replicas, before the engine commits
 * it. Under semi-synchronous replication that can be seconds before. So the reader's position says
 * nothing of what a SELECT sees, and each kind of server is asked in its own way. */
#include "source/mysql/select/watermark.h"

#include <inttypes.h>
#include <stdlib.h>
#include <strings.h>

#include "base/map.h"
#include "base/number.h"

enum {
    EVENTS_PER_LISTING = 1000,
};

void mysql_recent_commits_commit_xa(struct mysql_recent_commits *p, struct span xid)
{
    p->xids[p->next_xid++ % MYSQL_WATERMARK_XIDS] = map_hash(xid);
    p->last_xa = p->transactions;
}

void mysql_recent_commits_prepare_xa(struct mysql_recent_commits *p, struct span xid)
{
    uint64_t hash = map_hash(xid);
    for (size_t i = 0; i < MYSQL_WATERMARK_XIDS; i++) {
        if (p->xids[i] == hash)
            p->xids[i] = 0;
    }
}

uint64_t mysql_recent_commits_current_xa(const struct mysql_recent_commits *p)
{
    return p->last_xa == p->transactions ? p->xids[(p->next_xid - 1) % MYSQL_WATERMARK_XIDS] : 0;
}

void mysql_watermark_set(struct mysql_watermark *w, const struct mysql_position *at,
                         const struct mysql_recent_commits *p)
{
    w->pos = at->pos;
    w->transactions = p->transactions;
    w->gtids.size = 0;
    if (at->gtids && !mysql_gtids_are_mariadb(at->gtids))
        buf_add_span(&w->gtids, mysql_gtids_text(at->gtids));
}

struct watermark_status {
    struct binlog_pos committed;
    uint64_t under_way;
    size_t answers;
};

static bool take_status(void *arg, const struct span *cells, size_t count, struct error *err)
{
    struct watermark_status *s = arg;
    const char *name = count == 2 && cells[0].data ? (const char *)cells[0].data : "";
    (void)err;
    if (strcasecmp(name, "Binlog_snapshot_file") == 0)
        s->answers += binlog_pos_set(&s->committed, cells[1], s->committed.offset);
    else if (strcasecmp(name, "Binlog_snapshot_position") == 0)
        s->answers += number_parse(cells[1], &s->committed.offset);
    else if (strcasecmp(name, "Ongoing_anonymous_transaction_count") == 0)
        s->answers += number_parse(cells[1], &s->under_way);
    return true;
}

static bool refuse_server(struct error *err)
{
    error_set(err, "the source does not tell which of the transactions in its log are committed");
    return error_hint(err, "Set gtid_mode=ON, or use MySQL 5.7 or later.");
}

static bool is_committed(const struct mysql_watermark *w)
{
    return w->committed.file[0] && binlog_pos_compare(&w->committed, &w->pos) >= 0;
}

static bool ask_mariadb(struct mysql_watermark *w, struct mysql_session *s, bool *visible,
                        struct error *err)
{
    struct watermark_status status = { 0 };
    if (!mysql_session_query(s, "SHOW STATUS LIKE 'Binlog\\_snapshot\\_%'", take_status, &status,
                             err))
        return false;
    w->committed = status.committed;
    *visible = binlog_pos_compare(&status.committed, &w->pos) >= 0;
    return status.answers == 2 || refuse_server(err);
}

static bool ask_by_gtid(struct mysql_watermark *w, struct mysql_session *s, bool *visible,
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

static bool take_owned(void *arg, const struct span *cells, size_t count, struct error *err)
{
    struct watermark_status *s = arg;
    (void)err;
    for (size_t i = 0; count == 2 && i < cells[0].size; i++)
        s->under_way += cells[0].data[i] == '#';
    if (count == 2 && s->under_way > 0 && !span_equal(cells[1], span_of("1")))
        s->under_way = UINT64_MAX;
    return true;
}

/* The third cell is the type. */
bool mysql_watermark_begins_transaction(const struct span *cells)
{
    return span_equal(cells[2], span_of("Gtid")) || span_equal(cells[2], span_of("Anonymous_Gtid"));
}

/* A file is not closed while a commit in it is under way. */
static bool take_follower(void *arg, const struct span *cells, size_t count, struct error *err)
{
    struct mysql_watermark *w = arg;
    if (count < 3)
        return error_retry(err, "the source gave a malformed list of events");
    w->listed++;
    w->followers += mysql_watermark_begins_transaction(cells);
    if (span_equal(cells[2], span_of("Rotate")))
        w->committed = w->target;
    return true;
}

/* For a reader that stands still, on a source that always has some commit under way. The target is
 * the binlog's end, so that one answer serves a whole backlog. */
static bool count_followers(struct mysql_watermark *w, struct mysql_session *s, struct error *err)
{
    if (!w->target.file[0] || binlog_pos_compare(&w->target, &w->pos) < 0) {
        w->listed = w->followers = 0;
        return binlog_end(s, &w->target, err);
    }
    struct buf sql = { 0 };
    buf_add_text(&sql, "SHOW BINLOG EVENTS IN ");
    mysql_add_string(&sql, w->target.file);
    buf_printf(&sql, " FROM %" PRIu64 " LIMIT %" PRIu64 ", %d", w->target.offset, w->listed,
               EVENTS_PER_LISTING);
    bool good = mysql_session_query(s, buf_text(&sql), take_follower, w, err);
    buf_free(&sql);
    return good;
}

/* A transaction owns its id, be it anonymous, from before it is logged until it is committed, and
 * commits go in the binlog's order. Were the watermark's last transaction still under way, so would
 * be all that have been logged since: more than have been counted. Without that order, none may be.
 */
static bool ask_by_count(struct mysql_watermark *w, const struct mysql_recent_commits *p,
                         struct mysql_session *s, bool *visible, struct error *err)
{
    struct watermark_status status = { 0 };
    if (!mysql_session_query(s,
                             "SHOW GLOBAL STATUS LIKE 'Ongoing\\_anonymous\\_transaction\\_count'",
                             take_status, &status, err) ||
        !mysql_session_query(s, "SELECT @@GLOBAL.gtid_owned, @@GLOBAL.binlog_order_commits",
                             take_owned, &status, err))
        return false;
    if (status.answers != 1)
        return refuse_server(err);
    if (w->target.file[0] && status.under_way <= w->followers)
        w->committed = w->target;
    *visible = is_committed(w) || status.under_way <= p->transactions - w->transactions;
    return *visible || p->transactions > w->transactions || count_followers(w, s, err);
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
    mysql_add_bytes(&xid, (struct span){ cells[3].data + half, cells[3].size - half });
    buf_printf(&xid, ",%s", (const char *)cells[0].data);
    *hash = map_hash(buf_span(&xid));
    buf_free(&xid);
    return true;
}

struct recovery {
    const struct mysql_recent_commits *recent_commits;
    bool *visible;
};

static bool take_prepared(void *arg, const struct span *cells, size_t count, struct error *err)
{
    struct recovery *r = arg;
    uint64_t hash = 0;
    if (!mysql_watermark_hash_xid(cells, count, &hash, err))
        return false;
    for (size_t i = 0; i < MYSQL_WATERMARK_XIDS; i++)
        *r->visible &= r->recent_commits->xids[i] != hash;
    return true;
}

/* MariaDB and MySQL 5.7 count an XA COMMIT as done once it is logged, and then go to the engine. */
static bool ask_about_xa(struct mysql_recent_commits *p, struct mysql_session *s, bool *visible,
                         struct error *err)
{
    struct recovery r = { .recent_commits = p, .visible = visible };
    bool good = mysql_session_query(s, "XA RECOVER", take_prepared, &r, err);
    if (good && *visible)
        *p =
            (struct mysql_recent_commits){ .transactions = p->transactions, .last_xa = p->last_xa };
    return good;
}

bool mysql_watermark_xa_commits_late(const struct mysql_server_info *server)
{
    return server->mariadb || server->version < 80000;
}

bool mysql_watermark_visible(struct mysql_watermark *w, struct mysql_recent_commits *p,
                             struct mysql_session *s, bool *visible, struct error *err)
{
    const struct mysql_server_info *server = mysql_session_server(s);
    *visible = is_committed(w);
    if (!*visible &&
        !(server->mariadb                          ? ask_mariadb(w, s, visible, err)
          : server->has_gtids && w->gtids.size > 0 ? ask_by_gtid(w, s, visible, err)
                                                   : ask_by_count(w, p, s, visible, err)))
        return false;
    bool late_xa = p->next_xid > 0 && mysql_watermark_xa_commits_late(server);
    return !*visible || !late_xa || ask_about_xa(p, s, visible, err);
}
