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
    int64_t timeout_seconds; /* 0 for settings->timeout_seconds */
    /* Identifies the one server that may answer, among all behind the address and even those
     * with the same server id. If it is empty, any server may answer. */
    char fingerprint[MYSQL_FINGERPRINT_SIZE];
};

static inline int64_t mysql_conn_timeout(const struct mysql_conn_params *params)
{
    return params->timeout_seconds ? params->timeout_seconds : params->settings->timeout_seconds;
}
