/* health.h: how an instance is doing. The status, the metrics and /healthz all take their verdicts
 * from here, so they agree. Event loop only; it asks no source, but takes
 * the last survey as it finds it (survey.h). */
#pragma once

#include "instance/instance.h"

enum {
    HEALTH_BACKLOG_MS = 5 * 60 * 1000, /* for which a survey's findings count */
    HEALTH_STALL_MS = 60 * 1000, /* without progress, unless the one who asks says otherwise */
};

enum health_state {
    HEALTH_LAZY,
    HEALTH_STARTING,
    HEALTH_STREAMING,
    HEALTH_RETRYING,
    HEALTH_PAUSED,
    HEALTH_STOPPED,
    HEALTH_FOLLOWER,
    HEALTH_STATES,
};

extern const char *const health_state_names[HEALTH_STATES];

/* An age of -1 is not known. */
struct health {
    enum health_state state;
    struct reader_status reader;
    const struct source_stats *progress;
    struct ring_stats ring;
    uint64_t ring_bytes; /* its capacity */
    uint64_t skips;

    int64_t contact_age_ms, held_age_ms;
    int64_t stalled_ms; /* for which entries have waited without any acknowledgement */
    /* How old the oldest change is that has not been read, fetched and acknowledged. */
    int64_t read_lag_ms, get_lag_ms, lag_ms;
    int64_t archive_lag_ms; /* of the oldest log that the source has yet to archive, or 0 */
    const char *bottleneck; /* "source", "reader", "consumer" or NULL */

    const char *error; /* its kind, or NULL if the instance is healthy */
    struct error why;
};

void health_get(struct instance *i, int64_t stall_ms, struct health *out);
/* For an instance that is lazy, paused, retrying or stopped, or has yet to read its first change:
 * appends the position that it reads on from. Returns false for any other, and if it has none. */
bool health_resume_position(struct instance *i, const struct health *v, struct buf *position);
/* Sets why to the cause and remedy of v->archive_lag_ms. */
void health_explain_archive_lag(struct instance *i, const struct health *v, struct error *why);
