/* No commit is visited before its mining run has succeeded, so all of a run must wait in bounded
 * memory.
 *
 * An open transaction gathers its changes in a block: a series of struct change_header, each
 * followed by the change's owner or ROW_ID and its text. A full block moves to the transaction's
 * own txn_buffer, which can spill to disk. A commit appends one record to the queue, also a
 * txn_buffer: a struct queued_commit, followed by the block if there never was more than one. The
 * record of a partial transaction has no changes; a second run puts them in the map `refilled`.
 *
 * None of this outlives the process, so structs are copied as they are. */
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

struct change_header {
    uint64_t scn, object;
    int32_t code;
    uint32_t revision, name_size, text_size;
};

struct queued_commit {
    struct dm8_commit commit;
    bool partial;
};

struct dm8_txn {
    struct dm8_open_txn open;
    struct dm8_txn *older, *newer;
    bool whole; /* this run includes its start */
    bool again; /* its rows from earlier runs are being mined again */
    bool bare;  /* only its COMMIT has been seen */
    bool has_rows, has_ddl, has_others;
    struct buf block;
    struct txn_buffer *buffer;

    /* Set at its COMMIT. */
    struct dm8_txn *next_ending;
    bool ending; /* it is in the list dm8_reassembly.ending */
    int64_t rba[3], time;

    /* Set in the map `refilled` only. */
    uint64_t commit_scn;
    uint64_t second_run; /* the number, from 0, of the second run that is to supply its rows */
};

struct dm8_reassembly {
    struct spool *spool;
    const struct dm8_position *done;
    enum dm8_keep keep;

    struct map by_xid;
    struct dm8_txn *oldest, *newest; /* the open transactions, by start */
    struct dm8_txn *recent;          /* caches the last look-up in by_xid */
    size_t block_bytes;
    struct map ended_as_xa; /* the XIDs of XA_COMMITs, which a COMMIT may repeat */

    uint64_t from, scn, missing_scn;
    struct dm8_txn *ending; /* the transactions that commit at scn, in the order of the redo */

    struct dm8_fragments fragments;
    struct txn_buffer *queue;
    struct buf txn_buffers; /* pointers to the txn_buffers of the queued commits */
    struct buf partials;    /* an array of struct dm8_partial_txn */
    struct map refilled;    /* by XID */
    size_t starts_due;
    uint64_t second_runs;           /* how many have ended */
    uint64_t refetched_missing_scn; /* the SCN of the last MISSING_SCN row in any second run */
    bool blocked;                   /* nothing more joins the queue */
    struct error blocking_error;    /* why blocked is set */
};

static struct span bytes_of(const void *object, size_t size)
{
    return (struct span){ object, size };
}

static bool read_struct(struct input *c, void *object, size_t size)
{
    struct span bytes;
    return input_span(c, size, &bytes) && memcpy(object, bytes.data, size);
}

static struct dm8_txn *find_txn(struct dm8_reassembly *r, uint64_t xid)
{
    if (!r->recent || r->recent->open.xid != xid)
        r->recent = map_get(&r->by_xid, bytes_of(&xid, sizeof xid));
    return r->recent;
}

static struct dm8_txn *add_txn(struct dm8_reassembly *r, const struct dm8_open_txn *open)
{
    struct dm8_txn *t = xmalloc(sizeof *t);
    *t = (struct dm8_txn){ .open = *open, .older = r->newest };
    while (t->older && t->older->open.start > open->start) {
        t->newer = t->older;
        t->older = t->older->older;
    }
    *(t->older ? &t->older->newer : &r->oldest) = t;
    *(t->newer ? &t->newer->older : &r->newest) = t;
    map_put(&r->by_xid, bytes_of(&open->xid, sizeof open->xid), t);
    return r->recent = t;
}

static void drop_changes(struct dm8_reassembly *r, struct dm8_txn *t)
{
    r->block_bytes -= t->block.size;
    buf_free(&t->block);
    if (t->buffer)
        txn_buffer_free(t->buffer);
    t->buffer = NULL;
}

static void remove_txn(struct dm8_reassembly *r, struct dm8_txn *t)
{
    *(t == r->oldest ? &r->oldest : &t->older->newer) = t->newer;
    *(t == r->newest ? &r->newest : &t->newer->older) = t->older;
    map_remove(&r->by_xid, bytes_of(&t->open.xid, sizeof t->open.xid));
    r->recent = NULL;
    drop_changes(r, t);
    free(t);
}

struct spool *dm8_memory_spool(void)
{
    return spool_new("", INT64_MAX, INT64_MAX);
}

