/* table.h: the structure of a MySQL or MariaDB table, and its record in the schema history.
 *
 * To describe a table, start from mysql_table_new, add what information_schema shows, as the
 * comments below say, and call mysql_table_derive. Every string in a table belongs to it and is
 * UTF-8. Those of the history's keys that start with "table/", "database/", "temporary/" or
 * "later/" belong to this folder. */
#pragma once

#include "db/mysql_server_info.h"
#include "schema/filter.h"
#include "schema/history.h"

/* The values of these enums are stored. */
enum mysql_column_origin {
    MYSQL_COLUMN_PLAIN = 0,
    MYSQL_COLUMN_GENERATED = 1, /* virtual or stored: both are in the log's rows */
    MYSQL_COLUMN_ROW_START = 2, /* of system versioning: GENERATION_EXPRESSION is ROW START */
    MYSQL_COLUMN_ROW_END = 3,
};

enum mysql_table_state {
    MYSQL_TABLE_KNOWN = 0,
    MYSQL_TABLE_UNKNOWN = 1, /* a wanted row of it stops the instance */
    MYSQL_TABLE_SKIPPED = 2, /* unknown, and an operator ordered its rows to be dropped */
};

struct mysql_column {
    char *name;
    char *type;    /* as information_schema.COLUMNS.COLUMN_TYPE spells it on this server */
    char *charset; /* of a text, ENUM or SET column, else NULL: CHARACTER_SET_NAME */
    bool nullable;
    bool nullable_unsure; /* the log does not tell, so nullable must not be checked */
    bool key;             /* in the index named PRIMARY, which COLUMN_KEY does not tell */
    bool hidden;          /* the server's own: it is in the log's rows, and is not delivered */
    bool invisible;       /* declared INVISIBLE, as a generated key is; it is delivered */
    enum mysql_column_origin origin;
};

struct mysql_index_part {
    char *column;
    unsigned prefix; /* SUB_PART, or 0 for the whole column */
};

/* A row of information_schema.STATISTICS is one part. */
struct mysql_index {
    char *name;
    bool unique;
    bool hash; /* INDEX_TYPE is HASH */
    struct mysql_index_part *parts;
    size_t part_count;
};

struct mysql_table {
    enum mysql_table_state state;
    char *reason;                 /* why it is not known, as a clause for a message */
    char *charset;                /* the default for new columns, or NULL if that is not known */
    char *engine;                 /* in any case; NULL if it is not known */
    struct mysql_column *columns; /* as in a row of the log: the hidden ones are included */
    size_t column_count;

    /* The rest matters on MariaDB alone, and mysql_table_derive clears it for MySQL, which leaves
     * the hidden columns of functional indexes out of its log. */
    bool versioned;              /* TABLE_TYPE is SYSTEM VERSIONED */
    struct mysql_index *indexes; /* all but PRIMARY: any of them may take a name from a later one */
    size_t index_count;
    /* It is not known which unique indexes the server keeps as hashes. columns lacks their hidden
     * columns, and a row may end with any number of them, each a BIGINT UNSIGNED. */
    bool hashes_unsure;
};

/* A known table without columns. */
struct mysql_table *mysql_table_new(void);
void mysql_table_free(struct mysql_table *t);

/* These append a zeroed element with a copy of name. The result is valid until the next call. */
struct mysql_column *mysql_table_add_column(struct mysql_table *t, const char *name);
struct mysql_index *mysql_table_add_index(struct mysql_table *t, const char *name);
void mysql_table_add_part(struct mysql_index *index, const char *column, unsigned prefix);

/* These compare names as the server does, without regard to case. They may return NULL. */
struct mysql_column *mysql_table_column(const struct mysql_table *t, const char *name);
struct mysql_index *mysql_table_index(const struct mysql_table *t, const char *name);

void mysql_table_remove_column(struct mysql_table *t, struct mysql_column *column);
void mysql_table_remove_index(struct mysql_table *t, struct mysql_index *index);
void mysql_table_remove_hidden(struct mysql_table *t);
bool mysql_table_has_key(const struct mysql_table *t);

/* Completes a table: replaces the hidden columns with those that the rest implies, and drops what
 * does not matter on this server, an index named PRIMARY included, after marking its columns. It
 * also drops mysql_server_row_id's column, which the catalog shows to some sessions and DDL never
 * has. */
void mysql_table_derive(struct mysql_table *t, const struct mysql_server_info *server);

/* Appends lines for a person to read: one for each column, or one for an unknown table. */
void mysql_table_print(const struct mysql_table *t, struct buf *text);

/* Whether two names are those of one table. A name with a NULL in it equals none. */
bool mysql_table_name_equal(const struct mysql_server_info *server, struct table_name a,
                            struct table_name b);

/* Returns a copy, or NULL if the history has no such table. Names are UTF-8, and are compared as
 * the server's lower_case_table_names says. A damaged record gives an unknown table. */
struct mysql_table *mysql_table_load(const struct history *h,
                                     const struct mysql_server_info *server,
                                     struct table_name name);
/* Whether mysql_table_load would find one. */
bool mysql_table_exists(const struct history *h, const struct mysql_server_info *server,
                        struct table_name name);
void mysql_table_store(struct history *h, const struct mysql_server_info *server,
                       struct table_name name, const struct mysql_table *t);
/* Stores a table that has a state other than MYSQL_TABLE_KNOWN, a reason, and nothing else. */
void mysql_table_store_unknown(struct history *h, const struct mysql_server_info *server,
                               struct table_name name, enum mysql_table_state state,
                               const char *reason);
void mysql_table_drop(struct history *h, const struct mysql_server_info *server,
                      struct table_name name);
/* Calls visit, in no useful order, for each table of schema, or of all schemas if that is NULL,
 * until it returns false. visit may store or drop the table that it is given, and no other. */
void mysql_table_each(struct history *h, const struct mysql_server_info *server, const char *schema,
                      bool (*visit)(void *arg, struct table_name name), void *arg);

/* A database's record says that the history has all its tables, and holds its default character
 * set, which is NULL if it is not known. mysql_database_load returns whether there is a record, and
 * the caller frees *charset. mysql_database_drop leaves the tables alone. */
bool mysql_database_load(const struct history *h, const struct mysql_server_info *server,
                         const char *name, char **charset);
void mysql_database_store(struct history *h, const struct mysql_server_info *server,
                          const char *name, const char *charset);
void mysql_database_drop(struct history *h, const struct mysql_server_info *server,
                         const char *name);
