/* odbc_login.h: how an instance's address and account reach the ODBC driver.
 *
 * DM8's driver knows no quoting in a connection string: a value ends at the next semicolon, and
 * braces are a part of it. An account that cannot be written so goes to SQLConnect instead. */
#pragma once

#include "base/error.h"
#include "config/settings.h"
#include "protocol/buf.h"

/* Whether value, which may be NULL, can stand in a connection string. */
bool odbc_login_fits(const char *value);
/* Whether to call SQLConnect with canald.dm8.dsn, the user name and the password. */
bool odbc_login_needs_dsn(const struct instance_settings *settings);
/* Fails if the account cannot be passed in either way. */
MUST_CHECK bool odbc_login_validate(const struct instance_settings *settings, struct error *err);
/* Appends the connection string with the password, or only the name of the DSN if that is needed.
 */
void odbc_login_add(struct buf *login, const struct instance_settings *settings);