struct dm8_reassembly *dm8_reassembly_new(struct spool *spool, const struct dm8_position *done,
                                          enum dm8_keep keep)
{
    struct dm8_reassembly *r = xmalloc(sizeof *r);
    *r = (struct dm8_reassembly){
        .spool = spool, .done = done, .keep = keep, .queue = txn_buffer_new(spool)
    };
    return r;
}

void dm8_reassembly_free(struct dm8_reassembly *r)
{
    if (!r)
        return;
    while (r->oldest)
        remove_txn(r, r->oldest);
    for (struct map_walk walk = { 0 }; map_next(&r->refilled, &walk);)
        drop_changes(r, walk.value);
    map_clear(&r->refilled, free);
    buf_free(&r->partials);
    void *buffer;
    for (struct input c = input_over(buf_span(&r->txn_buffers));
         read_struct(&c, &buffer, sizeof buffer);)
        txn_buffer_free(buffer);
    txn_buffer_free(r->queue);
    map_clear(&r->by_xid, NULL);
    map_clear(&r->ended_as_xa, NULL);
    buf_free(&r->txn_buffers);
    dm8_fragments_free(&r->fragments);
    free(r);
}

void dm8_reassembly_resume(struct dm8_reassembly *r, uint64_t from, uint64_t missing_scn)
{
    r->from = from;
    r->missing_scn = missing_scn;
}

void dm8_reassembly_carry(struct dm8_reassembly *r, const struct dm8_open_txn *open, bool again)
{
    struct dm8_txn *t = add_txn(r, open);
    t->open.carried++;
    t->again = again;
    r->starts_due += again;
}

static bool record_error(uint64_t scn, const char *what, int64_t code, struct error *err)
{
    error_fatal(err, "dm8-operation",
                "the redo archive has %s (OPERATION_CODE %" PRId64 ") at SCN %" PRIu64, what, code,
                scn);
    return remedy_add_seek(err, NULL, "--scn %" PRIu64, scn + 1);
}

/* Has dm8_reassembly_each fail at this record, after the commits that are queued already. */
static void block_queue(struct dm8_reassembly *r, uint64_t scn, const char *what, int64_t code)
{
    if (!r->blocked)
        record_error(scn, what, code, &r->blocking_error);
    r->blocked = true;
}

bool dm8_commit_lacks_start(const struct dm8_commit *c, struct error *err)
{
    error_fatal(err, "dm8-start-missing",
                "the transaction with XID %016" PRIX64 " commits at SCN %" PRIu64
                ", but its start is not in the archives",
                c->xid, c->scn);
    error_hint(err, "Put the older archive files back.");
    return remedy_add_seek(err, NULL, "--scn %" PRIu64, c->scn + 1);
}

static bool spill(struct dm8_reassembly *r, struct dm8_txn *t, struct error *err)
{
    if (!t->buffer)
        t->buffer = txn_buffer_new(r->spool);
    bool good = txn_buffer_append(t->buffer, buf_span(&t->block), span_of(""), err);
    r->block_bytes -= t->block.size;
    buf_free(&t->block);
    return good;
}

/* Sets the members of c that describe t's changes, except c->block. */
static bool describe_changes(struct dm8_reassembly *r, struct dm8_txn *t, struct dm8_commit *c,
                             struct error *err)
{
    c->has_rows = t->has_rows;
    c->has_ddl = t->has_ddl;
    c->has_others = t->has_others;
    c->buffer = t->buffer;
    if (t->buffer && t->block.size > 0)
        return spill(r, t, err);
    return true;
}

static bool enqueue(struct dm8_reassembly *r, struct dm8_txn *t, bool ends_scn, struct error *err)
{
    const struct dm8_txn *other = r->oldest == t ? t->newer : r->oldest;
    struct queued_commit q;
    memset(&q, 0, sizeof q); /* its padding may be written to a file */
    struct dm8_commit *c = &q.commit;
    c->scn = r->scn;
    c->xid = t->open.xid;
    c->restart = other && other->open.start < r->scn ? other->open.start : r->scn;
    c->time = t->time;
    c->bare = t->bare;
    c->ends_scn = ends_scn;
    q.partial = !t->whole && !(t->bare && dm8_position_proves(r->done, c->scn, c->xid));
    if (q.partial) {
        struct dm8_partial_txn p = { c->xid, t->open.has_start ? t->open.start : 0, t->open.last,
                                     c->scn, t->bare };
        buf_add(&r->partials, &p, sizeof p);
    }
    if (!describe_changes(r, t, c, err))
        return false;
    if (t->buffer)
        buf_add(&r->txn_buffers, (const void *)&t->buffer, sizeof(void *));
    t->buffer = NULL;
    return txn_buffer_append(r->queue, bytes_of(&q, sizeof q), buf_span(&t->block), err);
}

