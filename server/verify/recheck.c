#include "verify/recheck.h"

#include <stdlib.h>

#include "base/map.h"
#include "protocol/alloc.h"
#include "verify/ranges.h"

enum {
    BATCH_KEY_VALUES = 250, /* a query has that many parameters */
    KEYLESS_BATCH = 20000,  /* each of these batches reads the whole table */
    BATCH_BYTES = 8 << 20,
};

struct sight {
    uint64_t rows;
    uint64_t *digests; /* of each column after the key, summed over the rows */
    struct buf values;
};

struct dossier {
    struct suspect suspect;
    struct sight sights[ROLES];
    const struct pair **shards; /* of the source, that have the key */
    size_t shard_count;
};

struct batch {
    const struct look *look;
    const struct pair *pair;
    size_t width; /* the columns after the key */
    struct dossier *dossiers;
    size_t count;

    /* While a side is read. */
    enum role role;
    const struct pair *shard;
    struct map sought; /* canonical key -> struct dossier */
    struct buf scratch;
};

/* Whether the table that is being read has shown the key. */
static bool is_found(const struct batch *b, const struct dossier *d)
{
    if (b->role == TARGET)
        return d->sights[TARGET].rows > 0;
    return d->shard_count > 0 && d->shards[d->shard_count - 1] == b->shard;
}

static bool note_row(void *batch, const struct cell *cells, struct error *err)
{
    (void)err;
    struct batch *b = batch;
    b->scratch.size = 0;
    pair_add_key(b->shard, b->role, cells, &b->scratch);
    struct dossier *d = map_get(&b->sought, buf_span(&b->scratch));
    if (!d)
        return true;
    if (b->role == SOURCE && !is_found(b, d)) {
        d->shards = xrealloc(d->shards, d->shard_count + 1, sizeof(struct pair *));
        d->shards[d->shard_count++] = b->shard;
    }
    struct sight *s = &d->sights[b->role];
    s->rows++;
    s->values.size = 0;
    for (size_t i = 0, column = pair_key_width(b->pair); i < b->width; i++, column++) {
        b->scratch.size = 0;
        canon_add(&b->scratch, &b->shard->canons[column], b->role, cells[column]);
        struct span whole = buf_span(&b->scratch);
        s->digests[i] += pair_digest(whole);
        struct cell value = tuple_take(&whole);
        value.data.size =
            value.data.size > LOOK_SHOWN_BYTES ? LOOK_SHOWN_BYTES + 1 : value.data.size;
        tuple_add(&s->values, value);
    }
    return true;
}

/* Attempt 0 is the key as the side had it, if it did. The later ones are canon.h's spellings. */
static void spell_key(const struct batch *b, const struct suspect *s, int attempt, struct buf *key)
{
    struct span rest = buf_span(&s->key);
    key->size = 0;
    if (attempt == 0)
        buf_add_span(key, buf_span(&s->spelled[b->role]));
    for (size_t i = 0; attempt > 0 && i < b->pair->key_count; i++)
        canon_spell(key, &b->shard->canons[i], b->role, tuple_take(&rest), attempt - 1);
}

/* Appends the key, unless it has been found, or sought in this spelling. */
static bool add_if_new(struct batch *b, const struct dossier *d, int attempt, struct buf *keys)
{
    struct buf key = { 0 };
    spell_key(b, &d->suspect, attempt, &key);
    bool fresh = key.size > 0 && !is_found(b, d);
    for (int earlier = 0; fresh && earlier < attempt; earlier++) {
        spell_key(b, &d->suspect, earlier, &b->scratch);
        fresh = !span_equal(buf_span(&key), buf_span(&b->scratch));
    }
    if (fresh)
        buf_add_span(keys, buf_span(&key));
    buf_free(&key);
    return fresh;
}

static bool seek(struct batch *b, struct dossier *first, size_t count, int attempt,
                 struct error *err)
{
    struct buf keys = { 0 };
    for (struct dossier *d = first; d < first + count; d++) {
        if (add_if_new(b, d, attempt, &keys))
            map_put(&b->sought, buf_span(&d->suspect.key), d);
    }
    bool good = keys.size == 0 || ranges_find(b->shard, b->role, buf_span(&keys), note_row, b, err);
    map_clear(&b->sought, NULL);
    buf_free(&keys);
    if (good || !b->pair->sides[b->role]->misfit)
        return good;
    /* A key that the side's types cannot hold is not there, but it fails the others' query. */
    return count == 1 || (seek(b, first, count / 2, attempt, err) &&
                          seek(b, first + count / 2, count - count / 2, attempt, err));
}

