/* The two sides may order their keys differently, so rows are matched and not merged. Each key has
 * a balance, to which the source's rows add and from which the target's take. One that comes out
 * even is forgotten. The sides take turns, so where their orders agree few balances are open at a
 * time. Where they do not, the open ones go to the sheet, which sums them up at the end. */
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
    OPEN_BYTES = 12 << 20,
    ACCOUNT_BYTES = 256, /* what an open balance takes beside its key */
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

/* After a failure the balances so far are still taken off the sheet. */
static bool settle(const struct compare_pass *s, bool good, struct error *err)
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

static bool suspect_bound(const struct compare_pass *s, const struct ranges *r, struct error *err)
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

/* Hops along the key from one drawn row to the next. `at` rows come before the table's first. */
static bool sample_table(const struct compare_pass *s, struct ranges r, uint64_t at,
                         const uint64_t *ranks, uint64_t count, struct error *err)
{
    bool good = true;
    for (uint64_t i = 0; good && i < count;) {
        uint64_t hop = ranks[i] - at < COUNTED_RANGE_ROWS ? ranks[i] - at : COUNTED_RANGE_ROWS;
        if (!(good = ranges_next(&r, hop, err)) || r.stage != RANGES_BOUNDED)
            break;
        s->advance(s->pair, at += hop);
        if (at == ranks[i]) {
            good = suspect_bound(s, &r, err);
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
    bool good =
        settle(s, sample_side(s, SOURCE, size, err) && sample_side(s, TARGET, size, err), err);
    s->pair->sampled = s->pair->candidates;
    return good;
}

struct account {
    struct key_digest balance;
    struct buf key_text[ROLES];
};

struct books {
    const struct compare_pass *sweep;
    struct map open; /* canonical key -> struct account */
    size_t open_bytes;
    struct buf row;

    struct table_pair *shards[ROLES]; /* that are being read */
    enum verify_role role;            /* whose turn it is */
    uint64_t range_rows, range_bytes;
    int64_t lead; /* the open balances' rows: how far the source is ahead */
};

static void free_account(void *account)
{
    struct account *a = account;
    buf_free(&a->key_text[SOURCE]);
    buf_free(&a->key_text[TARGET]);
    free(a);
}

static bool write_out(struct books *b, struct error *err)
{
    bool good = true;
    for (struct map_walk w = { 0 }; good && map_next(&b->open, &w);) {
        const struct account *a = w.value;
        good = scratch_db_add_digest(b->sweep->scratch_db, w.key, a->balance, a->key_text, err);
    }
    map_clear(&b->open, free_account);
    b->open_bytes = 0;
    b->lead = 0;
    return good;
}

static bool enter_row(void *books, const struct db_value *cells, struct error *err)
{
    struct books *b = books;
    struct table_pair *p = b->shards[b->role], *first = b->sweep->pair;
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
        b->sweep->advance(first, first->rows[SOURCE]);

    struct span key = { b->row.data, key_size };
    struct account *a = map_get(&b->open, key);
    if (!a) {
        map_put(&b->open, key, a = xcalloc(1, sizeof *a));
        b->open_bytes += ACCOUNT_BYTES + 3 * key_size;
    }
    b->lead += b->role == SOURCE ? 1 : -1;
    a->balance.rows += b->role == SOURCE ? 1 : -1;
    a->balance.digests += b->role == SOURCE ? digest : -digest;
    if (a->balance.rows == 0 && a->balance.digests == 0) {
        free_account(map_remove(&b->open, key));
        b->open_bytes -= ACCOUNT_BYTES + 3 * key_size;
    } else if (a->key_text[b->role].size == 0) {
        for (size_t i = 0; i < p->key_count; i++)
            tuple_add(&a->key_text[b->role], cells[i]);
    }
    return b->open_bytes < OPEN_BYTES || write_out(b, err);
}

/* Ranges start small and grow while their rows are. One shard is read after the other. */
static bool take_turn(struct books *b, struct ranges *r, uint64_t *rows, struct error *err)
{
    b->role = r->role;
    b->range_rows = b->range_bytes = 1;
    if (!ranges_next(r, *rows, err) ||
        (r->stage != RANGES_ENDED && !ranges_read(r, enter_row, b, err)))
        return false;
    uint64_t fitting = RANGE_BYTES * b->range_rows / b->range_bytes + 1;
    *rows = *rows * 8 < fitting ? *rows * 8 : fitting;
    *rows = *rows < RANGE_ROWS ? *rows : RANGE_ROWS;
    b->sweep->advance(b->sweep->pair, b->sweep->pair->rows[SOURCE]);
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
    struct books b = { .sweep = s, .shards = { s->pair, s->pair } };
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
        good = take_turn(&b, &r[role], &rows[role], err);
    }
    good = settle(s, good && write_out(&b, err), err);
    map_clear(&b.open, free_account);
    buf_free(&b.row);
    ranges_free(&r[SOURCE]);
    ranges_free(&r[TARGET]);
    return good;
}
