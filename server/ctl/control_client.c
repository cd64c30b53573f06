#include "ctl/control_client.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/time.h>
#include <sysexits.h>
#include <unistd.h>

#include "config/config.h"
#include "ctl/print.h"

enum {
    GREETING_SECONDS = 15
};

static bool fail(struct control_client *c, int status, const struct error *err)
{
    c->status = status;
    c->error = control_error(err);
    return false;
}

/* With 0 seconds, reads and writes wait for ever. */
static void set_timeout(const struct control_client *c, int seconds)
{
    struct timeval limit = { .tv_sec = seconds };
    setsockopt(c->fd, SOL_SOCKET, SO_RCVTIMEO, &limit, sizeof limit);
    setsockopt(c->fd, SOL_SOCKET, SO_SNDTIMEO, &limit, sizeof limit);
}

static bool fail_disconnected(struct control_client *c, int error_number)
{
    struct error err;
    if (error_number == EAGAIN)
        error_set(&err, "canald has not answered for %d seconds", GREETING_SECONDS);
    else
        error_set(&err, "canald has closed the connection");
    error_hint(&err, "See its log.");
    return fail(c, EX_UNAVAILABLE, &err);
}

static bool fail_unreachable(struct control_client *c, const char *state_dir, int error_number)
{
    struct error err;
    if (error_number == EAGAIN)
        return fail_disconnected(c, error_number);
    c->absent = error_number == ENOENT || error_number == ECONNREFUSED;
    if (c->absent) {
        error_set(&err, "canald is not running: nothing answers at %s/" CONTROL_SOCKET, state_dir);
        error_hint(&err, "Start it, or name its configuration directory with -c.");
        return fail(c, EX_UNAVAILABLE, &err);
    }
    error_set(&err, "cannot reach %s/" CONTROL_SOCKET ": %s", state_dir, strerror(error_number));
    if (error_number == EACCES)
        error_hint(&err, "Run canalctl as root or as canald's user.");
    return fail(c, error_number == EACCES ? EX_NOPERM : EX_UNAVAILABLE, &err);
}

static bool connect_socket(struct control_client *c, const char *state_dir)
{
    struct sockaddr_un address;
    int dir = control_address(state_dir, &address);
    if (dir < 0)
        return fail_unreachable(c, state_dir, errno);
    c->fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    c->open = c->fd >= 0;
    if (c->open)
        set_timeout(c, GREETING_SECONDS);
    bool connected = c->open && connect(c->fd, (struct sockaddr *)&address, sizeof address) == 0;
    if (!connected)
        fail_unreachable(c, state_dir, errno);
    close(dir);
    return connected;
}

/* Frees message. Returns false only if message is too long. A failed send is ignored: a daemon that
 * has closed the connection may have sent the reason, which control_client_receive then finds. */
static bool send_message(struct control_client *c, json_t *message)
{
    struct error err;
    struct buf bytes = { 0 };
    control_add_message(&bytes, message);
    bool fits = bytes.size <= CONTROL_MAX_REQUEST;
    for (size_t sent = 0; fits && sent < bytes.size;) {
        ssize_t size = send(c->fd, bytes.data + sent, bytes.size - sent, MSG_NOSIGNAL);
        if (size < 0 && errno != EINTR)
            break;
        sent += size > 0 ? (size_t)size : 0;
    }
    buf_free(&bytes);
    if (fits)
        return true;
    error_set(&err, "the request is longer than %d bytes", CONTROL_MAX_REQUEST);
    return fail(c, EX_USAGE, &err);
}

static bool read_fully(struct control_client *c, uint8_t *to, size_t size)
{
    while (size > 0) {
        ssize_t got = read(c->fd, to, size);
        if (got < 0 && errno == EINTR)
            continue;
        if (got <= 0)
            return fail_disconnected(c, got < 0 ? errno : 0);
        to += got;
        size -= (size_t)got;
    }
    return true;
}

static bool fail_protocol(struct control_client *c)
{
    struct error err;
    error_set(&err, "the running canald is of another release than this canalctl");
    error_hint(&err, "Restart it.");
    return fail(c, EX_PROTOCOL, &err);
}

bool control_client_receive(struct control_client *c)
{
    uint8_t head[CONTROL_HEAD_SIZE];
    json_decref(c->reply);
    c->reply = NULL;
    c->entries = (struct span){ 0 };
    buf_clear(&c->bytes);
    if (!read_fully(c, head, sizeof head) ||
        !read_fully(c, buf_reserve(&c->bytes, control_message_size(head)),
                    control_message_size(head)))
        return false;
    c->bytes.size = control_message_size(head);
    if (head[0] == CONTROL_ENTRIES) {
        c->entries = buf_span(&c->bytes);
        return true;
    }
    c->reply = control_parse_message(buf_span(&c->bytes));
    if (!c->reply)
        return fail_protocol(c);
    c->error = json_incref(json_object_get(c->reply, "error"));
    c->status = c->error ? (int)control_get_count(c->reply, "status") : 0;
    return !c->error;
}

bool control_client_open(struct control_client *c, const char *conf_dir, json_t *request)
{
    struct error err;
    char *state_dir = config_state_dir(conf_dir, &err);
    if (!state_dir)
        return fail(c, EX_CONFIG, &err);
    bool connected = connect_socket(c, state_dir);
    free(state_dir);
    if (!connected || !control_client_receive(c))
        return false;
    if (control_get_count(c->reply, "protocol") != CONTROL_PROTOCOL)
        return fail_protocol(c);
    set_timeout(c, 0);
    return send_message(c, json_incref(request));
}

bool control_client_confirm(struct control_client *c)
{
    return send_message(c, control_pack("{sb}", "confirm", true));
}

bool control_client_ask(struct control_client *c, const char *conf_dir, json_t *request)
{
    return control_client_open(c, conf_dir, request) && control_client_receive(c);
}

void control_client_drop(struct control_client *c)
{
    if (c->open)
        close(c->fd);
    json_decref(c->error);
    json_decref(c->reply);
    buf_free(&c->bytes);
    *c = (struct control_client){ 0 };
}

int control_client_close(struct control_client *c)
{
    int status = c->error ? print_fail_json(c->status, c->error) : EX_OK;
    control_client_drop(c);
    return status;
}
