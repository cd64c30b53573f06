/* Nothing leaves a window before its run has ended well, so all of it must wait in bounded memory.
 * An open transaction gathers its changes in a block, which moves to a hold of its own when it
 * fills. A commit appends one record to the queue, itself a hold: a struct dm8_commit, followed by
 * the block if there never was more than one. A block is a row of struct framed, each followed by
 * its owner or ROW_ID and its text. None of this outlives the process, so structs are copied as
 * they are. The record of a partial transaction has no changes: they wait in the map `refilled`. */
#include "source/dm8/logminer/reassembly.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/input.h"
#include "base/map.h"
#include "protocol/alloc.h"
#include "source/dm8/datetime.h"
#include "source/dm8/logminer/fragments.h"
#include "source/remedy.h"

enum {
    BLOCK_BYTES = 32 << 10,
    ALL_BLOCKS_BYTES = 4 << 20,
    ROW_BYTES = 100, /* of a fetched row, without its text */
};

struct framed {
    uint64_t scn, object;
    int32_t code;
    uint32_t revision, name_size, text_size;
};

struct queued {
    struct dm8_commit commit;
    bool partial;
};

struct dm8_txn {
    struct dm8_open_txn open;
    struct dm8_txn *older, *newer;
    bool whole; /* this run holds its start */
    bool again; /* its rows from before the window are being mined again */
    bool bare;  /* only its COMMIT has been seen */
    bool has_rows, has_ddl, has_others;
    struct buf block;
    struct txn_buffer *buffer;

    struct dm8_txn *next_ending; /* these are of its commit */
    bool ending;
    int64_t place[3], time;
    uint64_t commit_scn, second_run; /* the one that is to supply its rows, from 0 */
};

struct dm8_reassembly {
    struct spool *spool;
    const struct dm8_position *done;
    enum dm8_keep keep;

    struct map by_xid;
    struct dm8_txn *oldest, *newest, *recent;
    size_t block_bytes;
    struct map ended_as_xa;

    uint64_t from, scn, missing_scn;
    struct dm8_txn *ending; /* those that commit at scn, in the order of the log */

    struct dm8_fragments fragments;
    struct txn_buffer *queue;
    struct buf big;      /* the holds that the queue points to */
    struct buf partials; /* an array of struct dm8_partial_txn */
    struct map refilled; /* by XID */
    size_t starts_due;
    uint64_t second_runs;  /* that have ended */
    uint64_t earlier_hole; /* the last that they have shown */
    bool blocked;          /* nothing more joins the queue */
    struct error obstacle; /* why */
};

static struct span bytes_of(const void *object, size_t size)
{
    return (struct span){ object, size };
}

static bool take(struct input *c, void *object, size_t size)
{
    struct span bytes;
    return input_span(c, size, &bytes) && memcpy(object, bytes.data, size);
}

static struct dm8_txn *find(struct dm8_reassembly *w, uint64_t xid)
{
    if (!w->recent || w->recent->open.xid != xid)
        w->recent = map_get(&w->by_xid, bytes_of(&xid, sizeof xid));
    return w->recent;
}

static struct dm8_txn *begin(struct dm8_reassembly *w, const struct dm8_open_txn *open)
{
    struct dm8_txn *t = xmalloc(sizeof *t);
    *t = (struct dm8_txn){ .open = *open, .older = w->newest };
    while (t->older && t->older->open.start > open->start) {
        t->newer = t->older;
        t->older = t->older->older;
    }
    *(t->older ? &t->older->newer : &w->oldest) = t;
    *(t->newer ? &t->newer->older : &w->newest) = t;
    map_put(&w->by_xid, bytes_of(&open->xid, sizeof open->xid), t);
    return w->recent = t;
}

static void drop_changes(struct dm8_reassembly *w, struct dm8_txn *t)
{
    w->block_bytes -= t->block.size;
    buf_free(&t->block);
    if (t->buffer)
        txn_buffer_free(t->buffer);
    t->buffer = NULL;
}

static void forget(struct dm8_reassembly *w, struct dm8_txn *t)
{
    *(t == w->oldest ? &w->oldest : &t->older->newer) = t->newer;
    *(t == w->newest ? &w->newest : &t->newer->older) = t->older;
    map_remove(&w->by_xid, bytes_of(&t->open.xid, sizeof t->open.xid));
    w->recent = NULL;
    drop_changes(w, t);
    free(t);
}

struct spool *dm8_memory_spool(void)
{
    return spool_new("", INT64_MAX, INT64_MAX);
}

