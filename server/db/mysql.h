/* mysql.h: a struct db_conn to a MySQL or MariaDB server, or to one that resembles them. */
#pragma once

#include "db/db.h"
#include "db/mysql_conn_params.h"

/* What params points to must outlive the connection. A connection to a source chooses each table's
 * key. Unless the settings have a field filter, it also refuses a table of which the account may
 * read only some columns. */
struct db_conn *db_mysql_open(const struct mysql_conn_params *params, bool is_source,
                              struct error *err);
