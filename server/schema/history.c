#include "schema/history.h"

#include <stdlib.h>

#include "base/map.h"
#include "base/write_batch.h"
#include "protocol/alloc.h"

struct history_value {
    size_t size;
    uint8_t bytes[];
};

struct history {
    struct map records; /* key -> struct history_value */
    struct map undo;    /* key of each pending change -> its committed value, or &absent */
    uint64_t version;
};

static struct history_value absent;

static void free_value(void *value)
{
    if (value != &absent)
        free(value);
}

static struct span bytes_of(const struct history_value *value)
{
    return value ? (struct span){ value->bytes, value->size } : (struct span){ 0 };
}

struct history *history_new(void)
{
    return xcalloc(1, sizeof(struct history));
}

void history_free(struct history *h)
{
    if (!h)
        return;
    map_clear(&h->records, free_value);
    map_clear(&h->undo, free_value);
    free(h);
}

struct span history_get(const struct history *h, struct span key)
{
    return bytes_of(map_get(&h->records, key));
}

static struct history_value *new_value(struct span bytes)
{
    if (!bytes.data)
        return NULL;
    struct history_value *value = xmalloc(sizeof *value + bytes.size);
    value->size = bytes.size;
    memcpy(value->bytes, bytes.data, bytes.size);
    return value;
}

/* NULL removes the record. Returns the former value, or NULL. */
static struct history_value *exchange(struct history *h, struct span key,
                                      struct history_value *value)
{
    h->version++;
    return value ? map_put(&h->records, key, value) : map_remove(&h->records, key);
}

static void change(struct history *h, struct span key, struct span bytes)
{
    struct history_value *current = map_get(&h->records, key);
    if (current ? bytes.data && span_equal(bytes_of(current), bytes) : !bytes.data)
        return;
    /* Made first, since alloc_guard must not abandon this while current is in both maps. */
    struct history_value *value = new_value(bytes);
    bool first = !map_get(&h->undo, key);
    if (first)
        map_put(&h->undo, key, current ? current : &absent);
    exchange(h, key, value); /* last, since key may belong to the record that goes */
    if (!first)
        free(current);
}

void history_put(struct history *h, struct span key, struct span value)
{
    change(h, key, value.data ? value : span_of(""));
}

void history_drop(struct history *h, struct span key)
{
    change(h, key, (struct span){ 0 });
}

static bool starts_with(struct span key, struct span prefix)
{
    return key.size >= prefix.size && span_equal((struct span){ key.data, prefix.size }, prefix);
}

void history_each(struct history *h, struct span prefix,
                  bool (*visit)(void *arg, struct span key, struct span value), void *arg)
{
    for (struct map_walk w = { 0 }; map_next(&h->records, &w);) {
        if (starts_with(w.key, prefix) && !visit(arg, w.key, bytes_of(w.value)))
            return;
    }
}

void history_copy(const struct history *from, const char *prefix, struct history *to)
{
    for (struct map_walk w = { 0 }; map_next(&from->records, &w);) {
        if (history_key_starts(w.key, prefix))
            history_put(to, w.key, bytes_of(w.value));
    }
}

void history_drop_all(struct history *h, struct span prefix)
{
    for (struct map_walk w = { 0 }; map_next(&h->records, &w);) {
        if (starts_with(w.key, prefix))
            history_drop(h, w.key);
    }
}

bool history_key_starts(struct span key, const char *prefix)
{
    return starts_with(key, span_of(prefix));
}

bool history_key_lasts(struct span key)
{
    return history_key_starts(key, "snapshot/") || history_key_starts(key, "names/") ||
           history_key_starts(key, "cluster/") || history_key_starts(key, "undo/");
}

bool history_key_is_definition(struct span key)
{
    if (history_key_lasts(key))
        return history_key_starts(key, "names/");
    return !history_key_starts(key, HISTORY_SKIPS) && !history_key_starts(key, HISTORY_OVERRIDES);
}

bool history_has_definitions(const struct history *h)
{
    for (struct map_walk w = { 0 }; map_next(&h->records, &w);) {
        if (!history_key_lasts(w.key) && history_key_is_definition(w.key))
            return true;
    }
    return false;
}

bool history_has_overrides(const struct history *h)
{
    for (struct map_walk w = { 0 }; map_next(&h->records, &w);) {
        if (history_key_starts(w.key, HISTORY_OVERRIDES))
            return true;
    }
    return false;
}

void history_reset(struct history *h)
{
    for (struct map_walk w = { 0 }; map_next(&h->records, &w);) {
        if (!history_key_lasts(w.key))
            history_drop(h, w.key);
    }
}

void history_export(const struct history *h, struct buf *records)
{
    for (struct map_walk w = { 0 }; map_next(&h->records, &w);)
        write_batch_add(records, w.key, bytes_of(w.value));
}

uint64_t history_version(const struct history *h)
{
    return h->version;
}

bool history_pending(const struct history *h)
{
    return h->undo.count > 0;
}

void history_each_pending(const struct history *h,
                          bool (*visit)(void *arg, struct span key, struct span before), void *arg)
{
    for (struct map_walk w = { 0 }; map_next(&h->undo, &w);) {
        if (!visit(arg, w.key, bytes_of(w.value == &absent ? NULL : w.value)))
            return;
    }
}

void history_changes(const struct history *h, struct buf *changes)
{
    for (struct map_walk w = { 0 }; map_next(&h->undo, &w);)
        write_batch_add(changes, w.key, history_get(h, w.key));
}

void history_commit(struct history *h)
{
    map_clear(&h->undo, free_value);
}

void history_revert(struct history *h)
{
    for (struct map_walk w = { 0 }; map_next(&h->undo, &w);)
        free(exchange(h, w.key, w.value == &absent ? NULL : w.value));
    map_clear(&h->undo, NULL);
}

void history_restore(struct history *h, struct span key, struct span value)
{
    free(exchange(h, key, new_value(value)));
}

void history_apply(struct history *h, struct span changes)
{
    struct span key, value;
    for (struct input c = input_over(changes); write_batch_next(&c, &key, &value);)
        history_restore(h, key, value);
}
