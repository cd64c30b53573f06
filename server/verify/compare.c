/* The two sides may order their keys differently, so rows are matched and not merged. Each key has
 * a struct key_digest, to which the source's rows are added and from which the target's are
 * subtracted. One that comes to zero is forgotten. The sides are read in turn, so where their
 * orders agree few keys are unmatched at a time. Where they do not, the unmatched keys spill to the
 * scratch database, which sums them up at the end. */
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
    KEY_SUM_BYTES = 256, /* what an unmatched key takes beside its key */
};

static bool count_table(const struct compare_pass *s, const struct table_pair *shard,
                        enum verify_role role, uint64_t *rows, struct error *err)
{
    struct ranges r = { .pair = shard, .role = role };
    bool good;
    while ((good = ranges_next(&r, COUNTED_RANGE_ROWS, err)) && r.stage != RANGES_ENDED &&
           (good = ranges_count(&r, rows, err)))
        s->advance(s->pair, *rows);
    ranges_free(&r);
    return good;
}

bool compare_count(const struct compare_pass *s, enum verify_role role, struct error *err)
{
    uint64_t *rows = &s->pair->rows[role];
    *rows = 0;
    for (struct table_pair *shard = s->pair; shard; shard = table_pair_next(shard, role)) {
        uint64_t before = *rows;
        if (!count_table(s, shard, role, rows, err))
            return false;
        if (role == SOURCE)
            shard->shard_rows = *rows - before;
    }
    return true;
}

/* After a failure the digests so far are still taken out of the scratch database. */
static bool make_candidates(const struct compare_pass *s, bool good, struct error *err)
{
    struct table_pair *p = s->pair;
    if (!scratch_db_make_candidates(s->scratch_db, &p->first_candidate, &p->last_candidate,
                                    good ? err : &(struct error){ 0 }))
        return false;
    p->candidates = (uint64_t)(p->last_candidate + 1 - p->first_candidate);
    return good;
}

static int compare_ranks(const void *a, const void *b)
{
    return (*(const uint64_t *)a > *(const uint64_t *)b) -
           (*(const uint64_t *)a < *(const uint64_t *)b);
}

/* Different numbers from 1 to rows, in order (Floyd's method). */
static uint64_t *draw_ranks(uint64_t size, uint64_t rows)
{
    uint64_t *ranks = xcalloc(size + 1, sizeof *ranks);
    struct map drawn = { 0 };
    for (uint64_t i = 0; i < size; i++) {
        uint64_t most = rows - size + 1 + i, chance;
        if (getrandom(&chance, sizeof chance, 0) != sizeof chance)
            abort();
        struct span rank = { (const uint8_t *)&ranks[i], sizeof *ranks };
        ranks[i] = chance % most + 1;
        if (map_get(&drawn, rank))
            ranks[i] = most;
        map_put(&drawn, rank, ranks);
    }
    map_clear(&drawn, NULL);
    qsort(ranks, size, sizeof *ranks, compare_ranks);
    return ranks;
}

static bool add_bound_as_candidate(const struct compare_pass *s, const struct ranges *r,
                                   struct error *err)
{
    struct buf key = { 0 }, key_text[ROLES] = { 0 };
    struct span rest = buf_span(&r->up_to);
    for (size_t i = 0; i < s->pair->key_count; i++)
        normalize_value(&key, &r->pair->normalizers[i], r->role, tuple_take(&rest));
    key_text[r->role] = r->up_to;
    bool good = scratch_db_add_digest(s->scratch_db, buf_span(&key),
                                      (struct key_digest){ .rows = 1 }, key_text, err);
    buf_free(&key);
    return good;
}

/* Steps along the key from one drawn row to the next. `at` rows come before the table's first. */
static bool sample_table(const struct compare_pass *s, struct ranges r, uint64_t at,
                         const uint64_t *ranks, uint64_t count, struct error *err)
{
    bool good = true;
    for (uint64_t i = 0; good && i < count;) {
        uint64_t step = ranks[i] - at < COUNTED_RANGE_ROWS ? ranks[i] - at : COUNTED_RANGE_ROWS;
        if (!(good = ranges_next(&r, step, err)) || r.stage != RANGES_BOUNDED)
            break;
        s->advance(s->pair, at += step);
        if (at == ranks[i]) {
            good = add_bound_as_candidate(s, &r, err);
            i++;
        }
    }
    ranges_free(&r);
    return good;
}

static bool sample_side(const struct compare_pass *s, enum verify_role role, uint64_t size,
                        struct error *err)
{
    size = size < s->pair->rows[role] ? size : s->pair->rows[role];
    uint64_t *ranks = draw_ranks(size, s->pair->rows[role]), passed = 0, next = 0;
    bool good = true;
    for (const struct table_pair *shard = s->pair; good && shard;
         shard = table_pair_next(shard, role)) {
        uint64_t first = next, rows = role == SOURCE ? shard->shard_rows : shard->rows[TARGET];
        while (next < size && ranks[next] <= passed + rows)
            next++;
        good = sample_table(s, (struct ranges){ .pair = shard, .role = role }, passed,
                            ranks + first, next - first, err);
        passed += rows;
    }
    free(ranks);
    return good;
}

