/* name.h: the server's rules for comparing names, and the history's keys that follow from them. */
#pragma once

#include "db/mysql_server_info.h"
#include "schema/filter.h"

/* Compares the names of columns or indexes, which are always case-insensitive. */
bool mysql_name_equal(const char *a, const char *b);

/* Appends the name of a database or a table, in lower case if the server ignores its case. */
void mysql_name_add_folded(struct buf *b, const struct mysql_server_info *server, const char *name);

/* Returns name as rows events have it, stored in scratch. name must not point into scratch. A NULL
 * schema becomes empty, and a NULL table stays NULL. */
struct table_name mysql_name_fold(struct buf *scratch, const struct mysql_server_info *server,
                                  struct table_name name);
/* Returns the history key PREFIX SCHEMA NUL TABLE for a folded name. The caller frees it. */
struct buf mysql_name_record_key(const char *prefix, struct table_name name);

#define MYSQL_TABLE_KEY_PREFIX "table/"

/* These append "table/" SCHEMA NUL TABLE and "database/" NAME. */
void mysql_name_add_table_key(struct buf *key, const struct mysql_server_info *server,
                              struct table_name name);
void mysql_name_add_database_key(struct buf *key, const struct mysql_server_info *server,
                                 const char *name);
/* Returns the table's key, or the database's if name.table is NULL, stored in scratch. */
struct span mysql_name_key(struct buf *scratch, const struct mysql_server_info *server,
                           struct table_name name);
