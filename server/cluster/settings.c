#include "cluster/settings.h"

#include <stdlib.h>

#include <openssl/err.h>
#include <openssl/ssl.h>

#include "base/number.h"
#include "base/text.h"
#include "config/networks.h"
#include "config/password.h"
#include "config/validate.h"
#include "config/values.h"
#include "protocol/alloc.h"

enum {
    ZOOKEEPER_PORT = 2181
};

#define C(type, field) KEY_FIELD(SERVER, type, cluster_settings, field)

/* clang-format off */
static const struct config_key keys[] = {
    { "canal.register.ip", C(TEXT, register_ip), NULL,
      .help = "the address to publish in ZooKeeper" },
    { "canal.zookeeper.flush.period", C(NUMBER, flush_ms), "100",
      "the milliseconds between writes of a cursor to ZooKeeper", KEY_RANGE(0, KEY_DAY * 1000) },
    { "canald.zookeeper.session.ms", C(NUMBER, session_ms), "10000",
      "the milliseconds of silence after which a server is replaced",
      KEY_RANGE(100, KEY_DAY * 1000) },
    { "canald.zookeeper.standby.delay.ms", C(NUMBER, standby_delay_ms), "5000",
      "the milliseconds that a standby leaves to the last active server",
      KEY_RANGE(0, KEY_DAY * 1000) },
    { "canald.zookeeper.user", C(TEXT, zookeeper.user), NULL,
      .help = "the name that canald logs in to ZooKeeper with" },
    { "canald.zookeeper.password", C(TEXT, zookeeper.password), NULL,
      "the password for ZooKeeper", .secret = true },
    { "canald.zookeeper.password.file", C(PATH, password_file), NULL,
      .help = "a file that holds the password for ZooKeeper" },
    { "canald.zookeeper.password.credential", C(TEXT, password_credential), NULL,
      .help = "a systemd credential that holds the password for ZooKeeper" },
    { "canald.zookeeper.previous.password.file", C(PATH, previous_password_file), NULL,
      .help = "a file that holds the password for ZooKeeper that is being replaced" },
    { "canald.zookeeper.password.clear.text", C(BOOL, clear_password), "false",
      .help = "whether the password may go to another machine's ZooKeeper without TLS" },
    { "canald.zookeeper.tls", C(BOOL, zookeeper.tls), "false",
      .help = "whether to reach ZooKeeper by TLS, and verify its certificate and name" },
    { "canald.zookeeper.tls.ca", C(PATH, zookeeper.tls_ca), NULL,
      .help = "the authorities that ZooKeeper's certificates must come from" },
    { "canald.zookeeper.tls.cert", C(PATH, zookeeper.tls_cert), NULL,
      .help = "the certificate that canald shows to ZooKeeper" },
    { "canald.zookeeper.tls.key", C(PATH, zookeeper.tls_key), NULL,
      .help = "that certificate's private key" },
    { 0 },
};
/* clang-format on */

#ifdef WITH_ZOOKEEPER
static const bool with_zookeeper = true;
#else
static const bool with_zookeeper = false;
#endif

/* Returns list in the form for ZooKeeper's C client, without blanks and with every port, or NULL if
 * it is malformed. Sets *remote if a server is not on loopback. */
static char *normalize_zk_servers(const char *list, bool *remote)
{
    const char *root = strchrnul(list, '/');
    struct span rest = { (const uint8_t *)list, (size_t)(root - list) }, item;
    struct buf normalized = { 0 };
    bool good = root[0] == '\0' || root[1] == '\0' || root[strlen(root) - 1] != '/';
    while (good && text_next_item(&rest, ',', &item)) {
        char *host = text_copy(item), *colon = strrchr(host, ':');
        uint64_t port = ZOOKEEPER_PORT;
        if (colon && !strchr(colon, ']')) {
            *colon = '\0';
            good = number_parse(span_of(colon + 1), &port) && port > 0 && port <= UINT16_MAX;
        }
        char *bare = host + (host[0] == '[');
        bare[strcspn(bare, "]")] = '\0';
        good = good && values_is_host(bare);
        *remote |= !host_is_loopback(bare);
        buf_printf(&normalized, "%s%s:%u", normalized.size > 0 ? "," : "", bare, (unsigned)port);
        free(host);
    }
    char *text = good && normalized.size > 0
                     ? xasprintf("%s%s", buf_text(&normalized), root[0] && root[1] ? root : "")
                     : NULL;
    buf_free(&normalized);
    return text;
}

static bool validate_addresses(const struct lookup *l, struct server_settings *s, bool *remote,
                               struct error *err)
{
    if (!with_zookeeper)
        return config_refuse(l, "canal.zkServers", "this canald was built without ZooKeeper",
                             "Leave it blank, or build canald --with-zookeeper.", err);
    char *normalized = normalize_zk_servers(s->zk_servers, remote);
    free(s->zk_servers);
    s->zk_servers = normalized;
    if (!s->zk_servers)
        return config_refuse(l, "canal.zkServers", "the value is not a list of HOST:PORT",
                             "Write it as zk1:2181,zk2:2181,zk3:2181, or with a /path at its end.",
                             err);
    const char *host = s->cluster->register_ip ? s->cluster->register_ip : s->ip;
    if (host && (!values_is_host(host) || (strchr(host, ':') && strcmp(host, "::") != 0)))
        return config_refuse(l, s->cluster->register_ip ? "canal.register.ip" : "canal.ip",
                             "canal's clients cannot use this as a server's address",
                             "Set canal.register.ip to an IPv4 address or a host name.", err);
    return true;
}

