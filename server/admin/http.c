/* The port has no authentication. So a connection serves one small request and has a limited life,
 * and the oldest is closed when there are too many. */
#include "admin/http.h"

#include <stdlib.h>

#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <event2/event.h>
#include <event2/http.h>
#include <event2/keyvalq_struct.h>
#include <event2/listener.h>

#include "admin/backlog.h"
#include "admin/health.h"
#include "admin/metrics.h"
#include "base/clock.h"
#include "base/log.h"
#include "base/number.h"
#include "base/socket.h"
#include "base/utf8.h"
#include "protocol/alloc.h"

enum {
    BACKLOG_WAIT_MS = 500, /* /healthz waits this long for sources: probes often allow 1 s */
    BACKLOG_POLL_MS = 5,
};

/* What canald keeps beside each of evhttp's connections. */
struct http_conn {
    struct http_server *server;
    TAILQ_ENTRY(http_conn) link;
    struct bufferevent *stream;           /* referenced until connection is known */
    struct evhttp_connection *connection; /* evhttp's own */
    struct event *timer;
    struct evhttp_request *request; /* a /healthz that waits for backlog queries, or NULL */
    struct event *poll;
    int64_t asked_ms;
};

struct http_server {
    struct admin_context *context;
    struct evhttp *http;
    TAILQ_HEAD(, http_conn) conns; /* oldest first */
    size_t count;
};

static void http_conn_free(struct evhttp_connection *connection, void *arg)
{
    struct http_conn *c = arg;
    (void)connection;
    /* evhttp frees a request with its connection, unless the peer has left before the reply. */
    if (c->request && !evhttp_request_get_connection(c->request))
        evhttp_request_free(c->request);
    if (c->poll)
        event_free(c->poll);
    TAILQ_REMOVE(&c->server->conns, c, link);
    c->server->count--;
    if (c->stream)
        bufferevent_decref(c->stream);
    event_free(c->timer);
    free(c);
}

static void http_conn_close(struct http_conn *c)
{
    struct evhttp_connection *connection = c->connection;
    http_conn_free(NULL, c);
    if (connection) {
        evhttp_connection_set_closecb(connection, NULL, NULL);
        evhttp_connection_free(connection);
    }
}

/* Runs right after on_accept to find c->connection, and again at the end of the connection's life
 * to close it. libevent 2.1 has no limit on connections, and reveals one only with its first whole
 * request. But it makes the connection the argument of the stream's callbacks before anything is
 * read. */
static void on_conn_timer(evutil_socket_t fd, short what, void *arg)
{
    struct http_conn *c = arg;
    void *connection = NULL;
    (void)fd;
    (void)what;
    if (c->stream)
        bufferevent_getcb(c->stream, NULL, NULL, NULL, &connection);
    if (!connection) {
        http_conn_close(c);
        return;
    }
    bufferevent_decref(c->stream);
    c->stream = NULL;
    c->connection = connection;
    evhttp_connection_set_closecb(c->connection, http_conn_free, c);
    const struct server_settings *limits = c->server->context->daemon.settings;
    clock_set_timer(c->timer, limits->http_life_ms);
    struct http_conn *oldest = TAILQ_FIRST(&c->server->conns);
    if (c->server->count > (size_t)limits->max_http_connections && oldest->connection)
        http_conn_close(oldest);
}

/* The stream closes its own socket. evhttp would do so while the loop still watches it. */
static struct bufferevent *on_accept(struct event_base *loop, void *arg)
{
    struct http_server *server = arg;
    struct http_conn *c = xcalloc(1, sizeof *c);
    *c = (struct http_conn){ .server = server,
                             .stream =
                                 xcheck(bufferevent_socket_new(loop, -1, BEV_OPT_CLOSE_ON_FREE)),
                             .timer = xcheck(evtimer_new(loop, on_conn_timer, c)) };
    TAILQ_INSERT_TAIL(&server->conns, c, link);
    server->count++;
    bufferevent_incref(c->stream);
    bufferevent_setwatermark(c->stream, EV_READ, 0,
                             2 * (size_t)server->context->daemon.settings->max_http_bytes);
    event_active(c->timer, 0, 0);
    return c->stream;
}

