/* The server chooses how the client logs in, and some ways send it the password itself. So this
 * file decides, at two points inside mysql_real_connect, which login plugins may run:
 *
 *   - When the greeting has come: none if TLS is required and not offered, else safe_plugins.
 *   - When the TLS handshake has ended with a verified certificate: clear_plugins too.
 *
 * libmariadb's own verification differs between its releases: 3.4 checks the authority only along
 * with the host name, and never the name on loopback. So it is turned off, and OpenSSL is told
 * directly what to verify. A wrong certificate then ends the handshake, before the account's name
 * or anything made from its password is sent. */
#include "db/mysql_login.h"

#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <sys/socket.h>

#include <errmsg.h>
#include <mysqld_error.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>

#include "base/clock.h"
#include "base/input.h"
#include "db/mysql_server_info.h"
#include "protocol/alloc.h"
#include "protocol/buf.h"

enum {
    CONNECT_SECONDS = 10,
    CANCEL_CHECK_MS = 50,
    HEADER_SIZE = 4,
    GREETING_PEEK_SIZE = 256,
    PACKET_ERROR = 0xFF,
    /* Earlier releases were built with yaSSL, which OpenSSL 3 cannot agree with. */
    MYSQL_WITHOUT_YASSL = 50728,
    MARIADB_WITHOUT_YASSL = 100406,
    FIRST_MARIADB_10 = 100000,
    /* The servers' error numbers. */
    MYSQL_ACCOUNT_LOCKED = 3118,
    MYSQL_LOCKED_BY_FAILURES = 3955,
    MARIADB_ACCOUNT_LOCKED = 4151,
};

/* The two SHA-256 plugins send the password itself inside any TLS, and otherwise encrypt it with a
 * key that the server has just sent. Neither way is safe from an impostor unless TLS is verified,
 * but MySQL's default accounts have no other. */
#define SAFE_PLUGINS                                                                               \
    "mysql_native_password,caching_sha2_password,sha256_password,client_ed25519,parsec,"           \
    "auth_gssapi_client"
static const char no_plugins[] = ",";
static const char safe_plugins[] = SAFE_PLUGINS;
static const char clear_plugins[] = SAFE_PLUGINS ",mysql_clear_password,dialog,mysql_old_password";

struct login {
    const struct mysql_conn_params *conn_params;
    enum ssl_mode mode;
    MYSQL *mysql;
    int connect_errno; /* of the last TCP connect, which the library does not pass on */
    bool greeted, lacks_tls, may_have_yassl;
    int certificate_error; /* an X509_V_ number */
    bool verified;
};

/* The login that this thread is busy with, for the calls from libmariadb and OpenSSL. */
static _Thread_local struct login *current;

static void allow_plugins(const struct login *l, const char *plugins)
{
    if (plugins == safe_plugins && l->conn_params->settings->clear_password)
        plugins = clear_plugins;
    mysql_optionsv(l->mysql, MARIADB_OPT_RESTRICTED_AUTH, plugins);
}

/* Sets or clears all TLS options. Any that is set makes the library treat the connection as
 * encrypted, even if the server has no TLS, and caching_sha2_password would then send the
 * password itself. */
static void use_tls(const struct login *l, bool on)
{
    const struct instance_settings *s = l->conn_params->settings;
    bool verifies = l->mode >= SSL_VERIFY_CA;
    mysql_options(l->mysql, MYSQL_OPT_SSL_CA, on && verifies ? s->tls_ca : NULL);
    /* Given no authorities, the library loads all the system's, a megabyte for each connection. */
    mysql_options(l->mysql, MYSQL_OPT_SSL_CAPATH, on && !verifies ? "/dev/null" : NULL);
    mysql_options(l->mysql, MYSQL_OPT_SSL_CERT, on ? s->tls_cert : NULL);
    mysql_options(l->mysql, MYSQL_OPT_SSL_KEY, on ? s->tls_key : NULL);
    mysql_options(l->mysql, MYSQL_OPT_SSL_ENFORCE, &(my_bool){ on });
}