struct dm8_reassembly *dm8_reassembly_new(struct spool *spool, const struct dm8_position *done,
                                          enum dm8_keep keep)
{
    struct dm8_reassembly *w = xmalloc(sizeof *w);
    *w = (struct dm8_reassembly){
        .spool = spool, .done = done, .keep = keep, .queue = txn_buffer_new(spool)
    };
    return w;
}

void dm8_reassembly_free(struct dm8_reassembly *w)
{
    if (!w)
        return;
    while (w->oldest)
        forget(w, w->oldest);
    for (struct map_walk walk = { 0 }; map_next(&w->refilled, &walk);)
        drop_changes(w, walk.value);
    map_clear(&w->refilled, free);
    buf_free(&w->partials);
    void *buffer;
    for (struct input c = input_over(buf_span(&w->big)); take(&c, &buffer, sizeof buffer);)
        txn_buffer_free(buffer);
    txn_buffer_free(w->queue);
    map_clear(&w->by_xid, NULL);
    map_clear(&w->ended_as_xa, NULL);
    buf_free(&w->big);
    dm8_fragments_free(&w->fragments);
    free(w);
}

void dm8_reassembly_resume(struct dm8_reassembly *w, uint64_t from, uint64_t missing_scn)
{
    w->from = from;
    w->missing_scn = missing_scn;
}

void dm8_reassembly_carry(struct dm8_reassembly *w, const struct dm8_open_txn *open, bool again)
{
    struct dm8_txn *t = begin(w, open);
    t->open.carried++;
    t->again = again;
    w->starts_due += again;
}

static bool stop_at_record(uint64_t scn, const char *what, int64_t code, struct error *err)
{
    error_fatal(err, "dm8-operation", "the log has %s (OPERATION_CODE %" PRId64 ") at SCN %" PRIu64,
                what, code, scn);
    return remedy_add_seek(err, NULL, "--scn %" PRIu64, scn + 1);
}

static void cannot_follow(struct dm8_reassembly *w, uint64_t scn, const char *what, int64_t code)
{
    if (!w->blocked)
        stop_at_record(scn, what, code, &w->obstacle);
    w->blocked = true;
}

bool dm8_commit_lacks_start(const struct dm8_commit *c, struct error *err)
{
    error_fatal(err, "dm8-start-missing",
                "the transaction with XID %016" PRIX64 " commits at SCN %" PRIu64
                ", but its start is not in the log at hand",
                c->xid, c->scn);
    error_hint(err, "Put the older archive files back.");
    return remedy_add_seek(err, NULL, "--scn %" PRIu64, c->scn + 1);
}

static bool spill(struct dm8_reassembly *w, struct dm8_txn *t, struct error *err)
{
    if (!t->buffer)
        t->buffer = txn_buffer_new(w->spool);
    bool good = txn_buffer_append(t->buffer, buf_span(&t->block), span_of(""), err);
    w->block_bytes -= t->block.size;
    buf_free(&t->block);
    return good;
}

/* Describes t's changes in c, but for its block. */
static bool describe_changes(struct dm8_reassembly *w, struct dm8_txn *t, struct dm8_commit *c,
                             struct error *err)
{
    c->has_rows = t->has_rows;
    c->has_ddl = t->has_ddl;
    c->has_others = t->has_others;
    c->buffer = t->buffer;
    return !t->buffer || t->block.size == 0 || spill(w, t, err);
}

static bool enqueue(struct dm8_reassembly *w, struct dm8_txn *t, bool ends_scn, struct error *err)
{
    const struct dm8_txn *other = w->oldest == t ? t->newer : w->oldest;
    struct queued q;
    memset(&q, 0, sizeof q); /* its padding may be written to a file */
    struct dm8_commit *c = &q.commit;
    c->scn = w->scn;
    c->xid = t->open.xid;
    c->restart = other && other->open.start < w->scn ? other->open.start : w->scn;
    c->time = t->time;
    c->bare = t->bare;
    c->ends_scn = ends_scn;
    q.partial = !t->whole && !(t->bare && dm8_position_proves(w->done, c->scn, c->xid));
    if (q.partial) {
        struct dm8_partial_txn p = { c->xid, t->open.has_start ? t->open.start : 0, t->open.last,
                                     c->scn, t->bare };
        buf_add(&w->partials, &p, sizeof p);
    }
    if (!describe_changes(w, t, c, err))
        return false;
    if (t->buffer)
        buf_add(&w->big, (const void *)&t->buffer, sizeof(void *));
    t->buffer = NULL;
    return txn_buffer_append(w->queue, bytes_of(&q, sizeof q), buf_span(&t->block), err);
}