static bool read_whole(struct batch *b, struct error *err)
{
    struct ranges r = { .pair = b->shard, .role = b->role, .second_look = true };
    for (struct dossier *d = b->dossiers; d < b->dossiers + b->count; d++)
        map_put(&b->sought, buf_span(&d->suspect.key), d);
    bool good = ranges_next(&r, 1, err) && ranges_read(&r, note_row, b, err);
    map_clear(&b->sought, NULL);
    ranges_free(&r);
    return good;
}

static bool read_table(struct batch *b, struct error *err)
{
    if (b->pair->key_count == 0)
        return read_whole(b, err);
    for (int attempt = 0; attempt <= CANON_SPELLINGS; attempt++) {
        if (!seek(b, b->dossiers, b->count, attempt, err))
            return false;
    }
    return true;
}

static bool read_side(struct batch *b, enum role role, struct error *err)
{
    b->role = role;
    for (b->shard = b->pair; b->shard; b->shard = pair_next(b->shard, role)) {
        if (!read_table(b, err))
            return false;
    }
    return true;
}

static uint64_t digest_of(const struct batch *b, const struct sight *s)
{
    return pair_digest(
               (struct span){ (const uint8_t *)s->digests, b->width * sizeof *s->digests }) +
           s->rows;
}

/* stuck has a word for each column after the key, and a last one for the number of rows: 0 where
 * the sides agree, else a mark of what the target has. Only the marks that last are kept. Returns
 * whether any has. */
static bool update_stuck(const struct batch *b, struct dossier *d)
{
    const struct sight *source = &d->sights[SOURCE], *target = &d->sights[TARGET];
    size_t size = (b->width + 1) * sizeof(uint64_t);
    buf_reserve(&d->suspect.stuck, size);
    uint64_t *now = xcalloc(1, size), *before = (void *)d->suspect.stuck.data;
    if (source->rows != target->rows)
        now[b->width] = target->rows + 1;
    for (size_t i = 0; i < b->width && source->rows == target->rows; i++)
        now[i] = source->digests[i] == target->digests[i] ? 0 : target->digests[i] | 1;
    bool lasted = false;
    for (size_t i = 0; i <= b->width && d->suspect.looks > 0; i++) {
        before[i] = before[i] == now[i] ? now[i] : 0;
        lasted |= before[i] != 0;
    }
    if (!lasted)
        memcpy(before, now, size);
    d->suspect.stuck.size = size;
    free(now);
    return lasted;
}

static enum verdict verdict_of(const struct batch *b, const struct dossier *d)
{
    uint64_t source = d->sights[SOURCE].rows, target = d->sights[TARGET].rows;
    if (d->shard_count > 1 && b->pair->key_count > 0)
        return VERDICT_COLLISION;
    if (source == target)
        return VERDICT_DIFFERS;
    if (source > target)
        return VERDICT_MISSING;
    return source > 0 && b->pair->key_count > 0 ? VERDICT_DUPLICATE : VERDICT_EXTRA;
}

static bool close_case(const struct batch *b, const struct dossier *d, struct error *err)
{
    b->look->pair->suspects--;
    return sheet_remove(b->look->sheet, &d->suspect, err);
}

static bool pronounce(const struct batch *b, const struct dossier *d, enum verdict verdict,
                      struct error *err)
{
    const struct sight *source = &d->sights[SOURCE], *target = &d->sights[TARGET];
    struct difference found = { verdict,
                                &d->suspect,
                                { source->rows, target->rows },
                                d->shards,
                                d->shard_count,
                                { buf_span(&source->values), buf_span(&target->values) },
                                (const void *)d->suspect.stuck.data };
    b->look->pair->verdicts[verdict] += verdict == VERDICT_MISSING ? source->rows - target->rows
                                        : verdict == VERDICT_EXTRA ? target->rows - source->rows
                                                                   : 1;
    return b->look->report(b->look->arg, b->look->pair, &found, err) && close_case(b, d, err);
}

/* MySQL prints a question mark for bytes that a character set does not define, and that text does
 * not find the row again. So the row's absence proves nothing. */
