#include "config/validate.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <strings.h>
#include <unistd.h>

#include "base/text.h"
#include "config/networks.h"
#include "config/password.h"
#include "config/values.h"
#include "protocol/alloc.h"

enum {
    SHA1_DIGITS = 40,
    LEAST_CHANGELOG_BYTES = 1 << 20,
};

/* A smaller timestamp is probably in seconds: as milliseconds this one is in 1973, and as seconds
 * in the year 5138. */
#define LEAST_LIKELY_MS INT64_C(100000000000)

bool config_refuse(const struct lookup *l, const char *key, const char *cause, const char *remedy,
                   struct error *err)
{
    error_set(err, "%s", cause);
    error_hint(err, "%s", remedy);
    return lookup_add_location(l, key, err);
}

static void replace_text(char **text, char *new_text)
{
    free(*text);
    *text = new_text;
}

static bool validate_login(const struct lookup *l, struct server_settings *s, struct error *err)
{
    static const char remedy[] = "Set canal.passwd to the 40 hex digits from: printf %s PASSWORD | "
                                 "openssl sha1 -binary | openssl sha1";
    if (s->passwd && s->passwd[0] == '*') /* as MySQL's PASSWORD() prints it */
        replace_text(&s->passwd, xstrdup(s->passwd + 1));
    if (s->passwd && (strspn(s->passwd, "0123456789abcdefABCDEF") != SHA1_DIGITS ||
                      s->passwd[SHA1_DIGITS] != '\0'))
        return config_refuse(l, "canal.passwd", "the value is not a double SHA-1 digest", remedy,
                             err);
    if (s->user && !s->passwd)
        return config_refuse(l, "canal.user", "a user needs a password", remedy, err);
    return true;
}

static bool validate_clients(const struct lookup *l, const struct server_settings *s,
                             struct error *err)
{
    struct networks allowed = { 0 };
    bool good = networks_parse(&allowed, s->clients_allow, err);
    networks_free(&allowed);
    return good || lookup_add_location(l, "canald.clients.allow", err);
}

bool config_validate_client_port(const struct lookup *l, const struct server_settings *s,
                                 struct error *err)
{
    if (s->without_listener)
        return true;
    if (s->port == s->metrics_port)
        return config_refuse(l, "canal.metrics.pull.port", "canal.port is the same port",
                             "Choose another, or 0 for no metrics.", err);
    if (!s->passwd && !s->clients_allow && !(s->ip && host_is_loopback(s->ip)))
        lookup_warn(l, "canal.ip",
                    "clients from other machines will be refused, as there is no password. Set "
                    "canal.passwd, or name their networks in canald.clients.allow");
    return true;
}

bool validate_server_settings(const struct lookup *l, struct server_settings *s, struct error *err)
{
    size_t size = s->ip ? strlen(s->ip) : 0;
    if (size > 2 && s->ip[0] == '[' && s->ip[size - 1] == ']')
        replace_text(&s->ip, xstrndup(s->ip + 1, size - 2));
    if (s->ip && !values_is_host(s->ip))
        return config_refuse(l, "canal.ip", "the value is not an IP address or a host name",
                             "Give one address, without a port.", err);
    return validate_login(l, s, err) && validate_clients(l, s, err);
}

bool config_has_value(const struct lookup *l, const char *key)
{
    struct error unused;
    struct expansion value;
    const struct property *p = lookup_find(l, key);
    if (!p || !lookup_expand(l, p, &value, &unused))
        return false;
    bool has_value = value.text[0] != '\0';
    free(value.text);
    return has_value;
}

void config_set_default_port(struct instance_settings *s, int64_t port)
{
    if (s->master.port == 0)
        s->master.port = port;
    if (s->standby.port == 0)
        s->standby.port = port;
}

static void warn_if_seconds(const struct lookup *l, const char *key, int64_t timestamp_ms)
{
    if (timestamp_ms > 0 && timestamp_ms < LEAST_LIKELY_MS)
        lookup_warn(l, key, "this looks like seconds, and is read as milliseconds");
}

static bool validate_readable(const struct lookup *l, const char *key, const char *path,
                              struct error *err)
{
    return !path || access(path, R_OK) == 0 ||
           error_set(err, "cannot read %s: %s", path, strerror(errno)) ||
           lookup_add_location(l, key, err);
}

enum ssl_mode config_default_ssl_mode(const struct instance_settings *s, const char *host)
{
    if (s->tls_ca)
        return SSL_VERIFY_CA;
    return host_is_loopback(host) && !s->tls_cert ? SSL_DISABLED : SSL_PREFERRED;
}

static void choose_ssl_modes(struct instance_settings *s)
{
    struct endpoint *master = &s->master, *standby = &s->standby;
    if (standby->host && standby->ssl_mode == SSL_UNSET)
        standby->ssl_mode = master->ssl_mode != SSL_UNSET
                                ? master->ssl_mode
                                : config_default_ssl_mode(s, standby->host);
    if (standby->host && !standby->tls_versions)
        standby->tls_versions = xstrdup(master->tls_versions);
    if (master->ssl_mode == SSL_UNSET)
        master->ssl_mode = config_default_ssl_mode(s, master->host);
}

