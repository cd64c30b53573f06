#include "output/canal/session.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/random.h>

#include <event2/buffer.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/number.h"
#include "base/utf8.h"
#include "protocol/alloc.h"

enum {
    /* Old clients ask for 30000, meaning seconds, so shorter wishes are not honoured. */
    LEAST_IDLE_MS = 3600 * 1000,
    SETTLE_MS = 20 * 1000, /* less than any client waits for a reply */
};

static void send_reply(struct canal_session *d)
{
    if (evbuffer_add(d->out, d->reply.data, d->reply.size) != 0)
        xcheck(NULL);
    d->reply_info.bytes += d->reply.size;
    d->reply.size = 0;
}

static void count_request(struct canal_session *d, const struct request *r, int64_t began_us)
{
    struct instance *i = registry_find(d->registry, r->destination);
    request_metrics_count(i ? &instance_stats(i)->requests
                            : registry_unmatched_requests(d->registry),
                          r, d->reply_info, began_us);
    d->reply_info = (struct reply_info){ 0 };
}

static struct instance *visit(struct canal_session *d, struct instance *i, int16_t client)
{
    client_info_unlink(&d->client_info);
    d->client_info = (struct client_info){
        .peer = d->peer, .client = client, .seen_ms = clock_ms(), .listed = true
    };
    LIST_INSERT_HEAD(&instance_stats(i)->clients, &d->client_info, link);
    return i;
}

static struct subscriber *subscriber_of(struct canal_session *d, const struct instance *i,
                                        int16_t client)
{
    struct subscriber *s =
        subscribers_get(registry_subscribers(d->registry), &d->subscribers, i, d->peer);
    s->client = client;
    s->seen_ms = d->client_info.seen_ms;
    return s;
}

static void send_ack(struct canal_session *d)
{
    frame_add_ack(&d->reply);
    send_reply(d);
}

PRINTF_LIKE(3)
static void refuse(struct canal_session *d, enum frame_error code, const char *format, ...)
{
    char text[1024];
    struct buf message = { 0 };
    va_list args;
    va_start(args, format);
    vsnprintf(text, sizeof text, format, args);
    va_end(args);
    log_peer("refused a request", d->peer, format, text);
    utf8_add_repaired(&message, span_of(text));
    frame_add_error(&d->reply, code, buf_text(&message));
    buf_free(&message);
    d->reply_info.error = code;
    send_reply(d);
}

void session_open(struct canal_session *d)
{
    if (getrandom(d->seed, sizeof d->seed, 0) != sizeof d->seed)
        abort(); /* so small a request cannot fail, and a known seed would let a login be replayed
                  */
    d->idle_ms = LEAST_IDLE_MS;
    frame_add_handshake(&d->reply, d->seed);
    send_reply(d);
    d->reply_info = (struct reply_info){ 0 };
}

static void stop_waiting(struct canal_session *d)
{
    if (d->getter) {
        d->getter->waiting = false;
        d->getter->seen_ms = clock_ms();
        d->getter = NULL;
    }
    instance_unwait(&d->waiter);
    request_free(&d->request);
    d->request = (struct request){ 0 };
    d->request_size = 0;
    d->waiter.displaced = false;
    d->waiting = false;
}

void session_sent(struct canal_session *d)
{
    while (d->pin_count > 0)
        ring_unpin(d->pins[--d->pin_count]);
}

size_t session_held_bytes(const struct canal_session *d)
{
    size_t bytes = d->request_size;
    for (size_t n = 0; n < d->pin_count; n++)
        bytes += ring_pin_orphan_bytes(d->pins[n]);
    return bytes;
}

void session_close(struct canal_session *d)
{
    session_sent(d);
    free(d->pins);
    stop_waiting(d);
    client_info_unlink(&d->client_info);
    subscribers_free(d->subscribers);
    for (size_t n = 0; d->logged_in && n < registry_count(d->registry); n++)
        instance_abandon(registry_at(d->registry, n), d);
    buf_free(&d->reply);
}

static bool parse_client_id(const char *text, int16_t *id)
{
    bool negative = text[0] == '-';
    uint64_t size;
    if (!number_parse(span_of(text + (negative || text[0] == '+')), &size) ||
        size > (uint64_t)INT16_MAX + negative)
        return false;
    *id = (int16_t)(negative ? -(int64_t)size : (int64_t)size);
    return true;
}

/* Clients take any refusal as the sign to ask ZooKeeper again. */
static void refuse_as_standby(struct canal_session *d, const struct instance *i)
{
    const char *holder = instance_is_follower(i) ? instance_leadership(i)->holder : "";
    refuse(d, FRAME_REFUSED, "destination:%.255s should start first; this server is a standby%s%s",
           instance_settings(i)->name, holder[0] ? " for " : "", holder);
}

