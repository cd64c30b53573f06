#include "output/canal/connection.h"

#include <errno.h>
#include <inttypes.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include <event2/buffer.h>
#include <event2/event.h>

#include "base/clock.h"
#include "base/log.h"
#include "protocol/alloc.h"

enum {
    READ_BYTES = 16 * 1024,
    LOGIN_BYTES = 64 * 1024, /* the largest frame before the login */
    UNCOUNTED_BYTES = 4096,  /* a connection that holds no more is not counted against the rest */

    /* A peer that has vanished gives up its batches after two minutes instead of two hours. */
    PROBE_AFTER_SECONDS = 60,
    PROBE_EVERY_SECONDS = 10,
    PROBES = 6,
};

struct connection {
    struct canal_session session;
    struct connections *all;
    LIST_ENTRY(connection) link;
    int fd;
    const char *refusal; /* the answer to a peer that is not served, or NULL */
    struct event *readable, *writable, *timer;
    struct buf in;
    int64_t opened_ms, active_ms;
    int64_t timer_ms; /* when the timer is set to fire */
    bool input_full;  /* readable is off, until the requests that have come are served */
};

static size_t frame_limit(const struct connection *c)
{
    size_t limit = (size_t)c->all->settings->max_request_bytes;
    return c->session.logged_in || limit < LOGIN_BYTES ? limit : LOGIN_BYTES;
}

/* Returns the bytes read, which may be none, or -1 at the end of the input. */
static ssize_t receive(struct connection *c)
{
    uint8_t bytes[READ_BYTES];
    ssize_t size = read(c->fd, bytes, sizeof bytes);
    if (size <= 0)
        return size < 0 && (errno == EAGAIN || errno == EINTR) ? 0 : -1;
    buf_add(&c->in, bytes, (size_t)size);
    return size;
}

/* Whether a whole frame starts at that offset of the input. */
static bool frame_at(const struct connection *c, size_t offset, struct span *packet)
{
    size_t left = c->in.size - offset;
    if (left < FRAME_LENGTH_SIZE)
        return false;
    *packet =
        (struct span){ c->in.data + offset + FRAME_LENGTH_SIZE, frame_length(c->in.data + offset) };
    return packet->size <= left - FRAME_LENGTH_SIZE && packet->size <= frame_limit(c);
}

/* An acknowledgement counts once it has arrived, even behind a GET that is never answered. */
static void take_last_acks(struct connection *c)
{
    while (c->in.size <= frame_limit(c) && receive(c) > 0)
        continue;
    struct span packet;
    for (size_t at = 0; frame_at(c, at, &packet) && session_take_leftover(&c->session, packet);)
        at += FRAME_LENGTH_SIZE + packet.size;
}

static void close_connection(struct connection *c)
{
    if (c->session.logged_in)
        take_last_acks(c);
    session_close(&c->session);
    event_free(c->readable);
    event_free(c->writable);
    event_free(c->timer);
    evbuffer_free(c->session.out);
    buf_free(&c->in);
    close(c->fd);
    LIST_REMOVE(c, link);
    c->all->count--;
    free(c);
}

static void set_option(int fd, int level, int option, int value)
{
    setsockopt(fd, level, option, &value, sizeof value);
}

static bool has_output(const struct connection *c)
{
    return evbuffer_get_length(c->session.out) > 0;
}

/* Writes what the socket takes of the replies. Returns false if the connection is broken. */
static bool flush(struct connection *c)
{
    if (!has_output(c))
        return true;
    if (evbuffer_write(c->session.out, c->fd) > 0)
        c->active_ms = clock_ms();
    else if (errno != EAGAIN && errno != EINTR)
        return false;
    if (has_output(c))
        return event_add(c->writable, NULL) == 0;
    session_sent(&c->session);
    return true;
}

static void log_closing(const struct connection *c, const char *reason)
{
    log_peer("closing the connection", c->session.peer, NULL, reason);
}