bool config_validate_tls(const struct lookup *l, struct instance_settings *s, struct error *err)
{
    if (s->standby.host && s->standby.ssl_mode != SSL_UNSET &&
        s->standby.ssl_mode < s->master.ssl_mode)
        lookup_warn(l, "canal.instance.standby.sslMode",
                    "the standby's TLS is weaker than the master's");
    choose_ssl_modes(s);
    if (s->tls_key && !s->tls_cert)
        return config_refuse(l, "canald.tls.key", "a key needs its certificate",
                             "Set canald.tls.cert.", err);
    if (s->tls_ca && s->master.ssl_mode < SSL_VERIFY_CA)
        lookup_warn(
            l, "canald.tls.ca",
            "the source is not verified, as canal.instance.master.sslMode is set to neither "
            "VERIFY_CA nor VERIFY_IDENTITY");
    return validate_readable(l, "canald.tls.ca", s->tls_ca, err) &&
           validate_readable(l, "canald.tls.cert", s->tls_cert, err) &&
           validate_readable(l, "canald.tls.key", s->tls_key, err);
}

/* Turns +8, +0800 and Java's GMT+8 into +08:00. NULL if text is no offset. */
static char *normalize_offset(const char *text)
{
    if (strncasecmp(text, "GMT", 3) == 0 || strncasecmp(text, "UTC", 3) == 0)
        text += 3;
    if (!text[0] || strcmp(text, "Z") == 0)
        return xstrdup("+00:00");
    if ((text[0] != '+' && text[0] != '-') || !isdigit((uint8_t)text[1]))
        return NULL;
    char *end;
    long hours = strtol(text + 1, &end, 10), minutes = 0;
    if (end - text == 5) {
        minutes = hours % 100;
        hours /= 100;
    } else if (end[0] == ':' && strspn(end + 1, "0123456789") == 2) {
        minutes = strtol(end + 1, &end, 10);
    }
    bool valid = !*end && hours <= 14 && minutes < 60;
    return valid ? xasprintf("%c%02ld:%02ld", text[0], hours, minutes) : NULL;
}

static bool is_zone(const char *dir, const char *name)
{
    struct error unused;
    struct buf bytes = { 0 };
    char *path = text_path(dir, name);
    bool found = name[0] != '/' && !strstr(name, "..") &&
                 text_read_file(path, &bytes, NULL, &unused) &&
                 strncmp(buf_text(&bytes), "TZif", 4) == 0;
    free(path);
    buf_free(&bytes);
    return found;
}

static bool validate_timezone(const struct lookup *l, char **zone, struct error *err)
{
    char *offset = normalize_offset(*zone);
    const char *dir = getenv("TZDIR");
    if (!dir || !dir[0])
        dir = "/usr/share/zoneinfo";
    if (offset)
        replace_text(zone, offset);
    if (offset || is_zone(dir, *zone))
        return true;
    error_set(err, "\"%.200s\" is neither an offset nor a zone in %s", *zone, dir);
    error_hint(err, "Write it as +08:00 or Asia/Shanghai. Names need the package tzdata.");
    return lookup_add_location(l, "canald.timezone", err);
}

static bool is_utf8(const char *charset)
{
    return strcasecmp(charset, "UTF-8") == 0 || strncasecmp(charset, "utf8", 4) == 0;
}

/* Canal's files have connectionCharset=UTF-8 whatever the columns hold, so that says nothing. */
static bool validate_latin1(const struct lookup *l, struct instance_values *v, struct error *err)
{
    char **charset = &v->settings.connection_charset;
    if (is_utf8(*charset)) {
        replace_text(charset, v->latin1_holds_utf8 ? xstrdup("UTF-8") : NULL);
    } else if (v->latin1_holds_utf8) {
        error_set(err, "canal.instance.connectionCharset says that latin1 columns hold %.100s",
                  *charset);
        error_hint(err, "Remove one of the two settings.");
        return lookup_add_location(l, "canald.latin1.holds.utf8", err);
    }
    return true;
}

static bool validate_changelog(const struct lookup *l, const struct instance_settings *s,
                               struct error *err)
{
    if (s->changelog_bytes > 0 && s->changelog_bytes < LEAST_CHANGELOG_BYTES)
        return config_refuse(l, "canald.changelog.bytes", "a change log needs at least 1 MiB",
                             "Set 1048576 or more, or 0 for no change log.", err);
    if (s->changelog_bytes == 0 && s->changelog_keep_hours > 0)
        lookup_warn(l, "canald.changelog.keep.hours",
                    "has no effect while canald.changelog.bytes is 0");
    return true;
}

bool validate_instance_settings(const struct lookup *l, struct instance_values *v,
                                struct error *err)
{
    struct instance_settings *s = &v->settings;
    s->meta_path = xasprintf("%s/%s/meta.dat", v->data_dir, s->name);
    s->has_start_position = s->master.timestamp_ms > 0;
    warn_if_seconds(l, "canal.instance.master.timestamp", s->master.timestamp_ms);
    warn_if_seconds(l, "canal.instance.standby.timestamp", s->standby.timestamp_ms);
    return validate_changelog(l, s, err) && validate_latin1(l, v, err) &&
           (!s->timezone || validate_timezone(l, &s->timezone, err)) && password_resolve(l, v, err);
}