/* Once the SCN is left behind. Rows come by XID within it, which is not the order of commits. */
static bool end_transactions(struct dm8_reassembly *w, bool saw_later, struct error *err)
{
    while (w->ending) {
        struct dm8_txn *t = w->ending;
        w->ending = t->next_ending;
        if (w->missing_scn > 0 && t->open.start <= w->missing_scn)
            cannot_follow(w, w->missing_scn, "a hole", DM8_MISSING_SCN);
        if (!w->blocked && !enqueue(w, t, saw_later && !w->ending, err))
            return false;
        forget(w, t);
    }
    return true;
}

static bool logged_after(const int64_t *a, const int64_t *b)
{
    return a[0] != b[0] ? a[0] > b[0] : a[1] != b[1] ? a[1] > b[1] : a[2] > b[2];
}

static struct dm8_txn *begin_at(struct dm8_reassembly *w, const struct dm8_row *row)
{
    return begin(w, &(struct dm8_open_txn){ .xid = row->xid,
                                            .start = row->scn,
                                            .last = row->scn,
                                            .since = dm8_datetime_parse(row->time) });
}

static void commit(struct dm8_reassembly *w, struct dm8_txn *t, const struct dm8_row *row)
{
    struct span xid = bytes_of(&row->xid, sizeof row->xid);
    bool repeated = row->code == DM8_XA_COMMIT ? map_put(&w->ended_as_xa, xid, w)
                                               : map_remove(&w->ended_as_xa, xid);
    bool covered = dm8_position_covers(w->done, row->scn, row->xid);
    if (!t) {
        if (covered || repeated || w->keep == DM8_KEEP_DDL)
            return;
        t = begin_at(w, row);
        t->bare = true;
    }
    if (covered) {
        forget(w, t);
    } else if (!t->ending) {
        t->ending = true;
        t->time = dm8_datetime_parse(row->time);
        memcpy(t->place, row->place, sizeof t->place);
        struct dm8_txn **conn = &w->ending;
        while (*conn && !logged_after((*conn)->place, t->place))
            conn = &(*conn)->next_ending;
        t->next_ending = *conn;
        *conn = t;
    }
}

static bool is_start(const struct dm8_reassembly *w, const struct dm8_row *row)
{
    return row->code == (w->keep == DM8_KEEP_DDL ? DM8_DDL : DM8_START);
}

static void start(struct dm8_reassembly *w, struct dm8_txn *t, const struct dm8_row *row)
{
    if (t->whole || !t->open.has_start || t->open.start != row->scn)
        return;
    t->whole = true;
    t->open.bytes = ROW_BYTES;
    w->starts_due -= t->again;
}

static bool keep(struct dm8_reassembly *w, struct dm8_txn *t, const struct dm8_row *row,
                 struct error *err)
{
    bool ddl = row->code == DM8_DDL;
    if (!t->whole || row->undone || w->keep == DM8_KEEP_NOTHING ||
        (w->keep == DM8_KEEP_DDL && !ddl))
        return true;
    *(ddl ? &t->has_ddl : &t->has_rows) = true;
    t->has_others |= row->code < DM8_INSERT || row->code > DM8_DDL;
    struct span name = ddl ? row->owner : dm8_is_row_id(row->row_id) ? row->row_id : span_of("");
    struct framed f = { row->scn,      row->object,         (int32_t)row->code,
                        row->revision, (uint32_t)name.size, (uint32_t)row->text.size };
    buf_add(&t->block, &f, sizeof f);
    buf_add_span(&t->block, name);
    buf_add_span(&t->block, row->text);
    w->block_bytes += sizeof f + f.name_size + f.text_size;
    return (t->block.size < BLOCK_BYTES && w->block_bytes < ALL_BLOCKS_BYTES) || spill(w, t, err);
}

static bool changes_nothing(const struct dm8_row *row)
{
    return row->code == DM8_INTERNAL || row->code == DM8_SEQUENCE || row->code == DM8_PRE_COMMIT ||
           row->code == DM8_SELECT_FOR_UPDATE || (row->code == DM8_UNSUPPORTED && !row->object);
}

