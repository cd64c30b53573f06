#include "source/mysql/row/table_cache.h"

#include <stdlib.h>

#include "base/input.h"
#include "base/utf8.h"
#include "protocol/alloc.h"
#include "source/mysql/row/table_map.h"

enum {
    MAX_MEMORY = 32 << 20, /* about 8,000 tables of 20 columns */
    MAP_NODE_BYTES = 64,
    MAX_BINDINGS = 1 << 20,
};

struct table_id_binding {
    uint64_t id;
    struct mysql_cached_table *table;
};

static bool fail_damaged(struct error *err)
{
    return error_fatal(err, "event-malformed", "a TABLE_MAP event is damaged");
}

static bool is_name(const char *name, size_t size)
{
    return strlen(name) == size && utf8_valid(span_of(name));
}

static struct mysql_cached_table *add_table(struct mysql_table_cache *cache,
                                            const struct filter *filter, struct span body,
                                            struct error *err)
{
    struct mysql_cached_table *t = xcalloc(1, sizeof *t + body.size);
    memcpy(t->event, body.data, body.size);
    struct binlog_table_map map;
    /* Each name follows its size. */
    bool valid = binlog_table_map_read((struct span){ t->event, body.size }, &map) &&
                 is_name(map.name.schema, (uint8_t)map.name.schema[-1]) &&
                 is_name(map.name.table, (uint8_t)map.name.table[-1]);
    if (!valid)
        fail_damaged(err);
    if (!valid || !filter_table(filter, map.name, &t->included, err)) {
        free(t);
        return NULL;
    }
    t->name = map.name;
    t->description = map.description;
    t->checked_id = BINLOG_NO_TABLE_ID;
    t->memory = sizeof *t + 2 * body.size + MAP_NODE_BYTES;
    cache->memory += t->memory;
    map_put(&cache->tables, map.from_names, t);
    return t;
}

bool mysql_table_cache_add(struct mysql_table_cache *cache, const struct filter *filter,
                           struct span body, struct error *err)
{
    struct input c = input_over(body);
    struct table_id_binding b;
    if (!input_le(&c, 8, &b.id) || cache->bindings.size / sizeof b >= MAX_BINDINGS)
        return fail_damaged(err);
    b.id &= 0xFFFFFFFFFFFF;
    b.table = map_get(&cache->tables, input_rest(&c));
    if (!b.table && !(b.table = add_table(cache, filter, body, err)))
        return false;
    b.table->used = true;
    buf_add(&cache->bindings, &b, sizeof b);
    return true;
}

struct mysql_cached_table *mysql_table_cache_find(const struct mysql_table_cache *cache,
                                                  uint64_t id)
{
    const struct table_id_binding *bindings = (const void *)cache->bindings.data;
    for (size_t i = cache->bindings.size / sizeof *bindings; i-- > 0;) {
        if (bindings[i].id == id)
            return bindings[i].table;
    }
    return NULL;
}

void mysql_table_cache_set_codec(struct mysql_table_cache *cache, struct mysql_cached_table *t,
                                 struct mysql_row_codec *codec)
{
    cache->memory -= t->codec ? t->codec->memory : 0;
    cache->memory += codec ? codec->memory : 0;
    mysql_row_codec_free(t->codec);
    t->codec = codec;
}

void mysql_table_cache_reset_checks(struct mysql_table_cache *cache)
{
    for (struct map_walk w = { 0 }; map_next(&cache->tables, &w);)
        ((struct mysql_cached_table *)w.value)->checked_id = BINLOG_NO_TABLE_ID;
}

/* Evicts tables until cache->memory is at most goal, but only those not used since the last call;
 * so a second call can evict any. Evicting in hash order and not by age keeps most of a set of
 * tables that is used in rotation and is a little too large. */
static void evict(struct mysql_table_cache *cache, size_t goal)
{
    for (struct map_walk w = { 0 }; map_next(&cache->tables, &w);) {
        struct mysql_cached_table *t = w.value;
        if (t->used || cache->memory <= goal) {
            t->used = false;
            continue;
        }
        map_remove(&cache->tables, w.key);
        mysql_table_cache_set_codec(cache, t, NULL);
        cache->memory -= t->memory;
        free(t);
    }
}

static void shrink(struct mysql_table_cache *cache, size_t goal)
{
    while (cache->memory > goal)
        evict(cache, goal);
}

void mysql_table_cache_end_statement(struct mysql_table_cache *cache)
{
    cache->bindings.size = 0;
    if (cache->memory > MAX_MEMORY)
        shrink(cache, MAX_MEMORY - MAX_MEMORY / 8);
}

void mysql_table_cache_free(struct mysql_table_cache *cache)
{
    shrink(cache, 0);
    map_clear(&cache->tables, NULL);
    buf_free(&cache->bindings);
}