/* Without this, OpenSSL would ask for a key's passphrase on the terminal. */
static int no_passphrase(char *out, int room, int writing, void *arg)
{
    (void)out;
    (void)room;
    (void)writing;
    (void)arg;
    return 0;
}

static bool refuse_pem_file(const char *path, const char *key, const char *contents,
                            struct error *err)
{
    unsigned long code = ERR_peek_error();
    const char *reason = ERR_GET_LIB(code) == ERR_LIB_SYS ? strerror(ERR_GET_REASON(code))
                                                          : ERR_reason_error_string(code);
    error_set(err, "cannot use %s: %s", path, reason ? reason : "unknown error");
    return error_hint(err, "%s names a PEM file with %s.", key, contents);
}

static bool load_tls_files(SSL_CTX *context, const struct zookeeper_settings *s, struct error *err)
{
    const char *key = s->tls_key ? s->tls_key : s->tls_cert;
    if (!s->tls_ca)
        SSL_CTX_set_default_verify_paths(context);
    else if (!SSL_CTX_load_verify_locations(context, s->tls_ca, NULL))
        return refuse_pem_file(s->tls_ca, "canald.zookeeper.tls.ca", "authorities' certificates",
                               err);
    if (!s->tls_cert)
        return true;
    if (!SSL_CTX_use_certificate_chain_file(context, s->tls_cert))
        return refuse_pem_file(s->tls_cert, "canald.zookeeper.tls.cert", "canald's certificate",
                               err);
    if (!SSL_CTX_use_PrivateKey_file(context, key, SSL_FILETYPE_PEM) ||
        !SSL_CTX_check_private_key(context))
        return refuse_pem_file(key, "canald.zookeeper.tls.key",
                               "that certificate's private key, without a passphrase", err);
    return true;
}

SSL_CTX *cluster_tls_context(const struct zookeeper_settings *s, struct error *err)
{
    SSL_CTX *context = xcheck(SSL_CTX_new(TLS_client_method()));
    SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION);
    SSL_CTX_set_verify(context, SSL_VERIFY_PEER, NULL);
    SSL_CTX_set_default_passwd_cb(context, no_passphrase);
    ERR_clear_error();
    bool loaded = load_tls_files(context, s, err);
    ERR_clear_error();
    if (loaded)
        return context;
    SSL_CTX_free(context);
    return NULL;
}

static bool validate_tls(const struct lookup *l, const struct zookeeper_settings *s,
                         struct error *err)
{
    if (s->tls_key && !s->tls_cert)
        return config_refuse(l, "canald.zookeeper.tls.key", "a key needs its certificate",
                             "Set canald.zookeeper.tls.cert.", err);
    if (!s->tls && (s->tls_ca || s->tls_cert))
        return config_refuse(l, s->tls_ca ? "canald.zookeeper.tls.ca" : "canald.zookeeper.tls.cert",
                             "TLS is off, so the connection would be in clear text",
                             "Set canald.zookeeper.tls=true, or leave this key blank.", err);
    if (!s->tls)
        return true;
    SSL_CTX *context = cluster_tls_context(s, err);
    bool usable = context != NULL;
    SSL_CTX_free(context);
    return usable || lookup_add_location(l, "canald.zookeeper.tls", err);
}

static bool load_login(const struct lookup *l, struct cluster_settings *cluster, bool remote,
                       struct error *err)
{
    static const char user_key[] = "canald.zookeeper.user";
    struct zookeeper_settings *s = &cluster->zookeeper;
    if (!password_fetch(l, "canald.zookeeper.password", cluster->password_file,
                        cluster->password_credential, &s->password, err) ||
        !password_fetch(l, "canald.zookeeper.previous.password", cluster->previous_password_file,
                        NULL, &s->previous_password, err))
        return false;
    if (!s->user)
        return !(s->password || s->previous_password) ||
               config_refuse(l, user_key, "a password for ZooKeeper needs a user",
                             "Set it to a name such as canald, the same on every server.", err);
    if (strchr(s->user, ':'))
        return config_refuse(l, user_key, "the name has a colon",
                             "Give the name alone, and the password in canald.zookeeper.password.",
                             err);
    if (!s->password || !s->password[0])
        return config_refuse(l, user_key, "a user needs a password that is not empty",
                             "Set canald.zookeeper.password, or its .file or .credential.", err);
    if (remote && !s->tls && !cluster->clear_password)
        return config_refuse(l, user_key, "the password would cross the network in clear text",
                             "Set canald.zookeeper.tls=true or, on a network that you trust, "
                             "canald.zookeeper.password.clear.text=true.",
                             err);
    return true;
}

/* Leaves canal.zkServers as HOST:PORT,HOST:PORT[/PATH], without blanks or brackets. */
static bool validate(const struct lookup *l, struct server_settings *server, void *own,
                     struct error *err)
{
    struct cluster_settings *cluster = own;
    bool remote = false;
    server->cluster = cluster;
    if (!server->zk_servers)
        return true;
    return validate_addresses(l, server, &remote, err) &&
           validate_tls(l, &cluster->zookeeper, err) && load_login(l, cluster, remote, err);
}

static void free_previous_password(void *own)
{
    struct cluster_settings *cluster = own;
    free(cluster->zookeeper.previous_password);
}

const struct config_module cluster_config = {
    .kind = CONFIG_SERVER,
    .keys = keys,
    .size = sizeof(struct cluster_settings),
    .validate_server = validate,
    .free_extra = free_previous_password,
};
