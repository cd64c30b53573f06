#include "cluster/tunnel.h"

#include <arpa/inet.h>
#include <dirent.h>
#include <errno.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#include <openssl/err.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>

#include "base/clock.h"
#include "base/number.h"
#include "base/text.h"
#include "base/worker.h"
#include "cluster/settings.h"
#include "protocol/alloc.h"

enum {
    RECORD_BYTES = 16 * 1024, /* the most that a TLS record holds */
    RETRY_MS = 1000,          /* after TLS has failed with a server */
    ACCEPT_RETRY_MS = 100,
};

struct tunnel_server {
    char *host, *port;
    size_t tries;
    int64_t retry_ms;
    struct error failure; /* under the lock; its cause is empty if there is none */
};

struct tunnel {
    const struct server_settings *settings;
    struct resolver *resolver;
    struct tunnel_server *servers;
    size_t count;
    int listener;
    char *address;
    struct worker *worker;
    pthread_mutex_t lock;
};

/* Bytes that have been read from one side and not yet written to the other. */
struct pending {
    uint8_t bytes[RECORD_BYTES];
    size_t at, end;
};

/* One connection of the library's, and the one to a server that carries it. */
struct tunnel_relay {
    struct tunnel *tunnel;
    struct tunnel_server *server;
    struct pollfd library, remote; /* events: what the last calls on each are waiting for */
    SSL *tls;
    int64_t deadline_ms; /* for the handshake; 0 after it */
    bool answered;       /* the server has sent data */
    bool moved;          /* bytes have moved since the last wait */
    struct pending request, reply;
};

static void note_failure(const struct tunnel_relay *r, const struct error *err)
{
    r->server->retry_ms = clock_ms() + RETRY_MS;
    pthread_mutex_lock(&r->tunnel->lock);
    r->server->failure = *err;
    r->server->failure.transient = true;
    pthread_mutex_unlock(&r->tunnel->lock);
}

static void note_answer(struct tunnel_relay *r)
{
    struct tunnel *t = r->tunnel;
    r->answered = true;
    pthread_mutex_lock(&t->lock);
    for (size_t n = 0; n < t->count; n++)
        t->servers[n].failure.cause[0] = '\0';
    pthread_mutex_unlock(&t->lock);
}

bool tunnel_failing(struct tunnel *t, struct error *err)
{
    size_t n = 0;
    pthread_mutex_lock(&t->lock);
    while (n < t->count && !t->servers[n].failure.cause[0])
        n++;
    if (n < t->count)
        *err = t->servers[n].failure;
    pthread_mutex_unlock(&t->lock);
    return n < t->count;
}

/* Returns false if the deadline passes, or the library has hung up and is not being read. */
static bool await_events(struct tunnel_relay *r)
{
    struct pollfd both[] = { { r->library.fd, (short)(r->library.events | POLLRDHUP), 0 },
                             { r->remote.events ? r->remote.fd : -1, r->remote.events, 0 } };
    int ready;
    do {
        int64_t left_ms = r->deadline_ms - clock_ms();
        ready = poll(both, 2, r->deadline_ms == 0 ? -1 : left_ms > 0 ? (int)left_ms : 0);
    } while (ready < 0 && errno == EINTR);
    bool hung_up = !(r->library.events & POLLIN) && (both[0].revents & ~POLLOUT);
    r->library.events = r->remote.events = 0;
    return ready > 0 && !hung_up;
}

static void set_nodelay(int fd)
{
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){ 1 }, sizeof(int));
}

