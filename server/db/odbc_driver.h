/* odbc_driver.h: one ODBC connection, with calls that may block for ever. For link.c alone.
 *
 * It owns every byte that the driver is shown, so a call may outlive whoever asked for it. */
#pragma once

#include "db/odbc_conn.h"

struct odbc_driver;

/* These do not call the driver. */
struct odbc_driver *odbc_driver_new(const struct instance_settings *settings);
/* Copies the statement for the next odbc_driver_execute. */
void odbc_driver_stage(struct odbc_driver *o, const struct odbc_query *query);
/* The rows of the last odbc_driver_fetch; 0 at the end of the result. */
size_t odbc_driver_count(const struct odbc_driver *o);
/* Valid until the next call. */
const struct odbc_value *odbc_driver_row(struct odbc_driver *o, size_t row);
/* As of the last odbc_driver_read_versions. */
const struct odbc_versions *odbc_driver_versions(const struct odbc_driver *o);
/* DM8's code for the last failure, or 0. */
int odbc_driver_code(const struct odbc_driver *o);

/* The SQLSTATE of the same, or an empty string. */
const char *odbc_driver_state(const struct odbc_driver *o);
/* Any thread, at any time. From now on, nothing more is executed or fetched. */
void odbc_driver_abandon(struct odbc_driver *o);

/* These do. */
bool odbc_driver_connect(struct odbc_driver *o, struct error *err);
bool odbc_driver_end_autocommit(struct odbc_driver *o, struct error *err);
bool odbc_driver_read_versions(struct odbc_driver *o, struct error *err);
/* Also does the first odbc_driver_fetch, if the statement has a result. */
bool odbc_driver_execute(struct odbc_driver *o, struct error *err);
bool odbc_driver_fetch(struct odbc_driver *o, struct error *err);

enum {
    ODBC_CANCEL_AFTER_MS = 100
};

/* Alone of them, this may be called during odbc_driver_execute or odbc_driver_fetch, by another
 * thread. It does nothing, and returns false, unless the driver has been waiting for the server for
 * ODBC_CANCEL_AFTER_MS. */
bool odbc_driver_cancel(struct odbc_driver *o);
void odbc_driver_free(struct odbc_driver *o);
