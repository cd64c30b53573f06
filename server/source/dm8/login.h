/* login.h: how an instance's address and account reach DM8's ODBC driver.
 *
 * The driver knows no quoting in a connection string: see odbc_fits_unquoted. An account that
 * cannot be written there goes to SQLConnect instead, with the data source canald.dm8.dsn. */
#pragma once

#include "config/settings.h"
#include "db/odbc_conn.h"

/* Connects. Returns NULL, with err set, on failure. */
struct odbc_conn *dm8_log_in(const struct instance_settings *settings, struct cancel *cancel,
                             struct error *err);
/* Whether the account has to go to SQLConnect. */
bool dm8_login_needs_dsn(const struct instance_settings *settings);
