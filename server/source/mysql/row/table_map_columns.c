/* A TABLE_MAP event, after its names:
 *
 *   count | a type for each | size | their metadata | nullable bits | optional fields...
 *
 * An optional field is a tag, a size and a list. Most lists have an item only for the columns of
 * one class, and the servers disagree about the classes. */
#include "source/mysql/row/table_map_columns.h"

#include "base/input.h"
#include "protocol/alloc.h"

enum optional_field {
    OPTION_SIGNS = 1,
    OPTION_DEFAULT_COLLATION = 2,
    OPTION_COLLATIONS = 3,
    OPTION_NAMES = 4,
    OPTION_SET_LABELS = 5,
    OPTION_ENUM_LABELS = 6,
    OPTION_KEY = 8,
    OPTION_KEY_WITH_PREFIXES = 9,
    OPTION_DEFAULT_LABEL_COLLATION = 10,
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
    case BINLOG_TYPE_TINY ... BINLOG_TYPE_LONG:
    case BINLOG_TYPE_OLD_TIMESTAMP ... BINLOG_TYPE_YEAR:
        return 0;
    case BINLOG_TYPE_FLOAT ... BINLOG_TYPE_DOUBLE:
    case BINLOG_TYPE_TIMESTAMP ... BINLOG_TYPE_TIME:
    case BINLOG_TYPE_BLOB:
    case BINLOG_TYPE_COMPRESSED_BLOB:
    case BINLOG_TYPE_GEOMETRY:
    case BINLOG_TYPE_JSON:
    case BINLOG_TYPE_VECTOR:
        return 1;
    case BINLOG_TYPE_VARCHAR:
    case BINLOG_TYPE_COMPRESSED_VARCHAR:
    case BINLOG_TYPE_BIT:
    case BINLOG_TYPE_DECIMAL:
    case BINLOG_TYPE_STRING:
        return 2;
    default:
        return -1;
    }
}

static struct binlog_column make_column(unsigned type, unsigned first, unsigned second)
{
    struct binlog_column c = { .type = type, .length = first | second << 8 };
    if (type == BINLOG_TYPE_COMPRESSED_BLOB || type == BINLOG_TYPE_COMPRESSED_VARCHAR) {
        c.type = type == BINLOG_TYPE_COMPRESSED_BLOB ? BINLOG_TYPE_BLOB : BINLOG_TYPE_VARCHAR;
        c.compressed = true;
    } else if (type == BINLOG_TYPE_STRING) {
        /* The real type, in which two bits that are always set carry the length's top, inverted. */
        c.type = first | 0x30;
        c.length = (~first & 0x30) << 4 | second;
    } else if (type == BINLOG_TYPE_BIT) {
        c.length = second * 8 + first;
    } else if (type == BINLOG_TYPE_DECIMAL) {
        c.length = first;
        c.decimals = second;
    } else if (type >= BINLOG_TYPE_TIMESTAMP && type <= BINLOG_TYPE_TIME) {
        c.length = 0;
        c.decimals = first;
    }
    return c;
}

static bool read_packed_span(struct input *c, struct span *out)
{
    uint64_t size;
    return input_packed(c, &size) && input_span(c, size, out);
}

static bool read_columns(struct input *c, struct binlog_table *t)
{
    struct span types, metadata, nullable;
    if (!read_packed_span(c, &types) || types.size == 0 || types.size > MAX_COLUMNS ||
        !read_packed_span(c, &metadata) || !input_span(c, (types.size + 7) / 8, &nullable))
        return false;
    t->count = types.size;
    t->columns = xcalloc(t->count, sizeof *t->columns);
    struct input meta = input_over(metadata);
    for (size_t i = 0; i < t->count; i++) {
        int size = metadata_size(types.data[i]);
        uint64_t value;
        if (size < 0)
            t->unknown_type = types.data[i] + 1U;
        if (size < 0 || !input_le(&meta, (size_t)size, &value))
            return false;
        t->columns[i] = make_column(types.data[i], value & 0xFF, (unsigned)(value >> 8));
        t->columns[i].nullable = nullable.data[i / 8] >> i % 8 & 1;
    }
    return meta.left == 0;
}

