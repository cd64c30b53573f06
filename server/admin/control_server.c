#include "admin/control_server.h"

#include <stdlib.h>
#include <sys/queue.h>
#include <sys/stat.h>
#include <sysexits.h>
#include <unistd.h>

#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <event2/listener.h>

#include "base/log.h"
#include "base/socket.h"
#include "protocol/alloc.h"

enum {
    MAX_CONNECTIONS = 64,
    REQUEST_SECONDS = 10,
    WRITE_SECONDS = 60, /* for which a peer may read none of its pending output */
};

struct control_conn {
    struct control_server *server;
    LIST_ENTRY(control_conn) link;
    struct bufferevent *stream;
    char peer[48];
    json_t *request;
    bool finished;
    void (*on_event)(void *arg, enum control_event event);
    void *arg;
};

struct control_server {
    char *path;
    struct evconnlistener *listener;
    void (*serve)(void *arg, struct control_conn *c, json_t *request);
    void *arg;
    LIST_HEAD(, control_conn) conns;
    size_t count;
};

static void notify(struct control_conn *c, enum control_event event)
{
    if (c->on_event)
        c->on_event(c->arg, event);
}

static void close_conn(struct control_conn *c)
{
    notify(c, CONTROL_GONE);
    bufferevent_free(c->stream);
    json_decref(c->request);
    LIST_REMOVE(c, link);
    c->server->count--;
    free(c);
}

void control_conn_listen(struct control_conn *c,
                         void (*on_event)(void *arg, enum control_event event), void *arg)
{
    c->on_event = on_event;
    c->arg = arg;
}

const char *control_conn_peer(const struct control_conn *c)
{
    return c->peer;
}

struct evbuffer *control_conn_output(struct control_conn *c)
{
    return bufferevent_get_output(c->stream);
}

static struct buf encode(json_t *message)
{
    struct buf bytes = { 0 };
    control_add_message(&bytes, message);
    return bytes;
}

void control_conn_send(struct control_conn *c, json_t *message)
{
    struct buf bytes = encode(message);
    if (bufferevent_write(c->stream, bytes.data, bytes.size) != 0)
        xcheck(NULL);
    buf_free(&bytes);
}

void control_conn_finish(struct control_conn *c, json_t *result)
{
    control_conn_send(c, result);
    control_conn_listen(c, NULL, NULL);
    c->finished = true;
    bufferevent_disable(c->stream, EV_READ);
}

static json_t *error_message(int status, const struct error *err)
{
    return control_pack("{so si}", "error", control_error(err), "status", status);
}

void control_conn_fail(struct control_conn *c, int status, const struct error *err)
{
    control_conn_finish(c, error_message(status, err));
}

/* Takes over the reference to message. The first message is the request, and a later one can only
 * confirm. */
static void on_message(struct control_conn *c, json_t *message)
{
    if (c->request) {
        if (control_get_flag(message, "confirm"))
            notify(c, CONTROL_CONFIRMED);
        json_decref(message);
        return;
    }
    c->request = message;
    bufferevent_set_timeouts(c->stream, NULL, &(struct timeval){ .tv_sec = WRITE_SECONDS });
    c->server->serve(c->server->arg, c, message);
}

static void on_readable(struct bufferevent *stream, void *arg)
{
    struct control_conn *c = arg;
    struct evbuffer *in = bufferevent_get_input(stream);
    uint8_t head[CONTROL_HEAD_SIZE];
    while (!c->finished && evbuffer_copyout(in, head, sizeof head) == sizeof head) {
        size_t size = control_message_size(head);
        json_t *message = NULL;
        if (head[0] == CONTROL_JSON && size <= CONTROL_MAX_REQUEST) {
            if (evbuffer_get_length(in) < sizeof head + size)
                return;
            const uint8_t *bytes = xcheck(evbuffer_pullup(in, (ssize_t)(sizeof head + size)));
            message = control_parse_message((struct span){ bytes + sizeof head, size });
            evbuffer_drain(in, sizeof head + size);
        }
        if (!message) {
            log_warning(NULL, "closing the control connection from %s: it is not canalctl's",
                        c->peer);
            close_conn(c);
            return;
        }
        on_message(c, message);
    }
}