/* Whether the next frame's length is within the limit. The frame need not have arrived. */
static bool next_frame_fits(const struct connection *c)
{
    uint32_t size = c->in.size < FRAME_LENGTH_SIZE ? 0 : frame_length(c->in.data);
    if (size <= frame_limit(c))
        return true;
    const char *limit = c->session.logged_in || size <= LOGIN_BYTES
                            ? "canald.limit.request.bytes allows fewer"
                            : "that is too much for a login, so it is hardly a canal client";
    char reason[128];
    snprintf(reason, sizeof reason, "it announced a frame of %" PRIu32 " bytes; %s", size, limit);
    log_peer("closing the connection", c->session.peer, limit, reason);
    return false;
}

void connection_refuse(int fd, const char *peer, const char *reason)
{
    struct buf frame = { 0 };
    log_peer("refused a connection", peer, NULL, reason);
    frame_add_error(&frame, FRAME_REFUSED, reason);
    send(fd, frame.data, frame.size, MSG_NOSIGNAL);
    buf_free(&frame);
}

/* Each reply is written before the next request is looked at, so one at most is ever queued.
 * Returns false if the connection must close. */
static bool serve_frames(struct connection *c)
{
    size_t used = 0;
    bool good = true;
    for (struct span packet; good && frame_at(c, used, &packet);) {
        if (c->refusal) {
            /* Clients show an error only as the answer to their login, so it has waited for this.
             */
            connection_refuse(c->fd, c->session.peer, c->refusal);
            return false;
        }
        bool blocked = has_output(c);
        enum session_result result = session_take(&c->session, packet, blocked || c->all->draining);
        good = result != SESSION_BROKEN && (blocked || flush(c));
        if (result != SESSION_TAKEN)
            break;
        used += FRAME_LENGTH_SIZE + packet.size;
        if (c->session.compiled && used < c->in.size) { /* the others' turn comes first */
            event_add(c->writable, NULL);
            break;
        }
    }
    c->in.size -= used;
    if (c->in.size > 0 && used > 0)
        memmove(c->in.data, c->in.data + used, c->in.size);
    else if (c->in.size == 0 && c->in.capacity > UNCOUNTED_BYTES)
        buf_free(&c->in);
    return good && next_frame_fits(c);
}

static size_t held_bytes(const struct connection *c)
{
    size_t bytes = c->in.capacity + session_held_bytes(&c->session);
    return bytes > UNCOUNTED_BYTES ? bytes : 0;
}

/* If the connections together hold more than canald.limit.client.bytes, returns the one to close:
 * of those that hold any, the one that has been inactive the longest. Otherwise returns NULL. */
static struct connection *find_connection_to_close(const struct connections *all)
{
    struct connection *stalest = NULL;
    size_t total = 0;
    for (struct connection *c = LIST_FIRST(&all->list); c; c = LIST_NEXT(c, link)) {
        // NOLINTNEXTLINE(clang-analyzer-unix.Malloc): it cannot see that LIST_REMOVE moves the head
        size_t held = held_bytes(c);
        total += held;
        if (held > 0 && (!stalest || c->active_ms <= stalest->active_ms))
            stalest = c;
    }
    return total > (uint64_t)all->settings->max_client_bytes ? stalest : NULL;
}

/* Closes connections until the rest are within the limit. Returns false if c itself must close. */
static bool enforce_memory_limit(struct connection *c)
{
    if (!has_output(c) && held_bytes(c) == 0)
        return true;
    for (struct connection *excess; (excess = find_connection_to_close(c->all));) {
        log_closing(excess, "unserved requests and unread replies take more than "
                            "canald.limit.client.bytes");
        if (excess == c)
            return false;
        close_connection(excess);
    }
    return true;
}

static int64_t deadline_of(const struct connection *c)
{
    if (c->session.waiting)
        return c->all->draining ? INT64_MAX : c->session.deadline_ms;
    if (c->session.logged_in)
        return c->active_ms + c->session.idle_ms;
    return c->opened_ms + c->all->settings->login_timeout_ms;
}

