/* MariaDB reports the binlog position of a consistent read. MySQL does not, but a read that begins
 * while the binlog does not grow and no commit is in progress lies at the binlog's end. Otherwise
 * it lies among the last commits. The queries for the position go in one packet with START
 * TRANSACTION, so that no network delay comes between them. */
#include "source/mysql/select/read_view.h"

#include <inttypes.h>
#include <stdlib.h>
#include <strings.h>

#include "base/number.h"
#include "protocol/alloc.h"
#include "source/mysql/catalog/information_schema.h"
#include "source/mysql/select/watermark.h"

#define SNAPSHOT_STATUS "SHOW STATUS LIKE 'Binlog\\_snapshot\\_%'"

enum {
    MAX_TRIES = 12, /* a try costs a round trip, but an inexact view may cost a second read */
    MAX_LISTED_EVENTS = 20000,
    XA_RECOVER_CELLS = 4,
    MYSQL_WITHOUT_MASTER_STATUS = 80200,
};

struct read_view_attempt {
    struct mysql_read_view *view;
    /* Before and after the START: MySQL's end of the binlog, or MariaDB's of what is committed. */
    struct binlog_pos ends[2];
    size_t end_count;
    uint64_t committing; /* MySQL's commits in progress, between the two ends */
};

static bool add_prepared(struct mysql_read_view *v, const struct span *cells, struct error *err)
{
    uint64_t hash = 0;
    if (!mysql_watermark_hash_xid(cells, XA_RECOVER_CELLS, &hash, err))
        return false;
    map_put(&v->prepared, map_number_key(&hash), v);
    return true;
}

/* Parses a row of MariaDB's status (two cells) or of MySQL's into a->ends. Returns false if it is
 * malformed. */
static bool parse_end(struct read_view_attempt *a, const struct span *cells, size_t count)
{
    struct binlog_pos *end = &a->ends[a->end_count];
    uint64_t offset;
    if (count == 2 && strcasecmp((const char *)cells[0].data, "Binlog_snapshot_file") == 0)
        return binlog_pos_set(end, cells[1], 0);
    a->end_count++;
    if (count == 2)
        return number_parse(cells[1], &end->offset);
    return number_parse(cells[1], &offset) && binlog_pos_set(end, cells[0], offset);
}

/* The cells of a row tell which statement of attempt_sql it comes from. */
static bool on_attempt_row(void *attempt, const struct span *cells, size_t count, struct error *err)
{
    struct read_view_attempt *a = attempt;
    uint64_t anonymous;
    if (count == XA_RECOVER_CELLS)
        return add_prepared(a->view, cells, err);
    if (count == 1) {
        a->committing += cells[0].data ? 0 : UINT32_MAX;
        for (size_t i = 0; cells[0].data && i < cells[0].size; i++)
            a->committing += cells[0].data[i] == '#';
        return true;
    }
    if (span_equal(cells[0], span_of("Ongoing_anonymous_transaction_count"))) {
        a->committing += number_parse(cells[1], &anonymous) ? anonymous : UINT32_MAX;
        return true;
    }
    if (!cells[0].data || a->end_count >= COUNT_OF(a->ends) || !parse_end(a, cells, count))
        return error_retry(err, "the source gave a malformed binlog position");
    return true;
}

/* Returns the statements of one attempt; the caller frees them. Within a consistent read, MariaDB's
 * status is that of the read. On MySQL a transaction owns its GTID, even an anonymous one, from
 * before it is logged until it is committed. */
static char *attempt_sql(const struct mysql_server_info *server, bool with_xa)
{
    const char *end = server->mariadb                                  ? SNAPSHOT_STATUS
                      : server->version >= MYSQL_WITHOUT_MASTER_STATUS ? "SHOW BINARY LOG STATUS"
                                                                       : "SHOW MASTER STATUS";
    const char *commits =
        server->mariadb ? ""
        : server->has_gtids
            ? "SELECT IF(@@GLOBAL.gtid_mode = 'ON', @@GLOBAL.gtid_owned, NULL); "
            : "SHOW GLOBAL STATUS LIKE 'Ongoing\\_anonymous\\_transaction\\_count'; "
              "SELECT @@GLOBAL.gtid_owned; ";
    return xasprintf("ROLLBACK AND NO CHAIN NO RELEASE; %s; %s%sSTART TRANSACTION WITH CONSISTENT "
                     "SNAPSHOT; %s",
                     end, commits, with_xa ? "XA RECOVER; " : "", end);
}

struct read_view_listing {
    uint64_t end;
    struct buf starts; /* the offsets (uint64_t) of the transactions that start before end */
};

static bool on_event_row(void *listing, const struct span *cells, size_t count, struct error *err)
{
    struct read_view_listing *l = listing;
    uint64_t offset;
    if (count < 3 || !number_parse(cells[1], &offset))
        return error_retry(err, "the source gave a malformed list of events");
    if (offset < l->end && mysql_watermark_begins_transaction(cells))
        buf_add(&l->starts, &offset, sizeof offset);
    return true;
}