static void on_drained(struct bufferevent *stream, void *arg)
{
    struct control_conn *c = arg;
    (void)stream;
    if (c->finished)
        close_conn(c);
    else
        notify(c, CONTROL_DRAINED);
}

static void on_ended(struct bufferevent *stream, short what, void *arg)
{
    struct control_conn *c = arg;
    (void)stream;
    if (what & BEV_EVENT_TIMEOUT)
        log_warning(NULL, "closing the control connection from %s: it has %s nothing for too long",
                    c->peer, what & BEV_EVENT_WRITING ? "read" : "asked");
    close_conn(c);
}

static void refuse_connection(int fd)
{
    struct error err;
    error_set(&err, "canald is serving %d canalctl commands already", MAX_CONNECTIONS);
    error_hint(&err, "End some of them.");
    struct buf bytes = encode(error_message(EX_TEMPFAIL, &err));
    send(fd, bytes.data, bytes.size, MSG_NOSIGNAL);
    buf_free(&bytes);
    close(fd);
}

static void on_accepted(struct evconnlistener *listener, evutil_socket_t fd,
                        struct sockaddr *address, int address_size, void *arg)
{
    struct control_server *server = arg;
    (void)address;
    (void)address_size;
    if (server->count == MAX_CONNECTIONS) {
        refuse_connection(fd);
        return;
    }
    struct control_conn *c = xcalloc(1, sizeof *c);
    struct ucred peer = { .uid = (uid_t)-1 };
    getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){ sizeof peer });
    snprintf(c->peer, sizeof c->peer, "uid %u (pid %d)", peer.uid, peer.pid);
    c->server = server;
    LIST_INSERT_HEAD(&server->conns, c, link);
    server->count++;
    c->stream = xcheck(
        bufferevent_socket_new(evconnlistener_get_base(listener), fd, BEV_OPT_CLOSE_ON_FREE));
    bufferevent_setcb(c->stream, on_readable, on_drained, on_ended, c);
    bufferevent_set_timeouts(c->stream, &(struct timeval){ .tv_sec = REQUEST_SECONDS }, NULL);
    bufferevent_enable(c->stream, EV_READ);
    control_conn_send(c, control_pack("{si}", "protocol", CONTROL_PROTOCOL));
}

/* This daemon has locked the state file, so an existing socket was left by a dead one. Nobody can
 * connect before listen(), and by then the socket's mode is 0600. */
static int bind_socket(const char *state_dir)
{
    struct sockaddr_un address;
    int dir = control_address(state_dir, &address);
    if (dir < 0)
        return -1;
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    unlinkat(dir, CONTROL_SOCKET, 0);
    if (fd >= 0 && (bind(fd, (struct sockaddr *)&address, sizeof address) != 0 ||
                    fchmodat(dir, CONTROL_SOCKET, 0600, 0) != 0)) {
        close(fd);
        fd = -1;
    }
    close(dir);
    return fd;
}

struct control_server *control_server_new(struct event_base *loop, const char *state_dir,
                                          void (*serve)(void *arg, struct control_conn *c,
                                                        json_t *request),
                                          void *arg, struct error *err)
{
    struct control_server *server = xcalloc(1, sizeof *server);
    *server = (struct control_server){ .path = xasprintf("%s/" CONTROL_SOCKET, state_dir),
                                       .serve = serve,
                                       .arg = arg };
    int fd = bind_socket(state_dir);
    server->listener = fd < 0 ? NULL : socket_listen(loop, fd);
    if (server->listener) {
        evconnlistener_set_cb(server->listener, on_accepted, server);
        return server;
    }
    error_set(err, "cannot open the control socket %s: %m", server->path);
    error_hint(err, "Put canald.state.dir on a local file system that canald's user may write to.");
    control_server_free(server);
    return NULL;
}

void control_server_free(struct control_server *server)
{
    if (!server)
        return;
    for (struct control_conn *c = LIST_FIRST(&server->conns), *next; c; c = next) {
        next = LIST_NEXT(c, link);
        close_conn(c);
    }
    if (server->listener)
        evconnlistener_free(server->listener);
    unlink(server->path);
    free(server->path);
    free(server);
}