/* Queues the transactions that commit at r->scn, once all rows of that SCN have come. Within an SCN
 * rows come sorted by XID, which is not the order of commits. saw_later says that a row of a later
 * SCN has been mined. */
static bool end_transactions(struct dm8_reassembly *r, bool saw_later, struct error *err)
{
    while (r->ending) {
        struct dm8_txn *t = r->ending;
        r->ending = t->next_ending;
        if (r->missing_scn > 0 && t->open.start <= r->missing_scn)
            block_queue(r, r->missing_scn, "missing SCNs", DM8_MISSING_SCN);
        if (!r->blocked && !enqueue(r, t, saw_later && !r->ending, err))
            return false;
        remove_txn(r, t);
    }
    return true;
}

/* Whether the redo byte address a is after b. */
static bool logged_after(const int64_t *a, const int64_t *b)
{
    return a[0] != b[0] ? a[0] > b[0] : a[1] != b[1] ? a[1] > b[1] : a[2] > b[2];
}

static struct dm8_txn *add_txn_at(struct dm8_reassembly *r, const struct dm8_row *row)
{
    return add_txn(r, &(struct dm8_open_txn){ .xid = row->xid,
                                              .start = row->scn,
                                              .last = row->scn,
                                              .since = dm8_datetime_parse(row->time) });
}

/* Handles a COMMIT or XA_COMMIT row. t is NULL if no other row of its transaction has been seen. */
static void on_commit(struct dm8_reassembly *r, struct dm8_txn *t, const struct dm8_row *row)
{
    struct span xid = bytes_of(&row->xid, sizeof row->xid);
    bool repeated = row->code == DM8_XA_COMMIT ? map_put(&r->ended_as_xa, xid, r)
                                               : map_remove(&r->ended_as_xa, xid);
    bool covered = dm8_position_covers(r->done, row->scn, row->xid);
    if (!t) {
        if (covered || repeated || r->keep == DM8_KEEP_DDL)
            return;
        t = add_txn_at(r, row);
        t->bare = true;
    }
    if (covered) {
        remove_txn(r, t);
    } else if (!t->ending) {
        t->ending = true;
        t->time = dm8_datetime_parse(row->time);
        memcpy(t->rba, row->rba, sizeof t->rba);
        struct dm8_txn **link = &r->ending;
        while (*link && !logged_after((*link)->rba, t->rba))
            link = &(*link)->next_ending;
        t->next_ending = *link;
        *link = t;
    }
}

static bool is_start(const struct dm8_reassembly *r, const struct dm8_row *row)
{
    return row->code == (r->keep == DM8_KEEP_DDL ? DM8_DDL : DM8_START);
}

/* Sets t->whole if row, a START, is the one that t began with. */
static void on_start(struct dm8_reassembly *r, struct dm8_txn *t, const struct dm8_row *row)
{
    if (t->whole || !t->open.has_start || t->open.start != row->scn)
        return;
    t->whole = true;
    t->open.bytes = ROW_BYTES;
    r->starts_due -= t->again;
}

static bool store_change(struct dm8_reassembly *r, struct dm8_txn *t, const struct dm8_row *row,
                         struct error *err)
{
    bool ddl = row->code == DM8_DDL;
    if (!t->whole || row->undone || r->keep == DM8_KEEP_NOTHING ||
        (r->keep == DM8_KEEP_DDL && !ddl))
        return true;
    t->has_ddl |= ddl;
    t->has_rows |= !ddl;
    t->has_others |= row->code < DM8_INSERT || row->code > DM8_DDL;
    struct span name = ddl ? row->owner : dm8_is_row_id(row->row_id) ? row->row_id : span_of("");
    struct change_header f = { row->scn,      row->object,         (int32_t)row->code,
                               row->revision, (uint32_t)name.size, (uint32_t)row->text.size };
    buf_add(&t->block, &f, sizeof f);
    buf_add_span(&t->block, name);
    buf_add_span(&t->block, row->text);
    r->block_bytes += sizeof f + f.name_size + f.text_size;
    if (t->block.size < BLOCK_BYTES && r->block_bytes < ALL_BLOCKS_BYTES)
        return true;
    return spill(r, t, err);
}

