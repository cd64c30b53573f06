#include "verify/target.h"

#include <ctype.h>
#include <stdlib.h>
#include <strings.h>

#include "base/number.h"
#include "base/text.h"
#include "config/validate.h"
#include "db/mysql.h"
#include "db/odbc.h"
#include "protocol/alloc.h"

enum {
    MYSQL_PORT = 3306
};

/* Reads the next KEY=VALUE of a connection string, and returns false if there is none. A value
 * in braces may contain anything. */
static bool read_pair(const char **at, struct buf *key, struct buf *value)
{
    const char *p = *at + strspn(*at, "; ");
    key->size = value->size = 0;
    buf_add(key, p, strcspn(p, "=; "));
    p += strcspn(p, "=;");
    if (*p != '=')
        return false;
    p += 1 + strspn(p + 1, " ");
    if (*p == '{') {
        for (p++; *p && (*p != '}' || p[1] == '}'); p += *p == '}' ? 2 : 1)
            buf_add_byte(value, (uint8_t)*p);
        if (*p++ != '}')
            return false;
    }
    buf_add(value, p, strcspn(p, ";"));
    *at = p + strcspn(p, ";");
    return true;
}

/* Returns a key's value, which the caller frees, or NULL. *rest is what could not be read. */
static char *find_value(const char *login, const char *name, const char **rest)
{
    struct buf key = { 0 }, value = { 0 };
    char *found = NULL;
    while (read_pair(&login, &key, &value)) {
        if (!found && strcasecmp(buf_text(&key), name) == 0)
            found = xstrdup(buf_text(&value));
    }
    buf_free(&key);
    buf_free(&value);
    if (rest)
        *rest = login + strspn(login, "; ");
    return found;
}

static bool parse_odbc(struct verify_target *t, const char *login, struct error *err)
{
    const char *rest;
    t->login = xstrdup(login);
    t->settings.password = find_value(login, "PWD", &rest);
    if (!t->settings.password)
        t->settings.password = find_value(login, "Password", NULL);
    if (strchr(login, '=') && !*rest)
        return true;
    error_set(err, "the target's connection string is not a list of KEY=VALUE;");
    return error_hint(err, "Write odbc:DSN=NAME or odbc:DRIVER=NAME;...");
}

static char *unescape(const char *text, size_t size)
{
    char *plain = xmalloc(size + 1), *to = plain;
    for (size_t i = 0; i < size; i++) {
        if (text[i] == '%' && i + 2 < size && isxdigit((uint8_t)text[i + 1]) &&
            isxdigit((uint8_t)text[i + 2])) {
            *to++ = (char)strtol((char[]){ text[i + 1], text[i + 2], 0 }, NULL, 16);
            i += 2;
        } else {
            *to++ = text[i];
        }
    }
    *to = '\0';
    return plain;
}

static bool parse_ssl_mode(struct endpoint *e, const char *text, struct error *err)
{
    static const char *const modes[] = {
        [SSL_DISABLED] = "DISABLED",
        [SSL_PREFERRED] = "PREFERRED",
        [SSL_REQUIRED] = "REQUIRED",
        [SSL_VERIFY_CA] = "VERIFY_CA",
        [SSL_VERIFY_IDENTITY] = "VERIFY_IDENTITY",
    };
    for (size_t i = 0; i < COUNT_OF(modes); i++) {
        e->ssl_mode = (enum ssl_mode)i;
        if (strcasecmp(modes[i], text) == 0)
            return true;
    }
    return error_set(err, "the target's ssl-mode is none of DISABLED, PREFERRED, REQUIRED, "
                          "VERIFY_CA and VERIFY_IDENTITY");
}

