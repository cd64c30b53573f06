#include "output/canal/listener.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include <event2/event.h>

#include "base/log.h"
#include "config/networks.h"
#include "config/validate.h"
#include "output/canal/connection.h"
#include "protocol/alloc.h"

enum {
    ACCEPT_PAUSE_US = 100 * 1000
};

struct canal_listener {
    int fd;
    struct event *acceptable, *pause;
    struct connections connections;
    struct networks allowed; /* canald.clients.allow */
};

/* The error takes the place of the handshake. */
static void refuse_over_limit(int client, const char *peer)
{
    connection_refuse(client, peer, "canald.limit.connections is reached");
    close(client);
}

/* Why the peer at address is not served, or NULL if it is. */
static const char *find_refusal(const struct canal_listener *l, const struct sockaddr *address)
{
    const struct server_settings *settings = l->connections.settings;
    if (address_is_loopback(address) || networks_contain(&l->allowed, address))
        return NULL;
    if (settings->clients_allow)
        return "this address is not in the server's canald.clients.allow";
    return settings->passwd ? NULL
                            : "without a password canald serves only its own machine. On the "
                              "server, set canal.passwd, or add this address to "
                              "canald.clients.allow";
}

static void on_acceptable(evutil_socket_t fd, short what, void *arg)
{
    struct canal_listener *l = arg;
    struct sockaddr_storage address;
    socklen_t size = sizeof address;
    char peer[SOCKET_NAME_SIZE];
    (void)what;
    int client = accept4(fd, (struct sockaddr *)&address, &size, SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (client < 0) {
        if (errno == EAGAIN || errno == EINTR || errno == ECONNABORTED)
            return;
        log_warning(NULL, "cannot accept a connection: %s. Raise the limit on open files.",
                    strerror(errno));
        event_del(l->acceptable);
        event_add(l->pause, &(struct timeval){ .tv_usec = ACCEPT_PAUSE_US });
        return;
    }
    socket_name((struct sockaddr *)&address, size, peer);
    if (l->connections.count < l->connections.settings->max_connections)
        connection_open(&l->connections, client, peer,
                        find_refusal(l, (struct sockaddr *)&address));
    else
        refuse_over_limit(client, peer);
}

static void on_pause_over(evutil_socket_t fd, short what, void *arg)
{
    (void)fd;
    (void)what;
    event_add(((struct canal_listener *)arg)->acceptable, NULL);
}

static void listener_free(void *listener)
{
    struct canal_listener *l = listener;
    connections_close(&l->connections);
    event_free(l->acceptable);
    event_free(l->pause);
    networks_free(&l->allowed);
    close(l->fd);
    free(l);
}

static void *listener_open(struct event_base *loop, const struct server_settings *settings,
                           struct registry *registry, struct error *err)
{
    int fd = socket_bind(settings->ip, settings->port, "canal.port", err);
    if (fd < 0)
        return NULL;
    struct canal_listener *l = xcalloc(1, sizeof *l);
    l->fd = fd;
    l->acceptable = xcheck(event_new(loop, fd, EV_READ | EV_PERSIST, on_acceptable, l));
    l->pause = xcheck(evtimer_new(loop, on_pause_over, l));
    l->connections =
        (struct connections){ .loop = loop, .settings = settings, .registry = registry };
    if (networks_parse(&l->allowed, settings->clients_allow, err))
        return l;
    listener_free(l);
    return NULL;
}

static bool listener_start(void *listener, struct error *err)
{
    struct canal_listener *l = listener;
    struct sockaddr_storage address;
    socklen_t size = sizeof address;
    char name[SOCKET_NAME_SIZE];
    if (listen(l->fd, SOMAXCONN) != 0 ||
        getsockname(l->fd, (struct sockaddr *)&address, &size) != 0) {
        error_set(err, "cannot listen for clients: %s", strerror(errno));
        return error_hint(err, "Stop the program that has the port, or change canal.port.");
    }
    event_add(l->acceptable, NULL);
    socket_name((struct sockaddr *)&address, size, name);
    log_info(NULL, "listening on %s", name);
    return true;
}

static bool listener_drain(void *listener)
{
    struct canal_listener *l = listener;
    event_del(l->acceptable);
    event_del(l->pause);
    l->connections.draining = true;
    return l->connections.count > 0;
}

static const struct listener_ops listener_ops = {
    .open = listener_open,
    .start = listener_start,
    .drain = listener_drain,
    .free = listener_free,
};

static bool validate_server(const struct lookup *l, struct server_settings *server, void *own,
                            struct error *err)
{
    (void)own;
    return config_validate_client_port(l, server, err);
}

static bool validate_instance(const struct lookup *l, const struct server_settings *server,
                              struct instance_settings *s, void *own, struct error *err)
{
    (void)own;
    if (server->without_listener && config_has_value(l, "canald.output"))
        return config_refuse(l, "canald.output",
                             "canal.withoutNetty keeps the port for clients closed",
                             "Set canal.withoutNetty=false, and restart canald.", err);
    return server->output == s->output || config_validate_client_port(l, server, err);
}

const struct output_ops canal_output = {
    .config = { .kind = CONFIG_OUTPUT,
                .name = "tcp",
                .validate_server = validate_server,
                .validate_instance = validate_instance },
    .listener = &listener_ops,
};
