/* The table is read by one query into a row spool, at the speed of the source. Meanwhile its
 * changes are delivered as always. They are also applied to the spool, where a row is identified by
 * all of its values, so that the unsent rows are always exactly those that consumers lack. These
 * are sent in chunks, between the source's transactions. But an unsent row that is updated is sent
 * just ahead of its UPDATE, which a consumer or an output's partitioning may turn into an INSERT.
 *
 * A change must be applied exactly if the query did not see it, and for a commit that coincides
 * with the query's start a source may be unable to tell. The number of rows with the values that
 * such a change names is then unverified. The table is read again to recount those rows alone,
 * until each has had one read that no change to it coincided with.
 *
 * A DELETE that lacks the unlogged columns means the row with its other values, provided that all
 * rows with those values are equal. */
#include "snapshot/keyless.h"

#include <stdlib.h>

#include "base/map.h"
#include "protocol/alloc.h"
#include "snapshot/row_spool.h"
#include "source/spool.h"

enum {
    BATCH_BYTES = 256 << 10,
    BACKLOG_MEMORY_BYTES = 1 << 20,
    MAX_RECOUNT_BYTES = 32 << 20,
    MAX_COLUMN_SETS = 16,
};

/* Values for which the number of rows is unverified. */
struct recount {
    struct buf row;
    int64_t counted; /* rows that the read found; written on the worker's thread */
    int64_t unseen;  /* rows added, less rows removed, by changes that the read did not see */
    bool unsure;     /* the read may or may not have seen some change, so another is needed */
};

struct keyless {
    struct keyless_setup setup;
    struct row_spool *rows; /* owned by the first read's worker until the high watermark */
    struct spool *spool;
    struct txn_buffer *backlog; /* the changes until that watermark; NULL afterwards */
    /* row_image_values -> struct recount. No key is added or removed during a read. */
    struct map recounts;
    /* row_image_logged_values -> struct buf: the row in recounts, or empty if several have those
     * values. */
    struct map by_logged_values;
    size_t recount_bytes;
    struct buf unlogged; /* the bytes of setup.unlogged */
    size_t logged_count; /* of columns */
    /* A row for each set of columns that an INSERT was logged with, other than all of them. */
    struct buf partial[MAX_COLUMN_SETS];
    size_t partial_count;
    bool reading, sending;
    bool replaced; /* snapshotReplaces was sent, or is not to be sent */
    bool lenient;  /* a change may name a row that the spool lacks */
    bool failed;
    struct error failure;
    struct buf ahead; /* see keyless_on_rows */
    size_t ahead_count;
    struct buf before, after, projected, values;
};

struct keyless *keyless_new(const struct keyless_setup *setup, struct error *err)
{
    struct buf unlogged = { 0 };
    buf_add_span(&unlogged, setup->unlogged);
    struct row_spool *rows =
        row_spool_open(setup->spool_dir, setup->max_spool_bytes, buf_span(&unlogged), err);
    if (!rows) {
        buf_free(&unlogged);
        return NULL;
    }
    struct keyless *k = xmalloc(sizeof *k);
    *k = (struct keyless){
        .setup = *setup,
        .rows = rows,
        .unlogged = unlogged,
        .logged_count = setup->column_count,
        .spool = spool_new(setup->spool_dir, BACKLOG_MEMORY_BYTES, setup->max_spool_bytes),
        .replaced = !setup->whole_table,
        .lenient = !setup->whole_table || setup->hides_changes,
    };
    k->setup.unlogged = buf_span(&unlogged);
    for (size_t i = 0; i < unlogged.size; i++)
        k->logged_count -= unlogged.data[i] != 0;
    k->backlog = txn_buffer_new(k->spool);
    return k;
}

static void free_recount(void *recount)
{
    buf_free(&((struct recount *)recount)->row);
    free(recount);
}

static void free_row(void *row)
{
    buf_free(row);
    free(row);
}

void keyless_free(struct keyless *k)
{
    if (!k)
        return;
    row_spool_close(k->rows);
    txn_buffer_free(k->backlog);
    spool_free(k->spool);
    map_clear(&k->recounts, free_recount);
    map_clear(&k->by_logged_values, free_row);
    for (size_t i = 0; i < k->partial_count; i++)
        buf_free(&k->partial[i]);
    struct buf *const bufs[] = { &k->ahead,     &k->before, &k->after,
                                 &k->projected, &k->values, &k->unlogged };
    for (size_t i = 0; i < COUNT_OF(bufs); i++)
        buf_free(bufs[i]);
    free(k);
}

