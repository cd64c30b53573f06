/* The two sides may order their keys differently, so rows are matched and not merged. Each key
 * has a struct key_digest, to which the source's rows are added and from which the target's are
 * subtracted. A key whose digest reaches zero is removed. The sides are read alternately, so
 * where their orders agree few keys are unmatched at a time. Where they do not, the unmatched
 * keys spill to the scratch database, which sums them up at the end. */
#include "verify/compare.h"

#include <stdlib.h>
#include <sys/random.h>

#include "base/map.h"
#include "protocol/alloc.h"
#include "verify/ranges.h"

enum {
    FIRST_RANGE_ROWS = 16,
    RANGE_ROWS = 10000,
    RANGE_BYTES = 32 << 20,
    COUNTED_RANGE_ROWS = 100000,
    UNMATCHED_BYTES = 12 << 20,
    KEY_SUM_BYTES = 256, /* the memory for an unmatched key, besides its text */
};

/* The ranges in which all of a table's rows are read. */
static struct ranges ranges_of(const struct table_pair *p, enum verify_role role)
{
    return (struct ranges){ .pair = p, .role = role, .whole = !ranges_can_use_index(p, role) };
}

static bool count_table(const struct compare_pass *pass, const struct table_pair *shard,
                        enum verify_role role, uint64_t *rows, struct error *err)
{
    struct ranges r = ranges_of(shard, role);
    bool good = ranges_next(&r, COUNTED_RANGE_ROWS, err);
    while (good && r.stage != RANGES_ENDED) {
        good = ranges_count(&r, rows, err) && ranges_next(&r, COUNTED_RANGE_ROWS, err);
        pass->on_progress(pass->pair, *rows);
    }
    ranges_free(&r);
    return good;
}

bool compare_count(const struct compare_pass *pass, enum verify_role role, struct error *err)
{
    uint64_t *rows = &pass->pair->rows[role];
    *rows = 0;
    for (struct table_pair *shard = pass->pair; shard; shard = table_pair_next(shard, role)) {
        uint64_t before = *rows;
        if (!count_table(pass, shard, role, rows, err))
            return false;
        if (role == SOURCE)
            shard->shard_rows = *rows - before;
    }
    return true;
}

/* Turns the digests in the scratch database into candidates. good says whether the pass has
 * succeeded. If not, the digests are still removed, err is kept and the result is false. */
static bool make_candidates(const struct compare_pass *pass, bool good, struct error *err)
{
    struct table_pair *p = pass->pair;
    if (!scratch_db_make_candidates(pass->scratch_db, &p->first_candidate, &p->last_candidate,
                                    &p->ambiguous_keys, good ? err : &(struct error){ 0 }))
        return false;
    p->candidates = (uint64_t)(p->last_candidate + 1 - p->first_candidate);
    return good;
}

static int compare_ranks(const void *a, const void *b)
{
    uint64_t x = *(const uint64_t *)a, y = *(const uint64_t *)b;
    return (x > y) - (x < y);
}

/* Draws `size` different random numbers from 1 to rows (Floyd's method), and sorts them. */
static uint64_t *draw_ranks(uint64_t size, uint64_t rows)
{
    uint64_t *ranks = xcalloc(size + 1, sizeof *ranks);
    struct map drawn = { 0 };
    for (uint64_t i = 0; i < size; i++) {
        uint64_t max_rank = rows - size + 1 + i, draw;
        if (getrandom(&draw, sizeof draw, 0) != sizeof draw)
            abort();
        struct span rank = { (const uint8_t *)&ranks[i], sizeof *ranks };
        ranks[i] = draw % max_rank + 1;
        if (map_get(&drawn, rank))
            ranks[i] = max_rank;
        map_put(&drawn, rank, ranks);
    }
    map_clear(&drawn, NULL);
    qsort(ranks, size, sizeof *ranks, compare_ranks);
    return ranks;
}