bool compare_sample(const struct compare_pass *s, uint64_t size, struct error *err)
{
    bool good = make_candidates(
        s, sample_side(s, SOURCE, size, err) && sample_side(s, TARGET, size, err), err);
    s->pair->sampled = s->pair->candidates;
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

    struct table_pair *shards[ROLES]; /* that are being read */
    enum verify_role role;            /* whose turn it is */
    uint64_t range_rows, range_bytes;
    int64_t lead; /* the unmatched keys' rows: how far the source is ahead */
};

static void free_key_sum(void *key_sum)
{
    struct key_sum *a = key_sum;
    buf_free(&a->key_text[SOURCE]);
    buf_free(&a->key_text[TARGET]);
    free(a);
}

static bool spill(struct full_comparison *b, struct error *err)
{
    bool good = true;
    for (struct map_walk w = { 0 }; good && map_next(&b->unmatched, &w);) {
        const struct key_sum *a = w.value;
        good = scratch_db_add_digest(b->pass->scratch_db, w.key, a->digest, a->key_text, err);
    }
    map_clear(&b->unmatched, free_key_sum);
    b->unmatched_bytes = 0;
    b->lead = 0;
    return good;
}

static bool add_row(void *full_comparison, const struct db_value *cells, struct error *err)
{
    struct full_comparison *b = full_comparison;
    struct table_pair *p = b->shards[b->role], *first = b->pass->pair;
    b->row.size = 0;
    table_pair_add_key(p, b->role, cells, &b->row);
    size_t key_size = b->row.size;
    for (size_t i = table_pair_key_width(p); i < p->count; i++)
        normalize_value(&b->row, &p->normalizers[i], b->role, cells[i]);
    uint64_t digest =
        table_pair_digest((struct span){ b->row.data + key_size, b->row.size - key_size });
    b->range_rows++;
    b->range_bytes += b->row.size;
    p->shard_rows += b->role == SOURCE;
    if (++first->rows[b->role] % RANGE_ROWS == 0)
        b->pass->advance(first, first->rows[SOURCE]);

    struct span key = { b->row.data, key_size };
    struct key_sum *a = map_get(&b->unmatched, key);
    if (!a) {
        map_put(&b->unmatched, key, a = xcalloc(1, sizeof *a));
        b->unmatched_bytes += KEY_SUM_BYTES + 3 * key_size;
    }
    b->lead += b->role == SOURCE ? 1 : -1;
    a->digest.rows += b->role == SOURCE ? 1 : -1;
    a->digest.digests += b->role == SOURCE ? digest : -digest;
    if (a->digest.rows == 0 && a->digest.digests == 0) {
        free_key_sum(map_remove(&b->unmatched, key));
        b->unmatched_bytes -= KEY_SUM_BYTES + 3 * key_size;
    } else if (a->key_text[b->role].size == 0) {
        for (size_t i = 0; i < p->key_count; i++)
            tuple_add(&a->key_text[b->role], cells[i]);
    }
    return b->unmatched_bytes < UNMATCHED_BYTES || spill(b, err);
}

/* Ranges start small and grow while their rows are. One shard is read after the other. */
static bool read_next_range(struct full_comparison *b, struct ranges *r, uint64_t *rows,
                            struct error *err)
{
    b->role = r->role;
    b->range_rows = b->range_bytes = 1;
    if (!ranges_next(r, *rows, err) ||
        (r->stage != RANGES_ENDED && !ranges_read(r, add_row, b, err)))
        return false;
    uint64_t fitting = RANGE_BYTES * b->range_rows / b->range_bytes + 1;
    *rows = *rows * 8 < fitting ? *rows * 8 : fitting;
    *rows = *rows < RANGE_ROWS ? *rows : RANGE_ROWS;
    b->pass->advance(b->pass->pair, b->pass->pair->rows[SOURCE]);
    if (r->stage == RANGES_ENDED && table_pair_next(r->pair, r->role)) {
        ranges_free(r);
        b->shards[SOURCE] = r->pair->next_shard;
        *r = (struct ranges){ .pair = b->shards[SOURCE], .role = SOURCE };
        *rows = FIRST_RANGE_ROWS;
    }
    return true;
}

bool compare_all(const struct compare_pass *s, struct error *err)
{
    struct full_comparison b = { .pass = s, .shards = { s->pair, s->pair } };
    struct ranges r[ROLES] = { { .pair = s->pair, .role = SOURCE },
                               { .pair = s->pair, .role = TARGET } };
    uint64_t rows[ROLES] = { FIRST_RANGE_ROWS, FIRST_RANGE_ROWS };
    bool good = true;
    s->pair->rows[SOURCE] = s->pair->rows[TARGET] = 0;
    for (struct table_pair *shard = s->pair; shard; shard = shard->next_shard)
        shard->shard_rows = 0;
    while (good && (r[SOURCE].stage != RANGES_ENDED || r[TARGET].stage != RANGES_ENDED)) {
        enum verify_role role = b.lead > 0 ? TARGET : SOURCE;
        role = r[role].stage == RANGES_ENDED ? !role : role;
        good = read_next_range(&b, &r[role], &rows[role], err);
    }
    good = make_candidates(s, good && spill(&b, err), err);
    map_clear(&b.unmatched, free_key_sum);
    buf_free(&b.row);
    ranges_free(&r[SOURCE]);
    ranges_free(&r[TARGET]);
    return good;
}
