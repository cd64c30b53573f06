#include "schema/table.h"

#include <stdlib.h>

#include "protocol/alloc.h"

void table_clear(struct table *t)
{
    table_remove_columns(t);
    table_remove_indexes(t);
    free(t->columns);
    free(t->indexes);
    free(t->schema);
    free(t->name);
    free(t->unknown_reason);
    *t = (struct table){ 0 };
}

static void copy_index(struct table *t, const struct index *from)
{
    struct index *index = table_add_index(t, from->name);
    index->primary = from->primary;
    index->unique = from->unique;
    index->hash = from->hash;
    index->cardinality = from->cardinality;
    for (size_t i = 0; i < from->part_count; i++) {
        struct index_part *part = index_add_part(index, from->parts[i].column);
        part->prefix = from->parts[i].prefix;
        part->descending = from->parts[i].descending;
    }
}

struct table table_copy(const struct table *t)
{
    struct table copy = {
        .schema = xstrdup(t->schema),
        .name = xstrdup(t->name),
        .state = t->state,
        .unknown_reason = xstrdup(t->unknown_reason),
        .columns = xcalloc(t->column_count + 1, sizeof *t->columns),
        .column_count = t->column_count,
        .last_column_id = t->last_column_id,
    };
    for (size_t i = 0; i < t->column_count; i++) {
        copy.columns[i] = t->columns[i];
        copy.columns[i].name = xstrdup(t->columns[i].name);
        copy.columns[i].type = type_copy(&t->columns[i].type);
    }
    for (size_t i = 0; i < t->index_count; i++)
        copy_index(&copy, &t->indexes[i]);
    return copy;
}

static struct column *append_column(struct table *t, struct column column)
{
    t->columns = xrealloc(t->columns, t->column_count + 1, sizeof *t->columns);
    t->columns[t->column_count] = column;
    return &t->columns[t->column_count++];
}

struct column *table_add_column(struct table *t, const char *name)
{
    return table_add_column_with_id(t, name, ++t->last_column_id);
}

struct column *table_add_column_with_id(struct table *t, const char *name, uint32_t id)
{
    return append_column(t, (struct column){ .name = xstrdup(name), .id = id });
}

struct column *table_add_hidden_column(struct table *t, const char *name)
{
    return append_column(t, (struct column){ .name = xstrdup(name), .hidden = true });
}

struct index *table_add_index(struct table *t, const char *name)
{
    t->indexes = xrealloc(t->indexes, t->index_count + 1, sizeof *t->indexes);
    t->indexes[t->index_count] = (struct index){ .name = xstrdup(name) };
    return &t->indexes[t->index_count++];
}

struct index_part *index_add_part(struct index *index, const char *column)
{
    index->parts = xrealloc(index->parts, index->part_count + 1, sizeof *index->parts);
    index->parts[index->part_count] = (struct index_part){ .column = xstrdup(column) };
    return &index->parts[index->part_count++];
}

void table_remove_column(struct table *t, struct column *column)
{
    free(column->name);
    type_clear(&column->type);
    t->column_count--;
    memmove(column, column + 1, (size_t)(t->columns + t->column_count - column) * sizeof *column);
}

void table_remove_columns(struct table *t)
{
    while (t->column_count > 0)
        table_remove_column(t, &t->columns[t->column_count - 1]);
}

void table_remove_index(struct table *t, struct index *index)
{
    for (size_t i = 0; i < index->part_count; i++)
        free(index->parts[i].column);
    free(index->parts);
    free(index->name);
    t->index_count--;
    memmove(index, index + 1, (size_t)(t->indexes + t->index_count - index) * sizeof *index);
}

void table_remove_indexes(struct table *t)
{
    while (t->index_count > 0)
        table_remove_index(t, &t->indexes[t->index_count - 1]);
}

static bool names_match(const char *a, const char *b, name_equal_fn *equal)
{
    return equal ? equal(a, b) : strcmp(a, b) == 0;
}

struct column *table_find_column(const struct table *t, const char *name, name_equal_fn *equal)
{
    for (size_t i = 0; i < t->column_count; i++) {
        if (names_match(t->columns[i].name, name, equal))
            return &t->columns[i];
    }
    return NULL;
}

struct index *table_find_index(const struct table *t, const char *name, name_equal_fn *equal)
{
    for (size_t i = 0; i < t->index_count; i++) {
        if (t->indexes[i].name && names_match(t->indexes[i].name, name, equal))
            return &t->indexes[i];
    }
    return NULL;
}

bool table_has_primary_key(const struct table *t)
{
    for (size_t i = 0; i < t->column_count; i++) {
        if (t->columns[i].key)
            return true;
    }
    return false;
}

bool table_ids_are_positions(const struct table *t)
{
    uint32_t position = 0;
    for (size_t i = 0; i < t->column_count; i++) {
        if (!t->columns[i].hidden && t->columns[i].id != ++position)
            return false;
    }
    return t->last_column_id == position;
}

void table_inherit_ids(struct table *t, const struct table *former, name_equal_fn *equal)
{
    t->last_column_id = former->last_column_id;
    for (size_t i = 0; i < t->column_count; i++) {
        struct column *column = &t->columns[i];
        if (column->hidden)
            continue;
        bool in_place =
            i < former->column_count && strcmp(former->columns[i].name, column->name) == 0;
        const struct column *old =
            in_place ? &former->columns[i] : table_find_column(former, column->name, equal);
        column->id = old && !old->hidden ? old->id : ++t->last_column_id;
    }
}

void table_release_ids(struct table *t, size_t count)
{
    uint32_t highest = 0;
    for (size_t i = 0; i < t->column_count; i++) {
        if (t->columns[i].id > highest)
            highest = t->columns[i].id;
    }
    for (; count > 0 && t->last_column_id > highest; count--)
        t->last_column_id--;
}
