/* seek_changelog.h: plans a seek to a position that the change log has. Waits for the disk. Any
 * thread. */
#pragma once

#include "source/source.h"
#include "state/state.h"
#include "store/changelog.h"

/* What a seek would do. */
struct seek_plan {
    struct buf position;
    struct buf effect; /* sentences for the operator */
    bool in_changelog; /* the position was found there */
    bool skips;        /* the seek skips changes, or may do so */
};

/* The destination that seeks. */
struct seek_destination {
    const struct instance_settings *settings;
    const struct state_row *stored;
    struct changelog *changelog; /* may be NULL */
};

struct kept_target {
    char *position; /* NULL if the change log does not have it; the caller frees it */
    bool exact;     /* otherwise the target may lie before position, the oldest that is kept */
    bool needs_no_source; /* it is exact, on disk, and before the cursor */
};

/* cursor may be NULL. */
struct kept_target seek_changelog_find(const struct seek_destination *d, const char *cursor,
                                       const struct seek *seek);
/* Whether to go there rather than to what the source has located, which may be NULL. */
bool seek_changelog_is_better(const struct seek_destination *d, const struct kept_target *kept,
                              const char *located);
/* Replaces what out has. */
void seek_changelog_plan(const struct seek_destination *d, const char *cursor,
                         const struct kept_target *kept, struct seek_plan *out);