bool keyless_is_reading(const struct keyless *k)
{
    return k->reading;
}

bool keyless_is_exact(const struct keyless *k)
{
    return !k->backlog && k->recounts.count == 0;
}

void keyless_begin_read(struct keyless *k)
{
    k->reading = true;
    for (struct map_walk w = { 0 }; map_next(&k->recounts, &w);) {
        struct recount *r = w.value;
        *r = (struct recount){ .row = r->row };
    }
}

/* The state of keyless_read, which only the worker's thread uses. */
struct keyless_load {
    struct keyless *keyless;
    struct chunk *batch;
    struct buf values;
    struct error failure;
};

/* The first read loads each row into the spool. A later one only counts the rows in recounts. */
static bool load_batch(void *load)
{
    struct keyless_load *l = load;
    struct keyless *k = l->keyless;
    struct span row;
    for (size_t at = 0, count; chunk_next_run(l->batch, &at, 0, &row, &count);) {
        if (k->backlog) {
            if (!row_spool_load(k->rows, row, &l->failure))
                return false;
            continue;
        }
        struct recount *r = map_get(&k->recounts, row_image_values(row, &l->values));
        if (r)
            r->counted++;
    }
    return true;
}

bool keyless_read(struct keyless *k, const struct table_reader_ops *ops,
                  struct table_reader *table_reader, struct cancel *cancel, struct error *err)
{
    struct keyless_load l = { .keyless = k, .batch = chunk_new() };
    struct table_reader_result result = { 0 };
    chunk_begin(l.batch,
                &(struct chunk_rules){ .max_bytes = BATCH_BYTES, .spill = load_batch, .arg = &l });
    bool good =
        ops->read(table_reader, &(struct table_reader_request){ .whole = true, .cancel = cancel },
                  l.batch, &result, err);
    if (good && (!result.finished || !load_batch(&l))) {
        *err = l.failure;
        good = false;
    }
    buf_free(&result.next);
    buf_free(&l.values);
    chunk_free(l.batch);
    return good && (!k->backlog || row_spool_index(k->rows, cancel, err));
}

static bool refuse_partial_image(const struct keyless *k, struct error *err)
{
    error_retry(err, "the table has no usable key, and a change to it was logged without some "
                     "columns, so it is read again");
    if (k->unlogged.size > 0)
        return error_hint(
            err, "Give the table a primary key, or hold its writes back until it is sent.");
    return error_hint(err, "Have the source log whole rows (on MySQL, binlog_row_image=FULL), give "
                           "the table a primary key, or hold its writes back until it is sent.");
}

static struct recount *find_recount(struct keyless *k, const struct buf *row)
{
    if (k->recounts.count == 0)
        return NULL;
    return map_get(&k->recounts, row_image_values(buf_span(row), &k->values));
}

static bool add_recount(struct keyless *k, const struct buf *row, struct error *err)
{
    if (row->size == 0 || find_recount(k, row))
        return true;
    if (k->recount_bytes > MAX_RECOUNT_BYTES)
        return error_retry(err, "the table has no key, and too many of its rows changed just as "
                                "its read began, so it is read again");
    struct recount *r = xcalloc(1, sizeof *r);
    buf_add_span(&r->row, buf_span(row));
    map_put(&k->recounts, row_image_values(buf_span(row), &k->values), r);
    k->recount_bytes += r->row.capacity + k->values.size;
    if (k->unlogged.size == 0)
        return true;
    struct span logged = row_image_logged_values(buf_span(row), k->setup.unlogged, &k->values);
    struct buf *only = xcalloc(1, sizeof *only),
               *other = map_put(&k->by_logged_values, logged, only);
    if (other)
        free_row(other);
    else
        buf_add_span(only, buf_span(row));
    k->recount_bytes += only->capacity + logged.size;
    return true;
}

/* Notes in the row's recount that `change` such rows were added. Returns whether the row has a
 * recount. */
static bool count_change(struct keyless *k, const struct buf *row, int change,
                         enum read_visibility visibility)
{
    struct recount *r = row->size > 0 ? find_recount(k, row) : NULL;
    if (r) {
        r->unsure |= visibility == READ_UNSURE;
        r->unseen += visibility == READ_UNSEEN ? change : 0;
    }
    return r != NULL;
}

/* A hosted server may log a row id after the columns that a read can select. */
static struct view_list selected_columns(const struct keyless *k, struct view_list image)
{
    struct view_list past = image;
    struct span column;
    for (size_t i = 0; i < k->setup.column_count; i++) {
        if (!view_next(&past, &column))
            return image;
    }
    image.rest.size -= past.rest.size;
    return image;
}

