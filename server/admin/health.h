/* health.h: an instance's state, lag and problem. The status, the metrics and /healthz all get them
 * here, so they agree. Event loop only. It does not contact the source, but uses the result of the
 * last backlog query (backlog.h). */
#pragma once

#include "instance/instance.h"

enum {
    HEALTH_BACKLOG_MS = 5 * 60 * 1000, /* how long a backlog query's result is used */
    HEALTH_STALL_MS = 60 * 1000,       /* the default for stall_ms */
};

enum health_state {
    HEALTH_LAZY,
    HEALTH_STARTING,
    HEALTH_STREAMING,
    HEALTH_RETRYING,
    HEALTH_PAUSED,
    HEALTH_STOPPED,
    HEALTH_PASSIVE,
    HEALTH_STATES,
};

extern const char *const health_state_names[HEALTH_STATES];

/* An age of -1 is not known. */
struct health {
    enum health_state state;
    struct reader_status reader;
    struct source_stats source;
    struct ring_stats ring;
    uint64_t ring_bytes; /* its capacity */
    uint64_t skips;

    int64_t contact_age_ms, held_age_ms;
    int64_t stalled_ms; /* for which entries have waited without any acknowledgement */
    /* The age of the oldest change that has not been read, fetched and acknowledged, in that
     * order. */
    int64_t read_lag_ms, get_lag_ms, lag_ms;
    int64_t archive_lag_ms; /* age of the oldest change that is not archived yet, or 0 */
    const char *bottleneck; /* "source", "reader", "consumer" or NULL */

    const char *problem; /* a kind such as "stopped", or NULL if the instance is healthy */
    struct error why;    /* the cause and remedy of problem */
};

/* stall_ms is how long a lack of progress may last before it is a problem. */
void health_get(struct instance *i, int64_t stall_ms, struct health *out);
/* Appends the position from which i will resume, if i is lazy, paused, retrying or stopped, or has
 * yet to read its first change. Returns false in any other state, and if i has no position. */
bool health_resume_position(struct instance *i, const struct health *h, struct buf *position);
/* Sets why to the cause and remedy of h->archive_lag_ms. */
void health_explain_archive_lag(struct instance *i, const struct health *h, struct error *why);