static bool changes_nothing(const struct dm8_row *row)
{
    return row->code == DM8_INTERNAL || row->code == DM8_SEQUENCE || row->code == DM8_PRE_COMMIT ||
           row->code == DM8_SELECT_FOR_UPDATE || (row->code == DM8_UNSUPPORTED && !row->object);
}

static bool on_statement(struct dm8_reassembly *r, const struct dm8_row *row, struct error *err)
{
    if (changes_nothing(row))
        return true;
    bool undelivered = row->scn >= dm8_position_next(r->done);
    if (row->code == DM8_MISSING_SCN || !row->has_xid) {
        r->missing_scn = row->scn;
        if (undelivered)
            block_queue(r, row->scn,
                        row->code == DM8_MISSING_SCN ? "missing SCNs" : "a record without an XID",
                        row->code);
        return true;
    }
    struct dm8_txn *t = find_txn(r, row->xid);
    if (row->scn < r->from && !(t && t->again))
        return true;
    if (is_start(r, row)) {
        if (!t) {
            t = add_txn_at(r, row);
            t->open.has_start = true;
        }
        on_start(r, t, row);
    }
    switch (row->code) {
    case DM8_START:
        return true;
    case DM8_COMMIT:
    case DM8_XA_COMMIT:
        on_commit(r, t, row);
        return true;
    case DM8_ROLLBACK:
        if (t && !t->ending && dm8_row_aborts(row))
            remove_txn(r, t);
        return true;
    default:
        break;
    }
    if (!t && r->keep == DM8_KEEP_DDL)
        return true;
    if (!t) /* holds the position back from here on, so that its COMMIT never looks bare */
        t = add_txn_at(r, row);
    t->open.last = row->scn;
    t->open.bytes += ROW_BYTES + row->text.size;
    return r->blocked || store_change(r, t, row, err);
}

static bool validate_order(const struct dm8_reassembly *r, const struct dm8_row *row,
                           struct error *err)
{
    return row->scn >= r->scn ||
           error_retry(err, "mined rows are out of order: SCN %" PRIu64 " follows %" PRIu64,
                       row->scn, r->scn);
}

bool dm8_reassembly_add(void *reassembly, const struct dm8_row *row, struct error *err)
{
    struct dm8_reassembly *r = reassembly;
    if (!validate_order(r, row, err))
        return false;
    if (row->scn > r->scn && !end_transactions(r, true, err))
        return false;
    r->scn = row->scn;
    const struct dm8_row *whole;
    if (!dm8_fragments_add(&r->fragments, row, &whole, err))
        return false;
    return !whole || on_statement(r, whole, err);
}

bool dm8_reassembly_close(struct dm8_reassembly *r, struct error *err)
{
    bool good = dm8_fragments_end(&r->fragments, err) && end_transactions(r, false, err);
    r->scn = 0; /* for a second run */
    return good;
}

size_t dm8_reassembly_partials(struct dm8_reassembly *r, struct dm8_partial_txn **partials)
{
    *partials = (void *)r->partials.data;
    return r->partials.size / sizeof **partials;
}

void dm8_reassembly_expect(struct dm8_reassembly *r, const struct dm8_partial_txn *p)
{
    struct span xid = bytes_of(&p->xid, sizeof p->xid);
    struct dm8_txn *t = map_get(&r->refilled, xid);
    r->starts_due += !t || t->whole;
    if (t)
        drop_changes(r, t);
    else
        map_put(&r->refilled, xid, t = xmalloc(sizeof *t));
    *t = (struct dm8_txn){ .open = { .xid = p->xid, .start = p->start, .has_start = true },
                           .again = true,
                           .commit_scn = p->commit,
                           .second_run = r->second_runs };
}

void dm8_reassembly_set_purged(struct dm8_reassembly *r, const struct dm8_partial_txn *p)
{
    struct dm8_txn *t = xmalloc(sizeof *t);
    *t = (struct dm8_txn){ .commit_scn = p->commit, .second_run = UINT64_MAX };
    free(map_put(&r->refilled, bytes_of(&p->xid, sizeof p->xid), t));
}

static bool on_refetched_statement(struct dm8_reassembly *r, const struct dm8_row *row,
                                   struct error *err)
{
    if (row->code == DM8_MISSING_SCN && row->scn > r->refetched_missing_scn)
        r->refetched_missing_scn = row->scn;
    struct dm8_txn *t = map_get(&r->refilled, bytes_of(&row->xid, sizeof row->xid));
    if (!t || t->second_run != r->second_runs || row->scn > t->commit_scn || changes_nothing(row))
        return true;
    if (is_start(r, row))
        on_start(r, t, row);
    bool commits = dm8_row_commits(row);
    if (commits && row->scn < t->commit_scn) { /* the later COMMIT only repeats an XA_COMMIT */
        drop_changes(r, t);
        t->has_rows = t->has_ddl = t->has_others = false;
    }
    if (commits || row->code == DM8_START || row->code == DM8_ROLLBACK)
        return true;
    return store_change(r, t, row, err);
}

