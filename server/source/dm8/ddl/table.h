/* table.h: the definition of a DM8 table, and its record in the schema history. */
#pragma once

#include "schema/table.h"
#include "source/dm8/ddl/type.h"

struct dm8_table {
    /* A virtual column has the origin COLUMN_GENERATED: the redo leaves it out or calls it NULL.
     * The text of its type is empty if its DDL gave none. No indexes are kept, and NOT NULL is not
     * followed, so every column has nullable_unsure. */
    struct table def;
    uint64_t id;    /* DATA_OBJ# */
    char *key_name; /* of the primary key's constraint, or NULL if the server chose it */
    /* Stored in format 1, which has no virtual columns and has types as the DDL wrote them. */
    bool old_format;
};

/* How a server reads names, strings and types. */
struct dm8_syntax {
    bool ignores_case, backslash_escapes;
    bool dates_hold_time; /* COMPATIBLE_MODE is 2 */
    bool decimal_floats;  /* NUMBER_MODE is 1 */
};

enum {
    DM8_MAX_COLUMNS = 4096 /* twice the server's own limit */
};

/* A table whose CREATE was logged without DATA_OBJ# has an id that the server does not know. */
static inline bool dm8_has_server_id(const struct dm8_table *t)
{
    return t->id <= INT32_MAX;
}

/* The redo calls a table "OBJ# n" if it has no name for it. Returns n, or 0 for any other name. */
uint64_t dm8_redo_object(const char *name);

static inline bool dm8_is_virtual(const struct column *c)
{
    return c->origin == COLUMN_GENERATED;
}

static inline bool dm8_is_clob(const struct column *c)
{
    return c->type.kind == TYPE_TEXT || c->type.kind == TYPE_JSON;
}

static inline bool dm8_is_lob(const struct column *c)
{
    return dm8_is_clob(c) || c->type.kind == TYPE_BLOB;
}

/* Whether some server build writes inexact values of c's type to the redo: see row/inexact.h. */
static inline bool dm8_may_be_inexact(const struct column *c)
{
    return type_is_float(&c->type) || c->type.kind == TYPE_ZONED_TIME ||
           c->type.kind == TYPE_TIMESTAMP;
}

/* All of these copy the texts that they are given. */
struct dm8_table *dm8_table_new(uint64_t id, const char *schema, const char *name);
/* Takes a struct dm8_table, or NULL. */
void dm8_table_free(void *table);
struct dm8_table *dm8_table_copy(const struct dm8_table *t);
struct column *dm8_table_add_column(struct dm8_table *t, const char *name, const char *type);
/* The type that the server gives a column whose DDL says `declared`. Returns `declared` itself
 * or a constant. */
const char *dm8_declared_type(struct dm8_syntax syntax, const char *declared);
/* Drops t's columns and makes it TABLE_UNKNOWN. Does nothing unless t is TABLE_KNOWN, so the
 * first reason stays. */
void dm8_table_set_unknown(struct dm8_table *t, const char *reason);

bool dm8_same_name(struct dm8_syntax syntax, const char *a, const char *b);
/* A map's key for a table, by the server's rule for names. The caller frees it. */
struct buf dm8_name_key(struct dm8_syntax syntax, const char *schema, const char *name);
struct column *dm8_table_column(const struct dm8_table *t, struct dm8_syntax syntax,
                                const char *name);
/* table_inherit_ids(), with the server's rule for names. */
void dm8_table_inherit_ids(struct dm8_table *t, const struct dm8_table *former,
                           struct dm8_syntax syntax);
/* Appends a name in double quotes, fit for SQL. */
void dm8_add_name(struct buf *sql, const char *name);
/* Appends a string literal. */
void dm8_add_string(struct buf *sql, const char *text, struct dm8_syntax syntax);
/* Appends "SCHEMA"."TABLE". */
void dm8_add_table_name(struct buf *sql, const struct dm8_table *t);
/* Appends a CREATE TABLE with the columns, their types and the key. */
void dm8_add_definition(struct buf *sql, const struct dm8_table *t);

void dm8_table_encode(const struct dm8_table *t, struct buf *record);
/* Returns NULL if record is not one of dm8_table_encode's. */
struct dm8_table *dm8_table_decode(struct span record);
