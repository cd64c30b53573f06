/* mysql_conn_params.h: how to reach a MySQL or MariaDB server. */
#pragma once

#include "base/cancel.h"
#include "config/settings.h"

enum {
    MYSQL_FINGERPRINT_SIZE = 256
};

struct mysql_conn_params {
    const struct instance_settings *settings;
    const struct endpoint *endpoint;
    struct cancel *cancel;   /* a request makes every call on the session fail promptly */
    int64_t timeout_seconds; /* 0: the instance's */
    /* Tells the one server that may answer from all others behind the address, even from those
     * with its id. Empty: any may. */
    char fingerprint[MYSQL_FINGERPRINT_SIZE];
};

static inline int64_t mysql_conn_timeout(const struct mysql_conn_params *r)
{
    return r->timeout_seconds ? r->timeout_seconds : r->settings->timeout_seconds;
}