int mysql_poll_socket(int fd, short events, int timeout_ms, struct cancel *cancel)
{
    struct pollfd p = { .fd = fd, .events = events };
    int64_t deadline = clock_ms() + (timeout_ms > 0 ? timeout_ms : INT32_MAX);
    for (int64_t left;
         (left = deadline - clock_ms()) > 0 && !(cancel && cancel_requested(cancel));) {
        int ready = poll(&p, 1, cancel ? CANCEL_CHECK_MS : (int)left);
        if (ready > 0 || (ready < 0 && errno != EINTR))
            return ready;
    }
    errno = ETIMEDOUT;
    return 0;
}

/* Waits for size bytes and copies them, leaving them in the socket. Returns false if they do not
 * arrive. */
static bool peek(const struct login *l, int fd, uint8_t *bytes, int size, int timeout_ms)
{
    setsockopt(fd, SOL_SOCKET, SO_RCVLOWAT, &size, sizeof size);
    bool whole = mysql_poll_socket(fd, POLLIN, timeout_ms, l->conn_params->cancel) > 0 &&
                 recv(fd, bytes, (size_t)size, MSG_PEEK | MSG_DONTWAIT) == size;
    setsockopt(fd, SOL_SOCKET, SO_RCVLOWAT, &(int){ 1 }, sizeof(int));
    return whole;
}

/* MariaDB 10 puts "5.5.5-" before its version. */
static bool may_have_yassl(struct span text)
{
    if (text.size > 6 && memcmp(text.data, "5.5.5-", 6) == 0)
        text = span_from(text, 6);
    unsigned version = mysql_server_parse_version(text);
    return version < MYSQL_WITHOUT_YASSL ||
           (version >= FIRST_MARIADB_10 && version < MARIADB_WITHOUT_YASSL &&
            memmem(text.data, text.size, "MariaDB", 7));
}

/* The greeting: 10 | version, 0 | thread (4) | seed (9) | capabilities (2) | ...
 * An error can come in its place, which is left for the library to report. */
static void inspect_greeting(struct login *l, struct input c)
{
    uint64_t protocol = 0, capabilities;
    bool offers_tls = false;
    if (input_le(&c, 1, &protocol) && protocol == PROTOCOL_VERSION) {
        struct span version = { c.at, strnlen((const char *)c.at, c.left) };
        l->may_have_yassl = may_have_yassl(version);
        offers_tls = input_skip(&c, version.size + 1 + 4 + 9) && input_le(&c, 2, &capabilities) &&
                     (capabilities & CLIENT_SSL);
    }
    l->greeted = true;
    l->lacks_tls = !offers_tls && protocol != PACKET_ERROR;
    use_tls(l, offers_tls);
    if (offers_tls || l->mode < SSL_REQUIRED)
        allow_plugins(l, safe_plugins);
}

static bool await_greeting(struct login *l, int fd, int timeout_ms)
{
    uint8_t bytes[GREETING_PEEK_SIZE];
    struct input header = { bytes, HEADER_SIZE };
    uint64_t size;
    if (!peek(l, fd, bytes, HEADER_SIZE, timeout_ms) || !input_le(&header, 3, &size))
        return false;
    size = size < sizeof bytes - HEADER_SIZE ? size : sizeof bytes - HEADER_SIZE;
    if (!peek(l, fd, bytes, HEADER_SIZE + (int)size, timeout_ms))
        return false;
    inspect_greeting(l, (struct input){ bytes + HEADER_SIZE, size });
    return true;
}

/* There is no socket to shut down until the login is done, so its waits watch for a cancellation.
 * The wait for the TCP connection is the one chance to see the greeting before the library answers
 * it. */
static int wait_for_socket(my_socket fd, my_bool reading, int timeout_ms)
{
    struct login *l = current;
    int ready = mysql_poll_socket(fd, reading ? POLLIN : POLLOUT, timeout_ms,
                                  l ? l->conn_params->cancel : NULL);
    if (reading || !l || l->greeted)
        return ready;
    l->connect_errno = ready > 0 ? 0 : errno;
    if (ready > 0)
        getsockopt(fd, SOL_SOCKET, SO_ERROR, &l->connect_errno, &(socklen_t){ sizeof(int) });
    if (l->connect_errno != 0)
        return -1;
    if (l->mode == SSL_DISABLED || await_greeting(l, fd, timeout_ms))
        return ready;
    l->connect_errno = errno == ETIMEDOUT ? ETIMEDOUT : ECONNRESET;
    return -1;
}

