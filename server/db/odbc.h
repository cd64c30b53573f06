/* odbc.h: a struct db_conn to any database that has an ODBC driver. */
#pragma once

#include "db/db.h"
#include "db/odbc_conn.h"

/* Sets the process's LC_CTYPE to C.UTF-8. No error shows the password. */
struct db_conn *db_odbc_open(const struct odbc_conn_params *params, struct error *err);

/* A source that opens its own odbc_conn and reads its own catalog begins its connection's struct
 * with this one, and has db_odbc_query as db_ops.query. */
struct db_odbc {
    struct db_conn conn;
    struct odbc_conn *odbc;
    struct cancel *cancel; /* the one that `odbc` was opened with */
};

bool db_odbc_query(struct db_conn *conn, struct db_query *query, db_visit_row *visit, void *arg,
                   struct error *err);
