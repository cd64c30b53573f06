#include "source/mysql/xa.h"

#include <stdlib.h>

#include "base/log.h"
#include "protocol/alloc.h"
#include "source/mysql/prefilter.h"

enum {
    MARIADB_FLAGS_OFFSET = 12, /* in a GTID event */
    MARIADB_PREPARED_XA = 64,
};

struct kept {
    struct binlog_txn transaction;
    uint32_t time;
    TAILQ_ENTRY(kept) link;
};

static void free_kept(void *arg)
{
    struct kept *kept = arg;
    if (kept)
        binlog_txn_clear(&kept->transaction);
    free(kept);
}

static void report(const struct mysql_xa *p, const struct source_context *context)
{
    size_t count = p->by_xid.count;
    context->progress->held = count;
    context->progress->held_since_ms = count ? (int64_t)TAILQ_FIRST(&p->by_age)->time * 1000 : 0;
}

static struct kept *extract(struct mysql_xa *p, struct span xid)
{
    struct kept *kept = map_remove(&p->by_xid, xid);
    if (kept)
        TAILQ_REMOVE(&p->by_age, kept, link);
    return kept;
}

static void insert(struct mysql_xa *p, struct kept *kept, bool oldest)
{
    if (p->by_xid.count == 0)
        TAILQ_INIT(&p->by_age);
    map_put(&p->by_xid, buf_span(&kept->transaction.xid), kept);
    if (oldest)
        TAILQ_INSERT_HEAD(&p->by_age, kept, link);
    else
        TAILQ_INSERT_TAIL(&p->by_age, kept, link);
}

static void keep(struct mysql_xa *p, struct spool *spool, struct binlog_txn *t, uint32_t time)
{
    struct kept *kept = xmalloc(sizeof *kept);
    *kept = (struct kept){ .transaction = *t, .time = time };
    txn_buffer_shrink(t->buffer);
    binlog_txn_init(t, spool);
    free_kept(extract(p, buf_span(&kept->transaction.xid)));
    insert(p, kept, false);
}

static void decide(struct mysql_xa *p, struct span xid)
{
    struct kept *kept = extract(p, xid);
    if (!kept && p->searched.file[0])
        map_put(&p->decided, xid, p);
    free_kept(kept);
}

void mysql_xa_keep(struct mysql_xa *p, const struct source_context *context, struct binlog_txn *t,
                   uint32_t time)
{
    keep(p, context->spool, t, time);
    report(p, context);
}

void mysql_xa_forget(struct mysql_xa *p, const struct source_context *context, struct span xid)
{
    decide(p, xid);
    report(p, context);
}

void mysql_xa_forget_search(struct mysql_xa *p)
{
    p->searched.file[0] = '\0';
    map_clear(&p->decided, NULL);
}

void mysql_xa_clear(struct mysql_xa *p, const struct source_context *context)
{
    map_clear(&p->by_xid, free_kept);
    mysql_xa_forget_search(p);
    report(p, context);
}

/* Reads the XA transactions of one file. */
struct xa_search {
    struct spool *spool;
    struct mysql_prefilter *prefilter;
    const struct binlog_pos *end;
    struct binlog_txn transaction;
    bool skipping; /* the group in hand is a transaction, and not an XA one */
    struct mysql_xa found;
};

static bool begins_xa(const struct binlog_walk_event *seen)
{
    struct span body = seen->event.body;
    if (seen->event.header.type == BINLOG_MARIADB_GTID)
        return body.size > MARIADB_FLAGS_OFFSET &&
               body.data[MARIADB_FLAGS_OFFSET] & MARIADB_PREPARED_XA;
    return seen->step.verb == BINLOG_TXN_XA_START;
}