static bool parse_options(struct instance_settings *s, const char *at, struct error *err)
{
    char *mode = NULL, *clear = NULL;
    const struct {
        const char *prefix;
        char **value;
    } options[] = { { "ssl-mode=", &mode },
                    { "ssl-ca=", &s->tls_ca },
                    { "ssl-cert=", &s->tls_cert },
                    { "ssl-key=", &s->tls_key },
                    { "password-clear-text=", &clear } };
    bool good = true;
    for (; good && *at++; at += strcspn(at, "&")) {
        size_t i = 0;
        while (i < COUNT_OF(options) && !text_starts_with(at, options[i].prefix))
            i++;
        if (i == COUNT_OF(options) || *options[i].value) {
            good = error_set(err, "the target takes the options ssl-mode, ssl-ca, ssl-cert, "
                                  "ssl-key and password-clear-text, once each");
        } else {
            at += strlen(options[i].prefix);
            *options[i].value = unescape(at, strcspn(at, "&"));
        }
    }
    s->master.ssl_mode = config_default_ssl_mode(s, s->master.host);
    s->clear_password = clear && strcasecmp(clear, "true") == 0;
    if (good && clear && !s->clear_password && strcasecmp(clear, "false") != 0)
        good = error_set(err, "the target's password-clear-text is neither true nor false");
    free(clear);
    if (good && mode)
        good = parse_ssl_mode(&s->master, mode, err);
    free(mode);
    if (good && s->master.ssl_mode == SSL_VERIFY_CA && !s->tls_ca)
        return error_set(err, "the target's ssl-mode VERIFY_CA needs ssl-ca=FILE");
    return good;
}

static bool parse_address(struct endpoint *e, const char **at)
{
    bool bracket = **at == '[';
    const char *host = *at + bracket;
    size_t size = strcspn(host, bracket ? "]" : ":/?");
    e->host = xstrndup(host, size);
    if (size == 0 || (bracket && host[size] != ']'))
        return false;
    *at = host + size + bracket;
    uint64_t port = MYSQL_PORT;
    if (**at == ':') {
        size = strcspn(++*at, "/?");
        if (!number_parse((struct span){ (const uint8_t *)*at, size }, &port))
            return false;
        *at += size;
    }
    e->port = (int64_t)port;
    return port > 0 && port <= UINT16_MAX && (!**at || strchr("/?", **at));
}

static bool parse_mysql(struct verify_target *t, const char *text, struct error *err)
{
    struct instance_settings *s = &t->settings;
    const char *at = strrchr(text, '@');
    size_t user = strcspn(text, ":@");
    if (at) {
        s->username = unescape(text, user);
        if (text + user < at)
            s->password = unescape(text + user + 1, (size_t)(at - text) - user - 1);
        at++;
    }
    if (!at || user == 0 || !parse_address(&s->master, &at))
        return error_set(err, "the target is not of the form mysql://USER@HOST[:PORT][/DATABASE]");
    size_t path = strcspn(at, "?");
    if (path > 1)
        t->database = unescape(at + 1, path - 1);
    return parse_options(s, at + path, err);
}

bool target_parse(struct verify_target *t, const char *text, struct error *err)
{
    if (strncmp(text, "odbc:", 5) == 0)
        return parse_odbc(t, text + 5, err);
    if (strncmp(text, "mysql://", 8) == 0 || strncmp(text, "mariadb://", 10) == 0)
        return parse_mysql(t, strchr(text, '/') + 2, err);
    return error_set(err, "the target starts with none of mysql://, mariadb:// and odbc:");
}

/* What stands between a connection string and another pair. */
static const char *pair_separator(const char *login)
{
    return *login && login[strlen(login) - 1] == ';' ? "" : ";";
}

static bool names_dm8_driver(const char *login)
{
    char *driver = find_value(login, "DRIVER", NULL), *dsn = find_value(login, "DSN", NULL);
    if (!driver && dsn)
        driver = odbc_find_driver(dsn);
    const char *name = driver && strrchr(driver, '/') ? strrchr(driver, '/') : driver;
    bool dm8 = name && (strcasestr(name, "DM8") || strcasestr(name, "DM ODBC") ||
                        strcasestr(name, "dameng") || strstr(name, "libdodbc"));
    free(driver);
    free(dsn);
    return dm8;
}

