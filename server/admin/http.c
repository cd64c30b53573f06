/* Anyone who reaches the port may ask, so a connection serves one small request and has a short
 * life, and the oldest gives way when there are too many. */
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
    SURVEYS_MS = 500, /* /healthz waits this long for sources: probes often allow one second */
    SURVEYS_POLL_MS = 5,
};

/* A connection. */
struct http_conn {
    struct http_server *web;
    TAILQ_ENTRY(http_conn) link;
    struct bufferevent *stream;           /* referenced until connection is known */
    struct evhttp_connection *connection; /* evhttp's own */
    struct event *timer;
    struct evhttp_request *request; /* one that waits for surveys, or NULL */
    struct event *poll;
    int64_t asked_ms;
};

struct http_server {
    struct admin_context *context;
    struct evhttp *http;
    TAILQ_HEAD(, http_conn) guests; /* oldest first */
    size_t count;
};

static void forget_guest(struct evhttp_connection *connection, void *arg)
{
    struct http_conn *g = arg;
    (void)connection;
    /* evhttp frees a request with its connection, unless the peer has left before the reply. */
    if (g->request && !evhttp_request_get_connection(g->request))
        evhttp_request_free(g->request);
    if (g->poll)
        event_free(g->poll);
    TAILQ_REMOVE(&g->web->guests, g, link);
    g->web->count--;
    if (g->stream)
        bufferevent_decref(g->stream);
    event_free(g->timer);
    free(g);
}

static void dismiss(struct http_conn *g)
{
    struct evhttp_connection *connection = g->connection;
    forget_guest(NULL, g);
    if (connection) {
        evhttp_connection_set_closecb(connection, NULL, NULL);
        evhttp_connection_free(connection);
    }
}

/* libevent 2.1 has no limit on connections, and names one only with its first whole request. But it
 * makes the connection the argument of the stream's callbacks, before anything is read. */
static void on_guest_timer(evutil_socket_t fd, short what, void *arg)
{
    struct http_conn *g = arg;
    void *connection = NULL;
    (void)fd;
    (void)what;
    if (g->stream)
        bufferevent_getcb(g->stream, NULL, NULL, NULL, &connection);
    if (!connection) {
        dismiss(g);
        return;
    }
    bufferevent_decref(g->stream);
    g->stream = NULL;
    g->connection = connection;
    evhttp_connection_set_closecb(g->connection, forget_guest, g);
    const struct server_settings *limits = g->web->context->daemon.settings;
    event_add(g->timer, &(struct timeval){ .tv_sec = limits->http_life_ms / 1000,
                                           .tv_usec = limits->http_life_ms % 1000 * 1000 });
    struct http_conn *oldest = TAILQ_FIRST(&g->web->guests);
    if (g->web->count > (size_t)limits->max_http_connections && oldest->connection)
        dismiss(oldest);
}

/* The stream closes its own socket. evhttp would do so while the loop still watches it. */
static struct bufferevent *welcome(struct event_base *loop, void *arg)
{
    struct http_server *w = arg;
    struct http_conn *g = xcalloc(1, sizeof *g);
    *g = (struct http_conn){ .web = w,
                             .stream =
                                 xcheck(bufferevent_socket_new(loop, -1, BEV_OPT_CLOSE_ON_FREE)),
                             .timer = xcheck(evtimer_new(loop, on_guest_timer, g)) };
    TAILQ_INSERT_TAIL(&w->guests, g, link);
    w->count++;
    bufferevent_incref(g->stream);
    bufferevent_setwatermark(g->stream, EV_READ, 0,
                             2 * (size_t)w->context->daemon.settings->max_http_bytes);
    event_active(g->timer, 0, 0);
    return g->stream;
}

static void add_trouble(struct buf *out, const char *kind, const char *instance)
{
    buf_printf(out, instance ? "%s " : "%s", kind);
    utf8_add_printable(out, span_of(instance));
    buf_add_byte(out, '\n');
}

struct health_query {
    const char *name; /* NULL: every instance */
    struct buf *out;
};

/* The edit is not in force, and canald would not start with it. */
static void add_broken_edit(void *query, const char *instance, const struct error *err)
{
    const struct health_query *q = query;
    (void)err;
    if (!q->name || !instance || strcmp(q->name, instance) == 0)
        add_trouble(q->out, "configuration", instance);
}

/* The kinds of trouble alone: causes name hosts and tables, which is not for anyone to read. */
static bool add_troubles(const struct admin_context *context, const char *name, int64_t stall_ms,
                         struct buf *out)
{
    struct error err;
    if (state_failing(context->daemon.state, &err))
        add_trouble(out, "state-file", NULL);
    reload_problems(context->daemon.reload, add_broken_edit, &(struct health_query){ name, out });
    for (size_t n = 0; n < registry_count(context->daemon.registry); n++) {
        struct instance *i = registry_at(context->daemon.registry, n);
        struct health v;
        health_get(i, stall_ms, &v);
        if (v.error && (!name || strcmp(name, instance_settings(i)->name) == 0))
            add_trouble(out, v.error, instance_settings(i)->name);
    }
    return out->size > 0;
}

