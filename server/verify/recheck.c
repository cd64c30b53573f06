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

struct observation {
    uint64_t rows;
    uint64_t *digests; /* of each column after the key, summed over the rows */
    struct buf values;
};

struct recheck_entry {
    struct recheck_candidate candidate;
    struct observation observed[ROLES];
    const struct table_pair **shards; /* of the source, that have the key */
    size_t shard_count;
};

struct recheck_batch {
    const struct recheck *recheck;
    const struct table_pair *pair;
    size_t width; /* the columns after the key */
    struct recheck_entry *entries;
    size_t count;

    /* While a side is read. */
    enum verify_role role;
    const struct table_pair *shard;
    struct map sought; /* normalized key -> struct recheck_entry */
    struct buf scratch;
};

/* Whether the table that is being read has shown the key. */
static bool is_found(const struct recheck_batch *b, const struct recheck_entry *d)
{
    if (b->role == TARGET)
        return d->observed[TARGET].rows > 0;
    return d->shard_count > 0 && d->shards[d->shard_count - 1] == b->shard;
}

static bool note_row(void *batch, const struct db_value *cells, struct error *err)
{
    (void)err;
    struct recheck_batch *b = batch;
    b->scratch.size = 0;
    table_pair_add_key(b->shard, b->role, cells, &b->scratch);
    struct recheck_entry *d = map_get(&b->sought, buf_span(&b->scratch));
    if (!d)
        return true;
    if (b->role == SOURCE && !is_found(b, d)) {
        d->shards = xrealloc(d->shards, d->shard_count + 1, sizeof(struct table_pair *));
        d->shards[d->shard_count++] = b->shard;
    }
    struct observation *s = &d->observed[b->role];
    s->rows++;
    s->values.size = 0;
    for (size_t i = 0, column = table_pair_key_width(b->pair); i < b->width; i++, column++) {
        b->scratch.size = 0;
        normalize_value(&b->scratch, &b->shard->normalizers[column], b->role, cells[column]);
        struct span whole = buf_span(&b->scratch);
        s->digests[i] += table_pair_digest(whole);
        struct db_value value = tuple_take(&whole);
        value.data.size =
            value.data.size > RECHECK_SHOWN_BYTES ? RECHECK_SHOWN_BYTES + 1 : value.data.size;
        tuple_add(&s->values, value);
    }
    return true;
}

/* Attempt 0 is the key as the side had it, if it did. The later ones are normalize_add_text_form's.
 */
static void key_for_attempt(const struct recheck_batch *b, const struct recheck_candidate *s,
                            int attempt, struct buf *key)
{
    struct span rest = buf_span(&s->key);
    key->size = 0;
    if (attempt == 0)
        buf_add_span(key, buf_span(&s->key_text[b->role]));
    for (size_t i = 0; attempt > 0 && i < b->pair->key_count; i++)
        normalize_add_text_form(key, &b->shard->normalizers[i], b->role, tuple_take(&rest),
                                attempt - 1);
}

/* Appends the key, unless it has been found, or sought in this text form. */
static bool add_if_new(struct recheck_batch *b, const struct recheck_entry *d, int attempt,
                       struct buf *keys)
{
    struct buf key = { 0 };
    key_for_attempt(b, &d->candidate, attempt, &key);
    bool fresh = key.size > 0 && !is_found(b, d);
    for (int earlier = 0; fresh && earlier < attempt; earlier++) {
        key_for_attempt(b, &d->candidate, earlier, &b->scratch);
        fresh = !span_equal(buf_span(&key), buf_span(&b->scratch));
    }
    if (fresh)
        buf_add_span(keys, buf_span(&key));
    buf_free(&key);
    return fresh;
}

static bool look_up(struct recheck_batch *b, struct recheck_entry *first, size_t count, int attempt,
                    struct error *err)
{
    struct buf keys = { 0 };
    for (struct recheck_entry *d = first; d < first + count; d++) {
        if (add_if_new(b, d, attempt, &keys))
            map_put(&b->sought, buf_span(&d->candidate.key), d);
    }
    bool good = keys.size == 0 || ranges_find(b->shard, b->role, buf_span(&keys), note_row, b, err);
    map_clear(&b->sought, NULL);
    buf_free(&keys);
    if (good || !b->pair->conns[b->role]->type_error)
        return good;
    /* A key that the side's types cannot hold is not there, but it fails the others' query. */
    return count == 1 || (look_up(b, first, count / 2, attempt, err) &&
                          look_up(b, first + count / 2, count - count / 2, attempt, err));
}

