/* table.h: the definition of a MySQL or MariaDB table, and its record in the schema history.
 *
 * To describe a table, start from mysql_table_new(), add the columns and indexes that
 * information_schema shows, and call mysql_table_derive(). Those of the history's keys that start
 * with "table/", "database/", "temporary/" or "later/" belong to this folder. */
#pragma once

#include "db/mysql_server_info.h"
#include "schema/column_filter.h"
#include "schema/history.h"
#include "schema/table.h"

struct mysql_table {
    /* Its columns are those of a row in the binlog, so generated and hidden ones are included.
     * column.key means the index named PRIMARY, which COLUMN_KEY does not show. Only MariaDB's
     * tables have indexes: all but PRIMARY, since any of them may take a name from a later one. */
    struct table def;
    char *charset; /* the default for new columns, or NULL if that is not known */
    char *engine;  /* in upper or lower case; NULL if it is not known */

    /* The rest matters on MariaDB alone, and mysql_table_derive() clears it for MySQL, which leaves
     * the hidden columns of functional indexes out of its binlog. */
    bool versioned; /* TABLE_TYPE is SYSTEM VERSIONED */
    /* It is not known which unique indexes the server keeps as hashes. def lacks their hidden
     * columns, and a row may end with any number of them, each a BIGINT UNSIGNED. */
    bool hashes_unsure;
};

/* A known table without columns. */
struct mysql_table *mysql_table_new(void);
void mysql_table_free(struct mysql_table *t);

/* table_add_column() and mysql_type_parse() in one. */
struct column *mysql_table_add_column(struct mysql_table *t, const char *name, const char *type,
                                      const char *charset);
/* The same for a hidden column. */
struct column *mysql_table_add_hidden(struct mysql_table *t, const char *name, const char *type);
void mysql_table_remove_hidden(struct mysql_table *t);

/* These compare names as the server does, without regard to case. They may return NULL. */
struct column *mysql_table_column(const struct mysql_table *t, const char *name);
struct index *mysql_table_index(const struct mysql_table *t, const char *name);

/* Completes t. Replaces the hidden columns with those that the rest implies. Sets column.key from
 * an index named PRIMARY, and drops that index and whatever else does not matter on this server.
 * Also drops the column mysql_server_row_id(), which the catalog shows to some sessions and DDL
 * never has. */
void mysql_table_derive(struct mysql_table *t, const struct mysql_server_info *server);

/* Appends lines for a person to read: one for each column, or one for an unknown table. */
void mysql_table_print(const struct mysql_table *t, struct buf *text);

/* The names that a column filter may list for t. The caller frees the result's columns. */
struct column_filter_table mysql_column_filter_table(struct table_name name,
                                                     const struct mysql_table *t);
/* Returns false, with a fatal error, if a column filter has a name that does not fit the table. */
MUST_CHECK bool mysql_column_filter_validate(struct history *h, struct table_name name,
                                             const struct mysql_table *t, struct error *err);

/* Whether two names are those of one table. A name with a NULL in it equals none. */
bool mysql_table_name_equal(const struct mysql_server_info *server, struct table_name a,
                            struct table_name b);

/* Returns a copy, or NULL if the history has no such table. Names are UTF-8, and are compared as
 * the server's lower_case_table_names says. A damaged record gives an unknown table. */
struct mysql_table *mysql_table_load(const struct history *h,
                                     const struct mysql_server_info *server,
                                     struct table_name name);
/* Whether mysql_table_load() would return a table. */
bool mysql_table_exists(const struct history *h, const struct mysql_server_info *server,
                        struct table_name name);
void mysql_table_store(struct history *h, const struct mysql_server_info *server,
                       struct table_name name, const struct mysql_table *t);
/* As mysql_table_store(), for a definition that no DDL has led to, such as the catalog's. It is
 * stored with the ids that table_inherit_ids() takes from the definition that it replaces. */
void mysql_table_replace(struct history *h, const struct mysql_server_info *server,
                         struct table_name name, const struct mysql_table *t);
/* The same for a table's record, and its key in the history. */
void mysql_table_replace_record(struct history *h, struct span key, struct span record);
/* Replaces a table with one that has a state other than TABLE_KNOWN, a reason, and no columns. */
void mysql_table_store_unknown(struct history *h, const struct mysql_server_info *server,
                               struct table_name name, enum table_state state, const char *reason);
void mysql_table_drop(struct history *h, const struct mysql_server_info *server,
                      struct table_name name);
/* Calls visit, in no useful order, for each table of schema, or of all schemas if that is NULL,
 * until it returns false. visit may store or drop the table that it is given, and no other. */
void mysql_table_each(struct history *h, const struct mysql_server_info *server, const char *schema,
                      bool (*visit)(void *arg, struct table_name name), void *arg);

/* A database's record says that the history has all its tables, and has its default character set,
 * which is NULL if it is not known. mysql_database_load() returns whether there is such a record,
 * and the caller frees *charset. */
bool mysql_database_load(const struct history *h, const struct mysql_server_info *server,
                         const char *name, char **charset);
void mysql_database_store(struct history *h, const struct mysql_server_info *server,
                          const char *name, const char *charset);
