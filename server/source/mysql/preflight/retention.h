/* retention.h: when a server removes its binlog files. */
#pragma once

#include "db/mysql_session.h"

enum {
    MYSQL_RETENTION_FOR_EVER = -1,
    MYSQL_RETENTION_UNKNOWN = -2,
};

struct mysql_retention {
    int64_t seconds;           /* for which a finished file is kept, or one of the above */
    int64_t max_bytes;         /* of all files, beyond which the oldest go sooner; 0 for no limit */
    const char *size_variable; /* the one that sets max_bytes */
    bool on_amazon;            /* seconds is RDS's "binlog retention hours" */
};

MUST_CHECK bool mysql_retention_read(struct mysql_session *s, struct mysql_retention *out,
                                     struct error *err);
