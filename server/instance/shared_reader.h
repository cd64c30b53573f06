/* shared_reader.h: the thread that runs an instance's source into its change log, for all of the
 * instance's consumers.
 *
 * It has no cursor of its own. It starts at the earliest position that some member would have to
 * read from the source, with the table definitions of the change log or of that member. It does not
 * stop for one table (source_context.shared). After another fatal error it waits until a member
 * that reads the source by itself has passed that point, and starts again there.
 *
 * The struct outlives its threads. Event loop only, unless a function says otherwise. */
#pragma once

#include "source/source.h"
#include "state/state.h"
#include "store/changelog.h"

enum shared_state {
    SHARED_UNDECIDED, /* it is about to be known whether the instance needs one */
    SHARED_ABSENT,    /* the instance's own reader serves its only consumer */
    SHARED_STARTING,
    SHARED_RUNNING,
    SHARED_RETRYING,
    SHARED_PAUSED,
    SHARED_STOPPED,
};

struct shared_reader;
/* upstream is the instance's stored state. Both arguments must outlive the result. */
struct shared_reader *shared_reader_new(struct changelog *log, struct instance_state *upstream);
/* Its thread must have ended. */
void shared_reader_free(struct shared_reader *s);

struct shared_reader_setup {
    const struct instance_settings *settings; /* must outlive the thread */
    const char *client_filter;                /* as for filter_new; it is copied */
    const char *spool_dir;
    /* A member whose schema history, with its overrides, is to be tried first. May be NULL. */
    struct instance_state *preferred;
};

/* No thread may be running. */
void shared_reader_start(struct shared_reader *s, const struct shared_reader_setup *setup);
/* Asks the thread to end, if there is one, and sets the state. failure may be NULL. */
void shared_reader_stop(struct shared_reader *s, enum shared_state state,
                        const struct error *failure);
/* For a new instance, whose totals begin at 0. */
void shared_reader_reset_counters(struct shared_reader *s);
/* Whether there is no thread, or it has ended. */
bool shared_reader_ended(struct shared_reader *s);

/* The rest is for any thread. */

struct shared_status {
    enum shared_state state;
    uint64_t failures;
    int64_t failed_at_ms; /* by the wall clock; 0 if failure is not set */
    struct error failure; /* the last one */
};

enum shared_state shared_reader_state(const struct shared_reader *s);
void shared_reader_status(struct shared_reader *s, struct shared_status *out);
const struct source_stats *shared_reader_stats(const struct shared_reader *s);
struct changelog *shared_reader_changelog(const struct shared_reader *s);
struct instance_state *shared_reader_upstream(const struct shared_reader *s);