bool dm8_reassembly_refill(void *reassembly, const struct dm8_row *row, struct error *err)
{
    struct dm8_reassembly *r = reassembly;
    const struct dm8_row *whole;
    if (!validate_order(r, row, err) || !dm8_fragments_add(&r->fragments, row, &whole, err))
        return false;
    r->scn = row->scn;
    return !whole || on_refetched_statement(r, whole, err);
}

bool dm8_reassembly_end_refill(struct dm8_reassembly *r, struct error *err)
{
    r->second_runs++;
    r->scn = 0;
    return dm8_fragments_end(&r->fragments, err);
}

size_t dm8_reassembly_starts_due(const struct dm8_reassembly *r)
{
    return r->starts_due;
}

uint64_t dm8_reassembly_missing_scn(const struct dm8_reassembly *r)
{
    return r->missing_scn;
}

/* Gives c, the commit of a partial transaction, the changes that a second run found. */
static bool complete_partial(struct dm8_reassembly *r, struct dm8_commit *c, struct error *err)
{
    struct dm8_txn *t = map_get(&r->refilled, bytes_of(&c->xid, sizeof c->xid));
    if (!t || t->commit_scn != c->scn)
        return c->bare || dm8_commit_lacks_start(c, err);
    if (!t->whole)
        return dm8_commit_lacks_start(c, err);
    if (t->open.start <= r->refetched_missing_scn)
        return record_error(r->refetched_missing_scn, "missing SCNs", DM8_MISSING_SCN, err);
    bool good = describe_changes(r, t, c, err);
    c->bare = false;
    c->block = buf_span(&t->block);
    return good;
}

/* Visits the queue from the offset `at` on. With in_advance, a commit that cannot be completed ends
 * the visit without failing it. */
static bool each_queued(struct dm8_reassembly *r, uint64_t at, bool in_advance,
                        dm8_visit_commit *visit, void *arg, struct error *err)
{
    struct buf record = { 0 };
    bool good = true, whole = true;
    while (good && whole && at < txn_buffer_end(r->queue)) {
        struct queued_commit q;
        good = txn_buffer_read(r->queue, &at, &record, err);
        struct input in = input_over(buf_span(&record));
        if (good && read_struct(&in, &q, sizeof q)) {
            q.commit.block = input_rest(&in);
            q.commit.reassembly = r;
            q.commit.next = at;
            whole = !q.partial || complete_partial(r, &q.commit, err);
            good = whole ? visit(arg, &q.commit, err) : in_advance;
        }
    }
    buf_free(&record);
    return good;
}

bool dm8_reassembly_each(struct dm8_reassembly *r, dm8_visit_commit *visit, void *arg,
                         struct error *err)
{
    bool good = each_queued(r, 0, false, visit, arg, err);
    if (good && r->blocked)
        *err = r->blocking_error;
    return good && !r->blocked;
}

bool dm8_commit_each_later(const struct dm8_commit *c, dm8_visit_commit *visit, void *arg,
                           struct error *err)
{
    return each_queued(c->reassembly, c->next, true, visit, arg, err);
}

size_t dm8_reassembly_open_txns(const struct dm8_reassembly *r, struct dm8_open_txn **open)
{
    size_t count = 0;
    *open = xrealloc(*open, r->by_xid.count + 1, sizeof **open);
    for (const struct dm8_txn *t = r->oldest; t; t = t->newer)
        (*open)[count++] = t->open;
    return count;
}

static bool each_in_block(struct span block, struct dm8_change_offset offset,
                          dm8_visit_change *visit, void *arg, struct error *err)
{
    struct change_header f;
    struct input in = input_over(block);
    for (bool more = input_skip(&in, offset.in_block); more && read_struct(&in, &f, sizeof f);) {
        struct dm8_change change = { .code = f.code,
                                     .scn = f.scn,
                                     .object = f.object,
                                     .revision = f.revision,
                                     .offset = offset };
        if (!input_span(&in, f.name_size, f.code == DM8_DDL ? &change.owner : &change.row_id) ||
            !input_span(&in, f.text_size, &change.text))
            return error_retry(err, "the spool gave back a damaged record");
        if (!visit(arg, &change, err))
            return false;
        offset.in_block = block.size - in.left;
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
