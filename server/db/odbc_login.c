#include "db/odbc_login.h"

enum {
    DRIVER_DEFAULT_PORT = 5236
};

/* unixODBC hands the string on unchanged, but also looks through it for keys of its own. It does
 * end a value that starts with a brace at the closing one, and takes what follows for a key. */
bool odbc_login_fits(const char *value)
{
    static const char *const manager_keys[] = { "DRIVER=", "DSN=", "SAVEFILE=", "ATTR=" };
    for (size_t i = 0; value && *value == '{' && i < COUNT_OF(manager_keys); i++) {
        if (strcasestr(value, manager_keys[i]))
            return false;
    }
    return !value || !strchr(value, ';');
}

/* A brace that a user name opens could be closed by the password. */
static bool user_fits(const char *name)
{
    return odbc_login_fits(name) && !(name && *name == '{');
}

bool odbc_login_needs_dsn(const struct instance_settings *settings)
{
    return !user_fits(settings->username) || !odbc_login_fits(settings->password);
}

bool odbc_login_validate(const struct instance_settings *settings, struct error *err)
{
    const struct dm8_settings *dm8 = &settings->dm8;
    if (!odbc_login_needs_dsn(settings) || (dm8->dsn && !dm8->options && !settings->master.host))
        return true;
    error_retry(err,
                "the %s cannot stand in DM8's connection string, which has no quoting for a "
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

/* This value is for unixODBC, which takes the braces off. */
static void add_driver(struct buf *login, const char *driver)
{
    buf_add_text(login, "DRIVER={");
    for (; *driver; driver++)
        buf_printf(login, *driver == '}' ? "%c}" : "%c", *driver);
    buf_add_text(login, "};");
}

/* Without a DSN, TCP_PORT has been seen only with the default, and another port only in SERVER. */
static void add_address(struct buf *login, const struct endpoint *address, bool has_dsn)
{
    if (has_dsn || address->port == DRIVER_DEFAULT_PORT)
        buf_printf(login, "SERVER=%s;TCP_PORT=%d;", address->host, (int)address->port);
    else
        buf_printf(login, strchr(address->host, ':') ? "SERVER=[%s]:%d;" : "SERVER=%s:%d;",
                   address->host, (int)address->port);
}

void odbc_login_add(struct buf *login, const struct instance_settings *settings)
{
    const struct dm8_settings *dm8 = &settings->dm8;
    if (odbc_login_needs_dsn(settings)) {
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