static bool is_for_host(X509 *certificate, const char *host)
{
    return X509_check_ip_asc(certificate, host, 0) == 1 ||
           X509_check_host(certificate, host, 0, 0, NULL) == 1;
}

/* OpenSSL calls this for each certificate of the chain, with its own verdict. */
static int verify_certificate(int trusted, X509_STORE_CTX *chain)
{
    struct login *l = current;
    if (trusted && l && l->mode == SSL_VERIFY_IDENTITY &&
        !is_for_host(X509_STORE_CTX_get0_cert(chain), l->conn_params->endpoint->host)) {
        X509_STORE_CTX_set_error(chain, X509_V_ERR_HOSTNAME_MISMATCH);
        trusted = 0;
    }
    if (!trusted && l)
        l->certificate_error = X509_STORE_CTX_get_error(chain);
    return trusted;
}

static int accept_certificate(int trusted, X509_STORE_CTX *chain)
{
    (void)trusted;
    X509_STORE_CTX_set_error(chain, X509_V_OK);
    return 1;
}

/* At the start of the handshake libmariadb has made all its settings, so it cannot override
 * those made here. */
static void on_handshake(const SSL *ssl, int where, int result)
{
    struct login *l = current;
    (void)result;
    if (!l)
        return;
    bool verifies = l->mode >= SSL_VERIFY_CA;
    if (where & SSL_CB_HANDSHAKE_START)
        SSL_set_verify((SSL *)ssl, SSL_VERIFY_PEER,
                       verifies ? verify_certificate : accept_certificate);
    if (verifies && (where & SSL_CB_HANDSHAKE_DONE) && SSL_get_peer_cert_chain(ssl) &&
        SSL_get_verify_result(ssl) == X509_V_OK) {
        l->verified = true;
        allow_plugins(l, clear_plugins);
    }
}

/* libmariadb does not hand out its SSL object in time, but OpenSSL announces each new one. */
static void on_new_ssl(void *ssl, void *data, CRYPTO_EX_DATA *all, int index, long number,
                       void *arg)
{
    (void)data, (void)all, (void)index, (void)number, (void)arg;
    if (current)
        SSL_set_info_callback(ssl, on_handshake);
}

static void start_library(void)
{
    mysql_library_init(0, NULL, NULL);
}

static void hook_openssl(void)
{
    if (SSL_get_ex_new_index(0, NULL, on_new_ssl, NULL, NULL) < 0)
        xcheck(NULL);
}

static void set_options(const struct login *l)
{
    unsigned timeout = (unsigned)mysql_conn_timeout(l->conn_params);
    unsigned connect_timeout = MIN(timeout, CONNECT_SECONDS);
    unsigned protocol = MYSQL_PROTOCOL_TCP, local_files = 0;
    mysql_options(l->mysql, MYSQL_OPT_PROTOCOL, &protocol);
    mysql_options(l->mysql, MYSQL_OPT_CONNECT_TIMEOUT, &connect_timeout);
    mysql_options(l->mysql, MYSQL_OPT_READ_TIMEOUT, &timeout);
    mysql_options(l->mysql, MYSQL_OPT_WRITE_TIMEOUT, &timeout);
    mysql_options(l->mysql, MYSQL_OPT_LOCAL_INFILE, &local_files);
    mysql_options(l->mysql, MYSQL_SET_CHARSET_NAME, "utf8mb4");
    mysql_optionsv(l->mysql, MARIADB_OPT_IO_WAIT, wait_for_socket);
    mysql_optionsv(l->mysql, MYSQL_OPT_CONNECT_ATTR_ADD, "program_name", "canald");
    mysql_options(l->mysql, MYSQL_OPT_SSL_VERIFY_SERVER_CERT, &(my_bool){ false });
    if (l->conn_params->endpoint->tls_versions)
        mysql_options(l->mysql, MARIADB_OPT_TLS_VERSION, l->conn_params->endpoint->tls_versions);
    use_tls(l, false);
    allow_plugins(l, l->mode == SSL_DISABLED ? safe_plugins : no_plugins);
}

