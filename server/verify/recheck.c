#include "verify/recheck.h"

#include <stdlib.h>

#include "base/map.h"
#include "protocol/alloc.h"
#include "verify/ranges.h"

enum {
    BATCH_KEY_VALUES = 250,  /* about this many parameters in one query */
    WHOLE_READ_KEYS = 20000, /* in a batch for which a whole table is read */
    BATCH_BYTES = 8 << 20,
};

/* What one side has for one key. */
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
    struct buf source_keys; /* see struct verify_difference */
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

/* Whether a row with the key of entry has been found in the table that is being read. */
static bool is_found(const struct recheck_batch *b, const struct recheck_entry *entry)
{
    if (b->role == TARGET)
        return entry->observed[TARGET].rows > 0;
    return entry->shard_count > 0 && entry->shards[entry->shard_count - 1] == b->shard;
}

static bool observe_row(void *batch, const struct db_value *cells, struct error *err)
{
    (void)err;
    struct recheck_batch *b = batch;
    b->scratch.size = 0;
    table_pair_add_key(b->shard, b->role, cells, &b->scratch);
    struct recheck_entry *entry = map_get(&b->sought, buf_span(&b->scratch));
    if (!entry)
        return true;
    if (b->role == SOURCE && !is_found(b, entry)) {
        entry->shards =
            xrealloc(entry->shards, entry->shard_count + 1, sizeof(struct table_pair *));
        entry->shards[entry->shard_count++] = b->shard;
    }
    if (b->role == SOURCE && !b->pair->other_key) {
        for (size_t i = 0; i < b->pair->key_count; i++)
            tuple_add(&entry->source_keys, cells[i]);
    }
    struct observation *s = &entry->observed[b->role];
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

/* Replaces *key by the text with which to look a candidate up. For attempt 0 that is the key as
 * the first pass read it on this side, and empty if it did not. Later attempts use the forms of
 * normalize_add_text_form. */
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

/* Appends the key of entry to keys and returns true, unless its row has been found, or an
 * earlier attempt has used the same text. */
static bool add_if_new(struct recheck_batch *b, const struct recheck_entry *entry, int attempt,
                       struct buf *keys)
{
    struct buf key = { 0 };
    key_for_attempt(b, &entry->candidate, attempt, &key);
    bool is_new = key.size > 0 && !is_found(b, entry);
    for (int earlier = 0; is_new && earlier < attempt; earlier++) {
        key_for_attempt(b, &entry->candidate, earlier, &b->scratch);
        is_new = !span_equal(buf_span(&key), buf_span(&b->scratch));
    }
    if (is_new)
        buf_add_span(keys, buf_span(&key));
    buf_free(&key);
    return is_new;
}

static bool look_up(struct recheck_batch *b, struct recheck_entry *first, size_t count, int attempt,
                    struct error *err)
{
    struct buf keys = { 0 };
    for (struct recheck_entry *entry = first; entry < first + count; entry++) {
        if (add_if_new(b, entry, attempt, &keys))
            map_put(&b->sought, buf_span(&entry->candidate.key), entry);
    }
    bool good =
        keys.size == 0 || ranges_find(b->shard, b->role, buf_span(&keys), observe_row, b, err);
    map_clear(&b->sought, NULL);
    buf_free(&keys);
    if (good || !b->pair->conns[b->role]->type_error)
        return good;
    /* A key that does not fit the side's types is not there, but it fails the whole query. So
     * the batch is halved until that key is alone. */
    if (count == 1)
        return true;
    size_t half = count / 2;
    return look_up(b, first, half, attempt, err) &&
           look_up(b, first + half, count - half, attempt, err);
}

static bool is_read_whole(const struct table_pair *p)
{
    return p->key_count == 0 || p->ambiguous_keys;
}

static size_t batch_size(const struct table_pair *p)
{
    return is_read_whole(p) ? WHOLE_READ_KEYS : BATCH_KEY_VALUES / p->key_count + 1;
}

static bool read_whole(struct recheck_batch *b, struct error *err)
{
    struct ranges r = { .pair = b->shard, .role = b->role, .whole = true, .is_recheck = true };
    for (struct recheck_entry *entry = b->entries; entry < b->entries + b->count; entry++)
        map_put(&b->sought, buf_span(&entry->candidate.key), entry);
    bool good = ranges_next(&r, 1, err) && ranges_read(&r, observe_row, b, err);
    map_clear(&b->sought, NULL);
    ranges_free(&r);
    return good;
}

static bool read_table(struct recheck_batch *b, struct error *err)
{
    if (is_read_whole(b->pair))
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

/* Updates candidate.mismatches, which has a uint64_t for each column after the key, and a last
 * one for the number of rows. Each is 0 where the sides agree, else a digest of what the target
 * has. Returns true if some mismatches are the same as at the previous recheck, and then keeps
 * only those. */
static bool update_mismatches(const struct recheck_batch *b, struct recheck_entry *entry)
{
    const struct observation *source = &entry->observed[SOURCE], *target = &entry->observed[TARGET];
    size_t size = (b->width + 1) * sizeof(uint64_t);
    buf_reserve(&entry->candidate.mismatches, size);
    uint64_t *now = xcalloc(1, size), *before = (void *)entry->candidate.mismatches.data;
    if (source->rows != target->rows)
        now[b->width] = target->rows + 1;
    for (size_t i = 0; i < b->width && source->rows == target->rows; i++)
        now[i] = source->digests[i] == target->digests[i] ? 0 : target->digests[i] | 1;
    bool repeated = false;
    for (size_t i = 0; i <= b->width && entry->candidate.rechecks > 0; i++) {
        before[i] = before[i] == now[i] ? now[i] : 0;
        repeated |= before[i] != 0;
    }
    if (!repeated)
        memcpy(before, now, size);
    entry->candidate.mismatches.size = size;
    free(now);
    return repeated;
}

static enum verify_verdict verdict_of(const struct recheck_batch *b,
                                      const struct recheck_entry *entry)
{
    uint64_t source = entry->observed[SOURCE].rows, target = entry->observed[TARGET].rows;
    if (entry->shard_count > 1 && b->pair->key_count > 0)
        return VERDICT_COLLISION;
    if (source == target)
        return VERDICT_DIFFERS;
    if (source > target)
        return VERDICT_MISSING;
    return source > 0 && b->pair->key_count > 0 ? VERDICT_DUPLICATE : VERDICT_EXTRA;
}

static bool remove_candidate(const struct recheck_batch *b, const struct recheck_entry *entry,
                             struct error *err)
{
    b->recheck->pair->candidates--;
    return scratch_db_remove(b->recheck->scratch_db, &entry->candidate, err);
}

static bool report_verdict(const struct recheck_batch *b, const struct recheck_entry *entry,
                           enum verify_verdict verdict, struct error *err)
{
    const struct observation *source = &entry->observed[SOURCE], *target = &entry->observed[TARGET];
    struct verify_difference found = { verdict,
                                       &entry->candidate,
                                       { source->rows, target->rows },
                                       entry->shards,
                                       entry->shard_count,
                                       { buf_span(&source->values), buf_span(&target->values) },
                                       (const void *)entry->candidate.mismatches.data,
                                       buf_span(&entry->source_keys) };
    uint64_t rows = 1;
    if (verdict == VERDICT_MISSING)
        rows = source->rows - target->rows;
    else if (verdict == VERDICT_EXTRA)
        rows = target->rows - source->rows;
    b->recheck->pair->verdicts[verdict] += rows;
    return b->recheck->report(b->recheck->arg, b->recheck->pair, &found, err) &&
           remove_candidate(b, entry, err);
}

/* MySQL prints a question mark for bytes that a character set does not define, and that text does
 * not find the row again. So the row's absence proves nothing. */
static bool lookup_is_unreliable(const struct recheck_batch *b, const struct recheck_entry *entry)
{
    struct span rest = buf_span(&entry->candidate.key_text[SOURCE]);
    for (size_t i = 0; entry->observed[SOURCE].rows == 0 && rest.size > 0; i++) {
        const struct column *c = b->pair->columns[SOURCE][i];
        const char *charset = db_is_collated(c) ? c->type.charset : NULL;
        struct span text = tuple_take(&rest).data;
        if (charset && strncmp(charset, "utf", 3) != 0 && strcmp(charset, "latin1") != 0 &&
            memchr(text.data, '?', text.size))
            return true;
    }
    return false;
}

static bool decide_candidate(const struct recheck_batch *b, struct recheck_entry *entry,
                             struct error *err)
{
    const struct recheck *recheck = b->recheck;
    struct recheck_candidate *s = &entry->candidate;
    uint64_t source = digest_of(b, &entry->observed[SOURCE]),
             target = digest_of(b, &entry->observed[TARGET]);
    if (lookup_is_unreliable(b, entry))
        return report_verdict(b, entry, VERDICT_UNSETTLED, err);
    if (target == source || (s->rechecks > 0 && target == s->source_digest))
        return remove_candidate(b, entry, err);
    s->repeats = update_mismatches(b, entry) ? s->repeats + 1 : 0;
    s->source_digest = source;
    s->rechecks++;
    if (s->repeats >= recheck->repeats && !recheck->lagging)
        return report_verdict(b, entry, verdict_of(b, entry), err);
    if (recheck->last)
        return report_verdict(b, entry, VERDICT_UNSETTLED, err);
    return scratch_db_update(recheck->scratch_db, s, err);
}

static void clear_batch(struct recheck_batch *b)
{
    for (struct recheck_entry *entry = b->entries; entry < b->entries + b->count; entry++) {
        recheck_candidate_free(&entry->candidate);
        free(entry->shards);
        buf_free(&entry->source_keys);
        for (enum verify_role role = SOURCE; role < ROLES; role++) {
            free(entry->observed[role].digests);
            buf_free(&entry->observed[role].values);
        }
    }
    b->count = 0;
}

static bool fill_batch(struct recheck_batch *b, size_t max_keys, int64_t *next, struct error *err)
{
    for (size_t bytes = 0; b->count < max_keys && bytes < BATCH_BYTES;) {
        struct recheck_entry *entry = &b->entries[b->count];
        *entry = (struct recheck_entry){ 0 };
        if (!scratch_db_find(b->recheck->scratch_db, *next, b->pair->last_candidate,
                             &entry->candidate, err)) {
            recheck_candidate_free(&entry->candidate);
            return false;
        }
        if (entry->candidate.number == 0)
            break;
        for (enum verify_role role = SOURCE; role < ROLES; role++)
            entry->observed[role].digests = xcalloc(b->width + 1, sizeof(uint64_t));
        *next = entry->candidate.number + 1;
        bytes += 2 * entry->candidate.key.size;
        b->count++;
    }
    return true;
}

bool recheck_candidates(const struct recheck *recheck, struct error *err)
{
    const struct table_pair *p = recheck->pair;
    if (p->candidates == 0)
        return true;
    size_t max_keys = batch_size(p);
    struct recheck_batch b = { .recheck = recheck,
                               .pair = p,
                               .width = p->count - table_pair_key_width(p),
                               .entries = xcalloc(max_keys, sizeof *b.entries) };
    bool good = true;
    for (int64_t next = p->first_candidate; good; clear_batch(&b)) {
        good = fill_batch(&b, max_keys, &next, err);
        if (!good || b.count == 0)
            break;
        good = read_side(&b, SOURCE, err) && read_side(&b, TARGET, err);
        for (size_t i = 0; good && i < b.count; i++)
            good = decide_candidate(&b, &b.entries[i], err);
    }
    clear_batch(&b);
    free(b.entries);
    buf_free(&b.scratch);
    return good;
}

/* Sets the shard of each of the b->count keys. Of several entries with one normalized key,
 * observe_row updates only one. */
static void set_locations(const struct recheck_batch *b, struct key_location *keys)
{
    struct map found = { 0 };
    for (struct recheck_entry *entry = b->entries; entry < b->entries + b->count; entry++) {
        if (entry->shard_count > 0)
            map_put(&found, buf_span(&entry->candidate.key), entry);
    }
    for (size_t i = 0; i < b->count; i++) {
        const struct recheck_entry *entry = map_get(&found, buf_span(&keys[i].candidate.key));
        keys[i].shard = entry ? entry->shards[0] : NULL;
    }
    map_clear(&found, NULL);
}

bool recheck_locate_keys(const struct table_pair *p, struct key_location *keys, size_t count,
                         struct error *err)
{
    size_t max_keys = batch_size(p);
    struct recheck_batch b = { .pair = p, .entries = xcalloc(max_keys, sizeof *b.entries) };
    bool good = true;
    for (; good && count > 0; keys += b.count, count -= b.count) {
        b.count = MIN(count, max_keys);
        for (size_t i = 0; i < b.count; i++)
            b.entries[i] = (struct recheck_entry){ .candidate = keys[i].candidate };
        good = read_side(&b, SOURCE, err);
        set_locations(&b, keys);
        for (size_t i = 0; i < b.count; i++) {
            free(b.entries[i].shards);
            buf_free(&b.entries[i].source_keys);
        }
    }
    free(b.entries);
    buf_free(&b.scratch);
    return good;
}