static bool track(struct dm8_reassembly *w, const struct dm8_row *row, struct error *err)
{
    if (changes_nothing(row))
        return true;
    bool undelivered = row->scn >= dm8_position_next(w->done);
    if (row->code == DM8_MISSING_SCN || !row->has_xid) {
        w->missing_scn = row->scn;
        if (undelivered)
            cannot_follow(w, row->scn,
                          row->code == DM8_MISSING_SCN ? "a hole" : "a record without an XID",
                          row->code);
        return true;
    }
    struct dm8_txn *t = find(w, row->xid);
    if (row->scn < w->from && !(t && t->again))
        return true;
    if (is_start(w, row)) {
        if (!t) {
            t = begin_at(w, row);
            t->open.has_start = true;
        }
        start(w, t, row);
    }
    switch (row->code) {
    case DM8_START:
        return true;
    case DM8_COMMIT:
    case DM8_XA_COMMIT:
        commit(w, t, row);
        return true;
    case DM8_ROLLBACK:
        if (t && !t->ending && dm8_row_aborts(row))
            forget(w, t);
        return true;
    default:
        break;
    }
    if (!t && w->keep == DM8_KEEP_DDL)
        return true;
    if (!t) /* it holds the position from here on, so that its COMMIT is never taken for bare */
        t = begin_at(w, row);
    t->open.last = row->scn;
    t->open.bytes += ROW_BYTES + row->text.size;
    return w->blocked || keep(w, t, row, err);
}

static bool check_order(const struct dm8_reassembly *w, const struct dm8_row *row,
                        struct error *err)
{
    return row->scn >= w->scn ||
           error_retry(err, "mined rows are out of order: SCN %" PRIu64 " follows %" PRIu64,
                       row->scn, w->scn);
}

bool dm8_reassembly_add(void *reassembly, const struct dm8_row *row, struct error *err)
{
    struct dm8_reassembly *w = reassembly;
    if (!check_order(w, row, err))
        return false;
    if (row->scn > w->scn && !end_transactions(w, true, err))
        return false;
    w->scn = row->scn;
    const struct dm8_row *whole;
    return dm8_fragments_add(&w->fragments, row, &whole, err) && (!whole || track(w, whole, err));
}

bool dm8_reassembly_close(struct dm8_reassembly *w, struct error *err)
{
    bool good = dm8_fragments_end(&w->fragments, err) && end_transactions(w, false, err);
    w->scn = 0; /* for a second run */
    return good;
}

size_t dm8_reassembly_partials(struct dm8_reassembly *w, struct dm8_partial_txn **partials)
{
    *partials = (void *)w->partials.data;
    return w->partials.size / sizeof **partials;
}

void dm8_reassembly_expect(struct dm8_reassembly *w, const struct dm8_partial_txn *p)
{
    struct span xid = bytes_of(&p->xid, sizeof p->xid);
    struct dm8_txn *t = map_get(&w->refilled, xid);
    w->starts_due += !t || t->whole;
    if (t)
        drop_changes(w, t);
    else
        map_put(&w->refilled, xid, t = xmalloc(sizeof *t));
    *t = (struct dm8_txn){ .open = { .xid = p->xid, .start = p->start, .has_start = true },
                           .again = true,
                           .commit_scn = p->commit,
                           .second_run = w->second_runs };
}

void dm8_reassembly_lose(struct dm8_reassembly *w, const struct dm8_partial_txn *p)
{
    struct dm8_txn *t = xmalloc(sizeof *t);
    *t = (struct dm8_txn){ .commit_scn = p->commit, .second_run = UINT64_MAX };
    free(map_put(&w->refilled, bytes_of(&p->xid, sizeof p->xid), t));
}

static bool refill(struct dm8_reassembly *w, const struct dm8_row *row, struct error *err)
{
    if (row->code == DM8_MISSING_SCN && row->scn > w->earlier_hole)
        w->earlier_hole = row->scn;
    struct dm8_txn *t = map_get(&w->refilled, bytes_of(&row->xid, sizeof row->xid));
    if (!t || t->second_run != w->second_runs || row->scn > t->commit_scn || changes_nothing(row))
        return true;
    if (is_start(w, row))
        start(w, t, row);
    bool commits = dm8_row_commits(row);
    if (commits && row->scn < t->commit_scn) { /* the later COMMIT only repeats an XA_COMMIT */
        drop_changes(w, t);
        t->has_rows = t->has_ddl = t->has_others = false;
    }
    return commits || row->code == DM8_START || row->code == DM8_ROLLBACK || keep(w, t, row, err);
}

bool dm8_reassembly_refill(void *reassembly, const struct dm8_row *row, struct error *err)
{
    struct dm8_reassembly *w = reassembly;
    const struct dm8_row *whole;
    if (!check_order(w, row, err) || !dm8_fragments_add(&w->fragments, row, &whole, err))
        return false;
    w->scn = row->scn;
    return !whole || refill(w, whole, err);
}

