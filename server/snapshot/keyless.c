/* The table is read by one query into a spool, at the speed of the source. The log flows meanwhile,
 * and its changes to the table are delivered as always. They are also applied to the spool, where a
 * row is known by all of its values, so that the rows still unsent are always just those that the
 * consumers lack. These go out in chunks, between the log's transactions. But one that is updated
 * goes just ahead of its UPDATE, which a consumer or Kafka's partitioning may turn into an INSERT.
 *
 * A change must be applied exactly if the query did not see it, and for a commit that coincides
 * with the query's start a source may be unable to tell. The number of rows with the values that
 * such a change names is then in doubt. The table is read again to count those rows alone, until
 * each has had one read that no change to it coincided with.
 *
 * A DELETE that lacks the unlogged columns means the row with its other values, if there is no
 * other such row that differs from it. */
#include "snapshot/keyless.h"

#include <stdlib.h>

#include "base/map.h"
#include "protocol/alloc.h"
#include "snapshot/row_spool.h"
#include "source/spool.h"

enum {
    BATCH_BYTES = 256 << 10,
    BACKLOG_MEMORY_BYTES = 1 << 20,
    MOST_DOUBT_BYTES = 32 << 20,
    MOST_COLUMN_SETS = 16,
};

struct doubt {
    struct buf row;
    int64_t counted; /* by the read, on its thread */
    int64_t unseen;  /* what the changes that it did not see have added */
    bool unsure;     /* it may or may not have seen one */
};