/* Returns the instance that the request is for, or refuses the request. */
static struct instance *address(struct canal_session *d, const struct request *r, int16_t *client)
{
    struct instance *i = registry_find(d->registry, r->destination);
    if (!r->destination[0] || !r->client_id[0])
        refuse(d, FRAME_NO_IDENTITY, "destination or clientId is null");
    else if (!parse_client_id(r->client_id, client))
        refuse(d, FRAME_REFUSED, "clientId:%.40s is not a 16-bit number", r->client_id);
    else if (!i && r->type == REQUEST_UNSUBSCRIBE)
        refuse(d, FRAME_REFUSED, "can't find destination:%.255s", r->destination);
    else if (!i)
        refuse(d, FRAME_REFUSED, "destination:%.255s should start first", r->destination);
    else if (!instance_serving(i))
        refuse_as_standby(d, i);
    else
        return visit(d, i, *client);
    return NULL;
}

static struct ring_pin **add_pin(struct canal_session *d)
{
    if (d->pin_count == d->pin_room) {
        d->pin_room = 2 * d->pin_room + 4;
        d->pins = xrealloc(d->pins, d->pin_room, sizeof(struct ring_pin *));
    }
    return &d->pins[d->pin_count++];
}

static void send_batch(struct canal_session *d, struct instance *i, uint32_t size)
{
    struct batch batch = { 0 };
    if (i && instance_take(i, size, d, &batch))
        frame_add_batch_head(&d->reply, batch.id, batch.wire_size);
    else
        frame_add_empty_batch(&d->reply);
    send_reply(d);
    d->reply_info.bytes += batch.wire_size;
    d->reply_info.empty = batch.first == batch.end;
    if (!d->reply_info.empty)
        d->getter->batch_id = batch.id;
    for (uint64_t seq = batch.first; seq < batch.end;) {
        struct span bytes = ring_borrow(instance_ring(i), &seq, batch.end, add_pin(d));
        if (evbuffer_add_reference(d->out, bytes.data, bytes.size, NULL, NULL) != 0)
            xcheck(NULL);
    }
}

/* With canald.get.linger.ms, the first entry brings the deadline forward. */
static bool batch_is_due(struct canal_session *d, struct instance *i, uint32_t size)
{
    int64_t linger_ms = instance_settings(i)->linger_ms;
    if (linger_ms >= 0 && instance_await(i, 0) && clock_ms() + linger_ms < d->deadline_ms)
        d->deadline_ms = clock_ms() + linger_ms;
    return clock_ms() >= d->deadline_ms || instance_await(i, size);
}

/* Canal refuses an early acknowledgement, which makes such a client start afresh. Here it would
 * never learn that it holds the cursor back. */
static void take_back_forgotten(struct canal_session *d, struct instance *i)
{
    int64_t id = batches_find_forgotten(instance_batches(i), d, clock_ms());
    if (id == 0)
        return;
    log_warning(instance_settings(i)->name,
                "the client at %s has acknowledged later batches but not batch %" PRId64
                ", so that one and all after it are delivered again. Have the client acknowledge "
                "or roll back each batch",
                d->peer, id);
    instance_rollback(i, id);
}

/* These return whether they have answered. */
static bool resume_get(struct canal_session *d, struct instance *i)
{
    int32_t asked = d->request.fetch_size;
    uint32_t size = asked > 0 ? (uint32_t)asked : 0;
    /* A client that takes over starts with a rollback. This one may be dead, and a batch sent to it
     * would be missing from the other's stream until TCP gives up. */
    if (d->waiter.displaced)
        i = NULL;
    if (i && !instance_serving(i)) {
        refuse_as_standby(d, i);
        return true;
    }
    if (i)
        take_back_forgotten(d, i);
    if (i && !batch_is_due(d, i, size))
        return false;
    if (i && asked < (instance_settings(i)->item_size ? 1 : 0) &&
        batches_any_unread(instance_batches(i)))
        refuse(d, FRAME_REFUSED, "fetch size %d is too small", (int)asked);
    else
        send_batch(d, i, size);
    return true;
}

/* A client may take the reply to mean that whatever is committed from now on will reach it. */
static bool resume_subscribe(struct canal_session *d, struct instance *i)
{
    if (i && !instance_serving(i))
        refuse_as_standby(d, i);
    else if (i && !instance_ready(i) && clock_ms() < d->deadline_ms)
        return false;
    else
        send_ack(d);
    return true;
}

