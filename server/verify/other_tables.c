#include "verify/other_tables.h"

#include <stdlib.h>

#include "db/dialect.h"
#include "protocol/alloc.h"

struct other_table {
    struct table_pair pair;
    bool included;
    bool copy_identified, described;
    struct buf copy; /* from table_pair_identify_copy */
};

void other_tables_add(struct other_tables *o, const struct table_pair *p, bool included)
{
    struct other_table t = { .included = included };
    for (enum verify_role role = SOURCE; role < ROLES; role++) {
        t.pair.conns[role] = p->conns[role];
        t.pair.tables[role] = db_table_named(p->tables[role].def.schema, p->tables[role].def.name);
    }
    o->all = xrealloc(o->all, o->count + 1, sizeof t);
    o->all[o->count++] = t;
}

void other_tables_clear(struct other_tables *o)
{
    while (o->count > 0) {
        struct other_table *t = &o->all[--o->count];
        table_pair_clear(&t->pair);
        buf_free(&t->copy);
    }
    free(o->all);
}

static bool is_shard_of(const struct table_pair *p, const struct table *table)
{
    for (; p; p = p->next_shard) {
        const struct table *shard = &p->tables[SOURCE].def;
        if (strcmp(shard->schema, table->schema) == 0 && strcmp(shard->name, table->name) == 0)
            return true;
    }
    return false;
}

static bool is_copy_of(const struct table_pair *p, const struct table *table)
{
    const struct table *copy = &p->tables[TARGET].def;
    return copy->schema && strcmp(copy->schema, table->schema) == 0 &&
           strcmp(copy->name, table->name) == 0 &&
           dialect_is_same_server(p->conns[SOURCE], p->conns[TARGET]);
}

static bool has_columns_of(const struct db_table *table, const struct db_table *model)
{
    for (size_t i = 0; i < model->def.column_count; i++) {
        if (!db_table_column(table, model->def.columns[i].name))
            return false;
    }
    return table->def.column_count == model->def.column_count;
}

/* Whether the key of table has the same columns as that of p, in any order. */
static bool has_key_of(const struct db_table *table, const struct table_pair *p)
{
    for (size_t i = 0; i < p->key_count; i++) {
        if (!db_key_has(&table->key, db_table_column(table, p->columns[SOURCE][i]->name)))
            return false;
    }
    return table->key.count == p->key_count;
}

/* Sets *is_possible if t may be a shard of p. `copy` is from table_pair_identify_copy for p. A
 * table that the source cannot describe has no key, and so is no shard. */
static bool may_be_shard(struct other_table *t, const struct table_pair *p, struct span copy,
                         bool *is_possible, struct error *err)
{
    struct db_conn *source = t->pair.conns[SOURCE];
    struct db_table *table = &t->pair.tables[SOURCE];
    *is_possible = false;
    if (is_shard_of(p, &table->def) || is_copy_of(p, &table->def))
        return true;
    if (!t->copy_identified && !table_pair_identify_copy(&t->pair, &t->copy, err))
        return false;
    t->copy_identified = true;
    bool same_copy = span_equal(buf_span(&t->copy), copy);
    if (!same_copy && (t->copy.size > 0 || !t->included))
        return true;
    if (!t->described) {
        if (!source->ops->describe(source, table, err) && err->transient)
            return table_pair_prefix_error(SOURCE, err);
        t->described = true;
    }
    *is_possible = has_key_of(table, p) && (same_copy || has_columns_of(table, &p->tables[SOURCE]));
    return true;
}

/* Reads the table as a shard that has only p's key. */
static bool search_table(const struct db_table *table, const struct table_pair *p,
                         struct key_location *keys, size_t count, const struct db_table **owners,
                         struct error *err)
{
    struct table_pair shard = {
        .conns[SOURCE] = p->conns[SOURCE],
        .tables[SOURCE] = *table,
        .columns[SOURCE] = xcalloc(p->key_count, sizeof(struct column *)),
        .normalizers = xcalloc(p->key_count, sizeof *shard.normalizers),
        .count = p->key_count,
        .key_count = p->key_count,
    };
    for (size_t i = 0; i < p->key_count; i++) {
        shard.columns[SOURCE][i] = db_table_column(table, p->columns[SOURCE][i]->name);
        shard.normalizers[i] = normalizer_for(p->conns, shard.columns[SOURCE][i],
                                              p->columns[TARGET][i], p->normalizers[i].options);
    }
    bool good = recheck_locate_keys(&shard, keys, count, err);
    for (size_t i = 0; i < count; i++) {
        if (keys[i].shard && !owners[i])
            owners[i] = table;
        keys[i].shard = NULL;
    }
    free(shard.columns[SOURCE]);
    free(shard.normalizers);
    return good || error_prefix(err, "%s.%s", table->def.schema, table->def.name);
}

bool other_tables_search(struct other_tables *o, const struct table_pair *p,
                         struct key_location *keys, size_t count, const struct db_table **owners,
                         struct error *err)
{
    struct buf copy = { 0 };
    bool good = table_pair_identify_copy(p, &copy, err), is_possible;
    for (size_t i = 0; i < count; i++)
        owners[i] = NULL;
    for (struct other_table *t = o->all; good && t < o->all + o->count; t++) {
        good = may_be_shard(t, p, buf_span(&copy), &is_possible, err);
        if (good && is_possible)
            good = search_table(&t->pair.tables[SOURCE], p, keys, count, owners, err);
    }
    buf_free(&copy);
    return good;
}