/* Advances v->seen_until. With binlog_order_commits, all transactions before a->ends[0] are
 * committed except the last a->committing. Listing the events after from, an earlier end of the
 * binlog, shows where those begin. If a query fails, v stays as it is, which is safe. */
static void exclude_committing(struct mysql_read_view *v, struct mysql_session *s,
                               struct binlog_pos from, const struct read_view_attempt *a)
{
    struct error ignored;
    struct read_view_listing l = { .end = a->ends[0].offset };
    struct buf sql = { 0 };
    buf_add_text(&sql, "SHOW BINLOG EVENTS IN ");
    mysql_add_string(&sql, from.file);
    buf_printf(&sql, " FROM %" PRIu64 " LIMIT %d", from.offset, MAX_LISTED_EVENTS);
    char *ordered = mysql_session_value(s, "SELECT @@GLOBAL.binlog_order_commits", &ignored);
    if (ordered && strcmp(ordered, "1") == 0 && strcmp(from.file, a->ends[0].file) == 0 &&
        mysql_session_query(s, buf_text(&sql), on_event_row, &l, &ignored) &&
        l.starts.size / sizeof(uint64_t) >= a->committing) {
        from.offset = ((uint64_t *)l.starts.data)[l.starts.size / sizeof(uint64_t) - a->committing];
        if (!v->seen_until.file[0] || binlog_pos_compare(&from, &v->seen_until) > 0)
            v->seen_until = from;
    }
    free(ordered);
    buf_free(&l.starts);
    buf_free(&sql);
}

static bool start_transaction(struct mysql_read_view *v, struct mysql_session *s, bool with_xa,
                              struct error *err)
{
    const struct mysql_server_info *server = mysql_session_server(s);
    char *sql = attempt_sql(server, with_xa);
    struct read_view_attempt a = { 0 };
    struct binlog_pos first_end = { 0 };
    bool good = mysql_session_allow_multi_statements(s, true, err), exact = false;
    for (int tries = 0; good && !exact && tries < MAX_TRIES; tries++) {
        a = (struct read_view_attempt){ .view = v };
        map_clear(&v->prepared, NULL);
        good = mysql_session_query(s, sql, on_attempt_row, &a, err);
        if (tries == 0)
            first_end = a.ends[0];
        if (a.committing == 0)
            v->seen_until = a.ends[server->mariadb ? 1 : 0];
        if (with_xa)
            v->xa_seen_until = a.ends[0];
        v->unseen_from = a.ends[1];
        exact = binlog_pos_compare(&v->seen_until, &v->unseen_from) == 0 &&
                v->prepared.count == 0 &&
                (!with_xa || binlog_pos_compare(&v->xa_seen_until, &v->unseen_from) == 0);
    }
    free(sql);
    if (good && a.committing > 0)
        exclude_committing(v, s, first_end, &a);
    return good && mysql_session_allow_multi_statements(s, false, err);
}

/* An engine other than InnoDB may show any point in time up to the end of the read, so v then stays
 * empty. */
bool mysql_read_view_open(struct mysql_read_view *v, struct mysql_session *s,
                          struct table_name name, bool seen_xa, struct error *err)
{
    struct buf sql = { 0 };
    buf_add_text(&sql, "SELECT MIN(ENGINE = 'InnoDB') FROM information_schema.TABLES WHERE ");
    mysql_describe_add_condition(&sql, name);
    char *is_innodb = mysql_session_value(s, buf_text(&sql), err);
    mysql_read_view_clear(v);
    v->late_xa = mysql_watermark_xa_commits_late(mysql_session_server(s));
    bool good = is_innodb != NULL;
    if (good && strcmp(is_innodb, "1") == 0)
        good = start_transaction(v, s, v->late_xa && seen_xa, err);
    free(is_innodb);
    buf_free(&sql);
    return good;
}

void mysql_read_view_clear(struct mysql_read_view *v)
{
    map_clear(&v->prepared, NULL);
    *v = (struct mysql_read_view){ 0 };
}

static bool is_before(const struct binlog_pos *pos, const struct binlog_pos *bound)
{
    return bound->file[0] && binlog_pos_compare(pos, bound) < 0;
}

enum read_visibility mysql_read_view_shows(const struct mysql_read_view *v,
                                           const struct binlog_pos *pos, uint64_t xa)
{
    if (v->unseen_from.file[0] && !is_before(pos, &v->unseen_from))
        return READ_UNSEEN;
    if (xa != 0 && v->late_xa &&
        (!is_before(pos, &v->xa_seen_until) || map_get(&v->prepared, map_number_key(&xa))))
        return READ_UNSURE;
    return is_before(pos, &v->seen_until) ? READ_SEEN : READ_UNSURE;
}
