#include "source/dm8/login.h"

#include "source/dm8/settings.h"

enum {
    DRIVER_DEFAULT_PORT = 5236
};

/* A brace that a user name opens could be closed by the password. */
static bool user_fits(const char *name)
{
    return odbc_fits_unquoted(name) && !(name && *name == '{');
}

bool dm8_login_needs_dsn(const struct instance_settings *settings)
{
    return !user_fits(settings->username) || !odbc_fits_unquoted(settings->password);
}

static bool validate_account(const struct instance_settings *settings, struct error *err)
{
    const struct dm8_settings *dm8 = dm8_settings_of(settings);
    if (!dm8_login_needs_dsn(settings) || (dm8->dsn && !dm8->options && !settings->master.host))
        return true;
    error_retry(err,
                "the %s cannot be put in DM8's connection string, which has no quoting for a "
                "semicolon or a leading brace",
                user_fits(settings->username) ? "password" : "user name");
    return error_hint(err,
                      "Change it, or set canald.dm8.dsn in place of "
                      "canal.instance.master.address and canald.dm8.options. In odbc.ini, give "
                      "that data source Driver, SERVER, TCP_PORT and LINK_ATTR = "
                      "CHARACTER_CODE=PG_UTF8, followed by any other options.");
}

static void add_pair(struct buf *login, const char *key, const char *value)
{
    if (value && *value)
        buf_printf(login, "%s=%s;", key, value);
}

/* The value of DRIVER is for unixODBC, which takes the braces off. */
static void add_driver(struct buf *login, const char *driver)
{
    buf_add_text(login, "DRIVER={");
    for (; *driver; driver++)
        buf_printf(login, *driver == '}' ? "%c}" : "%c", *driver);
    buf_add_text(login, "};");
}

/* Without a DSN, TCP_PORT is known to work only for the default port. Another port goes into
 * SERVER. */
static void add_address(struct buf *login, const struct endpoint *address, bool has_dsn)
{
    if (has_dsn || address->port == DRIVER_DEFAULT_PORT)
        buf_printf(login, "SERVER=%s;TCP_PORT=%d;", address->host, (int)address->port);
    else
        buf_printf(login, strchr(address->host, ':') ? "SERVER=[%s]:%d;" : "SERVER=%s:%d;",
                   address->host, (int)address->port);
}

/* Appends the connection string with the password, or only the name of the data source. */
static void add_login(struct buf *login, const struct instance_settings *settings)
{
    const struct dm8_settings *dm8 = dm8_settings_of(settings);
    if (dm8_login_needs_dsn(settings)) {
        buf_add_span(login, span_of(dm8->dsn));
        return;
    }
    if (dm8->dsn)
        add_pair(login, "DSN", dm8->dsn);
    else
        add_driver(login, dm8->driver ? dm8->driver : "DM8 ODBC DRIVER");
    if (settings->master.host)
        add_address(login, &settings->master, dm8->dsn);
    add_pair(login, "UID", settings->username);
    add_pair(login, "PWD", settings->password);
    if (!dm8->options || !strcasestr(dm8->options, "CHARACTER_CODE="))
        add_pair(login, "CHARACTER_CODE", "PG_UTF8");
    if (dm8->options)
        buf_add_text(login, dm8->options);
}

struct odbc_conn *dm8_log_in(const struct instance_settings *settings, struct cancel *cancel,
                             struct error *err)
{
    if (!validate_account(settings, err))
        return NULL;
    struct buf login = { 0 };
    add_login(&login, settings);
    struct odbc_conn_params params = { .owner = settings->name,
                                       .login = buf_text(&login),
                                       .password = settings->password,
                                       .timeout_seconds =
                                           dm8_settings_of(settings)->call_timeout_seconds,
                                       .timeout_setting = "canald.dm8.call.timeout.seconds" };
    if (dm8_login_needs_dsn(settings))
        params.user = settings->username ? settings->username : "";
    struct odbc_conn *conn = odbc_conn_open(&params, cancel, err);
    buf_free(&login);
    return conn;
}