static void add_problem(struct buf *out, const char *kind, const char *instance)
{
    buf_printf(out, instance ? "%s " : "%s", kind);
    utf8_add_printable(out, span_of(instance));
    buf_add_byte(out, '\n');
}

struct health_query {
    const char *name; /* NULL: every instance */
    struct buf *out;
};

/* A broken edit is a problem: it is not in force, and canald would not start with it. */
static void add_broken_edit(void *query, const char *instance, const struct error *err)
{
    const struct health_query *q = query;
    (void)err;
    if (!q->name || !instance || strcmp(q->name, instance) == 0)
        add_problem(q->out, "configuration", instance);
}

/* Lists the problems of the instance called name, or of all if name is NULL, and returns whether
 * there are any. It gives only their kinds, since the causes name hosts and tables and anyone may
 * ask. */
static bool add_problems(const struct admin_context *context, const char *name, int64_t stall_ms,
                         struct buf *out)
{
    struct error err;
    if (state_failing(context->daemon.state, &err))
        add_problem(out, "state-file", NULL);
    reload_problems(context->daemon.reload, add_broken_edit, &(struct health_query){ name, out });
    for (size_t n = 0; n < registry_count(context->daemon.registry); n++) {
        struct instance *i = registry_at(context->daemon.registry, n);
        struct health h;
        health_get(i, stall_ms, &h);
        if (h.problem && (!name || strcmp(name, instance_settings(i)->name) == 0))
            add_problem(out, h.problem, instance_settings(i)->name);
    }
    return out->size > 0;
}

static int set_body(struct buf *out, int code, const char *text)
{
    buf_printf(out, "%s\n", text);
    return code;
}

static int write_health(const struct admin_context *context, const struct evkeyvalq *query,
                        struct buf *out)
{
    const char *name = evhttp_find_header(query, "instance");
    const char *stall = evhttp_find_header(query, "stall");
    uint64_t seconds = HEALTH_STALL_MS / 1000;
    if (stall && (!number_parse(span_of(stall), &seconds) || seconds == 0 || seconds > INT32_MAX))
        return set_body(out, HTTP_BADREQUEST, "stall takes a number of seconds");
    if (name && !registry_find(context->daemon.registry, name))
        return set_body(out, HTTP_NOTFOUND, "there is no such instance");
    if (add_problems(context, name, (int64_t)seconds * 1000, out))
        return HTTP_SERVUNAVAIL;
    return set_body(out, HTTP_OK, "ok");
}

/* Returns the HTTP status code. */
static int write_body(struct admin_context *context, const struct evhttp_uri *uri, struct buf *out)
{
    const char *path = evhttp_uri_get_path(uri), *text = evhttp_uri_get_query(uri);
    if (path && (strcmp(path, "/") == 0 || strcmp(path, "/metrics") == 0)) {
        metrics_write(context, out);
        return HTTP_OK;
    }
    if (!path || strcmp(path, "/healthz") != 0)
        return set_body(out, HTTP_NOTFOUND, "there are /metrics and /healthz");
    struct evkeyvalq query;
    if (evhttp_parse_query_str(text ? text : "", &query) != 0)
        return set_body(out, HTTP_BADREQUEST, "the query cannot be understood");
    int code = write_health(context, &query, out);
    evhttp_clear_headers(&query);
    return code;
}

static void send_reply(struct http_server *server, struct evhttp_request *request)
{
    struct buf body = { 0 };
    int code = write_body(server->context, evhttp_request_get_evhttp_uri(request), &body);
    struct evkeyvalq *headers = evhttp_request_get_output_headers(request);
    evhttp_add_header(headers, "Content-Type", "text/plain; version=0.0.4; charset=utf-8");
    evhttp_add_header(headers, "Connection", "close");
    if (evhttp_request_get_command(request) == EVHTTP_REQ_GET &&
        evbuffer_add(evhttp_request_get_output_buffer(request), body.data, body.size) != 0)
        xcheck(NULL);
    buf_free(&body);
    evhttp_send_reply(request, code, NULL, NULL);
}

