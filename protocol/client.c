#include "protocol/client.h"

#include <errno.h>
#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/time.h>
#include <unistd.h>

#include "protocol/alloc.h"
#include "protocol/canal_packet.pb-c.h"
#include "protocol/fields.h"
#include "protocol/frame.h"
#include "protocol/render.h"

#define CLIENT_ID "1001" /* the one that canal's own client uses */

enum {
    TIMEOUT_S = 60,     /* for the server, beyond any wait that was asked of it */
    READ_MAX = 4 << 20, /* memory grows with what arrives, not with what a length promises */
    /* More than any reply but a batch needs. Text from another kind of server reads as more. */
    SMALL_REPLY_MAX = 1 << 20,
};

struct client {
    int fd;
    time_t patience_s;
    char *destination;
    struct buf in, out, error;
};

struct client *client_new(const char *destination)
{
    struct client *c = xmalloc(sizeof *c);
    *c = (struct client){ .fd = -1, .destination = xstrdup(destination) };
    return c;
}

static void disconnect(struct client *c)
{
    if (c->fd >= 0)
        close(c->fd);
    c->fd = -1;
    c->patience_s = 0;
}

void client_free(struct client *c)
{
    if (!c)
        return;
    disconnect(c);
    free(c->destination);
    buf_free(&c->in);
    buf_free(&c->out);
    buf_free(&c->error);
    free(c);
}

const char *client_error(struct client *c)
{
    return buf_text(&c->error);
}

static bool fail_with(struct client *c, const char *what, struct span why)
{
    buf_clear(&c->error);
    buf_add_text(&c->error, what);
    buf_add_text(&c->error, why.size > 0 ? ": " : "");
    render_escaped(&c->error, why);
    return false;
}

static bool fail(struct client *c, const char *what)
{
    return fail_with(c, what, span_of(""));
}

static bool fail_errno(struct client *c, const char *what)
{
    bool timed_out = errno == EAGAIN || errno == EINPROGRESS;
    return fail_with(c, what, span_of(strerror(timed_out ? ETIMEDOUT : errno)));
}

static bool fail_protocol(struct client *c)
{
    return fail(c, "the reply is not canal's protocol; is this the port in canal.port?");
}

static bool set_timeout(struct client *c, time_t seconds)
{
    struct timeval limit = { .tv_sec = seconds };
    if (seconds == c->patience_s)
        return true;
    c->patience_s = seconds;
    return setsockopt(c->fd, SOL_SOCKET, SO_RCVTIMEO, &limit, sizeof limit) == 0 &&
           setsockopt(c->fd, SOL_SOCKET, SO_SNDTIMEO, &limit, sizeof limit) == 0;
}

static bool try_address(struct client *c, const struct addrinfo *a)
{
    const int on = 1;
    disconnect(c);
    c->fd = socket(a->ai_family, a->ai_socktype | SOCK_CLOEXEC, a->ai_protocol);
    if (c->fd < 0 || !set_timeout(c, TIMEOUT_S) ||
        setsockopt(c->fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on) != 0 ||
        connect(c->fd, a->ai_addr, a->ai_addrlen) != 0)
        return fail_errno(c, "cannot connect");
    return true;
}

static bool connect_to(struct client *c, const char *host, const char *port)
{
    struct addrinfo *all, hints = { .ai_socktype = SOCK_STREAM };
    int failure = getaddrinfo(host, port, &hints, &all);
    if (failure)
        return fail_with(c, "cannot find the address", span_of(gai_strerror(failure)));
    bool connected = false;
    for (const struct addrinfo *a = all; a && !connected; a = a->ai_next)
        connected = try_address(c, a);
    freeaddrinfo(all);
    return connected;
}

static ProtobufCBinaryData bytes_of(const char *text)
{
    return (ProtobufCBinaryData){ strlen(text), (uint8_t *)text };
}

static bool send_request(struct client *c, Canal__PacketType type, const ProtobufCMessage *body)
{
    size_t body_size = protobuf_c_message_get_packed_size(body);
    struct wire head = wire_counter();
    wire_number(&head, PACKET_TYPE, type);
    wire_open(&head, PACKET_BODY, body_size);

    c->out.size = 0;
    frame_add_length(&c->out, head.size + body_size);
    struct wire w = wire_append(&c->out, head.size + body_size);
    wire_number(&w, PACKET_TYPE, type);
    wire_open(&w, PACKET_BODY, body_size);
    w.at += protobuf_c_message_pack(body, w.at);
    wire_finish(&w, &c->out);

    for (size_t at = 0; at < c->out.size;) {
        ssize_t sent = send(c->fd, c->out.data + at, c->out.size - at, MSG_NOSIGNAL);
        if (sent < 0 && errno != EINTR)
            return fail_errno(c, "cannot write to the server");
        at += sent > 0 ? (size_t)sent : 0;
    }
    return true;
}

