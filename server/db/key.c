#include "db/key.h"

#include <stdlib.h>

#include "protocol/alloc.h"

void db_key_add(struct db_key *key, const struct column *column, bool descending)
{
    key->parts = xrealloc(key->parts, key->count + 1, sizeof *key->parts);
    key->parts[key->count++] = (struct db_key_part){ column, descending };
}

bool db_key_has(const struct db_key *key, const struct column *column)
{
    for (size_t i = 0; i < key->count; i++) {
        if (key->parts[i].column == column)
            return true;
    }
    return false;
}

void db_key_clear(struct db_key *key)
{
    free(key->parts);
    *key = (struct db_key){ 0 };
}

bool db_key_needs_expression(const struct type *type)
{
    return type_is_float(type) && type->has_scale;
}

/* Whether a value of the type, as it is read, can bound a range and find its row. */
static bool is_comparable(const struct type *type, const struct db_key_needs *needs)
{
    switch (type->kind) {
    case TYPE_GEOMETRY:
        return needs->compares_geometry;
    case TYPE_YEAR: /* a YEAR(2) prints two years alike */
        return type->precision != 2;
    case TYPE_SET: /* MySQL sorts the 64th member last, but compares it as a sign */
        return type->labels->count < 64;
    case TYPE_CHAR: /* MariaDB sorts it with its padding, even if it compares it without */
        return !type->collation || !strstr(type->collation, "nopad");
    default:
        return true;
    }
}

/* Adds the parts of index to an empty key. Returns whether the key is usable. */
static bool try_index(struct db_key *key, const struct table *t, const struct index *index,
                      name_equal_fn *equal, const struct db_key_needs *needs)
{
    key->primary = index->primary;
    key->ordered = !index->hash;
    for (const struct index_part *p = index->parts; p < index->parts + index->part_count; p++) {
        const struct column *c = p->column ? table_find_column(t, p->column, equal) : NULL;
        if (!c)
            return false;
        bool accepted = !needs->accepts || needs->accepts(needs->arg, c);
        /* The end time of a system-versioned table is the same in all rows that SELECT shows, so
         * the other columns are unique without it. */
        if (!accepted && c->origin == COLUMN_ROW_END)
            continue;
        if (!accepted || c->nullable || !is_comparable(&c->type, needs))
            return false;
        if (p->prefix > 0 || db_key_needs_expression(&c->type))
            key->ordered = false;
        if (key->count == 0 && needs->converts_timestamps && c->type.kind == TYPE_TIMESTAMP)
            key->ordered = false;
        db_key_add(key, c, p->descending);
    }
    if (!key->ordered && needs->max_rows_to_sort > 0 &&
        index->cardinality > needs->max_rows_to_sort)
        return false;
    return key->count > 0;
}

struct db_key db_key_choose(const struct table *t, name_equal_fn *equal,
                            const struct db_key_needs *needs)
{
    struct db_key key = { 0 };
    for (const struct index *index = t->indexes; index < t->indexes + t->index_count; index++) {
        if (index->unique && try_index(&key, t, index, equal, needs))
            break;
        db_key_clear(&key);
    }
    return key;
}