static bool read_whole(struct recheck_batch *b, struct error *err)
{
    struct ranges r = { .pair = b->shard, .role = b->role, .is_recheck = true };
    for (struct recheck_entry *d = b->entries; d < b->entries + b->count; d++)
        map_put(&b->sought, buf_span(&d->candidate.key), d);
    bool good = ranges_next(&r, 1, err) && ranges_read(&r, note_row, b, err);
    map_clear(&b->sought, NULL);
    ranges_free(&r);
    return good;
}

static bool read_table(struct recheck_batch *b, struct error *err)
{
    if (b->pair->key_count == 0)
        return read_whole(b, err);
    for (int attempt = 0; attempt <= NORMALIZE_TEXT_FORMS; attempt++) {
        if (!look_up(b, b->entries, b->count, attempt, err))
            return false;
    }
    return true;
}

static bool read_side(struct recheck_batch *b, enum verify_role role, struct error *err)
{
    b->role = role;
    for (b->shard = b->pair; b->shard; b->shard = table_pair_next(b->shard, role)) {
        if (!read_table(b, err))
            return false;
    }
    return true;
}

static uint64_t digest_of(const struct recheck_batch *b, const struct observation *s)
{
    return table_pair_digest(
               (struct span){ (const uint8_t *)s->digests, b->width * sizeof *s->digests }) +
           s->rows;
}

/* candidate.lasting has a word for each column after the key, and a last one for the number of
 * rows: 0 where the sides agree, else a digest of what the target has. Only the digests that last
 * are kept. Returns whether any has. */
static bool update_lasting(const struct recheck_batch *b, struct recheck_entry *d)
{
    const struct observation *source = &d->observed[SOURCE], *target = &d->observed[TARGET];
    size_t size = (b->width + 1) * sizeof(uint64_t);
    buf_reserve(&d->candidate.lasting, size);
    uint64_t *now = xcalloc(1, size), *before = (void *)d->candidate.lasting.data;
    if (source->rows != target->rows)
        now[b->width] = target->rows + 1;
    for (size_t i = 0; i < b->width && source->rows == target->rows; i++)
        now[i] = source->digests[i] == target->digests[i] ? 0 : target->digests[i] | 1;
    bool lasted = false;
    for (size_t i = 0; i <= b->width && d->candidate.rechecks > 0; i++) {
        before[i] = before[i] == now[i] ? now[i] : 0;
        lasted |= before[i] != 0;
    }
    if (!lasted)
        memcpy(before, now, size);
    d->candidate.lasting.size = size;
    free(now);
    return lasted;
}

static enum verify_verdict verdict_of(const struct recheck_batch *b, const struct recheck_entry *d)
{
    uint64_t source = d->observed[SOURCE].rows, target = d->observed[TARGET].rows;
    if (d->shard_count > 1 && b->pair->key_count > 0)
        return VERDICT_COLLISION;
    if (source == target)
        return VERDICT_DIFFERS;
    if (source > target)
        return VERDICT_MISSING;
    return source > 0 && b->pair->key_count > 0 ? VERDICT_DUPLICATE : VERDICT_EXTRA;
}

static bool remove_candidate(const struct recheck_batch *b, const struct recheck_entry *d,
                             struct error *err)
{
    b->recheck->pair->candidates--;
    return scratch_db_remove(b->recheck->scratch_db, &d->candidate, err);
}

static bool report_verdict(const struct recheck_batch *b, const struct recheck_entry *d,
                           enum verify_verdict verdict, struct error *err)
{
    const struct observation *source = &d->observed[SOURCE], *target = &d->observed[TARGET];
    struct verify_difference found = { verdict,
                                       &d->candidate,
                                       { source->rows, target->rows },
                                       d->shards,
                                       d->shard_count,
                                       { buf_span(&source->values), buf_span(&target->values) },
                                       (const void *)d->candidate.lasting.data };
    b->recheck->pair->verdicts[verdict] += verdict == VERDICT_MISSING ? source->rows - target->rows
                                           : verdict == VERDICT_EXTRA ? target->rows - source->rows
                                                                      : 1;
    return b->recheck->report(b->recheck->arg, b->recheck->pair, &found, err) &&
           remove_candidate(b, d, err);
}

/* MySQL prints a question mark for bytes that a character set does not define, and that text does
 * not find the row again. So the row's absence proves nothing. */
