/* health.h: how an instance is doing. The status, the metrics and /healthz all take their verdicts
 * from here, so they agree. Event loop only; it asks no source, but takes
 * the last survey as it finds it (survey.h). */
#pragma once

#include "instance/instance.h"

enum {
    VITALS_SURVEY_MS = 5 * 60 * 1000, /* for which a survey's findings count */
    VITALS_STALL_MS = 60 * 1000,      /* without progress, unless the one who asks says otherwise */
};

enum vitals_state {
    VITALS_LAZY,
    VITALS_STARTING,
    VITALS_STREAMING,
    VITALS_RETRYING,
    VITALS_PAUSED,
    VITALS_STOPPED,
    VITALS_STANDBY,
    VITALS_STATES,
};

extern const char *const vitals_state_names[VITALS_STATES];

/* An age of -1 is not known. */
struct vitals {
    enum vitals_state state;
    struct reader_status reader;
    const struct progress *progress;
    struct ring_stats ring;
    uint64_t ring_bytes; /* its capacity */
    uint64_t skips;

    int64_t contact_age_ms, held_age_ms;
    int64_t stalled_ms; /* for which entries have waited without any acknowledgement */
    /* How old the oldest change is that has not been read, fetched and acknowledged. */
    int64_t read_lag_ms, get_lag_ms, lag_ms;
    int64_t archive_lag_ms; /* of the oldest log that the source has yet to archive, or 0 */
    const char *bottleneck; /* "source", "reader", "consumer" or NULL */

    const char *trouble; /* its kind, or NULL if the instance is healthy */
    struct error why;
};

void vitals_take(struct instance *i, int64_t stall_ms, struct vitals *out);
/* For an instance that is lazy, paused, retrying or stopped, or has yet to read its first change:
 * appends the position that it reads on from. Returns false for any other, and if it has none. */
bool vitals_resume_position(struct instance *i, const struct vitals *v, struct buf *position);
/* Sets why to the cause and remedy of v->archive_lag_ms. */
void vitals_explain_archive_lag(struct instance *i, const struct vitals *v, struct error *why);
