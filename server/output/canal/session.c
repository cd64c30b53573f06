#include "output/canal/session.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/random.h>
#include <time.h>

#include <event2/buffer.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/number.h"
#include "base/utf8.h"
#include "instance/filter_check.h"
#include "output/output.h"
#include "protocol/alloc.h"

enum {
    /* Old clients ask for 30000, meaning seconds, so a shorter timeout is not honoured. */
    LEAST_IDLE_MS = 3600 * 1000,
    SUBSCRIBE_WAIT_MS = 20 * 1000, /* less than any client waits for a reply */
    ACTIVE_MS = 60 * 1000,         /* for which a subscriber counts as active after a request */
};

/* One connection's use of one consumer.
 *
 * A subscription belongs to a client id, and nearly every client has the id 1001. So only the
 * connections can tell two clients apart. A consumer has one filter, and its cursor passes what
 * that filter drops: a second client's filter would lose the first one's changes for good. */
struct subscriber {
    const char *peer;
    const struct instance_state *consumer; /* identifies the consumer, also across reloads */
    int16_t client;
    enum {
        SUBSCRIBER_IDLE,    /* it has neither subscribed nor fetched, or has unsubscribed */
        SUBSCRIBER_TAKING,  /* under the filter in force */
        SUBSCRIBER_SHUT_OUT /* its filter was refused or replaced, so it has to subscribe again */
    } state;
    bool rollback_due; /* it asked for a rollback while it was idle and another was active */
    bool replaced;     /* its filter took the place of another client's with the same id */
    int64_t seen_ms;   /* by clock_ms: its last request, or the end of its last GET */
    bool waiting;      /* in a GET */
    int64_t batch_id;  /* the last that it was sent, until it acknowledges that or rolls back */

    LIST_ENTRY(subscriber) link;
    struct subscriber *next; /* of the same connection */
};

enum subscriber_match {
    SUBSCRIBER_MATCH_ANY,
    SUBSCRIBER_MATCH_SAME_ID,
    SUBSCRIBER_MATCH_REPLACER, /* with the same id, and with `replaced` set */
};

static void free_subscribers(struct subscriber *own)
{
    for (struct subscriber *next; own; own = next) {
        next = own->next;
        LIST_REMOVE(own, link);
        free(own);
    }
}

/* Whether `other` is another subscriber that takes batches from the consumer of s. */
static bool shares_consumer(const struct subscriber *other, const struct subscriber *s)
{
    return other != s && other->consumer == s->consumer && other->state == SUBSCRIBER_TAKING;
}

/* A client may work on a batch for long. If its host has gone, TCP's probes end the connection. */
static bool is_active(const struct subscriber *s)
{
    return s->waiting || s->batch_id > 0 || clock_ms() - s->seen_ms < ACTIVE_MS;
}

/* Another subscriber of the same consumer as s that is active, or NULL. */
static const struct subscriber *find_active(const struct subscribers *all,
                                            const struct subscriber *s, enum subscriber_match match)
{
    for (const struct subscriber *other = LIST_FIRST(all); other; other = LIST_NEXT(other, link)) {
        if (!shares_consumer(other, s) || !is_active(other))
            continue;
        if (match == SUBSCRIBER_MATCH_ANY ||
            (other->client == s->client && (match == SUBSCRIBER_MATCH_SAME_ID || other->replaced)))
            return other;
    }
    return NULL;
}

/* For when s has replaced the filter. */
static void shut_out_others(struct subscribers *all, const struct subscriber *s)
{
    for (struct subscriber *other = LIST_FIRST(all); other; other = LIST_NEXT(other, link)) {
        if (shares_consumer(other, s))
            other->state = SUBSCRIBER_SHUT_OUT;
    }
}

