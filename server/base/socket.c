#include "base/socket.h"

#include <errno.h>
#include <inttypes.h>
#include <netdb.h>
#include <netinet/in.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include <event2/event.h>
#include <event2/listener.h>

#include "base/log.h"
#include "protocol/alloc.h"

enum {
    ACCEPT_PAUSE_US = 100 * 1000
};

static int bind_address(const struct addrinfo *a)
{
    int on = 1, off = 0;
    int fd = socket(a->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return -1;
    setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
    if (a->ai_family == AF_INET6)
        setsockopt(fd, IPPROTO_IPV6, IPV6_V6ONLY, &off, sizeof off);
    if (bind(fd, a->ai_addr, a->ai_addrlen) == 0)
        return fd;
    int failure = errno;
    close(fd);
    errno = failure;
    return -1;
}

int socket_bind(const char *ip, int64_t port, const char *key, struct error *err)
{
    char service[24];
    struct addrinfo *found, hints = { .ai_flags = AI_PASSIVE, .ai_socktype = SOCK_STREAM };
    snprintf(service, sizeof service, "%" PRId64, port);
    int failure = getaddrinfo(ip, service, &hints, &found);
    if (failure != 0) {
        error_set(err, "cannot find the address %s: %s", ip ? ip : "*", gai_strerror(failure));
        error_hint(err, "Correct canal.ip.");
        return -1;
    }
    /* IPv6's wildcard serves both families. For a name, most clients try IPv4 first. */
    int fd = -1, preferred = ip ? AF_INET : AF_INET6;
    errno = 0;
    for (int pass = 0; pass < 2; pass++) {
        for (struct addrinfo *a = found; a && fd < 0 && errno != EADDRINUSE; a = a->ai_next) {
            if ((a->ai_family == preferred) == (pass == 0))
                fd = bind_address(a);
        }
    }
    if (fd < 0) {
        bool foreign = errno == EADDRNOTAVAIL;
        error_set(err, "cannot listen on %s:%s: %s", ip ? ip : "*", service, strerror(errno));
        if (foreign)
            error_hint(err, "Set canal.ip to an address of this machine.");
        else
            error_hint(err, "Stop the program that has the port, or change %s.", key);
    }
    freeaddrinfo(found);
    return fd;
}

static void on_pause_over(evutil_socket_t fd, short what, void *listener)
{
    (void)fd;
    (void)what;
    evconnlistener_enable(listener);
}

static void on_accept_failure(struct evconnlistener *listener, void *arg)
{
    (void)arg;
    log_warning(NULL, "cannot accept a connection: %s. Raise the limit on open files.",
                strerror(errno));
    evconnlistener_disable(listener);
    if (event_base_once(evconnlistener_get_base(listener), -1, EV_TIMEOUT, on_pause_over, listener,
                        &(struct timeval){ .tv_usec = ACCEPT_PAUSE_US }) != 0)
        xcheck(NULL);
}

struct evconnlistener *socket_listen(struct event_base *loop, int fd)
{
    if (listen(fd, SOMAXCONN) != 0) {
        close(fd);
        return NULL;
    }
    struct evconnlistener *listener = xcheck(
        evconnlistener_new(loop, NULL, NULL, LEV_OPT_CLOSE_ON_FREE | LEV_OPT_CLOSE_ON_EXEC, 0, fd));
    evconnlistener_set_error_cb(listener, on_accept_failure);
    return listener;
}

void socket_name(const struct sockaddr *address, socklen_t size, char name[SOCKET_NAME_SIZE])
{
    char host[64] = "?", port[8] = "?";
    getnameinfo(address, size, host, sizeof host, port, sizeof port,
                NI_NUMERICHOST | NI_NUMERICSERV);
    const char *bare = strncmp(host, "::ffff:", 7) == 0 && strchr(host, '.') ? host + 7 : host;
    snprintf(name, SOCKET_NAME_SIZE, strchr(bare, ':') ? "[%s]:%s" : "%s:%s", bare, port);
}