struct keyless {
    struct keyless_setup setup;
    struct row_spool *rows; /* the first read's, until its high mark */
    struct spool *spool;
    struct txn_buffer *backlog; /* the changes until then; NULL afterwards */
    struct map doubts;          /* values -> struct doubt; no key comes or goes during a read */
    struct map doubted; /* logged values -> struct buf, of the row in doubt; empty if several are */
    size_t doubt_bytes;
    struct buf unlogged; /* for setup */
    size_t logged_count; /* of columns */
    /* A row for each set of columns that an INSERT was logged with, other than all of them. */
    struct buf partial[MOST_COLUMN_SETS];
    size_t partial_count;
    bool reading, sending;
    bool replaced; /* the consumers have emptied their copies, or never will */
    bool lenient;  /* a change may name a row that the spool lacks */
    bool failed;
    struct error failure;
    struct buf ahead; /* see keyless_see_rows */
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

static void free_doubt(void *doubt)
{
    buf_free(&((struct doubt *)doubt)->row);
    free(doubt);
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
    map_clear(&k->doubts, free_doubt);
    map_clear(&k->doubted, free_row);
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
    return !k->backlog && k->doubts.count == 0;
}

void keyless_begin_read(struct keyless *k)
{
    k->reading = true;
    for (struct map_walk w = { 0 }; map_next(&k->doubts, &w);) {
        struct doubt *d = w.value;
        *d = (struct doubt){ .row = d->row };
    }
}

/* What keyless_read has to itself. */
struct load {
    struct keyless *keyless;
    struct chunk *batch;
    struct buf values;
    struct error failure;
};

static bool take_batch(void *load)
{
    struct load *l = load;
    struct keyless *k = l->keyless;
    struct span row;
    for (size_t at = 0, count; chunk_next_run(l->batch, &at, 0, &row, &count);) {
        struct doubt *d =
            k->backlog ? NULL : map_get(&k->doubts, row_image_values(row, &l->values));
        if (d)
            d->counted++;
        if (k->backlog && !row_spool_load(k->rows, row, &l->failure))
            return false;
    }
    return true;
}

bool keyless_read(struct keyless *k, const struct table_reader_ops *ops,
                  struct table_reader *scanner, struct cancel *cancel, struct error *err)
{
    struct load l = { .keyless = k, .batch = chunk_new() };
    struct table_reader_result result = { 0 };
    chunk_begin(l.batch,
                &(struct chunk_rules){ .max_bytes = BATCH_BYTES, .spill = take_batch, .arg = &l });
    bool good =
        ops->read(scanner, &(struct table_reader_request){ .whole = true, .cancel = cancel },
                  l.batch, &result, err);
    if (good && (!result.finished || !take_batch(&l))) {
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
    error_retry(err, "the table has no usable key, and the log has a change to it that lacks some "
                     "columns, so it is read again");
    if (k->unlogged.size > 0)
        return error_hint(
            err, "Give the table a primary key, or hold its writes back until it is sent.");
    return error_hint(err, "Have the source log whole rows (on MySQL, binlog_row_image=FULL), give "
                           "the table a primary key, or hold its writes back until it is sent.");
}

static struct doubt *find_doubt(struct keyless *k, const struct buf *row)
{
    if (k->doubts.count == 0)
        return NULL;
    return map_get(&k->doubts, row_image_values(buf_span(row), &k->values));
}

static bool add_doubt(struct keyless *k, const struct buf *row, struct error *err)
{
    if (row->size == 0 || find_doubt(k, row))
        return true;
    if (k->doubt_bytes > MOST_DOUBT_BYTES)
        return error_retry(err, "the table has no key, and too many of its rows changed just as "
                                "its read began, so it is read again");
    struct doubt *d = xcalloc(1, sizeof *d);
    buf_add_span(&d->row, buf_span(row));
    map_put(&k->doubts, row_image_values(buf_span(row), &k->values), d);
    k->doubt_bytes += d->row.capacity + k->values.size;
    if (k->unlogged.size == 0)
        return true;
    struct span logged = row_image_logged_values(buf_span(row), k->setup.unlogged, &k->values);
    struct buf *only = xcalloc(1, sizeof *only), *other = map_put(&k->doubted, logged, only);
    if (other)
        free_row(other);
    else
        buf_add_span(only, buf_span(row));
    k->doubt_bytes += only->capacity + logged.size;
    return true;
}

/* Returns whether the number of such rows is in doubt. */
static bool count_change(struct keyless *k, const struct buf *row, int change,
                         enum read_visibility visibility)
{
    struct doubt *d = row->size > 0 ? find_doubt(k, row) : NULL;
    if (d) {
        d->unsure |= visibility == READ_UNSURE;
        d->unseen += visibility == READ_UNSEEN ? change : 0;
    }
    return d != NULL;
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

/* Fails if there are too many sets of columns. */
static bool note_partial_row(struct keyless *k, struct view_list image)
{
    for (size_t i = 0; i < k->partial_count; i++) {
        if (have_same_columns(row_image_of(buf_span(&k->partial[i])), image))
            return true;
    }
    if (k->partial_count == MOST_COLUMN_SETS)
        return false;
    row_image_merge(&k->partial[k->partial_count++], image, image, &k->values);
    return true;
}

struct match {
    struct buf row, values, other_values;
    bool several;
};

static bool add_match(void *match, struct span row)
{
    struct match *m = match;
    if (m->row.size == 0) {
        buf_add_span(&m->row, row);
        row_image_values(row, &m->values);
    }
    m->several |= !span_equal(row_image_values(row, &m->other_values), buf_span(&m->values));
    return !m->several;
}

/* Gives k->before, which is of a DELETE, its unlogged columns. A row in doubt may be missing from
 * the spool. If there is no such row, the first read may have come after the DELETE. */
static bool complete_before(struct keyless *k, enum read_visibility visibility, struct error *err)
{
    struct match m = { 0 };
    struct span before = buf_span(&k->before);
    const struct buf *doubted =
        map_get(&k->doubted, row_image_logged_values(before, k->setup.unlogged, &k->values));
    if (doubted)
        m.several = doubted->size == 0 || !add_match(&m, buf_span(doubted));
    bool good = row_spool_each_like(k->rows, before, add_match, &m, err) &&
                (!m.several || refuse_partial_image(k, err));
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
    if (!whole && !completes &&
        (event != EVENT_INSERT || visibility != READ_UNSEEN || k->doubts.count > 0 ||
         !note_partial_row(k, after)))
        return refuse_partial_image(k, err);
    k->before.size = k->after.size = 0;
    if (event != EVENT_INSERT)
        row_image_merge(&k->before, before, before, &k->values);
    if (event != EVENT_DELETE)
        row_image_merge(&k->after, event == EVENT_INSERT ? after : before, after, &k->values);
    return !completes || complete_before(k, visibility, err);
}

/* The spool may have the row with only the columns that its INSERT was logged with. If it has both
 * kinds, nothing tells which one has changed. */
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

/* Does to the spool what the change has done to the source, and notes what the consumers have made
 * of it: they take a new row, and ignore a change to one that they lack. */
static bool apply(struct keyless *k, enum read_visibility visibility, struct error *err)
{
    enum row_state state = k->replaced ? ROW_SENT : ROW_UNSENT;
    bool in_doubt = count_change(k, &k->before, -1, visibility);
    if (k->before.size > 0 && !remove_before(k, &state, err))
        return false;
    if (state == ROW_NONE && !in_doubt && !k->lenient)
        return error_retry(err, "the table has no key, and the log has a change to a row that its "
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

size_t keyless_see_rows(struct keyless *k, const struct entry *e, enum read_visibility visibility,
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
            k->failed =
                !read_images(k, e->event, change, visibility, err) || !apply(k, visibility, err);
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
            (!add_doubt(k, &k->before, err) || !add_doubt(k, &k->after, err)))
            return false;
        if (!apply(k, visibility, err))
            return false;
    }
    txn_buffer_free(k->backlog);
    k->backlog = NULL;
    return true;
}

static bool apply_counts(struct keyless *k, struct error *err)
{
    for (struct map_walk w = { 0 }; map_next(&k->doubts, &w);) {
        struct doubt *d = w.value;
        if (d->unsure)
            continue;
        if (!row_spool_set_count(k->rows, buf_span(&d->row), d->counted + d->unseen, err))
            return false;
        free_doubt(map_remove(&k->doubts, w.key));
    }
    if (k->doubts.count == 0)
        map_clear(&k->doubted, free_row);
    return true;
}

static bool is_good(const struct keyless *k, struct error *err)
{
    if (k->failed)
        *err = k->failure;
    return !k->failed;
}

bool keyless_end_read(struct keyless *k, struct error *err)
{
    k->reading = false;
    return is_good(k, err) && (k->backlog ? apply_backlog(k, err) : apply_counts(k, err));
}

struct keyless_fill {
    struct chunk *chunk;
    uint64_t limit;
};

static bool fill(void *filling, struct span row)
{
    const struct keyless_fill *f = filling;
    return chunk_count(f->chunk) < f->limit && chunk_add_encoded(f->chunk, row);
}

bool keyless_next_chunk(struct keyless *k, struct chunk *chunk, uint64_t limit,
                        struct keyless_chunk *out, struct error *err)
{
    out->replaces = !k->replaced;
    k->replaced = k->sending = true;
    return is_good(k, err) && row_spool_take(k->rows, fill, &(struct keyless_fill){ chunk, limit },
                                             &out->finished, err);
}
