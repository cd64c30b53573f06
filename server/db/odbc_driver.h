/* odbc_driver.h: the driver calls of one ODBC connection, which may block for ever. For
 * odbc_conn.c alone.
 *
 * A struct odbc_driver owns all memory that is passed to the driver, so a call may outlive its
 * caller. */
#pragma once

#include "base/error.h"
#include "db/odbc_query.h"

struct odbc_driver;

/* These do not call the driver. */

/* The arguments are those of struct odbc_conn_params. */
struct odbc_driver *odbc_driver_new(const char *login, const char *user, const char *password);
/* Copies the statement for the next odbc_driver_execute. */
void odbc_driver_set_query(struct odbc_driver *o, const struct odbc_query *query);
/* The number of rows from the last odbc_driver_fetch; 0 at the end of the result. */
size_t odbc_driver_count(const struct odbc_driver *o);
/* The values of one of those rows, valid until the next call. */
const struct odbc_value *odbc_driver_row(struct odbc_driver *o, size_t row);
/* As of the last odbc_driver_read_info. */
const struct odbc_info *odbc_driver_info(const struct odbc_driver *o);
/* The database's own number for the last failure, or 0. */
int odbc_driver_code(const struct odbc_driver *o);
/* The SQLSTATE of the last failure, or an empty string. */
const char *odbc_driver_state(const struct odbc_driver *o);
/* Any thread, at any time. From now on, nothing more is executed or fetched. */
void odbc_driver_abandon(struct odbc_driver *o);

/* These call the driver. */

bool odbc_driver_connect(struct odbc_driver *o, struct error *err);
bool odbc_driver_end_autocommit(struct odbc_driver *o, struct error *err);
bool odbc_driver_hint_read_only(struct odbc_driver *o, struct error *err);
bool odbc_driver_read_info(struct odbc_driver *o, struct error *err);
/* Fails if the driver says that it has lost the server. */
bool odbc_driver_check_connected(struct odbc_driver *o, struct error *err);
/* Also does the first odbc_driver_fetch, if the statement has a result. */
bool odbc_driver_execute(struct odbc_driver *o, struct error *err);
bool odbc_driver_fetch(struct odbc_driver *o, struct error *err);

enum {
    ODBC_CANCEL_AFTER_MS = 100
};

/* Cancels the call in progress. After odbc_driver_abandon, another thread may call this during
 * any of the above. Does nothing, and returns false, unless the driver has been waiting for the
 * server for ODBC_CANCEL_AFTER_MS. */
bool odbc_driver_cancel(struct odbc_driver *o);
void odbc_driver_free(struct odbc_driver *o);
