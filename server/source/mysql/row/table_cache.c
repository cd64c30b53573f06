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

static bool damaged(struct error *err)
{
    return error_fatal(err, "event-malformed", "a TABLE_MAP event is damaged");
}

static bool is_name(const char *name, size_t size)
{
    return strlen(name) == size && utf8_valid(span_of(name));
}

static struct mysql_cached_table *add_table(struct mysql_table_cache *m,
                                            const struct filter *filter, struct span body,
                                            struct error *err)
{
    struct mysql_cached_table *t = xcalloc(1, sizeof *t + body.size);
    memcpy(t->event, body.data, body.size);
    struct binlog_table_map map;
    /* Each name follows its size. */
    bool named = binlog_table_map_read((struct span){ t->event, body.size }, &map) &&
                 is_name(map.name.schema, (uint8_t)map.name.schema[-1]) &&
                 is_name(map.name.table, (uint8_t)map.name.table[-1]);
    if (!(named ? filter_table(filter, map.name, &t->wanted, err) : damaged(err))) {
        free(t);
        return NULL;
    }
    t->name = map.name;
    t->description = map.description;
    t->checked_id = BINLOG_NO_TABLE_ID;
    t->memory = sizeof *t + 2 * body.size + MAP_NODE_BYTES;
    m->memory += t->memory;
    map_put(&m->tables, map.from_names, t);
    return t;
}

bool mysql_table_cache_add(struct mysql_table_cache *m, const struct filter *filter,
                           struct span body, struct error *err)
{
    struct input c = input_over(body);
    struct table_id_binding b;
    if (!input_le(&c, 8, &b.id) || m->bindings.size / sizeof b >= MAX_BINDINGS)
        return damaged(err);
    b.id &= 0xFFFFFFFFFFFF;
    b.table = map_get(&m->tables, input_rest(&c));
    if (!b.table && !(b.table = add_table(m, filter, body, err)))
        return false;
    b.table->used = true;
    buf_add(&m->bindings, &b, sizeof b);
    return true;
}

struct mysql_cached_table *mysql_table_cache_find(const struct mysql_table_cache *m, uint64_t id)
{
    const struct table_id_binding *bindings = (const void *)m->bindings.data;
    for (size_t i = m->bindings.size / sizeof *bindings; i-- > 0;) {
        if (bindings[i].id == id)
            return bindings[i].table;
    }
    return NULL;
}

void mysql_table_cache_set_plan(struct mysql_table_cache *m, struct mysql_cached_table *t,
                                struct mysql_row_codec *plan)
{
    m->memory -= t->plan ? t->plan->memory : 0;
    m->memory += plan ? plan->memory : 0;
    mysql_row_codec_free(t->plan);
    t->plan = plan;
}

void mysql_table_cache_forget_checks(struct mysql_table_cache *m)
{
    for (struct map_walk w = { 0 }; map_next(&m->tables, &w);)
        ((struct mysql_cached_table *)w.value)->checked_id = BINLOG_NO_TABLE_ID;
}

/* Evicts only tables that were not used since the last call, so a second call takes any. Going by
 * hash and not by age keeps most of a set that is used in turn and is a little too large. */
static void evict(struct mysql_table_cache *m, size_t goal)
{
    for (struct map_walk w = { 0 }; map_next(&m->tables, &w);) {
        struct mysql_cached_table *t = w.value;
        if (t->used || m->memory <= goal) {
            t->used = false;
            continue;
        }
        map_remove(&m->tables, w.key);
        mysql_table_cache_set_plan(m, t, NULL);
        m->memory -= t->memory;
        free(t);
    }
}

static void shrink(struct mysql_table_cache *m, size_t goal)
{
    while (m->memory > goal)
        evict(m, goal);
}

void mysql_table_cache_end_statement(struct mysql_table_cache *m)
{
    m->bindings.size = 0;
    if (m->memory > MAX_MEMORY)
        shrink(m, MAX_MEMORY - MAX_MEMORY / 8);
}

void mysql_table_cache_free(struct mysql_table_cache *m)
{
    shrink(m, 0);
    map_clear(&m->tables, NULL);
    buf_free(&m->bindings);
}