/* Whether the list of field has an item for a column of type. */
static bool is_listed(enum optional_field field, enum binlog_column_type type,
                      const struct mysql_server_info *server)
{
    switch (field) {
    case OPTION_SIGNS:
        return type <= BINLOG_TYPE_DOUBLE || type == BINLOG_TYPE_LONGLONG ||
               type == BINLOG_TYPE_INT24 || type == BINLOG_TYPE_YEAR || type == BINLOG_TYPE_DECIMAL;
    case OPTION_DEFAULT_COLLATION:
    case OPTION_COLLATIONS:
        return type == BINLOG_TYPE_STRING || type == BINLOG_TYPE_VARCHAR ||
               type == BINLOG_TYPE_BLOB || type == BINLOG_TYPE_VECTOR ||
               (type == BINLOG_TYPE_GEOMETRY && server->mariadb);
    case OPTION_NAMES:
        return true;
    case OPTION_SET_LABELS:
        return type == BINLOG_TYPE_SET;
    case OPTION_ENUM_LABELS:
        return type == BINLOG_TYPE_ENUM;
    case OPTION_DEFAULT_LABEL_COLLATION:
    case OPTION_LABEL_COLLATIONS:
        return type == BINLOG_TYPE_SET || type == BINLOG_TYPE_ENUM;
    case OPTION_DIMENSIONS:
        return type == BINLOG_TYPE_VECTOR;
    default:
        return false;
    }
}

static bool read_labels(struct input *list, struct binlog_column *column)
{
    if (!input_packed(list, &column->label_count))
        return false;
    column->labels = input_rest(list);
    for (uint64_t i = 0; i < column->label_count; i++) {
        struct span label;
        if (!read_packed_span(list, &label))
            return false;
    }
    column->labels.size -= list->left;
    return true;
}

/* After the default collation, list has a pair of an index and a collation for each column that
 * differs, in order. index counts only the listed columns. */
static bool read_exception(struct input *list, size_t index, struct binlog_column *column)
{
    struct input ahead = *list;
    uint64_t next;
    if (!input_packed(&ahead, &next) || next != index)
        return true;
    *list = ahead;
    return input_packed(list, &column->collation);
}

static bool read_sign(struct span bits, size_t index, struct binlog_column *column)
{
    if (index / 8 >= bits.size)
        return false;
    column->is_unsigned = bits.data[index / 8] << index % 8 & 0x80;
    column->is_signed = !column->is_unsigned;
    return true;
}

static bool read_item(enum optional_field field, struct input *list, size_t index,
                      struct binlog_column *column)
{
    switch (field) {
    case OPTION_SIGNS:
        return read_sign(input_rest(list), index, column);
    case OPTION_DEFAULT_COLLATION:
    case OPTION_DEFAULT_LABEL_COLLATION:
        return read_exception(list, index, column);
    case OPTION_NAMES:
        return read_packed_span(list, &column->name);
    case OPTION_SET_LABELS:
    case OPTION_ENUM_LABELS:
        return read_labels(list, column);
    case OPTION_DIMENSIONS:
        return input_packed(list, &column->dimensions);
    default:
        return input_packed(list, &column->collation);
    }
}

/* list has the index of each key column, followed by a prefix length if with_prefixes is set. */
static bool read_key(struct input list, bool with_prefixes, struct binlog_table *t)
{
    while (list.left > 0) {
        uint64_t index, prefix;
        if (!input_packed(&list, &index) || (with_prefixes && !input_packed(&list, &prefix)))
            return false;
        if (index < t->count)
            t->columns[index].key = true;
    }
    return true;
}

static bool read_optional(enum optional_field field, struct input list,
                          const struct mysql_server_info *server, struct binlog_table *t)
{
    if (field == OPTION_KEY || field == OPTION_KEY_WITH_PREFIXES)
        return read_key(list, field == OPTION_KEY_WITH_PREFIXES, t);
    bool has_default = field == OPTION_DEFAULT_COLLATION || field == OPTION_DEFAULT_LABEL_COLLATION;
    uint64_t default_collation = 0;
    if (has_default && !input_packed(&list, &default_collation))
        return false;
    for (size_t i = 0, index = 0; i < t->count; i++) {
        struct binlog_column *column = &t->columns[i];
        if (!is_listed(field, column->type, server))
            continue;
        /* Whether YEAR has a bit among the signs is known only from this version on. */
        if (field == OPTION_SIGNS && column->type == BINLOG_TYPE_YEAR && server->version < 80033)
            break;
        if (has_default)
            column->collation = default_collation;
        if (!read_item(field, &list, index++, column))
            return false;
    }
    return true;
}

bool binlog_table_read(struct span description, const struct mysql_server_info *server,
                       struct binlog_table *out)
{
    struct input c = input_over(description);
    *out = (struct binlog_table){ 0 };
    if (!read_columns(&c, out))
        return false;
    for (uint64_t field; input_le(&c, 1, &field);) {
        struct span list;
        if (!read_packed_span(&c, &list) ||
            !read_optional((enum optional_field)field, input_over(list), server, out))
            return false;
    }
    return true;
}