bool dm8_reassembly_end_refill(struct dm8_reassembly *w, struct error *err)
{
    w->second_runs++;
    w->scn = 0;
    return dm8_fragments_end(&w->fragments, err);
}

size_t dm8_reassembly_starts_due(const struct dm8_reassembly *w)
{
    return w->starts_due;
}

uint64_t dm8_reassembly_missing_scn(const struct dm8_reassembly *w)
{
    return w->missing_scn;
}

/* Gives the commit of a partial transaction the changes that a second run found. */
static bool complete(struct dm8_reassembly *w, struct dm8_commit *c, struct error *err)
{
    struct dm8_txn *t = map_get(&w->refilled, bytes_of(&c->xid, sizeof c->xid));
    if (!t || t->commit_scn != c->scn)
        return c->bare || dm8_commit_lacks_start(c, err);
    if (!t->whole)
        return dm8_commit_lacks_start(c, err);
    if (t->open.start <= w->earlier_hole)
        return stop_at_record(w->earlier_hole, "a hole", DM8_MISSING_SCN, err);
    bool good = describe_changes(w, t, c, err);
    c->bare = false;
    c->block = buf_span(&t->block);
    return good;
}

/* In advance, a commit that cannot be completed only ends the visit. */
static bool each_queued(struct dm8_reassembly *w, uint64_t at, bool in_advance,
                        dm8_visit_commit *visit, void *arg, struct error *err)
{
    struct buf record = { 0 };
    bool good = true, whole = true;
    while (good && whole && at < txn_buffer_end(w->queue)) {
        struct queued q;
        good = txn_buffer_read(w->queue, &at, &record, err);
        struct input in = input_over(buf_span(&record));
        if (good && take(&in, &q, sizeof q)) {
            q.commit.block = input_rest(&in);
            q.commit.reassembly = w;
            q.commit.next = at;
            whole = !q.partial || complete(w, &q.commit, err);
            good = whole ? visit(arg, &q.commit, err) : in_advance;
        }
    }
    buf_free(&record);
    return good;
}

bool dm8_reassembly_each(struct dm8_reassembly *w, dm8_visit_commit *visit, void *arg,
                         struct error *err)
{
    bool good = each_queued(w, 0, false, visit, arg, err);
    if (good && w->blocked)
        *err = w->obstacle;
    return good && !w->blocked;
}

bool dm8_commit_each_later(const struct dm8_commit *c, dm8_visit_commit *visit, void *arg,
                           struct error *err)
{
    return each_queued(c->reassembly, c->next, true, visit, arg, err);
}

size_t dm8_reassembly_open_txns(const struct dm8_reassembly *w, struct dm8_open_txn **open)
{
    size_t count = 0;
    *open = xrealloc(*open, w->by_xid.count + 1, sizeof **open);
    for (const struct dm8_txn *t = w->oldest; t; t = t->newer)
        (*open)[count++] = t->open;
    return count;
}

static bool each_in_block(struct span block, struct dm8_change_offset place,
                          dm8_visit_change *visit, void *arg, struct error *err)
{
    struct framed f;
    struct input in = input_over(block);
    for (bool more = input_skip(&in, place.offset); more && take(&in, &f, sizeof f);) {
        struct dm8_change change = {
            .code = f.code, .scn = f.scn, .object = f.object, .revision = f.revision, .place = place
        };
        if (!input_span(&in, f.name_size, f.code == DM8_DDL ? &change.owner : &change.row_id) ||
            !input_span(&in, f.text_size, &change.text))
            return error_retry(err, "the spool gave back a damaged record");
        if (!visit(arg, &change, err))
            return false;
        place.offset = block.size - in.left;
    }
    return true;
}

bool dm8_commit_each_from(const struct dm8_commit *c, struct dm8_change_offset from,
                          dm8_visit_change *visit, void *arg, struct error *err)
{
    if (!c->buffer)
        return each_in_block(c->block, from, visit, arg, err);
    struct buf block = { 0 };
    bool good = true;
    for (uint64_t at = from.block; good && at < txn_buffer_end(c->buffer);
         from = (struct dm8_change_offset){ at, 0 })
        good = txn_buffer_read(c->buffer, &at, &block, err) &&
               each_in_block(buf_span(&block), from, visit, arg, err);
    buf_free(&block);
    return good;
}

bool dm8_commit_each(const struct dm8_commit *c, dm8_visit_change *visit, void *arg,
                     struct error *err)
{
    return dm8_commit_each_from(c, (struct dm8_change_offset){ 0 }, visit, arg, err);
}
