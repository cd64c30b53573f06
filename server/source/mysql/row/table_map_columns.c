/*   count | a type for each | size | their metadata | nullable bits | optional fields...
 *
 * An optional field is a tag, a size and a list. Most lists have an item only for the columns of
 * one class, and the servers disagree about the classes. */
#include "source/mysql/row/table_map_columns.h"

#include "base/input.h"
#include "protocol/alloc.h"

enum optional_field {
    OPTION_SIGNS = 1,
    OPTION_USUAL_COLLATION = 2,
    OPTION_COLLATIONS = 3,
    OPTION_NAMES = 4,
    OPTION_SET_LABELS = 5,
    OPTION_ENUM_LABELS = 6,
    OPTION_KEY = 8,
    OPTION_KEY_WITH_PREFIXES = 9,
    OPTION_USUAL_LABEL_COLLATION = 10,
    OPTION_LABEL_COLLATIONS = 11,
    OPTION_DIMENSIONS = 13,
};

enum {
    MAX_COLUMNS = 8192 /* twice what a server allows */
};

/* Returns -1 for a type that is not known. */
static int metadata_size(unsigned type)
{
    switch (type) {
    case TYPE_TINY ... TYPE_LONG:
    case TYPE_OLD_TIMESTAMP ... TYPE_YEAR:
        return 0;
    case TYPE_FLOAT ... TYPE_DOUBLE:
    case TYPE_TIMESTAMP ... TYPE_TIME:
    case TYPE_BLOB:
    case TYPE_COMPRESSED_BLOB:
    case TYPE_GEOMETRY:
    case TYPE_JSON:
    case TYPE_VECTOR:
        return 1;
    case TYPE_VARCHAR:
    case TYPE_COMPRESSED_VARCHAR:
    case TYPE_BIT:
    case TYPE_DECIMAL:
    case TYPE_STRING:
        return 2;
    default:
        return -1;
    }
}

static struct logged_column describe(unsigned type, unsigned first, unsigned second)
{
    struct logged_column c = { .type = type, .length = first | second << 8 };
    if (type == TYPE_COMPRESSED_BLOB || type == TYPE_COMPRESSED_VARCHAR) {
        c.type = type == TYPE_COMPRESSED_BLOB ? TYPE_BLOB : TYPE_VARCHAR;
        c.compressed = true;
    } else if (type == TYPE_STRING) {
        /* The real type, in which two bits that are always set carry the length's top, inverted. */
        c.type = first | 0x30;
        c.length = (~first & 0x30) << 4 | second;
    } else if (type == TYPE_BIT) {
        c.length = second * 8 + first;
    } else if (type == TYPE_DECIMAL) {
        c.length = first;
        c.decimals = second;
    } else if (type >= TYPE_TIMESTAMP && type <= TYPE_TIME) {
        c.length = 0;
        c.decimals = first;
    }
    return c;
}

static bool packed_span(struct cursor *c, struct span *out)
{
    uint64_t size;
    return cursor_packed(c, &size) && cursor_span(c, size, out);
}

static bool read_columns(struct cursor *c, struct logged_table *t)
{
    struct span types, metadata, nullable;
    if (!packed_span(c, &types) || types.size == 0 || types.size > MAX_COLUMNS ||
        !packed_span(c, &metadata) || !cursor_span(c, (types.size + 7) / 8, &nullable))
        return false;
    t->count = types.size;
    t->columns = xcalloc(t->count, sizeof *t->columns);
    struct cursor meta = cursor_over(metadata);
    for (size_t i = 0; i < t->count; i++) {
        int size = metadata_size(types.data[i]);
        uint64_t value;
        if (size < 0)
            t->unknown_type = types.data[i] + 1U;
        if (size < 0 || !cursor_le(&meta, (size_t)size, &value))
            return false;
        t->columns[i] = describe(types.data[i], value & 0xFF, (unsigned)(value >> 8));
        t->columns[i].nullable = nullable.data[i / 8] >> i % 8 & 1;
    }
    return meta.left == 0;
}