static bool have_same_columns(struct view_list a, struct view_list b)
{
    struct view_column in_a, in_b;
    while (view_next_column(&a, &in_a)) {
        if (!view_next_column(&b, &in_b) || in_a.index != in_b.index)
            return false;
    }
    return !view_next_column(&b, &in_b);
}

/* Adds the image's set of columns to k->partial. Returns false if there are too many sets. */
static bool note_partial_row(struct keyless *k, struct view_list image)
{
    for (size_t i = 0; i < k->partial_count; i++) {
        if (have_same_columns(row_image_of(buf_span(&k->partial[i])), image))
            return true;
    }
    if (k->partial_count == MAX_COLUMN_SETS)
        return false;
    row_image_merge(&k->partial[k->partial_count++], image, image, &k->values);
    return true;
}

struct keyless_match {
    struct buf row, values, other_values;
    bool several;
};

static bool add_match(void *match, struct span row)
{
    struct keyless_match *m = match;
    if (m->row.size == 0) {
        buf_add_span(&m->row, row);
        row_image_values(row, &m->values);
    }
    m->several |= !span_equal(row_image_values(row, &m->other_values), buf_span(&m->values));
    return !m->several;
}

/* Adds the unlogged columns to k->before, the row of a DELETE. It looks among the recounts too,
 * whose rows the spool may lack. If no row matches, the first read may have come after the DELETE,
 * and k->before is then emptied. */
static bool complete_before(struct keyless *k, enum read_visibility visibility, struct error *err)
{
    struct keyless_match m = { 0 };
    struct span before = buf_span(&k->before);
    const struct buf *recounted = map_get(
        &k->by_logged_values, row_image_logged_values(before, k->setup.unlogged, &k->values));
    if (recounted)
        m.several = recounted->size == 0 || !add_match(&m, buf_span(recounted));
    bool good = row_spool_each_like(k->rows, before, add_match, &m, err);
    if (good && m.several)
        good = refuse_partial_image(k, err);
    if (m.row.size > 0 || (k->backlog && visibility == READ_UNSURE)) {
        k->before.size = 0;
        buf_add_span(&k->before, buf_span(&m.row));
    }
    buf_free(&m.row);
    buf_free(&m.values);
    buf_free(&m.other_values);
    return good;
}

/* Puts the change's two images in k->before and k->after, each as a row, or empty. */
static bool read_images(struct keyless *k, enum entry_event event, struct span change,
                        enum read_visibility visibility, struct error *err)
{
    struct view_list before = selected_columns(k, view_before(change));
    struct view_list after = selected_columns(k, view_after(change));
    bool whole = row_image_is_whole(event == EVENT_INSERT ? after : before, k->setup.column_count);
    bool completes = !whole && event == EVENT_DELETE && k->unlogged.size > 0 &&
                     row_image_count_logged(before, k->setup.unlogged) == k->logged_count;
    if (!whole && !completes) {
        bool usable = event == EVENT_INSERT && visibility == READ_UNSEEN && k->recounts.count == 0;
        if (!usable || !note_partial_row(k, after))
            return refuse_partial_image(k, err);
    }
    k->before.size = k->after.size = 0;
    if (event != EVENT_INSERT)
        row_image_merge(&k->before, before, before, &k->values);
    if (event != EVENT_DELETE)
        row_image_merge(&k->after, event == EVENT_INSERT ? after : before, after, &k->values);
    return !completes || complete_before(k, visibility, err);
}

/* Removes the row k->before from the spool, which may have it with only the columns that its INSERT
 * was logged with. Fails if the spool has both forms, since nothing tells which of them changed. */
static bool remove_before(struct keyless *k, enum row_state *state, struct error *err)
{
    if (!row_spool_remove(k->rows, buf_span(&k->before), state, err))
        return false;
    for (size_t i = 0; i < k->partial_count; i++) {
        enum row_state partial;
        row_image_merge(&k->projected, row_image_of(buf_span(&k->partial[i])),
                        row_image_of(buf_span(&k->before)), &k->values);
        if (!row_spool_remove(k->rows, buf_span(&k->projected), &partial, err))
            return false;
        if (partial != ROW_NONE && *state != ROW_NONE)
            return refuse_partial_image(k, err);
        if (partial != ROW_NONE)
            *state = partial;
    }
    return true;
}

/* Applies the change from k->before to k->after to the spool, and notes whether consumers have the
 * new row: they add an inserted row, and ignore a change to a row that they lack. */
