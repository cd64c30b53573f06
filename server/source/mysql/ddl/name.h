/* name.h: the server's rules for comparing names, and the history's keys that follow from them. */
#pragma once

#include "base/input.h"
#include "db/mysql_server_info.h"
#include "schema/filter.h"

/* For columns and indexes, whose case never counts. */
bool mysql_name_equal(const char *a, const char *b);

/* Appends the name of a database or a table, in lower case if the server ignores its case. */
void mysql_name_add_folded(struct buf *b, const struct mysql_server_info *server, const char *name);

/* The name as rows spell it. It replaces the contents of room, which must not hold name itself.
 * A NULL schema becomes empty, and a NULL table stays. */
struct table_name mysql_name_fold(struct buf *room, const struct mysql_server_info *server,
                                  struct table_name name);
/* For names that are folded. */
bool mysql_name_same_table(struct table_name a, struct table_name b);
/* PREFIX SCHEMA NUL TABLE, of a folded name. The caller frees it. */
struct buf mysql_name_record_key(const char *prefix, struct table_name name);

/* In a list, each name is followed by a zero byte. */
void mysql_name_list_add(struct buf *list, const char *name);
bool mysql_name_list_next(struct input *list, const char **name);

#define MYSQL_TABLE_KEY_PREFIX "table/"

/* These append "table/" SCHEMA NUL TABLE and "database/" NAME. */
void mysql_name_add_table_key(struct buf *key, const struct mysql_server_info *server,
                              struct table_name name);
void mysql_name_add_database_key(struct buf *key, const struct mysql_server_info *server,
                                 const char *name);
/* The table's key, or the database's if name.table is NULL. It replaces the contents of room. */
struct span mysql_name_key(struct buf *room, const struct mysql_server_info *server,
                           struct table_name name);
