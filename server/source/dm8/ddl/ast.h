/* ast.h: a parsed DDL statement: what it is, and what it does to a table's definition. */
#pragma once

#include "base/map.h"
#include "protocol/entry.h"
#include "schema/filter.h"
#include "source/dm8/ddl/table.h"

enum dm8_ddl_kind {
    DM8_DDL_OTHER,     /* changes no table definition, unless it is unparsed */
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
    DM8_MOVE_COLUMN,   /* text is the column that it is to follow, or NULL for FIRST */
    DM8_ADD_TO_KEY,    /* text is the constraint's name, or NULL */
    DM8_DROP_KEY,
    DM8_DROP_CONSTRAINT,
    DM8_RENAME_CONSTRAINT, /* text is the new name */
};

/* One change to a column or a constraint, which `name` names. */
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
    /* The name of the operation, if it changes rows without redo, or NULL. */
    const char *unlogged;
    bool moves_rows;          /* rows that are logged with it only go to another partition */
    bool adds_hash_partition; /* the new partition may take rows from the others */
    bool optional;            /* CREATE TABLE IF NOT EXISTS, DROP TABLE IF EXISTS */
    bool from_query;          /* CREATE TABLE AS SELECT */
    bool removes_rows;        /* it truncates or drops a table, a partition or a schema */
    bool cascades;            /* it truncates or drops with CASCADE */
    bool incomplete;          /* steps lacks some of the changes to the table definition */
    /* The statement was not understood. It may have done anything to this table and to the
     * tables in `mentioned`. Implies `incomplete`. */
    bool unparsed;
    bool any_table;       /* unparsed, and may also have changed tables that it does not name */
    struct map mentioned; /* see dm8_ddl_mentions */
    struct dm8_syntax syntax;
    struct dm8_alter_step *steps;
    size_t count;         /* of steps */
    struct dm8_ddl *next; /* for the statement's next table, or NULL */
};

/* The unknown_reason of a table that an unparsed statement may have changed. This text is stored
 * and compared later, so it must not change. */
#define DM8_REASON_UNPARSED "a statement that was not understood may have changed it"

static inline struct table_name dm8_ddl_new_name(const struct dm8_ddl *d)
{
    return (struct table_name){ d->new_schema ? d->new_schema : d->schema, d->new_name };
}

/* Whether d also empties the tables whose foreign keys refer to its table. */
static inline bool dm8_ddl_truncates_others(const struct dm8_ddl *d)
{
    return d->cascades && d->removes_rows && d->kind != DM8_DDL_DROP;
}

/* Returns the part of statement d that comes before `part`: the last part if `part` is NULL, and
 * NULL if it is the first. */
static inline const struct dm8_ddl *dm8_ddl_previous(const struct dm8_ddl *d,
                                                     const struct dm8_ddl *part)
{
    while (d && d->next != part)
        d = d->next;
    return d;
}
