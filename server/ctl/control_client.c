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

static bool fail(struct control_client *l, int status, const struct error *err)
{
    l->status = status;
    l->error = control_error(err);
    return false;
}

static void set_patience(const struct control_client *l, int seconds)
{
    struct timeval limit = { .tv_sec = seconds };
    setsockopt(l->fd, SOL_SOCKET, SO_RCVTIMEO, &limit, sizeof limit);
    setsockopt(l->fd, SOL_SOCKET, SO_SNDTIMEO, &limit, sizeof limit);
}

static bool lost(struct control_client *l, int failure)
{
    struct error err;
    if (failure == EAGAIN)
        error_set(&err, "canald has not answered for %d seconds", GREETING_SECONDS);
    else
        error_set(&err, "canald has closed the connection");
    error_hint(&err, "See its log.");
    return fail(l, EX_UNAVAILABLE, &err);
}

static bool unreachable(struct control_client *l, const char *state_dir, int failure)
{
    struct error err;
    if (failure == EAGAIN)
        return lost(l, failure);
    l->absent = failure == ENOENT || failure == ECONNREFUSED;
    if (l->absent) {
        error_set(&err, "canald is not running: nothing answers at %s/" CONTROL_SOCKET, state_dir);
        error_hint(&err, "Start it, or name its configuration directory with -c.");
        return fail(l, EX_UNAVAILABLE, &err);
    }
    error_set(&err, "cannot reach %s/" CONTROL_SOCKET ": %s", state_dir, strerror(failure));
    if (failure == EACCES)
        error_hint(&err, "Run canalctl as root or as canald's user.");
    return fail(l, failure == EACCES ? EX_NOPERM : EX_UNAVAILABLE, &err);
}

static bool dial(struct control_client *l, const char *state_dir)
{
    struct sockaddr_un address;
    int dir = control_address(state_dir, &address);
    if (dir < 0)
        return unreachable(l, state_dir, errno);
    l->fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    l->open = l->fd >= 0;
    if (l->open)
        set_patience(l, GREETING_SECONDS);
    bool good = (l->open && connect(l->fd, (struct sockaddr *)&address, sizeof address) == 0) ||
                unreachable(l, state_dir, errno);
    close(dir);
    return good;
}

/* Takes message over. A daemon that has hung up may have said why, which the next receive finds. */
static bool transmit(struct control_client *l, json_t *message)
{
    struct error err;
    struct buf bytes = { 0 };
    control_add_message(&bytes, message);
    bool fits = bytes.size <= CONTROL_MAX_REQUEST;
    for (size_t sent = 0; fits && sent < bytes.size;) {
        ssize_t size = send(l->fd, bytes.data + sent, bytes.size - sent, MSG_NOSIGNAL);
        if (size < 0 && errno != EINTR)
            break;
        sent += size > 0 ? (size_t)size : 0;
    }
    buf_free(&bytes);
    if (!fits)
        error_set(&err, "the request is longer than %d bytes", CONTROL_MAX_REQUEST);
    return fits || fail(l, EX_USAGE, &err);
}

static bool read_fully(struct control_client *l, uint8_t *to, size_t size)
{
    while (size > 0) {
        ssize_t got = read(l->fd, to, size);
        if (got < 0 && errno == EINTR)
            continue;
        if (got <= 0)
            return lost(l, got < 0 ? errno : 0);
        to += got;
        size -= (size_t)got;
    }
    return true;
}

static bool misunderstood(struct control_client *l)
{
    struct error err;
    error_set(&err, "the running canald is of another release than this canalctl");
    error_hint(&err, "Restart it.");
    return fail(l, EX_PROTOCOL, &err);
}

bool control_client_receive(struct control_client *l)
{
    uint8_t head[CONTROL_HEAD_SIZE];
    json_decref(l->reply);
    l->reply = NULL;
    l->entries = (struct span){ 0 };
    buf_clear(&l->bytes);
    if (!read_fully(l, head, sizeof head) ||
        !read_fully(l, buf_reserve(&l->bytes, control_message_size(head)),
                    control_message_size(head)))
        return false;
    l->bytes.size = control_message_size(head);
    if (head[0] == CONTROL_ENTRIES) {
        l->entries = buf_span(&l->bytes);
        return true;
    }
    l->reply = control_parse_message(buf_span(&l->bytes));
    if (!l->reply)
        return misunderstood(l);
    l->error = json_incref(json_object_get(l->reply, "error"));
    l->status = l->error ? (int)control_get_count(l->reply, "status") : 0;
    return !l->error;
}

bool control_client_open(struct control_client *l, const char *conf_dir, json_t *request)
{
    struct error err;
    char *state_dir = config_state_dir(conf_dir, &err);
    if (!state_dir)
        return fail(l, EX_CONFIG, &err);
    bool good = dial(l, state_dir) && control_client_receive(l) &&
                (control_get_count(l->reply, "protocol") == CONTROL_PROTOCOL || misunderstood(l));
    free(state_dir);
    if (good)
        set_patience(l, 0);
    return good && transmit(l, json_incref(request));
}

bool control_client_confirm(struct control_client *l)
{
    return transmit(l, control_pack("{sb}", "confirm", true));
}

bool control_client_ask(struct control_client *l, const char *conf_dir, json_t *request)
{
    return control_client_open(l, conf_dir, request) && control_client_receive(l);
}

void control_client_drop(struct control_client *l)
{
    if (l->open)
        close(l->fd);
    json_decref(l->error);
    json_decref(l->reply);
    buf_free(&l->bytes);
    *l = (struct control_client){ 0 };
}

int control_client_close(struct control_client *l)
{
    int status = l->error ? print_fail_with(l->status, l->error) : EX_OK;
    control_client_drop(l);
    return status;
}
