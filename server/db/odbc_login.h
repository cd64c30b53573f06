/* odbc_login.h: how an instance's address and account reach the ODBC driver.
 *
 * DM8's driver knows no quoting in a connection string: a value ends at the next semicolon, and
 * braces are a part of it. An account that cannot be written so goes to SQLConnect instead. */
#pragma once

#include "base/error.h"
#include "config/settings.h"
#include "protocol/buf.h"

/* Whether value, which may be NULL, can stand in a connection string. */
bool dm8_login_fits(const char *value);
/* Whether to call SQLConnect with canald.dm8.dsn, the user name and the password. */
bool dm8_login_needs_dsn(const struct instance_settings *settings);
/* Fails if the account cannot be passed in either way. */
MUST_CHECK bool dm8_login_check(const struct instance_settings *settings, struct error *err);
/* Appends the connection string with the password, or only the name of the DSN if that is needed.
 */
void dm8_login_add(struct buf *login, const struct instance_settings *settings);
