/* mysql_conn_params.h: how to reach a MySQL or MariaDB server. */
#pragma once

#include "base/cancel.h"
#include "config/settings.h"

enum {
    FINGERPRINT_SIZE = 256
};

struct route {
    const struct instance_settings *settings;
    const struct endpoint *endpoint;
    struct stop *stop;       /* a request makes every call on the session fail promptly */
    int64_t timeout_seconds; /* 0: the instance's */
    /* Tells the one server that may answer from all others behind the address, even from those
     * with its id. Empty: any may. */
    char fingerprint[FINGERPRINT_SIZE];
};

static inline int64_t route_timeout(const struct route *r)
{
    return r->timeout_seconds ? r->timeout_seconds : r->settings->timeout_seconds;
}