static enum binlog_walk_result search_on(void *arg, const struct binlog_walk_event *seen,
                                         struct error *err)
{
    struct xa_search *s = arg;
    struct binlog_txn *t = &s->transaction;
    if (binlog_pos_compare(&seen->dump->pos, s->end) > 0)
        return BINLOG_WALK_DONE;
    if (seen->step.first || seen->step.begins)
        s->skipping = seen->step.begins && !begins_xa(seen);
    if (!seen->step.in_txn || s->skipping)
        return BINLOG_WALK_CONTINUE;
    if (!mysql_prefilter_add(s->prefilter, t, seen, err))
        return BINLOG_WALK_FAILED;
    if (seen->step.last && t->status == BINLOG_STATUS_PREPARED)
        keep(&s->found, s->spool, t, seen->event.header.timestamp);
    else if (seen->step.last && t->status != BINLOG_STATUS_COMMITTED)
        decide(&s->found, buf_span(&t->xid));
    return BINLOG_WALK_CONTINUE;
}

/* older is what lies just before the part of the log that p has searched. It is left empty. */
static void merge(struct mysql_xa *p, struct mysql_xa *older)
{
    while (older->by_xid.count > 0) {
        struct span xid = buf_span(&TAILQ_LAST(&older->by_age, kept_queue)->transaction.xid);
        struct kept *kept = extract(older, xid);
        if (map_get(&p->by_xid, xid) || map_get(&p->decided, xid))
            free_kept(kept);
        else
            insert(p, kept, true);
    }
    for (struct map_walk w = { 0 }; map_next(&older->decided, &w);)
        map_put(&p->decided, w.key, p);
    p->searched = older->searched;
}

/* Searches from the head of end's file to end. */
static bool search_file(struct mysql_xa *p, const struct source_context *context,
                        const struct mysql_server_info *server,
                        const struct mysql_conn_params *conn_params, const struct binlog_pos *end,
                        struct error *err)
{
    struct xa_search s = { .spool = context->spool,
                           .prefilter = mysql_prefilter_new(context, server),
                           .end = end,
                           .found.searched = *end };
    s.found.searched.offset = BINLOG_FIRST_OFFSET;
    binlog_txn_init(&s.transaction, s.spool);
    log_info(context->settings->name, "searching %s for prepared XA transactions", end->file);
    bool good = binlog_walk_events(
        conn_params, &(struct binlog_dump_start){ .pos = &s.found.searched }, search_on, &s, err);
    if (good)
        merge(p, &s.found);
    map_clear(&s.found.by_xid, free_kept);
    map_clear(&s.found.decided, NULL);
    binlog_txn_clear(&s.transaction);
    mysql_prefilter_free(s.prefilter);
    report(p, context);
    return good;
}

static bool search_log(struct mysql_xa *p, const struct source_context *context,
                       const struct mysql_server_info *server,
                       const struct mysql_conn_params *conn_params, const struct binlog_txn *commit,
                       struct error *err)
{
    struct span xid = buf_span(&commit->xid);
    size_t count = 0;
    struct mysql_session *session = mysql_session_open_bare(conn_params, err);
    struct binlog_pos *ends = session ? binlog_list_files(session, &count, err) : NULL;
    mysql_session_close(session);
    bool good = ends != NULL;
    while (good && count > 0 && !map_get(&p->by_xid, xid) && !map_get(&p->decided, xid)) {
        const struct binlog_pos *end = &ends[--count];
        if (!p->searched.file[0] && strcmp(end->file, commit->start.file) == 0)
            good = search_file(p, context, server, conn_params, &commit->start, err);
        else if (p->searched.file[0] && binlog_pos_compare(end, &p->searched) < 0)
            good = search_file(p, context, server, conn_params, end, err);
    }
    free(ends);
    return good;
}

const struct binlog_txn *mysql_xa_find(struct mysql_xa *p, const struct source_context *context,
                                       const struct mysql_server_info *server,
                                       const struct mysql_conn_params *conn_params,
                                       const struct binlog_txn *commit, struct error *err)
{
    struct span xid = buf_span(&commit->xid);
    if (!map_get(&p->by_xid, xid) && !search_log(p, context, server, conn_params, commit, err))
        return NULL;
    struct kept *kept = map_get(&p->by_xid, xid);
    if (kept)
        return &kept->transaction;
    error_fatal(err, "xa-missing",
                "XA COMMIT%.*s decides a transaction that is no longer in the log", (int)xid.size,
                xid.data);
    error_hint(err, "Restore the older logs.");
    return NULL;
}