static int say(struct buf *out, int code, const char *text)
{
    buf_printf(out, "%s\n", text);
    return code;
}

static int judge_health(const struct admin_context *context, const struct evkeyvalq *query,
                        struct buf *out)
{
    const char *name = evhttp_find_header(query, "instance");
    const char *stall = evhttp_find_header(query, "stall");
    uint64_t seconds = HEALTH_STALL_MS / 1000;
    if (stall && (!number_parse(span_of(stall), &seconds) || seconds == 0 || seconds > INT32_MAX))
        return say(out, HTTP_BADREQUEST, "stall takes a number of seconds");
    if (name && !registry_find(context->daemon.registry, name))
        return say(out, HTTP_NOTFOUND, "there is no such instance");
    return add_troubles(context, name, (int64_t)seconds * 1000, out) ? HTTP_SERVUNAVAIL
                                                                     : say(out, HTTP_OK, "ok");
}

static int answer(struct admin_context *context, const struct evhttp_uri *uri, struct buf *out)
{
    const char *path = evhttp_uri_get_path(uri), *text = evhttp_uri_get_query(uri);
    if (path && (strcmp(path, "/") == 0 || strcmp(path, "/metrics") == 0)) {
        metrics_write(context, out);
        return HTTP_OK;
    }
    if (!path || strcmp(path, "/healthz") != 0)
        return say(out, HTTP_NOTFOUND, "there are /metrics and /healthz");
    struct evkeyvalq query;
    if (evhttp_parse_query_str(text ? text : "", &query) != 0)
        return say(out, HTTP_BADREQUEST, "the query cannot be understood");
    int code = judge_health(context, &query, out);
    evhttp_clear_headers(&query);
    return code;
}

static void reply(struct http_server *w, struct evhttp_request *request)
{
    struct buf body = { 0 };
    int code = answer(w->context, evhttp_request_get_evhttp_uri(request), &body);
    struct evkeyvalq *headers = evhttp_request_get_output_headers(request);
    evhttp_add_header(headers, "Content-Type", "text/plain; version=0.0.4; charset=utf-8");
    evhttp_add_header(headers, "Connection", "close");
    if (evhttp_request_get_command(request) == EVHTTP_REQ_GET &&
        evbuffer_add(evhttp_request_get_output_buffer(request), body.data, body.size) != 0)
        xcheck(NULL);
    buf_free(&body);
    evhttp_send_reply(request, code, NULL, NULL);
}

static bool awaits_surveys(struct http_conn *g)
{
    struct admin_context *context = g->web->context;
    bool awaits = false;
    for (size_t n = 0; n < registry_count(context->daemon.registry); n++)
        awaits |= backlog_refresh_health(context, registry_at(context->daemon.registry, n));
    return awaits && clock_ms() - g->asked_ms < SURVEYS_MS;
}

static void on_poll(evutil_socket_t fd, short what, void *arg)
{
    struct http_conn *g = arg;
    struct evhttp_request *request = g->request;
    (void)fd;
    (void)what;
    if (awaits_surveys(g)) {
        event_add(g->poll, &(struct timeval){ .tv_usec = SURVEYS_POLL_MS * 1000L });
        return;
    }
    g->request = NULL;
    reply(g->web, request);
}

static void on_request(struct evhttp_request *request, void *arg)
{
    struct http_server *w = arg;
    const char *path = evhttp_uri_get_path(evhttp_request_get_evhttp_uri(request));
    struct http_conn *g = TAILQ_FIRST(&w->guests);
    while (g && g->connection != evhttp_request_get_connection(request))
        g = TAILQ_NEXT(g, link);
    if (!g || g->poll || !path || strcmp(path, "/healthz") != 0) {
        reply(w, request);
        return;
    }
    g->request = request;
    g->asked_ms = clock_ms();
    g->poll = xcheck(evtimer_new(w->context->daemon.loop, on_poll, g));
    event_active(g->poll, 0, 0);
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
    struct http_server *w = xcalloc(1, sizeof *w);
    *w = (struct http_server){ .context = context,
                               .http = xcheck(evhttp_new(context->daemon.loop)) };
    TAILQ_INIT(&w->guests);
    evhttp_set_allowed_methods(w->http, EVHTTP_REQ_GET | EVHTTP_REQ_HEAD);
    evhttp_set_max_headers_size(w->http, context->daemon.settings->max_http_bytes);
    evhttp_set_max_body_size(w->http, 0);
    evhttp_set_bevcb(w->http, welcome, w);
    evhttp_set_gencb(w->http, on_request, w);
    xcheck(evhttp_bind_listener(w->http, listener));
    return w;
}

void http_server_free(struct http_server *w)
{
    if (!w)
        return;
    for (struct http_conn *g = TAILQ_FIRST(&w->guests), *next; g; g = next) {
        next = TAILQ_NEXT(g, link);
        dismiss(g);
    }
    evhttp_free(w->http);
    free(w);
}
