#include "verify/other_tables.h"

#include <stdlib.h>

#include "protocol/alloc.h"
#include "db/dialect.h"

struct other_table {
    struct pair pair;
    bool passes;
    bool copy_sought, described;
    struct buf copy; /* from pair_identify_copy */
};

void other_tables_add(struct other_tables *o, const struct pair *p, bool passes)
{
    struct other_table t = { .passes = passes };
    for (enum role role = SOURCE; role < ROLES; role++) {
        t.pair.sides[role] = p->sides[role];
        t.pair.shapes[role].schema = xstrdup(p->shapes[role].schema);
        t.pair.shapes[role].name = xstrdup(p->shapes[role].name);
    }
    o->all = xrealloc(o->all, o->count + 1, sizeof t);
    o->all[o->count++] = t;
}

void other_tables_clear(struct other_tables *o)
{
    while (o->count > 0) {
        struct other_table *t = &o->all[--o->count];
        pair_clear(&t->pair);
        buf_free(&t->copy);
    }
    free(o->all);
}

static bool is_shard_of(const struct pair *p, const struct shape *table)
{
    for (; p; p = p->next_shard) {
        const struct shape *shard = &p->shapes[SOURCE];
        if (strcmp(shard->schema, table->schema) == 0 && strcmp(shard->name, table->name) == 0)
            return true;
    }
    return false;
}

static bool is_copy_of(const struct pair *p, const struct shape *table)
{
    const struct shape *copy = &p->shapes[TARGET];
    return copy->schema && strcmp(copy->schema, table->schema) == 0 &&
           strcmp(copy->name, table->name) == 0 && dialect_is_same_server(p->sides);
}

static bool has_columns_of(const struct shape *table, const struct shape *model)
{
    for (size_t i = 0; i < model->count; i++) {
        if (!shape_find(table, model->columns[i].name))
            return false;
    }
    return table->count == model->count;
}

static bool has_key_of(const struct shape *table, const struct pair *p)
{
    for (size_t i = 0; i < p->key_count && i < table->key_count; i++) {
        if (shape_find(table, p->columns[SOURCE][i]->name) != &table->columns[table->key[i]])
            return false;
    }
    return table->key_count == p->key_count;
}

/* copy identifies p's. A table that the source does not describe has no key, and so is no shard. */
static bool may_be_shard(struct other_table *t, const struct pair *p, struct span copy, bool *may,
                         struct error *err)
{
    struct side *source = t->pair.sides[SOURCE];
    struct shape *shape = &t->pair.shapes[SOURCE];
    *may = false;
    if (is_shard_of(p, shape) || is_copy_of(p, shape))
        return true;
    if (!t->copy_sought && !pair_identify_copy(&t->pair, &t->copy, err))
        return false;
    t->copy_sought = true;
    bool same_copy = span_equal(buf_span(&t->copy), copy);
    if (!same_copy && (t->copy.size > 0 || !t->passes))
        return true;
    if (!t->described) {
        if (!source->ops->describe(source, shape, err) && err->transient)
            return pair_blame(SOURCE, err);
        shape_reinterpret(shape, p->canons[0].manner->latin1);
        t->described = true;
    }
    *may = has_key_of(shape, p) && (same_copy || has_columns_of(shape, &p->shapes[SOURCE]));
    return true;
}

/* Reads the table as a shard that has only p's key. */
static bool search_table(const struct shape *table, const struct pair *p, struct key_location *keys,
                         size_t count, const struct shape **holders, struct error *err)
{
    struct pair shard = {
        .sides[SOURCE] = p->sides[SOURCE],
        .shapes[SOURCE] = *table,
        .columns[SOURCE] = xcalloc(p->key_count, sizeof(struct shape_column *)),
        .canons = xcalloc(p->key_count, sizeof *shard.canons),
        .count = p->key_count,
        .key_count = p->key_count,
    };
    for (size_t i = 0; i < p->key_count; i++) {
        shard.canons[i] = p->canons[i];
        shard.canons[i].columns[SOURCE] = shard.columns[SOURCE][i] = &table->columns[table->key[i]];
    }
    bool good = look_locate(&shard, keys, count, err);
    for (size_t i = 0; i < count; i++) {
        holders[i] = keys[i].shard && !holders[i] ? table : holders[i];
        keys[i].shard = NULL;
    }
    free(shard.columns[SOURCE]);
    free(shard.canons);
    return good || error_prefix(err, "%s.%s", table->schema, table->name);
}

bool other_tables_search(struct other_tables *o, const struct pair *p, struct key_location *keys,
                         size_t count, const struct shape **holders, struct error *err)
{
    struct buf copy = { 0 };
    bool good = pair_identify_copy(p, &copy, err), may;
    for (size_t i = 0; i < count; i++)
        holders[i] = NULL;
    for (struct other_table *t = o->all; good && t < o->all + o->count; t++)
        good = may_be_shard(t, p, buf_span(&copy), &may, err) &&
               (!may || search_table(&t->pair.shapes[SOURCE], p, keys, count, holders, err));
    buf_free(&copy);
    return good;
}
