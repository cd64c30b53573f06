/* database.h: what DDL needs to know about a database's record, beyond table.h. */
#pragma once

#include "source/mysql/ddl/table.h"

/* Whether the history has all the tables of that database. */
bool mysql_database_is_listed(const struct history *h, const struct mysql_server_info *server,
                              const char *name);
/* Whether it is listed or lost. */
bool mysql_database_is_recorded(const struct history *h, const struct mysql_server_info *server,
                                const char *name);

/* Drops the database's record and all its tables. */
void mysql_database_erase(struct history *h, const struct mysql_server_info *server,
                          const char *name);
/* Erases it, and records it as lost: it may exist, with tables that the history does not have. */
void mysql_database_lose(struct history *h, const struct mysql_server_info *server,
                         const char *name);