void session_resume(struct canal_session *d)
{
    if (!d->waiting)
        return;
    struct instance *i = registry_find(d->registry, d->request.destination);
    if (d->request.type == REQUEST_GET ? resume_get(d, i) : resume_subscribe(d, i)) {
        count_request(d, &d->request, d->began_us);
        stop_waiting(d);
    } else {
        instance_wait(i, &d->waiter);
    }
}

/* Takes r over. */
static void wait_with(struct canal_session *d, struct request *r, int64_t ms)
{
    int64_t now = clock_ms();
    d->request = *r;
    *r = (struct request){ 0 };
    d->waiting = true;
    d->deadline_ms = ms == 0 ? 0 : ms < INT64_MAX - now - 1 ? now + ms + 1 : INT64_MAX;
    session_resume(d);
}

static void start_taking(struct instance *i, struct subscriber *s)
{
    if (s->rollback_due)
        instance_rollback(i, 0);
    s->rollback_due = false;
    s->state = SUBSCRIBER_TAKING;
}

static bool admit(struct canal_session *d, struct instance *i, struct subscriber *s,
                  const char *filter, struct error *err)
{
    const struct subscriber *other =
        subscribers_find_active(registry_subscribers(d->registry), s, SUBSCRIBER_MATCH_ANY);
    if (other && instance_filter_differs(i, filter)) {
        if (s->state == SUBSCRIBER_IDLE)
            s->state = SUBSCRIBER_SHUT_OUT;
        error_set(err,
                  "destination:%.255s has one filter, and the client at %s is using \"%.200s\"",
                  instance_settings(i)->name, other->peer, instance_filter(i));
        return error_hint(err, "Subscribe with that filter, stop that client first, or give this "
                               "one a destination of its own.");
    }
    char *former = xstrdup(instance_filter(i));
    bool follows_another = s->state != SUBSCRIBER_TAKING && instance_subscribed(i, s->client);
    bool good = instance_subscribe(i, s->client, filter, err);
    if (strcmp(former, instance_filter(i)) != 0) {
        subscribers_shut_out_others(registry_subscribers(d->registry), s);
        s->replaced |= follows_another;
    }
    free(former);
    if (good)
        start_taking(i, s);
    return good;
}

static void subscribe(struct canal_session *d, struct request *r)
{
    int16_t client;
    struct error err;
    struct instance *i = address(d, r, &client);
    d->compiled = i != NULL;
    if (i && admit(d, i, subscriber_of(d, i, client), r->filter, &err))
        wait_with(d, r, SETTLE_MS);
    else if (i)
        refuse(d, FRAME_REFUSED, "%s%s%s", err.cause, err.remedy[0] ? ". " : "", err.remedy);
}

static void unsubscribe(struct canal_session *d, const struct request *r)
{
    int16_t client;
    struct instance *i = address(d, r, &client);
    if (!i)
        return;
    struct subscriber *s = subscriber_of(d, i, client);
    if (s->state == SUBSCRIBER_TAKING)
        s->state = SUBSCRIBER_IDLE;
    /* A client that was refused unsubscribes as it ends, with the id of the one that is served. */
    if (s->state != SUBSCRIBER_SHUT_OUT &&
        !subscribers_find_active(registry_subscribers(d->registry), s, SUBSCRIBER_MATCH_SAME_ID))
        instance_unsubscribe(i, client);
    send_ack(d);
}

static void get(struct canal_session *d, struct request *r)
{
    int16_t client;
    struct instance *i = address(d, r, &client);
    if (!i)
        return;
    struct subscriber *s = subscriber_of(d, i, client);
    /* Old Java clients reconnect without subscribing, and this may be the one that was replaced. */
    bool shut_out =
        s->state == SUBSCRIBER_SHUT_OUT ||
        (s->state == SUBSCRIBER_IDLE &&
         subscribers_find_active(registry_subscribers(d->registry), s, SUBSCRIBER_MATCH_REPLACER));
    if (shut_out || !instance_subscribed(i, client)) {
        refuse(d, FRAME_REFUSED, "ClientIdentity:%s/%d should subscribe first%s", r->destination,
               client, shut_out ? "; another filter is in force" : "");
        return;
    }
    start_taking(i, s);
    s->waiting = true;
    d->getter = s;
    instance_start(i);
    wait_with(d, r, r->wait_ms);
}