static bool eludes_lookup(const struct batch *b, const struct dossier *d)
{
    struct span rest = buf_span(&d->suspect.spelled[SOURCE]);
    for (size_t i = 0; d->sights[SOURCE].rows == 0 && rest.size > 0; i++) {
        const char *charset = b->pair->columns[SOURCE][i]->charset;
        struct span text = tuple_take(&rest).data;
        if (charset && strncmp(charset, "utf", 3) != 0 && strcmp(charset, "latin1") != 0 &&
            memchr(text.data, '?', text.size))
            return true;
    }
    return false;
}

static bool judge(const struct batch *b, struct dossier *d, struct error *err)
{
    const struct look *l = b->look;
    struct suspect *s = &d->suspect;
    uint64_t source = digest_of(b, &d->sights[SOURCE]), target = digest_of(b, &d->sights[TARGET]);
    if (eludes_lookup(b, d))
        return pronounce(b, d, VERDICT_UNSETTLED, err);
    if (target == source || (s->looks > 0 && target == s->source_digest))
        return close_case(b, d, err);
    s->streak = update_stuck(b, d) ? s->streak + 1 : 0;
    s->source_digest = source;
    s->looks++;
    if (s->streak >= l->streak && !l->lagging)
        return pronounce(b, d, verdict_of(b, d), err);
    return l->last ? pronounce(b, d, VERDICT_UNSETTLED, err) : sheet_update(l->sheet, s, err);
}

static void empty(struct batch *b)
{
    for (struct dossier *d = b->dossiers; d < b->dossiers + b->count; d++) {
        suspect_free(&d->suspect);
        free(d->shards);
        for (enum role role = SOURCE; role < ROLES; role++) {
            free(d->sights[role].digests);
            buf_free(&d->sights[role].values);
        }
    }
    b->count = 0;
}

static bool fill(struct batch *b, size_t most, int64_t *next, struct error *err)
{
    for (size_t bytes = 0; b->count < most && bytes < BATCH_BYTES;) {
        struct dossier *d = &b->dossiers[b->count];
        *d = (struct dossier){ 0 };
        if (!sheet_find(b->look->sheet, *next, b->pair->last_suspect, &d->suspect, err)) {
            suspect_free(&d->suspect);
            return false;
        }
        if (d->suspect.number == 0)
            break;
        for (enum role role = SOURCE; role < ROLES; role++)
            d->sights[role].digests = xcalloc(b->width + 1, sizeof(uint64_t));
        *next = d->suspect.number + 1;
        bytes += 2 * d->suspect.key.size;
        b->count++;
    }
    return true;
}

bool look_again(const struct look *l, struct error *err)
{
    const struct pair *p = l->pair;
    if (p->suspects == 0)
        return true;
    size_t most = p->key_count ? BATCH_KEY_VALUES / p->key_count + 1 : KEYLESS_BATCH;
    struct batch b = { .look = l,
                       .pair = p,
                       .width = p->count - pair_key_width(p),
                       .dossiers = xcalloc(most, sizeof *b.dossiers) };
    bool good = true;
    for (int64_t next = p->first_suspect;
         good && (good = fill(&b, most, &next, err)) && b.count > 0; empty(&b)) {
        good = read_side(&b, SOURCE, err) && read_side(&b, TARGET, err);
        for (size_t i = 0; good && i < b.count; i++)
            good = judge(&b, &b.dossiers[i], err);
    }
    empty(&b);
    free(b.dossiers);
    buf_free(&b.scratch);
    return good;
}

bool look_locate(const struct pair *p, struct key_location *keys, size_t count, struct error *err)
{
    size_t most = BATCH_KEY_VALUES / p->key_count + 1;
    struct batch b = { .pair = p, .dossiers = xcalloc(most, sizeof *b.dossiers) };
    bool good = true;
    for (; good && count > 0; keys += b.count, count -= b.count) {
        b.count = count < most ? count : most;
        for (size_t i = 0; i < b.count; i++)
            b.dossiers[i] = (struct dossier){ .suspect = keys[i].suspect };
        good = read_side(&b, SOURCE, err);
        for (size_t i = 0; i < b.count; i++) {
            struct dossier *d = &b.dossiers[i];
            keys[i].shard = d->shard_count > 0 ? d->shards[0] : NULL;
            free(d->shards);
        }
    }
    free(b.dossiers);
    buf_free(&b.scratch);
    return good;
}
