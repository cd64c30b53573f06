/* table_name.h: a table's qualified name, and its forms in the keys of maps and in lists. Both
 * forms are also stored in the schema history. */
#pragma once

#include "base/input.h"
#include "protocol/buf.h"

struct table_name {
    const char *schema, *table;
};

/* Compares byte for byte. */
static inline bool table_name_equal(struct table_name a, struct table_name b)
{
    return strcmp(a.schema, b.schema) == 0 && strcmp(a.table, b.table) == 0;
}

/* In a name list, each name is followed by a zero byte. A table takes two: its schema and its
 * own. */
static inline void name_list_add(struct buf *list, const char *name)
{
    buf_add(list, name, strlen(name) + 1);
}

/* Returns false at the end of the list. */
static inline bool name_list_next(struct input *list, const char **name)
{
    *name = (const char *)list->at;
    return list->left > 0 && input_skip(list, strnlen(*name, list->left) + 1);
}

static inline void name_list_add_table(struct buf *list, struct table_name name)
{
    name_list_add(list, name.schema);
    name_list_add(list, name.table);
}

static inline MUST_CHECK bool name_list_next_table(struct input *list, struct table_name *name)
{
    return name_list_next(list, &name->schema) && name_list_next(list, &name->table);
}

/* A name that may be NULL: a zero byte, or else the byte 1 and the name as in any list. */
static inline void name_list_add_optional(struct buf *list, const char *name)
{
    buf_add_byte(list, name != NULL);
    if (name)
        name_list_add(list, name);
}

static inline MUST_CHECK bool name_list_next_optional(struct input *list, const char **name)
{
    *name = NULL;
    return input_accept(list, 0) || (input_accept(list, 1) && name_list_next(list, name));
}

static inline void name_list_add_optional_table(struct buf *list, struct table_name name)
{
    name_list_add_optional(list, name.schema);
    name_list_add_optional(list, name.table);
}

static inline MUST_CHECK bool name_list_next_optional_table(struct input *list,
                                                            struct table_name *name)
{
    return name_list_next_optional(list, &name->schema) &&
           name_list_next_optional(list, &name->table);
}

/* Replaces the contents of key with SCHEMA, a zero byte and TABLE, and returns them. */
static inline struct span table_name_key(struct buf *key, struct table_name name)
{
    key->size = 0;
    name_list_add(key, name.schema);
    buf_add_text(key, name.table);
    return buf_span(key);
}

/* The name in a map's key that table_name_key() has made. It points into the key. */
static inline struct table_name table_name_in_key(struct span key)
{
    const char *schema = (const char *)key.data;
    return (struct table_name){ schema, schema + strlen(schema) + 1 };
}
