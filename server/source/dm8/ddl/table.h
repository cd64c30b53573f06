/* table.h: the structure of one DM8 table. */
#pragma once

#include "protocol/buf.h"

enum dm8_type_family {
    DM8_PLAIN,
    DM8_BIT,
    DM8_BINARY,
    DM8_CLOB,
    DM8_BLOB,
    DM8_FLOAT,
    DM8_ZONED_TIME,
    DM8_LOCAL_TIMESTAMP,
    DM8_OTHER, /* a type that is not known here, and that the log may treat as a LOB */
};

struct dm8_column {
    char *name, *type; /* type is empty for a virtual column whose DDL gave none */
    bool key;
    bool is_virtual; /* the server computes it, and the log leaves it out or calls it NULL */
    int sql_type;    /* this and family follow from type */
    enum dm8_type_family family;
};

/* The numbers are stored. */
enum dm8_table_state {
    DM8_KNOWN = 0,
    DM8_UNKNOWN = 1, /* only the name can be trusted */
    DM8_SKIPPED = 2, /* the same, and an operator has ordered its rows to be passed over */
};

struct dm8_table {
    uint64_t id; /* DATA_OBJ# */
    char *schema, *name;
    enum dm8_table_state state;
    char *unknown_reason; /* why it is not known, or NULL */
    char *key_name;       /* of the primary key's constraint, or NULL if the server chose it */
    struct dm8_column *columns;
    size_t count;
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

static inline bool dm8_is_lob(const struct dm8_column *c)
{
    return c->family == DM8_CLOB || c->family == DM8_BLOB;
}

static inline bool dm8_is_binary(const struct dm8_column *c)
{
    return c->family == DM8_BINARY || c->family == DM8_BLOB;
}

/* Whether it is a float of four bytes: a REAL, or FLOAT(1) to FLOAT(24). */
bool dm8_is_single(const struct dm8_column *c);

/* See inexact.h. */
static inline bool dm8_may_be_inexact(const struct dm8_column *c)
{
    return c->family == DM8_FLOAT || c->family == DM8_ZONED_TIME ||
           c->family == DM8_LOCAL_TIMESTAMP;
}

/* All of these copy the texts that they are given. */
struct dm8_table *dm8_table_new(uint64_t id, const char *schema, const char *name);
/* Takes a struct dm8_table, or NULL. */
void dm8_table_free(void *table);
struct dm8_table *dm8_table_copy(const struct dm8_table *t);
struct dm8_column *dm8_table_add(struct dm8_table *t, const char *name, const char *type);
void dm8_table_remove(struct dm8_table *t, struct dm8_column *column);
void dm8_column_retype(struct dm8_column *c, const char *type);
/* The type that a column gets if DDL declares it so. That is declared itself, or a constant. */
const char *dm8_declared_type(struct dm8_syntax syntax, const char *declared);
/* Forgets the columns. A table that is not known already keeps its state and its first doubt. */
void dm8_table_set_unknown(struct dm8_table *t, const char *why);
/* Frees *text and puts a copy of value, which may be NULL, in its place. */
void dm8_replace_string(char **text, const char *value);

bool dm8_same_name(struct dm8_syntax syntax, const char *a, const char *b);
struct dm8_column *dm8_table_column(const struct dm8_table *t, struct dm8_syntax syntax,
                                    const char *name);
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