static bool is_listed(enum optional_field field, enum logged_type type, const struct server *server)
{
    switch (field) {
    case OPTION_SIGNS:
        return type <= TYPE_DOUBLE || type == TYPE_LONGLONG || type == TYPE_INT24 ||
               type == TYPE_YEAR || type == TYPE_DECIMAL;
    case OPTION_USUAL_COLLATION:
    case OPTION_COLLATIONS:
        return type == TYPE_STRING || type == TYPE_VARCHAR || type == TYPE_BLOB ||
               type == TYPE_VECTOR || (type == TYPE_GEOMETRY && server->mariadb);
    case OPTION_NAMES:
        return true;
    case OPTION_SET_LABELS:
        return type == TYPE_SET;
    case OPTION_ENUM_LABELS:
        return type == TYPE_ENUM;
    case OPTION_USUAL_LABEL_COLLATION:
    case OPTION_LABEL_COLLATIONS:
        return type == TYPE_SET || type == TYPE_ENUM;
    case OPTION_DIMENSIONS:
        return type == TYPE_VECTOR;
    default:
        return false;
    }
}

static bool read_labels(struct cursor *list, struct logged_column *column)
{
    if (!cursor_packed(list, &column->label_count))
        return false;
    column->labels = cursor_rest(list);
    for (uint64_t i = 0; i < column->label_count; i++) {
        struct span label;
        if (!packed_span(list, &label))
            return false;
    }
    column->labels.size -= list->left;
    return true;
}

/* The list goes on with pairs of a place and a collation, in order, for the exceptions. */
static bool read_exception(struct cursor *list, size_t place, struct logged_column *column)
{
    struct cursor ahead = *list;
    uint64_t next;
    if (!cursor_packed(&ahead, &next) || next != place)
        return true;
    *list = ahead;
    return cursor_packed(list, &column->collation);
}

static bool read_sign(struct span bits, size_t place, struct logged_column *column)
{
    if (place / 8 >= bits.size)
        return false;
    column->is_unsigned = bits.data[place / 8] << place % 8 & 0x80;
    column->is_signed = !column->is_unsigned;
    return true;
}

static bool read_item(enum optional_field field, struct cursor *list, size_t place,
                      struct logged_column *column)
{
    switch (field) {
    case OPTION_SIGNS:
        return read_sign(cursor_rest(list), place, column);
    case OPTION_USUAL_COLLATION:
    case OPTION_USUAL_LABEL_COLLATION:
        return read_exception(list, place, column);
    case OPTION_NAMES:
        return packed_span(list, &column->name);
    case OPTION_SET_LABELS:
    case OPTION_ENUM_LABELS:
        return read_labels(list, column);
    case OPTION_DIMENSIONS:
        return cursor_packed(list, &column->dimensions);
    default:
        return cursor_packed(list, &column->collation);
    }
}

/* The list has the place of each column, and with_prefixes a length after each place. */
static bool read_key(struct cursor list, bool with_prefixes, struct logged_table *t)
{
    while (list.left > 0) {
        uint64_t place, prefix;
        if (!cursor_packed(&list, &place) || (with_prefixes && !cursor_packed(&list, &prefix)))
            return false;
        if (place < t->count)
            t->columns[place].key = true;
    }
    return true;
}

static bool read_optional(enum optional_field field, struct cursor list,
                          const struct server *server, struct logged_table *t)
{
    if (field == OPTION_KEY || field == OPTION_KEY_WITH_PREFIXES)
        return read_key(list, field == OPTION_KEY_WITH_PREFIXES, t);
    bool has_usual = field == OPTION_USUAL_COLLATION || field == OPTION_USUAL_LABEL_COLLATION;
    uint64_t usual = 0;
    if (has_usual && !cursor_packed(&list, &usual))
        return false;
    for (size_t i = 0, place = 0; i < t->count; i++) {
        struct logged_column *column = &t->columns[i];
        if (!is_listed(field, column->type, server))
            continue;
        /* Whether YEAR takes a place among the signs is known only from this version on. */
        if (field == OPTION_SIGNS && column->type == TYPE_YEAR && server->version < 80033)
            break;
        if (has_usual)
            column->collation = usual;
        if (!read_item(field, &list, place++, column))
            return false;
    }
    return true;
}

bool logged_read(struct span description, const struct server *server, struct logged_table *out)
{
    struct cursor c = cursor_over(description);
    *out = (struct logged_table){ 0 };
    if (!read_columns(&c, out))
        return false;
    for (uint64_t field; cursor_le(&c, 1, &field);) {
        struct span list;
        if (!packed_span(&c, &list) ||
            !read_optional((enum optional_field)field, cursor_over(list), server, out))
            return false;
    }
    return true;
}
