/* odbc_conn.h: a connection through an ODBC driver that cannot hang its caller.
 *
 * Each call returns within the connection's timeout, and at once when it is cancelled. After
 * either, the statement is cancelled and the connection is dead: every further call fails. All
 * errors are transient. One thread at a time. */
#pragma once

#include "base/cancel.h"
#include "base/error.h"
#include "db/odbc_query.h"

/* odbc_conn_open copies all the texts except timeout_setting. */
struct odbc_conn_params {
    const char *owner;    /* such as an instance's name; hung calls are limited for each owner */
    const char *login;    /* a connection string, or if user is set, the name of a data source */
    const char *user;     /* may be NULL */
    const char *password; /* is masked in errors, and sent if user is set. May be NULL */
    int64_t timeout_seconds;
    const char *timeout_setting; /* a literal that names the setting for timeout_seconds */
};

/* Returns false, with err set, to end the query. It must not use the connection. */
typedef bool odbc_visit_row(void *arg, const struct odbc_value *row, struct error *err);

struct odbc_conn;
struct odbc_conn *odbc_conn_open(const struct odbc_conn_params *params, struct cancel *cancel,
                                 struct error *err);
void odbc_conn_close(struct odbc_conn *conn);
/* From now on, a call ends when cancel is requested, or after timeout_seconds. */
void odbc_conn_set_limits(struct odbc_conn *conn, struct cancel *cancel, int64_t timeout_seconds);
void odbc_conn_set_timeout_setting(struct odbc_conn *conn, const char *timeout_setting);
/* For a new connection that is to write. Closing it rolls back what it has not committed. */
MUST_CHECK bool odbc_conn_end_autocommit(struct odbc_conn *conn, struct error *err);
/* Tells the driver that the connection will not write. The driver may ignore that. */
MUST_CHECK bool odbc_conn_hint_read_only(struct odbc_conn *conn, struct error *err);
MUST_CHECK bool odbc_conn_info(struct odbc_conn *conn, struct odbc_info *info, struct error *err);

MUST_CHECK bool odbc_conn_query(struct odbc_conn *conn, const struct odbc_query *query,
                                odbc_visit_row *visit, void *arg, struct error *err);
/* odbc_conn_query in two steps. The result of odbc_conn_execute lasts until the next statement. */
MUST_CHECK bool odbc_conn_execute(struct odbc_conn *conn, const struct odbc_query *query,
                                  struct error *err);
MUST_CHECK bool odbc_conn_rows(struct odbc_conn *conn, odbc_visit_row *visit, void *arg,
                               struct error *err);
/* Replaces the contents of value with the only column of the first row. *found is false if there
 * is no row, or the value is NULL or longer than lob_limit. */
MUST_CHECK bool odbc_conn_value(struct odbc_conn *conn, const struct odbc_query *query,
                                size_t lob_limit, struct buf *value, bool *found,
                                struct error *err);

/* The database's own number for the failure of the last call, or 0. */
int odbc_conn_code(const struct odbc_conn *conn);
/* The SQLSTATE of that failure, or an empty string. */
const char *odbc_conn_state(const struct odbc_conn *conn);
/* Returns false once a call has timed out or has been cancelled. */
bool odbc_conn_alive(const struct odbc_conn *conn);
/* After a failure: whether the connection is dead, or the driver reports the server as lost. */
bool odbc_conn_lost(struct odbc_conn *conn);
/* Whether the connection died of a timeout. conn may be NULL. */
bool odbc_conn_timed_out(const struct odbc_conn *conn);
/* The seconds to allow the next try after a timeout: a slow call cannot be told from a hung one. */
int64_t odbc_conn_longer_timeout(const struct odbc_conn *conn);
/* Waits up to wait_ms for the driver to return from a cancelled call. Returns true if it did. */
bool odbc_conn_call_ended(struct odbc_conn *conn, int64_t wait_ms);

/* The name of a data source's driver, which the caller frees, or NULL. */
char *odbc_find_driver(const char *dsn);
/* Whether value, which may be NULL, can stand unquoted in a connection string. DM8's driver knows
 * no quoting: a value ends at the next semicolon, and braces are a part of it. */
bool odbc_fits_unquoted(const char *value);