static int64_t now_us(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (int64_t)now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

static void add_to_stats(struct request_stats *stats, const struct request *r,
                         struct reply_info reply_info, int64_t began_us)
{
    static const enum request_stats_packet packets[] = {
        [REQUEST_UNSUPPORTED] = REQUEST_STATS_PACKETS,
        [REQUEST_LOGIN] = REQUEST_STATS_PACKETS,
        [REQUEST_SUBSCRIBE] = REQUEST_STATS_SUBSCRIBE,
        [REQUEST_UNSUBSCRIBE] = REQUEST_STATS_UNSUBSCRIBE,
        [REQUEST_GET] = REQUEST_STATS_GET,
        [REQUEST_ACK] = REQUEST_STATS_ACK,
        [REQUEST_ROLLBACK] = REQUEST_STATS_ROLLBACK,
    };
    if (reply_info.error)
        stats->errors[reply_info.error - REQUEST_STATS_FIRST_ERROR]++;
    if (packets[r->type] == REQUEST_STATS_PACKETS || (r->type == REQUEST_ACK && r->batch_id == -1))
        return;
    if (reply_info.empty)
        stats->empty_batches++;
    else
        stats->packets[packets[r->type]]++;
    stats->bytes += reply_info.bytes > 0 ? reply_info.bytes : FRAME_LENGTH_SIZE;

    int64_t latency_us = now_us() - began_us;
    size_t bucket = 0;
    while (latency_us > request_stats_bucket_us[bucket])
        bucket++;
    stats->latencies[bucket]++;
    stats->latency_us += (uint64_t)latency_us;
}

static void send_reply(struct canal_session *session)
{
    if (evbuffer_add(session->out, session->reply.data, session->reply.size) != 0)
        xcheck(NULL);
    session->reply_info.bytes += session->reply.size;
    session->reply.size = 0;
}

static void count_request(struct canal_session *session, const struct request *r, int64_t began_us)
{
    struct consumer *c = registry_find_consumer(session->registry, r->destination);
    add_to_stats(c ? &consumer_stats(c)->requests : registry_unmatched_requests(session->registry),
                 r, session->reply_info, began_us);
    session->reply_info = (struct reply_info){ 0 };
}

/* Lists the connection among the consumer's clients, and returns the consumer. */
static struct consumer *list_client(struct canal_session *session, struct consumer *c,
                                    int16_t client)
{
    client_info_unlink(&session->client_info);
    session->client_info = (struct client_info){
        .peer = session->peer, .client = client, .seen_ms = clock_ms(), .listed = true
    };
    LIST_INSERT_HEAD(&consumer_stats(c)->clients, &session->client_info, link);
    return c;
}

/* Returns this connection's subscriber of the consumer, which it adds if need be. */
static struct subscriber *subscriber_of(struct canal_session *session, const struct consumer *c,
                                        int16_t client)
{
    struct subscriber **own = &session->subscribers;
    while (*own && (*own)->consumer != consumer_stored_state(c))
        own = &(*own)->next;
    if (!*own) {
        *own = xcalloc(1, sizeof **own);
        **own = (struct subscriber){ .peer = session->peer, .consumer = consumer_stored_state(c) };
        LIST_INSERT_HEAD(session->all_subscribers, *own, link);
    }
    (*own)->client = client;
    (*own)->seen_ms = session->client_info.seen_ms;
    return *own;
}

static void send_ack(struct canal_session *session)
{
    frame_add_ack(&session->reply);
    send_reply(session);
}

PRINTF_LIKE(3)
static void refuse(struct canal_session *session, enum frame_error code, const char *format, ...)
{
    char text[1024];
    struct buf message = { 0 };
    va_list args;
    va_start(args, format);
    vsnprintf(text, sizeof text, format, args);
    va_end(args);
    log_peer("refused a request", session->peer, format, text);
    utf8_add_repaired(&message, span_of(text));
    frame_add_error(&session->reply, code, buf_text(&message));
    buf_free(&message);
    session->reply_info.error = code;
    send_reply(session);
}

void session_open(struct canal_session *session)
{
    if (getrandom(session->seed, sizeof session->seed, 0) != sizeof session->seed)
        abort(); /* a known seed would let a login be replayed */
    session->idle_ms = LEAST_IDLE_MS;
    frame_add_handshake(&session->reply, session->seed);
    send_reply(session);
    session->reply_info = (struct reply_info){ 0 };
}

static void stop_waiting(struct canal_session *session)
{
    if (session->fetcher) {
        session->fetcher->waiting = false;
        session->fetcher->seen_ms = clock_ms();
        session->fetcher = NULL;
    }
    consumer_unwait(&session->waiter);
    filter_check_free(session->filter_check);
    session->filter_check = NULL;
    request_free(&session->request);
    session->request = (struct request){ 0 };
    session->request_size = 0;
    session->waiter.rolled_back = false;
    session->waiting = false;
}

void session_sent(struct canal_session *session)
{
    while (session->pin_count > 0)
        block_unpin(session->pins[--session->pin_count]);
}

size_t session_held_bytes(const struct canal_session *session)
{
    size_t bytes = session->request_size;
    for (size_t n = 0; n < session->pin_count; n++)
        bytes += block_orphan_bytes(session->pins[n]);
    return bytes;
}

void session_close(struct canal_session *session)
{
    session_sent(session);
    free(session->pins);
    stop_waiting(session);
    client_info_unlink(&session->client_info);
    free_subscribers(session->subscribers);
    if (session->logged_in)
        registry_abandon(session->registry, session);
    buf_free(&session->reply);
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
static void refuse_as_passive(struct canal_session *session, const struct consumer *c)
{
    const char *leader = consumer_leader_address(c);
    refuse(session, FRAME_REFUSED,
           "destination:%.255s should start first; this server is a standby%s%s",
           consumer_settings(c)->name, leader[0] ? " for " : "", leader);
}

/* Whether clients fetch the consumer's batches. */
static bool has_tcp_output(const struct consumer *c)
{
    return output_ops_of(consumer_settings(c)->output)->listener != NULL;
}

static void refuse_other_output(struct canal_session *session, const struct consumer *c)
{
    const struct instance_settings *s = consumer_settings(c);
    refuse(session, FRAME_REFUSED,
           "destination:%.255s serves no clients, as its canald.output is %s. Ask for a "
           "destination with canald.output=tcp",
           s->name, s->output->name);
}

/* Returns the consumer that the request is for, or refuses the request and returns NULL. */
static struct consumer *find_consumer(struct canal_session *session, const struct request *r,
                                      int16_t *client)
{
    struct consumer *c = registry_find_consumer(session->registry, r->destination);
    if (!r->destination[0] || !r->client_id[0])
        refuse(session, FRAME_NO_IDENTITY, "destination or clientId is null");
    else if (!parse_client_id(r->client_id, client))
        refuse(session, FRAME_REFUSED, "clientId:%.40s is not a 16-bit number", r->client_id);
    else if (!c && r->type == REQUEST_UNSUBSCRIBE)
        refuse(session, FRAME_REFUSED, "can't find destination:%.255s", r->destination);
    else if (!c)
        refuse(session, FRAME_REFUSED, "destination:%.255s should start first", r->destination);
    else if (!has_tcp_output(c))
        refuse_other_output(session, c);
    else if (!consumer_serving(c))
        refuse_as_passive(session, c);
    else
        return list_client(session, c, *client);
    return NULL;
}

static struct block **add_pin(struct canal_session *session)
{
    if (session->pin_count == session->pin_room) {
        session->pin_room = 2 * session->pin_room + 4;
        session->pins = xrealloc(session->pins, session->pin_room, sizeof(struct block *));
    }
    return &session->pins[session->pin_count++];
}

static void send_batch(struct canal_session *session, struct consumer *c, uint32_t size)
{
    struct batch batch = { 0 };
    if (c && consumer_take(c, size, session, &batch))
        frame_add_batch_head(&session->reply, batch.id, batch.wire_size);
    else
        frame_add_empty_batch(&session->reply);
    send_reply(session);
    session->reply_info.bytes += batch.wire_size;
    session->reply_info.empty = batch.first == batch.end;
    if (!session->reply_info.empty)
        session->fetcher->batch_id = batch.id;
    for (uint64_t seq = batch.first; seq < batch.end;) {
        struct span bytes = ring_borrow(consumer_ring(c), &seq, batch.end, add_pin(session));
        if (evbuffer_add_reference(session->out, bytes.data, bytes.size, NULL, NULL) != 0)
            xcheck(NULL);
    }
}

/* With canald.get.linger.ms, the first entry brings the deadline forward. */
static bool batch_is_due(struct canal_session *session, struct consumer *c, uint32_t size)
{
    int64_t linger_ms = consumer_settings(c)->linger_ms;
    if (linger_ms >= 0 && consumer_await(c, 0) && clock_ms() + linger_ms < session->deadline_ms)
        session->deadline_ms = clock_ms() + linger_ms;
    return clock_ms() >= session->deadline_ms || consumer_await(c, size);
}

/* Canal refuses an early acknowledgement, which makes such a client start afresh. Here the client
 * would never learn that it holds the cursor back. */
static void rollback_forgotten_batch(struct canal_session *session, struct consumer *c)
{
    int64_t id = batches_find_forgotten(consumer_batches(c), session, clock_ms());
    if (id == 0)
        return;
    log_warning(consumer_settings(c)->name,
                "the client at %s has acknowledged later batches but not batch %" PRId64
                ", so that one and all after it are delivered again. Have the client acknowledge "
                "or roll back each batch",
                session->peer, id);
    consumer_rollback(c, id);
}

/* Returns whether it has answered the waiting GET. */
static bool resume_get(struct canal_session *session, struct consumer *c)
{
    int32_t asked = session->request.fetch_size;
    uint32_t size = asked > 0 ? (uint32_t)asked : 0;
    /* A client that takes over starts with a rollback. This one may be dead, and a batch sent to it
     * would be missing from the other's stream until TCP gives up. */
    if (session->waiter.rolled_back)
        c = NULL;
    if (c && !consumer_serving(c)) {
        refuse_as_passive(session, c);
        return true;
    }
    if (c)
        rollback_forgotten_batch(session, c);
    if (c && !batch_is_due(session, c, size))
        return false;
    if (c && asked < (consumer_settings(c)->item_size ? 1 : 0) &&
        batches_any_unread(consumer_batches(c)))
        refuse(session, FRAME_REFUSED, "fetch size %d is too small", (int)asked);
    else
        send_batch(session, c, size);
    return true;
}

static void start_taking(struct consumer *c, struct subscriber *s)
{
    if (s->rollback_due)
        consumer_rollback(c, 0);
    s->rollback_due = false;
    s->state = SUBSCRIBER_TAKING;
}

static bool subscribe_with_filter(struct canal_session *session, struct consumer *c,
                                  struct subscriber *s, const char *filter, struct error *err)
{
    const struct subscriber *other = find_active(session->all_subscribers, s, SUBSCRIBER_MATCH_ANY);
    if (other && consumer_filter_differs(c, filter)) {
        if (s->state == SUBSCRIBER_IDLE)
            s->state = SUBSCRIBER_SHUT_OUT;
        error_set(err,
                  "destination:%.255s has one filter, and the client at %s is using \"%.200s\"",
                  consumer_settings(c)->name, other->peer, consumer_filter(c));
        return error_hint(err, "Subscribe with that filter, stop that client first, or give this "
                               "one a destination of its own.");
    }
    char *former = xstrdup(consumer_filter(c));
    bool follows_another = s->state != SUBSCRIBER_TAKING && consumer_subscribed(c, s->client);
    bool good = consumer_subscribe(c, s->client, filter, err);
    if (strcmp(former, consumer_filter(c)) != 0) {
        shut_out_others(session->all_subscribers, s);
        s->replaced |= follows_another;
    }
    free(former);
    if (good)
        start_taking(c, s);
    return good;
}

/* Subscribes once the waiting request's filter is known to be valid. Returns FILTER_CHECK_REFUSED
 * if it has refused the request, for whatever reason. */
static enum filter_check_result subscribe_if_checked(struct canal_session *session)
{
    int16_t client;
    struct error err;
    struct consumer *c = find_consumer(session, &session->request, &client);
    if (!c)
        return FILTER_CHECK_REFUSED;
    enum filter_check_result result = filter_check_poll(session->filter_check, &err);
    if (result == FILTER_CHECK_RUNNING) {
        session->deadline_ms = clock_ms() + FILTER_CHECK_POLL_MS;
        return result;
    }
    if (result == FILTER_CHECK_REFUSED ||
        !subscribe_with_filter(session, c, subscriber_of(session, c, client),
                               session->request.filter, &err)) {
        refuse(session, FRAME_REFUSED, "%s%s%s", err.cause, err.remedy[0] ? ". " : "", err.remedy);
        return FILTER_CHECK_REFUSED;
    }
    filter_check_free(session->filter_check);
    session->filter_check = NULL;
    session->deadline_ms = clock_ms() + SUBSCRIBE_WAIT_MS;
    return FILTER_CHECK_VALID;
}

/* Returns whether it has answered. A client may take the reply to mean that whatever is committed
 * from now on will reach it. */
static bool resume_subscribe(struct canal_session *session, struct consumer *c)
{
    if (session->filter_check) {
        enum filter_check_result result = subscribe_if_checked(session);
        if (result != FILTER_CHECK_VALID)
            return result == FILTER_CHECK_REFUSED;
    }
    if (c && !consumer_serving(c))
        refuse_as_passive(session, c);
    else if (c && !consumer_ready(c) && clock_ms() < session->deadline_ms)
        return false;
    else
        send_ack(session);
    return true;
}

void session_resume(struct canal_session *session)
{
    if (!session->waiting)
        return;
    struct consumer *c = registry_find_consumer(session->registry, session->request.destination);
    bool answered = true;
    if (c && !has_tcp_output(c)) /* a reload has changed it */
        refuse_other_output(session, c);
    else if (session->request.type == REQUEST_GET)
        answered = resume_get(session, c);
    else
        answered = resume_subscribe(session, c);
    if (answered) {
        count_request(session, &session->request, session->began_us);
        stop_waiting(session);
    } else {
        consumer_wait(c, &session->waiter);
    }
}

/* Makes r the waiting request for up to ms, and takes over what r holds. */
static void start_waiting(struct canal_session *session, struct request *r, int64_t ms)
{
    int64_t now = clock_ms();
    session->request = *r;
    *r = (struct request){ 0 };
    session->waiting = true;
    session->deadline_ms = ms == 0 ? 0 : ms < INT64_MAX - now - 1 ? now + ms + 1 : INT64_MAX;
    session_resume(session);
}

static void handle_subscribe(struct canal_session *session, struct request *r)
{
    int16_t client;
    struct consumer *c = find_consumer(session, r, &client);
    if (!c)
        return;
    session->compiled = true;
    /* A client that reconnects must not depend on a free thread for the check. */
    const char *to_check = consumer_filter_known_valid(c, r->filter) ? "" : r->filter;
    session->filter_check = filter_check_new(&consumer_settings(c)->filter, to_check);
    start_waiting(session, r, SUBSCRIBE_WAIT_MS);
}

static void handle_unsubscribe(struct canal_session *session, const struct request *r)
{
    int16_t client;
    struct consumer *c = find_consumer(session, r, &client);
    if (!c)
        return;
    struct subscriber *s = subscriber_of(session, c, client);
    if (s->state == SUBSCRIBER_TAKING)
        s->state = SUBSCRIBER_IDLE;
    /* A client that was refused unsubscribes as it ends, with the id of the one that is served. */
    if (s->state != SUBSCRIBER_SHUT_OUT &&
        !find_active(session->all_subscribers, s, SUBSCRIBER_MATCH_SAME_ID))
        consumer_unsubscribe(c, client);
    send_ack(session);
}

static void handle_get(struct canal_session *session, struct request *r)
{
    int16_t client;
    struct consumer *c = find_consumer(session, r, &client);
    if (!c)
        return;
    struct subscriber *s = subscriber_of(session, c, client);
    /* Old Java clients reconnect without subscribing, and this may be the one that was replaced. */
    bool shut_out = s->state == SUBSCRIBER_SHUT_OUT ||
                    (s->state == SUBSCRIBER_IDLE &&
                     find_active(session->all_subscribers, s, SUBSCRIBER_MATCH_REPLACER));
    if (shut_out || !consumer_subscribed(c, client)) {
        refuse(session, FRAME_REFUSED, "ClientIdentity:%s/%d should subscribe first%s",
               r->destination, client, shut_out ? "; another filter is in force" : "");
        return;
    }
    start_taking(c, s);
    s->waiting = true;
    session->fetcher = s;
    consumer_start_reader(c);
    start_waiting(session, r, r->wait_ms);
}

static void handle_ack_or_rollback(struct canal_session *session, const struct request *r)
{
    int16_t client;
    struct consumer *c = registry_find_consumer(session->registry, r->destination);
    if (!c || !parse_client_id(r->client_id, &client) || !consumer_subscribed(c, client))
        return;
    struct subscriber *s = subscriber_of(session, list_client(session, c, client), client);
    if (s->state == SUBSCRIBER_SHUT_OUT)
        return;
    bool undoes_all = r->type == REQUEST_ROLLBACK && r->batch_id == 0;
    /* Clients roll back as they connect. One whose filter is then refused, again and again, would
     * keep taking the batches of the one that is served. */
    if (undoes_all && s->state == SUBSCRIBER_IDLE &&
        find_active(session->all_subscribers, s, SUBSCRIBER_MATCH_ANY)) {
        s->rollback_due = true;
        return;
    }
    if (undoes_all || r->batch_id == s->batch_id)
        s->batch_id = 0;
    if (r->type == REQUEST_ACK)
        consumer_ack(c, r->batch_id);
    else
        consumer_rollback(c, r->batch_id);
}

/* A refusal depends on the form of the password alone, so it does not show that a name is right. */
static bool authenticate(struct canal_session *session, const struct request *r)
{
    const struct server_settings *s = session->settings;
    enum scramble_result result = SCRAMBLE_ACCEPTED;
    if (s->passwd)
        result = scramble_check(s->passwd, session->seed, r->password, s->clear_password);
    if (result == SCRAMBLE_ACCEPTED && (!s->user || strcmp(s->user, r->user) == 0))
        return true;
    if (result == SCRAMBLE_MALFORMED)
        refuse(session, FRAME_REFUSED,
               "auth failed for user:%.255s; the password came in clear text. Upgrade the client, "
               "or set canald.login.clear.text=true on the server",
               r->user);
    else if (s->passwd && r->password.size == 0)
        refuse(session, FRAME_REFUSED,
               "auth failed for user:%.255s; the client sent no password, and the server has "
               "canal.passwd",
               r->user);
    else
        refuse(session, FRAME_REFUSED, "auth failed for user:%.255s", r->user);
    return false;
}

static void handle_login(struct canal_session *session, struct request *r)
{
    if (!authenticate(session, r))
        return;
    session->logged_in = true;
    if (r->read_timeout_ms > session->idle_ms)
        session->idle_ms = r->read_timeout_ms;
    if (r->destination[0] && r->client_id[0])
        handle_subscribe(session, r);
    else
        send_ack(session);
}

static void handle_request(struct canal_session *session, struct request *r, bool readable)
{
    if (r->type == REQUEST_ACK || r->type == REQUEST_ROLLBACK) {
        if (readable)
            handle_ack_or_rollback(session, r);
    } else if (r->type == REQUEST_UNSUPPORTED || r->type == REQUEST_LOGIN) {
        refuse(session, FRAME_REFUSED, "packet type=%s is NOT supported!", r->type_name);
    } else if (!readable) {
        refuse(session, FRAME_REFUSED, "the body of the %s packet cannot be decoded", r->type_name);
    } else if (r->type == REQUEST_GET) {
        handle_get(session, r);
    } else if (r->type == REQUEST_SUBSCRIBE) {
        handle_subscribe(session, r);
    } else {
        handle_unsubscribe(session, r);
    }
}

enum session_result session_take(struct canal_session *session, struct span packet, bool acks_only)
{
    struct request r;
    enum request_result parsed = request_parse(&r, packet, !session->logged_in);
    enum session_result result = SESSION_TAKEN;
    int64_t began_us = now_us();
    session->compiled = false;
    if (!session->waiting)
        session->began_us = began_us;
    /* An ack may overtake a waiting GET, which may be waiting for the room that it makes. */
    if ((acks_only || session->waiting) &&
        (parsed == REQUEST_BAD_PACKET || r.type != REQUEST_ACK)) {
        result = SESSION_LATER;
    } else if (parsed == REQUEST_BAD_PACKET || (!session->logged_in && parsed != REQUEST_PARSED)) {
        log_peer("closing the connection", session->peer, NULL, "a frame cannot be decoded");
        result = SESSION_BROKEN;
    } else if (!session->logged_in) {
        handle_login(session, &r);
    } else {
        handle_request(session, &r, parsed == REQUEST_PARSED);
    }
    if (result == SESSION_TAKEN && r.destination) /* else it was taken over, to wait */
        count_request(session, &r, began_us);
    else if (result == SESSION_TAKEN && session->waiting)
        session->request_size = packet.size;
    request_free(&r);
    return result;
}

bool session_take_leftover(struct canal_session *session, struct span packet)
{
    struct request r;
    bool readable = request_parse(&r, packet, false) == REQUEST_PARSED;
    bool harmless = readable && (r.type == REQUEST_ACK || r.type == REQUEST_GET ||
                                 (r.type == REQUEST_ROLLBACK && r.batch_id < 0));
    if (harmless && r.type == REQUEST_ACK) {
        handle_ack_or_rollback(session, &r);
        count_request(session, &r, now_us());
    }
    request_free(&r);
    return harmless;
}