static bool connect_to(struct tunnel_relay *r, const struct addrinfo *to)
{
    int failure = 0;
    int fd = r->remote.fd = socket(to->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return false;
    r->remote.events = POLLOUT;
    if ((connect(fd, to->ai_addr, to->ai_addrlen) == 0 || errno == EINPROGRESS) &&
        await_events(r) &&
        getsockopt(fd, SOL_SOCKET, SO_ERROR, &failure, &(socklen_t){ sizeof failure }) == 0 &&
        failure == 0)
        return true;
    close(fd);
    return false;
}

static bool connect_address(struct tunnel_relay *r, const char *address)
{
    static const struct addrinfo hints = { .ai_flags = AI_NUMERICHOST, .ai_socktype = SOCK_STREAM };
    struct addrinfo *to;
    if (getaddrinfo(address, r->server->port, &hints, &to) != 0)
        return false;
    bool connected = connect_to(r, to);
    freeaddrinfo(to);
    return connected;
}

/* A name may stand for several servers, so each try begins with another of its addresses. */
static bool connect_server(struct tunnel_relay *r)
{
    struct buf all = { 0 };
    struct error err;
    if (!resolver_find(r->tunnel->resolver, r->server->host, &all, &err)) {
        note_failure(r, &err);
        buf_free(&all);
        return false;
    }
    size_t count = 1;
    for (size_t at = 0; at + 1 < all.size; at++)
        count += all.data[at] == '\0';
    size_t first = r->server->tries++ % count;
    bool connected = false;
    for (size_t n = 0, at = 0; n < first + count && !connected; n++) {
        const char *address = (char *)all.data + at;
        connected = n >= first && connect_address(r, address);
        at = (at + strlen(address) + 1) % all.size;
    }
    buf_free(&all);
    return connected;
}

/* A server without a quorum closes connections too, so after the handshake only an alert counts. */
static void explain_failure(const struct tunnel_relay *r)
{
    struct error err;
    long verify_result = SSL_get_verify_result(r->tls);
    unsigned long code = ERR_peek_error();
    bool alert = ERR_GET_LIB(code) == ERR_LIB_SSL && ERR_GET_REASON(code) > SSL_AD_REASON_OFFSET;
    if (verify_result != X509_V_OK) {
        error_set(&err, "its certificate is refused: %s",
                  X509_verify_cert_error_string(verify_result));
        error_hint(&err, "It must be in date, be for the name in canal.zkServers, and come from an "
                         "authority in canald.zookeeper.tls.ca.");
    } else if (alert) {
        error_set(&err, "it refuses the handshake: %s", ERR_reason_error_string(code));
        error_hint(&err, "If it wants a client's certificate, set canald.zookeeper.tls.cert and "
                         "canald.zookeeper.tls.key to one that its trust store accepts.");
    } else if (r->deadline_ms != 0) {
        error_set(&err, "it does not complete the handshake");
        error_hint(&err, "Give its secureClientPort in canal.zkServers.");
    } else {
        return;
    }
    error_prefix(&err, "no TLS with ZooKeeper at %s:%s", r->server->host, r->server->port);
    note_failure(r, &err);
}

/* Returns whether the TLS call that gave result only has to wait, and notes for what. */
static bool tls_waits(struct tunnel_relay *r, int result)
{
    int reason = SSL_get_error(r->tls, result);
    if (reason != SSL_ERROR_WANT_READ && reason != SSL_ERROR_WANT_WRITE)
        return false;
    r->remote.events |= reason == SSL_ERROR_WANT_READ ? POLLIN : POLLOUT;
    return true;
}

static bool expect_host(SSL *tls, char *host)
{
    if (X509_VERIFY_PARAM_set1_ip_asc(SSL_get0_param(tls), host))
        return true;
    SSL_set_hostflags(tls, X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS);
    return SSL_set1_host(tls, host) && SSL_set_tlsext_host_name(tls, host);
}

/* The files are read for each connection, so a renewed certificate needs no restart. */
static bool do_handshake(struct tunnel_relay *r)
{
    struct error err;
    SSL_CTX *context = cluster_tls_context(&r->tunnel->settings->cluster->zookeeper, &err);
    if (!context) {
        note_failure(r, &err);
        return false;
    }
    r->tls = xcheck(SSL_new(context));
    SSL_CTX_free(context);
    if (!SSL_set_fd(r->tls, r->remote.fd) || !expect_host(r->tls, r->server->host))
        return false;
    ERR_clear_error();
    int result;
    while ((result = SSL_connect(r->tls)) != 1) {
        if (!tls_waits(r, result) || !await_events(r))
            return false;
    }
    r->deadline_ms = 0;
    return true;
}

/* These two return false when the connection is over. */

static bool relay_request(struct tunnel_relay *r)
{
    struct pending *p = &r->request;
    if (p->end == 0) {
        ssize_t size = recv(r->library.fd, p->bytes, sizeof p->bytes, 0);
        if (size <= 0) {
            r->library.events |= POLLIN;
            return size < 0 && errno == EAGAIN;
        }
        p->end = (size_t)size;
    }
    int result = SSL_write(r->tls, p->bytes, (int)p->end);
    if (result > 0) {
        p->end = 0;
        r->moved = true;
    }
    if (result > 0 || tls_waits(r, result))
        return true;
    ERR_clear_error();
    SSL_read(r->tls, p->bytes, 1); /* fetches the alert, if the server has sent one */
    return false;
}

static bool relay_reply(struct tunnel_relay *r)
{
    struct pending *p = &r->reply;
    if (p->at == p->end) {
        int size = SSL_read(r->tls, p->bytes, sizeof p->bytes);
        if (size <= 0)
            return tls_waits(r, size);
        if (!r->answered)
            note_answer(r);
        p->at = 0;
        p->end = (size_t)size;
    }
    ssize_t sent = send(r->library.fd, p->bytes + p->at, p->end - p->at, 0);
    if (sent < 0) {
        r->library.events |= POLLOUT;
        return errno == EAGAIN;
    }
    p->at += (size_t)sent;
    r->moved = true;
    return true;
}

/* The library gives up after two thirds of the session's timeout, and should not have to. */
static void relay_connection(struct tunnel *t, int fd, struct tunnel_server *server)
{
    struct tunnel_relay r = { .tunnel = t,
                              .server = server,
                              .library.fd = fd,
                              .deadline_ms = clock_ms() + t->settings->cluster->session_ms / 3 };
    if (clock_ms() < server->retry_ms || !connect_server(&r))
        return;
    set_nodelay(fd);
    set_nodelay(r.remote.fd);
    for (bool open = do_handshake(&r); open;) {
        r.moved = false;
        r.library.events = r.remote.events = 0;
        open = relay_reply(&r) && relay_request(&r) && (r.moved || await_events(&r));
    }
    if (r.tls && !r.answered)
        explain_failure(&r);
    SSL_free(r.tls);
    ERR_clear_error();
    close(r.remote.fd);
}

/* The ends of a TCP connection over IPv4. */
struct ends {
    struct sockaddr_in own, peer;
};

static bool find_ends(int fd, struct ends *out)
{
    *out = (struct ends){ 0 };
    return getsockname(fd, (struct sockaddr *)&out->own, &(socklen_t){ sizeof out->own }) == 0 &&
           getpeername(fd, (struct sockaddr *)&out->peer, &(socklen_t){ sizeof out->peer }) == 0;
}

/* Another user of this machine must not get to ZooKeeper with canald's certificate. */
static bool comes_from_this_process(int accepted)
{
    struct ends ours, other;
    DIR *descriptors = find_ends(accepted, &ours) ? opendir("/proc/self/fd") : NULL;
    if (!descriptors)
        return false;
    struct ends reversed = { ours.peer, ours.own };
    bool found = false;
    for (const struct dirent *entry; !found && (entry = readdir(descriptors));) {
        uint64_t fd;
        found = number_parse(span_of(entry->d_name), &fd) && find_ends((int)fd, &other) &&
                memcmp(&other, &reversed, sizeof other) == 0;
    }
    closedir(descriptors);
    return found;
}

/* The library has one connection at a time. OpenSSL's writes would raise SIGPIPE. */
static void serve(void *arg, struct cancel *cancel)
{
    struct tunnel *t = arg;
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGPIPE);
    pthread_sigmask(SIG_BLOCK, &signals, NULL);
    for (size_t next = (size_t)clock_ms(); !cancel_requested(cancel);) {
        int fd = accept4(t->listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
        if (fd < 0) {
            cancel_sleep(cancel, ACCEPT_RETRY_MS);
            continue;
        }
        if (comes_from_this_process(fd))
            relay_connection(t, fd, &t->servers[next++ % t->count]);
        close(fd);
    }
}

static void list_servers(struct tunnel *t, struct span list)
{
    for (struct span item; text_next_item(&list, ',', &item);) {
        char *host = text_copy(item), *colon = strrchr(host, ':');
        *colon = '\0';
        t->servers = xrealloc(t->servers, t->count + 1, sizeof *t->servers);
        t->servers[t->count++] = (struct tunnel_server){ .host = host, .port = colon + 1 };
    }
}

static bool start_serving(struct tunnel *t, const char *root, struct error *err)
{
    struct sockaddr_in at = { .sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK) };
    t->listener = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (t->listener < 0 || bind(t->listener, (struct sockaddr *)&at, sizeof at) != 0 ||
        listen(t->listener, SOMAXCONN) != 0 ||
        getsockname(t->listener, (struct sockaddr *)&at, &(socklen_t){ sizeof at }) != 0)
        return error_retry(err, "cannot listen on 127.0.0.1: %s", strerror(errno));
    if (access("/proc/self/fd", R_OK) != 0) {
        error_retry(err, "cannot read /proc/self/fd: %s", strerror(errno));
        return error_hint(err, "Mount /proc.");
    }
    t->address = xasprintf("127.0.0.1:%u%s", ntohs(at.sin_port), root);
    t->worker = worker_start(serve, t, NULL, err);
    return t->worker != NULL;
}

struct tunnel *tunnel_open(const struct server_settings *settings, struct resolver *resolver,
                           struct error *err)
{
    const char *list = settings->zk_servers, *root = strchrnul(list, '/');
    struct tunnel *t = xcalloc(1, sizeof *t);
    t->settings = settings;
    t->resolver = resolver;
    pthread_mutex_init(&t->lock, NULL);
    list_servers(t, (struct span){ (const uint8_t *)list, (size_t)(root - list) });
    if (start_serving(t, root, err))
        return t;
    error_prefix(err, "no TLS with ZooKeeper");
    tunnel_close(t);
    return NULL;
}

void tunnel_close(struct tunnel *t)
{
    if (!t)
        return;
    if (t->worker) {
        shutdown(t->listener, SHUT_RDWR); /* ends the wait in accept4 */
        worker_end(t->worker);
    }
    if (t->listener >= 0)
        close(t->listener);
    for (size_t n = 0; n < t->count; n++)
        free(t->servers[n].host);
    free(t->servers);
    free(t->address);
    pthread_mutex_destroy(&t->lock);
    free(t);
}

const char *tunnel_address(const struct tunnel *t)
{
    return t->address;
}