static bool add_bound_as_candidate(const struct compare_pass *pass, const struct ranges *r,
                                   struct error *err)
{
    struct buf key = { 0 }, key_text[ROLES] = { 0 };
    struct span rest = buf_span(&r->up_to);
    for (size_t i = 0; i < pass->pair->key_count; i++)
        normalize_value(&key, &r->pair->normalizers[i], r->role, tuple_take(&rest));
    key_text[r->role] = r->up_to;
    bool good = scratch_db_add_digest(pass->scratch_db, buf_span(&key),
                                      (struct key_digest){ .rows = 1 }, key_text, err);
    buf_free(&key);
    return good;
}

/* Makes a candidate of the row at each of the ranks, by stepping along the key. The ranks count
 * through all shards, and `at` rows come before this table's first. */
static bool sample_table(const struct compare_pass *pass, struct ranges r, uint64_t at,
                         const uint64_t *ranks, uint64_t count, struct error *err)
{
    bool good = true;
    for (uint64_t i = 0; good && i < count;) {
        uint64_t step = ranks[i] - at < COUNTED_RANGE_ROWS ? ranks[i] - at : COUNTED_RANGE_ROWS;
        good = ranges_next(&r, step, err);
        if (!good || r.stage != RANGES_BOUNDED)
            break;
        at += step;
        pass->on_progress(pass->pair, at);
        if (at == ranks[i]) {
            good = add_bound_as_candidate(pass, &r, err);
            i++;
        }
    }
    ranges_free(&r);
    return good;
}

static bool sample_side(const struct compare_pass *pass, enum verify_role role, uint64_t size,
                        struct error *err)
{
    size = MIN(size, pass->pair->rows[role]);
    uint64_t *ranks = draw_ranks(size, pass->pair->rows[role]), rows_before = 0, next = 0;
    bool good = true;
    for (const struct table_pair *shard = pass->pair; good && shard;
         shard = table_pair_next(shard, role)) {
        uint64_t first = next, rows = role == SOURCE ? shard->shard_rows : shard->rows[TARGET];
        while (next < size && ranks[next] <= rows_before + rows)
            next++;
        good = sample_table(pass, (struct ranges){ .pair = shard, .role = role }, rows_before,
                            ranks + first, next - first, err);
        rows_before += rows;
    }
    free(ranks);
    return good;
}

bool compare_sample(const struct compare_pass *pass, uint64_t size, struct error *err)
{
    bool good = sample_side(pass, SOURCE, size, err) && sample_side(pass, TARGET, size, err);
    good = make_candidates(pass, good, err);
    pass->pair->sampled = pass->pair->candidates;
    return good;
}

struct key_sum {
    struct key_digest digest;
    struct buf key_text[ROLES];
};

struct full_comparison {
    const struct compare_pass *pass;
    struct map unmatched; /* normalized key -> struct key_sum */
    size_t unmatched_bytes;
    struct buf row;

    struct table_pair *shards[ROLES]; /* the table that is being read on each side */
    enum verify_role role;            /* the side that is being read */
    uint64_t range_rows, range_bytes;
    int64_t lead; /* the source's unmatched rows less the target's */
};

static void free_key_sum(void *key_sum)
{
    struct key_sum *sum = key_sum;
    buf_free(&sum->key_text[SOURCE]);
    buf_free(&sum->key_text[TARGET]);
    free(sum);
}

static bool spill(struct full_comparison *full, struct error *err)
{
    bool good = true;
    for (struct map_walk w = { 0 }; good && map_next(&full->unmatched, &w);) {
        const struct key_sum *sum = w.value;
        good =
            scratch_db_add_digest(full->pass->scratch_db, w.key, sum->digest, sum->key_text, err);
    }
    map_clear(&full->unmatched, free_key_sum);
    full->unmatched_bytes = 0;
    full->lead = 0;
    return good;
}

/* Whether row begins with the values of the tuple key_text. */
static bool has_key_text(const struct db_value *row, struct span key_text)
{
    for (; key_text.size > 0; row++) {
        if (!span_equal(tuple_take(&key_text).data, row->data))
            return false;
    }
    return true;
}

