/* seek_changelog.h: plans a seek to a position that the change log has. Waits for the disk. Any
 * thread. */
#pragma once

#include "admin/source_query.h"

struct kept_target {
    char *position;       /* NULL if the change log does not have it; the caller frees it */
    bool exact;           /* otherwise the target may lie before position, the oldest that is kept */
    bool needs_no_source; /* it is exact, on disk, and before the cursor */
};

/* cursor may be NULL. */
struct kept_target seek_changelog_find(const struct source_query *q, const char *cursor,
                                       const struct seek *seek);
/* Whether to go there rather than to what the source has located, which may be NULL. */
bool seek_changelog_is_better(const struct source_query *q, const struct kept_target *kept,
                              const char *located);
/* Replaces what out has. */
void seek_changelog_plan(const struct source_query *q, const char *cursor,
                         const struct kept_target *kept, struct seek_plan *out);