/* Returns whether c's request should keep waiting for a backlog query. */
static bool refresh_backlogs(struct http_conn *c)
{
    struct admin_context *context = c->server->context;
    bool awaits = false;
    for (size_t n = 0; n < registry_count(context->daemon.registry); n++)
        awaits |= backlog_refresh_health(context, registry_at(context->daemon.registry, n));
    return awaits && clock_ms() - c->asked_ms < BACKLOG_WAIT_MS;
}

static void on_poll(evutil_socket_t fd, short what, void *arg)
{
    struct http_conn *c = arg;
    struct evhttp_request *request = c->request;
    (void)fd;
    (void)what;
    if (refresh_backlogs(c)) {
        clock_set_timer(c->poll, BACKLOG_POLL_MS);
        return;
    }
    c->request = NULL;
    send_reply(c->server, request);
}

static void on_request(struct evhttp_request *request, void *arg)
{
    struct http_server *server = arg;
    const char *path = evhttp_uri_get_path(evhttp_request_get_evhttp_uri(request));
    struct http_conn *c = TAILQ_FIRST(&server->conns);
    while (c && c->connection != evhttp_request_get_connection(request))
        c = TAILQ_NEXT(c, link);
    if (!c || c->poll || !path || strcmp(path, "/healthz") != 0) {
        send_reply(server, request);
        return;
    }
    c->request = request;
    c->asked_ms = clock_ms();
    c->poll = xcheck(evtimer_new(server->context->daemon.loop, on_poll, c));
    event_active(c->poll, 0, 0);
}

static struct evconnlistener *open_port(const struct admin_setup *daemon, struct error *err)
{
    static const char key[] = "canal.metrics.pull.port";
    struct sockaddr_storage address;
    socklen_t size = sizeof address;
    char name[SOCKET_NAME_SIZE];
    int fd = socket_bind(daemon->settings->ip, daemon->settings->metrics_port, key, err);
    if (fd < 0)
        return NULL;
    struct evconnlistener *listener = socket_listen(daemon->loop, fd);
    if (!listener) {
        error_set(err, "cannot listen for Prometheus: %m");
        error_hint(err, "Stop the program that has the port, or change %s.", key);
    } else if (getsockname(fd, (struct sockaddr *)&address, &size) == 0) {
        socket_name((struct sockaddr *)&address, size, name);
        log_info(NULL, "serving metrics at http://%s/metrics", name);
    }
    return listener;
}

struct http_server *http_server_new(struct admin_context *context, struct error *err)
{
    struct evconnlistener *listener = open_port(&context->daemon, err);
    if (!listener)
        return NULL;
    struct http_server *server = xcalloc(1, sizeof *server);
    *server = (struct http_server){ .context = context,
                                    .http = xcheck(evhttp_new(context->daemon.loop)) };
    TAILQ_INIT(&server->conns);
    evhttp_set_allowed_methods(server->http, EVHTTP_REQ_GET | EVHTTP_REQ_HEAD);
    evhttp_set_max_headers_size(server->http, context->daemon.settings->max_http_bytes);
    evhttp_set_max_body_size(server->http, 0);
    evhttp_set_bevcb(server->http, on_accept, server);
    evhttp_set_gencb(server->http, on_request, server);
    xcheck(evhttp_bind_listener(server->http, listener));
    return server;
}

void http_server_free(struct http_server *server)
{
    if (!server)
        return;
    for (struct http_conn *c = TAILQ_FIRST(&server->conns), *next; c; c = next) {
        next = TAILQ_NEXT(c, link);
        http_conn_close(c);
    }
    evhttp_free(server->http);
    free(server);
}