static bool add_row(void *full_comparison, const struct db_value *cells, struct error *err)
{
    struct full_comparison *full = full_comparison;
    struct table_pair *p = full->shards[full->role], *first = full->pass->pair;
    full->row.size = 0;
    table_pair_add_key(p, full->role, cells, &full->row);
    size_t key_size = full->row.size;
    for (size_t i = table_pair_key_width(p); i < p->count; i++)
        normalize_value(&full->row, &p->normalizers[i], full->role, cells[i]);
    uint64_t digest =
        table_pair_digest((struct span){ full->row.data + key_size, full->row.size - key_size });
    full->range_rows++;
    full->range_bytes += full->row.size;
    p->shard_rows += full->role == SOURCE;
    if (++first->rows[full->role] % RANGE_ROWS == 0)
        full->pass->on_progress(first, first->rows[SOURCE]);

    struct span key = { full->row.data, key_size };
    struct key_sum *sum = map_get(&full->unmatched, key);
    if (!sum) {
        sum = xcalloc(1, sizeof *sum);
        map_put(&full->unmatched, key, sum);
        full->unmatched_bytes += KEY_SUM_BYTES + 3 * key_size;
    }
    full->lead += full->role == SOURCE ? 1 : -1;
    sum->digest.rows += full->role == SOURCE ? 1 : -1;
    sum->digest.digests += full->role == SOURCE ? digest : -digest;
    if (sum->digest.rows == 0 && sum->digest.digests == 0) {
        free_key_sum(map_remove(&full->unmatched, key));
        full->unmatched_bytes -= KEY_SUM_BYTES + 3 * key_size;
    } else if (sum->key_text[full->role].size == 0) {
        for (size_t i = 0; i < p->key_count; i++)
            tuple_add(&sum->key_text[full->role], cells[i]);
    } else if (!has_key_text(cells, buf_span(&sum->key_text[full->role]))) {
        first->ambiguous_keys = true;
    }
    return full->unmatched_bytes < UNMATCHED_BYTES || spill(full, err);
}

/* Reads a range of about *rows rows, and sets *rows for the next: ranges start small, and grow
 * up to RANGE_ROWS or RANGE_BYTES. At the end of a shard, r moves on to the next shard. */
static bool read_next_range(struct full_comparison *full, struct ranges *r, uint64_t *rows,
                            struct error *err)
{
    full->role = r->role;
    full->range_rows = full->range_bytes = 1;
    if (!ranges_next(r, *rows, err))
        return false;
    if (r->stage != RANGES_ENDED && !ranges_read(r, add_row, full, err))
        return false;
    uint64_t rows_that_fit = RANGE_BYTES * full->range_rows / full->range_bytes + 1;
    *rows = *rows * 8 < rows_that_fit ? *rows * 8 : rows_that_fit;
    *rows = *rows < RANGE_ROWS ? *rows : RANGE_ROWS;
    full->pass->on_progress(full->pass->pair, full->pass->pair->rows[SOURCE]);
    if (r->stage == RANGES_ENDED && table_pair_next(r->pair, r->role)) {
        ranges_free(r);
        full->shards[SOURCE] = r->pair->next_shard;
        *r = ranges_of(full->shards[SOURCE], SOURCE);
        *rows = FIRST_RANGE_ROWS;
    }
    return true;
}

bool compare_all(const struct compare_pass *pass, struct error *err)
{
    struct full_comparison full = { .pass = pass, .shards = { pass->pair, pass->pair } };
    struct ranges r[ROLES] = { ranges_of(pass->pair, SOURCE), ranges_of(pass->pair, TARGET) };
    uint64_t rows[ROLES] = { FIRST_RANGE_ROWS, FIRST_RANGE_ROWS };
    bool good = true;
    pass->pair->rows[SOURCE] = pass->pair->rows[TARGET] = 0;
    for (struct table_pair *shard = pass->pair; shard; shard = shard->next_shard)
        shard->shard_rows = 0;
    while (good && (r[SOURCE].stage != RANGES_ENDED || r[TARGET].stage != RANGES_ENDED)) {
        enum verify_role role = full.lead > 0 ? TARGET : SOURCE;
        if (r[role].stage == RANGES_ENDED)
            role = !role;
        good = read_next_range(&full, &r[role], &rows[role], err);
    }
    good = make_candidates(pass, good && spill(&full, err), err);
    map_clear(&full.unmatched, free_key_sum);
    buf_free(&full.row);
    ranges_free(&r[SOURCE]);
    ranges_free(&r[TARGET]);
    return good;
}
