/* ast.h: a parsed DDL statement: what it is, and what it does to a table's definition. */
#pragma once

#include "base/map.h"
#include "protocol/entry.h"
#include "schema/filter.h"
#include "source/dm8/ddl/table.h"

enum dm8_ddl_kind {
    DM8_DDL_OTHER,     /* changes no structure, unless it is obscure */
    DM8_DDL_PRIVILEGE, /* the same: GRANT, REVOKE, users and roles */
    DM8_DDL_SECRET,    /* the same, and may hold a password */
    DM8_DDL_CREATE,
    DM8_DDL_ALTER,
    DM8_DDL_DROP,
    DM8_DDL_DROP_SCHEMA,
};

enum dm8_alter_kind {
    DM8_ADD_COLUMN, /* text is the type */
    DM8_DROP_COLUMN,
    DM8_RENAME_COLUMN, /* text is the new name */
    DM8_RETYPE_COLUMN, /* text is the type */
    DM8_MOVE_COLUMN,   /* text is the column that it is to follow, or NULL for the first place */
    DM8_ADD_TO_KEY,    /* text is the constraint's name, or NULL */
    DM8_DROP_KEY,
    DM8_DROP_CONSTRAINT,
    DM8_RENAME_CONSTRAINT, /* text is the new name */
};

struct dm8_alter_step {
    enum dm8_alter_kind kind;
    char *name, *text;
    bool optional; /* IF EXISTS or IF NOT EXISTS */
    bool is_virtual;
};

/* What a statement does to one table. */
struct dm8_ddl {
    enum dm8_ddl_kind kind;
    enum entry_event event;
    char *schema, *table; /* these six as far as the text names them, else NULL */
    char *new_schema, *new_name;
    char *like_schema, *like; /* the table whose columns a created one gets */
    const char *unlogged;     /* what changes rows without logging them, or NULL */
    bool moves_rows;          /* rows that are logged with it only go to another partition */
    bool adds_hash_partition; /* which may take rows from the other partitions */
    bool optional;            /* CREATE TABLE IF NOT EXISTS, DROP TABLE IF EXISTS */
    bool from_query;          /* CREATE TABLE AS SELECT */
    bool removes_rows;        /* it truncates or drops a table, a partition or a schema */
    bool cascades;            /* what it truncates or drops, it does with CASCADE */
    bool unparsed;            /* the steps do not tell all that it does to the structure */
    /* It is obscure, and may have done anything to this table and to the mentioned ones. */
    bool unread;
    bool unnamed;         /* it is unread, and may also have changed tables that it does not name */
    struct map mentioned; /* see dm8_ddl_mentions */
    struct dm8_syntax syntax;
    struct dm8_alter_step *steps;
    size_t count;
    struct dm8_ddl *next; /* for the statement's next table, or NULL */
};

/* The doubt that an unread statement leaves on a table. */
#define DM8_REASON_UNPARSED "a statement that was not understood may have changed it"

static inline struct table_name dm8_ddl_new_name(const struct dm8_ddl *d)
{
    return (struct table_name){ d->new_schema ? d->new_schema : d->schema, d->new_name };
}

/* Whether it also empties the tables that refer to its own. */
static inline bool dm8_ddl_truncates_others(const struct dm8_ddl *d)
{
    return d->cascades && d->removes_rows && d->kind != DM8_DDL_DROP;
}

/* The part of a statement that comes before `part`, the last for NULL, and NULL for the first. */
static inline const struct dm8_ddl *dm8_ddl_before(const struct dm8_ddl *d,
                                                   const struct dm8_ddl *part)
{
    while (d && d->next != part)
        d = d->next;
    return d;
}