static bool lookup_is_unreliable(const struct recheck_batch *b, const struct recheck_entry *d)
{
    struct span rest = buf_span(&d->candidate.key_text[SOURCE]);
    for (size_t i = 0; d->observed[SOURCE].rows == 0 && rest.size > 0; i++) {
        const struct column *c = b->pair->columns[SOURCE][i];
        const char *charset = db_is_collated(c) ? c->type.charset : NULL;
        struct span text = tuple_take(&rest).data;
        if (charset && strncmp(charset, "utf", 3) != 0 && strcmp(charset, "latin1") != 0 &&
            memchr(text.data, '?', text.size))
            return true;
    }
    return false;
}

static bool evaluate(const struct recheck_batch *b, struct recheck_entry *d, struct error *err)
{
    const struct recheck *l = b->recheck;
    struct recheck_candidate *s = &d->candidate;
    uint64_t source = digest_of(b, &d->observed[SOURCE]),
             target = digest_of(b, &d->observed[TARGET]);
    if (lookup_is_unreliable(b, d))
        return report_verdict(b, d, VERDICT_UNSETTLED, err);
    if (target == source || (s->rechecks > 0 && target == s->source_digest))
        return remove_candidate(b, d, err);
    s->repeats = update_lasting(b, d) ? s->repeats + 1 : 0;
    s->source_digest = source;
    s->rechecks++;
    if (s->repeats >= l->repeats && !l->lagging)
        return report_verdict(b, d, verdict_of(b, d), err);
    return l->last ? report_verdict(b, d, VERDICT_UNSETTLED, err)
                   : scratch_db_update(l->scratch_db, s, err);
}

static void clear_batch(struct recheck_batch *b)
{
    for (struct recheck_entry *d = b->entries; d < b->entries + b->count; d++) {
        recheck_candidate_free(&d->candidate);
        free(d->shards);
        for (enum verify_role role = SOURCE; role < ROLES; role++) {
            free(d->observed[role].digests);
            buf_free(&d->observed[role].values);
        }
    }
    b->count = 0;
}

static bool fill_batch(struct recheck_batch *b, size_t most, int64_t *next, struct error *err)
{
    for (size_t bytes = 0; b->count < most && bytes < BATCH_BYTES;) {
        struct recheck_entry *d = &b->entries[b->count];
        *d = (struct recheck_entry){ 0 };
        if (!scratch_db_find(b->recheck->scratch_db, *next, b->pair->last_candidate, &d->candidate,
                             err)) {
            recheck_candidate_free(&d->candidate);
            return false;
        }
        if (d->candidate.number == 0)
            break;
        for (enum verify_role role = SOURCE; role < ROLES; role++)
            d->observed[role].digests = xcalloc(b->width + 1, sizeof(uint64_t));
        *next = d->candidate.number + 1;
        bytes += 2 * d->candidate.key.size;
        b->count++;
    }
    return true;
}

bool recheck_candidates(const struct recheck *l, struct error *err)
{
    const struct table_pair *p = l->pair;
    if (p->candidates == 0)
        return true;
    size_t most = p->key_count ? BATCH_KEY_VALUES / p->key_count + 1 : KEYLESS_BATCH;
    struct recheck_batch b = { .recheck = l,
                               .pair = p,
                               .width = p->count - table_pair_key_width(p),
                               .entries = xcalloc(most, sizeof *b.entries) };
    bool good = true;
    for (int64_t next = p->first_candidate;
         good && (good = fill_batch(&b, most, &next, err)) && b.count > 0; clear_batch(&b)) {
        good = read_side(&b, SOURCE, err) && read_side(&b, TARGET, err);
        for (size_t i = 0; good && i < b.count; i++)
            good = evaluate(&b, &b.entries[i], err);
    }
    clear_batch(&b);
    free(b.entries);
    buf_free(&b.scratch);
    return good;
}

bool recheck_locate_keys(const struct table_pair *p, struct key_location *keys, size_t count,
                         struct error *err)
{
    size_t most = BATCH_KEY_VALUES / p->key_count + 1;
    struct recheck_batch b = { .pair = p, .entries = xcalloc(most, sizeof *b.entries) };
    bool good = true;
    for (; good && count > 0; keys += b.count, count -= b.count) {
        b.count = count < most ? count : most;
        for (size_t i = 0; i < b.count; i++)
            b.entries[i] = (struct recheck_entry){ .candidate = keys[i].candidate };
        good = read_side(&b, SOURCE, err);
        for (size_t i = 0; i < b.count; i++) {
            struct recheck_entry *d = &b.entries[i];
            keys[i].shard = d->shard_count > 0 ? d->shards[0] : NULL;
            free(d->shards);
        }
    }
    free(b.entries);
    buf_free(&b.scratch);
    return good;
}
