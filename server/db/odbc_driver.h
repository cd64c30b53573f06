/* odbc_driver.h: one ODBC connection, with calls that may block for ever. For link.c alone.
 *
 * It owns every byte that the driver is shown, so a call may outlive whoever asked for it. */
#pragma once

#include "db/odbc_conn.h"

struct dm8_odbc;

/* These do not call the driver. */
struct dm8_odbc *dm8_odbc_new(const struct instance_settings *settings);
/* Copies the statement for the next dm8_odbc_execute. */
void dm8_odbc_stage(struct dm8_odbc *o, const struct dm8_query *query);
/* The rows of the last dm8_odbc_fetch; 0 at the end of the result. */
size_t dm8_odbc_count(const struct dm8_odbc *o);
/* Valid until the next call. */
const struct dm8_cell *dm8_odbc_row(struct dm8_odbc *o, size_t row);
/* As of the last dm8_odbc_read_versions. */
const struct dm8_versions *dm8_odbc_versions(const struct dm8_odbc *o);
/* DM8's code for the last failure, or 0. */
int dm8_odbc_code(const struct dm8_odbc *o);

/* The SQLSTATE of the same, or an empty string. */
const char *dm8_odbc_state(const struct dm8_odbc *o);
/* Any thread, at any time. From now on, nothing more is executed or fetched. */
void dm8_odbc_abandon(struct dm8_odbc *o);

/* These do. */
bool dm8_odbc_connect(struct dm8_odbc *o, struct error *err);
bool dm8_odbc_end_autocommit(struct dm8_odbc *o, struct error *err);
bool dm8_odbc_read_versions(struct dm8_odbc *o, struct error *err);
/* Also does the first dm8_odbc_fetch, if the statement has a result. */
bool dm8_odbc_execute(struct dm8_odbc *o, struct error *err);
bool dm8_odbc_fetch(struct dm8_odbc *o, struct error *err);

enum {
    DM8_CANCEL_AFTER_MS = 100
};

/* Alone of them, this may be called during dm8_odbc_execute or dm8_odbc_fetch, by another thread.
 * It does nothing, and returns false, unless the driver has been waiting for the server for
 * DM8_CANCEL_AFTER_MS. */
bool dm8_odbc_cancel(struct dm8_odbc *o);
void dm8_odbc_free(struct dm8_odbc *o);