/* The timer is only ever moved forward. If it fires early, it is set again. */
static void set_timer(struct connection *c)
{
    int64_t deadline = deadline_of(c);
    if (deadline >= c->timer_ms)
        return;
    int64_t ms = deadline - clock_ms();
    ms = ms < 0 ? 0 : ms < INT32_MAX ? ms : INT32_MAX;
    c->timer_ms = deadline;
    clock_set_timer(c->timer, ms);
}

/* Does all that can be done now. Returns false if that closed the connection. */
static bool advance(struct connection *c)
{
    if (!c->all->draining)
        session_resume(&c->session);
    if (!flush(c) || !serve_frames(c) || !enforce_memory_limit(c)) {
        close_connection(c);
        return false;
    }
    bool input_full = c->in.size >= frame_limit(c) + FRAME_LENGTH_SIZE;
    if (input_full &&
        c->session.waiting) { /* its closing would go unnoticed for as long as it waits */
        log_closing(c, "too many requests behind a waiting one");
        close_connection(c);
        return false;
    }
    if (input_full && !c->input_full)
        event_del(c->readable);
    else if (!input_full && c->input_full)
        event_add(c->readable, NULL);
    c->input_full = input_full;
    set_timer(c);
    return true;
}

static void on_readable(evutil_socket_t fd, short what, void *arg)
{
    struct connection *c = arg;
    (void)what;
    if (receive(c) < 0) {
        close_connection(c);
        return;
    }
    c->active_ms = clock_ms();
    /* The Java client writes a frame in two parts with Nagle's algorithm on, and so waits for the
     * TCP acknowledgement of each. The flag does not stay set. */
    if (advance(c))
        set_option(fd, IPPROTO_TCP, TCP_QUICKACK, 1);
}

static void on_writable(evutil_socket_t fd, short what, void *arg)
{
    (void)fd;
    (void)what;
    advance(arg);
}

static void on_wake(struct consumer_waiter *w)
{
    advance((struct connection *)((char *)w - offsetof(struct connection, session.waiter)));
}

static void on_timer(evutil_socket_t fd, short what, void *arg)
{
    struct connection *c = arg;
    (void)fd;
    (void)what;
    c->timer_ms = INT64_MAX;
    if (c->session.waiting || clock_ms() < deadline_of(c)) {
        advance(c);
        return;
    }
    log_closing(c, c->session.logged_in ? "it has been idle too long"
                                        : "it did not log in within canald.limit.login.ms");
    close_connection(c);
}

void connection_open(struct connections *all, int fd, const char *peer, const char *refusal)
{
    struct connection *c = xcalloc(1, sizeof *c);
    c->session = (struct canal_session){ .settings = all->settings,
                                         .registry = all->registry,
                                         .all_subscribers = &all->subscribers,
                                         .out = xcheck(evbuffer_new()),
                                         .waiter.wake = on_wake };
    snprintf(c->session.peer, sizeof c->session.peer, "%s", peer);
    c->all = all;
    c->fd = fd;
    c->refusal = refusal;
    c->opened_ms = c->active_ms = clock_ms();
    c->timer_ms = INT64_MAX;
    c->readable = xcheck(event_new(all->loop, fd, EV_READ | EV_PERSIST, on_readable, c));
    c->writable = xcheck(event_new(all->loop, fd, EV_WRITE, on_writable, c));
    c->timer = xcheck(evtimer_new(all->loop, on_timer, c));
    LIST_INSERT_HEAD(&all->list, c, link);
    all->count++;
    set_option(fd, IPPROTO_TCP, TCP_NODELAY, 1);
    set_option(fd, IPPROTO_TCP, TCP_KEEPIDLE, PROBE_AFTER_SECONDS);
    set_option(fd, IPPROTO_TCP, TCP_KEEPINTVL, PROBE_EVERY_SECONDS);
    set_option(fd, IPPROTO_TCP, TCP_KEEPCNT, PROBES);
    set_option(fd, SOL_SOCKET, SO_KEEPALIVE, 1);
    event_add(c->readable, NULL);
    session_open(&c->session);
    advance(c);
}

void connections_close(struct connections *all)
{
    for (struct connection *c = LIST_FIRST(&all->list), *next; c; c = next) {
        next = LIST_NEXT(c, link);
        close_connection(c);
    }
}
