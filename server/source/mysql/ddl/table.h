/* table.h: the structure of a MySQL or MariaDB table, and its record in the schema history.
 *
 * To describe a table, start from table_new, add what information_schema shows, as the comments
 * below say, and call table_derive. Every string in a table belongs to it and is UTF-8. Those of
 * the history's keys that start with "table/", "database/", "temporary/" or "later/" belong to this
 * folder. */
#pragma once

#include "schema/filter.h"
#include "schema/history.h"
#include "db/mysql_server_info.h"

/* The values of these enums are stored. */
enum column_origin {
    COLUMN_PLAIN = 0,
    COLUMN_GENERATED = 1, /* virtual or stored: both are in the log's rows */
    COLUMN_ROW_START = 2, /* of system versioning: GENERATION_EXPRESSION is ROW START */
    COLUMN_ROW_END = 3,
};

enum table_state {
    TABLE_KNOWN = 0,
    TABLE_UNKNOWN = 1, /* a wanted row of it stops the instance */
    TABLE_SKIPPED = 2, /* unknown, and an operator ordered its rows to be dropped */
};

struct column {
    char *name;
    char *type;    /* as information_schema.COLUMNS.COLUMN_TYPE spells it on this server */
    char *charset; /* of a text, ENUM or SET column, else NULL: CHARACTER_SET_NAME */
    bool nullable;
    bool nullable_unsure; /* the log does not tell, so nullable must not be checked */
    bool key;             /* in the index named PRIMARY, which COLUMN_KEY does not tell */
    bool hidden;          /* the server's own: it is in the log's rows, and is not delivered */
    bool invisible;       /* declared INVISIBLE, as a generated key is; it is delivered */
    enum column_origin origin;
};

struct index_part {
    char *column;
    unsigned prefix; /* SUB_PART, or 0 for the whole column */
};

/* A row of information_schema.STATISTICS is one part. */
struct index {
    char *name;
    bool unique;
    bool hash; /* INDEX_TYPE is HASH */
    struct index_part *parts;
    size_t part_count;
};

struct table {
    enum table_state state;
    char *reason;           /* why it is not known, as a clause for a message */
    char *charset;          /* the default for new columns, or NULL if that is not known */
    char *engine;           /* in any case; NULL if it is not known */
    struct column *columns; /* as in a row of the log: the hidden ones are included */
    size_t column_count;

    /* The rest matters on MariaDB alone, and table_derive clears it for MySQL, which leaves the
     * hidden columns of functional indexes out of its log. */
    bool versioned;        /* TABLE_TYPE is SYSTEM VERSIONED */
    struct index *indexes; /* all but PRIMARY: any of them may take a name from a later one */
    size_t index_count;
    /* It is not known which unique indexes the server keeps as hashes. columns lacks their hidden
     * columns, and a row may end with any number of them, each a BIGINT UNSIGNED. */
    bool hashes_unsure;
};

/* A known table without columns. */
struct table *table_new(void);
void table_free(struct table *t);

/* These append a zeroed element with a copy of name. The result is valid until the next call. */
struct column *table_add_column(struct table *t, const char *name);
struct index *table_add_index(struct table *t, const char *name);
void table_add_part(struct index *index, const char *column, unsigned prefix);

/* These compare names as the server does, without regard to case. They may return NULL. */
struct column *table_column(const struct table *t, const char *name);
struct index *table_index(const struct table *t, const char *name);

void table_remove_column(struct table *t, struct column *column);
void table_remove_index(struct table *t, struct index *index);
void table_remove_hidden(struct table *t);
bool table_has_key(const struct table *t);

/* Completes a table: replaces the hidden columns with those that the rest implies, and drops what
 * does not matter on this server, an index named PRIMARY included, after marking its columns. It
 * also drops server_row_id's column, which the catalog shows to some sessions and DDL never has. */
void table_derive(struct table *t, const struct server *server);

/* Appends lines for a person to read: one for each column, or one for an unknown table. */
void table_print(const struct table *t, struct buf *text);

/* Whether two names are those of one table. A name with a NULL in it equals none. */
bool table_name_equal(const struct server *server, struct table_name a, struct table_name b);

/* Returns a copy, or NULL if the history has no such table. Names are UTF-8, and are compared as
 * the server's lower_case_table_names says. A damaged record gives an unknown table. */
struct table *table_load(const struct history *h, const struct server *server,
                         struct table_name name);
/* Whether table_load would find one. */
bool table_exists(const struct history *h, const struct server *server, struct table_name name);
void table_store(struct history *h, const struct server *server, struct table_name name,
                 const struct table *t);
/* Stores a table that has a state other than TABLE_KNOWN, a reason, and nothing else. */
void table_store_unknown(struct history *h, const struct server *server, struct table_name name,
                         enum table_state state, const char *reason);
void table_drop(struct history *h, const struct server *server, struct table_name name);
/* Calls visit, in no useful order, for each table of schema, or of all schemas if that is NULL,
 * until it returns false. visit may store or drop the table that it is given, and no other. */
void table_each(struct history *h, const struct server *server, const char *schema,
                bool (*visit)(void *arg, struct table_name name), void *arg);

/* A database's record says that the history has all its tables, and holds its default character
 * set, which is NULL if it is not known. database_load returns whether there is a record, and the
 * caller frees *charset. database_drop leaves the tables alone. */
bool database_load(const struct history *h, const struct server *server, const char *name,
                   char **charset);
void database_store(struct history *h, const struct server *server, const char *name,
                    const char *charset);
void database_drop(struct history *h, const struct server *server, const char *name);
