#include "source/mysql/xa.h"

#include <stdlib.h>

#include "base/log.h"
#include "protocol/alloc.h"
#include "source/mysql/prefilter.h"

enum {
    MARIADB_FLAGS_OFFSET = 12, /* in a GTID event */
    MARIADB_PREPARED_XA = 64,
};

struct prepared_txn {
    struct binlog_txn txn;
    uint32_t time;
    TAILQ_ENTRY(prepared_txn) link;
};

static void free_prepared(void *arg)
{
    struct prepared_txn *prepared = arg;
    if (prepared)
        binlog_txn_clear(&prepared->txn);
    free(prepared);
}

static void report_stats(const struct mysql_xa *xa, const struct source_context *context)
{
    size_t count = xa->by_xid.count;
    context->stats->held = count;
    context->stats->held_since_ms = count ? (int64_t)TAILQ_FIRST(&xa->by_age)->time * 1000 : 0;
}

static struct prepared_txn *extract(struct mysql_xa *xa, struct span xid)
{
    struct prepared_txn *prepared = map_remove(&xa->by_xid, xid);
    if (prepared)
        TAILQ_REMOVE(&xa->by_age, prepared, link);
    return prepared;
}

static void insert(struct mysql_xa *xa, struct prepared_txn *prepared, bool oldest)
{
    if (xa->by_xid.count == 0)
        TAILQ_INIT(&xa->by_age);
    map_put(&xa->by_xid, buf_span(&prepared->txn.xid), prepared);
    if (oldest)
        TAILQ_INSERT_HEAD(&xa->by_age, prepared, link);
    else
        TAILQ_INSERT_TAIL(&xa->by_age, prepared, link);
}

static void keep(struct mysql_xa *xa, struct spool *spool, struct binlog_txn *txn, uint32_t time)
{
    struct prepared_txn *prepared = xmalloc(sizeof *prepared);
    *prepared = (struct prepared_txn){ .txn = *txn, .time = time };
    txn_buffer_shrink(txn->buffer);
    binlog_txn_init(txn, spool);
    free_prepared(extract(xa, buf_span(&prepared->txn.xid)));
    insert(xa, prepared, false);
}

static void mark_decided(struct mysql_xa *xa, struct span xid)
{
    struct prepared_txn *prepared = extract(xa, xid);
    if (!prepared && xa->searched.file[0])
        map_put(&xa->decided, xid, xa);
    free_prepared(prepared);
}

void mysql_xa_keep(struct mysql_xa *xa, const struct source_context *context,
                   struct binlog_txn *txn, uint32_t time)
{
    keep(xa, context->spool, txn, time);
    report_stats(xa, context);
}

void mysql_xa_remove(struct mysql_xa *xa, const struct source_context *context, struct span xid)
{
    mark_decided(xa, xid);
    report_stats(xa, context);
}

void mysql_xa_reset_search(struct mysql_xa *xa)
{
    xa->searched.file[0] = '\0';
    map_clear(&xa->decided, NULL);
}

void mysql_xa_clear(struct mysql_xa *xa, const struct source_context *context)
{
    map_clear(&xa->by_xid, free_prepared);
    mysql_xa_reset_search(xa);
    report_stats(xa, context);
}

/* The state of search_file(). */
struct xa_search {
    struct spool *spool;
    struct mysql_prefilter *prefilter;
    const struct binlog_pos *end;
    struct binlog_txn txn;
    bool skipping; /* the current events are those of a transaction that is not XA */
    struct mysql_xa found;
};

static bool begins_xa(const struct binlog_walk_event *current)
{
    struct span body = current->event.body;
    if (current->event.header.type == BINLOG_MARIADB_GTID)
        return body.size > MARIADB_FLAGS_OFFSET &&
               body.data[MARIADB_FLAGS_OFFSET] & MARIADB_PREPARED_XA;
    return current->step.verb == BINLOG_TXN_XA_START;
}

