/* socket.h: listening sockets and their addresses. */
#pragma once

#include <stdint.h>
#include <sys/socket.h>

#include "base/error.h"

struct evconnlistener;
struct event_base;

enum {
    SOCKET_NAME_SIZE = 80
};

/* Returns a non-blocking socket that is bound and does not listen yet, or -1. A NULL ip means every
 * interface. key is the setting to name if the port is taken. */
int socket_bind(const char *ip, int64_t port, const char *key, struct error *err);
/* Listens on a bound socket, which it takes over, and returns a listener that has no callback yet.
 * It pauses while descriptors are short, so free it only after the loop has ended. NULL sets errno.
 */
struct evconnlistener *socket_listen(struct event_base *loop, int fd);
/* Writes HOST:PORT. */
void socket_name(const struct sockaddr *address, socklen_t size, char name[SOCKET_NAME_SIZE]);
