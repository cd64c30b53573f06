/* mysql_login.h: connects and logs in, with the TLS that the settings ask for. Any thread. */
#pragma once

#include <mysql.h>

#include "base/error.h"
#include "db/mysql_conn_params.h"

/* Returns a connection for mysql_close. With VERIFY_CA or VERIFY_IDENTITY, its certificate has been
 * verified. */
MYSQL *mysql_log_in(const struct mysql_conn_params *conn_params, struct error *err);

/* The remedy for an error number that says the account is locked, expired or over a limit. NULL
 * for any other. */
const char *mysql_refusal_remedy(unsigned code);

/* As poll for one socket, but it continues after a signal, and reports a timeout when cancel, if
 * not NULL, is requested. A timeout_ms of 0 or less is no limit. */
int mysql_poll_socket(int fd, short events, int timeout_ms, struct cancel *cancel);