static bool try_login(struct login *l, const struct mysql_conn_params *conn_params,
                      enum ssl_mode mode)
{
    static pthread_once_t library_once = PTHREAD_ONCE_INIT, openssl_once = PTHREAD_ONCE_INIT;
    pthread_once(&library_once, start_library);
    if (mode != SSL_DISABLED)
        pthread_once(&openssl_once, hook_openssl);
    const struct instance_settings *s = conn_params->settings;
    *l = (struct login){ .conn_params = conn_params,
                         .mode = mode,
                         .mysql = xcheck(mysql_init(NULL)) };
    set_options(l);
    current = l;
    bool done = mysql_real_connect(l->mysql, conn_params->endpoint->host, s->username,
                                   s->password ? s->password : "", NULL,
                                   (unsigned)conn_params->endpoint->port, NULL, 0);
    current = NULL;
    return done;
}

/* The names by which an operator knows the settings. A target of canalctl verify has a URL. */
struct setting_names {
    const char *address, *mode, *ca, *files, *clear, *account;
};

static const struct setting_names *names_of(const struct mysql_conn_params *conn_params)
{
    static const char account[] = "canal.instance.dbUsername and dbPassword";
    static const struct setting_names master = { "canal.instance.master.address",
                                                 "canal.instance.master.sslMode",
                                                 "canald.tls.ca",
                                                 "canald.tls.*",
                                                 "canald.password.clear.text",
                                                 account },
                                      standby = { "canal.instance.standby.address",
                                                  "canal.instance.standby.sslMode",
                                                  "canald.tls.ca",
                                                  "canald.tls.*",
                                                  "canald.password.clear.text",
                                                  account },
                                      target = { "--target",
                                                 "--target's ssl-mode",
                                                 "ssl-ca",
                                                 "ssl-*",
                                                 "password-clear-text",
                                                 "the target's user and password" };
    if (!conn_params->settings->name)
        return &target;
    return conn_params->endpoint == &conn_params->settings->standby ? &standby : &master;
}

/* The server gives one answer to a wrong password, and to a connection that lacks what the account
 * requires. */
static void hint_at_account(const struct login *l, struct error *err)
{
    const struct setting_names *names = names_of(l->conn_params);
    const char *user = l->conn_params->settings->username;
    struct buf text = { 0 };
    buf_printf(&text, "Correct %s.", names->account);
    if (l->mode != SSL_DISABLED && !l->lacks_tls)
        buf_printf(&text, " If the account requires a TLS certificate, check the %s files.",
                   names->files);
    else
        buf_printf(&text, " If the account requires TLS, set %s=REQUIRED.", names->mode);
    if (l->conn_params->settings->name)
        buf_printf(&text,
                   " Or make the account: CREATE USER '%s'@'%%' IDENTIFIED BY '...'; GRANT SELECT, "
                   "REPLICATION SLAVE, REPLICATION CLIENT ON *.* TO '%s'@'%%';",
                   user, user);
    error_hint(err, "%s", buf_text(&text));
    buf_free(&text);
}

const char *mysql_refusal_remedy(unsigned code)
{
    switch (code) {
    case ER_CON_COUNT_ERROR:
    case ER_TOO_MANY_USER_CONNECTIONS:
    case ER_USER_LIMIT_REACHED:
        return "Raise that limit on the server. canald-limits(7) says how many canald needs.";
    case ER_HOST_IS_BLOCKED:
        return "On the server, run: mysqladmin flush-hosts";
    case ER_MUST_CHANGE_PASSWORD:
    case ER_MUST_CHANGE_PASSWORD_LOGIN:
        return "Give the account a new password: ALTER USER ... IDENTIFIED BY '...' PASSWORD "
               "EXPIRE NEVER;";
    case MYSQL_ACCOUNT_LOCKED:
    case MYSQL_LOCKED_BY_FAILURES:
    case MARIADB_ACCOUNT_LOCKED:
        return "On the server, run: ALTER USER ... ACCOUNT UNLOCK;";
    default:
        return NULL;
    }
}