static bool apply_change(struct keyless *k, enum read_visibility visibility, struct error *err)
{
    enum row_state state = k->replaced ? ROW_SENT : ROW_UNSENT;
    bool unverified = count_change(k, &k->before, -1, visibility);
    if (k->before.size > 0 && !remove_before(k, &state, err))
        return false;
    if (state == ROW_NONE && !unverified && !k->lenient)
        return error_retry(err,
                           "the table has no key, and the source logged a change to a row that its "
                           "read did not show, so it is read again");
    if (state == ROW_NONE && k->setup.whole_table)
        state = ROW_UNSENT;
    if (state == ROW_UNSENT && k->sending && k->after.size > 0) {
        buf_add_span(&k->ahead, buf_span(&k->before));
        k->ahead_count++;
        state = ROW_SENT;
    }
    count_change(k, &k->after, state != ROW_NONE, visibility);
    return k->after.size == 0 || state == ROW_NONE ||
           row_spool_add(k->rows, buf_span(&k->after), state, err);
}

static bool add_to_backlog(struct keyless *k, enum entry_event event, struct span change,
                           enum read_visibility visibility, struct error *err)
{
    const uint8_t head[] = { (uint8_t)event, (uint8_t)visibility };
    if (visibility == READ_SEEN ||
        txn_buffer_append(k->backlog, (struct span){ head, sizeof head }, change, err))
        return true;
    err->transient = false;
    return error_prefix(err, "the table has no usable key, so its changes wait for its read");
}

size_t keyless_on_rows(struct keyless *k, const struct entry *e, enum read_visibility visibility,
                       struct span *ahead)
{
    k->ahead.size = k->ahead_count = 0;
    struct view_list changes = view_rows(e);
    struct error *err = &k->failure;
    visibility = k->reading ? visibility : READ_UNSEEN;
    for (struct span change; !k->failed && view_next(&changes, &change);) {
        if (k->backlog)
            k->failed = !add_to_backlog(k, e->event, change, visibility, err);
        else
            k->failed = !read_images(k, e->event, change, visibility, err) ||
                        !apply_change(k, visibility, err);
    }
    *ahead = buf_span(&k->ahead);
    return k->ahead_count;
}

static bool apply_backlog(struct keyless *k, struct error *err)
{
    struct span record;
    for (uint64_t at = 0; at < txn_buffer_end(k->backlog);) {
        if (!txn_buffer_view(k->backlog, &at, &record, err))
            return false;
        enum read_visibility visibility = record.data[1];
        struct span change = { record.data + 2, record.size - 2 };
        if (!read_images(k, record.data[0], change, visibility, err))
            return false;
        if (visibility == READ_UNSURE &&
            (!add_recount(k, &k->before, err) || !add_recount(k, &k->after, err)))
            return false;
        if (!apply_change(k, visibility, err))
            return false;
    }
    txn_buffer_free(k->backlog);
    k->backlog = NULL;
    return true;
}

static bool apply_counts(struct keyless *k, struct error *err)
{
    for (struct map_walk w = { 0 }; map_next(&k->recounts, &w);) {
        struct recount *r = w.value;
        if (r->unsure)
            continue;
        if (!row_spool_set_count(k->rows, buf_span(&r->row), r->counted + r->unseen, err))
            return false;
        free_recount(map_remove(&k->recounts, w.key));
    }
    if (k->recounts.count == 0)
        map_clear(&k->by_logged_values, free_row);
    return true;
}

/* Returns false, and sets err, if keyless_on_rows has failed. */
static bool ensure_not_failed(const struct keyless *k, struct error *err)
{
    if (k->failed)
        *err = k->failure;
    return !k->failed;
}

bool keyless_end_read(struct keyless *k, struct error *err)
{
    k->reading = false;
    return ensure_not_failed(k, err) && (k->backlog ? apply_backlog(k, err) : apply_counts(k, err));
}

struct keyless_fill {
    struct chunk *chunk;
    uint64_t limit;
};

static bool fill_chunk(void *filling, struct span row)
{
    const struct keyless_fill *f = filling;
    return chunk_count(f->chunk) < f->limit && chunk_add_encoded(f->chunk, row);
}

bool keyless_next_chunk(struct keyless *k, struct chunk *chunk, uint64_t limit,
                        struct keyless_chunk *out, struct error *err)
{
    out->replaces = !k->replaced;
    k->replaced = k->sending = true;
    return ensure_not_failed(k, err) &&
           row_spool_send_next(k->rows, fill_chunk, &(struct keyless_fill){ chunk, limit },
                               &out->finished, err);
}
