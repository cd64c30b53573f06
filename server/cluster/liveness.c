#include "cluster/liveness.h"

#include <arpa/inet.h>
#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/map.h"
#include "base/number.h"
#include "protocol/alloc.h"

enum {
    REFUSALS = 4, /* in a row; a server that stops cleanly has left ZooKeeper by then */
};

struct port_probe {
    int64_t session, due_ms;
    int fd; /* of the probe that is under way, or -1 */
    bool reached;
    int refusals;
};

struct liveness {
    struct map ports;
};

struct liveness *liveness_new(void)
{
    return xcalloc(1, sizeof(struct liveness));
}

static void free_port(void *arg)
{
    struct port_probe *p = arg;
    if (p && p->fd >= 0)
        close(p->fd);
    free(p);
}

void liveness_free(struct liveness *l)
{
    map_clear(&l->ports, free_port);
    free(l);
}

static bool parse_address(const char *address, struct sockaddr_in *out)
{
    const char *colon = strchr(address, ':');
    uint64_t port;
    if (!colon || !number_parse(span_of(colon + 1), &port) || port > UINT16_MAX)
        return false;
    char *host = xstrndup(address, (size_t)(colon - address));
    *out = (struct sockaddr_in){ .sin_family = AF_INET, .sin_port = htons((uint16_t)port) };
    bool numeric = inet_pton(AF_INET, host, &out->sin_addr) == 1;
    free(host);
    return numeric;
}

static void end_probe(struct port_probe *p, const char *address, int result)
{
    if (result == 0 && !p->reached)
        log_info(NULL, "watching the port of the active server %s", address);
    p->reached |= result == 0;
    p->refusals = result == ECONNREFUSED ? p->refusals + 1 : 0;
    close(p->fd);
    p->fd = -1;
}

static int connect_result(int fd)
{
    int result = ETIMEDOUT;
    if (poll(&(struct pollfd){ .fd = fd, .events = POLLOUT }, 1, 0) == 1)
        getsockopt(fd, SOL_SOCKET, SO_ERROR, &result, &(socklen_t){ sizeof result });
    return result;
}

static void start_probe(struct port_probe *p, const char *address)
{
    struct sockaddr_in to;
    if (p->fd >= 0)
        end_probe(p, address, connect_result(p->fd));
    if (parse_address(address, &to))
        p->fd = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (p->fd >= 0 && connect(p->fd, (struct sockaddr *)&to, sizeof to) != 0 &&
        errno != EINPROGRESS)
        end_probe(p, address, errno);
}

bool liveness_is_dead(struct liveness *l, const char *address, int64_t session)
{
    struct port_probe *p = map_get(&l->ports, span_of(address));
    if (!p || p->session != session) {
        p = xmalloc(sizeof *p);
        *p = (struct port_probe){ .session = session, .fd = -1 };
        free_port(map_put(&l->ports, span_of(address), p));
    }
    if (clock_ms() >= p->due_ms) {
        p->due_ms = clock_ms() + LIVENESS_INTERVAL_MS;
        start_probe(p, address);
    }
    return p->reached && p->refusals >= REFUSALS;
}