static enum binlog_walk_result search_event(void *arg, const struct binlog_walk_event *current,
                                            struct error *err)
{
    struct xa_search *s = arg;
    struct binlog_txn *txn = &s->txn;
    if (binlog_pos_compare(&current->dump->pos, s->end) > 0)
        return BINLOG_WALK_DONE;
    if (current->step.first || current->step.begins)
        s->skipping = current->step.begins && !begins_xa(current);
    if (!current->step.in_txn || s->skipping)
        return BINLOG_WALK_CONTINUE;
    if (!mysql_prefilter_add(s->prefilter, txn, current, err))
        return BINLOG_WALK_FAILED;
    if (current->step.last && txn->status == BINLOG_STATUS_PREPARED)
        keep(&s->found, s->spool, txn, current->event.header.timestamp);
    else if (current->step.last && txn->status != BINLOG_STATUS_COMMITTED)
        mark_decided(&s->found, buf_span(&txn->xid));
    return BINLOG_WALK_CONTINUE;
}

/* Moves into xa the undecided transactions of older, which covers the part of the binlog just
 * before xa->searched. */
static void merge(struct mysql_xa *xa, struct mysql_xa *older)
{
    while (older->by_xid.count > 0) {
        struct span xid = buf_span(&TAILQ_LAST(&older->by_age, prepared_queue)->txn.xid);
        struct prepared_txn *prepared = extract(older, xid);
        if (map_get(&xa->by_xid, xid) || map_get(&xa->decided, xid))
            free_prepared(prepared);
        else
            insert(xa, prepared, true);
    }
    for (struct map_walk w = { 0 }; map_next(&older->decided, &w);)
        map_put(&xa->decided, w.key, xa);
    xa->searched = older->searched;
}

/* Searches the file of end, from its start up to end. */
static bool search_file(struct mysql_xa *xa, const struct source_context *context,
                        const struct mysql_server_info *server,
                        const struct mysql_conn_params *conn_params, const struct binlog_pos *end,
                        struct error *err)
{
    struct xa_search s = { .spool = context->spool,
                           .prefilter = mysql_prefilter_new(context, server),
                           .end = end,
                           .found.searched = *end };
    s.found.searched.offset = BINLOG_FIRST_OFFSET;
    binlog_txn_init(&s.txn, s.spool);
    log_info(context->settings->name, "searching %s for prepared XA transactions", end->file);
    bool good =
        binlog_walk_events(conn_params, &(struct binlog_dump_start){ .pos = &s.found.searched },
                           search_event, &s, err);
    if (good)
        merge(xa, &s.found);
    map_clear(&s.found.by_xid, free_prepared);
    map_clear(&s.found.decided, NULL);
    binlog_txn_clear(&s.txn);
    mysql_prefilter_free(s.prefilter);
    report_stats(xa, context);
    return good;
}

static bool search_backwards(struct mysql_xa *xa, const struct source_context *context,
                             const struct mysql_server_info *server,
                             const struct mysql_conn_params *conn_params,
                             const struct binlog_txn *commit, struct error *err)
{
    struct span xid = buf_span(&commit->xid);
    size_t count = 0;
    struct mysql_session *session = mysql_session_open_bare(conn_params, err);
    struct binlog_pos *ends = session ? binlog_list_files(session, &count, err) : NULL;
    mysql_session_close(session);
    bool good = ends != NULL;
    while (good && count > 0 && !map_get(&xa->by_xid, xid) && !map_get(&xa->decided, xid)) {
        const struct binlog_pos *end = &ends[--count];
        if (!xa->searched.file[0] && strcmp(end->file, commit->start.file) == 0)
            good = search_file(xa, context, server, conn_params, &commit->start, err);
        else if (xa->searched.file[0] && binlog_pos_compare(end, &xa->searched) < 0)
            good = search_file(xa, context, server, conn_params, end, err);
    }
    free(ends);
    return good;
}

const struct binlog_txn *mysql_xa_find(struct mysql_xa *xa, const struct source_context *context,
                                       const struct mysql_server_info *server,
                                       const struct mysql_conn_params *conn_params,
                                       const struct binlog_txn *commit, struct error *err)
{
    struct span xid = buf_span(&commit->xid);
    if (!map_get(&xa->by_xid, xid) &&
        !search_backwards(xa, context, server, conn_params, commit, err))
        return NULL;
    struct prepared_txn *prepared = map_get(&xa->by_xid, xid);
    if (prepared)
        return &prepared->txn;
    error_fatal(err, "xa-missing",
                "XA COMMIT%.*s decides a transaction that is no longer in the binlog",
                (int)xid.size, xid.data);
    error_hint(err, "Restore the older binlog files.");
    return NULL;
}
