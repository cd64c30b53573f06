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
    struct transaction transaction;
    uint32_t time;
    TAILQ_ENTRY(kept) link;
};

static void free_kept(void *arg)
{
    struct kept *kept = arg;
    if (kept)
        transaction_clear(&kept->transaction);
    free(kept);
}

static void report(const struct prepared *p, const struct source_context *context)
{
    size_t count = p->by_xid.count;
    context->progress->held = count;
    context->progress->held_since_ms = count ? (int64_t)TAILQ_FIRST(&p->by_age)->time * 1000 : 0;
}

static struct kept *extract(struct prepared *p, struct span xid)
{
    struct kept *kept = map_remove(&p->by_xid, xid);
    if (kept)
        TAILQ_REMOVE(&p->by_age, kept, link);
    return kept;
}

static void insert(struct prepared *p, struct kept *kept, bool oldest)
{
    if (p->by_xid.count == 0)
        TAILQ_INIT(&p->by_age);
    map_put(&p->by_xid, buf_span(&kept->transaction.xid), kept);
    if (oldest)
        TAILQ_INSERT_HEAD(&p->by_age, kept, link);
    else
        TAILQ_INSERT_TAIL(&p->by_age, kept, link);
}

static void keep(struct prepared *p, struct spool *spool, struct transaction *t, uint32_t time)
{
    struct kept *kept = xmalloc(sizeof *kept);
    *kept = (struct kept){ .transaction = *t, .time = time };
    hold_shrink(t->hold);
    transaction_init(t, spool);
    free_kept(extract(p, buf_span(&kept->transaction.xid)));
    insert(p, kept, false);
}

static void decide(struct prepared *p, struct span xid)
{
    struct kept *kept = extract(p, xid);
    if (!kept && p->searched.file[0])
        map_put(&p->decided, xid, p);
    free_kept(kept);
}

void prepared_keep(struct prepared *p, const struct source_context *context, struct transaction *t,
                   uint32_t time)
{
    keep(p, context->spool, t, time);
    report(p, context);
}

void prepared_forget(struct prepared *p, const struct source_context *context, struct span xid)
{
    decide(p, xid);
    report(p, context);
}

void prepared_forget_search(struct prepared *p)
{
    p->searched.file[0] = '\0';
    map_clear(&p->decided, NULL);
}

void prepared_clear(struct prepared *p, const struct source_context *context)
{
    map_clear(&p->by_xid, free_kept);
    prepared_forget_search(p);
    report(p, context);
}

/* Reads the XA transactions of one file. */
struct search {
    struct spool *spool;
    struct prefilter *prefilter;
    const struct log_place *end;
    struct transaction transaction;
    bool skipping; /* the group in hand is a transaction, and not an XA one */
    struct prepared found;
};

static bool begins_xa(const struct scan_event *seen)
{
    struct span body = seen->event.body;
    if (seen->event.header.type == LOG_MARIADB_GTID)
        return body.size > MARIADB_FLAGS_OFFSET &&
               body.data[MARIADB_FLAGS_OFFSET] & MARIADB_PREPARED_XA;
    return seen->step.verb == VERB_XA_START;
}

static enum scan_verdict search_on(void *arg, const struct scan_event *seen, struct error *err)
{
    struct search *s = arg;
    struct transaction *t = &s->transaction;
    if (log_place_compare(&seen->dump->place, s->end) > 0)
        return SCAN_DONE;
    if (seen->step.first || seen->step.begins)
        s->skipping = seen->step.begins && !begins_xa(seen);
    if (!seen->step.member || s->skipping)
        return SCAN_ON;
    if (!prefilter_add(s->prefilter, t, seen, err))
        return SCAN_FAILED;
    if (seen->step.last && t->outcome == OUTCOME_PREPARED)
        keep(&s->found, s->spool, t, seen->event.header.timestamp);
    else if (seen->step.last && t->outcome != OUTCOME_COMMITTED)
        decide(&s->found, buf_span(&t->xid));
    return SCAN_ON;
}

/* older is what lies just before the part of the log that p has searched. It is left empty. */
static void merge(struct prepared *p, struct prepared *older)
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
static bool search_file(struct prepared *p, const struct source_context *context,
                        const struct server *server, const struct route *route,
                        const struct log_place *end, struct error *err)
{
    struct search s = { .spool = context->spool,
                        .prefilter = prefilter_new(context, server),
                        .end = end,
                        .found.searched = *end };
    s.found.searched.offset = LOG_FIRST_OFFSET;
    transaction_init(&s.transaction, s.spool);
    log_info(context->settings->name, "searching %s for prepared XA transactions", end->file);
    bool good =
        scan_events(route, &(struct dump_start){ .place = &s.found.searched }, search_on, &s, err);
    if (good)
        merge(p, &s.found);
    map_clear(&s.found.by_xid, free_kept);
    map_clear(&s.found.decided, NULL);
    transaction_clear(&s.transaction);
    prefilter_free(s.prefilter);
    report(p, context);
    return good;
}

static bool search_log(struct prepared *p, const struct source_context *context,
                       const struct server *server, const struct route *route,
                       const struct transaction *commit, struct error *err)
{
    struct span xid = buf_span(&commit->xid);
    size_t count = 0;
    struct session *session = session_open_bare(route, err);
    struct log_place *ends = session ? logs_list(session, &count, err) : NULL;
    session_close(session);
    bool good = ends != NULL;
    while (good && count > 0 && !map_get(&p->by_xid, xid) && !map_get(&p->decided, xid)) {
        const struct log_place *end = &ends[--count];
        if (!p->searched.file[0] && strcmp(end->file, commit->start.file) == 0)
            good = search_file(p, context, server, route, &commit->start, err);
        else if (p->searched.file[0] && log_place_compare(end, &p->searched) < 0)
            good = search_file(p, context, server, route, end, err);
    }
    free(ends);
    return good;
}

const struct transaction *prepared_find(struct prepared *p, const struct source_context *context,
                                        const struct server *server, const struct route *route,
                                        const struct transaction *commit, struct error *err)
{
    struct span xid = buf_span(&commit->xid);
    if (!map_get(&p->by_xid, xid) && !search_log(p, context, server, route, commit, err))
        return NULL;
    struct kept *kept = map_get(&p->by_xid, xid);
    if (kept)
        return &kept->transaction;
    error_stop(err, "xa-missing",
               "XA COMMIT%.*s decides a transaction that is no longer in the log", (int)xid.size,
               xid.data);
    error_hint(err, "Restore the older logs.");
    return NULL;
}
