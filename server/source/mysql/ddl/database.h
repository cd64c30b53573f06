/* database.h: the state of a database in the schema history, beyond what table.h offers.
 *
 * A database is listed if the history has all its tables. It is lost if it may exist with tables
 * that the history does not have, as after undoing DROP DATABASE. */
#pragma once

#include "source/mysql/ddl/table.h"

bool mysql_database_is_listed(const struct history *h, const struct mysql_server_info *server,
                              const char *name);
/* Whether the database is listed or lost. */
bool mysql_database_is_recorded(const struct history *h, const struct mysql_server_info *server,
                                const char *name);

/* Drops the database's record and all its tables. */
void mysql_database_erase(struct history *h, const struct mysql_server_info *server,
                          const char *name);
/* Erases the database, and records it as lost. */
void mysql_database_set_lost(struct history *h, const struct mysql_server_info *server,
                             const char *name);