static void explain_library_error(const struct login *l, struct error *err)
{
    const struct setting_names *names = names_of(l->conn_params);
    const char *text = mysql_error(l->mysql);
    unsigned code = mysql_errno(l->mysql);
    if (code == CR_CONNECTION_ERROR && l->connect_errno != 0)
        text = strerror(l->connect_errno);
    error_retry(err, "%s (error %u)", text, code);
    if (strstr(text, "could not be loaded"))
        error_hint(err, "Install libmariadb's login plugins (the package libmariadb3).");
    else if (code == ER_ACCESS_DENIED_ERROR || code == ER_ACCESS_DENIED_NO_PASSWORD_ERROR ||
             code == ER_HOST_NOT_PRIVILEGED)
        hint_at_account(l, err);
    else if (mysql_refusal_remedy(code))
        error_hint(err, "%s", mysql_refusal_remedy(code));
    else if (code == CR_SSL_CONNECTION_ERROR || strstr(text, "insecure transport"))
        error_hint(err, "Check %s and the %s files.", names->mode, names->files);
    else
        error_hint(err, "Check that the server is up and that %s is right.", names->address);
}

static void explain_failure(const struct login *l, struct error *err)
{
    const struct setting_names *names = names_of(l->conn_params);
    const struct endpoint *at = l->conn_params->endpoint;
    if (l->lacks_tls && l->mode >= SSL_REQUIRED) {
        error_retry(err, "the server does not offer TLS");
        error_hint(err, "Set ssl_cert and ssl_key on the server, or lower %s.", names->mode);
    } else if (l->certificate_error != X509_V_OK) {
        error_retry(err, "the server's certificate is refused: %s",
                    X509_verify_cert_error_string(l->certificate_error));
        error_hint(err,
                   "Check %s, that %s names the certificate's authority, and that it is for %s.",
                   names->mode, names->ca, at->host);
    } else if (mysql_errno(l->mysql) == CR_PLUGIN_NOT_ALLOWED) {
        error_retry(err, "the server asks for the password in clear text, by a login plugin such "
                         "as PAM's or LDAP's, and the connection is not verified TLS");
        error_hint(err,
                   "Set %s to VERIFY_CA or VERIFY_IDENTITY, with %s. Or, if all that is on the way "
                   "to the server may see the password, set %s=true.",
                   names->mode, names->ca, names->clear);
    } else {
        explain_library_error(l, err);
    }
    error_prefix(err, "cannot connect to %s:%" PRId64, at->host, at->port);
}

MYSQL *mysql_log_in(const struct mysql_conn_params *conn_params, struct error *err)
{
    enum ssl_mode mode = conn_params->endpoint->ssl_mode;
    if (mode == SSL_VERIFY_CA && !conn_params->settings->tls_ca) {
        error_retry(err, "%s is VERIFY_CA, but no authority is named", names_of(conn_params)->mode);
        error_hint(err, "Set canald.tls.ca to the PEM file of the server's authority.");
        return NULL;
    }
    struct login l;
    bool done = try_login(&l, conn_params, mode);
    if (!done && mode == SSL_PREFERRED && l.may_have_yassl &&
        mysql_errno(l.mysql) == CR_SSL_CONNECTION_ERROR) {
        mysql_close(l.mysql);
        done = try_login(&l, conn_params, SSL_DISABLED);
    }
    if (!done) {
        explain_failure(&l, err);
    } else if (mode >= SSL_VERIFY_CA && !l.verified) {
        error_retry(err, "the server's certificate cannot be verified: libmariadb does not use "
                         "the OpenSSL that canald does");
        error_hint(err, "Install a libmariadb that is linked with the system's OpenSSL.");
    } else {
        return l.mysql;
    }
    mysql_close(l.mysql);
    return NULL;
}
