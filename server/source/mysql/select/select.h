/* select.h: the SELECT of one chunk. */
#pragma once

#include "source/mysql/select/select_plan.h"

struct fetch {
    struct session *session;
    struct outline *outline;
    const struct style *style;
    const char *where; /* may be NULL */
    const struct scan_request *request;
    struct chunk *chunk;
    struct scan_result *result;
    bool severed; /* set if the session was cut off, to be rid of rows that nobody takes */
};

MUST_CHECK bool fetch_rows(struct fetch *f, struct error *err);