static void settle_batch(struct canal_session *d, const struct request *r)
{
    int16_t client;
    struct instance *i = registry_find(d->registry, r->destination);
    if (!i || !parse_client_id(r->client_id, &client) || !instance_subscribed(i, client))
        return;
    struct subscriber *s = subscriber_of(d, visit(d, i, client), client);
    if (s->state == SUBSCRIBER_SHUT_OUT)
        return;
    bool undoes_all = r->type == REQUEST_ROLLBACK && r->batch_id == 0;
    /* Clients roll back as they connect. One whose filter is then refused, again and again, would
     * keep taking the batches of the one that is served. */
    if (undoes_all && s->state == SUBSCRIBER_IDLE &&
        subscribers_find_active(registry_subscribers(d->registry), s, SUBSCRIBER_MATCH_ANY)) {
        s->rollback_due = true;
        return;
    }
    if (undoes_all || r->batch_id == s->batch_id)
        s->batch_id = 0;
    if (r->type == REQUEST_ACK)
        instance_ack(i, r->batch_id);
    else
        instance_rollback(i, r->batch_id);
}

/* A refusal depends on the form of the password alone, so it does not show that a name is right. */
static bool authenticate(struct canal_session *d, const struct request *r)
{
    const struct server_settings *s = d->settings;
    enum scramble_result result = SCRAMBLE_ACCEPTED;
    if (s->passwd)
        result = scramble_check(s->passwd, d->seed, r->password, s->clear_password);
    if (result == SCRAMBLE_ACCEPTED && (!s->user || strcmp(s->user, r->user) == 0))
        return true;
    if (result == SCRAMBLE_MALFORMED)
        refuse(d, FRAME_REFUSED,
               "auth failed for user:%.255s; the password came in clear text. Upgrade the client, "
               "or set canald.login.clear.text=true on the server",
               r->user);
    else if (s->passwd && r->password.size == 0)
        refuse(d, FRAME_REFUSED,
               "auth failed for user:%.255s; the client sent no password, and the server has "
               "canal.passwd",
               r->user);
    else
        refuse(d, FRAME_REFUSED, "auth failed for user:%.255s", r->user);
    return false;
}

static void log_in(struct canal_session *d, struct request *r)
{
    if (!authenticate(d, r))
        return;
    d->logged_in = true;
    if (r->read_timeout_ms > d->idle_ms)
        d->idle_ms = r->read_timeout_ms;
    if (r->destination[0] && r->client_id[0])
        subscribe(d, r);
    else
        send_ack(d);
}

static void serve(struct canal_session *d, struct request *r, bool readable)
{
    if (r->type == REQUEST_ACK || r->type == REQUEST_ROLLBACK) {
        if (readable)
            settle_batch(d, r);
    } else if (r->type == REQUEST_UNSUPPORTED || r->type == REQUEST_LOGIN) {
        refuse(d, FRAME_REFUSED, "packet type=%s is NOT supported!", r->type_name);
    } else if (!readable) {
        refuse(d, FRAME_REFUSED, "the body of the %s packet cannot be decoded", r->type_name);
    } else if (r->type == REQUEST_GET) {
        get(d, r);
    } else if (r->type == REQUEST_SUBSCRIBE) {
        subscribe(d, r);
    } else {
        unsubscribe(d, r);
    }
}

enum session_result session_take(struct canal_session *d, struct span packet, bool acks_only)
{
    struct request r;
    enum request_result parsed = request_parse(&r, packet, !d->logged_in);
    enum session_result result = SESSION_TAKEN;
    int64_t began_us = request_metrics_now_us();
    d->compiled = false;
    if (!d->waiting)
        d->began_us = began_us;
    /* An ack may overtake a waiting GET, which may be waiting for the room that it makes. */
    if ((acks_only || d->waiting) && (parsed == REQUEST_BAD_PACKET || r.type != REQUEST_ACK)) {
        result = SESSION_LATER;
    } else if (parsed == REQUEST_BAD_PACKET || (!d->logged_in && parsed != REQUEST_PARSED)) {
        log_peer("closing the connection", d->peer, NULL, "a frame cannot be decoded");
        result = SESSION_BROKEN;
    } else if (!d->logged_in) {
        log_in(d, &r);
    } else {
        serve(d, &r, parsed == REQUEST_PARSED);
    }
    if (result == SESSION_TAKEN && r.destination) /* else it was taken over, to wait */
        count_request(d, &r, began_us);
    else if (result == SESSION_TAKEN && d->waiting)
        d->request_size = packet.size;
    request_free(&r);
    return result;
}

bool session_take_leftover(struct canal_session *d, struct span packet)
{
    struct request r;
    bool readable = request_parse(&r, packet, false) == REQUEST_PARSED;
    bool harmless = readable && (r.type == REQUEST_ACK || r.type == REQUEST_GET ||
                                 (r.type == REQUEST_ROLLBACK && r.batch_id < 0));
    if (harmless && r.type == REQUEST_ACK) {
        settle_batch(d, &r);
        count_request(d, &r, request_metrics_now_us());
    }
    request_free(&r);
    return harmless;
}