bool target_set_password(struct verify_target *t, const char *password, struct error *err)
{
    t->settings.password = xstrdup(password);
    if (!t->login)
        return true;
    bool is_dm8 = names_dm8_driver(t->login);
    if (is_dm8 && !odbc_fits_unquoted(password)) {
        error_set(err, "the target's password cannot stand in DM8's connection string");
        return error_hint(err, "Put it in a data source in odbc.ini, and write odbc:DSN=NAME.");
    }
    struct buf login = { 0 };
    bool braces = !is_dm8 && strpbrk(password, "[]{}(),;?*=!@+% \t");
    buf_printf(&login, "PWD=%s", braces ? "{" : "");
    for (; *password; password++)
        buf_printf(&login, braces && *password == '}' ? "%c}" : "%c", *password);
    buf_add_text(&login, braces ? "};" : ";");
    char *whole = xasprintf("%s%s%s", t->login, pair_separator(t->login), buf_text(&login));
    free(t->login);
    t->login = whole;
    buf_free(&login);
    return true;
}

static bool has_key(const char *login, const char *name)
{
    char *value = find_value(login, name, NULL);
    bool found = value != NULL;
    free(value);
    return found;
}

/* Whether login is for PostgreSQL's driver and chooses no TLS mode. That driver, unlike libpq,
 * uses no TLS by default. CA and D5 are its short names for SSLmode and pqopt. A data source's
 * own choice cannot be seen here, and must not be overridden. */
static bool lacks_ssl_mode(const char *login)
{
    static const char *const choices[] = { "SSLmode", "CA", "pqopt", "D5", "DSN", "FILEDSN" };
    char *driver = find_value(login, "DRIVER", NULL);
    bool lacks = driver && (strcasestr(driver, "postgres") || strcasestr(driver, "psql"));
    free(driver);
    for (size_t i = 0; lacks && i < COUNT_OF(choices); i++)
        lacks = !has_key(login, choices[i]);
    return lacks;
}

/* By default, the drivers of PostgreSQL and SQLite keep a whole result in memory, and SQLite's
 * creates a missing file. An ODBC driver ignores the keys that it does not know. */
static struct db_conn *open_odbc(const struct verify_target *t, int64_t timeout_seconds,
                                 struct error *err)
{
    static const char *const defaults[][2] = {
        { "UseDeclareFetch", "1" }, { "Fetch", "256" }, { "StepAPI", "1" }, { "NoCreat", "1" }
    };
    struct buf login = { 0 };
    buf_add_text(&login, t->login);
    for (size_t i = 0; i < COUNT_OF(defaults); i++) {
        if (!has_key(t->login, defaults[i][0]))
            buf_printf(&login, "%s%s=%s", pair_separator(buf_text(&login)), defaults[i][0],
                       defaults[i][1]);
    }
    if (lacks_ssl_mode(t->login))
        buf_printf(&login, "%sSSLmode=prefer", pair_separator(buf_text(&login)));
    if (names_dm8_driver(t->login) && !has_key(t->login, "CHARACTER_CODE"))
        buf_printf(&login, "%sCHARACTER_CODE=PG_UTF8", pair_separator(buf_text(&login)));
    struct odbc_conn_params params = { .owner = "target",
                                       .login = buf_text(&login),
                                       .password = t->settings.password,
                                       .timeout_seconds = timeout_seconds,
                                       .timeout_setting = "--timeout" };
    struct db_conn *conn = db_odbc_open(&params, err);
    buf_free(&login);
    return conn;
}

struct db_conn *target_open(const struct verify_target *t, int64_t timeout_seconds,
                            struct error *err)
{
    if (t->login)
        return open_odbc(t, timeout_seconds, err);
    struct mysql_conn_params params = { .settings = &t->settings,
                                        .endpoint = &t->settings.master,
                                        .timeout_seconds = timeout_seconds };
    struct db_conn *conn = db_mysql_open(&params, false, err);
    if (conn)
        conn->schema = xstrdup(t->database);
    return conn;
}

void target_clear(struct verify_target *t)
{
    struct instance_settings *s = &t->settings;
    char *texts[] = { t->login,    s->master.host, s->username, s->password,
                      t->database, s->tls_ca,      s->tls_cert, s->tls_key };
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        free(texts[i]);
}