/* Replaces c->in with exactly size bytes. */
static bool receive(struct client *c, size_t size)
{
    for (c->in.size = 0; c->in.size < size;) {
        size_t wanted = size - c->in.size < READ_MAX ? size - c->in.size : READ_MAX;
        ssize_t got = recv(c->fd, buf_reserve(&c->in, wanted), wanted, MSG_WAITALL);
        if (got == 0)
            return fail(c, "the server closed the connection");
        if (got < 0 && errno != EINTR)
            return fail_errno(c, "cannot read from the server");
        c->in.size += got > 0 ? (size_t)got : 0;
    }
    return true;
}

static bool check_ack(struct client *c, struct span ack)
{
    uint64_t code = 0;
    struct span message = { 0 };
    if (!view_number(ack, ACK_ERROR_CODE, &code) || !view_bytes(ack, ACK_ERROR_MESSAGE, &message))
        return fail_protocol(c);
    return code == 0 || fail_with(c, "the server refused", message);
}

static bool read_reply(struct client *c, Canal__PacketType expected, struct span *body)
{
    if (!receive(c, FRAME_LENGTH_SIZE))
        return false;
    uint32_t size = frame_length(c->in.data);
    if (size > (expected == CANAL__PACKET_TYPE__MESSAGES ? INT32_MAX : SMALL_REPLY_MAX))
        return fail_protocol(c);
    if (!receive(c, size))
        return false;

    uint64_t type = 0;
    *body = (struct span){ 0 };
    if (!view_number(buf_span(&c->in), PACKET_TYPE, &type) ||
        !view_bytes(buf_span(&c->in), PACKET_BODY, body))
        return fail_protocol(c);
    if (type == CANAL__PACKET_TYPE__ACK && !check_ack(c, *body))
        return false;
    return type == expected || fail_protocol(c);
}

static bool request_ack(struct client *c, Canal__PacketType type, const ProtobufCMessage *request)
{
    struct span ack;
    return send_request(c, type, request) && read_reply(c, CANAL__PACKET_TYPE__ACK, &ack);
}

/* Sets an optional field of a generated message. */
#define SET(message, field, value) ((message).has_##field = true, (message).field = (value))

bool client_connect(struct client *c, const char *host, const char *port, const char *user,
                    const char *password)
{
    struct span handshake, seed = { 0 };
    if (!connect_to(c, host, port) || !read_reply(c, CANAL__PACKET_TYPE__HANDSHAKE, &handshake))
        return false;
    if (!view_bytes(handshake, HANDSHAKE_SEEDS, &seed))
        return fail_protocol(c);
    char answer[SCRAMBLE_TEXT_SIZE + 1];
    scramble_make(answer, span_of(password), seed);

    Canal__ClientAuth login = CANAL__CLIENT_AUTH__INIT;
    SET(login, username, bytes_of(user));
    SET(login, password, bytes_of(answer));
    return request_ack(c, CANAL__PACKET_TYPE__CLIENTAUTHENTICATION, &login.base);
}

bool client_subscribe(struct client *c, const char *filter)
{
    Canal__Sub sub = CANAL__SUB__INIT;
    SET(sub, destination, bytes_of(c->destination));
    SET(sub, client_id, bytes_of(CLIENT_ID));
    SET(sub, filter, bytes_of(filter));
    return request_ack(c, CANAL__PACKET_TYPE__SUBSCRIPTION, &sub.base);
}

bool client_get(struct client *c, int32_t size, int32_t wait_ms, struct client_batch *batch)
{
    Canal__Get get = CANAL__GET__INIT;
    SET(get, destination, bytes_of(c->destination));
    SET(get, client_id, bytes_of(CLIENT_ID));
    SET(get, fetch_size, size);
    SET(get, timeout, wait_ms > 0 ? wait_ms : -1);
    get.has_unit = true; /* canal does not know the default, which is milliseconds */
    if (!set_timeout(c, TIMEOUT_S + wait_ms / 1000))
        return fail_errno(c, "cannot set a timeout");

    struct span messages;
    uint64_t id = 0;
    if (!send_request(c, CANAL__PACKET_TYPE__GET, &get.base) ||
        !read_reply(c, CANAL__PACKET_TYPE__MESSAGES, &messages))
        return false;
    if (!view_number(messages, MESSAGES_BATCH_ID, &id))
        return fail_protocol(c);
    *batch = (struct client_batch){ (int64_t)id, view_entries(messages) };
    return true;
}

static bool send_ack_or_rollback(struct client *c, Canal__PacketType type, int64_t batch_id)
{
    Canal__ClientAck ack = CANAL__CLIENT_ACK__INIT;
    SET(ack, destination, bytes_of(c->destination));
    SET(ack, client_id, bytes_of(CLIENT_ID));
    SET(ack, batch_id, batch_id);
    return send_request(c, type, &ack.base);
}

bool client_ack(struct client *c, int64_t batch_id)
{
    return batch_id <= 0 || send_ack_or_rollback(c, CANAL__PACKET_TYPE__CLIENTACK, batch_id);
}

bool client_rollback(struct client *c)
{
    return send_ack_or_rollback(c, CANAL__PACKET_TYPE__CLIENTROLLBACK, 0);
}
